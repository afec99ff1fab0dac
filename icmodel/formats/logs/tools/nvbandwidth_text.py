"""The text that nvbandwidth prints: a matrix or three for each test case."""

import re

from icmodel.core.units import MIB
from icmodel.formats.logs import nvbandwidth_cases as cases
from icmodel.formats.logs.base import Hints
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.context import Context
from icmodel.formats.logs.headers import without_prefix
from icmodel.formats.logs.lines import Line
from icmodel.formats.logs.matrices import Matrix, plain_text
from icmodel.formats.logs.scan import Scan, Table, TextFormat, containing

_FIRST_WORDS = ("multinode", "host", "device", "all", "one")  # of the test cases' names
_RUNNING = re.compile(rf"\brunning ((?:{'|'.join(_FIRST_WORDS)})_\w*_(?:ce|sm|tma|copy))\.?$")
_DESCRIPTION = re.compile(r"(?:memcpy|multicast|memory latency|device to device).*gpu\(column\).*")
_DEVICE = re.compile(r"\s*Device (\d{1,4}): (\S.*)", re.IGNORECASE)
_HOST = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*")
_BUFFER_MIB = re.compile(r"nvbandwidth\b.*\s(?:-b|--bufferSize)[ =]?([1-9]\d{0,8})\b")


class _Output(Table):
    """All that one call printed."""

    def __init__(self) -> None:
        super().__init__()
        self._name = ""
        self._results: list[cases.Result] = []
        self._open: Matrix | None = None

    def take(self, line: Line) -> bool:
        """Take a test case's name, a description or a line of its matrix."""
        text = plain_text(line)
        if running := _RUNNING.search(text):
            self._name = running[1]
            self._open = None
        elif description := _DESCRIPTION.search(text):
            self._open = Matrix(description[0])
            self._results.append(cases.Result(self._name, self._open))
        elif text.startswith("sum "):
            self._open = None
        else:
            return self._open is not None and self._open.take(text, line.number)
        return True

    def benchmarks(self, context: Context, hints: Hints) -> list[Benchmark]:
        """A benchmark for each test case between plain pairs of ends."""
        chosen = _BUFFER_MIB.search(context.command)
        size = int(chosen[1]) * MIB if chosen else cases.USUAL_BUFFER
        runs = cases.benchmarks_of(self._results, context, size=size)
        self.refusal = None if runs else cases.refusal_of(self._results)
        if not self.refusal:
            self.skipped = [line for result in self._results for line in result.matrix.skipped]
        return runs


def _start(line: Line, scan: Scan) -> bool:
    """Note a GPU, or begin the output at its first test case."""
    if "device " in line.lower and (device := _DEVICE.fullmatch(without_prefix(line.text))):
        _note_device(int(device[1]), device[2], scan)
        return False
    return line.holds(("running ", "(column)")) and scan.begin_if_taken(_Output(), line)


def _note_device(number: int, name: str, scan: Scan) -> None:
    """Note a line of the list of GPUs. Newer versions print the host's name above it."""
    if isinstance(scan.table, _Output):
        scan.end_table()
    context = scan.context
    if scan.table or context.announced not in (None, cases.TOOL):
        return
    if context.announced and not context.gpus and scan.previous:
        host = _HOST.fullmatch(without_prefix(scan.previous.text))
        context.host = host[1] if host else context.host
    context.gpus.add(number)
    context.device = context.device or cases.model_of(name)


FORMAT = TextFormat(
    tool=cases.TOOL,
    titles=(cases.TOOL,),
    banner=r"nvbandwidth version",
    command=r"nvbandwidth(?:\s|$)",
    words=(
        "nvbandwidth",
        "(column)",
        *(f"running {word}_" for word in _FIRST_WORDS),
        *(f"device {digit}" for digit in range(10)),
    ),
    may_hold=containing(r"gpu\(column\)"),
    start=_start,
)
