"""How many of a cluster's GPUs a job should use, and with which batch.

The search takes the fastest plan on these GPUs or on fewer, so more of them are never slower. A
search at every size would take minutes. So each pair of tp and pp is first timed at all sizes in
one array, on a flattering network, and searched only at the sizes where it might win.
"""

import dataclasses
import functools
import heapq
import math
from collections.abc import Iterator

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.rates import Rates
from icmodel.core.types import Values
from icmodel.models.precision import peak_flops
from icmodel.training.feasible import fewest_gpus, no_plan_fits
from icmodel.training.footprint import first_gpus
from icmodel.training.grid import Grid
from icmodel.training.plan import Plan
from icmodel.training.ranking import Columns, least_time, may_fit, ranked
from icmodel.training.space import Space, narrowed, slices
from icmodel.training.stack import on_cluster
from icmodel.training.sync import Sync, sync
from icmodel.training.traffic import least_traffic, traffic
from icmodel.training.validity import divisors

_FIRST_AXIS = (-1, 1, 1, 1, 1)
_HUGE_MICRO_BATCH = 10**6  # at which no fixed time is left
_HYBRID_GAIN = 0.9  # of the data traffic that remains at least, when sharding in groups saves some


@dataclasses.dataclass(frozen=True)
class Sized:
    """The best plan's row, the GPUs that it uses and the space in which it was found."""

    row: Columns
    cluster: Cluster
    space: Space


def best_size(space: Space, cluster: Cluster) -> Sized:
    """The plan that trains on most tokens a second, on all of the cluster's GPUs or on fewer."""
    peak_flops(cluster.gpu, space.base.precision)
    for each in space.simplest_first(cluster):
        if found := _Search(each, cluster).best():
            return found
    raise no_plan_fits(space, cluster)


class _Search:
    """Branch and bound over the number of GPUs."""

    def __init__(self, space: Space, cluster: Cluster) -> None:
        self.space = space
        self.cluster = cluster
        self.found: Sized | None = None
        self.seconds = math.inf  # of that plan, for the requested batch
        self._layer_times: dict[int, float] = {}

    def best(self) -> Sized | None:
        """The fastest plan; None if none runs. A tie goes to the size that was tried first."""
        space = self.space
        held = space.held.get("used_gpus")
        for gpus in sorted({each or self.cluster.gpus for each in held or [None]}, reverse=True):
            part = first_gpus(self.cluster, gpus)
            self._try(part, space.grids(gpus, part))
        if not held:
            self._try_fewer()
        return self.found

    def _try(self, part: Cluster, grids: list[Grid]) -> None:
        row = ranked(self.space, part, grids, limit=1, cutoff=self.seconds)
        if row is not None and row["time"][0] < self.seconds:
            self.found = Sized(row, part, self.space)
            self.seconds = row["time"][0]

    def _try_fewer(self) -> None:
        # Entries are (seconds at least, tp, pp, GPUs). Without GPUs, they are yet to be screened.
        queue = []
        for tp, pp in self.space.pipelines():
            depth = math.ceil(self.space.model.layers / pp)
            if replicas := (self.cluster.gpus - 1) // (tp * pp):
                sequences = self.space.base.global_batch / replicas
                queue.append((sequences * depth * self._layer_time(tp), tp, pp, 0))
        heapq.heapify(queue)
        while queue and queue[0][0] < self.seconds:
            _, tp, pp, gpus = heapq.heappop(queue)
            if gpus:
                part = first_gpus(self.cluster, gpus)
                self._try(part, list(self.space.grids_of(tp, pp, gpus, part)))
                continue
            for gpus, seconds in self._bounds(tp, pp).items():
                heapq.heappush(queue, (seconds, tp, pp, gpus))

    def _bounds(self, tp: int, pp: int) -> dict[int, float]:
        """The seconds at least, for each smaller number of GPUs on which a tp and pp might win."""
        space = self.space
        cp, data_ranks = self._replica_splits
        gpus = tp * pp * cp * data_ranks
        batch = space.batch_for(data_ranks, pp).astype(np.int64)
        # A stage takes all sequences of its rank, and waits while one passes the other stages.
        passes = batch / data_ranks * math.ceil(space.model.layers / pp) + pp - 1
        seconds = (
            passes * self._layer_time(tp) / cp * space.base.global_batch / np.maximum(batch, 1)
        )
        is_open = (batch > 0) & (seconds < self.seconds) & (gpus < self.cluster.gpus)
        is_open &= gpus >= fewest_gpus(space, self.cluster)

        per_node = self.cluster.ranks_per_node
        least: dict[int, float] = {}
        if "domain_gpus" not in space.held:  # part of a node is never screened: its links differ
            least = dict.fromkeys(gpus[is_open & (gpus < per_node)].tolist(), 0.0)
        splits = np.array([gpus, cp, data_ranks, batch])[:, is_open & (gpus % per_node == 0)]
        for grid in self._at_all_sizes(tp, pp, splits.T.tolist()):
            for size, bound in self._screened(grid):
                least[size] = min(bound, least.get(size, math.inf))
        return least

    def _at_all_sizes(self, tp: int, pp: int, splits: list[list[int]]) -> Iterator[Grid]:
        """Grids whose first axis also varies the GPUs, from rows of GPUs, cp, dp and batch."""
        space = self.space
        rows = [(gpus, row) for gpus, *split in splits for row in space.batches(*split)]
        if rows:
            sizes, batches = zip(*rows, strict=True)
            experts = sorted(
                {pair for each in set(sizes) for pair in space.experts(tp, each // pp)}
            )
            gpus = np.reshape(sizes, _FIRST_AXIS).astype(np.float64)
            for grid in space.grid(self._base, tp, pp, gpus, batches, experts, [(0, 1)]):
                yield from slices(grid)

    def _screened(self, grid: Grid) -> Iterator[tuple[int, float]]:
        """The GPUs and the seconds at least of each position on the first axis that might win."""
        rates = self._rates
        is_open = _experts_divide(grid, grid.gpus) & may_fit(rates, grid)
        if not is_open.any():
            return
        grid = narrowed(grid, is_open)
        sent = traffic(rates, grid)
        is_open = _experts_divide(grid, grid.gpus) & may_fit(rates, grid)
        if not np.any(is_open & (least_time(rates, grid, sent, Sync()) < self.seconds)):
            return
        seconds = least_time(rates, grid, sent, _least_sync(rates, grid))
        least = np.where(is_open, seconds, math.inf).min(axis=(1, 2, 3, 4))
        yield from zip(grid.gpus.ravel().astype(int).tolist(), least.tolist(), strict=True)

    @functools.cached_property
    def _replica_splits(self) -> tuple[Values, Values]:
        """Each cp and number of data ranks that the cluster holds and a batch suits."""
        space = self.space
        data_ranks = np.arange(1, min(self.cluster.gpus, 2 * space.base.global_batch) + 1)
        data_ranks = data_ranks[space.batch_for(data_ranks, pp=1) > 0]
        cp, data_ranks = np.meshgrid(space.allowed("cp", divisors(space.base.seq_len)), data_ranks)
        fits = cp * data_ranks < self.cluster.gpus
        return cp[fits].astype(np.int64), data_ranks[fits]

    def _layer_time(self, tp: int) -> float:
        """The seconds of one sequence in the mean layer, in a micro-batch too large to wait."""
        if tp not in self._layer_times:
            model = self.space.model.replace(vocab=1, mtp_layers=0)
            many = _HUGE_MICRO_BATCH
            grid = Grid.of(
                model, self._base.replace(tp=tp, global_batch=many, micro_batch=many), tp
            )
            sent = least_traffic(self._rates, grid)
            seconds = least_time(self._rates, grid, sent, Sync())
            self._layer_times[tp] = float(seconds) / many / model.layers
        return self._layer_times[tp]

    @functools.cached_property
    def _base(self) -> Plan:
        return on_cluster(self.space.base, self._rates.cluster)

    @functools.cached_property
    def _rates(self) -> Rates:
        """The cluster in full racks, at one site and on a fabric that never blocks."""
        cluster = self.cluster
        rack_nodes = (cluster.server.domain_gpus or cluster.server.gpus) // cluster.server.gpus
        return Rates(
            self.cluster.replace(
                nodes=math.ceil(cluster.nodes / rack_nodes) * rack_nodes,
                domain_gpus=None,
                oversubscription=1,
                core_oversubscription=1,
                routing="adaptive",
                placement="packed",
                background_load=0,
                failed_uplinks=0,
                sites=None,
                wan=None,
            ),
            packs_groups=True,
        )


def _experts_divide(grid: Grid, gpus: Values) -> Values:
    return gpus / grid.pp % grid.expert_ranks == 0


def _least_sync(rates: Rates, grid: Grid) -> Sync:
    """Gradients are at least all-reduced once a step, or else scattered and gathered."""
    sizes, positions = np.unique(grid.gpus.ravel(), return_inverse=True)
    gpus = sizes.reshape(_FIRST_AXIS)
    divides = _experts_divide(grid, gpus)
    whole_or_sharded = np.concatenate([np.ones_like(gpus), gpus / (grid.tp * grid.pp)], axis=3)
    each_size = dataclasses.replace(
        grid,
        gpus=gpus,
        ep=np.where(divides, grid.ep, 1),
        expert_tp=np.where(divides, grid.expert_tp, grid.tp),
        zero=2.0,
        shard_group=whole_or_sharded,
    )
    sent = sync(rates, each_size)
    seconds = sent.each + sent.once + np.zeros_like(whole_or_sharded)
    return Sync(once=_HYBRID_GAIN * seconds.min(axis=3, keepdims=True)[positions])
