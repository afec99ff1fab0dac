"""The OSU micro-benchmarks of MPI and of NCCL, such as `osu_bw` and `osu_xccl_alltoall`."""

import re

from icmodel.formats.logs.base import Remarks, buffers_of
from icmodel.formats.logs.headers import Dialect

_PER_PEER_NOTE = "OSU's sizes are each peer's part, not the whole buffer."

_TITLE = r"osu (?:mpi|[nrx]ccl)\S{0,20} "
_PROGRAM = r"osu_(?:[nrx]ccl_)?"
_COMMAND = rf"{_PROGRAM}(?:bw|bibw|lat|all|red|bc|gat|sca)"
_LIBRARY = re.compile(r"\bosu (?P<library>mpi|[nrx]ccl)(?P<accelerator>-\w+)? .*test")
_BUFFER_BANNER = re.compile(r"send buffer on (\w).* receive buffer on (\w)")
_BUFFER_ARGUMENTS = re.compile(r"\s([dhm])[dh]?\s+([dhm])[dh]?(?:\s|$)")
_ACCELERATOR = re.compile(r"\s(?:-d ?|--accelerator[ =])(?:cuda|rocm|openacc|sycl)")


def _note(line: str, context: Remarks) -> None:
    """Note the memory that the command, the title or the line under it names."""
    lower = line.lower()
    if ends := _BUFFER_BANNER.search(lower):
        context.buffers = buffers_of(*ends.groups())
    elif title := _LIBRARY.search(lower):
        if title["library"] != "mpi":
            context.buffers = "device"
        elif not title["accelerator"]:  # a run on GPUs is titled MPI-CUDA or the like
            context.buffers = context.buffers or "host"
    elif program := re.search(_COMMAND, lower):
        arguments = lower[program.start() :]
        context.both_directions = "bibw" in program[0]
        if ends := _BUFFER_ARGUMENTS.search(arguments):
            context.buffers = buffers_of(*ends.groups())
        elif _ACCELERATOR.search(arguments):
            context.buffers = "device"


FORMAT = Dialect(
    tool="osu",
    titles=("OSU",),
    banner=rf"{_TITLE}.*test",
    words=("osu", "send buffer on"),
    mentions={rf"{_TITLE}|osu_": "osu"},
    programs={
        rf"{_TITLE}(?:bi-directional )?bandwidth|{_PROGRAM}(?:bi)?bw": "pt2pt_bw",
        rf"{_TITLE}latency|{_PROGRAM}latency": "pt2pt_latency",
    },
    collective_prefix=rf"{_PROGRAM}|{_TITLE}",
    command=_COMMAND,
    notes=_note,
    per_peer=dict.fromkeys(("all_to_all", "all_gather", "gather", "scatter"), _PER_PEER_NOTE),
    caveat="OSU measures MPI, unless its title names NCCL, and the model is of NCCL.",
)
