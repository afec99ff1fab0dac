"""What to serve a model on, and one deployment."""

import json
import re

import pytest

import icmodel as ic
from icmodel.studies.buying import serving_option
from tests.notes import codes
from tests.widgets.driving import (
    download,
    drawn,
    enter,
    evaluate,
    page,
    row,
    upload,
)

H100 = ic.Cluster("dgx-h100")
L40S = ic.Cluster("pcie-l40s")
JOB = {"model": "llama3-70b", "precision": "fp8"}


def frontier(clusters=None, **settings):
    return ic.widgets.serving_frontier(clusters or {"A": H100, "B": L40S}, **JOB | settings)


def layers(explorer, mark):
    return drawn(explorer.view.chart, {"line": "curves", "circle": "points", "rule": "rule"}[mark])


def test_the_same_server_at_twice_the_rent_never_pays():
    explorer = frontier({"A": H100, "B": H100}, gpu_hour_prices={"A": 4, "B": 2})
    assert re.match(r"\D+50 tokens[^.]* B is cheapest", explorer.message)
    assert explorer.message.endswith(
        "A costs 2.0 times as much as B, and at no speed does it clearly pay."
    )


def test_a_difference_inside_the_error_is_claimed_only_where_the_error_cancels():
    rents = {"A": 2.1, "B": 2}
    same = frontier({"A": H100, "B": H100}, gpu_hour_prices=rents)
    assert "over 99%" in same.message
    other_gpu = ic.accelerator("h100-sxm").replace(id="twin")
    twin = ic.Cluster(ic.node("dgx-h100").replace(accelerator=other_gpu))
    unlike = frontier({"A": H100, "B": twin}, gpu_hour_prices=rents)
    assert re.search(r"chance\D+[56]\d%", unlike.message)
    assert "5% more than B, and per token the model cannot tell them apart" in unlike.message


def test_the_report_has_the_explorers_cost():
    explorer = frontier({"A": H100, "B": H100}, gpu_hour_prices={"A": 4, "B": 2})
    cost = re.search(r"cheapest at (\$[\d.]+) per", explorer.message)[1]
    assert f"least on B: {cost}, which is 50% less" in download(explorer, "0")


def test_a_much_faster_server_for_a_little_more_always_pays():
    explorer = frontier(gpu_hour_prices={"A": 1.1, "B": 1})
    assert explorer.message.endswith("A costs 10% more than B, and it pays at every speed.")


def test_the_cheapest_changes_at_the_speed_that_the_sentence_names():
    explorer = frontier(gpu_hour_prices={"A": 10, "B": 1})
    speed = float(re.search(r"it pays beyond about ([\d.]+) tokens", explorer.message)[1])

    def cost(cluster, rent, tokens_per_second):
        load = {"input_len": 1024, "output_len": 1024, "precision": "fp8"}
        return ic.search_deployments(
            "llama3-70b",
            cluster,
            max_time_per_token=1 / tokens_per_second,
            gpu_hour_price=rent,
            **load,
        )["cost_per_million_tokens"][0]

    assert cost(H100, 10, speed * 1.1) < cost(L40S, 1, speed * 1.1)
    assert cost(H100, 10, speed / 2) > cost(L40S, 1, speed / 2)


def test_clusters_that_fail_are_named_and_the_others_shown():
    unpriced = ic.Cluster(ic.node("dgx-h200").replace(id="ours", price=None))
    clusters = {"A": H100, "Slow": L40S, "Small": ic.Cluster("pcie-rtx3090"), "New": unpriced}
    explorer = frontier(clusters, max_time_per_token="12 ms")
    for words in ("Slow misses the target", "does not fit on Small", "New has no price"):
        assert words in explorer.message
    assert {point["series"] for point in layers(explorer, "line")} == {"A", "Slow"}
    explorer.set(chart="throughput")
    assert {point["series"] for point in layers(explorer, "line")} == {"A", "Slow", "New"}

    assert "New serves most" in frontier({"New": unpriced}).message
    explorer.set(max_time_per_token="1 ms")
    assert explorer.message.startswith("No cluster reaches 1,000 tokens a second per user")
    assert page(explorer)["alarming"]
    assert page(explorer)["chart"]


@pytest.mark.parametrize("entry", ["25 ms", "40 tokens/s", "40 tok/s", "40 tokens a second"])
def test_the_target_is_a_time_or_a_speed(entry):
    explorer = enter(frontier(), "Time per token", entry)
    assert re.match(r"\D+40 tokens", explorer.message)
    assert layers(explorer, "rule") == [{"x": 40}]


def test_only_a_new_target_is_searched(monkeypatch):
    targets = []

    def search(*arguments, **job):
        targets.append(job.get("max_time_per_token"))
        return ic.search_deployments(*arguments, **job)

    monkeypatch.setattr(serving_option, "search_deployments", search)
    explorer = frontier({"A": H100})
    for label, entry in [
        ("Time per token", "15 ms"),
        ("Time per token", "20 ms"),
        ("Time per token", "10 s"),
        ("Rent per GPU-hour", "$2"),
        ("Chart", "Tokens a second per GPU"),
    ]:
        enter(explorer, label, entry)
    assert targets == [0.02, None, 0.015, 10]


def test_a_rent_stays_with_its_candidate():
    explorer = enter(frontier(), "Rent per GPU-hour", "$2.50/hr")
    enter(explorer, "Name", "Cloud")
    enter(explorer, "Nodes", "2")
    enter(explorer, "Candidate", "B")
    assert row(explorer, "Rent per GPU-hour")["text"] == ""
    assert explorer.result.filter(name="Cloud")["gpu_hour_price"][0] == 2.5
    assert evaluate(explorer.code).message == explorer.message
    enter(explorer, "Candidate", "Cloud")
    enter(explorer, "Remove it", True)
    assert "gpu_hour_prices=None" in explorer.code


def test_a_published_run_is_drawn_for_its_own_job_only():
    # InferenceX: 128 users on eight B200 had a token every 20.5 ms, and 5,818 a second in all.
    clusters = {"B200": ic.Cluster("dgx-b200"), "H100": ic.Cluster("dgx-h100", 2)}
    job = {"model": "deepseek-v3", "precision": "fp4", "gpu_hour_prices": {"B200": 3.6}}
    explorer = frontier(clusters, chart="throughput", **job)
    [point] = layers(explorer, "circle")
    assert point["series"] == "B200"
    assert (point["x"], point["y"]) == pytest.approx((1 / 0.0205, 5818 / 8), rel=0.01)
    [point] = layers(explorer.set(chart="cost"), "circle")
    assert point["y"] == pytest.approx(8 * 0.001 / 5818 * 1e6, rel=0.01)
    for change in (
        {"input_len": 3000},
        {"precision": "int4"},
        {"draft_tokens": 2, "acceptance": 0.7},
    ):
        assert layers(frontier(clusters, **job | change), "circle") == []


def test_a_users_config_is_served():
    config = {
        "model_type": "llama",
        "hidden_size": 4096,
        "num_hidden_layers": 30,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "intermediate_size": 11008,
        "vocab_size": 32000,
    }
    explorer = enter(frontier(), "Model", "Your config.json...")
    upload(explorer, "config.json", {"config.json": json.dumps(config)})
    assert explorer.result.filter("at_target")["name"].to_list() == ["A", "B"]
    assert "no-like-run" in codes(explorer.view.caveats)
    assert evaluate(explorer.code).message == explorer.message


def test_the_controls_make_the_deployment():
    explorer = ic.widgets.serving_deployment(
        ic.Cluster("dgx-b200", 4),
        model="deepseek-v3",
        precision="fp4",
        tp=2,
        attention_dp=8,
        prefill_replicas=2,
        prefill_attention_dp=4,
        draft_tokens=2,
        acceptance="80%",
    )
    prefill = ic.Deployment(tp=2, attention_dp=4, ep=8, replicas=2)
    assert explorer.result.deployment == ic.Deployment(
        tp=2,
        attention_dp=8,
        ep=16,
        precision="fp4",
        prefill=prefill,
        draft_tokens=2,
        acceptance=0.8,
    )
    assert explorer.message.startswith("On 32 GPUs")
    enter(explorer, "Replicas", "2")
    assert re.search(r'48 GPUs\D+32\D+"Nodes"', explorer.message)


def test_a_deployment_says_what_limits_it():
    # Two H100 need over half a second for a prompt of 16,384 tokens, whose answer has only 32.
    starved = {
        "tp": 8,
        "prefill_replicas": 1,
        "prefill_tp": 2,
        "input_len": 16384,
        "output_len": 32,
    }
    assert "prefill pool limits" in ic.widgets.serving_deployment(**starved, **JOB).message
    # 10,000 requests of 2,048 tokens at 328 kB a token are 6.7 TB.
    assert "KV cache is full" in ic.widgets.serving_deployment(batch=10_000).message
    too_small = ic.widgets.serving_deployment(tp=1)  # 141 GB of weights
    assert too_small.message.startswith("It does not fit")
    assert too_small.view.alarming


def test_a_precision_belongs_to_its_candidate():
    explorer = frontier({"A": ic.Cluster("dgx-b200")}, precision="fp4")
    enter(enter(explorer, "Add a copy", True), "Node", "DGX H200")
    assert explorer.precision == {"A": "fp4"}
    assert page(explorer)["notice"]
    served = dict(explorer.result.filter("at_target").select("name", "tokens_per_second").rows())
    load = {"input_len": 1024, "output_len": 1024, "max_time_per_token": "20 ms"}
    alone = ic.compare("llama3-70b", {"H200": ic.Cluster("dgx-h200")}, **load)
    assert served["Candidate 2"] == alone["tokens_per_second"][0]


def test_a_precision_that_the_gpu_lacks_is_said_beside_the_answer():
    explorer = frontier({"A": ic.Cluster("dgx-h200")}, precision="fp4")
    assert "fp4" in "".join(explorer._state.page.decisive)
