"""The base of the frozen dataclasses that users pass in."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from icmodel.core.errors import InputError, choice, shown


class Input:
    """Base of the frozen dataclasses that users pass in."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def replace(self, **changes: object) -> Self:
        """A checked copy with some fields changed.

        Parameters
        ----------
        **changes
            New values by field name, in the units that the class takes.

        Returns
        -------
        Self
            The copy. The original stays as it is.

        Examples
        --------
        >>> ic.link("ib-ndr").replace(bandwidth="200 Gb/s").bandwidth
        25000000000.0
        """
        owner = f"{type(self).__name__} field"
        named = {
            choice(name, self.__dataclass_fields__, owner): value for name, value in changes.items()
        }
        return dataclasses.replace(self, **named)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check(
        self, check: Callable[[Any, str], object], *names: str, optional: bool = False
    ) -> None:
        """Replace each named field by `check(value, name)`. Optional fields may stay None."""
        for name in names:
            value = getattr(self, name)
            if value is not None or not optional:
                self._set(name, check(value, name))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in given_fields(self).items())
        return f"{type(self).__name__}({fields})"


def given_fields(value: Input) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    return {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if field.default is dataclasses.MISSING or getattr(value, field.name) != field.default
    }


def cells_of(row: object) -> dict[str, Any]:
    """The cells that are not empty, of a mapping or of a frame of one row."""
    import polars as pl

    if isinstance(row, pl.DataFrame):
        if row.height != 1:
            raise InputError(
                f"row: this frame has {row.height:,} rows. Give one, such as frame[0]."
            )
        row = row.row(0, named=True)
    if not isinstance(row, Mapping):
        raise InputError(
            f"row needs its column names, which {shown(row)} lacks. Give frame.row(0, named=True)."
        )
    return {name: cell for name, cell in row.items() if cell not in (None, "")}
