"""How sure a comparison is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from icmodel.core import units
from icmodel.core.results import Result
from icmodel.hardware.cluster import Cluster
from icmodel.models.transformer import Transformer
from icmodel.studies.buying.comparison import assess_all
from icmodel.studies.buying.draws import Draws, draws_of
from icmodel.studies.buying.option import Option
from icmodel.studies.buying.serving_option import ServingOption
from icmodel.studies.buying.untested import on_theory_alone

if TYPE_CHECKING:
    import polars as pl

NOTABLE_CHANCE = 0.01

MOST_FLIPS_SHOWN = 3
_AMONG_PRICED = "The chances of being cheapest are among the candidates whose cost is known."
_ASSUMED = "The odds rest on estimated ranges, and keep each candidate's plan as it is."
_ASSUMED_OF_SERVING = (
    "The odds rest on estimated ranges. In each draw a candidate is tuned to the targets again, "
    "but one that misses them as predicted is given no chance."
)


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Result):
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
    model: Transformer | str,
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
    model : Transformer or str
        The model, or anything that `transformer` reads.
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
    return odds_of(options, draws_of(options, ranges, seed))


def odds_of(options: Sequence[Option], draws: Draws) -> Sensitivity:
    """The odds of candidates that have been assessed and drawn."""
    from icmodel.studies.frames import frame_of

    is_serving = isinstance(options[0], ServingOption)
    field = draws.field
    drawn = draws.chances
    rows = []
    for option in options:
        row: dict[str, Any] = {"name": option.name}
        if option.days is not None:
            position = field.names.index(option.name)
            row["fastest"] = drawn.fastest[position]
            row["meets_targets"] = drawn.meets_targets[position]
            if option.run_cost is not None and drawn.cheapest is not None:
                row["cheapest"] = drawn.cheapest[position]
        rows.append(row)
    of_serving = {"meets_targets": float} if is_serving else {}
    drivers = frame_of(
        [driver._asdict() for driver in field.drivers(draws.inputs)],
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
            *_may_miss(field.names, drawn.meets_targets),
            *([_AMONG_PRICED] if 1 < field.priced < len(field.names) else []),
            *on_theory_alone(options),
            *draws.rerouted,
        ),
    )


def _may_miss(names: Sequence[str], meets_targets: Sequence[float]) -> Iterator[str]:
    for name, chance in zip(names, meets_targets, strict=True):
        if chance < 1 - NOTABLE_CHANCE:
            yield f"{name} misses the latency targets in {in_percent(1 - chance)} of the draws."
