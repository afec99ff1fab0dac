"""A control that chooses a model: a listed one, or the user's `config.json`."""

from dataclasses import dataclass, field, replace
from typing import Any

from icmodel.charts.names import name_of
from icmodel.core import tables
from icmodel.core.display import show
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.widgets._kit.fields import Field, Row, Settings, rows_of_parts
from icmodel.widgets._kit.files import File, Files

_FROM_A_FILE = "Your config.json..."
_YOURS = " (yours)"
_CONFIG = Files("config.json", hint="Paste a Hugging Face config.json")


@dataclass(eq=False)
class _Memory:
    own: Transformer | None = None  # the user's, which stays in the list
    before: Transformer | None = None  # the model to return to when the file is removed
    files: tuple[File, ...] = ()
    asks_for_file: bool = False


@dataclass(frozen=True, eq=False)
class Model(Field):
    """A list of models. Its keyword argument is whatever `ic.transformer` takes."""

    label: str = "Model"
    _memory: _Memory = field(default_factory=_Memory, init=False)

    def checked(self, argument: Any) -> Transformer:
        """The model."""
        model = transformer(argument)
        if not _is_listed(model):
            if model.name in tables.rows("transformers"):  # or it would pass for the listed one
                model = model.replace(name=model.name + _YOURS)
            self._memory.own = model
        return model

    def rows(self, value: Transformer, settings: Settings) -> list[Row]:
        """The list; the file's boxes once they are asked for; and the size of the user's model."""
        memory = self._memory
        options = list(dict.fromkeys([*self._options(), _label(value), _FROM_A_FILE]))
        rows = [Row(type="choice", label=self.label, text=_label(value), options=options)]
        if memory.asks_for_file:
            rows += rows_of_parts({"config": _CONFIG}, {"config": memory.files}, settings)
        if memory.asks_for_file or not _is_listed(value):
            rows.append(Row(type="note", label="", part="size", text=_summary(value)))
        return [replace(row, more=self.more) for row in rows]

    def edited(self, value: Transformer, part: str, entry: Any, settings: Settings) -> Transformer:
        """The chosen model, or that of the file."""
        memory = self._memory
        if not part:
            memory.asks_for_file = entry == _FROM_A_FILE
            chosen = self._options().get(entry, memory.own or value)
            if chosen != memory.own:
                memory.files = ()
            return transformer(chosen)
        memory.files = _CONFIG.edited(memory.files, "", entry, settings)
        if _is_listed(value):
            memory.before = value
        if memory.files:
            return self.checked(memory.files[0].content)
        memory.own = None
        return memory.before or transformer(next(iter(tables.rows("transformers"))))

    def argument(self, value: Transformer, settings: Settings) -> object:
        """The id of a listed model."""
        return value.name if _is_listed(value) else value

    def _options(self) -> dict[str, Transformer | str]:
        options: dict[str, Transformer | str] = {
            name_of(key): key for key in tables.rows("transformers")
        }
        if self._memory.own:
            options[_label(self._memory.own)] = self._memory.own
        return options


def _is_listed(model: Transformer) -> bool:
    return model.name in tables.rows("transformers") and model == transformer(model.name)


def _label(model: Transformer) -> str:
    return name_of(model) if _is_listed(model) else model.name.removesuffix(_YOURS) + _YOURS


def _summary(model: Transformer) -> str:
    text = f"Using {_label(model)}: {show(model.parameters)} parameters"
    if model.active_parameters < model.parameters:
        text += f", {show(model.active_parameters)} active"
    text += f", {model.layers} layers"
    if model.quantization:
        quantized = "experts" if model.quantized_experts_only else "weights"
        text += f", {model.quantization} {quantized}"
    return " ".join([f"{text}.", *model.caveats])
