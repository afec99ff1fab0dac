"""What is expected of a collective, under the settings that it ran with."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives import predict
from icmodel.collectives.evidence import extra_spread
from icmodel.collectives.rates import Rates
from icmodel.collectives.tuning import Settings, Tuning, tuned, tuning_of
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note
from icmodel.core.operations import bus_factor
from icmodel.core.types import Values
from icmodel.core.units import MIB
from icmodel.diagnosis import runs
from icmodel.diagnosis.causes import HEALTHY_RING, Cause
from icmodel.diagnosis.expectation import USUAL_BOUNDS, Bounds, Expectation, matches
from icmodel.diagnosis.faults import Fault, possible_faults
from icmodel.formats.logs import tools
from icmodel.formats.logs.benchmark import Benchmark, FloatArray
from icmodel.formulas.explanation import Explanation

_LARGE = 16 * MIB  # the least size that shows the bandwidth
_LEAST_TIME_OVER_LATENCY = 8
_COSTLY = 1.1  # the slow-down from which a setting is named
_LEAST_FROM_ONE_THREAD = 0.45  # of the expected bandwidth
_SPREADS = 2  # of `extra_spread`, by which the bound of a degraded run moves
_TURN_LINKS_OFF = ("NCCL_IB_DISABLE", "NCCL_NET", "NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL")


@dataclass(frozen=True, kw_only=True, eq=False)
class _OfCollective(Expectation):
    """A collective over all of the run's ranks."""

    tuning: Tuning
    stated: Tuning  # the part of it that the user gave

    @property
    def efficiency_among_peers(self) -> float:
        lacking = {*_TURN_LINKS_OFF, *(["NCCL_NVLS_ENABLE"] if runs.lacks_nvls(self.run) else [])}
        lacking -= self.stated.used.keys()
        if lacking.isdisjoint(self.tuning.used):
            return self.efficiency
        kept = {name: value for name, value in self.tuning.used.items() if name not in lacking}
        return self.efficiency / self._speed_with(kept)

    def faults(self) -> list[Fault]:
        return possible_faults(tuned(self.cluster, self.tuning), self.run.evidence)

    def explain(self) -> Explanation:
        largest = float(self.sizes.max())
        name = runs.collective_of(self.run)
        prediction = predict.collective(name, largest, self.cluster, settings=self.tuning)
        return prediction.explain()

    def benign_causes(self) -> list[Cause]:
        return [*self._as_a_ring(), *self._in_separate_racks(), *self._from_one_thread()]

    def causes_in_settings(self) -> list[Cause]:
        costly = self._costly_settings()
        if not costly:
            return []
        without = {name: value for name, value in self.tuning.used.items() if name not in costly}
        _, expected = self.figures
        unset = show(expected * self._speed_with(without), "bandwidth")
        phrases = {name: f"{name}={value}" for name, value in costly.items()}
        if "NCCL_NVLS_ENABLE" in costly and runs.lacks_nvls(self.run):
            phrases["NCCL_NVLS_ENABLE"] = "NVLS, which the log says is unavailable,"
        named = " and ".join(phrases.values())
        held_to = show(expected, "bandwidth")
        return [
            Cause(
                name="NCCL settings",
                evidence=f"{named} holds this run to {held_to}, against {unset}.",
                check="Run again with NCCL's defaults.",
                in_log=not costly.keys() <= self.stated.used.keys(),
            )
        ]

    def leaves_links_out(self) -> bool:
        logged = self._costly_settings().keys() - self.stated.used.keys()
        return not logged.isdisjoint(_TURN_LINKS_OFF)

    def _costly_settings(self) -> dict[str, str]:
        """The variables without which the run would be faster, singly or all together."""
        used = dict(self.tuning.used)
        if not (used and self.shows_speed.any() and self._speed_with({}) > _COSTLY):
            return {}
        costly = {
            name: value
            for name, value in used.items()
            if self._speed_with({key: used[key] for key in used.keys() - {name}}) > _COSTLY
        }
        return costly or used

    def _speed_with(self, variables: Mapping[str, str]) -> float:
        """The expected bandwidth under these variables, over that under the run's."""
        return self._efficiency_at(
            _times(self.run, self.sizes[self.judged], self.cluster, tuning_of(variables))
        )

    def _as_a_ring(self) -> Iterator[Cause]:
        """NCCL's ring as a benign cause. Between two domains NCCL may choose one, and not say."""
        would_have_told = runs.has_info_lines(self.run) and self.cluster.domains != 2
        if self.tuning.algorithms or would_have_told:
            return
        speed = self._speed_with({**self.tuning.used, "NCCL_ALGO": "Ring"})
        if speed < USUAL_BOUNDS.healthy and matches(self.efficiency / speed):
            yield Cause(
                name=HEALTHY_RING,
                evidence=f"A healthy ring gives {show(self.figures[1] * speed, 'bandwidth')} here.",
                check="If the run had NCCL_ALGO=Ring, nothing is wrong: give that as its setting.",
                in_log=False,
            )

    def _from_one_thread(self) -> Iterator[Cause]:
        """Launching several GPUs from one thread as a benign cause, which slows small sizes."""
        hides_launches = runs.is_timed_as_a_job(self.run, self.sizes).any()
        if not hides_launches and self.efficiency >= _LEAST_FROM_ONE_THREAD:
            yield Cause(
                name="one thread for several GPUs",
                evidence="Below 256 MiB such runs are often up to twice as slow as a job.",
                check="Run it up to 1 GiB (`-e 1G`), or with a process for each GPU (`-g 1`).",
                in_log=False,
            )

    def _in_separate_racks(self) -> Iterator[Cause]:
        """Smaller NVLink domains than were assumed as a benign cause, if some size fits the run."""
        cluster = self.cluster
        if not _assumes_domain(self.cluster) or cluster.link is None:
            return
        in_one = cluster.ranks_per_domain // cluster.ranks_per_node
        fewer_nodes = [nodes for nodes in range(1, in_one) if in_one % nodes == 0]
        for domain_gpus in (nodes * cluster.ranks_per_node for nodes in fewer_nodes):
            speed = self.efficiency_of(self.cluster.replace(domain_gpus=domain_gpus))
            if matches(self.efficiency / speed):
                healthy = show(self.figures[1] * speed, "bandwidth")
                yield Cause(
                    name="separate NVLink domains",
                    evidence=f"In racks of {domain_gpus} GPUs each, a healthy run gives {healthy}.",
                    check=(
                        "Compare the nodes' ClusterUUID and CliqueId in `nvidia-smi -q`. If they "
                        f"differ, give domain_gpus={domain_gpus}; if not, check nvidia-imex."
                    ),
                    in_log=False,
                )
                return

    def _times_on(self, cluster: Cluster, sizes: FloatArray) -> Values:
        return _times(self.run, sizes, cluster, self.tuning)


def _times(run: Benchmark, sizes: FloatArray, cluster: Cluster, tuning: Tuning) -> Values:
    name = runs.collective_of(run)
    try:
        return predict.collective(name, sizes, cluster, settings=tuning).time
    except InputError:  # this cluster rules the forced algorithm out, and NCCL takes another
        return predict.collective(name, sizes, cluster, settings=_unforced(tuning)).time


def _unforced(tuning: Tuning) -> Tuning:
    return replace(tuning, algorithms={}, protocols={}, queue_pairs=None)


def _assumes_domain(cluster: Cluster) -> bool:
    """Whether several nodes are taken to share a rack, though the user has not said so."""
    return cluster.domain_gpus is None and cluster.ranks_per_domain > cluster.ranks_per_node


def of_collective(run: Benchmark, cluster: Cluster, settings: Settings | None) -> Expectation:
    """What the model expects of a collective on this hardware."""
    name = runs.collective_of(run)
    size_mismatch = runs.size_mismatch(run, cluster)
    try:
        cluster = runs.resized(cluster, run)
    except InputError as error:
        size_mismatch = size_mismatch or str(error)
    sizes = runs.whole_sizes(run, cluster)
    stated = tuning_of(settings)
    tuning, caveats = usable_tuning(run, cluster, stated)
    prediction = predict.collective(name, sizes, cluster, settings=tuning)
    times = np.asarray(prediction.time)
    latency = predict.collective(name, 0, cluster, settings=tuning).time
    is_large = sizes >= max(_LARGE, sizes.max() / 4)
    if (as_a_job := runs.is_timed_as_a_job(run, sizes)).any():
        is_large &= as_a_job
    hides_latency = times >= _LEAST_TIME_OVER_LATENCY * latency
    contradictions = [size_mismatch, runs.gpu_mismatch(run, cluster), runs.too_fast(run, cluster)]
    if run.buffers == "host":
        contradictions.append(
            "Its buffers were in host memory, so it tests MPI and not the GPUs' links. "
            "Run it on the GPUs, as with `-d cuda`."
        )
    return _OfCollective(
        run=run,
        cluster=cluster,
        sizes=sizes,
        times=times,
        shows_speed=is_large & hides_latency,
        bounds=_bounds(cluster),
        bus_factor=float(bus_factor(name, cluster.gpus)),
        contradictions=tuple(filter(None, contradictions)),
        caveats=(*caveats, *_assumptions(run, cluster, tuning), *prediction.caveats),
        tuning=tuning,
        stated=stated,
    )


def usable_tuning(
    run: Benchmark, cluster: Cluster, settings: Settings | None
) -> tuple[Tuning, list[str]]:
    """The variables that a run had, or the user's alone and a caveat if its log's cannot run."""
    tuning = runs.tuning_for(run, settings)
    try:
        if tuning.used:
            predict.collective(runs.collective_of(run), 0, cluster, settings=tuning)
    except InputError as error:
        caveat = f"The log's NCCL variables are left out, as the model refuses them: {error}"
        return tuning_of(settings), [caveat]
    return tuning, []


def _bounds(cluster: Cluster) -> Bounds:
    """The verdict's bounds, with a lower one for degraded where few such runs were published."""
    spread = extra_spread(Rates(cluster))
    return USUAL_BOUNDS._replace(degraded=USUAL_BOUNDS.degraded * math.exp(-_SPREADS * spread))


def _assumptions(run: Benchmark, cluster: Cluster, tuning: Tuning) -> Iterator[str]:
    if logged := [
        f"{name}={value}" for name, value in run.settings if tuning.used.get(name) == value
    ]:
        yield f"It is judged with the log's {', '.join(logged)}."
    if _assumes_domain(cluster):
        yield Note(
            f"The GPUs are assumed to be in {counted(cluster.domains, 'NVLink domain')} of up to "
            f"{cluster.ranks_per_domain}. If they are in more racks, give domain_gpus "
            "(--domain-gpus).",
            "domain-assumed",
        )
    log_format = tools.format_of(run.tool)
    if log_format and log_format.caveat:
        yield log_format.caveat
