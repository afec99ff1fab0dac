"""Write the pages of docs/ that follow from the code and the tables."""

import inspect
import re
from pathlib import Path
from typing import Any

import sympy

from icmodel import formulas
from icmodel.core import tables
from tools import public_names

ROOT = Path(__file__).parents[1]
NOTE = "Generated from the code by `python -m tools.write_docs`."


def _prose(thing: Any) -> str:
    """A docstring up to its examples."""
    return public_names.sections(thing)[""]


def _signature(name: str, function: Any) -> str:
    bare = [each.replace(annotation=each.empty) for each in public_names.parameters(function)]
    return f"{name}{inspect.Signature(bare)}"


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("``", "`")


def _entries(section: str) -> list[str]:
    """A section of names with indented descriptions, as a list."""
    lines = []
    for head, text in re.findall(r"^(\S.*)\n((?:    .*\n?)+)", section, re.MULTILINE):
        names, _, kind = head.partition(" : ")
        label = f"`{names}` ({kind})" if kind else f"`{names}`"
        lines.append(f"- {label}: {_one_line(text)}")
    return lines


def _described(thing: Any) -> list[str]:
    """A docstring as Markdown, without its examples."""
    sections = public_names.sections(thing)
    lines = ["", sections[""].replace("``", "`")]
    for title in ("Parameters", "Attributes"):
        if title in sections:
            lines += ["", *_entries(sections[title])]
    for title in ("Returns", "Raises"):
        for entry in _entries(sections.get(title, "")):
            lines += ["", f"{title} {entry.removeprefix('- ')}"]
    return lines


def _members(owner: str, kind: type) -> list[str]:
    members = {name: each for name, each in public_names.members(kind).items() if each is not None}
    properties = [
        f"- `{name}`: {_one_line(_prose(member))}"
        for name, member in members.items()
        if not callable(member)
    ]
    lines = ["", "Properties:", "", *properties] if properties else []
    for name, member in members.items():
        is_the_common_replace = name == "replace" and name not in vars(kind)
        if callable(member) and not is_the_common_replace:
            lines += ["", f"#### {owner}.{name}", "", f"`{_signature(name, member)}`"]
            lines += _described(member)
    return lines


def equations() -> str:
    """The text of docs/equations.md."""
    lines = [
        "# Equations",
        "",
        f"{NOTE} Each is a function of `icmodel.formulas`; [Models](models.md) has the "
        "assumptions.",
    ]
    everything = [getattr(formulas, name) for name in formulas.__all__]
    for topic in ("links", "collectives", "scaling", "networks", "workloads", "spending"):
        lines += ["", f"## {topic.capitalize()}"]
        for formula in (each for each in everything if each.__module__.endswith(topic)):
            symbols = (
                (sympy.latex(sympy.Symbol(formula.quantities[each.name].symbol)), each.name)
                for each in public_names.parameters(formula)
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
            if source := public_names.sections(formula).get("References"):
                lines += ["", f"Source: {_one_line(source)}"]
    return "\n".join(lines) + "\n"


def api() -> str:
    """The text of docs/api.md."""
    lines = [
        "# API",
        "",
        f"{NOTE} These names and the [formulas](equations.md) are public; everything else is "
        "private. Classes shown with arguments are frozen inputs, with `.replace(**changes)`; "
        "the others are results. `help(name)` adds an example.",
    ]
    for module in public_names.MODULES:
        lines += ["", f"## {module}"]
        for name, thing in public_names.exported(module):
            lines += ["", f"### {name}"]
            if not inspect.isclass(thing) or public_names.is_built_by_users(thing):
                lines += ["", f"`{_signature(name, thing)}`"]
            lines += _described(thing)
            if inspect.isclass(thing):
                lines += _members(name, thing)
    return "\n".join(lines) + "\n"


def glossary() -> str:
    """The text of docs/glossary.md."""
    lines = [
        "# Glossary",
        "",
        "Generated from `data/glossary.csv` by `python -m tools.write_docs`.",
    ]
    lines += ["", "| Term | Meaning |", "|:--|:--|"]
    lines += [f"| {term} | {row['meaning']} |" for term, row in tables.rows("glossary").items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for page in (equations, api, glossary):
        (ROOT / f"docs/{page.__name__}.md").write_text(page(), encoding="utf-8")
