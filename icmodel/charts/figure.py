"""An Altair chart apart from its data, so that an explorer can send new data alone.

Building an Altair chart takes longer than a slider allows, so a chart is built once for each shape.
Users' text only ever goes into data values and titles, never into an expression.
"""

import functools
import json
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import altair as alt
from altair.utils.schemapi import debug_mode

Row: TypeAlias = dict[str, Any]
Spec: TypeAlias = dict[str, Any]  # a chart as Vega-Lite's JSON
Source: TypeAlias = Callable[[str], alt.Chart]
"""Gives an empty chart on the dataset with some name."""

WIDTH = 480  # pixels
HEIGHT = 250  # pixels
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777", "#8a6fd1")

# Altair writes a chart's JSON into a script element unescaped, and these end or prolong one.
_SCRIPT_MARKUP = re.compile(r"<(?=/script|!--)", re.IGNORECASE)
_WORD_JOINER = "\u2060"  # shows as nothing
_HALF_A_LEGEND = 42  # characters
_MOST_SHAPES = 256  # that are remembered


@dataclass(frozen=True)
class Figure:
    """``draw(source, *shape)`` is the chart, whose layers take the datasets of `data` by name."""

    draw: Callable[..., Any]
    shape: tuple[Hashable, ...]
    data: Mapping[str, Sequence[Row]]

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to draw."""
        return not any(self.data.values())

    @property
    def template(self) -> Spec:
        """The chart in the style of icmodel's pages, without its data. Do not change it."""
        return _template(self.draw, self.shape)

    @property
    def spec(self) -> Spec:
        """The `template` with its data."""
        return self.template | {"datasets": dict(self.data)}

    def chart(self) -> Any:
        """The Altair chart with its data, with no setting that keeps it from being layered."""
        rows = json.loads(_script_safe(json.dumps(self.data)))
        return self.draw(
            lambda name: alt.Chart(alt.InlineData(values=rows[name])), *_script_safe(self.shape)
        )


class UserFigure(Figure):
    """A chart that a user built, with its own data. Its shape is its JSON."""

    @classmethod
    def of(cls, chart: alt.TopLevelMixin) -> "UserFigure":
        """The figure of an Altair chart."""
        spec = chart.to_dict()
        data = spec.pop("datasets", {})
        return cls(lambda *_: chart, (json.dumps(spec),), data)

    @property
    def is_empty(self) -> bool:
        """False, since the data may stand inside the user's chart."""
        return False

    @property
    def template(self) -> Spec:
        """The chart in its own style."""
        return dict(json.loads(str(self.shape[0])))


def stacked(*figures: Figure) -> Figure:
    """Figures, one above the other."""
    if len(figures) == 1:
        return figures[0]
    data = {
        f"{name} {position}": rows
        for position, figure in enumerate(figures)
        for name, rows in figure.data.items()
    }
    return Figure(_draw_stack, tuple((figure.draw, figure.shape) for figure in figures), data)


def colour(names: Sequence[str], *, legend: bool = True, pinned: int = 0) -> alt.Color:
    """The channel that colours each row by its "series", in the order of `names`.

    The last `pinned` names take colours from the end, so that pins match across charts.
    """
    columns = 1 if max(map(len, names), default=0) > _HALF_A_LEGEND else 2
    scale = alt.Scale(domain=list(names))
    if pinned:
        positions = [*range(len(names) - pinned), *range(-1, -1 - pinned, -1)]
        scale.range = [COLOURS[position % len(COLOURS)] for position in positions]
    return alt.Color(
        "series:N",
        scale=scale,
        legend=top_legend(columns=columns, symbolOpacity=1) if legend else None,
    )


def top_legend(**options: Any) -> alt.Legend:
    """A legend above its chart, with no title unless one is given."""
    usual: dict[str, Any] = {"orient": "top", "title": None, "labelLimit": WIDTH, "offset": 6}
    return alt.Legend(**usual | options)


def tooltip(*fields: str) -> list[alt.Tooltip]:
    """The channel that shows these fields, as they are, under the pointer."""
    return [alt.Tooltip(field=field, type="nominal") for field in fields]


def titled(chart: Any, title: str | None, subtitle: str = "") -> Any:
    """The chart under a title, if there is one."""
    if not title:
        return chart
    return chart.properties(title=alt.Title(title, subtitle=subtitle) if subtitle else title)


def _draw_stack(source: Source, *parts: tuple[Callable[..., Any], tuple[Hashable, ...]]) -> Any:
    charts = [
        draw(lambda name, position=position: source(f"{name} {position}"), *shape)
        for position, (draw, shape) in enumerate(parts)
    ]
    stack = alt.vconcat(*charts, spacing=10)
    return stack.resolve_scale(color="independent").resolve_legend(color="independent")


@functools.lru_cache(maxsize=_MOST_SHAPES)
def _template(draw: Callable[..., Any], shape: tuple[Hashable, ...]) -> Spec:
    with debug_mode(False):  # which would check every object against the schema
        chart = draw(lambda name: alt.Chart(alt.NamedData(name)), *shape)
        spec: Spec = chart.to_dict(validate=False)
    return spec | _page_style()


@functools.cache
def _page_style() -> Spec:
    """On white, so that a picture reads in light and dark themes alike."""
    with debug_mode(False):
        config = alt.Config(
            font="sans-serif",
            range=alt.RangeConfig(category=list(COLOURS)),
            axis=alt.AxisConfig(
                labelFontSize=11, titleFontSize=12, gridColor="#e8e8e8", labelLimit=190
            ),
            legend=alt.LegendConfig(
                labelFontSize=11,
                rowPadding=0,
                symbolOpacity=1,
                symbolDash=[1, 0],
                symbolStrokeWidth=3,
            ),
            title=alt.TitleConfig(anchor="start", fontSize=13),
            view=alt.ViewConfig(stroke=None),
        )
    return {"background": "white", "padding": 8, "config": config.to_dict(validate=False)}


def _script_safe(value: Any) -> Any:
    """Text, or tuples of it, that cannot end the script element of a saved chart."""
    if isinstance(value, str):
        return _SCRIPT_MARKUP.sub(f"<{_WORD_JOINER}", value)
    if isinstance(value, tuple):
        items = map(_script_safe, value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return value
