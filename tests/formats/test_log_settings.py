"""What a log tells of the run that was made: variables, memory, directions and hosts."""

import json

import pytest

import icmodel as ic
from tests.formats.logs import nccl_log

RING = {"NCCL_ALGO": "Ring"}
LOG = nccl_log()


@pytest.fixture
def report(shared):
    return lambda name: ic.read_benchmarks(shared / "samples/reports" / name)


@pytest.mark.parametrize(
    ("above", "first", "second"),
    [
        ("$ NCCL_ALGO=Ring srun -N2 all_reduce_perf -g 8", RING, {}),
        ("NCCL_ALGO=Ring ./build/all_reduce_perf", RING, {}),
        ("me@login:~$ NCCL_ALGO=Ring ./run.sh\n+ mpirun -np 16 all_reduce_perf", RING, {}),
        ("mpirun -np 16 \\\n  -x NCCL_ALGO=Ring \\\n  -x PATH \\\n  all_reduce_perf", RING, {}),
        ("srun --export=ALL,NCCL_ALGO=Ring all_reduce_perf", RING, {}),
        ("+ NCCL_ALGO=Ring\n+ srun -N2 all_reduce_perf", RING, {}),
        ("$ export NCCL_ALGO=Ring\n$ srun -N2 all_reduce_perf", RING, RING),
        ("+ export NCCL_ALGO=Ring\n+ NCCL_ALGO=Ring", RING, RING),
        ("$ env | grep NCCL\nNCCL_ALGO=Ring", RING, RING),
        (
            "export NCCL_ALGO=Tree; NCCL_ALGO=Ring srun -N2 all_reduce_perf",
            RING,
            {"NCCL_ALGO": "Tree"},
        ),
        ("export NCCL_ALGO=Ring\nunset NCCL_ALGO", {}, {}),
        ("# export NCCL_ALGO=Ring", {}, {}),
        ("You could try NCCL_ALGO=Ring next.", {}, {}),
        ("NCCL_ALGO=$algo srun -N2 all_reduce_perf", {}, {}),
        ("$ NCCL_ALGO=Ring srun -N2 all_reduce_perf\n$ srun -N2 all_reduce_perf", {}, {}),
    ],
)
def test_how_long_a_variable_holds(above, first, second):
    runs = ic.read_benchmarks(f"{above}\n{LOG}{LOG}")
    assert [dict(run.settings) for run in runs] == [first, second]


def test_an_export_does_not_reach_back_and_nccl_has_the_last_word():
    logged = nccl_log(info=["NCCL_ALGO set by environment to Tree"])
    runs = ic.read_benchmarks(f"{LOG}export NCCL_ALGO=Ring\n{LOG}{logged}")
    assert [dict(run.settings) for run in runs] == [{}, RING, {"NCCL_ALGO": "Tree"}]


def test_reported_settings(report):
    assert [dict(run.settings) for run in report("ring-pairs.log")] == [RING] * 5
    assert dict(report("ring-a.log")[0].settings) == RING
    assert report("nvls-off.log")[0].settings == (("NCCL_NVLS_ENABLE", "0"),)


def test_a_run_names_its_file(tmp_path):
    path = tmp_path / "pair.log"
    path.write_text(LOG)
    sources = (path, str(path), LOG, LOG.encode())
    assert [ic.read_benchmarks(each)[0].log for each in sources] == [str(path)] * 2 + [None] * 2


def test_evidence_keeps_the_nic_without_gpudirect_however_long_the_log():
    info = [f"GPU Direct RDMA Enabled for GPU {n} / HCA 0" for n in range(2000)]
    info += [f"Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/{n}(1)/GDRDMA" for n in range(3)]
    info += ["Channel 01/0 : 0[0] -> 8[0] [send] via NET/IB/3(2)"]
    info += [f"MNNVL 1 cliqueId 7 cliqueSize 8 cliqueRank {n}" for n in range(8)]
    [run] = ic.read_benchmarks(nccl_log(info=info) + "NCCL version 2.18.3+cuda12.1\n")
    assert run.evidence[-4:] == (
        "via NET/IB/N/GDRDMA",
        "via NET/IB/3",
        "MNNVL 1 cliqueId 7 cliqueSize 8 cliqueRank 0",
        "NCCL version 2.18.3+cuda12.1",
    )


BANDWIDTH = (
    " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]\n"
    " 65536      5000             81.00              80.00\t\t   0.152588\n"
)
WRITE = "   RDMA_Write BW Test\n" + BANDWIDTH


@pytest.mark.parametrize(
    ("above", "buffers", "nodes", "hosts"),
    [
        ("", None, 2, ()),
        ("$ ib_write_bw -d mlx5_0 -F", "host", 2, ()),
        ("$ ib_write_bw $OPTIONS", None, 2, ()),
        ("ib_write_bw -d mlx5_0 \\\n --use_rocm=1 10.0.0.2", "device", 2, ()),
        ("initializing CUDA", "device", 2, ()),
        ("allocated 131072 bytes of GPU buffer at 0x7f00", "device", 2, ()),
        ("$ ib_write_bw -d mlx5_0 -F localhost", "host", 1, ()),
        ("me@n1:~$ ib_write_bw --use_cuda 0 --report_gbits n2", "device", 2, ("n1", "n2")),
        ("[root@n1 ~]# ib_write_bw n1 -d mlx5_1", "host", 1, ("n1",)),
        ("srun -N2 -w n[08-09] ib_write_bw -n 5000", "host", 2, ("n08", "n09")),
    ],
)
def test_perftest_memory_and_ends(above, buffers, nodes, hosts):
    _, run, after = ic.read_benchmarks(f"{WRITE}{above}\n{WRITE}deallocating GPU buffer\n{WRITE}")
    assert (run.buffers, run.nodes, run.hosts, after.buffers) == (buffers, nodes, hosts, None)


@pytest.mark.parametrize(
    ("title", "collective", "rate"),
    [
        ("RDMA_Write Post List BW Test", "rdma_write", 10e9),
        ("RDMA_Write_imm BW Test", "rdma_write", 10e9),
        ("RDMA_Read Bidirectional Post List BW Test", "rdma_read", 5e9),
        ("Send Bidirectional BW Test", "rdma_send", 5e9),
        ("Send_imm BW Test", "rdma_send", 10e9),
        ("$ ib_send_bw -b -d mlx5_0", "rdma_send", 5e9),
    ],
)
@pytest.mark.parametrize(
    "prefix", ["", "[rank 1] ", "[rank1]: ", " 3: ", "[1,0]<stdout>:", "2026-01-02T03:04:05.6Z "]
)
def test_perftest_variants(title, collective, rate, prefix):
    [run] = ic.read_benchmarks(
        "".join(prefix + line for line in f"{title}\n{BANDWIDTH}".splitlines(keepends=True))
    )
    assert (run.collective, run.algbw[0]) == (collective, pytest.approx(rate))
    assert (run.both_directions, run.is_latency) == (rate == 5e9, False)


def test_perftest_breakdowns_are_no_further_runs():
    parts = f" Local results:\n{BANDWIDTH} Remote results:\n{BANDWIDTH}"
    runs = ic.read_benchmarks(f"RDMA_Write Bidirectional BW Test\n{BANDWIDTH}{parts}{WRITE}")
    assert [run.both_directions for run in runs] == [True, False]


def test_reported_perftest(report):
    for name, collective, microseconds in [
        ("lat-2b.log", "rdma_write", 1.88),
        ("lat-64k.log", "rdma_write", 6.92),
        ("lat-duration.log", "rdma_send", 1.90),
        ("lat-prefix.log", "rdma_write", 14.32),
    ]:
        [run] = report(name)
        assert (run.collective, run.is_latency) == (collective, True)
        assert run.times[0] == pytest.approx(microseconds * 1e-6)
    [both] = report("bw-bidir.log")
    assert (both.both_directions, both.algbw[0]) == (True, pytest.approx(733.92e9 / 16))
    names = ("bw-use-cuda.log", "spark.log", "osu-host.log")
    assert [report(name)[0].buffers for name in names] == ["device", "host", "host"]


OSU_ROWS = "# Size       Avg Latency(us)\n1048576   50.0\n"
CUDA = "# OSU MPI-CUDA Latency Test v7.5\n"


@pytest.mark.parametrize(
    ("above", "collective", "per_peer"),
    [
        ("# OSU NCCL-CUDA All-to-All Personalized Exchange Latency Test v7.5", "all_to_all", True),
        ("# OSU RCCL-ROCM Allgather Latency Test v7.4", "all_gather", True),
        ("# OSU XCCL-CUDA Allreduce Latency Test", "all_reduce", False),
        ("# OSU NCCL-CUDA Reduce_scatter Latency Test", "reduce_scatter", False),
        ("# OSU NCCL-CUDA Latency Test v7.5", "pt2pt_latency", False),
        ("mpirun -np 8 osu_xccl_alltoall -d cuda", "all_to_all", True),
    ],
)
def test_osu_on_nccl(above, collective, per_peer):
    [run] = ic.read_benchmarks(f"{above}\n#Using NCCL\n{OSU_ROWS}")
    assert (run.tool, run.collective, run.per_rank_sizes) == ("osu", collective, per_peer)
    assert run.buffers == "device"


@pytest.mark.parametrize(
    ("above", "buffers", "nodes"),
    [
        (CUDA, None, None),
        ("# OSU MPI Latency Test v7.5\n", "host", None),
        (CUDA + "# Send Buffer on DEVICE (D) and Receive Buffer on DEVICE (D)\n", "device", None),
        (CUDA + "# Send Buffer on HOST (H) and Receive Buffer on DEVICE (D)\n", "mixed", None),
        ("srun -N2 -n2 osu_latency -d cuda H H\n" + CUDA, "host", 2),
        ("mpirun -np 2 -H a,b osu_latency D D\n" + CUDA, "device", 2),
        ("mpirun -np 2 -H a:8,b:8 osu_latency D D\n" + CUDA, "device", 1),
        ("mpirun -np 2 --map-by ppr:1:node osu_latency -d rocm\n" + CUDA, "device", 2),
        ("srun -N2 osu_latency\nsrun: job 7 queued and waiting for resources\n" + CUDA, None, 2),
    ],
)
def test_osu_memory_and_nodes(above, buffers, nodes):
    [run] = ic.read_benchmarks(above + OSU_ROWS)
    assert (run.buffers, run.nodes, run.is_latency) == (buffers, nodes, True)


def document(*, hosts="abcd", threads=2, gpus=2):
    ranks = threads * gpus * max(len(hosts), 1)
    devices = [
        {"rank": index * threads * gpus, "group": 0, "hostname": host, "device": 0}
        for index, host in enumerate(hosts)
    ]
    timing = {"time": 10_000.0, "alg_bw": 100.0, "bus_bw": 200 * (ranks - 1) / ranks, "nwrong": 0}
    row = {"size": 10**9, "count": 25 * 10**7, "type": "float", "redop": "sum", "root": -1}
    return json.dumps(
        {
            "args": ["./all_reduce_perf"],
            "env": ["HOME=/root", "NCCL_ALGO=Ring"],
            "nccl_version": 22703,
            "config": {"nthreads": threads, "ngpus": gpus, "devices": devices},
            "results": [row | {"out_of_place": timing}],
        },
        indent=1,
    )


def test_json_lists_one_device_of_each_process():
    [run] = ic.read_benchmarks(document())
    assert (run.ranks, run.nodes, run.hosts) == (16, 4, tuple("abcd"))
    assert (dict(run.settings), run.evidence) == (RING, ("NCCL version 2.27.3",))
    [run] = ic.read_benchmarks(document(hosts="", threads=1, gpus=8))  # built without MPI
    assert (run.ranks, run.nodes, run.hosts) == (8, 1, ())


def test_reported_json(report):
    [run] = report("json-g4-2nodes.json")
    assert (run.ranks, run.nodes, run.hosts) == (8, 2, ("node01", "node02"))
    [run] = report("json-cputime.json")
    assert run.busbw == pytest.approx(476e9)


def test_cpu_times_give_way_to_the_bandwidth():
    [run] = ic.read_benchmarks(
        "# size count type redop root cputime algbw busbw #wrong cputime algbw busbw #wrong\n"
        "8 2 float sum -1 9.1 0.00 0.00 0 9.1 0.00 0.00 0\n"
        "1000000000 250000000 float sum -1 9.5 100.00 175.00 0 9.5 100.00 175.00 0\n"
    )
    assert (run.ranks, run.times.tolist(), run.skipped) == (8, [pytest.approx(0.01)], ())
    assert "-C 1" in run.caveats[0]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("hosts", '"n01,n02"', '"n03,n04"'),
        ("Nodes", "n01 n02", "n[03-04]"),
        ("pair", "n01-n02", "n03<->n04"),
        ("node_a,node_b", "n01,n02", "n03,n04"),
        ("Source,Destination", "n01,n02", "n03,n04"),
        ("client,server", "n01,n02", "n03,n04"),
    ],
)
def test_columns_of_hosts_part_the_runs(header, first, second):
    runs = ic.read_benchmarks(
        f"{header},size,time_us\n{first},8,5\n{second},8,9\n{first},16,6\n{second},16,10\n"
    )
    assert [(run.hosts, run.nodes, run.times[-1]) for run in runs] == [
        (("n01", "n02"), 2, pytest.approx(6e-6)),
        (("n03", "n04"), 2, pytest.approx(10e-6)),
    ]


def test_one_host_a_row_and_columns_that_name_none():
    rows = "".join(f"gpu-{n} 8 5\n" for n in range(1500))
    runs = ic.read_benchmarks("host size time_us\n" + rows)
    assert (len(runs), runs[7].hosts, runs[7].nodes) == (1500, ("gpu-7",), 1)
    [run] = ic.read_benchmarks("hosts,source,size,time_us\n4,blog,8,5\n4,paper,16,6\n")
    assert (run.hosts, run.nodes) == ((), 4)
