"""Serving a model at a steady load."""

import dataclasses
import functools
import math
from dataclasses import dataclass

from icmodel.clusters.cluster import Cluster, as_cluster, describe
from icmodel.collectives.rates import Rates
from icmodel.core import units
from icmodel.core.constants import error_range, fitted
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note, Weight, instance
from icmodel.core.results import Drawable
from icmodel.core.units import HOUR
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.links import Link, as_link, transfer_time
from icmodel.hardware.parts import usable_memory
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.serving.caveats import queue_caveat, serving_caveats
from icmodel.serving.deployment import (
    SPLITS,
    Deployment,
    check_deployment,
    describe_deployment,
    tensor_ranks,
)
from icmodel.serving.load import Requests, checked_batch
from icmodel.serving.loop import BOTTLENECKS, Pools, Steady
from icmodel.serving.replica import WORKSPACE
from icmodel.serving.traffic import cache_transfer, with_full_racks


@dataclass(frozen=True, repr=False, kw_only=True)
class Inference(Drawable):
    """Serving at a steady load, as `inference` returns it.

    Attributes
    ----------
    model : Transformer
        What is served.
    cluster : Cluster
        Where it is served.
    deployment : Deployment
        How it is spread over the GPUs.
    batch : int
        Concurrent requests on the whole deployment.
    input_len, output_len : int
        Tokens of each prompt, and of each answer.
    cached_prefix : float
        The share of each prompt that needs no prefill.

    Examples
    --------
    >>> alone = ic.inference("llama3-8b", ic.Cluster("dgx-h100"), ic.Deployment(), batch=1)
    >>> [part for part, seconds in alone.breakdown.items() if seconds]
    ['compute']
    """

    model: Transformer
    cluster: Cluster
    deployment: Deployment
    batch: int
    input_len: int
    output_len: int
    cached_prefix: float

    @property
    def time_per_token(self) -> float:
        """Seconds between one request's output tokens."""
        return sum(self.breakdown.values())

    @property
    def breakdown(self) -> dict[str, float]:
        """Seconds per token of "compute", "communication" and "prefill of other requests"."""
        token = self._state.token
        return {
            "compute": float(token.compute),
            "communication": float(token.communication),
            "prefill of other requests": float(token.prefill),
        }

    @property
    def interval(self) -> tuple[float, float]:
        """The range of seconds per token that held 80% of the runs left out of the fit."""
        low, high = error_range("inference")
        return self.time_per_token * low, self.time_per_token * high

    @property
    def time_to_first_token(self) -> float:
        """Seconds from a request to its first token, any wait in a queue included."""
        return float(self._state.first_token)

    @property
    def first_token_interval(self) -> tuple[float, float]:
        """The 80% range of the seconds to the first token, which is far wider than `interval`."""
        waiting = float(self._state.waiting)  # which follows from the throughput
        own = self.time_to_first_token - waiting
        ends = zip(error_range("first token"), error_range("inference"), strict=True)
        low, high = (own * wide + waiting * narrow for wide, narrow in ends)
        return low, high

    @property
    def prefill_time(self) -> float:
        """Seconds to prefill one prompt, with no other ahead of it."""
        return float((self._pools.prefill or self._pools.decode).one_prompt)

    @property
    def gpus(self) -> int:
        """GPUs of the deployment. The cluster may have more."""
        return self.deployment.gpus

    @property
    def tokens_per_second(self) -> float:
        """Output tokens per second of the whole deployment."""
        return float(self._state.tokens_per_second)

    @property
    def running(self) -> float:
        """Requests that decode at once, on average. The others are in prefill, or wait."""
        return float(self._state.running)

    @property
    def bottleneck(self) -> str:
        """What limits the whole: "decode", a full "cache", the "prefill" pool or its "transfer"."""
        return BOTTLENECKS[int(self._state.bottleneck)]

    @property
    def kv_bytes_per_token(self) -> float:
        """Bytes of KV cache for one token in all layers, at the cache's precision."""
        replica = self._pools.decode.replica
        size = replica.layers.total(lambda block: block.cache_width) * replica.cache_bytes
        return int(size) if size.is_integer() else float(size)

    @property
    def kv_cache(self) -> float:
        """Bytes of KV cache per GPU with every request at full length, or as many as fit."""
        engine = self._pools.decode
        ranks = self.deployment.attention_dp * self.deployment.replicas
        one = float(engine.replica.cache_size(engine.requests.full_len))
        waits_outside = self.bottleneck in ("prefill", "transfer")
        wanted = math.ceil((self.running if waits_outside else self.batch) / ranks) * one
        return min(wanted, max(float(engine.room), one))

    @property
    def memory_breakdown(self) -> dict[str, float]:
        """Bytes of "weights" and of "kv_cache" on the fullest GPU that decodes."""
        return {"weights": float(self._pools.decode.replica.weight_size), "kv_cache": self.kv_cache}

    @property
    def memory(self) -> float:
        """Bytes per GPU: weights and KV cache."""
        return sum(self.memory_breakdown.values())

    @property
    def fits(self) -> bool:
        """Whether the GPUs hold the weights and one request. Any that find no room wait."""
        return bool(self._pools.fits)

    @property
    def caveats(self) -> tuple[Note, ...]:
        """Where it does not fit, where requests wait, and what goes beyond what was measured."""
        first = queue_caveat(self._state) if self.fits else self._misfit()
        notes = filter(None, (first, *serving_caveats(self.deployment, self._pools)))
        return tuple(dict.fromkeys(notes))

    def cost_per_million_tokens(self, gpu_hour_price: float) -> float:
        """What the output costs.

        Parameters
        ----------
        gpu_hour_price : float
            USD per GPU and hour.

        Returns
        -------
        float
            USD per million output tokens.

        Examples
        --------
        >>> served = ic.inference("llama3-70b", ic.Cluster("dgx-h100"))
        >>> millions_per_hour = served.tokens_per_second * 3600 / 1e6
        >>> round(served.cost_per_million_tokens(2) * millions_per_hour)  # 8 GPUs at $2
        16
        """
        return (
            units.rent(gpu_hour_price, "gpu_hour_price")
            * self.gpus
            / HOUR
            / self.tokens_per_second
            * 1e6
        )

    def kv_transfer_time(self, link: str | Link | None = None) -> float:
        """The time to move one prompt's KV cache to a decode replica, its GPUs sending together.

        Parameters
        ----------
        link : str or Link, optional
            A link of which each GPU has one. By default the one between the deployment's pools or,
            if it has only one, each GPU's share of the cluster's NICs.

        Returns
        -------
        float
            Seconds.

        Examples
        --------
        >>> served = ic.inference("llama3-70b", ic.Cluster("dgx-h100"))
        >>> round(served.kv_transfer_time("ib-edr"), 4)  # 42 MB a GPU, at 12.4 GB/s
        0.0034
        """
        pools = self._pools
        ends = filter(None, (pools.decode, pools.prefill))
        size = max(float(engine.replica.cache_size(self.input_len)) for engine in ends)
        if link is not None:
            return float(transfer_time(size, as_link(link, "link")))
        if pools.prefill:
            return float(pools.transfer_time)
        if self.cluster.link is None:
            raise InputError("link: this cluster has no network. Name a link, such as 'roce-100'.")
        return float(cache_transfer(Rates(self.cluster), size, gpus=math.inf))

    def explain(self) -> Explanation:
        """The time to first token and per token, from the data sheet and counts of FLOP and bytes.

        Returns
        -------
        Explanation
            Its value is the time per token in seconds.

        Examples
        --------
        >>> served = ic.inference("llama3-70b", ic.Cluster("dgx-h100"))
        >>> served.explain().steps[-1].title
        'Time per token'
        """
        trace = Recorder()
        pools = self._pools_with(trace)
        first = pools.first_token(self.batch, self.time_per_token)
        token = pools.token_time(self.running / pools.in_use(self.batch), self.batch).total
        parts = " + ".join(
            f"{show(seconds, 'time')} {name}" for name, seconds in self.breakdown.items() if seconds
        )
        conclusion = (
            f"Of {counted(self.batch, 'request')}, {show(self.running)} decode at once. A token "
            f"takes {show(self.time_per_token, 'time')} = {parts}."
        )
        return trace.explanation(conclusion, self.time_per_token, first, token)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _pools(self) -> Pools:
        return self._pools_with(SILENT)

    @functools.cached_property
    def _state(self) -> Steady:
        return self._pools.steady(float(self.batch))

    def _pools_with(self, trace: Trace) -> Pools:
        requests = Requests(
            input_len=self.input_len, output_len=self.output_len, cached_prefix=self.cached_prefix
        )
        rates = Rates(with_full_racks(self.cluster), trace=trace)
        return Pools.of(rates, self.model, self.deployment, requests, fitted("inference"))

    def _misfit(self) -> Note:
        usable = f"a usable {show(usable_memory(self.cluster.gpu), 'size')}"
        engine = self._pools.decode
        length = engine.requests.full_len
        if engine.holds(length) and self._pools.prefill:
            engine = self._pools.prefill
            length = self.input_len
        pool = "the prefill pool" if engine is self._pools.prefill else "a replica"
        needed = float(engine.replica.weight_size + engine.replica.cache_size(length)) + WORKSPACE
        return Note(
            f"It does not fit: with one request and the engine's workspace, a GPU of {pool} needs "
            f"{show(needed, 'size')} of {usable}.",
            "does-not-fit",
            weight=Weight.DECISIVE,
        )

    def _title(self) -> str:
        return f"Serving {self.model.name} with {self.gpus} of {describe(self.cluster)}"

    def _rows(self) -> list[tuple[str, str]]:
        def with_range(seconds: float, ends: tuple[float, float]) -> str:
            low, high = (show(end, "time") for end in ends)
            return f"{show(seconds, 'time')} (80% range {low} to {high})"

        memory = f"{show(self.memory, 'size')}, of it {show(self.kv_cache, 'size')} KV cache"
        return [
            ("Deployment", describe_deployment(self.deployment)),
            (
                "Time to first token",
                with_range(self.time_to_first_token, self.first_token_interval),
            ),
            ("Time per token", with_range(self.time_per_token, self.interval)),
            ("Output tokens per second", show(self.tokens_per_second)),
            ("Limited by", self.bottleneck),
            ("Memory per GPU", memory),
            ("Fits", show(self.fits)),
        ]


def inference(
    model: Transformer | str,
    cluster: Cluster,
    deployment: Deployment | None = None,
    *,
    batch: int = 16,
    input_len: int = 1024,
    output_len: int = 1024,
    cached_prefix: float = 0.0,
    **fields: object,
) -> Inference:
    """Serve users who each send a new request as soon as their last is answered.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    cluster : Cluster
        The GPUs, of which the deployment may use only some.
    deployment : Deployment, optional
        How the model is spread over them. Requests for which it has no room wait. If neither it nor
        `fields` gives a split, one replica takes as many tensor ranks as the model and GPUs allow.
    batch : int, default 16
        Concurrent requests on the whole deployment.
    input_len, output_len : int, default 1024
        Tokens of the mean prompt, and of the mean answer.
    cached_prefix : float, default 0
        The share of each prompt whose KV cache is already there, and needs no prefill.
    **fields
        Fields of `Deployment` to set, so ``tp=8, ep=8`` is 8 GPUs here too.

    Returns
    -------
    Inference
        In seconds and bytes. A deployment that does not fit is still timed; see its `fits`.

    Examples
    --------
    >>> wide = ic.Deployment(attention_dp=8, ep=8, precision="fp8")
    >>> served = ic.inference("deepseek-v3", ic.Cluster("dgx-h200"), wide, batch=128)
    >>> served.gpus, served.fits, served.bottleneck
    (8, True, 'decode')

    Each of 80 layers keeps keys and values for 8 heads of 128 values, in 2 bytes:

    >>> ic.inference("llama3-70b", ic.Cluster("dgx-h100")).kv_bytes_per_token
    327680
    """
    model = transformer(model)
    cluster = as_cluster(cluster)
    chosen = Deployment() if deployment is None else instance(deployment, Deployment, "deployment")
    chosen = chosen.replace(**fields)
    if deployment is None and fields.keys().isdisjoint((*SPLITS, "prefill")):
        chosen = chosen.replace(tp=widest_tp(model, cluster))
    check_deployment(model, cluster.gpus, chosen)
    requests = Requests.checked(input_len, output_len, cached_prefix)
    return Inference(
        model=model,
        cluster=cluster,
        deployment=chosen,
        batch=checked_batch(batch),
        **dataclasses.asdict(requests),
    )


def widest_tp(model: Transformer, cluster: Cluster) -> int:
    """The most tensor ranks that the model allows and the cluster has."""
    return max(tp for tp in tensor_ranks(model) if tp <= cluster.gpus)
