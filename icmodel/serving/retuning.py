"""What a search's deployments would serve if the hardware, or the model of it, were a little off.

An operator would keep to the targets by admitting more or fewer users, and by moving GPUs between
the pools. So the batch and the balance are found again, among the splits that a search returned.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.collectives.rates import Rates
from icmodel.core.constants import Constants, fitted
from icmodel.core.types import Values
from icmodel.models.transformer import Transformer
from icmodel.serving import candidates
from icmodel.serving.deployment import Deployment
from icmodel.serving.engine import Engine
from icmodel.serving.load import Requests, Targets
from icmodel.serving.loop import Pools, Steady
from icmodel.serving.replica import SHAPE
from icmodel.serving.traffic import with_full_racks

_FILLS = np.linspace(0, 1, 400)  # of a replica's largest batch, on a logarithmic scale
_SPLITS_AND_FILLS = (-2, -1)  # the axes; one before them holds the speeds or the constants
_SPEEDS = np.geomspace(0.7, 1.4, 9)
_NEAR = 0.85  # of the best output

_Splits = tuple[tuple[int, ...], ...]  # of the decoding pool, and of any that only prefills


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
        if cluster is None and fits is None:
            states = self._usual
        else:
            constants = fitted("inference")
            if fits is not None:
                constants = Constants(
                    {key: _ahead_of_axes(each) for key, each in fits.values.items()}
                )
            states = self._states(cluster or self.cluster, constants, self._contenders)
        served = (self._served(each, speed).max(axis=-1) for each in states)
        return functools.reduce(np.maximum, served, np.float64(0))

    @functools.cached_property
    def _usual(self) -> list["_State"]:
        pools = (
            (_split(each), _split(each.prefill)) if each.prefill else (_split(each),)
            for each in self.deployments
        )
        return self._states(self.cluster, fitted("inference"), list(dict.fromkeys(pools)))

    @functools.cached_property
    def _contenders(self) -> list[_Splits]:
        """The splits that come near the best at some speed, and so may win on other hardware."""
        splits = [each for state in self._usual for each in state.splits]
        served = np.concatenate([self._served(each, _SPEEDS) for each in self._usual], axis=-1)
        is_near = served > _NEAR * served.max(axis=-1, keepdims=True)
        return list(itertools.compress(splits, is_near.any(axis=0))) or splits

    def _served(self, state: "_State", speed: Values) -> Values:
        """The most output of each split."""
        speed = _ahead_of_axes(speed)
        steady = state.steady
        excess = self.targets.excess(steady.token.total / speed, steady.first_token / speed)
        meets = (excess <= 1) & (state.batch > 0)
        return np.where(meets, steady.tokens_per_second * speed, 0).max(axis=-1)

    def _states(
        self, cluster: Cluster, constants: Constants, splits: Sequence[_Splits]
    ) -> list["_State"]:
        """The steady states of the colocated splits, and those of the disaggregated ones."""
        rates = Rates(with_full_racks(cluster))
        engine = Pools.of(rates, self.model, self.deployments[0], self.requests, constants).decode
        states = []
        for pools in (1, 2):
            if own := [each for each in splits if len(each) == pools]:
                decode, *prefill = (_with_splits(engine, pool) for pool in zip(*own, strict=True))
                if prefill:
                    tried = candidates.disaggregated(decode, prefill[0], _FILLS)
                else:
                    tried = candidates.colocated(decode, _FILLS)
                states.append(
                    _State(own, tried.batch, tried.pools.steady(np.maximum(tried.batch, 1)))
                )
        return states


class _State(NamedTuple):
    """The batch and the steady state of some splits, at each of `_FILLS`."""

    splits: list[_Splits]
    batch: Values
    steady: Steady


def _ahead_of_axes(values: Values) -> Values:
    return np.expand_dims(values, _SPLITS_AND_FILLS)


def _split(deployment: Deployment) -> tuple[int, ...]:
    return tuple(getattr(deployment, name) for name in SHAPE)


def _with_splits(engine: Engine, splits: Sequence[tuple[int, ...]]) -> Engine:
    """The engine with these splits along one axis, ahead of the fills' axis."""
    columns = np.array(splits, dtype=np.float64).T[..., np.newaxis]
    return engine.with_splits(dict(zip(SHAPE, columns, strict=True)))
