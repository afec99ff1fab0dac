"""The output of `iblinkinfo`, with a heading over each node's ports or, with `--line`, without."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from icmodel.core.errors import InputError
from icmodel.formats.fabrics import cabling
from icmodel.formats.fabrics.cabling import End, PortMap, Rate
from icmodel.formats.fabrics.survey import Survey

_KINDS = {"switch": cabling.SWITCH, "ca": cabling.ADAPTER, "router": cabling.ROUTER}
_GENERATION_BY_LANE_GBPS = {  # as libibmad prints them
    2.5: "SDR",
    5.0: "DDR",
    10.0: "QDR",
    14.0625: "FDR",
    25.78125: "EDR",
    53.125: "HDR",
    106.25: "NDR",
    212.5: "XDR",
}
_FDR10 = "FDR10"  # printed beside QDR's lane rate
_UNASSIGNED_LIDS = ("0", "65535")
_MOST_ADAPTER_PORTS = 2

_GUID = r"0x(?P<guid>[0-9a-f]{1,16})"
_LID_AND_PORT = r"\b(?P<lid>\d{1,5})\s+(?P<port>\d{1,4})\s*\[[\s\d]*\]"
_LANE = r"(?P<lane>\d{1,3}(?:\.\d{1,6})?)\s*Gbps"
_ARROW = re.compile(r"\]\s{0,9}==\(")
_HEADING = re.compile(
    rf"[\s>]*(?P<kind>Switch(?=:?\s+0x)|CA(?=:)|Router(?=:)):?\s*(?:{_GUID})?(?P<name>.*):\s*$",
    re.IGNORECASE,
)
_NEAR = re.compile(rf'(?:{_GUID}\s+"(?P<name>.*)"\s+)?{_LID_AND_PORT}\s*==\(', re.IGNORECASE)
_LINK = re.compile(
    rf"\s*(?P<width>1|2|4|8|12)X\s+{_LANE}\s*(?P<fdr10>\(FDR10\))?\s*(?P<state>[a-z]+)\s*/.*?==>",
    re.IGNORECASE,
)
_FAR = re.compile(rf'\s*(?:{_GUID}\s+)?{_LID_AND_PORT}\s*"(?P<name>.*)"', re.IGNORECASE)
_NO_PEER = re.compile(r"\s*Down\s*/|.*Port not available", re.IGNORECASE)
_COULD_BE_WIDTH = re.compile(r"Could be (1|2|4|8|12)X", re.IGNORECASE)
_COULD_BE_LANE = re.compile(rf"Could be {_LANE}", re.IGNORECASE)
_SWITCH_NAME = re.compile(r"MF0;|switch|quantum|infiniscale", re.IGNORECASE)
_AGGREGATION_NODE = re.compile("aggregation node", re.IGNORECASE)


class _Port(NamedTuple):
    """One end of a line. `node` is a GUID where the line has one at both ends, and else a LID."""

    node: str
    name: str
    number: int


class _Line(NamedTuple):
    """What the line of a linked port says."""

    number: int
    kind: str | None  # of the near node, if a heading tells it
    near: _Port
    far: _Port
    rate: Rate
    could_be: Rate | None
    state: str


def recognises(text: str) -> bool:
    """Whether a text has the line of a port."""
    return bool(_ARROW.search(text))


def read(text: str) -> Survey:
    """The links that the lines tell of, from one end or from both."""
    lines = list(_linked_ports(text))
    if not lines:
        raise InputError("No port of the dump has a link. Run `iblinkinfo` without --down.")
    kinds = _kinds(lines)
    found = PortMap()
    for line in lines:
        near, far = ((kinds[end.node] + end.node, end.number) for end in (line.near, line.far))
        found.descriptions[near[0]] = line.near.name
        found.descriptions.setdefault(far[0], line.far.name)
        found.add(near, End(far, line.rate, line.number, line.could_be, line.state))
    survey = cabling.survey_of(found)
    if found.one_sided:
        survey.caveats.append(
            "Where a node's own ports are not listed, its name and port numbers decide whether it "
            "is taken for a switch or an adapter."
        )
    return survey


def _linked_ports(text: str) -> Iterator[_Line]:
    """The line of each port that has a peer."""
    heading = None
    for number, whole in enumerate(io.StringIO(text), 1):
        line = " ".join(whole[: cabling.LONGEST_LINE].split())
        if not _ARROW.search(line):
            heading = _HEADING.match(line) or heading
            continue
        near = _NEAR.search(line)
        if near and _NO_PEER.match(line, near.end()):
            continue
        link = _LINK.match(line, near.end()) if near else None
        rate = _rate(link) if link else None
        far = _FAR.match(line, link.end()) if link else None
        if not (near and link and rate and far):
            raise cabling.broken_line(number, line)
        named = near if near["guid"] else heading
        if named is None:
            raise InputError(
                f"Line {number}: no heading says whose port this is. "
                "Paste the dump whole, or run `iblinkinfo --line`."
            )
        has_guids = bool(near["guid"] and far["guid"])
        yield _Line(
            number,
            kind=None if named is near else _KINDS[named["kind"].lower()],
            near=_port(near, named["name"], by_guid=has_guids),
            far=_port(far, far["name"], by_guid=has_guids),
            rate=rate,
            could_be=_could_be(rate, remarks=line[far.end() :]),
            state=link["state"].capitalize(),
        )


def _port(printed: re.Match[str], name: str, *, by_guid: bool) -> _Port:
    """One end of a line. Until the subnet manager gives a node its LID, its name tells it apart."""
    name = name.strip()
    if by_guid:
        node = printed["guid"].lower().lstrip("0")
    elif printed["lid"] in _UNASSIGNED_LIDS:
        node = f" {name}"
    else:
        node = f" lid {printed['lid']}"
    return _Port(node, name, int(printed["port"]))


def _rate(link: re.Match[str]) -> Rate | None:
    """The rate that a link runs at, if it is a known one."""
    generation = _FDR10 if link["fdr10"] else _GENERATION_BY_LANE_GBPS.get(float(link["lane"]))
    return cabling.known_rate(link["width"], generation) if generation else None


def _could_be(rate: Rate, *, remarks: str) -> Rate | None:
    """The rate that the tool says both ends support, where it says so."""
    width = _COULD_BE_WIDTH.search(remarks)
    lane = _COULD_BE_LANE.search(remarks)
    if not (width or lane):
        return None
    generation = _GENERATION_BY_LANE_GBPS.get(float(lane["lane"])) if lane else None
    return cabling.known_rate(width[1] if width else str(rate.width), generation or rate.generation)


def _kinds(lines: Sequence[_Line]) -> dict[str, str]:
    """What each node is: as its heading says, else as its ports and its name suggest."""
    ports: dict[str, set[int]] = defaultdict(set)
    names = {}
    for line in lines:
        for end in (line.near, line.far):
            ports[end.node].add(end.number)
            names[end.node] = end.name
    guessed = {node: _likely_kind(names[node], numbers) for node, numbers in ports.items()}
    return guessed | {line.near.node: line.kind for line in lines if line.kind}


def _likely_kind(name: str, ports: set[int]) -> str:
    """An adapter has a LID and a GUID for each of its few ports, and a switch one for them all."""
    has_many_ports = len(ports) > 1 or max(ports) > _MOST_ADAPTER_PORTS
    is_named_so = _SWITCH_NAME.search(name) and not _AGGREGATION_NODE.search(name)
    return cabling.SWITCH if has_many_ports or is_named_so else cabling.ADAPTER
