"""The steps that count a fabric's switches and links, and that find its narrowest cut."""

import math

import numpy as np

from icmodel.core.types import Values
from icmodel.formulas.closed_form import (
    ceil,
    floor,
    formula,
    is_symbolic,
    maximum,
    minimum,
    round_up,
)


@formula("U", "count")
def uplink_count(downlinks: Values, oversubscription: Values) -> Values:
    """The fewest uplinks that keep a switch within an oversubscription."""
    return maximum(1, round_up(downlinks / oversubscription))


@formula("L", "count")
def leaf_count(endpoints: Values, rails: Values, endpoints_per_leaf: Values) -> Values:
    """The leaves of a plane, in which each rail has leaves of its own."""
    return rails * ceil(ceil(endpoints / rails) / endpoints_per_leaf)


@formula("L", "count")
def shared_leaf_count(planes: Values, rails: Values, ports: Values, endpoints: Values) -> Values:
    """The switches for rails of so few `endpoints` each that several fit on one."""
    rails_per_switch = floor(ports / endpoints)
    return planes * ceil(rails / rails_per_switch)


@formula("N_least", "count")
def upper_switch_count(switches: Values, uplinks: Values, ports: Values) -> Values:
    """The fewest switches whose ports take all the uplinks of the tier below."""
    return ceil(switches * uplinks / ports)


@formula("N_even", "count")
def even_switch_count(switches: Values, uplinks: Values, ports: Values) -> Values:
    """So many switches, or the next count over which the uplinks divide evenly if that is near.

    It is near if it is at most double, and no more than a switch with half of its ports up needs.
    """
    return _near_divisor(switches, uplinks, floor(ports / 2))


@formula("N_least", "count")
def pod_spine_count(uplinks: Values, ports: Values, leaves: Values, core_links: Values) -> Values:
    """The fewest spines of a pod. In a small pod, a spine takes several links from each leaf."""
    links_from_each_leaf = floor(ports / (leaves + core_links))
    return ceil(uplinks / links_from_each_leaf)


@formula("U_spine", "count")
def spine_uplink_count(uplinks: Values, switches: Values, core_links: Values) -> Values:
    """A spine has `core_links` for each link that it takes from one leaf."""
    return ceil(uplinks * core_links / switches)


@formula("B_cut", "bandwidth")
def endpoint_cut(endpoints: Values, bandwidth: Values) -> Values:
    """The cut through the links of half of the endpoints."""
    return floor(endpoints / 2) * bandwidth


@formula("B_each", "bandwidth")
def bandwidth_above_leaves(
    bandwidth: Values, leaves: Values, uplinks: Values, endpoints: Values
) -> Values:
    """What each endpoint gets through the leaves' uplinks when all send."""
    return bandwidth * minimum(1, uplinks * leaves / endpoints)


@formula("B_bisection", "bandwidth")
def fabric_bisection(planes: Values, cut: Values, endpoints: Values, bandwidth: Values) -> Values:
    """The cuts of all planes together, up to what half of the endpoints can send."""
    return minimum(planes * cut, endpoint_cut.unchecked(endpoints, bandwidth))


def _near_divisor(least: Values, uplinks: Values, half_of_ports: Values) -> Values:
    """The next divisor of `uplinks` from `least` up if it is near, or else `least`."""
    if not is_symbolic(least, uplinks, half_of_ports):
        return np.vectorize(_choose_divisor, otypes=[float])(least, uplinks, half_of_ports)
    from sympy.utilities.lambdify import implemented_function

    return implemented_function("NearDivisor", _choose_divisor)(least, uplinks, half_of_ports)


def _choose_divisor(least: float, uplinks: float, half_of_ports: float) -> float:
    """The choice of `_near_divisor`, for three numbers."""
    even = _next_divisor(least, uplinks)
    is_near = even <= min(2 * least, _next_divisor(least, half_of_ports))
    return even if is_near else least


def _next_divisor(least: float, whole: float) -> int:
    """The smallest divisor of `whole` that is at least `least`, or else `whole` itself."""
    candidates = range(math.ceil(least), int(whole))
    return next((each for each in candidates if whole % each == 0), int(whole))
