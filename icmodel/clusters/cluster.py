"""A cluster as the user describes it, and what its blanks come to."""

import dataclasses
import functools
import math
import os
from collections.abc import Container, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeVar

import numpy as np

from icmodel.clusters import storage
from icmodel.core import files, units
from icmodel.core.display import counted
from icmodel.core.errors import InputError, choice, flag, instance
from icmodel.core.inputs import Input, given_fields
from icmodel.core.types import Values
from icmodel.hardware import parts, switches
from icmodel.hardware.calibration import NETWORK_FACTORS, Calibration
from icmodel.hardware.families import ROUTINGS, LinkFamily
from icmodel.hardware.links import Link, as_network, transport_of
from icmodel.hardware.parts import Accelerator, Node
from icmodel.hardware.switches import Switch, id_or_object
from icmodel.hardware.wan import Wan
from icmodel.network.attachment import check_cluster
from icmodel.network.design import checked_lengths
from icmodel.network.equipment import Equipment
from icmodel.network.fabric import Fabric
from icmodel.network.sizing import (
    FABRIC_KINDS,
    Sizing,
    checked_failures,
    failed_share,
    is_direct,
    usual_kind,
    usual_ports,
)

PLACEMENTS = ("packed", "scattered")
MAX_NODES = 10_000_000
USUAL_QUEUE_PAIRS = 1  # NCCL_IB_QPS_PER_CONNECTION, in NCCL's src/transport/net_ib/connect.cc

_Cluster = TypeVar("_Cluster", bound="Cluster")
_UNCALIBRATED = Calibration()
_OPTIONAL_COUNTS = (
    "gpus_per_node",
    "domain_gpus",
    "nics_per_node",
    "endpoints_per_leaf",
    "endpoints_per_pod",
    "fabric_nodes",
    "grow_to",
    "sites",
)
_FABRIC_FIELDS = (  # which a cloud chooses for its instances
    "network",
    "nics_per_node",
    "switch",
    "fabric_kind",
    "endpoints_per_leaf",
    "oversubscription",
    "endpoints_per_pod",
    "core_oversubscription",
    "routing",
    "failed_uplinks",
    "grow_to",
    "cable_lengths",
    "dual_homed",
)


@dataclass(frozen=True, repr=False)
class Cluster(Input):
    """Nodes and the network between them.

    A field keeps what was passed, and None means the usual for this node and network. Properties
    such as `server`, `link`, `ports_per_node` and `fabric` give what the fields come to.

    Parameters
    ----------
    node : str or Node
        The server: an id of ``table("nodes")``, or your own.
    nodes : int, default 1
        How many there are.
    gpus_per_node : int, optional
        Ranks per node. They use their share of its NICs, or one each of those that you state.
    domain_gpus : int, optional
        Ranks per scale-up domain that spans nodes. By default the fewest domains, evenly filled.
    network : str or Link, optional
        The link of one NIC port. A cloud instance has only its own, or TCP.
    nics_per_node : int, optional
        NIC ports per node. A card that runs the link as two ports of half the rate counts once.
    switch : str or Switch, optional
        The switch of every tier.
    fabric_kind : {"fat-tree", "rail-optimized", "rail-only"}, optional
        How the NICs are spread over the leaves.
    endpoints_per_leaf : int, optional
        NIC ports under one leaf.
    oversubscription : float or str, default 1
        A leaf's downlinks over its uplinks, such as 3 or "3:1".
    endpoints_per_pod : int, optional
        NIC ports under one set of spines.
    core_oversubscription : float or str, default 1
        A pod's links from its leaves over its links to the core.
    routing : {"adaptive", "ecmp"}, optional
        How flows are spread over the uplinks.
    queue_pairs : int, optional
        Flows per connection, each of which ECMP hashes on its own. By default 1, as in NCCL.
    placement : {"packed", "scattered"}, default "packed"
        How the job's nodes lie under the leaves.
    background_load : float or str, default 0
        The share of the spine that other tenants use.
    failed_uplinks : int, float or str, default 0
        A leaf's uplinks that are down: how many, or their share, such as "25%".
    fabric_nodes : int, optional
        The nodes of the whole fabric, if the job has only some of them.
    grow_to : int, optional
        The nodes that the fabric must later take with no cable moved. If they are more than it
        has, it is timed and priced as the first phase of that larger fabric.
    cable_lengths : Distance, optional
        Metres for each tier from the endpoints up, as for `design_fabric`.
    dual_homed : bool, default False
        Whether each link is split over two planes, so that a failed link or leaf stops no job.
    slowest_nic : float or str, default 1
        The speed of one faulty NIC, as a share of the others'. 0 is a dead one, whose traffic
        another NIC of its node takes on.
    sites : int, optional
        The sites that the nodes are shared out over, each with a fabric. By default 2 with a `wan`.
    wan : Wan, optional
        The link between the sites.
    calibration : Calibration, optional
        Factors fitted to your own measurements.

    Examples
    --------
    >>> ic.Cluster("dgx-h100", nodes=4, network="roce-400").gpus
    32
    """

    node: str | Node
    nodes: int = 1
    _: KW_ONLY
    gpus_per_node: int | None = None
    domain_gpus: int | None = None
    network: str | Link | None = None
    nics_per_node: int | None = None
    switch: str | Switch | None = None
    fabric_kind: str | None = None
    endpoints_per_leaf: int | None = None
    oversubscription: float = 1
    endpoints_per_pod: int | None = None
    core_oversubscription: float = 1
    routing: str | None = None
    queue_pairs: int | None = None
    placement: str = "packed"
    background_load: float = 0
    failed_uplinks: float = 0
    fabric_nodes: int | None = None
    grow_to: int | None = None
    cable_lengths: tuple[float, ...] | None = None
    dual_homed: bool = False
    slowest_nic: float = 1
    sites: int | None = None
    wan: Wan | None = None
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        self._set("nodes", units.count(self.nodes, "nodes", most=MAX_NODES))
        self._check(
            functools.partial(units.count, most=MAX_NODES), *_OPTIONAL_COUNTS, optional=True
        )
        self._check(functools.partial(units.count, most=128), "queue_pairs", optional=True)
        self._check(units.ratio, "oversubscription", "core_oversubscription")
        self._check(_background_load, "background_load")
        self._check(checked_failures, "failed_uplinks")
        self._check(
            lambda kind, name: choice(kind, FABRIC_KINDS, name), "fabric_kind", optional=True
        )
        self._check(lambda way, name: choice(way, ROUTINGS, name), "routing", optional=True)
        self._check(
            lambda each, name: instance(each, Calibration, name), "calibration", optional=True
        )
        self._set("placement", choice(self.placement, PLACEMENTS, "placement"))
        self._check(flag, "dual_homed")
        self._check(units.share, "slowest_nic")
        self._set("cable_lengths", checked_lengths(self.cable_lengths, "fat-tree", tiers=1))
        self._check_sites()
        self._check_ranks()
        self._check_network()

    @functools.cached_property
    def server(self) -> Node:
        """The node, as an object."""
        return parts.node(self.node)

    @property
    def gpu(self) -> Accelerator:
        """The node's accelerator."""
        return self.server.accelerator

    @property
    def gpus(self) -> int:
        """Ranks in all."""
        return self.nodes * self.ranks_per_node

    @property
    def ranks_per_node(self) -> int:
        """The GPUs of each node that are used."""
        return self.gpus_per_node or self.server.gpus

    @property
    def site_count(self) -> int:
        """The sites that have nodes."""
        return min(self.sites or 2, self.nodes) if self.wan else 1

    @functools.cached_property
    def ranks_per_domain(self) -> int:
        """The ranks of the fullest scale-up domain."""
        return int(nodes_per_domain(self, self.nodes)) * self.ranks_per_node

    @functools.cached_property
    def domains(self) -> int:
        """The scale-up domains: nodes, or racks such as an NVL72."""
        return math.ceil(self.gpus / self.ranks_per_domain)

    @functools.cached_property
    def link(self) -> Link | None:
        """The link of one NIC port; None for a node that has no network."""
        return self.server.network if self.network is None else as_network(self.network, "network")

    @functools.cached_property
    def ports_per_node(self) -> int:
        """The NIC ports of each node; 0 with no network."""
        return self.nics_per_node or _usual_ports(self.server, self.link) if self.link else 0

    @functools.cached_property
    def ports_in_use(self) -> int:
        """The ports of each node that its ranks use."""
        share = math.ceil(self.ports_per_node * self.ranks_per_node / self.server.gpus)
        return max(share, min(self.nics_per_node or 0, self.ranks_per_node, self.ports_per_node))

    @property
    def fabric(self) -> Fabric | None:
        """The fabric on which it is timed and priced; None if one domain will always hold it.

        Examples
        --------
        >>> fabric = ic.Cluster("gb200-nvl72", nodes=72).fabric
        >>> fabric.endpoints, fabric.kind, fabric.rails
        (288, 'rail-optimized', 4)
        """
        return self._fabric if self._needs_network else None

    @property
    def crosses_spine(self) -> bool:
        """Whether its traffic can leave a leaf. Scattered nodes are taken to span two at least."""
        fabric = self.fabric
        return fabric is not None and (fabric.tiers > 1 or self.placement == "scattered")

    @property
    def uses_ecmp(self) -> bool:
        """Whether flows are hashed onto the uplinks, and not sprayed over them."""
        usual = transport_of(self.link).routing if self.link else None
        return (self.routing or usual) == "ecmp"

    @property
    def flows_per_connection(self) -> int:
        """The queue pairs of a connection."""
        return self.queue_pairs or USUAL_QUEUE_PAIRS

    @property
    def factors(self) -> Calibration:
        """The calibration, whose factors are all 1 if it has none."""
        return self.calibration or _UNCALIBRATED

    @property
    def dropped_factors(self) -> Mapping[str, float]:
        """The factors that `replace` took out of the calibration. They are not saved."""
        return getattr(self, "_dropped_factors", {})

    @property
    def resolved(self) -> "Cluster":
        """An equivalent cluster with each None filled in as the models read it.

        A node with no network keeps None for the network's fields, and the oversubscription is
        that of the leaf's whole ports. Since nothing is left to follow from the node or the size,
        change the original rather than this copy.

        Examples
        --------
        >>> filled = ic.Cluster("dgx-h100", nodes=64).resolved
        >>> filled.network, filled.nics_per_node, filled.switch, filled.endpoints_per_leaf
        ('ib-ndr', 8, 'qm9700', 32)
        """
        fields: dict[str, Any] = {"fabric_kind": self.fabric_kind or "fat-tree"}
        if self._fabric:
            fields = self._fabric_fields(self._fabric)
        filled = dataclasses.replace(
            self,
            gpus_per_node=self.ranks_per_node,
            domain_gpus=self.ranks_per_domain,
            routing="ecmp" if self.uses_ecmp else "adaptive",
            queue_pairs=self.flows_per_connection,
            calibration=self.factors,
            **fields,
        )
        return _with_dropped_factors(filled, self.dropped_factors)

    def replace(self, **changes: object) -> Self:
        """A checked copy with some fields changed, and those that follow from them.

        Unless they are given too:

        - Another node resets a count that meant "all of the node's", or that it cannot hold. A
          cloud instance brings its own network and fabric, and takes its network away with it.
          Otherwise, a node that has no network keeps the present one.
        - Another network resets a switch that cannot carry it. Either resets the endpoints of a
          leaf or a pod that the switch can no longer take.
        - Fewer nodes than sites leave a site for each.
        - Another node drops the calibration, and another network or NIC count its network part.
          The caveats of the copy's results say so, until it is given a `calibration`, even None.

        Parameters
        ----------
        **changes
            New values by field name, in the units that `Cluster` takes.

        Returns
        -------
        Cluster
            The copy. The original stays as it is.

        Examples
        --------
        >>> ic.Cluster("dgx-h100").replace(nodes=16, network="roce-400")
        Cluster(node='dgx-h100', nodes=16, network='roce-400')
        >>> ic.Cluster("dgx-h100", 4, network="ib-ndr", nics_per_node=8).replace(node="p5.48xlarge")
        Cluster(node='p5.48xlarge', nodes=4)
        """
        named = {
            choice(name, self.__dataclass_fields__, "Cluster field"): value
            for name, value in changes.items()
        }
        following = self._dependent_changes(named)
        if self.sites and "nodes" in named:
            sites = min(self.sites, units.count(named["nodes"], "nodes"))
            following["sites"] = sites if sites > 1 or self.sites == 1 else None
        if named.get("wan", self.wan) is None:
            following["sites"] = None
        changed = super().replace(**following | named)
        if named.keys() & {"node", "network", "switch"}:
            changed = _within_its_switch(changed, keep=named)
        if "calibration" in named:
            return changed
        dropped = dict(self.dropped_factors)
        if self.calibration is not None:
            kept = _still_valid(self.calibration, self, changed)
            if kept is not self.calibration:
                changed = dataclasses.replace(changed, calibration=kept)
                dropped |= _factors_lost(self.calibration, changed.factors)
        return _with_dropped_factors(changed, dropped)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the cluster as TOML, custom hardware and calibration included.

        Parameters
        ----------
        path : str or path
            The file. An earlier cluster file is replaced in one step, unless it is read-only. No
            other file is ever replaced.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ic.Cluster("dgx-h100", nodes=16).save(f"{folder}/ours.toml")
        ...     ic.load_cluster(f"{folder}/ours.toml").gpus
        128
        """
        storage.save(self, path)

    @functools.cached_property
    def _needs_network(self) -> bool:
        """Whether it has several domains, now or once it has grown."""
        nodes = final_nodes(self)
        return bool(nodes_per_domain(self, nodes) < nodes)

    @functools.cached_property
    def _fabric(self) -> Fabric | None:
        if self.link is None:
            return None
        sites = self.site_count
        endpoints = int(site_nodes(self, self.nodes)) * self.ports_per_node
        final = int(final_site_nodes(self, self.nodes)) * self.ports_per_node
        shape = (self.switch, self.endpoints_per_leaf, self.endpoints_per_pod, self.dual_homed)
        may_be_small = self.placement == "packed" and sites == 1 and not any(shape)
        usual = switches.usual_switch(self.link)
        if may_be_small:
            usual = switches.switch_for(self.link, final)
        sizing = Sizing(
            switch=switches.switch(self.switch or usual),
            is_direct=may_be_small and is_direct(final, self.ports_per_node),
            planned=final if final > endpoints else None,
            dual_homed=self.dual_homed,
            link=self.link,
            kind=self.fabric_kind or usual_kind(self.link, self.ports_per_node),
            ports_per_node=self.ports_per_node,
            oversubscription=self.oversubscription,
            core_oversubscription=self.core_oversubscription,
            endpoints_per_leaf=self.endpoints_per_leaf,
            endpoints_per_pod=self.endpoints_per_pod,
        )
        stated = self.cable_lengths or ()
        equipment = Equipment(
            cable_lengths=(*stated, *sizing.usual_lengths[len(stated) :]) if stated else None,
            cards_on_board=cards_on_board(self),
            sites=sites,
            spare_nodes=-max(self.nodes, self.fabric_nodes or 1) % sites,
        )
        wan = self.wan if sites > 1 else None
        return Fabric(endpoints=sites * endpoints, sizing=sizing, equipment=equipment, wan=wan)

    def _fabric_fields(self, fabric: Fabric) -> dict[str, Any]:
        """The network's fields for `resolved`, as this fabric has them."""
        sizing = fabric.sizing
        tiers = (fabric.grown or fabric).tiers
        is_one_switch = tiers < 2 and self.placement == "packed"
        down = int(sizing.leaf_size(fabric.final_site_endpoints))
        per_leaf = self.endpoints_per_leaf or (sizing.radix if is_one_switch else down)
        per_pod = sizing.pod_endpoints(down) if tiers == 3 else per_leaf * sizing.radix
        as_wired = float(down / sizing.capacity_for(down))
        # Stated ports go one to a rank, so stating the usual ones could change how many are used.
        can_state_ports = self.ports_in_use >= min(self.ports_per_node, self.ranks_per_node)
        fields: dict[str, Any] = {
            "network": self.network or id_or_object(self.link),
            "nics_per_node": self.ports_per_node if can_state_ports else None,
            "fabric_kind": fabric.kind,
        }
        if sizing.is_direct:
            return fields
        fields["switch"] = self.switch or id_or_object(fabric.switch)
        if tiers < 2 and not is_one_switch:  # a stated leaf would be bought, and not only timed
            return fields
        return fields | {
            "endpoints_per_leaf": per_leaf,
            "endpoints_per_pod": self.endpoints_per_pod or per_pod,
            "oversubscription": self.oversubscription
            if self.endpoints_per_leaf or is_one_switch
            else as_wired,
        }

    def _dependent_changes(self, changes: Mapping[str, Any]) -> dict[str, object]:
        """The fields that no longer hold with another node or network, and their new values."""
        if changes.keys().isdisjoint(("node", "network")):
            return {}
        old = self.server
        new = parts.node(changes.get("node", old))
        following: dict[str, object] = {}
        ranks = self.gpus_per_node
        if new.gpus != old.gpus:
            if ranks and (ranks == old.gpus or ranks > new.gpus):
                following["gpus_per_node"] = ranks = None
            ports = self.nics_per_node
            if ports and (ports == _usual_ports(old, self.link) or new.gpus < ports <= old.gpus):
                following["nics_per_node"] = None
        if new != old and self.domain_gpus:
            ranks = units.count(changes.get("gpus_per_node", ranks) or new.gpus, "gpus_per_node")
            was_whole = self.domain_gpus == rack_nodes(old) * self.ranks_per_node
            if was_whole or not _fills_nodes(self.domain_gpus, ranks, new):
                following["domain_gpus"] = None

        network = changes.get("network", self.network)
        if new.fixed_network and (new.id != old.id or not old.fixed_network):
            following |= {name: getattr(Cluster, name) for name in _FABRIC_FIELDS}
            network = changes.get("network")
        elif old.fixed_network and new.id != old.id and self.link == old.network:
            following |= dict.fromkeys(("network", "nics_per_node"))
            network = changes.get("network")
        elif network is None and new.network is None and "network" not in changes:
            nodes = units.count(changes.get("nodes", self.nodes), "nodes")
            needs_one = max(nodes, self.grow_to or 1) > rack_nodes(new)
            following["network"] = network = id_or_object(self.link) if needs_one else None
        link = new.network if network is None else as_network(network, "network")
        if self.switch and link and not switches.carries(switches.switch(self.switch), link):
            following["switch"] = None
        return following

    def _check_sites(self) -> None:
        self._check(lambda each, name: instance(each, Wan, name), "wan", optional=True)
        if (self.sites or 1) > 1 and self.wan is None:
            raise InputError(
                "wan: several sites need a link between them, such as Wan('3.2 Tb/s', '80 km').",
                "no-wan",
                "wan",
            )
        if (self.sites or 1) > self.nodes:
            raise InputError(f"sites: {self.sites} sites need a node each.", "few-nodes", "sites")

    def _check_ranks(self) -> None:
        node = self.server
        ranks = self.ranks_per_node
        if ranks > node.gpus:
            raise InputError(
                f"gpus_per_node: {node.id} has {counted(node.gpus, 'GPU')}, not {ranks}. Add "
                "nodes instead.",
                "too-many-ranks",
                "gpus_per_node",
            )
        if self.domain_gpus and not _fills_nodes(self.domain_gpus, ranks, node):
            most = rack_nodes(node)
            raise InputError(
                f"domain_gpus: a domain of {node.id} holds up to {counted(most, 'node')} of "
                f"{ranks} ranks, so give a multiple of {ranks} up to {most * ranks}, not "
                f"{self.domain_gpus}.",
                "domain-does-not-fit",
                "domain_gpus",
            )

    def _check_network(self) -> None:
        node = self.server
        if self.link is None and self._needs_network:
            raise InputError(
                f"network: {node.id} has no usual network, and several nodes need one. "
                "Choose one, such as 'ib-hdr' or 'roce-100'.",
                "no-network",
                "network",
            )
        if (
            node.fixed_network
            and self.link
            and not comes_with(node, self.link, self.ports_per_node)
        ):
            own = node.network and node.network.id
            raise InputError(
                f"network: {node.id} comes with {node.nics} x {own}, and cannot have "
                f"{self.ports_per_node} x {self.link.id}. Leave network and nics_per_node out, "
                f"or choose a server that is bought, such as {parts.server_id(node)!r}.",
                "fixed-network",
                "network",
            )
        if (
            not self.slowest_nic
            and self.domains > 1
            and self.ports_in_use < 2
            and not self.dual_homed
        ):
            raise InputError(
                "slowest_nic: with its only NIC dead, a node is cut off. Leave that node out.",
                "cut-off",
                "slowest_nic",
            )
        if self.switch is not None:
            device = switches.switch(self.switch)
            if self.link:
                switches.radix(device, self.link)
        if self.failed_uplinks >= 1 and self.crosses_spine and failed_uplink_share(self) >= 1:
            raise InputError(
                f"failed_uplinks: with {self.failed_uplinks} down, a leaf has none left. Give "
                "fewer, or a share such as '25%'.",
                "cut-off",
                "failed_uplinks",
            )


_CLASSES_OF_TABLES: dict[str, type[Input]] = {
    "node": Node,
    "accelerator": Accelerator,
    "switch": Switch,
    "calibration": Calibration,
    "wan": Wan,
    "network": Link,
    "link": Link,
    "pcie": Link,
    "family": LinkFamily,
}


def load_cluster(source: files.Source) -> Cluster:
    r"""The cluster in a file that `Cluster.save` wrote, or in the same TOML typed by hand.

    Parameters
    ----------
    source : str, bytes or path
        The file's path, its bytes or its text, of at most 4 MB.

    Returns
    -------
    Cluster
        With its custom hardware and calibration.

    Examples
    --------
    >>> ic.load_cluster('format_version = 1\n[cluster]\nnode = "dgx-h100"\nnodes = 2').gpus
    16
    """
    return stored_cluster(**storage.load(source, Cluster, _CLASSES_OF_TABLES))


def stored_cluster(node: str | Node, nodes: int = 1, **fields: Any) -> Cluster:
    """A cluster from a file. Older files may give a cloud instance any network, so allow that."""
    try:
        return Cluster(node, nodes, **fields)
    except InputError as error:
        if error.note.code != "fixed-network":
            raise
    return Cluster(parts.node(node).replace(fixed_network=False), nodes, **fields)


def with_any_network(cluster: Cluster) -> Cluster:
    """The cluster for a what-if study, in which even a cloud instance may change its network."""
    if not cluster.server.fixed_network:
        return cluster
    return dataclasses.replace(cluster, node=cluster.server.replace(fixed_network=False))


def as_cluster(value: Any) -> Cluster:
    """What a user passed as `cluster`, checked to be one."""
    if not isinstance(value, Cluster):
        check_cluster(value)
    return instance(value, Cluster, "cluster")


def comes_with(node: Node, link: Link, ports: int) -> bool:
    """Whether a cloud instance can have so many ports of a link: its own, or TCP no faster."""
    if node.network is None or ports > (node.nics or 0):
        return False
    if transport_of(link).rdma:
        return link.id == node.network.id
    return link.bandwidth <= node.network.bandwidth


def nodes_per_domain(cluster: Cluster, nodes: Values) -> Values:
    """The nodes of the fullest scale-up domain, if the cluster had any numbers of nodes."""
    if cluster.wan:
        nodes = np.ceil(nodes / np.minimum(cluster.site_count, nodes))
    if cluster.domain_gpus:
        return np.minimum(cluster.domain_gpus // cluster.ranks_per_node, nodes)
    fewest_domains = np.ceil(nodes / rack_nodes(cluster.server))
    return np.ceil(nodes / fewest_domains)


def ports_per_domain(cluster: Cluster) -> float:
    """The NIC ports that the ranks of the fullest domain use; one a node if it has no network."""
    return max(cluster.ports_in_use, 1) * cluster.ranks_per_domain / cluster.ranks_per_node


def nodes_per_site(cluster: Cluster) -> int:
    """The cluster's own nodes at its fullest site."""
    return math.ceil(cluster.nodes / cluster.site_count)


def final_nodes(cluster: Cluster) -> int:
    """The cluster's nodes after any growth."""
    return max(cluster.nodes, cluster.grow_to or 1)


def site_nodes(cluster: Cluster, nodes: Values) -> Values:
    """The nodes of one site's fabric, other jobs' too, if the cluster had any numbers of nodes."""
    return np.ceil(np.maximum(nodes, cluster.fabric_nodes or 1) / cluster.site_count)


def final_site_nodes(cluster: Cluster, nodes: Values) -> Values:
    """The `site_nodes` once the fabric has grown, which decide its tiers and its leaves."""
    return site_nodes(cluster, np.maximum(nodes, cluster.grow_to or 1))


def cards_on_board(cluster: Cluster) -> int:
    """The NICs in use that are part of the nodes. They serve any slower link of their fabric."""
    node = cluster.server
    if not (node.nics_on_board and node.network and cluster.link):
        return 0
    is_same_fabric = transport_of(node.network).fabric == transport_of(cluster.link).fabric
    serve = is_same_fabric and cluster.link.bandwidth <= node.network.bandwidth
    return serve * (node.nics or 1) * max(cluster.nodes, cluster.fabric_nodes or 1)


def failed_uplink_share(cluster: Cluster) -> float:
    """The share of a leaf's uplinks that is down."""
    fabric = cluster.fabric
    if fabric is None:
        return 0.0
    down = fabric.sizing.leaf_size(fabric.final_site_endpoints)
    return failed_share(cluster.failed_uplinks, int(fabric.sizing.uplinks_for(down)))


def recalibrated(cluster: Cluster, factors: Mapping[str, float]) -> Cluster:
    """The cluster with these factors set. Other `dropped_factors` still give their caveat."""
    changed = cluster.replace(calibration=cluster.factors.replace(**factors))
    missed = {name: each for name, each in cluster.dropped_factors.items() if name not in factors}
    return _with_dropped_factors(changed, missed)


def scaled(cluster: Cluster, **factors: float) -> Cluster:
    """The cluster with these fields of its calibration multiplied."""
    changes = {name: getattr(cluster.factors, name) * factor for name, factor in factors.items()}
    return cluster.replace(calibration=cluster.factors.replace(**changes))


def describe(cluster: Cluster) -> str:
    """A cluster in a few words."""
    text = f"{cluster.nodes:,} x {cluster.server.id} ({counted(cluster.gpus, 'GPU')})"
    if cluster.link and cluster.domains > 1:
        text += f", {cluster.ports_per_node} x {cluster.link.id} per node"
    if cluster.site_count > 1:
        text += f", at {cluster.site_count} sites"
    return text


def is_oversubscribed(cluster: Cluster) -> bool:
    """Whether the leaves or the pods have less bandwidth up than down."""
    return max(cluster.oversubscription, cluster.core_oversubscription) > 1


def _within_its_switch(cluster: _Cluster, *, keep: Container[str]) -> _Cluster:
    """The cluster without leaf and pod sizes that its switch cannot take, except those to keep."""
    for name in ("endpoints_per_leaf", "endpoints_per_pod"):
        if name not in keep and getattr(cluster, name) and cluster.fabric:
            problem = cluster.fabric.problem
            if problem and problem.field == name:
                cleared: dict[str, Any] = {name: None}
                cluster = dataclasses.replace(cluster, **cleared)
    return cluster


def rack_nodes(node: Node) -> int:
    """The nodes that one scale-up domain can hold."""
    return (node.domain_gpus or node.gpus) // node.gpus


def _fills_nodes(domain_gpus: int, ranks_per_node: int, node: Node) -> bool:
    """Whether a domain of so many GPUs is a whole number of nodes that one rack can hold."""
    nodes, left_over = divmod(domain_gpus, ranks_per_node)
    return not left_over and nodes <= rack_nodes(node)


def _usual_ports(node: Node, link: Link | None) -> int:
    """NIC ports per node: the node's number on its own network, and otherwise the link's."""
    if link is None:
        return 0
    if node.network and node.nics and node.network.id == link.id:
        return node.nics
    return usual_ports(link, node.gpus) or node.nics or 1


def _background_load(value: object, name: str) -> float:
    share = units.share(value, name)
    if share == 1:
        raise InputError(
            f"{name} must be below 1: at 1 no traffic crosses the spine.", "cut-off", name
        )
    return share


def _still_valid(calibration: Calibration, before: Cluster, after: Cluster) -> Calibration | None:
    """The part of a calibration that was measured on hardware which is still there."""
    if _hardware(after.server) != _hardware(before.server):
        return None
    if (after.link, after.ports_per_node) != (before.link, before.ports_per_node):
        return calibration.replace(**dict.fromkeys(NETWORK_FACTORS, 1))
    return calibration


def _factors_lost(before: Calibration, after: Calibration) -> dict[str, float]:
    kept = given_fields(after)
    return {name: factor for name, factor in given_fields(before).items() if name not in kept}


def _with_dropped_factors(fresh: _Cluster, factors: Mapping[str, float]) -> _Cluster:
    """A newly built cluster, marked with `dropped_factors`, which equality and saving ignore."""
    if factors:
        object.__setattr__(fresh, "_dropped_factors", factors)
    return fresh


def _hardware(node: Node) -> Node:
    """The node without its prices and power, which a calibration does not depend on."""
    return dataclasses.replace(node, price=None, power=None, hourly_price=None, fixed_network=False)
