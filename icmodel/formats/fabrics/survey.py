"""What a fabric's dump says."""

from dataclasses import dataclass, field
from typing import NamedTuple


class DegradedLink(NamedTuple):
    """A link that runs slower than its peers, or whose two ends disagree on its rate.

    Attributes
    ----------
    a, b : str
        Its ends, each a switch or adapter and a port.
    rate : str
        The width and generation that it runs at, as printed, such as "2xNDR". For a link that is
        up but not active, its state.
    usual : str
        The width and generation of its peers, or of its faster end.

    Examples
    --------
    >>> fabric = ic.read_fabric('''
    ... Switch 64 "S-1" # "leaf"
    ... [1] "H-a"[1] # 4xNDR
    ... Ca 1 "H-a" # "node1 mlx5_0"
    ... [1] "S-1"[1] # 2xNDR
    ... ''')
    >>> fabric.degraded_links
    (DegradedLink(a='node1 mlx5_0 port 1', b='leaf port 1', rate='2xNDR', usual='4xNDR'),)
    """

    a: str
    b: str
    rate: str
    usual: str


class Trunk(NamedTuple):
    """A link between two switches."""

    a: str
    b: str
    bandwidth: float | None


@dataclass(kw_only=True)
class Survey:
    """Switches by key. Bandwidths are in bytes/s, and None where the dump has no rates."""

    names: dict[str, str]
    ports: dict[str, list[float | None]]  # the bandwidths of each leaf's endpoint ports
    trunks: list[Trunk]
    endpoints: int
    hosts: tuple[str, ...]
    link: str | None = None  # the id of the usual endpoint link; with no endpoints, of any link
    width: int = 4  # its lanes
    degraded: tuple[DegradedLink, ...] = ()
    slowed: frozenset[str] = frozenset()  # the switches at the ends of those links
    link_rates: dict[str, int] = field(default_factory=dict)  # links by their printed rate
    is_partial: bool = False  # it names switches whose ports it does not list
    has_blocks: bool = False  # its leaves are Slurm's blocks, and what joins them is not told
    caveats: list[str] = field(default_factory=list)
