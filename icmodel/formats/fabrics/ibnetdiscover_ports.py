"""The output of `ibnetdiscover -p`, which has a line for each port."""

import io
import re

from icmodel.formats.fabrics import cabling
from icmodel.formats.fabrics.cabling import Address, End, PortMap
from icmodel.formats.fabrics.survey import Survey

_KINDS = {"SW": cabling.SWITCH, "CA": cabling.ADAPTER, "RT": cabling.ROUTER}
_PLAIN_PUNCTUATION = str.maketrans("\u2013\u2018\u2019", "-''")  # from a word processor's

_PORT = re.compile(
    r"\b(?P<kind>SW|CA|RT)\s{1,20}\d{1,5}\s{1,20}(?P<port>\d{1,4})\s{1,20}"
    r"0x(?P<guid>[0-9a-f]{1,16})\b",
    re.IGNORECASE,
)
_RATE = re.compile(r"\s+(?P<width>1|2|4|8|12)x\s+(?P<generation>\w+)\s+-\s+", re.IGNORECASE)
_NAMES = re.compile(r"\s+\(\s*'(?P<near>.*?)'\s+-\s+'(?P<far>.*)'\s*\)")
_UNLINKED = re.compile(r"\s+\S+\s+\S+\s+'")  # a width and a speed that mean nothing, then a name


def recognises(text: str) -> bool:
    """Whether a text has the line of a port."""
    return bool(_PORT.search(text))


def read(text: str) -> Survey:
    """The links that the lines tell of, from one end or from both."""
    found = PortMap()
    for number, whole in enumerate(io.StringIO(text), 1):
        line = whole[: cabling.LONGEST_LINE].translate(_PLAIN_PUNCTUATION)
        near = _PORT.search(line)
        if not near or _UNLINKED.match(line, near.end()):
            continue
        printed = _RATE.match(line, near.end())
        rate = cabling.known_rate(printed["width"], printed["generation"]) if printed else None
        far = _PORT.match(line, printed.end()) if printed else None
        names = _NAMES.match(line, far.end()) if far else None
        if not (rate and far and names):
            raise cabling.broken_line(number, line)
        address = _address(near)
        peer = _address(far)
        found.descriptions[address[0]] = names["near"].strip()
        found.descriptions[peer[0]] = names["far"].strip()
        found.add(address, End(peer, rate, number))
    return cabling.survey_of(found)


def _address(port: re.Match[str]) -> Address:
    """A printed port. Each of an adapter's ports has its own GUID, and so counts as a node."""
    key = _KINDS[port["kind"].upper()] + port["guid"].lower().lstrip("0")
    return (key, int(port["port"]))
