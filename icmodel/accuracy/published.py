"""The published measurements that belong on the chart of a prediction."""

import numpy as np
import polars as pl

from icmodel.accuracy import measurements
from icmodel.accuracy.measurements import Series
from icmodel.clusters.cluster import Cluster
from icmodel.collectives import predict
from icmodel.collectives.tuning import Settings
from icmodel.core import tables
from icmodel.core.operations import bus_factor
from icmodel.hardware.parts import server_id

_ALIKE = 0.02


def bus_bandwidths(
    collective: str,
    cluster: Cluster,
    algorithm: str | None = None,
    settings: Settings | None = None,
) -> pl.DataFrame:
    """Healthy points of the same hardware, run in a like way: series, source, size and busbw.

    A series was run in a like way if the model expects of it what it expects of these settings.
    """
    hardware = _hardware(cluster)

    def is_alike(series: Series) -> bool:
        asked = predict.collective(
            collective, series.sizes, series.cluster, algorithm=algorithm, settings=settings
        )
        return bool(np.allclose(series.predicted().time, asked.time, rtol=_ALIKE, atol=0))

    factor = bus_factor(collective, cluster.gpus)
    rows = [
        (series.name, series.source, size, size / time * factor)
        for series in measurements.healthy_series()
        if series.collective == collective
        and _hardware(series.cluster) == hardware
        and is_alike(series)
        for size, time in zip(series.sizes, series.times, strict=True)
    ]
    schema = {"series": pl.String, "source": pl.String, "size": pl.Float64, "busbw": pl.Float64}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _hardware(cluster: Cluster) -> tuple[object, ...]:
    """What two clusters must share for a measurement of one to stand for the other."""
    network = (cluster.link, cluster.ports_per_node) if cluster.domains > 1 else None
    return (
        server_id(cluster.server),
        cluster.nodes,
        cluster.ranks_per_node,
        cluster.ranks_per_domain,
        network,
    )


def copy_bandwidths() -> pl.DataFrame:
    """Copies between an H100 and its host over PCIe 5: size, bandwidth and source."""
    bytes_per_microsecond = pl.col("size_bytes") / pl.col("time_us")
    copies = tables.read("measurements/pcie_copy")
    return copies.select(size="size_bytes", bandwidth=bytes_per_microsecond * 1e6, source="source")
