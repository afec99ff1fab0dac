"""Plans as the rows of a table, which a search widens field by field and thins out in between."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from icmodel.core.types import Values

_ROWS_AT_ONCE = 100_000


class PlanTable:
    """Columns of one length. The fields of plans are whole numbers."""

    def __init__(self, **columns: Values) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Values:
        return self.columns[name]

    def with_columns(self, **columns: Values) -> "PlanTable":
        """The table with further columns. One value stands for all rows."""
        whole = {name: np.broadcast_to(each, len(self)) for name, each in columns.items()}
        return PlanTable(**self.columns | whole)

    def take(self, positions: Values) -> "PlanTable":
        """The rows at these positions."""
        return PlanTable(**{name: each[positions] for name, each in self.columns.items()})

    def where(self, wanted: Values) -> "PlanTable":
        """The rows that are wanted."""
        return self.take(np.flatnonzero(wanted))

    def distinct(self, *names: str) -> tuple["PlanTable", Values]:
        """A row for each combination of these fields, and each row's position among those."""
        fields = [self[name] for name in names]
        keys = np.ravel_multi_index(fields, [each.max(initial=0) + 1 for each in fields])
        _, first, positions = np.unique(keys, return_index=True, return_inverse=True)
        return PlanTable(**{name: self[name][first] for name in names}), positions

    def widened(
        self, added: Sequence[str], options: Callable[..., Sequence[Any]], *given: str
    ) -> "PlanTable":
        """Each row once for each of the `options` that its `given` fields leave for others."""
        distinct, positions = self.distinct(*given)
        lists = list(map(options, *(distinct[name].tolist() for name in given)))
        values = np.array([option for own in lists for option in own], dtype=np.int64)
        counts = np.array([len(own) for own in lists], dtype=np.int64)
        rows, chosen = ranges((np.cumsum(counts) - counts)[positions], counts[positions])
        columns = values.reshape(-1, len(added)).T[:, chosen]
        return self.take(rows).with_columns(**dict(zip(added, columns, strict=True)))

    def best_first(self, first: int, cutoff: Callable[[], float]) -> Iterator["PlanTable"]:
        """The rows whose `bound` is within the cutoff, the lowest first, in growing pieces.

        The cutoff is asked anew for each piece, since the one before may have lowered it.
        """
        order = np.argsort(self["bound"])
        bounds = self["bound"][order]
        start = 0
        while start < (end := int(np.searchsorted(bounds, cutoff(), side="right"))):
            stop = min(start + first, end)
            yield self.take(order[start:stop])
            start = stop
            first = max(min(8 * first, _ROWS_AT_ONCE // 10), first)


def ranges(starts: Values, counts: Values) -> tuple[Values, Values]:
    """Ranges of whole numbers, one after another: which range each is of, and the numbers.

    >>> [each.tolist() for each in ranges(np.array([5, 0]), np.array([2, 3]))]
    [[0, 0, 1, 1, 1], [5, 6, 0, 1, 2]]
    """
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(counts) + counts)[owners]
