"""A whole run of training steps, with its checkpoints and failures."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from icmodel.clusters.cluster import Cluster
from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, choice
from icmodel.core.results import Result
from icmodel.core.types import Values
from icmodel.core.units import DAY, HOUR
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import Recorder, Trace
from icmodel.network.failures import NETWORK_CAUSES
from icmodel.training.lost_time import ENDS, RATES_ESTIMATED, Losses

if TYPE_CHECKING:
    import polars as pl

RESTART_TIME = 600.0  # seconds; a planning figure
_STORAGE_PER_GPU = 2e12 / 16_384  # bytes/s, as for Llama 3 (arXiv:2407.21783, section 3.3.1)
_LEAST_STORAGE = 2e9  # bytes/s; an estimate for one NVMe drive
_CHECKPOINT_BYTES = 14  # for a trained weight: itself, its fp32 master and Adam's two moments


@dataclass(frozen=True, repr=False)
class TrainingRun(Result):
    """Training on a number of tokens, as `TrainingStep.train` returns it.

    Attributes
    ----------
    tokens : float
        Tokens trained on.
    days : float
        Days from start to end, checkpoints and failures included.
    days_range : tuple of float
        The days at both ends of the step's 80% range.
    gpu_hours : float
        Hours of all the cluster's GPUs together, also of any that the plan leaves idle.
    cost : float or None
        USD, if a `gpu_hour_price` was given.
    failures : float
        The expected number of interruptions.
    useful_share : float
        The share of the time that goes into work that is kept.
    checkpoint_period : float
        Seconds of work between checkpoints.
    checkpoint_time : float
        Seconds for which each stops the job.
    caveats : tuple of str
        Those of the step, and what the rates of failure rest on.

    Examples
    --------
    >>> plan = ic.Plan(seq_len=4096, global_batch=8, tp=8)
    >>> step = ic.training_step("llama3-8b", ic.Cluster("dgx-h100"), plan)
    >>> run = step.train(1e9)
    >>> round(run.gpu_hours / run.days)  # 8 GPUs for 24 hours
    192
    """

    tokens: float
    days: float
    days_range: tuple[float, float]
    gpu_hours: float
    cost: float | None
    failures: float
    useful_share: float
    checkpoint_period: float
    caveats: tuple[Note, ...]
    _explanation: Explanation
    _losses: Losses
    checkpoint_time: float = 0.0

    @property
    def lost_time(self) -> "pl.DataFrame":
        """A row for each `cause`, with the `hours` that it costs and its `interruptions`.

        `hours_low` and `hours_high` bound each row as the network's estimates go from end to end.
        For the range of a total, use `network_hours`.
        """
        return self._losses.frame()

    def network_hours(self, end: str = "value") -> float:
        """The hours that the network's failures cost.

        Parameters
        ----------
        end : {"value", "low", "high"}, default "value"
            The likeliest figure, or an end of its range.

        Returns
        -------
        float
            The sum of those rows of `lost_time`.

        Examples
        --------
        >>> plan = ic.Plan(seq_len=4096, global_batch=8, tp=8)
        >>> ic.training_step("llama3-8b", ic.Cluster("dgx-h100"), plan).train(1e9).network_hours()
        0.0
        """
        losses = self._losses.by_cause(choice(end, ENDS, "end"))
        return sum((losses[x].seconds for x in NETWORK_CAUSES if x in losses), 0.0) / HOUR

    def explain(self) -> Explanation:
        """How much of the time checkpoints and failures take.

        Returns
        -------
        Explanation
            Its value is the length of the run in seconds.

        Examples
        --------
        >>> plan = ic.Plan(seq_len=4096, global_batch=8, tp=8)
        >>> step = ic.training_step("llama3-8b", ic.Cluster("dgx-h100"), plan)
        >>> run = step.train(1e9)
        >>> round(run.explain().value / run.days)
        86400
        """
        lost = show(1 - self.useful_share, "share")
        conclusion = f"Checkpoints, lost work and restarts take {lost} of the time."
        return dataclasses.replace(self._explanation, conclusion=conclusion, value=self.days * DAY)

    def _title(self) -> str:
        return f"Training on {show(self.tokens)} tokens"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [
            ("Days", f"{show(self.days)} (80% range {' to '.join(map(show, self.days_range))})"),
            ("GPU-hours", show(self.gpu_hours)),
            ("Failures", show(self.failures)),
            ("Useful share", show(self.useful_share, "share")),
        ]
        return rows if self.cost is None else [*rows, ("Cost", show(self.cost, "money"))]


class Interruptions(NamedTuple):
    """What `TrainingStep.train` was told about failures and checkpoints, still unchecked."""

    gpu_mtbf: float | str | None
    restart_time: float | str
    checkpoint_time: float | str | None
    storage_bandwidth: float | str | None


class Work(NamedTuple):
    """What a run does, were it never interrupted."""

    tokens: float
    seconds: float
    seconds_range: tuple[float, float]
    cluster: Cluster
    used: Cluster  # the part of it that the plan uses
    trained_weights: float
    caveats: tuple[Note, ...]


def run_of(work: Work, gpu_hour_price: float | str | None, stops: Interruptions) -> TrainingRun:
    """Some work, with the checkpoints and failures that come with it."""
    job_mtbf = None
    if stops.gpu_mtbf is not None:
        job_mtbf = units.scalar(stops.gpu_mtbf, "time", "gpu_mtbf", positive=True) / work.used.gpus
    trace = Recorder()
    saving = _checkpoint_time(work, stops, trace)
    restart_time = units.seconds(stops.restart_time, "restart_time")
    losses = Losses(work.seconds, work.used, job_mtbf, float(saving), restart_time)
    share, period = losses.useful_share("value", trace, saving)
    rate = sum(each.stopping for each in losses.failures("value"))
    losses.check_progress()
    seconds = work.seconds / float(share)
    low, high = (end / float(share) / DAY for end in work.seconds_range)
    gpu_hours = seconds * work.cluster.gpus / HOUR
    cost = None
    if gpu_hour_price is not None:
        cost = gpu_hours * units.rent(gpu_hour_price, "gpu_hour_price")
    return TrainingRun(
        tokens=work.tokens,
        days=seconds / DAY,
        days_range=(low, high),
        gpu_hours=gpu_hours,
        cost=cost,
        failures=seconds * rate,
        useful_share=float(share),
        checkpoint_period=float(period),
        checkpoint_time=float(saving),
        caveats=(*work.caveats, *([RATES_ESTIMATED] if work.used.domains > 1 else [])),
        _explanation=trace.explanation("", share, share),
        _losses=losses,
    )


def _checkpoint_time(work: Work, stops: Interruptions, trace: Trace) -> Values:
    if stops.checkpoint_time is not None:
        if stops.storage_bandwidth is not None:
            raise InputError("Give checkpoint_time or storage_bandwidth, not both.")
        return units.scalar(stops.checkpoint_time, "time", "checkpoint_time", positive=True)
    if stops.storage_bandwidth is None:
        usual = max(_STORAGE_PER_GPU * work.used.gpus, _LEAST_STORAGE)
        bandwidth = trace.given(
            usual,
            "storage, as for Llama 3's GPUs, and at least one drive",
            "B_storage",
            "bandwidth",
        )
    else:
        stated = stops.storage_bandwidth
        checked = units.scalar(stated, "bandwidth", "storage_bandwidth", positive=True)
        bandwidth = trace.given(checked, "your storage", "B_storage", "bandwidth")
    weights = trace.given(work.trained_weights, "weights that are trained", "N_trained")
    each = trace.given(_CHECKPOINT_BYTES, "a weight, its master and Adam's moments", "beta")
    return trace.headline(
        trace.step("Time to save a checkpoint", "T_save", "time", weights * each / bandwidth)
    )
