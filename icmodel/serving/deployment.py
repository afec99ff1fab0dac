"""How a model is spread over GPUs for serving."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from icmodel.core import units
from icmodel.core.display import counted
from icmodel.core.errors import InputError, choice, instance
from icmodel.core.inputs import Input, cells_of
from icmodel.models.layers import traits_of
from icmodel.models.precision import ARITHMETIC, BYTES
from icmodel.models.transformer import Transformer
from icmodel.training.validity import divisors

if TYPE_CHECKING:
    import polars as pl

SPLITS = ("tp", "pp", "attention_dp", "ep", "replicas")
_MOST_DRAFTED = 64


@dataclass(frozen=True, repr=False, kw_only=True)
class Deployment(Input):
    """A serving configuration, in the engines' terms.

    A replica has `tp` x `attention_dp` x `pp` GPUs, and `ep` adds none: ``tp=8, ep=8`` is 8 GPUs.

    Parameters
    ----------
    tp : int, default 1
        GPUs that split each attention layer and dense feed-forward, as in vLLM. What SGLang and
        TensorRT-LLM call tp is the whole stage: `tp` x `attention_dp`.
    pp : int, default 1
        Pipeline stages.
    attention_dp : int, default 1
        Groups of `tp` GPUs that each attend to their own requests, and share the experts.
    ep : int, default 1
        Ways in which a stage's GPUs deal out the experts; within each way they split every expert.
        It need not divide the experts: the spare places hold redundant ones.
    replicas : int, default 1
        Copies of all that, which share the requests.
    precision : {"bf16", "fp16", "fp8", "fp4", "int4"}, optional
        That of the weights. By default the model's `quantization`, else bf16. A GPU without that
        arithmetic only stores them so.
    kv_precision : {"bf16", "fp16", "fp8", "fp4"}, optional
        That of the KV cache. By default bf16 whatever the weights, as in vLLM and SGLang.
    prefill : Deployment, optional
        A separate pool that takes the prompts and sends their KV cache here. Its precisions default
        to this one's. Without it, these GPUs do both.
    draft_tokens : int, default 0
        Tokens that speculative decoding drafts in each step, each with one layer of the model.
    acceptance : float, optional
        The chance that a drafted token is kept, below 1. `draft_tokens` needs it.

    Examples
    --------
    >>> prompts = ic.Deployment(attention_dp=4, ep=4, replicas=2)
    >>> ic.Deployment(attention_dp=32, ep=32, prefill=prompts).gpus
    40
    """

    tp: int = 1
    pp: int = 1
    attention_dp: int = 1
    ep: int = 1
    replicas: int = 1
    precision: str | None = None
    kv_precision: str | None = None
    prefill: "Deployment | None" = None
    draft_tokens: int = 0
    acceptance: float | None = None

    def __post_init__(self) -> None:
        self._check(functools.partial(units.count, most=10**7), *SPLITS)
        self._check(functools.partial(units.count, least=0, most=_MOST_DRAFTED), "draft_tokens")
        self._check(units.share, "acceptance", optional=True)
        for name, options in (("precision", BYTES), ("kv_precision", ARITHMETIC)):
            if (value := getattr(self, name)) is not None:
                self._set(name, choice(value, options, name))
        stage_gpus = self.tp * self.attention_dp
        if stage_gpus % self.ep:
            raise InputError(
                f"ep = {self.ep} does not divide the {counted(stage_gpus, 'GPU')} of tp x "
                "attention_dp, and "
                f"adds none of its own. Try attention_dp={self.ep} or tp={self.ep}."
            )
        if bool(self.draft_tokens) != (self.acceptance is not None):
            raise InputError("Give draft_tokens and acceptance together, such as 3 and 0.7.")
        if self.acceptance == 1:
            raise InputError("acceptance must be below 1: some drafted tokens are always wrong.")
        if self.prefill is not None:
            self._check_prefill(instance(self.prefill, Deployment, "prefill"))

    def _check_prefill(self, pool: "Deployment") -> None:
        if pool.prefill is not None or pool.draft_tokens:
            raise InputError("prefill: that pool has no prefill or draft_tokens of its own.")
        if self.kv_precision and pool.kv_precision not in (None, self.kv_precision):
            raise InputError("prefill: both pools hold the same cache. Give one kv_precision.")

    @property
    def gpus(self) -> int:
        """GPUs in all, those of the prefill pool included."""
        own = self.tp * self.attention_dp * self.pp * self.replicas
        return own + (self.prefill.gpus if self.prefill else 0)

    @classmethod
    def from_row(cls, row: "Mapping[str, object] | pl.DataFrame") -> Self:
        """The deployment in a row of `search_deployments`.

        Parameters
        ----------
        row : mapping or polars.DataFrame
            Cells by column name, or a frame of one row. The prefill pool's start with "prefill_".
            Other columns are ignored, and an empty cell means the default.

        Returns
        -------
        Deployment
            The deployment.

        Examples
        --------
        >>> ic.Deployment.from_row({"tp": 8, "prefill_tp": 4, "batch": 64})
        Deployment(tp=8, prefill=Deployment(tp=4))
        """
        cells = cells_of(row)
        own = {name: cells[name] for name in cls.__dataclass_fields__ if name in cells}
        if not own:
            raise InputError("row has no field of Deployment. Give a row of search_deployments.")
        pool = {name: cells[f"prefill_{name}"] for name in SPLITS if f"prefill_{name}" in cells}
        if pool:
            own["prefill"] = cls(**pool)
        return cls(**own)


def tensor_ranks(model: Transformer) -> list[int]:
    """Each tp that the engines accept: ranks get whole KV heads, or as many copies of each."""
    traits = traits_of(model)
    kv_heads = traits.kv_heads or model.heads
    return [
        tp
        for tp in divisors(math.gcd(model.heads, *traits.dense_widths))
        if kv_heads % tp == 0 or tp % kv_heads == 0
    ]


def check_deployment(model: Transformer, gpus: int, deployment: Deployment) -> None:
    """Refuse a deployment that the model or a cluster of so many GPUs rules out."""
    if deployment.gpus > gpus:
        raise InputError(
            f"deployment: it takes {deployment.gpus:,} GPUs and the cluster has {gpus:,}. Add "
            "nodes, or lower tp, attention_dp, pp or replicas."
        )
    for pool in filter(None, (deployment, deployment.prefill)):
        if pool.tp not in tensor_ranks(model):
            nearest = max(tp for tp in tensor_ranks(model) if tp < pool.tp)
            raise InputError(
                f"tp = {pool.tp} does not divide the {model.heads} heads, their KV heads and the "
                f"feed-forward evenly. Try tp={nearest}."
            )
        if pool.pp > model.layers:
            raise InputError(f"pp = {pool.pp} exceeds the {model.layers} layers. Lower it.")
        if model.experts == 1 and pool.ep > 1:
            raise InputError(f"ep = {pool.ep}: {model.name} has no experts to deal out. Try ep=1.")


def describe_deployment(deployment: Deployment) -> str:
    """A deployment in a few words."""
    ways = [
        f"{name.replace('_', ' ')} {getattr(deployment, name)}"
        for name in SPLITS
        if name != "replicas" and getattr(deployment, name) > 1
    ]
    words = f"{deployment.replicas:,} x ({', '.join(ways) or 'one GPU'})"
    if deployment.prefill:
        words += f", prefill on {describe_deployment(deployment.prefill)}"
    return words
