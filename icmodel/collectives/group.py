"""Where a communicator's ranks sit."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from icmodel.core.types import Values


class Group(NamedTuple):
    """The ranks of one communicator. Every field may be an array."""

    local_ranks: Values  # in each of its domains; a mean where they are unevenly filled
    domains: Values
    nic_share: Values = 1.0  # of its domain's NICs
    stride: Values = 1.0  # between its ranks inside a domain
    domain_stride: Values = 1.0  # between its domains
    sites: Values = 1.0

    @property
    def ranks(self) -> Values:
        """Ranks in all."""
        return np.rint(self.local_ranks * self.domains)

    @property
    def key(self) -> Hashable:
        """A hashable key that is equal for equal groups, even if their fields are arrays."""
        fields = (np.asarray(value, np.float64) for value in self)
        return tuple((each.shape, each.tobytes()) for each in fields)
