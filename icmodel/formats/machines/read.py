"""Recognise a machine's dumps and join them.

A format is a module of this folder with `read(text) -> Findings`, and its name in a table below.
"""

import importlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from icmodel.core.errors import InputError
from icmodel.formats.machines import matrix
from icmodel.formats.machines.dump import MAX_LABELS, Dump, Findings, LinkStatus, Port

# A text that holds a whole PCIe tree is not searched for matrices. Status adds to either.
TREE_FORMATS = ("nccl_xml",)
MATRIX_FORMATS = ("nvidia_smi", "npu_smi", "amd_smi")
STATUS_FORMATS = ("nvlink_status", "port_status", "peer_access")

_ESCAPED_ROW = re.compile(r"\\n(?:GPU|NPU|Phy-ID)\d")
_JSON_KEY_OR_COLOUR = re.compile(r'"\w{1,40}":\s{0,9}"|\\u001b\[\d{0,9}m')
_ESCAPE = re.compile(r'\\[ntr"]')
_ESCAPED = {"\\n": "\n", "\\t": "\t", "\\r": "", '\\"': '"'}


class MachineDumps(NamedTuple):
    """All that the dumps of one machine say."""

    dump: Dump
    status: dict[int, LinkStatus]
    ports: tuple[Port, ...]


def read_machine(texts: Iterable[str]) -> MachineDumps:
    """One machine from texts that each hold one or more of its dumps."""
    found = Findings()
    for text in texts:
        found.add(_read_text(_unescaped(text)))
    if any(other.relations != found.machines[0].relations for other in found.machines):
        raise InputError(
            f"The dumps hold {len(found.machines)} different matrices. "
            "Give one machine's at a time."
        )
    ports = _distinct_ports(found)
    if max(len(found.status), len(ports)) > MAX_LABELS:
        raise InputError(
            f"The dumps list more than {MAX_LABELS} devices or ports. Give one machine's at a time."
        )
    if not (found.machines or found.status or ports):
        raise InputError(
            "The dump tells of peer-to-peer or of the cards, but not of what joins them. "
            "Add the output of `nvidia-smi topo -m`."
        )
    dump = found.machines[0] if found.machines else _without_matrix(found.status, ports)
    if strangers := set(found.status) - set(dump.devices):
        raise InputError(
            f"The NVLink status lists GPU {min(strangers)}, which the matrix lacks. "
            "Give dumps of one machine."
        )
    dump.peer_access = found.peer_access
    dump.names_geforce = found.names_geforce
    return MachineDumps(dump, found.status, ports)


def _read_text(text: str) -> Findings:
    """What all the formats find in one text, which must be something."""
    found = _read_as(TREE_FORMATS, text) or _read_as(MATRIX_FORMATS, text)
    found.add(_read_as(STATUS_FORMATS, text))
    if not found.machines:
        _refuse_broken_matrix(text, is_all_there_is=not found)
    if found:
        return found
    written = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    number, _ = next(written, (1, ""))
    raise InputError(
        f"Line {number}: no topology is recognised from here on. "
        "Paste the output of `nvidia-smi topo -m`, `npu-smi info -t topo`, `rocm-smi --showtopo` "
        "or `amd-smi topology` with its header, or NCCL's XML."
    )


def _refuse_broken_matrix(text: str, *, is_all_there_is: bool) -> None:
    """Say what is wrong with the rows under a header that no format took up."""
    sheet = matrix.scan(text)
    for header in sheet.headers:
        if header.affinity_columns or is_all_there_is:
            matrix.read_matrix(sheet, header)


def _read_as(formats: Iterable[str], text: str) -> Findings:
    """What these formats find in a text."""
    found = Findings()
    for name in formats:
        found.add(importlib.import_module(f"{__package__}.{name}").read(text))
    return found


def _unescaped(text: str) -> str:
    """The text, with a dump that was logged as one JSON string laid out again."""
    if not _ESCAPED_ROW.search(text):
        return text
    bare = _JSON_KEY_OR_COLOUR.sub("", text)
    return _ESCAPE.sub(lambda escape: _ESCAPED[escape[0]], bare)


def _distinct_ports(found: Findings) -> tuple[Port, ...]:
    """Each port once. A status dump outranks a machine's own list, and the first list the rest."""
    listed = [port for machine in reversed(found.machines) for port in machine.ports]
    by_address = {(port.device, port.port): port for port in [*listed, *found.ports]}
    return tuple(by_address.values())


def _without_matrix(status: dict[int, LinkStatus], ports: Iterable[Port]) -> Dump:
    """A machine of which only the status dumps are known."""
    return Dump(
        vendor=None,
        devices={index: f"GPU{index}" for index in sorted(status)},
        nics=list(dict.fromkeys(port.device for port in ports)),
        relations={},
    )
