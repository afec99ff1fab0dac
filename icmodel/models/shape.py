"""The fields of a `Transformer`, from which its blocks are built."""

from dataclasses import dataclass, field

from icmodel.core.inputs import Input


@dataclass(frozen=True, repr=False, kw_only=True)
class Shape(Input):
    """The sizes of a decoder. `Transformer` says what each field means, and checks them."""

    layers: int
    hidden: int
    ffn_hidden: int
    heads: int
    vocab: int
    gated: bool
    kv_heads: int | None = None
    experts: int = 1
    top_k: int = 1
    name: str = "custom model"
    tied_embeddings: bool = False
    positions: int | None = None
    window: int | None = None
    head_dim: int | None = None
    value_dim: int | None = None
    shared_ffn_hidden: int | None = None
    dense_layers: int | None = None
    dense_ffn_hidden: int | None = None
    query_rank: int | None = None
    kv_rank: int | None = None
    rope_dim: int | None = None
    layer_types: tuple[str, ...] | None = None
    ffn_types: tuple[str, ...] | None = None
    gated_attention: bool = False
    window_kv_heads: int | None = None
    window_head_dim: int | None = None
    keys_as_values: bool = False
    sparse_tokens: int | None = None
    index_heads: int | None = None
    index_dim: int | None = None
    state_heads: int | None = None
    state_key_dim: int | None = None
    state_value_dim: int | None = None
    state_groups: int | None = None
    state_gate_rank: int | None = None
    expert_input_dim: int | None = None
    expert_groups: int | None = None
    top_groups: int | None = None
    mtp_layers: int = 0
    quantization: str | None = None
    quantized_experts_only: bool = False
    caveats: tuple[str, ...] = field(default=(), compare=False)
