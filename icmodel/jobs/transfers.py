"""The seconds that a job's collectives take: as measured, and on other hardware."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster, describe, ports_per_domain
from icmodel.collectives.evidence import range_factors
from icmodel.collectives.kernel import collective_time
from icmodel.collectives.rates import Rates
from icmodel.core.errors import InputError
from icmodel.core.types import Values
from icmodel.jobs.traffic import Traffic

_SIZES = 2.0 ** np.arange(0, 41)  # bytes; searched for the size that takes a measured time


class Expected(NamedTuple):
    """For each kind of traffic: its seconds in a step, and the factors of their 80% range."""

    seconds: Values
    low: Values
    high: Values


def rates_of(traffic: Traffic, rates: Rates) -> Rates:
    """The rates of the group that runs some traffic."""
    if traffic.group is None:
        return rates
    cluster = rates.cluster
    in_groups = traffic.group * (traffic.groups or 1)
    if (traffic.group - 1) * traffic.stride >= cluster.gpus or in_groups > cluster.gpus:
        raise InputError(
            f"group: {describe(cluster)} has too few GPUs for {in_groups:,} ranks in groups of "
            f"{traffic.group:,} that are {traffic.stride:,} apart.",
            "group-too-large",
            "group",
        )
    own = rates.among(float(traffic.group), float(traffic.stride))
    if traffic.groups is None:
        return own
    # Fewer groups share a domain's NICs, though a rank still uses only one.
    ports = ports_per_domain(cluster)
    share = max(own.group.nic_share, min(1 / traffic.groups, own.group.local_ranks / ports))
    return rates.of_group(own.group._replace(nic_share=share))


def expected(traffic: Sequence[Traffic], sizes: Values, cluster: Cluster) -> Expected:
    """The model's prediction for each kind of traffic on a cluster, at these sizes in bytes."""
    whole = Rates(cluster)
    figures = np.zeros((3, len(traffic)))
    alike: dict[tuple[object, ...], list[int]] = {}
    for position, each in enumerate(traffic):
        alike.setdefault((each.collective, each.group, each.stride, each.groups), []).append(
            position
        )
    for positions in alike.values():
        first = traffic[positions[0]]
        rates = rates_of(first, whole)
        seconds = collective_time(rates, first.collective, sizes[positions])
        figures[:, positions] = np.broadcast_arrays(
            seconds, *range_factors(rates, sizes[positions])
        )
    counts = np.array([each.per_step for each in traffic])
    return Expected(counts * figures[0], figures[1], figures[2])


def largest_sizes(traffic: Sequence[Traffic], cluster: Cluster) -> Values:
    """Each size, or where it is unknown, the most bytes that could have gone in its time."""
    whole = Rates(cluster)

    def filling(each: Traffic) -> float:
        seconds = collective_time(rates_of(each, whole), each.collective, _SIZES)
        return float(np.interp(each.time or 0.0, seconds, _SIZES)) if seconds.any() else 0.0

    return np.array([filling(each) if each.size is None else each.size for each in traffic])


def moved(measured: Values, before: Expected, after: Expected) -> Values:
    """The seconds that measured traffic would take on other hardware.

    What the model's error can explain scales with the link. Any more, such as a wait, stays.
    """
    ratio = ratio_of(after.seconds, before.seconds)
    factor = np.clip(ratio_of(measured, before.seconds), before.low, before.high)
    factor = np.where(before.seconds > 0, factor, 1.0)
    shifted = measured + factor * (after.seconds - before.seconds)
    return np.maximum(shifted, measured * np.minimum(ratio, 1))


def ratio_of(top: Values, bottom: Values) -> Values:
    """`top / bottom`, and 1 wherever `bottom` is zero."""
    return np.divide(top, bottom, out=np.ones_like(top), where=bottom > 0)
