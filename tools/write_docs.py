"""Write docs/equations.md and docs/api.md from the code, and record new public names."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sympy

from icmodel import cli, formulas
from icmodel.formulas._quantities import QUANTITIES

ROOT = Path(__file__).parents[1]
MODULES = ("icmodel", "icmodel.charts", "icmodel.widgets")
NOTE = "Generated from the code by `tools/write_docs.py`."


def _prose(thing: Any) -> str:
    """A docstring up to its examples."""
    return (inspect.getdoc(thing) or "").partition("\n\n>>>")[0]


def _parameters(function: Any) -> list[inspect.Parameter]:
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def _signature(name: str, function: Any) -> str:
    bare = [each.replace(annotation=each.empty) for each in _parameters(function)]
    return f"{name}{inspect.Signature(bare)}"


def _members(kind: type) -> dict[str, Any]:
    fields = (
        {field.name: None for field in dataclasses.fields(kind)}
        if dataclasses.is_dataclass(kind)
        else {}
    )
    own = {
        name: member
        for base in kind.__mro__[::-1]
        if base.__module__.startswith("icmodel")
        for name, member in vars(base).items()
    }
    return {name: member for name, member in (own | fields).items() if not name.startswith("_")}


def _is_built_by_users(kind: type) -> bool:
    return hasattr(kind, "replace")


def _exported(module: str) -> Iterator[tuple[str, Any]]:
    loaded = importlib.import_module(module)
    for name in sorted(loaded.__all__, key=lambda name: (name[0].isupper(), name)):
        if not inspect.ismodule(thing := getattr(loaded, name)):
            yield name, thing


def equations() -> str:
    lines = [
        "# Equations",
        "",
        f"{NOTE} Each is a function of `icmodel.formulas`; [Models](models.md) has the "
        "assumptions.",
    ]
    everything = [getattr(formulas, name) for name in formulas.__all__]
    for topic in ("links", "collectives", "scaling", "networks", "training"):
        lines += ["", f"## {topic.capitalize()}"]
        for formula in (each for each in everything if each.__module__.endswith(topic)):
            symbols = (
                (sympy.latex(sympy.Symbol(QUANTITIES[each.name].symbol)), each.name)
                for each in _parameters(formula)
            )
            lines += [
                "",
                f"### {formula.__name__}",
                "",
                _prose(formula),
                "",
                f"$${sympy.latex(formula.equation())}$$",
            ]
            lines += ["", ", ".join(f"${symbol}$ `{name}`" for symbol, name in symbols)]
    return "\n".join(lines) + "\n"


def api() -> str:
    lines = [
        "# API",
        "",
        f"{NOTE} These names and the [formulas](equations.md) are public; everything else is "
        "private. Classes shown without arguments are results, which the functions build.",
    ]
    for module in MODULES:
        lines += ["", f"## {module}"]
        for name, thing in _exported(module):
            lines += ["", f"### {name}"]
            if not inspect.isclass(thing) or _is_built_by_users(thing):
                lines += ["", f"`{_signature(name, thing)}`"]
            lines += ["", _prose(thing)]
            members = _members(thing) if inspect.isclass(thing) else {}
            if (
                fields := [f"`{key}`" for key, member in members.items() if member is None]
            ) and not _is_built_by_users(thing):
                lines += ["", f"Fields: {', '.join(fields)}."]
            described = {key: member for key, member in members.items() if member is not None}
            lines += [""] * bool(described)
            for key, member in described.items():
                head, text = (
                    _signature(key, member) if callable(member) else key,
                    re.sub(r"\s+", " ", _prose(member)),
                )
                lines.append(f"- `{head}`" + f": {text}" * bool(text))
    return "\n".join(lines) + "\n"


def _arguments(owner: str, function: Any) -> Iterator[str]:
    for position, each in enumerate(_parameters(function)):
        yield f"{owner}({each.name})"
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{owner}({each.name}) at {position}"
        if each.default is not each.empty:
            yield f"{owner}({each.name}) optional"


def surface() -> set[str]:
    """A line for each thing that a user's program can depend on."""
    found = set()
    for module in (*MODULES, "icmodel.formulas"):
        for name, thing in _exported(module):
            found.add(path := f"{module}.{name}")
            if not inspect.isclass(thing) or _is_built_by_users(thing):
                found.update(_arguments(path, thing))
            for key, member in (_members(thing) if inspect.isclass(thing) else {}).items():
                found.update(
                    [
                        f"{path}.{key}",
                        *(_arguments(f"{path}.{key}", member) if callable(member) else ()),
                    ]
                )
    for name, command in cli.parser()._subparsers._group_actions[0].choices.items():  # type: ignore[union-attr]
        found.update(
            f"icmodel {name} {flag}"
            for action in command._actions
            for flag in action.option_strings
        )
    return found


if __name__ == "__main__":
    (ROOT / "docs/equations.md").write_text(equations(), encoding="utf-8")
    (ROOT / "docs/api.md").write_text(api(), encoding="utf-8")
    record = ROOT / "tests/public_api.txt"  # lines are only ever added
    record.write_text("\n".join(sorted(surface() | set(record.read_text().splitlines()))) + "\n")
