"""The time of a collective: the one array kernel behind every prediction and search."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icmodel import formulas
from icmodel.collectives.algorithms import algorithms_for
from icmodel.collectives.distance import flight_time
from icmodel.collectives.rates import Rates
from icmodel.collectives.schedule import Schedule, Stage
from icmodel.core.types import Values
from icmodel.formulas.trace import Trace, least, select


def curve_of(algorithm: str, schedule: Schedule, rates: Rates, title: str) -> "Curve":
    """The model of a collective. `Curve.time` finishes it for any sizes S.

    T = T_0 + A + S / B + phi * sqrt(A * S / B)

    Each stage takes so many steps of its own latency, and sends so many bytes for each byte of the
    buffer at its own bandwidth. The stages' latencies add, and their bytes overlap. Over long
    links, the time that the steps spend on the way comes on top.
    """
    trace = rates.trace
    inside = _cost(schedule.inside, rates.shares_domain, trace, "inside a domain", "inside")
    between = _cost(schedule.between, rates.spans_domains, trace, "between domains", "net")

    launch_time = select(rates.group.ranks > 1, rates.launch_time(schedule.protocol), 0.0)
    latency = inside.latency + between.latency
    byte_time = inside.byte_time + between.byte_time
    has_both = rates.shares_domain & rates.spans_domains
    if has_both.any():
        overlapped = trace.inline(
            formulas.overlapped_stages,
            local_time=inside.byte_time,
            network_time=between.byte_time,
            sharpness=schedule.sharpness,
        )
        byte_time = select(has_both, overlapped, byte_time)
    with np.errstate(divide="ignore"):  # one rank sends nothing
        bandwidth = 1 / byte_time
    return Curve(
        algorithm=algorithm,
        schedule=schedule,
        launch_time=launch_time,
        latency=trace.step(f"Latency of all steps of {title}", "A", "time", latency),
        bandwidth=trace.step(f"Algorithm bandwidth of {title}", "B_alg", "bandwidth", bandwidth),
        flight=_flight(schedule, between.steps, rates),
        is_network_bound=between.byte_time > inside.byte_time,
        trace=trace,
    )


@dataclass(frozen=True, kw_only=True)
class Curve:
    """A schedule's time as a function of size."""

    algorithm: str
    schedule: Schedule
    launch_time: Values  # infinite where the schedule does not apply
    latency: Values  # seconds of all its steps
    bandwidth: Values  # bytes of the buffer a second, once they stream
    flight: Values  # seconds that its steps spend on long links
    is_network_bound: Values
    trace: Trace

    def time(self, size: Values, title: str = "Time in all", symbol: str = "T") -> Values:
        """Seconds for a buffer of so many bytes."""
        parts = {
            "launch_time": self.launch_time,
            "step_latency": self.latency,
            "wire_time": size / self.bandwidth,
            "fill": self.schedule.fill,
        }
        if not self.schedule.network.hops:
            return self.trace(title, formulas.collective_time, symbol=symbol, main=False, **parts)
        nearby = self.trace.inline(formulas.collective_time, **parts)
        return self.trace.step(title, symbol, "time", nearby + self.exposed_flight(size))

    def exposed_flight(self, size: Values) -> Values:
        """The seconds on long links that add to the time. The last byte always makes the trip."""
        hops = self.schedule.network.hops
        if not (hops and self.schedule.streams_over_delays):
            return self.flight
        one_way = np.minimum(flight_time(hops, 0, self.trace, title="One trip"), self.flight)
        return np.maximum(self.flight - size / self.bandwidth, one_way)

    def without_launch(self) -> "Curve":
        """The curve of a collective that is replayed from a CUDA graph."""
        return dataclasses.replace(
            self, launch_time=np.where(np.isinf(self.launch_time), np.inf, 0)
        )

    def only_where(self, applies: Values) -> "Curve":
        """The curve with an infinite time wherever it does not apply."""
        if np.all(applies):
            return self
        return dataclasses.replace(self, launch_time=select(applies, self.launch_time, np.inf))


@dataclass(frozen=True)
class _StageCost:
    steps: Values
    latency: Values  # seconds of all its steps
    byte_time: Values  # seconds for each byte of the buffer


def _cost(stage: Stage, has_work: Values, trace: Trace, place: str, subscript: str) -> _StageCost:
    steps, volume = stage.formula.cost(stage.ranks)
    steps = steps if stage.steps is None else stage.steps
    latency = trace.step(f"One step {place}", f"alpha_{subscript}", "time", stage.latency)
    bandwidth = trace.step(f"Rate {place}", f"B_{subscript}", "bandwidth", stage.bandwidth)
    return _StageCost(
        steps=steps,
        latency=select(has_work, steps * latency, 0.0),
        byte_time=select(has_work, volume / bandwidth, np.float64(0)),
    )


def _flight(schedule: Schedule, steps: Values, rates: Rates) -> Values:
    if not schedule.network.hops:
        return 0.0
    return select(rates.spans_domains, flight_time(schedule.network.hops, steps, rates.trace), 0.0)


def collective_time(rates: Rates, collective: str, size: Values, *, of: str = "") -> Values:
    """Seconds for the library's fastest choice. An explanation says what the bytes are `of`."""
    if not np.any(rates.group.ranks > 1):
        return np.zeros(np.broadcast_shapes(np.shape(size), np.shape(rates.group.ranks)))
    return fastest(curves(rates, collective), size, f"One {spoken(collective)} of {of}", "T_one")


def fastest(
    options: Sequence[Curve], size: Values, title: str = "Time in all", symbol: str = "T"
) -> Values:
    """Seconds for the fastest of some curves at each size."""
    return least(curve.time(size, title, symbol) for curve in options)


def curves(rates: Rates, collective: str, algorithm: str | None = None) -> list[Curve]:
    """The curves of `algorithm`, or of all that the library would consider. May be empty."""
    key = (collective, algorithm)
    if key not in rates.known:
        known = algorithms_for(collective)
        rates.known[key] = [
            curve_of(name, schedule, rates, _title(name, collective, rates)).only_where(applies)
            for name in ([algorithm] if algorithm else known)
            for schedule in known[name].schedules(rates, collective)
            if np.any(applies := _applies(schedule, collective, rates, forced=bool(algorithm)))
        ]
    found: list[Curve] = rates.known[key]
    return found


def spoken(collective: str) -> str:
    """A collective's name as prose has it."""
    return collective.replace("_", "-")


def _title(algorithm: str, collective: str, rates: Rates) -> str:
    return f"the {algorithm} {spoken(collective)} on {rates.in_words}"


def _applies(schedule: Schedule, collective: str, rates: Rates, *, forced: bool) -> Values:
    """Where a schedule can run, and the library and its variables let it."""
    wanted = True if forced else schedule.usual
    if algorithms := rates.tuning.algorithms.get(collective):
        named = (where for name, where in schedule.nccl_names.items() if name in algorithms.allowed)
        wanted = functools.reduce(np.logical_or, named, np.False_) & (algorithms.by_name or wanted)
    if protocols := rates.tuning.protocols.get(collective):
        protocol_is_on = schedule.protocol.name in protocols.allowed
    else:
        protocol_is_on = rates.allows(schedule.protocol)
    return np.logical_and(schedule.possible, np.logical_and(wanted, protocol_is_on))
