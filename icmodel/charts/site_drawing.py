"""The drawing of a site's own fabric, with its faults marked."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from icmodel.charts.drawings import canvas, marks
from icmodel.charts.spec import COLOURS, WIDTH, Spec, tooltip
from icmodel.core.display import counted
from icmodel.network.site_fabric import SiteFabric
from icmodel.network.site_uplinks import ShortSwitch, SwitchGraph

_MOST_BOXES = 48  # per tier
_TIERS = ("leaf", "spine", "core")
_CANVAS_WIDTH = WIDTH - 20
_CANVAS_HEIGHT = 96  # from the top tier to the lowest
_LONGEST_LABEL = 48  # pixels, as is the next
_LABEL_HEIGHT = 11
_BOX = {"type": "square", "size": 64, "opacity": 1}
_SOUND = "as its peers"
_SHORT = "short of uplinks"
_SLOW = "has a slow link"
_STATE_COLOURS = {_SOUND: COLOURS[0], _SHORT: COLOURS[1], _SLOW: COLOURS[4]}


def site_fabric(fabric: SiteFabric) -> Spec:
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

    shown_states = [state for state in _STATE_COLOURS if state in {_SOUND, *states.values()}]
    top_pitch = next(iter(boxes.values()))["pitch"]
    top_labels = _LABEL_HEIGHT if top_pitch >= _LONGEST_LABEL else _LONGEST_LABEL
    legend = {"columns": len(shown_states), "offset": top_labels + _LABEL_HEIGHT}
    by_state = {
        "field": "series",
        "type": "nominal",
        "scale": {"domain": shown_states, "range": [_STATE_COLOURS[each] for each in shown_states]},
        "legend": legend if states else None,
    }
    to_far_end = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    wire = {"type": "rule", "color": "#a8a8a8", "strokeWidth": 0.5, "opacity": 0.6}
    gap = {"type": "rule", "color": COLOURS[1], "strokeWidth": 1.5, "strokeDash": [4, 2]}
    tips = tooltip("switch", "links to switches", "endpoints")
    layers = [
        marks(list(_links(graph, boxes)), wire, **to_far_end),
        marks(list(_gaps(short, boxes)), gap, **to_far_end),
        marks(list(boxes.values()), _BOX, color=by_state, tooltip=tips),
        *_labels(list(boxes.values())),
    ]
    notes = ["Dashes are missing links."] if short else []
    if len(boxes) < len(graph.levels):
        notes.append(f"{len(boxes):,} of {len(graph.levels):,} are drawn, any with faults first.")
    height = round(max(box["y"] for box in boxes.values())) + 4
    chart = canvas(layers, width=_CANVAS_WIDTH, height=height, title="")
    return chart | {"title": {"text": _title(fabric), "subtitle": " ".join(notes)}}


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


def _boxes(graph: SwitchGraph, *, first: Collection[str]) -> dict[str, Spec]:
    """The place of each switch that is drawn. Of too many in a tier, the `first` are kept."""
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


def _links(graph: SwitchGraph, boxes: Mapping[str, Spec]) -> Iterator[Spec]:
    """A line for each pair of drawn switches that links join."""
    for name, box in boxes.items():
        for other in graph.links[name]:
            if name < other and other in boxes:
                yield _line(box, boxes[other])


def _gaps(short: Sequence[ShortSwitch], boxes: Mapping[str, Spec]) -> Iterator[Spec]:
    """A line for each pair of drawn switches that lacks links."""
    for each in short:
        for other in each.short_to:
            if each.switch in boxes and other in boxes:
                yield _line(boxes[each.switch], boxes[other])


def _line(start: Spec, end: Spec) -> Spec:
    """A line between two boxes."""
    return {"x": start["x"], "y": start["y"], "x2": end["x"], "y2": end["y"]}


def _labels(boxes: Sequence[Spec]) -> Iterator[Spec]:
    """The names under the lowest tier and over the highest, upright where they are crowded."""
    lowest = max(box["y"] for box in boxes)
    sides = {lowest: 1, 0: -1} if lowest else {lowest: 1}  # 1 is below the boxes
    for y, side in sides.items():
        row = [box for box in boxes if box["y"] == y]
        pitch = row[0]["pitch"]
        if pitch >= _LONGEST_LABEL:
            style = {"dy": 12 * side, "limit": pitch - 4}
        else:
            align = "right" if side > 0 else "left"
            style = {"angle": 270, "dx": -7 * side, "align": align, "limit": _LONGEST_LABEL}
        yield marks(row, {"type": "text", "fontSize": 10, **style}, text={"field": "switch"})
