"""Where a deployment does not run as it is meant to, or goes beyond what was measured."""

from collections.abc import Iterator

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.caveats import calibration_caveats, cluster_caveats
from icmodel.collectives.evidence import measured_gpus
from icmodel.core.display import counted, show
from icmodel.core.errors import Note, Weight, coded
from icmodel.hardware.parts import listed_flops
from icmodel.models.layers import layer_pattern
from icmodel.models.precision import ARITHMETIC
from icmodel.serving.deployment import Deployment
from icmodel.serving.engine import Engine
from icmodel.serving.loop import BOTTLENECKS, Pools, Steady
from icmodel.serving.packing import most_replicas, room_beside

_MEASURED_LAYERS = {"full", "latent", "windowed", "none"}
_CARDS_OF_ONE_CPU = 4
_QUEUES = {
    "cache": "The KV cache is full",
    "prefill": "The prefill pool is full",
    "transfer": "The links between the pools are full",
}


def queue_caveat(state: Steady) -> Note | None:
    """What makes requests wait, if anything does."""
    cause = _QUEUES.get(BOTTLENECKS[int(state.bottleneck)])
    if cause is None:
        return None
    running = counted(max(round(float(state.running)), 1), "request")
    wait = show(float(state.waiting), "time")
    return Note(
        f"{cause}: the decode batch is {running}, and each waits {wait} for its turn.",
        "queue",
        "batch",
        weight=Weight.DECISIVE,
    )


def serving_caveats(deployment: Deployment, pools: Pools) -> Iterator[Note]:
    """The caveats of one deployment that hold at any batch."""
    engine = pools.decode
    cluster = engine.rates.cluster
    for each in filter(None, (pools.decode, pools.prefill)):
        yield from _of_gpu(each)
    yield from _of_placement(deployment, pools)
    for pool in filter(None, (deployment, deployment.prefill)):
        yield from _of_split(pool, cluster)
    if deployment.draft_tokens:
        yield Note(
            "Speculative decoding is not validated, and rests on the acceptance that you gave.",
            "not-measured",
            "draft_tokens",
        )
    if engine.requests.cached_prefix:
        yield Note(
            "The cached prefix is not validated. It saves prefill, and no memory.",
            "not-measured",
            "cached_prefix",
        )
    model = engine.replica.model
    widths = [pool.ep for pool in (deployment, deployment.prefill) if pool]
    if uneven := [f"{ep:,}" for ep in dict.fromkeys(widths) if model.experts % ep]:
        yield Note(
            f"{model.experts:,} experts do not divide among {' or '.join(uneven)} GPUs. The "
            "engine must be able to fill the gaps with redundant experts.",
            "uneven-experts",
            "ep",
        )
    if unmeasured := sorted(set(layer_pattern(model)) - _MEASURED_LAYERS):
        yield Note(
            f"No run served {' or '.join(unmeasured)} layers. They are timed as attention is.",
            "layers-not-measured",
            "model",
        )
    yield from coded(model.caveats, "model-approximated")
    yield from _of_links(deployment, pools)


def _of_gpu(engine: Engine) -> Iterator[Note]:
    gpu = engine.rates.cluster.gpu
    if gpu.id not in measured_gpus("serving_runs", "inference_runs"):
        yield Note(
            f"No serving run was measured on {gpu.id}: the efficiency of other GPUs stands in.",
            "gpu-not-measured",
        )
    stored = engine.replica.formats.experts
    if not listed_flops(gpu, stored):
        yield Note(
            f"{gpu.id} has no {stored} arithmetic: weights are stored in {stored} and "
            "multiplied in 16 bits.",
            "no-arithmetic",
            "precision",
            Weight.DECISIVE if stored in ARITHMETIC else Weight.RELEVANT,
        )


def _of_placement(deployment: Deployment, pools: Pools) -> Iterator[Note]:
    cluster = pools.decode.rates.cluster
    size = pools.decode.replica.gpus
    is_placed = deployment.replicas <= most_replicas(cluster, size)
    if pools.prefill:
        prefill_size = pools.prefill.replica.gpus
        room = room_beside(cluster, prefill_size, other_size=size, others=pools.replicas)
        is_placed = is_placed and pools.prefill_replicas <= room
    if not is_placed:
        yield Note(
            "The replicas do not pack into the domains. Some would span one more than they are "
            "timed with, and be slower.",
            "replicas-do-not-pack",
            "replicas",
            weight=Weight.DECISIVE,
        )


def _of_split(deployment: Deployment, cluster: Cluster) -> Iterator[Note]:
    if deployment.pp > 1:
        yield Note(
            "Pipelines rest on few runs, whose engines kept about half of the stages busy.",
            "few-runs",
            "pp",
        )
    tensor_groups = deployment.pp * deployment.replicas * deployment.attention_dp
    fills_host = min(deployment.tp * tensor_groups, cluster.ranks_per_node) > _CARDS_OF_ONE_CPU
    if cluster.server.topology == "pcie" and deployment.tp > 1 and tensor_groups > 1 and fills_host:
        yield Note(
            "Several tensor groups share one host's PCIe, which is not modelled. On the one "
            "host that was measured so, that halved their throughput.",
            "shared-pcie",
            "tp",
            weight=Weight.DECISIVE,
        )
    if deployment.ep > cluster.ranks_per_domain:
        yield Note(
            "Experts across the network rest on four runs. They are timed as by an engine that "
            "overlaps two half batches, as DeepSeek's does; TensorRT-LLM took a quarter "
            "longer.",
            "few-runs",
            "ep",
        )


def _of_links(deployment: Deployment, pools: Pools) -> Iterator[Note]:
    """The caveats of the collectives, as far as a replica or its cache goes."""
    cluster = pools.decode.rates.cluster
    replica_gpus = max(each.replica.gpus for each in (pools.decode, pools.prefill or pools.decode))
    if replica_gpus > cluster.ranks_per_domain or (pools.prefill and pools.crosses_network):
        yield from cluster_caveats(cluster)
    elif deployment.gpus > deployment.replicas:
        yield from cluster_caveats(
            cluster.replace(nodes=cluster.ranks_per_domain // cluster.ranks_per_node)
        )
    else:
        yield from calibration_caveats(cluster)
