"""An explorer: stock controls around a function that returns a `View`, with a trait for each."""

import contextlib
import contextvars
import functools
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import ipywidgets
import traitlets
from IPython.display import DisplayHandle, display
from traitlets.utils.bunch import Bunch

from icmodel.charts.names import in_words
from icmodel.core.errors import InputError, choice
from icmodel.widgets._kit import code, keeping
from icmodel.widgets._kit.answer_box import ACTS_ON_ANSWER, AnswerBox
from icmodel.widgets._kit.browser import Bridge
from icmodel.widgets._kit.cluster import LOADED
from icmodel.widgets._kit.controls import Controls, Maker, Removables
from icmodel.widgets._kit.fields import Field
from icmodel.widgets._kit.keeping import Place, Saved
from icmodel.widgets._kit.state import State
from icmodel.widgets._kit.view import View

_WIDGET = "application/vnd.jupyter.widget-view+json"
_RESTORED = 'This starts from the settings that were saved. "Reset" returns to the first ones.'
_ARRIVED_LATE = " They were not in the file yet, so run again any later cell that uses them."
_TOO_LONG_TO_KEEP = "These settings are too large to be kept {}. Download the answer to keep it."
_WORKING_BRIDGE: contextvars.ContextVar[Bridge | None] = contextvars.ContextVar(
    "at work", default=None
)


def progress(text: str) -> None:
    """Tell the user what a slow view is working on."""
    if bridge := _WORKING_BRIDGE.get():
        bridge.send({"progress": text})


class _Live(traitlets.TraitType[Any, Any]):
    """A trait that stores nothing, and reads or sets one of the explorer's settings."""

    def get(self, obj: Any, cls: Any = None) -> Any:
        return obj.value_of(self.name)

    def set(self, obj: Any, value: Any) -> None:
        obj.set(**{str(self.name): value})


class Explorer(ipywidgets.HBox):  # type: ignore[misc]
    """Calls `view` with its fields' values, as keywords, whenever one of them changes.

    `name` is that of the function in `icmodel.widgets` that builds it, and `arguments` are that
    function's `locals()`: one for each field, and perhaps `cluster_fields`. Each of those keywords
    becomes a trait. A view that raises `InputError` shows its message in place of an answer. The
    sliders of a `slow` explorer act when they are let go. `tab` is the one that starts open.
    """

    result = _Live(read_only=True, help="The model's own result; None if a setting is refused.")

    _all: ClassVar["weakref.WeakSet[Explorer]"] = weakref.WeakSet()
    _by_place: ClassVar[dict[tuple[str, int], "Explorer"]] = {}  # the last that each cell showed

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
        keywords = [key for name, field in fields.items() for key in field.keywords(name)]
        self._defaults = {key: arguments[key] for key in keywords if key in arguments}
        self._given = self._defaults | arguments.get("cluster_fields", {})
        self._new_state = functools.partial(State, name, view, fields)
        self._state = self._new_state(self._given)
        self._script: list[tuple[str, dict[str, object]]] = []  # calls made before it was shown
        self._lock = threading.RLock()  # JupyterLab may send a change while another cell runs
        self._tab = tab
        self._is_slow = slow
        self._is_changed = False  # since it was shown, so that its cell's code no longer gives it
        self._was_reset = False
        self._is_watched = False  # by a page, which says when to bring the stills up to date
        self._knows_page = False  # so that the settings which the page kept are no newer
        self._unchanged: Saved | None = None  # once it is displayed
        self._unread: str | None = None  # saved code that could not be restored, and is kept
        self._stills: list[DisplayHandle] = []
        self._still_revision = 0
        self._file: tuple[str, bytes] | None = None  # that the page is about to collect
        self._last_seen: dict[str, Any] = {}  # the value of each trait that is observed
        make = Maker()
        super().__init__(self._build(make), layout=ipywidgets.Layout())
        self.add_class("icmodel-explorer")
        self.add_traits(**{key: _Live() for key in keywords})
        Explorer._all.add(self)

    @property
    def view(self) -> View | None:
        """The answer, or None where the settings are refused."""
        with self._lock:
            return self._state.page.view

    @property
    def message(self) -> str:
        """The headline: the answer in a sentence, or why there is none."""
        with self._lock:
            return self._state.page.message

    @property
    def code(self) -> str:
        """An expression that rebuilds the explorer as it stands, with icmodel imported as `ic`."""
        return self._state.code

    def value_of(self, name: str) -> Any:
        """The value of a trait: a setting by its keyword, or the "result"."""
        if name != "result":
            return self._state.form.value_of(name)
        view = self.view
        return view.result if view else None

    def set(self, **changes: object) -> Self:
        """Change some settings together, by the explorer's keyword arguments."""
        return self._call("set", changes)

    def pin(self, **changes: object) -> Self:
        """Keep the answer on the chart; with keyword arguments, the one that those would give."""
        return self._call("pin", changes)

    def observe(self, handler: Any, names: Any = traitlets.All, type: Any = "change") -> None:
        """Call `handler` when one of the traits changes, as for any widget."""
        super().observe(handler, names, type)
        wanted = [names] if isinstance(names, str) else names
        for name in self.trait_names() if wanted is traitlets.All else wanted:
            if isinstance(getattr(self.__class__, str(name), None), _Live):
                self._last_seen[name] = self.value_of(name)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            name = choice(name, self._state.form.keywords, "Setting")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return self.message

    def _build(self, make: Maker) -> list[Any]:
        """The controls, and beside them the answer."""
        self._bridge = Bridge(layout=make.shown)
        self._bridge.place = {"id": self._bridge.model_id, "is_app": keeping.is_app()}
        self._bridge.on_msg(self._reply)
        self._controls = Controls(make, self._enter, is_slow=self._is_slow)
        self._controls.update(self._state.form)
        self._answer = AnswerBox(make, self._choose_tab, self._download)
        self._pin_list = Removables(make, self._unpin)
        self._pin_button = make.button(
            "Pin", self._pin, ACTS_ON_ANSWER, tip="Keep this answer on the chart"
        )
        reset = make.button("Reset", self._reset, tip="Return to the first settings")
        buttons = make(ipywidgets.HBox, "ic-buttons", children=[self._pin_button, reset])
        controls = [self._controls.front, self._controls.more, buttons, self._pin_list.widget]
        left = make(ipywidgets.VBox, "ic-controls", children=controls)
        right = make(ipywidgets.VBox, "ic-output", children=[self._bridge, self._answer.widget])
        return [left, right] if self._state.form.fields else [right]

    # Changes

    def _call(self, method: str, changes: dict[str, object]) -> Self:
        with self._lock:
            getattr(self._state, method)(**changes)
            if not self._bridge.revision:
                self._script.append((method, changes))
            elif not keeping.is_running_a_cell():
                self._mark_changed()
            elif method == "pin":  # which that cell will make again
                self._state.pins[-1] = self._state.pins[-1]._replace(is_kept=False)
            self._refresh()
        return self

    def _mark_changed(self) -> None:
        self._is_changed = True
        self._unread = None

    def _refresh(self) -> None:
        """Show the state, if the explorer is shown at all, and tell the observers."""
        if self._bridge.revision:
            self._show()
            if not self._is_watched:
                self._update_stills()
        else:
            self._controls.update(self._state.form)
        self._tell_observers()

    def _tell_observers(self) -> None:
        for name in list(self._last_seen):
            old, new = self._last_seen[name], self.value_of(name)
            if (old is not new) if name == "result" else (old != new):
                self._last_seen[name] = new
                self.notify_change(Bunch(name=name, old=old, new=new, owner=self, type="change"))

    def _show(self) -> None:
        token = _WORKING_BRIDGE.set(self._bridge)
        try:
            page = self._state.page
        finally:
            _WORKING_BRIDGE.reset(token)
        self._answer.update(page, self._tab)
        self._controls.update(page.form)
        self._pin_list.update(page.pin_names)
        self._pin_button.disabled = page.view is None
        self._bridge.revision += 1

    @contextlib.contextmanager
    def _acting(self) -> Iterator[None]:
        """Do what the user asked for on the page, where a refusal has to be shown, not raised."""
        with self._lock:
            form = self._state.form
            form.notice = ""
            try:
                try:
                    yield
                except InputError as error:
                    form.notice = in_words(error.note, form.labels)
                self._refresh()
            except Exception as error:
                self._state.fail(error)
                self._answer.update(self._state.page, "")
                raise

    def _enter(self, key: str, entry: Any) -> None:
        loaded = LOADED.files
        with self._acting():
            self._mark_changed()
            self._state.enter(key, entry)
            if LOADED.files is not loaded:
                self._state.follow_loaded_cluster()
        if LOADED.files is not loaded:
            for other in list(Explorer._all):
                if other is not self:
                    other.follow_loaded_cluster()

    def follow_loaded_cluster(self) -> None:
        """Take up the cluster file that another explorer of the notebook has loaded."""
        with self._lock:
            if self._state.follow_loaded_cluster():
                self._mark_changed()
                self._refresh()

    def _pin(self) -> None:
        with self._acting():
            self._state.pin()
            self._mark_changed()

    def _unpin(self, position: int) -> None:
        with self._acting():
            del self._state.pins[position]
            self._mark_changed()

    def _reset(self) -> None:
        with self._acting():
            state = self._new_state(self._given)
            for method, changes in self._script:
                getattr(state, method)(**changes)
            self._state = state
            self._is_changed = False
            self._was_reset = True
            self._unread = None

    def _choose_tab(self, tab: str) -> None:
        with self._acting():
            self._tab = "" if tab == self._tab else tab

    def _download(self, key: str) -> None:
        with self._acting():
            self._file = self._state.page.file(key)

    # Keeping the answer

    def _ipython_display_(self, **options: Any) -> None:
        """Show the widgets and then a still, which is all that outlives the kernel."""
        with self._lock:
            place = Place.next()
            if not self._bridge.revision:
                self._take_place(place)
            reference = {"version_major": 2, "version_minor": 1, "model_id": self.model_id}
            if not self._is_slow:
                self._show()
            display({_WIDGET: reference}, raw=True)
            if self._is_slow:
                self._show()
            self._tell_observers()
            if not keeping.is_app():
                data, metadata = self._still()
                self._stills.append(display(data, metadata=metadata, raw=True, display_id=True))

    def _take_place(self, place: Place) -> None:
        """Restore what the cell last showed or saved, if it builds the same explorer again."""
        calls = [(self._state.name, self._given), *self._script]
        start = keeping.fingerprint("".join(code.call(name, **each) for name, each in calls))
        self._unchanged = place.unchanged(start)
        self._bridge.place = self._bridge.place | {
            "key": place.key(start) if self._state.form.fields else "",
            "is_first": place.number == 0,
            "has_still": not keeping.is_app(),
        }
        if not place.cell:
            return
        earlier = Explorer._by_place.get((place.cell, place.position))
        Explorer._by_place[place.cell, place.position] = self
        saved = earlier.saved() if earlier else place.saved()
        if earlier and saved and saved.start == start:
            self._knows_page = earlier._knows_page  # noqa: SLF001
        if saved and saved.code and saved.suits(self._unchanged):
            self._restore(saved.code)

    def saved(self) -> Saved | None:
        """What the notebook stores of the explorer; None unless a cell displayed it directly."""
        kept = self._unread or (self._state.code_to_keep if self._is_changed else None)
        return self._unchanged and self._unchanged._replace(code=kept)

    def _restore(self, source: str) -> None:
        """Apply the settings and pins in saved code. Code that fails is reported and kept."""
        try:
            calls = code.read(source)
            if calls.name != self._state.name:
                raise InputError("They are another explorer's.")
            state = self._new_state(self._defaults | calls.keywords)
        except InputError as error:
            self._unread = source
            self._state.form.notice = (
                f"The saved settings could not be restored. {error} They stay saved until you "
                "change something here."
            )
            return
        notices = [_RESTORED]
        for changes in calls.pins:
            try:
                state.pin(**changes)
            except InputError as error:
                self._unread = source
                notices.append(f"A pin is left out. {error}")
        state.form.notice = " ".join(notices)
        self._state = state
        self._is_changed = True

    def _still(self) -> tuple[dict[str, str], dict[str, Any]]:
        """The data and the metadata of the output that stands in for the widgets."""
        self._still_revision = self._bridge.revision
        own = {
            "format": keeping.FORMAT,
            "id": self._bridge.model_id,
            "revision": self._still_revision,
        }
        if saved := self.saved():
            is_too_long = len(saved.code or "") > keeping.LONGEST_CODE
            own |= saved._asdict() | ({"code": None} if is_too_long else {})
        return self._state.page.still(self._bridge.model_id), {"icmodel": own}

    def _update_stills(self) -> None:
        if self._stills and self._still_revision != self._bridge.revision:
            data, metadata = self._still()
            for still in self._stills:
                still.update(data, metadata=metadata, raw=True)

    def _packed(self) -> str | None:
        """The settings for the browser to keep; empty after Reset. Warns if they are too large."""
        saved = self.saved()
        if not (saved and saved.code):
            return "" if self._was_reset else None
        packed = keeping.packed(saved.code)
        where = "in the address" if keeping.is_app() else "in the notebook"
        if packed is None if keeping.is_app() else len(saved.code) > keeping.LONGEST_CODE:
            self._state.form.notice = _TOO_LONG_TO_KEEP.format(where)
            self._answer.update(self._state.page, self._tab)
        return packed

    def _open(self, packed: str | None) -> None:
        """Handle the browser's first drawing of the explorer, with any settings that it kept."""
        is_new = not self._knows_page
        self._is_watched = self._knows_page = True
        if is_new and packed == "" and self._is_changed:
            self._reset()
        elif is_new and packed and packed != self._packed():
            with self._acting():
                self._restore(keeping.unpacked(packed))
                if not keeping.is_app():
                    self._state.form.notice += _ARRIVED_LATE
        if not self._bridge.revision:  # inside another widget, it was not displayed by itself
            self._show()

    def _reply(self, _: object, message: dict[str, Any], buffers: object) -> None:
        """Answer a request of `bridge.js`."""
        reply: dict[str, Any] = {"ticket": message["ticket"]}
        contents = []
        with self._lock:
            try:
                match message["type"]:
                    case "open":
                        self._open(message.get("packed"))
                    case "ping":
                        reply["packed"] = self._packed()
                    case "rest":
                        self._update_stills()
                        reply["packed"] = self._packed()
                    case "still":
                        reply["data"], reply["metadata"] = self._still()
                    case "glossary" if self._tab != "glossary":
                        self._choose_tab("glossary")
                    case "collect" if self._file:
                        reply["name"], content = self._file
                        contents, self._file = [content], None
            finally:
                self._bridge.send(reply | {"revision": self._bridge.revision}, contents)
