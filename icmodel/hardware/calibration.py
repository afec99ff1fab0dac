"""How a cluster differs from the published ones."""

from dataclasses import dataclass

from icmodel.core import units
from icmodel.core.inputs import Input

NETWORK_FACTORS = ("network_bandwidth", "network_latency")  # of a Calibration


@dataclass(frozen=True, repr=False, kw_only=True)
class Calibration(Input):
    """How a cluster differs from the published ones: factors on the model's rates and delays.

    `calibrate` and `calibrate_step` fit them to your measurements.

    Parameters
    ----------
    scale_up_bandwidth, network_bandwidth : float, default 1.0
        Factors on the bandwidth inside a domain and on that of the NICs.
    scale_up_latency, network_latency : float, default 1.0
        Factors on the latency of a step inside a domain and between domains.
    launch_time : float, default 1.0
        Factor on the fixed time of a collective.
    pipeline_fill : float, default 1.0
        Factor on the time that a collective's pipeline takes to fill.
    one_domain_fill : float, default 1.0
        A further factor on that time, for a cluster that is one domain. It is what runs inside a
        domain measure, which says nothing about the pipelines that cross a network.
    compute_speed : float, default 1.0
        Factor on the GPUs' arithmetic and memory rates.

    Examples
    --------
    >>> slow = ic.Cluster("dgx-h100", 4, calibration=ic.Calibration(network_bandwidth=0.5))
    >>> ic.all_reduce("1 GiB", slow).busbw < 200e9
    True
    """

    scale_up_bandwidth: float = 1.0
    network_bandwidth: float = 1.0
    scale_up_latency: float = 1.0
    network_latency: float = 1.0
    launch_time: float = 1.0
    pipeline_fill: float = 1.0
    one_domain_fill: float = 1.0
    compute_speed: float = 1.0

    def __post_init__(self) -> None:
        self._check(units.above_zero("share"), *self.__dataclass_fields__)
