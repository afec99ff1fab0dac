"""What an algorithm tells the kernel: a stage inside the domains and a stage between them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from icmodel.collectives.rates import SIMPLE, Network, Protocol, Rates
from icmodel.core.errors import Note
from icmodel.core.types import Values
from icmodel.formulas.collectives import AlphaBeta


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A textbook algorithm among so many ranks, at these bytes/s and seconds a step.

    `steps` counts the steps that pay `latency`, where that is not all of the formula's.
    """

    formula: AlphaBeta
    ranks: Values
    bandwidth: Values
    latency: Values
    steps: Values | None = None


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """One algorithm with one protocol. The kernel drops a stage that has only one member."""

    inside: Stage
    between: Stage
    sharpness: Values  # how fully the stages overlap; 1 where they take turns
    fill: Values  # see `formulas.collective_time`
    network: Network  # that the stage between domains runs on
    filled_share: Values = 1.0  # of the network, by the library's channels; already in it too
    streams_over_delays: bool = False  # other bytes move while some are on a long link
    protocol: Protocol = SIMPLE
    nccl_names: Mapping[str, Values] = field(default_factory=dict)  # and where each chooses it
    usual: Values = True  # where the library would consider it unasked
    possible: Values = True  # where the hardware can run it


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """What a file of `algorithms/` defines, under the name `ALGORITHM`."""

    name: str
    collectives: tuple[str, ...]
    schedules: Callable[[Rates, str], Iterator[Schedule]]  # for a group's rates and a collective
    # Says what the algorithm needs and the cluster lacks, where no schedule is possible.
    lack: Callable[[Rates], str] = lambda rates: "It needs other hardware"
    caveat: Note | None = None
