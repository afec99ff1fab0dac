import re

import pytest

import icmodel as ic
from tests.notes import refused
from tests.widgets.driving import download, drawn, enter

H100 = ic.Cluster("dgx-h100")


@pytest.mark.parametrize(
    ("keywords", "is_its_own"),
    [
        ({}, True),
        ({"nodes": 16}, False),
        ({"nodes": 16, "algorithm": "ring"}, False),
        ({"algorithm": "tree"}, False),
        ({"nodes": 1000, "network": "roce-200"}, False),
    ],
)
def test_the_nearest_measurement_is_drawn_and_named_as_such(keywords, is_its_own):
    names = {
        dot["series"] for dot in drawn(ic.widgets.collectives(**keywords).view.chart, "points")
    }
    assert {name.startswith("Nearest") for name in names} == {not is_its_own}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"nodes": 1}, "nothing over the network"),
        ({"nodes": 4}, "under one leaf"),
        ({"nodes": 256}, "packed placement"),
        ({"nodes": 256, "placement": "scattered"}, None),
    ],
)
def test_it_says_why_oversubscription_changes_nothing(settings, reason):
    message = ic.widgets.collectives(oversubscription="3:1", **settings).message
    assert (reason in message) if reason else ("changes nothing" not in message)


@pytest.mark.parametrize("overlap", [0, 0.3, 1])
def test_the_needed_bandwidth_follows_the_overlap(overlap):
    cluster = H100.replace(nodes=16)
    job = {
        "gradient_size": "14 GB",
        "compute_time": "0.8 s",
        "overlap": overlap,
        "bucket_size": "1 GB",
    }
    needed = ic.required_bandwidth(cluster=cluster, **job) * 8 / 1e9
    message = ic.widgets.scaling(cluster, **job).message
    assert f"needs {needed:,.0f} Gb/s; it has 3,200 Gb/s" in message


def test_slow_loading_lowers_the_ratio_and_the_speed_up():
    explorer = ic.widgets.scaling(compute_time="1 s", input_time="4 s")
    assert (explorer.result.acceleration_ratio, explorer.result.speedup) == (0.25, 128 / 4)
    assert "until the data loads faster" in explorer.message


def test_one_pcie_node_has_curves():
    view = ic.widgets.scaling(ic.Cluster("pcie-l40s")).view
    assert view.data["gpus"].unique().sort().to_list() == [1, 2, 4, 8]


def test_a_limit_other_than_the_links_is_named_with_what_would_mend_it():
    explorer = ic.widgets.scaling(gradient_size="14 GB", compute_time="0.8 s", network="tcp-100")
    assert "Faster links alone cannot reach 90%" in explorer.message
    mended = explorer.set(network="roce-400", bucket_size=None, overhead=0)
    assert mended.result.acceleration_ratio > 0.9


@pytest.mark.parametrize(("text", "size"), [("7B", "14 GB"), ("1.3 b", "2.6 GB")])
def test_a_count_of_parameters_is_not_taken_for_bytes(text, size):
    assert f"write {size}." in enter(ic.widgets.scaling(), "Gradients", text).message


def test_too_few_ports_still_get_a_bandwidth():
    # A ring moves about 2 x 5.2 GB in the 141 ms that are allowed: 74 GB/s, or three PCIe 4 slots.
    job = {"gradient_size": "5.2 GB", "compute_time": "650 ms", "overlap": 0.6, "target": 0.92}
    explorer = ic.widgets.scaling(ic.Cluster("dgx-a100", 6, nics_per_node=1), **job)
    assert re.search(r"\b3 ports\D+1 port\b", explorer.message)


def test_an_answer_is_sent_as_one_page():
    explorer = enter(ic.widgets.scaling(), "Gradients", "14 GB")
    page = download(explorer, "page")
    assert "<td>Gradients</td><td>14 GB</td>" in page
    assert "<math" in page
    assert not re.search(r'src="(?!data:)|<script|<link', page)


@pytest.mark.parametrize(
    ("explorer", "keyword"),
    [
        ("scaling", "gradient_size"),
        ("faster_link", "size"),
        ("tenants", "size"),
        ("tenants", "their_size"),
    ],
)
def test_a_parameter_count_is_not_taken_for_bytes(explorer, keyword):
    with refused(match="parameter"):
        getattr(ic.widgets, explorer)(**{keyword: "7B"})
