"""A rank's trace, summed up: its compute, its communication, and how much can overlap."""

import bisect
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icmodel.core import errors, files
from icmodel.formats.profiles.pytorch import Call, Kernel, RankTrace, read_trace

_INSTANT = 0.05  # of a collective's time: compute that runs for less beside it does not hide it
_FAR_BEHIND = 1.25  # times the marked steps, beyond which they mark only the host's launches
_TICK = 1e-6  # seconds; older traces round to it, so what starts as a kernel ends may seem earlier


class Timed(NamedTuple):
    """One collective, with the share of it that could run behind other work."""

    call: Call
    seconds: float
    overlap: float


@dataclass(frozen=True, kw_only=True)
class Summary:
    """One rank. Its times are seconds of the whole trace."""

    rank: int | None
    world_size: int | None
    device: str | None
    steps: int
    duration: float
    compute: float
    communication: float
    exposed: float
    window: float  # for which collectives could have run without holding anything up
    collectives: list[Timed]


def read_summary(named: tuple[str, files.Source]) -> Summary:
    """The summary of a named trace, which is small enough to send between processes."""
    name, source = named
    with errors.naming(name):
        trace = read_trace(source)
    running = [] if trace.world_size == 1 else [call.kernel for call in trace.calls]
    compute, communication = _Busy(trace.computing), _Busy(running)
    overlaps, window = _slack(trace, compute) if running else ([0.0] * len(trace.calls), 0.0)
    # Collectives that run side by side share their links, so each counts its share of the time.
    own_times = communication.shared_out(running) or [0.0] * len(trace.calls)
    busy = _Busy([*trace.computing, *running]).total
    return Summary(
        rank=trace.rank,
        world_size=trace.world_size,
        device=trace.device,
        steps=trace.steps,
        duration=busy if busy > _FAR_BEHIND * trace.duration else trace.duration,
        compute=compute.total,
        communication=communication.total,
        exposed=busy - compute.total,
        window=window,
        collectives=list(map(Timed, trace.calls, own_times, overlaps)),
    )


class _Busy:
    """The stretches of time in which any of some kernels runs."""

    def __init__(self, kernels: Iterable[Kernel]) -> None:
        self.starts: list[float] = []
        self.ends: list[float] = []
        for start, end, _ in sorted(kernels):
            if self.ends and start <= self.ends[-1]:
                self.ends[-1] = max(self.ends[-1], end)
            else:
                self.starts.append(start)
                self.ends.append(end)
        self._sums = np.cumsum([0.0, *np.subtract(self.ends, self.starts)])
        self.total = float(self._sums[-1])

    def until(self, time: float) -> float:
        """The busy seconds before a time."""
        position = bisect.bisect_right(self.starts, time)
        return float(self._sums[position] - max(self.last_end(time) - time, 0.0) * bool(position))

    def last_end(self, time: float) -> float:
        """The end of the last stretch that has started by then."""
        position = bisect.bisect_right(self.starts, time)
        return self.ends[position - 1] if position else 0.0

    @staticmethod
    def shared_out(kernels: Sequence[Kernel]) -> list[float]:
        """Each kernel's seconds, where those that run at once have equal shares of the time."""
        if not kernels:
            return []
        starts, ends, _ = np.transpose(kernels)
        edges = np.unique([starts, ends])
        running = np.searchsorted(np.sort(starts), edges[:-1], side="right")
        running -= np.searchsorted(np.sort(ends), edges[:-1], side="right")
        clock = np.concatenate([[0.0], np.cumsum(np.diff(edges) / np.maximum(running, 1))])
        return list(map(float, np.interp(ends, edges, clock) - np.interp(starts, edges, clock)))


class _Wait(NamedTuple):
    """When a collective could start, and when the work after it could have."""

    ready: float
    needed: float
    holds_up: bool  # nothing else ran as it ended, and the work after it was waiting


def _slack(trace: RankTrace, compute: _Busy) -> tuple[list[float], float]:
    """The share of each collective that other work could hide, and the seconds that it could.

    A trace does not record what depends on a collective. So collectives are taken in runs, such as
    DDP's buckets: a run lasts until one holds up the GPU, and must be done by the time that the
    work after it is due. A kind that never runs beside compute is a run by itself.
    """
    calls = trace.calls
    waits = _waits(trace, compute)
    overlapping = {
        (call.collective, call.group)
        for call, wait in zip(calls, waits, strict=True)
        if compute.last_end(call.kernel.end - _TICK)
        > max(wait.ready, call.kernel.start) + _INSTANT * _seconds(call)
    }
    last_of_steps = {
        len(calls) * (step + 1) // max(trace.steps, 1) - 1 for step in range(max(trace.steps, 1))
    }
    stalls = _Busy(
        Kernel(wait.needed, call.kernel.end, 0.0)
        for call, wait in zip(calls, waits, strict=True)
        if wait.needed < call.kernel.end
    )

    def free(start: float, end: float) -> float:
        """The seconds between two times in which no collective held anything up."""
        return max(end - start - (stalls.until(end) - stalls.until(start)), 0.0)

    overlaps: list[float] = []
    window = 0.0
    first = 0
    counted_until = -math.inf
    for position, (call, wait) in enumerate(zip(calls, waits, strict=True)):
        is_alone = (call.collective, call.group) not in overlapping
        if not (is_alone or position in last_of_steps or wait.holds_up):
            continue
        for earlier, its in zip(calls[first:position], waits[first:position], strict=True):
            overlaps.append(float(free(its.ready, wait.needed) > _INSTANT * _seconds(earlier)))
        overlaps.append(min(free(wait.ready, wait.needed) / max(_seconds(call), 1e-9), 1.0))
        opens = max(waits[first].ready, counted_until)
        if is_alone and position == first:  # its own slack serves no other
            window += overlaps[-1] * _seconds(call)
        else:
            window += free(opens, wait.needed)
        counted_until = max(wait.needed, opens)
        first = position + 1
    return overlaps, window


def _waits(trace: RankTrace, compute: _Busy) -> list[_Wait]:
    """For each collective, when it could start and when the work after it was due."""
    by_launch = sorted(trace.computing, key=lambda kernel: kernel.ready)
    launched = [kernel.ready for kernel in by_launch]
    done_by = np.maximum.accumulate([0.0, *(kernel.end for kernel in by_launch)])
    blocked = _Busy(trace.blocked)

    def ready(kernel: Kernel) -> float:
        """When a kernel could start: once it is launched, and the compute before it is done."""
        if math.isinf(kernel.ready):
            return kernel.start
        earlier = 0.0 if trace.is_on_host else done_by[bisect.bisect_left(launched, kernel.ready)]
        return min(max(kernel.ready, float(earlier)), kernel.start)

    readies = [ready(call.kernel) for call in trace.calls]
    waits = []
    for position, call in enumerate(trace.calls):
        end = call.kernel.end - _TICK
        after = bisect.bisect_left(trace.computing, end, key=lambda kernel: kernel.start)
        following = trace.computing[after] if after < len(trace.computing) else None
        idle_from = compute.last_end(end)
        # A host that waits for the GPU launches nothing until the collective is done.
        host_waits = trace.is_on_host or blocked.last_end(end) >= end
        launch = following.ready if following and not host_waits else -math.inf
        needed = max(idle_from, launch)
        is_queued_behind = position + 1 < len(readies) and readies[position + 1] < end
        next_is_traffic = is_queued_behind and (
            following is None or trace.calls[position + 1].kernel.end <= following.start
        )
        waits.append(_Wait(readies[position], needed, needed < end and not next_is_traffic))
    return waits


def _seconds(call: Call) -> float:
    return call.kernel.end - call.kernel.start
