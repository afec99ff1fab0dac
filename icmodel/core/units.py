"""The one grammar of quantities, for functions, explorers and the command alike.

"400 Gb/s", "50%", "15T", "5 years", "3:1" and "$2.20" become floats in base units.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from icmodel.core.errors import InputError, shown
from icmodel.core.types import Floats, Labels, Values

KIB = 2.0**10
MIB = 2.0**20
GIB = 2.0**30
HOUR = 3600.0
DAY = 24 * HOUR
YEAR = 365.25 * DAY
LARGEST = 1e30  # beyond any real quantity, and small enough that products stay finite
SMALLEST = 1e-30
LARGEST_COUNT = 2**53  # floats hold whole numbers exactly up to here
DECIMAL_MARKS = (".", ",")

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
        7 * DAY: "week weeks",
        YEAR / 12: "month months",
        YEAR: "y yr year years",
    }.items()
    for spelling in spellings.split()
}
_METRES = {"m": 1.0, "metre": 1.0, "metres": 1.0, "meter": 1.0, "meters": 1.0, "km": 1e3}
_BILLIONS = re.compile(r"(\d{1,4}(?:[.,]\d{1,3})?)\s*[Bb]")
_DATA_UNIT = re.compile(r"((?:[kmgtp]i?)?)(bytes?|bits?|b)(/s|/sec|ps)?", re.IGNORECASE)
_FLOP_UNIT = re.compile(r"([kmgtp]?)flop(?:s|/s|s/s)", re.IGNORECASE)

_LONGEST_QUANTITY = 100  # characters
_LONGEST_NUMERAL = 40
_GAP_IN_DIGITS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3})")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"),
}
_PLAIN = {
    mark: re.compile(rf"[-+]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?")
    for mark in DECIMAL_MARKS
}
_NUMERAL_AND_UNIT = re.compile(r"([-+]?[\d.,' ]*\d\.?(?:[eE][-+]?\d+)?)\s*(.*)")
GROUPED_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MULTIPLES = {
    spelling: multiple
    for multiple, spellings in {
        1.0: [""],
        1e3: ["k", "thousand"],
        1e6: ["m", "million"],
        1e9: ["b", "bn", "g", "billion"],
        1e12: ["t", "trillion"],
    }.items()
    for spelling in spellings
}
_NOUN = re.compile(r"(?i)\s*(token|gpu|node|port|endpoint|sequence|request|user)s?$")
# What an argument or a control counts, by a part of its name that is not that noun itself.
_COUNTED = {
    "len": "token",
    "device": "gpu",
    "endpoint": "port",
    "link": "port",
    "nic": "port",
    "batch": "sequence request user",
    "user": "request",
}
_CURRENCY = re.compile(r"(?i)us\$|usd|\$")
_PERIOD = re.compile(r"(?i)\s*(?:/|per |an? )\s*(?:gpu[- /]?)?(h|hr|hour|kwh|y|yr|year)$")
_PERIODS = {"h": "hour", "hr": "hour", "y": "year", "yr": "year"}
_TOKEN_RATE = re.compile(r"(?i)(.*?)\s*(?:tps|tok(?:en)?s?\s*(?:/|per |a )\s*s(?:ec|econd)?)")


def numeral(text: str, mark: str) -> float | None:
    """The value of digits with this decimal mark and any grouping; None if they are no number.

    >>> numeral("1.234,5", ","), numeral("1 024", "."), numeral("1,5", ".")
    (1234.5, 1024.0, None)
    """
    if len(text) > _LONGEST_NUMERAL:
        return None
    text = _GAP_IN_DIGITS.sub("", text.strip())
    if _GROUPED[mark].fullmatch(text):
        text = text.replace("," if mark == "." else ".", "")
    return float(text.replace(",", ".")) if _PLAIN[mark].fullmatch(text) else None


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
            "which differ eightfold. Write one of those.",
            "ambiguous",
            name,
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
                f"parameters in 16 bits, write {in_16_bits:g} GB.",
                "ambiguous",
                name,
            )


def _unreadable(text: str, kind: str, name: str) -> InputError:
    return InputError(
        f"{name}: cannot read {shown(text)}. Write it like {KINDS[kind].example}.",
        "unreadable",
        name,
    )


def _split(text: str, kind: str, name: str) -> tuple[float, str]:
    """The number at the start of some text, with either decimal mark, and what follows it."""
    if len(text) < _LONGEST_QUANTITY and (match := _NUMERAL_AND_UNIT.fullmatch(text.strip())):
        for mark in DECIMAL_MARKS:
            if (value := numeral(match[1], mark)) is not None:
                return value, match[2]
    raise _unreadable(text, kind, name)


def _read_with_unit(text: str, kind: str, name: str) -> float:
    value, unit = _split(text, kind, name)
    example = KINDS[kind].example
    if not unit and value:
        raise InputError(f"{name}: {text} needs a unit. Write it like {example}.", "no-unit", name)
    if unit.startswith("k "):  # as in "50k hours"
        value, unit = 1000 * value, unit[2:]
    scale = unit_scale(unit, name) if unit else (kind, 0.0)
    if scale is None:
        raise _unreadable(text, kind, name)
    found_kind, worth = scale
    if found_kind != kind:
        raise InputError(
            f"{name} must be a {kind} such as {example}, but {text!r} is a {found_kind}.",
            "wrong-unit",
            name,
        )
    return value * worth


def _read_bandwidth(text: str, kind: str, name: str) -> float:
    """Networks are sold in bits, so "400G" is gigabits a second."""
    return _read_with_unit(re.sub(r"(?<=[\d ])([GT])$", r"\1b/s", text), kind, name)


def _read_token_time(text: str, kind: str, name: str) -> float:
    if speed := _TOKEN_RATE.fullmatch(text):
        tokens_per_second = _read_number(speed[1], kind, name)
        return 1 / tokens_per_second if tokens_per_second else 0.0
    return _read_with_unit(text, "time", name)


def _read_years(text: str, kind: str, name: str) -> float:
    value, unit = _split(text, kind, name)
    return _read_with_unit(text, "time", name) / YEAR if unit else value


def _read_number(text: str, kind: str, name: str) -> float:
    value, suffix = _split(_without_noun(text, name), kind, name)
    if suffix.lower() not in _MULTIPLES:
        raise _unreadable(text, kind, name)
    return float(f"{value * _MULTIPLES[suffix.lower()]:.15g}")


def _without_noun(text: str, name: str) -> str:
    """Text without a last word such as "tokens", which must be what the argument counts."""
    noun = _NOUN.search(text)
    if noun is None:
        return text
    subject = name.lower().replace("_", " ").partition(" per ")[0]
    nouns = [subject, *(counted for part, counted in _COUNTED.items() if part in subject)]
    if not any(noun[1].lower() in each for each in nouns):
        raise InputError(
            f"{name} does not count {noun[0].strip()}. Convert {shown(text)}.", "wrong-unit", name
        )
    return text[: noun.start()]


def _read_large_number(text: str, kind: str, name: str) -> float:
    """A number that is usually large, so that a point may be a European's thousands mark."""
    if GROUPED_OR_DECIMAL.fullmatch(text):
        raise _two_readings(text, f"{float(text):g}", text.replace(".", ""), name)
    return _read_number(text, kind, name)


def _read_length(text: str, kind: str, name: str) -> float:
    if thousands := re.fullmatch(r"(\d{1,6})\s*[kK]", _without_noun(text, name)):
        decimal, binary = (f"{int(thousands[1]) * each:,}" for each in (1000, 1024))
        raise _two_readings(text, decimal, binary, name)
    return _read_large_number(text, kind, name)


def _two_readings(text: str, first: str, second: str, name: str) -> InputError:
    return InputError(
        f"{name}: {text} could be {first} or {second}. Write one of those.", "ambiguous", name
    )


def _read_money(text: str, kind: str, name: str, *, per: str | None = None) -> float:
    if re.search("[€£¥]", text):
        raise InputError(f"{name} must be in US dollars. Convert it.", "wrong-unit", name)
    if period := _PERIOD.search(text):
        if _PERIODS.get(period[1].lower(), period[1].lower()) != per:
            raise InputError(
                f"{name} is not a price per {period[1]}. Convert it.", "wrong-unit", name
            )
        text = text[: period.start()]
    return _read_large_number(_CURRENCY.sub("", text).strip(), kind, name)


def _read_share(text: str, kind: str, name: str) -> float:
    value, unit = _split(text, kind, name)
    if unit not in ("", "%"):
        raise _unreadable(text, kind, name)
    return float(f"{value / 100:.15g}") if unit else value


def _read_ratio(text: str, kind: str, name: str) -> float:
    down, _, up = text.partition(":")
    if not (uplinks := _read_number(up or "1", kind, name)):
        raise _unreadable(text, kind, name)
    return _read_number(down, kind, name) / uplinks


class Kind(NamedTuple):
    """How one kind of quantity is read from text, given the text, the kind and the argument."""

    read: Callable[[str, str, str], float]
    example: str


KINDS = {
    "size": Kind(_read_with_unit, "14 GB"),
    "bandwidth": Kind(_read_bandwidth, "400 Gb/s"),
    "time": Kind(_read_with_unit, "0.8 s"),
    "time per token": Kind(_read_token_time, "20 ms or 50 tokens/s"),
    "years": Kind(_read_years, "5 years"),
    "distance": Kind(_read_with_unit, "50 km"),
    "FLOP/s": Kind(_read_with_unit, "989 TFLOP/s"),
    "power": Kind(_read_number, "700"),
    "number": Kind(_read_number, "1.3"),
    "count": Kind(_read_large_number, "1,024 or 3T"),
    "length": Kind(_read_length, "8,192"),  # of a sequence, where 8k may mean 8,192
    "share": Kind(_read_share, "90% or 0.9"),
    "ratio": Kind(_read_ratio, "3:1"),
    "money": Kind(_read_money, "$2.20 or $35k"),
    "money per hour": Kind(functools.partial(_read_money, per="hour"), "$2.20"),
    "money per year": Kind(functools.partial(_read_money, per="year"), "$200k"),
    "money per kWh": Kind(functools.partial(_read_money, per="kwh"), "$0.10"),
}


def quantity(value: object, kind: str, name: str, *, positive: bool = False) -> Values:
    """A checked, non-negative float or float array in base units, of a `kind` in `KINDS`.

    >>> quantity("400 Gb/s", "bandwidth", "rate"), quantity("50%", "share", "overlap")
    (50000000000.0, 0.5)
    """
    least = SMALLEST if positive else 0
    if isinstance(value, int | float) and not isinstance(value, bool) and least <= value <= LARGEST:
        return float(value)
    read, example = KINDS[kind]
    try:
        array = np.asarray(value)
        if array.dtype.kind in "UO":
            items = np.asarray(value, dtype=object)
            floats = [
                read(item.strip(), kind, name) if isinstance(item, str) else float(item)
                for item in items.flat
            ]
            array = np.reshape(floats, items.shape)
        if array.dtype.kind not in "iuf":
            raise TypeError
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{name} must be a {kind}, such as {example}, not {shown(value)}.", "unreadable", name
        ) from None
    array = array.astype(np.float64)
    good = (array >= least) & (array <= LARGEST)
    if not good.all():
        need = "above zero" if positive else "zero or more"
        raise _out_of_range(f"must be finite and {need}, not {array[~good].flat[0]:g}", name)
    return plain(array)


def _out_of_range(problem: str, name: str) -> InputError:
    return InputError(f"{name} {problem}.", "out-of-range", name)


def scalar(value: object, kind: str, name: str, *, positive: bool = False) -> float:
    """`quantity`, for an argument that takes one value only."""
    result = quantity(value, kind, name, positive=positive)
    if not isinstance(result, float):
        raise InputError(
            f"{name} takes one value here. Use icmodel.sweep to try several.", "several", name
        )
    return result


def amount(value: object, name: str) -> float:
    """One checked plain number, zero or more."""
    return scalar(value, "number", name)


def seconds(value: object, name: str) -> float:
    """One checked time in seconds, zero or more."""
    return scalar(value, "time", name)


def money(value: object, name: str) -> float:
    """One checked price in USD."""
    return scalar(value, "money", name)


def rent(value: object, name: str) -> float:
    """One checked price in USD per hour."""
    return scalar(value, "money per hour", name)


def above_zero(kind: str) -> Callable[[object, str], float]:
    """A check for one positive quantity of this kind."""
    return lambda value, name: scalar(value, kind, name, positive=True)


def counts(value: object, name: str, *, least: int = 1, most: int = LARGEST_COUNT) -> Values:
    """A checked whole number, or array of them, as floats."""
    result = np.asarray(quantity(value, "count", name))
    bad = (result != np.floor(result)) | (result < least)
    if bad.any():
        first = result[bad].flat[0]
        raise _out_of_range(f"must be a whole number of at least {least}, not {first:g}", name)
    if np.any(result > most):
        raise _out_of_range(f"must be at most {most:,}, not {result.max():,.0f}", name)
    return plain(result)


def count(value: object, name: str, *, least: int = 1, most: int = LARGEST_COUNT) -> int:
    """One checked whole number."""
    if type(value) is int and least <= value <= most:
        return value
    return int(scalar(counts(value, name, least=least, most=most), "count", name))


def length(value: object, name: str, *, most: int = LARGEST_COUNT) -> int:
    """One checked number of tokens in a sequence. "8k" is refused, as it may mean 8,192."""
    return count(scalar(value, "length", name), name, most=most)


def fraction(value: object, name: str, *, positive: bool = False) -> Values:
    """A checked share from 0 to 1, or an array of them."""
    result = quantity(value, "share", name, positive=positive)
    if np.any(result > 1):
        most = np.max(result)
        example = f"{most / 100:g} or {most:g}%" if 2 <= most <= 100 else "0.9 or 90%"
        raise _out_of_range(f"is a share from 0 to 1, such as {example}, not {most:g}", name)
    return result


def share(value: object, name: str, *, positive: bool = False) -> float:
    """One checked share from 0 to 1."""
    return scalar(fraction(value, name, positive=positive), "share", name)


def ratio(value: object, name: str) -> float:
    """One checked oversubscription, as a number or as text such as "3:1"."""
    result = scalar(value, "ratio", name, positive=True)
    if result < 1:
        raise _out_of_range(
            f"is downlinks over uplinks, so 1 or more (3 for 3:1), not {result:g}", name
        )
    return result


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


def floats(value: Values) -> Floats:
    """Numbers as a result gives them: a float, or an array."""
    found: Floats = plain(value)
    return found


def labels(value: Values) -> Labels:
    """Words as a result gives them: a string, or an array."""
    found: Labels = plain(value)
    return found
