"""The explorer of the user's benchmark logs."""

import functools
from collections.abc import Mapping

from icmodel.core import files
from icmodel.core.errors import InputError
from icmodel.core.operations import COLLECTIVES
from icmodel.hardware.cluster import Cluster
from icmodel.widgets._diagnosis_runs import Logs, judge_runs
from icmodel.widgets._diagnosis_view import view_of_figure, view_of_logs
from icmodel.widgets._examples import slow_log
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import SUCH_AS, Choice, Options, Settings, Typed, named
from icmodel.widgets._kit.files import File
from icmodel.widgets._kit.nccl import NcclVariables
from icmodel.widgets._kit.user_files import example_note
from icmodel.widgets._kit.view import View

_FIGURE = "Or a bus bandwidth"
_DEFAULT = Cluster("dgx-h100", 2)


def diagnosis(
    cluster: Cluster | None = None,
    *,
    logs: object = None,
    collective: str | None = None,
    run: int | None = None,
    busbw: float | str | None = None,
    size: float | str = "1 GiB",
    settings: Mapping[str, str | int] | str = "",
    **cluster_fields: object,
) -> Explorer:
    """Your benchmark logs against what is expected, with the likely causes of a shortfall.

    Parameters
    ----------
    cluster : Cluster, optional
        The hardware that was measured. By default, the usual server of the GPU that a log names,
        or else two DGX H100. Each run is judged at its own size, wherever its log tells that.
    logs : path, glob, text, bytes, a list of them, or a mapping from names to texts, optional
        Logs as `read_benchmarks` takes them, of 256 MB in all. In a mapping, a list of
        `Benchmark` and `Unfinished` may stand for a text. By default, a generated example.
    collective : str, optional
        What ran, for logs that do not say. A bare figure is an all-reduce's by default.
    run : int, optional
        The run to show, numbered from 1 through all logs. By default, the worst.
    busbw : float or str, optional
        In place of logs: one measured bus bandwidth, in bytes/s.
    size : float or str, default "1 GiB"
        The bytes at which `busbw` was measured.
    settings : mapping or str, optional
        NCCL's variables that the runs had, beyond those in their logs, such as "NCCL_ALGO=Ring".
    **cluster_fields
        Changes to the cluster, such as ``nics_per_node=4``.

    Returns
    -------
    Explorer
        Its result is that of `diagnose`. For all runs at once, use `studies.diagnose_runs`.

    Examples
    --------
    >>> ic.widgets.diagnosis().result.verdict  # on a generated log with 2 of 8 NICs in use
    'degraded'
    >>> ic.widgets.diagnosis(busbw="460 GB/s", size="8 GiB").result.verdict
    'healthy'
    """
    log_field = Logs(
        "Logs",
        hint="Paste what the benchmark printed",
        example=_example(),
        multiple=True,
        limit=files.MAX_BYTES,
    )
    read = log_field.entries
    judge = functools.lru_cache(maxsize=1)(judge_runs)

    def runs_offered(settings: Settings) -> Options:
        found = read(settings["logs"], settings["collective"])
        if len(found) < 2 or settings["busbw"] is not None:
            return {"The only one": None}
        return {"The worst": None} | {
            f"{number}. {each.name}": number for number, each in enumerate(found, 1)
        }

    def view(
        logs: tuple[File, ...],
        cluster: Cluster,
        collective: str | None,
        run: int | None,
        busbw: float | None,
        size: float,
        settings: str,
    ) -> View:
        example = example_note(logs, _example())
        if busbw is not None and logs and not example:
            raise InputError(f'Empty "{_FIGURE}" to judge the logs, or remove them to judge it.')
        if busbw is not None:
            return view_of_figure(cluster, collective, size=size, busbw=busbw, settings=settings)
        if not logs:
            raise InputError('Paste a benchmark log into "Logs", or upload one.')
        follows_log = cluster.node == _DEFAULT.node and cluster.calibration is None
        batch = judge(read(logs, collective), cluster, settings, follows_log)
        return view_of_logs(batch, logs, run, collective=collective, example=example)

    fields = {
        "logs": log_field,
        "cluster": ClusterField(
            default=_DEFAULT, front=("node", "nodes", "network", "nics_per_node")
        ),
        "collective": Choice("Collective", {"As the log says": None} | named(COLLECTIVES)),
        "run": Choice("Run to show", runs_offered),
        "busbw": Typed(_FIGURE, "bandwidth", blank=f"{SUCH_AS} 178 GB/s"),
        "size": Typed("Measured at", "size"),
        "settings": NcclVariables(),
    }
    return Explorer("diagnosis", view, fields, locals(), slow=True, tab="details")


_example = functools.cache(slow_log)
