"""The chart of each kind of result, for its `plot`, its explorer and the report alike."""

import functools
from collections.abc import Mapping

import numpy as np
import polars as pl

from icmodel.charts import drawings, site_drawing
from icmodel.charts.basic import Axis, Band, Bars, Lines, Plot, Series
from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import name_of
from icmodel.collectives.predict import Collective
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.core.types import Values
from icmodel.costs.ownership import Ownership
from icmodel.diagnosis.of_copies import pair_name
from icmodel.diagnosis.result import Diagnosis
from icmodel.formats.logs.benchmark import POINT_TO_POINT
from icmodel.jobs.data_parallel import DataParallel
from icmodel.jobs.job import Job
from icmodel.jobs.what_if import WhatIf
from icmodel.network.fabric import Fabric
from icmodel.network.site_fabric import SiteFabric
from icmodel.serving.inference import Inference
from icmodel.studies.buying.decision import Sensitivity
from icmodel.studies.scaling import node_counts
from icmodel.topology.topology import Topology
from icmodel.training.step import TrainingStep

SIZE_AXIS = Axis("Message size", "binary size", log=True)
BUSBW_AXIS = Axis("Bus bandwidth", "bandwidth")
TIME_AXIS = Axis("Time", "time", log=True)
GPUS_AXIS = Axis("GPUs", log=True, base=2)
RATIO_AXIS = Axis("Acceleration ratio", "share")
STEP_AXIS = Axis("Step time", "time", unit="ms")
SIZES = 2.0 ** np.arange(10, 34.5, 0.5)  # 1 KiB to 16 GiB

FEWEST_FOR_A_CURVE = 3  # sizes
_MOST_PAIRS = 8


@functools.singledispatch
def plot_of(result: object) -> Plot:
    """What a result's `plot` draws."""
    raise NotImplementedError(type(result))


@plot_of.register
def _of_collective(result: Collective) -> Plot:
    how = f", {name_of(result.forced_algorithm)}" if result.forced_algorithm else ""
    if not np.ndim(result.nodes):
        return bus_bandwidth(
            result, f"{name_of(result.collective)} on {cluster_name(result.cluster)}{how}"
        )
    sizes, gpus, busbw = np.broadcast_arrays(result.size, result.gpus, result.busbw)
    curves = {
        show(size, "size") + how: (gpus[sizes == size], busbw[sizes == size])
        for size in np.unique(sizes)
    }
    return Lines(curves, GPUS_AXIS, BUSBW_AXIS, names_lone_curve=True)


def bus_bandwidth(result: Collective, name: str, measured: Series | None = None) -> Lines:
    """A collective's bus bandwidth against size: over its own sizes if it has several."""
    size = None if np.ndim(result.size) else float(result.size)
    sizes = np.union1d(SIZES, [size]) if size is not None else np.unique(result.size)
    curve = result.at_sizes(sizes)
    band = None
    if result.cluster.gpus > 1:
        shortest, longest = curve.interval
        moved = curve.busbw * curve.time
        band = (sizes, moved / longest, moved / shortest)
    curves = {name: (sizes, curve.busbw)}
    return Lines(
        curves, SIZE_AXIS, BUSBW_AXIS, points=measured, band=band, rule=size, names_lone_curve=True
    )


@plot_of.register
def _of_data_parallel(step: DataParallel) -> Plot:
    cluster = step.all_reduce.cluster
    if np.ndim(step.time) and np.shape(step.time) != np.shape(step.all_reduce.nodes):
        raise InputError("plot draws one job against its GPUs. Give arrays only as nodes.")
    curve = step if np.ndim(step.time) else step.on_nodes(node_counts(cluster))
    job = f"{show(step.all_reduce.size, 'size')} after {show(np.max(step.compute_time), 'time')}"
    name = f"{job}, {show(step.overlap, 'share')} overlap, {name_of(cluster.server)}"
    name += f" on {name_of(cluster.link)}" if cluster.link else ""
    rule = None if np.ndim(step.time) else cluster.gpus
    curves = {name: (curve.all_reduce.gpus, curve.acceleration_ratio)}
    return Lines(
        curves, GPUS_AXIS, RATIO_AXIS, band=_ratio_band(curve), rule=rule, names_lone_curve=True
    )


def _ratio_band(steps: DataParallel) -> Band:
    """The 80% range of the acceleration ratio, against the GPUs."""
    shortest, longest = steps.interval
    return steps.all_reduce.gpus, steps.compute_time / longest, steps.compute_time / shortest


@plot_of.register
def _of_job(job: Job) -> Bars:
    return Bars({"As measured": job.breakdown}, STEP_AXIS)


@plot_of.register
def _of_what_if(moved: WhatIf) -> Bars:
    name = "Infinitely fast links" if moved.change.has_free_links else cluster_name(moved.cluster)
    return Bars({name: moved.breakdown}, STEP_AXIS)


@plot_of.register
def _of_training_step(step: TrainingStep) -> Plot:
    return step_bars({"step": step})


def step_bars(steps: Mapping[str, TrainingStep]) -> Bars:
    """A stacked bar for the time of each named step."""
    parts = {name: step.breakdown for name, step in steps.items()}
    return Bars(parts, Axis("Step time", "time", unit="seconds"))


@plot_of.register
def _of_inference(served: Inference) -> Plot:
    return Bars({"One token": served.breakdown}, Axis("Time per token", "time", unit="ms"))


@plot_of.register
def _of_ownership(owned: Ownership) -> Plot:
    parts = {
        "Purchase": owned.capital_cost,
        "Electricity": owned.electricity_cost,
        "Staff": owned.staff_cost,
    }
    return Bars({f"{show(owned.years)} years": parts}, Axis("Cost of ownership", "money"))


@plot_of.register
def _of_odds(odds: Sensitivity) -> Plot:
    which = "fastest" if odds.chances["cheapest"].is_null().all() else "cheapest"
    chances = dict(odds.chances.select("name", which).drop_nulls().iter_rows())
    return Bars(chances, Axis(f"Chance of being {which}", "share"))


@plot_of.register
def _of_diagnosis(result: Diagnosis) -> Plot:
    """Measured against expected bus bandwidth or latency; of a matrix, its slowest pairs."""
    data = measurements(result)
    if "pair" in data.columns:
        return Bars(*_slowest_pairs(data), title="The slowest pairs")
    sizes = data["size"].to_numpy()
    figure, axis = ("busbw", BUSBW_AXIS) if "measured_busbw" in data else ("time", TIME_AXIS)
    points: dict[str, tuple[Values, Values]] = {"Measured": (sizes, data[f"measured_{figure}"])}
    curves: dict[str, tuple[Values, Values]] = {}
    if data["expected_time"].gt(0).all():  # a lone rank is expected to take none
        curves["Expected"] = (sizes, data[f"expected_{figure}"])
    if len(set(sizes)) < FEWEST_FOR_A_CURVE:
        points |= curves
    else:
        curves |= points
    return Lines(curves, SIZE_AXIS, axis, points=points, height=210, pinned=list(curves))


plot_of.register(Fabric, drawings.fabric)
plot_of.register(SiteFabric, site_drawing.site_fabric)
plot_of.register(Topology, drawings.heat_map)


def measurements(result: Diagnosis) -> pl.DataFrame:
    """Measured and expected times by size or pair, with bus bandwidths if the test has any."""
    run = result.benchmark
    if run is None or result.expected_times is None:
        raise InputError(
            "This log has no measurement to draw. Its causes are all it tells.", "no-table"
        )
    columns: dict[str, object] = {
        "size": run.sizes,
        "measured_time": run.times,
        "expected_time": result.expected_times,
    }
    if run.pairs:
        columns["pair"] = [pair_name(run, position) for position in range(len(run.pairs))]
    if not run.is_latency and (result.cluster.gpus > 1 or run.collective in POINT_TO_POINT):
        with_ranks = run.replace(ranks=result.cluster.gpus) if run.busbw is None else run
        measured = np.asarray(with_ranks.busbw)
        columns["measured_busbw"] = measured
        columns["expected_busbw"] = measured * run.times / result.expected_times
    return pl.DataFrame(columns).sort("size", maintain_order=True)


def _slowest_pairs(data: pl.DataFrame) -> tuple[dict[str, float], Axis]:
    """Bars for a matrix of copies: what is expected of its worst pair, and then the worst pairs."""
    worst = data.sort(pl.col("expected_time") / pl.col("measured_time"), maintain_order=True)
    figure = "busbw" if "measured_busbw" in data.columns else "time"
    measured = dict(worst.head(_MOST_PAIRS).select("pair", f"measured_{figure}").iter_rows())
    axis = Axis("Bandwidth", "bandwidth") if figure == "busbw" else Axis("Latency", "time")
    return {"Expected": worst[f"expected_{figure}"][0]} | measured, axis
