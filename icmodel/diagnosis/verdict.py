"""From a run and its machine to a verdict, with its causes."""

from typing import NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster, describe
from icmodel.collectives.tuning import DEFAULTS, Settings, tuned, tuning_of
from icmodel.core.display import show
from icmodel.core.errors import Note, coded
from icmodel.core.units import MIB
from icmodel.diagnosis import runs
from icmodel.diagnosis.causes import (
    HEALTHY_RING,
    Cause,
    failed_run,
    fault_as_cause,
    for_vendor,
    likely_causes,
    wrong_results,
)
from icmodel.diagnosis.expectation import NOT_NCCL, USUAL_BOUNDS, Expectation, matches
from icmodel.diagnosis.faults import possible_faults
from icmodel.diagnosis.machine import Machine, with_logged_domain
from icmodel.diagnosis.of_collective import of_collective
from icmodel.diagnosis.of_copies import of_copies
from icmodel.diagnosis.of_link import of_link
from icmodel.diagnosis.result import Diagnosis
from icmodel.formats.logs.benchmark import COPIES, POINT_TO_POINT, Benchmark
from icmodel.formats.logs.tools import hccl
from icmodel.formats.logs.unfinished import Unfinished

_DEGRADED_AT_ANY_SIZE = 0.1  # no healthy sweep is this slow even at its small sizes
_FAR_ABOVE = 1.3


class _Finding(NamedTuple):
    """A verdict, with the causes and notes that go with it."""

    verdict: str
    causes: tuple[Cause, ...] = ()
    notes: tuple[str, ...] = ()


def judge(run: Benchmark | Unfinished, machine: Machine, settings: Settings | None) -> Diagnosis:
    """The diagnosis of one run."""
    machine = with_logged_domain(machine, run)
    if isinstance(run, Unfinished):
        return _judge_without_table(run, machine, settings)
    expected = _expectation(run, machine.cluster, settings)
    by_figures = _judge_figures(expected)
    final = _weigh_causes(expected, by_figures.verdict, machine)
    if machine.port_is_guessed and final.verdict == "healthy":
        final = final._replace(verdict="inconclusive")
    if run.failure:
        verdict = "degraded" if final.verdict == "degraded" else "inconclusive"
        final = _Finding(verdict, (failed_run(run.failure), *final.causes), final.notes)
    ignores_settings = run.collective in POINT_TO_POINT and tuning_of(settings) != DEFAULTS
    caveats = (
        *expected.contradictions,
        *machine.caveats,
        *run.caveats,
        *expected.caveats,
        *([NOT_NCCL] if ignores_settings else []),
        *by_figures.notes,
        *_curve_notes(expected, by_figures.verdict),
        *final.notes,
    )
    causes = (wrong_results(run.wrong), *final.causes) if run.wrong else final.causes
    return Diagnosis(
        verdict=final.verdict,
        efficiency=expected.efficiency,
        causes=for_vendor(causes, expected.cluster),
        contradictions=expected.contradictions,
        benchmark=run,
        cluster=expected.cluster,
        expected_times=expected.times,
        caveats=coded(caveats, "verdict-assumes"),
        is_machine_assumed=machine.assumption is not None,
        _expected=expected,
    )


def _expectation(run: Benchmark, cluster: Cluster, settings: Settings | None) -> Expectation:
    if run.collective in COPIES:
        return of_copies(run, cluster)
    if run.collective in POINT_TO_POINT:
        return of_link(run, cluster)
    return of_collective(run, cluster, settings)


def _judge_without_table(run: Unfinished, machine: Machine, settings: Settings | None) -> Diagnosis:
    """The diagnosis of a log with no table. Only a conclusive logged fault makes it degraded."""
    cluster = machine.cluster
    as_run = tuned(cluster, tuning_of(settings))
    logged = [fault for fault in possible_faults(as_run, run.evidence) if fault.logged]
    causes = [fault_as_cause(fault) for fault in logged]
    if run.failure:
        causes.append(failed_run(run.failure))
    contradictions = tuple(filter(None, [runs.gpu_mismatch(run, cluster)]))
    is_degraded = any(fault.conclusive for fault in logged)
    note = "Without a table, only the log's own lines are judged."
    return Diagnosis(
        verdict="degraded" if is_degraded else "inconclusive",
        efficiency=None,
        causes=for_vendor(causes, cluster),
        contradictions=contradictions,
        benchmark=None,
        cluster=cluster,
        expected_times=None,
        caveats=coded([*contradictions, *machine.caveats, note], "no-table"),
        is_machine_assumed=machine.assumption is not None,
        _expected=None,
    )


def _judge_figures(expected: Expectation) -> _Finding:
    """The verdict from the run's figures alone."""
    run = expected.run
    efficiency = expected.efficiency
    if run.wrong:
        return _Finding("degraded")
    if expected.cluster.gpus == 1 and run.collective not in POINT_TO_POINT:
        note = "One rank sends nothing, so this run says nothing about the interconnect."
        return _Finding("inconclusive", notes=(note,))
    if not expected.shows_speed.any():
        note = "No size is large enough to show the bandwidth. Run again up to 1 GiB or more."
        is_far_too_slow = efficiency < _DEGRADED_AT_ANY_SIZE and run.sizes.max() >= MIB
        return _Finding("degraded" if is_far_too_slow else "inconclusive", notes=(note,))
    if efficiency >= expected.bounds.healthy:
        return _Finding("healthy")
    if efficiency < expected.bounds.degraded:
        return _Finding("degraded")
    if efficiency < USUAL_BOUNDS.degraded:
        note = (
            "Too few healthy runs like this were published to call it degraded. Compare it with a "
            "smaller run, or with your other machines."
        )
        return _Finding("inconclusive", notes=(note,))
    return _Finding("inconclusive")


def _curve_notes(expected: Expectation, verdict: str) -> list[str]:
    """Notes on a curve that falls at its end, or lies far above the model."""
    run = expected.run
    notes = []
    largest = np.argmax(run.sizes)
    best = np.argmax(run.algbw)
    is_sweep = not (run.is_latency or run.pairs or run.buffers == "host")
    if is_sweep and run.algbw[largest] < USUAL_BOUNDS.degraded * run.algbw[best]:
        remaining = run.algbw[largest] / run.algbw[best]
        notes.append(
            f"From {show(run.sizes[best], 'size')} to {show(run.sizes[largest], 'size')} "
            f"the bandwidth falls to {show(remaining, 'share')}, which a healthy one does not."
        )
    if verdict == "healthy" and expected.warns_if_far_above and expected.efficiency > _FAR_ABOVE:
        notes.append(
            "This is well above what the model expects. Check that the cluster is the right one."
        )
    return notes


def _weigh_causes(expected: Expectation, verdict: str, machine: Machine) -> _Finding:
    """The verdict once the contradictions and the log's own lines are counted, with its causes."""
    run = expected.run
    if expected.contradictions:  # the curve is of another cluster, so only the log can tell
        logged = [fault for fault in expected.faults() if fault.logged]
        is_slow = expected.efficiency < expected.bounds.healthy
        causes = tuple(map(fault_as_cause, logged)) if is_slow else ()
        return _Finding("degraded" if run.wrong else "inconclusive", causes)
    chosen = tuple(expected.causes_in_settings())
    if verdict == "healthy" and expected.leaves_links_out():
        note = "The log's settings turn links off, so this run says nothing about those."
        return _Finding("inconclusive", chosen, notes=(note,))
    if not 0 < expected.efficiency < expected.bounds.healthy:
        return _Finding(verdict, chosen)

    faults = expected.faults()
    found = likely_causes(faults, expected.efficiency, expected.efficiency_of)
    found = [cause for cause in found if cause.in_log or not chosen or cause.name != chosen[0].name]
    if any(fault.logged and fault.conclusive for fault in faults):
        return _Finding("degraded", (*found, *chosen))
    in_log = [cause for cause in found if cause.in_log]
    if not expected.shows_speed.any() and verdict != "degraded":
        return _Finding(verdict, tuple(in_log))
    benign_causes = expected.benign_causes()
    if machine.healthy_peers > 1:
        benign_causes = [each for each in benign_causes if each.name != HEALTHY_RING]
    if not machine.healthy_peers:
        benign_causes += _other_machine_causes(expected, machine)
    if benign_causes and not (in_log or run.wrong):
        return _Finding("inconclusive", (*benign_causes, *found, *chosen))
    if len(found) > 1 and not in_log and run.collective not in POINT_TO_POINT:
        note = "The curve alone cannot separate these causes. Try each check."
        if run.tool != hccl.FORMAT.tool and not runs.has_info_lines(run):
            note += " Or run again with NCCL_DEBUG=INFO."
        return _Finding(verdict, (*found, *chosen), notes=(Note(note, "causes-alike"),))
    return _Finding(verdict, (*found, *chosen))


def _other_machine_causes(expected: Expectation, machine: Machine) -> list[Cause]:
    """A cause that names the first alternative machine on which the run would be healthy."""
    for other in machine.alternatives:
        speed = expected.efficiency_of(other)
        if matches(expected.efficiency / speed):
            healthy = show(expected.figures[1] * speed, "bandwidth")
            cause = Cause(
                name="another network than assumed",
                evidence=f"A healthy {describe(other)} gives {healthy}.",
                check="Give your network and its NICs per node.",
                in_log=False,
            )
            return [cause]
    return []
