import itertools

import networkx as nx
import pytest

import icmodel as ic

PORT = 50e9


def brute_force_bisection(leaves, spines, endpoints, parallel):
    graph = nx.Graph()
    for leaf, spine in itertools.product(range(leaves), range(spines)):
        graph.add_edge(("leaf", leaf), ("spine", spine), capacity=parallel)
    cuts = []
    for near in itertools.product(
        range(endpoints + 1), repeat=leaves
    ):  # endpoints of each leaf on one side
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
        assert net.bisection_bandwidth == PORT * brute_force_bisection(
            leaves, spines, endpoints, parallel
        ), net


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
    assert (
        net.path(0, 31, loaded=loaded).bottleneck,
        net.path_bandwidth(0, 31, loaded=loaded),
    ) == (limit, bandwidth)


def test_attach():
    cluster = NET.attach(ic.Cluster("dgx-h100", 4, network="roce-100"))
    assert (cluster.network, cluster.oversubscription, cluster.endpoints_per_leaf) == (
        "ib-ndr",
        4,
        8,
    )
