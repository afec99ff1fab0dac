"""The ranges that hold 80% of the measurements, around predictions made without their source."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icmodel.accuracy import measurements
from icmodel.accuracy.measurements import Row, Series
from icmodel.accuracy.scaling import ScalingRun, scaling_runs
from icmodel.accuracy.serving import closed_loop_runs, figure_name
from icmodel.collectives.evidence import REACHES, REGIMES, at_sizes, reach_of
from icmodel.collectives.predict import LARGE_SIZE
from icmodel.collectives.rates import tuned_rates
from icmodel.collectives.tuning import tuning_of
from icmodel.core.types import Values
from icmodel.core.units import MIB

_REGIME_BOUNDARIES = (MIB, LARGE_SIZE)  # bytes, between the sizes of `REGIMES`
_SHARE_HELD = 0.8
_MOST_HELD = 0.95


class _Sample(NamedTuple):
    """Measured over predicted times, of one series or run."""

    source: str
    ratios: Values


def collective_ranges(left_out: Mapping[str, Values]) -> list[Row]:
    """A range for each class of size: on PCIe, in one domain and on several."""
    return [
        row
        for reach, chosen in _series_by_reach().items()
        for row in _ranges_of(reach, chosen, left_out)
    ]


def coverage(left_out: Mapping[str, Values]) -> list[Row]:
    """For each reach, the share of points inside a range that was made without their origin.

    Nothing is widened for thin evidence here, so a result's own range holds at least as many.
    """
    rows = []
    for reach, chosen in _series_by_reach().items():
        ranges_without = {
            origin: _ranges_of(reach, [each for each in chosen if each.origin != origin], left_out)
            for origin in {series.origin for series in chosen}
        }
        inside = []
        for series in chosen:
            ranges = ranges_without[series.origin]
            low = at_sizes([min(row["low"], 1) for row in ranges], series.sizes)
            high = at_sizes([max(row["high"], 1) for row in ranges], series.sizes)
            ratios = series.times / left_out[series.name]
            inside.append((series.origin, (low <= ratios) & (ratios <= high)))
        rows.append(_coverage_row(reach, inside))
    return rows


def _coverage_row(reach: str, inside: Sequence[tuple[str, Values]]) -> Row:
    """A row of `coverage.csv`, from whether each point of each origin is inside."""
    return {
        "reach": reach,
        "origins": len({origin for origin, _ in inside}),
        "points": sum(len(points) for _, points in inside),
        "share": np.concatenate([points for _, points in inside]).mean(),
        "mean_origin_share": measurements.mean_by_source(
            (origin, points.mean()) for origin, points in inside
        ),
    }


def _series_by_reach() -> dict[str, list[Series]]:
    found: dict[str, list[Series]] = {reach: [] for reach in REACHES}
    for series in measurements.healthy_series():
        rates = tuned_rates(series.cluster, tuning_of(series.settings))
        found[str(reach_of(rates))].append(series)
    return found


def _ranges_of(reach: str, chosen: Sequence[Series], left_out: Mapping[str, Values]) -> list[Row]:
    def sample(series: Series, regime_index: int) -> _Sample:
        is_in_regime = np.digitize(series.sizes, _REGIME_BOUNDARIES) == regime_index
        ratios = series.times / left_out[series.name]
        return _Sample(series.origin, ratios[is_in_regime])

    return [
        _range(f"{reach} {regime}", [sample(series, index) for series in chosen])
        for index, regime in enumerate(REGIMES)
    ]


def run_ranges(left_out: Mapping[str, Mapping[str, Values]]) -> list[Row]:
    """The ranges of a training step, of the times of serving, and of a step's overhead."""
    rows = [_range(regime, samples) for regime, samples in _run_samples(left_out).items()]
    return [row | {"mean_error": None} if row["regime"] == "overhead" else row for row in rows]


def run_coverage(left_out: Mapping[str, Mapping[str, Values]]) -> list[Row]:
    """For each of `run_ranges`, the share of runs inside it when made without their source."""
    rows = []
    for regime, samples in _run_samples(left_out).items():
        inside = []
        for source in dict.fromkeys(each.source for each in samples):
            ends = _range(regime, [each for each in samples if each.source != source])
            ratios = np.concatenate([each.ratios for each in samples if each.source == source])
            is_inside = (min(ends["low"], 1) <= ratios) & (ratios <= max(ends["high"], 1))
            inside.append((source, is_inside))
        rows.append(_coverage_row(regime, inside))
    return rows


def _run_samples(left_out: Mapping[str, Mapping[str, Values]]) -> dict[str, list[_Sample]]:
    """The ratios of measured to left-out predicted times, by regime."""

    def of_serving(figure: str) -> list[_Sample]:
        return [
            _Sample(run.family, measured / left_out["inference"][figure_name(run, figure)])
            for run in closed_loop_runs()
            if (measured := getattr(run, figure)) is not None
        ]

    return {
        "training": [
            _Sample(run.publisher, run.time / left_out["training"][run.name])
            for run in measurements.training_runs()
        ],
        "inference": of_serving("time_per_token"),
        "first token": of_serving("time_to_first_token"),
        "overhead": [
            _Sample(run.publisher, _overhead_ratio(run, left_out["scaling"][run.name]))
            for run in scaling_runs()
            if run.baseline_gpus == 1
        ],
    }


def _overhead_ratio(run: ScalingRun, predicted: Values) -> Values:
    """The factor on the predicted overhead that a run needs, beyond its collectives' own range.

    It is negative where a framework hid its communication behind compute.
    """
    communication = run.from_one_gpu.all_reduce
    overhead = predicted - run.baseline_time - communication.time
    likeliest = np.clip(run.time - run.baseline_time - overhead, *communication.interval)
    return (run.time - run.baseline_time - likeliest) / overhead


def _range(regime: str, samples: Sequence[_Sample]) -> Row:
    """A row of `ranges.csv`. Sources weigh the same, and so do the samples of one source."""
    samples = [each for each in samples if len(each.ratios)]
    per_source = Counter(each.source for each in samples)

    def weights_of(sample: _Sample) -> Values:
        points = len(sample.ratios)
        return np.full(points, 1 / points / per_source[sample.source])

    weights = np.concatenate([weights_of(each) for each in samples])
    ratios = np.concatenate([each.ratios for each in samples])
    # The fewer the sources, the likelier that the next lies outside. It counts as half a source,
    # since a source's points lie outside together only in part.
    sources = len(per_source)
    held = min(_SHARE_HELD * (sources + 0.5) / sources, _MOST_HELD)
    ends = [(1 - held) / 2, (1 + held) / 2]
    low, high = np.quantile(ratios, ends, weights=weights, method="inverted_cdf")
    mean_error = np.average(np.abs(1 / np.where(ratios, ratios, 1) - 1), weights=weights)
    return {"regime": regime, "low": low, "high": high, "mean_error": mean_error}
