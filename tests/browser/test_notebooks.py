import os
from pathlib import Path

import pytest

from tests.browser.lab import control, drawing, find_chromium, move, running_lab, wait_for_change

# For each notebook, a control of its first explorer and how to move it.
MOVES = {
    "00_start": ("Nodes", "ArrowRight"),
    "01_links": ("Tensor size", "ArrowLeft"),
    "02_all_reduce": ("Nodes", "ArrowLeft"),
    "03_acceleration_ratio": ("Overlap", "ArrowRight"),
    "04_spine_leaf": ("Spines", "ArrowRight"),
    "05_diagnosis": ("Network", "ib-edr"),
    "06_fabric_designer": ("Leaf oversubscription", "ArrowRight"),
    "07_infiniband_or_ethernet": ("Cable in all (m)", "End"),
    "08_training_planner": ("Model", "llama3-8b"),
    "09_nvlink_or_pcie": ("Enough is", "ArrowRight"),
    "10_topology": ("Devices for the job", "ArrowLeft"),
    "11_which_cluster": ("Tokens", "ArrowLeft"),
    "12_validation": ("Series", "sophia-a100-2x8-ag"),
}


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    if not find_chromium():
        stop = pytest.fail if os.environ.get("ICMODEL_REQUIRE_BROWSER") else pytest.skip
        stop("Chromium is not on the PATH or in ICMODEL_CHROMIUM")
    with running_lab(tmp_path_factory.mktemp("lab")) as running:
        yield running


def test_every_notebook_is_covered():
    assert sorted(
        path.stem for path in (Path(__file__).parents[2] / "notebooks").glob("*.ipynb")
    ) == list(MOVES)


def test_lab_opens_on_the_start_page_with_its_saved_chart(lab):
    with lab.page() as page:
        page.locator(".jp-OutputArea img").wait_for()
        assert page.locator(".jp-Notebook h1").inner_text().startswith("icmodel")


@pytest.mark.parametrize("name", MOVES)
def test_moving_a_control_changes_the_chart(lab, name):
    with lab.notebook(f"{name}.ipynb") as page:
        explorers, (label, how) = page.locator(".icmodel-explorer"), MOVES[name]
        for each in explorers.all():
            each.locator(".vega-embed svg").wait_for(state="attached")
        before = drawing(explorers.first)
        move(control(explorers.first, label), how)
        wait_for_change(explorers.first, before)
        assert (
            page.locator("[data-mime-type*=stderr], [data-mime-type*=error], mjx-merror").count()
            == 0
        )
        assert (
            page.evaluate(
                "[...document.querySelectorAll('.widget-label')].filter((e) => e.scrollWidth > "
                "e.clientWidth).map((e) => e.textContent)"
            )
            == []
        )
    assert lab.outside == []
