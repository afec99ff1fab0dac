"""Users' text in, files out: one place for encodings, size limits and safe writes."""

import glob
import gzip
import io
import itertools
import lzma
import os
import re
import shutil
import stat
import unicodedata
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path

from typing_extensions import TypeAliasType

from icmodel.core.display import show
from icmodel.core.errors import InputError, shown

Source = TypeAliasType("Source", str | bytes | os.PathLike[str])
"""A path, the text itself as a string with a line break in it, or a file's bytes."""

MAX_BYTES = 256_000_000
SMALL_FILE_BYTES = 4_000_000  # settings, price lists and one machine's dumps
NO_PATHS = "ICMODEL_NO_PATHS"  # set by a server that others can reach, to keep its files its own

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_COMPRESSIONS: dict[bytes, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
}
# gzip twice over, zip and xlsx, xls, bzip2, zstd, and tar with its mark at byte 257
_ARCHIVE = re.compile(
    rb"(?s)\x1f\x8b|PK\x03\x04|\xd0\xcf\x11\xe0|BZh\d1AY|\x28\xb5\x2f\xfd|.{257}ustar[ \0]"
)
_ANY_WRITE_BIT = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_COLOUR = re.compile(
    r"(?:\x1b|\^\[|\\u001[bB]|\\033|\\x1[bB]|\\e|\ufffd)\[[0-9;?]{0,20}[A-Za-z]|\[[04]m"
)
_FULL_WIDTH = re.compile("[\uff01-\uff5e]+")
_LOOKALIKES = {
    "\u00a0": " ",
    "\u202f": " ",
    "\u2007": " ",
    "\u3000": " ",
    "\ufeff": "",
    "\u200b": "",
}


def read_text(source: Source, what: str, *, limit: int = MAX_BYTES) -> str:
    """The text of `source` with Unix line ends and no terminal colour codes."""
    content = read_content(source, what, limit=limit)
    text = content if isinstance(content, str) else _decode(content, what)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        for odd, usual in _LOOKALIKES.items():
            text = text.replace(odd, usual)
        text = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    if any(mark in text for mark in ("\x1b", "[0m", "[4m", "^[")):
        text = _COLOUR.sub("", text)
    return text


def read_content(source: Source, what: str, *, limit: int = MAX_BYTES) -> str | bytes:
    """The text that was given, or a file's bytes. The limit also holds for what they expand to."""
    content: str | bytes
    if isinstance(source, bytes) or (isinstance(source, str) and re.search(r"[\n\r]", source)):
        content = source
    elif isinstance(source, str | os.PathLike):
        content = _read_file(source, what, limit)
    else:
        raise InputError(f"The {what} must be a path or text, not {shown(source)}.")
    _check_size(len(content), what, limit)
    return content if isinstance(content, str) else _expanded(content, what, limit)


def _expanded(content: bytes, what: str, limit: int) -> bytes:
    for mark, opened in _COMPRESSIONS.items():
        if content.startswith(mark):
            try:
                with opened(io.BytesIO(content)) as stream:
                    expanded = stream.read(limit + 1)
            except (OSError, EOFError, zlib.error, lzma.LZMAError):
                raise InputError(
                    f"The {what} is compressed, and cut short or damaged. Copy it again."
                ) from None
            _check_size(len(expanded), f"{what}, once expanded,", limit)
            return expanded
    return content


def _check_size(size: int, what: str, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"The {what} is over the limit of {show(limit, 'size')}. Keep only the part to be "
            "read.",
            "too-large",
        )


def _check_paths_are_read() -> None:
    if os.environ.get(NO_PATHS):
        raise InputError("This server reads no paths. Upload the file, or paste it.", "no-paths")


def _read_file(path: str | os.PathLike[str], what: str, limit: int) -> bytes:
    _check_paths_are_read()
    try:
        file = Path(path).expanduser()
        _check_size(file.stat().st_size, what, limit)
        with file.open("rb") as stream:
            return stream.read(limit + 1)
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot read the {what} {shown(os.fspath(path))}: "
            f"{getattr(error, 'strerror', error)}. "
            "Give a file's path, or the text itself with a line break in it.",
            "cannot-read",
        ) from None


def _decode(content: bytes, what: str) -> str:
    from charset_normalizer import from_bytes

    if _ARCHIVE.match(content):
        raise InputError(f"The {what} is an archive or a workbook. Give it as plain text.")
    readings = from_bytes(content, threshold=1.0, cp_isolation=_ENCODINGS)
    # Sequences that are valid UTF-8 are no accident, however well another reading scores.
    in_utf_8 = [each for each in readings if each.encoding == "utf_8" and each.multi_byte_usage]
    return str(in_utf_8[0] if in_utf_8 else readings.best())


def matching(pattern: str, most: int) -> list[str]:
    """The files that a path, a folder or a glob names, sorted. It stops at one more than `most`."""
    _check_paths_are_read()
    expanded = with_home(pattern)
    if os.path.isdir(expanded):
        expanded = os.path.join(glob.escape(expanded), "*")
    matches = [expanded] if os.path.isfile(expanded) else glob.iglob(expanded)
    return sorted(itertools.islice(filter(os.path.isfile, matches), most + 1))


def with_home(path: str | os.PathLike[str]) -> str:
    """A path with `~` expanded. One that names no possible user stays, for its reader to refuse."""
    try:
        return os.path.expanduser(path)
    except ValueError:
        return os.fspath(path)


def target_of(path: object) -> Path:
    """The file that writing to `path` would change, with `~` and symbolic links followed."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file name, such as 'ours.toml', not {shown(path)}.")
    if os.fspath(path).endswith(("/", os.sep)):
        raise InputError(f"{shown(os.fspath(path))} names a folder. Give the name of a file.")
    try:
        target = Path(path).expanduser().resolve()
        mode = target.stat().st_mode if target.exists() else None
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot write {shown(os.fspath(path))}: {reason}.") from None
    if mode is None:
        return target
    if not stat.S_ISREG(mode):
        raise InputError(f"{str(target)!r} is a folder or a device. Give the name of a file.")
    # Renaming over a file ignores its permissions, and so does the superuser.
    if not (mode & _ANY_WRITE_BIT and os.access(target, os.W_OK)):
        raise InputError(
            f"{str(target)!r} is read-only, so it is not replaced. Save under another name.",
            "read-only",
        )
    return target


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write a file in one step, so that a failure leaves the old one whole."""
    target = target_of(path)
    draft = target.parent / f".icmodel-{uuid.uuid4().hex}.tmp"
    try:
        with draft.open("x", encoding="utf-8", newline="\n") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot write {os.fspath(path)!r}: {reason}. Nothing was changed.", "cannot-write"
        ) from None
    finally:
        if draft.exists():
            draft.unlink()


def bundled(folder: str) -> Path:
    """The `data` or `notebooks` folder: inside an installed package, or in the checkout."""
    package = Path(__file__).parents[1]
    inside = package / "_bundled" / folder
    return inside if inside.is_dir() else package.parent / folder
