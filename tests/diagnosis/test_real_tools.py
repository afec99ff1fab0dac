"""Verdicts on what the tools really print: hangs, sums, mixed buffers and guessed machines."""

import csv
import io
import json

import numpy as np
import pytest

import icmodel as ic
from icmodel.cli import main
from tests.formats.logs import nccl_log
from tests.notes import refused
from tests.widgets.driving import download, text_of

PAIR = ic.Cluster("dgx-h100", 2)
FOOTER = "# Out of bounds values : 0 OK\n"


def sweep(hosts, *, rows=14, footer=FOOTER, slower=1, cluster=PAIR, per_thread=1):
    """A log of all_reduce_perf from 1 MiB to 8 GiB, with its first rows."""
    ranks = 8 * len(hosts)
    lines = [
        "# Collective test starting: all_reduce_perf",
        f"# nThread 1 nGpus {per_thread} minBytes 1048576 maxBytes {2**33} step: 2(factor)",
        *(
            f"#  Rank {rank} Group 0 Pid 1 on {hosts[rank // 8]} device {rank % 8} [0x1] NVIDIA "
            "H100"
            for rank in range(ranks)
        ),
        "#  size count type redop root time algbw busbw #wrong",
    ]
    for size in (2 ** (20 + power) for power in range(rows)):
        time = ic.all_reduce(size, cluster).time * (slower(size) if callable(slower) else slower)
        algbw = size / time / 1e9
        busbw = algbw * 2 * (ranks - 1) / ranks
        lines.append(f"{size} {size // 4} float sum -1 {time * 1e6:.2f} {algbw:.2f} {busbw:.2f} 0")
    return "\n".join(lines) + "\n" + footer


def batch(**of_the_last_host):
    pairs = [(a, b) for a in "abcde" for b in "abcde" if a < b]
    return [sweep(pair, **(of_the_last_host if "e" in pair else {})) for pair in pairs]


def command(capsys, *arguments):
    code = main(["diagnose", "--json", *map(str, arguments)])
    return code, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("log", "status"),
    [
        ({}, "finished"),
        ({"footer": ""}, "finished"),
        ({"rows": 9}, "finished"),
        ({"rows": 9, "footer": "... (hangs here)\n"}, "hung"),
        ({"rows": 13, "footer": ""}, "hung"),
        ({"rows": 0, "footer": ""}, "hung"),
        ({"rows": 9, "footer": "srun: error: b: tasks 8-15: Killed\n"}, "crashed"),
    ],
)
@pytest.mark.parametrize("after", [0, 1])
def test_how_a_run_ended(log, status, after):
    frame = ic.studies.diagnose_runs(sweep("ab", **log) + sweep("ab") * after)
    assert sorted(frame["status"]) == sorted([status] + ["finished"] * after)
    assert (frame["verdict"] == "healthy").equals(frame["status"] == "finished", check_names=False)


def test_a_sweep_that_nccl_tests_shortens_for_memory_has_not_hung():
    reduced = "# Reducing maxBytes to 3000000000 due to memory limitation\n#  size"
    log = sweep("ab", rows=12, footer="").replace("#  size", reduced)
    assert ic.diagnose(log).verdict == "healthy"


@pytest.mark.parametrize("rows", [0, 9])
def test_a_host_that_hangs_every_run_is_the_suspect(rows):
    hosts = ic.rank_hosts(batch(rows=rows, footer=""))
    assert hosts.filter("suspect").select("host", "failed_runs").rows() == [("e", 4)]


def test_a_hang_stays_with_a_run_that_was_read():
    [run] = ic.read_benchmarks(sweep("ab", rows=11, footer=""))
    assert (run.has_hung, ic.diagnose(run).verdict) == (True, "inconclusive")


def test_hccl_test_has_hung_below_its_largest_size():
    log = (
        "the minbytes is 8192, maxbytes is 67108864, iters is 20, warmup_iters is 5\n"
        "data_size(Bytes): | avg_time(us): | alg_bandwidth(GB/s): | check_result:\n"
        "8388608 | 200 | 39.06 | success\n16777216 | 400 | 39.06 | success\n"
    )
    assert ic.read_benchmarks(log)[0].has_hung
    assert not ic.read_benchmarks(log.replace("67108864", "16777216"))[0].has_hung


def copies(name, description, figure, other=None):
    return (
        f"nvbandwidth Version: v0.5\nDevice 0: NVIDIA H800\nDevice 1: NVIDIA H800\n"
        f"Running {name}.\nmemcpy {description} bandwidth (GB/s)\n"
        f"   0   1\n0 N/A {figure:.2f}\n1 {other or figure:.2f} N/A\n"
    )


@pytest.mark.parametrize("arrow", ["->", "<-", "<->"])
@pytest.mark.parametrize("way", ["read", "write"])
def test_kernels_print_the_sum_of_both_directions(way, arrow):
    test = f"device_to_device_bidirectional_memcpy_{way}_sm", f"SM GPU(row) {arrow} GPU(column)"
    whole = ic.diagnose(copies(*test, 327))
    assert (whole.verdict, whole.measured) == ("healthy", pytest.approx(163.5e9))
    assert ic.diagnose(copies(*test, 327, other=164)).verdict == "degraded"


def link_test(gigabytes, title="MPI-CUDA Bandwidth", ends="DD"):
    buffers = f"# Send Buffer on {ends[0]} and Receive Buffer on {ends[1]}"
    return f"# OSU {title} Test v7\n{buffers}\n# Size Bandwidth (MB/s)\n4194304 {gigabytes * 1e3}\n"


@pytest.mark.parametrize(
    ("log", "cluster"),
    [
        (copies("device_to_device_memcpy_write_ce", "CE GPU(row) <- GPU(column)", 160, 230), None),
        (copies("host_to_device_memcpy_ce", "CE CPU(row) -> GPU(column)", 80), None),
        (link_test(54), PAIR),
        (link_test(500), ic.Cluster("dgx-h100")),
        (link_test(70, ends="HD"), ic.Cluster("dgx-h100")),
        (link_test(900, ends="HH"), ic.Cluster("dgx-h100")),
        ("# OSU MPI Latency Test v7\n# Size Latency (us)\n8 0.01\n", PAIR),
    ],
)
def test_no_impossible_speed_is_healthy(log, cluster):
    result = ic.diagnose(log, cluster)
    assert (result.verdict, len(result.contradictions)) == ("inconclusive", 1)


@pytest.mark.parametrize("ends", ["HD", "DH"])
def test_one_end_in_host_memory_crosses_pcie(ends):
    node = ic.Cluster("dgx-a100")
    whole, half = (ic.diagnose(link_test(rate, ends=ends), node) for rate in (24, 12))
    assert (whole.verdict, half.verdict) == ("healthy", "degraded")
    assert whole.expected == pytest.approx(0.8 * 31.5e9, rel=0.02)


@pytest.mark.parametrize(
    ("link", "gigabits"), [("ib-hdr100", 100), ("ib-ndr200", 200), ("pcie1", 32), ("pcie2", 64)]
)
def test_narrow_and_old_links_have_ids(link, gigabits):
    assert ic.link(link).bandwidth * 8 == gigabits * 1e9


@pytest.mark.parametrize(
    ("link", "switch", "ports"), [("ib-hdr100", "qm8700", 80), ("ib-ndr200", "qm9700", 128)]
)
def test_a_switch_takes_twice_as_many_ports_of_half_width(link, switch, ports):
    fabric = ic.design_fabric(512, link=link)
    assert (fabric.switch.id, fabric.radix) == (switch, ports)
    assert 0 < fabric.cost < ic.design_fabric(512, switch).cost


def write_bw(gigabits, *, headers=1):
    rule = "-" * 80 + "\n"
    banner = f"{rule}   RDMA_Write BW Test\n Dual-port : OFF  Device : mlx5_0\n{rule}"
    header = " #bytes  #iterations  BW peak[Gb/sec]  BW average[Gb/sec]  MsgRate[Mpps]\n"
    above = {1: banner + header, 2: banner + 2 * header, 3: 2 * (banner + header)}[headers]
    return f"{above} 65536  5000  {gigabits}  {gigabits}  0.7\n{rule}"


@pytest.mark.parametrize("headers", [1, 2, 3])
def test_a_test_of_one_link_needs_only_its_network(headers, tmp_path, capsys):
    log = tmp_path / "bw.log"
    log.write_text(write_bw(196.5, headers=headers))
    assert command(capsys, log, "--network", "ib-ndr200")[0] == 0
    assert command(capsys, log, "--network", "ib-ndr")[0] == 1
    code, told = command(capsys, log)  # a whole HDR port, or half of an NDR one
    [run] = told["runs"]
    assert (code, run["is_machine_assumed"]) == (2, True)
    assert run["efficiency"] == pytest.approx(1, abs=0.02)


UCX_HEADER = """\
+--------------+--------------+------------------------------+---------------------+-------+
|              |              |       overhead (usec)        |   bandwidth (MB/s)  |  message rate |
|    Stage     | # iterations | 50.0%ile | average | overall |  average |  overall |  average  |
"""
UCX_BOX = """\
Accepted connection from 192.0.2.7:4616
| API:          protocol layer    |
| Test:         tag match bandwidth   |
| Send memory:  cuda     |
| Recv memory:  cuda     |
| Message size: 1048576   |
"""
UCX_ROWS = """\
[thread 0]   622   0.240  30.000  30.000   33333.33   33333.33   33333   33333
Final:      1000   0.240  21.000  22.222   47619.05   45000.00   47619   45000
"""


@pytest.mark.parametrize(
    ("text", "nodes", "buffers"),
    [
        (UCX_HEADER + UCX_BOX + UCX_ROWS, 2, "device"),
        (UCX_BOX + UCX_HEADER + UCX_ROWS, 2, "device"),
        (UCX_HEADER + UCX_ROWS, None, None),
        ("$ ucx_perftest localhost -t tag_bw -m cuda,host\n" + UCX_HEADER + UCX_ROWS, 1, "mixed"),
        (
            "$ ucx_perftest 192.0.2.7 -t tag_bw -v\n"
            "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
            "1000,0.240,21.000,22.222,47619.05,45000.00,47619,45000\n",
            2,
            "host",
        ),
    ],
)
def test_ucx_perftest(text, nodes, buffers):
    for run in (runs := ic.read_benchmarks(text * 2)):
        assert (run.collective, run.nodes, run.buffers) == ("pt2pt_bw", nodes, buffers)
        assert run.sizes[0] == pytest.approx(2**20, rel=1e-4)
        assert run.algbw[0] == pytest.approx(45_000 * 2**20)
    assert len(runs) == 2


def test_ucx_perftest_of_latency():
    row = "Final:  1000000  1.7  1.8  1.802  4.23  4.23  555555  554939\n"
    [run] = ic.read_benchmarks("$ ucx_perftest 192.0.2.7 -t tag_lat\n" + UCX_HEADER + row)
    assert (run.is_latency, run.sizes[0], run.times[0]) == (True, 8, pytest.approx(1.802e-6))
    assert ic.diagnose(run, PAIR).verdict == "healthy"


@pytest.mark.parametrize("node", ["atlas-800t-a2", "mi300x-8gpu"])
@pytest.mark.parametrize("nodes", [1, 4])
@pytest.mark.parametrize("share", [0.02, 0.25, 0.5])
def test_other_vendors_are_not_told_to_run_nvidias_tools(node, nodes, share):
    cluster = ic.Cluster(node, nodes)
    healthy = ic.all_reduce("1 GiB", cluster).time
    run = ic.Benchmark("all_reduce", "1 GiB", healthy / share, wrong=1)
    checks = [cause.check.lower() for cause in ic.diagnose(run, cluster).causes]
    assert len(checks) > 1
    assert not [check for check in checks if "nvidia" in check or "dcgmi" in check]


def test_alltoallv_is_not_a_uniform_all_to_all():
    [run] = ic.read_benchmarks(nccl_log().replace("all_reduce_perf", "alltoallv_perf"))
    assert run.collective == "all_to_allv"
    with refused("not-modelled"):
        ic.diagnose(run, PAIR)


def test_calibration_leaves_a_suspects_runs_out():
    runs = ic.read_benchmarks("".join(batch(slower=2)))
    with pytest.warns(UserWarning, match="e"):
        tuned = ic.calibrate(runs, PAIR)
    before, after = (ic.all_reduce("8 GiB", each).time for each in (PAIR, tuned))
    assert after == pytest.approx(before, rel=0.01)


def test_a_job_does_not_inherit_the_delay_of_one_thread_for_eight_gpus():
    node = ic.Cluster("dgx-h100")
    made = {"cluster": node, "per_thread": 8, "slower": lambda size: 2 if size < 2**28 else 1}
    sizes = np.geomspace(1e3, 1e8, 6)
    tuned = ic.calibrate(sweep("a", **made), node)
    assert ic.all_reduce(sizes, tuned).time == pytest.approx(ic.all_reduce(sizes, node).time, 0.02)
    short = sweep("a", rows=8, **made)
    assert ic.diagnose(short).verdict == "inconclusive"
    assert ic.diagnose(sweep("a", rows=8, **made | {"per_thread": 1})).verdict == "degraded"


def test_the_page_names_hosts_and_rows_and_the_csv_holds_every_run():
    logs = {f"{number}.log": log for number, log in enumerate(batch(rows=9, footer=""))}
    explorer = ic.widgets.diagnosis(logs=logs)
    rows = list(csv.DictReader(io.StringIO(download(explorer, "csv"))))
    assert len(rows) == 6 * 14 + 4 * 9
    assert {row["hosts"] for row in rows if row["status"] == "hung"} == {"a,e", "b,e", "c,e", "d,e"}
    page = text_of(download(explorer, "page"))
    assert all(size in page for size in ("1 MiB", "256 MiB", ",e"))


@pytest.mark.parametrize(
    ("file", "options", "code", "measured", "expected"),
    [
        ("failing/nvbw-sm-read.log", "", 0, 151, 161),
        ("failing/osu-h-d.log", "--node dgx-1-v100 --nodes 1", 1, 4.04, 12.6),
        ("failing/hdr100-bibw.log", "--network ib-hdr100", 0, 12.3, 12.3),
        ("failing/staged-4090.log", "", 0, 22, 22),
        ("failing/b300-h2d.log", "--node dgx-b300", 0, 55.6, 50.4),
        ("failing/ucx-perftest-a.log", "--node hgx-h100-4gpu", 2, 1008, 121),
        ("benchmarks/08-info-interleaved-h100-2x4.log", "", 0, 156, 160),
        ("benchmarks/17-gdr-off-linear-step-a100pcie-2x1.log", "", 1, 5.6, 18),
    ],
)
def test_published_logs(file, options, code, measured, expected, shared, capsys):
    found, told = command(capsys, shared / "samples" / file, *options.split())
    [run] = told["runs"]
    assert (found, run["measured"] / 1e9) == (code, pytest.approx(measured, rel=0.01))
    assert run["expected"] / 1e9 == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(("sample", "node"), [("08", "hgx-h100-4gpu"), ("17", "pcie-a100")])
def test_the_page_shows_the_machine_that_it_guessed(sample, node, shared):
    explorer = ic.widgets.diagnosis(logs=str(shared / f"samples/benchmarks/{sample}-*.log"))
    assert explorer.result.is_machine_assumed
    assert explorer.view.settled["cluster"].server.id == node


def test_the_published_batch_of_hung_runs(shared, capsys):
    code, told = command(capsys, shared / "samples/failing/hung")
    assert (code, told["suspect_hosts"]) == (1, ["gpu05"])
    assert [run["status"] for run in told["runs"]].count("hung") == 4


def test_the_command_tells_how_far_a_run_was_to_go():
    for largest, has_hung in (("8G", True), ("1G", False)):
        [run] = ic.read_benchmarks(f"$ all_reduce_perf -b 1M -e {largest} -f 4\n{nccl_log()}")
        assert run.has_hung == has_hung


@pytest.mark.parametrize(
    ("end", "status"),
    [("", "hung"), ("[1] UCX  ERROR Transport retry count exceeded\n", "crashed")],
)
def test_ucx_perftest_without_its_final_row(end, status):
    log = UCX_HEADER + UCX_BOX + UCX_ROWS.splitlines(keepends=True)[0] + end
    assert ic.studies.diagnose_runs(log, PAIR)["status"].to_list() == [status]


def test_ucx_perftest_to_a_named_host():
    command = "me@n1:~$ ucx_perftest -t tag_bw -m cuda -N n2\n"
    [run] = ic.read_benchmarks(command + UCX_HEADER + UCX_ROWS.replace(" 1000 ", " 1,000 "))
    assert (run.hosts, run.algbw[0]) == (("n1", "n2"), pytest.approx(45_000 * 2**20))


def test_the_slower_of_two_directions_counts():
    def matrix(title, figure):
        name = "device_to_device_bidirectional_memcpy_read_ce"
        return copies(name, f"CE GPU(row) <-> GPU(column) {title}", figure)

    others = (
        each[each.index("memcpy CE") :] for each in (matrix("Read2", 164), matrix("Total", 246))
    )
    assert ic.diagnose(matrix("Read1", 82) + "".join(others)).measured == pytest.approx(82e9)


def test_a_log_with_variables_in_small_letters_says_that_nccl_ignores_them():
    result = ic.diagnose("$ nccl_algo=Ring all_reduce_perf -b 1M\n" + sweep("ab"))
    assert "variable-miscased" in {note.code for note in result.caveats}


def test_the_page_keeps_a_given_cluster_that_equals_its_default():
    explorer = ic.widgets.diagnosis(ic.Cluster("dgx-h100", 2), logs={"a": write_bw(196.5)})
    assert explorer.result.verdict == "degraded"
