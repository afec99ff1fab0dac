"""A cluster reduced to the rates and delays that one group of its ranks finds."""

import dataclasses
import functools
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster, nodes_per_domain
from icmodel.collectives import channels, distance, spine
from icmodel.collectives.group import Group
from icmodel.collectives.inside import Local, local_links
from icmodel.collectives.port import Port, network_port
from icmodel.collectives.tuning import DEFAULTS, Tuning, tuned
from icmodel.core.constants import Constants, fitted
from icmodel.core.display import counted
from icmodel.core.types import Values
from icmodel.formulas.trace import SILENT, Trace, select
from icmodel.hardware.families import Transport
from icmodel.hardware.links import SPINE_CABLE, local_family_of, transport_of
from icmodel.hardware.parts import has_coherent_host
from icmodel.network.patterns import Pattern


class Protocol(NamedTuple):
    """One of NCCL's ways to move a chunk (`src/graph/tuning.cc`)."""

    name: str
    payload: float  # the share of its stores that is data; the rest is flags
    is_fastest: bool  # LL, whose step the other protocols' steps are multiples of
    needs_whole_stores: bool  # of 128 bytes, which a CPU on the way may split


LL = Protocol("LL", payload=0.5, is_fastest=True, needs_whole_stores=False)
LL128 = Protocol("LL128", payload=120 / 128, is_fastest=False, needs_whole_stores=True)
SIMPLE = Protocol("Simple", payload=1.0, is_fastest=False, needs_whole_stores=False)
PROTOCOLS = (LL, LL128, SIMPLE)


BETWEEN_SITES = "link between sites"  # two bottlenecks
WINDOW = "window of a connection"


class Network(NamedTuple):
    """The way between domains for one pattern of traffic."""

    bandwidth: Values  # per domain
    latency: Values  # of the average step, with the lowest-latency protocol
    slowdowns: dict[str, Values]  # by the spine and then by distance; already in the bandwidth
    hops: list[distance.Hop]


@dataclass(frozen=True, eq=False)
class Rates:
    """What algorithms read: bytes/s and seconds for all of a cluster's ranks, or `among` some.

    Node counts, port rates, fitted constants and a group's fields may be arrays that broadcast.
    """

    cluster: Cluster
    constants: Constants = field(default_factory=lambda: fitted("collectives"))
    _: KW_ONLY
    nodes: Values | None = None  # counts to try in place of the cluster's, and none above it
    port_bandwidth: Values | None = None  # data rates to try in place of the network's
    window: Values | None = None  # bytes in flight to try in place of the cluster's
    tuning: Tuning = DEFAULTS  # `tuned` has already applied its part to the cluster
    trace: Trace = SILENT
    packs_groups: bool = False  # so that none straddles two domains
    # The rates of all ranks, and the group among them that these are for.
    part_of: "tuple[Rates, Group] | None" = None

    def among(
        self,
        ranks: Values,
        stride: Values = 1.0,
        *,
        packed: Values = False,
        site_ranks: Values | None = None,
    ) -> "Rates":
        """The rates of the slowest of the concurrent groups of so many ranks, `stride` apart.

        `packed` groups leave GPUs idle rather than straddle two domains. `site_ranks` are the ranks
        in a row that share a site, if the sites are not filled one after the other.
        """
        domain_ranks = self.ranks_per_domain
        all_domains = self.whole.group.domains
        span = ranks * stride
        in_a_row = domain_ranks
        if self.cluster.wan and site_ranks is not None:
            in_a_row = np.minimum(domain_ranks, site_ranks)
        per_domain = np.clip(np.floor(in_a_row / stride), 1, ranks)
        is_packed = np.logical_or(packed, self.packs_groups)
        tiles_unevenly = (span < in_a_row) & (in_a_row % span != 0) & ~is_packed
        straddles = tiles_unevenly & (ranks > 1) & (all_domains > 1)
        domains = np.minimum(np.ceil(ranks / per_domain), all_domains) + straddles
        local_ranks = ranks / domains
        sites = self.whole.group.sites
        if self.cluster.wan:
            if site_ranks is None:
                site_ranks = np.ceil(self.node_counts / sites) * self.cluster.ranks_per_node
            splits_one = (span < site_ranks) & (site_ranks % span != 0) & ~is_packed
            reached = np.ceil(span / site_ranks) + splits_one
            sites = np.minimum(np.minimum(reached, domains), sites)
        return self.of_group(
            Group(
                local_ranks,
                domains,
                nic_share=np.minimum(local_ranks / domain_ranks, 1),
                stride=stride,
                domain_stride=np.maximum(stride / domain_ranks, 1),
                sites=sites,
            )
        )

    def of_group(self, group: Group) -> "Rates":
        """The rates of one group. A search meets the same groups again, so they are kept."""
        whole = self.whole
        key = group.key
        if key not in whole.known:
            floats = Group(*(np.asarray(value, np.float64)[()] for value in group))
            whole.known[key] = dataclasses.replace(whole, part_of=(whole, floats))
        found: Rates = whole.known[key]
        return found

    @functools.cached_property
    def known(self) -> dict[Hashable, Any]:
        """A cache of the groups, networks and curves that were derived from these rates."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    # Where the ranks sit.

    @property
    def whole(self) -> "Rates":
        """The rates of all of the cluster's ranks."""
        return self.part_of[0] if self.part_of else self

    @property
    def node_counts(self) -> Values:
        """The nodes of the cluster, or the counts that are tried."""
        return np.float64(self.cluster.nodes) if self.nodes is None else self.nodes

    @functools.cached_property
    def ranks_per_domain(self) -> Values:
        """The ranks of the cluster's fullest domain."""
        return nodes_per_domain(self.cluster, self.node_counts) * self.cluster.ranks_per_node

    @functools.cached_property
    def group(self) -> Group:
        """The ranks that take part."""
        if self.part_of:
            return self.part_of[1]
        ranks = self.node_counts * self.cluster.ranks_per_node
        domains = np.ceil(ranks / self.ranks_per_domain)
        sites = np.minimum(self.cluster.site_count, domains) if self.cluster.wan else 1.0
        return Group(local_ranks=ranks / domains, domains=domains, sites=sites)

    @functools.cached_property
    def ranks(self) -> Values:
        """The group's ranks, as equations name them."""
        return self.trace.given(self.group.ranks, "ranks", "p", "count")

    @functools.cached_property
    def local_ranks(self) -> Values:
        """The group's ranks in each domain, as equations name them."""
        return self.trace.given(self.group.local_ranks, "ranks per domain", "g", "count")

    @functools.cached_property
    def domains(self) -> Values:
        """The group's domains, as equations name them."""
        return self.trace.given(self.group.domains, "domains", "n", "count")

    @functools.cached_property
    def shares_domain(self) -> Values:
        """Where the stage inside the domains has work."""
        return self.group.local_ranks > 1

    @functools.cached_property
    def spans_domains(self) -> Values:
        """Where the stage between the domains has work."""
        return self.group.domains > 1

    @functools.cached_property
    def in_words(self) -> str:
        """The group, for the titles of an explanation's steps."""
        if self.trace is SILENT or np.ndim(self.group.ranks):
            return "the group"
        domains = counted(int(self.group.domains), "domain")
        return f"{counted(int(self.group.ranks), 'rank')} in {domains}"

    # What the hardware and its library are like.

    @property
    def generation(self) -> str:
        """The GPU's generation, which picks fitted constants."""
        return self.cluster.gpu.generation

    @functools.cached_property
    def transport(self) -> Transport | None:
        """The facts of the network's family."""
        return transport_of(self.cluster.link) if self.cluster.link else None

    @property
    def fallback_families(self) -> tuple[str, ...]:
        """The network families whose fitted constants apply, in order."""
        return self.transport.fallback_families if self.transport else ()

    @property
    def on_sockets(self) -> bool:
        """Whether the host's CPU moves the network's bytes."""
        return self.transport is not None and not self.transport.rdma

    @property
    def runs_phases_sequentially(self) -> bool:
        """Whether the library prefers algorithms whose stages run in turn, as HCCL does."""
        family = local_family_of(self.cluster.server.scale_up)
        return family.phased_collectives and not self.on_sockets

    @property
    def forwards_between_rails(self) -> Values:
        """Where bytes must first hop to the right rail, since no switch joins the rails."""
        return self.spans_domains & (self.cluster.fabric_kind == "rail-only")

    def allows(self, protocol: Protocol) -> Values:
        """Where NCCL uses a protocol unasked."""
        if not protocol.needs_whole_stores:
            return True
        splits_stores = self.cluster.server.nic_via_cpu and not has_coherent_host(self.cluster.gpu)
        nic_is_far = splits_stores or self.on_sockets
        between_cards = self.shares_domain & self.local.on_pcie
        return ~(between_cards | (self.spans_domains & nic_is_far))

    # Fitted constants.

    def fitted(self, symbol: str, meaning: str, name: str, *scopes: str) -> Values:
        """A constant of `data/fitted/collectives.csv` in base units."""
        return self.trace.fitted(self.constants, name, *scopes, symbol=symbol, meaning=meaning)

    def calibration(self, name: str) -> Values:
        """A factor of the cluster's calibration."""
        meaning = f"your calibration of the {name.replace('_', ' ')}"
        return self.trace.factor(getattr(self.cluster.factors, name), meaning, "c")

    @functools.cached_property
    def overlap(self) -> Values:
        """How fully the stages inside and between domains overlap, as a fitted exponent."""
        return self.fitted("k", "how fully the stages overlap", "sharpness")

    def fill(self, scope: str) -> Values:
        """The pipeline fill of a kind of algorithm."""
        factors = self.cluster.factors
        fill = self.constants("fill", scope) * factors.pipeline_fill
        if factors.one_domain_fill != 1:
            fill = fill * np.where(self.whole.spans_domains, 1, factors.one_domain_fill)
        return self.trace.given(fill, "pipeline fill, fitted", "phi")

    def launch_time(self, protocol: Protocol) -> Values:
        """The seconds before any byte moves. All protocols but LL take longer to set up."""
        ranks = np.minimum(self.group.local_ranks, self.cluster.ranks_per_node)
        per_rank = self.fitted("T_rank", "time per rank", "launch_per_rank_us", self.generation)
        time = self.fitted("T_fixed", "fixed time", "launch_us", self.generation)
        time = time + self.trace.given(ranks, "ranks on a host", "g_host", "count") * per_rank
        if not protocol.is_fastest:
            meaning = f"{protocol.name}'s time to set up"
            time = time + self.fitted("T_setup", meaning, "setup_us", protocol.name)
        return self.trace.step("Launch time", "T_0", "time", time * self.calibration("launch_time"))

    # Inside a domain.

    @functools.cached_property
    def local(self) -> Local:
        """The links inside a domain."""
        return local_links(self.cluster, self.group, self.tuning, self.constants, self.trace)

    def inside_rate(self, protocol: Protocol, bandwidth: Values) -> Values:
        """What a protocol leaves of a bandwidth inside the domain."""
        if protocol.payload == 1:
            return bandwidth
        return bandwidth * select(
            self.local.on_pcie,  # which is slow enough for the flags alone to count
            self._payload(protocol),
            self.fitted("eta_proto", f"{protocol.name}'s share", "local_share", protocol.name),
        )

    def inside_step(self, protocol: Protocol) -> Values:
        """The seconds of a protocol's step inside the domain."""
        return self.local.latency * self._slowness(protocol, "local_step_factor")

    def with_own_copy(self, bandwidth: Values, parts_sent: Values) -> Values:
        """A bandwidth inside the domain, for ranks that also copy their own part once."""
        gpu = self.cluster.gpu
        memory = self.trace.given(
            gpu.memory_bandwidth, f"memory bandwidth of {gpu.id}", "B_memory", "bandwidth"
        )
        share = self.fitted(
            "eta_own", "the share that a copy reaches", "copy_share", self.generation
        )
        copy = memory * share * self.calibration("scale_up_bandwidth")
        rate = 1 / (1 / bandwidth + 1 / (np.maximum(parts_sent, 1) * copy))
        return self.trace.step(
            "Rate with a rank's copy of its own part", "B_rank", "bandwidth", rate
        )

    # Between domains.

    @functools.cached_property
    def port(self) -> Port:
        """One of the cluster's NIC ports."""
        if self.part_of:
            return self.whole.port
        return network_port(
            self.cluster,
            self.port_bandwidth,
            self.tuning.socket_threads,
            self.constants,
            self.trace,
        )

    @functools.cached_property
    def tiers(self) -> list[spine.Tier]:
        """The tiers of switches that the cluster's traffic can cross."""
        return self.whole.tiers if self.part_of else spine.tiers_of(self.cluster, self.node_counts)

    def network(self, pattern: Pattern) -> Network:
        """The NICs and the spine together."""
        if pattern not in self.known:
            self.known[pattern] = self._network(pattern)
        found: Network = self.known[pattern]
        return found

    def network_rate(self, protocol: Protocol, bandwidth: Values) -> Values:
        """What a protocol leaves of a network bandwidth."""
        if not protocol.is_fastest:
            return bandwidth * self._payload(protocol)
        # The host checks every flag of LL before it sends.
        meaning = "the most that LL moves between domains"
        most = self.fitted("B_LL", meaning, "ll_GBps", *self.fallback_families)
        flagged = bandwidth * self.fitted("eta_LL", "LL's share", "ll_share")
        return np.minimum(flagged, most * self.calibration("network_bandwidth"))

    def network_step(self, protocol: Protocol, network: Network) -> Values:
        """The seconds of a protocol's step between domains."""
        return network.latency * self._slowness(protocol, "network_step_factor")

    def post_time(self, *scopes: str) -> Values:
        """The seconds that the host takes to post one network message."""
        time = self.fitted("T_post", "the host's time to post a message", "post_us", *scopes)
        return time * self.calibration("network_latency")

    def channels(self, tuning: Tuning | None = None) -> Values | None:
        """The channels that the library opens between domains; None if they set no limit."""
        data_rate = self._ports * self.port.data_rate
        count = channels.over_network(self.cluster, data_rate, tuning or self.tuning)
        return None if count is None else self.trace.step("NCCL's channels", "N_ch", "count", count)

    def within_channels(self, bandwidth: Values, count: Values | None, constant: str) -> Values:
        """What so many channels, each of a fitted rate, can fill of a network bandwidth."""
        if count is None:
            return bandwidth
        each = self.fitted("B_ch", "what a channel moves", constant, self.generation)
        return np.minimum(bandwidth, count * each * self.calibration("network_bandwidth"))

    def within_usual_channels(self, bandwidth: Values, constant: str) -> Values:
        """What an algorithm fills of a bandwidth, if more channels or queue pairs do not help."""
        usual = self.channels(Tuning(most_channels=self.tuning.most_channels))
        return self.within_channels(bandwidth, usual, constant)

    def tree_rate(self, network: Network, constant: str) -> Values:
        """What a tree fills of the network. Beyond two domains, a channel feeds two children."""
        branched = self.within_usual_channels(network.bandwidth, constant)
        return select(self.group.domains > 2, branched, network.bandwidth)

    def filled_share(self, filled: Values, offered: Values) -> Values:
        """The share of a network bandwidth that the channels fill; 1 where there is no network."""
        return np.asarray(filled / offered) if self.transport else 1.0

    @functools.cached_property
    def _ports(self) -> Values:
        nodes_per_domain = self.node_counts / self.whole.group.domains
        ports = max(self.cluster.ports_in_use, 1) * nodes_per_domain * self.group.nic_share
        return self.trace.given(ports, "a domain's ports in use", "N_ports")

    def _network(self, pattern: Pattern) -> Network:
        trace = self.trace
        port = self.port
        slowdown, steps = spine.crossing(
            self.cluster, self.tiers, self.group, pattern, port.utilisation, trace
        )
        offered = self._ports * port.bandwidth
        slowdowns, hops = self._over_distance(pattern, offered, slowdown, steps)
        bandwidth = offered / [*slowdowns.values()][-1]
        tiers = sum(steps.values())
        latency = port.latency
        if self.transport and np.any(tiers):
            one_tier = trace(
                "Latency of one more tier",
                formulas.path_latency,
                symbol="alpha_tier",
                endpoint_latency=0.0,
                hops=2,
                switch_latency=self.transport.switch_latency,
                distance=2 * SPINE_CABLE,
            )
            crossed = trace.given(tiers, "tiers that the average step crosses", "N_tiers")
            latency = latency + crossed * one_tier
        latency = latency * self.calibration("network_latency")
        return Network(
            trace.step("Rate out of a domain", "B_domain", "bandwidth", bandwidth),
            trace.step("Step between domains", "alpha_domain", "time", latency),
            slowdowns,
            hops,
        )

    def _over_distance(
        self, pattern: Pattern, offered: Values, by_spine: Values, steps: dict[str, Values]
    ) -> tuple[dict[str, Values], list[distance.Hop]]:
        """The slow-down up to each limit in turn, and the long hops."""
        trace = self.trace
        group = self.group
        slowdowns = {"spine": by_spine}
        crosses = group.sites > 1
        leaving = pattern(group.domains, group.domains / group.sites) if self.cluster.wan else None
        to_sites = np.where(crosses, leaving.steps, 0) if leaving else 0.0
        hops = distance.long_hops(self.cluster, steps, to_sites)
        if leaving and np.any(crosses):
            site_domains = self.whole.group.domains / self.whole.group.sites
            rate = distance.wan_rate(self.cluster, group, leaving, site_domains, trace)
            slowed = trace(
                "Slow-down by the link between sites",
                spine.spine_slowdown,
                symbol="z_sites",
                load=offered / rate,
                affected=leaving.bytes,
                below=by_spine,
            )
            slowdowns[BETWEEN_SITES] = select(crosses, slowed, by_spine)
        if hops:
            rate = distance.window_rate(self.cluster, hops, self._ports, self.window, trace)
            slowdowns[WINDOW] = trace(
                "Slow-down by the windows",
                spine.spine_slowdown,
                symbol="z_window",
                load=offered / rate,
                affected=leaving.bytes if leaving else 1.0,
                below=[*slowdowns.values()][-1],
            )
        return slowdowns, hops

    def _payload(self, protocol: Protocol) -> Values:
        meaning = f"the share of {protocol.name}'s stores that is not a flag"
        return self.trace.factor(protocol.payload, meaning, "eta_proto")

    def _slowness(self, protocol: Protocol, constant: str) -> Values:
        if protocol.is_fastest:
            return 1.0
        return self.fitted("k_proto", f"{protocol.name}'s step over LL's", constant, protocol.name)


def tuned_rates(cluster: Cluster, tuning: Tuning, nodes: Values | None = None) -> Rates:
    """The rates of a cluster under NCCL's variables, at its own size or at any numbers of nodes."""
    if nodes is not None:
        cluster = cluster.replace(nodes=int(np.max(nodes, initial=1)))
    return Rates(tuned(cluster, tuning), tuning=tuning, nodes=nodes)
