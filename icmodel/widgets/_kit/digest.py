"""A chart's data in a few figures, so that a notebook's saved text changes when it does."""

import statistics
from collections import defaultdict

from icmodel.charts.basic import MEASURED
from icmodel.charts.figure import Figure


def digest(figure: Figure) -> str:
    """A line for each plotted field: how many values it has, and their means.

    Measured points are left out, so that adding a measurement changes no digest.
    """
    fields = defaultdict(list)
    for dataset, rows in figure.data.items():
        for row in () if dataset.startswith(MEASURED) else rows:
            for name, value in row.items():
                if value and isinstance(value, float | int):
                    fields[name].append(abs(value))
    return "\n".join(
        f"{name}: {len(values)} values, mean {statistics.fmean(values):.6g}, geometric mean "
        f"{statistics.geometric_mean(values):.6g}"
        for name, values in fields.items()
    )
