"""The format of the published weights, from a `quantization_config`.

A `Transformer` has one format, for all weights or for the routed experts. A file that mixes formats
in another way is rounded towards more memory, with a caveat.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from icmodel.core.errors import InputError, Note, shown
from icmodel.formats.model_configs.config import Fields
from icmodel.formats.model_configs.document import Settings

_OTHER = "another format"
_EVERY_MATRIX = "Linear"
_WIDEST_FIRST = (_OTHER, "fp8", "fp4", "int4")
_BY_TYPE_AND_BITS = {("float", "8"): "fp8", ("float", "4"): "fp4", ("int", "4"): "int4"}
_SKIP_LISTS = ("modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules", "exclude")
_LONGEST_NAME = 200  # characters of a module's name that are looked at

# A whole attention module or its output matrix, as a name, a wildcard or a regular expression.
_ATTENTION = re.compile(r"(?:(?:attn|attention)|(?:attn|attention|mixer)\W{1,3}o(?:ut)?_proj)\W*$")
# A layer's routed experts, and its dense feed-forward or that one's output matrix.
_EXPERTS = re.compile(r"(?<![a-z_])experts\W*$")
_DENSE = re.compile(r"(?:mlp|feed_forward)(?:\W{1,3}down_proj)?\W*$")
_IN_FEED_FORWARD = re.compile(r"mlp|feed_forward|moe|experts")
_IN_EXPERTS = re.compile(r"(?<![a-z_])experts")
_OUTSIDE_THE_LAYERS = re.compile(r"vision|visual|audio|mtp")
_LAYER_NUMBER = re.compile(r"\.(\d+)\\?\.")
_SOME_LAYERS = re.compile(r"\d[|)]|\[\d-[0-8]\]")  # in a regular expression: (0|61) or [0-2]


@dataclass(frozen=True, kw_only=True)
class Quantization:
    """What a `Transformer` can say of the weights, and what it cannot."""

    precision: str | None = None
    experts_only: bool = False
    caveats: tuple[str, ...] = ()


def read_quantization(settings: Any, model: Fields) -> Quantization:
    """What a `quantization_config` means for the model with these fields."""
    if settings in (None, {}):
        return Quantization()
    if not isinstance(settings, dict):
        raise InputError(f"quantization_config must be a JSON object, not {shown(settings)}.")
    weights = _weights(settings, model)
    if settings.get("kv_cache_scheme") or settings.get("kv_cache_quant_algo"):
        caveat = "The file allows a quantized KV cache, which counts only with a kv_precision."
        return replace(weights, caveats=(*weights.caveats, caveat))
    return weights


def _weights(settings: Settings, model: Fields) -> Quantization:
    modules = _quantized_modules(settings)
    formats = sorted({precision for _, precision in modules}, key=_WIDEST_FIRST.index)
    widest = formats[0]
    if widest == _OTHER:
        method = settings.get("quant_method") or settings.get("quant_algo") or settings
        return _at_16_bits(f"The quantization_config ({shown(method)}) is not fp8, fp4 or int4")

    has_experts = (model.get("experts") or 1) > 1
    if _skips(settings, _EXPERTS if has_experts else _DENSE, _count(model, "ffn_types")):
        return _at_16_bits("The quantization_config leaves out most feed-forward weights")
    skips_attention = (
        _skips(settings, _ATTENTION, _count(model, "layer_types"))
        or all(_IN_FEED_FORWARD.search(name) for name, _ in modules)
        or (has_experts and settings.get("quant_method") == "mxfp4")  # it converts nothing else
    )
    if skips_attention and not has_experts:
        return _at_16_bits(f"Only the feed-forward weights are {widest}")
    if len(formats) == 1:
        return Quantization(precision=widest, experts_only=skips_attention)

    mixture = f"The weights mix {' and '.join(formats)}"
    expert_formats = {precision for name, precision in modules if _IN_EXPERTS.search(name)}
    if has_experts and len(expert_formats) == 1 and widest not in expert_formats:
        precision = expert_formats.pop()
        caveat = f"{mixture}. The routed experts are counted as {precision}, the rest at 16 bits."
        return Quantization(precision=precision, experts_only=True, caveats=(caveat,))
    caveat = f"{mixture}. They are counted as {widest}, which overstates their memory."
    return Quantization(precision=widest, experts_only=skips_attention, caveats=(caveat,))


def _at_16_bits(cause: str) -> Quantization:
    caveat = Note(
        f"{cause}, so all weights are counted at 16 bits unless you give a precision.",
        "counted-at-16-bits",
    )
    return Quantization(caveats=(caveat,))


def _quantized_modules(settings: Settings) -> list[tuple[str, str]]:
    """The name and the format of what is quantized, by the file's most detailed statement."""
    by_module = [
        (name, _named(module.get("quant_algo")))
        for name, module in _objects(settings, "quantized_layers").items()
    ]
    by_group = [
        (name, _of_weights(group))
        for group in _objects(settings, "config_groups").values()
        for name in _names(group, "targets") or [_EVERY_MATRIX]
    ]
    return by_module or by_group or [(_EVERY_MATRIX, _of_method(settings))]


def _of_weights(group: Settings) -> str:
    weights = _object(group, "weights")
    return _BY_TYPE_AND_BITS.get((str(weights.get("type")), str(weights.get("num_bits"))), _OTHER)


def _of_method(settings: Settings) -> str:
    quark_weights = _object(_object(settings, "global_quant_config"), "weight")
    name = settings.get("quant_algo") or quark_weights.get("dtype") or settings.get("quant_method")
    has_4_bits = settings.get("load_in_4bit") or 4 in (settings.get("bits"), settings.get("w_bit"))
    named = _named(name)
    return "int4" if named == _OTHER and has_4_bits else named


def _named(name: object) -> str:
    """The format in a name such as "NVFP4", "fbgemm_fp8" or "W4A16_AWQ"."""
    text = str(name).lower()
    if "fp4" in text:
        return "fp4"
    if "int4" in text or "w4a" in text:
        return "int4"
    return "fp8" if "fp8" in text else _OTHER


def _skips(settings: Settings, module: re.Pattern[str], layers: int) -> bool:
    """Whether this module is left unquantized in most of the layers that have it."""
    numbers = set()
    for name in (name for key in _SKIP_LISTS for name in _names(settings, key)):
        if module.search(name) and not _OUTSIDE_THE_LAYERS.search(name):
            number = _LAYER_NUMBER.search(name)
            if number is not None:
                numbers.add(number[1])
            elif not _SOME_LAYERS.search(name):
                return True
    return len(numbers) > layers / 2


def _count(model: Fields, half: str) -> int:
    """The layers that have this half."""
    layers: int = model["layers"]
    kinds: list[str] = model.get(half) or []
    return layers - kinds.count("none")


def _names(settings: Settings, key: str) -> list[str]:
    names = settings.get(key) or []
    if not isinstance(names, list):
        raise InputError(f"quantization_config: {key} must be a list, not {shown(names)}.")
    return [str(name)[-_LONGEST_NAME:] for name in names]


def _object(settings: Settings, key: str) -> Settings:
    value = settings.get(key) or {}
    if not isinstance(value, dict):
        raise InputError(f"quantization_config: {key} must be a JSON object, not {shown(value)}.")
    return value


def _objects(settings: Settings, key: str) -> dict[str, Settings]:
    outer = _object(settings, key)
    return {name: _object(outer, name) for name in outer}
