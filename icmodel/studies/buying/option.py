"""One candidate cluster for a job: its fabric, and what it and the job cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from icmodel.core import units
from icmodel.core.display import in_a_row, show
from icmodel.core.errors import InputError, folded, instance
from icmodel.core.units import DAY, HOUR, YEAR
from icmodel.costs.bill import unused_items
from icmodel.costs.materials import UNLISTED_OPTICS
from icmodel.costs.ownership import ELECTRICITY, PUE, SALARY, YEARS, Ownership, ownership
from icmodel.costs.prices import Prices, PriceSource, as_prices
from icmodel.costs.servers import Servers, price_of, rented_at, servers_of, usual_cards
from icmodel.hardware.cluster import Cluster, layout
from icmodel.hardware.links import transport_of
from icmodel.network.design import fabric_of
from icmodel.network.fabric import Fabric, beside_quoted_servers, lines_of


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The money, common to all candidates."""

    prices: Prices
    years: float  # of service
    electricity: float  # USD per kWh
    pue: float  # the site's power over the equipment's
    salary: float  # USD per engineer and year
    front_end_per_node: float = 0.0  # USD

    def share_of_service(self, days: float) -> float:
        """The share of a cluster's years of service that so many days are."""
        return days * DAY / (self.years * YEAR)


@dataclass(frozen=True, kw_only=True)
class Option:
    """One candidate, on the fabric that is priced. Each kind of job has a subclass.

    If the job cannot run on it, `days` is None and `problem` says why. A figure is None where a
    price or a power that it needs is unknown.
    """

    name: str
    given: Cluster  # as the user described it
    cluster: Cluster  # on its fabric, with any further racks that the job takes
    fabric: Fabric | None
    owned: bool  # its network is paid for
    gpu_hour_price: float | None  # the user's own rent
    terms: Terms
    days: float | None = None  # of a training run, or of serving a million output tokens
    problem: str | None = None

    @property
    def setup(self) -> str | None:
        """How the job is spread over the GPUs, in a few words."""
        return None

    @property
    def job_caveats(self) -> tuple[str, ...]:
        """What to know about its time."""
        return ()

    @property
    def servers(self) -> Servers:
        """What its nodes cost and draw."""
        if self.gpu_hour_price is not None:
            return rented_at(self.cluster, self.gpu_hour_price)
        return servers_of(self.cluster, self.terms.prices)

    @property
    def is_rented(self) -> bool:
        """Whether it is paid for by the hour, network and power included."""
        return self.gpu_hour_price is not None or layout(self.cluster).node.rented

    @property
    def staff(self) -> float:
        """The engineers who run its network."""
        return transport_of(self.fabric.link).staff if self.fabric else 0

    @property
    def network_cost(self) -> float | None:
        """USD still to be paid for the network."""
        if self.fabric is None or self.owned:
            return 0.0
        return self.fabric.cost

    @property
    def capital_cost(self) -> float | None:
        """USD for the nodes, the network, and any storage and front-end network."""
        front_end = 0.0 if self.is_rented else self.terms.front_end_per_node * self.cluster.nodes
        return _known_sum(_known_sum(self.servers.capital_cost, front_end), self.network_cost)

    @property
    def power(self) -> float | None:
        """Rated watts of the nodes and the network."""
        network_power = self.fabric.power if self.fabric else 0.0
        return _known_sum(self.servers.power, network_power)

    @property
    def run_cost(self) -> float | None:
        """USD: the job's rent, or its share of what the cluster costs over its years of service."""
        if self.is_rented:
            rent = self.servers.rent
            return None if self.days is None or rent is None else rent * self.days * DAY / HOUR
        whole_life = self.whole_life
        if self.days is None or whole_life is None:
            return None
        return whole_life.total * self.terms.share_of_service(self.days)

    @property
    def whole_life(self) -> Ownership | None:
        """What owning it costs over its years of service."""
        capital_cost = self.capital_cost
        power = self.power
        if capital_cost is None or power is None:
            return None
        terms = self.terms
        return ownership(
            capital_cost=capital_cost,
            power=power,
            yearly_staff_cost=self.staff * terms.salary,
            years=terms.years,
            electricity=terms.electricity,
            pue=terms.pue,
        )

    @property
    def outlasts_service(self) -> bool:
        """Whether it is bought, and the job takes longer than its years of service."""
        return not self.is_rented and self.terms.share_of_service(self.days or 0) > 1

    @property
    def caveats(self) -> list[str]:
        """What to know about its time, its prices and its fabric, each said once."""
        notes = [self.problem] if self.problem else list(self.job_caveats)
        notes += self.servers.caveats
        notes += self.terms.prices.caveats
        if self.power is None and not self.is_rented:
            notes.append(
                "The power of the node or the switch is unknown, so the job has no cost. "
                "In Python, give it `power=`."
            )
        if self.outlasts_service:
            notes.append(
                f"The job takes longer than its {show(self.terms.years)} year(s) of service, so it "
                "is charged more than one purchase."
            )
        if self.fabric and self.owned:
            notes.append("Its network is already owned, so only its power and staff are counted.")
        elif self.fabric:
            notes += self.fabric.caveats
            notes += _on_unused_quotes(self.fabric, self.terms.prices)
        return list(dict.fromkeys(notes))


def _on_unused_quotes(fabric: Fabric, prices: Prices) -> list[str]:
    """A caveat if a fabric was designed with other prices than the user's for this comparison."""
    unused = [
        line.item
        for line in lines_of(fabric)
        if folded(line.item) in prices.own and line.price.usd != prices.of(line.item).usd
    ]
    if not unused:
        return []
    items = in_a_row(list(dict.fromkeys(unused)))
    return [f"Its fabric keeps its own price of {items}. Give yours to `design_fabric` too."]


def _known_sum(of_nodes: float | None, of_network: float | None) -> float | None:
    """A price or a power for the whole cluster."""
    return None if of_nodes is None or of_network is None else of_nodes + of_network


def terms_for(
    clusters: Iterable[Cluster],
    *,
    prices: PriceSource = None,
    years: float = YEARS,
    electricity: float = ELECTRICITY,
    pue: float = PUE,
    salary: float = SALARY,
    front_end_per_node: float = 0,
) -> Terms:
    """The checked terms. The prices may also name the clusters' custom nodes and switches."""
    # Owning nothing on these terms refuses bad ones before any search starts.
    ownership(
        capital_cost=0,
        power=0,
        yearly_staff_cost=units.amount(salary, "salary"),
        years=years,
        electricity=electricity,
        pue=pue,
    )
    layouts = [layout(cluster) for cluster in clusters]
    part_ids = [part.id for each in layouts for part in (each.node, each.switch) if part]
    return Terms(
        prices=replace(as_prices(prices, [*part_ids, UNLISTED_OPTICS]), are_shared=True),
        years=units.amount(years, "years"),
        electricity=units.amount(electricity, "electricity"),
        pue=units.amount(pue, "pue"),
        salary=units.amount(salary, "salary"),
        front_end_per_node=units.amount(front_end_per_node, "front_end_per_node"),
    )


def priced_fabric(
    cluster: Cluster, given: Fabric | None, prices: Prices, *, quotes_include_nics: bool
) -> Fabric | None:
    """The fabric that was given, or else the cluster's own, less what a server quote covers."""
    node = layout(cluster).node
    if node.rented:
        if given is not None:
            raise InputError("fabrics: a rented node comes with its network. Leave this one out.")
        return None
    fabric = fabric_of(cluster, prices) if given is None else instance(given, Fabric, "fabrics")
    if fabric and price_of(node, prices).status == "user":
        own_cards = usual_cards(cluster) if quotes_include_nics else {}
        return beside_quoted_servers(fabric, own_cards)
    return fabric


def noting_unused_prices(terms: Terms, fabrics: Iterable[Fabric | None]) -> Terms:
    """The terms, with a caveat on the user's prices of parts that none of the fabrics has."""
    lines = [line for fabric in fabrics if fabric for line in lines_of(fabric)]
    unused = unused_items(terms.prices, lines)
    if not unused:
        return terms
    note = f"Part of no candidate's fabric, so your price was not used: {', '.join(unused)}."
    return replace(terms, prices=replace(terms.prices, unused=(*terms.prices.unused, note)))


def with_used_prices_only(options: Sequence[Option]) -> list[Option]:
    """The options, telling nothing of the user's prices of what none of them has."""
    items = {layout(option.cluster).node.id for option in options}
    items |= {line.item for option in options if option.fabric for line in lines_of(option.fabric)}
    terms = options[0].terms
    terms = replace(terms, prices=terms.prices.only(items))
    return [replace(option, terms=terms) for option in options]


def days_by_name(options: Sequence[Option]) -> dict[str, float]:
    """The days of each option on which the job runs."""
    return {option.name: option.days for option in options if option.days is not None}


def costs_by_name(options: Sequence[Option]) -> dict[str, float]:
    """The cost of the job in USD on each option that has one."""
    costs = {option.name: option.run_cost for option in options}
    return {name: cost for name, cost in costs.items() if cost is not None}
