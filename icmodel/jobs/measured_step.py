"""How a measured step divides into its traffic and the rest."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster, describe
from icmodel.core.constants import model_error
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, Weight
from icmodel.core.types import Values
from icmodel.jobs import transfers
from icmodel.jobs.overhead import usual_overhead
from icmodel.jobs.profile import Profile
from icmodel.jobs.traffic import Traffic
from icmodel.jobs.transfers import Expected

NEGLIGIBLE_GAIN = 0.01  # a gain that no user would notice
FAULT_SLOWDOWN = 1.5  # times the upper end of the expected time, which suggests a fault

_BUCKETS = "network medium"  # the regime of collectives of a bucket's size over a network
_MOST_OVER_EXPECTED_SPEED = 2  # a step that needs faster traffic than this is refused


@dataclass(frozen=True, eq=False)
class MeasuredStep:
    """A `Job`'s step, divided up. Each array has an item for each kind of traffic."""

    cluster: Cluster
    step_time: float
    traffic: Sequence[Traffic]
    compute_time: float | None
    window: float | None
    profile: Profile | None

    def check_traffic_fits(self) -> None:
        """Refuse traffic or compute that cannot have fitted into the measured step."""
        if (self.compute_time or 0) > self.step_time:
            raise InputError("compute_time cannot be longer than the step.", field="compute_time")
        least = np.where(
            self.is_untimed,
            self.measured_or_expected / _MOST_OVER_EXPECTED_SPEED,
            self.measured_or_expected,
        ).sum()
        if self.profile is None and least > self.step_time:
            alone = show(self.measured_or_expected.sum(), "time")
            raise InputError(
                f"step_time: this traffic alone takes about {alone} on "
                f"{describe(self.cluster)}, and the step only {show(self.step_time, 'time')}. "
                "Check its sizes and counts, and the cluster's network.",
                "traffic-exceeds-step",
                "step_time",
            )

    @functools.cached_property
    def is_untimed(self) -> Values:
        """Which kinds of traffic have no measured time."""
        return np.array([each.time is None for each in self.traffic], dtype=bool)

    @functools.cached_property
    def is_unsized(self) -> Values:
        """Which kinds of traffic have no known size."""
        return np.array([each.size is None for each in self.traffic], dtype=bool)

    @functools.cached_property
    def sizes(self) -> Values:
        """Bytes of each kind of traffic. An unknown size is the largest that fits its time."""
        return transfers.largest_sizes(self.traffic, self.cluster)

    @functools.cached_property
    def expected(self) -> Expected:
        """The seconds that the model predicts for each kind of traffic on the job's cluster."""
        return transfers.expected(self.traffic, self.sizes, self.cluster)

    @functools.cached_property
    def measured_or_expected(self) -> Values:
        """Seconds of each kind of traffic in a step: measured if known, and otherwise predicted."""
        measured = np.array([each.per_step * (each.time or 0.0) for each in self.traffic])
        return np.where(self.is_untimed, self.expected.seconds, measured)

    @functools.cached_property
    def seconds(self) -> Values:
        """Seconds of transfer in the measured step, less what is likely to be waiting."""
        likely = np.minimum(self.measured_or_expected, self.expected.seconds)
        return self.scaled_to_step(
            np.where(self.has_waits & ~self.is_unsized, likely, self.measured_or_expected)
        )

    @functools.cached_property
    def has_waits(self) -> Values:
        """Which traced times may include waiting. Sends always may: ranks cannot match them."""
        is_send = np.array([each.collective == "send_recv" for each in self.traffic], dtype=bool)
        return (is_send | self.profile.includes_waiting) if self.profile else np.zeros_like(is_send)

    @property
    def least_compute(self) -> float:
        """The seconds of the step that are known to be compute."""
        known = self.profile.compute_time if self.profile else self.compute_time
        return min(known or 0.0, self.step_time)

    @functools.cached_property
    def traffic_fills_step(self) -> bool:
        """Whether untimed traffic takes so much of the step that the compute cannot be inferred."""
        untimed = float(self.measured_or_expected[self.is_untimed].sum())
        is_open = self.compute_time is None and self.window is None
        return is_open and untimed * (1 + model_error(_BUCKETS)) > self.step_time

    def overlaps(self, if_unknown: float = 0.0) -> Values:
        """The share of each kind that compute can hide. `compute_time` implies any not stated."""
        stated = np.array([each.overlap or 0.0 for each in self.traffic])
        is_unknown = np.array([each.overlap is None for each in self.traffic], dtype=bool)
        if self.compute_time is not None and (
            unknown := self.measured_or_expected[is_unknown].sum()
        ):
            excess = ((1 - stated) * self.measured_or_expected).sum() - self._time_beyond_compute
            if_unknown = float(np.clip(min(excess, self.compute_time) / unknown, 0, 1))
        return np.where(is_unknown, if_unknown, stated)

    def scaled_to_step(self, seconds: Values, error: float | None = None) -> Values:
        """The seconds, with those that are only expected scaled to fit into the measured step.

        Where one GPU's compute is known, they make up what is left of the step. Otherwise the rest
        of the step is taken to be no less than the model's `error` on them, which hides it.
        """
        untimed = float(seconds[self.is_untimed].sum())
        if not untimed:
            return seconds * min(self.step_time / max(seconds.sum(), 1e-30), 1.0)
        if self.compute_time is None:
            exposed = float(((1 - self.overlaps()) * seconds)[self.is_untimed].sum())
            room = self.step_time / (1 + (model_error(_BUCKETS) if error is None else error))
            share = min(room / max(exposed, 1e-30), 1.0)
        else:
            overlaps = self.overlaps()
            window = self.window_for(seconds, overlaps)
            never_hidden = float(((1 - overlaps) * seconds).sum())
            share = min(
                (self._time_beyond_compute + window) / seconds.sum(),
                self._time_beyond_compute / never_hidden
                if never_hidden > 1e-12 * untimed
                else np.inf,
                1.0 if self._time_beyond_compute == 0 else float(self.expected.high.max()),
            )
        return np.where(self.is_untimed, seconds * min(share, self.step_time / untimed), seconds)

    def window_for(self, seconds: Values, overlaps: Values) -> float:
        """The most seconds that compute can hide, if the measured traffic took `seconds`."""
        if self.window is not None:
            return self.window
        hideable = float((overlaps * seconds).sum())
        overlapped = float(seconds[overlaps > 0].sum())
        # Traffic that comes in every eighth step has only that step's compute to hide behind.
        in_reach = overlaps / [each.every for each in self.traffic]
        share = float(
            (in_reach * seconds).sum() / overlapped if overlapped else max(in_reach, default=0)
        )
        if self.compute_time is not None:
            must_hide = min(seconds.sum() - self._time_beyond_compute, hideable, self.compute_time)
            is_inferred = any(each.overlap is None for each in self.traffic)
            return float(max(share * self.compute_time, must_hide * is_inferred))
        compute = max(self.step_time - seconds.sum() + hideable, 0.0)  # if all hideable is hidden
        if share < 1 and share * compute < hideable:
            compute = max(self.step_time - seconds.sum(), 0.0) / (1 - share)
        return float(
            share * min(compute, self.step_time / 2 if self.traffic_fills_step else np.inf)
        )

    @functools.cached_property
    def _time_beyond_compute(self) -> float:
        """The measured step less one GPU's compute and the usual overhead, in seconds."""
        compute = self.compute_time or 0.0
        period = min((each.every for each in self.traffic), default=1)  # steps between syncs
        overhead = float(usual_overhead(compute * period, self.cluster.gpus)) / period
        return max(self.step_time - compute - overhead, 0)

    @property
    def exposed(self) -> float:
        """Seconds of the measured step's transfers that compute does not hide."""
        overlaps = self.overlaps()
        return exposed_part(self.seconds, overlaps, self.window_for(self.seconds, overlaps))

    def caveats(self) -> Iterator[Note]:
        """What is unknown about the traffic, or does not agree with the hardware."""
        if not self.traffic and self.cluster.gpus > 1:
            text = "It has no collectives, so no link matters. Check that none is missing."
            yield Note(text, "no-traffic", "traffic", Weight.DECISIVE)
        if self.is_unsized.any():
            share = self.seconds[self.is_unsized].sum() / max(self.seconds.sum(), 1e-30)
            yield Note(
                f"The sizes behind {show(share, 'share')} of the communication are unknown, so the "
                "range runs from tiny messages to the largest that fit their times. Record with "
                "PyTorch 2.3 or later and `record_shapes=True`, outside CUDA graphs. A kernel that "
                "names no collective is taken as a send.",
                "sizes-unknown",
                weight=Weight.DECISIVE if share > 0.1 else Weight.RELEVANT,
            )
        if self.compute_time is None and any(each.overlap is None for each in self.traffic):
            yield Note(
                "The overlap is not given, so nothing is taken as hidden behind compute. If much "
                "is, a link matters less, as the range shows. To measure it, profile a "
                "run on several GPUs.",
                "overlap-unknown",
                "overlap",
                Weight.DECISIVE,
            )
        if self.traffic_fills_step:
            yield Note(
                "This traffic should take nearly all of the step, so what a faster link would "
                "leave is a guess. Give the step of one GPU alone as compute_time.",
                "traffic-fills-step",
                "compute_time",
                Weight.DECISIVE,
            )
        usual = self.expected.seconds
        is_slow = (self.seconds > FAULT_SLOWDOWN * self.expected.high * usual) & (usual > 0)
        is_slow &= ~self.has_waits
        if (self.seconds - usual)[is_slow].sum() > NEGLIGIBLE_GAIN * self.step_time:
            times = self.seconds[is_slow].sum() / usual[is_slow].sum()
            yield Note(
                f"Some transfers take {show(times)} times what this hardware should give. Check "
                "that the cluster is as stated, and run nccl-tests, before you buy another link.",
                "slow-link",
                "cluster",
                Weight.DECISIVE,
            )


def exposed_part(seconds: Values, overlaps: Values, window: float) -> float:
    """The seconds of traffic that stay exposed, if compute hides at most `window` seconds."""
    return float(seconds.sum() - min((overlaps * seconds).sum(), window))
