"""Fit a cluster to the user's own measurements.

Many sets of factors match a log about equally well, and they disagree widely about a larger job.
So a fit is held to `_Limits`: it moves such a job no more than the log differs from the model.
"""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster, as_cluster, recalibrated, scaled
from icmodel.collectives.predict import all_reduce, collective
from icmodel.collectives.rates import Rates
from icmodel.collectives.tuning import Settings, Tuning
from icmodel.core import files, units
from icmodel.core.constants import fitted
from icmodel.core.display import first_few, show
from icmodel.core.errors import InputError
from icmodel.core.inputs import given_fields
from icmodel.core.units import KIB, MIB
from icmodel.diagnosis import runs
from icmodel.diagnosis.batch import entries_of, judged
from icmodel.diagnosis.expectation import USUAL_BOUNDS
from icmodel.diagnosis.hosts import ranking
from icmodel.diagnosis.machine import Hardware
from icmodel.diagnosis.of_collective import usable_tuning
from icmodel.formats.logs.benchmark import POINT_TO_POINT, Benchmark, FloatArray
from icmodel.hardware.links import family_of
from icmodel.models.transformer import Transformer
from icmodel.training.plan import Plan
from icmodel.training.step import training_step

_REGULARIZATION = 0.01  # towards the uncalibrated model, for factors that the runs leave open
_STRONG_REGULARIZATION = 30 * _REGULARIZATION
_LEAST_EFFECT = 0.05  # on some measured time, for a factor to be fitted
_SLOWER_FILL = 10.0  # the fills of different algorithms are that far apart
_SMALL_ERROR = 0.02  # larger ones count by their size and not its square, so outliers weigh little
_EXCESS_WEIGHT = 1.5  # of exceeding the limits, relative to an error at a measured size
_MARGIN = 0.005  # inside the limits, at which the fit aims
_BISECTIONS = 12  # steps of the search that shrinks a fit until it is inside the limits
_LEAST_BANDWIDTH = 1e-4  # this and the next three are bounds on factors
_LEAST_LAUNCH = 0.25  # one size of job hardly tells a shorter launch from longer steps
_LEAST_NETWORK_CEILING = 1.001  # so that the fit starts inside its bounds
_SLOWEST_COMPUTE = 0.01
_MOST_HOSTS_NAMED = 6
_USERS_FRAME = 4  # counted from the warning, through `_cases` and `calibrate`
_WORST_FIT = 1.0  # median log error

_LARGER_JOB_NODES = 16
_LIMITED_SIZES = 2.0 ** np.arange(10, 35)  # 1 KiB to 16 GiB
_LEEWAY = math.log(1.095)  # so that the sizes in between also move by under 10%
_NEARBY = math.log(4.001)  # of one size over another, with room for rounding
_SHOWS_BANDWIDTH = 16 * MIB
_SLOW_BANDWIDTH = USUAL_BOUNDS.healthy  # of the expected bandwidth, below which a run is slow
_SHOWS_LATENCY = 64 * KIB
_SLOW_LATENCY = 3.0  # times the expected latency, which is beyond the 80% range of healthy runs


class _Difference(NamedTuple):
    """How a run differs from the model: the logarithm of measured over predicted time, by size."""

    sizes: FloatArray
    log_ratios: FloatArray

    @property
    def is_slow(self) -> bool:
        """Whether its bandwidth or its latency is worse than a healthy cluster's."""
        small = self.log_ratios[self.sizes <= _SHOWS_LATENCY]
        if small.size and np.median(small) > math.log(_SLOW_LATENCY):
            return True
        largest = self.sizes.max()
        at_the_top = np.median(self.log_ratios[self.sizes >= largest / 4])
        return bool(largest >= _SHOWS_BANDWIDTH and at_the_top > -math.log(_SLOW_BANDWIDTH))

    def near(self, size: float) -> FloatArray:
        """The log ratios within a factor of four of a size, or else that of the nearest size."""
        distances = np.abs(np.log(np.maximum(self.sizes, 1) / size))
        found: FloatArray = self.log_ratios[distances <= max(distances.min(), _NEARBY)]
        return found


class _Limits(NamedTuple):
    """The least and the most that a larger job's all-reduce may move, as logarithms by size."""

    cluster: Cluster
    times: FloatArray  # before the fit
    least: FloatArray
    most: FloatArray

    def excess(self, factors: Mapping[str, float], *, margin: float = 0.0) -> FloatArray:
        """How far these factors move each size beyond the limits, once narrowed by `margin`."""
        moved = np.log(_all_reduce_times(scaled(self.cluster, **factors)) / self.times)
        beyond: FloatArray = moved - np.clip(moved, self.least + margin, self.most - margin)
        return beyond


class _Case(NamedTuple):
    """A run, on the part of the uncalibrated cluster that it used."""

    collective: str
    cluster: Cluster
    sizes: FloatArray
    times: FloatArray
    tuning: Tuning

    def log_errors(self, factors: Mapping[str, float]) -> FloatArray:
        """The logarithm of predicted over measured time, with these factors."""
        cluster = scaled(self.cluster, **factors)
        prediction = collective(self.collective, self.sizes, cluster, settings=self.tuning)
        errors: FloatArray = np.log(prediction.time / self.times)
        return errors

    def difference(self) -> _Difference:
        """How the run differs from the model before the fit."""
        return _Difference(self.sizes, -self.log_errors({}))

    def with_factors(self, factors: Mapping[str, float]) -> "_Case":
        """A copy of the run on a cluster that has these factors already."""
        return self._replace(cluster=scaled(self.cluster, **factors))


class _Factor(NamedTuple):
    """A field of `Calibration` to fit. The default bounds suit a latency."""

    name: str
    least: float = 0.02
    most: float = 200.0
    slower: float = 2.0  # a value that the runs must be able to tell from 1
    slow_start: float = 2.0  # the first start is 1; this is the second, for slow runs
    other_start: float = 2.0  # the second start for healthy runs, where delays trade off
    regularization: float = _REGULARIZATION


def calibrate(
    benchmarks: Iterable[Benchmark] | Benchmark | files.Source,
    cluster: Cluster,
    *,
    settings: Settings | None = None,
) -> Cluster:
    """The cluster with its `calibration` fitted to measured collectives.

    Only the factors that the runs' sizes and links can show are fitted, and no link is made faster
    than its data rate. Healthy runs move a 16-node all-reduce by at most 10%, or by as much as they
    differ from the model near that size. Slow runs have no such limit, and without a run on one
    node they are put down to the network.

    Parameters
    ----------
    benchmarks : Benchmark, iterable of Benchmark, str, bytes or path
        The runs, or a log of them. They may use fewer or more nodes than the cluster has.
        Point-to-point tests are passed over, and so are the runs on a host that `rank_hosts`
        suspects, with a warning. Runs with several GPUs to a thread count from 256 MiB.
    cluster : Cluster
        The machine that was measured.
    settings : mapping, str or path, optional
        NCCL's variables that the runs had, besides those that their log sets. Their effect is
        left out of the calibration.

    Returns
    -------
    Cluster
        A copy, in whose calibration the fitted factors replace the earlier ones.

    Examples
    --------
    >>> slow = ic.Benchmark("all_reduce", ["1 GiB", "4 GiB"], ["12 ms", "48 ms"])
    >>> tuned = ic.calibrate(slow, ic.Cluster("dgx-h100", nodes=2))
    >>> round(ic.all_reduce("2 GiB", tuned).time, 3)
    0.024
    """
    earlier = given_fields(as_cluster(cluster).factors)
    uncalibrated = cluster.replace(calibration=None)
    cases = _cases(runs.as_benchmarks(benchmarks), uncalibrated, settings)
    unknowns = [
        each for each in _factors_in_play(cases, uncalibrated) if _is_observable(each, cases)
    ]
    names = {unknown.name for unknown in unknowns}
    held = {name: factor for name, factor in earlier.items() if name not in names}
    cases = [case.with_factors(held) for case in cases]
    limits = _limits_for(uncalibrated, [case.difference() for case in cases], held)
    factors = _fit(cases, unknowns, limits) if unknowns else {}
    if np.median(np.abs(_errors(cases, factors))) > _WORST_FIT:
        raise InputError(
            "benchmarks: no calibration comes near these times. "
            "Check their units (seconds) and the cluster."
        )
    return recalibrated(cluster, {name: float(f"{each:.4g}") for name, each in factors.items()})


def _cases(benchmarks: list[Benchmark], cluster: Cluster, settings: Settings | None) -> list[_Case]:
    """The collectives that use a link, each checked to be one that this hardware could have run."""
    collectives = [run for run in benchmarks if run.collective not in POINT_TO_POINT]
    if not collectives:
        raise InputError(
            f"benchmarks: {benchmarks[0].collective} is a point-to-point test, and only "
            "collectives can be calibrated on. Add a run of one, such as all_reduce_perf.",
            "not-a-collective",
        )
    cases = []
    for run in _without_suspect_hosts(collectives, cluster, settings):
        name = runs.collective_of(run)
        part = runs.resized(cluster, run)
        if contradiction := runs.gpu_mismatch(run, part) or runs.too_fast(run, part):
            raise InputError(contradiction)
        sizes = runs.whole_sizes(run, part)
        kept = runs.is_timed_as_a_job(run, sizes)
        if part.gpus > 1 and kept.any():
            tuning, _ = usable_tuning(run, part, settings)
            cases.append(_Case(name, part, sizes[kept], run.times[kept], tuning))
    if not cases:
        raise InputError(
            "benchmarks: runs on one rank say nothing about the interconnect, and those with "
            "several GPUs to a thread nothing below 256 MiB. Add one on several GPUs, with -g 1.",
            "nothing-to-fit",
        )
    return cases


def _without_suspect_hosts(
    benchmarks: list[Benchmark], cluster: Cluster, settings: Settings | None
) -> list[Benchmark]:
    """The runs without a suspect host, which would build its fault into all the others."""
    if len({run.hosts for run in benchmarks}) == 1:
        return benchmarks
    entries = judged(entries_of(benchmarks), Hardware(cluster=cluster), settings)
    suspects = ranking(entries).suspects
    sound = [
        run
        for run, entry in zip(benchmarks, entries, strict=True)
        if set(suspects).isdisjoint(entry.hosts)
    ]
    if not (suspects and sound):
        return benchmarks
    text = f"The runs on suspect hosts are left out: {first_few(suspects, _MOST_HOSTS_NAMED)}."
    warnings.warn(text, stacklevel=_USERS_FRAME)
    return sound


def _factors_in_play(cases: list[_Case], cluster: Cluster) -> list[_Factor]:
    """The factors that bear on the links which these runs used."""
    layouts = [case.cluster for case in cases]
    uses_scale_up = any(each.ranks_per_domain > 1 for each in layouts)
    crosses_network = [each.domains > 1 for each in layouts]
    unknowns = [_Factor("launch_time", least=_LEAST_LAUNCH, slow_start=1)]
    if not all(crosses_network):
        unknowns.append(_Factor("one_domain_fill", slower=_SLOWER_FILL, slow_start=1))
    if uses_scale_up:
        regularization = _STRONG_REGULARIZATION if all(crosses_network) else _REGULARIZATION
        unknowns += [
            _bandwidth(
                "scale_up_bandwidth", _scale_up_ceiling(cluster), regularization=regularization
            ),
            _Factor("scale_up_latency", other_start=0.3, regularization=regularization),
        ]
    if any(crosses_network):
        unknowns += [
            _bandwidth("network_bandwidth", _network_ceiling(cluster), slow_start=0.3),
            _Factor("network_latency", other_start=0.5),
            _Factor("pipeline_fill", slower=_SLOWER_FILL, slow_start=1),
        ]
    return unknowns


def _bandwidth(
    name: str, ceiling: float, *, slow_start: float = 1.0, regularization: float = _REGULARIZATION
) -> _Factor:
    """A factor on a bandwidth, which may not exceed `ceiling`."""
    return _Factor(
        name,
        least=_LEAST_BANDWIDTH,
        most=ceiling,
        slower=0.5,
        slow_start=slow_start,
        other_start=1.0,
        regularization=regularization,
    )


def _is_observable(unknown: _Factor, cases: list[_Case]) -> bool:
    """Whether the runs would be noticeably slower with this factor at its `slower` value."""
    effect = _errors(cases, {unknown.name: unknown.slower}) - _errors(cases, {})
    return bool(effect.max() >= _LEAST_EFFECT)


def _errors(cases: list[_Case], factors: Mapping[str, float]) -> FloatArray:
    return np.concatenate([case.log_errors(factors) for case in cases])


def _scale_up_ceiling(cluster: Cluster) -> float:
    """The factor at which the links inside a domain would run at their full data rate."""
    node = cluster.server
    constant = fitted("collectives")
    if family_of(node.scale_up).kind == "pcie":
        collective_share = constant(
            "switch_efficiency" if node.cards_per_switch else "pcie_efficiency", node.scale_up.id
        )
    else:
        collective_share = constant("link_efficiency", node.accelerator.generation)
    return float(1 / (node.scale_up.efficiency * collective_share))


def _network_ceiling(cluster: Cluster) -> float:
    """The factor at which the NICs would run at their full data rate."""
    network = cluster.link
    if network is None:
        return _LEAST_NETWORK_CEILING
    wire_share = network.efficiency * fitted("collectives")("network_efficiency")
    port_share = min(Rates(cluster).port.limits.values()) / network.bandwidth
    return float(max(1 / min(wire_share, port_share), _LEAST_NETWORK_CEILING))


def _fit(cases: list[_Case], unknowns: list[_Factor], limits: _Limits | None) -> dict[str, float]:
    """The factors that match the runs best within the limits. They are fitted as logarithms."""
    from scipy.optimize import least_squares

    names = [unknown.name for unknown in unknowns]
    weights = np.array([unknown.regularization for unknown in unknowns])
    least = np.log([unknown.least for unknown in unknowns])
    most = np.log([unknown.most for unknown in unknowns])
    is_slow = any(case.difference().is_slow for case in cases)
    second_start = [each.slow_start if is_slow else each.other_start for each in unknowns]

    def factors_at(logs: FloatArray) -> dict[str, float]:
        return dict(zip(names, np.exp(logs), strict=True))

    def residuals_at(logs: FloatArray) -> FloatArray:
        factors = factors_at(logs)
        residuals = [_errors(cases, factors), weights * logs]
        if limits:
            residuals.append(_EXCESS_WEIGHT * limits.excess(factors, margin=_MARGIN))
        return np.concatenate(residuals)

    fits = [
        least_squares(
            residuals_at,
            start,
            bounds=(least, most),
            loss="soft_l1",
            f_scale=_SMALL_ERROR,
            ftol=1e-3,
            max_nfev=40,
        )
        for start in (np.zeros(len(unknowns)), np.log(second_start))
    ]
    best = factors_at(min(fits, key=lambda fit: fit.cost).x)
    return _within(limits, best) if limits else best


def _within(limits: _Limits, factors: dict[str, float]) -> dict[str, float]:
    """The factors, shrunk towards 1 until they are inside the limits."""

    def drawn_in(share: float) -> dict[str, float]:
        return {name: factor**share for name, factor in factors.items()}

    if not limits.excess(factors).any():
        return factors
    allowed = 0.0
    too_far = 1.0
    for _ in range(_BISECTIONS):
        share = (allowed + too_far) / 2
        if limits.excess(drawn_in(share)).any():
            too_far = share
        else:
            allowed = share
    return drawn_in(allowed)


def calibrate_step(
    model: Transformer | str, cluster: Cluster, plan: Plan, step_time: float | str
) -> Cluster:
    """The cluster with its compute speed set so that a training step takes the measured time.

    Calibrate the links first where they may be slow: all of the difference is put down to compute.

    Parameters
    ----------
    model : Transformer or str
        What was trained: an id of ``table("models")``, or your own.
    cluster : Cluster
        The machine that it ran on.
    plan : Plan
        Its batch and parallelism.
    step_time : float or str
        The measured time of one step, in seconds.

    Returns
    -------
    Cluster
        A copy, with the `compute_speed` of its calibration replaced.

    Examples
    --------
    >>> plan = ic.Plan(seq_len=4096, global_batch=64, zero=3)
    >>> tuned = ic.calibrate_step("llama3-8b", ic.Cluster("dgx-h100"), plan, "5 s")
    >>> round(ic.training_step("llama3-8b", tuned, plan).time, 3)
    5.0
    """
    from scipy.optimize import brentq

    cluster = as_cluster(cluster)
    measured = units.scalar(step_time, "time", "step_time", positive=True)

    def cluster_at(speed: float) -> Cluster:
        return recalibrated(cluster, {"compute_speed": speed})

    def time_at(speed: float) -> float:
        return training_step(model, cluster_at(speed), plan).time

    fastest = 1 / training_step(model, cluster_at(1), plan).mfu
    shortest = time_at(fastest)
    longest = time_at(_SLOWEST_COMPUTE)
    if not shortest <= measured <= longest:
        raise InputError(
            f"step_time: {show(measured, 'time')} is outside the {show(shortest, 'time')} to "
            f"{show(longest, 'time')} that compute speed can explain. "
            "Check the plan and the cluster, or calibrate the links first."
        )
    speed = brentq(lambda trial: time_at(trial) - measured, _SLOWEST_COMPUTE, fastest)
    return cluster_at(float(speed))


def _limits_for(
    cluster: Cluster, differences: Sequence[_Difference], held: Mapping[str, float]
) -> _Limits | None:
    """The limits that some runs set on a fit, for a cluster that has the `held` factors.

    A slow run sets no upper limit, since a fault of the network costs a larger job more. A node
    with no network has no larger job, and so no limits.
    """
    if cluster.link is None:
        return None
    larger = scaled(cluster.replace(nodes=_LARGER_JOB_NODES), **held)
    measured = [
        np.concatenate([each.near(size) for each in differences]) for size in _LIMITED_SIZES
    ]
    least = np.array([min(ratios.min(), -_LEEWAY) for ratios in measured])
    most = np.array([max(ratios.max(), _LEEWAY) for ratios in measured])
    if any(each.is_slow for each in differences):
        most = np.full_like(most, np.inf)
    return _Limits(larger, _all_reduce_times(larger), least, most)


def _all_reduce_times(cluster: Cluster) -> FloatArray:
    return np.asarray(all_reduce(_LIMITED_SIZES, cluster).time)
