import numpy as np
import pytest

import icmodel as ic
from tests.formats.logs import SIZES, TIMES_US, nccl_log
from tests.notes import codes, refused

PAIR = ic.Cluster("dgx-h100", 2)
SLOW = [time * 3 for time in TIMES_US]


def cause_names(result):
    return {cause.name for cause in result.causes}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Using network Socket", "socket fallback"),
        ("Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0", "GPUDirect RDMA off"),
        ("NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB ; OOB eth0", "fewer NICs than installed"),
        ("Channel 00 : 0[0] -> 1[1] via SHM/direct/direct", "no peer-to-peer"),
    ],
)
def test_the_logs_own_lines_come_first(line, cause):
    result = ic.diagnose(nccl_log(SLOW, info=[line]), PAIR)
    assert (result.verdict, result.causes[0].name, result.causes[0].in_log) == (
        "degraded",
        cause,
        True,
    )
    assert "causes-alike" not in codes(result.caveats)


def test_the_log_also_rules_causes_out():
    log = nccl_log(SLOW, info=["Using network IB", "x via NET/IB/0/GDRDMA"])
    names = cause_names(ic.diagnose(log, PAIR))
    assert "ACS or IOMMU" in names
    assert not names & {"socket fallback", "GPUDirect RDMA off"}


def test_a_bare_number_cannot_separate_causes():
    result = ic.diagnose(size="1 GiB", busbw="217 GB/s", cluster=PAIR.replace(network="roce-400"))
    assert {"ACS or IOMMU", "ECMP collisions", "a NIC across NUMA nodes"} <= cause_names(result)
    assert result.caveats[-1].code == "causes-alike"


@pytest.mark.parametrize(
    ("log", "cluster", "word"),
    [
        (nccl_log(), PAIR.replace(nodes=4), "16 ranks"),
        (nccl_log(), PAIR.replace(nics_per_node=1), "physically possible"),
        (nccl_log(SLOW), PAIR.replace(node="dgx-a100"), "H100"),
    ],
    ids=["ranks", "speed", "gpu"],
)
def test_contradictions(log, cluster, word):
    result = ic.diagnose(log, cluster)
    assert result.verdict == "inconclusive"
    assert word in result.contradictions[0]


def test_wrong_results_small_sizes_and_split_groups():
    assert ic.diagnose(nccl_log(), PAIR).verdict == "healthy"
    assert ic.diagnose(nccl_log(wrong=1), PAIR).causes[0].name == "wrong results"
    small = ic.Benchmark("all_reduce", [1024], ["30 us"])
    assert ic.diagnose(small, PAIR).verdict == "inconclusive"
    one_nic_each = nccl_log([30 + size / 48e3 for size in SIZES], groups=8)
    assert ic.diagnose(one_nic_each, PAIR).verdict == "healthy"


@pytest.mark.parametrize(
    ("sample", "cluster", "verdict", "cause"),
    [
        (
            "16-tcp*",
            ic.Cluster("hgx-a100-4gpu", 8, network="slingshot-11"),
            "degraded",
            "socket fallback",
        ),
        (
            "17-gdr*",
            ic.Cluster("pcie-a100", 2, gpus_per_node=1, network="ib-hdr"),
            "degraded",
            "GPUDirect RDMA off",
        ),
        ("08-info*", ic.Cluster("hgx-h100-4gpu", 2), "healthy", None),
        ("19-single*", ic.Cluster("dgx-h100", gpus_per_node=1), "inconclusive", None),
        ("24-ib*", PAIR.replace(network="roce-400"), "healthy", None),
        ("23-ib*", PAIR.replace(network="roce-400"), "degraded", "a link at lower width or rate"),
    ],
)
def test_real_logs(shared, sample, cluster, verdict, cause):
    result = ic.diagnose(next((shared / "samples/benchmarks").glob(sample)), cluster)
    assert (result.verdict, result.causes[0].name if result.causes else None) == (verdict, cause)


def test_the_host_that_is_slow_with_every_partner_ranks_first():
    logs = [
        nccl_log(SLOW if "c" in pair else TIMES_US, pair) for pair in ("ab", "bc", "cd", "da", "ce")
    ]
    hosts = ic.rank_hosts("".join(logs), PAIR)
    assert hosts.filter("suspect")["host"].to_list() == ["c", "e"]  # e only ever ran with c


def test_calibration_recovers_a_known_fault_and_reaches_training():
    truth = PAIR.replace(calibration=ic.Calibration(network_bandwidth=0.3, network_latency=2))
    sizes = [4**n for n in range(3, 17)]
    found = ic.calibrate(ic.Benchmark("all_reduce", sizes, ic.all_reduce(sizes, truth).time), PAIR)
    assert found.calibration.network_bandwidth == pytest.approx(0.3, rel=0.1)
    assert found.calibration.network_latency == pytest.approx(2, rel=0.1)
    plan = ic.Plan(seq_len=4096, global_batch=64, zero=3)
    slowed = ic.training_step("llama3-8b", found.replace(nodes=8), plan)
    usual = ic.training_step("llama3-8b", PAIR.replace(nodes=8), plan)
    assert slowed.time > 1.2 * usual.time
    with refused("faster-than-links"):
        ic.calibrate(nccl_log(), PAIR.replace(nics_per_node=1))


@pytest.mark.parametrize(
    ("cluster", "busbw"),
    [
        (ic.Cluster("dgx-a100"), 320e9),
        (ic.Cluster("pcie-l40s"), 35e9),
        (ic.Cluster("dgx-h100", 16, network="roce-400"), 460e9),
    ],
)
def test_without_in_switch_reduction_busbw_cannot_pass_the_link(cluster, busbw):
    result = ic.diagnose(size="8 GiB", busbw=busbw, cluster=cluster)
    assert "physically possible" in result.contradictions[0]


def test_calibration_refuses_runs_of_another_machine_or_unit():
    with refused("other-gpu"):
        ic.calibrate(nccl_log(SLOW), PAIR.replace(node="dgx-a100"))
    with pytest.raises(ic.InputError, match="units"):
        ic.calibrate(ic.Benchmark("all_reduce", ["1 GiB"], [4000]), PAIR)


@pytest.mark.parametrize(
    ("slowdowns", "efficiency"), [([2], 1 / 2), ([2, 4], 3 / 8), ([1, 5, 2], 1 / 2)]
)
def test_the_explanation_ends_at_the_median_share(slowdowns, efficiency):
    sizes = [2**30, 2**31, 2**32][: len(slowdowns)]
    expected = ic.all_reduce(sizes, PAIR).time
    result = ic.diagnose(ic.Benchmark("all_reduce", sizes, expected * slowdowns), PAIR)
    explanation = result.explain()
    last = explanation.steps[-1]
    assert explanation.value == pytest.approx(efficiency)
    assert last.formula(**last.arguments) == pytest.approx(efficiency)
    assert any(np.allclose(step.value, expected[-1]) for step in explanation.steps)
    assert set(last.terms) == {"T_model", "T_measured"}


def test_the_explanation_of_one_link_and_of_one_rank():
    on_tcp = PAIR.replace(network="tcp-100")  # of which the host moves 3.2 GB/s
    link_test = ic.diagnose(ic.Benchmark("pt2pt_bw", "1.6 GB", "1 s"), on_tcp).explain()
    assert [step.value for step in link_test.steps] == pytest.approx([1.6 / 3.2, 0.5])
    alone = ic.Cluster("dgx-h100", gpus_per_node=1)
    assert ic.diagnose(ic.Benchmark("all_reduce", "1 GB", "1 ms"), alone).explain().steps == ()


def test_a_fault_is_suspected_only_where_the_family_can_have_it():
    on_sockets = nccl_log([time * 100 for time in TIMES_US], info=["Using network Socket"])
    assert "socket fallback" in cause_names(ic.diagnose(on_sockets, PAIR))
    on_tcp = PAIR.replace(network="tcp-100")
    assert "socket fallback" not in cause_names(ic.diagnose(on_sockets, on_tcp))

    unmanaged = nccl_log(SLOW, hosts="a", info=["system not yet initialized"])
    assert "Fabric Manager not running" in cause_names(
        ic.diagnose(unmanaged, PAIR.replace(nodes=1))
    )
    xgmi = ic.node("dgx-h100").replace(link=ic.link("nvlink4").replace(family="xgmi"))
    assert cause_names(ic.diagnose(unmanaged, ic.Cluster(xgmi))) == {
        "a link at lower width or rate"
    }


def test_a_test_of_one_link_is_not_blamed_on_nccl():
    slow = ic.Benchmark("rdma_write", "1 MiB", "500 us", nodes=2)  # 2 GB/s of 50
    assert cause_names(ic.diagnose(slow, PAIR)) == {"a link at lower width or rate"}
