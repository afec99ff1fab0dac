"""Prices, as users give them."""

import re

import polars as pl
import pytest

import icmodel as ic
from tests.network.test_design import generic
from tests.notes import codes, noted, refused, shown_caveats


def test_a_missing_price_is_never_zero():
    fabric = ic.design_fabric(512, "tomahawk6")
    assert (fabric.cost, fabric.missing_prices) == (None, ("tomahawk6",))
    with pytest.raises(ic.InputError, match="tomahawk6"):
        fabric.ownership()
    assert ic.design_fabric(512, "tomahawk6", prices={"tomahawk6": 1e5}).cost > 12e5


@pytest.mark.parametrize(
    "text",
    [
        "item,price_usd\nqm9700,25000.5\n",
        "qm9700,25000.5\n",
        "item,price\n,USD\nqm9700,\uff125000\uff0e5\n",
        "Our quotes, December\n\nITEM;Price (USD);Date\r\n\r\nQM9700;25.000,50;2026-12\r\n;;\r\n",
        'Unit price\tId\n"$25,000.50"\tqm9700\n\tsn5600\n',
        "| item | price |\n|---|---|\n| qm9700 | 25 000.5 USD |\n",
    ],
)
def test_price_lists_as_people_save_them(text):
    bill = ic.design_fabric(8, "qm9700", prices=text).bill_of_materials()
    assert bill.filter(item="qm9700")["unit_price_usd"].item() == 25_000.5


@pytest.mark.parametrize(
    ("prices", "refusal"),
    [
        ("item;price\nqm9700;25.000\n", refused("ambiguous", "25 or 25000")),
        ("item,price\nqm9700,25,000\n", refused("extra-cells")),
        ("item,price,date\nqm9700,25,000\n", refused("extra-cells")),
        ("item,price,notes\nqm9700,25,000\n", refused("extra-cells")),
        ("item,price,quantity\nqm9700,$25,500\n", refused("extra-cells")),
        ("item,price,notes\nours,25,500\nqm9700,1,\n", refused("extra-cells")),
        ("item,price\nqm9700,25.000\nfibre,2.5\n", refused("ambiguous", "25 or 25000")),
        ("qm9700,25.000\n", refused("ambiguous", "25 or 25000")),
        ("item,Price ($000)\nqm9700,25\n", refused("scaled-prices")),
        ("item,price (k USD)\nqm9700,25\n", refused("scaled-prices")),
        ("item,price_kusd\nqm9700,25\n", refused("scaled-prices")),
        ("item;price $k\nqm9700;25\n", refused("scaled-prices")),
        ("Prices in thousands of dollars\nitem,price\nqm9700,25\n", refused("scaled-prices")),
        ("item,price\n,$000\nqm9700,25\n", refused("scaled-prices")),
        ('item,"price\n($000)"\nqm9700,25\n', refused("scaled-prices")),
        ('item,price\n"qm\n9700",25000\n', refused("line-break", "Line 2:.*item")),
        ('item,price\nqm9700,"25\n000"\n', refused("line-break", "Line 2:.*price")),
        ('item,"unit\nprice"\nqm9700,25000\n', refused("line-break", "line 1")),
        ("item,quantity,cost\nqm9700,48,1200000\n", refused("unit-or-total")),
        ("item,price,currency\nqm9700,3800000,JPY\n", refused("other-currency")),
        ("item,price\nqm9700,€25000\n", refused("not-a-price", "€25000")),
        ("item,price\nqm9700,1\nqm9700,2\n", refused("two-prices")),
        ("item,price\nqm970,1\n", refused("unknown-name", "'qm9700'")),
        ({"qm970": 1}, refused("unknown-name", "'qm9700'")),
        ({"qm9700": -1}, refused(match="qm9700")),
    ],
)
def test_doubtful_prices_are_refused(prices, refusal):
    with refusal:
        ic.design_fabric(8, "qm9700", prices=prices)


def test_csv_keeps_names_as_text_and_reads_back():
    switch = generic(64, price=5).replace(id="=HYPERLINK(1)")
    fabric = ic.design_fabric(200, switch)
    assert ",'=HYPERLINK(1)," in fabric.to_csv()
    plain = ic.design_fabric(200, "qm9700", prices={"qm9700": 7})
    assert ic.design_fabric(200, "qm9700", prices=plain.to_csv()).cost == plain.cost


@pytest.mark.parametrize(
    ("text", "item", "usd"),
    [
        ("item,price,quantity\nsr-400g,705,128\n", "sr-400g", 705),
        ("item,quantity,price,total\nqm9700,96,7,672\n", "qm9700", 7),
        ("item,quantity,price,total\nqm9700,8,25.125,201\n", "qm9700", 25.125),
        ('item,"price\n(USD)"\nqm9700,25000\n', "qm9700", 25_000),
        ('item,notes,price\r\nqm9700,"net,\r\n30 days",25000\r\n', "qm9700", 25_000),
        ('item,price,notes\nqm9700,1,"never closed\nfibre,2,"x"\n', "fibre", 2),
        ("item,price_usd,price_eur\nqm9700,25000,23000\n", "qm9700", 25_000),
        ("item,price_usd,quoted in\nqm9700,25000,EUR\n", "qm9700", 25_000),
        ("Converted from EUR\nitem,price_usd\nqm9700,25000\n", "qm9700", 25_000),
        ("item,price\nfibre,2.125\n", "fibre", 2.125),
        ("Quote for 4,000 GPUs, $5m budget\nitem,price\nqm9700,25000\n", "qm9700", 25_000),
        (pl.DataFrame({"item": ["qm9700"], "price_usd": [25_000]}), "qm9700", 25_000),
    ],
)
def test_what_only_looks_doubtful_is_read(text, item, usd):
    assert bill_with(text).filter(item=item)["unit_price_usd"][0] == usd


def bill_with(prices):
    return ic.design_fabric(
        2000, "qm9700", kind="rail-optimized", prices=prices
    ).bill_of_materials()


def warnings_of(prices, code):
    caveats = ic.design_fabric(8, "qm9700", prices=prices).caveats
    return [caveat for caveat in caveats if caveat.code == code]


def test_a_price_far_from_the_listed_one_is_pointed_out():
    [warning] = warnings_of({"qm9700": 25}, "price-far-off")
    assert re.search(r"qm9700.*\$25\.00.*\$34,555", warning)
    assert warnings_of({"qm9700": 17_000}, "price-far-off") == []


def test_editing_one_line_of_a_bill_leaves_the_others_as_they_were():
    fabric = ic.design_fabric(2000, "qm9700", kind="rail-optimized")
    before = fabric.bill_of_materials()
    edited = fabric.to_csv().replace(",34555.0,", ",30000,")
    after = bill_with(edited)
    assert after.filter(item="qm9700")["price_status"].item() == "user"
    others = pl.col("item") != "qm9700"
    assert after.filter(others).equals(before.filter(others))
    assert warnings_of(edited, "total-edited") == []


def test_a_bill_ends_in_its_total_and_an_edited_total_is_pointed_out():
    text = ic.design_fabric(
        8, "qm9700", prices={"connectx-7": 1000, "dac-2x400g": 200}, kind="fat-tree"
    ).to_csv()
    assert text.splitlines()[-1].startswith(",total,,,,43355.0,")  # 8,000 + 4 x 200 + 34,555
    assert warnings_of(text, "total-edited") == []
    assert warnings_of(text.replace("43355.0", "40000"), "total-edited")[0].endswith(": 5.")
    assert warnings_of(text.replace("34555.0,34555.0", "34555.0,30000"), "total-edited")[
        0
    ].endswith(": 3, 5.")


def test_a_note_of_two_lines_is_one_row_and_is_pointed_out():
    text = 'item,price,notes\nqm9700,25000,"was\nconnectx-7,1"\n'
    assert bill_with(text).filter(item="connectx-7")["price_status"].item() == "list"
    assert warnings_of(text, "rows-joined")[0].endswith(" 2.")


def test_prices_of_parts_that_the_fabric_lacks_are_named():
    prices = {"dac-400g": 100, "aoc-400g": 500, "qm9700": 30_000, "dgx-h100": 250_000}
    [caveat] = warnings_of(prices, "prices-unused")
    assert caveat.endswith(": dac-400g, aoc-400g.")


def compared(**terms):
    clusters = {"IB": ic.Cluster("dgx-h100", 2)}
    frame = ic.compare("gpt2", clusters, seq_len=1024, global_batch=16, tokens=1e9, **terms)
    return frame.row(0, named=True)


def notes_on(cluster, **terms):
    job = {"seq_len": 1024, "global_batch": 16, "tokens": 1e9, "prices": {"dgx-h100": 300_000}}
    return shown_caveats("gpt2", {"IB": cluster}, **job, **terms)["IB"]


def test_cards_in_a_server_quote_are_paid_for_once():
    apart, included = (
        compared(prices={"dgx-h100": 300_000}, quotes_include_nics=each) for each in (False, True)
    )
    assert apart["capital_cost"] - included["capital_cost"] == 16 * 1599
    assert apart["power"] == included["power"]
    for in_quote, code in [(False, "cards-added"), (True, "cards-included")]:
        assert code in codes(notes_on(ic.Cluster("dgx-h100", 2), quotes_include_nics=in_quote))


def test_a_listed_server_price_never_includes_cards():
    assert compared(quotes_include_nics=True) == compared()


@pytest.mark.parametrize(
    ("changes", "added"), [({"nics_per_node": 16}, 16), ({"network": "ib-xdr"}, 16)]
)
def test_a_server_quote_covers_only_its_usual_cards(changes, added):
    caveats = notes_on(ic.Cluster("dgx-h100", 2, **changes), quotes_include_nics=True)
    assert noted(caveats, "some-cards-added", f" {added} ")


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ("qty,price,total\nqm9700,24,20000,500000", "2"),
        ("qty,price,extended price\nqm9700,24,25000,680000", "2"),
        ("qty,price,total\nqm9700,24,,480000\nfibre,1,2,2", "2"),
        ("qty,price,total\nqm9700,2,25000,50000\nGrand Total,,,4.5M", "3"),
    ],
)
def test_every_kind_of_typed_total_is_pointed_out(lines, named):
    assert warnings_of(f"item,{lines}\n", "total-edited")[0].endswith(f": {named}.")


def test_subtotals_and_an_accounting_blank_are_no_items():
    text = "item,qty,price,total\nqm9700,1,25000,25000\nSubtotal,,,25000\nfibre,,$ -,$ -\n"
    caveats = ic.design_fabric(8, "qm9700", prices=text).caveats
    assert noted(caveats, "price-blank", ": fibre.")
    assert not any("subtotal" in caveat.lower() for caveat in caveats)
    assert "total-edited" not in codes(caveats)


def test_a_quantity_that_the_design_does_not_have_is_pointed_out():
    [caveat] = warnings_of("item,qty,price\nqm9700,50,25000\n", "other-quantities")
    assert re.search(r"1 x qm9700.* 50\.$", caveat)


@pytest.mark.parametrize(
    "text",
    [
        "Prices in EUR\nitem;price\nqm9700;25000",
        "Prices in €\nitem;price\nqm9700;25000",
        "item,price,unit\nqm9700,25000,EUR",
        "item,price (₹)\nqm9700,25000",
        "item,price (元)\nqm9700,25000",
        "item,price (EUR)\nqm9700,25000",
        "item,qty,unit price,total (€)\nqm9700,1,25000,25000",
        "item,price_usd,price (€)\nqm9700,25000,23000",
        "item,price\nqm9700,25000\nAll prices in GBP",
    ],
)
def test_another_currency_is_refused_wherever_it_is_named(text):
    with refused("other-currency"):
        bill_with(text)


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"item;{heading}\nqm9700;25"
            for heading in (
                "price ($1000)",
                "price (1.000 USD)",
                "price_usd_1000",
                "price (千)",
                "price ($1,000s)",
                "price x1000",
            )
        ),
        "item,price,unit\nqm9700,25,kUSD",
        "item,price\nqm9700,25\nAll prices in thousands",
    ],
)
def test_thousands_are_refused_wherever_they_are_named(text):
    with pytest.raises(ic.InputError, match="thousands"):
        bill_with(text)


@pytest.mark.parametrize(
    "prices",
    [
        "Acme, Thousand Oaks CA\nitem,price\nsr-800g,812.1250",
        "In USD, converted from EUR\nitem,price\nsr-800g,812.1250",
        "item,price\nMMA4Z00-NS,812.1250",
        pl.DataFrame({"item": ["sr-800g"], "price_usd": [812.125], "tags": [["net"]]}),
    ],
)
def test_harmless_titles_part_numbers_and_any_frame_are_read(prices):
    assert set(bill_with(prices).filter(item="sr-800g")["unit_price_usd"]) == {812.125}


@pytest.mark.parametrize("line", [0, -1])
def test_editing_one_of_an_items_lines_prices_them_all(line):
    bill = bill_with(None)
    rows = [row for row, item in enumerate(bill["item"]) if item == "sr-800g"]
    bill[rows[line], "unit_price_usd"] = 703.2
    assert bill_with(bill).filter(item="sr-800g")["unit_price_usd"].to_list() == [703.2, 703.2]


def test_a_bill_without_its_status_column_keeps_its_estimates():
    bill = bill_with(None)
    assert bill_with(bill.select("item", "quantity", "unit_price_usd")).equals(bill)


def test_a_price_left_blank_is_told():
    fabric = ic.design_fabric(512, "qm9700", prices="item,price_usd\nqm9700,\nsn5600,33000\n")
    assert noted(fabric.caveats, "price-blank", ": qm9700.")


def test_a_vendors_headings_are_read():
    text = 'Part number,Description,Qty,Unit price,Extended\nQM9700,switch,1,"21,000","21,000"\n'
    bill = ic.design_fabric(32, "qm9700", prices=text).bill_of_materials()
    assert bill.filter(item="qm9700")["unit_price_usd"].item() == 21_000
