"""Collective algorithms. `size` is the whole buffer, as in nccl-tests."""

from collections.abc import Callable
from typing import NamedTuple

from icmodel.core.types import Values
from icmodel.formulas.closed_form import Formula, ceil, floor, formula, log2, minimum, norm, sqrt


class Cost(NamedTuple):
    """What an algorithm asks of each rank."""

    steps: Values  # each of which takes one latency
    volume: Values  # the bytes that it sends for each byte of the buffer


class AlphaBeta(Formula[...]):
    """An algorithm's time in the latency-bandwidth model, from its `cost` for so many ranks."""

    def __init__(self, cost: Callable[[Values], Cost]) -> None:
        def time(size: Values, ranks: Values, bandwidth: Values, latency: Values) -> Values:
            steps, volume = cost(ranks)
            return steps * latency + volume * size / bandwidth

        time.__name__ = time.__qualname__ = cost.__name__
        time.__doc__ = cost.__doc__
        super().__init__(time, "T", "time")
        self.cost = cost


@AlphaBeta
def ring_all_gather(ranks: Values) -> Cost:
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
    return Cost(steps=ranks - 1, volume=(ranks - 1) / ranks)


@AlphaBeta
def ring_all_reduce(ranks: Values) -> Cost:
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
    return Cost(steps=2 * (ranks - 1), volume=2 * (ranks - 1) / ranks)


@AlphaBeta
def chain_broadcast(ranks: Values) -> Cost:
    """Broadcast or reduce, pipelined along a chain.

    References
    ----------
    NCCL, ``src/graph/tuning.cc``.

    Examples
    --------
    >>> chain_broadcast("8 GB", 4, "1 GB/s", "1 s")
    11.0
    """
    return Cost(steps=ranks - 1, volume=minimum(ranks - 1, 1))


@AlphaBeta
def chain_all_reduce(ranks: Values) -> Cost:
    """All-reduce up a chain and back down: the part of NCCL's tree that lies inside a node.

    References
    ----------
    NCCL, ``src/graph/tuning.cc``.

    Examples
    --------
    >>> chain_all_reduce("8 GB", 4, "1 GB/s", "1 s")
    22.0
    """
    return Cost(steps=2 * (ranks - 1), volume=2 * minimum(ranks - 1, 1))


@AlphaBeta
def tree_all_reduce(ranks: Values) -> Cost:
    """All-reduce on a double binary tree. Two ranks send the buffer once; more send it twice.

    References
    ----------
    NCCL, ``src/graph/tuning.cc``.

    Examples
    --------
    >>> tree_all_reduce("8 GB", 8, "1 GB/s", "1 s"), tree_all_reduce("8 GB", 2, "1 GB/s", "1 s")
    (22.0, 10.0)
    """
    return Cost(steps=2 * ceil(log2(ranks)), volume=minimum(ranks - 1, 2))


@AlphaBeta
def doubling_all_gather(ranks: Values) -> Cost:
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
    return Cost(steps=ceil(log2(ranks)), volume=(ranks - 1) / ranks)


@AlphaBeta
def halving_doubling_all_reduce(ranks: Values) -> Cost:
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
    handover = ceil(log2(ranks)) - rounds
    return Cost(steps=2 * (rounds + handover), volume=2 * (1 - 1 / 2**rounds + handover))


@AlphaBeta
def nvls_all_reduce(ranks: Values) -> Cost:
    """All-reduce in the NVSwitch: a GPU sends its buffer once, then its own part of the sum.

    References
    ----------
    NCCL, ``src/graph/tuning.cc``.

    Examples
    --------
    >>> nvls_all_reduce("8 GB", 8, "1 GB/s", "1 s")
    11.0
    """
    sends = minimum(ranks - 1, 1)
    return Cost(steps=2 * sends, volume=sends * (1 + 1 / ranks))


@AlphaBeta
def sharp_all_reduce(ranks: Values) -> Cost:
    """All-reduce in InfiniBand switches: the buffer goes up once while the sum comes down.

    Examples
    --------
    >>> sharp_all_reduce("8 GB", 1024, "1 GB/s", "1 s")
    10.0
    """
    sends = minimum(ranks - 1, 1)
    return Cost(steps=2 * sends, volume=sends)


@AlphaBeta
def direct_all_to_all(ranks: Values) -> Cost:
    """All-to-all with every part sent at once: all but a rank's own part leaves it.

    Examples
    --------
    >>> direct_all_to_all("8 GB", 8, "1 GB/s", "1 s")
    8.0
    """
    return Cost(steps=minimum(ranks - 1, 1), volume=(ranks - 1) / ranks)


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
