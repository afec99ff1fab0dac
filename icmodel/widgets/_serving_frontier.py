"""The explorer of what to serve a model on: some clusters' frontiers, and a latency target."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from icmodel.accuracy.like_runs import LIKE_LENGTH, Point, points_of
from icmodel.charts._report import page
from icmodel.charts.basic import Axis, Lines
from icmodel.charts.citations import publisher
from icmodel.charts.cluster_words import hardware_of
from icmodel.charts.names import shared_caveats
from icmodel.clusters.cluster import Cluster
from icmodel.core.constants import model_error
from icmodel.core.display import counted, show
from icmodel.core.errors import Note, about
from icmodel.core.markup import html_list, html_table
from icmodel.core.units import HOUR
from icmodel.costs.ownership import Terms
from icmodel.formats.price_list import PriceSource
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import Deployment, describe_deployment
from icmodel.serving.inference import Inference
from icmodel.studies import frontiers
from icmodel.studies.buying.break_evens import PER_USER, speed_break_evens
from icmodel.studies.buying.comparison import assess
from icmodel.studies.buying.decision import Decision, decide, in_percent
from icmodel.studies.buying.serving_option import Search, ServingOption, searched
from icmodel.studies.frontiers import (
    COST,
    SPEED,
    THROUGHPUT,
    frontier_of,
    ranked,
    rows_of,
    top_speed,
)
from icmodel.widgets import _money, _odds
from icmodel.widgets._candidates import Candidates, Shortlist
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer, progress
from icmodel.widgets._kit.fields import Choice, Typed
from icmodel.widgets._kit.prices import PriceEntries
from icmodel.widgets._kit.view import View
from icmodel.widgets._serving_job import drafting, engine_fields, request_fields

_CLUSTERS = {"GB200 NVL72": Cluster("gb200-nvl72", 18), "DGX B200": Cluster("dgx-b200", 8)}
_TOKEN_TIMES = (0.005, 0.008, 0.01, 0.0125, 0.016, 0.02, 0.025, 0.04, 0.05, 0.1, 0.2)
_CHARTS = {"Cost per million tokens": "cost", "Tokens a second per GPU": "throughput"}
_POOLS = {"Whichever is cheaper": None, "In a pool of its own": True, "In the same engine": False}
_SPEED_AXIS = Axis("Tokens a second per user", log=True)
_COST_AXIS = Axis("USD per million output tokens", log=True)
_THROUGHPUT_AXIS = Axis("Output tokens a second per GPU")
_REMEMBERED = 128  # searches
_MOST_FIGURES = 4


def serving_frontier(
    clusters: Mapping[str, Cluster] | None = None,
    *,
    model: Transformer | str = "deepseek-v3",
    precision: str | Mapping[str, str] | None = None,
    input_len: int | str = 1024,
    output_len: int | str = 1024,
    max_time_per_token: float | str = "20 ms",
    max_time_to_first_token: float | str | None = None,
    kv_precision: str | None = None,
    cached_prefix: float | str = 0.0,
    draft_tokens: int | str = 0,
    acceptance: float | str | None = None,
    disaggregated: bool | None = None,
    gpu_hour_prices: Mapping[str, float | str] | None = None,
    years: float | str = Terms.years,
    electricity: float | str = Terms.electricity,
    pue: float | str = Terms.pue,
    prices: PriceSource = None,
    quotes_include_nics: bool = False,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    chart: str = "cost",
) -> Explorer:
    """Candidate clusters for serving one model: cost against speed per user, and the cheapest.

    Each curve is a cluster's frontier of deployments. Comparable published runs are points. The
    answer comes with its odds and a report.

    Parameters
    ----------
    clusters : mapping of str to Cluster, optional
        The candidates by name, as for `decision`. By default a GB200 NVL72 and eight DGX B200.
    model : Transformer or str, default "deepseek-v3"
        The model, or anything that `transformer` reads.
    precision : {"bf16", "fp16", "fp8", "fp4", "int4"}, or a mapping of names to them, optional
        That of the weights, for all candidates or for each. By default the model's own.
    input_len, output_len : int or str, default 1024
        Tokens of the mean prompt, and of the mean answer.
    max_time_per_token : float or str, default "20 ms"
        The target in seconds, or as a speed per user such as "50 tokens/s".
    max_time_to_first_token : float or str, optional
        Seconds that no deployment on a curve may exceed.
    kv_precision : {"bf16", "fp16", "fp8", "fp4"}, optional
        That of the KV cache, as in `Deployment`.
    cached_prefix : float or str, default 0
        The share of each prompt that needs no prefill.
    draft_tokens : int or str, default 0
        Tokens that speculative decoding drafts in each step.
    acceptance : float or str, optional
        The chance that one of them is kept. Drafted tokens need it.
    disaggregated : bool, optional
        Whether prompts have a pool of their own. By default both are tried.
    gpu_hour_prices : mapping of str to float or str, optional
        USD per GPU and hour, by the name of each candidate that is rented instead of bought.
    years : float or str, default 5
        The years of service.
    electricity : float or str, default 0.10
        USD per kWh.
    pue : float or str, default 1.3
        The site's power over the equipment's.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `compare`.
    quotes_include_nics : bool, default False
        Whether your own prices of servers include their network cards.
    ranges : mapping of str to (float, float), optional
        Your own ranges for the odds, as in `sensitivity`.
    chart : {"cost", "throughput"}, default "cost"
        USD per million output tokens, or output tokens per second per GPU.

    Returns
    -------
    Explorer
        Its result is that of `studies.serving_frontiers`.

    Examples
    --------
    >>> clusters = {"NVLink": ic.Cluster("dgx-h100"), "PCIe": ic.Cluster("pcie-l40s")}
    >>> explorer = ic.widgets.serving_frontier(clusters, model="llama3-70b")
    >>> explorer.result.filter("at_target")["name"].to_list()
    ['NVLink']
    """
    if clusters is None:
        clusters = _CLUSTERS
    terms = _money.term_fields()
    fields = {
        **{name: field for name, field in request_fields().items() if name != "precision"},
        "max_time_per_token": Typed("Time per token", "time per token", _TOKEN_TIMES, least=1e-6),
        "clusters": Candidates(for_serving=True),
        "chart": Choice("Chart", _CHARTS),
        "max_time_to_first_token": Typed("Time to first token", "time", blank="any", more=True),
        "disaggregated": Choice("Prefill", _POOLS, more=True),
        **engine_fields(),
        **{name: terms[name] for name in ("years", "electricity", "pue")},
        **_money.candidate_price_fields(),
        "ranges": _odds.RangesField(kind="serving"),
    }
    search = functools.lru_cache(_REMEMBERED)(searched)
    view = functools.partial(_view, search)
    return Explorer("serving_frontier", view, fields, locals(), slow=True)


def _view(
    search: Search,
    *,
    model: Transformer,
    clusters: Shortlist,
    max_time_per_token: float,
    draft_tokens: int,
    acceptance: float | None,
    prices: PriceEntries,
    ranges: Mapping[str, tuple[float, float]],
    chart: str,
    **settings: Any,
) -> View:
    named = clusters.clusters
    items = _money.cluster_items(named)
    job = settings | drafting(draft_tokens, acceptance)
    arguments = job | {"max_time_per_token": max_time_per_token}
    arguments |= clusters.keywords(["precision", "gpu_hour_prices"])
    options = assess(
        model,
        named,
        prices=prices.prices(items),
        search=search,
        progress=lambda name: progress(f"Searching the deployments of {name}"),
        **arguments,
    )
    frame = frontiers.as_frame(options)
    found = [each for each in options if isinstance(each, ServingOption)]

    leader = ranked(found)[0]
    decided = None
    if leader.found is not None:
        progress("Drawing the odds")
        decided = decide(options, ranges=ranges)
    changes = page.what_would_change(decided).sentences if decided else []
    served = {each.name: _served(each) for each in found if frontier_of(each) is not None}
    points = _points(model, found, job)
    return View(
        result=frame,
        call=call(
            "ic.studies.serving_frontiers", model, named, **arguments, prices=prices.plain(items)
        ),
        message=_headline(found, max_time_per_token, decided),
        figures={each.name: _figure(each) for each in ranked(found)[:_MOST_FIGURES]},
        plots=[_plot(found, points, max_time_per_token, chart)],
        data=frame,
        details=_table(found)
        + html_list([*changes, *speed_break_evens(found)])
        + _runs_table(points),
        explain=served[leader.name].explain,
        caveats=[
            *(about(each.name, each.problem) for each in found if each.problem),
            *(decided.odds.caveats if decided else ()),
            *_general_caveats(settings["years"], has_points=any(points.values())),
            *shared_caveats({name: each.caveats for name, each in served.items()}),
            *shared_caveats({each.name: each.cost_caveats() for each in found}),
        ],
        sources={
            f"{name}, run {number}": point.run.source
            for name, own in points.items()
            for number, point in enumerate(own, 1)
        },
        downloads=[_odds.report_download(decided)] if decided else [],
        own_names=list(named),
        alarming=leader.found is None,
    )


def _served(option: ServingOption) -> Inference:
    """The deployment that meets the target, or else the fastest."""
    return option.served or option.serving(rows_of(option)[-1])


def _points(
    model: Transformer, found: Sequence[ServingOption], job: Mapping[str, Any]
) -> dict[str, list[Point]]:
    """The published runs to draw, by cluster. There are none for speculation or a cached prefix."""
    if job["cached_prefix"] or "draft_tokens" in job:
        return {}
    lengths = {key: job[key] for key in ("input_len", "output_len")}
    drawn = [each for each in found if frontier_of(each) is not None]
    return {
        each.name: points_of(model, each.cluster, precision=each.candidate.precision, **lengths)
        for each in drawn
    }


def _figure(option: ServingOption) -> str:
    if option.found is None:
        return "no deployment" if frontier_of(option) is None else "too slow"
    if option.gpu_hour_cost is None:
        return f"{show(option.found[THROUGHPUT][0])} tokens/s per GPU"
    return f"{show(option.found[COST][0], 'money')} per million"


def _plot(
    found: Sequence[ServingOption], points: Mapping[str, Sequence[Point]], target: float, chart: str
) -> Lines:
    """The frontiers. Where none has a price, their throughput stands in for their cost."""
    drawn = [each for each in found if frontier_of(each) is not None]
    priced = [each for each in drawn if each.gpu_hour_cost]
    shows_cost = chart == "cost" and bool(priced)
    curves = {}
    dots = {}
    for each in priced if shows_cost else drawn:
        rows = rows_of(each)
        height = rows[COST if shows_cost else THROUGHPUT]
        curves[each.name] = (rows[SPEED].to_numpy(), height.to_numpy())
        if own := points.get(each.name):
            measured = np.array([point.throughput for point in own])
            if shows_cost:
                measured = (each.gpu_hour_cost or 0) / (measured * HOUR / 1e6)
            dots[each.name] = (np.array([point.speed for point in own]), measured)
    up = _COST_AXIS if shows_cost else _THROUGHPUT_AXIS
    return Lines(
        curves, _SPEED_AXIS, up, points=dots, rule=1 / target, height=215, pinned=list(curves)
    )


def _table(found: Sequence[ServingOption]) -> str:
    """A column for each cluster, on its deployment at the target."""
    columns = [_column(each) for each in found]
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [[label, *(column.get(label, "") for column in columns)] for label in labels]
    return html_table(["At the target", *(each.name for each in found)], rows)


def _column(option: ServingOption) -> dict[str, str]:
    paid = "rented" if option.is_rented else "bought"
    cells = {
        "Hardware": hardware_of(option.cluster),
        "Weights": option.job.precision,
        "Per GPU-hour": f"{show(option.gpu_hour_cost, 'money')}, {paid}",
    }
    if option.found is None:
        return cells | {"Deployment": "none"}
    row = option.found.row(0, named=True)
    return cells | {
        "Deployment": describe_deployment(Deployment.from_row(row)),
        "GPUs in use": f"{row['gpus']:,} of {option.cluster.gpus:,}",
        "Concurrent users": show(row["batch"]),
        "Time per token": show(row["time_per_token"], "time"),
        "Time to first token": show(row["time_to_first_token"], "time"),
        "Output tokens a second per GPU": show(row[THROUGHPUT]),
        "Per million output tokens": show(row[COST], "money"),
    }


def _general_caveats(years: float, *, has_points: bool) -> list[str]:
    lengths = f"lengths within {LIKE_LENGTH - 1:.0%} of yours"
    if has_points:
        of_points = (
            "The points are published runs of this model and precision on such GPUs, with "
            f"{lengths}. Each is one deployment, seldom the best, and is priced as its cluster."
        )
    else:
        of_points = Note(
            f"No published run is like this job: the same model, precision and GPUs, with {lengths}"
            " and neither speculation nor a cached prefix.",
            "no-like-run",
        )
    return [
        f"The model's mean error in time per token is {model_error('inference'):.0%}. "
        "Where a curve is steep, that error moves the cost by far more.",
        "Costs assume that the whole cluster is this busy around the clock, and put the prompts' "
        "work on the output tokens. A bought one costs its nodes, network and electricity over "
        f"{show(years)} years. Unlike a rent, that covers no staff, building or margin.",
        of_points,
    ]


def _headline(options: Sequence[ServingOption], target: float, decided: Decision | None) -> str:
    """Which cluster to take at so many seconds per token, what others lack, and where one pays."""
    leader, *others = ranked(options)
    sentences = [_choice(leader, target, decided), *filter(None, map(_shortfall, others))]
    doubt = _odds.price_doubt(decided) if decided else ""
    return " ".join([*sentences, *speed_break_evens(options)[:1]]) + doubt


def _choice(leader: ServingOption, target: float, decided: Decision | None) -> str:
    goal = f"{show(1 / target)} {PER_USER}"
    best = leader.found
    if best is None:
        return f"No cluster reaches {goal}: {leader.name} stops at {show(top_speed(leader))}."
    how = f"{counted(best['batch'][0], 'user')} on {leader.setup}"
    if leader.gpu_hour_cost is None:
        return (
            f"At {goal}, {leader.name} serves most: {show(best[THROUGHPUT][0])} tokens a second "
            f"per GPU, with {how}. It has no price."
        )
    cost = f"{show(best[COST][0], 'money')} per million output tokens, with {how}"
    if decided is None or len(decided.by_cost) < 2:
        return f"At {goal}, {leader.name} costs {cost}."
    chance = in_percent(decided.chance(leader.name, "cheapest"))
    how_sure = f"The chance of that is {chance}.{_odds.better_bet(decided)}"
    return f"At {goal}, {leader.name} is cheapest at {cost}. {how_sure}"


def _shortfall(each: ServingOption) -> str | None:
    if frontier_of(each) is None:
        if each.problem and each.problem.code == "too-slow":
            return f"{each.name} cannot give the first token in time."
        return f"The model does not fit on {each.name}."
    if each.found is None:
        return f"{each.name} misses the target: it stops at {show(top_speed(each))}."
    return f"{each.name} has no price." if each.gpu_hour_cost is None else None


def _runs_table(points: Mapping[str, Sequence[Point]]) -> str:
    """Each drawn run beside the prediction for its own deployment, as HTML; nothing for none."""
    rows = [
        [
            f"{name}, run {number}",
            publisher(point.run.source),
            describe_deployment(point.run.deployment),
            show(point.run.batch),
            show(point.run.time_per_token, "time"),
            show(point.run.served().time_per_token, "time"),
            show(point.throughput),
        ]
        for name, own in points.items()
        for number, point in enumerate(own, 1)
    ]
    header = ["Measured", "By", "Deployment", "Users", "Per token", "Predicted", "Tokens/s per GPU"]
    return html_table(header, rows) if rows else ""
