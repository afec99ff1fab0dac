"""A plan for torchtitan, as Python: it takes its settings from a recipe, and none from flags.

A model's config is built for one parallelism and sequence length. So the function that is written
takes the model's builder as well as a recipe, and builds the model anew.
"""

import math
from collections.abc import Iterator

from icmodel.core.errors import InputError
from icmodel.formats.launch.chunks import deal_layers
from icmodel.formats.launch.job import Job

RELEASE = "torchtitan 0.4"

_DEFAULT_VIRTUAL_STAGES = 2  # of an interleaved schedule
_GPUS = 'int(os.environ["WORLD_SIZE"])'  # which torchrun sets
_INDENT = "    "

_HEADER = f"""\
# For {RELEASE}. Save this as a module, and add a recipe that applies it, such as
#     def job():
#         return with_plan(llama3_70b(), build_model_config, "70B")
# with the build_model_config of the model's package. Launch with --module MODULE --config job."""

# Each attention kernel, and the one that runs it over context ranks. None of them splits heads.
_CONTEXT_KERNELS = {
    "attention.FlexInnerAttention": "cp_attention.AllGatherKVFlexInnerAttention",
    "attention.SlidingWindowFlexInnerAttention": (
        "cp_attention.AllGatherKVSlidingWindowFlexInnerAttention"
    ),
    "mla.MLAAttention": "cp_mla.AllGatherKVMLAFlexAttention",
    "gdn.InnerGDN": "cp_gdn.ContextParallelInnerGDN",
    "kda.InnerKDA": "cp_kda.ContextParallelInnerKDA",
}


def write(job: Job) -> str:
    """A module whose `with_plan` gives a recipe the job's parallelism and batch."""
    _refuse_what_is_not_written(job)
    _refuse_data_across_sites(job)
    body = [*_parallelism(job), *_model(job), *_training(job), *_transforms(job)]
    return "\n".join(
        [
            _HEADER,
            *_imports(job),
            "\n",
            "def with_plan(config, build_model_config, flavor, **model_options):",
            *_indented(body),
            "",
        ]
    )


def _indented(lines: list[str]) -> list[str]:
    return [_INDENT + line for line in lines]


def _refuse_what_is_not_written(job: Job) -> None:
    dispatcher = job.dispatcher if job.ep > 1 else "all-to-all"
    for field, value, plain, setting in (
        ("precision", job.precision, "bf16", "pass a quantization converter in converters="),
        ("finetune", job.finetune, None, "apply a LoRATransform to its result"),
        ("dispatcher", dispatcher, "all-to-all", "apply a TokenDispatcherTransform to its result"),
    ):
        if value != plain:
            raise InputError(
                f"{RELEASE} takes {field}={value!r} with settings that a plan does not hold. Write "
                f"with_plan from plan.replace({field}={plain!r}), and {setting}.",
                "no-flag",
                field,
            )


def _refuse_data_across_sites(job: Job) -> None:
    if job.needs_data_outermost:
        raise InputError(
            f"across_sites: {RELEASE} always has the pipeline outermost in its mesh, so stages "
            f"would cross the {job.sites} sites, not replicas. Use across_sites='pipeline', pp=1 "
            "or megatron.",
            "rank-order",
            "across_sites",
        )


def _imports(job: Job) -> Iterator[str]:
    yield "import math"
    if job.gpus is None and (job.zero == 0 or job.shard_group or job.pp > 1):
        yield "import os"
    yield ""
    yield "from torchtitan.config import transform"
    yield "from torchtitan.config.parallelism import ParallelismConfig"
    if job.recompute != "none":
        yield "from torchtitan.distributed import activation_remat"
    if job.cp > 1:
        yield "from torchtitan.distributed.context_parallel import HeadTailCPLoadBalancer"
        kernels = [*_CONTEXT_KERNELS, *_CONTEXT_KERNELS.values()]
        modules = sorted({kernel.partition(".")[0] for kernel in kernels})
        yield "from torchtitan.models.common.attention import ("
        yield f"{_INDENT}{', '.join(modules)}"
        yield ")"


def _parallelism(job: Job) -> Iterator[str]:
    settings = _splits(job) | _sharding(job)
    if job.pp > 1:
        chunking = _chunking(job)
        if chunking is None:
            yield from _named_chunks(job)
            chunking = {"pipeline_parallel_module_fqns_per_model_part": "chunks"}
        settings |= _pipeline(job) | chunking
    yield "config.parallelism = ParallelismConfig("
    yield from _indented([f"{name}={value}," for name, value in settings.items()])
    yield ")"


def _splits(job: Job) -> dict[str, object]:
    settings: dict[str, object] = {
        "tensor_parallel_degree": job.tp,
        "pipeline_parallel_degree": job.pp,
        "context_parallel_degree": job.cp,
        "expert_parallel_degree": job.ep,
        "enable_sequence_parallel": job.sequence_parallel,
    }
    if job.cp > 1:
        settings["context_parallel_load_balancer"] = "HeadTailCPLoadBalancer.Config()"
    return settings


def _sharding(job: Job) -> dict[str, object]:
    """The context ranks always shard, so torchtitan's shard degree leaves them out."""
    copies: int | str
    if job.zero == 0:
        copies = _groups_of(job, job.tp * job.pp * job.cp)
        shards = 1
    elif job.shard_group:
        copies = _groups_of(job, job.tp * job.pp * job.shard_group)
        shards = job.shard_group // job.cp
    else:
        copies = 1
        shards = job.gpus // (job.tp * job.pp * job.cp) if job.gpus else -1
    return {
        "data_parallel_replicate_degree": copies,
        "data_parallel_shard_degree": shards,
        # By default weights are dropped after each layer's forward pass, except in a pipeline.
        "fsdp_reshard_after_forward": '"default"' if job.zero == 3 else '"never"',
        "fsdp_defer_gradient_reduction": job.zero < 2,
    }


def _groups_of(job: Job, ranks: int) -> int | str:
    return job.gpus // ranks if job.gpus else f"{_GPUS} // {ranks}"


def _pipeline(job: Job) -> dict[str, object]:
    """The pipeline's settings. All of a step's micro-batches run between two flushes."""
    on_all_gpus = job.global_batch // job.micro_batch * job.tp * job.pp * job.cp
    micro_batches = on_all_gpus // job.gpus if job.gpus else f"{on_all_gpus} // {_GPUS}"
    return {
        "num_pp_microbatches": micro_batches,
        "pipeline_parallel_schedule": '"Interleaved1F1B"' if job.virtual_stages > 1 else '"1F1B"',
        "pipeline_parallel_first_stage_less_layers": 0,
        "pipeline_parallel_last_stage_less_layers": 0,
    }


def _chunking(job: Job) -> dict[str, object] | None:
    """The shortest way to say how many chunks there are. None where each must be named."""
    is_default = job.virtual_stages <= _DEFAULT_VIRTUAL_STAGES
    if job.layers is None:
        if not is_default:
            raise InputError(
                f"torchtitan takes virtual_stages={job.virtual_stages} as layers per chunk, which "
                "depends on the model. Give model=, as in flags('torchtitan', model='llama3-70b').",
                "needs-model",
                "model",
            )
        return {}
    layers = len(job.layers)
    if is_default and layers >= job.chunks:
        return {}
    most_per_chunk = math.ceil(layers / job.chunks)
    if math.ceil(layers / most_per_chunk) == job.chunks:
        return {"pipeline_parallel_layers_per_stage": most_per_chunk}
    return None


def _named_chunks(job: Job) -> Iterator[str]:
    dealt = deal_layers(len(job.layers or ()), pp=job.pp, virtual_stages=job.virtual_stages)
    yield f"cuts = {[0, *(chunk.stop for chunk in dealt)]}"
    yield 'chunks = [[f"layers.{i}" for i in range(*ends)] for ends in zip(cuts, cuts[1:])]'
    yield 'chunks[0].insert(0, "tok_embeddings")'
    yield 'chunks[-1].extend(["norm", "lm_head"])'


def _model(job: Job) -> Iterator[str]:
    if job.cp > 1:
        yield 'model_options["attn_backend"] = "flex"'
    yield "config.model = build_model_config("
    yield f"{_INDENT}flavor, parallelism=config.parallelism, seq_len={job.seq_len}, **model_options"
    yield ")"
    if job.kernels == "stock":
        yield "config.model.local_compile_regions = []"
    if job.recompute == "selective":
        yield "config.activation_remat = activation_remat.ActivationRematConfig("
        yield f'{_INDENT}save_regions=["*"], recompute_regions=["*inner_attention"]'
        yield ")"
    elif job.recompute == "full":
        yield "config.activation_remat = activation_remat.FullActivationRematConfig()"
    else:
        yield "config.activation_remat = None"


def _training(job: Job) -> Iterator[str]:
    """Batches are counted in tokens. A recipe's cap on documents grows with the micro-batch."""
    tokens = job.micro_batch * job.seq_len
    reduced_in = "bfloat16" if job.gradient_bytes == 2 else "float32"
    yield "training = config.training"
    yield "if config.dataloader.max_num_documents:"
    yield f"{_INDENT}growth = {tokens} / training.num_tokens_per_microbatch_per_dp_rank"
    yield f"{_INDENT}config.dataloader.max_num_documents *= math.ceil(growth)"
    yield f"training.max_context_length = {job.seq_len}"
    yield f"training.num_tokens_per_microbatch_per_dp_rank = {tokens}"
    yield f"training.num_tokens_per_train_step = {job.global_batch * job.seq_len}"
    yield 'training.mixed_precision_param = "bfloat16"'
    yield f'training.mixed_precision_reduce = "{reduced_in}"'
    if job.ep > 1:  # the all-to-all dispatcher waits for the host, which a graph cannot hold
        yield "training.disable_cuda_graphs = True"
        yield "config.optim.enable_cuda_graph = False"


def _transforms(job: Job) -> Iterator[str]:
    """The recipe's last lines. Applying transforms, even none, also validates the config."""
    lines = []
    if job.cp > 1:
        pairs = [f"{plain}: {split}," for plain, split in _CONTEXT_KERNELS.items()]
        lines += [
            "transform.ContextParallelTransform(inner_attention_map={",
            *_indented(pairs),
            "}),",
        ]
    if job.overlaps_tensor_traffic:
        lines += [
            "transform.AsyncTensorParallelTransform(",
            f"{_INDENT}enable_sequence_parallel=True, disable_inplace_wgrad_accum=True",
            "),",
        ]
    if lines:
        yield from ["return transform.apply_transforms(config, [", *_indented(lines), "])"]
    else:
        yield "return transform.apply_transforms(config, [])"
