"""The RDMA tests of perftest, such as `ib_write_bw`, which run between two hosts."""

import itertools
import re

from icmodel.formats.logs.base import Remarks
from icmodel.formats.logs.commands import pair_of, peer_of, stands_alone
from icmodel.formats.logs.headers import Dialect

_COMMAND = r"ib_(?:write|read|send)_(?:bw|lat)"
_KIND = r"(?:_imm)? +(?:bidirectional +)?(?:post list +)?(?:bw|lat)"
_TEST = r"(?:ency)? +(?:multicast +)?test"
_ARGUMENTS = re.compile(rf"{_COMMAND}(?P<arguments>\s.*?)?(?:\s\d?>|[|&;#]|$)")
_GPU_OPTION = re.compile(r"--use[_-](?:cuda|rocm|neuron|hl|mlu|musa|opencl)")
_GPU_BANNER = re.compile(
    r"initializing cuda|cumemalloc|using rocm device|\ballocated (?:\d+ bytes of )?gpu buffer"
)
_GPU_NAME = re.compile(r"device name = \[([^\]]+)\]|Using ROCm Device with ID: \d+, Name: ([^,]+)")
_BREAKDOWN = re.compile(r"(?:local|remote) results:")  # of a sum, under --report-both
_BOTH_WAYS = re.compile(r"-[aFRUz]*b[aFRUz]*")
_WITHOUT_VALUE = re.compile(
    r"-[abeCFHNORUzg]+|-\w\d+|--\S+=.*|--(?:report.gbits|report-both|run_infinitely|all|CPU-freq"
    r"|bidirectional|rdma_cm|cpu_util|perform_warm_up|use_hugepages|use_\w+_dmabuf|ipv6\S*)"
)


def _note(line: str, context: Remarks) -> None:
    """Note the memory, the GPU, the directions and the peer that a line names."""
    lower = line.lower()
    if context.command and line.endswith(context.command) and (found := _ARGUMENTS.search(line)):
        _note_arguments((found["arguments"] or "").split(), context)
    elif _GPU_BANNER.search(lower):
        context.buffers = "device"
    elif _BREAKDOWN.search(lower):
        context.is_breakdown = True
    if name := _GPU_NAME.search(line):
        context.device = name[1] or name[2]
        context.buffers = "device"


def _note_arguments(arguments: list[str], context: Remarks) -> None:
    may_hide_options = any(
        argument.lstrip('"').startswith("$") and stands_alone(before, _WITHOUT_VALUE)
        for before, argument in itertools.pairwise(["", *arguments])
    )
    if any(map(_GPU_OPTION.match, arguments)):
        context.buffers = "device"
    elif not may_hide_options:
        context.buffers = "host"
    context.both_directions |= any(map(_BOTH_WAYS.fullmatch, arguments))
    if peer := peer_of(arguments, _WITHOUT_VALUE):
        context.launch = pair_of(context.host, peer)


FORMAT = Dialect(
    tool="perftest",
    titles=("perftest",),
    banner=rf"\b(?:rdma_write|rdma_read|send){_KIND}{_TEST}",
    words=("rdma_", "ib_", "initializing cuda", "cumemalloc", "gpu buffer", "rocm dev", "results:"),
    programs={
        rf"rdma_write{_KIND}|ib_write_(?:bw|lat)": "rdma_write",
        rf"rdma_read{_KIND}|ib_read_(?:bw|lat)": "rdma_read",
        rf"\bsend{_KIND}{_TEST}|ib_send_(?:bw|lat)": "rdma_send",
    },
    command=_COMMAND,
    notes=_note,
    recognises=lambda header, context: "#iterations" in header.cells,
    blank_separated=True,
    unit_meanings={"MB/sec": "MiB/s"},
    point_to_point_nodes=2,
    times_are_latencies=True,
)
