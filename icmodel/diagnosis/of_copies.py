"""What is expected of a matrix of copies, which is judged by its slowest pair."""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.group import Group
from icmodel.collectives.rates import Rates
from icmodel.core.display import counted, first_few, in_a_row, show
from icmodel.core.errors import InputError, Note
from icmodel.core.types import Values
from icmodel.diagnosis import runs
from icmodel.diagnosis.causes import Cause, fault_as_cause
from icmodel.diagnosis.expectation import USUAL_BOUNDS, Bounds, Expectation
from icmodel.diagnosis.faults import Fault, host_copy_faults, link_faults, lost_access
from icmodel.formats.logs.benchmark import Benchmark, FloatArray
from icmodel.formats.logs.matrices import Pair
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder
from icmodel.hardware.links import STAGED_SHARE, copy_rate
from icmodel.hardware.parts import Node, has_coherent_host, host_link, listed_bridge

# Estimates, from the logs of healthy machines.
_BOTH_WAYS_SHARE = 0.8  # of its rate in each direction, while both are busy
_LATENCY = {True: 3e-6, False: 20e-6}  # seconds of a direct copy, and of one through the host

# Over PCIe the CPU and the wiring decide much, so only a pair far below the rest is at fault.
_OVER_PCIE = Bounds(healthy=0.75, degraded=0.3)
_OF_ONE_SLOT = Bounds(healthy=0.8, degraded=0.55)
# Grace's memory sets the pace: healthy copies reach 200 to 420 GB/s, and less from the other CPU.
_OF_HOST_LINK = Bounds(healthy=0.45, degraded=0.2)
_THROUGH_HOST = Bounds(healthy=0.5, degraded=0.0)
_MOST_PAIRS_NAMED = 6
_CLEARLY_LINKED = 1.5  # times the rate of a copy over PCIe, which is more than its lanes carry

_SURELY_FULL_MESH = 4  # GPUs; a larger mesh may leave pairs unlinked, as the DGX-1 does


@dataclass(frozen=True, kw_only=True, eq=False)
class _OfCopies(Expectation):
    """Copies between GPUs, or between a host and its GPUs. Only the slowest pair is judged."""

    lost: str | None = None  # which linked GPUs have no peer access

    def comparison(self) -> str:
        [worst] = np.flatnonzero(self.shows_speed)
        return f"{super().comparison()} for {pair_name(self.run, int(worst))}, the slowest"

    def faults(self) -> list[Fault]:
        if self.lost:
            return [lost_access(self.lost)]
        if self.run.is_latency:
            return []
        if self.run.collective == "peer_copy":
            return link_faults(self.cluster, is_inside=True, buffers="device")
        return host_copy_faults(self.cluster.gpu)

    def explain(self) -> Explanation:
        trace = Recorder()
        [size] = self.sizes[self.shows_speed]
        [time] = self.times[self.shows_speed]
        if self.run.is_latency:
            return Explanation((), "")
        rate = trace.given(size / time, "the rate of a copy between the slowest pair")
        step = trace("One copy", formulas.transfer, size=size, bandwidth=rate, latency=0.0)
        return trace.explanation("", step, step)

    def _times_on(self, cluster: Cluster, sizes: FloatArray) -> Values:
        return _expected_times(self.run, cluster)[self.shows_speed]


@dataclass(frozen=True, kw_only=True, eq=False)
class _OfFailedCopies(_OfCopies):
    """A matrix whose worst pairs are linked and copied nothing, so that they have no time."""

    @property
    def efficiency(self) -> float:
        return 0.0

    @property
    def figures(self) -> tuple[float, float]:
        if self.run.is_latency:
            return np.inf, _LATENCY[True]
        return 0.0, _linked_rate(self.cluster)

    def comparison(self) -> str:
        return str(self.lost)

    def causes_in_settings(self) -> list[Cause]:
        return [fault_as_cause(fault) for fault in self.faults()]

    def explain(self) -> Explanation:
        return Explanation((), "")


def of_copies(run: Benchmark, cluster: Cluster) -> Expectation:
    """What the model expects of each pair on this hardware."""
    if len(run.pairs) != len(run.times):
        raise InputError(f"pairs: a {run.collective} needs a source and destination for each time.")
    lost = _lost_pairs(run, cluster.server)
    times = _expected_times(run, cluster)
    shares = times / run.times
    counts = _judged_pairs(run, lost)
    worst = np.argmin(np.where(counts, shares, np.inf))
    bounds = _bounds(run, cluster)
    slow = np.flatnonzero(counts & (shares < bounds.healthy))
    contradictions = [
        runs.gpu_mismatch(run, cluster),
        runs.impossible_speed(run, _fastest_link(run, cluster)),
    ]
    caveats = [_overview(run, slow[np.argsort(shares[slow], stable=True)], int(counts.sum()))]
    if left_out := len(set(run.pairs_without_access) - lost):
        caveats.append(
            f"Peer access is missing for {counted(left_out, 'pair')}, as it may be without a link."
        )
    if links := _unlisted_links(run, cluster):
        is_in_doubt = _unlinked(run, links) and shares[worst] >= bounds.degraded
        note = _links_in_words(run, links)
        if is_in_doubt:
            contradictions.append(note)
        else:
            caveats.append(note)
    all_copied = lost.issubset(run.pairs)
    if not all_copied:
        caveats[0] = f"{counted(len(lost - set(run.pairs)), 'pair')} copied nothing. {caveats[0]}"
    kind = _OfCopies if all_copied else _OfFailedCopies
    return kind(
        run=run,
        cluster=cluster,
        sizes=run.sizes if all_copied else np.zeros_like(run.sizes),
        times=times,
        shows_speed=np.arange(len(times)) == worst,
        bounds=bounds,
        contradictions=tuple(filter(None, contradictions)),
        caveats=tuple(caveats),
        warns_if_far_above=False,
        lost=_loss_in_words(run, lost) if lost else None,
    )


def pair_name(run: Benchmark, position: int) -> str:
    """The source and the destination of one of a matrix's times, in words."""
    source, destination = run.pairs[position]
    first = "CPU" if run.collective == "host_to_device" else "GPU"
    second = "CPU" if run.collective == "device_to_host" else "GPU"
    return f"{first} {source} to {second} {destination}"


def _judged_pairs(run: Benchmark, lost: set[Pair]) -> Values:
    """Which pairs are judged: GPUs that have access or should, and for each GPU its nearest CPU."""
    if run.collective == "peer_copy":
        excused = set(run.pairs_without_access) - lost
        counts = np.array([pair not in excused for pair in run.pairs])
        return counts if counts.any() else ~counts
    gpus = np.array(run.pairs)[:, 1 if run.collective == "host_to_device" else 0]
    fastest = {gpu: run.times[gpus == gpu].min() for gpu in set(gpus)}
    return run.times == [fastest[gpu] for gpu in gpus]


def _overview(run: Benchmark, slow: Values, pairs: int) -> str:
    """A sentence that names the slow pairs, or else gives the range of all pairs."""
    kind = "time" if run.is_latency else "bandwidth"
    figures = run.times if run.is_latency else run.algbw
    span = f"{show(figures.min(), kind)} to {show(figures.max(), kind)}"
    if not len(slow):
        return f"None of the {counted(pairs, 'measured pair')} is slow: they range from {span}."
    named = first_few(
        slow, _MOST_PAIRS_NAMED, lambda at: f"{pair_name(run, at)} ({show(figures[at], kind)})"
    )
    return f"Slow pairs, {len(slow):,} of {pairs:,}: {named}."


def _is_direct(run: Benchmark, cluster: Cluster) -> bool:
    """Whether the copies should have gone directly between the GPUs."""
    node = cluster.server
    if run.peer_to_peer is False:
        return bool(_lost_pairs(run, node))
    return node.topology != "pcie" or node.peer_to_peer


def host_copy_bounds(cluster: Cluster) -> Bounds:
    """The bounds of a copy between a host and its GPU."""
    return _OF_HOST_LINK if has_coherent_host(cluster.gpu) else _OF_ONE_SLOT


def _fastest_link(run: Benchmark, cluster: Cluster) -> float:
    """The data rate of the fastest link that these copies can have taken, in bytes/s."""
    gpu = cluster.gpu
    links = [gpu.pcie, host_link(gpu)]
    if run.collective == "peer_copy":
        links += filter(None, [cluster.server.link, gpu.link, listed_bridge(gpu.id)])
    return max(link.bandwidth for link in links)


def _bounds(run: Benchmark, cluster: Cluster) -> Bounds:
    if run.collective != "peer_copy":
        return host_copy_bounds(cluster)
    if run.is_latency or not _is_direct(run, cluster):
        return _THROUGH_HOST
    return USUAL_BOUNDS if cluster.server.topology == "switch" else _OVER_PCIE


def _expected_times(run: Benchmark, cluster: Cluster) -> FloatArray:
    node = cluster.server
    lost = _lost_pairs(run, node)
    excused = set(run.pairs_without_access) - lost
    is_direct = _is_direct(run, cluster) & np.array([pair not in excused for pair in run.pairs])
    if run.is_latency:
        return np.where(is_direct, _LATENCY[True], _LATENCY[False])
    share = _BOTH_WAYS_SHARE if run.both_directions else 1.0
    if run.collective != "peer_copy":
        return run.sizes / (share * host_link(cluster.gpu).effective_bandwidth)
    over_pcie = share * _pcie_rate(cluster)
    rates = np.full(len(run.pairs), over_pcie)
    if node.topology != "pcie" and not _unlisted_links(run, cluster):
        linked = _linked_pairs(run, node) | lost
        rates[[pair in linked for pair in run.pairs]] = _linked_rate(cluster)
    staged = min(over_pcie, share * host_link(cluster.gpu).effective_bandwidth) * STAGED_SHARE
    times: FloatArray = run.sizes / np.where(is_direct, rates, staged)
    return times


def _unlisted_links(run: Benchmark, cluster: Cluster) -> set[Pair]:
    """The pairs that are faster than PCIe, if the node's listed links cannot explain them."""
    node = cluster.server
    island_gpus = 1 if node.topology == "pcie" else node.island_gpus
    if run.collective != "peer_copy" or run.is_latency or not (run.peer_to_peer and island_gpus):
        return set()
    is_fast = run.algbw > _CLEARLY_LINKED * _pcie_rate(cluster)
    fast = set(itertools.compress(run.pairs, is_fast))
    partners = Counter(source for source, _ in fast)
    return fast if max(partners.values(), default=0) >= island_gpus else set()


def _pcie_rate(cluster: Cluster) -> float:
    return float(copy_rate(cluster.gpu.pcie, SILENT))


def _linked_rate(cluster: Cluster) -> float:
    whole_node = Rates(Cluster(cluster.server, calibration=cluster.calibration))
    return float(whole_node.of_group(Group(local_ranks=2.0, domains=1.0)).local.pair_bandwidth)


def _lost_pairs(run: Benchmark, node: Node) -> set[Pair]:
    """The pairs that lack peer access, though this node should give it to them.

    Where only some pairs are linked, those are the pairs of a GPU that reaches no other. If the
    matrix shows no more than half of such a node, the GPU's partners may just be out of sight.
    """
    without_access = set(run.pairs_without_access)
    if node.topology == "pcie":
        return set()
    is_full_mesh = not node.island_gpus and node.gpus <= _SURELY_FULL_MESH
    if node.topology == "switch" or is_full_mesh:
        return without_access
    if len(_gpus(run)) <= node.gpus / 2:
        return set()
    cut_off = _cut_off(run)
    return {pair for pair in without_access if not cut_off.isdisjoint(pair)}


def _linked_pairs(run: Benchmark, node: Node) -> set[Pair]:
    """The pairs within an island. Bridges join any numbers, so the fastest pairs form them."""
    if not node.island_gpus:
        return set(run.pairs)
    island_of = {gpu: {gpu} for gpu in _gpus(run)}
    for position in np.argsort(run.times, stable=True):
        source, destination = run.pairs[position]
        joined = island_of[source] | island_of[destination]
        if len(joined) <= node.island_gpus:
            island_of |= dict.fromkeys(joined, joined)
    return {pair for pair in run.pairs if pair[1] in island_of[pair[0]]}


def _unlinked(run: Benchmark, links: Collection[Pair]) -> set[int]:
    """The GPUs that are in none of these pairs."""
    return _gpus(run) - _ends(links)


def _loss_in_words(run: Benchmark, lost: Collection[Pair]) -> str:
    """Which GPUs have no peer access."""
    cut_off = _cut_off(run)
    if cut_off == _gpus(run):
        return "no GPU has peer access to another"
    findings = [f"no peer access to or from {_named(cut_off)}"] if cut_off else []
    if others := [pair for pair in lost if cut_off.isdisjoint(pair)]:
        findings.append(f"no peer access for some pairs among {_named(_ends(others))}")
    return ", and ".join(findings)


def _links_in_words(run: Benchmark, links: Collection[Pair]) -> str:
    """A caveat on links that the matrix shows and the node does not list."""
    found = (
        f"Copies among {_named(_ends(links))} are faster than PCIe, so these cards have links that "
        "the node does not list, and the links were not judged."
    )
    if alone := _unlinked(run, links):
        return Note(
            f"{found} There is no linked partner for {_named(alone)}: a bridge may be missing or "
            "dead. Check `nvidia-smi nvlink -s`, and give a node with bridges.",
            "no-linked-partner",
        )
    return Note(found, "links-not-judged")


def _cut_off(run: Benchmark) -> set[int]:
    """The GPUs that have access to no other, and no other to them."""
    return _unlinked(run, set(run.pairs) - set(run.pairs_without_access))


def _gpus(run: Benchmark) -> set[int]:
    return _ends((*run.pairs, *run.pairs_without_access))


def _ends(pairs: Collection[Pair]) -> set[int]:
    return {gpu for pair in pairs for gpu in pair}


def _named(gpus: Collection[int]) -> str:
    noun = "GPUs" if len(gpus) > 1 else "GPU"
    return f"{noun} {in_a_row([str(gpu) for gpu in sorted(gpus)])}"
