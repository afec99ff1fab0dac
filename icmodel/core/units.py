"""Quantities in and out: "400 Gb/s" to floats in bytes, seconds and bytes/s."""

import re
from collections.abc import Callable

import numpy as np

from icmodel.core.errors import InputError, shown
from icmodel.core.types import Values

KIB = 2.0**10
MIB = 2.0**20
GIB = 2.0**30
HOUR = 3600.0
DAY = 24 * HOUR
YEAR = 365.25 * DAY
LARGEST = 1e30  # beyond any real quantity, and small enough that products stay finite
SMALLEST = 1e-30
LARGEST_COUNT = 2**53  # floats hold whole numbers exactly up to here

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_PREFIXES |= {f"{letter}i": KIB**power for power, letter in enumerate("kmgtp", 1)}
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: "ns nsec nanosecond nanoseconds",
        1e-6: "us µs μs usec microsecond microseconds",
        1e-3: "ms msec millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min minute minutes",
        HOUR: "h hour hours",
        DAY: "d day days",
    }.items()
    for spelling in spellings.split()
}
_METRES = {"m": 1.0, "metre": 1.0, "metres": 1.0, "meter": 1.0, "meters": 1.0, "km": 1e3}
_EXAMPLES = {
    "size": "1 GiB",
    "bandwidth": "400 Gb/s",
    "time": "5 us",
    "distance": "50 km",
    "FLOP/s": "989 TFLOP/s",
}
_QUANTITY = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)")
_BILLIONS = re.compile(r"(\d{1,4}(?:[.,]\d{1,3})?)\s*[Bb]")
_DATA_UNIT = re.compile(r"((?:[kmgtp]i?)?)(bytes?|bits?|b)(/s|/sec|ps)?", re.IGNORECASE)
_FLOP_UNIT = re.compile(r"([kmgtp]?)flop(?:s|/s|s/s)", re.IGNORECASE)


def unit_scale(unit: str, name: str) -> tuple[str, float] | None:
    """The kind of quantity that `unit` measures and its worth in base units; None if unknown."""
    if unit.lower() in _SECONDS:
        return "time", _SECONDS[unit.lower()]
    if unit in _METRES:
        return "distance", _METRES[unit]
    if flops := _FLOP_UNIT.fullmatch(unit):
        return "FLOP/s", _PREFIXES[flops[1].lower()]
    data = _DATA_UNIT.fullmatch(unit)
    if not data:
        return None
    prefix, base, rate = data.groups()
    if base == "b" and prefix.islower():
        tail = "/s" if rate else ""
        proper = prefix.capitalize()
        raise InputError(
            f"{name}: {unit!r} could mean bits ({proper}b{tail}) or bytes ({proper}B{tail}), "
            "which differ eightfold. Write one of those."
        )
    in_bits = base == "b" or base.lower().startswith("bit")
    kind = "bandwidth" if rate else "size"
    return kind, _PREFIXES[prefix.lower()] / (8 if in_bits else 1)


def refuse_parameter_count(value: object, name: str) -> None:
    """Refuse "7B" as the size of gradients: it reads as seven bytes, and means parameters."""
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
    for item in () if is_numeric else np.asarray(value, dtype=object).flat:
        if isinstance(item, str) and (count := _BILLIONS.fullmatch(item.strip())):
            in_16_bits = 2 * float(count[1].replace(",", "."))
            raise InputError(
                f"{name} is a size, and {count[0]} reads as bytes. For {count[1]} billion "
                f"parameters in 16 bits, write {in_16_bits:g} GB."
            )


def _from_text(text: str, kind: str, name: str) -> float:
    if kind not in _EXAMPLES:
        raise InputError(f"{name} must be a number, not the text {shown(text)}.")
    match = _QUANTITY.fullmatch(text.strip()) if len(text) < 100 else None
    scale = unit_scale(match[2], name) if match else None
    if not match or not scale:
        raise InputError(
            f"{name}: cannot read {shown(text)} as a {kind}. "
            f"Give a number and a full unit, such as {_EXAMPLES[kind]!r}."
        )
    found_kind, worth = scale
    if found_kind != kind:
        raise InputError(
            f"{name} must be a {kind} such as {_EXAMPLES[kind]!r}, but {text!r} is a {found_kind}."
        )
    return float(match[1]) * worth


def quantity(value: object, kind: str, name: str, *, positive: bool = False) -> Values:
    """A checked, non-negative float or float array in base units.

    `kind` is "size", "bandwidth", "time", "distance", "FLOP/s" or "number".

    >>> quantity("400 Gb/s", "bandwidth", "rate")
    50000000000.0
    """
    least = SMALLEST if positive else 0
    if isinstance(value, int | float) and not isinstance(value, bool) and least <= value <= LARGEST:
        return float(value)
    try:
        array = np.asarray(value)
        if array.dtype.kind in "UO":
            items = np.asarray(value, dtype=object)
            floats = [
                _from_text(x, kind, name) if isinstance(x, str) else float(x) for x in items.flat
            ]
            array = np.reshape(floats, items.shape)
        if array.dtype.kind not in "iuf":
            raise TypeError
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a {kind}, not {shown(value)}.") from None
    array = array.astype(np.float64)
    good = (array >= least) & (array <= LARGEST)
    if not good.all():
        need = "above zero" if positive else "zero or more"
        raise InputError(f"{name} must be finite and {need}, not {array[~good].flat[0]:g}.")
    return plain(array)


def scalar(value: object, kind: str, name: str, *, positive: bool = False) -> float:
    """`quantity`, for an argument that takes one value only."""
    result = quantity(value, kind, name, positive=positive)
    if not isinstance(result, float):
        raise InputError(f"{name} takes one value here. Use icmodel.sweep to try several.")
    return result


def amount(value: object, name: str) -> float:
    """One checked plain number, zero or more."""
    return scalar(value, "number", name)


def above_zero(kind: str) -> Callable[[object, str], float]:
    """A check for one positive quantity of this kind."""
    return lambda value, name: scalar(value, kind, name, positive=True)


def counts(value: object, name: str, *, least: int = 1) -> Values:
    """A checked whole number, or array of them, as floats."""
    result = np.asarray(quantity(value, "number", name))
    bad = (result != np.floor(result)) | (result < least) | (result > LARGEST_COUNT)
    if bad.any():
        raise InputError(
            f"{name} must be a whole number of at least {least}, not {result[bad].flat[0]:g}."
        )
    return plain(result)


def count(value: object, name: str, *, least: int = 1, most: int = LARGEST_COUNT) -> int:
    """One checked whole number."""
    result = int(scalar(counts(value, name, least=least), "number", name))
    if result > most:
        raise InputError(f"{name} must be at most {most:,}, not {result:,}.")
    return result


def fraction(value: object, name: str, *, positive: bool = False) -> Values:
    """A checked share from 0 to 1, or an array of them."""
    result = quantity(value, "number", name, positive=positive)
    if np.any(result > 1):
        raise InputError(f"{name} is a share from 0 to 1 (0.9 for 90%), not {np.max(result):g}.")
    return result


def share(value: object, name: str, *, positive: bool = False) -> float:
    """One checked share from 0 to 1."""
    return scalar(fraction(value, name, positive=positive), "number", name)


def indices(text: str, name: str) -> list[int]:
    """Device numbers as people type them: "0,1" or "0-3 6"."""
    found: list[int] = []
    for part in filter(None, re.split(r"[,;\s]+", text)):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not numbers:
            raise InputError(
                f"{name}: cannot read {part!r}. List device numbers, such as 0,1 or 0-3."
            )
        found += numbers
    return found


def broadcastable(**arguments: Values) -> None:
    """Refuse arrays whose shapes do not broadcast."""
    shapes = {name: np.shape(value) for name, value in arguments.items() if np.ndim(value)}
    try:
        np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise InputError(
            f"The arrays' shapes do not match: {shapes}. Use icmodel.sweep for every combination."
        ) from None


def plain(value: Values) -> Values:
    """A Python scalar for a 0-dimensional value; arrays pass through."""
    array = np.asarray(value)
    return array.item() if array.ndim == 0 else array
