"""Which plans divide a job, and the nearest that does."""

import functools
import math

from icmodel.core.display import counted
from icmodel.core.errors import InputError
from icmodel.core.types import Values
from icmodel.formulas.trace import select
from icmodel.models.transformer import Transformer
from icmodel.training.plan_fields import PlanFields


@functools.lru_cache(maxsize=4096)
def divisors(number: int) -> list[int]:
    """The whole numbers that divide this one, smallest first."""
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return sorted({*small, *(number // d for d in small)})


def layouts(model: Transformer, gpus: int, plan: PlanFields) -> list[tuple[int, int, int]]:
    """Every (tp, pp, cp) that divides the GPUs, the model, the sequence and the batch."""
    options = divisors(gpus)
    return [
        (tp, pp, cp)
        for tp in options
        if model.heads % tp == 0
        for pp in options
        if pp <= model.layers and gpus % (tp * pp) == 0
        for cp in divisors(math.gcd(gpus // (tp * pp), plan.seq_len))
        if plan.global_batch % (gpus // (tp * pp * cp)) == 0
    ]


def expert_splits(model: Transformer, stage_gpus: int, expert_tp: int) -> list[int]:
    """Every ep that divides the experts and, times `expert_tp`, a stage's GPUs."""
    if stage_gpus % expert_tp:
        return []
    return divisors(math.gcd(stage_gpus // expert_tp, model.experts))


def can_fold(model: Transformer, plan: PlanFields) -> bool:
    """Whether experts may be split otherwise than attention: ranks must hold their own tokens."""
    return model.experts > 1 and plan.sequence_parallel


def most_chunks(model: Transformer, pp: Values) -> Values:
    """The most virtual stages. The embedding and the output layer may each fill a chunk."""
    return select(pp > 1, (model.layers + 2) // pp, 1)


def _fault(model: Transformer, gpus: int, plan: PlanFields) -> str | None:
    """Why a plan is not valid, if it is not."""
    split = plan.tp * plan.pp * plan.cp
    if gpus % split:
        return (
            f"tp={plan.tp}, pp={plan.pp} and cp={plan.cp} take {split:,} GPUs, which does not "
            f"divide the {gpus:,} GPUs"
        )
    dp = gpus // split
    replicas = dp * plan.cp
    ranks = f"the {replicas} data and context ranks"
    stage_gpus = gpus // plan.pp
    expert_tp = plan.expert_tp or plan.tp
    experts = counted(model.experts, "expert")
    is_folded = model.experts > 1 and expert_tp != plan.tp
    faults = (
        (model.heads % plan.tp, f"tp={plan.tp} does not divide the {model.heads} heads"),
        (plan.pp > model.layers, f"pp={plan.pp} exceeds the {model.layers} layers"),
        (plan.seq_len % plan.cp, f"cp={plan.cp} does not divide seq_len={plan.seq_len}"),
        (model.experts % plan.ep, f"ep={plan.ep} does not divide {experts}"),
        (not is_folded and replicas % plan.ep, f"ep={plan.ep} does not divide {ranks}"),
        (
            is_folded and stage_gpus % (expert_tp * plan.ep),
            f"expert_tp={expert_tp} times ep={plan.ep} does not divide a stage's {stage_gpus} GPUs",
        ),
        (
            is_folded and plan.tp > 1 and not plan.sequence_parallel,
            f"expert_tp={expert_tp} can differ from tp only with sequence_parallel",
        ),
        (
            plan.global_batch % (dp * plan.micro_batch),
            f"global_batch is no multiple of {dp} data ranks x micro_batch={plan.micro_batch}",
        ),
        (
            plan.virtual_stages > most_chunks(model, plan.pp),
            f"virtual_stages={plan.virtual_stages} needs pp above 1 and a layer for each chunk",
        ),
        (
            replicas % (plan.shard_group or 1),
            f"shard_group={plan.shard_group} does not divide {ranks}",
        ),
    )
    return next((message for wrong, message in faults if wrong), None)


def _closest(options: list[int], wanted: int) -> int:
    return min(options, key=lambda option: abs(math.log(option / wanted)))


def _changes(
    model: Transformer, gpus: int, plan: PlanFields, layout: tuple[int, int, int], global_batch: int
) -> dict[str, int]:
    """The fields that differ in the nearest valid plan with this layout and batch."""
    tp, pp, cp = layout
    stage_gpus = gpus // pp
    fields = {"tp": tp, "pp": pp, "cp": cp}
    expert_tp = tp
    if plan.expert_tp and model.experts > 1:
        options = divisors(stage_gpus) if can_fold(model, plan) else [tp]
        expert_tp = _closest(options, plan.expert_tp)
        fields["expert_tp"] = expert_tp
    fields["ep"] = _closest(expert_splits(model, stage_gpus, expert_tp), plan.ep)
    fields["global_batch"] = global_batch
    rank_batch = global_batch * tp * pp * cp // gpus
    fields["micro_batch"] = _closest(divisors(rank_batch), plan.micro_batch)
    fields["virtual_stages"] = min(plan.virtual_stages, most_chunks(model, pp))
    if plan.shard_group:
        fields["shard_group"] = _closest(divisors(stage_gpus // tp), plan.shard_group)
    return {name: value for name, value in fields.items() if value != getattr(plan, name)}


def _nearest(model: Transformer, gpus: int, plan: PlanFields) -> dict[str, int]:
    """The fewest and smallest changes that make a plan valid."""

    def distance(changes: dict[str, int]) -> float:
        return sum(1 + abs(math.log(to / getattr(plan, name))) for name, to in changes.items())

    split = plan.tp * plan.pp * plan.cp
    step = (gpus // split if gpus % split == 0 else gpus) * plan.micro_batch
    rounded = plan.replace(global_batch=min(max(round(plan.global_batch / step), 1) * step, 10**9))
    options = (
        _changes(model, gpus, plan, layout, base.global_batch)
        for base in (plan, rounded)
        for layout in layouts(model, gpus, base)
    )
    return min(options, key=distance, default={"global_batch": gpus})


def check_plan(model: Transformer, gpus: int, plan: PlanFields) -> None:
    """Refuse a plan that is not valid, and name the nearest that is."""
    if fault := _fault(model, gpus, plan):
        fix = ", ".join(f"{name}={value}" for name, value in _nearest(model, gpus, plan).items())
        raise InputError(f"{fault}. The nearest valid plan has {fix}.", "invalid-plan", "plan")
