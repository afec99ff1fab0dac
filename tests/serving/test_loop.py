"""Who decodes and who waits under a closed loop, and the links between pools."""

import itertools

import pytest

import icmodel as ic
from tests.notes import noted

H100 = ic.Cluster("dgx-h100")
LOAD = {"input_len": 8000, "output_len": 200}
KV = 80 * 2 * 8 * 128 * 2  # bytes of a token of Llama 3 70B


def serve(cluster, deployment, batch, model="llama3-70b"):
    return ic.inference(model, cluster, deployment, batch=batch, **LOAD)


def split(prefill_replicas=1):
    return ic.Deployment(tp=4, prefill=ic.Deployment(tp=4, replicas=prefill_replicas))


@pytest.mark.parametrize("batch", [1, 7, 100, 10_000])
@pytest.mark.parametrize("deployment", [ic.Deployment(tp=4), ic.Deployment(tp=2, pp=2), split()])
def test_littles_law_holds(deployment, batch):
    served = serve(H100, deployment, batch)
    request_time = served.time_to_first_token + 199 * served.time_per_token
    assert served.tokens_per_second / 200 * request_time == pytest.approx(batch, rel=1e-5)
    assert served.running == pytest.approx(served.tokens_per_second * served.time_per_token)


def test_requests_beyond_the_cache_wait_and_slow_no_token():
    full, fuller = (serve(H100, ic.Deployment(tp=4), batch) for batch in (500, 5000))
    room = 81_559 * 2**20 * 0.935 - 2e9 - 70.5537e9 * 2 / 4
    assert full.running == pytest.approx(room / (KV / 4 * 8100), rel=3e-3)
    assert (fuller.time_per_token, fuller.bottleneck) == (
        pytest.approx(full.time_per_token),
        "cache",
    )
    assert fuller.time_to_first_token > 10 * full.time_to_first_token
    assert fuller.fits
    assert fuller.caveats[0].code == "queue"


def test_a_prefill_pool_that_limits_the_whole_is_named_and_more_of_it_helps_in_proportion():
    cluster = H100.replace(nodes=2)
    one, two = (serve(cluster, split(replicas), 1000) for replicas in (1, 2))
    assert (one.bottleneck, two.bottleneck) == ("prefill", "prefill")
    assert two.tokens_per_second == pytest.approx(2 * one.tokens_per_second, rel=1e-5)
    # No faster than 2 FLOP for each token and weight at four GPUs' peak.
    assert one.tokens_per_second / 200 < 4 * 989e12 / (2 * 68.4e9 * 8000)
    assert one.breakdown["prefill of other requests"] == 0


def test_the_cache_crosses_nvlink_inside_a_domain_and_else_the_network():
    per_gpu = KV * 8000 / 4
    assert per_gpu / 450e9 < serve(H100, split(), 8).kv_transfer_time() < per_gpu / 200e9
    apart = ic.Cluster("dgx-h100", 2, gpus_per_node=4)
    assert serve(apart, split(), 8).kv_transfer_time() == pytest.approx(per_gpu / 50e9, rel=0.2)


def test_a_slow_network_between_the_pools_limits_the_whole():
    slow = ic.Cluster("dgx-h100", 2, gpus_per_node=4, network="tcp-10", nics_per_node=1)
    served = serve(slow, split(), 100)
    assert served.bottleneck == "transfer"
    assert served.tokens_per_second / 200 < 10e9 / 8 / (KV * 8000)


def test_a_pool_that_does_not_fit_is_named():
    served = serve(H100, ic.Deployment(tp=4, prefill=ic.Deployment()), 8)
    assert not served.fits
    assert noted(served.caveats[:1], "does-not-fit", "prefill")


def test_wide_experts_are_never_faster_on_a_slower_link():
    rack = ic.Cluster("gb200-nvl72", 8)
    cut = rack.replace(domain_gpus=8)
    clusters = [rack, cut, cut.replace(network="ib-edr"), cut.replace(network="tcp-25")]
    wide = ic.Deployment(attention_dp=32, ep=32, precision="fp4")
    for batch in (1, 64, 1024):
        rates = [serve(each, wide, batch, "deepseek-v3").tokens_per_second for each in clusters]
        assert all(first >= second for first, second in itertools.pairwise(rates)), rates


def test_deepseeks_wide_decoding_over_infiniband_takes_about_its_published_step():
    # 128 requests of 4,096 tokens on each of 128 H800s took 55 ms (deepseek-ai/profile-data).
    prompts = ic.Deployment(attention_dp=32, ep=32, replicas=60)
    wide = ic.Deployment(
        attention_dp=128, ep=128, precision="fp8", kv_precision="bf16", prefill=prompts
    )
    cluster = ic.Cluster("hgx-h800", 256)
    served = ic.inference(
        "deepseek-v3", cluster, wide, batch=16384, input_len=3584, output_len=1024
    )
    assert served.time_per_token == pytest.approx(0.055, rel=0.25)


@pytest.mark.parametrize("batch", [1, 2, 4, 6, 64])
@pytest.mark.parametrize("output_len", [1, 20])
def test_prompts_never_go_faster_than_the_gpus_peak(batch, output_len):
    load = {"batch": batch, "input_len": 8192, "output_len": output_len}
    served = ic.inference("llama3-8b", H100, ic.Deployment(), **load)
    assert served.tokens_per_second / output_len * 2 * 6.98e9 * 8192 < 989e12


def test_a_lone_user_waits_for_no_other():
    wide = ic.Deployment(attention_dp=8, ep=8)
    pools = ic.Deployment(tp=4, replicas=3, prefill=ic.Deployment(tp=4))
    for model, deployment in (("mixtral-8x7b", wide), ("llama3-70b", pools)):
        served = serve(H100.replace(nodes=2), deployment, 1, model)
        on_its_way = served.kv_transfer_time() if deployment.prefill else 0
        alone = served.prefill_time + on_its_way + served.time_per_token
        assert served.time_to_first_token == pytest.approx(alone)


def test_the_cache_crosses_pcie_between_two_bridged_pairs():
    pairs = ic.Deployment(tp=2, prefill=ic.Deployment(tp=2))
    served = serve(ic.Cluster("pcie-a100-bridged"), pairs, 4, "llama3-8b")
    assert served.kv_transfer_time() > 131_072 * 8000 / 2 / 31.5e9


@pytest.mark.parametrize(
    ("nodes", "deployment"),
    [
        (19, ic.Deployment(attention_dp=38, replicas=2)),
        (36, ic.Deployment(tp=16, replicas=7, prefill=ic.Deployment(tp=16, replicas=2))),
    ],
)
def test_replicas_that_do_not_pack_into_racks_are_pointed_out(nodes, deployment):
    assert "do not pack" in str(serve(ic.Cluster("gb200-nvl72", nodes), deployment, 8))
