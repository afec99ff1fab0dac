"""The search for the free devices that give a job the best all-reduce, and the worst."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.predict import Collective, all_reduce
from icmodel.collectives.rates import Rates
from icmodel.core.units import GIB
from icmodel.formats.machines.dump import ACROSS_SOCKETS, THROUGH_CPU
from icmodel.hardware.calibration import Calibration

if TYPE_CHECKING:
    from icmodel.topology.wiring import Piece, Wiring

SIZE = GIB  # choices are ranked by an all-reduce of this many bytes

# Beyond so many choices the search is greedy. Each on an irregular mesh needs a minimum cut.
_MOST_CHOICES = 15_000
_MOST_IRREGULAR_CHOICES = 300
_MOST_SEEDS = 8
# PCIe also serves the host and the NICs, so a narrow lead over a direct link is none.
_PCIE_HANDICAP = 1.15

Devices = tuple[int, ...]


class Surroundings(NamedTuple):
    """What lies near a device. It decides between choices that are equally fast."""

    numa_node: str | None
    nic_distance: int


class Outcome(NamedTuple):
    """The best and the worst devices, and whether every distinct choice was tried."""

    best: Devices
    worst: Devices
    is_exact: bool


class _Shape(NamedTuple):
    """All that an all-reduce depends on: the pieces, and how far apart they are on PCIe."""

    pieces: tuple["Piece", ...]
    distance: int
    sharing: int  # the most that stage through one switch's uplink; 0 with peer-to-peer


class _Cost(NamedTuple):
    """What ranks a choice, the most important first. Lower is better."""

    handicapped_time: float
    distance: int
    time: float


class Chooser:
    """Scores and chooses sets of a machine's devices."""

    def __init__(self, wiring: "Wiring", surroundings: dict[int, Surroundings]) -> None:
        self._wiring = wiring
        self._surroundings = surroundings
        self._islands = [frozenset(island) for island in wiring.islands]
        self._predict = functools.cache(self._all_reduce_of)
        # By two devices' places in the graph: their links, and their distance on PCIe.
        self._place = {device: place for place, device in enumerate(wiring.graph)}
        self._links = np.zeros((len(self._place),) * 2, dtype=np.int64)
        for a, b in wiring.graph.edges:
            first, second = self._place[a], self._place[b]
            self._links[first, second] = self._links[second, first] = wiring.links(a, b)
        self._distances = np.array(
            [[wiring.distance.get((a, b), 0) for b in self._place] for a in self._place]
        )

    def all_reduce(self, devices: Devices) -> Collective:
        """The all-reduce of `SIZE` bytes on these devices."""
        return self._predict(self._shape(devices))

    def choose(self, free: Sequence[int], n: int) -> Outcome:
        """The best and the worst `n` of the free devices."""
        classes = self._interchangeable(free)
        limit = _MOST_IRREGULAR_CHOICES if self._is_irregular() else _MOST_CHOICES
        choices = list(itertools.islice(_distinct_choices(classes, n), limit + 1))
        is_exact = len(choices) <= limit
        if not is_exact:
            choices = list(self._greedy_choices(classes, free, n))
        costs = {choice: self._cost(choice) for choice in choices}
        least = min(costs.values())
        fastest = [choice for choice, cost in costs.items() if cost == least]
        best = min(fastest, key=lambda choice: self._tie_break(choice, free))
        worst = max(costs, key=lambda choice: _badness(costs[choice]))
        return Outcome(best, worst, is_exact)

    def _shape(self, devices: Devices) -> _Shape:
        """The shape of a choice. Its PCIe distance counts only between several pieces."""
        chosen = frozenset(devices)
        parts = [island & chosen for island in self._islands]
        pieces = sorted(piece for part in parts if part for piece in self._wiring.pieces(part))
        if len(pieces) == 1:
            return _Shape(tuple(pieces), distance=0, sharing=0)
        return _Shape(tuple(pieces), self._farthest(chosen), self._wiring.sharing(chosen))

    def _farthest(self, chosen: frozenset[int]) -> int:
        """The greatest PCIe distance between two of these devices."""
        places = [self._place[device] for device in chosen]
        return int(self._distances[places][:, places].max())

    def _all_reduce_of(self, shape: _Shape) -> Collective:
        """The all-reduce on a node of this shape."""
        node = self._wiring.node("chosen devices", self._wiring.accelerator, shape.pieces)
        cluster = Cluster(node.replace(peer_to_peer=not shape.sharing))
        runs_on_pcie = any(piece.devices == 1 for piece in shape.pieces)
        if runs_on_pcie:
            cluster = self._at_distance(cluster, shape)
        return all_reduce(SIZE, cluster)

    def _at_distance(self, cluster: Cluster, shape: _Shape) -> Cluster:
        """A PCIe node, which the model runs through the CPU, with its devices this far apart."""
        rates = Rates(cluster)
        modelled = float(rates.local.bandwidth)
        if shape.sharing:
            actual = self._wiring.staged_bandwidth(shape.distance, sharing=shape.sharing)
        else:
            actual = self._wiring.pcie_bandwidth(shape.distance)
        if shape.sharing or shape.distance >= THROUGH_CPU:
            actual = min(actual, modelled)
        return cluster.replace(calibration=Calibration(scale_up_bandwidth=actual / modelled))

    def _cost(self, devices: Devices) -> _Cost:
        """A choice's cost, with its time rounded so that float noise breaks no tie."""
        shape = self._shape(devices)
        time = float(f"{self._predict(shape).time:.9g}")
        handicap = _PCIE_HANDICAP if len(shape.pieces) > 1 else 1
        return _Cost(time * handicap, shape.distance, time)

    def _tie_break(self, devices: Devices, free: Sequence[int]) -> tuple[object, ...]:
        """A key that prefers to leave large islands free, then few NUMA nodes, then near NICs."""
        remaining = frozenset(free).difference(devices)
        largest_left_first = sorted(-len(island & remaining) for island in self._islands)
        around = [self._surroundings[device] for device in devices]
        numa_nodes = len({each.numa_node for each in around})
        nic_distance = sum(each.nic_distance for each in around)
        return largest_left_first, numa_nodes, nic_distance, devices

    def _is_irregular(self) -> bool:
        """Whether some island is a mesh whose pairs differ in their links."""
        if self._wiring.switched:
            return False
        for island in self._islands:
            counts = {self._wiring.links(a, b) for a, b in itertools.combinations(island, 2)}
            if len(counts) > 1:
                return True
        return False

    def _interchangeable(self, free: Sequence[int]) -> list[list[int]]:
        """The free devices, in classes whose members can be swapped in any choice."""
        is_staged = np.zeros(self._links.shape, dtype=bool)
        for a, b in self._wiring.staged:
            is_staged[self._place[a], self._place[b]] = True
        bonds = (self._links * (ACROSS_SOCKETS + 1) + self._distances) * 2 + is_staged
        bonds = bonds.astype(np.int16)
        classes: dict[int, list[int]] = {}  # by the place of the first member
        firsts_of: dict[object, list[int]] = defaultdict(list)
        for device in free:
            place = self._place[device]
            firsts = firsts_of[self._surroundings[device], self._wiring.active_links.get(device)]
            differs = bonds[firsts] != bonds[place]
            differs[:, place] = differs[range(len(firsts)), firsts] = False
            twins = np.flatnonzero(~differs.any(axis=1))
            if len(twins):
                classes[firsts[twins[0]]].append(device)
            else:
                classes[place] = [device]
                firsts.append(place)
        return list(classes.values())

    def _greedy_choices(
        self, classes: list[list[int]], free: Sequence[int], n: int
    ) -> Iterator[Devices]:
        """A tight and a loose choice from each of a few seeds, spread over the classes."""
        stride = max(len(classes) // _MOST_SEEDS, 1)
        for members in classes[::stride]:
            yield self._grow(members[0], free, n, tightest=True)
            yield self._grow(members[0], free, n, tightest=False)

    def _grow(self, seed: int, free: Sequence[int], n: int, *, tightest: bool) -> Devices:
        """Keep adding the device that is most, or least, tightly joined to those chosen."""
        places = [self._place[device] for device in free]
        # The most links come first, and among equals the least distance.
        looseness = np.zeros(len(free))
        one_link = n * (ACROSS_SOCKETS + 1)
        chosen = [seed]
        while len(chosen) < n:
            last = self._place[chosen[-1]]
            added = self._distances[last, places] - one_link * self._links[last, places]
            looseness += added if tightest else -added
            looseness[free.index(chosen[-1])] = np.inf
            chosen.append(free[int(np.argmin(looseness))])
        return tuple(sorted(chosen))


def _badness(cost: _Cost) -> tuple[float, int, float]:
    """A key for the worst choice, which goes by the time that it really takes."""
    return cost.time, cost.distance, cost.handicapped_time


def _distinct_choices(classes: list[list[int]], n: int) -> Iterator[Devices]:
    """One set of devices for each way to take `n` from these classes.

    >>> list(_distinct_choices([[0, 1], [2, 3]], 2))
    [(0, 1), (0, 2), (2, 3)]
    """
    total = sum(map(len, classes))
    in_later_classes = [total - so_far for so_far in itertools.accumulate(map(len, classes))]
    pending: list[tuple[int, Devices]] = [(0, ())]
    while pending:
        index, taken = pending.pop()
        needed = n - len(taken)
        if needed == 0:
            yield tuple(sorted(taken))
            continue
        members = classes[index]
        fewest = max(needed - in_later_classes[index], 0)
        most = min(needed, len(members))
        for count in range(fewest, most + 1):
            pending.append((index + 1, (*taken, *members[:count])))
