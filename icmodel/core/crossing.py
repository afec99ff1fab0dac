"""Where an answer changes as one input moves."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from icmodel.core.types import Values

T = TypeVar("T")


def last_that_holds(holds: Callable[[T], bool], values: Sequence[T]) -> T:
    """Of values in order, the last before a condition fails. It must hold for the first.

    >>> last_that_holds(lambda n: n * n < 50, range(100))
    7
    """
    good, bad = 0, len(values)
    while bad - good > 1:
        middle = (good + bad) // 2
        if holds(values[middle]):
            good = middle
        else:
            bad = middle
    return values[good]


def crossing(
    margin: Callable[..., Values], good: float, bad: float, args: tuple[Values, ...] = ()
) -> Values:
    """The value nearest to `bad` whose margin is not negative. That of `good` must not be.

    `margin` takes an array of values, and then `args`, which broadcast with each other.

    >>> round(float(crossing(lambda x: 2 - x * x, 0, 5)), 6)
    1.414214
    """
    from scipy.optimize.elementwise import find_root

    bracket = (min(good, bad), max(good, bad))
    root = find_root(margin, bracket, args=args, tolerances={"xrtol": 1e-10, "xatol": 0.0})
    (low, high), (low_margin, _) = root.bracket, root.f_bracket
    on_the_good_side = np.where(root.f_x >= 0, root.x, np.where(low_margin >= 0, low, high))
    return np.where(root.success, on_the_good_side, bad)
