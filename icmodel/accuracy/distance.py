"""The published collectives and training runs over long distances."""

import functools
from dataclasses import dataclass

from icmodel.accuracy.measurements import Row, left_out_error, mean_error
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.kernel import collective_time
from icmodel.collectives.predict import all_reduce
from icmodel.collectives.rates import Rates
from icmodel.core import tables
from icmodel.core.constants import Constants, fitted
from icmodel.core.types import Values
from icmodel.hardware.wan import Wan
from icmodel.training.plan import Plan
from icmodel.training.step import training_step


@dataclass(frozen=True, eq=False, kw_only=True)
class DistanceRun:
    """One collective among single GPUs, each of which is a site of its own."""

    name: str
    campaign: str
    collective: str
    cluster: Cluster
    size: float
    time: float
    source: str

    def predicted(self, constants: Constants) -> Values:
        """Seconds, with the window of these constants."""
        rates = Rates(self.cluster, window=constants("window_MB") * 1e6)
        return collective_time(rates, self.collective, self.size)


def _sites(count: int, delay_ms: float, gigabits: float) -> Cluster:
    wan = Wan(gigabits * tables.GBPS, latency=delay_ms / 1e3)
    return Cluster("pcie-v100", count, gpus_per_node=1, network="tcp-10", sites=count, wan=wan)


@functools.cache
def distance_runs() -> tuple[DistanceRun, ...]:
    """All of `data/measurements/distance_runs.csv`."""
    return tuple(
        DistanceRun(
            name=name,
            campaign=row["campaign"],
            collective=row["collective"],
            cluster=_sites(row["nodes"], row["delay_ms"], row["link_Gbps"]),
            size=row["size_bytes"],
            time=row["time_s"],
            source=row["source"],
        )
        for name, row in tables.rows("measurements/distance_runs").items()
    )


def collective_rows() -> list[Row]:
    """Each collective against its prediction."""
    return [
        {
            "run": run.name,
            "family": run.campaign,
            "collective": run.collective,
            "nodes": run.cluster.nodes,
            "delay": run.cluster.wan and run.cluster.wan.delay,
            "bandwidth": run.cluster.wan and run.cluster.wan.bandwidth,
            "size": run.size,
            "measured": run.time,
            "predicted": predicted,
            "error": mean_error(predicted, run.time),
            "left_out_error": left_out_error(run.name),
            "source": run.source,
        }
        for run in distance_runs()
        for predicted in [float(run.predicted(fitted("distance")))]
    ]


def training_rows() -> list[Row]:
    """Each run's speed against one site, beside the model's at both ends of the stated rates."""
    return [
        {
            "run": name,
            "measured": row["measured_share"],
            "predicted_low": _share(row, row["lowest_Gbps"]),
            "predicted_high": _share(row, row["highest_Gbps"]),
            "assumed": row["assumed"],
            "source": row["source"],
        }
        for name, row in tables.rows("measurements/site_runs").items()
    ]


def _share(row: Row, gigabits: float) -> float:
    """A run's predicted speed across its sites, as a share of its speed at one."""
    apart = _sites(row["sites"], row["delay_ms"], gigabits)
    if row["model"] is None:  # the row gives only the compute between all-reduces
        return float(row["work_s"] / (row["work_s"] + all_reduce(row["sync_bytes"], apart).time))
    plan = Plan(seq_len=2048, global_batch=1536, tp=8, pp=16, across_sites="pipeline")
    together = Cluster("dgx-a100", row["nodes"])
    one, two = (
        training_step(row["model"], each, plan).time
        for each in (together, together.replace(sites=row["sites"], wan=apart.wan))
    )
    return one / two
