"""Charts of candidates for one job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import altair as alt
import polars as pl

from icmodel.charts.basic import FAINT, TICK_LABELS, Axis, Bars
from icmodel.charts.figure import (
    WIDTH,
    Figure,
    Row,
    Source,
    colour,
    stacked,
    titled,
    tooltip,
    top_legend,
)
from icmodel.core.display import show
from icmodel.studies.buying.decision import Decision

_NEAR_THE_FASTEST = 1.3  # times its days
_LABEL_LINES = 9  # that fit between the cheapest and the dearest of a close-up
_FAR = 8  # times the next smaller difference, beyond which a bar would squeeze the others
_OFF_THE_SCALE = "Off the scale"


@dataclass(frozen=True, eq=False)
class CostDifferences:
    """What each candidate costs more or less than the best bet, by cause."""

    decision: Decision

    def figure(self, pins: Mapping[str, Self]) -> Figure:
        """The chart, with a lighter bar for each candidate of the pins."""
        bars = {name: (gap, 1.0) for name, gap in self.gaps().items()}
        for label, pin in pins.items():
            bars |= {f"{label}: {name}": (gap, FAINT) for name, gap in pin.gaps().items()}
        extents = sorted(sum(map(abs, causes.values())) for (causes, _), _ in bars.values())
        cap = _largest_in_scale([extent for extent in extents if extent])
        parts: list[Row] = []
        labels: list[Row] = []
        for name, ((causes, words), opacity) in bars.items():
            if sum(map(abs, causes.values())) > cap:
                causes = {_OFF_THE_SCALE: 1.15 * cap}
            parts += [
                {"name": name, "series": cause, "x": usd, "opacity": opacity}
                | {"value": words if cause == _OFF_THE_SCALE else _signed(usd)}
                for cause, usd in causes.items()
            ]
            end = sum(usd for usd in causes.values() if usd > 0)
            labels.append({"name": name, "x": end, "value": words})
        drawn = tuple(dict.fromkeys(row["series"] for row in parts if row["x"]))
        shape = (self.decision.baseline.name, drawn)
        return Figure(_draw_differences, shape, {"parts": parts, "totals": labels})

    def gaps(self) -> dict[str, tuple[dict[str, float], str]]:
        """For each candidate, USD by cause, and the whole difference in words."""
        decision = self.decision
        base = decision.baseline
        gaps = {}
        for option in decision.by_cost:
            causes = decision.extra_costs(option)
            cost = show(base.run_cost, "money") if option is base else _signed(sum(causes.values()))
            gaps[option.name] = (causes, f"{cost}, {show(option.days)} days")
        return gaps


def _largest_in_scale(extents: Sequence[float]) -> float:
    """The longest of some sorted bars that is drawn to scale. Far longer ones are cut off."""
    for position in range(2, len(extents)):
        if extents[position] > _FAR * extents[position - 1]:
            return extents[position - 1]
    return max(extents, default=0.0)


def _signed(usd: float) -> str:
    return ("+" if usd >= 0 else "\N{MINUS SIGN}") + show(abs(usd), "money")


def _draw_differences(source: Source, baseline: str, drawn: Sequence[str]) -> Any:
    dollars = alt.Axis(labelExpr=TICK_LABELS["money"], tickCount=5)
    place: dict[str, Any] = {
        "x": alt.X("x:Q", title=f"Cost of the run over that on {baseline}", axis=dollars),
        "y": alt.Y("name:N", sort=None, title=None),
    }
    causes = [*Decision.CAUSES, "", _OFF_THE_SCALE]
    bars = (
        source("parts")
        .mark_bar()
        .encode(
            **place,
            color=colour(causes).legend(top_legend(values=list(drawn), columns=4)),
            opacity=alt.Opacity("opacity:Q", scale=None),
            tooltip=tooltip("name", "series", "value"),
        )
    )
    totals = source("totals").mark_text(align="left", dx=4).encode(**place, text="value:N")
    return alt.layer(bars, totals, width=WIDTH - 190, height=alt.Step(26))


@dataclass(frozen=True, eq=False)
class CostAgainstTime:
    """The priced candidates in a frame of `compare`, with their ranges and the Pareto front."""

    frame: pl.DataFrame
    height: int = 220

    def figure(self, pins: Mapping[str, Self]) -> Figure:
        """The chart, with the candidates of each pin as hollow diamonds of one colour."""
        priced = _priced(self.frame)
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
            for row in priced.sort("pareto", maintain_order=True).iter_rows(named=True)
        ]
        faint = [
            {
                "series": label,
                "x": row["days"],
                "y": row["run_cost"],
                "value": f"{row['name']}: {_days_and_cost(row)}",
            }
            for label, pin in pins.items()
            for row in _priced(pin.frame).iter_rows(named=True)
        ]
        are_all_paid = all(row["y"] for row in rows + faint)
        shape = ((*priced["name"], *pins), bool(faint), are_all_paid, self.height)
        return Figure(_draw_cost_against_time, shape, {"candidates": rows, "pins": faint})


def _draw_cost_against_time(
    source: Source, names: Sequence[str], has_pins: bool, are_all_paid: bool, height: int
) -> Any:
    days = Axis("Days to train, with the 80% range", log=True)
    up = Axis("Cost of the run", "money", log=are_all_paid).channel(alt.Y, "y")
    place = {"x": days.channel(alt.X, "x"), "y": up}
    by_name = colour(names).legend(top_legend(columns=1, labelLimit=WIDTH))
    dot = place | {"color": by_name, "tooltip": tooltip("series", "value")}
    every = source("candidates")
    front = every.transform_filter(alt.FieldEqualPredicate(field="pareto", equal=True))
    layers = [
        every.mark_rule(opacity=0.6).encode(
            x=days.channel(alt.X, "low"), x2="high:Q", y=up, color=by_name
        ),
        front.mark_line(color="#333", strokeDash=[4, 3]).encode(**place),
        front.mark_point(size=260).encode(**dot),
        every.mark_circle(size=90, opacity=1).encode(**dot),
    ]
    if has_pins:
        layers.append(source("pins").mark_point(shape="diamond", size=90).encode(**dot))
    chart = alt.layer(*layers, width=WIDTH, height=height)
    return titled(chart, "Cost against time; rings mark the Pareto front")


def close_up(frame: pl.DataFrame) -> Figure | None:
    """The candidates near the fastest, by name, where a slow one would squeeze them into a dot."""
    priced = _priced(frame)
    near = priced.filter(pl.col("days") < _NEAR_THE_FASTEST * pl.col("days").min())
    if near.height < 2:
        return None
    rows = [
        {"series": name, "x": days, "y": cost / 1e6}
        for name, days, cost in near.select("name", "days", "run_cost").iter_rows()
    ]
    _place_labels(rows)
    return Figure(_draw_close_up, (tuple(priced["name"]),), {"candidates": rows})


def _draw_close_up(source: Source, names: Sequence[str]) -> Any:
    def zoomed(axis: Axis, kind: Any, field: str) -> Any:
        return axis.channel(kind, field).scale(zero=False, padding=30)

    cost = Axis("Cost of the run", "money")
    base = source("candidates").encode(x=zoomed(Axis("Days to train"), alt.X, "x"))
    dots = base.mark_circle(size=90, opacity=1).encode(
        y=zoomed(cost, alt.Y, "y"), color=colour(names, legend=False)
    )
    labels = base.mark_text(align="left", dx=9).encode(
        y=zoomed(cost, alt.Y, "label"), text="series:N"
    )
    chart = alt.layer(dots, labels, width=WIDTH - 60, height=170)
    return titled(chart, "Close-up of the fastest; the axes do not start at zero")


def upgrade_bars(decision: Decision) -> Bars:
    """What each upgrade gains on the best bet."""
    gains = dict(decision.upgrades.select("upgrade", "gain").iter_rows())
    title = f"What to upgrade next on {decision.baseline.name}"
    return Bars(gains, Axis("Gain in throughput", "share"), title=title)


def serving_bars(frame: pl.DataFrame) -> Figure:
    """The cost and the throughput of a comparison for serving, as far as they are known."""
    axes = {
        "cost_per_million_tokens": Axis("USD per million output tokens"),
        "tokens_per_second_per_gpu": Axis("Output tokens a second per GPU"),
    }
    known = {
        axis: dict(frame.select("name", name).drop_nulls().rows()) for name, axis in axes.items()
    }
    return stacked(*(Bars(values, axis).figure({}) for axis, values in known.items() if values))


def _days_and_cost(row: Row) -> str:
    return f"{show(row['days'])} days, {show(row['run_cost'], 'money')}"


def _priced(frame: pl.DataFrame) -> pl.DataFrame:
    """The candidates that have both a time and a cost."""
    return frame.filter(pl.col("days").is_finite(), pl.col("run_cost").is_finite())


def _place_labels(rows: list[Row]) -> None:
    """Give each row the height of its "label", so that those of close points do not overlap."""
    heights = [row["y"] for row in rows]
    line_height = (max(heights) - min(heights)) / _LABEL_LINES
    lowest_free = 0.0
    for row in sorted(rows, key=lambda row: row["y"]):
        row["label"] = max(row["y"], lowest_free)
        lowest_free = row["label"] + line_height
