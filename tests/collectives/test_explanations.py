import contextlib
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import icmodel as ic
from icmodel.collectives.algorithms import algorithms_for
from icmodel.core.constants import fitted
from tests.collectives.test_collectives import H100, NAMES, SIZES, clusters
from tests.explanations import assert_can_be_followed, assert_equations_hold

TUNED = ic.Calibration(
    scale_up_bandwidth=0.9,
    network_bandwidth=0.8,
    scale_up_latency=1.1,
    network_latency=1.2,
    launch_time=1.3,
    pipeline_fill=1.4,
)


@given(NAMES, clusters(), st.sampled_from([0, *SIZES]), st.sampled_from([None, TUNED]))
def test_every_algorithm_can_be_followed_to_its_time(name, cluster, size, calibration):
    assume(cluster.gpus > 1)
    cluster = cluster.replace(calibration=calibration)
    for algorithm in [None, *algorithms_for(name)]:
        result = None
        with contextlib.suppress(ic.InputError):
            result = ic.collective(name, size, cluster, algorithm=algorithm)
        if result:
            assert result.explain().value == result.time
            assert_can_be_followed(result.explain())


def test_unevenly_filled_racks_can_be_followed_too():
    assert_can_be_followed(
        ic.all_reduce(8, ic.Cluster("gb200-nvl72", 37), algorithm="tree").explain()
    )


def test_the_rate_of_nvls_is_traced_to_the_data_sheet():
    constant = fitted("collectives")
    steps = {step.symbol: step for step in ic.all_reduce("1 GiB", H100).explain().steps}
    assert (steps["B_data"].arguments["width"], steps["B_data"].value) == (18, 450e9)
    ring = 450e9 * 0.88 * constant("link_efficiency")
    # Each GPU sends its buffer to the switch once, and its eighth of the result again.
    assert steps["B_alg"].value == pytest.approx(ring * constant("nvls_efficiency") / (1 + 1 / 8))


def test_a_rings_network_latency_is_that_of_a_network_step():
    ring = ic.all_reduce("1 KiB", H100.replace(nodes=4), algorithm="ring")
    [step] = [each for each in ring.explain().steps if each.symbol == "A"]
    inside = step.terms["alpha_inside"].value
    between = step.terms["alpha_leaf"].value * step.terms["k_net"].value
    # Twice round, leaving three of the four nodes.
    assert step.value == pytest.approx(2 * 3 * between + 2 * (32 - 4) * inside)
    assert between > ic.link("ib-ndr").latency


@pytest.mark.parametrize("name", ["all_reduce", "all_gather", "all_to_all", "send_recv"])
def test_the_printed_equations_give_the_printed_values(name):
    cluster = ic.Cluster("atlas-910b-16", 512, network="roce-200", placement="scattered")
    assert_equations_hold(
        ic.collective(name, "64 MiB", cluster.replace(calibration=TUNED)).explain()
    )


def test_the_top_is_short_and_the_rest_is_folded():
    explanation = ic.all_reduce("1 GiB", H100.replace(nodes=4)).explain()
    page = explanation._repr_markdown_()
    top = re.sub(r"(?s)<details.*?</details>", "", page)
    assert (top.count("displaystyle"), page.count("displaystyle")) == (3, len(explanation.steps))
    assert "450 GB/s" in page
    assert "450 GB/s" not in top


def test_names_stay_text():
    link = ic.link("nvlink4").replace(id="<b>$x$_*")
    page = link.explain("1 GB")._repr_markdown_()
    assert "<b>$x" not in page
    assert "&#60;b&#62;<span>&#36;</span>x" in page


def test_an_array_is_explained_at_its_largest_size():
    assert ic.all_reduce([1e9, 8], H100).explain().value == ic.all_reduce(1e9, H100).time


@pytest.mark.parametrize("link", ["nvlink4", "pcie5", "ib-ndr", "efa-v2", "tcp-32"])
@pytest.mark.parametrize("via_host", [False, True])
def test_links(link, via_host):
    assert ic.link(link).explain().value == pytest.approx(ic.link(link).effective_bandwidth)
    explanation = ic.link(link).explain("1 GB", via_host=via_host, messages=3)
    time = ic.transfer_time("1 GB", link, via_host=via_host, messages=3)
    assert explanation.value == pytest.approx(time)
    assert_can_be_followed(explanation)


@pytest.mark.parametrize("scaling", ["weak", "strong"])
@pytest.mark.parametrize("size", ["14 GB", ["1 GB", "2 GB"]])
def test_data_parallel_steps(scaling, size):
    step = ic.data_parallel(
        size, "0.8 s", H100.replace(nodes=4), overlap=0.5, input_time=0.1, scaling=scaling
    )
    explanation = step.explain()
    assert_can_be_followed(explanation, answer=-2)
    assert explanation.steps[-1].value == pytest.approx(step.acceleration_ratio)
    assert repr(explanation)
