"""The explorer of a mixture of experts in training, on each interconnect."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from icmodel.accuracy.measurements import Run, training_runs
from icmodel.charts.basic import Axis, Lines, Series
from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import name_of, shared_caveats
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note
from icmodel.core.markup import html_table
from icmodel.models.transformer import Transformer
from icmodel.studies.experts import expert_widths
from icmodel.studies.interconnects import has_rack_domains, network_of
from icmodel.training.feasible import TooLittleMemory
from icmodel.training.plan import Plan
from icmodel.training.plan_fields import describe_plan
from icmodel.training.space import TooManyPlans
from icmodel.training.stack import stack_of
from icmodel.training.step import TrainingStep, training_step
from icmodel.widgets._interconnects import EXPERT_RANKS_AXIS, RACKS, Mixture, compared, what_differs
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Typed
from icmodel.widgets._kit.view import NO_CHANGE, View
from icmodel.widgets._training_job import job_fields

_THROUGHPUT = Axis("Tokens a second per GPU")
_USUAL_TP = [1, 2]
_MICRO_BATCHES = [1, 2, 4, 8]
_LIKE_BATCH = 2  # the factor within which a run's sequences per GPU count as the user's


def expert_parallel(
    cluster: Cluster | None = None,
    *,
    model: Transformer | str = "deepseek-v3",
    seq_len: int | str = 4096,
    global_batch: int | str = 4096,
    precision: str = "bf16",
    dispatcher: str | None = None,
    ep_overlap: bool = False,
    stack: str | None = None,
    tp: int | None = None,
    cp: int = 1,
    zero: int = 1,
    **cluster_fields: object,
) -> Explorer:
    """Training throughput against expert ranks: in an NVLink rack, and across three networks.

    Every curve has the cluster's GPUs and its network's rate. A rack is compared with itself cut
    into domains of 8, on InfiniBand, RoCE and EFA. Comparable published runs are drawn as points.

    Parameters
    ----------
    cluster : Cluster, optional
        By default, 256 GPUs in GB200 NVL72 racks.
    model : Transformer or str, default "deepseek-v3"
        A mixture of experts, or whatever `transformer` takes.
    seq_len : int, default 4096
        Tokens per sequence.
    global_batch : int, default 4096
        Sequences per optimizer step.
    precision : str, default "bf16"
        That of the matrix products. Below 16 bits, tokens are dispatched in fp8.
    dispatcher : {"fused", "all-to-all"}, optional
        How tokens reach their experts. By default the stack's way.
    ep_overlap : bool, default False
        Whether expert traffic overlaps with another micro-batch's compute.
    stack : str, optional
        The software, an id of ``table("stacks")``. By default as in `Plan`.
    tp : int, optional
        Tensor ranks. By default the faster of 1 and 2.
    cp : int, default 1
        Context ranks.
    zero : {0, 1, 2, 3}, default 1
        What is sharded, as in `Plan`.
    **cluster_fields
        Changes to the cluster, such as ``node="dgx-b300"``.

    Returns
    -------
    Explorer
        Its result is that of `studies.expert_widths`.

    Examples
    --------
    >>> explorer = ic.widgets.expert_parallel(model="gpt-oss-20b", nodes=4, global_batch=64)
    >>> explorer.result["name"].unique(maintain_order=True).to_list()
    ['NVLink 5 racks', 'InfiniBand NDR', 'RoCE 400G', 'AWS EFA v4']
    """
    job = job_fields()
    fields = {
        "model": Mixture(),
        "cluster": ClusterField(default=RACKS),
        **{name: job[name] for name in ("seq_len", "global_batch", "precision")},
        "dispatcher": replace(job["dispatcher"], label="Dispatcher", more=False),
        "ep_overlap": replace(job["ep_overlap"], more=False),
        "stack": replace(job["stack"], more=True),
        "tp": Typed("Tensor ranks", "count", blank="1 or 2", more=True),
        "cp": Typed("Context ranks", "count", more=True),
        "zero": Choice("ZeRO stage", {str(stage): stage for stage in range(4)}, more=True),
    }
    return Explorer("expert_parallel", _view, fields, locals(), slow=True)


def _view(*, cluster: Cluster, model: Transformer, tp: int | None, **job: Any) -> View:
    clusters = compared(cluster)
    tensor_ranks = [tp] if tp else _USUAL_TP
    options = job | {"tp": tensor_ranks, "micro_batch": _MICRO_BATCHES, "shard_group": None}
    frame = _searched(model, clusters, options)
    curves = {name: frame.filter(name=name) for name in clusters}
    best = {
        name: training_step(model, clusters[name], Plan.from_row(curve.sort("time")[0]))
        for name, curve in curves.items()
    }
    own = next(iter(best.values()))
    published = [run for run in training_runs() if _is_of(run, model)]
    drawn = {name: [run for run in published if _is_like(run, best[name])] for name in clusters}
    lines = {
        name: (curve["ep"].to_numpy(), curve["tokens_per_gpu_second"].to_numpy())
        for name, curve in curves.items()
    }
    return View(
        result=frame,
        call=call("ic.studies.expert_widths", model, clusters, **options),
        message=_message(best),
        figures={name: show(_per_gpu(step)) for name, step in best.items()},
        plots=[Lines(lines, EXPERT_RANKS_AXIS, _THROUGHPUT, points=_points(drawn), height=230)],
        data=frame,
        details=_best_table(best) + _runs_table(published, drawn),
        explain=own.explain,
        caveats=[
            *what_differs(clusters),
            *_of_points(published, drawn),
            _of_search(own.plan, tensor_ranks),
            *shared_caveats({name: step.caveats for name, step in best.items()}),
        ],
        sources={
            f"Measured on {cluster_name(run.cluster)}": run.source
            for runs in drawn.values()
            for run in runs
        },
    )


def _searched(
    model: Transformer, clusters: Mapping[str, Cluster], options: Mapping[str, Any]
) -> pl.DataFrame:
    try:
        return expert_widths(model, clusters, **options)
    except TooLittleMemory as error:
        hint = 'Under "More settings", more tensor or context ranks or ZeRO 3 take less memory.'
        raise InputError(f"{error} {hint}", error.note.code) from None
    except TooManyPlans:
        raise InputError(
            'There are too many plans to try. Give "Tensor ranks", or choose a number of "Nodes" '
            "with fewer divisors."
        ) from None


def _per_gpu(step: TrainingStep) -> float:
    return step.tokens_per_second / step.cluster.gpus


def _measured_per_gpu(run: Run) -> float:
    return run.plan.global_batch * run.plan.seq_len / run.time / run.cluster.gpus


def _message(best: Mapping[str, TrainingStep]) -> str:
    (own_name, own), *others = best.items()
    where = "in" if has_rack_domains(own.cluster) else "on"
    opening = (
        f"On {counted(own.cluster.gpus, 'GPU')}, {name_of(own.model)} trains best with "
        f"{counted(own.plan.ep, 'expert rank')} {where} {own_name}, at "
        f"{show(_per_gpu(own))} tokens a second per GPU."
    )
    if not others:
        return f'{opening} They share one domain, so no network is used: raise "Nodes" to compare.'
    shares = sorted(own.time / step.time for _, step in others)
    span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares[0], shares[-1])))
    rivals = "The networks reach" if has_rack_domains(own.cluster) else "The others reach"
    stay_inside = all(
        step.plan.ep * (step.plan.expert_tp or step.plan.tp) <= step.cluster.ranks_per_domain
        for _, step in others
    )
    how = "by keeping expert traffic off the network" if stay_inside else "at their best"
    if shares[0] * NO_CHANGE > 1 and shares[-1] < NO_CHANGE:
        return f"{opening} {rivals} the same, {how}."
    return f"{opening} {rivals} {span} of that, {how}."


def _is_of(run: Run, model: Transformer) -> bool:
    """Whether a run trained this model, with or without its multi-token prediction."""
    if run.plan.finetune or run.model.experts != model.experts:
        return False
    incidental = ("name", "mtp_layers", "quantization", "quantized_experts_only")
    return run.model.replace(**{name: getattr(model, name) for name in incidental}) == model


def _is_like(run: Run, step: TrainingStep) -> bool:
    """Whether a run had this GPU, interconnect and software, and about as much work for a GPU."""
    theirs = run.cluster
    ours = step.cluster
    in_one_domain = theirs.domains == 1 and run.cluster.gpus <= ours.ranks_per_domain
    same_interconnect = in_one_domain or (
        has_rack_domains(run.cluster) == has_rack_domains(step.cluster)
        and network_of(run.cluster) == network_of(step.cluster)
    )
    batch_ratio = (run.plan.global_batch / run.cluster.gpus) / (
        step.plan.global_batch / step.cluster.gpus
    )
    return (
        theirs.gpu == ours.gpu
        and same_interconnect
        and _software(run.plan) == _software(step.plan)
        and run.plan.seq_len == step.plan.seq_len
        and 1 / _LIKE_BATCH <= batch_ratio <= _LIKE_BATCH
    )


def _software(plan: Plan) -> tuple[object, ...]:
    return (stack_of(plan).id, plan.precision, stack_of(plan).dispatcher, plan.ep_overlap)


def _points(drawn: Mapping[str, Sequence[Run]]) -> Series:
    """The runs in their curve's colour. One that suits several curves goes with the first."""
    points = {}
    taken: list[Run] = []
    for name, runs in drawn.items():
        if new := [run for run in runs if run not in taken]:
            points[name] = ([run.plan.ep for run in new], [_measured_per_gpu(run) for run in new])
            taken += new
    return points


def _of_points(published: Sequence[Run], drawn: Mapping[str, Sequence[Run]]) -> Iterator[str]:
    if any(drawn.values()):
        yield (
            "The points are published runs of this model with the same GPU, interconnect, "
            "software settings and sequence length, and half to twice the sequences per GPU. "
            'Their plans, numbers of GPUs and releases of the software differ: "Details" has the '
            "prediction for each run's own plan. The model was fitted to them."
        )
    elif published:
        yield Note(
            'No published run of this model is like these settings. "Details" lists them all.',
            "no-like-run",
        )
    else:
        yield Note("There is no published run of this model to compare with.", "no-published-run")


def _of_search(plan: Plan, tensor_ranks: Sequence[int]) -> str:
    ranks = " or ".join(map(str, tensor_ranks))
    return (
        f"Each curve is the fastest plan that fits, with tp {ranks}, cp {plan.cp}, ZeRO "
        f"{plan.zero} and micro-batches of up to {_MICRO_BATCHES[-1]}. Few expert ranks need more "
        "memory, and so a longer pipeline or recomputation."
    )


def _best_table(best: Mapping[str, TrainingStep]) -> str:
    rows = [
        [
            name,
            describe_plan(step.plan, step.cluster.gpus),
            show(step.time, "time"),
            show(step.breakdown["expert"] / step.time, "share"),
        ]
        for name, step in best.items()
    ]
    return html_table(["Interconnect", "Fastest plan", "Step", "In expert traffic"], rows)


def _runs_table(published: Sequence[Run], drawn: Mapping[str, Sequence[Run]]) -> str:
    if not published:
        return ""
    on_chart = {run.name for runs in drawn.values() for run in runs}
    rows = [
        [
            cluster_name(run.cluster),
            _settings_of(run.plan),
            f"{run.plan.ep:,}",
            show(_measured_per_gpu(run)),
            _predicted(run) if run.name in on_chart else "not drawn",
        ]
        for run in sorted(published, key=lambda run: run.name not in on_chart)
    ]
    header = ["Published run", "Settings", "Expert ranks", _THROUGHPUT.title, "Predicted"]
    return html_table(header, rows)


def _predicted(run: Run) -> str:
    """A GPU's tokens a second under the run's own plan."""
    return show(_per_gpu(training_step(run.model, run.cluster, run.plan)))


def _settings_of(plan: Plan) -> str:
    text = (
        f"{plan.global_batch:,} sequences of {plan.seq_len:,}, {plan.precision}, "
        f"{stack_of(plan).dispatcher}"
    )
    return f"{text}, overlapped" if plan.ep_overlap else text
