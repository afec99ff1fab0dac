"""Expert parallelism on each interconnect."""

import math

import pytest

import icmodel as ic
from icmodel.core.constants import fitted
from icmodel.studies.interconnects import on_each_interconnect
from tests.notes import refused

RACKS = ic.Cluster("gb200-nvl72", 64)
SERVERS = ic.Cluster("dgx-h100", 2)
TOKEN = 7168 * 2  # bytes of one of DeepSeek-V3's, in bf16


def wiring(cluster):
    return cluster.ranks_per_domain, cluster.link.id, cluster.ports_per_node


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        (RACKS, [(64, "ib-ndr", 4), (8, "ib-ndr", 4), (8, "roce-400", 4), (8, "efa-v4", 4)]),
        # EFA has no port of 800 Gb/s, so each GPU gets two.
        (ic.Cluster("dgx-b300", 4), [(8, "ib-xdr", 8), (8, "roce-800", 8), (8, "efa-v4", 16)]),
        # 32 ports of 100 Gb/s are 400 Gb/s for each of 8 GPUs.
        (ic.Cluster("p5.48xlarge", 4), [(8, "efa-v2", 32), (8, "ib-ndr", 8), (8, "roce-400", 8)]),
        (ic.Cluster("gb200-nvl72", 2), [(8, "ib-ndr", 4)]),
    ],
)
def test_only_the_interconnect_differs(cluster, expected):
    clusters = on_each_interconnect(cluster)
    assert [wiring(each) for each in clusters] == expected
    assert {(each.server.id, each.gpus) for each in clusters} == {(cluster.node, cluster.gpus)}


def test_another_network_keeps_the_oversubscription_and_drops_the_switch():
    ours = SERVERS.replace(nodes=64, switch="qm9700", oversubscription=3)
    for other in on_each_interconnect(ours)[1:]:
        assert (other.switch, other.oversubscription) == (None, 3)


def test_each_width_has_the_fastest_of_its_plans_timed_one_by_one():
    job = {"seq_len": 2048, "global_batch": 64, "stack": "megatron", "zero": 1}
    held = {"tp": 1, "pp": 1, "cp": 1, "shard_group": None, "micro_batch": [1, 2, 4]}
    frame = ic.studies.expert_widths("gpt-oss-20b", {"ours": SERVERS}, **job, **held)

    expected = {}
    for ep in (1, 2, 4, 8, 16):
        plans = [
            ic.Plan(**job, ep=ep, micro_batch=size, recompute=recompute)
            for size in (1, 2, 4)
            for recompute in ("none", "selective", "full")
        ]
        steps = [ic.training_step("gpt-oss-20b", SERVERS, plan) for plan in plans]
        if times := [step.time for step in steps if step.fits]:
            expected[ep] = 64 * 2048 / 16 / min(times)
    assert 1 not in expected  # 21 billion weights at 6 bytes each exceed 80 GB
    assert dict(frame.select("ep", "tokens_per_gpu_second").rows()) == pytest.approx(expected)


def time_of(model, cluster, ranks, **options):
    frame = ic.studies.dispatch_times(model, {"ours": cluster}, ranks=ranks, **options)
    return frame["time"].item()


def test_an_all_to_all_sends_a_copy_for_each_expert():
    time = time_of("deepseek-v3", SERVERS, 32, tokens=4096, dispatcher="all-to-all")
    whole = ic.collective("all_to_all", 4096 * 8 * TOKEN, SERVERS.replace(nodes=4))
    assert time == pytest.approx(whole.time)


def test_across_the_network_a_fused_dispatcher_runs_near_the_rate_of_a_port():
    # On 8 servers a token goes to at most 4, one in 8 of which is its own. Its 8 experts, of the
    # 128 there, miss one of the 4 with the chance C(96, 8) / C(128, 8).
    copies = 4 * (1 - math.comb(96, 8) / math.comb(128, 8)) * 7 / 8
    at_line_rate = copies * 4096 * TOKEN / 50e9
    assert at_line_rate < time_of("deepseek-v3", SERVERS, 64, tokens=4096) < 1.3 * at_line_rate


def test_low_latency_mode_sends_every_copy_across_the_network():
    fused = time_of("deepseek-v3", SERVERS, 16, tokens=4096)
    direct = time_of("deepseek-v3", SERVERS, 16, tokens=4096, dispatcher="low-latency")
    assert direct > 8 / 2 * 4096 * TOKEN / 50e9 > fused  # half of 8 copies leave the server


def test_an_fp8_token_carries_its_scales():
    in_bf16 = time_of("deepseek-v3", RACKS, 64, tokens=4096)
    in_fp8 = time_of("deepseek-v3", RACKS, 64, tokens=4096, precision="fp8")
    latency = fitted("dispatch")("inside_us") * 1e-6
    assert (in_fp8 - latency) / (in_bf16 - latency) == pytest.approx((1 + 4 / 128) / 2)


def test_the_usual_ranks_share_out_the_experts_in_whole_servers():
    frame = ic.studies.dispatch_times("kimi-k2", {"ours": RACKS}, tokens=1)
    assert frame["ranks"].to_list() == [2, 3, 4, 6, 8, 16, 24, 32, 48, 64, 96, 128, 192, 384]
    assert frame["domains"].to_list()[-5:] == [1, 2, 2, 3, 6]


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        ({"model": "llama3-8b"}, refused("no-experts")),
        ({"ranks": 1}, refused("out-of-range", "ranks.* 2 .* 8 ")),
        ({"ranks": 16}, refused("out-of-range", "ranks.* 2 .* 8 ")),
        ({"tokens": 0}, refused(match="tokens")),
        ({"dispatcher": "ring"}, refused(match="dispatcher")),
        ({"clusters": SERVERS}, refused("not-by-name")),
    ],
)
def test_what_cannot_be_dispatched_is_refused(arguments, refusal):
    usual = {"model": "mixtral-8x7b", "clusters": {"ours": SERVERS}, "tokens": 128}
    with refusal:
        ic.studies.dispatch_times(**usual | arguments)
