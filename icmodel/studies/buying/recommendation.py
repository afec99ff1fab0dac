"""What a decision comes to, in words: what to choose, how sure that is and what would change it."""

import math
from collections import defaultdict
from typing import NamedTuple

from icmodel.clusters.cluster import final_nodes
from icmodel.core import tables
from icmodel.core.display import in_a_row, show
from icmodel.studies.buying.decision import (
    MOST_FLIPS_SHOWN,
    NOTABLE_CHANCE,
    Decision,
    flips,
    in_percent,
)
from icmodel.studies.buying.odds import Contenders
from icmodel.studies.buying.option import Option
from icmodel.studies.buying.serving_option import ServingOption

_SAME_FIGURE = 0.0005  # a lead that its figure would not show
_SAME_CHANCE = 0.02
_SURE_ENOUGH = 0.75
_LIKELY = 0.6
_MUCH_LARGER = 1.25  # more than whole nodes or racks make the sizes differ


class Changes(NamedTuple):
    """Sentences on what would change the winner, and one that leads into them."""

    lead_in: str
    sentences: list[str]


def advice(decision: Decision) -> str:
    """What to do, how sure that is, and on what condition."""
    if all(_chance_of_missing(decision, each) > _LIKELY for each in decision.running):
        return "No candidate is likely to meet the latency targets. Measure, or relax them."
    if len(decision.running) == 1:
        chosen = decision.running[0]
        has_rivals = len(decision.options) > 1
        choice = f"Choose {chosen.name}." if has_rivals else f"{chosen.name} can do the job."
    elif len(decision.by_cost) < len(decision.running):
        return "Get the missing prices before you choose."
    else:
        chosen = decision.best_bet
        choice = _among_several(decision)
    conditions = [
        _on_service(chosen),
        _on_targets(decision, chosen),
        _on_use(decision, chosen),
        _on_growth(decision, chosen),
    ]
    return " ".join(filter(None, [choice, *conditions]))


def verdict(decision: Decision) -> list[str]:
    """Paragraphs on which option is cheapest and which is fastest as predicted."""
    sentences = [_on_speed(decision), *_on_sizes(decision)]
    if unable := [option.name for option in decision.options if option.problem]:
        sentences.append(f"The job is beyond {in_a_row(unable)}; see the caveats.")
    if unpriced := [option.name for option in decision.running if option.run_cost is None]:
        sentences.append(f"The cost of {in_a_row(unpriced)} is unknown; see the caveats.")
    return list(filter(None, [_on_cost(decision), _why_the_bet(decision), " ".join(sentences)]))


def changes(decision: Decision) -> Changes:
    """The weightiest changes that would overturn the advice."""
    rerouted = decision.draws.rerouted
    middle = _at_middle(decision)
    if middle is None:
        lead_in = "Any one of these would change which is cheapest as predicted:"
        return Changes(lead_in, [*flips(decision.odds), *rerouted])
    drivers = middle.drivers([each.centred() for each in decision.draws.inputs])
    told = [driver.sentence for driver in drivers if driver.sentence]
    lead_in = "From the middle of all ranges, any one of these would change which is cheapest:"
    return Changes(lead_in, [*told[:MOST_FLIPS_SHOWN], *rerouted])


def _at_middle(decision: Decision) -> Contenders | None:
    """The candidates with every input at its middle, if that explains an unexpected best bet."""
    if not decision.overrules_prediction:
        return None
    contenders = decision.draws.contenders
    middle = contenders.at_middle(decision.draws.inputs)
    explains = middle.names == contenders.names and middle.cheapest == decision.best_bet.name
    return middle if explains else None


def _why_the_bet(decision: Decision) -> str | None:
    """Why the best bet is not the cheapest as predicted."""
    if not decision.overrules_prediction:
        return None
    bet = decision.best_bet
    cheapest = decision.by_cost[0]
    predicted = "the same"
    if cheapest.run_cost and not _are_same(bet.run_cost, cheapest.run_cost):
        predicted = f"{show((bet.run_cost or 0) / cheapest.run_cost - 1, 'share')} more"
    sentence = (
        f"{bet.name} costs {predicted} as predicted, but its chance of costing less than "
        f"{cheapest.name} is {in_percent(decision.chance_against(bet, cheapest))}."
    )
    if _at_middle(decision) is None or not cheapest.run_cost:
        return sentence
    return f"{sentence} That rests most on {_deciding_range(decision, bet, cheapest)}."


def _deciding_range(decision: Decision, bet: Option, rival: Option) -> str:
    """The range whose middle helps the bet most. Inputs that share a range move together."""
    draws = decision.draws
    by_range = defaultdict(list)
    for uncertain in draws.inputs:
        if uncertain.range_key:
            by_range[uncertain.range_key].append(uncertain)

    def handicap(key: str) -> float:
        moved = draws.contenders.at_middle(by_range[key])
        return moved.cost(bet.name) - moved.cost(rival.name)

    key = min(by_range, key=handicap)
    main, *others = by_range[key]
    if others and key in tables.rows("uncertain"):
        low, high = (show(end, "share") for end in draws.ranges[key])
        return f"the range of {tables.rows('uncertain')[key]['name']}: {low} to {high}"
    usual, low, high = (show(each, main.kind) for each in (main.usual, main.low, main.high))
    return f"{main.name}, which is {usual} in the prediction and is drawn from {low} to {high}"


def _among_several(decision: Decision) -> str:
    bet = decision.best_bet
    chance = decision.chance(bet.name, "cheapest")
    tied = [
        option.name
        for option in decision.by_cost
        if _are_same(option.run_cost, bet.run_cost)
        and chance - decision.chance(option.name, "cheapest") < _SAME_CHANCE
    ]
    if len(tied) > 1:
        return f"{in_a_row(tied)} cost the same, so choose among them on other grounds."
    how_sure = f"its chance of being the cheapest is {in_percent(chance)}"
    if bet.outlasts_service:
        return f"Choose {bet.name} only if time does not matter: {how_sure}."
    if chance >= _SURE_ENOUGH:
        return f"Choose {bet.name}: {how_sure}."
    sentence = f"{bet.name} is the best bet, but no sure one: {how_sure}."
    if len(decision.by_cost) == 2:
        return sentence
    least = in_percent(decision.least_chance(bet))
    return f"{sentence} Against any one rival, its chance is {least} or more."


def _are_same(first: float | None, second: float | None) -> bool:
    return math.isclose(first or 0, second or 0, rel_tol=_SAME_FIGURE)


def _on_service(chosen: Option) -> str | None:
    if not chosen.outlasts_service:
        return None
    return f"At {show(chosen.days)} days, the job would outlast the cluster's years of service."


def _chance_of_missing(decision: Decision, option: Option) -> float:
    """Probability of missing the latency targets."""
    draws = decision.draws
    return 1 - float(draws.chances.meets_targets[draws.contenders.names.index(option.name)])


def _on_targets(decision: Decision, chosen: Option) -> str | None:
    missing = _chance_of_missing(decision, chosen)
    if missing <= NOTABLE_CHANCE:
        return None
    return (
        f"The chance that {chosen.name} misses the latency targets is {in_percent(missing)}, so "
        "measure it before you commit."
    )


def _on_use(decision: Decision, chosen: Option) -> str | None:
    """A sentence on how busy a bought cluster must be to cost less than a rented one."""
    rented = next((option for option in decision.by_cost if option.is_rented), None)
    if chosen.is_rented or not (rented and rented.run_cost and chosen.run_cost):
        return None
    if chosen.run_cost >= rented.run_cost:
        return f"As predicted, renting {rented.name} costs less, however busy {chosen.name} is."
    busy = show(chosen.run_cost / rented.run_cost, "share")
    return (
        f"Owning {chosen.name} beats renting {rented.name} only if it is busy over {busy} of its "
        "life."
    )


def _on_growth(decision: Decision, chosen: Option) -> str | None:
    """A sentence on the later phase of the network, which the cost of the run leaves out."""
    if not chosen.growth_cost:
        return None
    sentence = f"Growing its network later costs {show(chosen.growth_cost, 'money')}"
    costs = {
        each.name: each.growth_cost
        for each in decision.running
        if each.growth_cost and _final_gpus(each) >= _final_gpus(chosen)
    }
    cheapest = min(costs, key=costs.__getitem__)
    if costs[cheapest] < chosen.growth_cost:
        return f"{sentence}, against {show(costs[cheapest], 'money')} for {cheapest}."
    return f"{sentence}."


def _final_gpus(option: Option) -> int:
    cluster = option.candidate.cluster
    return final_nodes(cluster) * cluster.ranks_per_node


def _on_cost(decision: Decision) -> str | None:
    if not decision.by_cost:
        return None
    cheapest, *dearer = decision.by_cost
    cost = show(cheapest.run_cost, "money")
    is_serving = isinstance(cheapest, ServingOption)
    subject = "A million output tokens cost" if is_serving else "The run costs"
    at_full_load = " That is at full load around the clock." if is_serving else ""
    if not dearer:
        return f"{subject} {cost} on {cheapest.name}.{at_full_load}"
    tied = [each.name for each in decision.by_cost if _are_same(each.run_cost, cheapest.run_cost)]
    sentence = f"As predicted, {subject.lower()} least on {in_a_row(tied)}: {cost}"
    if len(tied) == 1:
        lead = 1 - (cheapest.run_cost or 0) / (dearer[0].run_cost or 1)
        sentence += f", which is {show(lead, 'share')} less than on {dearer[0].name}"
    if is_serving or len(tied) > 1 or show(cheapest.days) == show(decision.fastest.days):
        return f"{sentence}.{at_full_load}"
    return f"{sentence}. It takes {show(cheapest.days)} days on {cheapest.name}."


def _on_sizes(decision: Decision) -> list[str]:
    """A sentence if the fastest has many more GPUs than a rival."""
    fewest = min(option.cluster.gpus for option in decision.running)
    gpus = decision.fastest.cluster.gpus
    if gpus < _MUCH_LARGER * fewest:
        return []
    return [f"{decision.fastest.name} has {gpus:,} GPUs, and the smallest candidate {fewest:,}."]


def _on_speed(decision: Decision) -> str:
    fastest = decision.fastest
    figure = f"{show(fastest.days)} days"
    alone, ahead, level = "takes", "is fastest, at", "are fastest, at"
    if isinstance(fastest, ServingOption) and fastest.served:
        figure = f"{show(fastest.served.tokens_per_second)} output tokens a second"
        alone, ahead, level = "serves", "serves most, at", "serve most, at"
    if len(decision.running) == 1:
        return f"{fastest.name} {alone} {figure}."
    tied = [each.name for each in decision.running if _are_same(each.days, fastest.days)]
    if len(tied) > 1:
        return f"{in_a_row(tied)} {level} {figure}."
    chance = in_percent(decision.chance(fastest.name, "fastest"))
    return f"{fastest.name} {ahead} {figure}; the chance of that is {chance}."
