"""The cluster file that a notebook has loaded."""

import icmodel as ic
from icmodel.clusters.storage import as_toml
from tests.widgets.driving import enter, evaluate, row, upload

PAIR = ic.Cluster("dgx-h100", 2)
SLOW_NETWORK = ic.Calibration(network_bandwidth=0.5)
OURS = {"ours.toml": as_toml(PAIR.replace(calibration=SLOW_NETWORK))}


def test_a_saved_cluster_is_loaded_once_and_keeps_each_explorers_size():
    saved = as_toml(ic.Cluster("dgx-b200", 2, gpus_per_node=1, calibration=SLOW_NETWORK))
    first, second = ic.widgets.collectives(nodes=128), ic.widgets.scaling()
    before = second.result.all_reduce.cluster
    upload(first, "Saved cluster", {"ours.toml": saved})
    later = ic.widgets.scaling(nodes=3)
    clusters = [first.result.cluster, *(each.result.all_reduce.cluster for each in (second, later))]
    assert clusters == [ic.Cluster("dgx-b200", n, calibration=SLOW_NETWORK) for n in (128, 16, 3)]
    enter(second, "Saved cluster", {"remove": 0})
    assert (first.result.cluster, second.result.all_reduce.cluster) == (
        PAIR.replace(nodes=128),
        before,
    )
    assert "not valid TOML" in upload(first, "Saved cluster", {"x": "a = b = c"}).message


def test_a_calibration_says_when_it_is_dropped_and_comes_back():
    ours = PAIR.replace(switch=ic.switch("qm9700").replace(id="ours"), calibration=SLOW_NETWORK)
    explorer = enter(ic.widgets.collectives(ours), "Nodes", "250")
    assert evaluate(explorer.code).result.cluster == ours.replace(nodes=250)
    enter(explorer, "Network", "RoCE 400G")
    assert "no longer applies" in row(explorer, "")["text"]
    enter(explorer, "Network", "InfiniBand NDR, 400 Gb/s")
    assert explorer.result.cluster.calibration == SLOW_NETWORK


def test_the_planned_fabric_stays_unless_the_file_sets_it():
    planned = {"nodes": 128, "oversubscription": 7, "placement": "scattered"}
    explorer = upload(ic.widgets.collectives(**planned), "Saved cluster", OURS)
    assert explorer.result.cluster == PAIR.replace(**planned, calibration=SLOW_NETWORK)
    upload(explorer, "Saved cluster", {"other.toml": as_toml(PAIR.replace(oversubscription=2))})
    assert explorer.result.cluster.oversubscription == 2


def test_an_explorer_that_keeps_its_own_cluster_says_so():
    domain = ic.widgets.nvlink_domain()
    before = domain.message
    upload(ic.widgets.collectives(), "Saved cluster", OURS)
    assert domain.message == before
    explorer = ic.widgets.collectives(PAIR.replace(nodes=128))
    assert explorer.result.cluster.calibration is None
    assert "keeps its own cluster, not ours.toml" in row(explorer, "")["text"]
    used = enter(explorer, "Use it here", True).result.cluster
    assert used == PAIR.replace(nodes=128, calibration=SLOW_NETWORK)
