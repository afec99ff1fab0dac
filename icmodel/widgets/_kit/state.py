"""An explorer's settings, pins and answer, apart from the widgets that show them."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from icmodel.core.errors import InputError
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.fields import Field
from icmodel.widgets._kit.form import Form
from icmodel.widgets._kit.page import Page
from icmodel.widgets._kit.pins import Pin
from icmodel.widgets._kit.view import View

MOST_PINS = 5


class State:
    """The settings, pins and answer of the explorer `name`. The answer is computed on demand."""

    def __init__(
        self,
        name: str,
        view: Callable[..., View],
        fields: Mapping[str, Field],
        keywords: Mapping[str, Any],
    ) -> None:
        self.name = name
        # A field may remember things, such as the user's own parts, so each form gets its own.
        self.form = Form(copy.deepcopy(dict(fields)), keywords)
        self.pins: list[Pin] = []
        self._view_of = view
        self._answer: tuple[View | None, str] | None = None

    @property
    def page(self) -> Page:
        """The answer, or why there is none."""
        if self._answer is None:
            self._answer = self._work_out(self.form)
        return Page(self.name, self.form, *self._answer, self.pins, lambda: self.code)

    @property
    def code(self) -> str:
        """An expression that rebuilds the explorer."""
        return self._code_with(self.pins)

    @property
    def code_to_keep(self) -> str:
        """An expression that rebuilds the explorer without the pins that later cells make."""
        return self._code_with([pin for pin in self.pins if pin.is_kept])

    def _code_with(self, pins: list[Pin]) -> str:
        source = str(call(f"ic.widgets.{self.name}", **self.form.arguments))
        for pin in pins:
            source += call(".pin", **self.form.changes_to(pin.arguments))
        return source

    def set(self, **changes: object) -> None:
        """Take keyword arguments."""
        self.form.set(changes)
        self._answer = None

    def enter(self, key: str, entry: Any) -> None:
        """Take what the user entered in a row."""
        self._answer = None
        self.form.enter(key, entry)

    def follow_loaded_cluster(self) -> bool:
        """Take up the notebook's saved cluster, and say whether any field did."""
        if has_followed := self.form.follow_loaded_cluster():
            self._answer = None
        return has_followed

    def pin(self, **changes: object) -> None:
        """Keep the answer; with keyword arguments, the one that those would give."""
        if len(self.pins) == MOST_PINS:
            raise InputError(f"At most {MOST_PINS} answers can be pinned. Remove one first.")
        if changes:
            form = copy.deepcopy(self.form)
            form.set(changes)
            view, refusal = self._work_out(form)
        else:
            form, view, refusal = self.form, self.page.view, self.page.message
        if view is None:
            raise InputError(f"There is no answer to pin. {refusal}")
        self.pins.append(Pin(view, form.described(), form.arguments))

    def fail(self, error: Exception) -> None:
        """Take the answer away after a fault of icmodel's own."""
        self._answer = (None, f"icmodel failed on these settings: {error!r}")

    def _work_out(self, form: Form) -> tuple[View | None, str]:
        if form.refusals:
            return None, " ".join(refusal.message for refusal in form.refusals.values())
        form.as_answered = {}
        try:
            view = self._view_of(**form.settings)
        except InputError as error:
            return None, error.note
        form.as_answered = dict(view.settled)
        return view, ""
