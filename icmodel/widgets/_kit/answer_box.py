"""The stock widgets that show an answer: its words, its chart, its pins and its tabs."""

import functools
from collections.abc import Callable

import ipywidgets

from icmodel.widgets._kit.browser import Chart
from icmodel.widgets._kit.controls import Maker, Widget, set_class
from icmodel.widgets._kit.page import TABS, Page

ACTS_ON_ANSWER = "ic-acts-on-answer"  # the class of a button that waits until the answer is current


class AnswerBox:
    """Shows a `Page`. Its buttons call `choose_tab` and `download` with their keys."""

    def __init__(
        self, make: Maker, choose_tab: Callable[[str], object], download: Callable[[str], object]
    ) -> None:
        self._make = make
        self._download = download
        self.words = make(ipywidgets.HTML, value='<p class="ic-message">Working...</p>')
        self.chart = Chart()
        self.pins = make(ipywidgets.HTML, "ic-pins")
        self.tabs = {
            key: make.button(title, functools.partial(choose_tab, key))
            for key, title in TABS.items()
        }
        self.panel = make(ipywidgets.HTML, "ic-panel")
        self.downloads: dict[str, Widget] = {}
        self._download_row = make(ipywidgets.HBox, "ic-buttons")
        tab_row = make(ipywidgets.HBox, "ic-tabs", children=list(self.tabs.values()))
        parts = [self.words, self.chart, self.pins, tab_row, self.panel, self._download_row]
        classes = ("ic-answer", "mathjax_ignore", "tex2jax_ignore")
        self.widget = make(ipywidgets.VBox, *classes, children=parts)

    def update(self, page: Page, tab: str) -> None:
        """Show the page with this tab open, or with none."""
        self.chart.draw(page.figure)
        self.words.value = page.headline()
        self.pins.value = page.pin_table
        titles = page.tabs()
        for key, button in self.tabs.items():
            button.description = titles.get(key, "")
            self._make.show(button, key in titles)
            set_class(button, "ic-open", key == tab)
        self.panel.value = page.panel(tab) if tab in titles else ""
        offered = page.downloads(tab)
        for key, label in offered.items():
            if key not in self.downloads:
                act = functools.partial(self._download, key)
                self.downloads[key] = self._make.button(label, act, ACTS_ON_ANSWER)
            self.downloads[key].description = label
        self._download_row.children = [self.downloads[key] for key in offered]
        self._make.show(self._download_row, offered)
