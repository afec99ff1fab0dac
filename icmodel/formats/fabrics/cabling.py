"""InfiniBand ports and their peers, whichever tool listed them, as a survey."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from icmodel.core import tables
from icmodel.core.display import counted
from icmodel.core.errors import InputError, shown
from icmodel.formats.fabrics.survey import DegradedLink, Survey, Trunk
from icmodel.hardware.links import as_link, with_width

# The letter that opens a node's key.
SWITCH = "S"
ADAPTER = "H"
ROUTER = "R"

LONGEST_LINE = 500  # characters; the rest of a line is not read
ACTIVE = "Active"  # the state of a port that carries traffic

_DIGITS = re.compile(r"\d+")
_MANAGED_SWITCH = re.compile(r"^MF0;(?P<name>[^:]*):.*", re.IGNORECASE)
_DEFAULT_NAME = re.compile(
    r"mt\d+|mellanox|localhost|ubuntu|\(none\)|nvidia|hca-\d+|mlx\d_\w+|h-.*", re.IGNORECASE
)


class Rate(NamedTuple):
    """A link's lanes and generation, which print as "4xNDR"."""

    width: int
    generation: str

    def __str__(self) -> str:
        return f"{self.width}x{self.generation}"

    @property
    def link(self) -> str:
        """The generation's id in the table of links."""
        return f"ib-{self.generation.lower()}"


Address = tuple[str, int]  # a node and its port; a plain tuple, since a dump has very many


class End(NamedTuple):
    """What the line of one port says."""

    peer: Address
    rate: Rate
    line: int
    could_be: Rate | None = None  # what both ends support, where the tool tells
    state: str = ACTIVE


@dataclass
class PortMap:
    """Each node's description by its key, and each linked port's line."""

    descriptions: dict[str, str] = field(default_factory=dict)
    ends: dict[Address, End] = field(default_factory=dict)

    def add(self, address: Address, end: End) -> None:
        """Take in a port's line, which must be its first."""
        if self.ends.setdefault(address, end) is not end:
            raise InputError(
                f"Line {end.line}: port {address[1]} is listed twice. Give the output of one run."
            )

    @functools.cached_property
    def one_sided(self) -> list[End]:
        """The lines of the links that are not listed at their other end. Ask once all are in."""
        return [end for end in self.ends.values() if end.peer not in self.ends]


class _Cable(NamedTuple):
    """A link from an adapter or switch to a switch, with the rates that its two ends state."""

    near: str
    near_port: int
    far: str
    far_port: int
    slower: Rate
    faster: Rate
    could_be: Rate
    state: str


@functools.lru_cache(maxsize=64)
def known_rate(width: str, generation: str) -> Rate | None:
    """A printed rate, if the table of links has its generation."""
    rate = Rate(int(width), generation.upper())
    return rate if rate.link in tables.rows("links") else None


def broken_line(number: int, line: str) -> InputError:
    """The refusal of a port's line that cannot be read."""
    return InputError(
        f"Line {number}: {shown(line.strip())} is no whole port line with a known rate. "
        "The dump is cut or edited."
    )


def survey_of(cabling: PortMap) -> Survey:
    """The switches, adapters and links that these ports make."""
    descriptions = cabling.descriptions
    switches = {
        key: _MANAGED_SWITCH.sub(r"\g<name>", description)
        for key, description in descriptions.items()
        if _kind(key) == SWITCH
    }
    adapters = {
        key: description
        for key, description in descriptions.items()
        if _kind(key) == ADAPTER and "aggregation node" not in description.lower()
    }
    names = switches | adapters
    cables = [
        cable for cable in _cables(cabling.ends) if cable.near in names and cable.far in switches
    ]
    ports: dict[str, list[float | None]] = defaultdict(list)
    trunks = []
    for cable in cables:
        if cable.near in adapters:
            ports[cable.far].append(_bandwidth(cable.slower))
        elif cable.near != cable.far:
            trunks.append(Trunk(cable.near, cable.far, _bandwidth(cable.slower)))
    rates = Counter(cable.slower for cable in cables)
    usual = _usual_rates(cables)
    hosts = _host_names(adapters.values())
    degraded = {} if _are_uniform(cables) else dict(_degraded(cables, usual, names))
    slowed = {node for cable in degraded for node in (cable.near, cable.far)}
    survey = Survey(
        names=switches,
        ports=dict(ports),
        trunks=trunks,
        endpoints=len(adapters),
        hosts=tuple(sorted(set(hosts))),
        degraded=tuple(degraded.values()),
        slowed=frozenset(slowed & switches.keys()),
        link_rates={str(rate): links for rate, links in rates.most_common()},
    )
    if rate := usual.get(ADAPTER) or usual.get(SWITCH):
        survey.link = rate.link
        survey.width = rate.width
    # A list of the switches' ports alone has every link; one that omits a switch's does not.
    if loose := [end for end in cabling.one_sided if _kind(end.peer[0]) == SWITCH]:
        survey.is_partial = True
        survey.caveats.append(
            f"The dump is of a part of the fabric: it omits the switch port at the far end of "
            f"{counted(len(loose), 'link')}, first at line {loose[0].line}. Missing uplinks, "
            "oversubscription and bisection are unknown."
        )
    if unnamed := len(adapters) - len(hosts):
        survey.caveats.append(
            f"{unnamed:,} adapters carry no host name, so the hosts are undercounted."
        )
    return survey


def _kind(key: str) -> str:
    """The letter that says what a node is."""
    return key[0]


@functools.cache
def _bandwidth(rate: Rate) -> float:
    """A rate in bytes/s."""
    return with_width(as_link(rate.link, "link"), rate.width).bandwidth


def _cables(ends: dict[Address, End]) -> Iterator[_Cable]:
    """Each link once, checked to be the same at both ends. An adapter's end is the near one."""
    for address, end in ends.items():
        other_end = ends.get(end.peer)
        if other_end and other_end.peer != address:
            raise InputError(
                f"Line {end.line}: this link leads elsewhere at its other end. "
                "The dump is edited, or is of several runs."
            )
        if other_end and end.peer < address:
            continue
        other_end = other_end or end
        # Adapters' keys sort before those of switches.
        near, far = (address, end.peer) if address < end.peer else (end.peer, address)
        slower = faster = could_be = end.rate
        if other_end.rate != end.rate:
            slower, faster = sorted((end.rate, other_end.rate), key=_bandwidth)
            could_be = faster
        if end.could_be or other_end.could_be:
            could_be = max(filter(None, (faster, end.could_be, other_end.could_be)), key=_bandwidth)
        state = other_end.state if end.state == ACTIVE else end.state
        yield _Cable(*near, *far, slower, faster, could_be, state)


def _usual_rates(cables: list[_Cable]) -> dict[str, Rate]:
    """The commonest rate of the links from adapters, and of those between switches."""
    seen: dict[str, Counter[Rate]] = defaultdict(Counter)
    for (kind, rate), links in Counter((_kind(each.near), each.faster) for each in cables).items():
        seen[kind][rate] = links
    return {kind: _commonest(counts) for kind, counts in seen.items()}


def _commonest(counts: Counter[Rate]) -> Rate:
    """The rate that was seen most often; of several, the fastest."""
    return max(counts, key=lambda rate: (counts[rate], _bandwidth(rate)))


def _are_uniform(cables: list[_Cable]) -> bool:
    """Whether all links are active at one full rate, which spares comparing them with peers."""
    rate = cables[0].slower if cables else None
    return all(
        cable.state == ACTIVE and cable.slower == cable.could_be == rate and cable.slower.width > 1
        for cable in cables
    )


def _degraded(
    cables: list[_Cable], usual: dict[str, Rate], names: dict[str, str]
) -> Iterator[tuple[_Cable, DegradedLink]]:
    """The links that are not active, or slower than their peers or than they can be.

    However many are slow, they are held to the fastest link between devices that are named alike.
    Links between switches are held to the hosts' rate too.
    """
    role_of_name = {name: _DIGITS.sub("", name) for name in set(names.values())}
    roles = {node: role_of_name[name] for node, name in names.items()}
    alike = defaultdict(list)
    for cable in cables:
        alike[_kind(cable.near), frozenset((roles[cable.near], roles[cable.far]))].append(cable)
    for (kind, _), peers in alike.items():
        rates = {usual[kind], usual.get(ADAPTER, usual[kind]), *{cable.faster for cable in peers}}
        of_peers = max(rates, key=_rank)
        if of_peers.width == 1:  # no fabric is built so
            of_peers = of_peers._replace(width=4)
        for cable in peers:
            is_active = cable.state == ACTIVE
            if is_active and cable.slower == cable.could_be == of_peers:
                continue
            expected = max(of_peers, cable.could_be, key=_bandwidth)
            if is_active and _bandwidth(cable.slower) >= _bandwidth(expected):
                continue
            link = DegradedLink(
                a=f"{names[cable.near]} port {cable.near_port}",
                b=f"{names[cable.far]} port {cable.far_port}",
                rate=str(cable.slower) if is_active else f"state {cable.state}",
                usual=str(expected),
            )
            yield cable, link


def _rank(rate: Rate) -> tuple[float, int]:
    return _bandwidth(rate), rate.width


def _host_names(descriptions: Iterable[str]) -> list[str]:
    """The host of each adapter whose description is more than a factory default or its id."""
    first_words = [word for description in descriptions for word in description.split()[:1]]
    defaults = set(filter(_DEFAULT_NAME.fullmatch, set(first_words)))
    return [word for word in first_words if word not in defaults]
