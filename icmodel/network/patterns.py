"""Who sends to whom, and so how much of a group's traffic leaves a leaf or a pod.

A pattern takes the group's `domains` and how many of them sit `colocated` below one tier.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from icmodel.core.types import Values

_CONCURRENT_PEERS = 32  # an all-to-all works through its peers, one on each of NCCL's channels
_CHANNELS = 2  # of a ring or tree on one NIC, each a connection: NCCL's src/graph/connect.cc


class Leaving(NamedTuple):
    """The traffic that leaves one leaf or pod."""

    share: Values  # of each endpoint's rate, while it does
    flows: Values  # per endpoint
    steps: Values  # the share of the steps that do
    bytes: Values = 1.0  # the share of all bytes that is sent meanwhile
    ports: Values = 1.0  # the share of a domain's ports that send at all


Pattern: TypeAlias = Callable[[Values, Values], Leaving]


def ring(domains: Values, colocated: Values) -> Leaving:
    """A ring: each domain sends to the next."""
    share = 1 / colocated
    return Leaving(share, flows=_CHANNELS * share, steps=share)


def ring_of_ranks(local_ranks: Values) -> Pattern:
    """Each rank sends to the next, so only the last of a domain's `local_ranks` uses a NIC."""

    def pattern(domains: Values, colocated: Values) -> Leaving:
        share = 1 / colocated
        return Leaving(share, flows=share, steps=share, ports=1 / local_ranks)

    return pattern


def tree(domains: Values, colocated: Values) -> Leaving:
    """A double binary tree: each domain sends to two others."""
    share = np.minimum(2 / colocated, 1)
    return Leaving(share, flows=2 * _CHANNELS * share, steps=_upper_levels(domains, colocated))


def pairs(domains: Values, colocated: Values) -> Leaving:
    """Recursive doubling: only the last, short rounds leave, and then from all domains at once."""
    late_bytes = _outside(domains, colocated) / (colocated * np.maximum(domains - 1, 1))
    return Leaving(1.0, flows=1.0, steps=_upper_levels(domains, colocated), bytes=late_bytes)


def everyone(domains: Values, colocated: Values) -> Leaving:
    """All-to-all: each domain sends to every other."""
    outside = _outside(domains, colocated)
    share = outside / np.maximum(domains - 1, 1)
    return Leaving(share, flows=np.minimum(outside, _CONCURRENT_PEERS), steps=share)


def _outside(domains: Values, colocated: Values) -> Values:
    """The domains under other leaves or pods."""
    return np.maximum(domains - colocated, 0)


def _upper_levels(domains: Values, colocated: Values) -> Values:
    """The share of a tree's levels, or of the rounds of doubling, that leave the leaf or pod."""
    return 1 - np.log(colocated) / np.log(np.maximum(domains, 2))
