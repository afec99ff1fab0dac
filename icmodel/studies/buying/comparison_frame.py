"""The frame of a comparison: a row for each candidate, with the columns of its kind of job."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from icmodel.core import tables
from icmodel.core.display import show
from icmodel.formats import spreadsheet
from icmodel.hardware.cluster import layout
from icmodel.studies.buying.option import Option, costs_by_name, days_by_name
from icmodel.studies.buying.serving_option import ServingOption
from icmodel.studies.buying.training_option import TrainingOption
from icmodel.training.plan import Plan

PLAN_COLUMNS = tuple(Plan.__dataclass_fields__)
_MONEY_COLUMNS: dict[str, Any] = {"capital_cost": float, "network_cost": float, "power": float}
_TRAINING_COLUMNS: dict[str, Any] = {
    "name": str,
    "step_time": float,
    "acceleration_ratio": float,
    "days": float,
    "days_low": float,
    "days_high": float,
    **_MONEY_COLUMNS,
    "run_cost": float,
    "pareto": bool,
    "plan": str,
    "caveats": list[str],
    **dict.fromkeys(PLAN_COLUMNS),
}
_SERVING_COLUMNS: dict[str, Any] = {
    "name": str,
    "tokens_per_second": float,
    "tokens_per_second_per_gpu": float,
    "time_per_token": float,
    "time_to_first_token": float,
    **_MONEY_COLUMNS,
    "cost_per_million_tokens": float,
    "pareto": bool,
    "deployment": str,
    "caveats": list[str],
}


# What a candidate that cannot do the job shows, so that sorting puts it last.
_NEVER = dict.fromkeys(("step_time", "days", "days_low", "days_high", "run_cost"), math.inf)
_NEVER |= dict.fromkeys(("time_per_token", "time_to_first_token"), math.inf)
_NEVER |= {"cost_per_million_tokens": math.inf, "acceleration_ratio": 0.0}
_NEVER |= {"tokens_per_second": 0.0, "tokens_per_second_per_gpu": 0.0}


def as_frame(options: Sequence[Option]) -> pl.DataFrame:
    """The frame that `compare` returns, which sorts and writes as it is."""
    table = as_table(options)
    runs = pl.Series([option.days is not None for option in options])
    return table.with_columns(
        *(
            pl.when(runs).then(pl.col(name)).otherwise(never).alias(name)
            for name, never in _NEVER.items()
            if name in table.columns
        ),
        name=pl.Series([spreadsheet.as_text(option.name) for option in options]),
        caveats=pl.Series([spreadsheet.as_text("\n".join(each)) for each in table["caveats"]]),
    )


def as_table(options: Sequence[Option]) -> pl.DataFrame:
    """A row for each option, with its name as given, and null where the job cannot run."""
    front = _pareto_front(days_by_name(options), costs_by_name(options))
    rows = [
        {
            "name": option.name,
            "capital_cost": option.capital_cost,
            "network_cost": option.network_cost,
            "power": option.power,
            "pareto": option.name in front,
            "caveats": [*_ties(option, options), *option.caveats],
            **_job_cells(option),
        }
        for option in options
    ]
    columns = _TRAINING_COLUMNS
    if isinstance(options[0], ServingOption):
        of_search = {name: None for row in rows for name in row if name not in _SERVING_COLUMNS}
        columns = _SERVING_COLUMNS | of_search
    return pl.DataFrame(rows, schema=columns, infer_schema_length=None)


def _job_cells(option: Option) -> dict[str, Any]:
    """None if the job cannot run on the option."""
    if isinstance(option, ServingOption) and option.found is not None:
        own = {"cost_per_million_tokens": option.run_cost, "deployment": option.setup}
        return option.found.row(0, named=True) | own
    if isinstance(option, TrainingOption) and option.step and option.run:
        days_low, days_high = option.run.days_range
        return {
            "step_time": option.step.time,
            "acceleration_ratio": option.step.acceleration_ratio,
            "days": option.days,
            "days_low": days_low,
            "days_high": days_high,
            "run_cost": option.run_cost,
            "plan": option.setup,
            **{name: getattr(option.step.plan, name) for name in PLAN_COLUMNS},
        }
    return {}


def _ties(option: Option, options: Sequence[Option]) -> list[str]:
    """A caveat on the others whose time is within the model's error on sources left out.

    On the same GPU most of that error is common to both, and cancels.
    """
    if option.days is None:
        return []
    regime = "inference" if isinstance(option, ServingOption) else "training"
    error = tables.rows("fitted/ranges")[regime]["mean_error"]
    gpu = layout(option.cluster).node.accelerator
    tied = [
        other.name
        for other in options
        if other.days is not None
        and layout(other.cluster).node.accelerator != gpu
        and max(other.days, option.days) < min(other.days, option.days) * (1 + error)
    ]
    within = f"Its time is within the model's error ({show(error, 'share')})"
    return [f"{within} of: {', '.join(tied)}."] if tied else []


class _Outcome(NamedTuple):
    """The two figures on which options are ranked."""

    days: float
    cost: float

    def beats(self, other: "_Outcome") -> bool:
        return self != other and self.days <= other.days and self.cost <= other.cost


def _pareto_front(days: Mapping[str, float], costs: Mapping[str, float]) -> set[str]:
    """The priced options that no other beats."""
    outcomes = {name: _Outcome(days[name], cost) for name, cost in costs.items()}
    return {
        name
        for name, outcome in outcomes.items()
        if not any(other.beats(outcome) for other in outcomes.values())
    }
