"""Attention to nearby tokens only: in a sliding window, or within chunks of the sequence."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from icmodel.core.types import Values
from icmodel.models.blocks.attention import Attention, with_heads
from icmodel.models.blocks.base import Kind
from icmodel.models.shape import Shape


@dataclass(frozen=True, kw_only=True)
class Windowed(Attention):
    """Each token attends to the last `window` tokens."""

    window: int

    def mean_work(self, length: Values) -> Values:
        """The first tokens have less than a window before them."""
        return self.pair_work * mean_attended(self.window, length)

    def next_work(self, length: Values) -> Values:
        """The next token attends to one window at most."""
        return super().next_work(np.minimum(length, self.window))

    def cached(self, length: Values) -> Values:
        """Tokens that have left the window are dropped."""
        return super().cached(np.minimum(length, self.window))


@dataclass(frozen=True, kw_only=True)
class Chunked(Windowed):
    """Each token attends to the earlier ones of its own chunk of `window` tokens."""

    def mean_work(self, length: Values) -> Values:
        """Each whole chunk, and the rest, is a causal sequence of its own."""
        chunks, rest = np.divmod(length, self.window)
        pairs = (chunks * self.window**2 + rest**2) / 2
        return self.pair_work * pairs / length


def mean_attended(most: int, length: Values) -> Values:
    """The tokens that the mean token of a causal sequence attends to, if none takes over `most`."""
    reach = np.minimum(most, length)
    return reach * (1 - reach / (2 * length))


def _windowed(model: Shape) -> Windowed:
    whole = with_heads(
        model,
        kv_heads=model.window_kv_heads or model.kv_heads,
        head_dim=model.window_head_dim or model.head_dim,
        keys_as_values=False,
    )
    fields: dict[str, Any] = dataclasses.asdict(whole) | {
        "title": "windowed attention",
        "window": model.window,
    }
    return Windowed(**fields)


def _chunked(model: Shape) -> Chunked:
    fields: dict[str, Any] = dataclasses.asdict(_windowed(model)) | {"title": "chunked attention"}
    return Chunked(**fields)


KINDS = (
    Kind(name="windowed", build=_windowed, needs=("window",)),
    Kind(name="chunked", build=_chunked, needs=("window",)),
)
