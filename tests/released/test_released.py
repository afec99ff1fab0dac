"""The files that a release saved keep opening, whole.

Each folder beside this file is named after a released commit, holds what that commit wrote, and is
never edited.
"""

import csv
import tomllib
from pathlib import Path

import pytest

import icmodel as ic

HERE = Path(__file__).parent


def stored(pattern):
    paths = sorted(HERE.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


def assert_holds(loaded, table):
    for key, value in table.items():
        field = getattr(loaded, key)
        if isinstance(value, dict):
            assert_holds(field, value)
        else:
            assert getattr(field, "id", field) == value, key


@stored("cluster*.toml")
def test_saved_clusters_open_whole(path, tmp_path):
    cluster = ic.load_cluster(path)
    assert_holds(cluster, tomllib.loads(path.read_text())["cluster"])
    cluster.save(tmp_path / "again.toml")
    assert ic.load_cluster(tmp_path / "again.toml") == cluster


@stored("bill_of_materials.csv")
def test_saved_bills_still_set_prices(path):
    saved = {
        row["item"]: float(row["unit_price_usd"])
        for row in csv.DictReader(path.read_text().splitlines())
    }
    bill = ic.design_fabric(2000, link="ib-ndr", kind="rail-optimized", prices=path)
    used = dict(bill.bill_of_materials().select("item", "unit_price_usd").iter_rows())
    # No AOC fits an NDR switch, so the released bill's one is named as not used.
    assert saved.pop("aoc-400g")
    assert any("not used: aoc-400g." in caveat for caveat in bill.caveats)
    assert saved.items() <= used.items()


@stored("prices.csv")
def test_saved_price_lists_still_set_prices(path):
    bill = ic.design_fabric(8, "qm9700", prices=path).bill_of_materials()
    line = bill.filter(item="qm9700").row(0, named=True)
    assert (line["unit_price_usd"], line["price_date"]) == (25_000, "2026-12")
