"""Slurm's `topology.conf` and `scontrol show topology`, for the tree and block plugins."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence

from icmodel.core.errors import InputError, shown
from icmodel.formats.fabrics import slurm_groups
from icmodel.formats.fabrics.slurm_groups import Group
from icmodel.formats.fabrics.survey import Survey
from icmodel.formats.host_lists import host_list

_PROMPT = re.compile(r"\S+@\S+#")
_NAME = re.compile(r"(?:switch|block)name\s{0,9}=", re.IGNORECASE)
_SETTING = re.compile(
    r"\b(switchname|blockname|aggregatedblock|blocksizes|level|nodes|switches)"
    r'\s{0,9}=\s{0,9}("[^"]*"|"?(?:[^\s",]|,\s{0,9}(?!\s|\w{1,20}=))*)',
    re.IGNORECASE,
)
_INCLUDE = re.compile(r"include\s+\S.*", re.IGNORECASE)
_STRAY_NAME = re.compile(r"\s+[\w,][^\s=]{0,255}(?:$|\s+(?![\s=]))")
_NEED_A_NAME = {"nodes", "switches", "blockname"}  # settings of a named switch or block
_EMPTY = "(null)"  # as scontrol prints a list of nothing


def recognises(text: str) -> bool:
    """Whether a text defines a switch or a block."""
    return bool(_NAME.search(text))


def read(text: str) -> Survey:
    """The switches or blocks of a text, and the nodes under them."""
    switches = []
    blocks = []
    sizes = []
    for number, settings in _definitions(text):
        if "blocksizes" in settings:
            sizes = settings["blocksizes"].split(",")
        if "switchname" in settings:
            switches.append(_switch(number, settings))
        elif settings.get("blockname"):
            blocks.append(Group(settings["blockname"], number, nodes=settings.get("nodes")))
        elif _NEED_A_NAME & settings.keys() and "aggregatedblock" not in settings:
            raise _broken(number)
    if switches and blocks:
        raise InputError(
            f"Line {blocks[0].line}: the text defines both blocks and switches. "
            "Give one topology at a time."
        )
    return slurm_groups.of_blocks(blocks, sizes) if blocks else slurm_groups.of_tree(switches)


def written(
    title: str, nodes: Mapping[str, Sequence[str]], children: Mapping[str, Sequence[str]]
) -> str:
    """The text of a `topology.conf`, from each leaf's nodes and each other switch's children."""
    lines = [f"# {title}", "# For TopologyPlugin=topology/tree"]
    lines += [f"SwitchName={name} Nodes={host_list(own)}" for name, own in nodes.items()]
    lines += [f"SwitchName={name} Switches={host_list(own)}" for name, own in children.items()]
    return "\n".join(lines) + "\n"


def _switch(number: int, settings: dict[str, str]) -> Group:
    """The switch that a line defines. Only `scontrol` prints its level."""
    name = settings["switchname"]
    lacks_children = settings.get("level", "0") != "0" and "switches" not in settings
    if not name or len(settings) == 1 or lacks_children:
        raise _broken(number)
    return Group(name, number, nodes=settings.get("nodes"), children=settings.get("switches"))


def _broken(number: int) -> InputError:
    """The refusal of a line that defines no one switch or block."""
    return InputError(
        f"Line {number}: a line needs one SwitchName= with Nodes= or Switches=, "
        "or one BlockName=. It is cut or wrapped."
    )


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Each line without its comment, continued lines joined, with the number of its last line."""
    continued = []
    # The blank lines end a statement that the last line leaves open.
    for number, whole in enumerate(io.StringIO(text + "\n\n"), 1):
        line = "" if _PROMPT.match(whole) else whole.partition("#")[0].strip()
        continued.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield number, "".join(continued)
            continued.clear()


def _definitions(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the settings of each statement, with their names in lower case."""
    for number, statement in _statements(text):
        if _INCLUDE.fullmatch(statement):
            raise InputError(
                f"Line {number}: {shown(statement)} brings in another file. Paste that in its "
                "place, or give the output of `scontrol show topology`.",
                "include-not-read",
            )
        matches = list(_SETTING.finditer(statement))
        if any(_STRAY_NAME.match(statement, each.end()) for each in matches):
            raise InputError(
                f"Line {number}: a list with blanks needs quotes. Or join its names with commas.",
                "blank-in-list",
            )
        found = [(each[1], each[2].strip('"')) for each in matches if each[2] != _EMPTY]
        settings = {key.lower(): value for key, value in found}
        if len(settings) < len(found):
            raise _broken(number)
        if settings:
            yield number, settings
