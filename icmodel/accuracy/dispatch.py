"""Published times of expert dispatch and combine, as inputs to the fused dispatcher's model."""

import functools
from dataclasses import dataclass

from icmodel.accuracy.measurements import Row
from icmodel.collectives.dispatch import Routing, fused_dispatcher
from icmodel.collectives.evidence import cluster_of
from icmodel.collectives.rates import Rates
from icmodel.core import tables
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.hardware.parts import node
from icmodel.models.precision import SENT_BYTES

_PRECISIONS = {"nvfp4": "fp4", "int8": "fp8"}  # the sources' words
_USUAL_PRECISIONS = {"dispatch": "fp8", "combine": "bf16"}  # DeepEP's, where a row gives none
_USUAL_EXPERTS = 256  # DeepSeek-V3's, whose other sizes all of these runs have


@dataclass(frozen=True, kw_only=True)
class DispatchRun:
    """One dispatch or combine of `size` bytes of tokens on each rank, in `time` seconds."""

    name: str
    origin: str
    library: str
    mode: str
    rates: Rates
    routing: Routing
    size: float
    time: float
    source: str

    def predicted(self, constants: Constants) -> Values:
        """The model's seconds. In low-latency mode each copy goes straight to its expert."""
        dispatcher = fused_dispatcher(
            self.rates,
            self.routing,
            constants,
            forwards=self.mode != "low-latency",
        )
        return dispatcher.time("dispatch", self.size)


@functools.cache
def dispatch_runs() -> tuple[DispatchRun, ...]:
    """The healthy runs on a listed node that state their tokens' shape."""
    rows = tables.read("measurements/dispatch_runs").filter(health="healthy")
    stated = rows.drop_nulls(["node", "hidden", "tokens_per_gpu"])
    return tuple(_run(row) for row in stated.iter_rows(named=True))


def _run(row: Row) -> DispatchRun:
    cluster = cluster_of(row | {"nodes": row["ep"] // node(row["node"]).gpus})
    routing = Routing(
        experts=row["experts"] or _USUAL_EXPERTS,
        top_k=row["topk"],
        groups=row["groups"] or 1,
        top_groups=row["top_groups"] or 1,
    )
    precision = row["precision"] or _USUAL_PRECISIONS[row["operation"]]
    size = row["tokens_per_gpu"] * row["hidden"] * SENT_BYTES[_PRECISIONS.get(precision, precision)]
    if row["time_us"]:
        time = row["time_us"] * 1e-6
    else:
        # A published bandwidth counts the copies that stay on their node or rank too.
        copies = {"all tokens sent": routing.top_k, "RDMA": routing.reached(cluster.nodes)}
        counted = copies.get(row["bandwidth_of"], routing.reached(cluster.gpus))
        time = float(size * counted / (row["bandwidth_GBps"] * 1e9))
    return DispatchRun(
        name=row["run"],
        origin=row["origin"],
        library=row["library"],
        mode=row["mode"],
        rates=Rates(cluster),
        routing=routing,
        size=size,
        time=time,
        source=row["source"],
    )
