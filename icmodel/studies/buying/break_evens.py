"""Break-even points in words: what a network may cost, and at which speeds a dearer GPU pays."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from icmodel.core.constants import model_error
from icmodel.core.display import digits, show
from icmodel.core.errors import InputError
from icmodel.studies.buying import tradeoffs
from icmodel.studies.buying.decision import (
    Decision,
)
from icmodel.studies.buying.option import Option
from icmodel.studies.buying.serving_option import ServingOption
from icmodel.studies.buying.training_option import TrainingOption
from icmodel.studies.frontiers import Span, clear_spans, frontier_of, ranked, speed_range

_SMALL_SLOWDOWN = 0.02
_ERROR_ON_ONE_GPU = 0.04  # on one kind of GPU, most of the model's error cancels
PER_USER = "tokens a second per user"
_SAME_PRICE = 1.005  # a ratio that would round to "0% more"


def network_break_evens(decision: Decision) -> list[str]:
    """What a network that is yet to be bought may cost, and how thin each spine may be."""
    bought = [option for option in decision.running if not option.is_rented]
    preferred = (decision.baseline, *bought)
    baseline = next(
        (each for each in preferred if not (each.candidate.owned or each.is_rented)), None
    )
    sentences = [_premium(baseline, each) for each in bought if baseline and each is not baseline]
    if decision.target is not None:
        trained = [option for option in bought if isinstance(option, TrainingOption)]
        sentences += [_tolerance(option, decision.target) for option in trained]
    return [sentence for sentence in sentences if sentence]


def _premium(baseline: Option, other: Option) -> str | None:
    """What the baseline's network is worth against another's, if they join the same GPUs."""
    has_same_node = other.cluster.server == baseline.cluster.server
    has_same_size = other.cluster.gpus == baseline.cluster.gpus
    are_priced = baseline.run_cost is not None and other.run_cost is not None
    if not (has_same_node and has_same_size and are_priced):
        return None
    limit = tradeoffs.premium(baseline, other)
    paid = tradeoffs.premium_paid(baseline, other)
    if max(abs(limit), abs(paid)) < 1:
        return None
    bound = "at most" if limit >= 0 else "at least"
    return (
        f"Against {other.name}, the network of {baseline.name} pays for itself if it costs "
        f"{bound} {_more_or_less(limit)}. At these prices it costs {_more_or_less(paid)}."
    )


def _more_or_less(usd: float) -> str:
    return f"{show(abs(usd), 'money')} {'more' if usd >= 0 else 'less'}"


def _tolerance(option: TrainingOption, target: float) -> str | None:
    """How far an option could be oversubscribed, if it has a 1:1 spine that is yet to be bought."""
    step = option.step
    if step is None or option.fabric is None or option.candidate.owned:
        return None
    has_full_spine = option.fabric.tiers > 1 and option.cluster.oversubscription == 1
    if not has_full_spine:
        return None
    kept = f"an acceleration ratio of {show(target)}"
    goal = tradeoffs.keeping_ratio(target)
    if goal(step) < 0:  # no spine would reach it
        kept = f"within {show(_SMALL_SLOWDOWN, 'share')} of its speed"
        goal = tradeoffs.within_slowdown(step, _SMALL_SLOWDOWN)
    try:
        most = tradeoffs.tolerated_oversubscription(step.model, option.cluster, step.plan, goal)
    except InputError:  # each rail fits under one leaf
        return None
    leaves = f"its leaves of {option.fabric.endpoints_per_leaf} endpoints"
    if most >= option.fabric.endpoints_per_leaf:
        return f"{option.name} keeps {kept} even with one uplink from each of {leaves}."
    return f"{option.name} keeps {kept} up to {show(most)}:1 oversubscription of {leaves}."


class _Priced(NamedTuple):
    """A cluster's price, and its frontier of deployments."""

    name: str
    usd: float  # per GPU-hour
    rows: pl.DataFrame
    gpu: str


def speed_break_evens(options: Sequence[ServingOption]) -> list[str]:
    """For the best priced option against each other: the speeds at which the dearer pays."""
    priced = [
        _Priced(each.name, each.gpu_hour_cost, rows, each.cluster.gpu.id)
        for each in ranked(options)
        if each.gpu_hour_cost is not None and (rows := frontier_of(each)) is not None
    ]
    return [_where_it_pays(priced[0], other) for other in priced[1:]]


def _where_it_pays(*pair: _Priced) -> str:
    """The speeds per user at which the cluster with dearer GPUs has the cheaper tokens."""
    dearer, cheaper = sorted(pair, key=lambda each: -each.usd)
    name, usd, rows, _ = dearer
    other, other_usd, other_rows, _ = cheaper
    error = _ERROR_ON_ONE_GPU if dearer.gpu == cheaper.gpu else model_error("inference")
    spans = clear_spans(rows, other_rows, error)
    wins = [span for span in spans if span.first_is_cheaper]
    if usd <= other_usd * _SAME_PRICE:
        opening = f"Per GPU-hour {name} costs the same as {other}"
    elif usd < 2 * other_usd:
        opening = f"Per GPU-hour {name} costs {usd / other_usd - 1:.0%} more than {other}"
    elif other_usd:
        opening = f"Per GPU-hour {name} costs {usd / other_usd:.1f} times as much as {other}"
    else:
        opening = f"{name} costs more than {other}, which is free"
    if not spans:
        return f"{opening}, and per token the model cannot tell them apart."
    if not wins:
        return f"{opening}, and at no speed does it clearly pay."
    ends = speed_range(rows, other_rows)
    if wins[0][:2] == ends:
        return f"{opening}, and it pays at every speed."
    where = " and ".join(_span_words(span, *ends) for span in wins)
    return f"{opening}, and it pays {where} {PER_USER}."


def _span_words(span: Span, slowest: float, fastest: float) -> str:
    low, high = (digits(float(f"{speed:.2g}")) for speed in (span.low, span.high))
    if span.low == slowest:
        return f"up to about {high}"
    return f"beyond about {low}" if span.high == fastest else f"from about {low} to {high}"
