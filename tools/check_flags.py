"""Feed what `Plan.flags` writes to the trainers' own parsers: `python -m tools.check_flags`.

No GPU is needed and no step is run. Process groups are PyTorch's fake ones, seen from rank 0.
"""

import argparse
import contextlib
import importlib
import importlib.metadata
import io
import logging
import math
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from icmodel.clusters.cluster import Cluster
from icmodel.formats.launch import RELEASES
from icmodel.hardware.wan import Wan
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.training.plan import Plan

GPUS = 64
ONE_SITE = Cluster("dgx-h100", 8)
TWO_SITES = ONE_SITE.replace(sites=2, wan=Wan(bandwidth=400e9, latency=0.4e-3))
DENSE, EXPERTS, LINEAR = "llama3-8b", "qwen3-30b-a3b", "qwen3.5-35b-a3b"

Settings = dict[str, object]
load = importlib.import_module


@dataclass(frozen=True)
class Case:
    """A plan for a model of the catalog. Without a cluster, the GPUs are counted at launch."""

    model: str
    fields: dict[str, Any]
    cluster: Cluster | None = ONE_SITE
    mtp_layers: int = 0

    @property
    def plan(self) -> Plan:
        """The plan, with the usual batch."""
        return Plan(seq_len=4096, global_batch=256, **self.fields)

    @property
    def transformer(self) -> Transformer:
        """The model. The catalog lacks the linear one, so that has only its layers and heads."""
        if self.model == LINEAR:
            return transformer(EXPERTS).replace(
                layers=40,
                layer_types=("linear", "linear", "linear", "full"),
                state_heads=32,
                state_groups=16,
                state_key_dim=128,
            )
        return transformer(self.model).replace(mtp_layers=self.mtp_layers)

    def written(self, stack: str) -> str:
        """What the user is given."""
        return self.plan.flags(stack, model=self.transformer, cluster=self.cluster)


def shared_cases() -> Iterator[Case]:
    """Plans that both trainers run."""
    layouts: list[dict[str, Any]] = [
        {},
        {"tp": 4, "micro_batch": 2},
        {"tp": 2, "sequence_parallel": False},
        {"tp": 2, "pp": 4},
        {"pp": 4, "virtual_stages": 2},
        {"tp": 2, "pp": 4, "virtual_stages": 3},
        {"pp": 2, "virtual_stages": 8, "micro_batch": 2},
    ]
    for layout in layouts:
        for zero in range(3 if "pp" in layout else 4):
            yield Case(DENSE, layout | {"zero": zero})
            if zero:
                yield Case(DENSE, layout | {"zero": zero, "shard_group": 4})
        yield Case(DENSE, layout | {"shard_group": 4}, cluster=None)
    yield Case(DENSE, {"zero": 0, "pp": 2}, cluster=None)
    yield Case(DENSE, {"tp": 8, "tp_overlap": True})
    yield Case(DENSE, {"tp": 2, "cp": 4, "zero": 3, "shard_group": 8})
    yield Case(DENSE, {"cp": 2, "pp": 2, "kernels": "stock"})
    yield Case(DENSE, {"gradient_bytes": 2})
    yield Case(DENSE, {"zero": 2}, TWO_SITES)
    yield Case(DENSE, {"tp": 2, "pp": 4, "across_sites": "pipeline"}, TWO_SITES)
    for recompute in ("selective", "full"):
        yield Case(DENSE, {"pp": 2, "recompute": recompute})
        yield Case(EXPERTS, {"ep": 8, "recompute": recompute})
    for zero in (1, 2, 3):
        yield Case(EXPERTS, {"ep": 8, "zero": zero})
        yield Case(EXPERTS, {"tp": 2, "ep": 16, "expert_tp": 1, "zero": zero, "shard_group": 16})
    yield Case(EXPERTS, {"cp": 2, "ep": 8, "pp": 4, "virtual_stages": 5})


def megatron_cases() -> Iterator[Case]:
    """Also what only Megatron runs."""
    yield from shared_cases()
    overlapped = {"ep": 8, "ep_overlap": True}
    yield Case(EXPERTS, overlapped, mtp_layers=2)
    yield Case(EXPERTS, overlapped | {"recompute": "full"}, mtp_layers=1)
    yield Case(EXPERTS, overlapped | {"recompute": "full", "precision": "fp8"})
    yield Case(EXPERTS, overlapped | {"recompute": "full", "pp": 2, "virtual_stages": 2})
    yield Case(EXPERTS, {"tp": 2, "ep": 8, "dispatcher": "fused"})
    yield Case(DENSE, {"precision": "fp16", "dp_overlap": False, "flash_attention": False})
    yield Case(DENSE, {"precision": "fp8"})
    yield Case(DENSE, {"tp": 2, "pp": 4, "virtual_stages": 2}, TWO_SITES)
    yield Case(DENSE, {"tp": 2, "pp": 2, "shard_group": 8}, TWO_SITES)
    yield Case(EXPERTS, {"tp": 4, "cp": 2, "pp": 2, "ep": 8, "expert_tp": 1}, TWO_SITES)


def torchtitan_cases() -> Iterator[Case]:
    """Also ZeRO 3 in a pipeline, and context parallelism for each kind of attention."""
    yield from shared_cases()
    yield Case(DENSE, {"pp": 4, "zero": 3})
    yield Case("deepseek-v3", {"cp": 2, "ep": 32, "zero": 3}, mtp_layers=1)
    yield Case("gpt-oss-20b", {"cp": 2, "ep": 8, "zero": 3})
    yield Case(LINEAR, {"tp": 2, "cp": 32, "ep": 8, "expert_tp": 1, "zero": 3})


def planned(case: Case) -> Settings:
    """What a trainer should make of a case."""
    plan = case.plan
    replicas = GPUS // (plan.tp * plan.pp)
    names = ("tp", "pp", "cp", "ep", "virtual_stages", "seq_len", "micro_batch", "global_batch")
    settings: Settings = {name: getattr(plan, name) for name in (*names, "recompute")}
    settings |= {
        "dp": replicas // plan.cp,
        "zero": min(plan.zero, 1) if plan.pp > 1 else plan.zero,  # a pipeline syncs once a step
        "shard_group": (plan.shard_group or replicas) if plan.zero else 1,
        "sequence_parallel": plan.tp > 1 and plan.sequence_parallel,
        "layers": case.transformer.layers,
        "fullest_stage": math.ceil(case.transformer.layers / plan.pp),
    }
    if case.cluster is TWO_SITES:
        settings["across_sites"] = plan.across_sites
    return settings


@contextlib.contextmanager
def fake_world() -> Iterator[None]:
    """Make this process rank 0 of a world that has no other process."""
    distributed = load("torch.distributed")
    store = load("torch.testing._internal.distributed.fake_pg").FakeStore()
    distributed.init_process_group("fake", store=store, rank=0, world_size=GPUS)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def crossing(pipeline_ranks: list[int], data_ranks: list[int]) -> str:
    """Which of rank 0's groups reach the second half of the ranks."""
    groups = {"pipeline": pipeline_ranks, "data": data_ranks}
    return " and ".join(name for name, ranks in groups.items() if max(ranks) >= GPUS // 2)


MEGATRON_CONFIG = "megatron.core.transformer.transformer_config"


def megatron_model(model: Transformer) -> list[str]:
    """The flags that a user adds."""
    flags = (
        f"--num-layers {model.layers} --hidden-size {model.hidden} --swiglu --disable-bias-linear "
        f"--ffn-hidden-size {model.ffn_hidden} --num-attention-heads {model.heads} "
        f"--group-query-attention --num-query-groups {model.kv_heads} --normalization RMSNorm "
        "--position-embedding-type rope --max-position-embeddings 4096 "
        f"--untie-embeddings-and-output-weights --vocab-size {model.vocab} "
        "--tokenizer-type NullTokenizer --mock-data --train-iters 10 --lr 1e-4 --no-rope-fusion "
        "--eval-iters 0 --eval-interval 10"
    )
    if model.experts > 1:
        flags += f" --num-experts {model.experts} --moe-router-topk {model.top_k}"
    if model.mtp_layers:
        flags += f" --mtp-num-layers {model.mtp_layers}"
    return flags.split()


def through_shell(text: str) -> list[str]:
    """The words that a shell makes of flags."""
    command = ["sh", "-c", f"printf '%s\\n' {text}"]
    environment = os.environ | {"TOTAL_GPUS": str(GPUS)}
    return subprocess.check_output(command, env=environment, text=True).splitlines()


def parsed_by_megatron(case: Case) -> Settings:
    """Parse and validate the flags, build the run's config, and lay out the process groups."""
    arguments = load("megatron.training.arguments")
    from_args = load("megatron.training.argument_utils")
    words = [*megatron_model(case.transformer), *through_shell(case.written("megatron"))]
    hopper = mock.Mock(major=9, minor=0)
    connections = "8" if "--use-megatron-fsdp" in words else "1"
    with (
        mock.patch.object(sys, "argv", ["pretrain_gpt.py", *words]),
        mock.patch.dict(os.environ, CUDA_DEVICE_MAX_CONNECTIONS=connections),
        mock.patch("torch.cuda.get_device_properties", return_value=hopper),
        mock.patch("torch.cuda.get_device_capability", return_value=(9, 0)),
        # Transformer Engine needs a GPU, and the config asks only for its version.
        mock.patch(f"{MEGATRON_CONFIG}.is_te_min_version", return_value=True),
    ):
        args = arguments.parse_args()
        arguments.validate_args(args)
        model = from_args.gpt_config_from_args(args, vocab_size_from_tokenizer=False)
        from_args.pretrain_cfg_container_from_args(args, model).validate()
    config = model.transformer
    with megatron_groups(args) as state:
        held = megatron_stages(config, state)
        groups = state.get_pipeline_model_parallel_group(), state.get_data_parallel_group()
        across = crossing(*map(load("torch.distributed").get_process_group_ranks, groups))
    zero = int(args.use_distributed_optimizer)
    if args.use_megatron_fsdp:
        zero = {"optim_grads": 2, "optim_grads_params": 3}[args.data_parallel_sharding_strategy]
    replicas = args.data_parallel_size * config.context_parallel_size
    return {
        "tp": config.tensor_model_parallel_size,
        "pp": config.pipeline_model_parallel_size,
        "cp": config.context_parallel_size,
        "ep": config.expert_model_parallel_size,
        "dp": args.data_parallel_size,
        "virtual_stages": config.virtual_pipeline_model_parallel_size or 1,
        "seq_len": args.seq_length,
        "micro_batch": args.micro_batch_size,
        "global_batch": args.global_batch_size,
        "recompute": config.recompute_granularity or "none",
        "zero": zero,
        "shard_group": replicas // args.num_distributed_optimizer_instances if zero else 1,
        "sequence_parallel": config.sequence_parallel,
        "layers": sum(held),
        "fullest_stage": max(held),
        "across_sites": across,
    }


def megatron_stages(config: Any, state: Any) -> list[int]:
    """The layers on each stage of its pipeline."""
    layers_of = load("megatron.core.transformer.transformer_block").get_num_layers_to_build
    chunks = config.virtual_pipeline_model_parallel_size
    stages = config.pipeline_model_parallel_size
    held = []
    for stage in range(stages):
        with mock.patch.object(state, "get_pipeline_model_parallel_rank", return_value=stage):
            in_chunks = range(chunks) if chunks else [None]
            held.append(sum(layers_of(config, chunk, stage) for chunk in in_chunks))
    return held


@contextlib.contextmanager
def megatron_groups(args: argparse.Namespace) -> Iterator[Any]:
    """Its `parallel_state`, with the process groups that the arguments ask for."""
    state = load("megatron.core.parallel_state")
    with fake_world():
        try:
            state.initialize_model_parallel(
                args.tensor_model_parallel_size,
                args.pipeline_model_parallel_size,
                args.virtual_pipeline_model_parallel_size,
                context_parallel_size=args.context_parallel_size,
                expert_model_parallel_size=args.expert_model_parallel_size,
                expert_tensor_parallel_size=args.expert_tensor_parallel_size,
                num_distributed_optimizer_instances=args.num_distributed_optimizer_instances,
                order="tp-cp-ep-pp-dp" if args.use_tp_pp_dp_mapping else "tp-cp-ep-dp-pp",
                create_gloo_process_groups=False,
            )
            yield state
        finally:
            state.destroy_model_parallel()


# For each model: its package, a recipe for its data and optimizer, and its flavor.
TORCHTITAN_MODELS = {
    DENSE: ("llama3", "models.llama3:llama3_8b", "8B"),
    EXPERTS: ("qwen3", "tests.models.qwen3:qwen3_30b_a3b", "30B-A3B"),
    "deepseek-v3": ("deepseek_v3", "tests.models.deepseek_v3:deepseek_v3_671b", "671B"),
    "gpt-oss-20b": ("gpt_oss", "models.llama3:llama3_8b", "20b"),
    LINEAR: ("qwen3_5", "models.llama3:llama3_8b", "35B-A3B"),
}


def loaded_by_torchtitan(case: Case) -> Any:
    """The config that its command line loads from the module, with a recipe added as users do."""
    package, recipe, flavor = TORCHTITAN_MODELS[case.model]
    module, function = recipe.split(":")
    options = f", num_mtp_layers={case.mtp_layers}" if case.mtp_layers else ""
    job = (
        f"from torchtitan.models.{package} import build_model_config\n"
        f"from torchtitan_recipes.{module} import {function}\n"
        f"def job(): return with_plan({function}(), build_model_config, {flavor!r}{options})\n"
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(sys, "path", [folder, *sys.path]),
        # Its rules on CUDA graphs apply only where it finds a GPU.
        mock.patch("torchtitan.distributed.cuda_graph.cuda_graphs_supported", return_value=True),
    ):
        Path(folder, "planned_job.py").write_text(case.written("torchtitan") + job)
        sys.modules.pop("planned_job", None)
        loader = load("torchtitan.config").ConfigLoader()
        config = loader.load(["--module", "planned_job", "--config", "job"])
        config.__post_init__()
    return config


def parsed_by_torchtitan(case: Case) -> Settings:
    """Load and validate the recipe, build the mesh, and split the pipeline."""
    config = loaded_by_torchtitan(case)
    parallelism, training = config.parallelism, config.training
    meshes = load("torchtitan.distributed.parallelism_context")
    with fake_world(), mock.patch.object(meshes, "device_type", "cpu"):
        topology = meshes.DistributedTopology(GPUS)
        mesh = meshes.ParallelismContext.from_config(parallelism, topology, dump_folder="")
        mesh.build_mesh()
        groups = (mesh.get_optional_mesh(axis) for axis in ("pp", "dp"))
        across = crossing(*([0] if group is None else group.mesh.tolist() for group in groups))
    chunks = torchtitan_chunks(config, mesh)
    held = [sum(chunks[stage :: mesh.pp]) for stage in range(mesh.pp)]
    dp = mesh.dp_replicate * mesh.dp_shard
    tokens = training.num_tokens_per_microbatch_per_dp_rank
    between_flushes = tokens * dp * (parallelism.num_pp_microbatches if mesh.pp > 1 else 1)
    flushes, rest = divmod(training.num_tokens_per_train_step, between_flushes)
    if rest or (mesh.pp > 1 and flushes != 1):
        raise ValueError(f"a step is {flushes} passes and {rest} tokens")
    remat = config.activation_remat
    return {
        "tp": mesh.tp,
        "pp": mesh.pp,
        "cp": mesh.cp,
        "ep": mesh.ep,
        "dp": dp,
        "virtual_stages": len(chunks) / mesh.pp,
        "seq_len": config.model.max_context_length,
        "micro_batch": tokens / training.max_context_length,
        "global_batch": training.num_tokens_per_train_step / training.max_context_length,
        "recompute": "none" if remat is None else "selective" if remat.save_regions else "full",
        "zero": torchtitan_zero(parallelism, mesh),
        "shard_group": mesh.dp_shard * mesh.cp,
        "sequence_parallel": mesh.tp > 1 and mesh.enable_sequence_parallel,
        "layers": sum(held),
        "fullest_stage": max(held),
        "across_sites": across,
    }


def torchtitan_zero(parallelism: Any, mesh: Any) -> int:
    """The ZeRO stage that its FSDP settings amount to."""
    reshards = load("torchtitan.distributed.fsdp").get_fsdp_reshard_after_forward_policy
    if mesh.dp_shard * mesh.cp == 1:
        return 0
    if reshards(parallelism.fsdp_reshard_after_forward, mesh.pp > 1):
        return 3
    return 1 if mesh.pp > 1 or parallelism.fsdp_defer_gradient_reduction else 2


def torchtitan_chunks(config: Any, mesh: Any) -> list[int]:
    """The layers in each chunk of its pipeline."""
    if mesh.pp == 1:
        return [len(config.model.layers)]
    chunks = config.parallelism.pipeline_parallel_module_fqns_per_model_part
    if chunks is None:
        chunks = load("torchtitan.distributed.pipeline_parallel").get_module_fqns_per_model_part(
            None,
            first_stage_module_fqns=(),
            last_stage_module_fqns=(),
            parallelism_context=mesh,
            parallelism=config.parallelism,
            model_config=config.model,
        )
    return [sum(name.startswith("layers.") for name in chunk) for chunk in chunks]


@dataclass(frozen=True)
class Trainer:
    """A trainer's package, and how its cases are checked."""

    package: str
    entry: str  # a module that imports only if the trainer is whole
    cases: Callable[[], Iterator[Case]]
    parse: Callable[[Case], Settings]


TRAINERS = {
    "megatron": Trainer(
        "megatron-core", "megatron.training.arguments", megatron_cases, parsed_by_megatron
    ),
    "torchtitan": Trainer(
        "torchtitan", "torchtitan.trainer", torchtitan_cases, parsed_by_torchtitan
    ),
}


def fault(trainer: Trainer, case: Case) -> str | None:
    """Why the trainer refuses a case, or where it reads another plan."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
            found = trainer.parse(case)
    except SystemExit:  # which is how argparse refuses
        return "refused: " + said.getvalue().strip().rpartition("\n")[2]
    except Exception as error:
        return f"refused: {error!r}"
    differences = [
        f"{name} is {found[name]}, not {value}"
        for name, value in planned(case).items()
        if found[name] != value
    ]
    return "; ".join(differences) or None


def check(stack: str) -> bool:
    """Whether the trainer is installed, and reads every case as planned."""
    trainer = TRAINERS[stack]
    try:
        version = importlib.metadata.version(trainer.package)
        load(trainer.entry)
    except ImportError as error:
        release = RELEASES[stack].split()[-1]
        print(
            f"{stack}: not checked ({error}). In an environment of Python 3.12 or later, run: "
            f"pip install -e . 'torch==2.15.*' '{trainer.package}=={release}.*'"
        )
        return False
    cases = list(trainer.cases())
    faults = [(case, found) for case in cases if (found := fault(trainer, case))]
    for case, found in faults:
        print(f"{stack}: {case.model}, {case.fields}: {found}")
    print(f"{trainer.package} {version}: {len(cases) - len(faults)} of {len(cases)} as planned")
    return not faults


def main() -> int:
    """Check the trainers that are named, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=TRAINERS, help="check only this trainer")
    chosen = parser.parse_args().stack
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    os.environ.update(WORLD_SIZE=str(GPUS), RANK="0")
    passed = [check(stack) for stack in ([chosen] if chosen else TRAINERS)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
