"""The counts and times of serving, so that a trace can show them."""

from icmodel.core.types import Values
from icmodel.formulas.closed_form import exp, formula, log2, maximum, minimum, sqrt


@formula("T", "time")
def roofline_time(flop: Values, flops: Values, size: Values, memory_bandwidth: Values) -> Values:
    """Arithmetic and reading overlap, so the longer of the two mostly decides."""
    return sqrt((flop / flops) ** 2 + (size / memory_bandwidth) ** 2)


@formula("u", "share")
def used_share(tokens: Values, picks: Values, experts: Values, variety: Values) -> Values:
    """The share of the experts that some tokens use. Like tokens often pick the same ones."""
    return 1 - (1 - picks / experts) ** (1 + variety * (tokens - 1))


@formula("E_used", "number")
def busiest_experts(experts: Values, used: Values, ranks: Values, spread: Values) -> Values:
    """Of the experts that each rank holds, those that are used on the unluckiest."""
    deviation = sqrt(experts * used * (1 - used))
    return minimum(experts * used + spread * sqrt(log2(ranks)) * deviation, experts)


@formula("T_exposed", "time")
def split_batch_exposure(
    compute_time: Values, communication_time: Values, split_time: Values
) -> Values:
    """Two half batches hide each other's traffic, where that is worth the work of a split."""
    return minimum(communication_time, maximum(split_time, communication_time - compute_time))


@formula("T_prefill", "time")
def prefill_delay(mixed_time: Values, decode_time: Values, arrivals: Values) -> Values:
    """Prompts arrive at random, and a step that takes any is slower."""
    return (1 - exp(-arrivals)) * (mixed_time - decode_time)


@formula("N_kept", "number")
def accepted_tokens(acceptance: Values, draft_tokens: Values) -> Values:
    """Tokens from a step that checks a draft (Leviathan et al., arXiv:2211.17192, equation 1)."""
    return (1 - acceptance ** (draft_tokens + 1)) / (1 - acceptance)


@formula("T_first", "time")
def first_token_time(
    prefill_time: Values, ahead: Values, transfer_time: Values, decode_time: Values
) -> Values:
    """The prompts ahead and its own, its cache's way to the decoder, and a step there."""
    return (1 + ahead) * prefill_time + transfer_time + decode_time
