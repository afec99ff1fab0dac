"""Typing, files, pins and the saved still, on two explorers that stand for all."""

import csv
import html
import json
import re

import ipywidgets
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import icmodel as ic
from icmodel.charts import citations
from icmodel.core import files
from icmodel.core.display import show
from icmodel.widgets._kit import typed
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.files import Files
from icmodel.widgets._kit.model import Model
from icmodel.widgets._kit.view import View
from tests.models.test_transformer import LLAMA
from tests.notes import refused
from tests.widgets.driving import (
    control,
    download,
    drawn,
    enter,
    evaluate,
    page,
    press,
    row,
    still,
    tab,
    upload,
)

PAIR = ic.Cluster("dgx-h100", 2)
SLOW_NETWORK = ic.Calibration(network_bandwidth=0.5)


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("14 GB", "size", 14e9),
        ("1,5 GiB", "size", 1.5 * 2**30),
        ("0.8s", "time", 0.8),
        (".5 s", "time", 0.5),
        ("0", "time", 0),
        ("400 Gb/s", "bit rate", 50e9),
        ("2 km", "distance", 2000),
        ("3T", "count", 3e12),
        ("1.4 trillion", "count", 1.4e12),
        ("1,024", "count", 1024),
        ("1 024", "count", 1024),
        ("15e12", "count", 15e12),
        ("$2.20", "money", 2.2),
        ("2,20 USD", "money", 2.2),
        ("$35k", "money", 35_000),
        ("$1,200,000", "money", 1.2e6),
        ("85 %", "share", 0.85),
        ("0.85", "share", 0.85),
        ("3:1", "ratio", 3),
    ],
)
def test_what_people_type(text, kind, value):
    assert typed.read(text, kind, "Box") == value


@pytest.mark.parametrize(
    ("text", "kind", "refusal"),
    [
        ("14", "size", refused("no-unit", field="Box")),
        ("14 gb", "size", refused("ambiguous", "Gb.*GB", field="Box")),
        ("14 s", "size", refused("wrong-unit", field="Box")),
        ("-1 s", "time", refused("out-of-range", field="Box")),
        ("8k", "length", refused("ambiguous", "8,000.*8,192", field="Box")),
        ("25.000", "money", refused("ambiguous", "25 or 25000", field="Box")),
        ("€25", "money", refused("wrong-unit", field="Box")),
        ("85", "share", refused(match="85%", field="Box")),
        ("120%", "share", refused("out-of-range", "0 to 1", field="Box")),
        ("2.5", "count", refused("out-of-range", field="Box")),
        ("1:3", "ratio", refused("out-of-range", field="Box")),
    ],
)
def test_what_is_doubtful_is_refused(text, kind, refusal):
    with refusal as raised:
        typed.read(text, kind, "Box")
    assert "Box" in str(raised.value)


@given(
    st.sampled_from(sorted(typed.KINDS)), st.floats(1e-9, 1e15) | st.sampled_from([1.125, 25.125])
)
def test_a_box_reads_back_what_it_shows(kind, value):
    value = {"share": value % 1, "ratio": 1 + value % 99}.get(kind, value)
    value = round(value) if kind in ("count", "length", "failures") else value
    assert typed.read(typed.write(value, kind), kind, "Box") == pytest.approx(value, rel=1e-9)


def test_your_own_job_by_keyword_or_typed():
    cluster = ic.Cluster("dgx-a100", 8)
    expected = ic.data_parallel("14 GB", "0.8 s", cluster).time
    by_keyword = ic.widgets.scaling(cluster, gradient_size="14 GB", compute_time="0.8 s", overlap=0)
    by_hand = ic.widgets.scaling(cluster)
    for label, text in [("Gradients", "14 GB"), ("Compute per step", "800ms"), ("Overlap", "0%")]:
        enter(by_hand, label, text)
    assert by_keyword.result.time == by_hand.result.time == expected
    assert by_hand.code == by_keyword.code


def test_a_preset_only_fills_the_boxes():
    explorer = enter(ic.widgets.scaling(), "Your job", "ResNet-50 (vision)")
    assert row(explorer, "Gradients")["text"] == "102.2 MB"
    seconds = explorer.result.compute_time
    enter(explorer, "Gradients", "1 GB")
    assert (row(explorer, "Your job")["text"], explorer.result.compute_time) == (
        "Your own",
        seconds,
    )


def test_no_answer_stands_beside_a_refused_entry():
    explorer = enter(ic.widgets.scaling(), "Gradients", "lots")
    enter(explorer, "Nodes", "4")
    assert (explorer.result, page(explorer)["chart"]) == (None, None)
    assert "<b>" not in page(explorer)["words"]
    assert (row(explorer, "Gradients")["text"], row(explorer, "Nodes")["text"]) == ("lots", "4")
    assert explorer.message.startswith("Gradients: cannot read 'lots'")
    assert enter(explorer, "Your job", "ResNet-50 (vision)").result.all_reduce.cluster.nodes == 4


def test_bad_keywords_raise():
    for keywords in ({"gradient_size": "14"}, {"nodez": 3}, {"scaling": "hard"}, {"nodes": 0}):
        with pytest.raises(ic.InputError):
            ic.widgets.scaling(**keywords)


def test_a_list_offers_only_what_is_valid_and_says_what_it_dropped():
    explorer = ic.widgets.collectives(algorithm="nvls")
    enter(explorer, "Node", "DGX A100 80GB")
    assert "NVLS" not in row(explorer, "Algorithm")["options"]
    assert "Algorithm is now" in page(explorer)["notice"]
    assert explorer.result.time == ic.all_reduce("1 GiB", ic.Cluster("dgx-a100", 2)).time
    assert "SN5600" not in row(explorer, "Switch")["options"]
    enter(explorer, "Collective", "All-to-all")
    assert row(explorer, "Algorithm")["options"] == ["The library's choice", "Direct"]


def test_an_impossible_keyword_shows_its_message_in_place():
    explorer = ic.widgets.collectives(ic.Cluster("dgx-a100"), algorithm="nvls")
    assert explorer.result is None
    assert explorer.message.startswith("Algorithm: NVLS cannot")


def test_a_pin_stays_on_the_chart_in_the_data_and_in_the_code():
    explorer = ic.widgets.collectives(nodes=16, algorithm="ring")
    press(explorer, "Pin")
    enter(explorer, "Algorithm", "Tree")
    ring = ic.all_reduce("1 GiB", PAIR.replace(nodes=16), algorithm="ring")
    [point] = [dot for dot in drawn(page(explorer)["chart"], "pins") if dot["x"] == 2**30]
    assert point["series"] == "Algorithm: Ring"
    assert show(ring.time, "time") in explorer._answer.pins.value
    assert point["y"] == pytest.approx(ring.busbw / 1e9)
    rows = list(csv.DictReader(download(explorer, "csv").splitlines()))
    [line] = [
        r
        for r in rows
        if (r["Algorithm"], r["series"], float(r["size (bytes)"])) == ("Ring", "Predicted", 2**30)
    ]
    assert float(line["time (s)"]) == ring.time
    assert page(evaluate(explorer.code))["chart"] == page(explorer)["chart"]
    press(explorer, "Pin")
    remove = explorer._pin_list.widget.children[0].children[1]
    remove.click()
    remove.click()  # before the page has taken it away
    assert explorer.code.count(".pin") == 1


def of_files(field, **arguments):
    def view(given):
        return View(result=given, call="", message="", plots=[], data=pl.DataFrame())

    return Explorer("test", view, {"given": field}, {"given": None} | arguments)


def test_files_are_listed_removed_and_taken_again(tmp_path):
    explorer = of_files(Files("Logs", example="example\n", multiple=True, limit=20))
    for _ in range(2):
        upload(explorer, "Logs", {"a.log": "one", "b.log": "two"})
        assert row(explorer, "Logs")["files"] == ["a.log (3 B)", "b.log (3 B)"]
        enter(enter(explorer, "Logs", {"remove": 1}), "Logs", {"remove": 0})
        assert explorer.result == ()
    for name in "cd":
        (tmp_path / f"{name}.log").write_text(name)
    enter(explorer, "Logs", {"path": f"{tmp_path}/*.log"})
    enter(explorer, "Logs", {"paste": "e"})
    assert [file.content for file in explorer.result] == [b"c", b"d", b"e"]
    for entry in ({"too_large": 3e8}, {"paste": "x" * 19}):
        assert " 20 B" in enter(explorer, "Logs", entry).message
        assert explorer.result is None
    assert "no file matches" in enter(explorer, "Logs", {"path": "absent*"}).message


def test_a_server_that_others_reach_reads_no_paths(monkeypatch):
    monkeypatch.setenv(files.NO_PATHS, "1")
    assert "reads no paths" in enter(of_files(Files("Logs")), "Logs", {"path": __file__}).message


def test_a_config_json_is_confirmed_by_name_and_size():
    explorer = enter(of_files(Model(), given="gpt2"), "Model", "Your config.json...")
    enter(explorer, "config.json", {"paste": json.dumps(LLAMA | {"_name_or_path": "us/ours-8b"})})
    assert "ours-8b (yours): 8.03 billion parameters" in row(explorer, "")["text"]
    assert "not valid JSON" in enter(explorer, "config.json", {"paste": "{"}).message
    assert enter(explorer, "config.json", {"paste": ""}).result == ic.transformer("gpt2")


def test_the_still_follows_the_controls_and_keeps_names_as_text():
    ours = PAIR.replace(node=ic.node("dgx-h100").replace(id="<img src=x>"))
    explorer = enter(ic.widgets.collectives(ours), "Message size", "14 GB")
    words = still(explorer)
    assert "Message size: 14 GB" in words["text/html"]
    assert words["image/png"].startswith("iVBOR")
    for markup in (words["text/html"], page(explorer)["words"], tab(explorer, "python")):
        assert "&lt;img" in markup
        assert "<img src=x" not in markup


def test_the_digest_notices_a_tenth_of_a_percent():
    slower = PAIR.replace(calibration=ic.Calibration(launch_time=1.001))
    first, second = (still(ic.widgets.collectives(each))["text/plain"] for each in (PAIR, slower))
    assert first != second


def test_sources_become_links():
    assert citations.source_html("a/b/c.md#L3; arXiv:2505.09343 <x>") == (
        '<a href="https://github.com/a/b/blob/HEAD/c.md#L3" target="_blank" rel="noopener">a/b</a>'
        '; <a href="https://arxiv.org/abs/2505.09343" target="_blank" rel="noopener">'
        "arXiv:2505.09343</a> &lt;x&gt;"
    )


@pytest.mark.parametrize(
    ("text", "kind", "label", "value"),
    [
        ("3T tokens", "count", "Training tokens", 3e12),
        ("8,192 tokens", "length", "Sequence length", 8192),
        ("1 024 nodes", "count", "Nodes", 1024),
        ("$2.20/GPU-hour", "money per hour", "Price per GPU-hour", 2.2),
        ("2.20 USD per hour", "money per hour", "Price per GPU-hour", 2.2),
        ("$0.12/kWh", "money per kWh", "Electricity, per kWh", 0.12),
        ("400G", "bit rate", "Link rate", 50e9),
        ("50k hours", "time", "Time between failures", 50_000 * 3600),
        ("4 years", "time", "Time between failures", 1461 * 86_400),
    ],
)
def test_words_that_agree_with_the_label_are_read(text, kind, label, value):
    assert typed.read(text, kind, label) == value


@pytest.mark.parametrize(
    ("text", "kind", "label"),
    [
        ("64 GPUs", "count", "Nodes"),
        ("4M tokens", "count", "Batch (sequences)"),
        ("8 nodes", "count", "NIC ports per node"),
        ("$12/h", "money", "Price of DGX H100"),
    ],
)
def test_words_that_count_something_else_are_refused(text, kind, label):
    with pytest.raises(ic.InputError, match="Convert"):
        typed.read(text, kind, label)


def test_a_preset_follows_other_settings_until_it_is_typed_over():
    explorer = enter(ic.widgets.scaling(), "Node", "DGX A100 80GB")
    assert explorer.message == ic.widgets.scaling(node="dgx-a100").message
    enter(explorer, "Compute per step", "2 s")
    assert enter(explorer, "Node", "DGX H100").result.compute_time == 2
    network = enter(ic.widgets.spine_leaf(oversubscription=3), "Endpoints per leaf", "48").result
    assert network.uplinks_per_leaf == 16


def test_a_refused_file_stands_until_it_is_removed():
    explorer = upload(ic.widgets.collectives(), "Saved cluster", {"bad.toml": "a = b = c"})
    assert enter(explorer, "Nodes", "4").result is None
    assert row(explorer, "Saved cluster")["files"] == ["bad.toml (refused)"]
    assert enter(explorer, "Saved cluster", {"remove": 0}).result.cluster.nodes == 4


def test_a_price_list_may_use_the_names_on_the_page():
    designer = ic.widgets.fabric_designer
    by_name = upload(designer(), "Your price list", {"q.csv": "item,price\nConnectX-7,9e2"})
    by_id = designer(prices={"CONNECTX-7": "$900"})
    assert by_name.view.figures == by_id.view.figures != designer().view.figures
    assert row(by_id, "Price of ConnectX-7")["text"] == "$900"
    with refused("two-prices"):
        ic.design_fabric(64, "qm9700", prices="item,price\nDGX H100,1\ndgx-h100,2\n")


def test_a_changed_model_never_passes_for_the_listed_one():
    deeper = ic.transformer("gpt2").replace(layers=100)
    explorer = ic.widgets.one_gpu(model=deeper, seq_len=1024).pin(model=deeper.replace(layers=50))
    assert "(yours)" in explorer.message
    assert page(explorer)["pins"] == ["Model: as it was"]


def test_an_upload_never_replaces_another_of_the_same_name():
    explorer = of_files(Files("Logs", multiple=True))
    for content in ("one", "two", "three", "one"):
        upload(explorer, "Logs", {"a.log": content})
    assert [file.content for file in explorer.result] == [b"one", b"two", b"three"]


@pytest.mark.parametrize("name", ["collectives", "diagnosis"])
@pytest.mark.parametrize("text", ["NCCL_ALGO=Rnig", "NCCL_MAX_NCHANNELS=many", "NCCL_PROTO=x"])
def test_a_refused_variable_takes_the_answer_away(name, text):
    explorer = enter(getattr(ic.widgets, name)(), "NCCL variables", text)
    assert (explorer.result, page(explorer)["chart"]) == (None, None)
    assert row(explorer, "NCCL variables")["text"] == text
    assert enter(explorer, "NCCL variables", "").result


def test_an_explorer_is_linked_observed_and_laid_out_like_any_widget():
    explorer = ic.widgets.scaling(gradient_size="14 GB", compute_time="1 s")
    slider = ipywidgets.FloatSlider(0.25, max=1)
    results = []
    explorer.observe(lambda change: results.append(change.new.overlap), "result")
    ipywidgets.link((slider, "value"), (explorer, "overlap"))
    ipywidgets.VBox([slider, explorer])
    slider.value = 0.5
    assert control(explorer, "Overlap")._box.value == "50%"
    enter(explorer, "Overlap", "70%")
    control(explorer, "Overlap")._slider.index = 10
    assert (slider.value, results) == (1, [0.25, 0.5, 0.7, 1])
    explorer.nodes = 4
    assert explorer.cluster.nodes == explorer.result.all_reduce.cluster.nodes == 4


def test_a_wrong_name_or_value_is_never_ignored():
    explorer = ic.widgets.scaling()
    with refused("unknown-name"):
        explorer.overlpa = 0
    with pytest.raises(ic.InputError):
        explorer.overlap = 2
    assert explorer.overlap == 0


def test_the_python_tab_runs_as_it_is_copied():
    explorer = ic.widgets.collectives(nodes=4)
    blocks = re.findall(r"(?s)Copy</button><pre>(.*?)</pre>", tab(explorer, "python"))
    assert len(blocks) == 2
    for block in blocks:
        exec(html.unescape(block), {})


def test_the_app_shows_no_python(monkeypatch):
    monkeypatch.setenv("VOILA_KERNEL_ID", "1")
    explorer = ic.widgets.collectives()
    assert "python" not in page(explorer)["tabs"]
    assert "ic.widgets" not in download(explorer, "page")
