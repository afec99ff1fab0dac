"""What expert parallelism costs as it widens: in a training step, and in one dispatch."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.dispatch import fused_dispatcher
from icmodel.collectives.kernel import collective_time
from icmodel.collectives.rates import Rates
from icmodel.core import units
from icmodel.core.constants import fitted
from icmodel.core.errors import InputError, choice
from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import SILENT, Trace
from icmodel.models.catalog import transformer
from icmodel.models.layers import all_layers
from icmodel.models.precision import ARITHMETIC, SENT_BYTES
from icmodel.models.transformer import Transformer
from icmodel.studies.candidates import named_clusters
from icmodel.studies.frames import frame_of, whole_numbers
from icmodel.studies.interconnects import SERVER_GPUS
from icmodel.training.search import search_plans
from icmodel.training.traffic import routing_of
from icmodel.training.validity import divisors

DISPATCH_MODES = ("fused", "low-latency", "all-to-all")


def mixture(model: Transformer | str) -> Transformer:
    """What a user passed as `model`, checked to have routed experts."""
    found = transformer(model)
    if not all_layers(found).expert_blocks:
        raise InputError(
            f"model: {found.name} has no experts to send tokens to. Choose a mixture of experts, "
            "such as 'deepseek-v3'.",
            "no-experts",
        )
    return found


def expert_widths(
    model: Transformer | str,
    clusters: Mapping[str, Cluster],
    *,
    seq_len: int,
    global_batch: int,
    **options: object,
) -> pl.DataFrame:
    """The fastest training plan at each number of expert ranks, on each of some clusters.

    Parameters
    ----------
    model : Transformer or str
        A mixture of experts, or whatever `transformer` takes.
    clusters : mapping of str to Cluster
        The clusters, by name.
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per optimizer step.
    **options
        Fields of `Plan`, as for `search_plans`. Every plan is timed, so on a large cluster hold
        some, such as ``cp=1, zero=1, shard_group=None``.

    Returns
    -------
    polars.DataFrame
        A row for each cluster's `name` and each `ep` at which a plan fits, narrowest first: the
        `tokens_per_gpu_second`, and the columns of `search_plans`.

    Examples
    --------
    >>> clusters = {"ours": ic.Cluster("dgx-h100", 2)}
    >>> held = {"tp": 1, "cp": 1, "zero": 1, "shard_group": None}
    >>> frame = ic.studies.expert_widths(
    ...     "mixtral-8x7b", clusters, seq_len=4096, global_batch=64, **held
    ... )
    >>> frame["ep"].to_list()  # the divisors of its 8 experts
    [1, 2, 4, 8]
    """
    model = mixture(model)
    frames = []
    for name, cluster in named_clusters(clusters).items():
        plans = search_plans(
            model, cluster, seq_len=seq_len, global_batch=global_batch, limit=None, **options
        )
        tokens = pl.col("seq_len").cast(pl.Float64) * pl.col("global_batch")
        fastest = plans.unique("ep", keep="first").sort("ep")
        frames.append(
            fastest.select(
                pl.lit(name).alias("name"),
                "ep",
                (tokens / cluster.gpus / pl.col("time")).alias("tokens_per_gpu_second"),
                pl.exclude("ep"),
            )
        )
    return pl.concat(frames)


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """One dispatch or combine, in which each rank has so many `tokens` of a model."""

    model: Transformer
    tokens: int
    precision: str
    dispatcher: str

    def size(self, trace: Trace = SILENT) -> Values:
        """The bytes of one rank's tokens, before any is copied."""
        return self._bytes_of(1, "values of a token", trace)

    def time(
        self, cluster: Cluster, ranks: int, trace: Trace = SILENT, what: str = "the tokens"
    ) -> Values:
        """Seconds between so many ranks, on as many of the cluster's nodes as they fill."""
        rates = Rates(sized_for(cluster, ranks), trace=trace)
        group = rates.among(float(ranks))
        if self.dispatcher == "all-to-all":
            meaning = "values of a token, once for each of its experts"
            copies = self._bytes_of(self.model.top_k, meaning, trace)
            return collective_time(group, "all_to_all", copies, of=what)
        dispatcher = fused_dispatcher(
            group,
            routing_of(self.model),
            fitted("dispatch"),
            forwards=self.dispatcher == "fused",
        )
        return dispatcher.time(what, self.size(trace))

    def _bytes_of(self, copies: int, meaning: str, trace: Trace) -> Values:
        layers = all_layers(self.model)
        all_copies = layers.total(lambda block: block.routed_width) / layers.expert_blocks
        return trace(
            "Bytes of a rank's tokens",
            workloads.token_bytes,
            tokens=self.tokens,
            values=trace.given(all_copies * copies / self.model.top_k, meaning),
            value_bytes=SENT_BYTES[self.precision],
            ranks=1.0,
        )


def sized_for(cluster: Cluster, ranks: int) -> Cluster:
    """The cluster with just enough nodes for so many ranks."""
    return cluster.replace(nodes=math.ceil(ranks / cluster.ranks_per_node))


def usual_ranks(model: Transformer) -> list[int]:
    """The numbers of ranks that share out a model's experts evenly, in whole servers or in one."""
    return [
        ranks
        for ranks in divisors(model.experts)[1:]
        if ranks < SERVER_GPUS or ranks % SERVER_GPUS == 0
    ] or [model.experts]


def dispatch_times(
    model: Transformer | str,
    clusters: Mapping[str, Cluster],
    *,
    tokens: int,
    ranks: int | Iterable[int] | None = None,
    precision: str = "bf16",
    dispatcher: str = "fused",
) -> pl.DataFrame:
    """The time in which one layer's tokens go to their experts, or come back.

    Parameters
    ----------
    model : Transformer or str
        A mixture of experts, or whatever `transformer` takes.
    clusters : mapping of str to Cluster
        The hardware, by name. Each takes as many nodes as the ranks fill, whatever its own size.
    tokens : int
        Tokens on each rank.
    ranks : int or iterable of int, optional
        The expert ranks to try, from 2 up to the number of experts. By default its divisors that
        are below 8 or a multiple of 8.
    precision : {"bf16", "fp16", "fp8", "fp4"}, default "bf16"
        The format that the tokens are sent in. A combine is usually in bf16.
    dispatcher : {"fused", "low-latency", "all-to-all"}, default "fused"
        A fused one, such as DeepEP, sends a token once to each domain. In its low-latency mode,
        and in NCCL's all-to-all, each expert gets a copy of its own.

    Returns
    -------
    polars.DataFrame
        A row for each cluster's `name` and number of `ranks`, fewest first: the `domains` that
        they span, the `size` in bytes of a rank's tokens before any is copied, and the `time` in
        seconds.

    Examples
    --------
    >>> clusters = {"ours": ic.Cluster("dgx-h100")}
    >>> frame = ic.studies.dispatch_times("deepseek-v3", clusters, tokens=128, ranks=[8, 64])
    >>> frame.select("ranks", "domains", "size").rows()  # 128 x 7,168 values of 2 bytes
    [(8, 1, 1835008.0), (64, 8, 1835008.0)]
    """
    model = mixture(model)
    exchange = Exchange(
        model=model,
        tokens=units.count(tokens, "tokens"),
        precision=choice(precision, ARITHMETIC, "precision"),
        dispatcher=choice(dispatcher, DISPATCH_MODES, "dispatcher"),
    )
    counts = usual_ranks(model) if ranks is None else sorted(set(whole_numbers(ranks, "ranks")))
    if counts[0] < 2 or counts[-1] > model.experts:
        raise InputError(
            f"ranks must be from 2 to the {model.experts} experts of {model.name}.", "out-of-range"
        )
    rows = [
        {
            "name": name,
            "ranks": count,
            "domains": sized_for(cluster, count).domains,
            "size": float(exchange.size()),
            "time": float(exchange.time(cluster, count)),
        }
        for name, cluster in named_clusters(clusters).items()
        for count in counts
    ]
    return frame_of(rows, name=str, ranks=int, domains=int, size=float, time=float)
