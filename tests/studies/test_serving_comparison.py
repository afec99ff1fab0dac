"""Clusters compared for serving: the frame, its odds and its report."""

import io
import re

import polars as pl
import pytest

import icmodel as ic
from tests.notes import refused, shown_caveats

H100 = ic.Cluster("dgx-h100")
CLUSTERS = {"H100": H100, "H200": ic.Cluster("dgx-h200"), "L40S": ic.Cluster("pcie-l40s")}
JOB = {"input_len": 1024, "output_len": 256, "max_time_per_token": 0.02}


def compare(clusters=CLUSTERS, **more):
    return ic.compare("llama3-70b", clusters, **JOB | more)


def odds(clusters=CLUSTERS, **more):
    return ic.sensitivity("llama3-70b", clusters, **JOB | more)


def test_a_bought_cluster_costs_its_purchase_and_electricity():
    row = compare({"ours": H100}, prices={"dgx-h100": 300_000}, front_end_per_node=20_000, years=4)
    per_hour = 320_000 / (4 * 8760) + ic.node("dgx-h100").power / 1000 * 1.3 * 0.10
    millions_per_hour = row["tokens_per_second"].item() * 3600 / 1e6
    assert row["cost_per_million_tokens"].item() == pytest.approx(
        per_hour / millions_per_hour, rel=1e-3
    )


def test_a_row_is_a_deployment_at_the_users_rent():
    row = compare(gpu_hour_prices={"H100": 2.5})[0]
    lengths = {"input_len": 1024, "output_len": 256}
    deployment = ic.Deployment.from_row(row)
    served = ic.inference("llama3-70b", H100, deployment, batch=row["batch"].item(), **lengths)
    assert served.time_per_token <= 0.02
    cost = 8 * 2.5 / (served.tokens_per_second * 3600 / 1e6)
    assert row.select("capital_cost", "cost_per_million_tokens").row(0) == pytest.approx((0, cost))


def test_networks_and_parts_of_racks_cost_what_they_do_on_a_frontier():
    clusters = {"two": H100.replace(nodes=2), "half a rack": ic.Cluster("gb200-nvl72", 9)}
    at_target = ic.studies.serving_frontiers("llama3-70b", clusters, **JOB).filter("at_target")
    column = "cost_per_million_tokens"
    assert compare(clusters)[column].to_list() == pytest.approx(at_target[column].to_list())


def test_a_cluster_that_is_too_slow_says_why_also_as_csv():
    read_back = pl.read_csv(io.StringIO(compare().write_csv()))
    slow = read_back.filter(name="L40S").row(0, named=True)
    assert (slow["tokens_per_second"], slow["cost_per_million_tokens"]) == (0, float("inf"))
    reason, *_ = shown_caveats("llama3-70b", CLUSTERS, **JOB)["L40S"]
    assert reason.code == "too-slow"
    assert slow["caveats"].startswith(reason)


@pytest.mark.parametrize(
    ("more", "refusal"),
    [
        ({"seq_len": 4096}, refused("job-unclear", "seq_len, input_len, output_len")),
        ({"output_len": None}, refused("job-unclear", r" input_len\.$")),
        ({"salary": 1e5}, refused("not-for-serving", field="salary")),
        ({"stack": "megatron"}, refused("unknown-name", "'stack'")),
        ({"gpu_hour_prices": {"B200": 3}}, refused(match="gpu_hour_prices")),
        ({"max_time_per_token": "1 ms"}, refused("too-slow")),
    ],
)
def test_refusals(more, refusal):
    with refusal:
        compare(**more)


def test_at_a_flipping_speed_a_new_search_finds_two_costs_equal():
    rents = {"H100": 2, "H200": 2.6}
    pair = {name: CLUSTERS[name] for name in rents}
    drivers = odds(pair, gpu_hour_prices=rents, ranges={"gpu_speed": (0.5, 2)}).drivers
    speed = drivers.filter(input="the speed of h100-sxm")["flips_at"].item()
    # All work takes 1 / speed as long: the target is that much looser, and an hour does more.
    h100 = compare({"H100": H100}, max_time_per_token=0.02 * speed, gpu_hour_prices={"H100": 2})
    h200 = compare(pair, gpu_hour_prices=rents)[1]
    column = "cost_per_million_tokens"
    assert h100[column].item() / speed == pytest.approx(h200[column].item(), rel=0.02)


def test_the_same_server_for_less_is_sure_to_be_cheaper_and_no_faster():
    result = odds({"a": H100, "b": H100}, gpu_hour_prices={"a": 2, "b": 2.02})
    assert result.chances.rows() == [("a", 1, 0.5, 1), ("b", 0, 0.5, 1)]


def test_a_cluster_near_its_top_speed_may_miss_the_target():
    top = ic.search_deployments("llama3-70b", H100, input_len=1024, output_len=256)
    barely = top["time_per_token"].min() * 1.01
    pair = {"H100": H100, "B200": ic.Cluster("dgx-b200")}
    result = odds(pair, max_time_per_token=barely, gpu_hour_prices={"H100": 0.001, "B200": 5})
    assert 0.35 < result.chances["cheapest"][0] < 0.7  # about half of its speeds are too slow


def test_the_report_names_the_job_and_the_cluster_that_cannot_do_it():
    page = ic.charts.report("llama3-70b", CLUSTERS, **JOB)
    assert re.search(r"1,024 tokens\D+256\D+50 tokens", page)
    assert "The job is beyond L40S" in page
    assert "Network staff" not in page


def test_nobody_wins_a_draw_in_which_all_miss_the_target():
    fastest = ic.search_deployments("llama3-70b", H100, input_len=1024, output_len=256)[-1]
    # The speed is drawn evenly in its logarithm, and half of that range is too slow.
    job = {
        "max_time_per_token": 2 * fastest["time_per_token"].item(),
        "ranges": {"gpu_speed": (0.25, 1)},
        "gpu_hour_prices": {"rent": 30},
    }
    clusters = {"buy": H100, "rent": H100}
    buy, rent = odds(clusters, **job).chances.iter_rows(named=True)
    assert buy["meets_targets"] == rent["meets_targets"] == pytest.approx(0.5, abs=0.04)
    assert (buy["cheapest"], rent["cheapest"]) == (buy["meets_targets"], 0)
    page = ic.charts.report("llama3-70b", clusters, **JOB | job)
    assert "The chance that buy misses the latency targets is" in page
    assert "Choose buy" not in page


def test_no_user_is_admitted_who_would_only_wait():
    clusters = {"MI": ic.Cluster("mi300x-8gpu")}
    job = {"input_len": 2048, "output_len": 512, "max_time_per_token": "25 ms"}
    free, limited = (compare(clusters, **job, max_time_to_first_token=s) for s in (None, 1.5))
    assert free["tokens_per_second"].item() == pytest.approx(limited["tokens_per_second"].item())
    assert free["batch"].item() < 1.15 * limited["batch"].item()  # a step of the batches tried


def test_the_report_opens_with_a_doubtful_price_and_the_nearest_published_run():
    clusters = {"B200": ic.Cluster("dgx-b200"), "H100": ic.Cluster("dgx-h100", 2)}
    job = {"input_len": 1024, "output_len": 1024, "precision": "fp4", "max_time_per_token": 0.02}
    page = ic.charts.report("deepseek-r1", clusters, prices={"dgx-b200": 9e6}, **job)
    opening = page[: page.index("Purchase and running costs")]
    assert "Check your price of DGX B200" in opening
    assert "B200: the best published run" in opening
    assert "no such job near this speed on H100." in opening


def test_nothing_is_recommended_that_would_seldom_meet_the_targets():
    page = ic.charts.report("llama3-70b", CLUSTERS, **JOB, ranges={"gpu_speed": (0.2, 0.3)})
    assert "No candidate is likely to meet the latency targets" in page
    assert "it seldom meets the targets" in page
