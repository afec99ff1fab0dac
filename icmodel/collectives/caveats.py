"""Where a prediction goes beyond the measurements, or NCCL's settings hold a collective back."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from icmodel.clusters.cluster import Cluster, is_oversubscribed
from icmodel.collectives import evidence, kernel
from icmodel.collectives.distance import LONGEST_STACK, window_rate
from icmodel.collectives.port import ENOUGH_THREADS
from icmodel.collectives.rates import Rates, tuned_rates
from icmodel.collectives.tuning import MOST_CHANNELS, Tuning, uses_verbs
from icmodel.core import tables
from icmodel.core.display import first_few, show
from icmodel.core.errors import Note, Weight, shown
from icmodel.formulas.trace import SILENT
from icmodel.hardware.calibration import NETWORK_FACTORS
from icmodel.hardware.links import local_family_of, transport_of
from icmodel.network import patterns
from icmodel.network.fabric import Fabric
from icmodel.network.shape_caveats import OFF_THE_RAIL

_MOST_NAMED = 12  # of the variables that were ignored
_WORTH_SAYING = 1.1  # times as fast


def cluster_caveats(cluster: Cluster) -> list[Note]:
    """What was not measured about a cluster's nodes, network and fabric."""
    notes = list(calibration_caveats(cluster))
    if cluster.gpus > 1:
        notes += _of_the_node(cluster)
    if fabric := cluster.fabric:
        notes += _of_the_network(cluster, fabric)
        notes += _of_the_spine(cluster)
        notes += _of_distance(cluster, fabric)
        notes += fabric_caveats(cluster)
    return notes


def calibration_caveats(cluster: Cluster) -> Iterator[Note]:
    """Which measured factors a change of hardware took away, of those that could matter."""
    dropped = [
        f"{name.replace('_', ' ')} x{factor:.3g}"
        for name, factor in cluster.dropped_factors.items()
        if cluster.domains > 1 or name not in NETWORK_FACTORS
    ]
    if dropped:
        yield Note(
            "Changing the node, the network or the NICs dropped the calibration of "
            f"{', '.join(dropped)}. Published figures stand in, so this does not compare with the "
            "calibrated cluster. To keep the factors, pass calibration= with the change.",
            "calibration-dropped",
            "calibration",
            Weight.DECISIVE,
        )


def _of_the_node(cluster: Cluster) -> Iterator[Note]:
    node = cluster.server
    family = local_family_of(node.scale_up)
    ranks = cluster.ranks_per_node
    if family.measured and not evidence.gpu_was_measured(cluster):
        yield Note(
            f"No collective was measured on {cluster.gpu.id}: those of similar hardware stand in.",
            "gpu-not-measured",
            "node",
        )
    elif family.caveat:
        yield Note(family.caveat, "scale-up-not-measured", "node")
    if node.topology == "pcie" and ranks > 2:
        yield Note(
            "Beyond two cards PCIe depends on the server's CPUs and wiring, and some deliver far "
            "less. State yours in the node's sockets and cards_per_switch, or calibrate on a log.",
            "pcie-varies",
            "node",
            Weight.DECISIVE,
        )
    if node.topology == "pcie" and ranks > 1 and cluster.domains > 1:
        yield Note(
            "NCCL opens more channels for NICs, so several nodes of cards can outrun one alone.",
            "more-channels-with-nics",
            weight=Weight.BACKGROUND,
        )
    island = node.island_gpus or node.gpus
    if node.topology == "mesh" and ranks < island and node.scale_up.width % (island - 1):
        yield Note(
            "This mesh's pairs have unequal links, and the average is used. Topology.place "
            "times a given set.",
            "uneven-mesh",
            "gpus_per_node",
        )


def _of_the_network(cluster: Cluster, fabric: Fabric) -> Iterator[Note]:
    transport = transport_of(fabric.link)
    if transport.host_limit:
        yield Note(
            f"{transport.name} is limited by the host's CPU, to what NCCL's sockets reached in a "
            "few reports. Hosts differ.",
            "host-limit",
            "network",
            Weight.DECISIVE,
        )
    elif not evidence.network_was_measured(cluster):
        yield Note(
            f"{transport.name} was not measured: the efficiency of other RDMA networks stands in.",
            "network-not-measured",
            "network",
        )
    most_domains, is_own = evidence.most_domains_measured(cluster)
    if cluster.domains > most_domains:
        measured = f"{transport.name} was" if is_own else "Other networks were"
        unit = "racks" if evidence.joins_racks(cluster) else "nodes"
        yield Note(
            f"{measured} measured on up to {most_domains} {unit}; this larger fabric is "
            "extrapolated, and its range is wider.",
            "larger-than-measured" if is_own else "larger-than-others-measured",
            "nodes",
        )
    if cluster.slowest_nic < 1:
        text = "The effect of a faulty NIC follows from NCCL's even split, and was not measured."
        yield Note(text, "faulty-nic", "slowest_nic")
    listed = tables.rows("links").get(fabric.link.id)
    if listed and listed["status"] == "roadmap":
        name = listed["name"].removesuffix(" (roadmap)")
        yield Note(f"{name} is on the roadmap only.", "roadmap", "network", Weight.DECISIVE)
    if fabric.kind == "rail-only":
        yield Note(
            "Rail-only forwarding is modelled, not measured.", "rails-not-measured", "fabric_kind"
        )


def _of_distance(cluster: Cluster, fabric: Fabric) -> Iterator[Note]:
    if fabric.link.latency > LONGEST_STACK:
        yield Note(
            "So long a latency is taken as distance between every two nodes. If only some are far "
            "apart, give sites and a Wan instead.",
            "latency-as-distance",
            "network",
            Weight.DECISIVE,
        )
    hops = Rates(cluster).network(patterns.everyone).hops
    delay = sum(hop.delay for hop in hops)
    if delay < LONGEST_STACK:
        return
    if transport_of(fabric.link).rdma:
        yield Note(
            "Long-haul RDMA is unmeasured: the model rests on NCCL over TCP, by one author, and "
            "takes the link to lose no packets.",
            "long-haul-not-measured",
            "wan",
            Weight.DECISIVE,
        )
    rate = window_rate(cluster, hops, ports=1, window=None, trace=SILENT)
    if rate < fabric.link.effective_bandwidth:
        yield Note(
            f"A connection moves one window per round trip, which is {show(rate, 'bandwidth')} "
            "here. If you tune the buffers of NCCL and the hosts, enter the larger window.",
            "window-limited",
            "wan",
        )


def _of_the_spine(cluster: Cluster) -> Iterator[Note]:
    if not cluster.crosses_spine:
        return
    if cluster.uses_ecmp:
        yield Note(
            "ECMP collisions at this scale come from random hashing, not from measurements.",
            "ecmp-not-measured",
            "routing",
        )
    if is_oversubscribed(cluster):
        yield Note(
            "No oversubscribed fabric was measured: its effect is computed from the traffic.",
            "oversubscription-not-measured",
            "oversubscription",
        )
    if cluster.background_load or cluster.failed_uplinks:
        yield Note(
            "Other tenants and failed uplinks are modelled as evenly lost spine capacity.",
            "evenly-lost-capacity",
            "background_load" if cluster.background_load else "failed_uplinks",
        )


def fabric_caveats(cluster: Cluster) -> Iterator[Note]:
    """What a cluster's fabric rules out, and the steps in its speed that are real."""
    fabric = cluster.fabric
    if fabric is None:
        return
    if problem := fabric.problem:
        text = f"The fabric is timed as given, but cannot be built or priced. {problem}"
        yield Note(text, problem.code, problem.field, Weight.DECISIVE)
    sizing = fabric.sizing
    if sizing.rails_apart and sizing.rails > 1:
        yield OFF_THE_RAIL
    yield from _larger_leaves(cluster, fabric)
    can_slow = cluster.uses_ecmp or is_oversubscribed(cluster)
    if can_slow and fabric.tiers > 1 and not sizing.planned:
        most = sizing.largest(fabric.tiers - 1)
        tiers = Rates(cluster).tiers
        if tiers and cluster.domains > tiers[-1].domains and fabric.site_endpoints <= 2 * most:
            yield Note(
                f"Above {most:,} endpoints traffic crosses a "
                f"{'second' if fabric.tiers == 2 else 'third'} tier, and this cluster has "
                f"{fabric.site_endpoints:,}. Fewer nodes or NICs may be faster.",
                "crosses-extra-tier",
                "nodes",
            )


def _larger_leaves(cluster: Cluster, fabric: Fabric) -> Iterator[Note]:
    """A caveat if oversubscription has made room in the leaves, which keeps traffic local."""
    sizing = fabric.sizing
    non_blocking = dataclasses.replace(sizing, oversubscription=1, endpoints_per_leaf=None)
    endpoints = fabric.final_site_endpoints
    has_spine = non_blocking.tiers_for(endpoints) > 1 or cluster.placement == "scattered"
    own, usual = (int(each.leaf_size(endpoints)) for each in (sizing, non_blocking))
    if cluster.oversubscription > 1 and has_spine and own > usual:
        yield Note(
            f"At {show(cluster.oversubscription)}:1 a leaf holds {own} endpoints, "
            f"against {usual} at 1:1. Less traffic leaves it, so a job that fits "
            "under few leaves can be the faster for it. To compare leaves of one size, set "
            "endpoints_per_leaf.",
            "larger-leaves",
            "endpoints_per_leaf",
        )


def settings_caveats(tuning: Tuning, cluster: Cluster) -> Iterator[Note]:
    """Which of the user's variables the model did not use, or is unsure of."""

    def note(text: str, code: str) -> Note:
        return Note(text, code, "settings")

    # The cluster that the variables turn this one into has no note of what was dropped.
    yield from calibration_caveats(cluster)
    if tuning.was_blank:
        text = "The settings give no NCCL variable a value, so NCCL's defaults are used."
        yield note(text, "no-variables")
    if tuning.without_value:
        text = (
            f"The settings give {_listed(tuning.without_value)} no value, so the default is used."
        )
        yield note(text, "variable-without-value")
    if tuning.changed:
        text = f"The settings change {_listed(tuning.changed)} on the way. The last state is used."
        yield note(text, "variable-changed")
    if tuning.miscased:
        text = f"NCCL ignores {_listed(tuning.miscased)}, and so does the model. Write in capitals."
        yield Note(text, "variable-miscased", "settings", Weight.DECISIVE)
    if tuning.ignored:
        yield note(f"The model ignores {_listed(tuning.ignored)}.", "variable-ignored")
    if idle := _idle_on_the_network(tuning, cluster):
        yield note(f"This network ignores {_listed(idle)}.", "variable-idle")
    if tuning.most_channels < MOST_CHANNELS or tuning.nvls_channels:
        text = "No run with fewer channels was measured: what each can move is an estimate."
        yield note(text, "channels-not-measured")


def _idle_on_the_network(tuning: Tuning, cluster: Cluster) -> list[str]:
    if cluster.fabric is None:
        return []
    transport = transport_of(cluster.fabric.link)
    idle = [name for name in tuning.used if name.startswith("NCCL_IB_") and not transport.verbs]
    if tuning.socket_threads > 1 and transport.rdma:
        idle.append("NCCL_SOCKET_NTHREADS")
    if tuning.collnet and not transport.switch_reduction:
        idle.append("NCCL_COLLNET_ENABLE")
    return idle


def _listed(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMED, lambda name: name if name.isidentifier() else shown(name))


class _Remedy(NamedTuple):
    cause: str
    variable: str
    tuning: Tuning
    warning: str = ""


def remedies(
    rates: Rates, collective: str, algorithm: str | None, size: float, time: float
) -> Iterator[Note]:
    """A note for each variable that would make a collective of this size much faster."""
    for remedy in _worth_trying(rates):
        cluster = rates.cluster
        if remedy.tuning.queue_pairs:
            cluster = dataclasses.replace(cluster, queue_pairs=None)
        curves = kernel.curves(tuned_rates(cluster, remedy.tuning), collective, algorithm)
        gain = time / float(kernel.fastest(curves, size)) if curves else 0.0
        if gain >= _WORTH_SAYING:
            yield Note(
                f"{remedy.cause}: with {remedy.variable}, {show(size, 'size')} would be about "
                f"{gain:.1f} times as fast.{remedy.warning}",
                "faster-with-variable",
                "settings",
                Weight.DECISIVE,
            )


def cost_of_settings(cluster: Cluster, collective: str, size: float, time: float) -> Iterator[Note]:
    """A note if the user's variables make a collective of this size much slower."""
    loss = time / float(kernel.collective_time(Rates(cluster), collective, size))
    if loss >= _WORTH_SAYING:
        yield Note(
            f"With these settings {show(size, 'size')} takes {show(round(loss, 1))} times as long "
            "as with NCCL's defaults.",
            "slower-than-defaults",
            "settings",
            Weight.DECISIVE,
        )


def if_ring_is_chosen(rates: Rates, collective: str, size: float, time: float) -> Iterator[Note]:
    """A note on what a ring would cost, where the prediction rests on a two-node tree."""
    rings = kernel.curves(rates, collective, "ring")
    loss = float(kernel.fastest(rings, size)) / time if rings else 0.0
    if loss >= _WORTH_SAYING:
        yield Note(
            "Between two nodes a tree sends each byte only once. Some installations choose a ring "
            f"all the same, and take {loss:.1f} times as long for {show(size, 'size')}.",
            "ring-may-be-chosen",
            "algorithm",
        )


def _worth_trying(rates: Rates) -> Iterator[_Remedy]:
    cluster = rates.cluster
    tuning = rates.tuning
    if rates.local.on_pcie and not cluster.server.p2p_level:
        yield _Remedy(
            "NCCL stages these cards' traffic in host memory, but for a pair on AMD's CPUs",
            "NCCL_P2P_LEVEL=SYS",
            dataclasses.replace(tuning, p2p_level="SYS"),
            warning=" On some CPUs it is far slower instead, above all for all-to-all: measure it.",
        )
    if cluster.fabric and rates.on_sockets and tuning.socket_threads == 1:
        yield _Remedy(
            "One thread moves all of a connection's bytes",
            f"NCCL_SOCKET_NTHREADS={ENOUGH_THREADS}",
            dataclasses.replace(tuning, socket_threads=ENOUGH_THREADS),
        )
    if cluster.fabric is None or rates.on_sockets:
        return
    if cluster.flows_per_connection == 1 and uses_verbs(cluster):
        yield _Remedy(
            "One queue pair per connection, NCCL's default, does not fill this network",
            "NCCL_IB_QPS_PER_CONNECTION=4",
            dataclasses.replace(tuning, queue_pairs=4),
        )
    if not tuning.channels_per_peer:
        yield _Remedy(
            "NCCL gives a send fewer channels the more ranks there are",
            "NCCL_NCHANNELS_PER_NET_PEER=4",
            dataclasses.replace(tuning, channels_per_peer=4),
        )
