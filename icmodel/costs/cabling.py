"""The cables or optical modules of one tier, chosen by cage, lane rate, medium and reach."""

import math
from typing import Any, NamedTuple, TypeAlias

from icmodel.core import tables
from icmodel.hardware import switches
from icmodel.hardware.cards import Card
from icmodel.hardware.links import Link
from icmodel.hardware.switches import Cage, Switch

LONGEST_AOC = 30.0  # metres; beyond this, fixed optics are too hard to pull and replace

_CABLE_KINDS = ("dac", "acc", "aoc")  # the cheapest first
_RATE_SLACK = 0.999  # a part this near to a rate is fast enough

Part: TypeAlias = dict[str, Any]  # a row of cables.csv
# One end of a run, as pairs: a number of switches, and the run's links on each of them.
Ends: TypeAlias = tuple[tuple[int, int], ...]


class Run(NamedTuple):
    """All links of one tier."""

    name: str
    links: int
    length: float  # metres
    upper: Ends = ()  # none between two cards
    lower: Ends = ()  # none at cards
    card: Card | None = None  # at the lower end; None between switches
    links_per_nic_cage: int = 1
    parallel_links: int = 1  # between one pair of switches

    @property
    def where(self) -> str:
        """The tier and its length, as a bill words them."""
        return f"{self.name}, {self.length:g} m"


class Need(NamedTuple):
    """A quantity of one cable or module."""

    part: Part
    quantity: int
    powered_ends: int  # of each


class Cabling(NamedTuple):
    """What a run is built from: one kind of cable, or modules with fibre between them.

    With neither, no listed part will do.
    """

    run: Run
    fits: bool  # the parts were matched by cage and lane rate, and not by their rate alone
    cable: Need | None = None
    modules: tuple[Need, ...] = ()


def cabling_of(run: Run, wire: Link, switch: Switch, *, optics_only: bool) -> Cabling:
    """The parts of a run of `wire`: a cable where one reaches, and otherwise modules."""
    takes_any = not run.upper or switches.is_sold_as(switch, "white-box")
    parts = [part for part in _parts() if takes_any or not part["white_box_only"]]
    own_cage = switches.cage_of(switch, wire) if run.upper else None
    cage = _cage_in_use(own_cage, wire) if own_cage else None
    if not (own_cage and cage) or (run.card and not _runs_lanes_of(run.card, cage)):
        return _by_rate(parts, run, wire, optics_only=optics_only)
    cages_per_switch = switch.capacity / own_cage.bandwidth
    links_per_cage = max(1, round(switches.links_per_switch(switch, wire) / cages_per_switch))
    fitting = [x for x in parts if x["reach_m"] >= run.length and _has_lanes_of(x, cage)]
    in_switch = [part for part in fitting if part["cage"] == cage.name]
    cable = None if optics_only else _fitting_cable(in_switch, run, links_per_cage)
    if cable:
        return Cabling(run, fits=True, cable=cable)
    if run.card is None:
        modules = _modules_between_switches(in_switch, run, links_per_cage)
    else:
        nic_rate = run.links_per_nic_cage * wire.bandwidth
        in_nic = [
            part for part in _carrying(fitting, nic_rate) if part["nic_cage"] == run.card.cage
        ]
        modules = _modules_to_nics(in_switch, in_nic, run, links_per_cage)
    return Cabling(run, fits=True, modules=modules)


def _cage_in_use(cage: Cage, wire: Link) -> Cage | None:
    """A switch's cage at the lane rate that it runs. None if no parts are listed for that."""
    is_split_single_port = cage.ports == 1 and wire.bandwidth < cage.bandwidth * _RATE_SLACK
    if is_split_single_port:
        return None
    lane = switches.fixed_lane_bandwidth(wire) or cage.lane_bandwidth
    alike = (each for each in switches.cages() if each.name == cage.name)
    return next((each for each in alike if math.isclose(each.lane_bandwidth, lane)), None)


def _runs_lanes_of(card: Card, cage: Cage) -> bool:
    """Whether any listed part joins this card to the lanes of that cage."""
    return card.lane_bandwidth >= cage.lane_bandwidth and any(
        part["nic_cage"] == card.cage and _has_lanes_of(part, cage) for part in _parts()
    )


def _fitting_cable(in_switch: list[Part], run: Run, links_per_cage: int) -> Need | None:
    """A cable that takes all the links of a switch's cage, to one other cage or to as many NICs."""
    whole_cage = [part for part in in_switch if part["ports"] >= links_per_cage]
    if run.card is None:
        if run.parallel_links % links_per_cage:
            return None
        straight = [part for part in whole_cage if part["nic_cage"] in (None, part["cage"])]
        cable = _best_cable(straight, run)
        return Need(cable, _cages(run.upper, links_per_cage), powered_ends=2) if cable else None
    if run.links_per_nic_cage > 1:  # they lead to different switches
        return None
    to_nics = [
        part
        for part in whole_cage
        if part["nic_cage"] == run.card.cage and part["ports"] == links_per_cage
    ]
    cable = _best_cable(to_nics, run)
    return Need(cable, _cages(run.upper, links_per_cage), 1 + links_per_cage) if cable else None


def _modules_between_switches(
    in_switch: list[Part], run: Run, links_per_cage: int
) -> tuple[Need, ...]:
    """The modules of a run between switches, which are of one kind at both ends."""
    module = _best_module(in_switch)
    cages = _cages((*run.lower, *run.upper), links_per_cage)
    return (Need(module, cages, powered_ends=1),) if module else ()


def _modules_to_nics(
    in_switch: list[Part], in_nic: list[Part], run: Run, links_per_cage: int
) -> tuple[Need, ...]:
    """The switches' modules and the cards', for one medium."""
    media = {part["medium"] for part in in_switch if part["kind"] == "transceiver"}
    lower = _best_module([part for part in in_nic if part["medium"] in media])
    if lower is None:
        return ()
    upper = _best_module([part for part in in_switch if part["medium"] == lower["medium"]]) or lower
    in_switches = _cages(run.upper, links_per_cage)
    in_nics = math.ceil(run.links / run.links_per_nic_cage)
    if upper is lower:
        return (Need(upper, in_switches + in_nics, powered_ends=1),)
    return Need(upper, in_switches, powered_ends=1), Need(lower, in_nics, powered_ends=1)


def _cages(ends: Ends, links_per_cage: int) -> int:
    """The cages that a run fills in some switches."""
    return sum(count * math.ceil(links / links_per_cage) for count, links in ends)


def _by_rate(parts: list[Part], run: Run, wire: Link, *, optics_only: bool) -> Cabling:
    """A cable or two modules for each link, of the slowest listed rate that is fast enough."""
    lane = switches.fixed_lane_bandwidth(wire) or 0
    possible = [
        part
        for part in _carrying(parts, wire.bandwidth)
        if part["lane_Gbps"] * tables.GBPS >= lane * _RATE_SLACK and not _is_splitter(part)
    ]
    slowest = min((part["Gbps"] for part in possible), default=0)
    reaching = [part for part in possible if part["reach_m"] >= run.length]
    cable = _best_cable([part for part in reaching if part["Gbps"] == slowest], run)
    if cable and not optics_only:
        return Cabling(run, fits=False, cable=Need(cable, run.links, powered_ends=2))
    module = _best_module(reaching)
    modules = (Need(module, 2 * run.links, powered_ends=1),) if module else ()
    return Cabling(run, fits=False, modules=modules)


def _best_cable(parts: list[Part], run: Run) -> Part | None:
    """Passive copper, else active copper, else an AOC if the run is short enough."""
    kinds = [kind for kind in _CABLE_KINDS if kind != "aoc" or run.length <= LONGEST_AOC]
    return next((part for kind in kinds for part in parts if part["kind"] == kind), None)


def _best_module(parts: list[Part]) -> Part | None:
    """The slowest optical module, and of those the one that is listed first."""
    modules = [part for part in parts if part["kind"] == "transceiver"]
    return min(modules, key=lambda part: part["Gbps"], default=None)


def _parts() -> list[Part]:
    """The listed cables and modules."""
    return [part for part in tables.rows("cables").values() if part["Gbps"]]


def _carrying(parts: list[Part], bandwidth: float) -> list[Part]:
    return [part for part in parts if part["Gbps"] * tables.GBPS >= bandwidth * _RATE_SLACK]


def _has_lanes_of(part: Part, cage: Cage) -> bool:
    return bool(part["lane_Gbps"] * tables.GBPS == cage.lane_bandwidth)


def _is_splitter(part: Part) -> bool:
    return bool(part["ports"] > 1 and part["cage"] and part["nic_cage"])
