"""One link: its data rate and the time of a transfer (Hockney's latency-bandwidth model)."""

from icmodel.core.types import Values
from icmodel.formulas.closed_form import formula, minimum


@formula("B", "bandwidth")
def data_rate(lane_rate: Values, code_rate: Values, width: Values) -> Values:
    """What a link carries after line coding.

    Examples
    --------
    >>> data_rate("10 Gb/s", 8 / 10, 4) * 8 / 1e9  # InfiniBand QDR, sold as 40 Gb/s
    32.0
    """
    return lane_rate * code_rate * width


@formula("T", "time")
def transfer(size: Values, bandwidth: Values, latency: Values, messages: Values = 1) -> Values:
    """Time to send `size` bytes in all, as `messages` messages one after another.

    Examples
    --------
    >>> transfer("100 GB", "50 GB/s", 0)
    2.0
    """
    return messages * latency + size / bandwidth


@formula("T", "time")
def staged_transfer(
    size: Values,
    bandwidth: Values,
    latency: Values,
    host_bandwidth: Values,
    host_latency: Values,
    messages: Values = 1,
) -> Values:
    """Time to copy to host memory, cross the network and copy to the far GPU, all at once.

    Examples
    --------
    >>> staged_transfer("100 GB", "50 GB/s", 0, "25 GB/s", 0)
    4.0
    """
    slowest = minimum(bandwidth, host_bandwidth)
    return transfer.unchecked(size, slowest, latency + 2 * host_latency, messages)


@formula("S_half", "size")
def half_bandwidth_size(bandwidth: Values, latency: Values) -> Values:
    """The message size that reaches half of the bandwidth.

    Examples
    --------
    >>> round(half_bandwidth_size("50 GB/s", "2 us"))
    100000
    """
    return bandwidth * latency
