"""The flags of Megatron-LM's `pretrain_gpt.py` and its kin."""

import itertools
from collections.abc import Iterator

from icmodel.core.errors import InputError
from icmodel.formats.launch.chunks import deal_layers
from icmodel.formats.launch.job import Flag, Job, Layer, command_line

RELEASE = "Megatron Core 0.21"

_PRECISIONS: dict[str, list[Flag]] = {
    "bf16": [("--bf16",)],
    "fp16": [("--fp16",)],
    "fp8": [("--bf16",), ("--fp8-format", "hybrid")],
    "fp4": [("--bf16",), ("--fp4-format", "e2m1")],
}
_RECOMPUTE: dict[str, list[Flag]] = {
    "none": [],
    "selective": [("--recompute-granularity", "selective")],
    "full": [
        ("--recompute-granularity", "full"),
        ("--recompute-method", "uniform"),
        ("--recompute-num-layers", 1),
    ],
}
_FSDP_STRATEGIES = {2: "optim_grads", 3: "optim_grads_params"}

# The symbols of --hybrid-layer-pattern.
_ATTENTION_SYMBOLS = {"state-space": "M", "full": "*", "latent": "+", "linear": "G", "none": ""}
_FFN_SYMBOLS = {"dense": "-", "experts": "E", "none": ""}


def write(job: Job) -> str:
    """The flags that set a job's parallelism, batch and precision."""
    if job.finetune:
        raise InputError(
            f"Megatron-LM has no flag for finetune={job.finetune!r}: adapters are set up in "
            "Megatron-Bridge's recipes. For the other flags, use plan.replace(finetune=None).",
            "no-flag",
            "finetune",
        )
    return command_line(
        [
            *_splits(job),
            *_rank_order(job),
            *_pipeline(job),
            *_experts(job),
            ("--seq-length", job.seq_len),
            ("--micro-batch-size", job.micro_batch),
            ("--global-batch-size", job.global_batch),
            *_sharding(job),
            *_PRECISIONS[job.precision],
            *_gradients(job),
            *_activations(job),
        ]
    )


def _splits(job: Job) -> Iterator[Flag]:
    yield "--tensor-model-parallel-size", job.tp
    yield "--pipeline-model-parallel-size", job.pp
    yield "--context-parallel-size", job.cp
    if job.tp > 1 and job.sequence_parallel:
        yield ("--sequence-parallel",)
    if job.overlaps_tensor_traffic:
        yield ("--tp-comm-overlap",)


def _rank_order(job: Job) -> Iterator[Flag]:
    """The flag that puts data parallelism outermost, where each site holds whole pipelines."""
    if not job.needs_data_outermost:
        return
    attention_ranks = job.tp * job.cp
    expert_ranks = job.expert_tp * job.ep if job.has_experts else job.tp
    if expert_ranks != attention_ranks:
        needs = "ep x expert_tp equal to tp x cp" if job.has_experts else "cp=1"
    elif (job.gpus or 0) // (attention_ranks * job.pp) % job.sites:
        needs = f"data ranks, without the context ranks, that are a multiple of {job.sites}"
    else:
        yield ("--use-tp-pp-dp-mapping",)
        return
    raise InputError(
        f"across_sites: {RELEASE} keeps whole pipelines at each site only with {needs}. Change "
        "the plan to that, or use across_sites='pipeline' or pp=1.",
        "rank-order",
        "across_sites",
    )


def _pipeline(job: Job) -> Iterator[Flag]:
    if job.pp == 1:
        return
    layers = job.layers or ()
    if any(layer.attention == "state-space" for layer in layers):
        yield "--hybrid-layer-pattern", _hybrid_pattern(job, layers)
    elif len(layers) % job.chunks != 0:
        yield "--pipeline-model-parallel-layout", _layout(job, len(layers))
    elif job.virtual_stages > 1:
        yield "--num-virtual-stages-per-pipeline-rank", job.virtual_stages


def _layout(job: Job, layers: int) -> str:
    """Chunks between bars: E is the embedding, t a layer, m a prediction layer and L the loss."""
    dealt = deal_layers(layers, pp=job.pp, virtual_stages=job.virtual_stages)
    chunks = [_repeated("t", len(chunk)) for chunk in dealt]
    first = f"E{chunks[0]}|"
    last = f"{chunks[-1]}{_repeated('m', job.mtp_layers)}L"
    middle = ""
    for chunk, equal_chunks in itertools.groupby(chunks[1:-1]):
        times = len(list(equal_chunks))
        middle += f"({chunk}|)*{times}" if times > 1 else f"{chunk}|"
    return first + middle + last


def _repeated(symbol: str, times: int) -> str:
    return f"{symbol}*{times}" if times > 1 else symbol * times


def _hybrid_pattern(job: Job, layers: tuple[Layer, ...]) -> str:
    """Every block's symbol, with bars between the chunks. Such a model takes no other layout."""
    has_symbols = all(layer.attention in _ATTENTION_SYMBOLS for layer in layers)
    if job.mtp_layers or not has_symbols:
        raise InputError(
            "Megatron-LM cuts a model with state-space layers at the bars of its "
            "--hybrid-layer-pattern, which icmodel cannot write for this model's attention or "
            f"multi-token prediction. Cut your pattern into {job.chunks} chunks, and for the "
            "other flags leave out model=, with plan.replace(virtual_stages=1).",
            "no-flag",
            "model",
        )
    symbols = [_ATTENTION_SYMBOLS[layer.attention] + _FFN_SYMBOLS[layer.ffn] for layer in layers]
    dealt = deal_layers(len(layers), pp=job.pp, virtual_stages=job.virtual_stages)
    return "|".join("".join(symbols[index] for index in chunk) for chunk in dealt)


def _experts(job: Job) -> Iterator[Flag]:
    may_have_experts = job.has_experts or job.layers is None
    if job.has_experts:
        yield "--expert-model-parallel-size", job.ep
    if may_have_experts and job.expert_tp != job.tp:
        yield "--expert-tensor-parallel-size", job.expert_tp
    if not job.has_experts:
        return
    if job.ep > 1 and job.dispatcher == "fused":
        yield "--moe-token-dispatcher-type", "flex"
        yield "--moe-flex-dispatcher-backend", "hybridep" if job.is_rack_scale else "deepep"
    else:
        yield "--moe-token-dispatcher-type", "alltoall"
    if job.kernels == "tuned":
        yield ("--moe-grouped-gemm",)
    if job.ep > 1 and job.ep_overlap:
        yield from _expert_overlap(job)


def _expert_overlap(job: Job) -> Iterator[Flag]:
    """The flags that overlap expert traffic. Full recompute then rules out two defaults."""
    yield ("--overlap-moe-expert-parallel-comm",)
    if job.recompute == "full":
        yield "--attention-dropout", 0
        yield "--hidden-dropout", 0
        if job.precision == "fp8":
            yield "--fp8-recipe", "tensorwise"


def _uses_fsdp(job: Job) -> bool:
    """Whether it takes Megatron-FSDP. A pipeline takes the distributed optimizer instead."""
    return job.zero in _FSDP_STRATEGIES and job.pp == 1


def _sharding(job: Job) -> Iterator[Flag]:
    is_sharded = job.zero > 0
    if is_sharded:
        yield ("--use-distributed-optimizer",)
    if _uses_fsdp(job):
        yield ("--use-megatron-fsdp",)
        yield "--data-parallel-sharding-strategy", _FSDP_STRATEGIES[job.zero]
        yield "--ckpt-format", "fsdp_dtensor"
    if is_sharded and job.shard_group:
        copies = job.groups_of(job.tp * job.pp * job.shard_group)
        yield "--num-distributed-optimizer-instances", copies
    if job.dp_overlap:
        yield ("--overlap-grad-reduce",)
    if job.dp_overlap and is_sharded:
        yield ("--overlap-param-gather",)


def _gradients(job: Job) -> Iterator[Flag]:
    """The flags for the gradients' width: by default 4 bytes, or 2 under fp16 or FSDP."""
    if job.gradient_bytes == 2:
        if job.precision != "fp16":
            yield ("--grad-reduce-in-bf16",)
    elif _uses_fsdp(job):
        yield "--megatron-fsdp-main-grads-dtype", "fp32"
    elif job.precision == "fp16":
        yield ("--accumulate-allreduce-grads-in-fp32",)


def _activations(job: Job) -> Iterator[Flag]:
    yield from _RECOMPUTE[job.recompute]
    if not job.flash_attention:
        yield "--attention-backend", "unfused"
