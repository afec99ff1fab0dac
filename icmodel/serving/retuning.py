"""What a search's deployments would serve if the hardware, or the model of it, were a little off.

An operator would keep to the targets by admitting more or fewer users, and by moving GPUs between
the pools. So the batch and the balance are found again, among the splits that a search returned.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.rates import Rates
from icmodel.core.constants import Constants, fitted
from icmodel.core.types import Values
from icmodel.models.transformer import Transformer
from icmodel.serving import candidates
from icmodel.serving.candidates import SHAPE, Tried
from icmodel.serving.deployment import Deployment
from icmodel.serving.engine import Engine
from icmodel.serving.load import Requests, Targets
from icmodel.serving.loop import Pools
from icmodel.serving.traffic import with_full_racks

_FILLS = np.linspace(0, 1, 400)  # of a replica's largest batch, on a logarithmic scale
_SPLITS_AND_FILLS = (-2, -1)  # the axes; one before them holds the speeds or the constants


@dataclass(frozen=True, eq=False, kw_only=True)
class Retuning:
    """The `deployments` that searches found, and what they must serve."""

    model: Transformer
    cluster: Cluster
    deployments: Sequence[Deployment]
    requests: Requests
    targets: Targets

    def tokens_per_second(
        self, *, cluster: Cluster | None = None, fits: Constants | None = None, speed: Values = 1.0
    ) -> Values:
        """The most output within the targets, and zero if they are out of reach.

        `speed` is a factor on all work. It may be an array, or else the constants of `fits` may.
        """
        constants = fitted("inference")
        if fits is not None:
            constants = Constants({key: _in_front(each) for key, each in fits.values.items()})
        rates = Rates(with_full_racks(cluster or self.cluster))
        engine = Pools.of(rates, self.model, self.deployments[0], self.requests, constants).decode
        speed = _in_front(speed)
        most: Values = 0.0
        for tried in self._tried(engine):
            state = tried.pools.steady(np.maximum(tried.batch, 1))
            excess = self.targets.excess(state.token.total / speed, state.first_token / speed)
            served = np.where((excess <= 1) & (tried.batch > 0), state.tokens_per_second * speed, 0)
            most = np.maximum(most, served.max(axis=_SPLITS_AND_FILLS))
        return most

    def _tried(self, engine: Engine) -> Iterator[Tried]:
        alone = {_split(each) for each in self.deployments if not each.prefill}
        pairs = {(_split(each), _split(each.prefill)) for each in self.deployments if each.prefill}
        if alone:
            yield candidates.colocated(_with_splits(engine, list(alone)), _FILLS)
        if pairs:
            decode, prefill = (_with_splits(engine, pool) for pool in zip(*pairs, strict=True))
            yield candidates.disaggregated(decode, prefill, _FILLS)


def _in_front(values: Values) -> Values:
    return np.expand_dims(values, _SPLITS_AND_FILLS)


def _split(deployment: Deployment) -> tuple[int, ...]:
    return tuple(getattr(deployment, name) for name in SHAPE)


def _with_splits(engine: Engine, splits: Sequence[tuple[int, ...]]) -> Engine:
    columns = np.array(splits, dtype=np.float64).T[..., np.newaxis]
    replica = dataclasses.replace(engine.replica, **dict(zip(SHAPE, columns, strict=True)))
    return dataclasses.replace(engine, replica=replica)
