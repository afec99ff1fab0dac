"""The shape of a decoder-only transformer."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from icmodel.core import units
from icmodel.core.errors import InputError, choice, flag, instance, shown
from icmodel.models.blocks import ABSENT, FFN_TYPES, LAYER_TYPES
from icmodel.models.blocks.base import Kind
from icmodel.models.layers import all_layers, embedding_weights, ffn_pattern, layer_pattern
from icmodel.models.precision import QUANTIZATIONS
from icmodel.models.shape import Shape

_MOST_LAYERS = 10_000


@dataclass(frozen=True, repr=False, kw_only=True)
class Transformer(Shape):
    """A decoder-only transformer. Biases are left out of its counts.

    Parameters
    ----------
    layers : int
        Decoder layers.
    hidden : int
        Values per token between the layers.
    ffn_hidden : int
        The width of a feed-forward layer, or of one expert where `experts` is above 1.
    heads : int
        Query heads.
    vocab : int
        Tokens in the vocabulary.
    gated : bool
        Whether a feed-forward layer has three matrices, as with SwiGLU, rather than two.
    kv_heads : int, optional
        Heads of keys and values. By default, as many as `heads`.
    experts, top_k : int, default 1
        The routed experts of a layer, and how many of them a token passes through.
    name : str, default "custom model"
        What results call it.
    tied_embeddings : bool, default False
        Whether the output layer uses the weights of the embedding.
    positions : int, optional
        Learned position embeddings.
    window : int, optional
        The tokens of a sliding window or of a chunk. Without `layer_types`, every layer has one.
    head_dim, value_dim : int, optional
        The width of one head's queries and keys, and of its values. By default, `hidden` over
        `heads`, and `head_dim`.
    shared_ffn_hidden : int, optional
        The width, together, of the experts that every token uses.
    dense_layers, dense_ffn_hidden : int, optional
        How many of the first layers have no experts, and their feed-forward width.
    query_rank, kv_rank : int, optional
        The widths to which queries, and keys and values, are compressed. `kv_rank` turns on latent
        attention (MLA).
    rope_dim : int, optional
        With latent attention, the part of `head_dim` that carries the position.
    layer_types : sequence of str, optional
        Each layer's attention, as a pattern that is repeated or cut to fill the `layers`: "full",
        "windowed", "chunked", "latent", "sparse", "shared-sparse" (which takes the picks of an
        earlier sparse layer), "linear", "state-space" or "none".
    ffn_types : sequence of str, optional
        Each layer's feed-forward, as such a pattern: "dense", "experts" or "none". A dense one is
        `dense_ffn_hidden` wide, or else `ffn_hidden`.
    gated_attention : bool, default False
        Whether a further matrix gates the output of attention.
    window_kv_heads, window_head_dim : int, optional
        The `kv_heads` and `head_dim` of windowed and chunked layers, where those have their own.
    keys_as_values : bool, default False
        Whether the layers without a window make their values with the matrix of their keys.
    sparse_tokens, index_heads, index_dim : int, optional
        The tokens that a sparse layer attends to, and the heads and width of the indexer that
        picks them.
    state_heads, state_key_dim, state_value_dim : int, optional
        The heads of a linear or state-space layer, and the two sides of each head's state. By
        default the state is square.
    state_groups : int, optional
        The sets of queries and keys that those heads share. By default, one for each.
    state_gate_rank : int, optional
        The width through which such a layer makes its output's gate, and a decay for each value.
        By default the gate is a whole matrix, and each head has one decay.
    expert_input_dim : int, optional
        The width to which a token is narrowed before it goes to its experts.
    expert_groups, top_groups : int, optional
        Node-limited routing: the groups of experts, and how many of them a token may use.
    mtp_layers : int, default 0
        Multi-token prediction layers. They are trained, but are neither counted nor served.
    quantization : {"fp8", "fp4", "int4"}, optional
        The format of the published weights. Serving uses it unless given a precision.
    quantized_experts_only : bool, default False
        Whether that format is only the routed experts'.
    caveats : sequence of str, optional
        What was assumed when the model was read. Results repeat them.

    References
    ----------
    DeepSeek-AI, "DeepSeek-V3 Technical Report", arXiv:2412.19437, for latent attention.

    Examples
    --------
    >>> sizes = dict(layers=32, hidden=4096, ffn_hidden=11008, heads=32, vocab=32000)
    >>> ic.Transformer(**sizes, gated=True).parameters  # Llama 2 7B
    6738415616
    """

    def __post_init__(self) -> None:
        size = functools.partial(units.count, most=10**8)
        instance(self.name, str, "name")
        self._check(functools.partial(units.count, most=_MOST_LAYERS), "layers")
        self._check(functools.partial(units.count, least=0, most=_MOST_LAYERS), "mtp_layers")
        self._check(size, "hidden", "ffn_hidden", "heads", "vocab", "experts", "top_k")
        fields = self.__dataclass_fields__.values()
        self._check(flag, *(each.name for each in fields if each.type is bool))
        self._check(size, *(each.name for each in fields if each.type == int | None), optional=True)
        self._check(_texts, "caveats")
        if self.quantization is not None:
            self._set("quantization", choice(self.quantization, QUANTIZATIONS, "quantization"))
        self._check_heads()
        if self.top_k > self.experts:
            raise InputError(f"top_k cannot exceed the {self.experts} experts.")
        if self.dense_layers and (self.dense_layers > self.layers or not self.dense_ffn_hidden):
            raise InputError(
                f"dense_layers needs dense_ffn_hidden, and cannot exceed the {self.layers} layers."
            )
        self._check_patterns()
        self._check_routing()

    def _check_heads(self) -> None:
        for name in ("kv_heads", "window_kv_heads"):
            kv_heads = getattr(self, name) or 1
            if self.heads % kv_heads:
                raise InputError(
                    f"{name} must divide the {self.heads} heads, which {kv_heads} does not."
                )
        if self.head_dim is None and self.hidden % self.heads:
            raise InputError(f"heads must divide hidden ({self.hidden}), or give head_dim.")
        head_dim = self.head_dim or self.hidden // self.heads
        if self.kv_rank and (self.rope_dim or 0) > head_dim:
            raise InputError(f"rope_dim is part of head_dim, so it cannot exceed {head_dim}.")

    def _check_patterns(self) -> None:
        for name, kinds in (("layer_types", LAYER_TYPES), ("ffn_types", FFN_TYPES)):
            self._check(functools.partial(_pattern, kinds=kinds), name, optional=True)
            for kind in dict.fromkeys(getattr(self, name) or ()):
                needs = kinds[kind].needs if kind != ABSENT else ()
                if missing := [each for each in needs if getattr(self, each) is None]:
                    raise InputError(f"{name} has {kind!r} layers: give {' and '.join(missing)}.")
        if {"full", "latent"} <= set(self.layer_types or ()):
            raise InputError(
                "kv_rank makes all attention latent. Name only one kind in layer_types."
            )
        if (ABSENT, ABSENT) in zip(layer_pattern(self), ffn_pattern(self), strict=True):
            raise InputError(
                f"A layer is {ABSENT!r} in both layer_types and ffn_types. Leave it out."
            )

    def _check_routing(self) -> None:
        if (self.expert_groups is None) != (self.top_groups is None):
            raise InputError("Give expert_groups and top_groups together, or neither.")
        if (self.top_groups or 1) > (self.expert_groups or 1):
            raise InputError(f"top_groups cannot exceed the {self.expert_groups} expert_groups.")
        if self.expert_groups and self.top_groups:
            group_size, left_over = divmod(self.experts, self.expert_groups)
            if left_over or group_size * self.top_groups < self.top_k:
                raise InputError(
                    f"expert_groups must divide the {self.experts} experts, and top_groups of them "
                    f"must hold a token's {self.top_k}."
                )

    @property
    def parameters(self) -> int:
        """The number of weights in all."""
        layers = all_layers(self)
        return int(layers.weights + layers.expert_weights + embedding_weights(self))

    @property
    def active_parameters(self) -> int:
        """The number of weights that one token passes through, embeddings included."""
        layers = all_layers(self)
        return int(layers.weights + layers.active_expert_weights + embedding_weights(self))


def _texts(value: object, name: str) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise InputError(f"{name} must be a list of strings, not {shown(value)}.")
    return tuple(instance(each, str, name) for each in value)


def _pattern(value: object, name: str, kinds: Mapping[str, Kind]) -> tuple[str, ...]:
    """The names of a list, or of a text with spaces or commas between them."""
    names = _texts(value.replace(",", " ").split() if isinstance(value, str) else value, name)
    if not 0 < len(names) <= _MOST_LAYERS:
        raise InputError(f"{name} must name between 1 and {_MOST_LAYERS:,} layers.")
    return tuple(choice(each, [*kinds, ABSENT], name) for each in names)
