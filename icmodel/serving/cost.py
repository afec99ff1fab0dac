"""What an hour of a cluster's GPUs costs."""

from icmodel.core.errors import InputError
from icmodel.core.units import HOUR, YEAR
from icmodel.costs.ownership import ELECTRICITY, PUE, YEARS, ownership
from icmodel.costs.prices import Prices
from icmodel.costs.servers import Servers, as_share_of_racks, servers_of
from icmodel.hardware.cluster import Cluster, layout
from icmodel.network.design import fabric_of
from icmodel.network.fabric import Fabric


def hourly_cost(
    servers: Servers,
    fabric: Fabric | None = None,
    *,
    years: float = YEARS,
    electricity: float = ELECTRICITY,
    pue: float = PUE,
) -> float | None:
    """USD an hour for purchase and electricity; None if a figure is unknown."""
    servers = as_share_of_racks(servers)
    network_cost = fabric.cost if fabric else 0.0
    network_power = fabric.power if fabric else 0.0
    if servers.capital_cost is None or servers.power is None:
        return None
    if network_cost is None or network_power is None:
        return None
    whole_life = ownership(
        capital_cost=servers.capital_cost + network_cost,
        power=servers.power + network_power,
        yearly_staff_cost=0,
        years=years,
        electricity=electricity,
        pue=pue,
    )
    return whole_life.total / (whole_life.years * YEAR / HOUR)


def gpu_hour_cost(cluster: Cluster) -> float | None:
    """USD for one GPU and hour at the listed prices, with its share of the network."""
    servers = servers_of(cluster, Prices())
    try:
        is_rented = layout(cluster).node.rented
        cost = servers.rent if is_rented else hourly_cost(servers, fabric_of(cluster))
    except InputError:  # no fabric of its switches is that large
        return None
    return None if cost is None else cost / cluster.gpus
