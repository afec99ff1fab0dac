"""The explorer of one flow on each transport."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from icmodel.charts.basic import Axis, Lines
from icmodel.charts.citations import cited
from icmodel.charts.names import name_of
from icmodel.core import tables
from icmodel.core.display import counted, digits, show
from icmodel.core.markup import html_table
from icmodel.core.types import Values
from icmodel.hardware.links import LEAF_CABLE, SPINE_CABLE, Link, as_network, links_of, transport_of
from icmodel.network.transports import Connection, connection
from icmodel.widgets._kit import hardware
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Settings, Typed, powers
from icmodel.widgets._kit.view import View

_MILLION = 1e6
_LOSSES = np.geomspace(1e-7, 0.1, 25)
_DISTANCES = (6, 30, 66, 100, 300, 1000, 10_000, 100_000)
_ETHERNETS = ("roce", "rocev1", "iwarp", "tcp")  # one flow fares on Spectrum-X as on RoCEv2
_FASTEST_ETHERNET = 1600  # Gb/s


def transports(
    *,
    link: str | Link = "roce-400",
    hops: int | str = 1,
    distance: float | str | None = None,
    loss_rate: float | str = 0,
    mtu: int | str | None = None,
    window: float | str | None = None,
) -> Explorer:
    """One flow on a network and on the other transports at its rate, under loss and distance.

    Parameters
    ----------
    link : str or Link, default "roce-400"
        The network.
    hops : int or str, default 1
        The switches crossed.
    distance : float or str, optional
        Metres of cable in all. By default, 3 m at each endpoint and 30 m between switches.
    loss_rate : float or str, default 0
        The share of the packets that is lost.
    mtu : int or str, optional
        The largest packet, in bytes. By default, each transport's standard one.
    window : float or str, optional
        The most bytes in flight. By default there is no limit.

    Returns
    -------
    Explorer
        Its result is that of `connection`.

    Examples
    --------
    >>> ic.widgets.transports(link="tcp-100").result.bandwidth  # the host's limit
    3200000000.0
    """
    losses = (0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1)
    fields = {
        "link": hardware.network_choice(),
        "hops": Typed("Switches crossed", "count", (1, 3, 5), least=0, most=100),
        "distance": Typed(
            "Cable in all", "distance", _DISTANCES, blank=_standard_cable, least=0, most=4e7
        ),
        "loss_rate": Typed("Packets lost", "share", losses, least=0, most=0.5),
        "mtu": Typed("MTU, in bytes", "count", (1500, 4200, 9000), blank="standard", most=65_536),
        "window": Typed("Window", "size", powers(16, 26), blank="unlimited", least=1, most=1e12),
    }
    return Explorer("transports", _view, fields, locals())


def _standard_distance(hops: int) -> float:
    return 2 * LEAF_CABLE + max(hops - 1, 0) * SPINE_CABLE


def _standard_cable(settings: Settings) -> str:
    return show(_standard_distance(settings["hops"]), "distance")


def _with_rivals(chosen: Link) -> dict[str, Link]:
    """A link, and then one of each other transport that comes at its rate, by name."""
    gigabits = round(chosen.bandwidth / tables.GBPS)
    rivals = [
        each for each in links_of("infiniband") if round(each.bandwidth / tables.GBPS) == gigabits
    ]
    if 1 <= gigabits <= _FASTEST_ETHERNET:
        rivals += [as_network(f"{prefix}-{gigabits}", "link") for prefix in _ETHERNETS]
    others = {name_of(each): each for each in rivals if each.family != chosen.family}
    others.pop(name_of(chosen), None)
    return {name_of(chosen): chosen} | others


def _view(link: str | Link, loss_rate: float, **path: Any) -> View:
    links = _with_rivals(as_network(link, "link"))
    flows = {name: connection(each, loss_rate=loss_rate, **path) for name, each in links.items()}
    result = flows[name_of(link)]
    losses = np.union1d(_LOSSES, [loss_rate]) if loss_rate else _LOSSES
    rates = {
        name: connection(each, loss_rate=losses, **path).bandwidth for name, each in links.items()
    }
    lossy = connection(link, loss_rate=losses, **path)
    return View(
        result=result,
        call=call("ic.connection", link, loss_rate=loss_rate, **path),
        message=_message(flows, path["hops"], path["distance"], loss_rate),
        figures={
            "Latency": show(result.latency, "time"),
            "One flow": show(result.bandwidth, "bandwidth"),
            "Goodput": show(result.goodput, "share"),
            "Lossless buffer per port": _buffer(result),
        },
        plots=[
            Lines(
                {
                    name: (losses * _MILLION, rate)
                    for name, rate in _merging_identical(rates).items()
                },
                Axis("Packets lost per million", log=True),
                Axis("One flow", "bandwidth"),
                rule=loss_rate * _MILLION,
            )
        ],
        data=pl.concat(
            pl.DataFrame({"network": name, "loss_rate": losses, "bandwidth": rate})
            for name, rate in rates.items()
        ),
        details=_table(flows),
        explain=result.explain,
        caveats=[
            *lossy.caveats,
            *(
                f"{name}: {note}"
                for name, flow in flows.items()
                for note in flow.caveats
                if note not in lossy.caveats
            ),
        ],
        sources={
            transport_of(each).name: cited(row)
            for each in links.values()
            if (row := _listed_transport(each))
        },
    )


def _merging_identical(rates: Mapping[str, Values]) -> dict[str, Values]:
    """The curves, with those that would hide each other drawn once under all their names."""
    names_by_drawn: dict[str, list[str]] = {}
    for name, rate in rates.items():
        alike = (drawn for drawn in names_by_drawn if np.allclose(rate, rates[drawn], rtol=0.005))
        names_by_drawn.setdefault(next(alike, name), []).append(name)
    return {", ".join(names): rates[drawn] for drawn, names in names_by_drawn.items()}


def _message(
    flows: Mapping[str, Connection], hops: int, distance: float | None, loss_rate: float
) -> str:
    """The first flow's figures, and those of the nearest rival."""
    (name, flow), *rivals = flows.items()
    metres = _standard_distance(hops) if distance is None else distance
    path = f"Across {counted(hops, 'switch', 'switches')} and {show(metres, 'distance')}"
    if loss_rate:
        path += f", losing {digits(loss_rate * _MILLION)} in a million packets"
    text = f"{path}, one flow on {name} gets {_rate_and_latency(flow)}."
    if rivals:
        rival_name, rival = rivals[0]
        text += f" On {rival_name} it gets {_rate_and_latency(rival)}."
    return text


def _rate_and_latency(flow: Connection) -> str:
    return f"{show(flow.bandwidth, 'bandwidth')} with a latency of {show(flow.latency, 'time')}"


def _buffer(flow: Connection) -> str:
    return "not needed" if flow.buffer is None else show(flow.buffer, "size")


def _listed_transport(link: Link) -> Mapping[str, Any]:
    """The table's row for a link's family; empty for the user's own."""
    return tables.rows("transports")[link.family] if isinstance(link.family, str) else {}


def _table(flows: Mapping[str, Connection]) -> str:
    header = ["Network", "Latency", "Rule of thumb", "Goodput", "One flow", "Lossless buffer"]
    rows = []
    for name, flow in flows.items():
        thumb = _listed_transport(flow.link).get("rule_of_thumb_us")
        rows.append(
            [
                name,
                show(flow.latency, "time"),
                f"{thumb} µs" if thumb else "none",
                show(flow.goodput, "share"),
                show(flow.bandwidth, "bandwidth"),
                _buffer(flow),
            ]
        )
    return html_table(header, rows)
