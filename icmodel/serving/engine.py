"""One replica's time for a pass, and for a step that decodes and now and then takes prompts."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from icmodel.collectives.rates import Rates
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas import decoding, workloads
from icmodel.formulas.trace import Trace
from icmodel.hardware.parts import usable_memory
from icmodel.serving.kernels import Kernels, Work
from icmodel.serving.load import Requests
from icmodel.serving.replica import WORKSPACE, Replica
from icmodel.serving.traffic import Traffic

_PASS_TOKENS = 8192  # that a prefill pool takes at once on each attention rank, as vLLM does
_MOST_HELD_STEPS = 50  # TensorRT-LLM's timeout_iters
_FEWEST_ARRIVALS = 1e-12


@dataclass(frozen=True, kw_only=True)
class Draft:
    """Speculative decoding: so many tokens a step, each of which is kept with some chance."""

    tokens: int = 0
    acceptance: float = 0.0


@dataclass(frozen=True, kw_only=True)
class TokenTime:
    """The seconds between a request's tokens, part by part."""

    compute: Values
    communication: Values
    prefill: Values  # of other requests
    total: Values


@dataclass(frozen=True, kw_only=True)
class _PassTime:
    compute: Values
    communication: Values
    output: Values  # the part of `compute` in the output layer


@dataclass(frozen=True, eq=False, kw_only=True)
class Engine:
    """One replica, or an array of them, with its cluster's rates and the requests it serves."""

    rates: Rates
    replica: Replica
    requests: Requests
    constants: Constants
    draft: Draft = Draft()

    def with_splits(self, splits: Mapping[str, Values]) -> "Engine":
        """The engine with other values for the fields of `SHAPE`."""
        return dataclasses.replace(self, replica=dataclasses.replace(self.replica, **splits))

    @property
    def trace(self) -> Trace:
        """The trace that records the steps of an explanation."""
        return self.rates.trace

    @functools.cached_property
    def room(self) -> Values:
        """Bytes that each GPU has left for the KV cache."""
        usable = usable_memory(self.rates.cluster.gpu)
        return usable - WORKSPACE - self.replica.weight_size

    def holds(self, length: Values) -> Values:
        """Whether it has room for one request of this length."""
        return self.replica.cache_size(length) <= self.room

    @functools.cached_property
    def most_requests(self) -> Values:
        """The requests that its cache holds at their mean length, and at least one."""
        each = np.maximum(self.replica.cache_size(self.requests.context), 1)
        return np.maximum(self.room / each, 1) * self.replica.attention_dp

    @functools.cached_property
    def one_prompt(self) -> Values:
        """The seconds from a prompt's start to its end, while other ranks take one each."""
        return self._with_prompts(self._work("a prefill", prompts=1.0))

    @functools.cached_property
    def prompt_rate(self) -> Values:
        """Prompts a second that a replica prefills when it does not decode."""
        prompts = np.maximum(_PASS_TOKENS / self.requests.new_tokens, 1)
        seconds = self._with_prompts(self._work("a full prefill", prompts=prompts))
        return prompts * self.replica.attention_dp * self._batches_in_flight / seconds

    def token_time(self, running: Values, *, prompting: Values = 0.0) -> TokenTime:
        """The time per token while so many requests decode, and so many users send it prompts."""
        trace = self.trace
        batch = np.maximum(running / self._batches_in_flight, 1)
        plain = self._pass(self._work("a decode step", batch=batch))
        kept = self._kept_tokens
        prefill: Values = 0.0
        if np.any(prompting > 1):
            prefill = self._prefill_delay(batch, self._arrivals(prompting), plain)

        def per_token(what: str, symbol: str, seconds: Values) -> Values:
            if self.draft.tokens and np.any(seconds):
                seconds = trace.step(
                    f"{what} for each token that is kept", symbol, "time", seconds / kept
                )
            return trace.headline(seconds)

        compute = per_token("Compute", "T_compute", self._with_drafting(plain))
        communication = per_token("Communication", "T_comm", plain.communication)
        prefill = per_token("Prefill", "T_prefill", prefill)
        total = trace.step("Time per token", "T_token", "time", compute + communication + prefill)
        return TokenTime(compute=compute, communication=communication, prefill=prefill, total=total)

    def gathering_steps(self, prompting: Values) -> Values:
        """The steps for which the mean prompt is held back, to be prefilled beside others."""
        arrivals = self._arrivals(prompting)
        ranks = self._gathered(arrivals)
        finds_company = 1 - 1 / ranks
        return finds_company * (ranks - 1) / (2 * arrivals)

    def _arrivals(self, prompting: Values) -> Values:
        """Prompts per step: every other user brings one for each of this one's answers."""
        others = np.maximum(prompting - 1, 0) / self._batches_in_flight
        return np.maximum(others * self._kept_tokens / self.requests.output_len, _FEWEST_ARRIVALS)

    def _gathered(self, arrivals: Values) -> Values:
        """The attention ranks that prefill in one step. Engines batch prompts, as all wait."""
        return np.minimum(1 + arrivals * _MOST_HELD_STEPS, self.replica.attention_dp)

    def _prefill_delay(self, batch: Values, arrivals: Values, plain: _PassTime) -> Values:
        trace = self.trace
        ranks = self._gathered(arrivals)
        rounds = arrivals / ranks
        prompts = rounds / -np.expm1(-rounds)  # on each of those ranks, in a step that has any
        mixed = self._work("a mixed step", batch=batch, prompts=prompts, prefilling_ranks=ranks)
        return trace(
            "Prefill of other requests",
            decoding.prefill_delay,
            mixed_time=self._with_prompts(mixed),
            decode_time=plain.compute + plain.communication,
            arrivals=trace.given(
                rounds, "prompts per step, over the ranks that take them together"
            ),
        )

    def _work(
        self,
        name: str,
        *,
        batch: Values = 0.0,
        prompts: Values = 0.0,
        prefilling_ranks: Values = None,
    ) -> Work:
        """A pass with a `batch` in the whole replica, and `prompts` on some or all of its ranks."""
        ranks = self.replica.attention_dp
        if prefilling_ranks is None:
            prefilling_ranks = ranks
        checked = 1 + self.draft.tokens
        requests = np.maximum(batch / ranks, np.minimum(batch, 1))
        prompt_tokens = prompts * self.requests.new_tokens
        return Work(
            name=name,
            requests=requests,
            prompts=prompts,
            tokens=requests * checked + prompt_tokens,
            all_tokens=batch * checked + prompt_tokens * prefilling_ranks,
        )

    def _pass(self, work: Work) -> _PassTime:
        trace = self.trace
        kernels = self._kernels.times(work)
        expert = self._traffic.expert(work)
        if np.any(expert):
            expert = trace(
                f"The expert traffic of {work.name} that stays exposed",
                decoding.split_batch_exposure,
                compute_time=kernels.total,
                communication_time=expert,
                split_time=trace.given(
                    kernels.per_pass, "its weights and its fixed time, once more"
                ),
            )
        sent = self._traffic.tensor(work) + expert + self._traffic.pipeline(work)
        communication = trace.step(f"Communication of {work.name}", "T_comm", "time", sent)
        return _PassTime(compute=kernels.total, communication=communication, output=kernels.output)

    def _with_prompts(self, work: Work) -> Values:
        """Seconds of a pass with prompts. It has no CUDA graph, so the host launches kernels."""
        trace = self.trace
        parts = self._pass(work)
        speed = self.rates.cluster.factors.compute_speed
        each_layer = self._kernels.constant("prefill_launch_us") * 1e-6 / speed
        launches = self.replica.layers.block_count / 2 * each_layer
        return trace(
            f"Time of {work.name}",
            workloads.launched_time,
            symbol="T_pass",
            duration=parts.compute + parts.communication,
            launch_time=trace.given(launches, "the host's time to launch its layers, fitted"),
        )

    def _with_drafting(self, plain: _PassTime) -> Values:
        """Seconds of a step's compute, plus one layer and the output layer per drafted token."""
        if not self.draft.tokens:
            return plain.compute
        trace = self.trace
        layers = trace.given(self.replica.model.layers, "layers", "L", "count")
        each = (plain.compute + plain.communication) / layers + plain.output
        drafted = trace.given(self.draft.tokens, "tokens drafted per step", "k_draft", "count")
        return trace.step(
            "Compute with drafting", "T_draft", "time", plain.compute + drafted * each
        )

    @functools.cached_property
    def _kept_tokens(self) -> Values:
        if not self.draft.tokens:
            return 1.0
        return self.trace(
            "Tokens that a step keeps",
            decoding.accepted_tokens,
            acceptance=self.draft.acceptance,
            draft_tokens=self.draft.tokens,
        )

    @functools.cached_property
    def _batches_in_flight(self) -> Values:
        """The batches that a pipeline works on at once, which is fewer than its stages."""
        if np.all(self.replica.pp == 1):
            return 1.0
        return 1 + (self.replica.pp - 1) * self._kernels.constant("pipeline_fill")

    @functools.cached_property
    def _kernels(self) -> Kernels:
        return Kernels(self.rates.cluster, self.replica, self.requests, self.constants, self.trace)

    @functools.cached_property
    def _traffic(self) -> Traffic:
        return Traffic(self.rates, self.replica)
