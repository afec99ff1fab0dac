"""How often a fabric's parts fail, and what each failure does to a job that uses all of it.

The rates are those of `data/failure_rates.csv`, most of which are estimates.
"""

from typing import NamedTuple

from icmodel.core import tables
from icmodel.core.units import YEAR
from icmodel.costs.cabling import Cabling
from icmodel.network.equipment import ports_per_card
from icmodel.network.fabric import Fabric

NETWORK_CAUSES = ("NICs", "links to nodes", "links between switches", "switches")


class Failures(NamedTuple):
    """The failures per second of one cause, by what they do to the job."""

    cause: str
    stopping: float = 0.0  # it restarts from its last checkpoint
    stalling: float = 0.0  # it waits while routes converge
    slowing: float = 0.0  # it goes on over the other plane


def assumed(key: str, end: str = "value") -> float:
    """A figure of `failure_rates.csv`: its "value", or the "low" or "high" end of its range."""
    return float(tables.rows("failure_rates")[key][end])


def failures_of(fabric: Fabric, *, waits_for_routes: bool, end: str = "value") -> list[Failures]:
    """The failures of each of `NETWORK_CAUSES`, counted from the parts on the fabric's bill."""
    has_second_plane = fabric.sizing.hookup.ports > 1
    stops = assumed("stops_when_converging" if waits_for_routes else "stops_when_rerouted", end)

    def in_leaf_tier(cause: str, per_year: float) -> Failures:
        """Failures of a node's link or leaf. Only a second plane keeps the job running."""
        rate = per_year / YEAR
        return Failures(cause, slowing=rate) if has_second_plane else Failures(cause, rate)

    def above_leaves(cause: str, per_year: float) -> Failures:
        """Failures above the leaves, which routing can go around."""
        rate = per_year / YEAR
        return Failures(cause, stops * rate, stalling=(1 - stops) * rate * waits_for_routes)

    cards = fabric.endpoints * fabric.sizing.hookup.ports / ports_per_card(fabric.sizing)
    parts = _estimated_parts(fabric, end) if fabric.problem else _billed_parts(fabric, end)
    switch = assumed("switch", end)
    return [
        Failures("NICs", cards * assumed("nic", end) / YEAR),
        in_leaf_tier("links to nodes", parts.node_link_failures),
        above_leaves("links between switches", parts.switch_link_failures),
        in_leaf_tier("switches", parts.leaves * switch),
        above_leaves("switches", parts.upper_switches * switch),
    ]


class _Parts(NamedTuple):
    node_link_failures: float  # in a year
    switch_link_failures: float
    leaves: float
    upper_switches: float


def _billed_parts(fabric: Fabric, end: str) -> _Parts:
    # Splitting a link over two planes adds no lanes, and so no lasers.
    times = fabric.sites / (2 if fabric.sizing.dual_homed else 1)
    to_nodes, *between = (
        times * _yearly_link_failures(cabling, end)
        for _, cabling in fabric.equipment.cabling(fabric.plane)
    )
    return _Parts(to_nodes, sum(between), fabric.leaves, fabric.spines + fabric.cores)


def _estimated_parts(fabric: Fabric, end: str) -> _Parts:
    """The parts of a fabric that has no bill, with full switches and optical links."""
    sizing = fabric.sizing
    ports = fabric.endpoints * sizing.hookup.ports
    to_spines = ports / sizing.oversubscription * (fabric.tiers > 1)
    to_cores = to_spines / sizing.core_oversubscription * (fabric.tiers > 2)
    per_link = assumed("optics", end) * (1 if sizing.dual_homed else 2)
    return _Parts(
        node_link_failures=ports * per_link,
        switch_link_failures=(to_spines + to_cores) * per_link,
        leaves=ports / sizing.downlinks,
        upper_switches=(to_spines + 2 * to_cores) / sizing.radix,
    )


def _yearly_link_failures(cabling: Cabling, end: str) -> float:
    """The failures a year of one tier's links. A twin-port module counts for both links."""
    is_copper = cabling.cable and cabling.cable.part["medium"] == "copper"
    return cabling.run.links * (assumed("copper", end) if is_copper else 2 * assumed("optics", end))
