"""The deployments that serve a model most cheaply at each speed per user."""

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.clusters.purchase import Candidate, Purchase
from icmodel.collectives.rates import Rates
from icmodel.core.constants import fitted
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, flag
from icmodel.core.types import Values
from icmodel.core.units import HOUR
from icmodel.costs.ownership import Terms
from icmodel.hardware.parts import usable_memory
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.serving import candidates
from icmodel.serving.candidates import Builder, Tried
from icmodel.serving.deployment import SPLITS, Deployment, describe_deployment
from icmodel.serving.engine import Engine
from icmodel.serving.load import Requests, Targets
from icmodel.serving.loop import BOTTLENECKS, Pools
from icmodel.serving.replica import SHAPE, WORKSPACE
from icmodel.serving.traffic import with_full_racks

if TYPE_CHECKING:
    import polars as pl

Columns: TypeAlias = dict[str, Values]

_FILLS = np.linspace(0, 1, 56)  # of a replica's largest batch, on a logarithmic scale
_FINER = np.linspace(0, 1, 10)[1:-1]  # between the last fill that meets a target and the next
_MOST_GPUS = 2**20


class NoDeployment(InputError):
    """No deployment fits in the cluster's memory, or none meets the targets."""


def search_deployments(
    model: Transformer | str,
    cluster: Cluster,
    *,
    input_len: int,
    output_len: int,
    precision: str | None = None,
    max_time_per_token: float | str | None = None,
    max_time_to_first_token: float | str | None = None,
    kv_precision: str | None = None,
    cached_prefix: float = 0.0,
    draft_tokens: int = 0,
    acceptance: float | None = None,
    disaggregated: bool | None = None,
    gpu_hour_price: float | None = None,
) -> "pl.DataFrame":
    """The frontier of tokens per second per GPU against tokens per second per user, cheapest first.

    It varies the parallelism, the batch and the split between prefill and decode. If nothing fits
    or meets the targets, the `InputError` says what is nearest.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    cluster : Cluster
        The GPUs. A deployment takes as many as it can use, and all are paid for.
    input_len, output_len : int
        Tokens of the mean prompt, and of the mean answer.
    precision : {"bf16", "fp16", "fp8", "fp4", "int4"}, optional
        That of the weights, as in `Deployment`.
    max_time_per_token, max_time_to_first_token : float or str, optional
        Seconds that a deployment may not exceed.
    kv_precision : {"bf16", "fp16", "fp8", "fp4"}, optional
        That of the KV cache, as in `Deployment`.
    cached_prefix : float, default 0
        The share of each prompt that needs no prefill.
    draft_tokens : int, default 0
        Tokens that speculative decoding drafts in each step.
    acceptance : float, optional
        The chance that one of them is kept.
    disaggregated : bool, optional
        Whether prompts have a pool of their own. By default both are tried.
    gpu_hour_price : float, optional
        USD per GPU and hour. By default a cloud instance's rent, or else the purchase and
        electricity of the nodes and their network over five years.

    Returns
    -------
    polars.DataFrame
        A row per deployment, which `Deployment.from_row` reads: its fields, those of any prefill
        pool as `prefill_tp` and so on, `batch` and `gpus`; `time_per_token` and
        `time_to_first_token` in seconds; output `tokens_per_second`, also `_per_gpu` of the cluster
        and `_per_user`; `cost_per_million_tokens` of output in USD, null if a price is unknown;
        and the `bottleneck`.

    Examples
    --------
    >>> node = ic.Cluster("dgx-h100")
    >>> load = {"input_len": 2048, "output_len": 512}
    >>> found = ic.search_deployments("llama3-70b", node, max_time_per_token="25 ms", **load)
    >>> cheapest = ic.Deployment.from_row(found[0])
    >>> served = ic.inference("llama3-70b", node, cheapest, batch=found["batch"][0], **load)
    >>> 0.02 < served.time_per_token <= 0.025
    True
    """
    import polars as pl

    cluster = as_cluster(cluster)
    if cluster.gpus > _MOST_GPUS:
        raise InputError(f"cluster: a search takes at most {_MOST_GPUS:,} GPUs. Give it fewer.")
    base = Deployment(
        precision=precision,
        kv_precision=kv_precision,
        draft_tokens=draft_tokens,
        acceptance=acceptance,
    )
    targets = Targets.checked(max_time_per_token, max_time_to_first_token)
    if disaggregated is not None:
        disaggregated = flag(disaggregated, "disaggregated")
    candidate = Candidate(cluster, gpu_hour_price=gpu_hour_price)
    price = Purchase(candidate=candidate, terms=Terms(), is_part_of_fleet=True).gpu_hour_cost
    requests = Requests.checked(input_len, output_len, cached_prefix)
    every = _every_shape(transformer(model), cluster, base, requests)

    pieces = [
        piece for build in _builders(every, disaggregated) for piece in _evaluated(build, targets)
    ]
    found = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    if not len(found["batch"]):
        raise _no_room_for_two_pools(every)
    meeting = np.flatnonzero(_excess(found, targets) <= 1)
    if not len(meeting):
        raise _nearest(found, targets, base)
    per_gpu = pl.col("tokens_per_second") / cluster.gpus
    rows = _frame(found, _frontier(found, meeting), base).with_columns(
        tokens_per_second_per_gpu=per_gpu, tokens_per_second_per_user=1 / pl.col("time_per_token")
    )
    return with_costs(rows, price)


def with_costs(rows: "pl.DataFrame", gpu_hour_cost: float | None) -> "pl.DataFrame":
    """Rows of `search_deployments` at so many USD per GPU and hour."""
    import polars as pl

    millions_per_hour = pl.col("tokens_per_second_per_gpu") * HOUR / 1e6
    cost = pl.lit(gpu_hour_cost, pl.Float64) / millions_per_hour
    return rows.with_columns(cost_per_million_tokens=cost)


def _excess(found: Columns, targets: Targets) -> Values:
    return targets.excess(found["time_per_token"], found["time_to_first_token"])


def _frontier(found: Columns, among: Values) -> Values:
    """The rows on the Pareto frontier, each with no more users than its throughput needs."""
    seconds = found["time_per_token"][among]
    throughput = found["tokens_per_second"][among]
    front = candidates.frontier(seconds, _rounded(throughput))
    unqueued = candidates.least_queued(
        front, seconds, throughput, found["time_to_first_token"][among]
    )
    return among[unqueued[candidates.frontier(seconds[unqueued], _rounded(throughput[unqueued]))]]


def _rounded(values: Values) -> Values:
    """Logarithms, rounded so that float noise puts nothing on the frontier."""
    return np.round(np.log(values), 9)


def _every_shape(
    model: Transformer, cluster: Cluster, base: Deployment, requests: Requests
) -> Engine:
    rates = Rates(with_full_racks(cluster))
    engine = Pools.of(rates, model, base, requests, fitted("inference")).decode
    return engine.with_splits(candidates.shapes(model, rates.cluster, cluster.gpus))


def _builders(every: Engine, disaggregated: bool | None) -> Iterator[Builder]:
    """Functions from fills to deployments: one for colocated ones, one for disaggregated."""
    fitting = np.flatnonzero(every.holds(every.requests.full_len))
    if not len(fitting):
        raise _nothing_fits(every)
    decode = candidates.taken(every, fitting, axis=0)
    if not disaggregated:
        yield functools.partial(candidates.colocated, decode)
    if disaggregated is False:
        return
    left = every.rates.cluster.gpus - decode.replica.gpus.min()
    chosen = candidates.prefill_shapes(every, left)
    if len(chosen):
        yield functools.partial(
            candidates.disaggregated, decode, candidates.taken(every, chosen, axis=1)
        )
    elif disaggregated:
        raise _no_room_for_two_pools(every)


def _evaluated(build: Builder, targets: Targets) -> Iterator[Columns]:
    """The deployments at every fill, and then at finer ones where they meet the targets' edge."""
    coarse = _columns(build(_FILLS))
    yield _flat(coarse)
    if math.isinf(min(targets.per_token, targets.first_token)):
        return
    meets = (_excess(coarse, targets) <= 1) & (coarse["batch"] > 0)
    last = np.where(meets, _FILLS, 0).max(axis=-1, keepdims=True)
    yield _flat(_columns(build(np.minimum(last + _FINER * _FILLS[1], 1))))


def _columns(tried: Tried) -> Columns:
    """The figures of each deployment, in the shape of its three axes."""
    pools = tried.pools
    state = pools.steady(np.maximum(tried.batch, 1))
    columns = {name: getattr(pools.decode.replica, name) for name in SHAPE}
    for name in SHAPE:
        columns[f"prefill_{name}"] = getattr(pools.prefill.replica, name) if pools.prefill else 0
    columns |= {
        "replicas": pools.replicas,
        "prefill_replicas": pools.prefill_replicas,
        "batch": tried.batch,
        "gpus": pools.gpus,
        "time_per_token": state.token.total,
        "time_to_first_token": state.first_token,
        "tokens_per_second": state.tokens_per_second,
        "bottleneck": state.bottleneck,
    }
    return dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))


def _flat(columns: Columns) -> Columns:
    has_room = columns["batch"] > 0
    return {name: values[has_room] for name, values in columns.items()}


def _frame(found: Columns, rows: Values, base: Deployment) -> "pl.DataFrame":
    import polars as pl

    frame = pl.DataFrame({name: values[rows] for name, values in found.items()})
    of_prefill = [pl.col(f"prefill_{name}").cast(int).replace(0, None) for name in SPLITS]
    return frame.select(
        pl.col(SPLITS).cast(int),
        pl.lit(base.precision, pl.String).alias("precision"),
        pl.lit(base.kv_precision, pl.String).alias("kv_precision"),
        pl.lit(base.draft_tokens).alias("draft_tokens"),
        pl.lit(base.acceptance, pl.Float64).alias("acceptance"),
        *of_prefill,
        pl.col("batch", "gpus").cast(int),
        "time_per_token",
        "time_to_first_token",
        "tokens_per_second",
        bottleneck=pl.lit(pl.Series(BOTTLENECKS)).gather(pl.col("bottleneck").cast(int)),
    )


def _nearest(found: Columns, targets: Targets, base: Deployment) -> NoDeployment:
    position = np.argmin(_excess(found, targets), keepdims=True)
    row = _frame(found, position, base).row(0, named=True)
    return NoDeployment(
        "No deployment meets the target. The nearest takes "
        f"{show(row['time_per_token'], 'time')} per token and "
        f"{show(row['time_to_first_token'], 'time')} to the first: "
        f"{describe_deployment(Deployment.from_row(row))}, with "
        f"{counted(row['batch'], 'request')}. Raise max_time_per_token or max_time_to_first_token, "
        "or try a narrower precision.",
        "too-slow",
    )


def _nothing_fits(every: Engine) -> NoDeployment:
    replica = every.replica
    cluster = every.rates.cluster
    needed = replica.weight_size + replica.cache_size(every.requests.full_len) + WORKSPACE
    usable = usable_memory(cluster.gpu)
    return NoDeployment(
        f"No deployment of {replica.model.name} fits on {counted(cluster.gpus, 'GPU')}. The "
        f"nearest needs {show(needed.min(), 'size')} per GPU of a usable {show(usable, 'size')}. "
        "Add nodes, or try a narrower precision or shorter requests.",
        "does-not-fit",
    )


def _no_room_for_two_pools(every: Engine) -> NoDeployment:
    gpus = counted(every.rates.cluster.gpus, "GPU")
    return NoDeployment(
        f"{gpus} cannot hold {every.replica.model.name} in two pools. Add nodes, or leave out "
        "disaggregated.",
        "does-not-fit",
        "disaggregated",
    )
