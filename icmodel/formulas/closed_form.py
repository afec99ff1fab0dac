"""What lets one plain function evaluate on floats, arrays and SymPy symbols."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec

import numpy as np

from icmodel.core import units
from icmodel.core.types import Floats, Values
from icmodel.formulas.quantities import KINDS, Quantity, quantity_named

P = ParamSpec("P")

_SHALLOW = 8  # levels of two expressions together
_TINY = 1e-300
_ROUNDING_ERROR = 1e-12  # relative


def is_symbolic(*values: Values) -> bool:
    """Whether any of the values is a SymPy expression."""
    for value in values:  # noqa: SIM110, since a generator takes thrice as long in every formula
        if hasattr(value, "free_symbols"):
            return True
    return False


def _on_numbers_or_symbols(
    numeric: Callable[..., Values], symbolic: str, *values: Values
) -> Values:
    if is_symbolic(*values):
        import sympy

        if symbolic in ("Min", "Max") and sum(map(_depth, values)) > _SHALLOW:
            return getattr(sympy, symbolic)(*values, evaluate=False)  # comparing would take seconds
        return getattr(sympy, symbolic)(*values)
    return numeric(*values)


def _depth(value: Values) -> int:
    return 1 + max(map(_depth, getattr(value, "args", ())), default=0)


def _dual(numeric: Callable[..., Values], symbolic: str) -> Callable[..., Values]:
    return functools.partial(_on_numbers_or_symbols, numeric, symbolic)


maximum = _dual(np.maximum, "Max")
minimum = _dual(np.minimum, "Min")
ceil = _dual(np.ceil, "ceiling")
floor = _dual(np.floor, "floor")
sqrt = _dual(np.sqrt, "sqrt")
cbrt = _dual(np.cbrt, "cbrt")
exp = _dual(np.exp, "exp")


def quotient(top: Values, bottom: Values) -> Values:
    """`top / bottom`, and infinite wherever `bottom` is zero."""
    if is_symbolic(top, bottom):
        return top / bottom
    return np.where(bottom == 0, np.inf, top / np.where(bottom == 0, 1, bottom))


def round_up(value: Values) -> Values:
    """`ceil`, which leaves a whole number whole though a division put it a hair above."""
    if traced := getattr(value, "through", None):
        return traced(round_up)
    return ceil(value if is_symbolic(value) else value * (1 - _ROUNDING_ERROR))


def log2(value: Values) -> Values:
    """The logarithm to base 2."""
    if is_symbolic(value):
        from sympy.codegen import cfunctions

        return cfunctions.log2(value)
    return np.log2(value)


def norm(first: Values, second: Values, power: Values) -> Values:
    """`(first**power + second**power) ** (1 / power)`, without underflow for tiny times."""
    if is_symbolic(first, second, power):
        return (first**power + second**power) ** (1 / power)
    larger = np.maximum(first, second)
    ratio = np.minimum(first, second) / np.maximum(larger, _TINY)
    return larger * (1 + ratio**power) ** (1 / power)


def typeset(expression: Any) -> str:
    """The LaTeX of a SymPy expression, or of the name of a symbol."""
    import sympy

    return str(sympy.latex(sympy.Symbol(expression) if isinstance(expression, str) else expression))


class Formula(Generic[P]):
    """A closed form. Call it with numbers, unit strings, arrays or symbols, or display it.

    Its result is written `symbol` and is a `kind` of quantity. `unchecked` is the bare function,
    for callers whose arguments are already checked. `quantities` says what each argument means.
    """

    __name__: str

    def __init__(
        self,
        function: Callable[P, Values],
        symbol: str,
        kind: str,
        quantities: Mapping[str, Quantity] | None = None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.unchecked = function
        self.symbol = symbol
        self.kind = kind
        parameters = inspect.signature(function).parameters
        own = quantities or {}
        self.quantities = {name: own.get(name) or quantity_named(name) for name in parameters}
        self.__signature__ = inspect.Signature(
            [
                parameter.replace(annotation=KINDS[self.quantities[name].kind].type)
                for name, parameter in parameters.items()
            ],
            return_annotation=Floats,
        )
        self.__doc__ = self._numpydoc(inspect.getdoc(function) or "")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Values:
        """Check the arguments and evaluate."""
        function: Callable[..., Values] = self.unchecked
        checked = {
            name: value if is_symbolic(value) else self.quantities[name].check(value, name)
            for name, value in self.__signature__.bind(*args, **kwargs).arguments.items()
        }
        if is_symbolic(*checked.values()):
            whole_numbers = {
                name: int(value)
                for name, value in checked.items()
                if isinstance(value, float) and value.is_integer()
            }
            return function(**(checked | whole_numbers))
        units.broadcastable(**checked)
        return units.plain(function(**checked))

    def equation(self) -> Any:
        """The SymPy equation: this very function, called on symbols."""
        import sympy

        function: Callable[..., Values] = self.unchecked
        symbols = {name: sympy.Symbol(each.symbol) for name, each in self.quantities.items()}
        return sympy.Eq(sympy.Symbol(self.symbol), function(**symbols), evaluate=False)

    def _latex(self, printer: Any) -> str:
        """What `sympy.latex` prints for a formula."""
        return str(printer.doprint(self.equation()))

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {typeset(self.equation())}$"

    def __repr__(self) -> str:
        equation = self.equation()
        return f"{equation.lhs} = {equation.rhs}"

    def __reduce__(self) -> str:
        return self.__name__

    def _numpydoc(self, docstring: str) -> str:
        """The function's docstring, with Parameters and Returns put in."""
        paragraphs = docstring.split("\n\n")
        sections = [paragraph for paragraph in paragraphs if "\n---" in paragraph]
        prose = paragraphs[: paragraphs.index(sections[0])] if sections else paragraphs
        parameters = ["Parameters", "----------"]
        for name, parameter in self.__signature__.parameters.items():
            symbol, kind, meaning, *_ = self.quantities[name]
            is_required = parameter.default is parameter.empty
            default = "" if is_required else f", default {parameter.default}"
            parameters.append(f"{name} : {KINDS[kind].type}{default}")
            parameters.append(f"    {symbol}: {meaning}{KINDS[kind].unit}.")
        returns = ["Returns", "-------", "Floats", f"    {self.symbol}{KINDS[self.kind].unit}."]
        rest = paragraphs[len(prose) :]
        return "\n\n".join([*prose, "\n".join(parameters), "\n".join(returns), *rest])


def formula(
    symbol: str, kind: str, **quantities: Quantity
) -> Callable[[Callable[P, Values]], Formula[P]]:
    """Make a function a `Formula` whose result is written `symbol` and is a `kind` of quantity.

    `quantities` may describe arguments that are the formula's own; see `quantity_named`.
    """
    return lambda function: Formula(function, symbol, kind, quantities)
