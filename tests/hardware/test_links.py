import pytest

import icmodel as ic

PCIE_5 = 0.8 * 16 * 32e9 * 128 / 130 / 8  # bytes/s of a copy


@pytest.mark.parametrize(("link", "rate"), [("nvlink4", PCIE_5), ("pcie4", PCIE_5 / 2)])
def test_host_memory_is_reached_over_pcie(link, rate):
    assert ic.transfer_time("100 GB", link, via_host=True) == pytest.approx(
        1e11 / rate / (22 / 25.2), rel=0.005
    )


def test_tcp_has_one_rate_everywhere():
    rates = [
        1e12 / ic.transfer_time(1e12, "tcp-100"),
        ic.link("tcp-100").effective_bandwidth,
        ic.connection("tcp-100").bandwidth,
        ic.all_reduce(1e12, ic.Cluster("dgx-h100", 4, gpus_per_node=1, network="tcp-100")).busbw,
    ]
    assert rates == pytest.approx([3.2e9] * 4, rel=0.01)
