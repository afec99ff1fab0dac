"""Hosts are compared with each other."""

import itertools

import numpy as np
import pytest

import icmodel as ic
from tests.depth import thorough
from tests.formats.logs import SIZES, nccl_log

PAIR = ic.Cluster("dgx-h100", 2)
HEALTHY = ic.all_reduce("4 GiB", PAIR).time
HOSTS = [f"n{number}" for number in range(8)]
RING = list(zip(HOSTS, [*HOSTS[1:], HOSTS[0]], strict=True))


def runs(pairs, shares, *, others=0.96, scatter=0.0):
    """Each pair at the share of its slower host."""
    random = np.random.default_rng(1)
    found = []
    for pair in pairs:
        share = min(shares.get(host, others) for host in pair) * random.normal(1, scatter)
        found.append(ic.Benchmark("all_reduce", "4 GiB", HEALTHY / share, hosts=pair))
    return found


def suspects(logs):
    return ic.rank_hosts(logs, PAIR).filter("suspect")["host"].to_list()


@pytest.mark.parametrize(
    "pairs", [RING, pytest.param(list(itertools.combinations(HOSTS, 2)), marks=thorough)]
)
@pytest.mark.parametrize(("others", "slow"), [(0.96, 0.71), (1.0, 0.85), (1.15, 0.97), (0.6, 0.5)])
def test_a_host_slower_than_its_peers_is_found(pairs, others, slow):
    assert suspects(runs(pairs, {"n3": slow}, others=others, scatter=0.01)) == ["n3"]


@pytest.mark.parametrize("others", [0.96, 0.5])
def test_equal_hosts_are_no_suspects(others):
    assert suspects(runs(RING, {}, others=others, scatter=0.025)) == []


def test_a_shared_reference_host_is_pointed_out():
    star = [("n0", host) for host in HOSTS[1:]]
    assert suspects(runs(star, {"n0": 0.5})) == ["n0"]
    assert suspects(runs(star, {"n5": 0.5})) == ["n5"]
    ranked = ic.rank_hosts(runs(star, {}), PAIR)
    assert not ranked["suspect"].any()
    assert ranked.drop_nulls("note")["host"].to_list() == ["n0"]


def test_failed_logs_count_against_their_hosts_and_blank_nothing(tmp_path):
    for pair in [("n0", "n1"), ("n1", "n2"), ("n2", "n0")]:
        (tmp_path / f"{'_'.join(pair)}.log").write_text(nccl_log(hosts=pair))
    header = nccl_log(hosts=("n0", "n3")).split("#  size")[0]
    (tmp_path / "crash.log").write_text(header + "n3: Test NCCL failure common.cu:1005\n")
    (tmp_path / "n1_n3.log").write_text("")
    logs = sorted(tmp_path.glob("*.log"))
    [n3] = ic.rank_hosts(logs, PAIR).filter("suspect").to_dicts()
    assert (n3["host"], n3["failed_runs"]) == ("n3", 2)
    assert [name.rpartition("/")[2] for name in n3["logs"]] == ["crash.log", "n1_n3.log"]
    frame = ic.studies.diagnose_runs(logs, PAIR)
    assert frame["verdict"].to_list().count("healthy") == 3
    assert frame["hosts"].to_list()[2:4] == [["n1", "n2"], ["n1", "n3"]]


def test_a_table_with_a_host_column_is_a_run_for_each():
    table = "host,size (GiB),time (ms)\na,4,16\nb,4,16.2\nc,4,40\nd,4,16.1\n"
    found = ic.read_benchmarks(table, collective="all_reduce")
    assert suspects(found) == ["c"]


def test_a_long_batch_tells_its_progress():
    told = []
    ic.rank_hosts(runs(RING * 5, {}), PAIR, progress=told.append)
    assert told == ["Judging run 20 of 40", "Judging run 40 of 40"]


CRASH = "x: Test NCCL failure common.cu:1005\n"
SOCKETS = "{}:7:7 [0] NCCL INFO Using network {}\n"


def without_nvls(pair):
    times = ic.all_reduce(SIZES, PAIR, settings="NCCL_NVLS_ENABLE=0").time * 1e6
    return nccl_log(times, pair, info=["NVLS multicast support is not available on dev 0"])


def written(folder, pairs, log_of):
    for pair in pairs:
        (folder / f"{'_'.join(pair)}.log").write_text(log_of(pair))
    return sorted(folder.glob("*.log"))


@pytest.mark.parametrize("pairs", [RING, [("n0", host) for host in HOSTS[1:]]])
@pytest.mark.parametrize(
    "bad_log",
    [lambda pair: "", lambda pair: nccl_log(hosts=pair) + CRASH, without_nvls],
    ids=["dead", "crashes after its rows", "lacks NVLS"],
)
def test_a_host_that_no_figure_accuses(tmp_path, pairs, bad_log):
    logs = written(tmp_path, pairs, lambda at: bad_log(at) if "n3" in at else nccl_log(hosts=at))
    assert suspects(logs) == ["n3"]


def test_logs_without_tables_have_suspects(tmp_path):
    def log_of(pair):
        return "".join(SOCKETS.format(host, "Socket" if "n3" in pair else "IB") for host in pair)

    assert suspects(written(tmp_path, RING, log_of)) == ["n3"]


def test_a_host_between_two_slow_ones_is_doubted():
    ranked = ic.rank_hosts(runs(RING, {"n3": 0.5, "n5": 0.5}), PAIR).filter("suspect")
    notes = dict(ranked.select("host", "note").iter_rows())
    assert "n3, n5" in notes.pop("n4")
    assert notes == {"n3": None, "n5": None}


def test_healthy_peers_rule_out_a_ring_as_the_excuse():
    ring = HEALTHY / ic.all_reduce("4 GiB", PAIR, algorithm="ring").time
    batch = runs(RING, {"n1": ring})
    assert ic.diagnose(batch[0], PAIR).causes[0].name == "a healthy ring"
    among_peers = ic.studies.diagnose_runs(batch, PAIR).row(0, named=True)
    assert among_peers["verdict"] == "degraded"
    assert "a healthy ring" not in among_peers["causes"]
