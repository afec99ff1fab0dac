"""What to upgrade next, and where two choices break even."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from icmodel.clusters.cluster import Cluster, as_cluster, scaled
from icmodel.core import units
from icmodel.core.crossing import crossing
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.jobs.job import Job
from icmodel.models.transformer import Transformer
from icmodel.studies.buying.comparison import assess_all
from icmodel.studies.buying.option import Option
from icmodel.training.plan import Plan
from icmodel.training.search import fastest_plan
from icmodel.training.space import Space
from icmodel.training.step import TrainingStep, training_step

if TYPE_CHECKING:
    import polars as pl

Goal = Callable[[TrainingStep], float]  # by how much a step meets it: negative if it does not

# Each upgrade as factors on the fields of `Calibration`.
_UPGRADES: dict[str, dict[str, float]] = {
    "Double the scale-up bandwidth": {"scale_up_bandwidth": 2},
    "Double the NIC bandwidth": {"network_bandwidth": 2},
    "Double the compute": {"compute_speed": 2},
    "Halve the latency": {"scale_up_latency": 0.5, "network_latency": 0.5, "launch_time": 0.5},
}
_ANY_TOKENS = 1e12  # the length of a run cancels out of a premium
USUAL_TARGET = 0.9  # the acceleration ratio that a spine must keep


def upgrades(
    model: Transformer | Job | str,
    cluster: Cluster | None = None,
    *,
    seq_len: int | None = None,
    global_batch: int | None = None,
    **options: object,
) -> "pl.DataFrame":
    """The gain in throughput from doubling NVLink, the NICs or compute, or halving latency.

    Doubling the NICs is like installing twice as many, with a fabric to match. Faster compute
    comes with faster memory.

    Parameters
    ----------
    model : Transformer, Job or str
        The model, anything that `transformer` reads, or a measured job, which needs nothing else.
    cluster : Cluster, optional
        The cluster as it is. By default, the one that a job was measured on.
    seq_len : int, optional
        Tokens per sequence.
    global_batch : int, optional
        Sequences per optimizer step.
    **options
        Fields of `Plan` to set or hold, as in `search_plans`.

    Returns
    -------
    polars.DataFrame
        A row per upgrade, largest gain first: its name, the step_time of its own best plan in
        seconds, and the gain, where 1 is twice the throughput.

    Examples
    --------
    >>> one_gpu = ic.Cluster("dgx-h100", gpus_per_node=1)
    >>> frame = ic.upgrades("gpt2", one_gpu, seq_len=1024, global_batch=16)
    >>> frame["upgrade"][0], frame["gain"].round(3).to_list()
    ('Double the compute', [1.0, 0.0, 0.0, 0.0])
    """
    if not isinstance(model, Job):
        lengths = units.length(seq_len, "seq_len"), units.count(global_batch, "global_batch")
        return gains(Space(model, *lengths, options), as_cluster(cluster))
    if options or seq_len or global_batch:
        raise InputError("A measured job takes no argument of a model. Give only a cluster.")
    return gains(model, model.cluster if cluster is None else as_cluster(cluster))


def gains(job: Space | Job, cluster: Cluster) -> "pl.DataFrame":
    """The frame that `upgrades` returns."""
    import polars as pl

    def time_on(hardware: Cluster) -> float:
        return job.on(hardware).time if isinstance(job, Job) else best_time(job, hardware)

    step_times = [time_on(scaled(cluster, **each)) for each in _UPGRADES.values()]
    frame = pl.DataFrame({"upgrade": list(_UPGRADES), "step_time": step_times})
    gain = time_on(cluster) / pl.col("step_time") - 1
    return frame.with_columns(gain=gain).sort("gain", descending=True, maintain_order=True)


def best_time(space: Space, cluster: Cluster) -> float:
    """Seconds that the best plan takes for the batch that was asked for."""
    plan = fastest_plan(space, cluster)
    step = training_step(space.model, cluster, plan)
    return step.time * (space.base.global_batch / plan.global_batch)


def break_even_premium(
    model: Transformer | str,
    first: Cluster,
    second: Cluster,
    *,
    seq_len: int,
    global_batch: int,
    **options: object,
) -> float:
    """How much more the first cluster's network may cost, for training on it to cost the same.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    first, second : Cluster
        The cluster whose network is in question, and the one that it is weighed against.
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per optimizer step.
    **options
        Other arguments of `compare`.

    Returns
    -------
    float
        USD above the price of the second network. Negative where the first must be the cheaper.

    Examples
    --------
    >>> ib = ic.Cluster("dgx-h100", nodes=2)
    >>> work = dict(seq_len=1024, global_batch=512)
    >>> ic.break_even_premium("gpt2", ib, ib, **work)
    0.0
    >>> ic.break_even_premium("gpt2", ib, ib.replace(network="tcp-10"), **work) > 0
    True
    """
    work: dict[str, Any] = {"seq_len": seq_len, "global_batch": global_batch, "tokens": _ANY_TOKENS}
    work.update(options)
    pair = assess_all(model, {"first": first, "second": second}, **work)
    return premium(*pair)


def premium_paid(first: Option, second: Option) -> float:
    """USD by which the first option's network is the dearer, at the prices given."""
    return (first.network_cost or 0) - (second.network_cost or 0)


def premium(first: Option, second: Option) -> float:
    """USD by which the first option's network is the dearer when both runs cost the same."""
    if first.days is None or first.run_cost is None or second.run_cost is None:
        raise InputError(
            "A break-even needs a plan, a price and the power of both clusters. "
            "See the caveats of compare."
        )
    saving = second.run_cost - first.run_cost
    # Of each further dollar of purchase, the run bears its share of the years of service.
    affordable_extra = saving / first.terms.share_of_service(first.days)
    return premium_paid(first, second) + affordable_extra


def max_oversubscription(
    model: Transformer | str,
    cluster: Cluster,
    *,
    seq_len: int,
    global_batch: int,
    target: float = USUAL_TARGET,
    slowdown: float | None = None,
    **options: object,
) -> float:
    """The most leaf oversubscription that keeps an acceleration ratio, or nearly the speed of 1:1.

    The leaves keep their endpoints and lose uplinks, down to one. The plan is the best at 1:1.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    cluster : Cluster
        A cluster that needs more than one leaf.
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per optimizer step.
    target : float, default 0.9
        The acceleration ratio to keep, above 0 and at most 1.
    slowdown : float, optional
        In place of `target`: the share by which a step may be longer than at 1:1, such as 0.02.
    **options
        Fields of `Plan` to set or hold, as in `search_plans`.

    Returns
    -------
    float
        A leaf's downlinks over its uplinks: 3 means 3:1.

    Examples
    --------
    For so low a target, one uplink serves a leaf's 16 endpoints:

    >>> cluster = ic.Cluster("dgx-h100", nodes=16)
    >>> ic.max_oversubscription("gpt2", cluster, seq_len=1024, global_batch=1024, target=0.1, pp=1)
    16.0
    """
    non_blocking = as_cluster(cluster).replace(oversubscription=1)
    space = Space(model, seq_len, global_batch, options)
    target = units.share(target, "target", positive=True)
    if slowdown is not None and target != USUAL_TARGET:
        raise InputError("Give target or slowdown, not both.", "one-or-the-other")
    if slowdown is not None:
        slowdown = units.share(slowdown, "slowdown", positive=True)
    at_full = training_step(space.model, non_blocking, fastest_plan(space, non_blocking))
    goal = keeping_ratio(target) if slowdown is None else within_slowdown(at_full, slowdown)
    return tolerated_oversubscription(space.model, cluster, at_full.plan, goal)


def keeping_ratio(target: float) -> Goal:
    """The goal that a step's acceleration ratio is at least `target`."""
    return lambda step: step.acceleration_ratio - target


def within_slowdown(at_full: TrainingStep, slowdown: float) -> Goal:
    """The goal that a step is at most this share longer than without oversubscription."""
    return lambda step: 1 + slowdown - step.time / at_full.time


def tolerated_oversubscription(
    model: Transformer, cluster: Cluster, plan: Plan, goal: Goal
) -> float:
    """The most leaf oversubscription at which a plan's step meets the goal."""
    non_blocking = cluster.replace(oversubscription=1)
    if not (non_blocking.fabric and non_blocking.crosses_spine):
        raise InputError(
            "cluster: it fits under one leaf, so it has no spine to oversubscribe.",
            "no-spine",
            "cluster",
        )
    per_leaf = non_blocking.resolved.endpoints_per_leaf or 1

    def step_at(ratio: float) -> TrainingStep:
        thinned = cluster.replace(endpoints_per_leaf=per_leaf, oversubscription=ratio)
        return training_step(model, thinned, plan)

    best = step_at(1)
    if goal(best) < 0:
        raise InputError(
            "target is out of reach: even at 1:1 the acceleration ratio is "
            f"{show(best.acceleration_ratio)}. Lower it."
        )
    margin = np.vectorize(lambda ratio: goal(step_at(float(ratio))), otypes=[float])
    return float(crossing(margin, good=1, bad=per_leaf))
