"""What the explorers of a decision share: the controls of its ranges, and its report."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icmodel.charts._report import page
from icmodel.core import tables
from icmodel.core.errors import InputError, instance, shown
from icmodel.studies.buying.decision import Decision, in_percent
from icmodel.studies.buying.uncertain import checked_ends, kind_of_ends, listed_keys, listed_ranges
from icmodel.widgets import _money
from icmodel.widgets._kit import typed
from icmodel.widgets._kit.fields import Field, Row, Settings, Typed
from icmodel.widgets._kit.view import Download

FRONT_END = Typed("Storage and front end, per node", "money", least=0, most=1e9, more=True)

_BETWEEN = re.compile(r"\s*(?:\bto\b|\.\.+|[-\N{EN DASH}])\s*", re.IGNORECASE)
# Of the controls that the report's caveats ask for.
_LABELS = {"prices": "Your price list", "quotes_include_nics": _money.QuotesIncludeNics.label}


@dataclass(frozen=True, eq=False)
class RangesField(Field):
    """A box for each listed range. Its value holds the user's own, as `ranges` does."""

    label: str = "Ranges"
    kind: str = "training"  # of job

    @property
    def keys(self) -> list[str]:
        """The ranges that bear on this kind of job."""
        return listed_keys(self.kind)

    def checked(self, argument: Any) -> dict[str, Any]:
        """The checked ends. The model refuses a key that it does not know."""
        given = {} if argument is None else instance(argument, dict, "ranges")
        return {key: checked_ends(key, ends, f"ranges[{key!r}]") for key, ends in given.items()}

    def rows(self, value: Mapping[str, Any], settings: Settings) -> list[Row]:
        """The boxes, which show the listed range while they are empty."""
        listed = listed_ranges()
        return [
            Row(
                type="text",
                label=_label(key),
                part=key,
                text=_written(key, value[key]) if key in value else "",
                hint=_written(key, listed[key]),
                more=True,
            )
            for key in self.keys
        ]

    def edited(
        self, value: Mapping[str, Any], part: str, entry: Any, settings: Settings
    ) -> dict[str, Any]:
        """The ranges, with or without that of the box."""
        others = {key: ends for key, ends in value.items() if key != part}
        if part not in self.keys or not entry.strip():
            return others
        label = _label(part)
        ends = _BETWEEN.split(entry.strip())
        if len(ends) != 2 or not all(ends):
            example = _written(part, listed_ranges()[part])
            raise InputError(f"{label}: {shown(entry)} is no range. Write one as {example}.")
        low, high = ends
        if high.endswith("%") and not low.endswith("%"):
            low += "%"
        numbers = (_read(part, low), _read(part, high))
        return others | {part: checked_ends(part, numbers, label)}

    def argument(self, value: Mapping[str, Any], settings: Settings) -> object:
        """A copy of the ranges."""
        return dict(value) or None


def _label(key: str) -> str:
    return f"Range of {tables.rows('uncertain')[key]['name']}"


def _read(key: str, text: str) -> float:
    """One end of a range. A share is of the usual value, so it may be over 100%."""
    label = _label(key)
    is_share = kind_of_ends(key) == "share"
    if is_share and text.endswith("%"):
        return typed.read(text.removesuffix("%"), "number", label) / 100
    number = typed.read(text, "number", label)
    if is_share and number >= 10:
        raise InputError(f"{label}: write {text}% for a share of the usual value.")
    return number


def _written(key: str, ends: Any) -> str:
    is_share = kind_of_ends(key) == "share"
    return " to ".join(f"{end * 100:.10g}%" if is_share else f"{end:.10g}" for end in ends)


def better_bet(decision: Decision) -> str:
    """A sentence to append, if another candidate than the predicted one is the best bet."""
    if not decision.overrules_prediction:
        return ""
    bet = decision.best_bet
    chance = in_percent(decision.chance_against(bet, decision.by_cost[0]))
    return f" {bet.name} is the better bet, with a chance of {chance} against it."


def price_doubt(decision: Decision) -> str:
    """A sentence to append, if one of the user's prices looks like a typing error."""
    return "".join(f" {doubt}" for doubt in decision.options[0].terms.prices.doubts[:1])


def report_download(decision: Decision) -> Download:
    """The button that makes the report."""
    return Download(
        "Report as HTML", page.file_name(decision), lambda: page.page(decision, _LABELS)
    )
