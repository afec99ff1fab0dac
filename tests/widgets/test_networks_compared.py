"""The explorers that set InfiniBand against Ethernet."""

import json

import pytest

import icmodel as ic
from tests.notes import noted
from tests.widgets.driving import (
    enter,
    evaluate,
    notes,
    page,
    row,
    text_of,
)
from tests.widgets.test_every_explorer import assert_same


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        (
            "side_by_side",
            {"nodes": 40, "rate": "200 Gb/s", "collective": "all_gather", "prices": {"qm8700": 1}},
        ),
        ("transports", {"link": "ib-fdr", "distance": "2 km", "loss_rate": "0.01%", "mtu": 1500}),
        ("routing", {"routing": "adaptive", "queue_pairs": 3, "local_share": "25%", "leaves": 9}),
        ("ownership", {"second": "tcp-100", "first_staff": 0, "prices": {"qm9700": "$9k"}}),
    ],
)
def test_code_and_call_give_the_same_answer(name, arguments):
    explorer = getattr(ic.widgets, name)(**arguments)
    assert evaluate(explorer.code).view.chart == explorer.view.chart
    again = evaluate(explorer.view.call)
    assert_same(again, explorer.result)


def test_the_table_is_open_and_its_latency_follows_each_fabric():
    shown = page(ic.widgets.side_by_side())  # 4,096 ports: three tiers of 64, or two of 128
    infiniband = ic.connection("ib-ndr", hops=5).latency * 1e6
    assert f"{infiniband:.3g} µs, 5 hops" in shown["panel"]
    assert shown["panel"].count("3 hops") == 3


def test_all_four_networks_get_as_many_ports():
    explorer = ic.widgets.side_by_side(nodes=64, nics_per_node=4)
    tcp = ic.Cluster("dgx-h100", 64, network="tcp-400", nics_per_node=4)
    found = explorer.result.filter(name="TCP 400G", collective="all_reduce")
    assert found["time"][0] == pytest.approx(ic.all_reduce("1 GiB", tcp).time)
    assert 'Raise "Nodes"' in explorer.set(nodes=1).message
    assert "65,536 endpoints" in explorer.set(nodes=10**6).message


def test_a_calibration_and_a_switch_stay_with_their_network():
    plain = ic.Cluster("dgx-h100", 4, switch="qm9700")
    slow = plain.replace(calibration=ic.Calibration(network_bandwidth=0.5))
    before, after = (ic.widgets.side_by_side(each) for each in (plain, slow))
    is_slower = after.view.data["time"] > before.view.data["time"]
    assert is_slower.to_list() == [True, False, False, False]
    assert noted(after.view.caveats[:1], "calibration-dropped", "RoCE 400G")


@pytest.mark.parametrize("link", ["tcp-100", "tcp-10", "roce-400", "ib-ndr", "iwarp-100"])
def test_a_link_has_one_rate(link):
    rate = ic.widgets.transports(link=link).result.bandwidth
    assert rate == pytest.approx(ic.link(link).effective_bandwidth)


def test_a_flow_is_set_against_the_other_transports_at_its_rate():
    names = ic.widgets.transports(link="ib-hdr").view.data["network"].unique(maintain_order=True)
    assert list(names) == ["InfiniBand HDR", "RoCE 200G", "RoCEv1 200G", "iWARP 200G", "TCP 200G"]


def test_routing_by_hand():
    explorer = ic.widgets.routing(flows=2, uplinks=2)
    assert explorer.view.figures["Mean flow"] == "75%"
    assert enter(explorer, "Routing", "Adaptive").view.figures["Slowest flow"] == "100%"


def test_the_headline_gives_every_range_and_follows_a_typed_price():
    explorer = ic.widgets.ownership()
    first, second = explorer.message.replace("\N{EN DASH}", "-").split(". ")
    assert first.startswith("InfiniBand NDR is cheaper at 8-64, 136-2,048, 8,200-")
    assert second.startswith("RoCE 400G is cheaper at 72-128, 2,056-8,192, ")
    assert "RoCE 400G" not in row(explorer, "First network")["options"]
    assert "RoCE" not in enter(explorer, "Price of SN5600", "$1M").message
    fabric = ic.design_fabric(4096, link="roce-400", kind="rail-optimized", prices={"sn5600": 1e6})
    yours = explorer.view.data.filter(network="roce-400", endpoints=4096)
    assert yours["total_cost"][0] == fabric.ownership().total


def test_a_mistyped_item_is_pointed_out():
    explorer = ic.widgets.side_by_side(nodes=2, prices={"qm970": 1})
    assert ": qm970." in notes(explorer)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("routing", {"flows": 10**6, "uplinks": 65_536, "queue_pairs": 1024, "leaves": 10**6}),
        ("routing", {"flows": 1, "uplinks": 1, "local_share": 1}),
        ("transports", {"hops": 0, "distance": 0, "loss_rate": 0.5, "window": 1}),
        ("transports", {"link": "ib-gdr", "distance": "40000 km", "loss_rate": 1e-30}),
        ("transports", {"mtu": 1}),
        ("side_by_side", {"nodes": 10**7}),
        ("side_by_side", {"nodes": 2, "size": 1}),
        ("ownership", {"endpoints": 262_144}),
        ("ownership", {"first": "ib-gdr"}),
        ("ownership", {"first": "ib-edr", "endpoints": 1, "salary": 0, "electricity": 0}),
    ],
)
def test_extremes_give_an_answer_or_a_message(name, arguments):
    shown = page(getattr(ic.widgets, name)(**arguments))
    json.dumps(shown, allow_nan=False)
    assert "=" not in text_of(shown["words"])
