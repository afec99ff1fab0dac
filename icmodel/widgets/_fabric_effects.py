"""The explorer of what a cheaper, damaged or shared fabric costs a collective."""

from typing import Any

from icmodel.charts.basic import Axis, Bars
from icmodel.charts.cluster_words import cluster_name
from icmodel.charts.names import in_words, name_of, sentence_case
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show
from icmodel.core.errors import Note
from icmodel.core.markup import html_table
from icmodel.core.operations import COLLECTIVES
from icmodel.network.sizing import FABRIC_KINDS
from icmodel.studies.fabrics import compare_fabric_kinds
from icmodel.widgets._kit import typed
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Settings, Typed, named, powers
from icmodel.widgets._kit.prices import PriceEntries, PricesField
from icmodel.widgets._kit.view import NO_CHANGE, View
from icmodel.widgets._money import Items, network_items

_LOADS = [tenths / 10 for tenths in range(10)]


def fabric_effects(
    cluster: Cluster | None = None,
    *,
    collective: str = "all_to_all",
    size: float | str = "1 GiB",
    failed_spines: int = 0,
    failed_uplinks: float | str | None = None,
    background_load: float | str | None = None,
    prices: object = None,
    **cluster_fields: object,
) -> Explorer:
    """What each kind of fabric saves, and what it, failures and other tenants cost a collective.

    Parameters
    ----------
    cluster : Cluster, optional
        By default, 512 DGX H100. It is put on each kind of fabric in turn.
    collective : str, default "all_to_all"
        A name that `collective` takes.
    size : float or str, default "1 GiB"
        Bytes of the whole buffer.
    failed_spines : int, default 0
        How many of one leaf's spines are down.
    failed_uplinks : int, float or str, optional
        That leaf's other uplinks that are down: how many, or their share. By default the cluster's.
    background_load : float or str, optional
        The share of the spine that other tenants use. By default, the cluster's own.
    prices : mapping, path, text or bytes, optional
        Your own USD by item, as for `fabric_designer`.
    **cluster_fields
        Changes to the cluster, such as ``placement="scattered"``.

    Returns
    -------
    Explorer
        Its result is that of `studies.compare_fabric_kinds`.

    Examples
    --------
    >>> ic.widgets.fabric_effects(nodes=64, background_load="50%").result["switches"].to_list()
    [24, 24, 8]
    """
    fields = {
        "collective": Choice("Collective", named(COLLECTIVES)),
        "size": Typed("Message size", "size", powers(10, 34)),
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 512),
            front=("node", "nodes", "network", "oversubscription", "placement"),
            without=("fabric_kind",),
        ),
        "failed_spines": Typed("Failed spines", "count", range(5), least=0),
        "failed_uplinks": Typed(
            "Failed uplinks of a leaf",
            "failures",
            range(9),
            blank=lambda settings: typed.write(settings["cluster"].failed_uplinks, "failures"),
            least=0,
        ),
        "background_load": Typed(
            "Other tenants' load",
            "share",
            _LOADS,
            blank=lambda settings: show(settings["cluster"].background_load, "share"),
            least=0,
            most=0.99,
        ),
        "prices": PricesField(items=lambda settings: _parts(settings["cluster"]), more=True),
    }
    return Explorer("fabric_effects", _view, fields, locals())


def _parts(cluster: Cluster) -> Items:
    """The parts of all kinds of fabric."""
    return network_items(cluster.replace(fabric_kind=kind) for kind in FABRIC_KINDS)


def _view(cluster: Cluster, prices: PriceEntries, **job: Any) -> View:
    items = _parts(cluster)
    price_caveats = prices.prices(items).caveats
    arguments: dict[str, Any] = job | {"prices": prices.plain(items)}
    frame = compare_fabric_kinds(cluster, **arguments)
    kinds = {row["fabric_kind"]: row for row in frame.iter_rows(named=True)}
    times = {
        sentence_case(kind): {
            "Before failures and tenants": min(row["base_time"], row["time"]),
            "Failures and tenants": max(row["time"] - row["base_time"], 0),
        }
        for kind, row in kinds.items()
    }
    notes = [note for row in kinds.values() for note in (*row["caveats"], *row["cost_caveats"])]
    operation = f"{name_of(job['collective'])} of {show(job['size'], 'size')}"
    return View(
        result=frame,
        call=call("ic.studies.compare_fabric_kinds", cluster, **arguments),
        message=_message(kinds, operation, cluster),
        figures={
            f"{sentence_case(kind)}, for {show(row['cost'], 'money')}": show(row["time"], "time")
            for kind, row in kinds.items()
        },
        plots=[Bars(times, Axis("Time", "time", unit="ms"), title=sentence_case(operation))],
        data=frame.drop("caveats", "cost_caveats"),
        details=html_table(
            ["Fabric", "Tiers", "Switches", "Cost", "Time", "Limited by"],
            map(_table_row, kinds.values()),
        ),
        caveats=[*price_caveats, *_unharmed(kinds, job), *notes],
    )


def _message(kinds: dict[str, dict[str, Any]], operation: str, cluster: Cluster) -> str:
    apart = kinds["rail-only"]
    joined = kinds["rail-optimized"]
    text = f"{sentence_case(operation)} on {cluster_name(cluster)} takes "
    if not joined["switches"]:
        return f"{text}{show(joined['time'], 'time')}. These GPUs need no fabric of any kind."
    text += (
        f"{show(joined['time'], 'time')} on a rail-optimized fabric and "
        f"{show(apart['time'], 'time')} on a rail-only one."
    )
    if apart["cost"] is None or joined["cost"] is None:
        return f'{text} A price is missing: type it under "More settings".'
    saving = joined["cost"] - apart["cost"]
    if not saving:
        return f"{text} They cost the same."
    return (
        f"{text} Rail-only costs {show(abs(saving), 'money')} {'less' if saving > 0 else 'more'}."
    )


def _unharmed(kinds: dict[str, dict[str, Any]], job: Settings) -> list[str]:
    """Why failures and tenants leave some kinds of fabric as fast as they were."""
    if not (job["failed_spines"] or job["failed_uplinks"] or job["background_load"]):
        return []
    notes: list[str] = []
    for kind, row in kinds.items():
        if row["switches"] and row["time"] <= row["base_time"] * NO_CHANGE:
            reason = "it has no spine" if row["tiers"] == 1 else "its uplinks are not the limit"
            text = f"Failures and tenants add no time on the {kind} fabric: {reason}."
            notes.append(
                Note(text, "no-spine-to-fail" if row["tiers"] == 1 else "uplinks-to-spare")
            )
    return notes


def _table_row(row: dict[str, Any]) -> list[str]:
    return [
        sentence_case(row["fabric_kind"]),
        str(row["tiers"]),
        f"{row['switches']:,}",
        show(row["cost"], "money"),
        show(row["time"], "time"),
        sentence_case(in_words(row["bottleneck"], {})),
    ]
