"""The explorer of one deployment under one load."""

import functools
from collections.abc import Mapping
from typing import Any

import polars as pl

from icmodel.charts.basic import Axis, Bars
from icmodel.charts.names import name_of, show_range
from icmodel.charts.results import plot_of
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.hardware.parts import usable_memory
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import SPLITS, Deployment, describe_deployment
from icmodel.serving.inference import Inference, inference, widest_tp
from icmodel.serving.replica import SHAPE
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Typed, powers
from icmodel.widgets._kit.view import View
from icmodel.widgets._serving_job import drafting, engine_fields, request_fields
from icmodel.widgets._training_job import LARGEST_BATCH

_LIMITS = {
    "decode": ("decoding", "Decoding sets the pace, and no request queues."),
    "cache": ("the KV cache", "The KV cache is full, so requests wait: add GPUs that decode."),
    "prefill": ("the prefill pool", "The prefill pool limits the whole: add replicas to it."),
    "transfer": ("the cache's transfer", "The links between the two pools limit the whole."),
}


def serving_deployment(
    cluster: Cluster | str | None = None,
    *,
    model: Transformer | str = "llama3-70b",
    precision: str | None = None,
    input_len: int | str = 1024,
    output_len: int | str = 1024,
    batch: int | str = 16,
    tp: int | str | None = None,
    attention_dp: int | str = 1,
    ep: int | str | None = None,
    pp: int | str = 1,
    replicas: int | str = 1,
    prefill_replicas: int | str = 0,
    prefill_tp: int | str | None = None,
    prefill_attention_dp: int | str | None = None,
    prefill_ep: int | str | None = None,
    prefill_pp: int | str | None = None,
    kv_precision: str | None = None,
    cached_prefix: float | str = 0.0,
    draft_tokens: int | str = 0,
    acceptance: float | str | None = None,
    **cluster_fields: object,
) -> Explorer:
    """One deployment under a steady load: where a token's time goes, memory, and what limits it.

    Parameters
    ----------
    cluster : Cluster or str, optional
        The GPUs, or a saved cluster. By default two DGX H100.
    model : Transformer or str, default "llama3-70b"
        The model, or anything that `transformer` reads.
    precision : {"bf16", "fp16", "fp8", "fp4", "int4"}, optional
        That of the weights. By default the model's own.
    input_len, output_len : int or str, default 1024
        Tokens of the mean prompt, and of the mean answer.
    batch : int or str, default 16
        Concurrent requests on the whole deployment.
    tp : int or str, optional
        GPUs that split each attention layer. By default as in `inference`: the most that the model
        allows, or 1 beside another split.
    attention_dp : int or str, default 1
        Groups of `tp` GPUs that each attend to their own requests.
    ep : int or str, optional
        Ways in which a stage's GPUs deal out the experts. By default each GPU has its own.
    pp : int or str, default 1
        Pipeline stages.
    replicas : int or str, default 1
        Copies of all that.
    prefill_replicas : int or str, default 0
        Replicas of a separate pool for the prompts. With none, the same GPUs do both.
    prefill_tp, prefill_attention_dp, prefill_ep, prefill_pp : int or str, optional
        The ranks of each of those. By default as for decoding, and `ep` as above.
    kv_precision : {"bf16", "fp16", "fp8", "fp4"}, optional
        That of the KV cache, as in `Deployment`.
    cached_prefix : float or str, default 0
        The share of each prompt that needs no prefill.
    draft_tokens : int or str, default 0
        Tokens that speculative decoding drafts in each step.
    acceptance : float or str, optional
        The chance that one of them is kept. Drafted tokens need it.
    **cluster_fields
        Fields of `Cluster` to change, such as `nodes`.

    Returns
    -------
    Explorer
        Its result is that of `inference`.

    Examples
    --------
    >>> ic.widgets.serving_deployment(tp=4, replicas=3, prefill_replicas=1).result.gpus
    16
    """
    ranks = powers(0, 6)
    as_for_decoding = functools.partial(Typed, kind="count", blank="as for decoding", more=True)
    fields = {
        **request_fields(),
        "batch": Typed("Concurrent users", "count", powers(0, 15), most=LARGEST_BATCH),
        "cluster": ClusterField(default=Cluster("dgx-h100", 2), front=("node", "nodes")),
        "tp": Typed("Tensor ranks", "count", ranks[:5], blank="the most, or 1 beside a split"),
        "attention_dp": Typed("Attention groups", "count", ranks),
        "ep": Typed("Expert ranks", "count", blank="all of a stage", more=True),
        "pp": Typed("Pipeline stages", "count", more=True),
        "replicas": Typed("Replicas", "count", range(1, 10)),
        "prefill_replicas": Typed("Prefill replicas", "count", range(9), least=0),
        "prefill_tp": as_for_decoding("Prefill tensor ranks"),
        "prefill_attention_dp": as_for_decoding("Prefill attention groups"),
        "prefill_ep": Typed("Prefill expert ranks", "count", blank="all of a stage", more=True),
        "prefill_pp": as_for_decoding("Prefill stages"),
        **engine_fields(),
    }
    return Explorer("serving_deployment", _view, fields, locals())


def _view(*, model: Transformer, cluster: Cluster, **settings: Any) -> View:
    if settings["tp"] is None:
        is_split = (
            any(settings[key] not in (None, 1) for key in SPLITS) or settings["prefill_replicas"]
        )
        settings["tp"] = 1 if is_split else widest_tp(model, cluster)
    deployment = _deployment(model, settings)
    if deployment.gpus > cluster.gpus:
        raise InputError(
            f"{describe_deployment(deployment)} takes {counted(deployment.gpus, 'GPU')}, and the "
            f'cluster has {cluster.gpus:,}. Raise "Nodes", or lower the ranks or replicas.'
        )
    load = {key: settings[key] for key in ("batch", "input_len", "output_len", "cached_prefix")}
    served = inference(model, cluster, deployment, **load)
    memory = served.memory_breakdown
    needed = {"weights": memory["weights"], "KV cache": memory["kv_cache"]}
    capacity = usable_memory(cluster.gpu)
    parts = served.breakdown
    return View(
        result=served,
        call=call("ic.inference", model, cluster, deployment, **load),
        message=_message(served),
        figures={
            "Time per token": show(served.time_per_token, "time"),
            "First token": show(served.time_to_first_token, "time"),
            "Tokens/s per GPU": show(served.tokens_per_second / served.gpus),
            "Limited by": _LIMITS[served.bottleneck][0] if served.fits else "memory",
        },
        plots=[
            plot_of(served),
            Bars(
                {"A GPU that decodes": needed, "One GPU has": {"capacity": capacity}},
                Axis("Memory", "size"),
                pinned=["A GPU that decodes"],
            ),
        ],
        data=pl.DataFrame({"part": list(parts), "time": list(parts.values())}),
        details=_details(served),
        explain=served.explain,
        caveats=served.caveats,
        alarming=not served.fits,
    )


def _deployment(model: Transformer, settings: Mapping[str, Any]) -> Deployment:
    decode = {key: settings[key] for key in SHAPE}
    prefill = None
    if settings["prefill_replicas"]:
        shape = {key: settings[f"prefill_{key}"] or decode[key] for key in SHAPE}
        shape["ep"] = settings["prefill_ep"]
        try:
            prefill = _pool(model, shape, settings["prefill_replicas"])
        except InputError as error:
            note = error.note
            raise InputError(f"In the prefill pool, {note}", note.code, note.field) from None
    return _pool(model, decode, settings["replicas"]).replace(
        precision=settings["precision"],
        kv_precision=settings["kv_precision"],
        prefill=prefill,
        **drafting(settings["draft_tokens"], settings["acceptance"]),
    )


def _pool(model: Transformer, shape: Mapping[str, Any], replicas: int) -> Deployment:
    """Replicas of this shape. Without an `ep`, each GPU of a stage has experts of its own."""
    stage_gpus = shape["tp"] * shape["attention_dp"]
    ep = shape["ep"] or (stage_gpus if model.experts > 1 else 1)
    return Deployment(**{**shape, "ep": ep}, replicas=replicas)


def _message(served: Inference) -> str:
    if not served.fits:
        return f"{served.caveats[0]} Split it over more GPUs, or choose a narrower precision."
    traffic = served.breakdown["communication"] / served.time_per_token
    return (
        f"On {counted(served.gpus, 'GPU')}, {name_of(served.model)} gives each of "
        f"{counted(served.batch, 'user')} {show(1 / served.time_per_token)} tokens a second, and "
        f"communication takes {traffic:.0%} of that time. {_LIMITS[served.bottleneck][1]}"
    )


def _details(served: Inference) -> str:
    rows = [
        ["GPUs in use", f"{served.gpus:,} of {served.cluster.gpus:,}"],
        ["Time per token, 80% range", show_range(served.interval, "time")],
        ["Time to first token, 80% range", show_range(served.first_token_interval, "time")],
        ["Requests that decode at once", show(served.running)],
        ["Output tokens a second", show(served.tokens_per_second)],
        ["Memory of a GPU that decodes", show(served.memory, "size")],
    ]
    if served.deployment.prefill:
        rows.append(["Moving one prompt's KV cache", show(served.kv_transfer_time(), "time")])
    return html_table([describe_deployment(served.deployment), ""], rows)
