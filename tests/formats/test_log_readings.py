"""Lines and columns whose meaning depends on the others."""

import pytest

import icmodel as ic
from tests.formats.logs import nccl_log
from tests.notes import noted

RECEIVE = "Channel 00/0 : 8[0] -> 0[0] [receive] via NET/IB/0/GDRDMA"
SEND = "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0"


@pytest.mark.parametrize("info", [[RECEIVE, SEND], [SEND, RECEIVE]])
def test_a_nic_with_gdrdma_on_any_channel_has_it(info):
    [run] = ic.read_benchmarks(nccl_log(info=info))
    assert run.evidence == ("via NET/IB/N/GDRDMA",)


def test_the_same_nic_of_another_host_may_lack_it():
    log = nccl_log(info=[RECEIVE, SEND, f"{SEND}\nb:7:7 [0] NCCL INFO {SEND}"])
    [run] = ic.read_benchmarks(log)
    assert "via NET/IB/0" in run.evidence


@pytest.mark.parametrize(
    "columns",
    ["hostname,partner", "server_name,peer", "host,remote", "from,to", "sender,receiver"],
)
def test_both_columns_of_hosts_are_read(columns):
    [run] = ic.read_benchmarks(f"{columns},size (GiB),time (ms)\nn01,n02,8,34\n")
    assert run.hosts == ("n01", "n02")


def test_a_source_or_a_target_beside_a_host_is_none():
    for column in ("source", "target"):
        [run] = ic.read_benchmarks(f"host,{column},size (GiB),time (ms)\nn01,paper,8,34\n")
        assert run.hosts == ("n01",)


def test_a_log_that_overrules_the_given_collective_says_so():
    [run] = ic.read_benchmarks(nccl_log(), collective="all_gather")
    assert run.collective == "all_reduce"
    assert noted(run.caveats[:1], "collective-overruled", "all_gather")
    assert ic.read_benchmarks(nccl_log(), collective="all_reduce")[0].caveats == run.caveats[1:]
