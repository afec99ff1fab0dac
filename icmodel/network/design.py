"""Size a fabric for a number of endpoints."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from icmodel.core import tables, units
from icmodel.core.display import counted
from icmodel.core.errors import InputError, choice, flag
from icmodel.core.types import Distance
from icmodel.formats.price_list import PriceSource
from icmodel.hardware import switches
from icmodel.hardware.cards import chosen_card
from icmodel.hardware.families import usual_transport
from icmodel.hardware.links import Link, as_network, links_of, with_width
from icmodel.hardware.switches import Switch
from icmodel.network.equipment import Equipment
from icmodel.network.fabric import Fabric
from icmodel.network.sizing import (
    FABRIC_KINDS,
    MOST_TIERS,
    WIRINGS,
    Sizing,
    is_direct,
    usual_kind,
    usual_rails,
)


def design_fabric(
    endpoints: int,
    switch: str | Switch | None = None,
    *,
    oversubscription: float | str | Sequence[float | str] = 1,
    kind: str | None = None,
    link: str | Link | None = None,
    breakout: int | None = None,
    tiers: int | None = None,
    grow_to: int | None = None,
    planes: int = 1,
    dual_homed: bool = False,
    rails: int | None = None,
    reserved_ports: int = 0,
    endpoints_per_leaf: int | None = None,
    endpoints_per_pod: int | None = None,
    even_uplinks: bool = True,
    nic: str | None = None,
    nics_per_cage: int = 1,
    cable_lengths: Distance | None = None,
    optics_only: bool = False,
    prices: PriceSource = None,
) -> Fabric:
    """The fabric of the fewest tiers for so many NIC ports, with its parts and price.

    Give a `switch`, a `link` or both.

    Parameters
    ----------
    endpoints : int
        The NIC ports to join. A card that runs the link as several ports counts once: a ConnectX-8
        runs 800G Ethernet as 2 x 400G, with a port in each of two planes.
    switch : str or Switch, optional
        The switch of every tier. By default none for two nodes of one or two ports, a small
        one where that takes all the endpoints, and otherwise the usual one for `link`.
    oversubscription : float, str or a pair of them, default 1
        A leaf's downlinks over its uplinks, such as 3 or "3:1". The second of a pair is the same
        ratio at the spines of three tiers.
    kind : {"fat-tree", "rail-optimized", "rail-only"}, optional
        How the NICs are spread over the leaves. By default as for a `Cluster`: rail-optimized,
        unless a node has one port, or many small ones as with EFA.
    link : str or Link, optional
        The link of every tier. One slower than the switch's ports splits them. By default, the
        switch's own rate.
    breakout : int, optional
        In place of `link`: the links that each port of the switch is split into.
    tiers : {1, 2, 3}, optional
        The tiers of switches. By default, the fewest that are enough.
    grow_to : int, optional
        The endpoints of a later phase. The result is the first phase, built so that no cable has
        to move. Its `grown` is the later fabric, and its `expansion` the bill of what is added.
    planes : int, default 1
        The separate networks that the endpoints are shared out over. It is rounded up to a multiple
        of the ports that carry one link. A card with two ports of the link's rate serves two.
    dual_homed : bool, default False
        Whether each link is split over two planes, so that a failed link or leaf stops no job.
    rails : int, optional
        The NICs per node, which a fat-tree ignores. By default those of a server of 8 GPUs.
        ``cluster.fabric`` is the fabric for a given server.
    reserved_ports : int, default 0
        The ports that stay free on each leaf.
    endpoints_per_leaf, endpoints_per_pod : int, optional
        NIC ports, to make leaves and pods smaller than they could be.
    even_uplinks : bool, default True
        Whether to add spines until each has as many links from a leaf, as in NVIDIA's designs.
        Where that takes too many, as with 43 uplinks, they differ by one link and a caveat says so.
    nic : str, optional
        The card to price: an id of ``table("nics")``, or "none". By default, the link's usual one.
    nics_per_cage : {1, 2}, default 1
        The cards of a server that share one optical module, as pairs do in a DGX H100 or H200.
    cable_lengths : Distance, optional
        A length for each tier from the endpoints up, in metres or as text such as "2 km". By
        default 2 m to a fat-tree's leaf or 20 m to a rail's, 50 m to a spine and 100 m to the core.
    optics_only : bool, default False
        Whether to rule out copper and AOC cables.
    prices : mapping, path, str or bytes, optional
        Your own prices in USD by item: a mapping, or a CSV with the columns item and price_usd.

    Returns
    -------
    Fabric
        Its counts, bisection bandwidth, bill of materials and cost.

    References
    ----------
    Fat-trees: Al-Fares et al., SIGCOMM 2008. Rail-only: arXiv:2307.12169. Even uplinks: NVIDIA's
    DGX SuperPOD reference architectures.

    Examples
    --------
    >>> fabric = ic.design_fabric(760, "qm9700")  # as in NVIDIA's SuperPOD of 95 nodes
    >>> fabric.leaves, fabric.spines
    (24, 16)
    """
    endpoints = units.count(endpoints, "endpoints")
    device, network = _switch_and_link(switch, link, breakout)
    planned = None if grow_to is None else units.count(grow_to, "grow_to", least=endpoints)
    stated_rails = _optional_count(rails, "rails")
    shape = (tiers, endpoints_per_leaf, endpoints_per_pod, reserved_ports, dual_homed)
    may_be_small = switch is None and planes == 1 and not any(shape)
    if may_be_small:
        device = switches.switch_for(network, planned or endpoints)
    direct = may_be_small and is_direct(planned or endpoints, stated_rails or 1)
    ports_per_node = stated_rails or (1 if direct else usual_rails(network))
    card = chosen_card(network, nic)
    leaf_ratio, core_ratio = _pair_of_ratios(oversubscription)
    sizing = Sizing(
        switch=device,
        link=network,
        kind=choice(kind or usual_kind(network, ports_per_node), FABRIC_KINDS, "kind"),
        ports_per_node=ports_per_node,
        card=card,
        least_planes=units.count(planes, "planes", most=endpoints),
        oversubscription=units.ratio(leaf_ratio, "oversubscription"),
        core_oversubscription=units.ratio(core_ratio, "oversubscription"),
        endpoints_per_leaf=_optional_count(endpoints_per_leaf, "endpoints_per_leaf"),
        endpoints_per_pod=_optional_count(endpoints_per_pod, "endpoints_per_pod"),
        dual_homed=flag(dual_homed, "dual_homed"),
        is_direct=direct and planned in (None, endpoints),
        planned=None if planned == endpoints else planned,
        even_uplinks=flag(even_uplinks, "even_uplinks"),
        tiers=None if tiers is None else units.count(tiers, "tiers", most=MOST_TIERS),
    )
    reserved = units.count(reserved_ports, "reserved_ports", least=0, most=sizing.radix - 2)
    sizing = dataclasses.replace(sizing, reserved_ports=reserved)
    if problem := sizing.problem(endpoints):
        raise InputError(problem)
    equipment = Equipment(
        lists_cards=card is not None,
        nics_per_cage=units.count(nics_per_cage, "nics_per_cage", most=2),
        cable_lengths=checked_lengths(
            cable_lengths, sizing.kind, sizing.tiers_for(planned or endpoints)
        ),
        optics_only=flag(optics_only, "optics_only"),
    )
    fabric = Fabric(
        endpoints=endpoints, sizing=sizing, equipment=equipment, fixes_rails=rails is not None
    )
    return fabric.with_prices(prices)


def _switch_and_link(
    switch: str | Switch | None, link: str | Link | None, breakout: int | None
) -> tuple[Switch, Link]:
    """The switch and the link, either of which follows from the other if it is left out."""
    if link is not None and breakout is not None:
        raise InputError("breakout follows from the link's rate. Give link or breakout, not both.")
    if switch is None and link is None:
        raise InputError("switch: give a switch, such as 'qm9700', or a link, such as 'ib-ndr'.")
    if switch is None:
        network = as_network(link, "link")
        return switches.usual_switch(network), network
    device = switches.switch(switch)
    if link is None:
        return device, _native_link(device, _optional_count(breakout, "breakout") or 1)
    return device, as_network(link, "link")


def _native_link(switch: Switch, breakout: int) -> Link:
    """The link that a switch usually carries, at the rate of a port split `breakout` ways."""
    if breakout > switch.breakout:
        raise InputError(
            f"breakout: a port of {switch.id} splits into {switch.breakout} at most, "
            f"not {breakout}."
        )
    transport = usual_transport(switch.fabric)
    family = transport.id
    if transport.widths and breakout > 1:
        # A share of the port's lanes, which is not the older generation of that rate.
        whole = _native_link(switch, 1)
        if whole.width % breakout == 0:
            return with_width(whole, whole.width // breakout)
    rate = switch.port_bandwidth / breakout
    nearest = min(links_of(family), key=lambda link: abs(link.bandwidth - rate))
    if nearest.bandwidth == rate:
        return nearest
    return nearest.replace(id=f"{family} at {rate / tables.GBPS:g} Gb/s", bandwidth=rate)


def _pair_of_ratios(oversubscription: object) -> tuple[object, object]:
    """The oversubscription at the leaves and at the spines, each still unchecked."""
    match oversubscription:
        case [at_leaves, at_spines]:
            return at_leaves, at_spines
        case [at_leaves]:
            return at_leaves, 1
        case [*_]:
            raise InputError(
                "oversubscription is one ratio, or two: at the leaves and at the spines."
            )
        case at_leaves:
            return at_leaves, 1


def _optional_count(value: int | None, name: str) -> int | None:
    """A checked whole number, or None."""
    return None if value is None else units.count(value, name)


def checked_lengths(given: Distance | None, kind: str, tiers: int) -> tuple[float, ...] | None:
    """Metres of cable for each tier, from the endpoints up. None stands for the usual ones."""
    if given is None:
        return None
    metres = units.quantity(given, "distance", "cable_lengths", positive=True)
    if np.ndim(metres) != 1 or not tiers <= len(metres) <= MOST_TIERS:
        raise InputError(
            f"cable_lengths needs a length in metres for {counted(tiers, 'tier')}, "
            f"such as {WIRINGS[kind].cable_lengths}.",
            field="cable_lengths",
        )
    return tuple(metres.tolist())
