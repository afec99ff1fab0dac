"""The explorer that compares whole clusters, and its list of candidates."""

import json

import pytest

import icmodel as ic
from icmodel.charts.names import name_of
from icmodel.studies.buying import comparison
from tests.widgets.driving import (
    download,
    drawn,
    enter,
    evaluate,
    notes,
    page,
    progress_of,
    row,
    upload,
)

IB = ic.Cluster("dgx-h100", 2)
CLUSTERS = {"IB": IB, "TCP": IB.replace(network="tcp-10")}
JOB = {"seq_len": 1024, "global_batch": 16}
OURS = """format_version = 1
[cluster]
node = "hgx-h100-4gpu"
nodes = 2
[cluster.calibration]
network_bandwidth = 0.5
"""


def build(clusters=CLUSTERS, **arguments):
    return ic.widgets.decision(clusters, model="gpt2", **JOB, **arguments)


def names(explorer):
    return row(explorer, "Candidate")["options"]


def test_edits_reach_the_model_and_the_code():
    explorer = build(tokens="3T tokens", years=3)
    enter(explorer, "Add a copy", True)
    enter(explorer, "Network", "RoCE 400G")
    enter(explorer, "Name", "Ethernet")
    enter(explorer, "Network already owned", True)
    enter(explorer, "Price of DGX H100", "$200k")
    expected = ic.compare(
        "gpt2",
        CLUSTERS | {"Ethernet": IB.replace(network="roce-400")},
        **JOB,
        tokens=3e12,
        years=3,
        owned=["Ethernet"],
        prices={"dgx-h100": 200_000},
    )
    assert expected["capital_cost"][2] == 400_000
    assert explorer.result.equals(expected)
    assert evaluate(explorer.code).result.equals(expected)
    assert evaluate(explorer.view.call).equals(expected)


def test_a_name_is_marked_while_it_does_not_describe_its_cluster():
    explorer = enter(build(owned=["IB"]), "Network", "TCP 25G")
    assert names(explorer) == ["IB (changed)", "TCP"]
    assert "IB (changed): 2 x DGX H100, 1 x TCP 25G each" in notes(explorer)
    assert explorer.result["network_cost"][0] > 0  # it is not the network that was owned
    assert page(explorer)["notice"]
    assert names(enter(explorer, "Network", "InfiniBand NDR (standard)")) == ["IB", "TCP"]


def test_being_owned_follows_a_name_and_leaves_with_its_candidate():
    explorer = enter(build(owned="IB"), "Name", "Ours")
    assert "owned=['Ours']" in explorer.code
    assert "owned=[]" in enter(explorer, "Remove it", True).code
    assert explorer.result["name"].to_list() == ["TCP"]
    assert "Remove it" not in [each["label"] for each in page(explorer)["rows"]]


@pytest.mark.parametrize(("name", "words"), [("tcp", "Another candidate"), (" ", "1 to 40")])
def test_bad_names_are_refused(name, words):
    explorer = enter(build(), "Name", name)
    assert explorer.result is None
    assert words in explorer.message


def test_turning_to_another_candidate_neither_searches_nor_carries_an_entry(monkeypatch):
    explorer = build()
    before = explorer.view
    enter(explorer, "Nodes", "many")
    monkeypatch.delattr(comparison, "assess_all")
    assert enter(explorer, "Candidate", "TCP").result is before.result
    assert row(explorer, "Network")["text"] == "TCP 10G"


def test_each_candidate_keeps_its_own_calibration():
    calibrated = IB.replace(calibration=ic.Calibration(compute_speed=0.5))
    explorer = build({"Measured": calibrated, "Plain": IB})
    enter(enter(explorer, "Candidate", "Plain"), "Nodes", "1")
    assert explorer.code.count("compute_speed") == 1


def test_a_saved_cluster_joins_with_as_many_gpus_and_leaves_with_its_file():
    explorer = upload(build(), "Saved cluster", {"ours.toml": OURS})
    assert names(explorer) == ["IB", "TCP", "ours (saved)"]
    ours = ic.load_cluster(OURS).replace(nodes=4)
    expected = ic.compare("gpt2", {"ours": ours}, **JOB, tokens=15e12)
    assert explorer.result["days"][2] == expected["days"][0]
    assert names(evaluate(explorer.code)) == names(build()) == names(explorer)
    assert names(enter(explorer, "Saved cluster", {"remove": 0})) == ["IB", "TCP"]


def test_a_pin_is_drawn_and_the_report_downloads():
    explorer = build({"<b>IB</b>": IB}).pin(years=2)
    assert "diamond" in json.dumps(page(explorer)["chart"])
    assert "<b>IB" not in page(explorer)["panel"] + page(explorer)["words"]
    assert "<h1>Which cluster for GPT-2?</h1>" in download(explorer, "0")


def test_without_any_cost_the_days_are_charted():
    node = ic.node("dgx-h100").replace(id="ours", price=None)
    explorer = build({"Ours": ic.Cluster(node)})
    assert "No cost is known" in explorer.message
    assert explorer.view.chart["layer"][0]["mark"]["type"] == "bar"
    assert "costs least" in enter(explorer, "Price of ours", "$100k").message


def test_fp8_is_offered_only_where_every_gpu_has_it():
    explorer = build()
    assert "fp8" in row(explorer, "Precision")["options"]
    assert "fp8" not in row(enter(explorer, "Node", name_of("dgx-a100")), "Precision")["options"]


def test_progress_is_reported():
    assert "Finding the best plan for TCP" in progress_of(build())


def test_the_close_up_leaves_the_slow_candidate_out():
    ib = ic.Cluster("dgx-h100", 2)
    clusters = {
        "IB": ib,
        "RoCE": ib.replace(network="roce-400"),
        "TCP": ib.replace(network="tcp-1"),
    }
    explorer = ic.widgets.decision(clusters, model="gpt2", seq_len=1024, global_batch=512)
    assert len(drawn(explorer.set(chart="all").view.chart)) == 3
    near = drawn(explorer.set(chart="close-up").view.chart)
    assert {row["series"] for row in near} == {"IB", "RoCE"}


def test_upgrades_are_weighed_on_the_best_bet():
    job = JOB | {"global_batch": 512}
    reversed_clusters = dict(reversed(CLUSTERS.items()))
    explorer = ic.widgets.decision(reversed_clusters, model="gpt2", chart="upgrades", **job)
    assert explorer.view.data.equals(ic.upgrades("gpt2", IB, **job))


@pytest.mark.parametrize("text", ["50% to 400%", "50-400%", "0.5 .. 4", "50 % TO 400 %"])
def test_a_range_is_read_as_people_write_it(text):
    explorer = enter(build(), "Range of staff", text)
    assert row(explorer, "Range of staff")["text"] == "50% to 400%"
    assert "ranges={'staff': [0.5, 4.0]}" in explorer.code


@pytest.mark.parametrize(
    ("text", "words"), [("2", "is no range"), ("4 to 2", "low value first"), ("50 to 400", "50%")]
)
def test_a_range_that_is_unclear_is_refused(text, words):
    assert words in enter(build(), "Range of staff", text).message


def test_a_front_end_and_a_rent_reach_the_costs():
    before = build().result["capital_cost"]
    explorer = enter(build(), "Storage and front end, per node", "$30k")
    assert (explorer.result["capital_cost"] - before).to_list() == [60_000, 60_000]
    ib = enter(explorer, "Rent per GPU-hour", "$2").result.row(0, named=True)
    assert ib["run_cost"] == pytest.approx(16 * 2 * 24 * ib["days"])


def test_a_typed_name_outlives_the_further_settings_only():
    explorer = enter(enter(build(), "Name", "Ours"), "Routing", "ECMP")
    assert names(explorer)[0] == "Ours"
    assert names(enter(explorer, "Oversubscription", "3"))[0] == "Ours (changed)"


def test_a_name_outlives_a_change_of_size_unless_it_states_the_size():
    assert names(enter(build(), "Nodes", "4"))[0] == "IB"
    explorer = enter(build(), "Name", "16 GPUs")
    assert names(enter(explorer, "Nodes", "4"))[0] == "16 GPUs (changed)"


@pytest.mark.parametrize(
    ("name", "is_marked"),
    [
        *((name, True) for name in ("2k GPUs", "2 SU", "Half size", "2 x DGX", "128 H100s")),
        *((name, False) for name in ("RoCE at 2:1", "NVL16", "Spectrum-X", "400G")),
    ],
)
def test_which_names_state_a_size(name, is_marked):
    explorer = enter(enter(build(), "Name", name), "Nodes", "4")
    assert (names(explorer)[0] != name) == is_marked


def test_a_cloud_candidate_leaves_the_growth_of_others_alone():
    clusters = {"Cloud": ic.Cluster("p5.48xlarge", 4), "Ours": IB.replace(grow_to=64)}
    explorer = enter(ic.widgets.decision(clusters, model="gpt2", **JOB), "Give all this size", "")
    assert explorer.clusters["Ours"] == IB.replace(nodes=4, grow_to=64)


def test_one_button_gives_all_candidates_as_many_gpus():
    explorer = enter(enter(build(), "Node", "GB200 NVL72 tray"), "Nodes", "8")  # trays of 4
    enter(explorer, "Nodes to grow to", "64")
    enter(explorer, "Give all this size", "")
    assert [each.gpus for each in explorer.clusters.values()] == [32, 32]
    assert [each.grow_to for each in explorer.clusters.values()] == [64, 32]


@pytest.mark.parametrize("entry", ["-25%", "25% off", "25 % OFF"])
def test_a_price_box_takes_a_discount(entry):
    explorer = enter(build(), "Price of DGX H100", entry)
    saved = build().result["capital_cost"] - explorer.result["capital_cost"]
    quoted = enter(build(), "Price of DGX H100", str(0.75 * ic.node("dgx-h100").price))
    assert explorer.result.equals(quoted.result)
    assert saved.min() > 0


@pytest.mark.parametrize("entry", ["25%", "-125%", "-x%"])
def test_a_share_that_is_no_clear_discount_is_refused(entry):
    explorer = enter(build(), "Price of DGX H100", entry)
    assert page(explorer)["alarming"]
    assert explorer.result is None


def test_the_bars_of_a_candidate_add_up_to_what_it_costs_more():
    explorer = build({"IB": IB, "RoCE": IB.replace(network="roce-100")})
    costs = dict(explorer.result.select("name", "run_cost").rows())
    bars = drawn(explorer.view.chart, "parts")
    extra = {name: sum(bar["x"] for bar in bars if bar["name"] == name) for name in costs}
    assert extra["RoCE"] - extra["IB"] == pytest.approx(costs["RoCE"] - costs["IB"])


def test_a_candidates_engineers_are_in_view_and_are_paid():
    explorer = build({"IB": IB}, staff={"IB": 0})
    assert not any(
        row(explorer, each)["more"] for each in ("Network engineers", "Rent per GPU-hour")
    )
    without = explorer.result.row(0, named=True)
    with_three = enter(explorer, "Network engineers", "3").result["run_cost"][0]
    assert with_three - without["run_cost"] == pytest.approx(3 * 200_000 * without["days"] / 365.25)


def test_an_owned_network_serves_again_at_its_own_size():
    explorer = build({"IB": IB.replace(nodes=16)}, owned=["IB"])
    for nodes, is_owned in (("8", True), ("16", True), ("64", False), ("16", True)):
        assert (enter(explorer, "Nodes", nodes).result["network_cost"][0] == 0) == is_owned


@pytest.mark.parametrize(
    ("prices", "words"),
    [
        ("Thing,Dollars\nqm9700,1,2\nx\n", "price_usd"),  # the column that it lacks
        ("item,price\nqm9700,30000\nArista 7060,1\n", ": arista"),
        (
            ["item,price\nqm9700,30000\n", {"qm9700": 31_000}],
            "What you typed outranks it for QM9700",
        ),
    ],
)
def test_what_became_of_a_price_list_is_told_beside_it(prices, words):
    notes = [each["text"] for each in page(build(prices=prices))["rows"] if each["type"] == "note"]
    assert words in " ".join(notes)
