"""A closed loop: each user sends a new request as soon as the last is answered.

A request is in prefill, waits for it or for room in the cache, or decodes. How many decode sets the
time per token, and that in turn how many decode, so the two are solved together.
"""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from icmodel.collectives.rates import Rates
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas import decoding
from icmodel.models.transformer import Transformer
from icmodel.serving.deployment import Deployment
from icmodel.serving.engine import Draft, Engine, TokenTime
from icmodel.serving.load import Requests
from icmodel.serving.replica import Replica, formats_of
from icmodel.serving.traffic import cache_transfer

BOTTLENECKS = ("decode", "cache", "prefill", "transfer")
_MOST_ROUNDS = 20
_TOLERANCE = 1e-7  # of the logarithm of the running requests
_FLATTEST = 0.01  # slope of the residual that the secant trusts


@dataclass(frozen=True, kw_only=True)
class Steady:
    """The state that a load settles in. Times are seconds, and counts those of all replicas."""

    running: Values  # requests that decode
    token: TokenTime
    first_token: Values
    waiting: Values  # the part of `first_token` in a queue for a full pool or cache
    tokens_per_second: Values
    bottleneck: Values  # an index into BOTTLENECKS


@dataclass(frozen=True, eq=False, kw_only=True)
class Pools:
    """The replicas that decode, and any that only prefill. Their numbers broadcast."""

    decode: Engine
    replicas: Values
    prefill: Engine | None = None
    prefill_replicas: Values = 0.0

    @classmethod
    def of(
        cls,
        rates: Rates,
        model: Transformer,
        deployment: Deployment,
        requests: Requests,
        constants: Constants,
    ) -> "Pools":
        """The pools of one deployment."""
        formats = formats_of(model, deployment)
        decode = Engine(
            rates=rates,
            replica=Replica.of(model, deployment, formats),
            requests=requests,
            constants=constants,
            draft=Draft(tokens=deployment.draft_tokens, acceptance=deployment.acceptance or 0.0),
        )
        pool = deployment.prefill
        if pool is None:
            return cls(decode=decode, replicas=float(deployment.replicas))
        if pool.precision:
            formats = dataclasses.replace(formats_of(model, pool), cache=formats.cache)
        return cls(
            decode=decode,
            replicas=float(deployment.replicas),
            prefill=dataclasses.replace(decode, replica=Replica.of(model, pool, formats)),
            prefill_replicas=float(pool.replicas),
        )

    @functools.cached_property
    def gpus(self) -> Values:
        """The GPUs of both pools."""
        in_prefill = self.prefill.replica.gpus * self.prefill_replicas if self.prefill else 0.0
        return self.decode.replica.gpus * self.replicas + in_prefill

    @property
    def fits(self) -> Values:
        """Whether each pool holds its weights and one request."""
        requests = self.decode.requests
        holds_prompt = self.prefill is None or self.prefill.holds(requests.input_len)
        return self.decode.holds(requests.full_len) & holds_prompt

    @property
    def crosses_network(self) -> Values:
        """Whether the KV cache crosses the network, because no domain holds both pools."""
        return self.gpus > self.decode.rates.cluster.ranks_per_domain

    @functools.cached_property
    def transfer_time(self) -> Values:
        """The seconds in which a prompt's cache reaches its decoder. The fuller end decides."""
        return np.maximum(*self._end_times) if self.prefill else 0.0

    def in_use(self, batch: Values) -> Values:
        """The decoding replicas that have a user."""
        return np.minimum(self.replicas, batch)

    def token_time(self, running: Values, batch: Values) -> TokenTime:
        """The time per token while so many of a `batch` of users decode in each replica in use."""
        if self.prefill:
            return self.decode.token_time(running)
        return self.decode.token_time(running, prompting=self._admitted(batch))

    def first_token(self, batch: Values, token_time: Values) -> Values:
        """The seconds to the first token for one of so many users, if no pool is full."""
        trace = self.decode.trace
        engine = self.prefill or self.decode
        users = self._admitted(batch)
        steps: Values = 1.0
        transfer: Values = 0.0
        if self.prefill:
            users = users * self.in_use(batch) / self.prefill_replicas
            transfer = self.transfer_time
        else:
            steps = steps + engine.gathering_steps(users)
        others = np.maximum(users - 1, 0) / engine.replica.attention_dp
        ahead = engine.constants("prompts_ahead") * np.sqrt(others)
        return trace(
            "Time to first token, before any wait for a full pool",
            decoding.first_token_time,
            prefill_time=engine.one_prompt,
            ahead=trace.given(ahead, "prompts ahead: a fitted share of the root of the others"),
            transfer_time=transfer,
            decode_time=trace.given(
                steps * token_time, "the step under way, and any that it is held"
            ),
        )

    def steady(self, batch: Values) -> Steady:
        """The state under so many concurrent requests."""
        in_use = self.in_use(batch)
        users = batch / in_use
        output_len = self.decode.requests.output_len
        prefill_rate, transfer_rate = (rate / in_use for rate in self._most_rates)

        # A secant on the logarithm of the running requests, from above.
        ceiling = np.log(self._admitted(batch))
        guess = ceiling
        earlier = None
        for _ in range(_MOST_ROUNDS):
            token = self.token_time(np.exp(guess), batch)
            first = self.first_token(batch, token.total)
            stay = output_len * token.total
            allowed = {  # to decode in a replica, by Little's law
                "decode": users * stay / (stay + first - token.total),
                "cache": self.decode.most_requests,
                "prefill": prefill_rate * stay,
                "transfer": transfer_rate * stay,
            }
            running = functools.reduce(np.minimum, allowed.values())
            residual = np.log(running) - guess
            if np.all(np.abs(residual) < _TOLERANCE):
                break
            step = residual / _steepness(earlier, guess, residual)
            earlier = (guess, residual)
            guess = np.minimum(guess + step, ceiling)

        waiting = stay * (users / running - users / allowed["decode"])
        by_bottleneck = np.broadcast_arrays(*(allowed[name] for name in BOTTLENECKS))
        return Steady(
            running=running * in_use,
            token=token,
            first_token=first + waiting,
            waiting=waiting,
            tokens_per_second=running * in_use / token.total,
            bottleneck=np.argmin(by_bottleneck, axis=0),
        )

    def _admitted(self, batch: Values) -> Values:
        """The users of a replica, or as many of them as its cache holds."""
        return np.minimum(batch / self.in_use(batch), self.decode.most_requests)

    @functools.cached_property
    def _end_times(self) -> tuple[Values, Values]:
        """The seconds of one prompt's cache on a link of a GPU that sends, and that receives."""
        rates = self.decode.rates
        length = self.decode.requests.input_len
        sending, receiving = (
            cache_transfer(rates, engine.replica.cache_size(length), gpus=self.gpus)
            for engine in (self.prefill or self.decode, self.decode)
        )
        return sending, receiving

    @functools.cached_property
    def _most_rates(self) -> tuple[Values, Values]:
        """Requests a second that the prefill pool can take, and that the links can hand over."""
        if self.prefill is None:
            return math.inf, math.inf
        sending, receiving = self._end_times
        senders = self.prefill_replicas * self.prefill.replica.attention_dp
        receivers = self.replicas * self.decode.replica.attention_dp
        handed_over = np.minimum(senders / sending, receivers / receiving)
        return self.prefill.prompt_rate * self.prefill_replicas, handed_over


def _steepness(earlier: tuple[Values, Values] | None, guess: Values, residual: Values) -> Values:
    """How fast the residual falls. It is 1 where more requests would be no slower."""
    if earlier is None:
        return 1.0
    moved = guess - earlier[0]
    has_moved = np.abs(moved) > _TOLERANCE
    slope = (earlier[1] - residual) / np.where(has_moved, moved, 1)
    return np.where(has_moved, np.clip(slope, _FLATTEST, 2), 1)
