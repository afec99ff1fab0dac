"""The drawing of a site's own fabric, with its faults marked."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import altair as alt

from icmodel.charts.drawings import in_pixels, line_layer, text_layer
from icmodel.charts.figure import COLOURS, WIDTH, Figure, Row, Source, titled, tooltip, top_legend
from icmodel.core.display import counted
from icmodel.network.site_fabric import SiteFabric
from icmodel.network.site_health import ShortSwitch, SwitchGraph

_MOST_BOXES = 48  # per tier
_TIERS = ("leaf", "spine", "core")
_CANVAS_WIDTH = WIDTH - 20
_CANVAS_HEIGHT = 96  # from the top tier to the lowest
_LONGEST_LABEL = 48  # pixels
_LABEL_HEIGHT = 11  # pixels
_SOUND = "as its peers"
_SHORT = "short of uplinks"
_SLOW = "has a slow link"
_STATE_COLOURS = {_SOUND: COLOURS[0], _SHORT: COLOURS[1], _SLOW: COLOURS[4]}


def site_fabric(fabric: SiteFabric) -> Figure:
    """The switches in tiers with their links, and dashes where links are missing."""
    graph = fabric.graph
    short = fabric.short_switches
    states = dict.fromkeys(graph.slowed, _SLOW) | {each.switch: _SHORT for each in short}
    upper_ends = {name for each in short for name in each.short_to}
    boxes = _boxes(graph, first=states.keys() | upper_ends)
    for name, box in boxes.items():
        box["series"] = states.get(name, _SOUND)
        box["links to switches"] = graph.links[name].total()
        box["endpoints"] = fabric.endpoints_per_leaf.get(name, 0)

    notes = ["Dashes are missing links."] if short else []
    if len(boxes) < len(graph.levels):
        notes.append(f"{len(boxes):,} of {len(graph.levels):,} are drawn, any with faults first.")
    lowest = max(box["y"] for box in boxes.values())
    data = {
        "links": list(_links(graph, boxes)),
        "gaps": list(_gaps(short, boxes)),
        "switches": list(boxes.values()),
        "lowest": [box for box in boxes.values() if box["y"] == lowest],
        "highest": [box for box in boxes.values() if box["y"] == 0 < lowest],
    }
    pitches = (data["lowest"][0]["pitch"], data["switches"][0]["pitch"])
    shown_states = tuple(state for state in _STATE_COLOURS if state in {_SOUND, *states.values()})
    shape = (shown_states, pitches, round(lowest) + 4, _title(fabric), " ".join(notes))
    return Figure(_draw, shape, data)


def _draw(
    source: Source,
    states: Sequence[str],
    pitches: tuple[float, float],
    height: int,
    title: str,
    subtitle: str,
) -> Any:
    lowest_pitch, top_pitch = pitches
    top_labels = _LABEL_HEIGHT if top_pitch >= _LONGEST_LABEL else _LONGEST_LABEL
    legend = top_legend(columns=len(states), offset=top_labels + _LABEL_HEIGHT)
    by_state = alt.Color(
        "series:N",
        scale=alt.Scale(domain=list(states), range=[_STATE_COLOURS[each] for each in states]),
        legend=legend if len(states) > 1 else None,
    )
    boxes = in_pixels(source("switches")).mark_square(size=64, opacity=1)
    chart = alt.layer(
        line_layer(source("links"), strokeWidth=0.5, opacity=0.6),
        line_layer(source("gaps"), color=COLOURS[1], strokeWidth=1.5, strokeDash=[4, 2]),
        boxes.encode(color=by_state, tooltip=tooltip("switch", "links to switches", "endpoints")),
        _names(source("lowest"), lowest_pitch, side=1),
        _names(source("highest"), top_pitch, side=-1),
        width=_CANVAS_WIDTH,
        height=height,
    )
    return titled(chart, title, subtitle)


def _title(fabric: SiteFabric) -> str:
    """What is drawn, from the lowest tier up."""
    if fabric.blocks:
        return counted(len(fabric.blocks), "block")
    if not fabric.leaves:
        return counted(fabric.switches, "switch", "switches")
    tiers = [counted(fabric.leaves, "leaf", "leaves")]
    upper = {"spine": fabric.spines, "core": fabric.cores}
    tiers += [counted(count, name) for name, count in upper.items() if count]
    return " under ".join(tiers)


def _boxes(graph: SwitchGraph, *, first: Collection[str]) -> dict[str, Row]:
    """The position of each drawn switch. If a tier has too many, those in `first` are kept."""
    tiers = defaultdict(list)
    for name, level in sorted(graph.levels.items()):
        tiers[min(level, len(_TIERS) - 1)].append(name)
    if len(tiers) == 1 and any(graph.links.values()):  # in one row, links would hide each other
        [(level, names)] = tiers.items()
        hub = max(names, key=lambda name: len(graph.links[name]))
        names.remove(hub)
        tiers[level + 1] = [hub]
    drop = _CANVAS_HEIGHT / max(len(tiers) - 1, 1)
    boxes = {}
    for row, level in enumerate(sorted(tiers, reverse=True)):
        by_priority = sorted(tiers[level], key=lambda name: name not in first)
        kept = sorted(by_priority[:_MOST_BOXES])
        pitch = _CANVAS_WIDTH / len(kept)
        for column, name in enumerate(kept):
            place = {"x": pitch * (column + 0.5), "y": drop * row, "pitch": pitch}
            boxes[name] = {"switch": name, **place}
    return boxes


def _links(graph: SwitchGraph, boxes: Mapping[str, Row]) -> Iterator[Row]:
    """A line for each pair of drawn switches that links join."""
    for name, box in boxes.items():
        for other in graph.links[name]:
            if name < other and other in boxes:
                yield _line(box, boxes[other])


def _gaps(short: Sequence[ShortSwitch], boxes: Mapping[str, Row]) -> Iterator[Row]:
    """A line for each pair of drawn switches that lacks links."""
    for each in short:
        for other in each.short_to:
            if each.switch in boxes and other in boxes:
                yield _line(boxes[each.switch], boxes[other])


def _line(start: Row, end: Row) -> Row:
    """A line between two boxes."""
    return {"x": start["x"], "y": start["y"], "x2": end["x"], "y2": end["y"]}


def _names(boxes: alt.Chart, pitch: float, *, side: int) -> Any:
    """The names below some boxes, or with a `side` of -1 above; upright where they are crowded."""
    if pitch >= _LONGEST_LABEL:
        return text_layer(boxes, "switch", fontSize=10, dy=12 * side, limit=pitch - 4)
    align = "right" if side > 0 else "left"
    return text_layer(
        boxes, "switch", fontSize=10, angle=270, dx=-7 * side, align=align, limit=_LONGEST_LABEL
    )
