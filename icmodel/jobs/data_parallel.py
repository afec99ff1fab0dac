"""Data-parallel training: each GPU computes, and then they exchange gradients."""

import dataclasses
import functools
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster, as_cluster, describe, with_any_network
from icmodel.collectives.kernel import collective_time
from icmodel.collectives.predict import (
    Collective,
    all_reduce,
    collective,
)
from icmodel.collectives.rates import Rates
from icmodel.core import tables, units
from icmodel.core.constants import error_range
from icmodel.core.crossing import crossing
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, choice
from icmodel.core.results import Drawable
from icmodel.core.types import Count, Floats, Labels, Share, Size, Time, Values
from icmodel.formulas.explanation import Explanation, in_symbols, symbols_for
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.jobs.overhead import usual_overhead
from icmodel.jobs.traffic import DDP_BUCKET, FSDP_LAYERS, GradientSync

if TYPE_CHECKING:
    import sympy

# The data rates of a port, in bytes/s, between which `required_bandwidth` looks.
_SLOWEST = 1.0
_UNLIMITED = 1e18


class _Step(NamedTuple):
    """The figures of one step, as the trace returned them."""

    time: Values
    ratio: Values
    overhead: Values
    exposed: Values  # seconds of communication


@dataclass(frozen=True, repr=False, eq=False)
class DataParallel(Drawable):
    """One data-parallel step. With steps between syncs, its times are means.

    Attributes
    ----------
    overlap : float or array
        The share of the communication that compute can hide.
    all_reduce : Collective
        The all-reduce of the gradients, with all of its buckets. A sharded job runs others instead.
    sync : tuple
        The `bucket_size`, `sharded`, `layers` and `sync_every` that were given.

    Examples
    --------
    >>> step = ic.data_parallel("1 MB", "1 s", ic.Cluster("dgx-h100"), input_time="3 s")
    >>> step.time, step.bottleneck
    (3.0, 'data loading')
    """

    overlap: Floats
    all_reduce: Collective
    sync: GradientSync
    _compute_alone: Values  # seconds on one GPU, were it alone
    _input_alone: Values
    _overhead: Values | None  # seconds, if the user gave them
    _overhead_share: float | None  # of each GPU's compute, if the user gave that instead
    _shares_the_work: bool

    @property
    def compute_time(self) -> Floats:
        """Seconds of each GPU's compute."""
        return units.floats(self._compute_alone / self._work_divisor)

    @property
    def input_time(self) -> Floats:
        """Seconds of each GPU's data loading."""
        return units.floats(self._input_alone / self._work_divisor)

    @property
    def communication_time(self) -> Floats:
        """Seconds of collectives in a step, hidden or not."""
        return units.floats(sum(count * each.time for count, each in self._collectives))

    @property
    def overhead(self) -> Floats:
        """Seconds of stragglers and host work in a step, which no link removes."""
        return units.floats(self._figures.overhead + 0 * self._figures.time)

    @property
    def time(self) -> Floats:
        """Seconds per step."""
        return units.floats(self._figures.time)

    @property
    def interval(self) -> tuple[Floats, Floats]:
        """The range of seconds that should hold 80% of measurements.

        It adds the range of the collectives and that of the overhead, unless you gave that.
        """
        factors = error_range("overhead") if self._stated_overhead is None else (1.0, 1.0)
        ends = []
        for end, factor in enumerate(factors):
            communication = sum(count * each.interval[end] for count, each in self._collectives)
            step = self._step(SILENT, **self._inputs(SILENT), communication=communication)
            busy = self.compute_time + np.maximum(step.exposed + factor * step.overhead, 0)
            ends.append(units.floats(np.maximum(busy, self.input_time)))
        return ends[0], ends[1]

    @property
    def speedup(self) -> Floats:
        """Throughput over that of one GPU which never waits for its data."""
        return self.all_reduce.gpus * self.acceleration_ratio

    @property
    def acceleration_ratio(self) -> Floats:
        """The share of a step that is compute."""
        return units.floats(self._figures.ratio)

    @property
    def breakdown(self) -> dict[str, Floats]:
        """Seconds of "compute", exposed "communication", "overhead" and the wait for data."""
        parts = {
            "compute": self.compute_time,
            "communication": self._figures.exposed,
            "overhead": self.overhead,
        }
        parts["data loading"] = np.maximum(self.input_time - sum(parts.values()), 0.0)
        return {name: units.floats(part + 0 * self._figures.time) for name, part in parts.items()}

    @property
    def bottleneck(self) -> Labels:
        """The largest part of the `breakdown`, or "data loading" if the step waits for that."""
        parts = self.breakdown
        largest = np.array(list(parts))[np.argmax(np.array(list(parts.values())), axis=0)]
        return units.labels(np.where(self.input_time >= self.time, "data loading", largest))

    @property
    def caveats(self) -> tuple[Note, ...]:
        """Where this goes beyond what was measured."""
        notes = [note for _, each in self._collectives for note in each.caveats]
        if self.sync.sharded or self.sync.every > 1:
            text = "No published run of plain sharding or of steps between syncs was compared."
            notes.append(Note(text, "not-measured"))
        return tuple(dict.fromkeys(notes))

    def explain(self) -> Explanation:
        """The steps from the data sheets, through the all-reduce, to the time and the ratio.

        Returns
        -------
        Explanation
            Its value is the step time in seconds.

        Examples
        --------
        >>> step = ic.data_parallel("14 GB", "0.8 s", ic.Cluster("dgx-h100", nodes=4))
        >>> [each.title for each in step.explain().steps[-2:]]
        ['Step time', 'Acceleration ratio']
        """
        trace = Recorder()
        communication = sum(
            trace.factor(count, "times in a step", "k_step") * each.time_through(trace)
            for count, each in self._collectives
        )
        time, ratio, *_ = self._step(trace, **self._inputs(trace), communication=communication)
        largest = " or ".join(dict.fromkeys(np.ravel(self.bottleneck)))
        conclusion = f"A step takes {show(time, 'time')}, and its largest part is {largest}."
        return trace.explanation(conclusion, self.time, time, ratio)

    def on_nodes(self, nodes: Count) -> "DataParallel":
        """The same job on other numbers of the same nodes.

        Parameters
        ----------
        nodes : Count
            One number or an array.

        Returns
        -------
        DataParallel
            With the same kind of scaling.

        Examples
        --------
        >>> ic.data_parallel("1 GB", "1 s", ic.Cluster("dgx-h100")).on_nodes([2, 4]).time.shape
        (2,)
        """
        gradients = all_reduce(self.all_reduce.size, self.all_reduce.cluster, nodes=nodes)
        return dataclasses.replace(self, all_reduce=gradients.in_buckets(self.sync.bucket_size))

    def expression(self, *names: str, of: str = "time") -> "sympy.Expr":
        """The fitted model of the step, as a SymPy expression.

        Parameters
        ----------
        *names : {"gradient_size", "compute_time", "overlap", "input_time", "network_bandwidth"}
            The arguments that become symbols of those names, in base units. The others keep their
            values. The bandwidth is the data rate of all of a node's ports.
        of : {"time", "acceleration_ratio"}, default "time"
            The figure to express.

        Returns
        -------
        sympy.Expr
            With those symbols and no others.

        Examples
        --------
        >>> step = ic.data_parallel("14 GB", "0.8 s", ic.Cluster("dgx-h100", nodes=4))
        >>> ratio = step.expression("network_bandwidth", of="acceleration_ratio")
        >>> round(float(ratio.subs("network_bandwidth", 400e9)) / step.acceleration_ratio, 9)
        1.0
        """
        own = {
            "compute_time": self._compute_alone,
            "overlap": self.overlap,
            "input_time": self._input_alone,
        }
        symbols = symbols_for(names, ("gradient_size", *own, "network_bandwidth"))
        of = choice(of, ("time", "acceleration_ratio"), "of")
        if np.ndim(self.time):
            raise InputError("expression needs one value of each argument, not arrays.")
        of_network = [name for name in symbols if name == "network_bandwidth"]
        gradients = symbols.get("gradient_size", self.all_reduce.size)
        communication = sum(
            count * each.expression("size", *of_network).subs("size", gradients)
            for count, each in self._collectives
        )
        trace = Recorder()
        terms = {name: trace.given(value, name, name) for name, value in own.items()}
        terms["communication"] = trace.given(self.communication_time, "traffic", "communication")
        step = self._step(trace, **terms, has_input="input_time" in symbols)
        known = symbols | {"communication": communication}
        return in_symbols(step.time if of == "time" else step.ratio, lambda t: known.get(t.symbol))

    @functools.cached_property
    def _collectives(self) -> list[tuple[float, Collective]]:
        """Each collective of the whole model, and how many times a step runs it."""
        whole = self.all_reduce
        if not self.sync.sharded:
            return [(1 / self.sync.every, whole)]
        on_same = functools.partial(collective, cluster=whole.cluster, nodes=whole.nodes)
        return [
            (each.per_step, on_same(each.collective, each.size).in_buckets(each.bucket_size))
            for each in self.sync.exchanges(whole.size)
        ]

    @functools.cached_property
    def _figures(self) -> _Step:
        return self._step(SILENT, **self._inputs(SILENT), communication=self.communication_time)

    @property
    def _work_divisor(self) -> Values:
        """What one GPU's work is divided by: the GPUs in strong scaling, and 1 in weak scaling."""
        return self.all_reduce.gpus if self._shares_the_work else 1

    @property
    def _stated_overhead(self) -> Values | None:
        """Seconds of the overhead that the user gave, if any."""
        if self._overhead_share is None:
            return self._overhead
        return self._overhead_share * self._compute_alone / self._work_divisor

    def _inputs(self, trace: Trace) -> dict[str, Values]:
        return {
            "compute_time": trace.given(
                self._compute_alone, "compute on one GPU", "T_compute", "time"
            ),
            "input_time": trace.given(
                self._input_alone, "data loading on one GPU", "T_input", "time"
            ),
            "overlap": self.overlap,
        }

    def _step(
        self,
        trace: Trace,
        *,
        compute_time: Values,
        communication: Values,
        overlap: Values,
        input_time: Values,
        has_input: Values = False,
    ) -> _Step:
        """The step's equations, on numbers or on the terms of a trace."""
        divisor = trace.factor(self._work_divisor, "GPUs that share the work", "p_share")
        compute = compute_time / divisor
        period = trace.factor(self.sync.period, "steps from one sync to the next", "k_sync")
        exposed = trace(
            "Exposed communication",
            formulas.exposed_communication,
            main=True,
            compute_time=compute / period,  # since only the last step's backward pass hides a sync
            communication_time=communication,
            overlap=overlap,
        )
        if self._stated_overhead is None:
            overhead = usual_overhead(compute * period, self.all_reduce.gpus, trace) / period
        else:
            overhead = trace.given(self._stated_overhead, "your overhead", "T_overhead", "time")
        parts = {"compute_time": compute, "overhead": overhead}
        if self.sync.period == 1:
            parts |= {"communication_time": communication, "overlap": overlap}
        else:
            parts |= {"communication_time": exposed, "overlap": 0.0}
        time = trace("Step time", formulas.step_time, input_time=input_time / divisor, **parts)
        if has_input or np.any(self._input_alone):
            ratio = trace.step("Acceleration ratio", "R", "share", compute / time)
        else:
            ratio = trace("Acceleration ratio", formulas.acceleration_ratio, **parts)
        return _Step(time, ratio, overhead, exposed)

    def _title(self) -> str:
        return f"Data-parallel step on {self.all_reduce.where}"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("Step time", show(self.time, "time"))]
        if not np.ndim(self.time):
            rows.append(("80% range", " to ".join(show(end, "time") for end in self.interval)))
        return [
            *rows,
            ("Communication", show(self.communication_time, "time")),
            ("Stragglers and host work", show(self.overhead, "time")),
            ("Speed-up", show(self.speedup)),
            ("Acceleration ratio", show(self.acceleration_ratio)),
        ]


def data_parallel(
    gradient_size: Size | None = None,
    compute_time: Time | None = None,
    cluster: Cluster | None = None,
    *,
    workload: str | None = None,
    nodes: Count | None = None,
    overlap: Share = 0,
    overhead: Time | None = None,
    input_time: Time = 0,
    scaling: str = "weak",
    bucket_size: Size | None = DDP_BUCKET,
    sharded: bool = False,
    layers: int = FSDP_LAYERS,
    sync_every: int = 1,
) -> DataParallel:
    """A step that computes, then all-reduces its gradients.

    Parameters
    ----------
    gradient_size : Size
        Bytes of gradients.
    compute_time : Time
        Seconds of compute per step, on one GPU alone.
    cluster : Cluster
        The GPUs, each with a copy of the model.
    workload : str, optional
        An id of ``table("workloads")``, which stands in for either of the first two.
    nodes : Count, optional
        Numbers of nodes to try in place of the cluster's. They broadcast with the other arrays.
    overlap : Share, default 0
        The share of the communication that compute can hide.
    overhead : Time, optional
        Seconds that stragglers and host work add to a step, or their share of its compute, such as
        "5%". By default, as fitted to the published runs.
    input_time : Time, default 0
        Seconds to load a step's data, on one GPU alone. Loading runs alongside the step.
    scaling : {"weak", "strong"}, default "weak"
        Whether every GPU gets that much work, or the GPUs share it.
    bucket_size : Size or None, default "25 MiB"
        The most bytes of one all-reduce, as DDP's `bucket_cap_mb`. None sends the gradients as one.
    sharded : bool, default False
        Whether the job is fully sharded (FSDP). It then gathers its weights, which are as large as
        the gradients, twice in each step, and scatters the gradients.
    layers : int, default 32
        The parts in which a sharded job does so.
    sync_every : int, default 1
        The steps from one exchange of gradients to the next, as with accumulation or local SGD.

    Returns
    -------
    DataParallel
        The step's time in seconds with its 80% range, its speed-up and its acceleration ratio.

    Examples
    --------
    >>> ic.data_parallel("1 GB", "100 ms", ic.Cluster("dgx-h100", gpus_per_node=1)).speedup
    1.0
    >>> ic.data_parallel(workload="resnet-50", cluster=ic.Cluster("dgx-a100", 4)).bottleneck
    'compute'
    """
    shares_the_work = choice(scaling, ("weak", "strong"), "scaling") == "strong"
    cluster = as_cluster(cluster)
    size, compute = _size_and_compute(gradient_size, compute_time, cluster, workload)
    sync = GradientSync.checked(bucket_size, sharded, layers, sync_every)
    loading = units.quantity(input_time, "time", "input_time")
    hidden = units.fraction(overlap, "overlap")
    gradients = all_reduce(size, cluster, nodes=nodes).in_buckets(sync.bucket_size)
    stated = share = None
    if isinstance(overhead, str) and "%" in overhead:
        share = units.scalar(overhead, "share", "overhead")
    elif overhead is not None:
        stated = units.quantity(overhead, "time", "overhead")
    units.broadcastable(
        gradient_size=gradients.time,
        compute_time=compute,
        input_time=loading,
        overlap=hidden,
        overhead=stated,
    )
    return DataParallel(
        hidden,
        gradients,
        sync=sync,
        _compute_alone=compute,
        _input_alone=loading,
        _overhead=stated,
        _overhead_share=share,
        _shares_the_work=shares_the_work,
    )


def _size_and_compute(
    gradient_size: Size | None, compute_time: Time | None, cluster: Cluster, workload: str | None
) -> tuple[Values, Values]:
    """The gradients' bytes and the compute's seconds: the user's, or else the workload's."""
    if workload is not None:
        usual_size, usual_time = preset(workload, cluster)
        gradient_size = usual_size if gradient_size is None else gradient_size
        compute_time = usual_time if compute_time is None else compute_time
    if gradient_size is None or compute_time is None:
        raise InputError("Give gradient_size and compute_time, or a workload such as 'resnet-50'.")
    units.refuse_parameter_count(gradient_size, "gradient_size")
    size = units.quantity(gradient_size, "size", "gradient_size")
    return size, units.quantity(compute_time, "time", "compute_time", positive=True)


def required_bandwidth(
    gradient_size: Size | None = None,
    compute_time: Time | None = None,
    cluster: Cluster | None = None,
    *,
    workload: str | None = None,
    target: Share = 0.9,
    overlap: Share = 0,
    bucket_size: Size | None = DDP_BUCKET,
    sharded: bool = False,
    layers: int = FSDP_LAYERS,
    sync_every: int = 1,
) -> Floats:
    """The network data rate per node at which communication alone leaves a target ratio.

    Stragglers and host work come on top, since no link removes them. Where the buckets are too
    small to reach the target on any link, it warns, and answers for gradients that go as one.

    Parameters
    ----------
    gradient_size : Size
        Bytes of gradients.
    compute_time : Time
        Seconds of each GPU's compute per step.
    cluster : Cluster
        It keeps its NIC count, latency and transport; only the ports' rate varies.
    workload : str, optional
        An id of ``table("workloads")``, which stands in for either of the first two.
    target : Share, default 0.9
        The acceleration ratio to reach.
    overlap : Share, default 0
        The share of the communication that compute can hide.
    bucket_size : Size or None, default "25 MiB"
        The most bytes of one all-reduce, as DDP's `bucket_cap_mb`. None sends the gradients as one.
    sharded : bool, default False
        Whether the job is fully sharded (FSDP). It then gathers its weights, which are as large as
        the gradients, twice in each step, and scatters the gradients.
    layers : int, default 32
        The parts in which a sharded job does so.
    sync_every : int, default 1
        The steps from one exchange of gradients to the next, as with accumulation or local SGD.

    Returns
    -------
    float or array
        Bytes/s in one direction, for all of a node's ports together.

    Raises
    ------
    InputError
        Where no rate reaches the target. The message names the limit.

    Examples
    --------
    >>> cluster = ic.Cluster("dgx-h100", nodes=16)
    >>> exposed = ic.required_bandwidth("4 GB", "1 s", cluster)
    >>> ic.required_bandwidth("4 GB", "1 s", cluster, overlap=1) < exposed
    True
    """
    cluster = as_cluster(cluster)
    size, compute = _size_and_compute(gradient_size, compute_time, cluster, workload)
    step = data_parallel(
        size,
        compute,
        cluster,
        overlap=overlap,
        bucket_size=bucket_size,
        sharded=sharded,
        layers=layers,
        sync_every=sync_every,
    )
    needed = needed_bandwidth(step, target)
    if np.any(needed.needs_larger_buckets):
        warnings.warn(
            "No link reaches the target with buckets of this size, so the answer is for gradients "
            "that go as one message. Raise DDP's bucket_cap_mb, and give it as bucket_size.",
            stacklevel=2,
        )
    return needed.bandwidth


class Needed(NamedTuple):
    """The bytes/s that a node needs, and whether that takes gradients sent as one message."""

    bandwidth: Floats
    needs_larger_buckets: Values


def needed_bandwidth(step: DataParallel, target: Share, ports: int | None = None) -> Needed:
    """What `required_bandwidth` gives for a step's job, perhaps with other `ports` in a node."""
    size, cluster, sync = step.all_reduce.size, step.all_reduce.cluster, step.sync
    if ports not in (None, cluster.ports_per_node):
        cluster = cluster.replace(nics_per_node=ports)
    compute, target = step.compute_time, units.fraction(target, "target", positive=True)
    units.broadcastable(gradient_size=size, compute_time=compute, target=target)
    exposed = compute * (1 / target - 1)
    hiding = compute / sync.period  # since only the last step's backward pass hides a sync
    budget = formulas.communication_budget(hiding, hiding / (hiding + exposed), step.overlap)
    if cluster.link is None or cluster.domains == 1:
        raise InputError(
            f"cluster: {describe(cluster)} sends nothing over a network. Give it more nodes.",
            "no-network",
            "cluster",
        )

    def time_at(port_bandwidth: Values, size: Values, bucket_size: Values) -> Values:
        rates = Rates(cluster, port_bandwidth=port_bandwidth)
        seconds: Values = 0.0
        for each in sync._replace(bucket_size=bucket_size).exchanges(size):
            one_message = collective_time(rates, each.collective, size / each.messages)
            seconds = seconds + each.per_step * each.messages * one_message
        return seconds

    as_one = np.maximum(size, 1.0)
    bucket = as_one if sync.bucket_size is None else sync.bucket_size
    are_too_small = time_at(_UNLIMITED, size, bucket) > budget
    bucket = np.where(are_too_small, as_one, bucket)
    _check_within_reach(size, time_at(_UNLIMITED, size, bucket), budget, cluster)

    # Time is nearly linear in the seconds per byte, so the search takes few steps.
    def spare(per_byte: Values, size: Values, bucket: Values, budget: Values) -> Values:
        return 1 - time_at(1 / per_byte, size, bucket) / budget

    per_byte = crossing(spare, good=1 / _UNLIMITED, bad=1 / _SLOWEST, args=(size, bucket, budget))
    per_node = np.where(size > 0, cluster.ports_per_node / per_byte, 0.0)
    return Needed(units.floats(per_node), are_too_small)


def limit_at_any_rate(size: float, cluster: Cluster) -> str:
    """What would limit an all-reduce of `size` bytes if the network were infinitely fast."""
    unlimited = cluster.link and cluster.link.replace(bandwidth=_UNLIMITED)
    ideal = with_any_network(cluster).replace(network=unlimited, switch=None)
    return str(all_reduce(size, ideal).bottleneck)


def _check_within_reach(size: Values, shortest: Values, budget: Values, cluster: Cluster) -> None:
    """Refuse a target whose communication budget even infinitely fast links exceed."""
    shortest, allowed, sizes = np.broadcast_arrays(shortest, budget, size)
    if np.all(shortest <= allowed):
        return
    worst = np.argmax(shortest - allowed)
    raise InputError(
        f"target is out of reach: it allows {show(allowed.flat[worst], 'time')} of communication, "
        f"which takes {show(shortest.flat[worst], 'time')} even on infinitely fast links. "
        f"The limit is: {limit_at_any_rate(sizes.flat[worst], cluster)}. "
        "Lower the target, overlap more, or compute longer per step.",
        "out-of-reach",
        "target",
    )


def preset(name: str, cluster: Cluster) -> tuple[float, float]:
    """Gradient size and compute time of a row of `table("workloads")` on this cluster's GPUs."""
    row = tables.row("workloads", name, "workload")
    forward_flop = row["forward_GFLOP_per_sample"] * 1e9 * row["batch_per_gpu"]
    sustained_flops = cluster.gpu.flops * row["mfu"]
    return row["gradient_MB"] * 1e6, 3 * forward_flop / sustained_flops
