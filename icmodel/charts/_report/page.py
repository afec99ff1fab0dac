"""A decision as one HTML page that needs nothing else, and the parts that explorers show too."""

import base64
import datetime
import functools
from collections.abc import Mapping
from types import ModuleType

import jinja2

from icmodel.charts import vega
from icmodel.charts._report import measured, money, serving, training
from icmodel.charts._report.differences import differences
from icmodel.charts._report.ranges import range_rows
from icmodel.charts.names import in_words, shared_caveats
from icmodel.core.display import show
from icmodel.studies.buying import recommendation
from icmodel.studies.buying.break_evens import network_break_evens
from icmodel.studies.buying.decision import Decision, in_percent, on_theory_alone
from icmodel.studies.buying.measured_option import MeasuredOption
from icmodel.studies.buying.recommendation import Changes
from icmodel.studies.buying.serving_option import ServingOption
from icmodel.studies.buying.training_option import TrainingOption

_PARTS_OF: dict[type, ModuleType] = {
    TrainingOption: training,
    ServingOption: serving,
    MeasuredOption: measured,
}


def summary_table(decision: Decision) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of the candidates' main figures."""
    of_job = _PARTS_OF[type(decision.options[0])]
    chances = decision.odds.chances["cheapest"].to_list() if len(decision.options) > 1 else [None]
    rows = [
        [row["name"], *of_job.cells(row, decision), "" if chance is None else in_percent(chance)]
        for row, chance in zip(decision.frame.iter_rows(named=True), chances, strict=True)
    ]
    return ["Cluster", *of_job.HEADER, "Chance of being cheapest"], rows


def decision_caveats(decision: Decision) -> list[str]:
    """Each caveat once, with the candidates that it concerns."""
    by_name = {option.name: option.caveats for option in decision.options}
    return [*decision.odds.caveats, *shared_caveats(by_name)]


def what_would_change(decision: Decision) -> Changes:
    """The weightiest changes that would overturn the advice, with names in place of ids."""
    lead_in, sentences = recommendation.changes(decision)
    return Changes(lead_in, [_in_words(sentence, decision) for sentence in sentences])


def verdict(decision: Decision) -> list[str]:
    """The verdict's paragraphs, with names in place of ids."""
    return [_in_words(paragraph, decision) for paragraph in recommendation.verdict(decision)]


def file_name(decision: Decision) -> str:
    """The name under which the report is downloaded."""
    return str(_PARTS_OF[type(decision.options[0])].FILE_NAME)


def _in_words(text: str, decision: Decision, labels: Mapping[str, str] | None = None) -> str:
    return in_words(text, labels or {}, [option.name for option in decision.options])


def page(decision: Decision, labels: Mapping[str, str] | None = None) -> str:
    """The text of the HTML report. With `labels`, its caveats name controls, not arguments."""
    options = decision.options
    first = options[0]
    assert isinstance(first, TrainingOption | ServingOption | MeasuredOption)
    of_job = _PARTS_OF[type(first)]
    svg = vega.svg(of_job.chart(decision).spec)
    doubts = [*first.terms.prices.doubts, *on_theory_alone(options), *of_job.evidence(decision)]
    baseline_first = sorted(options, key=lambda option: option is not decision.baseline)
    return _template().render(
        title=of_job.title(first.job),
        job=of_job.summary(options),
        today=datetime.date.today().isoformat(),
        advice=recommendation.advice(decision),
        verdict=verdict(decision),
        changes=what_would_change(decision),
        doubts=[_in_words(doubt, decision) for doubt in doubts],
        break_evens=network_break_evens(decision),
        summary=summary_table(decision),
        terms=first.terms,
        spending=money.spending_table(options),
        bills={option.name: money.bill_rows(option) for option in baseline_first},
        lost_hours=training.lost_hours(options),
        differences=differences(options),
        chart_words=of_job.CHART,
        chart_base64=base64.b64encode(svg.encode()).decode(),
        method=of_job.method(decision),
        caveats=[_in_words(caveat, decision, labels) for caveat in decision_caveats(decision)],
        range_rows=range_rows(decision.draws.ranges, first.KIND),
        price_rows=money.price_rows(options),
        hardware_rows=money.hardware_rows(options),
    )


@functools.cache
def _template() -> jinja2.Template:
    """The page's template, which escapes every value that is put into it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("icmodel.charts._report", package_path="."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["show"] = show
    return environment.get_template("page.html.jinja")
