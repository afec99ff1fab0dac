import json
import sys
import types

import pytest

import icmodel as ic
from icmodel.formats.fabrics import read
from icmodel.formats.fabrics.survey import Survey
from icmodel.network import graph_cuts
from icmodel.widgets._examples import small_fabric
from tests.notes import refused


def samples(shared, form):
    folder = shared / "samples/topology"
    index = json.loads((folder / "expected.json").read_text())
    names = [name for name, expected in index.items() if expected["format"] == form]
    assert names
    return [(ic.read_fabric(folder / name), index[name]["facts"]) for name in names]


def test_every_ibnetdiscover_sample(shared):
    for fabric, facts in samples(shared, "ibnetdiscover"):
        assert fabric.switches == facts["switches"]
        assert fabric.leaves == facts["switches_with_host_hcas"]
        assert fabric.hosts == facts["named_hosts"]
        assert fabric.switch_links == facts["switch_to_switch_links"]
        assert fabric.endpoints == facts["ca_records"] - facts["aggregation_nodes"]
        assert len(fabric.degraded_links) == facts["link_rates"].get("1xSDR/4xSDR", 0)


def test_every_slurm_sample(shared):
    for fabric, facts in samples(shared, "slurm-topology-conf"):
        assert fabric.switches == facts["switches"]
        assert fabric.endpoints == facts["nodes"]
        assert fabric.endpoints_per_leaf == facts["nodes_per_leaf"]
        assert fabric.bisection_bandwidth is None
        assert fabric.explain().value is None


def test_a_degraded_uplink(monkeypatch):
    # 4 leaves of 8 endpoints and 4 uplinks, one of them at half width.
    fabric = ic.read_fabric(small_fabric())
    assert (fabric.leaves, fabric.spines, fabric.hosts) == (4, 2, 32)
    assert fabric.oversubscription == {"leaf1": 2, "leaf2": 2, "leaf3": 8 / 3.5, "leaf4": 2}
    assert [link.rate for link in fabric.degraded_links] == ["2xNDR"]
    assert (fabric.bisection_bandwidth, fabric.bisection_is_exact) == (7.5 * 50e9, True)
    assert fabric.attach(ic.Cluster("dgx-h100", 4)).oversubscription == 8 / 3.5
    monkeypatch.setattr(graph_cuts, "EXACT_SWITCHES", 0)
    bound = ic.read_fabric(small_fabric())
    assert (bound.bisection_bandwidth, bound.bisection_is_exact) == (7.5 * 50e9, False)


def test_equal_leaves_are_explained_from_the_lanes_to_the_bisection():
    explanation = ic.read_fabric(small_fabric().replace("2xNDR", "4xNDR")).explain()
    data_rate, bisection = explanation.steps
    assert (data_rate.arguments["width"], data_rate.value) == (4, 50e9)
    assert bisection.value == explanation.value == 2 * 4 * 50e9  # two leaves' uplinks


def test_no_closed_form_is_shown_for_unequal_leaves():
    explanation = ic.read_fabric(small_fabric()).explain()
    assert (explanation.steps, explanation.value) == ((), 7.5 * 50e9)


def test_a_new_format_is_a_module_and_its_name(monkeypatch):
    survey = Survey(names={"a": "a"}, ports={"a": [None, None]}, trunks=[], endpoints=2, hosts=())
    module = types.SimpleNamespace(
        recognises=lambda text: "Block" in text, read=lambda text: survey
    )
    monkeypatch.setitem(sys.modules, "icmodel.formats.fabrics.blocks", module)
    monkeypatch.setattr(read, "FORMATS", (*read.FORMATS, "blocks"))
    assert ic.read_fabric("BlockName=a Nodes=n[1-2]\n").endpoints_per_leaf == {"a": 2}


def test_slurm_forms():
    fabric = ic.read_fabric(
        "# ours\r\n"
        "switchname=a NODES=r[1-2]n[01-03],x \\\r\n"
        " LinkSpeed=1\r\n"
        "\r\n"
        "SwitchName=b Nodes=y[8-11]\r\n"
        "SwitchName=top Switches=a,b # root"
    )
    assert (fabric.endpoints_per_leaf, fabric.spines) == ({"a": 7, "b": 4}, 1)
    assert fabric.attach(ic.Cluster("dgx-h100", 11)).endpoints_per_leaf == 7


def test_a_cluster_must_fit_the_switches_that_are_joined():
    apart = ic.read_fabric("SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]")
    with refused("too-few-endpoints", " 32"):
        apart.attach(ic.Cluster("dgx-h100", 8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (small_fabric().rpartition("\nCa")[0], r"Line \d+.*other end"),
        ("SwitchName=a Nodes=n[1-999999999]\n", "Line 1.*2,000,000"),
        ("SwitchName=a Nodes=n[1-999][1-999][1-999]\n", "2,000,000"),
        ("\nSwitchName=a Nodes=n[1-4\n", "Line 2.*host list"),
        ("SwitchName=a Nodes=n1\nSwitchName=t Switches=a,b", "Line 2.*'b'"),
        ("\n\nhello\n", "Line 3.*no fabric"),
    ],
    ids=lambda value: value[-12:],
)
def test_bad_dump_gives_line_and_cause(text, message):
    with pytest.raises(ic.InputError, match=message):
        ic.read_fabric(text)
