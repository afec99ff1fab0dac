"""Each rank sends to the next. The one at a domain's edge has only its own share of the NICs."""

from collections.abc import Iterator

import numpy as np

from icmodel import formulas
from icmodel.collectives import channels
from icmodel.collectives.rates import SIMPLE, Network, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.core.types import Values
from icmodel.formulas.trace import select
from icmodel.network import patterns


def rate_per_sender(rates: Rates, network: Network, senders: Values) -> Values:
    """What one rank's point-to-point traffic gets of its domain's network bandwidth."""
    efficiency = rates.fitted("eta_send", "a send's share of a ring's rate", "direct_efficiency")
    return network.bandwidth / senders * efficiency


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    cluster = rates.cluster
    local_ranks = rates.group.local_ranks
    network = rates.network(patterns.ring_of_ranks(local_ranks))
    ports = local_ranks * cluster.ports_in_use / cluster.ranks_per_node
    sharing = np.maximum(np.minimum(local_ranks, ports), 1)
    senders = rates.trace.given(sharing, "ranks that share the ports", "N_senders")
    offered = rate_per_sender(rates, network, senders)
    to_peer = rates.channels()
    if to_peer is not None:
        to_peer = channels.to_one_peer(to_peer, rates.ranks, rates.tuning)
        to_peer = rates.trace.step("Channels to one peer", "N_peer", "count", to_peer)
    rate = rates.within_channels(offered, to_peer, "send_channel_GBps")
    yield Schedule(
        inside=Stage(
            formula=formulas.chain_broadcast,
            ranks=2,
            bandwidth=rates.local.pair_bandwidth,
            latency=rates.inside_step(SIMPLE),
        ),
        between=Stage(
            formula=formulas.chain_broadcast,
            ranks=2,
            bandwidth=rate,
            latency=rates.network_step(SIMPLE, network),
        ),
        sharpness=select(rates.forwards_between_rails, 1.0, rates.overlap),
        fill=0.0,
        network=network,
        filled_share=rates.filled_share(rate, offered),
    )


ALGORITHM = Algorithm(name="direct", collectives=("send_recv",), schedules=_schedules)
