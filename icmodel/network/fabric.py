"""The one fabric: tiers of switches and links, with their paths, bisection and bill."""

import copy
import dataclasses
import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from icmodel.core import units
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note, Weight, flag
from icmodel.core.results import Drawable
from icmodel.core.types import Values
from icmodel.costs.bill import UNLISTED_OPTICS, Bill
from icmodel.costs.ownership import Ownership, Terms
from icmodel.formats.bill_csv import write_bill
from icmodel.formats.price_list import PriceSource, as_prices
from icmodel.formulas.explanation import Explanation, in_symbols, symbols_for
from icmodel.formulas.trace import SILENT, Recorder, Trace
from icmodel.hardware.links import Link
from icmodel.hardware.switches import Switch, id_or_object
from icmodel.hardware.wan import Wan
from icmodel.network.attachment import Cluster, check_cluster, on_fabric
from icmodel.network.bandwidth import Capacities, Limits, NetworkPath, switches_between
from icmodel.network.cable_list import cable_list, slurm_topology
from icmodel.network.equipment import Equipment, ports_per_card, usual_staff
from icmodel.network.shape_caveats import shape_caveats
from icmodel.network.sizing import (
    WIRINGS,
    Clos,
    Sizing,
    checked_failures,
    clos_for,
    count_switches,
    failed_share,
)

if TYPE_CHECKING:
    import polars as pl
    import sympy

_SITES_ALIKE = Note(
    "The nodes do not divide over the sites. Each is built like the fullest, so the bill and the "
    "cable list have spare nodes. Give a multiple of the sites to avoid that.",
    "sites-alike",
    "sites",
    Weight.DECISIVE,
)
_WAN_NOT_PRICED = Note(
    "The link between the sites is leased, and its price is not counted.",
    "wan-not-priced",
    "wan",
    Weight.DECISIVE,
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Fabric(Drawable):
    """Tiers of switches and links. Counts are for all planes and sites together.

    `design_fabric`, `SpineLeaf`, ``cluster.fabric`` and ``read_fabric(...).fabric`` each give one.
    Endpoints are numbered from 0, node by node, with a port for each rail and plane.

    Attributes
    ----------
    endpoints : int
        The NIC ports that it joins. A card that runs `link` as two ports counts once.
    sizing, equipment, limits : object
        Its wiring, its choice of parts, and its NICs' and backplanes' rates. The properties give
        what they come to.
    fixes_rails : bool
        Whether it is for nodes of `rails` ports only, or takes those of an attached cluster.
    wan : Wan or None
        The link between its `sites`, which are alike. It is not on the bill.
    notes : tuple of Note
        Caveats on where it came from.

    Examples
    --------
    >>> fabric = ic.design_fabric(2048, "qm9700")  # the most that two tiers of 64 ports take
    >>> fabric.leaves, fabric.spines, fabric.bisection_bandwidth / 1e12
    (64, 32, 51.2)
    >>> fabric == ic.Cluster("dgx-h100", nodes=256).fabric
    True
    """

    endpoints: int
    sizing: Sizing
    equipment: Equipment = field(default_factory=Equipment)
    limits: Limits = field(default_factory=Limits)
    fixes_rails: bool = True
    wan: Wan | None = None
    notes: tuple[Note, ...] = ()

    @property
    def kind(self) -> str:
        """One of "fat-tree", "rail-optimized" and "rail-only"."""
        return self.sizing.kind

    @property
    def switch(self) -> Switch:
        """The switch of every tier."""
        return self.sizing.switch

    @property
    def link(self) -> Link:
        """The link of an endpoint."""
        return self.sizing.link

    @property
    def uplink(self) -> Link:
        """The link between switches: slower than `link` if a card spreads that over planes."""
        return self.equipment.uplink or self.sizing.hookup.wire

    @property
    def radix(self) -> int:
        """The links that one switch takes, with its ports split where they can be."""
        return self.sizing.radix

    @property
    def planes(self) -> int:
        """The separate networks that the endpoints, or the ports of each, are shared out over."""
        return self.sizing.planes

    @property
    def rails(self) -> int:
        """The rails of a plane; 1 for a fat-tree."""
        return self.sizing.rails

    @property
    def sites(self) -> int:
        """The sites that the endpoints are shared out over."""
        return self.equipment.sites

    @property
    def site_endpoints(self) -> int:
        """The endpoints of one site."""
        return self.endpoints // self.sites

    @property
    def final_site_endpoints(self) -> int:
        """The endpoints of one site after any planned growth."""
        return self.sizing.planned or self.site_endpoints

    @property
    def tiers(self) -> int:
        """Tiers of switches: 1, 2 or 3, or 0 for two nodes that are cabled to each other."""
        if self.sizing.is_direct or (self.sizing.planned and not self.problem):
            return self.plane.tiers
        return int(self.sizing.tiers_for(self.final_site_endpoints))

    @property
    def problem(self) -> Note | None:
        """Why a cluster's fabric cannot be built, if it cannot. It then has no counts or bill."""
        return self.sizing.problem(self.site_endpoints)

    @functools.cached_property
    def plane(self) -> Clos:
        """The counts of one plane, or of one rail where no switch joins the rails."""
        return clos_for(self.sizing, self.site_endpoints)

    @property
    def leaves(self) -> int:
        """The switches that the endpoints are plugged into."""
        return self.sites * self.plane.all_leaves

    @property
    def spines(self) -> int:
        """Switches of the second tier."""
        return self.sites * self.sizing.copies * self.plane.spines

    @property
    def cores(self) -> int:
        """Switches of the third tier."""
        return self.sites * self.sizing.copies * self.plane.cores

    @property
    def switches(self) -> int:
        """Switches of all tiers."""
        return self.sites * self.plane.all_switches

    @property
    def endpoints_per_leaf(self) -> int:
        """Ports of a leaf that are set aside for endpoints."""
        return self.plane.down

    @property
    def uplinks_per_leaf(self) -> int:
        """Ports of a leaf that lead to spines."""
        return self.plane.up

    @property
    def switch_links(self) -> int:
        """Links between switches."""
        return self.sites * sum(
            run.links for run in self.equipment.runs(self.plane) if run.card is None
        )

    @property
    def oversubscription(self) -> float:
        """What the endpoints of the fullest leaf can send over what its uplinks can carry."""
        return float(self._capacities(SILENT).oversubscription())

    @property
    def core_oversubscription(self) -> float:
        """A pod's links from its leaves over its links to the core; 1 without a core."""
        plane = self.plane
        return plane.pod_leaves * plane.up / plane.pod_uplinks if plane.pod_uplinks else 1.0

    @property
    def bisection_bandwidth(self) -> float:
        """Bytes/s in one direction across the worst even cut of each plane, evenly filled."""
        return float(self._bisection(self._capacities(SILENT)))

    @property
    def bottleneck(self) -> str:
        """The parts that limit the bisection, such as "uplinks"."""
        capacities = self._capacities(SILENT)
        if self.wan and self.bisection_bandwidth == self.sites // 2 * self.wan.bandwidth:
            return "links between the sites"
        return capacities.bisection_limit()

    @property
    def bill(self) -> Bill:
        """The parts and their prices. `bill_of_materials` gives them as a frame."""
        return self.equipment.bill(self.plane)

    @property
    def cost(self) -> float | None:
        """USD for cards, switches and cabling; None while there are `missing_prices`."""
        return self.bill.cost

    @property
    def power(self) -> float | None:
        """Watts of cards, switches and cabling; None if a part's are unknown."""
        return self.bill.power

    @property
    def staff(self) -> float:
        """The engineers that it usually takes, which is a planning assumption."""
        return usual_staff(self.link, self.endpoints)

    @property
    def grown(self) -> "Fabric | None":
        """The later phase of a design with `grow_to`. It has every cable of this one in place."""
        if not self.sizing.planned:
            return None
        on_board = self.equipment.cards_on_board * self.sizing.planned // self.site_endpoints
        return dataclasses.replace(
            self,
            endpoints=self.sites * self.sizing.planned,
            sizing=dataclasses.replace(self.sizing, planned=None),
            equipment=dataclasses.replace(self.equipment, cards_on_board=on_board),
        )

    @property
    def expansion(self) -> Bill | None:
        """What the later phase adds, with its `cost` and its rows as ``.frame()``."""
        return grown.bill.beyond(self.bill) if (grown := self.grown) else None

    @property
    def missing_prices(self) -> tuple[str, ...]:
        """The items that need a price before there is a `cost`."""
        return self.bill.missing_prices

    @property
    def caveats(self) -> tuple[Note, ...]:
        """What the prices rest on, what this fabric cannot do, and any step that it is past."""
        if self.problem:
            return (self.problem,)
        ports = ports_per_card(self.sizing)
        return (
            *self.notes,
            *self.bill.caveats,
            *self.equipment.caveats(self.plane),
            *shape_caveats(self.plane, self.site_endpoints, ports_per_card=ports),
            *([_WAN_NOT_PRICED] if self.wan else []),
            *([_SITES_ALIKE] if self.equipment.spare_nodes else []),
        )

    def hops(self, source: int, destination: int) -> int:
        """The switches between two endpoints.

        Parameters
        ----------
        source, destination : int
            The endpoints' numbers, from 0.

        Returns
        -------
        int
            1 on the same leaf, 3 across leaves, 5 across pods, and 0 from an endpoint to itself.

        Examples
        --------
        >>> net = ic.SpineLeaf(leaves=4, spines=2, endpoints_per_leaf=8, link="ib-ndr")
        >>> net.hops(0, 7), net.hops(0, 8)
        (1, 3)
        """
        return len(switches_between(self.plane, *self._ends(source, destination)))

    def path(self, source: int, destination: int, *, loaded: bool = False) -> NetworkPath:
        """What limits one flow between two endpoints.

        Parameters
        ----------
        source, destination : int
            The numbers of two different endpoints, from 0.
        loaded : bool, default False
            Whether every endpoint sends as far at the same time.

        Returns
        -------
        NetworkPath
            The bytes/s that each part of the way leaves to the flow.

        Examples
        --------
        >>> net = ic.SpineLeaf(leaves=4, spines=2, endpoints_per_leaf=8, link="ib-ndr")
        >>> net.replace(uplink="ib-hdr").path(0, 31).bottleneck
        'spine port'
        """
        source, destination = self._ends(source, destination)
        if source == destination:
            raise InputError(
                "destination is the source itself. Give two different endpoints.",
                "no-path",
                "destination",
            )
        return NetworkPath(
            source=source,
            destination=destination,
            switches=switches_between(self.plane, source, destination),
            loaded=flag(loaded, "loaded"),
            _capacities=functools.partial(
                Capacities, self.plane, self.equipment.uplink, self.limits
            ),
        )

    def path_bandwidth(self, source: int, destination: int, *, loaded: bool = False) -> float:
        """The bandwidth of one flow between two endpoints. `path` also names the limit.

        Parameters
        ----------
        source, destination : int
            The numbers of two different endpoints, from 0.
        loaded : bool, default False
            Whether every endpoint sends as far at the same time.

        Returns
        -------
        float
            Bytes/s in one direction.

        Examples
        --------
        >>> net = ic.SpineLeaf(leaves=4, spines=2, endpoints_per_leaf=8, link="ib-ndr")
        >>> net.path_bandwidth(0, 31) / 1e9, net.path_bandwidth(0, 31, loaded=True) / 1e9
        (50.0, 12.5)
        """
        return self.path(source, destination, loaded=loaded).bandwidth

    def with_prices(self, prices: PriceSource) -> Self:
        """A copy whose bill has your prices.

        Parameters
        ----------
        prices : mapping, frame, path, str or bytes
            USD by item, as `design_fabric` takes them.

        Returns
        -------
        Fabric
            The same switches and links.

        Examples
        --------
        >>> fabric = ic.Cluster("dgx-h100", nodes=8).fabric  # one switch
        >>> fabric.with_prices({"qm9700": 1000}).cost - fabric.with_prices({"qm9700": 0}).cost
        1000.0
        """
        checked = as_prices(prices, custom=[self.switch.id, UNLISTED_OPTICS])
        return equipped(self, prices=checked)

    def bill_of_materials(self) -> "pl.DataFrame":
        """A row per part, with its price's date and source.

        Returns
        -------
        polars.DataFrame
            Prices are in USD. `cost_usd` and `power_W` are for the row's whole quantity, and an
            unknown figure is null. Fibre is counted in metres.

        Examples
        --------
        >>> fabric = ic.design_fabric(64, "qm9700", kind="fat-tree")
        >>> fabric.bill_of_materials().select("item", "quantity").rows()
        [('connectx-7', 64), ('qm9700', 1), ('dac-2x400g', 32)]
        """
        return self.bill.frame()

    def to_csv(self) -> str:
        """The bill of materials as CSV. With its prices edited, it serves as `prices=`.

        Returns
        -------
        str
            The text, with the columns of `bill_of_materials` and a last row whose item is "total".

        Examples
        --------
        >>> quoted = ic.design_fabric(64, "qm9700", prices={"qm9700": 25_000})
        >>> ic.design_fabric(64, "qm9700", prices=quoted.to_csv()).cost == quoted.cost
        True
        """
        return write_bill(self.bill_of_materials())

    def cables(self, hosts: str | None = None) -> "pl.DataFrame":
        """Every link, from port to port, for up to two million endpoints.

        Parameters
        ----------
        hosts : str, optional
            The nodes' names as a Slurm host list, such as "gpu[001-128]". By default node1 and up.

        Returns
        -------
        polars.DataFrame
            A row for each link, from `a_device` and `a_port` up to `b_device` and `b_port`. Ports
            count from 1, and a split port counts for each of its parts. `item` is the bill's cable
            or "fibre", whose ends are `a_module` and `b_module`. Neighbouring ports share a
            twin-port module or a splitter. `length` is in metres, and `tier` names the run.

        Examples
        --------
        >>> ic.design_fabric(1024, "qm9700").cables().row(-1)[:6]
        ('leaf32', 64, 'spine16', 64, 'fibre', 50.0)
        """
        return cable_list(self.plane, self.equipment, hosts)

    def to_slurm(self, hosts: str | None = None) -> str:
        """The `topology.conf` that matches `cables`, for Slurm's tree plugin.

        Parameters
        ----------
        hosts : str, optional
            The nodes' names, as for `cables`.

        Returns
        -------
        str
            A line for each switch. A node stands under the leaf of each of its rails.

        Examples
        --------
        >>> print(ic.design_fabric(64, "qm9700").to_slurm("gpu[01-08]").splitlines()[-1])
        SwitchName=leaf1 Nodes=gpu[01-08]
        """
        return slurm_topology(self.cables(hosts), self.title, self.sites)

    def ownership(
        self,
        *,
        years: float = Terms.years,
        electricity: float = Terms.electricity,
        pue: float = Terms.pue,
        salary: float = Terms.salary,
        staff: float | None = None,
    ) -> Ownership:
        """The cost of purchase, electricity and network engineers over the years of service.

        Parameters
        ----------
        years : float, default 5.0
            The years of service.
        electricity : float, default 0.1
            USD per kWh.
        pue : float, default 1.3
            The site's power over the equipment's.
        salary : float, default 200000.0
            USD per engineer and year, overheads included.
        staff : float, optional
            The engineers. By default, the fabric's `staff`.

        Returns
        -------
        Ownership
            Its figures are in USD.

        Examples
        --------
        >>> fabric = ic.design_fabric(128, "qm9700")
        >>> fabric.ownership(years=2, electricity=0, staff=1).total - fabric.cost
        400000.0
        """
        terms = Terms(years=years, electricity=electricity, pue=pue, salary=salary)
        return self.bill.ownership(terms, staff)

    def attach(
        self, cluster: Cluster, *, failed_spines: int = 0, failed_uplinks: float | str = 0
    ) -> Cluster:
        """The cluster on this fabric.

        Parameters
        ----------
        cluster : Cluster
            Nodes with no more NIC ports in all than the fabric has endpoints.
        failed_spines : int, default 0
            How many of one leaf's spines are down.
        failed_uplinks : int, float or str, default 0
            That leaf's other uplinks that are down: how many, or their share, such as "25%".

        Returns
        -------
        Cluster
            A copy with this fabric's network, switch, kind, leaves and pods, on which it is timed.
            It pays only for the switches that it needs. To pay for all, give `compare` `fabrics`.

        Examples
        --------
        >>> fabric = ic.design_fabric(768, "qm9700", oversubscription=3)
        >>> attached = fabric.attach(ic.Cluster("dgx-h100", 96), failed_uplinks=4)
        >>> attached.endpoints_per_leaf, attached.failed_uplinks  # 48 ports down and 16 up
        (48, 0.25)
        """
        check_cluster(cluster)
        plane = self.plane
        # An endpoint with a port in each of two planes sees them as one.
        planes = self.planes // self.sizing.hookup.ports
        pod_endpoints = plane.down * plane.pod_leaves if self.cores else plane.endpoints
        attached = on_fabric(
            cluster,
            self.link,
            self.endpoints,
            switch=None if self.sizing.is_direct else id_or_object(self.switch),
            fabric_kind=self.kind,
            endpoints_per_leaf=plane.down or None,
            oversubscription=max(self.oversubscription * plane.down / plane.wired_down, 1)
            if plane.up
            else 1,
            endpoints_per_pod=pod_endpoints * planes if plane.tiers else None,
            cable_lengths=self.equipment.cable_lengths,
            dual_homed=self.sizing.dual_homed,
            **({"sites": self.sites, "wan": self.wan} if self.wan else {}),
            core_oversubscription=self.core_oversubscription,
            failed_uplinks=self.failed_share(failed_spines, failed_uplinks),
        )
        ports = attached.ports_per_node
        a_gpu_misses_a_plane = planes > 1 and planes * attached.server.gpus > ports
        if a_gpu_misses_a_plane:
            return attached.replace(fabric_kind="rail-only")
        if self.fixes_rails and WIRINGS[self.kind].has_rails and self.rails * planes != ports:
            raise InputError(
                f"cluster: its nodes have {ports} ports. "
                f"Design the fabric with rails={max(ports // planes, 1)}.",
                "other-rails",
                "rails",
            )
        return attached

    def failed_share(self, failed_spines: int, failed_uplinks: float | str) -> float:
        """The share of a leaf's uplinks that is lost with some of its spines and some others.

        Parameters
        ----------
        failed_spines : int
            How many of the leaf's spines are down.
        failed_uplinks : int, float or str
            Its other uplinks that are down: how many, or their share, such as "25%".

        Returns
        -------
        float
            A share below 1, for ``Cluster(failed_uplinks=...)``.

        Examples
        --------
        >>> ic.design_fabric(1024, "qm9700").failed_share(1, 6)  # 32 uplinks to 16 spines
        0.25
        """
        plane = self.plane
        spines = plane.spines // plane.pods
        with_spines = units.count(failed_spines, "failed_spines", least=0) / max(spines, 1)
        singly = failed_share(checked_failures(failed_uplinks, "failed_uplinks"), max(plane.up, 1))
        if with_spines + singly >= 1:
            raise InputError(
                "failed_spines and failed_uplinks cut a leaf off: "
                f"it has {plane.up} uplinks to {spines} spines.",
                "cut-off",
                "failed_uplinks",
            )
        return with_spines + singly

    def explain(self) -> Explanation:
        """The steps from the switch's ports and the link's data sheet to counts and bisection.

        Returns
        -------
        Explanation
            Its value is `bisection_bandwidth`, in bytes/s.

        Examples
        --------
        >>> steps = ic.design_fabric(760, "qm9700").explain().steps
        >>> [(step.title, step.value) for step in steps[1:4]]  # 16 is the next divisor of 32
        [('Leaves', 24.0), ('Spines, at least', 12.0), ('Spines', 16.0)]
        """
        conclusion = (
            f"{self._counts_in_words()} At {show(self.oversubscription)}:1, the {self.bottleneck} "
            f"limit the bisection to {show(self.bisection_bandwidth, 'bandwidth')}."
        )
        trace = Recorder()
        plane = count_switches(self.sizing, self.site_endpoints, trace)
        capacities = Capacities(plane, self.equipment.uplink, self.limits, trace)
        counts = (plane.all_leaves, plane.spines, plane.cores)
        ratio = capacities.oversubscription()
        bisection = self._bisection(capacities)
        return trace.explanation(conclusion.strip(), bisection, *counts, ratio, bisection)

    def expression(self, *names: str) -> "sympy.Expr":
        """The bisection bandwidth in bytes/s, as a SymPy expression.

        Parameters
        ----------
        *names : {"network_bandwidth", "leaves", "endpoints_per_leaf", "uplinks_per_leaf"}
            The figures that become symbols of those names. The others keep their values. The
            bandwidth is the data rate of one endpoint's link. The counts can be named for two
            tiers in one plane, whose leaves are then taken to be full.

        Returns
        -------
        sympy.Expr
            With those symbols and no others.

        Examples
        --------
        >>> net = ic.SpineLeaf(leaves=32, spines=16, endpoints_per_leaf=32, link="ib-ndr")
        >>> float(net.expression("network_bandwidth").subs("network_bandwidth", 50e9)) / 1e12
        12.8
        """
        counts = {"leaves": "leaves", "endpoints_per_leaf": "down", "uplinks_per_leaf": "up"}
        symbols = symbols_for(names, ("network_bandwidth", *counts))
        trace = Recorder()
        plane = self.plane
        if symbols.keys() & counts:
            if self.tiers != 2 or self.sizing.copies > 1:
                raise InputError(
                    "expression: counts can be symbols only for two tiers in one plane. Name "
                    "network_bandwidth alone."
                )
            given = {
                field: trace.given(getattr(plane, field), name, name, "count")
                for name, field in counts.items()
            }
            plane = dataclasses.replace(plane, endpoints=plane.leaves * plane.down, **given)
        port = trace.given(self.sizing.hookup.wire.bandwidth, "rate", "port", "bandwidth")
        known = dict(symbols)
        if "network_bandwidth" in symbols:
            known["port"] = symbols["network_bandwidth"] / self.sizing.hookup.ports
        capacities = Capacities(plane, self.equipment.uplink, self.limits, trace, port=port)
        return in_symbols(self._bisection(capacities), lambda term: known.get(term.symbol))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fabric) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash((self.endpoints, self.kind, self.switch, self.link))

    @property
    def _identity(self) -> tuple[object, ...]:
        """What equality compares: the parts that are built, not the limits that led to them."""
        counts = self.sizing if self.problem else self.plane
        hardware = (self.switch, self.link, self.sizing.nic, self.equipment, self.limits, self.wan)
        return self.endpoints, self.kind, self.planes, self.rails, counts, hardware

    def _capacities(self, trace: Trace) -> Capacities:
        return Capacities(self.plane, self.equipment.uplink, self.limits, trace)

    def _bisection(self, capacities: Capacities) -> Values:
        if self.wan is None:
            return capacities.bisection()
        trace = capacities.trace
        between = trace.given(self.wan.bandwidth, "bandwidth out of a site", "B_wan", "bandwidth")
        least = self.sites // 2 * between
        if self.site_endpoints > 1:
            least = np.minimum(least, self.sites * capacities.bisection())
        return trace.step("Bisection of all sites", "B_sites", "bandwidth", least)

    def _ends(self, source: int, destination: int) -> tuple[int, int]:
        """Two endpoints' numbers within their site, checked to be at the same one."""
        ends = {"source": source, "destination": destination}
        last = self.endpoints - 1
        first, second = (units.count(ends[name], name, least=0, most=last) for name in ends)
        if first // self.site_endpoints != second // self.site_endpoints:
            raise InputError(
                "destination is at another site. The `wan` has the rate and delay between them.",
                "no-path",
                "destination",
            )
        return first % self.site_endpoints, second % self.site_endpoints

    def _counts_in_words(self) -> str:
        plane = self.plane
        if not self.switches:
            return "The two nodes are cabled to each other."
        if not self.spines:
            return f"One switch of {self.radix} ports takes all of a plane's or rail's endpoints."
        text = (
            f"A leaf has {plane.down} ports down and {plane.up} up, of {self.radix}, "
            f"so it takes {self.leaves:,} leaves. Their uplinks land on {self.spines:,} spines"
        )
        if self.cores:
            text += f", which pass {plane.spine_up} links each to {self.cores:,} core switches"
        return f"{text}."

    @property
    def title(self) -> str:
        """The fabric in a few words."""
        shape = f"{self.tiers}-tier {self.kind} fabric" if self.tiers else "direct cabling"
        where = f" at {self.sites} sites" if self.wan else ""
        return f"{shape} for {self.endpoints:,} endpoints{where}"

    def _title(self) -> str:
        return f"{self.title} of {self.link.id}"

    def _rows(self) -> list[tuple[str, str]]:
        if self.problem:
            return [("Switches", "none of these can be built")]
        by_tier = f"{self.leaves:,} leaf, {self.spines:,} spine, {self.cores:,} core"
        ratios = f"{show(self.oversubscription)}:1"
        if self.core_oversubscription > 1:
            ratios += f", and {show(self.core_oversubscription)}:1 between pods"
        if self.planes > 1:
            by_tier += f", in {self.planes:,} planes"
        rows = [
            (
                "Switches",
                f"{self.switches:,} {self.switch.id}: {by_tier}" if self.tiers else "none",
            ),
            ("Links between switches", f"{self.switch_links:,}"),
            ("Oversubscription", ratios),
            ("Bisection bandwidth", show(self.bisection_bandwidth, "bandwidth")),
            ("Cost", show(self.cost, "money")),
            ("Power", show(self.power, "power")),
        ]
        if (grown := self.grown) and (later := self.expansion):
            cost = show(later.cost, "money")
            rows.append((f"Growing to {grown.endpoints:,}", f"{cost} more"))
        return rows


_Fabric = TypeVar("_Fabric", bound=Fabric)


def noting(fabric: _Fabric, *notes: Note) -> _Fabric:
    """A copy of any kind of fabric, with these `notes`."""
    changed = copy.copy(fabric)
    object.__setattr__(changed, "notes", notes)
    return changed


def equipped(fabric: _Fabric, **choices: Any) -> _Fabric:
    """A copy of any kind of fabric, with these fields of its `Equipment` changed."""
    changed = copy.copy(fabric)
    object.__setattr__(changed, "equipment", dataclasses.replace(fabric.equipment, **choices))
    return changed
