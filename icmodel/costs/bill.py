"""A fabric's bill of materials: its totals, its caveats and what the fabric costs to own."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from icmodel.core import tables, units
from icmodel.core.errors import InputError, Note, Weight, folded
from icmodel.costs.cabling import Cabling, Need, Run
from icmodel.costs.ownership import Ownership, Terms
from icmodel.costs.prices import NETWORK_TABLES, Price, Prices
from icmodel.hardware.cards import Card
from icmodel.hardware.switches import Switch

if TYPE_CHECKING:
    import polars as pl

UNLISTED_OPTICS = "unlisted-optics"

_IN_THE_SERVER = Price.of_user(0.0, "part of your server's price")
_LIST_PRICES = Note(
    "Prices are single-unit web prices from several sellers, without licences or spares. "
    "Enter your quotes.",
    "web-prices",
    "prices",
)


class Line(NamedTuple):
    """One row of a bill of materials."""

    category: str
    item: str
    description: str
    quantity: int
    price: Price
    watts: float | None  # each


def card_lines(card: Card, quantity: int, prices: Prices, *, paid_for: int) -> list[Line]:
    """The network cards. Those that were paid for with their servers still draw power."""
    lots = [(paid_for, _IN_THE_SERVER), (quantity - paid_for, prices.of(card.id))]
    return [
        Line(
            category="nic",
            item=card.id,
            description=card.name,
            quantity=count,
            price=price,
            watts=card.power,
        )
        for count, price in lots
        if count
    ]


def switch_line(switch: Switch, prices: Prices, *, quantity: int, ports: str) -> Line:
    """The switches of all tiers. `ports` is in words, such as "64 ports of ib-ndr"."""
    return Line(
        category="switch",
        item=switch.id,
        description=f"Switch with {ports}",
        quantity=quantity,
        price=prices.of(switch.id, switch.price),
        watts=switch.power,
    )


def cable_lines(cabling: Cabling, link_name: str, prices: Prices) -> list[Line]:
    """One tier's cables, or its optical modules and their fibre."""
    run = cabling.run
    if cabling.cable:
        return [_part_line("cable", cabling.cable, run, prices)]
    modules = [_part_line("transceiver", need, run, prices) for need in cabling.modules]
    metres = math.ceil(run.links * run.length)
    fibre = Need(tables.rows("cables")["fibre"], metres, powered_ends=0)
    return [
        *(modules or [_unlisted_line(run, link_name, prices)]),
        _part_line("fibre", fibre, run, prices),
    ]


def _unlisted_line(run: Run, link_name: str, prices: Prices) -> Line:
    """A module at each end of links that no listed one serves."""
    return Line(
        category="transceiver",
        item=UNLISTED_OPTICS,
        description=f"Optics for {link_name} ({run.where})",
        quantity=2 * run.links,
        price=prices.of(UNLISTED_OPTICS),
        watts=None,
    )


def _part_line(category: str, need: Need, run: Run, prices: Prices) -> Line:
    """The line for a listed cable, module or fibre."""
    return Line(
        category=category,
        item=need.part["id"],
        description=f"{need.part['name']} ({run.where})",
        quantity=need.quantity,
        price=prices.of(need.part["id"]),
        watts=need.powered_ends * need.part["power_W_per_end"],
    )


@dataclass(frozen=True)
class Bill:
    """The parts of a network, and the prices that they were given."""

    lines: list[Line]
    prices: Prices
    staff: float  # the engineers that it usually takes

    @property
    def cost(self) -> float | None:
        """USD in all; None if a price is unknown."""
        return total_if_known(_times(line.quantity, line.price.usd) for line in self.lines)

    @property
    def power(self) -> float | None:
        """Watts in all; None if a part's are unknown."""
        return total_if_known(_times(line.quantity, line.watts) for line in self.lines)

    @property
    def missing_prices(self) -> tuple[str, ...]:
        """The items that have no price."""
        return _items(line for line in self.lines if line.price.usd is None)

    @property
    def caveats(self) -> list[Note]:
        """How far the prices can be trusted."""
        are_all_quoted = all(line.price.status == "user" for line in self.lines)
        notes = [] if are_all_quoted else [_LIST_PRICES]
        if missing := ", ".join(self.missing_prices):
            text = f"No price is known for {missing}, so there is no total. Give one in prices=."
            notes.append(Note(text, "no-price", "prices", Weight.DECISIVE))
        if estimated := _items(line for line in self.lines if line.price.status == "estimate"):
            text = f"These prices are estimates: {', '.join(estimated)}."
            notes.append(Note(text, "estimated-price", "prices"))
        unused = ", ".join(unused_items(self.prices, self.lines))
        if unused and not self.prices.are_shared:
            text = f"Not part of this fabric, so your price was not used: {unused}."
            notes.append(Note(text, "prices-unused", "prices"))
        if recounted := ", ".join(self._recounted_items):
            text = f"The quantities are the design's, not your price list's: {recounted}."
            notes.append(Note(text, "other-quantities", "prices"))
        return notes if self.prices.are_shared else notes + self.prices.caveats

    @property
    def _recounted_items(self) -> list[str]:
        """The parts of which the user's price list has another number."""
        needed: Counter[str] = Counter()
        for line in self.lines:
            needed[folded(line.item)] += line.quantity
        return [
            f"{needed[item]:,} x {item} against {listed:,.0f}"
            for item, listed in self.prices.quantities.items()
            if item in needed and listed != needed[item]
        ]

    def beyond(self, earlier: "Bill") -> "Bill":
        """The bill of what this one adds to an earlier phase's."""
        bought = {line._replace(quantity=0): line.quantity for line in earlier.lines}
        added = [
            line._replace(quantity=line.quantity - bought.get(line._replace(quantity=0), 0))
            for line in self.lines
        ]
        lines = [line for line in added if line.quantity]
        return Bill(lines, self.prices, self.staff - earlier.staff)

    def frame(self) -> "pl.DataFrame":
        """A row per line. An unknown figure is null."""
        import polars as pl

        schema = {
            "category": pl.String,
            "item": pl.String,
            "description": pl.String,
            "quantity": pl.Int64,
            "unit_price_usd": pl.Float64,
            "cost_usd": pl.Float64,
            "price_date": pl.String,
            "price_status": pl.String,
            "source": pl.String,
            "power_W": pl.Float64,
        }
        return pl.DataFrame([_row(line) for line in self.lines], schema=schema)

    def ownership(self, terms: Terms, staff: float | None = None) -> Ownership:
        """The cost over the years of service. With no `staff`, the usual one."""
        cost = self.cost
        power = self.power
        if cost is None or power is None:
            lacking = _items(line for line in self.lines if None in (line.price.usd, line.watts))
            raise InputError(
                f"The price or power of {', '.join(lacking)} is unknown. "
                "Give prices=, or a Switch with power=.",
                "no-price",
                "prices",
            )
        engineers = self.staff if staff is None else units.amount(staff, "staff")
        return Ownership(cost, power, engineers, terms)


def _row(line: Line) -> dict[str, object]:
    """A line's cells, by column."""
    return {
        "category": line.category,
        "item": line.item,
        "description": line.description,
        "quantity": line.quantity,
        "unit_price_usd": line.price.usd,
        "cost_usd": _times(line.quantity, line.price.usd),
        "price_date": line.price.date,
        "price_status": line.price.status,
        "source": line.price.source,
        "power_W": _times(line.quantity, line.watts),
    }


def _items(lines: Iterable[Line]) -> tuple[str, ...]:
    """The lines' items, each once."""
    return tuple(dict.fromkeys(line.item for line in lines))


def _times(quantity: int, each: float | None) -> float | None:
    """A quantity times the amount for one, or None if that amount is unknown."""
    return None if each is None else float(quantity * each)


def unused_items(prices: Prices, lines: Iterable[Line]) -> list[str]:
    """The listed network parts that the user priced and that no line has."""
    listed = {item for table in NETWORK_TABLES for item in tables.rows(table)}
    unused = listed - {folded(line.item) for line in lines}
    return [item for item in prices.own if item in unused]


def total_if_known(amounts: Iterable[float | None]) -> float | None:
    """The sum, or None if any amount is unknown."""
    listed = list(amounts)
    known = [amount for amount in listed if amount is not None]
    return sum(known) if len(known) == len(listed) else None
