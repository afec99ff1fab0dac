"""SHARP: the network's switches do the sums. NCCL uses it only when asked to."""

from collections.abc import Iterator

from icmodel import formulas
from icmodel.collectives.algorithms import nvls
from icmodel.collectives.rates import SIMPLE, Rates
from icmodel.collectives.schedule import Algorithm, Schedule, Stage
from icmodel.core.errors import Note, Weight
from icmodel.network import patterns


def _schedules(rates: Rates, collective: str) -> Iterator[Schedule]:
    if not (rates.transport and rates.transport.switch_reduction):
        return
    if nvls.has_nvls(rates):
        inside = nvls.in_the_switch(rates)
    else:
        inside = Stage(
            formula=formulas.ring_all_reduce,
            ranks=rates.local_ranks,
            bandwidth=rates.local.bandwidth,
            latency=rates.inside_step(SIMPLE),
        )
    network = rates.network(patterns.ring)
    names: tuple[str, ...] = ()
    if rates.tuning.collnet:
        names += ("CollnetDirect", "CollnetChain")
        if nvls.has_nvls(rates):
            names += ("NVLS",)
    yield Schedule(
        inside=inside,
        between=Stage(
            formula=formulas.sharp_all_reduce,
            ranks=rates.domains,
            bandwidth=rates.within_usual_channels(network.bandwidth, "sharp_channel_GBps"),
            latency=rates.network_step(SIMPLE, network),
        ),
        sharpness=rates.overlap,
        fill=rates.fill("nvls"),
        network=network,
        nccl_names=dict.fromkeys(names, True),
        usual=rates.tuning.collnet,
        possible=rates.spans_domains & (rates.group.sites == 1),
    )


ALGORITHM = Algorithm(
    name="sharp",
    collectives=("all_reduce",),
    schedules=_schedules,
    lack=lambda rates: "SHARP needs several nodes on InfiniBand, at one site",
    caveat=Note(
        "SHARP was measured on B200 with NDR alone. It needs NCCL's SHARP plugin and a running "
        "aggregation manager: without them NCCL silently takes a ring or a tree.",
        "needs-sharp",
        "algorithm",
        Weight.DECISIVE,
    ),
)
