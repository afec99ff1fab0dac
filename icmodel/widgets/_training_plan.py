"""The explorer of one training plan."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Bars
from icmodel.charts.names import name_of, show_range
from icmodel.charts.results import step_bars
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.hardware.parts import usable_memory
from icmodel.models.transformer import Transformer
from icmodel.studies.plans import SPLIT, with_best_split
from icmodel.training.plan import Plan
from icmodel.training.plan_fields import RECOMPUTE, describe_plan
from icmodel.training.stack import stack_of
from icmodel.training.step import training_step
from icmodel.training.validity import divisors, expert_splits, layouts, most_chunks
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Field, Options, Row, Settings, Typed, named, powers
from icmodel.widgets._kit.view import View
from icmodel.widgets._training_job import PLANNED_CLUSTER, job_fields, launch_block, memory_bars

_FASTEST = "fastest"
_MOST_WAYS = 1_000_000
_MOST_VIRTUAL_STAGES = 12  # that the slider offers
_ZERO = {
    "0: nothing sharded": 0,
    "1: the optimizer": 1,
    "2: also the gradients": 2,
    "3: also the weights": 3,
}

_layouts = functools.lru_cache(maxsize=8)(layouts)


def training_plan(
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
    tp: int | str | None = None,
    pp: int | str | None = None,
    cp: int | str | None = None,
    ep: int | None = None,
    expert_tp: int | str | None = None,
    micro_batch: int | str = 1,
    virtual_stages: int | str = 1,
    zero: int = 1,
    shard_group: int | str | None = None,
    recompute: str = "none",
    **cluster_fields: object,
) -> Explorer:
    """One plan's time and memory, part by part.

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
    tp, pp, cp, ep : int, optional
        Ranks of tensor, pipeline, context and expert parallelism. Those that are not given are the
        fastest that fit with the other settings, or else those that take the least memory.
    expert_tp : int, optional
        Tensor ranks that split each expert. By default the faster of `tp` and, if the stack offers
        it, 1.
    micro_batch : int, default 1
        Sequences that a data rank takes through the model at once.
    virtual_stages : int, default 1
        Chunks of layers per pipeline stage.
    zero : {0, 1, 2, 3}, default 1
        What is sharded: nothing, the optimizer, also the gradients or also the weights.
    shard_group : int, optional
        How many of the context and data ranks they are sharded over. By default, all. To shard
        within a node only, give its GPUs divided by `tp`.
    recompute : {"none", "selective", "full"}, default "none"
        What the backward pass computes again.
    **cluster_fields
        Changes to the cluster, such as ``nodes=64``.

    Returns
    -------
    Explorer
        Its result is that of `training_step`.

    Examples
    --------
    >>> ic.widgets.training_plan(tp=8, pp=4, cp=1).result.fits
    True
    """
    job = job_fields()
    job["precision"] = replace(job["precision"], more=True)
    fields = job | {"cluster": ClusterField(default=PLANNED_CLUSTER)} | _plan_fields()
    return Explorer("training_plan", _view, fields, locals(), slow=True)


@dataclass(frozen=True, eq=False)
class _Count(Typed):
    """A count whose slider stops only at the values that are `valid` with the other settings."""

    kind: str = "count"
    _: KW_ONLY
    valid: Callable[[Settings], Iterable[int]]
    most: float = _MOST_WAYS

    def rows(self, value: float | None, settings: Settings) -> list[Row]:
        """The box and its slider."""
        stops = sorted(set(self.valid(settings)))
        return Typed.rows(replace(self, stops=stops), value, settings)


@dataclass(frozen=True, eq=False)
class _Experts(Choice):
    """A list of the expert ranks that the model allows, which a dense model leaves empty."""

    def checked(self, argument: Any) -> float | None:
        """A count, or None."""
        return Typed(self.label, "count", blank=_FASTEST, most=_MOST_WAYS).checked(argument)


def _plan_fields() -> dict[str, Field]:
    def ranks(label: str, name: str) -> _Count:
        return _Count(label, blank=_FASTEST, valid=functools.partial(_valid_ranks, name))

    return {
        "tp": ranks("Tensor parallel", "tp"),
        "pp": ranks("Pipeline parallel", "pp"),
        "cp": ranks("Context parallel", "cp"),
        "ep": _Experts("Expert parallel", _expert_options),
        "zero": Choice("ZeRO stage", _ZERO),
        "recompute": Choice("Recompute", named(RECOMPUTE)),
        "expert_tp": Typed(
            "Ranks that split an expert", "count", blank=_FASTEST, most=_MOST_WAYS, more=True
        ),
        "micro_batch": _Count("Micro-batch", valid=_valid_micro_batches, more=True),
        "virtual_stages": _Count("Virtual stages", valid=_valid_virtual_stages, more=True),
        "shard_group": Typed("Ranks to shard over", "count", blank="all", most=1e9, more=True),
    }


def _splits(settings: Settings, *, varying: str = "") -> list[dict[str, int]]:
    """The valid splits that match the ranks that the user set, except the `varying` one."""
    job = Plan(seq_len=settings["seq_len"], global_batch=settings["global_batch"])
    model = settings["model"]
    gpus = settings["cluster"].gpus
    folds = stack_of(
        job.replace(stack=settings["stack"], finetune=settings["finetune"])
    ).folds_experts
    every = [
        (tp, pp, cp, ep)
        for tp, pp, cp in _layouts(model, gpus, job)
        for ep in expert_splits(model, gpus // pp, settings["expert_tp"] or (1 if folds else tp))
    ]
    held = {name: settings[name] for name in SPLIT if name != varying and settings[name]}
    splits = (dict(zip(SPLIT, each, strict=True)) for each in every)
    return [split for split in splits if held.items() <= split.items()]


def _valid_ranks(name: str, settings: Settings) -> set[int]:
    return {split[name] for split in _splits(settings, varying=name)}


def _valid_micro_batches(settings: Settings) -> set[int]:
    gpus = settings["cluster"].gpus
    data_ranks = {gpus // (each["tp"] * each["pp"] * each["cp"]) for each in _splits(settings)}
    batch = settings["global_batch"]
    return {size for size in powers(0, 4) for dp in data_ranks if batch % (dp * size) == 0}


def _valid_virtual_stages(settings: Settings) -> range:
    chunks = [most_chunks(settings["model"], split["pp"]) for split in _splits(settings)]
    return range(1, min(max(chunks, default=1), _MOST_VIRTUAL_STAGES) + 1)


def _expert_options(settings: Settings) -> Options:
    if settings["model"].experts == 1:
        return {"No experts": None}
    # While the other ranks are refused, the choice stays.
    valid = _valid_ranks("ep", settings) or divisors(settings["model"].experts)
    return {"Fastest": None} | {f"{ways:,}": ways for ways in sorted(valid)}


def _view(*, cluster: Cluster, model: Transformer, **settings: Any) -> View:
    if model.experts == 1 and settings["ep"] not in (None, 1):
        raise InputError(f'{name_of(model)} has no experts to share out. Change "Expert parallel".')
    free = [name for name in SPLIT if settings[name] is None]
    settings.update(dict.fromkeys(free, 1))
    plan = Plan(**settings)
    if model.experts > 1:
        free += ["domain_gpus"] if plan.expert_tp else ["domain_gpus", "expert_tp"]
    if free:
        plan = with_best_split(model, cluster, plan, free)
    step = training_step(model, cluster, plan)
    capacity = show(usable_memory(cluster.gpu), "size")
    verdict = (
        f"It fits in a GPU's usable {capacity}."
        if step.fits
        else f'It does not fit in a GPU\'s {capacity}: raise "Nodes", "ZeRO stage" or "Recompute".'
    )
    memory = memory_bars(step, "This plan")
    return View(
        result=step,
        call=call("ic.training_step", model, cluster, plan),
        message=(
            f"With {describe_plan(plan, cluster.gpus)}, a step takes {show(step.time, 'time')}. "
            f"{verdict}"
        ),
        figures={
            "Step time": show(step.time, "time"),
            "80% range": show_range(step.interval, "time"),
            "MFU": show(step.mfu, "share"),
            "Acceleration ratio": show(step.acceleration_ratio, "share"),
            "Memory per GPU": show(step.memory.total, "size"),
        },
        plots=[
            step_bars({"This plan": step}),
            Bars(memory, Axis("Memory per GPU", "size"), pinned=["This plan"]),
        ],
        data=pl.DataFrame(
            [{"part": part, "time": time} for part, time in step.breakdown.items()]
            + [
                {"part": part, "memory": size}
                for parts in memory.values()
                for part, size in parts.items()
            ]
        ),
        details=launch_block(step),
        explain=step.explain,
        caveats=step.caveats,
        alarming=not step.fits,
    )
