"""The log formats, a file each, and the table that lists them."""

import functools
import importlib
from typing import TypeVar

from icmodel.formats.logs.base import LogFormat

# Modules of this folder, each with a `FORMAT`. Where two fit the same text, the earlier reads it.
FORMATS = (
    "nccl_json",
    "nvbandwidth_json",
    "nccl_text",
    "nvbandwidth_text",
    "p2p_bandwidth",
    "ucx_perftest",
    "hccl",
    "perftest",
    "osu",
    "plain",
)

_Kind = TypeVar("_Kind", bound=LogFormat)


@functools.cache
def _loaded(modules: tuple[str, ...]) -> tuple[LogFormat, ...]:
    return tuple(importlib.import_module(f"{__name__}.{name}").FORMAT for name in modules)


def formats() -> tuple[LogFormat, ...]:
    """Every listed format, in order."""
    return _loaded(FORMATS)


def formats_of(kind: type[_Kind]) -> list[_Kind]:
    """The listed formats of one kind, in order."""
    return [each for each in formats() if isinstance(each, kind)]


def format_of(tool: str | None) -> LogFormat | None:
    """The format behind a benchmark's `tool`, if it is a listed one."""
    return next((each for each in formats() if each.tool == tool), None)
