"""Tokens on the way to their experts, or back, with a fused dispatcher such as DeepEP.

It sends a token across the network once for each node that holds one of its experts, and from
there once to each such rank. Its rates are the collectives' own, times the shares that
`data/fitted/dispatch.csv` gives.
"""

import math
from dataclasses import dataclass

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.distance import flight_time
from icmodel.collectives.rates import Rates
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas.trace import Trace, select
from icmodel.hardware.links import transport_of
from icmodel.network import patterns

DISPATCHERS = ("all-to-all", "fused")
# DeepEP passes a token on among 8 peers. No published run does so in a whole rack, so there a token
# is sent to each node.
_MOST_FORWARDED = 8


@dataclass(frozen=True, kw_only=True)
class Routing:
    """A token picks `top_groups` of the `groups` of experts, and `top_k` experts in those."""

    experts: int
    top_k: int
    groups: int = 1
    top_groups: int = 1

    def reached(self, places: Values) -> Values:
        """How many of the places that share out the experts a token goes to, on average."""
        distinct, positions = np.unique(places, return_inverse=True)
        each = np.array([self._reached_of(count) for count in distinct.tolist()])
        return each[positions].reshape(np.shape(places))

    def _reached_of(self, places: float) -> float:
        open_places = _reached(min(places, self.groups), self.groups, self.top_groups)
        open_places *= max(places / self.groups, 1)
        open_experts = max(self.experts * self.top_groups / self.groups, self.top_k)
        return _reached(open_places, open_experts, self.top_k)


def _reached(places: float, choices: float, picks: int) -> float:
    """The mean number of places that hold one of `picks` distinct ones of the `choices`."""
    elsewhere = choices - choices / places
    if elsewhere <= picks - 1:
        return float(places)
    ways_to_miss = math.lgamma(elsewhere + 1) - math.lgamma(elsewhere - picks + 1)
    all_ways = math.lgamma(choices + 1) - math.lgamma(choices - picks + 1)
    return places * (1 - math.exp(ways_to_miss - all_ways))


@dataclass(frozen=True, kw_only=True)
class FusedDispatcher:
    """One group's way for tokens: copies of each, their rates in bytes/s and a fixed delay."""

    inside_copies: Values
    inside_bandwidth: Values
    network_copies: Values
    network_bandwidth: Values  # per rank
    spans_domains: Values
    latency: Values
    sharpness: Values
    trace: Trace

    def time(self, what: str, size: Values) -> Values:
        """The seconds in which every rank sends tokens that take `size` bytes before copying."""
        trace = self.trace
        inside = size * self.inside_copies / self.inside_bandwidth
        inside = trace.step(f"Time of {what} inside a domain", "W_inside", "time", inside)
        wire = inside
        if np.any(self.spans_domains):
            between = size * self.network_copies / self.network_bandwidth
            between = trace.step(f"Time of {what} on the network", "W_net", "time", between)
            both = trace.inline(
                formulas.overlapped_stages,
                local_time=inside,
                network_time=between,
                sharpness=self.sharpness,
            )
            wire = select(self.spans_domains, both, inside)
        return trace.step(f"Time of {what}", f"T_{what}", "time", self.latency + wire)


def fused_dispatcher(
    rates: Rates, routing: Routing, constants: Constants, *, forwards: bool = True
) -> FusedDispatcher:
    """A group's dispatcher. One that never `forwards` sends each copy straight to its expert."""
    trace = rates.trace
    group = rates.group
    local_ranks = np.maximum(group.local_ranks, 1)
    if forwards:
        arriving = routing.reached(group.ranks)
        nodes = np.maximum(group.ranks / rates.cluster.ranks_per_node, group.domains)
        leaving = routing.reached(np.where(local_ranks > _MOST_FORWARDED, nodes, group.domains))
    else:
        arriving = routing.top_k / group.domains
        leaving = routing.top_k

    def fitted(symbol: str, meaning: str, name: str, *scopes: str) -> Values:
        return trace.fitted(constants, name, *scopes, symbol=symbol, meaning=meaning)

    families = rates.fallback_families
    share = "the dispatcher's share of that rate"
    inside_share = fitted("eta_fused", share, "inside_efficiency", rates.generation)
    network_share = fitted("eta_fused", share, "network_efficiency", *families)
    network = rates.network(patterns.everyone)
    per_rank = network.bandwidth / np.maximum(rates.local_ranks, 1)
    fixed = "the dispatcher's fixed time"
    return FusedDispatcher(
        inside_copies=trace.given(
            arriving * (1 - 1 / local_ranks), "other ranks that a token is passed to", "N_copies"
        ),
        inside_bandwidth=rates.local.spread_bandwidth * inside_share,
        network_copies=trace.given(
            leaving * (1 - 1 / group.domains), "nodes elsewhere that hold its experts", "N_copies"
        ),
        network_bandwidth=per_rank * network_share,
        spans_domains=rates.spans_domains,
        latency=select(
            rates.spans_domains,
            fitted("T_0", fixed, "network_us", *families) * rates.calibration("network_latency")
            + flight_time(network.hops, 1, trace),
            fitted("T_0", fixed, "inside_us") * rates.calibration("scale_up_latency"),
        ),
        sharpness=rates.overlap,
        trace=trace,
    )


def offers_fused(cluster: Cluster) -> bool:
    """Whether a fused dispatcher can run: it needs scale-up links, and RDMA between domains."""
    network = cluster.link if cluster.domains > 1 else None
    return cluster.server.topology != "pcie" and (network is None or transport_of(network).rdma)
