"""The state of an explorer's controls."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from icmodel.core.errors import InputError, choice
from icmodel.widgets._kit.fields import SUCH_AS, Field, Preset, Row
from icmodel.widgets._kit.files import with_refused


class RefusedEntry(NamedTuple):
    """An entry that could not be used. It stays in its box, and no answer is shown beside it."""

    entry: Any
    message: str


class Form:
    """Fields, their values by keyword, and the entries that were refused, by row."""

    def __init__(self, fields: Mapping[str, Field], arguments: Mapping[str, Any]) -> None:
        self.fields = dict(fields)
        self.values: dict[str, Any] = {}
        self.refusals: dict[str, RefusedEntry] = {}
        self.as_answered: dict[str, Any] = {}  # values that the answer used in place of these
        self.notice = ""
        self.set(arguments)

    @property
    def keywords(self) -> dict[str, str]:
        """The name of the field that each keyword belongs to."""
        return {key: name for name, field in self.fields.items() for key in field.keywords(name)}

    def value_of(self, keyword: str) -> Any:
        """A keyword's value, in base units."""
        name = self.keywords[keyword]
        return self.fields[name].value_of(keyword, name, self.values[name], self.settings)

    @property
    def settings(self) -> dict[str, Any]:
        """The values that the view takes, which are all but the presets'."""
        return {name: self.values[name] for name in self.fields if name not in self._presets}

    @property
    def arguments(self) -> dict[str, object]:
        """The keyword arguments that give these settings."""
        settings = self.settings
        found: dict[str, object] = {}
        for name, value in settings.items():
            found |= self.fields[name].arguments(name, value, settings)
        return found

    def changes_to(self, arguments: Mapping[str, object]) -> dict[str, object]:
        """The keywords that `set` needs to reach the state that has these `arguments`."""
        own = self.arguments
        differing = {key for key in own if arguments[key] != own[key]}
        if not differing:
            return {}
        # A preset would fill its fields anew, and one keyword of a field may reset its others.
        differing |= {key for name in self._presets for key in self._filled(name, self.values)}
        for name, field in self.fields.items():
            if differing.intersection(field.keywords(name)):
                differing.update(field.keywords(name))
        return {key: arguments[key] for key in own if key in differing}

    @property
    def labels(self) -> dict[str, str]:
        """The controls' labels by the argument names that the models' messages use."""
        found: dict[str, str] = {}
        for name, field in self.fields.items():
            found |= field.labels(name)
        return found

    @property
    def has_files(self) -> bool:
        """Whether any control holds a file, or refused one."""
        return any(row.files for _, row in self.rows())

    def set(self, arguments: Mapping[str, Any]) -> None:
        """Take keyword arguments. If one is refused, nothing changes."""
        owners = self.keywords
        given = {choice(key, owners, "Keyword"): each for key, each in arguments.items()}
        presets = [name for name in self._presets if given.get(name) is not None]
        values = dict(self.values)
        blanks = []
        for name, field in self.fields.items():
            own = {key: each for key, each in given.items() if owners[key] == name}
            try:
                if own:
                    values[name] = field.taken(name, values.get(name), own)
            except InputError:
                if own != {name: None} or not presets:
                    raise
                blanks.append(name)
        for name in presets:
            filled = self._filled(name, values)
            values |= {key: each for key, each in filled.items() if given.get(key) is None}
        for name in blanks:
            values[name] = self.fields[name].checked(values.get(name))
        self.values = values
        self.as_answered = {}
        self.refusals.clear()
        self.notice = ""
        self._follow_presets([key for key, each in given.items() if each is not None])

    def enter(self, key: str, entry: Any) -> None:
        """Take what the user entered in the row with this key."""
        self.notice = ""
        earlier = {row: each for row, each in self.refusals.items() if row != key}
        self.refusals.clear()
        self._apply(key, entry)
        # A typed entry may suit the new settings, or belong to a row that has gone.
        showing = dict(self.rows())
        for row, refusal in earlier.items():
            if row in showing and showing[row].type == "text" and not self._fills(key, row):
                self._apply(row, refusal.entry)
            elif row in showing and showing[row].type == "files":
                self.refusals[row] = refusal

    def follow_loaded_cluster(self) -> bool:
        """Take up the notebook's saved cluster, and say whether any field did."""
        changed = False
        for name, field in self.fields.items():
            if getattr(field, "loads", False):
                self.values[name] = field.following(self.values[name])  # type: ignore[attr-defined]
                changed = True
        self._settle([])
        return changed

    def rows(self) -> list[tuple[str, Row]]:
        """Every row with its key. A refused entry stands in place of its row's value."""
        found = []
        shown = self.values | self.as_answered
        for name, field in self.fields.items():
            is_refused = any(key.startswith(f"{name}:") for key in self.refusals)
            for row in field.rows(shown[name], shown):
                key = f"{name}:{row.part}"
                if row.type == "note" and is_refused:  # it tells of the value before
                    continue
                if key in self.refusals and row.type == "text":
                    row = dataclasses.replace(row, text=self.refusals[key].entry)
                elif key in self.refusals and row.type == "files":
                    row = with_refused(row, self.refusals[key].entry)
                found.append((key, row))
        return found

    def described(self) -> dict[str, str]:
        """The settings as people read them, by label. They are saved and sent with an answer."""
        found: dict[str, str] = {}
        for key, row in self.rows():
            if row.is_private or key in self.refusals:
                continue
            if_empty = "" if row.hint.startswith(SUCH_AS) else row.hint
            text = ", ".join(row.files) if row.type == "files" else row.text or if_empty
            if row.type == "note":
                found["Note"] = " | ".join(filter(None, [found.get("Note"), text]))
            elif text and row.type != "button" and key.partition(":")[0] not in self._presets:
                found[row.label] = text
        return found

    @property
    def _presets(self) -> list[str]:
        return [name for name, field in self.fields.items() if isinstance(field, Preset)]

    def _filled(self, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
        preset = self.fields[name]
        if not isinstance(preset, Preset) or values[name] is None:
            return {}
        arguments = preset.fill(values[name], values)
        return {key: self.fields[key].checked(each) for key, each in arguments.items()}

    def _fills(self, key: str, row: str) -> bool:
        return row.partition(":")[0] in self._filled(key.partition(":")[0], self.values)

    def _apply(self, key: str, entry: Any) -> None:
        name, _, part = key.partition(":")
        earlier = self.values
        try:
            before = self.as_answered.pop(name, self.values[name])
            value = self.fields[name].edited(before, part, entry, self.values)
            changed = self.values | {name: value}
            self.values = changed | self._filled(name, changed)
            self.notice = self.fields[name].consequences(before, value, part) or self.notice
            self._settle([name])
        except InputError as error:
            self.values = earlier
            self.refusals[key] = RefusedEntry(entry, error.note)

    def _settle(self, entered: Sequence[str]) -> None:
        self._follow_presets(entered)
        for name, field in self.fields.items():
            value = field.settled(self.values[name], self.values)
            if value is not self.values[name]:
                self.values[name] = value
                for row in field.rows(value, self.values)[:1]:  # none, if it is hidden
                    self.notice = f'{row.label} is now "{row.text}": your choice does not apply.'
        self._follow_presets(list(self.fields))

    def _follow_presets(self, entered: Sequence[str]) -> None:
        """Refill each preset's fields, or drop the preset if one was `entered` differently."""
        for name in self._presets:
            try:
                filled = self._filled(name, self.values)
            except InputError:
                self.values[name] = None
                continue
            if any(key in entered and self.values[key] != each for key, each in filled.items()):
                self.values[name] = None
            else:
                self.values |= filled
