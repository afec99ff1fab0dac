"""Published comparisons of A with B: the measured gain beside the predicted one.

The columns `setup_a` and `setup_b` are model-labelled. They give each side as fields of `Cluster`
and NCCL's variables, and are blank where the model cannot express the comparison.
"""

import re
from collections.abc import Iterator

from icmodel.accuracy.measurements import Row
from icmodel.clusters.cluster import Cluster
from icmodel.collectives.predict import collective
from icmodel.core import tables
from icmodel.core.units import GIB
from icmodel.hardware.parts import node

_UNSTATED_SIZE = 8 * GIB  # a figure that comes without a size is taken to be a large message's
_EXACT_CHANGE = re.compile(r"([+-][0-9.]+)%")  # unlike "up to +40%"


def effects() -> Iterator[Row]:
    """Each comparison, with B's rate over A's. Bandwidths are in the row's `unit`."""
    for row in tables.read("measurements/fabric_effects").iter_rows(named=True):
        predicted_a = _predicted(row, row["setup_a"])
        predicted_b = _predicted(row, row["setup_b"])
        described = ("topic", "cluster", "differs", "a", "b", "operation", "gpus")
        yield {
            **{name: row[name] for name in described},
            "size": row["size_bytes"],
            "measured": _measured_gain(row),
            "predicted": predicted_b / predicted_a if predicted_a and predicted_b else None,
            "measured_a": row["value_a"],
            "measured_b": row["value_b"],
            "predicted_a": predicted_a,
            "predicted_b": predicted_b,
            "unit": row["unit"] or ("GB/s busbw" if predicted_a else None),
            **{name: row[name] for name in ("stated_change", "note", "source")},
        }


def _measured_gain(row: Row) -> float | None:
    if row["value_a"] and row["value_b"]:
        return float(row["value_b"] / row["value_a"])
    change = _EXACT_CHANGE.match(row["stated_change"] or "")
    return 1 + float(change[1]) / 100 if change else None


def _predicted(row: Row, setup: str | None) -> float | None:
    """One side's GB/s."""
    if not setup:
        return None
    pairs = dict(pair.split("=") for pair in setup.split())
    settings = {name: text for name, text in pairs.items() if name.isupper()}
    fields: Row = {
        name: int(text) if text.isdigit() else text
        for name, text in pairs.items()
        if name not in settings
    }
    gpus_per_node = min(row["gpus"], node(fields["node"]).gpus)
    fields.setdefault("nodes", row["gpus"] // gpus_per_node)
    name, *_ = row["operation"].split()
    cluster = Cluster(gpus_per_node=gpus_per_node, **fields)
    result = collective(name, row["size_bytes"] or _UNSTATED_SIZE, cluster, settings=settings)
    return float(result.algbw if row["unit"] == "GB/s algbw" else result.busbw) / 1e9
