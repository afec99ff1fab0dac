import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import icmodel as ic
from icmodel.formulas.fabrics import uplink_count
from icmodel.network.fabric import equipped
from icmodel.network.sizing import FABRIC_KINDS, downlinks
from tests.network.explanations import OWN_NETWORK, replayed
from tests.notes import refused


def generic(ports, **fields):
    return ic.Switch("generic", ports=ports, port_bandwidth="400 Gb/s", **fields)


@pytest.mark.parametrize("kind", ["fat-tree", "rail-optimized"])
def test_superpod_tables(shared_rows, kind):
    switches = {
        "DGX SuperPOD B200": "qm9700",
        "DGX SuperPOD H100": "qm9700",
        "DGX SuperPOD B300 XDR": "q3400",
    }
    rows = [row for row in shared_rows("hardware/fabrics.csv") if row["design"] in switches]
    assert len(rows) == 18
    for row in rows:
        fabric = ic.design_fabric(int(row["gpus"]), switches[row["design"]], kind=kind)
        published = [int(row[key] or 0) for key in ("tiers", "leaf", "spine", "core")]
        links = int(row["cables_leaf_spine"]) + int(row["cables_spine_core"] or 0)
        assert [fabric.tiers, fabric.leaves, fabric.spines, fabric.cores] == published
        assert fabric.switch_links == links


@pytest.mark.parametrize(
    ("endpoints", "planes", "switches", "links"),
    [(2048, 1, 96, 2048), (16_384, 8, 768, 16_384), (65_536, 1, 5120, 131_072)],
)
def test_deepseek_table_3(endpoints, planes, switches, links):
    fabric = ic.design_fabric(endpoints, "qm9700", planes=planes)
    assert (fabric.switches, fabric.switch_links) == (switches, links)
    assert fabric.bisection_bandwidth == endpoints / 2 * 50e9


@pytest.mark.parametrize("k", [4, 6, 10, 48, 160])
def test_k_ary_fat_trees(k):
    fabric = ic.design_fabric(k**3 // 4, generic(k), kind="fat-tree")
    assert (fabric.leaves, fabric.spines, fabric.cores) == (k * k // 2, k * k // 2, k * k // 4)
    assert fabric.switch_links == k**3 // 2


@pytest.mark.parametrize(
    ("gpus", "radix", "switches", "saving"),
    [
        (32_768, 64, (2560, 1536), 0.383),
        (32_768, 128, (1280, 256), 0.766),
        (32_768, 256, (384, 128), 0.621),
        (65_536, 64, (5120, 3072), 0.383),
        (65_536, 128, (2560, 1536), 0.383),
        (65_536, 256, (1280, 256), 0.766),
    ],
)
def test_rail_only_paper(gpus, radix, switches, saving):
    terms = {
        "rails": 256,
        "nic": "none",
        "optics_only": True,
        "prices": {"sr-400g": 199, "dr-400g": 199, "fibre": 0},
    }
    full, only = (
        ic.design_fabric(gpus, generic(radix, price=694 * radix), kind=kind, **terms)
        for kind in ("rail-optimized", "rail-only")
    )
    assert (full.switches, only.switches) == switches
    assert 1 - only.cost / full.cost == pytest.approx(saving, abs=0.001)


@given(
    st.integers(1, 10**6) | st.integers(1, 3000),
    st.sampled_from([7, 16, 36, 64, 144, 512]),
    st.sampled_from(["fat-tree", "rail-optimized", "rail-only"]),
    st.tuples(st.floats(1, 8), st.floats(1, 8)),
    st.integers(0, 4),
    st.integers(1, 4),
    st.booleans(),
)
def test_no_design_uses_more_ports_than_a_switch_has(
    endpoints, ports, kind, ratios, reserved, planes, even
):
    try:
        f = ic.design_fabric(
            endpoints,
            generic(ports),
            kind=kind,
            oversubscription=ratios,
            reserved_ports=reserved,
            planes=planes,
            even_uplinks=even,
        )
    except ic.InputError:
        assume(False)
    up = f.leaves * f.uplinks_per_leaf
    assert endpoints + up <= f.leaves * (ports - reserved)
    assert f.endpoints_per_leaf + f.uplinks_per_leaf + reserved <= ports
    assert f.switch_links <= f.spines * ports
    assert f.switch_links - up <= f.cores * ports
    assert f.oversubscription <= ratios[0] + 1e-6
    assert f.core_oversubscription <= ratios[1] + 1e-6
    assert replayed(f)["Bisection bandwidth"] == f.bisection_bandwidth


def test_impossible_request_names_the_largest():
    with pytest.raises(ic.InputError, match="65,536 endpoints"):
        ic.design_fabric(65_537, "qm9700")


def test_breakout_and_reserved_ports():
    assert ic.design_fabric(8192, "sn5600", breakout=2, kind="fat-tree").switches == 128 + 64
    assert ic.design_fabric(8192, link="roce-400", kind="fat-tree").switches == 128 + 64
    assert ic.design_fabric(600, "qm9700", reserved_ports=4, kind="fat-tree").leaves == 20


def test_cost_and_power_by_hand():
    fabric = ic.design_fabric(128, "qm9700", kind="fat-tree")
    # 128 cards; 6 switches; 64 DACs that split in two; 128 uplinks of 50 m, two to a module
    usd = 128 * 1599 + 6 * 34_555 + 64 * 299 + 128 * 879 + 128 * 50 * 2.5
    assert fabric.cost == usd
    assert fabric.bill_of_materials()["cost_usd"].sum() == usd
    assert fabric.power == pytest.approx(128 * 24.9 + 6 * 747 + 64 * 3 * 0.1 + 128 * 17)
    total = fabric.ownership(years=2, electricity=0.2, pue=1.5, salary=1e5, staff=3).total
    assert total == pytest.approx(fabric.cost + fabric.power / 1000 * 1.5 * 2 * 8766 * 0.2 + 6e5)


@pytest.mark.parametrize(
    ("length", "items"),
    [
        (2, ["dac-2x400g"]),
        (5, ["acc-2x400g"]),
        (25, ["sr-800g", "sr-400g", "fibre"]),
        (300, ["dr-800g", "dr-400g-osfp", "fibre"]),
        ("0.3 km", ["dr-800g", "dr-400g-osfp", "fibre"]),
        ("50 km", ["unlisted-optics", "fibre"]),
    ],
)
def test_media_follow_reach(length, items):
    bill = ic.design_fabric(8, "qm9700", cable_lengths=[length]).bill_of_materials()
    assert bill["item"].to_list() == ["connectx-7", "qm9700", *items]


def test_small_pods():
    fabric = ic.design_fabric(1024, "qm9700", endpoints_per_pod=256)  # 4 pods of 8 leaves
    assert (fabric.tiers, fabric.leaves, fabric.spines, fabric.cores) == (3, 32, 32, 16)
    assert fabric.switch_links == 2048


def test_two_tiers_are_explained_from_the_data_sheet():
    fabric = ic.design_fabric(
        1000, "qm9700", oversubscription=3, kind="fat-tree"
    )  # 48 ports down and 16 up
    assert replayed(fabric) == {
        "Uplinks of a leaf": 16,
        "Leaves": 21,
        "Spines, at least": 6,  # 21 x 16 uplinks on 64 ports
        "Spines": 8,  # the next divisor of 16
        "Data rate of ib-ndr": 50e9,
        "Oversubscription": 3,
        "Cut at the leaf tier": 9200e9,  # the uplinks of 10 leaves, and 24 endpoints of the 21st
        "Bisection bandwidth": 9200e9,
    }
    assert fabric.explain().value == 9200e9


def test_three_tiers_of_two_planes_are_explained():
    # In each plane, 4 pods of 8 leaves. A spine takes 6 links from each leaf at the most, so 4.
    fabric = ic.design_fabric(
        2048, "qm9700", planes=2, endpoints_per_pod=256, oversubscription=(1, 4)
    )
    by_hand = {
        "Pods": 4,
        "Spines of a pod": 8,
        "Uplinks of a spine": 8,
        "Leaves in all": 64,
        "Spines": 32,
        "Core switches": 8,
        "Cut at the leaf tier": 512 * 50e9,
        "Cut at the pod tier": 2 * 64 * 50e9,
        "Bisection bandwidth": 2 * 2 * 64 * 50e9,
    }
    assert by_hand.items() <= replayed(fabric).items()
    assert (fabric.leaves, fabric.spines, fabric.cores) == (64, 64, 16)


def test_small_rails_share_a_switch():
    fabric = ic.design_fabric(160, "qm9700", kind="rail-only")  # 8 rails of 20, 3 to a switch
    assert replayed(fabric)["Leaves in all"] == fabric.leaves == 3


@pytest.mark.parametrize("tiers", [1, 2, 3])
def test_one_endpoint_has_no_bisection(tiers):
    assert replayed(ic.design_fabric(1, "qm9700", tiers=tiers))["Bisection bandwidth"] == 0


def test_ownership_is_explained():
    switch = generic(64, price=10_000, power=1000 - 1.6)  # with 8 DACs of 0.2 W, one kW
    fabric = ic.design_fabric(8, switch, nic="none", prices={"dac-400g": 0}, kind="fat-tree")
    owned = fabric.ownership(years=2, electricity=0.5, pue=1.5, salary=1e5, staff=3)
    assert (owned.electricity_cost, owned.staff_cost) == pytest.approx((1.5 * 8766, 600_000))
    assert replayed(owned) == pytest.approx({"Cost of ownership": 623_149})
    assert owned.explain().value == owned.total


def test_a_network_of_the_users_own_family():
    fabric = ic.design_fabric(
        128, link=OWN_NETWORK, kind="fat-tree"
    )  # 64 ports of 800G, split in two
    assert (fabric.switch.id, fabric.radix, fabric.switches) == ("sn5600", 128, 1)
    assert replayed(fabric)["Bisection bandwidth"] == 64 * 50e9
    assert fabric.cost == 128 * 1599 + 55_250 + 64 * 299
    assert fabric.ownership(years=1, salary=1000).staff_cost == 3000 * 128 / 1024
    assert fabric.attach(ic.Cluster("dgx-h100", 16)).network == OWN_NETWORK


def test_a_card_must_support_the_fabric():
    like_infiniband = OWN_NETWORK.replace(family=ic.LinkFamily("ours", like="infiniband"))
    for link in ("ib-ndr", like_infiniband):
        with refused("card-cannot-run-link", "thor-2"):
            ic.design_fabric(8, link=link, nic="thor-2")
    assert "thor-2" in ic.design_fabric(8, link=OWN_NETWORK, nic="thor-2").to_csv()


def fabric_or_refusal(cluster):
    fabric = cluster.fabric
    return fabric and (fabric.problem or fabric)


@pytest.mark.parametrize("kind", FABRIC_KINDS)
@pytest.mark.parametrize("network", ["ib-edr", "ib-ndr", "roce-400"])
def test_a_resolved_cluster_has_the_same_fabric(kind, network):
    # Either side of each tier's limit. Eight rails fill only 32 of the 36 leaves that EDR allows.
    sizes = (1, 2, 4, 5, 8, 9, 16, 17, 36, 37, 64, 65, 72, 73, 81, 82, 256, 257, 1025, 2049, 9000)
    settings = (
        {},
        {"oversubscription": 3, "core_oversubscription": 2},
        {"endpoints_per_leaf": 8},
        {"endpoints_per_pod": 16},
    )
    for nodes, fields in itertools.product(sizes, settings):
        cluster = ic.Cluster("dgx-h100", nodes, network=network, fabric_kind=kind, **fields)
        assert fabric_or_refusal(cluster.resolved) == fabric_or_refusal(cluster), cluster


def test_a_pod_that_cannot_be_built_is_refused_if_the_cluster_needs_several():
    assert ic.Cluster("dgx-h100", 75, network="ib-edr").resolved.fabric.tiers == 3
    too_large = ic.Cluster("dgx-h100", 1024, endpoints_per_pod=2048).fabric
    with pytest.raises(ic.InputError) as refusal:
        too_large.bill_of_materials()
    assert refusal.value.note.code == too_large.problem.code == "pod-too-large"


@pytest.mark.parametrize(
    ("oversubscription", "split"), [(1, (32, 32)), (3, (48, 16)), (2, (42, 21))]
)
def test_a_leaf_has_the_most_downlinks_within_the_oversubscription(oversubscription, split):
    down = downlinks(64, oversubscription)
    assert (down, uplink_count(down, oversubscription)) == split


@pytest.mark.parametrize(
    ("node", "nodes", "network"),
    [("dgx-h100", 256, "ib-ndr"), ("dgx-h100", 16, "roce-400"), ("dgx-h100", 64, "efa-v2")],
)
def test_a_cluster_and_a_design_default_to_the_same_fabric(node, nodes, network):
    cluster = ic.Cluster(node, nodes, network=network)
    assert ic.design_fabric(cluster.fabric.endpoints, link=network) == cluster.fabric


def test_growth_buys_the_cards_that_the_first_servers_did_not_bring():
    fabric = ic.design_fabric(256, link="ib-ndr", grow_to=512)
    added = equipped(fabric, quoted_cards={"connectx-7": 256}).expansion
    assert added.cost == fabric.expansion.cost
