"""A training run on a candidate: its best plan, and the days that it takes."""

from dataclasses import dataclass, replace

from icmodel.hardware.cluster import layout
from icmodel.studies.buying.option import Option
from icmodel.training.feasible import NoPlanFits
from icmodel.training.footprint import filled, in_use
from icmodel.training.plan import describe_plan
from icmodel.training.run import TrainingRun
from icmodel.training.search import fastest_plan
from icmodel.training.space import Space
from icmodel.training.step import TrainingStep, training_step


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """The plans to choose from, and the tokens to train on."""

    space: Space
    tokens: float

    def on(self, untimed: Option) -> "TrainingOption":
        """The candidate with its best plan."""
        option = TrainingOption(**vars(untimed), job=self)
        try:
            plan = fastest_plan(self.space, untimed.cluster)
        except NoPlanFits as error:
            return replace(option, problem=str(error))
        cluster = untimed.cluster
        if layout(in_use(cluster, plan)).domains > layout(cluster).domains:
            cluster = filled(cluster, plan.domain_gpus)  # so that further racks are paid for
        step = training_step(self.space.model, cluster, plan)
        run = step.train(self.tokens)
        return replace(option, cluster=cluster, days=run.days, step=step, run=run)


@dataclass(frozen=True, kw_only=True)
class TrainingOption(Option):
    """If no plan fits, `step` and `run` are None."""

    job: TrainingJob
    step: TrainingStep | None = None
    run: TrainingRun | None = None

    @property
    def setup(self) -> str | None:
        """Its best plan."""
        return describe_plan(self.step.plan, self.cluster.gpus) if self.step else None

    @property
    def job_caveats(self) -> tuple[str, ...]:
        """Those of a step."""
        return self.step.caveats if self.step else ()
