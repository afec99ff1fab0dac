"""The tables as users see them."""

import functools
import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from icmodel.core.errors import choice
from icmodel.core.tables import GBPS, read, rows
from icmodel.core.units import MIB
from icmodel.formulas import data_rate

if TYPE_CHECKING:
    import polars as pl

_PRICED = ("nodes", "switches", "nics", "cables")
PUBLIC = (
    "links",
    "accelerators",
    *_PRICED,
    "instances",
    "domains",
    "local_families",
    "transports",
    "transport_features",
    "failure_rates",
    "prices",
    "transformers",
    "stacks",
    "workloads",
    "glossary",
)


def lane_coding(link: dict[str, Any]) -> tuple[float, float]:
    """A row's bytes/s per lane and its code rate, which is 1 where only the data rate is known."""
    if link["lane_Gbps"] is None:
        return link["data_Gbps_per_width"] * GBPS, 1.0
    return link["lane_Gbps"] * GBPS, _product(link["code_rate"])


@functools.cache
def _product(fractions: str) -> float:
    """The value of text such as "256/257*514/544"."""
    return float(math.prod(Fraction(part) for part in fractions.split("*")))


def link_rate(link: dict[str, Any]) -> float:
    """A row's data rate in bytes/s."""
    lane_rate, code_rate = lane_coding(link)
    return float(round(data_rate.unchecked(lane_rate, code_rate, link["width"])))


def table(name: str) -> "pl.DataFrame":
    """A table of facts, with a source on every row.

    Parameters
    ----------
    name : str
        One of links, accelerators, nodes, switches, nics, cables, instances, domains,
        local_families, transports, transport_features, failure_rates, prices, transformers,
        stacks, workloads and glossary.

    Returns
    -------
    polars.DataFrame
        A copy of the table. Column names carry their units: `Gbps` is gigabits and `GBps`
        gigabytes a second, in one direction.

    Examples
    --------
    >>> ic.table("links").filter(id="ib-ndr")["bandwidth_GBps"].item()
    50.0
    """
    import polars as pl

    name = choice(name, PUBLIC, "name")
    frame = read(name).clone()
    if name == "links":
        rates = [link_rate(link) / 1e9 for link in rows(name).values()]
        return frame.insert_column(4, pl.Series("bandwidth_GBps", rates))
    if name == "accelerators":
        return frame.with_columns(memory_GB=pl.col("memory_MiB") * MIB / 1e9)
    if name in _PRICED:
        prices = read("prices").rename({"item": "id", "source": "price_source"})
        return frame.join(prices, on="id", how="left", maintain_order="left")
    return frame
