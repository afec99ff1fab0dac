"""A candidate with a job on it: how long the job takes there, and what it costs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from icmodel.clusters.purchase import Purchase
from icmodel.core.display import show
from icmodel.core.errors import Note, Weight
from icmodel.core.units import DAY, HOUR
from icmodel.costs.bill import unused_items
from icmodel.costs.ownership import Terms
from icmodel.network.fabric import Fabric


@dataclass(frozen=True, kw_only=True, eq=False)
class Option(Purchase):
    """A purchase with a job on it. Each kind of job has a subclass.

    If the job cannot run on it, `days` is None and `problem` says why.
    """

    KIND: ClassVar[str]  # of job, as `data/uncertain.csv` names it

    name: str
    days: float | None = None  # of a training run, or of serving a million output tokens
    problem: Note | None = None

    @property
    def setup(self) -> str | None:
        """How the job is spread over the GPUs, in a few words."""
        return None

    @property
    def job_caveats(self) -> tuple[Note, ...]:
        """The caveats of the job's predicted time."""
        return ()

    @property
    def run_cost(self) -> float | None:
        """USD: the job's rent, or its share of what the cluster costs over its years of service."""
        if self.days is None or self.hourly_cost is None:
            return None
        return self.hourly_cost * self.days * DAY / HOUR

    @property
    def outlasts_service(self) -> bool:
        """Whether it is bought, and the job takes longer than its years of service."""
        return not self.is_rented and self.terms.share_of_service(self.days or 0) > 1

    @property
    def caveats(self) -> list[Note]:
        """The caveats of its time, its prices and its fabric, without repeats."""
        notes = [self.problem] if self.problem else list(self.job_caveats)
        if self.outlasts_service:
            years = show(self.terms.years) + (" year" if self.terms.years == 1 else " years")
            text = (
                f"The job takes longer than its {years} of service, so it is charged more than "
                "one purchase."
            )
            notes.append(Note(text, "outlasts-service", "years", Weight.DECISIVE))
        return list(dict.fromkeys([*notes, *self.cost_caveats()]))


def noting_unused_prices(terms: Terms, fabrics: Iterable[Fabric | None]) -> Terms:
    """The terms, with a caveat on the user's prices of parts that none of the fabrics has."""
    lines = [line for fabric in fabrics if fabric for line in fabric.bill.lines]
    unused = unused_items(terms.prices, lines)
    if not unused:
        return terms
    text = f"Part of no candidate's fabric, so your price was not used: {', '.join(unused)}."
    note = Note(text, "prices-unused", "prices")
    return replace(terms, prices=replace(terms.prices, unused=(*terms.prices.unused, note)))


def with_used_prices_only(options: Sequence[Option]) -> list[Option]:
    """The options without the user's prices of parts that none uses, so a report hides those."""
    items = {
        each for option in options for each in (option.cluster.server.id, option.cluster.gpu.id)
    }
    items |= {line.item for option in options if option.fabric for line in option.fabric.bill.lines}
    terms = options[0].terms
    terms = replace(terms, prices=terms.prices.only(items))
    return [replace(option, terms=terms) for option in options]


def days_by_name(options: Sequence[Option]) -> dict[str, float]:
    """The days of each option on which the job runs."""
    return {option.name: option.days for option in options if option.days is not None}


def costs_by_name(options: Sequence[Option]) -> dict[str, float]:
    """The cost of the job in USD on each option that has one."""
    costs = {option.name: option.run_cost for option in options}
    return {name: cost for name, cost in costs.items() if cost is not None}
