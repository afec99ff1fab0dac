"""Every link of a fabric, from port to port."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from icmodel.core.errors import InputError, instance
from icmodel.core.types import Values
from icmodel.costs.bill import UNLISTED_OPTICS
from icmodel.costs.cabling import Cabling
from icmodel.formats.fabrics import slurm
from icmodel.formats.host_lists import Expander
from icmodel.network.bandwidth import leaf_of
from icmodel.network.equipment import DIRECT, Equipment
from icmodel.network.sizing import Clos

if TYPE_CHECKING:
    import polars as pl

MOST_LISTED = 2_000_000  # endpoints

_HOST_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


class _Links(NamedTuple):
    """One tier's links at one site. A switch is a number in its copy of the network."""

    copy: Values
    lower: Values
    lower_port: Values
    upper: Values


def cable_list(plane: Clos, equipment: Equipment, hosts: str | None) -> "pl.DataFrame":
    """The frame that `Fabric.cables` returns. Ports count from 1, those that lead down first."""
    import polars as pl

    sizing = plane.sizing
    endpoints = plane.all_ports // sizing.hookup.ports
    if endpoints * equipment.sites > MOST_LISTED:
        raise InputError(f"Cables are listed for up to {MOST_LISTED:,} endpoints.", "too-large")
    site_nodes = -(-endpoints // _ports_of_node(plane))
    names = pl.Series(_node_names(hosts, site_nodes * equipment.sites))
    roles = ("node", "leaf", "spine", "core")
    frames = []
    for site in range(equipment.sites):
        tiers = zip(_tiers(plane), equipment.cabling(plane), strict=True)
        for level, (links, (_, cabling)) in enumerate(tiers):
            prefix = pl.lit(f"site{site + 1}-" if equipment.sites > 1 else "")
            if sizing.copies > 1 and plane.up:
                prefix += pl.format("plane{}-", pl.col("copy") + 1)

            def device(end: str, role: str, prefix: pl.Expr = prefix, site: int = site) -> pl.Expr:
                if role == "node":
                    return pl.lit(names).gather(pl.col(end) + site * site_nodes)
                return prefix + pl.format(role + "{}", pl.col(end) + 1)

            frame = pl.DataFrame(links._asdict()).select(
                a_device=device("lower", roles[level]),
                a_port=pl.col("lower_port").cast(pl.Int64),
                b_device=device("upper", roles[level + bool(plane.tiers)]),
                b_port=pl.int_range(1, pl.len() + 1).over("copy", "upper"),
                **{name: pl.lit(part, pl.String) for name, part in _parts(cabling).items()},
                length=pl.lit(cabling.run.length, pl.Float64),
                tier=pl.lit(cabling.run.name),
            )
            frames.append(frame)
    columns = ("a_device", "a_port", "b_device", "b_port", "item", "length")
    return pl.concat(frames).select(*columns, pl.exclude(columns))


def _node_names(hosts: str | None, count: int) -> list[str]:
    if hosts is None:
        return [f"node{number + 1}" for number in range(count)]
    names = list(dict.fromkeys(Expander().expand(instance(hosts, str, "hosts"), line=1)))
    if len(names) != count or not all(map(_HOST_NAME.fullmatch, names)):
        raise InputError(
            f"hosts must name {count:,} different nodes in letters, digits, dots and dashes, such "
            f"as 'gpu[001-{count:03}]'. It names {len(names):,}.",
            "wrong-hosts",
            "hosts",
        )
    return names


def _parts(cabling: Cabling) -> dict[str, str | None]:
    """The bill's items for one link: a cable, or fibre with a module at each end."""
    if cabling.cable:
        return {"item": cabling.cable.part["id"], "a_module": None, "b_module": None}
    modules = [need.part["id"] for need in cabling.modules] or [UNLISTED_OPTICS]
    return {"item": "fibre", "a_module": modules[-1], "b_module": modules[0]}


def _ports_of_node(plane: Clos) -> int:
    """The endpoints of a node, which has one on each rail of each plane."""
    sizing = plane.sizing
    if sizing.is_direct:
        return plane.endpoints // 2
    return sizing.ports_per_node * sizing.planes // sizing.hookup.ports


def _tiers(plane: Clos) -> Iterator[_Links]:
    sizing = plane.sizing
    if sizing.is_direct:
        ports = np.arange(plane.all_ports // 2)
        yield _Links(0 * ports, 0 * ports, ports + 1, 0 * ports + 1)
        return
    yield _to_leaves(plane)
    pod_spines = plane.spines // plane.pods
    if plane.spines:
        copy, leaf, uplink = _each_uplink(sizing.copies, plane.leaves, plane.up)
        pod, in_pod = np.divmod(leaf, plane.pod_leaves)
        spine = pod * pod_spines + _dealt(in_pod, uplink, plane.up, pod_spines)
        yield _Links(copy, leaf, plane.down + uplink + 1, spine)
    if plane.cores:
        group = plane.cores // pod_spines
        copy, spine, uplink = _each_uplink(sizing.copies, plane.spines, plane.spine_up)
        pod, place = np.divmod(spine, pod_spines)
        core = place * group + _dealt(pod, uplink, plane.spine_up, group)
        yield _Links(copy, spine, sizing.radix - plane.spine_up + uplink + 1, core)


def _to_leaves(plane: Clos) -> _Links:
    sizing = plane.sizing
    split = sizing.hookup.ports
    endpoint, part = np.divmod(np.arange(plane.all_ports), split)
    node, nic = np.divmod(endpoint, _ports_of_node(plane))
    in_island, island = np.divmod(endpoint, sizing.islands)
    port = nic * split + part + 1
    if plane.up:
        return _Links(island * split + part, node, port, leaf_of(plane, in_island))
    # With one tier, small rails share the switches of their plane.
    return _Links(0 * node, node, port, island % (plane.all_leaves // split) * split + part)


def _each_uplink(copies: int, switches: int, uplinks: int) -> Values:
    """Three arrays that list every uplink: its copy of the network, its switch and its number."""
    return np.indices((copies, switches, uplinks)).reshape(3, -1)


def _dealt(lower: Values, uplink: Values, uplinks: int, uppers: int) -> Values:
    """The upper switch of each uplink. Links to one switch lie side by side, if they divide."""
    if uplinks % uppers == 0:
        return uplink // (uplinks // uppers)
    return (lower * uplinks + uplink) % uppers


def slurm_topology(cables: "pl.DataFrame", title: str, sites: int) -> str:
    """The `topology.conf` of a cable list. Slurm needs a switch for two nodes, and above sites."""
    import polars as pl

    def below(tiers: "pl.DataFrame") -> dict[str, list[str]]:
        lower = pl.col("a_device").unique(maintain_order=True)
        return dict(tiers.group_by("b_device", maintain_order=True).agg(lower).iter_rows())

    is_first_tier = pl.col("tier") == cables["tier"][0]
    nodes = below(cables.filter(is_first_tier))
    if cables["tier"][0] == DIRECT:
        return slurm.written(title, {"cable": [cables["a_device"][0], *nodes]}, {})
    children: dict[str, list[str]] = {}
    for name, own in below(cables.filter(~is_first_tier)).items():  # from the spines up
        if in_use := [each for each in own if each in nodes or each in children]:
            children[name] = in_use
    if sites > 1:
        have_parents = set(cables["a_device"].unique())
        children["wan"] = [name for name in (*nodes, *children) if name not in have_parents]
    return slurm.written(title, nodes, children)
