"""The `icmodel` command."""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence

from icmodel.cli import app, diagnose, lab, profile, topology
from icmodel.cli.common import OTHER
from icmodel.core.errors import InputError

# Each has `add_arguments(parser)` and `run(arguments)`, and its docstring is its help.
COMMANDS = {"lab": lab, "app": app, "diagnose": diagnose, "profile": profile, "topology": topology}
_STARTS_JUPYTER = (lab, app)  # these pass the options that they do not know on to it


def parser() -> argparse.ArgumentParser:
    """The parser of the command line, with a subcommand for each of `COMMANDS`."""
    top = argparse.ArgumentParser(
        prog="icmodel", description="What a GPU cluster's interconnect will deliver and cost."
    )
    subparsers = top.add_subparsers(required=True, dest="command")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        command.add_arguments(subparser)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Every failure exits with 2, since a health check reads 1 as degraded."""
    top = parser()
    words = list(sys.argv[1:] if argv is None else argv)
    arguments, unknown = top.parse_known_args(words)
    command = COMMANDS[arguments.command]
    if unknown and command not in _STARTS_JUPYTER:
        top.error(f"unrecognized arguments: {' '.join(unknown)}")
    arguments.words = words
    arguments.jupyter = unknown
    try:
        status = int(command.run(arguments))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as with `| head`. Python would flush again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except InputError as error:
        print(f"icmodel: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    return OTHER
