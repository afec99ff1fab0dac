"""The explorer of how training scales on several networks."""

import functools
from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Lines
from icmodel.charts.names import name_of
from icmodel.charts.results import GPUS_AXIS, RATIO_AXIS
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import counted, digits, show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.models.transformer import Transformer
from icmodel.studies.plans import training_by_size
from icmodel.training.space import TooManyPlans
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer, progress
from icmodel.widgets._kit.fields import Choice, powers
from icmodel.widgets._kit.view import NO_CHANGE, View
from icmodel.widgets._training_job import MOST_PLANS, job_fields, too_many_plans

_RIVALS: tuple[dict[str, object], ...] = (
    {"network": "ib-ndr"},
    {"network": "roce-400", "oversubscription": 3},
    {"network": "roce-100", "nics_per_node": 2},
    {"network": "tcp-100"},
)
_AXES = {
    "acceleration_ratio": RATIO_AXIS,
    "mfu": Axis("MFU", "share"),
    "tokens_per_second": Axis("Tokens per second", log=True),
}
_HELD: dict[str, Any] = {"tp": powers(0, 3), "cp": powers(0, 3), "micro_batch": 1}
_SMALLER_SIZES = 3
_MOST_PLANS = MOST_PLANS // 10  # at one size on one network


def training_scale(
    cluster: Cluster | None = None,
    *,
    model: Transformer | str = "llama3-70b",
    seq_len: int | str = 8192,
    global_batch: int | str = 1024,
    precision: str = "bf16",
    stack: str | None = None,
    finetune: str | None = None,
    tp_overlap: bool = False,
    ep_overlap: bool = False,
    overlap: float | str | None = None,
    dispatcher: str | None = None,
    measure: str = "acceleration_ratio",
    **cluster_fields: object,
) -> Explorer:
    """How training scales up to a cluster's size, on its own network and on some common ones.

    Parameters
    ----------
    cluster : Cluster, optional
        The largest size. By default, 1,024 DGX H100.
    model : Transformer or str, default "llama3-70b"
        The model, or whatever `transformer` takes.
    seq_len : int, default 8192
        Tokens per sequence.
    global_batch : int, default 1024
        Sequences per step.
    precision : {"bf16", "fp16", "fp8", "fp4"}, default "bf16"
        That of the matrix products.
    stack : str, optional
        The software, an id of ``table("stacks")``. By default as in `Plan`.
    finetune : {"lora", "qlora"}, optional
        Train only adapters. By default every weight is trained.
    tp_overlap : bool, default False
        Whether tensor-parallel communication overlaps with compute.
    ep_overlap : bool, default False
        Whether expert traffic does.
    overlap : float or str, optional
        The share of overlapped communication that is hidden. By default as fitted.
    dispatcher : {"all-to-all", "fused"}, optional
        How tokens reach their experts. By default the stack's way.
    measure : {"acceleration_ratio", "mfu", "tokens_per_second"}, default "acceleration_ratio"
        What the chart shows of the best plan at each size.
    **cluster_fields
        Changes to the cluster, such as ``nodes=64``.

    Returns
    -------
    Explorer
        Its result is that of `studies.training_by_size`.

    Examples
    --------
    >>> explorer = ic.widgets.training_scale(model="gpt2", nodes=2)
    >>> explorer.result["gpus"].unique().sort().to_list()
    [8, 16]
    """
    fields = job_fields() | {
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 1024),
            front=("node", "nodes", "network", "nics_per_node", "oversubscription"),
        ),
        "measure": Choice("Chart", {axis.title: column for column, axis in _AXES.items()}),
    }
    return Explorer("training_scale", _view, fields, locals(), slow=True)


def _view(*, cluster: Cluster, model: Transformer, measure: str, **job: Any) -> View:
    clusters = _on_each_network(cluster)
    smaller = [4**power for power in range(cluster.nodes.bit_length()) if 4**power < cluster.nodes]
    nodes = [*smaller[-_SMALLER_SIZES:], cluster.nodes]
    frame = _by_size(model, cluster, tuple(nodes), **job).clone()
    fitting = frame.drop_nulls("time")
    if fitting.is_empty():
        raise InputError(frame["caveats"][-1][0], "does-not-fit")
    axis = _AXES[measure]
    curves = {
        points["name"][0]: (points["gpus"], points[measure])
        for points in fitting.partition_by("name")
    }
    largest = fitting.filter(pl.col("gpus") == pl.col("gpus").max()).to_dicts()
    return View(
        result=frame,
        call=call("ic.studies.training_by_size", model, clusters, nodes, **job, **_HELD),
        message=_message(largest, cluster),
        figures={
            "Step time": show(largest[0]["time"], "time"),
            "MFU": show(largest[0]["mfu"], "share"),
            "Tokens per second": show(largest[0]["tokens_per_second"]),
        },
        plots=[Lines(curves, GPUS_AXIS, axis, points=curves, height=220)],
        data=fitting.drop("caveats"),
        details=_table(fitting),
        caveats=_caveats(frame, largest[0], cluster),
    )


@functools.lru_cache(maxsize=8)  # so that another chart needs no new search
def _by_size(
    model: Transformer, cluster: Cluster, nodes: tuple[int, ...], **job: Any
) -> pl.DataFrame:
    clusters = _on_each_network(cluster)
    try:
        return training_by_size(
            model, clusters, nodes, most_plans=_MOST_PLANS, progress=progress, **job, **_HELD
        )
    except TooManyPlans:
        raise too_many_plans(_MOST_PLANS) from None


def _on_each_network(cluster: Cluster) -> dict[str, Cluster]:
    """The cluster, and then its nodes on each common network that is not its own, by name."""
    clusters = {_network_name(cluster): cluster}
    if cluster.domains == 1:
        return clusters
    of_nodes = cluster.calibration
    nodes_alone = {
        "nodes": cluster.nodes,
        "gpus_per_node": cluster.gpus_per_node,
        "domain_gpus": cluster.domain_gpus,
        "placement": cluster.placement,
        "calibration": of_nodes and of_nodes.replace(network_bandwidth=1, network_latency=1),
    }
    for network in _RIVALS:
        rival = Cluster(cluster.node, **nodes_alone, **network)  # type: ignore[arg-type]
        clusters.setdefault(_network_name(rival), rival)
    return clusters


def _network_name(cluster: Cluster) -> str:
    if cluster.link is None or cluster.domains == 1:
        return "no network"
    name = f"{cluster.ports_per_node} x {name_of(cluster.link)}"
    if cluster.oversubscription > 1:
        name += f" at {digits(cluster.oversubscription)}:1"
    return name


def _message(largest: list[dict[str, Any]], cluster: Cluster) -> str:
    """The cluster's own ratio at the largest size that fits, and the slowest of the others."""
    own, *others = largest
    text = (
        f"On {counted(own['gpus'], 'GPU')} with {own['name']} the acceleration ratio is "
        f"{show(own['acceleration_ratio'], 'share')}."
    )
    if own["gpus"] < cluster.gpus:
        return f'No plan was found for {cluster.gpus:,} GPUs: change "Nodes" or the batch. {text}'
    if not others:
        return f'{text} Raise "Nodes" to compare networks.'
    slowest = max(others, key=lambda row: row["time"])
    slowdown = slowest["time"] / own["time"]
    if slowdown < NO_CHANGE:
        return f"{text} None of the other networks is slower."
    return (
        f"{text} With {slowest['name']} it is {show(slowest['acceleration_ratio'], 'share')}, and "
        f"a step takes {digits(slowdown)} times as long."
    )


def _caveats(frame: pl.DataFrame, own: dict[str, Any], cluster: Cluster) -> list[str]:
    notes = [
        "Each point has its own best plan, with micro-batches of 1 and at most 8-way tensor and "
        "context parallelism.",
        "The acceleration ratio leaves out the pipeline's bubble, which MFU counts.",
    ]
    missing = frame.filter(pl.col("time").is_null())["gpus"].unique(maintain_order=True)
    notes += [f"No such plan fits on {counted(gpus, 'GPU')}." for gpus in missing]
    if cluster.calibration:
        notes.append("The other networks share only the calibration of the nodes.")
    return [*notes, *own["caveats"]]


def _table(fitting: pl.DataFrame) -> str:
    rows = [
        [
            row["name"],
            f"{row['gpus']:,}",
            row["plan"],
            show(row["time"], "time"),
            show(row["acceleration_ratio"], "share"),
        ]
        for row in fitting.iter_rows(named=True)
    ]
    return html_table(["Network per node", "GPUs", "Best plan", "Step", "Ratio"], rows)
