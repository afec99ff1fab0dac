"""A model's result as the cells of a sweep."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from icmodel.clusters.cluster import Cluster, describe
from icmodel.collectives.predict import Collective
from icmodel.core.errors import InputError
from icmodel.core.inputs import Input
from icmodel.core.results import Result
from icmodel.core.types import Values
from icmodel.training.memory import Memory

Row = dict[str, object]
Columns = dict[str, Values]  # flat arrays
Shape = tuple[int, ...]  # of the combinations of one call; empty for one

BREAKDOWN = "breakdown_"  # starts the name of each column that is a part of the time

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


def check_result(result: object, function_name: str, *, breakdown: bool, shape: Shape) -> None:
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


def columns_of(result: object, function_name: str, *, breakdown: bool, shape: Shape) -> Columns:
    """A result's public numbers and labels, with a cell for each combination."""
    values: Row = {function_name: result}
    if isinstance(result, Result | Input):
        values = {name: getattr(result, name) for name in _public_attributes(result)}
    if breakdown:
        for part, seconds in _time_parts(result).items():
            values[BREAKDOWN + re.sub(r"\W+", "_", part)] = np.asarray(seconds, float)[()]
    columns: Columns = {}
    for name, value in values.items():
        figure = value.total if isinstance(value, Memory) else value
        if isinstance(figure, _SCALARS):
            columns[name] = cells_of([cell(figure)]).repeat(math.prod(shape))
        elif shape and isinstance(figure, np.ndarray):
            columns[name] = np.broadcast_to(figure, shape).ravel()
    return columns


def joined(labels: Columns, results: Columns) -> Columns:
    """The varied arguments, then the result."""
    columns = labels | results
    # What was asked for stays, unless the result holds it as a number: "1 GiB" becomes bytes.
    for key in labels.keys() & results.keys():
        columns[key] = labels[key]
        if labels[key].dtype == object:
            pairs = zip(labels[key].tolist(), results[key].tolist(), strict=True)
            columns[key] = cells_of(
                [
                    found if isinstance(label, str) and isinstance(found, float) else label
                    for label, found in pairs
                ]
            )
    return columns


def cells_of(values: Sequence[object]) -> Values:
    """Cells as an array: of their own type if all are floats, or all small whole numbers."""
    is_floats = all(type(each) is float for each in values)
    is_counts = all(type(each) is int and abs(each) < 2**63 for each in values)
    return np.array(values, dtype=None if is_floats or is_counts else object)


def cell(value: object) -> object:
    """A value as a frame can hold it. An object goes by its description, id or name."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, Cluster):
        return describe(value)
    return getattr(value, "id", None) or getattr(value, "name", None) or repr(value)


def labels_of(values: Sequence[object]) -> list[object]:
    """The cells of one argument's values. Objects that share a name go by all of their fields."""
    cells = [cell(each) for each in values]
    first_with_label: dict[object, Input] = {}
    for label, each in zip(cells, values, strict=True):
        if isinstance(each, Input) and first_with_label.setdefault(label, each) != each:
            return [repr(value) if isinstance(value, Input) else cell(value) for value in values]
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
