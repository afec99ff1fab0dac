"""The uncertain inputs of a comparison, and how they move each candidate's time and cost.

An input that several candidates share is one input, so its error cancels between them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from icmodel.clusters.cluster import USUAL_QUEUE_PAIRS, Cluster, scaled
from icmodel.core import tables, units
from icmodel.core.constants import Constants, fitted, left_out_fits
from icmodel.core.display import show
from icmodel.core.errors import InputError, choice, instance
from icmodel.core.types import Values
from icmodel.core.units import DAY, HOUR, YEAR
from icmodel.costs.prices import Price
from icmodel.hardware.links import transport_of
from icmodel.jobs.what_if import WhatIf
from icmodel.serving.retuning import Retuning
from icmodel.studies.buying.measured_option import MeasuredOption
from icmodel.studies.buying.option import Option
from icmodel.studies.buying.serving_option import ServingOption
from icmodel.studies.buying.training_option import TrainingOption
from icmodel.training.run import TrainingRun
from icmodel.training.step import TrainingStep, retimed

Ranges = Mapping[str, tuple[float, float]]  # by an id of `uncertain.csv`, or by a priced item
Timed = TypeVar("Timed")  # what a candidate is timed again from

OUT_OF_REACH = 1e6  # the slowdown of a candidate that no longer meets its latency targets


class Response(NamedTuple):
    """A candidate's time over its usual one, at some values of an input."""

    values: Sequence[float]
    slowdowns: Sequence[float]

    def at(self, values: Values) -> Values:
        """The slowdowns at any values, by a power law, since time is nearly one over speed."""
        if self.values[0] == 0:
            return np.interp(values, self.values, self.slowdowns)
        return np.exp(np.interp(np.log(values), np.log(self.values), np.log(self.slowdowns)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Uncertain:
    """An uncertain input. `times` and `daily_costs` hold the candidates that it moves, by name."""

    name: str
    range_key: str | None = None  # of the range from which it is drawn, perhaps with others
    kind: str  # how `show` writes its values
    unit: str = ""  # words after a value
    usual: float
    low: float
    high: float
    times: Mapping[str, Response] = field(default_factory=dict)
    daily_costs: Mapping[str, float] = field(default_factory=dict)  # USD a day, for each unit
    is_a_choice: bool = False  # its values are indices of alternatives, not quantities

    @property
    def middle(self) -> float:
        """The median of its draws, or its usual value if that is nearly the same."""
        if self.is_a_choice:
            return self.usual
        median = math.sqrt(self.low * self.high) if self.low else self.high / 2
        return self.usual if math.isclose(median, self.usual, rel_tol=0.01) else median

    def centred(self) -> "Uncertain":
        """A copy of the input whose usual value is the median of its draws."""
        times = {
            name: Response(each.values, np.divide(each.slowdowns, each.at(self.middle)).tolist())
            for name, each in self.times.items()
        }
        return replace(self, usual=self.middle, times=times)

    def draw(self, random: np.random.Generator, draws: int) -> Values:
        """Random values, log-uniform so that a factor and its inverse are equally likely."""
        if self.is_a_choice:
            return random.integers(int(self.low), int(self.high), draws, endpoint=True)
        if self.low == 0:
            return random.uniform(0, self.high, draws)
        return np.exp(random.uniform(np.log(self.low), np.log(self.high), draws))


def uncertain_inputs(options: Sequence[Option], ranges: Ranges) -> list[Uncertain]:
    """The inputs to draw: all that change some candidate's time or cost."""
    steps = {x.name: x.step for x in options if isinstance(x, TrainingOption) and x.step}
    retunings = {x.name: x.retuning for x in options if isinstance(x, ServingOption) and x.retuning}
    moved = {x.name: x.step for x in options if isinstance(x, MeasuredOption) and x.step}
    of_time: Iterable[Uncertain]
    if moved:
        of_time = _measured_inputs(moved)
    else:
        of_time = _training_inputs(steps, ranges) if steps else _serving_inputs(retunings, ranges)
    inputs = [*of_time, *_network_failures(options, ranges), *_cost_inputs(options, ranges)]
    return [each for each in inputs if each.times or each.daily_costs]


def checked_ranges(given: object, options: Sequence[Option]) -> Ranges:
    """The ranges of `data/uncertain.csv`, overridden by those that the user gave."""
    ranges = listed_ranges()
    items = [each.cluster.server.id for each in options if each.candidate.gpu_hour_price is None]
    items += [line.item for each in options if each.fabric for line in each.fabric.bill.lines]
    known = list(dict.fromkeys([*ranges, *items]))
    for name, ends in ({} if given is None else instance(given, dict, "ranges")).items():
        key = choice(name, known, "ranges")
        ranges[key] = checked_ends(key, ends, f"ranges[{key!r}]")
    return ranges


def listed_ranges() -> dict[str, tuple[float, float]]:
    """The ranges of `data/uncertain.csv`."""
    return {key: (row["low"], row["high"]) for key, row in tables.rows("uncertain").items()}


def listed_keys(kind: str) -> list[str]:
    """The listed ranges that bear on a kind of job: "training", "serving" or "measured"."""
    return [key for key, row in tables.rows("uncertain").items() if row[f"in_{kind}"]]


def kind_of_ends(key: str) -> str:
    """How `show` writes the ends of a listed range: a factor as a share of the usual value."""
    return "number" if tables.rows("uncertain")[key]["kind"] == "count" else "share"


def checked_ends(key: str, ends: object, name: str) -> tuple[float, float]:
    """A user's own range for the input or item `key`, which an error calls `name`."""
    if not (isinstance(ends, list | tuple) and len(ends) == 2):
        raise InputError(f"{name} must be a low and a high value, such as (0.5, 2).", "not-a-range")
    low, high = (units.amount(end, name) for end in ends)
    if low > high:
        raise InputError(f"{name}: give the low value first, not {show(low)}.", "range-reversed")
    listed = tables.rows("uncertain").get(key)
    if listed and not listed["least"] <= low <= high <= listed["most"]:
        raise InputError(
            f"{name} is a {listed['kind']} from {listed['least']:g} to {listed['most']:g}, such as "
            f"({listed['low']:g}, {listed['high']:g}).",
            "out-of-range",
        )
    return low, high


def _time_input(
    name: str,
    timed: Mapping[str, Timed],
    slowdowns: Callable[[Timed, Sequence[float]], Sequence[float]],
    *,
    usual: float,
    ranges: Ranges,
    key: str,
    kind: str = "share",
    unit: str = " of the prediction",
    steps: int = 2,
) -> Uncertain:
    """An input that changes times. Candidates are timed at `steps` values towards each end."""
    ends = ranges[key]
    low, high = ends
    values = np.unique(np.linspace(usual, ends, steps + 1)).tolist()
    times = {
        candidate: Response(values, slowdowns(own, values)) for candidate, own in timed.items()
    }
    return Uncertain(
        name=name, range_key=key, kind=kind, unit=unit, usual=usual, low=low, high=high, times=times
    )


def _fit_input(model: str, slowdowns: Mapping[str, Values]) -> Uncertain:
    """An input that picks one of a model's fits without a source. The full fit is number 0."""
    count = len(next(iter(slowdowns.values())))
    return Uncertain(
        name=f"the fitted constants of {model}",
        kind="number",
        usual=0,
        low=1,
        high=count,
        times={name: Response(range(count + 1), [1, *each]) for name, each in slowdowns.items()},
        is_a_choice=True,
    )


def _by_gpu(clusters: Mapping[str, Cluster]) -> Iterator[tuple[str, list[str]]]:
    """For each kind of GPU, the name of its speed as an input, and the clusters that have it."""
    names = defaultdict(list)
    for name, cluster in clusters.items():
        names[cluster.gpu.id].append(name)
    for gpu, own in names.items():
        yield f"the speed of {gpu}", own


def _by_transport(clusters: Mapping[str, Cluster]) -> Iterator[tuple[str, list[str]]]:
    """For each transport, the name of its bandwidth as an input, and the clusters on it."""
    names = defaultdict(list)
    for name, cluster in clusters.items():
        if cluster.fabric:
            names[transport_of(cluster.fabric.link).name].append(name)
    for transport, own in names.items():
        yield f"the bandwidth of {transport}", own


Steps = Mapping[str, TrainingStep]  # by the candidate's name

_OVERLAPS = ("overlap", "tensor_overlap", "expert_overlap")  # of the fitted constants
_MOST_OVERLAP = 0.95


def _training_inputs(steps: Steps, ranges: Ranges) -> list[Uncertain]:
    """The model's constants, overlap, routing, placement, and the speeds of GPUs and networks."""
    networked = {name: step for name, step in steps.items() if step.cluster.domains > 1}
    return [
        *_fits(steps),
        _overlap(steps, ranges),
        _queue_pairs(networked, ranges),
        _scattering(networked, ranges),
        *_speeds(steps, ranges),
    ]


def _at_each(
    time_at: Callable[[TrainingStep, float], Values],
) -> Callable[[TrainingStep, Sequence[float]], list[float]]:
    """From a function for a step's seconds at one value, one for its slowdowns at several."""
    return lambda step, values: [time_at(step, value) / step.time for value in values]


def _fits(steps: Steps) -> Iterator[Uncertain]:
    for model in ("collectives", "training"):
        fits = left_out_fits(model)
        count = len(next(iter(fits.values.values())))
        slowdowns = {
            name: np.broadcast_to(retimed(step, constants={model: fits}) / step.time, count)
            for name, step in steps.items()
        }
        yield _fit_input(model, slowdowns)


def _overlap(steps: Steps, ranges: Ranges) -> Uncertain:
    def time_at(step: TrainingStep, factor: float) -> Values:
        values = {
            (name, scope): min(value * factor, _MOST_OVERLAP) if name in _OVERLAPS else value
            for (name, scope), value in fitted("training").values.items()
        }
        return retimed(step, constants={"training": Constants(values)})

    not_given = {name: step for name, step in steps.items() if step.plan.overlap is None}
    name = "the overlap of traffic with compute"
    return _time_input(name, not_given, _at_each(time_at), usual=1, ranges=ranges, key="overlap")


def _queue_pairs(steps: Steps, ranges: Ranges) -> Uncertain:
    def time_at(step: TrainingStep, pairs: float) -> Values:
        return retimed(step, step.cluster.replace(queue_pairs=max(round(pairs), 1)))

    hashed = {
        name: step
        for name, step in steps.items()
        if step.cluster.uses_ecmp and step.cluster.queue_pairs is None
    }
    name = "the number of queue pairs under ECMP"
    return _time_input(
        name,
        hashed,
        _at_each(time_at),
        usual=USUAL_QUEUE_PAIRS,
        ranges=ranges,
        key="queue_pairs",
        kind="number",
        unit="",
    )


def _scattering(steps: Steps, ranges: Ranges) -> Uncertain:
    times = {
        name: Response(
            [0, 1], [1, retimed(step, step.cluster.replace(placement="scattered")) / step.time]
        )
        for name, step in steps.items()
        if step.cluster.placement == "packed"
    }
    low, high = ranges["scattering"]
    name = "the share of the job that is scattered over the fabric"
    return Uncertain(
        name=name, range_key="scattering", kind="share", usual=0, low=low, high=high, times=times
    )


def _speeds(steps: Steps, ranges: Ranges) -> Iterator[Uncertain]:
    """An input for each GPU's speed, which scales the whole step, and for each transport's."""

    def on_gpu(step: TrainingStep, speed: float) -> Values:
        return step.time / speed

    def on_network(step: TrainingStep, speed: float) -> Values:
        return retimed(step, scaled(step.cluster, network_bandwidth=speed))

    clusters = {name: step.cluster for name, step in steps.items()}
    for groups, time_at, key in (
        (_by_gpu(clusters), on_gpu, "gpu_speed"),
        (_by_transport(clusters), on_network, "network_speed"),
    ):
        for name, names in groups:
            own = {each: steps[each] for each in names}
            yield _time_input(name, own, _at_each(time_at), usual=1, ranges=ranges, key=key)


def _network_failures(options: Sequence[Option], ranges: Ranges) -> Iterator[Uncertain]:
    runs = {x.name: x.run for x in options if isinstance(x, TrainingOption) and x.run}

    def slowdowns(run: TrainingRun, factors: Sequence[float]) -> list[float]:
        lost = run.network_hours() * HOUR / (run.days * DAY)
        return [1 + lost * (factor - 1) for factor in factors]

    by_transport: dict[str, dict[str, TrainingRun]] = defaultdict(dict)
    for option in options:
        if option.name in runs and option.cluster.fabric:
            transport = transport_of(option.cluster.fabric.link).name
            by_transport[transport][option.name] = runs[option.name]
    for transport, own in by_transport.items():
        name = f"the time lost to failures of {transport}"
        yield _time_input(name, own, slowdowns, usual=1, ranges=ranges, key="network_failures")


_SPEED_STEPS = 20  # since throughput at a target can fall steeply


def _serving_inputs(retunings: Mapping[str, Retuning], ranges: Ranges) -> Iterator[Uncertain]:
    """The model's constants, and the speeds of GPUs and networks."""
    usual = {each: each.tokens_per_second() for each in retunings.values()}

    def slowdown(retuning: Retuning, tokens_per_second: Values) -> Values:
        at_first = usual[retuning]
        if not at_first:  # it meets the targets only at the very batch that the search found
            return np.ones_like(tokens_per_second)
        return at_first / np.maximum(tokens_per_second, at_first / OUT_OF_REACH)

    def on_gpu(retuning: Retuning, speeds: Sequence[float]) -> Values:
        return slowdown(retuning, retuning.tokens_per_second(speed=np.array(speeds)))

    def on_network(retuning: Retuning, speeds: Sequence[float]) -> Values:
        clusters = [scaled(retuning.cluster, network_bandwidth=speed) for speed in speeds]
        served = [retuning.tokens_per_second(cluster=cluster) for cluster in clusters]
        return slowdown(retuning, np.array(served))

    fits = left_out_fits("inference")
    yield _fit_input(
        "serving",
        {
            name: slowdown(each, each.tokens_per_second(fits=fits))
            for name, each in retunings.items()
        },
    )
    clusters = {name: each.cluster for name, each in retunings.items()}
    for name, names in _by_gpu(clusters):
        own = {each: retunings[each] for each in names}
        yield _time_input(
            name, own, on_gpu, usual=1, ranges=ranges, key="gpu_speed", steps=_SPEED_STEPS
        )
    for name, names in _by_transport(clusters):
        own = {each: retunings[each] for each in names}
        yield _time_input(
            name, own, on_network, usual=1, ranges=ranges, key="network_speed", steps=1
        )


_POINTS_OF_A_CAUSE = 9  # from one end of its range, through the likeliest, to the other


def _measured_inputs(steps: Mapping[str, WhatIf]) -> Iterator[Uncertain]:
    """What is uncertain about a change of cluster. The measured cluster's own time is certain."""
    places = np.linspace(-1, 1, _POINTS_OF_A_CAUSE)
    by_cause: dict[str, dict[str, Response]] = defaultdict(dict)
    for name, step in steps.items():
        for cause, (first, second) in step.change.alternatives.items():
            slowdowns = np.interp(places, [-1, 0, 1], [first, step.time, second]) / step.time
            by_cause[cause][name] = Response(range(_POINTS_OF_A_CAUSE + 1), [1, *slowdowns])
    for cause, times in by_cause.items():
        yield Uncertain(
            name=cause,
            kind="number",
            usual=0,
            low=1,
            high=_POINTS_OF_A_CAUSE,
            times=times,
            is_a_choice=True,
        )


_RANGE_OF_STATUS = {"estimate": "estimated_price", "list": "listed_price"}
_FAR = 100  # times a price, or that much less: a range so far off is in another unit


class _Paid(NamedTuple):
    """Something that candidates pay for."""

    name: str
    item: str | None  # its key in the ranges, if it can have one
    price: Price


def _cost_inputs(options: Sequence[Option], ranges: Ranges) -> list[Uncertain]:
    """The prices and head counts of the candidates that have a cost."""
    priced = [option for option in options if option.run_cost is not None]
    return [*_prices(priced, ranges), *_staff(priced, ranges)]


def _prices(options: Sequence[Option], ranges: Ranges) -> Iterator[Uncertain]:
    """An input for each price. A user's own price is certain unless they give it a range."""
    bought = {option.cluster.server.id for option in options if not option.is_rented}
    per_day: dict[_Paid, dict[str, float]] = defaultdict(dict)
    for option in options:
        for paid, daily in _payments(option, bought):
            of_paid = per_day[paid]
            of_paid[option.name] = of_paid.get(option.name, 0.0) + daily
    for paid, daily_costs in per_day.items():
        has_other_price = sum(other.name == paid.name for other in per_day) > 1
        whose = f" for {' and '.join(daily_costs)}" if has_other_price else ""
        low, high = _ends(paid, ranges)
        if high:
            yield Uncertain(
                name=paid.name + whose,
                range_key=_range_key(paid, ranges),
                kind="money",
                usual=paid.price.usd or 0.0,
                low=low,
                high=high,
                daily_costs=daily_costs,
            )


def _range_key(paid: _Paid, ranges: Ranges) -> str | None:
    """The item's own range, or else that of its price's status. A user's price has none."""
    return paid.item if paid.item in ranges else _RANGE_OF_STATUS.get(paid.price.status)


def _ends(paid: _Paid, ranges: Ranges) -> tuple[float, float]:
    """The least and the most USD that are drawn."""
    usd = paid.price.usd or 0.0
    key = _range_key(paid, ranges)
    if key is None:
        return usd, usd
    low, high = ranges[key]
    if key != paid.item:
        return usd * low, usd * high
    if usd and (high < usd / _FAR or low > usd * _FAR):
        raise InputError(
            f"ranges[{paid.item!r}] is far from {paid.name}, which is {show(usd, 'money')}. "
            "Give an item's range in USD, and not as factors.",
            "price-far-off",
        )
    return low, high


def _payments(option: Option, bought: Collection[str]) -> Iterator[tuple[_Paid, float]]:
    """Each thing that is paid for, and the USD a day that a dollar on its price adds.

    The range of a node that is `bought` by any candidate is that of its purchase, never its rent.
    """
    servers = option.servers
    cluster = option.cluster
    node = cluster.server.id
    if (usd := option.candidate.gpu_hour_price) is not None:
        rent = servers.price._replace(usd=usd)
        name = f"the rent of {option.name} per GPU and hour"
        yield _Paid(name, None, rent), cluster.gpus * DAY / HOUR
        return
    if option.is_rented:
        item = None if node in bought else node
        yield _Paid(f"the hourly price of {node}", item, servers.price), cluster.nodes * DAY / HOUR
        return
    days_of_service = option.terms.years * YEAR / DAY
    nodes_paid = cluster.nodes / servers.share_in_use
    if servers.price.usd and servers.capital_cost:  # a server with fewer cards costs less
        nodes_paid = servers.capital_cost / servers.price.usd
    yield _Paid(f"the price of {node}", node, servers.price), nodes_paid / days_of_service
    for line in option.fabric.bill.lines if option.fabric and not option.candidate.owned else ():
        paid = _Paid(f"the price of {line.item}", line.item, line.price)
        yield paid, line.quantity / days_of_service


def _staff(options: Sequence[Option], ranges: Ranges) -> Iterator[Uncertain]:
    """An input for each transport's engineers, counted on its largest network."""
    by_transport: dict[str, list[Option]] = defaultdict(list)
    for option in options:
        if option.fabric and option.staff and option.candidate.staff is None:
            by_transport[transport_of(option.fabric.link).name].append(option)
    for name, own in by_transport.items():
        staff = max(option.staff for option in own)
        daily = {x.name: x.terms.salary * DAY / YEAR * x.staff / staff for x in own}
        low, high = np.multiply(staff, ranges["staff"])
        yield Uncertain(
            name=f"the number of engineers for {name}",
            range_key="staff",
            kind="number",
            usual=staff,
            low=low,
            high=high,
            daily_costs=daily,
        )
