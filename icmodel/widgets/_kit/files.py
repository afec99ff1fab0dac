"""A control for the user's files: pasted, uploaded, or named by a path or a glob."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from icmodel.core import files
from icmodel.core.display import show
from icmodel.core.errors import InputError, shown
from icmodel.widgets._kit.fields import Field, Row, Settings

MOST_FILES = 2000
PASTED = "Pasted text"
EXAMPLE = "Example"


class File(NamedTuple):
    """One of the user's files. Pass `content` to a reader."""

    name: str
    content: bytes
    path: str | None = None  # where it was read from, if it was not pasted or uploaded
    parsed: tuple[Any, ...] | None = None  # what an earlier answer kept, in place of any content


@dataclass(frozen=True, eq=False)
class Files(Field):
    """A list of files, with a box to paste into, an upload button and a box for a path.

    Its value is a tuple of `File`. Its keyword argument is a path, a glob, a text with a line break
    or bytes; a list of those; or a mapping from names to texts. The `example` stands in for None,
    and leaves when the user's own file arrives. `limit` is in bytes, for all files together.
    """

    _: KW_ONLY
    hint: str = ""
    example: str | None = None
    multiple: bool = False
    limit: int = files.SMALL_FILE_BYTES

    def checked(self, argument: Any) -> tuple[File, ...]:
        """The files, read."""
        if argument is None:
            return (File(EXAMPLE, self.example.encode()),) if self.example else ()
        if isinstance(argument, Mapping):
            found = [self._named(str(name), each) for name, each in argument.items()]
        else:
            sources = argument if isinstance(argument, list | tuple) else [argument]
            found = [file for source in sources for file in self._from_source(source)]
        return self._within_limits(_with_distinct_names(found))

    def rows(self, value: tuple[File, ...], settings: Settings) -> list[Row]:
        """The list and the three ways to add to it."""
        pasted = next((file.content.decode() for file in value if _is_editable(file)), "")
        row = Row(
            type="files",
            label=self.label,
            text=pasted,
            hint=self.hint,
            files=[f"{file.name} ({_size_of(file)})" for file in value],
            limit=self.limit,
            multiple=self.multiple,
            takes_paths=not os.environ.get(files.NO_PATHS),
            more=self.more,
        )
        return [row]

    def edited(
        self, value: tuple[File, ...], part: str, entry: Any, settings: Settings
    ) -> tuple[File, ...]:
        """The list after an entry, which maps "paste", "upload", "path" or "remove" to its data."""
        [(action, data)] = entry.items()
        if action == "remove":
            return tuple(file for position, file in enumerate(value) if position != data)
        if action == "paste":
            value = tuple(file for file in value if file.name != PASTED)
            added = [File(PASTED, data.encode(errors="replace"))] if data.strip() else []
        elif action == "upload":
            added = [File(name, content) for name, content in data]
        elif action == "too_large":
            raise InputError(self._too_large(data))
        else:
            added = self._from_path(data) if data.strip() else []
        if not added:
            return value
        paths = {file.path for file in added if file.path}  # which are read again
        kept = [
            file
            for file in value
            if self.multiple and file.name != EXAMPLE and file.path not in paths
        ]
        return self._within_limits(_with_distinct_names([*dict.fromkeys([*kept, *added])]))

    def argument(self, value: tuple[File, ...], settings: Settings) -> object:
        """The paths where all files have one, and otherwise what was `kept` of each, by name."""
        if value == self.checked(None):
            return None
        if all(file.path for file in value):
            return [file.path for file in value]
        return self.kept(value, settings)

    def kept(self, value: tuple[File, ...], settings: Settings) -> object:
        """The keyword argument that holds what was read from the files, and nothing else."""
        raise NotImplementedError

    def _named(self, name: str, source: object) -> File:
        return File(name, self._content(source))

    def _content(self, source: object) -> bytes:
        if isinstance(source, bytes):
            return source
        if isinstance(source, str):
            return source.encode(errors="replace")
        raise InputError(f"{self.label} takes paths, texts or bytes, not {shown(source)}.")

    def _from_source(self, source: object) -> list[File]:
        is_path = isinstance(source, os.PathLike) or (
            isinstance(source, str) and "\n" not in source
        )
        if is_path:
            return self._from_path(str(source))
        return [File(PASTED if isinstance(source, str) else "File", self._content(source))]

    def _from_path(self, pattern: str) -> list[File]:
        paths = files.matching(pattern.strip().strip("\"'"), MOST_FILES)
        if not paths:
            raise InputError(
                f"{self.label}: no file matches {shown(pattern)}. Paths start from the notebook's "
                "folder."
            )
        self._check_count(len(paths))
        try:
            total = sum(map(os.path.getsize, paths))
            if total > self.limit:
                raise InputError(self._too_large(total))
            return [File(path, Path(path).read_bytes(), path) for path in paths]
        except OSError as error:
            raise InputError(
                f"{self.label}: cannot read {shown(error.filename)}: {error.strerror}."
            ) from None

    def _within_limits(self, found: list[File]) -> tuple[File, ...]:
        self._check_count(len(found))
        total = sum(len(file.content) for file in found)
        if total > self.limit:
            raise InputError(self._too_large(total))
        return tuple(found)

    def _check_count(self, count: int) -> None:
        if count > 1 and not self.multiple:
            raise InputError(f"{self.label} takes one file, not several. Name one.")
        if count > MOST_FILES:
            raise InputError(f"{self.label} takes at most {MOST_FILES:,} files. Give fewer.")

    def _too_large(self, size: float) -> str:
        return (
            f"{self.label}: {show(size, 'size')} is over the limit of {show(self.limit, 'size')}. "
            "Keep only the part to be read."
        )


def with_refused(row: Row, entry: Mapping[str, Any]) -> Row:
    """The row with a refused file in its list, so that the user can remove it."""
    [(action, data)] = entry.items()
    if action == "upload":
        name = ", ".join(name for name, _ in data)
    else:
        name = {"path": str(data), "paste": PASTED}.get(action, "The upload")
    is_kept = any(listed.startswith(f"{name} (") for listed in row.files) and not row.multiple
    return row if is_kept else replace(row, files=[*row.files, f"{name} (refused)"])


def _size_of(file: File) -> str:
    return show(len(file.content), "size") if file.parsed is None else "as read"


def _is_editable(file: File) -> bool:
    """Whether a file stands in the paste box."""
    if file.name != PASTED or file.parsed is not None:
        return False
    try:
        file.content.decode()
    except UnicodeDecodeError:
        return False
    return True


def _with_distinct_names(found: list[File]) -> list[File]:
    distinct: dict[str, File] = {}
    last_number: dict[str, int] = {}
    for file in found:
        name = file.name
        while name in distinct:
            last_number[file.name] = last_number.get(file.name, 1) + 1
            name = f"{file.name} {last_number[file.name]}"
        distinct[name] = file._replace(name=name)
    return list(distinct.values())
