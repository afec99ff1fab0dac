"""The collectives that keep the replicas' weights the same. They move a layer at a time."""

from typing import NamedTuple

import numpy as np

from icmodel.collectives.kernel import collective_time
from icmodel.collectives.rates import Rates
from icmodel.core.types import Values
from icmodel.formulas.trace import select
from icmodel.models.precision import VALUE_BYTES
from icmodel.training.grid import Grid
from icmodel.training.holding import Holding, holdings
from icmodel.training.sites import separate_sites, within_stage

_MATRICES = 4  # in a GPT layer
_VECTORS = 8  # their biases, and the two of each norm


class Sync(NamedTuple):
    """Seconds of data-parallel communication, before any overlap."""

    each: Values = 0.0  # for every micro-batch
    once: Values = 0.0  # in a step
    blocking: Values = 0.0  # in the optimizer's step, with nothing to hide behind


def sync(rates: Rates, grid: Grid) -> Sync:
    """The data-parallel traffic of the dense weights and of the experts together."""
    if np.all(grid.replicas == 1) and not grid.has_experts:
        return Sync()
    kinds = [_Replicas(rates, grid, held).sync() for held in holdings(grid)]
    return Sync(*(sum(of_each_kind) for of_each_kind in zip(*kinds, strict=True)))


class _Replicas:
    """The ranks that hold the same weights: groups that shard them, and copies of such groups."""

    def __init__(self, rates: Rates, grid: Grid, held: Holding) -> None:
        self.grid = grid
        self.trace = grid.trace
        self.held = held
        self.rates = rates
        self.sites = separate_sites(grid.base, rates.cluster)
        self.sharers = within_stage(rates, grid, held.shards, held.stride)
        copies = np.maximum(held.replicas / self.sites / held.shards, 1)
        self.copies = within_stage(rates, grid, copies, held.stride * held.shards)

    def sync(self) -> Sync:
        """The seconds of the collectives that the ZeRO stage needs, by when they happen."""
        grid = self.grid
        trace = self.trace
        name = self.held.name
        stack = grid.stack
        gradient_bytes = np.where(grid.zero < 2, stack.all_reduced_bytes, stack.scattered_bytes)
        gradients = self.held.trained * gradient_bytes
        scatter = self._layer_by_layer("reduce_scatter", "gradients", gradients, self.sharers)
        across = self._layer_by_layer(
            "all_reduce", "gradients", gradients / self.held.shards, self.copies
        )
        gather = self._layer_by_layer("all_gather", "values", self.held.size, self.sharers)
        renewal = gather
        if grid.base.finetune:  # only the adapters are new after a step
            adapters = self.held.trained * VALUE_BYTES
            renewal = self._layer_by_layer("all_gather", "adapters", adapters, self.sharers)
        fetch = gather if grid.base.dp_overlap else self._tensor_by_tensor()

        # ZeRO 1 without a distributed optimizer all-reduces, which takes as long as two scatters.
        is_plain = (grid.zero == 1) & (not stack.overlaps_optimizer)
        reduction = select(is_plain, 2 * scatter, scatter)
        keeps_weights = np.logical_not(grid.shards_weights)
        each_time = grid.syncs_each_micro_batch
        reduces_each_time = grid.shards_gradients | each_time
        each = (
            select(grid.shards_weights, 2 * fetch, select(each_time, gather, 0.0))  # both passes
            + select(reduces_each_time, reduction, 0.0)
            + select(each_time, across, 0.0)
        )
        once = (
            select(reduces_each_time, 0.0, reduction)
            + select(each_time, 0.0, across)
            + select(keeps_weights & np.logical_not(each_time | is_plain), renewal, 0.0)
        )
        return Sync(
            each=trace.step(f"Traffic of the {name} for a micro-batch", "T_each", "time", each),
            once=trace.step(f"Traffic of the {name} once a step", "T_once", "time", once),
            blocking=select(is_plain, renewal, 0.0) + self._between_sites(gradients),
        )

    def _between_sites(self, gradients: Values) -> Values:
        """A step's share of the sync of separate sites, in which each rank sends its part."""
        if self.sites == 1:
            return 0.0
        in_site = np.maximum(self.held.replicas / self.sites, 1)
        group = within_stage(self.rates, self.grid, self.sites, self.held.stride * in_site)
        one = self._layer_by_layer("all_reduce", "updates", gradients / in_site, group)
        return one / self.trace.given(self.grid.base.site_sync_every, "steps between syncs", "H")

    def _layer_by_layer(self, collective: str, what: str, size: Values, group: Rates) -> Values:
        """The seconds of a collective on `size` bytes in all, in one call for each layer."""
        if not np.any(size) or np.all(group.group.ranks == 1):
            return 0.0
        trace = self.trace
        of = f"the {self.held.name}' {what}"
        layers = trace.given(self.grid.stage.count, "layers of the stage", "L_stage", "count")
        in_all = trace.given(size, f"bytes of {of} in this collective, in all layers", "S", "size")
        return layers * collective_time(group, collective, in_all / layers, of=of)

    def _tensor_by_tensor(self) -> Values:
        """Seconds for ZeRO 3 to gather the weights one tensor at a time, with no prefetching."""
        if not np.any(self.grid.shards_weights):
            return 0.0
        trace = self.trace
        vector_size = self.grid.stage.count * self.grid.model.hidden * VALUE_BYTES
        matrix_size = self.held.size / _MATRICES
        matrix = self._layer_by_layer("all_gather", "matrices", matrix_size, self.sharers)
        vector = self._layer_by_layer("all_gather", "vectors", vector_size, self.sharers)
        every_tensor = _MATRICES * matrix + _VECTORS * vector
        return trace.step("Fetching every tensor", "T_tensors", "time", every_tensor)
