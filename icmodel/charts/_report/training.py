"""The parts of a report that are about a training run."""

from collections.abc import Sequence
from typing import Any

from icmodel.accuracy.validation import validation
from icmodel.charts._report.money import run_cost_method
from icmodel.charts.basic import Plot, figure_of
from icmodel.charts.comparisons import CostAgainstTime, CostDifferences, upgrade_bars
from icmodel.charts.figure import Figure
from icmodel.charts.names import name_of, sentence_case
from icmodel.core.display import show
from icmodel.core.units import HOUR
from icmodel.network.failures import NETWORK_CAUSES
from icmodel.studies.buying.decision import Decision
from icmodel.studies.buying.option import Option
from icmodel.studies.buying.training_option import TrainingJob, TrainingOption
from icmodel.training.lost_time import GPU_MTBF
from icmodel.training.stack import stack_of

HEADER = ("Step", "Acceleration ratio", "Days (80% range)", "Cost of the run")
CHART = "What sets the costs apart, cost against time, and the gain from each upgrade"
FILE_NAME = "cluster_comparison.html"


def title(job: TrainingJob) -> str:
    """The report's title."""
    return f"Which cluster for {name_of(job.space.model)}?"


def summary(options: Sequence[TrainingOption]) -> str:
    """The job in a sentence."""
    job = options[0].job
    plan = job.space.base
    verb = f"Fine-tuning ({plan.finetune})" if plan.finetune else "Training"
    return (
        f"{verb} {name_of(job.space.model)} ({show(job.space.model.parameters)} parameters) on "
        f"{show(job.tokens)} tokens in {plan.precision}, in batches of {plan.global_batch:,} "
        f"sequences of {plan.seq_len:,} tokens, with {stack_of(plan).name}."
    )


def cells(row: dict[str, Any], decision: Decision) -> list[str]:
    """The cells under `HEADER`, from a row of the comparison."""
    if row["days"] is None:
        return ["no plan fits", "", "", ""]
    return [
        show(row["step_time"], "time"),
        show(row["acceleration_ratio"]),
        f"{show(row['days'])} ({show(row['days_low'])} to {show(row['days_high'])})",
        show(row["run_cost"], "money"),
    ]


def evidence(decision: Decision) -> list[str]:
    """No published runs, since one is seldom like a user's training run."""
    return []


def chart(decision: Decision) -> Figure:
    """What sets the candidates apart, their cost against time, and the gain from each upgrade."""
    plots: list[Plot] = [CostDifferences(decision)] if len(decision.by_cost) > 1 else []
    figure = figure_of([*plots, CostAgainstTime(decision.frame), upgrade_bars(decision)], {})
    assert figure is not None  # the upgrades always have bars
    return figure


def method(decision: Decision) -> list[str]:
    """What the figures assume, and how far off they have been."""
    accuracy = validation().filter(measure="Training step").row(0, named=True)
    return [
        "Each candidate is timed with the fastest plan that fits. Its acceleration ratio is the "
        "time that it computes, over that and the time that it waits for communication.",
        run_cost_method(decision.options[0].terms),
        "The chances come from 10,000 draws of prices, staff, overlap, routing, placement, "
        "failures, the speeds of GPUs and networks, and the model's own constants, each drawn once "
        "for all candidates.",
        f"A GPU or its host fails every {show(GPU_MTBF / HOUR)} hours, as in the training of Llama "
        "3 (arXiv:2407.21783). The network's failures follow from the links and switches on its "
        "bill, at rates that are mostly estimates. The days include checkpoints, restarts and the "
        "work that is lost.",
        f"Predicted step times are off by {show(accuracy['error'], 'share')} on average over the "
        f"published runs, and by {show(accuracy['left_out_error'], 'share')} for a publisher left "
        "out of the fit.",
    ]


def lost_hours(options: Sequence[Option]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of the hours that each cause costs each training run."""
    runs = {x.name: x.run.lost_time for x in options if isinstance(x, TrainingOption) and x.run}
    cells_by_cause: dict[str, dict[str, str]] = {}
    for name, frame in runs.items():
        for cause, hours, low, high, _ in frame.iter_rows():
            ends = f" ({show(low)} to {show(high)})" if cause in NETWORK_CAUSES and hours else ""
            cells_by_cause.setdefault(cause, {})[name] = show(hours) + ends
    rows = [
        [sentence_case(cause), *(own.get(name, "") for name in runs)]
        for cause, own in cells_by_cause.items()
    ]
    return ["Cause", *runs], rows
