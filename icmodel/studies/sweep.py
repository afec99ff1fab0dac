"""Any model over every combination of some of its inputs."""

import dataclasses
import functools
import inspect
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster, describe
from icmodel.collectives.predict import Collective, all_reduce, collective
from icmodel.core.errors import InputError, Note, about, callback, choice, flag, instance
from icmodel.core.inputs import Input
from icmodel.core.results import Result
from icmodel.core.types import Values
from icmodel.formulas.closed_form import Formula
from icmodel.hardware.links import transfer_time
from icmodel.jobs.data_parallel import data_parallel, required_bandwidth
from icmodel.training.memory import Memory
from icmodel.training.plan import Plan

if TYPE_CHECKING:
    import polars as pl

MAX_COMBINATIONS = 1_000_000

_REASON = "reason"

Row = dict[str, object]
Columns = dict[str, Values]  # flat arrays
Shape = tuple[int, ...]  # of the combinations of one call; empty for one
_BREAKDOWN = "breakdown_"  # starts the name of each column that is a part of the time
_NO_COLUMN = (
    "where",
    "sync",
    "caveats",
    "interval",
    "breakdown",
    "title",
    "problem",
    "forced_algorithm",
)
_SCALARS = (bool, int, float, str, type(None), np.generic)

# The arguments whose own fields can be swept too.
_HOLDERS: dict[str, type[Input]] = {"cluster": Cluster, "plan": Plan}

# The arguments of which an array gives one answer for each element. A type does not tell this:
# `diagnose` takes an array of sizes as one run.
_ELEMENTWISE: tuple[tuple[object, tuple[str, ...]], ...] = (
    (all_reduce, ("size", "nodes")),
    (collective, ("size", "nodes")),
    (transfer_time, ("size",)),
    (data_parallel, ("gradient_size", "compute_time", "input_time", "overlap", "nodes")),
    (required_bandwidth, ("gradient_size", "compute_time")),
)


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
    swept = _SweptFunction(function)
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


@dataclass(frozen=True)
class _Refusal:
    """Why a model does not take a combination."""

    reason: Note


class _SweptFunction:
    """A function that also takes the fields of its cluster and plan as arguments."""

    def __init__(self, function: Callable[..., object]) -> None:
        try:
            self.signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise InputError("function must be a model, such as icmodel.all_reduce.") from None
        self.function = function
        self.name = getattr(function, "__name__", "value")
        parameters = self.signature.parameters
        self.takes_any_keyword = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        self.holder_of = {
            field: holder
            for holder, kind in _HOLDERS.items()
            for field in kind.__dataclass_fields__
            if holder in parameters and field not in parameters
        }

    def claims(self, keyword: str) -> bool:
        """Whether this is a user's function that takes a keyword which `sweep` has too."""
        function = self.function
        inner = function.func if isinstance(function, functools.partial) else function
        package = str(getattr(inner, "__module__", "")).partition(".")[0]
        takes_it = self.takes_any_keyword or keyword in self.signature.parameters
        return takes_it and package != "icmodel"

    def with_known_names(self, arguments: dict[str, object]) -> dict[str, object]:
        """The arguments as the function spells them. One that it lacks is refused."""
        if self.takes_any_keyword:
            return arguments
        known = [*self.signature.parameters, *self.holder_of]
        return {
            choice(key, known, f"Argument of {self.name}"): value
            for key, value in arguments.items()
        }

    def as_arrays(self, axes: Mapping[str, list[object]]) -> dict[str, Values]:
        """The axes that the function can take whole, as arrays."""
        elementwise = self._elementwise()
        whole = {key: values for key, values in axes.items() if key in elementwise}
        if all(_is_one_quantity(each) for values in whole.values() for each in values):
            return {key: _array(values) for key, values in whole.items()}
        for key, values in whole.items():
            if any(isinstance(each, list | tuple) or getattr(each, "ndim", 0) for each in values):
                raise InputError(
                    f"{key} holds lists or arrays. Give one flat list of its values.", "not-flat"
                )
        return {}

    def columns(
        self, given: dict[str, Any], *, breakdown: bool, shape: Shape
    ) -> Columns | _Refusal:
        """The cells of a call on some combinations. A fault of the sweep itself is raised."""
        try:
            call = self._with_holders_built(given)
            self.signature.bind(**call)
        except TypeError as error:
            raise InputError(
                f"Arguments of {self.name}: {error}.", "arguments-do-not-fit"
            ) from None
        except InputError as error:
            return _Refusal(error.note)
        try:
            result = self.function(**call)
        except InputError as error:
            return _Refusal(error.note)
        _check_result(result, self.name, breakdown=breakdown, shape=shape)
        try:
            return _columns_of(result, self.name, breakdown=breakdown, shape=shape)
        except InputError as error:
            return _Refusal(error.note)

    def _elementwise(self) -> Collection[str]:
        if isinstance(self.function, Formula):
            return self.signature.parameters
        return next((names for model, names in _ELEMENTWISE if model is self.function), ())

    def _with_holders_built(self, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments, with each field of a cluster or plan moved into it."""
        call = {key: value for key, value in given.items() if key not in self.holder_of}
        for holder, kind in _HOLDERS.items():
            fields = {key: given[key] for key in given if self.holder_of.get(key) == holder}
            if not fields:
                continue
            base = given.get(holder)
            if base is None:
                call[holder] = kind(**fields)
            else:
                call[holder] = instance(base, kind, holder).replace(**fields)
        return call


def _is_one_quantity(value: object) -> bool:
    """Whether a value means in an array what it means alone. True would pass there as 1."""
    is_number_or_text = isinstance(value, int | float | str | np.integer | np.floating)
    return is_number_or_text and not isinstance(value, bool)


def _array(values: list[object]) -> Values:
    """Numbers stay numbers beside text."""
    has_text = any(isinstance(each, str) for each in values)
    return np.array(values, dtype=object if has_text else None)


class _Rows(NamedTuple):
    """The results of one call, with their row numbers. Refused rows hold only their labels."""

    numbers: Values
    columns: Columns
    refusal: _Refusal | None


class _Grid:
    """The combinations, numbered in the order of their rows and evaluated in batches."""

    def __init__(self, swept: _SweptFunction, arguments: Row, *, breakdown: bool) -> None:
        self.swept = swept
        self.arguments = arguments
        self.breakdown = breakdown
        self.axes = _axes(arguments)
        self.shape = [len(values) for values in self.axes.values()]
        self.size = math.prod(self.shape)
        self.cells = {key: _labels_of(values) for key, values in self.axes.items()}
        self.labels = {key: _as_column(cells) for key, cells in self.cells.items()}
        self.arrays = swept.as_arrays(self.axes)

    def outcomes(self) -> Iterator[_Rows]:
        """The rows of each call, where one call takes all values of the array arguments."""
        is_array = [key in self.arrays for key in self.axes]
        arrays_last = np.argsort(is_array, kind="stable").tolist()
        batch_size = math.prod(len(values) for values in self.arrays.values())
        numbers = np.arange(self.size).reshape(self.shape).transpose(arrays_last)
        for batch in numbers.reshape(-1, batch_size):
            yield from self._outcomes_of(batch)

    def _outcomes_of(self, batch: Values) -> Iterator[_Rows]:
        """The rows of a batch. A refused batch is halved until its valid rows are found."""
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
        refusal = columns if isinstance(columns, _Refusal) else None
        if refusal and not is_one and not self._holds_for_any_values(refusal, call, varying):
            # A refusal of some nodes holds for all sizes, so those are split first.
            along = places["nodes" if "nodes" in varying else varying[0]]
            is_lower = along <= (along.min() + along.max()) // 2
            yield from self._outcomes_of(batch[is_lower])
            yield from self._outcomes_of(batch[~is_lower])
            return
        labels = {key: self.labels[key][at] for key, at in places.items()}
        results = {} if isinstance(columns, _Refusal) else columns
        yield _Rows(batch, _labels_and_results(labels, results), refusal)

    def _holds_for_any_values(self, refusal: _Refusal, call: Row, varying: list[str]) -> bool:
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
        parts = [name for name in frame.columns if name.startswith(_BREAKDOWN)]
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


def _check_result(result: object, function_name: str, *, breakdown: bool, shape: Shape) -> None:
    """Refuse a function whose results do not make rows, or lack the breakdown that is asked for."""
    is_batch = bool(shape) and isinstance(result, np.ndarray) and result.dtype != object
    if not (is_batch or isinstance(result, (*_SCALARS, Result, Input))):
        raise InputError(
            f"function: {function_name} returns a {type(result).__name__}, "
            "not one result per call. Loop over it instead."
        )
    if breakdown and not _time_parts(result):
        raise InputError(
            f"breakdown: the result of {function_name} has no parts of a time. Leave it out, or "
            "sweep a collective, data_parallel, training_step or inference."
        )


def _columns_of(result: object, function_name: str, *, breakdown: bool, shape: Shape) -> Columns:
    """A result's public numbers and labels, with a cell for each combination."""
    values: Row = {function_name: result}
    if isinstance(result, Result | Input):
        values = {name: getattr(result, name) for name in _public_attributes(result)}
    if breakdown:
        for part, seconds in _time_parts(result).items():
            values[_BREAKDOWN + re.sub(r"\W+", "_", part)] = np.asarray(seconds, float)[()]
    columns: Columns = {}
    for name, value in values.items():
        figure = value.total if isinstance(value, Memory) else value
        if isinstance(figure, _SCALARS):
            columns[name] = _as_column([_cell(figure)]).repeat(math.prod(shape))
        elif shape and isinstance(figure, np.ndarray):
            columns[name] = np.broadcast_to(figure, shape).ravel()
    return columns


def _labels_and_results(labels: Columns, results: Columns) -> Columns:
    """The varied arguments, then the result."""
    columns = labels | results
    # What was asked for stays, unless the result holds it as a number: "1 GiB" becomes bytes.
    for key in labels.keys() & results.keys():
        columns[key] = labels[key]
        if labels[key].dtype == object:
            pairs = zip(labels[key].tolist(), results[key].tolist(), strict=True)
            columns[key] = _as_column(
                [
                    found if isinstance(label, str) and isinstance(found, float) else label
                    for label, found in pairs
                ]
            )
    return columns


def _as_column(values: Sequence[object]) -> Values:
    """Cells as an array: of their own type if all are floats, or all small whole numbers."""
    is_floats = all(type(each) is float for each in values)
    is_counts = all(type(each) is int and abs(each) < 2**63 for each in values)
    return np.array(values, dtype=None if is_floats or is_counts else object)


def _cell(value: object) -> object:
    """A value as a frame can hold it. An object goes by its description, id or name."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, Cluster):
        return describe(value)
    return getattr(value, "id", None) or getattr(value, "name", None) or repr(value)


def _labels_of(values: Sequence[object]) -> list[object]:
    """The cells of one argument's values. Objects that share a name go by all of their fields."""
    cells = [_cell(each) for each in values]
    first_with_label: dict[object, Input] = {}
    for label, each in zip(cells, values, strict=True):
        if isinstance(each, Input) and first_with_label.setdefault(label, each) != each:
            return [repr(value) if isinstance(value, Input) else _cell(value) for value in values]
    return cells


def _time_parts(result: object) -> Mapping[str, Values]:
    """The seconds that add up to a result's time, by name. Most results have none."""
    if isinstance(result, Collective):
        parts = result.breakdown
        latency = parts["launch"] + parts["latency"]
        return {"latency": latency, "transfer": result.time - latency}
    own: Mapping[str, Values] = getattr(result, "breakdown", {})
    return own


def _public_attributes(result: object) -> list[str]:
    """The names of a result's fields, then of its properties, less those that no cell holds."""
    fields = dataclasses.fields(result) if dataclasses.is_dataclass(result) else ()
    names = [field.name for field in fields]
    for base in reversed(type(result).__mro__):
        names += [name for name, member in base.__dict__.items() if isinstance(member, property)]
    return [name for name in names if not name.startswith("_") and name not in _NO_COLUMN]
