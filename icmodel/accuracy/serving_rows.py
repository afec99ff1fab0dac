"""The rows of `validation` for serving."""

from collections.abc import Iterable

from icmodel.accuracy.measurements import Row, left_out_error, mean_error
from icmodel.accuracy.observations import figure_name
from icmodel.accuracy.serving import ServingRun, first_runs, predictors, serving_runs
from icmodel.clusters.cluster import describe
from icmodel.core.constants import fitted
from icmodel.serving.deployment import describe_deployment


def first_rows() -> list[Row]:
    """The time per token of the runs of Llama 3 inside one node."""
    return _rows(first_runs(), "time_per_token")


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
    runs = (run for run in (*first_runs(), *serving_runs()) if run.load == "closed-loop")
    return _rows(runs, "time_to_first_token")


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
