"""A fabric changes the traffic that crosses its spine, and no other."""

import pytest

import icmodel as ic
from tests.notes import refused

BIG = ic.Cluster("dgx-h100", 256)
WORSE = [
    {"oversubscription": 4},
    {"routing": "ecmp"},
    {"background_load": 0.5},
    {"failed_uplinks": 0.5},
]


def time(name, cluster):
    return ic.collective(name, 1e12, cluster).time


@pytest.mark.parametrize("change", WORSE, ids=str)
def test_only_traffic_across_the_spine_slows(change):
    for local in (BIG.replace(nodes=1), BIG.replace(nodes=8), BIG.replace(nodes=32)):
        assert time("all_to_all", local.replace(**change)) == time("all_to_all", local)
    assert time("all_to_all", BIG.replace(**change)) > 1.15 * time("all_to_all", BIG)
    scattered, plan = (
        BIG.replace(placement="scattered"),
        ic.Plan(seq_len=4096, global_batch=2048, zero=3),
    )
    before, after = (
        ic.training_step("llama3-8b", each, plan)
        for each in (scattered, scattered.replace(**change))
    )
    assert after.acceleration_ratio < before.acceleration_ratio


def test_all_to_all_slows_by_the_share_that_leaves_the_leaf():
    thin = BIG.replace(endpoints_per_leaf=32, oversubscription=4)
    assert time("all_to_all", thin) / time("all_to_all", BIG) == pytest.approx(
        4 * (256 - 32) / 255, rel=0.01
    )
    assert ic.collective("all_to_all", 1e12, thin).bottleneck == "spine"


def test_a_packed_ring_needs_one_uplink_and_a_scattered_one_all():
    thin = BIG.replace(endpoints_per_leaf=32, oversubscription=4)
    assert time("all_gather", thin) == time("all_gather", BIG)
    assert 1e12 / time("all_gather", thin.replace(placement="scattered")) == pytest.approx(
        400e9 / 4, rel=0.04
    )


def test_pods_are_oversubscribed_on_top_of_leaves():
    pods = ic.design_fabric(8192, "qm9700", oversubscription=(1, 3)).attach(BIG.replace(nodes=1024))
    assert time("all_to_all", pods) / time("all_to_all", BIG.replace(nodes=1024)) == pytest.approx(
        3 * (1024 - 192) / 1023, rel=0.01
    )


def test_rail_only_costs_only_traffic_between_rails():
    rails = BIG.replace(fabric_kind="rail-only")
    assert time("all_to_all", rails) > 1.05 * time("all_to_all", BIG)
    assert time("all_gather", rails) == time("all_gather", BIG)
    assert time("all_to_all", rails.replace(gpus_per_node=1)) == time(
        "all_to_all", BIG.replace(gpus_per_node=1)
    )


def test_queue_pairs_recover_what_ecmp_loses():
    hashed = BIG.replace(routing="ecmp", placement="scattered")
    one, many, adaptive = (
        time("all_gather", hashed.replace(**each))
        for each in ({"queue_pairs": 1}, {"queue_pairs": 32}, {"routing": "adaptive"})
    )
    assert one > 2 * many > 2 * adaptive


def test_failed_spines_take_their_share_of_the_uplinks():
    fabric = ic.design_fabric(2048, "qm9700", kind="rail-optimized")
    assert fabric.attach(BIG, failed_spines=4, failed_uplinks=4).failed_uplinks == 8 / 32
    with refused("cut-off"):
        fabric.attach(BIG, failed_spines=32)
    with refused("too-few-endpoints", "2,048"):
        fabric.attach(BIG.replace(nodes=257))


def test_a_nic_that_is_held_back_spares_the_uplinks():
    sockets = BIG.replace(network="tcp-400", placement="scattered")  # 3 GB/s into links of 50
    assert time("all_gather", sockets.replace(oversubscription=3)) == pytest.approx(
        time("all_gather", sockets.replace(routing="adaptive"))
    )
