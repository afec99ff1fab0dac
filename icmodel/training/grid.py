"""Plans as arrays, so that one plan and a search of millions run through the same code."""

import functools
from dataclasses import dataclass

import numpy as np

from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import SILENT, Trace
from icmodel.models.layers import Layers, fullest_stages
from icmodel.models.transformer import Transformer
from icmodel.training.plan_fields import RECOMPUTE, SPLITS, PlanFields
from icmodel.training.stack import Stack, stack_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Grid:
    """Plans for one model whose varying fields broadcast. The other fields are those of `base`."""

    model: Transformer
    base: PlanFields
    gpus: Values
    global_batch: Values
    tp: Values
    pp: Values
    cp: Values
    ep: Values
    expert_tp: Values
    micro_batch: Values
    virtual_stages: Values
    zero: Values
    shard_group: Values
    recompute: Values  # an index into RECOMPUTE
    trace: Trace = SILENT

    @classmethod
    def of(cls, model: Transformer, plan: PlanFields, gpus: int, trace: Trace = SILENT) -> "Grid":
        """The grid of one plan."""
        return cls(
            model=model,
            base=plan,
            gpus=gpus,
            global_batch=float(plan.global_batch),
            **{name: float(getattr(plan, name)) for name in (*SPLITS, "zero")},
            expert_tp=float(plan.expert_tp or plan.tp),
            shard_group=float(plan.shard_group or gpus // (plan.tp * plan.pp)),
            recompute=RECOMPUTE.index(plan.recompute),
            trace=trace,
        )

    @functools.cached_property
    def stack(self) -> Stack:
        """The software that runs the plans."""
        return stack_of(self.base)

    @functools.cached_property
    def stage(self) -> Layers:
        """The layers of the fullest pipeline stage."""
        return fullest_stages(self.model, self.pp, self.base.seq_len)

    @functools.cached_property
    def spare_layers(self) -> Values:
        """Stages that have one layer fewer than the fullest."""
        return self.stage.count * self.pp - self.model.layers

    @functools.cached_property
    def with_mtp(self) -> Values:
        """The factor by which multi-token prediction adds to the fullest stage's layers."""
        if not self.model.mtp_layers:
            return 1.0
        extra = np.maximum(self.model.mtp_layers - np.minimum(self.spare_layers, 1), 0)
        return 1 + extra / self.stage.count

    @functools.cached_property
    def has_experts(self) -> bool:
        """Whether the fullest stage routes tokens. Plans of one grid must agree in that."""
        return any(block.expert_weights for block, _ in self.stage.blocks)

    @functools.cached_property
    def replicas(self) -> Values:
        """Ranks that hold the same weights, routed experts apart: data times context."""
        return self.gpus / (self.tp * self.pp)

    @property
    def expert_ranks(self) -> Values:
        """Ranks that hold one copy of a stage's routed experts between them."""
        return self.expert_tp * self.ep

    @functools.cached_property
    def micro_batches(self) -> Values:
        """Micro-batches that one rank runs in a step."""
        return self.global_batch * self.cp / (self.replicas * self.micro_batch)

    @functools.cached_property
    def tokens(self) -> Values:
        """Tokens that one rank holds of one micro-batch."""
        return self.trace(
            "Tokens of a micro-batch on one rank",
            workloads.rank_tokens,
            sequences=self.trace.given(self.micro_batch, "sequences of a micro-batch"),
            length=self.base.seq_len,
            ranks=self.trace.given(self.cp, "context ranks"),
        )

    @property
    def sequence_shards(self) -> Values:
        """Ways in which the activations between the matrix products are split."""
        return self.tp if self.base.sequence_parallel else 1.0

    @property
    def recomputes_layers(self) -> Values:
        """Whether the backward pass runs each whole layer forward again."""
        return self.recompute == RECOMPUTE.index("full")

    @property
    def recomputes_attention(self) -> Values:
        """Whether the backward pass runs attention again, alone or with the whole layer."""
        return self.recompute != RECOMPUTE.index("none")

    @property
    def passes(self) -> Values:
        """Times that a micro-batch goes through a layer: forward, backward and perhaps again."""
        return np.where(self.recomputes_layers, 3.0, 2.0)

    @property
    def is_interleaved(self) -> Values:
        """Whether a stage holds several chunks of layers."""
        return self.virtual_stages > 1

    @property
    def shards_weights(self) -> Values:
        """Whether each layer's weights are fetched whenever it runs.

        In a pipeline, they are fetched once and kept until the step ends.
        """
        return np.logical_and(self.zero == 3, self.pp == 1)

    @property
    def shards_gradients(self) -> Values:
        """Whether gradients are reduced and sharded after every micro-batch.

        In a pipeline ZeRO 2 keeps them whole until the step ends, as Llama 3 and MegaScale do.
        """
        return self.shards_weights | ((self.zero == 2) & (self.pp == 1))

    @property
    def syncs_each_micro_batch(self) -> Values:
        """Whether every micro-batch ends as a step would, as under FSDP outside a pipeline.

        Its gradients are then reduced over all replicas, and sharded weights are gathered anew.
        """
        return np.isin(self.zero, self.stack.micro_batch_sync_stages) & (self.pp == 1)
