"""The fastest plans of a space, timed as arrays by the code behind `training_step`.

A grid is first timed with only some of its traffic, which bounds it from below. The grid with the
lowest bound is timed more fully, until no bound is below the times of the plans that are kept.
"""

import dataclasses
import functools
import heapq
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.rates import Rates
from icmodel.core.constants import fitted
from icmodel.core.display import counted, show
from icmodel.core.types import Values
from icmodel.hardware.parts import usable_memory
from icmodel.training.feasible import runs
from icmodel.training.footprint import filled
from icmodel.training.grid import Grid
from icmodel.training.memory import training_memory
from icmodel.training.space import (
    IN_GRID,
    SHARDING_AXIS,
    Space,
    TooManyPlans,
    narrowed,
    size_of,
    slices,
)
from icmodel.training.sync import Sync, sync
from icmodel.training.timeline import timeline
from icmodel.training.traffic import Traffic, least_traffic, traffic

Columns: TypeAlias = dict[str, Values]

MOST_ROWS = 5_000_000
_MOST_TIDY_ROWS = 100_000  # among more, ties are left in any order


class _BoundedGrid:
    """A grid, with a lower bound on each plan's seconds that holds for all its shardings."""

    def __init__(self, rates: Rates, grid: Grid) -> None:
        self.rates = rates
        self.grid = grid
        self.is_tight = False
        self._usable = usable_memory(rates.cluster.gpu)
        fitting = _may_fit(rates, grid)
        self.bounds: Values = np.array(math.inf)
        if np.any(fitting):
            self._bound(fitting, least_traffic(rates, grid))

    def __lt__(self, other: "_BoundedGrid") -> bool:
        return self.floor < other.floor

    @property
    def floor(self) -> float:
        """The lowest of its bounds."""
        return float(self.bounds.min())

    def tighten(self, cutoff: float) -> None:
        """Drop the plans that are too slow or do not run, and count all traffic within replicas."""
        self.is_tight = True
        self.grid = narrowed(self.grid, self.below(cutoff))
        running = runs(self.grid, self._usable)
        if running.any():
            with_any = running.any(axis=SHARDING_AXIS, keepdims=True)
            self._bound(with_any, traffic(self.rates, self.grid))
        else:
            self.bounds = np.array(math.inf)

    def below(self, cutoff: float) -> Values:
        """Whether each plan may run in at most so many seconds."""
        return np.isfinite(self.bounds) & (self.bounds <= cutoff)

    def _bound(self, may_run: Values, sent: Traffic) -> None:
        self.bounds = np.where(may_run, _least_time(self.rates, self.grid, sent), math.inf)


def _least_time(rates: Rates, grid: Grid, sent: Traffic) -> Values:
    """A lower bound on the seconds for the requested batch, from this traffic and no sync."""
    parts = timeline(rates.cluster, _most_sharded(grid), sent, Sync(), fitted("training"))
    return for_requested_batch(parts.total(), grid)


def _may_fit(rates: Rates, grid: Grid) -> Values:
    """Whether each plan fits in memory under some sharding."""
    usable = usable_memory(rates.cluster.gpu)
    return training_memory(_most_sharded(grid)).total <= usable


def for_requested_batch(seconds: Values, grid: Grid) -> Values:
    """A step's seconds, scaled to the batch that was asked for."""
    return seconds * (grid.base.global_batch / grid.global_batch)


def _most_sharded(grid: Grid) -> Grid:
    """The plans with the sharding that takes least memory and leaves the optimizer least work."""
    return dataclasses.replace(grid, zero=3.0, shard_group=grid.replicas)


def ranked(
    space: Space,
    cluster: Cluster,
    grids: Sequence[Grid],
    limit: int | None,
    cutoff: float = math.inf,
) -> Columns | None:
    """The columns of the grids' plans that run within `cutoff` seconds, fastest first, if any do.

    Their `time` is that of the batch that was asked for, so that moved batches compare fairly.
    """
    if limit is None or limit > MOST_ROWS:
        _check_rows(grids, usable_memory(cluster.gpu))
    task = f"Trying {counted(sum(map(size_of, grids)), 'plan')} on {counted(cluster.gpus, 'GPU')}"
    rates_with = functools.cache(lambda fill: Rates(filled(cluster, fill)))
    queue = [_BoundedGrid(rates_with(grid.base.domain_gpus), grid) for grid in grids]
    heapq.heapify(queue)
    pieces: list[Columns] = []
    while queue and queue[0].below(cutoff).any():
        if space.progress:
            space.progress(f"{task}: {show(round(1 - len(queue) / len(grids), 2), 'share')}")
        candidate = heapq.heappop(queue)
        if not candidate.is_tight:
            candidate.tighten(cutoff)
            heapq.heappush(queue, candidate)
            continue
        for piece in slices(narrowed(candidate.grid, candidate.below(cutoff))):
            pieces.append(_timed(candidate.rates, piece, cutoff))
            if limit is not None:
                cutoff = min(cutoff, _keep_fastest(pieces, limit))
    return _sorted(pieces, limit) if any(len(piece["time"]) for piece in pieces) else None


def _check_rows(grids: Sequence[Grid], usable: float) -> None:
    rows = 0
    for grid in grids:
        rows += int(np.count_nonzero(runs(grid, usable)))
        if rows > MOST_ROWS:
            raise TooManyPlans(
                f"More than {MOST_ROWS:,} plans fit, which is too many rows to return. Keep the "
                "fastest with limit=1000, say, or hold some fields of Plan."
            )


def _keep_fastest(pieces: list[Columns], limit: int) -> float:
    """Drop the rows that are slower than `limit` others, and return the seconds of the last."""
    times = np.concatenate([piece["time"] for piece in pieces])
    if len(times) < limit:
        return math.inf
    cutoff = float(np.partition(times, limit - 1)[limit - 1])
    for piece in pieces:
        is_kept = piece["time"] <= cutoff
        if not is_kept.all():
            piece.update({name: column[is_kept] for name, column in piece.items()})
    return cutoff


def _timed(rates: Rates, grid: Grid, cutoff: float) -> Columns:
    """The columns of a grid's plans that run and take at most `cutoff` seconds."""
    parts = timeline(
        rates.cluster, grid, traffic(rates, grid), sync(rates, grid), fitted("training")
    )
    running = runs(grid, usable_memory(rates.cluster.gpu))
    time = np.broadcast_to(for_requested_batch(parts.total(), grid), running.shape)
    is_kept = running & (time <= cutoff)
    columns: Columns = {name: np.asarray(getattr(grid, name), dtype=np.int32) for name in IN_GRID}
    columns |= {
        "global_batch": np.asarray(grid.global_batch, dtype=np.int32),
        "domain_gpus": np.asarray(grid.base.domain_gpus or 0, dtype=np.int32),
        "time": time,
        "memory": training_memory(grid).total,
        "acceleration_ratio": formulas.acceleration_ratio.unchecked(
            parts.compute, parts.communication()
        ),
    }
    return {name: np.broadcast_to(values, time.shape)[is_kept] for name, values in columns.items()}


def _sorted(pieces: list[Columns], limit: int | None) -> Columns:
    """The fastest rows of all pieces, which it empties. Ties go to the plainest plan."""

    def joined(name: str) -> Values:
        return np.concatenate([piece[name] for piece in pieces])

    if sum(len(piece["time"]) for piece in pieces) > _MOST_TIDY_ROWS:
        order = np.argsort(joined("time"))[:limit]
    else:
        keys = [joined(name) for name in ("time", "domain_gpus", *IN_GRID)]
        order = np.lexsort(keys[::-1])[:limit]
    # Column by column, so that only one is ever held twice.
    return {
        name: np.concatenate([piece.pop(name) for piece in pieces])[order]
        for name in list(pieces[0])
    }
