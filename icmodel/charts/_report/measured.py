"""The parts of a report that are about a measured job."""

from collections.abc import Sequence

from icmodel.accuracy.validation import mean_error_of
from icmodel.charts._report.money import run_cost_method
from icmodel.charts._report.training import CHART, HEADER, cells, chart
from icmodel.charts.cluster_words import cluster_name
from icmodel.core.display import show
from icmodel.studies.buying.decision import Decision
from icmodel.studies.buying.measured_option import MeasuredJob, MeasuredOption

__all__ = ["CHART", "HEADER", "cells", "chart"]  # shared with the report on a training run

FILE_NAME = "job_comparison.html"


def title(job: MeasuredJob) -> str:
    """The report's title."""
    return "Which cluster for this job?"


def summary(options: Sequence[MeasuredOption]) -> str:
    """The job in a few sentences."""
    job = options[0].job
    measured = job.measured
    return (
        f"{show(job.steps)} steps of a job that took {show(measured.step_time, 'time')} a step on "
        f"{cluster_name(measured.cluster)}. {measured.verdict}"
    )


def evidence(decision: Decision) -> list[str]:
    """No published runs, since the job's own measurement is the evidence."""
    return []


def method(decision: Decision) -> list[str]:
    """What the figures assume, and how far off they have been."""
    on_more_gpus = show(mean_error_of("Measured step, on more GPUs"), "share")
    on_another_network = show(mean_error_of("Measured step, on another network"), "share")
    return [
        "Each candidate's step is the measured one, less its exposed communication, plus that on "
        "the candidate. Each GPU keeps its work. The days count no interruptions.",
        run_cost_method(decision.options[0].terms),
        "The chances come from 10,000 draws of prices, staff and all that is uncertain about the "
        "change of cluster, each drawn once for all candidates.",
        f"On published runs, a step is off by {on_more_gpus} when moved to more GPUs, and by "
        f"{on_another_network} when moved to another network, for which there is one publisher.",
    ]
