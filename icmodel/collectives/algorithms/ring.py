"""A ring through every rank, which crosses the network once from each domain to the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from icmodel import formulas
from icmodel.collectives.rates import PROTOCOLS, Protocol, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.core.types import Values
from icmodel.formulas.collectives import AlphaBeta
from icmodel.formulas.trace import select
from icmodel.network import patterns


class _Shape(NamedTuple):
    formula: AlphaBeta
    laps: int
    copies_own_part: bool


_GATHER = _Shape(formulas.ring_all_gather, laps=1, copies_own_part=True)
_CHAIN = _Shape(formulas.chain_broadcast, laps=1, copies_own_part=False)
_SHAPES = {
    "all_reduce": _Shape(formulas.ring_all_reduce, laps=2, copies_own_part=True),
    "all_gather": _GATHER,
    "reduce_scatter": _GATHER,
    "broadcast": _CHAIN,
    "reduce": _CHAIN,
}


def _inside_step(rates: Rates, protocol: Protocol) -> Values:
    """The seconds of a ring's step inside a domain.

    Across domains, some channel crosses the network at every step, and a host must post it. All
    ranks wait for the slowest host, whose delay grows with the logarithm of their number. LL's
    short messages show no such growth.
    """
    step = rates.inside_step(protocol)
    post = rates.post_time()
    if not protocol.is_fastest:
        growth = rates.fitted("k_post", "its growth as the domains double", "post_growth")
        doublings = np.log2(np.maximum(rates.domains, 2) / 2)
        post = rates.post_time(protocol.name) * (1 + growth * doublings)
    return select(rates.spans_domains, np.maximum(step, post), step)


def _inside_bandwidth(rates: Rates) -> Values:
    """A ring's bytes/s inside a domain, higher where each rank sends some channels to its NIC."""
    local = rates.local
    on_the_links = np.maximum(rates.local_ranks - 1, 1) / rates.local_ranks
    is_relieved = rates.spans_domains & ~local.on_pcie
    return select(is_relieved, local.bandwidth / on_the_links, local.bandwidth)


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    formula, laps, copies_own_part = _SHAPES[collective]
    ranks = rates.ranks
    inside = _inside_bandwidth(rates)
    if copies_own_part:
        inside = rates.with_own_copy(inside, parts_sent=laps * (ranks - 1))
    network = rates.network(patterns.ring)
    flows = rates.channels()
    if flows is not None:
        flows = flows * rates.trace.factor(rates.cluster.flows_per_connection, "queue pairs", "Q")
    between = rates.within_channels(network.bandwidth, flows, "channel_GBps")
    for protocol in PROTOCOLS:
        yield Schedule(
            protocol=protocol,
            inside=Stage(
                formula=formula,
                ranks=ranks,
                bandwidth=rates.inside_rate(protocol, inside),
                latency=_inside_step(rates, protocol),
                steps=laps * (ranks - rates.domains),
            ),
            between=Stage(
                formula=formula,
                ranks=ranks,
                bandwidth=rates.network_rate(protocol, between),
                latency=rates.network_step(protocol, network),
                steps=laps * (rates.domains - 1),
            ),
            sharpness=rates.overlap,
            fill=rates.fill("ring"),
            network=network,
            streams_over_delays=formula is not _CHAIN.formula,
            filled_share=rates.filled_share(between, network.bandwidth),
            nccl_names={"Ring": True},
        )


ALGORITHM = Algorithm(name="ring", collectives=tuple(_SHAPES), schedules=_schedules)
