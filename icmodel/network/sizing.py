"""Switch and link counts of a folded Clos network, in constant time."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icmodel.core import units
from icmodel.core.errors import InputError, Note, Weight
from icmodel.core.types import Values
from icmodel.formulas import fabrics
from icmodel.formulas.trace import SILENT, Trace, select
from icmodel.hardware import switches
from icmodel.hardware.cards import Card, usual_card
from icmodel.hardware.links import Link, usual
from icmodel.hardware.switches import Hookup, Switch, downlinks

MOST_TIERS = 3

_LEAF_UNIT = 8  # ports
_MOST_DIRECT = 2  # ports of a node that are cabled straight to another
_USUAL_GPUS = 8  # of the server for which `links.csv` gives a network's usual ports


class Wiring(NamedTuple):
    """What sets a kind of fabric apart."""

    has_rails: bool  # each NIC of a node goes to a leaf of its own
    rails_apart: bool  # no switch joins two rails
    cable_lengths: tuple[float, ...]  # metres: endpoint to leaf, leaf to spine, spine to core


# Rails put the leaves in another rack.
WIRINGS = {
    "fat-tree": Wiring(has_rails=False, rails_apart=False, cable_lengths=(2.0, 50.0, 100.0)),
    "rail-optimized": Wiring(has_rails=True, rails_apart=False, cable_lengths=(20.0, 50.0, 100.0)),
    "rail-only": Wiring(has_rails=True, rails_apart=True, cable_lengths=(20.0, 50.0, 100.0)),
}
FABRIC_KINDS = tuple(WIRINGS)


def usual_ports(link: Link, gpus: int = _USUAL_GPUS) -> int | None:
    """The ports that a server of so many GPUs has of a network, if the network decides that."""
    ports = usual(link, "usual_ports")
    return math.ceil(ports * min(gpus / _USUAL_GPUS, 1)) if ports else None


def usual_rails(link: Link) -> int:
    """The NIC ports of an unnamed server: the network's usual number, or one for each GPU."""
    return usual_ports(link) or _USUAL_GPUS


def usual_kind(link: Link, ports_per_node: int) -> str:
    """Rail-optimized, unless a node has one port, or many small ones as with EFA."""
    has_many_small_ports = usual_rails(link) > 2 * _USUAL_GPUS
    return "fat-tree" if ports_per_node == 1 or has_many_small_ports else "rail-optimized"


def is_direct(endpoints: int, ports_per_node: int) -> bool:
    """Whether the endpoints are those of two nodes with so few ports that no switch is needed."""
    return endpoints == 2 * ports_per_node and ports_per_node <= _MOST_DIRECT


@dataclass(frozen=True, kw_only=True)
class Sizing:
    """How a fabric uses its switches, whatever its number of endpoints. None means the most."""

    switch: Switch
    link: Link
    kind: str
    ports_per_node: int  # each on a rail of its own, if the kind has rails
    card: Card | None = None  # None for the link's usual one
    least_planes: int = 1
    reserved_ports: int = 0  # on each leaf
    oversubscription: float = 1
    core_oversubscription: float = 1  # at the spines of three tiers
    endpoints_per_leaf: int | None = None
    endpoints_per_pod: int | None = None
    even_uplinks: bool = True
    dual_homed: bool = False  # each link is split over two planes
    is_direct: bool = False  # two nodes are cabled to each other, and `switch` is not bought
    planned: int | None = None  # the endpoints that it will grow to, with no cable moved
    # These three follow from the others, unless the user counted them.
    tiers: int | None = None
    uplinks_per_leaf: int | None = None
    spines: int | None = None

    @property
    def usual_lengths(self) -> tuple[float, ...]:
        """Metres of cable for each tier. A small network stands in one rack."""
        is_small = self.is_direct or switches.is_sold_as(self.switch, "small")
        return WIRINGS["fat-tree" if is_small else self.kind].cable_lengths

    @property
    def nic(self) -> Card:
        """The network card of an endpoint."""
        return self.card or usual_card(self.link)

    @functools.cached_property
    def hookup(self) -> Hookup:
        """How an endpoint reaches the switches. Leaves that were counted take its link whole."""
        if self.spines:
            return Hookup(self.link, 1, switches.links_per_switch(self.switch, self.link))
        card = self.nic.dual_homed(self.link) if self.dual_homed else self.nic
        return switches.hookup(self.switch, self.link, card)

    @property
    def radix(self) -> int:
        """The links that one switch takes."""
        return self.hookup.radix

    @property
    def free_ports(self) -> int:
        """The ports of a leaf that are not reserved."""
        return self.radix - self.reserved_ports

    @property
    def planes(self) -> int:
        """The planes, among which each endpoint's ports are spread evenly."""
        return math.ceil(self.least_planes / self.hookup.ports) * self.hookup.ports

    @property
    def rails(self) -> int:
        """The rails of a plane; 1 for a fat-tree."""
        return self.ports_per_node if WIRINGS[self.kind].has_rails else 1

    @property
    def rails_apart(self) -> bool:
        """Whether no switch joins two rails."""
        return WIRINGS[self.kind].rails_apart

    @property
    def joined_rails(self) -> int:
        """The rails that switches join."""
        return 1 if self.rails_apart else self.rails

    @property
    def copies(self) -> int:
        """The separate networks: planes, or rails of planes."""
        return self.planes * self.rails // self.joined_rails

    @property
    def islands(self) -> int:
        """The groups of endpoints that reach each other. An endpoint joins its planes."""
        return self.copies // self.hookup.ports

    @property
    def lone_switch_endpoints(self) -> int:
        """The most endpoints of a switch that has no uplinks."""
        return _at_most(self.free_ports, self.endpoints_per_leaf, self.endpoints_per_pod)

    @functools.cached_property
    def downlinks(self) -> int:
        """The most endpoints of a leaf that has uplinks."""
        return self.endpoints_per_leaf or downlinks(self.free_ports, self.oversubscription)

    def downlinks_for(self, endpoints: Values) -> Values:
        """The ports of a leaf that are set aside, if the fewest leaves are filled evenly.

        Non-blocking leaves come in whole units, as in the vendors' designs.
        """
        if self.endpoints_per_leaf or self.endpoints_per_pod:
            return self.downlinks
        per_rail = np.ceil(np.ceil(endpoints / self.islands) / self.joined_rails)
        each = np.ceil(per_rail / np.ceil(per_rail / self.downlinks))
        unit = _LEAF_UNIT if self.oversubscription == 1 else 1
        return np.minimum(np.ceil(each / unit) * unit, self.downlinks)

    def leaf_size(self, endpoints: Values) -> Values:
        """The endpoints of a leaf for timing. A fabric of one switch counts as full leaves."""
        return select(self.tiers_for(endpoints) > 1, self.downlinks_for(endpoints), self.downlinks)

    def uplinks_for(self, down: Values) -> Values:
        """The uplinks of a leaf with so many ports down."""
        return self.uplinks_per_leaf or fabrics.uplink_count.unchecked(down, self.oversubscription)

    def capacity_for(self, down: Values) -> Values:
        """What a leaf's uplinks carry, in endpoint links. A stated leaf has exactly its ratio."""
        return down / self.oversubscription if self.endpoints_per_leaf else self.uplinks_for(down)

    @functools.cached_property
    def pod_leaves(self) -> int:
        """The leaves of a pod of a three-tier fabric."""
        if self.endpoints_per_pod:
            return math.ceil(self.endpoints_per_pod / self.downlinks)
        return downlinks(self.radix, self.core_oversubscription)

    def pod_endpoints(self, down: Values) -> Values:
        """The endpoints of a pod of a three-tier fabric, with `down` endpoints on each leaf."""
        return self.endpoints_per_pod or down * self.pod_leaves

    def pod_capacity(self, down: Values) -> Values:
        """What a pod's links to the core carry, in endpoint links."""
        from_leaves = self.pod_endpoints(down) / down * self.capacity_for(down)
        return from_leaves / self.core_oversubscription

    def largest(self, tiers: int) -> int:
        """The most endpoints that so many tiers take."""
        if tiers == 1:
            return self.islands * self.lone_switch_endpoints
        if tiers == 2:
            return self.islands * _at_most(self.endpoints_under(self.radix), self.endpoints_per_pod)
        return self.islands * self.endpoints_under(self.radix * self.pod_leaves)

    def endpoints_under(self, leaves: int) -> int:
        """The most endpoints under so many leaves, if each rail is to have as many of them."""
        return leaves // self.joined_rails * self.joined_rails * self.downlinks

    def tiers_for(self, endpoints: Values) -> Values:
        """The fewest tiers for any numbers of endpoints, and three where even those are too few."""
        outgrows_one = endpoints > self.largest(1)
        return self.tiers or 1 + outgrows_one + (outgrows_one & (endpoints > self.largest(2)))

    def problem(self, endpoints: int) -> Note | None:
        """Why no such fabric can be built for so many endpoints, if none can."""
        if self.spines:
            return None
        endpoints = self.planned or endpoints
        tiers = self.tiers_for(endpoints)
        most_down = downlinks(self.free_ports, self.oversubscription)
        most_leaves = downlinks(self.radix, self.core_oversubscription)
        if self.dual_homed and self.hookup.ports == 1:
            text = f"dual_homed: the ports of {self.switch.id} do not split. Choose another switch."
            return Note(text, "no-breakout", "dual_homed", Weight.DECISIVE)
        if tiers > 1 and self.downlinks > most_down:
            return Note(
                f"endpoints_per_leaf: a leaf with {self.free_ports} free ports takes at most "
                f"{most_down} endpoints at {self.oversubscription:g}:1, not {self.downlinks}.",
                "leaf-too-large",
                "endpoints_per_leaf",
                Weight.DECISIVE,
            )
        if tiers > 2 and self.pod_leaves > most_leaves:
            return Note(
                f"endpoints_per_pod: a pod takes at most {most_leaves * self.downlinks:,} "
                "endpoints with these settings.",
                "pod-too-large",
                "endpoints_per_pod",
                Weight.DECISIVE,
            )
        if endpoints > self.largest(tiers):
            return Note(
                f"The largest {tiers}-tier {self.kind} fabric of {self.switch.id} with these "
                f"settings has {self.largest(tiers):,} endpoints, not {endpoints:,}. Join fewer, "
                "oversubscribe, split it into planes or choose a switch with more ports.",
                "fabric-too-large",
                "endpoints",
                Weight.DECISIVE,
            )
        return None


def checked_failures(value: object, name: str) -> float:
    """Failed uplinks, checked: a whole number of them, or a share below 1."""
    if isinstance(value, str) and "%" in value:
        if (share := units.share(value, name)) < 1:
            return share
        raise InputError(f"{name} must be below 100%, or a leaf is cut off.", "cut-off", name)
    found = units.scalar(value, "share", name)
    return found if found < 1 else units.count(found, name)


def failed_share(failed: float, uplinks: int) -> float:
    """The share of a leaf's uplinks that is down, from a value of `checked_failures`."""
    return failed if failed < 1 else failed / uplinks


@dataclass(frozen=True, kw_only=True)
class Clos:
    """The counts of one plane, or of one rail of a plane whose rails are apart.

    From `count_switches` they are the very numbers that its trace returned.
    """

    sizing: Sizing = dataclasses.field(compare=False)  # different limits can give the same counts
    tiers: int
    endpoints: int
    leaves: int
    down: int  # ports of a leaf that lead to endpoints
    up: int = 0  # ports of a leaf that lead to spines
    spines: int = 0
    pod_leaves: int = 0
    spine_up: int = 0  # ports of a spine that lead to the core
    pod_uplinks: int = 0
    cores: int = 0
    pods: int = 1
    all_ports: int = 0  # of the endpoints in all copies; one with several ports counts for each
    all_leaves: int = 0  # small rails share them

    @property
    def all_switches(self) -> int:
        """Switches of all tiers and copies."""
        return self.all_leaves + self.sizing.copies * (self.spines + self.cores)

    @property
    def wired_down(self) -> Values:
        """The endpoints of the fullest leaf. Each rail fills its leaves in turn."""
        per_rail = math.ceil(self.endpoints / self.sizing.joined_rails)
        return per_rail if self.up and per_rail < self.down else self.down


def clos_for(sizing: Sizing, endpoints: int) -> Clos:
    """The counts as integers, or an error if no such fabric can be built."""
    if problem := sizing.problem(endpoints):
        raise InputError(problem)
    plane = count_switches(sizing, endpoints, SILENT)
    counts = [each.name for each in dataclasses.fields(plane) if each.name != "sizing"]
    return Clos(sizing=sizing, **{name: int(getattr(plane, name)) for name in counts})


def count_switches(sizing: Sizing, endpoints: int, trace: Trace) -> Clos:
    """The fabric for so many endpoints, with which the sizing must have no problem."""
    if sizing.planned:
        final = count_switches(dataclasses.replace(sizing, planned=None), sizing.planned, trace)
        return _first_phase(dataclasses.replace(final, sizing=sizing), endpoints, trace)
    if sizing.is_direct:
        ports = endpoints * sizing.hookup.ports
        return Clos(sizing=sizing, tiers=0, endpoints=endpoints, leaves=0, down=0, all_ports=ports)
    tiers = sizing.tiers_for(endpoints)
    copies = _copies(sizing, trace)
    all_ports = trace.given(endpoints, "endpoints of the fabric", "N_ends", "count")
    all_ports = all_ports * trace.factor(sizing.hookup.ports, "ports that carry a link", "k_card")
    per_copy = all_ports
    if sizing.copies > 1:
        per_copy = trace.step(
            "Endpoints of one plane or rail", "N_plane", "count", np.ceil(all_ports / copies)
        )
    plane = (_one_tier, _two_tiers, _three_tiers)[tiers - 1](sizing, per_copy, trace)
    all_leaves = trace.step("Leaves in all", "L_all", "count", plane.leaves * copies)
    if tiers == 1 and sizing.rails_apart:
        all_leaves = trace(
            "Leaves in all",
            fabrics.shared_leaf_count,
            symbol="L_all",
            planes=sizing.planes,
            rails=min(sizing.rails, endpoints),
            ports=_lone_switch(sizing, trace),
            endpoints=per_copy,
        )
    return dataclasses.replace(plane, all_ports=all_ports, all_leaves=all_leaves)


def _first_phase(final: Clos, endpoints: int, trace: Trace) -> Clos:
    """The first phase of a planned fabric: the leaves that it needs, and the switches above."""
    sizing = final.sizing
    ports = trace.given(endpoints, "endpoints of the first phase", "N_first", "count")
    per_copy = np.ceil(ports / sizing.islands)
    first = dataclasses.replace(final, endpoints=per_copy, all_ports=ports * sizing.hookup.ports)
    if final.tiers < 2:
        return first
    leaves = trace(
        "Leaves of the first phase",
        fabrics.leaf_count,
        symbol="L_first",
        endpoints=per_copy,
        rails=sizing.joined_rails,
        endpoints_per_leaf=final.down,
    )
    first = dataclasses.replace(first, leaves=leaves, all_leaves=leaves * sizing.copies)
    if final.tiers == 2:
        return first
    pods = np.ceil(leaves / final.pod_leaves)
    spines = trace.step(
        "Spines of the first phase", "S_first", "count", final.spines / final.pods * pods
    )
    first = dataclasses.replace(first, pods=pods, spines=spines)
    if pods > 1:
        return first
    return dataclasses.replace(first, tiers=2, cores=0, spine_up=0, pod_uplinks=0)


def _one_tier(sizing: Sizing, endpoints: Values, trace: Trace) -> Clos:
    """A plane that is one switch."""
    leaves = trace.step("Leaves", "L", "count", np.ceil(endpoints / _lone_switch(sizing, trace)))
    return Clos(sizing=sizing, tiers=1, endpoints=endpoints, leaves=leaves, down=endpoints)


def _two_tiers(sizing: Sizing, endpoints: Values, trace: Trace) -> Clos:
    """A plane whose leaves each reach every spine."""
    plane = _leaf_tier(sizing, endpoints, trace)
    if sizing.spines:
        spines = trace.given(sizing.spines, "spines", "S", "count")
    else:
        spines = _upper_switches("Spines", "S", plane.leaves, plane.up, sizing, trace)
    return dataclasses.replace(plane, tiers=2, spines=spines, pod_leaves=plane.leaves)


def _three_tiers(sizing: Sizing, endpoints: Values, trace: Trace) -> Clos:
    """A plane of pods. The spines in the same place of each pod share a group of core switches."""
    plane = _leaf_tier(sizing, endpoints, trace)
    meaning = (
        f"leaves of a pod, whose spines have {sizing.radix} ports and stay within "
        f"{sizing.core_oversubscription:g}:1"
    )
    pod_leaves = trace.given(sizing.pod_leaves, meaning, "L_pod", "count")
    pods = trace.step("Pods", "N_pods", "count", np.ceil(plane.leaves / pod_leaves))
    pod_spines, spine_up = _pod_spines(sizing, pod_leaves, plane.up, trace)
    group = _upper_switches("Core switches of a group", "C_group", pods, spine_up, sizing, trace)
    return dataclasses.replace(
        plane,
        tiers=3,
        spines=trace.step("Spines", "S", "count", pods * pod_spines),
        pod_leaves=pod_leaves,
        spine_up=spine_up,
        pod_uplinks=pod_spines * spine_up,
        cores=trace.step("Core switches", "C", "count", pod_spines * group),
        pods=pods,
    )


def _leaf_tier(sizing: Sizing, endpoints: Values, trace: Trace) -> Clos:
    """Leaves with uplinks, and nothing above them yet."""
    if sizing.uplinks_per_leaf:
        down = trace.given(sizing.downlinks, "endpoints of a leaf", "D", "count")
        up = trace.given(sizing.uplinks_per_leaf, "uplinks of a leaf", "U", "count")
        leaves = trace.given(endpoints / down, "leaves", "L", "count")
        return Clos(sizing=sizing, tiers=1, endpoints=endpoints, leaves=leaves, down=down, up=up)
    meaning = (
        f"endpoints of a leaf, of the {sizing.downlinks} that {sizing.free_ports} free ports take "
        f"at {sizing.oversubscription:g}:1"
    )
    filled = int(sizing.downlinks_for(float(endpoints) * sizing.islands))
    down = trace.given(filled, meaning, "D", "count")
    up = trace(
        "Uplinks of a leaf",
        fabrics.uplink_count,
        downlinks=down,
        oversubscription=sizing.oversubscription,
    )
    leaves = trace(
        "Leaves",
        fabrics.leaf_count,
        endpoints=endpoints,
        rails=sizing.joined_rails,
        endpoints_per_leaf=down,
    )
    return Clos(sizing=sizing, tiers=1, endpoints=endpoints, leaves=leaves, down=down, up=up)


def _pod_spines(
    sizing: Sizing, pod_leaves: Values, leaf_uplinks: Values, trace: Trace
) -> tuple[Values, Values]:
    """The spines of one pod, and the uplinks of each."""
    core_links = trace(
        "Links to the core for one link from each leaf",
        fabrics.uplink_count,
        symbol="U_core",
        downlinks=pod_leaves,
        oversubscription=sizing.core_oversubscription,
    )
    least = trace(
        "Spines of a pod, at least",
        fabrics.pod_spine_count,
        uplinks=leaf_uplinks,
        ports=sizing.radix,
        leaves=pod_leaves,
        core_links=core_links,
    )
    spines = trace(
        "Spines of a pod",
        fabrics.even_switch_count,
        symbol="S_pod",
        switches=least,
        uplinks=leaf_uplinks,
        ports=sizing.radix,
    )
    spine_up = trace(
        "Uplinks of a spine",
        fabrics.spine_uplink_count,
        uplinks=leaf_uplinks,
        switches=spines,
        core_links=core_links,
    )
    return spines, spine_up


def _upper_switches(
    title: str, symbol: str, lower: Values, uplinks: Values, sizing: Sizing, trace: Trace
) -> Values:
    """The fewest switches that take `uplinks` from each of the `lower` ones."""
    below: dict[str, Values] = {"switches": lower, "uplinks": uplinks, "ports": sizing.radix}
    if not sizing.even_uplinks:
        return trace(title, fabrics.upper_switch_count, symbol=symbol, **below)
    least = trace(f"{title}, at least", fabrics.upper_switch_count, **below)
    return trace(title, fabrics.even_switch_count, symbol=symbol, **below | {"switches": least})


def _lone_switch(sizing: Sizing, trace: Trace) -> Values:
    meaning = "endpoints that a switch with no uplinks takes"
    return trace.given(sizing.lone_switch_endpoints, meaning, "k_ports", "count")


def _copies(sizing: Sizing, trace: Trace) -> Values:
    return trace.factor(sizing.copies, "separate planes or rails", "N_planes")


def _at_most(count: int, *limits: int | None) -> int:
    """A count, lowered to the limits that are set."""
    return min([count, *(limit for limit in limits if limit is not None)])
