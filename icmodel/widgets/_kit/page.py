"""An answer laid out for the live page, as the still that a saved notebook keeps, and to send."""

import base64
import datetime
import functools
import html
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

from icmodel.charts import vega
from icmodel.charts.citations import source_html
from icmodel.charts.names import in_words
from icmodel.charts.spec import Spec
from icmodel.core.markup import html_list, html_text
from icmodel.formulas.explanation import markup_of
from icmodel.widgets._kit import glossary
from icmodel.widgets._kit.digest import digest
from icmodel.widgets._kit.form import Form
from icmodel.widgets._kit.plots import chart_of
from icmodel.widgets._kit.view import View

if TYPE_CHECKING:
    import jinja2

LONGEST_CODE = 20_000  # characters that are shown; longer code is only downloaded
_REFUSED = "There is no answer: a file or a setting was refused."
_LONGEST_LEGEND = 36
# One transparent pixel: the picture's output must stay, for a later answer to replace.
_NO_PICTURE = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAQAAAC1HAwCAAAAC0lEQVR42mNkYAAAAAYAAjCB0C8AAAAASUVORK5CYII="
)


class Pin(NamedTuple):
    """An answer that is kept for comparison."""

    view: View
    described: dict[str, str]  # its settings, by label
    arguments: dict[str, object]


class _PinText(NamedTuple):
    label: str
    differences: str
    figures: str


@dataclass(frozen=True, eq=False)
class Page:
    """An explorer's state. Without a `view`, `refusal` says why there is no answer."""

    form: Form
    view: View | None
    refusal: str
    pins: Sequence[Pin]

    @functools.cached_property
    def message(self) -> str:
        """The headline."""
        return self._in_words(self.view.message if self.view else self.refusal)

    @functools.cached_property
    def chart(self) -> Spec | None:
        """The chart, with the pins drawn in."""
        if self.view is None:
            return None
        plots = {
            _legend(text): pin.view.plots for text, pin in zip(self._pins, self.pins, strict=True)
        }
        return chart_of(self.view.plots, plots)

    def live(self, code: str | None, tab: str) -> dict[str, Any]:
        """What the browser draws. Only the open `tab` has its content."""
        view = self.view
        tabs = self._tabs()
        return {
            "message": glossary.linked(self.message),
            "alarming": view is None or view.alarming,
            "notice": self.form.notice,
            "figures": [
                [glossary.linked(caption), self._in_words(figure)]
                for caption, figure in (view.figures if view else {}).items()
            ],
            "chart": self.chart,
            "pins": [text._asdict() for text in self._pins],
            "can_pin": view is not None and bool(self.form.fields),
            "tabs": tabs,
            "tab": tab if tab in tabs else "",
            "panel": self._panel(tab, code) if tab in tabs else "",
        }

    def still(
        self, code: str | None, revision: int, *, is_changed: bool
    ) -> tuple[dict[str, str], dict[str, str]]:
        """The two outputs that stand in for the widget: the words, and the picture."""
        view = self.view
        may_quote_a_file = view is None and self.form.has_files
        message = _REFUSED if may_quote_a_file else self.message
        words = _template("still.html").render(
            **self._in_brief() | {"message": html_text(message)},
            revision=revision,
            is_changed=is_changed,
            details=view and view.details + self._caveat_list(),
            code=code,
        )
        drawn = vega.picture(self.chart) if self.chart else None
        picture = base64.b64encode(drawn).decode() if drawn else _NO_PICTURE
        return (
            {"text/html": words, "text/plain": message},
            {"image/png": picture, "text/plain": digest(self.chart or {})},
        )

    def to_send(self, name: str, code: str | None) -> str:
        """The answer as an HTML page that needs no other file."""
        view = self.view
        assert view is not None  # without an answer, nothing is downloaded
        svg = vega.svg(self.chart) if self.chart else ""
        return _template("sent.html").render(
            **self._in_brief(),
            name=name.replace("_", " "),
            chart=base64.b64encode(svg.encode()).decode(),
            sections={
                "Details": view.details + _sources(view.sources),
                "Caveats": html_list(self._caveats),
                "Equations": self._equations(view) if view.explain else "",
            },
            code=code,
            today=datetime.date.today().isoformat(),
        )

    def _in_brief(self) -> dict[str, object]:
        figures = self.view.figures if self.view else {}
        return {
            "message": html_text(self.message),
            "figures": {caption: self._in_words(figure) for caption, figure in figures.items()},
            "settings": self.form.described(),
            "pins": self._pins,
        }

    @functools.cached_property
    def _pins(self) -> list[_PinText]:
        now = self.form.described() if self.pins else {}
        found = []
        for number, pin in enumerate(self.pins, 1):
            differing = [
                f"{label} {pin.described.get(label, 'none')}"
                for label in dict.fromkeys([*pin.described, *now])
                if pin.described.get(label) != now.get(label) and label != "Note"
            ]
            figures = "; ".join(f"{name} {each}" for name, each in pin.view.figures.items())
            differences = ", ".join(differing or self._unseen_differences(pin)) or "as now"
            found.append(_PinText(f"Pin {number}", differences, self._in_words(figures)))
        return found

    def _unseen_differences(self, pin: Pin) -> list[str]:
        """The settings that differ although their controls read the same."""
        return [
            f"{self._labels.get(name, name)} differs"
            for name, each in self.form.arguments.items()
            if pin.arguments[name] != each
        ]

    @functools.cached_property
    def _caveats(self) -> list[str]:
        return [
            self._in_words(note) for note in dict.fromkeys(self.view.caveats if self.view else ())
        ]

    @functools.cached_property
    def _labels(self) -> dict[str, str]:
        return self.form.labels

    def _in_words(self, text: str) -> str:
        return in_words(text, self._labels, self.view.own_names if self.view else ())

    def _tabs(self) -> dict[str, str]:
        """The tabs' titles by their keys."""
        view = self.view
        titles = {
            "details": "Details" if view and (view.details or view.sources) else None,
            "equations": "Equations" if view and view.explain else None,
            "python": "Python" if self.form.fields else None,
            "caveats": f"Caveats ({len(self._caveats)})" if self._caveats else None,
            "glossary": "Glossary" if self.form.fields else None,
            "download": "Download" if view else None,
        }
        return {key: title for key, title in titles.items() if title}

    def _panel(self, tab: str, code: str | None) -> str:
        view = self.view
        if tab == "python":
            return _python(code, view.call if view else None)
        if tab == "glossary":
            labels = [row.label for _, row in self.form.rows()]
            texts = [self.message, *labels, *(view.figures if view else ()), *self._caveats]
            return glossary.entries(texts) or "<p>The start page has the whole glossary.</p>"
        assert view is not None  # the other tabs need an answer
        panels: dict[str, Callable[[], str]] = {
            "details": lambda: view.details + _sources(view.sources),
            "equations": lambda: self._equations(view),
            "caveats": self._caveat_list,
            "download": lambda: _downloads(view),
        }
        return panels[tab]()

    def _caveat_list(self) -> str:
        items = "".join(f"<li>{glossary.linked(note)}</li>" for note in self._caveats)
        return f"<ul>{items}</ul>" if items else ""

    def _equations(self, view: View) -> str:
        from latex2mathml.converter import convert

        assert view.explain is not None
        pieces = re.split(r"\$([^$]+)\$", markup_of(view.explain(), self._in_words))
        return "".join(
            convert(html.unescape(piece)) if position % 2 else piece
            for position, piece in enumerate(pieces)
        )


def _legend(pin: _PinText) -> str:
    text = f"{pin.label}, {pin.differences}"
    return text if len(text) <= _LONGEST_LEGEND else pin.label


def _sources(sources: Mapping[str, str]) -> str:
    items = "".join(
        f"<li>{html_text(subject)}: {source_html(source)}</li>"
        for subject, source in sources.items()
    )
    return f"<p><b>Sources</b></p><ul>{items}</ul>" if items else ""


def _python(code: str | None, call: str | None) -> str:
    parts = {"This explorer as it stands": code} | ({"The plain model call": call} if call else {})
    blocks = []
    for title, source in parts.items():
        if source is None or len(source) > LONGEST_CODE:
            blocks.append(f"<p>{title} is too long to show. Download it.</p>")
        else:
            blocks.append(
                f'<p>{title} <button data-action="copy">Copy</button></p>'
                f"<pre>{html.escape(source)}</pre>"
            )
    return "".join(blocks) + '<p><button data-action="download" data-key="py">Download</button></p>'


def _downloads(view: View) -> str:
    buttons = {str(number): each.label for number, each in enumerate(view.downloads)}
    buttons["page"] = "This answer as a page"
    if view.plots:
        buttons |= {"svg": "Chart as SVG", "png": "Chart as PNG"}
    if view.data.width:
        buttons["csv"] = "Data as CSV"
    return " ".join(
        f'<button data-action="download" data-key="{key}">{html.escape(label)}</button>'
        for key, label in buttons.items()
    )


@functools.cache
def _template(name: str) -> "jinja2.Template":
    import jinja2

    source = resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True).from_string(source)
