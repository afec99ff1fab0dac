"""Say whether benchmark logs are healthy. Exits with 0 if all are, 1 if any is degraded, else 2."""

import argparse
import dataclasses
import json
import os
import shlex
import sys
from collections import Counter
from collections.abc import Sequence

from icmodel.cli.common import DEGRADED, HEALTHY, OTHER, say, source
from icmodel.clusters.cluster import Cluster, describe, load_cluster
from icmodel.core import files
from icmodel.core.errors import InputError
from icmodel.core.results import printable
from icmodel.diagnosis.batch import Entry, entries_in, judged, overall_verdict, tally
from icmodel.diagnosis.hosts import Ranking, case_against, ranking
from icmodel.diagnosis.machine import Hardware
from icmodel.diagnosis.result import Diagnosis
from icmodel.formats.logs.benchmark import POINT_TO_POINT, Benchmark

_EXIT_CODES = {"healthy": HEALTHY, "degraded": DEGRADED, "inconclusive": OTHER}
_CLUSTER_OPTIONS = ("network", "nics_per_node", "nodes", "gpus_per_node", "domain_gpus")
_LOGS_BETWEEN_REPORTS = 50
_MOST_IN_A_FOLDER = 100_000
_MOST_IN_FULL = 5  # runs; beyond that, a healthy one gets a line and a shared note is said once
_MOST_HOSTS = 8  # that a run's line names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "logs",
        nargs="*",
        metavar="LOG",
        help="a log, a folder or a glob; none or - reads standard input",
    )
    machine = parser.add_mutually_exclusive_group()
    machine.add_argument("--node", help="a node id, such as dgx-h100; default: by the log's GPU")
    machine.add_argument("--cluster", metavar="FILE", help="a saved cluster")
    parser.add_argument("--nodes", type=int, help="default: as each log says")
    parser.add_argument("--gpus-per-node", type=int, help="default: as each log says")
    parser.add_argument("--domain-gpus", type=int, help="GPUs in each rack's NVLink domain")
    parser.add_argument("--network", help="a link id; default: the node's usual one")
    parser.add_argument("--nics-per-node", type=int)
    parser.add_argument("--collective", help="for logs that do not tell")
    parser.add_argument("--settings", help="NCCL variables beyond the log's, as NCCL_ALGO=Ring")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    """Judge every log, print the results and return the exit code."""
    hardware = _hardware(arguments)
    logs = [log for name in arguments.logs or ["-"] for log in _logs_in(name)]
    entries = []
    for number, log in enumerate(logs, 1):
        if number % _LOGS_BETWEEN_REPORTS == 0:
            _report(f"Reading log {number:,} of {len(logs):,}")
        entries += _read(log, arguments)
    entries = judged(entries, hardware, arguments.settings, _report)
    hosts = ranking(entries)
    verdict = overall_verdict(entries, hosts.suspects)
    if arguments.json:
        say(json.dumps(_as_json(verdict, entries, hosts), indent=2))
    else:
        _print_text(verdict, entries, hosts)
    for entry in entries:
        if entry.error:
            print(f"icmodel: {entry.name}: {entry.error}", file=sys.stderr)
    return _EXIT_CODES[verdict]


def _logs_in(name: str) -> list[str]:
    """The files of a folder or a glob. Any other name is for the reader to open or refuse."""
    if name == "-" or os.path.isfile(name):
        return [name]
    found = files.matching(name, _MOST_IN_A_FOLDER)
    if len(found) > _MOST_IN_A_FOLDER:
        raise InputError(f"{name} holds over {_MOST_IN_A_FOLDER:,} files. Name fewer.")
    return found or [name]


def _hardware(arguments: argparse.Namespace) -> Hardware:
    """The hardware that the options describe. With --node or --cluster, it is checked here."""
    options = vars(arguments)
    changes = {name: options[name] for name in _CLUSTER_OPTIONS if options[name] is not None}
    if not (arguments.cluster or arguments.node):
        return Hardware(changes=changes)
    cluster = load_cluster(arguments.cluster) if arguments.cluster else Cluster(arguments.node)
    cluster.replace(**changes)
    return Hardware(cluster=cluster, changes=changes)


def _read(log: str, arguments: argparse.Namespace) -> list[Entry]:
    try:
        entries = entries_in(source(log), log, arguments.collective)
    except InputError as error:
        return [Entry(log=log, error=str(error))]
    if arguments.nodes is not None:
        return [_on_nodes(entry, arguments.nodes) for entry in entries]
    if arguments.cluster:
        return entries
    if any(_lacks_size(entry) for entry in entries):
        return [Entry(log=log, error="The log does not tell how many ranks ran. Give --nodes.")]
    return entries


def _on_nodes(entry: Entry, nodes: int) -> Entry:
    """The entry, with a point-to-point test's nodes taken from --nodes if its log lacks them."""
    run = entry.run
    if isinstance(run, Benchmark) and run.collective in POINT_TO_POINT and run.nodes is None:
        return dataclasses.replace(entry, run=run.replace(nodes=1 if nodes == 1 else 2))
    return entry


def _lacks_size(entry: Entry) -> bool:
    run = entry.run
    return isinstance(run, Benchmark) and run.ranks is None and run.nodes is None


def _report(text: str) -> None:
    """Progress goes to a terminal's standard error, and each line replaces the last."""
    if sys.stderr.isatty():
        print(f"{text}\033[K", end="\r", file=sys.stderr, flush=True)


def _print_text(verdict: str, entries: Sequence[Entry], hosts: Ranking) -> None:
    with_results = [(entry, entry.result) for entry in entries if entry.result]
    if not with_results:
        return
    _report("")
    say(_headline(verdict, entries, hosts))
    is_brief = len(with_results) > _MOST_IN_FULL
    counts = Counter(note for _, result in with_results for note in set(result.caveats))
    notes = dict.fromkeys(note for _, result in with_results for note in result.caveats)
    shared = [note for note in notes if is_brief and counts[note] == len(with_results)]
    for entry, result in with_results:
        on_hosts = f" ({', '.join(entry.hosts)})" if 0 < len(entry.hosts) <= _MOST_HOSTS else ""
        own = tuple(note for note in result.caveats if note not in shared)
        is_plain = is_brief and result.verdict == "healthy" and not (own or result.causes)
        told = result.summary if is_plain else dataclasses.replace(result, caveats=own)
        say(f"{entry.name}{on_hosts}: {told}")
    for note in shared:
        say(f"Note on every run: {printable(note)}")
    for row in hosts.rows:
        if row.suspect:
            say(f"{row.host}: {case_against(row)}")
    for remark in hosts.notes:
        say(f"Note: {remark}")
    if hosts.suspects:
        say(f"Suspect hosts, the most suspect first: {shlex.join(hosts.suspects)}")


def _headline(verdict: str, entries: Sequence[Entry], hosts: Ranking) -> str:
    [first, *others] = entries
    if first.result and not others:
        guess = f"\nThe machine is a guess: {describe(first.result.cluster)}."
        return f"{verdict.upper()}: {first.result.finding}{guess * first.result.is_machine_assumed}"
    headline = f"{verdict.upper()}: {tally(entries, hosts.suspects)}."
    if hosts.can_compare:
        slow = [entry.name for entry in entries if entry.verdict == "degraded"]
        if not hosts.suspects and 0 < len(slow) <= _MOST_IN_FULL:
            headline += f" Degraded: {shlex.join(slow)}."
        headline += f" Suspect hosts: {shlex.join(hosts.suspects) or 'none'}"
    return headline


def _as_json(verdict: str, entries: Sequence[Entry], hosts: Ranking) -> dict[str, object]:
    return {
        "verdict": verdict,
        "runs": [_run_as_json(entry, entry.result) for entry in entries if entry.result],
        "suspect_hosts": hosts.suspects,
        "hosts": [row._asdict() for row in hosts.rows],
        "notes": hosts.notes,
        "errors": [{"log": entry.log, "error": entry.error} for entry in entries if entry.error],
    }


def _run_as_json(entry: Entry, result: Diagnosis) -> dict[str, object]:
    return {
        "log": entry.log,
        "hosts": list(entry.hosts),
        "collective": entry.run.collective if entry.run else None,
        "cluster": describe(result.cluster),
        "is_machine_assumed": result.is_machine_assumed,
        "status": entry.status,
        "verdict": result.verdict,
        "summary": result.summary,
        "efficiency": result.efficiency,
        "measured": result.measured,
        "expected": result.expected,
        "causes": [cause._asdict() for cause in result.causes],
        "caveats": list(result.caveats),
    }
