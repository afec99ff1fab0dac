"""Arguments of the wrong kind, odd names and a limited address space end in words, not crashes."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import icmodel as ic
from tests.depth import thorough
from tests.notes import refused

MACHINE = "GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X"
CLUSTER = ic.Cluster("dgx-h100")
RUN = ic.Benchmark("all_reduce", "1 GiB", "5 ms", hosts=("a", "b"))
WORK = {"seq_len": 1024, "global_batch": 16}
LISTS = ["hosts", "skipped", "evidence", "caveats", "settings", "pairs", "pairs_without_access"]


@pytest.mark.parametrize("name", ["busy", "chosen"])
@pytest.mark.parametrize("value", [0, None, "0,1", [[0]], [0.5], np.array(1)], ids=repr)
def test_devices_to_mark_must_be_a_list_of_numbers(name, value):
    with pytest.raises(ic.InputError, match=name):
        ic.charts.islands(ic.read_topology(MACHINE), **{name: value})


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize("value", [None, 3, "text", [None], [(1, 2, 3)]], ids=repr)
def test_the_lists_of_a_benchmark_are_checked(name, value):
    with pytest.raises(ic.InputError, match=name):
        RUN.replace(**{name: value})


def test_the_lists_of_a_benchmark_become_tuples():
    run = RUN.replace(hosts=["a"], pairs=np.array([[0, 1]]), settings={"NCCL_ALGO": "Ring"})
    assert (run.hosts, run.pairs, run.settings) == (("a",), ((0, 1),), (("NCCL_ALGO", "Ring"),))


@pytest.mark.parametrize("path", ["~nouser/x", "no\0file", "x" * 5000, 3], ids=range(4))
@pytest.mark.parametrize(
    "use",
    [
        CLUSTER.save,
        ic.load_cluster,
        ic.read_benchmarks,
        ic.read_topology,
        ic.read_fabric,
        ic.transformer,
        lambda path: ic.design_fabric(8, "qm9700", prices=path).cost,
        lambda path: ic.all_reduce(1, CLUSTER, settings=path),
    ],
)
def test_a_path_that_cannot_be_is_refused(use, path):
    with pytest.raises(ic.InputError):
        use(path)


@pytest.mark.parametrize("path", ["~nouser/x", "~no\0user/x"])
def test_a_home_that_cannot_be_is_refused_as_a_model(path):
    with pytest.raises(ic.InputError):
        ic.transformer(f"{path}/config.json")


@pytest.mark.parametrize(
    "call",
    [
        lambda **given: ic.rank_hosts([RUN], CLUSTER, **given),
        lambda **given: ic.studies.diagnose_runs([RUN], CLUSTER, **given),
        lambda **given: ic.studies.best_splits("gpt2", CLUSTER, **WORK, **given),
    ],
)
def test_progress_must_be_a_function(call):
    with refused("wrong-type", field="progress"):
        call(progress=True)


@pytest.mark.parametrize("name", ["</script><b>", "</SCRIPT ><b>", "<!--<script><b>"])
def test_a_name_cannot_end_the_script_of_a_charts_page(name, tmp_path):
    step = ic.training_step("gpt2", CLUSTER, ic.Plan(**WORK))
    chart = ic.charts.breakdown({name: step})
    chart.save(tmp_path / "chart.html")
    saved = (tmp_path / "chart.html").read_text(encoding="utf-8")
    for page in (chart.to_html(), chart.properties(width=300).to_html(), saved):
        assert name not in page
        assert name in page.replace("\\u2060", "")


@thorough
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit")
def test_a_limited_address_space_costs_only_the_pictures(tmp_path):
    program = f"""
        import os, resource
        resource.setrlimit(resource.RLIMIT_AS, (8_000_000 * 1024,) * 2)
        os.environ["XDG_CACHE_HOME"] = {str(tmp_path)!r}
        os.environ["IPYTHONDIR"] = {str(tmp_path)!r}
        from icmodel.charts import vega
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        shell.run_cell("import icmodel; icmodel.widgets.links()").raise_error()
        assert len(vega.bundle()) > 100_000
        assert "ulimit -v" in vega.svg({{"mark": "point"}})
        import icmodel as ic
        work = dict(seq_len=64, global_batch=8, tokens=1e9)
        assert "Recommendation" in ic.charts.report("gpt2", dict(a=ic.Cluster("dgx-h100")), **work)
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "failed under ulimit -v 8000000" in done.stderr
