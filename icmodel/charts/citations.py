"""The sources of figures, as people read them."""

import html
import re
from collections.abc import Mapping
from typing import Any

from icmodel.core.markup import html_text

_FILE_ON_GITHUB = re.compile(r"([\w.-]+/[\w.-]+)/([^\s@#]+)(?:@([0-9a-f]{7,40}))?(#L\d+)?")
_CITATION = re.compile(rf"https?://[^\s;,)]+|arXiv:\d{{4}}\.\d{{4,5}}|{_FILE_ON_GITHUB.pattern}")
_STANDINGS = {  # by the status of a row in `data/`
    "confirmed": "confirmed",
    "second-hand": "second-hand",
    "estimate": "an estimate",
    "roadmap": "an estimate from a roadmap",
    "list": "a listed price",
    "user": "yours",
    "missing": "missing",
}
_AT_SECOND_HAND = {  # the marks in `data/` of a citation that is known only from others
    "(not opened)": "(second-hand)",
    "uncited secondary source": "a secondary source (second-hand)",
}


def standing(status: str) -> str:
    """How far a figure of this status can be trusted, in words."""
    return _STANDINGS[status]


def cited(row: Mapping[str, Any]) -> str:
    """The source of a row in `data/`, preceded by its status, such as "Confirmed".

    >>> cited({"status": "estimate", "source": "a data sheet"})
    'An estimate: a data sheet'
    """
    return f"{standing(row['status']).capitalize()}: {row['source']}"


def publisher(source: str) -> str:
    """Who published a measurement: the owner of its repository, or its site.

    >>> publisher("https://github.com/NVIDIA/nccl/issues/949"), publisher("a/b/c.log#L3")
    ('NVIDIA', 'a')
    """
    citation = _CITATION.search(source)
    if citation is None:
        return "a public report"
    return re.sub(r"^https?://(www\.)?(github\.com/)?", "", citation[0]).partition("/")[0]


def source_html(source: str) -> str:
    """A citation as HTML, in which addresses, arXiv numbers and files on GitHub are links."""
    for mark in _AT_SECOND_HAND:
        source = source.replace(mark, _AT_SECOND_HAND[mark])
    pieces = []
    position = 0
    for match in _CITATION.finditer(source):
        pieces.append(html.escape(source[position : match.start()]))
        pieces.append(_link(match[0]))
        position = match.end()
    return "".join(pieces) + html.escape(source[position:])


def sources_html(sources: Mapping[str, str]) -> str:
    """A list of citations by their subjects, under a heading; nothing if there are none."""
    items = "".join(
        f"<li>{html_text(subject)}: {source_html(source)}</li>"
        for subject, source in sources.items()
    )
    return f"<p><b>Sources</b></p><ul>{items}</ul>" if items else ""


def _link(citation: str) -> str:
    address = citation
    text = citation.partition("://")[2].removeprefix("github.com/")
    if citation.startswith("arXiv:"):
        address = f"https://arxiv.org/abs/{citation.removeprefix('arXiv:')}"
        text = citation
    elif file := _FILE_ON_GITHUB.fullmatch(citation):
        repository, path, commit, line = file.groups(default="")
        address = f"https://github.com/{repository}/blob/{commit or 'HEAD'}/{path}{line}"
        text = repository
    return (
        f'<a href="{html.escape(address)}" target="_blank" rel="noopener">{html.escape(text)}</a>'
    )
