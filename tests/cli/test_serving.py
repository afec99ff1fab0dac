"""What `icmodel lab`, `icmodel app` and run.py make of their arguments."""

from pathlib import Path

import nbformat
import pytest

import run
from icmodel.cli import main, notebooks
from icmodel.cli.notebooks import EDITIONS, edition_of
from icmodel.core import files


@pytest.fixture
def served(monkeypatch, tmp_path):
    """The options that reach the server, which is not started."""
    options = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(notebooks, "serve", lambda _, given: options.extend(given) or 0)
    return options


def folders(tmp_path):
    return [path.name for path in tmp_path.iterdir()]


@pytest.mark.parametrize("command", ["lab", "app"])
@pytest.mark.parametrize(
    ("words", "folder"),
    [
        (["--port", "8890"], "icmodel-notebooks"),
        (["--port=8890", "mine"], "mine"),
        (["--no-browser", "mine", "--port", "8890"], "mine"),
    ],
)
def test_a_port_is_a_port(served, tmp_path, command, words, folder):
    assert main([command, *words]) == 0
    assert "--port=8890" in served
    assert folders(tmp_path) == [folder]


def test_a_word_that_could_be_an_options_value_is_refused(served, tmp_path, capsys):
    assert main(["lab", "--browser", "firefox"]) == 2
    assert "--browser=firefox" in capsys.readouterr().err
    assert (served, folders(tmp_path)) == ([], [])


def test_lab_never_overwrites(tmp_path, capsys):
    mine = tmp_path / "00_start.ipynb"
    mine.write_text("mine")
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert mine.read_text() == "mine"
    assert len(folders(tmp_path)) == 18
    assert "Kept your versions of 00_start.ipynb" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], ("lab", [])),
        (["--port", "8890"], ("lab", ["--port", "8890"])),
        (["~/mine"], ("lab", ["~/mine"])),
        (["lab", "tests"], ("lab", ["tests"])),
        (["app", "--port", "8890"], ("app", ["--port", "8890"])),
        (["test", "-k", "ring"], ("test", ["-k", "ring"])),
    ],
)
def test_run_finds_its_task(words, expected):
    assert run.task_of(words) == expected


def test_run_refuses_a_stray_word():
    with pytest.raises(SystemExit, match="'test'"):
        run.task_of(["tests"])


def test_lab_updates_the_unedited_notebooks_of_a_release_and_no_others(tmp_path):
    released = Path(__file__).parents[1] / "released/4356de1"
    notebook = nbformat.read(released / "04_spine_leaf.ipynb", 4)
    target = tmp_path / "04_spine_leaf.ipynb"
    [explorer] = [cell for cell in notebook.cells if "widgets" in cell.source]
    changed, untouched, *_ = (
        cell.outputs for cell in nbformat.read(released / "answers.ipynb", 4).cells
    )

    def is_replaced():
        nbformat.write(notebook, target)
        before = target.read_text()
        assert main(["lab", str(tmp_path), "--copy-only"]) == 0
        return target.read_text() != before

    explorer.outputs = untouched
    assert is_replaced()
    explorer.outputs = changed
    assert not is_replaced()
    explorer.outputs = untouched
    explorer.source += "  # mine"
    assert not is_replaced()


def test_the_editions_of_todays_notebooks_are_listed():
    editions = {edition_of(path) for path in files.bundled("notebooks").glob("*.ipynb")}
    assert editions <= set(EDITIONS.read_text().split())
