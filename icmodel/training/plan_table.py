"""Plans as the rows of a table, to which a search adds one field at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from icmodel.core.types import Values

_GROWTH = 8  # from one chunk of rows to the next
_LARGEST_CHUNK = 10_000  # rows


class PlanTable:
    """Named arrays of one length. The columns that hold fields of `Plan` are integers."""

    def __init__(self, **columns: Values) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Values:
        return self.columns[name]

    def with_columns(self, **columns: Values) -> "PlanTable":
        """The table with columns added or replaced. A scalar fills its whole column."""
        filled = {name: np.broadcast_to(values, len(self)) for name, values in columns.items()}
        return PlanTable(**self.columns | filled)

    def take(self, rows: Values) -> "PlanTable":
        """The rows at these indices."""
        return PlanTable(**{name: values[rows] for name, values in self.columns.items()})

    def where(self, mask: Values) -> "PlanTable":
        """The rows for which `mask` is true."""
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def distinct(self, *names: str) -> tuple["PlanTable", Values]:
        """The distinct combinations of some columns, and each row's index among them."""
        fields = [self[name] for name in names]
        keys = np.ravel_multi_index(fields, [values.max(initial=0) + 1 for values in fields])
        _, first, indices = np.unique(keys, return_index=True, return_inverse=True)
        return PlanTable(**{name: self[name][first] for name in names}), indices

    def expand(
        self, added: Sequence[str], options: Callable[..., Sequence[Any]], *, given: Sequence[str]
    ) -> "PlanTable":
        """Repeat each row once for each option for the `added` columns.

        `options` lists them for a row's values in the `given` columns.

        >>> table = PlanTable(tp=np.array([1, 2])).expand(["ep"], lambda tp: {tp, 2}, given=["tp"])
        >>> table["tp"].tolist(), table["ep"].tolist()
        ([1, 1, 2], [1, 2, 2])
        """
        distinct, indices = self.distinct(*given)
        lists = list(map(options, *(distinct[name].tolist() for name in given)))
        values = np.array([option for each in lists for option in each], dtype=np.int64)
        counts = np.array([len(each) for each in lists], dtype=np.int64)
        rows, chosen = join_groups(indices, counts)
        columns = values.reshape(-1, len(added)).T[:, chosen]
        return self.take(rows).with_columns(**dict(zip(added, columns, strict=True)))

    def lowest_bounds_first(self, size: int, cutoff: Callable[[], float]) -> Iterator["PlanTable"]:
        """The rows whose `bound` is within the cutoff, in chunks that grow from `size` rows.

        The cutoff is read again before each chunk, since searching the last may have lowered it.
        """
        order = np.argsort(self["bound"])
        bounds = self["bound"][order]
        start = 0
        while start < (end := int(np.searchsorted(bounds, cutoff(), side="right"))):
            stop = min(start + size, end)
            yield self.take(order[start:stop])
            start = stop
            size = min(_GROWTH * size, _LARGEST_CHUNK)


def join_groups(groups: Values, counts: Values) -> tuple[Values, Values]:
    """Row indices for both sides of a join that pairs each left row with a group of right rows.

    `groups` names the group of each left row. The right rows are in order of group, with `counts`
    rows in each.

    >>> [side.tolist() for side in join_groups(np.array([1, 0]), np.array([3, 2]))]
    [[0, 0, 1, 1, 1], [3, 4, 0, 1, 2]]
    """
    left, offsets = join_prefixes(counts[groups])
    return left, (np.cumsum(counts) - counts)[groups][left] + offsets


def join_prefixes(counts: Values) -> tuple[Values, Values]:
    """The row indices on both sides of a join of left row i with the first `counts[i]` right rows.

    >>> [side.tolist() for side in join_prefixes(np.array([2, 3]))]
    [[0, 0, 1, 1, 1], [0, 1, 0, 1, 2]]
    """
    left = np.repeat(np.arange(len(counts)), counts)
    return left, np.arange(len(left)) - (np.cumsum(counts) - counts)[left]
