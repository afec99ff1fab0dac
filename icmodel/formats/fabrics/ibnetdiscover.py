"""The output of `ibnetdiscover`."""

import io
import re

from icmodel.core.errors import InputError
from icmodel.formats.fabrics import cabling
from icmodel.formats.fabrics.cabling import End, PortMap
from icmodel.formats.fabrics.survey import Survey

_NODE_ID = re.compile(r'"[SH]-[0-9a-f]{1,16}"', re.IGNORECASE)
_NODE = re.compile(
    r"[\s>]{0,80}(?:Switch|Ca|Hca|Rt)\s{1,80}\d{1,4}\s{1,80}"
    r'"(?P<id>(?P<kind>[SHR])-0*(?P<guid>[0-9a-f]{1,16}))"(?:[^"]*"(?P<description>.*)")?',
    re.IGNORECASE,
)
_PORT = re.compile(
    r'[\s>]*\[(?P<port>\d{1,4})\][^"]*"(?P<kind>[SHR])-0*(?P<guid>[0-9a-f]{1,16})"'
    r"\[(?P<peer_port>\d{1,4})\]"
    r'(?:(?:.*")?[^"]*?\s(?P<width>1|2|4|8|12)x(?P<generation>[a-z]{3}(?:10)?)\b[^"]*$)?',
    re.IGNORECASE,
)


def recognises(text: str) -> bool:
    """Whether a text quotes the id of a switch or an adapter."""
    return bool(_NODE_ID.search(text))


def read(text: str) -> Survey:
    """The switches, adapters and links of a dump, which must be whole."""
    found = _records(text)
    if loose := found.one_sided:
        raise InputError(
            f"Line {loose[0].line}: this link is not listed at its other end. "
            "The dump is cut or edited; paste it whole."
        )
    return cabling.survey_of(found)


def _records(text: str) -> PortMap:
    """Each node's description, and each port's line."""
    found = PortMap()
    node = None
    for number, whole in enumerate(io.StringIO(text), 1):
        line = whole[: cabling.LONGEST_LINE]
        if node and (port := _PORT.match(line)):
            own_port, kind, guid, peer_port, width, generation = port.groups()
            rate = cabling.known_rate(width, generation) if width else None
            if rate is None:
                raise cabling.broken_line(number, line)
            peer = kind.upper() + guid.lower(), int(peer_port)
            found.add((node, int(own_port)), End(peer, rate, number))
        elif heading := _NODE.match(line):
            node = heading["kind"].upper() + heading["guid"].lower()
            found.descriptions[node] = (heading["description"] or "").strip() or heading["id"]
        elif line.lstrip(" \t>").startswith("[") and (node or _PORT.match(line)):
            raise cabling.broken_line(number, line)  # above the first node it may be a prompt
    return found
