"""Why a benchmark may be slow: the faults that fit it, the likeliest first."""

import enum
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.core.display import show
from icmodel.diagnosis.faults import Fault
from icmodel.hardware.links import family_of

_CLOSE = 0.12  # a fault explains a result if it predicts it within this log ratio


HEALTHY_RING = "a healthy ring"  # a cause that would slow all hosts alike


class Cause(NamedTuple):
    """A possible reason for a slow run, and how to confirm it.

    Attributes
    ----------
    name : str
        The fault, in a few words.
    evidence : str
        Why it is suspected.
    check : str
        The command or setting that confirms it.
    in_log : bool
        Whether the log itself shows it, not only the bandwidth.

    Examples
    --------
    >>> pair = ic.Cluster("dgx-h100", nodes=2)
    >>> cause = ic.diagnose(size="1 GiB", busbw="5 GB/s", cluster=pair).causes[0]
    >>> cause.name, cause.in_log
    ('socket fallback', False)
    """

    name: str
    evidence: str
    check: str
    in_log: bool


class _Support(enum.IntEnum):
    """The kinds of evidence for a fault, the strongest first."""

    LOGGED = enum.auto()
    PREDICTED_AND_OUTRANKS = enum.auto()
    PREDICTED = enum.auto()
    REPORTED = enum.auto()
    POSSIBLE = enum.auto()


class _Evidence(NamedTuple):
    """What speaks for a fault. `miss` is the log ratio by which its prediction is off."""

    fault: Fault
    support: _Support
    text: str
    miss: float = 0.0


def likely_causes(
    faults: Iterable[Fault], efficiency: float, efficiency_of: Callable[[Cluster], float]
) -> list[Cause]:
    """Causes that the log shows, then those that predict this efficiency, then the reported ones.

    `efficiency_of` gives the efficiency that a broken cluster would reach on the same sizes.
    """
    found = [_evidence_for(fault, efficiency, efficiency_of) for fault in faults]
    ranked = sorted(filter(None, found), key=lambda each: (each.support, each.miss))
    return [
        Cause(each.fault.name, each.text, each.fault.check, in_log=bool(each.fault.logged))
        for each in ranked
    ]


def _evidence_for(
    fault: Fault, efficiency: float, efficiency_of: Callable[[Cluster], float]
) -> _Evidence | None:
    """The strongest evidence for a fault, if there is any."""
    if fault.logged:
        return _Evidence(fault, _Support.LOGGED, fault_as_cause(fault).evidence)
    if fault.ruled_out:
        return None
    found = _predicted(fault, efficiency, efficiency_of) or _reported(fault, efficiency)
    if found is None and fault.always_possible:
        return _Evidence(fault, _Support.POSSIBLE, fault.always_possible)
    return found


def _predicted(
    fault: Fault, efficiency: float, efficiency_of: Callable[[Cluster], float]
) -> _Evidence | None:
    """The form of a fault whose prediction is nearest to this efficiency, if it is close."""
    trials = []
    for form, broken in fault.broken.items():
        predicted = efficiency_of(broken)
        trials.append((abs(math.log(predicted / efficiency)), predicted, form))
    if not trials:
        return None
    miss, predicted, form = min(trials)
    if miss > _CLOSE:
        return None
    support = _Support.PREDICTED_AND_OUTRANKS if fault.outranks else _Support.PREDICTED
    text = (
        f"With {form} the model gives {show(predicted, 'share')} of the expected bandwidth, "
        "close to this run."
    )
    return _Evidence(fault, support, text, miss)


def _reported(fault: Fault, efficiency: float) -> _Evidence | None:
    """The range that others report for a fault, if this efficiency is in it."""
    if fault.reported is None:
        return None
    low, high = fault.reported
    if not low <= efficiency <= high:
        return None
    text = (
        f"This fault typically leaves {show(low, 'share')} to {show(high, 'share')} "
        "of the expected bandwidth."
    )
    return _Evidence(fault, _Support.REPORTED, text)


def wrong_results(count: int) -> Cause:
    """The cause that stands first whenever a benchmark counted wrong results."""
    return Cause(
        name="wrong results",
        evidence=f"The benchmark counted {count:,} wrong values.",
        check="Run `dcgmi diag -r 3` and read `dmesg | grep Xid`.",
        in_log=True,
    )


def fault_as_cause(fault: Fault) -> Cause:
    """The cause of a fault that the log shows."""
    return Cause(fault.name, f"The log says: {fault.logged}", fault.check, in_log=True)


def failed_run(line: str) -> Cause:
    """The cause for a run that ended before its table."""
    return Cause(
        name="a failed run",
        evidence=line,
        check="Read `dmesg` on its hosts. If it uses NCCL, run it again with NCCL_DEBUG=WARN.",
        in_log=True,
    )


def for_vendor(causes: Iterable[Cause], cluster: Cluster) -> tuple[Cause, ...]:
    """The causes with the checks of this machine's tools, less those that its library lacks."""
    link = cluster.gpu.link
    families = family_of(link).fallback_families if link else ()
    listed = tables.read("checks").select("family", "cause", "check").iter_rows()
    checks = {cause: check for family, cause, check in listed if family in families}
    return tuple(
        cause._replace(check=checks.get(cause.name) or cause.check)
        for cause in causes
        if cause.in_log or checks.get(cause.name, cause.check)
    )
