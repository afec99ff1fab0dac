import pytest

import icmodel as ic

H100 = ic.Cluster("dgx-h100")


def test_kv_cache():
    served = ic.inference(
        "llama3-70b",
        H100.replace(nodes=2),
        tp=16,
        batch=4,
        input_len=900,
        output_len=100,
        kv_precision="fp8",
    )
    assert served.kv_bytes_per_token == 80 * 2 * 8 * 128
    # 8 heads cannot be split 16 ways.
    assert served.kv_cache == served.kv_bytes_per_token * 4000 / 8


def test_latent_kv_cache_of_arxiv_2505_09343_table_1():
    assert ic.inference("deepseek-v3", H100).kv_bytes_per_token == 70_272


def test_a_token_takes_longer_than_reading_the_weights():
    served = ic.inference("llama3-70b", H100, tp=2, batch=1)
    assert 1 < served.time_per_token / (140e9 / 2 / 3.35e12) < 1.7
    assert served.explain().value == served.time_per_token
    assert served.fits
    assert not ic.inference("llama3-70b", H100, tp=1).fits


def test_cost_and_kv_transfer():
    served = ic.inference("llama3-70b", H100, tp=4, input_len=8192)
    assert served.cost_per_million_tokens(3.6) == pytest.approx(
        4 * 0.001 * 1e6 / served.tokens_per_second
    )
    assert served.kv_transfer_time() == pytest.approx(327_680 * 8192 / (4 * 50e9), rel=0.15)


def test_slower_links_cost_time():
    nvlink = ic.inference("llama3-70b", H100)
    assert not nvlink.caveats
    for cluster in (
        ic.Cluster(ic.node("dgx-h100").replace(topology="pcie")),
        ic.Cluster("dgx-h100", 8, gpus_per_node=1),
    ):
        other = ic.inference("llama3-70b", cluster)
        assert other.breakdown["communication"] > 2 * nvlink.breakdown["communication"]


def test_a_switch_of_your_own_link_family_was_not_measured():
    family = ic.LinkFamily("UALink", like="nvlink")
    link = ic.Link("ualink", family=family, bandwidth="400 GB/s", latency="1 us")
    cluster = ic.Cluster(ic.node("dgx-h100").replace(link=link))
    assert "UALink" in ic.inference("llama3-70b", cluster).caveats[0]


def test_experts_and_stages_split_the_memory():
    one, experts, stages = (
        ic.inference("mixtral-8x7b", H100, tp=1, batch=8, **each).memory
        for each in ({}, {"attention_dp": 8, "ep": 8}, {"pp": 4})
    )
    assert stages == pytest.approx(one / 4, rel=0.03)
    assert experts < one / 6


def test_nodes_that_a_replica_does_not_use_change_nothing():
    one, two = (
        ic.inference("llama3-70b", ic.Cluster("gb200-nvl72", nodes, network="tcp-100"), tp=16)
        for nodes in (18, 36)
    )
    assert one.time_per_token == two.time_per_token
