"""A comparison with its odds: which candidate is fastest, cheapest and the best bet."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from icmodel.studies.buying import tradeoffs
from icmodel.studies.buying.comparison_frame import as_table
from icmodel.studies.buying.draws import Draws, draws_of
from icmodel.studies.buying.option import Option, costs_by_name
from icmodel.studies.buying.sensitivity import Sensitivity, odds_of
from icmodel.studies.buying.training_option import TrainingOption


@dataclass(frozen=True, kw_only=True)
class Decision:
    """All that a report says. `target` is the acceleration ratio that a spine must keep."""

    options: Sequence[Option]
    draws: Draws
    odds: Sensitivity
    target: float | None = None

    @functools.cached_property
    def frame(self) -> pl.DataFrame:
        """A row for each option."""
        return as_table(self.options)

    @property
    def running(self) -> list[Option]:
        """The options on which the job runs."""
        return [option for option in self.options if option.days is not None]

    @property
    def fastest(self) -> Option:
        """The option that takes least time."""
        return min(self.running, key=lambda option: option.days or 0)

    @functools.cached_property
    def by_cost(self) -> list[Option]:
        """The options that have a cost, the cheapest first."""
        costs = costs_by_name(self.options)
        priced = [option for option in self.options if option.name in costs]
        return sorted(priced, key=lambda option: costs[option.name])

    def chance(self, name: str, of_being: str) -> float:
        """An option's chance under a column of the odds, such as "cheapest"."""
        return float(self.odds.chances.filter(name=name)[of_being].item())

    def chance_against(self, option: Option, rival: Option) -> float:
        """An option's chance of costing less than one rival."""
        names = self.draws.field.names
        return float(self.draws.chances.beats[names.index(option.name), names.index(rival.name)])

    def least_chance(self, option: Option) -> float:
        """That chance against its strongest rival."""
        rivals = [each for each in self.by_cost if each is not option]
        return min((self.chance_against(option, rival) for rival in rivals), default=1.0)

    @functools.cached_property
    def best_bet(self) -> Option:
        """Of the options with a cost, that which does best against its strongest rival.

        It need not be the cheapest as predicted: a thin spine loses more when things go wrong. Nor
        need it be cheapest in most draws, since similar candidates split those among them.
        """
        return max(self.by_cost, key=self.least_chance)

    @property
    def overrules_prediction(self) -> bool:
        """Whether the best bet is another than the cheapest as predicted."""
        return bool(self.by_cost) and self.best_bet is not self.by_cost[0]

    @property
    def baseline(self) -> Option:
        """The option that upgrades and premiums are for: the best bet, if any has a cost."""
        return self.best_bet if self.by_cost else self.running[0]

    @functools.cached_property
    def upgrades(self) -> pl.DataFrame:
        """What each upgrade gains in training on the baseline. It takes a search for each."""
        baseline = self.baseline
        assert isinstance(baseline, TrainingOption)
        return tradeoffs.gains(baseline.job.space, baseline.cluster)


def decide(
    options: Sequence[Option], *, target: float | None = None, ranges: object = None, seed: int = 0
) -> Decision:
    """Weigh the options, with a user's own `ranges` and `seed` as in `sensitivity`."""
    draws = draws_of(options, ranges, seed)
    return Decision(options=options, draws=draws, odds=odds_of(options, draws), target=target)
