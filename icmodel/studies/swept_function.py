"""How a sweep calls a model: its arguments' names, its cluster and plan, and its arrays."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.predict import all_reduce, collective
from icmodel.core.errors import InputError, Note, choice, instance
from icmodel.core.inputs import Input
from icmodel.core.types import Values
from icmodel.formulas.closed_form import Formula
from icmodel.hardware.links import transfer_time
from icmodel.jobs.data_parallel import data_parallel, required_bandwidth
from icmodel.studies.sweep_columns import Columns, Shape, check_result, columns_of
from icmodel.training.plan import Plan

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


@dataclass(frozen=True)
class Refusal:
    """Why a model does not take a combination."""

    reason: Note


class SweptFunction:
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

    def columns(self, given: dict[str, Any], *, breakdown: bool, shape: Shape) -> Columns | Refusal:
        """The cells of a call on some combinations. A fault of the sweep itself is raised."""
        try:
            call = self._with_holders_built(given)
            self.signature.bind(**call)
        except TypeError as error:
            raise InputError(
                f"Arguments of {self.name}: {error}.", "arguments-do-not-fit"
            ) from None
        except InputError as error:
            return Refusal(error.note)
        try:
            result = self.function(**call)
        except InputError as error:
            return Refusal(error.note)
        check_result(result, self.name, breakdown=breakdown, shape=shape)
        try:
            return columns_of(result, self.name, breakdown=breakdown, shape=shape)
        except InputError as error:
            return Refusal(error.note)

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
