import itertools
import json
import re
import shlex
import sys
import types
from collections import Counter

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icmodel as ic
from icmodel.formats.machines import read
from icmodel.formats.machines.dump import Findings
from tests.notes import noted

MATRIX = """\
\tGPU0\tGPU1\tGPU2\tGPU3\tNIC8\tNIC9\tCPU Affinity\tNUMA Affinity
GPU0\t X \tNV12\tSYS\tSYS\tNODE\tPXB\t0-15,32-47\t0
GPU1\tNV12\t X \tSYS\tSYS\tPIX\tPIX\t0-15,32-47\t0
GPU2\tSYS\tSYS\t X \tNV12\tSYS\tSYS\t16-31\t1
GPU3\tSYS\tSYS\tNV12\t X \tSYS\tSYS\t16-31\t1
NIC8\tNODE\tPIX\tSYS\tSYS\t X \tPIX
NIC9\tPXB\tPIX\tSYS\tSYS\tPIX\t X

  NIC8: mlx5_1
  NIC9: mlx5_10
"""


# A cloud's file: two GPUs in the PCIe tree, and no word of their scale-up links.
PCIE_TREE = """<system>
<cpu numaid="0"><pci class="0x030200"/><pci class="0x030200"/></cpu>
</system>"""


def matrix(count, relation, label="GPU", first=0):
    names = [f"{label}{first + i}" for i in range(count)]
    lines = [" ".join(names)]
    for a, name in enumerate(names):
        cells = ["X" if a == b else relation(min(a, b), max(a, b)) for b in range(count)]
        lines.append(" ".join([name, *cells]))
    return "\n".join(lines)


def ibstat(name, *, state="Active", rate=200, layer="InfiniBand"):
    return f"CA '{name}'\n Port 1:\n  State: {state}\n  Rate: {rate}\n  Link layer: {layer}\n"


def nearest_nics(machine):
    found = {}
    for device, label in zip(machine.devices, machine.labels, strict=True):
        nics = list(machine.nearest_nics(device))
        found[label] = {"label": machine.relation(device, nics[0]), "nics": nics}
    return found


def assert_is_read_as(machine, expected, name):
    found = {
        "devices": len(machine.devices),
        "nics": len(machine.nics),
        "islands": list(map(list, machine.islands)),
        "nic_names": machine.nic_names,
        "device_labels": list(machine.labels),
        "nic_labels": list(machine.nics),
        "cpu_affinity": list(machine.cpu_affinity),
        "numa_affinity": list(machine.numa_affinity),
    }
    if expected.get("nearest_nics"):
        found["nearest_nics"] = nearest_nics(machine)
    for key, value in found.items():
        assert expected.get(key) in (None, value), (name, key)
    if expected["pair_counts"]:
        pairs = itertools.combinations(machine.devices, 2)
        counts = Counter(machine.relation(a, b) for a, b in pairs)
        assert expected["pair_counts"].items() <= counts.items(), name
    facts = expected.get("facts", {})
    dead_links = {str(gpu): list(links) for gpu, links in machine.dead_links.items()}
    assert dead_links == facts.get("inactive", {}), name
    if "ports" in facts:
        for port, wanted in zip(machine.ports, facts["ports"], strict=True):
            gbps = port.bandwidth * 8 / 1e9 if port.bandwidth else None
            assert port._replace(bandwidth=gbps) == tuple(wanted.values()), name


def test_every_sample(shared):
    folder = shared / "samples/topology"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if expected["format"] not in ("ibnetdiscover", "slurm-topology-conf"):
            assert_is_read_as(ic.read_topology(folder / name), expected, name)


@pytest.mark.parametrize(
    "form",
    [
        str,
        lambda text: text.replace("\t", " ").replace("  ", " "),
        lambda text: "\n".join(
            "| " + line.replace("\t", " | ") + " |" for line in text.splitlines()
        ).replace("|\n", "|\n|---|:--:|\n", 1),
        lambda text: (
            "vLLM Build Flags:\nCUDA Archs: Not Set\nGPU 0: NVIDIA A100\nGPU Topology:\n^[[4m"
            + text.replace("\n", "^[[0m\n", 1)
            + "\nLD_LIBRARY_PATH=/x"
        ),
        lambda text: text.replace("NODE\tP", "NODEP").replace("NIC8\tNIC9", "NIC8NIC9"),
        lambda text: json.dumps({"stdout": text}, indent=1),
        lambda text: text.replace("\t", ";").replace("\n", "\r\n\r\n"),
        str.lower,
    ],
)
def test_forms_of_a_matrix(form):
    machine = ic.read_topology(form(MATRIX))
    assert machine.islands == ((0, 1), (2, 3))
    assert machine.nearest_nics(0) == ("NIC9",)
    assert machine.nearest_nics(1) == ("NIC8", "NIC9")
    assert machine.relation(0, 1) == "NV12"
    assert machine.nic_names == {"NIC8": "mlx5_1", "NIC9": "mlx5_10"}
    assert machine.cpu_affinity == ("0-15,32-47", "0-15,32-47", "16-31", "16-31")


def test_a_new_format_is_a_module_and_its_name(monkeypatch):
    port = ic.Port("cxi0", 1, "ACTIVE", 25e9, None)
    module = types.SimpleNamespace(read=lambda text: Findings(ports=[port]))
    monkeypatch.setitem(sys.modules, "icmodel.formats.machines.cxi_stat", module)
    monkeypatch.setattr(read, "STATUS_FORMATS", (*read.STATUS_FORMATS, "cxi_stat"))
    assert ic.read_topology(MATRIX).ports == (port,)


def test_ascend_a3():
    machine = ic.read_topology(
        matrix(4, lambda a, b: "SIO" if a // 2 == b // 2 else "HCCS_SW", "Phy-ID", 12)
    )
    assert (machine.islands, machine.relation(12, 13)) == (((12, 13, 14, 15),), "SIO")
    assert machine.place(2, busy=[12, 14]).environment == {"ASCEND_RT_VISIBLE_DEVICES": "13,15"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join(MATRIX.splitlines()[:4]), "Line 5.*GPU3"),
        (MATRIX.replace("GPU1\tNV12", "GPU1\tNV4"), "Line 3.*asymmetric"),
        (MATRIX.replace("GPU2\tSYS\tSYS", "GPU2\tSYS"), "Line 4.*shifted"),
        (MATRIX.replace("NV12", "XYZ"), "Line 2"),
        ("\nhello\n", "Line 2.*no topology"),
        ("<system>\n<cpu>\n<pci", "line 3"),
        ("<system>\n" + "<pci>" * 99, "nested"),
        ('<!DOCTYPE x [<!ENTITY a "b">]>\n<system>&a;</system>', "garbled"),
        ("x\n" * 2_000_001, "4 MB"),
    ],
    ids=lambda value: value[-12:],
)
def test_bad_dump_gives_line_and_cause(text, message):
    with pytest.raises(ic.InputError, match=message):
        ic.read_topology(text)


def test_assumptions_are_stated_and_can_be_overridden():
    text = matrix(4, lambda a, b: "NV6")
    assert len(ic.read_topology(text).assumptions) == 3
    assert ic.read_topology(text).to_node("h100-sxm").topology == "mesh"
    told = ic.read_topology(text, link="nvlink2", pcie="pcie3", switched=True)
    assert told.assumptions == ()
    assert told.to_node("v100-sxm").topology == "switch"
    assert told.bandwidth(0, 1) == pytest.approx(0.88 * 150e9)


@pytest.mark.parametrize(
    ("text", "link"),
    [
        (matrix(8, lambda a, b: "NV18"), "nvlink4"),
        (matrix(8, lambda a, b: "NV12"), "nvlink3"),
        (matrix(4, lambda a, b: "NV2"), "nvlink2"),
        (matrix(8, lambda a, b: "HCCS", "NPU"), "hccs-910b"),
        (matrix(8, lambda a, b: "HCCS" if a // 4 == b // 4 else "SYS", "NPU"), "hccs-910"),
        ("Link Type between two GPUs\n" + matrix(8, lambda a, b: "XGMI"), "xgmi-mi300x"),
    ],
    ids=lambda value: value[-9:],
)
def test_the_wiring_suggests_the_generation(text, link):
    assert f" {link} is assumed" in " ".join(ic.read_topology(text).assumptions)


@pytest.mark.parametrize(
    ("gpu", "links", "nvls"), [("a100-sxm", 12, False), ("h100-sxm", 18, True)]
)
def test_switches_reduce_from_nvlink_4_on(gpu, links, nvls):
    assert ic.read_topology(matrix(8, lambda a, b: f"NV{links}")).to_node(gpu).nvls is nvls


@pytest.mark.filterwarnings("error")
def test_only_a_card_runs_on_pcie_where_the_dump_lists_no_links():
    machine = ic.read_topology(PCIE_TREE)
    assert machine.to_node("h100-nvl").topology == "pcie"
    with pytest.raises(ic.InputError, match="does not list scale-up links"):
        machine.to_node("h100-sxm")
    ours = ic.accelerator("h100-sxm").replace(id="our-pcie", card=None)
    with pytest.warns(UserWarning, match="card=") as caught:
        assert machine.to_node(ours).topology == "pcie"
    assert caught[0].filename == __file__
    assert machine.to_node(ours.replace(card=True)).topology == "pcie"
    with pytest.raises(ic.InputError, match="does not list scale-up links"):
        machine.to_node(ours.replace(card=False))


def test_a_link_of_the_users_own_family():
    family = ic.LinkFamily("UALink", like="nvlink")
    ualink = ic.Link("ualink", family=family, bandwidth="400 GB/s", latency="1 us", width=4)
    machine = ic.read_topology(PCIE_TREE, link=ualink, switched=True)
    assert machine.bandwidth(0, 1) == 400e9
    assert machine.to_node(ic.accelerator("mi355x").replace(link=ualink)).scale_up == ualink
    with pytest.raises(ic.InputError, match="UALink"):
        machine.to_node("mi355x")


def test_explanation_leads_from_the_data_sheet_to_each_path():
    machine = ic.read_topology(MATRIX, link="nvlink3", pcie="pcie5")
    explanation = machine.explain()
    values = {step.title: step.value for step in explanation.steps}
    assert values["Data rate of nvlink3"] == 12 * 25e9
    assert (
        values["Copy rate of one nvlink3 link"] == explanation.value == pytest.approx(0.88 * 25e9)
    )
    assert values["Copy rate of pcie5"] == pytest.approx(0.8 * 16 * 32e9 / 8 * 128 / 130)
    assert values["Rate between sockets"] == machine.bandwidth(0, 2)
    assert ic.read_topology(PCIE_TREE).explain().value is None


def test_several_hops():
    chain = ic.read_topology(matrix(3, lambda a, b: "SYS" if b - a == 2 else f"NV{a + 1}"))
    assert (chain.hops(0, 2), chain.bandwidth(0, 2)) == (2, pytest.approx(0.88 * 25e9))
    assert noted(chain.caveats[:1], "machine-fault", "GPU0, GPU2")


def test_warnings():
    flat = ic.read_topology(matrix(4, lambda a, b: "PHB"))
    assert noted(flat.caveats[:1], "machine-fault", "NCCL_TOPO_FILE")
    [far_from_nics] = ic.read_topology(MATRIX).warnings
    assert re.findall(r"NIC|GPU\d", far_from_nics) == ["NIC", "GPU2", "GPU3"]


def test_status_dumps_reach_the_node_and_the_placement():
    ports = ibstat("mlx5_1") + ibstat("mlx5_10", state="Down")
    rates = ["25 GB/s"] * 8 + ["<inactive>"] * 4
    links = "GPU 0: A100 (UUID: x)\n"
    links += "".join(f" Link {index}: {rate}\n" for index, rate in enumerate(rates))
    machine = ic.read_topology(MATRIX, ports, links)
    node = machine.to_node("a100-pcie")
    assert (node.network.id, node.nics, node.scale_up.bandwidth) == ("ib-hdr", 1, 8 * 25e9)
    placed = machine.place(2)
    assert placed.devices == (2, 3)
    assert placed.environment["NCCL_IB_HCA"] == "=mlx5_1"


@pytest.mark.parametrize(("ethernet_rate", "network"), [(400, "roce-400"), (200, "ib-hdr")])
def test_the_fastest_port_names_the_network_and_infiniband_wins_a_tie(ethernet_rate, network):
    ports = ibstat("mlx5_1", rate=ethernet_rate, layer="Ethernet") + ibstat("mlx5_10", rate=200)
    assert ic.read_topology(MATRIX, ports).to_node("a100-pcie").network.id == network


@pytest.mark.parametrize(
    ("sample", "gpu", "listed"),
    [
        ("nv-b200x8-gke", "b200-sxm", "dgx-b200"),
        ("nv-dgx1-v100-cube-mesh", "v100-sxm", "dgx-1-v100"),
        ("npu-910b-x16-line-numbers", "ascend-910b", "atlas-910b-16"),
        ("rocm-showtopo-xgmi8", "mi300x", "mi300x-8gpu"),
    ],
)
def test_a_read_machine_performs_like_the_listed_one(shared, sample, gpu, listed):
    node = ic.read_topology(shared / f"samples/topology/{sample}.txt").to_node(gpu)
    expected = ic.all_reduce("1 GiB", ic.Cluster(listed)).time
    assert ic.all_reduce("1 GiB", ic.Cluster(node)).time == pytest.approx(expected)


def test_eight_npus_stay_on_one_board(shared):
    machine = ic.read_topology(shared / "samples/topology/npu-910b-x16-line-numbers.txt")
    assert machine.place(8, busy=[3]).devices == tuple(range(8, 16))
    assert machine.place(8).worst_slowdown > 3
    assert machine.place(2).devices == (0, 1)
    assert set(machine.place(4, busy=[9]).devices) < set(
        range(8, 16)
    )  # the whole board stays whole


@given(
    st.lists(st.sampled_from([0, 1, 2]), min_size=15, max_size=15),
    st.integers(2, 5),
    st.sets(st.integers(0, 5), max_size=1),
)
def test_placement_agrees_with_brute_force(weights, n, busy):
    links = dict(zip(itertools.combinations(range(6), 2), weights, strict=True))
    machine = ic.read_topology(
        matrix(6, lambda a, b: f"NV{links[a, b]}" if links[a, b] else "SYS"),
        link="nvlink2",
        pcie="pcie3",
        switched=False,
    )

    def weakest_cut(devices):
        pairs = list(itertools.combinations(devices, 2))
        sides = [side for size in range(1, n) for side in itertools.combinations(devices, size)]
        return min(
            sum(links[a, b] for a, b in pairs if (a in side) != (b in side)) for side in sides
        )

    placed = machine.place(n, busy=busy)
    assert not busy & set(placed.devices)
    choices = itertools.combinations(sorted(set(range(6)) - busy), n)
    assert weakest_cut(placed.devices) == max(map(weakest_cut, choices))


def test_large_irregular_machine_is_placed_greedily_and_says_so():
    torus = nx.convert_node_labels_to_integers(nx.grid_2d_graph(6, 6, periodic=True))
    text = matrix(36, lambda a, b: "NV1" if torus.has_edge(a, b) else "SYS")
    placed = ic.read_topology(text).place(6)
    assert nx.is_connected(torus.subgraph(placed.devices))
    assert "greedy" in placed.caveats[-1]


def test_names_stay_text():
    placed = ic.read_topology(MATRIX.replace("mlx5_10", "$(id)<b>'")).place(2, busy=[2])
    assert shlex.split(placed.shell.splitlines()[-1]) == ["export", "NCCL_IB_HCA==mlx5_1,$(id)<b>'"]
    assert "<b>" not in placed._repr_html_()


@pytest.mark.parametrize(
    ("relation", "wiring"),
    [
        (lambda a, b: "PIX" if a // 4 == b // 4 else "SYS", (2, 2, 4)),
        (lambda a, b: "NODE" if a // 4 == b // 4 else "SYS", (2, 2, None)),
        (lambda a, b: "PXB" if a // 2 == b // 2 else "PHB", (1, 1, 2)),
        (lambda a, b: "SYS", (2, 8, None)),
    ],
)
def test_a_node_of_cards_keeps_its_sockets_and_switches(relation, wiring):
    node = ic.read_topology(matrix(8, relation)).to_node("rtx-pro-6000")
    assert (node.sockets, node.numa_nodes, node.cards_per_switch) == wiring
