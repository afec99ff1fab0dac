"""What ruff's D and DOC rules cannot see in the docstrings of the public names.

Ruff checks the sections that a function's docstring has. It cannot tell which names are exported,
and so must have those sections, and it does not read the fields of a dataclass.
"""

import inspect
import re

from tools import public_names


def documented(section):
    """The names that a Parameters or Attributes section describes."""
    heads = re.findall(r"^(\S.*?)(?: : .*)?\n    \S", section, re.MULTILINE)
    return {name.strip("*\\ ") for head in heads for name in head.split(",")}


def gaps_in_types(function):
    if re.search(r"\b(Any|Values)\b", str(inspect.signature(function))):
        yield "types that a user can read"


def gaps_in_call(function):
    sections = public_names.sections(function)
    names = {each.name for each in public_names.parameters(function)}
    if documented(sections.get("Parameters", "")) != names:
        yield "Parameters"
    has_result = inspect.signature(function).return_annotation is not None
    if has_result and not inspect.isclass(function) and "Returns" not in sections:
        yield "Returns"
    yield from gaps_in_types(function)


def gaps(thing):
    sections = public_names.sections(thing)
    if ">>>" not in sections.get("Examples", ""):
        yield "Examples"
    if not inspect.isclass(thing) or public_names.is_built_by_users(thing):
        yield from gaps_in_call(thing)
    else:
        fields = {name for name, member in public_names.members(thing).items() if member is None}
        if fields - documented(sections.get("Attributes", "")):
            yield "Attributes"
    for name, member in public_names.members(thing).items() if inspect.isclass(thing) else ():
        if callable(member):
            yield from (f"{name}: {gap}" for gap in gaps(member))
        elif member is not None:
            getter = getattr(member, "fget", None) or member.func
            yield from (f"{name}: {gap}" for gap in gaps_in_types(getter))
            if not member.__doc__:  # ruff passes over a private module's classes
                yield f"{name}: a docstring"


def test_every_public_name_has_its_sections_and_an_example():
    found = {
        f"{module}.{name}": list(gaps(thing))
        for module in (*public_names.MODULES, "icmodel.formulas")
        for name, thing in public_names.exported(module)
    }
    assert "icmodel.all_reduce" in found
    assert {path: lacking for path, lacking in found.items() if lacking} == {}
