"""Prices: the dated ones in the tables, overridden by the user's mapping or price list."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from typing_extensions import TypeAliasType

from icmodel.core import files, tables, units
from icmodel.core.display import show
from icmodel.core.errors import choice, folded, shown
from icmodel.formats.price_list import read_price_list

NETWORK_TABLES = ("switches", "nics", "cables")

_TABLES_OF_PARTS = ("nodes", *NETWORK_TABLES)
_MOST_UNKNOWN_NAMED = 10
_DECIMALS = 6  # of a frame's numbers as text; three could be a group of thousands
_LONGEST_NAME = 100  # characters
_VENDORS = re.compile(r"^(?:(?:nvidia|mellanox|broadcom|amd|huawei)\W+)+")
_KIND_OF_PART = re.compile(r"\s(?:switch|adapter|nic|hca|dpu|card|server|system)$")
_CABLE_LENGTH = re.compile(r"-[NH]\d[\dA]{2}[A-Z]?$")  # as in MCP4Y10-N002
_FAR = 5  # times the listed price, or that share of it: more than any discount

_IdOf = Callable[[str], str | None]


class Price(NamedTuple):
    """The price of one of an item, and how far to trust it."""

    usd: float | None
    date: str | None
    status: str  # "list", "estimate", "user" or "missing"
    source: str | None


_MISSING = Price(usd=None, date=None, status="missing", source=None)


@dataclass(frozen=True)
class Prices:
    """The user's prices by folded item, and the items of their file that icmodel does not know."""

    own: dict[str, Price] = field(default_factory=dict)
    unknown: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()  # caveats on what else the file holds
    quantities: dict[str, float] = field(default_factory=dict)  # that the file gives, by item
    are_shared: bool = False  # by several fabrics, so that one need not have every item

    @property
    def caveats(self) -> list[str]:
        """What the user should know about their price list."""
        notes = [*self.unused, *self.doubts]
        if self.unknown:
            named = ", ".join(self.unknown[:_MOST_UNKNOWN_NAMED])
            notes.append(f"Unknown items in your price list were not used: {named}.")
        return notes

    @property
    def doubts(self) -> list[str]:
        """A warning for each price that is far from the tables'. Zero is taken as meant."""
        notes = []
        for item, price in self.own.items():
            listed = tables.rows("prices").get(item, {}).get("price_usd")
            if listed and price.usd and not 1 / _FAR <= price.usd / listed <= _FAR:
                notes.append(
                    f"Check your price of {item}: {show(price.usd, 'money')} is far from the "
                    f"listed {show(listed, 'money')}."
                )
        return notes

    def with_own(self, usd_by_item: Mapping[str, float]) -> "Prices":
        """These prices, outranked by checked ones that the user typed, by folded item."""
        own = {
            item: _users_price(usd, source="your own price") for item, usd in usd_by_item.items()
        }
        return replace(self, own=self.own | own)

    def only(self, items: Iterable[str]) -> "Prices":
        """The prices of these items, with a count of the others in place of their names."""
        wanted = set(map(folded, items))
        own = {item: price for item, price in self.own.items() if item in wanted}
        notes = self.unused
        if others := len(self.own) - len(own):
            notes += (f"Not used, as no part here matches: {others:,} of your prices.",)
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
        return _users_price(carried, source="your own part")


PriceSource = TypeAliasType("PriceSource", Mapping[str, float] | files.Source | Prices | None)
"""USD by item: a mapping, or a frame or a price list's path, text or bytes."""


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


@functools.cache
def _ids_by_name() -> dict[str, str]:
    parts = [part for table in _TABLES_OF_PARTS for part in tables.rows(table).values()]
    columns = ("part", "name", "id")  # the last wins
    names = [(part.get(column), part["id"]) for column in columns for part in parts]
    return {_bare(name): item for name, item in names if name}


def _bare(name: str) -> str:
    """A name without its maker, its kind of part and its punctuation."""
    return re.sub(r"[^a-z0-9]", "", _KIND_OF_PART.sub("", _VENDORS.sub("", folded(name))))


def _id_among(custom: list[str], name: str) -> str | None:
    """The id that a name stands for. The user's own parts outrank the listed ones."""
    return folded(name) if folded(name) in map(folded, custom) else listed_id(name)


def as_prices(source: PriceSource, custom: Iterable[str] = ()) -> Prices:
    """Checked overrides. `custom` names the user's own parts, which the tables lack."""
    if source is None:
        return Prices()
    if isinstance(source, Prices):
        return source
    custom = list(custom)
    known = [*custom, *(item for name in _TABLES_OF_PARTS for item in tables.rows(name))]
    id_of = functools.partial(_id_among, custom)
    if isinstance(source, Mapping):
        return _from_mapping(source, known, id_of)
    text = _frame_as_csv(source)
    return _from_price_list(source if text is None else text, known, id_of)


def _frame_as_csv(source: Any) -> str | None:
    """A polars or pandas frame as text; None for anything else."""
    if hasattr(source, "write_csv"):
        flat = [name for name, kind in source.schema.items() if not kind.is_nested()]
        return str(source.select(flat).write_csv(float_precision=_DECIMALS))
    if hasattr(source, "to_csv") and hasattr(source, "columns"):
        return str(source.to_csv(index=False, float_format=f"%.{_DECIMALS}f"))
    return None


def _from_mapping(usd_by_item: Mapping[str, float], known: list[str], id_of: _IdOf) -> Prices:
    """Prices typed in code, where an unknown item is a mistake."""
    own = {}
    for item, usd in usd_by_item.items():
        key = (isinstance(item, str) and id_of(item)) or folded(choice(item, known, "prices"))
        own[key] = units.amount(usd, f"prices[{item!r}]")
    return Prices().with_own(own)


def _from_price_list(source: files.Source, known: list[str], id_of: _IdOf) -> Prices:
    """Prices from a file, which may list other things too."""
    quotes, caveats, quantities, heading = read_price_list(source, id_of)
    origin = "your own price list" + (f", column {shown(heading)}" if heading else "")
    own = {
        item: Prices().of(item)
        if quote.is_unedited
        else _users_price(quote.usd, source=origin, date=quote.date)
        for item, quote in quotes.items()
    }
    unknown = tuple(sorted(set(own) - set(map(folded, known))))
    if len(unknown) == len(own):
        # This raises, and suggests the nearest known item.
        choice(unknown[0], known, "No item of the price list is known. The first")
    return Prices(own, unknown, tuple(caveats), quantities)


def _users_price(usd: float, *, source: str, date: str | None = None) -> Price:
    """A price that the user gave."""
    return Price(usd=usd, date=date, status="user", source=source)
