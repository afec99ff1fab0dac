"""Any table with columns of sizes and times, such as a spreadsheet's CSV or PyTorch's benchmark.

This finds the tables of the dialects too.
"""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from icmodel.formats.logs import headers
from icmodel.formats.logs.columns import PLAIN_TOOL, ColumnTable, recognising_dialects
from icmodel.formats.logs.headers import BLANKS, Header
from icmodel.formats.logs.lines import Line
from icmodel.formats.logs.scan import Scan, TextFormat

if TYPE_CHECKING:
    import polars as pl

_NUMBER_AFTER_WORD = r"[a-z].*[\s=]\d[\d.]*(?:[\s,;]|$)"  # which no header has
_MOST_CANDIDATES = 5000  # with more lines than this to try, reading the text is no slower
_CSV_SEPARATORS = (",", ";", "\t")


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, words))


def _may_hold(piece: "pl.Series") -> bool:
    """Whether any line is a header."""
    size = _any_of(headers.size_words())
    measure = _any_of([*headers.MEASURE_WORDS, *headers.own_headings(headers.MEASURES)])
    lines = piece.str.extract_all(rf"(?im)^.*(?:{size}).*$")[0]
    names_measure = lines.str.contains(f"(?i){measure}")
    has_number = lines.str.contains(_NUMBER_AFTER_WORD)
    candidates = lines.filter(names_measure & ~has_number).unique()
    return len(candidates) > _MOST_CANDIDATES or any(map(headers.read_header, candidates))


def _start(line: Line, scan: Scan) -> bool:
    """Begin a table at its header."""
    header = headers.read_header(line.text)
    if header is None:
        return False
    if any(dialect.blank_separated for dialect in recognising_dialects(header, scan.context)):
        header = header._replace(separator=BLANKS)
    if not _continues(header, scan):
        scan.begin(ColumnTable(header))
    return True


def _continues(header: Header, scan: Scan) -> bool:
    """Whether this only repeats the open table's header: at once, or in joined CSV files."""
    table = scan.table
    if not (isinstance(table, ColumnTable) and header.cells == table.header.cells):
        return False
    return table.is_empty or header.separator in _CSV_SEPARATORS


FORMAT = TextFormat(tool=PLAIN_TOOL, words=headers.SIZE_WORDS, may_hold=_may_hold, start=_start)
