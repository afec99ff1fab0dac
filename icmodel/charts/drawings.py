"""Drawings of fabrics and machines. Positions are in pixels, from the top left."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icmodel.charts.names import name_of
from icmodel.charts.spec import COLOURS, WIDTH, Spec, colour, framed, layer, tooltip
from icmodel.core.display import counted, show
from icmodel.formats.machines.dump import link_count
from icmodel.network.fabric import Fabric
from icmodel.topology.topology import Topology

# A fabric's tiers.
_MOST_BOXES = 8  # per tier; a larger tier shows its first few, a gap and its last two
_GAP = -1  # in place of a switch's index
# The captions stand left of the canvas, as an axis does, so that it lines up with bars below it.
_CAPTIONS_RIGHT = -6
_TIERS_WIDTH = WIDTH - 130
_TIER_HEIGHT = 58
_TOP_TIER_Y = 12
_ENDPOINT_DROP = 34  # below the leaves
_ENDPOINT_OFFSETS = (-11, 0, 11)  # of the three that stand for a leaf's endpoints
_SWITCH_MARK = {
    "type": "point",
    "shape": "M-1,-0.5H1V0.5H-1Z",
    "size": 1500,
    "filled": True,
    "opacity": 1,
}

# A machine's devices.
_WIDEST_CELL = 46
_TALLEST_CELL = 22
_TALLEST_HEAT_MAP = 230  # its cells, without the axes and the legend
_NARROWEST_CELL_WITH_TEXT = 30
_LIGHTEST_CELL = np.array([0xE4, 0xEF, 0xF7])  # red, green and blue
_DARKEST_CELL = np.array([0x4F, 0xA3, 0xD8])
_ON_A_CELL = "#1a1a1a"  # the cells are light in both themes, so their text must stay dark
_RINGS_WIDTH = WIDTH - 40
_DEVICE_DIAMETER = 22
_MOST_LINKS = 3000
_THICKEST_LINK = 2
_STATE_COLOURS = {"chosen": COLOURS[1], "free": COLOURS[0], "busy": COLOURS[6]}


class _Point(NamedTuple):
    """A place on the canvas."""

    x: float
    y: float


class _Tier(NamedTuple):
    """A row of switches, with a caption for the links to the row above."""

    name: str
    switches: int
    uplinks: str = ""


def fabric(network: Fabric) -> Spec:
    """The tiers of a network; of one plane or rail, where it has several."""
    plane = network.plane
    planes = network.sizing.copies
    tiers = [
        _leaf_tier(plane.leaves, plane.up, network),
        _Tier("spine", plane.spines, uplinks=f"{plane.spine_up} uplinks per spine"),
        _Tier("core", plane.cores),
    ]
    title = f"{network.title} of {name_of(network.link)}"
    at_most = "" if plane.leaves * plane.down == plane.endpoints else "up to "
    endpoints = f"{at_most}{plane.down} endpoints per leaf"
    chart = _draw_tiers(tiers[: plane.tiers], pods=plane.pods, endpoints=endpoints, title=title)
    if planes > 1:
        chart["title"] = {"text": title, "subtitle": f"One of {planes:,} planes or rails"}
    return chart


def _leaf_tier(leaves: int, uplinks: int, network: Fabric) -> _Tier:
    caption = f"{uplinks} uplinks per leaf, {show(network.oversubscription)}:1"
    return _Tier("leaf", leaves, uplinks=caption)


def _draw_tiers(tiers: Sequence[_Tier], *, pods: int, endpoints: str, title: str) -> Spec:
    """Switch tiers from the leaves up, with captions on the left."""
    heights = [_TOP_TIER_Y + _TIER_HEIGHT * above for above in reversed(range(len(tiers)))]
    slots = [_slots(tier.switches, y) for tier, y in zip(tiers, heights, strict=True)]
    switches = [[slot for slot in row if slot["index"] != _GAP] for row in slots]
    gaps = [slot | {"text": "..."} for row in slots for slot in row if slot["index"] == _GAP]
    boxes = [
        switch | {"series": tier.name, "text": f"{switch['index'] + 1:,}"}
        for tier, row in zip(tiers, switches, strict=True)
        for switch in row
    ]

    downlinks = _downlinks(leaves=switches[0])
    endpoint_dots = [{"x": line["x2"], "y": line["y2"]} for line in downlinks]

    headings = [
        _caption(counted(tier.switches, f"{tier.name} switch", f"{tier.name} switches"), y)
        for tier, y in zip(tiers, heights, strict=True)
    ]
    headings.append(_caption(endpoints, heights[0] + _ENDPOINT_DROP))
    uplink_captions = [
        _caption(tier.uplinks, y - _TIER_HEIGHT / 2)
        for tier, y in zip(tiers[:-1], heights[:-1], strict=True)
    ]

    by_tier = colour([tier.name for tier in tiers], legend=False)
    layers = [
        _lines(downlinks + _switch_links(tiers, switches, pods)),
        marks(endpoint_dots, {"type": "circle", "size": 36, "color": "#555", "opacity": 1}),
        marks(boxes, _SWITCH_MARK, color=by_tier),
        _text(boxes, color="white"),
        _text(gaps, fontSize=18),
        _text(headings, align="right", fontWeight="bold"),
        _text(uplink_captions, align="right", color="#555"),
    ]
    return canvas(layers, width=_TIERS_WIDTH, height=heights[0] + _ENDPOINT_DROP + 8, title=title)


def _slots(switches: int, y: float) -> list[Spec]:
    """Where a tier's boxes go, each with the index of its switch or with `_GAP`."""
    if switches <= _MOST_BOXES:
        indices = list(range(switches))
    else:
        indices = [*range(_MOST_BOXES - 3), _GAP, switches - 2, switches - 1]
    pitch = _TIERS_WIDTH / len(indices)
    return [
        {"x": pitch * (position + 0.5), "y": y, "index": index}
        for position, index in enumerate(indices)
    ]


def _downlinks(leaves: Sequence[Spec]) -> list[Spec]:
    """Lines that fan out below each leaf."""
    return [
        _line(
            start=_Point(leaf["x"] + offset / 3, leaf["y"]),
            end=_Point(leaf["x"] + offset, leaf["y"] + _ENDPOINT_DROP),
        )
        for leaf in leaves
        for offset in _ENDPOINT_OFFSETS
    ]


def _switch_links(tiers: Sequence[_Tier], switches: Sequence[list[Spec]], pods: int) -> list[Spec]:
    """Lines between the tiers' boxes. Leaves reach only the spines of their own pod."""

    def share_a_pod(leaf: Spec, spine: Spec) -> bool:
        leaf_tier, spine_tier, *_ = tiers
        pod_of_leaf: int = leaf["index"] // math.ceil(leaf_tier.switches / pods)
        pod_of_spine: int = spine["index"] * pods // spine_tier.switches
        return pod_of_leaf == pod_of_spine

    links = []
    for level, (lower_row, upper_row) in enumerate(itertools.pairwise(switches)):
        starts_at_leaves = level == 0
        for lower, upper in itertools.product(lower_row, upper_row):
            if not starts_at_leaves or share_a_pod(lower, upper):
                links.append(_line(_Point(lower["x"], lower["y"]), _Point(upper["x"], upper["y"])))
    return links


def heat_map(machine: Topology) -> Spec:
    """A cell for each pair of devices, named by their direct path and shaded by its bandwidth."""
    labels = dict(zip(machine.devices, machine.labels, strict=True))
    linked = {frozenset(pair) for pair in machine.direct_links}
    cells: list[Spec] = []
    for sender, receiver in itertools.permutations(machine.devices, 2):
        relation = machine.relation(sender, receiver)
        is_relayed = link_count(relation) and frozenset((sender, receiver)) not in linked
        direct = machine.bandwidth(sender, receiver, direct=True)
        cells.append(
            {
                "from": labels[sender],
                "to": labels[receiver],
                "text": "relayed" if is_relayed else relation,
                "GB/s": direct / 1e9,
                "bandwidth": show(direct, "bandwidth"),
                "by the best path": show(machine.bandwidth(sender, receiver), "bandwidth"),
            }
        )
    tips = tooltip("from", "to", "bandwidth", "by the best path")
    cell = {"type": "rect", "stroke": "#e8e8e8", "strokeWidth": 0.5}
    layers: list[Spec] = [{"mark": cell, "encoding": {"color": _shades(cells), "tooltip": tips}}]
    devices = max(len(labels), 1)
    cell_width = min(_WIDEST_CELL, WIDTH / devices)
    if cell_width >= _NARROWEST_CELL_WITH_TEXT:
        small_text = {"type": "text", "fontSize": 9, "color": _ON_A_CELL}
        layers.append({"mark": small_text, "encoding": {"text": {"field": "text"}}})
    in_device_order = {
        "type": "nominal",
        "sort": list(labels.values()),
        "axis": {"labelOverlap": True},
    }
    chart = {
        "data": {"values": cells},
        "width": {"step": cell_width},
        "height": {"step": min(_TALLEST_CELL, _TALLEST_HEAT_MAP / devices)},
        "encoding": {
            "x": {"field": "to", "title": "To", **in_device_order},
            "y": {"field": "from", "title": "From", **in_device_order},
        },
        "layer": layers,
    }
    return framed(chart)


def _shades(cells: Sequence[Spec]) -> Spec:
    """A shade for each bandwidth, in even steps from the lightest for the slowest.

    On a linear scale, all PCIe paths would look alike beside a scale-up link.
    """
    slowest_first = sorted(cells, key=lambda cell: cell["GB/s"])
    levels = list(dict.fromkeys(cell["bandwidth"] for cell in slowest_first))
    darkness = np.linspace(1, 0, len(levels))[::-1]
    colours = [_LIGHTEST_CELL + share * (_DARKEST_CELL - _LIGHTEST_CELL) for share in darkness]
    return {
        "field": "bandwidth",
        "type": "ordinal",
        "scale": {
            "domain": levels,
            "range": ["#{:02x}{:02x}{:02x}".format(*map(int, rgb)) for rgb in colours],
        },
        "legend": {
            "title": "Bandwidth of a direct copy",
            "titleLimit": 300,
            "columns": 5,
            "symbolType": "square",
        },
    }


def islands(machine: Topology, chosen: Sequence[int] = (), busy: Sequence[int] = ()) -> Spec:
    """Each island as a ring of devices with their direct links."""
    links = machine.direct_links
    spots, height = _rings(machine.islands)
    link_rows = [
        _line(spots[first], spots[second]) | {"width": min(count, _THICKEST_LINK)}
        for (first, second), count in itertools.islice(links.items(), _MOST_LINKS)
    ]
    states = dict.fromkeys(chosen, "chosen") | dict.fromkeys(busy, "busy")
    device_rows = [
        {"x": spot.x, "y": spot.y, "text": str(device), "series": states.get(device, "free")}
        for device, spot in spots.items()
    ]
    by_state = {
        "field": "series",
        "type": "nominal",
        "scale": {"domain": list(_STATE_COLOURS), "range": list(_STATE_COLOURS.values())},
        "legend": {"symbolSize": 120, "columns": len(_STATE_COLOURS)},
    }
    dot = {"type": "circle", "size": _DEVICE_DIAMETER**2, "opacity": 1}
    layers = [
        _lines(link_rows, strokeWidth={"field": "width", "type": "quantitative", "scale": None}),
        marks(device_rows, dot, color=by_state),
        _text(device_rows, color="white"),
    ]
    return canvas(
        layers, width=_RINGS_WIDTH, height=height, title="Islands and their scale-up links"
    )


def _rings(groups: Sequence[Sequence[int]]) -> tuple[dict[int, _Point], int]:
    """Each device's place on its island's ring, and the height of the grid of rings."""
    largest = max(len(island) for island in groups)
    spacing = _DEVICE_DIAMETER + 8  # between the centres of neighbours
    roomy_radius = min(12 + 6 * largest, 75)
    least_radius = largest * _DEVICE_DIAMETER / (2 * math.pi)
    radius = min(max(roomy_radius, least_radius), (_RINGS_WIDTH - spacing) / 2)
    if largest == 1:
        radius = 0
    row_height = 2 * radius + spacing
    # A ring of two stands upright, so it is no wider than one device.
    ring_width = row_height if largest > 2 else 1.5 * spacing
    columns = min(len(groups), max(int(_RINGS_WIDTH / ring_width), 1))
    column_width = _RINGS_WIDTH / columns
    spots = {}
    for number, island in enumerate(groups):
        row, column = divmod(number, columns)
        centre = _Point(column_width * (column + 0.5), row_height * (row + 0.5))
        for position, device in enumerate(island):
            angle = 2 * math.pi * position / len(island)
            spots[device] = _Point(
                x=centre.x + radius * math.sin(angle),
                y=centre.y - radius * math.cos(angle),
            )
    rows = math.ceil(len(groups) / columns)
    return spots, round(row_height * rows)


def _line(start: _Point, end: _Point) -> Spec:
    """A row for `_lines`."""
    return {"x": start.x, "y": start.y, "x2": end.x, "y2": end.y}


def _caption(text: str, y: float) -> Spec:
    """A row for `_text`, left of the canvas."""
    return {"x": _CAPTIONS_RIGHT, "y": y, "text": text}


def marks(rows: list[Spec], mark: Spec, **channels: object) -> Spec:
    """A layer with a mark at each row's x and y."""
    in_pixels = {"type": "quantitative", "scale": None, "axis": None}
    place = {"x": {"field": "x", **in_pixels}, "y": {"field": "y", **in_pixels}}
    return layer(rows, mark, place | channels)


def _lines(rows: list[Spec], **channels: Spec) -> Spec:
    """A layer of grey lines."""
    grey_rule = {"type": "rule", "color": "#a8a8a8"}
    return marks(rows, grey_rule, x2={"field": "x2"}, y2={"field": "y2"}, **channels)


def _text(rows: list[Spec], **style: object) -> Spec:
    """A layer that writes each row's "text"."""
    return marks(rows, {"type": "text", "fontSize": 11, **style}, text={"field": "text"})


def canvas(layers: Sequence[Spec], *, width: int, height: int, title: str) -> Spec:
    """A whole chart of the layers that have anything to draw."""
    drawn = [each for each in layers if each["data"]["values"]]
    return framed({"width": width, "height": height, "layer": drawn}, title)
