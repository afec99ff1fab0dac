"""Results as Altair charts and as SymPy expressions."""

import altair as alt
import pytest
import sympy

import icmodel as ic
from icmodel.charts import vega
from icmodel.core.operations import COLLECTIVES
from tests.formats.logs import nccl_log
from tests.notes import refused
from tests.topology.test_machines import MATRIX

SIXTEEN = ic.Cluster("dgx-h100", 16)
CLUSTERS = [
    SIXTEEN,
    ic.Cluster("dgx-a100", 64, network="roce-200", oversubscription=3, placement="scattered"),
    ic.Cluster("pcie-l40s", 2, network="tcp-25"),
    ic.Cluster("gb200-nvl72", 36),
]
WORK = {"seq_len": 1024, "global_batch": 128}
RESULTS = {
    "collective": lambda: ic.all_reduce("1 GiB", SIXTEEN),
    "by nodes": lambda: ic.all_reduce("1 GiB", SIXTEEN, nodes=[2, 4, 8]),
    "scaling": lambda: ic.data_parallel("1 GB", "1 s", SIXTEEN),
    "step": lambda: ic.training_step("gpt2", SIXTEEN, ic.Plan(**WORK)),
    "fabric": lambda: ic.design_fabric(2048, "qm9700"),
    "ownership": lambda: ic.design_fabric(2048, "qm9700").ownership(),
    "diagnosis": lambda: ic.diagnose(nccl_log(), SIXTEEN.replace(nodes=2)),
    "topology": lambda: ic.read_topology(MATRIX),
    "odds": lambda: ic.sensitivity("gpt2", {"a": SIXTEEN, "b": CLUSTERS[1]}, tokens=1e9, **WORK),
}


def at(expression, **values):
    return float(expression.subs(values))


@pytest.mark.parametrize("name", RESULTS)
def test_a_plot_is_valid_altair_that_can_be_layered_and_restyled(name):
    mine = alt.Chart(alt.InlineData(values=[{}])).mark_text(text="Mine")
    chart = (RESULTS[name]().plot() + mine).configure_axis(labelColor="#123456")
    assert "Mine" in vega.svg(chart.to_dict())


def test_two_layered_plots_name_both_curves():
    ring, tree = (ic.all_reduce("1 GiB", SIXTEEN, algorithm=each) for each in ("ring", "tree"))
    picture = vega.svg((ring.plot() + tree.plot()).to_dict())
    assert all(f"{name}</text>" in picture for name in ("ring", "tree"))


@pytest.mark.parametrize("cluster", CLUSTERS)
@pytest.mark.parametrize("name", COLLECTIVES)
def test_a_collectives_expression_is_the_model_at_every_size(name, cluster):
    time = ic.collective(name, "1 MiB", cluster).expression("size")
    assert [symbol.name for symbol in time.free_symbols] == ["size"]
    for size in (8, 3e4, 5e7, 2e10):
        assert at(time, size=size) == pytest.approx(ic.collective(name, size, cluster).time)


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
def test_the_bandwidths_symbol_stands_for_a_slower_link(share):
    slower = SIXTEEN.replace(network=ic.link("ib-ndr").replace(bandwidth=50e9 * share))
    ratio = ic.data_parallel("16 GB", "1 s", SIXTEEN, overlap=0.3).expression(
        "network_bandwidth", "compute_time", of="acceleration_ratio"
    )
    expected = ic.data_parallel("16 GB", "2 s", slower, overlap=0.3).acceleration_ratio
    assert at(ratio, network_bandwidth=400e9 * share, compute_time=2) == pytest.approx(expected)


def test_the_solved_crossover_is_where_the_model_changes_its_mind():
    ring, tree = (ic.all_reduce("1 GiB", SIXTEEN, algorithm=each) for each in ("ring", "tree"))
    gap = ring.expression("size") - tree.expression("size")
    size = float(sympy.nsolve(gap, *gap.free_symbols, (1e6, 1e10), solver="bisect"))
    around = [0.99 * size, 1.01 * size]
    assert list(tree.at_sizes(around).time < ring.at_sizes(around).time) == [True, False]


def test_the_bisection_in_symbols_is_half_of_the_uplinks():
    net = ic.SpineLeaf(leaves=32, spines=16, endpoints_per_leaf=32, link="ib-ndr")
    bisection = net.expression("leaves", "uplinks_per_leaf", "network_bandwidth")
    assert at(bisection, leaves=10, uplinks_per_leaf=4, network_bandwidth=25e9) == 10 * 4 * 25e9 / 2


def test_an_unknown_symbol_is_refused():
    with refused("unknown-name"):
        ic.all_reduce("1 GiB", SIXTEEN).expression("sise")


def test_sympy_writes_a_formula_as_latex():
    assert r"\alpha" in sympy.latex(ic.formulas.ring_all_reduce)
