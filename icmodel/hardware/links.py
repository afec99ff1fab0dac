"""Links: their rates and delays, from the data sheet on."""

import functools
import math
import re
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from icmodel import formulas
from icmodel.core import tables, units
from icmodel.core.display import show
from icmodel.core.errors import InputError, flag, instance
from icmodel.core.inputs import Input
from icmodel.core.types import Count, Floats, Size, Values
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.catalog import lane_coding, link_rate
from icmodel.hardware.families import (
    Family,
    LinkFamily,
    LocalFamily,
    Transport,
    checked_family,
    facts_of,
)

# Of one copy's rate, for bytes that go into host memory and out of it at once. Two machines with
# PCIe 4 reach 22 of 25.2 GB/s in p2pBandwidthLatencyTest.
STAGED_SHARE = 0.87
# Metres; the lengths behind the transports' latencies.
LEAF_CABLE = 3.0
SPINE_CABLE = 30.0

_NAME_AND_RATE = re.compile(r"(.+)-([1-9]\d{0,3})")
_FASTEST_ETHERNET = 1600  # Gb/s


@dataclass(frozen=True, repr=False)
class Link(Input):
    """One port, or all of a GPU's scale-up links together.

    Parameters
    ----------
    id : str
        Its name.
    family : str or LinkFamily
        An id of ``table("local_families")`` or ``table("transports")``, or a family of your own.
    bandwidth : float or str
        The data rate in one direction, in bytes/s.
    latency : float or str
        The time of the smallest transfer, software included, in seconds.
    efficiency : float, default 1.0
        The share of the data rate that a large transfer reaches.
    width : int, default 1
        The lanes of a port, or the links of a GPU, that `bandwidth` covers.

    Examples
    --------
    >>> ours = ic.Link("ours", family="efa", bandwidth="400 Gb/s", latency="9 us", efficiency=0.9)
    >>> ours.effective_bandwidth
    45000000000.0
    """

    id: str
    _: KW_ONLY
    family: str | LinkFamily
    bandwidth: float
    latency: float
    efficiency: float = 1.0
    width: int = 1

    def __post_init__(self) -> None:
        instance(self.id, str, "id")
        self._set("family", checked_family(self.family))
        self._check(units.above_zero("bandwidth"), "bandwidth")
        self._check(units.seconds, "latency")
        self._set("efficiency", units.share(self.efficiency, "efficiency", positive=True))
        self._check(units.count, "width")

    @property
    def effective_bandwidth(self) -> float:
        """Bytes/s that a large transfer reaches. Over TCP, the host's CPU limits it too."""
        return float(copy_rate(self, SILENT))

    @property
    def half_bandwidth_size(self) -> float:
        """The bytes of a message that reaches half of the effective bandwidth."""
        return float(formulas.half_bandwidth_size(self.effective_bandwidth, self.latency))

    def replace(self, **changes: object) -> Self:
        """A checked copy with some fields changed.

        A new `LinkFamily` that states latencies or headers sets the link's latency or efficiency,
        unless those are given too.

        Parameters
        ----------
        **changes
            New values by field name, in the units that `Link` takes.

        Returns
        -------
        Link
            The copy. The original stays as it is.

        Examples
        --------
        >>> family = ic.LinkFamily("ours", like="rocev2", header=1024)
        >>> ic.link("roce-400").replace(family=family).efficiency  # 4,096 of 5,120 bytes
        0.8
        """
        family = changes.get("family")
        implied = _implied_by(family) if isinstance(family, LinkFamily) else {}
        return super().replace(**(implied | changes))

    def explain(
        self,
        size: Size | None = None,
        *,
        via_host: bool = False,
        messages: Count = 1,
        host_link: "str | Link" = "pcie5",
    ) -> Explanation:
        """The steps from the data sheet to the effective bandwidth, or to a transfer's time.

        Parameters
        ----------
        size : Size, optional
            Bytes to move. With it, the explanation is that of `transfer_time`.
        via_host : bool, default False
            Whether the bytes stop in host memory.
        messages : Count, default 1
            The messages that the bytes are sent as, one after another.
        host_link : str or Link, default "pcie5"
            What joins a GPU to host memory.

        Returns
        -------
        Explanation
            Its value is in seconds with a `size`, and otherwise in bytes/s.

        Examples
        --------
        >>> [round(step.value / 1e9) for step in ic.link("nvlink4").explain().steps]
        [450, 396]
        """
        trace = Recorder()
        if size is None:
            rate = copy_rate(self, trace)
            conclusion = f"A large transfer over {self.id} reaches {show(rate, 'bandwidth')}."
            return trace.explanation(conclusion, rate, rate)
        time = _transfer(size, self, via_host, messages, host_link, trace)
        return trace.explanation(f"The transfer takes {show(time, 'time')}.", time, time)


def _implied_by(family: LinkFamily) -> dict[str, object]:
    """The fields of a link that follow from what its family states."""
    transport = facts_of(family)
    implied: dict[str, object] = {}
    if isinstance(transport, Transport) and family.header:
        implied["efficiency"] = formulas.goodput(payload_size(transport), transport.header)
    if isinstance(transport, Transport) and (family.endpoint_latency or family.switch_latency):
        implied["latency"] = path_latency(transport, 1, 2 * LEAF_CABLE, SILENT)
    return implied


def link(id: str | Link, *, width: int | None = None) -> Link:
    """A link by id.

    Parameters
    ----------
    id : str or Link
        An id of ``table("links")``. Ethernet ids such as "roce-32" work for any rate in Gb/s up
        to 1600.
    width : int, optional
        Lanes or links. The usual width is 4x InfiniBand, x16 PCIe, or all of a GPU's links.

    Returns
    -------
    Link
        Its bandwidth is in bytes/s per direction.

    Examples
    --------
    >>> ic.link("ib-ndr").bandwidth, ic.link("nvlink3", width=8).bandwidth
    (50000000000.0, 200000000000.0)
    """
    whole = as_link(id, "link")
    if width is None:
        return whole
    width = units.count(width, "width")
    allowed = family_of(whole).widths or range(1, whole.width + 1)
    if width not in allowed:
        raise InputError(
            f"width: {whole.id} comes in widths {', '.join(map(str, allowed))}, not {width}."
        )
    return with_width(whole, width)


def transfer_time(
    size: Size,
    link: str | Link,
    *,
    via_host: bool = False,
    messages: Count = 1,
    host_link: str | Link = "pcie5",
) -> Floats:
    """The time to move bytes over one link, by Hockney's model. `Link.explain` shows its steps.

    Parameters
    ----------
    size : Size
        Bytes to move in all.
    link : str or Link
        The link between the two GPUs.
    via_host : bool, default False
        Whether the bytes stop in host memory. They then cross PCIe twice, in place of a scale-up
        link or at the ends of a network link. The copies overlap, so the slowest sets the pace.
    messages : Count, default 1
        The messages that the bytes are sent as, one after another.
    host_link : str or Link, default "pcie5"
        What joins a GPU to host memory, unless `link` is PCIe itself.

    Returns
    -------
    float or array
        Seconds.

    Examples
    --------
    >>> round(ic.transfer_time("100 GB", "nvlink4"), 3)  # 450 GB/s, of which a copy reaches 88%
    0.253
    """
    time = _transfer(size, as_link(link, "link"), via_host, messages, host_link, SILENT)
    return units.floats(time)


def _transfer(
    size: Size, path: Link, via_host: bool, messages: Count, host_link: str | Link, trace: Trace
) -> Values:
    load = {
        "size": units.quantity(size, "size", "size"),
        "messages": units.counts(messages, "messages"),
    }
    units.broadcastable(**load)
    staged = flag(via_host, "via_host")
    host = as_link(host_link, "host_link")
    if is_network(host):
        raise InputError(f"host_link: {host.id} is a network. Give a PCIe link, such as 'pcie5'.")
    if staged and family_of(path).kind == "scale-up":
        path = host  # a scale-up link joins GPUs to each other, not to the host
    crossing = {"bandwidth": copy_rate(path, trace), "latency": latency_of(path, trace), **load}
    if not staged:
        return trace("Time of the transfer", formulas.transfer, **crossing)
    if not is_network(path):
        share = trace.given(STAGED_SHARE, "share that two overlapping copies reach", "eta_host")
        crossing |= {"bandwidth": crossing["bandwidth"] * share, "latency": 2 * crossing["latency"]}
        return trace("Time through host memory", formulas.transfer, **crossing)
    return trace(
        "Time of the transfer",
        formulas.staged_transfer,
        host_bandwidth=copy_rate(host, trace, symbol="B_host"),
        host_latency=latency_of(host, trace),
        **crossing,
    )


def data_rate_of(path: Link, trace: Trace) -> Values:
    """A link's data rate. An explanation starts from its lanes, if it is as the table lists it."""
    row = trace is not SILENT and tables.rows("links").get(path.id)
    if row and math.isclose(link_rate(row) * path.width / row["width"], path.bandwidth):
        lane_rate, code_rate = lane_coding(row)
        return trace(
            f"Data rate of {path.id}",
            formulas.data_rate,
            symbol="B_data",
            lane_rate=trace.given(lane_rate, "rate of one lane or link, from the data sheet"),
            code_rate=code_rate,
            width=trace.given(path.width, "lanes or links"),
        )
    return trace.given(path.bandwidth, f"data rate of {path.id}", "B_data", "bandwidth")


def efficiency_of(path: Link, trace: Trace) -> Values:
    """The share of a link's data rate that a large transfer reaches."""
    if is_network(path):
        transport = transport_of(path)
        packet: dict[str, Values] = {"payload": payload_size(transport), "header": transport.header}
        if path.efficiency == formulas.goodput.unchecked(**packet):
            return trace(f"Payload's share on {transport.name}", formulas.goodput, **packet)
    meaning = f"share of {path.id} that a large copy reaches"
    return trace.given(path.efficiency, meaning, "eta", "share")


def copy_rate(path: Link, trace: Trace, *, symbol: str = "B_copy") -> Values:
    """The bytes/s that a large transfer over a link reaches."""
    rate = data_rate_of(path, trace) * efficiency_of(path, trace)
    if is_network(path) and transport_of(path).host_limit:
        rate = np.minimum(rate, host_limit_of(path, trace))
    return trace.step(f"Copy rate of {path.id}", symbol, "bandwidth", rate)


def host_limit_of(network: Link, trace: Trace) -> Values:
    """The bytes/s that the host's CPU moves through one NIC, for a transport that needs it to."""
    limit = transport_of(network).host_limit
    return trace.given(limit, "what the host's CPU moves through a NIC", "B_cpu", "bandwidth")


def latency_of(path: Link, trace: Trace) -> Values:
    """A link's latency: for a listed network, that across one switch."""
    if is_network(path):
        across_leaf = path_latency(transport_of(path), 1, 2 * LEAF_CABLE, trace, "alpha_leaf")
        if across_leaf == path.latency:
            return across_leaf
    return trace.given(path.latency, f"latency of {path.id}", "alpha_link", "time")


def path_latency(
    transport: Transport, hops: Values, distance: Values, trace: Trace, symbol: str | None = None
) -> Values:
    """A transport's one-way latency across so many switches and metres."""
    return trace(
        f"Latency of {transport.name}",
        formulas.path_latency,
        symbol=symbol,
        endpoint_latency=transport.endpoint_latency,
        hops=hops,
        switch_latency=transport.switch_latency,
        distance=distance,
    )


def payload_size(transport: Transport, mtu: int | None = None) -> int:
    """The payload of a transport's largest packet. RDMA payloads are powers of two."""
    room = (mtu or transport.usual_mtu) - transport.header_in_mtu
    if room < 256:
        raise InputError(
            f"mtu: {mtu} bytes leaves no room for a payload. Usual values: 1500, 9000."
        )
    if transport.largest_payload is None:
        return room
    return min(transport.largest_payload, 1 << (room.bit_length() - 1))


def with_width(whole: Link, width: int) -> Link:
    """A link with another number of lanes, unchecked."""
    return whole.replace(bandwidth=whole.bandwidth * width / whole.width, width=width)


def family_of(path: Link) -> Family:
    """The facts of a link's family."""
    return facts_of(path.family)


def transport_of(network: Link) -> Transport:
    """The facts of a network link's family."""
    return instance(facts_of(network.family), Transport, "The family of a network")


def local_family_of(path: Link) -> LocalFamily:
    """The facts of a PCIe or scale-up link's family."""
    return instance(facts_of(path.family), LocalFamily, "The family of a local link")


def is_network(path: Link) -> bool:
    """Whether a link joins nodes, not the GPUs inside one."""
    return isinstance(facts_of(path.family), Transport)


def as_link(value: object, argument: str) -> Link:
    """The link that a user passed as `argument`, by id or as an object."""
    return value if isinstance(value, Link) else _listed(instance(value, str, argument), argument)


def as_network(value: object, argument: str) -> Link:
    """`as_link`, for an argument that must be a network."""
    network = as_link(value, argument)
    if not is_network(network):
        raise InputError(
            f"{argument}: {network.id} joins GPUs inside a node. Give a network, such as 'ib-ndr'.",
            "not-a-network",
        )
    return network


def links_of(family: str) -> list[Link]:
    """The listed links of a family, slowest first."""
    rows = tables.rows("links").values()
    return [as_link(row["id"], "link") for row in rows if row["family"] == family]


def usual(network: Link, column: str) -> Any:
    """The usual switch, card or port count: of this link, else of the next faster one like it."""
    rows = tables.rows("links")
    if network.id in rows and rows[network.id]["family"] == network.family:
        return rows[network.id][column]
    alike = [each for family in family_of(network).fallback_families for each in links_of(family)]
    nearest = next((each for each in alike if each.bandwidth >= network.bandwidth), alike[-1])
    return rows[nearest.id][column]


@functools.lru_cache(maxsize=512)
def _listed(name: str, argument: str) -> Link:
    if unlisted := _ethernet_at_any_rate(name.strip().lower()):
        return unlisted
    row = tables.row("links", name, argument)
    family = facts_of(row["family"])
    efficiency = row["efficiency"]
    latency = row["latency_us"] * 1e-6 if row["latency_us"] else None
    if isinstance(family, Transport):
        efficiency = formulas.goodput(payload_size(family), family.header)
        latency = latency or path_latency(family, 1, 2 * LEAF_CABLE, SILENT)
    return Link(
        row["id"],
        family=family.id,
        bandwidth=link_rate(row),
        latency=latency or 0.0,
        efficiency=efficiency,
        width=row["width"],
    )


def _ethernet_at_any_rate(key: str) -> Link | None:
    """For an id such as "roce-32" that the table lacks, its 100G namesake at that rate."""
    rows = tables.rows("links")
    match = _NAME_AND_RATE.fullmatch(key)
    if key in rows or not match or f"{match[1]}-100" not in rows:
        return None
    namesake = as_link(f"{match[1]}-100", "link")
    gbps = int(match[2])
    if transport_of(namesake).fabric != "ethernet" or gbps > _FASTEST_ETHERNET:
        return None
    return namesake.replace(id=key, bandwidth=gbps * tables.GBPS, width=1)
