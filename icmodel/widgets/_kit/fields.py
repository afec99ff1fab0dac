"""The controls of an explorer, as descriptions that `controls.py` turns into widgets.

A field turns a keyword argument, or what the user typed, into a checked value. The explorer holds
the values, by the names of its keyword arguments.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeAlias

from icmodel.charts.names import name_of, sentence_case
from icmodel.core import units
from icmodel.core.errors import InputError, flag, folded, instance, shown
from icmodel.widgets._kit import typed

Settings: TypeAlias = Mapping[str, Any]
"""The values of all of an explorer's fields."""

Options: TypeAlias = Mapping[str, Any]
"""Values by the labels that a list shows."""

YOURS = "Your own"
SUCH_AS = "such as"  # starts a hint that is an example, and not what an empty box means


@dataclass(frozen=True, kw_only=True)
class Row:
    """One line of the controls. `part` tells the rows of one field apart."""

    type: str  # "text", "choice", "tick", "files", "button" or "note"
    label: str
    part: str = ""
    text: str = ""  # what is typed or chosen; a tick is "yes" or "no"
    hint: str = ""
    options: Sequence[str] = ()  # of a list, or the stops of a slider
    position: int = 0  # of a slider
    more: bool = False  # under "More settings"
    files: Sequence[str] = ()
    limit: int = 0  # bytes of a file
    multiple: bool = False
    takes_paths: bool = False
    is_private: bool = False  # for the live page alone, and never saved or sent


@dataclass(frozen=True, eq=False)
class Field:
    """The base of all controls. With `more`, one is folded under "More settings"."""

    label: str
    _: KW_ONLY
    more: bool = False

    def checked(self, argument: Any) -> Any:
        """The value for a keyword argument."""
        raise NotImplementedError

    def keywords(self, name: str) -> Sequence[str]:
        """The explorer's keywords that belong to the field with this name."""
        return (name,)

    def taken(self, name: str, value: Any, given: Mapping[str, Any]) -> Any:
        """The value after some of the field's keywords were given. At first, `value` is None."""
        return self.checked(given[name])

    def arguments(self, name: str, value: Any, settings: Settings) -> dict[str, object]:
        """The keyword arguments that give this value."""
        return {name: self.argument(value, settings)}

    def value_of(self, keyword: str, name: str, value: Any, settings: Settings) -> Any:
        """The value of the explorer's trait for one of the field's keywords."""
        return self.arguments(name, value, settings)[keyword]

    def consequences(self, before: Any, after: Any, part: str) -> str:
        """Sentences on the other settings that changed with an entry in one of its rows."""
        return ""

    def rows(self, value: Any, settings: Settings) -> list[Row]:
        """What the page shows for a value."""
        raise NotImplementedError

    def edited(self, value: Any, part: str, entry: Any, settings: Settings) -> Any:
        """The value after the user made an entry in one of the rows."""
        return self.checked(entry)

    def settled(self, value: Any, settings: Settings) -> Any:
        """The value, or a valid one in its place if other fields have ruled it out."""
        return value

    def argument(self, value: Any, settings: Settings) -> object:
        """The keyword argument that gives this value."""
        return value

    def labels(self, name: str) -> dict[str, str]:
        """The labels of its controls, by the argument names that the models' messages use."""
        return {name: self.label}


@dataclass(frozen=True, eq=False)
class Typed(Field):
    """A box for a quantity of a `kind` in `typed.KINDS`, with a slider if there are `stops`.

    The box may be left empty, for None, if there is a `blank` to say what that means. `least` and
    `most` bound the value; by default it is above zero.
    """

    kind: str
    stops: Sequence[float] = ()
    _: KW_ONLY
    blank: str | Callable[[Settings], str] | None = None
    least: float | None = None
    most: float = math.inf

    def checked(self, argument: Any) -> float | None:
        """The number in base units."""
        is_blank = argument is None or (isinstance(argument, str) and not argument.strip())
        if is_blank and self.blank is not None:
            return None
        if is_blank:
            raise InputError(
                f"{self.label} needs a value, such as {typed.KINDS[self.kind].example}."
            )
        value = typed.read(argument, self.kind, self.label)
        if self.least is None and value == 0:
            raise InputError(f"{self.label} must be above zero.")
        if value < (self.least or 0):
            raise InputError(f"{self.label} is at least {typed.write(self.least or 0, self.kind)}.")
        if value > self.most:
            raise InputError(f"{self.label} is at most {typed.write(self.most, self.kind)}.")
        return value

    def rows(self, value: float | None, settings: Settings) -> list[Row]:
        """The box, and the slider at the stop nearest to the value."""
        distances = [abs(stop - (value or 0)) for stop in self.stops]
        row = Row(
            type="text",
            label=self.label,
            text="" if value is None else typed.write(value, self.kind),
            hint=self.blank(settings) if callable(self.blank) else self.blank or "",
            options=[typed.write(stop, self.kind) for stop in self.stops],
            position=distances.index(min(distances)) if distances else 0,
            more=self.more,
        )
        return [row]

    def value_of(self, keyword: str, name: str, value: Any, settings: Settings) -> Any:
        """The number."""
        return value

    def argument(self, value: float | None, settings: Settings) -> object:
        """Text with a unit where that is exact."""
        if value is None or not typed.KINDS[self.kind].has_unit:
            return value
        return (
            typed.write(value, self.kind) if typed.is_written_exactly(value, self.kind) else value
        )


@dataclass(frozen=True, eq=False)
class ModelBytes(Typed):
    """A box for the bytes of weights or gradients. It refuses a parameter count such as "7B"."""

    kind: str = "size"

    def checked(self, argument: Any) -> float | None:
        """The bytes."""
        units.refuse_parameter_count(argument, self.label)
        return super().checked(argument)


@dataclass(frozen=True, eq=False)
class Choice(Field):
    """A list. Its `options` may be a function of the settings, so that it offers only valid ones.

    `check` validates a keyword argument that is none of the options, such as the user's own node,
    which then joins the list. A choice that other settings rule out gives way to the first.
    """

    options: Options | Callable[[Settings], Options]
    _: KW_ONLY
    check: Callable[[Any], Any] | None = None
    _own: dict[str, Any] = field(default_factory=dict, init=False)

    def checked(self, argument: Any) -> Any:
        """The option's value. Where the options depend on other settings, the model checks it."""
        fixed = {} if callable(self.options) else self.options
        for label, value in fixed.items():
            if _is_same(argument, value) or argument == label:
                return value
        if self.check and argument is not None:
            value = self.check(argument)
            if not isinstance(value, str) or (fixed and value not in fixed.values()):
                label = name_of(value)
                self._own[label if isinstance(value, str) else f"{label} (yours)"] = value
            return value
        if callable(self.options):
            return argument
        known = ", ".join(repr(value) for value in fixed.values())
        raise InputError(f"{self.label}: {shown(argument)} is unknown. Choose from: {known}.")

    def rows(self, value: Any, settings: Settings) -> list[Row]:
        """The list."""
        options = self._offered(settings)
        chosen = _label_of(value, options)
        if chosen is None:  # a keyword argument that the other settings rule out
            chosen = name_of(value) if isinstance(value, str) else str(value)
        labels = list(dict.fromkeys([*options, chosen]))
        return [Row(type="choice", label=self.label, text=chosen, options=labels, more=self.more)]

    def edited(self, value: Any, part: str, entry: Any, settings: Settings) -> Any:
        """The value of the chosen label."""
        return self._offered(settings).get(entry, value)

    def settled(self, value: Any, settings: Settings) -> Any:
        """The value, or the first option if the value is no longer offered."""
        options = self._offered(settings)
        if _label_of(value, options) is None and options:
            return next(iter(options.values()))
        return value

    def _offered(self, settings: Settings) -> dict[str, Any]:
        listed = self.options(settings) if callable(self.options) else self.options
        return {**listed, **self._own}


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, str) and isinstance(second, str):
        return folded(first) == folded(second)
    return first is second or (type(first) is not type(None) and bool(first == second))


def _label_of(value: Any, options: Options) -> str | None:
    return next((label for label, each in options.items() if _is_same(value, each)), None)


def named(ids: Iterable[str]) -> dict[str, str]:
    """Options for ids or terms, under their names."""
    return {sentence_case(name_of(key)): key for key in ids}


@dataclass(frozen=True, eq=False)
class Tick(Field):
    """A box to tick."""

    def checked(self, argument: Any) -> bool:
        """True or False."""
        return flag(argument, self.label)

    def rows(self, value: bool, settings: Settings) -> list[Row]:
        """The box."""
        return [Row(type="tick", label=self.label, text="yes" if value else "no", more=self.more)]


@dataclass(frozen=True, eq=False)
class Words(Field):
    """A box for free text, with an example as its `hint`."""

    hint: str = ""

    def checked(self, argument: Any) -> str:
        """The text, trimmed."""
        return instance(argument, str, self.label).strip()

    def rows(self, value: str, settings: Settings) -> list[Row]:
        """The box."""
        hint = f"{SUCH_AS} {self.hint}"
        return [Row(type="text", label=self.label, text=value, hint=hint, more=self.more)]


@dataclass(frozen=True, eq=False)
class Preset(Field):
    """A list that only fills other fields in, and shows "Your own" once they differ.

    `fill` gives those fields' arguments for an option and the settings. As a keyword argument, a
    preset fills the fields whose own arguments are None. The view never sees it.
    """

    options: Options
    fill: Callable[[Any, Settings], Mapping[str, Any]]

    def checked(self, argument: Any) -> Any:
        """The option's value, or None."""
        return None if argument is None else Choice(self.label, self.options).checked(argument)

    def rows(self, value: Any, settings: Settings) -> list[Row]:
        """The list."""
        chosen = _label_of(value, self.options) or YOURS
        options = [*self.options, YOURS]
        return [Row(type="choice", label=self.label, text=chosen, options=options, more=self.more)]

    def edited(self, value: Any, part: str, entry: Any, settings: Settings) -> Any:
        """The value of the chosen label."""
        return self.options.get(entry)


def powers(first: int, last: int) -> list[int]:
    """The powers of two with these exponents, as a slider's stops."""
    return [2**power for power in range(first, last + 1)]


def rows_of_parts(
    fields: Mapping[str, Field], values: Settings, settings: Settings, *, more: bool = False
) -> list[Row]:
    """The rows of a field that is made of others. Each `part` starts with its field's name."""
    return [
        replace(row, part=f"{name}/{row.part}", more=more or row.more)
        for name, part in fields.items()
        for row in part.rows(values[name], settings)
    ]
