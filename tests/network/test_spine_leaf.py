import itertools

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linprog

import icmodel as ic
from tests.network.explanations import OWN_NETWORK, replayed

PORT = 50e9


def brute_force_bisection(leaves, spines, endpoints, parallel):
    graph = nx.Graph()
    for leaf, spine in itertools.product(range(leaves), range(spines)):
        graph.add_edge(("leaf", leaf), ("spine", spine), capacity=parallel)
    cuts = []
    # `near` is how many endpoints of each leaf are on one side.
    for near in itertools.product(range(endpoints + 1), repeat=leaves):
        if sum(near) == leaves * endpoints // 2 and list(near) == sorted(near):
            for leaf, count in enumerate(near):
                graph.add_edge("a", ("leaf", leaf), capacity=count)
                graph.add_edge("b", ("leaf", leaf), capacity=endpoints - count)
            cuts.append(nx.minimum_cut_value(graph, "a", "b"))
    return min(cuts)


def test_bisection_is_the_minimum_cut():
    for leaves, spines, endpoints, parallel in itertools.product(
        range(1, 6), (1, 2, 3), range(1, 6), (1, 2)
    ):
        net = ic.SpineLeaf(
            leaves=leaves,
            spines=spines,
            endpoints_per_leaf=endpoints,
            link="ib-ndr",
            uplinks_per_leaf=spines * parallel,
        )
        links_cut = brute_force_bisection(leaves, spines, endpoints, parallel)
        assert net.bisection_bandwidth == PORT * links_cut, net


NET = ic.SpineLeaf(leaves=4, spines=2, endpoints_per_leaf=8, link="ib-ndr")


def test_hops():
    assert [NET.hops(0, other) for other in (0, 7, 8)] == [0, 1, 3]
    with pytest.raises(ic.InputError, match="destination"):
        NET.hops(0, 32)


@pytest.mark.parametrize(
    ("change", "loaded", "limit", "bandwidth"),
    [
        ({"nic_bandwidth": "100 Gb/s"}, False, "NIC", 12.5e9),
        ({"nic_bandwidth": "800 Gb/s"}, False, "leaf port", PORT),
        ({"leaf_backplane": 1e9}, False, "leaf backplane", 1e9),
        ({}, True, "uplinks", PORT / 4),
        ({"uplink": "ib-hdr"}, False, "spine port", 25e9),
        ({"spine_backplane": 16e9}, True, "spine backplane", 1e9),
    ],
)
def test_path_names_its_limit(change, loaded, limit, bandwidth):
    net = NET.replace(**change)
    path = net.path(0, 31, loaded=loaded)
    assert path.bottleneck == limit
    assert net.path_bandwidth(0, 31, loaded=loaded) == bandwidth
    assert min(replayed(path).values()) == path.explain().value == bandwidth


def test_attach():
    cluster = NET.attach(ic.Cluster("dgx-h100", 4, network="roce-100"))
    assert cluster.network == "ib-ndr"
    assert (cluster.oversubscription, cluster.endpoints_per_leaf) == (4, 8)


def test_bisection_is_explained_from_the_data_sheets():
    net = NET.replace(uplink="ib-hdr", nic_bandwidth="100 Gb/s")
    assert replayed(net) == {
        "Data rate of ib-ndr": 50e9,
        "Data rate of ib-hdr": 25e9,
        "Oversubscription": 2,
        "Bisection bandwidth": 100e9,
    }
    assert net.explain().value == 100e9


def test_a_path_is_explained_hop_by_hop():
    path = NET.replace(leaf_backplane=320e9, spine_backplane=160e9).path(9, 31, loaded=True)
    assert replayed(path) == {"Data rate of ib-ndr": 50e9, "Rate past the slowest part": 10e9}
    assert path.limits == {
        "NIC": 50e9,
        "leaf port": 50e9,
        "leaf backplane": 40e9,
        "uplinks": 12.5e9,
        "spine port": 50e9,
        "spine backplane": 10e9,  # 32 flows over 2 spines
    }
    assert "3 switches: leaf 1, a spine, leaf 3." in path.explain().conclusion
    assert "1 switch: leaf 1." in NET.path(8, 9).explain().conclusion


def test_a_network_of_the_users_own_family():
    net = NET.replace(link=OWN_NETWORK)
    assert replayed(net)["Bisection bandwidth"] == 4 * PORT
    assert replayed(net.path(0, 31, loaded=True))["Rate past the slowest part"] == PORT / 4
    assert net.attach(ic.Cluster("dgx-h100", 4)).network == OWN_NETWORK


def most_traffic_both_ways(net, near):
    """The bytes/s each way between two halves, as a linear programme over pairs of leaves.

    `near` is how many endpoints of each leaf are in the first half.
    """
    leaves = range(net.leaves)
    halves = [near, [net.endpoints_per_leaf - count for count in near]]
    half, source, destination = np.array(list(itertools.product((0, 1), leaves, leaves))).T
    is_remote = source != destination
    limits = [(is_remote, net.spines * (net.spine_backplane or 1e15))]
    for leaf in leaves:
        for is_at_leaf, side in ((source == leaf, half), (destination == leaf, 1 - half)):
            limits += [(is_at_leaf & (side == each), halves[each][leaf] * PORT) for each in (0, 1)]
            limits.append((is_at_leaf, net.leaf_backplane or 1e15))
            limits.append((is_at_leaf & is_remote, net.spines * PORT))
    best = linprog(
        -1.0 * (half == 0),
        A_ub=[flows for flows, _ in limits],
        b_ub=[capacity / PORT for _, capacity in limits],
        A_eq=[1 - 2 * half],
        b_eq=[0],
    )
    return -best.fun * PORT


@pytest.mark.parametrize(("leaves", "endpoints"), [(1, 4), (2, 3), (3, 4), (4, 2), (5, 2)])
def test_bisection_with_backplanes_is_the_most_that_the_worst_halves_exchange(leaves, endpoints):
    splits = [
        near
        for near in itertools.combinations_with_replacement(range(endpoints + 1), leaves)
        if 2 * sum(near) == leaves * endpoints
    ]
    for leaf, spine in itertools.product((None, 30e9, 130e9), (None, 20e9, 170e9)):
        net = NET.replace(
            leaves=leaves, endpoints_per_leaf=endpoints, leaf_backplane=leaf, spine_backplane=spine
        )
        worst = min(most_traffic_both_ways(net, near) for near in splits)
        assert net.bisection_bandwidth == pytest.approx(worst), (leaf, spine)


@pytest.mark.parametrize(
    ("change", "limit", "bisection"),
    [
        ({"leaf_backplane": 50e9}, "leaf backplanes", 100e9),
        ({"spine_backplane": 40e9}, "spine backplanes", 40e9),
        ({"leaf_backplane": 50e9, "spine_backplane": 40e9}, "spine backplanes", 40e9),
        ({"leaf_backplane": 200e9, "spine_backplane": 400e9}, "uplinks", 200e9),
        ({"leaf_backplane": 1e12, "uplinks_per_leaf": 8}, "endpoints' own links", 800e9),
    ],
)
def test_bisection_is_what_half_of_the_loaded_flows_get(change, limit, bisection):
    net = NET.replace(**change)
    assert net.bisection_bandwidth == 16 * net.path_bandwidth(0, 31, loaded=True) == bisection
    assert replayed(net)["Bisection bandwidth"] == bisection
    assert f"the {limit} limit" in net.explain().conclusion


def test_a_path_shows_its_hops():
    assert "leaf 1, a spine, leaf 3" in repr(NET.path(9, 31))
