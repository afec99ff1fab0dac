"""One rank's trace from the PyTorch profiler, as the kernels that compute and that communicate.

Nothing else of the trace is kept: it holds the names of hosts and users, and paths.
"""

import bisect
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from icmodel.core import files
from icmodel.core.errors import InputError

MOST_BYTES = 1_000_000_000  # of one trace, once expanded

_MICROSECOND = 1e-6
_COMMUNICATES = re.compile(
    r"(?i)^(?:void )?(?:nccl|rccl|msccl)|(?:multimem|one_shot|two_shot)_(?:all_|reduce)"
    r"|cross_device_reduce|deep_ep::"
)
_DESCRIBING = ("nccl:", "symm_mem::", "c10d::", "record_param_comms")  # a collective, on the host
_BLOCKS_HOST = re.compile("Synchronize|Memcpy")
# A collective by any of its names, with no separators. The first that matches counts.
_NAMES = {
    "reducescatter": "reduce_scatter",
    "allreduce|crossdevicereduce|barrier": "all_reduce",
    "allgather": "all_gather",
    "alltoall|deepep": "all_to_all",
    "broadcast": "broadcast",
    "send|recv|coalesced|gather|scatter": "send_recv",
    "reduce": "reduce",
}
_WIDTHS = {  # bytes, by a part of the type's name. The first that matches counts.
    "complexdouble|complex<double": 16,
    "double|long|int64|complex": 8,
    "float8|float4|fp8|char|byte|bool|int8": 1,
    "half|float16|short|int16": 2,
    "float|int": 4,
}


class Kernel(NamedTuple):
    """Work on the GPU, in seconds. It is `ready` once the host has launched it."""

    start: float
    end: float
    ready: float


class Call(NamedTuple):
    """One collective on one rank."""

    kernel: Kernel
    collective: str
    size: float | None  # bytes, as nccl-tests counts them
    group: str  # what tells its process group from others
    ranks: int | None
    stride: int
    sequence: int | None  # its number in its group, if the trace has one


@dataclass(frozen=True, kw_only=True)
class RankTrace:
    """What one rank did. `blocked` holds the calls in which its host waited for the GPU."""

    rank: int | None
    world_size: int | None
    device: str | None
    steps: int
    duration: float  # seconds of all steps, or of the whole trace if it marks none
    computing: list[Kernel]
    calls: list[Call]
    blocked: list[Kernel]
    is_on_host: bool  # it has no GPU, so its host runs each operator as it comes


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    tid: int | str = 0
    ts: float = 0.0
    dur: float = 0.0
    args: msgspec.Raw = msgspec.Raw(b"{}")  # parsed only for the few events that need it

    @property
    def end(self) -> float:
        return self.ts + self.dur

    def arguments(self) -> dict[str, Any]:
        return msgspec.json.decode(self.args, type=dict[str, Any])


class _Launch(msgspec.Struct, gc=False):
    correlation: int = -1


class _Distributed(msgspec.Struct):
    rank: int | None = None
    world_size: int | None = None


class _Device(msgspec.Struct):
    name: str | None = None


class _File(msgspec.Struct, rename="camel"):
    trace_events: list[msgspec.Raw]  # parsed one by one, since few are kept
    distributed_info: _Distributed = msgspec.field(default_factory=_Distributed)
    device_properties: list[_Device] = []


_EVENT = msgspec.json.Decoder(_Event, strict=False)
_LAUNCH = msgspec.json.Decoder(_Launch, strict=False)


def read_trace(source: files.Source) -> RankTrace:
    """The trace in a file that `export_chrome_trace` wrote, plain or compressed."""
    content = files.read_content(source, "trace", limit=MOST_BYTES)
    try:
        return _trace_of(msgspec.json.decode(content, type=_File, strict=False))
    except InputError:
        raise
    except (msgspec.MsgspecError, RecursionError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"This is no whole trace of the PyTorch profiler: {str(error).rstrip('.')[:120]}. Give "
            "the file that `export_chrome_trace` wrote, as it is.",
            "not-a-trace",
        ) from None


@dataclass
class _Events:
    """A trace's timed events, by what they are."""

    kernels: list[_Event] = field(default_factory=list)
    on_host: list[_Event] = field(default_factory=list)  # that are about collectives
    operators: list[msgspec.Raw] = field(default_factory=list)  # the host's others
    steps: list[_Event] = field(default_factory=list)
    launches: dict[int, _Event] = field(default_factory=dict)  # by correlation
    blocking: list[_Event] = field(default_factory=list)

    def add(self, text: msgspec.Raw) -> None:
        event = _EVENT.decode(text)
        if event.ph != "X" or not event.dur >= 0:
            return
        category = event.cat = sys.intern(event.cat.lower())
        event.name = sys.intern(event.name)
        if category == "kernel":
            self.kernels.append(event)
        elif category.endswith(("runtime", "driver")):
            self.launches[_LAUNCH.decode(event.args).correlation] = event
            if _BLOCKS_HOST.search(event.name):
                self.blocking.append(event)
        elif category in ("cpu_op", "operator", "user_annotation"):
            if event.name.startswith("ProfilerStep"):
                self.steps.append(event)
            elif event.name.startswith((*_DESCRIBING, "gloo:")):
                self.on_host.append(event)
            else:
                self.operators.append(text)


def _trace_of(file: _File) -> RankTrace:
    events = _Events()
    for text in file.trace_events:
        events.add(text)
    if not events.kernels:  # so the operators are the compute
        events.on_host += map(_EVENT.decode, events.operators)
    timed = events.kernels + events.on_host
    origin = min((event.ts for event in timed), default=0.0)
    active = [*events.kernels, *events.launches.values()] if events.kernels else timed
    span = max((x.end for x in active), default=0.0) - min((x.ts for x in active), default=0.0)
    duration = sum(step.dur for step in events.steps) if events.steps else span
    if not (timed and 0 < duration < math.inf):
        raise InputError(
            "The trace has no timed operators or kernels. Record some whole steps, with the CPU "
            "and CUDA activities.",
            "empty-trace",
        )
    reader = _Reader(events, origin, file.distributed_info.world_size)
    computing, calls = reader.on_gpu() if events.kernels else reader.on_host()
    return RankTrace(
        rank=file.distributed_info.rank,
        world_size=file.distributed_info.world_size,
        device=next((each.name[:60] for each in file.device_properties if each.name), None),
        steps=len(events.steps),
        duration=duration * _MICROSECOND,
        computing=sorted(computing),
        calls=sorted(calls, key=lambda call: call.kernel.start),
        blocked=sorted(map(reader.kernel, events.blocking)),
        is_on_host=not events.kernels,
    )


class _Reader:
    """Finds a trace's collectives, and their sizes wherever its version of PyTorch put them."""

    def __init__(self, events: _Events, origin: float, world_size: int | None) -> None:
        self._events = events
        self._origin = origin
        self._world_size = world_size
        # By thread and in order, the host's events that can describe a collective.
        self._described: dict[int | str, list[_Event]] = defaultdict(list)
        for event in sorted(events.on_host, key=lambda event: event.ts):
            if event.name.startswith(_DESCRIBING):
                self._described[event.tid].append(event)

    def kernel(self, event: _Event, launch: _Event | None = None) -> Kernel:
        """An event's times. One whose launch is not in the trace was launched before it."""
        times = (event.ts, event.end, (launch or event).ts)
        return Kernel(*((time - self._origin) * _MICROSECOND for time in times))

    def on_gpu(self) -> tuple[list[Kernel], list[Call]]:
        """The kernels that compute, and the collectives."""
        computing, calls = [], []
        kinds = {
            name: _COMMUNICATES.search(name) for name in {x.name for x in self._events.kernels}
        }
        for event in self._events.kernels:
            launch = self._events.launches.get(_LAUNCH.decode(event.args).correlation)
            kernel = self.kernel(event, launch)
            if launch is None:
                kernel = kernel._replace(ready=-math.inf)
            if kinds[event.name]:
                around = self._around(launch) if launch else []
                calls.append(self._call(kernel, [event, *around]))
            else:
                computing.append(kernel)
        if self._world_size == 1:  # a lone rank announces its collectives, and runs none
            announced = self._named("nccl:")
            calls = [self._call(self.kernel(each), self._around(each)) for each in announced]
        elif not calls:
            calls = self._of_gloo()
        return computing, calls

    def on_host(self) -> tuple[list[Kernel], list[Call]]:
        """The compute and collectives of a job with no GPU. Its innermost operators compute."""
        if self._named("nccl:"):
            raise InputError(
                "The trace has NCCL's collectives but no kernels. Record it with "
                "`ProfilerActivity.CUDA` too.",
                "no-kernels",
            )
        workers = {event.tid for event in self._named("gloo:")} - set(self._described)
        own = [each for each in self._events.on_host if each.tid not in workers]
        innermost = [x for x in _innermost(own) if not x.name.startswith(("c10d::", "gloo:"))]
        return [self.kernel(event) for event in innermost], self._of_gloo()

    def _of_gloo(self) -> list[Call]:
        """The collectives of gloo, whose workers take them in the order of the calls."""
        runs = sorted(self._named("gloo:"), key=lambda event: event.ts)
        called = sorted(self._named("c10d::"), key=lambda event: event.ts)
        launches: Sequence[_Event] = called if len(called) == len(runs) else runs
        return [
            self._call(self.kernel(run, launch), [run])
            for run, launch in zip(runs, launches, strict=True)
        ]

    def _named(self, prefix: str) -> list[_Event]:
        return [event for event in self._events.on_host if event.name.startswith(prefix)]

    def _around(self, inner: _Event) -> list[_Event]:
        """The host's events that describe a collective and enclose `inner`, the innermost first."""
        described = self._described[inner.tid]
        before = bisect.bisect_right(described, inner.ts, key=lambda event: event.ts)
        nearest = reversed(described[max(before - 8, 0) : before])
        return [event for event in nearest if event.end >= inner.end]

    def _call(self, kernel: Kernel, events: Sequence[_Event]) -> Call:
        """A collective, from the events that describe it. A kernel's name says least."""
        arguments = [event.arguments() for event in events]
        stated = next((each for each in arguments if each.get("Collective name")), {})
        annotations = [event.name for event in events if event.cat.lower() != "kernel"]
        names = [stated.get("Collective name", ""), *annotations, events[0].name]
        collective = next(filter(None, map(_collective_named, names)), "send_recv")
        members = [
            int(each) for each in re.findall(r"\d+", str(stated.get("Process Group Ranks", "")))
        ]
        ranks = int(stated.get("Group size") or 0) or None
        size = _stated_size(stated)
        if size is None:
            size = _size_by_shapes(collective, events, arguments, ranks or self._world_size)
        return Call(
            kernel,
            collective,
            size,
            group=f"{stated.get('Process Group Name', '')} {members[:2]}",
            ranks=ranks,
            stride=max(members[1] - members[0], 1) if len(members) > 1 else 1,
            sequence=None if stated.get("Seq") is None else int(stated["Seq"]),
        )


def _collective_named(name: str) -> str | None:
    letters = re.sub("[^a-z]", "", name.lower())
    return next((each for pattern, each in _NAMES.items() if re.search(pattern, letters)), None)


def _width(dtype: object) -> int | None:
    name = str(dtype).lower()
    return next((width for pattern, width in _WIDTHS.items() if re.search(pattern, name)), None)


def _stated_size(arguments: dict[str, Any]) -> float | None:
    """The bytes that PyTorch states from 2.2 on. Both of its spellings count elements."""
    keys = (f"{way} msg {unit}" for way in ("In", "Out") for unit in ("nelems", "size"))
    elements = max(float(arguments.get(key) or 0) for key in keys)
    width = _width(arguments.get("dtype"))
    return elements * width if elements > 0 and width else None


def _size_by_shapes(
    collective: str,
    events: Sequence[_Event],
    arguments: Sequence[dict[str, Any]],
    ranks: int | None,
) -> float | None:
    """The bytes from the shapes of an annotation's inputs, which `record_shapes` adds."""
    for event, own in zip(events, arguments, strict=True):
        if event.name.startswith(("nccl:", "gloo:", "symm_mem::")):
            tensors = zip(own.get("Input Dims", ()), own.get("Input type", ()), strict=False)
            sizes = [math.prod(dims) * width for dims, kind in tensors if (width := _width(kind))]
            if sizes and collective == "all_gather":  # its input is one rank's part
                return float(sum(sizes) * ranks) if ranks else None
            if sizes:
                return float(sum(sizes))
    return None


def _innermost(events: Iterable[_Event]) -> Iterator[_Event]:
    """The events that hold no other on their thread."""
    ordered = sorted(events, key=lambda event: (str(event.tid), event.ts, -event.dur))
    for event, following in zip(ordered, [*ordered[1:], None], strict=True):
        if following is None or following.tid != event.tid or following.ts >= event.end:
            yield event
