"""The number formats of weights and arithmetic."""

from icmodel.core.errors import InputError
from icmodel.hardware.parts import Accelerator, listed_flops

VALUE_BYTES = 2  # of activations, and of weights that are not quantized

# The 4-bit formats come with scales: a byte for 16 values in NVFP4, and 2.5 bytes for 128 in GPTQ.
BYTES = {"bf16": 2.0, "fp16": 2.0, "fp8": 1.0, "fp4": 0.5 + 1 / 16, "int4": 0.5 + 2.5 / 128}
# An fp8 token is sent with a scale of four bytes for each 128 values.
SENT_BYTES = BYTES | {"fp8": 1 + 4 / 128}
ARITHMETIC = ("bf16", "fp16", "fp8", "fp4")
QUANTIZATIONS = ("fp8", "fp4", "int4")


def peak_flops(gpu: Accelerator, precision: str) -> float:
    """The peak FLOP/s at a precision, which is refused if the GPU lacks it."""
    flops = listed_flops(gpu, precision)
    if flops is None:
        others = " or ".join(repr(each) for each in ARITHMETIC if listed_flops(gpu, each))
        raise InputError(f"precision: {gpu.id} has no {precision} arithmetic. Use {others}.")
    return flops
