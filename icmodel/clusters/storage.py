"""The TOML file that holds a cluster: nested inputs out and in, whatever their classes."""

import dataclasses
import os
import tomllib
from collections.abc import Mapping
from typing import Any

from icmodel.core import files
from icmodel.core.display import in_a_row
from icmodel.core.errors import InputError, choice
from icmodel.core.inputs import Input, given_fields

FORMAT_VERSION = 1

_HEADER = (
    "# An icmodel cluster. Plain numbers are bytes, seconds, bytes/s, FLOP/s, watts and USD.\n"
)


def as_toml(cluster: Input) -> str:
    """The text of a cluster's file: the fields that were set, and custom hardware in full."""
    import tomli_w

    document = {"format_version": FORMAT_VERSION, "cluster": _as_table(cluster)}
    return _HEADER + tomli_w.dumps(document)


def save(cluster: Input, path: str | os.PathLike[str]) -> None:
    """Write a cluster's file, in place of an earlier one but of no other file."""
    target = files.target_of(path)
    if target.exists() and target.stat().st_size:
        try:
            if "node" not in map(str.lower, _cluster_table(target)):
                raise InputError("Its [cluster] table names no node.")
        except InputError as error:
            raise InputError(
                f"{os.fspath(path)!r} is not replaced: {error} Save under another name.",
                "not-replaced",
            ) from None
    files.write_text(target, as_toml(cluster))


def load(
    source: files.Source, kind: type[Input], classes: Mapping[str, type[Input]]
) -> dict[str, Any]:
    """The fields of the cluster in a file. `classes` gives the class of each table within it."""
    try:
        fields = _fields("cluster", _cluster_table(source), kind, classes)
    except RecursionError:
        raise InputError(
            "The cluster file's tables are nested too deeply to be a cluster."
        ) from None
    if "node" not in fields:
        raise InputError("[cluster] is incomplete: it names no node.", "incomplete")
    return fields


def _as_table(value: Input) -> dict[str, Any]:
    return {
        name: _as_table(item) if isinstance(item, Input) else item
        for name, item in given_fields(value).items()
    }


def _fields(
    name: str, table: dict[str, Any], kind: type[Input], classes: Mapping[str, type[Input]]
) -> dict[str, Any]:
    fields = {}
    for key, value in table.items():
        field = choice(key, kind.__dataclass_fields__, f"Key in [{name}]")
        fields[field] = _from_table(field, value, classes) if isinstance(value, dict) else value
    return fields


def _from_table(name: str, table: dict[str, Any], classes: Mapping[str, type[Input]]) -> Input:
    if name not in classes:
        raise InputError(f"{name} takes a value, not a table.")
    kind = classes[name]
    fields = _fields(name, table, kind, classes)
    required = [
        each.name for each in dataclasses.fields(kind) if each.default is dataclasses.MISSING
    ]
    if missing := [field for field in required if field not in fields]:
        raise InputError(f"[{name}] is incomplete. Add {in_a_row(missing)}.", "incomplete", name)
    return kind(**fields)


def _cluster_table(source: files.Source) -> dict[str, Any]:
    text = files.read_text(source, "cluster file", limit=files.SMALL_FILE_BYTES)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The cluster file is not valid TOML: {error}.", "garbled") from None
    version = document.get("format_version")
    if not isinstance(version, int):
        raise InputError(
            f"The file is no icmodel cluster: it lacks format_version = {FORMAT_VERSION}."
        )
    if version != FORMAT_VERSION:
        raise InputError(
            f"The cluster file has format_version {version!r} and this icmodel reads "
            f"{FORMAT_VERSION}. Upgrade icmodel."
        )
    table = document.get("cluster")
    if set(document) != {"format_version", "cluster"} or not isinstance(table, dict):
        raise InputError(
            f"A cluster file holds format_version and a [cluster] table, not {sorted(document)}."
        )
    return table
