"""What must hold of every explanation."""

import pytest
import sympy


def assert_can_be_followed(explanation, *, answer=-1):
    """Each step gives its value again, is no lone product or sum, and has its inputs above it."""
    steps = explanation.steps
    for position, step in enumerate(steps):
        assert step.formula(**step.arguments) == pytest.approx(step.value, rel=1e-9), step.title
        assert all(step.terms), step.title
        sources = [term.step for term in step.terms.values() if term.step]
        assert all(source in steps[:position] for source in sources), step.title
        is_used = any(term.step is step for later in steps for term in later.terms.values())
        assert is_used or step in explanation.main_steps, step.title
        assert not (step.is_lone and step not in explanation.main_steps), step.title
    assert steps[answer].value == pytest.approx(explanation.value, rel=1e-9)


def assert_equations_hold(explanation):
    """Each equation as it is printed gives the printed value from the printed inputs."""
    for step in explanation.steps:
        numbers = {sympy.Symbol(symbol): term.value for symbol, term in step.terms.items()}
        assert float(step.equation().rhs.subs(numbers)) == pytest.approx(step.value), step.title
