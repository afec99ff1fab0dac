"""Profiler traces as measured jobs."""

import gzip
import itertools
import json
import pickle
import statistics
from concurrent.futures import ProcessPoolExecutor

import pytest

import icmodel as ic
from icmodel.cli import main
from icmodel.formats.profiles import pytorch
from icmodel.jobs import read_profile
from tests.jobs.traces import event, late_pair, stated, trace
from tests.notes import codes, refused

PAIR = ic.Cluster("dgx-a100", gpus_per_node=2)


def test_communication_is_split_into_transfer_and_waiting():
    job = ic.read_profile(late_pair(), PAIR)
    times = (job.step_time, job.communication_time, job.exposed_time, job.transfer_time)
    assert times == pytest.approx((10e-3, 2.5e-3, 2.5e-3, 1e-3))
    assert (job.slowest_rank, job.waiting_time) == (1, pytest.approx(1.5e-3))
    assert job.limit.time == pytest.approx(9e-3)
    [row] = job.collectives.rows(named=True)
    assert (row["collective"], row["size"], row["count"]) == ("all_reduce", 100e6, 1)
    assert row["expected"] == ic.all_reduce("100 MB", PAIR).time


def test_a_transfer_behind_compute_gains_nothing():
    kernels = [
        ("gemm", 0, 1000, {}),
        ("ncclKernel", 1000, 2000, stated()),
        ("gemm", 1000, 9000, {}),
    ]
    job = ic.read_profile([trace(rank, kernels) for rank in (0, 1)], PAIR)
    assert (job.communication_time, job.exposed_time) == pytest.approx((2e-3, 0))
    assert job.limit.time == pytest.approx(job.step_time)


def test_the_example_has_the_limit_that_it_was_built_with():
    """Rank 5 is 12 ms late, and computes for 20 + 24 x 1.5 + 6 ms."""
    cluster = ic.Cluster("dgx-a100", 2, network="roce-100", nics_per_node=1)
    job = ic.read_profile(ic.widgets.example_traces(), cluster)
    assert job.limit.time == pytest.approx(74e-3, rel=0.01)


def test_one_rank_gives_a_wide_range_and_says_how_to_record():
    slow = ic.Cluster("dgx-a100", 2, gpus_per_node=1, network="roce-100")
    whole, one = (ic.read_profile(each, PAIR).on(slow) for each in (late_pair(), late_pair()[0]))
    assert one.interval[1] > 2 * whole.interval[1]
    assert "ranks-missing" in codes(one.caveats) - codes(whole.caveats)
    assert "what-if-not-measured" in codes(whole.caveats)


def test_an_unknown_size_is_not_guessed():
    job = ic.read_profile(late_pair({}), PAIR)
    assert job.collectives["size"].to_list() == [None]
    assert "sizes-unknown" in codes(job.caveats)
    low, high = job.on(ic.Cluster("dgx-a100", 2, gpus_per_node=1, network="roce-100")).interval
    assert high > 1.5 * low


def test_a_slow_link_shows():
    job = ic.read_profile(late_pair(stated(elements=1_000_000)), PAIR)  # 4 MB in 1 ms
    assert job.collectives["is_slow"].to_list() == [True]
    assert "slow-link" in codes(job.caveats)


@pytest.mark.parametrize(
    ("arguments", "collective", "size"),
    [
        (
            stated("_allgather_base", "BFloat16", 500, **{"Out msg nelems": 1000}),
            "all_gather",
            2000,
        ),
        (stated("_reduce_scatter_base", "Float", 1000), "reduce_scatter", 4000),
        (stated("all_to_allv", "Half", 1000), "all_to_all", 2000),
        ({"Collective name": "broadcast", "dtype": "Long", "In msg size": 10}, "broadcast", 80),
    ],
)
def test_sizes_are_counted_as_nccl_tests_does(arguments, collective, size):
    frame = ic.read_profile(late_pair(arguments), PAIR).collectives
    assert frame.select("collective", "size").rows() == [(collective, size)]


def test_an_old_trace_gives_its_sizes_by_shapes():
    shapes = {"Input Dims": [[250, 4]], "Input type": ["float"]}
    annotation = event("user_annotation", "nccl:all_gather", 0, 5, **shapes)
    old = trace(0, [("ncclKernel_SendRecv", 10, 100, {})], ranks=4, extra=[annotation])
    frame = ic.read_profile(old, PAIR).collectives
    assert frame.select("collective", "size").rows() == [("all_gather", 4 * 4000)]


def test_a_folder_a_list_gzip_and_an_executor_give_one_job(tmp_path):
    first, second = late_pair()
    (tmp_path / "a.json").write_bytes(first)
    (tmp_path / "b.JSON.gz").write_bytes(gzip.compress(second))
    (tmp_path / "notes.txt").write_text("no trace")
    said = []
    job = ic.read_profile(tmp_path, PAIR, progress=said.append)
    assert len(said) == 2
    assert job == ic.read_profile([second, first], PAIR)
    with ProcessPoolExecutor(2) as executor:
        assert job == ic.read_profile(tmp_path, PAIR, executor=executor)


def test_no_host_or_path_is_kept():
    job = ic.read_profile(late_pair(), PAIR)
    assert b"secret" not in pickle.dumps(job)
    explorer = ic.widgets.faster_link(PAIR, traces={"secret-name.json": late_pair()[0]})
    assert "secret" not in explorer.code


def test_what_is_no_set_of_traces_is_refused(tmp_path, monkeypatch):
    first, second = late_pair()
    for source, code in [
        (first[:-20], "not-a-trace"),
        (b'{"traceEvents": []}', "empty-trace"),
        (json.dumps({"model_type": "llama"}).encode(), "not-a-trace"),
        (b"[" * 100_000, "not-a-trace"),
        ([first, first], "traces-of-several-runs"),
        (tmp_path, "no-traces"),
    ]:
        with refused(code):
            ic.read_profile(source, PAIR)
    monkeypatch.setattr(read_profile, "MOST_TRACES", 1)
    with refused("too-many-traces"):
        ic.read_profile([first, second], PAIR)
    monkeypatch.setattr(pytorch, "MOST_BYTES", 100)
    with refused("too-large"):
        ic.read_profile(gzip.compress(first), PAIR)


def test_the_command_prints_the_functions_answer(tmp_path, capsys):
    for rank, each in enumerate(late_pair()):
        (tmp_path / f"{rank}.json").write_bytes(each)
    assert main(["profile", str(tmp_path), "--node", "dgx-a100"]) == 0
    assert ic.read_profile(tmp_path, PAIR).verdict in capsys.readouterr().out


def test_real_traces_agree_with_tracelens(shared, shared_rows):
    rows = [
        row
        for row in shared_rows("samples/profiles/index.csv")
        if row["tracelens_comm_ms_per_step"]
    ]
    rows = [row for row in rows if not row["file"].startswith("tp8")]  # it misses their kernels
    assert len(rows) >= 6
    for row in rows:
        job = ic.read_profile(shared / "samples/profiles" / row["file"], ic.Cluster("dgx-a100"))
        theirs = [float(row[f"tracelens_{name}_ms_per_step"]) / 1e3 for name in ("comm", "exposed")]
        ours = [job.communication_time, job.exposed_time]
        assert ours == pytest.approx(theirs, rel=0.02, abs=1e-5), row["file"]


def test_a_real_job_that_waits_for_one_rank_is_not_sent_shopping(shared):
    job = ic.read_profile(shared / "samples/profiles/ddp-4xmi300", ic.Cluster("mi300x-8gpu"))
    assert job.transfer_time == pytest.approx(1.2e-3, rel=0.05)
    assert job.slowest_rank == 3
    assert job.limit.gain < 0.01


def test_a_profile_predicts_the_same_job_at_another_rate(shared):
    def at(megabits):
        link = ic.link("tcp-10").replace(bandwidth=megabits * 1e6 / 8)
        return ic.Cluster("pcie-l40s", 2, gpus_per_node=1, network=link)

    errors = []
    for kind in ("ddp", "fsdp", "tp"):
        jobs = [
            ic.read_profile(shared / f"samples/profiles/gloo-sleep-{kind}-{rate}", at(rate))
            for rate in (100, 20, 8)
        ]
        errors += [
            abs(old.on(new.cluster).time / new.step_time - 1)
            for old, new in itertools.permutations(jobs, 2)
        ]
    assert statistics.mean(errors) < 0.12


def test_a_pipelines_bubble_is_waiting():
    send = stated("send", elements=250_000)
    stages = [
        [("gemm", 0, 4000, {}), ("ncclSendRecv", 4000, 6000, send)],
        [("ncclSendRecv", 0, 4000, send), ("gemm", 4000, 6000, {})],
    ]
    job = ic.read_profile([trace(rank, each) for rank, each in enumerate(stages)], PAIR)
    assert job.limit.gain < 0.01
    assert "slow-link" not in codes(job.caveats)


def test_a_slow_link_in_any_group_shows():
    def of_rank(rank):
        own = stated(**{"Process Group Ranks": f"[{rank % 2}, {rank % 2 + 2}]", "Group size": 2})
        took = 8000 if rank % 2 else 600
        kernels = [("gemm", 0, 1000, {}), ("nccl", 1000, took, own)]
        return trace(
            rank, [*kernels, ("nccl", 1000 + took, 9000 - took, stated(elements=1))], ranks=4
        )

    job = ic.read_profile(list(map(of_rank, range(4))), PAIR)
    assert job.collectives.filter(size=100e6)["measured"].to_list() == pytest.approx([8e-3])
    assert "slow-link" in codes(job.caveats)


def test_steps_that_the_gpu_outlasts_are_not_believed():
    short, far_too_short = (
        ic.read_profile(trace(0, [("gemm", 0, 10_000, {})], ranks=1, step=step), PAIR)
        for step in (9000, 1000)
    )
    assert "gpu-lags-host" in codes(short.caveats)
    assert far_too_short.step_time == pytest.approx(10e-3)


def test_the_ranks_are_shared_out_over_the_nodes_that_were_given():
    job = ic.read_profile(late_pair(), ic.Cluster("dgx-a100", 2))
    assert (job.cluster.nodes, job.cluster.gpus) == (2, 2)
    assert "cluster-resized" in codes(job.caveats)
