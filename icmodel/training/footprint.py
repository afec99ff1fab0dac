"""The part of a cluster that a job uses: its nodes, and the GPUs of each rack-scale domain."""

from icmodel.clusters.cluster import Cluster, nodes_per_site, rack_nodes
from icmodel.core.errors import InputError
from icmodel.core.types import Values
from icmodel.training.plan_fields import PlanFields


def in_use(cluster: Cluster, plan: PlanFields) -> Cluster:
    """The cluster without the GPUs that a plan leaves idle, with its racks filled as planned."""
    return filled(first_gpus(cluster, plan.used_gpus), plan.domain_gpus)


def first_gpus(cluster: Cluster, gpus: int | None) -> Cluster:
    """So many of a cluster's GPUs, or all: whole nodes at the fewest sites, or part of one."""
    if gpus is None or gpus == cluster.gpus:
        return cluster
    per_node = cluster.ranks_per_node
    if gpus < per_node:
        return cluster.replace(nodes=1, gpus_per_node=gpus, domain_gpus=None)
    if gpus > cluster.gpus or gpus % per_node:
        raise InputError(
            f"used_gpus: {gpus:,} GPUs are neither whole nodes of {per_node} nor part of one, or "
            f"exceed the cluster's {cluster.gpus:,}. Leave it out, or search again on this cluster."
        )
    nodes = gpus // per_node
    if cluster.wan is None:
        return cluster.replace(nodes=nodes)
    return cluster.replace(nodes=nodes, sites=sites_used(cluster, gpus))


def sites_used(cluster: Cluster, gpus: Values) -> Values:
    """The fewest of a cluster's sites that hold so many GPUs."""
    site_gpus = nodes_per_site(cluster) * cluster.ranks_per_node
    return (gpus + site_gpus - 1) // site_gpus


def filled(cluster: Cluster, domain_gpus: int | None) -> Cluster:
    """The cluster with a plan's `domain_gpus`, which may not contradict its own."""
    if domain_gpus is None:
        return cluster
    if cluster.domain_gpus not in (None, domain_gpus):
        raise InputError(
            f"domain_gpus is {domain_gpus} in the plan and {cluster.domain_gpus} in the cluster. "
            "Leave it out of one."
        )
    return cluster.replace(domain_gpus=domain_gpus)


def aligned_fill(cluster: Cluster, group_gpus: int) -> int | None:
    """The fullest rack that holds only whole groups, where the cluster's own fill splits one.

    None also where the cluster states its fill, or no rack holds a group.
    """
    is_free = cluster.domain_gpus is None and cluster.domains > 1
    if not is_free or cluster.ranks_per_domain % group_gpus == 0:
        return None
    fills = (nodes * cluster.ranks_per_node for nodes in range(rack_nodes(cluster.server), 0, -1))
    return next((fill for fill in fills if fill % group_gpus == 0), None)
