"""The explorer of training across sites."""

from dataclasses import replace
from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Lines
from icmodel.charts.names import in_gigabits, shared_caveats
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show
from icmodel.core.markup import html_table
from icmodel.hardware.wan import Wan
from icmodel.models.transformer import Transformer
from icmodel.studies.sites import ONE_SITE, TOGETHER, USUAL_SYNC, training_across_sites
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer, progress
from icmodel.widgets._kit.fields import Typed
from icmodel.widgets._kit.view import View
from icmodel.widgets._training_job import PLANNED_CLUSTER, job_fields

_DISTANCES = (1e3, 10e3, 80e3, 300e3, 1500e3, 6000e3)
_WAYS = {
    TOGETHER: "All at one site",
    ONE_SITE: "One site alone",
    "data": "Data parallelism crosses",
    "pipeline": "The pipeline crosses",
    "seldom sync": "Sites sync seldom",
}
_SHARE = Axis("Speed against one site", "share")


def two_sites(
    cluster: Cluster | None = None,
    *,
    distance: float | str = "80 km",
    bandwidth: float | str = "3.2 Tb/s",
    window: float | str | None = None,
    site_count: int | str = 2,
    site_sync_every: int | str = USUAL_SYNC,
    model: Transformer | str = "llama3-70b",
    seq_len: int | str = 8192,
    global_batch: int | str = 1024,
    precision: str = "bf16",
    stack: str | None = None,
    **cluster_fields: object,
) -> Explorer:
    """Each way to train across sites, against having all of the GPUs in one place.

    Parameters
    ----------
    cluster : Cluster, optional
        The nodes of all sites together. By default, 128 DGX H100.
    distance : float or str, default "80 km"
        Metres of fibre between two sites.
    bandwidth : float or str, default "3.2 Tb/s"
        Bytes/s out of each site.
    window : float or str, optional
        The bytes that one connection has in flight. By default as in `Wan`.
    site_count : int or str, default 2
        The sites.
    site_sync_every : int or str, default 100
        The steps between syncs, where sites train on their own.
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
    **cluster_fields
        Changes to the cluster, such as ``nodes=64``.

    Returns
    -------
    Explorer
        Its result is that of `studies.training_across_sites`.

    Examples
    --------
    >>> ic.widgets.two_sites(model="gpt2", seq_len=1024, nodes=2).result["share"][0]
    1.0
    """
    job = job_fields()
    fields = {
        "distance": Typed("Fibre between sites", "distance", _DISTANCES, most=4e7),
        "bandwidth": Typed("Link between sites", "bit rate"),
        "model": job["model"],
        "global_batch": job["global_batch"],
        "cluster": ClusterField(default=PLANNED_CLUSTER),
        "site_sync_every": Typed("Steps between syncs", "count", (10, 30, 100, 500), least=2),
        "site_count": Typed("Sites", "count", (2, 3, 4), least=2, most=64, more=True),
        "window": Typed("Window of a connection", "size", blank="as measured", more=True),
        **{name: replace(job[name], more=True) for name in ("seq_len", "precision", "stack")},
    }
    return Explorer("two_sites", _view, fields, locals(), slow=True)


def _view(
    cluster: Cluster,
    model: Transformer | str,
    distance: float,
    bandwidth: float,
    window: float | None,
    site_count: int,
    **job: Any,
) -> View:
    apart = cluster.replace(sites=site_count, wan=Wan(bandwidth, distance, window=window))
    job["distances"] = sorted({*_DISTANCES, distance})
    frame = training_across_sites(model, apart, progress=progress, **job)
    ways = {row["way"]: row for row in frame.filter(pl.col("distance").is_null()).to_dicts()}
    shares = {way: row["share"] for way, row in ways.items() if row["share"] is not None}
    curves = {
        _WAYS[way]: (rows["distance"] / 1e3, rows["share"])
        for (way,), rows in frame.drop_nulls("distance").group_by("way", maintain_order=True)
        if way != TOGETHER
    }
    kilometres = Axis("Kilometres of fibre, with the same plans", log=True)
    return View(
        result=frame,
        call=call("ic.studies.training_across_sites", model, apart, **job),
        message=_message(shares, distance, bandwidth),
        figures={
            _WAYS[way]: show(each, "share") for way, each in shares.items() if way != TOGETHER
        },
        plots=[Lines(curves, kilometres, _SHARE, rule=distance / 1e3)],
        data=frame.drop("caveats"),
        details=html_table(
            ["Way", "Step", "Tokens a second", "Best plan"],
            (
                [_WAYS[way], show(row["time"], "time"), show(row["tokens_per_second"]), row["plan"]]
                for way, row in ways.items()
                if row["plan"]
            ),
        ),
        caveats=shared_caveats({_WAYS[way]: row["caveats"] for way, row in ways.items()}),
    )


def _message(shares: dict[str, float], distance: float, bandwidth: float) -> str:
    in_step = {way: shares[way] for way in ("data", "pipeline") if way in shares}
    if not in_step:
        return "No plan divides evenly among the sites. Change the nodes or the batch."
    best = max(in_step, key=in_step.__getitem__)
    split = (
        "each site holds whole copies of the model"
        if best == "data"
        else "each site holds some of the layers"
    )
    text = (
        f"Over {show(distance / 1e3)} km at {in_gigabits(bandwidth)}, the job keeps "
        f"{show(in_step[best], 'share')} of the speed that it would have at one site. In the best "
        f"plan, {split}."
    )
    if shares.get(ONE_SITE, 0) > in_step[best]:
        text += " One of the sites alone is faster."
    return text
