"""Kimi K2, which has DeepSeek-V3's shape, and Kimi Linear, which is also K3's text model."""

from icmodel.core.errors import InputError
from icmodel.formats.model_configs import attention, feed_forward
from icmodel.formats.model_configs.config import Config, Fields
from icmodel.formats.model_configs.families import deepseek
from icmodel.formats.model_configs.family import Family, sizes

_SECTION = "linear_attn_config"


def _hybrid_attention(config: Config) -> Fields:
    """Kimi Delta Attention in most layers, and latent attention in the rest."""
    head_dim = config.required("linear_head_dim")
    has_whole_gate = config.switch(f"{_SECTION}.use_full_rank_gate")
    numbered = _numbered_layers(config)
    return attention.latent_heads(config) | {
        "layer_types": attention.stated_layers(config, "linear") or numbered,
        "gated_attention": config.switch("mla_use_output_gate"),
        "state_heads": config.required("linear_num_heads"),
        "state_key_dim": head_dim,
        "state_gate_rank": None if has_whole_gate else head_dim,
    }


def _numbered_layers(config: Config) -> list[str]:
    layers = range(config.layers)
    full = config.layer_numbers(f"{_SECTION}.full_attn_layers", first=1)
    linear = config.layer_numbers(f"{_SECTION}.kda_layers", first=1)
    if full is None:
        full = set(layers[4::4]) if linear is None else set(layers) - linear
    if linear is not None and linear != set(layers) - full:
        raise InputError(
            f"{_SECTION} must have each layer in one of full_attn_layers and kda_layers.",
            "layers-not-covered",
        )
    return ["full" if layer in full else "linear" for layer in layers]


def _experts(config: Config) -> Fields:
    narrowed = config.optional("routed_expert_hidden_size")
    return feed_forward.narrow_experts(config) | {"expert_input_dim": narrowed}


FAMILIES = (
    # Without DeepSeek's groups of experts, which no published Kimi uses.
    Family(
        model_types=("kimi_k2", "kimi_k25"),
        defaults=deepseek.V3,
        attention=attention.latent,
        feed_forward=feed_forward.narrow_experts,
    ),
    Family(
        model_types=("kimi_linear",),
        defaults={
            **sizes(layers=27, hidden=2304, ffn=9216, heads=32, kv_heads=None, vocab=163840),
            **deepseek.LATENT,
            "q_lora_rank": None,
            "moe_intermediate_size": 1024,
            "num_local_experts": 256,
            "num_experts_per_tok": 8,
            "n_shared_experts": 1,
            "first_k_dense_replace": 1,
            "linear_num_heads": 32,
            "linear_head_dim": 128,
        },
        attention=_hybrid_attention,
        feed_forward=_experts,
        sections=(_SECTION,),
        synonyms={
            "linear_num_heads": (f"{_SECTION}.num_heads",),
            "linear_head_dim": (f"{_SECTION}.head_dim",),
        },
        ignored=(
            "linear_conv_kernel_dim",
            "moe_renormalize",
            "moe_router_activation_func",
            f"{_SECTION}.short_conv_kernel_size",
            f"{_SECTION}.gate_lower_bound",
        ),
    ),
)
