"""Generated logs, dumps and traces, so that the notebooks have something to show before a paste."""

import functools
import json

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.predict import all_reduce

TRACED_CLUSTER = Cluster("dgx-a100", 2, network="roce-100", nics_per_node=1)


@functools.cache
def slow_log() -> str:
    """What nccl-tests would print on two DGX H100 with two of their eight NICs in use."""
    lines = [
        "# A generated example, not a measurement.",
        "# Collective test starting: all_reduce_perf",
        *(
            f"#  Rank {rank} Group 0 Pid 100 on node{rank // 8} device {rank % 8} [0x1b] NVIDIA "
            "H100"
            for rank in range(16)
        ),
        "node0:100:100 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB",
        "node0:100:100 [0] NCCL INFO Using network IB",
        "#        size       count   type  redop  root       time   algbw   busbw  #wrong",
    ]
    for size in (4**power for power in range(5, 17)):
        run = all_reduce(size, Cluster("dgx-h100", 2, nics_per_node=2))
        lines.append(
            f"{size:13} {size // 4:11}  float    sum    -1 {run.time * 1e6:10.2f} "
            f"{run.algbw / 1e9:7.2f} {run.busbw / 1e9:7.2f}       0"
        )
    return "\n".join(lines)


def two_board_matrix() -> str:
    """`npu-smi info -t topo` for 16 Ascend 910B: two HCCS meshes of 8, joined by PCIe."""

    def relation(a: int, b: int) -> str:
        if a // 8 == b // 8:
            return "X" if a == b else "HCCS"
        return "PIX" if a % 8 == b % 8 else "PHB" if a % 8 // 4 == b % 8 // 4 else "SYS"

    rows = [["", *(f"NPU{b}" for b in range(16)), "CPU Affinity"]]
    rows += [
        [f"NPU{a}", *(relation(a, b) for b in range(16)), ("0-47", "48-95")[a % 8 // 4]]
        for a in range(16)
    ]
    return "\n".join("".join(f"{cell:<6}" for cell in row) for row in rows)


def small_fabric() -> str:
    """`ibnetdiscover` for four leaves and two spines, with one uplink at half width."""
    links = []
    for leaf in range(4):
        links += [
            (f"S-{leaf + 1:04x}", port + 1, f"H-{0x100 + 8 * leaf + port:04x}", 1, "4xNDR")
            for port in range(8)
        ]
        for port in range(4):
            rate = "2xNDR" if (leaf, port) == (2, 0) else "4xNDR"
            links.append(
                (
                    f"S-{leaf + 1:04x}",
                    33 + port,
                    f"S-{0x10 + port // 2:04x}",
                    1 + 2 * leaf + port % 2,
                    rate,
                )
            )
    ends = links + [(b, b_port, a, a_port, rate) for a, a_port, b, b_port, rate in links]
    lines = ["# A generated example. It is of no real fabric."]
    for node in dict.fromkeys(end[0] for end in ends):
        index = int(node[2:], 16)
        name = (
            f"node{index - 0x100:02} mlx5_0"
            if node[0] == "H"
            else f"leaf{index}"
            if index < 0x10
            else f"spine{index - 0xF}"
        )
        lines.append(f'{"Ca 1" if node[0] == "H" else "Switch 64"} "{node}"  # "{name}"')
        lines += [
            f'[{port}] "{peer}"[{peer_port}]  # {rate}'
            for near, port, peer, peer_port, rate in ends
            if near == node
        ]
    return "\n".join(lines)


def example_traces() -> dict[str, bytes]:
    """Generated profiler traces of a DDP job on 16 GPUs, to try `read_profile` on.

    They are no measurement. The job has 600 MB of gradients and two DGX A100 with one 100G port
    each, and rank 5 starts each step 12 ms late.

    Returns
    -------
    dict of str to bytes
        Each rank's trace, by the name of its file.

    Examples
    --------
    >>> len(ic.widgets.example_traces())
    16
    """
    return {f"rank{rank}.json": json.dumps(_trace(rank)).encode() for rank in range(16)}


def _trace(rank: int) -> dict[str, object]:
    """Three steps of a forward pass, a backward pass in buckets, and the optimizer."""
    buckets, bucket_size, forward, backward, optimizer, late = 24, 25e6, 20e3, 1500, 6e3, 12e3
    transfer = 1e6 * float(
        all_reduce(bucket_size, TRACED_CLUSTER).time
    )  # microseconds, as all times
    events: list[dict[str, object]] = []

    def add(category: str, name: str, start: float, duration: float, **arguments: object) -> None:
        timed = {"ph": "X", "cat": category, "name": name, "ts": start, "dur": duration}
        events.append(timed | {"args": arguments})

    def kernel(name: str, start: float, duration: float, **arguments: object) -> None:
        number = len(events)
        add(
            "cuda_runtime",
            "cudaLaunchKernel",
            step_start + number - first_event,
            1,
            correlation=number,
        )
        add("kernel", name, start, duration, correlation=number, **arguments)

    stated = {"Collective name": "allreduce", "dtype": "Float", "In msg nelems": bucket_size / 4}
    step_start = 0.0
    for step in range(3):
        first_event = len(events)
        start = step_start + late * (rank == 5)
        kernel("forward", start, forward)
        done = 0.0
        for bucket in range(1, buckets + 1):
            ready = start + forward + bucket * backward
            kernel("backward", ready - backward, backward)
            arrives = max(ready, done)
            done = max(step_start + late + forward + bucket * backward, done) + transfer
            kernel("ncclDevKernel_AllReduce", arrives, done - arrives, **stated)
        kernel("optimizer", done, optimizer)
        add("user_annotation", f"ProfilerStep#{step}", step_start, done + optimizer - step_start)
        step_start = done + optimizer
    return {"distributedInfo": {"rank": rank, "world_size": 16}, "traceEvents": events}
