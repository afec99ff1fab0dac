"""What the explorers that read the user's files share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from icmodel.core import errors
from icmodel.widgets._kit.files import File


def quoted(name: str) -> str:
    """A name of the user's for a message, set apart so that it is never taken for an id."""
    return "`" + name.replace("`", "'") + "`"


def naming(name: str) -> AbstractContextManager[None]:
    """Start any refusal with the name of the file, or of the part of it, that is being read."""
    return errors.naming(quoted(name))


def example_note(found: Sequence[File], example: str) -> str:
    """A further sentence, if the answer is about the generated example."""
    is_example = [file.content for file in found] == [example.encode()]
    return " This is a generated example." if is_example else ""
