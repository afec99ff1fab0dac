"""Networks: cuts, paths, buffers, windows, and flows on uplinks."""

import math

import numpy as np

from icmodel.core.tables import GBPS
from icmodel.core.types import Values
from icmodel.core.units import KIB
from icmodel.formulas.closed_form import (
    ceil,
    floor,
    formula,
    is_symbolic,
    maximum,
    minimum,
    quotient,
    sqrt,
)

SIGNAL_SPEED = 198_000_000  # m/s in cable, as in SONiC's buffer_headroom_mellanox.lua
_MATHIS = 1.22  # TCP's window in packets, times the root of the loss rate

# NVIDIA Spectrum-4, from SONiC's buffer_headroom_mellanox.lua and asic_table.j2.
_PORT_MTU = 9216
_MAC_PHY_BYTES = 0.8 * KIB
_QUANTUM_BYTES = 64
_TILE_BYTES_PER_GBPS = 15


@formula("o", "number")
def oversubscription(
    endpoints_per_leaf: Values, bandwidth: Values, uplink_bandwidth: Values
) -> Values:
    """What a leaf's endpoints can send, over what its uplinks can carry.

    Examples
    --------
    >>> oversubscription(48, "400 Gb/s", "6400 Gb/s")
    3.0
    """
    return endpoints_per_leaf * bandwidth / uplink_bandwidth


@formula("B_bisection", "bandwidth")
def bisection(
    leaves: Values, endpoints_per_leaf: Values, bandwidth: Values, uplink_bandwidth: Values
) -> Values:
    """The worst cut into equal halves, in one direction.

    It severs either half of the endpoints' links, or the uplinks of half of the leaves and, where
    one leaf is left over, half of that leaf's endpoints.

    Examples
    --------
    >>> bisection(3, 4, 1, 1)
    3.0
    """
    pairs = floor(leaves / 2)
    odd_leaf = (leaves - 2 * pairs) * floor(endpoints_per_leaf / 2) * bandwidth
    through_endpoints = floor(leaves * endpoints_per_leaf / 2) * bandwidth
    through_uplinks = pairs * uplink_bandwidth + odd_leaf
    return minimum(through_endpoints, through_uplinks)


@formula("alpha", "time")
def path_latency(
    endpoint_latency: Values, hops: Values, switch_latency: Values, distance: Values
) -> Values:
    """One-way latency of a small message.

    References
    ----------
    The speed of a signal in cable: SONiC, sonic-swss, ``cfgmgr/buffer_headroom_mellanox.lua``.

    Examples
    --------
    >>> round(path_latency("2 us", 3, "0.5 us", 198) * 1e6, 3)
    4.5
    """
    return endpoint_latency + hops * switch_latency + distance / SIGNAL_SPEED


@formula("eta", "share")
def goodput(payload: Values, header: Values) -> Values:
    """The share of a link's data rate that is payload.

    Examples
    --------
    >>> round(goodput(1460, 78), 3)  # TCP at an MTU of 1500
    0.949
    """
    return payload / (payload + header)


@formula("eta", "share")
def ecmp_throughput(flows: Values, uplinks: Values) -> Values:
    """Mean rate of line-rate flows hashed onto uplinks: the uplinks in use, over the flows.

    Examples
    --------
    >>> round(ecmp_throughput(32, 32), 3)
    0.638
    """
    idle_share = (1 - 1 / uplinks) ** flows
    return uplinks * (1 - idle_share) / flows


@formula("S_buffer", "size")
def credit_buffer(bandwidth: Values, distance: Values, response: Values) -> Values:
    """The receive buffer that keeps a lossless link busy for a cable's round trip.

    References
    ----------
    SONiC, sonic-swss, ``cfgmgr/buffer_headroom_mellanox.lua``.

    Examples
    --------
    >>> round(credit_buffer("400 Gb/s", 99, 0))
    50000
    """
    return 2 * distance * bandwidth / SIGNAL_SPEED + response


@formula("S_headroom", "size")
def pfc_headroom(size: Values, occupancy: Values, payload: Values) -> Values:
    """Buffer kept free for the `size` bytes that arrive after a pause is sent, in whole KiB.

    References
    ----------
    SONiC, sonic-swss, ``cfgmgr/buffer_headroom_mellanox.lua``.

    Examples
    --------
    >>> pfc_headroom(10_000, 3, 1024)
    31744.0
    """
    return 1024 * ceil((payload + size * occupancy) / 1024)


@formula("eta", "share")
def go_back_n(loss_rate: Values, window: Values, payload: Values) -> Values:
    """Goodput when each loss resends all that is in flight.

    References
    ----------
    Bertsekas and Gallager, "Data Networks", section 2.4.

    Examples
    --------
    >>> go_back_n(0.5, 3000, 1000)
    0.25
    """
    packets_in_flight = ceil(window / payload)
    return (1 - loss_rate) / (1 - loss_rate + loss_rate * packets_in_flight)


@formula("B_flow", "bandwidth")
def window_limit(bandwidth: Values, window: Values, round_trip: Values) -> Values:
    """A flow sends at most one window per round trip.

    Examples
    --------
    >>> window_limit("50 GB/s", "1 MB", "1 ms")
    1000000000.0
    """
    return minimum(bandwidth, window / round_trip)


@formula("S_tcp", "size")
def congestion_window(window: Values, payload: Values, loss_rate: Values) -> Values:
    """What stays in flight when each loss halves the window, as in TCP.

    References
    ----------
    Mathis et al., 1997.
    """
    return minimum(window, quotient(_MATHIS * payload, sqrt(loss_rate)))


@formula("S_response", "size")
def pause_response(pause_quanta: Values, bandwidth: Values) -> Values:
    """What a Spectrum-4 switch receives while the far end reacts to its pause frame.

    References
    ----------
    SONiC, sonic-swss, ``cfgmgr/buffer_headroom_mellanox.lua``.
    """
    between_tiles = _TILE_BYTES_PER_GBPS * (bandwidth / GBPS)
    return _PORT_MTU + _MAC_PHY_BYTES + _QUANTUM_BYTES * pause_quanta + between_tiles


@formula("eta", "share")
def even_throughput(crossing_flows: Values, uplinks: Values) -> Values:
    """The rate of line-rate flows that load all uplinks equally."""
    return uplinks / maximum(crossing_flows, uplinks)


@formula("eta", "share")
def split_ecmp_throughput(flows: Values, uplinks: Values, queue_pairs: Values) -> Values:
    """Mean rate of line-rate flows whose queue pairs are each hashed onto an uplink.

    An uplink is full once it holds as many queue pairs as one flow has.
    """
    idle_share = _binomial_shortfall(flows * queue_pairs, 1 / uplinks, queue_pairs)
    return minimum(1, uplinks * (1 - idle_share) / flows)


@formula("eta_mean", "share")
def mean_throughput(flows: Values, crossing_flows: Values, throughput: Values) -> Values:
    """The mean over the flows that cross the uplinks and the others, which run at line rate."""
    local_flows = flows - crossing_flows
    return (crossing_flows * throughput + local_flows) / flows


@formula("eta_slowest", "share")
def slowest_flow(busiest_load: Values, queue_pairs: Values) -> Values:
    """A flow goes no faster than its queue pair on the busiest uplink."""
    return queue_pairs / maximum(busiest_load, queue_pairs)


def _binomial_shortfall(trials: Values, chance: Values, level: Values) -> Values:
    """The expected share of `level` by which a binomial variable falls short of it."""
    if not is_symbolic(trials, chance, level):
        return np.vectorize(_shortfall_in_logarithms)(trials, chance, level)
    import sympy

    hits = sympy.Symbol("j")
    likelihood = sympy.binomial(trials, hits) * chance**hits * (1 - chance) ** (trials - hits)
    return sympy.Sum(likelihood * (1 - hits / level), (hits, 0, level - 1))


def _shortfall_in_logarithms(trials: float, chance: float, level: float) -> float:
    """The shortfall for numbers, whose binomial coefficients would overflow."""
    if chance == 1:
        return max(0.0, 1 - trials / level)
    hits = np.arange(level)
    growth_of_ways = np.where(hits > 0, (trials - hits + 1) / np.maximum(hits, 1), 1)
    log_ways = np.cumsum(np.log(growth_of_ways))
    log_each_way = hits * math.log(chance) + (trials - hits) * math.log1p(-chance)
    return float(np.sum(np.exp(log_ways + log_each_way) * (1 - hits / level)))
