"""A frame shown whole, with units instead of exponents."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from icmodel.charts.names import in_words, sentence_case
from icmodel.core.display import show
from icmodel.core.errors import instance
from icmodel.core.markup import html_table
from icmodel.widgets._kit.export import kind_of

_MOST_ROWS = 300
_HEADINGS = {
    "busbw": "bus bandwidth",
    "algbw": "algorithm bandwidth",
    "gpus": "GPUs",
    "most_gpus": "most GPUs",
}


@dataclass(frozen=True, repr=False)
class Table:
    header: list[str]
    rows: list[list[str]]

    def __repr__(self) -> str:
        return "\n".join(" | ".join(row) for row in (self.header, *self.rows))

    def _repr_html_(self) -> str:
        return html_table(self.header, self.rows)


def _cell(column: str, value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    if isinstance(value, str):
        return in_words(value, {})
    if isinstance(value, dict):
        return ", ".join(f"{name} {_cell(column, part)}" for name, part in value.items())
    return "" if value is None else show(value, kind_of(column))


def _heading(column: str) -> str:
    return sentence_case(_HEADINGS.get(column, column.replace("_", " ")))


def table(frame: pl.DataFrame | Iterable[Mapping[str, object]]) -> Table:
    """A frame for reading: its first 300 rows, with names for ids and with units.

    Parameters
    ----------
    frame : polars.DataFrame, or an iterable of rows as mappings
        Its numbers are in base units: bytes, seconds, bytes/s, watts and USD. Their kind
        follows from the last word of a column's name, such as time, size, bandwidth or cost.

    Returns
    -------
    Table
        It displays as HTML in Jupyter, and as text elsewhere.

    Examples
    --------
    >>> import polars as pl
    >>> ic.widgets.table(pl.DataFrame({"size": [2**30], "time": [0.00412]}))
    Size | Time
    1 GiB | 4.12 ms
    """
    if isinstance(frame, list | Iterator):
        frame = pl.DataFrame([instance(row, dict, "Each row") for row in frame])
    frame = instance(frame, pl.DataFrame, "frame")
    columns = frame.columns
    rows = [
        [_cell(*pair) for pair in zip(columns, row, strict=True)]
        for row in frame.head(_MOST_ROWS).iter_rows()
    ]
    if frame.height > _MOST_ROWS:
        rows.append([f"... {frame.height - _MOST_ROWS:,} more rows", *[""] * (len(columns) - 1)])
    return Table([_heading(column) for column in columns], rows)
