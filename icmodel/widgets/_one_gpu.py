"""The explorer of training on a single GPU."""

from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Bars
from icmodel.charts.names import name_of
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show
from icmodel.models.transformer import Transformer
from icmodel.training.plan import Plan
from icmodel.training.step import training_step
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.view import View
from icmodel.widgets._training_job import BEYOND_THE_NODE, TOKENS, job_fields, memory_bars, one_node


def one_gpu(
    cluster: Cluster | None = None,
    *,
    model: Transformer | str = "gpt3-175b",
    seq_len: int | str = 2048,
    global_batch: int | str = 64,
    precision: str = "bf16",
    stack: str | None = None,
    tokens: float | str = "300B tokens",
    **cluster_fields: object,
) -> Explorer:
    """The memory and time that a model would take on a single GPU.

    Parameters
    ----------
    cluster : Cluster, optional
        Only its node's GPU and its calibration count. By default, a DGX A100.
    model : Transformer or str, default "gpt3-175b"
        The model, or whatever `transformer` takes.
    seq_len : int, default 2048
        Tokens per sequence.
    global_batch : int, default 64
        Sequences per step.
    precision : {"bf16", "fp16", "fp8", "fp4"}, default "bf16"
        That of the matrix products.
    stack : str, optional
        The software, an id of ``table("stacks")``. By default as in `Plan`.
    tokens : float or str, default "300B tokens"
        Tokens to train on.
    **cluster_fields
        Changes to the cluster, such as ``node="dgx-h100"``.

    Returns
    -------
    Explorer
        Its result is that of `training_step` on one GPU.

    Examples
    --------
    >>> ic.widgets.one_gpu(model="llama3-8b", node="dgx-b200").result.fits
    True
    """
    job = {name: field for name, field in job_fields().items() if not field.more}
    fields = job | {
        "tokens": TOKENS,
        "cluster": ClusterField(default=Cluster("dgx-a100"), without=BEYOND_THE_NODE),
    }
    return Explorer("one_gpu", _view, fields, locals())


def _view(*, cluster: Cluster, model: Transformer, tokens: float, **job: Any) -> View:
    alone = one_node(cluster, gpus=1)
    gpu = alone.gpu
    step = training_step(model, alone, Plan(**job))
    state = step.memory.total - step.memory.activations
    seconds = tokens / step.tokens_per_second
    memory = memory_bars(step, name_of(model))
    return View(
        result=step,
        call=call("ic.training_step", model, alone, step.plan),
        message=(
            f"{name_of(model)} needs {show(state, 'size')} before activations, "
            f"{show(state / gpu.memory)} times the memory of one {name_of(gpu)}. On that one GPU, "
            f"{show(tokens)} tokens would take {show(seconds, 'time')}."
        ),
        figures={
            "Time to train": show(seconds, "time"),
            "With activations": show(step.memory.total, "size"),
            "MFU": show(step.mfu, "share"),
            "Time at peak FLOP/s": show(seconds * step.mfu, "time"),
        },
        plots=[Bars(memory, Axis("Memory", "size"), pinned=[name_of(model)])],
        data=pl.DataFrame(
            [piece for parts in memory.values() for piece in parts.items()],
            schema=["part", "memory"],
            orient="row",
        ),
        explain=step.explain,
        caveats=step.caveats,
    )
