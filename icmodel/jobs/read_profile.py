"""The traces of a job's ranks, joined into a measured `Job`."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.core import files
from icmodel.core.errors import InputError, callback, naming, shown
from icmodel.formats.profiles.timeline import Summary, Timed, read_summary
from icmodel.jobs.job import Job
from icmodel.jobs.measured_step import NEGLIGIBLE_GAIN
from icmodel.jobs.profile import Profile
from icmodel.jobs.traffic import Traffic

MOST_TRACES = 20_000

_TRACE_FILE = re.compile(r"(?i)\.json(\.gz|\.xz)?$")
_UNEVEN = ("all_to_all", "send_recv")  # whose sizes differ from rank to rank
_CLASSES_PER_DOUBLING = 4  # sizes in one class count as one kind of traffic


def read_profile(
    source: files.Source | Iterable[files.Source] | Mapping[str, files.Source],
    cluster: Cluster,
    *,
    executor: Executor | None = None,
    progress: Callable[[str], object] | None = None,
) -> Job:
    """The job in some traces of the PyTorch profiler, of NCCL, RCCL or gloo.

    Give every rank's trace. A collective's shortest time on any rank is then its transfer, and the
    rest is waiting. The job keeps no name of a host, a user or a file.

    Parameters
    ----------
    source : path, bytes, a list of them, or a mapping from names to them
        A trace, a folder of them or a glob. A trace may be compressed, and may have up to 1 GB once
        it is expanded. They are read one at a time, up to 20,000.
    cluster : Cluster
        What they were recorded on. If the traces state another number of GPUs, they are shared
        out over its nodes, or else over the fewest that hold them, and a caveat says so.
    executor : concurrent.futures.Executor, optional
        Reads the traces side by side, such as a `ProcessPoolExecutor`, or that of a Dask client.
    progress : callable, optional
        Called with a line of text after each trace.

    Returns
    -------
    Job
        Its times are seconds of one step, as means over the steps and ranks.

    Examples
    --------
    >>> traces = ic.widgets.example_traces()
    >>> cluster = ic.Cluster("dgx-a100", 2, network="roce-100", nics_per_node=1)
    >>> job = ic.read_profile(traces, cluster)
    >>> job.slowest_rank, job.collectives["count"].sum()
    (5, 24.0)
    """
    cluster = as_cluster(cluster)
    report = callback(progress, "progress")
    if not (executor is None or hasattr(executor, "map")):
        raise InputError(f"executor must be an Executor, not {shown(executor)}.", field="executor")
    named = _named_sources(source)
    ranks = _Ranks()
    summaries = executor.map(read_summary, named) if executor else map(read_summary, named)
    for number, ((name, _), summary) in enumerate(zip(named, summaries, strict=True), 1):
        with naming(name):
            ranks.add(summary)
        if report:
            report(f"Read trace {number:,} of {len(named):,}")
    return ranks.job(cluster)


def with_gpus(cluster: Cluster, gpus: int) -> Cluster:
    """The cluster with the fewest of its nodes that hold so many GPUs evenly."""
    if cluster.gpus == gpus:
        return cluster
    per_node = next(count for count in range(cluster.ranks_per_node, 0, -1) if gpus % count == 0)
    used = None if per_node == cluster.server.gpus else per_node
    return cluster.replace(nodes=gpus // per_node, gpus_per_node=used, domain_gpus=None)


def _named_sources(source: Any) -> list[tuple[str, files.Source]]:
    """Each trace that `source` stands for, with the name that errors call it."""
    found: list[tuple[str, files.Source]] = []
    if isinstance(source, Mapping):
        found = [(f"`{name}`", each) for name, each in source.items()]
    else:
        is_one = isinstance(source, str | bytes | os.PathLike) or not isinstance(source, Iterable)
        for number, each in enumerate([source] if is_one else source, 1):
            is_path = isinstance(each, os.PathLike) or (isinstance(each, str) and "\n" not in each)
            if is_path:
                found += [(f"`{os.path.basename(path)}`", path) for path in _paths(os.fspath(each))]
            else:
                found.append((f"Trace {number}", each))
            if len(found) > MOST_TRACES:
                break
    if not found:
        raise InputError("source holds no trace. Give a file or a folder.", "no-traces", "source")
    if len(found) > MOST_TRACES:
        raise InputError(f"At most {MOST_TRACES:,} traces are read. Give fewer.", "too-many-traces")
    return found


def _paths(pattern: str) -> list[str]:
    """The traces that a path names. A folder's other files are passed over."""
    paths = files.matching(pattern, 2 * MOST_TRACES)
    if os.path.isdir(files.with_home(pattern)):
        paths = [path for path in paths if _TRACE_FILE.search(path)]
    if not paths:
        raise InputError(
            f"No trace matches {shown(pattern)}. Give a .json or .json.gz file, or their folder.",
            "no-traces",
            "source",
        )
    return paths


class _Ranks:
    """The ranks' traces, merged. It keeps one rank's collectives, and all ranks' times."""

    def __init__(self) -> None:
        self._communication: dict[int, float] = {}  # seconds a step, by rank
        self._sums: Counter[str] = Counter()
        self._shortest: dict[Hashable, Any] = {}  # by process group: the seconds of each call
        self._signatures: dict[Hashable, int] = {}
        self._lines_up = True
        self._last_to_arrive: Summary | None = None

    def add(self, summary: Summary) -> None:
        """Merge in one more rank's trace."""
        rank = len(self._communication) if summary.rank is None else summary.rank
        first = self._last_to_arrive
        if rank in self._communication or (first and first.world_size != summary.world_size):
            raise InputError(
                f"Rank {rank} of {summary.world_size} does not go with the traces before it. Give "
                "one trace for each rank, all of one recording.",
                "traces-of-several-runs",
            )
        steps = max(summary.steps, 1)
        least_so_far = first.communication / max(first.steps, 1) if first else math.inf
        self._communication[rank] = summary.communication / steps
        for name in ("duration", "compute", "communication", "exposed"):
            self._sums[name] += getattr(summary, name) / steps
        for group, calls in _by_group(summary).items():
            self._match(group, calls)
        if self._communication[rank] < least_so_far:
            self._last_to_arrive = summary
        if first and bool(first.collectives) != bool(summary.collectives):
            self._lines_up = False

    def _match(self, group: Hashable, calls: Sequence[Timed]) -> None:
        """Keep each call's shortest time so far, if this rank made the same calls as its group."""
        signature = hash(tuple(map(_signature, calls)))
        seconds = np.array([each.seconds for each in calls])
        if self._signatures.setdefault(group, signature) == signature:
            self._shortest[group] = np.minimum(self._shortest.get(group, seconds), seconds)
        else:
            self._lines_up = False

    def job(self, cluster: Cluster) -> Job:
        """The job, whose traffic is that of the rank which waits least."""
        last = self._last_to_arrive
        assert last is not None  # there was a trace
        read = len(self._communication)
        gpus = last.world_size or max(cluster.gpus, read)
        if not 0 <= min(self._communication) <= max(self._communication) < gpus:
            raise InputError(f"The traces have ranks outside the {gpus:,} that they state.")
        mean = {name: total / read for name, total in self._sums.items()}
        profile = Profile(
            ranks=gpus,
            ranks_read=read,
            steps=last.steps,
            compute_time=mean["compute"],
            communication_time=mean["communication"],
            exposed_time=max(mean["exposed"], 0.0),
            slowest_rank=self._slowest_rank(mean["duration"]) if read == gpus else None,
            lines_up=self._lines_up,
            device=last.device,
            resized_cluster=cluster.gpus != gpus,
        )
        if gpus < cluster.gpus and cluster.nodes > 1 and gpus % cluster.nodes == 0:
            cluster = cluster.replace(gpus_per_node=gpus // cluster.nodes, domain_gpus=None)
        return Job(
            with_gpus(cluster, gpus),
            mean["duration"],
            self._traffic(last, gpus),
            window=None if gpus == 1 else last.window / max(last.steps, 1),
            profile=profile,
        )

    def _slowest_rank(self, step_time: float) -> int | None:
        """The rank that is in collectives least, if the others wait noticeably longer."""
        seconds = self._communication
        rank = min(seconds, key=seconds.__getitem__)
        lead = float(np.mean(list(seconds.values()))) - seconds[rank]
        return rank if self._lines_up and lead > NEGLIGIBLE_GAIN * step_time else None

    def _transfers(self, group: Hashable) -> Any:
        """Seconds of each call of a process group, in the slowest group with the same calls."""
        own = self._signatures[group]
        return np.max([self._shortest[x] for x, its in self._signatures.items() if its == own], 0)

    def _traffic(self, summary: Summary, gpus: int) -> list[Traffic]:
        """A rank's collectives, with similar ones merged at their mean size and transfer time."""
        kinds = defaultdict(list)
        for group, calls in _by_group(summary).items():
            shortest = self._transfers(group) if self._lines_up else [x.seconds for x in calls]
            for each, seconds in zip(calls, shortest, strict=True):
                size = each.call.size
                size_class = size and round(_CLASSES_PER_DOUBLING * math.log2(size))
                kind = (
                    each.call.collective,
                    *_placement(each, gpus),
                    size_class,
                    each.overlap > 0.5,
                )
                kinds[kind].append((size, seconds, each.overlap))
        traffic = []
        for (collective, group, stride, *_), alike in kinds.items():
            sizes, times, overlaps = zip(*alike, strict=True)
            if gpus == 1 and sizes[0] is None:
                continue
            traffic.append(
                Traffic(
                    collective,
                    None if sizes[0] is None else float(np.mean(sizes)),
                    count=len(alike) / max(summary.steps, 1),
                    group=group,
                    stride=stride,
                    overlap=None if gpus == 1 else _weighted(overlaps, times),
                    time=None if gpus == 1 else float(np.mean(times)),
                )
            )
        return traffic


def _by_group(summary: Summary) -> dict[Hashable, list[Timed]]:
    """A rank's collectives by their process group, in the order that all of its ranks share."""
    groups = defaultdict(list)
    for each in summary.collectives:
        # Sends have no order across a group, so they are matched with none.
        is_paired = each.call.collective == "send_recv"
        groups[each.call.group, summary.rank if is_paired else None].append(each)
    return {
        group: sorted(calls, key=lambda each: each.call.sequence or 0)
        for group, calls in groups.items()
    }


def _signature(timed: Timed) -> tuple[object, ...]:
    """What a collective must have in common on all ranks for their calls to be matched."""
    call = timed.call
    size = None if call.collective in _UNEVEN else call.size
    return call.collective, call.sequence, call.ranks, call.stride, size


def _placement(timed: Timed, gpus: int) -> tuple[int | None, int]:
    """The group and the stride of a collective's `Traffic`."""
    call = timed.call
    if call.ranks is None or call.ranks >= gpus:
        return None, 1
    return call.ranks, min(call.stride, max((gpus - 1) // max(call.ranks - 1, 1), 1))


def _weighted(shares: Sequence[float], seconds: Sequence[float]) -> float:
    """The mean of some shares, weighted by their seconds."""
    return round(float(np.average(shares, weights=np.add(seconds, 1e-12))), 4)
