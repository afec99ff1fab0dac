"""NCCL's tree: a chain inside each domain, and a double binary tree between them."""

from collections.abc import Iterator

from icmodel import formulas
from icmodel.collectives.rates import PROTOCOLS, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.formulas.trace import select
from icmodel.network import patterns


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    network = rates.network(patterns.tree)
    between = rates.tree_rate(network, "tree_channel_GBps")
    if rates.on_sockets:
        # Sockets are bound by the host, which also sends the return: two nodes gain nothing.
        between = select(rates.group.domains > 2, between, between / 2)
    efficiency = rates.fitted("eta_tree", "a tree's share of a ring's rate", "tree_efficiency")
    inside = rates.local.bandwidth * efficiency
    for protocol in PROTOCOLS:
        yield Schedule(
            protocol=protocol,
            inside=Stage(
                formula=formulas.chain_all_reduce,
                ranks=rates.local_ranks,
                bandwidth=rates.inside_rate(protocol, inside),
                latency=rates.inside_step(protocol),
            ),
            between=Stage(
                formula=formulas.tree_all_reduce,
                ranks=rates.domains,
                bandwidth=rates.network_rate(protocol, between),
                latency=rates.network_step(protocol, network),
            ),
            sharpness=rates.overlap,
            fill=rates.fill("tree"),
            network=network,
            usual=rates.spans_domains,
            nccl_names={"Tree": True},
        )


ALGORITHM = Algorithm(name="tree", collectives=("all_reduce",), schedules=_schedules)
