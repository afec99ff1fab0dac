"""What the software stack changes, and that each switch changes only what it names."""

import pytest

import icmodel as ic
from tests.notes import noted

ONE_GPU = ic.Cluster("dgx-h100", gpus_per_node=1)
FOUR_NODES = ic.Cluster("dgx-h100", 4)
STACKS = ic.table("stacks")["id"].to_list()


def step(cluster=FOUR_NODES, model="llama3-8b", **fields):
    return ic.training_step(model, cluster, ic.Plan(seq_len=4096, global_batch=32, **fields))


@pytest.mark.parametrize("stack", STACKS)
def test_with_a_stack_tp_overlap_hides_tensor_traffic_and_nothing_else(stack):
    assert step(ONE_GPU, stack=stack, tp_overlap=True).time == step(ONE_GPU, stack=stack).time
    plain = step(stack=stack, tp=4).breakdown
    overlapped = step(stack=stack, tp=4, tp_overlap=True).breakdown
    assert [part for part in plain if plain[part] != overlapped[part]] == ["tensor"]
    assert overlapped["tensor"] < plain["tensor"]


def test_a_plan_without_a_stack_is_megatrons_or_for_a_fine_tune_pytorchs():
    assert step(tp_overlap=True).time == step().time == step(stack="megatron").time
    assert step(finetune="lora").time == step(finetune="lora", stack="pytorch").time
    assert step(finetune="lora").time != step(finetune="lora", stack="megatron").time


@pytest.mark.parametrize(
    ("fields", "wire_bytes"),
    [
        ({"zero": 2, "shard_group": 8}, 2 * 4),  # an all-reduce of fp32 gradients across the groups
        ({"zero": 3, "shard_group": 8}, 2 * 4),
        ({"zero": 2}, 4 + 2),  # a scatter of them, and a gather of the 16-bit weights
        ({"zero": 3}, 4 + 2 + 2),
    ],
)
def test_torchtitan_crosses_the_network_for_every_micro_batch(fields, wire_bytes):
    slow = FOUR_NODES.replace(network="roce-100", nics_per_node=1)
    plan = ic.Plan(seq_len=8192, global_batch=256, stack="torchtitan", overlap=0, **fields)
    data = ic.training_step("llama3-8b", slow, plan).breakdown["data"]
    at_line_rate = 8 * wire_bytes * 8.03e9 * 3 / 4 / 12.5e9  # 8 micro-batches, 4 nodes
    assert at_line_rate < data < 1.6 * at_line_rate


@pytest.mark.parametrize("zero", [0, 1])
def test_torchtitan_syncs_whole_gradients_once_a_step(zero):
    def data(batches):
        fields = {"global_batch": 32 * batches, "zero": zero, "stack": "torchtitan", "overlap": 0}
        plan = ic.Plan(seq_len=4096, **fields)
        return ic.training_step("llama3-8b", FOUR_NODES, plan).breakdown["data"]

    assert data(8) == pytest.approx(data(1))


def test_megatron_and_deepspeed_gather_zero_2s_weights_once_a_step():
    def data(stack, batches):
        plan = ic.Plan(seq_len=4096, global_batch=32 * batches, zero=2, stack=stack, overlap=0)
        return ic.training_step("llama3-8b", FOUR_NODES, plan).breakdown["data"]

    for stack in ("megatron", "deepspeed"):
        assert data(stack, 8) < 0.8 * 8 * data(stack, 1)
    assert data("pytorch", 8) == pytest.approx(8 * data("pytorch", 1))


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({}, 4),
        ({"stack": "pytorch"}, 2),
        ({"stack": "megatron"}, 4),
        ({"stack": "megatron", "gradient_bytes": 2}, 2),
    ],
)
def test_bytes_of_a_gradient(fields, size):
    result = step(**fields)
    assert result.memory.gradients == size * result.model.parameters


def test_fp32_gradients_add_half_to_the_bytes_of_a_distributed_optimizer():
    # It scatters 4 or 2 bytes a weight and gathers 2: 6 against 4. The slow link drowns latency.
    slow = FOUR_NODES.replace(network="roce-100", nics_per_node=1)
    wide, narrow = (
        step(slow, stack="megatron", dp_overlap=False, gradient_bytes=size).breakdown["data"]
        for size in (4, 2)
    )
    assert wide / narrow == pytest.approx(1.5, rel=0.02)


def test_the_users_overlap_is_the_share_that_is_hidden():
    def exposed(**fields):
        return step(stack="megatron", micro_batch=1, **fields).breakdown["data"]

    whole = exposed(dp_overlap=False)
    assert exposed(overlap=0) == whole
    assert exposed(overlap=0.25) == pytest.approx(0.75 * whole)
    assert exposed(overlap=1) == 0


def test_a_plan_that_its_stack_refuses_is_timed_with_the_reason():
    result = step(stack="deepspeed", pp=2, virtual_stages=2)
    assert noted(result.caveats, "stack-refuses", "interleaved")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"stack": "megatorn"}, "megatron"),
        ({"overlap": 30}, "overlap"),
        ({"gradient_bytes": 3}, "gradient_bytes"),
        ({"finetune": "full"}, "lora"),
        ({"dispatcher": "deepep"}, "fused"),
        ({"precision": "int4"}, "precision"),
        ({"precision": "fp4"}, "h100-sxm.*fp4"),
    ],
)
def test_bad_fields_are_named(fields, words):
    with pytest.raises(ic.InputError, match=words):
        step(**fields)


def test_narrower_products_are_faster_but_by_less_than_their_peaks():
    node = ic.Cluster("dgx-b200")
    bf16, fp8, fp4 = (
        step(node, stack="megatron", precision=each).time for each in ("bf16", "fp8", "fp4")
    )
    assert bf16 / 2 < fp8 < bf16
    assert fp8 / 2 < fp4 < fp8


def test_an_unmeasured_gpu_is_not_credited_with_an_old_ones_efficiency():
    def mfu(gpu):
        node = ic.node("dgx-b200").replace(accelerator=gpu)
        return step(ic.Cluster(node, gpus_per_node=1), stack="megatron", micro_batch=2).mfu

    b200 = ic.accelerator("b200-sxm")
    twin = b200.replace(id="twin", generation="other", power=None)
    assert mfu(twin) == pytest.approx(mfu(b200), rel=0.05)
    assert mfu(b200.replace(id="capped", power=600)) < mfu(b200)
