"""Collective algorithms. `size` is the whole buffer, as in nccl-tests."""

from icmodel.core.types import Values
from icmodel.formulas.closed_form import ceil, floor, formula, log2, minimum, norm, sqrt


@formula("T", "time")
def ring_all_gather(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """All-gather or reduce-scatter round a ring: each rank passes on every other rank's part.

    References
    ----------
    Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in MPICH"
    (2005).

    Examples
    --------
    >>> ring_all_gather("8 GB", 8, "1 GB/s", 0)
    7.0
    """
    return (ranks - 1) * (latency + size / (ranks * bandwidth))


@formula("T", "time")
def ring_all_reduce(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """All-reduce round a ring: a reduce-scatter, then an all-gather.

    References
    ----------
    Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in MPICH"
    (2005).

    Examples
    --------
    >>> ring_all_reduce("8 GB", 8, "1 GB/s", "0.5 s")
    21.0
    """
    return ring_all_gather.unchecked(size, ranks, bandwidth, latency) * 2


@formula("T", "time")
def chain_broadcast(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """Broadcast or reduce, pipelined along a chain.

    References
    ----------
    NCCL, ``src/graph/tuning.cc``.

    Examples
    --------
    >>> chain_broadcast("8 GB", 4, "1 GB/s", "1 s")
    11.0
    """
    return (ranks - 1) * latency + minimum(ranks - 1, 1) * size / bandwidth


@formula("T", "time")
def chain_all_reduce(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """All-reduce up a chain and back down: the part of NCCL's tree that lies inside a node.

    References
    ----------
    NCCL, ``src/graph/tuning.cc``.

    Examples
    --------
    >>> chain_all_reduce("8 GB", 4, "1 GB/s", "1 s")
    22.0
    """
    return 2 * chain_broadcast.unchecked(size, ranks, bandwidth, latency)


@formula("T", "time")
def tree_all_reduce(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """All-reduce on a double binary tree. Two ranks send the buffer once; more send it twice.

    References
    ----------
    NCCL, ``src/graph/tuning.cc``.

    Examples
    --------
    >>> tree_all_reduce("8 GB", 8, "1 GB/s", "1 s"), tree_all_reduce("8 GB", 2, "1 GB/s", "1 s")
    (22.0, 10.0)
    """
    return 2 * ceil(log2(ranks)) * latency + minimum(ranks - 1, 2) * size / bandwidth


@formula("T", "time")
def doubling_all_gather(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """All-gather or reduce-scatter in logarithmically many steps, as Bruck's and NCCL's PAT do.

    References
    ----------
    Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in MPICH"
    (2005).

    Examples
    --------
    >>> doubling_all_gather("8 GB", 8, "1 GB/s", "1 s")
    10.0
    """
    return ceil(log2(ranks)) * latency + (ranks - 1) * size / (ranks * bandwidth)


@formula("T", "time")
def halving_doubling_all_reduce(
    size: Values, ranks: Values, bandwidth: Values, latency: Values
) -> Values:
    """Rabenseifner's all-reduce. Ranks beyond a power of two hand over their whole buffer first.

    References
    ----------
    Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in MPICH"
    (2005).

    Examples
    --------
    >>> halving_doubling_all_reduce("8 GB", 8, "1 GB/s", "1 s")
    20.0
    """
    rounds = floor(log2(ranks))
    leftover = (ceil(log2(ranks)) - rounds) * (latency + size / bandwidth)
    return 2 * (rounds * latency + (1 - 1 / 2**rounds) * size / bandwidth + leftover)


@formula("T", "time")
def nvls_all_reduce(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """All-reduce in the NVSwitch: a GPU sends its buffer once, then its own part of the sum.

    References
    ----------
    NCCL, ``src/graph/tuning.cc``.

    Examples
    --------
    >>> nvls_all_reduce("8 GB", 8, "1 GB/s", "1 s")
    11.0
    """
    return minimum(ranks - 1, 1) * (2 * latency + (size + size / ranks) / bandwidth)


@formula("T", "time")
def sharp_all_reduce(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """All-reduce in InfiniBand switches: the buffer goes up once while the sum comes down.

    Examples
    --------
    >>> sharp_all_reduce("8 GB", 1024, "1 GB/s", "1 s")
    10.0
    """
    return minimum(ranks - 1, 1) * (2 * latency + size / bandwidth)


@formula("T", "time")
def direct_all_to_all(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
    """All-to-all with every part sent at once: all but a rank's own part leaves it.

    Examples
    --------
    >>> direct_all_to_all("8 GB", 8, "1 GB/s", "1 s")
    8.0
    """
    return minimum(ranks - 1, 1) * latency + (ranks - 1) * size / (ranks * bandwidth)


@formula("W", "time")
def overlapped_stages(local_time: Values, network_time: Values, sharpness: Values) -> Values:
    """Two pipelined stages take about as long as the slower; evenly matched, they stall each other.

    Examples
    --------
    >>> overlapped_stages(3, 4, 1), overlapped_stages(3, 4, 2)
    (7.0, 5.0)
    """
    return norm(local_time, network_time, sharpness)


@formula("T", "time")
def collective_time(
    launch_time: Values, step_latency: Values, wire_time: Values, fill: Values
) -> Values:
    """Launch, latency and bytes, plus filling a pipeline whose chunk size is chosen to suit.

    A fill of 2 is the textbook optimum for store-and-forward chunks; 0 is perfect streaming.

    Examples
    --------
    >>> collective_time(1, 4, 9, 2)
    26.0
    """
    return launch_time + step_latency + wire_time + fill * sqrt(step_latency * wire_time)
