"""The odds of a comparison, and the report that opens with them."""

import datetime
import math
import re
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import icmodel as ic
from tests.notes import codes, noted, refused

IB = ic.Cluster("dgx-h100", 16)
CLUSTERS = {"IB": IB, "RoCE": IB.replace(network="roce-400"), "TCP": IB.replace(network="tcp-10")}
WORK = {"seq_len": 4096, "global_batch": 256, "tokens": 1e12}


def odds(clusters=CLUSTERS, **more):
    return ic.sensitivity("llama3-8b", clusters, **WORK, **more)


def costs(clusters=CLUSTERS, **more):
    frame = ic.compare("llama3-8b", clusters, **WORK, **more)
    return dict(frame.select("name", "run_cost").iter_rows())


@pytest.fixture(scope="module")
def usual():
    return odds()


def test_chances_add_up_and_repeat(usual):
    assert usual.chances.select("cheapest", "fastest").sum().row(0) == pytest.approx((1, 1))
    assert usual.chances.filter(name="TCP").row(0) == ("TCP", 0, 0)
    assert odds().chances.equals(usual.chances)


def test_an_error_that_candidates_share_cancels():
    slower = IB.replace(calibration=ic.Calibration(compute_speed=0.99))
    assert odds({"a": IB, "b": slower}).chances.rows() == [("a", 1, 1), ("b", 0, 0)]


def test_at_a_flipping_price_compare_finds_two_costs_equal(usual):
    flips = usual.drivers.drop_nulls("flips_at").to_dicts()
    of_prices = [row for row in flips if row["input"].startswith("the price of ")][:3]
    assert of_prices
    leader = min(costs().items(), key=lambda item: item[1])[0]
    for row in of_prices:
        there = costs(prices={row["input"].split()[-1]: row["flips_at"]})
        assert there[row["winner"]] == pytest.approx(there[leader], rel=1e-6)


def test_a_chance_is_the_share_of_the_range_beyond_the_flip():
    twin = ic.node("dgx-h100").replace(id="twin", price=200_000)
    clusters = {"listed": ic.Cluster("dgx-h100"), "twin": ic.Cluster(twin)}
    result = odds(clusters, ranges={"dgx-h100": (100_000, 800_000)})
    # Evenly in the logarithm, 200,000 is a third of the way from 100,000 to 800,000.
    assert result.chances["cheapest"][0] == pytest.approx(math.log(2) / math.log(8), abs=0.015)
    listed = result.drivers.filter(input="the price of dgx-h100")
    assert listed.select("flips_at", "winner").row(0) == (pytest.approx(200_000), "listed")


def test_the_users_prices_are_certain():
    drivers = odds(prices={"qm9700": 20_000}).drivers.filter(input="the price of qm9700")
    assert drivers.select("low", "high").row(0) == (20_000, 20_000)


def test_rent_is_drawn_like_a_price():
    clusters = {"own": IB, "rent": ic.Cluster("p5.48xlarge", 16)}
    rent = odds(clusters).drivers.filter(input="the hourly price of p5.48xlarge").row(0, named=True)
    there = costs(clusters, prices={"p5.48xlarge": rent["flips_at"]})
    assert there["rent"] == pytest.approx(there["own"], rel=1e-6)


def test_what_no_run_has_tested_is_told(usual):
    assert noted(usual.caveats, "theory-alone", "routing")


def test_a_candidate_without_a_plan_has_no_chances():
    small = ic.Cluster("pcie-rtx3090", gpus_per_node=1)
    assert odds({"a": IB, "b": small}).chances.rows() == [("a", 1, 1), ("b", None, None)]


@pytest.mark.parametrize(
    ("more", "refusal"),
    [
        ({"ranges": {"staf": (1, 2)}}, refused(match="staff")),
        ({"ranges": {"staff": 2}}, refused("not-a-range")),
        ({"ranges": {"staff": (2, 1)}}, refused("range-reversed")),
        ({"ranges": {"gpu_speed": (0, 1)}}, refused("out-of-range", "0.1 to 10")),
        ({"ranges": {"gpu_speed": (85, 118)}}, refused("out-of-range", "0.1 to 10")),
        ({"ranges": {"queue_pairs": (1, 1000)}}, refused("out-of-range", "1 to 128")),
        ({"ranges": {"qm9700": (0.8, 1.2)}}, refused("price-far-off", "qm9700")),
        (
            {"ranges": {"dgx-h100": (2e5, 3e5)}, "gpu_hour_prices": {"IB": 2}},
            refused("unknown-name", field="ranges"),
        ),
        ({"progress": True}, refused("wrong-type", field="progress")),
        ({"owned": True}, refused("wrong-type", field="owned")),
    ],
)
def test_refusals(more, refusal):
    with refusal:
        odds({"IB": IB}, **more)


def test_the_report_leads_with_its_recommendation_and_lists_what_is_bought():
    clusters = {"cheap": IB.replace(oversubscription=7, placement="scattered"), "full": IB}
    page = ic.charts.report("llama3-8b", clusters, **WORK)
    assert re.findall("<h2>(.*?)</h2>", page)[:2] == [
        "Recommendation",
        "Purchase and running costs",
    ]
    assert datetime.date.today().isoformat() in page
    assert "<td>DGX H100</td><td>16</td>" in page
    assert re.search("<td>cheap</td><td>[^<]*7:1</td><td>[^<]*</td><td>scattered</td>", page)
    assert not re.search(r"-\$|not opened|uncited", page)


def test_a_gpus_speed_flips_at_the_ratio_of_the_costs_whatever_its_range():
    clusters = {"H": IB, "B": ic.Cluster("dgx-b200", 8)}
    usual = costs(clusters)
    drivers = odds(clusters, ranges={"gpu_speed": (0.25, 4)}).drivers.to_dicts()
    [h100] = [row for row in drivers if "speed of h100" in row["input"]]
    assert h100["flips_at"] == pytest.approx(usual["H"] / usual["B"], rel=1e-4)


def test_a_range_applies_to_a_price_of_zero():
    free, cheap = (
        odds(prices={"qm9700": usd}, ranges={"qm9700": (0, 5e6)}).chances["cheapest"][0]
        for usd in (0, 1)
    )
    assert free == pytest.approx(cheap, abs=0.03)


def test_a_lone_known_cost_has_no_chance_of_being_cheapest():
    unpriced = ic.Cluster("p5e.48xlarge", 16)
    assert odds({"a": IB, "b": unpriced}).chances["cheapest"].to_list() == [None, None]


def test_two_quotes_of_one_item_are_told_apart():
    quoted = {"b": ic.design_fabric(128, "qm9700", prices={"qm9700": 20_000})}
    inputs = odds({"a": IB, "b": IB}, fabrics=quoted).drivers["input"].to_list()
    assert {"the price of qm9700 for a", "the price of qm9700 for b"} <= set(inputs)
    page = ic.charts.report("llama3-8b", {"a": IB, "b": IB}, fabrics=quoted, **WORK)
    assert page.count("<td>qm9700</td>") == 2


def test_the_report_says_how_busy_a_bought_cluster_must_be():
    clusters = {"rent": ic.Cluster("p5.48xlarge", 16), "buy": IB}
    usual = costs(clusters)
    page = ic.charts.report("llama3-8b", clusters, **WORK)
    busy = float(re.search(r"busy over ([\d.]+)% of its life", page)[1])
    assert busy == pytest.approx(100 * usual["buy"] / usual["rent"], abs=0.06)
    assert "$55.04 an hour</td>" in page
    assert "your own part" not in page


def test_the_report_recommends_the_likeliest_and_not_the_cheapest_as_predicted():
    twin = ic.node("dgx-h100").replace(id="twin", price=210_000)
    clusters = {"listed": ic.Cluster("dgx-h100"), "twin": ic.Cluster(twin)}
    money = {"prices": {"dgx-h100": 200_000}, "ranges": {"dgx-h100": (200_000, 400_000)}}
    page = ic.charts.report("llama3-8b", clusters, **WORK, **money)
    assert re.search(r"Choose twin\b[^.]* 93%", page)  # 1 - log2(1.05)
    assert re.search(r"least[^.<]* listed\b", page)
    assert re.search(r"DGX H100, [^.<]*\$200,000", page)  # what the advice rests on
    assert re.search(r"<li>listed [^.<]*DGX H100[^.<]* under \$210,000", page)
    assert "<td>Price of DGX H100</td><td>$200,000 to $400,000</td>" in page
    assert page.index("Bought for twin") < page.index("Bought for listed")


def test_a_rent_of_ones_own_replaces_the_purchase_and_keeps_the_time():
    frame = ic.compare("llama3-8b", {"own": IB, "rent": IB}, **WORK, gpu_hour_prices={"rent": 3})
    own, rent = frame.iter_rows(named=True)
    assert (rent["days"], rent["capital_cost"]) == (own["days"], 0)
    assert rent["run_cost"] == pytest.approx(128 * 3 * 24 * rent["days"])


def report(clusters, **more):
    more |= {"tp": 1, "pp": 1, "cp": 1}  # so that its searches are short
    return ic.charts.report(
        "gpt2", clusters, seq_len=1024, global_batch=64, **{"tokens": 1e10} | more
    )


SMALL = ic.Cluster("dgx-h100", 2)


def test_the_range_of_a_purchase_leaves_a_rent_alone_which_flips_per_gpu_and_hour():
    clusters = {"buy": IB, "rent": IB}
    money = {"gpu_hour_prices": {"rent": 0.5}}
    result = odds(clusters, **money, ranges={"dgx-h100": (270e3, 300e3)})
    assert result.chances["cheapest"].to_list() == [0, 1]
    rent = result.drivers.filter(input="the rent of rent per GPU and hour").row(0, named=True)
    usual = costs(clusters, **money)
    assert rent["flips_at"] == pytest.approx(0.5 * usual["buy"] / usual["rent"])


def test_the_report_describes_the_fabric_that_was_given():
    fabric = ic.design_fabric(16, link="roce-100", kind="rail-optimized")
    page = report({"a": SMALL, "b": SMALL}, fabrics={"b": fabric}, prices={fabric.switch.id: 9000})
    assert "<td>b</td><td>8 x RoCE 100G a node" in page
    assert "The candidates differ in routing" in page
    assert "b: Its fabric keeps its own price of" in page


def test_equal_candidates_are_said_to_tie():
    page = report({"a": SMALL, "b": SMALL})
    assert "a and b cost the same" in page
    assert "a and b are fastest" in page


def test_a_run_that_outlasts_the_cluster_is_no_plain_choice():
    page = report({"small": SMALL, "dear": SMALL}, tokens=1e16, gpu_hour_prices={"dear": 50})
    assert "Choose small only if time does not matter" in page
    assert "would outlast" in page


@pytest.mark.parametrize("name", ["roce-100", "sharp 2 rack(s)", "Vendor\x0bA", "a\\b\x01"])
def test_a_name_stays_as_it_was_written(name):
    page = report({name: SMALL, "bought": SMALL}, gpu_hour_prices={name: 3})
    assert re.search(f"<li>{re.escape(name)} [^<]* rent of {re.escape(name)} ", page)


def test_a_free_rent_is_charted():
    assert "Choose free" in report({"free": SMALL, "b": SMALL}, gpu_hour_prices={"free": 0})


@pytest.mark.parametrize("owned", [pl.Series(["a"]), np.array(["a"]), {"a": True, "b": False}])
def test_what_is_owned_may_come_in_any_container(owned):
    frame = ic.compare(
        "gpt2",
        {"a": SMALL, "b": SMALL},
        seq_len=64,
        global_batch=16,
        tokens=1e9,
        owned=owned,
        years=Decimal(5),
    )
    assert (frame["network_cost"] == 0).to_list() == [True, False]


def test_it_is_told_when_adaptive_routing_would_change_the_winner():
    roce = IB.replace(network="roce-100", placement="scattered", endpoints_per_leaf=16)
    adaptive = roce.replace(routing="adaptive")
    clusters = {"hashed": roce, "rival": adaptive}
    assert costs(clusters)["rival"] < costs(clusters)["hashed"]
    notes = odds(clusters, owned=["hashed"], prices={"dgx-h100": 1e8}).caveats
    assert noted(notes, "wins-with-adaptive-routing", "hashed")
    notes = odds(clusters, owned=["rival"], prices={"dgx-h100": 1e8}).caveats
    assert "wins-with-adaptive-routing" not in codes(notes)


def test_a_bill_adds_up_to_its_total():
    bill = re.search(r"Bought for a.*?</table>", report({"a": SMALL}), re.DOTALL)[0]
    *lines, total = (int(usd.replace(",", "")) for usd in re.findall(r"\$([\d,]+)</td></tr>", bill))
    assert sum(lines) == pytest.approx(total, abs=len(lines))


def test_a_quote_is_called_unused_only_if_no_candidate_uses_it():
    clusters = {"a": SMALL, "b": SMALL.replace(network="roce-400")}
    page = report(clusters, prices={"qm9700": 30_000, "q3400": 90_000})
    assert re.findall("your price was not used: (.*)</li>", page) == ["Q3400-RA (Quantum-X800)."]


def twins(**prices):
    node = ic.node("dgx-h100")
    return {name: ic.Cluster(node.replace(id=name, price=usd)) for name, usd in prices.items()}


def test_similar_candidates_do_not_split_the_vote():
    a, dear = twins(a=200_000, dear=210_000).values()
    # "dear" is under $200,000 in 44% of the draws, and the copies of "a" share the rest.
    page = report({"dear": dear, "a": a, "b": a, "c": a}, ranges={"dear": (140_000, 315_000)})
    assert "a, b and c cost the same" in page


def test_a_range_that_cancels_is_not_what_a_bet_rests_on():
    faster = ic.node("dgx-h100").accelerator.replace(id="renamed")
    other = ic.node("dgx-h100").replace(id="other", accelerator=faster, price=200_000)
    clusters = twins(bet=210_000) | {"other": ic.Cluster(other)}
    page = report(clusters, ranges={"bet": (150_000, 210_000), "gpu_speed": (0.5, 0.6)})
    assert "That rests most on the price of bet," in page


def test_two_free_candidates_have_nothing_to_flip():
    clusters = {"a": SMALL, "b": SMALL.replace(network="roce-100")}
    assert (
        odds(clusters, gpu_hour_prices={"a": 0, "b": 0}).drivers["winner"].drop_nulls().is_empty()
    )
