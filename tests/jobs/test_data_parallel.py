import pytest

import icmodel as ic
from tests.notes import refused

CLUSTER = ic.Cluster("dgx-h100", 16)


ONE_MESSAGE = {"bucket_size": None, "overhead": 0}


def test_weak_and_strong_scaling():
    comm = ic.all_reduce("4 GB", CLUSTER).time
    weak, strong = (
        ic.data_parallel("4 GB", 1, CLUSTER, scaling=each, **ONE_MESSAGE)
        for each in ("weak", "strong")
    )
    assert (weak.time, weak.speedup) == pytest.approx((1 + comm, 128 / (1 + comm)))
    assert strong.speedup == pytest.approx(1 / (1 / 128 + comm))


def test_gradients_go_in_buckets_as_ddp_sends_them():
    cluster = ic.Cluster("dgx-h100", 4, network="roce-400")
    step = ic.data_parallel("10.4 GB", 1, cluster)
    buckets = 397  # 10.4 GB over 25 MiB, rounded up
    assert step.communication_time == pytest.approx(
        buckets * ic.all_reduce(10.4e9 / buckets, cluster).time
    )
    assert step.communication_time == pytest.approx(0.178, rel=0.03)


def test_a_sharded_job_gathers_twice_and_scatters_once():
    layer = [
        ic.collective(name, "500 MB", CLUSTER).time for name in ("all_gather", "reduce_scatter")
    ]
    step = ic.data_parallel("4 GB", 1, CLUSTER, sharded=True, layers=8)
    assert step.communication_time == pytest.approx(8 * (2 * layer[0] + layer[1]))


def test_steps_between_syncs_share_one_all_reduce():
    every, eighth = (ic.data_parallel("4 GB", 1, CLUSTER, sync_every=n) for n in (1, 8))
    assert eighth.communication_time == pytest.approx(every.communication_time / 8)
    assert eighth.overhead < every.overhead


def test_overhead_is_apart_from_the_network_and_can_be_set():
    slow, fast = (
        ic.data_parallel("1 GB", 1, CLUSTER.replace(network=each)) for each in ("tcp-25", "ib-ndr")
    )
    assert slow.overhead == fast.overhead > 0
    assert sum(fast.breakdown.values()) == pytest.approx(fast.time)
    for given in ("50 ms", "5%"):
        step = ic.data_parallel("1 GB", 1, CLUSTER, overhead=given)
        assert step.time == pytest.approx(1.05 + step.communication_time)


def test_overhead_agrees_with_short_steps_and_with_long_ones():
    """Published steps of 0.1 to 1 s scale at about 0.93; long steps on 512 GPUs lose under 2%."""
    assert 0.9 < ic.data_parallel(8, 0.3, ic.Cluster("dgx-a100", 4)).acceleration_ratio < 0.96
    assert ic.data_parallel(8, 10, ic.Cluster("dgx-a100", 64)).overhead < 0.02 * 10


def test_the_range_holds_the_time_and_narrows_with_a_known_overhead():
    fitted, known = (ic.data_parallel("1 GB", 1, CLUSTER, overhead=each) for each in (None, 0.05))
    assert fitted.interval[0] < fitted.time < fitted.interval[1]
    assert 0 < known.interval[1] - known.interval[0] < fitted.interval[1] - fitted.interval[0]


def test_a_preset_is_the_same_in_the_function_and_the_explorer():
    explorer = ic.widgets.scaling(workload="resnet-50", cluster=CLUSTER)
    step = ic.data_parallel(workload="resnet-50", cluster=CLUSTER)
    assert step.all_reduce.size == pytest.approx(25.6e6 * 4, rel=0.01)
    assert explorer.result.time == pytest.approx(step.time, rel=0.005)


def test_a_step_takes_at_least_its_loading_time():
    step = ic.data_parallel("1 MB", 1, CLUSTER, input_time=3)
    assert (step.time, step.bottleneck) == (3, "data loading")


@pytest.mark.parametrize("overlap", [0, 0.5, 1])
def test_required_bandwidth_gives_the_target(overlap):
    needed = ic.required_bandwidth("16 GB", 1, CLUSTER, overlap=overlap, bucket_size="1 GB")
    cluster = CLUSTER.replace(network=ic.link("ib-ndr").replace(bandwidth=needed / 8))
    assert ic.data_parallel(
        "16 GB", 1, cluster, overlap=overlap, bucket_size="1 GB", overhead=0
    ).acceleration_ratio == pytest.approx(0.9, rel=1e-6)


def test_overlap_moves_the_answer_about_tenfold():
    none, full = ic.required_bandwidth("4 GB", 1, CLUSTER, overlap=[0, 1], bucket_size=None)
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
    with refused("out-of-reach", why):
        ic.required_bandwidth(size, compute, cluster)


@pytest.mark.parametrize("size", ["7B", "7 B", "1.5B", "70b", ["14 GB", "7B"]])
@pytest.mark.parametrize("function", [ic.data_parallel, ic.required_bandwidth])
def test_a_count_of_parameters_is_not_taken_for_bytes(function, size):
    with refused("ambiguous", field="gradient_size"):
        function(size, "1 s", ic.Cluster("dgx-h100", 2))


def test_buckets_too_small_for_the_target_warn_and_give_the_answer_for_one_message():
    with pytest.warns(UserWarning, match="bucket_size"):
        needed = ic.required_bandwidth("16 GB", 1, CLUSTER)
    assert needed == pytest.approx(ic.required_bandwidth("16 GB", 1, CLUSTER, bucket_size=None))


def test_an_overhead_in_percent_follows_the_compute_to_other_sizes():
    job = {"scaling": "strong", "overhead": "5%"}
    moved = ic.data_parallel("4 GB", 10, CLUSTER, **job).on_nodes([2, 64])
    assert moved.overhead == pytest.approx(0.05 * moved.compute_time)
    direct = ic.data_parallel("4 GB", 10, CLUSTER, nodes=[2, 64], **job)
    assert moved.time == pytest.approx(direct.time)
