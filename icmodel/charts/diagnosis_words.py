"""Judged benchmark runs as sentences and tables."""

import re
from collections.abc import Sequence

import polars as pl

from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import first_rows, name_of, sentence_case
from icmodel.charts.results import measurements
from icmodel.core.display import counted, first_few, show
from icmodel.core.markup import html_table
from icmodel.diagnosis.batch import Entry
from icmodel.diagnosis.hosts import Ranking, case_against
from icmodel.diagnosis.result import Diagnosis
from icmodel.formats.host_lists import host_list

_MOST_ROWS = 200
_MOST_MEASURED = 6000  # rows of one run, which holds the pairs of a rack of 72
_MOST_HOSTS = 4  # that a run's row names
_BARE_SETTING = re.compile(r"(?<= )\w+=\w+(?=[.;, ])")  # such as iommu=pt


def finding(result: Diagnosis) -> str:
    """The verdict, the measured and expected figures, and what ran on which cluster."""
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


def causes_table(result: Diagnosis) -> str:
    """Each likely cause with its evidence and its check."""
    if not result.causes:
        return "<p>No cause of a shortfall is suspected in this run.</p>"
    rows = [
        [sentence_case(cause.name), cause.evidence, _BARE_SETTING.sub(r"`\g<0>`", cause.check)]
        for cause in result.causes
    ]
    return html_table(["Likely cause", "Evidence", "To confirm"], rows)


def measured_table(entry: Entry) -> str:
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


def suspects_table(hosts: Ranking) -> str:
    """What speaks against each suspect, if the runs can tell hosts apart."""
    if not hosts.can_compare:
        return ""
    rows = [[row.host, sentence_case(case_against(row))] for row in hosts.rows if row.suspect]
    return html_table(
        ["Suspect hosts", "Why"], first_rows(rows, _MOST_ROWS, "more") or [["none", ""]]
    )


def runs_table(entries: Sequence[Entry], worst_first: Sequence[int]) -> str:
    """The runs from the worst down, each with its file and hosts."""
    kinds = {_what_ran(each.result) for each in entries if each.result and each.result.benchmark}
    rows = []
    for index in worst_first:
        entry = entries[index]
        outcome = _outcome(entry, with_kind=len(kinds) > 1)
        rows.append(
            [
                f"{index + 1}. {entry.name}",
                first_few(entry.hosts, _MOST_HOSTS),
                entry.status,
                outcome,
            ]
        )
    return html_table(
        ["Run", "Hosts", "Ending", "Verdict"],
        first_rows(rows, _MOST_ROWS, "more, none of them worse"),
    )


def all_measurements(entries: Sequence[Entry]) -> pl.DataFrame:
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


def _what_ran(result: Diagnosis) -> str:
    """The operation and its cluster, in words."""
    what = name_of(result.benchmark.collective) if result.benchmark else "a run with no table"
    return f"{what} on {cluster_name(result.cluster)}"


def _outcome(entry: Entry, *, with_kind: bool) -> str:
    """A run's verdict for its row, or the reason why it was not judged."""
    result = entry.result
    if result is None:
        return f"Not judged. {entry.error}"
    kind = f", in {_what_ran(result)}" if with_kind and result.benchmark else ""
    return sentence_case(result.summary) + kind
