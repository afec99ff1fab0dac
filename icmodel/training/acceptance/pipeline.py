"""Rules on pipelines and their schedules."""

from collections.abc import Iterator

import numpy as np

from icmodel.training.acceptance.base import Plans, Refusal, Rule


def _no_interleaving(plans: Plans) -> Iterator[Refusal]:
    yield Refusal(plans.grid.is_interleaved, "has no interleaved pipeline. Use virtual_stages=1.")


def _interleaves_by_pp(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if grid.pp > 1:
        yield Refusal(
            grid.is_interleaved & (grid.micro_batches % grid.pp != 0),
            "interleaves only where the micro-batches of a data rank are a multiple of pp. "
            "Change global_batch or micro_batch, or use virtual_stages=1.",
        )


def _interleaves_in_rounds(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if grid.pp > 1 and not plans.may_have_more_gpus:
        rounds = np.maximum(grid.micro_batches // grid.pp, 1)
        yield Refusal(
            grid.is_interleaved & (grid.micro_batches % rounds != 0),
            "interleaves in equal rounds, as many as pp goes into the micro-batches of a data "
            "rank. Make those a multiple of pp, or use virtual_stages=1.",
        )


def _full_pipeline(plans: Plans) -> Iterator[Refusal]:
    grid = plans.grid
    if grid.pp > 1:
        yield Refusal(
            np.logical_not(grid.is_interleaved) & (grid.micro_batches < grid.pp),
            "needs at least pp micro-batches on a data rank for its 1F1B schedule. Raise "
            "global_batch, or lower micro_batch or pp.",
        )


def _no_tied_pipeline(plans: Plans) -> Iterator[Refusal]:
    yield Refusal(
        plans.grid.pp > 1 and plans.grid.model.tied_embeddings,
        "cannot pipeline a model with tied embeddings. Use pp=1.",
    )


def _no_mtp_pipeline(plans: Plans) -> Iterator[Refusal]:
    yield Refusal(
        plans.grid.pp > 1 and plans.grid.model.mtp_layers > 0,
        "cannot pipeline multi-token prediction. Use pp=1, or a model with mtp_layers=0.",
    )


RULES: dict[str, Rule] = {
    "no-interleaving": _no_interleaving,
    "interleaves-by-pp": _interleaves_by_pp,
    "interleaves-in-rounds": _interleaves_in_rounds,
    "full-pipeline": _full_pipeline,
    "no-tied-pipeline": _no_tied_pipeline,
    "no-mtp-pipeline": _no_mtp_pipeline,
}
