"""Each cluster's cheapest deployments of one model, and the speeds at which one is the cheaper."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from icmodel.clusters.cluster import Cluster
from icmodel.core.errors import Note
from icmodel.core.types import Values
from icmodel.models.transformer import Transformer
from icmodel.serving import candidates
from icmodel.studies.buying.comparison import assess, none_runs
from icmodel.studies.buying.option import Option
from icmodel.studies.buying.serving_option import ServingOption

SPEED = "tokens_per_second_per_user"
THROUGHPUT = "tokens_per_second_per_gpu"
COST = "cost_per_million_tokens"
_SPEEDS = 600  # at which two frontiers are compared


def serving_frontiers(
    model: Transformer | str,
    clusters: Mapping[str, Cluster],
    *,
    input_len: int,
    output_len: int,
    max_time_per_token: float | str | None = None,
    **arguments: object,
) -> pl.DataFrame:
    """Each cluster's frontier for serving one model, and its cheapest deployment at a target.

    A cluster costs its rent, or the purchase and electricity of its nodes and network over their
    years of service. Part of a rack pays its share.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    clusters : mapping of str to Cluster
        The candidates by name.
    input_len, output_len : int
        Tokens of the mean prompt, and of the mean answer.
    max_time_per_token : float or str, optional
        The target in seconds. Slower deployments stay in the frame.
    **arguments
        Any other argument of `compare` for serving, such as `precision`, `prices` and
        `gpu_hour_prices`. No deployment in the frame exceeds `max_time_to_first_token`.

    Returns
    -------
    polars.DataFrame
        The rows of `search_deployments` for each `name`, with its `gpu_hour_price` in USD, null if
        unknown. `at_target` marks the cheapest that meets the target; if none does, `problem` says
        why. A cluster with no deployment at all has one row, whose figures are null.

    Examples
    --------
    >>> clusters = {"NVLink": ic.Cluster("dgx-h100"), "PCIe": ic.Cluster("pcie-l40s")}
    >>> frame = ic.studies.serving_frontiers(
    ...     "llama3-70b", clusters, input_len=1024, output_len=1024, max_time_per_token="20 ms"
    ... )
    >>> frame.filter("at_target")["name"].to_list()
    ['NVLink']
    """
    load: dict[str, Any] = {"input_len": input_len, "output_len": output_len}
    load.update(arguments)
    options = assess(model, clusters, max_time_per_token=max_time_per_token, **load)
    return as_frame(options)


def as_frame(options: Sequence[Option]) -> pl.DataFrame:
    """The frame that `serving_frontiers` returns. It is refused if no cluster has a deployment."""
    serving = [option for option in options if isinstance(option, ServingOption)]
    if all(frontier_of(option) is None for option in serving):
        raise none_runs(options)
    frame = pl.concat(map(rows_of, serving), how="diagonal")
    last = ["gpu_hour_price", "at_target", "problem"]
    return frame.select(pl.exclude(last), *last)


def frontier_of(option: ServingOption) -> pl.DataFrame | None:
    """An option's deployments at every speed per user, cheapest first, if it has any."""
    found = option.at_any_speed
    return None if isinstance(found, Note) else found


def rows_of(option: ServingOption) -> pl.DataFrame:
    """An option's frontier, with the cheapest deployment that meets the target put in."""
    own = pl.DataFrame(
        {"name": option.name, "gpu_hour_price": option.gpu_hour_cost, "problem": option.problem},
        schema={"name": pl.String, "gpu_hour_price": pl.Float64, "problem": pl.String},
    )
    frontier = frontier_of(option)
    if frontier is None:
        return own.with_columns(at_target=False)
    rows = frontier.with_columns(at_target=False)
    if option.found is not None:
        best = option.found[0]
        beside = rows.filter(pl.col(THROUGHPUT) != best[THROUGHPUT][0])
        rows = pl.concat([best.with_columns(at_target=True), beside])
    front = candidates.frontier(rows["time_per_token"].to_numpy(), rows[THROUGHPUT].to_numpy())
    return own.join(rows[front.tolist()], how="cross", maintain_order="right")


class Span(NamedTuple):
    """Tokens per second per user between which one frontier is clearly the cheaper."""

    low: float
    high: float
    first_is_cheaper: bool


def speed_range(*frontiers: pl.DataFrame) -> tuple[float, float]:
    """The fewest and the most tokens per second per user on any of these frontiers."""
    speeds = np.concatenate([each[SPEED].to_numpy() for each in frontiers])
    return float(speeds.min()), float(speeds.max())


def clear_spans(first: pl.DataFrame, second: pl.DataFrame, error: float) -> list[Span]:
    """Where one of two frontiers is cheaper by more than the share `error`, or alone is as fast.

    A span that is itself narrower than the error does not count, and neither does such a gap.
    """
    speeds = np.geomspace(*speed_range(first, second), _SPEEDS)
    first_cost = _cost_at(first, speeds)
    second_cost = _cost_at(second, speeds)
    margin = 1 + error
    leader = np.select(
        [first_cost * margin < second_cost, second_cost * margin < first_cost], [1, 2]
    )

    spans = []
    for which, run in itertools.groupby(zip(leader, speeds, strict=True), key=lambda at: at[0]):
        among = [float(speed) for _, speed in run]
        if which:
            spans.append(Span(among[0], among[-1], first_is_cheaper=bool(which == 1)))
    is_all = len(spans) == 1 and bool(leader.all())
    return [span for span in _joined(spans, margin) if is_all or span.high > span.low * margin]


def _cost_at(frontier: pl.DataFrame, speeds: Values) -> Values:
    """USD at each speed; infinite beyond the fastest.

    It is interpolated, since the steps between rows are mostly batches that the search left out.
    """
    rows = frontier.sort(SPEED)
    known = rows[SPEED].to_numpy()
    costs = rows[COST].to_numpy()
    if costs.any():
        between = np.exp(np.interp(np.log(speeds), np.log(known), np.log(costs)))
    else:  # the GPUs are free
        between = np.zeros_like(speeds)
    return np.where(speeds <= known[-1], between, np.inf)


def _joined(spans: Iterable[Span], margin: float) -> list[Span]:
    """The spans, with neighbours of one kind as one where the gap is within the factor `margin`."""
    joined: list[Span] = []
    for span in spans:
        is_alike = bool(joined) and joined[-1].first_is_cheaper == span.first_is_cheaper
        if is_alike and span.low <= joined[-1].high * margin:
            joined[-1] = joined[-1]._replace(high=span.high)
        else:
            joined.append(span)
    return joined


def ranked(options: Sequence[ServingOption]) -> list[ServingOption]:
    """The options, best first: priced by cost, unpriced by throughput, too slow by speed."""

    def place(each: ServingOption) -> tuple[int, float]:
        if each.found is not None and each.gpu_hour_cost is not None:
            return 0, each.found[COST][0]
        if each.found is not None:
            return 1, -each.found[THROUGHPUT][0]
        if frontier_of(each) is not None:
            return 2, -top_speed(each)
        return 3, 0.0

    return sorted(options, key=place)


def top_speed(option: ServingOption) -> float:
    """The most tokens a second per user that any deployment on the option gives."""
    return float(rows_of(option)[SPEED][-1])
