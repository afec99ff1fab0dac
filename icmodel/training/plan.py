"""How a training job is split over the GPUs, and what runs it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from icmodel.clusters.cluster import Cluster
from icmodel.core.errors import InputError
from icmodel.core.inputs import cells_of
from icmodel.models.transformer import Transformer
from icmodel.training.launch import launch_flags
from icmodel.training.plan_fields import PlanFields

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan(PlanFields):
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
    across_sites : {"data", "pipeline"}, default "data"
        What crosses between a cluster's sites: each has whole replicas, or some of the stages.
    site_sync_every : int, default 1
        The steps from one all-reduce between sites to the next. In between, each site trains on its
        own, as in DiLoCo. What that does to the loss is not modelled.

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
        model: Transformer | str | None = None,
        cluster: Cluster | None = None,
    ) -> str:
        """What makes a trainer run this plan: flags for Megatron, and Python for torchtitan.

        They are written for Megatron Core 0.21 and torchtitan 0.4, and set the parallelism, batch
        and precision. The model's shape, the data and the optimizer remain yours to give. A plan
        straight from `best_plan` knows its `model` and `cluster`.

        Parameters
        ----------
        stack : {"megatron", "torchtitan"}
            The trainer. It takes the place of the plan's own `stack`, provided that the plan still
            fits in memory.
        model : Transformer or str, optional
            What is trained. With it, layers are dealt to pipeline stages that they do not divide,
            and the stack's rules about the model are checked.
        cluster : Cluster, optional
            The GPUs. With them, the batch is checked, and ranks are ordered so that `across_sites`
            crosses the sites. Without, one site is assumed, and the number of GPUs is read at
            launch: from the shell's ``TOTAL_GPUS``, or for torchtitan from ``WORLD_SIZE``.

        Returns
        -------
        str
            For "megatron", flags on one line, quoted for a POSIX shell. For "torchtitan", the text
            of a module whose ``with_plan`` applies the plan to a recipe.

        Raises
        ------
        InputError
            If the trainer cannot run the plan, has no setting for it (as for `site_sync_every`),
            cannot order its ranks over the sites, or needs `model`.

        Examples
        --------
        >>> plan = ic.Plan(seq_len=4096, global_batch=256, tp=8, pp=2)
        >>> plan.flags("megatron").split()[:4]
        ['--tensor-model-parallel-size', '8', '--pipeline-model-parallel-size', '2']
        """
        own_model, own_cluster = getattr(self, "_found_for", (None, None))
        return launch_flags(self, stack, model=model or own_model, cluster=cluster or own_cluster)


def note_job(plan: Plan, model: Transformer, cluster: Cluster) -> None:
    """Tell a plan what it was found for. That is no field: its copies and its equals lack it."""
    object.__setattr__(plan, "_found_for", (model, cluster))
