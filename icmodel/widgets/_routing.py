"""The explorer of routing."""

import polars as pl

from icmodel.charts.basic import Axis, Lines
from icmodel.core.display import counted, show
from icmodel.network.routing import route
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Typed, named, powers
from icmodel.widgets._kit.view import View

_QUEUE_PAIRS = powers(0, 6)
_SLOWEST = {"ecmp": "ECMP, slowest flow", "adaptive": "Adaptive routing, slowest flow"}


def routing(
    *,
    flows: int | str = 32,
    uplinks: int | str = 32,
    routing: str = "ecmp",
    queue_pairs: int | str = 1,
    local_share: float | str = 0,
    leaves: int | str = 1,
) -> Explorer:
    """ECMP against adaptive routing, as queue pairs are added.

    Parameters
    ----------
    flows : int or str, default 32
        The flows from a leaf, each at line rate.
    uplinks : int or str, default 32
        The leaf's uplinks.
    routing : {"ecmp", "adaptive"}, default "ecmp"
        Whose figures are given and pinned. The chart shows both.
    queue_pairs : int or str, default 1
        The equal parts that each flow is split into.
    local_share : float or str, default 0
        The share of the flows that stays on its leaf or rail.
    leaves : int or str, default 1
        The leaves with such traffic. The slowest flow is the slowest under any of them.

    Returns
    -------
    Explorer
        Its result is that of `route`.

    Examples
    --------
    >>> "the mean flow 63.8%" in ic.widgets.routing().message  # 1 - (31 / 32) ** 32
    True
    """
    fields = {
        "flows": Typed("Flows from a leaf", "count", powers(2, 8), most=1_000_000),
        "uplinks": Typed("Uplinks", "count", powers(2, 7), most=65_536),
        "routing": Choice("Routing", named(_SLOWEST)),
        "queue_pairs": Typed("Queue pairs", "count", _QUEUE_PAIRS, most=1024),
        "local_share": Typed("Staying on the rail", "share", (0, 0.25, 0.5, 0.75, 0.875), least=0),
        "leaves": Typed("Leaves", "count", powers(0, 9), most=1_000_000),
    }
    return Explorer("routing", _view, fields, locals())


def _view(
    flows: int, uplinks: int, routing: str, queue_pairs: int, local_share: float, leaves: int
) -> View:
    counts = sorted({*_QUEUE_PAIRS, queue_pairs})
    routes = {
        (kind, count): route(
            flows, uplinks, routing=kind, queue_pairs=count, leaves=leaves, local_share=local_share
        )
        for kind in _SLOWEST
        for count in counts
    }
    result = routes[routing, queue_pairs]
    hashed = routes["ecmp", queue_pairs]
    sprayed = routes["adaptive", queue_pairs]
    shares = {
        _SLOWEST["ecmp"]: [routes["ecmp", count].slowest_flow for count in counts],
        "ECMP, mean flow": [routes["ecmp", count].mean_throughput for count in counts],
        _SLOWEST["adaptive"]: [routes["adaptive", count].slowest_flow for count in counts],
    }
    return View(
        result=result,
        call=call(
            "ic.route",
            flows,
            uplinks,
            routing=routing,
            queue_pairs=queue_pairs,
            leaves=leaves,
            local_share=local_share,
        ),
        message=(
            f"With {counted(queue_pairs, 'queue pair')}, ECMP gives the mean flow "
            f"{show(hashed.mean_throughput, 'share')} of line rate and the slowest, which paces a "
            f"collective, {show(hashed.slowest_flow, 'share')}. Adaptive routing gives the slowest "
            f"{show(sprayed.slowest_flow, 'share')}."
        ),
        figures={
            "Routing": "ECMP" if routing == "ecmp" else "Adaptive",
            "Mean flow": show(result.mean_throughput, "share"),
            "Slowest flow": show(result.slowest_flow, "share"),
        },
        plots=[
            Lines(
                {name: (counts, values) for name, values in shares.items()},
                Axis("Queue pairs per connection", log=True, base=2),
                Axis("Share of line rate", "share"),
                rule=queue_pairs,
                pinned=[_SLOWEST[routing]],
            )
        ],
        data=pl.concat(
            pl.DataFrame({"series": name, "queue_pairs": counts, "line_rate_share": values})
            for name, values in shares.items()
        ),
        explain=result.explain,
        caveats=result.caveats,
    )
