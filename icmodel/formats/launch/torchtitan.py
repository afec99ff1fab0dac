"""The flags of torchtitan 0.3, which override the recipe that `--module` and `--config` name.

A recipe has degrees of its own, so each is written out even where it is 1.
"""

import math
from collections.abc import Iterator

from icmodel.core.errors import InputError
from icmodel.formats.launch.chunks import deal_layers
from icmodel.formats.launch.job import Flag, Job, Word, command_line

_DEFAULT_VIRTUAL_STAGES = 2  # of an interleaved schedule


def write(job: Job) -> str:
    """The flags that set a job's parallelism and batch."""
    _refuse_what_recipes_set(job)
    return command_line(
        [
            *_splits(job),
            *_sharding(job),
            *_pipeline(job),
            *_batch(job),
            *_compilation(job),
            # A subcommand: no option of another section may follow it.
            (f"activation-checkpoint:{job.recompute}",),
        ]
    )


def _refuse_what_recipes_set(job: Job) -> None:
    dispatcher = job.dispatcher if job.ep > 1 else "all-to-all"
    for field, value, plain, setting in (
        ("precision", job.precision, "bf16", "a quantization converter"),
        ("finetune", job.finetune, None, "a LoRA converter"),
        ("dispatcher", dispatcher, "all-to-all", "moe_comm_backend='deepep' or 'hybridep'"),
    ):
        if value != plain:
            raise InputError(
                f"torchtitan has no flag for {field}={value!r}. Choose a --config recipe with "
                f"{setting}, and for the other flags use plan.replace({field}={plain!r})."
            )


def _splits(job: Job) -> Iterator[Flag]:
    yield "--parallelism.tensor_parallel_degree", job.tp
    yield "--parallelism.pipeline_parallel_degree", job.pp
    yield "--parallelism.context_parallel_degree", job.cp
    yield "--parallelism.expert_parallel_degree", job.ep
    if job.tp > 1:
        yield _switch("parallelism", "enable_sequence_parallel", is_on=job.sequence_parallel)


def _sharding(job: Job) -> Iterator[Flag]:
    """The context ranks always shard, so torchtitan's shard degree leaves them out."""
    copies: Word
    shards: Word
    if job.zero == 0:
        copies = job.groups_of(job.tp * job.pp * job.cp)
        shards = 1
    elif job.shard_group:
        copies = job.groups_of(job.tp * job.pp * job.shard_group)
        shards = job.shard_group // job.cp
    else:
        copies = 1
        shards = job.groups_of(job.tp * job.pp * job.cp) if job.gpus else -1
    yield "--parallelism.data_parallel_replicate_degree", copies
    yield "--parallelism.data_parallel_shard_degree", shards
    # By default weights are dropped after each layer's forward pass, except in a pipeline.
    yield "--parallelism.fsdp_reshard_after_forward", "default" if job.zero == 3 else "never"


def _pipeline(job: Job) -> Iterator[Flag]:
    if job.pp == 1:
        return
    schedule = "Interleaved1F1B" if job.virtual_stages > 1 else "1F1B"
    yield "--parallelism.pipeline_parallel_schedule", schedule
    yield "--parallelism.pipeline_parallel_microbatch_size", job.micro_batch
    yield "--parallelism.pipeline_parallel_first_stage_less_layers", 0
    yield "--parallelism.pipeline_parallel_last_stage_less_layers", 0
    yield from _chunks(job)


def _chunks(job: Job) -> Iterator[Flag]:
    """The shortest way to say how many chunks there are. No flag takes that number itself."""
    is_default = job.virtual_stages <= _DEFAULT_VIRTUAL_STAGES
    if job.layers is None:
        if not is_default:
            raise InputError(
                f"torchtitan takes virtual_stages={job.virtual_stages} as layers per chunk, which "
                "depends on the model. Give model=, as in flags('torchtitan', model='llama3-70b')."
            )
        return
    layers = len(job.layers)
    if is_default and layers >= job.chunks:
        return
    most_per_chunk = math.ceil(layers / job.chunks)
    if math.ceil(layers / most_per_chunk) == job.chunks:
        yield "--parallelism.pipeline_parallel_layers_per_stage", most_per_chunk
    else:
        yield "--parallelism.module_fqns_per_model_part", *_modules(job, layers)


def _modules(job: Job, layers: int) -> list[str]:
    """The names of each chunk's modules, with commas between them."""
    dealt = deal_layers(layers, pp=job.pp, virtual_stages=job.virtual_stages)
    chunks = [[f"layers.{index}" for index in chunk] for chunk in dealt]
    chunks[0].insert(0, "tok_embeddings")
    chunks[-1].extend(["norm", "lm_head"])
    return [",".join(names) for names in chunks]


def _batch(job: Job) -> Iterator[Flag]:
    """The local batch goes through a pipeline between two flushes, or else is one micro-batch."""
    local_batch = job.sequences_per_data_rank() if job.pp > 1 else job.micro_batch
    yield "--training.seq_len", job.seq_len
    yield "--training.local_batch_size", local_batch
    yield "--training.global_batch_size", job.global_batch


def _compilation(job: Job) -> Iterator[Flag]:
    is_async = job.overlaps_tensor_traffic
    if job.pp > 1 or job.ep > 1:
        yield ("--training.disable_cuda_graphs",)
    yield _switch("compile", "enable", is_on=job.kernels == "tuned" or is_async)
    yield _switch("compile", "enable_async_tensor_parallel", is_on=is_async)
    if is_async:
        yield "--compile.components", "model,loss"


def _switch(section: str, name: str, *, is_on: bool) -> Flag:
    return (f"--{section}.{name}" if is_on else f"--{section}.no_{name}",)
