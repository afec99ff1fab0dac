"""Long cables, and sites."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icmodel as ic
from icmodel.core.operations import COLLECTIVES
from tests.explanations import assert_can_be_followed
from tests.notes import codes, refused

LIGHT = 198e6  # metres a second, in fibre
HERE = ic.Cluster("dgx-h100", 16)
JOB = {"seq_len": 8192, "global_batch": 256}


def apart(distance="1500 km", bandwidth="3.2 Tb/s", **more):
    return HERE.replace(wan=ic.Wan(bandwidth, distance, **more))


@given(
    name=st.sampled_from(COLLECTIVES),
    size=st.floats(1, 1e10),
    metres=st.floats(100, 2e7),
    nodes=st.integers(2, 600),
    node=st.sampled_from(["dgx-h100", "gb200-nvl72", "atlas-800t-a2"]),
    sites=st.integers(2, 5),
)
def test_no_time_between_sites_beats_light(name, size, metres, nodes, node, sites):
    cluster = ic.Cluster(node, nodes, sites=min(sites, nodes), wan=ic.Wan("100 Tb/s", metres))
    assert ic.collective(name, size, cluster).interval[0] >= metres / LIGHT


@given(name=st.sampled_from(COLLECTIVES), metres=st.floats(100, 2e6), tier=st.integers(0, 2))
def test_no_time_over_a_long_cable_beats_light(name, metres, tier):
    lengths = [20, 50, 100]
    lengths[tier] = metres
    cluster = ic.design_fabric(4096, "qm9700", cable_lengths=lengths).attach(
        HERE.replace(nodes=512)
    )
    assert ic.collective(name, 8, cluster).time >= 2 * metres / LIGHT


def test_a_small_all_reduce_goes_there_and_back_once():
    extra = ic.all_reduce(8, apart()).time - ic.all_reduce(8, HERE).time
    assert extra == pytest.approx(2 * 1500e3 / LIGHT, rel=0.01)


def test_a_long_latency_of_a_link_is_paid_once_by_each_step():
    far = HERE.replace(nodes=2, network=ic.link("ib-ndr").replace(latency="7.6 ms"))
    result = ic.all_reduce(8, far)
    assert result.time == pytest.approx(2 * 7.6e-3, rel=0.02)
    assert "latency-as-distance" in codes(result.caveats)


def test_a_ring_is_held_to_the_link_between_sites_or_to_its_windows():
    thin = ic.all_reduce("10 GB", apart("1 km", "100 Gb/s"), algorithm="ring")
    assert (thin.busbw, thin.bottleneck) == (pytest.approx(12.5e9, rel=0.05), "link between sites")
    far = ic.all_reduce("10 GB", apart(latency="10 ms", window="20 MB"), algorithm="ring")
    assert far.busbw == pytest.approx(8 * 20e6 / 20e-3, rel=0.05)
    assert far.bottleneck == "window of a connection"
    assert {"long-haul-not-measured", "window-limited"} <= codes(far.caveats)
    assert_can_be_followed(far.explain())
    assert float(far.expression("size").subs("size", 1e10)) == pytest.approx(far.time)


def test_only_the_parallelism_that_crosses_pays():
    plan = ic.Plan(**JOB, tp=8, pp=4)
    near, data, pipeline = (
        ic.training_step("llama3-70b", cluster, plan.replace(across_sites=way)).breakdown
        for cluster, way in ((HERE, "data"), (apart(), "data"), (apart(), "pipeline"))
    )
    assert {part for part in near if data[part] > 1.01 * near[part]} == {"data"}
    assert {part for part in near if pipeline[part] > 1.01 * near[part]} == {"pipeline", "bubble"}


def test_sites_that_sync_seldom_share_one_all_reduce_among_the_steps():
    plan = ic.Plan(**JOB, tp=8, pp=4)
    alone = ic.training_step("llama3-70b", HERE.replace(nodes=8), plan.replace(global_batch=128))
    tenth, hundredth = (
        ic.training_step("llama3-70b", apart(), plan.replace(site_sync_every=n)) for n in (10, 100)
    )
    extras = [step.breakdown["data"] - alone.breakdown["data"] for step in (tenth, hundredth)]
    assert extras[0] == pytest.approx(10 * extras[1], rel=0.05)
    assert tenth.memory == alone.memory
    assert "seldom-sync" in codes(tenth.caveats)


@pytest.mark.parametrize("fields", [{}, {"across_sites": "pipeline"}, {"site_sync_every": 50}])
def test_a_search_across_sites_gives_what_a_step_gives(fields):
    rows = ic.search_plans("llama3-8b", apart(), **JOB, limit=5, used_gpus=None, **fields)
    steps = [
        ic.training_step("llama3-8b", apart(), ic.Plan.from_row(row)) for row in rows.to_dicts()
    ]
    assert [step.time for step in steps] == pytest.approx(rows["time"].to_list())


def test_a_search_stays_at_one_site_if_that_is_faster():
    assert ic.best_plan("llama3-8b", apart(bandwidth="1 Gb/s"), **JOB).used_gpus == 64


def test_each_site_has_a_fabric_and_the_cluster_saves(tmp_path):
    cluster = apart().replace(cable_lengths=(3, 40))
    one = HERE.replace(nodes=8, cable_lengths=(3, 40)).fabric
    assert (cluster.fabric.cost, cluster.fabric.switches) == (2 * one.cost, 2 * one.switches)
    assert cluster.fabric.bisection_bandwidth == 400e9
    assert "wan-not-priced" in codes(cluster.fabric.caveats)
    assert ic.read_fabric(cluster.fabric.to_slurm()).hosts == 16
    cluster.save(tmp_path / "two.toml")
    assert ic.load_cluster(tmp_path / "two.toml") == cluster


def test_what_cannot_be_is_refused():
    with refused("no-wan"):
        HERE.replace(sites=2)
    with refused("no-delay"):
        ic.Wan("1 Tb/s")
    with refused("faster-than-light"):
        ic.Wan("1 Tb/s", "1500 km", latency="1 ms")
    with refused("sites-do-not-divide"):
        ic.training_step("llama3-8b", apart(), ic.Plan(**JOB, across_sites="pipeline"))


FAR = ic.Wan("100 Gb/s", latency="75 ms")


@pytest.mark.parametrize("stages", [2, 4, 8])
def test_a_served_token_goes_to_the_other_site_and_back_once(stages):
    near, far = (
        ic.inference(
            "llama3-70b", ic.Cluster("dgx-h100", stages, wan=wan), tp=8, pp=stages, batch=1
        )
        for wan in (None, FAR)
    )
    assert far.time_per_token - near.time_per_token == pytest.approx(2 * 0.075, rel=0.01)


def test_a_cache_crosses_the_link_between_the_sites_of_its_pools():
    cluster = ic.Cluster("dgx-h100", 2, wan=FAR.replace(bandwidth="1 Gb/s"))
    result = ic.inference("llama3-70b", cluster, tp=8, input_len=1000, prefill=ic.Deployment(tp=8))
    cache = 1000 * 80 * 2 * 8 * 128 * 2  # tokens, layers, keys and values, heads, width, bytes
    assert 0.075 + cache / 125e6 < result.kv_transfer_time() < 1.3 * cache / 125e6


def test_sites_that_sync_seldom_keep_a_sequence_to_themselves():
    cluster = ic.Cluster("dgx-h100", 2, wan=FAR)
    job = {"seq_len": 65536, "global_batch": 8, "site_sync_every": 100}
    with pytest.raises(ic.InputError) as refusal:
        ic.training_step("llama3-8b", cluster, ic.Plan(cp=16, **job))
    assert refusal.value.note.code == "sites-do-not-divide"
    plans = ic.search_plans("llama3-8b", cluster, **job)
    assert (plans["tp"] * plans["pp"] * plans["cp"]).max() == 8


def test_sites_follow_their_link_and_spare_nodes_are_pointed_out():
    uneven = ic.Cluster("dgx-h100", 3, sites=2, wan=FAR)
    assert uneven.replace(wan=None) == ic.Cluster("dgx-h100", 3)
    even = uneven.replace(nodes=4)
    assert codes(uneven.fabric.caveats) - codes(even.fabric.caveats) == {"sites-alike"}
