"""The published serving runs that are like a user's job."""

from typing import NamedTuple

from icmodel.accuracy.serving import ServingRun, serving_runs, single_node_runs
from icmodel.clusters.cluster import Cluster
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import Deployment
from icmodel.serving.replica import formats_of

LIKE_LENGTH = 1.25  # the factor by which a run's prompts or answers may be longer or shorter


class Point(NamedTuple):
    """A run, with its output tokens per second: for one user, and for one of its own GPUs."""

    run: ServingRun
    speed: float
    throughput: float


def points_of(
    model: Transformer, cluster: Cluster, *, precision: str | None, input_len: int, output_len: int
) -> list[Point]:
    """The closed-loop runs of this model and precision, with such lengths, on such hardware."""
    weights = formats_of(model, Deployment(precision=precision)).experts
    return [
        _point(run, run.time_per_token)
        for run in (*serving_runs(), *single_node_runs())
        if run.load == "closed-loop"
        and run.time_per_token
        and _is_near(run.input_len, input_len)
        and _is_near(run.output_len, output_len)
        and run.deployment.precision == weights
        and _served_model(run, model)
        and _could_run_on(run, cluster)
    ]


def _is_near(theirs: int, ours: int) -> bool:
    return 1 / LIKE_LENGTH <= theirs / ours <= LIKE_LENGTH


def _served_model(run: ServingRun, model: Transformer) -> bool:
    """Whether a run served this model, whatever its file calls it and is stored in."""
    if (run.model.layers, run.model.experts) != (model.layers, model.experts):
        return False
    incidental = ("name", "mtp_layers", "quantization", "quantized_experts_only")
    return run.model.replace(**{name: getattr(model, name) for name in incidental}) == model


def _could_run_on(run: ServingRun, cluster: Cluster) -> bool:
    """Whether the cluster has the run's GPUs, as many, and the links that it used."""
    theirs = run.cluster
    gpus = run.deployment.gpus
    if gpus > cluster.gpus or theirs.gpu != cluster.gpu:
        return False
    has_same_domains = min(gpus, theirs.ranks_per_domain) == min(gpus, cluster.ranks_per_domain)
    has_same_network = gpus <= theirs.ranks_per_domain or theirs.link == cluster.link
    has_same_link = (theirs.server.link, theirs.server.topology) == (
        cluster.server.link,
        cluster.server.topology,
    )
    return has_same_link and has_same_domains and has_same_network


def _point(run: ServingRun, time_per_token: float) -> Point:
    """A run's point. A missing throughput follows from the users and their time per answer."""
    first_token = run.time_to_first_token or time_per_token
    answer_time = first_token + (run.output_len - 1) * time_per_token
    tokens_per_second = run.tokens_per_second or run.batch * run.output_len / answer_time
    return Point(run, 1 / time_per_token, tokens_per_second / run.deployment.gpus)
