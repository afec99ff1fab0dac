"""Lists of the listed hardware, by name. The user's own part joins a list as a keyword argument."""

from collections.abc import Callable, Container, Iterable
from typing import Any

from icmodel.charts.names import link_label, name_of
from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.hardware import parts, switches
from icmodel.hardware.links import Link, as_link, as_network
from icmodel.network.sizing import FABRIC_KINDS, usual_rails
from icmodel.widgets._kit.fields import Choice, Preset, Settings, Typed, named, powers

RATIOS = (1, 1.5, 2, 3, 4, 7, 15)  # the stops of an oversubscription


def id_if_listed(ids: Container[str], look_up: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A `Choice.check` that gives a listed part's id, and the user's own part as it is."""

    def check(argument: Any) -> Any:
        part = look_up(argument)
        is_listed = part.id in ids and look_up(part.id) == part
        return part.id if is_listed or isinstance(argument, str) else part

    return check


check_node = id_if_listed(parts.node_ids(), parts.node)
check_link = id_if_listed(tables.rows("links"), lambda link: as_link(link, "link"))
check_network = id_if_listed(tables.rows("links"), lambda link: as_network(link, "network"))
check_switch = id_if_listed(tables.rows("switches"), switches.switch)


def link_options(*kinds: str) -> dict[str, str]:
    """The listed links of some kinds: "network", "scale-up" or "pcie"."""
    rows = tables.rows("links").items()
    return {link_label(key): key for key, row in rows if row["kind"] in kinds}


def switch_options(network: str | Link) -> dict[str, str | None]:
    """The switches that can carry a network, starting with its standard one as None."""
    link = as_network(network, "network")
    able = [key for key in tables.rows("switches") if switches.carries(switches.switch(key), link)]
    standard: dict[str, str | None] = {f"{name_of(switches.usual_switch(link))} (standard)": None}
    if switches.switch_for(link, endpoints=2) != switches.usual_switch(link):
        standard = {"Standard for the size": None}
    return standard | {name_of(key): key for key in able}


def rails_preset(link_field: str) -> Preset:
    """A list of servers that fills in `rails` with their ports on the link in another field."""

    def fill(node: str, settings: Settings) -> dict[str, int]:
        return {"rails": Cluster(node, network=settings[link_field]).ports_per_node}

    return Preset("Node", named(tables.rows("nodes")), fill)


def rails_box(link_field: str) -> Typed:
    """The box for a node's ports, which while it is empty shows those of a server of 8 GPUs."""

    def usual(settings: Settings) -> str:
        return f"{usual_rails(as_network(settings[link_field], link_field)):,}"

    return Typed("Rails (NIC ports per node)", "count", powers(0, 8), blank=usual, most=10_000_000)


def fabric_kind_choice() -> Choice:
    """A list of the kinds of fabric, starting with that which a cluster would have."""
    return Choice("Fabric", {"Standard for the link": None} | named(FABRIC_KINDS))


def node_choice(ids: Iterable[str] | None = None) -> Choice:
    """A list of the nodes with these ids; by default, every server and cloud instance."""
    return Choice("Node", named(parts.node_ids() if ids is None else ids), check=check_node)


def network_choice(label: str = "Network") -> Choice:
    """A list of every network."""
    return Choice(label, link_options("network"), check=check_network)
