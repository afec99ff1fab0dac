"""Where a training step does not run as planned, or goes beyond what was measured."""

from collections.abc import Iterator

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.caveats import cluster_caveats
from icmodel.collectives.dispatch import offers_fused
from icmodel.collectives.evidence import measured_gpus
from icmodel.collectives.rates import Rates
from icmodel.core.constants import fitted
from icmodel.core.display import counted, show
from icmodel.core.errors import Note, Weight, coded
from icmodel.hardware.parts import Accelerator, usable_memory
from icmodel.models.layers import layer_pattern
from icmodel.training.acceptance import refusals
from icmodel.training.compute import Compute, device_of
from icmodel.training.footprint import in_use
from icmodel.training.grid import Grid
from icmodel.training.plan_fields import PlanFields
from icmodel.training.timeline import collective_launches
from icmodel.training.traffic import least_traffic

_MEASURED_LAYERS = {"full", "latent", "windowed"}
_MUCH_TRAFFIC = 0.2  # of a step
_TIGHT = 0.9  # of the usable memory, above which allocators begin to retry


def step_caveats(
    grid: Grid, cluster: Cluster, memory: float, data_share: float
) -> tuple[Note, ...]:
    """The caveats of the one plan in `grid`, given its memory and its share of data traffic."""
    gpu = cluster.gpu
    as_filled = in_use(cluster, grid.base)
    return (
        *_of_memory(gpu, memory),
        *_of_size(grid.base, cluster),
        *(Note(each.reason, "stack-refuses", "stack", Weight.DECISIVE) for each in refusals(grid)),
        *_of_fsdp(grid, data_share),
        *_of_gpu(gpu, grid),
        *_of_host(grid, as_filled),
        *_of_plan(grid),
        *_of_experts(grid, as_filled),
        *_of_fill(cluster, as_filled),
        *coded(grid.model.caveats, "model-approximated"),
        *cluster_caveats(as_filled),
    )


def _of_memory(gpu: Accelerator, memory: float) -> Iterator[Note]:
    usable = usable_memory(gpu)
    sizes = f"{show(memory, 'size')} per GPU of a usable {show(usable, 'size')}"
    if memory > usable:
        yield Note(f"It does not fit: {sizes}.", "does-not-fit", weight=Weight.DECISIVE)
    elif memory > _TIGHT * usable:
        yield Note(
            f"It barely fits, with {sizes}. Try it before you rely on it.",
            "barely-fits",
            weight=Weight.DECISIVE,
        )


def _of_size(plan: PlanFields, cluster: Cluster) -> Iterator[Note]:
    if plan.site_sync_every > 1 and cluster.site_count > 1:
        yield Note(
            "Sites that sync seldom change the training itself. Whether it needs more tokens for "
            "the same loss is not modelled.",
            "seldom-sync",
            "site_sync_every",
            Weight.DECISIVE,
        )
    if idle := cluster.gpus - (plan.used_gpus or cluster.gpus):
        nodes, left_over = divmod(idle, cluster.ranks_per_node)
        what = counted(idle, "GPU") if left_over else counted(nodes, "node")
        yield Note(
            f"The plan leaves {what} idle, and runs on {plan.used_gpus:,} of the "
            f"{cluster.gpus:,} GPUs. All of them are paid for.",
            "idle-gpus",
            "nodes",
            weight=Weight.DECISIVE,
        )
    if plan.requested_batch not in (None, plan.global_batch):
        yield Note(
            f"The batch is {plan.global_batch:,} sequences in place of "
            f"{plan.requested_batch:,}, so that it divides among the data ranks.",
            "batch-moved",
            "global_batch",
            weight=Weight.DECISIVE,
        )


def _of_fsdp(grid: Grid, data_share: float) -> Iterator[Note]:
    if grid.base.finetune and grid.shards_weights and data_share > _MUCH_TRAFFIC:
        yield Note(
            f"FSDP's traffic takes {show(data_share, 'share')} of the step, most of which a "
            "pipeline would save. On a few cards a search tries one only if you list values of "
            "pp.",
            "fsdp-traffic",
            "pp",
        )


def _of_gpu(gpu: Accelerator, grid: Grid) -> Iterator[Note]:
    if gpu.id not in measured_gpus("training_runs"):
        yield Note(
            f"No training run was measured on {gpu.id}: its speed follows from its peak and "
            "its power, at the efficiency of the measured GPUs.",
            "gpu-not-measured",
        )
    if grid.base.precision == "bf16" and gpu.generation in ("pascal", "volta"):
        yield Note(f"{gpu.id} has no bf16, so this is timed as fp16.", "timed-as-fp16", "precision")


def _of_host(grid: Grid, cluster: Cluster) -> Iterator[Note]:
    constants = fitted("training")
    work = Compute(device_of(cluster, grid, constants), grid)
    launches = collective_launches(grid, least_traffic(Rates(cluster), grid), constants)
    if work.on_host(launches) > work.on_gpu():
        yield Note(
            "The GPUs wait for the host to launch their kernels, which counts as compute. A "
            "larger micro-batch, or CUDA graphs, would be faster.",
            "host-bound",
            "micro_batch",
        )


def _of_plan(grid: Grid) -> Iterator[Note]:
    plan = grid.base
    if plan.zero == 3 and not plan.dp_overlap:
        yield Note(
            "The published runs of ZeRO 3 without overlap took up to three times as long as "
            "predicted.",
            "zero-3-slower",
            "dp_overlap",
            weight=Weight.DECISIVE,
        )
    if plan.cp > 2:
        yield Note("Context parallelism beyond 2 rests on few runs.", "few-runs", "cp")
    if plan.shard_group:
        yield Note("Hybrid sharding was not measured.", "not-measured", "shard_group")
    if plan.finetune:
        yield Note(
            "Fine-tuning rests on one publisher's runs, of Llama 2 on two to eight cards.",
            "few-runs",
            "finetune",
        )
    if unmeasured := sorted(set(layer_pattern(grid.model)) - _MEASURED_LAYERS - {"none"}):
        yield Note(
            f"No run had {' or '.join(unmeasured)} layers. Their arithmetic is counted, and "
            "timed at the efficiency of attention.",
            "layers-not-measured",
            "model",
        )


def _of_experts(grid: Grid, cluster: Cluster) -> Iterator[Note]:
    if not grid.stage.expert_blocks:
        return
    yield Note(
        "Tokens are taken to spread evenly over the experts, as in the published benchmarks. A "
        "router that is out of balance is slower.",
        "even-routing",
        weight=Weight.BACKGROUND,
    )
    if grid.ep > 1 and grid.stack.dispatcher == "fused" and not offers_fused(cluster):
        yield Note(
            "Fused dispatchers need scale-up links and RDMA, which this cluster lacks.",
            "no-fused-dispatcher",
            "dispatcher",
            weight=Weight.DECISIVE,
        )
    if grid.ep > 1 and Rates(cluster).among(grid.ep, grid.expert_tp).spans_domains:
        yield Note(
            "Expert traffic crosses the network. Its speed there differs much between "
            "libraries, as the published measurements of dispatch show.",
            "experts-cross-network",
            "ep",
        )


def _of_fill(cluster: Cluster, as_filled: Cluster) -> Iterator[Note]:
    if as_filled.domains > cluster.domains:
        yield Note(
            f"With {as_filled.ranks_per_domain} GPUs a rack it takes {as_filled.domains:,} "
            f"racks, not {cluster.domains:,}. The racks' other GPUs are neither counted nor "
            "priced.",
            "more-racks",
            "domain_gpus",
            weight=Weight.DECISIVE,
        )
