"""One measured sweep of one operation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeAliasType

from icmodel.core import units
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note, choice, flag, instance, several, shown
from icmodel.core.inputs import Input
from icmodel.core.operations import COLLECTIVES, bus_factor
from icmodel.core.results import Result

FloatArray = TypeAliasType("FloatArray", NDArray[np.float64])
"""A figure in base units for each size of a benchmark."""

LATENCY_TESTS = ("pt2pt_latency",)  # one message at a time, so no size shows the bandwidth
RDMA_TESTS = ("rdma_write", "rdma_read", "rdma_send")
COPIES = ("peer_copy", "host_to_device", "device_to_host")  # a matrix, with an entry for each pair
POINT_TO_POINT = (*RDMA_TESTS, "pt2pt_bw", *LATENCY_TESTS, *COPIES)
BUFFERS = ("host", "device", "mixed")
OPERATIONS = (*COLLECTIVES, *POINT_TO_POINT, "gather", "scatter", "hypercube", "all_to_allv")

_MOST_LINES_NAMED = 10

_Check = Callable[[object, str], object]


@dataclass(frozen=True, repr=False, eq=False)
class Benchmark(Result, Input):
    """The measured times of one operation at several sizes. What a log does not tell is None.

    Parameters
    ----------
    collective : str or None
        What ran: a collective such as "all_reduce", or a point-to-point test: "rdma_write",
        "rdma_read", "rdma_send", "pt2pt_bw" or "pt2pt_latency"; or the copies of a matrix:
        "peer_copy", "host_to_device" or "device_to_host".
    sizes : Size
        Bytes, as nccl-tests counts them. They are kept as a read-only array.
    times : Time
        Seconds, one for each size, kept in the same way.
    ranks, nodes : int, optional
        How many took part: in one group, where the run was split.
    hosts : tuple of str, optional
        The names of those nodes.
    groups : int, default 1
        The groups of ranks that ran side by side.
    device : str, optional
        The GPU, as the log names it.
    tool : str, optional
        What printed the log, such as "nccl-tests".
    per_rank_sizes : bool, default False
        Whether the sizes are each peer's part, as OSU prints them, not the whole buffer.
    wrong : int, default 0
        The wrong results that the benchmark counted.
    skipped : tuple of int, optional
        The numbers of the lines that could not be read; for JSON, of the results.
    evidence : tuple of str, optional
        The log's own lines on how it communicated.
    caveats : tuple of str, optional
        What was inferred or left out in reading it.
    settings : tuple of (str, str), optional
        NCCL's variables, by name, that its command line or NCCL's own lines set.
    is_latency : bool, default False
        Whether one message went at a time, so that the times are one-way latencies.
    buffers : {"host", "device", "mixed"}, optional
        The memory that a point-to-point test used. "mixed" has one end in each.
    both_directions : bool, default False
        Whether data went both ways at once. The times are still those of one direction's bytes.
    pairs : tuple of (int, int), optional
        For a matrix of copies, the source and the destination of each time: GPUs, or CPU nodes.
    peer_to_peer : bool, optional
        Whether those copies went directly between GPUs, where the pair had access.
    pairs_without_access : tuple of (int, int), optional
        The pairs that could not copy directly when asked to. Those among `pairs` went through the
        host, and the others copied nothing.
    gpus_per_thread : int, default 1
        The GPUs on which one thread launched the work, as with `-g 8`.
    failure : str, optional
        What tells that the run ended before its last size.
    has_hung : bool, default False
        Whether it just stopped, with no error.
    log : str, optional
        The name of the file that held it.

    References
    ----------
    NVIDIA, nccl-tests, ``doc/PERFORMANCE.md``, for the sizes and both bandwidths.

    Examples
    --------
    >>> run = ic.Benchmark("all_reduce", ["1 GB"], ["10 ms"], ranks=8)
    >>> run.busbw  # 100 GB/s, times 2 (8 - 1) / 8
    array([1.75e+11])
    """

    collective: str | None
    sizes: FloatArray
    times: FloatArray
    _: KW_ONLY
    ranks: int | None = None
    nodes: int | None = None
    hosts: tuple[str, ...] = ()
    groups: int = 1
    device: str | None = None
    tool: str | None = None
    per_rank_sizes: bool = False
    wrong: int = 0
    skipped: tuple[int, ...] = ()
    evidence: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    is_latency: bool = False
    buffers: str | None = None
    both_directions: bool = False
    pairs: tuple[tuple[int, int], ...] = ()
    peer_to_peer: bool | None = None
    pairs_without_access: tuple[tuple[int, int], ...] = ()
    gpus_per_thread: int = 1
    failure: str | None = None
    has_hung: bool = False
    log: str | None = None

    def __post_init__(self) -> None:
        self._check(
            lambda value, name: choice(value, OPERATIONS, name), "collective", optional=True
        )
        self._check(units.count, "ranks", "nodes", optional=True)
        self._check(units.count, "groups", "gpus_per_thread")
        self._check(as_text, "failure", optional=True)
        self._check(flag, "per_rank_sizes", "is_latency", "both_directions", "has_hung")
        self._check(flag, "peer_to_peer", optional=True)
        self._check(lambda value, name: choice(value, BUFFERS, name), "buffers", optional=True)
        self._set("is_latency", self.is_latency or self.collective in LATENCY_TESTS)
        self._set("wrong", units.count(self.wrong, "wrong", least=0))
        self._check_lists()
        sizes = np.atleast_1d(units.quantity(self.sizes, "size", "sizes"))
        times = np.atleast_1d(units.quantity(self.times, "time", "times", positive=True))
        if sizes.ndim != 1 or sizes.shape != times.shape or not sizes.size:
            raise InputError(
                "sizes and times must be lists of one length, at least 1, "
                f"not {sizes.size} and {times.size}."
            )
        sizes.flags.writeable = False
        times.flags.writeable = False
        self._set("sizes", sizes)
        self._set("times", times)

    def _check_lists(self) -> None:
        if isinstance(self.settings, Mapping):
            self._set("settings", self.settings.items())
        self._check(list_of(as_text, like="['node1', 'node2']"), "hosts")
        self._check(list_of(as_text, like="['a line']"), "evidence", "caveats")
        self._check(list_of(_index, like="[12, 13]"), "skipped")
        self._check(list_of(pair_of(as_text), like="[('NCCL_ALGO', 'Ring')]"), "settings")
        self._check(list_of(pair_of(_index), like="[(0, 1)]"), "pairs", "pairs_without_access")

    @property
    def algbw(self) -> FloatArray:
        """Size over time, in bytes/s."""
        return self.sizes / self.times

    @property
    def busbw(self) -> FloatArray | None:
        """The bus bandwidth of nccl-tests, in bytes/s; None without the collective or the ranks."""
        if self.collective in POINT_TO_POINT:
            return self.algbw
        if self.collective is None or self.ranks is None:
            return None
        parts = self.ranks if self.per_rank_sizes else 1
        return self.algbw * parts * float(bus_factor(self.collective, self.ranks))

    def _title(self) -> str:
        title = f"Benchmark of {self.collective or 'an unknown collective'}"
        return f"{title} ({self.tool})" if self.tool else title

    def _rows(self) -> list[tuple[str, str]]:
        best = None if self.busbw is None else self.busbw.max()
        return [
            ("Ranks", show(self.ranks)),
            ("Nodes", show(self.nodes)),
            ("Sizes", f"{self.sizes.size:,}, up to {show(self.sizes.max(), 'size')}"),
            ("Best bus bandwidth", show(best, "bandwidth")),
        ]


def as_text(value: object, name: str) -> str:
    """`value`, checked to be a string."""
    return instance(value, str, name)


def _index(value: object, name: str) -> int:
    if type(value) is int and value >= 0:  # a log may hold very many, and this is quicker
        return value
    return units.count(value, name, least=0)


def list_of(check: _Check, *, like: str) -> _Check:
    """A check for a list whose items pass `check`."""
    return lambda value, name: several(value, check, name, like=like)


def pair_of(check: _Check) -> _Check:
    """A check for a pair whose items pass `check`."""

    def checked(value: object, name: str) -> object:
        items = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(items, tuple | list) or len(items) != 2:
            raise InputError(f"{name} must be a pair, not {shown(value)}.")
        return tuple(check(each, name) for each in items)

    return checked


def reading_notes(
    collective: str | None, *, ranks: int | None, wrong: int, skipped: Sequence[int]
) -> list[str]:
    """The caveats of a log in any format: what it does not tell, and what went wrong in it."""
    notes: list[str] = []
    if collective is None:
        notes.append(
            Note(
                "The log does not tell which collective ran. Give collective=.",
                "collective-unknown",
            )
        )
    if ranks is None:
        notes.append(Note("The log does not tell how many ranks ran.", "ranks-unknown"))
    if wrong:
        notes.append(Note(f"The benchmark counted {wrong:,} wrong results.", "wrong-results"))
    if skipped:
        listed = ", ".join(map(str, skipped[:_MOST_LINES_NAMED]))
        if len(skipped) > _MOST_LINES_NAMED:
            listed += ", ..."
        notes.append(
            Note(
                f"Skipped {counted(len(skipped), 'cut or garbled row')}, at line {listed}.",
                "rows-skipped",
            )
        )
    return notes
