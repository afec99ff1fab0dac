import re

import pytest

import icmodel as ic
from tests.widgets.driving import (
    enter,
    evaluate,
    page,
    progress_of,
    row,
    upload,
)

H100 = ic.Cluster("dgx-h100")
SLOW = ic.Calibration(network_bandwidth=0.5, compute_speed=0.8)
OURS = ic.Transformer(
    layers=8, hidden=1024, ffn_hidden=4096, heads=8, vocab=32000, gated=True, name="ours"
)


@pytest.fixture
def saved(tmp_path):
    H100.replace(nodes=2, calibration=SLOW).save(tmp_path / "ours.toml")
    return {"ours.toml": (tmp_path / "ours.toml").read_text()}


def costs(explorer):
    return dict(explorer.result.select("name", "cost_per_million_tokens").iter_rows())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("best_plans", {"nodes": 2, "model": OURS, "stack": "torchtitan", "gpu_mtbf": "1000 h"}),
        ("training_plan", {"nodes": 2, "model": "mixtral-8x7b", "ep": 4, "shard_group": 2}),
        ("training_scale", {"nodes": 2, "model": OURS, "measure": "mfu", "network": "ib-edr"}),
        ("one_gpu", {"node": "dgx-h200", "precision": "fp8", "tokens": "3T tokens"}),
        ("nvlink_or_pcie", {"work": "inference", "input_len": 300, "node": "mi300x-8gpu"}),
    ],
)
def test_the_code_and_the_call_give_the_same_answer_on_other_settings(name, settings):
    explorer = getattr(ic.widgets, name)(**settings)
    assert evaluate(explorer.code).view.chart == explorer.view.chart
    assert repr(evaluate(explorer.view.call)) == repr(explorer.result)


def test_a_cluster_calibrated_on_two_nodes_applies_to_the_planners_own_size(saved):
    best = ic.widgets.best_plans(model="llama3-8b")
    single = ic.widgets.training_plan()
    upload(best, "Saved cluster", saved)
    planned = H100.replace(nodes=128, calibration=SLOW)
    job = {"seq_len": 8192, "global_batch": 1024, "stack": "megatron", "tp_overlap": True}
    plans = ic.search_plans("llama3-8b", planned, limit=1, **job)
    working_seconds = best.result.days * 86400 * best.result.useful_share
    assert working_seconds == pytest.approx(15e12 / (8192 * 1024) * plans["time"][0])
    assert single.result.cluster == planned
    assert page(best)["chart"]
    assert page(single)["chart"]


def test_the_other_explorers_take_the_saved_cluster_too(saved):
    alone = upload(ic.widgets.one_gpu(), "Saved cluster", saved)
    assert alone.result.cluster == H100.replace(gpus_per_node=1, calibration=SLOW)
    shares = ic.studies.pcie_shares("llama3-8b", H100.replace(calibration=SLOW), "inference")
    assert ic.widgets.nvlink_or_pcie(work="inference").result.equals(shares)
    call = ic.widgets.training_scale(model="gpt2", nodes=2).view.call
    assert call.count("compute_speed=0.8") == 4
    assert call.count("network_bandwidth=0.5") == 1


def test_typed_tokens_and_price_give_the_rent_and_the_bar_is_the_whole_run():
    job = {"model": "gpt2", "nodes": 1, "tokens": "3T tokens", "gpu_hour_price": "$2.20"}
    view = ic.widgets.best_plans(**job).view
    assert view.result.tokens == 3e12
    assert view.result.cost == pytest.approx(view.result.days * 24 * 8 * 2.2)
    best = view.data.filter(plan=view.data["plan"][0])
    assert best["time"].sum() == pytest.approx(view.result.days * 86400)


def test_the_planner_starts_on_megatron_and_shows_its_flags():
    explorer = ic.widgets.training_plan(nodes=16, tp=8)
    assert "--tensor-model-parallel-size 8" in explorer.view.details
    assert enter(explorer, "Software", "DeepSpeed").result.plan.stack == "deepspeed"


def test_free_ranks_of_a_mixture_of_experts_include_the_rack_fill():
    plan = ic.widgets.training_plan(
        model="deepseek-v3", node="gb300-nvl72", nodes=256, ep=64, seq_len=4096
    ).result.plan
    assert (plan.domain_gpus, plan.expert_tp or plan.tp) == (64, 1)


def test_a_search_tells_its_progress():
    explorer = ic.widgets.best_plans(model="gpt2", nodes=1, global_batch=40)
    assert "plans on 8 GPUs" in progress_of(explorer)[0]


def test_an_enormous_search_is_refused():
    job = {"model": "deepseek-v3", "global_batch": 7_207_200, "seq_len": 55_440}
    assert '"Batch (sequences)"' in ic.widgets.best_plans(nodes=2520, **job).message


def test_a_model_that_does_not_fit_names_the_nodes_that_it_needs():
    # 18 bytes for each of 70.6 billion weights are 1,270 GB, and two nodes hold 1,280.
    assert '"Nodes" at 3' in ic.widgets.best_plans(nodes=1).message


def test_a_batch_that_suits_the_gpus_badly_is_moved():
    assert re.search(r"batch 1,020\D+1,024", ic.widgets.best_plans(model="gpt2", nodes=3).message)


def test_fp8_is_offered_only_where_the_gpu_has_it():
    explorer = ic.widgets.training_plan(nodes=16, precision="fp8")
    enter(explorer, "Node", "DGX A100 80GB")
    assert row(explorer, "Precision")["options"] == ["bf16", "fp16"]
    assert explorer.result.plan.precision == "bf16"


def test_only_a_model_with_experts_offers_expert_parallelism():
    explorer = ic.widgets.training_plan(nodes=16, model="mixtral-8x7b", ep=8)
    assert row(explorer, "Expert parallel")["options"] == ["Fastest", "1", "2", "4", "8"]
    enter(explorer, "Model", "Llama 3 8B")
    assert len(row(explorer, "Expert parallel")["options"]) == 1
    assert explorer.result.plan.ep == 1
    assert "has no experts" in explorer.set(ep=2).message


def test_sliders_stop_only_at_valid_ranks():
    explorer = ic.widgets.training_plan(model="gpt2", nodes=3)  # 12 heads, 12 layers, 24 GPUs
    assert row(explorer, "Tensor parallel")["options"] == ["1", "2", "3", "4", "6", "12"]
    explorer.set(tp=4)  # the batch of 1,024 leaves the factor 3 to the pipeline
    assert row(explorer, "Pipeline parallel")["options"] == ["3", "6"]


@pytest.mark.parametrize(
    "change", [{"nodes": 1}, {"nodes": 3}, {"nodes": 4096}, {"model": "qwen2.5-7b"}]
)
def test_another_size_or_model_alone_still_has_a_plan(change):
    assert ic.widgets.training_plan(**change).result


def test_a_refused_plan_names_the_controls_and_values_that_mend_it():
    explorer = ic.widgets.training_plan(tp=3, nodes=3)
    assert '"Tensor parallel" at 4, "Pipeline parallel" at 3' in explorer.message
    assert explorer.set(tp=4, pp=3).result


def test_the_pcie_explorer_offers_only_nodes_with_links_to_take_away():
    assert "8 x L40S" not in row(ic.widgets.nvlink_or_pcie(), "Node")["options"]
    assert 'another "Node"' in ic.widgets.nvlink_or_pcie(node="pcie-l40s").message


def test_the_pcie_explorer_gives_the_crossover():
    edge = ic.studies.pcie_crossover("llama3-8b", H100, "data-parallel training", target=0.9)
    assert f"from {edge} sequences" in ic.widgets.nvlink_or_pcie(target="90%").message


def test_the_planner_sizes_the_job_when_one_split_is_typed():
    speeds = [ic.widgets.training_plan(nodes=n, tp=8).result.tokens_per_second for n in (32, 33)]
    assert speeds[1] >= speeds[0]
