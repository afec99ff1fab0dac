"""The search for deployments."""

import contextlib
import itertools

import pytest

import icmodel as ic
from tests.notes import codes, refused

NODE = ic.Cluster("dgx-h200")
LOAD = {"input_len": 2000, "output_len": 500}
SEARCHES = [
    ("llama3-70b", NODE, {}),
    ("deepseek-v3", NODE.replace(nodes=8), {"precision": "fp8", "max_time_per_token": 0.04}),
    ("qwen3-235b-a22b", ic.Cluster("gb200-nvl72", 20), {"draft_tokens": 2, "acceptance": 0.6}),
    ("llama3-405b", ic.Cluster("gb200-nvl72", 36), {"precision": "fp8"}),
    ("gpt-oss-120b", ic.Cluster("pcie-l40s"), {"max_time_to_first_token": "2 s"}),
]


@pytest.mark.parametrize(("model", "cluster", "options"), SEARCHES)
def test_rows_are_a_frontier_that_inference_reproduces(model, cluster, options):
    frame = ic.search_deployments(model, cluster, **LOAD, **options)
    assert frame["tokens_per_second_per_user"].is_sorted()
    assert frame["tokens_per_second_per_gpu"].is_sorted(descending=True)
    for row in frame.gather_every(4).to_dicts():
        served = ic.inference(
            model, cluster, ic.Deployment.from_row(row), batch=row["batch"], **LOAD
        )
        assert served.fits
        assert "replicas-do-not-pack" not in codes(served.caveats)
        assert (served.gpus, served.bottleneck) == (row["gpus"], row["bottleneck"])
        for name in ("time_per_token", "time_to_first_token", "tokens_per_second"):
            assert getattr(served, name) == pytest.approx(row[name], rel=1e-5)


@pytest.mark.parametrize("target", [0.012, 0.02, 0.05])
def test_brute_force_finds_nothing_much_cheaper(target):
    best = 0.0
    pools = [
        None,
        *(ic.Deployment(tp=tp, replicas=n) for tp, n in [(1, 2), (2, 1), (2, 2), (4, 1)]),
    ]
    for tp, pool, each in itertools.product((1, 2, 4, 8), pools, (4, 8, 16, 32, 64, 128, 256)):
        replicas = (8 - (pool.gpus if pool else 0)) // tp
        with contextlib.suppress(ic.InputError):
            tried = ic.Deployment(tp=tp, replicas=replicas, prefill=pool, precision="fp8")
            served = ic.inference("llama3-70b", NODE, tried, batch=each * replicas, **LOAD)
            if served.fits and served.bottleneck == "decode" and served.time_per_token <= target:
                best = max(best, served.tokens_per_second)
    found = ic.search_deployments(
        "llama3-70b", NODE, precision="fp8", max_time_per_token=target, **LOAD
    )
    assert found["time_per_token"].max() <= target
    assert found["tokens_per_second"][0] >= 0.98 * best > 0


def test_the_whole_cluster_is_paid_for():
    row = ic.search_deployments("llama3-70b", NODE, gpu_hour_price=3.6, **LOAD).row(0, named=True)
    assert row["cost_per_million_tokens"] == pytest.approx(8 * 0.001e6 / row["tokens_per_second"])


def test_prices_come_from_the_rent_or_are_null():
    def cost(cluster):
        row = ic.search_deployments("llama3-8b", cluster, **LOAD).row(0, named=True)
        return row["cost_per_million_tokens"], row["tokens_per_second"]

    usd, rate = cost(ic.Cluster(ic.node("p5en.48xlarge").replace(hourly_price=36)))
    assert usd == pytest.approx(0.01e6 / rate)
    assert cost(ic.Cluster(ic.node("dgx-h200").replace(id="ours", price=None)))[0] is None


def test_prompts_have_their_own_pool_where_that_is_asked_for():
    for wanted in (True, False):
        frame = ic.search_deployments("llama3-8b", NODE, disaggregated=wanted, **LOAD)
        assert frame["prefill_tp"].is_not_null().unique().to_list() == [wanted]


def test_where_nothing_meets_the_target_the_nearest_is_named():
    fastest = ic.search_deployments("llama3-70b", NODE, **LOAD)["time_per_token"].min()
    with refused("too-slow", rf" {fastest * 1e3:.3g} ms.*tp 8"):
        ic.search_deployments("llama3-70b", NODE, max_time_per_token="1 ms", **LOAD)


@pytest.mark.parametrize(
    ("model", "options", "refusal"),
    [
        ("deepseek-v3", {}, refused("does-not-fit", "170 GB")),
        (
            "deepseek-v3",
            {"precision": "fp8", "disaggregated": True},
            refused("does-not-fit", field="disaggregated"),
        ),
        ("gpt2", {"max_time_per_token": 0}, refused(match="max_time_per_token")),
        ("gpt2", {"precision": "int8"}, refused(match="precision")),
    ],
)
def test_what_is_refused(model, options, refusal):
    with refusal:
        ic.search_deployments(model, NODE, **LOAD, **options)


@pytest.mark.parametrize(
    ("cluster", "input_len", "target", "decode", "prefill", "batch"),
    [
        (ic.Cluster("gb200-nvl72", 18), 8192, 0.02, (1, 32), (8, 5), 1450),
        (ic.Cluster("gb200-nvl72", 18), 8192, 0.01, (2, 28), (8, 2), 330),
        (ic.Cluster("gb200-nvl72", 18), 1024, 0.02, (1, 52), (4, 5), 7300),
        (ic.Cluster("dgx-b200", 9), 1024, 0.02, (1, 56), (8, 2), 4600),
    ],
)
def test_it_does_about_as_well_as_wide_deployments_made_by_hand(
    cluster, input_len, target, decode, prefill, batch
):
    tp, ranks = decode
    pool = ic.Deployment(attention_dp=prefill[0], ep=prefill[0], replicas=prefill[1])
    by_hand = ic.Deployment(tp=tp, attention_dp=ranks, ep=tp * ranks, precision="fp4", prefill=pool)
    load = {"input_len": input_len, "output_len": 1024, "kv_precision": "fp8"}
    served = ic.inference("deepseek-v3", cluster, by_hand, batch=batch, **load)
    found = ic.search_deployments(
        "deepseek-v3", cluster, precision="fp4", max_time_per_token=target, **load
    )
    assert served.time_per_token <= target
    assert found["tokens_per_second"][0] >= 0.96 * served.tokens_per_second


def test_a_load_of_nearly_only_prompts_still_gets_one_decoder():
    load = {"input_len": 32000, "output_len": 10}
    row = ic.search_deployments("llama3-8b", NODE, disaggregated=True, **load).row(0, named=True)
    assert row["gpus"] - row["replicas"] * row["tp"] * row["pp"] == 7
