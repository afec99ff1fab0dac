"""A cluster in words, with display names in place of ids."""

from collections.abc import Iterable

from icmodel.charts.names import in_gigabits, name_of
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import counted, show
from icmodel.core.inputs import given_fields
from icmodel.hardware.parts import is_card
from icmodel.hardware.wan import Wan

_ALWAYS_SAID = {"node", "nodes", "network", "nics_per_node", "oversubscription", "calibration"}


def server_name(cluster: Cluster) -> str:
    """The name of a cluster's node. For a machine of PCIe cards, it counts the cards in use.

    >>> server_name(ic.Cluster("pcie-l40s", gpus_per_node=2))
    '2 x L40S'
    """
    server = cluster.server
    if is_card(cluster.gpu) and not server.rented and cluster.ranks_per_node != server.gpus:
        return f"{cluster.ranks_per_node} x {name_of(cluster.gpu)}"
    return name_of(server)


def nodes_of(cluster: Cluster) -> str:
    """How many nodes a cluster has, and of what.

    >>> nodes_of(ic.Cluster("dgx-h100", 4)), nodes_of(ic.Cluster("pcie-l40s"))
    ('4 x DGX H100', '1 node of 8 x L40S')
    """
    node = server_name(cluster)
    if node[0].isdigit():
        return f"{counted(cluster.nodes, 'node')} of {node}"
    return f"{cluster.nodes:,} x {node}"


def cluster_name(cluster: Cluster) -> str:
    """A cluster in a few words.

    >>> cluster_name(ic.Cluster("dgx-h100", 4))
    '4 x DGX H100 (32 GPUs) on InfiniBand NDR'
    """
    text = f"{nodes_of(cluster)} ({counted(cluster.gpus, 'GPU')})"
    if cluster.link and cluster.domains > 1:
        text += f" on {name_of(cluster.link)}"
    return text


def hardware_of(cluster: Cluster) -> str:
    """What a cluster is made of, with whatever is not standard.

    >>> hardware_of(ic.Cluster("dgx-h100", 16, oversubscription=3, placement="scattered"))
    '16 x DGX H100, 8 x InfiniBand NDR each, 3:1, placement scattered'
    """
    pieces = [nodes_of(cluster)]
    if cluster.link and cluster.fabric:
        pieces.append(f"{cluster.ports_per_node} x {name_of(cluster.link)} each")
    if cluster.oversubscription > 1:
        pieces.append(f"{show(cluster.oversubscription)}:1")
    return ", ".join([*pieces, *unusual_settings(cluster)])


def unusual_settings(cluster: Cluster, beside: Iterable[str] = ()) -> list[str]:
    """A cluster's given fields in words, except its size, its network and those `beside`."""
    pieces = ["calibrated"] if cluster.calibration else []
    for name, value in given_fields(cluster).items():
        if name not in {*_ALWAYS_SAID, *beside}:
            label = name.replace("_", " ").replace("gpus", "GPUs").replace("nic", "NIC")
            words = counted(value, "node") if name == "grow_to" else _in_words(value)
            pieces.append(label if value is True else f"{label} {words}")
    return pieces


def _in_words(value: object) -> str:
    if isinstance(value, Wan):
        return f"of {in_gigabits(value.bandwidth)} and {show(value.delay, 'time')} one way"
    if isinstance(value, tuple):
        return ", ".join(f"{show(metres)} m" for metres in value)
    return show(value) if isinstance(value, int | float) else name_of(value)
