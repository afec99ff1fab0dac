"""Several jobs on one fabric."""

import pytest

import icmodel as ic
from tests.notes import refused

TEAM = ic.Cluster("dgx-h100", 64, endpoints_per_leaf=32, oversubscription=4)


def ring(cluster=TEAM):
    return ic.collective("all_gather", "16 GB", cluster)


def slowdowns(jobs, placement, *, guaranteed=False, **more):
    frame = ic.studies.tenants(jobs, **more).filter(placement=placement, guaranteed=guaranteed)
    return frame["slowdown"].to_list()


def test_jobs_on_leaves_of_their_own_never_meet():
    assert slowdowns({"a": ring(), "b": ring()}, "packed") == [1, 1]


def test_equal_scattered_jobs_get_what_one_job_on_all_the_nodes_would():
    """At 4:1 each port is left a quarter of its 50 GB/s."""
    frame = ic.studies.tenants({"a": ring(), "b": ring()}).filter(placement="scattered")
    assert frame["time"].to_list() == pytest.approx([16e9 / (8 * 12.5e9)] * 4, rel=0.15)
    assert frame["alone"].to_list() == pytest.approx([16e9 / (8 * 25e9)] * 4, rel=0.2)


def test_a_non_blocking_fabric_that_sprays_slows_nobody():
    full = TEAM.replace(oversubscription=1, nodes=50)
    jobs = {name: ic.collective("all_to_all", "4 GB", full) for name in "abc"}
    for placement in ("packed", "scattered"):
        assert max(slowdowns(jobs, placement)) < 1.03


def test_a_guarantee_protects_a_ring_from_an_all_to_all():
    jobs = {"ring": ring(), "experts": ic.collective("all_to_all", "4 GB", TEAM)}
    open_ring, open_experts = slowdowns(jobs, "scattered")
    safe_ring, held_experts = slowdowns(jobs, "scattered", guaranteed=True)
    assert safe_ring < open_ring
    assert held_experts > open_experts


def test_a_quiet_neighbour_or_idle_nodes_cost_less():
    quiet = ic.Job(TEAM, "10 s", ic.Traffic.ddp("1 GB"))
    busy, calm = (slowdowns({"a": ring(), "b": each}, "scattered")[0] for each in (ring(), quiet))
    assert calm < 0.7 * busy
    assert slowdowns({"a": ring(), "b": ring()}, "scattered", fabric_nodes=512)[0] < calm


def test_the_background_load_gives_the_same_time_on_a_cluster():
    plan = ic.Plan(seq_len=4096, global_batch=512, zero=3, stack="pytorch")
    jobs = {"llm": ic.training_step("llama3-70b", TEAM, plan), "other": ring()}
    [row] = (
        ic.studies.tenants(jobs)
        .filter(job="llm", placement="scattered", guaranteed=False)
        .to_dicts()
    )
    shared = TEAM.replace(
        placement="scattered", fabric_nodes=128, background_load=row["background_load"]
    )
    assert row["time"] == ic.training_step("llama3-70b", shared, plan).time > row["alone"]


def test_jobs_on_different_networks_are_refused():
    with refused("different-fabrics"):
        ic.studies.tenants({"a": ring(), "b": ring(TEAM.replace(network="roce-400"))})


def test_a_collective_keeps_its_settings_and_one_node_loads_no_uplink():
    team = ic.Cluster("dgx-h100", 64, oversubscription=4)
    tuned = ic.all_reduce("1 GB", team, settings="NCCL_MAX_NCHANNELS=2")
    frame = ic.studies.tenants(
        {"tuned": tuned, "one": ic.all_reduce("1 GB", team.replace(nodes=1))}
    )
    assert frame["alone"][0] == pytest.approx(tuned.time, rel=0.01)
    assert frame["background_load"].max() == 0


def test_a_job_pays_for_its_share_of_a_larger_fabric():
    part = ic.Cluster("dgx-h100", 8, fabric_nodes=1024)
    frame = ic.compare("llama3-8b", {"part": part}, seq_len=2048, global_batch=64, tokens="1B")
    whole = ic.Cluster("dgx-h100", 1024).fabric
    assert frame["network_cost"].item() == pytest.approx(whole.cost * 8 / 1024)
