"""Fine-tuning on a few cards, with and without NVLink bridges between pairs of them."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.hardware.links import Link
from icmodel.hardware.parts import Accelerator, Node, listed_bridge
from icmodel.models.transformer import Transformer
from icmodel.training.plan import Plan
from icmodel.training.plan_fields import FINETUNES
from icmodel.training.step import TrainingStep, training_step

MOST_CARDS = 8
_MOST_GROWTH = 8  # the largest multiple of a micro-batch that is tried
WHOLE = 0  # ZeRO's stage with all weights on every card
SHARDED = 3  # ZeRO's stage for FSDP


def bridge_of(gpu: Accelerator) -> Link | None:
    """What a bridge between two such cards carries, if they take one."""
    return gpu.link or listed_bridge(gpu.id)


def stand_in_card() -> str:
    """The id of the card whose bridge is imagined on cards that take none."""
    return next(key for key, row in tables.rows("bridges").items() if row["stands_in"])


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One job's step on PCIe alone, and with the bridges."""

    bare: TrainingStep
    bridged: TrainingStep

    @property
    def gain(self) -> float:
        """The share of its throughput that the bridges add."""
        return self.bare.time / self.bridged.time - 1


def fastest(steps: Iterable[TrainingStep]) -> TrainingStep:
    """The fastest step that fits, or else the one that needs the least memory."""
    return min(steps, key=lambda step: (0, step.time) if step.fits else (1, step.memory.total))


def best_of(outcomes: Sequence[Outcome]) -> Outcome:
    """The fastest of some ways to run one job, chosen separately with and without the bridges."""
    return Outcome(
        bare=fastest(each.bare for each in outcomes),
        bridged=fastest(each.bridged for each in outcomes),
    )


@dataclass(frozen=True, kw_only=True)
class Workstation:
    """A machine with `cards` of a node's GPU, each in a `slot`, which by default is its own."""

    node: Node
    cards: int
    slot: Link | None = None

    @property
    def bridge(self) -> Link:
        """The cards' own bridge, or else the one that stands in."""
        own = self.node.link or bridge_of(self.node.accelerator)
        bridge = own or listed_bridge(stand_in_card())
        assert bridge is not None
        return bridge

    @property
    def takes_bridges(self) -> bool:
        """Whether the cards have a connector for one."""
        return bool(self.node.link or bridge_of(self.node.accelerator))

    @functools.cached_property
    def bare(self) -> Cluster:
        """The cards on PCIe alone."""
        return self._wired(topology="pcie", island_gpus=None)

    @functools.cached_property
    def bridged(self) -> Cluster:
        """The cards in bridged pairs. An odd one holds every ring to the pace of PCIe."""
        if self.cards % 2:
            return self.bare
        return self._wired(topology="mesh", island_gpus=2, link=self.bridge)

    def _wired(self, **wiring: object) -> Cluster:
        gpu = self.node.accelerator
        in_its_slot = gpu.replace(pcie=self.slot or gpu.pcie)
        return Cluster(self.node.replace(gpus=self.cards, accelerator=in_its_slot, **wiring))

    def boxes(self, network: str | Link) -> Cluster:
        """Each card in a machine of its own, with one port of a network."""
        box = self.bare.server.replace(gpus=1)
        return Cluster(box, self.cards, network=network, nics_per_node=1)

    def outcomes(self, model: Transformer, plan: Plan, recompute: str | None) -> list[Outcome]:
        """A plan as LoRA, as QLoRA and on every weight, each without FSDP and with it.

        With no `recompute`, each recomputes only if it does not fit otherwise.
        """
        outcomes = []
        for finetune, zero in itertools.product((*FINETUNES, None), (WHOLE, SHARDED)):
            way = plan.replace(finetune=finetune, zero=zero, recompute=recompute or plan.recompute)
            bare = training_step(model, self.bare, way)
            if recompute is None and not bare.fits:
                way = way.replace(recompute="full")
                bare = training_step(model, self.bare, way)
            outcomes.append(Outcome(bare=bare, bridged=training_step(model, self.bridged, way)))
        return outcomes

    def micro_batch_as_good(self, outcome: Outcome) -> int | None:
        """The smallest larger micro-batch that fits and is as fast without bridges, if any."""
        plan = outcome.bare.plan
        micro_batches = plan.global_batch // plan.micro_batch
        for size in range(
            2 * plan.micro_batch, (_MOST_GROWTH + 1) * plan.micro_batch, plan.micro_batch
        ):
            larger = plan.replace(micro_batch=size, global_batch=micro_batches * size)
            step = training_step(outcome.bare.model, self.bare, larger)
            if not step.fits:
                break
            if step.tokens_per_second >= outcome.bridged.tokens_per_second:
                return size
        return None

    def fewest_cards(self, model: Transformer, plan: Plan) -> int | None:
        """The fewest cards on which FSDP fits, each with the same work; None if it takes over 8."""
        per_card = plan.global_batch // self.cards
        for cards in range(2, MOST_CARDS + 1):
            sharded = plan.replace(zero=SHARDED, global_batch=per_card * cards)
            if training_step(model, Workstation(node=self.node, cards=cards).bare, sharded).fits:
                return cards
        return None
