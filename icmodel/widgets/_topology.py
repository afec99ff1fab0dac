"""The explorer that places a job on the user's own machine."""

import dataclasses
import functools
import html
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from icmodel.charts import drawings
from icmodel.charts.basic import Axis, Bars, Plot
from icmodel.core import units
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.formats.machines.read import read_machine
from icmodel.hardware.links import Link
from icmodel.topology.placement import Placement
from icmodel.topology.read import read_topology
from icmodel.topology.topology import Topology
from icmodel.widgets._examples import two_board_matrix
from icmodel.widgets._kit import hardware
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.dumps import Dumps, sources_of
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Row, Settings, Typed, Words
from icmodel.widgets._kit.files import File
from icmodel.widgets._kit.user_files import example_note, naming
from icmodel.widgets._kit.view import View

_DEFAULT_JOB = 8  # devices
_LEFT_OPEN = "Read or assumed"
_BUSY = "Busy devices"
_JOINED = "Joined by"
_STATED = ("link", "pcie", "switched", "peer_to_peer")  # as `_machine` takes them


def topology(
    *,
    source: object = None,
    n: int | None = None,
    busy: str | Iterable[int] = (),
    link: str | Link | None = None,
    pcie: str | Link | None = None,
    switched: bool | None = None,
    peer_to_peer: bool | None = None,
    chart: str = "islands",
) -> Explorer:
    """Your machine from its dumps, with the best free devices for a job.

    Parameters
    ----------
    source : path, glob, text, bytes, a list of them, or a mapping from names to texts, optional
        The dumps of one machine, as `read_topology` takes them. By default, a generated example.
    n : int, optional
        How many devices the job needs. By default 8, or all that are free if those are fewer.
    busy : str or iterable of int, optional
        The devices that are in use, such as ``"0-3"`` or ``[0, 8]``.
    link, pcie : str or Link, optional
        The scale-up link and the devices' PCIe slot. By default, as the dumps tell or suggest.
    switched : bool, optional
        Whether a switch joins the devices. By default, as the dumps tell or suggest.
    peer_to_peer : bool, optional
        Whether devices reach each other's memory over PCIe. By default, as the dumps tell or
        suggest.
    chart : {"islands", "heat map"}, default "islands"
        The islands with the job on them, or the bandwidth between each two devices.

    Returns
    -------
    Explorer
        Its result is that of `Topology.place`.

    Examples
    --------
    >>> ic.widgets.topology(n=4, busy="0-4").result.devices  # three are left on the first board
    (8, 9, 10, 11)
    """
    fields = {
        "source": Dumps(
            "Dumps",
            hint="Paste what nvidia-smi topo -m printed",
            example=two_board_matrix(),
            multiple=True,
            read=read_machine,
        ),
        "n": _JobSize("Devices for the job", "count", blank=""),
        "busy": _Devices(_BUSY, hint="0,1 or 0-3"),
        "link": _override("Scale-up link", "scale-up"),
        "pcie": _override("PCIe slot", "pcie"),
        "switched": Choice(_JOINED, {_LEFT_OPEN: None, "A switch": True, "Direct links": False}),
        "peer_to_peer": Choice(
            "Peer-to-peer", {_LEFT_OPEN: None, "Yes": True, "No, as on GeForce": False}
        ),
        "chart": Choice("Chart", {"Islands": "islands", "Heat map": "heat map"}),
    }
    return Explorer("topology", _view, fields, locals(), slow=True, tab="details")


def _override(label: str, kind: str) -> Choice:
    options = {_LEFT_OPEN: None} | hardware.link_options(kind)
    return Choice(label, options, check=hardware.check_link)


class _Devices(Words):
    """A box for device numbers, whose keyword argument may also be a list."""

    def checked(self, argument: Any) -> str:
        is_list = isinstance(argument, Iterable) and not isinstance(argument, str)
        text = super().checked(",".join(map(str, argument)) if is_list else argument)
        units.indices(text, self.label)
        return text


class _JobSize(Typed):
    """A count whose slider ends at the devices that are free."""

    def rows(self, value: float | None, settings: Settings) -> list[Row]:
        try:
            machine = _machine(settings["source"], *(settings[key] for key in _STATED))
            free = len(_free(machine, units.indices(settings["busy"], _BUSY)))
        except InputError:  # the view reports it
            free = 0
        if not free:
            return super().rows(value, settings)
        default = min(_DEFAULT_JOB, free)
        box = Typed(self.label, self.kind, range(1, free + 1), blank=str(default))
        [row] = box.rows(value, settings)
        return [dataclasses.replace(row, position=min(int(value or default), free) - 1)]


def _free(machine: Topology, busy: Sequence[int]) -> set[int]:
    return set(machine.devices) - set(busy)


@functools.lru_cache(maxsize=4)
def _machine(
    source: tuple[File, ...],
    link: str | Link | None,
    pcie: str | Link | None,
    switched: bool | None,
    peer_to_peer: bool | None,
) -> Topology:
    if not source:
        raise InputError('Paste the output of `nvidia-smi topo -m` or its like into "Dumps".')
    try:
        contents = (file.content for file in source)
        return read_topology(
            *contents, link=link, pcie=pcie, switched=switched, peer_to_peer=peer_to_peer
        )
    except InputError:
        for file in source:
            with naming(file.name):
                read_topology(file.content)
        raise


@functools.lru_cache(maxsize=4)
def _placement(machine: Topology, n: int, busy: tuple[int, ...]) -> Placement:
    return machine.place(n, busy=busy)


def _view(source: tuple[File, ...], n: int | None, busy: str, chart: str, **stated: Any) -> View:
    machine = _machine(source, *(stated[key] for key in _STATED))
    taken = sorted(set(units.indices(busy, _BUSY)))
    free = len(_free(machine, taken))
    if machine.devices and not free:
        raise InputError(f'No device is free. Take some out of "{_BUSY}".')
    n = n or min(_DEFAULT_JOB, max(free, 1))
    placed = _placement(machine, n, tuple(taken))
    reading = call("ic.read_topology", *sources_of(source, read_machine), **stated)
    plots, data = _chart(machine, placed, taken, chart)
    notes = [*machine.warnings, *placed.caveats]
    if chart == "heat map" and _has_relays(machine):
        notes.append(
            "Where two devices have no direct link, a cell shows PCIe. "
            "Point at it for the path through others."
        )
    return View(
        result=placed,
        call=reading + call(".place", n, busy=taken),
        message=_message(machine, placed) + example_note(source, two_board_matrix()),
        figures={
            "All-reduce of 1 GiB": show(placed.time, "time"),
            "On the worst choice": show(placed.worst_time, "time"),
            "Free devices": f"{free} of {len(machine.devices)}",
        },
        plots=plots,
        data=data,
        details=_details(machine, placed),
        explain=placed.explain,
        caveats=notes,
        alarming=bool(machine.warnings),
    )


def _message(machine: Topology, placed: Placement) -> str:
    noun = "device" if len(placed.devices) == 1 else "devices"
    text = f"Use {noun} {_in_ranges(placed.devices)}."
    if placed.worst_slowdown > 1:
        text += (
            f" On the worst choice ({_in_ranges(placed.worst_devices)}) an all-reduce takes "
            f"{show(placed.worst_slowdown)} times as long."
        )
    else:
        text += " No choice is faster or slower."
    if machine.warnings:
        text += f" The machine has {counted(len(machine.warnings), 'warning')}: see Caveats."
    return text


def _in_ranges(devices: Iterable[int]) -> str:
    """Device numbers as the box of busy devices takes them, such as "0-3, 8, 9"."""
    pieces = []
    for _, pairs in itertools.groupby(enumerate(sorted(devices)), lambda pair: pair[1] - pair[0]):
        run = [str(device) for _, device in pairs]
        pieces += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
    return ", ".join(pieces)


def _chart(
    machine: Topology, placed: Placement, busy: Sequence[int], chart: str
) -> tuple[list[Plot], pl.DataFrame]:
    """The plots and their data."""
    if chart == "heat map":
        pairs = [
            (
                a,
                b,
                machine.relation(a, b),
                machine.bandwidth(a, b),
                machine.bandwidth(a, b, direct=True),
            )
            for a, b in itertools.permutations(machine.devices, 2)
        ]
        columns = ["from", "to", "relation", "bandwidth", "direct_bandwidth"]
        return [drawings.heat_map(machine)], pl.DataFrame(pairs, columns, orient="row")
    times = {"Best": placed.time, "Worst": placed.worst_time}
    bars = Bars(times, Axis("All-reduce of 1 GiB", "time", unit="ms"), pinned=["Best"])
    data = pl.DataFrame(
        {
            "choice": list(times),
            "devices": [list(placed.devices), list(placed.worst_devices)],
            "time": list(times.values()),
        }
    )
    return [drawings.islands(machine, placed.devices, busy), bars], data


def _has_relays(machine: Topology) -> bool:
    """Whether some devices of an island reach each other only through others."""
    linked = {frozenset(pair) for pair in machine.direct_links}
    pairs = (pair for island in machine.islands for pair in itertools.combinations(island, 2))
    return any(frozenset(pair) not in linked for pair in pairs)


def _details(machine: Topology, placed: Placement) -> str:
    details = f"<p>Run with:</p><pre>{html.escape(placed.shell)}</pre>"
    if not machine.nics:
        return details
    names = machine.nic_names
    rows = [
        [
            label,
            ", ".join(names.get(nic, nic) for nic in machine.nearest_nics(device)),
            cpus or "unknown",
        ]
        for device, label, cpus in zip(
            machine.devices, machine.labels, machine.cpu_affinity, strict=True
        )
    ]
    return details + html_table(["Device", "Nearest NICs", "CPUs"], rows)
