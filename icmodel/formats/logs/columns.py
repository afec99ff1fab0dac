"""A table with named columns: its rows, its dialect, and the benchmarks that its cells give."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from icmodel.core import units
from icmodel.core.errors import InputError, shown
from icmodel.core.operations import bus_factor
from icmodel.formats import spreadsheet
from icmodel.formats.logs import headers, tools
from icmodel.formats.logs.base import Hints
from icmodel.formats.logs.benchmark import POINT_TO_POINT, Benchmark, reading_notes
from icmodel.formats.logs.context import Context, collective_named
from icmodel.formats.logs.headers import BLANKS, Dialect, Header
from icmodel.formats.logs.hostnames import hosts_in, split_pair
from icmodel.formats.logs.lines import Line
from icmodel.formats.logs.scan import Table
from icmodel.formats.logs.unfinished import Unfinished

PLAIN_TOOL = "table"

QUANTITY = re.compile(
    r"(?P<number>[-+\d.,' \u2019]*\d(?:[eE][-+]?\d+)?\.?) ?(?P<unit>[a-zA-Zµμ/]*)"
)

_NAMES_HOSTS = re.compile(r"^[A-Za-z][\w.\[-]*\d|^\d+(?:\.\d+){3}")  # in a column of node counts
_SUMMARY = re.compile(r"(?i)total|sum|mean|average|avg|median|min|max")  # in place of a host
_MOST_RUNS = 1000  # on any one set of hosts
_MOST_HOST_RUNS = 50_000
_MOST_RANKS_OF_ONE_HOST = 8  # with more, a lone host may be only the one that reported
# An all-reduce's busbw / algbw is 2 (n - 1) / n. Between these, the printed figures tell n.
_LEAST_TELLING_RATIO = 1.01
_MOST_TELLING_RATIO = 1.97


class _Numeric(NamedTuple):
    """The kind of quantity in a column, and a header that states its unit well."""

    kind: str
    example: str


_NUMERIC_ROLES = {
    "size": _Numeric("size", "size (bytes)"),
    "time": _Numeric("time", "time (us)"),
    "algbw": _Numeric("bandwidth", "algbw (GB/s)"),
    "busbw": _Numeric("bandwidth", "busbw (GB/s)"),
}


class Row(NamedTuple):
    """A line's number and its cells."""

    line: int
    cells: list[str]


class Point(NamedTuple):
    """A row's size and its time or bandwidth, in base units."""

    size: float
    measure: float
    row: Row


class Labels(NamedTuple):
    """The cells that tell one run of a table from another; empty where it has no such column."""

    collective: str
    ranks: str
    nodes: str
    hosts: tuple[str, ...] = ()


class _Job(NamedTuple):
    """What ran, and on how much, as far as is known."""

    collective: str | None
    ranks: int | None
    nodes: int | None


class Sheet:
    """A finished table, with all that it takes to read its cells."""

    def __init__(
        self, header: Header, rows: list[Row], *, dialect: Dialect, context: Context, hints: Hints
    ) -> None:
        self._columns = header.columns
        self._host_positions = header.hosts
        self._hosts_counted = [at for at in header.hosts if header.cells[at].lower() == "hosts"]
        self._measure = header.measure
        self._rows = rows
        self._dialect = dialect
        self._context = context
        self._hints = hints
        self._default_units = {"size": "B", "time": hints.time_unit}
        numeric_cells = (self._cell(role, row) for row in rows for role in _NUMERIC_ROLES)
        matches = filter(None, map(QUANTITY.fullmatch, numeric_cells))
        numbers = (match["number"] for match in matches)
        self._decimal_mark = spreadsheet.decimal_mark(numbers, header.separator)

    def runs(self) -> tuple[dict[Labels, list[Point]], list[Row]]:
        """The points of each run, and the rows that give none."""
        runs = defaultdict(list)
        unreadable = []
        for row in self._rows:
            labels = self._labels(row)
            if labels.hosts and _SUMMARY.fullmatch(labels.hosts[0]):
                continue
            if point := self._point(row):
                runs[labels].append(point)
            else:
                unreadable.append(row)
        if len(runs) > _MOST_HOST_RUNS:
            raise InputError(f"The table holds more than {_MOST_HOST_RUNS:,} runs. Split it.")
        if len({labels._replace(hosts=()) for labels in runs}) > _MOST_RUNS:
            raise InputError(
                f"The table holds more than {_MOST_RUNS:,} runs. "
                "Check its ranks and nodes columns, or split it."
            )
        return runs, unreadable

    def unfinished(self, unreadable: list[Row], finished: Iterable[Labels]) -> list[Unfinished]:
        """A run for each set of hosts that has rows, but a figure in none of them."""
        seen = {labels.hosts for labels in finished}
        if not seen:  # then it is the table that is garbled
            return []
        runs = []
        for row in unreadable:
            labels = self._labels(row)
            if labels.hosts and labels.hosts not in seen:
                seen.add(labels.hosts)
                cell = self._cell(self._measure, row)
                run = Unfinished(
                    collective=collective_named(labels.collective) or self._context.collective,
                    nodes=len(labels.hosts),
                    hosts=labels.hosts,
                    failure=f"Line {row.line} has {shown(cell)} in place of a figure.",
                )
                runs.append(run)
        return runs

    def benchmark(self, labels: Labels, points: list[Point], skipped: tuple[int, ...]) -> Benchmark:
        """One of the `runs` as a benchmark."""
        job = self._job(labels, points)
        wrong = sum(self._cell("check", point.row).lower().startswith("fail") for point in points)
        per_peer_note = self._dialect.per_peer.get(job.collective or "")
        notes = [per_peer_note] if per_peer_note else []
        notes += reading_notes(job.collective, ranks=job.ranks, wrong=wrong, skipped=skipped)
        context = self._context
        hosts = labels.hosts or context.launch.hosts
        is_timed = self._measure == "time"
        return Benchmark(
            job.collective,
            sizes=np.array([point.size for point in points]),
            times=np.array(self._times(points, job)),
            ranks=job.ranks,
            nodes=job.nodes,
            hosts=hosts,
            device=context.device,
            tool=self._dialect.tool,
            per_rank_sizes=per_peer_note is not None,
            wrong=wrong,
            skipped=skipped,
            evidence=context.evidence,
            settings=context.settings,
            is_latency=is_timed and self._dialect.times_are_latencies,
            buffers=context.buffers,
            both_directions=context.both_directions and not is_timed,
            caveats=tuple(notes),
        )

    def _cell(self, role: str, row: Row) -> str:
        """A row's cell in this column; empty where there is none."""
        column = self._columns.get(role)
        if column is None or column.position >= len(row.cells):
            return ""
        return row.cells[column.position]

    def _value(self, role: str, row: Row) -> float | None:
        """A cell in base units; None if it holds no number."""
        match = QUANTITY.fullmatch(self._cell(role, row))
        if match is None:
            return None
        number = spreadsheet.number(match["number"], self._decimal_mark, row.line)
        if number is None:
            return None
        printed = match["unit"] or self._columns[role].unit or self._default_units.get(role) or ""
        unit = self._dialect.units.get(role) or self._dialect.unit_meanings.get(printed, printed)
        return number * _scale(unit, role, row.line)

    def _point(self, row: Row) -> Point | None:
        """The row's figures, if a time follows from them."""
        size = self._value("size", row)
        measure = self._value(self._measure, row)
        if size is None or measure is None or size < 0 or measure <= 0:
            return None
        is_rate_of_nothing = size == 0 and self._measure != "time"
        return None if is_rate_of_nothing else Point(size, measure, row)

    def _labels(self, row: Row) -> Labels:
        collective = self._cell("collective", row).lower()
        nodes = self._cell("nodes", row)
        lists = []
        for position in self._host_positions:
            cell = row.cells[position] if position < len(row.cells) else ""
            if position in self._hosts_counted and cell.isdigit():
                nodes = nodes or cell
            else:
                lists.append(cell)
        if _NAMES_HOSTS.search(nodes):
            lists.append(nodes)
            nodes = ""
        return Labels(
            collective=collective_named(collective) or collective,
            ranks=self._cell("ranks", row).lower(),
            nodes=nodes.lower(),
            hosts=_hosts_of(tuple(lists)) if lists else (),
        )

    def _labelled_job(self, labels: Labels, line: int) -> _Job:
        """What a run's own cells say of it."""
        collective = collective_named(labels.collective)
        ranks = spreadsheet.number(labels.ranks, self._decimal_mark, line)
        nodes = spreadsheet.number(labels.nodes, self._decimal_mark, line)
        readings = ((labels.collective, collective), (labels.ranks, ranks), (labels.nodes, nodes))
        for label, reading in readings:
            if label and reading is None:
                raise InputError(
                    f"Line {line}: {shown(label)} is no known collective or count. "
                    "Correct or remove it."
                )
        name = f"Line {line}: a count"
        return _Job(
            collective=collective,
            ranks=None if ranks is None else units.count(ranks, name),
            nodes=None if nodes is None else units.count(nodes, name),
        )

    def _job(self, labels: Labels, points: list[Point]) -> _Job:
        """What the cells say of a run, filled in from the lines around them and its figures."""
        labelled = self._labelled_job(labels, points[0].row.line)
        launched = self._context.launch
        hinted = self._hints.collective or self._hints.title
        collective = labelled.collective or self._context.collective or hinted
        ranks = labelled.ranks or launched.ranks
        nodes = labelled.nodes or launched.nodes
        if len(labels.hosts) > 1:
            nodes = labelled.nodes or len(labels.hosts)
        if collective in POINT_TO_POINT:
            ranks = 2
            nodes = nodes or self._dialect.point_to_point_nodes
        implied_ranks = self._all_reduce_ranks(points)
        if implied_ranks and collective in (None, "all_reduce"):
            collective = "all_reduce"
            ranks = ranks or implied_ranks
        fits_one_host = len(labels.hosts) == 1 and (ranks or 1) <= _MOST_RANKS_OF_ONE_HOST
        if not nodes and (fits_one_host or (ranks and ranks == launched.per_node)):
            nodes = 1
        return _Job(collective, ranks, nodes)

    def _all_reduce_ranks(self, points: list[Point]) -> int | None:
        """The ranks of an all-reduce with this ratio of the two bandwidths, if it tells them."""
        if self._measure != "algbw":
            return None
        fastest = max(points, key=lambda point: point.measure)
        busbw = self._value("busbw", fastest.row) or 0
        ratio = busbw / fastest.measure
        is_telling = _LEAST_TELLING_RATIO < ratio < _MOST_TELLING_RATIO
        return round(2 / (2 - ratio)) if is_telling else None

    def _times(self, points: list[Point], job: _Job) -> list[float]:
        """Each point's time, in seconds."""
        if self._measure == "time":
            return [point.measure for point in points]
        times_counted = self._times_counted(job)
        return [point.size * times_counted / point.measure for point in points]

    def _times_counted(self, job: _Job) -> float:
        """How many times the table's bandwidth counts each byte of a size."""
        if self._measure == "algbw":
            return 2 if self._context.both_directions else 1
        if not (job.collective and job.ranks):
            raise InputError(
                "A table of bus bandwidths alone needs columns named collective and ranks. "
                "Add those, or a time column."
            )
        return float(bus_factor(job.collective, job.ranks))


@functools.lru_cache(maxsize=4096)  # the rows of a run repeat their hosts
def _hosts_of(cells: tuple[str, ...]) -> tuple[str, ...]:
    """The hosts that a row's cells name, each once."""
    hosts = hosts_in(",".join(cell for cell in cells if cell.lower() != "n/a"))
    return tuple(dict.fromkeys(split_pair(hosts[0]) if len(hosts) == 1 else hosts))


def _scale(unit: str, role: str, line: int) -> float:
    """The base units in one of a column's unit, which must suit its role."""
    wanted = _NUMERIC_ROLES[role]
    if unit and (known := units.unit_scale(unit, f"Line {line}")):
        kind, scale = known
        if kind == wanted.kind:
            return scale
    stated = f"the unit {shown(unit)}" if unit else "no unit"
    raise InputError(
        f"Line {line}: the {role} column has {stated}. Name it like {wanted.example!r}.", "no-unit"
    )


class ColumnTable(Table):
    """A header and the rows under it."""

    def __init__(self, header: Header) -> None:
        super().__init__()
        self.header = header
        self._rows: list[Row] = []
        self._size_words = headers.size_words()
        self._size_at = header.columns["size"].position
        self._measure_at = header.columns[header.measure].position

    @property
    def is_empty(self) -> bool:
        """Whether no row has come yet."""
        return not self._rows

    def take(self, line: Line) -> bool:
        """Take a row, unless it may be another header."""
        return not line.holds(self._size_words) and self._add(line)

    def take_unclaimed(self, line: Line) -> bool:
        """Take a row that looked like a header and was none."""
        return line.holds(self._size_words) and self._add(line)

    def benchmarks(self, context: Context, hints: Hints) -> list[Benchmark]:
        """One benchmark for each collective, cluster size and set of hosts in the table."""
        dialect = _dialect_of(self.header, context)
        sheet = Sheet(self.header, self._rows, dialect=dialect, context=context, hints=hints)
        runs, unreadable = sheet.runs()
        self.skipped = sorted([*self.skipped, *(row.line for row in unreadable)])
        self.unfinished = sheet.unfinished(unreadable, runs)
        skipped = tuple(self.skipped)
        return [sheet.benchmark(labels, points, skipped) for labels, points in runs.items()]

    def _add(self, line: Line) -> bool:
        """Keep the line if it is a row, or its number if it is a broken one."""
        separator = self.header.separator
        width = len(self.header.cells)
        cells = spreadsheet.cells(headers.without_prefix(line.text), separator)
        if not _is_quantity(cells, self._size_at):
            if separator != BLANKS and _is_quantity(cells, self._measure_at):
                self.skipped.append(line.number)
            return False
        if separator == "," and any(cells[width:]):
            raise InputError(
                f"Line {line.number} has more cells than the header. "
                "Save the file without commas in its numbers.",
                "extra-cells",
            )
        # Between blanks, any missing cell may have moved the others.
        fewest_cells = width if separator == BLANKS else self._measure_at + 1
        if len(cells) < fewest_cells:
            self.skipped.append(line.number)
        else:
            self._rows.append(Row(line.number, cells))
        return True


def named_dialect(context: Context) -> Dialect | None:
    """The dialect of the tool that a banner, or else a mention, names."""
    for tool in (context.announced, context.tool):
        if isinstance(named := tools.format_of(tool), Dialect):
            return named
    return None


def recognising_dialects(header: Header, context: Context) -> list[Dialect]:
    """The dialects that know this header for their own."""
    return [
        dialect
        for dialect in tools.formats_of(Dialect)
        if dialect is header.dialect or (dialect.recognises and dialect.recognises(header, context))
    ]


def _dialect_of(header: Header, context: Context) -> Dialect:
    """The dialect that the header shows, else that which the lines around it name, else none."""
    if header.dialect:
        return header.dialect
    if recognising := recognising_dialects(header, context):
        return recognising[0]
    return named_dialect(context) or Dialect(tool=context.tool or PLAIN_TOOL)


def _is_quantity(cells: list[str], position: int) -> bool:
    return position < len(cells) and QUANTITY.fullmatch(cells[position]) is not None
