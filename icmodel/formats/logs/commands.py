"""The command lines in a log: the prompt, and where the launcher puts the ranks."""

import itertools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from icmodel.formats.logs.hostnames import hosts_in

_USUAL_COMMAND = r"_perf|_test|\.py\b"
_PROMPT = re.compile(
    r"\s*(?:\([\w.-]+\) )?"
    r"(?:\[?[\w.-]+@(?P<host>[\w.-]+)[^$#%>]{0,200}[$#%>]|(?P<trace>\++) |[\w.~/:-]{0,80}\$ |% )"
)
# A launcher's own messages, such as "srun: error" or "mpirun noticed", are no command.
_LAUNCHER = re.compile(
    r"\b(?:srun|mpirun|mpiexec|torchrun|torch\.distributed\.run)(?:\.\w+)?\s+(?:[-$]|\S*[/_.]\w)"
)
_MPI_LAUNCHER = re.compile(r"\bmpi(?:run|exec)\b")
_RANKS = re.compile(r"\s(?:-np?|--np|--ntasks)[ =]?(\d{1,9})\b")
_NODES = re.compile(r"\s(?:-N|--nodes|--nnodes)[ =]?(\d{1,9})\b")
_PER_NODE = re.compile(
    r"(?:\s--?(?:ntasks-per-node|nproc[-_]per[-_]node|npernode|ppn|perhost)[ =]"
    r"|ppr:(?=\d+:node))(\d{1,9})\b"
)
_HOST_LIST = re.compile(
    r"""\s(?:-w ?|(?:-H|--?hosts?|--nodelist)[ =])["']?([\w.:,\[\]-]+)(?![/$])"""
)
_SLOTS = re.compile(r":(\d{1,9})\b")
_HOST = re.compile(r"[A-Za-z][\w.-]*|\d+(?:\.\d+){3}|[\da-f]*:[\da-f:]+")
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1|0\.0\.0\.0")
_ROUND_ROBIN = re.compile(r"-map-by[ =]node|-bynode")


class Typed(NamedTuple):
    """A line as it was typed, and what its prompt shows."""

    text: str
    is_prompted: bool = False
    is_traced: bool = False  # printed by `set -x`
    host: str | None = None


class Launch(NamedTuple):
    """What a launcher was asked for."""

    ranks: int | None = None
    nodes: int | None = None
    per_node: int | None = None
    hosts: tuple[str, ...] = ()


def typed(line: str) -> Typed:
    """A line apart from its prompt."""
    prompt = _PROMPT.match(line)
    if prompt is None:
        return Typed(line)
    is_traced = prompt["trace"] is not None
    return Typed(line[prompt.end() :], not is_traced, is_traced, prompt["host"])


def is_launcher(line: str) -> bool:
    """Whether a line starts a job with Slurm, MPI or PyTorch."""
    return _LAUNCHER.search(line) is not None


def launch_of(line: str, commands: Iterable[str]) -> Launch:
    """What a launcher's options say. Those after one of the benchmarks' `commands` are its own."""
    programs = [_USUAL_COMMAND, *commands]
    launcher = _LAUNCHER.search(line)
    options = re.split("|".join(programs), line[launcher.start() if launcher else 0 :])[0]
    ranks = _count(_RANKS, options)
    nodes = _count(_NODES, options)
    per_node = _count(_PER_NODE, options)
    if _MPI_LAUNCHER.search(line):  # there -N is ranks per node
        per_node = per_node or nodes
        nodes = None
    if ranks and per_node and not nodes:
        nodes = math.ceil(ranks / per_node)
    hosts = _hosts_used(options, ranks=ranks, nodes=nodes)
    nodes = nodes or len(hosts) or None
    if nodes and per_node and not ranks:
        ranks = nodes * per_node
    return Launch(ranks, nodes, per_node, tuple(hosts) if len(hosts) == nodes else ())


def stands_alone(before: str, without_value: re.Pattern[str]) -> bool:
    """Whether the argument after this one is no option's value."""
    return not before.startswith("-") or without_value.fullmatch(before) is not None


def peer_of(arguments: list[str], without_value: re.Pattern[str]) -> str | None:
    """The server that a client's command names. `without_value` matches its bare options."""
    for before, argument in itertools.pairwise(["", *arguments]):
        if stands_alone(before, without_value) and _HOST.fullmatch(argument):
            return argument
    return None


def pair_of(host: str | None, peer: str) -> Launch:
    """Where a test ran, from the host that it was started on and its peer."""
    others = () if peer == host or _LOOPBACK.fullmatch(peer) else (peer,)
    return Launch(nodes=1 + len(others), hosts=(host, *others) if host else ())


def _count(option: re.Pattern[str], options: str) -> int | None:
    found = option.search(options)
    return (int(found[1]) or None) if found else None


def _hosts_used(options: str, *, ranks: int | None, nodes: int | None) -> list[str]:
    """The listed hosts that get a rank. MPI fills the slots of one before it takes the next."""
    lists = ",".join(_HOST_LIST.findall(options))
    hosts = hosts_in(lists)
    slots = [int(count) for count in _SLOTS.findall(lists)]
    fills_in_order = len(slots) == len(hosts) and not _ROUND_ROBIN.search(options)
    if nodes or not (ranks and fills_in_order):
        return hosts[: nodes or ranks]
    used = []
    for host, count in zip(hosts, slots, strict=True):
        if ranks > 0:
            used.append(host)
        ranks -= count
    return used
