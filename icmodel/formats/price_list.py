"""A user's price list, as a spreadsheet saves it or as it is typed."""

import functools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from typing_extensions import TypeAliasType

from icmodel.core import files, tables, units
from icmodel.core.display import in_a_row
from icmodel.core.errors import InputError, Note, choice, folded, shown
from icmodel.costs.prices import Price, Prices, listed_id, priced_parts
from icmodel.formats import spreadsheet

# Headings in lower case and letters only, the most telling first.
_ITEM_HEADINGS = (
    *("item", "id", "part", "name", "partnumber", "partno", "sku", "product"),
    *("mpn", "pn", "opn", "mfrpart", "mfrpartnumber", "manufacturerpartnumber", "itemnumber"),
)
_NAME_HEADINGS = (
    *("productname", "itemname", "model", "description", "itemdescription", "productdescription"),
)
_DATE_HEADINGS = ("pricedate", "date")
_OWN_HEADINGS = ("priceusd", "unitpriceusd")
# The words of a heading tell what its figures are.
_OF_MONEY = {"price", "cost", "usd", "msrp", "street"}
_OF_NO_PRICE = {"date", "status", "source", "currency", "note", "notes", "center", "centre"}
_OF_QUANTITIES = {"quantity", "qty", "count"}
_OF_ONE = {"unit", "each", "ea"}
_OF_TOTALS = {"total", "subtotal", "ext", "extended", "amount", "budget", "line"}
_OF_DISCOUNTS = {"discount", "discounts", "disc", "rebate", "savings", "off"}
_OF_LIST_PRICES = {"list", "msrp", "rrp", "srp", "retail", "catalog", "gross", "before"}
_OF_NET_PRICES = {"net", "discounted", "after", "your", "sale", "quoted", "final"}
_PART_NUMBER = re.compile(r"part(?:no|num|number)?$")
_DISCOUNT_LINE = re.compile(r"(?i)\b(?:discount|rebate)")
_ABOUT_A_PART = re.compile(r"(?i)support|warranty|licen[cs]e|service|install|spare|\bkit\b")
_RUN_TOGETHER = re.compile(r"(unit|net|list|total|line|ext|extended)(?=price|cost|unit|total)")

_MOST_BLANK_SEPARATED_HEADINGS = 3  # a line of more words is prose
_MOST_LINES_NAMED = 10
_DECIMALS = 6  # of a frame's numbers as text; three could be a group of thousands
_LONGEST_UNIT = len("k USD")  # a longer cell beside a price is a note
_DOLLAR_CELLS = ("", "USD", "$", "US$")
_DOLLAR_SIGN = re.compile(r"us\$|usd|\$", re.IGNORECASE)

_SCALE = re.compile(
    r"(?i)[$('\u2019] ?000s?\b|\bthousands\b|\bin (?:thousand|million)s?\b|[千万]"
    r"|\((?:thousand|millions?|[km])\)|\bthousand (?:us|dollars)"
    r"|(?<![a-z0-9])(?:[km]|1[,.]?000)[ _]?(?:usd|\$)|(?:usd|\$)[ _]?(?:[km]|thousand)\b"
    r"|(?:\(\$?|\bx ?|usd[ _])1[,.]?000s?(?:\)|$)"
)
_OTHER_CURRENCY = re.compile(
    r"(?i)(?<![a-z])(?:eur|euros?|gbp|chf|jpy|yen|cny|rmb|yuan|inr|krw|twd|hkd|sgd|cad|aud|sek|nok"
    r"|dkk|pln|brl|aed)(?![a-z])|[元円]"
)
_DOLLARS = re.compile(r"(?i)(?<![a-z])(?:usd|us\$|us dollars)(?![a-z])")
_FIRST_GROUP = re.compile(r"[1-9]\d{0,2}")
_LATER_GROUP = re.compile(r"\d{3}(\.\d+)?")
_SUM = re.compile(r"(sub|grand)?\W?(total|sum)\W?")

_IdOf = Callable[[str], str | None]  # the id of the item that a cell names, if any


class _Entry(NamedTuple):
    """A line below the header. Its cells are still text."""

    line: int
    item: str
    price: str
    date: str
    quantity: str
    total: str
    status: str

    @property
    def gives_a_price(self) -> bool:
        """False for a blank price, a rule, a row of units and a sum of other lines."""
        is_row_of_units = not self.item and not re.search(r"\d", self.price)
        return not (_is_blank(self.price) or is_row_of_units or _SUM.fullmatch(self.item))


class _Columns(NamedTuple):
    """Where a list's cells are. Each column is an index from 0."""

    header: list[str]  # empty for a bare list
    header_line: int  # counted from 1; 0 for a bare list
    separator: str
    width: int
    item: int
    price: int
    date: int | None = None
    currency: int | None = None
    quantity: int | None = None
    total: int | None = None
    status: int | None = None
    headed_usd: bool = False  # the heading of the prices names their currency
    names: tuple[int, ...] = ()  # further columns that may name the item
    undiscounted: int | None = None  # a price that the chosen one takes the place of
    discount: int | None = None  # one that the chosen price may not yet include
    rival: int | None = None  # another price, which is harmless only if it is the line's total
    is_net: bool = False  # the headings show that the chosen price is after any discount
    is_own: bool = True  # the heading is icmodel's, so the totals may predate an edit


PriceSource = TypeAliasType("PriceSource", Mapping[str, float] | files.Source | Prices | None)
"""USD by item: a mapping, or a frame or a price list's path, text or bytes."""


def _id_among(custom: list[str], name: str) -> str | None:
    """The id that a name stands for. The user's own parts outrank the listed ones."""
    return folded(name) if folded(name) in map(folded, custom) else listed_id(name)


def as_prices(source: PriceSource, custom: Iterable[str] = ()) -> Prices:
    r"""Checked overrides. `custom` names the user's own parts, which the tables lack.

    >>> as_prices("Item;Price\nQM9700;25.000,50\nsn5600;\n").of("qm9700").usd
    25000.5
    """
    if source is None:
        return Prices()
    if isinstance(source, Prices):
        return source
    custom = list(custom)
    known = [*custom, *(part["id"] for part in priced_parts())]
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
        own[key] = units.money(usd, f"prices[{item!r}]")
    return Prices().with_own(own)


def _from_price_list(source: files.Source, known: list[str], id_of: _IdOf) -> Prices:
    """The prices that will be paid, from delimited text or a workbook. Blank ones are skipped."""
    lines = _sheet_of_prices(source).split("\n")
    columns = _named_columns(lines) or _bare_columns(lines)
    if columns is None:
        raise _no_header(lines)
    for number, title in enumerate(lines[: max(columns.header_line - 1, 0)], 1):
        _check_whole_dollars(title, number, headed_usd=columns.headed_usd)
    below_header = list(spreadsheet.rows(lines, columns.separator, columns.header_line))
    rows = list(_entries(below_header, columns, id_of))
    entries = [entry for entry in rows if entry.gives_a_price]
    if not entries:
        raise InputError("The price list has a header but no prices.")
    mark = spreadsheet.decimal_mark((entry.price for entry in entries), columns.separator)
    heading = columns.header[columns.price] if columns.header else None
    origin = "your own price list" + (f", column {shown(heading)}" if heading else "")
    own, on_repeats = _prices(entries, mark, origin)
    notes = []
    if not columns.is_own:
        _check_totals_hide_no_discount(rows, columns, mark or ".")
        text = f"Your prices are those of the column {shown(heading)}."
        notes.append(Note(text, "price-column", "prices"))
    unknown = tuple(sorted(set(own) - set(map(folded, known))))
    if len(unknown) == len(own):
        # This raises, and suggests the nearest known item.
        choice(unknown[0], known, "No item of the price list is known. The first")
    by_code = {
        "price-repeated": on_repeats,
        "price-blank": _on_blanks([entry.item for entry in rows if entry.item not in own]),
        "total-edited": _edited_totals(rows, mark or "."),
        "rows-joined": _joined_rows(below_header),
    }
    notes += [Note(text, code, "prices") for code, texts in by_code.items() for text in texts]
    return Prices(own, unknown, tuple(notes), _quantities(entries, mark or "."))


def _sheet_of_prices(source: files.Source) -> str:
    """The text of a file, or of the one sheet of a workbook that has prices."""
    sheets = spreadsheet.read_sheets(source, "price list")
    if len(sheets) == 1:
        return next(iter(sheets.values()))
    priced = [name for name, text in sheets.items() if _named_columns(text.split("\n"))]
    if len(priced) > 1:
        raise InputError(
            f"The workbook has prices on the sheets {in_a_row(list(map(shown, priced)))}. "
            "Keep the one that counts."
        )
    return sheets[priced[0]] if priced else ""


def _prices(
    entries: list[_Entry], mark: str | None, origin: str
) -> tuple[dict[str, Price], list[str]]:
    """Each item's price, and caveats. An edited line of a bill outranks the item's other lines."""
    prices: dict[str, Price] = {}
    line_of: dict[str, int] = {}
    caveats = {}
    for entry in entries:
        item = entry.item
        usd = _dollars(entry, mark)
        is_edited = not _is_unedited(entry, usd)
        price = Price.of_user(usd, origin, entry.date or None) if is_edited else Prices().of(item)
        earlier = prices.get(item, price)
        was_edited = earlier.status == "user"
        if earlier.usd != usd:
            if was_edited == is_edited:
                raise InputError(
                    f"Line {entry.line}: {shown(item)} already has another price, on line "
                    f"{line_of[item]}. Variants of a part are one item. Keep one.",
                    "two-prices",
                )
            caveats[item] = f"Your price of {item} holds for all its lines, edited or not."
        if is_edited or not was_edited:
            prices[item] = price
            line_of[item] = entry.line
    return prices, list(caveats.values())


def _on_blanks(items: list[str]) -> list[str]:
    """A caveat that names the items left blank, whose listed prices therefore stand."""
    listed = [item for item in dict.fromkeys(items) if tables.price(item) is not None]
    if not listed:
        return []
    return [f"Left blank in your price list, so the listed price stands: {', '.join(listed)}."]


def _is_unedited(entry: _Entry, usd: float) -> bool:
    """Whether this is a bill's line with the tables' price. Its status may have been cut off."""
    listed = tables.rows("prices").get(entry.item)
    if listed is None or usd != listed["price_usd"]:
        return False
    return entry.status == listed["price_status"] if entry.status else bool(entry.quantity)


def _named_columns(lines: list[str]) -> _Columns | None:
    """The columns under the first line that is a header, if any is."""
    for number, line in enumerate(lines, 1):
        for separator in (*spreadsheet.SEPARATORS, " "):
            if not _as_header(line, number, separator):
                continue
            # The rest of a quoted heading, such as its unit, may stand on the next line.
            _, row = next(spreadsheet.rows(lines, separator, number - 1))
            if columns := _as_header(row.replace("\n", " "), number + row.count("\n"), separator):
                return columns
    return None


def _as_header(line: str, number: int, separator: str) -> _Columns | None:
    """The columns that a line names, if it names those of the item and the price."""
    header = spreadsheet.cells(line, separator)
    headings = [_letters(cell) for cell in header]
    items = [headings.index(each) for each in _ITEM_HEADINGS if each in headings]
    items += [i for i, each in enumerate(headings) if _PART_NUMBER.search(each) and i not in items]
    items += [headings.index(each) for each in _NAME_HEADINGS if each in headings]
    if not items or (separator == " " and len(headings) > _MOST_BLANK_SEPARATED_HEADINGS):
        return None
    words = [_words(cell) for cell in header]
    of_money = [index for index, each in enumerate(words) if _is_of_money(each)]
    headed_usd = any("usd" in words[index] for index in of_money)
    for index in of_money:
        _check_whole_dollars(header[index], number, headed_usd=headed_usd)
    of_money = [i for i in of_money if not (headed_usd and _is_in_other_currency(header[i]))]
    quantity = next((i for i, each in enumerate(words) if each & _OF_QUANTITIES), None)
    prices = _price_columns(header, of_money, number, has_quantities=quantity is not None)
    if not prices:
        return None
    if _has_other_sign(line):
        raise _not_in_dollars(number)
    price, *outranked = prices
    totals = [
        index
        for index, each in enumerate(words)
        if index not in prices and (each & _OF_TOTALS or index in of_money) and each != {"line"}
    ]
    is_net = bool(outranked) or _standing(words[price]) == 0
    discounts = [i for i, each in enumerate(words) if each & _OF_DISCOUNTS and not is_net]
    currencies = (index for index, each in enumerate(words) if "currency" in each)
    return _Columns(
        header=header,
        header_line=number,
        separator=separator,
        width=len(header),
        item=items[0],
        names=tuple(items[1:]),
        price=price,
        undiscounted=outranked[0] if outranked else None,
        discount=discounts[0] if discounts else None,
        rival=next((index for index in totals if not words[index] & _OF_TOTALS), None),
        is_net=is_net,
        is_own=headings[price] in _OWN_HEADINGS,
        date=_column_of(_DATE_HEADINGS, headings),
        currency=next(currencies, None),
        quantity=quantity,
        total=min(totals, key=lambda index: _standing(words[index]), default=None),
        status=_column_of(["pricestatus"], headings),
        headed_usd="usd" in words[price],
    )


def _letters(heading: str) -> str:
    return re.sub(r"[^a-z]", "", heading.lower())


def _words(heading: str) -> set[str]:
    """The words of a heading, in lower case, also where it is written as UnitPrice."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower().replace("usd", " usd ")
    return set(re.findall("[a-z]+", _RUN_TOGETHER.sub(r"\1 ", parted)))


def _is_of_money(words: set[str]) -> bool:
    """Whether a heading is that of prices or their totals."""
    is_discount = words & _OF_DISCOUNTS and not words & {"after", "before", "price"}
    is_bare = words - _OF_ONE in ({"net"}, {"list"})
    return bool(words & _OF_MONEY or is_bare) and not (words & _OF_NO_PRICE or is_discount)


def _standing(words: set[str]) -> int:
    """How far a heading is from the price paid: 0 net, 1 unspecified, 2 street and 3 list."""
    if words & _OF_NET_PRICES or (words & _OF_DISCOUNTS and "before" not in words):
        return 0
    return 3 if words & _OF_LIST_PRICES else 2 if "street" in words else 1


def _price_columns(
    header: list[str], of_money: list[int], number: int, *, has_quantities: bool
) -> list[int]:
    """The columns of unit prices, starting with the one that will be paid."""
    words = {index: _words(header[index]) for index in of_money}
    prices = [index for index in of_money if not words[index] & _OF_TOTALS]
    bare_costs = [index for index in prices if words[index] - {"usd"} == {"cost"}]
    if bare_costs == prices != [] and has_quantities:
        raise InputError(
            f"Line {number}: beside a quantity, a cost could be for one or for all. "
            "Name the price of one price_usd.",
            "unit-or-total",
        )
    prices = [index for index in prices if index not in bare_costs] or bare_costs
    # Beside a unit price, a price of the same standing is that of the whole line.
    of_one = {_standing(words[index]) for index in prices if words[index] & _OF_ONE}
    prices = [
        index
        for index in prices
        if words[index] & _OF_ONE or not (has_quantities and _standing(words[index]) in of_one)
    ]
    prices.sort(key=lambda index: _standing(words[index]))
    rivals = [index for index in prices if _standing(words[index]) == _standing(words[prices[0]])]
    if len(rivals) > 1:
        named = in_a_row([shown(header[index]) for index in rivals], "or")
        raise InputError(
            f"Line {number}: what will be paid could be {named}. Keep one of those columns.",
            "rival-columns",
        )
    return prices


def _column_of(wanted: Sequence[str], headings: list[str]) -> int | None:
    """The index of the first of the `wanted` headings that is there."""
    return next((headings.index(each) for each in wanted if each in headings), None)


def _bare_columns(lines: list[str]) -> _Columns | None:
    """The columns of a list with no header, if it starts with a listed item and a price."""
    first_line = next((line for line in lines if line.strip()), "")
    for separator in spreadsheet.SEPARATORS:
        cells = spreadsheet.cells(first_line, separator)
        if len(cells) == 2 and folded(cells[0]) in tables.rows("prices"):
            return _Columns(header=[], header_line=0, separator=separator, width=2, item=0, price=1)
    return None


def _entries(rows: list[tuple[int, str]], columns: _Columns, id_of: _IdOf) -> Iterator[_Entry]:
    """The lines below the header."""
    for number, line in rows:
        cells = spreadsheet.cells(line, columns.separator)
        _check_line_breaks(cells, columns, number)
        if _has_split_cell(cells, columns):
            raise InputError(
                f"Line {number} has more cells than it should, or a price split in two. "
                f"Quote prices that hold {columns.separator!r}, or write them like 705.00.",
                "extra-cells",
            )
        if cells == columns.header:
            continue
        if line.startswith("#"):
            _check_whole_dollars(line, number, headed_usd=columns.headed_usd)
            continue
        if _cell(cells, columns.currency).upper() not in _DOLLAR_CELLS:
            raise _not_in_dollars(number)
        entry = _Entry(
            line=number,
            item=_item(cells, columns, id_of),
            price=_amount(cells, columns.price),
            date=_cell(cells, columns.date),
            quantity=_cell(cells, columns.quantity),
            total=_amount(cells, columns.total),
            status=_cell(cells, columns.status).lower().rstrip("."),
        )
        if not _SUM.fullmatch(entry.item):
            _check_is_what_is_paid(cells, columns, number)
        is_footer = sum(map(bool, cells)) == 1
        for cell in cells:
            if is_footer or not entry.item or len(cell) <= _LONGEST_UNIT:
                _check_whole_dollars(cell, number, headed_usd=columns.headed_usd)
        yield entry


def _item(cells: list[str], columns: _Columns, id_of: _IdOf) -> str:
    """The first known item that a line's part number, name or description gives, or its text."""
    names = list(filter(None, (_cell(cells, each) for each in (columns.item, *columns.names))))
    if any(map(_ABOUT_A_PART.search, names)):  # support for a switch may name it as its model
        names = names[:1]
    return folded(next(filter(None, map(id_of, names)), names[0] if names else ""))


def _check_is_what_is_paid(cells: list[str], columns: _Columns, line: int) -> None:
    """Refuse a line whose price may lack its discount, be for all its items, or be left out."""

    def figure(column: int | None) -> float | None:
        text = _amount(cells, column).rstrip("% ")
        return spreadsheet.number(text, spreadsheet.decimal_mark([text], ",") or ".", line)

    def heading(column: int | None) -> str:
        return shown(_cell(columns.header, column))

    price = figure(columns.price)
    undiscounted = figure(columns.undiscounted)
    if price and re.search("[1-9]", _cell(cells, columns.discount)):
        raise InputError(
            f"Line {line}: it is open whether {heading(columns.price)} is before or after "
            f"{heading(columns.discount)}. Add a column 'Net unit price' with what will be paid.",
            "discount-in-doubt",
        )
    if undiscounted and _is_blank(_cell(cells, columns.price)):
        raise InputError(
            f"Line {line} has a {heading(columns.undiscounted)} and no {heading(columns.price)}. "
            "Fill in what will be paid.",
            "no-net-price",
        )
    if price and undiscounted and price > undiscounted:
        raise InputError(
            f"Line {line}: {heading(columns.price)} is above {heading(columns.undiscounted)}, so "
            "it may be for the whole line. Add a column 'Net unit price' with the price of one.",
            "unit-or-total",
        )
    rival = None if columns.is_own else figure(columns.rival)
    if price and rival and not _is_about(rival, price * (figure(columns.quantity) or 1)):
        raise InputError(
            f"Line {line}: what will be paid could be {heading(columns.price)} or "
            f"{heading(columns.rival)}. Keep one of those columns.",
            "rival-columns",
        )
    text = " ".join(cells)
    is_remark = not price and _DISCOUNT_LINE.search(text) and re.search("[1-9]", text)
    if is_remark and not columns.is_net:
        raise InputError(
            f"Line {line} tells of a discount that {heading(columns.price)} may lack. Add a column "
            "'Net unit price' with what will be paid.",
            "discount-in-doubt",
        )


def _check_totals_hide_no_discount(rows: list[_Entry], columns: _Columns, mark: str) -> None:
    """Refuse a vendor's total that is less than its prices come to."""
    due_so_far = due_in_section = 0.0
    for row in rows:
        price, quantity, total = (
            spreadsheet.number(cell, mark, row.line)
            for cell in (row.price, row.quantity, row.total)
        )
        if _SUM.fullmatch(row.item):
            due = due_in_section or due_so_far
            due_in_section = 0.0
        else:
            due = (price or 0) * (1 if quantity is None else quantity)
            due_so_far += due if total else 0
            due_in_section += due if total else 0
        if total and total < due and not _is_about(total, due):
            raise InputError(
                f"Line {row.line}: {shown(_cell(columns.header, columns.total))} is less than "
                f"{shown(columns.header[columns.price])} comes to, so there may be a discount. "
                "Give what will be paid as 'Net unit price', and leave out the totals.",
                "total-below-prices",
            )


def _is_about(usd: float, other: float) -> bool:
    """Whether two amounts differ by no more than the rounding of a unit price."""
    return math.isclose(usd, other, rel_tol=0.002, abs_tol=1)


def _check_line_breaks(cells: list[str], columns: _Columns, number: int) -> None:
    """Refuse a line break within an item or a price. In another cell it does no harm."""
    for name, column in (("item", columns.item), ("price", columns.price)):
        cell = _cell(cells, column)
        if "\n" in cell:
            raise InputError(
                f"Line {number}: the quoted {name} {shown(cell)} holds a line break. "
                "Remove the break, or close the quotation mark on the same line.",
                "line-break",
            )


def _joined_rows(rows: list[tuple[int, str]]) -> list[str]:
    """A caveat, if quoted cells make one row of several lines."""
    joined = [str(number) for number, row in rows if "\n" in row]
    if not joined:
        return []
    return [
        "A quoted cell of your price list holds a line break, so the lines up to its closing "
        f"quotation mark were read as one row. See line {', '.join(joined[:_MOST_LINES_NAMED])}."
    ]


def _has_split_cell(cells: list[str], columns: _Columns) -> bool:
    """Whether an unquoted price such as 25,000 has run over into the next column."""
    if any(cells[columns.width :]):
        return True
    figures = (columns.quantity, columns.price, columns.total)
    if _adds_up(*(_amount(cells, column) for column in figures)):
        return False
    following = columns.price + 1
    return columns.separator == "," and _has_run_over(
        folded(_cell(cells, columns.item)),
        _amount(cells, columns.price),
        _cell(cells, following),
        next_is_a_number=following in (columns.quantity, columns.total),
    )


def _adds_up(quantity: str, price: str, total: str) -> bool:
    """Whether a line's total bears its price out, as read with a decimal point."""
    count, each, in_all = (spreadsheet.number(cell, ".", 0) for cell in (quantity, price, total))
    return bool(count and each and in_all and math.isclose(count * each, in_all))


def _amount(cells: list[str], column: int | None) -> str:
    """A cell's text without its dollar sign."""
    return _DOLLAR_SIGN.sub("", _cell(cells, column)).strip()


def _cell(cells: list[str], column: int | None) -> str:
    """A cell's text, which is empty where the column or the cell is missing."""
    return cells[column] if column is not None and column < len(cells) else ""


def _dollars(entry: _Entry, mark: str | None) -> float:
    """An entry's checked price."""
    usd = spreadsheet.number(entry.price, mark, entry.line)
    if not entry.item:
        raise InputError(f"Line {entry.line}: {shown(entry.price)} has no item. Name its item.")
    if mark == "." and not _adds_up(entry.quantity, entry.price, entry.total):
        _check_point(entry.item, entry.price, entry.line)
    if usd is None or not 0 <= usd <= units.LARGEST:
        raise InputError(
            f"Line {entry.line}: {shown(entry.price)} for {shown(entry.item)} is no price. "
            "Give an item and US dollars, such as 1599.",
            "not-a-price",
        )
    return usd


def _no_header(lines: list[str]) -> InputError:
    """The error for a list with no header, which a line break in a heading may have cut in two."""
    message = "The price list needs a header with the columns item and price_usd. "
    message += "Headings such as Part number and Unit price will do too."
    for separator in spreadsheet.SEPARATORS:
        for number, row in spreadsheet.rows(lines[:_MOST_LINES_NAMED], separator):
            if "\n" in row:
                return InputError(
                    f"{message} A quoted cell on line {number} holds a line break: if that is the "
                    "header, put each heading on one line.",
                    "line-break",
                )
    return InputError(message, "no-header")


def _quantities(entries: list[_Entry], mark: str) -> dict[str, float]:
    """How many of each item the lines give."""
    counts: dict[str, float] = defaultdict(float)
    for entry in entries:
        if quantity := spreadsheet.number(entry.quantity, mark, entry.line):
            counts[entry.item] += quantity
    return dict(counts)


def _edited_totals(rows: list[_Entry], mark: str) -> list[str]:
    """A caveat, if a total does not follow from the rest."""
    edited = [str(line) for line in _lines_with_edited_totals(rows, mark)]
    if not edited:
        return []
    return [
        "Only the unit prices of your price list count. These lines' totals do not follow from "
        f"them, and were not used: {', '.join(edited[:_MOST_LINES_NAMED])}."
    ]


def _lines_with_edited_totals(rows: list[_Entry], mark: str) -> Iterator[int]:
    so_far = in_section = 0.0
    for row in rows:
        if not re.search(r"\d", row.total):
            continue
        total = spreadsheet.number(row.total, mark, row.line)
        if total is None:
            yield row.line
            continue
        if _SUM.fullmatch(row.item):
            expected = [so_far, in_section]
            in_section = 0.0
        else:
            expected = _possible_totals(row, total, mark)
            so_far += total
            in_section += total
        if not any(math.isclose(total, each, abs_tol=1) for each in expected):
            yield row.line


def _possible_totals(row: _Entry, total: float, mark: str) -> list[float]:
    """What a line's total can be if nobody typed it: that at its price, or at the tables'."""
    usd = spreadsheet.number(row.price, mark, row.line)
    quantity = spreadsheet.number(row.quantity, mark, row.line)
    if usd is None:
        return []
    if quantity is None:
        return [total]
    listed = tables.price(row.item)
    return [quantity * each for each in (usd, listed or usd)]


def _is_blank(cell: str) -> bool:
    return not cell.strip("-: ")


def _has_other_sign(text: str) -> bool:
    """Whether a text holds the sign of a currency other than the dollar."""
    return any(unicodedata.category(each) == "Sc" for each in set(text) - {"$"})


def _is_in_other_currency(text: str) -> bool:
    return _has_other_sign(text) or _OTHER_CURRENCY.search(text) is not None


def _check_whole_dollars(text: str, line: int, *, headed_usd: bool) -> None:
    """Refuse a heading, title or unit that is in thousands, in millions or in another currency.

    Where the column of prices is `headed_usd`, a mention of another currency does not speak of it.
    """
    says_dollars = headed_usd or _DOLLARS.search(text)
    if not says_dollars and _is_in_other_currency(text):
        raise _not_in_dollars(line)
    if scale := _SCALE.search(text):
        raise InputError(
            f"Line {line}: {scale[0]!r} suggests prices in thousands or millions. "
            "Give them in whole US dollars, such as 25000, and remove those words.",
            "scaled-prices",
        )


def _not_in_dollars(line: int) -> InputError:
    """The error for a line in another currency."""
    return InputError(f"Line {line}: prices must be in US dollars. Convert them.", "other-currency")


def _check_point(item: str, price: str, line: int) -> None:
    """Refuse a price such as 25.000, unless the item's listed price shows that it has decimals."""
    if units.GROUPED_OR_DECIMAL.fullmatch(price):
        whole = int(price.replace(".", ""))
        if not _is_nearer(item, float(price), whole):
            raise InputError(
                f"Line {line}: {price} could be {float(price):g} or {whole}. Write {whole}, or "
                f"{price}0 for the first.",
                "ambiguous",
            )


def _has_run_over(item: str, price: str, next_cell: str, *, next_is_a_number: bool) -> bool:
    """Whether a price and the cell after its comma are more likely one number, such as 25,000.

    `next_is_a_number` tells whether that cell's column holds quantities or totals.
    """
    if not (_FIRST_GROUP.fullmatch(price) and _LATER_GROUP.fullmatch(next_cell)):
        return False
    joined = float(price + next_cell)
    if next_cell.startswith("0") or _is_nearer(item, joined, float(price)):
        return True
    return not (next_is_a_number or _is_nearer(item, float(price), joined))


def _is_nearer(item: str, usd: float, other: float) -> bool:
    """Whether the item has a listed price, and `usd` is nearer to it than `other` is."""
    listed = tables.price(item)
    if not listed:
        return False
    return abs(math.log(usd / listed)) < abs(math.log(other / listed))
