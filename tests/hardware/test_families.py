"""Behaviour follows a family's facts, not its name."""

import pytest

import icmodel as ic
from tests.notes import noted, refused

UALINK = ic.LinkFamily("ualink", like="nvlink", name="UALink")


def on(network, family, nodes=64):
    own = ic.link(network).replace(id="ours", family=family)
    return ic.Cluster("dgx-h100", nodes, network=own)


@pytest.mark.parametrize("network", ["ib-ndr", "roce-400", "spectrum-x-400", "tcp-100"])
def test_a_network_family_under_another_name_performs_the_same(network):
    renamed = on(network, ic.LinkFamily("ours", like=ic.link(network).family))
    listed = ic.Cluster("dgx-h100", 64, network=network)
    for name in ("all_reduce", "all_to_all"):
        times = [ic.collective(name, [8, 1e9], each).time for each in (renamed, listed)]
        assert times[0].tolist() == times[1].tolist()
    assert "ours" in " ".join(ic.all_reduce(8, renamed).caveats)


@pytest.mark.parametrize(("like", "algorithm"), [("hccs", "halving-doubling"), ("nvlink", "ring")])
def test_a_scale_up_family_takes_its_library_from_its_kin(like, algorithm):
    node = ic.node("atlas-800t-a2")
    link = node.scale_up.replace(family=ic.LinkFamily("ours", like=like))
    cluster = ic.Cluster(node.replace(link=link), 256)
    assert ic.collective("all_gather", "1 KiB", cluster).algorithm == algorithm


def test_stated_facts_replace_the_kins():
    family = ic.LinkFamily(
        "uec", like="rocev2", routing="adaptive", switch_reduction=True, host_limit="10 GB/s"
    )
    cluster = on("roce-400", family)
    result = ic.all_reduce(1e12, cluster, algorithm="sharp")
    assert (cluster.resolved.routing, result.bottleneck) == ("adaptive", "host CPU")
    assert result.time == pytest.approx(1e12 / (8 * 10e9), rel=0.01)


def test_stated_latencies_and_headers_reach_collectives():
    family = ic.LinkFamily("ours", like="rocev2", endpoint_latency="20 us", header=4096)
    ours, listed = on("roce-400", family), ic.Cluster("dgx-h100", 64, network="roce-400")
    small, large = (
        ic.all_reduce([8, 1e12], ours).time / ic.all_reduce([8, 1e12], listed).time
    ).tolist()
    assert small > 3
    assert ours.network.efficiency == 0.5
    assert large > 1.7


def test_a_users_family_outlives_a_listed_one_of_its_name():
    link = ic.link("roce-400").replace(id="ours", family=ic.LinkFamily("nvlink", like="rocev2"))
    assert ic.design_fabric(64, link=link).switch.id == "sn5600"


def test_own_families_are_saved_and_say_that_they_were_not_measured(tmp_path):
    link = ic.Link("ualink-200", family=UALINK, bandwidth="400 GB/s", latency="1 us")
    node = ic.node("mi355x-8gpu").replace(topology="switch", link=link)
    cluster = on("roce-400", ic.LinkFamily("uec", like="rocev2", lossless=False)).replace(node=node)
    cluster.save(tmp_path / "ours.toml")
    assert ic.load_cluster(tmp_path / "ours.toml") == cluster
    assert noted(ic.all_reduce("1 GiB", cluster).caveats[:1], "scale-up-not-measured", "UALink")


@pytest.mark.parametrize(
    ("build", "refusal"),
    [
        (lambda: ic.link("nvlink4").replace(family="no-such-family"), refused(match="LinkFamily")),
        (
            lambda: ic.LinkFamily("x", like="nvlnk"),
            refused("unknown-name", "'nvlink'", field="like"),
        ),
        (
            lambda: ic.LinkFamily("x", like="nvlink", routing="ecmp"),
            refused("only-for-networks", "routing"),
        ),
        (lambda: on("ib-ndr", UALINK), refused("not-a-network")),
    ],
)
def test_bad_families_say_why(build, refusal):
    with refusal:
        build()
