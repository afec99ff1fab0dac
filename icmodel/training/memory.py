"""What one GPU holds while training."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icmodel.core.display import show
from icmodel.core.results import Result
from icmodel.core.types import Floats, Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import select
from icmodel.models.precision import BYTES, VALUE_BYTES
from icmodel.training.grid import Grid
from icmodel.training.holding import Holding, holdings

_OPTIMIZER_BYTES = 12  # fp32 master weights and Adam's two moments
_SCORE_BYTES = 5  # softmax, its dropout mask and output (Korthikanti et al., arXiv:2205.05198)
_LOGIT_BYTES = 4


@dataclass(frozen=True, repr=False)
class Memory(Result):
    """What the fullest GPU holds while training.

    Attributes
    ----------
    weights, gradients : float
        Bytes of each. Weights take 16 bits, or 4 under QLoRA, and gradients the stack's 16 or 32.
    optimizer : float
        Bytes of the fp32 master weights and Adam's two moments.
    activations : float
        Bytes that are kept for the backward pass, at their peak.

    References
    ----------
    Korthikanti et al., arXiv:2205.05198, for the activations.

    Examples
    --------
    >>> plan = ic.Plan(seq_len=1024, global_batch=8, zero=0)
    >>> step = ic.training_step("gpt2", ic.Cluster("dgx-h100"), plan)
    >>> step.memory.weights / step.model.parameters, step.memory.optimizer / step.model.parameters
    (2.0, 12.0)
    """

    weights: Floats
    gradients: Floats
    optimizer: Floats
    activations: Floats

    @property
    def total(self) -> Floats:
        """Bytes in all."""
        return self.weights + self.gradients + self.optimizer + self.activations

    def _title(self) -> str:
        return "Memory per GPU"

    def _rows(self) -> list[tuple[str, str]]:
        return [
            (name.capitalize(), show(size, "size"))
            for name, size in (dataclasses.asdict(self) | {"total": self.total}).items()
        ]


def training_memory(grid: Grid) -> Memory:
    """What the fullest GPU holds under each plan of a grid."""
    trace = grid.trace
    kinds = holdings(grid)

    def of_all_kinds(what: str, size_of: Callable[[Grid, Holding], Values]) -> Values:
        size = sum(size_of(grid, held) for held in kinds)
        return trace.headline(trace.step(f"Memory for all {what}", f"M_{what}", "size", size))

    return Memory(
        weights=of_all_kinds("weights", _weights),
        gradients=of_all_kinds("gradients", _gradients),
        optimizer=of_all_kinds("states", _optimizer),
        activations=trace.headline(_activations(grid)),
    )


def _weights(grid: Grid, held: Holding) -> Values:
    return _sharded_where(grid.shards_weights, grid, held, held.name, held.size)


def _gradients(grid: Grid, held: Holding) -> Values:
    if not np.any(held.trained):
        return 0.0
    what = f"{held.name}' gradients"
    trained = grid.trace.given(held.trained, f"the {held.name} that a rank trains", "N_trained")
    whole = trained * grid.trace.given(grid.stack.gradient_bytes, "bytes of a gradient", "beta")
    return _sharded_where(grid.shards_gradients, grid, held, what, whole)


def _sharded_where(
    is_sharded: Values, grid: Grid, held: Holding, what: str, whole: Values
) -> Values:
    sharded = grid.trace(
        f"What ZeRO leaves of the {what}",
        workloads.sharded_size,
        size=whole,
        divisor=grid.trace.given(held.shards, "ranks that shard them"),
        layers=grid.stage.count,
    )
    return select(is_sharded, sharded, whole)


def _optimizer(grid: Grid, held: Holding) -> Values:
    if not np.any(held.trained):
        return 0.0
    trace = grid.trace
    return trace(
        f"Bytes of the {held.name}' optimizer state",
        workloads.weight_bytes,
        symbol="S_states",
        weights=trace.given(held.trained, "those that a rank trains"),
        value_bytes=trace.given(_OPTIMIZER_BYTES, "an fp32 master weight and Adam's two moments"),
        divisor=trace.given(held.shards, "ranks that shard them"),
    )


def _activations(grid: Grid) -> Values:
    """Bytes of activations on the fullest stage, at their peak."""
    trace = grid.trace
    model = grid.model
    count = grid.stage.count
    inner, outer = _token_bytes(grid)
    scores: Values = 0.0
    if not grid.base.flash_attention:
        heads = grid.stage.total(lambda block: block.score_heads)
        scores = _SCORE_BYTES * heads * grid.base.seq_len
    layer_inputs = count * model.hidden * VALUE_BYTES
    kept_inner = select(grid.recomputes_attention, inner, inner + scores)
    kept_inner = select(grid.recomputes_layers, 0.0, kept_inner)
    kept_outer = select(grid.recomputes_layers, layer_inputs, outer)
    kept = _of_tokens(grid, "Activations that a micro-batch keeps", kept_inner, kept_outer)
    rebuilt = _of_tokens(
        grid,
        "What one layer rebuilds in the backward pass",
        (inner + scores - kept_inner) / count,
        (outer - kept_outer) / count,
    )
    logits = trace(
        "Bytes of the logits",
        workloads.token_bytes,
        symbol="S_logits",
        tokens=grid.tokens,
        values=trace.given(model.vocab * (1 + model.mtp_layers), "logits of a token"),
        value_bytes=_LOGIT_BYTES,
        ranks=trace.given(grid.tp, "tensor ranks"),
    )
    early_chunks = select(grid.is_interleaved, (grid.pp - 1) / grid.virtual_stages, 0.0)
    peak = trace(
        "Activations at their peak",
        workloads.pipeline_activations,
        size=kept,
        in_flight=np.minimum(grid.pp + early_chunks, grid.micro_batches),
        logit_size=logits,
    )
    return trace.step("Memory for all activations", "M_activations", "size", peak + rebuilt)


def _token_bytes(grid: Grid) -> tuple[Values, Values]:
    """What a token leaves for the backward pass inside the stage's blocks, and between them."""
    stage = grid.stage
    block_inputs = stage.block_count * grid.model.hidden
    routed = stage.total(lambda block: block.routed_width)
    inner = VALUE_BYTES * stage.total(lambda block: block.inner_width)
    outer = VALUE_BYTES * (2 * block_inputs + routed)  # before and after each block's norm
    if not grid.base.flash_attention:  # Megatron's layer of 2022 also keeps dropout masks
        outer = outer + block_inputs
    saved = VALUE_BYTES - BYTES[grid.base.precision]  # the products' inputs are kept as they ran
    inner -= saved * stage.total(lambda block: block.product_width)
    outer -= saved * (block_inputs + routed)
    return inner, outer


def _of_tokens(grid: Grid, title: str, inner: Values, outer: Values) -> Values:
    return grid.trace(
        title,
        workloads.activation_bytes,
        tokens=grid.tokens,
        inner_bytes=inner,
        ranks=grid.trace.given(grid.tp, "tensor ranks"),
        outer_bytes=outer,
        shards=grid.sequence_shards,
    )
