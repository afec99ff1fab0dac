"""Training: kernels, pipelines and failures, and the FLOP and bytes of a transformer's work."""

from icmodel.core.types import Values
from icmodel.formulas.closed_form import cbrt, exp, formula, log2, maximum, minimum, sqrt


@formula("T", "time")
def kernel_time(flop: Values, flops: Values, size: Values, memory_bandwidth: Values) -> Values:
    """Time on one GPU: arithmetic, plus the memory traffic that it does not hide.

    Examples
    --------
    >>> kernel_time(2e12, "1 TFLOP/s", "1 GB", "1 GB/s")
    3.0
    """
    return flop / flops + size / memory_bandwidth


@formula("T_bubble", "time")
def pipeline_bubble(
    stage_time: Values, stages: Values, virtual_stages: Values, micro_batches: Values
) -> Values:
    """Idle time of an interleaved pipeline.

    With fewer micro-batches than stages, each further chunk also waits for the first to come round.

    References
    ----------
    Narayanan et al., arXiv:2104.04473, section 2.2.

    Examples
    --------
    >>> pipeline_bubble(1, 9, 2, 18)
    4.0
    """
    starved = maximum(stages - micro_batches, 0) * (virtual_stages - 1)
    return stage_time * (stages - 1 + starved) / virtual_stages


@formula("tau", "time")
def checkpoint_period(checkpoint_time: Values, mtbf: Values) -> Values:
    """The work between checkpoints that loses least time.

    References
    ----------
    Young (1974).

    Examples
    --------
    >>> checkpoint_period(50, 10_000)
    1000.0
    """
    return sqrt(2 * checkpoint_time * mtbf)


@formula("eta", "share")
def useful_share(
    checkpoint_period: Values, checkpoint_time: Values, restart_time: Values, mtbf: Values
) -> Values:
    """The share of wall time that is kept work, under random failures.

    References
    ----------
    Daly (2006).

    Examples
    --------
    >>> round(useful_share(1000, 50, 0, 10_000), 3)
    0.903
    """
    survives = exp(-(checkpoint_period + checkpoint_time) / mtbf)
    return checkpoint_period * exp(-restart_time / mtbf) * survives / (mtbf * (1 - survives))


@formula("N_tokens", "number")
def rank_tokens(sequences: Values, length: Values, ranks: Values) -> Values:
    """The tokens of some sequences that each of the ranks holds."""
    return sequences * length / ranks


@formula("S", "size")
def token_bytes(tokens: Values, values: Values, value_bytes: Values, ranks: Values) -> Values:
    """So many values for each token, shared out between ranks."""
    return tokens * values * value_bytes / ranks


@formula("S_weights", "size")
def weight_bytes(weights: Values, value_bytes: Values, divisor: Values) -> Values:
    """So many bytes for each weight, shared out."""
    return weights * value_bytes / divisor


@formula("S_held", "size")
def sharded_size(size: Values, divisor: Values, layers: Values) -> Values:
    """A rank's shard, and two whole layers: the one at work and the one being fetched."""
    return minimum(size / divisor + 2 * size / layers, size)


@formula("S_act", "size")
def activation_bytes(
    tokens: Values, inner_bytes: Values, ranks: Values, outer_bytes: Values, shards: Values
) -> Values:
    """What some tokens leave inside the blocks, and between them."""
    return tokens * (inner_bytes / ranks + outer_bytes / shards)


@formula("S_peak", "size")
def pipeline_activations(size: Values, in_flight: Values, logit_size: Values) -> Values:
    """The first stage keeps many micro-batches, and the last keeps one with its logits."""
    return maximum(in_flight * size, size + logit_size)


@formula("C", "number")
def token_flop(tokens: Values, work: Values, ranks: Values) -> Values:
    """So many multiply-adds for each token, shared out between ranks."""
    return 2 * tokens * work / ranks


@formula("eta_power", "share")
def power_share(full_power: Values, power_limit: Values) -> Values:
    """The share of its peak that a GPU sustains within its power limit."""
    return 1 / sqrt(1 + (full_power / power_limit) ** 2)


@formula("R_math", "FLOP/s")
def sustained_flops(flops: Values, throughput: Values, efficiency: Values) -> Values:
    """A peak rate, less what power and the kernels take."""
    return efficiency * throughput * flops


@formula("T_layers", "time")
def launched_time(duration: Values, launch_time: Values) -> Values:
    """The GPU works while the host launches more, so the longer of the two mostly decides."""
    return cbrt(duration**3 + launch_time**3)


@formula("T_last", "time")
def last_stage_time(
    output_time: Values, layer_time: Values, mtp_layers: Values, spared_layers: Values
) -> Values:
    """What the last stage runs beyond the others: outputs and further layers, less any spared."""
    return maximum(output_time * (1 + mtp_layers) + layer_time * (mtp_layers - spared_layers), 0)


@formula("T_compute", "time")
def slowest_time(duration: Values, straggle: Values, ranks: Values) -> Values:
    """Every step waits for the slowest GPU, and the slowest of more is slower."""
    return duration * (1 + straggle * log2(ranks))
