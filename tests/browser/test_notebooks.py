"""Every notebook, run on a laptop's screen."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.explorers import drawing, enter, first, hidden_parts, wait_for_change
from tests.depth import sampled, thorough

# For each notebook, a control of its first explorer and what to enter there.
ENTRIES = {
    "00_start": ("Nodes", "3"),
    "01_links": ("Tensor size", "1.5 MB"),
    "02_all_reduce": ("Message size", "300 MB"),
    "03_acceleration_ratio": ("Gradients", "14 GB"),
    "04_spine_leaf": ("Leaves", "12"),
    "05_diagnosis": ("NIC ports per node", "2"),
    "06_fabric_designer": ("Endpoints", "5,000"),
    "07_infiniband_or_ethernet": ("Nodes", "2"),
    "08_training_planner": ("Training tokens", "3T tokens"),
    "09_nvlink_or_pcie": ("Enough is", "85%"),
    "10_topology": ("Busy devices", "0, 8"),
    "11_which_cluster": ("Training tokens", "3T"),
    "12_validation": ("Collective", "All-gather"),
    "13_mixture_of_experts": ("Batch (sequences)", "2,048"),
    "14_serving": ("Time per token", "80 tokens/s"),
    "15_is_that_true": ("Tensor size", "3 MB"),
    "16_faster_link": ("Measured step", "2 s"),
    "17_two_sites": ("Fibre between sites", "700 km"),
}
CLIPPED_LABELS = """[...document.querySelectorAll('.ic-front .widget-label')]
    .filter((label) => label.scrollWidth > label.clientWidth + 1)
    .map((label) => label.textContent)"""


def test_every_notebook_is_covered():
    notebooks = (Path(__file__).parents[2] / "notebooks").glob("*.ipynb")
    assert sorted(path.stem for path in notebooks) == list(ENTRIES)


@thorough
def test_lab_opens_on_the_index_with_its_saved_chart(lab):
    with lab.page() as page:
        expect(page.get_by_role("link", name="Validation")).to_be_in_viewport(timeout=30_000)
        page.locator(".jp-OutputArea img").wait_for(state="attached")


@pytest.mark.parametrize("name", sampled(ENTRIES, quick=["03_acceleration_ratio"]))
def test_the_first_explorer_is_in_view_and_follows_what_is_typed(lab, name):
    with lab.notebook(f"{name}.ipynb") as page:
        explorer = first(page)
        assert hidden_parts(explorer) == []
        before = drawing(explorer)
        enter(explorer, *ENTRIES[name])
        wait_for_change(explorer, before)
        errors = page.locator("[data-mime-type*=stderr], [data-mime-type*=error], mjx-merror")
        assert errors.count() == 0
        assert page.evaluate(CLIPPED_LABELS) == []
