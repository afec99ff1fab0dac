"""The user's files, through the browser."""

import json

import nbformat
from playwright.sync_api import expect

import icmodel as ic
from tests.browser.explorers import control, enter, first, message, press, settle, upload
from tests.depth import thorough
from tests.formats.logs import TIMES_US, nccl_log
from tests.models.test_transformer import LLAMA

pytestmark = thorough

# Llama 3 8B, whose model card gives 8.03 billion parameters.
CONFIG = LLAMA | {"_name_or_path": "ours/<b>small</b>"}


def test_upload_remove_and_upload_again(lab, tmp_path):
    healthy, slow = tmp_path / "healthy.log", lab.folder / "slow.log"
    healthy.write_text(nccl_log())
    chatter = "node1:1234:1234 [0] NCCL INFO " + "Channel connected " * 10 + "\n"
    slow.write_text(chatter * 60_000 + nccl_log([4 * time for time in TIMES_US]))
    assert slow.stat().st_size > 10 * 2**20  # more than one message to the kernel can hold

    with lab.notebook("05_diagnosis.ipynb") as page:
        explorer = first(page)
        for _ in range(2):
            upload(explorer, "Logs", healthy)
            expect(message(explorer)).to_contain_text("Healthy")
            explorer.get_by_title("Remove healthy.log").click()
            expect(message(explorer)).to_contain_text("Paste a benchmark log")
            expect(explorer.locator("svg.marks")).to_have_count(0)

        upload(explorer, "Logs", healthy)
        upload(explorer, "Logs", slow)
        expect(message(explorer)).to_contain_text("Degraded")
        listed = explorer.locator(".ic-front .ic-list > *")
        expect(listed).to_contain_text(["healthy.log", "slow.log"])
        listed.first.get_by_role("button").dblclick(delay=150)
        settle(explorer)
        expect(listed).to_have_count(1)

        press(explorer, "Reset")
        enter(explorer, "Logs, by path", "sl*.log")
        expect(listed).to_contain_text(["slow.log"])


def test_a_config_and_a_saved_cluster_reach_the_planner(lab, tmp_path):
    saved = tmp_path / "ours.toml"
    ic.Cluster("dgx-h100", 2, calibration=ic.Calibration(network_bandwidth=0.5)).save(saved)
    cells = ["import icmodel as ic\nic.widgets.training_plan(nodes=16)", "ic.widgets.collectives()"]
    notebook = nbformat.read(lab.folder / "00_start.ipynb", 4)
    notebook.cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(notebook, lab.folder / "mine.ipynb")

    with lab.notebook("mine.ipynb") as page:
        planner, collectives = first(page), page.locator(".icmodel-explorer").last
        enter(planner, "Model", "Your config.json...")
        control(planner, "config.json, pasted").fill(json.dumps(CONFIG))
        expect(planner).to_contain_text("8.03 billion parameters", timeout=30_000)
        assert planner.locator("b", has_text="small").count() == 0
        settle(planner)

        upload(planner, "Saved cluster", saved)
        expect(planner).to_contain_text("saved with 2 nodes and used here with 16")
        expect(control(planner, "Nodes")).to_have_value("16")
        expect(planner.locator("svg.marks")).to_have_count(1)
        expect(collectives).to_contain_text("network bandwidth x 0.5")
