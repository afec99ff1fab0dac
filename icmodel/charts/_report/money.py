"""A report's tables of costs, and of where its prices and hardware figures come from."""

import re
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from icmodel.charts.citations import source_html, standing
from icmodel.charts.cluster_words import server_name
from icmodel.charts.names import in_words, name_of
from icmodel.core import tables
from icmodel.core.display import counted, show
from icmodel.core.units import HOUR, YEAR
from icmodel.costs.bill import Line
from icmodel.costs.ownership import Terms
from icmodel.network.fabric import Fabric
from icmodel.studies.buying.option import Option

_BETWEEN_CITATIONS = re.compile(r"; (?![^(]*\))")
_UNLISTED_PART = {"status": "user", "source": "your own part"}


def run_cost_method(terms: Terms) -> str:
    """The sentence that says what the cost of a run includes."""
    return (
        f"The cost of the run is its rent, or its share of {show(terms.years)} years of purchase, "
        f"electricity and network staff ({show(terms.salary, 'money')} a year each)."
    )


def spending_table(options: Sequence[Option]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of purchases and running costs. A cost that none has is left out."""
    spent = [_spending(option) for option in options]
    names = [name for name in spent[0] if any(each[name] != 0 for each in spent)]
    rows = [
        [
            option.name,
            "in the rent" if option.is_rented else show(option.power, "power"),
            *(show(each[name], "money") for name in names),
        ]
        for option, each in zip(options, spent, strict=True)
    ]
    return ["Cluster", "Power", *names], rows


def _spending(option: Option) -> dict[str, float | None]:
    """An option's costs in USD, by the title of their column."""
    years = option.terms.years
    life = option.whole_life
    electricity = life.electricity_cost / years if life else None
    total = life.total if life else None
    rent: float | None = 0.0
    if option.is_rented:
        hourly = option.servers.rent
        electricity = 0.0
        rent = None if hourly is None else hourly * YEAR / HOUR
        total = None if rent is None else rent * years
    return {
        "Purchase": option.capital_cost,
        "Of it, network": option.network_cost,
        "Electricity a year": electricity,
        "Network staff a year": option.staff * option.terms.salary,
        "Rent a year": rent,
        f"Total over {show(years)} years": total,
        "Growing the network later": option.growth_cost,
    }


def bill_rows(option: Option) -> list[list[str]]:
    """What a candidate buys: each item's name, quantity, unit price and cost, and their total."""
    if option.is_rented:
        return []
    servers = option.servers
    nodes_bought = round(option.cluster.nodes / servers.share_in_use)
    each = None if servers.capital_cost is None else servers.capital_cost / nodes_bought
    bought = [(server_name(option.cluster), nodes_bought, each)]
    if option.fabric and not option.candidate.owned:
        lines = option.fabric.bill.lines
        bought += [(_part(line, option.fabric), line.quantity, line.price.usd) for line in lines]
    if per_node := option.terms.front_end_per_node:
        bought.append(("Storage and front-end network, per node", option.cluster.nodes, per_node))
    costs = [None if usd is None else usd * count for _, count, usd in bought]
    rows = [
        [name, f"{count:,}", _to_the_cent(usd), _to_the_dollar(cost)]
        for (name, count, usd), cost in zip(bought, costs, strict=True)
    ]
    return [*rows, ["Total", "", "", _to_the_dollar(option.capital_cost)]]


def _to_the_dollar(usd: float | None) -> str:
    """USD without rounding to thousands, so that a reader can add a bill up."""
    return show(usd) if usd is None else f"${usd:,.0f}"


def _to_the_cent(usd: float | None) -> str:
    """USD with any cents, so that a reader can multiply a unit price by its quantity."""
    return show(usd) if usd is None else f"${usd:,.2f}".removesuffix(".00")


def _part(line: Line, fabric: Fabric) -> str:
    """The name of a bill's line. For switches it gives the model and the count in each tier."""
    if line.category != "switch":
        return in_words(line.description, {})
    tiers = [counted(fabric.leaves, "leaf", "leaves"), counted(fabric.spines, "spine")]
    if fabric.cores:
        tiers.append(counted(fabric.cores, "core"))
    return f"{name_of(line.item)} switch" + (f" ({', '.join(tiers)})" if fabric.spines else "")


def price_rows(options: Sequence[Option]) -> list[list[str]]:
    """Each price of an item once: its name, id, unit price, date, status and source."""
    priced = []
    for option in options:
        unit = " an hour" if option.is_rented else ""
        priced.append((option.cluster.server.id, option.servers.price, unit))
        if option.fabric:
            priced += [(line.item, line.price, "") for line in option.fabric.bill.lines]
    return [
        [
            name_of(item),
            item,
            show(price.usd, "money") + unit,
            price.date or "",
            *_origin(price.status, price.source),
        ]
        for item, price, unit in dict.fromkeys(priced)
    ]


def hardware_rows(options: Sequence[Option]) -> list[list[str]]:
    """Each part once: its name, and the status and source of its figures."""
    facts = {}
    for option in options:
        cluster = option.cluster
        server = cluster.server
        part_by_table: dict[str, Any] = {
            "instances" if server.id in tables.rows("instances") else "nodes": server,
            "accelerators": cluster.gpu,
            "links": cluster.link,
            "switches": option.fabric and option.fabric.switch,
        }
        for table, part in part_by_table.items():
            if part:
                facts[part.id] = tables.rows(table).get(part.id, _UNLISTED_PART)
    return [[name_of(key), *_origin(row["status"], row["source"])] for key, row in facts.items()]


def _origin(status: str, source: str | None) -> tuple[str, Markup]:
    """A figure's status in words, and its source with links."""
    cited = [Markup(source_html(each)) for each in _BETWEEN_CITATIONS.split(source or "")]
    by_text = {each.striptags(): each for each in cited}  # two files of one repository read alike
    citations = [
        each
        for text, each in by_text.items()
        if not any(other.startswith(f"{text} (") for other in by_text)
    ]
    return standing(status), Markup("; ".join(citations))
