"""`p2pBandwidthLatencyTest` of the CUDA samples: matrices of copies between a machine's GPUs."""

import re

from icmodel.formats.logs.base import Hints
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.context import Context
from icmodel.formats.logs.lines import Line
from icmodel.formats.logs.matrices import Matrix, Pair, benchmark_of, plain_text
from icmodel.formats.logs.scan import Scan, Table, TextFormat, containing

TOOL = "p2pBandwidthLatencyTest"

_TITLE = re.compile(
    r"(?:(?:uni|bi)directional +)?p2p=(?:en|dis)abled +(?:bandwidth|latency).*matrix(?: *\(\S+\))?",
    re.IGNORECASE,
)
_CONNECTIVITY = "p2p connectivity matrix"
_DEVICE = re.compile(r"Device: *(\d{1,4}), *([^,]+), *pciBusID", re.IGNORECASE)
_ACCESS = re.compile(r"device=(\d{1,4}) (can|cannot) access peer device=(\d{1,4})")
_ELEMENTS = re.compile(r"-numElems=([1-9]\d{0,11})", re.IGNORECASE)
_FLAG = re.compile("[01]")
_USUAL_ELEMENTS = 40_000_000
_LATENCY_ELEMENTS = 4
_ELEMENT_BYTES = 4


class _Output(Table):
    """All that one call printed."""

    def __init__(self) -> None:
        super().__init__()
        self._matrices: list[Matrix] = []
        self._connectivity = Matrix(_CONNECTIVITY, cell=_FLAG)
        self._open: Matrix | None = None
        self._access: dict[Pair, bool] = {}

    def take(self, line: Line) -> bool:
        """Take a title, a line of its matrix, or a line on a pair's access."""
        text = plain_text(line)
        if title := _TITLE.search(line.text):
            self._open = Matrix(" ".join(title[0].split()))
            self._matrices.append(self._open)
        elif self._matrices:  # what follows comes before the first of them
            return self._matrices[-1].take(text, line.number)
        elif _CONNECTIVITY in text:
            self._open = self._connectivity
        elif access := _ACCESS.search(text):
            self._access[int(access[1]), int(access[3])] = access[2] == "can"
        else:
            return self._open is not None and self._open.take(text, line.number)
        return True

    def benchmarks(self, context: Context, hints: Hints) -> list[Benchmark]:
        """A benchmark for each matrix with a pair of GPUs."""
        self.skipped = [number for matrix in self._matrices for number in matrix.skipped]
        access = self._access | self._connectivity.figures
        barred = {pair for pair, has_access in access.items() if not has_access}
        runs = [run for matrix in self._matrices if (run := _benchmark(matrix, barred, context))]
        if not runs and any(len(matrix.columns) == 1 for matrix in self._matrices):
            self.refusal = f"{TOOL} saw one GPU, so it measured no link. Run it on two or more."
        return runs


def _benchmark(matrix: Matrix, barred: set[Pair], context: Context) -> Benchmark | None:
    """A matrix as a benchmark. `barred` are the pairs that have no peer-to-peer access."""
    title = matrix.title.lower()
    from_rows = "reads" not in title
    figures = matrix.measured(from_rows=from_rows, has_diagonal=True)
    if not figures:
        return None
    is_enabled = "enabled" in title
    without_access = (barred & figures.keys()) | matrix.not_run(from_rows=from_rows)
    is_latency = "latency" in title
    both_directions = "bidirectional" in title
    if is_latency:
        size = _LATENCY_ELEMENTS * _ELEMENT_BYTES
        times = {pair: microseconds * 1e-6 for pair, microseconds in figures.items()}
    else:
        elements = _ELEMENTS.search(context.command)
        size = (int(elements[1]) if elements else _USUAL_ELEMENTS) * _ELEMENT_BYTES
        directions = 2 if both_directions else 1
        times = {pair: size * directions / (rate * 1e9) for pair, rate in figures.items()}
    return benchmark_of(
        "peer_copy",
        times,
        size=size,
        matrix=matrix,
        context=context,
        tool=TOOL,
        name=matrix.title,
        is_latency=is_latency,
        both_directions=both_directions,
        peer_to_peer=is_enabled and not barred.issuperset(figures),
        without_access=without_access if is_enabled else (),
    )


def _start(line: Line, scan: Scan) -> bool:
    """Note a GPU, or begin the output at the first line after the GPUs."""
    if "pcibusid" in line.lower and (device := _DEVICE.search(line.text)):
        scan.end_table()
        scan.context.gpus.add(int(device[1]))
        scan.context.device = scan.context.device or device[2].strip()
        return True
    return line.holds(("p2p", "access peer")) and scan.begin_if_taken(_Output(), line)


FORMAT = TextFormat(
    tool=TOOL,
    titles=(TOOL,),
    banner=r"p2p \(peer-to-peer\) gpu bandwidth latency test",
    command=r"(?i:p2pbandwidthlatencytest)",
    words=("p2p", "pcibusid", "access peer"),
    may_hold=containing(r"p2p=(?:en|dis)abled"),
    start=_start,
)
