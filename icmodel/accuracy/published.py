"""The published measurements that belong on the chart of a prediction."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from icmodel.accuracy import measurements
from icmodel.accuracy.measurements import Series
from icmodel.clusters.cluster import Cluster
from icmodel.collectives import predict
from icmodel.core import tables
from icmodel.core.errors import InputError
from icmodel.core.operations import bus_factor
from icmodel.hardware.parts import server_id

_ALIKE = 0.02


class Nearest(NamedTuple):
    """The healthy series of the measured cluster that is most like a given one."""

    series: list[Series]
    has_same_hardware: bool
    was_run_alike: bool  # the model predicts the same under their settings as under those asked

    def frame(self) -> pl.DataFrame:
        """Their points: series, source, size and busbw."""
        rows = [
            (
                each.name,
                each.source,
                size,
                size / time * bus_factor(each.collective, each.cluster.gpus),
            )
            for each in self.series
            for size, time in zip(each.sizes, each.times, strict=True)
        ]
        schema = {"series": pl.String, "source": pl.String, "size": pl.Float64, "busbw": pl.Float64}
        return pl.DataFrame(rows, schema=schema, orient="row")


@functools.lru_cache(maxsize=64)
def nearest(
    collective: str, cluster: Cluster, algorithm: str | None = None, settings: str | None = None
) -> Nearest:
    """Measurements of a collective on the same GPU, with a network if this cluster needs one.

    Of those, the ones on the most similar network come first, then those that were run in a like
    way, and then the nearest in size.
    """
    comparable = [
        series
        for series in measurements.healthy_series()
        if series.collective == collective
        and series.cluster.gpu.id == cluster.gpu.id
        and (series.cluster.domains > 1) == (cluster.domains > 1)
    ]
    on_like_network = _least(comparable, lambda series: _wiring_distance(series.cluster, cluster))
    own = [each for each in on_like_network if _hardware(each.cluster) == _hardware(cluster)]
    alike = [each for each in own or on_like_network if _is_alike(each, algorithm, settings)]
    alike = alike or [each for each in on_like_network if _is_alike(each, algorithm, settings)]
    unforced = alike or [each for each in on_like_network if _is_alike(each, None, None)]
    found = _least(unforced, lambda series: abs(math.log(series.cluster.gpus / cluster.gpus)))
    found = [each for each in found if _hardware(each.cluster) == _hardware(found[0].cluster)]
    has_same_hardware = bool(found) and _hardware(found[0].cluster) == _hardware(cluster)
    return Nearest(found, has_same_hardware, bool(alike))


def _least(series: list[Series], distance: Callable[[Series], Any]) -> list[Series]:
    least = min(map(distance, series), default=None)
    return [each for each in series if distance(each) == least]


def _wiring_distance(measured: Cluster, cluster: Cluster) -> tuple[float, ...]:
    """How far two clusters' nodes are apart, by what matters most."""
    ranks = abs(math.log(measured.ranks_per_node / cluster.ranks_per_node))
    if not (cluster.domains > 1 and measured.link and cluster.link):
        return (ranks,)
    rate = measured.link.bandwidth * measured.ports_in_use
    rate /= cluster.link.bandwidth * cluster.ports_in_use
    return ranks, round(abs(math.log(rate)), 1), measured.link.family != cluster.link.family


@functools.lru_cache(maxsize=1024)
def _is_alike(series: Series, algorithm: str | None, settings: str | None) -> bool:
    """Whether a series would be predicted as it is under this algorithm and these settings."""
    try:
        asked = predict.collective(
            series.collective, series.sizes, series.cluster, algorithm=algorithm, settings=settings
        )
    except InputError:  # its cluster cannot run that
        return False
    return bool(np.allclose(series.predicted().time, asked.time, rtol=_ALIKE, atol=0))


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
