"""What the rows of nccl-tests reveal about a run: its collective and its ranks."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from icmodel.formats.logs.benchmark import Benchmark, reading_notes
from icmodel.formats.logs.commands import Launch
from icmodel.formats.logs.context import Context
from icmodel.formats.logs.nccl_rows import Row
from icmodel.formats.logs.rank_lists import Placement, placement_of

TOOL = "nccl-tests"

_CPU_TIMES = (
    "The run printed the CPU's times (-C 1), so these follow from its bandwidths. "
    "Sizes whose bandwidth is rounded too far are left out."
)
_MOST_WRONG = 2**53  # the largest count that a float holds exactly
_LEAST_TELLING_ALGBW = 20  # times its rounding


def benchmark_of(
    rows: Sequence[Row],
    context: Context,
    *,
    collective: str | None,
    skipped: Sequence[int],
    header: str = "",
    out_of_bounds: int = 0,
) -> Benchmark:
    """One sweep as a benchmark. `out_of_bounds` is the footer's count of wrong results."""
    notes = [_CPU_TIMES] if any(row.timing.is_derived for row in rows) else []
    placement = placement_of(context.ranks)
    if collective is None:
        collective = _inferred_collective(rows, placement.ranks, header)
        if collective:
            notes.append(
                f"The log does not name its collective: {collective} is inferred from its columns."
            )
    ranks = _all_reduce_ranks(rows) if collective == "all_reduce" else _ranks_with_parts(rows)
    if ranks and ranks != placement.ranks:
        overruling = ", which overrules the rank list" if placement.ranks else ""
        notes.append(f"{ranks} ranks are inferred from the table{overruling}.")
        launch = context.launch if context.launch.ranks == ranks else Launch()
        placement = Placement(
            ranks=ranks, nodes=launch.nodes, hosts=launch.hosts, device=placement.device
        )
    if placement.groups > 1:
        notes.append(
            f"The run was split into {placement.groups} groups; these figures are one group's."
        )
    if placement.note:
        notes.append(placement.note)
    wrong = sum(row.wrong for row in rows) or out_of_bounds
    notes += reading_notes(collective, ranks=placement.ranks, wrong=wrong, skipped=skipped)
    return Benchmark(
        collective,
        sizes=np.array([row.size for row in rows], dtype=float),
        times=np.array([row.time for row in rows]),
        ranks=placement.ranks,
        nodes=placement.nodes,
        hosts=placement.hosts,
        groups=placement.groups,
        device=placement.device,
        tool=context.tool or TOOL,
        gpus_per_thread=context.gpus_per_thread,
        wrong=min(wrong, _MOST_WRONG),
        skipped=tuple(skipped),
        evidence=context.evidence,
        settings=context.settings,
        caveats=tuple(notes),
    )


def _inferred_collective(rows: Sequence[Row], ranks: int | None, header: str) -> str | None:
    """The only collective that prints a row like the largest."""
    row = max(rows, key=lambda each: each.size)
    if row.parts > 1:
        return _collective_with_parts(row, header)
    if row.rooted:
        return "reduce" if row.reduces else "broadcast"
    if row.in_place_unchecked:
        return "send_recv"
    timing = row.timing
    busbw_is_higher = timing.busbw > timing.algbw + 2 * timing.bandwidth_rounding
    if busbw_is_higher or (row.reduces and row.checked):
        return "all_reduce"
    # On more than two ranks, and at a rate that rounding does not hide, an all-reduce's is higher.
    rules_out_all_reduce = timing.algbw > 1 and ranks is not None and ranks > 2
    return "send_recv" if rules_out_all_reduce else None


def _collective_with_parts(row: Row, header: str) -> str | None:
    """The likely collective, among those that give each rank a part of the buffer."""
    if row.rooted:
        return None  # gather or scatter
    if row.reduces:
        return "reduce_scatter"
    if row.in_place_unchecked:
        return "all_to_all"
    lacks_redop_column = bool(header) and "redop" not in header
    return "all_gather" if row.checked or lacks_redop_column else None


def _ranks_with_parts(rows: Sequence[Row]) -> int | None:
    """The ranks, where most rows' element counts are one rank's part."""
    parts = Counter(row.parts for row in rows if row.elements)
    usual = max(parts, key=lambda count: parts[count], default=1)
    return usual if usual > 1 else None


def _all_reduce_ranks(rows: Sequence[Row]) -> int | None:
    """The one rank count whose busbw / algbw = 2 (n - 1) / n fits every row."""
    fewest = 1.0
    most = math.inf
    for row in rows:
        timing = row.timing
        if timing.algbw <= _LEAST_TELLING_ALGBW * timing.bandwidth_rounding:
            continue
        exact_algbw = row.size / row.time / 1e9
        time_error = timing.time_rounding / timing.microseconds
        slack = 1.01 * (timing.bandwidth_rounding + timing.busbw * time_error)
        fewest = max(fewest, _ranks_at((timing.busbw - slack) / exact_algbw))
        most = min(most, _ranks_at((timing.busbw + slack) / exact_algbw))
    is_settled = fewest <= most < math.inf and math.ceil(fewest) == math.floor(most)
    return math.ceil(fewest) if is_settled else None


def _ranks_at(ratio: float) -> float:
    """The n at which 2 (n - 1) / n is this ratio."""
    return 2 / (2 - ratio) if ratio < 2 else math.inf
