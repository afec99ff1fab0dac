"""The switches and optical modules of NVIDIA's reference architectures."""

import polars as pl
import pytest

import icmodel as ic
from tests.network.explanations import replayed
from tests.notes import codes, noted, refused

CABLES = ic.table("cables")


def parts_of(fabric):
    bill = fabric.bill_of_materials()
    return bill.join(CABLES, left_on="item", right_on="id").filter(pl.col("item") != "fibre")


def modules_of(fabric):
    """Those in switches, and those in cards."""
    modules = parts_of(fabric).filter(category="transceiver")
    in_switch = pl.col("cage").is_not_null()
    return tuple(modules.filter(each)["quantity"].sum() for each in (in_switch, ~in_switch))


def cards_of(fabric):
    return fabric.bill_of_materials().filter(category="nic")["quantity"].item()


@pytest.mark.parametrize(
    ("nodes", "leaves", "spines", "in_switches", "in_cards"),
    [
        (64, 16, 8, 1536, 512),
        (128, 32, 16, 3072, 1024),
        (256, 64, 32, 6144, 2048),
        (512, 128, 64, 12_288, 4096),
        (1024, 256, 128, 24_576, 8192),
    ],
)
def test_dgx_superpod_b300_spectrum_x(nodes, leaves, spines, in_switches, in_cards):
    gpus = 8 * nodes
    same_designs = [
        ic.design_fabric(gpus, link="spectrum-x-800", kind="rail-optimized"),
        ic.design_fabric(gpus, link="spectrum-x-800", kind="rail-optimized", planes=2),
        ic.design_fabric(2 * gpus, link="spectrum-x-400", kind="rail-optimized", planes=2),
        ic.Cluster("dgx-b300", nodes, network="spectrum-x-800").fabric,
    ]
    for fabric in same_designs:
        assert (fabric.planes, fabric.leaves, fabric.spines, fabric.cores) == (2, leaves, spines, 0)
        assert modules_of(fabric) == (in_switches, in_cards)
        assert cards_of(fabric) == gpus
        assert fabric.switch_links == 2 * gpus  # the page counts a pair of 400G links as a cable
        assert fabric.bisection_bandwidth == gpus / 2 * 100e9


@pytest.mark.parametrize(
    ("nodes", "leaves", "spines", "in_switches"),
    [
        (72, 8, 4, 864),
        (144, 16, 8, 1728),
        (288, 32, 18, 3456),
        (576, 64, 36, 6912),
        (1296, 144, 72, 15_552),
    ],
)
def test_dgx_superpod_b300_xdr(nodes, leaves, spines, in_switches):
    fabric = ic.Cluster("dgx-b300", nodes).fabric
    assert (fabric.planes, fabric.leaves, fabric.spines, fabric.cores) == (1, leaves, spines, 0)
    assert modules_of(fabric) == (in_switches, 8 * nodes)
    assert fabric.switch_links == 8 * nodes


def test_dgx_superpod_h200():
    fabric = ic.design_fabric(1016, "qm9700", kind="rail-optimized", nics_per_cage=2)
    assert (fabric.leaves, fabric.spines) == (32, 16)
    assert modules_of(fabric) == (1536, 508)
    assert set(parts_of(fabric)["part"]) == {"MMA4Z00-NS", "MMA4Z00-NS-FLT"}
    assert fabric.endpoints + fabric.switch_links == 2040  # fibres


def test_kedios_b300_xdr():
    fabric = ic.design_fabric(32 * 8, link="ib-xdr", grow_to=72 * 8)  # it is sized for 72 nodes
    assert (fabric.leaves, fabric.spines) == (8, 4)


@pytest.mark.parametrize("nodes", [32, 64, 128])
def test_hgx_b300_enterprise_reference_architecture(nodes):
    assert ic.Cluster("dgx-b300", nodes, network="spectrum-x-800").fabric.planes == 2


def test_a_cluster_is_timed_on_the_two_planes_that_are_priced():
    cluster = ic.Cluster("dgx-b300", 512, network="spectrum-x-800")
    fabric = ic.design_fabric(4096, link="spectrum-x-800", kind="rail-optimized")
    resolved = cluster.resolved
    assert (resolved.endpoints_per_leaf, resolved.endpoints_per_pod) == (64, 64 * 128)
    attached = fabric.attach(cluster)
    assert (attached.fabric_kind, attached.resolved.nics_per_node) == ("rail-optimized", 8)
    times = [ic.collective("all_to_all", "1 GiB", each).time for each in (cluster, attached)]
    assert times[0] == times[1]
    frame = ic.compare("llama3-8b", {"X": cluster}, seq_len=4096, global_batch=4096, tokens=1e9)
    # Cards, switches, the modules of both, and 8,192 fibres each of 20 m and of 50 m.
    usd = 4096 * 1779 + 192 * 55_250 + 12_288 * 879 + 4096 * 1249 + 8192 * 70 * 2.5
    assert frame["network_cost"].item() == fabric.cost == usd


def test_two_planes_are_explained():
    fabric = ic.design_fabric(4096, link="roce-800")
    by_hand = {
        "Endpoints of one plane or rail": 4096,
        "Leaves in all": 128,
        "Bisection bandwidth": 2048 * 100e9,
    }
    assert by_hand.items() <= replayed(fabric).items()
    with refused("fabric-too-large", "8,192.*8,193"):
        ic.design_fabric(8193, link="roce-800", tiers=2)


def test_a_switch_whose_ports_do_not_split_keeps_the_link_whole_and_says_so():
    fabric = ic.design_fabric(64, ic.Switch("ours", ports=64, port_bandwidth="800 Gb/s"))
    assert (fabric.planes, fabric.switches) == (1, 1)
    assert noted(fabric.caveats, "card-cannot-run-link", "roce-800")


LENGTHS = [1, 2, 3, 5, 20, 50, 100, 500]
OWN_XDR = ic.Switch("ours", ports=144, port_bandwidth="800 Gb/s", fabric="infiniband")


@pytest.mark.parametrize("switch", ["q3400", OWN_XDR])
@pytest.mark.parametrize("length", LENGTHS)
def test_xdr_has_no_passive_copper_aoc_or_multimode(switch, length):
    fabric = ic.design_fabric(576, switch, cable_lengths=[length] * 2)
    parts = parts_of(fabric)
    assert "unlisted-optics" not in fabric.missing_prices
    assert set(parts["kind"]) <= {"acc", "transceiver"}
    assert set(parts["medium"]) <= {"copper", "single-mode DR"}
    assert set(parts["lane_Gbps"]) == {200}


@pytest.mark.parametrize("link", ["ib-ndr", "roce-400", "spectrum-x-200", "spectrum-x-800"])
@pytest.mark.parametrize("length", LENGTHS[:-2])
def test_nvidias_switches_take_twin_port_parts(link, length):
    fabric = ic.design_fabric(1024, link=link, cable_lengths=[length] * 2)
    in_switches = parts_of(fabric).drop_nulls("cage")
    assert set(in_switches.select("cage", "ports", "lane_Gbps").rows()) == {("OSFP", 2, 100)}
    # These fabrics are full, and a cable between two switches fills a cage of each.
    joins_switches = (pl.col("category") == "cable") & pl.col("nic_cage").is_null()
    plugs = in_switches["quantity"].sum() + in_switches.filter(joins_switches)["quantity"].sum()
    assert plugs * 100e9 == fabric.switches * fabric.switch.capacity


def test_a_card_takes_the_parts_of_its_own_cage():
    fabric = ic.design_fabric(64, link="roce-400", nic="thor-2", cable_lengths=[20])
    assert parts_of(fabric)["part"].to_list() == ["MMA4Z00-NS", "MMA1Z00-NS400"]


def test_parts_of_unknown_fit_are_pointed_out():
    def is_pointed_out(*arguments, **keywords):
        caveats = ic.design_fabric(8, *arguments, **keywords).caveats
        return "cables-by-rate" in codes(caveats)

    assert is_pointed_out("sn5600", link="roce-200")  # a QSFP56 card of 50G lanes
    assert not is_pointed_out("sn4600", link="roce-200")


def test_a_q3400_cannot_give_288_ndr_ports():
    ndr = ic.design_fabric(288, "q3400", link="ib-ndr")
    assert ndr.radix == 72 * 8 // 4  # cages of 8 lanes, and 4 lanes to a port
    assert ic.Cluster("dgx-h100", 72, switch="q3400").resolved.endpoints_per_leaf == 72
    assert noted(ndr.caveats, "slow-lanes", "144")
    assert set(parts_of(ndr)["lane_Gbps"]) == {100}
    halves = ic.design_fabric(288, "q3400", breakout=2)  # two lanes of 200G each
    assert (halves.radix, halves.link) == (288, ic.link("ib-xdr", width=2))
