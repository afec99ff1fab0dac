"""Serve the notebooks as web pages with no code, behind the token in the printed link."""

import argparse

from icmodel.cli import notebooks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    notebooks.add_arguments(parser, "Voila")


def run(arguments: argparse.Namespace) -> int:
    """Copy the notebooks that the folder lacks, and serve it until the server is stopped."""
    passed_on = notebooks.server_options(arguments)
    notebooks.require("voila", "anywidget")
    folder = notebooks.prepared_folder(arguments)
    return notebooks.serve("icmodel.cli.voila_server", [str(folder), *passed_on])
