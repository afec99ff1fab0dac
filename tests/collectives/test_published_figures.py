"""Bus bandwidths in GB/s from `measurements/more/`, and how the range follows the evidence."""

import math

import pytest

import icmodel as ic
from tests.notes import noted, refused

TUNED = "NCCL_ALGO=Ring NCCL_IB_QPS_PER_CONNECTION=2"


def b200(nodes, settings=None, *, name="all_reduce", size="32 GiB"):
    return ic.collective(name, size, ic.Cluster("dgx-b200", nodes), settings=settings).busbw / 1e9


@pytest.mark.parametrize(
    ("nodes", "settings", "measured", "tolerance"),
    [
        (4, "NCCL_ALGO=CollnetDirect", 570, 0.1),  # between two clusters' 542 and 606
        (64, "NCCL_ALGO=CollnetDirect", 545, 0.05),
        (4, "NCCL_ALGO=Tree", 190, 0.07),
        (4, "NCCL_ALGO=NVLSTree", 280, 0.07),
        (4, None, 333, 0.07),
        (4, TUNED, 389, 0.03),
        (64, TUNED, 385, 0.07),
    ],
)
def test_together_all_reduce(nodes, settings, measured, tolerance):
    assert b200(nodes, settings) == pytest.approx(measured, rel=tolerance)


@pytest.mark.parametrize(("nodes", "measured"), [(4, 43), (8, 26), (16, 16), (64, 16)])
def test_together_send_receive_loses_channels_with_scale(nodes, measured):
    assert b200(nodes, name="send_recv", size="1 GiB") == pytest.approx(measured, rel=0.15)


def test_a_send_at_scale_is_limited_by_its_channel():
    result = ic.collective("send_recv", "1 GiB", ic.Cluster("dgx-b300", 36))
    assert result.bottleneck == "NCCL's channels"


def test_a_smaller_machine_does_not_keep_the_servers_sockets():
    server = ic.node("pcie-rtx-pro-6000")
    in_the_server = ic.all_reduce("1 GiB", ic.Cluster(server, gpus_per_node=2))
    assert ic.all_reduce("1 GiB", ic.Cluster(server.replace(gpus=2))).time == in_the_server.time
    assert server.replace(sockets=1).numa_nodes is None
    with refused("more-sockets-than-gpus"):
        server.replace(gpus=2, numa_nodes=8)


@pytest.mark.parametrize(
    ("node", "cards", "settings", "measured"),
    [
        ("pcie-rtx-pro-6000", 4, None, 13.2),
        ("pcie-rtx-pro-6000", 4, "NCCL_P2P_LEVEL=SYS", 39.5),
        ("pcie-rtx-pro-6000-switched", 8, None, 46.5),
    ],
)
def test_rtx_pro_6000_by_its_wiring(node, cards, settings, measured):
    result = ic.all_reduce("4 GiB", ic.Cluster(node, gpus_per_node=cards), settings=settings)
    assert result.busbw / 1e9 == pytest.approx(measured, rel=0.1)


def test_tcpxo_is_not_plain_tcp():
    # Not fitted: lessizzmore/create-a3mega-ztan-fork/ztan-NCCL-test-result@02dd8f4.
    result = ic.all_reduce("8 GiB", ic.Cluster("a3-megagpu-8g", 2))
    assert result.busbw / 1e9 == pytest.approx(338.8, rel=0.1)


@pytest.mark.parametrize(
    "cluster", [ic.Cluster("dgx-h100", 4, network="tcp-100"), ic.Cluster("hgx-h100-4gpu", 4)]
)
def test_ll128_is_off_where_the_nic_is_beyond_a_pcie_switch(cluster):
    sizes = [2**power for power in range(10, 31)]
    assert "LL128" in ic.all_reduce(sizes, ic.Cluster("dgx-h100", 4)).protocol
    assert "LL128" not in ic.all_reduce(sizes, cluster).protocol


@pytest.mark.parametrize(
    ("name", "cluster", "advice"),
    [
        ("all_reduce", ic.Cluster("pcie-rtx-pro-6000", gpus_per_node=4), "NCCL_P2P_LEVEL=SYS"),
        ("send_recv", ic.Cluster("dgx-b200", 16), "NCCL_NCHANNELS_PER_NET_PEER"),
    ],
)
def test_a_caveat_says_where_the_librarys_choice_decides(name, cluster, advice):
    assert advice in " ".join(ic.collective(name, "8 GiB", cluster).caveats)


def test_a_caveat_says_that_the_library_may_choose_a_ring():
    result = ic.all_reduce("8 GiB", ic.Cluster("dgx-a100", 2, nics_per_node=1))
    assert noted(result.caveats, "ring-may-be-chosen", field="algorithm")


def upper_spread(cluster):
    result = ic.all_reduce("8 GiB", cluster)
    return math.log(result.interval[1] / result.time)


def test_the_range_widens_with_each_doubling_beyond_what_was_measured():
    measured = upper_spread(ic.Cluster("dgx-h100", 64))
    assert upper_spread(ic.Cluster("dgx-h100", 4)) == pytest.approx(measured)
    four_doublings = math.hypot(measured, 4 * 0.08)
    assert upper_spread(ic.Cluster("dgx-h100", 1024)) == pytest.approx(four_doublings)


@pytest.mark.parametrize(
    ("measured", "unmeasured"),
    [
        (ic.Cluster("dgx-h100"), ic.Cluster("hgx-h800")),
        (ic.Cluster("hgx-h800"), ic.Cluster("atlas-800t-a2")),
        (ic.Cluster("dgx-h100", 2), ic.Cluster("dgx-h100", 2, network="tcp-100")),
        (ic.Cluster("dgx-h100", 2), ic.Cluster("a3-megagpu-8g", 2)),
        (ic.Cluster("dgx-h100", 64), ic.Cluster("dgx-h100", 64, oversubscription=3)),
        (ic.Cluster("gb200-nvl72", 36), ic.Cluster("gb200-nvl72", 360)),
    ],
)
def test_the_range_is_wider_where_evidence_is_thinner(measured, unmeasured):
    assert upper_spread(unmeasured) > upper_spread(measured) + 0.02
