import inspect
import math
import re

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import icmodel as ic
from icmodel import formulas

# Arguments, and the answer worked out by hand from the counts of steps, bytes and links.
BY_HAND = {
    "data_rate": ((5, 0.8, 12), 48),
    "transfer": ((60, 4, 2, 3), 3 * 2 + 15),
    "staged_transfer": ((60, 4, 2, 10, 7, 3), 3 * (7 + 2 + 7) + 60 / 4),
    "half_bandwidth_size": ((5, 3), 15),
    "ring_all_gather": ((60, 5, 4, 7), 4 * (7 + 3)),  # 4 steps with 12 bytes each
    "ring_all_reduce": ((60, 5, 4, 7), 8 * (7 + 3)),
    "chain_broadcast": ((60, 5, 4, 7), 4 * 7 + 15),
    "chain_all_reduce": ((60, 5, 4, 7), 8 * 7 + 30),
    "tree_all_reduce": ((60, 5, 4, 7), 6 * 7 + 30),  # 3 levels up and down
    "doubling_all_gather": ((60, 5, 4, 7), 3 * 7 + 12),  # 48 bytes arrive in 3 rounds
    # The fifth rank hands over its 60 bytes; then halves of 30 and 15; then all that backwards.
    "halving_doubling_all_reduce": ((60, 5, 4, 7), 2 * (3 * 7 + (60 + 30 + 15) / 4)),
    "nvls_all_reduce": ((60, 5, 4, 7), 2 * 7 + (60 + 12) / 4),
    "sharp_all_reduce": ((60, 5, 4, 7), 2 * 7 + 15),
    "direct_all_to_all": ((60, 5, 4, 7), 7 + 48 / 4),
    "overlapped_stages": ((5, 12, 2), 13),
    "collective_time": ((2, 9, 25, 0.4), 2 + 9 + 25 + 6),
    "exposed_communication": ((4, 10, 0.25), 9),
    "acceleration_ratio": ((4, 10, 0.25, 3), 4 / 16),
    "scaling_overhead": ((4, 8, 0.25), 3),
    "step_time": ((4, 10, 0.25, 11, 3), 16),
    "communication_budget": ((4, 4 / 13, 0.25), 10),
    "oversubscription": ((6, 5, 12), 2.5),
    "bisection": ((5, 6, 7, 11), 2 * 11 + 3 * 7),  # two leaves' uplinks, and half of a third leaf
    "path_latency": ((2, 3, 5, 99e6), 2 + 15 + 0.5),
    "goodput": ((12, 4), 0.75),
    "ecmp_throughput": ((3, 2), (0.25 * 1 + 0.75 * 2) / 3),  # all three collide a quarter of times
    "credit_buffer": ((5, 99e6, 7), 5 + 7),  # one second there and back
    "pfc_headroom": ((1000, 3, 100), 4096),
    "go_back_n": ((0.2, 70, 10), 1 / (1 + 7 / 4)),  # 1/4 of a loss per packet, each costing 7
    "window_limit": ((9, 10, 4), 2.5),
    "ownership_cost": ((700, 2000, 1.5, 0.1, 50, 3), 700 + 3 * (3 * 8766 * 0.1 + 50)),
    "kernel_time": ((12, 4, 10, 2), 8),
    "pipeline_bubble": ((6, 5, 3, 20), 4 * 6 / 3),
    "checkpoint_period": ((2, 9), 6),
    # Work survives its period with a chance of 1/2, so each failure leaves one period on average.
    "useful_share": ((6, 2, 0, 8 / math.log(2)), 6 * math.log(2) / 8),
}


@pytest.mark.parametrize("name", formulas.__all__)
def test_the_code_and_the_equation_shown_give_the_answer_worked_by_hand(name):
    formula = getattr(formulas, name)
    arguments, expected = BY_HAND[name]
    symbols = [formula.quantities[each].symbol for each in inspect.signature(formula).parameters]
    shown = formula.equation().rhs.subs(
        dict(zip(map(sympy.Symbol, symbols), arguments, strict=True))
    )
    assert formula(*arguments) == pytest.approx(expected)
    assert float(shown) == pytest.approx(expected)
    first, *rest = arguments
    assert formula(np.full(2, first), *rest) == pytest.approx([expected] * 2)


def test_a_formula_documents_its_arguments_with_their_units():
    assert re.search(r"latency : Time\n +alpha: .*seconds", formulas.transfer.__doc__)


def test_ring_is_the_textbook_formula():
    size, p, bandwidth, latency = sympy.symbols("S p B a")
    assert (
        sympy.simplify(
            formulas.ring_all_reduce(size, p, bandwidth, latency)
            - 2 * (p - 1) * (latency + size / (p * bandwidth))
        )
        == 0
    )


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((1, 2.5, 1, 0), "ranks"),
        ((1, 2, 0, 0), "bandwidth"),
        ((1, 2, 1, -1), "latency"),
        (([1, 2], [2, 3, 4], 1, 0), "shapes"),
    ],
)
def test_formulas_check_their_input(arguments, name):
    with pytest.raises(ic.InputError, match=name):
        formulas.ring_all_reduce(*arguments)


@given(st.floats(1e-6, 1e3), st.floats(0, 1e3), st.floats(0, 1))
def test_acceleration_ratio_stays_in_range(compute, communication, overlap):
    assert 0 < ic.acceleration_ratio(compute, communication, overlap) <= 1


@given(st.floats(1e-3, 1e3), st.floats(0.01, 1), st.floats(0, 1))
def test_budget_inverts_the_ratio(compute, target, overlap):
    budget = formulas.communication_budget(compute, target, overlap)
    assert ic.acceleration_ratio(compute, budget, overlap) == pytest.approx(target)


def test_useful_share_matches_simulated_failures():
    random, work, clock = np.random.default_rng(0), 0.0, 0.0
    for uptime in random.exponential(5000, 100_000):
        clock += uptime
        work += 700 * (max(uptime - 300, 0) // (700 + 60))
    assert formulas.useful_share(700, 60, 300, 5000) == pytest.approx(work / clock, rel=0.005)
