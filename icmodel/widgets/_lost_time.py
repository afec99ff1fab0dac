"""The explorer of the hours that a network's failures cost a long job."""

from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Bars
from icmodel.charts.citations import cited
from icmodel.charts.names import sentence_case, show_range
from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.core.display import show
from icmodel.core.markup import html_table
from icmodel.network.failures import NETWORK_CAUSES
from icmodel.studies.failures import AS_GIVEN, USUAL_CHECKPOINT, USUAL_DAYS, lost_time_by_design
from icmodel.training.lost_time import RATES_ESTIMATED
from icmodel.training.run import RESTART_TIME
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Typed
from icmodel.widgets._kit.view import View


def lost_time(
    cluster: Cluster | None = None,
    *,
    days: float | str = USUAL_DAYS,
    checkpoint_time: float | str = USUAL_CHECKPOINT,
    restart_time: float | str = RESTART_TIME,
    **cluster_fields: object,
) -> Explorer:
    """The hours that a long job loses to its network, and what would change them.

    Parameters
    ----------
    cluster : Cluster, optional
        By default, 256 DGX H100 on 400G RoCE.
    days : float or str, default 90
        The days of work, were it never interrupted.
    checkpoint_time : float or str, default 10
        Seconds for which a checkpoint stops the job.
    restart_time : float or str, default 600
        Seconds from a failure until the job runs again.
    **cluster_fields
        Changes to the cluster, such as ``nodes=512``.

    Returns
    -------
    Explorer
        Its result is that of `studies.lost_time_by_design`.

    Examples
    --------
    >>> ic.widgets.lost_time(nodes=1).result["cause"].to_list()
    ['checkpoints', 'GPUs, hosts and software']
    """
    fields = {
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 256, network="roce-400"),
            front=("node", "nodes", "network", "fabric_kind"),
        ),
        "days": Typed("Days of work", "number", (7, 30, 90, 180, 365), most=10_000),
        "checkpoint_time": Typed("A checkpoint takes", "time", (1, 10, 60, 300)),
        "restart_time": Typed("A restart takes", "time", (60, 300, 600, 1800, 3600), least=0),
    }
    return Explorer("lost_time", _view, fields, locals())


def _view(cluster: Cluster, **run: Any) -> View:
    frame = lost_time_by_design(cluster, **run)
    own = frame.filter(design=AS_GIVEN)
    of_network = pl.col("cause").is_in(NETWORK_CAUSES)
    network = own.filter(of_network).sum().row(0, named=True)
    ends = show_range((network["hours_low"], network["hours_high"]))
    in_all = show(own["hours"].sum())
    drawn = frame.filter(of_network) if cluster.domains > 1 else frame
    bars = {
        sentence_case(design): dict(rows.select("cause", "hours").rows())
        for (design,), rows in drawn.group_by("design", maintain_order=True)
    }
    problem = cluster.fabric and cluster.fabric.problem
    rates = tables.rows("failure_rates").values()
    return View(
        result=frame,
        call=call("ic.studies.lost_time_by_design", cluster, **run),
        message=(
            f"In {show(run['days'])} days of work, the network's failures cost "
            f"{show(network['hours'])} hours ({ends}), of {in_all} that are lost in all."
        ),
        figures={
            "Hours, by the network": show(network["hours"]),
            "Its interruptions": show(network["interruptions"]),
            "Hours in all": in_all,
        },
        plots=[Bars(bars, Axis("Hours lost"))],
        data=frame,
        details=html_table(
            ["Cause", "Hours", "Lowest", "Highest", "Interruptions"],
            ([sentence_case(cause), *map(show, rest)] for _, cause, *rest in own.iter_rows()),
        ),
        caveats=[*([problem] if problem else []), RATES_ESTIMATED],
        sources={sentence_case(row["name"]): cited(row) for row in rates},
    )
