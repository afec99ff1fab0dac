"""The steps from a config.json to the keywords of `Transformer`."""

from icmodel.core import files
from icmodel.core.errors import InputError, Note, flag, shown
from icmodel.formats.model_configs import document, patterns, unknown, unread
from icmodel.formats.model_configs.config import Config, Fields, refusal
from icmodel.formats.model_configs.document import Settings, innermost
from icmodel.formats.model_configs.families import MODEL_TYPES
from icmodel.formats.model_configs.family import Family
from icmodel.formats.model_configs.quantization import read_quantization

# `transformers` leaves these out only of an inner config. Without them, a file has been cut short.
_DEFINING_SIZES = ("num_hidden_layers", "hidden_size", "num_local_experts")
_LONGEST_NAME = 80  # characters


def read_config(source: files.Source) -> Fields:
    """The keywords of `Transformer` that a config.json gives: its path, its folder or its text."""
    levels = document.levels(document.load(source))
    model_type = _model_type(levels)
    _check_causal(levels, model_type)
    family = MODEL_TYPES.get(model_type, unknown.PLAIN_DECODER)
    config = _config(levels, model_type, family)
    tying = _stated_tying(levels)

    if model_type in MODEL_TYPES:
        shape = _shape(config, family)
        caveats = unread.check_known_type(config)
    else:
        unknown.check_plain(config)
        shape = _shape(config, family)
        caveats = [unknown.caveat(model_type, states_tying=bool(tying))]
    tied = any(tying) if tying else family.defaults.get("tie_word_embeddings")

    stated_format = innermost(levels, "quantization_config", "compression_config")
    quantization = read_quantization(stated_format, shape)
    optional = patterns.shortened(shape) | {
        "tied_embeddings": tied,
        "quantization": quantization.precision,
        "quantized_experts_only": quantization.experts_only,
        "caveats": (*caveats, *_assumptions(config, levels), *quantization.caveats),
    }
    return {
        "name": _name(levels[-1]) or model_type,
        "gated": family.gated,
        **{name: value for name, value in optional.items() if value},
    }


def _model_type(levels: list[Settings]) -> str:
    name = innermost(levels, "model_type")
    if name is None:
        raise InputError("This file has no model_type. Give the config.json of a model.")
    if not isinstance(name, str) or not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise InputError(f"model_type must be a name such as 'llama', not {shown(name)}.")
    return name.strip().lower()


def _check_causal(levels: list[Settings], model_type: str) -> None:
    """Refuse an encoder, whatever its family."""
    if any(level.get("is_encoder_decoder") for level in levels):
        raise refusal(model_type, "it has an encoder beside its decoder (is_encoder_decoder)")
    text_model = levels[0]
    if text_model.get("use_bidirectional_attention") in (True, "all"):
        raise refusal(model_type, "it is an encoder (use_bidirectional_attention)")
    if text_model.get("is_causal") is False:
        raise refusal(model_type, "it is an encoder (is_causal is false)")


def _config(levels: list[Settings], model_type: str, family: Family) -> Config:
    settings = dict(levels[0])
    for section in family.sections:
        inner = settings.pop(section, None) or {}
        if not isinstance(inner, dict):
            raise InputError(f"{section} must be a JSON object, not {shown(inner)}.")
        settings |= {f"{section}.{key}": value for key, value in inner.items()}
    defaults = dict(family.defaults)
    if len(levels) == 1:
        defaults |= dict.fromkeys(_DEFINING_SIZES)
    return Config(model_type, settings, defaults, family.synonyms)


def _shape(config: Config, family: Family) -> Fields:
    config.skip(*family.ignored)
    attention = family.attention(config)
    layer_types = attention.get("layer_types")
    return {
        "layers": len(layer_types) if layer_types else config.layers,
        "hidden": config.required("hidden_size"),
        "heads": config.required("num_attention_heads"),
        "vocab": config.required("vocab_size"),
        "mtp_layers": config.optional("num_nextn_predict_layers"),
        **attention,
        **family.feed_forward(config),
    }


def _stated_tying(levels: list[Settings]) -> set[bool]:
    """What the levels of the file say of tied embeddings, which may be nothing, or both."""
    key = "tie_word_embeddings"
    return {flag(level[key], key) for level in levels if level.get(key) is not None}


def _assumptions(config: Config, levels: list[Settings]) -> list[Note]:
    caveats = []
    if config.assumed:
        taken = ", ".join(f"{key}={value}" for key, value in config.assumed.items())
        caveats.append(
            Note(
                f"Taken from {config.model_type}'s defaults, as the file omits them: {taken}.",
                "defaults-taken",
            )
        )
    if len(_stated_tying(levels)) > 1:
        caveats.append(
            Note(
                "The file gives tie_word_embeddings as true and as false. True was taken.",
                "keys-disagree",
            )
        )
    is_multimodal = len(levels) > 1 or bool(innermost(levels, "vision_config", "audio_config"))
    if is_multimodal:
        caveats.append(
            Note(
                "Only the text model is counted, without any vision or audio encoder.",
                "text-model-only",
            )
        )
    return caveats


def _name(settings: Settings) -> str:
    """The last part of the repository or folder that the file names, if any."""
    path = settings.get("_name_or_path")
    if not isinstance(path, str):
        return ""
    return path.strip("./\\ ").replace("\\", "/").rpartition("/")[2][:_LONGEST_NAME]
