"""One connection across a network: latency, goodput, lossless buffers, loss and distance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from icmodel import formulas
from icmodel.core import tables, units
from icmodel.core.display import show
from icmodel.core.errors import Note, Weight
from icmodel.core.results import Result
from icmodel.core.types import Distance, Floats, Share, Size, Values
from icmodel.formulas import networks
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.families import Transport
from icmodel.hardware.links import (
    LEAF_CABLE,
    SPINE_CABLE,
    Link,
    as_network,
    data_rate_of,
    host_limit_of,
    path_latency,
    payload_size,
    transport_of,
)

# NVIDIA Spectrum-4, from SONiC's buffer_headroom_mellanox.lua and asic_table.j2.
_LOSSLESS_MTU = 1024
_OCCUPANCY = 3  # a 64-byte packet fills a 192-byte cell
# Metres: the reach of DR optics. Beyond it a link leaves the hall that a switch is built for.
_LONGEST_ORDINARY_LINK = 500.0


@dataclass(frozen=True, kw_only=True)
class _Flow:
    """The checked arguments of `connection`."""

    link: Link
    hops: int
    distance: Values
    payload: int
    loss_rate: Values
    window: Values  # None for no limit

    @property
    def transport(self) -> Transport:
        """The facts of the link's family."""
        return transport_of(self.link)

    @property
    def goes_back(self) -> bool:
        """Whether packets are lost, and each loss resends all that is in flight."""
        return self.transport.lossless and bool(np.any(self.loss_rate))

    @property
    def backs_off(self) -> bool:
        """Whether packets are lost, and each loss shrinks the window."""
        return not self.transport.lossless and bool(np.any(self.loss_rate))


class _Figures(NamedTuple):
    """A connection's figures, as the trace returned them."""

    latency: Values
    goodput: Values
    buffer: Values
    bandwidth: Values


@dataclass(frozen=True, repr=False, eq=False)
class Connection(Result):
    """One flow between two endpoints.

    Attributes
    ----------
    link : Link
        The network.
    latency : float or array
        One way, for a small message, in seconds.
    goodput : float
        The payload's share of the data rate.
    bandwidth : float or array
        The bytes/s that the flow gets after headers, loss and its window.
    buffer : float, array or None
        The bytes that a receiving port needs to stay lossless at full rate, were the whole distance
        one cable: InfiniBand's credits, or the PFC headroom of a Spectrum-4 switch. None where the
        transport tolerates drops.
    caveats : tuple of str
        What is estimated or left out.

    Examples
    --------
    >>> flow = ic.connection("tcp-100")
    >>> flow.goodput == 1460 / 1538, flow.buffer
    (True, None)
    """

    link: Link
    latency: Floats
    goodput: float
    bandwidth: Floats
    buffer: Floats | None
    caveats: tuple[Note, ...]
    _flow: _Flow

    def explain(self) -> Explanation:
        """The steps from the data sheet to the latency, the buffer and the bandwidth.

        Returns
        -------
        Explanation
            Its value is `bandwidth`, in bytes/s.

        Examples
        --------
        >>> last = ic.connection("ib-ndr", distance="99 km", window="1 MB").explain().steps[-1]
        >>> last.title, round(last.value / 1e9, 1)  # a window per round trip of 1 ms
        ('Rate that the window allows', 1.0)
        """
        trace = Recorder()
        figures = _figures(self._flow, trace)
        answers = [figures.latency, figures.bandwidth]
        conclusion = (
            f"One flow gets {show(self.bandwidth, 'bandwidth')}, "
            f"with a latency of {show(self.latency, 'time')}."
        )
        if figures.buffer is not None:
            answers.append(figures.buffer)
            conclusion += f" To stay lossless, a port needs {show(self.buffer, 'size')} of buffer."
        return trace.explanation(conclusion, self.bandwidth, *answers)

    def _title(self) -> str:
        return f"A connection over {self.link.id}"

    def _rows(self) -> list[tuple[str, str]]:
        buffer = "not needed" if self.buffer is None else show(self.buffer, "size")
        return [
            ("Latency", show(self.latency, "time")),
            ("Goodput", show(self.goodput, "share")),
            ("Bandwidth", show(self.bandwidth, "bandwidth")),
            ("Lossless buffer per port", buffer),
        ]


def connection(
    link: str | Link,
    *,
    hops: int = 1,
    distance: Distance | None = None,
    mtu: int | None = None,
    loss_rate: Share = 0,
    window: Size | None = None,
) -> Connection:
    """One flow across some switches and a length of cable.

    Parameters
    ----------
    link : str or Link
        The network. It gives the data rate; latencies and headers are those of its family.
    hops : int, default 1
        The switches crossed.
    distance : Distance, optional
        The cable in all, in metres or as text such as "50 km". By default, 3 m at each endpoint and
        30 m between switches.
    mtu : int, optional
        The largest packet, in bytes. By default, the transport's usual one.
    loss_rate : Share, default 0
        The share of the packets that is lost.
    window : Size, optional
        The most bytes in flight. By default there is no limit.

    Returns
    -------
    Connection
        Its latency in seconds, its bandwidth in bytes/s and its buffer in bytes.

    References
    ----------
    Latencies: arXiv:2505.09343, Table 5. Go-back-N: Bertsekas and Gallager, "Data Networks",
    section 2.4. TCP's window under loss: Mathis et al., 1997. PFC headroom: SONiC, sonic-swss,
    ``cfgmgr/buffer_headroom_mellanox.lua``.

    Examples
    --------
    >>> round(ic.connection("ib-ndr", hops=3).latency * 1e6, 1)  # as DeepSeek measured
    3.7
    """
    network = as_network(link, "link")
    hops = units.count(hops, "hops", least=0)
    if distance is None:
        distance = 2 * LEAF_CABLE + max(hops - 1, 0) * SPINE_CABLE
    metres = units.quantity(distance, "distance", "distance")
    losses = units.fraction(loss_rate, "loss_rate")
    limit = None if window is None else units.quantity(window, "size", "window", positive=True)
    units.broadcastable(distance=metres, loss_rate=losses, window=limit)
    if mtu is not None:
        mtu = units.count(mtu, "mtu")
    flow = _Flow(
        link=network,
        hops=hops,
        distance=metres,
        payload=payload_size(transport_of(network), mtu),
        loss_rate=losses,
        window=limit,
    )
    figures = _figures(flow, SILENT)
    shape = np.broadcast(flow.distance, flow.loss_rate, flow.window).shape
    return Connection(
        link=network,
        latency=units.plain(figures.latency),
        goodput=figures.goodput,
        bandwidth=units.plain(np.full(shape, figures.bandwidth)),
        buffer=None if figures.buffer is None else units.plain(figures.buffer),
        caveats=tuple(_caveats(flow)),
        _flow=flow,
    )


def _figures(flow: _Flow, trace: Trace) -> _Figures:
    """Everything that a connection reports."""
    transport = flow.transport
    data_rate = data_rate_of(flow.link, trace)
    latency = path_latency(transport, flow.hops, flow.distance, trace)
    buffer = _lossless_buffer(flow, data_rate, trace) if transport.lossless else None
    goodput = trace(
        f"Payload's share on {transport.name}",
        formulas.goodput,
        main=True,
        payload=flow.payload,
        header=transport.header,
    )
    payload_rate = data_rate * goodput
    if transport.host_limit:
        payload_rate = np.minimum(payload_rate, host_limit_of(flow.link, trace))
    payload_rate = trace.step("Rate of the payload", "B_payload", "bandwidth", payload_rate)
    bandwidth = _after_window_and_loss(flow, payload_rate, latency, trace)
    return _Figures(latency=latency, goodput=goodput, buffer=buffer, bandwidth=bandwidth)


def _after_window_and_loss(flow: _Flow, rate: Values, latency: Values, trace: Trace) -> Values:
    """What is left of the payload's `rate`."""
    round_trip = 2 * latency
    in_flight = _in_flight(flow, rate, round_trip, trace)
    if flow.window is not None or flow.backs_off:
        rate = trace(
            "Rate that the window allows",
            formulas.window_limit,
            bandwidth=rate,
            window=in_flight,
            round_trip=round_trip,
        )
    if not flow.goes_back:
        return rate
    delivered_share = trace(
        "Share that is not sent again (go-back-N)",
        formulas.go_back_n,
        symbol="eta_loss",
        loss_rate=flow.loss_rate,
        window=in_flight,
        payload=flow.payload,
    )
    return trace.step("Rate after losses", "B_loss", "bandwidth", delivered_share * rate)


def _in_flight(flow: _Flow, rate: Values, round_trip: Values, trace: Trace) -> Values:
    """The bytes that are sent and not yet acknowledged."""
    in_flight = rate * round_trip
    if flow.window is not None:
        window = trace.given(flow.window, "the sender's window", "S_window", "size")
        in_flight = np.minimum(in_flight, window)
    in_flight = trace.step("Bytes in flight", "S_flight", "size", in_flight)
    if not flow.backs_off:
        return in_flight
    return trace(
        "Congestion window",
        networks.congestion_window,
        window=in_flight,
        payload=flow.payload,
        loss_rate=flow.loss_rate,
    )


def _lossless_buffer(flow: _Flow, data_rate: Values, trace: Trace) -> Values:
    """The bytes that a port needs in order never to drop a packet."""
    if flow.transport.pauses:
        return _pfc_headroom(flow, data_rate, trace)
    packet = flow.payload + flow.transport.header
    return trace(
        "Credit buffer",
        formulas.credit_buffer,
        bandwidth=data_rate,
        distance=flow.distance,
        response=trace.given(2 * packet, f"two packets of {packet:,g} bytes with their headers"),
    )


def _pfc_headroom(flow: _Flow, data_rate: Values, trace: Trace) -> Values:
    """The buffer that a Spectrum-4 port keeps free for what arrives after it sends a pause."""
    response = trace(
        "Received while the sender reacts",
        networks.pause_response,
        pause_quanta=_pause_quanta(flow.link),
        bandwidth=data_rate,
    )
    after_pause = trace(
        "In flight after a pause",
        formulas.credit_buffer,
        symbol="S_pause",
        bandwidth=data_rate,
        distance=flow.distance,
        response=response,
    )
    return trace(
        "PFC headroom",
        formulas.pfc_headroom,
        size=after_pause,
        occupancy=_OCCUPANCY,
        payload=trace.given(_LOSSLESS_MTU, "the switch's lossless MTU"),
    )


def _pause_quanta(link: Link) -> int:
    """A sender's delay in obeying a pause: that of the next listed rate up, or of the fastest."""
    delays = list(tables.rows("pause_quanta").values())
    gbps = link.bandwidth / tables.GBPS
    nearest = next((delay for delay in delays if delay["Gbps"] >= gbps), delays[-1])
    return int(nearest["quanta"])


def long_link_caveats(link: Link, distance: float) -> list[Note]:
    """A warning of the buffer that a lossless link needs, if it is so many metres long."""
    payload = payload_size(transport_of(link))
    flow = _Flow(link=link, hops=0, distance=distance, payload=payload, loss_rate=0, window=None)
    return _buffer_caveats(flow)


def _buffer_caveats(flow: _Flow) -> list[Note]:
    """A warning of the buffer that the longest of a flow's distances needs, if it is long."""
    longest = float(np.max(flow.distance, initial=0))
    if not flow.transport.lossless or longest <= _LONGEST_ORDINARY_LINK:
        return []
    buffer = _lossless_buffer(replace(flow, distance=longest), flow.link.bandwidth, SILENT)
    if flow.transport.pauses:
        shortage = "With less, it drops packets under congestion"
    else:
        shortage = "With less, it runs out of credits and the rate falls in proportion"
    text = (
        f"A link of {show(longest, 'distance')} needs {show(buffer, 'size')} of buffer at each "
        f"receiving port, which the figures assume. {shortage}: check the switches, or use a "
        "long-haul system."
    )
    return [Note(text, "needs-buffer", "distance", Weight.DECISIVE)]


def _caveats(flow: _Flow) -> Iterator[Note]:
    """What is estimated or left out."""
    transport = flow.transport
    yield from _buffer_caveats(flow)
    if flow.goes_back:
        yield Note(
            "Time-outs and congestion control are left out: "
            "real RoCE NICs stall almost fully above 1% loss.",
            "time-outs-left-out",
            "loss_rate",
        )
    if transport.estimated:
        yield Note(
            f"The latency and headers of {transport.name} are estimates.", "link-estimated", "link"
        )
    if transport.host_limit:
        yield Note(
            f"The host's CPU holds it to {show(transport.host_limit, 'bandwidth')} per NIC, which "
            "NCCL's default sockets reached in one report. Tuned ones do better.",
            "host-limit",
            "link",
            Weight.DECISIVE,
        )
