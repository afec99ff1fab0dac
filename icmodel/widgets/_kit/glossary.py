"""The terms of `data/glossary.csv`, as links in an explorer's text."""

import functools
import html
import re
from collections.abc import Iterable

from icmodel.core import tables
from icmodel.core.markup import html_table, html_text


@functools.cache
def _spellings() -> dict[str, str]:
    """Each entry's term, by the lower-case words that lead to it."""
    rows = tables.rows("glossary").values()
    return {
        words.lower(): row["term"]
        for row in rows
        for words in (row["linked_from"] or "").split(";")
        if words
    }


@functools.cache
def _pattern() -> re.Pattern[str]:
    longest_first = sorted(_spellings(), key=len, reverse=True)
    return re.compile(rf"(?i)(?<![\w-])({'|'.join(map(re.escape, longest_first))})(?![\w-])")


@functools.lru_cache(maxsize=1024)
def linked(text: str) -> str:
    """Escaped text in which each term opens its entry."""
    pieces = _pattern().split(text) if "`" not in text else [text]
    return "".join(
        _link(piece) if position % 2 else html_text(piece) for position, piece in enumerate(pieces)
    )


def _link(words: str) -> str:
    row = tables.rows("glossary")[_spellings()[words.lower()]]
    return (
        f'<span class="ic-term" title="{html.escape(row["meaning"])}">{html.escape(words)}</span>'
    )


def entries(texts: Iterable[str]) -> str:
    """A table of the terms that occur in some texts; nothing if none does."""
    used = {_spellings()[words.lower()] for text in texts for words in _pattern().findall(text)}
    rows = [[term, row["meaning"]] for term, row in tables.rows("glossary").items() if term in used]
    return html_table(["Term", "Meaning"], rows) if rows else ""
