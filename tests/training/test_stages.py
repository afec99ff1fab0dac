"""No choice of pipeline makes weights or work disappear."""

import pytest

import icmodel as ic

MIXED = ["deepseek-v3", "qwen3-next-80b-a3b", "nemotron-h-56b", "llama4-scout", "gpt-oss-120b"]


@pytest.mark.parametrize("pp", [2, 3, 4, 6, 15, 16, 30])
@pytest.mark.parametrize("model", MIXED)
@pytest.mark.parametrize("seq_len", [1024, 2**20])
def test_the_stages_together_hold_all_weights_and_do_all_work(model, pp, seq_len):
    def step(stages):
        plan = ic.Plan(seq_len=seq_len, global_batch=8, pp=stages, stack="megatron")
        return ic.training_step(model, ic.Cluster("dgx-h200", stages, gpus_per_node=1), plan)

    whole = step(1)
    split = step(pp)
    assert pp * split.memory.weights >= 0.97 * 2 * whole.model.parameters
    assert pp * split.breakdown["compute"] >= 0.97 * whole.breakdown["compute"]
    assert split.mfu < 1


def test_a_prediction_layer_is_trained_like_any_other():
    def memory(**fields):
        model = ic.transformer("mixtral-8x7b").replace(**fields)
        plan = ic.Plan(seq_len=1024, global_batch=8)
        return ic.training_step(model, ic.Cluster("dgx-h100"), plan).memory

    assert memory(mtp_layers=2).optimizer == pytest.approx(memory(layers=34).optimizer)


def test_context_ranks_of_a_state_space_model_exchange_its_tokens():
    model = ic.transformer("nemotron-h-56b").replace(
        layer_types=["state-space"], ffn_types=["none"]
    )
    plan = ic.Plan(seq_len=8192, global_batch=1, cp=8, overlap=0)
    step = ic.training_step(model, ic.Cluster("dgx-h100", 8, gpus_per_node=1), plan)
    # At least its 16,384 values a token go there and back, in both passes, at 50 GB/s.
    assert step.breakdown["context"] > 118 * 2 * 2 * 1024 * 16384 * 2 * 7 / 8 / 50e9


def test_a_gpu_of_unstated_power_is_never_slower_for_a_higher_peak():
    def seconds(teraflops):
        gpu = ic.Accelerator("x", flops=teraflops * 1e12, memory="96 GB", memory_bandwidth="3 TB/s")
        node = ic.Node("x", accelerator=gpu, gpus=1, topology="pcie")
        return ic.training_step(
            "llama3-8b", ic.Cluster(node), ic.Plan(seq_len=4096, global_batch=1)
        )

    times = [seconds(teraflops).time for teraflops in range(100, 5000, 100)]
    assert times == sorted(times, reverse=True)


def test_tiny_micro_batches_are_said_to_wait_for_the_host():
    def waits(micro_batch):
        plan = ic.Plan(seq_len=1024, global_batch=512, micro_batch=micro_batch)
        return "wait for the host" in str(ic.training_step("gpt2", ic.Cluster("dgx-h100"), plan))

    assert (waits(1), waits(64)) == (True, False)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"kv_rank": 512, "rope_dim": 1000}, "rope_dim.*128"),
        ({"kv_rank": 512, "layer_types": ["latent", "full"]}, "kv_rank.*layer_types"),
        ({"experts": 8, "top_k": 2, "expert_groups": 100, "top_groups": 1}, "expert_groups.* 8 "),
        ({"experts": 8, "top_k": 4, "expert_groups": 8, "top_groups": 1}, r"top_groups.* 4\."),
    ],
)
def test_shapes_that_contradict_themselves_are_refused(fields, words):
    with pytest.raises(ic.InputError, match=words):
        ic.transformer("llama3-8b").replace(**fields)
