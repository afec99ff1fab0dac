"""The notebooks' part of the benchmark. Alone: python -m tests.browser.speed"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.browser import explorers, servers

SLIDER_NOTEBOOKS = ("01", "02", "03", "04")

# Seconds from a step of the first slider until the chart's marks have changed.
REDRAW = """async (box) => {
    const marks = () => (MARKS)(box);
    const slider = box.querySelector('[role=slider]'), times = [];
    for (let i = 0; i < 10; i++) {
        const before = marks(), start = performance.now();
        const key = i % 2 ? 'ArrowRight' : 'ArrowLeft';
        slider.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
        while ([before, ''].includes(marks()) && performance.now() - start < 5000)
            await new Promise(requestAnimationFrame);
        times.push((performance.now() - start) / 1000);
        await new Promise((done) => setTimeout(done, 200));
    }
    return times;
}""".replace("MARKS", explorers.MARKS)


def first_chart_seconds(page):
    """From running the first code cell in a new kernel, imports included, until it has a chart."""
    servers.wait_until_idle(page)
    page.locator(".jp-CodeCell .jp-InputPrompt").first.click()
    page.wait_for_timeout(2000)  # JupyterLab is still loading its extensions
    start = time.perf_counter()
    page.keyboard.press("Control+Enter")
    page.wait_for_function("document.querySelector('.icmodel-explorer svg.marks')")
    return time.perf_counter() - start


def main():
    if not servers.find_chromium():
        print("Chromium is absent, so the notebooks are not timed")
        return
    with tempfile.TemporaryDirectory() as folder, servers.running_lab(Path(folder)) as lab:
        for path in sorted(lab.folder.glob("*.ipynb")):
            with lab.page(f"lab/tree/{path.name}") as page:
                report = f"{path.stem}: first chart in {first_chart_seconds(page):.1f} s"
                if path.name.startswith(SLIDER_NOTEBOOKS):
                    page.wait_for_timeout(3000)  # until the still is drawn
                    times = explorers.first(page).evaluate(REDRAW)
                    report += f", slider to redraw in {statistics.median(times) * 1e3:.0f} ms"
                print(report)


if __name__ == "__main__":
    main()
