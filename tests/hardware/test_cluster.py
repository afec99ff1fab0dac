import os
from pathlib import Path

import pytest
from hypothesis import given

import icmodel as ic
from icmodel.core.display import show
from tests.collectives.test_collectives import NAMES, clusters
from tests.notes import codes, refused

VERSION_1 = Path(__file__).parents[1] / "released/6d3224a/cluster_by_hand.toml"


@pytest.mark.parametrize(
    ("node", "fields"),
    [
        ("dgx-h100", {"nodes": 1.5}),
        ("dgx-h100", {"nodes": 0}),
        ("dgx-h100", {"gpus_per_node": 9}),
        ("dgx-h100", {"network": "nvlink4"}),
        ("dgx-h100", {"switch": "sn5600"}),
        ("dgx-h100", {"oversubscription": 0.5}),
        ("dgx-h100", {"background_load": 1}),
        ("dgx-h100", {"routing": "random"}),
        ("gb200-nvl72", {"domain_gpus": 76}),
        ("pcie-l40s", {"nodes": 2, "network": None}),
    ],
)
def test_bad_cluster_names_the_argument(node, fields):
    with pytest.raises(ic.InputError, match=list(fields)[-1]):
        ic.Cluster(node, **fields)


def test_replacing_leaves_nothing_stale():
    tuned = ic.Cluster(
        "dgx-h100", 2, calibration=ic.Calibration(network_bandwidth=0.5, compute_speed=0.8)
    )
    assert tuned.replace(node="dgx-1-v100") == ic.Cluster("dgx-1-v100", 2)
    assert tuned.replace(node="dgx-1-v100").ports_per_node == 4
    assert tuned.replace(network="roce-400").calibration == ic.Calibration(compute_speed=0.8)
    assert tuned.replace(nodes=8, network="IB-NDR").calibration == tuned.calibration


@pytest.mark.parametrize(
    ("nodes", "domains", "gpus"), [(18, 1, 72), (19, 2, 40), (32, 2, 64), (36, 2, 72)]
)
def test_the_fewest_domains_are_evenly_filled(nodes, domains, gpus):
    cluster = ic.Cluster("gb200-nvl72", nodes)
    assert (cluster.domains, cluster.ranks_per_domain) == (domains, gpus)


def test_saving_round_trips_custom_hardware(tmp_path):
    for cluster in (
        ic.load_cluster(VERSION_1),
        ic.Cluster("gb200-nvl72", 32, domain_gpus=64, oversubscription="3:1"),
    ):
        cluster.save(tmp_path / "ours.toml")
        assert ic.load_cluster(tmp_path / "ours.toml") == cluster


def test_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    ic.Cluster("dgx-h100").save(tmp_path / "ours.toml")
    monkeypatch.setattr(os, "fsync", disk_full)
    with refused("cannot-write", "No space"):
        ic.Cluster("dgx-a100").save(tmp_path / "ours.toml")
    assert ic.load_cluster(tmp_path / "ours.toml").node == "dgx-h100"
    assert len(list(tmp_path.iterdir())) == 1


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("path", ["notes.txt", "~/notes.txt", "link", "absent/../notes.txt"])
@pytest.mark.parametrize(
    "text", ["my notes", "mine = 1", "format_version = 1\n[cluster]\nname = 'k8s'\n"]
)
def test_saving_does_not_replace_another_kind_of_file(home, path, text):
    (home / "notes.txt").write_text(text)
    (home / "link").symlink_to("notes.txt")
    with refused("not-replaced"):
        ic.Cluster("dgx-h100").save(path)
    assert (home / "notes.txt").read_text() == text


def test_saving_replaces_a_cluster_file_unless_it_is_read_only(home):
    ic.Cluster("dgx-h100").save("~/ours.toml")
    ic.Cluster("dgx-a100").save("~/ours.toml")
    (home / "ours.toml").chmod(0o444)
    with pytest.raises(ic.InputError, match="read-only"):
        ic.Cluster("dgx-b200").save("~/ours.toml")
    assert ic.load_cluster("~/ours.toml").node == "dgx-a100"


@pytest.mark.parametrize(
    "path", ["~", "~no-such-user/x.toml", "absent/x.toml", "absent/", "a\0b", 3]
)
def test_saving_where_no_file_can_be_is_refused(home, path):
    with pytest.raises(ic.InputError):
        ic.Cluster("dgx-h100").save(path)
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("format_version = 2\n[cluster]\n", refused(match="Upgrade")),
        (
            "format_version = 1\n[cluster]\nnode = 'dgx-h100'\nnodez = 2",
            refused("unknown-name", "'node'.*'nodes'"),
        ),
        ("format_version = 1\n[cluster]\nnodes = 2", refused("incomplete")),
        ("format_version = 1\nx = " + "[" * 5000, refused("garbled")),
    ],
    ids=["newer", "typo", "incomplete", "nested"],
)
def test_bad_file_says_why(text, refusal):
    with refusal:
        ic.load_cluster(text)


def test_resolved_fills_in_every_none():
    assert ic.Cluster("gb200-nvl72", 1152, oversubscription=3).resolved == ic.Cluster(
        "gb200-nvl72",
        1152,
        gpus_per_node=4,
        domain_gpus=72,
        network="ib-ndr",
        nics_per_node=4,
        switch="qm9700",
        fabric_kind="rail-optimized",
        endpoints_per_leaf=48,  # of 64 ports, at 3:1
        oversubscription=3,
        endpoints_per_pod=48 * 32,  # two tiers hold only 48 x 64 of the 4,608 endpoints
        routing="adaptive",
        queue_pairs=1,
        calibration=ic.Calibration(),
    )
    assert ic.Cluster("pcie-l40s").resolved.network is None


@given(NAMES, clusters())
def test_resolved_is_the_same_cluster(name, cluster):
    before, after = (ic.collective(name, [8, 1e9], each) for each in (cluster, cluster.resolved))
    assert before.time.tolist() == after.time.tolist()
    assert codes(before.caveats) - {"crosses-extra-tier"} == codes(after.caveats) - {
        "crosses-extra-tier"
    }
    assert cluster.resolved.resolved == cluster.resolved


def test_a_node_has_its_own_nics_on_its_own_network():
    node = ic.node("dgx-h100").replace(network="efa-v2", nics=4)
    assert ic.Cluster(node, 2).resolved.nics_per_node == 4
    assert ic.Cluster(node, 2, network="efa-v2").resolved.nics_per_node == 4
    assert ic.Cluster(node, 2, network="efa-v3").resolved.nics_per_node == 16  # as on a p5en


@pytest.mark.parametrize("network", ["ib-ndr", "roce-400"])
def test_a_cluster_that_will_grow_is_the_first_phase_of_a_design(network):
    cluster = ic.Cluster("dgx-h100", 256, network=network, oversubscription=2, grow_to=1024)
    design = ic.design_fabric(2048, link=network, oversubscription=2, grow_to=8192)
    assert cluster.fabric.cost == design.cost
    assert cluster.fabric.expansion.cost == design.expansion.cost
    times = [
        ic.collective("all_to_all", "1 GiB", each).time
        for each in (cluster, design.attach(cluster))
    ]
    assert times[0] == pytest.approx(times[1])


def test_growth_to_no_more_nodes_changes_nothing():
    cluster = ic.Cluster("dgx-h100", 64)
    assert cluster.replace(grow_to=32).fabric == cluster.fabric


def test_a_pair_that_will_grow_gets_a_switch():
    pair = ic.Cluster("pcie-l40s", 2, network="roce-100", nics_per_node=1)
    assert (pair.fabric.switches, pair.replace(grow_to=4).fabric.switches) == (0, 1)


def test_each_site_grows_and_later_trays_bring_their_cards():
    wan = ic.Wan("3.2 Tb/s", "80 km")
    first = ic.Cluster("gb200-nvl72", 72, wan=wan, grow_to=144)
    assert first.fabric.grown.cost == first.replace(nodes=144).fabric.cost


def test_a_comparison_names_the_later_phase():
    cluster = ic.Cluster("dgx-h100", 16, grow_to=64)
    frame = ic.compare("llama3-8b", {"phase": cluster}, tokens="1T", seq_len=4096, global_batch=256)
    assert frame["network_cost"][0] == cluster.fabric.cost
    assert show(cluster.fabric.expansion.cost, "money") in frame["caveats"][0]
    report = ic.charts.report(
        "llama3-8b", {"phase": cluster}, tokens="1T", seq_len=4096, global_batch=256
    )
    assert f"<td>{show(cluster.fabric.expansion.cost, 'money')}</td>" in report


def test_one_rack_that_will_grow_pays_for_its_first_phase():
    rack = ic.Cluster("gb200-nvl72", 18)
    growing = rack.replace(grow_to=1024)
    assert (
        growing.fabric.switches
        == ic.design_fabric(72, link=rack.link, rails=4, grow_to=4096).switches
    )
    assert ic.all_reduce("1 GiB", growing).time == ic.all_reduce("1 GiB", rack).time
    assert rack.replace(nodes=9, grow_to=18).fabric is None
    with refused("no-network"):
        ic.Cluster("pcie-l40s", grow_to=2)


def test_resolving_a_scattered_job_on_one_switch_buys_no_spine():
    cluster = ic.Cluster(
        "dgx-b200", 64, network="tcp-100", oversubscription=2, placement="scattered"
    )
    assert cluster.resolved.fabric.cost == cluster.fabric.cost
