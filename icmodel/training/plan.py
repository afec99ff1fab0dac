"""How a training job is split over the GPUs, and what runs it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from icmodel.collectives.dispatch import DISPATCHERS
from icmodel.core import tables, units
from icmodel.core.errors import InputError, choice, flag
from icmodel.core.inputs import Input, cells_of
from icmodel.models.precision import ARITHMETIC
from icmodel.training.grid import RECOMPUTE, SPLITS
from icmodel.training.stack import KERNELS

if TYPE_CHECKING:
    import polars as pl

    from icmodel.hardware.cluster import Cluster
    from icmodel.models.transformer import Transformer

FINETUNES = ("lora", "qlora")
_FOUND_FOR = "_found_for"


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan(Input):
    """A training configuration. Data parallelism takes the GPUs that `tp`, `pp` and `cp` leave.

    Ranks are laid out tensor first, then context, data and pipeline.

    Parameters
    ----------
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per optimizer step.
    micro_batch : int, default 1
        Sequences that a data rank takes through the model at once.
    tp, pp, cp : int, default 1
        Ranks of tensor, pipeline and context parallelism.
    ep : int, default 1
        Ranks that share out the experts. Times `expert_tp`, they divide a stage's GPUs.
    virtual_stages : int, default 1
        Chunks of layers per pipeline stage. More than one interleaves the pipeline.
    zero : {0, 1, 2, 3}, default 1
        What is sharded: nothing, the optimizer (1), also the gradients (2) or also the weights (3).
    shard_group : int, optional
        How many of the context and data ranks they are sharded over. By default, all.
    recompute : {"none", "selective", "full"}, default "none"
        What the backward pass computes again. "selective" is attention alone.
    sequence_parallel : bool, default True
        Whether the tensor ranks also split the activations between the matrix products.
    flash_attention : bool, default True
        Whether attention runs without storing its scores.
    tp_overlap : bool, default False
        Whether tensor-parallel communication overlaps with compute.
    dp_overlap : bool, default True
        Whether data-parallel communication does.
    precision : {"bf16", "fp16", "fp8", "fp4"}, default "bf16"
        That of the matrix products.
    kernels : {"stock", "tuned"}, optional
        Plain PyTorch with FlashAttention 2, or fused kernels as in Transformer Engine. By default
        the stack's.
    stack : str, optional
        The software, an id of ``table("stacks")``: "pytorch", "deepspeed", "torchtitan" or
        "megatron". By default "megatron", or with `finetune` "pytorch".
    expert_tp : int, optional
        Tensor ranks that split each routed expert. By default `tp`. With 1, `ep` may take all the
        GPUs of a stage.
    dispatcher : {"all-to-all", "fused"}, optional
        How tokens reach their experts. A fused one, such as DeepEP, sends a token once to each
        node. By default the stack's.
    ep_overlap : bool, default False
        Whether expert traffic overlaps with another micro-batch's compute.
    finetune : {"lora", "qlora"}, optional
        Train only adapters, on every matrix but the routed experts'. "qlora" keeps the frozen
        weights in 4 bits. By default every weight is trained.
    lora_rank : int, default 16
        The rank of those adapters.
    overlap : float, optional
        The share of overlapped communication that is really hidden, from 0 to 1. By default what
        was fitted for the stack.
    gradient_bytes : {2, 4}, optional
        Bytes in which a gradient is kept and sent. By default the stack's.
    domain_gpus : int, optional
        GPUs that the job uses in each rack-scale NVLink domain, such as 64 of 72. By default the
        cluster's.
    used_gpus : int, optional
        GPUs that the job uses in all: whole nodes, or part of one. The others stay idle. By default
        all of the cluster's.
    requested_batch : int, optional
        The batch that a search was given, where it moved `global_batch` to divide among the ranks.

    References
    ----------
    Narayanan et al., arXiv:2104.04473, for the interleaved pipeline.

    Korthikanti et al., arXiv:2205.05198, for sequence parallelism and selective recomputation.

    Examples
    --------
    >>> plan = ic.Plan(seq_len=4096, global_batch=256, tp=8)
    >>> plan.replace(pp=4, recompute="full")
    Plan(seq_len=4096, global_batch=256, tp=8, pp=4, recompute='full')
    """

    seq_len: int
    global_batch: int
    micro_batch: int = 1
    tp: int = 1
    pp: int = 1
    cp: int = 1
    ep: int = 1
    virtual_stages: int = 1
    zero: int = 1
    shard_group: int | None = None
    recompute: str = "none"
    sequence_parallel: bool = True
    flash_attention: bool = True
    tp_overlap: bool = False
    dp_overlap: bool = True
    precision: str = "bf16"
    kernels: str | None = None
    stack: str | None = None
    expert_tp: int | None = None
    dispatcher: str | None = None
    ep_overlap: bool = False
    finetune: str | None = None
    lora_rank: int = 16
    overlap: float | None = None
    gradient_bytes: int | None = None
    domain_gpus: int | None = None
    used_gpus: int | None = None
    requested_batch: int | None = None

    def __post_init__(self) -> None:
        size = functools.partial(units.count, most=10**9)
        self._check(size, "seq_len", "global_batch", "lora_rank", *SPLITS)
        self._check(size, "shard_group", "expert_tp", "domain_gpus", optional=True)
        self._check(size, "used_gpus", "requested_batch", optional=True)
        self._check(flag, "sequence_parallel", "flash_attention")
        self._check(flag, "tp_overlap", "dp_overlap", "ep_overlap")
        self._set("zero", units.count(self.zero, "zero", least=0, most=3))
        self._set("recompute", choice(self.recompute, RECOMPUTE, "recompute"))
        self._set("precision", choice(self.precision, ARITHMETIC, "precision"))
        for name, options in (
            ("kernels", KERNELS),
            ("stack", tables.rows("stacks")),
            ("dispatcher", DISPATCHERS),
            ("finetune", FINETUNES),
        ):
            if (value := getattr(self, name)) is not None:
                self._set(name, choice(value, options, name))
        self._check(units.share, "overlap", optional=True)
        self._check(_gradient_bytes, "gradient_bytes", optional=True)

    def replace(self, **changes: object) -> Self:
        """A checked copy with some fields changed. Another batch drops `requested_batch`.

        Parameters
        ----------
        **changes
            New values by field name.

        Returns
        -------
        Plan
            The copy. The original stays as it is.

        Examples
        --------
        >>> ic.Plan(seq_len=4096, global_batch=63, requested_batch=64).replace(global_batch=32)
        Plan(seq_len=4096, global_batch=32)
        """
        dropped = {"requested_batch": None} if "global_batch" in changes else {}
        return super().replace(**(dropped | changes))

    @classmethod
    def from_row(cls, row: "Mapping[str, object] | pl.DataFrame") -> Self:
        """The plan in a row of `search_plans`, or of any table with the fields as columns.

        Parameters
        ----------
        row : mapping or polars.DataFrame
            Cells by column name, or a frame of one row. Other columns are ignored, and an empty
            cell means the default.

        Returns
        -------
        Plan
            The plan.

        Examples
        --------
        >>> ic.Plan.from_row({"seq_len": 4096, "global_batch": 64, "tp": 8, "time": 1.5})
        Plan(seq_len=4096, global_batch=64, tp=8)
        """
        cells = cells_of(row)
        given = {name: cells[name] for name in cls.__dataclass_fields__ if name in cells}
        if missing := [name for name in ("seq_len", "global_batch") if name not in given]:
            raise InputError(
                f"row lacks {' and '.join(missing)}. Give a row of search_plans, or one of compare "
                "on which a plan fits."
            )
        return cls(**given)

    def flags(
        self,
        stack: str,
        *,
        model: "Transformer | str | None" = None,
        cluster: "Cluster | None" = None,
    ) -> str:
        """The command-line flags that make a trainer run this plan, to paste after its script.

        They set the parallelism, batch and precision. The model's shape, the data and the
        optimizer remain yours to give. A plan straight from `best_plan` knows its `model` and
        `cluster`.

        Parameters
        ----------
        stack : {"megatron", "torchtitan"}
            The trainer. It takes the place of the plan's own `stack`, provided that the plan still
            fits in memory.
        model : Transformer or str, optional
            What is trained. With it, layers are dealt to pipeline stages that they do not divide,
            and the stack's rules about the model are checked.
        cluster : Cluster, optional
            The GPUs. With them, the batch is checked. Without, a flag that depends on their number
            takes it from the shell variable ``TOTAL_GPUS``.

        Returns
        -------
        str
            The flags on one line, quoted for a POSIX shell.

        Raises
        ------
        InputError
            If the trainer cannot run the plan, has no flag for it, or needs `model`.

        Examples
        --------
        >>> plan = ic.Plan(seq_len=4096, global_batch=256, tp=8, pp=2)
        >>> plan.flags("megatron").split()[:4]
        ['--tensor-model-parallel-size', '8', '--pipeline-model-parallel-size', '2']
        """
        from icmodel.training.launch import launch_flags

        own_model, own_cluster = vars(self).get(_FOUND_FOR, (None, None))
        return launch_flags(self, stack, model=model or own_model, cluster=cluster or own_cluster)


def note_job(plan: Plan, model: "Transformer", cluster: "Cluster") -> None:
    """Tell a plan what it was found for. That is no field: its copies and its equals lack it."""
    vars(plan)[_FOUND_FOR] = (model, cluster)


def _gradient_bytes(value: object, name: str) -> int:
    size = units.count(value, name)
    if size not in (2, 4):
        raise InputError(f"{name} must be 2 (16 bits) or 4 (fp32), not {size}.")
    return size


def describe_plan(plan: Plan, gpus: int) -> str:
    """A plan for a cluster of so many GPUs, in a few words."""
    used = plan.used_gpus or gpus
    parts = [f"dp {used // (plan.tp * plan.pp * plan.cp)}"]
    parts += [
        f"{name.replace('_', ' ')} {getattr(plan, name)}"
        for name in SPLITS
        if getattr(plan, name) > 1
    ]
    if plan.expert_tp not in (None, plan.tp):
        parts.append(f"expert tp {plan.expert_tp}")
    parts.append(
        f"ZeRO {plan.zero}" + (f" in groups of {plan.shard_group}" if plan.shard_group else "")
    )
    if plan.recompute != "none":
        parts.append(f"{plan.recompute} recompute")
    if plan.domain_gpus:
        parts.append(f"{plan.domain_gpus} GPUs a rack")
    if used < gpus:
        parts.append(f"on {used:,} of {gpus:,} GPUs")
    if plan.requested_batch not in (None, plan.global_batch):
        parts.append(f"batch {plan.global_batch:,} in place of {plan.requested_batch:,}")
    return ", ".join(parts)
