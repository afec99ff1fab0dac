"""Each tool's dump of one generated fabric, Slurm's forms, and the fabric's health."""

import itertools
import json
import pickle
import re
import time

import pytest

import icmodel as ic
from icmodel.charts import site_drawing
from tests.notes import noted, refused


def cables(uplinks, hosts=4):
    """Leaves with so many links to each spine, as (node, port, node, port)."""
    used = {}

    def cable(a, b):
        for node in (a, b):
            used[node] = used.get(node, 0) + 1
        return a, used[a], b, used[b]

    found = []
    for leaf, bundles in enumerate(uplinks):
        count = hosts[leaf] if isinstance(hosts, list) else hosts
        found += [cable(f"leaf{leaf}", f"node{leaf}x{host} mlx5_0") for host in range(count)]
        for spine, links in enumerate(bundles):
            found += [cable(f"leaf{leaf}", f"spine{spine}") for _ in range(links)]
    return found


def nodes_of(links):
    """Each node's name, whether it is a switch, its number, and its ports."""
    ends = sorted(links + [(b, b_port, a, a_port) for a, a_port, b, b_port in links])
    number = {name: index for index, name in enumerate(dict.fromkeys(e[0] for e in ends), 1)}
    for name, ports in itertools.groupby(ends, key=lambda end: end[0]):
        peers = [(port, peer, number[peer], peer_port) for _, port, peer, peer_port in ports]
        yield name, number[name], peers


def is_host(name):
    return name.startswith("node")


def port_list(links):
    """As `dump_ports_report` of ibnetdiscover.c prints."""

    def end(name, lid, port):
        return f"{'CA' if is_host(name) else 'SW'} {lid:5} {port:2} 0x{lid:016x}"

    lines = []
    for name, lid, ports in nodes_of(links):
        if not is_host(name):
            lines.append(f"{end(name, lid, 64)} 4x ???{'':36}'{name}'")
        lines += [
            f"{end(name, lid, port)} 4x NDR - {end(peer, peer_lid, far)} ( '{name}' - '{peer}' )"
            for port, peer, peer_lid, far in ports
        ]
    return "\n".join(lines) + "\n"


def link_info(links, *, line_mode=False, switches_only=False):
    """As `print_port` of iblinkinfo.c prints."""
    lines = []
    for name, lid, ports in nodes_of(links):
        if switches_only and is_host(name):
            continue
        start = f'0x{lid:016x} "{name:>30}" '
        if not line_mode:
            lines.append(f"CA: {name}:" if is_host(name) else f"Switch: 0x{lid:016x} {name}:")
            start = f"      0x{lid:016x} " if is_host(name) else " " * 6
        for port, peer, peer_lid, far in ports:
            guid = f"0x{peer_lid:016x} " if line_mode else ""
            lines.append(
                f"{start}{lid:6} {port:4}[  ] ==( 4X        106.25 Gbps Active/  LinkUp)==>  "
                f'{guid}{peer_lid:6} {far:4}[  ] "{peer}" ( )'
            )
        if not is_host(name):
            down = '==(                Down/ Polling)==>             [  ] "" ( )'
            lines.append(f"{start}{lid:6}   64[  ] {down}")
    return "\n".join(lines) + "\n"


SHORT = cables([[2, 2], [2, 2], [2, 1], [0, 2]])
WHOLE = link_info(cables([[2, 2]] * 2))
TOOLS = [
    port_list,
    link_info,
    lambda links: link_info(links, line_mode=True),
    lambda links: link_info(links, switches_only=True),
]


@pytest.mark.parametrize("tool", TOOLS)
def test_each_tool_gives_the_same_fabric(tool):
    fabric = ic.read_fabric("[root@head ~]# sudo tool\n" + tool(SHORT))
    assert (fabric.leaves, fabric.spines, fabric.hosts, fabric.switch_links) == (4, 2, 16, 13)
    assert fabric.link_rates == {"4xNDR": 29}
    assert fabric.oversubscription == {"leaf0": 1, "leaf1": 1, "leaf2": 4 / 3, "leaf3": 2}
    assert fabric.missing_uplinks == {"leaf3": 2, "leaf2": 1}
    assert re.match(r"Degraded: 2 of 4\D+3\b", str(fabric))
    assert re.search(r"leaf3;.* spine0 \(2\)", str(fabric))
    assert pickle.loads(pickle.dumps(fabric)) == fabric


@pytest.mark.parametrize("tool", TOOLS)
def test_a_cut_dump_accuses_no_leaf(tool):
    lines = tool(SHORT).splitlines(keepends=True)
    fabric = ic.read_fabric("".join(lines[:7]))
    assert (fabric.health, fabric.missing_uplinks) == ("unknown", None)
    assert fabric.bisection_bandwidth is None
    with pytest.raises(ic.InputError, match="part of the fabric"):
        fabric.attach(ic.Cluster("dgx-h100", 1))


@pytest.mark.parametrize(
    ("old", "new", "rate", "usual"),
    [
        ("( 4X", "( 2X", "2xNDR", "4xNDR"),
        ("106.25 Gbps", "10.0 Gbps (FDR10)", "4xFDR10", "4xNDR"),
        ("( )", "( Could be 212.5 Gbps)", "4xNDR", "4xXDR"),
        ("Active/", "Initialize/", "state Initialize", "4xNDR"),
    ],
)
def test_iblinkinfo_tells_of_a_degraded_link(old, new, rate, usual):
    [link] = ic.read_fabric(WHOLE.replace(old, new, 1)).degraded_links
    assert link == ("node0x0 mlx5_0 port 1", "leaf0 port 1", rate, usual)


@pytest.mark.parametrize(
    "links",
    [
        cables([[2, 2]] * 3),
        cables([[2, 2], [2, 2], [1, 1]], hosts=[4, 4, 2]),  # a smaller leaf
        cables([[2, 2], [2, 2], [4, 4]]),  # a better-linked one
        cables([[2, 2, 0, 0]] * 2 + [[0, 0, 1, 1]] * 2),  # two pods
        [*cables([[2, 2]] * 3), ("spine0", 60, "node-manager mlx5_0", 1)],
    ],
)
def test_a_fabric_that_is_as_designed_is_healthy(links):
    fabric = ic.read_fabric(port_list(links))
    assert (fabric.health, fabric.missing_uplinks) == ("healthy", {})


def test_a_spine_short_of_links_to_the_cores():
    to_cores = [("spine0", 50, "core", 1), ("spine0", 51, "core", 2), ("spine1", 50, "core", 3)]
    fabric = ic.read_fabric(port_list(cables([[2, 2]] * 2) + to_cores))
    assert fabric.missing_uplinks == {"spine1": 1}


def test_the_ndr_sample_has_12_short_leaves(shared):
    fabric = ic.read_fabric(shared / "samples/topology/ibnetdiscover-ndr-fabric.txt")
    lacking = {4: [11], 3: [18, 33], 2: [1, 10, 20, 23, 27, 29, 34], 1: [16, 39]}
    expected = {f"leaf{leaf:02}": links for links, leaves in lacking.items() for leaf in leaves}
    assert fabric.missing_uplinks == expected
    assert fabric.verdict == "Degraded: 12 of 31 leaves are short of uplinks (26 missing)."


def test_reported_dumps(shared):
    folder = shared / "samples/reports"
    links = ic.read_fabric(folder / "iblinkinfo-a.txt")
    assert (links.switches, links.link_rates, links.link.id) == (4, {"4xQDR": 3}, "ib-qdr")
    ports = ic.read_fabric(folder / "ibnetdiscover-ports.txt")
    assert (ports.switches, ports.endpoints, ports.link.id) == (1, 2, "ib-edr")
    blocks = ic.read_fabric(folder / "slurm-block.conf")
    assert blocks.blocks == {"rack1": 18, "rack2": 18}
    assert "2 blocks of 18 nodes" in str(blocks)


def test_cut_lists_and_drawings_say_so():
    fabric = ic.read_fabric(port_list(cables([[2, 2]] * 35 + [[2, 1]] * 25, hosts=1)))
    assert len(fabric.missing_uplinks) == 25
    assert " 5 more" in str(fabric)
    chart = fabric.plot().to_dict()
    assert "50 of 62" in chart["title"]["subtitle"]
    _, dashes, boxes, *_ = site_drawing.site_fabric(fabric).data.values()
    assert len(dashes) == sum(box["series"] == "short of uplinks" for box in boxes) == 25


def test_names_stay_text():
    explorer = ic.widgets.site_fabric(source=port_list(SHORT).replace("leaf3", "<img src=x>"))
    assert "<img" not in explorer.result._repr_html_() + explorer.view.details
    assert "expr" not in json.dumps(explorer.view.chart).lower()


SCONTROL_TREE = """\
SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[01-02]
SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n[03-05] Switches=(null)
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[01-05] Switches=s[1-2]
"""
SCONTROL_BLOCKS = """\
BlockName=b1 BlockIndex=0 Nodes=n[01-04] BlockSize=4
BlockName=b2 BlockIndex=1 Nodes=n[05-07] BlockSize=4
AggregatedBlock=b[1-2] BlockIndex=2 Nodes=n[01-07] BlockSize=8
"""
YAML_TREE = """\
- topology: by-switch
  cluster_default: false
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: n[01-02]
      - switch: s2
        nodes: "n[03-04],n05"  # one more
"""
YAML_BLOCKS = """\
- topology: by-rack
  cluster_default: true
  block:
    block_sizes:
      - 4
      - 8
    blocks:
      - block: b1
        nodes: n[01-04]
      - block: b2
        nodes: n[05-07]
"""
YAML_FLAT = "- topology: none\n  flat: true\n"


@pytest.mark.parametrize(
    "text", [SCONTROL_TREE, "$ cat topology.yaml\n---\n" + YAML_TREE, YAML_FLAT + YAML_TREE]
)
def test_slurm_trees(text):
    fabric = ic.read_fabric(text)
    assert (fabric.endpoints_per_leaf, fabric.spines) == ({"s1": 2, "s2": 3}, 1)
    assert (fabric.endpoints, fabric.health) == (5, "unknown")
    assert "several leaves" not in str(fabric)


@pytest.mark.parametrize("text", [SCONTROL_BLOCKS, YAML_BLOCKS, YAML_TREE + YAML_BLOCKS])
def test_slurm_blocks(text):
    fabric = ic.read_fabric(text)
    assert (fabric.blocks, fabric.endpoints) == ({"b1": 4, "b2": 3}, 7)
    with pytest.raises(ic.InputError, match="domain_gpus"):
        fabric.attach(ic.Cluster("gb200-nvl72", 4))


def test_caveats_name_the_topology_that_is_read_and_the_small_blocks():
    caveats = ic.read_fabric(YAML_TREE + YAML_BLOCKS).caveats
    assert noted(caveats, "fabric-dump", "'by-rack'")
    assert noted(caveats, "fabric-dump", "1 block, b2.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WHOLE + WHOLE, "listed twice"),
        (WHOLE.replace("106.25", "99", 1), "Line 2.*known rate"),
        (WHOLE.partition("\n")[2], "Line 1.*no heading"),
        (port_list(SHORT)[:-20], "cut or edited"),
        ("SwitchName=top Level=1 Nodes=n[1-4]\n", "Line 1.*cut"),
        (SCONTROL_TREE + SCONTROL_BLOCKS, "Line 4.*both"),
        ("BlockName=a Nodes=n[1-999999999]\n", "2,000,000"),
        (YAML_FLAT, "no tree or block"),
        (YAML_TREE.replace("n[01-02]", "[a, b]"), "Line 8.*one value"),
        (YAML_TREE.replace('n05"', "n05"), r"Line \d+.*garbled"),
        (YAML_TREE.replace("n[01-02]", "n[1-999999999]"), "Line 7.*2,000,000"),
        ("- topology: " + "[" * 100_000 + "\n", "nested"),
        ("- topology: &a x\n  tree: *a\n", "Line 2.*aliases"),
        (YAML_TREE * 10_000, "1,000,000"),
    ],
    ids=lambda value: value[-12:],
)
def test_a_bad_dump_is_refused_quickly(text, message):
    started = time.process_time()
    with pytest.raises(ic.InputError, match=message):
        ic.read_fabric(text)
    assert time.process_time() - started < 5


def test_a_slurm_range_may_outgrow_its_padding():
    assert ic.read_fabric("SwitchName=a Nodes=n[01-128]\n").endpoints == 128


@pytest.mark.parametrize("slower", ["2x NDR", "4x HDR"])
@pytest.mark.parametrize("leaves", range(9))
def test_however_many_uplinks_are_slow_all_are_found(leaves, slower):
    def as_run(line):
        is_slow = "spine" in line and any(f"'leaf{leaf}'" in line for leaf in range(leaves))
        return line.replace("4x NDR", slower) if is_slow else line

    text = "\n".join(map(as_run, port_list(cables([[2, 2]] * 8)).splitlines()))
    assert len(ic.read_fabric(text).degraded_links) == 4 * leaves


@pytest.mark.parametrize("leaves", range(8))
@pytest.mark.parametrize("left", [[2, 1], [1, 1]])
def test_however_many_leaves_lack_an_uplink_one_whole_leaf_shows_it(leaves, left):
    fabric = ic.read_fabric(port_list(cables([left] * leaves + [[2, 2]] * (8 - leaves))))
    assert sum(fabric.missing_uplinks.values()) == leaves * (4 - sum(left))


@pytest.mark.parametrize("nodes", ['"a[1-4] b[1-8]"', '"a[1-2, 3-4],  b[1-8] "', "a[1-4], b[1-8]"])
def test_slurm_parts_a_list_at_blanks(nodes):
    assert ic.read_fabric(f"SwitchName=s Nodes={nodes} LinkSpeed=400\n").hosts == 12


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("SwitchName=s Nodes=a[1-4] b[1-8]\n", "blank-in-list"),
        ("SwitchName=s Nodes=a[1-4]\nInclude /etc/slurm/rack2.conf\n", "include-not-read"),
    ],
)
def test_no_part_of_slurms_file_is_dropped_silently(text, code):
    with refused(code):
        ic.read_fabric(text)


def test_the_page_lists_every_leaf():
    explorer = ic.widgets.site_fabric(source=port_list(cables([[1, 1]] * 30)))
    assert all(f">leaf{leaf}<" in explorer.view.details for leaf in range(30))
