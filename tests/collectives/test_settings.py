"""NCCL's variables: how they are read, and what each does to a prediction."""

import os
import pickle
import re

import pytest

import icmodel as ic
from icmodel.formats.nccl_variables import read_variables
from tests.notes import codes, noted, refused

H100 = ic.Cluster("dgx-h100", 4)
RING_WITHOUT_NVLS = {"NCCL_ALGO": "Ring", "NCCL_NVLS_ENABLE": "0"}


def busbw(cluster, settings=None, *, name="all_reduce", size="8 GiB", **options):
    return ic.collective(name, size, cluster, settings=settings, **options).busbw / 1e9


@pytest.mark.parametrize(
    "text",
    [
        "NCCL_ALGO=Ring NCCL_NVLS_ENABLE=0",
        "NCCL_ALGO=Ring,NCCL_NVLS_ENABLE=0",
        "export NCCL_ALGO='Ring'\r\n\r\nexport NCCL_NVLS_ENABLE=\"0\"\r\n",
        "$ mpirun -np 32 -x NCCL_ALGO=Ring \\\n  -x NCCL_NVLS_ENABLE=0 all_reduce_perf -e 8G",
        "srun --export=ALL,NCCL_ALGO=Ring,NCCL_NVLS_ENABLE=0 all_reduce_perf",
        "# NCCL_ALGO=Tree\nNCCL_ALGO=Ring  # was Tree\nNCCL_NVLS_ENABLE=0",
        "NCCL_ALGO=Tree\nNCCL_PROTO=LL\nunset NCCL_PROTO\nNCCL_ALGO=Ring\nNCCL_NVLS_ENABLE=0",
        'env:\n- name: NCCL_ALGO\n  value: Ring\n- name: NCCL_NVLS_ENABLE\n  value: "0"\n',
        "export NCCL_ALGO=Ring;export NCCL_NVLS_ENABLE=0&&srun perf",
        "ENV NCCL_ALGO Ring\nENV NCCL_NVLS_ENABLE=0",
        "mpiexec -genv NCCL_ALGO Ring -genv NCCL_NVLS_ENABLE 0 perf",
        "APPTAINERENV_NCCL_ALGO=Ring SINGULARITYENV_NCCL_NVLS_ENABLE=0 apptainer run",
        'os.environ.setdefault("NCCL_ALGO", "Ring"); os.putenv("NCCL_NVLS_ENABLE", "0")',
        '- value: Ring\n  name: NCCL_ALGO\n- value: "0"\n  name: NCCL_NVLS_ENABLE\n',
        '[{"name":"NCCL_ALGO","value":"Ring"},{"name":"NCCL_NVLS_ENABLE","value":"0"}]',
        'NCCL_ALGO=Ring\necho "NCCL_ALGO=$NCCL_ALGO; try NCCL_IB_DISABLE=1"\nNCCL_NVLS_ENABLE=0',
        'echo "NCCL_ALGO=Ring" >> /etc/nccl.conf; echo NCCL_NVLS_ENABLE=0 | tee -a /etc/nccl.conf',
        "NCCL_ALGO=Ring\nmpirun -x NCCL_ALGO=${NCCL_ALGO} -x NCCL_NVLS_ENABLE=0",
        '{"NCCL_ALGO": "Ring", "NCCL_NVLS_ENABLE": 0}',
        'os.environ["NCCL_ALGO"] = "Ring"\nos.environ["NCCL_NVLS_ENABLE"] = "0"',
        "a:1:1 [0] NCCL INFO NCCL_ALGO set by environment to Ring\n"
        "a:1:1 [0] NCCL INFO NCCL_NVLS_ENABLE set by environment to 0.\n",
    ],
)
def test_variables_are_read_wherever_people_write_them(text):
    assert read_variables(text).values == RING_WITHOUT_NVLS


def test_a_file_a_mapping_and_a_whole_environment_do_as_the_text(tmp_path):
    path = tmp_path / "nccl.conf"
    path.write_text("NCCL_ALGO=Ring\n", encoding="utf-16")
    forced = busbw(H100, algorithm="ring")
    environment = {"PATH": os.defpath, "HOME": "/", "NCCL_ALGO": "ring"}
    for settings in (path, str(path), {"NCCL_ALGO": "RING"}, environment):
        result = ic.all_reduce("8 GiB", H100, settings=settings)
        assert (result.busbw / 1e9, result.caveats) == (forced, ())


@pytest.mark.parametrize(
    ("settings", "algorithm", "protocol"),
    [
        ("NCCL_ALGO=Tree", "tree", "Simple"),
        ("NCCL_ALGO=NVLSTree", "nvls", "Simple"),
        ("NCCL_ALGO=^NVLS,NVLSTree", "ring", "Simple"),
        ("NCCL_ALGO=Ring;allreduce:Tree", "tree", "Simple"),
        ("NCCL_ALGO=Ring NCCL_PROTO=LL", "ring", "LL"),
        ("NCCL_COLLNET_ENABLE=1", "sharp", "Simple"),
        ("NCCL_ALGO=Tree, Ring, CollnetDirect", "ring", "Simple"),
        ("NCCL_ALGO=CollNetDirect", "sharp", "Simple"),
    ],
)
def test_lists_choose_the_algorithm_and_protocol(settings, algorithm, protocol):
    result = ic.all_reduce("16 GiB", H100, settings=settings)
    assert (result.algorithm, result.protocol) == (algorithm, protocol)
    assert result.explain().value == pytest.approx(result.time)
    assert result.cluster is H100
    assert pickle.loads(pickle.dumps(result)).caveats == result.caveats


@pytest.mark.parametrize(
    ("cluster", "options", "refusal"),
    [
        (H100, {"settings": "NCCL_ALGO=NVLS"}, refused("no-algorithm", "NVLSTree")),
        (
            ic.Cluster("dgx-a100"),
            {"settings": "NCCL_ALGO=NVLS"},
            refused("no-algorithm", field="settings"),
        ),
        (
            H100,
            {"settings": "NCCL_ALGO=CollnetChain NCCL_COLLNET_ENABLE=0"},
            refused("no-algorithm", field="settings"),
        ),
        (H100, {"settings": "/no such/job script.sh"}, refused("cannot-read", "job script")),
        (H100, {"settings": "NCCL_ALGO=Rnig"}, refused("unknown-name", "'Ring'")),
        (
            H100,
            {"settings": "NCCL_ALGO=Ring", "algorithm": "tree"},
            refused("algorithm-ruled-out", "tree"),
        ),
        (H100, {"settings": "NCCL_ALGO=$ALGO"}, refused(match=r"\$ALGO")),
        (H100, {"settings": "NCCL_ALGO"}, refused("variable-without-value", "NCCL_ALGO")),
        (
            H100,
            {"settings": {"NCCL_IB_QPS_PER_CONNECTION": 0}},
            refused(match="1 to 128"),
        ),
        (H100, {"settings": {"NCCL_ALGO": ["Ring"]}}, refused(match="NCCL_ALGO")),
        (
            H100.replace(queue_pairs=2),
            {"settings": "NCCL_IB_QPS_PER_CONNECTION=4"},
            refused(match="queue_pairs"),
        ),
    ],
)
def test_settings_that_cannot_be_are_refused(cluster, options, refusal):
    with refusal:
        ic.all_reduce("1 GiB", cluster, **options)


def test_what_is_ignored_is_named():
    result = ic.all_reduce("1 GiB", H100, settings="NCCL_DEBUG=INFO NCCL_IB_SL=1 NCCL_ALGO=Ring")
    [note] = result.caveats
    assert note.code == "variable-ignored"
    assert re.findall(r"NCCL_\w+", note) == ["NCCL_DEBUG", "NCCL_IB_SL"]
    assert ic.all_reduce("1 GiB", H100, settings="all off").caveats[0].code == "no-variables"


@pytest.mark.parametrize(
    ("cluster", "text", "expected"),
    [
        (
            H100,
            "mpirun -x NCCL_DEBUG=INFO -x NCCL_IB_DISABLE perf",
            ("variable-without-value", "NCCL_IB_DISABLE"),
        ),
        (
            H100,
            "export NCCL_ALGO=Tree\nsrun perf\nunset NCCL_ALGO",
            ("variable-changed", "NCCL_ALGO"),
        ),
        (H100, "NCCL_IB_DISABLE=1", ("slower-than-defaults",)),
        (ic.Cluster("p5.48xlarge", 4), "NCCL_IB_DISABLE=1", ("variable-idle", "NCCL_IB_DISABLE")),
        (
            ic.Cluster("p5.48xlarge", 4),
            "NCCL_COLLNET_ENABLE=1",
            ("variable-idle", "NCCL_COLLNET_ENABLE"),
        ),
    ],
)
def test_doubtful_idle_and_costly_settings_are_named(cluster, text, expected):
    assert noted(ic.all_reduce("1 GiB", cluster, settings=text).caveats, *expected)


def test_a_plugins_network_keeps_its_speed_whatever_is_asked_of_infiniband():
    efa = ic.Cluster("p6-b200.48xlarge", 8)
    assert busbw(efa, "NCCL_IB_DISABLE=1 NCCL_IB_QPS_PER_CONNECTION=4") == busbw(efa)


@pytest.mark.parametrize("name", ["all_reduce", "all_gather", "all_to_all", "send_recv"])
@pytest.mark.parametrize("cluster", [H100, H100.replace(nodes=1), ic.Cluster("dgx-a100", 2)])
def test_one_block_is_far_slower_than_the_links(name, cluster):
    assert busbw(cluster, "NCCL_MAX_CTAS=1", name=name) < 2 * 22.5  # NCCL's most, and NVLS's gain


def test_without_the_ring_a_tree_is_left():
    result = ic.all_reduce("1 GiB", ic.Cluster("dgx-a100"), settings="NCCL_ALGO=^Ring")
    assert result.algorithm == "tree"


def test_a_calibration_leaves_the_settings_out():
    sizes = [2**power for power in range(20, 33)]
    times = ic.all_reduce(sizes, H100, settings="NCCL_ALGO=Tree").time
    tuned = ic.calibrate(ic.Benchmark("all_reduce", sizes, times), H100, settings="NCCL_ALGO=Tree")
    assert busbw(tuned) == pytest.approx(busbw(H100), rel=0.01)


def test_links_that_are_turned_off_carry_nothing():
    assert busbw(H100, "NCCL_IB_DISABLE=1") <= 2 * 3.2  # the host's limit, with a tree's gain
    assert busbw(ic.Cluster("dgx-h100"), "NCCL_P2P_DISABLE=1") < 63  # a PCIe 5 slot
    trays = ic.Cluster("gb200-nvl72", 4)
    assert busbw(trays, "NCCL_MNNVL_ENABLE=0") == busbw(trays.replace(domain_gpus=4))


def test_a_diagnosis_expects_what_the_settings_allow():
    # Together measured 190 GB/s with NCCL_ALGO=Tree on a healthy cluster.
    run = {"size": "8 GiB", "busbw": "190 GB/s", "cluster": ic.Cluster("dgx-b200", 4)}
    assert ic.diagnose(**run).verdict == "degraded"
    forced = ic.diagnose(**run, settings={"NCCL_ALGO": "Tree"})
    assert forced.verdict == "healthy"
    assert forced.explain().value == forced.efficiency


def test_the_explorer_takes_a_mapping_and_keeps_it_in_its_code():
    explorer = ic.widgets.collectives(nodes=4, settings={"NCCL_ALGO": "Ring;allreduce:Tree"})
    assert explorer.result.algorithm == "tree"
    assert eval(explorer.code).result.time == explorer.result.time


@pytest.mark.parametrize("cluster", [H100, H100.replace(nodes=1)])
def test_nvls_has_limits_of_its_own(cluster):
    usual = busbw(cluster, algorithm="nvls")
    assert busbw(cluster, "NCCL_MAX_NCHANNELS=4") == usual
    assert busbw(cluster, "NCCL_MAX_NCHANNELS=4", algorithm="ring") < 4 * 23
    assert busbw(cluster, "NCCL_NVLS_NCHANNELS=16", algorithm="nvls") == usual  # Hopper's default
    for limit in ("NCCL_NVLS_NCHANNELS=4", "NCCL_MAX_CTAS=4"):
        assert busbw(cluster, limit, algorithm="nvls") == pytest.approx(usual / 4, rel=0.15)


@pytest.mark.parametrize("name", ["all_gather", "reduce_scatter", "broadcast", "reduce"])
def test_a_collective_fails_where_nccl_has_no_algorithm_left(name):
    with refused("no-algorithm"):
        busbw(H100, "NCCL_ALGO=Tree", name=name)
    assert busbw(H100, "NCCL_ALGO=allreduce:Tree", name=name) == busbw(H100, name=name)


def test_a_ring_stands_in_only_for_an_algorithm_that_nccl_could_run():
    gather = ic.collective("all_gather", "1 GiB", H100.replace(nodes=1), settings="NCCL_ALGO=NVLS")
    assert "ring-stands-in" in codes(gather.caveats)
    with refused("no-algorithm"):
        busbw(ic.Cluster("dgx-a100"), "NCCL_ALGO=NVLS", name="all_gather")


def test_blocks_of_zero_are_ignored_and_their_maximum_wins():
    assert busbw(H100, "NCCL_MAX_CTAS=0") == busbw(H100, "NCCL_MAX_CTAS=-1") == busbw(H100)
    assert busbw(H100, "NCCL_MIN_CTAS=32 NCCL_MAX_CTAS=2") == busbw(H100, "NCCL_MAX_CTAS=2")
    # Of channels it is the minimum, which `connect.cc` applies last.
    both = busbw(H100, "NCCL_MIN_NCHANNELS=8 NCCL_MAX_NCHANNELS=2", algorithm="ring")
    assert both == busbw(H100, "NCCL_MAX_NCHANNELS=8", algorithm="ring")


@pytest.mark.parametrize(
    "settings",
    ["nccl_algo=Ring", {"Nccl_Algo": "Ring"}, "NCCL_P2P_LEVEL=loc", "export nccl_ib_disable=1"],
)
def test_small_letters_are_ignored_and_pointed_out(settings):
    result = ic.all_reduce("8 GiB", H100, settings=settings)
    assert result.busbw / 1e9 == busbw(H100)
    assert codes(result.caveats) == {"variable-miscased"}


def test_a_pair_of_cards_talks_directly_only_on_amds_cpus():
    def pair(settings=None, **node):
        return busbw(ic.Cluster(ic.node("pcie-h100-nvl").replace(gpus=2, **node)), settings)

    assert pair() == pair(cpu="intel") == pair(peer_to_peer=False)
    assert pair(cpu="amd") == pair("NCCL_P2P_LEVEL=SYS") > 1.2 * pair()


def test_ll128_runs_between_gh200_nodes_and_not_behind_other_cpus():
    sizes = [2**power for power in range(16, 28)]
    for node, has_it in (("gh200-4gpu", True), ("hgx-h100-4gpu", False)):
        usual, without = (
            busbw(ic.Cluster(node, 8), settings, size=sizes)
            for settings in (None, "NCCL_PROTO=^LL128")
        )
        assert (usual > without).any() == has_it


@pytest.mark.parametrize(
    ("nodes", "settings", "reported"),
    [(2, None, 24.2), (4, None, 24.2), (8, None, 18.3), (8, "NCCL_NCHANNELS_PER_NET_PEER=4", 24.2)],
)
def test_sends_between_gh200_nodes_as_in_nccl_1272(nodes, settings, reported):
    found = busbw(ic.Cluster("gh200-4gpu", nodes), settings, name="send_recv", size="512 MiB")
    assert found == pytest.approx(reported, rel=0.03)


def test_more_socket_threads_as_in_nccl_450():
    cluster = ic.Cluster("dgx-a100", 4, network="tcp-100")
    assert busbw(cluster, algorithm="ring") == pytest.approx(3.2, rel=0.05)
    assert busbw(cluster, "NCCL_SOCKET_NTHREADS=4", algorithm="ring") == pytest.approx(5, rel=0.05)
    assert "faster-with-variable" in codes(ic.all_reduce("1 GiB", cluster).caveats)
    assert busbw(H100, "NCCL_SOCKET_NTHREADS=4") == busbw(H100)
