"""Training across sites: each way to do it, against having all of the GPUs in one place."""

from collections.abc import Callable, Iterable

import polars as pl

from icmodel.clusters.cluster import Cluster, as_cluster, nodes_per_site
from icmodel.core import units
from icmodel.core.errors import InputError
from icmodel.core.types import Distance
from icmodel.models.transformer import Transformer
from icmodel.studies.frames import frame_of
from icmodel.training.feasible import NoPlanFits
from icmodel.training.plan_fields import describe_plan
from icmodel.training.search import fastest_plan
from icmodel.training.space import Space
from icmodel.training.step import training_step

TOGETHER = "all at one site"
ONE_SITE = "one of the sites alone"
USUAL_SYNC = 100  # steps, as in INTELLECT-1 (arXiv:2412.01152)


def training_across_sites(
    model: Transformer | str,
    cluster: Cluster,
    *,
    seq_len: int,
    global_batch: int,
    site_sync_every: int = USUAL_SYNC,
    distances: Distance | None = None,
    progress: Callable[[str], None] | None = None,
    **options: object,
) -> pl.DataFrame:
    """The best plan for each way to cross between sites, and for two ways not to.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    cluster : Cluster
        One with a `wan`. The plans that cross use all of it.
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per optimizer step.
    site_sync_every : int, default 100
        The steps between syncs, for the way in which sites train on their own.
    distances : Distance, optional
        Further metres of fibre, at which the same plans are timed too.
    progress : callable, optional
        Called with a line of text as the searches go on.
    **options
        Fields of `Plan` to set or hold, as for `search_plans`.

    Returns
    -------
    polars.DataFrame
        A row for each `way`: "all at one site", "one of the sites alone", "data", "pipeline" and
        "seldom sync". Each has the step `time` in seconds, `tokens_per_second`, their `share` of
        the first row's, its `plan` in words and its `caveats`. These rows have a null `distance`;
        those for `distances` follow. Where no plan fits, the figures are null.

    Examples
    --------
    >>> apart = ic.Cluster("dgx-h100", 4, wan=ic.Wan("10 Gb/s", distance="1500 km"))
    >>> ways = ic.studies.training_across_sites("llama3-8b", apart, seq_len=4096, global_batch=256)
    >>> ways.filter(way="data")["share"].item() < ways.filter(way="pipeline")["share"].item()
    True
    """
    cluster = as_cluster(cluster)
    wan = cluster.wan
    if wan is None or cluster.site_count == 1:
        raise InputError(
            "cluster needs two nodes or more and a wan, such as Wan('3.2 Tb/s', '80 km').",
            "no-wan",
            "wan",
        )
    every = units.count(site_sync_every, "site_sync_every", least=2)
    further = [] if distances is None else units.quantity(distances, "distance", "distances")
    together = cluster.replace(sites=None, wan=None)
    crossing: dict[str, object] = {"used_gpus": None}
    ways: dict[str, tuple[Cluster, dict[str, object]]] = {
        TOGETHER: (together, {}),
        ONE_SITE: (together.replace(nodes=nodes_per_site(cluster)), {}),
        "data": (cluster, crossing),
        "pipeline": (cluster, crossing | {"across_sites": "pipeline"}),
        "seldom sync": (cluster, crossing | {"site_sync_every": every}),
    }
    rows: list[dict[str, object]] = []
    for way, (hardware, fields) in ways.items():
        space = Space(model, seq_len, global_batch, options | fields, progress=progress)
        try:
            plan = fastest_plan(space, hardware)
        except NoPlanFits as error:
            if way == TOGETHER:
                raise
            rows.append({"way": way, "caveats": [error.note]})
            continue
        for distance in [None, *(further if isinstance(further, Iterable) else [further])]:
            moved = hardware
            if distance is not None and hardware.wan:
                moved = hardware.replace(wan=wan.replace(distance=distance, latency=None))
            step = training_step(space.model, moved, plan)
            rows.append(
                {
                    "way": way,
                    "distance": distance,
                    "time": step.time,
                    "tokens_per_second": step.tokens_per_second,
                    "plan": describe_plan(plan, hardware.gpus),
                    "caveats": list(step.caveats) if distance is None else [],
                }
            )
    figures = dict.fromkeys(("distance", "time", "tokens_per_second", "share"), float)
    frame = frame_of(rows, way=str, **figures, plan=str, caveats=list[str])
    rate = pl.col("tokens_per_second")
    return frame.with_columns(share=rate / rate.first()).sort("distance", maintain_order=True)
