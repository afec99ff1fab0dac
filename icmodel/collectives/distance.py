"""What long cables and the link between sites do to a collective.

Light's time is paid once by each step that goes that far. The factors that are fitted to a step's
latency are those of software, so they leave it alone.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster, ports_per_domain
from icmodel.collectives.group import Group
from icmodel.core.constants import fitted
from icmodel.core.types import Values
from icmodel.formulas.closed_form import formula
from icmodel.formulas.networks import SIGNAL_SPEED
from icmodel.formulas.quantities import Quantity
from icmodel.formulas.trace import Trace
from icmodel.network.patterns import Leaving

LONGEST_STACK = 100e-6  # seconds; what a link's latency has beyond this is taken as distance


@formula(
    "B_window",
    "bandwidth",
    connections=Quantity("N_conn", "number", "connections", positive=True),
    window=Quantity("W", "size", "bytes in flight on a connection"),
    delay=Quantity("d", "time", "delay one way", positive=True),
)
def window_limit(connections: Values, window: Values, delay: Values) -> Values:
    """A connection moves one window in each round trip."""
    return connections * window / (2 * delay)


class Hop(NamedTuple):
    """A long stretch of the way: its seconds one way, and the share of the steps that cross it."""

    name: str
    delay: float
    share: Values


def long_hops(cluster: Cluster, steps_by_tier: Mapping[str, Values], to_sites: Values) -> list[Hop]:
    """The delays that the fitted latencies lack, which hold those of the usual cables."""
    fabric = cluster.fabric
    if fabric is None:
        return []
    hops = [Hop("the link", fabric.link.latency - LONGEST_STACK, 1.0)]
    if stated := fabric.equipment.cable_lengths:
        legs = 1 if fabric.sizing.is_direct else 2  # up to a switch, and down again
        tiers = {"the cables to the leaves": 1.0}
        tiers["the cables to the spines"] = steps_by_tier.get("leaf", 0.0)
        tiers["the cables to the core"] = steps_by_tier.get("pod", 0.0)
        lengths = zip(tiers.items(), stated, fabric.sizing.usual_lengths, strict=True)
        hops += [
            Hop(name, legs * (metres - usual) / SIGNAL_SPEED, share)
            for (name, share), metres, usual in lengths
        ]
    if fabric.wan:
        hops.append(Hop("the link between sites", fabric.wan.delay, to_sites))
    return [hop for hop in hops if hop.delay > 0 and np.any(hop.share)]


def flight_time(hops: Sequence[Hop], steps: Values, trace: Trace, title: str = "Time") -> Values:
    """The seconds that so many steps, one after another, spend on the way."""
    seconds: Values = 0.0
    for hop in hops:
        crossings = np.where(np.greater(hop.share, 0), np.maximum(steps * hop.share, 1), 0)[()]
        delay = trace.given(hop.delay, f"delay of {hop.name}, one way", "d", "time")
        seconds = seconds + trace.given(crossings, f"steps that cross {hop.name}", "N_far") * delay
    return trace.step(f"{title} on long links", "T_far", "time", seconds)


def window_rate(
    cluster: Cluster, hops: Sequence[Hop], ports: Values, window: Values | None, trace: Trace
) -> Values:
    """The bytes/s that a domain's ports move to the furthest peer, with a connection each."""
    if window is None and cluster.wan and cluster.wan.window:
        window = trace.given(cluster.wan.window, "your window")
    elif window is None:
        meaning = "bytes in flight on a connection"
        window = trace.fitted(fitted("distance"), "window_MB", symbol="W", meaning=meaning)
    furthest = sum(hop.delay * np.greater(hop.share, 0) for hop in hops)
    return trace(
        "What the windows allow",
        window_limit,
        connections=trace.given(np.maximum(ports, 1), "ports in use, each with a connection"),
        window=window,
        delay=trace.given(np.maximum(furthest, 1e-12), "delay to the furthest peer"),
    )


def wan_rate(
    cluster: Cluster, group: Group, leaving: Leaving, site_domains: Values, trace: Trace
) -> Values:
    """The bytes/s out of a domain at which all groups like this one fill the link between sites."""
    assert cluster.wan is not None
    assert cluster.link is not None
    ports = ports_per_domain(cluster)
    sending = np.maximum(leaving.ports, min(1 / ports, 1))
    senders = site_domains * leaving.share * sending / group.nic_share
    capacity = trace.given(cluster.wan.bandwidth, "bandwidth out of a site", "B_wan", "bandwidth")
    payload = trace.given(cluster.link.efficiency, "the payload's share", "eta", "share")
    meaning = "domains' worth of traffic that leaves a site at once"
    rate = capacity * payload / trace.given(np.maximum(senders, 1e-12), meaning, "N_leaving")
    return trace.step("What the link between sites allows", "B_sites", "bandwidth", rate)
