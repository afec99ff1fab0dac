"""What each of nvbandwidth's test cases measures, in its text and its JSON alike."""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

from icmodel.core.units import MIB
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.context import Context
from icmodel.formats.logs.matrices import Matrix, benchmark_of

TOOL = "nvbandwidth"
USUAL_BUFFER = 512 * MIB

_POINTER_BYTES = 8
_LOAD_NOTE = "nvbandwidth's latency is that of a load from the other end's memory: a round trip."
_ONE_WAY_OF_TWO = re.compile(r"(?:read|write)[12]")
_BUS_ID = re.compile(r":? \([\da-f]+:[\da-f]+:[\da-f]+\).*", re.IGNORECASE)


class Result(NamedTuple):
    """A matrix under its description, and the name of its test case, which may be unknown."""

    name: str
    matrix: Matrix


class _Copy(NamedTuple):
    """What a test case copies, and whether its rows are the sources."""

    collective: str
    from_rows: bool


# By the start of the name. The descriptions' arrows differ between test cases that copy alike.
_COPIES_BY_NAME = {
    r"host_to_device_|host_device_latency": _Copy("host_to_device", from_rows=True),
    r"device_to_host_": _Copy("device_to_host", from_rows=False),
    r"device_to_device_\w*write": _Copy("peer_copy", from_rows=True),
    r"device_to_device_\w*(?:read|latency)": _Copy("peer_copy", from_rows=False),
}
_COPIES_BY_DESCRIPTION = {
    r".*cpu\(row\) <?-> gpu": _Copy("host_to_device", from_rows=True),
    r".*cpu\(row\) <- gpu": _Copy("device_to_host", from_rows=False),
    r".*gpu\(row\) <?-> gpu\(column\) (?!total)": _Copy("peer_copy", from_rows=True),
    r".*gpu\(row\) <-> gpu": _Copy("peer_copy", from_rows=True),
    r".*gpu\(row\) <- gpu\(column\) (?!total)": _Copy("peer_copy", from_rows=False),
}


def model_of(device: str) -> str:
    """A GPU's name without the bus address after it."""
    return _BUS_ID.sub("", device).strip()


def benchmarks_of(results: Sequence[Result], context: Context, *, size: float) -> list[Benchmark]:
    """A benchmark for each test case between plain pairs of ends, with copies of `size` bytes."""
    passed_over = _passed_over(results)
    notes = [f"Test cases that are no plain pair of ends are left out: {passed_over}."]
    summed = {name for name, matrix in results if "total" in matrix.title and matrix.figures}
    runs = []
    one_way: list[Matrix] = []
    for result in results:
        is_part_of_a_sum = result.name in summed and _ONE_WAY_OF_TWO.search(result.matrix.title)
        copy = _copy_of(result)
        if is_part_of_a_sum:
            one_way.append(result.matrix)
        elif copy:
            whole = result._replace(matrix=_by_slower_direction(result.matrix, one_way))
            one_way = []
            runs.append(_benchmark(whole, copy, context, size, notes if passed_over else []))
    return [run for run in runs if run]


def _by_slower_direction(total: Matrix, one_way: Sequence[Matrix]) -> Matrix:
    """The sum of both directions as if both were the slower, which the sum would hide."""
    figures = {
        pair: min([both, *(2 * each.figures.get(pair, both) for each in one_way)])
        for pair, both in total.figures.items()
    }
    return dataclasses.replace(total, figures=figures)


def refusal_of(results: Sequence[Result]) -> str | None:
    """What to say of results that give no benchmark, if that is for their kind."""
    if passed_over := _passed_over(results):
        return (
            f"The nvbandwidth log holds only {passed_over}, which copy between no plain pair of "
            "ends. Run host_to_device_memcpy_ce or device_to_device_memcpy_write_ce."
        )
    return None


def _passed_over(results: Sequence[Result]) -> str:
    names = (each.name or each.matrix.title for each in results if _copy_of(each) is None)
    return ", ".join(dict.fromkeys(names))


def _copy_of(result: Result) -> _Copy | None:
    copies = _COPIES_BY_NAME if result.name else _COPIES_BY_DESCRIPTION
    text = result.name or result.matrix.title
    return next((copy for pattern, copy in copies.items() if re.match(pattern, text)), None)


def _benchmark(
    result: Result, copy: _Copy, context: Context, size: float, notes: list[str]
) -> Benchmark | None:
    description = result.matrix.title
    between_gpus = copy.collective == "peer_copy"
    figures = result.matrix.measured(from_rows=copy.from_rows, has_diagonal=between_gpus)
    if not figures:
        return None
    is_latency = "latency" in description
    both_directions = ("<->" in description or "bidirectional" in result.name) and not is_latency
    if is_latency:
        size = _POINTER_BYTES
        times = {pair: nanoseconds * 1e-9 for pair, nanoseconds in figures.items()}
        notes = [_LOAD_NOTE, *notes]
    else:
        # Between GPUs, kernels print the sum of both directions, unless they name one.
        of_kernels = between_gpus and "memcpy sm" in description
        is_sum = "total" in description or (of_kernels and not _ONE_WAY_OF_TWO.search(description))
        directions = 2 if both_directions and is_sum else 1
        times = {pair: size * directions / (rate * 1e9) for pair, rate in figures.items()}
    return benchmark_of(
        copy.collective,
        times,
        size=size,
        matrix=result.matrix,
        context=context,
        tool=TOOL,
        name=result.name or description,
        is_latency=is_latency,
        both_directions=both_directions,
        peer_to_peer=True if between_gpus else None,
        without_access=result.matrix.not_run(from_rows=copy.from_rows) if between_gpus else (),
        notes=notes,
    )
