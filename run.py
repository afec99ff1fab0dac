"""Set icmodel up in .venv and run it. Needs only Python 3.11 or newer.

python run.py                 open the notebooks in JupyterLab
python run.py lab [FOLDER]    the same, in a folder of your choice
python run.py app [FOLDER]    serve them as web pages with no code
python run.py test            run the tests; further arguments go to pytest
python run.py setup           only install, with the development tools

Options such as --port 8890 go to the server.
"""

import difflib
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
UV = "uv==0.13.15"
# What Python runs for each task, after the installation.
TASKS = {
    "lab": ["icmodel", "lab"],
    "app": ["icmodel", "app"],
    "test": ["pytest", "--numprocesses=2", "--dist=loadscope", "--no-loadscope-reorder"],
    "setup": [],
}


def program(environment: Path, name: str) -> str:
    """The path of a program in a virtual environment."""
    return str(
        environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name
    )


def find_uv() -> str:
    """The pinned uv, installed beside the project; failing that, the one on the PATH."""
    home = ROOT / ".bootstrap"
    pip_install = ["-m", "pip", "install", "--quiet"]
    in_an_environment = [
        [sys.executable, "-m", "venv", str(home)],
        [program(home, "python"), *pip_install, UV],
    ]
    in_a_folder = [[sys.executable, *pip_install, "--upgrade", "--target", str(home), UV]]
    for commands in (in_an_environment, in_a_folder):
        is_installed = os.path.exists(program(home, "uv"))
        if is_installed or all(subprocess.call(each) == 0 for each in commands):
            break
    found = (
        shutil.which(program(home, "uv"))
        or shutil.which("uv", path=home / "bin")
        or shutil.which("uv")
    )
    return found or sys.exit(
        "Could not install uv. On Debian or Ubuntu, first run: sudo apt install python3-venv"
    )


def install(*, development: bool) -> None:
    """Install the pinned packages, unless that was done since they last changed."""
    pins = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "requirements.lock"))
    digest = hashlib.sha256(pins + bytes(ROOT)).hexdigest()[:16]
    stamp = VENV / f"installed-{digest}-{'dev' if development else 'lab'}"
    if stamp.exists():
        return
    print("Installing into .venv; this takes a minute the first time.", flush=True)
    uv = find_uv()
    python = program(VENV, "python")
    commands = []
    if not os.path.exists(python):
        commands.append([uv, "venv", "--quiet", "--python", sys.executable, str(VENV)])
    packages = ["--constraint", "requirements.lock", "--editable", ".[lab]"]
    if development:
        packages += ["--group", "dev"]
    commands.append(
        [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *packages]
    )
    if any(subprocess.call(command, cwd=ROOT) for command in commands):
        sys.exit("The installation failed; the message above says why.")
    stamp.touch()


def task_of(arguments: list[str]) -> tuple[str, list[str]]:
    """The task and its arguments. A first word that is neither a task nor a path is refused."""
    if not arguments or arguments[0].startswith("-") or "/" in arguments[0].replace(os.sep, "/"):
        return "lab", arguments
    word, *rest = arguments
    if word not in TASKS:
        nearest = difflib.get_close_matches(word, TASKS, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(TASKS)}."
        sys.exit(f"{word!r} is no task. {hint} For notebooks in that folder: run.py lab {word}")
    if word == "setup" and rest:
        sys.exit("setup takes no further arguments.")
    return word, rest


def main(arguments: list[str]) -> int:
    """Do the task that the first argument names."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("icmodel needs Python 3.11 or newer.")
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    task, rest = task_of(arguments)
    install(development=task in ("test", "setup"))
    if not TASKS[task]:
        return 0
    command = [program(VENV, "python"), "-m", *TASKS[task], *rest]
    os.chdir(ROOT)
    if task == "test":  # or else each notebook's kernel compiles icmodel anew
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if os.name == "posix":
        os.execv(command[0], command)
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
