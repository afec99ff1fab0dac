"""The requests that a deployment serves, and how soon it must answer them."""

import math
from dataclasses import dataclass

import numpy as np

from icmodel.core import units
from icmodel.core.errors import InputError
from icmodel.core.types import Values

_MOST = 10**9  # tokens of a request, or requests


@dataclass(frozen=True, kw_only=True)
class Requests:
    """The tokens of a mean request. Its fields may be arrays."""

    input_len: Values
    output_len: Values
    cached_prefix: float = 0.0  # the share of a prompt that needs no prefill

    @classmethod
    def checked(cls, input_len: object, output_len: object, cached_prefix: object) -> "Requests":
        """From a user's arguments."""
        share = units.share(cached_prefix, "cached_prefix")
        if share == 1:
            raise InputError("cached_prefix must be below 1: a prompt's end is always new.")
        return cls(
            input_len=units.length(input_len, "input_len", most=_MOST),
            output_len=units.length(output_len, "output_len", most=_MOST),
            cached_prefix=share,
        )

    @property
    def new_tokens(self) -> Values:
        """The tokens of a prompt that are prefilled."""
        return np.maximum(self.input_len * (1 - self.cached_prefix), 1)

    @property
    def context(self) -> Values:
        """The tokens before the mean output token."""
        return self.input_len + self.output_len / 2

    @property
    def full_len(self) -> Values:
        """The tokens of a request at its end."""
        return self.input_len + self.output_len


@dataclass(frozen=True, kw_only=True)
class Targets:
    """The most seconds per token, and to the first."""

    per_token: float
    first_token: float

    @classmethod
    def checked(cls, per_token: float | str | None, first_token: float | str | None) -> "Targets":
        """From a user's arguments, where None is no limit."""
        return cls(
            per_token=_limit(per_token, "time per token", "max_time_per_token"),
            first_token=_limit(first_token, "time", "max_time_to_first_token"),
        )

    def excess(self, per_token: Values, first_token: Values) -> Values:
        """The larger of the two times over its target: at most 1 where both are met."""
        return np.maximum(per_token / self.per_token, first_token / self.first_token)


def _limit(seconds: float | str | None, kind: str, name: str) -> float:
    return math.inf if seconds is None else units.scalar(seconds, kind, name, positive=True)


def checked_batch(batch: object) -> int:
    """A user's number of concurrent requests."""
    return units.count(batch, "batch", most=_MOST)
