"""Run all notebooks, or those named, and save their outputs for readers and nbval.

It also lists their editions, by which `icmodel lab` later knows an unedited copy.
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from icmodel.cli.notebooks import EDITIONS, edition_of

WIDGET = "application/vnd.jupyter.widget-view+json"


def _without_id(output: nbformat.NotebookNode) -> None:
    """Drop the id of a still's widget, which differs in every run."""
    if kept := output.get("metadata", {}).get("icmodel"):
        still_class = f" icmodel-still-{kept.pop('id')}"
        output.data["text/html"] = output.data["text/html"].replace(still_class, "")


def save(path: Path) -> None:
    """Run one notebook and write it back."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, store_widget_state=False, record_timing=False).execute()
    for cell in notebook.cells:
        if "outputs" in cell:  # a widget is of no use without its kernel; its still follows it
            cell.outputs = [each for each in cell.outputs if WIDGET not in each.get("data", {})]
            for output in cell.outputs:
                _without_id(output)
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)
    editions = {*EDITIONS.read_text().split(), edition_of(path)} - {None}
    EDITIONS.write_text("".join(f"{each}\n" for each in sorted(editions)))


if __name__ == "__main__":
    for each in [Path(name) for name in sys.argv[1:]] or sorted(
        (Path(__file__).parents[1] / "notebooks").glob("*.ipynb")
    ):
        save(each)
