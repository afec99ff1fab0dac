"""The stock widgets that show a form's rows, and the box that holds them."""

import functools
import html
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import ipywidgets

from icmodel.widgets._kit import glossary
from icmodel.widgets._kit.browser import Upload
from icmodel.widgets._kit.fields import Row
from icmodel.widgets._kit.form import Form

Widget: TypeAlias = Any  # of ipywidgets, which has no types


class Maker:
    """Makes stock widgets that share a layout and styles, since each of those is a widget too."""

    def __init__(self) -> None:
        self.shown = ipywidgets.Layout()
        self._hidden = ipywidgets.Layout(display="none")
        self._styles: dict[type, Widget] = {}

    def __call__(self, kind: type, *classes: str, **traits: object) -> Widget:
        """A widget of this kind, with these CSS classes."""
        if kind in self._styles:
            traits["style"] = self._styles[kind]
        widget = kind(layout=self.shown, _dom_classes=classes, **traits)
        if widget.has_trait("style"):
            self._styles[kind] = widget.style
        return widget

    def button(self, label: str, act: Callable[[], object], *classes: str, tip: str = "") -> Widget:
        """A button that does something."""
        button = self(ipywidgets.Button, *classes, description=label, tooltip=tip or None)
        button.on_click(lambda _: act())
        return button

    def show(self, widget: Widget, is_shown: object) -> None:
        """Show or hide a widget."""
        widget.layout = self.shown if is_shown else self._hidden


def set_class(widget: Widget, name: str, is_set: bool) -> None:
    """Give a widget a CSS class, or take it away."""
    (widget.add_class if is_set else widget.remove_class)(name)


class Removables:
    """A list of names, each with a button that calls `remove` with its position."""

    def __init__(self, make: Maker, remove: Callable[[int], object]) -> None:
        self.widget = make(ipywidgets.VBox, "ic-list")
        self._make = make
        self._remove = remove
        self._names: Sequence[str] = ()

    def update(self, names: Sequence[str]) -> None:
        """Show these names. The buttons of an earlier list no longer do anything."""
        if list(names) != list(self._names):
            self._names = names
            earlier = self.widget.children
            self.widget.children = [self._item(names, position) for position in range(len(names))]
            for item in earlier:
                for each in (*item.children, item):
                    each.close()

    def _item(self, names: Sequence[str], position: int) -> Widget:
        name = html.escape(names[position])
        label = self._make(ipywidgets.HTML, value=f'<span title="{name}">{name}</span>')
        button = self._make.button(
            "\N{MULTIPLICATION SIGN}",
            lambda: names is self._names and self._remove(position),
            tip=f"Remove {names[position]}",
        )
        return self._make(ipywidgets.HBox, children=[label, button])


class _Control:
    """The widgets of one row. `update` shows a row, and what the user does goes to `enter`."""

    widget: Widget

    def __init__(self, row: Row, controls: "Controls") -> None:
        self.key = ""
        self._controls = controls
        self._build(row, controls.make)
        self.update(row, is_refused=False)

    def update(self, row: Row, *, is_refused: bool) -> None:
        """Show the row's value."""

    def _build(self, row: Row, make: Maker) -> None:
        raise NotImplementedError

    def _enter(self, entry: object) -> None:
        self._controls.entered(self.key, entry)

    def _sending(self, widget: Widget, action: str | None = None) -> Widget:
        def send(change: Any) -> None:
            self._enter({action: change.new} if action else change.new)

        widget.observe(send, "value")
        return widget


def _labelled(row: Row) -> dict[str, object]:
    return {"description": glossary.linked(row.label), "description_allow_html": True}


class _Text(_Control):
    def _build(self, row: Row, make: Maker) -> None:
        typed = {"value": row.text, "placeholder": row.hint, "continuous_update": False}
        self.widget = self._box = self._sending(make(ipywidgets.Text, **_labelled(row), **typed))
        self._slider = None
        if row.options:
            slider = make(
                ipywidgets.SelectionSlider,
                "ic-slider",
                options=tuple(row.options),
                index=row.position,
                readout=False,
                continuous_update=not self._controls.is_slow,
            )
            self._slider = self._sending(slider)
            self.widget = make(ipywidgets.HBox, children=[self._box, slider])

    def update(self, row: Row, *, is_refused: bool) -> None:
        self._box.value = row.text
        self._box.placeholder = row.hint
        set_class(self._box, "ic-refused", is_refused)
        if self._slider:
            _choose(self._slider, row.options, row.position)


class _List(_Control):
    def _build(self, row: Row, make: Maker) -> None:
        listed = {"options": tuple(row.options), "index": row.options.index(row.text)}
        self.widget = self._sending(make(ipywidgets.Dropdown, **_labelled(row), **listed))

    def update(self, row: Row, *, is_refused: bool) -> None:
        _choose(self.widget, row.options, row.options.index(row.text))


def _choose(selection: Widget, options: Sequence[str], position: int) -> None:
    if selection.options == tuple(options):
        selection.index = position
        return
    with selection.hold_sync():
        selection.options = tuple(options)
        selection.index = position
    selection.send_state("index")  # which the page resets with the options, even if it is the same


class _Tick(_Control):
    def _build(self, row: Row, make: Maker) -> None:
        self.widget = self._sending(make(ipywidgets.Checkbox, **_labelled(row), indent=False))

    def update(self, row: Row, *, is_refused: bool) -> None:
        self.widget.value = row.text == "yes"


class _Button(_Control):
    def _build(self, row: Row, make: Maker) -> None:
        self.widget = make.button(row.label, functools.partial(self._enter, True))


class _Note(_Control):
    def _build(self, row: Row, make: Maker) -> None:
        self.widget = make(ipywidgets.HTML, "ic-note")

    def update(self, row: Row, *, is_refused: bool) -> None:
        self.widget.value = html.escape(row.text)


class _Files(_Control):
    def _build(self, row: Row, make: Maker) -> None:
        def box(kind: type, action: str, how: str, hint: str) -> Widget:
            words = {"description": f"{row.label}, {how}", "placeholder": hint}
            return self._sending(make(kind, **words, continuous_update=False), action)

        label = make(ipywidgets.HTML, "ic-label", value=glossary.linked(row.label))
        upload = Upload(
            self._enter, label=row.label, limit=row.limit, multiple=row.multiple, layout=make.shown
        )
        self._paste = box(ipywidgets.Textarea, "paste", "pasted", row.hint)
        path_hint = "or a path, such as logs/*.log" if row.multiple else "or a path"
        self._path = box(ipywidgets.Text, "path", "by path", path_hint)
        make.show(self._path, row.takes_paths)
        self._list = Removables(make, lambda position: self._enter({"remove": position}))
        head = make(ipywidgets.HBox, children=[label, upload])
        parts = [head, self._paste, self._path, self._list.widget]
        self.widget = make(ipywidgets.VBox, "ic-file-row", children=parts)

    def update(self, row: Row, *, is_refused: bool) -> None:
        self._list.update(row.files)
        set_class(self.widget, "ic-refused", is_refused)
        if not is_refused:
            self._paste.value = row.text
            self._path.value = ""


_CONTROLS: dict[str, type[_Control]] = {
    "text": _Text,
    "choice": _List,
    "tick": _Tick,
    "files": _Files,
    "button": _Button,
    "note": _Note,
}


class Controls:
    """A widget for each row of a form, with some folded. `enter` gets a row's key and an entry.

    The sliders of one that `is_slow` act when they are let go.
    """

    def __init__(self, make: Maker, enter: Callable[[str, Any], None], *, is_slow: bool) -> None:
        self.make = make
        self.is_slow = is_slow
        self.by_key: dict[str, _Control] = {}
        self._enter = enter
        self._built: dict[tuple[object, ...], _Control] = {}
        self._is_updating = False
        self.front = make(ipywidgets.VBox, "ic-rows", "ic-front")
        self._folded = make(ipywidgets.VBox, "ic-rows")
        self.more = make(ipywidgets.Accordion, children=[self._folded], titles=["More settings"])

    def entered(self, key: str, entry: object) -> None:
        """Pass on a widget's new value, unless `update` set it."""
        if not self._is_updating and key in self.by_key:
            self._enter(key, entry)

    def update(self, form: Form) -> None:
        """Show the form as it stands."""
        rows = form.rows()
        self._is_updating = True
        try:
            self.by_key = {}
            for key, row in rows:
                self.by_key[key] = self._control_for(key, row)
                self.by_key[key].update(row, is_refused=key in form.refusals)
        finally:
            self._is_updating = False
        for box, is_folded in ((self.front, False), (self._folded, True)):
            self._arrange(
                box, [self.by_key[key].widget for key, row in rows if row.more == is_folded]
            )
        self.make.show(self.more, any(row.more for _, row in rows))
        if any(row.more and key in form.refusals for key, row in rows):
            self.more.selected_index = 0

    def _control_for(self, key: str, row: Row) -> _Control:
        """The widgets for a row. They are reused while its field, type and label stay the same."""
        field = key.partition(":")[0]
        identity = (field, row.type, row.label or row.part, row.more, bool(row.options))
        if self._built.get(identity) in self.by_key.values():  # two rows read the same
            identity = (key, *identity[1:])
        if identity not in self._built:
            self._built[identity] = _CONTROLS[row.type](row, self)
        self._built[identity].key = key
        return self._built[identity]

    def _arrange(self, box: Widget, wanted: Sequence[Widget]) -> None:
        """Show the wanted rows. The others are hidden, since removing one redraws the whole box."""
        children = [each for each in box.children if each in wanted]
        if children != wanted:
            box.children = [*wanted, *(each for each in box.children if each not in wanted)]
        for each in box.children:
            self.make.show(each, each in wanted)
