"""The collectives of a micro-batch on the fullest stage, over the links that each group crosses."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from icmodel.collectives.dispatch import Routing, fused_dispatcher
from icmodel.collectives.kernel import collective_time
from icmodel.collectives.rates import Rates
from icmodel.core.constants import fitted
from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import select
from icmodel.models.precision import SENT_BYTES, VALUE_BYTES
from icmodel.models.transformer import Transformer
from icmodel.training.grid import Grid
from icmodel.training.sites import across_stages, within_stage


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """Seconds of one micro-batch's communication, before any overlap."""

    tensor: Values = 0.0
    context: Values = 0.0
    expert: Values = 0.0
    pipeline: Values = 0.0  # between the slowest pair of stages
    mean_pipeline: Values = 0.0  # between the mean pair, since only some are at different sites
    experts_cross_network: Values = False
    network_families: tuple[str, ...] = ()  # the families whose fitted constants that network takes


def traffic(rates: Rates, grid: Grid) -> Traffic:
    """What the ranks that share a micro-batch send each other."""
    return dataclasses.replace(
        least_traffic(rates, grid), context=_context(rates, grid), expert=_expert(rates, grid)
    )


def least_traffic(rates: Rates, grid: Grid) -> Traffic:
    """The tensor and pipeline traffic alone, which is a lower bound that is quick to time."""
    slowest = mean = _pipeline(rates, grid)
    if grid.base.across_sites == "pipeline" and rates.cluster.site_count > 1 and grid.pp > 1:
        far = grid.trace.given(
            (rates.cluster.site_count - 1) / (grid.pp - 1), "pairs at different sites", "s_far"
        )
        mean = far * slowest + (1 - far) * _pipeline(rates, grid, in_one_site=True)
    return Traffic(
        tensor=_tensor(rates, grid),
        pipeline=slowest,
        mean_pipeline=mean,
        experts_cross_network=within_stage(rates, grid, grid.ep, grid.expert_tp).spans_domains,
        network_families=rates.fallback_families,
    )


def neighbours(stages: Rates) -> Rates:
    """The slowest pair of neighbours in a group of pipeline stages."""
    group = stages.group
    # Where a domain holds several stages only one of them sends out of it, but from its own GPUs.
    return stages.of_group(
        group._replace(
            local_ranks=np.where(stages.spans_domains, 1.0, group.local_ranks),
            nic_share=np.where(stages.spans_domains, 1 / stages.ranks_per_domain, group.nic_share),
        )
    )


def routing_of(model: Transformer) -> Routing:
    """How a model's tokens pick their experts."""
    return Routing(
        experts=model.experts,
        top_k=model.top_k,
        groups=model.expert_groups or 1,
        top_groups=model.top_groups or 1,
    )


def _size(
    grid: Grid, what: str, width: Values, ranks: Values, value_bytes: float = VALUE_BYTES
) -> Values:
    """The bytes of so many values for each of a rank's tokens, shared out between `ranks`."""
    return grid.trace(
        f"Bytes of {what}",
        workloads.token_bytes,
        tokens=grid.tokens,
        values=width,
        value_bytes=value_bytes,
        ranks=ranks,
    )


def _tensor(rates: Rates, grid: Grid) -> Values:
    """Seconds of tensor traffic: an all-gather and a reduce-scatter a block, or an all-reduce."""
    if np.all(grid.tp == 1):
        return 0.0
    trace = grid.trace
    size = _size(grid, "the activations", grid.model.hidden, 1.0)
    if grid.base.sequence_parallel:
        collective = "all_gather"
        per_pass = 2 * grid.stage.total(lambda block: block.splits_dense_work)
        meaning = "all-gathers and reduce-scatters: one of each for each block and pass"
    else:
        collective = "all_reduce"
        per_pass = grid.stage.block_count
        meaning = "all-reduces: one for each block and pass"
    one = collective_time(within_stage(rates, grid, grid.tp), collective, size, of="activations")
    return trace.given(per_pass * grid.passes, meaning, "N_tp") * one


def _context(rates: Rates, grid: Grid) -> Values:
    if np.all(grid.cp == 1):
        return 0.0
    both = _keys_and_values(rates, grid) + _recurrent_inputs(rates, grid)
    return grid.trace.step("Context traffic of a micro-batch", "T_cp", "time", both)


def _recurrent_inputs(rates: Rates, grid: Grid) -> Values:
    """Seconds of the all-to-alls in which recurrent layers swap tokens for heads, and back."""
    blocks = grid.stage.total(lambda block: block.traded_width > 0)
    if not np.any(blocks):
        return 0.0
    trace = grid.trace
    mean_width = grid.stage.total(lambda block: block.traded_width) / (2 * blocks)
    size = _size(grid, "a state's inputs or outputs", mean_width, grid.tp)
    group = within_stage(rates, grid, grid.cp, grid.tp)
    one = collective_time(group, "all_to_all", size, of="a state's tokens")
    meaning = "two for each layer with a state and pass"
    return trace.given(2 * blocks * grid.passes, meaning, "N_state") * one


def _keys_and_values(rates: Rates, grid: Grid) -> Values:
    """Seconds to all-gather keys and values in each pass, and to return their gradients."""
    attending = grid.stage.total(lambda block: block.kv_width > 0)
    if not np.any(attending):
        return 0.0
    trace = grid.trace
    mean_width = grid.stage.total(lambda block: block.kv_width) / attending
    width = trace.given(grid.cp * mean_width, "keys and values of a token, on all context ranks")
    kv_shards = np.minimum(grid.tp, grid.model.kv_heads or grid.model.heads)
    size = _size(grid, "the keys and values", width, kv_shards)
    group = within_stage(rates, grid, grid.cp, grid.tp)
    one = collective_time(group, "all_gather", size, of="keys and values")
    meaning = "one for each layer and pass, and one back"
    return trace.given(attending * (grid.passes + 1), meaning, "N_kv") * one


def _expert(rates: Rates, grid: Grid) -> Values:
    """Seconds of expert traffic, in which each pass sends the tokens to their experts and back."""
    blocks = grid.stage.expert_blocks
    if not grid.has_experts:
        return 0.0
    trace = grid.trace
    dispatch_bytes = SENT_BYTES["bf16" if grid.base.precision in ("bf16", "fp16") else "fp8"]
    one_pass = (
        _exchange(rates, grid, "dispatch", dispatch_bytes)
        + _exchange(rates, grid, "combine", VALUE_BYTES)
        + _expert_tensor(rates, grid)
    )
    meaning = "one for each layer of experts and pass"
    passes = trace.given(blocks * grid.with_mtp * grid.passes, meaning, "N_ep")
    return trace.step("Expert traffic of a micro-batch", "T_ep", "time", passes * one_pass)


def _routed_width(grid: Grid) -> Values:
    """The values of all copies of one token that go to its experts."""
    return grid.stage.total(lambda block: block.routed_width) / grid.stage.expert_blocks


def _exchange(rates: Rates, grid: Grid, what: str, value_bytes: float) -> Values:
    """The seconds in which the tokens go to their experts, or come back."""
    if np.all(grid.ep == 1):
        return 0.0
    trace = grid.trace
    group = within_stage(rates, grid, grid.ep, grid.expert_tp)
    if grid.stack.dispatcher == "fused":
        width = _routed_width(grid) / grid.model.top_k
        size = _size(grid, f"the tokens to {what}", width, grid.sequence_shards, value_bytes)
        dispatcher = fused_dispatcher(group, routing_of(grid.model), fitted("dispatch"))
        return select(grid.ep > 1, dispatcher.time(what, size), 0.0)
    width = trace.given(_routed_width(grid), "values of a token, once for each of its experts")
    size = _size(grid, f"the copies to {what}", width, grid.sequence_shards, value_bytes)
    return collective_time(group, "all_to_all", size, of=f"tokens to {what}")


def _expert_tensor(rates: Rates, grid: Grid) -> Values:
    """Seconds in which the ranks of one expert all-gather its tokens and scatter its results."""
    if not grid.base.sequence_parallel or np.all(grid.expert_tp == 1):
        return 0.0
    trace = grid.trace
    width = trace.given(
        grid.expert_tp * _routed_width(grid),
        "values of a token, once for each of its experts and for each rank that splits them",
    )
    size = _size(grid, "the copies that an expert's ranks share", width, grid.tp)
    group = within_stage(rates, grid, grid.expert_tp)
    one = collective_time(group, "all_gather", size, of="routed copies")
    return 2 * one


def _pipeline(rates: Rates, grid: Grid, *, in_one_site: bool = False) -> Values:
    """Seconds in which each chunk sends its activations on, and their gradients back."""
    if np.all(grid.pp == 1):
        return 0.0
    trace = grid.trace
    size = _size(grid, "a rank's activations", grid.model.hidden, grid.tp)
    group = neighbours(across_stages(rates, grid, in_one_site=in_one_site))
    one = collective_time(group, "send_recv", size, of="activations")
    return trace.given(2 * grid.virtual_stages, "sends: two for each chunk", "N_sends") * one
