"""Candidate clusters for one job, side by side."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from icmodel.clusters.cluster import Cluster
from icmodel.clusters.purchase import Purchase, terms_for
from icmodel.core import units
from icmodel.core.constants import model_error
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, about, callback, choice, naming
from icmodel.core.units import DAY, HOUR
from icmodel.costs.ownership import Terms
from icmodel.formats import spreadsheet
from icmodel.jobs.job import Job
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.studies.buying import serving_option
from icmodel.studies.buying.measured_option import MeasuredJob, MeasuredOption
from icmodel.studies.buying.option import Option, costs_by_name, days_by_name, noting_unused_prices
from icmodel.studies.buying.serving_option import Search, ServingJob, ServingOption, searched
from icmodel.studies.buying.training_option import TrainingJob, TrainingOption
from icmodel.studies.candidates import BY_NAME, named_candidates
from icmodel.studies.frames import frame_of
from icmodel.training.plan import Plan
from icmodel.training.space import Space

if TYPE_CHECKING:
    import polars as pl

_OF_TRAINING = ("seq_len", "global_batch", "tokens")
_OF_SERVING = ("input_len", "output_len")


def compare(
    model: Transformer | Job | str,
    clusters: Mapping[str, Cluster],
    *,
    seq_len: int | None = None,
    global_batch: int | None = None,
    tokens: float | None = None,
    steps: float | None = None,
    input_len: int | None = None,
    output_len: int | None = None,
    progress: Callable[[str], object] | None = None,
    **arguments: object,
) -> "pl.DataFrame":
    """Each cluster's best plan or deployment, timed on the very fabric that is sized and priced.

    A training run needs `seq_len`, `global_batch` and `tokens`. Serving needs `input_len` and
    `output_len` instead, and a measured `Job` needs `steps`.

    Parameters
    ----------
    model : Transformer, Job or str
        The model, anything that `transformer` reads, or a measured job.
    clusters : mapping of str to Cluster
        The candidates by name.
    seq_len : int, optional
        Tokens per sequence.
    global_batch : int, optional
        Sequences per optimizer step. It is moved by up to 4% where it does not divide.
    tokens : float, optional
        Tokens to train on.
    steps : float, optional
        Steps of a measured job, at the size that it was measured at.
    input_len, output_len : int, optional
        Tokens of the mean prompt that is served, and of the mean answer.
    progress : callable, optional
        Called with each cluster's name in turn.
    **arguments
        The other parameters below. For training, also fields of `Plan` to set or hold, as in
        `search_plans`. For serving, also other arguments of `search_deployments`, such as
        `max_time_per_token`.

    Returns
    -------
    polars.DataFrame
        A row per cluster. Where the job cannot run, its time and cost are infinite, and what is
        unknown is null. The caveats say why, one to a line. For training:

        - name, plan and caveats;
        - step_time in seconds, and acceleration_ratio;
        - days, with days_low and days_high for the 80% range;
        - lost_hours, to checkpoints and failures; of those network_lost_hours, with its _low and
          _high for the range of the estimates;
        - capital_cost (nodes and network) and network_cost in USD, and power in watts;
        - run_cost: the run's share of purchase, electricity and network staff, in USD;
        - pareto: whether no other cluster beats it on time and cost together;
        - the fields of its best plan, which `Plan.from_row` reads.

        A measured job has its `speedup` in place of a plan, and its days count no interruptions.

        For serving, a row is the cluster's first of `search_deployments`, which
        `Deployment.from_row` reads. It also has the name, the deployment in words, the caveats,
        capital_cost, network_cost, power and pareto. Part of a rack pays its share of the rack.

        A name that a spreadsheet would run as a formula, such as "=A1", gets an apostrophe.

    Other Parameters
    ----------------
    prices : mapping, str or path, optional
        Your own prices in USD by item, or a CSV file of them.
    gpu_hour_prices : mapping of str to float, optional
        USD per GPU and hour, by the name of each cluster that is rented instead of bought. A cloud
        instance is rented without it, at its listed price.
    quotes_include_nics : bool, default False
        Whether your own prices of servers include their network cards, which the network then does
        not pay for again. The listed prices of servers never include them.
    owned : iterable of str, optional
        The clusters whose network is paid for.
    fabrics : mapping of str to Fabric, optional
        Results of `design_fabric`, with their own prices, by the name of the cluster. The other
        clusters get the smallest fabric that their fields describe.
    staff : mapping of str to float, optional
        The engineers who run each named cluster's network. By default its fabric's
        `staff`. Serving counts none.
    precision : str, or mapping of str to str, optional
        For serving, that of the weights: for all clusters, or by name, such as ``{"B200": "fp4"}``.
        By default, and for the clusters left out, the model's own.
    years : float, default 5
        Years of service.
    electricity : float, default 0.10
        USD per kWh.
    pue : float, default 1.3
        The site's power over the equipment's.
    salary : float, default 200,000
        USD per network engineer and year. Serving counts none.
    front_end_per_node : float, default 0
        USD of storage and front-end network for each node that is bought. It adds to the capital.

    Examples
    --------
    >>> ib = ic.Cluster("dgx-h100", nodes=2)
    >>> clusters = {"InfiniBand": ib, "TCP": ib.replace(network="tcp-10")}
    >>> frame = ic.compare("gpt2", clusters, seq_len=1024, global_batch=512, tokens=1e9)
    >>> frame.sort("days")["name"].to_list()
    ['InfiniBand', 'TCP']

    >>> servers = {"NVLink": ic.Cluster("dgx-h100"), "PCIe": ic.Cluster("pcie-l40s")}
    >>> load = {"input_len": 1024, "output_len": 1024, "max_time_per_token": "20 ms"}
    >>> ic.compare("llama3-70b", servers, **load).filter("pareto")["name"].to_list()
    ['NVLink']
    """
    lengths = {
        "seq_len": seq_len,
        "global_batch": global_batch,
        "tokens": tokens,
        "steps": steps,
        "input_len": input_len,
        "output_len": output_len,
    }
    return as_frame(assess_all(model, clusters, progress=progress, **lengths, **arguments))


def assess_all(model: Transformer | Job | str, clusters: object, **arguments: Any) -> list[Option]:
    """The options that `assess` gives, or an error if the job runs on none of them."""
    options = assess(model, clusters, **arguments)
    if all(option.problem for option in options):
        is_serving = isinstance(options[0], ServingOption)
        raise none_runs(options if is_serving else options[:1])  # each has its nearest deployment
    return options


def assess(
    model: Transformer | Job | str,
    clusters: object,
    *,
    progress: object = None,
    search: Search = searched,
    **arguments: Any,
) -> list[Option]:
    """The one place where the keywords of `compare` become candidates, terms and a job."""

    def taken(names: Iterable[str]) -> dict[str, Any]:
        return {name: arguments.pop(name) for name in names if name in arguments}

    of_candidates = ["owned", *BY_NAME]
    if arguments.get("input_len") is None or not isinstance(arguments.get("precision"), Mapping):
        of_candidates.remove("precision")  # one for the whole job
    candidates = named_candidates(clusters, **taken(of_candidates))
    money = taken(Terms.__dataclass_fields__)
    terms = terms_for([each.cluster for each in candidates.values()], **money)
    job = _job(model, arguments, search)
    report = callback(progress, "progress")

    fabrics = []
    for name, candidate in candidates.items():
        with naming(name):
            fabrics.append(Purchase(candidate=candidate, terms=terms).fabric)
            if fabrics[-1] and fabrics[-1].problem:
                raise InputError(fabrics[-1].problem)
    terms = noting_unused_prices(terms, fabrics)
    options: list[Option] = []
    for name, candidate in candidates.items():
        if report:
            report(name)
        with naming(name):
            options.append(job.option(name, candidate, terms))
    return options


def none_runs(options: Sequence[Option]) -> InputError:
    """The refusal of a job that runs on none of these options."""
    reasons = [about(option.name, option.problem) for option in options if option.problem]
    return InputError(" ".join(reasons), reasons[0].code, reasons[0].field)


def _job(
    model: Transformer | Job | str, arguments: Mapping[str, Any], search: Search
) -> TrainingJob | ServingJob | MeasuredJob:
    """The training, serving or measured job that the arguments describe."""
    lengths = (*_OF_TRAINING, *_OF_SERVING, "steps")
    given = {name: arguments[name] for name in lengths if arguments.get(name) is not None}
    options = {name: value for name, value in arguments.items() if name not in lengths}
    if isinstance(model, Job):
        if [*given, *options] != ["steps"]:
            raise InputError(
                "A measured job needs steps, and takes no argument of a model. You gave "
                f"{', '.join([*given, *options]) or 'none'}.",
                field="steps",
            )
        steps = units.scalar(given["steps"], "count", "steps", positive=True)
        return MeasuredJob(measured=model, steps=steps)
    model = transformer(model)
    if tuple(given) == _OF_TRAINING:
        return TrainingJob(
            space=Space(model, given["seq_len"], given["global_batch"], options),
            tokens=units.scalar(given["tokens"], "count", "tokens", positive=True),
        )
    if tuple(given) != _OF_SERVING:
        raise InputError(
            "Give seq_len, global_batch and tokens to compare a training run, or else input_len "
            f"and output_len to compare serving. You gave {', '.join(given) or 'none of them'}.",
            "job-unclear",
        )
    settings = {
        choice(name, serving_option.SETTINGS, "Argument for serving"): value
        for name, value in options.items()
    }
    return ServingJob(model=model, settings=given | settings, search=search)


PLAN_COLUMNS = tuple(Plan.__dataclass_fields__)
_LOST_COLUMNS = ("lost_hours", *(f"network_lost_hours{end}" for end in ("", "_low", "_high")))
_MONEY_COLUMNS: dict[str, Any] = {"capital_cost": float, "network_cost": float, "power": float}
_TRAINING_COLUMNS: dict[str, Any] = {
    "name": str,
    "step_time": float,
    "acceleration_ratio": float,
    "days": float,
    "days_low": float,
    "days_high": float,
    **_MONEY_COLUMNS,
    "run_cost": float,
    "pareto": bool,
    "plan": str,
    **dict.fromkeys(_LOST_COLUMNS, float),
    "caveats": list[str],
    **dict.fromkeys(PLAN_COLUMNS),
}
_MEASURED_COLUMNS: dict[str, Any] = {
    name: kind
    for name, kind in _TRAINING_COLUMNS.items()
    if name not in ("plan", *_LOST_COLUMNS, *PLAN_COLUMNS)
} | {"speedup": float}
_SERVING_COLUMNS: dict[str, Any] = {
    "name": str,
    "tokens_per_second": float,
    "tokens_per_second_per_gpu": float,
    "time_per_token": float,
    "time_to_first_token": float,
    **_MONEY_COLUMNS,
    "cost_per_million_tokens": float,
    "pareto": bool,
    "deployment": str,
    "caveats": list[str],
}


# What a candidate that cannot do the job shows, so that sorting puts it last.
_NEVER = dict.fromkeys(("step_time", "days", "days_low", "days_high", "run_cost"), math.inf)
_NEVER |= dict.fromkeys(("time_per_token", "time_to_first_token"), math.inf)
_NEVER |= {"cost_per_million_tokens": math.inf, "acceleration_ratio": 0.0}
_NEVER |= {"tokens_per_second": 0.0, "tokens_per_second_per_gpu": 0.0}


def as_frame(options: Sequence[Option]) -> "pl.DataFrame":
    """The frame that `compare` returns, which sorts and writes as it is."""
    import polars as pl

    table = as_table(options)
    runs = pl.Series([option.days is not None for option in options])
    return table.with_columns(
        *(
            pl.when(runs).then(pl.col(name)).otherwise(never).alias(name)
            for name, never in _NEVER.items()
            if name in table.columns
        ),
        name=pl.Series([spreadsheet.as_text(option.name) for option in options]),
        caveats=pl.Series([spreadsheet.as_text("\n".join(each)) for each in table["caveats"]]),
    )


def as_table(options: Sequence[Option]) -> "pl.DataFrame":
    """A row for each option, with its name as given, and null where the job cannot run."""
    front = _pareto_front(days_by_name(options), costs_by_name(options))
    rows = [
        {
            "name": option.name,
            "capital_cost": option.capital_cost,
            "network_cost": option.network_cost,
            "power": option.power,
            "pareto": option.name in front,
            "caveats": [*_ties(option, options), *option.caveats],
            **_job_cells(option),
        }
        for option in options
    ]
    columns = _MEASURED_COLUMNS if isinstance(options[0], MeasuredOption) else _TRAINING_COLUMNS
    if isinstance(options[0], ServingOption):
        of_search = {name: None for row in rows for name in row if name not in _SERVING_COLUMNS}
        columns = _SERVING_COLUMNS | of_search
    return frame_of(rows, **columns)


def _job_cells(option: Option) -> dict[str, Any]:
    """The cells that depend on the job; none if it cannot run on the option."""
    if isinstance(option, ServingOption) and option.found is not None:
        return option.found.row(0, named=True) | {"deployment": option.setup}
    if isinstance(option, MeasuredOption) and option.step:
        return {
            "step_time": option.step.time,
            "speedup": option.step.speedup,
            "acceleration_ratio": option.step.acceleration_ratio,
            "days": option.days,
            "days_low": option.days_range[0],
            "days_high": option.days_range[1],
            "run_cost": option.run_cost,
        }
    if isinstance(option, TrainingOption) and option.step and option.run:
        days_low, days_high = option.run.days_range
        return {
            "step_time": option.step.time,
            "acceleration_ratio": option.step.acceleration_ratio,
            "days": option.days,
            "days_low": days_low,
            "days_high": days_high,
            "run_cost": option.run_cost,
            "lost_hours": option.run.days * DAY / HOUR * (1 - option.run.useful_share),
            "network_lost_hours": option.run.network_hours(),
            "network_lost_hours_low": option.run.network_hours("low"),
            "network_lost_hours_high": option.run.network_hours("high"),
            "plan": option.setup,
            **{name: getattr(option.step.plan, name) for name in PLAN_COLUMNS},
        }
    return {}


def _ties(option: Option, options: Sequence[Option]) -> list[str]:
    """A caveat that names the options on other GPUs whose time is within the model's error.

    On the same GPU most of that error is common to both, and cancels.
    """
    if option.days is None:
        return []
    regime = "inference" if isinstance(option, ServingOption) else "training"
    error = model_error(regime)
    gpu = option.cluster.gpu
    tied = [
        other.name
        for other in options
        if other.days is not None
        and other.cluster.gpu != gpu
        and max(other.days, option.days) < min(other.days, option.days) * (1 + error)
    ]
    within = f"Its time is within the model's error ({show(error, 'share')})"
    return [Note(f"{within} of: {', '.join(tied)}.", "tied")] if tied else []


class _Outcome(NamedTuple):
    """The two figures on which options are ranked."""

    days: float
    cost: float

    def beats(self, other: "_Outcome") -> bool:
        return self != other and self.days <= other.days and self.cost <= other.cost


def _pareto_front(days: Mapping[str, float], costs: Mapping[str, float]) -> set[str]:
    """The priced options that no other beats."""
    outcomes = {name: _Outcome(days[name], cost) for name, cost in costs.items()}
    return {
        name
        for name, outcome in outcomes.items()
        if not any(other.beats(outcome) for other in outcomes.values())
    }
