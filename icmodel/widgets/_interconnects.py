"""What the explorers of expert traffic share: the interconnects compared, and their controls."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from icmodel.charts.basic import Axis
from icmodel.charts.names import in_gigabits, name_of
from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.models.transformer import Transformer
from icmodel.studies.interconnects import has_rack_domains, network_of, on_each_interconnect
from icmodel.widgets._kit.model import Model

EXPERT_RANKS_AXIS = Axis("Expert ranks", log=True, base=2)
RACKS = Cluster("gb200-nvl72", 64)


@dataclass(frozen=True, eq=False)
class Mixture(Model):
    """A model, from a list that has only the mixtures of experts."""

    def _options(self) -> dict[str, Transformer | str]:
        return {
            label: model
            for label, model in super()._options().items()
            if not isinstance(model, str) or tables.rows("transformers")[model]["experts"] > 1
        }


def compared(cluster: Cluster) -> dict[str, Cluster]:
    """The cluster on each interconnect, named after the link that joins its expert ranks."""
    return {_name(each): each for each in on_each_interconnect(cluster)}


def _name(cluster: Cluster) -> str:
    if has_rack_domains(cluster):
        return f"{name_of(cluster.server.scale_up)} racks"
    return name_of(cluster.link if cluster.domains > 1 else cluster.server.scale_up)


def what_differs(clusters: Mapping[str, Cluster]) -> Iterator[str]:
    """Caveats that say what the curves have in common, and what not."""
    own, *others = clusters.values()
    if not others:
        return
    gpu = name_of(own.gpu)
    if has_rack_domains(own):
        yield (
            f"Every curve has the same GPU, the {gpu}. For the networks, its racks are imagined "
            f"cut into domains of {others[0].ranks_per_domain}, as in a server. "
            f"Between whole racks there is {name_of(own.link)}."
        )
    else:
        yield (
            f"Every curve has the same GPU, the {gpu}, in domains of {own.ranks_per_domain}. For a "
            'rack-scale domain, choose an NVL72 as the "Node", and enough of them.'
        )
    rates = {
        name: in_gigabits(network.bandwidth)
        for name, each in clusters.items()
        if (network := network_of(each))
    }
    if len(set(rates.values())) == 1:
        yield f"Every network gives a GPU {next(iter(rates.values()))}."
    else:
        listed = ", ".join(f"{rate} on {name}" for name, rate in rates.items())
        yield f"Whole ports give a GPU different rates: {listed}."
    if own.calibration:
        yield "The calibration of your network does not apply to the other networks."
