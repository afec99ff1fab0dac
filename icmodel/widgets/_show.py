"""Any chart as a widget."""

import altair as alt
import polars as pl

from icmodel.charts.figure import UserFigure
from icmodel.core.errors import InputError, shown
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.view import View


def show(chart: alt.TopLevelMixin) -> Explorer:
    """An Altair chart as a widget that draws without the internet, and is kept when saved.

    Parameters
    ----------
    chart : altair.Chart
        One of `icmodel.charts`, or your own.

    Returns
    -------
    Explorer
        With no controls. Its result is the chart.

    Examples
    --------
    >>> chart = ic.charts.bus_bandwidth("all_reduce", ic.Cluster("dgx-h100"))
    >>> ic.widgets.show(chart).result is chart
    True
    """
    if not isinstance(chart, alt.TopLevelMixin):
        raise InputError(f"chart must be an Altair chart, not {shown(chart)}.")
    view = View(
        result=chart, call="", message="", plots=[UserFigure.of(chart)], data=pl.DataFrame()
    )
    return Explorer("show", lambda: view, {}, {})
