"""Python source for values and calls, so that an answer can be rebuilt in a script."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from icmodel.core import tables
from icmodel.core.inputs import Input, given_fields
from icmodel.hardware import links, parts, switches
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer

_LINE = 80
# For each class with a table: the tables that list it, and the function that looks an id up.
_LISTED = {
    links.Link: (["links"], links.link),
    parts.Accelerator: (["accelerators"], parts.accelerator),
    parts.Node: (["nodes", "instances"], parts.node),
    switches.Switch: (["switches"], switches.switch),
    Transformer: (["transformers"], transformer),
}


class Code(str):
    """Source that is written as it is, not as a string."""


def literal(value: object) -> str:
    """An expression that gives the value again, where icmodel is imported as `ic`.

    >>> literal({"ours": [14e9, ic.Cluster("dgx-h100", 4)]})
    "{'ours': [14e9, ic.Cluster(node='dgx-h100', nodes=4)]}"
    """
    if isinstance(value, Code):
        return value
    if isinstance(value, Input):
        return _of_input(value)
    if isinstance(value, Mapping):
        pairs = [f"{literal(key)}: {literal(item)}" for key, item in value.items()]
        return _bracketed("{", pairs, "}")
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, list | tuple | range):
        return _bracketed("[", [literal(item) for item in value], "]")
    if isinstance(value, float):
        return _of_float(float(value))
    return repr(value)


def call(function: str, /, *arguments: object, **keywords: object) -> Code:
    """The source of a call, such as `call("ic.all_reduce", size, cluster, algorithm="ring")`."""
    items = [literal(each) for each in arguments]
    items += [f"{name}={literal(each)}" for name, each in keywords.items()]
    return Code(_bracketed(f"{function}(", items, ")"))


def _bracketed(opening: str, items: list[str], closing: str) -> str:
    one_line = f"{opening}{', '.join(items)}{closing}"
    if len(one_line) <= _LINE and "\n" not in one_line:
        return one_line
    lines = "".join("\n    " + item.replace("\n", "\n    ") + "," for item in items)
    return f"{opening}{lines}\n{closing}"


def _of_float(value: float) -> str:
    for exponent in (12, 9, 6):
        short = f"{value / 10**exponent:g}e{exponent}"
        if 1 <= value / 10**exponent < 1e6 and float(short) == value:
            return short
    return repr(value)


def _of_input(value: Input) -> str:
    if type(value) in _LISTED:
        names, look_up = _LISTED[type(value)]
        key = getattr(value, "id", None) or getattr(value, "name", None)
        if any(key in tables.rows(name) for name in names):
            listed = look_up(key)  # type: ignore[operator]
            source = call(f"ic.{look_up.__name__}", key)
            changes = {
                field.name: getattr(value, field.name)
                for field in dataclasses.fields(value)
                if getattr(value, field.name) != getattr(listed, field.name)
            }
            return call(f"{source}.replace", **changes) if changes else source
    return call(f"ic.{type(value).__name__}", **given_fields(value))
