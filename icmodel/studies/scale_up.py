"""When NVLink pays and when PCIe is enough."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.core import units
from icmodel.core.crossing import last_that_holds
from icmodel.core.display import counted
from icmodel.core.errors import InputError, choice
from icmodel.models.catalog import transformer
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import tensor_ranks
from icmodel.serving.inference import Inference, inference
from icmodel.studies.frames import frame_of, whole_numbers
from icmodel.training.plan import Plan
from icmodel.training.step import TrainingStep, training_step

SEQ_LEN = 4096
REQUEST_LEN = 1024  # tokens of a prompt, and of an answer
USUAL_SHARE = 0.8  # of the throughput with scale-up links, which counts as enough
_TENSOR_PARALLEL_BATCH = 16  # sequences per step
_UP_TO_256 = tuple(2**power for power in range(9))


class Lengths(NamedTuple):
    """Tokens of a training sequence, of a prompt and of an answer."""

    seq_len: int
    input_len: int
    output_len: int


@dataclass(frozen=True, kw_only=True)
class Work:
    """One kind of job, and the knob that decides how much it communicates."""

    knob: str
    settings: tuple[int, ...]  # the usual ones
    takes_any_count: bool  # whether the numbers between two settings are settings too
    predict: Callable[[Transformer, Cluster, int, Lengths], TrainingStep | Inference]


def _tensor_parallel(
    model: Transformer, cluster: Cluster, ways: int, lengths: Lengths
) -> TrainingStep:
    """A step with the model split over so many GPUs of each node."""
    plan = Plan(seq_len=lengths.seq_len, global_batch=_TENSOR_PARALLEL_BATCH, tp=ways)
    return training_step(model, cluster.replace(gpus_per_node=ways), plan)


def _data_parallel(
    model: Transformer, cluster: Cluster, sequences: int, lengths: Lengths
) -> TrainingStep:
    """A step with the whole model and so many sequences on every GPU, and the optimizer shared."""
    plan = Plan(
        seq_len=lengths.seq_len, global_batch=sequences * cluster.gpus, zero=1, gradient_bytes=2
    )
    return training_step(model, cluster, plan)


def _serve(model: Transformer, cluster: Cluster, requests: int, lengths: Lengths) -> Inference:
    """So many concurrent requests on one replica that takes as many GPUs as it can."""
    return inference(
        model,
        cluster,
        tp=_replica_gpus(model, cluster),
        batch=requests,
        input_len=lengths.input_len,
        output_len=lengths.output_len,
    )


def _replica_gpus(model: Transformer, cluster: Cluster) -> int:
    """The most GPUs that divide the cluster, and that can split the model's heads."""
    return max(tp for tp in tensor_ranks(model) if cluster.gpus % tp == 0)


WORKS = {
    "model-parallel training": Work(
        knob="Tensor-parallel GPUs",
        settings=(1, 2, 4, 8),
        takes_any_count=False,  # it must divide the heads
        predict=_tensor_parallel,
    ),
    "data-parallel training": Work(
        knob="Sequences per GPU and step",
        settings=_UP_TO_256,
        takes_any_count=True,
        predict=_data_parallel,
    ),
    "inference": Work(
        knob="Concurrent requests",
        settings=_UP_TO_256,
        takes_any_count=True,
        predict=_serve,
    ),
}


@dataclass(frozen=True, kw_only=True)
class _Outcome:
    """A job's prediction with the scale-up links, and without them."""

    linked: TrainingStep | Inference
    bare: TrainingStep | Inference

    @property
    def share(self) -> float:
        """The share of the throughput that is left without the links."""
        return self.bare.tokens_per_second / self.linked.tokens_per_second


@dataclass(frozen=True, kw_only=True)
class _Trial:
    """One job on a cluster with its scale-up links, and on the same without them."""

    model: Transformer
    work: Work
    settings: list[int]  # ascending
    lengths: Lengths
    linked: Cluster
    bare: Cluster

    def at(self, setting: int) -> _Outcome:
        """The job on both clusters at one setting."""
        return _Outcome(
            linked=self.work.predict(self.model, self.linked, setting, self.lengths),
            bare=self.work.predict(self.model, self.bare, setting, self.lengths),
        )


def _trial(
    model: Transformer | str,
    cluster: Cluster,
    work: str,
    settings: int | Iterable[int] | None,
    lengths: Lengths,
) -> _Trial:
    """The user's arguments, checked."""
    job = WORKS[choice(work, WORKS, "work")]
    model = transformer(model)
    cluster = as_cluster(cluster)
    if settings is None:
        most_ways = cluster.ranks_per_node
        settings = [
            each
            for each in job.settings
            if job.takes_any_count or (each <= most_ways and model.heads % each == 0)
        ]
    counts = whole_numbers(settings, "settings")
    return _Trial(
        model=model,
        work=job,
        settings=sorted(set(counts)),
        lengths=Lengths(*map(units.count, lengths, Lengths._fields)),
        linked=cluster,
        bare=_on_pcie(cluster),
    )


def _on_pcie(cluster: Cluster) -> Cluster:
    """The cluster without its scale-up links. The rest of its calibration still applies."""
    if cluster.server.topology == "pcie":
        raise InputError(
            f"cluster: {cluster.server.id} has no scale-up links to take away. Give a node that "
            "has some, such as 'dgx-h100'.",
            "no-scale-up",
        )
    return cluster.replace(
        node=cluster.server.replace(topology="pcie", domain_gpus=None),
        domain_gpus=None,
        calibration=cluster.factors.replace(scale_up_bandwidth=1, scale_up_latency=1),
    )


def _load(trial: _Trial) -> str:
    """A sentence on what the job is assumed to work on."""
    lengths = trial.lengths
    if trial.work is not WORKS["inference"]:
        return f"Training uses sequences of {lengths.seq_len:,} tokens."
    return (
        f"One replica of {counted(_replica_gpus(trial.model, trial.linked), 'GPU')} turns prompts "
        f"of {lengths.input_len:,} tokens into answers of {lengths.output_len:,}."
    )


def pcie_shares(
    model: Transformer | str,
    cluster: Cluster,
    work: str,
    *,
    settings: int | Iterable[int] | None = None,
    seq_len: int = SEQ_LEN,
    input_len: int = REQUEST_LEN,
    output_len: int = REQUEST_LEN,
) -> pl.DataFrame:
    """The share of its throughput that a job keeps when its GPUs have PCIe in place of NVLink.

    Parameters
    ----------
    model : Transformer or str
        The model, or whatever `transformer` takes.
    cluster : Cluster
        Nodes with scale-up links of any family.
    work : {"model-parallel training", "data-parallel training", "inference"}
        The job. Its setting is, in that order: the tensor-parallel GPUs of a node, at 16 sequences
        a step; the sequences per GPU and step; or the concurrent requests on one replica, which
        takes the most GPUs that divide both the cluster and the model's heads.
    settings : int or iterable of int, optional
        The settings to try. By default powers of two: up to 8 GPUs, or 256 sequences or requests.
        Tensor-parallel sizes that the node or the model's heads rule out are left out.
    seq_len : int, default 4096
        Tokens per training sequence.
    input_len, output_len : int, default 1024
        Tokens of each prompt and of each answer.

    Returns
    -------
    polars.DataFrame
        A row for each `setting`, lowest first: `scale_up_tokens_per_second`,
        `pcie_tokens_per_second`, the `share` that the second is of the first, whether the job
        `fits` in memory, and `caveats`.

    Examples
    --------
    >>> node = ic.Cluster("dgx-h100")
    >>> frame = ic.studies.pcie_shares("llama3-8b", node, "model-parallel training")
    >>> frame.filter(setting=1)["share"].item()  # one GPU sends nothing
    1.0
    """
    trial = _trial(model, cluster, work, settings, Lengths(seq_len, input_len, output_len))
    assumptions = (
        f"Only the link differs, and memory limits are ignored. {_load(trial)} The steps that were "
        "measured on PCIe are of fine-tuning, and none has its like with scale-up links."
    )
    rows = []
    for setting in trial.settings:
        outcome = trial.at(setting)
        notes = [*outcome.linked.caveats, *outcome.bare.caveats]
        caveats = [assumptions, *(note for note in notes if note.code != "does-not-fit")]
        rows.append(
            {
                "setting": setting,
                "scale_up_tokens_per_second": outcome.linked.tokens_per_second,
                "pcie_tokens_per_second": outcome.bare.tokens_per_second,
                "share": outcome.share,
                "fits": all(note.code != "does-not-fit" for note in notes),
                "caveats": list(dict.fromkeys(caveats)),
            }
        )
    return frame_of(
        rows,
        setting=int,
        scale_up_tokens_per_second=float,
        pcie_tokens_per_second=float,
        share=float,
        fits=bool,
        caveats=list[str],
    )


def pcie_crossover(
    model: Transformer | str,
    cluster: Cluster,
    work: str,
    *,
    target: float = USUAL_SHARE,
    settings: int | Iterable[int] | None = None,
    seq_len: int = SEQ_LEN,
    input_len: int = REQUEST_LEN,
    output_len: int = REQUEST_LEN,
) -> int | None:
    """The setting up to which, or from which, PCIe is enough. `pcie_shares` shows which it is.

    Parameters
    ----------
    model : Transformer or str
        The model, or whatever `transformer` takes.
    cluster : Cluster
        Nodes with scale-up links of any family.
    work : {"model-parallel training", "data-parallel training", "inference"}
        The job, as for `pcie_shares`.
    target : float, default 0.8
        The share of the throughput with scale-up links that counts as enough.
    settings : int or iterable of int, optional
        As for `pcie_shares`. For sequences and requests, the numbers between them count too.
    seq_len : int, default 4096
        Tokens per training sequence.
    input_len, output_len : int, default 1024
        Tokens of each prompt and of each answer.

    Returns
    -------
    int or None
        The setting next to the crossing that still reaches the target. None if the lowest and the
        highest setting both reach it, or neither does.

    Examples
    --------
    Only one GPU, which sends nothing, loses no throughput at all:

    >>> node = ic.Cluster("dgx-h100")
    >>> ic.studies.pcie_crossover("llama3-8b", node, "model-parallel training", target=1)
    1
    """
    trial = _trial(model, cluster, work, settings, Lengths(seq_len, input_len, output_len))
    target = units.share(target, "target", positive=True)

    @functools.cache
    def is_enough(setting: int) -> bool:
        return trial.at(setting).share >= target

    lowest = trial.settings[0]
    highest = trial.settings[-1]
    if is_enough(lowest) == is_enough(highest):
        return None
    valid = range(lowest, highest + 1) if trial.work.takes_any_count else trial.settings
    from_the_top = valid[::-1]
    above = last_that_holds(lambda setting: is_enough(setting) == is_enough(highest), from_the_top)
    return above if is_enough(above) else from_the_top[from_the_top.index(above) + 1]
