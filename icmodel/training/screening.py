"""Branch and bound over the plans for every number of GPUs, to find the few that can be fastest.

The search starts from layouts: a tp, a pp, a cp and a number of GPUs. It then adds the other fields
of a plan in three rounds. After each round it times the plans with the most favourable values of
the fields that are still open, which gives a lower bound, and drops those whose bound exceeds the
best time so far. The plans that remain are timed exactly by the caller.

All times are seconds for the batch that was asked for.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster, rack_nodes
from icmodel.collectives.rates import Rates
from icmodel.core.constants import fitted
from icmodel.core.types import Values
from icmodel.hardware.parts import usable_memory
from icmodel.models.layers import fullest_stage
from icmodel.training.feasible import accepted, fewest_gpus
from icmodel.training.footprint import sites_used
from icmodel.training.grid import Grid
from icmodel.training.memory import training_memory
from icmodel.training.plan_fields import RECOMPUTE
from icmodel.training.plan_table import PlanTable, join_groups, join_prefixes
from icmodel.training.ranking import for_requested_batch
from icmodel.training.space import IN_GRID, Space
from icmodel.training.stack import on_cluster
from icmodel.training.sync import Sync, sync
from icmodel.training.timeline import timeline
from icmodel.training.traffic import Traffic, traffic
from icmodel.training.validity import divisors, most_chunks

# Times exactly all plans with a tp, a pp and a number of GPUs, and returns the best time so far.
TimeExactly = Callable[[int, int, int], float]

_HUGE_MICRO_BATCH = 1e6  # sequences, beside which latencies and launch times vanish
_GRID_COLUMNS = (*IN_GRID, "gpus", "global_batch")
_TRAFFIC_COLUMNS = ("tensor", "context", "expert", "pipeline", "experts_cross_network")
_LEAST_MEMORY: dict[str, Any] = {
    "global_batch": 1,
    "micro_batch": 1,
    "cp": 1,
    "virtual_stages": 1,
    "zero": 3,
    "recompute": RECOMPUTE.index("full"),
}
# Each round starts with this many rows, so that the others soon have a time to beat.
_FIRST_LAYOUTS = 1000
_FIRST_MICRO_BATCHES = 400
_FIRST_INTERLEAVINGS = 200


class Screening:
    """One search of a cluster, for a plan that takes less than `best_time`.

    With `on_ideal_network`, traffic is bounded on `_ideal(cluster)` and not on the cluster itself.
    """

    def __init__(
        self,
        space: Space,
        cluster: Cluster,
        *,
        on_ideal_network: bool,
        time_exactly: TimeExactly,
        best_time: float,
    ) -> None:
        self._space = space
        self._cluster = cluster
        self._on_ideal_network = on_ideal_network
        self._ideal_rates = Rates(_ideal(cluster), packs_groups=True)
        self._time_exactly = time_exactly
        self._best_time = best_time
        self._base = on_cluster(space.base, cluster)
        self._layers_alone = space.model.replace(vocab=1, mtp_layers=0)

    def search(self, most_gpus: int) -> None:
        """Have every tp, pp and number of GPUs timed exactly that may hold the fastest plan."""
        layouts = self._layouts(most_gpus)
        per_node = self._cluster.ranks_per_node
        on_whole_nodes = layouts.where(layouts["gpus"] % per_node == 0)
        for chunk in self._promising(on_whole_nodes, _FIRST_LAYOUTS):
            for alike in self._split_by_collectives(chunk):
                self._add_micro_batches(alike)

        if "domain_gpus" in self._space.held:
            return
        # Part of a node has other links than a whole one, so only the layouts' bounds hold for it.
        for finalist in _finalists(layouts.where(layouts["gpus"] < per_node)):
            if finalist.bound <= self._best_time:
                self._best_time = self._time_exactly(finalist.tp, finalist.pp, finalist.gpus)

    # The rounds, each of which calls the next.

    def _layouts(self, most_gpus: int) -> PlanTable:
        """The layouts that divide the batch and the sites, with the bound from their layers."""
        space = self._space
        data_ranks = np.arange(1, min(most_gpus, 2 * space.base.global_batch) + 1)
        data_ranks = data_ranks[space.batch_for(data_ranks, pp=1) > 0]
        cp, data_ranks = np.meshgrid(space.allowed("cp", divisors(space.base.seq_len)), data_ranks)
        splits = PlanTable(cp=cp.ravel().astype(np.int64), data_ranks=data_ranks.ravel())
        splits = splits.with_columns(replicas=splits["cp"] * splits["data_ranks"])
        splits = splits.take(np.argsort(splits["replicas"]))

        # Each (tp, pp) goes with all the splits for whose replicas there are enough GPUs.
        tp, pp = np.array(space.pipelines(), dtype=np.int64).reshape(-1, 2).T
        counts = np.searchsorted(splits["replicas"], most_gpus // (tp * pp), side="right")
        pipeline, split = join_prefixes(counts)
        layouts = splits.take(split).with_columns(tp=tp[pipeline], pp=pp[pipeline])

        gpus = layouts["tp"] * layouts["pp"] * layouts["replicas"]
        batch = space.batch_for(layouts["data_ranks"], layouts["pp"]).astype(np.int64)
        layouts = layouts.with_columns(gpus=gpus, global_batch=batch).where(
            (batch > 0)
            & (gpus >= fewest_gpus(space, self._cluster))
            & (layouts["replicas"] % self._data_sites(gpus) == 0)
        )
        return layouts.with_columns(bound=self._bound_from_layers(layouts, "tp") / layouts["cp"])

    def _add_micro_batches(self, layouts: PlanTable) -> None:
        """Add the experts' split, the micro-batch and the recomputation, which fix the traffic."""
        space = self._space
        plans = layouts.with_columns(
            sequences=layouts["global_batch"] // layouts["data_ranks"],
            stage_gpus=layouts["gpus"] // layouts["pp"],
        )
        plans = plans.expand(["ep", "expert_tp"], space.experts, given=["tp", "stage_gpus"])
        if math.isfinite(self._best_time) and len(plans) > _FIRST_LAYOUTS:
            bounds = self._bound_from_layers(plans, "tp", "cp", "ep", "expert_tp")
            plans = plans.where(bounds <= self._best_time)
        plans = self._fitting(plans)
        plans = plans.expand(["micro_batch"], space.micro_batches, given=["sequences"])
        plans = self._fitting(plans)
        plans = plans.expand(["recompute"], lambda pp: space.recomputes(), given=["pp"])
        plans = self._fitting(plans)
        if not len(plans):
            return

        site_gpus = plans["gpus"] / self._data_sites(plans["gpus"])  # which hold whole pipelines
        sent = traffic(self._rates(plans["gpus"]), self._grid(plans, gpus=site_gpus))
        plans = plans.with_columns(**{name: getattr(sent, name) for name in _TRAFFIC_COLUMNS})
        for chunk in self._promising(self._bounded(plans), _FIRST_MICRO_BATCHES):
            self._add_interleavings(chunk)

    def _add_interleavings(self, plans: PlanTable) -> None:
        """Add the virtual stages, with the least data-parallel traffic of any sharding."""
        shardings, groups = self._shardings(plans)
        if not len(shardings):
            return
        # Traffic for each micro-batch costs at least as much as if it came once in a step.
        sync_time = np.maximum(shardings["each"], shardings["once"]) + shardings["blocking"]
        least = np.full(groups.max() + 1, math.inf)
        np.minimum.at(least, shardings["group"], sync_time)
        plans = plans.with_columns(group=groups, once=least[groups])
        plans = self._bounded(plans.where(np.isfinite(plans["once"])))

        plans = plans.expand(["virtual_stages"], self._space.chunk_counts, given=["pp"])
        for chunk in self._promising(self._bounded(self._fitting(plans)), _FIRST_INTERLEAVINGS):
            self._add_shardings(chunk, shardings)

    def _add_shardings(self, plans: PlanTable, shardings: PlanTable) -> None:
        """Add the ZeRO stage and its group, and have the fastest plans that run timed exactly."""
        rows, chosen = join_groups(plans["group"], np.bincount(shardings["group"]))
        added = {name: shardings[name][chosen] for name in ("zero", "shard_group", *Sync._fields)}
        plans = self._bounded(self._fitting(plans.take(rows).with_columns(**added)))

        # A stack's rules take one tp and pp at a time, so they are checked as late as possible.
        queue = _finalists(plans)
        while queue and queue[0].bound <= self._best_time:
            finalist = heapq.heappop(queue)
            tp, pp, gpus = finalist.tp, finalist.pp, finalist.gpus
            if finalist.is_accepted:
                self._best_time = self._time_exactly(tp, pp, gpus)
                continue
            own = plans.take(finalist.rows)
            grid = self._grid(own, tp=float(tp), pp=float(pp), gpus=gpus)
            bounds = own["bound"][accepted(grid, np.ones(len(own), dtype=bool))]
            if len(bounds):
                finalist.bound, finalist.is_accepted = bounds.min(), True
                heapq.heappush(queue, finalist)

    # Lower bounds.

    def _bound_from_layers(self, plans: PlanTable, *splits: str) -> Values:
        """The time of the layers alone under the named splits, at their best efficiency."""
        if not len(plans):
            return np.zeros(0)
        model = self._layers_alone
        distinct, indices = plans.distinct(*splits)
        fields: dict[str, Any] = {"cp": 1, "ep": 1, "expert_tp": 1}
        fields |= {name: distinct[name].astype(np.float64) for name in splits}
        grid = Grid(
            model=model,
            base=self._base,
            gpus=fields["tp"] * fields["cp"],
            global_batch=_HUGE_MICRO_BATCH**2,  # beside which the optimizer's step vanishes too
            micro_batch=_HUGE_MICRO_BATCH,
            pp=1,
            virtual_stages=1,
            zero=3,
            shard_group=1,
            recompute=RECOMPUTE.index("none"),
            **fields,
        )
        sent = traffic(self._ideal_rates, grid)
        step_time = timeline(self._cluster, grid, sent, Sync(), fitted("training")).total()
        layer_time = (step_time / grid.global_batch / model.layers)[indices]  # for one sequence
        # A stage takes all of its rank's sequences, and waits while one passes the other stages.
        sequences = plans["global_batch"] / plans["data_ranks"]
        passes = sequences * np.ceil(model.layers / plans["pp"]) + plans["pp"] - 1
        return passes * layer_time * self._base.global_batch / plans["global_batch"]

    def _bounded(self, plans: PlanTable) -> PlanTable:
        """The plans that may still be fastest, with a `bound` from all the traffic in the table."""
        if not len(plans):
            return plans
        sent = {name: plans[name] for name in _TRAFFIC_COLUMNS}
        has_interleaving = "virtual_stages" in plans.columns
        if has_interleaving:
            grid = self._grid(plans)
            sent["pipeline"] = sent["pipeline"] * grid.virtual_stages
        else:  # the short bubble of the most chunks, with the few sends of one
            grid = self._grid(plans, virtual_stages=most_chunks(self._space.model, plans["pp"]))
        families = self._ideal_rates.fallback_families
        within = Traffic(**sent, mean_pipeline=sent["pipeline"], network_families=families)
        between = Sync(*(plans.columns.get(name, 0.0) for name in Sync._fields))
        parts = timeline(self._cluster, grid, within, between, fitted("training"))
        if not has_interleaving:
            parts = parts._replace(bubble=parts.bubble * _unstarved_share(grid))
        bounds = for_requested_batch(parts.total(), grid)
        return plans.with_columns(bound=bounds).where(bounds <= self._best_time)

    def _fitting(self, plans: PlanTable) -> PlanTable:
        """The plans that fit in memory for some values of their open fields."""
        if not len(plans):
            return plans
        memory = training_memory(self._grid(plans)).total
        return plans.where(memory <= usable_memory(self._cluster.gpu))

    def _shardings(self, plans: PlanTable) -> tuple[PlanTable, Values]:
        """The times of each `Sync` that the plans can have, by `group`, and each plan's group."""
        if self._base.site_sync_every > 1:  # each site then shards and syncs on its own
            plans = plans.with_columns(gpus=plans["gpus"] // self._data_sites(plans["gpus"]))
        table, groups = plans.distinct("tp", "pp", "gpus", "ep", "expert_tp")
        replicas = table["gpus"] // (table["tp"] * table["pp"])
        table = table.with_columns(replicas=replicas, group=np.arange(len(table)))
        table = table.expand(["zero", "shard_group"], self._space.shardings, given=["replicas"])
        if len(table):
            times = sync(self._rates(table["gpus"]), self._grid(table))
            table = table.with_columns(**times._asdict())
        return table, groups

    # What the rounds share.

    def _promising(self, plans: PlanTable, first_rows: int) -> Iterator[PlanTable]:
        """Chunks of the plans, lowest bounds first, for as long as they may beat the best."""
        return plans.lowest_bounds_first(first_rows, lambda: self._best_time)

    def _split_by_collectives(self, layouts: PlanTable) -> Iterator[PlanTable]:
        """Tables in each of which the fullest stages run the same collectives, as `Grid` needs."""
        depths: dict[tuple[bool, ...], list[int]] = {}
        for pp in np.unique(layouts["pp"]).tolist():
            blocks = fullest_stage(self._space.model, pp, self._base.seq_len).blocks
            routes_tokens = any(block.expert_weights for block, _ in blocks)
            gathers_keys = any(block.kv_width for block, _ in blocks)
            trades_states = any(block.traded_width for block, _ in blocks)
            depths.setdefault((trades_states, gathers_keys, routes_tokens), []).append(pp)
        for _, alike in sorted(depths.items()):
            yield layouts.where(np.isin(layouts["pp"], alike))

    def _grid(self, plans: PlanTable, **overrides: Values) -> Grid:
        """The plans as a grid, with each open field at the value that takes least memory."""
        known = (name for name in _GRID_COLUMNS if name in plans.columns)
        fields: dict[str, Any] = {name: plans[name].astype(np.float64) for name in known}
        fields = _LEAST_MEMORY | fields | overrides
        fields.setdefault("shard_group", fields["gpus"] / (fields["tp"] * fields["pp"]))
        return Grid(model=self._space.model, base=self._base, **fields)

    def _rates(self, gpus: Values) -> Rates:
        """The rates of jobs on so many GPUs."""
        if self._on_ideal_network:
            return self._ideal_rates
        return Rates(self._cluster, nodes=gpus / self._cluster.ranks_per_node)

    def _data_sites(self, gpus: Values) -> Values:
        """The sites over which jobs on so many GPUs spread their replicas."""
        return sites_used(self._cluster, gpus) if self._base.across_sites == "data" else 1


@dataclass
class _Finalist:
    """The `rows` of a table that share a number of GPUs, a tp and a pp, and their lowest bound."""

    bound: float
    gpus: int
    tp: int
    pp: int
    rows: Values
    is_accepted: bool = False  # whether `bound` is that of a plan which the stack accepts

    def __lt__(self, other: "_Finalist") -> bool:
        """The lower bound comes first, and of two equal ones that with more GPUs."""
        own = (self.bound, self.is_accepted, other.gpus, self.tp, self.pp)
        return own < (other.bound, other.is_accepted, self.gpus, other.tp, other.pp)


def _finalists(plans: PlanTable) -> list[_Finalist]:
    """The plans grouped by number of GPUs, tp and pp, in rising order of their bounds."""
    if not len(plans):
        return []
    distinct, indices = plans.distinct("gpus", "tp", "pp")
    order = np.argsort(indices, stable=True)
    starts = np.searchsorted(indices[order], np.arange(len(distinct)))
    bounds = np.minimum.reduceat(plans["bound"][order], starts).tolist()
    gpus, tp, pp = (values.tolist() for values in distinct.columns.values())
    return sorted(map(_Finalist, bounds, gpus, tp, pp, np.split(order, starts[1:])))


def _unstarved_share(grid: Grid) -> Values:
    """The share of the bubble that is left if no chunk waits for want of micro-batches.

    Fewer chunks wait less, so a bound over all numbers of chunks must leave that wait out.
    """
    fed, starved = (
        formulas.pipeline_bubble.unchecked(1, grid.pp, grid.virtual_stages, micro_batches)
        for micro_batches in (grid.pp, grid.micro_batches)
    )
    return fed / np.where(grid.pp > 1, starved, 1)


def _ideal(cluster: Cluster) -> Cluster:
    """The cluster in full racks, at one site and on a fabric that never blocks."""
    per_rack = rack_nodes(cluster.server)
    return cluster.replace(
        nodes=math.ceil(cluster.nodes / per_rack) * per_rack,
        domain_gpus=None,
        oversubscription=1,
        core_oversubscription=1,
        routing="adaptive",
        placement="packed",
        background_load=0,
        failed_uplinks=0,
        wan=None,
    )
