"""What the studies share: checks of their lists of inputs, and the frames that they return."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from icmodel.core import units
from icmodel.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl


def one_or_more(values: object, name: str) -> list[Any]:
    """The items of an argument that takes one value or several."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    items = list(values)
    if not items:
        raise InputError(f"{name} is empty. Give at least one.", "empty")
    return items


def whole_numbers(values: object, name: str) -> list[int]:
    """The items of an argument that takes one count or several, each checked."""
    return [units.count(value, name) for value in one_or_more(values, name)]


def frame_of(rows: Sequence[Mapping[str, object]], /, **types: Any) -> "pl.DataFrame":
    """A frame with columns of these Python types. What a row lacks is null; None infers a type."""
    import polars as pl

    return pl.DataFrame(rows, schema=types, infer_schema_length=None)
