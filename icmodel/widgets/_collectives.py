"""The explorer of collectives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from icmodel.accuracy import published
from icmodel.charts.citations import publisher
from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import name_of, sentence_case
from icmodel.charts.plots import BUSBW_AXIS, SIZE_AXIS, SIZES
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.predict import Collective, collective, possible_algorithms
from icmodel.core.display import show
from icmodel.core.operations import COLLECTIVES
from icmodel.core.types import Values
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Options, Settings, Typed, named, powers
from icmodel.widgets._kit.nccl import NcclVariables
from icmodel.widgets._kit.plots import Lines
from icmodel.widgets._kit.view import NO_CHANGE, View

_NO_MEASUREMENT = "<p>No published measurement of this very cluster, run this way, is on file.</p>"


def collectives(
    cluster: Cluster | None = None,
    *,
    name: str = "all_reduce",
    size: float | str = "1 GiB",
    algorithm: str | None = None,
    settings: Mapping[str, str | int] | str = "",
    **cluster_fields: object,
) -> Explorer:
    """A collective's time and bus bandwidth, with the published measurements of that cluster.

    Parameters
    ----------
    cluster : Cluster, optional
        By default, two DGX H100.
    name : str, default "all_reduce"
        The collective, as `collective` names it.
    size : float or str, default "1 GiB"
        Bytes of the whole buffer.
    algorithm : str, optional
        One to force. By default, the library's choice.
    settings : mapping or str, optional
        NCCL's variables, such as "NCCL_ALGO=Ring NCCL_IB_QPS_PER_CONNECTION=4".
    **cluster_fields
        Changes to the cluster, such as ``nodes=64``.

    Returns
    -------
    Explorer
        Its result is that of `collective`.

    Examples
    --------
    >>> explorer = ic.widgets.collectives(nodes=8, algorithm="ring").pin(algorithm="tree")
    >>> explorer.result.algorithm
    'ring'
    """
    fields = {
        "name": Choice("Collective", named(COLLECTIVES)),
        "size": Typed("Message size", "size", powers(10, 34)),
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 2),
            front=("node", "nodes", "network", "nics_per_node", "oversubscription"),
        ),
        "algorithm": Choice("Algorithm", _algorithms),
        "settings": NcclVariables(),
    }
    return Explorer("collectives", _view, fields, locals())


def _algorithms(settings: Settings) -> Options:
    possible = possible_algorithms(settings["name"], settings["cluster"], settings["settings"])
    return {"The library's choice": None} | named(possible)


def _view(cluster: Cluster, name: str, size: float, algorithm: str | None, settings: str) -> View:
    choices: dict[str, Any] = {"algorithm": algorithm}
    if settings:
        choices["settings"] = settings
    result = collective(name, size, cluster, **choices)
    sizes = np.union1d(SIZES, [size])
    curve = collective(name, sizes, cluster, **choices)
    fastest, slowest = curve.interval
    moved = curve.busbw * curve.time
    band = (sizes, moved / slowest, moved / fastest) if cluster.gpus > 1 else None
    measured = published.bus_bandwidths(name, cluster, **choices).filter(pl.col("size") >= SIZES[0])
    points, sources = _measurements(measured)
    predicted = pl.DataFrame(
        {"series": "Predicted", "size": sizes, "time": curve.time, "busbw": curve.busbw}
    )
    return View(
        result=result,
        call=call("ic.collective", name, size, cluster, **choices),
        message=(
            f"{sentence_case(name_of(name))} of {show(size, 'size')} on {cluster_name(cluster)} "
            f"takes {show(result.time, 'time')}.{_why_oversubscription_is_free(result, choices)}"
        ),
        figures={
            "80% range": " to ".join(show(end, "time") for end in result.interval),
            "Bus bandwidth": show(result.busbw, "bandwidth"),
            "Algorithm": sentence_case(name_of(result.algorithm)),
            "Limited by": sentence_case(str(result.bottleneck)),
        },
        plots=[
            Lines(
                {"Predicted, with its 80% range": (sizes, curve.busbw)},
                SIZE_AXIS,
                BUSBW_AXIS,
                points=points,
                band=band,
                rule=size,
            )
        ],
        data=pl.concat([predicted, measured.drop("source")], how="diagonal"),
        details="" if points else _NO_MEASUREMENT,
        explain=result.explain,
        caveats=result.caveats,
        sources=sources,
    )


def _measurements(frame: pl.DataFrame) -> tuple[dict[str, tuple[Values, Values]], dict[str, str]]:
    """The points of each published series, and its source, under the name of its publisher."""
    points: dict[str, tuple[Values, Values]] = {}
    sources = {}
    for number, series in enumerate(frame.partition_by("series"), 1):
        label = f"Measured {number}: {publisher(series['source'][0])}"
        points[label] = (series["size"], series["busbw"])
        sources[label] = series["source"][0]
    return points, sources


def _why_oversubscription_is_free(result: Collective, choices: dict[str, Any]) -> str:
    """A further sentence, if the cluster is oversubscribed and no slower for it."""
    cluster = result.cluster
    if cluster.oversubscription == 1:
        return ""
    whole = cluster.replace(oversubscription=1)
    at_one_to_one = collective(result.collective, result.size, whole, **choices)
    if result.time > at_one_to_one.time * NO_CHANGE:
        return ""
    if cluster.domains == 1:
        reason = "these GPUs send nothing over the network"
    elif not cluster.crosses_spine:
        reason = "the whole cluster fits under one leaf"
    elif result.bottleneck == "latency":
        reason = "at this size latency is the limit"
    elif cluster.placement == "packed":
        reason = "with packed placement the little traffic that leaves a leaf fits its uplinks"
    else:
        reason = "the job does not fill its leaves' uplinks"
    return f" Oversubscription changes nothing here: {reason}."
