"""How many channels NCCL opens. Each is one block of GPU threads, and moves only so much."""

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.group import Group
from icmodel.collectives.tuning import Tuning
from icmodel.core.types import Values
from icmodel.formulas.closed_form import round_up
from icmodel.formulas.trace import select
from icmodel.hardware.links import local_family_of, transport_of

# From NCCL's src/graph/search.cc, connect.cc and paths.cc.
_RING_RATE = 50e9  # bytes/s of network that the search gives one ring at most
_MOST_DOUBLED = 16  # the search doubles its rings while that leaves it this many channels
_COLLNET_FACTOR = 1.5
_PEERS_PER_ROUND = 8  # that share a channel for their sends
# On ports this slow, a send starts with two channels. NCCL 2.20 to 2.28 lets half as many peers
# share one, and only those releases were measured there (NVIDIA/nccl#1272).
_SLOW_PORT = 28e9  # bytes/s
_NVLS_CHANNELS = {"blackwell": (24, 32)}  # on one node and on several (`transport/nvls.cc`)
_USUAL_NVLS_CHANNELS = 16


def over_network(cluster: Cluster, data_rate: Values, tuning: Tuning) -> Values | None:
    """The channels of a group whose domains have ports of so many bytes/s; None for no limit."""
    per_ring = local_family_of(cluster.server.scale_up).channels_per_port
    if per_ring is None or cluster.link is None:
        return None
    channels = per_ring * round_up(data_rate / _RING_RATE)
    if cluster.server.topology != "pcie":
        channels = np.maximum(channels, np.minimum(2 * channels, _MOST_DOUBLED))
    if tuning.collnet and transport_of(cluster.link).switch_reduction:
        channels = channels * _COLLNET_FACTOR
    return _within_limits(channels, tuning)


def over_pcie(cluster: Cluster, group: Group, leaves_numa_node: Values, tuning: Tuning) -> Values:
    """The channels of a ring among cards: one ring, or two inside a NUMA node, each run twice."""
    alone = select(leaves_numa_node, 2.0, 4.0)
    with_nics = np.maximum(2 * np.ceil(cluster.ports_in_use * group.nic_share), 2)
    return _within_limits(select(group.domains > 1, with_nics, alone), tuning)


def to_one_peer(channels: Values, ranks: Values, port_rate: Values, tuning: Tuning) -> Values:
    """The channels of a send across the network: halved until all peers fit in one round."""
    if tuning.channels_per_peer:
        return np.minimum(tuning.channels_per_peer, channels)
    in_all = 2 ** np.ceil(np.log2(channels))
    sharing = select(port_rate <= _SLOW_PORT, _PEERS_PER_ROUND / 2, _PEERS_PER_ROUND)
    return np.maximum(2 ** np.floor(np.log2(in_all / np.ceil(ranks / sharing))), 1)


def nvls_share(cluster: Cluster, spans_domains: Values, tuning: Tuning) -> Values:
    """The share of its usual channels that NVLS gets. The limits on rings do not apply to it."""
    alone, across = _NVLS_CHANNELS.get(cluster.gpu.generation, (_USUAL_NVLS_CHANNELS,) * 2)
    usual = np.where(spans_domains, across, alone)
    opened = np.clip(tuning.nvls_channels or usual, tuning.fewest_blocks, tuning.most_blocks)
    return np.minimum(opened / usual, 1)


def _within_limits(channels: Values, tuning: Tuning) -> Values:
    if tuning.fewest_channels > 1:
        channels = np.maximum(channels, tuning.fewest_channels)
    return np.minimum(channels, tuning.most_channels)
