"""The charts that users call: Altair charts, and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import polars as pl

from icmodel.charts import drawings, vega
from icmodel.charts._report.page import page
from icmodel.charts.basic import Plot
from icmodel.charts.comparisons import CostAgainstTime
from icmodel.charts.figure import Figure
from icmodel.charts.results import SIZES, plot_of, step_bars
from icmodel.clusters.cluster import Cluster
from icmodel.collectives import predict
from icmodel.core import units
from icmodel.core.errors import InputError, instance, several
from icmodel.diagnosis.result import Diagnosis
from icmodel.jobs.job import Job
from icmodel.models.transformer import Transformer
from icmodel.network.fabric import Fabric
from icmodel.studies.buying.comparison import assess_all
from icmodel.studies.buying.decision import decide
from icmodel.studies.buying.option import with_used_prices_only
from icmodel.studies.buying.tradeoffs import USUAL_TARGET
from icmodel.topology.topology import Topology
from icmodel.training.step import TrainingStep


def chart_of(result: object) -> alt.LayerChart:
    """What a result's `plot` returns."""
    return _chart(plot_of(result))


def _chart(plot: Plot) -> alt.LayerChart:
    vega.draw_offline()
    chart: alt.LayerChart = (plot if isinstance(plot, Figure) else plot.figure({})).chart()
    return chart


def bus_bandwidth(
    collective: str, cluster: Cluster, *, algorithm: str | None = None
) -> alt.LayerChart:
    """A collective's bus bandwidth against size, with its 80% range.

    Parameters
    ----------
    collective : str
        Its name, such as "all_reduce".
    cluster : Cluster
        The ranks that take part.
    algorithm : str, optional
        One to force, such as "ring". By default, the fastest at each size.

    Returns
    -------
    altair.LayerChart
        GB/s for sizes from 1 KiB to 16 GiB.

    Examples
    --------
    >>> chart = ic.charts.bus_bandwidth("all_reduce", ic.Cluster("dgx-h100", nodes=2))
    >>> [layer["mark"]["type"] for layer in chart.to_dict()["layer"]]  # the range, then the curve
    ['area', 'line']
    """
    return predict.collective(collective, SIZES, cluster, algorithm=algorithm).plot()


def diagnosis(result: Diagnosis) -> alt.LayerChart:
    """Measured against expected bus bandwidth.

    Parameters
    ----------
    result : Diagnosis
        What `diagnose` returned.

    Returns
    -------
    altair.LayerChart
        GB/s, or a latency test's time, against size: the expected as a curve, and the measured as
        dots. For a matrix of copies, bars for its slowest pairs.

    Examples
    --------
    >>> result = ic.diagnose(size="1 GiB", busbw="120 GB/s", cluster=ic.Cluster("dgx-h100", 4))
    >>> curve, dots = ic.charts.diagnosis(result).layer
    >>> dots.data.to_dict()["values"][0]["value"]
    '1 GiB: 120 GB/s'
    """
    return instance(result, Diagnosis, "result").plot()


def fabric(network: Fabric) -> alt.LayerChart:
    """A drawing of the tiers, shortened so that it stays readable at any size.

    Parameters
    ----------
    network : SpineLeaf or Fabric
        Of several planes or rails, one is drawn.

    Returns
    -------
    altair.LayerChart
        A row of up to eight boxes for each tier, with the links between them.

    Examples
    --------
    >>> ic.charts.fabric(ic.design_fabric(2048, "qm9700")).to_dict()["title"]
    '2-tier rail-optimized fabric for 2,048 endpoints of InfiniBand NDR'
    """
    return instance(network, Fabric, "network").plot()


def breakdown(steps: TrainingStep | Mapping[str, TrainingStep]) -> alt.LayerChart:
    """Where the time of a training step goes.

    Parameters
    ----------
    steps : TrainingStep, or mapping of str to TrainingStep
        One step, or several by name.

    Returns
    -------
    altair.LayerChart
        A stacked bar of seconds for each step.

    Examples
    --------
    >>> plan = ic.Plan(seq_len=4096, global_batch=8, tp=8)
    >>> step = ic.training_step("llama3-8b", ic.Cluster("dgx-h100"), plan)
    >>> bar, total = ic.charts.breakdown(step).layer
    >>> [part["series"] for part in bar.data.to_dict()["values"]]
    ['compute', 'tensor']
    """
    named = steps if isinstance(steps, Mapping) else {"step": steps}
    checked = {name: instance(step, TrainingStep, "steps") for name, step in named.items()}
    return _chart(step_bars(checked))


def heat_map(machine: Topology) -> alt.LayerChart:
    r"""The relation and bandwidth of each pair of devices.

    Parameters
    ----------
    machine : Topology
        What `read_topology` returned.

    Returns
    -------
    altair.LayerChart
        A cell for each pair, shaded by its copy bandwidth in GB/s.

    Examples
    --------
    >>> machine = ic.read_topology("GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X")
    >>> [cell["text"] for cell in ic.charts.heat_map(machine).data.to_dict()["values"]]
    ['NV4', 'NV4']
    """
    return _chart(drawings.heat_map(instance(machine, Topology, "machine")))


def islands(
    machine: Topology, *, chosen: Sequence[int] = (), busy: Sequence[int] = ()
) -> alt.LayerChart:
    r"""The islands and their links, with some devices marked.

    Parameters
    ----------
    machine : Topology
        What `read_topology` returned.
    chosen, busy : sequence of int, optional
        The numbers of the devices to mark so. The others are free.

    Returns
    -------
    altair.LayerChart
        A ring of devices for each island.

    Examples
    --------
    >>> machine = ic.read_topology("GPU0 GPU1\nGPU0 X NV4\nGPU1 NV4 X")
    >>> links, devices, numbers = ic.charts.islands(machine, busy=[1]).layer
    >>> [device["series"] for device in devices.data.to_dict()["values"]]
    ['free', 'busy']
    """
    instance(machine, Topology, "machine")

    def device(value: object, name: str) -> int:
        return units.count(value, name, least=0)

    chosen = several(chosen, device, "chosen", like="[0, 1]")
    busy = several(busy, device, "busy", like="[0, 1]")
    return _chart(drawings.islands(machine, chosen, busy))


def cost_against_time(comparison: pl.DataFrame) -> alt.LayerChart:
    """A comparison as cost against days, with the Pareto front.

    Parameters
    ----------
    comparison : polars.DataFrame
        What `compare` returned. Clusters with no time or no cost are left out.

    Returns
    -------
    altair.LayerChart
        The run's cost in USD against its days, with their 80% range.

    Examples
    --------
    >>> clusters = {"A100": ic.Cluster("dgx-a100"), "H100": ic.Cluster("dgx-h100")}
    >>> frame = ic.compare("gpt2", clusters, seq_len=1024, global_batch=16, tokens=1e9)
    >>> [dot["series"] for dot in ic.charts.cost_against_time(frame).data.to_dict()["values"]]
    ['A100', 'H100']
    """
    if "pareto" not in instance(comparison, pl.DataFrame, "comparison").columns:
        raise InputError("comparison must be the frame that icmodel.compare returns.")
    if "days" not in comparison.columns:
        raise InputError("comparison is for serving, and has no days. Draw it with charts.report.")
    return _chart(CostAgainstTime(comparison))


def report(
    model: Transformer | Job | str,
    clusters: Mapping[str, Cluster],
    *,
    seq_len: int | None = None,
    global_batch: int | None = None,
    tokens: float | None = None,
    target: float = USUAL_TARGET,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    seed: int = 0,
    **options: object,
) -> str:
    """A self-contained HTML page on these clusters: a recommendation, costs, method and sources.

    Parameters
    ----------
    model : Transformer, Job or str
        The model, anything that `transformer` reads, or a measured job with its `steps`.
    clusters : mapping of str to Cluster
        The candidates by name. Upgrades and premiums are for the one that is recommended.
    seq_len : int, optional
        Tokens per sequence.
    global_batch : int, optional
        Sequences per optimizer step.
    tokens : float, optional
        Tokens to train on.
    target : float, default 0.9
        The acceleration ratio that oversubscription must keep.
    ranges : mapping of str to (float, float), optional
        Your own ranges for the odds, as in `sensitivity`.
    seed : int, default 0
        Of the draws.
    **options
        Other arguments of `compare`, such as `input_len` and `output_len` for serving.

    Returns
    -------
    str
        The text of the page, to be saved as UTF-8.

    Examples
    --------
    >>> clusters = {"ours": ic.Cluster("dgx-h100")}
    >>> page = ic.charts.report("gpt2", clusters, seq_len=1024, global_batch=16, tokens=1e9)
    >>> "<h1>Which cluster for GPT-2?</h1>" in page
    True
    """
    target = units.share(target, "target", positive=True)
    seed = units.count(seed, "seed", least=0)
    work: dict[str, Any] = {"seq_len": seq_len, "global_batch": global_batch, "tokens": tokens}
    work.update(options)
    assessed = with_used_prices_only(assess_all(model, clusters, **work))
    return page(decide(assessed, target=target, ranges=ranges, seed=seed))
