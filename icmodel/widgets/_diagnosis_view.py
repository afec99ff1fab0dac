"""What the diagnosis explorer shows."""

import math
from collections.abc import Mapping, Sequence

import polars as pl

from icmodel.charts.measured import FEWEST_FOR_A_CURVE, TIME_AXIS, measurements, slowest_pairs
from icmodel.charts.names import sentence_case
from icmodel.charts.plots import BUSBW_AXIS, SIZE_AXIS
from icmodel.charts.spec import Axis
from icmodel.core import units
from icmodel.core.display import counted, first_few, show
from icmodel.core.errors import InputError
from icmodel.core.operations import COLLECTIVES
from icmodel.diagnosis.batch import Entry, overall_verdict, tally
from icmodel.diagnosis.calibration import calibrate
from icmodel.diagnosis.diagnose import diagnose
from icmodel.diagnosis.result import Diagnosis
from icmodel.diagnosis.runs import launched_on
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.hardware.cluster import Cluster, layout
from icmodel.hardware.storage import as_toml
from icmodel.widgets._diagnosis_runs import Batch
from icmodel.widgets._diagnosis_tables import causes_table, runs_table, suspects_table, what_ran
from icmodel.widgets._kit.code import Code, call
from icmodel.widgets._kit.files import File
from icmodel.widgets._kit.plots import Bars, Lines
from icmodel.widgets._kit.user_files import quoted
from icmodel.widgets._kit.view import Download, View

_VERDICTS = ("degraded", "inconclusive", "healthy")  # the worst first
_MOST_NAMED = 6  # hosts or logs, in the headline
_HEIGHT = 210


def view_of_figure(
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
        details=causes_table(result),
        cluster=cluster,
        judged=[result],
    )


def view_of_logs(
    batch: Batch, logs: Sequence[File], number: int | None, *, collective: str | None, example: str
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

    message = _finding(result) + example
    figures = _figures(result)
    details = causes_table(result)
    if len(entries) > 1:
        figures["Verdict"] = overall_verdict(entries, batch.hosts.suspects).capitalize()
        shown = "The worst run" if number is None else f"Run {number:,}"
        finding = message[0].lower() + message[1:]
        message = f"{_headline(batch)} {shown}, {quoted(entry.name)}, is {finding}"
        details = suspects_table(batch.hosts) + details + runs_table(entries, worst_first)
    if collective not in (None, entry.run.collective):
        message += ' The log names what ran, so "Collective" does not apply.'
    on_its_own_gpu = layout(result.cluster).node != layout(batch.cluster).node
    machine = result.cluster if on_its_own_gpu else batch.cluster
    source = _source(entry, next(file for file in logs if file.name == entry.log))
    settings = batch.settings or None
    return _view(
        result,
        call("ic.diagnose", source, launched_on(machine, entry.run), settings=settings),
        message=message,
        figures=figures,
        cluster=machine,
        judged=[each.result for each in entries if each.result],
        details=details,
        notes=batch.hosts.notes,
    )


def _severity(entry: Entry) -> tuple[int, float]:
    """Sorts the worst run first, and one without figures after the others of its verdict."""
    efficiency = entry.result.efficiency if entry.result else None
    return _VERDICTS.index(entry.verdict), math.inf if efficiency is None else efficiency


def _headline(batch: Batch) -> str:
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
    cluster: Cluster,
    judged: Sequence[Diagnosis],
    details: str,
    notes: Sequence[str] = (),
) -> View:
    """One of the `judged` runs. `cluster` is the user's, at the size that they gave."""
    data = measurements(result) if result.benchmark else pl.DataFrame()
    runs = [each.benchmark for each in judged if each.benchmark]
    collectives = [run for run in runs if run.collective in COLLECTIVES]
    calibrated = Download(
        "Calibrated cluster", "cluster.toml", lambda: as_toml(calibrate(collectives, cluster))
    )
    return View(
        result=result,
        call=source,
        message=message,
        figures=figures,
        plots=[_plot(data)] if result.benchmark else [],
        data=data,
        details=details,
        explain=result.explain if result.benchmark else None,
        caveats=[*result.caveats, *notes, *_notes(result, cluster, judged)],
        downloads=[calibrated] if collectives else [],
        alarming=figures["Verdict"] != "Healthy",
    )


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
    return f"{sentence_case(result.summary)}{calibrated}, in {what_ran(result)}."


def _notes(result: Diagnosis, cluster: Cluster, judged: Sequence[Diagnosis]) -> list[str]:
    notes = []
    if any(each.verdict == "degraded" and each.benchmark for each in judged):
        notes.append("Calibrating to a degraded run builds its fault into every later plan.")
    if cluster.calibration:
        notes.append("A fault that was there when the cluster was calibrated now looks normal.")
    if result.cluster.nodes != cluster.nodes:
        notes.append("The node count follows the log wherever the log tells it.")
    return notes


def _plot(data: pl.DataFrame) -> Lines | Bars:
    if "pair" in data.columns:
        return Bars(*slowest_pairs(data), title="The slowest pairs")
    sizes = data["size"].to_numpy()
    figure = "busbw" if "measured_busbw" in data.columns else "time"
    columns = {"Expected": data[f"expected_{figure}"], "Measured": data[f"measured_{figure}"]}
    if not data["expected_time"].gt(0).all():  # a lone rank is expected to take none
        del columns["Expected"]
    if len(set(sizes)) < FEWEST_FOR_A_CURVE:
        axis = BUSBW_AXIS if figure == "busbw" else Axis("Time", "time")
        return Bars({name: each[-1] for name, each in columns.items()}, axis)
    curves = {name: (sizes, each.to_numpy()) for name, each in columns.items()}
    return Lines(
        curves,
        SIZE_AXIS,
        BUSBW_AXIS if figure == "busbw" else TIME_AXIS,
        points={"Measured": curves["Measured"]},
        height=_HEIGHT,
        pinned=list(curves),
    )
