"""What the explorers of costs share: the terms of ownership, and the prices of a fabric's parts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.hardware.parts import carried_price
from icmodel.network.fabric import Fabric
from icmodel.widgets._kit.fields import Field, Row, Settings, Tick, Typed
from icmodel.widgets._kit.prices import PriceEntries, PricesField

Items = dict[str, float | None]
"""Ids of parts, each with the price that it carries if it is a node or a switch."""


def term_fields(*, in_front: Iterable[str] = ()) -> dict[str, Field]:
    """The controls of `years`, `salary`, `electricity` and `pue`, folded unless `in_front`."""
    salaries = range(50_000, 400_001, 50_000)
    tariffs = (0.05, 0.1, 0.15, 0.2, 0.3)
    fields = {
        "years": Typed("Years of service", "years", range(1, 9), least=0.01, most=100),
        "salary": Typed("Engineer, per year", "money per year", salaries, least=0, most=1e8),
        "electricity": Typed("Electricity, per kWh", "money per kWh", tariffs, least=0, most=100),
        "pue": Typed("PUE", "number", (1.1, 1.2, 1.3, 1.5, 1.8), least=1, most=10),
    }
    return {name: replace(field, more=name not in in_front) for name, field in fields.items()}


@dataclass(frozen=True, eq=False)
class SwitchPricesInFront(PricesField):
    """Prices, of which only those of the switches are not folded."""

    def rows(self, value: PriceEntries, settings: Settings) -> list[Row]:
        """The boxes and the list."""
        switches = tables.rows("switches")
        return [
            replace(row, more=row.part.removesuffix("/") not in switches)
            for row in super().rows(value, settings)
        ]


@dataclass(frozen=True, eq=False)
class QuotesIncludeNics(Tick):
    """The box that says whether the user's server prices cover the cards, and a sentence on it."""

    label: str = "My server prices include NICs"

    def rows(self, value: bool, settings: Settings) -> list[Row]:
        """The box and the sentence."""
        if value:
            text = "Your server prices include their network cards. The listed ones do not."
        else:
            text = "Server prices, yours too, leave out the network cards."
        note = Row(type="note", label="", part="meaning", text=text, more=self.more)
        return [*super().rows(value, settings), note]


def candidate_price_fields() -> dict[str, Field]:
    """The folded controls for the prices of the candidates in a "clusters" field."""
    return {
        "prices": PricesField(
            items=lambda settings: cluster_items(settings["clusters"].clusters), more=True
        ),
        "quotes_include_nics": QuotesIncludeNics(more=True),
    }


def items_of(fabric: Fabric) -> Items:
    """The parts of a fabric."""
    items: Items = dict.fromkeys(line.item for line in fabric.bill.lines)
    return items | ({fabric.switch.id: fabric.switch.price} if fabric.switches else {})


def network_items(clusters: Iterable[Cluster]) -> Items:
    """The parts of the clusters' fabrics. One that cannot be built is for the view to report."""
    items: Items = {}
    for cluster in clusters:
        if cluster.fabric and not cluster.fabric.problem:
            items |= items_of(cluster.fabric)
    return items


def cluster_items(clusters: Mapping[str, Cluster]) -> Items:
    """The clusters' nodes, and the parts of their fabrics."""
    nodes = [cluster.server for cluster in clusters.values()]
    servers = {node.id: carried_price(node) for node in nodes}
    cards = dict.fromkeys(
        node.accelerator.id
        for node in nodes
        if tables.price(node.accelerator.id) and not node.rented
    )
    return servers | cards | network_items(clusters.values())
