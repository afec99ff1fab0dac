"""A control for dumps of a machine or a fabric, which keeps only the lines that were read."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from icmodel.core import files
from icmodel.core.errors import InputError
from icmodel.widgets._kit.fields import Settings
from icmodel.widgets._kit.files import File, Files

Reader: TypeAlias = Callable[[Sequence[str]], object]
"""From the texts of some dumps to a record of all that they say."""

_LONGEST_KEPT = 1_000_000  # characters of all dumps
_FIRST_WORD = re.compile(r"\s*([^\s=\"(]*)")
_TRAILING_COMMENT = re.compile(r"(?m)(?<=\S)[ \t]*#.*")


@dataclass(frozen=True, eq=False)
class Dumps(Files):
    """Files that `read` parses together."""

    _: KW_ONLY
    read: Reader

    def kept(self, value: tuple[File, ...], settings: Settings) -> object:
        """The lines that matter, by file name. Dumps that are too long are named as paths."""
        sources = sources_of(value, self.read)
        names = [file.name for file in value]
        return names if sources == names else dict(zip(names, sources, strict=True))


@functools.lru_cache(maxsize=4)
def sources_of(dumps: tuple[File, ...], read: Reader) -> list[str]:
    """What a script passes to the reader: each dump's path, or else the lines that matter."""
    if all(file.path for file in dumps):
        return [str(file.path) for file in dumps]
    try:
        texts = [files.read_text(file.content, "dump") for file in dumps]
        if sum(map(len, texts)) > _LONGEST_KEPT:
            return [file.name for file in dumps]
        whole = read(texts)
    except InputError:
        return ["\n" for _ in dumps]

    def says_the_same(position: int, text: str) -> bool:
        try:
            return read([*texts[:position], text, *texts[position + 1 :]]) == whole
        except InputError:
            return False

    for position, text in enumerate(texts):
        texts[position] = _lines_that_matter(text, functools.partial(says_the_same, position))
    return texts


def _lines_that_matter(text: str, says_the_same: Callable[[str], bool]) -> str:
    """The text without the lines that the reader ignores, which are grouped by first word.

    Asking the reader itself keeps this right for every format.
    """
    lines = text.split("\n")
    kinds = [re.sub(r"\d+", "0", match[1]) for match in map(_FIRST_WORD.match, lines) if match]
    dropped: set[str] = set()

    def without(unwanted: set[str]) -> str:
        kept = ("" if kind in unwanted else line for line, kind in zip(lines, kinds, strict=True))
        return "\n".join(kept) + "\n"

    untried = [list(dict.fromkeys(kinds))]
    while untried:
        some = untried.pop()
        if says_the_same(without(dropped | set(some))):
            dropped.update(some)
        elif len(some) > 1:
            untried += [some[: len(some) // 2], some[len(some) // 2 :]]
    text = without(dropped)
    for tidier in (_TRAILING_COMMENT.sub, re.compile(r"(?m)^\n").sub):
        if says_the_same(shorter := tidier("", text)):
            text = shorter
    return text
