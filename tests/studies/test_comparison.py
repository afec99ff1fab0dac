import csv

import polars as pl
import pytest

import icmodel as ic
from tests.notes import noted, refused, shown_caveats

IB = ic.Cluster("dgx-h100", 64)
WORK = {"seq_len": 4096, "global_batch": 512, "tp": [1, 2], "pp": 1, "cp": 1}
CLUSTERS = {
    "IB": IB,
    "RoCE": IB.replace(network="roce-400"),
    "<b>TCP</b>": IB.replace(network="tcp-100"),
    "tiny": ic.Cluster("pcie-rtx4090", gpus_per_node=1),
}


@pytest.fixture(scope="module")
def rows():
    return ic.compare(
        "llama3-8b", CLUSTERS, tokens=1e12, owned=["<b>TCP</b>"], prices={"dgx-h100": 2e5}, **WORK
    ).rows_by_key("name", named=True, unique=True)


def test_a_row_by_hand(rows):
    row, fabric = rows["IB"], ic.design_fabric(512, "qm9700", kind="rail-optimized")
    assert row["step_time"] == ic.search_plans("llama3-8b", fabric.attach(IB), **WORK)["time"][0]
    assert (row["network_cost"], row["capital_cost"], row["power"]) == (
        fabric.cost,
        64 * 2e5 + fabric.cost,
        64 * 10_200 + fabric.power,
    )
    staff = 200_000 * 512 / 1024
    per_day = (row["capital_cost"] / 5 + staff) / 365.25 + row["power"] / 1000 * 1.3 * 24 * 0.1
    assert row["run_cost"] == pytest.approx(per_day * row["days"])
    assert row["days_low"] < row["days"] < row["days_high"]


def test_ties_the_front_owned_networks_and_misfits(rows):
    clusters = CLUSTERS | {"H200": IB.replace(node="dgx-h200")}
    caveats = shown_caveats("llama3-8b", clusters, tokens=1e12, **WORK)
    assert noted(caveats["IB"][:1], "tied", ": H200.")  # and not RoCE, which has the same GPU
    assert (
        rows["IB"]["pareto"],
        rows["<b>TCP</b>"]["pareto"],
        rows["<b>TCP</b>"]["network_cost"],
    ) == (True, False, 0)
    assert rows["tiny"]["days"] == float("inf")
    assert caveats["tiny"][0].code == "does-not-fit"


def test_a_missing_price_leaves_no_total():
    row = ic.compare(
        "llama3-8b", {"x": IB.replace(network="roce-800", switch="tomahawk6")}, tokens=1e12, **WORK
    ).row(0, named=True)
    assert (row["capital_cost"], row["run_cost"]) == (None, None)
    assert "tomahawk6" in row["caveats"]


def test_at_the_break_even_premium_the_runs_cost_the_same():
    pair = {"IB": IB, "slow": IB.replace(network="roce-100")}
    premium = ic.break_even_premium("llama3-8b", *pair.values(), **WORK)
    paid = ic.compare("llama3-8b", pair, tokens=1e12, **WORK)["network_cost"]
    price = 34_555 + (premium - (paid[0] - paid[1])) / 24  # spread over InfiniBand's 24 switches
    first, second = ic.compare("llama3-8b", pair, tokens=1e12, prices={"qm9700": price}, **WORK)[
        "run_cost"
    ]
    assert first == pytest.approx(second)


def test_max_oversubscription_just_keeps_the_target():
    cluster, held = (
        IB.replace(placement="scattered"),
        WORK | {"tp": 1, "zero": 3, "shard_group": None, "recompute": "none", "used_gpus": None},
    )
    most = ic.max_oversubscription("llama3-8b", cluster, target=0.4, **held)
    ratios = [
        ic.search_plans(
            "llama3-8b", cluster.replace(endpoints_per_leaf=32, oversubscription=each), **held
        )["acceleration_ratio"][0]
        for each in (most, most * 1.01)
    ]
    assert ratios[1] < 0.4 <= ratios[0]


def test_upgrades_find_the_bottleneck():
    assert (
        ic.upgrades(
            "llama3-8b",
            IB.replace(network="roce-10", nics_per_node=1),
            **WORK,
            used_gpus=None,
        )["upgrade"][0]
        == "Double the NIC bandwidth"
    )
    assert ic.upgrades("llama3-8b", IB, **WORK)["upgrade"][0] == "Double the compute"


def test_the_report_is_self_contained_and_keeps_names_as_text():
    page = ic.charts.report("llama3-8b", CLUSTERS, tokens=1e12, **WORK)
    assert not any(mark in page for mark in ("<script", "<link", 'src="http', "<b>TCP"))
    assert all(
        word in page
        for word in (
            "&lt;b&gt;TCP",
            "in batches of 512 sequences of 4,096 tokens",
            "<td>QM9700</td><td>qm9700</td><td>$34,555</td>",
            "Which cluster for Llama 3 8B?",
            '<a href="https://',
            "Sources",
            "its chance of being the cheapest is",
            "2026-10",
            "data:image/svg",
        )
    )


def test_the_report_keeps_the_name_of_a_model_as_text():
    model = ic.transformer("gpt2").replace(name="<i>{{ 7 * 7 }}")
    page = ic.charts.report(model, {"a": IB.replace(nodes=1)}, tokens=1e9, **WORK)
    assert "<i>" not in page
    assert "&lt;i&gt;{{ 7 * 7 }}" in page


def test_the_fabric_that_was_described_is_the_one_that_is_timed_and_priced():
    pods = IB.replace(endpoints_per_pod=128, core_oversubscription=4, placement="scattered")
    three = ic.design_fabric(512, "qm9700", tiers=3)
    frame = ic.compare(
        "llama3-8b", {"pods": pods, "own": IB}, tokens=1e12, fabrics={"own": three}, **WORK
    )
    assert frame["step_time"][0] == pytest.approx(
        ic.search_plans("llama3-8b", pods, **WORK)["time"][0]
    )
    assert frame["network_cost"][1] == three.cost


def test_price_list_items_are_matched_like_ids_and_strangers_are_named():
    row = ic.compare(
        "gpt2",
        {"a": IB.replace(nodes=1)},
        tokens=1e9,
        prices="item,price\nDGX_H100,1000\nodd,5",
        **WORK,
    ).row(0, named=True)
    assert row["capital_cost"] == 1000
    assert "odd" in row["caveats"]


def test_a_comparison_holds_its_plans_and_is_written_as_csv():
    frame = ic.compare("llama3-8b", {"=IB": IB}, tokens=1e12, **WORK)
    step = ic.training_step("llama3-8b", IB, ic.Plan.from_row(frame))
    assert step.time == pytest.approx(frame["step_time"].item())
    [row] = csv.DictReader(frame.write_csv().splitlines(keepends=True))
    assert (row["name"], row["caveats"]) == ("'=IB", frame["caveats"].item())


def test_a_front_end_network_adds_to_what_is_bought_and_not_to_rent():
    clusters = {"own": IB, "rent": ic.Cluster("p5.48xlarge", 2)}
    before, after = (
        ic.compare("llama3-8b", clusters, tokens=1e12, front_end_per_node=usd, **WORK)
        for usd in (0, 9000)
    )
    added = after["capital_cost"] - before["capital_cost"]
    assert added.to_list() == pytest.approx([9000 * IB.nodes, 0])


def test_the_oversubscription_that_is_two_percent_slower():
    cluster = IB.replace(placement="scattered", endpoints_per_leaf=32)
    work = WORK | {"zero": 3}
    ratio = ic.max_oversubscription("llama3-8b", cluster, slowdown=0.02, **work)
    plan = ic.best_plan("llama3-8b", cluster, **work)
    full, thinned = (
        ic.training_step("llama3-8b", cluster.replace(oversubscription=each), plan).time
        for each in (1, ratio)
    )
    assert thinned / full == pytest.approx(1.02, abs=0.001)
    with refused("one-or-the-other"):
        ic.max_oversubscription("llama3-8b", cluster, slowdown=0.02, target=0.5, **work)


def test_a_slowdown_is_of_the_whole_step_with_its_bubble():
    cluster = IB.replace(placement="scattered", endpoints_per_leaf=32)
    work = {"seq_len": 4096, "global_batch": 256, "pp": 8, "tp": 1, "cp": 1}
    ratio = ic.max_oversubscription("llama3-8b", cluster, slowdown=0.1, **work)
    plan = ic.best_plan("llama3-8b", cluster, **work)
    full, thinned = (
        ic.training_step("llama3-8b", cluster.replace(oversubscription=each), plan)
        for each in (1, ratio)
    )
    assert full.breakdown["bubble"] > 0.1 * full.time
    assert 1.0999 < thinned.time / full.time <= 1.1


def test_a_sorted_comparison_is_plain_writes_as_it_is_and_ends_with_what_cannot_run():
    clusters = {"too small": ic.Cluster("dgx-h100", gpus_per_node=1), "=IB": IB, "+one": IB}
    frame = ic.compare("llama3-8b", clusters, tokens=1e12, **WORK)
    assert type(frame) is pl.DataFrame
    for column in ("run_cost", "days"):
        text = frame.sort(column, maintain_order=True).write_csv()
        names = [row["name"] for row in csv.DictReader(text.splitlines(keepends=True))]
        assert names == ["'=IB", "'+one", "too small"]


def test_a_comparison_and_its_explorer_share_their_defaults():
    clusters = {"H100": ic.Cluster("dgx-h100", 4), "MI300X": ic.Cluster("mi300x-8gpu", 4)}
    job = {"seq_len": 8192, "global_batch": 256, "tokens": 1e12}
    explorer = ic.widgets.decision(clusters, model="llama3-70b", **job)
    assert explorer.result.equals(ic.compare("llama3-70b", clusters, **job))
