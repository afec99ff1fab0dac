"""The explorers of the user's own machine and fabric."""

import pytest

import icmodel as ic
from tests.notes import noted
from tests.widgets.driving import (
    enter,
    evaluate,
    row,
    tab,
    text_of,
    upload,
)

BRIDGED = """\
     GPU0 GPU1 GPU2 GPU3
GPU0 X    NV12 SYS  SYS
GPU1 NV12 X    SYS  SYS
GPU2 SYS  SYS  X    NV12
GPU3 SYS  SYS  NV12 X
"""
JOB = "Devices for the job"


def test_the_slider_ends_at_the_free_devices():
    explorer = ic.widgets.topology(source=BRIDGED)
    assert (row(explorer, JOB)["options"], row(explorer, JOB)["hint"]) == (list("1234"), "4")
    enter(explorer, "Busy devices", "0")
    assert row(explorer, JOB)["options"] == list("123")
    assert enter(explorer, JOB, "2").result.devices == (2, 3)
    assert enter(explorer, JOB, "4").result is None
    assert explorer.message == f"{JOB}: only 3 of the 4 devices are free, not 4."
    assert "No device is free" in enter(explorer, "Busy devices", "0-3").message


def test_overrides_reach_the_model_and_are_named_as_controls():
    explorer = ic.widgets.topology(source=BRIDGED, n=3, busy=[1], chart="heat map")
    caveats = " ".join(text_of(tab(explorer, "caveats")).split())
    assert '"PCIe slot"' in caveats
    assert "=" not in caveats
    explorer.set(link="nvlink4", pcie="pcie3")
    direct = ic.read_topology(BRIDGED, link="nvlink4", pcie="pcie3").place(3, busy=[1])
    for result in (explorer.result, evaluate(explorer.code).result, evaluate(explorer.view.call)):
        assert (result.devices, result.time) == (direct.devices, direct.time)


def test_a_warning_about_the_machine_is_in_the_headline():
    uneven = BRIDGED.replace("NV12 X\n", "NV6 X\n").replace("NV12\n", "NV6\n")
    explorer = ic.widgets.topology(source=uneven)
    assert explorer.view.alarming
    assert "see Caveats" in explorer.message
    assert noted(ic.read_topology(uneven).caveats, "machine-fault", "GPU2, GPU3")
    assert "GPU2, GPU3" in explorer.view.caveats[0]


@pytest.mark.parametrize(("name", "label"), [("topology", "Dumps"), ("site_fabric", "Fabric dump")])
def test_a_refusal_names_the_file(name, label):
    explorer = upload(getattr(ic.widgets, name)(), label, {"notes.txt": "not\na dump"})
    assert explorer.result is None
    assert explorer.message.startswith("`notes.txt`: ")


def test_the_leaf_with_a_slow_uplink_is_the_worst():
    explorer = ic.widgets.site_fabric()
    assert "worst at `leaf3`, with 2.29:1" in explorer.message  # 8 links down and 3.5 up
    assert explorer.view.alarming


def test_the_fabric_leads_with_its_missing_uplinks(shared):
    source = shared / "samples/topology/ibnetdiscover-ndr-fabric.txt"
    explorer = ic.widgets.site_fabric(source=source)
    assert explorer.message.startswith("Degraded: 12 of 31 ")
    assert next(iter(explorer.view.figures.items())) == ("Missing uplinks", "26")
    assert explorer.view.alarming


def test_a_slurm_file_gives_counts_of_the_largest_leaves():
    conf = "".join(f"SwitchName=s{n} Nodes=n{n}x[1-{n}]\n" for n in range(1, 31))
    explorer = ic.widgets.site_fabric(source=conf)
    assert "465 endpoints on 30 leaves" in explorer.message
    assert list(explorer.view.plots[1].values.values()) == [30, 29, 28, 27]
    assert explorer.view.plots[1].title == "The highest 4 of 30"
    assert explorer.view.data.height == 30
    assert evaluate(explorer.code).result == explorer.result == ic.read_fabric(conf)
