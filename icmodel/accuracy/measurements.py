"""The published measurements in `data/measurements/`, as inputs to the models."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.evidence import cluster_of
from icmodel.collectives.predict import Collective, collective
from icmodel.core import tables
from icmodel.core.inputs import Input
from icmodel.core.types import Values
from icmodel.formats.nccl_variables import read_variables
from icmodel.hardware.parts import has_coherent_host, node
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.training.plan import Plan

Row: TypeAlias = dict[str, Any]

OWN_H100 = "h100"  # the source of the single-GPU measurements


@dataclass(frozen=True, eq=False, kw_only=True)
class Series:
    """One sweep of one collective, in bytes and seconds. `health` is model-labelled."""

    name: str
    origin: str
    cluster: Cluster
    collective: str
    algorithm: str | None
    settings: dict[str, str]  # NCCL's variables
    health: str
    fault: str | None
    source: str
    sizes: Values
    times: Values

    def predicted(self, sizes: Values | None = None) -> Collective:
        """The model's prediction for the run as it was made, at its own sizes or at others."""
        return collective(
            self.collective,
            self.sizes if sizes is None else sizes,
            self.cluster,
            algorithm=self.algorithm,
            settings=self.settings,
        )


@dataclass(frozen=True, kw_only=True)
class Run:
    """The seconds of one training step, or of one layer's forward and backward pass."""

    name: str
    family: str
    publisher: str
    model: Transformer
    cluster: Cluster
    plan: Plan
    time: float
    source: str


@dataclass(frozen=True, kw_only=True)
class OptimizerRun:
    """The seconds of one AdamW step on an H100."""

    weights: int
    time: float


def mean_error(predicted: Values, measured: Values) -> float | None:
    """The mean of |predicted / measured - 1|; None if nothing was measured."""
    if np.size(measured) == 0:
        return None
    return float(np.mean(np.abs(predicted / measured - 1)))


def left_out_error(name: str, column: str = "error") -> float | None:
    """An error that the last fit stored for a series or run, if it used that one."""
    return tables.rows("fitted/left_out").get(name, {}).get(column)


def mean_by_source(errors: Iterable[tuple[str, float]]) -> float:
    """The mean over sources of each source's mean, so that a big source drowns no other."""
    by_source = defaultdict(list)
    for source, error in errors:
        by_source[source].append(error)
    return float(np.mean([np.mean(values) for values in by_source.values()]))


def _settings_of(row: Mapping[str, Any]) -> dict[str, str]:
    """A series' variables. Before 2.27, NCCL had no LL128 to a NIC behind a Grace CPU."""
    settings = read_variables(f"{row['settings'] or ''}\n").values
    server = node(row["node"])
    version = re.match(r"NCCL 2\.(\d+)", row["library"] or "")
    is_behind_grace = server.nic_via_cpu and has_coherent_host(server.accelerator)
    if is_behind_grace and row["nodes"] > 1 and version and int(version[1]) < 27:
        return {"NCCL_PROTO": "^LL128"} | settings
    return settings


@functools.cache
def collective_series() -> tuple[Series, ...]:
    """Every series that has points, healthy or not."""
    all_points = tables.read("measurements/collective_points")
    points = {name: frame for (name,), frame in all_points.group_by("series")}
    return tuple(
        Series(
            name=name,
            origin=row["origin"],
            cluster=cluster_of(row),
            collective=row["collective"],
            algorithm=row["algorithm"],
            settings=_settings_of(row),
            health=row["health"],
            fault=row["fault"],
            source=row["source"],
            sizes=points[name]["size_bytes"].to_numpy().astype(np.float64),
            times=points[name]["time_us"].to_numpy() * 1e-6,
        )
        for name, row in tables.rows("measurements/collective_series").items()
        if name in points
    )


def healthy_series() -> list[Series]:
    """The series that the constants are fitted to."""
    return [series for series in collective_series() if series.health == "healthy"]


@functools.cache
def training_runs() -> tuple[Run, ...]:
    """The published training steps that the constants are fitted to."""
    return tuple(
        _training_run(row, name=row["run"], family=row["family"], publisher=row["publisher"])
        for row in _rows("training_runs")
    )


@functools.cache
def sweep_runs() -> tuple[Run, ...]:
    """Many plans per model and cluster size, which is what their `family` names."""
    return tuple(
        _training_run(
            row | {"stack": "pytorch"},
            name=str(number),
            family=f"{row['model']}, {row['nodes']} nodes",
            publisher="huggingface",
        )
        for number, row in enumerate(_rows("training_sweep"))
    )


def layer_runs() -> list[Run]:
    """One tensor-parallel shard of one layer on an H100, with fused kernels and no collectives."""
    return [
        Run(
            name=f"{row['model']} tp{row['tp']} {row['micro_batch']}x{row['seq_len']}",
            family="h100-layers",
            publisher=OWN_H100,
            model=Transformer(layers=1, vocab=1, **_fields(Transformer, row)),
            cluster=Cluster("dgx-h100"),
            plan=Plan(
                global_batch=row["micro_batch"],
                sequence_parallel=False,
                kernels="tuned",
                **_fields(Plan, row),
            ),
            time=row["forward_backward_us"] * 1e-6,
            source=row["source"],
        )
        for row in _rows("layer_bf16")
    ]


def optimizer_runs() -> list[OptimizerRun]:
    """AdamW in fp32, for several numbers of weights."""
    return [
        OptimizerRun(weights=row["parameters"], time=row["time_us"] * 1e-6)
        for row in _rows("adamw_fp32")
    ]


def _rows(name: str) -> Iterator[Row]:
    """The rows of a file of measurements."""
    return tables.read(f"measurements/{name}").iter_rows(named=True)


def _fields(kind: type[Input], row: Row) -> Row:
    """The cells of a row that are fields of this class."""
    return {name: row[name] for name in kind.__dataclass_fields__ if row.get(name) is not None}


def _training_run(row: Row, *, name: str, family: str, publisher: str) -> Run:
    """The run in a row, which gives either a model's shape or the id of a listed one."""
    if row["layers"] is None:
        model = transformer(row["model"]).replace(mtp_layers=row["mtp_layers"] or 0)
    else:
        model = Transformer(name=row["model"], **_fields(Transformer, row))
    return Run(
        name=name,
        family=family,
        publisher=publisher,
        model=model,
        cluster=cluster_of(row),
        plan=Plan(**_fields(Plan, row)),
        time=row["step_s"],
        source=row["source"],
    )
