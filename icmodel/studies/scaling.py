"""A data-parallel job on clusters of many sizes."""

from collections.abc import Iterable

import polars as pl

from icmodel.core import units
from icmodel.hardware.cluster import Cluster, layout
from icmodel.studies.frames import frame_of, one_or_more
from icmodel.training.data_parallel import data_parallel

_NODE_COUNTS = [2**power for power in range(11)]


def scaling_by_size(
    gradient_size: float | str,
    compute_time: float | str,
    cluster: Cluster,
    *,
    overlap: float | Iterable[float] = 0,
    input_time: float | str = 0,
    scaling: str = "weak",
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
    input_time : float or str, default 0
        Seconds to load a step's data, on one GPU alone.
    scaling : {"weak", "strong"}, default "weak"
        Whether every GPU gets that much work, or the GPUs share it.

    Returns
    -------
    polars.DataFrame
        A row per size and overlap: nodes, gpus, overlap, step_time in seconds, acceleration_ratio
        and speedup.

    Examples
    --------
    >>> ic.studies.scaling_by_size("1 GB", "1 s", ic.Cluster("pcie-l40s"))["gpus"].to_list()
    [1, 2, 4, 8]
    """
    units.refuse_parameter_count(gradient_size, "gradient_size")
    size = units.scalar(gradient_size, "size", "gradient_size")
    compute = units.scalar(compute_time, "time", "compute_time", positive=True)
    loading = units.scalar(input_time, "time", "input_time")
    overlaps = [units.share(each, "overlap") for each in one_or_more(overlap, "overlap")]
    rows = []
    for each in _sizes(cluster):
        steps = data_parallel(
            size, compute, each, overlap=overlaps, input_time=loading, scaling=scaling
        )
        columns = {
            "overlap": overlaps,
            "step_time": steps.time,
            "acceleration_ratio": steps.acceleration_ratio,
            "speedup": steps.speedup,
        }
        for values in zip(*columns.values(), strict=True):
            rows.append(
                {"nodes": each.nodes, "gpus": each.gpus} | dict(zip(columns, values, strict=True))
            )
    return frame_of(
        rows,
        nodes=int,
        gpus=int,
        overlap=float,
        step_time=float,
        acceleration_ratio=float,
        speedup=float,
    )


def _sizes(cluster: Cluster) -> list[Cluster]:
    parts = layout(cluster)
    part_of_a_node = [
        cluster.replace(nodes=1, gpus_per_node=gpus, domain_gpus=None)
        for gpus in _NODE_COUNTS
        if gpus < parts.gpus_per_node
    ]
    counts = {cluster.nodes, *(_NODE_COUNTS if parts.network else [1])}
    return part_of_a_node + [cluster.replace(nodes=nodes) for nodes in sorted(counts)]
