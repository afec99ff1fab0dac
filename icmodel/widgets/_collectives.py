"""The explorer of collectives."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from icmodel.accuracy import published
from icmodel.charts.citations import publisher
from icmodel.charts.cluster_words import cluster_name, nodes_of
from icmodel.charts.names import name_of, sentence_case, show_range
from icmodel.charts.results import SIZES, bus_bandwidth
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.predict import Collective, collective, possible_algorithms
from icmodel.core.display import show
from icmodel.core.markup import html_text
from icmodel.core.operations import COLLECTIVES
from icmodel.core.types import Values
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Options, Settings, Typed, named, powers
from icmodel.widgets._kit.nccl import NcclVariables
from icmodel.widgets._kit.view import NO_CHANGE, View


def collectives(
    cluster: Cluster | None = None,
    *,
    name: str = "all_reduce",
    size: float | str = "1 GiB",
    algorithm: str | None = None,
    settings: Mapping[str, str | int] | str = "",
    **cluster_fields: object,
) -> Explorer:
    """A collective's time and bus bandwidth, with the nearest published measurements.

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
    measured = published.nearest(name, cluster, algorithm, settings or None)
    dots = measured.frame().filter(pl.col("size") >= SIZES[0])
    points, sources = _measurements(dots, measured)
    curve = result.at_sizes(np.union1d(SIZES, [size]))
    predicted = pl.DataFrame(
        {"series": "Predicted", "size": curve.size, "time": curve.time, "busbw": curve.busbw}
    )
    forced = f" for {name_of(algorithm)}" if algorithm else ""
    return View(
        result=result,
        call=call("ic.collective", name, size, cluster, **choices),
        message=(
            f"{sentence_case(name_of(name))} of {show(size, 'size')} on {cluster_name(cluster)} "
            f"takes {show(result.time, 'time')}.{_why_oversubscription_is_free(result, choices)}"
        ),
        figures={
            "Time": show(result.time, "time"),
            "80% range": show_range(result.interval, "time"),
            "Bus bandwidth": show(result.busbw, "bandwidth"),
            "Algorithm": sentence_case(name_of(result.algorithm)),
            "Limited by": sentence_case(str(result.bottleneck)),
        },
        plots=[bus_bandwidth(result, f"Predicted{forced}, with its 80% range", points)],
        data=pl.concat([predicted, dots.drop("source")], how="diagonal"),
        details=f"<p>{html_text(_on_the_dots(measured))}</p>",
        explain=result.explain,
        caveats=result.caveats,
        sources=sources,
    )


def _measurements(
    dots: pl.DataFrame, measured: published.Nearest
) -> tuple[dict[str, tuple[Values, Values]], dict[str, str]]:
    """The points to draw and their sources. Those of another cluster or setting say so."""
    points: dict[str, tuple[Values, Values]] = {}
    sources = {}
    for number, series in enumerate(dots.partition_by("series"), 1):
        label = f"Measured {number}: {publisher(series['source'][0])}"
        points[label] = (series["size"], series["busbw"])
        sources[label] = series["source"][0]
    if points and not (measured.has_same_hardware and measured.was_run_alike):
        cluster = measured.series[0].cluster
        what = [] if measured.has_same_hardware else [_in_short(cluster)]
        what += [] if measured.was_run_alike else ["library's choice"]
        points = {f"Nearest measured: {', '.join(what)}": (dots["size"], dots["busbw"])}
    return points, sources


def _in_short(cluster: Cluster) -> str:
    if cluster.link is None or cluster.domains == 1:
        return cluster_name(cluster)
    return f"{nodes_of(cluster)}, {cluster.ports_in_use} x {name_of(cluster.link)}"


def _on_the_dots(measured: published.Nearest) -> str:
    if not measured.series:
        return "No published measurement of this collective on such GPUs is on file."
    cluster = measured.series[0].cluster
    which = "this very hardware"
    if not measured.has_same_hardware:
        which = f"the nearest cluster on file, which is {_in_short(cluster)}"
    how = "" if measured.was_run_alike else " They ran with the library's choice, not with yours."
    return f"The dots were measured on {which}.{how}"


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
