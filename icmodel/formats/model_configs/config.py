"""One model's settings, checked as they are asked for and filled in from its family's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from icmodel.core import units
from icmodel.core.errors import InputError, flag, shown

Fields = dict[str, Any]  # keywords of `Transformer`

_T = TypeVar("_T")

_MOST_LAYERS = 10_000
# The key that readers ask for, and the others under which files of any family give the same.
_SYNONYMS = {
    "num_hidden_layers": ("n_layer",),
    "hidden_size": ("n_embd",),
    "num_attention_heads": ("n_head",),
    "intermediate_size": ("n_inner",),
    "head_dim": ("attention_head_dim",),
    "num_local_experts": ("n_routed_experts", "num_experts"),
    "num_experts_per_tok": ("num_experts_per_token", "experts_per_token", "top_k_experts"),
    "n_shared_experts": ("num_shared_experts",),
    "n_group": ("num_expert_group",),
    "num_nextn_predict_layers": ("num_mtp_layers", "mtp_num_hidden_layers"),
}


@dataclass(frozen=True)
class Config:
    """A model's settings, which records the keys that were read and the defaults taken.

    An omitted key takes its default, but a null does not: it means "none", as in `transformers`.
    """

    model_type: str
    settings: Mapping[str, Any]
    defaults: Mapping[str, Any]
    synonyms: Mapping[str, tuple[str, ...]]  # the family's own
    _read: set[str] = field(default_factory=set, init=False)
    assumed: dict[str, int] = field(default_factory=dict, init=False)  # counts that are defaults

    def get(self, key: str) -> Any:
        """The unchecked value under this key or a synonym, or else its default, or None."""
        stated = self._stated(key)
        if not stated:
            return self.defaults.get(key)
        values = {name: value for name, value in stated.items() if value is not None}
        first = next(iter(values.values()), None)
        if len(values) > 1 and any(value != first for value in values.values()):
            both = " but ".join(f"{name}={shown(value)}" for name, value in values.items())
            raise InputError(
                f"The config.json says {both}. They mean the same: keep one.", "keys-disagree"
            )
        return first

    def optional(self, key: str) -> int | None:
        """A count, or None where it is null or zero, or is omitted and has no default."""
        value = self.get(key)
        if value is None:
            return None
        stated = self._stated(key)
        count = units.count(value, next(iter(stated), key), least=0)
        if not stated:
            self.assumed[key] = count
        return count or None

    def required(self, key: str) -> int:
        """A count that the model cannot do without."""
        count = self.optional(key)
        if count is None:
            names = " or ".join(self._stated(key)) or key
            raise InputError(
                f"The config.json of this {self.model_type} model lacks {names}. "
                "Give the whole file, or add it as a whole number of at least 1.",
                "incomplete",
            )
        return count

    def switch(self, key: str) -> bool:
        """A setting that is true or false."""
        value = self.get(key)
        return value is not None and flag(value, key)

    @property
    def layers(self) -> int:
        """The number of decoder layers."""
        key = "num_hidden_layers"
        return units.count(self.required(key), key, most=_MOST_LAYERS)

    def each_layer(self, key: str, meanings: Mapping[Any, _T]) -> list[_T] | None:
        """What a list with an entry for each layer, or a text with a letter for each, means."""
        entries = self.get(key)
        if entries in (None, [], ""):
            return None
        if not isinstance(entries, list | str):
            raise InputError(
                f"{key} must be a list of the layers, not {shown(entries)}.", "wrong-type"
            )
        if len(entries) > _MOST_LAYERS:
            raise InputError(f"{key} must list at most {_MOST_LAYERS:,} layers.", "too-large")
        for entry in entries:
            if not isinstance(entry, str | int) or entry not in meanings:
                raise InputError(
                    f"{key} has {shown(entry)}, a kind of layer that icmodel cannot represent in "
                    f"a {self.model_type} model. It reads {', '.join(map(repr, meanings))}."
                )
        states_layers = self.get("num_hidden_layers") is not None
        if states_layers and len(entries) != self.layers:
            raise InputError(
                f"{key} lists {len(entries):,} layers, but num_hidden_layers is {self.layers:,}. "
                "Make them agree.",
                "layer-count-differs",
            )
        return [meanings[entry] for entry in entries]

    def layer_numbers(self, key: str, *, first: int = 0) -> set[int] | None:
        """The layers, counted from 0, in a list that counts them from `first`."""
        numbers = self.get(key)
        if numbers is None:
            return None
        known = range(first, first + self.layers)
        is_valid = isinstance(numbers, list) and all(
            type(number) is int and number in known for number in numbers
        )
        if not is_valid:
            raise InputError(
                f"{key} must list layers from {known[0]} to {known[-1]}, not {shown(numbers)}.",
                "out-of-range",
            )
        return {number - first for number in numbers}

    def skip(self, *keys: str) -> None:
        """Count these keys as read: they say nothing further about this model's shape."""
        for key in keys:
            self._stated(key)

    def unread(self) -> dict[str, Any]:
        """The settings that nothing asked for."""
        return {key: value for key, value in self.settings.items() if key not in self._read}

    def _stated(self, key: str) -> dict[str, Any]:
        names = (key, *_SYNONYMS.get(key, ()), *self.synonyms.get(key, ()))
        self._read.update(names)
        return {name: self.settings[name] for name in names if name in self.settings}


def refusal(model_type: str, cause: str) -> InputError:
    """The error for a model that the blocks cannot describe."""
    return InputError(
        f"icmodel cannot represent this {shown(model_type)} model: {cause}. "
        "Describe the nearest decoder with Transformer(...).",
        "not-modelled",
    )
