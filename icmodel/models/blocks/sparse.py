"""Attention to the tokens that a small indexer picks, as in DeepSeek-V3.2."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from icmodel.core.types import Values
from icmodel.models.blocks.attention import Attention, attention
from icmodel.models.blocks.base import Kind
from icmodel.models.blocks.windowed import mean_attended
from icmodel.models.shape import Shape


@dataclass(frozen=True, kw_only=True)
class Sparse(Attention):
    """The indexer scores every earlier token, and attention reads only the best."""

    picked: int  # tokens
    index_work: int  # for one pair of tokens
    index_width: int  # the part of `cache_width` that is the indexer's key

    def mean_work(self, length: Values) -> Values:
        """The indexer's work still grows with the sequence."""
        return self.pair_work * mean_attended(self.picked, length) + self.index_work * length / 2

    def next_work(self, length: Values) -> Values:
        """The next token scores all earlier ones, and attends to the best."""
        attended = np.minimum(length, self.picked)
        return self.cached_pair_work * attended + self.index_work * length

    def read(self, length: Values) -> Values:
        """Every index key, and the keys and values of the picked tokens."""
        keys_and_values = self.cache_width - self.index_width
        return self.index_width * length + keys_and_values * np.minimum(length, self.picked)


def _sparse(model: Shape) -> Sparse:
    whole = attention(model)
    heads = model.index_heads or 0
    width = model.index_dim or 0
    matrices = [
        (model.query_rank or model.hidden, heads * width),
        (model.hidden, width),
        (model.hidden, heads),
    ]
    fields: dict[str, Any] = dataclasses.asdict(whole) | {
        "title": "sparse attention",
        "weights": whole.weights + sum(rows * columns for rows, columns in matrices),
        "cache_width": whole.cache_width + width,
        "picked": model.sparse_tokens,
    }
    return Sparse(**fields, index_work=heads * width, index_width=width)


def _shared_sparse(model: Shape) -> Sparse:
    """A layer with no indexer, which attends to the tokens that an earlier one picked."""
    fields: dict[str, Any] = dataclasses.asdict(attention(model)) | {
        "title": "sparse attention with shared picks",
        "picked": model.sparse_tokens,
    }
    return Sparse(**fields, index_work=0, index_width=0)


KINDS = (
    Kind(name="sparse", build=_sparse, needs=("sparse_tokens", "index_heads", "index_dim")),
    Kind(name="shared-sparse", build=_shared_sparse, needs=("sparse_tokens",)),
)
