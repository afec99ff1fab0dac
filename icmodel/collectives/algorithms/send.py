"""Each rank sends to the next. The one at a domain's edge has only its own share of the NICs."""

from collections.abc import Iterator

import numpy as np

from icmodel import formulas
from icmodel.collectives import channels
from icmodel.collectives.rates import SIMPLE, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.core.types import Values
from icmodel.formulas.trace import select
from icmodel.network import patterns


def within_send_channels(rates: Rates, bandwidth: Values, count: Values | None) -> Values:
    """What so many of a send's channels fill of a network bandwidth."""
    reported = rates.transport and rates.transport.send_channel
    if count is None or not reported:
        return rates.within_channels(bandwidth, count, "send_channel_GBps")
    each = rates.trace.given(reported, "what a channel moves, as reported", "B_ch", "bandwidth")
    return np.minimum(bandwidth, count * each * rates.calibration("network_bandwidth"))


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    cluster = rates.cluster
    local_ranks = rates.group.local_ranks
    network = rates.network(patterns.ring_of_ranks(local_ranks))
    ports = local_ranks * cluster.ports_in_use / cluster.ranks_per_node
    sharing = np.maximum(np.minimum(local_ranks, ports), 1)
    senders = rates.trace.given(sharing, "ranks that share the ports", "N_senders")
    offered = network.bandwidth / senders
    to_peer = rates.channels()
    if to_peer is not None:
        to_peer = channels.to_one_peer(to_peer, rates.ranks, rates.port.data_rate, rates.tuning)
        to_peer = rates.trace.step("Channels to one peer", "N_peer", "count", to_peer)
    rate = within_send_channels(rates, offered, to_peer)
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
