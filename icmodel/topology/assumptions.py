"""From a dump to a wiring: what the user states, else what the dump tells, else an assumption."""

import itertools
from typing import NamedTuple

import networkx as nx

from icmodel.core.errors import InputError
from icmodel.formats.machines.dump import DISTANCE, THROUGH_CPU, Dump, LinkStatus, link_count
from icmodel.formats.machines.vendors import Islands, Vendor
from icmodel.hardware.links import Link, as_link, family_of, with_width
from icmodel.topology.wiring import Wiring, typical_accelerator

_SWITCHED_RELATIONS = {"HCCS_SW"}
_P2P_OVERRIDE = "Override with peer_to_peer= (`--peer-to-peer` or `--no-peer-to-peer`)."


def wire(
    dump: Dump,
    status: dict[int, LinkStatus],
    *,
    link: str | Link | None,
    pcie: str | Link | None,
    switched: bool | None,
    peer_to_peer: bool | None,
) -> Wiring:
    """A machine's wiring. The keyword arguments are None unless the user states them."""
    graph = _graph(dump)
    if switched and not dump.lists_links:
        _join_all(graph, link)
    assumptions = list(dump.assumptions)
    told_link = _told_link(dump, status)
    link_is_known = link is not None or told_link is not None
    scale_up = None
    if dump.vendor and graph.number_of_edges():
        if switched is None:
            switched = _is_switched(dump, dump.vendor, graph, assumptions)
        likely = told_link or _assumed_link(dump.vendor, graph, switched=switched)
        chosen = likely if link is None else link
        scale_up = _checked(chosen, "link", kind="scale-up", example=likely)
        if not link_is_known:
            assumptions.append(
                f"The dump does not tell the link generation: {likely} is assumed. "
                "Override with link=."
            )
        counts_links = dump.vendor.most_links is not None
        if switched and not counts_links:
            nx.set_edge_attributes(graph, scale_up.width, "weight")
    known_pcie = _known_pcie(dump, pcie)
    slot = known_pcie or typical_accelerator(scale_up).pcie
    if known_pcie is None and dump.relations:
        assumptions.append(
            f"The dump does not tell the PCIe generation: {slot.id} x16 is assumed. "
            "Override with pcie=."
        )
    staging = _staging(dump, graph, peer_to_peer)
    return Wiring(
        graph=graph,
        distance=_distances(dump),
        active_links={device: each.active for device, each in status.items() if each.inactive},
        link=scale_up,
        link_is_known=link_is_known,
        pcie=slot,
        pcie_is_known=known_pcie is not None,
        switched=bool(switched),
        staged=staging.pairs,
        staging_is_known=staging.is_known,
        assumptions=(*assumptions, *staging.assumptions),
    )


def _graph(dump: Dump) -> "nx.Graph[int]":
    """The devices, with the scale-up links that the dump lists."""
    graph: nx.Graph[int] = nx.Graph()
    graph.add_nodes_from(dump.devices)
    for a, b in itertools.permutations(dump.devices, 2):
        pair = (dump.devices[a], dump.devices[b])
        printed = link_count(dump.relations.get(pair, "NA"))
        if count := dump.links.get(pair, printed):
            graph.add_edge(a, b, weight=count)
    return graph


def _distances(dump: Dump) -> dict[tuple[int, int], int]:
    """How far apart each two devices are on PCIe."""
    distances = {}
    for a, b in itertools.permutations(dump.devices, 2):
        pair = (dump.devices[a], dump.devices[b])
        relation = dump.relations.get(pair, "NA")
        is_relayed = dump.links.get(pair) == 0
        if relation in DISTANCE:
            distances[a, b] = DISTANCE[relation]
        else:  # the name of a scale-up link hides the PCIe path
            distances[a, b] = THROUGH_CPU if is_relayed else 0
    return distances


def _join_all(graph: "nx.Graph[int]", link: str | Link | None) -> None:
    """Put every device on a switch that the dump does not list."""
    if link is None:
        raise InputError(
            "link: the dump lists no scale-up links, so a switch needs one, such as link='nvlink3'."
        )
    graph.add_edges_from(itertools.combinations(graph, 2), weight=as_link(link, "link").width)


def _is_switched(
    dump: Dump, vendor: Vendor, graph: "nx.Graph[int]", assumptions: list[str]
) -> bool:
    """Whether a switch joins the devices. A guess from their link counts is noted."""
    if dump.switched is not None:
        return dump.switched
    names_a_switch = not _SWITCHED_RELATIONS.isdisjoint(dump.relations.values())
    if vendor.most_links is None:
        return names_a_switch
    # Behind a switch, each of a device's cells counts all of its links.
    switched = names_a_switch or _largest_row_sum(graph) > vendor.most_links
    if _islands(graph).largest > 2:
        joined = "behind a switch" if switched else "linked directly"
        assumptions.append(f"The GPUs are taken to be {joined}. Override with switched=.")
    return switched


def _told_link(dump: Dump, status: dict[int, LinkStatus]) -> str | None:
    """The scale-up link's id, if the dump or the printed rate of a link tells it."""
    by_rate = (each.link for each in status.values() if each.link)
    return dump.link or next(by_rate, None)


def _assumed_link(vendor: Vendor, graph: "nx.Graph[int]", *, switched: bool) -> str:
    """The id of the vendor's scale-up link that the wiring suggests."""
    largest_cell = max(edge["weight"] for edge in graph.edges.values())
    links_per_device = largest_cell if switched else _largest_row_sum(graph)
    islands = _islands(graph)
    return next(guess.link for guess in vendor.guesses if guess.fits(links_per_device, islands))


def _known_pcie(dump: Dump, stated: str | Link | None) -> Link | None:
    """The PCIe slot that the user states or the dump tells."""
    if stated is not None:
        return _checked(stated, "pcie", kind="pcie", example="pcie5")
    if dump.pcie:
        return with_width(as_link(dump.pcie.id, "pcie"), dump.pcie.width)
    return None


def _checked(value: str | Link, argument: str, *, kind: str, example: str) -> Link:
    """The link that a user passed as `argument`, checked to be of a family of this kind."""
    link = as_link(value, argument)
    if family_of(link).kind != kind:
        raise InputError(
            f"{argument}: {link.id} is the wrong kind of link. Give one such as {example!r}."
        )
    return link


def _largest_row_sum(graph: "nx.Graph[int]") -> int:
    """The most links that any one device has to all the others together."""
    return max(sum(edge["weight"] for edge in graph[device].values()) for device in graph)


def _islands(graph: "nx.Graph[int]") -> Islands:
    """How the links group the devices."""
    return Islands(devices=len(graph), largest=max(map(len, nx.connected_components(graph))))


class _Staging(NamedTuple):
    """The pairs of devices without peer-to-peer, in both orders, and how that was decided."""

    pairs: frozenset[tuple[int, int]]
    is_known: bool  # from the user or a table of the dump
    assumptions: tuple[str, ...] = ()


def _staging(dump: Dump, graph: "nx.Graph[int]", stated: bool | None) -> _Staging:
    """The pairs without peer-to-peer: from the user, else the dump, else the cards' name."""
    on_pcie = {pair for pair in itertools.permutations(graph, 2) if not graph.has_edge(*pair)}
    if not (dump.has_matrix and on_pcie):
        return _Staging(frozenset(), is_known=stated is not None)
    if stated is not None:
        return _Staging(frozenset() if stated else frozenset(on_pcie), is_known=True)
    if dump.peer_access:
        refused = {
            either
            for a, b in on_pcie
            if not dump.peer_access.get((dump.devices[a], dump.devices[b]), True)
            for either in ((a, b), (b, a))
        }
        return _Staging(frozenset(refused), is_known=True)
    if dump.names_geforce:
        note = (
            f"The dump names GeForce cards, which have no peer-to-peer over PCIe. {_P2P_OVERRIDE}"
        )
        return _Staging(frozenset(on_pcie), is_known=False, assumptions=(note,))
    if not _may_be_consumer_cards(dump, graph):
        return _Staging(frozenset(), is_known=False)
    note = (
        "Peer-to-peer (P2P) over PCIe is assumed. GeForce cards have none, and then a pair under "
        f"one switch is the slower. Add the output of `nvidia-smi topo -p2p r`. {_P2P_OVERRIDE}"
    )
    return _Staging(frozenset(), is_known=False, assumptions=(note,))


def _may_be_consumer_cards(dump: Dump, graph: "nx.Graph[int]") -> bool:
    """Whether no device has more scale-up links than its maker's cards without peer-to-peer."""
    most = dump.vendor.most_consumer_links if dump.vendor else None
    return most is not None and all(links <= most for _, links in graph.degree(weight="weight"))
