"""The explorer of fine-tuning on a workstation, with and without NVLink bridges."""

import functools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from icmodel.accuracy.measurements import Run, training_runs
from icmodel.charts.basic import Axis, Bars
from icmodel.charts.citations import cited
from icmodel.charts.names import name_of
from icmodel.core import tables
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError, Note, Weight
from icmodel.core.markup import html_table
from icmodel.hardware import parts
from icmodel.hardware.links import Link, link, links_of
from icmodel.hardware.parts import Node, is_card, usable_memory
from icmodel.models.transformer import Transformer
from icmodel.studies.frames import frame_of
from icmodel.studies.workstation import (
    MOST_CARDS,
    SHARDED,
    WHOLE,
    Outcome,
    Workstation,
    best_of,
    fastest,
    stand_in_card,
)
from icmodel.training.plan import Plan
from icmodel.training.plan_fields import RECOMPUTE
from icmodel.training.step import TrainingStep, training_step
from icmodel.widgets._kit import hardware
from icmodel.widgets._kit.code import Code, call, literal
from icmodel.widgets._kit.explorer import Explorer
from icmodel.widgets._kit.fields import SUCH_AS, Choice, Options, Settings, Typed, named, powers
from icmodel.widgets._kit.model import Model
from icmodel.widgets._kit.view import View
from icmodel.widgets._training_job import LARGEST_BATCH, LONGEST

_THROUGHPUT = Axis("Tokens a second")
_SHARDINGS = {"Where it is faster": None, "No": WHOLE, "Yes": SHARDED}
_METHODS = {"lora": "LoRA", "qlora": "QLoRA", None: "Full fine-tuning"}
_LANES = (16, 8, 4, 1)
_FULL_LANES = Note(
    "Each card is given all of its lanes. A desktop's CPU has 8 for each of two cards: set "
    "lanes=8.",
    "full-lanes",
    "lanes",
    Weight.DECISIVE,
)


def workstation(
    *,
    node: Node | str = "pcie-rtx3090",
    cards: int = 2,
    slot: str | None = None,
    lanes: int | None = None,
    model: Transformer | str = "llama3-8b",
    finetune: str | None = "lora",
    zero: int | None = None,
    seq_len: int | str = 2048,
    micro_batch: int = 1,
    accumulation: int = 1,
    lora_rank: int = 16,
    recompute: str | None = None,
    target: float | str = 0.1,
    bridge_price: float | str | None = None,
    machine_price: float | str | None = None,
    network: Link | str | None = None,
) -> Explorer:
    """Whether NVLink bridges pay for fine-tuning on two to eight cards, with PyTorch in bf16.

    For cards that take no bridge, it shows what that of an RTX 3090 would add.

    Parameters
    ----------
    node : Node or str, default "pcie-rtx3090"
        A node of add-in cards, whatever its own number of them and whether or not they are bridged.
    cards : int, default 2
        How many there are, from 2 to 8. A bridge joins two.
    slot : str, optional
        The slots' generation, such as "pcie3". By default, and at most, the card's own.
    lanes : {16, 8, 4, 1}, optional
        The lanes of the narrowest slot. By default the card's own, as in a `Cluster`. A desktop's
        CPU has 8 for each of two cards.
    model : Transformer or str, default "llama3-8b"
        The model, or whatever `transformer` takes.
    finetune : {"lora", "qlora", None}, default "lora"
        The method that the answer is for; None trains every weight. The chart has all three.
    zero : {0, 3}, optional
        Whether the answer is for whole weights on every card (0) or for FSDP (3). By default,
        the faster of those that fit, chosen separately with and without the bridges.
    seq_len : int, default 2048
        Tokens per sequence.
    micro_batch : int, default 1
        Sequences that a card takes through the model at once.
    accumulation : int, default 1
        Micro-batches of each card in an optimizer step.
    lora_rank : int, default 16
        The rank of the adapters.
    recompute : {"full", "selective", "none"}, optional
        What the backward pass computes again. "full" is gradient checkpointing. By default none,
        as in `Plan`, unless the job then does not fit.
    target : float or str, default 0.1
        The share of throughput that bridges must add to be worth it, if no prices are given.
    bridge_price, machine_price : float or str, optional
        USD for one bridge, and for the machine without any. With both, bridges are worth it if
        they add more to its throughput than to its price.
    network : Link or str, optional
        To compare with a machine for each card, the network that would join them.

    Returns
    -------
    Explorer
        Its result is a list of two results of `training_step`: on PCIe alone, and with bridges.

    Examples
    --------
    >>> bare, bridged = ic.widgets.workstation(model="llama3-70b", finetune="qlora", cards=4).result
    >>> bare.plan.zero, bridged.time < bare.time
    (3, True)
    """
    fields = {
        "node": Choice("Card", _cards(), check=hardware.check_node),
        "cards": Typed("Cards", "count", range(2, MOST_CARDS + 1), least=2, most=MOST_CARDS),
        "slot": Choice("Slots", _slots, check=hardware.check_link),
        "lanes": Choice("Lanes per card", {"As the card": None} | {f"x{n}": n for n in _LANES}),
        "model": Model(),
        "finetune": Choice("Method", {label: each for each, label in _METHODS.items()}),
        "zero": Choice("FSDP", _SHARDINGS),
        "seq_len": Typed("Sequence length", "length", powers(8, 15), most=LONGEST),
        "micro_batch": Typed("Micro-batch", "count", powers(0, 5), most=LARGEST_BATCH),
        "bridge_price": Typed("Price of a bridge", "money", blank=f"{SUCH_AS} $120", least=0),
        "machine_price": Typed("Price of the machine", "money", blank=f"{SUCH_AS} $4,500"),
        "network": Choice(
            "Or a box for each card, on",
            {"No network": None} | hardware.link_options("network"),
            check=hardware.check_network,
        ),
        "accumulation": Typed("Micro-batches in a step", "count", most=10_000, more=True),
        "lora_rank": Typed("LoRA rank", "count", most=10_000, more=True),
        "recompute": Choice(
            "Recompute", {"Only if it needs it": None} | named(RECOMPUTE), more=True
        ),
        "target": Typed("Worth it from", "share", more=True),
    }
    return Explorer("workstation", _view, fields, locals())


def _cards() -> Options:
    """The listed servers of add-in cards, under the name of their card."""
    options: dict[str, str] = {}
    for key in tables.rows("nodes"):
        if is_card(parts.node(key).accelerator):
            options.setdefault(name_of(parts.node(key).accelerator), key)
    return dict(sorted(options.items()))


def _slots(settings: Settings) -> Options:
    own = parts.node(settings["node"]).accelerator.pcie
    older = [each for each in reversed(links_of("pcie")) if each.bandwidth < own.bandwidth]
    return {f"{name_of(own)}, as the card": None} | {name_of(each): each.id for each in older}


def _slot_of(node: Node, slot: str | None, lanes: int | None) -> Link:
    """The link between a card and its slot, which runs at the older PCIe generation."""
    own = node.accelerator.pcie
    offered = link(slot or own)
    if offered.family != own.family:
        raise InputError(f'{name_of(offered)} is no slot. Choose a PCIe generation under "Slots".')
    older = min(offered, own, key=lambda each: each.bandwidth / each.width)
    return link(older, width=min(lanes or own.width, own.width))


def _view(
    *,
    node: Node | str,
    cards: int,
    slot: str | None,
    lanes: int | None,
    model: Transformer,
    zero: int | None,
    accumulation: int,
    recompute: str | None,
    target: float,
    bridge_price: float | None,
    machine_price: float | None,
    network: Link | str | None,
    **job: Any,
) -> View:
    server = parts.node(node)
    if is_card(server.accelerator) is False:
        raise InputError(f'{name_of(server)} has modules, not cards. Choose another "Card".')
    machine = Workstation(node=server, cards=cards, slot=_slot_of(server, slot, lanes))
    plan = Plan(global_batch=cards * job["micro_batch"] * accumulation, stack="pytorch", **job)
    outcomes = machine.outcomes(model, plan, recompute)
    ways = [
        each
        for each in outcomes
        if each.bare.plan.finetune == plan.finetune and zero in (None, each.bare.plan.zero)
    ]
    chosen = best_of(ways)
    apart = None
    if network and chosen.bare.fits:
        boxes = machine.boxes(network)
        apart = fastest(training_step(model, boxes, each.bare.plan) for each in ways)
    steps = [chosen.bare, chosen.bridged]
    fits = chosen.bare.fits
    bar = f"the {show(target, 'share')} that counts as worth it"
    if bridge_price is not None and machine_price is not None:
        target = cards // 2 * bridge_price / machine_price
        bar = f"{show(target, 'share')} more money"
    elif (bridge_price, machine_price) != (None, None):
        bar += " until both prices are given"
    return View(
        result=steps,
        call=Code(literal([call("ic.training_step", model, s.cluster, s.plan) for s in steps])),
        message=_verdict(machine, chosen, outcomes, target, bar) + _on_boxes(apart, chosen)
        if fits
        else _misfit(machine, chosen, outcomes),
        figures=_figures(machine, chosen, apart),
        plots=[_bars(machine, outcomes, chosen)],
        data=frame_of(
            [_record(each) for each in outcomes],
            job=str,
            recompute=str,
            fits=bool,
            memory=float,
            pcie_tokens_per_second=float,
            bridged_tokens_per_second=float,
            gain=float,
        ),
        details=_jobs_table(outcomes) + _runs_table(),
        explain=chosen.bare.explain,
        caveats=[
            *([] if lanes else [_FULL_LANES]),
            *_of_bridges(machine),
            *_of_runs(),
            *chosen.bare.caveats,
            *chosen.bridged.caveats,
            *(apart.caveats if apart else ()),
        ],
        sources=_sources(machine),
        alarming=not fits,
    )


def _figures(machine: Workstation, chosen: Outcome, apart: TrainingStep | None) -> dict[str, str]:
    needed = show(max(chosen.bare.memory.total, chosen.bridged.memory.total), "size")
    usable = show(usable_memory(machine.node.accelerator), "size")
    if not chosen.bare.fits:
        return {"A card needs": needed, "It has": usable}
    bridged = "With NVLink" if machine.takes_bridges else "If it had NVLink"
    return {
        "On PCIe": f"{show(chosen.bare.tokens_per_second)} tokens/s",
        bridged: f"{show(chosen.bridged.tokens_per_second)} tokens/s",
        **({"In separate boxes": f"{show(apart.tokens_per_second)} tokens/s"} if apart else {}),
        "Memory per card": f"{needed} of {usable}",
    }


def _bars(machine: Workstation, outcomes: Sequence[Outcome], chosen: Outcome) -> Bars:
    added = "Added by NVLink" if machine.takes_bridges else "NVLink would add"
    values = {}
    pinned = []
    for outcome in outcomes:
        fits = outcome.bare.fits
        name = _way(outcome.bare) if fits else f"{_way(outcome.bare)}: does not fit"
        on_pcie = outcome.bare.tokens_per_second if fits else 0.0
        values[name] = {"On PCIe": on_pcie, added: on_pcie * max(outcome.gain, 0.0)}
        if outcome.bare is chosen.bare or outcome.bridged is chosen.bridged:
            pinned.append(name)
    return Bars(values, _THROUGHPUT, pinned=pinned)


def _record(outcome: Outcome) -> dict[str, object]:
    record = {
        "job": _job_name(outcome.bare.plan),
        "recompute": outcome.bare.plan.recompute,
        "fits": outcome.bare.fits,
        "memory": outcome.bare.memory.total,
    }
    speeds = {
        "pcie_tokens_per_second": outcome.bare.tokens_per_second,
        "bridged_tokens_per_second": outcome.bridged.tokens_per_second,
        "gain": outcome.gain,
    }
    return {**record, **speeds} if outcome.bare.fits else record


def _jobs_table(outcomes: Sequence[Outcome]) -> str:
    rows = []
    for outcome in outcomes:
        bare = outcome.bare
        speeds = ["does not fit", "", ""]
        if bare.fits:
            bridged = outcome.bridged.tokens_per_second
            speeds = [show(bare.tokens_per_second), show(bridged), show(outcome.gain, "share")]
        rows.append([_way(bare), show(bare.memory.total, "size"), *speeds])
    return html_table(["Job", "Memory", "Tokens a second on PCIe", "With NVLink", "Gain"], rows)


def _of_bridges(machine: Workstation) -> Iterator[str]:
    slot = machine.bare.gpu.pcie
    yield (
        f"A bridge carries {show(machine.bridge.bandwidth, 'bandwidth')}, and "
        f"a slot {show(slot.bandwidth, 'bandwidth')}. No run with a bridge was measured."
    )
    if machine.cards % 2:
        yield "With an odd number of cards, bridges are taken to add nothing."
    elif machine.cards > 2:
        yield (
            "Between bridged pairs the slots are taken to run at the speed of a plain copy, so "
            "this is the most that bridges add."
        )


@functools.cache
def _published() -> list[tuple[Run, float]]:
    """The published runs of fine-tuning on PCIe, each with its predicted seconds."""
    return [
        (run, training_step(run.model, run.cluster, run.plan).time)
        for run in training_runs()
        if run.plan.finetune and run.cluster.server.topology == "pcie"
    ]


def _of_runs() -> Iterator[str]:
    def slowdowns(zero: int) -> list[float]:
        return [run.time / time for run, time in _published() if run.plan.zero == zero]

    whole = slowdowns(WHOLE)
    sharded = slowdowns(SHARDED)
    yield (
        f"{counted(len(whole), 'published run')} on PCIe without FSDP took {min(whole):.2f} to "
        f"{max(whole):.2f} times as long as predicted. The {len(sharded)} with FSDP took "
        f"{min(sharded):.2f} to {max(sharded):.2f} times as long, with a median of "
        f"{statistics.median(sharded):.2f}. All are predicted for 16 lanes, and the slowest were "
        "on an old mainboard with slow slots. So a bridge may add more than is shown: look your "
        "lanes up with `nvidia-smi -q`, under load."
    )


def _runs_table() -> str:
    rows = [
        [
            f"{run.cluster.gpus} x {name_of(run.cluster.gpu)}",
            f"{name_of(run.model)}, {_job_name(run.plan)}",
            f"{run.plan.micro_batch:,}",
            show(run.time, "time"),
            show(time, "time"),
        ]
        for run, time in _published()
    ]
    return html_table(["Published run", "Job", "Micro-batch", "Measured step", "Predicted"], rows)


def _sources(machine: Workstation) -> dict[str, str]:
    card = machine.node.accelerator.id if machine.takes_bridges else stand_in_card()
    sources = {"The published runs": "; ".join({run.source: None for run, _ in _published()})}
    if listed := tables.rows("bridges").get(card):
        sources["The bridge"] = cited(listed)
    return sources


def _job_name(plan: Plan) -> str:
    """The method of fine-tuning, and any FSDP."""
    method = _METHODS[plan.finetune]
    return f"{method} with FSDP" if plan.zero == SHARDED else method


def _way(step: TrainingStep) -> str:
    """The `_job_name` of a step, and whether it recomputes to fit."""
    recomputes = step.fits and step.plan.recompute == "full"
    return _job_name(step.plan) + (", recomputing" if recomputes else "")


def _subject(machine: Workstation, step: TrainingStep) -> str:
    """The job and the machine, for the middle of a sentence."""
    method = _METHODS[step.plan.finetune] if step.plan.finetune else "full fine-tuning"
    card = name_of(machine.node.accelerator)
    return f"{method} of {name_of(step.model)} on {machine.cards} x {card}"


def _verdict(
    machine: Workstation, chosen: Outcome, outcomes: Sequence[Outcome], target: float, bar: str
) -> str:
    """Whether the bridges add the share `target` to the throughput, which `bar` puts in words."""
    subject = _subject(machine, chosen.bare)
    gain = show(chosen.gain, "share") if chosen.gain > 0 else "nothing"
    is_worth_it = chosen.gain > 0 and chosen.gain >= target
    if chosen.bare.plan.zero < chosen.bridged.plan.zero:
        reason = "That compares FSDP on NVLink with whole weights on PCIe, the faster way on each"
    elif chosen.bare.plan.zero == SHARDED:
        reason = "FSDP fetches the weights in every pass"
        reason += "" if is_worth_it else ", but " + _why_little(machine)
    elif chosen.bare.plan.finetune:
        reason = "It fits without FSDP, so only the adapters' gradients cross"
    else:
        reason = "It fits without FSDP, so the gradients cross once a step"
    if not machine.takes_bridges:
        opening = "It would be" if is_worth_it else "No"
        return (
            f"{opening}, {'but' if is_worth_it else 'and'} these cards have no NVLink: for "
            f"{subject}, the bridge of an {name_of(stand_in_card())} would add {gain}. {reason}."
        )
    if machine.cards % 2:
        return (
            f"No: a bridge joins two cards, so for {subject} the odd one holds the others to the "
            "pace of PCIe."
        )
    adds = "a bridge adds" if machine.cards == 2 else f"{machine.cards // 2} bridges add"
    answer = f"{'Yes' if is_worth_it else 'No'}: for {subject}, {adds} {gain}, against {bar}."
    instead = _as_good_without(machine, chosen, outcomes) if is_worth_it else ""
    if not instead:
        return f"{answer} {reason}."
    if chosen.bare.plan == chosen.bridged.plan:
        return f"{answer} {instead}"
    return f"{answer} {reason}. {instead}"


def _as_good_without(machine: Workstation, chosen: Outcome, outcomes: Sequence[Outcome]) -> str:
    """A sentence on a free change that gains as much as the bridges; empty if there is none."""
    if larger := machine.micro_batch_as_good(chosen):
        return f"But a micro-batch of {larger} fits, and is as fast with no bridge."
    quantised = fastest(each.bare for each in outcomes if each.bare.plan.finetune == "qlora")
    is_lora = chosen.bare.plan.finetune == "lora"
    if is_lora and quantised.fits and quantised.time <= chosen.bridged.time:
        return "But QLoRA is as fast with no bridge, if 4-bit weights will do."
    return ""


def _on_boxes(apart: TrainingStep | None, chosen: Outcome) -> str:
    """A sentence to append on the same cards in separate machines, if those were asked for."""
    if apart is None or apart.cluster.fabric is None:
        return ""
    fabric = apart.cluster.fabric
    price = "" if fabric.cost is None else f", and their network costs {show(fabric.cost, 'money')}"
    return (
        f" {apart.cluster.nodes} boxes on {name_of(fabric.link)} have "
        f"{show(chosen.bare.time / apart.time, 'share')} of the speed of one machine on "
        f"PCIe{price}."
    )


def _why_little(machine: Workstation) -> str:
    return (
        "the slots nearly keep up"
        if machine.cards == 2
        else "a ring of more than two crosses PCIe too"
    )


def _misfit(machine: Workstation, chosen: Outcome, outcomes: Sequence[Outcome]) -> str:
    """The answer for a job that does not fit in memory, with a change that would make it fit."""
    step = chosen.bare
    is_sharded = step.plan.zero == SHARDED
    plans = [each.bare.plan for each in outcomes if each.bare.fits]
    if alike := [plan for plan in plans if plan.finetune == step.plan.finetune]:
        remedy = f"It fits {'with' if alike[0].zero == SHARDED else 'without'} FSDP"
    else:
        cards = machine.fewest_cards(step.model, step.plan)
        remedy = f"It takes {cards or f'more than {MOST_CARDS}'} cards"
        remedy += f", but {_job_name(plans[0])} fits on these" if plans else ""
    return (
        f"No: {_subject(machine, step)} does not fit {'even with' if is_sharded else 'without'} "
        f"FSDP, and NVLink adds no memory. {remedy}."
    )
