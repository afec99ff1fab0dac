"""Slurm's switches and blocks, whichever file defined them, as a survey."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from icmodel.core.display import counted, first_few
from icmodel.core.errors import InputError, shown
from icmodel.formats.fabrics.survey import Survey, Trunk
from icmodel.formats.host_lists import Expander

_MOST_NAMED = 10  # in a caveat
_LONGEST_SIZE = 9  # digits


class Group(NamedTuple):
    """A switch or a block, with the host lists of what is under it."""

    name: str
    line: int
    nodes: str | None = None
    children: str | None = None


def of_tree(switches: Sequence[Group]) -> Survey:
    """The switches and the nodes under them."""
    expander = Expander()
    survey = _of_groups(switches, expander, noun="switch")
    survey.trunks = list(_trunks(switches, expander))
    return survey


def of_blocks(blocks: Sequence[Group], sizes: Sequence[str]) -> Survey:
    """The blocks, each as a leaf. The first of the sizes is the nodes that a block should have."""
    survey = _of_groups(blocks, Expander(), noun="block")
    survey.has_blocks = True
    for block in blocks:
        survey.ports.setdefault(block.name, [])
    if not sizes:
        return survey
    base = sizes[0].strip()
    if not base.isdecimal() or len(base) > _LONGEST_SIZE:
        raise InputError(f"The block size {shown(base)} is no number of nodes.")
    if small := [name for name, nodes in survey.ports.items() if len(nodes) < int(base)]:
        survey.caveats.append(f"Below the block size of {base} nodes: {_listed(small, 'block')}.")
    return survey


def _of_groups(groups: Sequence[Group], expander: Expander, *, noun: str) -> Survey:
    """The groups and their nodes, with no links yet."""
    defined_at: dict[str, int] = {}
    nodes: dict[str, set[str]] = {}
    for group in groups:
        if group.name in defined_at:
            raise InputError(
                f"Line {group.line}: the {noun} {shown(group.name)} is already defined at line "
                f"{defined_at[group.name]}."
            )
        defined_at[group.name] = group.line
        # For a switch above others, `scontrol` lists all the nodes under those.
        if group.nodes is not None and group.children is None:
            nodes[group.name] = set(expander.expand(group.nodes, group.line))
    leaves_of_host = Counter(host for hosts in nodes.values() for host in hosts)
    return Survey(
        names={name: name for name in defined_at},
        ports={name: [None] * len(hosts) for name, hosts in nodes.items()},
        trunks=[],
        endpoints=len(leaves_of_host),
        hosts=tuple(sorted(leaves_of_host)),
        caveats=_caveats(leaves_of_host),
    )


def _trunks(switches: Sequence[Group], expander: Expander) -> Iterator[Trunk]:
    """A link from each switch to each that lists it, checked to be defined."""
    defined = {switch.name for switch in switches}
    for parent in switches:
        if parent.children is None:
            continue
        for child in expander.expand(parent.children, parent.line):
            if child not in defined or child == parent.name:
                raise InputError(
                    f"Line {parent.line}: the switch {shown(child)} below it is not "
                    "defined. The file is cut."
                )
            yield Trunk(child, parent.name, bandwidth=None)


def _caveats(leaves_of_host: Counter[str]) -> list[str]:
    """What the file cannot tell, and the nodes that it lists more than once."""
    caveats = [
        "Slurm's topology has no link counts or rates, so health, oversubscription and bisection "
        "are unknown."
    ]
    if several := sorted(host for host, leaves in leaves_of_host.items() if leaves > 1):
        caveats.append(f"Under several leaves: {_listed(several, 'node')}.")
    return caveats


def _listed(names: Sequence[str], noun: str) -> str:
    """The number of names and the first few, such as "2 nodes, n1, n2"."""
    return f"{counted(len(names), noun)}, {first_few(names, _MOST_NAMED)}"
