"""A small change to a fabric makes a small change to its cost and speed, or a caveat names it."""

import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import icmodel as ic
from icmodel.collectives.caveats import fabric_caveats
from icmodel.collectives.rates import Rates
from icmodel.network import patterns
from icmodel.network.sizing import FABRIC_KINDS
from tests.notes import codes, noted

LINKS = st.sampled_from(["ib-hdr", "ib-ndr", "ib-xdr", "roce-400", "spectrum-x-800"])
KINDS = st.sampled_from(FABRIC_KINDS)
SIZES = st.integers(1, 600) | st.integers(1, 10_000)
RATIOS = st.sampled_from([1.1, 1.5, 2, 3, 4, 7, 15]) | st.floats(1, 16)
NODES = st.sampled_from(["dgx-h100", "gb200-nvl72"])
NETWORKS = st.sampled_from(["ib-ndr", "roce-100", "roce-400"])
COLLECTIVES = st.sampled_from(["all_reduce", "all_gather", "all_to_all", "send_recv"])
PLACEMENTS = st.sampled_from(["packed", "scattered"])


def time(name, cluster):
    return ic.collective(name, "1 GiB", cluster).time


def test_43_uplinks_do_not_take_43_spines():
    fabric = ic.design_fabric(340, link="roce-400", oversubscription=2, kind="fat-tree")
    assert (fabric.leaves, fabric.spines) == (4, 2)  # 4 x 43 uplinks on 128 ports
    assert fabric.cost < ic.design_fabric(340, link="roce-400", kind="fat-tree").cost
    assert noted(fabric.caveats, "uneven-uplinks", "43 uplinks", "2 spines")


def test_a_reserved_port_does_not_take_31_spines():
    fabric = ic.design_fabric(128, "qm9700", reserved_ports=1, kind="fat-tree")
    assert (fabric.leaves, fabric.spines) == (5, 3)  # 31 down and 31 up; 155 uplinks on 64 ports
    assert noted(fabric.caveats, "costly-reserve", "8 switches", " 6.")


@given(SIZES, LINKS, KINDS, RATIOS)
def test_oversubscription_never_costs_more_than_none(endpoints, link, kind, ratio):
    full, thin = (
        ic.design_fabric(endpoints, link=link, kind=kind, oversubscription=each)
        for each in (1, ratio)
    )
    assert thin.switches <= full.switches
    assert thin.cost <= full.cost


@given(SIZES, LINKS, KINDS, RATIOS, st.integers(0, 4))
def test_spines_are_at_most_twice_what_the_uplinks_fill(endpoints, link, kind, ratio, reserved):
    fabric = ic.design_fabric(
        endpoints, link=link, kind=kind, oversubscription=ratio, reserved_ports=reserved
    )
    if fabric.tiers == 2:
        networks = fabric.planes * (8 if kind == "rail-only" else 1)
        fewest = networks * math.ceil(fabric.switch_links / networks / fabric.radix)
        assert fewest <= fabric.spines <= 2 * fewest


@given(SIZES, LINKS, KINDS, st.integers(1, 4))
def test_reserved_ports_cost_their_share_or_name_the_step(endpoints, link, kind, reserved):
    none, some = (
        ic.design_fabric(endpoints, link=link, kind=kind, reserved_ports=each)
        for each in (0, reserved)
    )
    assume(none.switches)  # a direct cable has no port to reserve
    assert some.switches <= 1.3 * none.switches or "costly-reserve" in codes(some.caveats)


@given(st.integers(1, 300), LINKS, st.sampled_from(FABRIC_KINDS[:2]), st.just(1) | RATIOS)
def test_one_endpoint_more_costs_little_or_names_the_step(leaves, link, kind, ratio):
    def sized(endpoints):
        return ic.design_fabric(endpoints, link=link, kind=kind, oversubscription=ratio)

    full = leaves * sized(5000).endpoints_per_leaf
    before, after = sized(full), sized(full + 1)
    assert before.cost <= 1.001 * after.cost  # a twin-port module may lose its empty half
    assert after.switches <= 1.25 * before.switches or {"extra-tier", "extra-switches"} & codes(
        after.caveats
    )


def test_the_third_tier_is_a_named_step():
    assert noted(ic.design_fabric(2049, "qm9700").caveats, "extra-tier", "2,048", "96 switches")
    assert "extra-tier" not in codes(ic.design_fabric(2048, "qm9700").caveats)


@given(
    NODES,
    st.integers(2, 300),
    NETWORKS,
    COLLECTIVES,
    st.sampled_from([1, 8, 16]) | st.integers(1, 40),
)
def test_one_nic_more_is_hardly_slower_or_names_the_step(node, nodes, network, name, nics):
    fewer = ic.Cluster(node, nodes, network=network, nics_per_node=nics)
    # Under ECMP, each further rail is one more on which flows can collide.
    more = fewer.replace(nics_per_node=nics + 1)
    assert time(name, more) <= 1.15 * time(name, fewer) or noted(
        fabric_caveats(more), "crosses-extra-tier"
    )


def test_a_17th_nic_is_no_slower():
    sixteen = ic.Cluster("dgx-h100", 64, network="roce-100", nics_per_node=16)
    assert time("all_reduce", sixteen.replace(nics_per_node=17)) < time("all_reduce", sixteen)


@given(NODES, st.integers(2, 1200), NETWORKS, COLLECTIVES, PLACEMENTS, RATIOS, RATIOS)
def test_fewer_uplinks_are_never_faster(node, nodes, network, name, placement, ratio, other):
    cluster = ic.Cluster(node, nodes, network=network, placement=placement, endpoints_per_leaf=32)
    less, more = (cluster.replace(oversubscription=each) for each in sorted([ratio, other]))
    assert time(name, less) <= time(name, more) * (1 + 1e-9)


@given(NODES, st.integers(2, 300), NETWORKS, COLLECTIVES, PLACEMENTS, RATIOS)
def test_oversubscription_wins_only_by_larger_leaves_and_says_so(
    node, nodes, network, name, placement, ratio
):
    full = ic.Cluster(node, nodes, network=network, placement=placement)
    thin = full.replace(oversubscription=ratio)
    assert time(name, thin) >= 0.999 * time(name, full) or noted(
        fabric_caveats(thin), "larger-leaves"
    )


def test_15_to_1_puts_72_trays_under_one_leaf_of_each_rail():
    thin = ic.Cluster("gb200-nvl72", 72, network="roce-400", oversubscription=15)
    assert noted(
        fabric_caveats(thin), "larger-leaves", "72 endpoints", " 40 "
    )  # two leaves of 36 at 1:1


def slowdown_of_sends(cluster, local_ranks):
    return Rates(cluster).network(patterns.ring_of_ranks(local_ranks)).slowdowns["spine"]


@given(KINDS, NETWORKS, PLACEMENTS, st.floats(1, 4))
def test_one_sender_in_each_rack_fits_through_any_spine(kind, network, placement, ratio):
    racks = ic.Cluster(
        "gb200-nvl72",
        72,
        network=network,
        fabric_kind=kind,
        placement=placement,
        oversubscription=ratio,
        routing="adaptive",
    )
    assert slowdown_of_sends(racks, local_ranks=72) == 1


def test_the_last_gpus_of_scattered_nodes_all_send_on_one_rail():
    nodes = ic.Cluster("dgx-h100", 256, placement="scattered", endpoints_per_leaf=32)
    thin = nodes.replace(oversubscription=16)  # two uplinks
    assert slowdown_of_sends(thin, local_ranks=8) == 32 / 2
    assert slowdown_of_sends(thin.replace(fabric_kind="fat-tree"), local_ranks=8) == 4 / 2


def test_rail_only_warns_of_groups_off_the_rail():
    warning = "rails-apart"
    assert noted(ic.design_fabric(512, "qm9700", kind="rail-only").caveats, warning)
    assert noted(fabric_caveats(ic.Cluster("dgx-h100", 64, fabric_kind="rail-only")), warning)
    assert not noted(ic.design_fabric(512, "qm9700", kind="rail-optimized").caveats, warning)


@pytest.mark.parametrize("distance", ["1.98 km", [10, 1980]])
def test_a_long_infiniband_link_warns_of_its_buffer(distance):
    buffer = "1.01 MB"  # 20 us there and back at 50 GB/s, and two packets
    assert noted(ic.connection("ib-ndr", distance=distance).caveats, "needs-buffer", buffer)
    assert noted(
        ic.design_fabric(128, "qm9700", cable_lengths=[2, 1980]).caveats, "needs-buffer", buffer
    )
    assert not noted(ic.connection("ib-ndr", distance=100).caveats, "needs-buffer")
    assert not noted(ic.connection("tcp-100", distance=distance).caveats, "needs-buffer")


def test_leaves_that_are_far_from_full_get_only_the_uplinks_that_they_need():
    design = {"link": "ib-xdr", "kind": "rail-optimized"}  # 8 rails, on leaves of 72 down and 72 up
    lean, roomy = (ic.design_fabric(256, endpoints_per_leaf=each, **design) for each in (None, 72))
    assert [each.cables().height for each in (lean, roomy)] == [256 + 256, 256 + 8 * 72]
    assert "spare-uplinks" in codes(roomy.caveats) - codes(lean.caveats)


def test_planes_are_rounded_up_to_whole_cards():
    assert ic.design_fabric(4096, link="spectrum-x-800", planes=3).planes == 4
