"""`Plan.flags`, against the argument definitions of the versions that docs/launch.md names."""

import builtins
import math
import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace
from unittest import mock

import pytest

import icmodel as ic
from icmodel.formats.launch.chunks import deal_layers
from icmodel.formats.launch.job import command_line
from tests.notes import refused

PLAN = ic.Plan(seq_len=4096, global_batch=256)
CLUSTER = ic.Cluster("dgx-h100", 16)
TWO_SITES = CLUSTER.replace(sites=2, wan=ic.Wan(bandwidth="3.2 Tb/s", distance="80 km"))

needs_shell = pytest.mark.skipif(shutil.which("sh") is None, reason="needs a POSIX shell")


def options(text):
    """Each option with its values, joined by spaces."""
    found = {}
    for word in shlex.split(text):
        if word.startswith("--"):
            assert word not in found
            values = found[word] = []
        else:
            values.append(word)
    return {option: " ".join(values) for option, values in found.items()}


def megatron(model=None, cluster=None, **fields):
    return options(PLAN.replace(**fields).flags("megatron", model=model, cluster=cluster))


def torchtitan(model=None, cluster=None, zero=3, **fields):
    """What the module makes of a recipe, with a mock for all that it imports from torchtitan."""
    text = PLAN.replace(zero=zero, **fields).flags("torchtitan", model=model, cluster=cluster)
    titan = mock.Mock(ParallelismConfig=dict)
    titan.transform.apply_transforms = lambda config, transforms: (config, transforms)

    def load(name, *rest):
        return titan if name.startswith("torchtitan") else __import__(name, *rest)

    module = {"__builtins__": vars(builtins) | {"__import__": load}}
    exec(text, module)
    recipe = SimpleNamespace(
        training=SimpleNamespace(num_tokens_per_microbatch_per_dp_rank=4096),
        dataloader=SimpleNamespace(max_num_documents=16),
        optim=SimpleNamespace(),
    )
    config, transforms = module["with_plan"](
        recipe, lambda flavor, **options: SimpleNamespace(flavor=flavor, **options), "8B"
    )
    return SimpleNamespace(**vars(config), transforms=transforms, titan=titan)


def through_shell(text, **variables):
    command = [shutil.which("sh"), "-c", f"printf '%s\\n' {text}"]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


def unrolled(layout):
    """The chunks of a layout, by the grammar in Megatron-LM's help for that flag."""
    for pattern in (r"\(([^)]+)\)\*(\d+)", r"(.)\*(\d+)"):
        layout = re.sub(pattern, lambda match: match[1] * int(match[2]), layout)
    return layout.split("|")


# Megatron-LM


def test_megatron_with_the_plan_alone():
    assert megatron(tp=4, pp=4, cp=2, virtual_stages=5, micro_batch=2, tp_overlap=True) == {
        "--tensor-model-parallel-size": "4",
        "--pipeline-model-parallel-size": "4",
        "--context-parallel-size": "2",
        "--sequence-parallel": "",
        "--tp-comm-overlap": "",
        "--num-virtual-stages-per-pipeline-rank": "5",
        "--seq-length": "4096",
        "--micro-batch-size": "2",
        "--global-batch-size": "256",
        "--use-distributed-optimizer": "",
        "--overlap-grad-reduce": "",
        "--overlap-param-gather": "",
        "--bf16": "",
    }


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"precision": "fp8"}, "--bf16 --fp8-format hybrid"),
        ({"precision": "fp4"}, "--bf16 --fp4-format e2m1"),
        ({"precision": "fp16"}, "--fp16 --accumulate-allreduce-grads-in-fp32"),
        ({"gradient_bytes": 2}, "--grad-reduce-in-bf16"),
        ({"recompute": "selective"}, "--recompute-granularity selective"),
        (
            {"recompute": "full"},
            "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1",
        ),
        ({"flash_attention": False}, "--attention-backend unfused"),
        ({"zero": 2}, "--use-megatron-fsdp --data-parallel-sharding-strategy optim_grads"),
        (
            {"zero": 3},
            "--use-megatron-fsdp --data-parallel-sharding-strategy optim_grads_params "
            "--ckpt-format fsdp_dtensor --megatron-fsdp-main-grads-dtype fp32",
        ),
        (
            {"ep": 8, "dispatcher": "all-to-all"},
            "--expert-model-parallel-size 8 --moe-token-dispatcher-type alltoall",
        ),
        (
            {"ep": 8, "stack": "megatron"},
            "--moe-token-dispatcher-type flex --moe-flex-dispatcher-backend deepep",
        ),
        ({"ep": 8, "ep_overlap": True}, "--overlap-moe-expert-parallel-comm --moe-grouped-gemm"),
        ({"tp": 2, "ep": 8, "expert_tp": 1}, "--expert-tensor-parallel-size 1"),
        (
            {"tp": 2, "shard_group": 8, "cluster": CLUSTER},
            "--num-distributed-optimizer-instances 8",
        ),
    ],
    ids=str,
)
def test_megatron_sets(fields, expected):
    assert options(expected).items() <= megatron(**fields).items()


@pytest.mark.parametrize(
    ("fields", "unwanted"),
    [
        # Its validation fails on each of these four.
        ({"tp_overlap": True}, "--tp-comm-overlap"),
        ({"ep_overlap": True, "model": "mixtral-8x7b"}, "--overlap-moe-expert-parallel-comm"),
        ({"zero": 0}, "--overlap-param-gather"),
        ({"dp_overlap": False}, "--overlap-param-gather"),
        # "DeepEP dispatcher requires TPxEP > 1"
        ({"stack": "megatron", "model": "mixtral-8x7b"}, "--moe-flex-dispatcher-backend"),
        ({"zero": 0}, "--use-distributed-optimizer"),
        ({"zero": 2, "pp": 2}, "--use-megatron-fsdp"),
        ({"zero": 3, "gradient_bytes": 2}, "--megatron-fsdp-main-grads-dtype"),
        ({"precision": "fp16", "gradient_bytes": 2}, "--accumulate-allreduce-grads-in-fp32"),
        ({"tp": 2, "sequence_parallel": False}, "--sequence-parallel"),
        ({"tp": 2, "expert_tp": 1, "model": "llama3-8b"}, "--expert-tensor-parallel-size"),
    ],
    ids=str,
)
def test_megatron_leaves_out(fields, unwanted):
    assert unwanted not in megatron(**fields)


def test_megatron_overlaps_experts_under_full_recompute_without_dropout_or_delayed_scaling():
    needed = options("--attention-dropout 0 --hidden-dropout 0 --fp8-recipe tensorwise")
    fields = {"ep": 8, "ep_overlap": True, "precision": "fp8", "recompute": "full"}
    assert needed.items() <= megatron(**fields).items()
    assert "--fp8-recipe" not in megatron(**fields | {"precision": "bf16"})
    for other in ({"recompute": "selective"}, {"ep_overlap": False}):
        assert needed.keys().isdisjoint(megatron(**fields | other))


def test_megatron_dispatches_with_hybridep_where_nvlink_joins_nodes():
    flags = megatron(ep=32, stack="megatron", cluster=ic.Cluster("gb200-nvl72", 16))
    assert flags["--moe-flex-dispatcher-backend"] == "hybridep"


def test_megatron_gives_the_embedding_and_the_loss_chunks_of_their_own():
    # 126 layers in 128 chunks
    flags = megatron(model="llama3-405b", pp=16, virtual_stages=8)
    assert unrolled(flags["--pipeline-model-parallel-layout"]) == ["E", *["t"] * 126, "L"]
    assert "--num-virtual-stages-per-pipeline-rank" not in flags  # it takes only one of the two


def test_megatron_puts_multi_token_prediction_after_the_layers():
    layout = megatron(model="deepseek-v3", pp=4)["--pipeline-model-parallel-layout"]
    assert unrolled(layout) == ["E" + "t" * 15, "t" * 16, "t" * 15, "t" * 15 + "mL"]


def test_megatron_needs_no_layout_for_layers_that_divide():
    assert "--pipeline-model-parallel-layout" not in megatron(model="llama3-70b", pp=8)


HYBRID = ic.transformer("llama3-8b").replace(
    layers=8,
    layer_types=("state-space", "none", "full", "none"),
    ffn_types=("none", "dense"),
    state_heads=8,
    state_key_dim=64,
)


def test_megatron_cuts_a_state_space_model_in_its_pattern():
    flags = megatron(model=HYBRID, pp=2, virtual_stages=2)
    assert flags["--hybrid-layer-pattern"] == "M-|*-|M-|*-"
    assert "--num-virtual-stages-per-pipeline-rank" not in flags


# torchtitan


def test_torchtitan_names_its_release():
    assert PLAN.flags("torchtitan").startswith("# For torchtitan 0.4.")


def test_torchtitan_builds_the_model_for_the_plan_and_counts_batches_in_tokens():
    config = torchtitan(micro_batch=2)
    assert config.parallelism == {
        "tensor_parallel_degree": 1,
        "pipeline_parallel_degree": 1,
        "context_parallel_degree": 1,
        "expert_parallel_degree": 1,
        "enable_sequence_parallel": True,
        "data_parallel_replicate_degree": 1,
        "data_parallel_shard_degree": -1,
        "fsdp_reshard_after_forward": "default",
        "fsdp_defer_gradient_reduction": False,
    }
    assert vars(config.training) == {
        "max_context_length": 4096,
        "num_tokens_per_microbatch_per_dp_rank": 2 * 4096,
        "num_tokens_per_train_step": 256 * 4096,
        "mixed_precision_param": "bfloat16",
        "mixed_precision_reduce": "float32",
    }
    assert vars(config.model) == {
        "flavor": "8B",
        "parallelism": config.parallelism,
        "seq_len": 4096,
    }
    assert config.dataloader.max_num_documents == 32
    assert (config.activation_remat, config.transforms) == (None, [])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"zero": 0, "tp": 2}, [64, 1, "never", True]),
        ({"zero": 1, "tp": 2}, [1, 64, "never", True]),
        ({"zero": 2, "tp": 2}, [1, 64, "never", False]),
        ({"zero": 3, "tp": 2, "cp": 4}, [1, 16, "default", False]),
        ({"zero": 3, "tp": 2, "cp": 4, "shard_group": 8}, [8, 2, "default", False]),
        ({"zero": 1, "pp": 4}, [1, 32, "never", True]),
    ],
    ids=str,
)
def test_torchtitan_degrees_multiply_to_the_gpus(fields, expected):
    found = torchtitan(cluster=CLUSTER, **fields).parallelism
    assert [
        found["data_parallel_replicate_degree"],
        found["data_parallel_shard_degree"],
        found["fsdp_reshard_after_forward"],
        found["fsdp_defer_gradient_reduction"],
    ] == expected


@pytest.mark.parametrize("fields", [{"pp": 4, "tp": 2, "zero": 0}, {"shard_group": 8}], ids=str)
def test_without_a_cluster_torchtitan_reads_the_world_size(fields, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "128")
    assert torchtitan(**fields).parallelism == torchtitan(cluster=CLUSTER, **fields).parallelism


def test_torchtitan_sends_a_whole_step_through_its_pipeline():
    found = torchtitan(cluster=CLUSTER, tp=4, pp=4, micro_batch=2).parallelism
    assert found["num_pp_microbatches"] == 16  # 256 sequences in twos, on 8 data ranks
    assert found["pipeline_parallel_schedule"] == "1F1B"


def test_torchtitan_turns_off_the_cuda_graphs_that_it_would_refuse():
    config = torchtitan(ep=8)
    assert (config.training.disable_cuda_graphs, config.optim.enable_cuda_graph) == (True, False)


def test_torchtitan_sets_kernels_and_gradients():
    config = torchtitan(kernels="stock", gradient_bytes=2)
    assert config.model.local_compile_regions == []
    assert config.training.mixed_precision_reduce == "bfloat16"


def test_torchtitan_transforms_the_model_for_async_tp():
    config = torchtitan(tp=8, tp_overlap=True)
    made = config.titan.transform.AsyncTensorParallelTransform
    made.assert_called_once_with(enable_sequence_parallel=True, disable_inplace_wgrad_accum=True)
    assert config.transforms == [made.return_value]


def test_torchtitan_transforms_attention_for_context_ranks():
    config = torchtitan(cp=2)
    titan, made = config.titan, config.titan.transform.ContextParallelTransform
    kernels = made.call_args.kwargs["inner_attention_map"]
    split = kernels[titan.attention.FlexInnerAttention]
    assert split is titan.cp_attention.AllGatherKVFlexInnerAttention
    assert (config.model.attn_backend, config.transforms) == ("flex", [made.return_value])


def test_torchtitan_recomputes_attention_or_everything():
    config = torchtitan(recompute="selective")
    made = config.titan.activation_remat.ActivationRematConfig
    made.assert_called_once_with(save_regions=["*"], recompute_regions=["*inner_attention"])
    assert config.activation_remat is made.return_value
    config = torchtitan(recompute="full")
    assert config.activation_remat is config.titan.activation_remat.FullActivationRematConfig()


def test_torchtitan_interleaves_two_chunks_by_default():
    found = torchtitan(cluster=CLUSTER, pp=4, virtual_stages=2).parallelism
    assert found["pipeline_parallel_schedule"] == "Interleaved1F1B"
    assert "pipeline_parallel_layers_per_stage" not in found


def test_torchtitan_takes_more_chunks_as_layers_in_each():
    found = torchtitan("llama3-70b", CLUSTER, pp=4, virtual_stages=5).parallelism
    assert found["pipeline_parallel_layers_per_stage"] == 4
    assert found["pipeline_parallel_first_stage_less_layers"] == 0
    assert found["pipeline_parallel_last_stage_less_layers"] == 0


def test_torchtitan_names_the_modules_where_no_chunk_size_gives_that_many():
    # Of 32 layers, 3 to a chunk make 11 chunks and 2 make 16.
    found = torchtitan("llama3-8b", CLUSTER, pp=4, virtual_stages=3).parallelism
    chunks = found["pipeline_parallel_module_fqns_per_model_part"]
    names = [name for chunk in chunks for name in chunk]
    assert len(chunks) == 12
    assert names == ["tok_embeddings", *(f"layers.{i}" for i in range(32)), "norm", "lm_head"]


# Sites


@pytest.mark.parametrize(
    ("fields", "cluster", "is_data_outermost"),
    [
        ({"pp": 4}, TWO_SITES, True),
        ({"pp": 4, "tp": 4, "cp": 2, "ep": 8, "expert_tp": 1}, TWO_SITES, True),
        ({"pp": 4, "across_sites": "pipeline"}, TWO_SITES, False),
        ({"pp": 1}, TWO_SITES, False),
        ({"pp": 4}, CLUSTER, False),
        ({"pp": 4}, None, False),
    ],
)
def test_megatron_puts_outermost_what_crosses_the_sites(fields, cluster, is_data_outermost):
    assert ("--use-tp-pp-dp-mapping" in megatron(cluster=cluster, **fields)) == is_data_outermost


@pytest.mark.parametrize("fields", [{"pp": 4, "across_sites": "pipeline"}, {"pp": 1}], ids=str)
def test_torchtitan_needs_nothing_more_where_its_mesh_suits_the_sites(fields):
    plan = PLAN.replace(**fields)
    assert plan.flags("torchtitan", cluster=TWO_SITES) == plan.flags("torchtitan", cluster=CLUSTER)


def test_a_plan_that_stays_at_one_site_keeps_the_default_order():
    with pytest.warns(UserWarning, match="64 of") as caught:
        assert "--use-tp-pp-dp-mapping" not in megatron(cluster=TWO_SITES, pp=4, used_gpus=64)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("stack", "fields", "cluster", "code", "field"),
    [
        ("megatron", {"site_sync_every": 100}, TWO_SITES, "no-flag", "site_sync_every"),
        ("torchtitan", {"site_sync_every": 2}, None, "no-flag", "site_sync_every"),
        # parallelism_context.py: pp is the first axis of every mesh.
        ("torchtitan", {"pp": 4}, TWO_SITES, "rank-order", "across_sites"),
        # parallel_state.py: unless pp is last, experts and attention have as many data ranks.
        ("megatron", {"pp": 4, "ep": 8}, TWO_SITES, "rank-order", "across_sites"),
        ("megatron", {"pp": 4, "cp": 2}, TWO_SITES, "rank-order", "across_sites"),
        # With one data rank, the pipeline is outermost in either order.
        ("megatron", {"pp": 8, "tp": 8, "cp": 2, "ep": 2}, TWO_SITES, "rank-order", "across_sites"),
        (
            "megatron",
            {"across_sites": "pipeline"},
            TWO_SITES,
            "sites-do-not-divide",
            "across_sites",
        ),
        ("megatron", {"pp": 2, "zero": 3}, None, "stack-refuses", "stack"),
        ("torchtitan", {"precision": "fp8"}, None, "no-flag", "precision"),
        ("torchtitan", {"pp": 4, "virtual_stages": 4}, None, "needs-model", "model"),
    ],
)
def test_a_refusal_has_a_code(stack, fields, cluster, code, field):
    with pytest.raises(ic.InputError) as caught:
        PLAN.replace(**fields).flags(stack, cluster=cluster)
    assert (caught.value.note.code, caught.value.note.field) == (code, field)


# Both


@pytest.mark.parametrize(
    ("stack", "fields", "keywords", "refusal"),
    [
        ("deepspeed", {}, {}, refused(match="megatron, torchtitan")),
        ("megatron; ls", {}, {}, refused("unknown-name")),
        (None, {}, {}, refused("unknown-name")),
        ("megatron", {}, {"cluster": 64}, refused("wrong-type", field="cluster")),
        ("megatron", {}, {"model": "llama9"}, refused(match="llama9")),
        ("megatron", {"tp": 10**9}, {}, refused(match="Make them smaller")),
        ("megatron", {"virtual_stages": 2}, {}, refused(match="virtual_stages.* pp ")),
        ("megatron", {"micro_batch": 3}, {}, refused(match="global_batch")),
        ("megatron", {"tp": 3}, {"cluster": CLUSTER}, refused(match="128 GPUs")),
        ("megatron", {"ep": 8}, {"model": "llama3-8b"}, refused(match="expert")),
        (
            "megatron",
            {"tp": 14, "seq_len": 3584},
            {"model": "qwen2.5-7b"},
            refused(match="KV heads"),
        ),
        ("megatron", {"pp": 3, "virtual_stages": 2}, {}, refused(match="multiple of pp")),
        ("megatron", {"pp": 2, "zero": 3}, {}, refused(match="ZeRO 3")),
        ("megatron", {"finetune": "lora"}, {}, refused(match="finetune=None")),
        (
            "megatron",
            {"pp": 2},
            {"model": HYBRID.replace(mtp_layers=1)},
            refused(match="hybrid-layer-pattern"),
        ),
        ("torchtitan", {"pp": 4, "virtual_stages": 4}, {}, refused(match="model=")),
        ("torchtitan", {"precision": "fp16"}, {}, refused(match="precision='fp16'")),
        ("torchtitan", {"precision": "fp8"}, {}, refused(match="precision='bf16'")),
        ("torchtitan", {"finetune": "lora"}, {}, refused(match="LoRATransform")),
        (
            "torchtitan",
            {"zero": 3, "ep": 8, "dispatcher": "fused"},
            {},
            refused(match="TokenDispatcher"),
        ),
        ("torchtitan", {"zero": 3, "tp": 2, "ep": 8}, {}, refused(match="expert_tp=1")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_written_is_refused_with_its_fix(stack, fields, keywords, refusal):
    with refusal:
        PLAN.replace(**fields).flags(stack, **keywords)


def test_a_plan_moves_to_the_stack_that_is_asked_for():
    plan = PLAN.replace(ep=8, zero=3)
    assert plan.replace(stack="megatron").flags("TorchTitan") == plan.flags("torchtitan")


@needs_shell
def test_without_a_cluster_the_shell_fills_in_the_gpus():
    plan = PLAN.replace(pp=4, shard_group=8)
    text = plan.flags("megatron", model="llama3-405b")
    complete = plan.flags("megatron", model="llama3-405b", cluster=CLUSTER)
    assert through_shell(text, TOTAL_GPUS="128").stdout.splitlines() == shlex.split(complete)

    unset = through_shell(text)
    assert unset.returncode != 0
    assert "TOTAL_GPUS" in unset.stderr


@needs_shell
def test_text_stays_text_in_a_shell():
    words = ["$(echo no)", "a b", "it's", "t*3|(t|)*2", "$((1+1))"]
    assert through_shell(command_line([tuple(words)])).stdout.splitlines() == words


@pytest.mark.parametrize("layers", [12, 61, 94, 126])
@pytest.mark.parametrize("pp", [2, 3, 4, 8])
def test_no_stage_holds_more_layers_than_the_step_was_timed_with(layers, pp):
    for virtual_stages in range(1, (layers + 2) // pp + 1):
        chunks = deal_layers(layers, pp=pp, virtual_stages=virtual_stages)
        held = [sum(map(len, chunks[stage::pp])) for stage in range(pp)]
        assert [layer for chunk in chunks for layer in chunk] == list(range(layers))
        assert max(held) == math.ceil(layers / pp)
        assert all(chunks[1:-1])
