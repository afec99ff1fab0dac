"""Runs that differ only in the link: predicted against measured slow-down."""

import re
from collections.abc import Iterator

from icmodel.accuracy.measurements import Row
from icmodel.accuracy.names import title_of
from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.core.errors import InputError
from icmodel.hardware.links import as_network, transport_of
from icmodel.hardware.parts import Node, accelerator, node
from icmodel.jobs.data_parallel import data_parallel
from icmodel.jobs.job import Job
from icmodel.jobs.traffic import Traffic
from icmodel.serving.deployment import Deployment
from icmodel.serving.inference import inference
from icmodel.training.plan import Plan
from icmodel.training.step import training_step

# The sources' own words in icmodel's terms. A run in other words gets no prediction.
_NETWORKS = {
    "InfiniBand NDR 8x400": "ib-ndr",
    "Ethernet TCP, about 40-50 Gbps": "tcp-40",
    "TCP 25G": "tcp-25",
    "RoCE 25G": "roce-25",
    "TCP 10G": "tcp-10",
    "TCP 100G": "tcp-100",
}
_NODES = {"H100-80GB": "dgx-h100", "V100-32GB": "dgx-1-v100"}
_SERVERS = _NODES | {"H100 NVL": "pcie-h100-nvl-bridged", "H200 NVL": "pcie-h200-nvl-bridged"}
_SERVING = re.compile(r"serving, \w+ (\w+) tp(\d+) pp(\d+) x(\d+)")
_SATURATING_BATCH = 1024  # requests for each replica and stage; the runs are at saturation
_PCIE_CARDS = {"Pascal": "p100-sxm"}
_PLAN_FIELDS: dict[str, Row] = {
    "FSDP full shard, activation checkpointing, bf16": {"zero": 3, "recompute": "full"},
}

_GRADIENT_BYTES = 4  # per parameter, in fp32
_WEIGHT_BYTES = 2  # of a sharded job in bf16


def slowdowns() -> Iterator[Row]:
    """For each slower link of a group, the throughput on the fastest over its own."""
    runs = tables.read("measurements/link_pairs").drop_nulls(["group", "throughput"])
    for group in runs.partition_by("group", maintain_order=True):
        *slower, fast = sorted(group.iter_rows(named=True), key=_speed_of_link)
        for slow in slower:
            yield {
                "pair": slow["group"],
                "job": title_of(slow["group"]),
                "work": "serving" if _SERVING.match(slow["strategy"]) else "training",
                "fast_link": fast["link"],
                "slow_link": slow["link"],
                "measured": fast["throughput"] / slow["throughput"],
                "predicted": _predicted_slowdown(slow, fast),
                "from_step": _from_step(slow, fast),
                "source": slow["source"],
            }


def _speed_of_link(run: Row) -> tuple[bool, float]:
    """A key that puts RDMA and NVLink above the rest, even if noise made its run the slower."""
    network = _NETWORKS.get(run["link"])
    has_rdma = network is not None and transport_of(as_network(network, "link")).rdma
    return has_rdma or run["link"].startswith("NVLink"), run["throughput"]


def _predicted_slowdown(slow: Row, fast: Row) -> float | None:
    if _SERVING.match(slow["strategy"]):
        return _tokens_per_second(fast) / _tokens_per_second(slow)
    slow_time = _step_time(slow)
    fast_time = _step_time(fast)
    if slow_time is None or fast_time is None:
        return None
    return slow_time / fast_time


def _from_step(slow: Row, fast: Row) -> float | None:
    """The speed-up that `Job` gives from the step on the slower network, if the rows allow."""
    networks = [_NETWORKS.get(run["link"]) for run in (slow, fast)]
    server = _server(slow)
    if None in networks or server is None or not slow["batch_per_gpu"]:
        return None
    step_time = slow["step_s"] or slow["gpus"] * int(slow["batch_per_gpu"]) / slow["throughput"]
    parameters = 1e6 * slow["params_m"]
    traffic = Traffic.ddp(_GRADIENT_BYTES * parameters)
    if slow["strategy"] in _PLAN_FIELDS:
        traffic = Traffic.fsdp(_WEIGHT_BYTES * parameters)
    nodes = slow["gpus"] // slow["gpus_per_node"]
    before, after = (Cluster(server, nodes, network=each) for each in networks)
    try:
        return Job(before, step_time, traffic).on(after).speedup
    except InputError:  # by the model, its traffic cannot have run in its step
        return None


def _server(run: Row) -> Node | None:
    if run["gpu"] in _PCIE_CARDS and run["gpus_per_node"]:
        card = accelerator(_PCIE_CARDS[run["gpu"]])
        return Node(run["gpu"], accelerator=card, gpus=run["gpus_per_node"], topology="pcie")
    return node(_NODES[run["gpu"]]) if run["gpu"] in _NODES and run["gpus_per_node"] else None


def _tokens_per_second(run: Row) -> float:
    """The predicted output of a serving run. Those in fp8 are taken to have an fp8 cache too."""
    precision, *ways = _SERVING.findall(run["strategy"])[0]
    tp, pp, replicas = map(int, ways)
    server = node(_SERVERS[run["gpu"]])
    if not run["link"].startswith("NVLink"):
        server = server.replace(topology="pcie", island_gpus=None, nvls=False)
    return inference(
        run["model"],
        Cluster(server),
        Deployment(tp=tp, pp=pp, replicas=replicas, precision=precision, kv_precision=precision),
        batch=_SATURATING_BATCH * replicas * pp,
        input_len=run["input_len"],
        output_len=run["output_len"],
    ).tokens_per_second


def _step_time(run: Row) -> float | None:
    """The predicted step in seconds, if the row gives the model's shape or one GPU's speed."""
    network = _NETWORKS.get(run["link"])
    if not (network and run["gpus_per_node"] and run["batch_per_gpu"]):
        return None
    nodes = run["gpus"] // run["gpus_per_node"]
    is_listed_model = run["model"].lower() in tables.rows("transformers")
    if is_listed_model and run["strategy"] in _PLAN_FIELDS and run["gpu"] in _NODES:
        return _from_shape(run, Cluster(_NODES[run["gpu"]], nodes, network=network))
    if run["single_gpu_throughput"] and run["gpu"] in _PCIE_CARDS and (server := _server(run)):
        return _from_single_gpu(run, Cluster(server, nodes, network=network))
    return None


def _from_shape(run: Row, cluster: Cluster) -> float:
    """The step of a listed transformer."""
    batch = int(run["batch_per_gpu"])
    plan = Plan(
        seq_len=run["seq"],
        global_batch=batch * run["gpus"],
        micro_batch=batch,
        stack="pytorch",
        **_PLAN_FIELDS[run["strategy"]],
    )
    return training_step(run["model"], cluster, plan).time


def _from_single_gpu(run: Row, cluster: Cluster) -> float:
    """One GPU's measured step, and then an all-reduce that nothing overlaps."""
    gradient_size = _GRADIENT_BYTES * 1e6 * run["params_m"]
    compute_time = int(run["batch_per_gpu"]) / run["single_gpu_throughput"]
    return float(data_parallel(gradient_size, compute_time, cluster).time)
