"""How sure a comparison is: which candidate is fastest, cheapest and the best bet."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from icmodel.clusters.cluster import Cluster
from icmodel.clusters.purchase import HOURLY_PARTS
from icmodel.core import tables, units
from icmodel.core.display import in_a_row
from icmodel.core.errors import Note, Weight
from icmodel.core.results import Drawable
from icmodel.core.units import DAY, HOUR
from icmodel.hardware.links import link, transport_of
from icmodel.jobs.job import Job
from icmodel.models.transformer import Transformer
from icmodel.studies.buying import tradeoffs
from icmodel.studies.buying.comparison import as_table, assess_all
from icmodel.studies.buying.measured_option import MeasuredOption
from icmodel.studies.buying.odds import Chances, Contenders
from icmodel.studies.buying.option import Option, costs_by_name
from icmodel.studies.buying.serving_option import ServingOption
from icmodel.studies.buying.tradeoffs import best_time
from icmodel.studies.buying.training_option import TrainingOption
from icmodel.studies.buying.uncertain import Ranges, Uncertain, checked_ranges, uncertain_inputs
from icmodel.studies.frames import frame_of

if TYPE_CHECKING:
    import polars as pl

NOTABLE_CHANCE = 0.01

MOST_FLIPS_SHOWN = 3
_AMONG_PRICED = Note(
    "The chances of being cheapest are among the candidates whose cost is known.", "among-priced"
)
_ASSUMED = Note(
    "The odds rest on estimated ranges, and keep each candidate's plan as it is.",
    "estimated-ranges",
    weight=Weight.BACKGROUND,
)
_ASSUMED_OF_SERVING = Note(
    "The odds rest on estimated ranges. In each draw a candidate is tuned to the targets again, "
    "but one that misses them as predicted is given no chance.",
    "estimated-ranges",
    weight=Weight.BACKGROUND,
)


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Drawable):
    """The odds of a comparison, and what would change its winner.

    Attributes
    ----------
    chances : polars.DataFrame
        For each `name`, its probability of being `cheapest` and of being `fastest`. It is null
        where the job cannot run, or where its cost or that of every rival is unknown. For serving,
        `meets_targets` is its chance of keeping to the latency targets. Nobody wins a draw in which
        all miss them, so the chances may add up to less than 1.
    drivers : polars.DataFrame
        A row for each `input` that moves the cheapest candidate's lead, the weightiest first:

        - its `usual` value, and the `low` and `high` between which it is drawn, in USD for a price;
        - `swing`: by what share of the cost the lead over the nearest rival moves in that range;
        - `flips_at`: the nearest value at which another `winner` is cheapest, if there is one;
        - `in_range`: whether that happens within the range; and all that as a `sentence`.
    caveats : tuple of str
        What the odds assume, and which differences rest on theory alone.

    Examples
    --------
    >>> one = ic.Cluster("dgx-h100")
    >>> odds = ic.sensitivity("gpt2", {"a": one, "b": one}, seq_len=64, global_batch=8, tokens=1e9)
    >>> odds.chances.rows()
    [('a', 0.5, 0.5), ('b', 0.5, 0.5)]
    """

    chances: "pl.DataFrame"
    drivers: "pl.DataFrame"
    caveats: tuple[str, ...]

    def _title(self) -> str:
        return "Chances of being cheapest, and of being fastest"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [
            (name, f"{in_percent(cheapest)} cheapest, {in_percent(fastest)} fastest")
            for name, cheapest, fastest, *_ in self.chances.iter_rows()
        ]
        return rows + [("It changes", sentence) for sentence in flips(self)]


def in_percent(chance: float | None) -> str:
    """A chance in whole percent, which is all that the draws can tell."""
    if chance is None:
        return "unknown"
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"


def flips(odds: Sensitivity) -> list[str]:
    """The weightiest changes that would make another candidate the cheapest, in words."""
    return odds.drivers["sentence"].drop_nulls().head(MOST_FLIPS_SHOWN).to_list()


def sensitivity(
    model: Transformer | Job | str,
    clusters: Mapping[str, Cluster],
    *,
    seq_len: int | None = None,
    global_batch: int | None = None,
    tokens: float | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    seed: int = 0,
    progress: Callable[[str], object] | None = None,
    **arguments: object,
) -> Sensitivity:
    """Each cluster's chance of being cheapest and fastest, and what moves the verdict.

    Every uncertain input is drawn once for all clusters, so an error that they share cancels.

    Parameters
    ----------
    model : Transformer, Job or str
        The model, anything that `transformer` reads, or a measured job with its `steps`.
    clusters : mapping of str to Cluster
        The candidates by name.
    seq_len : int, optional
        Tokens per sequence.
    global_batch : int, optional
        Sequences per optimizer step.
    tokens : float, optional
        Tokens to train on.
    ranges : mapping of str to (float, float), optional
        Your own low and high: in USD for an item such as "qm9700", or in place of the listed range
        of "estimated_price", "listed_price", "staff", "overlap", "gpu_speed" or "network_speed"
        (all factors), "queue_pairs" (a count) or "scattering" (a share).
    seed : int, default 0
        Of the 10,000 draws.
    progress : callable, optional
        Called with each cluster's name in turn.
    **arguments
        Any other argument of `compare`, such as `input_len` and `output_len` for serving, where the
        fastest is the cluster that serves most tokens. Your own prices are taken as certain.

    Returns
    -------
    Sensitivity
        Its `chances` and `drivers` are frames.

    Examples
    --------
    >>> ib = ic.Cluster("dgx-h100", nodes=2)
    >>> clusters = {"InfiniBand": ib, "TCP": ib.replace(network="tcp-10")}
    >>> odds = ic.sensitivity("gpt2", clusters, seq_len=1024, global_batch=512, tokens=1e9)
    >>> odds.chances["fastest"].to_list()
    [1.0, 0.0]
    """
    seed = units.count(seed, "seed", least=0)
    job: dict[str, Any] = {"seq_len": seq_len, "global_batch": global_batch, "tokens": tokens}
    job.update(arguments)
    options = assess_all(model, clusters, progress=progress, **job)
    return decide(options, ranges=ranges, seed=seed).odds


@dataclass(frozen=True, eq=False, kw_only=True)
class Draws:
    """The uncertain inputs with their ranges, the candidates, and the outcome of the draws."""

    ranges: Ranges
    inputs: Sequence[Uncertain]
    contenders: Contenders
    chances: Chances
    rerouted: Sequence[str]  # a sentence, if adaptive routing would change the winner


def draws_of(options: Sequence[Option], ranges: object, seed: int) -> Draws:
    """Draw the inputs of candidates that have been assessed, with a user's own `ranges`."""
    checked = checked_ranges(ranges, options)
    inputs = uncertain_inputs(options, checked)
    contenders = Contenders.of(options)
    return Draws(
        ranges=checked,
        inputs=inputs,
        contenders=contenders,
        chances=contenders.chances(inputs, seed),
        rerouted=list(with_adaptive_routing(options)),
    )


def odds_of(options: Sequence[Option], draws: Draws) -> Sensitivity:
    """The odds of candidates that have been assessed and drawn."""
    is_serving = isinstance(options[0], ServingOption)
    contenders = draws.contenders
    drawn = draws.chances
    rows = []
    for option in options:
        row: dict[str, Any] = {"name": option.name}
        if option.days is not None:
            position = contenders.names.index(option.name)
            row["fastest"] = drawn.fastest[position]
            row["meets_targets"] = drawn.meets_targets[position]
            if option.run_cost is not None and drawn.cheapest is not None:
                row["cheapest"] = drawn.cheapest[position]
        rows.append(row)
    of_serving = {"meets_targets": float} if is_serving else {}
    drivers = frame_of(
        [driver._asdict() for driver in contenders.drivers(draws.inputs)],
        input=str,
        **dict.fromkeys(("usual", "low", "high", "swing", "flips_at"), float),
        winner=str,
        in_range=bool,
        sentence=str,
    )
    return Sensitivity(
        chances=frame_of(rows, name=str, cheapest=float, fastest=float, **of_serving),
        drivers=drivers,
        caveats=(
            _ASSUMED_OF_SERVING if is_serving else _ASSUMED,
            *_may_miss(contenders.names, drawn.meets_targets),
            *([_AMONG_PRICED] if 1 < contenders.priced < len(contenders.names) else []),
            *on_theory_alone(options),
            *draws.rerouted,
        ),
    )


def _may_miss(names: Sequence[str], meets_targets: Sequence[float]) -> Iterator[str]:
    for name, chance in zip(names, meets_targets, strict=True):
        if chance < 1 - NOTABLE_CHANCE:
            yield Note(
                f"{name} misses the latency targets in {in_percent(1 - chance)} of the draws.",
                "may-miss-targets",
                weight=Weight.DECISIVE,
            )


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A comparison with its odds. `target` is the acceleration ratio that a spine must keep."""

    CAUSES: ClassVar = ("Time", *HOURLY_PARTS)

    options: Sequence[Option]
    draws: Draws
    odds: Sensitivity
    target: float | None = None

    @functools.cached_property
    def frame(self) -> "pl.DataFrame":
        """A row for each option."""
        return as_table(self.options)

    @property
    def running(self) -> list[Option]:
        """The options on which the job runs."""
        return [option for option in self.options if option.days is not None]

    @property
    def fastest(self) -> Option:
        """The option that takes least time."""
        return min(self.running, key=lambda option: option.days or 0)

    @functools.cached_property
    def by_cost(self) -> list[Option]:
        """The options that have a cost, the cheapest first."""
        costs = costs_by_name(self.options)
        priced = [option for option in self.options if option.name in costs]
        return sorted(priced, key=lambda option: costs[option.name])

    def extra_costs(self, option: Option) -> dict[str, float]:
        """USD by which the job costs more on a priced option than on the baseline, by cause.

        The time is charged at the option's own rate, and the other causes for the baseline's days.
        """
        base = self.baseline
        hours = (base.days or 0) * DAY / HOUR
        own, usual = option.hourly_parts, base.hourly_parts
        extra_hours = (option.days or 0) * DAY / HOUR - hours
        extra = {"Time": extra_hours * sum(own.values())}
        return extra | {part: (own[part] - usual[part]) * hours for part in own}

    def chance(self, name: str, of_being: str) -> float:
        """An option's chance under a column of the odds, such as "cheapest"."""
        return float(self.odds.chances.filter(name=name)[of_being].item())

    def chance_against(self, option: Option, rival: Option) -> float:
        """An option's chance of costing less than one rival."""
        names = self.draws.contenders.names
        return float(self.draws.chances.beats[names.index(option.name), names.index(rival.name)])

    def least_chance(self, option: Option) -> float:
        """An option's chance of costing less than its strongest rival."""
        rivals = [each for each in self.by_cost if each is not option]
        return min((self.chance_against(option, rival) for rival in rivals), default=1.0)

    @functools.cached_property
    def best_bet(self) -> Option:
        """The priced option with the best chance of costing less than its strongest rival.

        It need not be the cheapest as predicted: a thin spine loses more when things go wrong. Nor
        need it be cheapest in most draws, since similar candidates split those among them.
        """
        return max(self.by_cost, key=self.least_chance)

    @property
    def overrules_prediction(self) -> bool:
        """Whether the best bet differs from the option that is predicted to be cheapest."""
        return bool(self.by_cost) and self.best_bet is not self.by_cost[0]

    @property
    def baseline(self) -> Option:
        """The option that upgrades and premiums are for: the best bet, if any has a cost."""
        return self.best_bet if self.by_cost else self.running[0]

    @functools.cached_property
    def upgrades(self) -> "pl.DataFrame":
        """What each upgrade gains on the baseline. For training, each takes a search."""
        baseline = self.baseline
        assert isinstance(baseline, TrainingOption | MeasuredOption)
        job = baseline.job.measured if isinstance(baseline, MeasuredOption) else baseline.job.space
        return tradeoffs.gains(job, baseline.cluster)


def decide(
    options: Sequence[Option], *, target: float | None = None, ranges: object = None, seed: int = 0
) -> Decision:
    """Weigh the options, with a user's own `ranges` and `seed` as in `sensitivity`."""
    draws = draws_of(options, ranges, seed)
    return Decision(options=options, draws=draws, odds=odds_of(options, draws), target=target)


def on_theory_alone(options: Sequence[Option]) -> Iterator[str]:
    """The differences between the candidates that no measured run of such a job has tested."""
    job = "serving" if isinstance(options[0], ServingOption) else "training"
    networked = [option for option in options if option.cluster.domains > 1]
    clusters = [option.cluster for option in networked]
    settings: dict[str, set[object]] = {
        "routing": {each.uses_ecmp for each in clusters},
        "oversubscription": {each.oversubscription for each in clusters},
        "placement": {each.placement for each in clusters},
    }
    if differing := [name for name, values in settings.items() if len(values) > 1]:
        yield (
            Note(
                f"The candidates differ in {in_a_row(differing)}. What that does to {job} "
                "rests on theory alone, as no fitted run varies it.",
                "theory-alone",
                weight=Weight.DECISIVE,
            )
        )
    runs = tables.read(f"measurements/{job}_runs").select("node", "network", "nodes")
    networks = {
        network or tables.rows("nodes")[node]["network"]
        for node, network, nodes in runs.iter_rows()
        if nodes > 1
    }
    measured = {transport_of(link(each)).name for each in networks if each}
    used = [each.link for each in clusters]
    if unmeasured := sorted({transport_of(each).name for each in used if each} - measured):
        yield Note(
            f"No fitted {job} run used {in_a_row(unmeasured, 'or')}: that is theory alone.",
            "theory-alone",
        )


def with_adaptive_routing(options: Sequence[Option]) -> Iterator[str]:
    """A sentence if a candidate on ECMP would win by balancing its load, as many switches can."""
    predicted = costs_by_name(options)
    least = min(predicted.values(), default=0.0)
    rerouted = {
        option.name: _cost_without_ecmp(option)
        for option in options
        if isinstance(option, TrainingOption) and predicted.get(option.name, least) > least
    }
    winner = min(rerouted, key=rerouted.__getitem__, default=None)
    if winner is not None and rerouted[winner] < least:
        yield (
            Note(
                f"As predicted, {winner} is cheapest if its switches route adaptively in place of "
                "ECMP. Ask the vendor whether they can.",
                "wins-with-adaptive-routing",
                "routing",
                weight=Weight.DECISIVE,
            )
        )


def _cost_without_ecmp(option: TrainingOption) -> float:
    """USD for the run with adaptive routing, which needs RDMA, and a plan to suit it."""
    cluster = option.cluster
    step = option.step
    cost = option.run_cost or 0.0
    could_change = cluster.uses_ecmp and cluster.link and transport_of(cluster.link).rdma
    if not (could_change and step):
        return cost
    adaptive = step.cluster.replace(routing="adaptive")
    space = option.job.space
    time_now = step.time * space.base.global_batch / step.plan.global_batch
    return cost * best_time(space, adaptive) / time_now
