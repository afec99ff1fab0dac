"""The parts of a report that are about serving."""

import math
from collections.abc import Sequence
from typing import Any

from icmodel.accuracy.like_runs import points_of
from icmodel.accuracy.validation import validation
from icmodel.charts.comparisons import serving_bars
from icmodel.charts.figure import Figure
from icmodel.charts.names import name_of
from icmodel.core.display import counted, in_a_row, show
from icmodel.serving.inference import Inference
from icmodel.studies.buying.decision import Decision
from icmodel.studies.buying.serving_option import ServingJob, ServingOption

HEADER = (
    "Users",
    "Time per token",
    "First token",
    "Tokens a second",
    "Per million tokens (80% range)",
)
CHART = "The cost of a million output tokens, and the tokens a second of each GPU"
FILE_NAME = "serving_comparison.html"

_ALIKE = 1.3  # the factor by which a published run may be faster or slower for its users


def title(job: ServingJob) -> str:
    """The report's title."""
    return f"Which cluster for serving {name_of(job.model)}?"


def summary(options: Sequence[ServingOption]) -> str:
    """The job in a sentence."""
    job = options[0].job
    requests = job.requests
    targets = job.targets
    weights = job.precision
    if any(each.job.precision != weights for each in options):
        weights = in_a_row([f"{each.job.precision} on {each.name}" for each in options])
    parts = [
        f"Serving {name_of(job.model)} ({show(job.model.parameters)} parameters) in {weights}",
        f"for prompts of {requests.input_len:,} tokens and answers of {requests.output_len:,}",
    ]
    if math.isfinite(targets.per_token):
        parts.append(f"at {show(1 / targets.per_token)} tokens a second per user or more")
    if math.isfinite(targets.first_token):
        parts.append(f"with the first token within {show(targets.first_token, 'time')}")
    if requests.cached_prefix:
        parts.append(f"with {show(requests.cached_prefix, 'share')} of each prompt cached")
    if drafted := job.settings.get("draft_tokens"):
        kept = show(job.settings["acceptance"], "share")
        parts.append(f"drafting {drafted} tokens a step with an acceptance of {kept}")
    return f"{', '.join(parts)}."


def cells(row: dict[str, Any], decision: Decision) -> list[str]:
    """The cells under `HEADER`, from a row of the comparison."""
    if row["deployment"] is None:
        return ["cannot do it", "", "", "", ""]
    return [
        f"{row['batch']:,}",
        show(row["time_per_token"], "time"),
        show(row["time_to_first_token"], "time"),
        show(row["tokens_per_second"]),
        show(row["cost_per_million_tokens"], "money") + _cost_range(decision, row["name"]),
    ]


def _cost_range(decision: Decision, name: str) -> str:
    """The range of the drawn costs, in brackets. A draw that misses the targets has no cost."""
    draws = decision.draws
    if math.isinf(draws.contenders.cost(name)):
        return ""
    low, high = draws.chances.cost_ranges[draws.contenders.names.index(name)]
    if math.isinf(low):
        return " (it seldom meets the targets)"
    upper_end = "or more" if math.isinf(high) else f"to {show(high, 'money')}"
    return f" ({show(low, 'money')} {upper_end})"


def evidence(decision: Decision) -> list[str]:
    """For each candidate, the best published run of such a job that was about as fast."""
    options = [each for each in decision.options if isinstance(each, ServingOption)]
    found = {each.name: _best_run(each, each.served) for each in options if each.served}
    sentences = [sentence for sentence in found.values() if sentence]
    if unmeasured := [name for name, sentence in found.items() if not sentence]:
        sentences.append(
            "The measurements that come with icmodel hold no such job near this speed on "
            f"{in_a_row(unmeasured, 'or')}."
        )
    return sentences


def _best_run(option: ServingOption, served: Inference) -> str | None:
    job = option.job
    lengths = {"input_len": job.requests.input_len, "output_len": job.requests.output_len}
    alike = points_of(job.model, option.cluster, precision=job.settings.get("precision"), **lengths)
    speed = 1 / served.time_per_token
    as_fast = [point for point in alike if 1 / _ALIKE <= point.speed / speed <= _ALIKE]
    if not as_fast:
        return None
    best = max(as_fast, key=lambda point: point.throughput)
    error = abs(best.run.served().time_per_token * best.speed - 1)
    return (
        f"{option.name}: the best published run of such a job near this speed gave "
        f"{show(best.throughput)} tokens a second per GPU on "
        f"{counted(best.run.deployment.gpus, 'GPU')}, and the model is {show(error, 'share')} off "
        f"on its time per token. The {show(served.tokens_per_second / option.cluster.gpus)} "
        "predicted here are for the best deployment that it finds."
    )


def chart(decision: Decision) -> Figure:
    """Bars of the cost and of the throughput."""
    return serving_bars(decision.frame)


def method(decision: Decision) -> list[str]:
    """What the figures assume, and how far off they have been."""
    years = show(decision.options[0].terms.years)
    measure = "Serving time per token"
    accuracy = validation().filter(measure=measure).row(0, named=True)
    return [
        "Each candidate gets the deployment that serves most tokens within the targets. That is "
        "the best of many predictions, so it leans hopeful.",
        f"The cost is the rent, or {years} years of purchase and electricity, spread over the "
        "output tokens of a cluster that is this busy around the clock. No staff are counted.",
        "The chances come from 10,000 draws of prices, the speeds of GPUs and networks, and the "
        "model's own constants, each drawn once for all candidates.",
        f"Predicted times per token are off by {show(accuracy['error'], 'share')} on average over "
        "the published runs of serving engines, and by "
        f"{show(accuracy['left_out_error'], 'share')} for a family of them left out of the fit. "
        "Near a cluster's top speed, that moves its cost by far more.",
    ]
