"""Candidate clusters for one job, side by side."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from icmodel.core import units
from icmodel.core.errors import InputError, callback, choice, flag, instance, shown
from icmodel.costs.ownership import ELECTRICITY, PUE, SALARY, YEARS
from icmodel.costs.prices import PriceSource
from icmodel.hardware.cluster import Cluster
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.network.fabric import Fabric
from icmodel.studies.buying import serving_option
from icmodel.studies.buying.option import Option, noting_unused_prices, priced_fabric, terms_for
from icmodel.studies.buying.serving_option import ServingJob
from icmodel.studies.buying.training_option import TrainingJob
from icmodel.studies.candidates import named_clusters, rents_by_name
from icmodel.training.space import Space

if TYPE_CHECKING:
    import polars as pl

_OF_TRAINING = ("seq_len", "global_batch", "tokens")
_OF_SERVING = ("input_len", "output_len")
_NOT_OF_JOB = (
    *("prices", "gpu_hour_prices", "quotes_include_nics", "owned", "fabrics", "progress"),
    *("years", "electricity", "pue", "salary", "front_end_per_node"),
)


def compare(
    model: Transformer | str,
    clusters: Mapping[str, Cluster],
    *,
    seq_len: int | None = None,
    global_batch: int | None = None,
    tokens: float | None = None,
    input_len: int | None = None,
    output_len: int | None = None,
    prices: PriceSource = None,
    gpu_hour_prices: Mapping[str, float] | None = None,
    quotes_include_nics: bool = False,
    owned: Iterable[str] = (),
    fabrics: Mapping[str, Fabric] | None = None,
    years: float = YEARS,
    electricity: float = ELECTRICITY,
    pue: float = PUE,
    salary: float = SALARY,
    front_end_per_node: float = 0,
    progress: Callable[[str], object] | None = None,
    **options: object,
) -> "pl.DataFrame":
    """Each cluster's best plan or deployment, timed on the very fabric that is sized and priced.

    A training run needs `seq_len`, `global_batch` and `tokens`. Serving needs `input_len` and
    `output_len` instead.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    clusters : mapping of str to Cluster
        The candidates by name.
    seq_len : int, optional
        Tokens per sequence.
    global_batch : int, optional
        Sequences per optimizer step. It is moved by up to 4% where it does not divide.
    tokens : float, optional
        Tokens to train on.
    input_len, output_len : int, optional
        Tokens of the mean prompt that is served, and of the mean answer.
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
    progress : callable, optional
        Called with each cluster's name in turn.
    **options
        For training, fields of `Plan` to set or hold, as in `search_plans`. For serving, other
        arguments of `search_deployments`, such as `max_time_per_token` and `precision`.

    Returns
    -------
    polars.DataFrame
        A row per cluster. Where the job cannot run, its time and cost are infinite, and what is
        unknown is null. The caveats say why, one to a line. For training:

        - name, plan and caveats;
        - step_time in seconds, and acceleration_ratio;
        - days, with days_low and days_high for the 80% range;
        - capital_cost (nodes and network) and network_cost in USD, and power in watts;
        - run_cost: the run's share of purchase, electricity and network staff, in USD;
        - pareto: whether no other cluster beats it on time and cost together;
        - the fields of its best plan, which `Plan.from_row` reads.

        For serving, a row is the cluster's first of `search_deployments`, which
        `Deployment.from_row` reads. It also has the name, the deployment in words, the caveats,
        capital_cost, network_cost, power and pareto. Part of a rack pays its share of the rack.

        A name that a spreadsheet would run as a formula, such as "=A1", gets an apostrophe.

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
    from icmodel.studies.buying.comparison_frame import as_frame

    assessed = assess_all(
        model,
        clusters,
        seq_len=seq_len,
        global_batch=global_batch,
        tokens=tokens,
        input_len=input_len,
        output_len=output_len,
        prices=prices,
        gpu_hour_prices=gpu_hour_prices,
        quotes_include_nics=quotes_include_nics,
        owned=owned,
        fabrics=fabrics,
        years=years,
        electricity=electricity,
        pue=pue,
        salary=salary,
        front_end_per_node=front_end_per_node,
        progress=progress,
        **options,
    )
    return as_frame(assessed)


def assess_all(
    model: Transformer | str, clusters: Mapping[str, Cluster], **arguments: Any
) -> list[Option]:
    """An option per cluster, from the arguments of `compare`."""
    not_of_job = {name: arguments.pop(name) for name in _NOT_OF_JOB if name in arguments}
    return assess(_job(transformer(model), arguments), clusters, **not_of_job)


def assess(
    job: TrainingJob | ServingJob,
    clusters: Mapping[str, Cluster],
    *,
    gpu_hour_prices: Mapping[str, float] | None = None,
    quotes_include_nics: bool = False,
    owned: Iterable[str] = (),
    fabrics: Mapping[str, Fabric] | None = None,
    progress: Callable[[str], object] | None = None,
    **money: Any,
) -> list[Option]:
    """An option per cluster, on at least one of which the job runs. `money` is for `terms_for`."""
    clusters = named_clusters(clusters)
    terms = terms_for(clusters.values(), **money)
    if isinstance(job, ServingJob) and terms.salary not in (0, SALARY):
        raise InputError("salary: a comparison for serving counts no staff. Leave it out.")
    progress = callback(progress, "progress")
    owned_names = _owned(owned, clusters)
    rents = rents_by_name(gpu_hour_prices, clusters)
    given_fabrics = {} if fabrics is None else instance(fabrics, dict, "fabrics")
    fabric_by_name = {
        choice(name, clusters, "fabrics"): fabric for name, fabric in given_fabrics.items()
    }
    includes_cards = flag(quotes_include_nics, "quotes_include_nics")
    options: list[Option] = []
    for name, cluster in clusters.items():
        if progress:
            progress(name)
        try:
            fabric = priced_fabric(
                cluster, fabric_by_name.get(name), terms.prices, quotes_include_nics=includes_cards
            )
            untimed = Option(
                name=name,
                given=cluster,
                cluster=_on_its_fabric(cluster, fabric),
                fabric=None if name in rents else fabric,
                owned=name in owned_names,
                gpu_hour_price=rents.get(name),
                terms=terms,
            )
            options.append(job.on(untimed))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if all(option.problem for option in options):
        told = options if isinstance(job, ServingJob) else options[:1]  # each has its own nearest
        raise InputError(" ".join(f"{option.name}: {option.problem}" for option in told))
    terms = noting_unused_prices(terms, [option.fabric for option in options])
    return [replace(option, terms=terms) for option in options]


def _job(model: Transformer, arguments: Mapping[str, Any]) -> TrainingJob | ServingJob:
    """The kind of job follows from the lengths that are given."""
    lengths = (*_OF_TRAINING, *_OF_SERVING)
    given = {name: arguments[name] for name in lengths if arguments.get(name) is not None}
    options = {name: value for name, value in arguments.items() if name not in lengths}
    if tuple(given) == _OF_TRAINING:
        return TrainingJob(
            space=Space(model, given["seq_len"], given["global_batch"], options),
            tokens=units.scalar(given["tokens"], "number", "tokens", positive=True),
        )
    if tuple(given) != _OF_SERVING:
        raise InputError(
            "Give seq_len, global_batch and tokens to compare a training run, or else input_len "
            f"and output_len to compare serving. You gave {', '.join(given) or 'none of them'}."
        )
    settings = {
        choice(name, serving_option.SETTINGS, "Argument for serving"): value
        for name, value in options.items()
    }
    return ServingJob(model=model, settings=given | settings)


def _owned(owned: object, clusters: Mapping[str, Cluster]) -> set[str]:
    if owned is None or isinstance(owned, str):
        owned = [] if owned is None else [owned]
    if isinstance(owned, Mapping):
        owned = [name for name, is_owned in owned.items() if flag(is_owned, f"owned[{name!r}]")]
    if not isinstance(owned, Iterable) or getattr(owned, "ndim", None) == 0:
        raise InputError(f"owned must list names of clusters, not {shown(owned)}.")
    return {choice(name, clusters, "owned") for name in owned}


def _on_its_fabric(cluster: Cluster, fabric: Fabric | None) -> Cluster:
    if fabric is None:
        return cluster
    return fabric.attach(cluster).replace(failed_uplinks=cluster.failed_uplinks)
