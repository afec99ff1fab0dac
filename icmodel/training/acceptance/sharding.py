"""Rules on ZeRO, its groups and its gradients."""

from collections.abc import Iterator

import numpy as np

from icmodel.training.acceptance.base import Plans, Refusal, Rule


def _always_dp_overlap(plans: Plans) -> Iterator[Refusal]:
    if not plans.grid.base.dp_overlap:
        yield Refusal(
            plans.is_replicated, "always overlaps data-parallel traffic. Use dp_overlap=True."
        )


def _sharded_gradients_overlap(plans: Plans) -> Iterator[Refusal]:
    if not plans.grid.base.dp_overlap:
        yield Refusal(
            plans.grid.shards_gradients & plans.is_replicated,
            "always overlaps the traffic of sharded gradients. Use dp_overlap=True or zero=1.",
        )


def _experts_in_shard_group(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if plans.traits.has_experts:
        yield Refusal(
            (grid.zero > 0) & (grid.shard_group * grid.tp % grid.expert_ranks != 0),
            "keeps all experts within each group that shards. Make shard_group x tp a multiple "
            "of ep x expert_tp.",
        )


def _splits_borrow_shards(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    shards = np.where(grid.zero > 0, grid.shard_group, 1)
    yield Refusal(
        shards % grid.cp != 0,
        "always shards over the context ranks. Use zero=1 or more, with any shard_group a "
        "multiple of cp.",
    )
    if plans.traits.has_experts:
        yield Refusal(
            (grid.zero == 0) & (grid.tp % grid.ep != 0),
            "takes its expert ranks from the tensor ranks and those that shard. Use zero=1 or "
            "more.",
        )


RULES: dict[str, Rule] = {
    "always-dp-overlap": _always_dp_overlap,
    "sharded-gradients-overlap": _sharded_gradients_overlap,
    "experts-in-shard-group": _experts_in_shard_group,
    "splits-borrow-shards": _splits_borrow_shards,
}
