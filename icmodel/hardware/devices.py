"""The GPU that a log names: whether it is the cluster's, and which server is likely to hold it."""

import re
from collections.abc import Iterator
from typing import Any

from icmodel.core import tables
from icmodel.hardware.parts import Accelerator, Node, node

_MODEL_NUMBER = re.compile(r"(?i)\b(?:(?:MI|[A-Z])\d{1,4}[A-Z]?|\d{4})\b")


def _row_for(name: str) -> dict[str, Any] | None:
    """The first row of `device_names.csv` whose pattern stands in the name as a word."""
    for row in tables.read("device_names").iter_rows(named=True):
        if re.search(rf"(?i)(?<![a-z0-9]){row['pattern']}(?![a-z0-9])", name):
            return row
    return None


def _accelerators(row: dict[str, Any]) -> list[str]:
    return str(row["accelerators"] or "").split()


def is_other_gpu(device: str | None, gpu: Accelerator) -> bool:
    """Whether a log's name for its GPUs rules this one out. Memory sizes make no difference."""
    listed = tables.read("device_names").iter_rows(named=True)
    ours = next((row for row in listed if gpu.id in _accelerators(row)), None) or _row_for(gpu.id)
    if not device or ours is None:
        return False
    logged = _row_for(device)
    if logged is None:  # a model that is not listed, or a name that tells none
        return _MODEL_NUMBER.search(device) is not None
    return bool(logged["kind"] != ours["kind"])


def likely_nodes(device: str | None) -> Iterator[Node | str]:
    """The listed servers with this GPU, the usual first. Cards come without a bridge, then with."""
    row = _row_for(device or "")
    for accelerator in _accelerators(row) if row else ():
        for key, listed in tables.rows("nodes").items():
            if listed["accelerator"] != accelerator:
                continue
            server = node(key)
            if server.island_gpus == 2:
                bare_id = key.removesuffix("-bridged")
                yield server.replace(id=bare_id, topology="pcie", island_gpus=None)
            yield key
