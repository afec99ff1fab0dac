"""Each rule of each stack: a plan that breaks it, and the fix that its message names.

A case's comment or id says where the stack enforces it, at the version in `data/stacks.csv`.
"""

import dataclasses
import itertools

import numpy as np
import pytest

import icmodel as ic
from icmodel.accuracy.measurements import sweep_runs, training_runs
from icmodel.core import tables
from icmodel.training.acceptance import RULES, listed, refusals
from icmodel.training.grid import Grid

STACKS = list(tables.rows("stacks"))

DENSE = ic.Transformer(
    layers=24, hidden=3072, ffn_hidden=6144, heads=48, kv_heads=8, vocab=1024, gated=True
)
EXPERTS = DENSE.replace(experts=48, top_k=2)
LINEAR = DENSE.replace(
    layer_types=("linear", "full"), state_heads=8, state_groups=4, state_key_dim=64
)
STATE_SPACE = LINEAR.replace(layer_types=("state-space", "full"))


def reasons(stack, model=DENSE, gpus=96, may_have_more_gpus=False, **fields):
    usual = {"seq_len": 3072, "global_batch": 1152}
    plan = ic.Plan(stack=stack, **(usual | fields))
    found = refusals(Grid.of(model, plan, gpus), may_have_more_gpus=may_have_more_gpus)
    return [refusal.reason for refusal in found]


@dataclasses.dataclass(frozen=True)
class Case:
    stack: str
    rule: str | None  # None for a choice that the stack's row does not list
    says: str
    breaks: dict
    fix: dict


def case(stack, rule, says, fix, **breaks):
    return Case(stack, rule, says, breaks, fix)


# fmt: off
MEGATRON = [
    # transformer_config.py: "num_query_groups must be a multiple or divisor of ..."
    case("megatron", "whole-or-shared-kv-heads", "KV heads", {"tp": 16}, tp=12),
    # transformer_config.py: linear_num_key_heads % (tp * cp) == 0
    case("megatron", "whole-state-heads", "linear", {"cp": 1}, model=LINEAR, tp=4, cp=2),
    # mamba_mixer.py: "ngroups must be evenly divisible by tp_size"; the context ranks may share one
    case("megatron", "whole-state-heads", "state-space", {"tp": 4, "cp": 2},
         model=STATE_SPACE, tp=8),
    # mamba_context_parallel.py: "nheads must be evenly divisible by tp_size * cp_size"
    case("megatron", "whole-state-heads", "state-space", {"cp": 2}, model=STATE_SPACE, tp=4, cp=4),
    # The linear layers call divide(width, ranks).
    case("megatron", "even-widths", "feed-forward", {"tp": 4},
         model=DENSE.replace(ffn_hidden=6148), tp=8),
    case("megatron", "even-widths", "an expert", {"expert_tp": 1},
         model=EXPERTS.replace(ffn_hidden=6148), tp=8),
    # mappings.py: "First dimension of the tensor should be divisible by tensor parallel size"
    case("megatron", "even-sequence", "tp x cp", {"seq_len": 3072}, seq_len=3080, tp=8, cp=2),
    # arguments.py: "seq-length should be a multiple of 2 * context-parallel-size"
    case("megatron", "paired-context-chunks", "2 x cp", {"seq_len": 3080}, seq_len=3076, cp=4),
    # dot_product_attention.py: "Context parallelism is only supported by TEDotProductAttention"
    case("megatron", "context-needs-flash", "flash", {"cp": 1}, cp=2, flash_attention=False),
    # arguments.py: "overlap can happen only when sequence parallelism is enabled"
    case("megatron", "tp-overlap-needs-sequence", "sequence", {"sequence_parallel": True},
         tp=2, tp_overlap=True, sequence_parallel=False),
    # schedules.py: what pp leaves of the micro-batches must be 0. Here there are 6, then 8.
    case("megatron", "interleaves-by-pp", "multiple of pp", {"global_batch": 192},
         global_batch=144, pp=4, virtual_stages=2),
    # megatron_fsdp.py turns overlap_grad_reduce on whenever it shards gradients.
    case("megatron", "sharded-gradients-overlap", "always overlaps", {"zero": 1},
         zero=2, dp_overlap=False),
    # parallel_state.py: expert_data_parallel_size % num_distributed_optimizer_instances == 0
    case("megatron", "experts-in-shard-group", "each group", {"shard_group": 8},
         model=EXPERTS, ep=8, shard_group=4),
    # moe_layer.py raises while training without it.
    case("megatron", "experts-need-sequence", "sequence parallelism", {"tp": 1},
         model=EXPERTS, tp=2, sequence_parallel=False),
    # DeepEP: num_ranks < 8 or num_ranks % 8 == 0, and tokens are bf16 or fp8.
    case("megatron", "fused-like-deepep", "multiple of 8", {"dispatcher": "all-to-all"},
         model=EXPERTS, ep=12),
    case("megatron", "fused-like-deepep", "fp16", {"precision": "bf16"},
         model=EXPERTS, ep=8, precision="fp16", dispatcher="fused"),
    # transformer_config.py, under overlap_moe_expert_parallel_comm
    case("megatron", "ep-overlap-pairs-passes", "interleaved", {"virtual_stages": 2},
         model=EXPERTS, ep=8, pp=2, ep_overlap=True),
    case("megatron", "ep-overlap-pairs-passes", "recomputes", {"recompute": "selective"},
         model=EXPERTS.replace(mtp_layers=2), ep=8, recompute="full", ep_overlap=True),
    case("megatron", "ep-overlap-pairs-passes", "multi-token",
         {"model": EXPERTS.replace(mtp_layers=1)},
         model=EXPERTS.replace(mtp_layers=2), ep=8, recompute="full", ep_overlap=True),
    # Only gpt_model.py builds the plan that the overlapped schedule runs; hybrid_model.py does not.
    case("megatron", "ep-overlap-pairs-passes", "state-space", {"ep_overlap": False},
         model=STATE_SPACE.replace(experts=48, top_k=2), ep=8, ep_overlap=True),
    # arguments.py: "--use-torch-fsdp2 is not supported with pipeline parallelism"
    case("megatron", None, "ZeRO 3 in a pipeline", {"zero": 1}, zero=3, pp=2),
    case("megatron", None, "qlora", {"finetune": "lora"}, finetune="qlora"),
]

TORCHTITAN = [
    # validation.py: tp must divide n_kv_heads.
    case("torchtitan", "whole-kv-heads", "KV heads", {"tp": 8}, tp=16),
    # qwen3_5/model.py: tp alone must divide the heads of keys and of values.
    case("torchtitan", "state-heads-by-tp", "linear", {"tp": 4, "cp": 2}, model=LINEAR, tp=8),
    # models/common/attention has context kernels for linear attention, and none for state-space.
    case("torchtitan", "no-context-with-state-or-sparse", "cp=1", {"model": LINEAR},
         model=STATE_SPACE, cp=2),
    # base/module.py refuses a weight that the tensor ranks do not divide.
    case("torchtitan", "even-widths", "feed-forward", {"tp": 4},
         model=DENSE.replace(ffn_hidden=6148), tp=8),
    # training_engine.py divides a micro-batch's tokens, not a sequence's.
    case("torchtitan", "even-packed-tokens", "evenly", {"micro_batch": 2}, seq_len=3076, tp=8),
    # cp_attention.py: the tokens are a multiple of cp times the mask's block of 128.
    case("torchtitan", "even-packed-tokens", "128 x cp", {"micro_batch": 2}, seq_len=3200, cp=2),
    case("torchtitan", "always-flash", "flash", {"flash_attention": True}, flash_attention=False),
    # Async TP fuses all-gathers and reduce-scatters, which only sequence parallelism has.
    case("torchtitan", "tp-overlap-needs-sequence", "sequence", {"tp_overlap": False},
         tp=2, tp_overlap=True, sequence_parallel=False),
    # schedules.py: 9 micro-batches on 4 stages make 2 unequal rounds; 10 make 2 equal ones.
    case("torchtitan", "interleaves-in-rounds", "rounds", {"global_batch": 240},
         global_batch=216, pp=4, virtual_stages=2),
    # schedules.py: "microbatches must be greater than or equal to the number of stages"
    case("torchtitan", "full-pipeline", "1F1B", {"global_batch": 96}, global_batch=72, pp=4),
    # validation.py refuses tied weights, and multi-token prediction, in a pipeline.
    case("torchtitan", "no-tied-pipeline", "tied", {"pp": 1},
         model=DENSE.replace(tied_embeddings=True), pp=2),
    case("torchtitan", "no-mtp-pipeline", "multi-token", {"pp": 1, "cp": 2},
         model=DENSE.replace(mtp_layers=1), pp=2),
    case("torchtitan", "always-dp-overlap", "overlaps", {"dp_overlap": True}, dp_overlap=False),
    # parallelism_context.py: ep divides dp_shard x cp x tp.
    case("torchtitan", "experts-in-shard-group", "each group", {"tp": 2},
         model=EXPERTS, ep=8, expert_tp=1, shard_group=4),
    case("torchtitan", "splits-borrow-shards", "expert ranks", {"zero": 1},
         model=EXPERTS, ep=8, zero=0),
    # fsdp.py: FSDP's mesh is dp_shard x cp.
    case("torchtitan", "splits-borrow-shards", "context ranks", {"zero": 1}, cp=2, zero=0),
    case("torchtitan", "splits-borrow-shards", "context ranks", {"shard_group": 8},
         cp=4, shard_group=6),
    # The experts' mesh has no tensor axis, and validation.py wants ep of at least tp.
    case("torchtitan", "whole-experts", "expert_tp=1", {"expert_tp": 1},
         model=EXPERTS, tp=2, ep=8),
    case("torchtitan", "whole-experts", "Raise ep", {"ep": 4},
         model=EXPERTS, tp=4, ep=2, expert_tp=1),
    case("torchtitan", "fused-like-deepep", "multiple of 8", {"ep": 16},
         model=EXPERTS, ep=12, dispatcher="fused"),
    case("torchtitan", "no-ep-overlap", "ep_overlap", {"ep_overlap": False},
         model=EXPERTS, ep=8, ep_overlap=True),
    # configs.py: mixed_precision_param is bfloat16 or float32.
    case("torchtitan", None, "fp16", {"precision": "bf16"}, precision="fp16"),
]

DEEPSPEED = [
    # pipe/engine.py: "ZeRO-2 and ZeRO-3 are incompatible with pipeline parallelism"
    case("deepspeed", None, "ZeRO 2 in a pipeline", {"zero": 1}, zero=2, pp=2),
    case("deepspeed", None, "ZeRO 3 in a pipeline", {"zero": 0}, zero=3, pp=2),
    # MiCS, its sharding in groups, is a kind of ZeRO 3.
    case("deepspeed", None, "shard_group", {"zero": 3}, shard_group=8),
    case("deepspeed", None, "fused", {"dispatcher": None}, model=EXPERTS, ep=8, dispatcher="fused"),
    # pipe/schedule.py has one schedule for training, 1F1B.
    case("deepspeed", "no-interleaving", "interleaved", {"virtual_stages": 1},
         pp=2, virtual_stages=2),
    # sequence/layer.py: "Number of heads must be larger than sequence parallel size"
    case("deepspeed", "context-by-heads", "heads", {"cp": 6}, tp=8, cp=12),
    # moe/layer.py: enable_expert_tensor_parallelism is a switch.
    case("deepspeed", "experts-whole-or-by-tp", "expert_tp=1", {"expert_tp": 1},
         model=EXPERTS, tp=4, expert_tp=2),
    # engine.py: "AutoEP with ZeRO Stage 3 does not support AutoTP yet", nor MiCS
    case("deepspeed", "plain-experts-in-zero-3", "ZeRO 3", {"tp": 1},
         model=EXPERTS, tp=2, ep=8, zero=3),
    case("deepspeed", "plain-experts-in-zero-3", "ZeRO 3", {"shard_group": None},
         model=EXPERTS, ep=8, zero=3, shard_group=16),
]
# fmt: on

CASES = MEGATRON + TORCHTITAN + DEEPSPEED


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.stack}-{case.rule}-{case.says}")
def test_a_plan_breaks_one_rule_and_its_fix_passes(case):
    [reason] = reasons(case.stack, **case.breaks)
    assert reason.startswith(case.stack)
    assert case.says in reason
    assert reasons(case.stack, **(case.breaks | case.fix)) == []


def test_every_rule_has_a_case_and_a_stack():
    in_table = {name for stack in STACKS for name in listed(stack, "rules")}
    assert in_table == set(RULES) == {case.rule for case in CASES} - {None}


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("model", [DENSE, EXPERTS, LINEAR], ids=["dense", "experts", "linear"])
def test_every_stack_runs_plain_fsdp(stack, model):
    assert reasons(stack, model=model, zero=3) == []


@pytest.mark.parametrize("stack", STACKS)
def test_a_switch_with_nothing_to_act_on_breaks_no_rule(stack):
    switches = {"tp_overlap": True, "ep_overlap": True, "dispatcher": "fused", "dp_overlap": False}
    assert reasons(stack, gpus=1, zero=1, sequence_parallel=False, **switches) == []


@pytest.mark.parametrize(
    ("stack", "fields"),
    [
        ("megatron", {"model": EXPERTS, "ep": 8, "ep_overlap": True, "recompute": "full"}),
        ("megatron", {"model": EXPERTS.replace(mtp_layers=2), "ep": 8, "ep_overlap": True}),
        ("torchtitan", {"zero": 1}),  # fsdp_defer_gradient_reduction
        ("torchtitan", {"gradient_bytes": 2}),  # mixed_precision_reduce
    ],
)
def test_a_stack_runs(stack, fields):
    assert reasons(stack, **fields) == []


def test_latent_attention_has_no_kv_heads_to_split():
    latent = DENSE.replace(kv_rank=512, rope_dim=32)
    assert reasons("torchtitan", model=latent, tp=16) == []


def test_with_more_gpus_zero_has_something_to_shard():
    plan = {"gpus": 2, "pp": 2, "zero": 3}
    assert reasons("deepspeed", **plan) == []
    assert len(reasons("deepspeed", may_have_more_gpus=True, **plan)) == 1


def test_a_rule_that_more_gpus_would_satisfy_is_passed_over():
    plan = {"pp": 4, "virtual_stages": 2, "global_batch": 14}
    assert len(reasons("torchtitan", gpus=4, **plan)) == 1
    assert reasons("torchtitan", gpus=8, **plan) == []
    assert reasons("torchtitan", gpus=4, may_have_more_gpus=True, **plan) == []


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("pp", [1, 4])
def test_a_grid_is_refused_where_its_plans_are(stack, pp):
    plan = ic.Plan(seq_len=3080, global_batch=288, tp=2, pp=pp, stack=stack, ep_overlap=True)
    axes = {
        "cp": [1, 4],
        "ep": [1, 4, 12],
        "expert_tp": [1, 2],
        "micro_batch": [1, 2],
        "virtual_stages": [1, 2] if pp > 1 else [1],
        "zero": [0, 1, 2, 3],
        "shard_group": [4, 12],
    }
    arrays = np.meshgrid(*axes.values(), indexing="ij", sparse=True)
    grid = dataclasses.replace(Grid.of(EXPERTS, plan, 96), **dict(zip(axes, arrays, strict=True)))
    refused = np.zeros([len(values) for values in axes.values()], dtype=bool)
    for refusal in refusals(grid):
        refused |= refusal.where

    one_by_one = [
        bool(refusals(Grid.of(EXPERTS, plan.replace(**dict(zip(axes, values, strict=True))), 96)))
        for values in itertools.product(*axes.values())
    ]
    assert refused.ravel().tolist() == one_by_one


def test_published_runs_are_accepted():
    refused = [
        run.name
        for run in (*training_runs(), *sweep_runs())
        if refusals(Grid.of(run.model, run.plan, run.cluster.gpus))
    ]
    # DeepSeek-V3 ran DualPipe on its makers' own trainer, for which "megatron" only stands in.
    assert set(refused) <= {"deepseek-001"}
