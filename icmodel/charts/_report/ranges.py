"""A report's table of the ranges from which its chances were drawn."""

from icmodel.charts.names import name_of, sentence_case, show_range
from icmodel.core import tables
from icmodel.studies.buying.uncertain import Ranges, kind_of_ends, listed_keys, listed_ranges

_YOURS = "Your own range."


def range_rows(ranges: Ranges, kind: str) -> list[list[str]]:
    """Each range that bears on this kind of job: its name, its ends and the reason for them."""
    rows = []
    for key, ends in ranges.items():
        listed = tables.rows("uncertain").get(key)
        if listed is None:
            rows.append([f"Price of {name_of(key)}", show_range(ends, "money"), _YOURS])
        elif key in listed_keys(kind):
            reason = listed["source"] if ends == listed_ranges()[key] else _YOURS
            rows.append(
                [sentence_case(listed["name"]), show_range(ends, kind_of_ends(key)), reason]
            )
    return rows
