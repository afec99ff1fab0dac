"""The explorer of several jobs on one fabric."""

from typing import Any

from icmodel.charts.basic import Axis, Bars
from icmodel.charts.names import sentence_case
from icmodel.clusters.cluster import MAX_NODES, Cluster
from icmodel.core.display import show
from icmodel.core.errors import naming
from icmodel.core.markup import html_table
from icmodel.jobs.job import Job
from icmodel.jobs.traffic import Traffic
from icmodel.studies import sharing
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, ModelBytes, Typed, powers
from icmodel.widgets._kit.view import View

_YOURS = "Your job"
_PATTERNS = {"DDP: all-reduce": "ddp", "FSDP: sharded": "fsdp", "All-to-all": "embeddings"}


def tenants(
    cluster: Cluster | None = None,
    *,
    pattern: str = "fsdp",
    size: float | str = "60 GB",
    step_time: float | str = "2 s",
    neighbours: int | str = 2,
    their_nodes: int | str = 88,
    their_pattern: str = "embeddings",
    their_size: float | str = "12 GB",
    their_step_time: float | str = "2 s",
    **cluster_fields: object,
) -> Explorer:
    """Your job and some like each other on one fabric: what each loses to the others.

    Parameters
    ----------
    cluster : Cluster, optional
        Your job's nodes. By default, 80 DGX H100 on 400G RoCE at 3:1.
    pattern, their_pattern : {"ddp", "fsdp", "embeddings"}
        The form of your job's `Traffic`, and of the others'. By default sharded, and all-to-all.
    size, their_size : float or str
        Bytes of the gradients, the weights or one GPU's embeddings. By default 60 and 12 GB.
    step_time, their_step_time : float or str, default "2 s"
        Seconds of a step, with the job packed and alone.
    neighbours : int or str, default 2
        The other jobs.
    their_nodes : int or str, default 88
        The nodes of each.
    **cluster_fields
        Changes to the cluster, such as ``oversubscription=4``.

    Returns
    -------
    Explorer
        Its result is that of `studies.tenants`, which takes any mixture of jobs.

    Examples
    --------
    >>> ic.widgets.tenants(neighbours=1).result["job"].unique().len()
    2
    """
    fields = {
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 80, network="roce-400", oversubscription=3),
            front=("nodes", "network", "oversubscription"),
            without=("placement",),
        ),
        "pattern": Choice("Your traffic", _PATTERNS),
        "size": ModelBytes("Its bytes"),
        "step_time": Typed("Your step, alone", "time"),
        "neighbours": Typed("Other jobs", "count", range(1, 8), most=sharing.MOST_JOBS - 1),
        "their_pattern": Choice("Their traffic", _PATTERNS),
        "their_nodes": Typed("Nodes of each", "count", powers(1, 9), most=MAX_NODES, more=True),
        "their_size": ModelBytes("Their bytes", more=True),
        "their_step_time": Typed("Their step, alone", "time", more=True),
    }
    return Explorer("tenants", _view, fields, locals(), slow=True)


def _job(name: str, cluster: Cluster, pattern: str, size: float, step_time: float) -> Job:
    with naming(name):
        return Job(cluster, step_time, getattr(Traffic, pattern)(size))


def _view(cluster: Cluster, neighbours: int, their_nodes: int, **given: Any) -> View:
    typed = ("pattern", "size", "step_time")
    packed = cluster.replace(
        placement="packed", fabric_nodes=cluster.nodes + neighbours * their_nodes
    )
    theirs = [given[f"their_{name}"] for name in typed]
    other = _job("The other jobs", packed.replace(nodes=their_nodes), *theirs)
    jobs = {_YOURS: _job(_YOURS, packed, *(given[name] for name in typed))}
    jobs |= {f"Other job {number + 1}": other for number in range(neighbours)}
    frame = sharing.tenants(jobs)
    yours = {_case(row): row for row in frame.filter(job=_YOURS).iter_rows(named=True)}
    losses = {case: show(row["slowdown"] - 1, "share") for case, row in yours.items()}
    packed_loss, _, scattered_loss, guaranteed_loss = losses.values()
    scattered = yours["Scattered"]
    placing_loss = show(scattered["slowdown"] * scattered["alone"] / scattered["time"] - 1, "share")
    guarantee = f"With a guaranteed share of the uplinks it would be {guaranteed_loss}."
    if guaranteed_loss == scattered_loss:
        guarantee = "A guaranteed share of the uplinks would change nothing."
    bars = {
        case: {"Alone": row["alone"], "Added by the others": max(row["time"] - row["alone"], 0)}
        for case, row in yours.items()
    }
    return View(
        result=frame,
        call=call("ic.studies.tenants", jobs),
        message=(
            f"Your step takes {packed_loss} longer if the jobs are packed, and {scattered_loss} "
            f"longer if they are scattered. Scattered with no neighbours, it is {placing_loss} "
            f"longer. {guarantee}"
        ),
        figures=losses,
        plots=[Bars(bars, Axis("Your step", "time", unit="ms"))],
        data=frame.drop("caveats"),
        details=html_table(
            ["Case", "Job", "Step", "Times as long as packed and alone"],
            (
                [_case(row), row["job"], show(row["time"], "time"), show(row["slowdown"])]
                for row in frame.iter_rows(named=True)
            ),
        ),
        caveats=[sharing.RESTS_ON_THEORY],
    )


def _case(row: dict[str, Any]) -> str:
    return sentence_case(row["placement"]) + (", guaranteed" if row["guaranteed"] else "")
