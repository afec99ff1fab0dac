"""Each candidate's chance of winning, and the inputs that could change the winner."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from icmodel.core.display import show
from icmodel.core.types import Values
from icmodel.studies.buying.option import Option
from icmodel.studies.buying.uncertain import OUT_OF_REACH, Uncertain

_DRAWS = 10_000
_POINTS = 2001  # at which an input is tried for a flip
_FURTHEST = 10  # times its usual value, up to which a price or a count is tried
_LARGEST_LEAD = 100  # as over a rival that no longer meets a latency target
_TIED = 1e-9  # relative
_MISSED = OUT_OF_REACH**0.5  # a slowdown halfway from the last value that met the targets


class Chances(NamedTuple):
    """How each candidate fared over the draws, mostly as a share of them."""

    fastest: Values
    cheapest: Values | None  # None if the known costs cannot tell
    meets_targets: Values
    beats: Values  # a row: it costs less than the column's candidate, with a tie as a half
    cost_ranges: Values  # not a share: a row of the USD between which 80% of its draws lie


class Driver(NamedTuple):
    """What one input does to the cheapest candidate's lead, with the others held as predicted."""

    input: str
    usual: float | None
    low: float | None
    high: float | None
    swing: float
    flips_at: float | None
    winner: str | None
    in_range: bool
    sentence: str | None


class Contenders:
    """Candidates with their days and USD. One whose cost is infinite is never the cheapest."""

    def __init__(self, names: Sequence[str], days: Values, costs: Values) -> None:
        self.names = list(names)
        self._days = days
        self._costs = costs

    @classmethod
    def of(cls, options: Sequence[Option]) -> "Contenders":
        """The options on which the job runs, as predicted."""
        timed = [option for option in options if option.days is not None]
        costs = [np.inf if option.run_cost is None else option.run_cost for option in timed]
        days = [option.days for option in timed]
        return cls([option.name for option in timed], np.array(days), np.array(costs))

    def at_middle(self, inputs: Sequence[Uncertain]) -> "Contenders":
        """The candidates that still meet their targets with these inputs at their medians."""
        days, costs = self.outcomes({each: each.middle for each in inputs}, 1)
        meets = np.isfinite(days[:, 0])
        return Contenders(
            list(itertools.compress(self.names, meets)), days[meets, 0], costs[meets, 0]
        )

    def cost(self, name: str) -> float:
        """A candidate's USD, which are infinite if it is not among these."""
        return float(self._costs[self.names.index(name)]) if name in self.names else np.inf

    @property
    def cheapest(self) -> str:
        """The name of the cheapest candidate."""
        return self.names[int(np.argmin(self._costs))]

    @property
    def priced(self) -> int:
        """How many of the candidates have a cost."""
        return int(np.isfinite(self._costs).sum())

    def outcomes(self, values: Mapping[Uncertain, Values], draws: int) -> tuple[Values, Values]:
        """Days and USD, with a row for each candidate and a column for each of the values.

        Both are infinite where a candidate misses its latency targets.
        """
        days = np.tile(self._days[:, np.newaxis], draws)
        daily = np.tile((self._costs / self._days)[:, np.newaxis], draws)
        for uncertain, drawn in values.items():
            for name, response in uncertain.times.items():
                days[self.names.index(name)] *= response.at(drawn)
            for name, per_unit in uncertain.daily_costs.items():
                daily[self.names.index(name)] += per_unit * (drawn - uncertain.usual)
        misses = days > _MISSED * self._days[:, np.newaxis]
        return np.where(misses, np.inf, days), np.where(misses, np.inf, days * daily)

    def chances(self, inputs: Sequence[Uncertain], seed: int) -> Chances:
        """The candidates' chances, with every input drawn."""
        random = np.random.default_rng(seed)
        days, costs = self.outcomes({each: each.draw(random, _DRAWS) for each in inputs}, _DRAWS)
        can_tell = self.priced >= min(2, len(self.names))
        return Chances(
            fastest=_wins(days),
            cheapest=_wins(costs) if can_tell else None,
            meets_targets=np.isfinite(days).mean(axis=1),
            beats=_head_to_head(costs),
            cost_ranges=np.quantile(costs, [0.1, 0.9], axis=1, method="nearest").T,
        )

    def drivers(self, inputs: Sequence[Uncertain]) -> list[Driver]:
        """The inputs: first those that can change the winner in their range, then by swing."""
        if self.priced < 2:
            return []
        found = [self._driver(each) for each in inputs]
        moving = [each for each in found if each.swing > _TIED or each.winner]
        return sorted(moving, key=lambda driver: (not driver.in_range, -driver.swing))

    def _lead(self, uncertain: Uncertain, values: Values) -> tuple[Values, Values]:
        """The share by which the nearest rival costs more than the winner, and its index."""
        _, costs = self.outcomes({uncertain: values}, len(values))
        leader = np.argmin(self._costs)
        own = costs[leader].copy()
        costs[leader] = np.inf
        nearest = costs.min(axis=0)
        has_winner = np.isfinite(own) | np.isfinite(nearest)
        ratio = np.divide(nearest + _TIED, own + _TIED, out=np.ones_like(own), where=has_winner)
        lead = ratio - 1
        return np.minimum(lead, _LARGEST_LEAD), costs.argmin(axis=0)

    def _driver(self, uncertain: Uncertain) -> Driver:
        if uncertain.is_a_choice:
            lead, rivals = self._lead(uncertain, np.arange(uncertain.low, uncertain.high + 1))
            winner = self.names[rivals[lead.argmin()]] if lead.min() < -_TIED else None
            told = winner and f"{winner} can be cheapest, depending on {uncertain.name}."
            swing = float(np.ptp(lead))
            return Driver(uncertain.name, None, None, None, swing, None, winner, bool(told), told)
        lead, _ = self._lead(uncertain, np.linspace(uncertain.low, uncertain.high, _POINTS))
        flips_at, winner = self._flip(uncertain)
        told = None
        if flips_at is not None:
            side = "under" if flips_at < uncertain.usual else "over"
            if show(flips_at, uncertain.kind) == show(uncertain.usual, uncertain.kind):
                side = f"a little {side}"
            value = show(flips_at, uncertain.kind) + uncertain.unit
            assumed = (
                "" if uncertain.unit else f" (assumed: {show(uncertain.usual, uncertain.kind)})"
            )
            told = f"{winner} is cheapest if {uncertain.name} is {side} {value}{assumed}."
        return Driver(
            input=uncertain.name,
            usual=uncertain.usual,
            low=uncertain.low,
            high=uncertain.high,
            swing=float(np.ptp(lead)),
            flips_at=flips_at,
            winner=winner,
            in_range=bool(lead.min() < -_TIED),
            sentence=told,
        )

    def _flip(self, uncertain: Uncertain) -> tuple[float | None, str | None]:
        """The value nearest to the usual one at which another candidate is cheapest, and which."""
        timed_at = [value for response in uncertain.times.values() for value in response.values]
        ends = (0.0, max(_FURTHEST * uncertain.usual, uncertain.high))
        flips = []
        for end in (min(timed_at), max(timed_at)) if timed_at else ends:
            values = np.linspace(uncertain.usual, end, _POINTS)
            lead, rivals = self._lead(uncertain, values)
            if (lost := np.flatnonzero(lead < -_TIED)).size:
                around = [lost[0], lost[0] - 1]
                value = float(np.interp(0, lead[around], values[around]))
                flips.append((value, self.names[rivals[lost[0]]]))
        return min(flips, key=lambda flip: abs(flip[0] - uncertain.usual), default=(None, None))


def _head_to_head(costs: Values) -> Values:
    """For each pair of rows, the share of the columns in which the first is less, or half ties."""
    is_less = np.array([(own * (1 + _TIED) < costs).mean(axis=1) for own in costs])
    return (1 + is_less - is_less.T) / 2


def _wins(outcomes: Values) -> Values:
    """The share of the columns in which each row is least. Those that tie share a column.

    No row wins a column in which all are infinite.
    """
    is_least = np.isfinite(outcomes) & (outcomes <= outcomes.min(axis=0) * (1 + _TIED))
    return (is_least / np.maximum(is_least.sum(axis=0), 1)).mean(axis=1)
