"""An answer outlives its kernel, and leaves the page as a file."""

import base64
import io
import subprocess
import sys

import nbformat
import polars as pl
import pytest
from playwright.sync_api import expect

import icmodel as ic
from tests.browser.explorers import control, download, enter, first, message, press
from tests.browser.servers import restart, run_all, save
from tests.depth import thorough

pytestmark = thorough

NOTEBOOK = "03_acceleration_ratio.ipynb"
PNG = b"\x89PNG"


def assert_shows_still(page, answer):
    still = page.locator(".icmodel-still:visible, .jp-RenderedHTML:visible", has_text=answer).last
    expect(still).to_contain_text("Gradients: 14 GB", timeout=30_000)
    expect(still).to_contain_text("Nodes: 16")
    expect(still).to_contain_text("import icmodel as ic")  # so that its code can replace the cell's
    expect(page.locator(".jp-OutputArea img").first).to_be_visible()
    expect(page.locator(".ic-controls:visible")).to_have_count(0)
    expect(page.get_by_text("Error displaying widget").locator("visible=true")).to_have_count(0)


def assert_restored(explorer, answer):
    expect(message(explorer)).to_have_text(answer)
    expect(explorer.locator(".ic-notice")).to_contain_text("Reset")
    expect(explorer.locator(".ic-pins tbody tr")).to_have_count(2)


def pictures(path):
    outputs = [each for cell in nbformat.read(path, 4).cells for each in cell.get("outputs", [])]
    return [
        base64.b64decode(each.data["image/png"])
        for each in outputs
        if "image/png" in each.get("data", {})
    ]


def test_run_change_save_restart_reopen_and_export(lab):
    path = lab.folder / NOTEBOOK
    [shipped] = pictures(path)
    with lab.notebook(NOTEBOOK) as page:
        explorer = first(page)
        press(explorer, "Pin")
        enter(explorer, "Gradients", "14 GB")
        control(explorer, "Nodes").fill("4")  # with no Enter
        save(page)
        answer = message(explorer).inner_text()
        assert answer.startswith("On 32 GPUs")
        assert answer in path.read_text()
        [saved] = pictures(path)
        assert saved.startswith(PNG)
        assert saved != shipped

        restart(page)
        assert_shows_still(page, answer)

    sent = lab.folder / "sent.ipynb"  # to a colleague, whose JupyterLab does not trust it
    sent.write_text(path.read_text().replace("How well", "How badly"))
    with lab.opened(sent.name) as page:
        assert_shows_still(page, answer)

    with lab.page(f"lab/tree/{NOTEBOOK}") as page:
        assert_shows_still(page, answer)
        run_all(page)
        expect(page.locator(".icmodel-still")).to_be_hidden()
        assert_restored(first(page), answer)

        export = [sys.executable, "-m", "nbconvert", "--to=html", "--stdout", str(path)]
        page.set_content(
            subprocess.check_output(export, text=True).replace("https://", "data:,"),
            wait_until="domcontentloaded",
        )
        assert_shows_still(page, answer)


def test_the_chart_its_data_and_its_code_download(lab):
    with lab.notebook("02_all_reduce.ipynb") as page:
        explorer = first(page)
        enter(explorer, "Nodes", "16")
        press(explorer, "Download")
        control(explorer, "Message size").fill("256 MiB")  # with no Enter
        assert b"of 256 MiB" in download(explorer, "This answer as a page")
        assert download(explorer, "Chart as PNG").startswith(PNG)
        assert b"Bus bandwidth" in download(explorer, "Chart as SVG")
        table = pl.read_csv(io.BytesIO(download(explorer, "Data as CSV")))
        press(explorer, "Python")
        script = download(explorer, "Download as a script").decode()

    cluster = ic.Cluster("dgx-h100", 16)
    row = table.row(10, named=True)
    assert row["time (s)"] == pytest.approx(ic.all_reduce(row["size (bytes)"], cluster).time)
    names = {}
    exec(script, names)
    assert names["result"].time == ic.all_reduce("256 MiB", cluster).time
    assert names["explorer"].result.time == names["result"].time


def test_a_cell_that_is_run_again_carries_on(lab):
    name = "04_spine_leaf.ipynb"
    path = lab.folder / name
    with lab.page(f"lab/tree/{name}") as page:
        run_all(page)
        original = message(first(page)).inner_text()
        press(first(page), "Pin")
        enter(first(page), "Leaves", "12")
        answer = message(first(page)).inner_text()
        run_again(page)
        assert_restored(first(page), answer)

        restart(page)  # with nothing saved
        run_again(page)
        assert_restored(first(page), answer)

        save(page)
        page.goto(page.url)  # the kernel lives on
        enter(first(page), "Leaves", "20")
        answer = message(first(page)).inner_text()
        page.locator("[data-command='docmanager:save']").click()
        for _ in range(100):
            if "leaves=20" in path.read_text():
                break
            page.wait_for_timeout(100)

    with lab.page(f"lab/tree/{name}") as page:
        run_all(page)
        assert_restored(first(page), answer)
        press(first(page), "Reset")
        run_again(page)
        expect(message(first(page))).to_have_text(original)
        expect(first(page).locator(".ic-notice")).to_have_count(0)


def run_again(page):
    earlier = page.locator(".icmodel-explorer").first.element_handle()
    run_all(page)
    page.wait_for_function("(box) => !box.isConnected", arg=earlier)
