"""The trace through which a model works out its answer.

A model does plain arithmetic, and tells its `Trace` what its inputs mean and which results are
steps. With `SILENT` nothing else happens. A `Recorder` hands out numbers that remember their
arithmetic, so that each step's equation is the code that ran. Choose between such numbers with
`select` or `least`, as `numpy.where` returns bare ones.
"""

import functools
from collections.abc import Hashable, Iterable

import numpy as np

from icmodel.core import units
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas.closed_form import Formula
from icmodel.formulas.explanation import Explanation, Step, Term, lineage
from icmodel.formulas.expression import Expression, bare

_UNITS_OF_CONSTANTS = {
    "us": ("time", 1e-6),
    "ms": ("time", 1e-3),
    "GBps": ("bandwidth", 1e9),
    "MB": ("size", 1e6),
}


def select(condition: Values, if_true: Values, if_false: Values) -> Values:
    """`numpy.where`, except that one condition returns the chosen object itself."""
    if getattr(condition, "ndim", 0):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def least(values: Iterable[Values]) -> Values:
    """The smallest of some values, as the only one that an explanation shows."""

    def lesser(first: Values, second: Values) -> Values:
        if getattr(first, "ndim", 0) or getattr(second, "ndim", 0):
            return np.minimum(first, second)
        return second if second < first else first

    return functools.reduce(lesser, values)


class Trace:
    """Runs formulas on arguments that are already checked, and records nothing."""

    def __call__(
        self,
        title: str,
        formula: Formula[...],
        /,
        *,
        symbol: str | None = None,
        main: bool = False,
        **arguments: Values,
    ) -> Values:
        """A step that runs a formula.

        `symbol` names the result in later equations, in place of the formula's own. A `main` step
        is shown at the top of an explanation; the others are folded beneath.
        """
        return formula.unchecked(**arguments)

    def step(self, title: str, symbol: str, kind: str, value: Values) -> Values:
        """A step for the arithmetic that gave `value`, which is a `kind` of quantity.

        A lone product or sum is no step: it is written out in the equations that use it.
        """
        return value

    def inline(self, formula: Formula[...], /, **arguments: Values) -> Values:
        """A formula's result, written out in the equations that use it."""
        return formula.unchecked(**arguments)

    def given(self, value: Values, meaning: str, symbol: str = "", kind: str = "number") -> Values:
        """An input, with its meaning and source in words.

        One that is passed straight to a formula needs no `symbol` or `kind`.
        """
        return value

    def fitted(
        self, constants: Constants, name: str, *scopes: str, symbol: str, meaning: str
    ) -> Values:
        """A fitted constant in base units. The end of its name gives its unit, if it has one."""
        kind, scale = _UNITS_OF_CONSTANTS.get(name.rpartition("_")[2], ("number", 1.0))
        return self.given(constants(name, *scopes) * scale, f"{meaning}, fitted", symbol, kind)

    def factor(self, value: Values, meaning: str, symbol: str) -> Values:
        """An input that multiplies or divides, and that equations leave out where it is 1."""
        return value

    def headline(self, value: Values) -> Values:
        """Show the step that gave this value, if any did, at the top of an explanation."""
        return value


SILENT = Trace()


class Recorder(Trace):
    """A trace that keeps its steps, for `explanation`."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, Step] = {}
        self._headlines: set[Step] = set()

    def __call__(
        self,
        title: str,
        formula: Formula[...],
        /,
        *,
        symbol: str | None = None,
        main: bool = False,
        **arguments: Values,
    ) -> Values:
        """Run a formula and record it."""
        expression = self.inline(formula, **arguments)
        step = Step(title, symbol or formula.symbol, formula.kind, expression, formula, arguments)
        term = self._recorded(step)
        return self.headline(term) if main else term

    def step(self, title: str, symbol: str, kind: str, value: Values) -> Values:
        """Record the arithmetic, if there was any."""
        expression = _written_out(value)
        if not isinstance(expression, Expression) or isinstance(expression, Term):
            return value
        return self._recorded(Step(title, symbol, kind, expression))

    def inline(self, formula: Formula[...], /, **arguments: Values) -> Values:
        """Run a formula, and remember it in the result."""
        run = functools.partial(_by_position, formula, tuple(arguments))
        operands = tuple(_as_operand(formula, name, each) for name, each in arguments.items())
        return Expression(run(*map(bare, arguments.values())), run, operands)

    def given(self, value: Values, meaning: str, symbol: str = "", kind: str = "number") -> Values:
        """Note what a value means."""
        return Term(bare(value), symbol, kind, meaning)

    def factor(self, value: Values, meaning: str, symbol: str) -> Values:
        """Note what a value means, unless it is 1."""
        return 1.0 if np.all(value == 1) else self.given(value, meaning, symbol)

    def headline(self, value: Values) -> Values:
        """Note the value's step as a main one."""
        if isinstance(value, Term) and value.step:
            self._headlines.add(value.step)
        return value

    def explanation(self, conclusion: str, value: Values, *answers: Values) -> Explanation:
        """The steps that lead to the `answers`, which this trace returned and which are main ones.

        `value` is the result's main figure.
        """
        last = [each.step for each in answers if isinstance(each, Term) and each.step]
        needed = lineage(last)
        return Explanation(
            tuple(step for step in self._steps.values() if step in needed),
            conclusion,
            None if value is None else units.plain(value),
            main_steps=frozenset(needed & self._headlines | set(last)),
        )

    def _recorded(self, step: Step) -> Term:
        """The step's result. A step that was worked out before is kept only once."""
        inputs = tuple((term.meaning, term.value.tobytes()) for term in step.terms.values())
        step = self._steps.setdefault((step.title, np.asarray(step.value).tobytes(), inputs), step)
        return Term(step.value, step.symbol, step.kind, step.title, step)


def _by_position(formula: Formula[...], names: tuple[str, ...], *operands: Values) -> Values:
    return formula.unchecked(**dict(zip(names, operands, strict=True)))


def _as_operand(formula: Formula[...], name: str, argument: Values) -> Values:
    """A formula's argument as its equation shows it. A zero that the model filled in drops out."""
    quantity = formula.quantities[name]
    if isinstance(argument, Term) and not argument.symbol:
        return Term(
            argument.value, quantity.symbol, quantity.kind, quantity.noted(argument.meaning)
        )
    if isinstance(argument, Expression):
        return _written_out(argument)
    if not np.ndim(argument) and argument == 0:
        return 0
    return Term(argument, quantity.symbol, quantity.kind, quantity.noted(quantity.meaning))


def _written_out(value: Values) -> Values:
    """An expression with the arithmetic of each lone product or sum in place of its name."""
    if isinstance(value, Term):
        return value.step.expression if value.step and value.step.is_lone else value
    if isinstance(value, Expression):
        return Expression(value.value, value.operation, tuple(map(_written_out, value.operands)))
    return value
