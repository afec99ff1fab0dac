"""Attention to every earlier token, with grouped or latent keys and values."""

import dataclasses
from dataclasses import dataclass

from icmodel.core.types import Values
from icmodel.models.blocks.base import Block, Kind
from icmodel.models.shape import Shape


@dataclass(frozen=True, kw_only=True)
class Attention(Block):
    """Each token attends to all that came before it."""

    def mean_work(self, length: Values) -> Values:
        """The mean token has half of the sequence before it."""
        return self.pair_work * length / 2

    def next_work(self, length: Values) -> Values:
        """The next token attends to all earlier ones."""
        return self.cached_pair_work * length

    def cached(self, length: Values) -> Values:
        """Every token's keys and values."""
        return self.cache_width * length


def attention(model: Shape) -> Attention:
    """The attention of the layers without a window. `kv_rank` makes it latent."""
    return with_heads(
        model, kv_heads=model.kv_heads, head_dim=model.head_dim, keys_as_values=model.keys_as_values
    )


def with_heads(
    model: Shape, *, kv_heads: int | None, head_dim: int | None, keys_as_values: bool
) -> Attention:
    """The model's attention with these heads, before any limit on how far it looks."""
    hidden = model.hidden
    key = head_dim or hidden // model.heads
    value = model.value_dim or key
    kv_heads = kv_heads or model.heads
    queries = model.heads * key
    outputs = model.heads * value
    kv_width = kv_heads * (key + value)

    matrices = [(outputs, hidden)]
    if model.query_rank:
        matrices += [(hidden, model.query_rank), (model.query_rank, queries)]
    else:
        matrices.append((hidden, queries))
    if model.gated_attention:
        matrices.append((hidden, outputs))
    rope = model.rope_dim or 0
    if model.kv_rank:
        expanded = model.heads * (key - rope + value)
        matrices += [(hidden, model.kv_rank + rope), (model.kv_rank, expanded)]
    elif keys_as_values:
        matrices.append((hidden, kv_heads * key))
    else:
        matrices += [(hidden, kv_heads * key), (hidden, kv_heads * value)]

    grouped = Attention(
        title="full attention",
        weights=sum(rows * columns for rows, columns in matrices) + hidden,
        matrix_sides=sum(rows + columns for rows, columns in matrices),
        inner_width=queries + kv_width + outputs * (2 if model.gated_attention else 1),
        product_width=outputs,
        score_heads=model.heads,
        pair_work=queries + outputs,
        cached_pair_work=queries + outputs,
        kv_width=kv_width,
        cache_width=kv_width,
        cache_shards=kv_heads,
    )
    if not model.kv_rank:
        return grouped
    return dataclasses.replace(
        grouped,
        title="latent attention",
        is_latent=True,
        cached_pair_work=model.heads * (2 * model.kv_rank + rope),
        cache_width=model.kv_rank + rope,
        cache_shards=1,
    )


KINDS = (
    Kind(name="full", build=attention),
    Kind(name="latent", build=attention, needs=("kv_rank",)),
)
