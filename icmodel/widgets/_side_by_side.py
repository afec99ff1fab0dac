"""The explorer that sets InfiniBand, RoCE, Spectrum-X and TCP side by side."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from icmodel.charts.basic import Bars
from icmodel.charts.citations import cited, sources_html
from icmodel.charts.names import name_of, sentence_case, shared_caveats
from icmodel.charts.results import BUSBW_AXIS
from icmodel.clusters.cluster import Cluster, with_any_network
from icmodel.core import tables
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note
from icmodel.core.markup import html_table
from icmodel.core.operations import COLLECTIVES
from icmodel.costs.ownership import Terms
from icmodel.formats.price_list import PriceSource
from icmodel.hardware.links import as_network
from icmodel.studies.fabrics import compare_networks
from icmodel.widgets import _money
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Settings, Typed, named, powers
from icmodel.widgets._kit.prices import PriceEntries
from icmodel.widgets._kit.view import View

_INFINIBAND = {
    "100 Gb/s": "ib-edr",
    "200 Gb/s": "ib-hdr",
    "400 Gb/s": "ib-ndr",
    "800 Gb/s": "ib-xdr",
}
_ETHERNETS = ("roce", "spectrum-x", "tcp")
_FAMILIES = ("infiniband", "rocev2", "spectrum-x", "tcp")  # of those four
_OF_ONE_NETWORK = ("switch", "routing", "endpoints_per_leaf", "endpoints_per_pod")


def side_by_side(
    cluster: Cluster | None = None,
    *,
    rate: str = "400 Gb/s",
    collective: str = "all_to_all",
    size: float | str = "1 GiB",
    years: float | str = Terms.years,
    salary: float | str = Terms.salary,
    electricity: float | str = Terms.electricity,
    pue: float | str = Terms.pue,
    prices: PriceSource = None,
    **cluster_fields: object,
) -> Explorer:
    """The four networks on one cluster: what is computed, then what is reported or opinion.

    Parameters
    ----------
    cluster : Cluster, optional
        By default, 512 DGX H100. Each of the four takes the place of its network. Its switch,
        routing and network calibration apply only to the one that it has already.
    rate : {"100 Gb/s", "200 Gb/s", "400 Gb/s", "800 Gb/s"}, default "400 Gb/s"
        The rate of a link: those at which all four are sold.
    collective : str, default "all_to_all"
        The one to chart. The table always has all-reduce and all-to-all too.
    size : float or str, default "1 GiB"
        Bytes of the whole buffer.
    years : float or str, default 5
        The years of service.
    salary : float or str, default 200,000
        USD per network engineer and year.
    electricity : float or str, default 0.10
        USD per kWh.
    pue : float or str, default 1.3
        The site's power over the equipment's.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `design_fabric`.
    **cluster_fields
        Changes to the cluster, such as ``nodes=64``.

    Returns
    -------
    Explorer
        Its result is that of `studies.compare_networks`.

    Examples
    --------
    >>> ic.widgets.side_by_side(nodes=4).result["hops"].unique().to_list()  # one switch is enough
    [1]
    """
    fields = {
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 512),
            front=("node", "nodes", "nics_per_node", "oversubscription", "placement"),
            without=("network", "switch", "routing"),
        ),
        "rate": Choice("Link rate", {each: each for each in _INFINIBAND}),
        "collective": Choice("Collective", named(COLLECTIVES)),
        "size": Typed("Message size", "size", powers(10, 34)),
        **_money.term_fields(in_front=["years"]),
        "prices": _money.SwitchPricesInFront(items=_items),
    }
    return Explorer("side_by_side", _view, fields, locals(), tab="details")


def _on_each_network(cluster: Cluster, rate: str) -> dict[str, Cluster]:
    """The cluster on each of the four, with as many NIC ports, by the network's name."""
    if cluster.domains == 1:
        raise InputError('These GPUs share one domain and need no network. Raise "Nodes".')
    gigabits = rate.partition(" ")[0]
    clusters = {}
    for network in (_INFINIBAND[rate], *(f"{prefix}-{gigabits}" for prefix in _ETHERNETS)):
        is_its_own = as_network(network, "network") == cluster.link
        standard = dict.fromkeys(() if is_its_own else _OF_ONE_NETWORK)
        clusters[name_of(network)] = with_any_network(cluster).replace(
            network=network, nics_per_node=cluster.ports_per_node, **standard
        )
    return clusters


def _items(settings: Settings) -> _money.Items:
    try:
        clusters = _on_each_network(settings["cluster"], settings["rate"])
    except InputError:
        return {}
    return _money.network_items(clusters.values())


def _view(
    cluster: Cluster, rate: str, collective: str, size: float, prices: PriceEntries, **terms: float
) -> View:
    clusters = _on_each_network(cluster, rate)
    items = _money.network_items(clusters.values())
    collectives = list(dict.fromkeys(["all_reduce", "all_to_all", collective]))
    arguments: dict[str, Any] = {"collectives": collectives, "size": size, **terms}
    frame = compare_networks(clusters, prices=prices.prices(items), **arguments)
    charted = frame.filter(collective=collective)
    speeds = dict(charted.select("name", "busbw").iter_rows())
    (baseline, its_speed), *others = speeds.items()
    shares = [f"{name} {show(speed / its_speed, 'share')}" for name, speed in others]
    operation = f"{name_of(collective)} of {show(size, 'size')}"
    return View(
        result=frame,
        call=call("ic.studies.compare_networks", clusters, **arguments, prices=prices.plain(items)),
        message=(
            f"{sentence_case(operation)} on {counted(cluster.gpus, 'GPU')} takes "
            f"{show(charted['time'][0], 'time')} on {baseline}. Against that speed, the others "
            f"reach: {', '.join(shares)}."
        ),
        figures={
            f"{name.partition(' ')[0]}, to own": show(usd, "money")
            for name, usd in charted.select("name", "ownership_cost").iter_rows()
        },
        plots=[Bars(speeds, BUSBW_AXIS)],
        data=charted.drop("caveats", "cost_caveats"),
        details=_computed(frame, clusters, collective, terms["years"]) + _reported(clusters),
        caveats=[
            *_calibration_caveats(cluster, clusters),
            *_caveats(frame),
        ],
    )


def _computed(
    frame: pl.DataFrame, clusters: Mapping[str, Cluster], collective: str, years: float
) -> str:
    columns = [
        _column(frame.filter(name=name), cluster, collective, years)
        for name, cluster in clusters.items()
    ]
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    return html_table(["Computed", *clusters], rows)


def _column(rows: pl.DataFrame, cluster: Cluster, collective: str, years: float) -> dict[str, str]:
    """One network's cells, by the titles of their rows. The charted collective comes last."""
    charted = rows.filter(collective=collective).row(0, named=True)
    in_order = rows.sort(pl.col("collective") == collective, maintain_order=True)
    times = {
        sentence_case(name_of(name)): show(time, "time")
        for name, time in in_order.select("collective", "time").iter_rows()
    }
    return times | {
        "Its limit": sentence_case(charted["bottleneck"]),
        "Latency": f"{show(charted['latency'], 'time')}, {counted(charted['hops'], 'hop')}",
        "Routing": sentence_case(name_of(cluster.resolved.routing)),
        "Switches": f"{charted['switches']:,} x {name_of(charted['switch'])}",
        "2-tier ports": f"{charted['two_tier_endpoints']:,} at 1:1",
        "Power": show(charted["power"], "power"),
        "Purchase": show(charted["cost"], "money"),
        f"{show(years)}-year cost": show(charted["ownership_cost"], "money"),
    }


def _reported(names: Iterable[str]) -> str:
    """What is not computed, with its sources, folded so that the explorer stays in view."""
    features = tables.rows("transport_features").items()
    rows = [[feature, *(row[family] for family in _FAMILIES)] for feature, row in features]
    sources = sources_html({feature: cited(row) for feature, row in features})
    return (
        "<details><summary>Reported, or opinion: flow control, scale, suppliers and more</summary>"
        f"{html_table(['Feature', *names], rows)}{sources}</details>"
    )


def _caveats(frame: pl.DataFrame) -> list[Note]:
    """Each caveat once, with the networks that it concerns unless it concerns them all."""
    by_network: dict[str, list[str]] = {}
    for name, of_speed, of_cost in frame.select("name", "caveats", "cost_caveats").iter_rows():
        by_network.setdefault(name, []).extend([*of_speed, *of_cost])
    return shared_caveats(by_network)


def _calibration_caveats(cluster: Cluster, clusters: Mapping[str, Cluster]) -> list[str]:
    uncalibrated = [
        name for name, each in clusters.items() if each.calibration != cluster.calibration
    ]
    if not uncalibrated:
        return []
    return [
        Note(
            f"Your network's calibration was measured on {name_of(cluster.link)}, "
            f"so it is not applied to {', '.join(uncalibrated)}.",
            "calibration-dropped",
        )
    ]
