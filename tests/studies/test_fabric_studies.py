"""NICs and fabrics set against each other, checked by hand and against direct calls."""

import pytest

import icmodel as ic
from tests.notes import refused

IB = ic.Cluster("dgx-h100", 64, network="ib-ndr")


def limits(cluster, **options):
    frame = ic.studies.nic_limits(cluster, **options)
    [bottleneck] = frame.filter("is_bottleneck")["limit"]
    return dict(frame.select("limit", "bandwidth").iter_rows()), bottleneck


def test_a_narrow_slot_holds_a_nic_back():
    rates, bottleneck = limits(IB, slot=ic.link("pcie4", width=8))
    assert bottleneck == "NIC's PCIe slot"
    assert rates[bottleneck] == pytest.approx(16e9 * 128 / 130 * 8 / 8 * 0.8)
    assert "host CPU" not in rates
    assert limits(IB)[1] == "network"


def test_tcp_is_limited_by_the_host():
    rates, bottleneck = limits(IB.replace(network="tcp-100"))
    assert (bottleneck, rates[bottleneck]) == ("host CPU", 3.2e9)


def test_fabric_kinds_against_direct_calls():
    kinds = ic.studies.compare_fabric_kinds(
        IB, size="2 GiB", failed_spines=2, background_load=0.5, prices={"qm9700": 1}
    )
    tree = kinds.filter(fabric_kind="fat-tree").row(0, named=True)
    base = IB.replace(fabric_kind="fat-tree")
    hit = base.replace(failed_uplinks=2 / 8, background_load=0.5)  # 16 leaves on 8 spines
    assert tree["base_time"] == ic.collective("all_to_all", "2 GiB", base).time
    assert tree["time"] == pytest.approx(ic.collective("all_to_all", "2 GiB", hit).time)
    assert tree["time"] > 2 * tree["base_time"]
    assert (
        tree["cost"] == ic.design_fabric(512, "qm9700", prices={"qm9700": 1}, kind="fat-tree").cost
    )
    rails = kinds.filter(fabric_kind="rail-only").row(0, named=True)
    assert rails["time"] == rails["base_time"]  # it has no spine to lose or share


def test_fabric_kinds_keep_the_clusters_own_tenants():
    tree = ic.studies.compare_fabric_kinds(IB.replace(background_load=0.5)).row(0, named=True)
    assert tree["time"] == pytest.approx(tree["base_time"])


def test_one_node_needs_no_fabric_of_any_kind():
    kinds = ic.studies.compare_fabric_kinds(ic.Cluster("dgx-h100"))
    assert kinds.select("switches", "cost").rows() == [(0, 0)] * 3


def test_networks_against_direct_calls():
    damaged = IB.replace(fabric_kind="fat-tree", failed_uplinks=0.5)
    frame = ic.studies.compare_networks(
        {"whole": IB, "damaged": damaged}, size="2 GiB", years=2, electricity=0, salary=1000
    )
    assert frame["collective"].to_list() == ["all_reduce", "all_to_all"] * 2
    whole = frame.row(0, named=True)
    assert whole["busbw"] == pytest.approx(ic.all_reduce("2 GiB", IB).busbw)
    assert (whole["switches"], whole["tiers"], whole["two_tier_endpoints"]) == (16 + 8, 2, 64 * 32)
    assert whole["ownership_cost"] == pytest.approx(whole["cost"] + 2 * 1000 * 512 / 1024)
    assert frame["time"][3] == pytest.approx(ic.collective("all_to_all", "2 GiB", damaged).time)


def test_an_unpriced_switch_leaves_the_costs_null_until_it_is_quoted():
    clusters = {"ours": IB.replace(switch=ic.switch("qm9700").replace(id="ours", price=None))}
    row = ic.studies.compare_networks(clusters).row(0, named=True)
    assert (row["cost"], row["ownership_cost"]) == (None, None)
    assert any("ours" in note and "prices=" in note for note in row["cost_caveats"])
    free, dear = (ic.studies.compare_networks(clusters, prices={"ours": usd}) for usd in (1, 1001))
    assert dear["cost"][0] - free["cost"][0] == pytest.approx(24 * 1000)


def test_ownership_by_size_against_hand_figures():
    frame = ic.studies.ownership_by_size(
        ["ib-ndr", "roce-400"], [64, 4096], years=2, electricity=0.2, pue=1.5, staff=[0, 3]
    )
    assert frame.select("network", "endpoints", "tiers").rows()[:2] == [
        ("ib-ndr", 64, 1),
        ("ib-ndr", 4096, 3),
    ]
    fabric = ic.design_fabric(4096, link="roce-400", kind="rail-optimized")
    electricity = fabric.power / 1000 * 1.5 * 2 * 8766 * 0.2
    total = fabric.cost + electricity + 3 * 200_000 * 2
    assert frame["cost_per_endpoint"][3] == pytest.approx(total / 4096)


@pytest.mark.parametrize(
    ("name", "arguments", "refusal"),
    [
        ("nic_limits", {"cluster": "dgx-h100"}, refused("wrong-type", field="cluster")),
        ("nic_limits", {"cluster": ic.Cluster("pcie-l40s")}, refused("no-usual-network")),
        ("nic_limits", {"cluster": IB, "slot": "nvlink4"}, refused("not-pcie", "nvlink4")),
        ("compare_fabric_kinds", {"cluster": IB, "size": [1, 2]}, refused("several", field="size")),
        (
            "compare_fabric_kinds",
            {"cluster": IB, "failed_spines": -1},
            refused(match="failed_spines"),
        ),
        ("compare_networks", {"clusters": [IB]}, refused("not-by-name")),
        ("compare_networks", {"clusters": {}}, refused("not-by-name")),
        (
            "compare_networks",
            {"clusters": {"a": IB}, "collectives": []},
            refused("empty", "collectives"),
        ),
        ("compare_networks", {"clusters": {"a": IB.replace(nodes=1)}}, refused("needs-no-network")),
        ("ownership_by_size", {"networks": "nvlink4", "endpoints": 8}, refused("not-a-network")),
        (
            "ownership_by_size",
            {"networks": "ib-ndr", "endpoints": [0.5]},
            refused("out-of-range", field="endpoints"),
        ),
        (
            "ownership_by_size",
            {"networks": "ib-ndr", "endpoints": 8, "staff": [1, 2]},
            refused("lengths-differ", "1.*2"),
        ),
    ],
)
def test_bad_input_is_named(name, arguments, refusal):
    with refusal:
        getattr(ic.studies, name)(**arguments)
