"""Compressed logs are read, and a file that cannot be read accuses nobody."""

import gzip
import itertools
import json
import lzma

import pytest

import icmodel as ic
from icmodel.cli import main
from icmodel.core import files
from tests.notes import refused

PAIR = ic.Cluster("dgx-h100", 2)
TABLE = b"collective,size (GiB),time (ms),ranks,nodes\nall_reduce,1,4.6,16,2\n"


@pytest.fixture
def logs(tmp_path):
    """Healthy pairs. The last two files are the only ones of their hosts."""
    pairs = [*itertools.combinations(["n01", "n02", "n03"], 2), ("n04", "n05"), ("n06", "n07")]
    paths = [tmp_path / f"{first}_{second}.log" for first, second in pairs]
    for path in paths:
        path.write_bytes(TABLE)
    return paths


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (gzip.compress(TABLE), 0),
        (lzma.compress(TABLE), 0),
        (gzip.compress(TABLE)[:-12], 2),
        (lzma.compress(TABLE)[:40], 2),
        (b"\x28\xb5\x2f\xfd zstd", 2),
        (b"notes on these\ntwo hosts\n", 2),
    ],
    ids=["gz", "xz", "cut gz", "cut xz", "zstd", "prose"],
)
def test_no_host_becomes_a_suspect(logs, content, status, capsys):
    for path in logs[-2:]:
        path.write_bytes(content)
    assert main(["diagnose", *map(str, logs), "--node", "dgx-h100", "--json"]) == status
    printed = json.loads(capsys.readouterr().out)
    assert (printed["suspect_hosts"], len(printed["errors"])) == ([], status)


def test_ranking_warns_of_the_file_that_it_leaves_out(logs):
    logs[-1].write_bytes(gzip.compress(TABLE)[:-12])
    with pytest.warns(UserWarning, match="n06_n07"):
        hosts = ic.rank_hosts(logs, PAIR)
    assert (hosts.height, hosts["suspect"].any()) == (5, False)


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_the_size_limit_holds_for_what_a_file_expands_to(compress):
    assert len(files.read_text(compress(b"x" * 1000), "log", limit=1000)) == 1000
    with refused("too-large", "1 kB"):
        files.read_text(compress(b"x" * 1001), "log", limit=1000)
