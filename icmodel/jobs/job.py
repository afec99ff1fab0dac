"""A job that is known by its measured step, and what it would take on another cluster."""

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from icmodel.clusters.cluster import Cluster, as_cluster, describe
from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, instance, shown
from icmodel.core.inputs import Input
from icmodel.core.results import Drawable
from icmodel.formulas.explanation import Explanation
from icmodel.jobs.measured_step import FAULT_SLOWDOWN, NEGLIGIBLE_GAIN, MeasuredStep
from icmodel.jobs.overhead import without_overhead
from icmodel.jobs.profile import Profile, profile_caveats
from icmodel.jobs.traffic import Traffic
from icmodel.jobs.what_if import Change, WhatIf

if TYPE_CHECKING:
    import polars as pl

MOST_TRAFFIC = 10_000  # kinds in one job


@dataclass(frozen=True, repr=False)
class Job(Drawable, Input):
    """A measured step on a known cluster, and the collectives in it. `read_profile` gives one too.

    Parameters
    ----------
    cluster : Cluster
        What it was measured on.
    step_time : float or str
        Seconds of one step there.
    traffic : sequence of Traffic
        The collectives of one step.
    compute_time : float or str, optional
        Seconds of a step on one GPU alone, if you know them. They narrow the range.
    window : float or str, optional
        The most seconds of the traffic that compute can hide. By default it follows from `overlap`.
    profile : Profile, optional
        What else a profile showed.

    Examples
    --------
    >>> slow = ic.Cluster("dgx-h100", 4, network="roce-100", nics_per_node=1)
    >>> gathers = ic.Traffic("all_gather", "200 MB", count=48)
    >>> job = ic.Job(slow, step_time="1.4 s", traffic=[gathers])
    >>> job.on(slow).time, job.on(slow.replace(network="roce-400")).speedup > 1.3
    (1.4, True)
    """

    cluster: Cluster
    step_time: float
    traffic: Sequence[Traffic]
    _: KW_ONLY
    compute_time: float | None = None
    window: float | None = None
    profile: Profile | None = None

    def __post_init__(self) -> None:
        as_cluster(self.cluster)
        self._check(units.above_zero("time"), "step_time")
        self._check(units.above_zero("time"), "compute_time", optional=True)
        self._check(_as_traffic, "traffic")
        self._check(units.seconds, "window", optional=True)
        self._check(lambda each, name: instance(each, Profile, name), "profile", optional=True)
        self._step.check_traffic_fits()

    @property
    def communication_time(self) -> float:
        """Seconds of a step that a rank spends in collectives, waits for other ranks included."""
        return self.profile.communication_time if self.profile else self.transfer_time

    @property
    def exposed_time(self) -> float:
        """Seconds of a step that a rank spends in collectives while it computes nothing."""
        return self.profile.exposed_time if self.profile else self._step.exposed

    @property
    def transfer_time(self) -> float:
        """Seconds of a step in which bytes move. Without every rank's trace, it is an estimate."""
        return float(self._step.seconds.sum())

    @property
    def waiting_time(self) -> float:
        """Seconds of a step that a rank spends in collectives, waiting for the last to arrive."""
        return max(self.communication_time - self.transfer_time, 0.0)

    @property
    def slowest_rank(self) -> int | None:
        """The rank that the others wait for, if a profile shows one."""
        return self.profile.slowest_rank if self.profile else None

    @property
    def breakdown(self) -> dict[str, float]:
        """Seconds of a step by cause. Only "transfers" depend on the links."""
        links = self.step_time - self.limit.time
        if self.profile is None:
            compute = float(without_overhead(self.limit.time, self.cluster.gpus))
            return {"compute": compute, "transfers": links, "overhead": self.limit.time - compute}
        compute = min(self.profile.compute_time, self.step_time - links)
        waiting = min(max(self.exposed_time - links, 0.0), self.waiting_time)
        waiting = min(waiting, self.step_time - links - compute)
        return {
            "compute": compute,
            "transfers": links,
            "waiting for other ranks": waiting,
            "waiting for the host": max(self.step_time - compute - links - waiting, 0.0),
        }

    @property
    def collectives(self) -> "pl.DataFrame":
        """A row for each kind of collective, with its `measured` and `expected` seconds for one.

        `slowdown` is their ratio, and `is_slow` says that it is far beyond the model's error. The
        `size` is in bytes, and `count` is for one step. What is unknown is null.
        """
        import polars as pl

        rows = []
        expected = self._step.expected
        for each, seconds, high, has_waits in zip(
            self.traffic, expected.seconds, expected.high, self._step.has_waits, strict=True
        ):
            usual = None if each.size is None else float(seconds / each.per_step)
            slowdown = each.time / usual if each.time is not None and usual else None
            is_slow = (
                None if slowdown is None or has_waits else bool(slowdown > FAULT_SLOWDOWN * high)
            )
            group = each.group or self.cluster.gpus
            rows.append(
                (
                    each.collective,
                    each.size,
                    each.per_step,
                    group,
                    each.overlap,
                    each.time,
                    usual,
                    slowdown,
                    is_slow,
                )
            )
        columns: dict[str, Any] = {"collective": str, "size": float, "count": float, "group": int}
        columns |= dict.fromkeys(("overlap", "measured", "expected", "slowdown"), float)
        return pl.DataFrame(rows, schema=columns | {"is_slow": bool}, orient="row")

    @functools.cached_property
    def limit(self) -> WhatIf:
        """The job on infinitely fast links, which is the most that any link can gain."""
        return WhatIf(self.cluster, Change(self._step, None))

    @property
    def verdict(self) -> str:
        """What faster links could gain, in a sentence or two."""
        limit = self.limit
        least, most = (self.step_time / end - 1 for end in reversed(limit.interval))
        if most < NEGLIGIBLE_GAIN:
            text = "A faster link would gain nothing."
        else:
            text = (
                f"Infinitely fast links would gain {show(limit.gain, 'share')} "
                f"({show(max(least, 0), 'share')} to {show(most, 'share')})."
            )
        parts = self.breakdown
        if self.slowest_rank is not None:
            waiting = show(self.waiting_time, "time")
            text += f" The ranks wait {waiting} a step for rank {self.slowest_rank}."
        if parts.get("waiting for the host", 0) > max(parts["transfers"], 0.1 * self.step_time):
            idle = show(parts["waiting for the host"], "time")
            text += f" The GPUs stand idle for {idle} a step, waiting for their hosts."
        return text

    @property
    def caveats(self) -> tuple[Note, ...]:
        """What is unknown about the job, and how to find it out."""
        return (*profile_caveats(self.profile, self.cluster, self.step_time), *self._step.caveats())

    def on(self, cluster: Cluster) -> WhatIf:
        """The same job on another cluster. Each GPU keeps its work, however many there are.

        Parameters
        ----------
        cluster : Cluster
            Other links, other GPUs or more of them.

        Returns
        -------
        WhatIf
            The step's time in seconds with its 80% range, and the speed-up.

        Examples
        --------
        >>> job = ic.Job(ic.Cluster("dgx-a100"), "300 ms", ic.Traffic.ddp("100 MB"))
        >>> round(job.on(ic.Cluster("dgx-a100", nodes=4)).speedup)
        4
        """
        return WhatIf(cluster, Change(self._step, as_cluster(cluster)))

    def explain(self) -> Explanation:
        """The steps from the measured step to its `limit`.

        Returns
        -------
        Explanation
            Its value is the seconds of a step on infinitely fast links.

        Examples
        --------
        >>> job = ic.Job(ic.Cluster("dgx-h100", nodes=2), "1 s", ic.Traffic.ddp("2 GB"))
        >>> job.explain().value == job.limit.time
        True
        """
        return self.limit.explain()

    @functools.cached_property
    def _step(self) -> MeasuredStep:
        return MeasuredStep(
            self.cluster, self.step_time, self.traffic, self.compute_time, self.window, self.profile
        )

    def _title(self) -> str:
        return f"A measured step on {describe(self.cluster)}"

    def _rows(self) -> list[tuple[str, str]]:
        return [
            ("Step time", show(self.step_time, "time")),
            ("Communication", show(self.communication_time, "time")),
            ("Of it, exposed", show(self.exposed_time, "time")),
            ("Of it, transfers", show(self.transfer_time, "time")),
            ("Verdict", self.verdict),
        ]


def _as_traffic(value: object, name: str) -> tuple[Traffic, ...]:
    """One kind of traffic, a list of them, or a list that also holds such lists."""
    items = value if isinstance(value, list | tuple) else [value]
    flat: list[Any] = [
        each for item in items for each in (item if isinstance(item, list | tuple) else [item])
    ]
    if not all(isinstance(each, Traffic) for each in flat):
        raise InputError(
            f"{name} must list Traffic, such as Traffic.ddp('1 GB'), not {shown(value)}.",
            field=name,
        )
    if len(flat) > MOST_TRAFFIC:
        raise InputError(f"{name} takes at most {MOST_TRAFFIC:,} kinds. Give like ones a count.")
    return tuple(flat)
