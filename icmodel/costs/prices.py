"""Prices: the dated ones in the tables, overridden by the user's mapping or price list."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from icmodel.core import tables
from icmodel.core.display import first_few, show
from icmodel.core.errors import Note, Weight, folded

NETWORK_TABLES = ("switches", "nics", "cables")

_MOST_UNKNOWN_NAMED = 10
_LONGEST_NAME = 100  # characters
_VENDORS = re.compile(r"^(?:(?:nvidia|mellanox|broadcom|amd|huawei)\W+)+")
_KIND_OF_PART = re.compile(r"\s(?:switch|adapter|nic|hca|dpu|card|server|system)$")
_CABLE_LENGTH = re.compile(r"-[NH]\d[\dA]{2}[A-Z]?$")  # as in MCP4Y10-N002
_FAR = 5  # times the listed price, or that share of it: more than any discount


class Price(NamedTuple):
    """The price of one of an item, and how far to trust it."""

    usd: float | None
    date: str | None
    status: str  # "list", "estimate", "user" or "missing"
    source: str | None

    @classmethod
    def of_user(cls, usd: float, source: str, date: str | None = None) -> "Price":
        """A price that the user gave."""
        return cls(usd=usd, date=date, status="user", source=source)


_MISSING = Price(usd=None, date=None, status="missing", source=None)


@dataclass(frozen=True)
class Prices:
    """The user's prices by folded item, and the items of their file that icmodel does not know."""

    own: dict[str, Price] = field(default_factory=dict)
    unknown: tuple[str, ...] = ()
    unused: tuple[Note, ...] = ()  # caveats on what else the file holds
    quantities: dict[str, float] = field(default_factory=dict)  # that the file gives, by item
    are_shared: bool = False  # by several fabrics, so that one need not have every item

    @property
    def caveats(self) -> list[Note]:
        """What the user should know about their price list."""
        notes = [*self.unused, *self.doubts]
        if self.unknown:
            named = first_few(self.unknown, _MOST_UNKNOWN_NAMED)
            text = f"Unknown items in your price list were not used: {named}."
            notes.append(Note(text, "unknown-items", "prices"))
        return notes

    @property
    def doubts(self) -> list[Note]:
        """A warning for each price that is far from the tables'. Zero is taken as meant."""
        notes = []
        for item, price in self.own.items():
            listed = tables.price(item)
            if listed and price.usd and not 1 / _FAR <= price.usd / listed <= _FAR:
                text = (
                    f"Check your price of {item}: {show(price.usd, 'money')} is far from the "
                    f"listed {show(listed, 'money')}."
                )
                notes.append(Note(text, "price-far-off", "prices", Weight.DECISIVE))
        return notes

    def with_own(self, usd_by_item: Mapping[str, float]) -> "Prices":
        """These prices, outranked by checked ones that the user typed, by folded item."""
        own = {item: Price.of_user(usd, "your own price") for item, usd in usd_by_item.items()}
        return replace(self, own=self.own | own)

    def only(self, items: Iterable[str]) -> "Prices":
        """The prices of these items, with a count of the others in place of their names."""
        wanted = set(map(folded, items))
        own = {item: price for item, price in self.own.items() if item in wanted}
        notes = self.unused
        if others := len(self.own) - len(own):
            text = f"Not used, as no part here matches: {others:,} of your prices."
            notes += (Note(text, "prices-unused", "prices"),)
        return replace(self, own=own, unknown=(), unused=notes)

    def of(self, item: str, carried: float | None = None) -> Price:
        """An item's price. `carried` is the one that a node or switch object holds."""
        if folded(item) in self.own:
            return self.own[folded(item)]
        row = tables.rows("prices").get(item)
        if row and carried in (None, row["price_usd"]):
            return Price(
                usd=row["price_usd"],
                date=row["price_date"],
                status=row["price_status"],
                source=row["source"],
            )
        if carried is None:
            return _MISSING
        return Price.of_user(carried, "your own part")


def item_id(name: str) -> str:
    """The folded id of an item that is given by its id, its name or a part number."""
    return listed_id(name) or folded(name)


def listed_id(name: str) -> str | None:
    """The listed item that a name or a part number stands for, as a vendor would write it."""
    if len(name) > _LONGEST_NAME:
        return None
    if found := _ids_by_name().get(_bare(name)):
        return found
    code = _VENDORS.sub("", folded(name)).strip().upper()
    numbered = tables.rows("part_numbers").items()
    found = next((row["item"] for pattern, row in numbered if re.fullmatch(pattern, code)), None)
    return found or _ids_by_name().get(_bare(_CABLE_LENGTH.sub("", code)))


def priced_parts() -> list[dict[str, Any]]:
    """The rows of all that a user can price: single cards, nodes and the parts of a network."""
    cards = [row for row in tables.rows("accelerators").values() if tables.price(row["id"])]
    others = (part for name in ("nodes", *NETWORK_TABLES) for part in tables.rows(name).values())
    return [*cards, *others]


@functools.cache
def _ids_by_name() -> dict[str, str]:
    parts = priced_parts()
    columns = ("part", "name", "id")  # the last wins
    names = [(part.get(column), part["id"]) for column in columns for part in parts]
    return {_bare(name): item for name, item in names if name}


def _bare(name: str) -> str:
    """A name without its maker, its kind of part and its punctuation."""
    return re.sub(r"[^a-z0-9]", "", _KIND_OF_PART.sub("", _VENDORS.sub("", folded(name))))
