"""What the published measurements cover, and the 80% range that follows for a collective."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster, is_oversubscribed
from icmodel.collectives.rates import Rates
from icmodel.core import tables
from icmodel.core.constants import error_range
from icmodel.core.types import Values
from icmodel.core.units import KIB, MIB
from icmodel.hardware.links import local_family_of, transport_of

REACHES = ("pcie", "domain", "network")

# The sizes at which each regime's error range holds in full; between them it is interpolated.
REGIMES = {"small": 64 * KIB, "medium": 16 * MIB, "large": 512 * MIB}

_CLUSTER_COLUMNS = ("nodes", "gpus_per_node", "domain_gpus", "network", "nics_per_node")


class _Measured(NamedTuple):
    accelerators: set[str]
    most_domains: dict[tuple[str, bool], int]  # by network family, and whether domains are racks


def cluster_of(row: Mapping[str, Any]) -> Cluster:
    """The cluster of a row of measurements. A blank cell means the usual for its node."""
    return Cluster(row["node"], **{name: row[name] for name in _CLUSTER_COLUMNS if row.get(name)})


@functools.cache
def _measured() -> _Measured:
    accelerators = set()
    most_domains: dict[tuple[str, bool], int] = defaultdict(int)
    for series in tables.rows("measurements/collective_series").values():
        if series["health"] != "healthy":
            continue
        cluster = cluster_of(series)
        accelerators.add(cluster.gpu.id)
        if cluster.domains > 1 and cluster.link:
            key = (transport_of(cluster.link).id, joins_racks(cluster))
            most_domains[key] = max(most_domains[key], cluster.domains)
    return _Measured(accelerators, dict(most_domains))


@functools.cache
def measured_gpus(*files: str) -> frozenset[str]:
    """The ids of the accelerators that occur in some tables of `data/measurements/`."""
    nodes = {node for file in files for node in tables.read(f"measurements/{file}")["node"]}
    return frozenset(tables.rows("nodes")[node]["accelerator"] for node in nodes)


def gpu_was_measured(cluster: Cluster) -> bool:
    """Whether a healthy series ran on this accelerator."""
    return cluster.gpu.id in _measured().accelerators


def network_was_measured(cluster: Cluster) -> bool:
    """Whether a healthy series crossed this family of network."""
    family = cluster.link and transport_of(cluster.link).id
    return any(measured == family for measured, _ in _measured().most_domains)


def joins_racks(cluster: Cluster) -> bool:
    """Whether each domain spans several nodes."""
    return cluster.ranks_per_domain > cluster.ranks_per_node


def most_domains_measured(cluster: Cluster) -> tuple[int, bool]:
    """The most domains like these that a series joined, and whether it did so with this network.

    Where none did, it is the most on any other network, or else 1.
    """
    alike = {
        family: domains
        for (family, racks), domains in _measured().most_domains.items()
        if racks == joins_racks(cluster)
    }
    own = cluster.link and alike.get(transport_of(cluster.link).id)
    return own or max(alike.values(), default=1), bool(own)


def extra_spread(rates: Rates) -> Values:
    """What the gaps in the evidence add to an 80% range, as the logarithm of a factor.

    The gaps are taken to be independent, so their spreads add as squares.
    """
    rows = tables.rows("priors/widening")
    return np.sqrt(sum((rows[gap]["spread"] * times) ** 2 for gap, times in _gaps(rates).items()))


def _gaps(rates: Rates) -> dict[str, Values]:
    """The rows of `priors/widening.csv` that apply, and how many times."""
    cluster = rates.cluster
    gaps: dict[str, Values] = {}
    if not local_family_of(cluster.server.scale_up).measured:
        gaps["scale-up family"] = 1.0
    elif not gpu_was_measured(cluster):
        gaps["accelerator"] = 1.0
    if rates.transport is None:
        return gaps
    if not network_was_measured(cluster):
        gaps["sockets" if rates.transport.host_limit else "network"] = rates.spans_domains
    is_shared = bool(cluster.background_load or cluster.failed_uplinks)
    if rates.tiers and (is_oversubscribed(cluster) or is_shared or cluster.uses_ecmp):
        gaps["spine"] = rates.tiers[0].exists
    if cluster.wan:
        gaps["sites"] = rates.group.sites > 1
    most_domains, _ = most_domains_measured(cluster)
    gaps["doubling"] = np.maximum(np.log2(rates.group.domains / most_domains), 0)
    return gaps


def reach_of(rates: Rates) -> Values:
    """How far a collective's bytes go, as one of `REACHES`."""
    return np.where(rates.spans_domains, "network", np.where(rates.local.on_pcie, "pcie", "domain"))


def at_sizes(factors: Values, size: Values) -> Values:
    """A factor that is given for each regime, at any size."""
    return np.interp(np.log2(np.maximum(size, 1)), np.log2(list(REGIMES.values())), factors)


def range_factors(rates: Rates, size: Values) -> tuple[Values, Values]:
    """The lowest and highest likely time, over the predicted one."""
    reach = reach_of(rates)
    low: Values = 1.0
    high: Values = 1.0
    for each in np.unique(reach):
        reaches = {each}
        if rates.cluster.ranks_per_node > 1 and np.any(rates.local.on_pcie):
            reaches.add("pcie")  # which is as uncertain beside a network as alone
        ends = np.array([[error_range(f"{one} {regime}") for regime in REGIMES] for one in reaches])
        low = np.where(reach == each, at_sizes(ends[..., 0].min(axis=0), size), low)
        high = np.where(reach == each, at_sizes(ends[..., 1].max(axis=0), size), high)
    extra = extra_spread(rates)
    return np.exp(-np.hypot(np.log(low), extra)), np.exp(np.hypot(np.log(high), extra))
