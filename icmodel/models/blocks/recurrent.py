"""Linear attention and state-space layers, which keep a state of fixed size and no KV cache.

Gated DeltaNet (arXiv:2412.06464) and Mamba-2 (arXiv:2405.21060) have one shape: each head keeps a
matrix of keys by values, and groups of heads share their queries and keys.
"""

import dataclasses
from dataclasses import dataclass

from icmodel.core.types import Values
from icmodel.models.blocks.base import Block, Kind
from icmodel.models.shape import Shape

_CONVOLUTION = 4  # tokens, in both papers' models
_CHUNK = 64  # tokens that training takes at once. An estimate: kernels use 64 to 256.


@dataclass(frozen=True, kw_only=True)
class Recurrent(Block):
    """Each token updates the state and reads from it."""

    state: int  # values
    chunk_work: int  # of attention among the tokens of a chunk, per token

    def mean_work(self, length: Values) -> Values:
        """Chunks pass the state on, and attend within themselves."""
        return 2.0 * self.state + self.chunk_work

    def next_work(self, length: Values) -> Values:
        """One update and one reading."""
        return 2.0 * self.state

    def cached(self, length: Values) -> Values:
        """The state, however long the sequence."""
        return float(self.state)


def _linear(model: Shape) -> Recurrent:
    hidden = model.hidden
    heads = model.state_heads or 0
    groups = model.state_groups or heads
    key = model.state_key_dim or 0
    value = model.state_value_dim or key
    values = heads * value
    convolved = 2 * groups * key + values  # queries, keys and values
    projected = convolved + values + heads  # with the output's gate and each head's decay
    matrices = [(hidden, projected), (values, hidden)]
    if rank := model.state_gate_rank:
        gate = decay = [(hidden, rank), (rank, values)]
        matrices = [(hidden, convolved + heads), (values, hidden), *gate, *decay]
    matrix_weights = sum(rows * columns for rows, columns in matrices)
    return Recurrent(
        title="linear attention",
        weights=matrix_weights + hidden + _CONVOLUTION * convolved,
        matrix_sides=sum(rows + columns for rows, columns in matrices),
        inner_width=projected + convolved + values,
        product_width=values,
        traded_width=projected + values,
        cache_shards=heads,
        state=heads * key * value,
        chunk_work=_CHUNK * (groups * key + values),
    )


def _state_space(model: Shape) -> Recurrent:
    return dataclasses.replace(_linear(model), title="state-space")


_NEEDS = ("state_heads", "state_key_dim")
KINDS = (
    Kind(name="linear", build=_linear, needs=_NEEDS),
    Kind(name="state-space", build=_state_space, needs=_NEEDS),
)
