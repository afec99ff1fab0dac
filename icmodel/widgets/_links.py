"""The explorer of one transfer over two links."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from icmodel.accuracy import published
from icmodel.charts.basic import Axis, Lines
from icmodel.charts.citations import cited
from icmodel.charts.names import link_label, name_of
from icmodel.core import tables
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.core.types import Values
from icmodel.formulas.explanation import Explanation, joined
from icmodel.hardware.links import Link, as_link, family_of, is_network, transfer_time, transport_of
from icmodel.widgets._kit.code import Code, call, literal
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Tick, Typed
from icmodel.widgets._kit.hardware import check_link, link_options
from icmodel.widgets._kit.view import View

_SIZES = 2.0 ** np.arange(10, 38, 0.5)
_LARGE = 1e15  # bytes, beside which no latency counts
_MEASURED_LINK = "pcie5"
_MEASURED = "H100 copies, measured on PCIe 5"
_SIZE_AXIS = Axis("Tensor size", "binary size", log=True)
_BANDWIDTH_AXIS = Axis("Bandwidth reached", "bandwidth", log=True)


def links(
    *,
    size: float | str = "100 GB",
    link: str | Link = "nvlink4",
    via_host: bool = False,
    other_link: str | Link = "pcie5",
    other_via_host: bool = False,
    host_link: str | Link = "pcie5",
    messages: int | str = 1,
) -> Explorer:
    """Two links side by side: the time of a transfer, and the bandwidth that each size reaches.

    Parameters
    ----------
    size : float or str, default "100 GB"
        Bytes to move in all.
    link : str or Link, default "nvlink4"
        The first link.
    via_host : bool, default False
        Whether the bytes stop in host memory on the first way.
    other_link : str or Link, default "pcie5"
        The link to compare it with.
    other_via_host : bool, default False
        Whether the bytes stop in host memory on the second way.
    host_link : str or Link, default "pcie5"
        What joins a GPU to host memory, unless the link is PCIe itself.
    messages : int or str, default 1
        The messages that the bytes are sent as, one after another.

    Returns
    -------
    Explorer
        Its result is a list of both times in seconds, from `transfer_time`.

    Examples
    --------
    Through host memory, the bytes cross PCIe twice and NVLink not at all:

    >>> explorer = ic.widgets.links(other_link="nvlink4", other_via_host=True)
    >>> [round(time, 2) for time in explorer.result]
    [0.25, 2.28]
    """
    every = link_options("scale-up", "pcie", "network")
    to_hosts = link_options("pcie") | {link_label("nvlink-c2c"): "nvlink-c2c"}
    decades = [10.0**power for power in range(13)]
    fields = {
        "size": Typed("Tensor size", "size", decades[3:], least=1, most=_LARGE),
        "messages": Typed("Messages", "count", decades[:7]),
        "link": Choice("First link", every, check=check_link),
        "via_host": Tick("First via host memory"),
        "other_link": Choice("Second link", every, check=check_link),
        "other_via_host": Tick("Second via host memory"),
        "host_link": Choice("Link to host memory", to_hosts, check=check_link),
    }
    return Explorer("links", _view, fields, locals())


@dataclass(frozen=True)
class _Way:
    """One of the two compared paths from a GPU to another."""

    link: str | Link
    via_host: bool
    host_link: str | Link

    @property
    def port(self) -> Link:
        return as_link(self.link, "link")

    @property
    def name(self) -> str:
        name = _name_of_link(self.link)
        return f"{name} via host memory" if self.via_host else name

    @property
    def crossed(self) -> list[str | Link]:
        """The links that the bytes cross, in order."""
        if not self.via_host:
            return [self.link]
        if is_network(self.port):
            return [self.host_link, self.link, self.host_link]
        is_pcie = family_of(self.port).kind == "pcie"
        return [self.link, self.link] if is_pcie else [self.host_link, self.host_link]

    @property
    def host_limit(self) -> float | None:
        """The bytes/s that the host's CPU allows, where that is less than the wire carries."""
        limit = transport_of(self.port).host_limit if is_network(self.port) else None
        return limit if limit and limit < self.port.bandwidth * self.port.efficiency else None

    def options(self, messages: int) -> dict[str, Any]:
        """The keyword arguments of `transfer_time`."""
        staging = {"via_host": True, "host_link": self.host_link} if self.via_host else {}
        return staging | {"messages": messages}

    def time(self, size: Values, messages: int = 1) -> Values:
        return transfer_time(size, self.link, **self.options(messages))


def _name_of_link(link: str | Link) -> str:
    """A link's name. A changed copy of a listed one must not pass for that."""
    is_changed = isinstance(link, Link) and link.id in tables.rows("links")
    return f"{name_of(link)} (yours)" if is_changed else name_of(link)


def _view(
    size: float,
    messages: int,
    link: str | Link,
    via_host: bool,
    other_link: str | Link,
    other_via_host: bool,
    host_link: str | Link,
) -> View:
    if messages > size:
        raise InputError(
            f"{show(size, 'size')} cannot fill {counted(messages, 'message')}. "
            'Lower "Messages" or raise "Tensor size".'
        )
    both = [_Way(link, via_host, host_link), _Way(other_link, other_via_host, host_link)]
    first, second = both
    are_namesakes = first.name == second.name and first != second
    ways = {first.name: first, f"{second.name}, second" if are_namesakes else second.name: second}
    times = {name: float(way.time(size, messages)) for name, way in ways.items()}
    sizes = np.union1d(_SIZES[messages <= _SIZES], [size])
    curves = {name: (sizes, sizes / way.time(sizes, messages)) for name, way in ways.items()}
    points = {}
    sources = _sources(both)
    if messages == 1 and any(way.crossed == [_MEASURED_LINK] for way in both):
        copies = published.copy_bandwidths()
        points[_MEASURED] = (copies["size"].cast(float), copies["bandwidth"])
        sources[_MEASURED] = copies["source"][0]
    answer = _answer(size, messages, times)
    calls = [call("ic.transfer_time", size, way.link, **way.options(messages)) for way in both]
    return View(
        result=[way.time(size, messages) for way in both],
        call=Code(literal(calls)),
        message=f"{answer} {_surprise(both)}".strip(),
        figures={name: show(size / time, "bandwidth") for name, time in times.items()}
        | {"Slower over faster": f"{show(max(times.values()) / min(times.values()))} x"},
        plots=[
            Lines(curves, _SIZE_AXIS, _BANDWIDTH_AXIS, points=points, rule=size, pinned=list(ways))
        ],
        data=pl.concat(
            pl.DataFrame({"series": name, "size": xs, "bandwidth": ys})
            for name, (xs, ys) in (curves | points).items()
        ),
        details=_table(ways),
        explain=lambda: _explanation(list(ways.values()), size, messages, answer),
        caveats=_caveats(both),
        sources=sources,
    )


def _answer(size: float, messages: int, times: dict[str, float]) -> str:
    load = show(size, "size")
    if messages > 1:
        load += f" in {counted(messages, 'message')}"
    durations = [f"{show(time, 'time')} over {name}" for name, time in times.items()]
    return f"{load} takes {' and '.join(durations)}."


def _surprise(ways: list[_Way]) -> str:
    """A sentence on why a path is far slower than its link's data rate, if one is."""
    for way in ways:
        if way.host_limit:
            return (
                f"The host's CPU holds {transport_of(way.port).name} to "
                f"{show(way.host_limit, 'bandwidth')}."
            )
        if way.link not in way.crossed:
            return (
                f"Through host memory the bytes cross {_name_of_link(way.host_link)} twice, "
                f"not {_name_of_link(way.link)}."
            )
    return ""


def _table(ways: dict[str, _Way]) -> str:
    columns = [_facts(way) for way in ways.values()]
    rows = [[fact, *(column[fact] for column in columns)] for fact in columns[0]]
    return html_table(["", *ways], rows)


def _facts(way: _Way) -> dict[str, str]:
    latency = way.time(0)
    rate = _LARGE / (way.time(_LARGE) - latency)
    return {
        "The link, per direction": show(way.port.bandwidth, "bandwidth"),
        "Both directions, as often quoted": show(2 * way.port.bandwidth, "bandwidth"),
        "The bytes cross": ", then ".join(map(_name_of_link, way.crossed)),
        "A large transfer reaches": show(rate, "bandwidth"),
        "Why no more": _why_no_more(way),
        "A message reaches half of that at": show(latency * rate, "size"),
    }


def _why_no_more(way: _Way) -> str:
    reasons = []
    if way.host_limit:
        on_the_wire = way.port.bandwidth * way.port.efficiency
        reasons.append(
            f"The host's CPU handles every packet and moves {show(way.host_limit, 'bandwidth')} "
            f"through a NIC, though the wire could carry {show(on_the_wire, 'bandwidth')}."
        )
    if way.via_host:
        reasons.append(f"Its {len(way.crossed)} copies overlap, and the slowest sets the pace.")
    share = show(way.port.efficiency, "share")
    return " ".join(reasons) or f"A copy reaches {share} of the data rate."


def _explanation(ways: list[_Way], size: float, messages: int, conclusion: str) -> Explanation:
    parts = [way.port.explain(size, **way.options(messages)) for way in ways]
    return joined(conclusion, *parts)


def _caveats(ways: list[_Way]) -> list[str]:
    notes = []
    if any(way.via_host for way in ways):
        notes.append(
            "Copies through host memory are taken to overlap. Made in turn, their times add."
        )
    if any(way.host_limit for way in ways):
        notes.append("The limit of the host's CPU is an estimate, and hosts differ.")
    return notes


def _sources(ways: list[_Way]) -> dict[str, str]:
    listed = tables.rows("links")
    used = [link for way in ways for link in (way.link, *way.crossed)]
    sources = {
        name_of(link): cited(listed[link])
        for link in used
        if isinstance(link, str) and link in listed
    }
    for way in ways:
        if way.host_limit and isinstance(way.port.family, str):
            transport = tables.rows("transports")[way.port.family]
            sources[transport["name"]] = cited(transport)
    return sources
