"""The explanation of a step is the computation that gave its time and its memory."""

import pickle

import pytest

import icmodel as ic
from tests.explanations import assert_can_be_followed, assert_equations_hold

CLUSTER = ic.Cluster("dgx-h100", 8)
CASES = [
    ("gpt2", ic.Cluster("dgx-h100", gpus_per_node=1), {}),
    ("gpt3-175b", CLUSTER, {"tp": 8, "pp": 8, "virtual_stages": 3, "flash_attention": False}),
    ("llama3-70b", CLUSTER, {"tp": 4, "cp": 2, "zero": 3, "tp_overlap": True, "shard_group": 4}),
    ("llama3-8b", CLUSTER, {"zero": 3, "dp_overlap": False, "finetune": "qlora"}),
    ("deepseek-v3", CLUSTER, {"pp": 2, "ep": 16, "tp": 2, "stack": "megatron", "precision": "fp8"}),
    ("qwen3-next-80b-a3b", CLUSTER, {"ep": 8, "ep_overlap": True, "recompute": "full"}),
    ("nemotron-h-56b", CLUSTER, {"tp": 8, "pp": 2, "sequence_parallel": False}),
]


@pytest.mark.parametrize(("model", "cluster", "fields"), CASES, ids=[case[0] for case in CASES])
def test_the_steps_lead_to_the_time_and_the_memory(model, cluster, fields):
    result = ic.training_step(model, cluster, ic.Plan(seq_len=1024, global_batch=64, **fields))
    explanation = pickle.loads(pickle.dumps(result.explain()))
    values = {step.title: step.value for step in explanation.steps}
    assert explanation.value == result.time == pytest.approx(sum(result.breakdown.values()))
    assert explanation.steps[-1].value == pytest.approx(result.time)
    assert values["Memory per GPU"] == pytest.approx(result.memory.total)
    for step in explanation.steps:
        assert step.formula(**step.arguments) == pytest.approx(step.value), step.title
    assert explanation._repr_markdown_().count("displaystyle") == len(explanation.steps)


def test_the_flop_are_two_for_each_token_and_weight():
    plan = ic.Plan(seq_len=2048, global_batch=8, tp=8)
    steps = ic.training_step("llama2-7b", ic.Cluster("dgx-h100"), plan).explain().steps
    values = {step.title: step.value for step in steps}
    layer = 4 * 4096**2 + 3 * 4096 * 11008 + 2 * 4096
    assert values["FLOP of a forward pass's products"] == 2 * 2048 * 32 * layer / 8
    # Queries by keys and scores by values, each 2 x s x s x h, of which a causal mask leaves half.
    assert values["FLOP of a forward pass's attention"] == 32 * 2 * 2048**2 * 4096 / 8


def test_checkpoint_time_follows_from_size_and_storage_unless_it_is_given():
    step = ic.training_step("llama2-7b", CLUSTER, ic.Plan(seq_len=4096, global_batch=64))
    size = 14 * 6_738_415_616
    assert step.train(1e12, storage_bandwidth="5 GB/s").checkpoint_time == pytest.approx(size / 5e9)
    # Llama 3's storage sustained 2 TB/s for 16,384 GPUs.
    assert step.train(1e12).checkpoint_time == pytest.approx(size / (2e12 * 64 / 16_384))
    assert step.train(1e12, checkpoint_time="1 min").checkpoint_time == 60
    with pytest.raises(ic.InputError, match=r"checkpoint_time.*storage_bandwidth"):
        step.train(1e12, checkpoint_time=60, storage_bandwidth=1e9)


def test_a_steps_explanation_reaches_the_data_sheets_of_its_links():
    plan = ic.Plan(seq_len=4096, global_batch=64, tp=8)
    explanation = ic.training_step("llama3-8b", CLUSTER, plan).explain()
    rates = {step.value for step in explanation.steps if step.formula is ic.formulas.data_rate}
    assert {450e9, 50e9} <= rates  # NVLink 4 and InfiniBand NDR
    assert_can_be_followed(explanation)
    assert_equations_hold(explanation)
