"""What NCCL's variables ask of a collective, and the cluster that they leave it."""

import dataclasses
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from typing_extensions import TypeAliasType

from icmodel.clusters.cluster import USUAL_QUEUE_PAIRS, Cluster
from icmodel.core import files
from icmodel.core.errors import InputError, choice, shown
from icmodel.formats.nccl_variables import Reading, read_variables
from icmodel.hardware.links import Link, as_network, transport_of
from icmodel.hardware.parts import P2P_LEVELS

Settings = TypeAliasType("Settings", "Mapping[str, str | int] | files.Source | Tuning")
"""NCCL's variables: a mapping, or text such as "NCCL_ALGO=Ring", or the path of such text."""

NCCL_ALGORITHMS = ("Ring", "Tree", "CollnetDirect", "CollnetChain", "NVLS", "NVLSTree", "PAT")
NCCL_PROTOCOLS = ("LL", "LL128", "Simple")
MOST_CHANNELS = 64

# The collectives that NCCL_ALGO and NCCL_PROTO apply to, by the prefixes of their lists.
_PREFIXES = {
    "AllReduce": "all_reduce",
    "AllGather": "all_gather",
    "ReduceScatter": "reduce_scatter",
    "Broadcast": "broadcast",
    "Reduce": "reduce",
}
_NUMBERED_LEVELS = ("LOC", "PIX", "PXB", "PHB", "SYS")  # NCCL_P2P_LEVEL's older values, from 0
_MOST_QUEUE_PAIRS = 128
_SOCKETS = "tcp-100"  # lends its latency and efficiency to sockets on a port of any rate


class Selection(NamedTuple):
    """One list of NCCL_ALGO or NCCL_PROTO."""

    allowed: frozenset[str]
    by_name: bool  # False for a list that starts with "^", and so only takes some away


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The variables that change a prediction. The defaults are NCCL's."""

    algorithms: Mapping[str, Selection] = field(default_factory=dict)  # by collective
    protocols: Mapping[str, Selection] = field(default_factory=dict)
    nvls: bool = True
    collnet: bool = False
    across_trays: bool = True  # whether NVLink may join the nodes of a rack
    verbs: bool = True  # NCCL's own transport for InfiniBand and RoCE
    sockets: bool = False  # in place of whatever the network has
    p2p_level: str | None = None
    queue_pairs: int | None = None
    fewest_channels: int = 1
    most_channels: int = MOST_CHANNELS
    nvls_channels: int | None = None  # in place of the GPU's usual number
    fewest_blocks: int = 1  # these two limit NVLS as well
    most_blocks: int = MOST_CHANNELS
    socket_threads: int = 1
    channels_per_peer: int | None = None
    used: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    without_value: tuple[str, ...] = ()  # that would matter, and that the text only names
    miscased: tuple[str, ...] = ()  # names and values that NCCL passes over for their letter case
    changed: tuple[str, ...] = ()  # that would matter, and that the text sets in several ways
    was_blank: bool = False  # text was given, and held no variable


DEFAULTS = Tuning()


def tuning_of(settings: Settings | None) -> Tuning:
    """What a user passed as `settings`, read and checked."""
    if settings is None or isinstance(settings, Tuning):
        return settings or DEFAULTS
    reading = variables_of(settings)
    variables = _Variables(reading.values)
    algorithms = variables.lists("NCCL_ALGO", NCCL_ALGORITHMS)
    collnet = variables.number("NCCL_COLLNET_ENABLE")
    # Of blocks the maximum wins (`init.cc`). Of channels the minimum wins, and of a limit's two
    # names the later (`connect.cc`).
    most_blocks = min(variables.limit("NCCL_MAX_CTAS") or MOST_CHANNELS, MOST_CHANNELS)
    fewest_blocks = min(variables.limit("NCCL_MIN_CTAS") or 1, most_blocks)
    fewest = variables.numbers("NCCL_MIN_NRINGS", "NCCL_MIN_NCHANNELS")[-1:]
    most = variables.numbers("NCCL_MAX_NRINGS", "NCCL_MAX_NCHANNELS")[-1:]
    fewest_channels = min(max([fewest_blocks, *fewest]), MOST_CHANNELS)
    return Tuning(
        algorithms=algorithms,
        protocols=variables.lists("NCCL_PROTO", NCCL_PROTOCOLS),
        nvls=variables.number("NCCL_NVLS_ENABLE") != 0,
        collnet=_asks_only_for_collnet(algorithms) if collnet is None else bool(collnet),
        across_trays=variables.number("NCCL_MNNVL_ENABLE") != 0,
        verbs=not variables.number("NCCL_IB_DISABLE"),
        sockets=variables.names_sockets(),
        p2p_level=variables.p2p_level(),
        queue_pairs=variables.number("NCCL_IB_QPS_PER_CONNECTION", 1, _MOST_QUEUE_PAIRS),
        fewest_channels=fewest_channels,
        most_channels=max(min([most_blocks, *most]), fewest_channels),
        nvls_channels=variables.limit("NCCL_NVLS_NCHANNELS"),
        fewest_blocks=fewest_blocks,
        most_blocks=most_blocks,
        socket_threads=variables.limit("NCCL_SOCKET_NTHREADS") or 1,
        channels_per_peer=variables.number("NCCL_NCHANNELS_PER_NET_PEER", 1),
        used=variables.used,
        ignored=tuple(name for name in variables.given if name not in variables.asked),
        without_value=tuple(name for name in reading.without_value if name in variables.asked),
        miscased=(*reading.miscased, *variables.miscased),
        changed=tuple(name for name in reading.changed if name in variables.asked),
        was_blank=not (variables.given or reading.miscased)
        and not isinstance(settings, Mapping)
        and settings != "",
    )


def _asks_only_for_collnet(algorithms: Mapping[str, Selection]) -> bool:
    """Whether NCCL_ALGO allows only CollNet, which implies that the site has turned it on."""
    selection = algorithms.get("all_reduce")
    return selection is not None and selection.allowed <= {"CollnetDirect", "CollnetChain"}


def variables_of(settings: Mapping[str, str | int] | files.Source) -> Reading:
    """The variables of a mapping, a text or a file. Of a whole environment, NCCL's alone."""
    if not isinstance(settings, Mapping):
        return read_variables(settings)
    found = {}
    for name, value in settings.items():
        if not (isinstance(name, str) and isinstance(value, str | numbers.Integral | None)):
            raise InputError(
                f"settings: cannot use {shown(name)}: {shown(value)}. Give a variable's name and "
                "its text or whole number, as in {'NCCL_ALGO': 'Ring'}."
            )
        text = str(int(value)) if isinstance(value, numbers.Integral) else (value or "").strip()
        if text:
            found[name.strip()] = text
    of_nccl = [name for name in found if name.upper().startswith(("NCCL_", "RCCL_"))]
    miscased = {name: found[name] for name in of_nccl if not name.isupper()}
    names = of_nccl if "PATH" in found else found
    return Reading({name: found[name] for name in names if name not in miscased}, miscased=miscased)


class _Variables:
    """Reads variables one at a time, and remembers which it has read."""

    def __init__(self, given: dict[str, str]) -> None:
        self.given = given
        self.used: dict[str, str] = {}
        self.asked: set[str] = set()
        self.miscased: list[str] = []

    def text(self, name: str) -> str | None:
        self.asked.add(name)
        if name in self.given:
            self.used[name] = self.given[name]
        text = self.given.get(name)
        if text and "$" in text:
            raise InputError(f"settings: {name} is {shown(text)}. Write its value out.")
        return text

    def number(self, name: str, least: int = 0, most: int = 1024) -> int | None:
        text = self.text(name)
        if text is None:
            return None
        if not (re.fullmatch("[0-9]{1,4}", text) and least <= int(text) <= most):
            raise InputError(
                f"settings: {name} must be a whole number from {least} to {most}, "
                f"not {shown(text)}."
            )
        return int(text)

    def limit(self, name: str) -> int | None:
        """A count that NCCL ignores unless it is above zero."""
        return None if re.fullmatch("0+|-[0-9]+", self.text(name) or "") else self.number(name)

    def numbers(self, *names: str) -> list[int]:
        return [number for name in names if (number := self.number(name)) is not None]

    def names_sockets(self) -> bool:
        """Whether NCCL_NET asks for sockets. Any other network is the cluster's own."""
        return self.given.get("NCCL_NET", "").lower() == "socket" and bool(self.text("NCCL_NET"))

    def p2p_level(self) -> str | None:
        level = self.text("NCCL_P2P_LEVEL")
        if self.number("NCCL_P2P_DISABLE") == 1:
            return "LOC"
        if level and re.fullmatch("[0-9]{1,4}", level):
            return _NUMBERED_LEVELS[min(int(level), len(_NUMBERED_LEVELS) - 1)]
        if level and choice(level, P2P_LEVELS, "settings: NCCL_P2P_LEVEL") != level:
            self.miscased.append(f"NCCL_P2P_LEVEL={self.used.pop('NCCL_P2P_LEVEL')}")
            return None
        return level

    def lists(self, name: str, options: tuple[str, ...]) -> dict[str, Selection]:
        """NCCL's syntax, as in "Ring,Tree;allreduce:^Tree" (`parseList` in `tuning.cc`)."""
        selections: dict[str, Selection] = {}
        for entry in filter(str.strip, (self.text(name) or "").split(";")):
            prefix, _, items = entry.rpartition(":")
            collectives: Iterable[str] = _PREFIXES.values()
            if prefix:
                collectives = [_PREFIXES[choice(prefix, _PREFIXES, f"settings: {name}'s prefix")]]
            excludes = items.strip().startswith("^")
            words = filter(str.strip, items.strip().removeprefix("^").split(","))
            named = frozenset(choice(word, options, f"settings: {name}") for word in words)
            allowed = frozenset(options) - named if excludes else named
            selections |= dict.fromkeys(collectives, Selection(allowed, by_name=not excludes))
        return selections


def tuned(cluster: Cluster, tuning: Tuning) -> Cluster:
    """The cluster without the links that are turned off. The rest keeps its calibration."""
    network = cluster.link
    on_verbs = uses_verbs(cluster)
    if tuning.queue_pairs and on_verbs:
        cluster = _with_queue_pairs(cluster, tuning.queue_pairs)
    if tuning.p2p_level:
        node = cluster.server.replace(p2p_level=tuning.p2p_level)
        cluster = dataclasses.replace(cluster, node=node)
    if not tuning.across_trays or tuning.p2p_level == "LOC":
        cluster = dataclasses.replace(cluster, domain_gpus=cluster.ranks_per_node)
    if tuning.p2p_level == "LOC":
        cluster = _without_peer_to_peer(cluster)
    falls_back = tuning.sockets or (on_verbs and not tuning.verbs)
    if network and falls_back and transport_of(network).rdma:
        cluster = _over_sockets(cluster, network)
    return cluster


def uses_verbs(cluster: Cluster) -> bool:
    """Whether the cluster has a network that NCCL's NCCL_IB_ variables apply to."""
    return cluster.link is not None and transport_of(cluster.link).verbs


def _with_queue_pairs(cluster: Cluster, queue_pairs: int) -> Cluster:
    if cluster.queue_pairs not in (None, USUAL_QUEUE_PAIRS, queue_pairs):
        raise InputError(
            f"settings: NCCL_IB_QPS_PER_CONNECTION is {queue_pairs}, and the cluster's "
            f"queue_pairs is {cluster.queue_pairs}. Give one of them."
        )
    return dataclasses.replace(cluster, queue_pairs=queue_pairs)


def _without_peer_to_peer(cluster: Cluster) -> Cluster:
    """The cluster with all traffic inside a node staged through host memory."""
    calibration = cluster.factors
    if cluster.server.topology != "pcie":
        calibration = calibration.replace(scale_up_bandwidth=1, scale_up_latency=1)
    staged = cluster.server.replace(topology="pcie", peer_to_peer=False, domain_gpus=None)
    return dataclasses.replace(cluster, node=staged, domain_gpus=None, calibration=calibration)


def _over_sockets(cluster: Cluster, network: Link) -> Cluster:
    """TCP on one of the same ports, as NCCL's sockets use by default."""
    return dataclasses.replace(
        cluster,
        network=as_network(_SOCKETS, "network").replace(id="sockets", bandwidth=network.bandwidth),
        nics_per_node=1,
        switch=None,
        calibration=cluster.factors.replace(network_bandwidth=1, network_latency=1),
    )
