"""The link between a cluster's sites."""

from dataclasses import dataclass

from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.core.inputs import Input
from icmodel.formulas.networks import SIGNAL_SPEED


@dataclass(frozen=True, repr=False)
class Wan(Input):
    """The link between the sites of a `Cluster`. Give its `distance` or its `latency`.

    Parameters
    ----------
    bandwidth : float or str
        The data rate out of each site, in bytes/s.
    distance : float or str, optional
        Metres of fibre between two sites, which is often half as much again as on the map.
    latency : float or str, optional
        Seconds one way, which is half of what ping prints.
    window : float or str, optional
        The bytes that one connection has in flight. By default about 11 MB, as NCCL had between
        cloud regions. Larger buffers, in NCCL and in the hosts, raise it.

    Examples
    --------
    >>> round(ic.Wan(bandwidth="3.2 Tb/s", distance="1500 km").delay * 1e3, 1)
    7.6
    """

    bandwidth: float
    distance: float | None = None
    latency: float | None = None
    window: float | None = None

    def __post_init__(self) -> None:
        self._check(units.above_zero("bandwidth"), "bandwidth")
        self._check(units.above_zero("distance"), "distance", optional=True)
        self._check(units.above_zero("time"), "latency", optional=True)
        self._check(units.above_zero("size"), "window", optional=True)
        if self.distance is None and self.latency is None:
            raise InputError("Give distance, such as '80 km', or the one-way latency.", "no-delay")
        if self.distance and self.latency and self.latency < self.distance / SIGNAL_SPEED:
            raise InputError(
                f"latency: light needs {show(self.distance / SIGNAL_SPEED, 'time')} for that "
                "distance in fibre. Give only one of the two.",
                "faster-than-light",
                "latency",
            )

    @property
    def delay(self) -> float:
        """Seconds one way."""
        return self.latency or (self.distance or 0) / SIGNAL_SPEED
