import io
import itertools
import json
import os
import re
import subprocess
import sys
from typing import NamedTuple

import pytest

from icmodel.cli import main
from tests.formats.logs import TIMES_US, nccl_log, nccl_rows
from tests.topology.test_machines import MATRIX

SLOW = [4 * time for time in TIMES_US]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(monkeypatch, capsys):
    def call(text, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return Outcome(main(arguments), *capsys.readouterr())

    return call


@pytest.mark.parametrize(
    ("text", "more", "status"),
    [
        (nccl_log(), [], 0),
        ("\n".join(nccl_rows()), [], 0),
        (nccl_log(SLOW), [], 1),
        (nccl_log(), ["--nodes", "4"], 2),
        (nccl_log(), ["--network", "ib-typo"], 2),
        (nccl_log(), ["-", "absent.log"], 2),
        ("size,time_us\n1e9,4000", ["--collective", "all_reduce"], 2),
        ("", [], 2),
    ],
    ids=range(8),
)
def test_diagnose_exit_status(run, text, more, status):
    assert run(text, "diagnose", "--node", "dgx-h100", *more).status == status


def test_diagnose_json_names_suspects(run, tmp_path):
    for hosts in ("ab", "bc", "ca"):
        (tmp_path / hosts).write_text(nccl_log(SLOW if "c" in hosts else TIMES_US, hosts))
    logs = map(str, tmp_path.iterdir())
    outcome = run("", "diagnose", *logs, "--node", "dgx-h100", "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["verdict"], report["suspect_hosts"]) == (1, "degraded", ["c"])


def test_the_first_line_has_the_verdict_and_both_figures_without_a_node(run):
    outcome = run(nccl_log(SLOW), "diagnose")
    assert re.match(r"DEGRADED: 11\d GB/s against 4\d\d GB/s expected\n", outcome.out)
    assert re.search("assumed.*2 x dgx-h100", outcome.out)


def test_an_empty_log_is_named_beside_the_others(run, tmp_path):
    for name, text in {"a_b": nccl_log(), "b_c": "", "c_a": nccl_log(SLOW, "ca")}.items():
        (tmp_path / name).write_text(text)
    outcome = run("", "diagnose", *map(str, sorted(tmp_path.iterdir())))
    assert outcome.out.splitlines()[0] == (
        "DEGRADED: of 3 runs, 1 degraded, 1 failed or unreadable, 1 healthy. Suspect hosts: c"
    )
    assert "b_c (b, c): " in outcome.out


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "icmodel", "diagnose"]
    ended = subprocess.run(
        command, input=nccl_log().encode(), stdout=writer, stderr=subprocess.PIPE, check=False
    )
    os.close(writer)
    assert ended.stderr == b""


def test_topology_places_a_job(run):
    as_json = run(MATRIX, "topology", "--place", "2", "--busy", "0-1", "--json")
    assert json.loads(as_json.out)["placement"]["devices"] == [2, 3]
    assert "export CUDA_VISIBLE_DEVICES=0,1" in run(MATRIX, "topology", "-", "--place", "2").out


def test_topology_reads_a_fabric(run):
    outcome = run("SwitchName=a Nodes=n[1-3]", "topology", "--json")
    assert json.loads(outcome.out)["endpoints"] == 3


def test_bad_input_is_one_line_and_status_2(run):
    outcome = run(MATRIX, "topology", "--place", "5")
    assert outcome.status == 2
    assert outcome.err == "icmodel: n: only 4 of the 4 devices are free, not 5.\n"


def test_an_unknown_option_is_refused(run):
    with pytest.raises(SystemExit, match="2"):
        run(MATRIX, "topology", "--port=8890")


@pytest.mark.parametrize("pattern", ["", "*.log"])
def test_a_folder_of_logs_is_told_in_brief(run, tmp_path, pattern):
    for hosts in itertools.combinations("abcd", 2):
        times = SLOW if hosts == ("a", "b") else TIMES_US
        (tmp_path / f"{''.join(hosts)}.log").write_text(nccl_log(times, hosts))
    outcome = run("", "diagnose", str(tmp_path / pattern))
    assert outcome.out.splitlines()[0].endswith(f"Degraded: {tmp_path}/ab.log. Suspect hosts: none")
    assert len(re.findall("assumed.*2 x dgx-h100", outcome.out)) == 1
    assert outcome.out.count("(c, d): healthy: ") == 1
