"""Feed-forward blocks: dense, or a mixture of experts."""

from icmodel.models.blocks.base import Block, Kind
from icmodel.models.shape import Shape


def _matrices(model: Shape) -> int:
    return 3 if model.gated else 2


def _of_width(model: Shape, width: int) -> Block:
    matrices = _matrices(model)
    return Block(
        title="dense feed-forward",
        weights=(matrices * width + 1) * model.hidden,
        matrix_sides=matrices * (model.hidden + width) if width else 0,
        inner_width=matrices * width,
        product_width=width,
    )


def _dense(model: Shape) -> Block:
    return _of_width(model, model.dense_ffn_hidden or model.ffn_hidden)


def _experts(model: Shape) -> Block:
    shared_width = model.shared_ffn_hidden or 0
    if model.experts == 1:
        return _of_width(model, model.ffn_hidden + shared_width)
    shared = _of_width(model, shared_width)
    token_width = model.expert_input_dim or model.hidden
    narrowing = 2 * model.hidden * token_width if model.expert_input_dim else 0
    router = model.hidden * model.experts
    expert = _matrices(model) * token_width * model.ffn_hidden
    routed_inner = model.top_k * model.ffn_hidden
    return Block(
        title="experts",
        weights=shared.weights + router + narrowing,
        matrix_sides=shared.matrix_sides,
        inner_width=shared.inner_width + _matrices(model) * routed_inner,
        product_width=shared.product_width + routed_inner,
        splits_dense_work=shared_width > 0,
        expert_weights=model.experts * expert,
        active_expert_weights=model.top_k * expert,
        routed_width=model.top_k * token_width,
    )


KINDS = (Kind(name="dense", build=_dense), Kind(name="experts", build=_experts))
