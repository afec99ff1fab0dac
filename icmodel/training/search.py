"""The search for training plans, as a frame or as its best plan."""

from typing import TYPE_CHECKING

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.core import units
from icmodel.models.transformer import Transformer
from icmodel.training.plan import Plan, note_job
from icmodel.training.plan_fields import RECOMPUTE
from icmodel.training.ranking import Columns, ranked
from icmodel.training.sizing import best_size
from icmodel.training.space import Space

if TYPE_CHECKING:
    import polars as pl


def search(space: Space, cluster: Cluster, limit: int | None) -> "pl.DataFrame":
    """The frame that `search_plans` returns."""
    best = best_size(space, cluster)
    at_its_batch = best.space.with_batch(int(best.row["global_batch"][0]))
    grids = at_its_batch.grids(best.cluster.gpus, best.cluster)
    found = ranked(at_its_batch, best.cluster, grids, limit)
    assert found is not None  # the best plan is among them
    return _frame(found, space.base, best.cluster.gpus, cluster)


def fastest_plan(space: Space, cluster: Cluster) -> Plan:
    """The plan that runs, and trains on most tokens a second."""
    best = best_size(space, cluster)
    return Plan.from_row(_frame(best.row, space.base, best.cluster.gpus, cluster))


def _frame(found: Columns, base: Plan, used_gpus: int, cluster: Cluster) -> "pl.DataFrame":
    import polars as pl

    replicas = used_gpus // (pl.col("tp") * pl.col("pp"))
    fields = {
        name: pl.col(name) if name in found else pl.lit(getattr(base, name))
        for name in Plan.__dataclass_fields__
    }
    fields["used_gpus"] = pl.lit(used_gpus)
    fields["requested_batch"] = pl.lit(base.global_batch)
    for name, usual in {
        "shard_group": replicas,
        "expert_tp": pl.col("tp"),
        "domain_gpus": 0,
        "used_gpus": cluster.gpus,
        "requested_batch": pl.col("global_batch"),
    }.items():
        fields[name] = pl.when(fields[name] != usual).then(fields[name])
    fields["recompute"] = pl.lit(pl.Series(RECOMPUTE)).gather(pl.col("recompute"))
    results = {name: pl.col(name) for name in ("time", "memory", "acceleration_ratio")}
    return pl.DataFrame(found).select(**fields, dp=replicas // pl.col("cp"), **results)


def best_plan(
    model: Transformer | str,
    cluster: Cluster,
    *,
    seq_len: int,
    global_batch: int,
    **options: object,
) -> Plan:
    """The fastest plan that fits and that its stack accepts: the first row of `search_plans`.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    cluster : Cluster
        The GPUs. A plan leaves some idle where that is faster.
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per optimizer step. It is moved by up to 4% where it does not divide.
    **options
        Fields of `Plan` to set or to hold to some values, as for `search_plans`.

    Returns
    -------
    Plan
        Give it to `training_step` for its time, or ask it for its `flags`.

    Examples
    --------
    >>> node = ic.Cluster("dgx-h100")
    >>> plan = ic.best_plan("llama3-8b", node, seq_len=8192, global_batch=64, stack="megatron")
    >>> ic.training_step("llama3-8b", node, plan).fits
    True
    """
    cluster = as_cluster(cluster)
    space = Space(model, seq_len, global_batch, options)
    plan = fastest_plan(space, cluster)
    note_job(plan, space.model, cluster)
    return plan


def search_plans(
    model: Transformer | str,
    cluster: Cluster,
    *,
    seq_len: int,
    global_batch: int,
    limit: int | None = None,
    **options: object,
) -> "pl.DataFrame":
    """Every valid plan that fits and that its stack accepts, fastest first.

    All rows have the number of GPUs and the batch that train on most tokens a second. Where those
    are not the ones given, `used_gpus` and `requested_batch` say so. A fine-tune on a few cards
    gets DDP or FSDP, unless more is asked for or needed. If no plan fits, the `InputError` says how
    many GPUs are needed.

    Parameters
    ----------
    model : Transformer or str
        The model, or anything that `transformer` reads.
    cluster : Cluster
        The GPUs. A plan leaves some idle where that is faster.
    seq_len : int
        Tokens per sequence.
    global_batch : int
        Sequences per optimizer step. It is moved by up to 4% where it does not divide.
    limit : int, optional
        The most rows to keep. A short list is found much faster. A search that would return more
        than 5 million rows is refused.
    **options
        Fields of `Plan`. The search varies tp, pp, cp, ep, micro_batch, virtual_stages, zero,
        shard_group and recompute, each of which can be held to one value or a list. The other
        fields take one value, but for two that can be listed too. By default, expert_tp is tp, and
        also 1 under a stack that offers it; domain_gpus is the cluster's, and also the fill that
        keeps each group of experts in one rack. ``used_gpus=None`` holds a plan to all the GPUs,
        and ``batch_tolerance=0`` to the very batch.

    Returns
    -------
    polars.DataFrame
        A row per plan: the fields of `Plan`, dp, the step's time in seconds, memory in bytes per
        GPU, and acceleration_ratio.

    Examples
    --------
    >>> node = ic.Cluster("dgx-h100")
    >>> plans = ic.search_plans("llama3-8b", node, seq_len=8192, global_batch=64, tp=[1, 2])
    >>> sorted(plans["tp"].unique())
    [1, 2]
    """
    cluster = as_cluster(cluster)
    return search(
        Space(model, seq_len, global_batch, options),
        cluster,
        None if limit is None else units.count(limit, "limit"),
    )
