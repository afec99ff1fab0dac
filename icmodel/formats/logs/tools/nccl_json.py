"""The JSON that nccl-tests writes with `-J`."""

import contextlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from icmodel.core.errors import InputError
from icmodel.formats.logs.base import DocumentFormat, Hints
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.context import Context, collective_named
from icmodel.formats.logs.lines import LONGEST_LINE
from icmodel.formats.logs.nccl_rows import TYPE_BYTES, Row, RowStart, parse_row
from icmodel.formats.logs.nccl_runs import TOOL, benchmark_of
from icmodel.formats.logs.rank_lists import Rank
from icmodel.formats.logs.unfinished import Unfinished

_DOCUMENT_START = re.compile(r"^[ \t]*\[?\s{0,9}(?P<brace>\{)", re.MULTILINE)
_OTHER_LAYOUT = (KeyError, TypeError, ValueError, AttributeError, OverflowError)
_COUNT_LIMIT = 10**18  # as in the text, a size or count has at most 18 digits
_MOST_RANKS_OF_A_PROCESS = 256
_VARIABLE = re.compile(r"(?P<name>[NR]CCL_\w+)=(?P<value>.+)")
_RESULTS = re.compile(r',\s*"results"')
_CUT = "The JSON ends before the run does."


@dataclass
class _Sweep:
    """The rows of one data type, by rising size. `skipped` counts results, not lines."""

    rows: list[Row] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)


def _claims(text: str) -> bool:
    return '"results"' in text and ('"out_of_place"' in text or '"nthreads"' in text)


def _read(text: str, hints: Hints) -> list[Benchmark]:
    """The runs of every document in the text."""
    found = []
    position = 0
    while start := _DOCUMENT_START.search(text, position):
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.start("brace"))
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"The nccl-tests JSON is cut or garbled: {error}. "
                "Use the text log, or run it again."
            ) from None
        try:
            found += _benchmarks(document)
        except InputError:
            raise
        except _OTHER_LAYOUT as error:
            raise InputError(
                f"The JSON does not have the layout of nccl-tests -J: {error!r}."
            ) from None
    return [run.replace(collective=run.collective or hints.collective) for run in found]


def _benchmarks(document: dict[str, Any]) -> list[Benchmark]:
    """One benchmark for each sweep of a document."""
    context = _context(document)
    collective = context.collective
    sweeps = [_Sweep()]
    for number, result in enumerate(document["results"], start=1):
        row = _row(result)
        if row is None:
            sweeps[-1].skipped.append(number)
            continue
        collective = collective or collective_named(str(result.get("experiment_name", "")))
        earlier = sweeps[-1].rows
        if earlier and not earlier[-1].may_precede(row.size, row.type):
            sweeps.append(_Sweep())
        sweeps[-1].rows.append(row)
    return [
        benchmark_of(sweep.rows, context, collective=collective, skipped=sweep.skipped)
        for sweep in sweeps
        if sweep.rows
    ]


def _unfinished(text: str) -> list[Unfinished]:
    """The run that wrote its settings and then died, which leaves the document open."""
    start = _DOCUMENT_START.search(text)
    results = _RESULTS.search(text)
    if start is None or results is None or '"out_of_bounds"' in text:
        return []
    with contextlib.suppress(RecursionError, *_OTHER_LAYOUT):
        context = _context(json.loads(text[start.start("brace") : results.start()] + "}"))
        context.failure = _CUT
        return [context.unfinished()] if context.ranks else []
    return []


def _context(document: dict[str, Any]) -> Context:
    """What a document's command line, environment and list of devices say."""
    context = Context()
    command = " ".join(map(str, document.get("args") or ()))
    context.read(command[:LONGEST_LINE])
    context.ranks = _ranks(document)
    context.gpus_per_thread = int((document.get("config") or {}).get("ngpus", 1))
    context.variables = _variables(document.get("env") or ())
    if version := _version(document.get("nccl_version")):
        context.messages.keep_evidence(f"NCCL version {version}")
    return context


def _ranks(document: dict[str, Any]) -> dict[int, Rank]:
    """Every rank. The list has only the first of each process, and without MPI there is none."""
    config = document.get("config") or {}
    per_process = int(config.get("nthreads", 1)) * int(config.get("ngpus", 1))
    if not 0 < per_process <= _MOST_RANKS_OF_A_PROCESS:
        raise ValueError(f"{per_process} ranks in a process")
    devices = config.get("devices") or document.get("devices") or ()
    if not devices and "ngpus" in config:
        devices = [{"rank": 0, "hostname": "", "device": 0}]
    lists_every_rank = any(int(device["rank"]) % per_process for device in devices)
    return {
        int(device["rank"]) + offset: Rank(
            group=int(device.get("group", 0)),
            host=str(device["hostname"]),
            device=int(device["device"]) + offset,
            model=str(device.get("device_info", "")),
        )
        for device in devices
        for offset in range(1 if lists_every_rank else per_process)
    }


def _variables(environment: Any) -> dict[str, str]:
    """NCCL's variables among the process's, which are listed as "NAME=value"."""
    if isinstance(environment, dict):
        environment = [f"{name}={value}" for name, value in environment.items()]
    matches = (_VARIABLE.fullmatch(str(entry)) for entry in environment)
    return {match["name"]: match["value"] for match in matches if match}


def _version(code: object) -> str | None:
    """A version such as 2.27.3, from its code 22703."""
    if not isinstance(code, int) or code < 10_000:
        return None
    return f"{code // 10_000}.{code // 100 % 100}.{code % 100}"


def _row(result: Any) -> Row | None:
    """A result, checked as the row that the text would hold for it."""
    try:
        cells = [
            str(result.get("redop") or "none").lower(),
            str(result.get("root", -1)).strip(),
            *_cells(result["out_of_place"]),
            *_cells(result.get("in_place") or {}),
        ]
        cpu_times = "cpu_time" in result["out_of_place"]
        start = RowStart(int(result["size"]), int(result["count"]), str(result["type"]).lower())
    except _OTHER_LAYOUT:
        return None
    counts_are_valid = 0 <= start.size < _COUNT_LIMIT and 0 <= start.elements < _COUNT_LIMIT
    if not counts_are_valid or start.type not in TYPE_BYTES:
        return None
    return parse_row(start, cells, counts_wrong=True, cpu_times=cpu_times)


def _cells(timing: Any) -> list[str]:
    """The time, both bandwidths and the wrong count of one half of a row."""
    figures = [f"{float(timing.get(key, 0)):.6f}" for key in ("time", "alg_bw", "bus_bw")]
    wrong = timing.get("nwrong")
    return [*figures, "n/a" if wrong is None else str(int(wrong))]


FORMAT = DocumentFormat(tool=TOOL, claims=_claims, read=_read, unfinished=_unfinished)
