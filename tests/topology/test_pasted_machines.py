"""Matrices amid other text, glued cells, cards without peer-to-peer, and relayed xGMI."""

import pytest

import icmodel as ic
from icmodel.charts import drawings
from tests.notes import refused
from tests.topology.test_machines import MATRIX, matrix

TWO_SWITCHES = matrix(4, lambda a, b: "PIX" if a // 2 == b // 2 else "SYS") + "\n"


def peers(status):
    return matrix(4, status if callable(status) else lambda a, b: status) + "\n"


@pytest.fixture
def report(shared):
    return lambda name, **stated: ic.read_topology(shared / "samples/reports" / name, **stated)


def test_reported_matrices_with_neighbours(report):
    for name, peer_to_peer in [("topo-numa-line.txt", None), ("topo-gns.txt", False)]:
        machine = report(name)
        assert (machine.devices, machine.relation(0, 1)) == ((0, 1), "PHB")
        assert machine.peer_to_peer is peer_to_peer
    assert "no P2P" in str(report("topo-gns.txt"))


@pytest.mark.parametrize(
    "other",
    [
        "NUMA nodes: 1",
        "The hops between the cards, and their weight table:",
        "Link Type between two GPUs",
        "GPU0 GPU1 are slow",
        "GPU0 CPU affinity looks wrong",
        "GPU0 GPU1\nGPU0 900.1 20.5\nGPU1 20.5 900.3",
        "GPU0 GPU1\nGPU0 0 20\nGPU1 20 0",
        "GPU 0: NVIDIA A100\n Link 0: Replay Errors: 0",
        peers("OK"),
        peers("U"),
    ],
)
def test_other_text_makes_no_difference(other):
    for text in (f"{other}\n{MATRIX}", f"{MATRIX}\n{other}\n"):
        machine = ic.read_topology(text)
        assert (machine.islands, machine.nics) == (((0, 1), (2, 3)), ("NIC8", "NIC9"))
        assert machine.place(2).environment["CUDA_VISIBLE_DEVICES"] == "0,1"


def test_reported_glued_affinity(report):
    machine = report("topo-glued.txt")
    assert machine.cpu_affinity == ("0-55,112-167",) * 4 + ("56-111,168-223",) * 4
    assert machine.numa_affinity == tuple("00001111")


@pytest.mark.parametrize(
    ("tail", "cpus", "numa"),
    [
        ("0-55,112-1670N/A", "0-55,112-167", "0"),
        ("32-631 N/A", "32-63", "1"),
        ("0-310 N/A", "0-31", "0"),
        ("88-95,216-22311 N/A", "88-95,216-223", "11"),
        ("1,3,5,7,9,111 N/A", "1,3,5,7,9,11", "1"),
        ("0-127 N/A", "0-127", None),
        ("0-63 0-1 N/A", "0-63", "0-1"),
        ("3-9,20-411 N/A", None, None),
    ],
)
def test_glued_affinity_is_split_or_left_out_with_a_warning(tail, cpus, numa):
    machine = ic.read_topology(f"GPU0 CPU Affinity NUMA Affinity GPU NUMA ID\nGPU0 X {tail}")
    assert (machine.cpu_affinity, machine.numa_affinity) == ((cpus,), (numa,))
    assert bool(machine.warnings) is (cpus is None)


def test_an_unnamed_card_gets_a_caveat_and_an_override(report):
    assert any("GeForce" in note for note in report("topo-4090.txt").place(2).caveats)
    placed = report("topo-4090.txt", peer_to_peer=False).place(2)
    assert (placed.devices, placed.worst_devices) == ((0, 2), (0, 1))
    assert not any("GeForce" in note for note in ic.read_topology(MATRIX).caveats)


@pytest.mark.parametrize(
    "extra",
    [peers("GNS"), peers("CNS"), peers("DR"), "GPU 0: NVIDIA GeForce RTX 4090 (UUID: x)\n"],
)
def test_without_peer_to_peer_a_pair_on_one_switch_is_the_slower(extra):
    for machine in (ic.read_topology(TWO_SWITCHES, extra), ic.read_topology(extra + TWO_SWITCHES)):
        assert machine.bandwidth(0, 1) == machine.bandwidth(0, 2) / 2  # two share the uplink
        placed = machine.place(2)
        assert (placed.devices, placed.worst_devices) == ((0, 2), (0, 1))
        assert placed.worst_slowdown == pytest.approx(2, rel=0.01)
        assert not machine.to_node("rtx-4090").peer_to_peer
        assert "host memory" in machine.explain().conclusion


@pytest.mark.parametrize(
    "extra",
    [
        "NVIDIA GeForce RTX 4090\n" + peers("OK"),  # a patched driver
        peers("OK") + peers("NS"),  # reads, then atomics
        "$ nvidia-smi topo -p2p n\n" + peers("NS"),
    ],
)
def test_with_peer_to_peer_it_is_the_faster(extra):
    assert ic.read_topology(TWO_SWITCHES + extra).place(2).devices == (0, 1)


def test_peer_to_peer_for_some_pairs_only():
    machine = ic.read_topology(TWO_SWITCHES, peers(lambda a, b: "OK" if a == 2 else "CNS"))
    assert machine.place(2).devices == (2, 3)
    assert "no P2P for 5 of the 6 pairs" in str(machine)


def test_a_node_follows_its_card_where_the_dump_does_not_tell():
    assert not ic.read_topology(TWO_SWITCHES).to_node("rtx-4090").peer_to_peer
    assert ic.read_topology(TWO_SWITCHES).to_node("l40s").peer_to_peer
    assert ic.read_topology(TWO_SWITCHES, peer_to_peer=True).to_node("rtx-4090").peer_to_peer


def test_a_table_of_peers_needs_the_matrix():
    with pytest.raises(ic.InputError, match="topo -m"):
        ic.read_topology(peers("OK"))


def test_a_weight_of_30_is_two_links(report):
    machine = report("rocm-mi250-4.txt")
    assert [machine.hops(0, other) for other in (1, 2, 3)] == [1, 1, 2]
    assert machine.place(2).worst_devices == (0, 3)


def test_xgmi_without_weights_has_a_caveat():
    machine = ic.read_topology("LINK TYPE TABLE:\n" + matrix(4, lambda a, b: "XGMI"))
    assert "no weights" in machine.assumptions[0]


def test_the_heat_map_darkens_with_bandwidth():
    relations = {1: "NV4", 2: "SYS", 3: "PIX"}
    machine = ic.read_topology(
        matrix(4, lambda a, b: relations[a ^ b]), link="nvlink3", pcie="pcie5"
    )
    scale = drawings.heat_map(machine).spec["layer"][0]["encoding"]["color"]["scale"]
    assert scale["domain"] == ["22 GB/s", "50.4 GB/s", "88 GB/s"]
    assert scale["range"] == sorted(set(scale["range"]), reverse=True)


def test_a_heat_map_cell_is_shaded_as_the_path_that_it_names():
    relations = {(0, 1): "NV2", (1, 2): "NV2", (0, 2): "SYS"}
    machine = ic.read_topology(matrix(3, lambda a, b: relations[a, b]), link="nvlink3")
    cells = {cell["text"]: cell for cell in machine.plot().data.to_dict()["values"]}
    assert (cells["NV2"]["bandwidth"], cells["SYS"]["bandwidth"]) == ("44 GB/s", "22 GB/s")
    assert cells["SYS"]["by the best path"] == "44 GB/s"


def test_xgmi_cells_need_no_title():
    placed = ic.read_topology(matrix(2, lambda a, b: "XGMI")).place(2)
    assert placed.environment == {"ROCR_VISIBLE_DEVICES": "0,1"}


@pytest.mark.parametrize(("vendor", "cpu"), [("AuthenticAMD", "amd"), ("GenuineIntel", "intel")])
def test_nccls_dump_tells_whose_cpus_a_node_has(vendor, cpu):
    cards = "".join(
        f'<pci busid="0000:0{n}:00.0" class="0x030200"><gpu dev="{n}" rank="{n}"/></pci>'
        for n in range(2)
    )
    dump = f'<system version="1"><cpu numaid="0" vendor="{vendor}">{cards}</cpu></system>\n'
    assert ic.read_topology(dump).to_node("l40s").cpu == cpu


def test_bus_ids_alone_are_refused():
    with refused("bus-ids-only"):
        ic.read_topology('<system version="1"><cpu><pci busid="0000:00:30.0"/></cpu></system>\n')
