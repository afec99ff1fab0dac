"""Any model over every combination of some of its inputs."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from icmodel.core.errors import InputError, about, callback, flag
from icmodel.core.types import Values
from icmodel.studies.sweep_columns import BREAKDOWN, Columns, Row, cells_of, joined, labels_of
from icmodel.studies.swept_function import Refusal, SweptFunction

if TYPE_CHECKING:
    import polars as pl

MAX_COMBINATIONS = 1_000_000

_REASON = "reason"


def sweep(
    function: Callable[..., object],
    /,
    *,
    keep_going: bool | None = None,
    breakdown: bool | None = None,
    progress: Callable[[str], object] | None = None,
    **arguments: object,
) -> "pl.DataFrame":
    """Run a model on each combination of the arguments that are lists, ranges or arrays.

    Collectives, `data_parallel`, `required_bandwidth`, `transfer_time` and the formulas get all
    their sizes, times and numbers of nodes in one call.
    Each combination of the other arguments takes a call.

    Parameters
    ----------
    function : callable
        A model that gives one result per call, such as `all_reduce` or `training_step`. If it is
        your own and takes one of the next three keywords, that keyword goes to it.
    keep_going : bool, optional
        Whether an invalid combination gets a row with empty results, and its error in a last
        column, ``reason``. By default it raises `InputError`.
    breakdown : bool, optional
        Whether to add the seconds of each part of the time, as ``breakdown_compute`` and so on.
        Collectives, `data_parallel`, `training_step` and `inference` (per token) have parts.
    progress : callable, optional
        Called with a line of text on how many combinations are done, at most 100 times.
    **arguments
        Its arguments, in the units that it takes. Fields of `Cluster` and `Plan` that it does not
        take go to its cluster and plan. There may be up to a million combinations.

    Returns
    -------
    polars.DataFrame
        A row per combination. Its columns are the varied arguments and the result's numbers, in
        base units. A result that is a plain number is named after the function.

    Examples
    --------
    >>> frame = ic.sweep(ic.acceleration_ratio, compute_time=1, communication_time=[1, 3])
    >>> frame["acceleration_ratio"].to_list()
    [0.5, 0.25]
    >>> ic.sweep(ic.all_reduce, size=["1 MiB", "1 GiB"], node="dgx-h100", nodes=[1, 2, 4]).height
    6
    >>> frame = ic.sweep(ic.all_reduce, size=1e9, node="dgx-h100", nodes=[0, 1], keep_going=True)
    >>> frame["reason"].to_list()
    ['nodes must be a whole number of at least 1, not 0.', None]
    """
    swept = SweptFunction(function)
    options = {"keep_going": keep_going, "breakdown": breakdown, "progress": progress}
    given = {name: value for name, value in options.items() if value is not None}
    passed_on = {name: value for name, value in given.items() if swept.claims(name)}
    own = {name: value for name, value in given.items() if name not in passed_on}
    grid = _Grid(
        swept,
        swept.with_known_names(arguments | passed_on),
        breakdown=flag(own.get("breakdown", False), "breakdown"),
    )
    return _frame(
        grid,
        keep_going=flag(own.get("keep_going", False), "keep_going"),
        progress=callback(own.get("progress"), "progress"),
    )


class _Outcome(NamedTuple):
    """Some rows by their numbers. Those that are refused hold only their labels."""

    numbers: Values
    columns: Columns
    refusal: Refusal | None


class _Grid:
    """The combinations, numbered in the order of their rows and evaluated in batches."""

    def __init__(self, swept: SweptFunction, arguments: Row, *, breakdown: bool) -> None:
        self.swept = swept
        self.arguments = arguments
        self.breakdown = breakdown
        self.axes = _axes(arguments)
        self.shape = [len(values) for values in self.axes.values()]
        self.size = math.prod(self.shape)
        self.cells = {key: labels_of(values) for key, values in self.axes.items()}
        self.labels = {key: cells_of(cells) for key, cells in self.cells.items()}
        self.arrays = swept.as_arrays(self.axes)

    def outcomes(self) -> Iterator[_Outcome]:
        """One for each batch."""
        is_array = [key in self.arrays for key in self.axes]
        arrays_last = np.argsort(is_array, kind="stable").tolist()
        batch_size = math.prod(len(values) for values in self.arrays.values())
        numbers = np.arange(self.size).reshape(self.shape).transpose(arrays_last)
        for batch in numbers.reshape(-1, batch_size):
            yield from self._outcomes_of(batch)

    def _outcomes_of(self, batch: Values) -> Iterator[_Outcome]:
        """One outcome, or where only some of the batch may be invalid, those of its halves."""
        indices = np.unravel_index(batch, self.shape) if self.axes else ()
        places: dict[str, Values] = dict(zip(self.axes, indices, strict=True))
        call = self.arguments | {key: self.axes[key][at[0]] for key, at in places.items()}
        is_one = len(batch) == 1
        varying = [key for key in self.arrays if np.ptp(places[key])]
        # A batch is a box of the grid, so each argument goes along an axis of its own.
        edges = np.ix_(*(np.flatnonzero(np.bincount(places[key])) for key in varying))
        call |= {key: self.arrays[key][edge] for key, edge in zip(varying, edges, strict=True)}
        shape = tuple(edge.size for edge in edges)
        columns = self.swept.columns(call, breakdown=self.breakdown, shape=shape)
        refusal = columns if isinstance(columns, Refusal) else None
        if refusal and not is_one and not self._holds_for_any_values(refusal, call, varying):
            # A refusal of some nodes holds for all sizes, so those are split first.
            along = places["nodes" if "nodes" in varying else varying[0]]
            is_lower = along <= (along.min() + along.max()) // 2
            yield from self._outcomes_of(batch[is_lower])
            yield from self._outcomes_of(batch[~is_lower])
            return
        labels = {key: self.labels[key][at] for key, at in places.items()}
        results = {} if isinstance(columns, Refusal) else columns
        yield _Outcome(batch, joined(labels, results), refusal)

    def _holds_for_any_values(self, refusal: Refusal, call: Row, varying: list[str]) -> bool:
        """Whether the call is refused in the same words with nothing in its arrays."""
        emptied = call | {key: np.empty(0) for key in varying}
        return self.swept.columns(emptied, breakdown=self.breakdown, shape=(0,)) == refusal


def _frame(
    grid: _Grid, *, keep_going: bool, progress: Callable[[str], object] | None
) -> "pl.DataFrame":
    import polars as pl

    table: dict[str, Values] = defaultdict(lambda: np.full(grid.size, None))
    reasons: dict[int, str] = {}
    done = 0
    reported_percent = 0
    for numbers, columns, refusal in grid.outcomes():
        if refusal and not keep_going:
            first = {name: cells[:1].tolist()[0] for name, cells in columns.items()}
            raise InputError(about(f"At {first}", refusal.reason))
        if refusal:
            reasons |= dict.fromkeys(numbers.tolist(), refusal.reason)
        for name, cells in columns.items():
            if len(numbers) == grid.size and not refusal:
                table[name] = np.empty_like(cells)
            table[name][numbers] = cells
        done += len(numbers)
        percent = 100 * done // grid.size
        if progress and percent > reported_percent:
            progress(f"Swept {done:,} of {grid.size:,} combinations")
            reported_percent = percent
    if reasons:
        _match_valid_rows(grid, table, reasons)
    series = {
        name: cells.tolist() if cells.dtype.kind in "OU" else cells for name, cells in table.items()
    }
    frame = pl.DataFrame(series, strict=False)
    if grid.breakdown:
        is_valid = pl.Series([number not in reasons for number in range(grid.size)])
        parts = [name for name in frame.columns if name.startswith(BREAKDOWN)]
        frame = frame.with_columns(
            pl.when(is_valid).then(pl.col(part).fill_null(0.0)).alias(part) for part in parts
        )
    if not keep_going:
        return frame
    if _REASON in frame.columns:
        raise InputError(f"keep_going needs the column {_REASON!r}. Rename that of the function.")
    column = pl.Series(_REASON, [reasons.get(number) for number in range(grid.size)], pl.String)
    return frame.with_columns(column) if frame.width else column.to_frame()


def _match_valid_rows(grid: _Grid, table: Mapping[str, Values], reasons: dict[int, str]) -> None:
    """Where valid rows turned "1 GiB" into bytes, do so in the others, to keep a column of numbers.

    Text that no valid row has read moves into the reason.
    """
    for position, (key, cells) in enumerate(grid.cells.items()):
        if not any(isinstance(each, str) for each in cells):
            continue
        stride = math.prod(grid.shape[position + 1 :])
        column = table[key]
        valid = {number: each for number, each in enumerate(column) if number not in reasons}
        as_number = {
            cells[number // stride % len(cells)]: each
            for number, each in valid.items()
            if isinstance(each, int | float)
        }
        has_text = any(isinstance(each, str) for each in valid.values())
        if has_text or not as_number:
            continue
        for number, reason in reasons.items():
            label = column[number]
            if not isinstance(label, str):
                continue
            column[number] = as_number.get(label)
            if label not in as_number:
                reasons[number] = f"At {key}={label!r}: {reason}"


def _axes(arguments: Mapping[str, Any]) -> dict[str, list[object]]:
    """The values of each argument that has several."""
    axes = {
        key: list(itertools.islice(value, MAX_COMBINATIONS + 1))
        for key, value in arguments.items()
        if _has_several_values(value)
    }
    combinations = math.prod(len(values) for values in axes.values())
    if not 0 < combinations <= MAX_COMBINATIONS:
        raise InputError(
            f"A sweep needs 1 to {MAX_COMBINATIONS:,} combinations. "
            f"Check the lengths of {', '.join(axes)}."
        )
    return axes


def _has_several_values(value: object) -> bool:
    """Whether an argument is to be varied. Text, mappings and 0-dimensional arrays are not."""
    is_one_thing = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not is_one_thing
