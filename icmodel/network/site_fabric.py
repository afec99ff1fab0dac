"""A site's own fabric, from InfiniBand's tools or Slurm's topology."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from icmodel import formulas
from icmodel.core import files
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note, Weight, coded
from icmodel.core.results import Drawable
from icmodel.core.types import Values
from icmodel.formats.fabrics.read import read_survey
from icmodel.formats.fabrics.survey import DegradedLink, Survey
from icmodel.formulas.explanation import Explanation
from icmodel.formulas.trace import Recorder, Trace
from icmodel.hardware.links import Link, as_link, data_rate_of, family_of, links_of, with_width
from icmodel.network import site_health
from icmodel.network.attachment import Cluster, check_cluster, on_fabric
from icmodel.network.design import design_fabric
from icmodel.network.fabric import Fabric, noting
from icmodel.network.site_health import ShortSwitch, SwitchGraph, short_switches
from icmodel.network.sizing import usual_kind
from icmodel.network.spine_leaf import SpineLeaf

if TYPE_CHECKING:
    import networkx as nx

# A switch's level is its distance from the nearest leaf.
_LEAF = 0
_SPINE = 1
_CORE = 2


@dataclass(frozen=True, repr=False)
class SiteFabric(Drawable):
    r"""A fabric as its dump describes it. `read_fabric` builds it.

    Attributes
    ----------
    switches : int
        Switches in all.
    leaves, spines, cores : int
        Those with endpoints, those next to a leaf, and the rest. Slurm's blocks count as leaves.
    hosts : int
        The distinct host names of the endpoints.
    endpoints : int
        Adapters; for Slurm, nodes.
    switch_links : int
        Links between switches.
    endpoints_per_leaf : dict of str to int
        Endpoint ports by leaf name.
    oversubscription : dict of str to float or None
        Downlink over uplink bandwidth by leaf name. None for a leaf with no uplinks, and where the
        dump has no rates.
    bisection_bandwidth : float or None
        Bytes/s in one direction across the worst cut into equal halves. None where the dump has no
        rates.
    bisection_is_exact : bool
        Whether every cut was tried. If not, the bisection is an upper bound.
    degraded_links : tuple of DegradedLink
        The links that run slower than they should.
    missing_uplinks : dict of str to int or None
        How many uplinks each switch lacks that has fewer than its peers, the most first. None where
        the dump does not count links, or is of a part of the fabric.
    link_rates : dict of str to int
        How many links run at each rate, such as "4xNDR".
    blocks : dict of str to int
        The nodes of each of Slurm's blocks; empty for any other dump.
    link : Link or None
        The usual link of an endpoint. None where the dump has no rates.
    caveats : tuple of str
        What the dump could not tell, and what looks wrong in it.
    reachable_ports : int
        The endpoint ports of the largest group of switches that links join.
    graph : SwitchGraph
        The switches by name, with their levels and the links between them.
    short_switches : tuple of ShortSwitch
        The switches of `missing_uplinks`, each with the neighbours that it lacks links to.

    Examples
    --------
    >>> fabric = ic.read_fabric("SwitchName=a Nodes=n[1-4]\nSwitchName=top Switches=a")
    >>> fabric.leaves, fabric.spines, fabric.endpoints_per_leaf
    (1, 1, {'a': 4})
    """

    switches: int
    leaves: int
    spines: int
    cores: int
    hosts: int
    endpoints: int
    switch_links: int
    endpoints_per_leaf: dict[str, int]
    oversubscription: dict[str, float | None]
    bisection_bandwidth: float | None
    bisection_is_exact: bool
    degraded_links: tuple[DegradedLink, ...]
    missing_uplinks: dict[str, int] | None
    link_rates: dict[str, int]
    blocks: dict[str, int]
    link: Link | None
    caveats: tuple[Note, ...]
    reachable_ports: int
    graph: SwitchGraph
    short_switches: tuple[ShortSwitch, ...]
    _leaf_uplinks: float | None  # bytes/s of each leaf's uplinks, if all leaves are alike

    @property
    def health(self) -> str:
        """One of "degraded", "healthy" and, where the dump cannot show every fault, "unknown"."""
        if self.degraded_links or self.missing_uplinks:
            return "degraded"
        return "unknown" if self.missing_uplinks is None else "healthy"

    @property
    def verdict(self) -> str:
        """The fabric's health and the reason, as a sentence."""
        if faults := site_health.faults(
            self.short_switches, self.degraded_links, self.graph.levels
        ):
            return f"Degraded: {', and '.join(faults)}."
        if self.link is None:
            return "Health unknown: the dump has no link counts or rates."
        if self.missing_uplinks is None:
            return (
                "Health unknown: no listed link is slow, but the dump is of a part of the fabric."
            )
        return "Healthy: no link is slow, and no switch has fewer uplinks than its peers."

    @property
    def fabric(self) -> Fabric | None:
        """The regular fabric that is most like it, with paths and a bill.

        It has the median leaf throughout, and says so. None where the dump has no rates, is of a
        part, or has leaves that are cabled to each other.
        """
        is_clos = self.spines or self.leaves == 1
        if self.link is None or self.missing_uplinks is None or not is_clos:
            return None
        regular = self._regular_fabric(self.link)
        text = (
            f"This stands in for the dump, with its median leaf throughout and no faults: "
            f"{regular.endpoints:,} endpoints for the dump's "
            f"{sum(self.endpoints_per_leaf.values()):,}. Take the bisection from the dump itself."
        )
        stands_in = Note(text, "stands-in-for-dump", weight=Weight.DECISIVE)
        of_prices = regular.bill.caveats if isinstance(regular, SpineLeaf) else ()
        return noting(regular, stands_in, *of_prices)

    def _regular_fabric(self, link: Link) -> Fabric:
        down = statistics.median_high(self.endpoints_per_leaf.values())
        ports = sum(self.endpoints_per_leaf.values())
        ratio = statistics.median_low(self._known_ratios() or [1.0])
        if self.cores or not self.spines:
            return design_fabric(ports, link=link, kind="fat-tree", oversubscription=max(ratio, 1))
        up = statistics.median_high(
            self.graph.links[leaf].total() for leaf in self.endpoints_per_leaf
        )
        uplink_rate = down * link.bandwidth / ratio / max(up, 1)
        like_it = (
            each
            for each in links_of(family_of(link).id)
            if math.isclose(each.bandwidth, uplink_rate)
        )
        return SpineLeaf(
            leaves=self.leaves,
            spines=self.spines,
            endpoints_per_leaf=down,
            link=link,
            uplinks_per_leaf=max(up, self.spines),
            uplink=None if math.isclose(uplink_rate, link.bandwidth) else next(like_it, None),
        )

    def attach(self, cluster: Cluster) -> Cluster:
        r"""The cluster on this fabric's median leaf, at its worst leaf's oversubscription.

        What the dump does not tell, such as whether it has rails, stays as the cluster has it.

        Parameters
        ----------
        cluster : Cluster
            The nodes. The fabric must join at least as many ports as they have.

        Returns
        -------
        Cluster
            A copy with this fabric's link and leaves.

        Examples
        --------
        >>> fabric = ic.read_fabric(
        ...     "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=top Switches=a,b"
        ... )
        >>> fabric.attach(ic.Cluster("dgx-h100", 8)).endpoints_per_leaf  # on each rail
        4
        """
        check_cluster(cluster)
        if self.blocks:
            raise InputError(
                "Slurm's blocks do not tell the switches. Where a block is an NVLink domain, give "
                "its GPUs as Cluster(domain_gpus=...)."
            )
        if self.link and self.missing_uplinks is None:
            raise InputError("The dump is of a part of the fabric. Give a whole one.")
        per_leaf = statistics.median_high(self.endpoints_per_leaf.values())
        if self.link:
            worst = max([1.0, *self._known_ratios()])
            return on_fabric(
                cluster,
                self.link,
                self.reachable_ports,
                endpoints_per_leaf=per_leaf,
                oversubscription=worst,
            )
        if cluster.link is None:
            raise InputError(
                "cluster: this dump has no link rates, so the cluster must name its network."
            )
        # Slurm counts nodes. Its leaf takes all of their ports, or stands for one on each rail.
        has_rails = (
            cluster.fabric_kind or usual_kind(cluster.link, cluster.ports_per_node)
        ) != "fat-tree"
        ports_per_node = 1 if has_rails else cluster.ports_per_node
        return on_fabric(
            cluster,
            cluster.link,
            self.reachable_ports * cluster.ports_per_node,
            switch=cluster.switch,
            endpoints_per_leaf=per_leaf * ports_per_node,
        )

    def explain(self) -> Explanation:
        """How the bisection bandwidth was found.

        Returns
        -------
        Explanation
            Its value is the bisection in bytes/s, or None where the dump has no rates. It has steps
            where the leaves are all alike and `formulas.bisection` gives what the search found.

        Examples
        --------
        >>> fabric = ic.read_fabric('''
        ... Switch 64 "S-1" # "leaf"
        ... [1] "H-a"[1] # 4xNDR
        ... [2] "H-b"[1] # 4xNDR
        ... Ca 1 "H-a" # "node1"
        ... [1] "S-1"[1] # 4xNDR
        ... Ca 1 "H-b" # "node2"
        ... [1] "S-1"[2] # 4xNDR
        ... ''')
        >>> fabric.explain().value  # one link of 400 Gb/s
        50000000000.0
        """
        found = self.bisection_bandwidth
        if found is None and self.link:
            conclusion = "The dump is of a part of the fabric, so its bisection is unknown."
            return Explanation(steps=(), conclusion=conclusion)
        if found is None:
            conclusion = "The dump has no link rates, so only its switches and nodes are counted."
            return Explanation(steps=(), conclusion=conclusion)
        if self.bisection_is_exact:
            tried = "every split of the switches"
        else:
            tried = "the cuts that take whole leaves or pods, so it is an upper bound"
        conclusion = f"The bisection, {show(found, 'bandwidth')}, is the least over {tried}."
        trace = Recorder()
        closed_form = self._closed_form(trace)
        if closed_form is not None and math.isclose(closed_form, found):
            return trace.explanation(conclusion, found, closed_form)
        return Explanation(steps=(), conclusion=conclusion, value=found)

    def _closed_form(self, trace: Trace) -> Values:
        """The bisection of so many leaves under non-blocking spines; None if the leaves differ."""
        if self.link is None or self._leaf_uplinks is None:
            return None
        [endpoints_per_leaf] = set(self.endpoints_per_leaf.values())
        return trace(
            "Bisection bandwidth",
            formulas.bisection,
            leaves=self.leaves,
            endpoints_per_leaf=endpoints_per_leaf,
            bandwidth=data_rate_of(self.link, trace),
            uplink_bandwidth=trace.given(self._leaf_uplinks, "a leaf's uplinks, from the dump"),
        )

    def _known_ratios(self) -> list[float]:
        """The oversubscription of each leaf that has one."""
        return [ratio for ratio in self.oversubscription.values() if ratio]

    def _title(self) -> str:
        return self.verdict

    def _rows(self) -> list[tuple[str, str]]:
        rows = [
            *site_health.fault_rows(self.short_switches, self.degraded_links),
            ("Fabric", extent(self)),
        ]
        if not self.leaves:
            return [*rows, self._links_row()]
        rows.append(("Named hosts", f"{self.hosts:,}"))
        if self.blocks:
            return rows
        tiers = f"{self.leaves:,} leaf, {self.spines:,} spine, {self.cores:,} core"
        ratios = self._known_ratios()
        ratio_range = f"{show(min(ratios))}:1 to {show(max(ratios))}:1" if ratios else "unknown"
        bisection = show(self.bisection_bandwidth, "bandwidth")
        if self.bisection_bandwidth is not None and not self.bisection_is_exact:
            bisection = f"at most {bisection}"
        return [
            *rows,
            ("Switches", f"{self.switches:,}: {tiers}"),
            self._links_row(),
            ("Oversubscription", ratio_range),
            ("Bisection bandwidth", bisection),
        ]

    def _links_row(self) -> tuple[str, str]:
        """The table's row of the links at each rate."""
        rates = ", ".join(f"{count:,} at {rate}" for rate, count in self.link_rates.items())
        return "Links", rates or "unknown"


def extent(fabric: SiteFabric) -> str:
    """What a fabric holds, such as "32 endpoints on 4 leaves" or "2 blocks of 18 nodes"."""
    if fabric.blocks:
        least = min(fabric.blocks.values())
        most = max(fabric.blocks.values())
        span = "" if least == most else f"{least:,} to "
        return f"{counted(len(fabric.blocks), 'block')} of {span}{counted(most, 'node')}"
    if not fabric.leaves:
        switches = counted(fabric.switches, "switch", "switches")
        return f"{counted(fabric.switch_links, 'link')} between {switches}, and no endpoints"
    return f"{counted(fabric.endpoints, 'endpoint')} on {counted(fabric.leaves, 'leaf', 'leaves')}"


def read_fabric(source: files.Source) -> SiteFabric:
    r"""A fabric from its dump.

    That is the output of `ibnetdiscover` (also with `-p`), `iblinkinfo` (also with `--line`) or
    `scontrol show topology`, or Slurm's `topology.conf` or `topology.yaml` with a tree or blocks.

    Parameters
    ----------
    source : str, bytes or path
        The dump's path, its bytes or its text, of at most 256 MB.

    Returns
    -------
    SiteFabric
        Its tiers and leaves and, where the dump has link rates, its health, oversubscription
        and bisection.

    Examples
    --------
    >>> ic.read_fabric("SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]").leaves
    2
    """
    survey = read_survey(files.read_text(source, "fabric dump"))
    if not (any(survey.ports.values()) or (survey.is_partial and survey.trunks)):
        raise InputError("The dump has no endpoint on any switch. It is cut; paste it whole.")
    return _summarise(survey)


def _summarise(survey: Survey) -> SiteFabric:
    """A `SiteFabric` from what its dump says."""
    import networkx as nx

    graph: nx.Graph[str] = nx.Graph()
    graph.add_nodes_from(survey.names)
    graph.add_edges_from((trunk.a, trunk.b) for trunk in survey.trunks)
    levels = _levels(graph, leaves=list(survey.ports))
    tiers = Counter(min(level, _CORE) for level in levels.values())

    groups = list(nx.connected_components(graph))
    endpoint_ports = Counter({leaf: len(ports) for leaf, ports in survey.ports.items()})
    caveats = list(survey.caveats)
    if len(groups) > 1 and not survey.has_blocks:
        caveats.append(f"The switches form {len(groups):,} groups with no link between them.")

    link = None
    bisection = None
    is_exact = False
    if survey.link:
        link = with_width(as_link(survey.link, "link"), survey.width)
    counts_links = link is not None and not survey.is_partial
    if counts_links:
        bisection, is_exact = _narrowest_cut(survey, levels)

    names = _distinct_names(survey.names)
    leaves = _leaves(survey)
    per_leaf = {names[leaf]: count for leaf, count in endpoint_ports.items()}
    named_graph = _named_graph(survey, names, levels)
    short = short_switches(named_graph, per_leaf) if counts_links else []
    if short:
        caveats.append(
            "Uplinks are missing by comparison with the switches that share the same ones above "
            "them. A dump cannot tell a failed cable from one that was never laid."
        )
    return SiteFabric(
        switches=len(names),
        leaves=tiers[_LEAF],
        spines=tiers[_SPINE],
        cores=tiers[_CORE] if leaves else 0,
        hosts=len(survey.hosts),
        endpoints=survey.endpoints,
        switch_links=len(survey.trunks),
        endpoints_per_leaf=per_leaf,
        oversubscription={
            names[key]: leaf.oversubscription if counts_links else None
            for key, leaf in leaves.items()
        },
        bisection_bandwidth=bisection,
        bisection_is_exact=is_exact,
        degraded_links=survey.degraded,
        missing_uplinks={each.switch: each.missing for each in short} if counts_links else None,
        link_rates=survey.link_rates,
        blocks=dict(per_leaf) if survey.has_blocks else {},
        link=link,
        caveats=coded(caveats, "fabric-dump"),
        reachable_ports=max(sum(endpoint_ports[switch] for switch in group) for group in groups),
        _leaf_uplinks=_common_uplinks(leaves.values()) if counts_links else None,
        graph=named_graph,
        short_switches=tuple(short),
    )


def _named_graph(survey: Survey, names: dict[str, str], levels: dict[str, int]) -> SwitchGraph:
    """The switches and their links, by the names that people read."""
    links: dict[str, Counter[str]] = {name: Counter() for name in names.values()}
    for trunk in survey.trunks:
        links[names[trunk.a]][names[trunk.b]] += 1
        links[names[trunk.b]][names[trunk.a]] += 1
    return SwitchGraph(
        levels={names[key]: level for key, level in levels.items()},
        links=links,
        slowed=frozenset(names[key] for key in survey.slowed),
    )


def _levels(graph: "nx.Graph[str]", leaves: list[str]) -> dict[str, int]:
    """Each switch's level. One that no leaf reaches counts as a core."""
    import networkx as nx

    levels = dict.fromkeys(graph, _CORE)
    for level, layer in enumerate(nx.bfs_layers(graph, leaves)):
        levels |= dict.fromkeys(layer, level)
    return levels


def _distinct_names(names: dict[str, str]) -> dict[str, str]:
    """The switches' names, with the key after each that several share."""
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in names.items()}


class _Leaf(NamedTuple):
    """A leaf's endpoint ports, and the bytes/s of its links. Unknown rates count as 0."""

    ports: int
    downlinks: float
    uplinks: float

    @property
    def oversubscription(self) -> float | None:
        """Downlinks over uplinks; None with no uplink of a known rate."""
        return self.downlinks / self.uplinks if self.uplinks else None


def _leaves(survey: Survey) -> dict[str, _Leaf]:
    """The switches that have endpoints, by key."""
    uplinks: dict[str, float] = defaultdict(float)
    for trunk in survey.trunks:
        uplinks[trunk.a] += trunk.bandwidth or 0.0
        uplinks[trunk.b] += trunk.bandwidth or 0.0
    return {
        key: _Leaf(len(rates), downlinks=sum(rate or 0.0 for rate in rates), uplinks=uplinks[key])
        for key, rates in survey.ports.items()
    }


def _common_uplinks(leaves: Iterable[_Leaf]) -> float | None:
    """The bytes/s of each leaf's uplinks, if all leaves are alike and have some."""
    leaf, *others = set(leaves)
    return leaf.uplinks if leaf.uplinks and not others else None


def _narrowest_cut(survey: Survey, levels: dict[str, int]) -> tuple[float, bool]:
    """The bytes/s across the worst cut into equal halves, and whether every cut was tried."""
    from icmodel.network import graph_cuts  # it loads networkx

    ports = {leaf: [rate or 0.0 for rate in rates] for leaf, rates in survey.ports.items()}
    trunks = [(trunk.a, trunk.b, trunk.bandwidth or 0.0) for trunk in survey.trunks]
    if len(survey.names) <= graph_cuts.EXACT_SWITCHES:
        return graph_cuts.exact(list(survey.names), ports, trunks), True
    return graph_cuts.upper_bound(levels, ports, trunks), False
