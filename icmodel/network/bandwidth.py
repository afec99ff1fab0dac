"""What gets through a fabric: along one path, and across its narrowest cut."""

import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from icmodel import formulas
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note
from icmodel.core.results import Result
from icmodel.core.types import Values
from icmodel.formulas import fabrics
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.links import Link, data_rate_of
from icmodel.network.sizing import Clos


class Limits(NamedTuple):
    """Bytes/s of a NIC or a backplane that carries less than its ports; None if it does not."""

    nic: float | None = None
    leaf_backplane: float | None = None
    spine_backplane: float | None = None


class Capacities:
    """The bytes/s of the parts of one plane, from the data sheets on."""

    def __init__(
        self, plane: Clos, uplink: Link | None, limits: Limits, trace: Trace, port: Values = None
    ) -> None:
        self.plane = plane
        self.limits = limits
        self.trace = trace
        self.port = data_rate_of(plane.sizing.hookup.wire, trace) if port is None else port
        self.uplink = data_rate_of(uplink, trace) if uplink else self.port
        self.nic = self.endpoint = self.port
        if limits.nic:
            self.nic = trace.given(limits.nic, "bandwidth of a NIC", "B_nic", "bandwidth")
            self.endpoint = np.minimum(self.nic, self.port)

    def oversubscription(self) -> Values:
        """What a leaf's endpoints can send over what its uplinks can carry."""
        if not self.plane.up:
            return 1.0
        return self.trace(
            "Oversubscription",
            formulas.oversubscription,
            endpoints_per_leaf=self.plane.wired_down,
            bandwidth=self.endpoint,
            uplink_bandwidth=self.plane.up * self.uplink,
        )

    def bisection(self) -> Values:
        """Bytes/s in one direction across the worst even cut of each plane, evenly filled."""
        trace = self.trace
        plane = self.plane
        if plane.tiers == 2 and plane.sizing.copies == 1 and plane.endpoints % plane.leaves == 0:
            return self._cut_between_leaves("Bisection bandwidth", "B_bisection")
        if plane.tiers < 2:
            cut = trace.inline(fabrics.endpoint_cut, endpoints=plane.endpoints, bandwidth=self.port)
        else:
            cut = self._cut_between_leaves("Cut at the leaf tier", "B_leaf")
        if plane.tiers == 3:
            cut = np.minimum(cut, self._cut_between_pods())
        return trace(
            "Bisection bandwidth",
            fabrics.fabric_bisection,
            planes=trace.given(plane.sizing.copies, "separate planes or rails"),
            cut=cut,
            endpoints=plane.all_ports,
            bandwidth=self.port,
        )

    def bisection_limit(self) -> str:
        """The parts that limit the bisection, in the plural."""
        plane = self.plane
        if plane.tiers == 3 and self._cut_between_pods() < self._cut_between_leaves("", ""):
            return "links to the core"
        if plane.up and plane.leaves > 1 and self._from_leaf < plane.down * self._from_endpoint:
            return "spine backplanes" if self._from_leaf < plane.up * self.uplink else "uplinks"
        return "leaf backplanes" if self._from_endpoint < self.endpoint else "endpoints' own links"

    def along_path(self, hops: int, *, loaded: bool) -> dict[str, Values]:
        """The bytes/s that each part of a way across so many switches leaves to one flow."""
        trace = self.trace
        plane = self.plane
        ports = trace.factor(plane.sizing.hookup.ports, "planes that the flow spreads over", "k")

        def shared(bandwidth: Values, flows: Values, part: str, symbol: str) -> Values:
            if not loaded:
                return bandwidth
            return bandwidth / trace.given(flows, f"flows through the {part}", symbol, "count")

        parts = {"NIC": self.nic, "leaf port": self.port}
        if self.limits.leaf_backplane:
            parts["leaf backplane"] = shared(self._leaf_backplane, plane.down, "leaf", "F_leaf")
        if hops >= 3:
            uplinks = trace.given(plane.up, "uplinks of a leaf", "U", "count")
            parts["uplinks"] = shared(uplinks * self.uplink, plane.down, "leaf", "F_leaf")
            parts["spine port"] = self.uplink
        if hops >= 3 and self.limits.spine_backplane:
            flows = math.ceil(plane.endpoints / plane.spines)
            parts["spine backplane"] = shared(self._spine_backplane, flows, "spine", "F_spine")
        if hops >= 5:
            uplinks = trace.given(plane.pod_uplinks, "uplinks of a pod", "U_pod", "count")
            flows = plane.down * plane.pod_leaves
            parts["links to the core"] = shared(uplinks * self.uplink, flows, "pod", "F_pod")
        return {part: ports * bandwidth for part, bandwidth in parts.items()}

    def _cut_between_leaves(self, title: str, symbol: str) -> Values:
        return self.trace(
            title,
            formulas.bisection,
            symbol=symbol,
            leaves=self.plane.leaves,
            endpoints_per_leaf=self._evenly_filled("leaf", self.plane.leaves),
            bandwidth=self._from_endpoint,
            uplink_bandwidth=self._from_leaf,
        )

    def _cut_between_pods(self) -> Values:
        """The bisection at the core tier, where each pod counts as one large leaf."""
        plane = self.plane
        at_the_spines = self.trace(
            "An endpoint's share of its leaf's uplinks",
            fabrics.bandwidth_above_leaves,
            bandwidth=self.port,
            leaves=plane.leaves,
            uplinks=plane.up,
            endpoints=plane.endpoints,
        )
        return self.trace(
            "Cut at the pod tier",
            formulas.bisection,
            symbol="B_pod",
            leaves=plane.pods,
            endpoints_per_leaf=self._evenly_filled("pod", plane.pods),
            bandwidth=at_the_spines,
            uplink_bandwidth=plane.pod_uplinks * self.uplink,
        )

    def _evenly_filled(self, group: str, groups: Values) -> Values:
        each = np.ceil(self.plane.endpoints / groups)
        if group == "leaf" and each == self.plane.down:
            return self.plane.down
        return self.trace.step(
            f"Endpoints of a {group}, evenly filled", f"E_{group}", "count", each
        )

    @functools.cached_property
    def _from_endpoint(self) -> Values:
        """The bytes/s that one endpoint gets through its leaf when all send."""
        if not self.limits.leaf_backplane:
            return self.endpoint
        rate = np.minimum(self.endpoint, self._leaf_backplane / self.plane.down)
        return self.trace.step("Rate of an endpoint past its leaf", "B_sent", "bandwidth", rate)

    @functools.cached_property
    def _from_leaf(self) -> Values:
        """The bytes/s that one leaf gets through the spines when both halves send."""
        plane = self.plane
        # An odd leaf lies on the cut, so its two halves reach each other without a spine.
        whole_leaves = 2 * np.floor(plane.leaves / 2)
        if not (self.limits.spine_backplane and whole_leaves):
            return plane.up * self.uplink
        share = plane.spines * self._spine_backplane / whole_leaves
        rate = np.minimum(plane.up * self.uplink, share)
        return self.trace.step("Rate of a leaf past the spines", "B_across", "bandwidth", rate)

    @property
    def _leaf_backplane(self) -> Values:
        meaning = "bandwidth of a leaf's backplane"
        return self.trace.given(self.limits.leaf_backplane, meaning, "B_leaf", "bandwidth")

    @property
    def _spine_backplane(self) -> Values:
        meaning = "bandwidth of a spine's backplane"
        return self.trace.given(self.limits.spine_backplane, meaning, "B_spine", "bandwidth")


def switches_between(plane: Clos, source: int, destination: int) -> tuple[str, ...]:
    """The switches on the way between two endpoints, by name."""
    if source == destination or not plane.tiers:
        return ()
    islands = plane.sizing.islands
    if source % islands != destination % islands:
        raise InputError(
            f"No switch joins endpoints {source} and {destination}: they are on different rails or "
            f"planes. Those of one are a multiple of {islands} apart.",
            "no-path",
            "destination",
        )
    first, last = (leaf_of(plane, each // islands) for each in (source, destination))
    if first == last:
        return (f"leaf {first}",)
    if first // plane.pod_leaves == last // plane.pod_leaves:
        return f"leaf {first}", "a spine", f"leaf {last}"
    return f"leaf {first}", "a spine", "a core switch", "a spine", f"leaf {last}"


def leaf_of(plane: Clos, endpoint: Values) -> Values:
    """The leaves of a plane's endpoints, which are numbered node by node, a port for each rail."""
    rails = plane.sizing.joined_rails if plane.up else 1
    return endpoint // rails // plane.down * rails + endpoint % rails


@dataclass(frozen=True, repr=False, kw_only=True)
class NetworkPath(Result):
    """The way between two endpoints, and what each part of it could carry.

    Attributes
    ----------
    source, destination : int
        The endpoints' numbers.
    switches : tuple of str
        The switches on the way.
    loaded : bool
        Whether every endpoint sends as far at the same time.
    caveats : tuple of str
        What the model leaves out.

    Examples
    --------
    >>> net = ic.SpineLeaf(leaves=4, spines=2, endpoints_per_leaf=8, link="ib-ndr")
    >>> path = net.path(0, 31, loaded=True)  # eight endpoints share two uplinks of 50 GB/s
    >>> path.bottleneck, path.bandwidth / 1e9
    ('uplinks', 12.5)
    """

    source: int
    destination: int
    switches: tuple[str, ...]
    loaded: bool
    caveats: tuple[Note, ...] = ()
    _capacities: "functools.partial[Capacities]" = field(compare=False)  # given a trace

    @property
    def hops(self) -> int:
        """The switches crossed."""
        return len(self.switches)

    @property
    def limits(self) -> dict[str, float]:
        """The bytes/s that each part leaves to this flow, in their order along the way."""
        parts = self._capacities(SILENT).along_path(self.hops, loaded=self.loaded)
        return {part: float(bandwidth) for part, bandwidth in parts.items()}

    @property
    def bandwidth(self) -> float:
        """Bytes/s in one direction: the least of the `limits`."""
        return min(self.limits.values())

    @property
    def bottleneck(self) -> str:
        """The slowest part; among equals, the first along the way."""
        limits = self.limits
        return min(limits, key=limits.__getitem__)

    def explain(self) -> Explanation:
        """The hops, and the steps from the links' data sheets to the path's bandwidth.

        Returns
        -------
        Explanation
            Its value is `bandwidth`, in bytes/s.

        Examples
        --------
        >>> net = ic.SpineLeaf(leaves=4, spines=2, endpoints_per_leaf=8, link="ib-ndr")
        >>> print(net.path(0, 31, loaded=True).explain().conclusion)
        From endpoint 0 to 31 the path crosses 3 switches: leaf 0, a spine, leaf 3.
        It carries 12.5 GB/s, limited by the uplinks.
        """
        trace = Recorder()
        parts = self._capacities(trace).along_path(self.hops, loaded=self.loaded)
        slowest = functools.reduce(np.minimum, parts.values())
        bandwidth = trace.step("Rate past the slowest part", "B_path", "bandwidth", slowest)
        conclusion = (
            f"From endpoint {self.source} to {self.destination} the path crosses "
            f"{counted(self.hops, 'switch', 'switches')}: {', '.join(self.switches) or 'a cable'}. "
            f"It carries {show(bandwidth, 'bandwidth')}, limited by the {self.bottleneck}."
        )
        return trace.explanation(conclusion, bandwidth, bandwidth)

    def _title(self) -> str:
        return f"A path across {counted(self.hops, 'switch', 'switches')}"

    def _rows(self) -> list[tuple[str, str]]:
        return [
            ("Hops", ", ".join(self.switches)),
            ("Bandwidth", show(self.bandwidth, "bandwidth")),
            ("Bottleneck", self.bottleneck),
        ]
