"""The plans that a search may try, as grids with an axis for each set of fields."""

import copy
import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.core import units
from icmodel.core.display import counted
from icmodel.core.errors import InputError, callback, choice
from icmodel.core.types import Values
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.training.footprint import aligned_fill
from icmodel.training.grid import Grid
from icmodel.training.plan import Plan
from icmodel.training.plan_fields import RECOMPUTE, SPLITS
from icmodel.training.sites import divides_sites, separate_sites
from icmodel.training.stack import on_cluster, stack_id, stack_of
from icmodel.training.validity import can_fold, divisors, expert_splits, most_chunks

IN_GRID = (*SPLITS, "expert_tp", "zero", "shard_group", "recompute")
VARIED = (*IN_GRID, "domain_gpus", "used_gpus")
BATCH_TOLERANCE = 0.04  # the share by which a search may move the batch
_FEW_CARDS = 8
_DDP_OR_FSDP = {"tp": {1}, "pp": {1}, "cp": {1}, "ep": {1}, "virtual_stages": {1}, "zero": {0, 3}}
_AXES = (
    ("cp", "global_batch", "micro_batch"),
    ("virtual_stages",),
    ("ep", "expert_tp"),
    ("zero", "shard_group"),
    ("recompute",),
)
SHARDING_AXIS = _AXES.index(("zero", "shard_group"))
_PLANS_AT_ONCE = 500_000  # timing them takes about 100 bytes each


Rows = Sequence[tuple[int, ...]]  # the values of the fields that share an axis


class TooManyPlans(InputError):
    """A search would try, or return, more plans than it may."""


class Space:
    """The plans that are like `base`, with each varied field free or held."""

    def __init__(
        self,
        model: Transformer | str,
        seq_len: int,
        global_batch: int,
        options: Mapping[str, Any],
        *,
        most_plans: int | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self.model = transformer(model)
        self.most_plans = None if most_plans is None else units.count(most_plans, "most_plans")
        self.progress = callback(progress, "progress")
        known = [*Plan.__dataclass_fields__, "batch_tolerance"]
        named = {choice(key, known, "Plan field"): value for key, value in options.items()}
        self.batch_tolerance = units.share(
            named.pop("batch_tolerance", BATCH_TOLERANCE), "batch_tolerance"
        )
        fixed = {name: value for name, value in named.items() if name not in VARIED}
        base = Plan(seq_len=seq_len, global_batch=global_batch, **fixed)
        self.base = base.replace(stack=stack_id(base))
        self._folds_experts = stack_of(self.base).folds_experts
        self.held: dict[str, set[Any]] = {
            name: {getattr(self.base.replace(**{name: each}), name) for each in _listed(values)}
            for name, values in named.items()
            if name in VARIED
        }
        for name in (name for name, values in self.held.items() if not values):
            raise InputError(f"{name} is an empty list. Give it a value, or leave it out.")

    def simplest_first(self, cluster: Cluster) -> list[Self]:
        """The spaces to search in turn, until one has a plan that fits.

        A fine-tune on a few cards is run with DDP or FSDP, unless more is asked for or needed.
        """
        has_few_cards = cluster.nodes == 1 or cluster.gpus <= _FEW_CARDS
        if not (self.base.finetune and has_few_cards):
            return [self]
        simple = copy.copy(self)
        simple.held = _DDP_OR_FSDP | self.held
        return [simple, self]

    def with_batch(self, global_batch: int) -> Self:
        """The plans that have exactly this batch."""
        exact = copy.copy(self)
        exact.base = self.base.replace(global_batch=global_batch)
        exact.batch_tolerance = 0
        return exact

    def batch_for(self, data_ranks: Values, pp: Values) -> Values:
        """The nearest batch that divides among so many ranks; zero if it is too far off.

        It is not moved for an unusual pipeline: one that was not asked for, and whose stages
        neither number a power of two nor divide the layers, with or without the output layer.
        """
        divides_layers = -self.model.layers % pp <= 1
        is_usual = ("pp" in self.held) | divides_layers | (pp & (pp - 1) == 0)
        wanted = self.base.global_batch
        nearest = np.ceil(wanted / data_ranks - 0.5) * data_ranks
        is_near = abs(nearest - wanted) <= self.batch_tolerance * wanted * is_usual
        return np.where(is_near, nearest, 0)

    def pipelines(self) -> list[tuple[int, int]]:
        """Every (tp, pp) that divides the model."""
        return [
            (tp, pp)
            for tp in self.allowed("tp", divisors(self.model.heads))
            for pp in self.allowed("pp", range(1, self.model.layers + 1))
        ]

    def chunk_counts(self, pp: int) -> list[int]:
        """Each number of virtual stages."""
        return self.allowed("virtual_stages", range(1, most_chunks(self.model, pp) + 1))

    def recomputes(self) -> list[int]:
        """Each way to recompute, as its place in `RECOMPUTE`."""
        return [RECOMPUTE.index(name) for name in self.allowed("recompute", RECOMPUTE)]

    def grids(self, gpus: int, cluster: Cluster | None = None) -> list[Grid]:
        """The plans that divide the job: a grid for each tp, pp and rack fill."""
        found = []
        plans = 0
        each_grid = (
            grid
            for tp, pp in self.pipelines()
            if gpus % (tp * pp) == 0
            for grid in self.grids_of(tp, pp, gpus, cluster)
        )
        for grid in each_grid:
            found.append(grid)
            plans += size_of(grid)
            if self.most_plans is not None and plans > self.most_plans:
                raise TooManyPlans(
                    f"There are more than {counted(self.most_plans, 'plan')} to try on "
                    f"{counted(gpus, 'GPU')}. Choose a global_batch or a size with fewer "
                    "divisors."
                )
        return found

    def grids_of(self, tp: int, pp: int, gpus: int, cluster: Cluster | None) -> Iterator[Grid]:
        """The plans of one tp and pp, which must divide the GPUs: a grid for each rack fill."""
        usual = self.base if cluster is None else on_cluster(self.base, cluster)
        if cluster and not divides_sites(self.base, cluster, tp, pp):
            return
        replicas = gpus // (tp * pp)
        syncing = replicas // separate_sites(self.base, cluster)  # in every step
        batches = [
            row
            for cp in self.allowed("cp", divisors(math.gcd(syncing, self.base.seq_len)))
            for row in self._batches(cp, replicas // cp, pp)
        ]
        shardings = self.shardings(syncing)
        for fill, experts in self._by_fill(cluster, self.experts(tp, syncing * tp)).items():
            if batches and experts and shardings:
                base = usual.replace(domain_gpus=fill) if fill else usual
                yield from self._grid(base, tp, pp, gpus, batches, experts, shardings)

    def _grid(
        self,
        base: Plan,
        tp: int,
        pp: int,
        gpus: int,
        batches: Rows,
        experts: Rows,
        shardings: Rows,
    ) -> Iterator[Grid]:
        """The grid with these axes and each interleaving and recomputation, unless it is empty."""
        counts = [(count,) for count in self.chunk_counts(pp)]
        axes = (batches, counts, experts, shardings, [(way,) for way in self.recomputes()])
        if all(axes):
            fields = _fields_along(axes)
            yield Grid(model=self.model, base=base, gpus=gpus, tp=float(tp), pp=float(pp), **fields)

    def _batches(self, cp: int, data_ranks: int, pp: int) -> list[tuple[int, int, int]]:
        """Each (cp, global_batch, micro_batch); none if no batch divides among the data ranks."""
        batch = int(self.batch_for(data_ranks, pp))
        return [(cp, batch, size) for size in self.micro_batches(batch // data_ranks)]

    def micro_batches(self, sequences: int) -> list[int]:
        """Each size of a micro-batch for a rank that has so many sequences."""
        return self.allowed("micro_batch", divisors(sequences))

    def _allows(self, name: str, value: object) -> bool:
        return name not in self.held or value in self.held[name]

    def allowed(self, name: str, values: Iterable[Any]) -> list[Any]:
        """The values of a field that the user has not ruled out."""
        return [value for value in values if self._allows(name, value)]

    def shardings(self, replicas: int) -> list[tuple[int, int]]:
        """Each (zero, shard_group). Without ZeRO, and where it is left out, a group is all."""
        groups = [size for size in divisors(replicas) if self._allows("shard_group", size)]
        if replicas not in groups and self._allows("shard_group", None):
            groups.append(replicas)
        return [
            (zero, size)
            for zero in self.allowed("zero", range(4))
            for size in (groups[-1:] if zero == 0 else groups)
            if size > 1 or size == groups[-1]
        ]

    def experts(self, tp: int, stage_gpus: int) -> list[tuple[int, int]]:
        """Each (ep, expert_tp). Experts stay whole, too, under a stack that offers that."""
        may_differ = can_fold(self.model, self.base)
        if self.model.experts == 1:
            splits = {tp}
        elif "expert_tp" in self.held:
            wanted = {split or tp for split in self.held["expert_tp"]}
            splits = wanted if may_differ or tp == 1 else wanted & {tp}
        elif may_differ and self._folds_experts:
            splits = {tp, 1}
        else:
            splits = {tp}
        return [
            (ep, split)
            for split in sorted(splits, reverse=True)
            for ep in self.allowed("ep", expert_splits(self.model, stage_gpus, split))
        ]

    def _by_fill(
        self, cluster: Cluster | None, experts: list[tuple[int, int]]
    ) -> Mapping[int | None, list[tuple[int, int]]]:
        """The expert splits to try with each rack fill. None is the cluster's own."""
        if "domain_gpus" in self.held:
            fills = sorted(self.held["domain_gpus"], key=lambda fill: fill or 0)
            return dict.fromkeys(fills, experts)
        found: dict[int | None, list[tuple[int, int]]] = defaultdict(list, {None: experts})
        for ep, expert_tp in experts:
            if cluster and ep > 1 and (fill := aligned_fill(cluster, ep * expert_tp)):
                found[fill].append((ep, expert_tp))
        return found


def _listed(values: Any) -> Iterable[Any]:
    is_one = isinstance(values, str) or getattr(values, "ndim", None) == 0
    return values if isinstance(values, Iterable) and not is_one else [values]


def _fields_along(axes: Sequence[Rows]) -> dict[str, Any]:
    """Each field as an array along its own axis."""
    fields = {}
    for axis, (names, rows) in enumerate(zip(_AXES, axes, strict=True)):
        shape = [-1 if other == axis else 1 for other in range(len(_AXES))]
        for name, column in zip(names, np.array(rows, dtype=np.float64).T, strict=True):
            fields[name] = column.reshape(shape)
    return fields


def shape_of(grid: Grid) -> tuple[int, ...]:
    """The length of each of a grid's axes."""
    return tuple(getattr(grid, names[0]).size for names in _AXES)


def size_of(grid: Grid) -> int:
    """The number of plans in a grid."""
    return math.prod(shape_of(grid))


def narrowed(grid: Grid, wanted: Values) -> Grid:
    """The smallest grid that holds all plans where `wanted` is true."""
    for axis, length in enumerate(wanted.shape):
        if length > 1:
            others = tuple(other for other in range(wanted.ndim) if other != axis)
            grid = _taken(grid, axis, np.flatnonzero(wanted.any(axis=others)))
    return grid


def slices(grid: Grid) -> Iterator[Grid]:
    """A grid, halved along its outermost axes until each piece can be timed in little memory."""
    if size_of(grid) <= _PLANS_AT_ONCE:
        yield grid
        return
    axis, length = next(each for each in enumerate(shape_of(grid)) if each[1] > 1)
    for half in np.array_split(np.arange(length), 2):
        yield from slices(_taken(grid, axis, half))


def _taken(grid: Grid, axis: int, positions: Values) -> Grid:
    fields: dict[str, Any] = {
        name: getattr(grid, name).take(positions, axis) for name in _AXES[axis]
    }
    return dataclasses.replace(grid, **fields)
