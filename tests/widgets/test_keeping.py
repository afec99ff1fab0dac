"""A cell that is run again starts from what it saved, and so does a page from its address."""

from pathlib import Path

import nbformat
import pytest

import icmodel as ic
from icmodel.core.files import NO_PATHS
from icmodel.widgets._kit import code, keeping
from icmodel.widgets._kit.explorer import Explorer
from tests.formats.logs import nccl_log
from tests.notes import refused
from tests.widgets.driving import ask, enter, evaluate, page, press

RELEASED = Path(__file__).parents[1] / "released/4356de1/answers.ipynb"
SCALING = "ic.widgets.scaling(nodes=8).pin(nodes=2)"


def run(source, notebook="", cell="cell", **variables):
    explorer = eval(source, {"ic": ic, **variables})
    explorer._take_place(keeping.Place(str(notebook), cell, 0, 0, source))
    page(explorer)
    return explorer


def save_and_restart(explorer, source, path):
    data, metadata = explorer._still()
    output = nbformat.v4.new_output("display_data", data=data, metadata=metadata)
    cell = nbformat.v4.new_code_cell(source, id="cell", outputs=[output])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path)
    Explorer._by_place.clear()
    keeping._read.clear()
    return path


@pytest.mark.parametrize("restarts", [False, True])
def test_a_cell_starts_from_its_settings_and_pins_until_it_is_reset(restarts, tmp_path):
    def run_again(explorer):
        path = save_and_restart(explorer, SCALING, tmp_path / "a.ipynb") if restarts else ""
        return run(SCALING, path)

    edited = press(enter(run(SCALING), "Gradients", "14 GB"), "Pin")
    again = run_again(run_again(edited))
    assert (again.code, again.gradient_size, len(page(again)["pins"])) == (edited.code, 14e9, 2)
    assert page(again)["notice"]
    fresh = run_again(press(again, "Reset"))
    assert (fresh.code, page(fresh)["notice"]) == (evaluate(SCALING).code, "")


def test_what_a_later_cell_does_is_not_saved_as_the_users(monkeypatch):
    def run_both_cells():
        explorer = run(SCALING)
        with monkeypatch.context() as patch:
            patch.setattr(keeping, "is_running_a_cell", lambda: True)
            nodes = explorer.nodes
            explorer.set(nodes=64).pin(nodes=4)
        return explorer, nodes

    run_both_cells()
    explorer, nodes = run_both_cells()
    assert nodes == 8
    enter(explorer, "Gradients", "14 GB")
    explorer, _ = run_both_cells()
    assert (explorer.gradient_size, len(page(explorer)["pins"])) == (14e9, 2)


def test_other_code_or_another_variable_starts_afresh(tmp_path):
    source = "ic.widgets.scaling(nodes=count)"
    enter(run(source, count=8), "Gradients", "14 GB")
    assert run(source + "  # a comment", count=8).gradient_size == 14e9
    assert run(source, count=4).code == ic.widgets.scaling(nodes=4).code


def test_a_saved_answer_whose_file_is_gone_says_so_and_stays_saved(tmp_path):
    source, log, path = "ic.widgets.diagnosis()", tmp_path / "a.log", tmp_path / "a.ipynb"
    log.write_text(nccl_log())
    save_and_restart(enter(run(source), "Logs", {"path": str(log)}), source, path)
    log.unlink()
    without = run(source, path)
    assert "a.log" in page(without)["notice"] or "no file" in page(without)["notice"]
    save_and_restart(without, source, path)
    log.write_text(nccl_log())
    assert run(source, path).logs == [str(log)]


def released(cell):
    [source] = [each.source for each in nbformat.read(RELEASED, 4).cells if each.id == cell]
    return run(source, RELEASED, cell)


def test_the_answers_that_a_release_saved_open_whole():
    scaling = released("scaling")
    assert (scaling.gradient_size, scaling.nodes, scaling.overlap) == (14e9, 4, 0.5)
    assert [pin.view.result.all_reduce.nodes for pin in scaling._state.pins] == [16]
    assert released("untouched").code == ic.widgets.scaling().code
    assert len(page(released("only-pinned"))["pins"]) == 1
    cluster = released("instance").result.cluster
    assert (cluster.server.id, cluster.link.id) == ("p5.48xlarge", "ib-ndr")
    log = released("log")
    assert (list(log.logs), log.result.verdict) == (["ours <1>.log"], "healthy")
    decision = released("decision")
    assert (decision.gpu_hour_prices, decision.prices) == ({"Candidate 2": 2.5}, {"qm9700": 21000})


@pytest.mark.parametrize(
    "source",
    [
        "print(1)",
        "ic.widgets.scaling(overlap=open('x'))",
        "ic.widgets.scaling(cluster=ic.Cluster('dgx-h100').save('x'))",
        "ic.widgets.scaling(cluster=ic.load_cluster('x'))",
        "ic.widgets.scaling(overlap=ic.Cluster.__init__)",
        "ic.widgets.scaling(overlap=[0] * 9)",
        "ic.widgets.scaling(overlap=" + "[" * 500 + "]" * 500 + ")",
        "ic.widgets.scaling(",
    ],
)
def test_saved_code_holds_settings_and_nothing_else(source):
    with refused("bad-code"):
        code.read(source)


def test_the_pages_older_copy_does_not_undo_the_last_entry():
    edited = enter(run(SCALING), "Nodes", "4")
    older = ask(edited, "ping")[0]["packed"]
    enter(edited, "Nodes", "5")
    again = evaluate(SCALING)
    again._take_place(keeping.Place("", "cell", 0, 0, SCALING))
    ask(again, "open", packed=older)
    assert again.nodes == 5

    Explorer._by_place.clear()  # after a restart, the page's copy is all that there is
    restarted = evaluate(SCALING)
    restarted._take_place(keeping.Place("", "cell", 0, 0, SCALING))
    ask(restarted, "open", packed=older)
    assert restarted.nodes == 4


def opened_at(packed, name="scaling"):
    explorer = getattr(ic.widgets, name)()
    explorer._take_place(keeping.Place("", "", 0, 0, ""))
    ask(explorer, "open", packed=packed)
    return explorer


def test_an_address_gives_the_same_answer_or_says_that_it_is_cut():
    edited = press(enter(opened_at(None), "Nodes", "4"), "Pin")
    packed = ask(edited, "rest")[0]["packed"]
    assert opened_at(packed).code == edited.code
    cut = opened_at(packed[:-9])
    assert (cut.nodes, bool(page(cut)["notice"])) == (16, True)
    assert ask(press(edited, "Reset"), "rest")[0]["packed"] == ""


@pytest.mark.parametrize("keyword", ["logs", "settings", "cluster"])
def test_an_address_names_no_file_where_pages_read_none(keyword, tmp_path, monkeypatch):
    file = tmp_path / "private.toml"
    contents = {"logs": nccl_log(), "settings": "NCCL_ALGO=Ring\n"}
    file.write_text(contents.get(keyword, 'format_version = 1\n[cluster]\nnode = "dgx-a100"'))
    packed = keeping.packed(f"ic.widgets.diagnosis({keyword}={str(file)!r})")
    assert opened_at(packed, "diagnosis")._unread is None
    monkeypatch.setenv(NO_PATHS, "1")
    assert opened_at(packed, "diagnosis").code == ic.widgets.diagnosis().code
