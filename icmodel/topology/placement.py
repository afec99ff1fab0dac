"""Where on a machine a job should run."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icmodel.collectives.predict import Collective
from icmodel.core.display import counted, show
from icmodel.core.errors import Note, coded
from icmodel.core.results import Result
from icmodel.formats.machines.dump import Dump
from icmodel.formats.machines.vendors import Vendor
from icmodel.formulas.explanation import Explanation
from icmodel.topology.nics import Nics
from icmodel.topology.search import Chooser, Surroundings

if TYPE_CHECKING:
    from icmodel.topology.wiring import Wiring


@dataclass(frozen=True, repr=False)
class Placement(Result):
    r"""The best free devices for a job, and the worst. `Topology.place` builds it.

    Attributes
    ----------
    devices : tuple of int
        The devices on which an all-reduce of 1 GiB is fastest.
    worst_devices : tuple of int
        Those on which it is slowest.
    environment : dict of str to str
        The variables that hold a job to `devices` and their nearest NICs.
    caveats : tuple of str
        What was assumed, and what to check before relying on it.

    Examples
    --------
    >>> machine = ic.read_topology("GPU0 GPU1 GPU2\nGPU0 X SYS SYS\nGPU1 SYS X NV4\nGPU2 SYS NV4 X")
    >>> print(machine.place(2).shell)
    export CUDA_VISIBLE_DEVICES=1,2
    export CUDA_DEVICE_ORDER=PCI_BUS_ID
    """

    devices: tuple[int, ...]
    worst_devices: tuple[int, ...]
    environment: dict[str, str]
    caveats: tuple[Note, ...]
    _best: Collective
    _worst: Collective

    @property
    def time(self) -> float:
        """Seconds that an all-reduce of 1 GiB takes on the best devices."""
        return float(self._best.time)

    @property
    def worst_time(self) -> float:
        """Seconds that it takes on the worst devices."""
        return float(self._worst.time)

    @property
    def worst_slowdown(self) -> float:
        """How many times longer the worst choice takes."""
        return self.worst_time / self.time if self.time else 1.0

    @property
    def shell(self) -> str:
        """The environment as quoted `export` lines."""
        lines = [f"export {name}={shlex.quote(value)}" for name, value in self.environment.items()]
        return "\n".join(lines)

    def explain(self) -> Explanation:
        r"""The steps of the all-reduce on the best devices.

        Returns
        -------
        Explanation
            As that of `all_reduce`, for 1 GiB.

        Examples
        --------
        >>> placed = ic.read_topology("GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X").place(2)
        >>> placed.explain().steps[-1].value == placed.time
        True
        """
        return self._best.explain()

    def _title(self) -> str:
        return f"Placement of {counted(len(self.devices), 'device')}"

    def _rows(self) -> list[tuple[str, str]]:
        speed = f"{show(self.time, 'time')}, bus bandwidth {show(self._best.busbw, 'bandwidth')}"
        if self.worst_slowdown > 1:
            worst = f"{_listed(self.worst_devices)}: {show(self.worst_slowdown)} times as long"
        else:
            worst = "no slower"
        return [
            ("Devices", _listed(self.devices)),
            ("All-reduce of 1 GiB", speed),
            ("Worst choice", worst),
            *self.environment.items(),
        ]


def place_job(
    dump: Dump, wiring: "Wiring", nics: Nics, *, free: Sequence[int], n: int
) -> Placement:
    """The placement of a job on `n` of the free devices of a machine that has a matrix."""
    assert dump.vendor is not None
    surroundings = {
        device: Surroundings(
            numa_node=dump.numa_affinity.get(device),
            nic_distance=nics.nearest(device, among=nics.usable).distance,
        )
        for device in dump.devices
    }
    chooser = Chooser(wiring, surroundings)
    outcome = chooser.choose(free, n)
    variables, to_check = _environment(outcome.best, dump.vendor, nics)
    caveats = [*wiring.assumptions, *to_check]
    if wiring.staged:
        caveats.append(
            "With no peer-to-peer (P2P), traffic over PCIe goes through host memory, and cards "
            "under one switch share its link to the CPU."
        )
    if not outcome.is_exact:
        caveats.append(
            "There are too many choices to try all: "
            "these are the best and worst of a greedy search."
        )
    return Placement(
        devices=outcome.best,
        worst_devices=outcome.worst,
        environment=variables,
        caveats=coded(caveats, "topology-assumed"),
        _best=chooser.all_reduce(outcome.best),
        _worst=chooser.all_reduce(outcome.worst),
    )


def _listed(devices: Sequence[int]) -> str:
    """Indices with commas between them."""
    return ", ".join(map(str, devices))


def _environment(
    devices: Sequence[int], vendor: Vendor, nics: Nics
) -> tuple[dict[str, str], list[str]]:
    """The variables that hold a job to these devices and their nearest NICs, and caveats."""
    variables = {vendor.visible_devices: ",".join(map(str, devices)), **vendor.environment}
    caveats = list(vendor.placement_caveats)
    nearest = {nic for device in devices for nic in nics.nearest(device, among=nics.usable).labels}
    names = [nics.name(nic) for nic in nics.usable if nic in nearest]
    if None in names:
        caveats.append(
            "The dump has no NIC legend, so NCCL_IB_HCA is left out. Paste the legend too."
        )
    elif names:
        # The "=" stops mlx5_1 from matching mlx5_10.
        variables["NCCL_IB_HCA"] = "=" + ",".join(map(str, names))
    return variables, caveats
