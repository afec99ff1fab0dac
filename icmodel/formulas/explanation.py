"""The steps that led to an answer, as data and as text, Markdown or HTML."""

import functools
import html
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import choice
from icmodel.core.types import Floats, Values
from icmodel.formulas.closed_form import Formula, typeset
from icmodel.formulas.expression import Expression, exact
from icmodel.formulas.quantities import Quantity

if TYPE_CHECKING:
    import sympy


class Term(Expression):
    """A named number in an equation: an input, or the result of an earlier `step`."""

    def __init__(
        self, value: Values, symbol: str, kind: str, meaning: str, step: "Step | None" = None
    ) -> None:
        super().__init__(value)
        self.symbol = symbol
        self.kind = kind
        self.meaning = meaning
        self.step = step

    @property
    def figure(self) -> str:
        """The value with its unit."""
        return Quantity(self.symbol, self.kind, self.meaning).show(self.value)

    def is_same_as(self, other: "Term") -> bool:
        """Whether two terms have the same meaning and value, so that one symbol serves both."""
        return self.meaning == other.meaning and np.array_equal(self.value, other.value)


class Step:
    """One equation, the numbers that were put into it and what came out.

    Attributes
    ----------
    title : str
        What the step works out.
    symbol : str
        The name of its result in later equations.
    kind : str
        The kind of quantity that its result is, such as "time" or "bandwidth".
    value : float or array
        Its result, in base units.
    terms : dict
        The equation's inputs by symbol, each with its `value`, its `meaning` and the earlier `step`
        that gave it, if any did.

    Examples
    --------
    >>> step = ic.link("ib-qdr").explain().steps[0]
    >>> step.title, step.arguments["code_rate"], step.formula(**step.arguments) == step.value
    ('Data rate of ib-qdr', 0.8, True)
    """

    def __init__(
        self,
        title: str,
        symbol: str,
        kind: str,
        expression: Expression,
        formula: Formula[...] | None = None,
        arguments: Mapping[str, Values] | None = None,
    ) -> None:
        self.title = title
        self.symbol = symbol
        self.kind = kind
        self.value: Floats = units.plain(expression.value)
        self.expression = expression
        self.terms: dict[str, Term] = {}
        self._named_formula = formula
        self._arguments = arguments
        self._symbols = [(leaf, self._name(leaf)) for leaf in expression.leaves()]

    @functools.cached_property
    def formula(self) -> Formula[...]:
        """The closed form that ran, which takes `arguments`. It displays as its equation."""
        if self._named_formula:
            return self._named_formula

        def run(**by_symbol: Values) -> Values:
            return self.expression.evaluate(lambda term: by_symbol[self._symbol_of(term)])

        keyword = inspect.Parameter.KEYWORD_ONLY
        signature = inspect.Signature([inspect.Parameter(each, keyword) for each in self.terms])
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__doc__ = f"{self.title}."
        quantities = {
            symbol: Quantity(symbol, "number" if term.kind == "count" else term.kind, term.meaning)
            for symbol, term in self.terms.items()
        }
        return Formula(run, self.symbol, self.kind, quantities)

    @property
    def arguments(self) -> dict[str, Floats]:
        """The formula's arguments by name, in base units.

        A count of ranks is a mean where domains are unevenly filled.
        """
        given = self._arguments or self.terms
        return {name: self.formula.quantities[name].recorded(each) for name, each in given.items()}

    @property
    def is_lone(self) -> bool:
        """Whether it is one operation on two named numbers, which no paper would print."""
        operands = self.expression.operands
        is_compound = any(getattr(operand, "operands", ()) for operand in operands)
        return not (self._named_formula or is_compound)

    def equation(self) -> "sympy.Eq":
        """The equation as it is shown, in the symbols of `terms`.

        Returns
        -------
        sympy.Eq
            `symbol` on the left, and the arithmetic that ran on the right.

        Examples
        --------
        >>> ic.link("ib-qdr").explain().steps[0].equation()
        Eq(B_data, c*r*w)
        """
        import sympy

        right = self.expression.evaluate(lambda term: sympy.Symbol(self._symbol_of(term)))
        return sympy.Eq(sympy.Symbol(self.symbol), right, evaluate=False)

    def __repr__(self) -> str:
        equation = self.equation()
        legend = "".join(
            f"\n  {symbol} = {term.figure} ({term.meaning})"
            for symbol, term in _legend(self, equation).items()
        )
        figure = show(self.value, self.kind)
        return f"{self.title}: {equation.lhs} = {equation.rhs} = {figure}{legend}"

    def _repr_markdown_(self) -> str:
        return _step_markup(self, str)

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in self.__dict__.items() if name != "formula"}

    def _symbol_of(self, leaf: Expression) -> str:
        return next(symbol for each, symbol in self._symbols if each is leaf)

    def _name(self, term: Any) -> str:
        """A symbol for a term that no other in this equation has."""
        numbered = (f"{term.symbol}{number}" for number in itertools.count(2))
        symbols = itertools.chain([term.symbol], numbered)
        return next(
            symbol
            for symbol in symbols
            if symbol != self.symbol and self.terms.setdefault(symbol, term).is_same_as(term)
        )


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """The equations that a model ran, from the data sheet to the answer.

    In a notebook it shows the main steps, each with the origin of its numbers folded beneath.

    Attributes
    ----------
    steps : tuple of Step
        Every step that the answer depends on, in the order in which they ran.
    conclusion : str
        The answer and what limits it, in words.
    value : float, array or None
        The result's main figure in base units, such as its time. None where it has none.
    main_steps : frozenset of Step
        The steps that are not folded.

    Examples
    --------
    >>> result = ic.all_reduce("1 GiB", ic.Cluster("dgx-h100"))
    >>> explanation = result.explain()
    >>> explanation.value == result.time, explanation.steps[-1].title
    (True, 'Time in all')
    """

    steps: tuple[Step, ...]
    conclusion: str
    value: Floats | None = None
    main_steps: frozenset[Step] = field(default=frozenset(), kw_only=True)

    def __repr__(self) -> str:
        sections = list(_sections(self))
        lines = [self.conclusion, *(repr(main) for main, _ in sections)]
        if details := [repr(step) for _, beneath in sections for step in beneath]:
            lines += ["", "Where these numbers come from:", *details]
        return "\n".join(lines)

    def _repr_markdown_(self) -> str:
        return markup_of(self)


def in_symbols(value: Values, known: Callable[[Term], Any]) -> Any:
    """A traced value as one SymPy expression, with every step written out.

    `known` gives the symbol for a term, or None for one that stays a number.
    """
    import sympy

    written: dict[int, Values] = {}

    def leaf(term: Term) -> Values:
        if (symbol := known(term)) is not None:
            return symbol
        if term.step is None:
            return exact(term.value)
        if id(term.step) not in written:
            written[id(term.step)] = term.step.expression.evaluate(leaf)
        return written[id(term.step)]

    return sympy.sympify(value.evaluate(leaf) if isinstance(value, Expression) else value)


def symbols_for(names: Iterable[str], offered: Iterable[str]) -> dict[str, Any]:
    """A plain symbol for each of the arguments that a user has named."""
    import sympy

    options = list(offered)
    return {name: sympy.Symbol(name) for name in (choice(n, options, "expression") for n in names)}


def joined(conclusion: str, *parts: Explanation) -> Explanation:
    """Several explanations, one after another, with the first one's value."""
    return Explanation(
        tuple(step for part in parts for step in part.steps),
        conclusion,
        parts[0].value,
        main_steps=frozenset().union(*(part.main_steps for part in parts)),
    )


def lineage(steps: Iterable[Step]) -> set[Step]:
    """These steps, and all that they depend on."""
    found: set[Step] = set()
    pending = list(steps)
    while pending:
        step = pending.pop()
        if step not in found:
            found.add(step)
            pending += [term.step for term in step.terms.values() if term.step]
    return found


def markup_of(explanation: Explanation, reword: Callable[[str], str] = str) -> str:
    """An explanation as HTML with LaTeX between dollar signs. `reword` may change its words."""
    parts = [f"<p>{_text(reword(explanation.conclusion))}</p>"]
    for main, beneath in _sections(explanation):
        parts.append(_step_markup(main, reword))
        if beneath:
            folded = "\n".join(_step_markup(step, reword) for step in beneath)
            parts.append(
                '<details style="margin:0 0 1em 1.5em"><summary>Where these numbers come from'
                f"</summary>\n{folded}\n</details>"
            )
    return "\n".join(parts)


def _sections(explanation: Explanation) -> Iterator[tuple[Step, list[Step]]]:
    """Each main step, with the other steps that it is the first to need."""
    shown = set(explanation.main_steps)
    for main in (step for step in explanation.steps if step in explanation.main_steps):
        beneath = lineage([main]) - shown
        shown |= beneath
        yield main, [step for step in explanation.steps if step in beneath]


def _legend(step: Step, equation: Any) -> dict[str, Term]:
    used = {symbol.name for symbol in equation.rhs.free_symbols}
    return {symbol: term for symbol, term in step.terms.items() if symbol in used}


def _step_markup(step: Step, reword: Callable[[str], str]) -> str:
    """HTML with LaTeX between dollar signs, which Markdown and widgets both take."""
    equation = step.equation()
    legend = "; ".join(
        f"${typeset(symbol)}$ = {_text(term.figure)} ({_text(reword(term.meaning))})"
        for symbol, term in _legend(step, equation).items()
    )
    latex = html.escape(typeset(equation), quote=False)
    return (
        f"<p><b>{_text(reword(step.title))}</b>: $\\displaystyle {latex}$ = "
        f"<b>{_text(show(step.value, step.kind))}</b><br><small>{legend}</small></p>"
    )


def _text(text: str) -> str:
    """Text that Markdown, HTML and MathJax all leave alone."""
    one_line = " ".join(text.split())
    safe = "".join(f"&#{ord(each)};" if each in "\\`*_[]<>&#!|~" else each for each in one_line)
    return safe.replace("$", "<span>&#36;</span>")
