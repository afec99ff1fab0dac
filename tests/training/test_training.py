import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icmodel as ic

CLUSTER = ic.Cluster("dgx-h100", 16)
PLAN = ic.Plan(seq_len=4096, global_batch=256)


def step(model="llama3-70b", cluster=CLUSTER, **fields):
    return ic.training_step(model, cluster, PLAN.replace(**fields))


@pytest.mark.parametrize(
    ("zero", "bytes_each"), [(0, 16), (1, 4 + 12 / 128), (2, 2 + 14 / 128), (3, 16 / 128)]
)
def test_zero_paper_memory(zero, bytes_each):
    memory, weights = (
        step(zero=zero, stack="pytorch").memory,
        ic.transformer("llama3-70b").parameters,
    )
    two_layers = 2 * weights / 80 * 2 * max(zero - 1, 0)  # held whole while they are at work
    assert memory.total - memory.activations == pytest.approx(bytes_each * weights + two_layers)


def test_activations_of_korthikanti_equation_4():
    s, h, a, layers = 2048, 12288, 96, 96
    result = step("gpt3-175b", seq_len=s, tp=8, pp=8, flash_attention=False)
    assert result.memory.activations == pytest.approx(s * h / 8 * (34 + 5 * a * s / h) * layers)


def test_bubble_is_stages_less_one_over_micro_batches():
    model = ic.transformer("llama3-70b").replace(vocab=8)
    for chunks in (1, 5):
        parts = step(model, pp=8, virtual_stages=chunks).breakdown
        assert parts["bubble"] / parts["compute"] == pytest.approx(7 / 16 / chunks, rel=0.05)


def test_126_layers_on_16_stages_run_at_the_pace_of_8():
    model, plan = ic.transformer("llama3-405b").replace(vocab=8), {"tp": 8, "pp": 16}
    assert step(model, **plan).breakdown["compute"] == pytest.approx(
        step(model.replace(layers=128), **plan).breakdown["compute"], rel=1e-4
    )


def test_each_group_uses_the_links_that_it_crosses():
    slow, plan = (
        CLUSTER.replace(network="ib-edr"),
        {"model": "mixtral-8x7b", "tp": 2, "cp": 2, "ep": 8, "pp": 2},
    )
    fast, slowed = step(**plan).breakdown, step(cluster=slow, **plan).breakdown
    assert {name for name in fast if slowed[name] > fast[name]} == {
        "expert",
        "pipeline",
        "data",
        "bubble",
    }
    assert step(cluster=slow, tp=16).breakdown["tensor"] > 2 * step(tp=16).breakdown["tensor"]


def test_tensor_traffic_is_four_all_reduces_a_layer():
    one = ic.all_reduce(4096 * 8192 * 2, CLUSTER.replace(nodes=1)).time
    assert step(tp=8, sequence_parallel=False).breakdown["tensor"] == pytest.approx(
        16 * 80 * 4 * one
    )


def test_a_step_of_a_large_model_takes_about_six_flop_per_weight_and_token():
    result = step(tp=8, tp_overlap=True, micro_batch=2)
    flop = 6 * 70.55e9 * 256 * 4096
    at_peak = flop / (128 * 989e12)
    assert 0.35 < at_peak / result.time < 0.6  # Llama 3 reached 38 to 43% (arXiv:2407.21783)
    assert result.explain().value == result.time


@pytest.mark.parametrize(("precision", "gradient_bytes"), [("bf16", 4), ("fp16", 2)])
def test_stock_data_parallelism_all_reduces_the_gradients_layer_by_layer(precision, gradient_bytes):
    result = step("llama3-8b", zero=0, dp_overlap=False, precision=precision, stack="pytorch")
    one_layer = ic.all_reduce(8.03e9 * gradient_bytes / 32, CLUSTER).time
    assert result.breakdown["data"] == pytest.approx(32 * one_layer, rel=1e-3)


def test_hybrid_sharding_cures_a_slow_network():
    slow = CLUSTER.replace(network="roce-25", nics_per_node=1)
    whole, hybrid = (
        step("llama3-8b", slow, zero=3, shard_group=group, global_batch=2048) for group in (None, 8)
    )
    assert hybrid.time < whole.time / 5
    assert hybrid.memory.total > whole.memory.total


def test_trades():
    base = step(tp=8, pp=4, kernels="tuned")
    recomputed = step(tp=8, pp=4, kernels="tuned", recompute="full")
    assert recomputed.breakdown["compute"] / base.breakdown["compute"] == pytest.approx(
        4 / 3, rel=0.03
    )
    assert recomputed.memory.activations < base.memory.activations / 5
    assert step(tp=8, pp=4, kernels="tuned", precision="fp8").time < base.time
    assert step(tp=8, pp=4, tp_overlap=True).breakdown["compute"] == base.breakdown["compute"]
    with pytest.raises(ic.InputError, match="no fp8"):
        step(cluster=ic.Cluster("dgx-a100"), precision="fp8")


def test_a_plan_that_does_not_fit_is_timed_and_says_so():
    result = step(zero=0)
    # Sharding the optimizer spares memory and Adam's work, which is a small part of the step.
    assert result.time == pytest.approx(step(zero=1).time, rel=0.25)
    assert not result.fits
    assert result.caveats[0].code == "does-not-fit"


@given(
    st.fixed_dictionaries(
        {
            name: st.integers(1, 20)
            for name in ("tp", "pp", "cp", "ep", "micro_batch", "virtual_stages", "shard_group")
        }
    ),
    st.integers(1, 999),
    st.integers(1, 7),
)
def test_the_suggested_plan_is_valid(fields, batch, nodes):
    cluster, fields = CLUSTER.replace(nodes=nodes), fields | {"global_batch": batch}
    try:
        result = step("mixtral-8x7b", cluster, **fields)
    except ic.InputError as error:
        fix = {
            name: int(value)
            for name, value in re.findall(r"(\w+)=(\d+)", str(error).partition("nearest")[2])
        }
        result = step("mixtral-8x7b", cluster, **(fields | fix))
    assert 0 < result.acceleration_ratio <= 1
    assert 0 < result.mfu < 1


def test_days_and_cost():
    result = step(tp=8, pp=4)
    run, perfect = result.train(1e12, gpu_hour_price=2), result.train(1e12, gpu_mtbf=1e20)
    assert perfect.days == pytest.approx(1e12 / (4096 * 256) * result.time / 86400)
    assert perfect.explain().value == pytest.approx(1e12 / (4096 * 256) * result.time)
    assert perfect.days < run.days < 1.02 * perfect.days
    assert run.cost == pytest.approx(run.days * 24 * 128 * 2)
    # Llama 3 had 377 interruptions in 54 days on 16,384 GPUs that were not the network's.
    others = run.lost_time.filter(cause="GPUs, hosts and software")["interruptions"].item()
    assert others == pytest.approx(run.gpu_hours / (16_384 * 54 * 24 / 377))
    assert run.failures == pytest.approx(run.lost_time["interruptions"].sum())


def test_one_measured_step_calibrates_the_rest():
    truth, plan = (
        CLUSTER.replace(calibration=ic.Calibration(compute_speed=0.8)),
        PLAN.replace(tp=8, pp=4),
    )
    fitted = ic.calibrate_step("llama3-70b", CLUSTER, plan, step(cluster=truth, tp=8, pp=4).time)
    assert step(cluster=fitted, tp=4, pp=8).time == pytest.approx(
        step(cluster=truth, tp=4, pp=8).time
    )
    with pytest.raises(ic.InputError, match="step_time"):
        ic.calibrate_step("llama3-70b", CLUSTER, plan, "1 ms")
