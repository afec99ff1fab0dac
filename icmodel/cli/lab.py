"""Copy the notebooks to a folder, keeping any that you changed, and open them in JupyterLab."""

import argparse
import os

from icmodel.cli import notebooks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    notebooks.add_arguments(parser, "JupyterLab")
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")


def run(arguments: argparse.Namespace) -> int:
    """Copy, and then serve until JupyterLab is stopped."""
    passed_on = notebooks.server_options(arguments)
    if arguments.copy_only:
        notebooks.prepared_folder(arguments)
        return 0
    notebooks.require("jupyterlab", "anywidget")
    options = [
        f"--LabApp.default_url=/lab/tree/{notebooks.START_PAGE}",
        f"--ServerApp.root_dir={notebooks.prepared_folder(arguments)}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--allow-root")
    return notebooks.serve("jupyterlab", options + passed_on)
