"""What a matrix of copies shows of the wiring: which GPUs are linked, and which lost access."""

from collections.abc import Collection

import numpy as np

from icmodel.core.errors import Note
from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.matrices import Pair
from icmodel.hardware.parts import Node

_SURELY_FULL_MESH = 4  # GPUs; a larger mesh may leave pairs unlinked, as the DGX-1 does


def lost_pairs(run: Benchmark, node: Node) -> set[Pair]:
    """The pairs without peer access that this node should give it.

    Where only some pairs are linked, those are the pairs of a GPU that reaches no other. If the
    matrix shows no more than half of such a node, the GPU's partners may just be out of sight.
    """
    without_access = set(run.pairs_without_access)
    if node.topology == "pcie":
        return set()
    is_full_mesh = not node.island_gpus and node.gpus <= _SURELY_FULL_MESH
    if node.topology == "switch" or is_full_mesh:
        return without_access
    if len(_gpus(run)) <= node.gpus / 2:
        return set()
    cut_off = _cut_off(run)
    return {pair for pair in without_access if not cut_off.isdisjoint(pair)}


def linked_pairs(run: Benchmark, node: Node) -> set[Pair]:
    """The pairs within an island. Bridges join any numbers, so the fastest pairs form them."""
    if not node.island_gpus:
        return set(run.pairs)
    island_of = {gpu: {gpu} for gpu in _gpus(run)}
    for position in np.argsort(run.times, stable=True):
        source, destination = run.pairs[position]
        joined = island_of[source] | island_of[destination]
        if len(joined) <= node.island_gpus:
            island_of |= dict.fromkeys(joined, joined)
    return {pair for pair in run.pairs if pair[1] in island_of[pair[0]]}


def unlinked(run: Benchmark, links: Collection[Pair]) -> set[int]:
    """The GPUs that are in none of these pairs."""
    return _gpus(run) - _ends(links)


def loss_in_words(run: Benchmark, lost: Collection[Pair]) -> str:
    """Which GPUs have no peer access."""
    cut_off = _cut_off(run)
    if cut_off == _gpus(run):
        return "no GPU has peer access to another"
    findings = [f"no peer access to or from {_named(cut_off)}"] if cut_off else []
    if others := [pair for pair in lost if cut_off.isdisjoint(pair)]:
        findings.append(f"no peer access for some pairs among {_named(_ends(others))}")
    return ", and ".join(findings)


def links_in_words(run: Benchmark, links: Collection[Pair]) -> str:
    """What to say of links that the node does not list."""
    found = (
        f"Copies among {_named(_ends(links))} are faster than PCIe, so these cards have links that "
        "the node does not list, and the links were not judged."
    )
    if alone := unlinked(run, links):
        return Note(
            f"{found} There is no linked partner for {_named(alone)}: a bridge may be missing or "
            "dead. Check `nvidia-smi nvlink -s`, and give a node with bridges.",
            "no-linked-partner",
        )
    return Note(found, "links-not-judged")


def _cut_off(run: Benchmark) -> set[int]:
    """The GPUs that have access to no other, and no other to them."""
    return unlinked(run, set(run.pairs) - set(run.pairs_without_access))


def _gpus(run: Benchmark) -> set[int]:
    return _ends((*run.pairs, *run.pairs_without_access))


def _ends(pairs: Collection[Pair]) -> set[int]:
    return {gpu for pair in pairs for gpu in pair}


def _named(gpus: Collection[int]) -> str:
    *others, last = map(str, sorted(gpus))
    return f"GPUs {', '.join(others)} and {last}" if others else f"GPU {last}"
