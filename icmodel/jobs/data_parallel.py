"""Data-parallel training: one gradient all-reduce per step."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster, as_cluster, describe, with_any_network
from icmodel.collectives.kernel import collective_time
from icmodel.collectives.predict import Collective, all_reduce
from icmodel.collectives.rates import Rates
from icmodel.core import tables, units
from icmodel.core.crossing import crossing
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, choice
from icmodel.core.results import Drawable
from icmodel.core.types import Count, Floats, Labels, Share, Size, Time, Values
from icmodel.formulas.explanation import Explanation, in_symbols, symbols_for
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.links import Link

if TYPE_CHECKING:
    import sympy

# The data rates of a port, in bytes/s, between which `required_bandwidth` looks.
_SLOWEST = 1.0
_UNLIMITED = 1e18


class _Step(NamedTuple):
    time: Values
    ratio: Values


@dataclass(frozen=True, repr=False, eq=False)
class DataParallel(Drawable):
    """One data-parallel step.

    Attributes
    ----------
    overlap : float or array
        The share of the communication that compute can hide.
    all_reduce : Collective
        The all-reduce of the gradients.

    Examples
    --------
    >>> step = ic.data_parallel("1 MB", "1 s", ic.Cluster("dgx-h100"), input_time="3 s")
    >>> step.time, step.bottleneck
    (3.0, 'data loading')
    """

    overlap: Floats
    all_reduce: Collective
    _compute_alone: Values  # seconds on one GPU, were it alone
    _input_alone: Values
    _shares_the_work: bool

    @property
    def compute_time(self) -> Floats:
        """Seconds of each GPU's compute."""
        return units.floats(self._compute_alone / self._sharers)

    @property
    def input_time(self) -> Floats:
        """Seconds of each GPU's data loading."""
        return units.floats(self._input_alone / self._sharers)

    @property
    def time(self) -> Floats:
        """Seconds per step."""
        return units.floats(self._model(SILENT).time)

    @property
    def speedup(self) -> Floats:
        """Throughput over that of one GPU which never waits for its data."""
        return self.all_reduce.gpus * self.acceleration_ratio

    @property
    def acceleration_ratio(self) -> Floats:
        """The share of a step that is compute, not exposed communication or a wait for data."""
        return units.floats(self._model(SILENT).ratio)

    @property
    def breakdown(self) -> dict[str, Floats]:
        """Seconds of "compute", exposed "communication" and the wait for "data loading"."""
        waiting = np.maximum(self.time - self.compute_time, 0.0)
        waits_for_data = self.input_time >= self.time
        return {
            "compute": self.compute_time,
            "communication": units.floats(np.where(waits_for_data, 0.0, waiting)),
            "data loading": units.floats(np.where(waits_for_data, waiting, 0.0)),
        }

    @property
    def bottleneck(self) -> Labels:
        """The largest part of the step: "compute", "communication" or "data loading"."""
        busy = np.where(self.acceleration_ratio < 0.5, "communication", "compute")
        return units.labels(np.where(self.input_time >= self.time, "data loading", busy))

    @property
    def caveats(self) -> tuple[Note, ...]:
        """Where this goes beyond what was measured."""
        return self.all_reduce.caveats

    def explain(self) -> Explanation:
        """The steps from the data sheets, through the all-reduce, to the time and the ratio.

        Returns
        -------
        Explanation
            Its value is the step time in seconds.

        Examples
        --------
        >>> step = ic.data_parallel("14 GB", "0.8 s", ic.Cluster("dgx-h100", nodes=4))
        >>> [each.title for each in step.explain().steps[-3:]]
        ['Time of the all-reduce', 'Step time', 'Acceleration ratio']
        """
        trace = Recorder()
        time, ratio = self._model(trace)
        largest = " or ".join(dict.fromkeys(np.ravel(self.bottleneck)))
        conclusion = f"A step takes {show(time, 'time')}, and its largest part is {largest}."
        return trace.explanation(conclusion, self.time, ratio, time)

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
        return dataclasses.replace(self, all_reduce=gradients)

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
        communication = self.all_reduce.expression("size", *of_network).subs("size", gradients)
        trace = Recorder()
        terms = {name: trace.given(value, name, name) for name, value in own.items()}
        terms["communication"] = trace.given(self.all_reduce.time, "all-reduce", "communication")
        step = self._step(trace, **terms, has_input="input_time" in symbols or self._has_input)
        known = symbols | {"communication": communication}
        return in_symbols(step.time if of == "time" else step.ratio, lambda t: known.get(t.symbol))

    @property
    def _sharers(self) -> Values:
        """The GPUs among which one GPU's work is shared out."""
        return self.all_reduce.gpus if self._shares_the_work else 1

    @property
    def _has_input(self) -> bool:
        return bool(np.any(self._input_alone))

    def _model(self, trace: Trace) -> _Step:
        loading = trace.given(self._input_alone, "data loading on one GPU", "T_input", "time")
        return self._step(
            trace,
            compute_time=trace.given(
                self._compute_alone, "compute on one GPU", "T_compute", "time"
            ),
            communication=self.all_reduce.time_through(trace),
            overlap=self.overlap,
            input_time=loading,
            has_input=self._has_input,
        )

    def _step(
        self,
        trace: Trace,
        *,
        compute_time: Values,
        communication: Values,
        overlap: Values,
        input_time: Values,
        has_input: bool,
    ) -> _Step:
        sharers = trace.factor(self._sharers, "GPUs that share the work", "p_share")
        compute = compute_time / sharers
        step = {"compute_time": compute, "communication_time": communication, "overlap": overlap}
        loading = input_time / sharers if has_input else 0.0
        time = trace("Step time", formulas.step_time, input_time=loading, **step)
        ratio = trace("Acceleration ratio", formulas.acceleration_ratio, **step)
        if has_input:
            fed = np.minimum(ratio, compute / time)
            ratio = trace.step("Acceleration ratio with data loading", "R_fed", "share", fed)
        return _Step(time, ratio)

    def _title(self) -> str:
        return f"Data-parallel step on {self.all_reduce.where}"

    def _rows(self) -> list[tuple[str, str]]:
        return [
            ("Step time", show(self.time, "time")),
            ("All-reduce", show(self.all_reduce.time, "time")),
            ("Speed-up", show(self.speedup)),
            ("Acceleration ratio", show(self.acceleration_ratio)),
        ]


def data_parallel(
    gradient_size: Size,
    compute_time: Time,
    cluster: Cluster,
    *,
    nodes: Count | None = None,
    overlap: Share = 0,
    input_time: Time = 0,
    scaling: str = "weak",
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
    nodes : Count, optional
        Numbers of nodes to try in place of the cluster's. They broadcast with the other arrays.
    overlap : Share, default 0
        The share of the communication that compute can hide.
    input_time : Time, default 0
        Seconds to load a step's data, on one GPU alone. Loading runs alongside the step.
    scaling : {"weak", "strong"}, default "weak"
        Whether every GPU gets that much work, or the GPUs share it.

    Returns
    -------
    DataParallel
        The step's time in seconds, its speed-up and its acceleration ratio.

    Examples
    --------
    >>> ic.data_parallel("1 GB", "100 ms", ic.Cluster("dgx-h100", gpus_per_node=1)).speedup
    1.0
    """
    shares_the_work = choice(scaling, ("weak", "strong"), "scaling") == "strong"
    units.refuse_parameter_count(gradient_size, "gradient_size")
    size = units.quantity(gradient_size, "size", "gradient_size")
    compute = units.quantity(compute_time, "time", "compute_time", positive=True)
    loading = units.quantity(input_time, "time", "input_time")
    hidden = units.fraction(overlap, "overlap")
    gradients = all_reduce(size, cluster, nodes=nodes)
    units.broadcastable(
        gradient_size=size,
        compute_time=compute,
        input_time=loading,
        overlap=hidden,
        nodes=gradients.nodes,
    )
    return DataParallel(
        hidden,
        gradients,
        _compute_alone=compute,
        _input_alone=loading,
        _shares_the_work=shares_the_work,
    )


def required_bandwidth(
    gradient_size: Size,
    compute_time: Time,
    cluster: Cluster,
    *,
    target: Share = 0.9,
    overlap: Share = 0,
) -> Floats:
    """The network data rate per node that gives a target acceleration ratio.

    Parameters
    ----------
    gradient_size : Size
        Bytes of gradients.
    compute_time : Time
        Seconds of each GPU's compute per step.
    cluster : Cluster
        It keeps its NIC count, latency and transport; only the ports' rate varies.
    target : Share, default 0.9
        The acceleration ratio to reach.
    overlap : Share, default 0
        The share of the communication that compute can hide.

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
    >>> exposed = ic.required_bandwidth("16 GB", "1 s", cluster)
    >>> ic.required_bandwidth("16 GB", "1 s", cluster, overlap=1) < exposed
    True
    """
    cluster = as_cluster(cluster)
    units.refuse_parameter_count(gradient_size, "gradient_size")
    size = units.quantity(gradient_size, "size", "gradient_size")
    budget = formulas.communication_budget(compute_time, target, overlap)
    units.broadcastable(gradient_size=size, compute_time=budget)
    if cluster.link is None or cluster.domains == 1:
        raise InputError(
            f"cluster: {describe(cluster)} sends nothing over a network. Give it more nodes.",
            "no-network",
            "cluster",
        )
    _check_within_reach(size, budget, cluster, cluster.link)

    # Time is nearly linear in the seconds per byte, so the search takes few steps.
    def spare(per_byte: Values, size: Values, budget: Values) -> Values:
        return 1 - _time_at(1 / per_byte, size, cluster) / budget

    port_rate = 1 / crossing(spare, good=1 / _UNLIMITED, bad=1 / _SLOWEST, args=(size, budget))
    return units.floats(np.where(size > 0, port_rate * cluster.ports_per_node, 0.0))


def _time_at(port_bandwidth: Values, size: Values, cluster: Cluster) -> Values:
    rates = Rates(cluster, port_bandwidth=port_bandwidth)
    return collective_time(rates, "all_reduce", size)


def limit_at_any_rate(size: float, cluster: Cluster, network: Link) -> str:
    """What would limit an all-reduce of `size` bytes if the network were infinitely fast."""
    unlimited = network.replace(bandwidth=_UNLIMITED)
    ideal = with_any_network(cluster).replace(network=unlimited, switch=None)
    return str(all_reduce(size, ideal).bottleneck)


def _check_within_reach(size: Values, budget: Values, cluster: Cluster, network: Link) -> None:
    shortest, allowed, sizes = np.broadcast_arrays(
        _time_at(_UNLIMITED, size, cluster), budget, size
    )
    if np.all(shortest <= allowed):
        return
    worst = np.argmax(shortest - allowed)
    raise InputError(
        f"target is out of reach: it allows {show(allowed.flat[worst], 'time')} of all-reduce, "
        f"which takes {show(shortest.flat[worst], 'time')} even on infinitely fast links. "
        f"The limit is: {limit_at_any_rate(sizes.flat[worst], cluster, network)}. "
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
