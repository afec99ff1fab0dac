"""A two-tier fabric whose switch and link counts are given."""

import math
from typing import Any, Self

from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, Weight, choice
from icmodel.hardware import switches
from icmodel.hardware.links import Link, as_network, transport_of
from icmodel.hardware.switches import Switch
from icmodel.network.attachment import Cluster, check_cluster, on_fabric
from icmodel.network.bandwidth import Limits
from icmodel.network.equipment import Equipment
from icmodel.network.fabric import Fabric
from icmodel.network.shape_caveats import uneven_uplinks
from icmodel.network.sizing import Sizing


class SpineLeaf(Fabric):
    """A `Fabric` of leaves that each connect to every spine. Endpoints are numbered leaf by leaf.

    Parameters
    ----------
    leaves, spines : int
        The switches of each tier.
    endpoints_per_leaf : int
        The NIC ports under one leaf.
    link : str or Link
        A leaf's ports.
    uplinks_per_leaf : int, optional
        A leaf's links to the spines. By default, one to each.
    uplink : str or Link, optional
        Those links, where they differ from `link`.
    switch : str or Switch, optional
        The switch to price. By default the links' usual one, or an unpriced one if that is too
        small.
    nic_bandwidth : float or str, optional
        The bytes/s of a NIC, where that is less than its port's.
    leaf_backplane, spine_backplane : float or str, optional
        The bytes/s through a switch that cannot run all of its ports at once. A leaf's is shared
        evenly by what its own endpoints send, and a spine's by all the flows that cross it.

    Examples
    --------
    >>> net = ic.SpineLeaf(leaves=32, spines=16, endpoints_per_leaf=32, link="ib-ndr")
    >>> net.oversubscription, net.hops(0, 40), net.bisection_bandwidth / 1e12
    (2.0, 3, 12.8)
    """

    arguments: dict[str, Any]
    """The arguments as they were given."""

    def __init__(
        self,
        *,
        leaves: int,
        spines: int,
        endpoints_per_leaf: int,
        link: str | Link,
        uplinks_per_leaf: int | None = None,
        uplink: str | Link | None = None,
        switch: str | Switch | None = None,
        nic_bandwidth: float | str | None = None,
        leaf_backplane: float | str | None = None,
        spine_backplane: float | str | None = None,
    ) -> None:
        given = {name: each for name, each in locals().items() if name not in ("self", "__class__")}
        object.__setattr__(self, "arguments", given)
        leaves = units.count(leaves, "leaves")
        spines = units.count(spines, "spines")
        down = units.count(endpoints_per_leaf, "endpoints_per_leaf")
        up = units.count(
            spines if uplinks_per_leaf is None else uplinks_per_leaf, "uplinks_per_leaf"
        )
        if up < spines:
            raise InputError(
                f"uplinks_per_leaf: {up} cannot reach all {spines} spines. "
                "Add uplinks or drop spines.",
                "too-few-uplinks",
                "uplinks_per_leaf",
            )
        lower = as_network(link, "link")
        upper = as_network(uplink or lower, "uplink")
        rates = (
            None if given[name] is None else units.above_zero("bandwidth")(given[name], name)
            for name in ("nic_bandwidth", "leaf_backplane", "spine_backplane")
        )
        sizing = Sizing(
            switch=_switch(switch, lower, upper, down, up, math.ceil(leaves * up / spines)),
            link=lower,
            kind="fat-tree",
            ports_per_node=1,
            endpoints_per_leaf=down,
            tiers=2,
            uplinks_per_leaf=up,
            spines=spines,
        )
        super().__init__(
            endpoints=leaves * down,
            sizing=sizing,
            equipment=Equipment(uplink=None if upper == lower else upper),
            limits=Limits(*rates),
        )

    @property
    def nic_bandwidth(self) -> float | None:
        """The bytes/s of a NIC, if they were given."""
        return self.limits.nic

    @property
    def leaf_backplane(self) -> float | None:
        """The bytes/s through a leaf, if they were given."""
        return self.limits.leaf_backplane

    @property
    def spine_backplane(self) -> float | None:
        """The bytes/s through a spine, if they were given."""
        return self.limits.spine_backplane

    @property
    def caveats(self) -> tuple[Note, ...]:
        """What the bandwidths assume or leave out. Those of the prices are in ``bill.caveats``."""
        notes = [*self.notes, *uneven_uplinks(self.plane)]
        if self.leaf_backplane:
            notes.append(
                Note(
                    "A leaf's backplane is taken to carry its rate up and down at once. "
                    "If both directions share it, give half of it.",
                    "two-way-backplane",
                    "leaf_backplane",
                    Weight.DECISIVE,
                )
            )
        if self.leaf_backplane or self.spine_backplane:
            notes.append(
                Note(
                    "Backplanes limit paths and the bisection, but an attached cluster counts "
                    "links.",
                    "backplanes-not-timed",
                )
            )
        return tuple(notes)

    def replace(self, **changes: object) -> Self:
        """A checked copy with some arguments changed.

        Parameters
        ----------
        **changes
            New values by name, in the units that `SpineLeaf` takes.

        Returns
        -------
        SpineLeaf
            The copy. The original stays as it is.

        Examples
        --------
        >>> net = ic.SpineLeaf(leaves=4, spines=2, endpoints_per_leaf=8, link="ib-ndr")
        >>> net.replace(spines=8).oversubscription
        1.0
        """
        arguments = dict(self.arguments)
        for name, value in changes.items():
            arguments[choice(name, self.arguments, "SpineLeaf field")] = value
        return type(self)(**arguments).with_prices(self.equipment.prices)

    def attach(
        self, cluster: Cluster, *, failed_spines: int = 0, failed_uplinks: float | str = 0
    ) -> Cluster:
        """The cluster on this network, each node under one leaf unless it names a `fabric_kind`.

        Parameters
        ----------
        cluster : Cluster
            Nodes with no more NIC ports in all than the network has endpoints.
        failed_spines : int, default 0
            How many spines are down.
        failed_uplinks : int, float or str, default 0
            One leaf's other uplinks that are down: how many, or their share, such as "25%".

        Returns
        -------
        Cluster
            A copy with this network's link, leaves and oversubscription, on which it is timed. It
            pays only for the switches that it needs. To pay for all, give `compare` `fabrics`.

        Examples
        --------
        >>> net = ic.SpineLeaf(leaves=4, spines=2, endpoints_per_leaf=8, link="ib-ndr")
        >>> attached = net.attach(ic.Cluster("dgx-h100", 4), failed_spines=1)
        >>> attached.oversubscription, attached.failed_uplinks
        (4.0, 0.5)
        """
        check_cluster(cluster)
        network = self.link
        if self.nic_bandwidth and self.nic_bandwidth < network.bandwidth:
            network = network.replace(id=f"{network.id} (slower NIC)", bandwidth=self.nic_bandwidth)
        return on_fabric(
            cluster,
            network,
            self.endpoints,
            switch=self.arguments["switch"],
            fabric_kind=cluster.fabric_kind or "fat-tree",
            endpoints_per_leaf=self.endpoints_per_leaf,
            oversubscription=max(self.oversubscription, 1),
            failed_uplinks=self.failed_share(failed_spines, failed_uplinks),
        )

    def _counts_in_words(self) -> str:
        return ""

    def _title(self) -> str:
        return f"Spine-leaf network: {self.leaves:,} leaves, {self.spines:,} spines"

    def _rows(self) -> list[tuple[str, str]]:
        return [
            ("Endpoints", f"{self.endpoints:,}"),
            ("Oversubscription", f"{show(self.oversubscription)}:1"),
            ("Bisection bandwidth", show(self.bisection_bandwidth, "bandwidth")),
        ]


def _switch(
    given: str | Switch | None, link: Link, uplink: Link, down: int, up: int, spine_ports: int
) -> Switch:
    """A switch that takes a leaf's `down` and `up` links, and the uplinks of the fullest spine."""
    has_one_fabric = transport_of(link).fabric == transport_of(uplink).fabric
    faster = uplink if has_one_fabric and uplink.bandwidth > link.bandwidth else link
    device = switches.usual_switch(faster) if given is None else switches.switch(given)
    lower = switches.links_per_switch(device, link)
    upper = switches.links_per_switch(device, uplink) if has_one_fabric else lower
    fill = max(down / lower + up / upper, spine_ports / upper)
    if fill <= 1:
        return device
    ports = max(down + up, spine_ports)
    if given is not None:
        raise InputError(
            f"switch: {device.id} has too few ports: a leaf needs {down + up:,} and a spine "
            f"{spine_ports:,}. Choose a larger one, or leave it out.",
            "switch-too-small",
            "switch",
        )
    return Switch(
        f"switch of {ports:,} ports",
        ports=min(ports, switches.MOST_PORTS),
        port_bandwidth=faster.bandwidth,
        fabric=device.fabric,
    )
