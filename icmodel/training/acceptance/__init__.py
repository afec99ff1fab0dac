"""What a software stack refuses to run, although the plan divides the job.

A row of `data/stacks.csv` lists what its stack offers, and under `rules` names those of `RULES`
that it enforces. A switch with nothing to act on, such as `tp_overlap` at tp=1, breaks no rule.
"""

import numpy as np

from icmodel.core.errors import choice
from icmodel.models.layers import traits_of
from icmodel.training.acceptance import experts, pipeline, sharding, tensor_context
from icmodel.training.acceptance.base import Plans, Refusal, listed
from icmodel.training.acceptance.offered import not_offered
from icmodel.training.grid import Grid

__all__ = ["RULES", "Refusal", "listed", "refusals"]

RULES = tensor_context.RULES | pipeline.RULES | sharding.RULES | experts.RULES


def refusals(grid: Grid, *, may_have_more_gpus: bool = False) -> list[Refusal]:
    """Each rule of the plans' stack that any of them breaks.

    Parameters
    ----------
    grid : Grid
        Plans that divide the job.
    may_have_more_gpus : bool, default False
        Whether the grid's GPUs are only the fewest possible, so that ZeRO is taken to have
        replicas to shard over, and rules that more GPUs might satisfy are passed over.

    Returns
    -------
    list of Refusal
        Masks that broadcast as the grid's fields do, each with a sentence.

    Examples
    --------
    >>> plan = ic.Plan(seq_len=4096, global_batch=6, pp=4, virtual_stages=2, stack="megatron")
    >>> [refusal] = refusals(Grid.of(ic.transformer("llama3-8b"), plan, gpus=4))
    >>> refusal.reason.partition(".")[0]
    'megatron interleaves only where the micro-batches of a data rank are a multiple of pp'
    """
    stack = grid.stack.id
    plans = Plans(grid, traits_of(grid.model), may_have_more_gpus)
    found = [*not_offered(plans, stack)]
    for name in listed(stack, "rules"):
        found.extend(RULES[name if name in RULES else choice(name, RULES, "rules")](plans))
    broken = [refusal for refusal in found if np.count_nonzero(refusal.where)]
    return [Refusal(where, f"{stack} {reason}") for where, reason in broken]
