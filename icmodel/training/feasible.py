"""Which plans of a grid run: those that fit in memory and that their stack accepts."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.core.types import Values
from icmodel.hardware.parts import usable_memory
from icmodel.training.acceptance import refusals
from icmodel.training.grid import Grid
from icmodel.training.memory import training_memory
from icmodel.training.plan_fields import SPLITS
from icmodel.training.space import Space, TooManyPlans, shape_of, slices

_MOST_GPUS = 2**20
_LEAST_BYTES = {None: 16, "lora": 2, "qlora": 0.5}  # for a weight, however it is sharded


class NoPlanFits(InputError):
    """No valid plan fits in the cluster's memory."""


class TooLittleMemory(NoPlanFits):
    """Some plans are valid, and memory alone is what stops them."""


def runs(grid: Grid, usable: float) -> Values:
    """Whether each plan fits in `usable` bytes per GPU, and its stack accepts it."""
    memory = training_memory(grid)
    # The two sides have few axes each, so that only the answer has them all.
    room = usable - (memory.weights + memory.gradients + memory.optimizer)
    fits = np.broadcast_to(memory.activations <= room, shape_of(grid))
    return accepted(grid, fits) if fits.any() else fits


def fewest_gpus(space: Space, cluster: Cluster) -> float:
    """The GPUs that the weights and optimizer state alone fill, under any sharding."""
    least_size = _LEAST_BYTES[space.base.finetune] * space.model.parameters
    return least_size / usable_memory(cluster.gpu)


def accepted(grid: Grid, among: Values) -> Values:
    """The mask `among`, without the plans that their stack refuses."""
    # Smallest first, so that most are joined before they have all axes.
    masks = sorted((refusal.where for refusal in refusals(grid)), key=np.size)
    return among & np.logical_not(functools.reduce(np.logical_or, masks, np.False_))


def no_plan_fits(space: Space, cluster: Cluster) -> NoPlanFits:
    """The error for a space in which no plan runs, with the cause and the fix."""
    grids = [piece for grid in space.grids(cluster.gpus, cluster) for piece in slices(grid)]
    usable = usable_memory(cluster.gpu)
    smallest = min((_least_memory(grid) for grid in grids), default=math.inf)
    if not grids:
        what = "the model, the sites" if cluster.site_count > 1 else "the model"
        reason = f"No split of the GPUs divides {what} and global_batch{_held_splits(space)}."
    elif smallest == math.inf:
        return NoPlanFits(
            f"No plan for {space.model.name} runs on {cluster.gpus:,} GPUs: "
            f"{_commonest_refusal(grids)}",
            "stack-refuses",
            "stack",
        )
    else:
        reason = (
            f"The smallest takes {show(smallest, 'size')} per GPU of a usable "
            f"{show(usable, 'size')}."
        )
    kind = TooLittleMemory if grids else NoPlanFits
    return kind(
        f"No plan for {space.model.name} fits on {cluster.gpus:,} GPUs. {reason} "
        f"{_gpus_needed(space, cluster)}",
        "does-not-fit" if grids else "does-not-divide",
        "nodes",
    )


def _held_splits(space: Space) -> str:
    """The end of a sentence that names the splits which the user holds."""
    held = [
        f"{name} = {' or '.join(sorted(map(str, values)))}"
        for name, values in space.held.items()
        if name in (*SPLITS, "expert_tp", "shard_group") and not values & {1, None}
    ]
    return f" with {' and '.join(held)}" if held else ""


def _least_memory(grid: Grid) -> float:
    """The bytes of the smallest plan that the stack accepts."""
    is_accepted = accepted(grid, np.ones(shape_of(grid), dtype=bool))
    return float(np.where(is_accepted, training_memory(grid).total, math.inf).min())


def _commonest_refusal(grids: Iterable[Grid]) -> str:
    refused: dict[str, int] = {}
    for grid in grids:
        for where, reason in refusals(grid):
            count = int(np.broadcast_to(where, shape_of(grid)).sum())
            refused[reason] = refused.get(reason, 0) + count
    return max(refused, key=refused.__getitem__)


def _gpus_needed(space: Space, cluster: Cluster) -> str:
    """A sentence on the fewest GPUs on which a plan fits."""
    usable = usable_memory(cluster.gpu)
    least = max(cluster.nodes + 1, math.ceil(fewest_gpus(space, cluster) / cluster.ranks_per_node))
    round_sizes = (size * 2**power for size in (2, 3) for power in range(20))
    for nodes in sorted({*range(least, least + 16), *round_sizes}):
        gpus = nodes * cluster.ranks_per_node
        if nodes < least or gpus > _MOST_GPUS:
            continue
        try:
            grids = space.grids(gpus)
        except TooManyPlans:
            continue
        if any(runs(grid, usable).any() for grid in grids):
            return f"It needs {gpus:,} GPUs (nodes={nodes}), the fewest tried on which a plan fits."
    return (
        f"None fits on up to {_MOST_GPUS:,} GPUs either. Shorten seq_len, change global_batch, or "
        "hold fewer settings."
    )
