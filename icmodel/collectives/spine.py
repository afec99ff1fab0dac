"""What a cluster's fabric does to the traffic that leaves a leaf or a pod."""

import math
from typing import NamedTuple

import numpy as np

from icmodel.clusters.cluster import (
    Cluster,
    failed_uplink_share,
    final_site_nodes,
    nodes_per_domain,
    site_nodes,
)
from icmodel.collectives.group import Group
from icmodel.core.types import Values
from icmodel.formulas.closed_form import formula, maximum
from icmodel.formulas.quantities import Quantity
from icmodel.formulas.trace import Trace, select
from icmodel.network.patterns import Pattern
from icmodel.network.routing import busiest_uplink


@formula(
    "lambda",
    "number",
    senders=Quantity("E_job", "number", "endpoints that send", positive=True),
    leaving=Quantity("s", "share", "share of their links' rate that leaves"),
    imbalance=Quantity("b", "number", "busiest uplink over the average", positive=True),
    capacity=Quantity("U_free", "number", "uplinks that are up and free", positive=True),
)
def uplink_load(senders: Values, leaving: Values, imbalance: Values, capacity: Values) -> Values:
    """The demand on the busiest uplink over what it can carry."""
    return senders * leaving * imbalance / capacity


@formula(
    "z_spine",
    "number",
    load=Quantity("lambda", "number", "demand over capacity"),
    affected=Quantity("a", "share", "share of the bytes that meet this load"),
    below=Quantity("z_below", "number", "slow-down by the tiers below", positive=True),
)
def spine_slowdown(load: Values, affected: Values, below: Values) -> Values:
    """An overloaded uplink slows the bytes that cross it, unless a lower tier slows them more."""
    return maximum(below, 1 + affected * (maximum(load, 1) - 1))


class Tier(NamedTuple):
    """One level at which traffic leaves a group of endpoints: a leaf, or a pod of leaves."""

    name: str
    exists: Values  # at each number of nodes
    domains: Values  # scale-up domains that share one group
    endpoints: Values  # of this job, in the fullest group
    uplinks: Values  # in endpoint links, after failures
    groups: Values
    domain_endpoints: Values  # of one domain, on this group's rail or in all if it has none

    def senders(self, ports: Values) -> Values:
        """The endpoints that send, if this share of each domain's ports does.

        The busiest group has at least one of each of its domains.
        """
        each = self.domain_endpoints
        of_each_domain = np.maximum(ports * each, np.minimum(each, 1))
        return np.minimum(of_each_domain * np.maximum(self.endpoints / each, 1), self.endpoints)


class Crossing(NamedTuple):
    """What the spine costs one pattern of traffic."""

    slowdown: Values  # of its network bytes
    steps: dict[str, Values]  # by a tier's name, the share of its steps that cross it


def tiers_of(cluster: Cluster, nodes: Values) -> list[Tier]:
    """The tiers above the leaves of a cluster's fabric, were it built for so many nodes."""
    if cluster.fabric is None:
        return []
    sizing = cluster.fabric.sizing
    is_scattered = cluster.placement == "scattered"
    domain_nodes = nodes_per_domain(cluster, nodes)
    ports = cluster.ports_per_node
    all_nodes = site_nodes(cluster, nodes)  # other jobs' too
    final_endpoints = final_site_nodes(cluster, nodes) * ports
    nodes = np.ceil(nodes / cluster.site_count)
    share_in_use = cluster.ports_in_use / ports if sizing.rails == 1 else 1.0

    def tier(name: str, exists: Values, size: Values, node_ports: float, uplinks: Values) -> Tier:
        group_nodes = size / node_ports
        groups = np.maximum(np.ceil(all_nodes / group_nodes), 2)
        nodes_to_hold = np.ceil(nodes / groups) if is_scattered else nodes
        return Tier(
            name,
            exists=exists & (nodes > domain_nodes),
            domains=group_nodes / domain_nodes,
            endpoints=np.minimum(group_nodes, nodes_to_hold) * node_ports * share_in_use,
            uplinks=uplinks,
            groups=groups * round(ports / node_ports) * sizing.planes,
            domain_endpoints=domain_nodes * node_ports * share_in_use,
        )

    levels = sizing.tiers_for(final_endpoints)
    down = sizing.leaf_size(final_endpoints)
    leaf_uplinks = sizing.capacity_for(down) * (1 - failed_uplink_share(cluster))
    tiers = [
        tier(
            "leaf",
            (levels > 1) | is_scattered,
            down,
            ports / sizing.rails,
            leaf_uplinks,
        )
    ]
    joined_ports = ports / sizing.islands
    in_pod = sizing.pod_endpoints(down)
    has_pods = (levels > 2) & (all_nodes * joined_ports > in_pod)
    tiers.append(tier("pod", has_pods, in_pod, joined_ports, sizing.pod_capacity(down)))
    return [each for each in tiers if np.any(each.exists)]


def crossing(
    cluster: Cluster,
    tiers: list[Tier],
    group: Group,
    pattern: Pattern,
    utilisation: Values,
    trace: Trace,
) -> Crossing:
    """What the spine costs a group, while all such groups run their ports at `utilisation`."""
    slowdown: Values = 1.0
    steps = {}
    for tier in tiers:
        together = np.maximum(tier.domains / group.domain_stride, 1)
        if cluster.placement == "scattered":
            together = 1.0
        spans = tier.exists & (group.domains > together)
        if not np.any(spans):
            continue
        leaving = pattern(group.domains, together)
        senders = tier.senders(leaving.ports)
        imbalance: Values = 1.0
        if cluster.uses_ecmp:
            flows = senders * leaving.flows * cluster.flows_per_connection
            imbalance = _imbalance(tier, np.where(spans, flows, 0))
        meaning = f"share of their traffic that leaves a {tier.name}"
        load = trace(
            f"Load on a {tier.name}'s busiest uplink",
            uplink_load,
            symbol=f"lambda_{tier.name}",
            senders=trace.given(senders, f"the job's endpoints in a {tier.name} that send"),
            leaving=trace.given(np.where(spans, leaving.share, 0), meaning, "s", "share")
            * utilisation,
            imbalance=imbalance,
            capacity=tier.uplinks * (1 - cluster.background_load),
        )
        slowed = trace(
            f"Slow-down by a {tier.name}'s uplinks",
            spine_slowdown,
            symbol=f"z_{tier.name}",
            load=load,
            affected=leaving.bytes,
            below=slowdown,
        )
        slowdown = select(spans, slowed, slowdown)
        steps[tier.name] = np.where(spans, leaving.steps, 0)
    return Crossing(slowdown, steps)


def _imbalance(tier: Tier, flows: Values) -> Values:
    """The flows that ECMP puts on the busiest uplink over those on the average one."""
    flows = np.maximum(np.rint(flows), 1)
    shape = np.broadcast_shapes(np.shape(flows), np.shape(tier.uplinks), np.shape(tier.groups))
    # Many groups and sizes are alike, so each pair of flows and uplinks is worked out once.
    pairs, pair = np.unique(flows + 1j * tier.uplinks + np.zeros(shape), return_inverse=True)
    groups, group = np.unique(tier.groups, return_inverse=True)
    busiest = np.empty((len(pairs), len(groups)))
    for row, each in zip(busiest, pairs.tolist(), strict=True):
        row[:] = _busiest(int(each.real), each.imag, groups)
    return busiest[pair.reshape(shape), group.reshape(np.shape(tier.groups))] * tier.uplinks / flows


def _busiest(flows: int, uplinks: float, groups: Values) -> Values:
    """The flows on the busiest uplink. A fraction of an uplink lies between two whole counts."""
    if uplinks <= 1:
        return flows / uplinks
    fewer = math.floor(uplinks)
    on_fewer = busiest_uplink(flows, fewer, groups)
    if fewer == uplinks:
        return on_fewer
    on_more = busiest_uplink(flows, fewer + 1, groups)
    # In proportion to the mean load, which the busiest uplink's can then never fall below.
    weight = (1 / fewer - 1 / uplinks) / (1 / fewer - 1 / (fewer + 1))
    return on_fewer + weight * (on_more - on_fewer)
