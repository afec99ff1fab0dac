"""Whatever is done to a file, a reader answers or raises InputError."""

import contextlib
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import icmodel as ic
from icmodel.formats.logs.read import read_log
from icmodel.widgets._examples import small_fabric
from tests.depth import examples
from tests.formats.logs import nccl_log
from tests.formats.test_copy_matrices import NVBANDWIDTH, P2P
from tests.models.test_transformer import DEEPSEEK
from tests.topology.test_machines import MATRIX

GPU = (
    '<pci busid="{0}" class="0x030200" link_speed="16 GT/s" link_width="16"><gpu dev="{0}" '
    'sm="80"><nvlink target="{1}" count="4"/></gpu></pci>'
)
XML = (
    f'<system>\n<cpu numaid="0" affinity="ff">{GPU.format(0, 1)}{GPU.format(1, 0)}<nic><net '
    'name="mlx5_0" speed="200000"/></nic></cpu></system>'
)
STATUS = (
    "GPU 0: A100\n Link 0: 25 GB/s\n Link 1: <inactive>\nCA 'mlx5_1'\n Port 1:\n State: Active\n"
    " Rate: 200\n Link layer: Ethernet\n"
)
RESULT = {
    "size": 1024,
    "count": 256,
    "type": "float",
    "redop": "sum",
    "out_of_place": {"time": 10.0, "alg_bw": 0.1, "bus_bw": 0.1, "nwrong": 0},
}


def machine(text):
    t = ic.read_topology(text)
    return t, t.place(min(2, len(t.devices))), t.to_node("a100-sxm")


def log(text):
    return [
        (run, ic.diagnose(run, ic.Cluster("dgx-h100", 2)))
        for run in ic.read_benchmarks(text, collective="all_reduce")
    ]


CASES = {
    "nccl": (log, nccl_log(info=["Using network Socket"])),
    "json": (log, json.dumps({"args": ["all_reduce_perf"], "results": [RESULT]}, indent=1)),
    "table": (log, "collective;ranks;size (MiB);busbw (GB/s)\nall_reduce;16;1024;400,5\n"),
    "perftest": (
        log,
        "RDMA_Write BW Test\n#bytes #iterations BW peak[Gb/sec] BW average[Gb/sec]\n65536 5000 "
        "92.4 92.4\n",
    ),
    "p2p": (read_log, P2P.format(access=1)),
    "nvbandwidth": (read_log, NVBANDWIDTH),
    "hosts": (read_log, "pair,size,time_us\nn[01-02],8,5\nn03-n04,8,n/a\n"),
    "crash": (
        read_log,
        "me@n1:~$ export NCCL_ALGO=Ring; mpirun -np 16 -N 8 -H n1:8,n2:8 all_reduce_perf\n"
        "n1:7:7 [0] NCCL INFO comm 0x1 rank 0 nRanks 16 nNodes 2\nsrun: error: n[1-2]: task 0: x\n",
    ),
    "matrix": (machine, MATRIX + STATUS),
    "xml": (machine, XML),
    "ibnetdiscover": (ic.read_fabric, small_fabric()),
    "slurm": (
        ic.read_fabric,
        "SwitchName=a Nodes=n[01-04],m\nSwitchName=b Nodes=r[1-2]x[3,5]\nSwitchName=t "
        "Switches=a,b\n",
    ),
    "config": (lambda text: ic.transformer(text).parameters, json.dumps(DEEPSEEK, indent=1)),
    "cluster": (
        lambda text: ic.all_reduce(1, ic.load_cluster(text)),
        (Path(__file__).parents[1] / "released/6d3224a/cluster_by_hand.toml").read_text(),
    ),
    "prices": (
        lambda text: ic.design_fabric(8, "qm9700", prices=text),
        "item;price;date\nqm9700;1.250,5;2026\n",
    ),
}
ODD = [
    "",
    "0",
    "1",
    "-1",
    "0.0",
    "nan",
    "inf",
    "1e999",
    "9" * 30,
    "9" * 5000,
    "\n",
    " ",
    "[",
    "]",
    "[]",
    "{}",
    '"',
    ",",
    "\0",
    "N/A",
    "X",
    "NV1",
    "true",
    "null",
    "٣",
    "²",
]


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=examples(120))
@given(st.data())
def test_only_input_error_escapes(case, data):
    read, text = CASES[case]
    words = re.findall(r"\d+|[A-Za-z_]+|\s+|.", text)
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(words)))
        words[start : start + data.draw(st.sampled_from([0, 1, 1, 1, 3, 30]))] = [
            data.draw(st.sampled_from(ODD) | st.sampled_from(words or [""]) | st.text(max_size=4))
        ]
    with contextlib.suppress(ic.InputError):
        assert repr(read("".join(words) + "\n"))


@pytest.mark.parametrize("case", CASES)
def test_the_unchanged_text_is_read(case):
    read, text = CASES[case]
    assert read(text)
