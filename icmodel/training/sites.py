"""How a plan lies on a cluster's sites."""

from typing import TypeVar

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.rates import Rates
from icmodel.core.errors import InputError
from icmodel.core.types import Values
from icmodel.training.grid import Grid
from icmodel.training.plan_fields import PlanFields

_Plan = TypeVar("_Plan", bound=PlanFields)


def within_stage(rates: Rates, grid: Grid, ranks: Values, stride: Values = 1.0) -> Rates:
    """The rates of a group of ranks that all belong to one pipeline stage."""
    sites = rates.cluster.site_count if grid.base.across_sites == "data" else 1
    return rates.among(ranks, stride, site_ranks=grid.gpus / grid.pp / sites)


def across_stages(rates: Rates, grid: Grid, *, in_one_site: bool = False) -> Rates:
    """The rates of the ranks that form one pipeline."""
    sites = rates.cluster.site_count
    if grid.base.across_sites == "data":  # so that each site holds whole pipelines
        return rates.among(grid.pp, grid.gpus / grid.pp / sites, site_ranks=grid.gpus / sites)
    site_ranks = grid.gpus if in_one_site else grid.gpus / sites
    return rates.among(grid.pp, grid.gpus / grid.pp, site_ranks=site_ranks)


def separate_sites(plan: PlanFields, cluster: Cluster | None) -> int:
    """The sites that train on their own between syncs; 1 if all sync in every step."""
    return cluster.site_count if cluster and plan.site_sync_every > 1 else 1


def divides_sites(plan: PlanFields, cluster: Cluster, tp: int, pp: int) -> bool:
    """Whether each site gets as many replicas, or as many stages."""
    crossing = pp if plan.across_sites == "pipeline" else cluster.gpus // (tp * pp)
    return crossing % cluster.site_count == 0


def on_sites(plan: _Plan, cluster: Cluster) -> _Plan:
    """The plan, checked against the sites. If they sync seldom, each is one shard group."""
    sites = cluster.site_count
    if not divides_sites(plan, cluster, plan.tp, plan.pp):
        crossing = "pp" if plan.across_sites == "pipeline" else "the data and context ranks"
        raise InputError(
            f"across_sites: {crossing} must be a multiple of the {sites} sites. Change the plan, "
            "or let the other kind of parallelism cross.",
            "sites-do-not-divide",
            "across_sites",
        )
    if separate_sites(plan, cluster) == 1:
        return plan
    in_site = cluster.gpus // (plan.tp * plan.pp * sites)
    if in_site % plan.cp or in_site * plan.tp % ((plan.expert_tp or plan.tp) * plan.ep):
        raise InputError(
            "site_sync_every: sites that sync seldom need a whole model each, and this plan's "
            "context or expert ranks span them. Lower cp or ep.",
            "sites-do-not-divide",
            "site_sync_every",
        )
    if in_site % (plan.shard_group or 1):
        raise InputError(
            f"shard_group: sites that sync seldom shard on their own, so it must divide {in_site}.",
            "sites-do-not-divide",
            "shard_group",
        )
    return plan.replace(shard_group=plan.shard_group or in_site)
