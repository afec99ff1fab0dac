"""A run is judged with its own settings, GPU, buffers and racks."""

import pytest

import icmodel as ic
from tests.formats.logs import SIZES, TIMES_US, nccl_log
from tests.notes import noted, refused

PAIR = ic.Cluster("dgx-h100", 2)
SLOW = [time * 3 for time in TIMES_US]
RING_US = ic.all_reduce(SIZES, PAIR, algorithm="ring").time * 1e6


def cause_names(result):
    return [cause.name for cause in result.causes]


@pytest.mark.parametrize(
    ("log", "settings"),
    [
        ("$ mpirun -x NCCL_ALGO=Ring all_reduce_perf -e 1G\n" + nccl_log(RING_US), None),
        (nccl_log(RING_US, info=["NCCL_ALGO set by environment to Ring"]), None),
        (nccl_log(RING_US), "NCCL_ALGO=Ring"),
    ],
    ids=["command line", "INFO line", "argument"],
)
def test_a_forced_ring_is_judged_as_a_ring(log, settings):
    result = ic.diagnose(log, PAIR, settings=settings)
    assert (result.verdict, result.efficiency) == ("healthy", pytest.approx(1, rel=0.01))
    assert "NCCL_ALGO=Ring" in result.causes[0].evidence


def test_a_forced_ring_is_no_excuse_for_a_slow_ring():
    log = nccl_log(RING_US * 2, info=["NCCL_ALGO set by environment to Ring"])
    assert ic.diagnose(log, PAIR).verdict == "degraded"


def test_a_bare_figure_of_a_healthy_ring_is_told_so_first():
    half_the_nics = ic.Cluster("dgx-a100", 2, nics_per_node=4)
    result = ic.diagnose(size="2 GiB", busbw="95 GB/s", cluster=half_the_nics)  # 4 x 25 GB/s
    assert (result.verdict, cause_names(result)[0]) == ("inconclusive", "a healthy ring")


@pytest.mark.parametrize(
    ("line", "is_excused"), [("NCCL version 2.21.5+cuda12.4", True), ("Using network IB", False)]
)
def test_nccls_info_lines_would_have_told_of_a_ring(line, is_excused):
    node = ic.Cluster("dgx-h100")
    ring = ic.all_reduce("8 GiB", node, algorithm="ring").time
    result = ic.diagnose(ic.Benchmark("all_reduce", "8 GiB", ring, evidence=(line,)), node)
    assert ("a healthy ring" in cause_names(result)) == is_excused


def test_settings_that_turn_the_network_off_are_not_a_clean_bill():
    on_sockets = ic.all_reduce(SIZES, PAIR, settings="NCCL_IB_DISABLE=1").time * 1e6
    log = nccl_log(on_sockets, info=["NCCL_IB_DISABLE set by environment to 1."])
    result = ic.diagnose(log, PAIR)
    assert result.verdict == "inconclusive"
    assert "NCCL_IB_DISABLE=1" in result.causes[0].evidence


@pytest.mark.parametrize(
    ("device", "node"),
    [
        ("NVIDIA H100 80GB HBM3", "dgx-h100"),
        ("NVIDIA H800", "hgx-h800"),
        ("NVIDIA H20", "hgx-h20"),
        ("NVIDIA H200", "dgx-h200"),
        ("NVIDIA A100-SXM4-40GB", "dgx-a100"),
        ("NVIDIA A100 80GB PCIe", "pcie-a100"),
        ("NVIDIA GeForce RTX 4090", "pcie-rtx4090"),
    ],
)
def test_the_machine_is_assumed_from_the_logs_gpu(device, node):
    log = nccl_log([time * 100 for time in TIMES_US], hosts="a").replace("NVIDIA H100", device)
    result = ic.diagnose(log)
    assert noted(result.caveats[:1], "machine-assumed", f"1 x {node}")
    assert not result.contradictions
    assert bool(ic.diagnose(log, ic.Cluster("dgx-h100")).contradictions) == (node != "dgx-h100")


def test_without_a_known_gpu_the_machine_is_asked_for():
    with refused("machine-unknown", "Z9000"):
        ic.diagnose(nccl_log().replace("NVIDIA H100", "Z9000"))


@pytest.mark.parametrize(("latency", "verdict"), [("1.9 us", "healthy"), ("40 us", "degraded")])
def test_a_latency_test_is_judged_as_latency(latency, verdict):
    result = ic.diagnose(ic.Benchmark("rdma_write", 2, latency, is_latency=True), PAIR)
    assert result.verdict == verdict
    assert "B/s" not in result.summary


def test_host_memory_is_never_set_against_nvlink_or_gpudirect():
    inside = ic.Benchmark("pt2pt_bw", "4 MiB", "400 us", nodes=1, buffers="host")  # 10 GB/s
    assert ic.diagnose(inside, PAIR).verdict == "healthy"
    assert ic.diagnose(inside.replace(buffers="device"), PAIR).verdict == "degraded"
    across = ic.Benchmark("rdma_write", "4 MiB", "200 us", nodes=2, buffers="host")  # 21 of 50
    result = ic.diagnose(across, PAIR)
    assert result.verdict == "degraded"
    assert "GPUDirect RDMA off" not in cause_names(result)


def test_a_matrix_is_judged_by_its_slowest_pair():
    pairs = ((0, 1), (1, 0), (0, 2), (2, 0))
    times = [1 / rate for rate in (375, 375, 375, 120)]
    run = ic.Benchmark("peer_copy", ["1 GB"] * 4, times, pairs=pairs, peer_to_peer=True)
    result = ic.diagnose(run, ic.Cluster("dgx-h100"))
    assert result.verdict == "degraded"
    assert "120 GB/s against" in result.summary
    assert "GPU 2 to GPU 0" in result.summary
    assert "GPU 2 to GPU 0" in ic.charts.diagnosis(result).to_json()


def test_racks_excuse_a_run_only_until_the_user_gives_the_domain():
    rack = ic.Cluster("gb200-nvl72", 4)
    apart = ic.all_reduce("8 GiB", rack.replace(domain_gpus=4)).busbw
    result = ic.diagnose(size="8 GiB", busbw=apart, cluster=rack)
    assert (result.verdict, cause_names(result)[0]) == ("inconclusive", "separate NVLink domains")
    one_domain = rack.replace(domain_gpus=16)
    assert ic.diagnose(size="8 GiB", busbw=apart, cluster=one_domain).verdict == "degraded"


def test_channels_without_gdrdma_beside_others_mean_one_nic():
    lines = [
        "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0/GDRDMA",
        "Channel 01/0 : 1[1] -> 9[1] [send] via NET/IB/1",
    ]
    first = ic.diagnose(nccl_log(SLOW, info=lines), PAIR).causes[0]
    assert (first.name, first.in_log) == ("GPUDirect RDMA off", True)
    assert "one NIC lacks it" in first.evidence


@pytest.mark.parametrize(
    "line",
    [
        "GPU Direct RDMA Disabled for GPU 7000 / HCA 4 (distance 7 > 4)",
        "NVLS multicast support is not available on dev 0",
    ],
)
def test_lines_that_healthy_nodes_print_are_no_evidence(line):
    result = ic.diagnose(nccl_log(SLOW, info=[line]), PAIR)
    logged = {cause.name for cause in result.causes if cause.in_log}
    assert logged <= {"NCCL settings"}


@pytest.mark.parametrize(
    ("network", "verdict", "causes"),
    [("Socket", "degraded", ["socket fallback"]), ("IB", "inconclusive", [])],
)
def test_a_log_without_a_table(network, verdict, causes):
    log = f"a:7:7 [0] NCCL INFO Using network {network}\n" * 2
    result = ic.diagnose(log, PAIR)
    assert (result.verdict, cause_names(result), result.efficiency) == (verdict, causes, None)
    with refused("no-table"):
        ic.charts.diagnosis(result)


def test_a_crash_after_some_rows_is_not_healthy():
    result = ic.diagnose(nccl_log() + "b: Test NCCL failure common.cu:1005\n", PAIR)
    assert (result.verdict, cause_names(result)[0]) == ("inconclusive", "a failed run")


@pytest.mark.parametrize(("buffers", "rate"), [("device", 48e9), ("host", 6e9)])
def test_a_link_test_that_may_have_crossed_the_network_is_left_open(buffers, rate):
    run = ic.Benchmark("pt2pt_bw", 2**22, 2**22 / rate, ranks=2, buffers=buffers)
    result = ic.diagnose(run, ic.Cluster("dgx-h100"))
    assert (result.verdict, cause_names(result)[0]) == ("inconclusive", "a run between two nodes")


def test_a_link_test_between_a_racks_trays_may_use_nvlink_or_a_nic():
    for rate in (48e9, 480e9):
        run = ic.Benchmark("pt2pt_bw", 2**22, 2**22 / rate, nodes=2, buffers="device")
        assert ic.diagnose(run, ic.Cluster("gb200-nvl72")).verdict == "healthy"


def test_a_collective_in_host_memory_accuses_no_link():
    run = ic.Benchmark("all_reduce", "1 GiB", "1 s", buffers="host")
    result = ic.diagnose(run, ic.Cluster("dgx-h100"))
    assert (result.verdict, result.causes) == ("inconclusive", ())


def test_a_guessed_network_gives_way_to_the_logs_provider_or_to_a_clouds():
    on_aws = ic.Cluster("dgx-a100", 2, network="efa-v1", nics_per_node=4)
    time = ic.all_reduce("8 GiB", on_aws).time
    run = ic.Benchmark("all_reduce", "8 GiB", time, ranks=16, device="NVIDIA A100-SXM4-80GB")
    result = ic.diagnose(run)
    assert result.verdict == "inconclusive"
    assert "another network than assumed" in cause_names(result)
    told = run.replace(evidence=("NET/OFI Selected Provider is efa (found 4 nics)",))
    assert ic.diagnose(told).efficiency == pytest.approx(1)
    assert ic.diagnose(run, ic.Cluster("dgx-a100", 2)).verdict == "degraded"


@pytest.mark.parametrize(
    ("line", "verdict"), [("MNNVL 0", "healthy"), ("MNNVL 1 cliqueSize 16", "degraded")]
)
def test_the_log_tells_its_nvlink_domain(line, verdict):
    rack = ic.Cluster("gb200-nvl72", 4)
    apart = ic.all_reduce("8 GiB", rack.replace(domain_gpus=4)).time
    run = ic.Benchmark("all_reduce", "8 GiB", apart, evidence=(line,))
    assert ic.diagnose(run, rack).verdict == verdict


def test_a_logged_nvlink_domain_does_not_make_the_users_cluster_a_guess():
    run = ic.Benchmark("all_reduce", "8 GiB", "50 ms", ranks=16, evidence=("MNNVL 0",))
    given = ic.diagnose(run, ic.Cluster("gb200-nvl72", 4))
    assert (given.cluster.domain_gpus, given.is_machine_assumed) == (4, False)
    guessed = ic.diagnose(run.replace(device="NVIDIA GB200"))
    assert guessed.is_machine_assumed
    assert noted(guessed.caveats, "machine-assumed")
