"""The hours that failures cost, by cause."""

import polars as pl
import pytest

import icmodel as ic
from tests.notes import codes, refused

ROCE = ic.Cluster("dgx-h100", 256, network="roce-400")
PLAN = ic.Plan(seq_len=8192, global_batch=2048, tp=8, pp=4)
OF_FABRIC = ["links to nodes", "links between switches", "switches"]


def run_on(cluster, **stops):
    return ic.training_step("llama3-70b", cluster, PLAN).train("15T", **stops)


def interruptions(run, *causes):
    return run.lost_time.filter(pl.col("cause").is_in(causes))["interruptions"].sum()


@pytest.mark.parametrize("cluster", [ROCE, ROCE.replace(dual_homed=True), ROCE.replace(nodes=4)])
def test_the_causes_add_up_to_what_the_run_loses(cluster):
    step = ic.training_step("llama3-70b", cluster, PLAN)
    run = step.train("1T")
    work = 1e12 / step.tokens_per_second / 3600
    lost = run.lost_time
    assert lost["hours"].sum() == pytest.approx(run.days * 24 - work)
    assert lost["interruptions"].sum() == pytest.approx(run.failures)
    assert (lost["hours_low"] <= lost["hours"]).all()
    assert (lost["hours"] <= lost["hours_high"]).all()


def test_links_fail_as_often_as_there_are_of_them():
    run = run_on(ROCE)
    per_year = 365.25 / run.days
    assert interruptions(run, "links to nodes") * per_year == pytest.approx(
        2048 * 2 * 0.004, rel=0.01
    )
    assert interruptions(run, "links between switches") * per_year == pytest.approx(
        0.3 * 2048 * 2 * 0.004, rel=0.01
    )


def test_the_rate_is_near_what_two_operators_report():
    run = run_on(ROCE.replace(nodes=2048))
    assert interruptions(run, *OF_FABRIC) / (2048 * run.days) * 1000 == pytest.approx(0.3, rel=0.2)


def test_rerouting_a_second_plane_and_copper_each_spare_interruptions():
    usual = run_on(ROCE)
    for change, cause in [
        ({"routing": "adaptive"}, "links between switches"),
        ({"dual_homed": True}, "links to nodes"),
        ({"fabric_kind": "fat-tree"}, "links to nodes"),
    ]:
        changed = run_on(ROCE.replace(**change))
        assert interruptions(changed, cause) < interruptions(usual, cause) / 4
        assert changed.network_hours() < usual.network_hours()


def test_a_users_own_rate_covers_every_cause():
    run = run_on(ROCE, gpu_mtbf="20000 h")
    assert run.failures == pytest.approx(run.days * 24 * 2048 / 20_000)


def test_compare_and_the_report_count_the_networks_hours():
    clusters = {"IB": ic.Cluster("dgx-h100", 16), "RoCE": ROCE.replace(nodes=32)}
    job = {"seq_len": 1024, "global_batch": 512, "tokens": 1e13}
    frame = ic.compare("gpt2", clusters, **job)
    low, usual, high = (frame[f"network_lost_hours{end}"] for end in ("_low", "", "_high"))
    assert ((low > 0) & (low < usual) & (usual < high) & (usual < frame["lost_hours"])).all()
    assert "Links between switches" in ic.charts.report("gpt2", clusters, **job)


def test_one_faulty_nic_holds_all_the_others_back():
    healthy, slow, dead = (
        ic.all_reduce("8 GB", ic.Cluster("dgx-a100", 4, slowest_nic=speed), algorithm="ring")
        for speed in (1, "25%", 0)
    )
    assert slow.busbw == pytest.approx(8 * 25e9 / 4, rel=0.05)
    assert dead.busbw == pytest.approx(8 * 25e9 / 2, rel=0.07)
    assert (healthy.bottleneck, dead.bottleneck) == ("network", "faulty NIC")
    assert "faulty-nic" in codes(dead.caveats)
    with refused("cut-off"):
        ic.Cluster("dgx-a100", 4, nics_per_node=1, slowest_nic=0)


def test_a_fabric_too_large_to_build_loses_as_much_as_the_largest():
    largest = ic.Cluster("dgx-h100", 8192)  # three tiers of 64 ports join 65,536 endpoints
    too_large = largest.replace(nodes=8193)
    assert (largest.fabric.problem, too_large.fabric.problem.code) == (None, "fabric-too-large")
    built, estimated = (
        ic.studies.lost_time_by_design(each, days=30).filter(design="as given")["hours"].to_list()
        for each in (largest, too_large)
    )
    assert estimated == pytest.approx(built, rel=0.01)
