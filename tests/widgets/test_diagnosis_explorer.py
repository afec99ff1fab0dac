"""The explorer of benchmark logs."""

import re

import pytest

import icmodel as ic
from icmodel.formats.logs.read import read_log
from icmodel.widgets._kit import logs as log_control
from tests.notes import noted
from tests.widgets.driving import (
    download,
    enter,
    evaluate,
    page,
    row,
    tab,
    text_of,
    upload,
)

PAIR = ic.Cluster("dgx-h100", 2)


def log(share, hosts=("a", "b"), wrong=0):
    """An nccl-tests log at a share of the expected bandwidth."""
    lines = ["# Collective test starting: all_reduce_perf"]
    for rank in range(16):
        host = hosts[rank // 8]
        lines.append(f"#  Rank {rank} Group 0 Pid 1 on {host} device {rank % 8} [0x1b] NVIDIA H100")
    lines.append("#  size  count  type  redop  root  time  algbw  busbw  #wrong")
    for size in (2**28, 2**30, 2**32):
        time = ic.all_reduce(size, PAIR).time / share
        rate = size / time / 1e9
        figures = f"{time * 1e6:.2f} {rate:.2f} {rate * 30 / 16:.2f}"
        lines.append(f"{size} {size // 4} float sum -1 {figures} {wrong}")
    return "\n".join(lines) + "\n"


def test_an_upload_replaces_the_example_and_its_alarm():
    explorer = ic.widgets.diagnosis()
    assert (page(explorer)["alarming"], explorer._tab) == (True, "details")
    assert "generated example" in explorer.message
    upload(explorer, "Logs", {"good.log": log(1)})
    assert explorer.message.startswith("Healthy")
    assert "example" not in explorer.message
    assert not page(explorer)["alarming"]
    enter(explorer, "Logs", {"remove": 0})
    assert explorer.result is None


def test_runs_are_listed_by_file_and_a_healthy_one_does_not_hide_the_others():
    logs = {"ab.log": log(1), "c.log": log(0.3, "bc") + log(0.4, "ca")}
    explorer = ic.widgets.diagnosis(logs=logs)
    options = ["The worst", "1. ab.log", "2. c.log, run 1", "3. c.log, run 2"]
    assert row(explorer, "Run to show")["options"] == options
    assert explorer.result.efficiency == pytest.approx(0.3, rel=1e-3)
    assert re.search(r"`c`\D+40%", explorer.message)
    assert "2. c.log, run 1 b, c" in " ".join(text_of(tab(explorer, "details")).split())
    enter(explorer, "Run to show", "1. ab.log")
    assert explorer.message.startswith("Degraded: of 3 runs, 2 degraded, 1 healthy.")
    assert "`ab.log`, is healthy: " in explorer.message
    assert explorer.view.alarming
    assert evaluate(explorer.code).message == explorer.message
    assert repr(evaluate(explorer.view.call)) == repr(explorer.result)
    enter(explorer, "Logs", {"remove": 1})
    assert row(explorer, "Run to show")["options"] == ["The only one"]


def test_wrong_results_are_worse_than_a_slightly_slower_run():
    explorer = ic.widgets.diagnosis(logs={"slower": log(0.9), "wrong": log(1, wrong=2)})
    assert "`wrong`, is degraded: the benchmark counted" in explorer.message


def test_a_log_is_read_once(monkeypatch):
    read = []

    def counting(content, collective):
        read.append(content)
        return read_log(content, collective=collective)

    monkeypatch.setattr(log_control, "read_log", counting)
    explorer = ic.widgets.diagnosis(logs={"a": log(1)})
    enter(explorer, "NIC ports per node", "4").pin()
    upload(explorer, "Logs", {"b": log(0.5), "junk": "no\ntable"})
    enter(explorer, "Nodes", "4")
    assert len(read) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [("no\ntable", "holds no benchmark"), ("size (GiB),time (ms)\n1,4.2\n", '"Collective"')],
)
def test_a_refusal_names_the_file_and_does_not_blank_the_batch(text, words):
    explorer = ic.widgets.diagnosis(logs={"bad.log": text})
    assert explorer.result is None
    assert explorer.message.startswith("`bad.log`: ")
    assert words in explorer.message
    upload(explorer, "Logs", {"good.log": log(1)})
    assert explorer.result.verdict == "healthy"
    assert explorer.message.startswith("Inconclusive: of 2 runs")
    assert "Failed or unread: `bad.log`." in explorer.message
    assert words in text_of(tab(explorer, "details"))


def test_the_headline_gives_both_figures():
    expected = ic.all_reduce("4 GiB", PAIR).busbw / 1e9
    message = ic.widgets.diagnosis(logs=log(0.25)).message
    assert message.startswith(f"Degraded: {expected / 4:.0f} GB/s against {expected:.0f} GB/s")


def test_the_machine_follows_the_logs_gpu_until_the_user_gives_one():
    of_a100 = log(0.4).replace("NVIDIA H100", "NVIDIA A100-SXM4-80GB")
    explorer = ic.widgets.diagnosis(logs=of_a100)
    assert explorer.result.cluster == ic.Cluster("dgx-a100", 2, gpus_per_node=8)
    assert noted(explorer.result.caveats[:1], "machine-assumed", "2 x dgx-a100")
    assert evaluate(explorer.view.call).efficiency == explorer.result.efficiency
    assert enter(explorer, "NIC ports per node", "4").result.cluster == ic.Cluster(
        "dgx-a100", 2, gpus_per_node=8, nics_per_node=4
    )
    assert "does not fit" in ic.widgets.diagnosis(logs=of_a100, node="dgx-b200").message


def test_a_saved_page_does_not_list_examples_as_settings():
    saved = ic.widgets.diagnosis()._still()[0]["text/html"]
    assert "Measured at" in saved
    assert "NCCL variables:" not in saved
    assert "such as 178" not in saved


def test_typed_variables_are_judged():
    ring = ic.all_reduce("1 GiB", PAIR, algorithm="ring").busbw
    explorer = enter(ic.widgets.diagnosis(busbw=ring), "NCCL variables", "NCCL_ALGO=Ring")
    assert explorer.result.efficiency == pytest.approx(1)
    assert evaluate(explorer.view.call).verdict == "healthy"


def test_a_matrix_and_a_latency_test_are_drawn_in_their_own_units(shared):
    reports = shared / "samples/reports"
    matrix = ic.widgets.diagnosis(logs=reports / "nvbw-b.log")
    assert "GPU 0" in str(matrix.view.chart)
    latency = ic.widgets.diagnosis(logs=reports / "lat-2b.log")
    assert latency.view.figures["Measured"].endswith("s")
    assert "B/s" not in latency.message


def test_a_log_without_a_table_shows_its_causes():
    explorer = ic.widgets.diagnosis(logs="a:1:1 [0] NCCL INFO Using network Socket\n" * 2)
    assert explorer.message.startswith("Degraded: the log has no measurement, and shows socket")
    assert "Socket fallback" in text_of(tab(explorer, "details"))
    assert evaluate(explorer.view.call).verdict == "degraded"


def test_logs_by_a_pattern(tmp_path):
    (tmp_path / "1.out").write_text(log(1) + log(0.5))
    explorer = ic.widgets.diagnosis(logs=f"{tmp_path}/*.out", nodes=64)
    assert explorer.result.cluster.nodes == 2
    assert "read_benchmarks" in explorer.view.call
    assert repr(evaluate(explorer.view.call)) == repr(explorer.result)


def test_a_typed_figure_never_stands_beside_the_users_log():
    explorer = enter(ic.widgets.diagnosis(), "Or a bus bandwidth", "178 GB/s")
    direct = ic.diagnose(size="1 GiB", busbw=178e9, cluster=PAIR)
    assert explorer.result.efficiency == evaluate(explorer.view.call).efficiency
    assert explorer.result.efficiency == direct.efficiency
    assert upload(explorer, "Logs", {"a": log(1)}).result is None


def test_the_calibrated_cluster_is_downloaded_and_its_use_is_told():
    explorer = ic.widgets.diagnosis(logs=log(0.5))
    saved = download(explorer, "0")
    measured = 2 * ic.all_reduce("1 GiB", PAIR).time
    assert ic.all_reduce("1 GiB", ic.load_cluster(saved)).time == pytest.approx(measured, rel=0.05)
    upload(explorer, "Saved cluster", {"cluster.toml": saved})
    assert "expected with your calibration" in explorer.message
