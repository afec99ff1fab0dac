"""The text that nccl-tests and rccl-tests print, amid launcher prefixes and NCCL's messages."""

import functools
import operator
import re
from typing import NamedTuple

from icmodel.formats.logs.base import Hints, Remarks
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.columns import ColumnTable
from icmodel.formats.logs.context import Context
from icmodel.formats.logs.lines import Line
from icmodel.formats.logs.nccl_rows import ANY_TYPE, Row, RowStart, find_row, parse_row
from icmodel.formats.logs.nccl_runs import TOOL, benchmark_of
from icmodel.formats.logs.scan import Scan, Table, TextFormat, containing

_TYPE_WORDS = ("float", "half", "double", "int8", "int32", "int64", " int ", "f8e", "fp8", " char ")
_GAP = r'(?:[ \t,;|"]|\[\d+\])+'
_HEADER = re.compile(r"\bsize (?:\S+ )?count (?:\S+ )?type\b.* algbw (?:\S+ )?busbw")
_LAUNCHER_PREFIX = re.compile(r"^(?:\S+: |> )+")
_FIGURE = re.compile(r"[-+\d.e]+|n/a")
_ROW_LIKE = re.compile(r"\d+ \d+ [a-z]\w* .*\d\.\d")
_OUT_OF_BOUNDS = re.compile(r"out of bounds values ?: ?(\d{1,15})")
_LAST_LINES = re.compile(r"avg bus bandwidth|test concluded")
_GPUS_PER_THREAD = re.compile(r"\bngpus ([1-9]\d{0,3})\b|_perf\w*\s(?:.*\s)?-g ?([1-9]\d{0,3})\b")
_LARGEST = re.compile(r"maxbytes (?:to )?(\d{1,18})")
_SWEEP_OPTION = re.compile(r"\s-([ef]) ?(\d{1,12})([kmg]?)\b")
_STEP = re.compile(r"step: (\d{1,18}) ?\((factor|bytes)\)")
_MOST_ROW_CELLS = 22


class _OpenRow(NamedTuple):
    """A row whose further cells may follow on the next lines."""

    line: int
    start: RowStart
    cells: list[str]


class _Sweep(Table):
    """The rows of one data type, by rising size. A row may be split over several lines."""

    def __init__(self, header: str) -> None:
        super().__init__()
        self._header = header
        self._rows: list[Row] = []
        self._open: _OpenRow | None = None
        self._out_of_bounds = 0

    def take(self, line: Line) -> bool:
        """Take a row, unless it begins another sweep: a smaller size, or another data type."""
        found = find_row(line.normalised)
        if found is None:
            return False
        start, cells = found
        self._close_row()
        if self._rows and not self._rows[-1].may_precede(start.size, start.type):
            return False
        self._open = _OpenRow(line.number, start, cells)
        return True

    def take_unclaimed(self, line: Line) -> bool:
        """Note the rest of a row, a garbled one, or the footer. Any may be context as well."""
        cells = _LAUNCHER_PREFIX.sub("", line.normalised + " ").split()
        holds_only_figures = bool(cells) and all(map(_is_figure, cells))
        if self._open and holds_only_figures:
            if len(self._open.cells) < _MOST_ROW_CELLS:
                self._open.cells.extend(cells)
        elif _ROW_LIKE.match(" ".join(cells)):
            self.skipped.append(line.number)
        elif footer := _OUT_OF_BOUNDS.search(line.normalised):
            self._out_of_bounds = int(footer[1])
            self.is_complete = True
        elif _LAST_LINES.search(line.normalised):
            self.is_complete = True
        return False

    def benchmarks(self, context: Context, hints: Hints) -> list[Benchmark]:
        """The sweep, if any of its rows is whole."""
        self._close_row()
        if not self._rows:
            return []
        run = benchmark_of(
            self._rows,
            context,
            collective=context.collective or hints.collective,
            skipped=self.skipped,
            header=self._header,
            out_of_bounds=self._out_of_bounds,
        )
        return [run]

    def _close_row(self) -> None:
        if self._open is None:
            return
        counts_wrong = "error" not in self._header  # old versions print the largest difference
        cpu_times = "cputime" in self._header
        _, start, cells = self._open
        if row := parse_row(start, cells, counts_wrong=counts_wrong, cpu_times=cpu_times):
            self._rows.append(row)
        elif not cpu_times:
            self.skipped.append(self._open.line)
        self._open = None


def _is_figure(cell: str) -> bool:
    return cell != "..." and _FIGURE.fullmatch(cell) is not None


def _note(line: str, context: Remarks) -> None:
    """Note the sweep that a banner announces, and the GPUs of each thread."""
    lower = line.lower()
    if gpus := _GPUS_PER_THREAD.search(lower):
        context.gpus_per_thread = int(gpus[1] or gpus[2])
    options = lower.partition("_perf")[2]
    for option, number, prefix in _SWEEP_OPTION.findall(options):
        if option == "e":
            context.largest_size = int(number) * 1024 ** " kmg".index(prefix or " ")
        else:
            context.step = functools.partial(operator.mul, int(number))
    if largest := _LARGEST.search(lower):
        context.largest_size = int(largest[1])
    if step := _STEP.search(lower):
        advance = operator.mul if step[2] == "factor" else operator.add
        context.step = functools.partial(advance, int(step[1]))


def _start(line: Line, scan: Scan) -> bool:
    """Begin a sweep at its first row, since a pasted log may lack the header."""
    if not isinstance(scan.table, ColumnTable) and find_row(line.normalised):
        sweep = _Sweep(header=scan.last_header.get(TOOL, ""))
        scan.begin(sweep, keep_context=isinstance(scan.table, _Sweep))
        return sweep.take(line)
    if _HEADER.search(line.normalised):
        scan.end_table()
        scan.last_header[TOOL] = line.normalised
        scan.context.has_header = True
        return True
    return False


FORMAT = TextFormat(
    tool=TOOL,
    titles=("nccl-tests", "rccl-tests"),
    banner=r"nthread \d+ ngpus|collective test starting|nccl-tests version",
    farewell=r"concluded",
    mentions={r"rc+l-tests": "rccl-tests"},
    notes=_note,
    words=("nthread", "maxbytes", "size", *_TYPE_WORDS),
    may_hold=containing(rf"\d{_GAP}\d+{_GAP}(?:{ANY_TYPE})\b"),
    start=_start,
)
