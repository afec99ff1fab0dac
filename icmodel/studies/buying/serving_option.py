"""Serving on a candidate: the deployment that gives most tokens within the latency targets.

A candidate for serving stands for one slice of a fleet. So part of a rack pays its share of the
rack, and no engineers are counted.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from icmodel.clusters.cluster import Cluster
from icmodel.clusters.purchase import Candidate
from icmodel.core.errors import InputError, Note
from icmodel.core.units import DAY
from icmodel.costs.ownership import Terms
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import Deployment, describe_deployment
from icmodel.serving.inference import Inference, inference
from icmodel.serving.load import Requests, Targets
from icmodel.serving.replica import formats_of
from icmodel.serving.retuning import Retuning
from icmodel.serving.search import NoDeployment, search_deployments, with_costs
from icmodel.studies.buying.option import Option

if TYPE_CHECKING:
    import polars as pl

PRICED_TOKENS = 1e6  # of output
SETTINGS = (
    "input_len",
    "output_len",
    "precision",
    "max_time_per_token",
    "max_time_to_first_token",
    "kv_precision",
    "cached_prefix",
    "draft_tokens",
    "acceptance",
    "disaggregated",
)

Search: TypeAlias = Callable[..., "pl.DataFrame | Note"]
"""A function like `searched`, which may remember its answers."""


def searched(model: Transformer, cluster: Cluster, **job: Any) -> "pl.DataFrame | Note":
    """The frame of `search_deployments` without a price, or the reason why there is none."""
    try:
        return search_deployments(model, cluster, gpu_hour_price=0, **job)
    except NoDeployment as reason:
        return reason.note


@dataclass(frozen=True, kw_only=True)
class ServingJob:
    """A model, and the `settings` that `search_deployments` takes."""

    model: Transformer
    settings: Mapping[str, Any]
    search: Search = searched

    @property
    def requests(self) -> Requests:
        """The tokens of the mean request."""
        given = self.settings
        prefix = given.get("cached_prefix", 0.0)
        return Requests.checked(given["input_len"], given["output_len"], prefix)

    @property
    def targets(self) -> Targets:
        """The limits on the time per token and the time to the first token."""
        given = self.settings
        return Targets.checked(
            given.get("max_time_per_token"), given.get("max_time_to_first_token")
        )

    @property
    def precision(self) -> str:
        """The precision of the weights: the one that was asked for, or else the model's own."""
        return formats_of(self.model, Deployment(precision=self.settings.get("precision"))).experts

    def option(self, name: str, candidate: Candidate, terms: Terms) -> "ServingOption":
        """The candidate with its best deployment."""
        if terms.salary not in (0, Terms.salary):
            raise InputError(
                "salary: a comparison for serving counts no staff. Leave it out.",
                "not-for-serving",
                field="salary",
            )
        if candidate.staff:
            raise InputError(
                "staff: a comparison for serving counts none. Leave it out.", field="staff"
            )
        job = self
        if candidate.precision:
            job = replace(self, settings={**self.settings, "precision": candidate.precision})
        option = ServingOption(
            name=name, candidate=candidate, terms=terms, is_part_of_fleet=True, job=job
        )
        found = self.search(self.model, option.cluster, **job.settings)
        if isinstance(found, Note):
            return replace(option, problem=found)
        days = PRICED_TOKENS / found["tokens_per_second"][0] / DAY
        return replace(option, days=days, found=with_costs(found, option.gpu_hour_cost))


@dataclass(frozen=True, eq=False, kw_only=True)
class ServingOption(Option):
    """Serving on a candidate. `found` holds the deployments that meet the targets, if any."""

    KIND: ClassVar = "serving"

    job: ServingJob
    found: "pl.DataFrame | None" = None

    @functools.cached_property
    def served(self) -> Inference | None:
        """The prediction for the best deployment."""
        return None if self.found is None else self.serving(self.found[0])

    @functools.cached_property
    def at_any_speed(self) -> "pl.DataFrame | Note":
        """The search's frame without the target per token, or the reason why there is none."""
        settings = dict(self.job.settings)
        settings.pop("max_time_per_token", None)
        found = self.job.search(self.job.model, self.cluster, **settings)
        return found if isinstance(found, Note) else with_costs(found, self.gpu_hour_cost)

    def serving(self, row: "pl.DataFrame") -> Inference:
        """The prediction for the deployment in one row of a search."""
        deployment = Deployment.from_row(row)
        requests = asdict(self.job.requests)
        return inference(
            self.job.model, self.cluster, deployment, batch=row["batch"][0], **requests
        )

    @property
    def setup(self) -> str | None:
        """The best deployment, in a few words."""
        return describe_deployment(self.served.deployment) if self.served else None

    @property
    def job_caveats(self) -> tuple[Note, ...]:
        """The caveats of the best deployment."""
        return self.served.caveats if self.served else ()

    @functools.cached_property
    def retuning(self) -> Retuning | None:
        """The deployments to try again when the odds draw other speeds."""
        if self.found is None:
            return None
        rows = self.found.to_dicts()
        if self.job.settings.get("max_time_per_token") is not None:
            # Splits that are too slow as predicted may be the best on a faster GPU.
            slower = self.at_any_speed
            rows += [] if isinstance(slower, Note) else slower.to_dicts()
        return Retuning(
            model=self.job.model,
            cluster=self.cluster,
            deployments=[Deployment.from_row(row) for row in rows],
            requests=self.job.requests,
            targets=self.job.targets,
        )
