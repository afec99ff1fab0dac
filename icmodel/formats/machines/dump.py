"""What a machine's dumps say, before any assumption is made."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from icmodel.formats.machines.vendors import Vendor

MAX_LABELS = 512  # devices and NICs of one machine

# How far apart two PCIe devices are: one switch, several, a host bridge, a NUMA node, the sockets.
DISTANCE = {"PIX": 0, "PXB": 1, "PHB": 2, "PCIE": 3, "NODE": 3, "SYS": 4, "SOC": 4, "NA": 4}
THROUGH_CPU = DISTANCE["PHB"]
ACROSS_SOCKETS = DISTANCE["SYS"]

ACTIVE = "ACTIVE"  # the state of a port that carries traffic

_SCALE_UP = re.compile(r"NV(?P<count>\d+)|HCCS|HCCS_SW|SIO|XGMI")

Pair = tuple[str, str]  # of labels


def link_count(relation: str) -> int:
    """How many scale-up links a relation stands for; 0 for PCIe."""
    scale_up = _SCALE_UP.fullmatch(relation)
    return int(scale_up["count"] or 1) if scale_up else 0


class Port(NamedTuple):
    r"""A NIC's port.

    Attributes
    ----------
    device : str
        The adapter's name, such as "mlx5_0".
    port : int
        The port's number on the adapter.
    state : str
        As printed, in capitals, such as "ACTIVE" or "DOWN".
    bandwidth : float or None
        The nominal rate in bytes/s per direction. None if the dump omits it.
    link_layer : {"InfiniBand", "Ethernet"} or None
        None if the dump omits it.

    Examples
    --------
    >>> ic.read_topology("CA 'mlx5_0'\n Port 1:\n State: Active\n Rate: 400").ports[0]
    Port(device='mlx5_0', port=1, state='ACTIVE', bandwidth=50000000000.0, link_layer=None)
    """

    device: str
    port: int
    state: str
    bandwidth: float | None
    link_layer: str | None


class LinkStatus(NamedTuple):
    """One GPU's NVLinks: how many are active, which are not, and the id that their rate tells."""

    active: int = 0
    inactive: tuple[int, ...] = ()
    link: str | None = None


class PcieLink(NamedTuple):
    """A PCIe generation's id and a number of lanes."""

    id: str
    width: int


@dataclass(kw_only=True)
class Dump:
    """One machine's devices and NICs, and what joins them. What the dump omits is None."""

    vendor: Vendor | None  # None where status dumps came without a matrix
    devices: dict[int, str]  # labels by index
    nics: list[str]
    relations: dict[Pair, str]  # the matrix, with both orders of each pair
    links: dict[Pair, int] = field(default_factory=dict)  # where the relation does not tell
    nic_names: dict[str, str] = field(default_factory=dict)
    ports: list[Port] = field(default_factory=list)
    cpu_affinity: dict[int, str] = field(default_factory=dict)
    numa_affinity: dict[int, str] = field(default_factory=dict)
    link: str | None = None
    pcie: PcieLink | None = None
    switched: bool | None = None
    lists_links: bool = True
    peer_access: dict[Pair, bool] = field(default_factory=dict)  # of the pairs that it tells about
    cpu: str | None = None  # its maker, as `Node` names it
    names_geforce: bool = False
    assumptions: list[str] = field(default_factory=list)  # that reading it took
    warnings: list[str] = field(default_factory=list)

    @property
    def has_matrix(self) -> bool:
        """Whether it is known what joins the devices."""
        return self.vendor is not None


@dataclass(kw_only=True)
class Findings:
    """What a format finds in a text. It is false if that is nothing."""

    machines: list[Dump] = field(default_factory=list)
    status: dict[int, LinkStatus] = field(default_factory=dict)  # by device
    ports: list[Port] = field(default_factory=list)
    peer_access: dict[Pair, bool] = field(default_factory=dict)
    names_geforce: bool = False

    def __bool__(self) -> bool:
        tells_of_peers = self.peer_access or self.names_geforce
        return bool(self.machines or self.status or self.ports or tells_of_peers)

    def add(self, other: "Findings") -> None:
        """Take in what was found elsewhere."""
        self.machines += other.machines
        self.status |= other.status
        self.ports += other.ports
        self.names_geforce |= other.names_geforce
        for pair, has_access in other.peer_access.items():  # a table for each capability
            self.peer_access[pair] = has_access or self.peer_access.get(pair, False)
