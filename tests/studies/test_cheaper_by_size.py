"""The ranges in which each network is the cheaper, and the latency of a designed fabric."""

import pytest

import icmodel as ic
from tests.depth import thorough
from tests.notes import refused


def direct(first, second, endpoints, kind, staff, prices):
    one, other = (
        ic.design_fabric(endpoints, link=link, kind=kind, prices=prices).ownership(staff=n).total
        for link, n in zip((first, second), staff, strict=True)
    )
    if one == other:
        return None
    return first if one < other else second


@pytest.mark.parametrize(
    ("first", "second", "kind", "staff", "prices", "flips"),
    [
        ("ib-xdr", "roce-800", "rail-optimized", (1, 2), None, 2),
        pytest.param(
            "ib-ndr", "roce-400", "fat-tree", (1, 1), {"sn5600": 70_000}, 2, marks=thorough
        ),
        pytest.param("ib-ndr", "roce-400", "rail-only", (1, 1.1), None, 1, marks=thorough),
        pytest.param("iwarp-400", "roce-400", "rail-optimized", (2, 2), None, 0, marks=thorough),
    ],
)
def test_every_size_agrees_with_direct_evaluation(first, second, kind, staff, prices, flips):
    terms = {"kind": kind, "staff": staff, "prices": prices}
    ranges = ic.studies.cheaper_by_size(first, second, largest=2203, **terms)
    found = [(n, cheaper) for cheaper, low, high in ranges.rows() for n in range(low, high + 1, 8)]
    assert found == [(n, direct(first, second, n, **terms)) for n in range(8, 2201, 8)]
    assert ranges.height > flips


def test_the_order_flips_at_the_edge_of_each_range():
    ranges = ic.studies.cheaper_by_size()
    assert ranges.height > 6
    for cheaper, fewest, most in ranges.rows():
        for size in (fewest, most):
            assert (
                direct("ib-ndr", "roce-400", size, "rail-optimized", (None, None), None) == cheaper
            )
    # InfiniBand needs another tier above 64 and 2,048 endpoints, and RoCE above 128 and 8,192.
    assert ranges["most_endpoints"][:4].to_list() == [64, 128, 2048, 8192]


def test_the_ranges_end_at_the_largest_fabric():
    ranges = ic.studies.cheaper_by_size("ib-edr", "roce-100")
    assert ranges["most_endpoints"][-1] == 36**3 // 4


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        ({"second": "ib-ndr"}, refused("same-network")),
        ({"staff": 2}, refused(match="pair")),
        ({"largest": 7}, refused("out-of-range", " 8", field="largest")),
        ({"largest": 10**9}, refused("out-of-range", field="largest")),
        ({"kind": "ring"}, refused(match="kind")),
    ],
)
def test_refusals(arguments, refusal):
    with refusal:
        ic.studies.cheaper_by_size(**arguments)


@pytest.mark.parametrize(("nodes", "hops"), [(8, 1), (9, 3), (256, 3), (257, 5)])
def test_latency_follows_the_tiers_of_the_fabric(nodes, hops):
    row = ic.studies.compare_networks({"IB": ic.Cluster("dgx-h100", nodes)}).row(0, named=True)
    microseconds = 2.471 + 0.298 * hops + 0.005 * (6 + 30 * (hops - 1))
    assert (row["hops"], row["latency"]) == (hops, pytest.approx(microseconds * 1e-6, rel=0.01))
