"""A machine's scale-up links as a graph, and what they and its PCIe paths carry."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx
import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.rates import Rates
from icmodel.core import tables
from icmodel.core.constants import fitted
from icmodel.core.types import Values
from icmodel.formats.machines.dump import ACROSS_SOCKETS, THROUGH_CPU
from icmodel.formulas.trace import SILENT, Trace
from icmodel.hardware.links import Link, copy_rate, with_width
from icmodel.hardware.parts import Accelerator, Node, accelerator

_TYPICAL_CARD = "l40s"
_BETWEEN_SOCKETS = 22e9  # bytes/s: SRP_QPI_BW in NCCL's src/graph/topo.h


class Piece(NamedTuple):
    """A connected group of devices, and the links across its weakest cut.

    Every ring crosses every cut, so that many links is the most that rings can use.
    """

    devices: int
    links: int


class Route(NamedTuple):
    """A scale-up path: the links of its narrowest hop, and its hops. Both are 0 if none exists."""

    links: int
    hops: int


class PcieRates(NamedTuple):
    """The bytes/s that two devices get over PCIe, by what lies between them."""

    under_switch: Values
    through_cpu: Values
    across_sockets: Values


@dataclass(frozen=True, eq=False, kw_only=True)
class Wiring:
    """`graph` has an edge, weighted by its number of links, wherever two devices are joined."""

    graph: "nx.Graph[int]"
    distance: dict[tuple[int, int], int]  # over PCIe; a joined pair's is unknown and counts as 0
    active_links: dict[int, int]  # of each device that has some inactive ones
    link: Link | None
    link_is_known: bool  # not assumed
    pcie: Link
    pcie_is_known: bool
    switched: bool
    staged: frozenset[tuple[int, int]]  # the pairs, in both orders, without peer-to-peer
    staging_is_known: bool
    assumptions: tuple[str, ...]
    _known_pieces: dict[frozenset[int], list[Piece]] = field(default_factory=dict)

    @functools.cached_property
    def islands(self) -> tuple[tuple[int, ...], ...]:
        """The groups of devices that scale-up links join, in order."""
        groups = (tuple(sorted(group)) for group in nx.connected_components(self.graph))
        return tuple(sorted(groups))

    @functools.cached_property
    def accelerator(self) -> Accelerator:
        """A stand-in for the machine's own, with its links."""
        return typical_accelerator(self.link).replace(pcie=self.pcie)

    def links(self, a: int, b: int) -> int:
        """The scale-up links that join two devices directly."""
        edge = self.graph.get_edge_data(a, b)
        return int(edge["weight"]) if edge else 0

    def pieces(self, devices: frozenset[int]) -> list[Piece]:
        """The connected groups among these devices, none with more links than are active."""
        if devices not in self._known_pieces:
            limits = [max(active, 1) for active in self._active_counts(devices)]
            self._known_pieces[devices] = [
                Piece(piece.devices, links=min([piece.links, *limits]))
                for piece in self._wired_pieces(devices)
            ]
        return self._known_pieces[devices]

    def route(self, a: int, b: int) -> Route:
        """The direct links between two devices, or else the widest path through others."""
        if direct := self.links(a, b):
            return Route(links=min([direct, *self._active_counts((a, b))]), hops=1)
        widths = {edge: self.links(*edge) for edge in self.graph.edges}
        for least in sorted(set(widths.values()), reverse=True):
            wide = self.graph.edge_subgraph(edge for edge in widths if widths[edge] >= least)
            if a in wide and b in wide and nx.has_path(wide, a, b):
                return Route(links=least, hops=int(nx.shortest_path_length(wide, a, b)))
        return Route(links=0, hops=0)

    def one_link_rate(self, trace: Trace) -> Values:
        """The bytes/s that a copy reaches over one scale-up link; 0 if the machine has none."""
        if self.link is None:
            return 0.0
        links = trace.given(self.link.width, "links of one device", "w", "count")
        rate = copy_rate(self.link, trace) / links
        return trace.step(f"Copy rate of one {self.link.id} link", "B_link", "bandwidth", rate)

    def pcie_rates(self, trace: Trace) -> PcieRates:
        """What a copy between two devices reaches over PCIe."""
        constants = fitted("collectives")
        under_switch = copy_rate(self.pcie, trace, symbol="B_pcie")
        meaning = "share left through a CPU"
        share = trace.fitted(
            constants, "pcie_efficiency", self.pcie.id, symbol="eta_cpu", meaning=meaning
        )
        through_cpu = trace.step("Rate through the CPU", "B_cpu", "bandwidth", under_switch * share)
        most = trace.given(
            _BETWEEN_SOCKETS, "most that crosses CPUs, from NCCL", "B_qpi", "bandwidth"
        )
        across_sockets = np.minimum(through_cpu, most)
        across_sockets = trace.step(
            "Rate between sockets", "B_sockets", "bandwidth", across_sockets
        )
        return PcieRates(under_switch, through_cpu, across_sockets)

    def pcie_bandwidth(self, distance: int) -> float:
        """The bytes/s that two devices this far apart get over PCIe."""
        rates = self.pcie_rates(SILENT)
        if distance >= ACROSS_SOCKETS:
            return float(rates.across_sockets)
        if distance >= THROUGH_CPU:
            return float(rates.through_cpu)
        return float(rates.under_switch)

    def staged_rate(self, trace: Trace) -> Values:
        """The bytes/s that two cards exchange through host memory, if they share no switch."""
        pair = Node(
            "pair", accelerator=self.accelerator, gpus=2, topology="pcie", peer_to_peer=False
        )
        rates = Rates(Cluster(pair), trace=trace)
        return rates.local.pair_bandwidth

    def staged_bandwidth(self, distance: int, *, sharing: int) -> float:
        """The bytes/s of cards without peer-to-peer: this far apart, and so many to a switch.

        All that a switch's cards exchange climbs its one link to the CPU, and comes down again.
        """
        through_memory = self._staged_alone / sharing
        return min(through_memory, self.pcie_bandwidth(max(distance, THROUGH_CPU)))

    def sharing(self, devices: frozenset[int]) -> int:
        """The most of these that stage through one switch's uplink; 0 if none of them stage."""
        if not self.staged:
            return 0
        sharing = 0
        for a in devices:
            distances = [self.distance[a, b] for b in devices if (a, b) in self.staged]
            if distances:
                sharing = max(sharing, 1 + sum(each < THROUGH_CPU for each in distances))
        return sharing

    def bandwidth(self, a: int, b: int) -> float:
        """The bytes/s of a copy: over direct links, else the faster of a relay and PCIe."""
        route = self.route(a, b)
        scale_up = route.links * float(self.one_link_rate(SILENT))
        if route.hops == 1 and scale_up:
            return scale_up
        return max(scale_up, self.over_pcie(a, b))

    def over_pcie(self, a: int, b: int) -> float:
        """The bytes/s of a copy over PCIe, with or without peer-to-peer."""
        distance = self.distance[a, b]
        if sharing := self.sharing(frozenset((a, b))):
            return self.staged_bandwidth(distance, sharing=sharing)
        return self.pcie_bandwidth(distance)

    def node(self, name: str, gpu: Accelerator, pieces: Sequence[Piece]) -> Node:
        """A node of these pieces, as slow as the smallest and weakest of them."""
        gpus = sum(piece.devices for piece in pieces)
        smallest = min(piece.devices for piece in pieces)
        if self.link is None or smallest == 1:
            return Node(name, accelerator=gpu, gpus=gpus, topology="pcie")
        is_connected = len(pieces) == 1
        return Node(
            name,
            accelerator=gpu,
            gpus=gpus,
            topology="switch" if self.switched else "mesh",
            link=with_width(self.link, min(piece.links for piece in pieces)),
            island_gpus=None if is_connected else smallest,
            nvls=self.switched and is_connected and _has_switch_reduction(self.link),
        )

    @functools.cached_property
    def _staged_alone(self) -> float:
        """The bytes/s through host memory of cards that share no switch."""
        return float(self.staged_rate(SILENT))

    def _active_counts(self, devices: Iterable[int]) -> list[int]:
        """The active links of those of the devices that have some inactive ones."""
        return [self.active_links[device] for device in devices if device in self.active_links]

    def _wired_pieces(self, devices: frozenset[int]) -> list[Piece]:
        """The connected groups among these devices, as the matrix has them."""
        size = len(devices)
        if size == 1:
            return [Piece(size, links=0)]
        counts = {self.links(a, b) for a, b in itertools.combinations(devices, 2)}
        all_pairs_joined = 0 not in counts
        if all_pairs_joined and self.switched:
            return [Piece(size, links=min(counts))]
        if all_pairs_joined and len(counts) == 1:
            return [Piece(size, links=min(counts) * (size - 1))]
        among = self.graph.subgraph(devices).copy()
        if nx.is_connected(among):
            weakest_cut, _ = nx.stoer_wagner(among)
            return [Piece(size, links=int(weakest_cut))]
        groups = nx.connected_components(among)
        return [piece for group in groups for piece in self.pieces(frozenset(group))]


def typical_accelerator(link: Link | None) -> Accelerator:
    """The first listed accelerator with this scale-up link, or a PCIe card."""
    rows = tables.rows("accelerators").values()
    matching = (row["id"] for row in rows if link and row["link"] == link.id)
    return accelerator(next(matching, _TYPICAL_CARD))


def _has_switch_reduction(link: Link) -> bool:
    """Whether the table says that this link's switches can do the sums of an all-reduce."""
    row = tables.rows("links").get(link.id)
    return row is not None and bool(row["switch_reduction"])
