"""The explorer that compares whole clusters."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from icmodel.charts._report import page
from icmodel.charts._report.differences import differences
from icmodel.charts.basic import Axis, Bars, Plot
from icmodel.charts.cluster_words import hardware_of
from icmodel.charts.comparisons import CostAgainstTime, CostDifferences, close_up, upgrade_bars
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import counted, show
from icmodel.core.markup import html_list, html_table
from icmodel.costs.ownership import Terms
from icmodel.formats.price_list import PriceSource
from icmodel.models.transformer import Transformer
from icmodel.studies.buying import comparison
from icmodel.studies.buying.break_evens import network_break_evens
from icmodel.studies.buying.comparison import PLAN_COLUMNS, as_frame
from icmodel.studies.buying.decision import Decision, decide, in_percent
from icmodel.studies.buying.recommendation import advice
from icmodel.studies.buying.tradeoffs import USUAL_TARGET
from icmodel.widgets import _money, _odds
from icmodel.widgets._candidates import Candidates, Shortlist
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer, progress
from icmodel.widgets._kit.fields import Choice, Options, Settings, Typed
from icmodel.widgets._kit.prices import PriceEntries
from icmodel.widgets._kit.view import View
from icmodel.widgets._training_job import TOKENS, job_fields, precisions_of

_CANDIDATES = Candidates()
_TARGETS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
_CHARTS = {
    "What decides it": "differences",
    "Cost against time": "all",
    "Close-up of the fastest": "close-up",
    "What to upgrade next": "upgrades",
}


def decision(
    clusters: Mapping[str, Cluster],
    *,
    model: Transformer | str = "llama3-70b",
    owned: Iterable[str] = (),
    tokens: float | str = "15T",
    seq_len: int | str = 8192,
    global_batch: int | str = 1024,
    precision: str = "bf16",
    stack: str | None = None,
    finetune: str | None = None,
    tp_overlap: bool = False,
    ep_overlap: bool = False,
    overlap: float | str | None = None,
    dispatcher: str | None = None,
    target: float | str = USUAL_TARGET,
    years: float | str = Terms.years,
    salary: float | str = Terms.salary,
    electricity: float | str = Terms.electricity,
    pue: float | str = Terms.pue,
    prices: PriceSource = None,
    quotes_include_nics: bool = False,
    gpu_hour_prices: Mapping[str, float | str] | None = None,
    staff: Mapping[str, float | str] | None = None,
    front_end_per_node: float | str = 0,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    chart: str = "differences",
) -> Explorer:
    """Candidate clusters for one training run: cost against time, break-evens and a report.

    Parameters
    ----------
    clusters : mapping of str to Cluster
        The candidates by name. The notebook's saved cluster joins them, with as many GPUs as the
        first. A name gains "(changed)" when its cluster is edited on the page.
    model : Transformer or str, default "llama3-70b"
        The model, or anything that `transformer` reads.
    owned : iterable of str, optional
        The names of the candidates whose network is already paid for.
    tokens : float or str, default "15T"
        Tokens to train on.
    seq_len : int or str, default 8192
        Tokens per sequence.
    global_batch : int or str, default 1024
        Sequences per optimizer step.
    precision : {"bf16", "fp16", "fp8", "fp4"}, default "bf16"
        That of the matrix multiplications.
    stack : str, optional
        The software, an id of ``table("stacks")``. By default as in `Plan`.
    finetune : {"lora", "qlora"}, optional
        Train only adapters. By default every weight is trained.
    tp_overlap : bool, default False
        Whether tensor-parallel communication overlaps with compute.
    ep_overlap : bool, default False
        Whether expert traffic does.
    overlap : float or str, optional
        The share of overlapped communication that is hidden. By default as fitted.
    dispatcher : {"all-to-all", "fused"}, optional
        How tokens reach their experts. By default the stack's way.
    target : float or str, default 0.9
        The acceleration ratio that oversubscription must keep.
    years : float or str, default 5
        The years of service.
    salary : float or str, default 200,000
        USD per network engineer and year.
    electricity : float or str, default 0.10
        USD per kWh.
    pue : float or str, default 1.3
        The site's power over the equipment's.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `compare`.
    quotes_include_nics : bool, default False
        Whether your own prices of servers include their network cards.
    gpu_hour_prices : mapping of str to float or str, optional
        USD per GPU and hour, by the name of each candidate that is rented instead of bought.
    staff : mapping of str to float or str, optional
        The engineers who run each named candidate's network. By default as listed for its kind.
    front_end_per_node : float or str, default 0
        USD of storage and front-end network for each node that is bought.
    ranges : mapping of str to (float, float), optional
        Your own ranges for the odds, as in `sensitivity`.
    chart : {"differences", "all", "close-up", "upgrades"}, default "differences"
        What each candidate costs more than the best bet, by cause; cost against time for all, or
        for those near the fastest; or upgrades of the best bet.

    Returns
    -------
    Explorer
        Its result is that of `compare`.

    Examples
    --------
    >>> ib = ic.Cluster("dgx-h100", nodes=2)
    >>> clusters = {"IB": ib, "TCP": ib.replace(network="tcp-10")}
    >>> explorer = ic.widgets.decision(clusters, model="gpt2", tokens="3T tokens", seq_len=1024)
    >>> explorer.result.sort("days")["name"].to_list()
    ['IB', 'TCP']
    """
    job = job_fields()
    fields = {
        "model": job["model"],
        "tokens": TOKENS,
        "seq_len": job["seq_len"],
        "global_batch": job["global_batch"],
        "clusters": _CANDIDATES,
        "chart": Choice("Chart", _CHARTS),
        "precision": Choice("Precision", _precisions, more=True),
        "stack": replace(job["stack"], more=True),
        **{name: field for name, field in job.items() if field.more},
        "target": Typed("Acceleration ratio to keep", "share", _TARGETS, more=True),
        **_money.term_fields(),
        **_money.candidate_price_fields(),
        "front_end_per_node": _odds.FRONT_END,
        "ranges": _odds.RangesField(),
    }
    return Explorer("decision", _LastView(), fields, locals(), slow=True)


def _precisions(settings: Settings) -> Options:
    return precisions_of(settings["clusters"].clusters.values())


class _LastView:
    """The view, which is kept while the user only turns to another candidate or chart."""

    def __init__(self) -> None:
        self._last: tuple[object, Decision, View] | None = None

    def __call__(self, clusters: Shortlist, chart: str, **settings: Any) -> View:
        settings |= clusters.keywords(_CANDIDATES.keywords("clusters"))
        question = (list(clusters.clusters), settings)
        if self._last is None or self._last[0] != question:
            self._last = (question, *_decided(**settings))
        _, decided, view = self._last
        if chart == "upgrades":
            progress("Weighing upgrades")
            return replace(view, plots=[upgrade_bars(decided)], data=decided.upgrades)
        return replace(view, plots=[_plot(decided, chart)])


def _decided(
    clusters: dict[str, Cluster],
    model: Transformer,
    target: float,
    prices: PriceEntries,
    ranges: Mapping[str, tuple[float, float]],
    **terms: Any,
) -> tuple[Decision, View]:
    items = _money.cluster_items(clusters)
    options = comparison.assess_all(
        model,
        clusters,
        prices=prices.prices(items),
        progress=lambda name: progress(f"Finding the best plan for {name}"),
        **terms,
    )
    decided = decide(options, target=target, ranges=ranges)
    message, figures = _answer(decided)
    hardware = {name: hardware_of(cluster) for name, cluster in clusters.items()}
    frame = decided.frame.clone().insert_column(1, pl.Series("hardware", list(hardware.values())))
    return decided, View(
        result=as_frame(options),
        call=call("ic.compare", model, clusters, **terms, prices=prices.plain(items)),
        message=message,
        figures=figures,
        plots=[],
        data=frame.drop("caveats", *PLAN_COLUMNS),
        details=_details(decided),
        slow_details=lambda: html_list(network_break_evens(decided)),
        caveats=page.decision_caveats(decided),
        downloads=[_odds.report_download(decided)],
        own_names=list(clusters),
    )


def _answer(decided: Decision) -> tuple[str, dict[str, str]]:
    """The headline, and the figures of the cheapest candidate."""
    fastest = decided.fastest
    on_speed = f"{fastest.name} is fastest, at {show(fastest.days)} days."
    if not decided.by_cost:
        unknown = " No cost is known: the Caveats say what is missing."
        return on_speed + unknown, {"Fastest": fastest.name, "Days": show(fastest.days)}
    cheapest, *dearer = decided.by_cost
    cost = show(cheapest.run_cost, "money")
    subject = "The run"
    if len(decided.by_cost) < len(decided.options):
        subject = f"Of the {counted(len(decided.by_cost), 'candidate')} with a known cost, the run"
    text = f"{subject} costs least on {cheapest.name}: {cost}."
    figures = {"Cheapest run": cost, "Its time": f"{show(cheapest.days)} days"}
    if dearer:
        lead = (dearer[0].run_cost or 0) - (cheapest.run_cost or 0)
        figures["Lead over the next"] = show(lead, "money")
        figures["Chance of being cheapest"] = in_percent(decided.chance(cheapest.name, "cheapest"))
    return f"{text}{_odds.better_bet(decided)} {on_speed}{_odds.price_doubt(decided)}", figures


def _plot(decided: Decision, chart: str) -> Plot:
    """The chart that was asked for, or the nearest that the known costs allow."""
    frame = decided.frame
    if not decided.by_cost:
        return Bars(dict(frame.select("name", "days").drop_nulls().rows()), Axis("Days to train"))
    if chart == "differences" and len(decided.by_cost) > 1:
        return CostDifferences(decided)
    return (close_up(frame) if chart == "close-up" else None) or CostAgainstTime(frame, height=190)


def _details(decided: Decision) -> str:
    apart = differences(decided.options)
    return (
        html_list(
            [advice(decided), *page.verdict(decided), *page.what_would_change(decided).sentences]
        )
        + html_table(*page.summary_table(decided))
        + html_table(apart.header, apart.rows)
        + html_list(apart.common)
    )
