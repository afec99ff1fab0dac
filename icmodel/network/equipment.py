"""What a fabric is built from: its cards, switches and runs of cable."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from icmodel.core import tables
from icmodel.core.display import digits
from icmodel.core.errors import Note, Weight
from icmodel.costs import bill
from icmodel.costs.bill import Bill
from icmodel.costs.cabling import Cabling, Ends, Run, cabling_of
from icmodel.costs.prices import Prices
from icmodel.formulas.spending import network_staff
from icmodel.hardware import switches
from icmodel.hardware.links import Link, as_network, transport_of
from icmodel.network.sizing import Clos, Sizing
from icmodel.network.transports import long_link_caveats

DIRECT = "node to node"  # this and the next are values of a `Run`'s name
TO_SPINES = "leaf to spine"


@dataclass(frozen=True, kw_only=True)
class Equipment:
    """The choices that turn a fabric's counts into a bill."""

    uplink: Link | None = None  # between switches, where that differs from the endpoints' link
    lists_cards: bool = True
    quoted_cards: Mapping[str, int] | None = None  # in the servers' price, if the user gave it
    cards_on_board: int = 0  # that are part of their nodes
    sites: int = 1  # each with the same parts
    spare_nodes: int = 0  # that the sites have room for, since the nodes do not divide over them
    nics_per_cage: int = 1
    cable_lengths: tuple[float, ...] | None = None  # None for those of the kind of fabric
    optics_only: bool = False
    prices: Prices = field(default_factory=Prices)

    def runs(self, plane: Clos) -> list[Run]:
        """The links of each tier of one site, from the endpoints up."""
        sizing = plane.sizing
        lengths = self.cable_lengths or sizing.usual_lengths
        if sizing.is_direct:
            return [Run(DIRECT, plane.all_ports // 2, lengths[0], card=sizing.nic)]
        links_per_cage = math.ceil(ports_per_card(sizing) / sizing.nic.cages) * self.nics_per_cage
        to_leaves = Run(
            "endpoint to leaf",
            plane.all_ports,
            lengths[0],
            upper=_leaf_fills(plane),
            card=sizing.nic,
            links_per_nic_cage=links_per_cage,
        )
        runs = [to_leaves]
        pod_spines = plane.spines // plane.pods
        if plane.spines:
            pods = _filled_in_turn(plane.leaves, plane.pod_leaves, sizing.copies)
            to_spines = Run(
                TO_SPINES,
                plane.all_leaves * plane.up,
                lengths[1],
                upper=sum(
                    (_spread_evenly(n * plane.up, pod_spines, count) for count, n in pods), ()
                ),
                lower=((plane.all_leaves, plane.up),),
                parallel_links=plane.up // pod_spines,
            )
            runs.append(to_spines)
        if plane.cores:
            group = plane.cores // pod_spines
            to_cores = Run(
                "spine to core",
                sizing.copies * plane.spines * plane.spine_up,
                lengths[2],
                upper=_spread_evenly(
                    plane.pods * plane.spine_up, group, sizing.copies * pod_spines
                ),
                lower=((sizing.copies * plane.spines, plane.spine_up),),
                parallel_links=plane.spine_up // group,
            )
            runs.append(to_cores)
        return runs

    def bill(self, plane: Clos) -> Bill:
        """The parts, with their prices."""
        key = (plane.sizing, plane)
        if key not in self._known_bills:
            self._known_bills[key] = self._bill(plane)
        return self._known_bills[key]

    @functools.cached_property
    def _known_bills(self) -> dict[tuple[Sizing, Clos], Bill]:
        return {}

    def _bill(self, plane: Clos) -> Bill:
        sizing = plane.sizing
        prices = self.prices
        lines = []
        ports = f"{sizing.radix} ports of {_wire_in_words(sizing.hookup.wire, sizing.link)}"
        if count := plane.all_switches:
            lines.append(bill.switch_line(sizing.switch, prices, quantity=count, ports=ports))
        for wire, cabling in self.cabling(plane):
            lines += bill.cable_lines(cabling, _wire_in_words(wire, sizing.link), prices)
        lines = [line._replace(quantity=line.quantity * self.sites) for line in lines]
        if self.lists_cards:
            paid_for = self._paid_cards(plane)
            lines[:0] = bill.card_lines(sizing.nic, self._cards(plane), prices, paid_for=paid_for)
        staff = usual_staff(sizing.link, self.sites * plane.all_ports // sizing.hookup.ports)
        return Bill(lines=lines, prices=prices, staff=staff)

    def caveats(self, plane: Clos) -> Iterator[Note]:
        """Which cards are paid for, and where the parts may not work together."""
        yield from self._server_quote_caveats(plane)
        yield from self._card_caveats(plane.sizing)
        yield from self._cable_caveats(plane)
        longest = max(run.length for run in self.runs(plane))
        yield from long_link_caveats(plane.sizing.hookup.wire, longest)

    def _cards(self, plane: Clos) -> int:
        """The cards that are bought."""
        needed = self.sites * math.ceil(plane.all_ports / ports_per_card(plane.sizing))
        return max(needed - self.cards_on_board, 0)

    def _paid_cards(self, plane: Clos) -> int:
        """The cards that the servers' price covers."""
        return min(self._cards(plane), (self.quoted_cards or {}).get(plane.sizing.nic.id, 0))

    def cabling(self, plane: Clos) -> Iterator[tuple[Link, Cabling]]:
        """The link and the parts of each of the `runs`."""
        sizing = plane.sizing
        for run in self.runs(plane):
            wire = self.uplink if self.uplink and run.card is None else sizing.hookup.wire
            yield wire, cabling_of(run, wire, sizing.switch, optics_only=self.optics_only)

    def _server_quote_caveats(self, plane: Clos) -> Iterator[Note]:
        if self.quoted_cards is None or not self.lists_cards:
            return
        cards = f"{self._cards(plane):,} x {plane.sizing.nic.id}"
        added = self._cards(plane) - self._paid_cards(plane)
        if not self.quoted_cards:
            yield Note(
                f"Your server price is taken to leave out the network cards, so {cards} are added. "
                "If it includes them, turn on quotes_include_nics, or they count twice.",
                "cards-added",
                "quotes_include_nics",
                Weight.DECISIVE,
            )
        elif not added:
            yield Note(
                f"Your server price includes the network cards, so {cards} add nothing.",
                "cards-included",
                "quotes_include_nics",
            )
        else:
            usual = ", ".join(f"{count:,} x {card}" for card, count in self.quoted_cards.items())
            yield Note(
                f"Your server price is taken to include the usual {usual}. This network needs "
                f"{cards}, so {added:,} are added.",
                "some-cards-added",
                "quotes_include_nics",
            )

    def _card_caveats(self, sizing: Sizing) -> Iterator[Note]:
        card = sizing.nic
        rate = _gigabits(sizing.hookup.wire.bandwidth)
        if ports_per_card(sizing) > 1 and not sizing.is_direct:
            yield Note(
                f"Each {card.id} has {ports_per_card(sizing)} ports of {rate}, each in a plane of "
                "its own. Traffic is taken to spread evenly over them.",
                "card-in-several-planes",
                weight=Weight.BACKGROUND,
            )
        elif card.ports_for(sizing.link) > 1 and not sizing.is_direct:
            yield Note(
                f"{card.id} cannot run {sizing.link.id} on one port, and the ports of "
                f"{sizing.switch.id} do not split. Give the switch a breakout if they do, or price "
                f"a card that has a port of {rate}.",
                "card-cannot-run-link",
                "nic",
                Weight.DECISIVE,
            )
        elif self.lists_cards and sizing.link.bandwidth == card.port_bandwidth < card.bandwidth:
            yield Note(
                f"Each endpoint has a {card.id} to itself, and uses one of its ports. To use them "
                f"all, choose a link of {_gigabits(card.bandwidth)} and count each card once.",
                "card-half-used",
                "nic",
            )

    def _cable_caveats(self, plane: Clos) -> Iterator[Note]:
        sizing = plane.sizing
        wire = sizing.hookup.wire
        if sizing.is_direct:
            text = "The cable is matched by its rate. Check that it fits the cages of the cards."
            yield Note(text, "cables-by-rate")
            return
        cage = switches.cage_of(sizing.switch, wire)
        lane = switches.fixed_lane_bandwidth(wire)
        if cage and lane and lane < cage.lane_bandwidth:
            yield Note(
                f"{wire.id} runs the lanes of {sizing.switch.id} below their rate, so it gives "
                f"{sizing.radix} such ports at most. Ask the vendor whether it supports that.",
                "slow-lanes",
                "switch",
            )
        if by_rate := [cabling.run.name for _, cabling in self.cabling(plane) if not cabling.fits]:
            yield Note(
                f"Cables are matched by rate alone, not by cage and lanes ({', '.join(by_rate)}). "
                "Check that they fit: a faster cage takes splitters, whose price differs.",
                "cables-by-rate",
            )


def ports_per_card(sizing: Sizing) -> int:
    """A card's ports in use: those that carry the link together, or one in each of its planes."""
    card = sizing.nic
    if sizing.dual_homed:
        return sizing.hookup.ports
    has_ports_of_that_rate = sizing.link.bandwidth == card.port_bandwidth
    ports = round(card.bandwidth / card.port_bandwidth)
    return ports if has_ports_of_that_rate and sizing.planes % ports == 0 else sizing.hookup.ports


def usual_staff(link: Link, endpoints: int) -> float:
    """The engineers who run a network of this size."""
    return float(network_staff.unchecked(transport_of(link).staff, endpoints))


def _spread_evenly(links: int, switches: int, times: int) -> Ends:
    """The ends of `links` spread evenly over `switches`, repeated `times` over."""
    each, fuller = divmod(links, switches)
    return (times * fuller, each + 1), (times * (switches - fuller), each)


def _filled_in_turn(items: int, room: int, times: int) -> Ends:
    """The holders by how full they are, if `items` fill one after another, `times` over."""
    full, rest = divmod(items, room)
    return (times * full, room), (times * bool(rest), rest)


def _leaf_fills(plane: Clos) -> Ends:
    """The leaves as pairs: a number of leaves, and the endpoints on each."""
    sizing = plane.sizing
    ports = sizing.hookup.ports
    endpoints = plane.all_ports // ports
    if not plane.up:
        return _spread_evenly(endpoints, min(plane.all_leaves // ports, endpoints), ports)
    rails = _spread_evenly(endpoints, sizing.islands * sizing.joined_rails, ports)
    return sum((_filled_in_turn(each, plane.down, count) for count, each in rails), ())


def _wire_in_words(wire: Link, whole: Link) -> str:
    """A link's id, with the wire's rate where that is not the one that the id stands for."""
    named = as_network(wire.id, "link") if wire.id in tables.rows("links") else whole
    if named.bandwidth == wire.bandwidth:
        return wire.id
    return f"{wire.id} at {_gigabits(wire.bandwidth)}"


def _gigabits(bandwidth: float) -> str:
    return f"{digits(bandwidth / tables.GBPS)} Gb/s"
