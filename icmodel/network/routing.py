"""What hashing flows onto uplinks (ECMP) costs, against spraying packets (adaptive routing)."""

import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from icmodel import formulas
from icmodel.core import units
from icmodel.core.display import counted, show
from icmodel.core.errors import Note, Weight, choice
from icmodel.core.results import Result
from icmodel.core.types import Values
from icmodel.formulas import networks
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.families import ROUTINGS

_MAX_FLOWS = 10**9
_MAX_UPLINKS = 65_536
_MAX_QUEUE_PAIRS = 1024
_NORMAL_LOAD = 2000  # flows per uplink; above it loads are normal, and the busiest near the mean
_MOST_HARMONICS = 96
_CROSSING = "Throughput across the uplinks"
_UPLINKS_ONLY = Note(
    "Only collisions on the way up are counted; headers and congestion control take a little more.",
    "uplinks-only",
    weight=Weight.BACKGROUND,
)


class _Flows(NamedTuple):
    """The checked arguments of `route`."""

    flows: int
    crossing_flows: int
    uplinks: int
    queue_pairs: int
    leaves: int
    is_hashed: bool


class _Throughputs(NamedTuple):
    """Shares of line rate, as the trace returned them."""

    mean: Values
    slowest: Values


@dataclass(frozen=True, repr=False)
class Routing(Result):
    """Rates across a leaf's uplinks, as shares of an endpoint's line rate.

    Attributes
    ----------
    flows : int
        The flows from the leaf, those that stay on it included.
    uplinks : int
        The leaf's uplinks.
    queue_pairs : int
        The parts that each flow is split into.
    routing : str
        "adaptive" or "ecmp".
    mean_throughput : float
        The mean flow's share of line rate.
    slowest_flow : float
        The share of line rate on the busiest uplink, which paces a collective.
    caveats : tuple of str
        What the model leaves out.

    Examples
    --------
    >>> ic.route(2, 2).mean_throughput  # half of the time, both flows take the same uplink
    0.75
    """

    flows: int
    uplinks: int
    queue_pairs: int
    routing: str
    mean_throughput: float
    slowest_flow: float
    caveats: tuple[Note, ...]
    _traffic: _Flows = field(compare=False)

    def explain(self) -> Explanation:
        """The steps from the flows and uplinks to the slowest flow and the mean.

        Returns
        -------
        Explanation
            Its value is `mean_throughput`, a share from 0 to 1.

        Examples
        --------
        >>> steps = ic.route(8, 2, routing="adaptive", local_share=0.5).explain().steps
        >>> [step.value for step in steps]  # four flows at half rate, and four at full rate
        [0.5, 0.75]
        """
        trace = Recorder()
        rates = _throughputs(self._traffic, trace)
        conclusion = (
            f"With {self.routing} routing and {counted(self.queue_pairs, 'queue pair')} "
            f"the mean is {show(rates.mean, 'share')}. "
            "A collective waits for the busiest uplink, "
            f"so it runs at {show(rates.slowest, 'share')}."
        )
        return trace.explanation(conclusion, rates.mean, rates.slowest, rates.mean)

    def _title(self) -> str:
        return f"{self.flows:,} flows over {self.uplinks:,} uplinks, {self.routing}"

    def _rows(self) -> list[tuple[str, str]]:
        return [
            ("Mean throughput", show(self.mean_throughput, "share")),
            ("Slowest flow", show(self.slowest_flow, "share")),
        ]


def route(
    flows: int,
    uplinks: int,
    *,
    routing: str = "ecmp",
    queue_pairs: int = 1,
    leaves: int = 1,
    local_share: float = 0,
) -> Routing:
    """What line-rate flows from one leaf get from its uplinks.

    Parameters
    ----------
    flows : int
        The flows from the leaf.
    uplinks : int
        Its uplinks, each as fast as one flow.
    routing : {"adaptive", "ecmp"}, default "ecmp"
        Whether packets are sprayed over all uplinks, or each queue pair is hashed onto one.
    queue_pairs : int, default 1
        The equal parts that each flow is split into.
    leaves : int, default 1
        The leaves with such traffic. The slowest flow is the slowest under any of them.
    local_share : float, default 0
        The share of the flows that stays on its leaf or rail.

    Returns
    -------
    Routing
        The mean and the slowest flow, as shares of line rate.

    References
    ----------
    The busiest uplink uses Levin's (1981) form of the multinomial distribution.

    Examples
    --------
    >>> round(ic.route(32, 32).mean_throughput, 2)  # near 1 - 1/e
    0.64
    >>> ic.route(32, 32, routing="adaptive").slowest_flow
    1.0
    """
    flows = units.count(flows, "flows", most=_MAX_FLOWS)
    uplinks = units.count(uplinks, "uplinks", most=_MAX_UPLINKS)
    queue_pairs = units.count(queue_pairs, "queue_pairs", most=_MAX_QUEUE_PAIRS)
    leaves = units.count(leaves, "leaves")
    routing = choice(routing, ROUTINGS, "routing")
    crossing_share = 1 - units.share(local_share, "local_share")
    traffic = _Flows(
        flows=flows,
        crossing_flows=round(flows * crossing_share),
        uplinks=uplinks,
        queue_pairs=queue_pairs,
        leaves=leaves,
        is_hashed=routing == "ecmp",
    )
    rates = _throughputs(traffic, SILENT)
    return Routing(
        flows=flows,
        uplinks=uplinks,
        queue_pairs=queue_pairs,
        routing=routing,
        mean_throughput=float(rates.mean),
        slowest_flow=float(rates.slowest),
        caveats=(_UPLINKS_ONLY,),
        _traffic=traffic,
    )


def _throughputs(traffic: _Flows, trace: Trace) -> _Throughputs:
    """The mean and the slowest of all flows."""
    crossing_flows = trace.given(traffic.crossing_flows, "flows that leave the leaf")
    can_collide = traffic.is_hashed and traffic.uplinks > 1 and traffic.crossing_flows > 1
    if can_collide:
        throughput = _hashed_throughput(traffic, crossing_flows, trace)
        slowest = _slowest_hashed_flow(traffic, trace)
    else:
        throughput = trace(
            f"{_CROSSING}, with no collisions",
            networks.even_throughput,
            crossing_flows=crossing_flows,
            uplinks=traffic.uplinks,
        )
        slowest = throughput
    mean = trace(
        "Mean throughput",
        networks.mean_throughput,
        flows=traffic.flows,
        crossing_flows=crossing_flows,
        throughput=throughput,
    )
    return _Throughputs(mean=mean, slowest=slowest)


def _hashed_throughput(traffic: _Flows, crossing_flows: Values, trace: Trace) -> Values:
    """The mean rate of the flows that ECMP hashes onto the uplinks."""
    title = f"{_CROSSING}, with ECMP and {counted(traffic.queue_pairs, 'queue pair')}"
    hashed: dict[str, Values] = {"flows": crossing_flows, "uplinks": traffic.uplinks}
    if traffic.queue_pairs == 1:
        return trace(title, formulas.ecmp_throughput, main=True, **hashed)
    return trace(
        title,
        networks.split_ecmp_throughput,
        main=True,
        queue_pairs=traffic.queue_pairs,
        **hashed,
    )


def _slowest_hashed_flow(traffic: _Flows, trace: Trace) -> Values:
    """The rate of a flow that has a queue pair on the busiest uplink."""
    hashed = traffic.crossing_flows * traffic.queue_pairs
    leaves = counted(traffic.leaves, "leaf", "leaves")
    busiest_load = trace.given(
        busiest_uplink(hashed, traffic.uplinks, traffic.leaves),
        f"queue pairs expected on the busiest uplink of {leaves}, "
        f"with {hashed:,} hashed at random onto {traffic.uplinks:,}",
    )
    return trace(
        "Slowest flow",
        networks.slowest_flow,
        busiest_load=busiest_load,
        queue_pairs=traffic.queue_pairs,
    )


def busiest_uplink(flows: int, uplinks: int, leaves: Values = 1) -> Values:
    """The expected flows on the busiest uplink of any numbers of leaves that hash at random.

    >>> round(float(busiest_uplink(2, 2)), 6)  # together or apart, equally often
    1.5
    """
    if flows <= 1 or uplinks == 1:
        return float(flows)
    mean = flows / uplinks
    if mean > _NORMAL_LOAD:
        return mean + np.sqrt(2 * mean * np.log(uplinks * leaves))
    loads, none_above = _chances_of_none_above(flows, uplinks)
    some_above_on_any_leaf = 1 - none_above ** np.expand_dims(leaves, -1)
    return loads[0] + some_above_on_any_leaf.sum(axis=-1)


@functools.lru_cache(maxsize=4096)
def _chances_of_none_above(flows: int, uplinks: int) -> tuple[Values, Values]:
    """Loads, and for each the chance that no uplink of one leaf has more flows.

    Uses Levin's (1981) form of the multinomial: the loads are Poisson variables given their sum,
    and that sum's chance is one Fourier coefficient.
    """
    mean = flows / uplinks
    loads, chances = _poisson(mean)
    period = 2 * math.ceil(6 * math.sqrt(flows) + 12) + 1
    angles = 2 * np.pi * np.arange(min(period // 2, _MOST_HARMONICS) + 1) / period
    waves = np.exp(1j * np.outer(loads - mean, angles))
    one_capped_uplink = np.cumsum(chances[:, None] * waves, axis=0)
    all_capped_uplinks = (one_capped_uplink**uplinks).real
    coefficients = 2 * all_capped_uplinks.sum(axis=1) - all_capped_uplinks[:, 0]
    uncapped = coefficients[-1]
    return loads, np.where(loads >= mean, np.clip(coefficients / uncapped, 0, 1), 0)


def _poisson(mean: float) -> tuple[Values, Values]:
    """The loads that a Poisson variable takes with any real chance, and those chances."""
    spread = 9 * math.sqrt(mean) + 20
    loads = np.arange(max(0, math.floor(mean - spread)), math.ceil(mean + spread))
    log_weights = np.cumsum(math.log(mean) - np.log(np.maximum(loads, 1)))
    weights = np.exp(log_weights - log_weights.max())
    return loads, weights / weights.sum()
