"""Each measurement beside the function that predicts it from a set of constants."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icmodel.accuracy import measurements
from icmodel.accuracy.dispatch import dispatch_runs
from icmodel.accuracy.distance import distance_runs
from icmodel.accuracy.measurements import OWN_H100, OptimizerRun, Run, Series
from icmodel.accuracy.scaling import ScalingRun, scaling_runs
from icmodel.accuracy.serving import Predictor, ServingRun, all_runs, figure_name, predictors
from icmodel.collectives import kernel
from icmodel.collectives.predict import LARGE_SIZE
from icmodel.collectives.rates import Rates, tuned_rates
from icmodel.collectives.tuning import tuning_of
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.hardware.parts import accelerator
from icmodel.models.device import Device
from icmodel.training.compute import Compute, optimizer_time
from icmodel.training.grid import Grid
from icmodel.training.sync import sync
from icmodel.training.timeline import timeline
from icmodel.training.traffic import traffic

# The weights of a serving run's figures, by its load. First tokens depend on how a benchmark starts
# its users, and the other loads leave more open.
_FIGURES = {
    "closed-loop": {"time_per_token": 1.0, "time_to_first_token": 0.15},
    "saturated": {"tokens_per_second": 0.3},
    "decode-only": {"time_per_token": 0.3},
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation:
    """Measured times and their prediction.

    A `source` is left out whole. Each `family` weighs the same in the fit, and `weights` share out
    an observation's weight within it.
    """

    source: str
    family: str
    name: str
    measured: Values
    weights: Values
    predict: Callable[[Constants], Values]


def collectives() -> list[Observation]:
    """The healthy series."""
    return [_of_series(series) for series in measurements.healthy_series()]


def dispatch() -> list[Observation]:
    """The published dispatches and combines."""
    return [
        _one_time(run.predicted, source=run.origin, name=run.name, time=run.time)
        for run in dispatch_runs()
    ]


def scaling() -> list[Observation]:
    """The published data-parallel steps."""
    return [_of_scaling(run) for run in scaling_runs()]


def distance() -> list[Observation]:
    """The published collectives over long distances. A campaign is left out whole."""
    return [
        _one_time(run.predicted, source=run.campaign, name=run.name, time=run.time)
        for run in distance_runs()
    ]


def layers() -> list[Observation]:
    """The H100's single layers."""
    return [_of_layer(run) for run in measurements.layer_runs()]


def training() -> list[Observation]:
    """The H100's layers and optimizer steps, and the published runs."""
    optimizer_steps = [_of_optimizer(run) for run in measurements.optimizer_runs()]
    training_steps = [_of_step(run) for run in measurements.training_runs()]
    return layers() + optimizer_steps + training_steps


def inference() -> list[Observation]:
    """The published times per token and to the first, and throughputs at saturation."""
    runs = all_runs()
    predictor_of = predictors(runs)
    return [
        _of_figure(run, figure, predictor_of[run.name])
        for run in runs
        for figure in _FIGURES[run.load]
        if getattr(run, figure) is not None
    ]


def _of_series(series: Series) -> Observation:
    """A series, whose large sizes count once among all sizes and once on their own."""
    as_run = tuned_rates(series.cluster, tuning_of(series.settings))

    def predict(constants: Constants) -> Values:
        rates = dataclasses.replace(as_run, constants=constants)
        curves = kernel.curves(rates, series.collective, series.algorithm)
        return kernel.fastest(curves, series.sizes)

    is_large = series.sizes >= LARGE_SIZE
    among_all = 1 / len(series.sizes)
    among_large = np.where(is_large, 1 / max(is_large.sum(), 1), 0)
    return Observation(
        source=series.origin,
        family=series.origin,
        name=series.name,
        measured=series.times,
        weights=among_all + among_large,
        predict=predict,
    )


def _of_scaling(run: ScalingRun) -> Observation:
    def predict(constants: Constants) -> Values:
        return run.from_baseline.change.time(constants=constants)

    return _one_time(predict, source=run.publisher, name=run.name, time=run.time)


def _of_layer(run: Run) -> Observation:
    grid = Grid.of(run.model, run.plan, gpus=run.plan.tp)

    def predict(constants: Constants) -> Values:
        return Compute(_h100(constants), grid).layers()

    return _one_time(predict, source=OWN_H100, family=run.family, name=run.name, time=run.time)


def _of_optimizer(run: OptimizerRun) -> Observation:
    def predict(constants: Constants) -> Values:
        return optimizer_time(_h100(constants), run.weights)

    name = f"AdamW {run.weights}"
    return _one_time(predict, source=OWN_H100, family="h100-adamw", name=name, time=run.time)


def _of_step(run: Run) -> Observation:
    """A training step. Its collectives are timed once, with their stored constants."""
    grid = Grid.of(run.model, run.plan, run.cluster.gpus)
    rates = Rates(run.cluster)
    within_replicas = traffic(rates, grid)
    between_replicas = sync(rates, grid)

    def predict(constants: Constants) -> Values:
        return timeline(rates.cluster, grid, within_replicas, between_replicas, constants).total()

    return _one_time(predict, source=run.publisher, family=run.family, name=run.name, time=run.time)


def _of_figure(run: ServingRun, figure: str, predictor: Predictor) -> Observation:
    return Observation(
        source=run.family,
        family=f"{run.family} {figure}",
        name=figure_name(run, figure),
        measured=np.array([getattr(run, figure)]),
        weights=np.array([_FIGURES[run.load][figure]]),
        predict=lambda constants: predictor(constants)[figure],
    )


def _one_time(
    predict: Callable[[Constants], Values],
    *,
    source: str,
    name: str,
    time: float,
    family: str | None = None,
) -> Observation:
    """An observation of a single measured time."""
    return Observation(
        source=source,
        family=family or source,
        name=name,
        measured=np.array([time]),
        weights=np.ones(1),
        predict=predict,
    )


def _h100(constants: Constants) -> Device:
    """The GPU and software of the single-GPU measurements."""
    return Device(gpu=accelerator("h100-sxm"), constants=constants)
