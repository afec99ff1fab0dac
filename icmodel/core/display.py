"""Floats in base units as text for people."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from icmodel.core.types import Values
from icmodel.core.units import DAY, HOUR, KIB, YEAR

T = TypeVar("T")


def digits(value: float) -> str:
    """Three significant digits with no exponent; larger whole numbers stay whole.

    >>> digits(0.012345), digits(12345.6), digits(2.0)
    ('0.0123', '12,346', '2')
    """
    if value == 0 or abs(value) >= 100 or not math.isfinite(value):
        return f"{value:,.0f}"
    return f"{value:.{2 - math.floor(math.log10(abs(value)))}f}".rstrip("0").rstrip(".")


def _ladder(step: float, names: str) -> list[tuple[float, str]]:
    return [(step**power, name) for power, name in enumerate(names.split())]


_LADDERS = {
    "size": _ladder(1e3, "B kB MB GB TB PB"),
    "binary size": _ladder(KIB, "B KiB MiB GiB TiB"),
    "bandwidth": _ladder(1e3, "B/s kB/s MB/s GB/s TB/s PB/s"),
    "FLOP/s": _ladder(1e3, "FLOP/s kFLOP/s MFLOP/s GFLOP/s TFLOP/s PFLOP/s"),
    "distance": _ladder(1e3, "m km"),
    "power": _ladder(1e3, "W kW MW GW"),
    "time": [
        (1e-9, "ns"),
        (1e-6, "µs"),
        (1e-3, "ms"),
        (1, "s"),
        (HOUR, "h"),
        (DAY, "days"),
        (YEAR, "years"),
    ],
    "money": [(1, ""), (1e6, "million"), (1e9, "billion")],
    "number": [(1, ""), (1e6, "million"), (1e9, "billion"), (1e12, "trillion")],
}


def show(value: Values, kind: str = "number") -> str:
    """A value with its unit, for people.

    >>> show(2.0**30, "size"), show(1e11, "size"), show(0.00412, "time"), show(0.5, "share")
    ('1 GiB', '100 GB', '4.12 ms', '50%')
    """
    if value is None:
        return "unknown"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    value = np.asarray(value)
    if value.ndim:
        flat = np.ravel(value)
        if flat.size <= 3:
            return ", ".join(show(item, kind) for item in flat)
        return f"{show(flat[0], kind)} ... {show(flat[-1], kind)} ({flat.size:,} values)"
    value = value.item()
    if kind == "share":
        return f"{digits(round(100 * value, 1))}%"
    if kind == "money" and 0.1 <= value < 100:
        has_third_digit = value < 1 and round(value, 3) != round(value, 2)
        return f"${value:.3f}" if has_third_digit else f"${value:.2f}"
    is_round_in_binary = value >= KIB and math.frexp(value)[0] in (0.5, 0.75)
    if kind == "size" and is_round_in_binary:
        kind = "binary size"
    scale, unit = _rung(abs(value), kind)
    sign = "-" if value < 0 else ""
    currency = "$" if kind == "money" else ""
    return f"{sign}{currency}{digits(abs(value) / scale)} {unit}".strip()


def _rung(magnitude: float, kind: str) -> tuple[float, str]:
    """The largest unit that the magnitude reaches once it is rounded to three digits."""
    if kind == "time" and magnitude == 0:
        return 1, "s"
    ladder = _LADDERS["number" if kind == "count" else kind]
    reached = [(scale, unit) for scale, unit in ladder if magnitude >= scale * 0.9995]
    return reached[-1] if reached else ladder[0]


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun in the right number.

    >>> counted(1, "GPU"), counted(2048, "switch", "switches")
    ('1 GPU', '2,048 switches')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def in_a_row(items: Sequence[str], last: str = "and") -> str:
    """Words as a sentence lists them.

    >>> in_a_row(["a", "b", "c"]), in_a_row(["a"])
    ('a, b and c', 'a')
    """
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def first_few(items: Sequence[T], most: int, word: Callable[[T], str] = str) -> str:
    """At most so many items, each as `word` writes it, and a count of the rest.

    >>> first_few(["a", "b", "c"], 2), first_few(["a"], 2, str.upper)
    ('a, b and 1 more', 'A')
    """
    named = ", ".join(map(word, items[:most]))
    others = len(items) - most
    return f"{named} and {others:,} more" if others > 0 else named
