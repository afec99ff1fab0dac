"""A GPU's time in one pass of a replica, without its communication."""

import functools
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.core.constants import Constants, fitted
from icmodel.core.types import Values
from icmodel.formulas import decoding, workloads
from icmodel.formulas.trace import Trace
from icmodel.hardware.parts import listed_flops
from icmodel.models.device import Device, Pass
from icmodel.models.precision import BYTES, VALUE_BYTES
from icmodel.serving.load import Requests
from icmodel.serving.replica import Replica


@dataclass(frozen=True, kw_only=True)
class Work:
    """What goes through a replica in one pass."""

    name: str  # for an explanation, as in "a decode step"
    requests: Values  # that decode, on each attention rank
    prompts: Values  # on each attention rank
    tokens: Values  # of both together, on each attention rank
    all_tokens: Values  # on all of them


@dataclass(frozen=True, kw_only=True)
class KernelTimes:
    """Seconds of a pass, of the part that any batch pays again, and of its output layer."""

    total: Values
    per_pass: Values
    output: Values


@dataclass(frozen=True, eq=False)
class Kernels:
    """The kernel times of a replica's GPUs, at the FLOP rates that were fitted for training."""

    cluster: Cluster
    replica: Replica
    requests: Requests
    constants: Constants
    trace: Trace

    def constant(self, name: str) -> Values:
        """The fitted constant for this generation."""
        return self.constants(name, self.cluster.gpu.generation)

    def times(self, work: Work) -> KernelTimes:
        """One pass through all layers."""
        trace = self.trace
        tokens = trace.given(
            work.tokens, f"tokens of {work.name} on one attention rank", "N_tokens"
        )
        dense, dense_reading = self._dense(work, tokens)
        experts, expert_reading = self._experts(work)
        output = self._output(work)
        moves = tokens * self._token_moves
        total = dense + experts + output + self._attention(work) + moves + self._overhead
        total = trace.step(f"Compute of {work.name}", "T_compute", "time", total)
        per_pass = dense_reading + expert_reading + self._overhead
        return KernelTimes(total=total, per_pass=per_pass, output=output)

    def _dense(self, work: Work, tokens: Values) -> tuple[Values, Values]:
        trace = self.trace
        replica = self.replica
        flop = trace(
            f"FLOP of {work.name} in the weights that every token passes",
            workloads.token_flop,
            tokens=tokens,
            work=trace.given(replica.layers.weights, "those weights"),
            ranks=trace.given(replica.tp, "tensor ranks"),
        )
        flops, bandwidth = self._dense_rates
        time = trace(
            f"Products of {work.name} with the weights that every token passes",
            decoding.roofline_time,
            symbol="T_dense",
            flop=flop,
            flops=flops,
            size=self._dense_size,
            memory_bandwidth=bandwidth,
        )
        return time, self._dense_size / bandwidth

    def _experts(self, work: Work) -> tuple[Values, Values]:
        trace = self.trace
        replica = self.replica
        layers = replica.layers
        model = replica.model
        if not layers.expert_blocks:
            return 0.0, 0.0
        tokens = trace.given(
            work.all_tokens, f"tokens of {work.name} on all attention ranks", "N_tokens"
        )
        used = trace(
            f"Share of the experts that {work.name} uses",
            decoding.used_share,
            tokens=tokens,
            picks=model.top_k,
            experts=trace.given(replica.own_experts * replica.ep, "experts, with redundant ones"),
            variety=trace.given(self.constant("routing_variety"), "variety of routing, fitted"),
        )
        busiest = trace(
            f"Experts of a layer that the busiest GPU reads in {work.name}",
            decoding.busiest_experts,
            experts=trace.given(replica.own_experts, "experts that it holds"),
            used=used,
            ranks=trace.given(replica.ep, "expert ranks"),
            spread=trace.given(self.constant("expert_spread"), "spread between ranks, fitted"),
        )
        one_expert = layers.expert_weights / model.experts * BYTES[replica.formats.experts]
        meaning = "a GPU's part of one expert of each layer"
        size = busiest * trace.given(one_expert / replica.expert_tp, meaning, "S_expert", "size")
        flop = trace(
            f"FLOP of {work.name} in the experts",
            workloads.token_flop,
            tokens=tokens,
            work=trace.given(layers.active_expert_weights, "weights of a token's experts"),
            ranks=trace.given(replica.stage_gpus, "GPUs that share them"),
        )
        flops, bandwidth = self._expert_rates
        time = trace(
            f"The experts' products in {work.name}",
            decoding.roofline_time,
            symbol="T_experts",
            flop=flop,
            flops=flops,
            size=size,
            memory_bandwidth=bandwidth,
        )
        return time, size / bandwidth

    def _output(self, work: Work) -> Values:
        """Seconds in the output layer, which is 16-bit and sees only a prompt's last token."""
        trace = self.trace
        replica = self.replica
        weights = replica.model.hidden * replica.model.vocab / replica.tp
        outputs = work.tokens - work.prompts * (self.requests.new_tokens - 1)
        return trace(
            f"The output layer in {work.name}",
            decoding.roofline_time,
            symbol="T_output",
            flop=trace.given(2 * outputs * weights, "two operations for each output and weight"),
            flops=self._plain.plain_flops,
            size=trace.given(weights * VALUE_BYTES, "a GPU's part of its weights"),
            memory_bandwidth=self._bandwidth,
        )

    def _attention(self, work: Work) -> Values:
        trace = self.trace
        tp = trace.given(self.replica.tp, "tensor ranks")
        decoded = prefilled = 0.0
        if np.any(work.requests):
            next_work, read = self._decode_attention
            prompt_tokens = work.prompts * self.requests.new_tokens
            decoded = trace(
                f"Attention to the cache in {work.name}",
                decoding.roofline_time,
                symbol="T_cache",
                flop=trace(
                    f"FLOP of attention to the cache in {work.name}",
                    workloads.token_flop,
                    tokens=work.tokens - prompt_tokens,
                    work=trace.given(next_work, "multiply-adds of a token with its context"),
                    ranks=tp,
                ),
                flops=self._plain.attention_flops,
                size=trace.given(work.requests, "requests that decode on one attention rank", "b")
                * trace.given(
                    read, "a GPU's part of one's cache, at its mean length", "S_kv", "size"
                ),
                memory_bandwidth=self._bandwidth,
            )
        if np.any(work.prompts):
            prefilled = self._plain.kernel_time(
                f"Attention within the prompts of {work.name}",
                "T_prompts",
                flop=trace(
                    f"FLOP of attention within the prompts of {work.name}",
                    workloads.token_flop,
                    tokens=work.prompts * self.requests.new_tokens,
                    work=trace.given(self._prompt_work, "multiply-adds of the mean new token"),
                    ranks=tp,
                ),
                flops=self._plain.attention_flops,
                size=0.0,
            )
        return decoded + prefilled

    @functools.cached_property
    def _token_moves(self) -> Values:
        """The seconds in which one token's activations move, as they do in training."""
        replica = self.replica
        one_token = Pass(
            layers=replica.layers,
            hidden=replica.model.hidden,
            tokens=1.0,
            length=1.0,
            tensor_ranks=replica.tp,
            sequence_shards=1.0,
            weight_size=0.0,
        )
        return self._plain.kernel_time(
            "Moving one token's activations",
            "T_move",
            flop=0.0,
            flops=self._plain.plain_flops,
            size=self._plain.moved_activations(one_token),
        )

    @functools.cached_property
    def _decode_attention(self) -> tuple[Values, Values]:
        """The multiply-adds of a request's next token, and the cache bytes that a GPU reads."""
        replica = self.replica
        context = self.requests.context
        read = replica.layers.total(lambda block: block.read(context) / replica.cache_shards(block))
        next_work = replica.layers.total(lambda block: block.next_work(context))
        return next_work, read * replica.cache_bytes

    @functools.cached_property
    def _prompt_work(self) -> Values:
        """Multiply-adds of the mean new prompt token, which attends to any cached prefix too."""
        requests = self.requests

        def in_all(length: Values) -> Values:
            return length * self.replica.layers.total(lambda block: block.mean_work(length))

        prefix = requests.input_len - requests.new_tokens
        saved = in_all(prefix) if np.all(prefix) else 0.0
        return (in_all(requests.input_len) - saved) / requests.new_tokens

    @functools.cached_property
    def _overhead(self) -> Values:
        """The fixed seconds of a pass's small kernels. Experts and MLA have more of them."""
        trace = self.trace
        layers = self.replica.layers
        latent_blocks = layers.total(lambda block: block.is_latent)
        in_plain_layers = (
            layers.block_count / 2
            + layers.expert_blocks * self.constant("expert_overhead")
            + latent_blocks * self.constant("latent_overhead")
        )
        each = self.constant("layer_overhead_us") * 1e-6 / self._speed
        plain_layer = trace.given(each, "fixed time of a plain layer, fitted", "T_fixed", "time")
        meaning = "layers; experts and latent attention count extra"
        return trace.given(in_plain_layers, meaning, "L_fixed") * plain_layer

    @property
    def _speed(self) -> float:
        return self.cluster.factors.compute_speed

    @functools.cached_property
    def _bandwidth(self) -> Values:
        trace = self.trace
        gpu = self.cluster.gpu
        peak = trace.given(
            gpu.memory_bandwidth, f"the data sheet of {gpu.id}", "B_peak", "bandwidth"
        )
        efficiency = self.constant("memory_efficiency") * self._speed
        return peak * trace.given(efficiency, "its efficiency, fitted", "eta_memory")

    @functools.cached_property
    def _dense_size(self) -> Values:
        trace = self.trace
        replica = self.replica
        return trace(
            "Bytes of the weights that every token passes",
            workloads.weight_bytes,
            weights=replica.layers.weights,
            value_bytes=BYTES[replica.formats.dense],
            divisor=trace.given(replica.tp, "tensor ranks"),
        )

    @functools.cached_property
    def _dense_rates(self) -> tuple[Values, Values]:
        return self._rates(self.replica.formats.dense, 1.0)

    @functools.cached_property
    def _expert_rates(self) -> tuple[Values, Values]:
        return self._rates(self.replica.formats.experts, self.constant("expert_efficiency"))

    def _rates(self, precision: str, efficiency: Values) -> tuple[Values, Values]:
        """FLOP/s and bytes/s on weights of a precision. Both fall if it must be unpacked."""
        trace = self.trace
        bandwidth = self._bandwidth
        if listed_flops(self.cluster.gpu, precision):
            flops = self._device(precision).product_flops
        else:
            flops = self._plain.plain_flops
            meaning = f"unpacking {precision}, fitted"
            unpacking = trace.given(self.constant("unpacking"), meaning, "eta_unpack")
            bandwidth = bandwidth * unpacking
            flops = flops * unpacking
        flops = flops * trace.factor(efficiency, "the experts' efficiency, fitted", "eta_experts")
        return flops, bandwidth

    @functools.cached_property
    def _plain(self) -> Device:
        return self._device("bf16")

    def _device(self, precision: str) -> Device:
        return Device(
            gpu=self.cluster.gpu,
            constants=fitted("training"),
            precision=precision,
            speed=self._speed,
            trace=self.trace,
        )
