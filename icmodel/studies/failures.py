"""The hours that a long job loses on its network, and on others that fail differently."""

import contextlib
from collections.abc import Iterator

import polars as pl

from icmodel.clusters.cluster import Cluster, as_cluster, with_any_network
from icmodel.core import units
from icmodel.core.errors import InputError
from icmodel.core.units import DAY
from icmodel.hardware.links import links_of, transport_of
from icmodel.training.lost_time import Losses
from icmodel.training.run import RESTART_TIME

AS_GIVEN = "as given"
USUAL_DAYS = 90
USUAL_CHECKPOINT = 10.0  # seconds

_RIVALS = ("infiniband", "rocev2", "spectrum-x")


def lost_time_by_design(
    cluster: Cluster,
    *,
    days: float = USUAL_DAYS,
    checkpoint_time: float | str = USUAL_CHECKPOINT,
    restart_time: float | str = RESTART_TIME,
) -> pl.DataFrame:
    """The `lost_time` of a run on a cluster, and after each change that alters its failures.

    Parameters
    ----------
    cluster : Cluster
        All of which the job uses.
    days : float, default 90
        The days of work, were it never interrupted.
    checkpoint_time : float or str, default 10
        Seconds for which a checkpoint stops the job.
    restart_time : float or str, default 600
        Seconds from a failure until the job runs again.

    Returns
    -------
    polars.DataFrame
        The rows of `TrainingRun.lost_time` for each `design`: "as given", each other transport at
        the same rate, the other kind of routing, a second plane, and copper to the leaves.

    Examples
    --------
    >>> frame = ic.studies.lost_time_by_design(ic.Cluster("dgx-h100", 256))
    >>> frame.filter(design="a second plane", cause="links to nodes")["interruptions"].item()
    0.0
    """
    cluster = as_cluster(cluster)
    work = units.scalar(days, "number", "days", positive=True) * DAY
    saving = units.scalar(checkpoint_time, "time", "checkpoint_time", positive=True)
    restart = units.seconds(restart_time, "restart_time")
    frames = []
    for name, changed in [(AS_GIVEN, cluster), *_other_designs(cluster)]:
        losses = Losses(work, changed, None, saving, restart)
        losses.check_progress()
        frames.append(losses.frame().select(pl.lit(name).alias("design"), pl.all()))
    return pl.concat(frames)


def _other_designs(cluster: Cluster) -> Iterator[tuple[str, Cluster]]:
    """The variants of a cluster that fail differently and can be built, each with its name."""
    for name, changes in _changes(cluster):
        with contextlib.suppress(InputError):
            changed = with_any_network(cluster).replace(**changes)
            if changed.fabric and not changed.fabric.problem:
                yield name, changed


def _changes(cluster: Cluster) -> Iterator[tuple[str, dict[str, object]]]:
    fabric = cluster.fabric
    if fabric is None or cluster.domains == 1:
        return
    for family in _RIVALS:
        alike = [link for link in links_of(family) if link.bandwidth == fabric.link.bandwidth]
        if alike and transport_of(fabric.link).id != family:
            same = {"nics_per_node": cluster.ports_per_node, "routing": None}
            yield transport_of(alike[0]).name, {"network": alike[0].id, **same}
    if fabric.tiers > 1 and cluster.uses_ecmp:
        yield "switches that reroute", {"routing": "adaptive"}
    elif fabric.tiers > 1:
        yield "routes that must converge", {"routing": "ecmp"}
    if fabric.sizing.hookup.ports == 1:
        yield "a second plane", {"dual_homed": True}
    if fabric.kind != "fat-tree":
        yield "copper to the leaves", {"fabric_kind": "fat-tree", "cable_lengths": None}
