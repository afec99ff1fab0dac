"""A measured job on each of some networks: what it gains, and whether that is worth the price."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from icmodel.clusters.cluster import Cluster
from icmodel.clusters.purchase import Candidate, Purchase
from icmodel.core import units
from icmodel.core.errors import flag, instance
from icmodel.costs.ownership import Terms
from icmodel.hardware.links import Link, as_network
from icmodel.hardware.switches import id_or_object
from icmodel.jobs.job import Job
from icmodel.studies.buying.comparison import assess
from icmodel.studies.buying.measured_option import MeasuredOption
from icmodel.studies.frames import frame_of, one_or_more

AS_MEASURED = "as measured"
USUAL_NETWORKS = ("roce-100", "roce-200", "roce-400", "ib-hdr", "ib-ndr", "ib-xdr")
USUAL_STEPS = 100_000


def faster_links(
    job: Job,
    networks: str | Link | Iterable[str | Link] | None = None,
    *,
    nics_per_node: int | None = None,
    steps: float = USUAL_STEPS,
    owned: bool = True,
    **terms: object,
) -> pl.DataFrame:
    """A measured job's gain on each network, beside what the network costs.

    Parameters
    ----------
    job : Job
        The measured step.
    networks : str, Link or a list of them, optional
        By default, the usual RoCE and InfiniBand links that are no slower than the measured one.
        There are none for a job that needs no network, or whose cloud instance fixes it.
    nics_per_node : int, optional
        The ports of a node on those networks. By default, as many as it has now.
    steps : float, default 100,000
        The steps of the run that is priced.
    owned : bool, default True
        Whether the measured cluster's network is already paid for.
    **terms
        Those of `compare`, such as `prices` and `years`. By default the same staff run each
        network.

    Returns
    -------
    polars.DataFrame
        A row for each `network`, after one "as measured": `step_time` in seconds; the `gain` in
        throughput, with `gain_low` and `gain_high` for its 80% range; `network_cost` and `run_cost`
        in USD, null if unknown; and whether it `pays`, by making the run cheaper.

    Examples
    --------
    >>> slow = ic.Cluster("dgx-h100", 4, network="roce-100", nics_per_node=1)
    >>> job = ic.Job(slow, "1.4 s", ic.Traffic.fsdp("3 GB"))
    >>> ic.studies.faster_links(job, "roce-400").select("network", "pays").rows()
    [('as measured', None), ('roce-400', True)]
    """
    clusters = on_each_network(instance(job, Job, "job"), networks, nics_per_node)
    return as_frame(assessed(job, clusters, steps=steps, owned=owned, **terms))


def on_each_network(
    job: Job, networks: object = None, nics_per_node: int | None = None
) -> dict[str, Cluster]:
    """The measured cluster, and its nodes on each network by the network's id."""
    measured = job.cluster
    ports = measured.ports_per_node or None
    if nics_per_node is not None:
        ports = units.count(nics_per_node, "nics_per_node")
    if networks is not None:
        links = [as_network(each, "networks") for each in one_or_more(networks, "networks")]
    elif measured.link is None or measured.domains == 1 or measured.server.fixed_network:
        links = []
    else:
        usual = [as_network(each, "networks") for each in USUAL_NETWORKS]
        links = [each for each in usual if each.bandwidth >= measured.link.bandwidth]
    others = {
        link.id: measured.replace(network=id_or_object(link), nics_per_node=ports)
        for link in links
        if (link, ports) != (measured.link, measured.ports_per_node)
    }
    return {AS_MEASURED: measured, **others}


def assessed(
    job: Job, clusters: dict[str, Cluster], *, owned: bool, **arguments: Any
) -> list[MeasuredOption]:
    """The job on each cluster. All networks get the staff of the measured one, which is first."""
    team = Purchase(candidate=Candidate(job.cluster), terms=Terms()).staff
    arguments.setdefault("staff", dict.fromkeys(clusters, team))
    options = assess(job, clusters, owned=[*clusters][: flag(owned, "owned")], **arguments)
    return [each for each in options if isinstance(each, MeasuredOption)]


def as_frame(options: Sequence[MeasuredOption]) -> pl.DataFrame:
    """The frame that `faster_links` returns."""
    now = options[0]
    rows = []
    for option in options:
        assert option.step is not None
        shortest, longest = option.step.interval
        measured = now.job.measured.step_time
        are_priced = option is not now and None not in (option.run_cost, now.run_cost)
        rows.append(
            {
                "network": option.name,
                "step_time": option.step.time,
                "gain": option.step.gain,
                "gain_low": measured / longest - 1,
                "gain_high": measured / shortest - 1,
                "network_cost": option.network_cost,
                "run_cost": option.run_cost,
                "pays": (option.run_cost or 0) < (now.run_cost or 0) if are_priced else None,
            }
        )
    figures = ("step_time", "gain", "gain_low", "gain_high", "network_cost", "run_cost")
    return frame_of(rows, network=str, **dict.fromkeys(figures, float), pays=bool)
