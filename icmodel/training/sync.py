"""The collectives that keep the replicas' weights the same. They move a layer at a time."""

from dataclasses import dataclass

import numpy as np

from icmodel.collectives.group import Group
from icmodel.collectives.kernel import outlined_time
from icmodel.collectives.machine import Machine
from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import select
from icmodel.models.precision import VALUE_BYTES
from icmodel.training.grid import Grid
from icmodel.training.holding import Holding, holdings

_MATRICES = 4  # in a GPT layer
_VECTORS = 8  # their biases, and the two of each norm


@dataclass(frozen=True, kw_only=True)
class Sync:
    """Seconds of data-parallel communication, before any overlap."""

    each: Values = 0.0  # for every micro-batch
    once: Values = 0.0  # in a step
    blocking: Values = 0.0  # in the optimizer's step, with nothing to hide behind


def sync(machine: Machine, grid: Grid) -> Sync:
    """The traffic of all kinds of weight together."""
    if np.all(grid.replicas == 1) and not grid.stage.expert_weights:
        return Sync()
    first, *others = (_Replicas(machine, grid, held).sync() for held in holdings(grid))
    add = grid.trace.add
    for other in others:
        first = Sync(
            each=add("Data traffic of a micro-batch", "T_each", first.each, other.each),
            once=add("Data traffic of the step", "T_once", first.once, other.once),
            blocking=add("Gathering all new weights", "T_block", first.blocking, other.blocking),
        )
    return first


class _Replicas:
    """The ranks that hold the same weights: groups that shard them, and copies of such groups."""

    def __init__(self, machine: Machine, grid: Grid, held: Holding) -> None:
        self.machine = machine
        self.grid = grid
        self.trace = grid.trace
        self.held = held
        self.sharers = machine.group(held.shards, held.stride)
        self.copies = machine.group(held.replicas / held.shards, held.stride * held.shards)

    def sync(self) -> Sync:
        """What ZeRO's stage makes them send, and when."""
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

        # Such a ZeRO 1 still all-reduces the gradients, which takes as long as two scatters.
        is_plain = (grid.zero == 1) & (not stack.overlaps_optimizer)
        scatters = trace.given(np.where(is_plain, 2.0, 1.0), "halves of an all-reduce")
        reduction = trace.repeat(f"Reducing the {name}' gradients", "T_reduce", scatter, scatters)
        fetches = trace.repeat(f"Fetching the {name} for both passes", "T_fetch", fetch, 2.0)
        keeps_weights = np.logical_not(grid.shards_weights)
        each_time = grid.syncs_each_micro_batch
        reduces_each_time = grid.shards_gradients | each_time
        return Sync(
            each=trace.add(
                f"Traffic of the {name} for a micro-batch",
                "T_each",
                select(grid.shards_weights, fetches, select(each_time, gather, 0.0)),
                select(reduces_each_time, reduction, 0.0),
                select(each_time, across, 0.0),
            ),
            once=trace.add(
                f"Traffic of the {name} once a step",
                "T_once",
                select(reduces_each_time, 0.0, reduction),
                select(each_time, 0.0, across),
                select(keeps_weights & np.logical_not(each_time | is_plain), renewal, 0.0),
            ),
            blocking=select(is_plain, renewal, 0.0),
        )

    def _layer_by_layer(self, collective: str, what: str, size: Values, group: Group) -> Values:
        """The seconds of a collective on `size` bytes in all, in one call for each layer."""
        if not np.any(size) or np.all(group.ranks == 1):
            return 0.0
        trace = self.trace
        of = f"the {self.held.name}' {what}"
        layers = trace.given(self.grid.stage.count, "layers of the stage")
        piece = trace(
            f"Bytes of {of} in one layer",
            workloads.divided_size,
            size=trace.given(size, "bytes of them in this collective, in all layers"),
            divisor=layers,
        )
        one = outlined_time(self.machine, collective, piece, group, trace, of=of)
        return trace.repeat(f"The same for all layers of {of}", "T_layers", one, layers)

    def _tensor_by_tensor(self) -> Values:
        """With no prefetching, ZeRO 3 gathers each tensor when it is needed."""
        if not np.any(self.grid.shards_weights):
            return 0.0
        trace = self.trace
        vector_size = self.grid.stage.count * self.grid.model.hidden * VALUE_BYTES
        matrix_size = self.held.size / _MATRICES
        matrix = self._layer_by_layer("all_gather", "matrices", matrix_size, self.sharers)
        vector = self._layer_by_layer("all_gather", "vectors", vector_size, self.sharers)
        return trace.add(
            "Fetching every tensor",
            "T_tensors",
            trace.repeat("Fetching every matrix", "T_matrices", matrix, _MATRICES),
            trace.repeat("Fetching every vector", "T_vectors", vector, _VECTORS),
        )
