"""The fabric designer, the effects of a fabric, and the drawing of one."""

import re
import struct

import pytest

import icmodel as ic
from icmodel.charts import drawings, vega
from tests.notes import noted
from tests.widgets.driving import (
    download,
    enter,
    evaluate,
    notes,
    page,
    row,
    tab,
    text_of,
    upload,
)

LISTED = ic.design_fabric(1024, "qm9700", kind="rail-optimized")
OURS = ic.Switch("ours", ports=128, port_bandwidth="400 Gb/s", power=900, price=38_000)


def test_each_line_says_which_price_it_uses():
    explorer = ic.widgets.fabric_designer()
    upload(explorer, "Your price list", {"q.csv": "item,price_usd\nqm9700,1\nconnectx-7,1000\n"})
    enter(explorer, "Price of QM9700", "$25k")
    own = {"qm9700": 25_000, "connectx-7": 1000}
    direct = ic.design_fabric(1024, "qm9700", kind="rail-optimized", prices=own)
    assert explorer.result.cost == direct.cost == evaluate(explorer.view.call).cost
    assert "2 of 5" in explorer.message
    nic, switch, cable = map(text_of, tab(explorer, "details").split("<tr>")[2:5])
    assert ("Your list, q.csv" in nic, "Typed by you" in switch, "Web" in cable) == (True,) * 3
    assert evaluate(explorer.code).message == explorer.message
    assert download(explorer, "0") == explorer.result.to_csv()


def test_a_price_stays_with_its_part():
    explorer = enter(ic.widgets.fabric_designer(), "Price of QM9700", "1")
    enter(explorer, "Link", "InfiniBand XDR, 800 Gb/s")
    assert explorer.result.cost == ic.design_fabric(1024, link="ib-xdr", kind="rail-optimized").cost
    assert "does not count: QM9700" in notes(explorer)


def test_a_price_list_that_is_unreadable_or_unused_is_named():
    explorer = upload(ic.widgets.fabric_designer(), "Your price list", {"q.csv": "a,b\n1,2\n"})
    assert explorer.message.startswith("`q.csv`: ")
    upload(explorer, "Your price list", {"q.csv": "item,price_usd\nsn5600,1\n"})
    assert explorer.result.cost == LISTED.cost
    assert "at web prices" in explorer.message
    assert re.search(r"q\.csv\D+0\D+5\b", notes(explorer))


def test_only_switches_that_carry_the_link_are_offered():
    explorer = ic.widgets.fabric_designer(OURS, endpoints=2000, planes=2, reserved_ports=2)
    direct = ic.design_fabric(2000, OURS, kind="rail-optimized", planes=2, reserved_ports=2)
    assert explorer.result == direct == evaluate(explorer.code).result
    assert "That of your own part" in tab(explorer, "details")
    assert enter(explorer, "Link", "RoCE 800G").result.switch == OURS  # as two planes of 400G
    enter(explorer, "Link", "InfiniBand XDR, 800 Gb/s")
    offered = " ".join(row(explorer, "Switch")["options"])
    assert "ours" not in offered
    assert "QM9700" not in offered
    assert "Switch is now" in page(explorer)["notice"]
    assert ic.widgets.fabric_designer("sn5600", link="ib-ndr").result is None


def test_a_missing_price_gives_no_total_until_it_is_typed():
    explorer = ic.widgets.fabric_designer(OURS.replace(price=None))
    assert "no total" in explorer.message
    assert len(explorer.view.plots) == 1
    assert enter(explorer, "Price of ours", "$38,000").result.cost


def test_effects_are_those_of_the_study():
    settings = {"size": "2 GiB", "failed_spines": 2, "prices": {"qm9700": 1}}
    explorer = ic.widgets.fabric_effects(nodes=64, background_load="50%", **settings)
    cluster = ic.Cluster("dgx-h100", 64)
    direct = ic.studies.compare_fabric_kinds(cluster, background_load=0.5, **settings)
    assert explorer.result.equals(direct)
    assert evaluate(explorer.code).result.equals(direct)
    assert noted(explorer.view.caveats, "no-spine-to-fail", "rail-only")
    assert "need no fabric" in explorer.set(nodes=1).message


def test_rounding_to_whole_ports_is_not_put_down_to_failures():
    cluster = ic.Cluster("dgx-h100", 64, oversubscription=1.5)  # 38 ports down and 26 up
    kinds = ic.studies.compare_fabric_kinds(cluster)
    assert kinds["time"].to_list() == pytest.approx(kinds["base_time"].to_list())
    assert kinds["tiers"].to_list() == [2, 2, 1]


def test_a_two_tier_drawing_is_low_and_titled_in_names():
    chart = drawings.fabric(LISTED).spec
    assert chart["title"].endswith("of InfiniBand NDR")
    rendered = ic.design_fabric(4096, "qm9700", kind="rail-only")  # with a subtitle
    width, height = struct.unpack(">II", vega.picture(drawings.fabric(rendered).spec)[16:24])
    assert height / width < 200 / 560
