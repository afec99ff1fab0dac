"""The explorer of two networks' cost of ownership."""

import functools
from collections.abc import Callable
from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Lines
from icmodel.charts.names import name_of
from icmodel.core.display import in_a_row, show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.costs.ownership import Terms
from icmodel.costs.prices import Prices
from icmodel.formats.price_list import PriceSource
from icmodel.hardware import switches
from icmodel.hardware.links import Link, as_network
from icmodel.network.design import design_fabric
from icmodel.network.equipment import usual_staff
from icmodel.network.fabric import Fabric
from icmodel.studies.cheaper import LARGEST, MOST_COMPARED, STEP, cheaper_by_size
from icmodel.studies.fabrics import ownership_by_size
from icmodel.widgets import _money
from icmodel.widgets._kit import hardware
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Options, Settings, Typed, powers
from icmodel.widgets._kit.prices import PriceEntries
from icmodel.widgets._kit.view import View

_ENDPOINTS = Axis("Endpoints", log=True, base=2)
_SIZES = sorted({STEP * round(2 ** (quarter / 4)) for quarter in range(61)})
_MOST_RANGES_SAID = 12
_STEPS = "The steps are where a fabric needs more switches or another tier."


def ownership(
    *,
    first: str | Link = "ib-ndr",
    second: str | Link = "roce-400",
    first_staff: float | str | None = None,
    second_staff: float | str | None = None,
    endpoints: int | str = 4096,
    kind: str | None = None,
    node: str | None = None,
    rails: int | None = None,
    years: float | str = Terms.years,
    salary: float | str = Terms.salary,
    electricity: float | str = Terms.electricity,
    pue: float | str = Terms.pue,
    prices: PriceSource = None,
) -> Explorer:
    """What two networks cost to own at each size, and the ranges in which each is the cheaper.

    Parameters
    ----------
    first, second : str or Link, default "ib-ndr" and "roce-400"
        The two networks, each on its standard switch.
    first_staff, second_staff : float or str, optional
        The engineers of each. By default they grow with the size, as a fabric's `staff`.
    endpoints : int or str, default 4096
        Your own size in NIC ports, for which both costs are given.
    kind : {"fat-tree", "rail-optimized", "rail-only"}, optional
        How the NICs are spread over the leaves. By default as for a `Cluster`.
    node : str, optional
        An id of ``table("nodes")``, which fills in `rails`.
    rails : int, optional
        The NIC ports per node. By default those of a server of 8 GPUs.
    years : float or str, default 5
        The years of service.
    salary : float or str, default 200,000
        USD per network engineer and year.
    electricity : float or str, default 0.10
        USD per kWh.
    pue : float or str, default 1.3
        The site's power over the equipment's.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `design_fabric`.

    Returns
    -------
    Explorer
        Its result is that of `studies.cheaper_by_size`.

    Examples
    --------
    >>> ic.widgets.ownership().result.row(3)  # where only InfiniBand needs a third tier
    ('roce-400', 2056, 8192)
    """
    fields = {
        "first": Choice(
            "First network", _networks("first", "second"), check=hardware.check_network
        ),
        "first_staff": _staff("Engineers for the first", "first"),
        "second": Choice(
            "Second network", _networks("second", "first"), check=hardware.check_network
        ),
        "second_staff": _staff("Engineers for the second", "second"),
        "endpoints": Typed("Your endpoints", "count", powers(6, 16), most=MOST_COMPARED),
        "kind": hardware.fabric_kind_choice(),
        "node": hardware.rails_preset("first"),
        "rails": hardware.rails_box("first"),
        **_money.term_fields(in_front=["years", "salary"]),
        "prices": _money.SwitchPricesInFront(items=_items),
    }
    return Explorer("ownership", _view, fields, locals(), slow=True)


def _fabrics(network: str | Link, kind: str | None, prices: Prices | None = None) -> list[Fabric]:
    """A fabric of one tier and one of three, which between them use every part."""
    link = as_network(network, "network")
    radix = switches.radix(switches.usual_switch(link), link)
    return [
        design_fabric(radix, link=link, kind=kind, tiers=tiers, prices=prices) for tiers in (1, 3)
    ]


@functools.cache
def _has_known_power(network: str) -> bool:
    return all(fabric.power is not None for fabric in _fabrics(network, "rail-optimized"))


def _networks(own: str, other: str) -> Callable[[Settings], Options]:
    """The networks that can be costed, but for the one in the `other` list."""

    def offered(settings: Settings) -> Options:
        options = {
            label: network
            for label, network in hardware.link_options("network").items()
            if network != settings[other] and _has_known_power(network)
        }
        chosen = settings[own]
        if isinstance(chosen, str) and chosen not in options.values():  # such as "roce-32"
            options[name_of(chosen)] = chosen
        return options

    return offered


def _staff(label: str, network: str) -> Typed:
    def assumed(settings: Settings) -> str:
        return show(usual_staff(as_network(settings[network], network), settings["endpoints"]))

    return Typed(label, "number", (0, 0.5, 1, 1.25, 1.5, 2, 3, 5), blank=assumed, least=0, most=1e4)


def _items(settings: Settings) -> _money.Items:
    items: _money.Items = {}
    for network in (settings["first"], settings["second"]):
        try:
            fabrics = _fabrics(network, settings["kind"])
        except InputError:  # the view reports it
            continue
        for fabric in fabrics:
            items |= _money.items_of(fabric)
    return items


def _check_costable(network: str | Link, kind: str | None, prices: Prices) -> None:
    for fabric in _fabrics(network, kind, prices):
        if fabric.power is None:
            raise InputError(
                f"The power of a fabric of {name_of(network)} is unknown. Choose another network."
            )
        if missing := fabric.missing_prices:
            raise InputError(f'A price is missing. Fill in "Price of {name_of(missing[0])}".')


def _view(
    first: str | Link,
    second: str | Link,
    first_staff: float | None,
    second_staff: float | None,
    endpoints: int,
    prices: PriceEntries,
    **terms: Any,
) -> View:
    networks = [first, second]
    items = _items({"first": first, "second": second, "kind": terms["kind"]})
    own_prices = prices.prices(items)
    for network in networks:
        _check_costable(network, terms["kind"], own_prices)
    terms["staff"] = (first_staff, second_staff)
    largest = max(LARGEST, endpoints + -endpoints % STEP)
    ranges = cheaper_by_size(first, second, largest=largest, prices=own_prices, **terms)
    last = ranges["most_endpoints"][-1]
    if endpoints > last:
        raise InputError(
            f"Three tiers of one of these networks' switches join at most {last:,} endpoints. "
            'Lower "Your endpoints".'
        )
    sizes = {size for size in _SIZES if size < last}
    sizes |= {endpoints, *ranges["fewest_endpoints"], *ranges["most_endpoints"]}
    costs = ownership_by_size(networks, sorted(sizes), prices=own_prices, **terms)
    yours = costs.filter(endpoints=endpoints)
    return View(
        result=ranges,
        call=call(
            "ic.studies.cheaper_by_size",
            *networks,
            largest=largest,
            **terms,
            prices=prices.plain(items),
        ),
        message=_message(ranges),
        figures={
            f"{name_of(network)}, {endpoints:,} endpoints": show(usd, "money")
            for network, usd in yours.select("network", "total_cost").iter_rows()
        },
        plots=_plots(costs, endpoints),
        data=costs.drop("caveats"),
        details=_cost_table(yours) + _range_table(ranges),
        caveats=[
            _STEPS,
            *(note for notes in yours["caveats"].to_list() for note in notes),
        ],
    )


def _message(ranges: pl.DataFrame) -> str:
    """The ranges in words; where they are too many, the first and the last."""
    rows = ranges.rows()
    are_too_many = len(rows) > _MOST_RANGES_SAID
    spans: dict[str | None, list[str]] = {}
    for network, fewest, most in [rows[0], rows[-1]] if are_too_many else rows:
        spans.setdefault(network, []).append(_span(fewest, most))
    sentences = [
        f"{name_of(network)} is cheaper at {in_a_row(each)} endpoints."
        if network
        else f"They cost the same at {in_a_row(each)} endpoints."
        for network, each in spans.items()
    ]
    if are_too_many:
        sentences.append(f"The order flips {len(rows) - 1} times; Details has every range.")
    return " ".join(sentences)


def _span(fewest: int, most: int) -> str:
    return f"{fewest:,}" if fewest == most else f"{fewest:,}\N{EN DASH}{most:,}"


def _plots(costs: pl.DataFrame, endpoints: int) -> list[Lines]:
    """Both costs per endpoint, and their difference, in which the flips can be seen."""
    first, second = costs.partition_by("network")
    sizes = first["endpoints"]
    curves = {
        name_of(each["network"][0]): (sizes, each["cost_per_endpoint"]) for each in (first, second)
    }
    first_name, second_name = curves
    extra = second["total_cost"] / first["total_cost"] - 1
    return [
        Lines(
            curves,
            _ENDPOINTS,
            Axis("Per endpoint", "money", log=True),
            rule=endpoints,
            height=95,
            pinned=list(curves),
        ),
        Lines(
            {f"{second_name} over {first_name}": (sizes, extra)},
            _ENDPOINTS,
            Axis("Extra cost", "share"),
            rule=endpoints,
            height=125,
        ),
    ]


def _cost_table(yours: pl.DataFrame) -> str:
    titles = {
        "capital_cost": "Purchase",
        "electricity_cost": "Electricity",
        "staff_cost": "Staff",
        "total_cost": "Total",
    }
    rows = [
        [name_of(row["network"]), str(row["tiers"]), *(show(row[key], "money") for key in titles)]
        for row in yours.iter_rows(named=True)
    ]
    return html_table([f"At {yours['endpoints'][0]:,} endpoints", "Tiers", *titles.values()], rows)


def _range_table(ranges: pl.DataFrame) -> str:
    rows = (
        [_span(fewest, most), name_of(network) if network else "Neither"]
        for network, fewest, most in ranges.iter_rows()
    )
    return html_table([f"Endpoints, in steps of {STEP}", "Cheaper"], rows)
