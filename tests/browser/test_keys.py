"""Keys pressed on a control stay there, and what is typed is never written over."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.explorers import control, first, message, press, settle, slider
from tests.depth import thorough

pytestmark = thorough

CELLS = [
    "import icmodel as ic\nic.widgets.training_plan(model='gpt2', nodes=2)",
    "ic.widgets.scaling()",
    "'the last cell'",
]
NOTEBOOK = """() => ({
    cells: [...opened.content.model.cells].map((cell) => [cell.type, cell.sharedModel.getSource()]),
    active: opened.content.activeCellIndex,
})"""
# Cut, delete, raw, markdown, insert, undo, paste, headings, and moves between cells.
KEYS = [*"dgxddroce", *"mabzv1jk", "ArrowDown", "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowRight"]


@pytest.fixture(scope="module")
def page(lab):
    notebook = nbformat.read(lab.folder / "00_start.ipynb", 4)
    notebook.cells = [nbformat.v4.new_code_cell(cell) for cell in CELLS]
    nbformat.write(notebook, lab.folder / "keys.ipynb")
    with lab.notebook("keys.ipynb") as running:
        first(running)
        yield running


@pytest.fixture
def scaling(page):
    explorer = page.locator(".icmodel-explorer").last
    press(explorer, "Reset")
    return explorer


@pytest.mark.parametrize(
    "kind",
    ["select", "input[type=text]", "[role=slider]", "input[type=checkbox]", "textarea", "button"],
)
def test_letters_and_arrows_never_reach_the_notebook(page, kind):
    explorer = first(page)
    control(explorer, "Saved cluster, pasted").wait_for()
    target = explorer.locator(kind).locator("visible=true").first
    target.focus()
    before = page.evaluate(NOTEBOOK)
    for key in KEYS:
        page.keyboard.press(key)
    settle(explorer)
    assert page.evaluate(NOTEBOOK) == before
    expect(target).to_be_focused()
    press(explorer, "Reset")


def test_letters_choose_from_a_list_and_arrows_move_a_slider(page, scaling):
    control(scaling, "Network").focus()
    page.keyboard.type("tcp", delay=50)
    expect(control(scaling, "Network")).to_have_value("TCP 10G")
    slider(scaling, "Nodes").focus()
    page.keyboard.press("ArrowRight")
    expect(message(scaling)).to_contain_text("On 256 GPUs")
    expect(control(scaling, "Nodes")).to_have_value("32")


@pytest.mark.parametrize("typed_first", ["", "1"])
def test_an_update_that_arrives_leaves_the_focused_box_alone(page, scaling, typed_first):
    nodes = control(scaling, "Nodes")
    nodes.click()
    nodes.press("ControlOrMeta+a")
    page.keyboard.type(typed_first)
    slider(scaling, "Nodes").dispatch_event("keydown", {"key": "ArrowRight"})
    expect(message(scaling)).to_contain_text("On 256 GPUs")
    page.keyboard.type("12".removeprefix(typed_first) + "\n")
    expect(message(scaling)).to_contain_text("On 96 GPUs")


def test_a_double_click_pins_once_and_removes_one_pin(scaling):
    pins = scaling.locator(".ic-controls > .ic-list > *")
    scaling.get_by_role("button", name="Pin", exact=True).dblclick(delay=150)
    expect(pins).to_have_count(1)
    press(scaling, "Pin")
    expect(pins).to_have_count(2)
    pins.first.get_by_role("button").dblclick(delay=150)
    settle(scaling)
    expect(pins).to_have_count(1)


def test_the_code_is_copied_with_its_import(page, scaling):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    press(scaling, "Python")
    scaling.get_by_role("button", name="Copy").first.click()
    assert page.evaluate("navigator.clipboard.readText()").startswith("import icmodel as ic\n")
