"""The time that a long job loses to checkpoints and failures, by cause."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from icmodel import formulas
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, Weight
from icmodel.core.types import Values
from icmodel.core.units import DAY, HOUR
from icmodel.formulas.trace import SILENT, Trace
from icmodel.network.failures import Failures, assumed, failures_of

if TYPE_CHECKING:
    import polars as pl

# Llama 3: 419 interruptions of 16,384 GPUs in 54 days, 42 by the network (arXiv:2407.21783).
GPU_MTBF = 16_384 * 54 * DAY / (419 - 42)
ENDS = ("value", "low", "high")  # columns of `data/failure_rates.csv`
OTHER_CAUSE = "GPUs, hosts and software"
RATES_ESTIMATED = Note(
    "The network's rates of failure are mostly estimates. Links that only flap, and a link between "
    "sites, are not counted.",
    "failure-rates-estimated",
    weight=Weight.BACKGROUND,
)

_MOST_SLOWDOWN = 1000
_LEAST_SHARE = 1e-6  # which keeps the hours finite where only the high estimates stop all progress


class _Loss(NamedTuple):
    seconds: float
    interruptions: float


@dataclass(frozen=True)
class Losses:
    """The time that a job loses. `end` picks the network's estimates: value, low or high."""

    work_time: float
    cluster: Cluster
    job_mtbf: float | None  # from all causes, if the user gave it
    checkpoint_time: float
    restart_time: float

    def failures(self, end: str) -> list[Failures]:
        """The rates of failure of the job's share of the network, and then of everything else."""
        return self._by_end[end]

    @functools.cached_property
    def _by_end(self) -> dict[str, list[Failures]]:
        return {end: self._counted(end) for end in ENDS}

    def _counted(self, end: str) -> list[Failures]:
        cluster = self.cluster
        network = []
        if cluster.domains > 1 and (fabric := cluster.fabric):
            share = min(cluster.nodes * cluster.ports_in_use / fabric.endpoints, 1)
            network = [
                Failures(cause, *(share * rate for rate in rates))
                for cause, *rates in failures_of(
                    fabric, waits_for_routes=cluster.uses_ecmp, end=end
                )
            ]
        if self.job_mtbf is None:
            return [*network, Failures(OTHER_CAUSE, cluster.gpus / GPU_MTBF)]
        total = 1 / self.job_mtbf
        of_network = sum(each.stopping for each in network)
        kept = min(total / of_network, 1) if of_network else 1
        network = [each._replace(stopping=kept * each.stopping) for each in network]
        return [*network, Failures(OTHER_CAUSE, total - kept * of_network)]

    def useful_share(self, end: str, trace: Trace, saving: Values) -> tuple[Values, Values]:
        """The share of the time that is kept work, and the seconds of it between checkpoints."""
        failures = self.failures(end)
        rate: Values = 0.0
        for cause in dict.fromkeys(each.cause for each in failures):
            own = sum(each.stopping for each in failures if each.cause == cause)
            rate = rate + trace.given(own, f"interruptions a second by {cause}", "r")
        mtbf = trace.step("Time between interruptions", "T_mtbf", "time", 1 / rate)
        period = trace(
            "Work between checkpoints",
            formulas.checkpoint_period,
            main=True,
            checkpoint_time=saving,
            mtbf=mtbf,
        )
        share = trace(
            "Useful share",
            formulas.useful_share,
            checkpoint_period=period,
            checkpoint_time=saving,
            restart_time=self.restart_time,
            mtbf=mtbf,
        )
        if stalled := sum(self._stalled(each, float(period), end) for each in failures):
            meaning = "share of the time that is lost to failures which stop no job"
            lost = trace.given(stalled, meaning, "s_stalled", "share")
            share = trace.step("Useful share with stalls", "eta_all", "share", share / (1 + lost))
        return share, period

    def check_progress(self) -> None:
        """Refuse a job that fails too often to make progress."""
        share, _ = self.useful_share("value", SILENT, self.checkpoint_time)
        if not share > 1 / _MOST_SLOWDOWN:
            mtbf = 1 / sum(each.stopping for each in self.failures("value"))
            raise InputError(
                f"The job fails every {show(mtbf, 'time')} and a checkpoint takes "
                f"{show(self.checkpoint_time, 'time')}, so it makes no progress. Raise gpu_mtbf or "
                "storage_bandwidth, or shorten restart_time and checkpoint_time.",
                "no-progress",
            )

    def frame(self) -> "pl.DataFrame":
        """A row for each cause, with its hours and their range."""
        import polars as pl

        usual, low, high = (self.by_cause(end) for end in ENDS)
        rows = [
            (
                cause,
                *(each[cause].seconds / HOUR for each in (usual, low, high)),
                loss.interruptions,
            )
            for cause, loss in usual.items()
        ]
        columns = ["cause", "hours", "hours_low", "hours_high", "interruptions"]
        frame = pl.DataFrame(rows, schema=columns, orient="row")
        ends = pl.col("hours", "hours_low", "hours_high")  # a given total leaves less to the rest
        return frame.with_columns(
            hours_low=pl.min_horizontal(ends), hours_high=pl.max_horizontal(ends)
        )

    def by_cause(self, end: str) -> dict[str, _Loss]:
        """The losses, which add up to the run's length less its work."""
        share, period = map(float, self.useful_share(end, SILENT, self.checkpoint_time))
        seconds = self.work_time / max(share, _LEAST_SHARE)
        failures = self.failures(end)
        stalls = [self._stalled(each, period, end) for each in failures]
        running = seconds / (1 + sum(stalls))
        saving = self.work_time * self.checkpoint_time / period
        per_rate = (running - self.work_time - saving) / sum(each.stopping for each in failures)
        losses = {"checkpoints": _Loss(saving, 0.0)}
        for each, stalled in zip(failures, stalls, strict=True):
            before = losses.get(each.cause, _Loss(0.0, 0.0))
            losses[each.cause] = _Loss(
                before.seconds + each.stopping * per_rate + stalled * running,
                before.interruptions + each.stopping * seconds,
            )
        return losses

    def _stalled(self, failures: Failures, period: float, end: str) -> float:
        """The share of the time that is lost to the failures which the job survives.

        With one of its links down, a node is slower by that link's share, as Alibaba measured. The
        job waits for the repair, or if that costs more, swaps the node at its next checkpoint.
        """
        slower = 1 / (2 * max(self.cluster.ports_in_use, 1))
        each = min(slower * assumed("repair", end), slower * period / 2 + self.restart_time)
        return failures.stalling * assumed("convergence", end) + failures.slowing * each
