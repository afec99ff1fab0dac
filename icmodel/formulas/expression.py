"""A number that remembers the arithmetic that gave it, so that a trace can print that."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from icmodel.core.types import Values
from icmodel.formulas import closed_form

# What is remembered, as functions that take SymPy symbols too. Anything else gives a bare number.
_OPERATIONS: dict[np.ufunc, Callable[..., Values]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
    np.power: operator.pow,
    np.minimum: closed_form.minimum,
    np.maximum: closed_form.maximum,
    np.ceil: closed_form.ceil,
    np.floor: closed_form.floor,
    np.sqrt: closed_form.sqrt,
    np.log2: closed_form.log2,
}
_NEUTRAL = {np.add: 0, np.subtract: 0, np.multiply: 1, np.true_divide: 1, np.power: 1}


class Expression(NDArrayOperatorsMixin):
    """A number or an array, with the operation that gave it. Without one it is a leaf."""

    def __init__(
        self,
        value: Values,
        operation: Callable[..., Values] | None = None,
        operands: tuple[Values, ...] = (),
    ) -> None:
        self.value = np.asarray(value, np.float64)[()]
        self.operation = operation
        self.operands = operands

    @property
    def ndim(self) -> int:
        """The dimensions of its value."""
        return int(self.value.ndim)

    def leaves(self) -> Iterator["Expression"]:
        """The expressions without an operation that it is built from, in order."""
        if self.operation is None:
            yield self
        for operand in self.operands:
            if isinstance(operand, Expression):
                yield from operand.leaves()

    def evaluate(self, leaf: Callable[[Any], Values]) -> Values:
        """Redo the arithmetic on what `leaf` gives for each leaf: other numbers, or symbols."""
        if self.operation is None:
            return leaf(self)
        return self.operation(
            *(
                each.evaluate(leaf) if isinstance(each, Expression) else exact(each)
                for each in self.operands
            )
        )

    def through(self, function: Callable[[Values], Values]) -> "Expression":
        """The result of a function that takes numbers and symbols alike."""
        return Expression(function(self.value), function, (self,))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Values, **options: Any) -> Any:
        options.pop("out", None)  # so that `+=` never changes an earlier step
        value = getattr(ufunc, method)(*map(bare, inputs), **options)
        if method != "__call__" or ufunc not in _OPERATIONS:
            return value
        if ufunc in _NEUTRAL:
            first, second = inputs
            if _is_constant(second, _NEUTRAL[ufunc]):
                return first
            if ufunc in (np.add, np.multiply) and _is_constant(first, _NEUTRAL[ufunc]):
                return second
            if _is_constant(first, 0) and ufunc is not np.subtract:
                return value
            if _is_constant(second, 0):
                return value
        return Expression(value, _OPERATIONS[ufunc], inputs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.value, dtype=dtype)

    def __float__(self) -> float:
        return float(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)


def bare(value: Values) -> Values:
    """A value without its arithmetic."""
    return value.value if isinstance(value, Expression) else value


def exact(number: Values) -> Values:
    """A whole number as an integer, which SymPy prints without a point."""
    if np.ndim(number):
        return number
    return int(number) if float(number).is_integer() else float(number)


def _is_constant(value: Values, constant: float) -> bool:
    return not isinstance(value, Expression) and not np.ndim(value) and bool(value == constant)
