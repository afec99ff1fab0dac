"""Quantities as a box shows them. `core.units` reads what is typed."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.network.sizing import checked_failures


class Kind(NamedTuple):
    """How a box writes a value that is read as a `quantity` of `units.KINDS`."""

    quantity: str
    write: Callable[[float], str]
    has_unit: bool = False  # so that code is clearer with its text than with its number

    @property
    def example(self) -> str:
        """Text that it takes."""
        return units.KINDS[self.quantity].example


def _write_with_unit(kind: str, value: float) -> str:
    unit = show(value, kind).rpartition(" ")[2]
    _, worth = units.unit_scale(unit, kind) or (kind, 1.0)
    return f"{value / worth:.12g} {unit}"


def _with_unit(kind: str) -> Kind:
    return Kind(kind, functools.partial(_write_with_unit, kind), has_unit=True)


def _exact(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,.12g}"


def _write_count(value: float) -> str:
    for multiple, suffix in ((1e12, "T"), (1e9, "B")):
        if value >= multiple and value % 1e6 == 0:
            return f"{value / multiple:.12g}{suffix}"
    return _exact(value)


def _write_money(value: float) -> str:
    is_in_cents = value < 100 and value == round(value, 2)
    text = f"{value:.2f}" if is_in_cents else _exact(value)
    return f"${text}0" if units.GROUPED_OR_DECIMAL.fullmatch(text) else f"${text}"


def _write_bit_rate(value: float) -> str:
    gigabits = value * 8 / 1e9
    return f"{gigabits / 1000:.12g} Tb/s" if gigabits >= 2000 else f"{gigabits:.12g} Gb/s"


def _write_failures(value: float) -> str:
    return f"{100 * value:.10g}%" if 0 < value < 1 else _exact(value)


KINDS = {
    **{kind: _with_unit(kind) for kind in ("size", "time", "distance", "bandwidth")},
    "time per token": _with_unit("time")._replace(quantity="time per token"),
    "bit rate": Kind("bandwidth", _write_bit_rate, has_unit=True),
    "count": Kind("count", _write_count),
    **{kind: Kind(kind, _exact) for kind in ("length", "number", "years")},
    **{kind: Kind(kind, _write_money) for kind in units.KINDS if kind.startswith("money")},
    "share": Kind("share", lambda value: f"{100 * value:.10g}%"),
    "failures": Kind("share", _write_failures),
    "ratio": Kind("ratio", lambda value: f"{value:.10g}:1"),
}


def read(value: object, kind: str, label: str) -> float:
    """A number in base units, zero or more, from a number or from text with a unit.

    >>> read("14 GB", "size", "x"), read("3T", "count", "x"), read("$2.20", "money", "x")
    (14000000000.0, 3000000000000, 2.2)
    """
    if kind == "failures":
        return checked_failures(value, label)
    number = units.scalar(value, KINDS[kind].quantity, label)
    if kind in ("count", "length"):
        return units.count(number, label, least=0)
    if kind == "share":
        return units.share(number, label)
    return units.ratio(number, label) if kind == "ratio" else number


def write(value: float, kind: str) -> str:
    """A value as its box shows it, to twelve digits.

    >>> write(2**30, "size"), write(0.8125, "time"), write(15e12, "count")
    ('1 GiB', '812.5 ms', '15T')
    """
    return KINDS[kind].write(value)


def is_written_exactly(value: float, kind: str) -> bool:
    """Whether reading what `write` gives returns the same value."""
    try:
        return read(write(value, kind), kind, kind) == value
    except InputError:
        return False
