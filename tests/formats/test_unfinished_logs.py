"""Runs that crashed, hung or never began."""

import pytest

import icmodel as ic
from icmodel.formats.logs.read import read_log
from icmodel.formats.logs.unfinished import Unfinished
from tests.formats.logs import nccl_log
from tests.formats.test_log_settings import WRITE, document
from tests.notes import refused

GOOD = nccl_log() + "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 1\n"
OTHER = nccl_log(hosts=("c", "d"))
HEADED = OTHER[: OTHER.index("#wrong\n")] + "#wrong\n"
LISTED = HEADED[: HEADED.index("#  size")]
FAILURE = "d: Test NCCL failure common.cu:1102 'remote process exited or there was a network error'"
KILLED = "srun: error: d: tasks 8-15: Killed"


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        (LISTED, None),
        (HEADED, None),
        (f"{LISTED}{FAILURE}\n .. d pid 7: Test failure common.cu:891\n{KILLED}\n", FAILURE),
        (f"{HEADED}{KILLED}\n", KILLED),
        (f"{HEADED} 8 2 float sum -1{FAILURE}\n", f"8 2 float sum -1{FAILURE}"),
        (
            f"{LISTED}c:7:7 [0] misc/socket.cc:50 NCCL WARN Connection refused\n{FAILURE}\n",
            "c:7:7 [0] misc/socket.cc:50 NCCL WARN Connection refused",
        ),
    ],
)
@pytest.mark.parametrize(("before", "after"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_a_run_without_rows_among_others(text, failure, before, after):
    log = read_log(GOOD * before + text + GOOD * after)
    assert [run.hosts for run in log.runs] == [("a", "b")] * (before + after)
    assert log.unfinished == (
        Unfinished(
            collective="all_reduce",
            ranks=16,
            nodes=2,
            hosts=("c", "d"),
            device="NVIDIA H100",
            failure=failure,
        ),
    )


def test_a_run_that_fails_after_some_rows_has_its_failure():
    trace = "[d:7] Signal: Segmentation fault (11)\n[d:7] [ 1] ./all_reduce_perf(+0x1a)\n"
    log = read_log(f"{OTHER}{trace}{KILLED}\n{GOOD}")
    assert [run.hosts for run in log.runs] == [("c", "d"), ("a", "b")]
    assert [bool(run.failure) for run in log.runs] == [True, False]
    assert log.unfinished == ()


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        (FAILURE, ("d",)),
        ("srun: error: n[01-02]: tasks 0-15: Exited with exit code 1", ("n01", "n02")),
        ("slurmstepd: error: *** STEP 7.0 ON n3 CANCELLED AT 2026-01-02 DUE TO TIME ***", ("n3",)),
        ("$ srun -w n1,n2 all_reduce_perf\nsrun: error: n2: task 1: Killed", ("n1", "n2")),
        ("$ srun -N2 all_reduce_perf\n 0: n1:7:7 [0] NCCL INFO Bootstrap : Using eth0", ("n1",)),
    ],
)
def test_hosts_without_a_rank_list(text, hosts):
    for whole in (f"{text}\n", f"{GOOD}{text}\n$ srun -N2 all_reduce_perf\n{GOOD}"):
        assert [run.hosts for run in read_log(whole).unfinished] == [hosts]


def test_a_jobs_log_of_nccls_lines(shared):
    path = shared / "samples/reports/info-a.log"
    [run] = read_log(path).unfinished
    assert (run.ranks, run.nodes, run.hosts, run.failure) == (16, None, ("node01",), None)
    assert (run.settings, run.log) == ((("NCCL_SOCKET_IFNAME", "eth0"),), str(path))
    assert "Using network Socket" in run.evidence
    with pytest.raises(ic.InputError, match="diagnose"):
        ic.read_benchmarks(path)


def test_finished_samples_have_no_unfinished_run(shared):
    logs = sorted((shared / "samples/benchmarks").glob("*.log"))
    read = {log.name: read_log(log) for log in logs}
    assert not [name for name, log in read.items() if log.unfinished]
    assert not [name for name, log in read.items() if any(run.failure for run in log.runs)]


def test_what_only_looks_unfinished():
    warning = "a:7:7 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]\n"
    server = "$ ib_write_bw --run_infinitely\n" + WRITE[: WRITE.index(" 65536")]
    script = "srun -N2 all_gather_perf -b 8\nsrun -N2 all_reduce_perf -b 8\n"
    survived = GOOD.replace("#  size", "UCX WARN cuda error 3\n#  size")
    for text in (warning + GOOD, survived, server + WRITE, script + GOOD, GOOD + script):
        assert read_log(text).unfinished == ()


@pytest.mark.parametrize("text", [b"", "\n", " \t\r\n"])
def test_an_empty_log(text):
    assert read_log(text).unfinished == (Unfinished(failure="The log is empty."),)
    with refused("no-benchmark"):
        ic.read_benchmarks(text)


@pytest.mark.parametrize(
    "text",
    [
        "Dear all,\nplease run all_reduce_perf -b 8.\n",
        "Please send the NCCL info lines too.\n",
        "make: Segmentation fault\n",
        "size,time_us\n",
        "size,time_us\n8,n/a\n",
    ],
)
def test_other_text_is_refused(text):
    with pytest.raises(ic.InputError):
        read_log(text)


def test_json_that_was_left_open():
    [run] = read_log(document()[:-30]).unfinished
    assert (run.ranks, run.hosts) == (16, tuple("abcd"))


def test_a_host_without_figures_in_a_table():
    log = read_log("host,size,time_us\nn1,8,5\nn2,8,timeout\nTotal,8,5\n")
    assert [run.hosts for run in (*log.runs, *log.unfinished)] == [("n1",), ("n2",)]
    assert "timeout" in log.unfinished[0].failure
