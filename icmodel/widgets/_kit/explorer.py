"""Controls around a function that returns a `View`."""

import contextvars
import copy
import dataclasses
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any, ClassVar, Self

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from icmodel.charts import vega
from icmodel.charts.names import in_words
from icmodel.core.errors import InputError
from icmodel.widgets._kit import export, glossary
from icmodel.widgets._kit.cluster import LOADED
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.fields import Field
from icmodel.widgets._kit.form import Form
from icmodel.widgets._kit.page import Page, Pin
from icmodel.widgets._kit.view import View

MOST_PINS = 5

_LONGEST_KEPT_CODE = 4_000_000  # characters
_WIDGET = "application/vnd.jupyter.widget-view+json"
_AT_WORK: contextvars.ContextVar["Explorer | None"] = contextvars.ContextVar(
    "at work", default=None
)


def progress(text: str) -> None:
    """Tell the user what a slow view is working on."""
    if explorer := _AT_WORK.get():
        explorer.send({"type": "progress", "text": text})


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


class Explorer(anywidget.AnyWidget):
    """Calls `view` with its fields' values, as keywords, whenever one of them changes.

    `name` is that of the function in `icmodel.widgets` that builds it, and `arguments` are that
    function's `locals()`: one for each field, and perhaps `cluster_fields`. A view that raises
    `InputError` shows its message in place of an answer. The sliders of a `slow` explorer act when
    they are let go. `tab` is the one that starts open.
    """

    _esm = _asset("rows.js") + _asset("explorer.js")
    _css = _asset("explorer.css")
    _vega = traitlets.Unicode().tag(sync=True)
    _page = traitlets.Dict().tag(sync=True)

    _all: ClassVar["weakref.WeakSet[Explorer]"] = weakref.WeakSet()
    _any_displayed: ClassVar[bool] = False

    def __init__(
        self,
        name: str,
        view: Callable[..., View],
        fields: Mapping[str, Field],
        arguments: Mapping[str, Any],
        *,
        slow: bool = False,
        tab: str = "",
    ) -> None:
        self._name = name
        self._id = uuid.uuid4().hex
        self._view_of = view
        self._slow = slow
        self._tab = tab
        self._is_changed = False  # on the page, so that the code of its cell no longer gives it
        keywords = [key for name, field in fields.items() for key in field.keywords(name)]
        given = {key: arguments[key] for key in keywords if key in arguments}
        given |= arguments.get("cluster_fields", {})
        # A field may remember things, such as the user's own parts, so each form gets its own.
        self._start: Callable[[], Form] = lambda: Form(copy.deepcopy(dict(fields)), given)
        self._form = self._start()
        self._pins: list[Pin] = []
        self._answer: tuple[View | None, str] | None = None  # worked out when it is first needed
        self._revision = 0
        self._still_revision = 0
        self._stills: list[tuple[DisplayHandle, DisplayHandle]] = []
        self._uploads: dict[int, bytearray] = {}
        self._scrolls = ""
        self._lock = threading.RLock()  # JupyterLab may send a change while another cell runs
        super().__init__(model_id=self._id, _vega=vega.bundle(), _page=self._controls())
        self.on_msg(self._receive)
        Explorer._all.add(self)

    @property
    def view(self) -> View | None:
        """The answer, or None where the settings are refused."""
        return self._current().view

    @property
    def result(self) -> object:
        """The model's own result, or None where the settings are refused."""
        view = self.view
        return view.result if view else None

    @property
    def message(self) -> str:
        """The headline: the answer in a sentence, or why there is none."""
        return self._current().message

    @property
    def code(self) -> str:
        """An expression that rebuilds the explorer as it stands, with icmodel imported as `ic`."""
        source = str(call(f"ic.widgets.{self._name}", **self._form.arguments))
        for pin in self._pins:
            source += call(".pin", **self._form.changes_to(pin.arguments))
        return source

    def set(self, **changes: object) -> Self:
        """Change some settings, by the explorer's keyword arguments."""
        with self._lock:
            self._form.set(changes)
            self._answer = None
            self._show_if_displayed()
        return self

    def pin(self, **changes: object) -> Self:
        """Keep the answer on the chart; with keyword arguments, the one that those would give."""
        with self._lock:
            form = copy.deepcopy(self._form)
            if changes:
                form.set(changes)
            view, refusal = self._work_out(form) if changes else (self.view, self.message)
            if view is None:
                raise InputError(f"There is no answer to pin. {refusal}")
            if len(self._pins) == MOST_PINS:
                raise InputError(f"At most {MOST_PINS} answers can be pinned. Remove one first.")
            self._pins.append(Pin(view, form.described(), form.arguments))
            self._show_if_displayed()
        return self

    def __repr__(self) -> str:
        return self.message

    def _current(self) -> Page:
        with self._lock:
            if self._answer is None:
                self._answer = self._work_out(self._form)
            return Page(self._form, *self._answer, self._pins)

    def _work_out(self, form: Form) -> tuple[View | None, str]:
        if form.refusals:
            return None, " ".join(refusal.message for refusal in form.refusals.values())
        token = _AT_WORK.set(self)
        form.as_answered = {}
        try:
            view = self._view_of(**form.settings)
        except InputError as error:
            return None, error.note
        finally:
            _AT_WORK.reset(token)
        form.as_answered = dict(view.settled)
        return view, ""

    def _controls(self) -> dict[str, Any]:
        rows = [
            dataclasses.asdict(row)
            | {
                "key": key,
                "html": glossary.linked(row.label),
                "refused": key in self._form.refusals,
            }
            for key, row in self._form.rows()
        ]
        return {
            "rows": rows,
            "slow": self._slow,
            "scrolls": self._scrolls,
            "name": self._name,
            "id": self._id,
        }

    def _code_to_keep(self) -> str | None:
        """None where it is too long for a notebook or a page."""
        code = self.code
        return code if len(code) <= _LONGEST_KEPT_CODE else None

    def _show(self) -> None:
        self._revision += 1
        code = self.code if self._tab == "python" else None
        answer = self._current().live(code, self._tab)
        self._page = self._controls() | answer | {"revision": self._revision}

    def _show_if_displayed(self) -> None:
        if self._revision:
            self._show()
            self._update_stills()

    def _still(self) -> tuple[dict[str, str], dict[str, str]]:
        self._still_revision = self._revision
        code = self._code_to_keep() if self._form.fields else None
        return self._current().still(code, self._revision, is_changed=self._is_changed)

    def _update_stills(self) -> None:
        if self._stills and self._still_revision != self._revision:
            words, picture = self._still()
            for words_output, picture_output in self._stills:
                words_output.update(words, raw=True)
                picture_output.update(picture, raw=True)

    def _ipython_display_(self, **options: Any) -> None:
        """Show the widget and then a still, which is all that outlives the kernel."""
        with self._lock:
            # Run All leaves the notebook at its foot, so the first explorer brings itself back.
            # A served page is too late for the browser to find the heading that its address names.
            is_served_as_page = "VOILA_KERNEL_ID" in os.environ
            if not Explorer._any_displayed:
                self._scrolls = "to heading" if is_served_as_page else "to itself"
            Explorer._any_displayed = True
            reference = {"version_major": 2, "version_minor": 1, "model_id": self.model_id}
            if self._slow:
                self._page = self._controls()
            else:
                self._show()
            display({_WIDGET: reference}, raw=True)
            if self._slow:
                self._show()
            if not is_served_as_page:
                words, picture = (
                    display(each, raw=True, display_id=True) for each in self._still()
                )
                self._stills.append((words, picture))

    def _receive(self, _: object, message: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        """Act on a message from the page, and tell it when that is done."""
        with self._lock:
            try:
                self._act(message, buffers)
            except InputError as error:
                self.send({"type": "problem", "text": in_words(str(error), self._form.labels)})
            except Exception as error:
                self._answer = (None, f"icmodel failed on these settings: {error!r}")
                self._show()
                raise
            finally:
                if "ticket" in message:
                    self.send({"type": "done", "ticket": message["ticket"]})

    def _act(self, message: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        match message["type"]:
            case "chunk":
                if message["first"]:
                    self._uploads[message["file"]] = bytearray()
                self._uploads[message["file"]] += buffers[0]
            case "enter":
                self._enter(message["entries"])
            case "show" if not self._revision:
                self._show()
            case "tab":
                self._tab = message["tab"]
                self._show()
            case "pin":
                self.pin()
            case "unpin":
                del self._pins[message["position"] : message["position"] + 1]
                self._show()
            case "reset":
                self._form = self._start()
                self._pins.clear()
                self._is_changed = False
                self._answer = None
                self._show()
            case "download":
                name, text = self._download(message["key"])
                self.send({"type": "file", "name": name}, [text.encode(errors="replace")])
            case "rest":
                self._update_stills()

    def _enter(self, entries: Mapping[str, Any]) -> None:
        loaded = LOADED.files
        self._is_changed = True
        for key, entry in entries.items():
            if isinstance(entry, dict) and "upload" in entry:
                entry = {
                    "upload": [(name, bytes(self._uploads.pop(n))) for name, n in entry["upload"]]
                }
            self._form.enter(key, entry)
            self._answer = None
        others = [each for each in Explorer._all if each is not self and LOADED.files is not loaded]
        if LOADED.files is not loaded:
            self._form.follow_loaded_cluster()
        self._show()
        for other in others:
            other.follow_loaded_cluster()

    def follow_loaded_cluster(self) -> None:
        """Take up the cluster file that another explorer of the notebook has loaded."""
        with self._lock:
            if self._form.follow_loaded_cluster():
                self._answer = None
                self._show_if_displayed()

    def _download(self, key: str) -> tuple[str, str]:
        view = self.view
        if key == "py":
            lines = ["import icmodel as ic", f"explorer = {self.code}"]
            lines += [f"result = {view.call}"] if view else []
            return f"{self._name}.py", "\n\n".join(lines) + "\n"
        if view is None:
            raise InputError("There is no answer to download.")
        if key == "page":
            return f"{self._name}.html", self._current().to_send(self._name, self._code_to_keep())
        if key == "csv":
            pins = {f"Pin {number}": pin.view.data for number, pin in enumerate(self._pins, 1)}
            return f"{self._name}.csv", export.as_csv(view.data, pins)
        download = view.downloads[int(key)]
        return download.file_name, download.make()
