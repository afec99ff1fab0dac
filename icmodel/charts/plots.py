"""Charts of results."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from icmodel.charts.spec import (
    WIDTH,
    Axis,
    Series,
    Spec,
    bars,
    colour,
    framed,
    lines,
    stacked,
    tooltip,
)
from icmodel.clusters.cluster import Cluster
from icmodel.collectives import predict
from icmodel.core.display import show
from icmodel.training.step import TrainingStep

SIZE_AXIS = Axis("Message size", "binary size", log=True)
BUSBW_AXIS = Axis("Bus bandwidth", "bandwidth")
SIZES = 2.0 ** np.arange(10, 34.5, 0.5)  # 1 KiB to 16 GiB

_NEAR_THE_FASTEST = 1.3  # times its days
_LABEL_LINES = 9  # that fit between the cheapest and the dearest of a close-up
_CANDIDATE_MARK = {"type": "circle", "size": 90, "opacity": 1}
_FAINT_MARK = {"type": "point", "shape": "diamond", "size": 90, "opacity": 0.7}


def bus_bandwidth(
    name: str,
    cluster: Cluster,
    *,
    algorithm: str | None = None,
    measured: Series | None = None,
    rule: float | None = None,
) -> Spec:
    """A collective's bus bandwidth against size, under `measured` points, with a `rule` at one."""
    result = predict.collective(name, SIZES, cluster, algorithm=algorithm)
    band = None
    if cluster.gpus > 1:
        shortest, longest = result.interval
        bus_bytes = result.busbw * result.time
        band = (SIZES, bus_bytes / longest, bus_bytes / shortest)
    curves = {"predicted, with its 80% range": (SIZES, result.busbw)}
    return lines(curves, SIZE_AXIS, BUSBW_AXIS, points=measured, band=band, rule=rule)


def breakdown(steps: Mapping[str, TrainingStep]) -> Spec:
    """A stacked bar for the time of each named step."""
    return bars({name: step.breakdown for name, step in steps.items()}, Axis("Step time", "time"))


def cost_against_time(
    frame: pl.DataFrame, *, faint: Mapping[str, pl.DataFrame] | None = None, height: int = 220
) -> Spec:
    """The priced candidates of a comparison, with their ranges and the Pareto front.

    The candidates of the `faint` comparisons are hollow diamonds, in one colour for each.
    """
    priced = _priced(frame)
    faint = faint or {}
    faint_rows = [
        {
            "series": label,
            "x": row["days"],
            "y": row["run_cost"],
            "value": f"{row['name']}: {_days_and_cost(row)}",
        }
        for label, other in faint.items()
        for row in _priced(other).iter_rows(named=True)
    ]
    rows = [
        {
            "series": row["name"],
            "x": row["days"],
            "low": row["days_low"],
            "high": row["days_high"],
            "y": row["run_cost"],
            "pareto": row["pareto"],
            "value": _days_and_cost(row),
        }
        for row in priced.sort("pareto", maintain_order=True).iter_rows(named=True)  # those on top
    ]
    days_axis = Axis("Days to train, with the 80% range", log=True)
    costs = [row["y"] for row in rows + faint_rows]
    cost_axis = Axis("Cost of the run", "money", log=all(costs))  # a rent may be zero
    days = [row[end] for row in rows for end in ("low", "high")] + [row["x"] for row in faint_rows]
    across = days_axis.encoding("x", days)
    up = cost_axis.encoding("y", costs)
    by_name = colour([*priced["name"], *faint])
    as_candidate = {"color": by_name, "tooltip": tooltip("series", "value")}
    front_only = [{"filter": {"field": "pareto", "equal": True}}]
    layers = [
        {
            "mark": {"type": "rule", "opacity": 0.6},
            "encoding": {"x": across | {"field": "low"}, "x2": {"field": "high"}, "color": by_name},
        },
        {"transform": front_only, "mark": {"type": "line", "color": "#333", "strokeDash": [4, 3]}},
        {
            "transform": front_only,
            "mark": {"type": "point", "size": 260},
            "encoding": as_candidate,
        },
        {"mark": _CANDIDATE_MARK, "encoding": as_candidate},
    ]
    if faint_rows:
        layers.append(
            {"data": {"values": faint_rows}, "mark": _FAINT_MARK, "encoding": as_candidate}
        )
    chart = {
        "data": {"values": rows},
        "width": WIDTH,
        "height": height,
        "encoding": {"x": across, "y": up},
        "layer": layers,
    }
    return framed(chart, "Cost against time; rings mark the Pareto front")


def close_up(frame: pl.DataFrame) -> Spec | None:
    """The candidates near the fastest, by name, where a slow one would squeeze them into a dot."""
    priced = _priced(frame)
    near = priced.filter(pl.col("days") < _NEAR_THE_FASTEST * pl.col("days").min())
    if near.height < 2:
        return None
    cost_axis = Axis("Cost of the run", "money")
    rows = [
        {"series": name, "x": days, "y": cost / cost_axis.scale}
        for name, days, cost in near.select("name", "days", "run_cost").iter_rows()
    ]
    _place_labels(rows)
    zoom = {"scale": {"zero": False, "padding": 30}}
    across = Axis("Days to train").encoding("x") | zoom
    up = cost_axis.encoding("y") | zoom
    layers = [
        {
            "mark": _CANDIDATE_MARK,
            "encoding": {"color": colour(priced["name"].to_list(), legend=False)},
        },
        {
            "mark": {"type": "text", "align": "left", "dx": 9},
            "encoding": {"text": {"field": "series"}, "y": up | {"field": "label"}},
        },
    ]
    chart = {
        "data": {"values": rows},
        "width": WIDTH - 60,
        "height": 170,
        "encoding": {"x": across, "y": up},
        "layer": layers,
    }
    return framed(chart, "Close-up of the fastest; the axes do not start at zero")


def serving_bars(frame: pl.DataFrame) -> Spec:
    """The cost and the throughput of a comparison for serving, as far as they are known."""
    axes = {
        "cost_per_million_tokens": Axis("USD per million output tokens"),
        "tokens_per_second_per_gpu": Axis("Output tokens a second per GPU"),
    }
    known = {
        axis: dict(frame.select("name", name).drop_nulls().rows()) for name, axis in axes.items()
    }
    return stacked(*(bars(values, axis) for axis, values in known.items() if values))


def _days_and_cost(row: Spec) -> str:
    return f"{show(row['days'])} days, {show(row['run_cost'], 'money')}"


def _priced(frame: pl.DataFrame) -> pl.DataFrame:
    """The candidates that have both a time and a cost."""
    return frame.filter(pl.col("days").is_finite(), pl.col("run_cost").is_finite())


def _place_labels(rows: list[Spec]) -> None:
    """Give each row the height of its "label", so that those of close points do not overlap."""
    heights = [row["y"] for row in rows]
    line_height = (max(heights) - min(heights)) / _LABEL_LINES
    lowest_free = 0.0
    for row in sorted(rows, key=lambda row: row["y"]):
        row["label"] = max(row["y"], lowest_free)
        lowest_free = row["label"] + line_height
