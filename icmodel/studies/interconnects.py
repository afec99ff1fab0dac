"""The same GPUs on other interconnects, so that only the interconnect differs."""

import math
from typing import NamedTuple

from icmodel.clusters.cluster import Cluster, with_any_network
from icmodel.hardware.links import links_of, transport_of
from icmodel.hardware.switches import id_or_object

COMPARED_FAMILIES = ("infiniband", "rocev2", "efa")
SERVER_GPUS = 8  # the domain of a server that is no part of a rack-scale one

_OF_THE_NETWORK = ("switch", "fabric_kind", "endpoints_per_leaf", "endpoints_per_pod", "routing")


class Network(NamedTuple):
    """What tells two networks apart for one GPU: the family, and the bytes/s that it gets."""

    family: str
    bandwidth: float


def network_of(cluster: Cluster) -> Network | None:
    """A cluster's network, if it has one."""
    if cluster.link is None:
        return None
    per_gpu = cluster.link.bandwidth * cluster.ports_per_node / cluster.server.gpus
    return Network(transport_of(cluster.link).id, per_gpu)


def has_rack_domains(cluster: Cluster) -> bool:
    """Whether its scale-up links join more GPUs than those of one server would."""
    return cluster.ranks_per_domain > max(cluster.ranks_per_node, SERVER_GPUS)


def on_each_interconnect(cluster: Cluster) -> list[Cluster]:
    """The cluster; its racks cut into servers, if it has racks; and those on the other networks."""
    clusters = [cluster]
    if has_rack_domains(cluster):
        per_node = cluster.ranks_per_node
        clusters.append(cluster.replace(domain_gpus=max(SERVER_GPUS // per_node, 1) * per_node))
    servers = clusters[-1]
    own = network_of(cluster)
    if own and servers.domains > 1:
        others = [family for family in COMPARED_FAMILIES if family != own.family]
        clusters += [_rewired(servers, family) for family in others]
    return clusters


def _rewired(cluster: Cluster, family: str) -> Cluster:
    """The cluster with a node's bandwidth, as nearly as whole ports give it, in another family."""
    assert cluster.link is not None
    per_node = cluster.link.bandwidth * cluster.ports_per_node
    fastest_port = max(cluster.link.bandwidth, per_node / cluster.server.gpus)
    listed = links_of(family)
    port = max(
        (link for link in listed if link.bandwidth <= fastest_port),
        key=lambda link: link.bandwidth,
        default=listed[0],
    )
    ports = max(math.floor(per_node / port.bandwidth + 0.5), 1)
    unwired = with_any_network(cluster).replace(**dict.fromkeys(_OF_THE_NETWORK))
    return unwired.replace(network=id_or_object(port), nics_per_node=ports)
