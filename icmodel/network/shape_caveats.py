"""What a fabric's shape rules out, and the steps in its number of switches."""

import dataclasses
from collections.abc import Iterator

from icmodel.core.display import counted
from icmodel.core.errors import Note, Weight
from icmodel.hardware.switches import is_sold_as
from icmodel.network.sizing import Clos, Sizing, clos_for

OFF_THE_RAIL = Note(
    "No switch joins two rails. A group of GPUs that do not have the same places in their nodes "
    "may be unable to communicate, unless the library forwards its traffic inside the nodes, as "
    "NCCL's PXN does.",
    "rails-apart",
    weight=Weight.DECISIVE,
)
_OFF_THE_PLANE = Note(
    "No switch joins two planes: traffic between them is forwarded inside the nodes.",
    "planes-apart",
    "planes",
)
_STEEP = 1.15  # growth in switches for each endpoint, from which it is called a step
_ROOMY = 1.25  # ports for each endpoint, from which the spare uplinks are worth naming
_NEAR = 1.5  # times the size below a step, up to which it is worth naming


def shape_caveats(plane: Clos, endpoints: int, *, ports_per_card: int) -> Iterator[Note]:
    """The caveats that follow from the counts."""
    sizing = plane.sizing
    if sizing.rails_apart and sizing.rails > 1:
        yield OFF_THE_RAIL
    if sizing.planes > ports_per_card:
        yield _OFF_THE_PLANE
    yield from uneven_uplinks(plane)
    if sizing.is_direct:
        text = "The two nodes are cabled to each other. A third would need a switch."
        yield Note(text, "direct-cable", "switch")
    elif is_sold_as(sizing.switch, "small"):
        yield Note(
            f"{sizing.switch.id} is a small office switch. Check that it has the buffers and the "
            "flow control that you need, or name a data-centre switch.",
            "small-switch",
            "switch",
        )
    if sizing.planned:
        return
    yield from _spare_uplinks(plane)
    yield from _step_in_size(plane, endpoints)
    yield from _step_from_reserved_ports(plane, endpoints)


def uneven_uplinks(plane: Clos) -> Iterator[Note]:
    """A caveat for each tier whose switches do not all take as many links from one below."""
    if not plane.spines:
        return
    pod_spines = plane.spines // plane.pods
    tiers = [("leaf", plane.up, pod_spines, "spines")]
    if plane.cores:
        tiers.append(("spine", plane.spine_up, plane.cores // pod_spines, "core switches"))
    for lower, uplinks, switches, upper in tiers:
        if uplinks % switches:
            yield Note(
                f"A {lower}'s {uplinks} uplinks do not divide evenly over {switches} {upper}: some "
                "take one link more, which the routing must allow for.",
                "uneven-uplinks",
            )


def _spare_uplinks(plane: Clos) -> Iterator[Note]:
    room = plane.all_leaves * plane.down
    if plane.spines and room >= _ROOMY * plane.all_ports:
        yield Note(
            f"The leaves are {plane.all_ports / room:.0%} full, and the bill has all their "
            f"{plane.all_leaves * plane.up:,} uplinks. Set endpoints_per_leaf to buy fewer.",
            "spare-uplinks",
            "endpoints_per_leaf",
            Weight.DECISIVE,
        )


def _step_in_size(plane: Clos, endpoints: int) -> Iterator[Note]:
    """A caveat if a fabric of a tier, a pod or a row of leaves fewer is much leaner."""
    fewer = _next_smaller(plane)
    is_near = fewer < endpoints <= _NEAR * fewer
    smaller = _leanest(plane.sizing, fewer) if is_near else None
    if smaller and plane.all_switches / endpoints > _STEEP * smaller.all_switches / fewer:
        if plane.tiers > smaller.tiers:
            need = f"a {'second' if plane.tiers == 2 else 'third'} tier"
        else:
            need = "more switches, partly empty"
        yield Note(
            f"Above {fewer:,} endpoints this needs {need}: {fewer:,} take "
            f"{counted(smaller.all_switches, 'switch', 'switches')}, and {endpoints:,} take "
            f"{plane.all_switches:,}.",
            "extra-tier" if plane.tiers > smaller.tiers else "extra-switches",
            "endpoints",
            Weight.DECISIVE,
        )


def _next_smaller(plane: Clos) -> int:
    """The endpoints of the next smaller full fabric, or 0 if there is none."""
    sizing = plane.sizing
    if plane.tiers < 2:
        return 0
    if plane.tiers == 3:
        leaves = (plane.pods - 1) * plane.pod_leaves
    else:
        leaves = plane.leaves - sizing.joined_rails
    with_a_tier_fewer = max(sizing.largest(tiers) for tiers in range(1, plane.tiers))
    return max(sizing.islands * sizing.endpoints_under(leaves), with_a_tier_fewer)


def _step_from_reserved_ports(plane: Clos, endpoints: int) -> Iterator[Note]:
    """A caveat if reserved ports cost far more switches than their share of a leaf."""
    sizing = plane.sizing
    if not sizing.reserved_ports:
        return
    without = _leanest(dataclasses.replace(sizing, reserved_ports=0), endpoints)
    if without and plane.all_switches * sizing.free_ports > (
        _STEEP * without.all_switches * sizing.radix
    ):
        yield Note(
            f"With the reserved ports a leaf takes {plane.down} endpoints, so the fabric has "
            f"{plane.all_switches:,} switches where it would have {without.all_switches:,}.",
            "costly-reserve",
            "reserved_ports",
            Weight.DECISIVE,
        )


def _leanest(sizing: Sizing, endpoints: int) -> Clos | None:
    """The fabric of the fewest tiers, if there is one."""
    free = dataclasses.replace(sizing, tiers=None)
    return None if free.problem(endpoints) else clos_for(free, endpoints)
