"""An answer laid out for the live page, as the still that a saved notebook keeps, and as files."""

import base64
import datetime
import functools
import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icmodel.charts import vega
from icmodel.charts.basic import figure_of
from icmodel.charts.citations import sources_html
from icmodel.charts.figure import Figure
from icmodel.charts.names import in_words
from icmodel.core.errors import InputError, Weight, as_note
from icmodel.core.markup import html_list, html_table, html_text
from icmodel.formulas.explanation import markup_of
from icmodel.widgets._kit import export, glossary, keeping
from icmodel.widgets._kit.browser import asset
from icmodel.widgets._kit.digest import digest
from icmodel.widgets._kit.form import Form
from icmodel.widgets._kit.pins import Pin, differing_settings, names_of
from icmodel.widgets._kit.view import View

if TYPE_CHECKING:
    import jinja2

TABS = {
    key: key.capitalize()
    for key in ("details", "equations", "python", "caveats", "glossary", "download")
}

_IMPORT = "import icmodel as ic\n\n"
_LONGEST_SHOWN = 20_000  # characters of code; longer code is only downloaded
_MOST_BESIDE = 2  # caveats that stand beside the answer
_REFUSED = "There is no answer: a file or a setting was refused."
_COPY = '<button class="ic-copy jupyter-button">Copy</button>'


@dataclass(frozen=True, eq=False)
class Page:
    """An explorer's state. Without a `view`, `refusal` says why there is no answer."""

    name: str
    form: Form
    view: View | None
    refusal: str
    pins: Sequence[Pin]
    code: Callable[[], str]

    @functools.cached_property
    def message(self) -> str:
        """The answer in a sentence."""
        return self._in_words(self.view.message if self.view else self.refusal)

    @functools.cached_property
    def figure(self) -> Figure | None:
        """The chart, with the pins drawn in; None if there is nothing to draw."""
        if self.view is None:
            return None
        plots = {name: pin.view.plots for name, pin in zip(self.pin_names, self.pins, strict=True)}
        return figure_of(self.view.plots, plots)

    @functools.cached_property
    def pin_names(self) -> list[str]:
        """What sets each pin apart."""
        return names_of(self._differing) if self.pins else []

    @property
    def pin_table(self) -> str:
        """The figures of the answer and of its pins, as HTML; nothing without pins."""
        if not self.pins:
            return ""
        answers = {"Now": self.view} if self.view else {}
        answers |= {name: pin.view for name, pin in zip(self.pin_names, self.pins, strict=True)}
        captions = list(dict.fromkeys(each for view in answers.values() for each in view.figures))
        rows = [
            [name, *(self._in_words(view.figures.get(caption, "")) for caption in captions)]
            for name, view in answers.items()
        ]
        return html_table(["Answer", *captions], rows)

    @functools.cached_property
    def decisive(self) -> list[str]:
        """The first caveats that could change the answer, unless its sentence has them."""
        notes = [note for note in self._notes if as_note(note).weight == Weight.DECISIVE]
        return [each for each in map(self._in_words, notes) if each not in self.message][
            :_MOST_BESIDE
        ]

    def headline(self) -> str:
        """The HTML above the chart: the answer, its figures and what could change it."""
        alarming = " ic-alarming" if self.view is None or self.view.alarming else ""
        message = glossary.linked(self.message)
        parts = [f'<p class="ic-message{alarming}" aria-live="polite">{message}</p>']
        if self.form.notice:
            parts.append(f'<p class="ic-notice">{html.escape(self.form.notice)}</p>')
        tiles = "".join(
            f"<div><b>{_unbroken(figure)}</b><span>{glossary.linked(caption)}</span></div>"
            for caption, figure in self._figures.items()
        )
        parts.append(f'<div class="ic-figures">{tiles}</div>')
        parts += [f'<p class="ic-decisive">{glossary.linked(each)}</p>' for each in self.decisive]
        return "".join(parts)

    def tabs(self) -> dict[str, str]:
        """The titles of the tabs that have anything in them, by their keys."""
        view = self.view
        has_content = {
            "details": view and (view.details or view.sources),
            "equations": view and view.explain,
            "python": self.form.fields and not keeping.is_app(),
            "caveats": self._notes,
            "glossary": self.form.fields,
            "download": view,
        }
        titles = TABS | {"caveats": f"Caveats ({len(self._notes)})"}
        return {key: title for key, title in titles.items() if has_content[key]}

    def panel(self, tab: str) -> str:
        """The HTML of one of the `tabs`, with a Copy button on whatever is there to be pasted."""
        view = self.view
        markup = ""
        if tab == "python":
            markup = _python(self.code(), view.call if view else None)
        elif tab == "glossary":
            labels = [row.label for _, row in self.form.rows()]
            texts = [self.message, *labels, *self._figures, *self._caveats]
            markup = glossary.entries(texts) or "<p>The start page has the whole glossary.</p>"
        elif tab == "caveats":
            markup = self._caveat_list()
        elif tab == "details" and view:
            markup = view.all_details + sources_html(view.sources)
        elif tab == "equations" and view:
            markup = self._equations(view)
        return markup.replace("<pre", f"{_COPY}<pre")

    def downloads(self, tab: str) -> dict[str, str]:
        """The labels of a tab's download buttons, by the keys that `file` takes."""
        view = self.view
        if tab == "python":
            return {"py": "Download as a script"}
        if tab != "download" or view is None:
            return {}
        buttons = {str(number): each.label for number, each in enumerate(view.downloads)}
        buttons["page"] = "This answer as a page"
        if self.figure:
            buttons |= {"svg": "Chart as SVG", "png": "Chart as PNG"}
        return buttons | ({"csv": "Data as CSV"} if view.data.width else {})

    def file(self, key: str) -> tuple[str, bytes]:
        """The name and the content of a download."""
        name = f"{self.name}.{'html' if key == 'page' else key}"
        view = self.view
        content: str | bytes | None = None
        if key == "py":
            content = f"{_IMPORT}explorer = {self.code()}\n"
            content += f"\nresult = {view.call}\n" if view else ""
        elif view is None or key not in self.downloads("download"):
            raise InputError("There is no such download for these settings.")
        elif key == "page":
            content = self._to_send(view)
        elif key == "csv":
            frames = [view.data, *(pin.view.data for pin in self.pins)]
            content = export.as_csv(frames, self._differing)
        elif key in ("svg", "png") and self.figure:
            content = (vega.svg if key == "svg" else vega.picture)(self.figure.spec)
        else:
            _, name, make = view.downloads[int(key)]
            content = make()
        if content is None:
            raise InputError("The chart cannot be drawn under this machine's ulimit -v.")
        return name, content.encode(errors="replace") if isinstance(content, str) else content

    def still(self, identity: str) -> dict[str, str]:
        """The output that stands in for the widgets. Its plain text is what nbval compares."""
        view = self.view
        may_quote_a_file = view is None and self.form.has_files
        message = _REFUSED if may_quote_a_file else self.message
        drawn = vega.picture(self.figure.spec) if self.figure else None
        picture = base64.b64encode(drawn).decode() if drawn else None
        markup = _template("still.html").render(
            **self._in_brief() | {"message": html_text(message)},
            id=identity,
            picture=picture,
            decisive=self.decisive,
            details=view and view.all_details + self._caveat_list(),
        )
        text = "\n".join([message, digest(self.figure)]) if self.figure else message
        return {"text/html": markup, "text/plain": text} | (
            {"image/png": picture} if picture else {}
        )

    def _to_send(self, view: View) -> str:
        """The answer as an HTML page that needs no other file."""
        svg = vega.svg(self.figure.spec) if self.figure else ""
        return _template("sent.html").render(
            **self._in_brief(),
            name=self.name.replace("_", " "),
            chart=base64.b64encode(svg.encode()).decode(),
            sections={
                "Details": view.all_details + sources_html(view.sources),
                "Caveats": html_list(self._caveats),
                "Equations": self._equations(view) if view.explain else "",
            },
            today=datetime.date.today().isoformat(),
        )

    def _in_brief(self) -> dict[str, object]:
        code = self.code() if self.form.fields and not keeping.is_app() else ""
        return {
            "message": html_text(self.message),
            "figures": self._figures,
            "settings": self.form.described(),
            "pins": self.pin_table,
            "code": _IMPORT + code if 0 < len(code) <= keeping.LONGEST_CODE else None,
        }

    @functools.cached_property
    def _differing(self) -> list[dict[str, str]]:
        return differing_settings(self.form, self.pins)

    @functools.cached_property
    def _figures(self) -> dict[str, str]:
        figures = self.view.figures if self.view else {}
        return {caption: self._in_words(figure) for caption, figure in figures.items()}

    @functools.cached_property
    def _notes(self) -> list[str]:
        """The caveats, the weightiest first."""
        notes = dict.fromkeys(self.view.caveats if self.view else ())
        return sorted(notes, key=lambda note: -as_note(note).weight)

    @property
    def _caveats(self) -> list[str]:
        return [self._in_words(note) for note in self._notes]

    @functools.cached_property
    def _labels(self) -> dict[str, str]:
        return self.form.labels

    def _in_words(self, text: str) -> str:
        return in_words(text, self._labels, self.view.own_names if self.view else ())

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


def _unbroken(figure: str) -> str:
    """As HTML, with each number kept on one line with its unit."""
    return re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", html.escape(figure))


def _python(code: str, call: str | None) -> str:
    parts = {"This explorer as it stands": code} | ({"The plain model call": call} if call else {})
    return "".join(
        f"<p>{title} is too long to show. Download it.</p>"
        if len(source) > _LONGEST_SHOWN
        else f"<p>{title}</p><pre>{html.escape(_IMPORT + source)}</pre>"
        for title, source in parts.items()
    )


@functools.cache
def _template(name: str) -> "jinja2.Template":
    import jinja2

    return jinja2.Environment(autoescape=True).from_string(asset(name))
