"""Rules on how experts are dealt, and how tokens reach them."""

from collections.abc import Iterator

import numpy as np

from icmodel.training.acceptance.base import Plans, Refusal, Rule


def _experts_need_sequence(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    yield Refusal(
        plans.traits.has_experts and grid.tp > 1 and not grid.base.sequence_parallel,
        "trains experts beside tensor parallelism only with sequence parallelism. Use "
        "sequence_parallel=True or tp=1.",
    )


def _whole_experts(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if plans.traits.has_experts:
        yield Refusal(grid.expert_tp > 1, "keeps each expert whole. Use expert_tp=1.")
        yield Refusal(
            grid.ep < grid.tp,
            "deals experts over all the tensor ranks at least. Raise ep to tp or more.",
        )


def _experts_whole_or_by_tp(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if plans.traits.has_experts:
        yield Refusal(
            (grid.expert_tp != 1) & (grid.expert_tp != grid.tp),
            "splits an expert over all tensor ranks or none. Use expert_tp=1, or leave it out.",
        )


def _plain_experts_in_zero_3(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if plans.traits.has_experts:
        is_plain = (grid.tp * grid.cp == 1) & (grid.shard_group == grid.replicas)
        yield Refusal(
            grid.shards_weights & plans.dispatches_tokens & np.logical_not(is_plain),
            "joins expert parallelism to ZeRO 3 only with tp=1, cp=1 and no shard_group. Use "
            "those, or zero=2.",
        )


def _fused_like_deepep(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if grid.stack.dispatcher != "fused" or not plans.traits.has_experts:
        return
    yield Refusal(
        plans.dispatches_tokens & (grid.base.precision == "fp16"),
        "has no fused dispatcher for fp16. Use precision='bf16' or dispatcher='all-to-all'.",
    )
    ends_within_a_node = (grid.expert_ranks > 8) & (grid.expert_ranks % 8 != 0)
    yield Refusal(
        plans.dispatches_tokens & ends_within_a_node,
        "fuses the dispatch, with DeepEP, only where ep x expert_tp is below 8 or a multiple of "
        "8. Change ep, or use dispatcher='all-to-all'.",
    )


def _no_ep_overlap(plans: Plans) -> Iterator[Refusal]:
    yield Refusal(
        plans.overlaps_experts,
        "cannot hide expert traffic behind another micro-batch. Use ep_overlap=False.",
    )


def _ep_overlap_pairs_passes(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if not grid.base.ep_overlap:
        return
    overlaps = plans.overlaps_experts
    yield Refusal(
        overlaps & (grid.pp > 1) & np.logical_not(grid.is_interleaved),
        "overlaps expert traffic in a pipeline only if that is interleaved. Raise virtual_stages, "
        "or use ep_overlap=False.",
    )
    yield Refusal(
        overlaps & grid.recomputes_layers & (grid.model.mtp_layers > 1),
        "overlaps expert traffic while it recomputes whole layers only with at most one "
        "multi-token prediction layer. Use recompute='selective' or ep_overlap=False.",
    )
    yield Refusal(
        overlaps & ("state-space" in plans.traits.layer_types),
        "cannot overlap expert traffic in a model with state-space layers. Use ep_overlap=False.",
    )


RULES: dict[str, Rule] = {
    "experts-need-sequence": _experts_need_sequence,
    "whole-experts": _whole_experts,
    "experts-whole-or-by-tp": _experts_whole_or_by_tp,
    "plain-experts-in-zero-3": _plain_experts_in_zero_3,
    "fused-like-deepep": _fused_like_deepep,
    "no-ep-overlap": _no_ep_overlap,
    "ep-overlap-pairs-passes": _ep_overlap_pairs_passes,
}
