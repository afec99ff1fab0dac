"""An all-to-all in which every rank sends each part straight to its owner."""

from collections.abc import Iterator

import numpy as np

from icmodel import formulas
from icmodel.collectives.algorithms import send
from icmodel.collectives.rates import SIMPLE, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.collectives.tuning import MOST_CHANNELS
from icmodel.formulas.trace import select
from icmodel.network import patterns


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    local_ranks = np.maximum(rates.local_ranks, 1)
    network = rates.network(patterns.everyone)
    forwards = rates.forwards_between_rails

    # A rank keeps 1/domains of its bytes inside its domain. Without a spine between the rails the
    # rest must first hop to the right rail too, and the two stages take turns.
    spread = rates.with_own_copy(rates.local.spread_bandwidth, parts_sent=local_ranks - 1)
    efficiency = rates.fitted("eta_direct", "its share of a ring's rate", "direct_efficiency")
    rate = network.bandwidth / local_ranks * efficiency
    if rates.tuning.most_channels < MOST_CHANNELS:
        allowed = rates.trace.given(rates.tuning.most_channels, "NCCL's channels", "N_ch")
        rate = send.within_send_channels(rates, rate, allowed)
    posts = (rates.ranks - local_ranks) * rates.post_time()  # one for each peer elsewhere
    yield Schedule(
        inside=Stage(
            formula=formulas.direct_all_to_all,
            ranks=local_ranks,
            bandwidth=select(forwards, spread, spread * rates.domains),
            latency=rates.inside_step(SIMPLE),
        ),
        between=Stage(
            formula=formulas.direct_all_to_all,
            ranks=rates.domains,
            bandwidth=rate,
            latency=rates.network_step(SIMPLE, network) + posts,
        ),
        sharpness=select(forwards, 1.0, rates.overlap),
        fill=select(rates.spans_domains, rates.fill("ring"), rates.fill("direct")),
        network=network,
    )


ALGORITHM = Algorithm(name="direct", collectives=("all_to_all",), schedules=_schedules)
