"""The explorer of a NIC in a PCIe slot."""

from icmodel.charts.basic import Axis, Bars
from icmodel.charts.names import in_gigabits, name_of, sentence_case
from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.hardware.links import Link, as_link, family_of, link
from icmodel.studies.nics import nic_limits
from icmodel.widgets._kit.cluster import FABRIC_CONTROLS, ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Options, Settings
from icmodel.widgets._kit.hardware import check_link, link_options
from icmodel.widgets._kit.view import View

# What one port delivers does not depend on these controls of a cluster.
_WITHOUT_EFFECT = ("nodes", "domain_gpus", *FABRIC_CONTROLS)


def nic_slot(
    *,
    cluster: Cluster | None = None,
    slot: str | Link = "pcie5",
    width: int | None = None,
    **cluster_fields: object,
) -> Explorer:
    """What a NIC delivers from a PCIe slot.

    Parameters
    ----------
    cluster : Cluster, optional
        It gives the node and the network. By default, DGX H100 on InfiniBand XDR.
    slot : str or Link, default "pcie5"
        The NIC's PCIe slot.
    width : int, optional
        The slot's lanes. By default, all that it has.
    **cluster_fields
        Changes to the cluster, such as ``network="roce-400"``.

    Returns
    -------
    Explorer
        Its result is that of `studies.nic_limits`.

    Examples
    --------
    >>> limits = ic.widgets.nic_slot(network="ib-ndr", slot="pcie4").result
    >>> limits.filter("is_bottleneck")["limit"].item()
    "NIC's PCIe slot"
    """
    if width is None:
        width = as_link(slot, "slot").width
    fields = {
        "cluster": ClusterField(
            default=Cluster("dgx-h100", 2, network="ib-xdr"),
            front=("network",),
            without=_WITHOUT_EFFECT,
        ),
        "slot": Choice("Slot", link_options("pcie"), check=check_link),
        "width": Choice("PCIe lanes", _widths),
    }
    return Explorer("nic_slot", _view, fields, locals())


def _widths(settings: Settings) -> Options:
    slot = as_link(settings["slot"], "slot")
    widths = family_of(slot).widths or (slot.width,)
    return {f"x{width}": width for width in sorted(widths, reverse=True)}


def _view(cluster: Cluster, slot: str | Link, width: int) -> View:
    network = cluster.link
    if network is None:
        raise InputError('This node comes with no NIC. Choose a "Network".')
    lanes = link(slot, width=width)
    limits = nic_limits(cluster, slot=lanes)
    bottleneck, delivered = limits.filter("is_bottleneck").select("limit", "bandwidth").row(0)
    gigabits = {
        sentence_case(limit): rate / tables.GBPS
        for limit, rate in limits.select("limit", "bandwidth").iter_rows()
    }
    return View(
        result=limits,
        call=call("ic.studies.nic_limits", cluster, slot=call("ic.link", slot, width=width)),
        message=(
            f"In a {name_of(slot)} x{lanes.width} slot, a NIC for {name_of(network)} delivers "
            f"{in_gigabits(delivered)}, which is {show(delivered / network.bandwidth, 'share')} of "
            f"its data rate. The limit is the {bottleneck}."
        ),
        figures={
            "Delivered": in_gigabits(delivered),
            "Data rate of the port": in_gigabits(network.bandwidth),
            "Data rate of the slot": in_gigabits(lanes.bandwidth),
        },
        plots=[
            Bars(
                gigabits,
                Axis("What a port would deliver if only this limited it (Gb/s)"),
                pinned=[sentence_case(bottleneck)],
            )
        ],
        data=limits,
        caveats=_caveats(cluster),
    )


def _caveats(cluster: Cluster) -> list[str]:
    notes = ["These are the rates that a collective gets, after headers and PCIe's own overhead."]
    if cluster.ports_in_use > cluster.ranks_per_node:
        notes.append("This node has more NIC ports than GPUs, so several ports share a slot.")
    if cluster.server.nic_via_cpu:
        notes.append("This node's GPUs reach their NICs through the CPU, which slows the slot.")
    if cluster.calibration:
        notes.append("The cluster's calibration is not applied to these limits.")
    return notes
