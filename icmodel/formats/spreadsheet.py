"""Tables as spreadsheets save them: workbooks, any separator, decimal commas, digit grouping."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from icmodel.core import files
from icmodel.core.display import show
from icmodel.core.errors import InputError, shown
from icmodel.core.units import DECIMAL_MARKS, numeral

SEPARATORS = ("\t", ";", "|", ",")

_WORKBOOK = b"PK\x03\x04"
_MOST_UNPACKED = 20_000_000  # bytes of a workbook's XML
_SHOWN_BY_FORMAT = re.compile(r'"([^"]*)"|\[\$([^]-]*)|\\(.)|([€£¥₹₩])')
_MOST_LINES_OF_A_ROW = 50
_FORMULA_STARTS = ("=", "+", "-", "@")
# With any other separator, the file may come from a locale that has decimal commas.
_SEPARATORS_WITH_POINTS = (",", "|", " ")


def read_sheets(source: files.Source, what: str) -> dict[str, str]:
    """The text of each visible sheet of an .xlsx workbook, as CSV. Any other file is one sheet."""
    content = files.read_content(source, what, limit=files.SMALL_FILE_BYTES)
    if isinstance(content, str) or not content.startswith(_WORKBOOK):
        text = content + "\n" if isinstance(content, str) else content
        return {"": files.read_text(text, what)}
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(each.file_size for each in archive.infolist()) > _MOST_UNPACKED:
                raise InputError(_too_large(what))
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it skips
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _as_csv(sheet, what) for sheet in sheets}
    except InputError:
        raise
    except Exception:  # a damaged workbook raises errors of many kinds
        raise InputError(
            f"The {what} is an archive, and no readable .xlsx workbook. Save it as CSV."
        ) from None


def _too_large(what: str) -> str:
    return (
        f"The {what} unpacks to more than the limit of {show(_MOST_UNPACKED, 'size')}. Keep only "
        "the part to be read."
    )


def _as_csv(sheet: Any, what: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    sheet.reset_dimensions()  # which some programs state wrongly
    for row in sheet.iter_rows():
        writer.writerow(map(_as_shown, row))
        if text.tell() > files.SMALL_FILE_BYTES:
            raise InputError(_too_large(what))
    return files.read_text(text.getvalue() + "\n", what)


def _as_shown(cell: Any) -> object:
    """A cell's value, with any currency or unit that its format shows."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    of_positives = (cell.number_format or "").partition(";")[0]
    currency = "".join(map("".join, _SHOWN_BY_FORMAT.findall(of_positives))).strip()
    # Three decimals could be taken for a group of thousands.
    digits = f"{value:.0f}" if value == int(value) else f"{value:.6f}"
    return f"{digits} {currency}" if currency not in ("", "$") else digits


def cells(line: str, separator: str) -> list[str]:
    """One line's cells, unquoted and trimmed. A separator of " " means any run of blanks."""
    if separator == " ":
        return line.split()
    reader = csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True)
    try:
        row = next(reader, [])
    except csv.Error:
        return []
    return [cell.strip().lstrip("'=").strip('"') for cell in row]


def rows(lines: list[str], separator: str, start: int = 0) -> Iterator[tuple[int, str]]:
    r"""The rows from the line at index `start` on, each with its first line's number from 1.

    A row keeps the line breaks of its quoted cells. A quote that never closes ends with its line.

    >>> list(rows(['a,"b', 'c",d', '"e', 'f'], ","))
    [(1, 'a,"b\nc",d'), (3, '"e'), (4, 'f')]
    """
    index = start
    while index < len(lines):
        length = _lines_of_row(lines[index : index + _MOST_LINES_OF_A_ROW], separator)
        yield index + 1, "\n".join(lines[index : index + length])
        index += length


def _lines_of_row(lines: list[str], separator: str) -> int:
    """How many of these lines the first row takes."""
    if separator == " " or '"' not in lines[0] or lines[0].startswith("#"):
        return 1
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        next(reader)
    except csv.Error:
        return 1
    return reader.line_num


def decimal_mark(numbers: Iterable[str], separator: str) -> str | None:
    """The decimal mark that a table's numbers settle, or None where they leave it open."""
    marks = set()
    for text in numbers:
        possible = [mark for mark in DECIMAL_MARKS if numeral(text, mark) is not None]
        if len(possible) == 1:
            marks.add(possible[0])
    if len(marks) == 1:
        return marks.pop()
    return "." if separator in _SEPARATORS_WITH_POINTS and not marks else None


def number(text: str, mark: str | None, line: int) -> float | None:
    """A cell's value; None if it is no number; an error if it could be two different ones.

    >>> number("1.234,5", ",", 1), number("1,234.5", None, 1), number("n/a", ".", 1)
    (1234.5, 1234.5, None)
    """
    possible_marks = (mark,) if mark else DECIMAL_MARKS
    readings = {numeral(text, each) for each in possible_marks}
    values = sorted(value for value in readings if value is not None)
    if len(values) > 1:
        raise InputError(
            f"Line {line}: {shown(text)} could be {values[0]:g} or {values[1]:g}. "
            "Save the file without thousands separators, or with commas between its columns.",
            "ambiguous",
        )
    return values[0] if values else None


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will show as text and never run as a formula."""
    return "'" + cell if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def as_cell(words: str | Iterable[object]) -> str:
    """One text, or several joined, as a cell that a spreadsheet will not run."""
    return as_text(words if isinstance(words, str) else " ".join(map(str, words)))
