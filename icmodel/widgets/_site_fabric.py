"""The explorer of the user's own fabric."""

from collections.abc import Sequence

import polars as pl

from icmodel.charts import site_drawing
from icmodel.charts.basic import Axis, Bars, Plot
from icmodel.charts.names import first_rows, name_of
from icmodel.core import files
from icmodel.core.display import show
from icmodel.core.errors import InputError
from icmodel.core.markup import html_table
from icmodel.formats.fabrics.read import read_survey
from icmodel.network.site_fabric import SiteFabric, extent, read_fabric
from icmodel.network.site_health import short_to
from icmodel.widgets._examples import small_fabric
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.dumps import Dumps, sources_of
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.files import File
from icmodel.widgets._kit.user_files import example_note, naming, quoted
from icmodel.widgets._kit.view import View

_MOST_BARS = 4  # so that they are in view with the drawing
_MOST_FAULTS_LISTED = 200  # of each kind


def site_fabric(*, source: object = None) -> Explorer:
    r"""Your fabric from its dump: its missing uplinks, its slow links and its leaves.

    Parameters
    ----------
    source : path, text or bytes, optional
        The dump, as `read_fabric` takes it. By default, a generated example.

    Returns
    -------
    Explorer
        Its result is that of `read_fabric`.

    Examples
    --------
    >>> conf = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]"
    >>> ic.widgets.site_fabric(source=conf).result.leaves
    2
    """
    fields = {
        "source": Dumps(
            "Fabric dump",
            hint="Paste ibnetdiscover or its like",
            example=small_fabric(),
            limit=files.MAX_BYTES,
            read=_survey,
        )
    }
    return Explorer("site_fabric", _view, fields, locals(), slow=True, tab="details")


def _survey(texts: Sequence[str]) -> object:
    return read_survey(*texts)


def _view(source: tuple[File, ...]) -> View:
    if not source:
        raise InputError('Paste the output of `ibnetdiscover` or its like into "Fabric dump".')
    [file] = source
    with naming(file.name):
        fabric = read_fabric(file.content)
    ratios = {leaf: ratio for leaf, ratio in fabric.oversubscription.items() if ratio}
    missing = fabric.missing_uplinks
    leaves = [
        (
            leaf,
            ports,
            fabric.oversubscription[leaf],
            None if missing is None else missing.get(leaf, 0),
        )
        for leaf, ports in fabric.endpoints_per_leaf.items()
    ]
    schema = {
        "leaf": pl.String,
        "endpoints": pl.Int64,
        "oversubscription": pl.Float64,
        "missing_uplinks": pl.Int64,
    }
    plots: list[Plot] = [site_drawing.site_fabric(fabric)]
    if leaves:
        plots.append(_bars(fabric, ratios))
    return View(
        result=fabric,
        call=call("ic.read_fabric", *sources_of(source, _survey)),
        message=_message(fabric, ratios) + example_note(source, small_fabric()),
        figures=_figures(fabric),
        plots=plots,
        data=pl.DataFrame(leaves, schema, orient="row"),
        details=_details(fabric),
        explain=fabric.explain,
        caveats=fabric.caveats,
        alarming=fabric.health == "degraded",
    )


def _message(fabric: SiteFabric, ratios: dict[str, float]) -> str:
    text = f"{fabric.verdict} The dump has {extent(fabric)}."
    if not ratios:
        return text
    worst = max(ratios, key=ratios.__getitem__)
    ratio = f"{show(ratios[worst])}:1"
    if len(set(ratios.values())) == 1:
        return f"{text} Oversubscription is {ratio} at every leaf that has uplinks."
    return f"{text} Oversubscription is worst at {quoted(worst)}, with {ratio}."


def _figures(fabric: SiteFabric) -> dict[str, str]:
    figures = {}
    if fabric.missing_uplinks is not None:
        figures["Missing uplinks"] = f"{sum(fabric.missing_uplinks.values()):,}"
    if fabric.link:
        figures["Slow links"] = f"{len(fabric.degraded_links):,}"
    figures["Blocks" if fabric.blocks else "Switches"] = f"{fabric.switches:,}"
    if fabric.bisection_bandwidth is None:
        figures["Named hosts"] = f"{fabric.hosts:,}"
    else:
        bound = "" if fabric.bisection_is_exact else "at most "
        figures["Bisection bandwidth"] = bound + show(fabric.bisection_bandwidth, "bandwidth")
    return figures


def _bars(fabric: SiteFabric, ratios: dict[str, float]) -> Bars:
    """The leaves from the highest down. A pin keeps the highest."""
    values: dict[str, float] = ratios or dict(fabric.endpoints_per_leaf)
    highest = sorted(values, key=lambda leaf: -values[leaf])[:_MOST_BARS]
    is_cut = len(values) > _MOST_BARS
    return Bars(
        {leaf: values[leaf] for leaf in highest},
        Axis("Oversubscription (downlinks over uplinks)" if ratios else "Endpoints"),
        category="Block" if fabric.blocks else "Leaf",
        title=f"The highest {_MOST_BARS} of {len(values):,}" if is_cut else None,
        pinned=highest[:1],
    )


def _details(fabric: SiteFabric) -> str:
    short = [
        [each.switch, str(each.uplinks), str(each.usual), short_to(each)]
        for each in fabric.short_switches
    ]
    slow = [[link.a, link.b, link.rate, link.usual] for link in fabric.degraded_links]
    found = [["Fabric", extent(fabric)], ["Named hosts", f"{fabric.hosts:,}"]]
    if fabric.leaves and not fabric.blocks:
        tiers = f"{fabric.leaves:,} leaf, {fabric.spines:,} spine, {fabric.cores:,} core"
        found += [
            ["Switches", tiers],
            ["Links between switches", f"{fabric.switch_links:,}"],
            ["Link of an endpoint", name_of(fabric.link) if fabric.link else "unknown"],
        ]
    found += [[f"Links at {rate}", f"{count:,}"] for rate, count in fabric.link_rates.items()]
    return (
        _fault_table(["Short of uplinks", "Has", "Its peers have", "Lacks links to"], short)
        + _fault_table(["Slow link from", "To", "Runs at", "Should run at"], slow)
        + html_table(["Found", ""], found)
        + _leaf_table(fabric)
    )


def _leaf_table(fabric: SiteFabric) -> str:
    """Every leaf, or every block."""
    missing = fabric.missing_uplinks
    rows = [
        [
            leaf,
            f"{endpoints:,}",
            f"{show(ratio)}:1" if (ratio := fabric.oversubscription[leaf]) else "unknown",
            "unknown" if missing is None else str(missing.get(leaf, 0)),
        ]
        for leaf, endpoints in fabric.endpoints_per_leaf.items()
    ]
    header = ["Block" if fabric.blocks else "Leaf", "Endpoints", "Oversubscription"]
    return html_table([*header, "Missing uplinks"], rows) if rows else ""


def _fault_table(header: list[str], rows: list[list[str]]) -> str:
    """The first rows and a count of the rest; nothing for no rows."""
    listed = first_rows(rows, _MOST_FAULTS_LISTED, "more are not shown")
    return html_table(header, listed) if rows else ""
