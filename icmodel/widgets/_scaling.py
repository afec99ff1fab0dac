"""The explorer of data-parallel scaling."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Lines
from icmodel.charts.names import in_gigabits
from icmodel.clusters.cluster import Cluster
from icmodel.core import tables, units
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError
from icmodel.jobs.data_parallel import (
    DataParallel,
    data_parallel,
    limit_at_any_rate,
    preset,
    required_bandwidth,
)
from icmodel.studies.scaling import scaling_by_size
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Preset, Settings, Typed
from icmodel.widgets._kit.view import View

_TENTHS = [step / 10 for step in range(11)]
_GPUS = Axis("GPUs", log=True, base=2)


@dataclass(frozen=True, eq=False)
class _Gradients(Typed):
    """A size, where "7B" would be seven bytes and is meant as a count of parameters."""

    def checked(self, argument: Any) -> float | None:
        """The bytes."""
        units.refuse_parameter_count(argument, self.label)
        return super().checked(argument)


def scaling(
    cluster: Cluster | None = None,
    *,
    workload: str | None = "llama3-8b",
    gradient_size: float | str | None = None,
    compute_time: float | str | None = None,
    overlap: float | str = 0,
    target: float | str = 0.9,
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
        "gradient_size": _Gradients("Gradients", "size"),
        "compute_time": Typed("Compute per step", "time"),
        "overlap": Typed("Overlap", "share", _TENTHS, least=0),
        "target": Typed("Target ratio", "share", (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)),
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 16, network="roce-100", nics_per_node=8),
            front=("node", "nodes", "network", "nics_per_node"),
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
    cluster: Cluster,
    gradient_size: float,
    compute_time: float,
    overlap: float,
    target: float,
    input_time: float,
    scaling: str,
) -> View:
    job = (gradient_size, compute_time, cluster)
    step = data_parallel(*job, overlap=overlap, input_time=input_time, scaling=scaling)
    extremes = {"No overlap": 0.0, "Full overlap": 1.0}
    overlaps = {f"{show(overlap, 'share')} overlap": overlap}
    overlaps |= {name: each for name, each in extremes.items() if each != overlap}
    frame = scaling_by_size(*job, overlap=overlaps.values(), input_time=input_time, scaling=scaling)
    needed, sentence = _needed(step, target)
    return View(
        result=step,
        call=call(
            "ic.data_parallel", *job, overlap=overlap, input_time=input_time, scaling=scaling
        ),
        message=(
            f"On {counted(cluster.gpus, 'GPU')} the acceleration ratio is "
            f"{show(step.acceleration_ratio, 'share')}, and the largest part of a step is "
            f"{step.bottleneck}. {sentence}"
        ),
        figures={
            "Acceleration ratio": show(step.acceleration_ratio, "share"),
            "Step time": show(step.time, "time"),
            "All-reduce": show(step.all_reduce.time, "time"),
            "Speed-up": f"{show(step.speedup)} x",
            f"Per node, for {show(target, 'share')}": needed,
        },
        plots=[
            _plot(
                frame,
                overlaps,
                "acceleration_ratio",
                Axis("Acceleration ratio", "share"),
                cluster,
                150,
            ),
            _plot(
                frame,
                dict(list(overlaps.items())[:1]),
                "speedup",
                Axis("Speed-up", log=True),
                cluster,
                80,
            ),
        ],
        data=frame,
        explain=step.explain,
        caveats=step.caveats,
    )


def _plot(
    frame: pl.DataFrame,
    overlaps: dict[str, float],
    column: str,
    axis: Axis,
    cluster: Cluster,
    height: int,
) -> Lines:
    curves = {}
    for name, overlap in overlaps.items():
        rows = frame.filter(overlap=overlap)
        curves[name] = (rows["gpus"], rows[column])
    return Lines(curves, _GPUS, axis, rule=cluster.gpus, height=height)


def _needed(step: DataParallel, target: float) -> tuple[str, str]:
    """The bandwidth that the target needs at the step's own overlap: a figure, and a sentence."""
    cluster = step.all_reduce.cluster
    goal = show(target, "share")
    if cluster.link is None or cluster.domains == 1:
        return "no network", "These GPUs need no network; add nodes to size one."
    if step.input_time * target > step.compute_time:
        return "out of reach", f"No network reaches {goal} until the data loads faster."
    most_ports = max(cluster.ports_per_node, cluster.ranks_per_node)
    for ports in range(cluster.ports_per_node, most_ports + 1):
        if (needed := _rate_with(ports, step, target)) is not None:
            break
    if needed is None:
        limit = limit_at_any_rate(float(step.all_reduce.size), cluster, cluster.link)
        return "out of reach", (
            f"Faster links alone cannot reach {goal}, since the limit would then be: {limit}. "
            'Try more "Overlap", another kind of "Network" or a lower "Target ratio".'
        )
    if ports > cluster.ports_per_node:
        return in_gigabits(needed), (
            f"For {goal} a node needs {in_gigabits(needed)}, on at least {ports} ports: "
            f"{counted(cluster.ports_per_node, 'port')} cannot carry that at any speed of link."
        )
    installed = cluster.link.bandwidth * cluster.ports_per_node
    return in_gigabits(needed), (
        f"For {goal} a node needs {in_gigabits(needed)}; it has {in_gigabits(installed)}."
    )


def _rate_with(ports: int, step: DataParallel, target: float) -> float | None:
    """The bytes/s that a node with so many ports needs; None if no rate will do."""
    cluster = step.all_reduce.cluster
    job = (step.all_reduce.size, step.compute_time)
    try:
        if ports != cluster.ports_per_node:
            cluster = cluster.replace(nics_per_node=ports)
        return float(required_bandwidth(*job, cluster, target=target, overlap=step.overlap))
    except InputError:
        return None
