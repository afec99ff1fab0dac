"""A candidate cluster, and what buying or renting it costs."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from icmodel.clusters.cluster import Cluster, as_cluster, cards_on_board
from icmodel.clusters.servers import (
    Servers,
    as_share_of_racks,
    price_of,
    rented_at,
    servers_of,
    usual_cards,
)
from icmodel.core import units
from icmodel.core.display import in_a_row, show
from icmodel.core.errors import InputError, Note, Weight, flag, folded, instance
from icmodel.core.inputs import Input
from icmodel.core.units import HOUR, YEAR
from icmodel.costs.bill import UNLISTED_OPTICS, total_if_known
from icmodel.costs.ownership import Ownership, Terms
from icmodel.formats.price_list import PriceSource, as_prices
from icmodel.hardware import switches
from icmodel.hardware.links import transport_of
from icmodel.hardware.parts import listed_flops
from icmodel.network.fabric import Fabric, equipped

HOURLY_PARTS = ("Network", "Staff", "Servers or rent", "Electricity")


@dataclass(frozen=True, repr=False)
class Candidate(Input):
    """A cluster, its fabric and how it is paid for."""

    cluster: Cluster
    _: KW_ONLY
    fabric: Fabric | None = None  # a design of the user's, in place of the cluster's own
    owned: bool = False  # its network is paid for
    gpu_hour_price: float | None = None  # USD, if it is rented at the user's own price
    staff: float | None = None  # the engineers for its network, in place of the usual number
    precision: str | None = None  # of the weights that it serves, in place of the job's

    def __post_init__(self) -> None:
        as_cluster(self.cluster)
        self._check(flag, "owned")
        self._check(units.rent, "gpu_hour_price", optional=True)
        self._check(units.amount, "staff", optional=True)
        if self.fabric is not None:
            instance(self.fabric, Fabric, "fabrics")
            if self.cluster.server.rented:
                raise InputError(
                    "fabrics: a rented node comes with its network. Leave this one out.",
                    "fixed-network",
                    "fabrics",
                )

    def with_cluster(self, cluster: Cluster) -> "Candidate":
        """The candidate after a change of hardware.

        A network stays owned only while it still serves. A rent holds for the same node, the staff
        for the same family of network, and a precision for GPUs that have it.
        """
        before, after = self.cluster.fabric, cluster.fabric
        still_serves = before is None and after is None
        if before and after:
            still_serves = after.sizing == before.sizing and after.endpoints <= before.endpoints
        has_same_family = _family(cluster) == _family(self.cluster)
        has_precision = cluster.gpu == self.cluster.gpu or (
            self.precision and listed_flops(cluster.gpu, self.precision)
        )
        return Candidate(
            cluster,
            staff=self.staff if has_same_family else None,
            precision=self.precision if has_precision else None,
            fabric=self.fabric if still_serves else None,
            owned=self.owned and still_serves,
            gpu_hour_price=self.gpu_hour_price if cluster.server == self.cluster.server else None,
        )


def terms_for(clusters: Iterable[Cluster], prices: PriceSource = None, **given: Any) -> Terms:
    """A user's terms, checked. The prices may also name the clusters' own nodes and switches."""
    own_parts = [UNLISTED_OPTICS]
    for cluster in clusters:
        own_parts.append(cluster.server.id)
        if cluster.switch:
            own_parts.append(switches.switch(cluster.switch).id)
    return Terms().replace(prices=replace(as_prices(prices, own_parts), are_shared=True), **given)


@dataclass(frozen=True, kw_only=True, eq=False)
class Purchase:
    """A candidate on some terms. A figure is None where a price or a power is unknown."""

    candidate: Candidate
    terms: Terms
    is_part_of_fleet: bool = False  # so that it pays its share of a rack, and no engineers

    @functools.cached_property
    def cluster(self) -> Cluster:
        """The cluster, on the fabric that is priced."""
        given = self.candidate.cluster
        if self.candidate.fabric is None:
            return given
        return self.candidate.fabric.attach(given).replace(failed_uplinks=given.failed_uplinks)

    @functools.cached_property
    def fabric(self) -> Fabric | None:
        """The fabric that is bought or owned, less any cards that a server's quote covers."""
        given = self.candidate.cluster
        fabric = self.candidate.fabric or given.fabric
        if self.is_rented or fabric is None:
            return None
        if self.candidate.fabric is None:
            fabric = equipped(fabric, prices=self.terms.prices)
        if given.server.nics_on_board:
            fabric = equipped(fabric, cards_on_board=cards_on_board(given))
        elif price_of(given.server, self.terms.prices).status == "user":
            cards = usual_cards(given) if self.terms.quotes_include_nics else {}
            fabric = equipped(fabric, quoted_cards=cards)
        return fabric

    @property
    def fabric_share(self) -> float:
        """The share of the fabric that it pays for: that of its nodes, if others have the rest."""
        given = self.candidate.cluster
        return 1 if self.candidate.fabric else min(given.nodes / (given.fabric_nodes or 1), 1)

    @property
    def is_rented(self) -> bool:
        """Whether it is paid for by the hour, network and power included."""
        return self.candidate.gpu_hour_price is not None or self.candidate.cluster.server.rented

    @property
    def servers(self) -> Servers:
        """What its nodes cost and draw."""
        if self.candidate.gpu_hour_price is not None:
            return rented_at(self.cluster, self.candidate.gpu_hour_price)
        servers = servers_of(self.cluster, self.terms.prices)
        return as_share_of_racks(servers) if self.is_part_of_fleet else servers

    @property
    def staff(self) -> float:
        """The engineers who run its network."""
        if self.fabric is None or self.is_part_of_fleet:
            return 0
        stated = self.candidate.staff
        return self.fabric_share * self.fabric.staff if stated is None else stated

    @property
    def network_cost(self) -> float | None:
        """USD still to be paid for the network."""
        if self.fabric is None or self.candidate.owned:
            return 0.0
        return None if self.fabric.problem else _share_of(self.fabric.cost, self.fabric_share)

    @functools.cached_property
    def growth_cost(self) -> float | None:
        """USD for the later phase of a network that is to grow. No other figure includes it."""
        if self.fabric is None or self.fabric.grown is None:
            return 0.0
        later = None if self.fabric.problem else self.fabric.expansion
        return later.cost if later else None

    @property
    def capital_cost(self) -> float | None:
        """USD for the nodes, the network, and any storage and front-end network."""
        front_end = 0.0 if self.is_rented else self.terms.front_end_per_node * self.cluster.nodes
        return total_if_known([self.servers.capital_cost, front_end, self.network_cost])

    @property
    def power(self) -> float | None:
        """Rated watts of the nodes and the network."""
        if self.fabric and self.fabric.problem:
            return None
        of_network = _share_of(self.fabric.power, self.fabric_share) if self.fabric else 0.0
        return total_if_known([self.servers.power, of_network])

    @property
    def whole_life(self) -> Ownership | None:
        """What owning it costs over its years of service."""
        capital_cost = self.capital_cost
        power = self.power
        if capital_cost is None or power is None:
            return None
        return Ownership(capital_cost, power, self.staff, self.terms)

    @functools.cached_property
    def hourly_cost(self) -> float | None:
        """USD an hour: its rent, or its cost of ownership spread over its years of service."""
        if self.is_rented:
            return self.servers.rent
        life = self.whole_life
        return None if life is None else life.total / (life.years * YEAR / HOUR)

    @property
    def hourly_parts(self) -> dict[str, float]:
        """The `hourly_cost` by each of `HOURLY_PARTS`; zeros if it is unknown."""
        life = self.whole_life
        if self.is_rented or life is None:
            return dict.fromkeys(HOURLY_PARTS, 0.0) | {"Servers or rent": self.hourly_cost or 0.0}
        network = self.network_cost or 0.0
        totals = (network, life.staff_cost, life.capital_cost - network, life.electricity_cost)
        hours = life.years * YEAR / HOUR
        return {part: usd / hours for part, usd in zip(HOURLY_PARTS, totals, strict=True)}

    @property
    def gpu_hour_cost(self) -> float | None:
        """USD for one GPU and hour."""
        return None if self.hourly_cost is None else self.hourly_cost / self.cluster.gpus

    def cost_caveats(self) -> Iterator[Note]:
        """What to know about its prices and its fabric."""
        yield from self.servers.caveats
        yield from self.terms.prices.caveats
        if self.power is None and not self.is_rented:
            yield Note(
                "The power of the node or the switch is unknown, so the job has no cost. "
                "In Python, give it `power=`.",
                "no-power",
                weight=Weight.DECISIVE,
            )
        if self.fabric and self.fabric_share < 1:
            text = f"It pays for its nodes' {show(self.fabric_share, 'share')} of the whole fabric."
            yield Note(text, "share-of-fabric", "fabric_nodes")
        if self.fabric and self.candidate.owned:
            text = "Its network is already owned, so only its power and staff are counted."
            yield Note(text, "network-owned", "owned")
        elif self.fabric:
            yield from self.fabric.caveats
            yield from self._on_unused_quotes(self.fabric)
        if self.fabric and self.fabric.grown and self.growth_cost:
            yield Note(
                f"Its network is the first phase of one for {self.fabric.grown.endpoints:,} NIC "
                f"ports. The rest costs {show(self.growth_cost, 'money')}, which is not counted.",
                "later-phase",
                "grow_to",
                Weight.DECISIVE,
            )

    def _on_unused_quotes(self, fabric: Fabric) -> Iterator[Note]:
        """A caveat if the fabric was designed with other prices than those of the terms."""
        prices = self.terms.prices
        unused = dict.fromkeys(
            line.item
            for line in (fabric.bill.lines if self.candidate.fabric else ())
            if folded(line.item) in prices.own and line.price.usd != prices.of(line.item).usd
        )
        if unused:
            yield Note(
                f"Its fabric keeps its own price of {in_a_row(list(unused))}. Give yours to "
                "`design_fabric` too.",
                "fabric-keeps-prices",
                "fabrics",
                Weight.DECISIVE,
            )


def _family(cluster: Cluster) -> str | None:
    return transport_of(cluster.link).id if cluster.link else None


def _share_of(amount: float | None, share: float) -> float | None:
    return None if amount is None else amount * share
