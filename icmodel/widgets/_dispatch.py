"""The explorer of one dispatch or combine, on each interconnect."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from icmodel.accuracy.dispatch import DispatchRun, dispatch_runs
from icmodel.charts.basic import Axis, Lines
from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import name_of, shared_caveats
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.caveats import cluster_caveats
from icmodel.core.constants import fitted
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import Recorder
from icmodel.models.transformer import Transformer
from icmodel.studies.experts import Exchange, dispatch_times, mixture, sized_for, usual_ranks
from icmodel.studies.interconnects import network_of
from icmodel.widgets._interconnects import EXPERT_RANKS_AXIS, RACKS, Mixture, compared, what_differs
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Settings, Typed, powers
from icmodel.widgets._kit.view import View

_TIME = Axis("Time of one exchange", "time", log=True)
_PRECISIONS = {"bf16, as in a combine": "bf16", "fp8, as in a dispatch": "fp8", "fp4": "fp4"}
_DISPATCHERS = {
    "Fused, as DeepEP": "fused",
    "Fused, for low latency": "low-latency",
    "All-to-all": "all-to-all",
}
_USUAL_RANKS = 64  # the most that fill an NVL72 evenly
_MOST_TOKENS = 10**7


def dispatch(
    cluster: Cluster | None = None,
    *,
    model: Transformer | str = "deepseek-v3",
    ranks: int | None = None,
    tokens: int | str = 4096,
    precision: str = "bf16",
    dispatcher: str = "fused",
    **cluster_fields: object,
) -> Explorer:
    """The time of one dispatch or combine against expert ranks, on each interconnect.

    The interconnects are those of `expert_parallel`. Published runs are drawn as points.

    Parameters
    ----------
    cluster : Cluster, optional
        Its hardware counts, and not its size. By default, GB200 NVL72 racks.
    model : Transformer or str, default "deepseek-v3"
        A mixture of experts, or whatever `transformer` takes.
    ranks : int, optional
        The expert ranks that the answer is for. By default 64, or as many as the model allows.
    tokens : int, default 4096
        Tokens on each rank.
    precision : {"bf16", "fp8", "fp4"}, default "bf16"
        The format that the tokens are sent in.
    dispatcher : {"fused", "low-latency", "all-to-all"}, default "fused"
        How they are sent, as in `studies.dispatch_times`.
    **cluster_fields
        Changes to the cluster, such as ``network="ib-xdr"``.

    Returns
    -------
    Explorer
        Its result is that of `studies.dispatch_times`.

    Examples
    --------
    >>> frame = ic.widgets.dispatch(tokens=128, dispatcher="low-latency").result
    >>> frame.filter(ranks=64)["domains"].to_list()
    [1, 8, 8, 8]
    """
    fields = {
        "model": Mixture(),
        "ranks": Typed("Expert ranks", "count", blank=_ranks_hint, least=2),
        "tokens": Typed("Tokens per GPU", "length", powers(3, 14), most=_MOST_TOKENS),
        "precision": Choice("Sent in", _PRECISIONS),
        "dispatcher": Choice("Dispatcher", _DISPATCHERS),
        "cluster": ClusterField(default=RACKS, without=("nodes",)),
    }
    return Explorer("dispatch", _view, fields, locals())


def _usual(model: Transformer) -> int:
    listed = usual_ranks(model)
    return max((ranks for ranks in listed if ranks <= _USUAL_RANKS), default=listed[0])


def _ranks_hint(settings: Settings) -> str:
    return f"{_usual(settings['model']):,}"


def _view(*, cluster: Cluster, model: Transformer, ranks: int | None, **sent: Any) -> View:
    exchange = Exchange(model=mixture(model), **sent)
    ranks = ranks or _usual(model)
    if ranks > model.experts:
        raise InputError(
            f'{name_of(model)} has {model.experts} experts to share out. Lower "Expert ranks".'
        )
    if cluster.link is None:
        raise InputError('Choose a "Network" for the ranks beyond one node.')
    counts = sorted({*usual_ranks(model), ranks})
    clusters = compared(cluster.replace(nodes=max(cluster.nodes, RACKS.nodes)))
    frame = dispatch_times(model, clusters, ranks=counts, **sent)
    times = dict(frame.filter(ranks=ranks).select("name", "time").iter_rows())
    drawn = _measured(exchange, clusters)
    message = _message(exchange, ranks, times)
    curves = {name: (counts, frame.filter(name=name)["time"].to_numpy()) for name in clusters}
    points = {
        name: ([run.rates.cluster.gpus for run in runs], [run.time for run in runs])
        for name, runs in drawn.items()
    }
    in_use = {name: sized_for(each, ranks) for name, each in clusters.items()}
    return View(
        result=frame,
        call=call("ic.studies.dispatch_times", model, clusters, ranks=counts, **sent),
        message=message,
        figures={name: show(time, "time") for name, time in times.items()},
        plots=[Lines(curves, EXPERT_RANKS_AXIS, _TIME, points=points, rule=ranks)],
        data=frame,
        details=_runs_table(drawn),
        explain=lambda: _explained(exchange, clusters, ranks, message),
        caveats=[
            *what_differs(clusters),
            *_of_points(exchange, clusters, drawn),
            "Tokens are taken to spread evenly over the experts that they may choose from.",
            *shared_caveats({name: cluster_caveats(each) for name, each in in_use.items()}),
        ],
        sources={
            f"{run.library} on {name_of(run.rates.cluster.server)}": run.source
            for runs in drawn.values()
            for run in runs
        },
    )


def _message(exchange: Exchange, ranks: int, times: Mapping[str, float]) -> str:
    (own_name, own), *others = times.items()
    ratios = sorted(time / own for _, time in others)
    span = " to ".join(dict.fromkeys(f"{ratio:.1f}" for ratio in (ratios[0], ratios[-1])))
    rest = "as long" if span == "1.0" else f"{span} times as long"
    return (
        f"Among {counted(ranks, 'expert rank')}, one exchange of {show(exchange.size(), 'size')} "
        f"of tokens per GPU takes {show(own, 'time')} on {own_name}, and {rest} on the others."
    )


def _explained(
    exchange: Exchange, clusters: Mapping[str, Cluster], ranks: int, conclusion: str
) -> Explanation:
    """The equations of the exchange on the first two interconnects."""
    trace = Recorder()
    times = [
        exchange.time(cluster, ranks, trace, f"the tokens on {name}")
        for name, cluster in list(clusters.items())[:2]
    ]
    return trace.explanation(conclusion, times[0], *times)


def _measured(exchange: Exchange, clusters: Mapping[str, Cluster]) -> dict[str, list[DispatchRun]]:
    """The runs of this exchange, each under the first interconnect that it suits."""
    drawn: dict[str, list[DispatchRun]] = {}
    for run in dispatch_runs():
        if _is_of(run, exchange):
            suited = (name for name, each in clusters.items() if _shares_its_limit(run, each))
            if name := next(suited, None):
                drawn.setdefault(name, []).append(run)
    return drawn


def _is_of(run: DispatchRun, exchange: Exchange) -> bool:
    """Whether a run sent as many bytes of tokens, to as many experts each, in the same way."""
    dispatcher = "low-latency" if run.mode == "low-latency" else "fused"
    return (
        dispatcher == exchange.dispatcher
        and run.routing.top_k == exchange.model.top_k
        and math.isclose(run.size, exchange.size())
        and run.rates.cluster.gpus <= exchange.model.experts
    )


def _shares_its_limit(run: DispatchRun, cluster: Cluster) -> bool:
    """Whether the run's ranks would meet the same slowest link on this hardware."""
    theirs = run.rates.cluster
    ours = sized_for(cluster, run.rates.cluster.gpus)
    if theirs.domains != ours.domains:
        return False
    if theirs.domains == 1:
        return theirs.server.scale_up == ours.server.scale_up
    return network_of(run.rates.cluster) == network_of(cluster)


def _of_points(
    exchange: Exchange, clusters: Mapping[str, Cluster], drawn: Mapping[str, Sequence[DispatchRun]]
) -> Iterator[str]:
    if exchange.dispatcher == "all-to-all":
        yield "The published runs are of fused dispatchers, so none is drawn."
        return
    if not drawn:
        yield (
            "No published run is like this one. Most send the tokens of deepseek-v3: 4,096 per "
            "GPU, or 128 for low latency."
        )
        return
    yield (
        "The points are published runs with the same bytes of tokens and experts per token, whose "
        "slowest link was the curve's. Across a network they had other GPUs. Libraries differ, and "
        'so does the number of domains that a token may go to: "Details" has each run beside its '
        "own prediction. The model was fitted to them."
    )
    if unmeasured := [name for name in clusters if name not in drawn]:
        yield f"No published run is like this one on {' or '.join(unmeasured)}."


def _runs_table(drawn: Mapping[str, Sequence[DispatchRun]]) -> str:
    rows = [
        [
            cluster_name(run.rates.cluster),
            run.library,
            show(run.time, "time"),
            show(run.predicted(fitted("dispatch")), "time"),
        ]
        for runs in drawn.values()
        for run in runs
    ]
    return html_table(["Published run", "Library", "Measured", "Predicted"], rows) if rows else ""
