"""The published serving runs, as inputs to the model and beside its predictions."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from icmodel.accuracy.measurements import Row, left_out_error, mean_error
from icmodel.clusters.cluster import Cluster, describe
from icmodel.collectives.rates import Rates
from icmodel.core import tables
from icmodel.core.constants import Constants, fitted
from icmodel.core.types import Values
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import Deployment, describe_deployment
from icmodel.serving.engine import Engine
from icmodel.serving.inference import Inference, inference
from icmodel.serving.load import Requests
from icmodel.serving.loop import Pools
from icmodel.serving.replica import SHAPE
from icmodel.serving.traffic import with_full_racks

_QUEUED = 4096  # requests for each attention rank, where a source only says that all were queued


@dataclass(frozen=True, eq=False, kw_only=True)
class ServingRun:
    """One published run. Times are seconds, and None where the source gives none."""

    name: str
    family: str
    load: str  # "closed-loop", "saturated" or "decode-only"
    model: Transformer
    cluster: Cluster
    deployment: Deployment
    batch: int
    input_len: int  # the mean
    output_len: int
    time_per_token: float | None
    time_to_first_token: float | None
    tokens_per_second: float | None = None
    peer_time_per_token: float | None = None  # as aiconfigurator predicts it
    source: str

    def served(self) -> Inference:
        """The prediction for it."""
        return inference(
            self.model,
            self.cluster,
            self.deployment,
            batch=self.batch,
            input_len=self.input_len,
            output_len=self.output_len,
        )


@functools.cache
def serving_runs() -> tuple[ServingRun, ...]:
    """The runs of serving engines. Speculative ones are left out, as none states its acceptance."""
    rows = tables.read("measurements/serving_runs").filter(speculative="none")
    return tuple(_serving_run(row) for row in rows.iter_rows(named=True))


@functools.cache
def single_node_runs() -> tuple[ServingRun, ...]:
    """The runs of Llama 3 with tensor parallelism inside one node."""
    return tuple(
        ServingRun(
            name=f"{row['model']} {row['node']} tp{row['tp']} {row['batch']}x{row['input_len']}",
            family=row["family"],
            load="closed-loop",
            model=transformer(row["model"]),
            cluster=Cluster(row["node"]),
            deployment=Deployment.from_row(row),
            batch=row["batch"],
            input_len=row["input_len"],
            output_len=row["output_len"],
            time_per_token=_seconds(row["tpot_ms"]),
            time_to_first_token=_seconds(row["ttft_ms"]),
            source=row["source"],
        )
        for row in tables.read("measurements/inference_runs").iter_rows(named=True)
    )


def all_runs() -> tuple[ServingRun, ...]:
    """The runs inside one node, and then those of the serving engines."""
    return (*single_node_runs(), *serving_runs())


def closed_loop_runs() -> list[ServingRun]:
    """The runs in which each user sent a new request as soon as the last was answered."""
    return [run for run in all_runs() if run.load == "closed-loop"]


def figure_name(run: ServingRun, figure: str) -> str:
    """The name of the observation of one of a run's figures."""
    return run.name if figure == "time_per_token" else f"{run.name} {figure}"


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds * 1e-3


def _serving_run(row: Row) -> ServingRun:
    """A row's run. Its lengths were uniform between `shortest_share` of those given and all."""
    mean_share = (1 + (row["shortest_share"] or 1)) / 2
    return ServingRun(
        name=row["run"],
        family=row["family"],
        load=row["load"],
        model=transformer(row["model"]),
        cluster=Cluster(row["node"], row["nodes"], network=row["network"]),
        deployment=Deployment.from_row(row),
        batch=row["concurrency"] or _QUEUED * row["attention_dp"],
        input_len=round(row["input_len"] * mean_share),
        output_len=round((row["output_len"] or 1) * mean_share),
        time_per_token=_seconds(row["tpot_ms"]),
        time_to_first_token=_seconds(row["ttft_ms"]),
        tokens_per_second=row["output_tokens_per_s"],
        peer_time_per_token=_seconds(row["peer_tpot_ms"]),
        source=row["source"],
    )


Predictor = Callable[[Constants], dict[str, Values]]


def predictors(runs: Sequence[ServingRun]) -> dict[str, Predictor]:
    """For each run by name, its figures from any constants. Like runs are timed as one array."""
    alike = defaultdict(list)
    for run in runs:
        pool = run.deployment
        formats = (pool.precision, pool.kv_precision)
        kind = (pool.prefill is None, run.load == "decode-only")
        alike[run.model, run.cluster, formats, kind].append(run)
    found: dict[str, Predictor] = {}
    for group in alike.values():
        figures = functools.lru_cache(maxsize=1)(functools.partial(_figures, _RunArrays(group)))
        for position, run in enumerate(group):
            found[run.name] = functools.partial(_of_one, figures, position)
    return found


def _of_one(figures: Predictor, position: int, constants: Constants) -> dict[str, Values]:
    return {name: values[..., [position]] for name, values in figures(constants).items()}


class _RunArrays:
    """Runs of one model on one cluster, with their numbers as arrays."""

    def __init__(self, runs: Sequence[ServingRun]) -> None:
        self.first = runs[0]
        self.rates = Rates(with_full_racks(self.first.cluster))
        self.batch = _column(runs, "batch")
        self.requests = Requests(
            input_len=_column(runs, "input_len"), output_len=_column(runs, "output_len")
        )
        self.decoders = [run.deployment for run in runs]
        self.prefillers = [pool.prefill for pool in self.decoders if pool.prefill]

    def pools(self, constants: Constants) -> Pools:
        first = self.first
        one = Pools.of(self.rates, first.model, first.deployment, self.requests, constants)

        def engine_of(pools: Sequence[Deployment]) -> Engine:
            return one.decode.with_splits({name: _column(pools, name) for name in SHAPE})

        return Pools(
            decode=engine_of(self.decoders),
            replicas=_column(self.decoders, "replicas"),
            prefill=engine_of(self.prefillers) if self.prefillers else None,
            prefill_replicas=_column(self.prefillers, "replicas"),
        )


def _column(things: Sequence[object], name: str) -> Values:
    return np.array([getattr(each, name) for each in things], dtype=np.float64)


def _figures(runs: _RunArrays, constants: Constants) -> dict[str, Values]:
    pools = runs.pools(constants)
    if runs.first.load == "decode-only":  # all of its requests decode, at a stated context
        token = pools.decode.token_time(runs.batch)
        return {"time_per_token": token.total}
    state = pools.steady(runs.batch)
    return {
        "time_per_token": state.token.total,
        "time_to_first_token": state.first_token,
        "tokens_per_second": state.tokens_per_second,
    }


def single_node_rows() -> list[Row]:
    """The time per token of the runs of Llama 3 inside one node."""
    return _rows(single_node_runs(), "time_per_token")


def token_rows() -> list[Row]:
    """The time per token of the engines' runs, with aiconfigurator's error where it has one."""
    runs = [run for run in serving_runs() if run.load == "closed-loop"]
    rows = _rows(runs, "time_per_token")
    for row, run in zip(rows, runs, strict=True):
        peer = run.peer_time_per_token
        row["aiconfigurator_error"] = None if peer is None else mean_error(peer, row["measured"])
    return rows


def first_token_rows() -> list[Row]:
    """The time to first token of every run under a closed loop."""
    return _rows(closed_loop_runs(), "time_to_first_token")


def saturated_rows() -> list[Row]:
    """Output tokens per second, where more requests were sent than could run."""
    return _rows((run for run in serving_runs() if run.load == "saturated"), "tokens_per_second")


def _rows(runs: Iterable[ServingRun], figure: str) -> list[Row]:
    measured = [run for run in runs if getattr(run, figure) is not None]
    predictor_of = predictors(measured)
    rows = []
    for run in measured:
        predicted = predictor_of[run.name](fitted("inference"))[figure].item()
        rows.append(
            {
                "run": run.name,
                "family": run.family,
                "measured": getattr(run, figure),
                "predicted": predicted,
                "error": mean_error(predicted, getattr(run, figure)),
                "left_out_error": left_out_error(figure_name(run, figure)),
                "fits": run.served().fits,
                "model": run.model.name,
                "cluster": describe(run.cluster),
                "deployment": describe_deployment(run.deployment),
                "batch": run.batch,
                "source": run.source,
            }
        )
    return rows
