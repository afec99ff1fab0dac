"""The deployments and batches that a search tries, as arrays.

The axes are the decoding replica's shape, the prefill pool's shape and the batch. The decoders
leave enough GPUs for a prefill pool to keep up with them, and that pool takes them all.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.core.types import Values
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import tensor_ranks
from icmodel.serving.engine import Engine
from icmodel.serving.loop import Pools
from icmodel.serving.packing import most_replicas, room_beside
from icmodel.serving.replica import SHAPE
from icmodel.training.validity import divisors

_MOST_STAGES = 16
_MOST_TP_BESIDE_DP = 8
_MOST_PER_RANK = 1024  # requests that an engine decodes on one attention rank
# The smallest prefill shapes that do at least these shares of the most prompts per GPU are tried.
_PREFILL_SHARES = (0.99, 0.93, 0.6)
_LEAST_QUICK_SHARE = 0.3  # the shape with the quickest prompt is tried if it does this share
_EQUAL = 1e-5  # relative; well above the error with which a load's steady state is solved


@dataclass(frozen=True, kw_only=True)
class Tried:
    """Deployments and their batches. A batch of zero means that there is no room."""

    pools: Pools
    batch: Values


def shapes(model: Transformer, cluster: Cluster, gpus: int) -> dict[str, Values]:
    """Each way to split a replica that tiles the domains or, for experts, takes whole nodes."""
    sizes = {*divisors(cluster.ranks_per_domain), *divisors(gpus)}
    sizes |= {2**power for power in range(gpus.bit_length())}
    whole_nodes = range(
        cluster.ranks_per_node, min(gpus, model.experts) + 1, cluster.ranks_per_node
    )
    pairs = {*itertools.combinations_with_replacement(sorted(sizes), 2)}
    pairs |= {(size, size) for size in whole_nodes}
    found = []
    for stage_gpus, replica_gpus in sorted(pairs):
        if any(
            size > cluster.ranks_per_domain and size % cluster.ranks_per_domain
            for size in (stage_gpus, replica_gpus)
        ):
            continue
        pp, left_over = divmod(replica_gpus, stage_gpus)
        if left_over or replica_gpus > gpus or pp > min(_MOST_STAGES, model.layers):
            continue
        deals_experts = 1 < stage_gpus <= model.experts
        for tp in tensor_ranks(model):
            if stage_gpus % tp:
                continue
            if tp == stage_gpus:
                found.append((tp, pp, 1, 1))
            if deals_experts and (tp == stage_gpus or tp <= _MOST_TP_BESIDE_DP):
                found.append((tp, pp, stage_gpus // tp, stage_gpus))
    return dict(zip(SHAPE, np.array(found, dtype=np.float64).T, strict=True))


def taken(engine: Engine, positions: Values, axis: int) -> Engine:
    """Some of an engine's shapes, along one of the three axes."""
    layout = [-1 if other == axis else 1 for other in range(3)]
    return engine.with_splits(
        {name: getattr(engine.replica, name).ravel()[positions].reshape(layout) for name in SHAPE}
    )


def prefill_shapes(engine: Engine, most_gpus: float) -> Values:
    """The positions of a few shapes that prefill well, and leave the decoders most room."""
    gpus = engine.replica.gpus
    is_possible = engine.holds(engine.requests.input_len) & (gpus <= most_gpus)
    if not is_possible.any():
        return np.flatnonzero(is_possible)
    per_gpu = np.where(is_possible, engine.prompt_rate / gpus, 0)
    share = per_gpu / per_gpu.max()
    # Of two shapes of one size, the one that prefills more wins.
    smallest = [
        np.argmin(np.where(share >= least, gpus - share / 2, np.inf)) for least in _PREFILL_SHARES
    ]
    leaves_half = gpus <= max(most_gpus / 2, gpus[smallest].min())
    is_fair = leaves_half & (share >= _LEAST_QUICK_SHARE)
    quickest = np.argmin(np.where(is_fair, engine.one_prompt, np.inf))
    return np.unique([*smallest, quickest])


def frontier(seconds: Values, gain: Values) -> Values:
    """The indices of the Pareto frontier of low `seconds` and high `gain`, highest gain first."""
    order = np.lexsort((-gain, seconds))
    best_before = np.maximum.accumulate(np.concatenate([[-np.inf], gain[order]]))[:-1]
    return order[gain[order] > best_before][::-1]


def least_queued(positions: Values, seconds: Values, gain: Values, first_token: Values) -> Values:
    """For each index, the point with the soonest first token among those that tie with it.

    Points tie in `seconds` and `gain` once a pool is full, since further users only queue.
    """
    order = np.argsort(seconds)
    starts = np.searchsorted(seconds[order], seconds[positions] * (1 - _EQUAL))
    ends = np.searchsorted(seconds[order], seconds[positions] * (1 + _EQUAL))
    chosen = []
    for position, start, end in zip(positions, starts, ends, strict=True):
        as_fast = order[start:end]
        equals = as_fast[gain[as_fast] >= gain[position] * (1 - _EQUAL)]
        soonest = equals[np.argmin(first_token[equals])]
        is_sooner = first_token[soonest] < first_token[position] * (1 - _EQUAL)
        chosen.append(soonest if is_sooner else position)
    return np.array(chosen)


def _running_at(decode: Engine, fill: Values) -> Values:
    """Requests that decode in a replica: one at a `fill` of 0, and all that it can take at 1."""
    replica = decode.replica
    return np.minimum(decode.most_requests, _MOST_PER_RANK * replica.attention_dp) ** fill


def colocated(decode: Engine, fill: Values) -> Tried:
    """As many replicas as fit, each of which prefills its own prompts."""
    replicas = most_replicas(decode.rates.cluster, decode.replica.gpus)
    batch = replicas * np.floor(_running_at(decode, fill))
    return Tried(pools=Pools(decode=decode, replicas=replicas), batch=batch)


def disaggregated(decode: Engine, prefill: Engine, fill: Values) -> Tried:
    """As many decoding replicas as the rest of the cluster can prefill for, and at least one."""
    cluster = decode.rates.cluster
    size = decode.replica.gpus
    running = np.floor(_running_at(decode, fill))
    token_time = decode.token_time(running).total
    rate = running / (decode.requests.output_len * token_time)  # of requests, in each replica

    def prefill_beside(replicas: Values) -> Values:
        return room_beside(cluster, prefill.replica.gpus, other_size=size, others=replicas)

    def served(replicas: Values) -> Values:
        return np.minimum(replicas * rate, prefill_beside(replicas) * prefill.prompt_rate)

    # The balance lies between two counts, or lower where the pools pack badly.
    with_its_share = size + rate / prefill.prompt_rate * prefill.replica.gpus
    balanced = np.floor(cluster.gpus / with_its_share)
    most = most_replicas(cluster, size)
    replicas = np.clip(balanced + 1, 1, most)
    for fewer in (balanced, balanced - 1, balanced - np.ceil(prefill.replica.gpus / size)):
        count = np.clip(fewer, 1, most)
        replicas = np.where(served(count) >= served(replicas), count, replicas)

    prefill_replicas = prefill_beside(replicas)
    has_room = prefill_replicas > 0
    pools = Pools(
        decode=decode,
        replicas=replicas,
        prefill=prefill,
        prefill_replicas=np.where(has_room, prefill_replicas, 1),
    )
    # Users come only as fast as the slower pool takes them.
    request_time = (
        pools.first_token(replicas * running, token_time)
        + (decode.requests.output_len - 1) * token_time
    )
    batch = np.maximum(np.floor(served(replicas) * request_time), 1)
    return Tried(pools=pools, batch=np.where(has_room, batch, 0))


Builder = Callable[[Values], Tried]
