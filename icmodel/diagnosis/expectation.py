"""A run beside the model's prediction. The `of_*.py` files have a subclass for each test."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show
from icmodel.core.types import Values
from icmodel.diagnosis.causes import Cause
from icmodel.diagnosis.faults import Fault
from icmodel.formats.logs.benchmark import Benchmark, FloatArray
from icmodel.formulas.explanation import Explanation


class Bounds(NamedTuple):
    """The efficiency from which a run is healthy, and that below which it is degraded."""

    healthy: float
    degraded: float


USUAL_BOUNDS = Bounds(healthy=0.82, degraded=0.70)
NOT_NCCL = "This test does not use NCCL, so the settings are ignored."


def matches(efficiency: float) -> bool:
    """Whether a run is near enough to another machine's prediction to be explained by it."""
    return 0.85 <= efficiency <= 1.15


@dataclass(frozen=True, kw_only=True, eq=False)
class Expectation(ABC):
    """A run beside the model. Each array has an item for each of the run's times."""

    run: Benchmark
    cluster: Cluster  # at the size that the run had
    sizes: FloatArray  # of the whole buffer
    times: FloatArray
    shows_speed: NDArray[np.bool_]  # which times show the bandwidth, or a latency test's latency
    bounds: Bounds = USUAL_BOUNDS
    bus_factor: float = 1.0
    contradictions: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    warns_if_far_above: bool = True  # since a much faster run suggests another machine

    @property
    def judged(self) -> NDArray[np.bool_]:
        """Which times are judged: those that show the speed, or else those of the largest sizes."""
        if self.shows_speed.any():
            return self.shows_speed
        return self.run.sizes >= float(self.run.sizes.max()) / 4

    @property
    def efficiency(self) -> float:
        """The share of the expected speed that the run reached."""
        return self._efficiency_at(self.run.times[self.judged])

    @property
    def efficiency_among_peers(self) -> float:
        """The efficiency with no allowance for links that the hosts lacked or had turned off."""
        return self.efficiency

    @property
    def figures(self) -> tuple[float, float]:
        """The measured and the expected bandwidth in bytes/s, or latency in seconds.

        They are those of the judged time whose efficiency is nearest to the run's.
        """
        judged = np.flatnonzero(self.judged)
        misses = np.abs(self.times[judged] / self.run.times[judged] - self.efficiency)
        position = judged[::-1][np.argmin(np.round(misses[::-1], 2))]
        measured = float(self.run.times[position])
        expected = float(self.times[position])
        if self.run.is_latency:
            return measured, expected
        sent = float(self.sizes[position]) * self.bus_factor
        return sent / measured, sent / expected if sent else 0.0

    def comparison(self) -> str:
        """The measured and the expected figure, in words."""
        kind = "time" if self.run.is_latency else "bandwidth"
        measured, expected = (show(figure, kind) for figure in self.figures)
        return f"{measured} against {expected} expected"

    def efficiency_of(self, broken: Cluster) -> float:
        """The share of the expected speed that a faulty cluster would reach."""
        return self._efficiency_at(self._times_on(broken, self.sizes[self.judged]))

    def benign_causes(self) -> list[Cause]:
        """The ways in which a healthy machine could give this slow run."""
        return []

    def causes_in_settings(self) -> list[Cause]:
        """The run's own settings that slow it. The expected times already include their effect."""
        return []

    def leaves_links_out(self) -> bool:
        """Whether the log's settings kept the run off the links that it would have tested."""
        return False

    def _efficiency_at(self, judged_times: FloatArray) -> float:
        return float(np.median(self.times[self.judged] / judged_times))

    @abstractmethod
    def _times_on(self, cluster: Cluster, sizes: FloatArray) -> Values:
        """The seconds that the run's operation would take on a cluster."""

    @abstractmethod
    def faults(self) -> list[Fault]:
        """The faults that could slow this run."""

    @abstractmethod
    def explain(self) -> Explanation:
        """The steps to the expected time of the largest size."""
