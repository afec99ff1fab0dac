"""One row of nccl-tests or rccl-tests, whichever columns its version prints."""

import re
from collections.abc import Sequence
from typing import NamedTuple

TYPE_BYTES = {
    "half": 2,
    "bfloat16": 2,
    "float": 4,
    "double": 8,
    "char": 1,
    "int": 4,
    "int8": 1,
    "int32": 4,
    "int64": 8,
    "uint8": 1,
    "uint32": 4,
    "uint64": 8,
    "f8e4m3": 1,
    "f8e5m2": 1,
    "fp8_e4m3": 1,
    "fp8_e5m2": 1,
}
ANY_TYPE = "|".join(TYPE_BYTES)

_ROW_START = re.compile(
    rf"(?<![\d.])(?P<size>\d{{1,18}}) (?P<elements>\d{{1,18}}) (?P<type>{ANY_TYPE})(?= |$)"
)
_NUMBER = re.compile(r"\d{1,15}(?:\.\d{1,15})?(?:e[-+]?\d{1,2})?")
_ROOT = re.compile(r"-1|\d+")
_DIFFERENCE = re.compile(r"e[-+]00|e-")  # as old versions print in place of a count
_REDUCTIONS = ("sum", "prod", "max", "min", "avg", "mulsum")
_USUAL_DECIMALS = 2  # of a bandwidth
_LEAST_PRECISE_ALGBW = 50  # times its rounding

# Where the checks stand, counted from the out-of-place time.
_OUT_OF_PLACE_CHECK = 3
_IN_PLACE_CHECK = 7
_IN_PLACE_CHECK_OF_LONG_ROW = 11


class RowStart(NamedTuple):
    """The cells that every version prints first."""

    size: int
    elements: int
    type: str


class Timing(NamedTuple):
    """The out-of-place figures as they are printed, and how far they may be rounded."""

    microseconds: float
    algbw: float  # GB/s
    busbw: float  # GB/s
    bandwidth_rounding: float  # GB/s
    time_rounding: float  # microseconds
    is_derived: bool = False  # from the bandwidth

    def derived(self, size: int) -> "Timing | None":
        """The figures with the time that the bandwidth implies, unless that is rounded too far."""
        if self.algbw < _LEAST_PRECISE_ALGBW * self.bandwidth_rounding:
            return None
        microseconds = size / self.algbw / 1e3
        rounding = microseconds * self.bandwidth_rounding / self.algbw
        return self._replace(microseconds=microseconds, time_rounding=rounding, is_derived=True)

    def agrees_with(self, size: int) -> bool:
        """Whether moving so many bytes in this time gives these bandwidths."""
        if self.microseconds == 0:
            return False
        expected = size / self.microseconds / 1e3
        slack = 1.1 * self.bandwidth_rounding
        # Old all-gather and reduce-scatter runs print the bus bandwidth in both columns.
        least_share = 0.49 if self.algbw == self.busbw else 0.97
        algbw_agrees = least_share * expected - slack <= self.algbw <= 1.03 * expected + slack
        busbw_is_possible = self.busbw <= 2 * self.algbw + 4 * self.bandwidth_rounding
        return algbw_agrees and busbw_is_possible


class Row(NamedTuple):
    """One size's result."""

    size: int
    elements: int
    type: str
    reduces: bool
    rooted: bool
    timing: Timing
    wrong: int
    checked: bool
    in_place_unchecked: bool  # though the out-of-place result was checked: all-to-all and send_recv

    @property
    def time(self) -> float:
        """The out-of-place time, in seconds."""
        return self.timing.microseconds * 1e-6

    @property
    def parts(self) -> int:
        """How many times the element count goes into the size: the ranks, where each has a part."""
        return self.size // (self.elements * TYPE_BYTES[self.type]) if self.elements else 1

    def may_precede(self, size: int, data_type: str) -> bool:
        """Whether a row of this size and type continues the same sweep."""
        return size >= self.size and data_type == self.type


def find_row(normalised: str) -> tuple[RowStart, list[str]] | None:
    """The start of the row in a normalised line, and the cells after it."""
    match = _ROW_START.search(normalised)
    if match is None:
        return None
    start = RowStart(int(match["size"]), int(match["elements"]), match["type"])
    return start, normalised[match.end() :].split()


def parse_row(
    start: RowStart, cells: Sequence[str], *, counts_wrong: bool, cpu_times: bool = False
) -> Row | None:
    """The row with these cells after its start, if its time agrees with its bandwidth.

    Which of the redop and root columns exist varies, so the reading that agrees is taken. With
    `cpu_times` the printed time is only that of the call, and the bandwidth gives the real one.
    """
    if not cells:
        return None
    reduces = cells[0] in _REDUCTIONS
    if reduces or cells[0] == "none":
        cells = cells[1:]
    readings = [(False, cells)]
    if cells and _ROOT.fullmatch(cells[0]):
        readings.insert(0, (cells[0] != "-1", cells[1:]))
    if cpu_times:  # nothing tells the readings apart, and each version with them has a root
        readings = readings[:1]
    for rooted, figures in readings:
        timing = _timing(figures)
        if timing and cpu_times:
            timing = timing.derived(start.size)
        if timing and timing.agrees_with(start.size):
            checks = _checks(figures)
            checked = len(checks) == 2 and checks[0] != "n/a"
            return Row(
                size=start.size,
                elements=start.elements,
                type=start.type,
                reduces=reduces,
                rooted=rooted,
                timing=timing,
                wrong=sum(map(_wrong_count, checks)) if counts_wrong else 0,
                checked=checked,
                in_place_unchecked=checked and checks[1] == "n/a",
            )
    return None


def _timing(figures: Sequence[str]) -> Timing | None:
    """The first three figures, if they are numbers."""
    if len(figures) < 3 or not all(map(_NUMBER.fullmatch, figures[:3])):
        return None
    time, algbw, busbw = figures[:3]
    decimals = min(_decimals(algbw) or _USUAL_DECIMALS, _decimals(busbw) or _USUAL_DECIMALS)
    return Timing(
        microseconds=float(time),
        algbw=float(algbw),
        busbw=float(busbw),
        bandwidth_rounding=0.5 * 10.0**-decimals,
        time_rounding=0.5 * 10.0 ** -_decimals(time),
    )


def _decimals(number: str) -> int:
    _, _, fraction = number.partition(".")
    return len(fraction)


def _checks(figures: Sequence[str]) -> list[str]:
    """The out-of-place and in-place checks, as far as the row reaches."""
    is_long = len(figures) > _IN_PLACE_CHECK_OF_LONG_ROW
    in_place = _IN_PLACE_CHECK_OF_LONG_ROW if is_long else _IN_PLACE_CHECK
    return [figures[at] for at in (_OUT_OF_PLACE_CHECK, in_place) if at < len(figures)]


def _wrong_count(check: str) -> int:
    is_count = _NUMBER.fullmatch(check) and not _DIFFERENCE.search(check)
    return int(float(check)) if is_count else 0
