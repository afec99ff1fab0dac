"""Settings that belong together change together, and every place shows the same figure."""

import re

import pytest

import icmodel as ic
from tests.notes import refused
from tests.widgets.driving import (
    download,
    enter,
    page,
    row,
    text_of,
)

PAIR = ic.Cluster("dgx-h100", 2)
JOB = {"model": "gpt2", "tokens": "1B", "seq_len": 1024}


def test_a_copy_keeps_its_rent_and_its_owned_network():
    clusters = {"rented": PAIR, "ours": PAIR}
    explorer = ic.widgets.decision(clusters, gpu_hour_prices={"rented": 9}, owned=["ours"], **JOB)
    for name in clusters:
        enter(enter(explorer, "Candidate", name), "Add a copy", True)
    rented, ours, *copies = explorer.result["run_cost"]
    assert copies == [rented, ours]


def test_a_network_stays_owned_only_while_it_serves():
    explorer = ic.widgets.decision({"ours": PAIR.replace(nodes=4)}, owned=["ours"], **JOB)
    assert enter(explorer, "Nodes", "2").result["network_cost"][0] == 0
    larger = PAIR.replace(nodes=64)
    assert enter(explorer, "Nodes", "64").result["network_cost"][0] == larger.fabric.cost
    assert row(explorer, "Network already owned")["text"] == "no"


def test_a_released_pin_keeps_the_rent_of_its_candidate():
    explorer = ic.widgets.decision({"a": PAIR}, gpu_hour_prices={"a": 9}, **JOB)
    frame = explorer.set(clusters={"a": PAIR.replace(nodes=4)}).result
    assert frame["run_cost"][0] == pytest.approx(9 * 32 * 24 * frame["days"][0])


def test_an_instance_brings_its_network_and_the_page_says_so():
    explorer = ic.widgets.scaling(network="ib-ndr", nics_per_node=8)
    cluster = enter(explorer, "Node", "AWS p5.48xlarge").result.all_reduce.cluster
    assert (cluster.link.family, cluster.ports_per_node) == ("efa", 32)
    assert "32" in page(explorer)["notice"]
    assert not any("InfiniBand" in each for each in row(explorer, "Network")["options"])


def test_ports_follow_a_smaller_node():
    explorer = enter(ic.widgets.scaling(), "Node", "GB200 NVL72 tray")
    assert explorer.result.all_reduce.cluster.ports_per_node == 4


def test_the_fabric_of_one_cluster_costs_the_same_in_each_explorer():
    racks = ic.Cluster("gb200-nvl72", 72)
    same = {"endpoints": racks.fabric.endpoints, "node": "gb200-nvl72"}
    designed = ic.widgets.fabric_designer(link=racks.link, **same).result.cost
    kinds = ic.widgets.fabric_effects(racks).result
    owned = ic.widgets.ownership(**same).view.data.filter(network="ib-ndr", endpoints=288)
    assert designed == kinds.filter(fabric_kind="rail-optimized")["cost"][0] == racks.fabric.cost
    assert designed == owned["capital_cost"][0]


@pytest.mark.parametrize("failed", [8, 0.25, "25%"])
def test_failed_uplinks_are_a_count_or_a_share_everywhere(failed):
    cluster = ic.Cluster("dgx-h100", 64)  # a leaf has 32 uplinks
    expected = ic.collective("all_to_all", "1 GiB", cluster.replace(failed_uplinks=0.25)).time
    kinds = ic.widgets.fabric_effects(cluster, failed_uplinks=failed).result
    assert kinds.filter(fabric_kind="rail-optimized")["time"][0] == expected
    damaged = cluster.replace(failed_uplinks=failed)
    assert ic.collective("all_to_all", "1 GiB", damaged).time == expected


def test_a_card_has_the_same_lanes_in_a_cluster_and_in_the_workstation():
    bare, _ = ic.widgets.workstation().result
    assert bare.cluster.gpu.pcie == ic.Cluster("pcie-rtx3090").gpu.pcie


def run_on(cluster, settings=None):
    sizes = [2**power for power in range(27, 34)]
    times = ic.all_reduce(sizes, cluster, settings=settings).time
    device = "NVIDIA A100-SXM4-80GB"
    return ic.Benchmark("all_reduce", sizes, times, ranks=cluster.gpus, nodes=8, device=device)


def test_the_page_for_a_vendor_names_the_machine_that_was_judged():
    explorer = ic.widgets.diagnosis(logs={"ours": [run_on(ic.Cluster("dgx-a100", 8))]})
    sent = download(explorer, "page")
    assert "DGX A100" in text_of(sent)
    assert not any(other in sent for other in ("H100", "h100", "NDR"))
    assert row(explorer, "Nodes")["text"] == "8"


def test_the_calibrated_cluster_leaves_out_what_the_variables_cost():
    settings = "NCCL_MAX_NCHANNELS=2"
    run = run_on(ic.Cluster("dgx-a100", 8), settings)
    explorer = ic.widgets.diagnosis(logs={"ours": [run]}, settings=settings)
    saved = ic.load_cluster(download(explorer, "0"))
    assert (saved.node, saved.nodes) == ("dgx-a100", 8)
    assert saved.factors.network_bandwidth == pytest.approx(1, abs=0.05)


def test_a_machine_of_one_card_is_billed_as_one():
    one = ic.Cluster("pcie-rtx-pro-6000", gpus_per_node=1)
    report = ic.charts.report("gpt2", {"one": one}, seq_len=1024, global_batch=8, tokens="1B")
    assert re.search("<td>1 x RTX PRO 6000[^<]*</td><td>1</td>", report)


def test_an_instance_brings_its_fabric_and_takes_its_network_away():
    thin = ic.Cluster("dgx-h100", 64, oversubscription=3, routing="ecmp", fabric_kind="rail-only")
    instance = thin.replace(node="p5.48xlarge")
    assert instance == ic.Cluster("p5.48xlarge", 64)
    with refused("no-network"):
        instance.replace(node="pcie-l40s")
    with refused("fixed-network"):
        ic.studies.compare_fabric_kinds(instance)


def test_a_leaf_that_the_new_switch_cannot_hold_is_reset():
    wide = ic.Cluster("dgx-h100", 64, network="roce-100", endpoints_per_leaf=128)
    assert wide.replace(network="ib-ndr") == ic.Cluster("dgx-h100", 64, network="ib-ndr")
    assert wide.replace(endpoints_per_leaf=16).replace(network="ib-ndr").endpoints_per_leaf == 16
