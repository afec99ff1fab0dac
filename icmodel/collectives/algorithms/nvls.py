"""NVLink SHARP: the NVSwitch does the sums, and between domains it feeds a tree."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from icmodel import formulas
from icmodel.collectives import channels
from icmodel.collectives.rates import SIMPLE, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.collectives.tuning import MOST_CHANNELS
from icmodel.core.types import Values
from icmodel.formulas.trace import select
from icmodel.network import patterns

_HEADS = 8  # GPUs that share the reduction; more ranks do not shrink each one's part


def has_nvls(rates: Rates) -> bool:
    """Whether the node's switch can reduce, and is allowed to."""
    node = rates.cluster.server
    return node.nvls and node.topology == "switch" and rates.tuning.nvls


def _on_own_channels(rates: Rates) -> tuple[Rates, Values]:
    """The rates without the limit on a ring's channels, and the share of its own that NVLS gets."""
    tuning = rates.tuning
    if tuning.most_channels == tuning.most_blocks == MOST_CHANNELS and not tuning.nvls_channels:
        return rates, 1.0
    share = channels.nvls_share(rates.cluster, rates.spans_domains, tuning)
    unlimited = dataclasses.replace(tuning, most_channels=MOST_CHANNELS)
    return (
        dataclasses.replace(rates, tuning=unlimited),
        rates.trace.given(share, "share of its usual channels that NVLS gets", "s_nvls", "share"),
    )


def in_the_switch(rates: Rates) -> Stage:
    """The stage inside a domain."""
    rates, share = _on_own_channels(rates)

    def efficiency(*scopes: str) -> Values:
        return rates.fitted("eta_nvls", "NVLS's share of a ring's rate", "nvls_efficiency", *scopes)

    generation = rates.generation
    across = efficiency(f"{generation} across domains", generation)
    slowness = rates.fitted("k_nvls", "NVLS's step over LL's", "local_step_factor", "nvls")
    return Stage(
        formula=formulas.nvls_all_reduce,
        ranks=np.minimum(rates.local_ranks, _HEADS),
        bandwidth=rates.local.bandwidth
        * share
        * select(rates.spans_domains, across, efficiency(generation)),
        latency=rates.local.latency * slowness,
    )


def _lack(rates: Rates) -> str:
    node = rates.cluster.server
    if not rates.tuning.nvls:
        return "NCCL_NVLS_ENABLE=0 turns NVLS off"
    if has_nvls(rates):
        return "NVLS needs several GPUs in a domain, and this cluster uses one"
    return f"NVLS needs an NVSwitch of Hopper or later, which {node.id} lacks"


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    if not has_nvls(rates):
        return
    network = rates.network(patterns.tree)
    unlimited, share = _on_own_channels(rates)
    over_sockets = rates.spans_domains & rates.on_sockets
    yield Schedule(
        inside=in_the_switch(rates),
        between=Stage(
            formula=formulas.tree_all_reduce,
            ranks=rates.domains,
            bandwidth=unlimited.tree_rate(network, "nvls_channel_GBps") * share,
            latency=rates.network_step(SIMPLE, network),
        ),
        sharpness=rates.overlap,
        fill=rates.fill("nvls"),
        network=network,
        nccl_names={"NVLSTree": rates.spans_domains, "NVLS": ~rates.spans_domains},
        usual=(rates.local_ranks > 2) & ~over_sockets,
        possible=rates.shares_domain,
    )


ALGORITHM = Algorithm(
    name="nvls",
    collectives=("all_reduce",),
    schedules=_schedules,
    lack=_lack,
)
