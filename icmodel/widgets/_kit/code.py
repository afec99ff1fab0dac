"""Python source for values and calls, so that an answer can be rebuilt, and its reader."""

import ast
import dataclasses
import importlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from icmodel.clusters.cluster import stored_cluster
from icmodel.core import tables
from icmodel.core.errors import InputError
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


class Calls(NamedTuple):
    """An explorer's code, as read."""

    name: str
    keywords: dict[str, Any]
    pins: list[dict[str, Any]]


def read(code: str) -> Calls:
    """The calls in an explorer's code, which may come from anyone and so is never run.

    It may hold literals, icmodel's input classes and the functions that look a listed part up.

    >>> read("ic.widgets.scaling(overlap=0.5).pin(cluster=ic.Cluster('dgx-h100'))").pins
    [{'cluster': Cluster(node='dgx-h100')}]
    """
    try:
        node = ast.parse(code.strip(), mode="eval").body
        pins: list[dict[str, Any]] = []
        while _is_method(node, "pin"):
            pins.insert(0, _keywords(node))
            node = node.func.value  # type: ignore[attr-defined]
        if not (isinstance(node, ast.Call) and ast.unparse(node.func).startswith("ic.widgets.")):
            raise ValueError("it builds no explorer")
        return Calls(ast.unparse(node.func).removeprefix("ic.widgets."), _keywords(node), pins)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"Its code cannot be read: {error}.", "bad-code") from None


def _is_method(node: ast.expr, name: str) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", None) == name


def _keywords(node: ast.Call) -> dict[str, Any]:
    return {str(each.arg): _value(each.value) for each in node.keywords}


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Attribute(ast.Name("ic"), name)):
            return _builder(name)(*map(_value, node.args), **_keywords(node))
        case ast.Call(func=ast.Attribute(owner, "replace")) if isinstance(owner, ast.Call):
            return _value(owner).replace(**_keywords(node))
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Name("inf" | "nan" as name):
            return float(name)
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("it holds more than settings")


def _builder(name: str) -> Callable[..., Any]:
    icmodel = importlib.import_module("icmodel")  # whose names the code uses
    if name == "Cluster":
        return stored_cluster
    found: Any = getattr(icmodel, name) if name in icmodel.__all__ else None
    is_look_up = any(found is look_up for _, look_up in _LISTED.values())
    if not (is_look_up or (isinstance(found, type) and issubclass(found, Input))):
        raise ValueError(f"ic.{name} is no setting")
    builder: Callable[..., Any] = found
    return builder
