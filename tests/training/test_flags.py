"""`Plan.flags`, against the argument definitions of the versions that docs/launch.md names."""

import math
import re
import shlex
import shutil
import subprocess

import pytest

import icmodel as ic
from icmodel.formats.launch.chunks import deal_layers
from icmodel.formats.launch.job import command_line

PLAN = ic.Plan(seq_len=4096, global_batch=256)
CLUSTER = ic.Cluster("dgx-h100", 16)

needs_shell = pytest.mark.skipif(shutil.which("sh") is None, reason="needs a POSIX shell")


def options(text):
    """Each option with its values, joined by spaces."""
    found = {}
    for word in shlex.split(text):
        if word.startswith(("--", "activation-checkpoint:")):
            assert word not in found
            values = found[word] = []
        else:
            values.append(word)
    return {option: " ".join(values) for option, values in found.items()}


def megatron(model=None, cluster=None, **fields):
    return options(PLAN.replace(**fields).flags("megatron", model=model, cluster=cluster))


def torchtitan(model=None, cluster=None, zero=3, **fields):
    text = PLAN.replace(zero=zero, **fields).flags("torchtitan", model=model, cluster=cluster)
    return {option.split(".")[-1]: value for option, value in options(text).items()}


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


def test_torchtitan_overrides_every_degree_of_a_recipe():
    assert options(PLAN.replace(zero=3, micro_batch=2).flags("torchtitan")) == {
        "--parallelism.tensor_parallel_degree": "1",
        "--parallelism.pipeline_parallel_degree": "1",
        "--parallelism.context_parallel_degree": "1",
        "--parallelism.expert_parallel_degree": "1",
        "--parallelism.data_parallel_replicate_degree": "1",
        "--parallelism.data_parallel_shard_degree": "-1",
        "--parallelism.fsdp_reshard_after_forward": "default",
        "--training.seq_len": "4096",
        "--training.local_batch_size": "2",
        "--training.global_batch_size": "256",
        "--compile.enable": "",
        "--compile.no_enable_async_tensor_parallel": "",
        "activation-checkpoint:none": "",
    }


@pytest.mark.parametrize(
    ("fields", "replicate", "shard", "reshard"),
    [
        ({"zero": 0, "tp": 2}, "64", "1", "never"),
        ({"zero": 2, "tp": 2}, "1", "64", "never"),
        ({"zero": 3, "tp": 2, "cp": 4}, "1", "16", "default"),
        ({"zero": 3, "tp": 2, "cp": 4, "shard_group": 8}, "8", "2", "default"),
        ({"zero": 1, "pp": 4}, "1", "32", "never"),
    ],
    ids=str,
)
def test_torchtitan_degrees_multiply_to_the_gpus(fields, replicate, shard, reshard):
    flags = torchtitan(cluster=CLUSTER, **fields)
    assert flags["data_parallel_replicate_degree"] == replicate
    assert flags["data_parallel_shard_degree"] == shard
    assert flags["fsdp_reshard_after_forward"] == reshard


def test_torchtitan_sends_a_whole_step_through_its_pipeline():
    flags = torchtitan(cluster=CLUSTER, tp=4, pp=4, micro_batch=2)
    assert flags["local_batch_size"] == "32"  # 256 sequences on 8 data ranks
    assert flags["pipeline_parallel_microbatch_size"] == "2"
    assert flags["pipeline_parallel_schedule"] == "1F1B"


@pytest.mark.parametrize("fields", [{"pp": 2}, {"ep": 8}], ids=str)
def test_torchtitan_turns_off_the_cuda_graphs_that_it_would_refuse(fields):
    assert "disable_cuda_graphs" in torchtitan(**fields)


def test_torchtitan_compiles_the_model_for_async_tp():
    flags = torchtitan(tp=8, tp_overlap=True, kernels="stock")
    assert {"enable", "enable_async_tensor_parallel", "enable_sequence_parallel"} <= set(flags)
    assert "model" in flags["components"].split(",")


@pytest.mark.parametrize("recompute", ["none", "selective", "full"])
def test_torchtitan_ends_on_its_subcommand(recompute):
    text = PLAN.replace(zero=3, recompute=recompute).flags("torchtitan")
    assert text.split()[-1] == f"activation-checkpoint:{recompute}"


def test_torchtitan_interleaves_two_chunks_by_default():
    flags = torchtitan(pp=4, virtual_stages=2)
    assert flags["pipeline_parallel_schedule"] == "Interleaved1F1B"
    assert "pipeline_parallel_layers_per_stage" not in flags


def test_torchtitan_takes_more_chunks_as_layers_in_each():
    flags = torchtitan(model="llama3-70b", pp=4, virtual_stages=5)
    assert flags["pipeline_parallel_layers_per_stage"] == "4"
    assert flags["pipeline_parallel_first_stage_less_layers"] == "0"
    assert flags["pipeline_parallel_last_stage_less_layers"] == "0"


def test_torchtitan_names_the_modules_where_no_chunk_size_gives_that_many():
    # Of 32 layers, 3 to a chunk make 11 chunks and 2 make 16.
    flags = torchtitan(model="llama3-8b", pp=4, virtual_stages=3)
    chunks = flags["module_fqns_per_model_part"].split()
    layers = [f"layers.{index}" for index in range(32)]
    assert len(chunks) == 12
    assert ",".join(chunks).split(",") == ["tok_embeddings", *layers, "norm", "lm_head"]


def test_torchtitan_warns_where_zero_1_may_become_zero_2():
    with pytest.warns(UserWarning, match="ZeRO 2") as caught:
        PLAN.flags("torchtitan")
    assert caught[0].filename == __file__


# Both


@pytest.mark.parametrize(
    ("stack", "fields", "keywords", "message"),
    [
        ("deepspeed", {}, {}, "megatron, torchtitan"),
        ("megatron; ls", {}, {}, "is unknown"),
        (None, {}, {}, "is unknown"),
        ("megatron", {}, {"cluster": 64}, "must be a Cluster"),
        ("megatron", {}, {"model": "llama9"}, "llama9"),
        ("megatron", {"tp": 10**9}, {}, "Make them smaller"),
        ("megatron", {"virtual_stages": 2}, {}, "needs pp above 1"),
        ("megatron", {"micro_batch": 3}, {}, "global_batch"),
        ("megatron", {"tp": 3}, {"cluster": CLUSTER}, "128 GPUs"),
        ("megatron", {"ep": 8}, {"model": "llama3-8b"}, "expert"),
        ("megatron", {"tp": 14, "seq_len": 3584}, {"model": "qwen2.5-7b"}, "KV heads"),
        ("megatron", {"pp": 3, "virtual_stages": 2}, {}, "multiple of pp"),
        ("megatron", {"pp": 2, "zero": 3}, {}, "no ZeRO 3 in a pipeline"),
        ("megatron", {"finetune": "lora"}, {}, "finetune=None"),
        ("megatron", {"pp": 2}, {"model": HYBRID.replace(mtp_layers=1)}, "hybrid-layer-pattern"),
        ("torchtitan", {"zero": 1}, {"cluster": CLUSTER}, "Use zero=2 or 3"),
        ("torchtitan", {"pp": 4, "virtual_stages": 4}, {}, "Give model="),
        ("torchtitan", {"precision": "fp16"}, {}, "no precision='fp16'"),
        ("torchtitan", {"precision": "fp8"}, {}, "precision='bf16'"),
        ("torchtitan", {"finetune": "lora"}, {}, "LoRA converter"),
        ("torchtitan", {"zero": 3, "ep": 8, "dispatcher": "fused"}, {}, "moe_comm_backend"),
        ("torchtitan", {"zero": 3, "tp": 2, "ep": 8}, {}, "expert_tp=1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_written_is_refused_with_its_fix(stack, fields, keywords, message):
    with pytest.raises(ic.InputError, match=re.escape(message)):
        PLAN.replace(**fields).flags(stack, **keywords)


def test_a_plan_moves_to_the_stack_that_is_asked_for():
    plan = PLAN.replace(ep=8, zero=3)
    assert plan.replace(stack="megatron").flags("TorchTitan") == plan.flags("torchtitan")


@needs_shell
@pytest.mark.parametrize(
    ("stack", "fields"),
    [
        ("megatron", {"pp": 4, "shard_group": 8}),
        ("torchtitan", {"pp": 4, "tp": 2, "zero": 0}),
        ("torchtitan", {"cp": 2, "zero": 3, "shard_group": 8}),
    ],
    ids=str,
)
def test_without_a_cluster_the_shell_fills_in_the_gpus(stack, fields):
    plan = PLAN.replace(**fields)
    text = plan.flags(stack, model="llama3-405b")
    complete = plan.flags(stack, model="llama3-405b", cluster=CLUSTER)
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
