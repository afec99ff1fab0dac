"""A vendor's quote: the price that will be paid, under the vendor's names, in a workbook."""

import io
import zipfile

import openpyxl
import pytest

import icmodel as ic
from tests.notes import refused


def line(quote, item="qm9700"):
    bill = ic.design_fabric(256, link="ib-ndr", prices=quote, kind="fat-tree").bill_of_materials()
    return bill.filter(item=item).row(0, named=True)


@pytest.mark.parametrize(
    ("header", "cells", "column"),
    [
        ("Unit price,Discount %,Net unit price", "35000,40,21000", "Net unit price"),
        ("List price,Discount,Net price,Extended price", "35000,40%,21000,252000", "Net price"),
        ("List Price,Disc. %,Unit Price,Total", "35000,40,21000,252000", "Unit Price"),
        ("Your price,MSRP", "21000,35000", "Your price"),
        ("MSRP,Street,Budget", "35000,21000,252000", "Street"),
        ("UnitPrice,NetUnitPrice,NetTotal", "35000,21000,252000", "NetUnitPrice"),
        ("Price before discount,Price after discount", "35000,21000", "Price after discount"),
        ("Unit price,Net unit price,Net price", "35000,21000,252000", "Net unit price"),
        ("MSRP,Street price,Unit price", "35000,30000,21000", "Unit price"),
        ("List price,Discount price", "35000,21000", "Discount price"),
        ("Unit price,Price", "21000,252000", "Unit price"),
        ("Unit price,Discount %", "21000,0", "Unit price"),
        ("Unit price,Net weight", "21000,14", "Unit price"),
    ],
)
def test_the_price_that_will_be_paid_is_taken_and_its_column_named(header, cells, column):
    quote = f"Part number,Qty,{header}\nqm9700,12,{cells}\n"
    assert line(quote)["unit_price_usd"] == 21_000
    assert column in line(quote)["source"]
    assert any(
        repr(column) in note for note in ic.design_fabric(64, "qm9700", prices=quote).caveats
    )


@pytest.mark.parametrize(
    ("header", "cells", "refusal"),
    [
        (
            "Unit price,Discount %",
            "35000,40",
            refused("discount-in-doubt", "'Unit price'.*'Discount %'"),
        ),
        (
            "Unit price,Discount,Net price",
            "35000,40%,252000",
            refused("unit-or-total", "'Net price'.*'Unit price'"),
        ),
        (
            "Unit price,Net unit price",
            "35000,",
            refused("no-net-price", "'Unit price'.*'Net unit price'"),
        ),
        (
            "Unit price,Customer price",
            "35000,21000",
            refused("rival-columns", "'Unit price'.*'Customer price'"),
        ),
        ("List price,Cost", "35000,21000", refused("rival-columns", "'List price'.*'Cost'")),
        (
            "Price,Support price per unit",
            "21000,2500",
            refused("rival-columns", "'Support price per unit'.*'Price'"),
        ),
        (
            "Unit list price,Extended net price",
            "35000,252000",
            refused("total-below-prices", "'Extended net price'"),
        ),
        ("List price,Net amount", "35000,252000", refused("total-below-prices", "'Net amount'")),
        ("Unit price,Savings", "35000,14000", refused("discount-in-doubt", "'Savings'")),
        ("Unit price,Total", "35000,420000\n,,,-168000", refused("total-below-prices", "'Total'")),
        (
            "Unit price,Total",
            "35000,420000\nTotal,,,252000",
            refused("total-below-prices", "'Total'"),
        ),
        (
            "Unit price",
            "35000\nLess 40% academic discount",
            refused("discount-in-doubt", "'Unit price'"),
        ),
        (
            "Dealer price,Partner price",
            "22000,21000",
            refused("rival-columns", "'Dealer price'.*'Partner price'"),
        ),
    ],
)
def test_a_price_in_doubt_is_refused_with_its_columns(header, cells, refusal):
    with refusal:
        line(f"Part number,Qty,{header}\nqm9700,12,{cells}\n")


@pytest.mark.parametrize(
    ("cells", "item"),
    [
        ("MQM9700-NS2F,Quantum-2", "qm9700"),
        ("920-9B210-00FN-0M0,", "qm9700"),
        ("X-17,NVIDIA QM9700 switch", "qm9700"),
        (",Mellanox ConnectX 7", "connectx-7"),
        ("mcx75310aas-neat,", "connectx-7"),
        ("MMA4Z00-NS,", "sr-800g"),
        ("MCP7Y00-N002,", "dac-2x400g"),
    ],
)
def test_vendors_part_numbers_and_names(cells, item):
    quote = f"Part Number,Description,Unit Price\n{cells},1234\nSUP-3Y,Support for QM9700,99\n"
    assert line(quote, item)["unit_price_usd"] == 1234


@pytest.mark.parametrize("name", ["quote-net-price.csv", "quote-list-and-net.csv"])
def test_reported_discounts(shared, name):
    quote = shared / "samples/failing" / name
    assert ic.design_fabric(256, link="ib-ndr", prices=quote, kind="fat-tree").cost == 956_640


def test_reported_names(shared):
    folder = shared / "samples/failing"
    quote = folder / "quote-part-numbers.csv"
    assert [line(quote, item)["unit_price_usd"] for item in ("qm9700", "connectx-7")] == [
        21e3,
        1100,
    ]
    for name in ("prices-street.md", "prices-names.csv"):
        fabric = ic.design_fabric(64, link="roce-100", nic="bluefield-2", prices=folder / name)
        assert fabric.bill_of_materials().filter(item="bluefield-2")["unit_price_usd"].item() == 4e3


def workbook(*sheets, number_format="$#,##0.00"):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in sheet["B"]:
            cell.number_format = number_format
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


PRICES = [["Quote 17"], [], ["Part number", "Net price"], ["MQM9700-NS2F", 21_000.125]]


def test_a_workbook_is_read_from_its_sheet_of_prices():
    assert line(workbook([["Terms", "Net 30"]], PRICES))["unit_price_usd"] == 21_000.125


@pytest.mark.parametrize("shown_as", ['0.00" EUR"', '"R$" 0', '"A$"0', '0\\ "kr"', "0 [$€-407]"])
def test_a_cell_formatted_in_another_currency_is_refused(shown_as):
    with refused("not-a-price"):
        line(workbook(PRICES, number_format=shown_as))


def test_support_for_a_switch_is_not_the_switch():
    quote = "Mfg Part #,Description,Model,Unit Price\nSUP-3Y,Support,QM9700,9000\nCX7,,,1100\n"
    assert (line(quote)["price_status"], line(quote, "connectx-7")["price_status"]) == (
        "list",
        "user",
    )


def test_the_report_tells_nothing_of_lines_that_it_did_not_use():
    quote = "Item,Unit price\nqm9700,21000\nsecret appliance,98765\nsn5600,7654\n"
    clusters = {"ours": ic.Cluster("dgx-h100", 2)}
    page = ic.charts.report(
        "gpt2", clusters, seq_len=1024, global_batch=512, tokens=1e9, prices=quote
    )
    assert ("21,000" in page, "secret" in page, "7,654" in page) == (True, False, False)


def test_a_workbook_in_doubt_is_refused():
    with pytest.raises(ic.InputError, match="sheets"):
        line(workbook(PRICES, PRICES))
    with pytest.raises(ic.InputError, match="CSV"):
        line(workbook(PRICES)[:900])


def test_a_workbook_that_unpacks_beyond_the_limit_is_refused():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 21_000_000)
    with pytest.raises(ic.InputError, match="20 MB"):
        line(file.getvalue())
