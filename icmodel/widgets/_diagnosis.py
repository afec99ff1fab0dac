"""The explorer of the user's benchmark logs."""

import contextlib
import dataclasses
import functools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from icmodel.charts.diagnosis_words import (
    all_measurements,
    causes_table,
    finding,
    measured_table,
    runs_table,
    suspects_table,
)
from icmodel.charts.names import sentence_case
from icmodel.charts.results import measurements, plot_of
from icmodel.clusters.cluster import Cluster
from icmodel.clusters.storage import as_toml
from icmodel.core import files, units
from icmodel.core.display import first_few, show
from icmodel.core.errors import InputError, Note
from icmodel.core.inputs import given_fields
from icmodel.core.operations import COLLECTIVES
from icmodel.diagnosis.batch import Entry, judged, overall_verdict, tally
from icmodel.diagnosis.calibration import calibrate
from icmodel.diagnosis.diagnose import diagnose
from icmodel.diagnosis.hosts import Ranking, ranking
from icmodel.diagnosis.machine import Hardware, Precedence
from icmodel.diagnosis.result import Diagnosis
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.unfinished import Unfinished
from icmodel.widgets._examples import slow_log
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import Code, call
from icmodel.widgets._kit.explorer import Explorer, progress
from icmodel.widgets._kit.fields import SUCH_AS, Choice, Options, Settings, Typed, named
from icmodel.widgets._kit.files import File
from icmodel.widgets._kit.logs import Logs
from icmodel.widgets._kit.nccl import NcclVariables
from icmodel.widgets._kit.user_files import example_note, quoted
from icmodel.widgets._kit.view import Download, View

_VERDICTS = ("degraded", "inconclusive", "healthy")  # the worst first
_MOST_NAMED = 6  # hosts or logs, in the headline
_GUESSED = " That machine is a guess: choose yours if it differs."
_FIGURE = "Or a bus bandwidth"
_DEFAULT = Cluster("dgx-h100", 2)


@dataclasses.dataclass(frozen=True, eq=False)
class _Machine(ClusterField):
    """A cluster that follows the log until the user chooses one."""

    was_given: bool = False  # as an argument, which counts even if it equals the default

    def is_untouched(self, value: Cluster) -> bool:
        """Whether the user has said nothing of the machine."""
        return value == self.default and not self.was_given

    def argument(self, value: Cluster, settings: Settings) -> object:
        """The cluster, or None while the user has not chosen one and the log decides."""
        return None if self.is_untouched(value) else value


def diagnosis(
    cluster: Cluster | None = None,
    *,
    logs: object = None,
    collective: str | None = None,
    run: int | None = None,
    busbw: float | str | None = None,
    size: float | str = "1 GiB",
    settings: Mapping[str, str | int] | str = "",
    **cluster_fields: object,
) -> Explorer:
    """Your benchmark logs against what is expected, with the likely causes of a shortfall.

    Parameters
    ----------
    cluster : Cluster, optional
        The hardware that was measured. By default, the usual server of the GPU that a log names,
        or else two DGX H100. Each run is judged at its own size, wherever its log tells that.
    logs : path, glob, text, bytes, a list of them, or a mapping from names to texts, optional
        Logs as `read_benchmarks` takes them, of 256 MB in all. In a mapping, a list of
        `Benchmark` and `Unfinished` may stand for a text. By default, a generated example.
    collective : str, optional
        What ran, for logs that do not say. A bare figure is an all-reduce's by default.
    run : int, optional
        The run to show, numbered from 1 through all logs. By default, the worst.
    busbw : float or str, optional
        In place of logs: one measured bus bandwidth, in bytes/s.
    size : float or str, default "1 GiB"
        The bytes at which `busbw` was measured.
    settings : mapping or str, optional
        NCCL's variables that the runs had, beyond those in their logs, such as "NCCL_ALGO=Ring".
    **cluster_fields
        Changes to the cluster, such as ``nics_per_node=4``.

    Returns
    -------
    Explorer
        Its result is that of `diagnose`. For all runs at once, use `studies.diagnose_runs`.

    Examples
    --------
    >>> ic.widgets.diagnosis().result.verdict  # on a generated log with 2 of 8 NICs in use
    'degraded'
    >>> ic.widgets.diagnosis(busbw="460 GB/s", size="8 GiB").result.verdict
    'healthy'
    """
    log_field = Logs(
        "Logs",
        hint="Paste what the benchmark printed",
        example=slow_log(),
        multiple=True,
        limit=files.MAX_BYTES,
    )
    machine = _Machine(
        default=_DEFAULT,
        front=("node", "nodes", "network", "nics_per_node"),
        was_given=cluster is not None or bool(cluster_fields),
    )
    read = log_field.entries
    judge = functools.lru_cache(maxsize=1)(_judge_runs)

    def runs_offered(settings: Settings) -> Options:
        found = read(settings["logs"], settings["collective"])
        if len(found) < 2 or settings["busbw"] is not None:
            return {"The only one": None}
        return {"The worst": None} | {
            f"{number}. {each.name}": number for number, each in enumerate(found, 1)
        }

    def view(
        logs: tuple[File, ...],
        cluster: Cluster,
        collective: str | None,
        run: int | None,
        busbw: float | None,
        size: float,
        settings: str,
    ) -> View:
        example = example_note(logs, slow_log())
        if busbw is not None and logs and not example:
            raise InputError(f'Empty "{_FIGURE}" to judge the logs, or remove them to judge it.')
        if busbw is not None:
            return _view_of_figure(cluster, collective, size=size, busbw=busbw, settings=settings)
        if not logs:
            raise InputError('Paste a benchmark log into "Logs", or upload one.')
        precedence = Precedence.ALWAYS
        if machine.is_untouched(cluster):
            precedence = Precedence.NEVER
        elif cluster.node == _DEFAULT.node and cluster.calibration is None:
            precedence = Precedence.IF_SAME_GPU
        batch = judge(read(logs, collective), cluster, settings, precedence)
        return _view_of_logs(batch, logs, run, collective=collective, example=example)

    fields = {
        "logs": log_field,
        "cluster": machine,
        "collective": Choice("Collective", {"As the log says": None} | named(COLLECTIVES)),
        "run": Choice("Run to show", runs_offered),
        "busbw": Typed(_FIGURE, "bandwidth", blank=f"{SUCH_AS} 178 GB/s"),
        "size": Typed("Measured at", "size"),
        "settings": NcclVariables(),
    }
    return Explorer("diagnosis", view, fields, locals(), slow=True, tab="details")


class _Batch(NamedTuple):
    """Judged runs, the NCCL variables that they had, and the ranking of their hosts."""

    settings: str
    entries: list[Entry]
    hosts: Ranking


def _judge_runs(
    entries: tuple[Entry, ...], cluster: Cluster, settings: str, precedence: Precedence
) -> _Batch:
    """Diagnose each run at the size of its own launch, and look for suspect hosts."""
    given = given_fields(cluster)
    changes = {name: given[name] for name in given.keys() & {"network", "nics_per_node"}}
    hardware = Hardware(cluster=cluster, changes=changes, precedence=precedence)
    done = judged(entries, hardware, settings, progress)
    if not any(entry.result for entry in done):
        raise InputError(f"{quoted(done[0].name)}: {done[0].error}")
    return _Batch(settings, done, ranking(done))


def _view_of_figure(
    cluster: Cluster, collective: str | None, *, size: float, busbw: float, settings: str
) -> View:
    """The verdict on one typed bus bandwidth, in bytes/s at `size` bytes."""
    run = {"collective": collective, "settings": settings or None}
    result = diagnose(size=size, busbw=busbw, cluster=cluster, **run)
    return _view(
        result,
        call("ic.diagnose", size=size, busbw=busbw, cluster=cluster, **run),
        message=f"{finding(result)} This is for the figure that you typed.",
        figures=_figures(result),
        details=causes_table(result),
        judged=[result],
        settings=settings,
    )


def _view_of_logs(
    batch: _Batch, logs: Sequence[File], number: int | None, *, collective: str | None, example: str
) -> View:
    """The verdict on the run with this number, or on the worst, among the others."""
    entries = batch.entries
    worst_first = sorted(range(len(entries)), key=lambda index: _severity(entries[index]))
    if number is None:
        entry = next(entries[index] for index in worst_first if entries[index].result)
    else:
        entry = entries[units.count(number, "Run to show", most=len(entries)) - 1]
    result = entry.result
    if result is None or entry.run is None:
        raise InputError(f"{quoted(entry.name)}: {entry.error}")

    message = finding(result) + (example or _GUESSED * result.is_machine_assumed)
    figures = _figures(result)
    details = causes_table(result) + measured_table(entry)
    if len(entries) > 1:
        figures["Verdict"] = overall_verdict(entries, batch.hosts.suspects).capitalize()
        shown = "The worst run" if number is None else f"Run {number:,}"
        verdict = message[0].lower() + message[1:]
        message = f"{_headline(batch)} {shown}, {quoted(entry.name)}, is {verdict}"
        details = suspects_table(batch.hosts) + details + runs_table(entries, worst_first)
    if collective not in (None, entry.run.collective):
        message += ' The log names what ran, so "Collective" does not apply.'
    source = _source(entry, next(file for file in logs if file.name == entry.log))
    return _view(
        result,
        call(
            "ic.diagnose", source, *_machine_of(entry.run, result), settings=batch.settings or None
        ),
        message=message,
        figures=figures,
        settings=batch.settings,
        judged=[each.result for each in entries if each.result],
        details=details,
        notes=batch.hosts.notes,
        data=all_measurements(entries) if len(entries) > 1 else None,
    )


def _severity(entry: Entry) -> tuple[int, float]:
    """A sort key: by verdict and then efficiency, the worst first and unknown ones last."""
    efficiency = entry.result.efficiency if entry.result else None
    return _VERDICTS.index(entry.verdict), math.inf if efficiency is None else efficiency


def _headline(batch: _Batch) -> str:
    suspects = batch.hosts.suspects
    verdict = overall_verdict(batch.entries, suspects)
    sentences = [f"{verdict.capitalize()}: {tally(batch.entries, suspects)}."]
    if batch.hosts.can_compare:
        shares = [row.of_peers for row in batch.hosts.rows if row.suspect]
        share = shares[0] if len(shares) == 1 else None
        how_slow = f", at {show(share, 'share')} of its peers" if share and share < 1 else ""
        sentences.append(f"Suspect hosts: {_first_names(suspects) or 'none'}{how_slow}.")
    if without := [entry.name for entry in batch.entries if entry.has_failed or entry.error]:
        sentences.append(f"Failed or unread: {_first_names(without)}.")
    return " ".join(sentences)


def _first_names(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMED, quoted)


def _machine_of(run: Benchmark | Unfinished, result: Diagnosis) -> list[Cluster]:
    """The cluster argument for `diagnose`, or none if it would guess the same cluster."""
    with contextlib.suppress(InputError):
        if result.is_machine_assumed and Hardware().chosen_for(run).cluster == result.cluster:
            return []
    return [result.cluster]


def _source(entry: Entry, file: File) -> object:
    """The run as a script gets it: from its log's path, or else as it was read."""
    if not file.path:
        return entry.run
    if not isinstance(entry.run, Benchmark):
        return file.path
    reading = call("ic.read_benchmarks", file.path, collective=entry.run.collective)
    return Code(f"{reading}[{entry.position}]")


def _view(
    result: Diagnosis,
    source: str,
    *,
    message: str,
    figures: Mapping[str, str],
    settings: str,
    judged: Sequence[Diagnosis],
    details: str,
    notes: Sequence[str] = (),
    data: pl.DataFrame | None = None,
) -> View:
    """The view of `result`, which is one of the `judged` runs, and its calibrated cluster."""
    if data is None:
        data = measurements(result) if result.benchmark else pl.DataFrame()
    cluster = result.cluster
    runs = [
        each.benchmark for each in judged if each.benchmark and _is_alike(each.cluster, cluster)
    ]
    collectives = [run for run in runs if run.collective in COLLECTIVES]
    calibrated = Download(
        "Calibrated cluster",
        "cluster.toml",
        lambda: _calibrated(collectives, cluster, settings),
    )
    return View(
        result=result,
        call=source,
        message=message,
        figures=figures,
        plots=[plot_of(result)] if result.benchmark else [],
        data=data,
        details=details,
        explain=result.explain if result.benchmark else None,
        caveats=[*result.caveats, *notes, *_notes(cluster, judged)],
        downloads=[calibrated] if collectives else [],
        settled={"cluster": cluster},
        alarming=figures["Verdict"] != "Healthy",
    )


def _calibrated(runs: Sequence[Benchmark], cluster: Cluster, settings: str) -> str:
    """The file of the calibrated cluster. The page itself names the hosts that are left out."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return as_toml(calibrate(runs, cluster, settings=settings or None))


def _figures(result: Diagnosis) -> dict[str, str]:
    figures = {"Verdict": result.verdict.capitalize()}
    if result.benchmark and result.measured:
        kind = "time" if result.benchmark.is_latency else "bandwidth"
        figures["Measured"] = show(result.measured, kind)
        figures["Expected"] = show(result.expected, kind)
    if result.causes:
        figures["Likeliest cause"] = sentence_case(result.causes[0].name)
    return figures


def _is_alike(first: Cluster, second: Cluster) -> bool:
    return (first.server, first.link) == (second.server, second.link)


def _notes(cluster: Cluster, judged: Sequence[Diagnosis]) -> list[Note]:
    notes = []
    if any(each.verdict == "degraded" and each.benchmark for each in judged):
        notes.append(
            Note(
                "Calibrating to a degraded run builds its fault into every later plan. Only the "
                "runs on suspect hosts are left out.",
                "calibrates-a-fault",
            )
        )
    if cluster.calibration:
        notes.append(
            Note(
                "A fault that was there when the cluster was calibrated now looks normal.",
                "calibration-hides-faults",
                "calibration",
            )
        )
    return notes
