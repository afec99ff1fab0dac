"""Network cards: which links they run, and over how many ports."""

import functools
import math
from typing import NamedTuple

from icmodel.core import tables
from icmodel.core.errors import InputError, choice
from icmodel.hardware.links import Link, transport_of, usual

NO_CARD = "none"


class Card(NamedTuple):
    """A row of nics.csv, as it runs on one fabric. Rates are in bytes/s."""

    id: str
    name: str
    bandwidth: float  # of all its ports together
    port_bandwidth: float  # of its fastest port on that fabric
    lane_bandwidth: float  # of its fastest lane
    cage: str | None
    cages: int
    power: float

    def ports_for(self, network: Link) -> int:
        """The ports that carry a link together; 1 for a link that is too fast for the card."""
        if network.bandwidth > self.bandwidth:
            return 1
        return math.ceil(network.bandwidth / self.port_bandwidth)

    def dual_homed(self, network: Link) -> "Card":
        """The card with the link split over two ports, for two switches."""
        return self._replace(port_bandwidth=min(self.port_bandwidth, network.bandwidth / 2))


@functools.lru_cache(maxsize=512)
def usual_card(network: Link) -> Card:
    """The card that a network usually comes with."""
    return _listed(usual(network, "nic"), network)


def chosen_card(network: Link, nic: str | None) -> Card | None:
    """The card that a user chose, checked, or the usual one. None for "none"."""
    if nic is None:
        return usual_card(network)
    name = choice(nic, [*tables.rows("nics"), NO_CARD], "nic")
    if name == NO_CARD:
        return None
    card = _listed(name, network)
    # A fabric that only some cards support has a column of its name in nics.csv.
    supports_fabric = tables.rows("nics")[name].get(transport_of(network).fabric, True)
    if card.bandwidth < network.bandwidth or not supports_fabric:
        raise InputError(
            f"nic: {name} cannot run {network.id}. The usual card is {usual(network, 'nic')!r}.",
            "card-cannot-run-link",
        )
    return card


def _listed(name: str, network: Link) -> Card:
    row = tables.rows("nics")[name]
    port_gbps = row.get(f"{transport_of(network).fabric}_port_Gbps") or row["Gbps"]
    return Card(
        id=name,
        name=row["name"],
        bandwidth=row["Gbps"] * tables.GBPS,
        port_bandwidth=port_gbps * tables.GBPS,
        lane_bandwidth=row["lane_Gbps"] * tables.GBPS,
        cage=row["cage"],
        cages=row["cages"],
        power=row["power_W"],
    )
