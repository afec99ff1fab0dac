import pytest

import icmodel as ic

CLUSTER = ic.Cluster("dgx-h100", 16)


def test_weak_and_strong_scaling():
    comm = ic.all_reduce("4 GB", CLUSTER).time
    weak, strong = (
        ic.data_parallel("4 GB", 1, CLUSTER, scaling=each) for each in ("weak", "strong")
    )
    assert (weak.time, weak.speedup) == pytest.approx((1 + comm, 128 / (1 + comm)))
    assert strong.speedup == pytest.approx(1 / (1 / 128 + comm))


def test_a_step_takes_at_least_its_loading_time():
    step = ic.data_parallel("1 MB", 1, CLUSTER, input_time=3)
    assert (step.time, step.bottleneck) == (3, "data loading")


@pytest.mark.parametrize("overlap", [0, 0.5, 1])
def test_required_bandwidth_gives_the_target(overlap):
    needed = ic.required_bandwidth("16 GB", 1, CLUSTER, overlap=overlap)
    cluster = CLUSTER.replace(network=ic.link("ib-ndr").replace(bandwidth=needed / 8))
    assert ic.data_parallel(
        "16 GB", 1, cluster, overlap=overlap
    ).acceleration_ratio == pytest.approx(0.9, rel=1e-6)


def test_overlap_moves_the_answer_about_tenfold():
    none, full = ic.required_bandwidth("4 GB", 1, CLUSTER, overlap=[0, 1])
    assert none / full == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize(
    ("size", "compute", "cluster", "why"),
    [
        ("100 GB", 0.1, CLUSTER.replace(nodes=2, network="ib-sdr"), "NVLink"),
        (8, 1e-6, CLUSTER, "latency"),
        ("16 GB", 1, CLUSTER.replace(nics_per_node=1), "PCIe slot"),
    ],
)
def test_out_of_reach_says_why(size, compute, cluster, why):
    with pytest.raises(ic.InputError, match=f"out of reach.*{why}"):
        ic.required_bandwidth(size, compute, cluster)


@pytest.mark.parametrize("size", ["7B", "7 B", "1.5B", "70b", ["14 GB", "7B"]])
@pytest.mark.parametrize("function", [ic.data_parallel, ic.required_bandwidth])
def test_a_count_of_parameters_is_not_taken_for_bytes(function, size):
    with pytest.raises(ic.InputError, match="billion parameters"):
        function(size, "1 s", ic.Cluster("dgx-h100", 2))
