"""The best training plans: for each split of one cluster, and for each size of several."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np
import polars as pl

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.core import units
from icmodel.hardware.parts import usable_memory
from icmodel.models.transformer import Transformer
from icmodel.studies.candidates import named_clusters
from icmodel.studies.frames import frame_of, whole_numbers
from icmodel.training.feasible import NoPlanFits
from icmodel.training.grid import Grid
from icmodel.training.memory import training_memory
from icmodel.training.plan import Plan
from icmodel.training.plan_fields import describe_plan
from icmodel.training.search import fastest_plan, search
from icmodel.training.space import Space
from icmodel.training.step import training_step

SPLIT = ("tp", "pp", "cp", "ep")
_SHORTLIST = 2000  # plans; keeping them all can take gigabytes


def with_best_split(
    model: Transformer, cluster: Cluster, plan: Plan, free: Collection[str]
) -> Plan:
    """The plan with its `free` fields chosen to be the fastest that run.

    With tp, pp or cp free, it may also leave GPUs idle or move the batch. If its stack refuses
    them all, they are the fastest that fit. If none fit they take the least memory, and if none
    are valid the plan stays as it is.
    """
    options = {name: each for name, each in dataclasses.asdict(plan).items() if name not in free}
    sizing = ["used_gpus", "global_batch", "requested_batch"]
    if {"tp", "pp", "cp"} & set(free):
        del options["used_gpus"]
    else:
        options["batch_tolerance"] = 0
    space = Space(model, options.pop("seq_len"), options.pop("global_batch"), options)
    with contextlib.suppress(NoPlanFits):
        best = fastest_plan(space, cluster)
        return plan.replace(**{name: getattr(best, name) for name in (*free, *sizing)})

    def memory(split: Plan) -> float:
        return float(training_memory(Grid.of(model, split, cluster.gpus)).total)

    valid = {
        plan.replace(tp=int(grid.tp), pp=int(grid.pp), cp=int(cp), ep=int(ep)): None
        for grid in space.with_batch(plan.global_batch).grids(cluster.gpus)
        for cp, ep in itertools.product(np.ravel(grid.cp), np.ravel(grid.ep))
    }
    usable = usable_memory(cluster.gpu)
    if fitting := [split for split in valid if memory(split) <= usable]:
        return min(fitting, key=lambda split: training_step(model, cluster, split).time)
    return min(valid, key=memory, default=plan)


def best_splits(
    model: Transformer | str,
    cluster: Cluster,
    *,
    seq_len: int,
    global_batch: int,
    limit: int = 6,
    most_plans: int | None = None,
    progress: Callable[[str], None] | None = None,
    **options: object,
) -> pl.DataFrame:
    """The fastest plan for each split into tensor, pipeline, context and expert ranks.

    The top rows of `search_plans` mostly differ in small ways; these are the real alternatives.
    Only splits that have one of the 2,000 fastest plans are listed.

    Parameters
    ----------
    model : Transformer or str
        The model, or whatever `transformer` takes.
    cluster : Cluster
        The GPUs. A plan leaves some idle where that is faster.
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per step.
    limit : int, default 6
        The most rows.
    most_plans : int, optional
        Refuse a search of more plans than this on one cluster. Several million take a second.
    progress : callable, optional
        Called with a few words on how far the search has come.
    **options
        Fields of `Plan` to set or to hold to some values, as for `search_plans`.

    Returns
    -------
    polars.DataFrame
        Fastest first, the columns of `search_plans`, then `mfu`, the step's `breakdown` in seconds
        and `caveats`.

    Examples
    --------
    >>> pair = ic.Cluster("dgx-h100", gpus_per_node=2)
    >>> splits = ic.studies.best_splits("gpt2", pair, seq_len=1024, global_batch=8, cp=1)
    >>> sorted(splits.select("dp", "tp", "pp").rows())
    [(1, 1, 2), (1, 2, 1), (2, 1, 1)]
    """
    cluster = as_cluster(cluster)
    limit = units.count(limit, "limit")
    space = Space(model, seq_len, global_batch, options, most_plans=most_plans, progress=progress)
    shortlist = search(space, cluster, _SHORTLIST)
    plans = shortlist.unique(SPLIT, keep="first", maintain_order=True).head(limit)
    steps = [training_step(space.model, cluster, Plan.from_row(row)) for row in plans.to_dicts()]
    details = [
        {"mfu": step.mfu, "breakdown": step.breakdown, "caveats": list(step.caveats)}
        for step in steps
    ]
    return plans.hstack(frame_of(details, mfu=float, breakdown=None, caveats=list[str]))


def training_by_size(
    model: Transformer | str,
    clusters: Mapping[str, Cluster],
    nodes: int | Iterable[int],
    *,
    seq_len: int,
    global_batch: int,
    most_plans: int | None = None,
    progress: Callable[[str], None] | None = None,
    **options: object,
) -> pl.DataFrame:
    """How training scales: each cluster at each size, under the best plan for that size.

    Parameters
    ----------
    model : Transformer or str
        The model, or whatever `transformer` takes.
    clusters : mapping of str to Cluster
        The candidates by name.
    nodes : int or iterable of int
        The node counts, which replace the clusters' own.
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per step, at every size.
    most_plans : int, optional
        Refuse a search of more plans than this on one cluster. Several million take a second.
    progress : callable, optional
        Called with a few words on how far the search has come.
    **options
        Fields of `Plan` to set or to hold to some values, as for `search_plans`.

    Returns
    -------
    polars.DataFrame
        A row for each `name` and count of `nodes`: `gpus`, the `time` of a step in seconds,
        `tokens_per_second`, `acceleration_ratio`, `mfu`, the `plan` in words and `caveats`. Where
        no plan fits, the figures are null and the caveat says why.

    Examples
    --------
    Training takes about 16 bytes a parameter, so 70 billion do not fit in one node's 640 GB:

    >>> clusters = {"H100": ic.Cluster("dgx-h100")}
    >>> work = {"seq_len": 4096, "global_batch": 64, "tp": 8}
    >>> sizes = ic.studies.training_by_size("llama3-70b", clusters, [1, 4], **work)
    >>> sizes.drop_nulls("time")["gpus"].to_list()
    [32]
    """
    candidates = named_clusters(clusters)
    counts = whole_numbers(nodes, "nodes")
    space = Space(model, seq_len, global_batch, options, most_plans=most_plans, progress=progress)
    rows = []
    for name, count in itertools.product(candidates, counts):
        cluster = candidates[name].replace(nodes=count)
        size = {"nodes": count, "gpus": cluster.gpus}
        rows.append({"name": name, **size, **_best_step(space, cluster)})
    return frame_of(
        rows,
        name=str,
        nodes=int,
        gpus=int,
        time=float,
        tokens_per_second=float,
        acceleration_ratio=float,
        mfu=float,
        plan=str,
        caveats=list[str],
    )


def _best_step(space: Space, cluster: Cluster) -> dict[str, object]:
    """The figures of a step under the best plan, or only the reason why no plan fits."""
    try:
        plan = fastest_plan(space, cluster)
    except NoPlanFits as reason:
        return {"caveats": [str(reason)]}
    step = training_step(space.model, cluster, plan)
    return {
        "time": step.time,
        "tokens_per_second": step.tokens_per_second,
        "acceleration_ratio": step.acceleration_ratio,
        "mfu": step.mfu,
        "plan": describe_plan(plan, cluster.gpus),
        "caveats": list(step.caveats),
    }
