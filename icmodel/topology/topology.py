"""One machine, as its dumps describe it."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icmodel.core import tables, units
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note, Weight, choice, coded, flag, shown
from icmodel.core.results import Drawable
from icmodel.formats.machines.dump import DISTANCE, Dump, LinkStatus, Port
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import Recorder
from icmodel.hardware import parts
from icmodel.hardware.links import Link
from icmodel.hardware.parts import Accelerator, Node
from icmodel.topology.health import warnings_of
from icmodel.topology.nics import Nics
from icmodel.topology.node import as_node
from icmodel.topology.placement import Placement, place_job

if TYPE_CHECKING:
    from icmodel.topology.wiring import Wiring


@dataclass(frozen=True, repr=False, eq=False)
class Topology(Drawable):
    """A machine, which `read_topology` builds.

    Devices go by their printed indices, and NICs by their printed labels.

    Attributes
    ----------
    ports : tuple of Port
        The NIC ports that the dumps list.

    Examples
    --------
    >>> machine = ic.read_topology('''
    ...      GPU0 GPU1 GPU2 GPU3
    ... GPU0 X    NV12 SYS  SYS
    ... GPU1 NV12 X    SYS  SYS
    ... GPU2 SYS  SYS  X    NV12
    ... GPU3 SYS  SYS  NV12 X
    ... ''')
    >>> machine.islands
    ((0, 1), (2, 3))
    """

    ports: tuple[Port, ...]
    _dump: Dump
    _status: dict[int, LinkStatus]
    _wiring: "Wiring"

    @property
    def devices(self) -> tuple[int, ...]:
        """The devices' indices."""
        return tuple(self._dump.devices)

    @property
    def labels(self) -> tuple[str, ...]:
        """The devices as printed, such as "GPU0"."""
        return tuple(self._dump.devices.values())

    @property
    def nics(self) -> tuple[str, ...]:
        """The NICs as printed, such as "NIC0"."""
        return tuple(self._dump.nics)

    @property
    def nic_names(self) -> dict[str, str]:
        """The real name, such as "mlx5_0", of each label that the dump explains."""
        return dict(self._dump.nic_names)

    @property
    def islands(self) -> tuple[tuple[int, ...], ...]:
        """The groups of devices that NVLink, HCCS or xGMI joins, directly or not."""
        return self._wiring.islands if self._dump.has_matrix else ()

    @property
    def cpu_affinity(self) -> tuple[str | None, ...]:
        """Each device's CPUs as printed, in the order of `devices`."""
        return tuple(map(self._dump.cpu_affinity.get, self.devices))

    @property
    def numa_affinity(self) -> tuple[str | None, ...]:
        """Each device's NUMA nodes as printed, in the order of `devices`."""
        return tuple(map(self._dump.numa_affinity.get, self.devices))

    @property
    def dead_links(self) -> dict[int, tuple[int, ...]]:
        """The inactive NVLinks of each device that has some."""
        return {device: links.inactive for device, links in self._status.items() if links.inactive}

    @property
    def peer_to_peer(self) -> bool | None:
        """Whether all devices reach each other's memory directly. None if that is only assumed."""
        if self._wiring.staged:
            return False
        return True if self._wiring.staging_is_known else None

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the dump could not tell, and the argument of `read_topology` that overrides it."""
        return self._wiring.assumptions

    @property
    def warnings(self) -> tuple[str, ...]:
        """What looks wrong with the machine."""
        return warnings_of(self._dump, self._status, self._wiring, self._nics)

    @property
    def caveats(self) -> tuple[Note, ...]:
        """The warnings, then the assumptions."""
        warnings = coded(self.warnings, "machine-fault", Weight.DECISIVE)
        return (*warnings, *coded(self.assumptions, "topology-assumed"))

    def relation(self, a: int | str, b: int | str) -> str:
        r"""The cell of the matrix for two devices or NICs.

        Parameters
        ----------
        a, b : int or str
            A device's index, or the label of a device or NIC.

        Returns
        -------
        str
            Such as "NV18" or "PIX"; "X" for one and itself.

        Examples
        --------
        >>> ic.read_topology("GPU0 NIC0\nGPU0 X PIX\nNIC0 PIX X").relation(0, "NIC0")
        'PIX'
        """
        self._need_matrix()
        row = self._label(a)
        column = self._label(b)
        return "X" if row == column else self._dump.relations[row, column]

    def bandwidth(self, a: int, b: int, *, direct: bool = False) -> float:
        r"""What a copy between two devices reaches, through other devices if that is faster.

        Without peer-to-peer, it is what each reaches through host memory while both send.

        Parameters
        ----------
        a, b : int
            The indices of two different devices.
        direct : bool, default False
            Whether the copy may pass through no other device, and so takes PCIe for want of a link.

        Returns
        -------
        float
            Bytes/s in one direction.

        Examples
        --------
        >>> machine = ic.read_topology("GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X", link="nvlink3")
        >>> machine.bandwidth(0, 1) / 1e9  # 4 links of 25 GB/s, of which a copy reaches 88%
        88.0
        """
        self._need_matrix()
        source = self._index(a)
        target = self._index(b)
        if source == target:
            raise InputError("a and b are the same device. Give two different ones.")
        if flag(direct, "direct") and not self._wiring.links(source, target):
            return self._wiring.over_pcie(source, target)
        return self._wiring.bandwidth(source, target)

    def hops(self, a: int, b: int) -> int | None:
        r"""The hops of the widest scale-up path between two devices.

        Parameters
        ----------
        a, b : int
            The devices' indices.

        Returns
        -------
        int or None
            1 for a direct link, 0 for one and itself, and None if only PCIe joins them.

        Examples
        --------
        >>> chain = "GPU0 GPU1 GPU2\nGPU0 X NV2 SYS\nGPU1 NV2 X NV2\nGPU2 SYS NV2 X"
        >>> ic.read_topology(chain).hops(0, 2)
        2
        """
        self._need_matrix()
        source = self._index(a)
        target = self._index(b)
        if source == target:
            return 0
        return self._wiring.route(source, target).hops or None

    def nearest_nics(self, device: int) -> tuple[str, ...]:
        r"""The NICs that are closest to a device on PCIe.

        Parameters
        ----------
        device : int
            Its index.

        Returns
        -------
        tuple of str
            Their labels; several where they tie.

        Examples
        --------
        >>> dump = "GPU0 NIC0 NIC1\nGPU0 X SYS PIX\nNIC0 SYS X SYS\nNIC1 PIX SYS X"
        >>> ic.read_topology(dump).nearest_nics(0)
        ('NIC1',)
        """
        return self._nics.nearest(self._index(device), among=self.nics).labels

    def place(self, n: int, *, busy: Iterable[int] = ()) -> Placement:
        r"""The free devices with the best all-reduce; among equals, those that keep islands whole.

        Parameters
        ----------
        n : int
            How many devices the job needs.
        busy : iterable of int, optional
            The indices of the devices that are in use.

        Returns
        -------
        Placement
            The devices, the environment that selects them, and the worst choice for comparison.

        Examples
        --------
        >>> dump = "GPU0 GPU1 GPU2\nGPU0 X SYS SYS\nGPU1 SYS X NV4\nGPU2 SYS NV4 X"
        >>> machine = ic.read_topology(dump)
        >>> machine.place(2).devices, machine.place(2, busy=[1]).devices
        ((1, 2), (0, 2))
        """
        self._need_matrix()
        if isinstance(busy, str) or not isinstance(busy, Iterable):
            raise InputError(f"busy must be a list of device indices, not {shown(busy)}.")
        taken = {self._index(device, "busy") for device in busy}
        free = [device for device in self.devices if device not in taken]
        n = units.count(n, "n")
        if n > len(free):
            raise InputError(
                f"n: only {len(free)} of the {len(self.devices)} devices are free, not {n}."
            )
        return place_job(self._dump, self._wiring, self._nics, free=free, n=n)

    def to_node(self, accelerator: str | Accelerator, *, network: str | Link | None = None) -> Node:
        r"""The machine as a node for `Cluster`, with these accelerators in it.

        Parameters
        ----------
        accelerator : str or Accelerator
            The devices' model. Generations that the dump did not tell follow it.
        network : str or Link, optional
            The link of one NIC port. By default, the listed link nearest to the fastest active
            port. With neither, several such nodes need ``Cluster(network=...)``.

        Returns
        -------
        Node
            As slow as the smallest and weakest of the machine's islands.

        Warns
        -----
        UserWarning
            If the dump lists no scale-up links, and an accelerator of your own has some but does
            not say whether it is a `card`. It then runs on PCIe alone.

        Examples
        --------
        >>> node = ic.read_topology("GPU0 GPU1\nGPU0 X NV12\nGPU1 NV12 X").to_node("a100-pcie")
        >>> node.gpus, node.topology, node.scale_up.bandwidth / 1e9  # 12 links of 25 GB/s
        (2, 'mesh', 300.0)
        """
        self._need_matrix()
        gpu = parts.accelerator(accelerator)
        return as_node(self._dump, self._wiring, self._nics, gpu=gpu, network=network)

    def explain(self) -> Explanation:
        r"""The steps from the data sheets to what a copy reaches over each kind of path.

        Returns
        -------
        Explanation
            Its value is the bytes/s of one scale-up link, or None if the machine has none.

        Examples
        --------
        >>> machine = ic.read_topology("GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X", link="nvlink3")
        >>> machine.explain().value / 1e9  # 88% of 25 GB/s
        22.0
        """
        trace = Recorder()
        one_link = self._wiring.one_link_rate(trace)
        pcie = self._wiring.pcie_rates(trace)
        on_pcie = (
            f"{self._wiring.pcie.id} carries {show(pcie.under_switch, 'bandwidth')} under one "
            f"switch, {show(pcie.through_cpu, 'bandwidth')} through the CPU and "
            f"{show(pcie.across_sockets, 'bandwidth')} between sockets."
        )
        rates = list(pcie)
        if self._wiring.staged:
            staged = self._wiring.staged_rate(trace)
            rates.append(staged)
            on_pcie += (
                f" Without peer-to-peer at most {show(staged, 'bandwidth')} goes through host "
                "memory, which the cards under one switch share."
            )
        if self._wiring.link is None:
            return trace.explanation(on_pcie, None, *rates)
        on_links = f"Each {self._wiring.link.id} link carries {show(one_link, 'bandwidth')}."
        return trace.explanation(f"{on_links} {on_pcie}", one_link, one_link, *rates)

    @property
    def _nics(self) -> Nics:
        return Nics(self._dump, self.ports)

    def _need_matrix(self) -> None:
        """Refuse to go on with status dumps alone."""
        if not self._dump.has_matrix:
            raise InputError(
                "This needs the device matrix too. "
                "Add the output of `nvidia-smi topo -m` or its like."
            )

    def _index(self, device: object, argument: str = "device") -> int:
        """The index that a user passed as `argument`, checked to be in the dump."""
        index = units.count(device, argument, least=0)
        if index not in self._dump.devices:
            known = ", ".join(map(str, self.devices))
            raise InputError(f"{argument}: there is no device {index}. The dump has {known}.")
        return index

    def _label(self, item: int | str) -> str:
        """The printed label of a device or NIC that a user named."""
        if isinstance(item, str):
            return choice(item, (*self.labels, *self.nics), "label")
        return self._dump.devices[self._index(item)]

    @property
    def direct_links(self) -> dict[tuple[int, int], int]:
        """The number of scale-up links between each pair of devices that has some, each once."""
        self._need_matrix()
        return {(a, b): self._wiring.links(a, b) for a, b in self._wiring.graph.edges}

    def _title(self) -> str:
        devices = counted(len(self.devices), "device")
        return f"A machine with {devices} and {counted(len(self.nics), 'NIC')}"

    def _rows(self) -> list[tuple[str, str]]:
        link = self._wiring.link
        joined = "switched" if self._wiring.switched else "direct"
        islands = " | ".join(" ".join(map(str, island)) for island in self.islands)
        rows = [
            ("Scale-up links", f"{link.id}, {joined}" if link else "none"),
            ("Islands", islands or "unknown"),
        ]
        if paths := self._pcie_paths():
            rows.append(("PCIe paths", ", ".join(paths)))
        if self.peer_to_peer is not None:
            rows.append(("Peer-to-peer", self._peer_to_peer_in_words()))
        return [*rows, *map(_port_row, self.ports)]

    def _pcie_paths(self) -> list[str]:
        """The kinds of PCIe path between devices, the nearest first."""
        pairs = itertools.combinations(self.labels, 2)
        relations = {self._dump.relations.get(pair) for pair in pairs}
        return [path for path in DISTANCE if path in relations]

    def _peer_to_peer_in_words(self) -> str:
        """Which pairs on PCIe have peer-to-peer."""
        lacking = len(self._wiring.staged) // 2
        on_pcie = math.comb(len(self.devices), 2) - self._wiring.graph.number_of_edges()
        if not lacking:
            return "yes"
        if lacking == on_pcie:
            return "no P2P over PCIe: traffic goes through host memory"
        return f"no P2P for {lacking} of the {on_pcie} pairs on PCIe"


def _port_row(port: Port) -> tuple[str, str]:
    """A port's label and value in the table."""
    rate = f"{port.bandwidth / tables.GBPS:g} Gb/s" if port.bandwidth else "unknown rate"
    link_layer = port.link_layer or "unknown link layer"
    return f"{port.device} port {port.port}", f"{port.state}, {rate}, {link_layer}"
