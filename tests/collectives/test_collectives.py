import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icmodel as ic
from icmodel.collectives import algorithms
from icmodel.collectives.bounds import line_rate_time
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.core import tables
from icmodel.core.operations import COLLECTIVES
from icmodel.network import patterns

SIZES = np.geomspace(8, 2**34, 40)
NAMES = st.sampled_from(COLLECTIVES)
H100 = ic.Cluster("dgx-h100")


@st.composite
def clusters(draw):
    node = ic.node(draw(st.sampled_from(ic.table("nodes")["id"].to_list())))
    return ic.Cluster(
        node,
        draw(st.sampled_from([1, 2, 3, 5, 19, 64, 1000, 25_000])),
        gpus_per_node=draw(st.integers(1, node.gpus)),
        network=draw(st.sampled_from(["ib-ndr", "roce-100", "tcp-25", "efa-v2", "spectrum-x-800"])),
        oversubscription=draw(st.sampled_from([1, 3])),
        fabric_kind=draw(st.sampled_from(["fat-tree", "rail-optimized", "rail-only"])),
        placement=draw(st.sampled_from(["packed", "scattered"])),
        grow_to=draw(st.sampled_from([None, None, 40, 3000])),
    )


@given(NAMES, clusters())
def test_time_grows_with_size_and_never_beats_the_wire(name, cluster):
    result = ic.collective(name, SIZES, cluster)
    assert np.all(np.diff(result.time) >= 0)
    assert np.all(result.time >= line_rate_time(name, SIZES, cluster))


@given(NAMES, clusters(), st.floats(0.3, 1))
def test_time_never_rises_as_bandwidth_grows(name, cluster, share):
    fixed = cluster.replace(endpoints_per_leaf=16, endpoints_per_pod=512)
    network, node = ic.link(cluster.network), cluster.node
    slower = [fixed.replace(network=network.replace(bandwidth=network.bandwidth * share))]
    if node.topology != "pcie":
        slower.append(
            fixed.replace(
                node=node.replace(
                    link=node.scale_up.replace(bandwidth=node.scale_up.bandwidth * share)
                )
            )
        )
    for each in slower:
        assert np.all(
            ic.collective(name, SIZES, each).time
            >= ic.collective(name, SIZES, fixed).time * (1 - 1e-12)
        )


@pytest.mark.parametrize("name", COLLECTIVES)
def test_one_gpu_takes_no_time(name):
    result = ic.collective(name, "1 GiB", H100.replace(gpus_per_node=1))
    assert (result.time, result.busbw) == (0, 0)


def test_arrays_give_what_scalars_give():
    many, one = (ic.all_reduce(size, H100.replace(nodes=4)) for size in ([[8], [2**30]], 2**30))
    assert (many.time[1, 0], many.algorithm[1, 0], many.bottleneck[1, 0]) == (
        one.time,
        one.algorithm,
        one.bottleneck,
    )
    assert (type(one.time), type(one.algorithm), many.bottleneck[0, 0]) == (float, str, "latency")


@pytest.mark.parametrize(
    ("algorithm", "nodes", "passes"),
    [
        ("ring", 8, 2 * 63 / 64),
        ("tree", 8, 2),
        ("tree", 2, 1),
        ("hierarchical", 8, 2 * 7 / 8),
        ("halving-doubling", 8, 2 * 7 / 8),
        ("sharp", 8, 1),
        ("nvls", 2, 1),
    ],
)
def test_each_algorithm_sends_its_textbook_bytes_over_a_slow_network(algorithm, nodes, passes):
    result = ic.all_reduce(
        1e12, H100.replace(nodes=nodes, network="ib-sdr", nics_per_node=1), algorithm=algorithm
    )
    assert result.time == pytest.approx(passes * 1e12 / 1e9, rel=0.04)
    assert (result.algorithm, result.bottleneck) == (algorithm, "network")


def test_regimes():
    assert ic.all_reduce([8, 2**30], ic.Cluster("dgx-a100")).protocol.tolist() == ["LL", "Simple"]
    assert ic.all_reduce("1 KiB", H100.replace(nodes=64)).algorithm == "tree"
    assert ic.all_reduce("8 GiB", H100).busbw > 450e9  # beyond the link, thanks to NVLS
    assert ic.all_reduce("8 GiB", H100.replace(nodes=2)).busbw > 8 * 50e9  # beyond the NICs


def test_part_of_a_mesh_uses_part_of_its_links():
    for ranks in (2, 4, 8):
        busbw = ic.all_reduce("8 GiB", ic.Cluster("atlas-800t-a2", gpus_per_node=ranks)).busbw
        assert 0.7 < busbw / ((ranks - 1) * 28e9) < 1


def test_pcie_5_caps_an_800g_nic():
    result = ic.collective("all_to_all", "8 GiB", H100.replace(nodes=8, network="ib-xdr"))
    assert result.bottleneck == "NIC's PCIe slot"
    assert result.time > 7 / 8 * 8 * 2**30 / 63e9


def test_bridged_pairs_fall_to_pcie_beyond_two():
    assert [
        ic.all_reduce("1 GiB", ic.Cluster("pcie-h100-bridged", gpus_per_node=n)).bottleneck
        for n in (2, 4)
    ] == ["NVLink", "PCIe"]


@pytest.mark.parametrize(
    ("algorithm", "cluster"),
    [
        ("nvls", ic.Cluster("dgx-a100")),
        ("sharp", H100.replace(nodes=2, network="roce-400")),
        ("rung", H100),
    ],
)
def test_unavailable_algorithm_is_refused(algorithm, cluster):
    with pytest.raises(ic.InputError, match="algorithm"):
        ic.all_reduce("1 GiB", cluster, algorithm=algorithm)


@pytest.mark.parametrize(
    ("word", "cluster", "algorithm"),
    [
        ("HCCS", ic.Cluster("atlas-800t-a2"), None),
        ("SHARP", H100.replace(nodes=4), "sharp"),
        ("Spectrum-X", H100.replace(nodes=4, network="spectrum-x-400"), None),
        ("ECMP", H100.replace(nodes=256, network="roce-400"), None),
        ("oversubscribed", H100.replace(nodes=256, oversubscription=3), None),
        ("InfiniBand", H100.replace(nodes=256), None),
    ],
)
def test_caveats_name_what_was_not_measured(word, cluster, algorithm):
    assert word in " ".join(ic.all_reduce("1 GiB", cluster, algorithm=algorithm).caveats)
    assert not ic.all_reduce("1 GiB", H100.replace(nodes=4)).caveats


def test_all_to_all_between_boards_is_bound_by_each_devices_slot():
    assert ic.collective("all_to_all", 8e9, ic.Cluster("atlas-910b-16")).time > 4e9 / 31.5e9


def test_hierarchical_stages_add_up_to_the_formula():
    explanation = ic.all_reduce(1e9, H100.replace(nodes=4), algorithm="hierarchical").explain()
    [step] = [each for each in explanation.steps if each.symbol == "B_alg"]
    inside = step.terms["B_ring"].value
    between = step.terms["B_port"].value * 8
    assert 1 / step.value == pytest.approx(2 * 7 / 8 / inside + 2 * 3 / 4 / between)


def test_the_range_is_the_left_out_one_of_the_size_and_the_place():
    for nodes, size, regime in [(1, "64 KiB", "domain small"), (4, "8 GiB", "network large")]:
        result = ic.all_reduce(size, H100.replace(nodes=nodes))
        row = tables.rows("fitted/ranges")[regime]
        assert result.interval == pytest.approx(
            (result.time * row["low"], result.time * row["high"])
        )


def test_a_new_algorithm_runs_as_itself(monkeypatch):
    def everything_to_one_rank(rates, collective):
        stage = Stage(formula=ic.formulas.chain_broadcast, ranks=2, bandwidth=1e9, latency=0.0)
        network = rates.network(patterns.ring_of_ranks(8))
        yield Schedule(inside=stage, between=stage, sharpness=1, fill=0, network=network)

    new = Algorithm(name="naive", collectives=("reduce",), schedules=everything_to_one_rank)
    monkeypatch.setattr(algorithms, "ALGORITHMS", [*algorithms.ALGORITHMS, new])
    result = ic.collective("reduce", "3 GB", H100.replace(nodes=2), algorithm="naive")
    assert (result.algorithm, result.time) == ("naive", pytest.approx(3 + 3, rel=1e-4))
    assert ic.collective("reduce", "3 GB", H100).algorithm == "ring"
