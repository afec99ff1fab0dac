"""A run of a model's layers, as the blocks that it holds and their sums."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icmodel.core.types import Values
from icmodel.models.blocks import ABSENT, FFN_TYPES, LAYER_TYPES
from icmodel.models.blocks.base import Block
from icmodel.models.shape import Shape


@dataclass(frozen=True, eq=False)
class Layers:
    """So many layers, and how often each block occurs in them. Arrays stand for several runs."""

    count: Values
    blocks: tuple[tuple[Block, Values], ...]

    def total(self, of: Callable[[Block], Values]) -> Values:
        """The sum of something over all blocks."""
        return sum(times * of(block) for block, times in self.blocks)

    @functools.cached_property
    def weights(self) -> Values:
        """The weights that every token passes through."""
        return self.total(lambda block: block.weights)

    @functools.cached_property
    def expert_weights(self) -> Values:
        """The weights of all routed experts."""
        return self.total(lambda block: block.expert_weights)

    @functools.cached_property
    def active_expert_weights(self) -> Values:
        """The weights of the routed experts that one token passes through."""
        return self.total(lambda block: block.active_expert_weights)

    @functools.cached_property
    def matrix_sides(self) -> Values:
        """The rows plus columns of all adapted matrices: LoRA's weights for each unit of rank."""
        return self.total(lambda block: block.matrix_sides)

    @functools.cached_property
    def block_count(self) -> Values:
        """Blocks of any kind: two to a layer, unless it lacks one."""
        return sum(times for _, times in self.blocks)

    @functools.cached_property
    def expert_blocks(self) -> Values:
        """Blocks that route tokens to experts."""
        return sum(times for block, times in self.blocks if block.expert_weights)

    def __str__(self) -> str:
        if np.ndim(self.count):
            return "each run of layers"
        return ", ".join(f"{times} x {block.title}" for block, times in self.blocks)


def layer_pattern(model: Shape) -> list[str]:
    """The name in `LAYER_TYPES` of each layer."""
    usual = "windowed" if model.window else "full"
    return _filled(model.layer_types or (usual,), model.layers)


def ffn_pattern(model: Shape) -> list[str]:
    """The name in `FFN_TYPES` of each layer. One expert is a dense block too."""
    first_dense = model.dense_layers or 0
    pattern = _filled(model.ffn_types or ("experts",), model.layers)
    return ["dense"] * first_dense + pattern[first_dense:]


def _filled(pattern: tuple[str, ...], layers: int) -> list[str]:
    return list(itertools.islice(itertools.cycle(pattern), layers))


@functools.lru_cache(maxsize=64)
def _each_layer(model: Shape) -> list[tuple[Block, ...]]:
    """The blocks of every layer, in order."""
    kinds = LAYER_TYPES | FFN_TYPES
    names = list(zip(layer_pattern(model), ffn_pattern(model), strict=True))
    used = set(itertools.chain.from_iterable(names)) - {ABSENT}
    built = {name: kinds[name].build(model) for name in used}
    return [tuple(built[name] for name in halves if name != ABSENT) for halves in names]


def _tally(layers: list[tuple[Block, ...]]) -> Layers:
    return Layers(len(layers), tuple(Counter(itertools.chain.from_iterable(layers)).items()))


@functools.lru_cache(maxsize=64)
def all_layers(model: Shape) -> Layers:
    """Every layer of the model."""
    return _tally(_each_layer(model))


@functools.lru_cache(maxsize=1024)
def fullest_stage(model: Shape, stages: int, length: float = 1) -> Layers:
    """The heaviest run of as many layers as the longest pipeline stage has.

    Wherever the layers are cut, no stage is heavier. A layer's heaviness is its share of the
    model's weights plus its share of the work on sequences of this `length`.
    """
    layers = _each_layer(model)
    whole = all_layers(model)

    def work(block: Block) -> Values:
        return block.weights + block.active_expert_weights + block.mean_work(length)

    all_work = whole.total(work)
    all_weights = whole.weights + whole.expert_weights
    heaviness = {
        block: work(block) / all_work + (block.weights + block.expert_weights) / all_weights
        for block, _ in whole.blocks
    }
    totals = np.cumsum([0, *(sum(heaviness[block] for block in layer) for layer in layers)])
    count = math.ceil(model.layers / stages)
    start = int(np.argmax(np.round(totals[count:] - totals[:-count], 9)))
    return _tally(layers[start : start + count])


def fullest_stages(model: Shape, stages: Values, length: float) -> Layers:
    """The `fullest_stage` for one number of stages, or for each of an array of them."""
    if not np.ndim(stages):
        return fullest_stage(model, int(stages), length)
    positions = stages.astype(np.intp)
    blocks = [block for block, _ in all_layers(model).blocks]
    times = np.zeros((len(blocks), positions.max() + 1))
    for count in np.flatnonzero(np.bincount(positions.ravel())).tolist():
        for block, own in fullest_stage(model, count, length).blocks:
            times[blocks.index(block), count] = own
    found = zip(blocks, times, strict=True)
    return Layers(
        np.ceil(model.layers / stages),
        tuple((block, own[positions]) for block, own in found if own.any()),
    )


def embedding_weights(model: Shape) -> int:
    """The weights outside the layers: embeddings, the last norm and the output layer."""
    tables = 1 if model.tied_embeddings else 2
    return model.hidden * (tables * model.vocab + (model.positions or 0) + 1)


class Traits(NamedTuple):
    """The facts about a model that decide how it can be split over ranks."""

    layer_types: frozenset[str]
    has_experts: bool
    kv_heads: int | None  # None where tensor ranks do not split keys and values by such heads
    dense_widths: tuple[int, ...]  # of the feed-forwards that every token passes through


@functools.lru_cache(maxsize=64)
def traits_of(model: Shape) -> Traits:
    """A model's kinds of layer, and the heads and widths that tensor ranks must divide."""
    layers = all_layers(model)
    ffn_types = set(ffn_pattern(model))
    has_attention = any(block.score_heads for block, _ in layers.blocks)
    has_kv_heads = has_attention and model.kv_rank is None
    widths = []
    if "dense" in ffn_types:
        widths.append(model.dense_ffn_hidden or model.ffn_hidden)
    if "experts" in ffn_types:
        lone_expert = model.ffn_hidden if model.experts == 1 else 0
        widths.append(lone_expert + (model.shared_ffn_hidden or 0))
    return Traits(
        layer_types=frozenset(layer_pattern(model)),
        has_experts=layers.expert_blocks > 0,
        kv_heads=(model.kv_heads or model.heads) if has_kv_heads else None,
        dense_widths=tuple(widths),
    )
