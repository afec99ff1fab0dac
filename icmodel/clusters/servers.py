"""What a cluster's servers cost and draw: racks come whole, cards singly, instances by the hour."""

import math
from dataclasses import dataclass, replace

from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.core.display import show
from icmodel.core.errors import Note, Weight, folded
from icmodel.costs.prices import Price, Prices
from icmodel.hardware.cards import usual_card
from icmodel.hardware.parts import Node, is_card


@dataclass(frozen=True, kw_only=True)
class Servers:
    """A cluster's nodes as they are paid for. A figure that is unknown is None."""

    price: Price  # of one node, or of an hour of one that is rented
    capital_cost: float | None  # USD
    share_in_use: float = 1.0  # of the nodes that are bought
    rent: float | None  # USD an hour; zero for nodes that are bought
    power: float | None  # watts; a rented node's is part of its rent, and None
    caveats: tuple[Note, ...]


def servers_of(cluster: Cluster, prices: Prices) -> Servers:
    """The cost and power of a cluster's nodes, without its network."""
    return _rented(cluster, prices) if cluster.server.rented else _bought(cluster, prices)


def as_share_of_racks(servers: Servers) -> Servers:
    """The servers at their share of their racks' price, where other work pays for the rest."""
    if servers.share_in_use == 1:
        return servers
    notes = [note for note in servers.caveats if note.code != "whole-racks"]
    text = "Part of a rack pays its share of the rack's price: the rest serves too."
    notes.append(Note(text, "share-of-rack"))
    cost = servers.capital_cost
    return replace(
        servers,
        capital_cost=None if cost is None else cost * servers.share_in_use,
        share_in_use=1.0,
        caveats=tuple(notes),
    )


def rented_at(cluster: Cluster, gpu_hour_price: float) -> Servers:
    """A cluster's nodes at the user's own rent, which covers their network and power."""
    of_node = gpu_hour_price * cluster.ranks_per_node
    return Servers(
        price=Price.of_user(of_node, "your rent"),
        capital_cost=0.0,
        rent=of_node * cluster.nodes,
        power=None,
        caveats=(),
    )


def price_of(node: Node, prices: Prices, item: str | None = None) -> Price:
    """The price of a node, or of an hour of a rented one. `item` is its name in `prices`."""
    item = item or node.id
    return _hourly_price(node, prices, item) if node.rented else _purchase_price(node, prices, item)


def _purchase_price(node: Node, prices: Prices, item: str) -> Price:
    """The price of buying a node, from the user's prices, its cards' or the tables'."""
    card = node.accelerator.id
    if card in prices.own and folded(item) not in prices.own and node.price:
        usual = _purchase_price(node, Prices(), item)
        host = max(node.price - node.gpus * (tables.price(card) or 0), 0)
        source = f"your price of {node.gpus} cards, and {show(host, 'money')} for the rest"
        usd = host + node.gpus * (prices.of(card).usd or 0)
        return usual._replace(usd=usd, status="estimate", source=source)
    server = tables.rows("nodes").get(item)
    listed = Prices().of(item)
    if server and listed.usd and node.price and folded(item) not in prices.own:
        is_in_proportion = math.isclose(node.price, listed.usd * node.gpus / server["gpus"])
        if is_in_proportion:
            return listed._replace(usd=node.price)
    return prices.of(item, node.price)


def _hourly_price(node: Node, prices: Prices, item: str) -> Price:
    """The price of renting a node for an hour."""
    if item in tables.rows("nodes"):  # a rented copy of a server, whose id prices its purchase
        return Prices().of("", node.hourly_price)
    listed = tables.rows("instances").get(node.id, {})
    is_as_listed = node.hourly_price is not None and node.hourly_price == listed.get("usd_per_hour")
    if is_as_listed and folded(item) not in prices.own:
        return Price(node.hourly_price, listed["price_date"], "list", listed["source"])
    return prices.of(item, node.hourly_price)


def usual_cards(cluster: Cluster) -> dict[str, int]:
    """The network cards that come with a cluster's servers, by id: its own, if none are usual."""
    node = cluster.server
    if node.network and node.nics:
        return {usual_card(node.network).id: node.nics * cluster.nodes}
    if cluster.link:
        return {usual_card(cluster.link).id: cluster.ports_per_node * cluster.nodes}
    return {}


def _rented(cluster: Cluster, prices: Prices) -> Servers:
    node = cluster.server
    price = price_of(node, prices)
    if price.usd is None:
        rent = None
        field = "hourly_price" if node.id in tables.rows("nodes") else "prices"
        text = f"No hourly price is known for {node.id}, so there is no cost. Give one in {field}=."
        note = Note(text, "no-price", field, Weight.DECISIVE)
    else:
        rent = price.usd * cluster.nodes
        basis = f", its price on demand of {price.date}" if price.status == "list" else ""
        note = Note(
            f"{node.id} is rented at {show(price.usd, 'money')} an hour{basis}, "
            "with its network and power.",
            "rented",
        )
    return Servers(price=price, capital_cost=0.0, rent=rent, power=None, caveats=(note,))


def _bought(cluster: Cluster, prices: Prices) -> Servers:
    node = cluster.server
    price = price_of(node, prices)
    notes = []
    if price.usd is None:
        text = f"No price is known for {node.id}, so there is no total. Give one in prices=."
        notes.append(Note(text, "no-price", "prices", Weight.DECISIVE))
    elif node.accelerator.id in prices.own and price.status == "user":
        text = f"Your price of {node.id} is used, and not that of its cards."
        notes.append(Note(text, "prices-unused", "prices"))
    elif node.accelerator.id in prices.own:
        notes.append(Note(f"The price of {node.id} is {price.source}.", "own-cards", "prices"))
    elif price.status == "estimate":
        text = f"The price of {node.id} is an estimate, dated {price.date}."
        notes.append(Note(text, "estimated-price", "prices"))

    nodes_bought = _with_whole_racks(cluster)
    if nodes_bought > cluster.nodes:
        text = (
            f"{node.id} is bought by the rack, so the price is that of {nodes_bought:,} nodes. "
            f"The power is that of the {cluster.nodes:,} in use."
        )
        notes.append(Note(text, "whole-racks", "nodes", Weight.DECISIVE))

    filled = cluster.ranks_per_node / node.gpus if is_card(node.accelerator) else 1.0
    if filled != 1 and price.usd is not None:
        text = (
            f"The price and power of {node.id} are for {node.gpus} cards, and are taken in "
            f"proportion for {cluster.ranks_per_node}."
        )
        notes.append(Note(text, "fewer-cards", "gpus_per_node"))
    return Servers(
        price=price,
        capital_cost=None if price.usd is None else price.usd * filled * nodes_bought,
        share_in_use=cluster.nodes / nodes_bought,
        rent=0.0,
        power=None if node.power is None else node.power * filled * cluster.nodes,
        caveats=tuple(notes),
    )


def _with_whole_racks(cluster: Cluster) -> int:
    """The nodes that are bought, in whole racks. A domain that fits one rack is not split."""
    node = cluster.server
    nodes_per_rack = node.rack_nodes or 1
    nodes_per_domain = cluster.ranks_per_domain // cluster.ranks_per_node
    left_over = nodes_per_rack % nodes_per_domain if nodes_per_domain <= nodes_per_rack else 0
    used_per_rack = nodes_per_rack - left_over
    return math.ceil(cluster.nodes / used_per_rack) * nodes_per_rack
