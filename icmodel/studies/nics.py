"""What holds a NIC below its data rate."""

import math

import polars as pl

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.collectives.rates import Rates
from icmodel.core.errors import InputError
from icmodel.hardware.links import Link, as_link, family_of
from icmodel.studies.frames import frame_of


def nic_limits(cluster: Cluster, *, slot: str | Link | None = None) -> pl.DataFrame:
    """What one NIC port would carry if only its network, its slot or the host's CPU limited it.

    Parameters
    ----------
    cluster : Cluster
        It gives the node and the network. Its calibration is not applied.
    slot : str or Link, optional
        The NIC's PCIe slot, such as ``link("pcie4", width=8)``. By default, one like the GPU's.

    Returns
    -------
    polars.DataFrame
        A row for each `limit` that applies, with its `bandwidth` in bytes/s. `is_bottleneck` marks
        the lowest, which is what the port delivers.

    Examples
    --------
    A PCIe 4 slot reaches 80% of 31.5 GB/s, which is half of what a 400 Gb/s port could take:

    >>> limits = ic.studies.nic_limits(ic.Cluster("dgx-h100", network="ib-ndr"), slot="pcie4")
    >>> limit, bandwidth, _ = limits.filter("is_bottleneck").row(0)
    >>> limit, round(bandwidth / 1e9, 1)
    ("NIC's PCIe slot", 25.2)
    """
    node = as_cluster(cluster).server
    if cluster.link is None:
        raise InputError(
            f"cluster: {node.id} has no usual network. Give it one, with network=.",
            "no-usual-network",
        )
    if slot is not None:
        accelerator = node.accelerator.replace(pcie=_as_slot(slot))
        cluster = cluster.replace(node=node.replace(accelerator=accelerator))
    rates = Rates(cluster)
    rows = [
        {"limit": limit, "bandwidth": float(rate), "is_bottleneck": limit == rates.port.bottleneck}
        for limit, rate in rates.port.limits.items()
        if math.isfinite(rate)
    ]
    return frame_of(rows, limit=str, bandwidth=float, is_bottleneck=bool)


def _as_slot(value: object) -> Link:
    """What a user passed as `slot`, checked to be PCIe."""
    slot = as_link(value, "slot")
    if family_of(slot).kind != "pcie":
        raise InputError(f"slot: {slot.id} is not PCIe. Give a slot, such as 'pcie5'.", "not-pcie")
    return slot
