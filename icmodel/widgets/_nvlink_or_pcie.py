"""The explorer of a node with and without its scale-up links."""

import itertools
from dataclasses import KW_ONLY, dataclass

import polars as pl

from icmodel.charts.basic import Axis, Lines
from icmodel.charts.names import name_of
from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note, Weight
from icmodel.core.markup import html_table
from icmodel.models.transformer import Transformer
from icmodel.studies.scale_up import (
    REQUEST_LEN,
    SEQ_LEN,
    USUAL_SHARE,
    WORKS,
    pcie_crossover,
    pcie_shares,
)
from icmodel.widgets._kit import hardware
from icmodel.widgets._kit.cluster import ClusterField
from icmodel.widgets._kit.code import call
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import Choice, Row, Settings, Typed, named, powers
from icmodel.widgets._kit.model import Model
from icmodel.widgets._kit.view import View
from icmodel.widgets._training_job import BEYOND_THE_NODE, LONGEST, one_node

_KEPT = Axis("Throughput that is left on PCIe", "share")
_COUNTED = {
    "model-parallel training": "GPU",
    "data-parallel training": "sequence",
    "inference": "request",
}


def nvlink_or_pcie(
    cluster: Cluster | None = None,
    *,
    model: Transformer | str = "llama3-8b",
    work: str = "data-parallel training",
    target: float | str = USUAL_SHARE,
    seq_len: int | str = SEQ_LEN,
    input_len: int | str = REQUEST_LEN,
    output_len: int | str = REQUEST_LEN,
    **cluster_fields: object,
) -> Explorer:
    """One set of GPUs with and without their scale-up links, and where PCIe stops being enough.

    Parameters
    ----------
    cluster : Cluster, optional
        Only its node, which needs scale-up links, and its calibration count. By default, a
        DGX H100.
    model : Transformer or str, default "llama3-8b"
        The model, or whatever `transformer` takes.
    work : str, default "data-parallel training"
        That, "model-parallel training" or "inference".
    target : float or str, default 0.8
        The share of the throughput with scale-up links that counts as enough.
    seq_len : int, default 4096
        Tokens per training sequence.
    input_len, output_len : int, default 1024
        Tokens of each prompt and of each answer, in inference.
    **cluster_fields
        Changes to the cluster, such as ``node="dgx-a100"``.

    Returns
    -------
    Explorer
        Its result is that of `studies.pcie_shares`.

    Examples
    --------
    >>> explorer = ic.widgets.nvlink_or_pcie(work="model-parallel training", target="90%")
    >>> explorer.result["setting"].to_list()
    [1, 2, 4, 8]
    """
    fields = {
        "work": Choice("Work", named(WORKS)),
        "model": Model(),
        "seq_len": _Length("Sequence length", stops=powers(10, 17), in_inference=False),
        "input_len": _Length("Prompt tokens", stops=powers(7, 15), in_inference=True),
        "output_len": _Length("Output tokens", stops=powers(5, 13), in_inference=True),
        "cluster": _LinkedNode(default=Cluster("dgx-h100"), without=BEYOND_THE_NODE),
        "target": Typed("Enough is", "share", (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)),
    }
    return Explorer("nvlink_or_pcie", _view, fields, locals())


@dataclass(frozen=True, eq=False)
class _Length(Typed):
    """A number of tokens that is shown only for inference, or only for training."""

    kind: str = "length"
    _: KW_ONLY
    in_inference: bool
    most: float = LONGEST

    def rows(self, value: float | None, settings: Settings) -> list[Row]:
        """The box, where the work uses it."""
        applies = (settings["work"] == "inference") == self.in_inference
        return super().rows(value, settings) if applies else []


@dataclass(frozen=True, eq=False)
class _LinkedNode(ClusterField):
    """A cluster whose list has only the nodes with scale-up links."""

    def __post_init__(self) -> None:
        linked = [key for key, row in tables.rows("nodes").items() if row["topology"] != "pcie"]
        self._parts["node"] = hardware.node_choice(linked)


def _view(
    *, cluster: Cluster, model: Transformer, work: str, target: float, **lengths: int
) -> View:
    alone = one_node(cluster)
    node = alone.server
    if node.topology == "pcie":
        raise InputError(
            f'{name_of(node)} has no scale-up links to take away. Choose another "Node".'
        )
    unused = ("seq_len",) if work == "inference" else ("input_len", "output_len")
    used = {name: length for name, length in lengths.items() if name not in unused}
    frame = pcie_shares(model, alone, work, **used)
    edge = pcie_crossover(model, alone, work, target=target, **used)
    settings = frame["setting"]
    shares = frame["share"]
    knob = WORKS[work].knob
    noun = knob[0].lower() + knob[1:]
    goal = f"{show(target, 'share')} of the throughput with {name_of(node.scale_up)}"
    curves = {"PCIe": (settings, shares), "Enough": (settings, target)}
    return View(
        result=frame,
        call=call("ic.studies.pcie_shares", model, alone, work, **used),
        message=f"For {work}, PCIe {_where(frame, target, edge, goal, noun)}.",
        figures={
            f"Left with {counted(settings[end], _COUNTED[work])}": show(shares[end], "share")
            for end in (0, len(frame) - 1)
        },
        plots=[Lines(curves, Axis(knob, log=True, base=2), _KEPT, rule=edge)],
        data=frame.drop("caveats"),
        details=_table(frame, knob, name_of(node.scale_up)),
        caveats=_caveats(frame),
    )


def _where(frame: pl.DataFrame, target: float, edge: int | None, goal: str, noun: str) -> str:
    """The settings at which PCIe reaches the goal, as the rest of a sentence."""
    is_enough = frame["share"] >= target
    crossings = sum(before != after for before, after in itertools.pairwise(is_enough))
    if crossings > 1:
        listed = ", ".join(map(str, frame["setting"].filter(is_enough)))
        return f"reaches {goal} only at these numbers of {noun}: {listed}"
    if edge is None:
        reaches = "always reaches" if is_enough[0] else "never reaches"
        return f"{reaches} {goal} from 1 to {frame['setting'][-1]:,} {noun}"
    if edge == 1 and is_enough[0]:
        return f"falls short of {goal} from {frame['setting'][1]} {noun}"
    return f"reaches {goal} {'up to' if is_enough[0] else 'from'} {edge:,} {noun}"


def _caveats(frame: pl.DataFrame) -> list[str]:
    notes = list(dict.fromkeys(note for notes in frame["caveats"] for note in notes))
    if misfits := ", ".join(map(str, frame.filter(fits=False)["setting"])):
        text = f"The job would not fit in the GPUs' memory at {misfits}."
        notes.append(Note(text, "does-not-fit", weight=Weight.DECISIVE))
    return notes


def _table(frame: pl.DataFrame, knob: str, link: str) -> str:
    rows = [
        [f"{setting:,}", show(linked), show(bare), show(share, "share")]
        for setting, linked, bare, share in frame.drop("fits", "caveats").iter_rows()
    ]
    return html_table([knob, f"Tokens a second with {link}", "With PCIe", "Share"], rows)
