"""Replicas as arrays, so that one deployment and a search of many run through the same code."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icmodel.core.types import Values
from icmodel.models.blocks.base import Block
from icmodel.models.layers import Layers, all_layers, embedding_weights, fullest_stage
from icmodel.models.precision import BYTES, VALUE_BYTES
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import Deployment

SHAPE = ("tp", "pp", "attention_dp", "ep")  # the fields that split a replica
WORKSPACE = 2e9  # bytes that an engine keeps for activations and graphs; an estimate


@dataclass(frozen=True, kw_only=True)
class Formats:
    """The precisions of the weights that every token passes, of the experts, and of the cache."""

    dense: str
    experts: str
    cache: str


def formats_of(model: Transformer, deployment: Deployment) -> Formats:
    """What a deployment's precisions come to for its decoding pool."""
    weights = deployment.precision or model.quantization or "bf16"
    is_as_published = weights == model.quantization
    stated_cache = deployment.kv_precision or (deployment.prefill or deployment).kv_precision
    return Formats(
        dense="bf16" if is_as_published and model.quantized_experts_only else weights,
        experts=weights,
        cache=stated_cache or "bf16",
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Replica:
    """Ways to split one copy of a model, whose numbers broadcast."""

    model: Transformer
    formats: Formats
    tp: Values
    pp: Values
    attention_dp: Values
    ep: Values

    @classmethod
    def of(cls, model: Transformer, pool: Deployment, formats: Formats) -> "Replica":
        """A replica of one pool."""
        return cls(
            model=model,
            formats=formats,
            tp=float(pool.tp),
            pp=float(pool.pp),
            attention_dp=float(pool.attention_dp),
            ep=float(pool.ep),
        )

    @property
    def layers(self) -> Layers:
        """All of the model's layers."""
        return all_layers(self.model)

    @functools.cached_property
    def stage_gpus(self) -> Values:
        """GPUs of one pipeline stage."""
        return self.tp * self.attention_dp

    @property
    def gpus(self) -> Values:
        """GPUs of all stages."""
        return self.stage_gpus * self.pp

    @functools.cached_property
    def expert_tp(self) -> Values:
        """GPUs that split each expert."""
        return self.stage_gpus / self.ep

    @functools.cached_property
    def own_experts(self) -> Values:
        """Experts of a layer that each GPU holds a part of, redundant ones included."""
        return np.ceil(self.model.experts / self.ep)

    @property
    def cache_bytes(self) -> float:
        """Bytes of one value of the KV cache."""
        return BYTES[self.formats.cache]

    @functools.cached_property
    def weight_size(self) -> Values:
        """Bytes of weights on a GPU of the fullest stage."""
        model = self.model
        dense = self._of_stage(lambda block: block.weights) * BYTES[self.formats.dense]
        experts = self._of_stage(lambda block: block.expert_weights) * BYTES[self.formats.experts]
        tables = np.where(self.pp == 1, embedding_weights(model), model.hidden * model.vocab)
        own_share = self.own_experts / model.experts / self.expert_tp
        return (dense + tables * VALUE_BYTES) / self.tp + experts * own_share

    def cache_size(self, length: Values) -> Values:
        """Bytes of one request's cache on a GPU of its attention rank, in the fullest stage."""
        values = self._of_stage(lambda block: block.cached(length) / self.cache_shards(block))
        return values * self.cache_bytes

    def cache_shards(self, block: Block) -> Values:
        """Ways in which the tensor ranks split a block's cache. Further ranks hold copies."""
        return np.minimum(self.tp, block.cache_shards)

    def _of_stage(self, of: Callable[[Block], Values]) -> Values:
        """The sum of something over the blocks of the fullest stage."""
        return sum(
            np.where(self.pp == stages, fullest_stage(self.model, int(stages)).total(of), 0.0)
            for stages in np.unique(self.pp)
        )
