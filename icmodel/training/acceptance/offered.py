"""The choices that a stack's row does not list."""

from collections.abc import Iterator

from icmodel.core.display import in_a_row
from icmodel.training.acceptance.base import Plans, Refusal, listed

_ZERO_STAGES = (0, 1, 2, 3)


def not_offered(plans: Plans, stack: str) -> Iterator[Refusal]:
    """The precisions, kinds of fine-tuning, dispatchers and ZeRO stages that the stack lacks."""
    yield from _options(plans, stack)
    yield from _zero_stages(plans, stack)


def _options(plans: Plans, stack: str) -> Iterator[Refusal]:
    grid = plans.grid
    for field, value, column, matters in (
        ("precision", grid.base.precision, "precisions", True),
        ("finetune", grid.base.finetune, "finetunes", grid.base.finetune is not None),
        ("dispatcher", grid.stack.dispatcher, "dispatchers", plans.dispatches_tokens),
    ):
        if value not in (offered := listed(stack, column)):
            others = in_a_row([repr(each) for each in offered] or ["None"], "or")
            yield Refusal(matters, f"has no {field}={value!r}. Use {field}={others}.")


def _zero_stages(plans: Plans, stack: str) -> Iterator[Refusal]:
    grid = plans.grid
    is_pipelined = grid.pp > 1
    stages = listed(stack, "pipeline_zero_stages" if is_pipelined else "zero_stages")
    setting = "in a pipeline" if is_pipelined else "without a pipeline"
    grouped_stages = listed(stack, "group_zero_stages")
    for stage in _ZERO_STAGES:
        if str(stage) not in stages:
            fix = f"zero={in_a_row(stages, 'or')}" if stages else "another pp"
            yield Refusal(
                (grid.zero == stage) & plans.is_replicated,
                f"has no ZeRO {stage} {setting}. Use {fix}.",
            )
        elif str(stage) not in grouped_stages:
            yield Refusal(
                (grid.zero == stage) & plans.shards_in_groups,
                f"shards ZeRO {stage} over all data and context ranks. Leave out shard_group.",
            )
