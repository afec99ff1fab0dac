"""Network switches: from the tables, or built by the user."""

import functools
import math
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, TypeVar

from icmodel.core import tables, units
from icmodel.core.errors import InputError, choice, instance
from icmodel.core.inputs import Input
from icmodel.hardware.cards import Card, usual_card
from icmodel.hardware.links import Link, as_network, transport_of, usual

MOST_PORTS = 65_536

_RATE_SLACK = 1.001  # nominal rates that differ by less than this are the same

_Part = TypeVar("_Part", Link, "Switch")


@dataclass(frozen=True, repr=False)
class Switch(Input):
    """A network switch.

    Parameters
    ----------
    id : str
        Its name.
    ports : int
        Ports at the full rate.
    port_bandwidth : float or str
        The data rate of a port in one direction, in bytes/s.
    fabric : {"ethernet", "infiniband", "slingshot", "omni-path"}, default "ethernet"
        The networks that it carries.
    breakout : int, default 1
        The most slower ports that a port splits into.
    cage_bandwidth : float or str, optional
        Bytes/s of one optical module, which tells the kind of cage and so the parts that fit.
        Without it, Ethernet cables are matched by their rate alone.
    power : float, optional
        Watts, without the optics.
    price : float, optional
        USD.

    Examples
    --------
    >>> ours = ic.Switch("ours", ports=128, port_bandwidth="400 Gb/s")
    >>> ic.design_fabric(8192, ours).tiers
    2
    """

    id: str
    _: KW_ONLY
    ports: int
    port_bandwidth: float
    fabric: str = "ethernet"
    breakout: int = 1
    cage_bandwidth: float | None = None
    power: float | None = None
    price: float | None = None

    def __post_init__(self) -> None:
        instance(self.id, str, "id")
        self._set("ports", units.count(self.ports, "ports", least=2, most=MOST_PORTS))
        self._set("breakout", units.count(self.breakout, "breakout", most=16))
        fabrics = dict.fromkeys(row["fabric"] for row in tables.rows("transports").values())
        self._set("fabric", choice(self.fabric, fabrics, "fabric"))
        self._check(units.above_zero("bandwidth"), "port_bandwidth")
        self._check(units.above_zero("bandwidth"), "cage_bandwidth", optional=True)
        self._check(units.amount, "power", optional=True)
        self._check(units.money, "price", optional=True)

    @property
    def capacity(self) -> float:
        """Bytes/s through all ports, in one direction."""
        return self.ports * self.port_bandwidth


def switch(id: str | Switch) -> Switch:
    """A switch by id.

    Parameters
    ----------
    id : str or Switch
        An id of ``table("switches")``, in any case.

    Returns
    -------
    Switch
        With its rates in bytes/s, its watts and its price in USD.

    Examples
    --------
    >>> ic.switch("sn5600").capacity * 8 / 1e12
    51.2
    """
    if isinstance(id, Switch):
        return id
    row = tables.row("switches", id, "switch")
    return Switch(
        row["id"],
        ports=row["ports"],
        port_bandwidth=row["port_Gbps"] * tables.GBPS,
        fabric=row["fabric"],
        breakout=row["breakout"],
        cage_bandwidth=row["cage_Gbps"] * tables.GBPS,
        power=row["power_W"],
        price=tables.price(row["id"]),
    )


class Cage(NamedTuple):
    """A socket of a switch: a row of cages.csv. Rates are in bytes/s."""

    name: str
    bandwidth: float
    lane_bandwidth: float
    ports: int  # of the modules that it takes


class Hookup(NamedTuple):
    """How one endpoint reaches the switches: by `ports` links of `wire`, each to its own plane."""

    wire: Link
    ports: int
    radix: int  # the wires that a switch takes


@functools.lru_cache(maxsize=512)
def hookup(device: Switch, network: Link, card: Card) -> Hookup:
    """How a card's link is wired. A ConnectX-8 runs 800G Ethernet as two ports of 400G.

    On a switch whose ports are that fast and do not split, the link stays whole.
    """
    ports = card.ports_for(network)
    is_fast_enough_whole = network.bandwidth <= device.port_bandwidth * _RATE_SLACK
    if ports == 1 or (is_fast_enough_whole and device.breakout < ports):
        return Hookup(network, ports=1, radix=links_per_switch(device, network))
    wire = network.replace(
        bandwidth=network.bandwidth / ports, width=math.ceil(network.width / ports)
    )
    return Hookup(wire, ports=ports, radix=links_per_switch(device, wire))


def radix(device: Switch, network: Link) -> int:
    """How many endpoints of this network a switch of one plane takes, with the usual card."""
    return hookup(device, network, usual_card(network)).radix


def links_per_switch(device: Switch, network: Link) -> int:
    """How many whole links of this network a switch takes, splitting its ports where it can."""
    fabric = transport_of(network).fabric
    if fabric != device.fabric:
        raise InputError(
            f"switch: {device.id} is for {device.fabric} and {network.id} needs one for {fabric}. "
            "Change one of them, or leave the switch out to get the usual one."
        )
    if network.bandwidth > device.port_bandwidth * _RATE_SLACK:
        raise InputError(
            f"switch: the ports of {device.id} run at {device.port_bandwidth / tables.GBPS:g} "
            f"Gb/s, too slow for {network.id}. Choose a faster switch or a slower link."
        )
    links_per_port = int(device.port_bandwidth * _RATE_SLACK / network.bandwidth)
    links = device.ports * min(device.breakout, links_per_port)
    cage = cage_of(device, network)
    if cage is None or fixed_lane_bandwidth(network) is None:
        return links
    # A link of an older generation takes as many lanes as ever, and runs them slower.
    lanes = round(device.capacity / cage.lane_bandwidth)
    return max(device.ports, min(links, lanes // network.width))


def carries(device: Switch, network: Link) -> bool:
    """Whether a switch takes endpoints of this network, with the usual card."""
    try:
        radix(device, network)
    except InputError:
        return False
    return True


def fixed_lane_bandwidth(network: Link) -> float | None:
    """Bytes/s of a lane, where the link's generation fixes it, as InfiniBand's does.

    An Ethernet rate comes on several numbers of lanes. So may a link whose width was left at 1.
    """
    has_fixed_lanes = bool(transport_of(network).widths) and network.width > 1
    return network.bandwidth / network.width if has_fixed_lanes else None


def cages() -> list[Cage]:
    """The kinds of cage, slowest first."""
    return [
        Cage(row["name"], row["Gbps"] * tables.GBPS, row["lane_Gbps"] * tables.GBPS, row["ports"])
        for row in tables.rows("cages").values()
    ]


def cage_of(device: Switch, network: Link) -> Cage | None:
    """A switch's cage, if known. An InfiniBand switch has that of the listed one of its rate."""
    bandwidth = device.cage_bandwidth
    if bandwidth is None and transport_of(network).widths:
        like_it = (
            row["cage_Gbps"] * tables.GBPS
            for row in tables.rows("switches").values()
            if row["fabric"] == device.fabric
            and row["port_Gbps"] * tables.GBPS == device.port_bandwidth
        )
        bandwidth = next(like_it, None)
    return next((cage for cage in cages() if cage.bandwidth == bandwidth), None)


def downlinks(ports: int, oversubscription: float) -> int:
    """The most ports that may face down, if the rest are uplinks within the oversubscription."""
    exact = ports * oversubscription / (1 + oversubscription)
    return max(1, min(ports - 1, math.floor(exact + 1e-9)))


@functools.lru_cache(maxsize=128)
def usual_switch(network: Link) -> Switch:
    """A network's usual switch. A link faster than any listed switch gets an unpriced one."""
    listed = switch(usual(network, "switch"))
    if network.bandwidth <= listed.port_bandwidth:
        return listed
    return Switch(
        f"switch for {network.id}",
        ports=listed.ports,
        port_bandwidth=network.bandwidth,
        fabric=listed.fabric,
    )


def id_or_object(part: _Part | None) -> _Part | str | None:
    """A part's id if the tables list it just so, which keeps clusters and their files short."""
    if part is None:
        return None
    is_link = isinstance(part, Link)
    if part.id not in tables.rows("links" if is_link else "switches"):
        return part
    listed = as_network(part.id, "network") if is_link else switch(part.id)
    return part.id if listed == part else part


def is_sold_as(device: Switch, market: str) -> bool:
    """Whether a listed switch is a "small" one, a "white-box" one or a "vendor"'s own."""
    return bool(tables.rows("switches").get(device.id, {}).get("market") == market)


@functools.lru_cache(maxsize=512)
def switch_for(network: Link, endpoints: int) -> Switch:
    """The cheapest small switch that takes so many endpoints alone, or else the usual one."""
    able = [
        each
        for each in map(switch, tables.rows("switches"))
        if is_sold_as(each, "small")
        and transport_of(network).any_switch
        and network.bandwidth <= each.port_bandwidth
        and endpoints <= links_per_switch(each, network)
    ]
    return min(able, key=lambda each: each.price or 0, default=usual_switch(network))
