"""A batch of benchmark logs, judged run by run."""

from collections.abc import Iterable

import polars as pl

from icmodel.clusters.cluster import Cluster, as_cluster, describe
from icmodel.collectives.tuning import Settings
from icmodel.core import files
from icmodel.core.errors import InputError
from icmodel.diagnosis.batch import Entry, Progress, entries_of, judged
from icmodel.diagnosis.machine import Hardware
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.studies.frames import frame_of


def diagnose_runs(
    logs: Benchmark | files.Source | Iterable[Benchmark | files.Source],
    cluster: Cluster | None = None,
    *,
    collective: str | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
) -> pl.DataFrame:
    r"""A verdict on every run in some logs. `rank_hosts` finds the hosts behind the slow ones.

    Parameters
    ----------
    logs : Benchmark, str, bytes, path or an iterable of them
        Benchmarks, or logs as `read_benchmarks` takes them.
    cluster : Cluster, optional
        The hardware. Each run is judged at its own size, wherever its log tells that. By default
        the usual server of the logs' GPU.
    collective : str, optional
        For logs that do not name their own.
    settings : mapping, str or path, optional
        NCCL's variables that the runs had, beyond those in their logs.
    progress : callable, optional
        Called with a few words on how far a long batch has come.

    Returns
    -------
    polars.DataFrame
        A row for each `run`, numbered from 1: its `log`, `hosts` and `collective`, the `cluster`
        that it was judged on in words, and from `diagnose` the `verdict`, `summary`, `efficiency`,
        the names of the likely `causes`, the `contradictions` and the `caveats`. A log that cannot
        be judged is inconclusive, and its summary says why. Its `status` is "finished", "hung",
        "crashed", "no table" or "unreadable".

    Examples
    --------
    >>> logs = ["size (GiB),time (ms)\n1,4.2\n", "size (GiB),time (ms)\n1,42\n"]
    >>> frame = ic.studies.diagnose_runs(logs, ic.Cluster("dgx-h100"), collective="all_reduce")
    >>> frame.select("run", "verdict").rows()
    [(1, 'healthy'), (2, 'degraded')]
    """
    hardware = Hardware(cluster=None if cluster is None else as_cluster(cluster))
    entries = judged(entries_of(logs, collective), hardware, settings, progress)
    if not any(entry.result for entry in entries):
        raise InputError(str(entries[0].error))
    return frame_of(
        [{"run": number, **_row(entry)} for number, entry in enumerate(entries, start=1)],
        run=int,
        log=str,
        collective=str,
        cluster=str,
        hosts=list[str],
        status=str,
        verdict=str,
        summary=str,
        efficiency=float,
        causes=list[str],
        contradictions=list[str],
        caveats=list[str],
    )


def _row(entry: Entry) -> dict[str, object]:
    row: dict[str, object] = {
        "log": entry.log,
        "collective": entry.run.collective if entry.run else None,
        "hosts": list(entry.hosts),
        "status": entry.status,
        "verdict": entry.verdict,
        "summary": entry.error,
    }
    if result := entry.result:
        row |= {
            "cluster": describe(result.cluster),
            "summary": result.summary,
            "efficiency": result.efficiency,
            "causes": [cause.name for cause in result.causes],
            "contradictions": list(result.contradictions),
            "caveats": list(result.caveats),
        }
    return row
