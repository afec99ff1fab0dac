"""Where a training step does not run as planned, or goes beyond what was measured."""

import functools
from collections.abc import Iterator

from icmodel.collectives.caveats import cluster_caveats
from icmodel.collectives.machine import Machine
from icmodel.core import tables
from icmodel.core.constants import fitted
from icmodel.core.display import counted, show
from icmodel.hardware.cluster import Cluster, layout
from icmodel.hardware.parts import Accelerator, usable_memory
from icmodel.models.layers import layer_pattern
from icmodel.training.acceptance import refusals
from icmodel.training.compute import Compute, device_of
from icmodel.training.footprint import in_use
from icmodel.training.grid import Grid
from icmodel.training.plan import Plan
from icmodel.training.stack import offers_fused
from icmodel.training.timeline import collective_launches
from icmodel.training.traffic import least_traffic

_MEASURED_LAYERS = {"full", "latent", "windowed"}
_MUCH_TRAFFIC = 0.2  # of a step
_TIGHT = 0.9  # of the usable memory, above which allocators begin to retry


def step_caveats(grid: Grid, cluster: Cluster, memory: float, data_share: float) -> tuple[str, ...]:
    """Those of the one plan in `grid`, given its bytes on a GPU and its share of data traffic."""
    gpu = layout(cluster).node.accelerator
    as_filled = in_use(cluster, grid.base)
    return (
        *_of_memory(gpu, memory),
        *_of_size(grid.base, cluster),
        *(refusal.reason for refusal in refusals(grid)),
        *_of_fsdp(grid, data_share),
        *_of_gpu(gpu, grid),
        *_of_host(grid, as_filled),
        *_of_plan(grid),
        *_of_experts(grid, as_filled),
        *_of_fill(cluster, as_filled),
        *grid.model.caveats,
        *cluster_caveats(as_filled),
    )


@functools.cache
def measured_gpus() -> frozenset[str]:
    """The ids of the accelerators on which a training step was measured."""
    nodes = tables.read("measurements/training_runs")["node"].unique()
    return frozenset(tables.rows("nodes")[node]["accelerator"] for node in nodes)


def _of_memory(gpu: Accelerator, memory: float) -> Iterator[str]:
    usable = usable_memory(gpu)
    sizes = f"{show(memory, 'size')} per GPU of a usable {show(usable, 'size')}"
    if memory > usable:
        yield f"It does not fit: {sizes}."
    elif memory > _TIGHT * usable:
        yield f"It barely fits, with {sizes}. Try it before you rely on it."


def _of_size(plan: Plan, cluster: Cluster) -> Iterator[str]:
    if idle := cluster.gpus - (plan.used_gpus or cluster.gpus):
        nodes, left_over = divmod(idle, layout(cluster).gpus_per_node)
        what = counted(idle, "GPU") if left_over else counted(nodes, "node")
        yield (
            f"The plan leaves {what} idle, and runs on {plan.used_gpus:,} of the "
            f"{cluster.gpus:,} GPUs. All of them are paid for."
        )
    if plan.requested_batch not in (None, plan.global_batch):
        yield (
            f"The batch is {plan.global_batch:,} sequences in place of {plan.requested_batch:,}, "
            "so that it divides among the data ranks."
        )


def _of_fsdp(grid: Grid, data_share: float) -> Iterator[str]:
    if grid.base.finetune and grid.shards_weights and data_share > _MUCH_TRAFFIC:
        yield (
            f"FSDP's traffic takes {show(data_share, 'share')} of the step, most of which a "
            "pipeline would save. On a few cards a search tries one only if you list values of pp."
        )


def _of_gpu(gpu: Accelerator, grid: Grid) -> Iterator[str]:
    if gpu.id not in measured_gpus():
        yield (
            f"No training run was measured on {gpu.id}: its speed follows from its peak and its "
            "power, at the efficiency of the measured GPUs."
        )
    if grid.base.precision == "bf16" and gpu.generation in ("pascal", "volta"):
        yield f"{gpu.id} has no bf16, so this is timed as fp16."


def _of_host(grid: Grid, cluster: Cluster) -> Iterator[str]:
    machine = Machine(cluster)
    constants = fitted("training")
    work = Compute(device_of(machine.layout, grid, constants), grid)
    launches = collective_launches(grid, least_traffic(machine, grid), constants)
    if work.on_host(launches) > work.on_gpu():
        yield (
            "The GPUs wait for the host to launch their kernels, which counts as compute. A larger "
            "micro-batch, or CUDA graphs, would be faster."
        )


def _of_plan(grid: Grid) -> Iterator[str]:
    plan = grid.base
    if plan.zero == 3 and not plan.dp_overlap:
        yield (
            "The published runs of ZeRO 3 without overlap took up to three times as long as "
            "predicted."
        )
    if plan.cp > 2:
        yield "Context parallelism beyond 2 rests on few runs."
    if plan.shard_group:
        yield "Hybrid sharding was not measured."
    if plan.finetune:
        yield "Fine-tuning rests on one publisher's runs, of Llama 2 on two to eight cards."
    if unmeasured := sorted(set(layer_pattern(grid.model)) - _MEASURED_LAYERS - {"none"}):
        yield (
            f"No run had {' or '.join(unmeasured)} layers. Their arithmetic is counted, and timed "
            "at the efficiency of attention."
        )


def _of_experts(grid: Grid, cluster: Cluster) -> Iterator[str]:
    if not grid.stage.expert_blocks:
        return
    yield (
        "Tokens are taken to spread evenly over the experts, as in the published benchmarks. A "
        "router that is out of balance is slower."
    )
    machine = Machine(cluster)
    if grid.ep > 1 and grid.stack.dispatcher == "fused" and not offers_fused(machine.layout):
        yield "Fused dispatchers need scale-up links and RDMA, which this cluster lacks."
    if machine.group(grid.ep, grid.expert_tp).domains > 1 and grid.ep > 1:
        yield (
            "Expert traffic crosses the network. Its speed there differs much between libraries, "
            "as the published measurements of dispatch show."
        )


def _of_fill(cluster: Cluster, as_filled: Cluster) -> Iterator[str]:
    own = layout(cluster)
    used = layout(as_filled)
    if used.domains > own.domains:
        yield (
            f"With {used.domain_gpus} GPUs a rack it takes {used.domains:,} racks, not "
            f"{own.domains:,}. The racks' other GPUs are neither counted nor priced."
        )
