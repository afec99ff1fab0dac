"""The time of one collective on a whole cluster. `kernel.curve_of` holds the model."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from icmodel.clusters.cluster import MAX_NODES, Cluster, as_cluster, describe
from icmodel.collectives import caveats, kernel
from icmodel.collectives.algorithms import algorithms_for
from icmodel.collectives.algorithms.nvls import has_nvls
from icmodel.collectives.evidence import range_factors
from icmodel.collectives.kernel import Curve
from icmodel.collectives.rates import Rates, tuned_rates
from icmodel.collectives.tuning import Settings, tuning_of
from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, choice
from icmodel.core.operations import COLLECTIVES, bus_factor
from icmodel.core.results import Drawable
from icmodel.core.types import Count, Floats, Labels, Size, Values
from icmodel.core.units import GIB, MIB
from icmodel.formulas.explanation import Explanation, in_symbols, symbols_for
from icmodel.formulas.trace import Recorder, Trace
from icmodel.hardware.links import family_of

if TYPE_CHECKING:
    import sympy

LARGE_SIZE = 256 * MIB

_SMALLEST_BUCKET = 4096  # bytes
_SHOWS_BANDWIDTH = 64 * MIB
_LARGEST_MEASURED = 16 * GIB
_MOSTLY_FILLED = 0.75  # of the network; below it, the channels are named as the bottleneck
_NOTICEABLE_SLOWDOWN = 1.05  # beyond this, the spine or the distance is named as the bottleneck
_LISTS = ("NCCL_ALGO", "NCCL_PROTO", "NCCL_NVLS_ENABLE", "NCCL_COLLNET_ENABLE")


def all_reduce(
    size: Size,
    cluster: Cluster,
    *,
    nodes: Count | None = None,
    algorithm: str | None = None,
    settings: Settings | None = None,
) -> "Collective":
    """Predict an all-reduce over all of a cluster's GPUs.

    Parameters
    ----------
    size : Size
        Bytes of the buffer that each GPU holds.
    cluster : Cluster
        The GPUs and what joins them.
    nodes : Count, optional
        Numbers of nodes to try in place of the cluster's. They broadcast with `size`.
    algorithm : {"ring", "tree", "nvls", "halving-doubling", "hierarchical", "sharp"}, optional
        One to force. By default, the fastest that NCCL (on Ascend, HCCL) would use unasked.
    settings : mapping, str or path, optional
        NCCL's variables, as ``{"NCCL_ALGO": "Ring"}`` or as the text of a job script, a command
        or a log. The caveats name those that the model ignores.

    Returns
    -------
    Collective
        Its time in seconds, with its bus bandwidth, bottleneck and 80% range.

    References
    ----------
    Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in MPICH"
    (2005); NCCL's ``src/graph/tuning.cc``.

    Examples
    --------
    >>> ic.all_reduce("1 GiB", ic.Cluster("dgx-h100")).algorithm
    'nvls'
    >>> ic.all_reduce("1 GiB", ic.Cluster("dgx-h100"), settings="NCCL_NVLS_ENABLE=0").algorithm
    'ring'
    >>> ic.all_reduce("1 GiB", ic.Cluster("dgx-h100"), nodes=[1, 2, 64]).time.shape
    (3,)
    """
    return collective(
        "all_reduce", size, cluster, nodes=nodes, algorithm=algorithm, settings=settings
    )


def collective(
    name: str,
    size: Size,
    cluster: Cluster,
    *,
    nodes: Count | None = None,
    algorithm: str | None = None,
    settings: Settings | None = None,
) -> "Collective":
    """Predict a collective over all of a cluster's GPUs.

    Parameters
    ----------
    name : str
        all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, reduce or send_recv.
    size : Size
        Bytes of the whole buffer, as nccl-tests counts them.
    cluster : Cluster
        The GPUs and what joins them.
    nodes : Count, optional
        Numbers of nodes to try in place of the cluster's. They broadcast with `size`.
    algorithm : str, optional
        One to force. By default, the fastest that NCCL (on Ascend, HCCL) would use unasked.
    settings : mapping, str or path, optional
        NCCL's variables, as ``{"NCCL_ALGO": "Ring"}`` or as the text of a job script, a command
        or a log. The caveats name those that the model ignores.

    Returns
    -------
    Collective
        Its time in seconds, with its bus bandwidth, bottleneck and 80% range.

    References
    ----------
    Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in MPICH"
    (2005); NCCL's ``src/graph/tuning.cc``.

    Examples
    --------
    >>> ic.collective("all_to_all", "1 GiB", ic.Cluster("dgx-h100", nodes=4)).bottleneck
    'network'
    """
    name = choice(name, COLLECTIVES, "collective")
    size = units.quantity(size, "size", "size")
    cluster = as_cluster(cluster)
    counts = None if nodes is None else units.counts(nodes, "nodes", most=MAX_NODES)
    if counts is not None and not np.ndim(counts):
        cluster, counts = cluster.replace(nodes=counts), None
    units.broadcastable(size=size, nodes=counts)
    if algorithm is not None:
        algorithm = choice(algorithm, algorithms_for(name), f"algorithm for {name}")
    rates = tuned_rates(cluster, tuning_of(settings), counts)
    curves, notes = _choose(rates, name, algorithm)
    time = units.plain(kernel.fastest(curves, size))
    return Collective(name, size, cluster, time, algorithm, rates, curves, notes)


@dataclass(frozen=True, repr=False, eq=False)
class Collective(Drawable):
    """A collective's predicted time. With arrays of sizes or nodes, the attributes are arrays too.

    Attributes
    ----------
    collective : str
        Its name, such as "all_reduce".
    size : float or array
        Bytes, as nccl-tests counts them.
    cluster : Cluster
        What it runs on.
    time : float or array
        Seconds.
    forced_algorithm : str or None
        The algorithm that was asked for, if one was.

    Examples
    --------
    >>> result = ic.all_reduce(["1 KiB", "1 GiB"], ic.Cluster("dgx-a100"))
    >>> result.bottleneck.tolist()
    ['latency', 'NVLink']
    """

    collective: str
    size: Floats
    cluster: Cluster
    time: Floats
    forced_algorithm: str | None
    _rates: Rates
    _curves: tuple[Curve, ...]
    _on_choice: tuple[Note, ...]  # on how the curves were chosen
    _bucket_size: Values | None = None  # the most bytes of one message

    @property
    def nodes(self) -> Floats:
        """The cluster's nodes, or the counts that were tried."""
        return units.floats(np.asarray(self._rates.node_counts, int))

    @property
    def gpus(self) -> Floats:
        """The ranks that take part."""
        return self.nodes * self.cluster.ranks_per_node

    @property
    def _messages(self) -> Values:
        return messages_of(self.size, self._bucket_size)

    @property
    def _message_size(self) -> Values:
        return self.size / self._messages

    @property
    def where(self) -> str:
        """The cluster in a few words, with the numbers of nodes that were tried."""
        if np.ndim(self.nodes):
            return f"{show(self.nodes)} x {self.cluster.server.id}"
        return describe(self.cluster)

    @property
    def algbw(self) -> Floats:
        """Size over time, in bytes/s. Zero on one GPU, where nothing is sent."""
        return units.floats(self.size / np.where(self.gpus > 1, self.time, np.inf))

    @property
    def busbw(self) -> Floats:
        """Bus bandwidth in bytes/s, as nccl-tests prints it."""
        return units.floats(self.algbw * bus_factor(self.collective, self.gpus))

    @property
    def algorithm(self) -> Labels:
        """The algorithm that is fastest at this size."""
        return units.labels(self._of_winner(lambda curve: curve.algorithm))

    @property
    def protocol(self) -> Labels:
        """NCCL's protocol for it: "LL", "LL128" or "Simple"."""
        return units.labels(self._of_winner(lambda curve: curve.schedule.protocol.name))

    @property
    def breakdown(self) -> dict[str, Floats]:
        """Seconds of the "launch", the steps' "latency", the "bytes" and the "pipeline fill"."""
        parts = {
            "launch": self._messages * self._of_winner(lambda curve: curve.launch_time),
            "latency": self._messages * self._of_winner(lambda curve: curve.latency) + self._flight,
            "bytes": self.size / self._of_winner(lambda curve: curve.bandwidth),
        }
        parts["pipeline fill"] = np.maximum(self.time - sum(parts.values()), 0)
        return {name: units.floats(seconds) for name, seconds in parts.items()}

    @property
    def bottleneck(self) -> Labels:
        """What takes most of the time: "latency", or the part whose bandwidth limits it."""
        parts = self.breakdown
        waits_longer = parts["bytes"] < parts["launch"] + parts["latency"]
        found = np.where(waits_longer, "latency", self._of_winner(self._slowest_link))
        return units.labels(np.where(self.gpus > 1, found, "none"))

    @property
    def interval(self) -> tuple[Floats, Floats]:
        """The range of seconds that should hold 80% of measurements.

        It is that of sources left out of the fit, widened for hardware and sizes of cluster that
        no source measured.
        """
        low, high = range_factors(self._rates, self._message_size)
        rest = self.time - self._flight  # since the speed of light is certain
        return units.floats(rest * low + self._flight), units.floats(rest * high + self._flight)

    @property
    def caveats(self) -> tuple[Note, ...]:
        """Where this goes beyond what was measured, and which settings it ignores or misses.

        With an array of nodes, the caveats about the cluster are for the largest.
        """
        known = algorithms_for(self.collective)
        largest = self._largest()
        notes = [
            *self._on_choice,
            *caveats.settings_caveats(self._rates.tuning, largest.cluster),
            *caveats.cluster_caveats(self._rates.cluster),
            *_on_defaults(largest.one_message(), tuned_rates(largest.cluster, self._rates.tuning)),
            *(known[name].caveat for name in np.unique(self.algorithm)),
        ]
        if np.any(self._message_size > _LARGEST_MEASURED):
            text = f"Sizes above {show(_LARGEST_MEASURED, 'size')} were not measured."
            notes.append(Note(text, "size-not-measured", "size"))
        return tuple(dict.fromkeys(note for note in notes if note))

    def explain(self) -> Explanation:
        """The winning algorithm's steps, from the data sheets to the time.

        Returns
        -------
        Explanation
            Its value is the time in seconds; with arrays, that of the largest size and cluster.

        Examples
        --------
        >>> steps = ic.all_reduce("1 GiB", ic.Cluster("dgx-h100")).explain().steps
        >>> steps[0].title, steps[0].value / 1e9
        ('Data rate of nvlink4', 450.0)
        """
        if np.ndim(self.time):
            return self._largest().explain()
        if self.gpus == 1:
            return Explanation((), "One GPU has nothing to send, so this takes no time.", 0.0)
        trace = Recorder()
        curve = self._winner_through(trace)
        trace.headline(curve.latency)
        trace.headline(curve.bandwidth)
        return trace.explanation(
            f"At {show(self.size, 'size')}, {self.algorithm} with the {self.protocol} protocol "
            f"takes {show(self.time, 'time')}. The limit is: {self.bottleneck}.",
            self.time,
            self._total_through(curve, trace, "Time in all", "T"),
        )

    def at_sizes(self, size: Size) -> "Collective":
        """The same collective on the same cluster and settings, at other sizes.

        Parameters
        ----------
        size : Size
            Bytes of the whole buffer.

        Returns
        -------
        Collective
            It shares this one's rates, so it is quick.

        Examples
        --------
        >>> ic.all_reduce("1 GiB", ic.Cluster("dgx-h100")).at_sizes(["1 KiB", "1 MiB"]).time.shape
        (2,)
        """
        sizes = units.quantity(size, "size", "size")
        units.broadcastable(size=sizes, nodes=self.nodes)
        return self._timed(sizes, self._bucket_size)

    def on(self, cluster: Cluster) -> "Collective":
        """The same collective, with its algorithm, settings and buckets, on another cluster.

        Parameters
        ----------
        cluster : Cluster
            All of whose ranks take part.

        Returns
        -------
        Collective
            At that cluster's own number of nodes.

        Examples
        --------
        >>> ring = ic.all_reduce("1 GiB", ic.Cluster("dgx-h100"), algorithm="ring")
        >>> ring.on(ic.Cluster("dgx-a100", nodes=2)).algorithm
        'ring'
        """
        return collective(
            self.collective,
            self.size,
            cluster,
            algorithm=self.forced_algorithm,
            settings=self._rates.tuning,
        ).in_buckets(self._bucket_size)

    def in_buckets(self, bucket_size: Size | None) -> "Collective":
        """The same bytes in equal messages, one after the other, as DDP sends its gradients.

        Parameters
        ----------
        bucket_size : Size or None
            The most bytes of one message. None sends them all as one.

        Returns
        -------
        Collective
            Its size, time and bandwidths are those of all the messages together.

        Examples
        --------
        >>> whole = ic.all_reduce("1 GiB", ic.Cluster("dgx-h100"))
        >>> whole.in_buckets("256 MiB").time == 4 * whole.at_sizes("256 MiB").time
        True
        """
        most = checked_bucket(bucket_size)
        units.broadcastable(size=self.size, bucket_size=most, nodes=self.nodes)
        return self._timed(self.size, most)

    def one_message(self) -> "Collective":
        """One of the messages of a collective that goes `in_buckets`.

        Returns
        -------
        Collective
            This collective itself, if it is sent as one message.

        Examples
        --------
        >>> ic.all_reduce("90 MB", ic.Cluster("dgx-h100")).in_buckets("40 MB").one_message().size
        30000000.0
        """
        return self if self._bucket_size is None else self._timed(self._message_size, None)

    def _timed(self, size: Values, bucket_size: Values | None) -> "Collective":
        messages = messages_of(size, bucket_size)
        time = units.plain(messages * kernel.fastest(self._curves, size / messages))
        return dataclasses.replace(
            self, size=units.plain(size), time=time, _bucket_size=bucket_size
        )

    def expression(self, *names: str) -> "sympy.Expr":
        """The fitted model of the time in seconds, as a SymPy expression.

        It is the least of the times of every algorithm and protocol that may be chosen.

        Parameters
        ----------
        *names : {"size", "network_bandwidth"}
            The arguments that become symbols of those names. The others keep their values. The size
            is in bytes, and the bandwidth is the data rate of all of a node's ports in bytes/s.

        Returns
        -------
        sympy.Expr
            With those symbols and no others.

        Examples
        --------
        >>> result = ic.all_reduce("1 GiB", ic.Cluster("dgx-h100", nodes=16), algorithm="ring")
        >>> time = result.expression("size")
        >>> time.free_symbols, round(float(time.subs("size", 2**30)) / result.time, 9)
        ({size}, 1.0)
        """
        import sympy

        symbols = symbols_for(names, ("size", "network_bandwidth"))
        if np.ndim(self.nodes) or (np.ndim(self.size) and "size" not in symbols):
            raise InputError("expression needs one number of nodes, and one size or its symbol.")
        if "network_bandwidth" in symbols and self.cluster.domains == 1:
            raise InputError(
                f"network_bandwidth: {describe(self.cluster)} sends nothing over a network.",
                "no-network",
                "network_bandwidth",
            )
        if self.gpus == 1:
            return sympy.Integer(0)
        trace = Recorder()
        size = trace.given(np.max(self._message_size), "size of the buffer", "S", "size")
        messages = sympy.Integer(int(np.max(self._messages)))
        known = {}
        if "size" in symbols:
            if self._bucket_size is not None:
                messages = sympy.Max(1, sympy.ceiling(symbols["size"] / float(self._bucket_size)))
            known[id(size)] = symbols["size"] / messages
        rates = dataclasses.replace(self._rates, trace=trace)
        if "network_bandwidth" in symbols and self.cluster.link:
            port = trace.given(self.cluster.link.bandwidth, "rate of a port", "B_data", "bandwidth")
            known[id(port)] = symbols["network_bandwidth"] / self.cluster.ports_per_node
            rates = dataclasses.replace(rates, port_bandwidth=port)
        curves, _ = _choose(rates, self.collective, self.forced_algorithm)
        times = [in_symbols(curve.time(size), lambda term: known.get(id(term))) for curve in curves]
        return messages * sympy.Min(*times, evaluate=not symbols)

    def time_through(self, trace: Trace) -> Floats:
        """The time as an input of another model's explanation.

        Parameters
        ----------
        trace : Trace
            What records that model's steps.

        Returns
        -------
        float or array
            Seconds. Those of one size on one cluster come with their own steps.

        Examples
        --------
        >>> from icmodel.formulas.trace import SILENT
        >>> result = ic.all_reduce("1 GiB", ic.Cluster("dgx-h100"))
        >>> bool(result.time_through(SILENT) == result.time)
        True
        """
        title = f"Time of the {kernel.spoken(self.collective)}"
        if not isinstance(trace, Recorder) or np.ndim(self.time) or self.gpus == 1:
            time: Floats = trace.given(self.time, title.lower(), "T_comm", "time")
        else:
            time = self._total_through(self._winner_through(trace), trace, title, "T_comm")
        return time

    def _total_through(self, curve: Curve, trace: Trace, title: str, symbol: str) -> Values:
        if self._messages == 1:
            size = trace.given(self.size, "size of the buffer", "S", "size")
            return curve.time(size, title, symbol)
        size = trace.given(self._message_size, "size of one message", "S", "size")
        each = curve.time(size, f"One {kernel.spoken(self.collective)}", "T_one")
        messages = trace.given(self._messages, "messages", "N_messages", "count")
        return trace.step(title, symbol, "time", messages * each)

    def _winner_through(self, trace: Trace) -> Curve:
        rates = dataclasses.replace(self._rates, trace=trace)
        curves, _ = _choose(rates, self.collective, self.forced_algorithm)
        winner: Curve = curves[self._winner]
        return winner

    def _largest(self) -> "Collective":
        """The collective of the largest size, on the most nodes."""
        if not np.ndim(self.time):
            return self
        return collective(
            self.collective,
            np.max(self.size, initial=0.0),
            self.cluster,
            nodes=self._rates.cluster.nodes,
            algorithm=self.forced_algorithm,
            settings=self._rates.tuning,
        ).in_buckets(None if self._bucket_size is None else np.max(self._bucket_size))

    @functools.cached_property
    def _flight(self) -> Values:
        """The seconds that long links add."""
        if not any(curve.schedule.network.hops for curve in self._curves):
            return 0.0
        return self._messages * self._of_winner(lambda x: x.exposed_flight(self._message_size))

    @functools.cached_property
    def _winner(self) -> Values:
        """The index of the fastest curve at each size."""
        times = np.broadcast_arrays(*(curve.time(self._message_size) for curve in self._curves))
        return np.argmin(times, axis=0)

    def _of_winner(self, figure: Callable[[Curve], Values]) -> Values:
        figures = [np.asarray(figure(curve)) for curve in self._curves]
        found = np.empty(np.shape(self._winner), np.result_type(*figures))
        for number, each in enumerate(figures):
            np.copyto(found, each, where=self._winner == number)
        return found

    def _slowest_link(self, curve: Curve) -> Values:
        rates = self._rates
        node = rates.cluster.server
        inside = np.where(
            rates.local.on_pcie,
            family_of(node.accelerator.pcie).name,
            family_of(node.scale_up).name,
        )
        between: Values = rates.port.bottleneck
        before: Values = 1.0
        for limit, slowdown in curve.schedule.network.slowdowns.items():
            between = np.where(slowdown > _NOTICEABLE_SLOWDOWN * before, limit, between)
            before = slowdown
        between = np.where(curve.schedule.filled_share < _MOSTLY_FILLED, "NCCL's channels", between)
        return np.where(curve.is_network_bound, between, inside)

    def _title(self) -> str:
        return f"{self.collective} of {show(self.size, 'size')} on {self.where}"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("Time", show(self.time, "time"))]
        if not np.ndim(self.time):
            rows.append(("80% range", " to ".join(show(end, "time") for end in self.interval)))
        return [
            *rows,
            ("Bus bandwidth", show(self.busbw, "bandwidth")),
            ("Algorithm", show(self.algorithm)),
            ("Bottleneck", show(self.bottleneck)),
        ]


def checked_bucket(bucket_size: Size | None) -> Values | None:
    """What a user passed as `bucket_size`, in bytes."""
    if bucket_size is None:
        return None
    size = units.quantity(bucket_size, "size", "bucket_size", positive=True)
    if np.any(size < _SMALLEST_BUCKET):
        raise InputError(
            "bucket_size is in bytes, and this is tiny. For DDP's bucket_cap_mb=25 write '25 MiB'.",
            "tiny-bucket",
            "bucket_size",
        )
    return size


def messages_of(size: Values, bucket_size: Values | None) -> Values:
    """The equal messages in which so many bytes go, if none may be larger than a bucket."""
    if bucket_size is None:
        return 1
    return np.maximum(np.ceil(np.round(size / bucket_size, 9)), 1)


def _on_defaults(result: Collective, rates: Rates) -> Iterator[Note]:
    """Notes on NCCL's defaults and variables that slow one large message."""
    size = float(result.size)
    time = float(result.time)
    if size < _SHOWS_BANDWIDTH or result.gpus == 1:
        return
    if rates.tuning.used:
        yield from caveats.cost_of_settings(result.cluster, result.collective, size, time)
    yield from caveats.remedies(rates, result.collective, result.forced_algorithm, size, time)
    if result.algorithm == "tree" and rates.cluster.domains == 2 and not result.forced_algorithm:
        yield from caveats.if_ring_is_chosen(rates, result.collective, size, time)


def possible_algorithms(name: str, cluster: Cluster, settings: Settings | None = None) -> list[str]:
    """The algorithms that can be forced for a collective on a cluster."""
    rates = tuned_rates(cluster, tuning_of(settings))
    return [each for each in algorithms_for(name) if kernel.curves(rates, name, each)]


def _choose(
    rates: Rates, collective: str, algorithm: str | None
) -> tuple[tuple[Curve, ...], tuple[Note, ...]]:
    """Curves to take the fastest of at every number of nodes, and caveats on their choice."""
    chosen: list[Curve] = []
    lacking = np.ones(np.shape(rates.group.ranks), dtype=bool)

    def fill_in(source: Rates, forced: str | None, where: Values = True) -> None:
        open_places = lacking & where
        if open_places.any() or not (chosen or lacking.size):
            for curve in kernel.curves(source, collective, forced):
                chosen.append(curve.only_where(open_places))
                lacking[...] &= ~np.isfinite(chosen[-1].launch_time)

    unlisted = _with_lists(rates, algorithms={}, protocols={})
    fill_in(unlisted, None, where=rates.group.ranks == 1)
    fill_in(rates, algorithm)
    # Once a list has taken the usual algorithms away, the library turns to the others.
    named = {name: each._replace(by_name=True) for name, each in rates.tuning.algorithms.items()}
    fill_in(_with_lists(rates, algorithms=named), algorithm)
    if not lacking.any():
        return tuple(chosen), ()

    used = rates.tuning.used
    asked = " with ".join(f"{name}={used[name]}" for name in _LISTS if name in used)
    if algorithm or np.any(lacking & ~_runs_unmodelled(rates, collective)):
        nodes = np.broadcast_to(rates.node_counts, lacking.shape)[lacking].flat[0]
        cluster = dataclasses.replace(rates.cluster, nodes=int(nodes))
        raise _no_way(Rates(cluster, tuning=unlisted.tuning), collective, algorithm, asked)
    fill_in(_with_lists(rates, algorithms={}), None)
    fill_in(unlisted, None)
    text = f"The model has no {collective} for {asked}: its ring stands in."
    return tuple(chosen), (Note(text, "ring-stands-in", "settings"),)


def _runs_unmodelled(rates: Rates, collective: str) -> Values:
    """Where NCCL_ALGO leaves NCCL an algorithm that the model lacks (`tuning.cc`)."""
    selection = rates.tuning.algorithms.get(collective)
    if selection is None or collective not in ("all_gather", "reduce_scatter"):
        return np.False_
    has_collnet = rates.tuning.collnet and rates.transport and rates.transport.switch_reduction
    able = {
        "NVLS": has_nvls(rates) & (~rates.spans_domains | bool(has_collnet)),
        "CollnetDirect": rates.spans_domains & bool(has_collnet),
    }
    allowed = (where for name, where in able.items() if name in selection.allowed)
    return functools.reduce(np.logical_or, allowed, np.False_)


def _with_lists(rates: Rates, **lists: Values) -> Rates:
    """The rates with other lists of algorithms or protocols."""
    tuning = dataclasses.replace(rates.tuning, **lists)
    return rates if tuning == rates.tuning else dataclasses.replace(rates, tuning=tuning)


def _no_way(unlisted: Rates, collective: str, algorithm: str | None, asked: str) -> InputError:
    """Why the hardware, or the variables that were `asked` for, leave no curve."""
    if algorithm and not kernel.curves(unlisted, collective, algorithm):
        lack = algorithms_for(collective)[algorithm].lack(unlisted)
        return InputError(
            f"algorithm: {algorithm} cannot run on {describe(unlisted.cluster)}. {lack}.",
            "algorithm-impossible",
            "algorithm",
        )
    if algorithm:
        text = f"algorithm: {asked} rules {algorithm} out. Give only one of them."
        return InputError(text, "algorithm-ruled-out", "algorithm")
    protocols: dict[str, list[str]] = {}
    for each in algorithms_for(collective):
        for curve in kernel.curves(unlisted, collective, each):
            for name in (name for name, chooses in curve.schedule.nccl_names.items() if chooses):
                protocols.setdefault(name, []).append(curve.schedule.protocol.name)
    options = "; ".join(f"{name} ({', '.join(its)})" for name, its in protocols.items())
    return InputError(
        f"settings: {asked} leaves no way to run {kernel.spoken(collective)} on "
        f"{describe(unlisted.cluster)}, so NCCL fails. It can run {options}.",
        "no-algorithm",
        "settings",
    )
