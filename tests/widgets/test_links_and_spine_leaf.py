import re

import pytest

import icmodel as ic
from tests.notes import refused
from tests.widgets.driving import (
    enter,
    evaluate,
    row,
    tab,
    text_of,
    upload,
)

PCIE5 = 0.8 * 16 * 32e9 / 8 * 128 / 130  # what a copy reaches
OWN = ic.Link("<b>ours</b>", family="rocev2", bandwidth="400 Gb/s", latency="2 us")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("links", {"link": OWN, "via_host": True, "host_link": "pcie4", "messages": 7}),
        ("links", {"size": "3 MB", "link": "roce-32", "other_link": "roce-32"}),
        ("nvlink_domain", {"node": "gb300-nvl72", "nodes": 36, "size": "14 GB"}),
        ("nic_slot", {"network": "tcp-100", "slot": "pcie3", "width": 8}),
        ("spine_leaf", {"oversubscription": "3:1", "spines": 4, "spine_backplane": "1 Tb/s"}),
        ("spine_leaf", {"link": OWN, "switch": ic.Switch("big", ports=96, port_bandwidth=50e9)}),
    ],
)
def test_the_code_gives_the_same_answer(name, settings):
    explorer = getattr(ic.widgets, name)(**settings)
    assert explorer.view, explorer.message
    assert evaluate(explorer.code).view.chart == explorer.view.chart
    assert repr(evaluate(explorer.view.call)) == repr(explorer.result)
    assert "<b>ours" not in tab(explorer, "details")


@pytest.mark.parametrize(("host_link", "rate"), [("pcie5", PCIE5), ("pcie4", PCIE5 / 2)])
def test_nvlink_via_host_memory_crosses_pcie_twice(host_link, rate):
    explorer = ic.widgets.links(via_host=True, host_link=host_link)
    assert explorer.result[0] == pytest.approx(100e9 / rate / (22 / 25.2), rel=0.005)
    assert f"cross PCIe {host_link[-1]} twice, not NVLink 4" in explorer.message
    assert f"{0.87 * rate / 1e9:.1f} GB/s" in explorer.view.details


def test_tcp_stops_at_the_hosts_limit_and_says_why():
    explorer = ic.widgets.links(link="tcp-100")
    assert explorer.result[0] == pytest.approx(100 / 3.2, rel=1e-4)
    assert re.search(r"CPU\D+3\.2 GB/s", explorer.message)
    assert "11.9 GB/s" in text_of(explorer.view.details)
    assert "CPU" not in ic.widgets.links(link="tcp-10").message


def test_each_message_pays_the_latency():
    explorer = ic.widgets.links(messages=1_000_000)
    assert explorer.result[1] == pytest.approx(100e9 / PCIE5 + 13.3)
    assert explorer.set(size="1 kB").result is None


@pytest.mark.parametrize("settings", [{}, {"messages": 2}, {"other_via_host": True}])
def test_measured_copies_stand_only_beside_one_plain_copy(settings):
    series = set(ic.widgets.links(**settings).view.data["series"])
    assert len(series) == (2 if settings else 3)


def test_a_domain_is_compared_with_hosts_on_their_own():
    explorer = ic.widgets.nvlink_domain()
    apart = ic.Cluster("gb200-nvl72", 18, domain_gpus=4)
    assert explorer.result[1].time == ic.all_reduce("1 GiB", apart).time
    assert all("NVL72" in option for option in row(explorer, "Node")["options"])
    assert "domains of up to 72" in explorer.set(nodes=36).message
    assert '"Nodes"' in explorer.set(nodes=1).message
    assert '"Node"' in explorer.set(node="dgx-h100").message


def test_half_the_lanes_deliver_half():
    assert f"delivers {PCIE5 * 8 / 1e9:.0f} Gb/s" in ic.widgets.nic_slot().message
    assert f"delivers {PCIE5 * 4 / 1e9:.0f} Gb/s" in ic.widgets.nic_slot(width=8).message


def test_a_saved_cluster_gives_the_nic(tmp_path):
    ic.Cluster("dgx-a100", 4).save(tmp_path / "ours.toml")
    files = {"ours.toml": (tmp_path / "ours.toml").read_text()}
    assert "InfiniBand HDR" in upload(ic.widgets.nic_slot(), "Saved cluster", files).message


def test_oversubscription_and_uplinks_never_disagree():
    explorer = enter(ic.widgets.spine_leaf(), "Oversubscription", "3:1")
    assert row(explorer, "Uplinks per leaf")["text"] == "11"
    assert row(explorer, "Oversubscription")["text"] == "2.91:1"
    assert row(enter(explorer, "Uplinks per leaf", "8"), "Oversubscription")["text"] == "4:1"
    assert row(enter(explorer, "Endpoints per leaf", "48"), "Oversubscription")["text"] == "6:1"
    assert explorer.result.oversubscription == 6
    assert explorer.set(oversubscription=3).result.uplinks_per_leaf == 16
    with refused("one-or-the-other"):
        ic.widgets.spine_leaf(oversubscription=2, uplinks_per_leaf=4)


@pytest.mark.parametrize(
    ("settings", "need", "remedy"),
    [
        ({"leaves": 64, "spines": 1}, "spine needs 1,024 ports", 'Raise "Spines" to 16'),
        ({"leaves": 65}, "spine needs 65 ports", 'lower "Leaves" to 64'),
        ({"endpoints_per_leaf": 64}, "leaf needs 96 ports", '"Endpoints per leaf"'),
        ({"spines": 17}, "cannot reach 17 spines", '"Uplinks per leaf"'),
        ({"switch": "sn5600"}, "cannot carry InfiniBand NDR", '"Switch"'),
    ],
)
def test_a_network_that_cannot_be_wired_is_refused(settings, need, remedy):
    explorer = ic.widgets.spine_leaf(**settings)
    assert explorer.result is None
    assert need in explorer.message
    assert remedy in explorer.message


def test_the_fewest_spines_follow_the_switch():
    explorer = ic.widgets.spine_leaf(leaves=64)
    assert explorer.result.spines == 16  # 1,024 uplinks on 64 ports each
    assert explorer.set(switch="q3400").result.spines == 8  # 144 ports of four lanes


def test_a_backplane_lowers_the_headline_and_the_equations_give_the_hops():
    assert re.search(r"3\.2 TB/s[^.]* uplinks", ic.widgets.spine_leaf().message)
    explorer = ic.widgets.spine_leaf(leaf_backplane="3.2 Tb/s")
    assert re.search(r"1\.6 TB/s[^.]* leaf backplanes", explorer.message)
    assert "3 switches: leaf 0, a spine, leaf 7" in explorer.view.explain().conclusion
