"""A chart's data as a CSV file."""

import csv
import io
from collections.abc import Mapping, Sequence

import polars as pl

from icmodel.formats import spreadsheet

# A column's kind of quantity, by the last word of its name.
KINDS = {
    "time": "time",
    "breakdown": "time",
    "latency": "time",
    "memory": "size",
    "size": "size",
    "buffer": "size",
    "cost": "money",
    "usd": "money",
    "power": "power",
    "busbw": "bandwidth",
    "algbw": "bandwidth",
    "bandwidth": "bandwidth",
    "error": "share",
    "gain": "share",
    "regret": "share",
    "efficiency": "share",
    "share": "share",
}
_SETTING = "setting: "  # marks the columns of settings until they are written
_UNITS = {"time": "s", "size": "bytes", "money": "USD", "power": "W", "bandwidth": "bytes/s"}


def kind_of(column: str) -> str:
    """The kind of quantity that a column's name implies."""
    quantity = column.partition("_per_")[0] if column.startswith("cost_") else column
    return KINDS.get(quantity.replace(" ", "_").rpartition("_")[2], "number")


def as_csv(frames: Sequence[pl.DataFrame], settings: Sequence[Mapping[str, str]]) -> str:
    """The data of some answers, after a column for each of the `settings` that set them apart.

    The header has units, and text stays text.
    """
    labelled = [
        frame.select(
            *(pl.lit(text).alias(_SETTING + label) for label, text in own.items()), pl.all()
        )
        for frame, own in zip(frames, settings, strict=True)
    ]
    data = pl.concat(labelled if settings[0] else labelled[:1], how="diagonal_relaxed")
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_heading, data.columns))
    writer.writerows(map(_cell, row) for row in data.iter_rows())
    return out.getvalue()


def _heading(column: str) -> str:
    if column.startswith(_SETTING):
        return spreadsheet.as_text(column.removeprefix(_SETTING))
    unit = _UNITS.get(kind_of(column))
    return spreadsheet.as_text(f"{column} ({unit})" if unit else column)


def _cell(value: object) -> object:
    return spreadsheet.as_cell(value) if isinstance(value, str | list) else value
