"""The left-out errors of all the models, by the kind of hardware that joins the GPUs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from icmodel.accuracy.measurements import (
    Row,
    healthy_series,
    left_out_error,
    mean_by_source,
    training_runs,
)
from icmodel.accuracy.scaling import scaling_runs
from icmodel.accuracy.serving import closed_loop_runs, figure_name
from icmodel.clusters.cluster import Cluster
from icmodel.hardware.links import transport_of
from icmodel.hardware.parts import is_card

_ALL = "All hardware"
_CARDS = "PCIe cards in one server"
_DOMAIN = "One NVLink or other scale-up domain"
_MEASURES = ("large_collectives", "collectives", "scaling", "training", "serving")


class _Error(NamedTuple):
    measure: str
    kind: str
    source: str
    error: float | None


def kind_rows() -> list[Row]:
    """A row for each kind, with each measure's mean by source and its number of sources."""
    errors = defaultdict(list)
    for each in _errors():
        if each.error is not None:
            for kind in (_ALL, each.kind):
                errors[kind, each.measure].append((each.source, each.error))
    inside = [_ALL, _CARDS, _DOMAIN]
    networks = sorted({kind for kind, _ in errors} - set(inside), key=str.casefold)
    rows = []
    for kind in inside + networks:
        row: Row = {"hardware": kind}
        for measure in _MEASURES:
            own = errors[kind, measure]
            row[measure] = mean_by_source(own) if own else None
            row[f"{measure}_sources"] = len({source for source, _ in own})
        rows.append(row)
    return rows


def _errors() -> Iterator[_Error]:
    for series in healthy_series():
        kind = _kind(series.cluster, series.cluster.gpus)
        large = left_out_error(series.name, "large_error")
        yield _Error("large_collectives", kind, series.origin, large)
        yield _Error("collectives", kind, series.origin, left_out_error(series.name))
    for scaled in scaling_runs():
        if scaled.baseline_gpus == 1:
            kind = _kind(scaled.cluster, scaled.cluster.gpus)
            yield _Error("scaling", kind, scaled.publisher, left_out_error(scaled.name))
    for run in training_runs():
        kind = _kind(run.cluster, run.cluster.gpus)
        yield _Error("training", kind, run.family, left_out_error(run.name))
    for served in closed_loop_runs():
        if served.time_per_token:
            error = left_out_error(figure_name(served, "time_per_token"))
            kind = _kind(served.cluster, served.deployment.gpus)
            yield _Error("serving", kind, served.family, error)


def _kind(cluster: Cluster, gpus: int) -> str:
    if cluster.link and gpus > cluster.ranks_per_domain:
        return f"Nodes on {transport_of(cluster.link).name}"
    return _CARDS if is_card(cluster.gpu) else _DOMAIN
