"""A fabric's bill of materials: its totals, its caveats and what the fabric costs to own."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icmodel.core import tables, units
from icmodel.core.errors import InputError, folded
from icmodel.costs.materials import Line
from icmodel.costs.ownership import Ownership, ownership
from icmodel.costs.prices import NETWORK_TABLES, Prices
from icmodel.hardware.families import Transport

if TYPE_CHECKING:
    import polars as pl

_LIST_PRICES = (
    "Prices are single-unit web prices from several sellers, without licences or spares. "
    "Enter your quotes."
)


@dataclass(frozen=True)
class Bill:
    """The parts of a network of one transport, and the prices that they were given."""

    lines: list[Line]
    prices: Prices
    transport: Transport

    @property
    def cost(self) -> float | None:
        """USD in all; None if a price is unknown."""
        return _total(_times(line.quantity, line.price.usd) for line in self.lines)

    @property
    def power(self) -> float | None:
        """Watts in all; None if a part's are unknown."""
        return _total(_times(line.quantity, line.watts) for line in self.lines)

    @property
    def missing_prices(self) -> tuple[str, ...]:
        """The items that have no price."""
        return _items(line for line in self.lines if line.price.usd is None)

    @property
    def caveats(self) -> list[str]:
        """How far the prices can be trusted."""
        are_all_quoted = all(line.price.status == "user" for line in self.lines)
        notes = [] if are_all_quoted else [_LIST_PRICES]
        if missing := ", ".join(self.missing_prices):
            notes.append(f"No price is known for {missing}, so there is no total. Pass prices=.")
        if estimated := _items(line for line in self.lines if line.price.status == "estimate"):
            notes.append(f"Estimated prices: {', '.join(estimated)}.")
        unused = ", ".join(unused_items(self.prices, self.lines))
        if unused and not self.prices.are_shared:
            notes.append(f"Not part of this fabric, so your price was not used: {unused}.")
        if recounted := ", ".join(self._recounted_items):
            notes.append(f"The quantities are the design's, not your price list's: {recounted}.")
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

    def ownership(
        self, *, years: float, electricity: float, pue: float, salary: float, staff: float | None
    ) -> Ownership:
        """The cost over the years of service. With no `staff`, the transport's usual one."""
        cost = self.cost
        power = self.power
        if cost is None or power is None:
            lacking = _items(line for line in self.lines if None in (line.price.usd, line.watts))
            raise InputError(
                f"The price or power of {', '.join(lacking)} is unknown. "
                "Pass prices=, or a Switch with power=."
            )
        return ownership(
            capital_cost=cost,
            power=power,
            staff=self.transport.staff if staff is None else units.amount(staff, "staff"),
            yearly_staff_cost=units.amount(salary, "salary"),
            years=years,
            electricity=electricity,
            pue=pue,
        )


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
    """The amount for so many, or None if that for one is unknown."""
    return None if each is None else float(quantity * each)


def unused_items(prices: Prices, lines: Iterable[Line]) -> list[str]:
    """The listed network parts that the user priced and that no line has."""
    listed = {item for table in NETWORK_TABLES for item in tables.rows(table)}
    unused = listed - {folded(line.item) for line in lines}
    return [item for item in prices.own if item in unused]


def _total(amounts: Iterable[float | None]) -> float | None:
    """The sum, or None if any amount is unknown."""
    listed = list(amounts)
    known = [amount for amount in listed if amount is not None]
    return sum(known) if len(known) == len(listed) else None
