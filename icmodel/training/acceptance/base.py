"""What a rule is given, and what it answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from icmodel.core import tables
from icmodel.core.types import Values
from icmodel.models.layers import Traits
from icmodel.training.grid import Grid


class Refusal(NamedTuple):
    """Which plans of a grid break a rule, and the rule with its fix."""

    where: Values
    reason: str


def listed(stack: str, column: str) -> list[str]:
    """The words in a cell of the table of stacks."""
    cell = tables.rows("stacks")[stack][column]
    return [] if cell is None else str(cell).split()


@dataclass(frozen=True)
class Plans:
    """A grid, and the conditions that several rules share."""

    grid: Grid
    traits: Traits
    may_have_more_gpus: bool

    @property
    def is_replicated(self) -> Values:
        """Whether any weight is held by several ranks, so that ZeRO has something to do."""
        grid = self.grid
        if grid.replicas > 1 or self.may_have_more_gpus:
            return True
        return self.traits.has_experts and grid.expert_ranks < grid.tp

    @property
    def dispatches_tokens(self) -> Values:
        """Whether tokens travel to experts on other ranks."""
        return self.traits.has_experts and self.grid.ep > 1

    @property
    def overlaps_experts(self) -> Values:
        """Whether expert traffic is to overlap with compute."""
        return self.grid.base.ep_overlap and self.dispatches_tokens

    @property
    def shards_in_groups(self) -> Values:
        """Whether ZeRO shards over only some of the replicas."""
        return (self.grid.zero > 0) & (self.grid.shard_group < self.grid.replicas)


# A rule's reasons follow the stack's id, as in "megatron has no ...".
Rule = Callable[[Plans], Iterator[Refusal]]
