"""Slurm's lists of names, such as "node[001-016,020],login"."""

import itertools
import math
import re
from collections.abc import Iterable

from icmodel.core.errors import InputError, shown

MAX_NAMES = 2_000_000  # after all ranges are expanded

_LONGEST_NAME = 255
_LONGEST_NUMBER = 9  # digits

_PATTERN = re.compile(r"(?:[^,\[\]]|\[[^\[\]]*\])+")  # one item of a host list: r[1-2]n[01,03]
_RANGES = re.compile(r"\[[^\[\]]*\]")
_RANGE = re.compile(r"(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?")


class Expander:
    """Expands the host lists of one file, counting their names before it builds any."""

    def __init__(self, most: int = MAX_NAMES) -> None:
        self.most = most
        self.names = 0

    def expand(self, hosts: str, line: int) -> list[str]:
        """The names in a list such as "node[001-016,020],login". Blanks part them too."""
        hosts = _RANGES.sub(lambda ranges: "".join(ranges[0].split()), hosts)
        hosts = ",".join(hosts.replace(",", " ").split())
        is_balanced = hosts.count("[") == hosts.count("]")
        patterns = _PATTERN.findall(hosts) if is_balanced else []
        if not patterns or ",".join(patterns) != hosts.strip(","):
            raise InputError(
                f"Line {line}: cannot read the host list {shown(hosts)}. "
                "Write it like node[001-016,020].",
                "bad-host-list",
            )
        return [name for pattern in patterns for name in self._names(pattern, line)]

    def _names(self, pattern: str, line: int) -> list[str]:
        """The names of one item of a host list."""
        parts = re.split(r"[\[\]]", pattern)  # text and brackets in turn, from text to text
        texts = parts[::2]
        brackets = parts[1::2]
        if sum(map(len, texts)) + _LONGEST_NUMBER * len(brackets) > _LONGEST_NAME:
            raise InputError(f"Line {line}: a name is longer than {_LONGEST_NAME} characters.")
        self.names += math.prod(_count(ranges, line) for ranges in brackets)
        if self.names > self.most:
            raise InputError(
                f"Line {line}: the host lists expand to more than {self.most:,} names. "
                "Check the ranges.",
                "too-large",
            )
        options = [[part] for part in parts]
        options[1::2] = [_numbers(ranges) for ranges in brackets]
        return ["".join(choice) for choice in itertools.product(*options)]


def _numbers(ranges: str) -> list[str]:
    """The numbers in one pair of brackets. As in Slurm, a range's start sets the padding.

    >>> _numbers("8-10,098-100"), _numbers("01-128")[8:10], _numbers("01-128")[-1]
    (['8', '9', '10', '098', '099', '100'], ['09', '10'], '128')
    """
    numbers = (
        str(number).zfill(len(ends["first"]))
        for ends in _RANGE.finditer(ranges)
        for number in range(int(ends["first"]), int(ends["last"] or ends["first"]) + 1)
    )
    return list(dict.fromkeys(numbers))


def _count(ranges: str, line: int) -> int:
    """How many numbers stand between one pair of brackets.

    >>> _count("001-016,020", line=1)
    17
    """
    total = 0
    for each in ranges.split(","):
        ends = _RANGE.fullmatch(each)
        size = int(ends["last"] or ends["first"]) - int(ends["first"]) + 1 if ends else 0
        if size < 1:
            raise InputError(
                f"Line {line}: cannot read the range {shown(ranges)}. Write it like [001-016,020]."
            )
        total += size
    return total


def host_list(names: Iterable[str]) -> str:
    """Names as one list, with each run of numbers as a range.

    >>> host_list(["n08", "n09", "n10", "n12", "login"])
    'n[08-10,12],login'
    """
    runs: dict[str, list[list[str]]] = {}
    for name in names:
        stem = name.rstrip("0123456789")
        number = name[len(stem) :]
        own = runs.setdefault(f"{stem}[" if number else name, [])
        if own and number == str(int(own[-1][1]) + 1).zfill(len(own[-1][0])):
            own[-1][1] = number
        elif number:
            own.append([number, number])
    return ",".join(
        stem + ",".join("-".join(dict.fromkeys(run)) for run in own) + "]" * bool(own)
        for stem, own in runs.items()
    )
