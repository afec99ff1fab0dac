"""How much of a step is useful work."""

from icmodel.core.types import Values
from icmodel.formulas.closed_form import formula, log2, maximum, minimum, quotient, sqrt


@formula("T_exposed", "time")
def exposed_communication(
    compute_time: Values, communication_time: Values, overlap: Values = 0
) -> Values:
    """The communication that compute does not hide.

    Examples
    --------
    >>> exposed_communication(1, 3, 0.5)
    2.5
    """
    return communication_time - overlap * minimum(communication_time, compute_time)


@formula("T_overhead", "time")
def scaling_overhead(compute_time: Values, ranks: Values, jitter: Values) -> Values:
    """The time that stragglers and host work add to a step, which no link removes.

    Small delays add up as the square root of the step, and the slowest of more ranks is slower.

    Examples
    --------
    >>> scaling_overhead("4 s", 8, "0.25 s")
    3.0
    """
    return sqrt(jitter * compute_time) * log2(ranks)


@formula("R", "share")
def acceleration_ratio(
    compute_time: Values, communication_time: Values, overlap: Values = 0, overhead: Values = 0
) -> Values:
    """Compute as a share of a step that never waits for data: 1 is perfect scaling.

    Examples
    --------
    >>> acceleration_ratio("3 s", "1 s")
    0.75
    """
    exposed = exposed_communication.unchecked(compute_time, communication_time, overlap)
    return compute_time / (compute_time + exposed + overhead)


@formula("T_step", "time")
def step_time(
    compute_time: Values,
    communication_time: Values,
    overlap: Values = 0,
    input_time: Values = 0,
    overhead: Values = 0,
) -> Values:
    """A training step. Data loads alongside it, so the step takes at least that long.

    Examples
    --------
    >>> step_time(3, 1), step_time(3, 1, input_time=5)
    (4.0, 5.0)
    """
    exposed = exposed_communication.unchecked(compute_time, communication_time, overlap)
    return maximum(compute_time + exposed + overhead, input_time)


@formula("T_comm", "time")
def communication_budget(compute_time: Values, target: Values, overlap: Values = 0) -> Values:
    """The most communication that still gives the target acceleration ratio.

    Examples
    --------
    >>> communication_budget(1, 0.5), communication_budget(1, 0.5, overlap=1)
    (1.0, 2.0)
    """
    exposed = 1 / target - 1
    return compute_time * (exposed + overlap * minimum(quotient(exposed, 1 - overlap), 1))
