"""The explorer of data-parallel scaling."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from icmodel.accuracy.scaling import ScalingRun, like_runs
from icmodel.charts.basic import Bars, Lines
from icmodel.charts.names import in_gigabits
from icmodel.charts.results import GPUS_AXIS, RATIO_AXIS, STEP_AXIS
from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.core.display import counted, show
from icmodel.jobs.data_parallel import (
    DataParallel,
    data_parallel,
    limit_at_any_rate,
    preset,
)
from icmodel.jobs.traffic import DDP_BUCKET, FSDP_LAYERS
from icmodel.studies.scaling import on_fewest_ports, scaling_by_size
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, ModelBytes, Preset, Settings, Tick, Typed
from icmodel.widgets._kit.view import View

_TENTHS = [step / 10 for step in range(11)]
_ON_THE_DOTS = (
    "The dots are published runs of other jobs and hardware. Each is drawn because, on its number "
    "of GPUs, its communication should take about the same share of its compute as this job's."
)


def scaling(
    cluster: Cluster | None = None,
    *,
    workload: str | None = "llama3-8b",
    gradient_size: float | str | None = None,
    compute_time: float | str | None = None,
    overlap: float | str = 0,
    target: float | str = 0.9,
    bucket_size: float | str | None = DDP_BUCKET,
    sharded: bool = False,
    layers: int | str = FSDP_LAYERS,
    sync_every: int | str = 1,
    overhead: float | str | None = None,
    input_time: float | str = 0,
    scaling: str = "weak",
    **cluster_fields: object,
) -> Explorer:
    """How well a data-parallel job scales, and the network bandwidth that it needs.

    Parameters
    ----------
    cluster : Cluster, optional
        By default, 16 DGX H100 on 100 Gb/s RoCE.
    workload : str, default "llama3-8b"
        An id of ``table("workloads")``, which fills in the next two where they are not given.
    gradient_size : float or str, optional
        Bytes of gradients.
    compute_time : float or str, optional
        Seconds of compute per step, on one GPU alone.
    overlap : float or str, default 0
        The share of the communication that compute can hide.
    target : float or str, default 0.9
        The acceleration ratio for which the needed bandwidth is worked out.
    bucket_size : float, str or None, default "25 MiB"
        The most bytes of one all-reduce. None sends the gradients as one.
    sharded : bool, default False
        Whether the job is fully sharded (FSDP).
    layers : int or str, default 32
        The parts in which a sharded job gathers its weights.
    sync_every : int or str, default 1
        The steps from one exchange of gradients to the next.
    overhead : float or str, optional
        Seconds that stragglers and host work add to a step. By default, as fitted.
    input_time : float or str, default 0
        Seconds to load a step's data, on one GPU alone.
    scaling : {"weak", "strong"}, default "weak"
        Whether every GPU gets that much work, or the GPUs share it.
    **cluster_fields
        Changes to the cluster, such as ``nodes=64``.

    Returns
    -------
    Explorer
        Its result is that of `data_parallel`.

    Examples
    --------
    >>> explorer = ic.widgets.scaling(gradient_size="14 GB", compute_time="0.8 s", overlap=0)
    >>> explorer.result.all_reduce.size
    14000000000.0
    """
    workloads = {row["name"]: key for key, row in tables.rows("workloads").items()}
    fields = {
        "workload": Preset("Your job", workloads, _fill),
        "gradient_size": ModelBytes("Gradients"),
        "compute_time": Typed("Compute per step", "time"),
        "overlap": Typed("Overlap", "share", _TENTHS, least=0),
        "target": Typed("Target ratio", "share", (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)),
        "bucket_size": Typed("Bucket size", "size", blank="one message"),
        "sharded": Tick("Sharded (FSDP)"),
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 16, network="roce-100", nics_per_node=8),
            front=("node", "nodes", "network", "nics_per_node"),
        ),
        "layers": Typed("Sharded layers", "count", most=10_000, more=True),
        "sync_every": Typed("Steps between syncs", "count", (1, 2, 4, 8, 16, 64, 500), more=True),
        "overhead": Typed(
            "Stragglers and host work", "time", blank="as fitted", least=0, more=True
        ),
        "input_time": Typed("Data loading per step", "time", least=0, more=True),
        "scaling": Choice(
            "Scaling",
            {"Weak: same work per GPU": "weak", "Strong: same work in all": "strong"},
            more=True,
        ),
    }
    return Explorer("scaling", _view, fields, locals())


def _fill(workload: str, settings: Settings) -> dict[str, float]:
    size, seconds = preset(workload, settings["cluster"])
    return {"gradient_size": size, "compute_time": float(f"{seconds:.3g}")}


def _view(
    cluster: Cluster, gradient_size: float, compute_time: float, target: float, **options: Any
) -> View:
    job = (gradient_size, compute_time, cluster)
    step = data_parallel(*job, **options)
    overlap = options["overlap"]
    extremes = {"No overlap": 0.0, "Full overlap": 1.0}
    overlaps = {f"{show(overlap, 'share')} overlap": overlap}
    overlaps |= {name: each for name, each in extremes.items() if each != overlap}
    swept: dict[str, Any] = options | {"overlap": list(overlaps.values())}
    frame = scaling_by_size(*job, **swept)
    parts = {name: float(seconds) for name, seconds in step.breakdown.items()}
    needed, sentence = _needed(step, target)
    highest, lowest = (step.compute_time / end for end in step.interval)
    like = like_runs(step) if options["scaling"] == "weak" else []
    return View(
        result=step,
        call=call("ic.data_parallel", *job, **options),
        message=(
            f"On {counted(cluster.gpus, 'GPU')} the acceleration ratio is "
            f"{show(step.acceleration_ratio, 'share')}. {sentence}"
        ),
        figures={
            "Acceleration ratio": show(step.acceleration_ratio, "share"),
            "80% range": f"{lowest:.0%} to {highest:.0%}",
            "Exposed traffic": show(step.breakdown["communication"], "time"),
            "Stragglers, host": show(step.overhead, "time"),
            f"Per node, for {show(target, 'share')}": needed,
        },
        plots=[
            _ratios(frame, overlaps, like, cluster),
            Bars({"One step": parts}, STEP_AXIS),
        ],
        data=frame,
        details=f"<p>{_ON_THE_DOTS}</p>",
        explain=step.explain,
        caveats=step.caveats,
        sources={f"Runs of {run.publisher}": run.source for run in like},
    )


def _ratios(
    frame: pl.DataFrame, overlaps: dict[str, float], like: Sequence[ScalingRun], cluster: Cluster
) -> Lines:
    by_name = {name: frame.filter(overlap=overlap) for name, overlap in overlaps.items()}
    own = next(iter(by_name.values()))
    dots = [run.cluster.gpus for run in like], [run.baseline_time / run.time for run in like]
    return Lines(
        {name: (rows["gpus"], rows["acceleration_ratio"]) for name, rows in by_name.items()},
        GPUS_AXIS,
        RATIO_AXIS,
        points={"Published runs that communicate as much": dots} if like else None,
        band=(own["gpus"], own["ratio_low"], own["ratio_high"]),
        rule=cluster.gpus,
        height=170,
    )


def _needed(step: DataParallel, target: float) -> tuple[str, str]:
    """The bandwidth that the target needs at the step's own overlap: a figure, and a sentence."""
    cluster = step.all_reduce.cluster
    goal = show(target, "share")
    if cluster.link is None or cluster.domains == 1:
        return "no network", "These GPUs need no network; add nodes to size one."
    if step.input_time * target > step.compute_time:
        return "out of reach", f"No network reaches {goal} until the data loads faster."
    found = on_fewest_ports(step, target)
    if found is None:
        limit = limit_at_any_rate(float(step.all_reduce.size), cluster)
        return "out of reach", (
            f"Faster links alone cannot reach {goal}, since the limit would then be: {limit}. "
            'Try more "Overlap", another kind of "Network" or a lower "Target ratio".'
        )
    ports, needed = found
    rate = in_gigabits(float(needed.bandwidth))
    sentence = f"For traffic alone to leave {goal}, a node needs {rate}"
    if needed.needs_larger_buckets:
        sentence += " and gradients in one message"
    if ports > cluster.ports_per_node:
        return rate, (
            f"{sentence}, on at least {ports} ports: {counted(cluster.ports_per_node, 'port')} "
            "cannot carry that at any speed of link."
        )
    return rate, f"{sentence}; it has {in_gigabits(cluster.link.bandwidth * ports)}."
