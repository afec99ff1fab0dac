"""Which devices lack peer-to-peer, so that what they exchange over PCIe goes by host memory."""

import itertools
from typing import NamedTuple

import networkx as nx

from icmodel.formats.machines.dump import Dump

_OVERRIDE = "Override with peer_to_peer= (`--peer-to-peer` or `--no-peer-to-peer`)."


class Staging(NamedTuple):
    """The pairs of devices without peer-to-peer, in both orders, and how that was decided."""

    pairs: frozenset[tuple[int, int]]
    is_known: bool  # from the user or a table of the dump
    assumptions: tuple[str, ...] = ()


def staging_of(dump: Dump, graph: "nx.Graph[int]", stated: bool | None) -> Staging:
    """As the user states, else as the dump's table tells, else as the cards' name suggests."""
    on_pcie = {pair for pair in itertools.permutations(graph, 2) if not graph.has_edge(*pair)}
    if not (dump.has_matrix and on_pcie):
        return Staging(frozenset(), is_known=stated is not None)
    if stated is not None:
        return Staging(frozenset() if stated else frozenset(on_pcie), is_known=True)
    if dump.peer_access:
        refused = {
            either
            for a, b in on_pcie
            if not dump.peer_access.get((dump.devices[a], dump.devices[b]), True)
            for either in ((a, b), (b, a))
        }
        return Staging(frozenset(refused), is_known=True)
    if dump.names_geforce:
        note = f"The dump names GeForce cards, which have no peer-to-peer over PCIe. {_OVERRIDE}"
        return Staging(frozenset(on_pcie), is_known=False, assumptions=(note,))
    if not _may_be_consumer_cards(dump, graph):
        return Staging(frozenset(), is_known=False)
    note = (
        "Peer-to-peer (P2P) over PCIe is assumed. GeForce cards have none, and then a pair under "
        f"one switch is the slower. Add the output of `nvidia-smi topo -p2p r`. {_OVERRIDE}"
    )
    return Staging(frozenset(), is_known=False, assumptions=(note,))


def _may_be_consumer_cards(dump: Dump, graph: "nx.Graph[int]") -> bool:
    """Whether no device has more scale-up links than its maker's cards without peer-to-peer."""
    most = dump.vendor.most_consumer_links if dump.vendor else None
    return most is not None and all(links <= most for _, links in graph.degree(weight="weight"))
