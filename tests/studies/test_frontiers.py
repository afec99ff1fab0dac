"""Clusters' serving frontiers, and the speeds at which one is the cheaper."""

import polars as pl
import pytest

import icmodel as ic
from icmodel.studies.frontiers import clear_spans
from tests.notes import refused

H100 = ic.Cluster("dgx-h100")
L40S = ic.Cluster("pcie-l40s")
JOB = {"input_len": 2048, "output_len": 512, "precision": "fp8"}
HOURS = 5 * 365 * 24


def frontiers(clusters, **options):
    return ic.studies.serving_frontiers("llama3-70b", clusters, **JOB | options)


def test_the_marked_row_meets_the_target_and_costs_its_rent():
    frame = frontiers({"a": H100}, max_time_per_token="25 ms", gpu_hour_prices={"a": 2.5})
    [row] = frame.filter("at_target").to_dicts()
    deployment = ic.Deployment.from_row(row)
    lengths = {"input_len": 2048, "output_len": 512}
    served = ic.inference("llama3-70b", H100, deployment, batch=row["batch"], **lengths)
    assert 0.023 < served.time_per_token <= 0.025
    # Eight GPUs cost $20 an hour.
    millions_an_hour = served.tokens_per_second * 3600 / 1e6
    assert row["cost_per_million_tokens"] == pytest.approx(20 / millions_an_hour, rel=1e-5)
    meeting = frame.filter(pl.col("time_per_token") <= 0.025)
    assert meeting["cost_per_million_tokens"].min() == row["cost_per_million_tokens"]
    assert frame["time_per_token"].max() > 0.025
    assert frame["time_per_token"].is_sorted(descending=True)
    assert frame["cost_per_million_tokens"].is_sorted()


def test_a_bought_server_costs_its_quote_and_its_electricity():
    server = ic.Cluster(ic.node("dgx-h100").replace(power=10_000))
    terms = {"years": 5, "electricity": 0.2, "pue": 1.5}
    frame = frontiers({"a": server}, prices={"dgx-h100": 8 * HOURS}, **terms)
    # $1 for each GPU-hour of the purchase, and 15 kW at $0.20 over eight GPUs.
    assert frame["gpu_hour_price"][0] == pytest.approx(1 + 3 / 8, rel=1e-3)


@pytest.mark.parametrize(
    "cluster",
    [ic.Cluster("dgx-h100", 2), ic.Cluster("gb200-nvl72", 2), ic.Cluster("p5en.48xlarge")],
    ids=["with a network", "part of a rack", "rented"],
)
def test_listed_prices_give_the_costs_of_the_search(cluster):
    own = ic.search_deployments("llama3-70b", cluster, **JOB)["cost_per_million_tokens"]
    costs = frontiers({"a": cluster})["cost_per_million_tokens"]
    assert costs.to_list() == pytest.approx(own.to_list())


def test_a_cluster_that_is_too_slow_or_too_small_keeps_its_place():
    # 70 GB of weights take 10 ms to read on eight L40S, and do not fit on two cards of 24 GB.
    clusters = {"small": ic.Cluster("pcie-rtx3090"), "slow": L40S, "fast": H100}
    frame = frontiers(clusters, max_time_per_token="10 ms")
    assert frame.filter("at_target")["name"].to_list() == ["fast"]
    assert frame.filter(name="slow").height > 5
    assert "meets the target" in frame.filter(name="slow")["problem"][0]
    [small] = frame.filter(name="small").to_dicts()
    assert small["batch"] is None
    assert "fits on 2 GPUs" in small["problem"]


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"gpu_hour_prices": {"b": 2}}, refused(match="gpu_hour_prices")),
        ({"gpu_hour_prices": 2}, refused("not-by-name", field="gpu_hour_prices")),
        ({"max_time_per_token": 0}, refused(match="max_time_per_token")),
        ({"max_time_to_first_token": "1 ms"}, refused("too-slow", "^a: ")),
    ],
)
def test_refusals(options, refusal):
    with refusal:
        frontiers({"a": H100}, **options)


def curve(costs_by_speed):
    return pl.DataFrame(
        {
            "tokens_per_second_per_user": list(costs_by_speed),
            "cost_per_million_tokens": list(costs_by_speed.values()),
        },
        strict=False,
    ).cast(pl.Float64)


def assert_spans(first, second, expected):
    spans = clear_spans(curve(first), curve(second), 0.25)
    assert [span.first_is_cheaper for span in spans] == [each[2] for each in expected]
    for span, (low, high, _) in zip(spans, expected, strict=True):
        assert span[:2] == pytest.approx((low, high), rel=0.01)


def test_a_crossing_has_a_tie_on_either_side():
    # A flat 40 against a cost equal to the speed: clear below 40 / 1.25, and above 40 x 1.25.
    assert_spans({10: 40, 100: 40}, {10: 10, 100: 100}, [(10, 32, False), (50, 100, True)])


def test_costs_within_the_error_are_a_tie():
    assert_spans({10: 1, 100: 10}, {10: 1.2, 100: 12}, [])


def test_speeds_that_only_one_reaches_are_its_own_if_they_are_beyond_the_error():
    assert_spans({10: 1, 200: 1}, {10: 1, 100: 1}, [(100, 200, True)])
    assert_spans({10: 1, 110: 1}, {10: 1, 100: 1}, [])


def test_a_step_of_one_frontier_neither_makes_nor_splits_a_span():
    flat = {10: 2, 100: 2}
    assert_spans({10: 2, 40: 2, 41: 1, 43: 1, 44: 2, 100: 2}, flat, [])
    assert_spans({10: 1, 40: 1, 41: 2, 43: 2, 44: 1, 100: 1}, flat, [(10, 100, True)])


def test_frontiers_may_cross_twice():
    # The first costs 1,000 over the speed up to 100, and a tenth of the speed from there.
    expected = [(10, 40, False), (62.5, 160, True), (250, 1000, False)]
    assert_spans({10: 100, 100: 10, 1000: 100}, {10: 20, 1000: 20}, expected)
