"""The JSON of a config.json, and the text model inside a multimodal one."""

import json
import os
from pathlib import Path
from typing import Any

from icmodel.core import files
from icmodel.core.errors import InputError, shown

Settings = dict[str, Any]

_DEEPEST = 32  # objects and lists inside one another
_CONFIG = "config.json"
_QUANTIZATION = "hf_quant_config.json"  # where NVIDIA's Model Optimizer states the format
_TEXT_MODEL_KEYS = ("text_config", "llm_config", "language_config", "thinker_config")


def load(source: files.Source) -> Settings:
    """The settings of a config.json: its path, its folder or its text."""
    if not isinstance(source, str | os.PathLike):
        return _parsed(source, _CONFIG)
    if os.path.isdir(files.with_home(source)):
        source = Path(source) / _CONFIG
    settings = _parsed(source, _CONFIG)
    beside = Path(source).parent / _QUANTIZATION
    is_in_its_folder = Path(source).name == _CONFIG
    is_silent = not settings.get("quantization_config")
    if is_in_its_folder and is_silent and os.path.isfile(files.with_home(beside)):
        settings["quantization_config"] = _parsed(beside, _QUANTIZATION).get("quantization")
    return settings


def levels(settings: Settings) -> list[Settings]:
    """The settings of the text model, then those of each model around it."""
    for key in _TEXT_MODEL_KEYS:
        inner = settings.get(key)
        if isinstance(inner, dict):
            return [*levels(_in_lower_case(inner)), settings]
        if inner is not None:
            raise InputError(f"{key} must be a JSON object, not {shown(inner)}.")
    return [settings]


def innermost(nested: list[Settings], *keys: str) -> Any:
    """What the first of these levels that has one of the keys says, or None."""
    stated = (level.get(key) for level in nested for key in keys)
    return next((value for value in stated if value is not None), None)


def _parsed(source: files.Source, what: str) -> Settings:
    text = files.read_text(source, what, limit=files.SMALL_FILE_BYTES)
    start = max(text.find("{"), 0)  # a prompt or a fence may stand above and below
    try:
        settings, _ = json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {what} is not valid JSON: {error}.") from None
    if not isinstance(settings, dict):
        raise InputError(f"The {what} must hold one JSON object.")
    _check_depth(settings, what)
    return _in_lower_case(settings)


def _check_depth(settings: Settings, what: str) -> None:
    containers: list[Any] = [settings]
    for _ in range(_DEEPEST):
        contents = (each.values() if isinstance(each, dict) else each for each in containers)
        containers = [item for items in contents for item in items if isinstance(item, dict | list)]
    if containers:
        raise InputError(
            f"The {what} is nested over {_DEEPEST} deep. Give the file as it was published.",
            "too-deep",
        )


def _in_lower_case(settings: Settings) -> Settings:
    return {key.strip().lower(): value for key, value in settings.items()}
