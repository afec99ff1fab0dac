"""A measured job as sentences and tables, for its explorer and `icmodel profile`."""

import polars as pl

from icmodel.charts.names import name_of, sentence_case
from icmodel.core.display import show
from icmodel.jobs.job import Job

Table = tuple[list[str], list[list[str]]]

_TIMES = ("measured", "expected")


def answer(job: Job, links: pl.DataFrame) -> str:
    """The job's verdict, and the network in a frame of `faster_links` with the cheapest run."""
    others = links[1:]
    paying = others.filter("pays").sort("run_cost")
    if paying.height:
        best = paying.row(0, named=True)
        saving = show(1 - best["run_cost"] / links["run_cost"][0], "share")
        return (
            f"{name_of(best['network'])} gains {_gain(best)} for "
            f"{show(best['network_cost'], 'money')}, and makes the run {saving} cheaper. "
            f"{job.verdict}"
        )
    if others["pays"].drop_nulls().len():
        return f"{job.verdict} No network here is worth its price."
    return job.verdict


def links_table(links: pl.DataFrame) -> Table:
    """The header and the rows of a frame of `faster_links`."""
    rows = [
        [
            sentence_case(name_of(row["network"])),
            show(row["step_time"], "time"),
            _gain(row) if position else "",
            show(row["network_cost"], "money"),
            show(row["run_cost"], "money"),
        ]
        for position, row in enumerate(links.iter_rows(named=True))
    ]
    return ["Network", "Step", "Gain (80% range)", "Upgrade price", "Cost of the run"], rows


def collectives_table(job: Job, most: int = 12) -> Table:
    """The collectives that take longest, each beside what the hardware should give."""
    seconds = pl.coalesce(_TIMES) * pl.col("count")
    times = [(pl.col(name) * pl.col("count")).sum() / pl.col("count").sum() for name in _TIMES]
    alike = job.collectives.group_by("collective", "size", "group", maintain_order=True).agg(
        *(each.replace(0, None) for each in times), pl.col("count").sum(), pl.col("is_slow").any()
    )
    longest = alike.sort(seconds, descending=True, maintain_order=True).head(most)
    rows = [
        [
            sentence_case(name_of(row["collective"])),
            show(row["size"], "size"),
            show(row["count"]),
            show(row["group"]),
            "" if row["measured"] is None else show(row["measured"], "time"),
            show(row["expected"], "time"),
            f"{show(row['measured'] / row['expected'])} times too slow" if row["is_slow"] else "",
        ]
        for row in longest.iter_rows(named=True)
    ]
    return ["Collective", "Size", "In a step", "Ranks", "Measured", "Expected", ""], rows


def _gain(row: dict[str, float]) -> str:
    gain, low, high = (round(100 * row[name]) for name in ("gain", "gain_low", "gain_high"))
    return f"{gain}% ({low} to {high}%)"
