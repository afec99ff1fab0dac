"""The plans of every layout and number of GPUs, timed together to find the few that can win.

A layout is a tp, a pp, a cp and a number of GPUs. Its other fields are added one at a time. After
each, the plans are timed with the open fields at their kindest, which bounds them from below, and
those that are slower than the best plan so far are dropped.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.rates import Rates
from icmodel.core.constants import fitted
from icmodel.core.types import Values
from icmodel.hardware.parts import usable_memory
from icmodel.models.layers import fullest_stage
from icmodel.training.feasible import accepted, fewest_gpus
from icmodel.training.grid import Grid
from icmodel.training.memory import training_memory
from icmodel.training.plan_fields import RECOMPUTE
from icmodel.training.plan_table import PlanTable, ranges
from icmodel.training.ranking import for_requested_batch
from icmodel.training.space import IN_GRID, Space
from icmodel.training.stack import on_cluster
from icmodel.training.sync import Sync, sync
from icmodel.training.timeline import timeline
from icmodel.training.traffic import Traffic, traffic
from icmodel.training.validity import divisors, most_chunks

# Confirms the plans of a tp, a pp and a number of GPUs, and returns the best seconds so far.
Confirm = Callable[[int, int, int], float]

_MANY = 1e6  # sequences, at which no fixed time is left
_FIELDS = (*IN_GRID, "gpus", "global_batch")
_TINY = 1e-12
_PLAIN: dict[str, Any] = {"cp": 1, "ep": 1, "virtual_stages": 1, "zero": 3, "recompute": 0}
_SENT = ("tensor", "context", "expert", "pipeline", "experts_cross_network")
_SYNCING = ("tp", "pp", "gpus", "ep", "expert_tp")  # all that the sync depends on, and its sharding
# The rows that are timed first at each stage, to give the others a time to beat.
_FIRST_LAYOUTS = 1000
_FIRST_BATCHES = 400
_FIRST_PIPELINES = 200


class Screening:
    """A search of a cluster: on its own network, or on a flattering one."""

    def __init__(
        self,
        space: Space,
        cluster: Cluster,
        *,
        is_flattered: bool,
        confirm: Confirm,
        seconds: float,
    ) -> None:
        self._space = space
        self._cluster = cluster
        self._is_flattered = is_flattered
        self._flattering = Rates(_flattered(cluster), packs_groups=True)
        self._confirm = confirm
        self._seconds = seconds  # to beat, for the requested batch
        self._base = on_cluster(space.base, cluster)
        self._usable = usable_memory(cluster.gpu)

    def search(self, most_gpus: int) -> None:
        """Confirm every tp, pp and number of GPUs that may hold the fastest plan."""
        layouts = self._layouts(most_gpus)
        per_node = self._cluster.ranks_per_node
        for piece in layouts.where(layouts["gpus"] % per_node == 0).best_first(
            _FIRST_LAYOUTS, self._cutoff
        ):
            for alike in self._by_kind_of_stage(piece):
                self._search_layouts(alike)
        if (
            "domain_gpus" not in self._space.held
        ):  # part of a node is not screened: its links differ
            for bound, (gpus, tp, pp), _ in _by_layout(layouts.where(layouts["gpus"] < per_node)):
                if bound <= self._seconds:
                    self._seconds = self._confirm(tp, pp, -gpus)

    def _cutoff(self) -> float:
        return self._seconds

    def _rates_on(self, gpus: Values) -> Rates:
        if self._is_flattered:
            return self._flattering
        return Rates(self._cluster, nodes=gpus / self._cluster.ranks_per_node)

    def _layouts(self, most_gpus: int) -> PlanTable:
        """Those that a batch suits, bounded by the time that their layers take at the least."""
        space = self._space
        wanted = space.base.global_batch
        data_ranks = np.arange(1, min(most_gpus, 2 * wanted) + 1)
        data_ranks = data_ranks[space.batch_for(data_ranks, pp=1) > 0]
        cp, data_ranks = np.meshgrid(space.allowed("cp", divisors(space.base.seq_len)), data_ranks)
        splits = PlanTable(cp=cp.ravel().astype(np.int64), data_ranks=data_ranks.ravel())
        splits = splits.take(np.argsort(splits["cp"] * splits["data_ranks"]))
        replicas = splits["cp"] * splits["data_ranks"]

        tp, pp = np.array(space.pipelines(), dtype=np.int64).reshape(-1, 2).T
        counts = np.searchsorted(replicas, most_gpus // (tp * pp), side="right")
        pipeline, split = ranges(np.zeros_like(counts), counts)
        gpus = (tp * pp)[pipeline] * replicas[split]
        table = splits.take(split).with_columns(tp=tp[pipeline], pp=pp[pipeline], gpus=gpus)
        batch = space.batch_for(table["data_ranks"], table["pp"]).astype(np.int64)
        table = table.with_columns(global_batch=batch)
        table = table.where((batch > 0) & (gpus >= fewest_gpus(space, self._cluster)))

        return table.with_columns(bound=self._in_layers(table, "tp") / table["cp"])

    def _in_layers(self, plans: PlanTable, *splits: str) -> Values:
        """The seconds that layers take under some splits, in micro-batches too large to wait."""
        if not len(plans):
            return np.zeros(0)
        model = self._space.model
        distinct, positions = plans.distinct(*splits)
        given: dict[str, Any] = {name: distinct[name].astype(np.float64) for name in splits}
        fields: dict[str, Any] = _PLAIN | {"expert_tp": 1} | given
        grid = Grid(
            model=model.replace(vocab=1, mtp_layers=0),
            base=self._base,
            gpus=given["tp"] * given.get("cp", 1),
            pp=1,
            shard_group=1,
            global_batch=_MANY * _MANY,
            micro_batch=_MANY,
            **fields,
        )
        sent = traffic(self._flattering, grid)
        parts = timeline(self._cluster, grid, sent, Sync(), fitted("training"))
        one_layer = parts.total() / grid.global_batch / model.layers
        # A stage takes all sequences of its rank, and waits while one passes the other stages.
        sequences = plans["global_batch"] / plans["data_ranks"]
        passes = sequences * np.ceil(model.layers / plans["pp"]) + plans["pp"] - 1
        return passes * one_layer[positions] * self._base.global_batch / plans["global_batch"]

    def _by_kind_of_stage(self, layouts: PlanTable) -> Iterator[PlanTable]:
        """The layouts apart whose fullest stages send different kinds of traffic."""
        pipelines, positions = layouts.distinct("pp")
        kinds = np.array([self._kind_of_stage(pp) for pp in pipelines["pp"].tolist()])[positions]
        for kind in np.unique(kinds):
            yield layouts.where(kinds == kind)

    def _kind_of_stage(self, pp: int) -> int:
        blocks = [
            each for each, _ in fullest_stage(self._space.model, pp, self._base.seq_len).blocks
        ]
        sends = ("expert_weights", "kv_width", "traded_width")
        return sum(2**n for n, name in enumerate(sends) if any(getattr(x, name) for x in blocks))

    def _search_layouts(self, layouts: PlanTable) -> None:
        """Add the micro-batch, the experts and the recomputation, which settle the traffic."""
        space = self._space
        plans = layouts.with_columns(
            sequences=layouts["global_batch"] // layouts["data_ranks"],
            stage_gpus=layouts["gpus"] // layouts["pp"],
        )
        plans = plans.widened(["ep", "expert_tp"], space.experts, "tp", "stage_gpus")
        if math.isfinite(self._seconds) and len(plans) > _FIRST_LAYOUTS:
            seconds = self._in_layers(plans, "tp", "cp", "ep", "expert_tp")
            plans = plans.where(seconds <= self._seconds)
        plans = self._fitting(plans).widened(["micro_batch"], space.micro_batches, "sequences")
        plans = self._fitting(plans).widened(["recompute"], lambda _: space.recomputes(), "pp")
        plans = self._fitting(plans)
        if not len(plans):
            return
        sent = traffic(self._rates_on(plans["gpus"]), self._grid(plans))
        plans = plans.with_columns(**{name: getattr(sent, name) for name in _SENT})
        for piece in self._bounded(plans).best_first(_FIRST_BATCHES, self._cutoff):
            self._search_pipelines(piece)

    def _search_pipelines(self, plans: PlanTable) -> None:
        """Add the least that a sync takes, and the interleaving."""
        syncs, positions = plans.distinct(*_SYNCING)
        syncs = syncs.with_columns(
            replicas=syncs["gpus"] // (syncs["tp"] * syncs["pp"]), number=np.arange(len(syncs))
        )
        counts_of_all = len(syncs)
        syncs = syncs.widened(["zero", "shard_group"], self._space.shardings, "replicas")
        if not len(syncs):
            return
        seconds = sync(self._rates_on(syncs["gpus"]), self._grid(syncs))
        syncs = syncs.with_columns(**seconds._asdict())
        least = np.full(counts_of_all, math.inf)
        np.minimum.at(
            least, syncs["number"], np.maximum(syncs["each"], syncs["once"]) + syncs["blocking"]
        )
        counts = np.bincount(syncs["number"], minlength=counts_of_all)

        plans = plans.with_columns(number=positions, once=least[positions])
        plans = self._bounded(plans.where(counts[positions] > 0))
        plans = self._fitting(plans.widened(["virtual_stages"], self._space.chunk_counts, "pp"))
        for piece in self._bounded(plans).best_first(_FIRST_PIPELINES, self._cutoff):
            number = piece["number"]
            rows, chosen = ranges((np.cumsum(counts) - counts)[number], counts[number])
            shardings = {
                name: syncs[name][chosen] for name in ("zero", "shard_group", *Sync._fields)
            }
            whole = self._fitting(piece.take(rows).with_columns(**shardings))
            self._confirm_accepted(self._bounded(whole))

    def _confirm_accepted(self, plans: PlanTable) -> None:
        """Confirm those that their stack accepts, the fastest first."""
        queue = [(bound, False, key, own) for bound, key, own in _by_layout(plans)]
        while queue and queue[0][0] <= self._seconds:
            _, is_accepted, (gpus, tp, pp), own = heapq.heappop(queue)
            if is_accepted:
                self._seconds = self._confirm(tp, pp, -gpus)
                continue
            rows = plans.take(own)
            grid = self._grid(rows, tp=float(tp), pp=float(pp), gpus=-gpus)
            bounds = rows["bound"][accepted(grid, np.ones(len(own), dtype=bool))]
            if len(bounds):
                heapq.heappush(queue, (bounds.min(), True, (gpus, tp, pp), own))

    def _grid(self, plans: PlanTable, **fields: Values) -> Grid:
        """The plans, with each field that is still open at what takes least memory."""
        given = {
            name: plans[name].astype(np.float64) for name in _FIELDS if name in plans.columns
        } | fields
        replicas = given["gpus"] / (given["tp"] * given["pp"])
        open_fields = {"global_batch": 1, "micro_batch": 1, "recompute": RECOMPUTE.index("full")}
        whole: dict[str, Any] = _PLAIN | open_fields | {"shard_group": replicas} | given
        return Grid(model=self._space.model, base=self._base, **whole)

    def _fitting(self, plans: PlanTable) -> PlanTable:
        if not len(plans):
            return plans
        return plans.where(training_memory(self._grid(plans)).total <= self._usable)

    def _bounded(self, plans: PlanTable) -> PlanTable:
        """The plans that may still win, each with the seconds that it takes at the least."""
        if not len(plans):
            return plans
        sent = {name: plans[name] for name in _SENT}
        if "virtual_stages" in plans.columns:
            grid = self._grid(plans)
            sent["pipeline"] = sent["pipeline"] * grid.virtual_stages
        else:  # the least bubble, with the least sends
            grid = self._grid(plans, virtual_stages=most_chunks(self._space.model, plans["pp"]))
        families = self._flattering.fallback_families
        within = Traffic(**sent, mean_pipeline=sent["pipeline"], network_families=families)
        between = Sync(*(plans.columns.get(name, 0.0) for name in Sync._fields))
        parts = timeline(self._cluster, grid, within, between, fitted("training"))
        if "virtual_stages" not in plans.columns:  # nor does fewer chunks' bubble wait for a round
            full = (grid.pp - 1) / grid.virtual_stages
            starved = formulas.pipeline_bubble.unchecked(
                1, grid.pp, grid.virtual_stages, grid.micro_batches
            )
            parts = parts._replace(bubble=parts.bubble * full / np.maximum(starved, full + _TINY))
        seconds = for_requested_batch(parts.total(), grid)
        return plans.with_columns(bound=seconds).where(seconds <= self._seconds)


def _by_layout(plans: PlanTable) -> list[tuple[float, tuple[int, int, int], Values]]:
    """For each negated number of GPUs, tp and pp: its least bound and its rows, the least first."""
    if not len(plans):
        return []
    layouts, positions = plans.distinct("gpus", "tp", "pp")
    order = np.argsort(positions, stable=True)
    starts = np.searchsorted(positions[order], np.arange(len(layouts)))
    bounds = np.minimum.reduceat(plans["bound"][order], starts).tolist()
    keys = zip(
        (-layouts["gpus"]).tolist(), layouts["tp"].tolist(), layouts["pp"].tolist(), strict=True
    )
    return sorted(zip(bounds, keys, np.split(order, starts[1:]), strict=True))


def _flattered(cluster: Cluster) -> Cluster:
    """The cluster in full racks, at one site and on a fabric that never blocks."""
    rack_nodes = (cluster.server.domain_gpus or cluster.server.gpus) // cluster.server.gpus
    return cluster.replace(
        nodes=math.ceil(cluster.nodes / rack_nodes) * rack_nodes,
        domain_gpus=None,
        oversubscription=1,
        core_oversubscription=1,
        routing="adaptive",
        placement="packed",
        background_load=0,
        failed_uplinks=0,
        wan=None,
    )
