"""Many logs at once. One that is empty, crashed or unreadable is named, and stops no other."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from icmodel.collectives.tuning import Settings, tuning_of
from icmodel.core import files
from icmodel.core.errors import InputError, callback
from icmodel.diagnosis import runs
from icmodel.diagnosis.machine import Hardware
from icmodel.diagnosis.result import Diagnosis
from icmodel.diagnosis.verdict import judge
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.read import file_name, read_log
from icmodel.formats.logs.unfinished import Log, Unfinished

Logs = Benchmark | Unfinished | files.Source | Iterable[Benchmark | Unfinished | files.Source]
Progress = Callable[[str], None]
_RUNS_BETWEEN_REPORTS = 20

_ALONE = r"(?<![A-Za-z0-9])(?:{})(?![A-Za-z0-9])"
_PAIR = re.compile(
    _ALONE.format(r"(([A-Za-z][A-Za-z-]{0,30})\d+)[-_+,]{1,2}(?:to[-_]|vs[-_])?(\2\d+)")
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    """One run of a log, or a log that gave none. Once judged, it has a `result` or an `error`."""

    log: str | None
    run: Benchmark | Unfinished | None = None
    position: int = 0  # among the log's finished runs, from 0
    of: int = 1  # runs in its log
    hosts: tuple[str, ...] = ()
    result: Diagnosis | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        """The name of the run's file, with its number if the file holds several."""
        log = self.log or "a log"
        return f"{log}, run {self.position + 1}" if self.of > 1 else log

    @property
    def has_failed(self) -> bool:
        """Whether it crashed, hung or left nothing to read."""
        return self.run is None or self.run.failure is not None

    @property
    def status(self) -> str:
        """How it ended: "finished", "hung", "crashed", "no table" or "unreadable"."""
        if self.run is None:
            return "unreadable"
        if self.run.failure:
            return "hung" if self.run.has_hung else "crashed"
        return "finished" if isinstance(self.run, Benchmark) else "no table"

    @property
    def verdict(self) -> str:
        """The verdict on the run; inconclusive if it has no result."""
        return self.result.verdict if self.result else "inconclusive"


def entries_in(source: files.Source, name: str | None, collective: str | None) -> list[Entry]:
    """The runs of one log."""
    try:
        log = read_log(source, collective=collective)
    except InputError as error:
        return [Entry(log=name, error=str(error))]
    return entries_of_log(log, name)


def entries_of_log(log: Log, name: str | None) -> list[Entry]:
    """The runs of a log that has been read."""
    found: list[Benchmark | Unfinished] = [*log.runs, *log.unfinished]
    return [
        Entry(log=name, run=run, position=position, of=len(found), hosts=run.hosts)
        for position, run in enumerate(found)
    ]


def entries_of(logs: Logs, collective: str | None = None) -> list[Entry]:
    """The runs that a user passed: a benchmark or a log, or several of either."""
    items = [logs] if isinstance(logs, str | bytes) or not isinstance(logs, Iterable) else [*logs]
    if not items:
        raise InputError("There are no logs. Give at least one.")
    found = []
    for item in items:
        if isinstance(item, Benchmark):
            [run] = runs.as_benchmarks(item, collective)
            found.append(Entry(log=run.log, run=run, hosts=run.hosts))
        elif isinstance(item, Unfinished):
            found += entries_of_log(Log(unfinished=(item,)), item.log)
        else:
            found += entries_in(item, file_name(item), collective)
    return found


def judged(
    entries: Sequence[Entry],
    hardware: Hardware,
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> list[Entry]:
    """The entries with their results, and with the hosts that only their files' names tell."""
    progress = callback(progress, "progress")
    tuning = tuning_of(settings)
    names = HostNames((entry.log, entry.hosts) for entry in entries)
    device = next((each.run.device for each in entries if each.run and each.run.device), None)
    done = []
    for number, entry in enumerate(entries, 1):
        if progress and number % _RUNS_BETWEEN_REPORTS == 0:
            progress(f"Judging run {number:,} of {len(entries):,}")
        hosts = entry.hosts or names.hosts_in(entry.log)
        if not entry.hosts and entry.run and entry.run.nodes not in (None, len(hosts)):
            hosts = ()
        done.append(dataclasses.replace(_judged(entry, hardware, tuning, device), hosts=hosts))
    healthy = Counter(_test_of(entry) for entry in done if entry.verdict == "healthy")
    return [
        _judged(entry, hardware, tuning, device, healthy_peers=healthy[test])
        if entry.verdict == "inconclusive" and (test := _test_of(entry)) and healthy[test]
        else entry
        for entry in done
    ]


def _test_of(entry: Entry) -> Hashable:
    """A key that is equal for the same test on other hosts; None if the hosts are unknown."""
    run = entry.run
    if not (entry.hosts and entry.result and isinstance(run, Benchmark)):
        return None
    return run.collective, run.settings, entry.result.cluster


def _judged(
    entry: Entry,
    hardware: Hardware,
    settings: Settings,
    device: str | None,
    *,
    healthy_peers: int = 0,
) -> Entry:
    """The entry with its result or error. `device` is the GPU for a log that names none."""
    run = entry.run
    if run is None or entry.error:
        return entry
    try:
        machine = hardware.chosen_for(dataclasses.replace(run, device=run.device or device))
        machine = machine._replace(healthy_peers=healthy_peers)
        return dataclasses.replace(entry, result=judge(run, machine, settings))
    except InputError as error:
        return dataclasses.replace(entry, error=str(error))


def overall_verdict(entries: Sequence[Entry], suspects: Sequence[str]) -> str:
    """Degraded if any run is or a host stands out, and healthy only if every run is."""
    verdicts = {entry.verdict for entry in entries}
    if "degraded" in verdicts or suspects:
        return "degraded"
    return "healthy" if verdicts == {"healthy"} else "inconclusive"


def tally(entries: Sequence[Entry], suspects: Sequence[str]) -> str:
    """How many runs got each verdict, in words, and why a batch of good ones is degraded."""
    outcomes = [
        "failed or unreadable"
        if entry.has_failed and entry.verdict != "degraded"
        else entry.verdict
        for entry in entries
    ]
    order = ("degraded", "failed or unreadable", "inconclusive", "healthy")
    counts = [f"{outcomes.count(each):,} {each}" for each in order if each in outcomes]
    reason = "a host stands out from its peers; " if suspects and "degraded" not in outcomes else ""
    return f"{reason}of {len(entries):,} runs, {', '.join(counts)}"


class HostNames:
    """Finds hosts in file names, such as node03_node05.log, from logs that list their hosts.

    A dead host is in no list, so where files are named after hosts, a name that differs from
    theirs only in its digits counts too.

    >>> names = HostNames([("a1_a2.log", ("a1.site", "a2.site"))])
    >>> names.hosts_in("logs/a2_a7.log"), names.hosts_in("bw_n3-n4.txt")
    (('a2.site', 'a7'), ('n3', 'n4'))
    """

    def __init__(self, listed: Iterable[tuple[str | None, tuple[str, ...]]]) -> None:
        self._full: dict[str, str] = {}
        patterns = set()
        for log, hosts in listed:
            for host in hosts:
                short = host.partition(".")[0]
                self._full[short] = host
                is_in_name = short in os.path.basename(log or "")
                exact = re.escape(short)
                patterns.add(re.sub(r"\d", r"\\d", exact) if is_in_name else exact)
        self._known = re.compile(_ALONE.format("|".join(sorted(patterns)) or "(?!)"))

    def hosts_in(self, log: str | None) -> tuple[str, ...]:
        """The hosts that stand in a file's name."""
        name = os.path.basename(log or "")
        found = self._known.findall(name)
        if not found and (pair := _PAIR.search(name)):
            found = [pair[1], pair[3]]
        return tuple(dict.fromkeys(self._full.get(short, short) for short in found))
