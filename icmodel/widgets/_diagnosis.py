"""The explorer of the user's benchmark logs."""

import contextlib
import dataclasses
import functools
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import polars as pl

from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import name_of, sentence_case
from icmodel.charts.results import measurements, plot_of
from icmodel.clusters.cluster import Cluster
from icmodel.clusters.storage import as_toml
from icmodel.core import files, units
from icmodel.core.display import counted, first_few, show
from icmodel.core.errors import InputError, Note
from icmodel.core.inputs import given_fields
from icmodel.core.markup import html_table
from icmodel.core.operations import COLLECTIVES
from icmodel.diagnosis.batch import Entry, entries_of_log, judged, overall_verdict, tally
from icmodel.diagnosis.calibration import calibrate
from icmodel.diagnosis.diagnose import diagnose
from icmodel.diagnosis.hosts import Ranking, case_against, ranking
from icmodel.diagnosis.machine import Hardware, Precedence
from icmodel.diagnosis.result import Diagnosis
from icmodel.diagnosis.runs import as_benchmarks
from icmodel.formats.host_lists import host_list
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.read import read_log
from icmodel.formats.logs.unfinished import Log, Unfinished
from icmodel.widgets._examples import slow_log
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import Code, call
from icmodel.widgets._kit.explorer import Explorer, progress
from icmodel.widgets._kit.fields import SUCH_AS, Choice, Options, Settings, Typed, named
from icmodel.widgets._kit.files import File, Files
from icmodel.widgets._kit.nccl import NcclVariables
from icmodel.widgets._kit.user_files import example_note, quoted
from icmodel.widgets._kit.view import Download, View

_LOGS_BETWEEN_REPORTS = 20
_VERDICTS = ("degraded", "inconclusive", "healthy")  # the worst first
_MOST_NAMED = 6  # hosts or logs, in the headline
_MOST_ROWS = 200
_MOST_MEASURED = 6000  # rows of one run, which holds the pairs of a rack of 72
_MOST_HOSTS = 4  # that a run's row names
_BARE_SETTING = re.compile(r"(?<= )\w+=\w+(?=[.;, ])")  # such as iommu=pt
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
        """None while it is untouched, so that the code names no machine that was not judged."""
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
    log_field = _Logs(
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
    """Judged runs."""

    settings: str
    entries: list[Entry]
    hosts: Ranking


@dataclasses.dataclass(frozen=True, eq=False)
class _Logs(Files):
    """Benchmark logs, each read once. An answer keeps their runs, and none of their other text."""

    # By the file and the collective that was given: its runs, or why it has none.
    _read: dict[tuple[File, str | None], Log | str] = dataclasses.field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def entries(self, logs: Sequence[File], collective: str | None) -> tuple[Entry, ...]:
        """The runs in some logs."""
        found: list[Entry] = []
        for file, log in zip(logs, self._logs(logs, collective), strict=True):
            if isinstance(log, str):
                found.append(Entry(log=file.name, error=log))
            else:
                found += map(_with_our_advice, entries_of_log(log, file.name))
        return tuple(found)

    def kept(self, value: tuple[File, ...], settings: Settings) -> object:
        """The runs of each log, by its name."""
        logs = self._logs(value, settings["collective"])
        return {
            file.name: [] if isinstance(log, str) else [*log.runs, *log.unfinished]
            for file, log in zip(value, logs, strict=True)
        }

    def _named(self, name: str, source: object) -> File:
        if not isinstance(source, list | tuple):
            return super()._named(name, source)
        if not all(isinstance(run, Benchmark | Unfinished) for run in source):
            raise InputError(f"{self.label}: give {quoted(name)} as text, or as a list of runs.")
        return File(name, b"", parsed=tuple(source))

    def _logs(self, logs: Sequence[File], collective: str | None) -> list[Log | str]:
        present = set(logs)
        for key in [key for key in self._read if key[0] not in present]:
            del self._read[key]
        for number, file in enumerate(logs, 1):
            if (file, collective) not in self._read:
                if number % _LOGS_BETWEEN_REPORTS == 0:
                    progress(f"Reading log {number:,} of {len(logs):,}")
                self._read[file, collective] = _log_in(file, collective)
        return [self._read[file, collective] for file in logs]


def _log_in(file: File, collective: str | None) -> Log | str:
    if file.parsed is None:
        try:
            return read_log(file.content, collective=collective)
        except InputError as error:
            return str(error)
    if not file.parsed:
        return "It could not be read, so nothing of it was kept."
    finished = [run for run in file.parsed if isinstance(run, Benchmark)]
    return Log(
        runs=tuple(as_benchmarks(run, collective)[0] for run in finished),
        unfinished=tuple(run for run in file.parsed if isinstance(run, Unfinished)),
    )


def _with_our_advice(entry: Entry) -> Entry:
    if isinstance(entry.run, Benchmark) and entry.run.collective is None:
        advice = 'It does not say what ran. Choose that under "Collective".'
        return dataclasses.replace(entry, error=advice)
    return entry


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
        message=f"{_finding(result)} This is for the figure that you typed.",
        figures=_figures(result),
        details=_causes_table(result),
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

    message = _finding(result) + (example or _GUESSED * result.is_machine_assumed)
    figures = _figures(result)
    details = _causes_table(result) + _measured_table(entry)
    if len(entries) > 1:
        figures["Verdict"] = overall_verdict(entries, batch.hosts.suspects).capitalize()
        shown = "The worst run" if number is None else f"Run {number:,}"
        finding = message[0].lower() + message[1:]
        message = f"{_headline(batch)} {shown}, {quoted(entry.name)}, is {finding}"
        details = _suspects_table(batch.hosts) + details + _runs_table(entries, worst_first)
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
        data=_all_rows(entries) if len(entries) > 1 else None,
    )


def _all_rows(entries: Sequence[Entry]) -> pl.DataFrame:
    """The measured rows of every run, and one row for a run that has none."""
    frames = []
    for number, entry in enumerate(entries, 1):
        result = entry.result
        labels = {
            "run": number,
            "log": entry.log or "",
            "hosts": host_list(entry.hosts),
            "status": entry.status,
            "verdict": entry.verdict,
        }
        frame = pl.DataFrame([labels])
        if result and result.benchmark:
            frame = frame.join(measurements(result), how="cross")
        frames.append(frame)
    return pl.concat(frames, how="diagonal")


def _measured_table(entry: Entry) -> str:
    """The hosts of a run, and each row that it measured beside what is expected."""
    hosts = html_table(["Hosts"], [[host_list(entry.hosts)]]) if entry.hosts else ""
    if not (entry.result and entry.result.benchmark):
        return hosts
    data = measurements(entry.result)
    figure, kind = ("busbw", "bandwidth") if "measured_busbw" in data.columns else ("time", "time")
    rows = [
        [
            row.get("pair") or show(row["size"], "size"),
            show(row[f"measured_{figure}"], kind),
            show(row[f"expected_{figure}"], kind),
            show(row["expected_time"] / row["measured_time"], "share"),
        ]
        for row in data.tail(_MOST_MEASURED).iter_rows(named=True)
    ]
    first = "Pair" if "pair" in data.columns else "Size"
    return hosts + html_table([first, "Measured", "Expected", "Share of expected"], rows)


def _severity(entry: Entry) -> tuple[int, float]:
    """Sorts the worst run first, and one without figures after the others of its verdict."""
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
        sentences.append(f"Suspect hosts: {_some_of(suspects) or 'none'}{how_slow}.")
    if without := [entry.name for entry in batch.entries if entry.has_failed or entry.error]:
        sentences.append(f"Failed or unread: {_some_of(without)}.")
    return " ".join(sentences)


def _some_of(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMED, quoted)


def _machine_of(run: Benchmark | Unfinished, result: Diagnosis) -> list[Cluster]:
    """The cluster that a script must give, unless `diagnose` guesses the same."""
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
    """One of the `judged` runs. All that is shown, saved or sent is for its cluster."""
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


def _finding(result: Diagnosis) -> str:
    """The verdict with both figures, and what they are of."""
    run = result.benchmark
    verdict = result.verdict.capitalize()
    if run and run.wrong:
        return f"{verdict}: the benchmark counted {counted(run.wrong, 'wrong result')}."
    if result.contradictions:
        return f"{verdict}: the measurement does not fit this cluster. {result.contradictions[0]}"
    if run is None:
        return f"{sentence_case(result.summary)}."
    calibrated = " with your calibration" if result.cluster.calibration else ""
    return f"{sentence_case(result.summary)}{calibrated}, in {_what_ran(result)}."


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


def _causes_table(result: Diagnosis) -> str:
    """Each likely cause with its evidence and its check."""
    if not result.causes:
        return "<p>No cause of a shortfall is suspected in this run.</p>"
    rows = [
        [sentence_case(cause.name), cause.evidence, _BARE_SETTING.sub(r"`\g<0>`", cause.check)]
        for cause in result.causes
    ]
    return html_table(["Likely cause", "Evidence", "To confirm"], rows)


def _suspects_table(hosts: Ranking) -> str:
    """What speaks against each suspect, if the runs can tell hosts apart."""
    if not hosts.can_compare:
        return ""
    rows = [[row.host, sentence_case(case_against(row))] for row in hosts.rows if row.suspect]
    return html_table(["Suspect hosts", "Why"], _cut(rows, "more") or [["none", ""]])


def _runs_table(entries: Sequence[Entry], worst_first: Sequence[int]) -> str:
    """The runs from the worst down, each with its file and hosts."""
    kinds = {_what_ran(each.result) for each in entries if each.result and each.result.benchmark}
    rows = []
    for index in worst_first:
        entry = entries[index]
        outcome = _outcome(entry, with_kind=len(kinds) > 1)
        rows.append([f"{index + 1}. {entry.name}", _hosts(entry), entry.status, outcome])
    return html_table(["Run", "Hosts", "Ending", "Verdict"], _cut(rows, "more, none of them worse"))


def _what_ran(result: Diagnosis) -> str:
    """The operation and its cluster, in words."""
    what = name_of(result.benchmark.collective) if result.benchmark else "a run with no table"
    return f"{what} on {cluster_name(result.cluster)}"


def _cut(rows: list[list[str]], others: str) -> list[list[str]]:
    if len(rows) <= _MOST_ROWS:
        return rows
    blanks = [""] * (len(rows[0]) - 1)
    return [*rows[:_MOST_ROWS], [f"{len(rows) - _MOST_ROWS:,} {others}", *blanks]]


def _hosts(entry: Entry) -> str:
    return first_few(entry.hosts, _MOST_HOSTS)


def _outcome(entry: Entry, *, with_kind: bool) -> str:
    result = entry.result
    if result is None:
        return f"Not judged. {entry.error}"
    kind = f", in {_what_ran(result)}" if with_kind and result.benchmark else ""
    return sentence_case(result.summary) + kind
