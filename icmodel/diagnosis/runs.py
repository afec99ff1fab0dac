"""A user's benchmark set against a cluster: the part of it that ran, and whether the two agree."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from icmodel.clusters.cluster import Cluster, describe, scaled
from icmodel.collectives.bounds import line_rate_time
from icmodel.collectives.tuning import Settings, Tuning, tuning_of
from icmodel.core import files
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note, instance
from icmodel.core.operations import COLLECTIVES
from icmodel.core.units import MIB
from icmodel.formats.logs.benchmark import POINT_TO_POINT, Benchmark, FloatArray
from icmodel.formats.logs.read import read_benchmarks
from icmodel.formats.logs.unfinished import Unfinished
from icmodel.hardware.devices import is_other_gpu, likely_nodes
from icmodel.hardware.parts import node

_TIMER_SLACK = 0.97
_LEAST_LATENCY = 20e-9  # seconds, which is less than two cores need to pass a cache line
_HIDES_LAUNCHES = 256 * MIB  # below it, one thread for several GPUs is often up to twice as slow


def as_benchmarks(
    runs: Benchmark | files.Source | Iterable[Benchmark], collective: str | None = None
) -> list[Benchmark]:
    """The runs that a user passed: one, several, or a log of them."""
    if isinstance(runs, Benchmark):
        if collective and not runs.collective:
            return [runs.replace(collective=collective)]
        return [runs]
    if isinstance(runs, str | bytes) or not isinstance(runs, Iterable):
        return read_benchmarks(runs, collective=collective)
    found = [instance(run, Benchmark, "Each of the benchmarks") for run in runs]
    if not found:
        raise InputError("benchmarks is empty. Give at least one, from read_benchmarks.")
    return found


def collective_of(run: Benchmark) -> str:
    """The run's collective, which must be known and modelled."""
    if run.collective is None:
        raise InputError(
            "The log does not tell which collective ran. "
            "Read it with collective='all_reduce' or the like."
        )
    if run.collective not in COLLECTIVES:
        raise InputError(
            f"{run.collective} is not among the collectives that are modelled: "
            f"{', '.join(COLLECTIVES)}.",
            "not-modelled",
        )
    return run.collective


def tuning_for(run: Benchmark | Unfinished, settings: Settings | None) -> Tuning:
    """The usable variables that a run's log sets, overridden by the user's."""
    logged = {name: value for name, value in run.settings if _is_usable(name, value)}
    if lacks_nvls(run):
        logged.setdefault("NCCL_NVLS_ENABLE", "0")
    stated = tuning_of(settings)
    if not logged:
        return stated
    both = tuning_of(logged | dict(stated.used))
    return dataclasses.replace(both, miscased=(*both.miscased, *stated.miscased))


def lacks_nvls(run: Benchmark | Unfinished) -> bool:
    """Whether NCCL found no reduction in the switches, as on many healthy virtual machines."""
    return any("NVLS multicast support is not available" in line for line in run.evidence)


def has_info_lines(run: Benchmark | Unfinished) -> bool:
    """Whether it ran with NCCL_DEBUG=INFO. Lower levels print the version too."""
    return any(not line.startswith("NCCL version") for line in run.evidence)


def _is_usable(name: str, value: str) -> bool:
    """Whether a variable has a value that changes a prediction, or would in capitals."""
    try:
        alone = tuning_of({name: value})
    except InputError:
        return False
    return bool(alone.used or alone.miscased)


def whole_sizes(run: Benchmark, cluster: Cluster) -> FloatArray:
    """The run's sizes as nccl-tests counts them: the bytes of the whole buffer."""
    return run.sizes * cluster.gpus if run.per_rank_sizes else run.sizes


def resized(cluster: Cluster, run: Benchmark) -> Cluster:
    """The cluster at the size that the run had, as far as its log tells."""
    if run.ranks is None:
        return cluster.replace(nodes=run.nodes or cluster.nodes)
    nodes = run.nodes or math.ceil(run.ranks / cluster.ranks_per_node)
    part = _with_ranks(cluster, ranks=run.ranks, nodes=nodes)
    if run.groups > 1 and part.domains > 1:
        return scaled(part, network_bandwidth=_nic_share(part, run.groups))
    return part


def _with_ranks(cluster: Cluster, *, ranks: int, nodes: int) -> Cluster:
    """The cluster with so many ranks, spread evenly over so many nodes."""
    per_node, left_over = divmod(ranks, nodes)
    if left_over or per_node > cluster.server.gpus:
        raise InputError(
            f"The log's {ranks} ranks do not spread evenly over {counted(nodes, 'node')} of "
            f"{cluster.server.id}. Check the node."
        )
    if nodes == cluster.nodes and per_node == cluster.ranks_per_node:
        return cluster
    domain_gpus = None
    if cluster.domain_gpus:
        nodes_per_domain = cluster.domain_gpus // cluster.ranks_per_node
        domain_gpus = nodes_per_domain * per_node
    return cluster.replace(nodes=nodes, gpus_per_node=per_node, domain_gpus=domain_gpus)


def _nic_share(group: Cluster, groups: int) -> float:
    """The share of its NICs' bandwidth that a group gets, where others use the same NICs."""
    groups_per_node = min(groups, group.server.gpus // group.ranks_per_node)
    nics_wanted = group.ports_in_use * groups_per_node
    return min(1.0, group.ports_per_node / nics_wanted)


def launched_on(cluster: Cluster, run: Benchmark | Unfinished) -> Cluster:
    """The cluster at the size of the whole job, all of its split groups included."""
    if isinstance(run, Unfinished):
        return _sized_for_unfinished(cluster, run)
    if run.collective in POINT_TO_POINT:
        return cluster
    if run.groups > 1:
        all_ranks = None if run.ranks is None else run.ranks * run.groups
        run = run.replace(groups=1, ranks=all_ranks, nodes=None)
    return resized(cluster, run)


def _sized_for_unfinished(cluster: Cluster, run: Unfinished) -> Cluster:
    """The cluster at the largest size that a log tells, which may name only some of its hosts."""
    by_ranks = math.ceil((run.ranks or 1) / cluster.ranks_per_node)
    nodes = max(run.nodes or 1, len(run.hosts), by_ranks)
    has_network = cluster.link is not None
    return cluster.replace(nodes=nodes) if nodes > 1 and has_network else cluster


def size_mismatch(run: Benchmark, cluster: Cluster) -> str | None:
    """A message if the log's ranks or nodes differ from the cluster's."""
    if run.ranks:
        all_ranks = run.ranks * run.groups
        if cluster.gpus not in (run.ranks, all_ranks):
            return f"The log has {all_ranks:,} ranks, but the cluster is {describe(cluster)}."
    if run.nodes and run.groups == 1 and run.nodes != cluster.nodes:
        return f"The log has {counted(run.nodes, 'node')}, but the cluster is {describe(cluster)}."
    return None


def gpu_mismatch(run: Benchmark | Unfinished, cluster: Cluster) -> str | None:
    """A message if the GPU that the log names differs from the cluster's."""
    gpu = cluster.gpu
    if not is_other_gpu(run.device, gpu):
        return None
    likely = next(likely_nodes(run.device), None)
    advice = f" Its usual server is {node(likely).id}." if likely else ""
    return Note(
        f"The log's GPUs are {run.device}, but the cluster's are {gpu.id}.{advice}", "other-gpu"
    )


def too_fast(run: Benchmark, cluster: Cluster) -> str | None:
    """A message if the run is faster than the links' full data rate allows."""
    sizes = whole_sizes(run, cluster)
    least_times = line_rate_time(collective_of(run), sizes, cluster)
    excess = np.where(sizes >= MIB, least_times / run.times, 0)
    if excess.max() * _TIMER_SLACK <= 1:
        return None
    return Note(
        f"At {show(sizes[excess.argmax()], 'size')} the log is {show(excess.max())} times faster "
        f"than is physically possible on {describe(cluster)}. "
        "Check the node, the network and the number of NICs.",
        "faster-than-links",
    )


def impossible_speed(run: Benchmark, data_rate: float) -> str | None:
    """A message if a test of one link beats its `data_rate` in bytes/s, or any link's latency."""
    if run.is_latency and run.times.min() < _LEAST_LATENCY:
        return f"No link answers in {show(run.times.min(), 'time')}. Check the log's units."
    if run.algbw.max() * _TIMER_SLACK <= data_rate:
        return None
    return (
        f"Its {show(run.algbw.max(), 'bandwidth')} is physically impossible on a link of "
        f"{show(data_rate, 'bandwidth')}. Check the node and the network, and that the test timed "
        "whole transfers."
    )


def is_timed_as_a_job(run: Benchmark, sizes: FloatArray) -> NDArray[np.bool_]:
    """Which sizes are timed as in a real job, which has a process for each GPU."""
    return (sizes >= _HIDES_LAUNCHES) | (run.gpus_per_thread == 1)
