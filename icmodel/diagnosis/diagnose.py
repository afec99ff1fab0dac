"""Whether a user's log, or one figure, is normal."""

from collections.abc import Sequence

import numpy as np

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.collectives.tuning import Settings
from icmodel.core import files, units
from icmodel.core.errors import InputError, choice
from icmodel.core.operations import COLLECTIVES, bus_factor
from icmodel.core.types import Bandwidth, Size
from icmodel.diagnosis import runs
from icmodel.diagnosis.machine import Hardware, Machine
from icmodel.diagnosis.result import Diagnosis
from icmodel.diagnosis.verdict import judge
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.read import read_log
from icmodel.formats.logs.unfinished import Unfinished


def diagnose(
    benchmark: Benchmark | Unfinished | files.Source | None = None,
    cluster: Cluster | None = None,
    *,
    size: Size | None = None,
    busbw: Bandwidth | None = None,
    collective: str | None = None,
    settings: Settings | None = None,
) -> Diagnosis:
    """Compare a benchmark, or a bare size and bus bandwidth, with what is expected.

    Parameters
    ----------
    benchmark : Benchmark, Unfinished, str, bytes or path, optional
        One run, or a log that holds only one. A log of NCCL's own lines without a table still gets
        its causes.
    cluster : Cluster, optional
        The machine that was measured. By default the usual server of the GPU that the log names;
        a caveat says which.
    size : Size, optional
        In place of a benchmark: bytes, as nccl-tests counts them.
    busbw : Bandwidth, optional
        The bus bandwidth that was measured at that size, in bytes/s.
    collective : str, optional
        What ran, for a log that does not say. A bare figure is an all-reduce's by default.
    settings : mapping, str or path, optional
        NCCL's variables that the run had, as `collective` takes them, beyond those in its log.

    Returns
    -------
    Diagnosis
        The verdict, the share of the expected bandwidth, and the likely causes of a shortfall.

    Examples
    --------
    >>> pair = ic.Cluster("dgx-h100", nodes=2)
    >>> ic.diagnose(size="1 GiB", busbw="178 GB/s", cluster=pair).verdict
    'degraded'
    """
    if cluster is not None:
        cluster = as_cluster(cluster)
    if benchmark is None:
        if cluster is None:
            raise InputError(
                "cluster is missing. Give the machine that was measured, such as "
                "cluster=Cluster('dgx-h100', nodes=2)."
            )
        run = _bare_run(size, busbw, collective or "all_reduce", cluster)
        return judge(run, Machine(cluster), settings)
    if size is not None or busbw is not None:
        raise InputError("Give a benchmark, or size and busbw, not both.")
    only = _only_run(benchmark, collective)
    if cluster is None or isinstance(only, Unfinished):
        return judge(only, Hardware(cluster=cluster).chosen_for(only), settings)
    return judge(only, Machine(cluster), settings)


def _bare_run(
    size: Size | None, busbw: Bandwidth | None, collective: str, cluster: Cluster
) -> Benchmark:
    """The run on the whole cluster that would have printed these figures."""
    if size is None or busbw is None:
        raise InputError("diagnose needs a benchmark, or both size and busbw.")
    name = choice(collective, COLLECTIVES, "collective")
    if cluster.gpus == 1:
        raise InputError(
            "cluster: one GPU has no bus bandwidth. Give the cluster that was measured."
        )
    sizes = units.quantity(size, "size", "size", positive=True)
    rates = units.quantity(busbw, "bandwidth", "busbw", positive=True)
    units.broadcastable(size=sizes, busbw=rates)
    times = sizes * bus_factor(name, cluster.gpus) / rates
    sizes = np.broadcast_to(sizes, np.shape(times))
    return Benchmark(name, sizes, times, ranks=cluster.gpus, nodes=cluster.nodes)


def _only_run(
    benchmark: Benchmark | Unfinished | files.Source, collective: str | None
) -> Benchmark | Unfinished:
    """The one run that a user passed, with rows if any has them."""
    found: Sequence[Benchmark | Unfinished]
    if isinstance(benchmark, Unfinished):
        return benchmark
    if isinstance(benchmark, Benchmark | list | tuple):
        found = runs.as_benchmarks(benchmark, collective)
    else:
        log = read_log(benchmark, collective=collective)
        found = log.runs or log.unfinished
    if len(found) > 1:
        raise InputError(
            f"benchmark holds {len(found)} runs. Diagnose each of those that read_benchmarks "
            "returns, or all with studies.diagnose_runs."
        )
    return found[0]
