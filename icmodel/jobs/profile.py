"""What the traces of a job's ranks show, apart from its traffic."""

from collections.abc import Iterator
from dataclasses import dataclass

from icmodel.clusters.cluster import Cluster, describe
from icmodel.core import units
from icmodel.core.errors import Note, Weight, flag
from icmodel.core.inputs import Input
from icmodel.hardware.devices import is_other_gpu

_LAGGING_GPU = 1.05  # the GPU's busy time over the marked step, from which it lags its host


@dataclass(frozen=True, repr=False, kw_only=True)
class Profile(Input):
    """The figures that `read_profile` keeps with a `Job`. Times are means over steps and ranks.

    Parameters
    ----------
    ranks : int
        The job's GPUs.
    ranks_read : int
        How many of their traces were read.
    steps : int
        The steps in a trace; 0 if it marks none, and is taken as one.
    compute_time, communication_time, exposed_time : float
        Seconds of a step in which other kernels run, collectives run, and only collectives run.
    slowest_rank : int, optional
        The rank that the others wait for.
    lines_up : bool, default True
        Whether the ranks' collectives could be matched with each other.
    device : str, optional
        The model of GPU that the traces name.
    resized_cluster : bool, default False
        Whether the cluster was given with another number of GPUs than the traces state.

    Examples
    --------
    >>> times = dict(compute_time=0.8, communication_time=0.3, exposed_time=0.1)
    >>> ic.Profile(ranks=8, ranks_read=1, steps=3, **times).includes_waiting
    True
    """

    ranks: int
    ranks_read: int
    steps: int
    compute_time: float
    communication_time: float
    exposed_time: float
    slowest_rank: int | None = None
    lines_up: bool = True
    device: str | None = None
    resized_cluster: bool = False

    def __post_init__(self) -> None:
        self._check(units.count, "ranks", "ranks_read")
        self._check(lambda n, name: units.count(n, name, least=0), "steps")
        self._check(lambda n, name: units.count(n, name, least=0), "slowest_rank", optional=True)
        times = ("compute_time", "communication_time", "exposed_time")
        self._check(units.seconds, *times)
        self._check(flag, "lines_up", "resized_cluster")

    @property
    def includes_waiting(self) -> bool:
        """Whether transfers cannot be told from waits, which takes every rank's trace."""
        return self.ranks_read < self.ranks or not self.lines_up


def profile_caveats(profile: Profile | None, cluster: Cluster, step_time: float) -> Iterator[Note]:
    """What the traces leave open, and how to record better ones."""
    if profile is None:
        return
    if not profile.lines_up:
        yield Note(
            "The ranks' collectives do not line up, so waits cannot be told from a slow link, and "
            "the range is wide. Record the same whole steps on every rank.",
            "ranks-do-not-line-up",
            weight=Weight.DECISIVE,
        )
    elif profile.includes_waiting:
        yield Note(
            f"With {profile.ranks_read:,} of {profile.ranks:,} ranks, waits cannot be told from a "
            "slow link, and the range allows for both. Record every rank, and give all the traces.",
            "ranks-missing",
            weight=Weight.DECISIVE,
        )
    if profile.resized_cluster:
        yield Note(
            f"The traces state {profile.ranks:,} ranks, which are taken to run on "
            f"{describe(cluster)}. If they did not, give the nodes and the GPUs per node.",
            "cluster-resized",
            "nodes",
        )
    if profile.compute_time + profile.exposed_time > _LAGGING_GPU * step_time:
        yield Note(
            "The GPU ran behind its host, so the steps that the profiler marks are too short. "
            "Record more steps, or call `torch.cuda.synchronize()` at the end of each.",
            "gpu-lags-host",
            weight=Weight.DECISIVE,
        )
    if not profile.steps:
        yield Note(
            "The trace marks no steps, so all of it is taken as one. Call the profiler's `step()` "
            "after each, with a `schedule`.",
            "no-steps",
        )
    if is_other_gpu(profile.device, cluster.gpu):
        yield Note(
            f"The trace names `{profile.device}`, and the cluster has {cluster.gpu.id}. Give the "
            "node that it ran on.",
            "other-gpu-in-trace",
            "node",
            Weight.DECISIVE,
        )
