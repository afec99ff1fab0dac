"""The published data-parallel runs, each predicted from a measured step of the same job."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from icmodel.accuracy.measurements import Row, left_out_error, mean_error
from icmodel.clusters.cluster import Cluster, describe
from icmodel.collectives.evidence import cluster_of
from icmodel.collectives.kernel import collective_time
from icmodel.collectives.rates import Rates
from icmodel.core import tables
from icmodel.hardware.parts import accelerator, node
from icmodel.jobs.data_parallel import DataParallel, data_parallel
from icmodel.jobs.job import Job
from icmodel.jobs.traffic import Traffic
from icmodel.jobs.what_if import WhatIf

_OF_CLUSTER = (
    "node",
    "accelerator",
    "pcie",
    "peer_to_peer",
    "network",
    "nodes",
    "gpus_per_node",
    "nics_per_node",
)
_ALIKE = 0.3  # by which two jobs' shares of traffic may differ, relatively
_NEGLIGIBLE = 0.01  # or absolutely


@dataclass(frozen=True, eq=False, kw_only=True)
class ScalingRun:
    """A job's step on a cluster, and on the fewer GPUs that its publisher started from."""

    name: str
    publisher: str
    series: str
    job: tuple[object, ...]  # what is the same in all runs of one job, on any cluster
    gradient_size: float
    cluster: Cluster
    time: float
    baseline_gpus: int
    baseline_time: float
    source: str

    @property
    def measured(self) -> Job:
        """The run as a job."""
        return Job(self.cluster, self.time, Traffic.ddp(self.gradient_size))

    @functools.cached_property
    def from_baseline(self) -> WhatIf:
        """The run as predicted from its baseline. From one GPU this equals `data_parallel`."""
        few = self.cluster.replace(nodes=1, gpus_per_node=self.baseline_gpus)
        return Job(few, self.baseline_time, Traffic.ddp(self.gradient_size)).on(self.cluster)

    @functools.cached_property
    def traffic_share(self) -> float:
        """The expected seconds of its all-reduce over those of its compute."""
        [buckets] = Traffic.ddp(self.gradient_size)
        seconds = collective_time(_rates(self.cluster), "all_reduce", buckets.size)
        return float(buckets.count * seconds / self.baseline_time)

    @functools.cached_property
    def from_one_gpu(self) -> DataParallel:
        """The prediction of `data_parallel`, for a run whose baseline is one GPU."""
        return data_parallel(self.gradient_size, self.baseline_time, self.cluster)


@functools.cache
def scaling_runs() -> tuple[ScalingRun, ...]:
    """All of `data/measurements/scaling_runs.csv`."""
    return tuple(
        ScalingRun(
            name=name,
            publisher=row["family"],
            series=row["series"],
            job=tuple(row[key] for key in ("family", "workload", "framework", "baseline_step_s")),
            gradient_size=row["gradient_bytes"],
            cluster=_cluster(**{key: row[key] for key in _OF_CLUSTER}),
            time=row["step_s"],
            baseline_gpus=row["baseline_gpus"],
            baseline_time=row["baseline_step_s"],
            source=row["source"],
        )
        for name, row in tables.rows("measurements/scaling_runs").items()
    )


_rates = functools.cache(Rates)


@functools.cache
def _cluster(**row: Any) -> Cluster:
    """A row's cluster, whose listed node may only stand in for the real one."""
    server = node(row["node"])
    gpu = accelerator(row["accelerator"] or server.accelerator)
    changes = {"accelerator": gpu.replace(pcie=row["pcie"]) if row["pcie"] else gpu}
    server = server.replace(gpus=max(server.gpus, row["gpus_per_node"]), **changes)
    if row["peer_to_peer"] is not None:
        server = server.replace(peer_to_peer=bool(row["peer_to_peer"]))
    return cluster_of(row | {"node": server})


def like_runs(step: DataParallel) -> list[ScalingRun]:
    """The runs whose traffic, over their compute, is about that of this job on as many GPUs."""
    per_node = step.all_reduce.cluster.ranks_per_node
    has_network = step.all_reduce.cluster.link is not None
    runs = [
        run
        for run in scaling_runs()
        if run.cluster.gpus % per_node == 0 and (has_network or run.cluster.gpus == per_node)
    ]
    if not runs:
        return []
    own = step.on_nodes([run.cluster.gpus // per_node for run in runs])
    shares = np.broadcast_to(own.communication_time / own.compute_time, len(runs))
    return [
        run
        for run, share in zip(runs, shares, strict=True)
        if abs(run.traffic_share - share) <= max(_ALIKE * share, _NEGLIGIBLE)
    ]


def run_rows() -> list[Row]:
    """Each run against its prediction from the publisher's baseline."""
    return [
        {
            "run": run.name,
            "family": run.publisher,
            "cluster": describe(run.cluster),
            "gpus": run.cluster.gpus,
            "baseline_gpus": run.baseline_gpus,
            "measured": run.time,
            "predicted": run.from_baseline.time,
            "measured_ratio": run.baseline_time / run.time,
            "predicted_ratio": run.baseline_time / run.from_baseline.time,
            "error": mean_error(run.from_baseline.time, run.time),
            "left_out_error": left_out_error(run.name),
            "source": run.source,
        }
        for run in scaling_runs()
    ]


def what_if_rows() -> list[Row]:
    """Each run as predicted from another of its job: on fewer GPUs, or on another network."""
    return [
        {
            "change": change,
            "family": new.publisher,
            "from": old.name,
            "run": new.name,
            "measured": new.time,
            "predicted": what_if.time,
            "error": mean_error(what_if.time, new.time),
            "left_out_error": None,
            "inside": what_if.interval[0] <= new.time <= what_if.interval[1],
            **gains(old.time / new.time, old.time / what_if.time),
        }
        for change, old, new in _pairs()
        for what_if in [old.measured.on(new.cluster)]
    ]


def gains(measured: float, predicted: float | None) -> Row:
    """The faster run's gain, measured and predicted, from ratios of two runs' step times.

    The error is the predicted gain less the measured one, so 0.1 is ten points too many.
    """
    is_faster = measured >= 1
    gain = (measured if is_faster else 1 / measured) - 1
    expected = None if predicted is None else (predicted if is_faster else 1 / predicted) - 1
    return {
        "gain": gain,
        "predicted_gain": expected,
        "gain_error": None if expected is None else expected - gain,
    }


def _pairs() -> Iterator[tuple[str, ScalingRun, ScalingRun]]:
    by_series = defaultdict(list)
    by_size = defaultdict(list)
    for run in scaling_runs():
        by_series[run.series, run.job].append(run)
        if run.cluster.domains > 1:
            by_size[run.job, run.gradient_size, run.cluster.server, run.cluster.gpus].append(run)
    for runs in by_series.values():
        fewest, *others = sorted(runs, key=lambda run: run.cluster.gpus)
        yield from (("more GPUs", fewest, run) for run in others)
    for runs in by_size.values():
        for old, new in itertools.permutations(runs, 2):
            if old.cluster.link != new.cluster.link:
                yield "another network", old, new
