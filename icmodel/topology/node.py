"""A machine as a node for `Cluster`."""

import dataclasses
import math
import warnings
from typing import TYPE_CHECKING

from icmodel.core import tables
from icmodel.core.errors import InputError
from icmodel.formats.machines.dump import ACROSS_SOCKETS, THROUGH_CPU, Dump
from icmodel.hardware import parts
from icmodel.hardware.links import Link, family_of
from icmodel.hardware.parts import Accelerator, Node
from icmodel.topology.nics import Nics

if TYPE_CHECKING:
    from icmodel.topology.wiring import Wiring

_MOST_SOCKETS = 2
_USERS_FRAME = 4  # counted from `_check_unlisted_links`, through `as_node` and `Topology.to_node`


def as_node(
    dump: Dump, wiring: "Wiring", nics: Nics, *, gpu: Accelerator, network: str | Link | None
) -> Node:
    """The machine with this accelerator in it, whose generations replace the assumed ones."""
    if wiring.link is None and not dump.lists_links:
        _check_unlisted_links(gpu)
    pieces = [piece for island in wiring.islands for piece in wiring.pieces(frozenset(island))]
    if wiring.link:
        own_link = _matching_link(gpu, wiring.link, links=max(piece.links for piece in pieces))
        if not wiring.link_is_known:
            wiring = dataclasses.replace(wiring, link=own_link)
    if wiring.pcie_is_known:
        gpu = gpu.replace(pcie=wiring.pcie)
    under_a_switch = [
        nic
        for nic in nics.usable
        if any(nics.distance(device, nic) < THROUGH_CPU for device in dump.devices)
    ]
    return wiring.node("your machine", gpu, pieces).replace(
        nics=len(under_a_switch or nics.usable) or None,
        cpu=dump.cpu,
        nic_via_cpu=bool(nics.usable) and not under_a_switch,
        network=network or nics.network(),
        peer_to_peer=_has_peer_to_peer(wiring, gpu),
        **_pcie_layout(dump, wiring),
    )


def _has_peer_to_peer(wiring: "Wiring", gpu: Accelerator) -> bool:
    """Whether PCIe has P2P: as told, or else as in the first listed node with this GPU."""
    if wiring.staged or wiring.staging_is_known:
        return not wiring.staged
    listed = (row for row in tables.rows("nodes").values() if row["accelerator"] == gpu.id)
    return next((bool(row["peer_to_peer"]) for row in listed), True)


def _pcie_layout(dump: Dump, wiring: "Wiring") -> dict[str, int | None]:
    """The sockets, NUMA nodes and switches that the matrix shows between cards without links."""
    if wiring.link is not None:
        return {}

    def largest_group(nearer_than: int) -> int:
        return max(
            1 + sum(wiring.distance[a, b] < nearer_than for b in dump.devices if b != a)
            for a in dump.devices
        )

    # The matrix says SYS between NUMA nodes, be they of one socket or of two.
    numa_nodes = math.ceil(len(dump.devices) / largest_group(ACROSS_SOCKETS))
    under_one_switch = largest_group(THROUGH_CPU)
    return {
        "sockets": min(numa_nodes, _MOST_SOCKETS),
        "numa_nodes": numa_nodes,
        "cards_per_switch": under_one_switch if under_one_switch > 1 else None,
    }


def _check_unlisted_links(gpu: Accelerator) -> None:
    """Refuse to run on PCIe alone a module whose baseboard has links that the dump omits."""
    is_card = parts.is_card(gpu)
    if gpu.link is None or is_card:
        return
    remedy = f"Read it with link={gpu.link.id!r}, switched=True"
    if is_card is None:
        warnings.warn(
            f"The dump does not list scale-up links, so {gpu.id} is taken to be a card on PCIe "
            f"alone. {remedy}, or confirm this with Accelerator(card=True).",
            stacklevel=_USERS_FRAME,
        )
        return
    raise InputError(f"The dump does not list scale-up links. {remedy}, or use a PCIe accelerator.")


def _matching_link(gpu: Accelerator, wired: Link, *, links: int) -> Link:
    """The accelerator's scale-up link, checked to be of the machine's family and wide enough."""
    if gpu.link is None or gpu.link.family != wired.family:
        raise InputError(
            f"accelerator: {gpu.id} has no {family_of(wired).id} links, and this machine does."
        )
    if links > gpu.link.width:
        raise InputError(
            f"accelerator: {gpu.id} has {gpu.link.width} links, fewer than this machine's devices."
        )
    return gpu.link
