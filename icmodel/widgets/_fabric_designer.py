"""The explorer that sizes and prices a fabric."""

from collections import defaultdict
from typing import Any

from icmodel.charts import drawings
from icmodel.charts.basic import Axis, Bars, Plot
from icmodel.charts.citations import cited
from icmodel.charts.names import in_words, name_of
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, folded
from icmodel.core.markup import html_table
from icmodel.costs.bill import Line
from icmodel.formats.bill_csv import write_bill
from icmodel.hardware import switches
from icmodel.hardware.links import Link, as_network
from icmodel.hardware.switches import Switch
from icmodel.network.design import design_fabric
from icmodel.network.fabric import Fabric
from icmodel.widgets._kit import hardware
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Settings, Tick, Typed, powers
from icmodel.widgets._kit.prices import PriceEntries, PricesField
from icmodel.widgets._kit.view import Download, View
from icmodel.widgets._money import items_of

_MOST_ENDPOINTS = 10_000_000
_MOST_OVERSUBSCRIPTION = 1000
_GROUPS = {"switch": "Switches", "nic": "NICs"}  # of a bill's categories; the rest is cabling


def fabric_designer(
    switch: str | Switch | None = None,
    *,
    endpoints: int | str = 1024,
    grow_to: int | str | None = None,
    kind: str | None = None,
    link: str | Link | None = None,
    oversubscription: float | str = 1,
    core_oversubscription: float | str = 1,
    node: str | None = None,
    rails: int | None = None,
    planes: int = 1,
    dual_homed: bool = False,
    reserved_ports: int = 0,
    prices: object = None,
) -> Explorer:
    """Size and price a fabric, and see which price each line of its bill uses.

    Parameters
    ----------
    switch : str or Switch, optional
        The switch of every tier. By default, the link's standard one. Your own joins the list.
    endpoints : int or str, default 1024
        The NIC ports to join.
    grow_to : int or str, optional
        The endpoints of a later phase, for which no cable is to move.
    kind : {"fat-tree", "rail-optimized", "rail-only"}, optional
        How the NICs are spread over the leaves. By default as for a `Cluster`.
    link : str or Link, optional
        The link of every tier. By default, the switch's own rate, or else InfiniBand NDR.
    oversubscription, core_oversubscription : float or str, default 1
        Downlinks over uplinks at the leaves, and at the spines of three tiers.
    node : str, optional
        An id of ``table("nodes")``, which fills in `rails`.
    rails : int, optional
        The NIC ports per node, which a fat-tree ignores. By default those of a server of 8 GPUs.
    planes : int, default 1
        The separate networks that the endpoints are shared out over. 800G Ethernet has two or more.
    dual_homed : bool, default False
        Whether each link is split over two planes.
    reserved_ports : int, default 0
        The ports that stay free on each leaf, such as for storage.
    prices : mapping, path, text or bytes, or a list of a price list and a mapping, optional
        Your own USD by item, or a CSV with the columns item and price_usd. A mapping outranks it.

    Returns
    -------
    Explorer
        Its result is that of `design_fabric`.

    Examples
    --------
    >>> explorer = ic.widgets.fabric_designer("qm9700", prices={"qm9700": "$25k"})
    >>> explorer.result.leaves, explorer.result.spines
    (32, 16)
    """
    if link is None:
        link = "ib-ndr" if switch is None else design_fabric(1, switch).link
    fields = {
        "endpoints": Typed("Endpoints", "count", powers(1, 16), most=_MOST_ENDPOINTS),
        "grow_to": Typed("Growing to", "count", blank="no later phase", most=_MOST_ENDPOINTS),
        "kind": hardware.fabric_kind_choice(),
        "link": hardware.network_choice("Link"),
        "switch": _Switches(
            "Switch",
            lambda settings: hardware.switch_options(settings["link"]),
            check=hardware.check_switch,
        ),
        "oversubscription": _ratio("Oversubscription"),
        "node": hardware.rails_preset("link"),
        "rails": hardware.rails_box("link"),
        "core_oversubscription": _ratio("Core oversubscription", more=True),
        "planes": Typed("Planes", "count", powers(0, 4), most=_MOST_ENDPOINTS, more=True),
        "dual_homed": Tick("Two planes for each link", more=True),
        "reserved_ports": Typed("Reserved ports per leaf", "count", range(17), least=0, more=True),
        "prices": PricesField(items=_items),
    }
    return Explorer("fabric_designer", _view, fields, locals(), tab="details")


def _ratio(label: str, *, more: bool = False) -> Typed:
    return Typed(label, "ratio", hardware.RATIOS, most=_MOST_OVERSUBSCRIPTION, more=more)


class _Switches(Choice):
    """A list that also leaves out the user's own switch while it cannot carry the link."""

    def _offered(self, settings: Settings) -> dict[str, Any]:
        link = as_network(settings["link"], "link")
        options = super()._offered(settings).items()
        return {
            label: each
            for label, each in options
            if each is None or switches.carries(switches.switch(each), link)
        }


def _design_arguments(settings: Settings) -> dict[str, Any]:
    """The arguments of `design_fabric`, but for prices."""
    unchanged = (
        "endpoints",
        "switch",
        "link",
        "kind",
        "rails",
        "planes",
        "reserved_ports",
        "grow_to",
        "dual_homed",
    )
    ratios = [settings["oversubscription"], settings["core_oversubscription"]]
    return {name: settings[name] for name in unchanged} | {"oversubscription": ratios}


def _items(settings: Settings) -> dict[str, float | None]:
    try:
        fabric = design_fabric(**_design_arguments(settings))
    except InputError:  # the view reports it
        return {}
    return items_of(fabric.grown or fabric)


def _view(prices: PriceEntries, **settings: Any) -> View:
    arguments = _design_arguments(settings)
    items = _items(settings)
    fabric = design_fabric(**arguments, prices=prices.prices(items))
    lines = fabric.bill.lines
    later = fabric.expansion
    plots: list[Plot] = [drawings.fabric(fabric)]
    if fabric.cost is not None:
        phases = {"Cost": _cost_by_group(lines)}
        if later and later.cost is not None:
            phases = {"Now": phases["Cost"], "Later": _cost_by_group(later.lines)}
        plots.append(Bars(phases, Axis("Purchase", "money")))
    downloads = [
        Download("Bill of materials", "bill_of_materials.csv", fabric.to_csv),
        Download("Cable list", "cables.csv", lambda: fabric.cables().write_csv()),
        Download("Slurm's topology", "topology.conf", fabric.to_slurm),
    ]
    details = _bill_table("Part", lines, prices)
    if later and (grown := fabric.grown):
        details += _bill_table("Added later", later.lines, prices)
        downloads += [
            Download("Bill of the later phase", "expansion.csv", lambda: write_bill(later.frame())),
            Download(
                "Cable list when grown", "cables_grown.csv", lambda: grown.cables().write_csv()
            ),
        ]
    return View(
        result=fabric,
        call=call("ic.design_fabric", **arguments, prices=prices.plain(items)),
        message=f"{_counts(fabric)} {_cost(fabric)}",
        figures={
            "Cost": show(fabric.cost, "money"),
            "Bisection bandwidth": show(fabric.bisection_bandwidth, "bandwidth"),
            "Switches": f"{fabric.switches:,}",
            "Power": show(fabric.power, "power"),
        },
        plots=plots,
        data=fabric.bill_of_materials(),
        details=details,
        explain=fabric.explain,
        caveats=[
            *_without_effect(fabric, settings),
            *fabric.caveats,
        ],
        sources={
            f"Price of {name_of(line.item)}": cited(line.price._asdict())
            for line in lines
            if line.price.source and line.price.status != "user"
        },
        downloads=downloads,
    )


def _bill_table(title: str, lines: list[Line], prices: PriceEntries) -> str:
    header = [title, "Quantity", "Each", "Cost", "Price used"]
    return html_table(header, [_bill_row(line, prices) for line in lines])


def _cost_by_group(lines: list[Line]) -> dict[str, float]:
    costs: dict[str, float] = defaultdict(float)
    for line in lines:
        costs[_GROUPS.get(line.category, "Cabling")] += line.quantity * (line.price.usd or 0)
    return dict(costs)


def _counts(fabric: Fabric) -> str:
    if not fabric.switches:
        return "Two nodes need no switch, and are cabled to each other."
    text = (
        f"For {counted(fabric.endpoints, 'endpoint')} it takes {fabric.switches:,} x "
        f"{name_of(fabric.switch)} in {counted(fabric.tiers, 'tier')}"
    )
    if fabric.planes > 1:
        text += f" and {fabric.planes:,} planes"
    if fabric.switch_links:
        text += f", with {counted(fabric.switch_links, 'link')} between them"
    return f"{text}."


def _cost(fabric: Fabric) -> str:
    if fabric.missing_prices:
        missing = " and ".join(map(name_of, fabric.missing_prices))
        return f"There is no total until you type the price of {missing}."
    statuses = list({line.item: line.price.status for line in fabric.bill.lines}.values())
    own = statuses.count("user")
    basis = f"with your prices for {own} of {len(statuses)} parts" if own else "at web prices"
    text = f"It costs {show(fabric.cost, 'money')} {basis}."
    if (grown := fabric.grown) and (later := fabric.expansion):
        more = show(later.cost, "money")
        text += f" Growing to {grown.endpoints:,} adds {more}, and moves no cable."
    return text


def _without_effect(fabric: Fabric, settings: Settings) -> list[str]:
    notes = []
    if settings["oversubscription"] > 1 and not fabric.spines:
        notes.append("Oversubscription changes nothing here: one tier has no uplinks.")
    if settings["core_oversubscription"] > 1 and not fabric.cores:
        notes.append("Core oversubscription changes nothing here: only three tiers have a core.")
    return notes


def _bill_row(line: Line, quotes: PriceEntries) -> list[str]:
    description = in_words(line.description, {})
    if line.category == "switch":
        description = f"{name_of(line.item)}: {description.lower()[0]}{description[1:]}"
    each = line.price.usd
    return [
        description,
        f"{line.quantity:,}",
        show(each, "money"),
        show(None if each is None else each * line.quantity, "money"),
        _price_used(line, quotes),
    ]


def _price_used(line: Line, quotes: PriceEntries) -> str:
    price = line.price
    if price.status == "missing":
        return "No price is known"
    if price.status != "user":
        origin = "Estimate" if price.status == "estimate" else "Web price"
    elif folded(line.item) in map(folded, quotes.by_item):
        origin = "Typed by you"
    elif quotes.files and folded(line.item) in quotes.listed([line.item]).own:
        origin = f"Your list, {quotes.files[0].name}"
    else:
        origin = "That of your own part"
    return f"{origin}, {price.date}" if price.date else origin
