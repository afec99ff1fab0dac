"""Two boxes and a cable, a small switch, and what single cards cost."""

import pytest

import icmodel as ic
from tests.notes import codes

FINE_TUNE = {"seq_len": 1024, "global_batch": 16, "tokens": 1e8, "finetune": "qlora"}


def parts(fabric):
    return dict(fabric.bill_of_materials().select("item", "quantity").rows())


def test_two_sparks_take_one_cable_and_four_a_small_switch():
    assert parts(ic.Cluster("dgx-spark", 2).fabric) == {"dac-200g": 1}
    assert parts(ic.Cluster("dgx-spark", 4).fabric) == {"crs804": 1, "dac-200g": 4}
    frame = ic.compare("llama3-8b", {"pair": ic.Cluster("dgx-spark", 2)}, **FINE_TUNE)
    assert frame["capital_cost"].item() == 2 * 3999 + 66


def test_a_named_switch_a_larger_size_or_a_vendors_transport_takes_no_small_one():
    assert ic.Cluster("dgx-spark", 2, switch="sn4600").fabric.switches == 1
    assert ic.Cluster("dgx-spark", 9).fabric.switch.id == "sn4600"
    assert ic.design_fabric(4, link="spectrum-x-400").switch.id == "sn5600"
    assert ic.design_fabric(4, link="ib-hdr").switch.id == "qm8700"


def test_a_direct_cable_is_timed_as_one_switch_and_survives_attach():
    pair = ic.Cluster("pcie-rtx3090", 2, network="roce-25")
    assert (
        ic.all_reduce("1 GB", pair).time
        == ic.all_reduce("1 GB", pair.replace(switch="sn4600c")).time
    )
    assert (
        ic.design_fabric(2, link="roce-25").attach(pair).fabric
        == pair.fabric
        == pair.resolved.fabric
    )
    assert "direct-cable" in codes(pair.fabric.caveats)


def test_staff_grow_from_nearly_nothing():
    staff = [ic.design_fabric(size, link="roce-400").staff for size in (2, 512, 1024, 4096)]
    assert staff == pytest.approx([2 * 2 / 1024, 1, 2, 4])
    assert ic.Cluster("pcie-rtx3090", 2, network="roce-25").fabric.ownership().total < 10_000


@pytest.mark.parametrize("prices", [{"rtx-3090": 700}, "item,price_usd\nRTX 3090,700\n"])
def test_a_used_cards_price_takes_the_place_of_the_listed_one(prices):
    clusters = {"bare": ic.Cluster("pcie-rtx3090"), "bridged": ic.Cluster("pcie-rtx3090-bridged")}
    frame = ic.compare("llama3-8b", clusters, prices=prices, **FINE_TUNE)
    assert frame["capital_cost"].to_list() == [6000 - 2 * (1499 - 700), 6200 - 2 * (1499 - 700)]
    assert frame["days"][1] < frame["days"][0]


def test_a_bridged_pair_has_the_bridges_rate():
    assert ic.node("pcie-rtx3090-bridged").scale_up.bandwidth == 4 * 14.0625e9


def test_a_white_box_fabric_has_its_own_switch_price_and_optics():
    white, vendor = (
        ic.design_fabric(16_384, each, link="roce-400") for each in ("tomahawk5", "sn5600")
    )
    assert "dr-800g-100m" in parts(white).keys() - parts(vendor).keys()
    assert white.cost < 0.95 * vendor.cost
