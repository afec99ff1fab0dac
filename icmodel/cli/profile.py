"""Say what a faster link would gain a job, from its ranks' PyTorch profiler traces."""

import argparse
import sys
from collections.abc import Callable, Sequence

from icmodel.cli.common import say, source
from icmodel.clusters.cluster import Cluster
from icmodel.core.display import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "traces", nargs="+", metavar="FOLDER", help="or traces, or - for one piped in"
    )
    parser.add_argument("--node", required=True, help="the server that it ran on, such as dgx-h100")
    parser.add_argument("--network", help="its network, such as roce-100; default: the node's own")
    parser.add_argument("--nics-per-node", type=int, metavar="N", help="default: the usual number")
    parser.add_argument("--nodes", type=int, default=1, metavar="N", help="default: the fewest")
    parser.add_argument("--gpus-per-node", type=int, metavar="N", help="default: all of them")
    parser.add_argument(
        "--to",
        action="append",
        metavar="NETWORK",
        help="one to try; default: the usual faster ones",
    )


def run(arguments: argparse.Namespace) -> int:
    """Print the answer, the step by cause, the collectives and the networks."""
    from icmodel.charts import job_words
    from icmodel.jobs.read_profile import read_profile
    from icmodel.studies.link_gains import faster_links

    cluster = Cluster(
        arguments.node,
        arguments.nodes,
        network=arguments.network,
        nics_per_node=arguments.nics_per_node,
        gpus_per_node=arguments.gpus_per_node,
    )
    job = read_profile([source(name) for name in arguments.traces], cluster, progress=_progress())
    links = faster_links(job, arguments.to)
    causes = [[cause, show(seconds, "time")] for cause, seconds in job.breakdown.items()]
    tables = [
        (["One step", show(job.step_time, "time")], causes),
        (
            ["In collectives", show(job.communication_time, "time")],
            [
                ["not hidden by compute", show(job.exposed_time, "time")],
                ["moving bytes", show(job.transfer_time, "time")],
            ],
        ),
        job_words.collectives_table(job),
    ]
    if links.height > 1:
        tables.append(job_words.links_table(links))
    notes = [f"Note: {note}" for note in job.caveats]
    say("\n\n".join([job_words.answer(job, links), *(_aligned(*each) for each in tables), *notes]))
    return 0


def _progress() -> Callable[[str], None] | None:
    return (lambda text: print(text, end="\r", file=sys.stderr)) if sys.stderr.isatty() else None


def _aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))
