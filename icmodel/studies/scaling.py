"""A data-parallel job on clusters of many sizes."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.core import units
from icmodel.core.errors import InputError
from icmodel.jobs.data_parallel import DataParallel, Needed, data_parallel, needed_bandwidth
from icmodel.studies.frames import one_or_more

_NODE_COUNTS = [2**power for power in range(11)]


def scaling_by_size(
    gradient_size: float | str,
    compute_time: float | str,
    cluster: Cluster,
    *,
    overlap: float | Iterable[float] = 0,
    **options: object,
) -> pl.DataFrame:
    """`data_parallel` from one GPU, through a whole node, to 1,024 nodes or the cluster's own size.

    Parameters
    ----------
    gradient_size : float or str
        Bytes of gradients.
    compute_time : float or str
        Seconds of compute per step, on one GPU alone.
    cluster : Cluster
        The hardware. A node with no network is not taken beyond one node.
    overlap : float or list of float, default 0
        The shares of the communication that compute can hide.
    **options
        One value each for other keywords of `data_parallel`, such as `input_time` and `scaling`.

    Returns
    -------
    polars.DataFrame
        A row per size and overlap: nodes, gpus, overlap, step_time in seconds, acceleration_ratio
        with ratio_low and ratio_high for its 80% range, and speedup.

    Examples
    --------
    >>> ic.studies.scaling_by_size("1 GB", "1 s", ic.Cluster("pcie-l40s"))["gpus"].to_list()
    [1, 2, 4, 8]
    """
    cluster = as_cluster(cluster)
    settings: dict[str, Any] = options
    units.refuse_parameter_count(gradient_size, "gradient_size")
    size = units.scalar(gradient_size, "size", "gradient_size")
    compute = units.scalar(compute_time, "time", "compute_time", positive=True)
    if any(np.ndim(each) for each in settings.values()):
        raise InputError("Only overlap takes a list. Give one value for each other keyword.")
    overlaps = [units.share(each, "overlap") for each in one_or_more(overlap, "overlap")]
    ranks = cluster.ranks_per_node
    parts_of_a_node = [
        (cluster.replace(nodes=1, gpus_per_node=gpus, domain_gpus=None), [1])
        for gpus in _NODE_COUNTS
        if gpus < ranks
    ]
    frames = []
    for hardware, counts in [*parts_of_a_node, (cluster, node_counts(cluster))]:
        nodes = np.repeat(counts, len(overlaps))
        hidden = np.tile(overlaps, len(counts))
        steps = data_parallel(
            size,
            compute,
            hardware,
            nodes=nodes,
            overlap=hidden,
            **settings,
        )
        shortest, longest = steps.interval
        columns = {
            "nodes": nodes,
            "gpus": nodes * hardware.ranks_per_node,
            "overlap": hidden,
            "step_time": steps.time,
            "acceleration_ratio": steps.acceleration_ratio,
            "ratio_low": steps.compute_time / longest,
            "ratio_high": steps.compute_time / shortest,
            "speedup": steps.speedup,
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def node_counts(cluster: Cluster) -> list[int]:
    """The powers of two up to 1,024 nodes, and the cluster's own size."""
    return sorted({cluster.nodes, *(_NODE_COUNTS if cluster.link else [1])})


def on_fewest_ports(step: DataParallel, target: float) -> tuple[int, Needed] | None:
    """The fewest ports per node that can reach an acceleration ratio, and the bandwidth needed.

    It tries from the cluster's own ports up to one for each GPU, and gives None if none does.
    """
    cluster = step.all_reduce.cluster
    most_ports = max(cluster.ports_per_node, cluster.ranks_per_node)
    for ports in range(cluster.ports_per_node, most_ports + 1):
        with contextlib.suppress(InputError):
            return ports, needed_bandwidth(step, target, ports)
    return None
