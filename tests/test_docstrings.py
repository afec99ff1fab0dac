"""Every public name says what it takes, in which unit, and what it gives back."""

import inspect
import re

import pytest

from tools import public_names

PUBLIC = {
    f"{module}.{name}": thing
    for module in (*public_names.MODULES, "icmodel.formulas")
    for name, thing in public_names.exported(module)
}
MEMBERS = {
    f"{path}.{name}": member
    for path, thing in PUBLIC.items()
    if inspect.isclass(thing)
    for name, member in public_names.members(thing).items()
    if member is not None
}


def documented(section):
    """The names that a Parameters or Attributes section describes."""
    heads = re.findall(r"^(\S.*?)(?: : .*)?\n    \S", section, re.MULTILINE)
    return {name.strip("*\\ ") for head in heads for name in head.split(",")}


def assert_takes_what_it_says(function):
    sections = public_names.sections(function)
    names = {each.name for each in public_names.parameters(function)}
    assert documented(sections.get("Parameters", "")) == names
    assert not re.search(r"\b(Any|Values)\b", str(inspect.signature(function)))


def assert_is_a_documented_call(function):
    sections = public_names.sections(function)
    assert_takes_what_it_says(function)
    assert "Returns" in sections or inspect.signature(function).return_annotation is None
    assert ">>>" in sections.get("Examples", "")


@pytest.mark.parametrize("path", PUBLIC)
def test_public_name(path):
    thing = PUBLIC[path]
    if not inspect.isclass(thing):
        assert_is_a_documented_call(thing)
        return
    sections = public_names.sections(thing)
    assert ">>>" in sections.get("Examples", "")
    if public_names.is_built_by_users(thing):
        assert_takes_what_it_says(thing)
    else:
        fields = {name for name, member in public_names.members(thing).items() if member is None}
        assert fields <= documented(sections.get("Attributes", ""))


@pytest.mark.parametrize("path", MEMBERS)
def test_member(path):
    member = MEMBERS[path]
    if callable(member):
        assert_is_a_documented_call(member)
    else:
        assert member.__doc__
        assert not re.search(
            r"\b(Any|Values)\b",
            str(inspect.signature(getattr(member, "fget", None) or member.func)),
        )
