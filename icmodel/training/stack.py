"""The software that runs a plan: a row of `data/stacks.csv`, with what the plan overrides."""

import dataclasses
from dataclasses import dataclass
from typing import TypeVar

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.dispatch import offers_fused
from icmodel.core import tables
from icmodel.training.plan_fields import PlanFields

_Plan = TypeVar("_Plan", bound=PlanFields)


@dataclass(frozen=True, kw_only=True)
class Stack:
    """How a training framework behaves. Its `id` and `kernels` pick the fitted constants."""

    id: str
    name: str
    kernels: str
    attention: str  # "stock" or "tuned", like `kernels`, for the attention kernels alone
    gradient_bytes: int  # per weight, as they are kept
    all_reduced_bytes: int  # as they are sent under ZeRO 0 and 1
    scattered_bytes: int  # as they are sent under ZeRO 2 and 3
    overlaps_optimizer: bool  # ZeRO 1 scatters gradients, and gathers weights beside compute
    dispatcher: str
    folds_experts: bool  # experts may be split by tensor ranks otherwise than attention is
    micro_batch_sync_stages: tuple[int, ...]  # of ZeRO, which sync whole after each micro-batch


def stack_id(plan: PlanFields) -> str:
    """The stack that a plan names, or else the default for pre-training or for fine-tuning."""
    job = "fine-tuning" if plan.finetune else "pre-training"
    stacks = tables.rows("stacks")
    return plan.stack or next(key for key in stacks if stacks[key]["default_for"] == job)


def stack_of(plan: PlanFields) -> Stack:
    """The plan's stack, as the plan sets it up."""
    row = dict(tables.rows("stacks")[stack_id(plan)])
    row["micro_batch_sync_stages"] = tuple(map(int, (row["micro_batch_sync_stages"] or "").split()))
    if plan.kernels not in (None, row["kernels"]):
        row |= {"kernels": plan.kernels, "attention": plan.kernels}
    if plan.precision == "fp16":  # which DeepEP does not send
        row["dispatcher"] = "all-to-all"
    row["dispatcher"] = plan.dispatcher or row["dispatcher"]
    if plan.gradient_bytes:
        sizes = ("gradient_bytes", "all_reduced_bytes", "scattered_bytes")
        row |= dict.fromkeys(sizes, plan.gradient_bytes)
    elif plan.precision == "fp16":  # only bf16 is too coarse to be summed as it is
        row["all_reduced_bytes"] = row["gradient_bytes"]
    return Stack(**{field.name: row[field.name] for field in dataclasses.fields(Stack)})


def on_cluster(plan: _Plan, cluster: Cluster) -> _Plan:
    """The plan with all-to-all, where the stack's own dispatcher cannot run on the cluster."""
    is_left_fused = plan.dispatcher is None and stack_of(plan).dispatcher == "fused"
    if is_left_fused and not offers_fused(cluster):
        return plan.replace(dispatcher="all-to-all")
    return plan
