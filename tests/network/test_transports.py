import numpy as np
import pytest

import icmodel as ic


@pytest.mark.parametrize(
    ("link", "hops", "us"),
    [("ib-ndr", 1, 2.8), ("ib-ndr", 3, 3.7), ("roce-400", 1, 3.6), ("roce-400", 3, 5.6)],
)
def test_deepseek_table_5(link, hops, us):
    assert ic.connection(link, hops=hops).latency == pytest.approx(us * 1e-6, rel=0.002)


@pytest.mark.parametrize(
    ("link", "mtu", "goodput"),
    [
        ("ib-ndr", None, 4096 / 4122),
        ("roce-400", 1500, 1024 / 1106),
        ("roce-400", 9000, 4096 / 4178),
        ("rocev1-100", 1500, 1024 / 1118),
        ("tcp-100", 9000, 8960 / 9038),
        ("iwarp-100", 1500, 1440 / 1538),
    ],
)
def test_goodput(link, mtu, goodput):
    assert ic.connection(link, mtu=mtu).goodput == pytest.approx(goodput)


def test_sn5600_pfc_headroom(shared_rows):
    rows = [row for row in shared_rows("hardware/protocols.csv") if row["subject"] == "SN5600"]
    assert len(rows) == 12
    for row in rows:
        assert ic.connection(
            f"roce-{row['rate_Gbps_per_dir']}", distance=int(row["cable_m"])
        ).buffer == int(row["value"])


def test_long_links():
    far = ic.connection("ib-ndr", distance=99_000, window="1 MB")  # 1 ms there and back
    assert far.bandwidth == pytest.approx(1e9, rel=0.01)
    assert far.buffer == pytest.approx(50e6, rel=0.001)


def test_go_back_n_against_a_simulation():
    flow = ic.connection("roce-400", loss_rate=0.01, window=20 * 4096)
    attempts = np.random.default_rng(0).geometric(
        0.99, 400_000
    )  # each failed one wastes the window
    assert flow.bandwidth / ic.connection("roce-400", window=20 * 4096).bandwidth == pytest.approx(
        1 / np.mean(1 + 20 * (attempts - 1)), rel=0.01
    )


@pytest.mark.parametrize(
    ("flows", "uplinks", "pairs", "leaves"),
    [
        (2, 2, 1, 1),
        (8, 4, 1, 1),
        (32, 32, 1, 1),
        (32, 32, 4, 1),
        (8, 32, 2, 1),
        (48, 16, 16, 1),
        (32, 32, 2, 16),
        (1000, 8, 64, 1),
    ],
)
def test_ecmp_against_monte_carlo(flows, uplinks, pairs, leaves):
    loads = (
        np.random.default_rng(1).multinomial(flows * pairs, [1 / uplinks] * uplinks, (4000, leaves))
        / pairs
    )
    result = ic.route(flows, uplinks, queue_pairs=pairs, leaves=leaves)
    assert result.mean_throughput == pytest.approx(
        np.minimum(loads, 1).sum(axis=2).mean() / flows, rel=0.02
    )
    assert result.slowest_flow == pytest.approx(
        1 / np.maximum(loads.max(axis=(1, 2)), 1).mean(), rel=0.03
    )


def test_published_60_and_95_percent():
    goodput = ic.connection("roce-400").goodput
    assert ic.route(64, 64).mean_throughput * goodput == pytest.approx(0.60, rel=0.05)
    assert ic.route(64, 64, routing="adaptive").mean_throughput * goodput == pytest.approx(
        0.95, rel=0.05
    )


def test_local_traffic_spares_the_uplinks():
    assert ic.route(32, 32, local_share=0.75).slowest_flow == ic.route(8, 32).slowest_flow
