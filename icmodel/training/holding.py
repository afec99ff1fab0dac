"""The weights that one rank of the fullest stage holds, and the ranks that hold the same ones."""

import functools
from dataclasses import dataclass

import numpy as np

from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import select
from icmodel.models.layers import embedding_weights
from icmodel.models.precision import VALUE_BYTES
from icmodel.training.grid import Grid

_NF4_BYTES = 4.127 / 8  # QLoRA's four bits and their quantized scales (arXiv:2305.14314)


@dataclass(frozen=True, kw_only=True)
class Holding:
    """One kind of weight on one rank, before ZeRO shards it."""

    name: str
    size: Values  # in bytes, frozen and trained together
    trained: Values  # the number of weights that have a gradient
    replicas: Values  # ranks that hold the same ones
    shards: Values  # the replicas that ZeRO spreads them over
    stride: Values  # between those ranks


def stored_bytes(grid: Grid) -> float:
    """Bytes of one weight of a layer."""
    return _NF4_BYTES if grid.base.finetune == "qlora" else VALUE_BYTES


def optimized_weights(held: Holding) -> Values:
    """The weights whose optimizer state one rank keeps."""
    return held.trained / held.shards


@functools.lru_cache(maxsize=1)  # so that an explanation derives them once
def holdings(grid: Grid) -> list[Holding]:
    """The weights that every data rank holds and, for a mixture of experts, the routed ones."""
    stage = grid.stage
    embeddings = _embeddings(grid)
    adapters: Values = 0
    in_layers = stage.weights * grid.with_mtp
    in_experts = stage.expert_weights * grid.with_mtp
    trained = in_layers + embeddings
    if grid.base.finetune:
        adapters = grid.base.lora_rank * stage.matrix_sides
        trained = adapters
    size = (
        _size(grid, "the stage's layers", in_layers, stored_bytes(grid), grid.tp)
        + _size(grid, "the embeddings", embeddings, VALUE_BYTES, grid.tp)
        + _size(grid, "the adapters", adapters, VALUE_BYTES, grid.tp)
    )
    size = grid.trace.step("Bytes of a rank's weights", "S_weights", "size", size)
    shards = np.where(grid.zero > 0, grid.shard_group, 1.0)
    common = Holding(
        name="weights",
        size=size,
        trained=trained / grid.tp,
        replicas=grid.replicas,
        shards=shards,
        stride=grid.tp,
    )
    if not grid.has_experts:
        return [common]

    # Of the GPUs that shard the other weights, those that hold the same experts shard these.
    sharding_gpus = np.asarray(shards * grid.tp, dtype=np.int64)
    holding_others = np.gcd(sharding_gpus, np.asarray(grid.expert_ranks, dtype=np.int64))
    count = in_experts / grid.expert_ranks
    experts = Holding(
        name="experts",
        size=_size(grid, "the experts", in_experts, stored_bytes(grid), grid.expert_ranks),
        trained=0.0 if grid.base.finetune else count,
        replicas=grid.replicas * grid.tp / grid.expert_ranks,
        shards=np.where(grid.zero > 0, sharding_gpus / holding_others, 1.0),
        stride=grid.expert_ranks,
    )
    return [common, experts]


def _embeddings(grid: Grid) -> Values:
    """The weights outside its layers that the fullest stage holds."""
    model = grid.model
    table = model.hidden * model.vocab
    # With two places to spare, the first stage and the last take their table in place of a layer.
    beyond_a_layer = np.maximum(table - grid.stage.weights // grid.stage.count, 0)
    in_pipeline = select(grid.spare_layers < 2, table, beyond_a_layer)
    return select(grid.pp == 1, embedding_weights(model), in_pipeline)


def _size(grid: Grid, what: str, weights: Values, value_bytes: float, ranks: Values) -> Values:
    if not np.any(weights):
        return 0.0
    return grid.trace(
        f"Bytes of {what} on one rank",
        workloads.weight_bytes,
        symbol="S_" + what.rpartition(" ")[2],
        weights=weights,
        value_bytes=value_bytes,
        divisor=grid.trace.given(ranks, "ranks that split them"),
    )
