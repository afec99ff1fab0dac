"""How far the slow checks go. `.ci/run` sets ICMODEL_THOROUGH=1, and so takes every case."""

import os

import pytest

THOROUGH = bool(os.environ.get("ICMODEL_THOROUGH"))

# A test that the default run leaves out. It keeps a quicker one of the same kind.
thorough = pytest.mark.thorough


def sampled(cases, *, quick):
    """Values for `parametrize`, of which the default run takes only those in `quick`."""
    cases = list(cases)
    assert all(case in cases for case in quick)
    return [pytest.param(case, marks=() if case in quick else thorough) for case in cases]


def examples(count):
    """How many examples Hypothesis draws: this many, or a third of them in the default run."""
    return count if THOROUGH else count // 3
