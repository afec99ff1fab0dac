"""Put a cluster on a given fabric."""

from typing import Protocol, Self, TypeVar, runtime_checkable

from icmodel.core.errors import InputError, shown
from icmodel.hardware.links import Link
from icmodel.hardware.parts import Node
from icmodel.hardware.switches import Switch, id_or_object

_RESET = {
    "switch": None,
    "endpoints_per_pod": None,
    "core_oversubscription": 1,
    "fabric_nodes": None,
    "grow_to": None,
}


@runtime_checkable
class Nodes(Protocol):
    """What a fabric needs to know of a `Cluster`, which is itself defined on a fabric."""

    @property
    def nodes(self) -> int: ...
    @property
    def server(self) -> Node: ...
    @property
    def link(self) -> Link | None: ...
    @property
    def ports_per_node(self) -> int: ...
    @property
    def fabric_kind(self) -> str | None: ...
    @property
    def switch(self) -> str | Switch | None: ...
    def replace(self, **changes: object) -> Self: ...


Cluster = TypeVar("Cluster", bound=Nodes)


def check_cluster(value: object) -> None:
    """Refuse what a user passed as `cluster`, unless it is one."""
    if not isinstance(value, Nodes):
        raise InputError(
            f"cluster must be a Cluster, such as Cluster('dgx-h100', nodes=2), not {shown(value)}.",
            "wrong-type",
            field="cluster",
        )


def on_fabric(cluster: Cluster, network: Link, endpoints: int, **settings: object) -> Cluster:
    """The cluster on a fabric with so many endpoint ports. What `settings` omit is reset."""
    if cluster.link != network:
        settings["network"] = id_or_object(network)
    attached = cluster.replace(**(_RESET | settings))
    needed = attached.nodes * attached.ports_per_node
    if needed > endpoints:
        raise InputError(
            f"cluster: its {attached.nodes:,} nodes have {needed:,} ports, "
            f"and the fabric joins only {endpoints:,}. "
            "Use fewer nodes, lower nics_per_node, or enlarge the fabric.",
            "too-few-endpoints",
            "cluster",
        )
    return attached
