"""The explorer of the collective model's errors."""

import functools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from icmodel.accuracy import error_groups, measurements
from icmodel.accuracy.measurements import Row, Series
from icmodel.accuracy.names import title_of
from icmodel.accuracy.validation import mean_errors
from icmodel.charts.basic import Lines
from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import name_of, sentence_case
from icmodel.charts.results import FEWEST_FOR_A_CURVE, SIZE_AXIS, SIZES, TIME_AXIS
from icmodel.collectives import predict
from icmodel.core import tables
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, choice
from icmodel.core.markup import html_table
from icmodel.core.operations import COLLECTIVES
from icmodel.hardware import parts
from icmodel.hardware.links import as_network
from icmodel.hardware.parts import node_ids, server_id
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Options, Settings, named
from icmodel.widgets._kit.view import View

_FILTERS = ("node", "network", "collective", "origin", "series")  # as the controls stand
_HEALTH = {"unknown": "of unknown health"}
_NOT_FITTED = "not fitted"


class _Entry(NamedTuple):
    """A series, with its row of ``validation("collectives")`` and a title that only it has."""

    series: Series
    errors: Row
    title: str

    @property
    def health(self) -> str:
        return _HEALTH.get(self.series.health, self.series.health)


def collective_accuracy(
    *,
    node: str | None = None,
    network: str | None = None,
    collective: str | None = None,
    origin: str | None = None,
    series: str | None = None,
) -> Explorer:
    """A published series against its prediction. The list starts with the worst healthy ones.

    Parameters
    ----------
    node, network : str, optional
        Narrow the list to one of ``validation("hardware")``. A cloud instance counts as the server
        that it is like.
    collective : str, optional
        Narrows the list to one collective, such as "all_reduce".
    origin : str, optional
        Narrows the list to one origin of ``validation("collectives")``.
    series : str, optional
        One of the list, by its title or by its id in ``validation("collectives")``. By default,
        the first.

    Returns
    -------
    Explorer
        Its result is that of `collective`, at the sizes that were measured.

    Examples
    --------
    >>> explorer = ic.widgets.collective_accuracy(collective="all_gather", origin="sophia")
    >>> explorer.result.cluster.gpus
    16
    """
    fields = {
        "node": Choice("Node", _nodes, check=_checked_node),
        "network": Choice("Network", _networks, check=_checked_network),
        "collective": Choice("Collective", _collectives, check=_checked_collective),
        "origin": Choice("Published by", _origins, check=_checked_origin),
        "series": Choice("Measurement", _series, check=_checked_series),
    }
    return Explorer("collective_accuracy", _view, fields, locals())


@functools.cache
def _entries() -> list[_Entry]:
    """Every series, the worst healthy ones first. Repeats are numbered in the file's order."""
    every = {series.name: series for series in measurements.collective_series()}
    titles = {}
    seen: Counter[str] = Counter()
    for name, series in every.items():
        title = (
            f"{cluster_name(series.cluster)}, {name_of(series.collective)}, "
            f"{title_of(series.origin)}"
        )
        seen[title] += 1
        titles[name] = title if seen[title] == 1 else f"{title}, run {seen[title]}"
    return [
        _Entry(every[row["series"]], row, titles[row["series"]])
        for row in error_groups.series_worst_first().iter_rows(named=True)
    ]


def _matching(settings: Settings, *, before: str = "series") -> list[_Entry]:
    """The series that pass the filters above one control."""
    filters = _FILTERS[: _FILTERS.index(before)]
    return [
        entry
        for entry in _entries()
        if all(settings[name] in (None, entry.errors[name]) for name in filters)
    ]


def _left(settings: Settings, column: str) -> set[str]:
    """The values of a filter that remain after the filters above it."""
    return {entry.errors[column] for entry in _matching(settings, before=column)} - {None}


def _nodes(settings: Settings) -> Options:
    measured = _left(settings, "node")
    return {"Any": None} | named(key for key in node_ids() if key in measured)


def _networks(settings: Settings) -> Options:
    return {"Any, or none": None} | named(sorted(_left(settings, "network")))


def _collectives(settings: Settings) -> Options:
    measured = _left(settings, "collective")
    return {"Any": None} | named(each for each in COLLECTIVES if each in measured)


def _origins(settings: Settings) -> Options:
    origins = _left(settings, "origin")
    in_order = sorted(origins, key=lambda origin: title_of(origin).casefold())
    return {"Anyone": None} | {title_of(origin): origin for origin in in_order}


def _series(settings: Settings) -> Options:
    return {"The worst of them": None} | {
        f"{entry.title} ({entry.health}, {show(entry.errors['error'], 'share')} off)": entry.title
        for entry in _matching(settings)
    }


def _checked_node(argument: Any) -> str:
    node = parts.node(argument)
    if node.rented and node.network:
        _measured("network", node.network.id)
    return _measured("node", server_id(node))


def _checked_network(argument: Any) -> str:
    return _measured("network", as_network(argument, "network").id)


def _measured(column: str, key: str) -> str:
    if not any(entry.errors[column] == key for entry in _entries()):
        raise InputError(
            f"{column}: no measurement on {key} is on file, so expect at least the left-out errors "
            "of validation(). For those that were measured, see validation('hardware').",
            "not-measured",
        )
    return key


def _checked_collective(argument: Any) -> str:
    return choice(argument, COLLECTIVES, "collective")


def _checked_origin(argument: Any) -> str:
    return choice(argument, dict.fromkeys(entry.series.origin for entry in _entries()), "origin")


def _checked_series(argument: Any) -> str:
    for entry in _entries():
        if isinstance(argument, str) and argument in (entry.title, entry.series.name):
            return entry.title
    raise InputError("series is unknown. Give one of validation('collectives'), or leave it out.")


def _view(**settings: str | None) -> View:
    matching = _matching(settings)
    series = settings["series"]
    entry = next((each for each in matching if series in (None, each.title)), None)
    if entry is None:
        raise InputError('No such measurement is on file. Set one of the lists to "Any".')
    run = entry.series
    result = run.predicted()
    sizes = run.sizes if len(run.sizes) >= FEWEST_FOR_A_CURVE else np.union1d(SIZES, run.sizes)
    curve = run.predicted(sizes)
    return View(
        result=result,
        call=call(
            "ic.collective",
            run.collective,
            run.sizes.tolist(),
            run.cluster,
            algorithm=run.algorithm,
            **({"settings": run.settings} if run.settings else {}),
        ),
        message=(
            f"{_on_that_hardware(settings, matching)}"
            f"For {name_of(run.collective)} on {cluster_name(run.cluster)}, from "
            f"{title_of(run.origin)}, the prediction is {show(entry.errors['error'], 'share')} off "
            f"on average. {_standing(entry, matching)}"
        ),
        figures=_figures(entry, matching),
        plots=[
            Lines(
                {"Predicted, with its 80% range": (sizes, curve.time)},
                SIZE_AXIS,
                TIME_AXIS,
                points={"Measured": (run.sizes, run.times)},
                band=(sizes, *curve.interval),
            )
        ],
        data=pl.concat(
            [
                pl.DataFrame({"series": "Predicted", "size": sizes, "time": curve.time}),
                pl.DataFrame({"series": "Measured", "size": run.sizes, "time": run.times}),
            ]
        ),
        details=_conditions(entry) + _by_origin(),
        explain=result.explain,
        caveats=["Whether a run is healthy is model-labelled.", *result.caveats],
        sources={title_of(run.origin): run.source},
    )


def _healthy(entries: list[_Entry]) -> list[_Entry]:
    return [entry for entry in entries if entry.series.health == "healthy"]


def _on_that_hardware(settings: Settings, matching: list[_Entry]) -> str:
    """A first sentence on the chosen node or network as a whole."""
    hardware = [name_of(settings[name]) for name in ("node", "network") if settings[name]]
    healthy = [entry.errors for entry in _healthy(matching)]
    if not (hardware and healthy):
        return ""
    means = mean_errors(healthy)
    return (
        f"On {' with '.join(hardware)} the model is {show(means['error'], 'share')} off over "
        f"{counted(len(healthy), 'healthy run')}, and {show(means['left_out_error'], 'share')} "
        "with their origins left out of the fit. "
    )


def _standing(entry: _Entry, matching: list[_Entry]) -> str:
    """A sentence on how the series ranks among the healthy ones of the list."""
    if entry.series.health == "unknown":
        return "Whether that cluster was healthy is unknown."
    if entry.series.health != "healthy":
        return f"The run is model-labelled {entry.health}, and the model predicts a healthy one."
    titles = [each.title for each in _healthy(matching)]
    worse = titles.index(entry.title)
    if len(titles) == 1:
        return "It is the only healthy run in the list."
    if worse == 0:
        return f"That is the worst of the {len(titles):,} healthy runs in the list."
    verb = "is" if worse == 1 else "are"
    return f"Of the {len(titles):,} healthy runs in the list, {worse:,} {verb} further off."


def _figures(entry: _Entry, matching: list[_Entry]) -> dict[str, str]:
    errors = entry.errors
    left_out = errors["left_out_error"]
    figures = {"Error, all sizes": show(errors["error"], "share")}
    if errors["large_error"] is not None:
        figures[f"From {show(predict.LARGE_SIZE, 'size')}"] = show(errors["large_error"], "share")
    figures["Origin left out of the fit"] = (
        _NOT_FITTED if left_out is None else show(left_out, "share")
    )
    if healthy := _healthy(matching):
        mean = measurements.mean_by_source(
            (each.series.origin, each.errors["error"]) for each in healthy
        )
        figures["Mean of the list's healthy runs"] = show(mean, "share")
    return figures


def _conditions(entry: _Entry) -> str:
    """What the publisher states about the run."""
    run = entry.series
    stated = tables.rows("measurements/collective_series")[run.name]
    found = run.cluster
    facts = {
        "Health, model-labelled": sentence_case(run.health),
        "Fault": run.fault and title_of(run.fault),
        "NIC ports per node": str(found.ports_per_node) if found.domains > 1 else None,
        "Forced algorithm": run.algorithm and sentence_case(name_of(run.algorithm)),
        "Library": stated["library"],
        "Settings": stated["settings"] and f"`{stated['settings']}`",
    }
    return html_table(["This run", ""], [[fact, text] for fact, text in facts.items() if text])


@functools.cache
def _by_origin() -> str:
    rows = [
        [title_of(origin), show(error, "share")]
        for origin, error in error_groups.error_by_origin().iter_rows()
    ]
    return html_table(["Published by", "Mean error of its healthy runs"], rows)
