"""The explorer of a two-tier network.

The number of uplinks sets the oversubscription: entering a ratio fills that number in, and the
ratio's box always shows what they give. The switch only says how many ports there are.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from icmodel.charts import drawings
from icmodel.charts.basic import Axis, Bars
from icmodel.charts.names import name_of, sentence_case
from icmodel.core import tables
from icmodel.core.display import counted, digits, show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.formulas import fabrics
from icmodel.formulas.explanation import Explanation, joined
from icmodel.hardware import switches
from icmodel.hardware.links import Link, as_network
from icmodel.hardware.switches import Switch
from icmodel.network.bandwidth import NetworkPath
from icmodel.network.spine_leaf import SpineLeaf
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Preset, Row, Settings, Typed
from icmodel.widgets._kit.hardware import RATIOS, check_switch, network_choice, switch_options
from icmodel.widgets._kit.view import View

_DEFAULT_RATIO = 2
_MOST = 1_000_000  # of any count, which is more than a switch has ports
_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_RATIO = Typed("Oversubscription", "ratio", RATIOS)
_AS_FAST_AS_THE_PORT = ("NIC", "spine port")  # since one link is used throughout


def spine_leaf(
    *,
    leaves: int | str = 8,
    spines: int | str | None = None,
    endpoints_per_leaf: int | str = 32,
    oversubscription: float | str | None = None,
    uplinks_per_leaf: int | str | None = None,
    link: str | Link = "ib-ndr",
    switch: str | Switch | None = None,
    leaf_backplane: float | str | None = None,
    spine_backplane: float | str | None = None,
) -> Explorer:
    """A two-tier network: its drawing, its bisection and what limits a path across it.

    Parameters
    ----------
    leaves : int or str, default 8
        The leaf switches, two or more.
    spines : int or str, optional
        The spine switches. By default, the fewest that have ports for all uplinks.
    endpoints_per_leaf : int or str, default 32
        The NIC ports under one leaf.
    oversubscription : float or str, optional
        Fills in the fewest `uplinks_per_leaf` that keep within this ratio. By default 2:1, unless
        those are given. Give one of the two.
    uplinks_per_leaf : int or str, optional
        A leaf's links to the spines.
    link : str or Link, default "ib-ndr"
        The network of every port.
    switch : str or Switch, optional
        The leaves' and spines' model, by default the link's standard one. A network that needs
        more ports than it has is refused.
    leaf_backplane, spine_backplane : float or str, optional
        The bytes/s through a switch that cannot run all of its ports at once.

    Returns
    -------
    Explorer
        Its result is the `SpineLeaf`.

    Examples
    --------
    >>> net = ic.widgets.spine_leaf(endpoints_per_leaf=48, oversubscription="3:1").result
    >>> net.uplinks_per_leaf, net.spines  # 8 leaves' uplinks fill two spines of 64 ports
    (16, 2)
    """
    if oversubscription is not None and uplinks_per_leaf is not None:
        raise InputError(
            "oversubscription and uplinks_per_leaf set each other. Give one of them.",
            "one-or-the-other",
        )
    if oversubscription is None and uplinks_per_leaf is None:
        oversubscription = _DEFAULT_RATIO
    fields = {
        "leaves": Typed("Leaves", "count", _COUNTS[1:], least=2, most=_MOST),
        "endpoints_per_leaf": Typed("Endpoints per leaf", "count", _COUNTS, most=_MOST),
        "oversubscription": _Oversubscription(_RATIO.label, {}, _fill_uplinks),
        "uplinks_per_leaf": Typed("Uplinks per leaf", "count", _COUNTS, most=_MOST),
        "spines": _Spines("Spines", "count", _COUNTS, blank="fewest", most=_MOST),
        "link": network_choice("Link"),
        "switch": Choice("Switch", lambda now: switch_options(now["link"]), check=check_switch),
        "leaf_backplane": _backplane("Leaf backplane"),
        "spine_backplane": _backplane("Spine backplane"),
    }
    return Explorer("spine_leaf", _view, fields, locals())


@dataclass(frozen=True, eq=False)
class _Oversubscription(Preset):
    """A preset that is typed, and that shows the ratio which the uplinks give."""

    def checked(self, argument: Any) -> float | None:
        return None if argument is None else _RATIO.checked(argument)

    def rows(self, value: Any, settings: Settings) -> list[Row]:
        ratio = settings["endpoints_per_leaf"] / settings["uplinks_per_leaf"]
        [row] = _RATIO.rows(ratio, settings)
        return [dataclasses.replace(row, text=f"{digits(ratio)}:1")]

    def edited(self, value: Any, part: str, entry: Any, settings: Settings) -> float | None:
        return _RATIO.checked(entry)


@dataclass(frozen=True, eq=False)
class _Spines(Typed):
    """A count whose empty box, and slider, show the fewest spines that would do."""

    def rows(self, value: float | None, settings: Settings) -> list[Row]:
        if value is not None:
            return super().rows(value, settings)
        try:
            ports = _ports(settings["switch"], settings["link"])
        except InputError:
            return super().rows(None, settings)
        fewest = _fewest_spines(settings["leaves"], settings["uplinks_per_leaf"], ports)
        [row] = super().rows(fewest, settings)
        return [dataclasses.replace(row, text="", hint=f"{fewest:,} (fewest)")]


def _backplane(label: str) -> Typed:
    return Typed(label, "bit rate", blank="as fast as its ports", least=tables.GBPS, most=1e18)


def _fill_uplinks(ratio: float, settings: Settings) -> dict[str, int]:
    uplinks = fabrics.uplink_count.unchecked(settings["endpoints_per_leaf"], ratio)
    return {"uplinks_per_leaf": int(uplinks)}


def _model(switch: str | Switch | None, link: str | Link) -> Switch:
    """The chosen switch, or else the link's standard one."""
    return switches.switch(switch) if switch else switches.usual_switch(as_network(link, "link"))


def _ports(switch: str | Switch | None, link: str | Link) -> int:
    """How many of these links the switch takes."""
    model = _model(switch, link)
    try:
        return switches.links_per_switch(model, as_network(link, "link"))
    except InputError:
        raise InputError(
            f'The {name_of(model)} cannot carry {name_of(link)}. Choose another "Switch" or "Link".'
        ) from None


def _fewest_spines(leaves: int, uplinks: int, ports: int) -> int:
    """The fewest spines with ports for all uplinks. A leaf reaches no more than it has uplinks."""
    return min(math.ceil(leaves * uplinks / ports), uplinks)


def _view(
    leaves: int,
    spines: int | None,
    endpoints_per_leaf: int,
    uplinks_per_leaf: int,
    link: str | Link,
    switch: str | Switch | None,
    leaf_backplane: float | None,
    spine_backplane: float | None,
) -> View:
    ports = _ports(switch, link)
    fewest = _fewest_spines(leaves, uplinks_per_leaf, ports)
    if spines and spines > uplinks_per_leaf:
        raise InputError(
            f"With {counted(uplinks_per_leaf, 'uplink')}, a leaf cannot reach {spines:,} spines. "
            'Lower or clear "Spines", or raise "Uplinks per leaf".'
        )
    net = SpineLeaf(
        leaves=leaves,
        spines=spines or fewest,
        endpoints_per_leaf=endpoints_per_leaf,
        link=link,
        uplinks_per_leaf=uplinks_per_leaf,
        leaf_backplane=leaf_backplane,
        spine_backplane=spine_backplane,
    )
    _check_ports(net, name_of(_model(switch, link)), ports, fewest)
    net = net.replace(switch=switch)
    alone = net.path(0, net.endpoints - 1)
    loaded = net.path(0, net.endpoints - 1, loaded=True)
    limits = {
        sentence_case(part): rate
        for part, rate in loaded.limits.items()
        if part not in _AS_FAST_AS_THE_PORT
    }
    return View(
        result=net,
        call=call("ic.SpineLeaf", **{key: each for key, each in net.arguments.items() if each}),
        message=(
            f"{net.endpoints:,} endpoints at {show(net.oversubscription)}:1 have a bisection of "
            f"{show(net.bisection_bandwidth, 'bandwidth')}, limited by the {net.bottleneck}. "
            f"A flow between leaves takes {loaded.hops} hops."
        ),
        figures={
            "Bisection": show(net.bisection_bandwidth, "bandwidth"),
            "One flow alone": show(alone.bandwidth, "bandwidth"),
            "When all send": show(loaded.bandwidth, "bandwidth"),
            "Ports of a leaf": f"{_leaf_ports(net):,} of {ports:,}",
            "Ports of a spine": f"{_spine_ports(net):,} of {ports:,}",
        },
        plots=[
            drawings.fabric(net),
            Bars(
                limits,
                Axis("What each part leaves to a flow when all send", "bandwidth"),
                pinned=[min(limits, key=limits.__getitem__)],
            ),
        ],
        data=pl.DataFrame({"limit": list(limits), "bandwidth": list(limits.values())}),
        details=_along_the_path(alone, loaded),
        explain=lambda: _explanation(net, loaded),
        caveats=["Traffic is taken to spread evenly over the uplinks.", *net.caveats],
    )


def _leaf_ports(net: SpineLeaf) -> int:
    return net.endpoints_per_leaf + net.uplinks_per_leaf


def _spine_ports(net: SpineLeaf) -> int:
    """The ports of the fullest spine."""
    return math.ceil(net.leaves * net.uplinks_per_leaf / net.spines)


def _check_ports(net: SpineLeaf, model: str, ports: int, fewest_spines: int) -> None:
    """Refuse a network that this model of switch cannot be wired into."""
    has = f"but the {model} has {ports:,} for {name_of(net.link)}"
    problems = []
    if _leaf_ports(net) > ports:
        problems.append(
            f"Each leaf needs {_leaf_ports(net):,} ports, {has}. "
            'Lower "Endpoints per leaf" or "Uplinks per leaf", or choose a larger "Switch".'
        )
    if _spine_ports(net) > ports:
        remedy = f'Raise "Spines" to {fewest_spines:,} or more, or clear it.'
        if net.leaves > ports:
            remedy = (
                f'Every spine must reach every leaf, so lower "Leaves" to {ports:,} or choose a '
                'larger "Switch". The fabric designer adds a third tier.'
            )
        problems.append(f"Each spine needs {_spine_ports(net):,} ports, {has}. {remedy}")
    if problems:
        raise InputError(" ".join(problems))


def _along_the_path(alone: NetworkPath, loaded: NetworkPath) -> str:
    rows = [
        [sentence_case(part), show(alone.limits[part], "bandwidth"), show(rate, "bandwidth")]
        for part, rate in loaded.limits.items()
    ]
    return html_table(["From a leaf, over a spine, to a leaf", "Alone", "When all send"], rows)


def _explanation(net: SpineLeaf, loaded: NetworkPath) -> Explanation:
    """The steps to the bisection, and then those along a path."""
    whole = net.explain()
    path = loaded.explain()
    conclusion = f"{whole.conclusion} Now let every endpoint send. {path.conclusion}"
    return joined(conclusion, whole, path)
