"""How far a calibration may move the prediction for a larger job than the one that was measured.

Many sets of factors match a log about equally well, and they disagree widely about a larger job.
A fit is therefore held to those that move such a job no more than the log differs from the model.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster, scaled
from icmodel.collectives.predict import all_reduce
from icmodel.core.units import KIB, MIB
from icmodel.diagnosis.expectation import USUAL
from icmodel.formats.logs.benchmark import FloatArray

_NODES = 16  # of the larger job
_SIZES = 2.0 ** np.arange(10, 35)  # 1 KiB to 16 GiB
_LEEWAY = math.log(1.095)  # which keeps the sizes between those within 10%
_NEARBY = math.log(4.001)  # of one size over another, with room for rounding
_SHOWS_BANDWIDTH = 16 * MIB
_SLOW = USUAL.healthy  # of the expected bandwidth, below which a run is no longer healthy
_SHOWS_LATENCY = 64 * KIB
_LATE = 3.0  # times the expected latency, which is beyond the 80% range of healthy runs


class Difference(NamedTuple):
    """How a run differs from the model: the logarithm of measured over predicted time, by size."""

    sizes: FloatArray
    log_ratios: FloatArray

    @property
    def is_slow(self) -> bool:
        """Whether its bandwidth or its latency is worse than a healthy cluster's."""
        small = self.log_ratios[self.sizes <= _SHOWS_LATENCY]
        if small.size and np.median(small) > math.log(_LATE):
            return True
        largest = self.sizes.max()
        at_the_top = np.median(self.log_ratios[self.sizes >= largest / 4])
        return bool(largest >= _SHOWS_BANDWIDTH and at_the_top > -math.log(_SLOW))

    def near(self, size: float) -> FloatArray:
        """The log ratios within a factor of four of a size, or else that of the nearest size."""
        distances = np.abs(np.log(np.maximum(self.sizes, 1) / size))
        found: FloatArray = self.log_ratios[distances <= max(distances.min(), _NEARBY)]
        return found


class Limits(NamedTuple):
    """The least and the most that a larger job's all-reduce may move, as logarithms by size."""

    cluster: Cluster
    times: FloatArray  # before the fit
    least: FloatArray
    most: FloatArray

    def excess(self, factors: Mapping[str, float], *, margin: float = 0.0) -> FloatArray:
        """How far these factors move each size beyond the limits, drawn in by a margin."""
        moved = np.log(_times(scaled(self.cluster, **factors)) / self.times)
        beyond: FloatArray = moved - np.clip(moved, self.least + margin, self.most - margin)
        return beyond


def limits_for(
    cluster: Cluster, differences: Sequence[Difference], held: Mapping[str, float]
) -> Limits | None:
    """The limits that some runs set, about the cluster with the `held` factors.

    A slow run sets no upper limit, since a fault of the network costs a larger job more. A node
    with no network has no larger job, and so no limits.
    """
    if cluster.link is None:
        return None
    larger = scaled(cluster.replace(nodes=_NODES), **held)
    measured = [np.concatenate([each.near(size) for each in differences]) for size in _SIZES]
    least = np.array([min(ratios.min(), -_LEEWAY) for ratios in measured])
    most = np.array([max(ratios.max(), _LEEWAY) for ratios in measured])
    if any(each.is_slow for each in differences):
        most = np.full_like(most, np.inf)
    return Limits(larger, _times(larger), least, most)


def _times(cluster: Cluster) -> FloatArray:
    return np.asarray(all_reduce(_SIZES, cluster).time)
