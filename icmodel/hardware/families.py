"""What the links of a family have in common: from the tables, or as the user describes it."""

import dataclasses
import functools
from dataclasses import KW_ONLY, dataclass

from icmodel.core import tables, units
from icmodel.core.errors import InputError, choice, flag, instance
from icmodel.core.inputs import Input, given_fields

ROUTINGS = ("adaptive", "ecmp")


@dataclass(frozen=True, kw_only=True)
class Family:
    """A family's facts, with every blank filled in."""

    id: str
    name: str
    kind: str  # "pcie", "scale-up" or "network"
    fallback_families: tuple[str, ...]  # the listed ones whose parts and constants it takes
    widths: tuple[int, ...]  # of a port; none where a device may have any number of links


@dataclass(frozen=True, kw_only=True)
class LocalFamily(Family):
    """PCIe, or a family of scale-up links."""

    channels_per_port: int | None  # that its library opens per 400 Gb/s; None for no limit
    phased_collectives: bool  # its library runs the stages of a collective in turn
    fabric_manager: bool  # its switches do not work without that service
    measured: bool
    caveat: str | None


@dataclass(frozen=True, kw_only=True)
class Transport(Family):
    """A family of network links. Times are in seconds, sizes in bytes and rates in bytes/s."""

    fabric: str
    endpoint_latency: float
    switch_latency: float
    header: float
    header_in_mtu: int
    largest_payload: int | None
    usual_mtu: int
    routing: str
    host_limit: float | None  # of one NIC, where the CPU moves the bytes
    tuned_host_limit: float | None  # that limit with several of NCCL's socket threads
    send_channel: float | None  # what one channel of a send moves, if not the fitted rate
    staff: float
    rdma: bool
    verbs: bool  # NCCL drives it itself, without a plugin, and so heeds its NCCL_IB_ variables
    lossless: bool  # it must not drop packets, since it resends all that is in flight
    pauses: bool  # it stays lossless with pause frames, not with credits
    switch_reduction: bool
    any_switch: bool  # it runs on any switch of its fabric, a small one too
    estimated: bool


@dataclass(frozen=True, repr=False)
class LinkFamily(Input):
    """A family of links that the tables lack, such as UALink or Ultra Ethernet.

    Pass it as the `family` of a `Link`. Whatever it does not state is as in the family that it is
    `like`, and results say that it was not measured. All but `name` are for networks only.

    A link has its own `latency` and `efficiency`, which collectives use; `connection` works them
    out from the family. ``link.replace(family=...)`` sets them from what the family states.

    Parameters
    ----------
    id : str
        Its name.
    like : str
        The nearest listed family, which decides whether this is a scale-up link or a network: an
        id of ``table("local_families")``, such as "nvlink", or of ``table("transports")``.
    name : str, optional
        What results call it. By default, its id.
    endpoint_latency, switch_latency : float or str, optional
        The latency of both endpoints together, and of each switch, in seconds.
    header : float or str, optional
        Headers and gaps per packet, in bytes.
    routing : {"adaptive", "ecmp"}, optional
        How its switches usually spread flows over uplinks.
    lossless : bool, optional
        Whether it needs a network that never drops packets.
    switch_reduction : bool, optional
        Whether its switches can do the sums of an all-reduce, as with SHARP.
    host_limit : float or str, optional
        The most that the host's CPU moves through one NIC, in bytes/s.
    staff : float, optional
        The network engineers that a fabric of it takes.

    Examples
    --------
    >>> family = ic.LinkFamily("UALink", like="nvlink")
    >>> ualink = ic.Link("ualink-200", family=family, bandwidth="400 GB/s", latency="1 us")
    >>> node = ic.node("mi355x-8gpu").replace(topology="switch", link=ualink)
    >>> ic.all_reduce("1 GiB", ic.Cluster(node)).bottleneck
    'UALink'
    """

    id: str
    _: KW_ONLY
    like: str
    name: str | None = None
    endpoint_latency: float | str | None = None
    switch_latency: float | str | None = None
    header: float | str | None = None
    routing: str | None = None
    lossless: bool | None = None
    switch_reduction: bool | None = None
    host_limit: float | str | None = None
    staff: float | None = None

    def __post_init__(self) -> None:
        instance(self.id, str, "id")
        self._set("like", choice(self.like, listed_families(), "like"))
        self._check(lambda value, name: instance(value, str, name), "name", optional=True)
        self._check(units.above_zero("time"), "endpoint_latency", "switch_latency", optional=True)
        self._check(units.above_zero("size"), "header", optional=True)
        self._check(lambda value, name: choice(value, ROUTINGS, name), "routing", optional=True)
        self._check(flag, "lossless", "switch_reduction", optional=True)
        self._check(units.above_zero("bandwidth"), "host_limit", optional=True)
        self._check(units.amount, "staff", optional=True)
        facts_of(self)


@functools.cache
def listed_families() -> dict[str, Family]:
    """The rows of `local_families.csv` and `transports.csv`, by id."""
    families: dict[str, Family] = {}
    for key, row in tables.rows("local_families").items():
        families[key] = LocalFamily(
            id=key,
            name=row["name"],
            kind=row["kind"],
            fallback_families=(key,),
            widths=_widths(row["widths"]),
            channels_per_port=row["channels_per_port"],
            phased_collectives=bool(row["phased_collectives"]),
            fabric_manager=bool(row["fabric_manager"]),
            measured=bool(row["measured"]),
            caveat=row["caveat"],
        )
    for key, row in tables.rows("transports").items():
        families[key] = Transport(
            id=key,
            name=row["name"],
            kind="network",
            fallback_families=_fallback_families(key),
            widths=_widths(row["widths"]),
            fabric=row["fabric"],
            endpoint_latency=row["endpoint_latency_us"] * 1e-6,
            switch_latency=row["switch_latency_us"] * 1e-6,
            header=row["header_B"],
            header_in_mtu=row["header_in_mtu_B"],
            largest_payload=row["largest_payload_B"],
            usual_mtu=row["usual_mtu_B"],
            routing=row["routing"],
            host_limit=_rate(row["host_limit_GBps"]),
            tuned_host_limit=_rate(row["tuned_host_limit_GBps"]),
            send_channel=_rate(row["send_channel_GBps"]),
            staff=row["staff"],
            rdma=bool(row["rdma"]),
            verbs=bool(row["verbs"]),
            pauses=bool(row["pauses"]),
            lossless=bool(row["lossless"]),
            switch_reduction=bool(row["switch_reduction"]),
            any_switch=bool(row["any_switch"]),
            estimated=row["status"] == "estimate",
        )
    return families


def _fallback_families(transport: str) -> tuple[str, ...]:
    """A listed transport, the one that it is like, and so on."""
    chain = [transport]
    while (like := tables.rows("transports")[chain[-1]]["like"]) not in chain:
        chain.append(like)
    return tuple(chain)


def _rate(gigabytes: float | None) -> float | None:
    return gigabytes * 1e9 if gigabytes else None


def _widths(cell: str | None) -> tuple[int, ...]:
    return tuple(int(width) for width in (cell or "").split())


def checked_family(value: object) -> str | LinkFamily:
    """A listed family's id as the tables spell it, or the user's own family."""
    if isinstance(value, LinkFamily):
        return value
    try:
        return choice(value, listed_families(), "family")
    except InputError as error:
        raise InputError(
            f"{error} Or describe a new one, such as LinkFamily('UALink', like='nvlink')."
        ) from None


@functools.lru_cache(maxsize=256)
def facts_of(family: str | LinkFamily) -> Family:
    """Everything about a checked family."""
    if isinstance(family, str):
        return listed_families()[family]
    model = listed_families()[family.like]
    name = family.name or family.id
    stated = {
        key: value
        for key, value in given_fields(family).items()
        if key not in ("id", "like", "name")
    }
    own = dataclasses.replace(model, id=family.id, name=name)
    if isinstance(own, Transport):
        return dataclasses.replace(own, estimated=True, **stated)
    if stated:
        raise InputError(
            f"{next(iter(stated))} is for a network, and {model.name} joins GPUs inside a node. "
            "Leave it out, or give like= a network, such as 'rocev2'.",
            "only-for-networks",
        )
    assert isinstance(own, LocalFamily)
    caveat = f"{name} was not measured: {model.name}'s efficiency and NCCL's latencies stand in."
    return dataclasses.replace(own, fabric_manager=False, measured=False, caveat=caveat)


def usual_transport(fabric: str) -> Transport:
    """The transport that a switch for this fabric is taken to carry."""
    rows = tables.rows("transports").values()
    [key] = [row["id"] for row in rows if row["fabric"] == fabric and row["usual_for_fabric"]]
    return instance(facts_of(key), Transport, "family")
