"""The published points and errors, and the explorers that draw them."""

import re
from statistics import mean

import pytest

import icmodel as ic
from icmodel.accuracy import error_groups, measurements, published, validation
from icmodel.core import tables
from icmodel.core.display import show
from tests.notes import refused
from tests.widgets.driving import (
    download,
    enter,
    evaluate,
    page,
    row,
    tab,
)


def test_points_belong_to_the_same_hardware_and_collective():
    series = next(
        each
        for each in measurements.healthy_series()
        if each.collective == "all_reduce"
        and each.cluster.gpus == 16
        and each.cluster.nodes == 2
        and not each.settings
    )
    points = published.nearest("all_reduce", series.cluster).frame()
    points = points.filter(series=series.name)
    assert points["busbw"].to_list() == pytest.approx(series.sizes / series.times * 2 * 15 / 16)
    other_nics = series.cluster.replace(nics_per_node=7)
    assert not published.nearest("all_reduce", other_nics).has_same_hardware
    assert series.name not in published.nearest("all_gather", series.cluster).frame()["series"]


def test_errors_are_averaged_over_healthy_series_worst_first():
    origins = error_groups.error_by_origin()
    origin, error = origins.row(0)
    healthy = ic.validation("collectives").filter(origin=origin, health="healthy")
    assert error == pytest.approx(mean(healthy["error"]))
    assert error == origins["error"].max()


def test_errors_are_averaged_by_family():
    family = error_groups.errors_by_family("training").row(0, named=True)
    runs = ic.validation("training").filter(family=family["family"])
    assert family["runs"] == runs.height
    assert family["left_out_error"] == pytest.approx(mean(runs["left_out_error"]))


def test_no_id_is_named_twice():
    assert tables.read("measurements/names")["id"].is_unique().all()


def test_every_series_is_listed_once_and_never_by_its_id():
    options = row(ic.widgets.collective_accuracy(), "Measurement")["options"]
    ids = ic.validation("collectives")["series"]
    assert len(options) == len(ids) + 1
    assert not [option for option in options if any(key in option for key in ids)]


def test_a_series_given_by_id_is_shown_and_kept_by_its_title():
    key = "nt309-h100-2x8-ar"
    explorer = ic.widgets.collective_accuracy(series=key)
    error = ic.validation("collectives").filter(series=key)["error"].item()
    assert float(explorer.view.figures["Error, all sizes"][:-1]) == round(100 * error, 1)
    assert "nccl-tests issue 309" in explorer.message
    shown = [explorer.code, explorer.view.call, download(explorer, "csv"), str(page(explorer))]
    assert key not in "".join([*shown, tab(explorer, "details")])
    assert evaluate(explorer.code).message == explorer.message


def test_the_lists_narrow_one_another():
    explorer = ic.widgets.collective_accuracy(series="nt309-h100-2x8-ar")
    enter(enter(explorer, "Collective", "All-gather"), "Published by", "Argonne Sophia")
    known = ic.validation("collectives").filter(collective="all_gather")
    assert len(row(explorer, "Published by")["options"]) == known["origin"].n_unique() + 1
    assert len(row(explorer, "Measurement")["options"]) == known.filter(origin="sophia").height + 1
    assert explorer.result.collective == "all_gather"


def test_a_series_outside_the_narrowed_list_is_refused():
    explorer = ic.widgets.collective_accuracy(origin="sophia", series="nt309-h100-2x8-ar")
    assert explorer.result is None
    assert '"Any"' in explorer.message


def test_a_faulty_run_says_what_was_wrong():
    explorer = ic.widgets.collective_accuracy(series="polaris-a100-2x4-ar-tcp")
    assert "model-labelled faulty" in explorer.message
    assert "fell back to sockets" in explorer.view.details


def test_one_family_of_runs():
    explorer = ic.widgets.workload_accuracy(topic="inference", family="gpt-fast")
    runs = ic.validation("inference").filter(family="gpt-fast")
    assert explorer.result.equals(runs)
    assert evaluate(explorer.view.call).equals(runs)
    assert explorer.view.figures["Mean error"] == show(mean(runs["error"]), "share")
    assert evaluate(explorer.code).message == explorer.message
    assert enter(explorer, "Measurements", "One layer on an H100").view


def test_a_new_family_that_no_fit_has_used_is_shown(monkeypatch):
    rows = validation.topic_rows("inference")
    new = rows[0] | {"family": "our-lab", "left_out_error": None}
    monkeypatch.setattr(validation, "topic_rows", lambda topic: [*rows, new])
    explorer = ic.widgets.workload_accuracy(topic="inference", family="our-lab")
    assert "1 measurement from Our lab" in explorer.message
    assert "left out" not in explorer.message


def test_the_error_on_one_machine_leads_the_answer():
    explorer = ic.widgets.collective_accuracy(node="Standard_ND96isr_H100_v5", network="ib-ndr")
    [hardware] = ic.validation("hardware").filter(node="dgx-h100", network="ib-ndr").to_dicts()
    error = show(hardware["error"], "share")
    assert re.match(rf"\D*DGX H100\D+InfiniBand NDR\D+{error}", explorer.message)
    with refused("not-measured", "atlas-800"):
        ic.widgets.collective_accuracy(node="atlas-800")


def test_points_of_other_settings_stay_off_the_chart():
    cluster = ic.Cluster("dgx-b200", 4)
    default = published.nearest("all_reduce", cluster).frame()["series"]
    tree = published.nearest("all_reduce", cluster, settings="NCCL_ALGO=Tree").frame()["series"]
    assert "n-together-b200-4x8-ar-tree" in set(tree) - set(default)
