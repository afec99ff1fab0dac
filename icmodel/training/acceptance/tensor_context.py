"""Rules on how tensor and context parallelism split heads, widths and sequences."""

from collections.abc import Iterator

import numpy as np

from icmodel.training.acceptance.base import Plans, Refusal, Rule

_FLEX_BLOCK = 128  # tokens on a side of a block of FlexAttention's mask


def _whole_kv_heads(plans: Plans) -> Iterator[Refusal]:
    if kv_heads := plans.traits.kv_heads:
        yield Refusal(
            kv_heads % plans.grid.tp != 0,
            "gives each tensor rank whole KV heads of its own. Use a tp that divides kv_heads.",
        )


def _whole_or_shared_kv_heads(plans: Plans) -> Iterator[Refusal]:
    tp = plans.grid.tp
    if kv_heads := plans.traits.kv_heads:
        yield Refusal(
            kv_heads % tp != 0 and tp % kv_heads != 0,
            "deals the KV heads evenly. Use a tp that divides kv_heads, or is a multiple of them.",
        )


def _whole_state_heads(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    heads = grid.model.state_heads or 0
    groups = grid.model.state_groups or heads
    ranks = grid.tp * grid.cp
    if "linear" in plans.traits.layer_types:
        yield Refusal(
            groups % ranks != 0,
            "splits linear attention by its heads of keys. Make tp x cp divide state_groups.",
        )
    if "state-space" in plans.traits.layer_types:
        groups_are_even = (groups % ranks == 0) | (ranks % groups == 0)
        yield Refusal(
            (heads % ranks != 0) | (groups % grid.tp != 0) | np.logical_not(groups_are_even),
            "splits state-space layers by heads and groups. Make tp divide state_groups, and "
            "tp x cp divide state_heads and be a divisor or a multiple of state_groups.",
        )


def _state_heads_by_tp(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if plans.traits.layer_types & {"linear", "state-space"}:
        heads = grid.model.state_heads or 0
        yield Refusal(
            heads % grid.tp != 0 or (grid.model.state_groups or heads) % grid.tp != 0,
            "splits linear and state-space layers by their heads. Use a tp that divides "
            "state_heads and state_groups.",
        )


def _no_context_with_state_or_sparse(plans: Plans) -> Iterator[Refusal]:
    if plans.traits.layer_types & {"state-space", "sparse", "shared-sparse"}:
        yield Refusal(
            plans.grid.cp > 1,
            "has no context parallelism for state-space layers or sparse attention. Use cp=1.",
        )


def _even_widths(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    yield Refusal(
        any(width % grid.tp for width in plans.traits.dense_widths),
        "splits a feed-forward evenly. Use a tp that divides its width.",
    )
    if plans.traits.has_experts:
        yield Refusal(
            grid.model.ffn_hidden % grid.expert_tp != 0,
            "splits an expert evenly. Use an expert_tp that divides its width, such as 1.",
        )


def _even_sequence(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if grid.sequence_shards > 1:
        yield Refusal(
            grid.base.seq_len % (grid.sequence_shards * grid.cp) != 0,
            "splits each sequence evenly under sequence parallelism. Make seq_len a multiple of "
            "tp x cp.",
        )


def _paired_context_chunks(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    yield Refusal(
        (grid.cp > 1) & (grid.base.seq_len % (2 * grid.cp) != 0),
        "gives each context rank two chunks of a sequence. Make seq_len a multiple of 2 x cp.",
    )


def _even_packed_tokens(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    tokens = grid.base.seq_len * grid.micro_batch
    yield Refusal(
        tokens % (grid.sequence_shards * grid.cp) != 0,
        "splits a micro-batch's tokens evenly. Make seq_len x micro_batch a multiple of cp, times "
        "tp under sequence parallelism.",
    )
    yield Refusal(
        (grid.cp > 1) & (tokens % (_FLEX_BLOCK * grid.cp) != 0),
        "gives each context rank whole blocks of the attention mask. Make seq_len x micro_batch a "
        f"multiple of {_FLEX_BLOCK} x cp.",
    )


def _context_by_heads(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    yield Refusal(
        grid.tp * grid.cp > grid.model.heads,
        "gives each context rank its own attention heads. Keep tp x cp to the heads or fewer.",
    )


def _context_needs_flash(plans: Plans) -> Iterator[Refusal]:
    if not plans.grid.base.flash_attention:
        yield Refusal(
            plans.grid.cp > 1,
            "has context parallelism only in its flash kernels. Use flash_attention=True or cp=1.",
        )


def _always_flash(plans: Plans) -> Iterator[Refusal]:
    yield Refusal(
        not plans.grid.base.flash_attention,
        "has no attention that stores its scores. Use flash_attention=True.",
    )


def _tp_overlap_needs_sequence(plans: Plans) -> Iterator[Refusal]:
    plan = plans.grid.base
    yield Refusal(
        plans.grid.tp > 1 and plan.tp_overlap and not plan.sequence_parallel,
        "overlaps tensor traffic only under sequence parallelism. Use sequence_parallel=True or "
        "tp_overlap=False.",
    )


RULES: dict[str, Rule] = {
    "whole-kv-heads": _whole_kv_heads,
    "whole-or-shared-kv-heads": _whole_or_shared_kv_heads,
    "whole-state-heads": _whole_state_heads,
    "state-heads-by-tp": _state_heads_by_tp,
    "no-context-with-state-or-sparse": _no_context_with_state_or_sparse,
    "even-widths": _even_widths,
    "even-sequence": _even_sequence,
    "paired-context-chunks": _paired_context_chunks,
    "even-packed-tokens": _even_packed_tokens,
    "context-by-heads": _context_by_heads,
    "context-needs-flash": _context_needs_flash,
    "always-flash": _always_flash,
    "tp-overlap-needs-sequence": _tp_overlap_needs_sequence,
}
