"""The fitted constants and error ranges in `data/fitted/`."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from icmodel.core import tables
from icmodel.core.types import Values

SHARED = "any"  # the scope of a constant that no generation or stack overrides


@dataclass(frozen=True, eq=False)
class Constants:
    """Values by name and scope. While fitting they are columns, one row per trial."""

    values: Mapping[tuple[str, str], Values]

    def __call__(self, name: str, *scopes: str) -> Values:
        """The value for the first of `scopes` that has its own, else the shared one."""
        for scope in scopes:
            if (name, scope) in self.values:
                return self.values[name, scope]
        return self.values[name, SHARED]


@functools.cache
def fitted(model: str) -> Constants:
    """The constants of one model, such as "collectives" or "training"."""
    rows = tables.read(f"fitted/{model}").select("name", "scope", "value").iter_rows()
    return Constants({(name, scope): value for name, scope, value in rows})


@functools.cache
def left_out_fits(model: str) -> Constants:
    """A model's constants as arrays, with an item for each source that was left out of the fit."""
    table = tables.read(f"fitted/{model}_left_out")
    keys = table.select("name", "scope").rows()
    return Constants(dict(zip(keys, table.drop("name", "scope").to_numpy(), strict=True)))


def error_range(regime: str) -> tuple[float, float]:
    """The ends of the 80% range of measured over predicted time, from left-out sources."""
    row = tables.rows("fitted/ranges")[regime]
    return min(row["low"], 1.0), max(row["high"], 1.0)


def model_error(regime: str) -> float:
    """The mean error in time in a regime, such as "training", on sources left out of the fit."""
    return float(tables.rows("fitted/ranges")[regime]["mean_error"])
