"""The machine that a run is judged on: the user's, or else the one that its log points to."""

import enum
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from icmodel.clusters.cluster import Cluster, describe
from icmodel.core import tables
from icmodel.core.errors import InputError, Note
from icmodel.core.operations import COLLECTIVES
from icmodel.diagnosis import runs
from icmodel.formats.logs.benchmark import COPIES, POINT_TO_POINT, RDMA_TESTS, Benchmark
from icmodel.formats.logs.unfinished import Unfinished
from icmodel.hardware.devices import is_other_gpu, likely_nodes
from icmodel.hardware.links import Link, as_network, transport_of
from icmodel.hardware.parts import Node, accelerator
from icmodel.hardware.switches import id_or_object

_SIZES = {"nodes", "gpus_per_node"}
_ETHERNET_PORTS = ("roce-10", "roce-25", "roce-50", "roce-100", "roce-200", "roce-400", "roce-800")
_INFINIBAND_PORTS = ("ib-fdr", "ib-edr", "ib-hdr", "ib-ndr", "ib-xdr")


class Machine(NamedTuple):
    """The cluster that a run is judged on, at the run's size, and what was assumed to get it."""

    cluster: Cluster
    assumption: str | None = None  # None for a cluster that the user gave
    domain_note: str | None = None  # the NVLink domains that the log shows, if they were taken
    alternatives: tuple[Cluster, ...] = ()  # other machines that it could be, if it is a guess
    healthy_peers: int = 0  # runs on other hosts that passed the same test
    port_is_guessed: bool = False  # from the run's own speed, so a slow one would go unnoticed

    @property
    def caveats(self) -> list[str]:
        """What was assumed of the machine, and what was taken from the log."""
        return list(filter(None, [self.assumption, self.domain_note]))


class Precedence(enum.Enum):
    """When the user's cluster takes precedence over the machine that a log's GPU points to."""

    ALWAYS = enum.auto()
    IF_SAME_GPU = enum.auto()
    NEVER = enum.auto()  # it is a default, which is used only if the log points to no machine


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What the user says of the machine: a whole cluster, some of its fields, or nothing."""

    cluster: Cluster | None = None
    changes: Mapping[str, object] = field(default_factory=dict)  # fields of any cluster
    precedence: Precedence = Precedence.ALWAYS

    def chosen_for(self, run: Benchmark | Unfinished) -> Machine:
        """The machine of one run."""
        cluster = self.cluster
        names_listed_gpu = next(likely_nodes(run.device), None) is not None
        is_outranked = self.precedence is Precedence.NEVER
        if cluster and names_listed_gpu and self.precedence is Precedence.IF_SAME_GPU:
            is_outranked = is_other_gpu(run.device, cluster.gpu)
        if cluster and not is_outranked:
            return Machine(self._sized(cluster, run))
        if not names_listed_gpu:
            if of_port := self._of_one_port(run):
                return of_port
            if cluster:
                sized = self._sized(cluster, run)
                return Machine(sized, f"The log names no machine, so {describe(sized)} is assumed.")
            told = f"Its GPU, {run.device}, is in no listed server" if run.device else None
            raise InputError(
                f"{told or 'The log does not name its GPU'}. Give the machine that was measured: "
                "--node, or a cluster such as Cluster('dgx-h100', nodes=2).",
                "machine-unknown",
            )
        assumed = self._assumed(run)
        others = self._on_other_networks(assumed)
        provided = [each for each in others if _is_provider_of(run, each)]
        assumed = provided[0] if provided else assumed
        return Machine(
            assumed,
            Note(
                f"The log's GPUs are {run.device}, so the machine is assumed to be "
                f"{describe(assumed)}. If yours differs, above all in its NICs, give it.",
                "machine-assumed",
            ),
            alternatives=(
                *self._smaller_machines(assumed, run),
                *(() if runs.has_info_lines(run) else others),
            ),
        )

    def _of_one_port(self, run: Benchmark | Unfinished) -> Machine | None:
        """For a test of one NIC port: a generic server with the user's port, or a guessed one."""
        nodes = self.changes.get("nodes") or run.nodes
        if run.collective not in POINT_TO_POINT or run.collective in COPIES:
            return None
        if nodes == 1 and run.collective not in RDMA_TESTS:
            return None
        if network := self.changes.get("network"):
            return Machine(Cluster(_any_server(), 2).replace(network=network))
        guess = _any_server().network
        if isinstance(run, Benchmark) and not run.is_latency:
            ports = _ports(run)
            guess = next(
                (each for each in ports if not runs.impossible_speed(run, each.bandwidth)),
                ports[-1],
            )
        cluster = Cluster(_any_server(), 2, network=id_or_object(guess))
        assumption = (
            f"The log does not tell its port's rate, so {describe(cluster)} is assumed. A faster "
            "port at half its rate would look the same: give the network (--network)."
        )
        return Machine(cluster, assumption, port_is_guessed=True)

    def _smaller_machines(self, assumed: Cluster, run: Benchmark | Unfinished) -> Iterator[Cluster]:
        """The smaller servers that the run would fill, and slower ports where none is usual."""
        for cluster in self._possible(run):
            if cluster.ranks_per_node == cluster.server.gpus < assumed.server.gpus:
                yield cluster
        if assumed.link and assumed.server.network is None and "network" not in self.changes:
            for link in _ports(run):
                if link.bandwidth < assumed.link.bandwidth:
                    yield assumed.replace(network=link.id)

    def _on_other_networks(self, assumed: Cluster) -> tuple[Cluster, ...]:
        """The assumed nodes as clouds connect them, unless the user has given the network."""
        if assumed.domains == 1 or self.changes.keys() & {"network", "nics_per_node"}:
            return ()
        return tuple(
            assumed.replace(network=row["network"], nics_per_node=row["nics"])
            for row in tables.rows("instances").values()
            if row["like"] == assumed.server.id
        )

    def _assumed(self, run: Benchmark | Unfinished) -> Cluster:
        """The first likely server that could have made the run, or else the first that holds it."""
        possible = self._possible(run)
        if runs.lacks_nvls(run):  # then a server without it that the run fills is the likelier
            possible.sort(key=lambda each: each.server.nvls or each.gpus < _all_gpus(each))
        if isinstance(run, Unfinished) or run.collective not in COLLECTIVES:
            return possible[0]
        return next((each for each in possible if not runs.too_fast(run, each)), possible[0])

    def _possible(self, run: Benchmark | Unfinished) -> list[Cluster]:
        """The likely servers that hold the run."""
        possible = []
        refusals = []
        for server in likely_nodes(run.device):
            try:
                possible.append(self._sized(_with_network(server, run), run))
            except InputError as error:
                refusals.append(error)
        if not possible:
            raise refusals[0]
        return possible

    def _sized(self, cluster: Cluster, run: Benchmark | Unfinished) -> Cluster:
        """The cluster with the user's changes, at the size that the user or else the log gives."""
        sizes = {name: self.changes[name] for name in self.changes.keys() & _SIZES}
        return runs.launched_on(cluster.replace(**self.changes), run).replace(**sizes)


def _all_gpus(cluster: Cluster) -> int:
    return cluster.nodes * cluster.server.gpus


def _ports(run: Benchmark | Unfinished) -> list[Link]:
    """The usual ports of the fabric that a log shows, or of any, the slowest first."""
    listed = " ".join(line for line in run.evidence if line.startswith("NET/IB"))
    is_ethernet = "/RoCE" in listed and "/IB " not in listed.removeprefix("NET/IB")
    ids = _ETHERNET_PORTS if is_ethernet else (*_ETHERNET_PORTS[:3], *_INFINIBAND_PORTS)
    return [as_network(each, "network") for each in ids]


def _with_network(server: Node | str, run: Benchmark | Unfinished) -> Cluster:
    """One server. If the run needs a network that it lacks, the fastest that its slot feeds."""
    cluster = Cluster(server)
    spans_nodes = (run.nodes or 1) > 1 or (run.ranks or 1) > cluster.gpus
    if cluster.link or not spans_nodes:
        return cluster
    fed = [link for link in _ports(run) if link.bandwidth <= cluster.gpu.pcie.bandwidth]
    return cluster.replace(network=fed[-1].id)


@functools.cache
def _any_server() -> Node:
    """A generic server, whose PCIe slot is fast enough for any port."""
    gpu = accelerator("b300-sxm").replace(id="any", link=None)
    port = as_network("ib-ndr", "network")
    return Node("any server", accelerator=gpu, gpus=1, topology="pcie", network=port, nics=1)


def _is_provider_of(run: Benchmark | Unfinished, cluster: Cluster) -> bool:
    """Whether the log's libfabric provider is this cluster's RDMA network."""
    network = cluster.link
    if network is None or not transport_of(network).rdma:
        return False
    return any(f"provider is {network.family}" in line.lower() for line in run.evidence)


def with_logged_domain(machine: Machine, run: Benchmark | Unfinished) -> Machine:
    """The machine with the NVLink domains that NCCL logged, unless the user gave `domain_gpus`."""
    cluster = machine.cluster
    if cluster.domain_gpus or cluster.ranks_per_domain <= cluster.ranks_per_node:
        return machine
    lines = "\n".join(run.evidence)
    cliques = [int(size) for size in re.findall(r"cliqueSize (\d{1,6})", lines)]
    if re.search(r"^MNNVL 0", lines, re.MULTILINE) and "MNNVL 1" not in lines:
        domain_gpus = cluster.ranks_per_node
        told = "The log shows no NVLink between its nodes. If they share a rack, check nvidia-imex."
    elif cliques and 0 < max(cliques) <= cluster.ranks_per_domain:
        domain_gpus = max(cliques)
        told = f"The log shows NVLink domains of {domain_gpus} GPUs."
    else:
        return machine
    if domain_gpus % cluster.ranks_per_node:
        return machine
    return Machine(
        cluster.replace(domain_gpus=domain_gpus),
        machine.assumption,
        domain_note=told,
        healthy_peers=machine.healthy_peers,
    )
