"""The machine that a run is judged on: the user's, or else the one that its log points to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from icmodel.clusters.cluster import Cluster, describe
from icmodel.core import tables
from icmodel.core.errors import InputError
from icmodel.core.operations import COLLECTIVES
from icmodel.diagnosis import runs
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.unfinished import Unfinished
from icmodel.hardware.devices import likely_nodes
from icmodel.hardware.links import transport_of

_SIZES = {"nodes", "gpus_per_node"}


class Chosen(NamedTuple):
    """A cluster at a run's size, and what was assumed to get it."""

    cluster: Cluster
    assumption: str | None = None
    alternatives: tuple[Cluster, ...] = ()  # where its network is a guess
    has_healthy_peers: bool = False  # other hosts passed the same test


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What the user says of the machine. With `follows_log`, a log's own GPU outranks `cluster`."""

    cluster: Cluster | None = None
    changes: Mapping[str, object] = field(default_factory=dict)  # fields of any cluster
    follows_log: bool = False

    def chosen_for(self, run: Benchmark | Unfinished) -> Chosen:
        """The machine of one run."""
        cluster = self.cluster
        names_listed_gpu = next(likely_nodes(run.device), None) is not None
        if cluster and not (self.follows_log and names_listed_gpu and runs.other_gpu(run, cluster)):
            return Chosen(self._sized(cluster, run))
        if not names_listed_gpu:
            told = f"Its GPU, {run.device}, is in no listed server" if run.device else None
            raise InputError(
                f"{told or 'The log does not name its GPU'}. Give the machine that was measured: "
                "--node, or a cluster such as Cluster('dgx-h100', nodes=2)."
            )
        assumed = self._assumed(run)
        others = self._on_other_networks(assumed)
        provided = [each for each in others if _is_provider_of(run, each)]
        assumed = provided[0] if provided else assumed
        return Chosen(
            assumed,
            f"The log's GPUs are {run.device}, so the machine is assumed to be "
            f"{describe(assumed)}. If yours differs, above all in its NICs, give it.",
            alternatives=() if runs.has_info_lines(run) else others,
        )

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
        possible = []
        refusals = []
        for server in likely_nodes(run.device):
            try:
                possible.append(self._sized(Cluster(server), run))
            except InputError as error:
                refusals.append(error)
        if not possible:
            raise refusals[0]
        if isinstance(run, Unfinished) or run.collective not in COLLECTIVES:
            return possible[0]
        return next((each for each in possible if not runs.too_fast(run, each)), possible[0])

    def _sized(self, cluster: Cluster, run: Benchmark | Unfinished) -> Cluster:
        """At the size that the user gives, or else the log."""
        sizes = {name: self.changes[name] for name in self.changes.keys() & _SIZES}
        return runs.launched_on(cluster.replace(**self.changes), run).replace(**sizes)


def _is_provider_of(run: Benchmark | Unfinished, cluster: Cluster) -> bool:
    """Whether NCCL's plugin names this network. Its sockets are a fault, and no network."""
    network = cluster.link
    if network is None or not transport_of(network).rdma:
        return False
    return any(f"provider is {network.family}" in line.lower() for line in run.evidence)


def with_logged_domain(machine: Chosen, run: Benchmark | Unfinished) -> Chosen:
    """Rack-scale nodes in the NVLink domains that NCCL found, unless the user gave those."""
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
    return Chosen(
        cluster.replace(domain_gpus=domain_gpus),
        f"{machine.assumption or ''} {told}".lstrip(),
        has_healthy_peers=machine.has_healthy_peers,
    )
