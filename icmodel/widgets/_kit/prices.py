"""A control for the user's prices, in which each price belongs to its item."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import polars as pl

from icmodel.charts.names import in_words, name_of
from icmodel.core import tables
from icmodel.core.display import first_few
from icmodel.core.errors import InputError, folded
from icmodel.costs.bill import UNLISTED_OPTICS
from icmodel.costs.prices import Price, Prices, item_id
from icmodel.formats.price_list import as_prices
from icmodel.widgets._kit import typed
from icmodel.widgets._kit.fields import Field, Row, Settings, Typed, rows_of_parts
from icmodel.widgets._kit.files import File, Files
from icmodel.widgets._kit.user_files import naming

_MOST_NAMED = 5
_DISCOUNT = re.compile(r"[-\N{MINUS SIGN}](?P<negative>[^%]+%)|(?P<off>[^%]+%) ?off", re.IGNORECASE)
_LIST = Files("Your price list", hint="item,price_usd\nqm9700,25000")


class PriceEntries(NamedTuple):
    """The user's price list, if any, and the prices that they typed, which outrank it."""

    files: tuple[File, ...]
    by_item: dict[str, float]  # by folded id

    def listed(self, custom: Iterable[str]) -> Prices:
        """The whole price list. `custom` names the user's own parts."""
        listed = Prices()
        for file in self.files:
            with naming(file.name):
                listed = as_prices(file.content, [*custom, UNLISTED_OPTICS])
        return listed

    def prices(self, used: Iterable[str]) -> Prices:
        """The `prices` to pass to a model, without any item that is not `used`."""
        items = list(used)
        return self.listed(items).with_own(self.by_item).only(items)

    def plain(self, used: Iterable[str]) -> dict[str, float] | None:
        """The user's own prices of the items that are `used`, as a script gives them."""
        items = list(used)
        own = self.prices(items).own
        quoted = {item: own[folded(item)] for item in items if folded(item) in own}
        return {
            item: price.usd
            for item, price in quoted.items()
            if price.usd is not None and price.status == "user"
        } or None


@dataclass(frozen=True, eq=False)
class PricesField(Field):
    """A box for the price of each item in use, and the user's price list.

    Its value is a `PriceEntries`. Its keyword is a mapping from items to prices, a price list,
    or a list of both. `items` gives the ids or parts in use, each with the price that it carries if
    it is a node or a switch; it must not raise. The boxes are folded with `more`, the list always.
    """

    label: str = "Your prices"
    _: KW_ONLY
    items: Callable[[Settings], Mapping[str, float | None]]

    def checked(self, argument: Any) -> PriceEntries:
        """The list, and the prices by item."""
        files: tuple[File, ...] = ()
        by_item: dict[str, float] = {}
        for source in argument if isinstance(argument, list | tuple) else [argument]:
            if isinstance(source, Mapping):
                by_item |= {
                    item_id(str(item)): typed.read(usd, "money", f"The price of {item}")
                    for item, usd in source.items()
                }
            elif isinstance(source, pl.DataFrame):
                files = _LIST.checked({"Your table": source.write_csv()})
            elif source is not None:
                files = _LIST.checked(source)
        return PriceEntries(files, by_item)

    def rows(self, value: PriceEntries, settings: Settings) -> list[Row]:
        """A box per item, which when empty shows the price that is used, and the list."""
        items = self.items(settings)
        try:
            listed = value.listed(items)
        except InputError as refusal:  # the view reports it too, but may be out of sight
            listed = Prices(unused=(refusal.note,))
        boxes = {item: _box(item, listed.of(item, carried)) for item, carried in items.items()}
        entries = {item: value.by_item.get(folded(item)) for item in items}
        return [
            *rows_of_parts(boxes, entries, settings, more=self.more),
            *rows_of_parts({"": _LIST}, {"": value.files}, settings, more=True),
            *_note_on_unused(value, listed, items),
        ]

    def edited(
        self, value: PriceEntries, part: str, entry: Any, settings: Settings
    ) -> PriceEntries:
        """The entries after a price or a discount was typed, or the list changed."""
        item = part.removesuffix("/")
        if not item:
            return value._replace(files=_LIST.edited(value.files, "", entry, settings))
        if isinstance(entry, str) and "%" in entry:
            items = self.items(settings)
            entry = _discounted(item, value.listed(items).of(item, items.get(item)), entry)
        usd = _box(item, None).checked(entry)
        others = {key: each for key, each in value.by_item.items() if key != folded(item)}
        return value._replace(by_item=others if usd is None else others | {folded(item): usd})

    def argument(self, value: PriceEntries, settings: Settings) -> object:
        """The prices that are in use, or the list's path and those that were typed."""
        items = self.items(settings)
        typed_in = value._replace(files=()).plain(items)
        if value.files and value.files[0].path:
            return [value.files[0].path, typed_in or {}]
        try:
            return value.plain(items)
        except InputError:  # the view reports it
            return typed_in

    def labels(self, name: str) -> dict[str, str]:
        """The price list's label, for the models' messages that ask for prices."""
        return {name: _LIST.label}


def _note_on_unused(quotes: PriceEntries, listed: Prices, items: Iterable[str]) -> list[Row]:
    """Which of the user's prices do not count. `listed` holds those of the price list."""
    in_use = {folded(item) for item in items}
    sentences = []
    if unused := [name_of(item) for item in quotes.by_item if item not in in_use]:
        sentences.append(f"Not in use, so your price does not count: {', '.join(unused)}.")
    if listed.own:
        used = sum(item in in_use and each.status == "user" for item, each in listed.own.items())
        sentences.append(f"{quotes.files[0].name} prices {used} of the {len(in_use)} parts in use.")
    if listed.unknown:
        unknown = first_few(listed.unknown, _MOST_NAMED)
        sentences.append(f"It has unknown items, which do not count: {unknown}.")
    if outranked := [name_of(item) for item in quotes.by_item if item in listed.own]:
        sentences.append(f"What you typed outranks it for {first_few(outranked, _MOST_NAMED)}.")
    doubts = listed.with_own(quotes.by_item).doubts
    text = " ".join([*sentences, *listed.unused, *(in_words(each, {}) for each in doubts)])
    return [Row(type="note", label="", part="unused", text=text, is_private=True)] if text else []


def _discounted(item: str, standing: Price, entry: str) -> float:
    """The price that an entry such as "-25%" or "25% off" leaves."""
    discount = _DISCOUNT.fullmatch(entry.strip())
    if discount is None or standing.usd is None:
        remedy = "a price" if standing.usd is None else 'a price, or a discount such as "25% off"'
        raise InputError(f"{_box(item, None).label} takes {remedy}.")
    share = typed.read(discount["negative"] or discount["off"], "share", "A discount")
    return round(standing.usd * (1 - share), 2)


def _box(item: str, standing: Price | None) -> Typed:
    usd = standing.usd if standing else None
    hint = "no price" if usd is None else typed.write(usd, "money")
    if item in tables.rows("instances"):
        return Typed(f"Price of {name_of(item)}, an hour", "money per hour", blank=hint, least=0)
    return Typed(f"Price of {name_of(item)}", "money", blank=hint, least=0)
