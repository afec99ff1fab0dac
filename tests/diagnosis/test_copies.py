"""Matrices of copies: lost peer access, bridges, and links to the host."""

import pytest

import icmodel as ic
from tests.notes import noted


def rows(gpus, cell, diagonal):
    lines = [" ".join(map(str, range(gpus)))]
    for row in range(gpus):
        cells = [diagonal if row == column else cell({row, column}) for column in range(gpus)]
        lines.append(f"{row} {' '.join(cells)}")
    return "\n".join(lines) + "\n"


def p2p(gpus, rate, barred=lambda pair: False, mode="Enabled"):
    access = rows(gpus, lambda pair: "0" if barred(pair) else "1", "1")
    rates = rows(gpus, lambda pair: f"{rate(pair):.2f}", "900.00")
    title = f"Unidirectional P2P={mode} Bandwidth Matrix (GB/s)"
    return f"P2P Connectivity Matrix\nD\\D {access}{title}\nD\\D {rates}"


def nvbandwidth(gpus, cell):
    title = "memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)"
    return f"Running device_to_device_memcpy_read_ce.\n{title}\n{rows(gpus, cell, 'N/A')}"


def diagnose(log, node):
    return ic.diagnose(log, ic.Cluster(node))


@pytest.mark.parametrize("node", ["dgx-h100", "hgx-h100-4gpu", "pcie-h100-nvl-bridged"])
def test_linked_gpus_without_any_access_are_degraded(node):
    result = diagnose(p2p(4, lambda pair: 37, lambda pair: True), node)
    assert (result.verdict, result.causes[0].name) == ("degraded", "no peer-to-peer")
    assert "no GPU has peer access" in result.causes[0].evidence


def test_the_gpu_that_lost_access_is_named():
    log = p2p(4, lambda pair: 37 if 3 in pair else 370, lambda pair: 3 in pair)
    result = diagnose(log, "dgx-h100")
    assert (result.verdict, result.measured) == ("degraded", pytest.approx(37e9))
    assert "to or from GPU 3" in result.causes[0].evidence


@pytest.mark.parametrize("cell", ["N/A", "0.00"])
def test_a_linked_gpu_that_copied_nothing_is_degraded(cell):
    result = diagnose(nvbandwidth(4, lambda pair: cell if 3 in pair else "370.00"), "dgx-h100")
    assert result.summary == "degraded: no peer access to or from GPU 3"
    assert (result.efficiency, result.measured, result.explain().value) == (0, 0, 0)
    assert result.causes[0].name == "no peer-to-peer"
    assert ic.charts.diagnosis(result).to_json()


def crosses_sockets(pair):
    return min(pair) < 4 <= max(pair)


@pytest.mark.parametrize(
    ("log", "node"),
    [
        (p2p(4, lambda pair: 37, lambda pair: True, mode="Disabled"), "dgx-h100"),
        (p2p(4, lambda pair: 11, lambda pair: True), "pcie-rtx4090"),
        (p2p(8, lambda pair: 4 if crosses_sockets(pair) else 25, crosses_sockets), "pcie-l40s"),
        (p2p(8, lambda pair: 9 if crosses_sockets(pair) else 48, crosses_sockets), "dgx-1-v100"),
        (nvbandwidth(8, lambda pair: "N/A" if crosses_sockets(pair) else "25.00"), "pcie-l40s"),
    ],
    ids=["disabled", "geforce", "sockets", "partial mesh", "nvbandwidth"],
)
def test_pairs_that_need_no_access_are_not_accused(log, node):
    assert diagnose(log, node).verdict == "healthy"


@pytest.mark.parametrize(
    ("gpus", "bridges", "verdict"),
    [
        (4, [{0, 1}, {2, 3}], "healthy"),
        (4, [{0, 2}, {1, 3}], "healthy"),
        (3, [{1, 2}], "healthy"),
        (4, [{0, 2}], "degraded"),
    ],
)
def test_bridges_join_any_numbers(gpus, bridges, verdict):
    log = p2p(gpus, lambda pair: 260 if pair in bridges else 45)
    assert diagnose(log, "pcie-h100-nvl-bridged").verdict == verdict


def test_cards_without_a_partner_beside_linked_ones_are_in_doubt():
    result = diagnose(p2p(4, lambda pair: 270 if pair == {0, 1} else 22), "pcie-a100")
    assert result.verdict == "inconclusive"
    assert noted(result.caveats[:1], "no-linked-partner", "GPUs 2 and 3")


@pytest.mark.parametrize("node", ["pcie-h200-nvl", "pcie-h200-nvl-bridged"])
def test_links_that_the_node_lacks_are_not_judged(node):
    result = diagnose(p2p(4, lambda pair: 130), node)
    assert result.verdict == "healthy"
    assert result.caveats[-1].code == "links-not-judged"


@pytest.mark.parametrize("node", ["gh200-4gpu", "gb200-nvl72", "gb300-nvl72"])
@pytest.mark.parametrize(
    ("rate", "verdict"),
    [(420, "healthy"), (190, "healthy"), (85, "inconclusive"), (45, "degraded")],
)
def test_grace_copies_over_its_own_link(node, rate, verdict):
    run = ic.Benchmark("host_to_device", ["1 GB"], [1 / rate], pairs=((0, 0),))
    result = diagnose(run, node)
    assert result.verdict == verdict
    assert not any("PCIe" in cause.name for cause in result.causes)
