"""Recognise a fabric's dump and read it.

A format is a module of this folder with `recognises(text) -> bool` and `read(text) -> Survey`, and
its name in the table below.
"""

import contextlib
import gc
import importlib
import re
from collections.abc import Iterator
from types import ModuleType

from icmodel.core.errors import InputError
from icmodel.formats.fabrics.survey import Survey

# The first that recognises a text reads it.
FORMATS = ("ibnetdiscover", "ibnetdiscover_ports", "iblinkinfo", "slurm", "slurm_yaml")


def is_fabric_dump(text: str) -> bool:
    """Whether a text is in one of the formats."""
    return _format_of(text) is not None


def read_survey(text: str) -> Survey:
    """What a dump in any of the formats says."""
    if reader := _format_of(text):
        with _without_garbage_collection():
            survey: Survey = reader.read(text)
        return survey
    opening = re.search(r"\S", text)
    number = text.count("\n", 0, opening.start()) + 1 if opening else 1
    raise InputError(
        f"Line {number}: no fabric is recognised from here on. "
        "Give the output of `ibnetdiscover`, `iblinkinfo` or `scontrol show topology`, "
        "or Slurm's topology.conf or topology.yaml."
    )


def _format_of(text: str) -> ModuleType | None:
    """The module of the first format that recognises a text."""
    readers = (importlib.import_module(f"{__package__}.{name}") for name in FORMATS)
    return next((reader for reader in readers if reader.recognises(text)), None)


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the cycle collector, which would rescan a large dump's million tuples many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
