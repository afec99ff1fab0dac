"""Time on one GPU of the fullest stage: its layers, the output layer and the optimizer."""

import functools
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import select
from icmodel.models.device import Device, Pass
from icmodel.models.precision import VALUE_BYTES
from icmodel.training.grid import Grid
from icmodel.training.holding import holdings, optimized_weights, stored_bytes

_ADAM_BYTES = 28  # per weight: reads gradient, master weight and two moments; writes the last three
_FLASH_BACKWARD = 2.5  # five matrix products against the forward's two (arXiv:2307.08691)


def device_of(cluster: Cluster, grid: Grid, constants: Constants) -> Device:
    """The cluster's GPU under the plans' software."""
    return Device(
        gpu=cluster.gpu,
        constants=constants,
        kernels=grid.stack.kernels,
        attention=grid.stack.attention,
        precision=grid.base.precision,
        speed=cluster.factors.compute_speed,
        trace=grid.trace,
    )


def optimizer_time(device: Device, weights: Values) -> Values:
    """The seconds of an Adam step on so many weights."""
    trace = device.trace
    updated = trace.given(weights, "weights that this rank updates", "N_weights")
    size = updated * trace.given(_ADAM_BYTES, "bytes that Adam reads and writes for each", "beta")
    return device.kernel_time(
        "The optimizer's step", "T_adam", flop=0.0, flops=device.plain_flops, size=size
    )


@dataclass(frozen=True)
class Compute:
    """Seconds of one micro-batch's arithmetic and memory traffic, with no communication."""

    device: Device
    grid: Grid

    @functools.cached_property
    def attention(self) -> Values:
        """A forward pass's attention."""
        return self.device.attending(self._pass, flash=self.grid.base.flash_attention)

    def layers(self, collective_launches: Values = 0.0) -> Values:
        """Forward, backward and recomputation. The host also launches the layers' collectives."""
        return self.grid.trace(
            "One micro-batch through the stage's layers",
            workloads.launched_time,
            main=True,
            duration=self.on_gpu(),
            launch_time=self.on_host(collective_launches),
        )

    def on_host(self, collective_launches: Values) -> Values:
        """Seconds that the host takes to launch the layers' kernels and collectives."""
        trace = self.grid.trace
        stage = self.grid.stage

        def launches(what: str, constant: str, count: Values) -> Values:
            if not np.any(count):
                return 0.0
            seconds = self.device.constant(constant) * 1e-3
            each = trace.given(seconds, f"launching one of the {what}, fitted", f"T_{what}", "time")
            return trace.given(count, what, f"N_{what}") * each

        once = launches("layers", "layer_launch_ms", stage.block_count / 2)
        once = once + launches("experts", "expert_launch_ms", stage.expert_blocks)
        if np.any(collective_launches):
            meaning = "launching their collectives, fitted"
            once = once + trace.given(collective_launches, meaning, "T_collectives", "time")
        slowness = select(self.grid.recomputes_layers, 4 / 3, 1) / self.device.speed
        times = trace.factor(slowness, "a third more to recompute, and any calibration", "k_host")
        return trace.step("The host's work in the layers", "T_host", "time", once * times)

    def on_gpu(self) -> Values:
        """Seconds that the GPU spends in the layers, if it never waits for the host."""
        grid = self.grid
        trace = grid.trace
        activations = self.device.moved_activations(self._pass)
        products = self.device.products(self._pass, activations)

        # Backward, products give the inputs' gradients and, unless those are frozen, the weights'.
        backward_products = 1 if grid.base.finetune else 2
        backward_attention = _FLASH_BACKWARD if grid.base.flash_attention else 2
        product_passes = 1 + backward_products + select(grid.recomputes_layers, 1, 0)
        attention_passes = 1 + backward_attention + select(grid.recomputes_attention, 1, 0)
        meaning = "forward, backward and recomputed work, in forward passes"
        in_products = trace.given(product_passes, meaning, "N_products") * products
        in_attention = trace.given(attention_passes, meaning, "N_attention") * self.attention
        total = in_products + in_attention + self._adapters(activations)
        return trace.step("The GPU's work in the layers", "T_gpu", "time", total)

    def output_layer(self) -> Values:
        """Forward and backward of the logits and the loss, which stay in 16 bits."""
        grid = self.grid
        trace = grid.trace
        model = grid.model
        passes = 2 if grid.base.finetune else 3
        flop = trace(
            "FLOP of the output layer",
            workloads.token_flop,
            tokens=grid.tokens,
            work=trace.given(passes * model.hidden * model.vocab, f"its weights, {passes} times"),
            ranks=trace.given(grid.tp, "tensor ranks"),
        )
        moved = model.vocab * self.device.constant("logit_passes")
        size = trace(
            "Bytes of logits that it moves",
            workloads.token_bytes,
            tokens=grid.tokens,
            values=trace.given(moved, "logits, times a fitted number of moves"),
            value_bytes=VALUE_BYTES,
            ranks=trace.given(grid.tp, "tensor ranks"),
        )
        return self.device.kernel_time(
            "The output layer", "T_output", flop=flop, flops=self.device.plain_flops, size=size
        )

    def optimizer(self) -> Values:
        """The optimizer's step, which comes once for all micro-batches."""
        updated = sum(optimized_weights(held) for held in holdings(self.grid))
        return optimizer_time(self.device, updated)

    @functools.cached_property
    def _pass(self) -> Pass:
        grid = self.grid
        stage = grid.stage
        read_bytes = stored_bytes(grid)
        if read_bytes < VALUE_BYTES:  # they are written out in 16 bits, and read again
            read_bytes += 2 * VALUE_BYTES
        weights = stage.weights / grid.tp
        if grid.has_experts:
            weights = weights + stage.expert_weights / grid.expert_ranks
        return Pass(
            layers=stage,
            hidden=grid.model.hidden,
            tokens=grid.tokens,
            length=grid.base.seq_len,
            tensor_ranks=grid.tp,
            sequence_shards=grid.sequence_shards,
            weight_size=grid.trace.given(
                weights * read_bytes, "the rank's weights in its layers", "S_read", "size"
            ),
        )

    def _adapters(self, activations: Values) -> Values:
        """Seconds in LoRA's adapters, whose gradients read the activations once more."""
        grid = self.grid
        if not grid.base.finetune:
            return 0.0
        trace = grid.trace
        weights = grid.base.lora_rank * grid.stage.matrix_sides
        flop = trace(
            "FLOP of the adapters",
            workloads.token_flop,
            tokens=grid.tokens,
            work=trace.given(3 * weights, "their weights, 3 times"),
            ranks=trace.given(grid.tp, "tensor ranks"),
        )
        return self.device.kernel_time(
            "The adapters", "T_lora", flop=flop, flops=self.device.plain_flops, size=activations
        )
