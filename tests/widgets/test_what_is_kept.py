"""A saved or sent answer holds what was read from the user's files, and nothing else of them."""

import gzip

import polars.selectors as cs
import pytest

import icmodel as ic
from icmodel.core.files import NO_PATHS
from icmodel.widgets._examples import slow_log, small_fabric, two_board_matrix
from tests.depth import thorough
from tests.widgets.driving import (
    download,
    enter,
    evaluate,
    notes,
    row,
    still,
    tab,
    upload,
)

SECRET = "hf_s3cret"
NOISE = f"export HF_TOKEN={SECRET}\n# the password is {SECRET}\n"
QUOTE = f"Item,Unit price,Notes\nqm9700,21000,{SECRET}\nsn5600,7654,\n{SECRET} appliance,98765,\n"
CRASHED = "gpu07: Test NCCL failure common.cu:1012 'remote process exited'\n"
SEGFAULT = (
    "# nThread 1 nGpus 1 minBytes 8 maxBytes 1024 step: 2(factor)\n"
    f"job.sh: line 9: 4242 Segmentation fault (core dumped) HF_TOKEN={SECRET} mpirun -k {SECRET}\n"
)
SLURM = f"SwitchName=a Nodes=n[1-4]  # {SECRET}\nSwitchName=b Nodes=n[5-8]\n"


def all_that_leaves(explorer):
    kept = [still(explorer)["text/html"], tab(explorer, "python"), download(explorer, "py")]
    return "".join([*kept, download(explorer, "page") if explorer.view else ""])


@pytest.mark.parametrize(
    ("name", "label", "files"),
    [
        ("diagnosis", "Logs", {"a.log": NOISE + slow_log() + NOISE}),
        ("diagnosis", "Logs", {"a.log.gz": gzip.compress((NOISE + slow_log()).encode())}),
        ("diagnosis", "Logs", {"a.log": slow_log(), "b.log": NOISE + CRASHED, "c.env": NOISE}),
        ("diagnosis", "Logs", {"b.log": NOISE + CRASHED}),
        ("diagnosis", "Logs", {"b.log": SEGFAULT + CRASHED}),
        ("topology", "Dumps", {"topo.txt": NOISE + two_board_matrix() + "\n" + NOISE}),
        ("site_fabric", "Fabric dump", {"net.txt": NOISE + small_fabric()}),
        ("site_fabric", "Fabric dump", {"topology.conf": SLURM}),
        ("fabric_designer", "Your price list", {"quote.csv": QUOTE}),
        pytest.param("ownership", "Your price list", {"quote.csv": QUOTE}, marks=thorough),
    ],
)
def test_the_answer_is_rebuilt_without_the_rest_of_the_files(name, label, files):
    explorer = upload(getattr(ic.widgets, name)(), label, files).pin()
    assert SECRET not in all_that_leaves(explorer)
    rebuilt = evaluate(explorer.code)
    assert rebuilt.view.figures == explorer.view.figures
    assert rebuilt.view.data.select(cs.numeric()).equals(explorer.view.data.select(cs.numeric()))
    assert (
        repr(evaluate(explorer.view.call)).split("Note")[0]
        == repr(explorer.result).split("Note")[0]
    )


def test_prices_that_the_answer_never_used_stay_behind():
    explorer = upload(ic.widgets.fabric_designer(), "Your price list", {"quote.csv": QUOTE})
    kept = all_that_leaves(explorer).replace(",", "")
    assert ("21000" in kept, "$7654" in kept, "7654.0" in kept, "98765" in kept) == (1, 0, 0, 0)
    assert f"{SECRET} appliance".replace("_", "-") in notes(explorer)  # but the user is told
    assert SECRET.replace("_", "-") not in kept


@pytest.mark.parametrize(
    ("name", "label"),
    [("diagnosis", "Logs"), ("topology", "Dumps"), ("site_fabric", "Fabric dump")],
)
def test_a_file_that_is_refused_leaves_nothing(name, label):
    explorer = upload(getattr(ic.widgets, name)(), label, {".env": NOISE})
    assert explorer.view is None
    assert SECRET not in all_that_leaves(explorer)


def test_a_refused_quote_is_not_quoted():
    files = {"quote.csv": f"item,price\nqm9700,call {SECRET}\n"}
    explorer = upload(ic.widgets.fabric_designer(), "Your price list", files)
    assert SECRET in explorer.message
    assert SECRET not in all_that_leaves(explorer) + still(explorer)["text/plain"]


def test_a_large_logs_answer_is_saved_with_the_code_that_rebuilds_it():
    explorer = upload(ic.widgets.diagnosis(), "Logs", {"a": "step 1 done\n" * 200_000 + slow_log()})
    assert "ic.Benchmark(" in still(explorer)["text/html"]
    assert len(explorer.code) < 10_000
    assert evaluate(explorer.code).message == explorer.message


@pytest.mark.parametrize("comment", ["", " # tuned"])
def test_a_pasted_command_leaves_only_nccls_variables(comment):
    command = f"mpirun -x HF_TOKEN={SECRET} -x NCCL_ALGO=Ring all_reduce_perf{comment}"
    explorer = enter(ic.widgets.collectives(), "NCCL variables", command)
    assert SECRET not in all_that_leaves(explorer)
    assert comment or row(explorer, "NCCL variables")["text"] == "NCCL_ALGO=Ring"


@pytest.mark.parametrize("name", ["collectives", "diagnosis"])
def test_where_pages_read_no_paths_the_box_of_variables_reads_none(name, tmp_path, monkeypatch):
    file = tmp_path / "job.sh"
    file.write_text("export NCCL_ALGO=Tree\n")
    explorer = enter(getattr(ic.widgets, name)(), "NCCL variables", str(file))
    assert row(explorer, "NCCL variables")["text"] == "NCCL_ALGO=Tree"
    monkeypatch.setenv(NO_PATHS, "1")
    there = enter(getattr(ic.widgets, name)(), "NCCL variables", str(file))
    absent = enter(getattr(ic.widgets, name)(), "NCCL variables", f"{file}.absent")
    assert there.view is None
    assert there.message == absent.message
