"""Describe a machine or a fabric from its dumps, and place a job on the machine."""

import argparse
import json
import math
from collections.abc import Iterable

from icmodel.cli.common import say, source
from icmodel.core import files, units
from icmodel.core.errors import InputError
from icmodel.formats.fabrics.read import is_fabric_dump
from icmodel.network.site_fabric import SiteFabric, read_fabric
from icmodel.topology.placement import Placement
from icmodel.topology.read import read_topology
from icmodel.topology.topology import Topology

_MACHINE_OPTIONS = ("place", "busy", "link", "pcie", "switched", "peer_to_peer")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="a dump; none or - reads standard input"
    )
    parser.add_argument("--place", type=int, metavar="N", help="choose N devices")
    parser.add_argument("--busy", help="with --place: devices in use, such as 0,1 or 0-3")
    parser.add_argument("--link", help="the scale-up link, such as nvlink5")
    parser.add_argument("--pcie", help="the PCIe generation, such as pcie4")
    parser.add_argument(
        "--switched",
        action=argparse.BooleanOptionalAction,
        help="whether a switch joins the devices",
    )
    parser.add_argument(
        "--peer-to-peer",
        action=argparse.BooleanOptionalAction,
        help="whether devices reach each other's memory over PCIe, which GeForce cards do not",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    """Print what the dumps describe, and return the exit status."""
    if arguments.place is None:
        _refuse(arguments, ["busy"], "without --place")
    names = arguments.files or ["-"]
    # The line break keeps a text of one line from being taken for a path.
    texts = [files.read_text(source(name), "dump") + "\n" for name in names]
    if any(map(is_fabric_dump, texts)):
        say(_fabric_report(texts, arguments))
    else:
        say(_machine_report(texts, arguments))
    return 0


def _fabric_report(texts: list[str], arguments: argparse.Namespace) -> str:
    """A fabric as text or JSON."""
    if len(texts) > 1:
        raise InputError("One of these is a fabric dump. Give it alone.")
    _refuse(arguments, _MACHINE_OPTIONS, "on a fabric dump, only on a machine's")
    fabric = read_fabric(texts[0])
    return json.dumps(_fabric_json(fabric), indent=2) if arguments.json else str(fabric)


def _machine_report(texts: list[str], arguments: argparse.Namespace) -> str:
    """A machine, and any placement that was asked for, as text or JSON."""
    machine = read_topology(
        *texts,
        link=arguments.link,
        pcie=arguments.pcie,
        switched=arguments.switched,
        peer_to_peer=arguments.peer_to_peer,
    )
    _refuse_what_the_machine_lacks(machine, arguments)
    placed = None
    if arguments.place is not None:
        busy = units.indices(arguments.busy or "", "--busy")
        placed = machine.place(arguments.place, busy=busy)
    if arguments.json:
        return json.dumps(_machine_json(machine, placed), indent=2)
    return f"{machine}\n{placed}\n\n{placed.shell}" if placed else str(machine)


def _refuse_what_the_machine_lacks(machine: Topology, arguments: argparse.Namespace) -> None:
    """Refuse the options that describe links of a kind that the machine does not have."""
    if not machine.islands:
        _refuse(
            arguments, _MACHINE_OPTIONS, "without the matrix of `nvidia-smi topo -m` or its like"
        )
        return
    linked_pairs = len(machine.direct_links)
    if not linked_pairs:
        _refuse(
            arguments,
            ["link", "switched"],
            "where the dump has no scale-up links (for an NCCL XML file that omits them, "
            "give both --link and --switched)",
        )
    if linked_pairs == math.comb(len(machine.devices), 2):
        _refuse(arguments, ["peer_to_peer"], "where no two devices depend on PCIe")


def _refuse(arguments: argparse.Namespace, options: Iterable[str], where: str) -> None:
    """Refuse the first of these options that was given, since it would be ignored."""
    for option in options:
        value = getattr(arguments, option)
        if value is not None:
            prefix = "--no-" if value is False else "--"
            raise InputError(f"{prefix}{option.replace('_', '-')} has no effect {where}.")


def _fabric_json(fabric: SiteFabric) -> dict[str, object]:
    """A fabric's figures under their released keys."""
    return {
        "health": fabric.health,
        "verdict": fabric.verdict,
        "missing_uplinks": fabric.missing_uplinks,
        "short_switches": [each._asdict() for each in fabric.short_switches],
        "degraded_links": [link._asdict() for link in fabric.degraded_links],
        "switches": fabric.switches,
        "leaves": fabric.leaves,
        "spines": fabric.spines,
        "cores": fabric.cores,
        "hosts": fabric.hosts,
        "endpoints": fabric.endpoints,
        "switch_links": fabric.switch_links,
        "endpoints_per_leaf": fabric.endpoints_per_leaf,
        "oversubscription": fabric.oversubscription,
        "bisection_bandwidth": fabric.bisection_bandwidth,
        "bisection_is_exact": fabric.bisection_is_exact,
        "blocks": fabric.blocks,
        "link_rates": fabric.link_rates,
        "link": fabric.link.id if fabric.link else None,
        "caveats": fabric.caveats,
        "_reachable": fabric.reachable_ports,
    }


def _machine_json(machine: Topology, placed: Placement | None) -> dict[str, object]:
    """A machine's figures under their released keys."""
    return {
        "devices": machine.devices,
        "nics": machine.nics,
        "nic_names": machine.nic_names,
        "islands": machine.islands,
        "cpu_affinity": machine.cpu_affinity,
        "numa_affinity": machine.numa_affinity,
        "peer_to_peer": machine.peer_to_peer,
        "dead_links": machine.dead_links,
        "warnings": machine.warnings,
        "assumptions": machine.assumptions,
        "nearest_nics": {device: machine.nearest_nics(device) for device in machine.devices},
        "ports": [port._asdict() for port in machine.ports],
        "placement": _placement_json(placed) if placed else None,
    }


def _placement_json(placed: Placement) -> dict[str, object]:
    """A placement's figures under their released keys."""
    return {
        "devices": placed.devices,
        "environment": placed.environment,
        "time": placed.time,
        "worst_devices": placed.worst_devices,
        "worst_time": placed.worst_time,
        "caveats": placed.caveats,
    }
