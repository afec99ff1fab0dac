"""The rows under a header with named columns, and the dialect that they are in."""

from icmodel.core.errors import InputError
from icmodel.formats import spreadsheet
from icmodel.formats.logs import headers, tools
from icmodel.formats.logs.base import Hints
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.column_runs import QUANTITY, Row, Sheet
from icmodel.formats.logs.context import Context
from icmodel.formats.logs.headers import BLANKS, Dialect, Header
from icmodel.formats.logs.lines import Line
from icmodel.formats.logs.scan import Table

PLAIN_TOOL = "table"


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
