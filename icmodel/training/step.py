"""One training step."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass

from icmodel import formulas
from icmodel.clusters.cluster import Cluster, as_cluster, describe
from icmodel.collectives.rates import Rates
from icmodel.core import units
from icmodel.core.constants import Constants, error_range, fitted
from icmodel.core.display import show
from icmodel.core.errors import Note, instance
from icmodel.core.results import Drawable
from icmodel.core.types import Values
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.parts import usable_memory
from icmodel.models.catalog import transformer
from icmodel.models.layers import all_layers
from icmodel.models.precision import peak_flops
from icmodel.models.transformer import Transformer
from icmodel.training.caveats import step_caveats
from icmodel.training.footprint import in_use
from icmodel.training.grid import Grid
from icmodel.training.memory import Memory, training_memory
from icmodel.training.plan import Plan
from icmodel.training.plan_fields import describe_plan
from icmodel.training.run import RESTART_TIME, Interruptions, TrainingRun, Work, run_of
from icmodel.training.sites import on_sites
from icmodel.training.stack import on_cluster, stack_of
from icmodel.training.sync import Sync, sync
from icmodel.training.timeline import Timeline, timeline
from icmodel.training.traffic import Traffic, traffic
from icmodel.training.validity import check_plan


@dataclass(frozen=True, repr=False)
class TrainingStep(Drawable):
    """One optimizer step, as `training_step` returns it.

    Attributes
    ----------
    model : Transformer
        What is trained.
    cluster : Cluster
        Where it is trained.
    plan : Plan
        How it is split over the GPUs.
    breakdown : dict of str to float
        Seconds of "compute", of exposed "tensor", "context", "expert", "pipeline" and "data"
        communication, and of pipeline "bubble". They sum to `time`.
    memory : Memory
        Bytes on the fullest GPU.

    Examples
    --------
    >>> plan = ic.Plan(seq_len=4096, global_batch=8, tp=8)
    >>> step = ic.training_step("llama3-8b", ic.Cluster("dgx-h100"), plan)
    >>> [part for part, seconds in step.breakdown.items() if seconds]
    ['compute', 'tensor']
    """

    model: Transformer
    cluster: Cluster
    plan: Plan
    breakdown: dict[str, float]
    memory: Memory

    @property
    def gpus(self) -> int:
        """GPUs that the plan uses. The cluster may have more."""
        return self.plan.used_gpus or self.cluster.gpus

    @property
    def time(self) -> float:
        """Seconds per step."""
        return float(Timeline(**self.breakdown).total())

    @property
    def interval(self) -> tuple[float, float]:
        """The range of seconds that held 80% of the runs of publishers left out of the fit."""
        low, high = error_range("training")
        return self.time * low, self.time * high

    @property
    def fits(self) -> bool:
        """Whether the fullest GPU's memory is enough."""
        return bool(self.memory.total <= usable_memory(self.cluster.gpu))

    @property
    def tokens_per_second(self) -> float:
        """Tokens per second of the whole cluster."""
        return self.plan.global_batch * self.plan.seq_len / self.time

    @property
    def mfu(self) -> float:
        """Model FLOP/s over the peak of the GPUs in use: causal attention, no recomputation."""
        model = self.model
        layers = all_layers(model)
        weights = layers.weights + layers.active_expert_weights + model.hidden * model.vocab
        attention = layers.total(lambda block: block.mean_work(self.plan.seq_len))
        weight_passes = 2 if self.plan.finetune else 3  # frozen weights get no gradients
        flop_per_token = 2 * (weight_passes * weights + 3 * attention)
        peak = peak_flops(self.cluster.gpu, self.plan.precision)
        return float(flop_per_token * self.tokens_per_second / (peak * self.gpus))

    @property
    def acceleration_ratio(self) -> float:
        """Compute over compute plus exposed communication. The bubble counts as neither."""
        parts = Timeline(**self.breakdown)
        return float(formulas.acceleration_ratio.unchecked(parts.compute, parts.communication()))

    @property
    def caveats(self) -> tuple[Note, ...]:
        """Where the plan does not fit, or goes beyond what was measured."""
        grid = _grid(self.model, self.plan, self.cluster)
        data_share = self.breakdown["data"] / self.time
        return step_caveats(grid, self.cluster, float(self.memory.total), data_share)

    def train(
        self,
        tokens: float | str,
        *,
        gpu_hour_price: float | str | None = None,
        gpu_mtbf: float | str | None = None,
        checkpoint_time: float | str | None = None,
        restart_time: float | str = RESTART_TIME,
        storage_bandwidth: float | str | None = None,
    ) -> TrainingRun:
        """Days and cost of a whole run, with random failures and well-spaced checkpoints.

        Parameters
        ----------
        tokens : float or str
            Tokens to train on, such as 15e12 or "15T".
        gpu_hour_price : float or str, optional
            USD per GPU and hour.
        gpu_mtbf : float or str, optional
            Seconds between interruptions from all causes, times the GPUs. By default the network's
            follow from its parts, and all others are as for Llama 3: one in 56,000 GPU-hours.
        checkpoint_time : float or str, optional
            Seconds for which a checkpoint stops the job. By default, the time in which storage
            takes 14 bytes for each trained weight.
        restart_time : float or str, default 600
            Seconds from a failure until the job runs again.
        storage_bandwidth : float or str, optional
            Bytes/s at which the whole job writes a checkpoint. By default 0.12 GB/s for each GPU,
            as Llama 3's storage sustained, and at least 2 GB/s.

        Returns
        -------
        TrainingRun
            Its days, GPU-hours and cost, and its `lost_time` by cause.

        References
        ----------
        Llama Team, "The Llama 3 Herd of Models", arXiv:2407.21783, for the rate of failures.

        Young, 1974, and Daly, 2006, for the checkpoint period and the time that is lost.

        Examples
        --------
        >>> plan = ic.Plan(seq_len=4096, global_batch=8, tp=8)
        >>> step = ic.training_step("llama3-8b", ic.Cluster("dgx-h100"), plan)
        >>> run = step.train(1e9, gpu_mtbf=80_000, checkpoint_time=50)
        >>> run.checkpoint_period  # the root of 2 x 50 s x 80,000 s / 8 GPUs
        1000.0
        """
        stops = Interruptions(gpu_mtbf, restart_time, checkpoint_time, storage_bandwidth)
        tokens = units.scalar(tokens, "count", "tokens", positive=True)
        steps = tokens / (self.plan.global_batch * self.plan.seq_len)
        trained = self.model.parameters
        if self.plan.finetune:
            trained = self.plan.lora_rank * all_layers(self.model).matrix_sides
        low, high = self.interval
        work = Work(
            tokens=tokens,
            seconds=steps * self.time,
            seconds_range=(steps * low, steps * high),
            cluster=self.cluster,
            used=in_use(self.cluster, self.plan),
            trained_weights=trained,
            caveats=self.caveats,
        )
        return run_of(work, gpu_hour_price, stops)

    def explain(self) -> Explanation:
        """The memory and the step's time, from the data sheet and counts of FLOP and bytes.

        Returns
        -------
        Explanation
            Its value is the step's time in seconds.

        Examples
        --------
        >>> plan = ic.Plan(seq_len=4096, global_batch=8, tp=8)
        >>> step = ic.training_step("llama3-8b", ic.Cluster("dgx-h100"), plan)
        >>> step.explain().conclusion.endswith("The largest part is compute.")
        True
        """
        trace = Recorder()
        grid = _grid(self.model, self.plan, self.cluster, trace)
        memory = trace.step("Memory per GPU", "M_all", "size", training_memory(grid).total)
        time = trace.step("Time of a step", "T_step", "time", _timeline(self.cluster, grid).total())
        parts = " + ".join(
            f"{show(seconds, 'time')} {name}" for name, seconds in self.breakdown.items() if seconds
        )
        largest = max(self.breakdown, key=self.breakdown.__getitem__)
        conclusion = (
            f"A GPU holds {show(memory, 'size')}. With {grid.stack.kernels} kernels the step takes "
            f"{show(time, 'time')} = {parts}. The largest part is {largest}."
        )
        return trace.explanation(conclusion, self.time, memory, time)

    def _title(self) -> str:
        return f"Training {self.model.name} on {describe(self.cluster)}"

    def _rows(self) -> list[tuple[str, str]]:
        low, high = (show(end, "time") for end in self.interval)
        return [
            ("Plan", describe_plan(self.plan, self.cluster.gpus)),
            ("Software", stack_of(self.plan).name),
            ("Step time", f"{show(self.time, 'time')} (80% range {low} to {high})"),
            ("MFU", show(self.mfu, "share")),
            ("Acceleration ratio", show(self.acceleration_ratio)),
            ("Memory per GPU", show(self.memory.total, "size")),
            ("Fits", show(self.fits)),
        ]


def training_step(model: Transformer | str, cluster: Cluster, plan: Plan) -> TrainingStep:
    """Time and memory of one optimizer step.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    cluster : Cluster
        The GPUs, all of which the plan uses unless it sets `used_gpus`.
    plan : Plan
        How the work is split. One that is not valid is refused, with the nearest that is.

    Returns
    -------
    TrainingStep
        In seconds and bytes. A plan that does not fit is still timed; see its `fits`.

    References
    ----------
    Narayanan et al., arXiv:2104.04473, for the pipeline.

    Korthikanti et al., arXiv:2205.05198, for the activations.

    Examples
    --------
    On one GPU, 175 billion weights with 16-bit gradients take 16 bytes each:

    >>> gpu = ic.Cluster("dgx-a100", gpus_per_node=1)
    >>> plan = ic.Plan(seq_len=2048, global_batch=1, gradient_bytes=2)
    >>> step = ic.training_step("gpt3-175b", gpu, plan)
    >>> step.fits, round((step.memory.total - step.memory.activations) / 1e12, 1)
    (False, 2.8)
    """
    model = transformer(model)
    cluster = as_cluster(cluster)
    check_plan(model, in_use(cluster, instance(plan, Plan, "plan")).gpus, plan)
    grid = _grid(model, plan, cluster)
    breakdown = {name: float(time) for name, time in _timeline(cluster, grid)._asdict().items()}
    memory = {name: float(size) for name, size in dataclasses.asdict(training_memory(grid)).items()}
    return TrainingStep(model, cluster, plan, breakdown, Memory(**memory))


def _grid(model: Transformer, plan: Plan, cluster: Cluster, trace: Trace = SILENT) -> Grid:
    used = in_use(cluster, plan)
    return Grid.of(model, on_sites(on_cluster(plan, used), used), used.gpus, trace)


def _timeline(cluster: Cluster, grid: Grid) -> Timeline:
    rates = Rates(in_use(cluster, grid.base), trace=grid.trace)
    return timeline(
        rates.cluster, grid, traffic(rates, grid), sync(rates, grid), fitted("training")
    )


def retimed(
    step: TrainingStep,
    cluster: Cluster | None = None,
    constants: Mapping[str, Constants] | None = None,
) -> Values:
    """Seconds of a step's plan on another cluster, or with other constants by model name."""
    fits = {model: fitted(model) for model in ("collectives", "training")} | dict(constants or {})
    inputs = _with_collectives(step.model, step.plan, cluster or step.cluster, fits["collectives"])
    return timeline(*inputs, fits["training"]).total()


@functools.lru_cache(maxsize=1)  # successive calls often differ only in the training constants
def _with_collectives(
    model: Transformer, plan: Plan, cluster: Cluster, constants: Constants
) -> tuple[Cluster, Grid, Traffic, Sync]:
    """What `timeline` needs of a plan, with its collectives timed under these constants."""
    grid = _grid(model, plan, cluster)
    rates = Rates(in_use(cluster, plan), constants=constants)
    return rates.cluster, grid, traffic(rates, grid), sync(rates, grid)
