"""UCX's `ucx_perftest`: a box that describes the test, and rows of running and final figures."""

import re
from typing import NamedTuple

import numpy as np

from icmodel.core.units import KIB, MIB
from icmodel.formats.logs.base import Hints, buffers_of
from icmodel.formats.logs.benchmark import Benchmark, reading_notes
from icmodel.formats.logs.commands import Launch, pair_of, peer_of
from icmodel.formats.logs.context import Context
from icmodel.formats.logs.lines import Line
from icmodel.formats.logs.scan import Scan, Table, TextFormat, containing

TOOL = "ucx_perftest"

_HEADER = r"# iterations.*(?:%ile|typical)|(?:overhead|latency) \(usec\).*message rate"
_CSV_HEADER = r"iterations,\S{0,40}_lat,avg_lat"
_FACT = re.compile(r"\| *(api|test|send memory|recv memory|message size): +([^|]*?) *\|")
_NUMBER = r"\d[\d,]{0,24}(?:\.\d{1,9})?"
_ROW = re.compile(rf"(?:^|[\s:\]])\d[\d,]{{0,18}}((?: +{_NUMBER}){{7}})\s*$")
_CSV_ROW = re.compile(r"(?:^|[\s,])\d{1,15}((?:,\d{1,15}(?:\.\d{1,9})?){7})\s*$")
_OPTION = re.compile(r"\s-([tms]) ?([a-z\d][\w,-]*)")
_ACCEPTED = re.compile(r"accepted connection from (\S+):\d")
_WITHOUT_VALUE = re.compile(r"-[fvNoCUezIl]+|-\w[\d$]\S*|--\S+=.*")
_NO_FINAL_ROW = "The run has no final row. It hung, or its log is cut."
_SHOWS_BANDWIDTH = 64 * KIB


class _Row(NamedTuple):
    """The overall figures so far."""

    time: float  # seconds a message
    bandwidth: float  # bytes/s
    is_final: bool
    is_running: bool  # older versions mark their rows as neither


class _Output(Table):
    """One test. The server's box and the client's table may come in any order."""

    def __init__(self) -> None:
        super().__init__()
        self._facts: dict[str, str] = {}
        self._header = ""
        self._rows: list[_Row] = []

    def take(self, line: Line) -> bool:
        """Take a row, or before the first one, a line of the header or the box."""
        if row := _row(line.lower):
            self._rows.append(row)
            self.is_complete = row.is_final
            return True
        if self._rows:
            return False
        if fact := _FACT.search(line.lower):
            self._facts[fact[1]] = fact[2]
        elif accepted := _ACCEPTED.search(line.lower):
            self._facts["peer"] = accepted[1]
        elif re.search(f"{_HEADER}|{_CSV_HEADER}", line.lower):
            self._header += line.lower
        else:
            return False
        return True

    def benchmarks(self, context: Context, hints: Hints) -> list[Benchmark]:
        """A benchmark for each final row, or else for the last."""
        rows = [row for row in self._rows if row.is_final] or self._rows[-1:]
        return [self._benchmark(row, context) for row in rows]

    def _benchmark(self, row: _Row, context: Context) -> Benchmark:
        command = context.command.lower()
        options = dict(_OPTION.findall(command[max(command.find(TOOL), 0) :]))
        stated = self._facts.get("message size", "")
        size = float(stated) if stated.isdecimal() else max(round(row.bandwidth * row.time), 1)
        test = self._facts.get("test") or options.get("t")
        is_latency = "lat" in test if test else self._may_be_latency(size)
        collective = "pt2pt_latency" if is_latency else "pt2pt_bw"
        launch = self._launch(context)
        return Benchmark(
            collective,
            sizes=np.array([size], float),
            times=np.array([row.time if is_latency else size / row.bandwidth]),
            ranks=2,
            nodes=launch.nodes,
            hosts=launch.hosts,
            failure=_NO_FINAL_ROW if row.is_running else None,
            has_hung=row.is_running,
            tool=TOOL,
            buffers=self._buffers(options.get("m", "host" if command else "")),
            caveats=tuple(reading_notes(collective, ranks=2, wrong=0, skipped=())),
        )

    def _launch(self, context: Context) -> Launch:
        """Where the test ran, from the client's command or the address that the server accepted."""
        arguments = re.split(r"[|&;#>]", context.command.rpartition(TOOL)[2])[0].split()
        peer = peer_of(arguments, _WITHOUT_VALUE) or self._facts.get("peer")
        return pair_of(context.host, peer) if peer else context.launch

    def _may_be_latency(self, size: float) -> bool:
        """Whether an unnamed test measures latency. Older versions head all times "latency"."""
        return "overhead" not in self._header and size < _SHOWS_BANDWIDTH

    def _buffers(self, option: str) -> str | None:
        send, _, receive = option.partition(",")
        ends = self._facts.get("send memory", send), self._facts.get("recv memory", receive or send)
        kinds = {"host": "h", "cuda": "d", "rocm": "d"}
        return buffers_of(*(kinds.get(end, "") for end in ends))


def _row(text: str) -> _Row | None:
    if found := _ROW.search(text):
        figures = found[1].replace(",", "").split()
    elif found := _CSV_ROW.search(text):
        figures = found[1].split(",")[1:]
    else:
        return None
    microseconds, mebibytes = float(figures[2]), float(figures[4])
    if not (microseconds and mebibytes):
        return None
    return _Row(
        microseconds * 1e-6,
        mebibytes * MIB,
        is_final="final:" in text,
        is_running="[thread" in text,
    )


def _start(line: Line, scan: Scan) -> bool:
    """Begin a test at the first line of its header or its box."""
    return not _row(line.lower) and scan.begin_if_taken(_Output(), line)


FORMAT = TextFormat(
    tool=TOOL,
    titles=(TOOL,),
    programs={TOOL: "pt2pt_bw"},
    command=TOOL,
    words=(TOOL, "iterations", "(usec)", "| api:", "| test:", "accepted connection"),
    may_hold=containing(f"{_HEADER}|{_CSV_HEADER}"),
    start=_start,
)
