"""Line and bar charts of quantities, into which an explorer's pinned answers can be drawn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import altair as alt
import numpy as np

from icmodel.charts.figure import (
    HEIGHT,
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
from icmodel.core.types import Values
from icmodel.core.units import unit_scale

Series: TypeAlias = Mapping[str, tuple[Values, Values]]  # the x and y values of each, by name
Band: TypeAlias = tuple[Values, Values, Values]  # x values, and the low and high y at each

MEASURED = "points"  # the dataset of measured points
FAINT = 0.55  # the opacity of what is drawn for comparison

_LINEAR_UNITS = {"bandwidth": "GB/s", "size": "GB", "time": "s", "money": "million USD"}
_WHOLE_BAR = ""  # the name of the only part of a bar that is not stacked

# How Vega writes a tick that carries its own unit, as those of a log axis do.
_POWER_OF_1024 = "clamp(floor(log(datum.value) / log(1024) + 1e-9), 0, 4)"
_WITH_PREFIX = "replace(format(datum.value, '~s'), /([0-9.]+)/, '$1 ')"
_WHERE_LABELLED = {"expr": "datum.label ? 1 : 0"}
TICK_LABELS = {
    "binary size": f"format(datum.value / pow(1024, {_POWER_OF_1024}), ',~g') + ' ' + "
    f"['B', 'KiB', 'MiB', 'GiB', 'TiB'][{_POWER_OF_1024}]",
    "size": f"{_WITH_PREFIX} + 'B'",
    "bandwidth": f"{_WITH_PREFIX} + 'B/s'",
    "time": f"datum.value < 1 ? {_WITH_PREFIX} + 's' : format(datum.value, ',~f') + ' s'",
    "money": "abs(datum.value) < 1e4 ? format(datum.value, '$,~f') "
    ": replace(format(datum.value, '$~s'), 'G', 'B')",
    "share": "format(datum.value, '~%')",
}


class Axis(NamedTuple):
    """An axis for one `kind` of quantity, as `show` names them.

    A linear axis has its unit in the title: the kind's usual one, or `unit`, such as "ms".
    On a log axis each label carries its own.
    """

    title: str
    kind: str = "number"
    log: bool = False
    base: int = 10
    unit: str | None = None

    @property
    def scale(self) -> float:
        """The base units in one unit of the axis."""
        unit = self._unit
        if unit is None:
            return 1.0
        return 1e6 if self.kind == "money" else (unit_scale(unit, "unit") or (unit, 1.0))[1]

    @property
    def _unit(self) -> str | None:
        return None if self.log else self.unit or _LINEAR_UNITS.get(self.kind)

    def can_show(self, value: float) -> bool:
        """Whether a value has a place on the axis."""
        return math.isfinite(value) and (value > 0 or not self.log)

    def channel(self, kind: Any, field: str) -> Any:
        """The `alt.X` or `alt.Y` that puts a field on this axis."""
        title = f"{self.title} ({self._unit})" if self._unit else self.title
        if not self.log:
            digits = ".1~%" if self.kind == "share" else ",.6~f"
            return kind(f"{field}:Q", title=title, axis=alt.Axis(format=digits, tickCount=6))
        label = TICK_LABELS.get(self.kind, "format(datum.value, ',~f')")
        return kind(
            f"{field}:Q",
            title=title,
            scale=alt.Scale(
                type="log",
                base=2 if self.kind == "binary size" else self.base,
                nice=False,
                padding=8,
            ),
            axis=alt.Axis(
                labelExpr=f"datum.label ? ({label}) : ''",
                tickCount=7 if kind is alt.X else 5,
                labelFlush=False,
                gridOpacity=_WHERE_LABELLED,
                tickOpacity=_WHERE_LABELLED,
                labelSeparation=6,
            ),
        )


class Pinnable(Protocol):
    """A chart that can show others of its kind beside it."""

    def figure(self, pins: Mapping[str, Self]) -> Figure:
        """The chart, with the pins drawn lighter under their names."""
        ...


Plot: TypeAlias = Pinnable | Figure


def figure_of(plots: Sequence[Plot], pins: Mapping[str, Sequence[Plot]]) -> Figure | None:
    """The plots that are not empty, one above the other, with the pins drawn into each."""
    figures = []
    for position, plot in enumerate(plots):
        alike: dict[str, Any] = {
            name: pinned[position]
            for name, pinned in pins.items()
            if position < len(pinned) and type(pinned[position]) is type(plot)
        }
        figures.append(plot if isinstance(plot, Figure) else plot.figure(alike))
    drawn = [figure for figure in figures if not figure.is_empty]
    return stacked(*drawn) if drawn else None


@dataclass(frozen=True, eq=False)
class Lines:
    """Curves, with measured `points`, a `band` round the first curve and a `rule` at one x.

    As a pin it keeps its first curve, or those named in `pinned`.
    """

    curves: Series
    x: Axis
    y: Axis
    _: KW_ONLY
    points: Series | None = None
    band: Band | None = None
    rule: float | None = None
    title: str | None = None
    height: int = HEIGHT
    pinned: Sequence[str] | None = None
    names_lone_curve: bool = False  # in a legend, so that it can be layered with others

    def figure(self, pins: Mapping[str, Self]) -> Figure:
        """The chart, with lighter curves for the pins that have the same axes."""
        faint: dict[str, tuple[Values, Values]] = {}
        for label, pin in pins.items():
            if (pin.x, pin.y) == (self.x, self.y):
                kept = list(pin.curves)[:1] if pin.pinned is None else pin.pinned
                faint |= {_of_pin(label, name, kept): pin.curves[name] for name in kept}
        points = self.points or {}
        data = {
            "band": self._band_rows(),
            "pins": self._rows(faint),
            "curves": self._rows(self.curves),
            MEASURED: self._rows(points),
        }
        if self.rule and any(data.values()):
            data["rule"] = [{"x": self.rule / self.x.scale}]
        data = {name: rows for name, rows in data.items() if rows}
        names = tuple(dict.fromkeys([*self.curves, *points, *faint]))
        pinned = len(faint.keys() - {*self.curves, *points})
        has_legend = len(names) > 1 or self.names_lone_curve
        shape = (tuple(data), self.x, self.y, names, has_legend, pinned, self.title, self.height)
        return Figure(_draw_lines, shape, data)

    def _drawable(self, xs: Values, ys: Values) -> list[tuple[float, float]]:
        pairs = np.broadcast(xs, np.asarray(ys, dtype=np.float64))
        return [(float(x), float(y)) for x, y in pairs if self.x.can_show(x) and self.y.can_show(y)]

    def _rows(self, series: Series) -> list[Row]:
        """A row per point, with its values in words for the tooltip."""
        x_scale, y_scale = self.x.scale, self.y.scale
        return [
            {
                "series": name,
                "x": x / x_scale,
                "y": y / y_scale,
                "value": f"{show(x, self.x.kind)}: {show(y, self.y.kind)}",
            }
            for name, (xs, ys) in series.items()
            for x, y in self._drawable(xs, ys)
        ]

    def _band_rows(self) -> list[Row]:
        if self.band is None:
            return []
        xs, lows, highs = self.band
        name = next(iter(self.curves))
        x_scale, y_scale = self.x.scale, self.y.scale
        edges = zip(self._drawable(xs, lows), self._drawable(xs, highs), strict=True)
        return [
            {"series": name, "x": x / x_scale, "y": low / y_scale, "y2": high / y_scale}
            for (x, low), (_, high) in edges
        ]


def _draw_lines(
    source: Source,
    datasets: Sequence[str],
    x: Axis,
    y: Axis,
    names: Sequence[str],
    has_legend: bool,
    pinned: int,
    title: str | None,
    height: int,
) -> Any:
    place = {"x": x.channel(alt.X, "x"), "y": y.channel(alt.Y, "y")}
    by_series = place | {
        "color": colour(names, legend=has_legend, pinned=pinned),
        "tooltip": tooltip("series", "value"),
    }
    hover = alt.OverlayMarkDef(opacity=0, size=140)  # so that each value has its own tooltip

    def layer(name: str) -> Any:
        chart = source(name)
        if name == "band":
            return chart.mark_area(opacity=0.15).encode(
                **place, y2="y2:Q", color=by_series["color"]
            )
        if name == "rule":
            return chart.mark_rule(strokeDash=[4, 3], color="#555").encode(x=place["x"])
        if name == MEASURED:
            return chart.mark_circle(size=36, opacity=0.8).encode(**by_series)
        lighter: dict[str, Any] = {"strokeDash": [6, 3], "opacity": FAINT} if name == "pins" else {}
        return chart.mark_line(strokeWidth=2, point=hover, **lighter).encode(**by_series)

    return titled(alt.layer(*map(layer, datasets), width=WIDTH, height=height), title)


@dataclass(frozen=True, eq=False)
class Bars:
    """A bar per name, stacked where its value is a mapping, with its total written beside it.

    As a pin it keeps all its bars, or those named in `pinned`.
    """

    values: Mapping[str, Mapping[str, float] | float]
    axis: Axis
    _: KW_ONLY
    category: str = ""
    title: str | None = None
    pinned: Sequence[str] | None = None

    def figure(self, pins: Mapping[str, Self]) -> Figure:
        """The chart, with lighter bars for the pins that have the same axis."""
        faint: dict[str, Mapping[str, float] | float] = {}
        for label, pin in pins.items():
            if pin.axis == self.axis:
                kept = list(pin.values) if pin.pinned is None else pin.pinned
                faint |= {_of_pin(label, name, kept): pin.values[name] for name in kept}
        stacks = {
            name: value if isinstance(value, Mapping) else {_WHOLE_BAR: value}
            for name, value in {**self.values, **faint}.items()
        }
        pieces = [piece for stack in stacks.values() for piece in stack.items()]
        # A part keeps its colour whether or not the others are zero.
        all_parts = tuple(dict.fromkeys(part for part, _ in pieces))
        drawn = tuple(dict.fromkeys(part for part, size in pieces if size or part == _WHOLE_BAR))

        def length(size: float) -> Row:
            return {"x": float(size) / self.axis.scale, "value": show(size, self.axis.kind)}

        parts = [
            {"name": name, "series": part, "order": drawn.index(part), **length(size)}
            | {"opacity": FAINT if name in faint else 1}
            for name, stack in stacks.items()
            for part, size in stack.items()
            if part in drawn
        ]
        totals = [{"name": name, **length(sum(stack.values()))} for name, stack in stacks.items()]
        shape = (self.axis, all_parts, drawn, self.category, self.title)
        return Figure(_draw_bars, shape, {"parts": parts, "totals": totals if parts else []})


def _draw_bars(
    source: Source,
    axis: Axis,
    all_parts: Sequence[str],
    drawn: Sequence[str],
    category: str,
    title: str | None,
) -> Any:
    place = {"x": axis.channel(alt.X, "x"), "y": alt.Y("name:N", sort=None, title=category or None)}
    is_stacked = tuple(drawn) != (_WHOLE_BAR,)
    bars = (
        source("parts")
        .mark_bar()
        .encode(
            **place,
            color=colour(all_parts).legend(
                top_legend(values=list(drawn), columns=4) if is_stacked else None
            ),
            order="order:Q",
            opacity=alt.Opacity("opacity:Q", scale=None),
            tooltip=tooltip("name", "series", "value"),
        )
    )
    totals = source("totals").mark_text(align="left", dx=4).encode(**place, text="value:N")
    return titled(alt.layer(bars, totals, width=WIDTH - 150, height=alt.Step(22)), title)


def _of_pin(label: str, name: str, kept: Sequence[str]) -> str:
    return label if len(kept) == 1 else f"{label}: {name}"
