import numpy as np
import pytest
import sympy

import icmodel as ic
from icmodel.formulas.networks import split_ecmp_throughput
from tests.network.explanations import OWN_NETWORK, replayed
from tests.notes import codes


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
        flow = ic.connection(f"roce-{row['rate_Gbps_per_dir']}", distance=int(row["cable_m"]))
        assert flow.buffer == int(row["value"])


def test_long_links():
    far = ic.connection("ib-ndr", distance="99 km", window="1 MB")  # 1 ms there and back
    assert far.bandwidth == pytest.approx(1e9, rel=0.01)
    assert far.buffer == pytest.approx(50e6, rel=0.001)


def test_go_back_n_against_a_simulation():
    lossy = ic.connection("roce-400", loss_rate=0.01, window=20 * 4096)
    clean = ic.connection("roce-400", window=20 * 4096)
    attempts = np.random.default_rng(0).geometric(0.99, 400_000)
    packets_sent = 1 + 20 * (attempts - 1)  # each failed attempt wastes the window
    assert lossy.bandwidth / clean.bandwidth == pytest.approx(1 / packets_sent.mean(), rel=0.01)


def test_a_connection_is_explained_from_the_data_sheet():
    flow = ic.connection("ib-qdr", hops=2, distance="19.8 km", window=40_960, loss_rate=0.1)
    latency = (2.471 + 2 * 0.298 + 100) * 1e-6
    payload_rate = 4e9 * 4096 / 4122
    windowed = 40_960 / (2 * latency)
    by_hand = {
        "Data rate of ib-qdr": 4e9,
        "Latency of InfiniBand": latency,
        "Credit buffer": 4e9 * 200e-6 + 2 * 4122,
        "Payload's share on InfiniBand": 4096 / 4122,
        "Rate of the payload": payload_rate,
        "Round trip": 2 * latency,
        "Bytes that fill the path": payload_rate * 2 * latency,
        "Bytes in flight": 40_960,
        "Rate that the window allows": windowed,
        "Share that is not sent again (go-back-N)": 0.9 / (0.9 + 0.1 * 10),
        "Rate after losses": windowed * 9 / 19,
    }
    steps = replayed(flow)
    assert len(steps) == 8
    assert steps == pytest.approx({title: by_hand[title] for title in steps})
    assert flow.explain().value == flow.bandwidth == flow.explain().steps[-1].value


def test_tcp_under_loss_follows_mathis():
    flow = ic.connection("tcp-100", loss_rate=0.01)
    assert replayed(flow)["Congestion window"] == pytest.approx(12.2 * 1460)
    assert flow.bandwidth == pytest.approx(12.2 * 1460 / (2 * flow.latency))


@pytest.mark.parametrize("link", ["ib-ndr", "roce-400", "roce-32", "tcp-100"])
@pytest.mark.parametrize(
    "path",
    [
        {},
        {"hops": 0, "distance": 0},
        {"loss_rate": [0, 1e-4, 1]},
        {"distance": ["5 m", "5 km"], "window": "1 MB"},
    ],
)
def test_a_connections_last_step_is_its_bandwidth(link, path):
    flow = ic.connection(link, **path)
    *_, last = replayed(flow).values()
    assert np.array_equal(last, flow.bandwidth)


@pytest.mark.parametrize("path", [{"distance": [1, 2]}, {"loss_rate": [0, 0]}, {"window": [1, 2]}])
def test_arrays_broadcast(path):
    assert ic.connection("ib-ndr", **path).bandwidth.shape == (2,)


def test_a_network_of_the_users_own_family():
    flow = ic.connection(OWN_NETWORK, hops=3, distance="198 m")
    assert flow.latency == pytest.approx((1 + 3 * 0.5 + 1) * 1e-6)
    assert replayed(flow)["Rate of the payload"] == pytest.approx(50e9 * 4096 / 4200)
    assert flow.buffer is None
    assert codes(flow.caveats) == {"link-estimated"}
    assert "Ultra Ethernet" in flow.caveats[0]
    lossless = OWN_NETWORK.replace(family=OWN_NETWORK.family.replace(lossless=True))
    assert ic.connection(lossless).buffer == ic.connection("roce-400").buffer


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
    random = np.random.default_rng(1)
    loads = random.multinomial(flows * pairs, [1 / uplinks] * uplinks, (4000, leaves)) / pairs
    carried = np.minimum(loads, 1).sum(axis=2)
    busiest = np.maximum(loads.max(axis=(1, 2)), 1)
    result = ic.route(flows, uplinks, queue_pairs=pairs, leaves=leaves)
    assert result.mean_throughput == pytest.approx(carried.mean() / flows, rel=0.02)
    assert result.slowest_flow == pytest.approx(1 / busiest.mean(), rel=0.03)


@pytest.mark.parametrize(
    ("settings", "by_hand"),
    [
        ({"routing": "adaptive"}, [1, 1]),
        ({"local_share": 1}, [1, 1]),
        # Two of the flows cross, and take the same uplink half of the time.
        ({}, [3 / 4, 1 / 1.5, 7 / 8]),
        # Of 16 ways to hash four queue pairs, 2 fill one uplink, 8 go 3 to 1, and 6 go evenly.
        ({"queue_pairs": 2}, [(1 + 6 + 6) / 16, 2 / ((8 + 24 + 12) / 16), 29 / 32]),
    ],
)
def test_routing_explains_the_formula_that_ran(settings, by_hand):
    result = ic.route(4, 2, **({"local_share": 0.5} | settings))
    assert list(replayed(result).values()) == pytest.approx(by_hand)
    assert result.explain().value == result.mean_throughput


def test_the_sum_shown_for_queue_pairs_is_the_one_computed():
    symbols = dict(zip(sympy.symbols("F U Q"), (6, 5, 4), strict=True))
    shown = split_ecmp_throughput.equation().rhs.subs(symbols).doit()
    assert float(shown) == pytest.approx(ic.route(6, 5, queue_pairs=4).mean_throughput)


def test_published_60_and_95_percent():
    goodput = ic.connection("roce-400").goodput
    hashed = ic.route(64, 64)
    sprayed = ic.route(64, 64, routing="adaptive")
    assert hashed.mean_throughput * goodput == pytest.approx(0.60, rel=0.05)
    assert sprayed.mean_throughput * goodput == pytest.approx(0.95, rel=0.05)


def test_local_traffic_spares_the_uplinks():
    assert ic.route(32, 32, local_share=0.75).slowest_flow == ic.route(8, 32).slowest_flow
