"""A run that printed no table, and all that one log holds."""

from dataclasses import dataclass

from icmodel.core import units
from icmodel.core.inputs import Input
from icmodel.formats.logs.benchmark import Benchmark, as_text, list_of, pair_of


@dataclass(frozen=True, repr=False, kw_only=True)
class Unfinished(Input):
    """A run that crashed or hung, or a job's log of NCCL's lines alone.

    It stands for such a log wherever a `Benchmark` is diagnosed.

    Parameters
    ----------
    collective, ranks, nodes, hosts, device, evidence, settings, has_hung, log : optional
        What its lines tell, as in `Benchmark`.
    failure : str, optional
        The first line that tells of an error, a signal or a timeout.

    Examples
    --------
    >>> run = ic.Unfinished(hosts=["a", "b"], failure="Segmentation fault")
    >>> ic.diagnose(run, ic.Cluster("dgx-h100", nodes=2)).efficiency is None
    True
    """

    collective: str | None = None
    ranks: int | None = None
    nodes: int | None = None
    hosts: tuple[str, ...] = ()
    device: str | None = None
    evidence: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    failure: str | None = None
    has_hung: bool = False
    log: str | None = None

    def __post_init__(self) -> None:
        self._check(units.count, "ranks", "nodes", optional=True)
        self._check(list_of(as_text, like="['a line']"), "hosts", "evidence")
        self._check(list_of(pair_of(as_text), like="[('NCCL_ALGO', 'Ring')]"), "settings")


@dataclass(frozen=True, kw_only=True)
class Log:
    """The runs of one text. A run that failed after some rows has them, and its `failure`."""

    runs: tuple[Benchmark, ...] = ()
    unfinished: tuple[Unfinished, ...] = ()
