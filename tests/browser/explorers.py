"""Using an explorer on a page, as a person does."""

import re

from playwright.sync_api import expect


def first(page):
    """The page's first explorer, once it has a chart and takes entries."""
    explorer = page.locator(".icmodel-explorer").first
    explorer.locator("svg.marks").first.wait_for(state="attached")
    explorer.locator(".ic-status").wait_for(state="attached")
    settle(explorer)
    return explorer


def control(explorer, label):
    """The box, list or tick with this label, unfolding the further settings if it is there."""
    found = explorer.get_by_label(label, exact=True).locator("visible=true")
    if not found.count() and not explorer.locator(".jupyter-widget-Collapse-open").count():
        explorer.get_by_text("More settings", exact=True).first.click()
    return found


def slider(explorer, label):
    return control(explorer, label).locator("../..").get_by_role("slider")


def settle(explorer):
    """Wait until the answer follows the controls."""
    expect(explorer).not_to_have_class(re.compile("ic-busy"), timeout=60_000)


def enter(explorer, label, text):
    """Type into a box and press Enter, or choose from a list."""
    box = control(explorer, label)
    if box.evaluate("(box) => box.tagName") == "SELECT":
        box.select_option(text)
    else:
        box.click()
        box.press("ControlOrMeta+a")
        box.press("Delete")
        box.press_sequentially(text)  # key by key: `fill` would work in a box that takes no keys
        expect(box).to_have_value(text)
        box.press("Enter")
    settle(explorer)


def message(explorer):
    return explorer.locator(".ic-message")


MARKS = """(box) => [...box.querySelectorAll('svg.marks :is(path, line, text)')]
    .map((e) => ['d', 'transform', 'fill'].map((name) => e.getAttribute(name)) + e.textContent)
    .join()"""


def drawing(explorer):
    """The chart's marks and text, without the ids that change at every redraw."""
    return explorer.evaluate(MARKS)


def wait_for_change(explorer, before):
    for _ in range(300):
        if drawing(explorer) not in (before, ""):
            return
        explorer.page.wait_for_timeout(100)
    raise AssertionError("The chart did not change.")


def press(explorer, name):
    explorer.get_by_role("button", name=name, exact=True).click()
    settle(explorer)


def upload(explorer, label, *paths):
    box = explorer.locator(f'input[type=file][aria-label="{label}"]')
    box.set_input_files(paths)
    settle(explorer)


def download(explorer, label):
    """The bytes behind a button of the Download tab, which must be open."""
    with explorer.page.expect_download() as started:
        press(explorer, label)
    return started.value.path().read_bytes()


IN_VIEW = """(part) => {
    const box = part.getBoundingClientRect();
    const corners = [[box.left + 3, box.top + 3], [box.right - 3, box.bottom - 3]];
    const explorer = part.closest('.icmodel-explorer');
    return corners.every(([x, y]) => explorer.contains(document.elementFromPoint(x, y)));
}"""


def hidden_parts(explorer):
    """Which of the controls, the answer and the chart are not wholly on the screen."""
    parts = (".ic-front", ".ic-message", ".ic-chart")
    return [part for part in parts if not explorer.locator(part).evaluate(IN_VIEW)]
