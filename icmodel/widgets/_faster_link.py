"""The explorer of what a faster link would gain a measured job."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

from icmodel.charts import job_words
from icmodel.charts._report.measured import FILE_NAME
from icmodel.charts.basic import Axis, Bars
from icmodel.charts.names import name_of, sentence_case
from icmodel.clusters.cluster import MAX_NODES, Cluster
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.costs.ownership import Terms
from icmodel.formats.price_list import PriceSource
from icmodel.formats.profiles.pytorch import MOST_BYTES
from icmodel.jobs.job import Job
from icmodel.jobs.read_profile import read_profile, with_gpus
from icmodel.jobs.traffic import FSDP_LAYERS, Traffic
from icmodel.studies import link_gains
from icmodel.studies.buying.decision import decide
from icmodel.studies.buying.measured_option import MeasuredOption
from icmodel.studies.link_gains import USUAL_STEPS
from icmodel.widgets import _money, _odds
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer, progress
from icmodel.widgets._kit.fields import SUCH_AS, Choice, ModelBytes, Row, Settings, Tick, Typed
from icmodel.widgets._kit.files import File, Files
from icmodel.widgets._kit.prices import PriceEntries, PricesField
from icmodel.widgets._kit.view import Download, View

_DEFAULT = Cluster("dgx-h100", 4, network="roce-100", nics_per_node=1)
_PATTERNS = {
    "DDP: all-reduce": "ddp",
    "FSDP: sharded": "fsdp",
    "Recommender: all-to-all": "embeddings",
    "Weight sync, half to half": "weight sync",
}
_SIZE_LABELS = {"ddp": "Gradients", "embeddings": "Embeddings per GPU"}
_OF_TYPED_JOB = ("step_time", "pattern", "size", "layers", "overlap", "compute_time")
_KEPT = "The job, as read"


def faster_link(
    cluster: Cluster | None = None,
    *,
    traces: object = None,
    step_time: float | str = "1.4 s",
    pattern: str = "fsdp",
    size: float | str = "3 GB",
    layers: int | str = FSDP_LAYERS,
    overlap: float | str | None = None,
    compute_time: float | str | None = None,
    new_ports: int | str | None = None,
    steps: float | str = USUAL_STEPS,
    owned: bool = True,
    years: float | str = Terms.years,
    salary: float | str = Terms.salary,
    electricity: float | str = Terms.electricity,
    pue: float | str = Terms.pue,
    prices: PriceSource = None,
    **cluster_fields: object,
) -> Explorer:
    """A measured step by cause, and its gain and cost on each faster network.

    Parameters
    ----------
    cluster : Cluster, optional
        What the step was measured on. By default, four DGX H100 with one 100G port each.
    traces : path, glob, a mapping from names to bytes, or Job, optional
        Profiler traces of 1 GB in all, which take the place of the next six. For more, give the
        `Job` that `read_profile` makes of them.
    step_time : float or str, default "1.4 s"
        Seconds of one step, as measured.
    pattern : {"ddp", "fsdp", "embeddings", "weight sync"}, default "fsdp"
        The form of its `Traffic`. A weight sync goes from half of the GPUs to the others.
    size : float or str, default "3 GB"
        Bytes of the gradients, the weights or one GPU's embeddings.
    layers : int or str, default 32
        The parts in which a sharded job gathers its weights.
    overlap : float or str, optional
        The share of the traffic that compute can hide.
    compute_time : float or str, optional
        Seconds of a step on one GPU alone.
    new_ports : int or str, optional
        The NIC ports of a node on the other networks. By default, as many as now.
    steps : float or str, default 100,000
        The steps of the run that is priced.
    owned : bool, default True
        Whether the present network is already paid for.
    years : float or str, default 5
        The years of service.
    salary : float or str, default 200,000
        USD per network engineer and year.
    electricity : float or str, default 0.10
        USD per kWh.
    pue : float or str, default 1.3
        The site's power over the equipment's.
    prices : mapping, str, bytes or path, optional
        Your own USD by item, as for `compare`.
    **cluster_fields
        Changes to the cluster, such as ``nodes=8``.

    Returns
    -------
    Explorer
        Its result is that of `studies.faster_links`.

    Examples
    --------
    >>> ic.widgets.faster_link(step_time="2 s", pattern="ddp").result["step_time"][0]
    2.0
    """
    if cluster is None and isinstance(traces, Job):
        cluster = traces.cluster
    traced = _Traces(
        "Profiler traces", hint="Or upload every rank's trace", multiple=True, limit=MOST_BYTES
    )
    fields = {
        "step_time": _WithoutTraces("Measured step", "time"),
        "pattern": _Pattern("Traffic", _PATTERNS),
        "size": _Size("Weights"),
        "layers": _Layers("Layers", "count", most=10_000, more=True),
        "overlap": _WithoutTraces("Overlap", "share", blank="unknown", least=0),
        "compute_time": _WithoutTraces("Step on one GPU", "time", blank=f"{SUCH_AS} 0.6 s"),
        "traces": traced,
        "cluster": ClusterField(
            default=_DEFAULT, front=("node", "nodes", "network", "nics_per_node")
        ),
        "new_ports": Typed("Ports on a new network", "count", blank="as now", most=MAX_NODES),
        "steps": Typed("Steps of the run", "count", more=True),
        "owned": Tick("The present network is paid for", more=True),
        **_money.term_fields(),
        "prices": PricesField(items=_items, more=True),
    }

    def view(traces: tuple[File, ...], cluster: Cluster, **settings: Any) -> View:
        typed = {name: settings.pop(name) for name in _OF_TYPED_JOB}
        job = traced.job(traces, cluster) if traces else _typed_job(cluster, **typed)
        return _view(job, **settings)

    return Explorer("faster_link", view, fields, locals(), slow=True)


class _WithoutTraces(Typed):
    """A box that describes the job by hand, and so is hidden while there are traces."""

    def rows(self, value: float | None, settings: Settings) -> list[Row]:
        """The box, unless there are traces."""
        return [] if settings["traces"] else super().rows(value, settings)


class _Layers(_WithoutTraces):
    def rows(self, value: float | None, settings: Settings) -> list[Row]:
        """The box, which only FSDP uses."""
        return super().rows(value, settings) if settings["pattern"] == "fsdp" else []


class _Size(ModelBytes, _WithoutTraces):
    def rows(self, value: float | None, settings: Settings) -> list[Row]:
        """The box, labelled with what the chosen traffic pattern sends."""
        label = _SIZE_LABELS.get(settings["pattern"], self.label)
        return [dataclasses.replace(row, label=label) for row in super().rows(value, settings)]


class _Pattern(Choice):
    def rows(self, value: Any, settings: Settings) -> list[Row]:
        """The list, unless there are traces."""
        return [] if settings["traces"] else super().rows(value, settings)


@dataclasses.dataclass(frozen=True, eq=False)
class _Traces(Files):
    """Profiler traces, read once. A saved answer keeps the job and not the traces."""

    _last: dict[tuple[File, ...], Job] = dataclasses.field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def checked(self, argument: Any) -> tuple[File, ...]:
        """The files, or a job in their place."""
        if isinstance(argument, Job):
            return (File(_KEPT, b"", parsed=(argument,)),)
        return super().checked(argument)

    def job(self, traces: tuple[File, ...], cluster: Cluster) -> Job:
        """The job in the traces, on the cluster resized to the traces' number of GPUs."""
        files = {file.name: file.content for file in traces if not file.parsed}
        if not files:
            [job] = traces[0].parsed or ()
        elif traces in self._last:
            job = self._last[traces]
        else:
            self._last.clear()
            job = self._last[traces] = read_profile(files, cluster, progress=progress)
        moved: Job = job.replace(cluster=with_gpus(cluster, job.cluster.gpus))
        return moved

    def kept(self, value: tuple[File, ...], settings: Settings) -> object:
        """The job, or None if the traces are refused."""
        try:
            return self.job(value, settings["cluster"])
        except InputError:
            return None


def _typed_job(
    cluster: Cluster,
    *,
    step_time: float,
    pattern: str,
    size: float,
    layers: int,
    overlap: float | None,
    compute_time: float | None,
) -> Job:
    if pattern == "weight sync":
        if cluster.gpus < 2:
            raise InputError("A weight sync needs two GPUs or more.")
        half = cluster.gpus // 2
        traffic = Traffic.weight_sync(size, senders=half, receivers=half, overlap=overlap)
    elif pattern == "fsdp":
        traffic = Traffic.fsdp(size, layers=layers, overlap=overlap)
    else:
        traffic = (Traffic.ddp if pattern == "ddp" else Traffic.embeddings)(size, overlap=overlap)
    return Job(cluster, step_time, traffic, compute_time=compute_time)


def _items(settings: Settings) -> _money.Items:
    """The parts of every network that may be tried, at whatever size some traces state."""
    cluster = settings["cluster"]
    try:
        job = Job(cluster if cluster.domains > 1 else cluster.replace(nodes=2), 1, [])
        return _money.cluster_items(link_gains.on_each_network(job, None, settings["new_ports"]))
    except InputError:  # the view reports it
        return _money.cluster_items({"": cluster})


def _view(job: Job, *, new_ports: int | None, prices: PriceEntries, **terms: Any) -> View:
    clusters = link_gains.on_each_network(job, None, new_ports)
    items = _money.cluster_items(clusters)
    options = link_gains.assessed(job, clusters, prices=prices.prices(items), **terms)
    frame = link_gains.as_frame(options)
    best = min(options, key=lambda option: option.run_cost or float("inf"))
    shown = best.step if best is not options[0] and best.step else job.limit
    return View(
        result=frame,
        call=call(
            "ic.studies.faster_links",
            job,
            nics_per_node=new_ports,
            **terms,
            prices=prices.plain(items),
        ),
        message=job_words.answer(job, frame),
        figures={
            "Step": show(job.step_time, "time"),
            "In collectives": show(job.communication_time, "time"),
            "Transfers": show(job.transfer_time, "time"),
            "Most that links gain": show(job.limit.gain, "share"),
        },
        plots=[Bars(_causes(job, options), Axis("One step", "time", unit="ms"))],
        data=frame,
        details=html_table(*job_words.links_table(frame))
        + html_table(*job_words.collectives_table(job)),
        explain=shown.explain,
        caveats=[*job.caveats, *best.caveats],
        downloads=[_report(options)],
        settled={"cluster": job.cluster},
    )


def _causes(job: Job, options: Sequence[MeasuredOption]) -> dict[str, Mapping[str, float]]:
    """A step by cause on each network, with the price beside its name, and on free links."""
    others = {cause: seconds for cause, seconds in job.breakdown.items() if cause != "transfers"}
    bars: dict[str, Mapping[str, float]] = {}
    for option in options:
        name = sentence_case(name_of(option.name))
        name += f", {show(option.network_cost, 'money')}" if option.network_cost else ""
        time = option.step.time if option.step else job.step_time
        bars[name] = others | {"transfers": max(time - job.limit.time, 0.0)}
    return bars | {"Infinitely fast": others}


def _report(options: Sequence[MeasuredOption]) -> Download:
    """The button that makes the report. The odds are drawn only when it is pressed."""
    named = [dataclasses.replace(each, name=sentence_case(name_of(each.name))) for each in options]
    return Download(
        "Report as HTML", FILE_NAME, lambda: _odds.report_download(decide(named)).make()
    )
