"""The three widgets that ipywidgets lacks. Each has a script of the same name."""

from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any

import anywidget
import traitlets

from icmodel.charts import vega
from icmodel.charts.figure import Figure


def asset(name: str) -> str:
    """The text of a file in this folder."""
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


class Chart(anywidget.AnyWidget):
    """A chart that draws offline, and takes new data without being built again."""

    _esm = asset("chart.js")
    library = traitlets.Unicode().tag(sync=True)
    figure = traitlets.Any().tag(sync=True)

    def __init__(self) -> None:
        super().__init__(library=vega.bundle())

    def draw(self, figure: Figure | None) -> None:
        """Show this figure, or nothing."""
        self.figure = {"template": figure.template, "data": dict(figure.data)} if figure else None


class Upload(anywidget.AnyWidget):
    """A button for files of up to `limit` bytes in all. `enter` gets an entry of `Files`."""

    _esm = asset("upload.js")
    label = traitlets.Unicode().tag(sync=True)
    limit = traitlets.Int().tag(sync=True)
    multiple = traitlets.Bool().tag(sync=True)

    def __init__(self, enter: Callable[[Any], None], **traits: object) -> None:
        super().__init__(**traits)
        self._enter = enter
        self._arriving: list[tuple[str, bytearray]] = []
        self.on_msg(self._receive)

    def _receive(self, _: object, message: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        match message["type"]:
            case "start":
                self._arriving = [(name, bytearray()) for name in message["names"]]
            case "chunk":
                self._arriving[message["position"]][1].extend(buffers[0])
            case "end":
                arrived, self._arriving = self._arriving, []
                self._enter({"upload": [(name, bytes(content)) for name, content in arrived]})
            case "too_large":
                self._enter({"too_large": message["size"]})


class Bridge(anywidget.AnyWidget):
    """An explorer's line to the browser, for downloads, copying, keys and saving.

    `revision` counts the explorer's changes. `place` says where it stands: its `id`, whether it
    `is_app`, `is_first` and `has_still`, and the `key` under which the page keeps its settings.
    """

    _esm = asset("bridge.js")
    _css = asset("explorer.css")
    revision = traitlets.Int().tag(sync=True)
    place = traitlets.Dict().tag(sync=True)
