"""The explorers of a mixture of experts."""

import json

import polars as pl
import pytest

import icmodel as ic
from icmodel.core import tables
from tests.notes import codes
from tests.widgets.driving import enter, row

CONFIG = {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 24,
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "moe_intermediate_size": 1024,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "vocab_size": 100_000,
    "num_experts": 48,
    "num_experts_per_tok": 4,
}


def points(explorer):
    drawn = explorer.view.plots[0].points
    return {name: sorted(zip(*each, strict=True)) for name, each in drawn.items()}


def caveats(explorer):
    return " ".join(explorer.view.caveats)


@pytest.fixture(scope="module")
def deepseek():
    return ic.widgets.expert_parallel(precision="fp8")


def test_the_headline_compares_each_interconnect_at_its_best(deepseek):
    best = deepseek.result.group_by("name").agg(pl.col("tokens_per_gpu_second").max())
    speeds = dict(best.rows())
    rack = speeds.pop("NVLink 5 racks")
    assert f"at {rack:,.0f} tokens a second per GPU" in deepseek.message
    assert f"reach {min(speeds.values()) / rack:.0%}" in deepseek.message


def test_the_curves_part_where_expert_traffic_leaves_a_server(deepseek):
    speeds = deepseek.result.pivot("name", index="ep", values="tokens_per_gpu_second")
    shares = dict(speeds.select("ep", pl.col("InfiniBand NDR") / pl.col("NVLink 5 racks")).rows())
    assert shares[8] > 0.9
    assert shares[64] < 0.8


def test_only_comparable_training_runs_are_drawn(deepseek):
    runs = tables.read("measurements/training_runs").filter(
        model="deepseek-v3", node="gb200-nvl72", precision="fp8"
    )
    expected = [
        (run["ep"], run["global_batch"] * 4096 / 256 / run["step_s"])
        for run in runs.rows(named=True)
    ]
    [(name, drawn)] = points(deepseek).items()
    assert name == "NVLink 5 racks"
    assert [x for x, _ in drawn] == sorted(x for x, _ in expected)
    assert [y for _, y in drawn] == pytest.approx([y for _, y in sorted(expected)])


def test_a_much_smaller_batch_has_no_run_like_it():
    explorer = ic.widgets.expert_parallel(global_batch=512)
    assert points(explorer) == {}
    assert "no-like-run" in codes(explorer.view.caveats)


def test_runs_on_efa_go_with_its_curve():
    explorer = ic.widgets.expert_parallel(
        node="dgx-b300", nodes=32, model="kimi-k2", global_batch=256, precision="bf16", tp=8
    )
    assert list(points(explorer)) == ["AWS EFA v4"]


def test_a_config_json_is_trained_at_the_divisors_of_its_experts():
    explorer = ic.widgets.expert_parallel(nodes=6, global_batch=96, tp=1)
    enter(explorer, "Model", "Your config.json...")
    enter(explorer, "config.json", {"paste": json.dumps(CONFIG)})
    assert "(yours)" in row(explorer, "Model")["text"]
    # DeepEP takes groups of up to 8 ranks, or of whole servers: not 12.
    assert explorer.result["ep"].unique().sort().to_list() == [1, 2, 3, 4, 6, 8, 24]
    assert "no-published-run" in codes(explorer.view.caveats)


def test_one_server_uses_no_network():
    explorer = ic.widgets.expert_parallel(model="gpt-oss-20b", nodes=2, global_batch=64)
    assert "no network is used" in explorer.message


def test_a_job_that_does_not_fit_says_what_would():
    assert '"Nodes" at 20' in ic.widgets.expert_parallel(nodes=4).message


@pytest.mark.parametrize("name", ["expert_parallel", "dispatch"])
def test_a_dense_model_is_not_offered_and_is_refused(name):
    explorer = getattr(ic.widgets, name)(model="llama3-8b")
    assert "has no experts" in explorer.message
    assert "Llama 3 70B" not in row(explorer, "Model")["options"]


def test_dispatch_runs_go_with_the_link_that_limited_them():
    runs = tables.read("measurements/dispatch_runs").filter(
        pl.col("ep") > 8,
        pl.col("network").str.starts_with("efa"),
        hidden=7168,
        tokens_per_gpu=4096,
        precision="bf16",
        health="healthy",
    )
    drawn = points(ic.widgets.dispatch())
    expected = sorted(runs.select("ep", "time_us").rows())
    assert [(ranks, round(time * 1e6)) for ranks, time in drawn["AWS EFA v4"]] == expected
    assert "RoCE 400G" not in drawn
    assert min(ranks for ranks, _ in drawn["InfiniBand NDR"]) == 16


@pytest.mark.parametrize(
    "change", [{"tokens": 3000}, {"model": "mixtral-8x7b"}, {"dispatcher": "all-to-all"}]
)
def test_another_exchange_has_no_points(change):
    assert points(ic.widgets.dispatch(**change)) == {}


def test_a_slower_network_keeps_only_the_runs_inside_a_rack():
    assert list(points(ic.widgets.dispatch(network="ib-hdr"))) == ["NVLink 5 racks"]


@pytest.mark.parametrize("dispatcher", ["fused", "low-latency", "all-to-all"])
def test_the_equations_end_in_the_time_of_the_headline(dispatcher):
    explorer = ic.widgets.dispatch(ranks=40, dispatcher=dispatcher)
    time = explorer.result.filter(ranks=40)["time"][0]
    assert explorer.view.explain().value == pytest.approx(time)


def test_more_ranks_than_experts_are_refused():
    assert "has 8 experts" in ic.widgets.dispatch(model="mixtral-8x7b", ranks=16).message
