"""Exchanges with one partner at a distance that doubles. NCCL's is PAT, at one rank per node."""

from collections.abc import Iterator

import numpy as np

from icmodel import formulas
from icmodel.collectives.rates import SIMPLE, Network, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.core.errors import Note
from icmodel.network import patterns

# From NCCL's src/graph/tuning.cc.
_PAT_EFFICIENCY = 0.75  # of a ring's rate
_PAT_RANK_TIME = 2.8e-6  # seconds


def _all_reduce_between(rates: Rates, network: Network) -> Stage:
    return Stage(
        formula=formulas.halving_doubling_all_reduce,
        ranks=rates.domains,
        bandwidth=network.bandwidth,
        latency=rates.network_step(SIMPLE, network),
    )


def _pat_between(rates: Rates, network: Network) -> Stage:
    trace = rates.trace
    rounds = np.maximum(np.ceil(np.log2(rates.domains)), 1)
    rank_time = trace.given(_PAT_RANK_TIME, "PAT's time per rank, from NCCL", "T_pat", "time")
    per_round = rates.domains / rounds * rank_time * rates.calibration("network_latency")
    efficiency = trace.given(_PAT_EFFICIENCY, "PAT's share of a ring's rate, from NCCL", "eta_pat")
    return Stage(
        formula=formulas.doubling_all_gather,
        ranks=rates.domains,
        bandwidth=network.bandwidth * efficiency,
        latency=network.latency + per_round,
    )


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    network = rates.network(patterns.pairs)
    is_pat = collective != "all_reduce"
    between = _pat_between(rates, network) if is_pat else _all_reduce_between(rates, network)
    yield Schedule(
        inside=Stage(
            formula=between.formula,
            ranks=np.ceil(rates.local_ranks),
            bandwidth=np.minimum(rates.local.bandwidth, rates.local.pair_bandwidth),
            latency=rates.inside_step(SIMPLE),
        ),
        between=between,
        sharpness=1.0,
        fill=rates.fill("ring"),
        network=network,
        nccl_names={"PAT": ~rates.shares_domain} if is_pat else {},
        usual=rates.runs_phases_sequentially | (is_pat & ~rates.shares_domain),
    )


ALGORITHM = Algorithm(
    name="halving-doubling",
    collectives=("all_reduce", "all_gather", "reduce_scatter"),
    schedules=_schedules,
    caveat=Note("Halving-doubling was not measured.", "algorithm-not-measured", "algorithm"),
)
