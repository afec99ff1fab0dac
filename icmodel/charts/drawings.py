"""Drawings of fabrics and machines. Positions are in pixels, from the top left."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import altair as alt
import numpy as np

from icmodel.charts.figure import (
    COLOURS,
    WIDTH,
    Figure,
    Row,
    Source,
    colour,
    titled,
    tooltip,
    top_legend,
)
from icmodel.charts.names import name_of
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


def fabric(network: Fabric) -> Figure:
    """The tiers of a network; of one plane or rail, where it has several."""
    plane = network.plane
    if not plane.tiers:
        return _two_nodes(network)
    planes = network.sizing.copies * network.sites
    tiers = [
        _leaf_tier(plane.leaves, plane.up, network),
        _Tier("spine", plane.spines, uplinks=f"{plane.spine_up} uplinks per spine"),
        _Tier("core", plane.cores),
    ]
    title = f"{network.title} of {name_of(network.link)}"
    at_most = "" if plane.leaves * plane.down == plane.endpoints else "up to "
    endpoints = f"{at_most}{plane.down} endpoints per leaf"
    subtitle = f"One of {planes:,} separate networks" if planes > 1 else ""
    data = _tier_rows(tiers[: plane.tiers], pods=plane.pods, endpoints=endpoints)
    return Figure(
        _draw_tiers, (tuple(tier.name for tier in tiers[: plane.tiers]), title, subtitle), data
    )


def _two_nodes(network: Fabric) -> Figure:
    """Two boxes, and the cable between them."""
    left, right = _slots(2, _tier_y(0))
    data: dict[str, list[Row]] = {name: [] for name in ("endpoints", "gaps", "uplinks")}
    data["switches"] = [x | {"series": "node", "text": f"{x['index'] + 1}"} for x in (left, right)]
    data["links"] = [{"x": left["x"], "y": left["y"], "x2": right["x"], "y2": right["y"]}]
    data["headings"] = [_caption("2 nodes", _tier_y(0))]
    return Figure(_draw_tiers, (("node",), f"A direct cable of {name_of(network.link)}", ""), data)


def _leaf_tier(leaves: int, uplinks: int, network: Fabric) -> _Tier:
    caption = f"{uplinks} uplinks per leaf, {show(network.oversubscription)}:1"
    return _Tier("leaf", leaves, uplinks=caption)


def _tier_rows(tiers: Sequence[_Tier], *, pods: int, endpoints: str) -> dict[str, list[Row]]:
    """Switch tiers from the leaves up, with captions on the left."""
    heights = [_tier_y(above) for above in reversed(range(len(tiers)))]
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

    return {
        "links": downlinks + _switch_links(tiers, switches, pods),
        "endpoints": endpoint_dots,
        "switches": boxes,
        "gaps": gaps,
        "headings": headings,
        "uplinks": uplink_captions,
    }


def _tier_y(tiers_above: int) -> int:
    return _TOP_TIER_Y + _TIER_HEIGHT * tiers_above


def _draw_tiers(source: Source, names: Sequence[str], title: str, subtitle: str) -> Any:
    switches = in_pixels(source("switches"))
    box = switches.mark_point(shape="M-1,-0.5H1V0.5H-1Z", size=1500, filled=True, opacity=1)
    chart = alt.layer(
        line_layer(source("links")),
        in_pixels(source("endpoints")).mark_circle(size=36, color="#555", opacity=1),
        box.encode(color=colour(names, legend=False)),
        text_layer(source("switches"), color="white"),
        text_layer(source("gaps"), fontSize=18),
        text_layer(source("headings"), align="right", fontWeight="bold"),
        text_layer(source("uplinks"), align="right", color="#555"),
        width=_TIERS_WIDTH,
        height=_tier_y(len(names) - 1) + _ENDPOINT_DROP + 8,
    )
    return titled(chart, title, subtitle)


def _slots(switches: int, y: float) -> list[Row]:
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


def _downlinks(leaves: Sequence[Row]) -> list[Row]:
    """Lines that fan out below each leaf."""
    return [
        _line(
            start=_Point(leaf["x"] + offset / 3, leaf["y"]),
            end=_Point(leaf["x"] + offset, leaf["y"] + _ENDPOINT_DROP),
        )
        for leaf in leaves
        for offset in _ENDPOINT_OFFSETS
    ]


def _switch_links(tiers: Sequence[_Tier], switches: Sequence[list[Row]], pods: int) -> list[Row]:
    """Lines between the tiers' boxes. Leaves reach only the spines of their own pod."""

    def share_a_pod(leaf: Row, spine: Row) -> bool:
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


def heat_map(machine: Topology) -> Figure:
    """A cell for each pair of devices, named by their direct path and shaded by its bandwidth."""
    labels = dict(zip(machine.devices, machine.labels, strict=True))
    linked = {frozenset(pair) for pair in machine.direct_links}
    cells: list[Row] = []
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
    slowest_first = sorted(cells, key=lambda cell: cell["GB/s"])
    levels = tuple(dict.fromkeys(cell["bandwidth"] for cell in slowest_first))
    return Figure(_draw_heat_map, (tuple(labels.values()), levels), {"cells": cells})


def _draw_heat_map(source: Source, devices: Sequence[str], levels: Sequence[str]) -> Any:
    """Shades go in even steps, since on a linear scale all PCIe paths would look alike."""
    darkness = np.linspace(1, 0, len(levels))[::-1]
    shades = [_LIGHTEST_CELL + share * (_DARKEST_CELL - _LIGHTEST_CELL) for share in darkness]
    by_bandwidth = alt.Color(
        "bandwidth:O",
        scale=alt.Scale(
            domain=list(levels),
            range=["#{:02x}{:02x}{:02x}".format(*map(int, rgb)) for rgb in shades],
        ),
        legend=top_legend(
            title="Bandwidth of a direct copy", titleLimit=300, columns=5, symbolType="square"
        ),
    )
    in_order: dict[str, Any] = {"sort": list(devices), "axis": alt.Axis(labelOverlap=True)}
    grid = source("cells").encode(
        x=alt.X("to:N", title="To", **in_order), y=alt.Y("from:N", title="From", **in_order)
    )
    layers = [
        grid.mark_rect(stroke="#e8e8e8", strokeWidth=0.5).encode(
            color=by_bandwidth, tooltip=tooltip("from", "to", "bandwidth", "by the best path")
        )
    ]
    count = max(len(devices), 1)
    cell_width = min(_WIDEST_CELL, WIDTH / count)
    if cell_width >= _NARROWEST_CELL_WITH_TEXT:
        layers.append(grid.mark_text(fontSize=9, color=_ON_A_CELL).encode(text="text:N"))
    cell_height = min(_TALLEST_CELL, _TALLEST_HEAT_MAP / count)
    return alt.layer(*layers, width=alt.Step(cell_width), height=alt.Step(cell_height))


def islands(machine: Topology, chosen: Sequence[int] = (), busy: Sequence[int] = ()) -> Figure:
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
    return Figure(_draw_islands, (height,), {"links": link_rows, "devices": device_rows})


def _draw_islands(source: Source, height: int) -> Any:
    by_state = alt.Color(
        "series:N",
        scale=alt.Scale(domain=list(_STATE_COLOURS), range=list(_STATE_COLOURS.values())),
        legend=top_legend(symbolSize=120, columns=len(_STATE_COLOURS)),
    )
    dots = in_pixels(source("devices")).mark_circle(size=_DEVICE_DIAMETER**2, opacity=1)
    chart = alt.layer(
        line_layer(source("links")).encode(strokeWidth=alt.StrokeWidth("width:Q", scale=None)),
        dots.encode(color=by_state),
        text_layer(source("devices"), color="white"),
        width=_RINGS_WIDTH,
        height=height,
    )
    return titled(chart, "Islands and their scale-up links")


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


def _line(start: _Point, end: _Point) -> Row:
    """A row for `line_layer`."""
    return {"x": start.x, "y": start.y, "x2": end.x, "y2": end.y}


def _caption(text: str, y: float) -> Row:
    """A row for `text_layer`, left of the canvas."""
    return {"x": _CAPTIONS_RIGHT, "y": y, "text": text}


def in_pixels(chart: alt.Chart) -> alt.Chart:
    """A layer whose marks stand at each row's x and y."""
    return chart.encode(
        x=alt.X("x:Q", scale=None, axis=None), y=alt.Y("y:Q", scale=None, axis=None)
    )


def line_layer(chart: alt.Chart, **style: Any) -> Any:
    """A layer of lines from each row's x and y to its x2 and y2, grey unless they are styled."""
    style.setdefault("color", "#a8a8a8")
    return in_pixels(chart).mark_rule(**style).encode(x2="x2:Q", y2="y2:Q")


def text_layer(chart: alt.Chart, field: str = "text", **style: Any) -> Any:
    """A layer that writes a field of each row."""
    style.setdefault("fontSize", 11)
    return in_pixels(chart).mark_text(**style).encode(text=f"{field}:N")
