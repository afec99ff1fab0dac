"""What looks wrong with a machine."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from icmodel.core.display import counted
from icmodel.core.tables import GBPS
from icmodel.formats.machines.dump import ACTIVE, DISTANCE, THROUGH_CPU, Dump, LinkStatus
from icmodel.topology.nics import Nics

if TYPE_CHECKING:
    from icmodel.topology.wiring import Wiring

_MOST_DUMP_WARNINGS = 20


def warnings_of(
    dump: Dump, status: dict[int, LinkStatus], wiring: "Wiring", nics: Nics
) -> tuple[str, ...]:
    """Every warning about a machine: those of its dump, its links, then its NICs."""
    return (
        *_of_the_dump(dump),
        *_uneven_links(dump, wiring),
        *_inactive_links(dump, status),
        *_hidden_wiring(dump),
        *_distant_nics(dump, nics),
        *_odd_ports(nics),
    )


def _of_the_dump(dump: Dump) -> Iterator[str]:
    """The first warnings that reading the dump gave, and a count of the rest."""
    yield from dump.warnings[:_MOST_DUMP_WARNINGS]
    if others := dump.warnings[_MOST_DUMP_WARNINGS:]:
        yield f"Not shown: {counted(len(others), 'more warning')} about the dump."


def _uneven_links(dump: Dump, wiring: "Wiring") -> Iterator[str]:
    """The devices that have fewer scale-up links than others."""
    links = {}
    for device in dump.devices:
        cells = [wiring.links(device, other) for other in dump.devices]
        links[device] = max(cells) if wiring.switched else sum(cells)
    most = max(links.values(), default=0)
    if short := [dump.devices[device] for device, count in links.items() if count < most]:
        yield (
            f"Uneven link counts: {', '.join(short)} have fewer than {most} links. "
            "A link or bridge may be down."
        )


def _inactive_links(dump: Dump, status: dict[int, LinkStatus]) -> Iterator[str]:
    """The links that the NVLink status lists as inactive, and the devices that it omits."""
    for device, links in status.items():
        if links.inactive:
            yield f"GPU{device} has inactive NVLinks: {', '.join(map(str, links.inactive))}."
    omitted = [str(device) for device in dump.devices if device not in status]
    if status and omitted:
        yield f"The NVLink status omits GPU {', '.join(omitted)}."


def _hidden_wiring(dump: Dump) -> Iterator[str]:
    """The signs that a dump shows less than the machine has."""
    if not dump.lists_links:
        yield (
            "The file lists no scale-up links, so every pair shows as PCIe. "
            "Override with link= and switched=."
        )
    paths = {relation for relation in dump.relations.values() if relation in DISTANCE}
    cpu_sets = {dump.cpu_affinity.get(device) for device in dump.devices}
    all_on_one_bridge = paths == {"PHB"}
    all_across_sockets = bool(paths) and paths <= {"SYS", "SOC"}
    looks_flat = all_on_one_bridge or (all_across_sockets and len(cpu_sets) == 1)
    if looks_flat and len(dump.devices) > 2:
        yield (
            "Every PCIe path looks the same, as in a virtual machine that hides the PCIe tree. "
            "Ask for its NCCL_TOPO_FILE."
        )


def _distant_nics(dump: Dump, nics: Nics) -> Iterator[str]:
    """The devices whose nearest usable NIC is beyond their host bridge."""
    if not dump.has_matrix:
        return
    far = [
        label
        for device, label in dump.devices.items()
        if nics.nearest(device, among=nics.usable).distance > THROUGH_CPU
    ]
    if far:
        yield (
            f"No NIC is near {', '.join(far)}: "
            "their network traffic crosses the CPUs or other GPUs."
        )


def _odd_ports(nics: Nics) -> Iterator[str]:
    """The ports that are down, and active ones that differ in link layer or rate."""
    for port in nics.ports:
        if port.state != ACTIVE:
            yield f"{port.device} port {port.port} is {port.state}."
    link_layers = {port.link_layer for port in nics.active_ports if port.link_layer}
    if len(link_layers) > 1:
        yield "The ports mix InfiniBand and Ethernet. Name those of one fabric in NCCL_IB_HCA."
    rates = Counter(port.bandwidth for port in nics.active_ports if port.bandwidth)
    if len(rates) > 1:
        counts = ", ".join(f"{count} at {rate / GBPS:g} Gb/s" for rate, count in rates.items())
        yield f"The ports run at different rates: {counts}."
