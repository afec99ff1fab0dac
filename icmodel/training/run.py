"""A whole run of training steps, with its checkpoints and failures."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from icmodel import formulas
from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.core.results import Result
from icmodel.core.types import Values
from icmodel.core.units import DAY, HOUR
from icmodel.formulas import workloads
from icmodel.formulas.explanation import Explanation, Step
from icmodel.formulas.trace import Recorder, Trace
from icmodel.models.layers import all_layers

if TYPE_CHECKING:
    from icmodel.training.step import TrainingStep

GPU_MTBF = 50_677 * HOUR  # Llama 3: 419 interruptions of 16,384 GPUs in 54 days (arXiv:2407.21783)
_STORAGE_PER_GPU = 2e12 / 16_384  # bytes/s that its storage sustained for them (section 3.3.1)
_LEAST_STORAGE = 2e9  # bytes/s; an estimate for one NVMe drive
_CHECKPOINT_BYTES = 14  # for a trained weight: itself, its fp32 master and Adam's two moments
_MAX_SLOWDOWN = 1000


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
        Those of the step.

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
    caveats: tuple[str, ...]
    _steps: tuple[Step, ...]
    checkpoint_time: float = 0.0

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
        return Explanation(self._steps, conclusion, value=self.days * DAY)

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

    gpu_mtbf: float | str
    restart_time: float | str
    checkpoint_time: float | str | None
    storage_bandwidth: float | str | None


def run_of(
    step: "TrainingStep", tokens: float, gpu_hour_price: float | None, stops: Interruptions
) -> TrainingRun:
    """So many tokens at this step's rate."""
    tokens = units.scalar(tokens, "number", "tokens", positive=True)
    mtbf = units.scalar(stops.gpu_mtbf, "time", "gpu_mtbf", positive=True) / step.gpus
    trace = Recorder()
    saving = _checkpoint_time(step, stops, trace)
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
        restart_time=units.scalar(stops.restart_time, "time", "restart_time"),
        mtbf=mtbf,
    )
    if not share > 1 / _MAX_SLOWDOWN:
        raise InputError(
            f"The job fails every {show(mtbf, 'time')} and a checkpoint takes "
            f"{show(saving, 'time')}, so it makes no progress. Raise gpu_mtbf or "
            "storage_bandwidth, or shorten restart_time and checkpoint_time."
        )
    seconds = tokens / step.tokens_per_second / float(share)
    low, high = (seconds / DAY * end / step.time for end in step.interval)
    gpu_hours = seconds * step.cluster.gpus / HOUR
    cost = None
    if gpu_hour_price is not None:
        cost = gpu_hours * units.amount(gpu_hour_price, "gpu_hour_price")
    return TrainingRun(
        tokens=tokens,
        days=seconds / DAY,
        days_range=(low, high),
        gpu_hours=gpu_hours,
        cost=cost,
        failures=seconds / mtbf,
        useful_share=float(share),
        checkpoint_period=float(period),
        checkpoint_time=float(saving),
        caveats=step.caveats,
        _steps=trace.explanation("", share, share).steps,
    )


def _checkpoint_time(step: "TrainingStep", stops: Interruptions, trace: Trace) -> Values:
    if stops.checkpoint_time is not None:
        if stops.storage_bandwidth is not None:
            raise InputError("Give checkpoint_time or storage_bandwidth, not both.")
        return units.scalar(stops.checkpoint_time, "time", "checkpoint_time", positive=True)
    if stops.storage_bandwidth is None:
        usual = max(_STORAGE_PER_GPU * step.gpus, _LEAST_STORAGE)
        bandwidth = trace.given(usual, "storage, as for Llama 3's GPUs, and at least one drive")
    else:
        stated = stops.storage_bandwidth
        bandwidth = units.scalar(stated, "bandwidth", "storage_bandwidth", positive=True)
    trained: Values = step.model.parameters
    if step.plan.finetune:
        sides = all_layers(step.model).total(lambda block: block.matrix_sides)
        trained = step.plan.lora_rank * sides
    size = trace(
        "Size of a checkpoint",
        workloads.weight_bytes,
        weights=trace.given(trained, "weights that are trained"),
        value_bytes=trace.given(_CHECKPOINT_BYTES, "a weight, its master and Adam's moments"),
        divisor=1.0,
    )
    return trace(
        "Time to save it",
        formulas.transfer,
        symbol="T_save",
        main=True,
        size=size,
        bandwidth=bandwidth,
        latency=0.0,
    )
