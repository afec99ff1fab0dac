"""The cable list and Slurm's file, checked without the counts that they were made from."""

import itertools
import math
from collections import Counter

import networkx as nx
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import icmodel as ic
from icmodel.core import tables
from tests.notes import refused

TINY = ic.Switch("tiny", ports=8, port_bandwidth="100 Gb/s")
DESIGNS = [
    {"endpoints": 2, "link": "roce-200"},
    {"endpoints": 4, "link": "ib-hdr", "rails": 2},
    {"endpoints": 64, "switch": "qm9700", "kind": "fat-tree"},
    {"endpoints": 200, "switch": "qm9700", "kind": "rail-only"},
    {"endpoints": 760, "switch": "qm9700"},
    {"endpoints": 1024, "switch": "tomahawk4", "oversubscription": 2},
    {"endpoints": 1000, "link": "roce-400", "oversubscription": 3, "even_uplinks": False},
    {"endpoints": 2048, "link": "spectrum-x-800"},
    {"endpoints": 512, "link": "roce-400", "dual_homed": True},
    {"endpoints": 5000, "link": "ib-ndr", "oversubscription": (2, 3)},
    {"endpoints": 2048, "link": "ib-ndr", "grow_to": 4096},
    {"endpoints": 512, "switch": "qm8700", "cable_lengths": (2, 20)},
]
EVERY = pytest.mark.parametrize(
    "fabric", [ic.design_fabric(**each) for each in DESIGNS], ids=range(len(DESIGNS))
)


def ends(cables):
    return pl.concat(
        cables.select(
            device=f"{end}_device", port=f"{end}_port", module=f"{end}_module", tier="tier"
        )
        for end in "ab"
    )


def assert_wiring_holds(fabric):
    cables = fabric.cables()
    ports = ends(cables)
    assert not ports.select("device", "port").is_duplicated().any()
    of_switches = ports.filter(~pl.col("device").str.starts_with("node"))
    assert of_switches["device"].n_unique() == fabric.switches
    assert (of_switches["port"].max() or 0) <= fabric.radix
    assert ports.height - of_switches.height == fabric.endpoints * fabric.sizing.hookup.ports
    assert (~cables["a_device"].str.contains("node")).sum() == fabric.switch_links


@EVERY
def test_no_port_is_used_twice_and_every_switch_is_wired(fabric):
    assert_wiring_holds(fabric)


@given(
    endpoints=st.integers(1, 130),
    kind=st.sampled_from(["fat-tree", "rail-optimized", "rail-only"]),
    rails=st.sampled_from([1, 2, 4]),
    ratio=st.sampled_from([1, 1.5, 3]),
    even=st.booleans(),
    growth=st.sampled_from([1, 2]),
)
def test_any_small_design_can_be_wired_as_it_is_labelled(
    endpoints, kind, rails, ratio, even, growth
):
    settings = {"kind": kind, "rails": rails, "oversubscription": ratio, "even_uplinks": even}
    try:
        fabric = ic.design_fabric(
            endpoints * rails, TINY, grow_to=endpoints * rails * growth, **settings
        )
    except ic.InputError:
        assume(False)
    assert_wiring_holds(fabric)
    cables = fabric.cables()
    down = Counter(cables.filter(tier="endpoint to leaf")["b_device"])
    up = Counter(cables.filter(tier="leaf to spine")["a_device"])
    if up:
        assert max(down[leaf] / up[leaf] for leaf in up) == pytest.approx(fabric.oversubscription)
        assert fabric.oversubscription <= ratio


@EVERY
def test_the_cables_add_up_to_the_bill(fabric):
    cables = fabric.cables()
    parts = tables.rows("cables")
    wire = fabric.uplink.bandwidth * 8 / 1e9
    found = Counter({"fibre": math.ceil(cables.filter(item="fibre")["length"].sum())})
    modules = ends(cables).drop_nulls("module").group_by("device", "tier", "module").len()
    whole = cables.filter(pl.col("item") != "fibre").group_by("b_device", "tier", "item").len()
    for _, _, item, links in [*modules.rows(), *whole.rows()]:
        is_matched = "cables-by-rate" not in {note.code for note in fabric.caveats}
        found[item] += math.ceil(links / (parts[item]["Gbps"] / wire if is_matched else 1))
    bill = fabric.bill_of_materials().filter(~pl.col("category").is_in(["nic", "switch"]))
    assert +found == dict(bill.group_by("item").agg(pl.col("quantity").sum()).rows())


@pytest.mark.parametrize(
    "design",
    [
        {"endpoints": 8},
        {"endpoints": 12, "oversubscription": 3},
        {"endpoints": 16},
        {"endpoints": 12, "endpoints_per_leaf": 3, "oversubscription": 3},
        {
            "endpoints": 8,
            "tiers": 3,
            "endpoints_per_leaf": 2,
            "endpoints_per_pod": 4,
            "oversubscription": (1, 2),
        },
    ],
)
def test_a_graphs_minimum_cut_is_the_closed_form_bisection(design):
    fabric = ic.design_fabric(switch=TINY, kind="fat-tree", rails=1, **design)
    links = Counter(fabric.cables().select("a_device", "b_device").rows())
    graph = nx.Graph((*pair, {"capacity": count}) for pair, count in links.items())
    under = [[x for x in graph[leaf] if "node" in x] for leaf in graph if "leaf" in leaf]

    def cut(counts):
        sides = graph.copy()
        for nodes, count in zip(under, counts, strict=True):
            sides.add_edges_from([("left", x) for x in nodes[:count]])
            sides.add_edges_from([("right", x) for x in nodes[count:]])
        return nx.minimum_cut_value(sides, "left", "right")

    splits = itertools.product(*(range(len(nodes) + 1) for nodes in under))
    least = min(cut(counts) for counts in splits if sum(counts) == fabric.endpoints // 2)
    assert least * 12.5e9 == pytest.approx(fabric.bisection_bandwidth)


@EVERY
def test_slurms_file_reads_back(fabric):
    read = ic.read_fabric(fabric.to_slurm())
    cables = fabric.cables()
    assert (
        read.hosts
        == ends(cables).filter(pl.col("device").str.starts_with("node"))["device"].n_unique()
    )
    if fabric.switches:
        assert (read.leaves, read.spines, read.cores) == (
            fabric.leaves,
            fabric.spines,
            fabric.cores,
        )


def test_hosts_keep_their_names():
    fabric = ic.design_fabric(64, "qm9700")
    assert fabric.cables("gpu[01-07],spare")["a_device"][-1] == "spare"
    assert "Nodes=gpu[01-07],spare" in fabric.to_slurm("gpu[01-07],spare")
    for wrong in ("gpu[01-07]", "=cmd[1-8]"):
        with refused("wrong-hosts"):
            fabric.cables(wrong)


@pytest.mark.parametrize(
    ("link", "first", "final"),
    [("ib-ndr", 2048, 4096), ("ib-ndr", 512, 8192), ("roce-400", 64, 2048), ("ib-hdr", 16, 40)],
)
def test_growth_moves_no_cable_and_buys_nothing_twice(link, first, final):
    phase = ic.design_fabric(first, link=link, grow_to=final)
    assert phase.grown == ic.design_fabric(final, link=link)
    assert set(phase.cables().rows()) < set(phase.grown.cables().rows())
    assert phase.cost + phase.expansion.cost == pytest.approx(phase.grown.cost)
    assert phase.expansion.frame()["quantity"].min() > 0
    assert phase.bisection_bandwidth == first / 2 * phase.link.bandwidth


def test_uplinks_follow_the_endpoints_that_are_wired():
    assert ic.design_fabric(1024, "tomahawk4", oversubscription=2).spines == 8
    small = ic.design_fabric(256, "tomahawk5", link="roce-400", oversubscription=2)
    assert (small.endpoints_per_leaf, small.uplinks_per_leaf, small.oversubscription) == (32, 16, 2)


def test_switches_that_lead_to_no_node_yet_are_left_out_of_slurms_file():
    first_phase = ic.design_fabric(4, link="ib-xdr", kind="rail-only", grow_to=4096)
    assert ic.read_fabric(first_phase.to_slurm()).hosts == 1
