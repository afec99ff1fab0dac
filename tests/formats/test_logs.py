import json

import pytest

import icmodel as ic
from icmodel.formats.logs import tools
from tests.formats.logs import SIZES, TIMES_US, nccl_log, nccl_rows
from tests.notes import refused

TIMES = pytest.approx([time * 1e-6 for time in TIMES_US])


def test_every_sample(shared, shared_rows):
    for row in shared_rows("samples/benchmarks/index.csv"):
        runs = ic.read_benchmarks(shared / "samples/benchmarks" / row["file"])
        run = next((run for run in runs if run.collective == "all_reduce"), runs[0])
        assert [each.collective for each in runs] == row["collective"].split(";")
        assert sum(len(each.sizes) for each in runs) == int(row["rows"])
        assert (run.ranks, run.sizes.max(), run.skipped) == (
            int(row["ranks"]),
            int(row["largest_size_bytes"]),
            (),
        )
        lists_no_hosts = row["file"][:2] in ("11", "13", "18")
        assert run.nodes == (None if lists_no_hosts else int(row["nodes"]))
        if row["time_us_at_largest"]:
            assert run.times[-1] * 1e6 == pytest.approx(float(row["time_us_at_largest"]))


def _each_line(change):
    return lambda text: "\n".join(map(change, text.splitlines()))


@pytest.mark.parametrize(
    "form",
    [
        str,
        str.upper,
        lambda text: "user@host:~$ cat log\n\n" + text.replace("\n", "\r\n\r\n"),
        _each_line(lambda line: " 0: " + line),
        _each_line(lambda line: "[1,0]<stdout>:" + line),
        _each_line(lambda line: "2026-01-02T03:04:05.678Z " + line),
        _each_line(
            lambda line: "[0] " + line.replace(" -1 ", " -1[0] ").replace("    0 ", "    0[0] ")
        ),
        _each_line(lambda line: "\t".join(line.split())),
        _each_line(lambda line: ",".join(line.split()) if "float" in line else line),
        lambda text: text.replace(
            "-1    190.50", "-1host-1:7:7 [0] NCCL INFO Connected\nb:1:1 [1] NCCL INFO x\n  190.50"
        ),
    ],
)
def test_nccl_forms(form):
    [run] = ic.read_benchmarks(form(nccl_log()))
    assert (run.collective, run.ranks, run.nodes, run.sizes.tolist(), run.times) == (
        "all_reduce",
        16,
        2,
        SIZES,
        TIMES,
    )


def test_bare_rows_tell_their_collective_and_ranks():
    [run] = ic.read_benchmarks("\n".join(nccl_rows(ranks=24)))
    assert (run.collective, run.ranks, run.nodes) == ("all_reduce", 24, None)
    [run] = ic.read_benchmarks(
        "1073741824 16777216 float none -1 25211 42.59 39.93 N/A 25211 42.59 39.93 N/A\n"
    )
    assert (run.collective, run.ranks) == (None, 16)  # all-gather or all-to-all
    assert run.caveats[-1].code == "collective-unknown"


def test_split_groups_several_runs_cut_rows_and_wrong_counts():
    split, cut = ic.read_benchmarks(nccl_log(groups=8, wrong=3) + nccl_log().rpartition("80.70")[0])
    assert (split.ranks, split.nodes, split.groups, split.wrong) == (2, 2, 8, 12)
    assert (cut.sizes.tolist(), cut.skipped, cut.wrong) == (SIZES[:3], (44,), 0)


def test_json():
    results = [
        {"size": size, "count": size // 4, "type": "float", "redop": "sum", "root": "    -1"}
        | {
            "out_of_place": {
                "time": time,
                "alg_bw": size / time / 1e3,
                "bus_bw": size / time / 1e3,
                "nwrong": 0.0,
            },
            "in_place": None,
        }
        for size, time in zip(SIZES, TIMES_US, strict=True)
    ]
    devices = [{"rank": rank, "group": 0, "hostname": f"n{rank}", "device": 0} for rank in range(2)]
    text = json.dumps(
        {"args": ["./all_reduce_perf"], "config": {"devices": devices}, "results": results},
        indent=1,
    )
    [run] = ic.read_benchmarks(text)
    assert (run.collective, run.ranks, run.hosts, run.times) == (
        "all_reduce",
        2,
        ("n0", "n1"),
        TIMES,
    )
    with pytest.raises(ic.InputError, match="cut"):
        ic.read_benchmarks(text[:-20])


@pytest.mark.parametrize("spelling", ["avg_time(us):", "aveg_time(us):"])
def test_hccl_test(spelling):
    text = (
        f"mpirun -n 8 ./bin/all_reduce_test -b 8K -p 8\ndata_size(Bytes): | {spelling} | "
        "alg_bandwidth(GB/s): | check_result:\n"
    )
    [run] = ic.read_benchmarks(
        text + "8192 | 50.0 | 0.15259 | success\n1073741824 | 10000.0 | 100.0 | failed\n"
    )
    assert (run.tool, run.collective, run.ranks, run.wrong, run.times.tolist()) == (
        "hccl_test",
        "all_reduce",
        8,
        1,
        pytest.approx([50e-6, 0.01]),
    )


def test_perftest_megabytes_are_binary():
    [run] = ic.read_benchmarks(
        "RDMA_Read BW Test\n #bytes #iterations BW peak[MB/sec] BW average[MB/sec] "
        "MsgRate[Mpps]\n 65536 1000 1100.00 1000.00 0.016\n"
    )
    assert (run.collective, run.algbw[0]) == ("rdma_read", pytest.approx(1000 * 2**20))


@pytest.mark.parametrize(
    "text",
    [
        "size_bytes,time_us\n1048576,61.25\n1073741824,4480.7\n",
        "Our run\n\nSize (MiB);Time (ms)\n1;0,06125\n;\n1.024;4,4807\n",
        'sep=,\n"Time [us]","Message size"\n"61.25","1,048,576"\n"4,480.7","1,073,741,824"\n',
        "size\ttime\n1 MiB\t61.25 us\n1 GiB\t4.4807 ms\n",
        "BYTES   LATENCY(US)\n1048576   61.25\n1073741824   4480.7\n",
    ],
)
def test_spreadsheets(text):
    [run] = ic.read_benchmarks(text)
    assert (run.sizes.tolist(), run.times.tolist()) == (
        [2**20, 2**30],
        pytest.approx([61.25e-6, 4480.7e-6]),
    )


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("size,time\n1024,5\n", refused("no-unit")),
        ("collective,size,time_us\nbarrier,8,5\n", refused(match="barrier")),
        ("size;time (us)\n1024;1,250\n", refused("ambiguous", "1.25 or 1250")),
        ("size,time (us)\n1024,1,250\n", refused("extra-cells")),
        ("size (mb),time (us)\n1,5\n", refused(match="Mb.*MB")),
        ("Dear all,\nthe size of the time is 5\n", refused("no-benchmark")),
    ],
)
def test_doubtful_text_is_refused(text, refusal):
    with refusal:
        ic.read_benchmarks(text)


def test_a_garbled_cell_is_reported_as_a_skipped_row():
    [run] = ic.read_benchmarks("size,time_us\n#REF!,5\n1024,n/a\n2048,7\n")
    assert (run.sizes.tolist(), run.skipped) == ([2048], (2, 3))


OSU = (
    "# OSU MPI-CUDA All-to-All Personalized Exchange Latency Test\n# Size Avg Latency(us)\n8 5.0\n"
)
PERFTEST = "RDMA_Write BW Test\n#bytes #iterations BW average[Gb/sec]\n65536 5000 80.0\n"
HCCL = "data_size(Bytes): | avg_time(us): | check_result:\n8192 | 50.0 | success\n"


def test_the_runs_of_several_tools_in_one_text():
    runs = ic.read_benchmarks(OSU + HCCL + nccl_log() + PERFTEST + "size,time_us\n8,2\n")
    assert [(run.tool, run.collective, run.per_rank_sizes) for run in runs] == [
        ("osu", "all_to_all", True),
        ("hccl_test", None, False),
        ("nccl-tests", "all_reduce", False),
        ("perftest", "rdma_write", False),
        ("table", None, False),
    ]


TOY_DIALECT = """
from icmodel.formats.logs.headers import Dialect
from icmodel.formats.logs.headers import Heading

FORMAT = Dialect(
    tool="toy",
    titles=("Toy",),
    banner="^toy ",
    headings={"len": Heading("size", "KiB"), "usec/op": Heading("time", "us")},
)
"""
TOY_TEXT = r"""
import re

from icmodel.formats.logs.scan import containing
from icmodel.formats.logs.scan import Table
from icmodel.formats.logs.scan import TextFormat
from icmodel.formats.logs.benchmark import Benchmark


class Pings(Table):
    def __init__(self):
        super().__init__()
        self.times = {}

    def take(self, line):
        if row := re.fullmatch(r"sent (.+) in (.+)", line.text):
            self.times[row[1]] = row[2]
        return row is not None

    def benchmarks(self, context, hints):
        if not self.times:
            return []
        return [Benchmark("all_reduce", list(self.times), list(self.times.values()), tool="toy")]


def start(line, scan):
    is_first = line.lower.startswith("toy ")
    if is_first:
        scan.begin(Pings())
    return is_first


FORMAT = TextFormat(
    tool="toy", titles=("Toy",), words=("toy ",), may_hold=containing("toy "), start=start
)
"""


@pytest.mark.parametrize(
    ("module", "code", "log"),
    [
        ("toy_dialect", TOY_DIALECT, "Toy allreduce_bench\nlen reps cpu usec/op\n2 100 7 5.0\n"),
        ("toy_text", TOY_TEXT, "Toy pings\nsent 2 KiB in 5 us\n"),
    ],
    ids=["dialect", "text"],
)
def test_a_new_format_is_one_file_and_one_line(module, code, log, tmp_path, monkeypatch):
    with refused("no-benchmark"):
        ic.read_benchmarks(log)
    (tmp_path / f"{module}.py").write_text(code)
    monkeypatch.setattr(tools, "__path__", [*tools.__path__, str(tmp_path)])
    monkeypatch.setattr(tools, "FORMATS", (*tools.FORMATS, module))

    [run] = ic.read_benchmarks(log)
    assert (run.tool, run.collective, run.sizes.tolist()) == ("toy", "all_reduce", [2048])
    assert run.times == pytest.approx([5e-6])
    mixed = ic.read_benchmarks(OSU + log + nccl_log() + log + PERFTEST)
    assert [run.tool for run in mixed] == ["osu", "toy", "nccl-tests", "toy", "perftest"]
    with refused("no-benchmark", "OSU.*Toy"):
        ic.read_benchmarks("Dear all,\nno figures today.\n")
