"""Logs from public trackers, with the right answers of `samples/reports/index.csv`."""

import json

import pytest

import icmodel as ic
from icmodel.cli import main
from tests.notes import noted


@pytest.fixture
def report(shared, capsys):
    def diagnose(command):
        name, *options = command.split()
        main(["diagnose", str(shared / "samples/reports" / name), *options, "--json"])
        return json.loads(capsys.readouterr().out)

    return diagnose


def only_run(report):
    [run] = report["runs"]
    return run


def causes(run):
    return [cause["name"] for cause in run["causes"]]


@pytest.mark.parametrize(
    ("command", "measured"),
    [
        ("osu-host.log --node gh200-4gpu", None),
        ("ring-a.log --node dgx-a100 --nics-per-node 4", 88e9),
        ("json-g4-2nodes.json --node dgx-a100", None),
        ("lat-64k.log --node dgx-a100", None),
        ("lat-2b.log --node dgx-a100", None),
        ("lat-duration.log --node dgx-h200", 1.90e-6),
        ("h20.log --node hgx-h20", None),
        ("h20.log", None),
        ("spark.log --node dgx-spark", None),
        ("gb200-racks-3.log --node gb200-nvl72 --domain-gpus 4", None),
        ("gpu-h800.log", None),
        ("bw-bidir.log --node dgx-h200 --nodes 2", None),
    ],
)
def test_healthy_machines(report, command, measured):
    run = only_run(report(command))
    assert run["verdict"] == "healthy"
    assert set(causes(run)) <= {"NCCL settings"}
    assert measured is None or run["measured"] == pytest.approx(measured, rel=0.01)


@pytest.mark.parametrize(
    ("name", "node", "doubt"),
    [
        ("racks-20.log", "gb200-nvl72", ("larger-than-measured",)),
        ("gb200-racks-3.log", "gb200-nvl72", ("domain-assumed", "1 NVLink domain")),
        ("gpu-h800.log", "dgx-h100", ("other-gpu", "NVIDIA H800")),
        ("gpu-h100-pcie.log", "dgx-h100", ("other-gpu", "NVIDIA H100 PCIe")),
        ("p2p-a.log", "pcie-rtx3090", ("other-gpu",)),
    ],
)
def test_a_doubt_is_told_and_is_no_accusation(report, shared, name, node, doubt):
    found = report(f"{name} --node {node}")
    assert found["verdict"] == "inconclusive"
    runs = ic.read_benchmarks(shared / "samples/reports" / name)
    for run, printed in zip(runs, found["runs"], strict=True):
        caveats = ic.diagnose(run, ic.Cluster(node)).caveats
        assert noted([note for note in caveats if note in printed["caveats"]], *doubt)


def test_separate_racks_are_the_first_explanation(report):
    [first, *_] = only_run(report("gb200-racks-3.log --node gb200-nvl72"))["causes"]
    assert first["name"] == "separate NVLink domains"
    assert "domain_gpus=4" in first["check"]


def test_a_test_from_gpu_memory_has_gpudirect(report):
    run = only_run(report("bw-use-cuda.log --node pcie-a100 --network ib-hdr"))
    assert causes(run)[0] == "a NIC across NUMA nodes"
    assert "GPUDirect RDMA off" not in causes(run)


def test_the_variable_that_holds_a_run_back_is_named(report):
    run = only_run(report("nvls-off.log --node dgx-h100 --network roce-400"))
    assert run["verdict"] != "degraded"
    assert "NCCL_NVLS_ENABLE=0" in run["causes"][0]["evidence"]


def test_forced_rings_leave_only_the_slow_hosts(report):
    found = report("ring-pairs.log --node dgx-a100 --nics-per-node 4")
    assert found["suspect_hosts"] == ["node01", "node05", "node06"]


def test_sockets_in_a_log_without_a_table(report):
    run = only_run(report("info-a.log --node dgx-h100 --nodes 2"))
    assert (run["verdict"], causes(run)[0]) == ("degraded", "socket fallback")


def test_json_keeps_its_nodes_and_its_cpu_times(report):
    run = only_run(report("json-g4-2nodes.json --node dgx-a100"))
    assert run["cluster"].startswith("2 x dgx-a100 (8 GPUs)")
    assert only_run(report("json-cputime.json --node dgx-h100"))["measured"] > 0


def test_a_latency_behind_a_rank_prefix(report):
    run = only_run(report("lat-prefix.log --node dgx-h200"))
    assert run["measured"] == pytest.approx(14.32e-6)


def test_the_slow_direction_of_a_slot_is_pointed_out(report):
    runs = report("nvbw-b.log --node dgx-h100")["runs"]
    slowest = min(runs, key=lambda run: run["efficiency"])
    assert slowest["verdict"] != "healthy"
    assert slowest["measured"] == pytest.approx(35e9, rel=0.03)
    assert slowest["expected"] == pytest.approx(53e9, rel=0.06)
