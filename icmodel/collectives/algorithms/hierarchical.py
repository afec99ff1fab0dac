"""A ring inside each domain, and in turn with it a ring between the domains."""

from collections.abc import Iterator

import numpy as np

from icmodel import formulas
from icmodel.collectives.rates import SIMPLE, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.core.errors import Note
from icmodel.network import patterns


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    network = rates.network(patterns.ring)
    yield Schedule(
        inside=Stage(
            formula=formulas.ring_all_reduce,
            ranks=np.ceil(rates.local_ranks),
            bandwidth=rates.local.bandwidth,
            latency=rates.inside_step(SIMPLE),
        ),
        between=Stage(
            formula=formulas.ring_all_reduce,
            ranks=rates.domains,
            bandwidth=network.bandwidth,
            latency=rates.network_step(SIMPLE, network),
        ),
        sharpness=1.0,
        fill=rates.fill("ring"),
        network=network,
        usual=rates.runs_phases_sequentially,
    )


ALGORITHM = Algorithm(
    name="hierarchical",
    collectives=("all_reduce",),
    schedules=_schedules,
    caveat=Note(
        "The hierarchical algorithm was not measured.", "algorithm-not-measured", "algorithm"
    ),
)
