"""Which hosts are slow, from many runs on a few nodes each.

A run is as slow as its slowest host, so a host is at least as good as its best run. Hosts are
compared by that with each other, and not with the model, whose error they all share.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.collectives.tuning import Settings
from icmodel.core import files
from icmodel.core.display import counted, first_few, show
from icmodel.core.errors import InputError
from icmodel.diagnosis.batch import Entry, Progress, entries_of, judged
from icmodel.diagnosis.machine import Hardware
from icmodel.formats.logs.benchmark import RDMA_TESTS, Benchmark

if TYPE_CHECKING:
    import polars as pl

_TYPICAL = 0.75  # the quantile of the hosts that stands for a healthy one
_LEAST_GAP = 0.1  # the share below a typical host from which one is a suspect
_MOST_GAP = 0.3
_DEVIATIONS = 4  # the gap in standard deviations of the hosts, where that is wider
_QUARTILE_IN_DEVIATIONS = 0.675
_FEWEST_FOR_SCATTER = 8  # hosts
_LEAST_SIZE = 2**16  # bytes, below which times scatter too much to compare hosts
_MOST_HOSTS_NAMED = 4


class HostRow(NamedTuple):
    """A row of `rank_hosts`."""

    host: str
    suspect: bool
    runs: int
    degraded_runs: int
    best_efficiency: float | None
    median_efficiency: float | None
    failed_runs: int
    of_peers: float | None
    logs: list[str]
    note: str | None


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The hosts, the most suspect first, and what to know about the runs as a whole."""

    rows: list[HostRow]
    can_compare: bool  # whether the runs were on different hosts
    notes: list[str]

    @property
    def suspects(self) -> list[str]:
        """The names of the suspect hosts."""
        return [row.host for row in self.rows if row.suspect]


def rank_hosts(
    benchmarks: Iterable[Benchmark | files.Source] | files.Source,
    cluster: Cluster | None = None,
    *,
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> "pl.DataFrame":
    """Hosts from runs on pairs or small groups of nodes, the most suspect first.

    A bad host is slow with every partner, so a suspect is one whose best run is at least 10% below
    the other hosts' best, or whose runs all failed. Hosts that only ever ran together cannot be
    told apart. Where all are equally slow none is a suspect, unless one took part in every run.

    Parameters
    ----------
    benchmarks : iterable of Benchmark, str, bytes or path
        The runs, or logs of them, which must list their hosts. A log that is empty or crashed
        counts against the hosts that it, or its file's name, tells. One that cannot be read is
        left out, with a warning.
    cluster : Cluster, optional
        The hardware. It is resized to each run. By default the usual server of the logs' GPU.
    settings : mapping, str or path, optional
        NCCL's variables that the runs had, beyond those in their logs.
    progress : callable, optional
        Called with a few words on how far a long batch has come.

    Returns
    -------
    polars.DataFrame
        A row for each ``host``: whether it is a ``suspect``; its ``runs``, ``degraded_runs`` and
        ``failed_runs``; its ``best_efficiency`` and ``median_efficiency`` as shares of the expected
        bandwidth; its best as a share ``of_peers``' best; its ``logs``; and a ``note``.

    Examples
    --------
    >>> times = {("a", "b"): "4.5 ms", ("b", "c"): "15 ms", ("c", "a"): "15 ms"}
    >>> pairs = [ic.Benchmark("all_reduce", "1 GiB", times[pair], hosts=pair) for pair in times]
    >>> ic.rank_hosts(pairs, ic.Cluster("dgx-h100", nodes=2)).filter("suspect")["host"].to_list()
    ['c']
    """
    import polars as pl

    hardware = Hardware(cluster=None if cluster is None else as_cluster(cluster))
    entries = judged(entries_of(benchmarks), hardware, settings, progress)
    _check(entries)
    shares = dict.fromkeys(("best_efficiency", "median_efficiency", "of_peers"), pl.Float64)
    rows = [row._asdict() for row in ranking(entries).rows]
    return pl.DataFrame(
        rows, schema_overrides={**shares, "logs": pl.List(pl.String), "note": pl.String}
    )


def _check(entries: Sequence[Entry]) -> None:
    """Refuse a finished run that could not be placed, since leaving it out might hide a host."""
    for entry in entries:
        where = f"{entry.log}: " if entry.log else ""
        if isinstance(entry.run, Benchmark) and entry.error:
            raise InputError(f"{where}{entry.error}")
        if isinstance(entry.run, Benchmark) and not entry.hosts:
            raise InputError(
                f"{where}A log does not list its hosts. Keep its '# Using devices' lines, or name "
                "its file after them, as in node01_node02.log."
            )
        if entry.result and entry.result.contradictions:
            hosts = first_few(entry.hosts, _MOST_HOSTS_NAMED)
            raise InputError(f"{where}The run on {hosts}: {entry.result.contradictions[0]}")
        if entry.run is None:
            warnings.warn(f"Left out. {where}{entry.error}", stacklevel=3)
    if not any(entry.hosts and entry.run for entry in entries):
        raise InputError(entries[0].error or "No log lists its hosts, or holds a finished run.")


def ranking(entries: Sequence[Entry]) -> Ranking:
    """The hosts of some judged runs. A file that could not be read says nothing of its hosts."""
    placed = [entry for entry in entries if entry.hosts and entry.run is not None]
    by_host = defaultdict(list)
    for entry in placed:
        for host in entry.hosts:
            by_host[host].append(entry)
    host_sets = {frozenset(entry.hosts) for entry in placed}
    can_compare = len(host_sets) > 1
    shares, slow = _against_peers(placed)
    failing = {host for host, own in by_host.items() if _only_failed(own)}
    if len(failing) == len(by_host):  # a cause that all share
        failing = set()
    suspects = slow | failing if can_compare else set()
    all_are_bad = all(entry.verdict == "degraded" or entry.has_failed for entry in placed)
    notes = []
    if reference := _reference(host_sets):
        suspects |= {reference} if all_are_bad else set()
        notes.append(
            f"Every run includes {reference}, so if it is slow, all are. Pair the others with "
            "each other too."
        )
    elif can_compare and all_are_bad and not suspects:
        notes.append("All hosts do equally badly, so look for a cause that they share.")

    rows = [
        _row(host, own, shares.get(host), _note(host, own, reference, suspects), host in suspects)
        for host, own in by_host.items()
    ]
    return Ranking(rows=sorted(rows, key=_suspicion), can_compare=can_compare, notes=notes)


def _efficiency(entry: Entry) -> float | None:
    return entry.result.efficiency if entry.result else None


def _is_comparable(entry: Entry) -> bool:
    """Whether a run measured a bandwidth on the hardware that it is judged on."""
    run = entry.run
    if not (isinstance(run, Benchmark) and entry.result) or entry.result.contradictions:
        return False
    shows_bandwidth = not run.is_latency and run.sizes.max() >= _LEAST_SIZE
    return shows_bandwidth and not entry.has_failed and bool(_efficiency(entry))


def _only_failed(entries: Sequence[Entry]) -> bool:
    """Whether every run of a host crashed, gave wrong results or shows a fault in its lines."""

    def counts_against(entry: Entry) -> bool:
        if isinstance(entry.run, Benchmark):
            return entry.has_failed or bool(entry.run.wrong)
        return entry.has_failed or entry.verdict == "degraded"

    return all(map(counts_against, entries))


def _against_peers(entries: Sequence[Entry]) -> tuple[dict[str, float], set[str]]:
    """Each host's best over a typical host's, in its worst kind of run; and the slow hosts."""
    bests: dict[tuple[object, ...], dict[str, float]] = defaultdict(dict)
    ports: Counter[tuple[object, ...]] = Counter()  # a log that repeats perftest tries each NIC
    for entry in filter(_is_comparable, entries):
        test = entry.run.collective if entry.run else None
        tried = (entry.log, entry.hosts, test)
        ports[tried] += entry.of > 1 and test in RDMA_TESTS
        of_kind = bests[test, len(entry.hosts), ports[tried]]
        efficiency = entry.result.efficiency_among_peers if entry.result else 0.0
        for host in entry.hosts:
            of_kind[host] = max(of_kind.get(host, 0.0), efficiency)
    shares: dict[str, float] = {}
    slow = set()
    for of_kind in bests.values():
        typical = float(np.quantile(list(of_kind.values()), _TYPICAL, method="higher"))
        own_shares = {host: best / typical for host, best in of_kind.items()}
        bound = 1 - _gap(list(own_shares.values()))
        slow |= {host for host, share in own_shares.items() if share < bound}
        shares |= {host: min(share, shares.get(host, share)) for host, share in own_shares.items()}
    return shares, slow


def _gap(shares: Sequence[float]) -> float:
    """The share by which a host must fall below a typical one to be a suspect."""
    if len(shares) < _FEWEST_FOR_SCATTER:
        return _LEAST_GAP
    deviation = (1 - float(np.median(shares))) / _QUARTILE_IN_DEVIATIONS
    return float(np.clip(_DEVIATIONS * deviation, _LEAST_GAP, _MOST_GAP))


def _reference(host_sets: set[frozenset[str]]) -> str | None:
    """The one host that took part in every run, if several others did in some."""
    shared = frozenset.intersection(*host_sets) if len(host_sets) > 1 else frozenset()
    return next(iter(shared)) if len(shared) == 1 else None


def _note(
    host: str, entries: Sequence[Entry], reference: str | None, suspects: set[str]
) -> str | None:
    """What limits the evidence on a host, such as having run only with suspects."""
    if host == reference:
        return "It is the reference host of every run, so if it is slow, all are."
    partners = [suspects.intersection(entry.hosts) - {host} for entry in entries]
    if all(partners):
        doubtful = sorted(set.union(*partners))
        return f"It only ran with {first_few(doubtful, _MOST_HOSTS_NAMED)}. Pair it with another."
    return None


def _row(
    host: str, entries: Sequence[Entry], share: float | None, note: str | None, is_suspect: bool
) -> HostRow:
    efficiencies = [each for each in map(_efficiency, entries) if each is not None]
    return HostRow(
        host=host,
        suspect=is_suspect,
        runs=len(entries),
        degraded_runs=sum(entry.verdict == "degraded" for entry in entries),
        best_efficiency=max(efficiencies, default=None),
        median_efficiency=float(np.median(efficiencies)) if efficiencies else None,
        failed_runs=sum(entry.has_failed for entry in entries),
        of_peers=share,
        logs=list(dict.fromkeys(entry.log for entry in entries if entry.log)),
        note=note,
    )


def _suspicion(row: HostRow) -> tuple[bool, int, float, str]:
    """A key that puts suspects first, and of those the ones with most runs against them."""
    against = row.runs if row.suspect else row.degraded_runs + row.failed_runs
    return not row.suspect, -against, row.median_efficiency or 0.0, row.host


def case_against(row: HostRow) -> str:
    """What speaks against a suspect, in words."""
    parts = []
    if row.of_peers is not None:
        parts.append(f"its best run reaches {show(row.of_peers, 'share')} of its peers' best")
    if row.failed_runs:
        parts.append(f"{row.failed_runs:,} of its {counted(row.runs, 'run')} failed")
    return f"{'; '.join(parts) or 'its logs show a fault'}. {row.note or ''}".rstrip()
