"""A report's table of the ranges from which its chances were drawn."""

from icmodel.charts.names import name_of, sentence_case
from icmodel.core import tables
from icmodel.core.display import show
from icmodel.studies.buying.uncertain import Ranges, kind_of_ends, listed_keys, listed_ranges

_YOURS = "Your own range."


def range_rows(ranges: Ranges, kind: str) -> list[list[str]]:
    """Each range that bears on this kind of job: its name, its ends and the reason for them."""
    rows = []
    for key, ends in ranges.items():
        listed = tables.rows("uncertain").get(key)
        if listed is None:
            rows.append([f"Price of {name_of(key)}", _span(ends, "money"), _YOURS])
        elif key in listed_keys(kind):
            reason = listed["source"] if ends == listed_ranges()[key] else _YOURS
            rows.append([sentence_case(listed["name"]), _span(ends, kind_of_ends(key)), reason])
    return rows


def _span(ends: tuple[float, float], kind: str) -> str:
    return " to ".join(show(end, kind) for end in ends)
