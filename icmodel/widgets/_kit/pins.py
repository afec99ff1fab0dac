"""Pinned answers, named by how their settings differ from the present ones."""

from collections.abc import Sequence
from typing import NamedTuple

from icmodel.core.display import first_few
from icmodel.widgets._kit.form import Form
from icmodel.widgets._kit.view import View

_MOST_NAMED = 2  # settings in a pin's name
_UNSET = "none"


class Pin(NamedTuple):
    """An answer that is kept for comparison."""

    view: View
    described: dict[str, str]  # its settings, by label
    arguments: dict[str, object]
    is_kept: bool = True  # with a saved answer


def differing_settings(form: Form, pins: Sequence[Pin]) -> list[dict[str, str]]:
    """For the present answer and then each pin, the settings that are not the same in all."""
    described = [form.described(), *(dict(pin.described) for pin in pins)]
    now, labels = form.arguments, form.labels
    for pin, own in zip(pins, described[1:], strict=True):
        own["Note"] = described[0].setdefault("Note", "")
        if own == described[0]:  # their controls read the same
            unseen = [labels.get(name, name) for name in now if pin.arguments[name] != now[name]]
            own |= dict.fromkeys(unseen, "as it was")
    every = dict.fromkeys(label for each in described for label in each)
    differing = [label for label in every if len({each.get(label) for each in described}) > 1]
    return [{label: each.get(label, _UNSET) for label in differing} for each in described]


def names_of(settings: Sequence[dict[str, str]]) -> list[str]:
    """A distinct name for each pin, from what `differing_settings` gave."""
    now, *pinned = settings
    names: list[str] = []
    for own in pinned:
        words = [f"{label}: {text}" for label, text in own.items() if text != now[label]]
        name = wish = first_few(words, _MOST_NAMED) or "Pinned, as now"
        while name in names:
            name = f"{wish} ({len(names) + 1})"
        names.append(name)
    return names
