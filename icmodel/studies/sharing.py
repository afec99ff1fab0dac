"""Several jobs on one fabric, and how much they slow each other down.

Jobs meet only on the uplinks of the leaves that they share. There each gets what the others leave
on average, and at least its fair part: by its connections, or with a guarantee by its nodes.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from icmodel.clusters.cluster import PLACEMENTS, Cluster
from icmodel.collectives.predict import Collective
from icmodel.collectives.rates import Rates
from icmodel.core import units
from icmodel.core.errors import InputError, Note, Weight, shown
from icmodel.jobs.job import Job
from icmodel.network import patterns
from icmodel.studies.frames import frame_of
from icmodel.training.step import TrainingStep, retimed

Tenant: TypeAlias = Job | TrainingStep | Collective

MOST_JOBS = 64
RESTS_ON_THEORY = Note(
    "This rests on theory and on two reports. Alibaba saw two jobs under the same switches lose 8 "
    "and 11% (Crux, SIGCOMM 2024). De Sensi et al. (SC24) saw collectives lose 20 to 50% to a "
    "production load on InfiniBand, and little on Slingshot. Neither says enough to be modelled.",
    "tenants-not-measured",
    weight=Weight.DECISIVE,
)

_TINY_SHARE = 1e-7  # so little of the uplinks that a job spends all of its time on them
_ROUNDS = 3  # of iteration, since a job that is slowed loads the uplinks less


def tenants(jobs: Mapping[str, Tenant], *, fabric_nodes: int | None = None) -> pl.DataFrame:
    """Each job's slow-down on a shared fabric: packed or scattered, and with a guarantee or not.

    It rests on theory and two reports, as the `caveats` column says.

    Parameters
    ----------
    jobs : mapping of str to Job, TrainingStep or Collective
        Up to 64 jobs by name, each on its own nodes, on clusters that differ only in their size. A
        collective stands for a job that does nothing else. Packed jobs lie in this order.
    fabric_nodes : int, optional
        The nodes of the fabric, if the jobs leave some idle.

    Returns
    -------
    polars.DataFrame
        A row for each `placement`, `guaranteed` and `job`: its `time` in seconds, its time `alone`
        in that placement, and its `slowdown` against being packed and alone. `background_load` is
        what `Cluster` takes, with that placement and `fabric_nodes`, to give the same time.

    Examples
    --------
    >>> team = ic.Cluster("dgx-h100", 64, oversubscription=4)
    >>> jobs = {name: ic.collective(name, "1 GB", team) for name in ("all_reduce", "all_to_all")}
    >>> scattered = ic.studies.tenants(jobs).filter(placement="scattered", job="all_reduce")
    >>> unprotected, guaranteed = scattered["slowdown"]
    >>> unprotected > guaranteed > 1
    True
    """
    given = _checked(jobs)
    nodes = sum(job.cluster.nodes for job in given.values())
    if fabric_nodes is not None:
        nodes = units.count(fabric_nodes, "fabric_nodes", least=nodes)
    placed = {way: [_Placed(job, way, nodes) for job in given.values()] for way in PLACEMENTS}
    rows = []
    for way, guaranteed in itertools.product(PLACEMENTS, (False, True)):
        loads = _background_loads(placed[way], placed["scattered"], guaranteed=guaranteed)
        for name, own, packed, load in zip(
            given, placed[way], placed["packed"], loads, strict=True
        ):
            rows.append(
                {
                    "placement": way,
                    "guaranteed": guaranteed,
                    "job": name,
                    "time": own.time(load),
                    "alone": own.time(0),
                    "slowdown": own.time(load) / packed.time(0),
                    "background_load": load,
                    "caveats": RESTS_ON_THEORY,
                }
            )
    figures = dict.fromkeys(("time", "alone", "slowdown", "background_load"), float)
    return frame_of(rows, placement=str, guaranteed=bool, job=str, **figures, caveats=str)


def _checked(jobs: object) -> dict[str, Tenant]:
    if not (
        isinstance(jobs, Mapping)
        and 0 < len(jobs) <= MOST_JOBS
        and all(isinstance(job, Tenant) for job in jobs.values())
    ):
        raise InputError(
            f"jobs must map up to {MOST_JOBS} names to a Job, a training step or a collective, not "
            f"{shown(jobs)}.",
            field="jobs",
        )
    if any(isinstance(job, Collective) and np.ndim(job.time) for job in jobs.values()):
        raise InputError("jobs: a collective needs one size and one number of nodes.", field="jobs")
    first, *others = (job.cluster for job in jobs.values())
    if (
        first.link is None
        or first.wan
        or any(x.replace(nodes=first.nodes) != first for x in others)
    ):
        raise InputError(
            "jobs: their clusters must be on one network at one site, and differ only in nodes.",
            "different-fabrics",
            "jobs",
        )
    return {str(name): job for name, job in jobs.items()}


class _Placed:
    """A job on its part of the whole fabric."""

    def __init__(self, job: Tenant, placement: str, fabric_nodes: int) -> None:
        self.job = job
        self.cluster = job.cluster.replace(placement=placement, fabric_nodes=fabric_nodes)
        self.time = functools.cache(lambda load: self._on(self.cluster, background_load=load))

    def _on(self, cluster: Cluster, **changes: object) -> float:
        job = self.job
        cluster = cluster.replace(**changes)
        if isinstance(job, TrainingStep):
            return float(retimed(job, cluster))
        return float(job.on(cluster).time)

    @functools.cached_property
    def uplink_time(self) -> float:
        """Seconds that a step's traffic would take with all uplinks of its busiest leaf."""
        starved, free = (
            self._on(self.cluster, background_load=load, routing="adaptive")
            for load in (1 - _TINY_SHARE, 0)
        )
        return _TINY_SHARE * starved if starved > free else 0.0

    @property
    def connections(self) -> float:
        """The connections that one NIC port of the job holds."""
        job = self.job
        if isinstance(job, Job):
            is_all_to_all = any(each.collective == "all_to_all" for each in job.traffic)
        elif isinstance(job, TrainingStep):
            is_all_to_all = job.plan.ep > job.cluster.ranks_per_domain
        else:
            is_all_to_all = job.collective == "all_to_all"
        pattern = patterns.everyone if is_all_to_all else patterns.ring
        return max(float(pattern(self.cluster.domains, 1).flows), 1)


def _leaves(jobs: Sequence[_Placed]) -> list[dict[int, float]]:
    """The leaves that jobs share, each with the share of it that each job holds."""
    cluster = jobs[0].cluster
    whole = cluster.fabric_nodes or 1
    if cluster.placement == "scattered":
        return [{number: job.cluster.nodes / whole for number, job in enumerate(jobs)}]
    everything = cluster.replace(nodes=whole)
    tiers = Rates(everything).tiers
    if not tiers:
        return []
    leaf_nodes = float(tiers[0].domains) * whole / everything.domains
    edges = np.cumsum([0, *(job.cluster.nodes for job in jobs)]) / leaf_nodes
    shared = {math.floor(edge) for edge in edges[1:-1] if not math.isclose(edge, round(edge))}
    parts = (np.diff(np.clip(edges, leaf, leaf + 1)) for leaf in shared)
    return [{job: float(part) for job, part in enumerate(each) if part > 0} for each in parts]


def _background_loads(
    jobs: Sequence[_Placed], scattered: Sequence[_Placed], *, guaranteed: bool
) -> list[float]:
    """Each job's `background_load`: the one that slows it as its worst shared leaf does."""
    whole = jobs[0].cluster.fabric_nodes or 1
    leaves = _leaves(jobs)
    loads = [0.0] * len(jobs)
    for _ in range(_ROUNDS):
        times = [job.time(load) for job, load in zip(jobs, loads, strict=True)]
        loads = [0.0] * len(jobs)
        for parts in leaves:
            # A part of a leaf sends no more than it would if all of its traffic left the leaf.
            needs = {
                n: min(
                    jobs[n].uplink_time,
                    scattered[n].uplink_time * part * whole / jobs[n].cluster.nodes,
                )
                for n, part in parts.items()
                if jobs[n].uplink_time and scattered[n].uplink_time
            }
            claims = {n: parts[n] * (1 if guaranteed else jobs[n].connections) for n in needs}
            for n, need in needs.items():
                others = sum(each / times[other] for other, each in needs.items() if other != n)
                available = max(1 - others, claims[n] / sum(claims.values()))
                loads[n] = max(loads[n], 1 - available * jobs[n].uplink_time / need)
    return loads
