"""Where an explorer's answer is kept, and how its cell finds it again.

An answer is kept as its code: in the metadata of the cell's output, and packed for the address of
a page. `code.read` reads that code without running it.
"""

import base64
import collections
import functools
import hashlib
import html
import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from icmodel.core.errors import InputError

FORMAT = 2  # of `Saved`. Format 1 had no metadata, and its code is read from its HTML.
LONGEST_CODE = 4_000_000  # characters that are kept

_LONGEST_ADDRESS = 100_000  # characters, well within what browsers take
_CODE_OF_FORMAT_1 = re.compile(r"<pre>import icmodel as ic\s+(ic\.widgets\.[^<]*)</pre></details>")
_CHANGED_IN_FORMAT_1 = "<b>Running this cell replaces this answer.</b>"
_PIN_IN_FORMAT_1 = "<b>Pin "

_read: dict[str, dict[str, list["Saved"]]] = {}  # by notebook and cell
_displayed: collections.Counter[object] = collections.Counter()  # explorers, by the cell's run


def is_app() -> bool:
    """Whether the notebook is served as a page with no code."""
    return "VOILA_KERNEL_ID" in os.environ


def _request() -> dict[str, Any]:
    """The message that the kernel is handling; empty outside a kernel."""
    from IPython.core.getipython import get_ipython  # which the command can do without

    kernel = getattr(get_ipython(), "kernel", None)
    return dict(kernel.get_parent()) if kernel else {}


def is_running_a_cell() -> bool:
    """Whether this is a cell's code, and not a widget's answer to the user."""
    return bool(_request().get("header", {}).get("msg_type") == "execute_request")


def fingerprint(text: str) -> str:
    """A short hash of a text."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class Saved(NamedTuple):
    """What an output keeps of an explorer. `code` is None while it is as its cell built it."""

    code: str | None
    start: str  # a fingerprint of the arguments that the cell gave
    source: str  # a fingerprint of the cell's code
    version: str  # of icmodel

    def suits(self, now: "Saved") -> bool:
        """Whether the same explorer is being built again.

        If the cell's code is the same but the arguments differ, a variable has changed. After an
        upgrade, the difference is put down to new defaults instead.
        """
        return self.start == now.start or (
            self.source == now.source and self.version != now.version
        )


class Place(NamedTuple):
    """Where an explorer is displayed."""

    notebook: str  # its path, if the kernel knows it
    cell: str  # its id, likewise
    position: int  # among the cell's explorers
    number: int  # among all that the kernel has displayed
    source: str  # the cell's code

    @classmethod
    def next(cls) -> "Place":
        """The place of the explorer that is being displayed now."""
        request = _request()
        run = request.get("header", {}).get("msg_id")
        _displayed[run] += 1
        return cls(
            notebook=os.environ.get("JPY_SESSION_NAME", ""),
            cell=request.get("metadata", {}).get("cellId") or "",
            position=_displayed[run] - 1,
            number=_displayed.total() - 1,
            source=request.get("content", {}).get("code", ""),
        )

    def unchanged(self, start: str) -> Saved:
        """What is saved for an explorer here whose controls nobody has changed."""
        return Saved(None, start, fingerprint(self.source.strip()), _version())

    def key(self, start: str) -> str:
        """The key under which the browser keeps the explorer's settings; empty for none."""
        if is_app():
            return f"s{self.number}"
        return self.cell and fingerprint(repr((self.notebook, self.cell, self.position, start)))

    def saved(self) -> Saved | None:
        """What the notebook's file holds for this place."""
        # What was read first holds, since Run All clears outputs and may be saved meanwhile.
        known = _read.setdefault(self.notebook, {})
        if self.cell not in known:
            known.update(_answers_in(self.notebook) | known)
        answers = known.get(self.cell, [])
        return answers[self.position] if self.position < len(answers) else None


@functools.cache
def _version() -> str:
    return metadata.version("icmodel")


def _answers_in(path: str) -> dict[str, list[Saved]]:
    """The answers in a notebook by their cell's id; none if the file is not there to be read."""
    try:
        cells = json.loads(Path(path).read_bytes())["cells"]
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    return {cell["id"]: list(answers_of(cell)) for cell in cells if "id" in cell}


def answers_of(cell: Mapping[str, Any]) -> Iterator[Saved]:
    """The answers in the outputs of a notebook's cell."""
    source = "".join(cell["source"]).strip()
    for output in cell.get("outputs", ()):
        markup = "".join(output.get("data", {}).get("text/html", ""))
        if kept := output.get("metadata", {}).get("icmodel"):
            yield Saved(*(kept.get(name) for name in Saved._fields))
        elif 'class="icmodel-still' in markup:
            found = _CODE_OF_FORMAT_1.search(markup)
            has_own_pins = markup.count(_PIN_IN_FORMAT_1) > source.count(".pin(")
            is_changed = _CHANGED_IN_FORMAT_1 in markup or has_own_pins
            code = html.unescape(found[1]) if found and is_changed else None
            yield Saved(code, start="", source=fingerprint(source), version="format 1")


def packed(code: str) -> str | None:
    """Code as text for an address; None if it is too long for one."""
    text = base64.urlsafe_b64encode(zlib.compress(code.encode(errors="replace"))).decode()
    return text.rstrip("=") if len(text) <= _LONGEST_ADDRESS else None


def unpacked(text: str) -> str:
    """The code that was `packed`."""
    unpacker = zlib.decompressobj()
    try:
        content = base64.urlsafe_b64decode(text[:_LONGEST_ADDRESS] + "==")
        code = unpacker.decompress(content, LONGEST_CODE).decode()
    except (ValueError, zlib.error):
        code = ""
    if not (code and unpacker.eof):
        raise InputError(
            "The address is cut short or changed. Copy it again, whole.", "bad-address"
        )
    return code
