"""One grammar, one kernel and one rule, wherever they are used."""

import itertools

import grimp
import networkx as nx
import numpy as np
import pytest

import icmodel as ic
from icmodel import formulas
from icmodel.formulas.closed_form import formula
from icmodel.formulas.trace import Recorder
from tests.notes import codes, refused

H100 = ic.Cluster("dgx-h100", 4)


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("icmodel", cache_dir=None)
    imports = nx.DiGraph(
        (module, imported)
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
    )
    assert len(imports) > 100
    assert [each for each in nx.strongly_connected_components(imports) if len(each) > 1] == []


def test_functions_take_what_explorers_take():
    typed = ic.data_parallel("1 GB", "1 s", H100.replace(oversubscription="3:1"), overlap="50%")
    plain = ic.data_parallel(1e9, 1, H100.replace(oversubscription=3), overlap=0.5)
    assert typed.time == plain.time
    job = {"seq_len": "1,024", "global_batch": 64}
    money = {"years": "36 months", "electricity": "$0.20/kWh", "salary": "$150k"}
    assert ic.compare("gpt2", {"a": H100}, tokens="15T", **job, **money).equals(
        ic.compare("gpt2", {"a": H100}, tokens=15e12, **job, years=3, electricity=0.2, salary=15e4)
    )


@pytest.mark.parametrize("name", ["all_reduce", "all_gather", "all_to_all", "send_recv"])
@pytest.mark.parametrize(
    "cluster",
    [
        ic.Cluster("dgx-h100", network="roce-400", oversubscription=3, placement="scattered"),
        ic.Cluster("gb200-nvl72"),
        ic.Cluster("pcie-l40s", network="tcp-100", gpus_per_node=1),
        ic.Cluster("p5.48xlarge"),
    ],
    ids=lambda cluster: cluster.node,
)
def test_an_array_of_nodes_gives_what_single_calls_give(name, cluster):
    nodes = np.array([1, 2, 3, 8, 9, 18, 19, 37, 256, 257, 3000])
    sizes = [8, 2**20, 2**30]
    whole = ic.collective(name, sizes, cluster, nodes=nodes[:, np.newaxis])
    for row, count in enumerate(nodes):
        single = ic.collective(name, sizes, cluster.replace(nodes=count))
        assert whole.time[row] == pytest.approx(single.time, rel=1e-12)
        assert whole.interval[1][row] == pytest.approx(single.interval[1], rel=1e-12)
        assert whole.bottleneck[row].tolist() == single.bottleneck.tolist()


def test_an_instance_has_only_its_own_network():
    with refused("fixed-network"):
        ic.Cluster("p5.48xlarge", 2, network="ib-ndr")
    moved = H100.replace(network="ib-ndr", nics_per_node=8).replace(node="p5.48xlarge")
    assert moved == ic.Cluster("p5.48xlarge", 4)


def test_nics_that_are_stated_are_used():
    def busbw(nics):
        cluster = H100.replace(gpus_per_node=2, nics_per_node=nics, nodes=16)
        return ic.all_reduce("8 GiB", cluster, algorithm="ring").busbw

    assert busbw(2) == pytest.approx(2 * busbw(1), rel=0.05)


def test_a_caveat_counts_only_the_racks_of_its_own_network():
    def on_size(network):
        notes = ic.all_reduce("1 GiB", ic.Cluster("gb200-nvl72", 18 * 8, network=network)).caveats
        return [note for note in notes if note.field == "nodes"]

    [of_infiniband] = on_size("ib-ndr")
    [of_efa] = on_size("efa-v2")
    assert "InfiniBand" in of_infiniband
    assert "EFA" not in of_efa or of_efa.code != of_infiniband.code


def test_a_new_formula_needs_no_table_of_its_arguments():
    @formula("T", "time")
    def warm_up(first_time, rounds):
        """A time that nothing else has."""
        return first_time * (1 + 1 / rounds)

    trace = Recorder()
    time = trace("Warm-up", warm_up, first_time=2.0, rounds=4)
    assert warm_up("2 s", 4) == trace.explanation("", time, time).value == 2.5


def every_model():
    for name, algorithm in [
        *itertools.product(["all_reduce"], ["ring", "tree", "nvls", "halving-doubling", "sharp"]),
        *itertools.product(["all_gather", "broadcast", "all_to_all"], [None]),
        ("all_gather", "halving-doubling"),
    ]:
        yield ic.collective(name, "1 GiB", H100.replace(nodes=64), algorithm=algorithm)
    yield ic.data_parallel("1 GB", "1 s", H100)
    ic.required_bandwidth("1 GB", "1 s", H100)
    ic.transfer_time("1 GB", "ib-ndr", via_host=True)
    ic.link("pcie5").half_bandwidth_size  # noqa: B018
    yield ic.connection("roce-400", window="64 kB", loss_rate=0.01)
    yield ic.connection("ib-ndr")
    yield ic.route(64, 32)
    yield ic.design_fabric(2048, "qm9700")
    yield H100.fabric.ownership()
    plan = ic.Plan(seq_len=1024, global_batch=64, pp=2, tp=2)
    yield (step := ic.training_step("llama3-8b", H100, plan))
    yield step.train("1T")
    yield ic.inference("llama3-8b", H100, batch=8, input_len=128, output_len=128)


def test_a_model_runs_every_formula_of_the_manual(monkeypatch):
    ran = set()

    def spy(name, function):
        def run(*given, **keywords):
            ran.add(name)
            return function(*given, **keywords)

        return run

    for name in formulas.__all__:
        public = getattr(formulas, name)
        for entry in {"unchecked", "cost"} & set(dir(public)):
            monkeypatch.setattr(public, entry, spy(name, getattr(public, entry)))
    for result in every_model():
        assert result.explain().steps
    assert set(formulas.__all__) - ran == set()


def test_every_caveat_has_a_code():
    for result in every_model():
        assert None not in codes(result.caveats), result.caveats
