"""The links inside a domain, as one group of ranks finds them: scale-up links, or PCIe."""

import math
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives import channels
from icmodel.collectives.group import Group
from icmodel.collectives.tuning import MOST_CHANNELS, Tuning
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas.trace import Trace, select
from icmodel.hardware.links import copy_rate, latency_of
from icmodel.hardware.parts import P2P_LEVELS, Node

_TWO_WAY_STAGED_SHARE = 0.75  # of a copy. In what was measured, the channels limit it first.
_MOST_CARDS_ON_ONE_CPU = 4  # in a server that does not say how many it has
_USUAL_LEVEL = "PXB"  # NCCL's `ncclTopoCheckP2p`, which on AMD's CPUs lets any pair talk directly


@dataclass(frozen=True)
class Local:
    """What one rank can send inside its domain, in bytes/s, and the seconds of a step."""

    bandwidth: Values  # round a ring
    pair_bandwidth: Values  # to one other rank
    spread_bandwidth: Values  # to all other ranks at once
    latency: Values  # with the lowest-latency protocol
    on_pcie: Values


def local_links(
    cluster: Cluster, group: Group, tuning: Tuning, constants: Constants, trace: Trace
) -> Local:
    """The rates and the delay that a group gets from its node's wiring and calibration."""
    node = cluster.server
    if node.topology == "pcie":
        found = _over_pcie(cluster, group, tuning, constants, trace)
    else:
        found = _over_scale_up(node, group, constants, trace)
        if (node.island_gpus or node.gpus) < node.gpus:
            cards = _over_pcie(cluster, group, tuning, constants, trace)
            found = _between_islands(node, group, found, cards, trace)

    def delivered(title: str, symbol: str, bandwidth: Values) -> Values:
        # NCCL opens enough channels to fill a domain's links, unless a variable allows fewer.
        if tuning.most_channels < MOST_CHANNELS:
            each = trace.fitted(
                constants, "channel_GBps", symbol="B_ch", meaning="what a channel moves"
            )
            allowed = trace.given(tuning.most_channels, "channels that the variables allow", "N_ch")
            bandwidth = np.minimum(bandwidth, allowed * each)
        factor = trace.factor(cluster.factors.scale_up_bandwidth, "your calibration", "c_inside")
        return trace.step(title, symbol, "bandwidth", bandwidth * factor)

    slowness = trace.factor(cluster.factors.scale_up_latency, "your calibration", "c_step")
    return Local(
        bandwidth=delivered("Rate round a ring inside a domain", "B_ring", found.bandwidth),
        pair_bandwidth=delivered("Rate to one other rank", "B_pair", found.pair_bandwidth),
        spread_bandwidth=delivered("Rate to all ranks at once", "B_all", found.spread_bandwidth),
        latency=trace.step("Step inside a domain", "alpha_LL", "time", found.latency * slowness),
        on_pcie=found.on_pcie,
    )


def _over_scale_up(node: Node, group: Group, constants: Constants, trace: Trace) -> Local:
    link = node.scale_up
    generation = node.accelerator.generation
    efficiency = trace.fitted(
        constants,
        "link_efficiency",
        generation,
        symbol="eta_link",
        meaning="a collective's share of a copy's rate",
    )
    to_all = one_peer = copy_rate(link, trace) * efficiency
    if node.topology == "mesh":
        peers = max(_island(node) - 1, 1)
        one_peer = to_all / trace.given(peers, "peers in the mesh", "N_mesh", "count")
        in_use = np.maximum(_island_members(node, group) - 1, 1)
        some_links = one_peer * trace.given(in_use, "peers that take part", "N_peers")
        to_all = select(in_use == peers, to_all, some_links)
    return Local(
        bandwidth=to_all,
        pair_bandwidth=one_peer,
        spread_bandwidth=to_all,
        latency=latency_of(link, trace) * _step_factor(generation, constants, trace),
        on_pcie=np.False_,
    )


def _between_islands(node: Node, group: Group, island: Local, cards: Local, trace: Trace) -> Local:
    """The links of a node whose scale-up links join only some GPUs, as bridges do."""
    members = _island_members(node, group)
    leaves_island = members < group.local_ranks

    # Between islands half of the GPUs only send and half only receive, each at copy speed.
    senders = trace.given(members / 2, "GPUs of an island that send to the next", "N_out")
    slot = copy_rate(node.accelerator.pcie, trace, symbol="B_slot")
    ring = select(members > 1, np.minimum(island.bandwidth, senders * slot), cards.bandwidth)

    # What a rank sends to other islands all goes through its own slot.
    share = np.maximum(group.local_ranks - members, 1) / np.maximum(group.local_ranks - 1, 1)
    elsewhere = trace.given(share, "share of its peers on other islands", "s_far", "share")
    return Local(
        bandwidth=select(leaves_island, ring, island.bandwidth),
        pair_bandwidth=select(leaves_island, cards.pair_bandwidth, island.pair_bandwidth),
        spread_bandwidth=select(leaves_island, cards.bandwidth / elsewhere, island.bandwidth),
        latency=select(leaves_island, cards.latency, island.latency),
        on_pcie=leaves_island,
    )


def _island(node: Node) -> int:
    return node.island_gpus or node.domain_gpus or node.gpus


def _island_members(node: Node, group: Group) -> Values:
    """The group's ranks on each island."""
    return np.clip(np.floor(_island(node) / group.stride), 1, group.local_ranks)


def _step_factor(scope: str, constants: Constants, trace: Trace) -> Values:
    meaning = "a step over a copy's latency"
    return trace.fitted(constants, "local_step", scope, symbol="k_step", meaning=meaning)


def _over_pcie(
    cluster: Cluster, group: Group, tuning: Tuning, constants: Constants, trace: Trace
) -> Local:
    """Cards under a switch, straight through the CPUs, or staged in host memory."""
    node = cluster.server
    pcie = node.accelerator.pcie
    paths = _paths(node, group)
    slot = copy_rate(pcie, trace, symbol="B_slot")
    count = channels.over_pcie(cluster, group, paths.leaves_numa_node, tuning)

    def of_the_channels(name: str) -> Values:
        each = trace.fitted(constants, name, symbol="B_ch", meaning="the rate of one channel")
        return trace.given(count, "NCCL's channels", "N_ch") * each

    direct = slot * trace.fitted(
        constants,
        "switch_efficiency" if node.cards_per_switch else "pcie_efficiency",
        pcie.id,
        symbol="eta_pcie",
        meaning=f"a copy's share through {'a switch' if node.cards_per_switch else 'the CPU'}",
    )
    meaning = "a copy's share through host memory, an estimate"
    through_memory = slot * trace.given(_TWO_WAY_STAGED_SHARE, meaning, "eta_staged", "share")
    staged = np.minimum(through_memory, of_the_channels("staged_channel_GBps"))
    staged = trace.step("Rate through host memory", "B_staged", "bandwidth", staged)
    two_sockets = np.minimum(direct, of_the_channels("socket_channel_GBps"))
    two_sockets = trace.step("Rate between sockets", "B_sockets", "bandwidth", two_sockets)
    ring = select(paths.staged, staged, select(paths.leaves_socket, two_sockets, direct))

    # All that a switch's cards send to the other switches shares its one link to the CPU.
    under_one = node.cards_per_switch or 1
    elsewhere = (group.local_ranks - under_one) / np.maximum(group.local_ranks - 1, 1)
    sharing = np.maximum(under_one * elsewhere, 1)
    uplink = direct / trace.factor(sharing, "cards that share a switch's uplink", "N_cards")
    step_factor = select(
        paths.staged,
        _step_factor("staged", constants, trace),
        _step_factor("pcie", constants, trace),
    )
    return Local(
        bandwidth=ring,
        pair_bandwidth=select(paths.staged, staged, direct),
        spread_bandwidth=np.minimum(ring, uplink),
        latency=latency_of(pcie, trace) * step_factor,
        on_pcie=np.True_,
    )


@dataclass(frozen=True)
class _Paths:
    """What the longest hop between a group's cards crosses, and how NCCL makes it."""

    leaves_numa_node: Values
    leaves_socket: Values
    staged: Values  # through host memory, in place of peer-to-peer


def _paths(node: Node, group: Group) -> _Paths:
    """The paths of a group that takes a node's cards in order."""
    sockets = node.sockets or (1 if node.gpus <= _MOST_CARDS_ON_ONE_CPU else 2)
    cards = np.ceil(group.local_ranks)
    spanned = (cards - 1) * group.stride + 1
    leaves_switch = spanned > (node.cards_per_switch or 1)
    leaves_numa_node = spanned > math.ceil(node.gpus / (node.numa_nodes or sockets))
    leaves_socket = spanned > math.ceil(node.gpus / sockets)

    rank = P2P_LEVELS.index
    distance = select(
        leaves_switch, select(leaves_numa_node, rank("SYS"), rank("PHB")), rank("PIX")
    )
    if node.p2p_level:
        reach = rank(node.p2p_level)
    else:
        reach = select((cards <= 2) & (node.cpu == "amd"), rank("SYS"), rank(_USUAL_LEVEL))
    return _Paths(
        leaves_numa_node=leaves_switch & leaves_numa_node,
        leaves_socket=leaves_switch & leaves_socket,
        staged=np.logical_or(distance > reach, not node.peer_to_peer),
    )
