"""A measured job on other hardware."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster, describe
from icmodel.collectives import caveats
from icmodel.collectives.kernel import collective_time, spoken
from icmodel.collectives.rates import Rates
from icmodel.core.constants import Constants, error_range
from icmodel.core.display import show
from icmodel.core.errors import Note, Weight
from icmodel.core.results import Drawable
from icmodel.core.types import Values
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.links import transport_of
from icmodel.jobs import transfers
from icmodel.jobs.measured_step import NEGLIGIBLE_GAIN, MeasuredStep, exposed_part
from icmodel.jobs.overhead import usual_overhead, without_overhead
from icmodel.jobs.profile import profile_caveats
from icmodel.jobs.transfers import ratio_of

_MOST_EXPLAINED = 3  # kinds of traffic that an explanation derives
_WINDOW_RANGE = (0.7, 1.3)  # factors on the window; as for the overlap in `data/uncertain.csv`
_GUESSED_WINDOW_RANGE = (0.2, 2.0)  # where the compute is guessed to be half of the step
_CLEARLY_FASTER = 1.5  # times as fast, from which the model's error cannot reverse two links
_SHORTEST_SHARE = 1e-3  # of the measured step, which remains even if all of it is traffic


class Change:
    """The model of a step that moves to a cluster, or with None, to infinitely fast links.

    T = T_measured - T_exposed,measured + T_exposed + (the change in compute and overhead)
    """

    def __init__(self, step: MeasuredStep, cluster: Cluster | None) -> None:
        self.step = step
        self.cluster = cluster or step.cluster
        self.has_free_links = cluster is None
        self.expected = step.expected._replace(seconds=0 * step.expected.seconds)
        if cluster:
            self.expected = transfers.expected(step.traffic, step.sizes, cluster)

    @functools.cached_property
    def seconds(self) -> Values:
        """Seconds of each kind of traffic in a step on the new links."""
        step = self.step
        moved = transfers.moved(step.seconds, step.expected, self.expected)
        if self.has_free_links:
            moved = 0 * moved
        return np.where(step.is_unsized, (moved + self._seconds_if_tiny) / 2, moved)

    @functools.cached_property
    def gpu_speeds(self) -> tuple[float, float, float]:
        """The new GPU's speed over the measured one's: the least, the likeliest and the most.

        A job may be bound by arithmetic, by memory or by its host, and which is unknown.
        """
        old, new = self.step.cluster, self.cluster
        tuned = new.factors.compute_speed / old.factors.compute_speed
        flops = new.gpu.flops / old.gpu.flops
        memory = new.gpu.memory_bandwidth / old.gpu.memory_bandwidth
        bounds = (flops, memory, 1.0)
        return tuned * min(bounds), tuned * math.sqrt(flops * memory), tuned * max(bounds)

    def time(
        self,
        trace: Trace = SILENT,
        *,
        before: Values | None = None,
        after: Values | None = None,
        unknown_overlap: float = 0.0,
        window_factor: float = 1.0,
        gpu_speed: float | None = None,
        overhead_factor: float = 1.0,
        constants: Constants | None = None,
    ) -> Values:
        """Seconds of a step. Each keyword replaces the likeliest value of one assumption."""
        step = self.step
        before = step.seconds if before is None else before
        after = self.seconds if after is None else after
        overlaps = step.overlaps(unknown_overlap)
        window = step.window_for(before, overlaps) * window_factor
        exposed_before = exposed_part(before, overlaps, window)

        rest = max(step.step_time - exposed_before, _SHORTEST_SHARE * step.step_time)
        on_gpu = min(step.profile.compute_time / rest, 1.0) if step.profile else 1.0
        slowing = 1 + on_gpu * (1 / (gpu_speed or self.gpu_speeds[1]) - 1)
        compute = without_overhead(rest, step.cluster.gpus, constants)
        overhead = usual_overhead(compute, step.cluster.gpus, constants=constants)
        more = usual_overhead(compute, self.cluster.gpus, constants=constants) - overhead
        other_change = rest * (slowing - 1) + max(overhead_factor, 0) * more * math.sqrt(slowing)

        communication = self._communication(after, trace)
        hidden = np.minimum(
            trace.given(
                (overlaps * after).sum(), "traffic that compute can hide", "T_hideable", "time"
            ),
            trace.given(window * slowing, "the compute that can hide it", "T_window", "time"),
        )
        exposed = trace.step("Exposed communication", "T_exposed", "time", communication - hidden)
        change = trace.headline(exposed) - trace.given(
            exposed_before, "exposed communication in the measured step", "T_before", "time"
        )
        if np.any(other_change):
            meaning = "the change in compute, stragglers and host work"
            change = change + trace.given(other_change, meaning, "T_other", "time")
        measured = trace.given(step.step_time, "your measured step", "T_measured", "time")
        time = trace.step("Step time", "T_step", "time", measured + change)
        shortest = max(step.least_compute * min(slowing, 1), _SHORTEST_SHARE * step.step_time)
        return time if np.all(time >= shortest) else shortest

    @functools.cached_property
    def alternatives(self) -> dict[str, tuple[float, float]]:
        """For each thing that is uncertain, the step's seconds at the two ends of its range."""
        step = self.step
        usual = self.time()
        ratio = ratio_of(self.expected.seconds, step.expected.seconds)

        def if_it_took(factor: Values, error: float | None = None) -> Values:
            before = step.scaled_to_step(
                step.measured_or_expected * np.where(step.is_untimed, factor, 1), error
            )
            scale = ratio_of(before, step.seconds)
            return self.time(before=before, after=self.seconds * scale)

        # The model's errors on two links cancel as far as the links are alike.
        unlike = np.minimum(np.abs(np.log2(np.maximum(ratio, 1e-9))), 1)
        unlike = np.where(step.expected.seconds > 0, unlike, 1)
        moving = np.minimum(self.seconds, self.expected.seconds * self.expected.high)
        link = self.cluster.link if self.cluster.domains > 1 else None
        links = transport_of(link).name if link else "the links inside a node"
        as_measured = np.where(step.is_untimed, step.seconds, step.measured_or_expected)
        in_proportion = np.where(step.expected.seconds > 0, as_measured * ratio, self.seconds)
        found = {
            "the measured step's share of communication": (
                if_it_took(step.expected.low),
                if_it_took(step.expected.high, error=NEGLIGIBLE_GAIN),
            ),
            f"the speed of {links}": tuple(
                self.time(after=self.seconds + moving * (factor**unlike - 1))
                for factor in (self.expected.low, self.expected.high)
            ),
            "the overlap": (usual, self.time(unknown_overlap=float(step.compute_time is None))),
            "the cause of long transfers": (
                usual,
                self.time(before=as_measured, after=in_proportion),
            ),
            f"the speed of {self.cluster.gpu.id}": tuple(
                self.time(gpu_speed=speed) for speed in self.gpu_speeds[::2]
            ),
            "stragglers and host work": tuple(
                self.time(overhead_factor=factor) for factor in error_range("overhead")
            ),
        }
        if step.window is not None:
            found["the overlap"] = tuple(self.time(window_factor=each) for each in _WINDOW_RANGE)
        if step.traffic_fills_step and step.overlaps().any():
            found["the overlap"] = tuple(
                self.time(window_factor=each) for each in _GUESSED_WINDOW_RANGE
            )
        if step.is_unsized.any():
            found["the unknown sizes"] = tuple(
                self.time(after=np.where(step.is_unsized, each, self.seconds))
                for each in (self._seconds_if_tiny, 2 * self.seconds - self._seconds_if_tiny)
            )
        return {
            cause: (float(first), float(second))
            for cause, (first, second) in found.items()
            if not np.allclose([first, second], usual, rtol=1e-9, atol=0)
        }

    @property
    def upper_bound(self) -> float:
        """The most seconds of a step: the measured ones on clearly faster links, or infinity."""
        old, new = self.step.cluster, self.cluster
        has_same_gpus = (old.server, old.gpus, old.factors) == (new.server, new.gpus, new.factors)
        is_faster = np.all(self.expected.seconds * _CLEARLY_FASTER <= self.step.expected.seconds)
        return max(self.step.step_time, self.time()) if has_same_gpus and is_faster else math.inf

    @functools.cached_property
    def _seconds_if_tiny(self) -> Values:
        """The seconds on the new links if the messages of unknown size are of one byte."""
        step = self.step
        if not step.is_unsized.any():
            return step.seconds
        sizes = np.where(step.is_unsized, 1.0, step.sizes)
        before = transfers.expected(step.traffic, sizes, step.cluster)
        after = transfers.expected(step.traffic, sizes, self.cluster)
        if self.has_free_links:
            after = after._replace(seconds=0 * after.seconds)
        return transfers.moved(step.seconds, before, after)

    def _communication(self, seconds: Values, trace: Trace) -> Values:
        """The sum of the traffic's seconds. An explanation derives its largest parts."""
        if trace is SILENT or self.has_free_links:
            return trace.given(seconds.sum(), "communication on the new links", "T_comm", "time")
        rates = Rates(self.cluster, trace=trace)
        order = [each for each in np.argsort(-seconds) if self.expected.seconds[each] > 0]
        derived = order[:_MOST_EXPLAINED]
        parts = []
        for position in derived:
            traffic = self.step.traffic[position]
            name = spoken(traffic.collective)
            size = trace.given(self.step.sizes[position], f"size of the {name}", "S", "size")
            own = transfers.rates_of(traffic, rates)
            one = collective_time(own, traffic.collective, size, of=show(float(size), "size"))
            count = trace.factor(traffic.per_step, f"times that a step runs that {name}", "N")
            found = seconds[position] / self.expected.seconds[position]
            meaning = "what your measurement makes of the expected time"
            parts.append(count * trace.factor(round(found, 12), meaning, "c_measured") * one)
        if (others := np.delete(seconds, derived).sum()) or not parts:
            parts.append(trace.given(others, "the other collectives", "T_others", "time"))
        total = functools.reduce(lambda first, second: first + second, parts)
        return trace.headline(trace.step("Communication", "T_comm", "time", total))


@dataclass(frozen=True, repr=False, eq=False)
class WhatIf(Drawable):
    """A measured job on another cluster, as `Job.on` returns it.

    Attributes
    ----------
    cluster : Cluster
        The one that it would run on.
    change : object
        The model behind the figures.

    Examples
    --------
    >>> fast = ic.Cluster("dgx-h100", nodes=4)
    >>> moved = ic.Job(fast, "1 s", ic.Traffic.ddp("2 GB")).on(fast.replace(network="tcp-25"))
    >>> moved.interval[0] < moved.time < moved.interval[1], moved.gain < 0
    (True, True)
    """

    cluster: Cluster
    change: Change

    @functools.cached_property
    def time(self) -> float:
        """Seconds per step."""
        return float(self.change.time())

    @property
    def interval(self) -> tuple[float, float]:
        """The range of seconds that should hold 80% of measurements.

        What is uncertain is taken to be independent, so its effects add as squares.
        """
        ends = np.log(np.reshape(list(self.change.alternatives.values()), (-1, 2)) / self.time)
        down = np.linalg.norm(np.minimum(ends.min(axis=1), 0))
        up = np.linalg.norm(np.maximum(ends.max(axis=1), 0))
        compute = min(self.change.step.least_compute / max(self.change.gpu_speeds[2], 1), self.time)
        return max(self.time * math.exp(-down), compute), min(
            self.time * math.exp(up), self.change.upper_bound
        )

    @property
    def speedup(self) -> float:
        """Throughput over that of the measured step. More GPUs do more work in a step."""
        step = self.change.step
        return step.step_time / self.time * (self.cluster.gpus / step.cluster.gpus)

    @property
    def gain(self) -> float:
        """The `speedup` less 1: 0.1 is 10% more throughput."""
        return self.speedup - 1

    @property
    def acceleration_ratio(self) -> float:
        """The share of the step that is not spent on transfers."""
        return min(float(self.change.time(after=0 * self.change.seconds)) / self.time, 1.0)

    @property
    def breakdown(self) -> dict[str, float]:
        """Seconds of the exposed "transfers", and of "the rest" of the step."""
        rest = self.acceleration_ratio * self.time
        return {"the rest": rest, "transfers": self.time - rest}

    @property
    def caveats(self) -> tuple[Note, ...]:
        """What is unknown about the job, and where this goes beyond what was measured."""
        step = self.change.step
        of_profile = profile_caveats(step.profile, step.cluster, step.step_time)
        return tuple(dict.fromkeys([*of_profile, *step.caveats(), *self._own_notes()]))

    def explain(self) -> Explanation:
        """The steps from the data sheets and the measured step to the new one.

        Returns
        -------
        Explanation
            Its value is the step time in seconds.

        Examples
        --------
        >>> job = ic.Job(ic.Cluster("dgx-h100", nodes=2), "1 s", ic.Traffic.ddp("2 GB"))
        >>> job.on(ic.Cluster("dgx-h100", nodes=2, network="roce-100")).explain().steps[-1].title
        'Step time'
        """
        trace = Recorder()
        measured = show(self.change.step.step_time, "time")
        conclusion = f"A step takes {show(self.time, 'time')}, against the {measured} measured."
        return trace.explanation(conclusion, self.time, self.change.time(trace))

    def _own_notes(self) -> Iterator[Note]:
        """Caveats on the change of cluster itself."""
        step = self.change.step
        old, new = step.cluster, self.cluster
        if new == old:
            return
        if new.gpu.id != old.gpu.id:
            yield Note(
                f"Its compute is taken to run {show(self.change.gpu_speeds[1])} times as fast on "
                f"{new.gpu.id}, by the data sheets' arithmetic and memory rates. That is a guess, "
                "and whether it fits the memory is not checked: measure it on one such GPU.",
                "other-gpu",
                "node",
                Weight.DECISIVE,
            )
        if new.gpus != old.gpus:
            text = "Each GPU keeps its work, so the batch changes with the number of GPUs."
            yield Note(text, "batch-follows-gpus", "nodes")
        if step.profile:
            yield Note(
                "A change of link was checked on traces of CPU processes only. No pair of GPU "
                "traces exists, so there it is unmeasured.",
                "what-if-not-measured",
            )
        yield from caveats.cluster_caveats(new)

    def _title(self) -> str:
        where = "infinitely fast links" if self.change.has_free_links else describe(self.cluster)
        return f"The measured job on {where}"

    def _rows(self) -> list[tuple[str, str]]:
        return [
            ("Step time", show(self.time, "time")),
            ("80% range", " to ".join(show(end, "time") for end in self.interval)),
            ("Speed-up", show(self.speedup)),
        ]
