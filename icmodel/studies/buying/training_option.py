"""A training run on a candidate: its best plan, and the days that it takes."""

import functools
from dataclasses import dataclass, replace
from typing import ClassVar

from icmodel.clusters.cluster import Cluster
from icmodel.clusters.purchase import Candidate
from icmodel.core.errors import Note
from icmodel.costs.ownership import Terms
from icmodel.studies.buying.option import Option
from icmodel.training.feasible import NoPlanFits
from icmodel.training.footprint import filled, in_use
from icmodel.training.plan_fields import describe_plan
from icmodel.training.run import TrainingRun
from icmodel.training.search import fastest_plan
from icmodel.training.space import Space
from icmodel.training.step import TrainingStep, training_step


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """The plans to choose from, and the tokens to train on."""

    space: Space
    tokens: float

    def option(self, name: str, candidate: Candidate, terms: Terms) -> "TrainingOption":
        """The candidate with its best plan."""
        option = TrainingOption(name=name, candidate=candidate, terms=terms, job=self)
        cluster = option.cluster
        try:
            plan = fastest_plan(self.space, cluster)
        except NoPlanFits as error:
            return replace(option, problem=error.note)
        if in_use(cluster, plan).domains > cluster.domains:
            cluster = filled(cluster, plan.domain_gpus)
        step = training_step(self.space.model, cluster, plan)
        run = step.train(self.tokens)
        return replace(option, days=run.days, step=step, run=run)


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingOption(Option):
    """A training run on a candidate. If no plan fits, `step` and `run` are None."""

    KIND: ClassVar = "training"

    job: TrainingJob
    step: TrainingStep | None = None
    run: TrainingRun | None = None

    @functools.cached_property
    def cluster(self) -> Cluster:
        """The cluster, with any further racks that its plan takes."""
        return self.step.cluster if self.step else super().cluster

    @property
    def setup(self) -> str | None:
        """The best plan, in a few words."""
        return describe_plan(self.step.plan, self.cluster.gpus) if self.step else None

    @property
    def job_caveats(self) -> tuple[Note, ...]:
        """The caveats of a step."""
        return self.step.caveats if self.step else ()
