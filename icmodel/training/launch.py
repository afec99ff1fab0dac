"""From a plan to a trainer's flags: fill in the stack's defaults, check its rules, write."""

import math
import warnings

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.core.display import show
from icmodel.core.errors import InputError, choice
from icmodel.formats.launch import WRITERS
from icmodel.formats.launch.job import Job, Layer
from icmodel.hardware.parts import usable_memory
from icmodel.models.catalog import transformer
from icmodel.models.layers import all_layers, ffn_pattern, layer_pattern
from icmodel.models.precision import peak_flops
from icmodel.models.transformer import Transformer
from icmodel.training.acceptance import refusals
from icmodel.training.footprint import in_use
from icmodel.training.grid import Grid
from icmodel.training.memory import training_memory
from icmodel.training.plan_fields import PlanFields
from icmodel.training.sites import on_sites
from icmodel.training.stack import on_cluster, stack_id, stack_of
from icmodel.training.validity import check_plan

_MOST_CHUNKS = 10_000
_MOST_GPUS = 10**8
_USERS_FRAME = 3  # counted from the warning, through launch_flags and Plan.flags


def launch_flags(
    plan: PlanFields, stack: str, *, model: Transformer | str | None, cluster: Cluster | None
) -> str:
    """What `Plan.flags` returns."""
    stack = choice(stack, WRITERS, "stack")
    if plan.site_sync_every > 1:
        raise InputError(
            f"site_sync_every: {stack} has no setting that lets sites train on their own between "
            "syncs. For a job that syncs in every step, use plan.replace(site_sync_every=1).",
            "no-flag",
            "site_sync_every",
        )
    as_planned = plan
    plan = _moved(plan, stack)
    if model is not None:
        model = transformer(model)
    if cluster is not None:
        whole = as_cluster(cluster)
        cluster = in_use(whole, plan)
        peak_flops(cluster.gpu, plan.precision)
        plan = on_cluster(plan, cluster)
    _check(plan, model, cluster)
    text = WRITERS[stack](_job(plan, model, cluster))
    if cluster is None:
        return text
    if model is not None and stack != stack_id(as_planned):
        _check_still_fits(as_planned, plan, model, cluster)
    if cluster.gpus < whole.gpus:
        warnings.warn(
            f"Launch this plan on {cluster.gpus:,} of the cluster's {whole.gpus:,} GPUs. It leaves "
            "the others idle.",
            stacklevel=_USERS_FRAME,
        )
    return text


def _moved(plan: PlanFields, stack: str) -> PlanFields:
    """The plan on this stack. It keeps a plain dispatcher, as a fused one is a further library."""
    if stack_id(plan) == stack:
        return plan
    return plan.replace(stack=stack, dispatcher=plan.dispatcher or "all-to-all")


def _check(plan: PlanFields, model: Transformer | None, cluster: Cluster | None) -> None:
    """Refuse a plan that cannot run, whichever model and cluster fill in for those not given."""
    fewest_gpus = _fewest_gpus(plan)
    if fewest_gpus > _MOST_GPUS or plan.pp * plan.virtual_stages > _MOST_CHUNKS:
        raise InputError(
            f"plan: its splits need over {_MOST_GPUS:,} GPUs or {_MOST_CHUNKS:,} layers. "
            "Make them smaller."
        )
    gpus = (plan.used_gpus or fewest_gpus) if cluster is None else cluster.gpus
    model = model or _smallest_model(plan)
    check_plan(model, gpus, plan)
    if cluster is not None:
        on_sites(plan, cluster)
    found = refusals(Grid.of(model, plan, gpus), may_have_more_gpus=cluster is None)
    if found:
        reasons = " ".join(refusal.reason for refusal in found)
        raise InputError(f"plan: {reasons}", "stack-refuses", "stack")


def _check_still_fits(
    before: PlanFields, after: PlanFields, model: Transformer, cluster: Cluster
) -> None:
    """Refuse a plan that fits in memory under its own stack, and not under the one asked for."""
    planned, needed = (
        training_memory(Grid.of(model, plan, cluster.gpus)).total for plan in (before, after)
    )
    if planned <= usable_memory(cluster.gpu) < needed:
        raise InputError(
            f"plan: it fits in memory under {stack_id(before)}, but needs "
            f"{show(needed, 'size')} per GPU under {after.stack}. Search again with "
            f"stack={after.stack!r}."
        )


def _fewest_gpus(plan: PlanFields) -> int:
    """The fewest GPUs that the plan divides. Any other number is a multiple of it."""
    attention_ranks = plan.tp * plan.cp
    expert_ranks = (plan.expert_tp or plan.tp) * plan.ep
    sharding_ranks = plan.tp * (plan.shard_group or 1)
    return plan.pp * math.lcm(attention_ranks, expert_ranks, sharding_ranks)


def _smallest_model(plan: PlanFields) -> Transformer:
    """A model that the plan divides, and that breaks no rule by its own shape."""
    heads = plan.tp * plan.cp
    return Transformer(
        layers=plan.pp * plan.virtual_stages,
        hidden=heads,
        ffn_hidden=math.lcm(plan.tp, plan.expert_tp or 1),
        heads=heads,
        vocab=1,
        gated=False,
        experts=plan.ep,
    )


def _job(plan: PlanFields, model: Transformer | None, cluster: Cluster | None) -> Job:
    stack = stack_of(plan)
    return Job(
        seq_len=plan.seq_len,
        global_batch=plan.global_batch,
        micro_batch=plan.micro_batch,
        tp=plan.tp,
        pp=plan.pp,
        cp=plan.cp,
        ep=plan.ep,
        expert_tp=plan.expert_tp or plan.tp,
        virtual_stages=plan.virtual_stages,
        zero=plan.zero,
        shard_group=plan.shard_group,
        recompute=plan.recompute,
        sequence_parallel=plan.sequence_parallel,
        flash_attention=plan.flash_attention,
        tp_overlap=plan.tp_overlap,
        dp_overlap=plan.dp_overlap,
        ep_overlap=plan.ep_overlap,
        precision=plan.precision,
        kernels=stack.kernels,
        dispatcher=stack.dispatcher,
        finetune=plan.finetune,
        gradient_bytes=stack.gradient_bytes,
        across_sites=plan.across_sites,
        has_experts=plan.ep > 1 if model is None else all_layers(model).expert_blocks > 0,
        layers=None if model is None else _layers(model),
        mtp_layers=0 if model is None else model.mtp_layers,
        gpus=None if cluster is None else cluster.gpus,
        is_rack_scale=cluster is not None and cluster.domains < cluster.nodes,
        sites=1 if cluster is None else cluster.site_count,
    )


def _layers(model: Transformer) -> tuple[Layer, ...]:
    """Each layer's blocks, under the names of what they amount to."""
    aliases = {}
    if model.experts == 1:
        aliases["experts"] = "dense"
    if model.kv_rank:
        aliases["full"] = "latent"
    return tuple(
        Layer(attention=aliases.get(attention, attention), ffn=aliases.get(ffn, ffn))
        for attention, ffn in zip(layer_pattern(model), ffn_pattern(model), strict=True)
    )
