"""A `model_type` of no known family, which is read only if it looks like a plain decoder."""

from icmodel.core.errors import Note, shown
from icmodel.formats.model_configs import feed_forward, unread
from icmodel.formats.model_configs.config import Config, refusal
from icmodel.formats.model_configs.family import Family

PLAIN_DECODER = Family(model_types=(), defaults={}, feed_forward=feed_forward.dense)

_USUAL_KEYS = """
    num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads head_dim
    vocab_size layer_types sliding_window use_sliding_window num_nextn_predict_layers
"""
_GATED_ACTIVATIONS = (None, "silu", "swish", "swiglu", "geglu")
_DECODER_CLASSES = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")

# Types that a file with only the usual sizes would not give away, and what sets each apart.
_NOT_PLAIN = {
    "it is an encoder": "bert roberta xlm-roberta deberta-v2 electra modernbert eurobert vit",
    "it has an encoder beside its decoder": "t5 mt5 bart whisper t5gemma",
    "its state-space layers are of a kind that icmodel does not read": (
        "jamba mamba mamba2 bamba zamba zamba2 falcon_h1 falcon_mamba granitemoehybrid"
    ),
    "its attention has gates that the file does not mention": "muse_glimmer_text",
    "its attention compresses the sequence (compress_ratios)": "deepseek_v4",
    "its layers share their keys and values, and have embeddings of their own": "gemma3n_text",
    "its layers each have a shape of their own (block_configs)": "nemotron-nas deci",
}


def check_plain(config: Config) -> None:
    """Refuse a file with any sign of not being a plain decoder with gated feed-forwards."""
    for cause, model_types in _NOT_PLAIN.items():
        if config.model_type in model_types.split():
            raise refusal(config.model_type, cause)
    if config.model_type.endswith("_encoder"):
        raise refusal(config.model_type, "it is an encoder")
    config.skip(*_USUAL_KEYS.split())
    if config.get("use_sliding_window") is False:
        config.skip("max_window_layers")
    unread.check_unknown_type(config)
    _check_class(config)
    _check_activation(config)


def _check_class(config: Config) -> None:
    classes = config.get("architectures") or []
    classes = classes if isinstance(classes, list) else [classes]
    if classes and not any(str(name).endswith(_DECODER_CLASSES) for name in classes):
        cause = f"its model_type is unknown, and {shown(classes[0])} is no causal language model"
        raise refusal(config.model_type, cause)


def _check_activation(config: Config) -> None:
    for key in ("hidden_act", "hidden_activation", "activation_function"):
        if config.get(key) not in _GATED_ACTIVATIONS:
            cause = (
                f"its model_type is unknown, and {key}={shown(config.get(key))} does not tell "
                "whether a feed-forward has two matrices or three"
            )
            raise refusal(config.model_type, cause)


def caveat(model_type: str, *, states_tying: bool) -> str:
    """A caveat on what was assumed of a model of no known family."""
    assumed = "gated feed-forwards" if states_tying else "gated feed-forwards and untied embeddings"
    return Note(
        f"model_type {shown(model_type)} is unknown, so it was read as a plain decoder with "
        f"{assumed}. Check its parameters against the published count.",
        "read-as-plain-decoder",
    )
