"""What the commands that serve the notebooks share."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from icmodel.core import files
from icmodel.core.errors import InputError
from icmodel.widgets._kit.keeping import answers_of, fingerprint

START_PAGE = "00_start.ipynb"
EDITIONS = Path(__file__).with_name("notebook_editions.txt")  # a hash of each released notebook

_DEFAULT_FOLDER = "icmodel-notebooks"
_TAKE_NO_VALUE = ("--no-browser", "--allow-root", "--debug", "--token", "--show_tracebacks", "-y")


def add_arguments(parser: argparse.ArgumentParser, server: str) -> None:
    """The folder, and where the server listens."""
    parser.add_argument("folder", nargs="?", help=f"default: {_DEFAULT_FOLDER}")
    parser.add_argument("--port", type=int, help="default: the first free one")
    parser.add_argument("--ip", help="default: the loopback address, for this machine only")
    parser.epilog = f"Other options go to {server}; write them like --name=value."


def server_options(arguments: argparse.Namespace) -> list[str]:
    """The options for the server. A folder that could be an option's value is refused."""
    passed_on: list[str] = arguments.jupyter
    for option, following in zip(arguments.words, arguments.words[1:], strict=False):
        may_take_a_value = (
            option in passed_on and "=" not in option and option not in _TAKE_NO_VALUE
        )
        if may_take_a_value and option.startswith("-") and following == arguments.folder:
            raise InputError(
                f"{following!r} could be the folder or the value of {option}. Write "
                f"{option}={following}, or put the folder first."
            )
    known = {"port": arguments.port, "ip": arguments.ip}
    return [f"--{name}={value}" for name, value in known.items() if value is not None] + passed_on


def require(*packages: str) -> None:
    """Refuse to go on without the packages of the `lab` extra."""
    if missing := [name for name in packages if not importlib.util.find_spec(name)]:
        raise InputError(
            f"{missing[0]} is not installed. Install icmodel with its extra, such as: pip install "
            "'.[lab]'"
        )


def prepared_folder(arguments: argparse.Namespace) -> Path:
    """The notebooks' folder, with the missing and the outdated ones copied in."""
    try:
        folder = Path(arguments.folder or _DEFAULT_FOLDER).expanduser().resolve()
        updated, kept = _copy(folder)
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(
            f"Cannot copy the notebooks to {arguments.folder or _DEFAULT_FOLDER!r}: {reason}. "
            "Name another folder."
        ) from None
    print(f"The notebooks are in {folder}")
    if updated:
        print(f"Updated {', '.join(updated)}, which you had not changed.")
    if kept:
        print(f"Kept your versions of {', '.join(kept)}. Rename one to get a fresh copy.")
    return folder


def _copy(folder: Path) -> tuple[list[str], list[str]]:
    """Copy the notebooks. Name those that were updated, and those that the user changed."""
    updated, kept = [], []
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in sorted(files.bundled("notebooks").glob("*.ipynb")):
        target = folder / notebook.name
        if os.path.lexists(target):
            edition = edition_of(target)
            if edition == edition_of(notebook) and _releases(target) <= _releases(notebook):
                continue
            if target.is_symlink() or edition not in EDITIONS.read_text(encoding="utf-8").split():
                kept.append(notebook.name)
                continue
            updated.append(notebook.name)
        files.write_text(target, notebook.read_text(encoding="utf-8"))
    return updated, kept


def _releases(notebook: Path) -> set[str]:
    """The versions of icmodel that computed the answers saved in a notebook."""
    cells = json.loads(notebook.read_bytes())["cells"]
    return {saved.version for cell in cells for saved in answers_of(cell)}


def edition_of(notebook: Path) -> str | None:
    """A fingerprint of a notebook's cells; None if it is no notebook, or holds a changed answer.

    Running a notebook and saving it leaves its edition as it was.
    """
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        if any(saved.code for cell in cells for saved in answers_of(cell)):
            return None
        sources = ["".join(cell["source"]).strip() for cell in cells]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return fingerprint(json.dumps(list(filter(None, sources))))


def serve(module: str, options: list[str]) -> int:
    """Run a server. Where it can, the server takes this process over, so that signals reach it."""
    from icmodel.charts import vega

    vega.bundle()  # built once here, so that no chart waits for it
    command = [sys.executable, "-m", module, *options]
    if os.name == "posix":
        sys.stdout.flush()
        os.execv(sys.executable, command)
    return subprocess.call(command)
