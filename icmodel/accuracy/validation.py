"""How the models compare with the published measurements."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from icmodel.accuracy import (
    distance,
    fabric_effects,
    link_pairs,
    measurements,
    observations,
    scaling,
    serving,
)
from icmodel.accuracy.dispatch import dispatch_runs
from icmodel.accuracy.kinds import kind_rows
from icmodel.accuracy.measurements import Row, Run, Series, left_out_error, mean_error
from icmodel.accuracy.observations import Observation
from icmodel.clusters.cluster import describe
from icmodel.collectives.predict import LARGE_SIZE
from icmodel.core import tables
from icmodel.core.constants import Constants, fitted
from icmodel.core.errors import choice
from icmodel.core.types import Values
from icmodel.training.step import training_step

if TYPE_CHECKING:
    import polars as pl

_PEER_COLUMNS = {"calculon": "calculon_error", "llm-analysis": "llm_analysis_error"}
_SERIES_ERRORS = ("error", "large_error", "left_out_error", "left_out_large_error")
_FEWEST_PLANS = 10  # in a group whose ranking is judged


@dataclass(frozen=True, kw_only=True)
class _Measure:
    """A row of the summary: the mean by `source` of a column, over some rows of a topic."""

    topic: str
    source: str = "family"
    column: str = "error"
    only: Mapping[str, object] = field(default_factory=dict)

    def mean(self, rows: list[Row], prefix: str = "") -> float | None:
        """The measure over its topic's rows, from the column whose name has this prefix."""
        covered = [row for row in rows if self.only.items() <= row.items()]
        return _mean(covered, prefix + self.column, by=self.source)


_HEALTHY = {"health": "healthy"}
_MEASURES = {
    "Collectives, all sizes": _Measure(topic="collectives", source="origin", only=_HEALTHY),
    "Collectives, 256 MiB and above": _Measure(
        topic="collectives", source="origin", column="large_error", only=_HEALTHY
    ),
    "All-reduce, 256 MiB and above": _Measure(
        topic="collectives",
        source="origin",
        column="large_error",
        only=_HEALTHY | {"collective": "all_reduce"},
    ),
    "Data-parallel step, from one GPU's": _Measure(topic="scaling", only={"baseline_gpus": 1}),
    "Measured step, on more GPUs": _Measure(topic="what_if", only={"change": "more GPUs"}),
    "Measured step, on another network": _Measure(
        topic="what_if", only={"change": "another network"}
    ),
    "All-reduce over distance": _Measure(topic="distance", only={"collective": "all_reduce"}),
    "Training step": _Measure(topic="training"),
    "Training step, dense models": _Measure(topic="training", only={"kind": "dense"}),
    "Training step, mixtures of experts": _Measure(topic="training", only={"kind": "experts"}),
    "Training step, fine-tunes": _Measure(topic="training", only={"kind": "fine-tune"}),
    "Training step, Megatron 2022": _Measure(topic="training", only={"family": "megatron-2022"}),
    "Layer forward and backward": _Measure(topic="layers"),
    "Expert dispatch and combine": _Measure(topic="dispatch"),
    "Inference time per token": _Measure(topic="inference"),
    "Serving time per token": _Measure(topic="serving"),
    "Serving time to first token": _Measure(topic="first_token"),
    "Serving throughput at saturation": _Measure(topic="saturation"),
}


def validation(topic: str = "summary") -> "pl.DataFrame":
    """The models against the published measurements.

    An error is the mean of ``abs(predicted / measured - 1)``. A left-out error comes from
    constants that were fitted without that origin or publisher, and is null for what no fit
    has used.

    Parameters
    ----------
    topic : str, default "summary"
        What the rows are:

        - "summary": the mean errors, in which every origin or family weighs the same;
        - "collectives": the series, with their errors at all sizes and from 256 MiB;
        - "hardware": the same errors for each node and network, over its healthy series;
        - "kinds": by kind of hardware, the left-out error of collectives (from 256 MiB, and at all
          sizes), of a training step and of the time per token, each with its number of sources;
        - "coverage": for collectives on PCIe, in one domain and over a network, for training steps
          and for serving, the share of all points, and the mean origin's, inside the 80% range that
          was made without their origin;
        - "scaling": data-parallel runs, each predicted from its step on one GPU or one node;
        - "what_if": those runs as predicted from another of the same job by `Job.on`, with the
          faster one's `gain`, the `predicted_gain` and their difference;
        - "distance": collectives over TCP with long delays; "sites": training across sites, as its
          speed against one site;
        - "training", "layers" or "dispatch": the runs, measured and predicted;
        - "inference" and "serving": the same for the time per token, of Llama 3 inside a node and
          of serving engines; "first_token" for the time to it; and "saturation" for tokens per
          second where more requests were sent than could run;
        - "ranking": groups of plans, how much slower than the best ran the predicted best and the
          fastest of the predicted best three, and the median of measured over predicted time;
        - "link_pairs": the slow-down of one job on a slower link, measured and predicted, also
          `from_step` on the slower link where a `Job` can describe it;
        - "fabric_effects": the bandwidth with B over that with A, where A and B differ in SHARP,
          routing, queue pairs, placement or the like, measured and predicted.

    Returns
    -------
    polars.DataFrame
        Times are in seconds, and errors are shares: 0.1 is 10%.

    Examples
    --------
    >>> pair = ic.validation("link_pairs").filter(pair="horovod-VGG-16-16").row(0, named=True)
    >>> pair["slow_link"], round(pair["measured"], 2)  # 1787.4 against 1308.7 images a second
    ('TCP 25G', 1.37)
    """
    import polars as pl

    return pl.DataFrame(topic_rows(choice(topic, _TOPICS, "topic")), infer_schema_length=None)


@functools.cache
def topic_rows(topic: str) -> list[Row]:
    """The rows of a topic, shared between callers: do not change them in place."""
    return _TOPICS[topic]()


def summary(rows_of_topic: Callable[[str], list[Row]]) -> list[Row]:
    """Each measure's mean error, fitted and left out, over the rows given for its topic."""
    means = []
    for name, measure in _MEASURES.items():
        rows = rows_of_topic(measure.topic)
        error, left_out = measure.mean(rows), measure.mean(rows, prefix="left_out_")
        means.append({"measure": name, "error": error, "left_out_error": left_out})
    return means


def mean_error_of(name: str) -> float | None:
    """The error of one row of the summary, with the fitted constants."""
    measure = _MEASURES[name]
    return measure.mean(topic_rows(measure.topic))


def _mean(rows: list[Row], column: str, *, by: str) -> float | None:
    """The mean by source of a column, without its blanks; None if all are."""
    errors = [(row[by], row[column]) for row in rows if row[column] is not None]
    return measurements.mean_by_source(errors) if errors else None


def _series_row(series: Series) -> Row:
    predicted: Values = series.predicted().time
    cluster = series.cluster
    is_large = series.sizes >= LARGE_SIZE
    return {
        "series": series.name,
        "origin": series.origin,
        "collective": series.collective,
        "cluster": describe(series.cluster),
        "health": series.health,
        "error": mean_error(predicted, series.times),
        "large_error": mean_error(predicted[is_large], series.times[is_large]),
        "left_out_error": left_out_error(series.name),
        "left_out_large_error": left_out_error(series.name, "large_error"),
        "source": series.source,
        "node": cluster.server.id,
        "gpus": series.cluster.gpus,
        "network": cluster.link.id if cluster.link and cluster.domains > 1 else None,
    }


def _hardware_rows() -> list[Row]:
    """The mean errors of the healthy series of each node and network."""
    groups = defaultdict(list)
    for row in topic_rows("collectives"):
        if row["health"] == "healthy":
            groups[row["node"], row["network"]].append(row)
    return [
        {
            "node": node,
            "network": network,
            "series": len(rows),
            "origins": len({row["origin"] for row in rows}),
            "most_gpus": max(row["gpus"] for row in rows),
            **mean_errors(rows),
        }
        for (node, network), rows in sorted(groups.items(), key=lambda group: str(group[0]))
    ]


def mean_errors(series_rows: list[Row]) -> dict[str, float | None]:
    """Each error of some collective series, as a mean by origin; None where none has it."""
    return {column: _mean(series_rows, column, by="origin") for column in _SERIES_ERRORS}


def _run_row(name: str, family: str, *, measured: float, predicted: float) -> Row:
    """The cells that every kind of timed run has."""
    return {
        "run": name,
        "family": family,
        "measured": measured,
        "predicted": predicted,
        "error": mean_error(predicted, measured),
        "left_out_error": left_out_error(name),
    }


def _kind_of(run: Run) -> str:
    """Whether a run is a fine-tune, or pre-trains a dense model or a mixture of experts."""
    if run.plan.finetune:
        return "fine-tune"
    return "experts" if run.model.experts > 1 else "dense"


def _training_rows() -> list[Row]:
    """Each published run, with the errors of the other tools that can express it."""
    peer_times = {
        (row["run"], row["peer"]): row["predicted_step_s"]
        for row in tables.read("measurements/peer_predictions").iter_rows(named=True)
    }
    rows = []
    for run in measurements.training_runs():
        step = training_step(run.model, run.cluster, run.plan)
        row = _run_row(run.name, run.family, measured=run.time, predicted=step.time)
        row["fits"] = step.fits
        for peer, column in _PEER_COLUMNS.items():
            peer_time = peer_times.get((run.name, peer))
            row[column] = None if peer_time is None else mean_error(peer_time, run.time)
        row["source"] = run.source
        row["publisher"] = run.publisher
        row["kind"] = _kind_of(run)
        row["set"] = tables.rows("measurements/training_runs")[run.name]["set"]
        rows.append(row)
    return rows


def _observed_rows(observed: Iterable[Observation], constants: Constants) -> list[Row]:
    """A row for each observation of a single time."""
    return [
        _run_row(
            each.name,
            each.source,
            measured=each.measured.item(),
            predicted=float(each.predict(constants)),
        )
        for each in observed
    ]


def _dispatch_rows() -> list[Row]:
    """Each published dispatch or combine."""
    rows = _observed_rows(observations.dispatch(), fitted("dispatch"))
    return [
        row
        | {
            "library": run.library,
            "mode": run.mode,
            "cluster": describe(run.rates.cluster),
            "source": run.source,
        }
        for row, run in zip(rows, dispatch_runs(), strict=True)
    ]


class _StepTimes(NamedTuple):
    """The seconds of one plan. They sort by the prediction."""

    predicted: float
    measured: float


def _regrets(runs: list[Run]) -> Row:
    """How much slower the plans that are predicted to be best ran than the one that was."""
    plans = sorted(
        _StepTimes(training_step(run.model, run.cluster, run.plan).time, run.time) for run in runs
    )
    best = min(plan.measured for plan in plans)
    return {
        "regret": plans[0].measured / best - 1,
        "regret_of_three": min(plan.measured for plan in plans[:3]) / best - 1,
        "slowdown": statistics.median(plan.measured / plan.predicted for plan in plans),
    }


def _ranking_rows() -> list[Row]:
    groups = defaultdict(list)
    for run in measurements.sweep_runs():
        groups[run.family].append(run)
    return [
        {"group": name, "plans": len(runs), **_regrets(runs)}
        for name, runs in groups.items()
        if len(runs) >= _FEWEST_PLANS
    ]


_TOPICS: dict[str, Callable[[], list[Row]]] = {
    "summary": lambda: summary(topic_rows),
    "collectives": lambda: [_series_row(series) for series in measurements.collective_series()],
    "hardware": _hardware_rows,
    "kinds": kind_rows,
    "coverage": lambda: list(tables.read("fitted/coverage").iter_rows(named=True)),
    "scaling": scaling.run_rows,
    "what_if": scaling.what_if_rows,
    "distance": distance.collective_rows,
    "sites": distance.training_rows,
    "training": _training_rows,
    "layers": lambda: _observed_rows(observations.layers(), fitted("training")),
    "dispatch": _dispatch_rows,
    "inference": serving.single_node_rows,
    "serving": serving.token_rows,
    "first_token": serving.first_token_rows,
    "saturation": serving.saturated_rows,
    "ranking": _ranking_rows,
    "link_pairs": lambda: list(link_pairs.slowdowns()),
    "fabric_effects": lambda: list(fabric_effects.effects()),
}
