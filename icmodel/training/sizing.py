"""How many of a cluster's GPUs a job should use, and with which batch.

The search takes the fastest plan on these GPUs or on fewer, so more of them are never slower.
`screening` times the plans of all sizes together, and the few that may win are then ranked as any
others. Racks and sites are filled in ways that differ with the size, so such a cluster is ranked in
full at its own size, and screened at the others on an ideal network.
"""

import dataclasses
import math

from icmodel.clusters.cluster import Cluster
from icmodel.models.precision import peak_flops
from icmodel.training.feasible import no_plan_fits
from icmodel.training.footprint import first_gpus
from icmodel.training.grid import Grid
from icmodel.training.ranking import Columns, ranked
from icmodel.training.screening import Screening
from icmodel.training.space import Space
from icmodel.training.stack import on_cluster


@dataclasses.dataclass(frozen=True)
class Sized:
    """The best plan's row, the GPUs that it uses and the space in which it was found."""

    row: Columns
    cluster: Cluster
    space: Space


def best_size(space: Space, cluster: Cluster) -> Sized:
    """The plan that trains on most tokens a second, on all of the cluster's GPUs or on fewer."""
    peak_flops(cluster.gpu, space.base.precision)
    for each in space.simplest_first(cluster):
        if found := _Search(each, cluster).best():
            return found
    raise no_plan_fits(space, cluster)


class _Search:
    """The best plan so far, on any number of GPUs."""

    def __init__(self, space: Space, cluster: Cluster) -> None:
        self.space = space
        self.cluster = cluster
        self.found: Sized | None = None
        self.seconds = math.inf  # of that plan, for the requested batch
        self._timed: set[tuple[int, int, int]] = set()

    def best(self) -> Sized | None:
        """The fastest plan; None if none runs. A tie goes to the size that was tried first."""
        space = self.space
        cluster = self.cluster
        if held := space.held.get("used_gpus"):
            for gpus in sorted({each or cluster.gpus for each in held}, reverse=True):
                self._try_all(gpus)
            return self.found

        has_racks_or_sites = bool(cluster.wan or cluster.server.domain_gpus)
        if has_racks_or_sites:
            self._try_all(cluster.gpus)
            self._screen(cluster, cluster.gpus - 1, on_ideal_network=True)
        else:
            if space.most_plans is not None:
                space.grids(cluster.gpus, cluster)  # raises if there are too many
            self._screen(cluster, cluster.gpus, on_ideal_network=False)

        if space.model.experts > 1 and cluster.domains > 1:
            # A fused dispatcher runs inside one domain even if the network has no RDMA.
            domain = first_gpus(cluster, cluster.ranks_per_domain)
            if on_cluster(space.base, domain) != on_cluster(space.base, cluster):
                self._screen(domain, domain.gpus, on_ideal_network=has_racks_or_sites)
        return self.found

    def _screen(self, cluster: Cluster, most_gpus: int, *, on_ideal_network: bool) -> None:
        Screening(
            self.space,
            cluster,
            on_ideal_network=on_ideal_network,
            time_exactly=self._time_exactly,
            best_time=self.seconds,
        ).search(most_gpus)

    def _time_exactly(self, tp: int, pp: int, gpus: int) -> float:
        if (tp, pp, gpus) not in self._timed:
            self._timed.add((tp, pp, gpus))
            part = first_gpus(self.cluster, gpus)
            self._try(part, list(self.space.grids_of(tp, pp, gpus, part)))
        return self.seconds

    def _try_all(self, gpus: int) -> None:
        part = first_gpus(self.cluster, gpus)
        self._try(part, self.space.grids(gpus, part))

    def _try(self, part: Cluster, grids: list[Grid]) -> None:
        row = ranked(self.space, part, grids, limit=1, cutoff=self.seconds)
        if row is not None and row["time"][0] < self.seconds:
            self.found = Sized(row, part, self.space)
            self.seconds = row["time"][0]
