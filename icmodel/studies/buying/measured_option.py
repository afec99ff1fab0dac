"""A measured job on a candidate: its step there, and the days that its steps take."""

from dataclasses import dataclass, replace
from typing import ClassVar

from icmodel.clusters.purchase import Candidate
from icmodel.core.errors import Note
from icmodel.core.units import DAY
from icmodel.costs.ownership import Terms
from icmodel.jobs.job import Job
from icmodel.jobs.what_if import WhatIf
from icmodel.studies.buying.option import Option


@dataclass(frozen=True, kw_only=True)
class MeasuredJob:
    """A run of `steps` measured steps. On more GPUs, the same work takes fewer steps."""

    measured: Job
    steps: float

    def option(self, name: str, candidate: Candidate, terms: Terms) -> "MeasuredOption":
        """The candidate with the job moved to it."""
        option = MeasuredOption(name=name, candidate=candidate, terms=terms, job=self)
        step = self.measured.on(option.cluster)
        days = self.steps * self.measured.step_time / step.speedup / DAY
        return replace(option, days=days, step=step)


@dataclass(frozen=True, kw_only=True, eq=False)
class MeasuredOption(Option):
    """A measured job on a candidate. `step` is the prediction for that cluster."""

    KIND: ClassVar = "measured"

    job: MeasuredJob
    step: WhatIf | None = None

    @property
    def days_range(self) -> tuple[float, float]:
        """The days at both ends of the step's 80% range."""
        assert self.step is not None
        low, high = ((self.days or 0) * end / self.step.time for end in self.step.interval)
        return low, high

    @property
    def job_caveats(self) -> tuple[Note, ...]:
        """The caveats of a step."""
        return self.step.caveats if self.step else ()
