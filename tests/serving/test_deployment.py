"""Deployments: their GPUs, their bytes and what they refuse."""

import pickle

import pytest

import icmodel as ic
from tests.notes import noted, refused

H200 = ic.Cluster("dgx-h200")
RACK = ic.Cluster("gb200-nvl72", 18)
EXPERT = 3 * 7168 * 2048  # weights of one of DeepSeek-V3's
DENSE = 671_026_419_200 - 58 * 256 * EXPERT  # all its other weights
TABLES = 2 * 7168 * 129_280


def serve(model="deepseek-v3", cluster=H200, *, batch=16, load=None, **fields):
    return ic.inference(model, cluster, ic.Deployment(**fields), batch=batch, **load or {})


def test_the_keywords_of_inference_are_the_fields_of_a_deployment():
    fields = {"tp": 8, "ep": 8, "precision": "fp8", "kv_precision": "fp8", "replicas": 2}
    by_keyword = ic.inference("deepseek-v3", H200.replace(nodes=8), **fields)
    assert by_keyword == ic.inference("deepseek-v3", H200.replace(nodes=8), ic.Deployment(**fields))
    assert by_keyword.gpus == 16


@pytest.mark.parametrize("tp", [3, 6, 12, 16, 24])
def test_tp_divides_the_kv_heads_or_is_a_multiple_of_them(tp):
    model = ic.transformer("llama3-70b").replace(heads=96, hidden=12288, ffn_hidden=24576)
    if tp % 8:
        with pytest.raises(ic.InputError, match="KV heads"):
            ic.inference(model, H200.replace(nodes=3), tp=tp)
    else:
        assert ic.inference(model, H200.replace(nodes=3), tp=tp).gpus == tp


def test_the_search_keeps_to_the_kv_heads():
    found = ic.search_deployments(
        "glm-4.6", ic.Cluster("gb200-nvl72", 18), input_len=1024, output_len=1024
    )
    ranks = {*found["tp"], *found["prefill_tp"].drop_nulls()}
    assert ranks <= {1, 2, 4, 8, 16, 24, 32, 48}  # 96 heads, 8 of them KV heads


def test_the_keywords_and_a_deployment_agree_while_all_requests_fit():
    old = ic.inference("llama3-70b", H200, tp=4, pp=2, precision="fp8")
    new = serve("llama3-70b", tp=4, pp=2, precision="fp8")
    assert (old.breakdown, old.memory) == (new.breakdown, new.memory)


@pytest.mark.parametrize(("ep", "held"), [(8, 32), (32, 8), (72, 4)])
def test_each_gpu_holds_whole_experts_and_all_other_weights(ep, held):
    weights = serve(cluster=RACK, attention_dp=ep, ep=ep, precision="fp8").memory_breakdown[
        "weights"
    ]
    assert weights == pytest.approx(58 * held * EXPERT + DENSE + TABLES, rel=1e-4)


@pytest.mark.parametrize(
    ("precision", "bits"), [("bf16", 16), ("fp8", 8), ("fp4", 4.5), ("int4", 4 + 20 / 128)]
)
def test_weights_take_their_bits_and_scales(precision, bits):
    tables = 2 * 8192 * 128_256
    weights = serve("llama3-70b", tp=2, precision=precision).memory_breakdown["weights"]
    assert weights == pytest.approx(((70.5537e9 - tables) * bits / 8 + 2 * tables) / 2, rel=1e-4)


def test_gpt_oss_fits_one_80_gb_gpu_as_published():
    served = serve("gpt-oss-120b", ic.Cluster("dgx-h100"))
    # Its checkpoint has 60.8 GiB (arXiv:2508.10925, table 1); its scales are half of NVFP4's.
    assert served.memory_breakdown["weights"] == pytest.approx(60.8 * 2**30, rel=0.06)
    assert served.fits
    assert noted(served.caveats, "no-arithmetic", "fp4")


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({}, 2),
        ({"precision": "fp8"}, 2),
        ({"precision": "fp4"}, 2),
        ({"precision": "int4"}, 2),
        ({"precision": "fp8", "kv_precision": "bf16"}, 2),
        ({"kv_precision": "fp8"}, 1),
    ],
)
def test_the_cache_has_its_own_precision(fields, size):
    assert serve("llama3-70b", tp=8, **fields).kv_bytes_per_token == 80 * 2 * 8 * 128 * size


def test_tensor_ranks_each_copy_a_latent_cache_and_attention_ranks_share_the_requests():
    one = 61 * 576 * 2048 * 2
    assert serve(tp=8, precision="fp8").kv_cache == 16 * one
    assert serve(attention_dp=8, ep=8, precision="fp8").kv_cache == 2 * one


def test_replicas_share_the_requests():
    one = serve("llama3-8b", batch=32)
    four = serve("llama3-8b", batch=128, replicas=4)
    assert four.time_per_token == pytest.approx(one.time_per_token)
    assert four.tokens_per_second == pytest.approx(4 * one.tokens_per_second)
    idle = serve("llama3-8b", batch=1, replicas=4)
    assert idle.tokens_per_second == pytest.approx(serve("llama3-8b", batch=1).tokens_per_second)


def test_a_faster_calibration_decodes_faster_in_proportion():
    fast = H200.replace(calibration=ic.Calibration(compute_speed=2))
    usual, calibrated = (serve("qwen3-30b-a3b", each, batch=1) for each in (H200, fast))
    assert calibrated.time_per_token == pytest.approx(usual.time_per_token / 2)


def test_one_token_reads_only_its_own_experts():
    steps = serve("mixtral-8x7b", batch=1, tp=2).explain().steps
    *_, decode = (each.terms for each in steps if each.symbol == "T_experts")
    assert decode["E_used"].value * decode["S_expert"].value == pytest.approx(
        32 * 2 * 3 * 4096 * 14336 * 2 / 2
    )


def test_speculation_keeps_the_mean_accepted_tokens_and_is_marked():
    plain = serve("llama3-70b", batch=1, tp=2)
    drafted = serve("llama3-70b", batch=1, tp=2, draft_tokens=3, acceptance=0.5)
    kept = 1 + 0.5 + 0.25 + 0.125
    assert 0.85 * kept < plain.time_per_token / drafted.time_per_token < kept
    assert noted(drafted.caveats, "not-measured", field="draft_tokens")


def test_a_cached_prefix_saves_its_share_of_prefill_and_is_marked():
    def served(share):
        return serve("llama3-70b", tp=4, load={"input_len": 8192, "cached_prefix": share})

    whole, half = (served(share).breakdown["prefill of other requests"] for share in (0, 0.5))
    assert 0.45 < half / whole < 0.6
    assert served(0.5).kv_cache == served(0).kv_cache
    assert noted(served(0.5).caveats, "not-measured", field="cached_prefix")


WIDE = {"attention_dp": 16, "ep": 16, "precision": "fp8"}
EXPLAINED = [
    ("gpt2", H200, {}),
    ("llama3-70b", H200, {"tp": 2, "pp": 2, "replicas": 2, "precision": "int4"}),
    ("deepseek-v3", H200.replace(nodes=2), WIDE | {"draft_tokens": 2, "acceptance": 0.7}),
    ("deepseek-v3", RACK, WIDE | {"prefill": ic.Deployment(tp=2, attention_dp=4, ep=8)}),
    ("qwen3-next-80b-a3b", H200, {"attention_dp": 4}),
]


@pytest.mark.parametrize(("model", "cluster", "fields"), EXPLAINED)
def test_the_explanation_reaches_the_answer(model, cluster, fields):
    served = pickle.loads(pickle.dumps(serve(model, cluster, batch=200, **fields)))
    explanation = served.explain()
    values = {step.title: step.value for step in explanation.steps}
    assert explanation.value == served.time_per_token
    assert explanation.steps[-1].value == pytest.approx(served.time_per_token, rel=1e-6)
    first = values["Time to first token, before any wait for a full pool"]
    assert first == pytest.approx(served.time_to_first_token, rel=1e-6)
    for step in explanation.steps:
        assert step.formula(**step.arguments) == pytest.approx(step.value), step.title
    assert served.interval[0] < served.time_per_token < served.interval[1]
    assert "Time per token" in explanation._repr_markdown_()


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"ep": 8}, refused(match="adds none of its own")),
        ({"tp": 8, "replicas": 2}, refused(match="16 GPUs.* 8")),
        ({"tp": 8, "prefill": ic.Deployment()}, refused(match="9 GPUs")),
        ({"tp": 3}, refused(match="tp = 3.*128 heads")),
        ({"kv_precision": "int4"}, refused(match="kv_precision")),
        ({"draft_tokens": 2}, refused(match="together")),
        ({"draft_tokens": 2, "acceptance": 1}, refused(match="below 1")),
        ({"prefill": 4}, refused(match="prefill")),
        ({"prefill": ic.Deployment(prefill=ic.Deployment())}, refused(match="of its own")),
        ({"model": "gpt2", "tp": 2, "ep": 2}, refused(match="no experts")),
        ({"load": {"cached_prefix": 1}}, refused(match="below 1")),
        ({"load": {"tpp": 8}}, refused("unknown-name", "'tp'")),
    ],
)
def test_what_is_refused(fields, refusal):
    with refusal:
        serve(**fields)
