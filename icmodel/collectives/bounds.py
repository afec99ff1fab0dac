"""What no algorithm can beat."""

import math

from icmodel.clusters.cluster import Cluster
from icmodel.core.operations import bus_factor
from icmodel.core.types import Values
from icmodel.hardware.links import transport_of


def line_rate_time(name: str, size: Values, cluster: Cluster) -> Values:
    """The least seconds in which any algorithm could move the bytes, at the full data rates."""
    ranks_per_domain = cluster.gpus / cluster.domains
    # The buffers that must leave each rank, and each domain.
    from_rank = bus_factor(name, cluster.gpus)
    from_domain = bus_factor(name, cluster.domains)
    rank_rate = cluster.server.scale_up.bandwidth
    domain_rate = math.inf
    network_reduces = False
    if cluster.link and cluster.domains > 1:
        domain_rate = (
            cluster.link.bandwidth * cluster.ports_per_node * cluster.nodes / cluster.domains
        )
        rank_rate += domain_rate / ranks_per_domain
        network_reduces = transport_of(cluster.link).switch_reduction
    # Only a switch that reduces lets an all-reduce send its buffer less than about twice.
    if network_reduces or cluster.server.nvls:
        from_rank = min(from_rank, 1)
    if network_reduces:
        from_domain = min(from_domain, 1)
    if name == "all_to_all":
        from_domain *= ranks_per_domain
    between_sites = 0.0
    if cluster.wan and cluster.site_count > 1:
        between_sites = (1 - 1 / cluster.site_count) / cluster.wan.bandwidth * (name != "send_recv")
    return size * max(from_rank / rank_rate, from_domain / domain_rate, between_sites)
