"""How many of a cluster's GPUs a job should use, and with which batch.

The search takes the fastest plan on these GPUs or on fewer, so more of them are never slower.
`screening` times the plans of all sizes together, and the few that may win are then ranked as any
others. Racks and sites are filled in ways that differ with the size, so such a cluster is ranked in
full at its own size, and screened at the others on a flattering network.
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
        self._confirmed: set[tuple[int, int, int]] = set()

    def best(self) -> Sized | None:
        """The fastest plan; None if none runs. A tie goes to the size that was tried first."""
        space = self.space
        cluster = self.cluster
        if held := space.held.get("used_gpus"):
            for gpus in sorted({each or cluster.gpus for each in held}, reverse=True):
                self._try_all(gpus)
        elif cluster.wan or cluster.server.domain_gpus:
            self._try_all(cluster.gpus)
            self._screen(cluster.gpus - 1, is_flattered=True)
        else:
            if space.most_plans is not None:
                space.grids(cluster.gpus, cluster)  # which refuses too many
            self._screen(cluster.gpus, is_flattered=False)
        return self.found

    def _screen(self, most_gpus: int, *, is_flattered: bool) -> None:
        Screening(
            self.space,
            self.cluster,
            is_flattered=is_flattered,
            confirm=self._confirm,
            seconds=self.seconds,
        ).search(most_gpus)

    def _confirm(self, tp: int, pp: int, gpus: int) -> float:
        if (tp, pp, gpus) not in self._confirmed:
            self._confirmed.add((tp, pp, gpus))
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
