"""The explorer of the training and serving models' errors."""

import polars as pl

from icmodel.accuracy import error_groups
from icmodel.accuracy.names import citation_of, title_of
from icmodel.accuracy.validation import validation
from icmodel.charts.basic import Axis, Lines
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, instance
from icmodel.core.markup import html_table
from icmodel.core.types import Values
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Options, Settings
from icmodel.widgets._kit.view import View

_TOPICS = {
    "Training steps": "training",
    "One layer on an H100": "layers",
    "Expert dispatch and combine": "dispatch",
    "Time per token, Llama 3 in a node": "inference",
    "Time per token, serving engines": "serving",
    "Time to first token": "first_token",
}
_ERRORS = {
    "error": "icmodel",
    "left_out_error": "Left out of the fit",
    "calculon_error": "Calculon",
    "llm_analysis_error": "llm-analysis",
    "aiconfigurator_error": "AIConfigurator",
}
_WEIGHTS = "In the means every family weighs the same, however many runs it has."
_PEERS = "The other tools are scored only on the runs that they can express."


def workload_accuracy(*, topic: str = "training", family: str | None = None) -> Explorer:
    """Predicted against measured time for training runs, single layers, dispatch and inference.

    Parameters
    ----------
    topic : str, default "training"
        That, "layers", "dispatch", "inference", "serving" or "first_token", as in `validation`.
    family : str, optional
        One of their families. By default all, each of which weighs the same.

    Returns
    -------
    Explorer
        Its result is those rows of `validation`.

    Examples
    --------
    >>> runs = ic.widgets.workload_accuracy(topic="inference", family="gpt-fast").result
    >>> runs["family"].unique().to_list()
    ['gpt-fast']
    """
    fields = {
        "topic": Choice("Measurements", _TOPICS),
        "family": Choice("Family", _families, check=lambda given: instance(given, str, "family")),
    }
    return Explorer("workload_accuracy", _view, fields, locals())


def _families(settings: Settings) -> Options:
    families = validation(settings["topic"])["family"].unique(maintain_order=True)
    return {"All": None} | {title_of(family): family for family in families}


def _view(topic: str, family: str | None) -> View:
    every = validation(topic)
    by_family = error_groups.errors_by_family(topic)
    runs = every
    families = by_family
    source = str(call("ic.validation", topic))
    if family is not None:
        runs = every.filter(pl.col("family") == family)
        families = by_family.filter(pl.col("family") == family)
        source += call(".filter", family=family)
    if runs.is_empty():
        raise InputError('These measurements have no such family. Choose another "Family".')
    means = _means(families)
    points = {title_of(family) if family else "A run": _points(runs)}
    if runs.height < every.height:
        points = {"Other families": _points(every.filter(pl.col("family") != family))} | points
    ends = [every["measured"].min(), every["measured"].max()]
    has_peers = bool(means.keys() - {"error", "left_out_error"})
    return View(
        result=runs,
        call=source,
        message=_message(runs.height, family, means),
        figures={
            "Mean error": _share(means["error"]),
            "Left out of the fit": _share(means["left_out_error"]),
            "Worst run": _share(runs["error"].max()),
        },
        plots=[
            Lines(
                {"Exact": (ends, ends)},
                Axis("Measured", "time", log=True),
                Axis("Predicted", "time", log=True),
                points=points,
                height=280,
                pinned=(),  # the diagonal never moves, so a pin keeps only the figures
            )
        ],
        data=every.select(
            family=pl.col("family").replace({each: title_of(each) for each in by_family["family"]}),
            measured_time="measured",
            predicted_time="predicted",
        ),
        details=_table(by_family),
        caveats=[_WEIGHTS, _PEERS] if has_peers else [_WEIGHTS],
        sources=_sources(runs),
    )


def _points(runs: pl.DataFrame) -> tuple[Values, Values]:
    return runs["measured"], runs["predicted"]


def _means(families: pl.DataFrame) -> dict[str, Values]:
    """The mean over the families of each error that they have a column for."""
    return {column: families[column].mean() for column in _ERRORS if column in families.columns}


def _share(error: Values) -> str:
    return "no prediction" if error is None else show(error, "share")


def _message(runs: int, family: str | None, means: dict[str, Values]) -> str:
    measured = counted(runs, "measurement")
    if family is not None:
        measured += f" from {title_of(family)}"
    message = f"Over {measured} the prediction is {_share(means['error'])} off on average."
    if means["left_out_error"] is not None:
        left_out = "each source" if family is None else "its source"
        message += f" With {left_out} left out of the fit it is {_share(means['left_out_error'])}."
    return message


def _table(families: pl.DataFrame) -> str:
    means = _means(families)
    rows = [
        [title_of(family), f"{runs:,}", *map(_share, errors)]
        for family, runs, *errors in families.select("family", "runs", *means).iter_rows()
    ]
    rows.append(["Mean of the families", "", *map(_share, means.values())])
    return html_table(["Family", "Runs", *(_ERRORS[column] for column in means)], rows)


def _sources(runs: pl.DataFrame) -> dict[str, str]:
    firsts = runs.unique("family", keep="first", maintain_order=True).iter_rows(named=True)
    found = {
        title_of(run["family"]): citation_of(run["family"]) or run.get("source") for run in firsts
    }
    return {title: source for title, source in found.items() if source}
