"""The explorer of the fastest training plans."""

import functools
from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Bars
from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import name_of
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show
from icmodel.core.markup import html_table
from icmodel.core.units import DAY, HOUR
from icmodel.models.transformer import Transformer
from icmodel.studies.plans import SPLIT, best_splits
from icmodel.training.lost_time import GPU_MTBF
from icmodel.training.plan import Plan
from icmodel.training.plan_fields import describe_plan
from icmodel.training.run import TrainingRun
from icmodel.training.space import TooManyPlans
from icmodel.training.step import TrainingStep, training_step
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import Code, call
from icmodel.widgets._kit.explorer import Explorer, progress
from icmodel.widgets._kit.fields import Typed
from icmodel.widgets._kit.view import View
from icmodel.widgets._training_job import (
    MOST_PLANS,
    PLANNED_CLUSTER,
    TOKENS,
    job_fields,
    launch_block,
    too_many_plans,
)

_PRICES = (1, 1.5, 2, 2.5, 3, 4, 5, 7, 10)
_TIME_TO_TRAIN = Axis("Time to train", "time", unit="days")


def best_plans(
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
    tokens: float | str = "15T tokens",
    gpu_hour_price: float | str = "$3.00",
    gpu_mtbf: float | str | None = None,
    checkpoint_time: float | str | None = None,
    storage_bandwidth: float | str | None = None,
    restart_time: float | str = "10 min",
    **cluster_fields: object,
) -> Explorer:
    """The fastest plans on a cluster, and the time and cost of training with the best.

    Parameters
    ----------
    cluster : Cluster, optional
        By default, 128 DGX H100.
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
    tokens : float or str, default "15T tokens"
        Tokens to train on.
    gpu_hour_price : float or str, default "$3.00"
        USD per GPU and hour.
    gpu_mtbf : float or str, optional
        One GPU's mean time between failures, in seconds. By default Llama 3's.
    checkpoint_time : float or str, optional
        Seconds for which a checkpoint stops the job. By default the next gives them.
    storage_bandwidth : float or str, optional
        Bytes/s at which the job writes a checkpoint. By default as for `TrainingStep.train`.
    restart_time : float or str, default "10 min"
        Seconds from a failure until the job runs again.
    **cluster_fields
        Changes to the cluster, such as ``nodes=64``.

    Returns
    -------
    Explorer
        Its result is that of `TrainingStep.train`, for the first plan of `studies.best_splits`.

    Examples
    --------
    >>> job = {"model": "llama3-8b", "tokens": "3T tokens", "gpu_hour_price": "$2.20"}
    >>> run = ic.widgets.best_plans(nodes=1, **job).result
    >>> round(run.cost / run.gpu_hours, 2)
    2.2
    """
    fields = job_fields() | {
        "tokens": TOKENS,
        "cluster": ClusterField(default=PLANNED_CLUSTER),
        "gpu_hour_price": Typed("Price per GPU-hour", "money", _PRICES, least=0, most=1e6),
        "gpu_mtbf": Typed(
            "A GPU's time between failures", "time", blank=f"{GPU_MTBF / HOUR:,.0f} h", more=True
        ),
        "checkpoint_time": Typed("Checkpoint time", "time", blank="from the storage", more=True),
        "storage_bandwidth": Typed("Storage", "bandwidth", blank="0.12 GB/s a GPU", more=True),
        "restart_time": Typed("Restart time", "time", least=0, more=True),
    }
    return Explorer("best_plans", _view, fields, locals(), slow=True)


def _view(
    *,
    cluster: Cluster,
    model: Transformer,
    tokens: float,
    gpu_hour_price: float,
    gpu_mtbf: float | None,
    checkpoint_time: float | None,
    storage_bandwidth: float | None,
    restart_time: float,
    **job: Any,
) -> View:
    terms: dict[str, Any] = {
        "gpu_hour_price": gpu_hour_price,
        "gpu_mtbf": gpu_mtbf or GPU_MTBF,
        "checkpoint_time": checkpoint_time,
        "storage_bandwidth": storage_bandwidth,
        "restart_time": restart_time,
    }
    steps = _fastest_steps(model, cluster, **job)
    runs = {name: step.train(tokens, **terms) for name, step in steps.items()}
    times = {name: _time_by_part(steps[name], run) for name, run in runs.items()}
    first = next(iter(steps))
    step = steps[first]
    run = runs[first]
    step_call = call("ic.training_step", model, cluster, step.plan)
    return View(
        result=run,
        call=Code(step_call + call(".train", tokens, **terms)),
        message=(
            f"{name_of(model)} trains on {show(tokens)} tokens in {show(run.days * DAY, 'time')} "
            f"on {cluster_name(cluster)}. The best plan is "
            f"{describe_plan(step.plan, cluster.gpus)}."
        ),
        figures={
            "Time to train": show(run.days * DAY, "time"),
            "80% range": f"{show(run.days_range[0])} to {show(run.days_range[1])} days",
            "Rent": show(run.cost or 0, "money"),
            "MFU": show(step.mfu, "share"),
            "Restarts": f"{run.failures:,.0f}",
        },
        plots=[Bars(times, _TIME_TO_TRAIN, pinned=[first])],
        data=pl.DataFrame(
            [(name, *piece) for name, parts in times.items() for piece in parts.items()],
            schema=["plan", "part", "time"],
            orient="row",
        ),
        details=_table(list(steps.values())) + launch_block(step),
        explain=run.explain,
        caveats=run.caveats,
    )


@functools.lru_cache(maxsize=8)  # so that another price or number of tokens needs no new search
def _fastest_steps(model: Transformer, cluster: Cluster, **job: Any) -> dict[str, TrainingStep]:
    """A step of the best plan of each split, fastest first, by its place and its split."""
    try:
        splits = best_splits(model, cluster, most_plans=MOST_PLANS, progress=progress, **job)
    except TooManyPlans:
        raise too_many_plans(MOST_PLANS) from None
    steps = {}
    for place, row in enumerate(splits.iter_rows(named=True), 1):
        ways = [f"{name} {row[name]}" for name in SPLIT if row[name] > 1]
        name = ", ".join([f"{place}. dp {row['dp']}", *ways])
        steps[name] = training_step(model, cluster, Plan.from_row(row))
    return steps


def _time_by_part(step: TrainingStep, run: TrainingRun) -> dict[str, float]:
    """Seconds of the whole run in each part of the step, and in checkpoints and failures."""
    seconds = run.days * DAY
    steps = seconds * run.useful_share / step.time
    parts = {part: time * steps for part, time in step.breakdown.items()}
    return parts | {"checkpoints, failures": seconds * (1 - run.useful_share)}


def _table(steps: list[TrainingStep]) -> str:
    rows = [
        [
            f"{place}. {describe_plan(step.plan, step.cluster.gpus)}",
            show(step.time, "time"),
            show(step.mfu, "share"),
            show(step.memory.total, "size"),
        ]
        for place, step in enumerate(steps, 1)
    ]
    return html_table(["The best plan of each split", "Step", "MFU", "Memory per GPU"], rows)
