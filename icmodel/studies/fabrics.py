"""Fabrics set against each other: by their kind, by their network and by their size."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.collectives import predict
from icmodel.core import units
from icmodel.core.errors import InputError, naming
from icmodel.costs.ownership import Terms
from icmodel.formats.price_list import PriceSource
from icmodel.hardware.links import Link, as_network, family_of
from icmodel.hardware.parts import server_id
from icmodel.network.design import design_fabric
from icmodel.network.fabric import Fabric
from icmodel.network.sizing import FABRIC_KINDS, checked_failures
from icmodel.network.transports import connection
from icmodel.studies.candidates import named_clusters
from icmodel.studies.frames import frame_of, one_or_more, whole_numbers


def compare_fabric_kinds(
    cluster: Cluster,
    *,
    collective: str = "all_to_all",
    size: float | str = "1 GiB",
    failed_spines: int = 0,
    failed_uplinks: float | str | None = None,
    background_load: float | None = None,
    prices: PriceSource = None,
) -> pl.DataFrame:
    """A cluster on each kind of fabric: its cost, and a collective under failures and tenants.

    Parameters
    ----------
    cluster : Cluster
        Its `fabric_kind` is set to each kind in turn.
    collective : str, default "all_to_all"
        A name that `icmodel.collective` takes.
    size : float or str, default "1 GiB"
        Its bytes, as nccl-tests counts them.
    failed_spines : int, default 0
        How many of one leaf's spines are down. A fabric of one tier has none to lose.
    failed_uplinks : int, float or str, optional
        That leaf's other uplinks that are down: how many, or their share, such as "25%". By
        default, the cluster's own.
    background_load : float, optional
        The share of the spine that other tenants use. By default, the cluster's own.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `design_fabric`.

    Returns
    -------
    polars.DataFrame
        A row for each `fabric_kind`, with its `switches` and its `cost` in USD, which is null if a
        price is unknown. `base_time` is the seconds of the cluster as given on that fabric; `time`,
        `bottleneck` and `caveats` are with the failures and tenants. `cost_caveats` and `tiers`
        are the fabric's.

    Examples
    --------
    Each of the 8 rails of 64 nodes fits on one 64-port switch, so rail-only needs no spine:

    >>> kinds = ic.studies.compare_fabric_kinds(ic.Cluster("dgx-h100", nodes=64))
    >>> kinds.select("fabric_kind", "switches").rows()
    [('fat-tree', 24), ('rail-optimized', 24), ('rail-only', 8)]
    """
    cluster = as_cluster(cluster)
    if cluster.server.fixed_network:
        raise InputError(
            f"node: {cluster.server.id} comes with its fabric, so there is none to choose or pay "
            f"for. Choose a server that is bought, such as {server_id(cluster.server)!r}.",
            "fixed-network",
            "node",
        )
    size = units.scalar(size, "size", "size")
    spines = units.count(failed_spines, "failed_spines", least=0)
    uplinks = cluster.failed_uplinks
    if failed_uplinks is not None:
        uplinks = checked_failures(failed_uplinks, "failed_uplinks")
    if background_load is None:
        background_load = cluster.background_load
    rows = []
    for kind in FABRIC_KINDS:
        base = cluster.replace(fabric_kind=kind)
        fabric = _priced_fabric(base, prices)
        damaged = base
        if fabric and fabric.tiers > 1:
            damaged = base.replace(failed_uplinks=fabric.failed_share(spines, uplinks))
        loaded = damaged.replace(background_load=background_load)
        result = predict.collective(collective, size, loaded)
        rows.append(
            {
                "fabric_kind": kind,
                "switches": fabric.switches if fabric else 0,
                "cost": fabric.cost if fabric else 0.0,
                "base_time": predict.collective(collective, size, base).time,
                "time": result.time,
                "bottleneck": result.bottleneck,
                "caveats": list(result.caveats),
                "cost_caveats": list(fabric.caveats) if fabric else [],
                "tiers": fabric.tiers if fabric else 0,
            }
        )
    return frame_of(
        rows,
        fabric_kind=str,
        switches=int,
        cost=float,
        base_time=float,
        time=float,
        bottleneck=str,
        caveats=list[str],
        cost_caveats=list[str],
        tiers=int,
    )


def compare_networks(
    clusters: Mapping[str, Cluster],
    *,
    collectives: str | Iterable[str] = ("all_reduce", "all_to_all"),
    size: float | str = "1 GiB",
    years: float = Terms.years,
    electricity: float = Terms.electricity,
    pue: float = Terms.pue,
    salary: float = Terms.salary,
    prices: PriceSource = None,
) -> pl.DataFrame:
    """Collectives on the fabric that each cluster needs, beside that fabric's size and cost.

    Parameters
    ----------
    clusters : mapping of str to Cluster
        The candidates by name. Each must be large enough to need a network.
    collectives : str or iterable of str, default ("all_reduce", "all_to_all")
        Names that `icmodel.collective` takes.
    size : float or str, default "1 GiB"
        The bytes of each, as nccl-tests counts them.
    years : float, default 5
        The years of service.
    electricity : float, default 0.10
        USD per kWh.
    pue : float, default 1.3
        The site's power over the equipment's.
    salary : float, default 200,000
        USD per network engineer and year. Their number is in ``table("transports")``.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `design_fabric`.

    Returns
    -------
    polars.DataFrame
        A row for each `name` and `collective`, with its `time` in seconds, `busbw` in bytes/s,
        `bottleneck` and `caveats`. The other columns are the fabric's: `switch`, `switches`,
        `tiers`, the most endpoints that two tiers of that switch join (`two_tier_endpoints`),
        `power` in watts, the purchase (`cost`) and `ownership_cost` in USD, and `cost_caveats`.
        Its longest path crosses `hops` switches (1, 3 or 5), in a `latency` of so many seconds one
        way, with the cable lengths that `connection` assumes. What is unknown is null.

    Examples
    --------
    >>> ib = ic.Cluster("dgx-h100", nodes=32, network="ib-ndr")
    >>> clusters = {"1:1": ib, "3:1": ib.replace(oversubscription=3)}
    >>> frame = ic.studies.compare_networks(clusters, collectives="all_to_all")
    >>> frame.select("name", "switches", "two_tier_endpoints").rows()
    [('1:1', 12, 2048), ('3:1', 10, 2048)]
    """
    operations = one_or_more(collectives, "collectives")
    size = units.scalar(size, "size", "size")
    terms = {"years": years, "electricity": electricity, "pue": pue, "salary": salary}
    rows = []
    for name, cluster in named_clusters(clusters).items():
        with naming(name):
            fabric = _needed_fabric(cluster, prices)
        is_priced = fabric.cost is not None and fabric.power is not None
        ownership = fabric.ownership(**terms) if is_priced else None
        hops = 2 * fabric.tiers - 1  # up to the top tier and down again
        equipment = {
            "switch": fabric.switch.id,
            "switches": fabric.switches,
            "tiers": fabric.tiers,
            "hops": hops,
            "latency": connection(fabric.link, hops=hops).latency,
            "two_tier_endpoints": fabric.radix**2 // 2,
            "power": fabric.power,
            "cost": fabric.cost,
            "ownership_cost": ownership.total if ownership else None,
            "cost_caveats": [*fabric.caveats, *(ownership.caveats if ownership else ())],
        }
        for operation in operations:
            result = predict.collective(operation, size, cluster)
            speed = {
                "collective": result.collective,
                "time": result.time,
                "busbw": result.busbw,
                "bottleneck": result.bottleneck,
                "caveats": list(result.caveats),
            }
            rows.append({"name": name, **speed, **equipment})
    return frame_of(
        rows,
        name=str,
        collective=str,
        time=float,
        busbw=float,
        bottleneck=str,
        switch=str,
        switches=int,
        tiers=int,
        two_tier_endpoints=int,
        power=float,
        cost=float,
        ownership_cost=float,
        caveats=list[str],
        cost_caveats=list[str],
        hops=int,
        latency=float,
    )


def _priced_fabric(cluster: Cluster, prices: PriceSource) -> Fabric | None:
    fabric = cluster.fabric
    if fabric and fabric.problem:
        raise InputError(fabric.problem)
    return fabric and fabric.with_prices(prices)


def _needed_fabric(cluster: Cluster, prices: PriceSource) -> Fabric:
    """A cluster's fabric, or an error if it needs none."""
    fabric = _priced_fabric(cluster, prices)
    if fabric is None:
        node = cluster.server
        raise InputError(
            f"{cluster.gpus} GPUs of {node.id} share one {family_of(node.scale_up).name} domain "
            "and need no network. Add GPUs.",
            "needs-no-network",
        )
    return fabric


def ownership_by_size(
    networks: str | Link | Sequence[str | Link],
    endpoints: int | Iterable[int],
    *,
    kind: str | None = None,
    rails: int | None = None,
    years: float = Terms.years,
    electricity: float = Terms.electricity,
    pue: float = Terms.pue,
    salary: float = Terms.salary,
    staff: float | Sequence[float] | None = None,
    prices: PriceSource = None,
) -> pl.DataFrame:
    """What a fabric of each network costs to own at each size. See also `cheaper_by_size`.

    Parameters
    ----------
    networks : str, Link or a sequence of them
        The links, each on its usual switch.
    endpoints : int or iterable of int
        The sizes, in NIC ports.
    kind : {"fat-tree", "rail-optimized", "rail-only"}, optional
        How the NICs are spread over the leaves. By default as in `design_fabric`.
    rails : int, optional
        The NICs per node. By default those of a server of 8 GPUs.
    years : float, default 5
        The years of service.
    electricity : float, default 0.10
        USD per kWh.
    pue : float, default 1.3
        The site's power over the equipment's.
    salary : float, default 200,000
        USD per network engineer and year.
    staff : float or sequence of float, optional
        The engineers of each network, in the same order. By default, as in ``table("transports")``.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `design_fabric`.

    Returns
    -------
    polars.DataFrame
        A row for each `network` and number of `endpoints`: the fabric's `tiers`; `capital_cost`,
        `electricity_cost`, `staff_cost`, `total_cost` and `cost_per_endpoint` in USD over the
        years; and `caveats`.

    Examples
    --------
    >>> costs = ic.studies.ownership_by_size(["ib-ndr", "roce-400"], 512, staff=[1, 2])
    >>> costs.select("network", "staff_cost").rows()  # $200,000 each for five years
    [('ib-ndr', 1000000.0), ('roce-400', 2000000.0)]
    """
    links = [as_network(network, "networks") for network in one_or_more(networks, "networks")]
    sizes = whole_numbers(endpoints, "endpoints")
    teams = [None] * len(links) if staff is None else one_or_more(staff, "staff")
    if len(teams) != len(links):
        raise InputError(
            f"staff needs a number for each network: {len(links)}, not {len(teams)}.",
            "lengths-differ",
        )
    terms = {"years": years, "electricity": electricity, "pue": pue, "salary": salary}
    rows = []
    for (link, engineers), ports in itertools.product(zip(links, teams, strict=True), sizes):
        fabric = design_fabric(ports, link=link, kind=kind, rails=rails, prices=prices)
        ownership = fabric.ownership(staff=engineers, **terms)
        rows.append(
            {
                "network": link.id,
                "endpoints": ports,
                "tiers": fabric.tiers,
                "capital_cost": ownership.capital_cost,
                "electricity_cost": ownership.electricity_cost,
                "staff_cost": ownership.staff_cost,
                "total_cost": ownership.total,
                "cost_per_endpoint": ownership.total / ports,
                "caveats": [*fabric.caveats, *ownership.caveats],
            }
        )
    return frame_of(
        rows,
        network=str,
        endpoints=int,
        tiers=int,
        capital_cost=float,
        electricity_cost=float,
        staff_cost=float,
        total_cost=float,
        cost_per_endpoint=float,
        caveats=list[str],
    )
