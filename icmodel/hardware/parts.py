"""Accelerators and nodes: from the tables, or built by the user."""

import functools
from dataclasses import KW_ONLY, dataclass, field
from typing import Self

from icmodel.core import tables, units
from icmodel.core.errors import InputError, choice, flag, instance
from icmodel.core.inputs import Input
from icmodel.hardware.links import (
    Link,
    as_link,
    as_network,
    is_network,
    with_width,
)

CPUS = ("amd", "intel", "arm")
# NCCL's names for how far apart two GPUs are, nearest first: the values of NCCL_P2P_LEVEL.
P2P_LEVELS = ("LOC", "NVL", "NVB", "C2C", "PIX", "PXB", "P2C", "PXN", "PHB", "SYS")

# Of the memory that the driver reports. The rest goes to the context, the library's buffers and
# fragmentation. An estimate, which leaves an "80 GB" H100 just 80 GB.
_USABLE_MEMORY = 0.9355


def _local_link(value: object, name: str) -> Link:
    found = as_link(value, name)
    if is_network(found):
        raise InputError(
            f"{name}: {found.id} is a network. Give a local link, such as 'nvlink4' or 'pcie5'."
        )
    return found


@dataclass(frozen=True, repr=False)
class Accelerator(Input):
    """A GPU or NPU.

    Parameters
    ----------
    id : str
        Its name.
    flops : float or str
        Dense 16-bit FLOP/s.
    memory : float or str
        Bytes of memory, as the driver reports them. A job can use about 93.5% of it.
    memory_bandwidth : float or str
        Bytes/s from its own memory.
    fp8_flops : float or str, optional
        Dense 8-bit FLOP/s, if it has that arithmetic.
    fp4_flops : float or str, optional
        Dense 4-bit FLOP/s, if it has that arithmetic.
    link : str or Link, optional
        All of its scale-up links together, if it has any.
    pcie : str or Link, default "pcie5"
        Its PCIe slot.
    generation : str, default "other"
        Picks the fitted constants, such as "hopper". One that they lack gets the shared ones.
    power : float, optional
        Watts. They also limit the share of its peak that it sustains.
    card : bool, optional
        Whether it is an add-in card, whose scale-up links need a bridge, rather than a module on a
        baseboard that always joins them. By default, as the listed accelerator of this id.

    Examples
    --------
    >>> gpu = ic.Accelerator(
    ...     "ours", flops="1200 TFLOP/s", memory="144 GB", memory_bandwidth="5 TB/s", link="nvlink4"
    ... )
    >>> gpu.link.bandwidth
    450000000000.0
    """

    id: str
    _: KW_ONLY
    flops: float
    memory: float
    memory_bandwidth: float
    fp8_flops: float | None = None
    fp4_flops: float | None = None
    link: Link | None = None
    pcie: Link = "pcie5"  # type: ignore[assignment]  # an id is resolved below
    generation: str = "other"
    power: float | None = None
    # Files that were saved without this field must still equal the listed accelerator.
    card: bool | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        instance(self.id, str, "id")
        self._check(flag, "card", optional=True)
        self._set("generation", instance(self.generation, str, "generation").lower())
        self._check(units.above_zero("FLOP/s"), "flops")
        self._check(units.above_zero("FLOP/s"), "fp8_flops", "fp4_flops", optional=True)
        self._check(units.above_zero("size"), "memory")
        self._check(units.above_zero("bandwidth"), "memory_bandwidth")
        self._check(_local_link, "pcie")
        self._check(_local_link, "link", optional=True)
        self._check(units.amount, "power", optional=True)


@dataclass(frozen=True, repr=False)
class Node(Input):
    """One server.

    Parameters
    ----------
    id : str
        Its name.
    accelerator : str or Accelerator
        The GPU in it.
    gpus : int
        How many it holds.
    topology : {"switch", "mesh", "pcie"}
        What joins them: a scale-up switch, direct scale-up links, or PCIe alone.
    link : str or Link, optional
        One GPU's scale-up links, where they differ from the accelerator's.
    island_gpus : int, optional
        The GPUs of each mesh, where there are several: 2 for bridged pairs.
    domain_gpus : int, optional
        The GPUs of a scale-up domain that spans nodes: 72 for an NVL72 rack.
    rack_nodes : int, optional
        The nodes of a rack that is only sold whole: 18 for an NVL72.
    nvls : bool, default False
        Whether the scale-up switch can do the sums of an all-reduce.
    peer_to_peer : bool, default True
        Whether GPUs reach each other over PCIe without stopping in host memory.
    p2p_level : str, optional
        The NCCL_P2P_LEVEL that it runs with, such as "SYS". By default NCCL's own choice: cards
        talk directly under a PCIe switch, or as a pair on AMD's CPUs, and else through host memory.
    cpu : {"amd", "intel", "arm"}, optional
        Who makes its CPUs. Only "amd" changes a prediction, as above.
    sockets : int, optional
        The CPUs that its cards hang from. By default one for up to four cards, else two.
    numa_nodes : int, optional
        The NUMA nodes that its cards hang from. By default one for each socket.
    cards_per_switch : int, optional
        The cards under each PCIe switch. By default each has its own lanes to a CPU.
    nic_via_cpu : bool, default False
        Whether traffic between a GPU and its NIC crosses the CPU, for want of a PCIe switch.
    network : str or Link, optional
        The usual network.
    nics : int, optional
        The usual number of NIC ports.
    nics_on_board : bool, default False
        Whether those are part of the node and of its price, so that no card is bought for them.
    power : float, optional
        Watts.
    price : float, optional
        USD, without the network cards, which the fabric's cost includes.
    rented : bool, default False
        Whether it is paid for by the hour, with its network and power, as a cloud instance is.
    hourly_price : float, optional
        USD an hour for a rented node.
    fixed_network : bool, default False
        Whether it comes with its `network` and `nics` alone, as a cloud instance does. A cluster
        of it may still use fewer ports, or TCP.

    Examples
    --------
    >>> node = ic.Node("ours", accelerator="h100-sxm", gpus=4, topology="mesh", network="ib-ndr")
    >>> ic.Cluster(node, nodes=8).gpus
    32
    """

    id: str
    _: KW_ONLY
    accelerator: Accelerator
    gpus: int
    topology: str
    link: Link | None = None
    island_gpus: int | None = None
    domain_gpus: int | None = None
    rack_nodes: int | None = None
    nvls: bool = False
    peer_to_peer: bool = True
    p2p_level: str | None = None
    cpu: str | None = None
    sockets: int | None = None
    numa_nodes: int | None = None
    cards_per_switch: int | None = None
    nic_via_cpu: bool = False
    network: Link | None = None
    nics: int | None = None
    nics_on_board: bool = False
    power: float | None = None
    price: float | None = None
    rented: bool = False
    hourly_price: float | None = None
    fixed_network: bool = False

    def __post_init__(self) -> None:
        instance(self.id, str, "id")
        self._set("accelerator", accelerator(self.accelerator))
        self._set("topology", choice(self.topology, ("switch", "mesh", "pcie"), "topology"))
        self._check(units.count, "gpus")
        self._check(units.count, "island_gpus", "domain_gpus", "rack_nodes", "nics", optional=True)
        self._check(units.count, "sockets", "numa_nodes", "cards_per_switch", optional=True)
        self._check(flag, "nvls", "peer_to_peer", "nic_via_cpu", "nics_on_board")
        self._check(flag, "rented", "fixed_network")
        self._check(lambda level, name: choice(level, P2P_LEVELS, name), "p2p_level", optional=True)
        self._check(lambda maker, name: choice(maker, CPUS, name), "cpu", optional=True)
        self._check(_local_link, "link", optional=True)
        self._check(as_network, "network", optional=True)
        self._check(units.amount, "power", optional=True)
        self._check(units.money, "price", optional=True)
        self._check(units.rent, "hourly_price", optional=True)
        if self.fixed_network and not (self.network and self.nics):
            raise InputError("fixed_network needs the node's network and nics. Give both.")
        if self.hourly_price is not None and not self.rented:
            raise InputError("hourly_price is for a rented node. Give rented=True as well.")
        if max(self.sockets or 1, self.numa_nodes or 1) > self.gpus:
            raise InputError(
                "sockets and numa_nodes count those that the GPUs hang from, so "
                "neither can be more.",
                "more-sockets-than-gpus",
            )
        if self.sockets and self.numa_nodes and self.numa_nodes < self.sockets:
            raise InputError(f"numa_nodes: {self.sockets} sockets have at least as many.")
        if self.topology != "pcie" and not (self.link or self.accelerator.link):
            raise InputError(
                f"topology: {self.accelerator.id} has no scale-up link. Give link=, or "
                "topology='pcie'."
            )
        if self.island_gpus and self.island_gpus > self.gpus:
            raise InputError(f"island_gpus: an island cannot exceed the node's {self.gpus} GPUs.")
        if self.domain_gpus and (self.domain_gpus % self.gpus or self.topology != "switch"):
            raise InputError(
                f"domain_gpus needs topology='switch' and a multiple of {self.gpus} GPUs."
            )

    def replace(self, **changes: object) -> Self:
        """A checked copy with some fields changed.

        Unless they are given too, another number of `gpus` drops `sockets` and `numa_nodes`, and
        scales the price and power of a server of add-in cards. Other `sockets` drop `numa_nodes`.

        Parameters
        ----------
        **changes
            New values by field name, in the units that `Node` takes.

        Returns
        -------
        Node
            The copy. The original stays as it is.

        Examples
        --------
        >>> server = ic.node("pcie-rtx-pro-6000")
        >>> server.replace(gpus=2).price / server.price
        0.25
        """
        following: dict[str, object] = {}
        if changes.get("sockets", self.sockets) != self.sockets:
            following["numa_nodes"] = None
        share = units.count(changes.get("gpus", self.gpus), "gpus") / self.gpus
        if share != 1:
            following |= {"sockets": None, "numa_nodes": None}
        if share != 1 and is_card(self.accelerator):
            following["price"] = self.price and self.price * share
            following["power"] = self.power and self.power * share
        return super().replace(**(following | changes))

    @property
    def scale_up(self) -> Link:
        """What joins one GPU to the others: all of its scale-up links, or its PCIe slot."""
        fast = self.link or self.accelerator.link
        return fast if fast and self.topology != "pcie" else self.accelerator.pcie


def accelerator(id: str | Accelerator) -> Accelerator:
    """An accelerator by id.

    Parameters
    ----------
    id : str or Accelerator
        An id of ``table("accelerators")``, in any case.

    Returns
    -------
    Accelerator
        Its figures are in FLOP/s, bytes, bytes/s and watts.

    Examples
    --------
    >>> ic.accelerator("H100-SXM").flops
    989000000000000.0
    """
    if isinstance(id, Accelerator):
        return id
    row = tables.row("accelerators", id, "accelerator")
    scale_up = row["link"]
    if row["link_width"]:
        scale_up = with_width(as_link(scale_up, "link"), row["link_width"])
    return Accelerator(
        row["id"],
        flops=row["TFLOPs"] * 1e12,
        fp8_flops=row["fp8_TFLOPs"] * 1e12 if row["fp8_TFLOPs"] else None,
        fp4_flops=row["fp4_TFLOPs"] * 1e12 if row["fp4_TFLOPs"] else None,
        memory=row["memory_MiB"] * units.MIB,
        memory_bandwidth=row["memory_GBps"] * 1e9,
        link=scale_up,
        pcie=row["pcie"],
        generation=row["generation"],
        power=row["power_W"],
        card=row["card"],
    )


def usable_memory(gpu: Accelerator) -> float:
    """The bytes that a job's own tensors can take."""
    return gpu.memory * _USABLE_MEMORY


def carried_price(node: Node) -> float | None:
    """The USD that a node states: for an hour if it is rented, else for its purchase."""
    return node.hourly_price if node.rented else node.price


def is_card(gpu: Accelerator) -> bool | None:
    """Whether an accelerator is an add-in card; None for a user's own that does not say."""
    listed = tables.rows("accelerators").get(gpu.id)
    return bool(listed["card"]) if gpu.card is None and listed else gpu.card


def host_link(gpu: Accelerator) -> Link:
    """What joins a GPU to its CPU: its slot, unless its servers have another link."""
    listed = tables.rows("accelerators").get(gpu.id, {}).get("host_link")
    if not listed:
        return gpu.pcie
    link = as_link(listed, "host_link")
    return (
        gpu.pcie if link.family == gpu.pcie.family and link.bandwidth > gpu.pcie.bandwidth else link
    )


def has_coherent_host(gpu: Accelerator) -> bool:
    """Whether it has a link of its own to its CPU in place of PCIe, as on Grace."""
    return host_link(gpu).family != gpu.pcie.family


def node(id: str | Node) -> Node:
    """A node by id.

    Parameters
    ----------
    id : str or Node
        An id of ``table("nodes")``, or a cloud instance of ``table("instances")``, in any case.

    Returns
    -------
    Node
        With its usual network, its watts and its price in USD, or an instance's hourly price.

    Examples
    --------
    >>> ic.node("dgx-h100").scale_up.bandwidth
    450000000000.0
    >>> ic.node("p5en.48xlarge").hourly_price
    63.296
    """
    return id if isinstance(id, Node) else _listed_node(choice(id, node_ids(), "node"))


def node_ids() -> list[str]:
    """The listed servers, and then the cloud instances."""
    return [*tables.rows("nodes"), *tables.rows("instances")]


def server_id(node: Node) -> str:
    """A node's id, or for a listed cloud instance that of the server that it is like."""
    rented = tables.rows("instances").get(node.id)
    return rented["like"] if rented else node.id


@functools.cache
def _listed_node(key: str) -> Node:
    if rented := tables.rows("instances").get(key):
        return _listed_node(rented["like"]).replace(
            id=key,
            network=rented["network"],
            nics=rented["nics"],
            price=None,
            rented=True,
            fixed_network=True,
            hourly_price=rented["usd_per_hour"],
        )
    row = tables.rows("nodes")[key]
    shared = {name: row[name] for name in Node.__dataclass_fields__ if name in row}
    if row["topology"] != "pcie" and accelerator(row["accelerator"]).link is None:
        shared["link"] = listed_bridge(row["accelerator"])
    return Node(**shared, power=row["power_kW"] * 1e3, price=tables.price(key))


def listed_bridge(card: str) -> Link | None:
    """What a bridge between two cards of this id carries, if `data/bridges.csv` has one."""
    row = tables.rows("bridges").get(card)
    if row is None:
        return None
    bandwidth = row["width"] * row["link_GBps"] * 1e9
    return as_link(row["like"], "like").replace(bandwidth=bandwidth, width=row["width"])


def listed_flops(gpu: Accelerator, precision: str) -> float | None:
    """A GPU's FLOP/s at this precision, from its data sheet, if it has that arithmetic."""
    rates = {"bf16": gpu.flops, "fp16": gpu.flops, "fp8": gpu.fp8_flops, "fp4": gpu.fp4_flops}
    return rates.get(precision)
