"""The health of a site's fabric: the switches that lack uplinks, and its faults in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from icmodel.core.display import counted, first_few
from icmodel.formats.fabrics.survey import DegradedLink

_MOST_ROWS = 20  # of each kind of fault
_MOST_NAMED = 4  # of the switches that one lacks links to

# A number of uplinks is taken for the design once so many of the peers have it.
_LEAST_SHARE = 0.25
_LEAST_SWITCHES = 2


class ShortSwitch(NamedTuple):
    """A switch with fewer uplinks than its peers."""

    switch: str
    uplinks: int
    usual: int
    short_to: dict[str, int]  # the links that it lacks to each switch that most of its peers reach

    @property
    def missing(self) -> int:
        """How many uplinks it lacks."""
        return self.usual - self.uplinks


class SwitchGraph(NamedTuple):
    """A fabric's switches by name."""

    levels: dict[str, int]  # the distance from the nearest leaf
    links: dict[str, Counter[str]]  # to each neighbour
    slowed: frozenset[str]  # those at an end of a degraded link


def short_switches(graph: SwitchGraph, endpoints: Mapping[str, int]) -> list[ShortSwitch]:
    """The switches that lack uplinks, those that lack the most first."""
    uplinks = _uplinks(graph)
    short = [
        switch
        for peers in _peer_groups(uplinks, graph.levels)
        for switch in _short_among({name: uplinks[name] for name in peers}, endpoints)
    ]
    return sorted(short, key=lambda each: (-each.missing, each.switch))


def _uplinks(graph: SwitchGraph) -> dict[str, Counter[str]]:
    """The links that do not lead down, of each switch that has some that lead up.

    A spine with a host on it has the level of a leaf, and the links to it are still uplinks.
    """
    levels = graph.levels
    return {
        name: Counter({other: links[other] for other in links if levels[other] >= levels[name]})
        for name, links in graph.links.items()
        if any(levels[other] > levels[name] for other in links)
    }


def _peer_groups(uplinks: dict[str, Counter[str]], levels: dict[str, int]) -> Iterable[set[str]]:
    """The switches that share switches above them, as the leaves of a pod do."""
    from networkx.utils import UnionFind

    below = defaultdict(list)
    for name, links in uplinks.items():
        for other in links:
            if levels[other] > levels[name]:
                below[other].append(name)
    groups: UnionFind[str] = UnionFind(uplinks)
    for names in below.values():
        groups.union(*names)
    return groups.to_sets()


def _short_among(
    uplinks: dict[str, Counter[str]], endpoints: Mapping[str, int]
) -> Iterator[ShortSwitch]:
    """The switches of one group of peers that have fewer uplinks than is usual in it."""
    above = {other for links in uplinks.values() for other in links}
    unbroken = {name: links.total() for name, links in uplinks.items() if _is_even(links, above)}
    needed = [count for name, count in unbroken.items() if count <= endpoints.get(name, 0)]
    common = _usual([links.total() for links in uplinks.values()])
    usual = max(common, min(unbroken.values(), default=0), *needed)
    whole = [name for name, links in uplinks.items() if links.total() == usual]
    pattern = _usual_pattern([uplinks[name] for name in whole])
    most_endpoints = max(endpoints.get(name, 0) for name in whole)
    for name, links in uplinks.items():
        count = links.total()
        is_spread_evenly = _is_even(links, set(pattern))
        is_as_lightly_loaded = 0 < endpoints.get(name, 0) * usual <= most_endpoints * count
        is_smaller_by_design = is_spread_evenly and is_as_lightly_loaded
        if count < usual and not is_smaller_by_design:
            yield ShortSwitch(name, count, usual, short_to=dict(sorted((pattern - links).items())))


def _is_even(links: Counter[str], above: set[str]) -> bool:
    """Whether a switch has as many links to each of these, and to no other."""
    return set(links) == above and len(set(links.values())) == 1


def _usual(counts: list[int]) -> int:
    """The highest number of uplinks that is common, so that one outlier does not set the norm.

    >>> _usual([16, 16, 16, 32]), _usual([16, 16, 16, 18, 18])
    (16, 18)
    """
    seen = Counter(counts)
    common = min(max(_LEAST_SHARE * len(counts), _LEAST_SWITCHES), max(seen.values()))
    return max(count for count, switches in seen.items() if switches >= common)


def _usual_pattern(whole: list[Counter[str]]) -> Counter[str]:
    """The links to each upper switch that most of these switches have."""
    seen = Counter(bundle for links in whole for bundle in links.items())
    return Counter(dict(bundle for bundle, switches in seen.items() if 2 * switches > len(whole)))


def faults(
    short: Sequence[ShortSwitch], degraded: Sequence[DegradedLink], levels: Mapping[str, int]
) -> list[str]:
    """A clause for each kind of fault that was found."""
    clauses = []
    of_leaves = [each for each in short if levels[each.switch] == 0]
    of_others = [each for each in short if levels[each.switch] > 0]
    if of_leaves:
        leaves = Counter(levels.values())[0]
        clauses.append(f"{len(of_leaves):,} of {leaves:,} leaves {_are_short(of_leaves)}")
    if of_others:
        switches = counted(len(of_others), "upper switch", "upper switches")
        clauses.append(f"{switches} {_are_short(of_others)}")
    if degraded:
        verb = "is" if len(degraded) == 1 else "are"
        clauses.append(f"{counted(len(degraded), 'link')} {verb} slow or inactive")
    return clauses


def fault_rows(
    short: Sequence[ShortSwitch], degraded: Sequence[DegradedLink]
) -> Iterator[tuple[str, str]]:
    """A table's rows for the first faults of each kind, and for how many more there are."""
    for each in short[:_MOST_ROWS]:
        lacking = f"; short to {short_to(each)}" if each.short_to else ""
        yield f"{each.uplinks} uplinks, not {each.usual}", each.switch + lacking
    if others := short[_MOST_ROWS:]:
        yield "Not shown", f"{len(others):,} more that lack uplinks: see missing_uplinks"
    for link in degraded[:_MOST_ROWS]:
        yield f"{link.rate}, not {link.usual}", f"{link.a} to {link.b}"
    if slow := degraded[_MOST_ROWS:]:
        yield "Not shown", f"{len(slow):,} more slow or inactive: see degraded_links"


def short_to(switch: ShortSwitch) -> str:
    """The switches that one lacks links to, each with how many, such as "spine04 (2)"."""
    names = [f"{name} ({links})" for name, links in switch.short_to.items()]
    return first_few(names, _MOST_NAMED)


def _are_short(switches: Sequence[ShortSwitch]) -> str:
    """The predicate of a clause on these switches, such as "are short of uplinks (3 missing)"."""
    verb = "is" if len(switches) == 1 else "are"
    return f"{verb} short of uplinks ({sum(each.missing for each in switches):,} missing)"
