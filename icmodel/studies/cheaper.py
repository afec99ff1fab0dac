"""The ranges of sizes in which each of two networks is the cheaper to own."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl

from icmodel.core import units
from icmodel.core.errors import InputError
from icmodel.costs.bill import UNLISTED_OPTICS
from icmodel.costs.ownership import Terms
from icmodel.formats.price_list import PriceSource, as_prices
from icmodel.hardware.links import Link, as_network
from icmodel.hardware.switches import usual_switch
from icmodel.network.design import design_fabric
from icmodel.network.sizing import MOST_TIERS
from icmodel.studies.frames import frame_of

STEP = 8  # endpoints: one on each rail
LARGEST = 65_536
MOST_COMPARED = 262_144

_PER_MODULE = 4  # the most endpoints that share one


class _Costs(NamedTuple):
    """What each of two fabrics costs to own at one size, in USD."""

    first: float
    second: float
    shape: tuple[object, ...]  # what fixes all the switches of both

    @property
    def order(self) -> int:
        """-1 if the first is cheaper, 1 if the second is, and 0 for a tie."""
        return (self.first > self.second) - (self.first < self.second)


def cheaper_by_size(
    first: str | Link = "ib-ndr",
    second: str | Link = "roce-400",
    *,
    largest: int = LARGEST,
    kind: str | None = None,
    rails: int | None = None,
    years: float = Terms.years,
    electricity: float = Terms.electricity,
    pue: float = Terms.pue,
    salary: float = Terms.salary,
    staff: tuple[float | None, float | None] | None = None,
    prices: PriceSource = None,
) -> pl.DataFrame:
    """The ranges of sizes in which a fabric of each of two networks is the cheaper to own.

    Cost rises in steps, as a fabric needs more switches or another tier, so the order can flip
    many times. The ranges hold for every multiple of 8 endpoints.

    Parameters
    ----------
    first, second : str or Link, default "ib-ndr" and "roce-400"
        Two different networks, each on its standard switch.
    largest : int, default 65,536
        The most NIC ports to compare, up to 262,144. The ranges end sooner if three tiers of one
        of the switches cannot join so many.
    kind : {"fat-tree", "rail-optimized", "rail-only"}, optional
        How the NICs are spread over the leaves. By default as in `design_fabric`.
    rails : int, optional
        The NICs per node. By default those of a server of 8 GPUs.
    years : float, default 5
        The years of service.
    electricity : float, default 0.10
        USD per kWh.
    pue : float, default 1.3
        The site's power over the equipment's.
    salary : float, default 200,000
        USD per network engineer and year.
    staff : pair of float, optional
        The engineers for each network. None stands for a fabric's own `staff`.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `design_fabric`.

    Returns
    -------
    polars.DataFrame
        A row for each range, in order: the id of the `cheaper` network, which is null where they
        cost the same, and the `fewest_endpoints` and `most_endpoints` of the range.

    Examples
    --------
    InfiniBand needs another tier above 64 and 2,048 endpoints, and RoCE above 128:

    >>> ic.studies.cheaper_by_size("ib-ndr", "roce-400", largest=8192).rows()
    [('ib-ndr', 8, 64), ('roce-400', 72, 128), ('ib-ndr', 136, 2048), ('roce-400', 2056, 8192)]
    """
    links = [as_network(first, "first"), as_network(second, "second")]
    if links[0].id == links[1].id:
        raise InputError(
            f"Both networks are {links[0].id}. Choose two different ones.", "same-network"
        )
    teams = _staff_pair(staff)
    largest = units.count(largest, "largest", least=STEP, most=MOST_COMPARED)
    own_prices = as_prices(prices, custom=[UNLISTED_OPTICS])
    terms = {"years": years, "electricity": electricity, "pue": pue, "salary": salary}

    @functools.cache
    def costs_at(endpoints: int) -> _Costs:
        fabrics = [
            design_fabric(endpoints, link=link, kind=kind, rails=rails, prices=own_prices)
            for link in links
        ]
        first_total, second_total = (
            fabric.ownership(staff=engineers, **terms).total
            for fabric, engineers in zip(fabrics, teams, strict=True)
        )
        shape = tuple((x.switch.id, x.tiers, x.leaves, x.uplinks_per_leaf) for x in fabrics)
        return _Costs(float(first_total), float(second_total), shape)

    costs_at(STEP)  # refuses bad arguments, so that from here on only a size can be refused
    sizings = [
        design_fabric(STEP, usual_switch(link), link=link, kind=kind, rails=rails).sizing
        for link in links
    ]
    last = min(largest, *(sizing.largest(MOST_TIERS) for sizing in sizings)) // STEP * STEP
    period = _PER_MODULE * math.lcm(STEP, *(sizing.rails for sizing in sizings))
    starts = [STEP, *_flips(costs_at, STEP, last, period)]
    ends = [*(start - STEP for start in starts[1:]), last]
    id_by_order = {-1: links[0].id, 0: None, 1: links[1].id}
    rows = [
        {
            "cheaper": id_by_order[costs_at(start).order],
            "fewest_endpoints": start,
            "most_endpoints": end,
        }
        for start, end in zip(starts, ends, strict=True)
    ]
    return frame_of(rows, cheaper=str, fewest_endpoints=int, most_endpoints=int)


def _staff_pair(
    staff: tuple[float | None, float | None] | None,
) -> tuple[float | None, float | None]:
    """The engineers for two networks, checked. None stands for a transport's standard staff."""
    is_pair = isinstance(staff, tuple | list) and len(staff) == 2
    if staff is not None and not is_pair:
        raise InputError("staff is a pair: the engineers for the first network and for the second.")
    return staff or (None, None)


def _flips(costs_at: Callable[[int], _Costs], low: int, high: int, period: int) -> Iterator[int]:
    """The sizes above `low` and up to `high` at which the cheaper network changes.

    After a `period` of endpoints, every rail has filled whole modules again.
    """
    small = costs_at(low)
    large = costs_at(high)
    # No fabric costs less for being larger; and with the same switches, costs are nearly linear
    # from one period to the next.
    never_meet = large.first < small.second or large.second < small.first
    sizes = range(low, high + 1, STEP)
    ends = [*sizes[: period // STEP], *sizes[-period // STEP :]]
    are_linear = small.shape == large.shape
    if never_meet or (are_linear and all(costs_at(size).order == small.order for size in ends)):
        return
    if high - low > STEP:
        middle = (low + high) // (2 * STEP) * STEP
        yield from _flips(costs_at, low, middle, period)
        yield from _flips(costs_at, middle, high, period)
    elif small.order != large.order:
        yield high
