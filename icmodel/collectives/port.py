"""What one NIC port delivers to a collective."""

import functools
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.distance import LONGEST_STACK
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas.trace import Trace
from icmodel.hardware import links

ENOUGH_THREADS = 4  # of NCCL's sockets (NVIDIA/nccl#398, #450)


@dataclass(frozen=True)
class Port:
    """A port's rate in bytes/s, and the seconds of a step with the lowest-latency protocol."""

    data_rate: Values
    limits: dict[str, Values]  # what it would carry if only this part limited it
    bandwidth: Values
    latency: Values  # before any calibration
    utilisation: Values  # of its link: a NIC that is held back also spares the uplinks

    @property
    def bottleneck(self) -> str:
        """The part that holds it back most."""
        return min(self.limits, key=self.limits.__getitem__)


def network_port(
    cluster: Cluster,
    data_rate: Values | None,
    socket_threads: int,
    constants: Constants,
    trace: Trace,
) -> Port:
    """A cluster's NIC port, at its network's own data rate unless another is given."""
    link = cluster.link
    if link is None:
        return Port(np.inf, {"network": np.inf}, bandwidth=np.inf, latency=0.0, utilisation=1.0)
    transport = links.transport_of(link)
    if data_rate is None:
        data_rate = links.data_rate_of(link, trace)
    efficiency = trace.fitted(
        constants, "network_efficiency", symbol="eta_net", meaning="a collective's share of it"
    )
    wire = data_rate * links.efficiency_of(link, trace) * efficiency
    limits = {
        "network": trace.step(f"A collective's rate on {link.id}", "B_wire", "bandwidth", wire),
        "NIC's PCIe slot": _slot_limit(cluster, constants, trace),
    }
    if transport.host_limit:
        limits["host CPU"] = _host_limit(link, socket_threads, trace)
    if cluster.slowest_nic < 1:
        limits["faulty NIC"] = _faulty_limit(cluster, limits, trace)
    factor = trace.factor(cluster.factors.network_bandwidth, "your calibration", "c_net")
    slowest = functools.reduce(np.minimum, limits.values())
    bandwidth = trace.step("Rate of one NIC port", "B_port", "bandwidth", slowest * factor)
    slowness = trace.fitted(
        constants,
        "network_step",
        link.id,
        *transport.fallback_families,
        symbol="k_net",
        meaning="a step over a message's latency",
    )
    utilisation = np.minimum(bandwidth / limits["network"], 1)
    latency = links.latency_of(link, trace)
    if link.latency > LONGEST_STACK:
        latency = trace.given(LONGEST_STACK, "latency that is not distance", "alpha_link", "time")
    return Port(
        data_rate,
        limits,
        bandwidth=bandwidth,
        latency=latency * slowness,
        utilisation=trace.step(
            "Share of its link that a port fills", "u_port", "share", utilisation
        ),
    )


def _host_limit(link: links.Link, threads: int, trace: Trace) -> Values:
    """The bytes/s of sockets, which rise with threads up to the rate that tuned hosts reach."""
    transport = links.transport_of(link)
    limit = links.host_limit_of(link, trace)
    if threads == 1 or not (transport.host_limit and transport.tuned_host_limit):
        return limit
    most = max(transport.tuned_host_limit / transport.host_limit, 1)
    gain = float(np.interp(threads, (1, ENOUGH_THREADS), (1, most)))
    return limit * trace.given(gain, "what more socket threads gain, an estimate", "k_threads")


def _faulty_limit(cluster: Cluster, limits: dict[str, Values], trace: Trace) -> Values:
    """A port's bytes/s beside a faulty NIC. All wait for it, or one takes a dead one's part."""
    if cluster.slowest_nic:
        rate = limits["network"] * trace.given(cluster.slowest_nic, "its speed", "s_nic", "share")
    else:
        rate = functools.reduce(np.minimum, limits.values()) / 2
    return trace.step("Rate past the faulty NIC", "B_faulty", "bandwidth", rate)


def _slot_limit(cluster: Cluster, constants: Constants, trace: Trace) -> Values:
    rate = links.copy_rate(cluster.gpu.pcie, trace, symbol="B_slot")
    if cluster.server.nic_via_cpu:
        meaning = "share left by two-way traffic through the CPU"
        rate = rate * trace.fitted(constants, "pcie_efficiency", symbol="eta_cpu", meaning=meaning)
    slots = min(1, cluster.ranks_per_node / cluster.ports_in_use)
    rate = rate * trace.factor(slots, "GPU slots per port", "N_slots")
    return trace.step("What a GPU's PCIe slot leaves to a port", "B_nic", "bandwidth", rate)
