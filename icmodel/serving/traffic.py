"""What a replica's GPUs send each other in one pass, and a prompt's KV cache between pools."""

import functools
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster, nodes_per_site, rack_nodes
from icmodel.collectives import kernel
from icmodel.collectives.dispatch import FusedDispatcher, fused_dispatcher, offers_fused
from icmodel.collectives.group import Group
from icmodel.collectives.kernel import Curve
from icmodel.collectives.rates import Rates
from icmodel.core.constants import fitted
from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import Trace, select
from icmodel.models.precision import SENT_BYTES, VALUE_BYTES
from icmodel.serving.kernels import Work
from icmodel.serving.replica import Replica
from icmodel.training.traffic import neighbours, routing_of


def with_full_racks(cluster: Cluster) -> Cluster:
    """The cluster with its racks filled one after another, unless it states its fill."""
    per_rack = rack_nodes(cluster.server)
    if cluster.domain_gpus is not None or not 1 < per_rack < cluster.nodes:
        return cluster
    return cluster.replace(domain_gpus=per_rack * cluster.ranks_per_node)


@dataclass(frozen=True, eq=False)
class Traffic:
    """The collectives of a replica. Engines replay them from CUDA graphs, with no launch."""

    rates: Rates
    replica: Replica

    @property
    def trace(self) -> Trace:
        """The trace that records the steps of an explanation."""
        return self.rates.trace

    def tensor(self, work: Work) -> Values:
        """Seconds of tensor traffic, in which each block all-reduces its output."""
        replica = self.replica
        if np.all(replica.tp == 1):
            return 0.0
        size = self._size(f"the activations of {work.name}", work.tokens, VALUE_BYTES)
        one = self._timed("all_reduce", self._all_reduces, size, f"activations in {work.name}")
        return self.trace.given(replica.layers.block_count, "blocks", "N_blocks", "count") * one

    def expert(self, work: Work) -> Values:
        """Seconds of expert traffic: the faster of a dispatch and an all-gather of all tokens."""
        replica = self.replica
        if not replica.layers.expert_blocks or np.all(replica.attention_dp == 1):
            return 0.0
        trace = self.trace
        sent_bytes = SENT_BYTES["fp8" if replica.formats.experts in ("fp8", "fp4") else "bf16"]
        ways = {"dispatch": sent_bytes, "combine": VALUE_BYTES}
        best = sum(self._gathered(work, what, size) for what, size in ways.items())
        for dispatcher in self._dispatchers_for(work):
            both = sum(
                self._dispatched(dispatcher, work, what, size) for what, size in ways.items()
            )
            best = select(self._can_dispatch & (both < best), both, best)
        blocks = trace.given(
            replica.layers.expert_blocks, "layers of experts", "L_experts", "count"
        )
        in_all = trace.step(f"Expert traffic of {work.name}", "T_ep", "time", blocks * best)
        return select(replica.attention_dp > 1, in_all, 0.0)

    def pipeline(self, work: Work) -> Values:
        """Seconds of the sends between stages, and across sites of the token's way back."""
        replica = self.replica
        if np.all(replica.pp == 1):
            return 0.0
        what = f"a GPU's activations of {work.name}"
        size = self._size(what, work.tokens, VALUE_BYTES, replica.tp)
        one = self._timed("send_recv", self._sends, size, f"activations in {work.name}")
        sites = self._stages.group.sites
        nearby = self.trace.given(replica.pp - sites, "handovers", "N_sends", "count") * one
        if np.all(sites == 1):
            return nearby
        far = self._timed("send_recv", self._far_sends, size, "activations to the next site")
        back = self._timed("send_recv", self._far_sends, 0.0, "the token back to the first site")
        crossings = self.trace.given(sites - 1, "handovers between sites", "N_far", "count")
        return nearby + select(sites > 1, crossings * far + back, 0.0)

    def _gathered(self, work: Work, what: str, value_bytes: float) -> Values:
        tokens = work.tokens * self.replica.attention_dp
        size = self._size(f"all tokens to {what} in {work.name}", tokens, value_bytes)
        return self._timed("all_gather", self._gathers, size, f"tokens to {what} in {work.name}")

    def _dispatched(
        self, dispatcher: FusedDispatcher, work: Work, what: str, value_bytes: float
    ) -> Values:
        replica = self.replica
        senders = np.maximum(replica.tp / replica.expert_tp, 1)
        size = self._size(f"the tokens to {what} in {work.name}", work.tokens, value_bytes, senders)
        narrowing = (replica.model.expert_input_dim or replica.model.hidden) / replica.model.hidden
        return dispatcher.time(
            what, size * self.trace.factor(narrowing, "the experts' narrower input", "k_narrow")
        )

    def _size(self, what: str, tokens: Values, value_bytes: float, ranks: Values = 1.0) -> Values:
        return self.trace(
            f"Bytes of {what}",
            workloads.token_bytes,
            tokens=tokens,
            values=self.replica.model.hidden,
            value_bytes=value_bytes,
            ranks=ranks,
        )

    def _timed(self, collective: str, curves: list[Curve], size: Values, of: str) -> Values:
        return kernel.fastest(curves, size, f"One {kernel.spoken(collective)} of {of}", "T_one")

    @functools.cached_property
    def _can_dispatch(self) -> Values:
        return (self.replica.ep > 1) & (self.replica.expert_tp <= self.replica.tp)

    @functools.cached_property
    def _all_reduces(self) -> list[Curve]:
        return self._curves("all_reduce", self._group(self.replica.tp))

    @functools.cached_property
    def _gathers(self) -> list[Curve]:
        return self._curves("all_gather", self._group(self.replica.stage_gpus))

    @functools.cached_property
    def _stages(self) -> Rates:
        return self._group(self.replica.pp, self.replica.stage_gpus)

    @functools.cached_property
    def _sends(self) -> list[Curve]:
        return _sends_between(self._stages.of_group(self._stages.group._replace(sites=1.0)))

    @functools.cached_property
    def _far_sends(self) -> list[Curve]:
        return _sends_between(self._stages)

    def _dispatchers_for(self, work: Work) -> list[FusedDispatcher]:
        """The dispatchers to choose from. Forwarding inside a node is used only for prompts."""
        if not np.any(self._can_dispatch):
            return []
        if np.any(work.prompts) and offers_fused(self.rates.cluster):
            return [self._direct, self._forwarding]
        return [self._direct]

    @functools.cached_property
    def _direct(self) -> FusedDispatcher:
        return self._dispatcher(forwards=False)

    @functools.cached_property
    def _forwarding(self) -> FusedDispatcher:
        return self._dispatcher(forwards=True)

    def _dispatcher(self, *, forwards: bool) -> FusedDispatcher:
        group = self._group(self.replica.ep, self.replica.expert_tp)
        routing = routing_of(self.replica.model)
        return fused_dispatcher(group, routing, fitted("dispatch"), forwards=forwards)

    def _curves(self, collective: str, group: Rates) -> list[Curve]:
        """NCCL's curves, and inside a domain halving-doubling for the engines' custom kernels."""
        curves = list(kernel.curves(group, collective))
        if not np.all(group.spans_domains):
            own = kernel.curves(group, collective, "halving-doubling")
            curves += [curve.only_where(~group.spans_domains) for curve in own]
        return [curve.without_launch() for curve in curves]

    def _group(self, ranks: Values, stride: Values = 1.0) -> Rates:
        """The rates of some of a replica's ranks. A replica that fits in a domain stays in one."""
        is_inside = self.replica.gpus <= self.rates.cluster.ranks_per_domain
        return self.rates.among(ranks, stride, packed=is_inside)


def _sends_between(stages: Rates) -> list[Curve]:
    return [curve.without_launch() for curve in kernel.curves(neighbours(stages), "send_recv")]


def cache_transfer(rates: Rates, size: Values, *, gpus: Values) -> Values:
    """The seconds in which each GPU of a replica moves so many bytes of cache to another pool.

    The two pools take so many `gpus`, and the cache goes between the first and the last.
    """
    cluster = rates.cluster
    domain_gpus = cluster.ranks_per_domain
    site_gpus = nodes_per_site(cluster) * cluster.ranks_per_node
    crosses_network = gpus > domain_gpus
    pair = Group(
        local_ranks=np.where(crosses_network, 1.0, 2.0),
        domains=np.where(crosses_network, 2.0, 1.0),
        nic_share=1 / domain_gpus,
        stride=np.where(crosses_network, 1.0, gpus - 1),
        sites=np.where(gpus > site_gpus, 2.0, 1.0),
    )
    return kernel.collective_time(rates.of_group(pair), "send_recv", size, of="a prompt's cache")
