"""What is expected of a test of one link: its bandwidth or its latency, from host or GPU memory."""

from dataclasses import dataclass, replace

from icmodel import formulas
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.group import Group
from icmodel.collectives.rates import Rates
from icmodel.core import tables
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.core.types import Values
from icmodel.core.units import KIB
from icmodel.diagnosis import runs
from icmodel.diagnosis.causes import Cause
from icmodel.diagnosis.expectation import USUAL_BOUNDS, Bounds, Expectation
from icmodel.diagnosis.faults import Fault, host_copy_faults, latency_faults, link_faults
from icmodel.diagnosis.of_copies import host_copy_bounds
from icmodel.formats.logs.benchmark import RDMA_TESTS, Benchmark, FloatArray
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.links import copy_rate
from icmodel.hardware.parts import host_link
from icmodel.network.transports import connection

_LARGE = 64 * KIB  # the least size that shows the bandwidth
_ABOVE_A_PORT = 1.3  # times its expected bandwidth
_SAY_WHERE = "Give --nodes, or keep the launcher's -N above the output."
_SWITCHES = 3  # leaf, spine and leaf

# Estimates. Inside a node, MPI's speed depends on the library more than on the machine.
_CORE_COPY = 8e9  # bytes/s of one core that copies between two processes
_FASTEST_CORE_COPY = 200e9  # bytes/s; well above what one core copies even from its caches
_LATENCY_INSIDE = 3e-6  # seconds

_OF_HOST_COPIES = Bounds(healthy=0.5, degraded=0.0)
_OF_RDMA_LATENCY = Bounds(healthy=0.5, degraded=0.2)
_OF_MPI_LATENCY = Bounds(healthy=0.4, degraded=0.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class _OfLink(Expectation):
    """A point-to-point test: of one port, or inside a node."""

    def faults(self) -> list[Fault]:
        is_inside = _is_inside_node(self.run, self.cluster)
        if self.run.is_latency:
            return latency_faults()
        if is_inside and self.run.buffers == "host":
            return []
        if is_inside and self.run.buffers == "mixed":
            return host_copy_faults(self.cluster.gpu)
        return link_faults(self.cluster, is_inside=is_inside, buffers=self.run.buffers)

    def benign_causes(self) -> list[Cause]:
        if self.run.is_latency or not _is_inside_node(self.run, self.cluster):
            return []
        found = []
        port = _port_it_may_have_used(self.run, self.cluster)
        if port and (self.run.buffers == "host" or self.figures[0] >= USUAL_BOUNDS.degraded * port):
            evidence = f"Between two nodes a healthy NIC gives {show(port, 'bandwidth')}."
            found.append(Cause("a run between two nodes", evidence, _SAY_WHERE, in_log=False))
        if self.run.buffers is None:
            evidence = "The log does not say that its buffers were on the GPUs."
            check = "Run it on the GPUs: OSU with `D D`, or ucx_perftest with `-m cuda`."
            found.append(Cause("buffers in host memory", evidence, check, in_log=False))
        return found

    def explain(self) -> Explanation:
        trace = Recorder()
        time = _message_time(self.sizes.max(), self.run, self.cluster, trace)
        return trace.explanation("", time, time)

    def _times_on(self, cluster: Cluster, sizes: FloatArray) -> Values:
        return _message_time(sizes, self.run, cluster, SILENT)


def of_link(run: Benchmark, cluster: Cluster) -> Expectation:
    """What the model expects of a point-to-point test on this hardware."""
    is_inside = _is_inside_node(run, cluster)
    if not is_inside:
        if cluster.link is None:
            raise InputError(
                "cluster: this test ran over a network. Give the cluster one, with network=."
            )
        cluster = cluster.replace(nodes=max(cluster.nodes, 2))
    times = _message_time(run.sizes, run, cluster, SILENT)
    contradictions = [
        runs.gpu_mismatch(run, cluster),
        runs.impossible_speed(run, _data_rate(run, cluster)),
    ]
    expected = _OfLink(
        run=run,
        cluster=cluster,
        sizes=run.sizes,
        times=times,
        shows_speed=run.sizes >= max(_LARGE, run.sizes.max() / 2),
        contradictions=tuple(filter(None, contradictions)),
    )
    if is_inside and run.nodes is None:
        note = f"The log does not tell where its ranks ran, so one node is assumed. {_SAY_WHERE}"
        expected = replace(expected, caveats=(note,))
    if run.is_latency:
        bounds = _OF_RDMA_LATENCY if run.collective in RDMA_TESTS else _OF_MPI_LATENCY
        is_inline = run.sizes <= max(_LARGE, run.sizes.min())
        return replace(expected, shows_speed=is_inline, bounds=bounds, warns_if_far_above=False)
    if is_inside and run.buffers == "host":
        note = "Its buffers were in host memory, so it tests the host and no link of the GPUs."
        as_a_port = USUAL_BOUNDS.healthy * (_port_it_may_have_used(run, cluster) or 0) / _CORE_COPY
        bounds = _OF_HOST_COPIES._replace(healthy=max(_OF_HOST_COPIES.healthy, as_a_port))
        caveats = (*expected.caveats, note)
        return replace(expected, bounds=bounds, caveats=caveats, warns_if_far_above=False)
    if is_inside and run.buffers == "mixed":
        return replace(expected, bounds=host_copy_bounds(cluster))
    return expected


def _data_rate(run: Benchmark, cluster: Cluster) -> float:
    """The bytes/s that the link of a test cannot exceed."""
    if cluster.link and not _is_inside_node(run, cluster):
        return cluster.link.bandwidth
    if run.buffers == "mixed":
        return max(host_link(cluster.gpu).bandwidth, cluster.gpu.pcie.bandwidth)
    between_gpus = 0.0 if run.buffers == "host" else cluster.server.scale_up.bandwidth
    return between_gpus if run.buffers == "device" else max(between_gpus, _FASTEST_CORE_COPY)


def _is_inside_node(run: Benchmark, cluster: Cluster) -> bool:
    """Whether a test stayed in one node, or in one NVLink rack, since it outran all the NICs."""
    if run.collective in RDMA_TESTS:
        return False
    all_nics = cluster.link.bandwidth * cluster.ports_per_node if cluster.link else 0.0
    crossed_nvlink = bool(cluster.server.domain_gpus and run.algbw.max() > all_nics)
    return crossed_nvlink or (run.nodes or cluster.nodes) == 1


def _port_it_may_have_used(run: Benchmark, cluster: Cluster) -> float | None:
    """Bytes/s of a NIC, if the log leaves open where it ran and is no faster than that."""
    if run.nodes is not None or cluster.link is None:
        return None
    port = float(_bandwidth(run.replace(nodes=2), cluster.replace(nodes=2), SILENT))
    return port if run.algbw.max() <= _ABOVE_A_PORT * port else None


def _devices_per_nic(run: Benchmark, cluster: Cluster) -> int:
    """The RDMA devices that one port shows as. perftest uses only one of them."""
    listed = tables.rows("nodes").get(cluster.server.id, {})
    return (listed.get("devices_per_nic") or 1) if run.collective in RDMA_TESTS else 1


def _message_time(size: Values, run: Benchmark, cluster: Cluster, trace: Trace) -> Values:
    """Seconds of one message. Streaming hides its latency, except in copies between GPUs."""
    starts_copies = run.buffers != "host" and _is_inside_node(run, cluster)
    return trace(
        "One link",
        formulas.transfer,
        size=size,
        bandwidth=_bandwidth(run, cluster, trace),
        latency=_latency(run, cluster, trace) if run.is_latency or starts_copies else 0.0,
    )


def _latency(run: Benchmark, cluster: Cluster, trace: Trace) -> Values:
    network = cluster.link
    if network is None or _is_inside_node(run, cluster):
        return trace.given(_LATENCY_INSIDE, "a message inside a node, an estimate")
    one_way = float(connection(network, hops=_SWITCHES).latency)
    if run.collective == "rdma_read":
        return trace.given(2 * one_way, "there and back, across three switches")
    return trace.given(one_way, "one way, across three switches")


def _bandwidth(run: Benchmark, cluster: Cluster, trace: Trace) -> Values:
    """Bytes/s on the link that a test uses."""
    rates = Rates(cluster)
    if _is_inside_node(run, cluster):
        if run.buffers == "host":
            return trace.given(_CORE_COPY, "what one core copies, an estimate")
        if run.buffers == "mixed":
            return copy_rate(host_link(cluster.gpu), trace)
        pair = rates.of_group(Group(local_ranks=2.0, domains=1.0)).local
        return trace.given(float(pair.pair_bandwidth), "bandwidth between two GPUs of a node")
    limits = dict(rates.port.limits)
    if run.buffers == "host":
        del limits["NIC's PCIe slot"]  # which is the way to the GPU
    port = min(limits.values()) * rates.cluster.factors.network_bandwidth
    return trace.given(float(port / _devices_per_nic(run, cluster)), "bandwidth of one NIC device")
