"""Find every benchmark in a log."""

import dataclasses
import os
import re
from typing import NamedTuple

from icmodel.core import files
from icmodel.core.display import in_a_row
from icmodel.core.errors import InputError, Note, choice, shown
from icmodel.formats.logs import failures, tools
from icmodel.formats.logs.base import DocumentFormat, Hints
from icmodel.formats.logs.benchmark import OPERATIONS, Benchmark
from icmodel.formats.logs.lines import pieces
from icmodel.formats.logs.scan import Scan, TextFormat, containing
from icmodel.formats.logs.unfinished import Log, Unfinished

_TIME_UNITS = ("ns", "us", "ms", "s")
_EMPTY = "The log is empty."
_NCCL_MESSAGE = r"nccl (?:info|warn) "
_RANK_LINE = r"pid\s+\d+\s+on\s+\S+\s+device\s"


def read_benchmarks(
    source: files.Source, *, collective: str | None = None, time_unit: str | None = None
) -> list[Benchmark]:
    r"""Every run in a log.

    It reads nccl-tests and rccl-tests (text and JSON), hccl_test, perftest, ucx_perftest, OSU,
    nvbandwidth (text and JSON), p2pBandwidthLatencyTest, and any table with columns of sizes and
    times. One text may hold the runs of several tools.

    Parameters
    ----------
    source : str, bytes or path
        The log's path, its bytes or its text, of at most 256 MB.
    collective : str, optional
        What ran, such as "all_reduce", for a log that does not say.
    time_unit : {"ns", "us", "ms", "s"}, optional
        The unit of a column of times that does not state one.

    Returns
    -------
    list of Benchmark
        At least one, in the log's order. Sizes are in bytes, and times are the out-of-place ones,
        in seconds.

    Examples
    --------
    >>> [run] = ic.read_benchmarks("size (MiB);time (ms)\n256;1,5\n1024;4,25")
    >>> run.times.tolist()
    [0.0015, 0.00425]
    """
    findings = _findings(source, collective=collective, time_unit=time_unit)
    if not findings.log.runs:
        raise InputError(findings.refusal, "no-benchmark")
    return list(findings.log.runs)


def read_log(
    source: files.Source, *, collective: str | None = None, time_unit: str | None = None
) -> Log:
    """The runs of a log, finished or not. Text that shows no run of either kind is refused."""
    findings = _findings(source, collective=collective, time_unit=time_unit)
    if not (findings.log.runs or findings.log.unfinished):
        raise InputError(findings.refusal)
    return findings.log


class _Findings(NamedTuple):
    """What a text holds, and what to say if that is not enough."""

    log: Log
    refusal: str


def _findings(source: files.Source, *, collective: str | None, time_unit: str | None) -> _Findings:
    if collective is not None:
        collective = choice(collective, OPERATIONS, "collective")
    if time_unit is not None:
        time_unit = choice(time_unit, _TIME_UNITS, "time_unit")
    hints = Hints(collective=collective, time_unit=time_unit)
    text = files.read_text(source, "benchmark log")
    if not text or text.isspace():
        log, refusal = Log(unfinished=(Unfinished(failure=_EMPTY),)), _no_benchmark()
    elif document := next((f for f in tools.formats_of(DocumentFormat) if f.claims(text)), None):
        log, refusal = _read_document(text, document, hints)
    else:
        log, refusal = _read_lines(text, hints)
    if collective:
        runs = tuple(_noting_own_collective(run, collective) for run in log.runs)
        log = Log(runs=runs, unfinished=log.unfinished)
    if name := file_name(source):
        log = Log(
            runs=tuple(run.replace(log=name) for run in log.runs),
            unfinished=tuple(dataclasses.replace(run, log=name) for run in log.unfinished),
        )
    return _Findings(log, refusal)


def _noting_own_collective(run: Benchmark, given: str) -> Benchmark:
    """The run, with a caveat if its log overrules the collective that the user gave."""
    if run.collective in (None, given):
        return run
    note = Note(
        f"The log names its own operation, {run.collective}, so the given {given} is ignored.",
        "collective-overruled",
    )
    return run.replace(caveats=(note, *run.caveats))


def file_name(source: object) -> str | None:
    """The path as it was given, if the source is one."""
    is_one_line = isinstance(source, str) and not re.search(r"[\n\r]", source)
    return str(source) if is_one_line or isinstance(source, os.PathLike) else None


def _no_benchmark() -> str:
    titles = [title for each in tools.formats() for title in each.titles]
    return (
        f"The text holds no benchmark. Paste the table that {in_a_row(titles, 'or')} "
        "printed, or a CSV with columns such as 'size (bytes)' and 'time (us)'."
    )


def _read_document(text: str, document: DocumentFormat, hints: Hints) -> _Findings:
    """The runs of a format that is parsed as a whole, or what is left of one that failed."""
    try:
        runs = document.read(text, hints)
        refusal = _no_benchmark()
    except InputError as error:
        runs = []
        refusal = str(error)
    unfinished = document.unfinished(text) if document.unfinished and not runs else []
    return _Findings(Log(runs=tuple(runs), unfinished=tuple(unfinished)), refusal)


def _read_lines(text: str, hints: Hints) -> _Findings:
    """The runs of every format that is read line by line."""
    if not _may_hold_run(text):
        return _Findings(Log(), _no_benchmark())
    scan = Scan(hints)
    scan.read_all(text)
    return _Findings(Log(runs=tuple(scan.found), unfinished=tuple(scan.unfinished)), _refusal(scan))


def _refusal(scan: Scan) -> str:
    """Why a scan found no benchmark."""
    failure = next((run.failure for run in scan.unfinished if run.failure), None)
    if scan.skipped and not failure:
        return (
            f"Line {min(scan.skipped)}: the benchmark's rows are cut or garbled, and none is whole."
        )
    if scan.unfinished:
        ending = f"failed with {shown(failure)}" if failure else "printed no table"
        return (
            f"The text holds no benchmark, only a run that {ending}. "
            "Give it to diagnose, which tells what its lines show."
        )
    return scan.refusal or _no_benchmark()


def _may_hold_run(text: str) -> bool:
    """Whether there is a sign of any table or run, so that other text is refused fast.

    The formats search with Polars, whose regular expressions are many times faster than Python's.
    """
    import polars as pl

    banners = [each.banner for each in tools.formats() if each.banner]
    signs = [_NCCL_MESSAGE, _RANK_LINE, *failures.OF_A_JOB, *banners]
    searches = [each.may_hold for each in tools.formats_of(TextFormat)]
    searches.append(containing("|".join(signs)))
    series = (pl.Series([piece]) for piece in pieces(text))
    return any(search(piece) for piece in series for search in searches)
