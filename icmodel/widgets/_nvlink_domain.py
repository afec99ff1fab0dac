"""The explorer of an NVLink domain that spans hosts."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from icmodel.charts.basic import Lines
from icmodel.charts.names import name_of
from icmodel.charts.results import BUSBW_AXIS, SIZE_AXIS, SIZES
from icmodel.clusters.cluster import MAX_NODES, Cluster
from icmodel.collectives.predict import all_reduce
from icmodel.core import tables
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.formulas import explanation
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import Code, call, literal
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Typed, powers
from icmodel.widgets._kit.hardware import node_choice
from icmodel.widgets._kit.view import View


def nvlink_domain(
    *, cluster: Cluster | None = None, size: float | str = "1 GiB", **cluster_fields: object
) -> Explorer:
    """An NVLink domain that spans hosts, against the same hosts joined only by a network.

    Parameters
    ----------
    cluster : Cluster, optional
        Nodes whose scale-up links reach other nodes. By default, the 18 trays of a GB200 NVL72.
    size : float or str, default "1 GiB"
        Bytes of the all-reduce.
    **cluster_fields
        Changes to the cluster, such as ``network="roce-400"``.

    Returns
    -------
    Explorer
        Its result is a list of two results of `all_reduce`: with the domain, and without it.

    Examples
    --------
    >>> joined, apart = ic.widgets.nvlink_domain(nodes=9).result
    >>> joined.cluster.gpus, joined.time < apart.time
    (36, True)
    """
    fields = {
        "cluster": _SpanningCluster(default=Cluster("gb200-nvl72", 18)),
        "size": Typed("Message size", "size", powers(10, 34), least=1, most=1e15),
    }
    return Explorer("nvlink_domain", _view, fields, locals())


@dataclass(frozen=True, eq=False)
class _SpanningCluster(ClusterField):
    """A cluster whose list offers only the nodes that can share a domain."""

    def __post_init__(self) -> None:
        spanning = [key for key, row in tables.rows("nodes").items() if row["domain_gpus"]]
        self._parts["node"] = node_choice(spanning)
        self._parts["nodes"] = Typed("Nodes", "count", range(2, 19), most=MAX_NODES)

    def suits(self, saved: Cluster) -> bool:
        return bool(saved.server.domain_gpus)


def _view(cluster: Cluster, size: float) -> View:
    _check_it_spans_hosts(cluster)
    link = cluster.server.scale_up
    network = name_of(cluster.link)
    clusters = [cluster, cluster.replace(domain_gpus=cluster.ranks_per_node)]
    joined, apart = (all_reduce(size, each) for each in clusters)
    sizes = np.union1d(SIZES, [size])
    names = [f"With {name_of(link)} between hosts", f"With {network} alone"]
    curves = {
        name: (sizes, all_reduce(sizes, each).busbw)
        for name, each in zip(names, clusters, strict=True)
    }
    domain_gpus = min(cluster.ranks_per_domain, cluster.gpus)
    domains = "one domain" if cluster.domains == 1 else f"domains of up to {domain_gpus:,}"
    message = (
        f"With {counted(cluster.gpus, 'GPU')} in {domains}, an all-reduce of {show(size, 'size')} "
        f"takes {show(joined.time, 'time')}. With only {network} between the hosts it takes "
        f"{show(apart.time, 'time')}, or {show(apart.time / joined.time)} times as long."
    )
    gpu = cluster.gpu
    rows = [
        [name, show(each.time, "time"), show(each.busbw, "bandwidth"), str(each.bottleneck)]
        for name, each in zip(names, (joined, apart), strict=True)
    ]
    return View(
        result=[joined, apart],
        call=Code(literal([call("ic.all_reduce", size, each) for each in clusters])),
        message=message,
        figures={
            "Memory in a domain": show(domain_gpus * gpu.memory, "size"),
            "A GPU reads its own at": show(gpu.memory_bandwidth, "bandwidth"),
            "It reads the others' at": show(link.bandwidth, "bandwidth"),
        },
        plots=[Lines(curves, SIZE_AXIS, BUSBW_AXIS, rule=size, pinned=names)],
        data=pl.concat(
            pl.DataFrame({"series": name, "size": sizes, "busbw": busbw})
            for name, (_, busbw) in curves.items()
        ),
        details=html_table(["", "Time", "Bus bandwidth", "Limited by"], rows),
        explain=lambda: explanation.joined(message, joined.explain(), apart.explain()),
        caveats=[*joined.caveats, *apart.caveats],
    )


def _check_it_spans_hosts(cluster: Cluster) -> None:
    if not cluster.server.domain_gpus:
        raise InputError(
            f"The scale-up links of {name_of(cluster.server)} end at the host. "
            'Choose a "Node" whose links reach other hosts.'
        )
    if cluster.nodes == 1:
        raise InputError('One node has no other host to reach. Raise "Nodes" to 2 or more.')
    if cluster.ranks_per_domain <= cluster.ranks_per_node:
        raise InputError('These domains end at the host. Raise or clear "GPUs per domain".')
    if cluster.link is None:
        raise InputError('Choose a "Network" to compare the domain with.')
