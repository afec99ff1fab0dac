"""One GPU's sustained rates, and its time for a forward pass through some layers."""

import functools
from dataclasses import dataclass

import numpy as np

from icmodel import formulas
from icmodel.core import tables
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import SILENT, Trace
from icmodel.hardware.parts import Accelerator, accelerator, is_card
from icmodel.models.layers import Layers
from icmodel.models.precision import VALUE_BYTES, peak_flops


@dataclass(frozen=True, kw_only=True)
class Pass:
    """One rank's part in taking some tokens through some layers."""

    layers: Layers
    hidden: int
    tokens: Values
    length: Values  # of the sequences that they are from
    tensor_ranks: Values
    sequence_shards: Values  # ways in which the values between the blocks are split
    weight_size: Values  # bytes of weights that it reads


@dataclass(frozen=True, kw_only=True)
class Device:
    """An accelerator under some software. `kernels` and `attention` are "stock" or "tuned"."""

    gpu: Accelerator
    constants: Constants
    kernels: str = "tuned"
    attention: str = "tuned"
    precision: str = "bf16"
    speed: float = 1.0  # from a calibration
    trace: Trace = SILENT

    def constant(self, name: str) -> Values:
        """The fitted constant for this generation and these kernels."""
        return self.constants(name, self.gpu.generation, self.kernels)

    @functools.cached_property
    def product_flops(self) -> Values:
        """FLOP/s of the layers' matrix products."""
        if self.precision in ("bf16", "fp16"):
            return self.plain_flops
        kept = self.constant(f"{self.precision}_efficiency")
        return self._sustained(
            f"{self.precision} products",
            peak_flops(self.gpu, self.precision),
            self.constant("product_efficiency") * kept,
        )

    @functools.cached_property
    def plain_flops(self) -> Values:
        """FLOP/s of products in 16 bits."""
        efficiency = self.constant("product_efficiency")
        return self._sustained("16-bit products", self.gpu.flops, efficiency)

    @functools.cached_property
    def attention_flops(self) -> Values:
        """FLOP/s of attention, which stays in 16 bits."""
        scopes = (f"{self.attention} {self.gpu.generation}", self.attention)
        efficiency = self.constants("attention_efficiency", *scopes)
        return self._sustained("attention", self.gpu.flops, efficiency)

    @functools.cached_property
    def memory_bandwidth(self) -> Values:
        """Bytes/s from its own memory."""
        trace = self.trace
        origin = f"the data sheet of {self.gpu.id}"
        peak = trace.given(self.gpu.memory_bandwidth, origin, "B_peak", "bandwidth")
        efficiency = self.constant("memory_efficiency") * self.speed
        return peak * trace.given(efficiency, "its efficiency, fitted", "eta_memory")

    def kernel_time(
        self, title: str, symbol: str, *, flop: Values, flops: Values, size: Values
    ) -> Values:
        """The seconds of so many operations at a rate, and of so many bytes from memory."""
        return self.trace(
            title,
            formulas.kernel_time,
            symbol=symbol,
            flop=flop,
            flops=flops,
            size=size,
            memory_bandwidth=self.memory_bandwidth,
        )

    def moved_activations(self, work: Pass) -> Values:
        """Bytes of activations that a forward pass reads and writes."""
        trace = self.trace
        layers = work.layers
        value_bytes = VALUE_BYTES * self.constant("activation_passes")
        inner = layers.total(lambda block: block.inner_width)
        outer = 2 * layers.total(lambda block: work.hidden + block.routed_width)
        moves = "times a fitted number of moves"
        return trace(
            "Bytes of activations that a forward pass moves",
            workloads.activation_bytes,
            tokens=work.tokens,
            inner_bytes=trace.given(inner * value_bytes, f"a token's bytes inside blocks, {moves}"),
            ranks=trace.given(work.tensor_ranks, "tensor ranks"),
            outer_bytes=trace.given(outer * value_bytes, f"its bytes between blocks, {moves}"),
            shards=work.sequence_shards,
        )

    def products(self, work: Pass, activations: Values) -> Values:
        """Seconds of a forward pass apart from attention, which moves these `activations`."""
        trace = self.trace
        layers = work.layers
        weights = layers.weights + layers.active_expert_weights
        flop = trace(
            "FLOP of a forward pass's products",
            workloads.token_flop,
            tokens=work.tokens,
            work=trace.given(weights, f"weights that a token passes in {layers}"),
            ranks=trace.given(work.tensor_ranks, "tensor ranks"),
        )
        size = activations + work.weight_size
        return self.kernel_time(
            "Products of a forward pass",
            "T_products",
            flop=flop,
            flops=self.product_flops,
            size=size,
        )

    def attending(self, work: Pass, *, flash: bool = True) -> Values:
        """Seconds of a forward pass in attention. Without `flash`, every score is stored."""
        trace = self.trace
        layers = work.layers
        if flash:
            per_token = layers.total(lambda block: block.mean_work(work.length))
            scores = 0.0
        else:
            per_token = layers.total(
                lambda block: (
                    block.pair_work * work.length
                    if block.score_heads
                    else block.mean_work(work.length)
                )
            )
            moved = layers.total(lambda block: block.score_heads) * self.constant("score_passes")
            scores = trace(
                "Bytes of scores that it moves",
                workloads.token_bytes,
                tokens=work.tokens,
                values=trace.given(moved * work.length, "scores, times a fitted number of moves"),
                value_bytes=VALUE_BYTES,
                ranks=work.tensor_ranks,
            )
        flop = trace(
            "FLOP of a forward pass's attention",
            workloads.token_flop,
            tokens=work.tokens,
            work=trace.given(per_token, "multiply-adds of the mean token with those before it"),
            ranks=trace.given(work.tensor_ranks, "tensor ranks"),
        )
        return self.kernel_time(
            "Attention of a forward pass",
            "T_attention",
            flop=flop,
            flops=self.attention_flops,
            size=scores,
        )

    @functools.cached_property
    def _power_share(self) -> Values:
        trace = self.trace
        gpu = self.gpu
        full_power = gpu.flops * self.constant("flop_pJ") * 1e-12
        origin = "its power limit" if gpu.power else "its power, from the trend of the listed GPUs"
        return trace(
            "Share of the peak that the power limit allows",
            workloads.power_share,
            full_power=trace.given(full_power, "its 16-bit peak times a fitted energy each"),
            power_limit=trace.given(gpu.power or _likely_power(gpu.flops), origin),
        )

    def _sustained(self, what: str, peak: float, efficiency: Values) -> Values:
        trace = self.trace
        return trace(
            f"Sustained rate of {what}",
            workloads.sustained_flops,
            symbol="R_sustained",
            flops=trace.given(peak, f"the data sheet of {self.gpu.id}"),
            throughput=self._power_share,
            efficiency=trace.given(efficiency * self.speed, "the kernels' efficiency, fitted"),
        )


def _likely_power(flops: float) -> float:
    """The watts that the listed GPUs' trend gives for this peak."""
    return float(np.exp(_power_trend()(np.log(flops))))


@functools.cache
def _power_trend() -> np.polynomial.Polynomial:
    """The line through the logarithms of the listed modules' power and peak."""
    listed = (accelerator(name) for name in tables.rows("accelerators"))
    modules = [(gpu.flops, gpu.power) for gpu in listed if gpu.power and not is_card(gpu)]
    peaks, powers = np.log(modules).T
    return np.polynomial.Polynomial.fit(peaks, powers, 1)
