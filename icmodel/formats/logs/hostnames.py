"""Lists of hosts, as launchers take them and as people write them in a cell."""

import contextlib
import re

from icmodel.core.errors import InputError
from icmodel.formats.host_lists import Expander

_ITEM = re.compile(r"(?:\[[\d,-]*\]|[\w.-])+")
_JOINERS = re.compile(r"<?-+>|<-+|\s(?:-+|to|and|vs\.?)\s|:\d+\b")
_DIGITS = re.compile(r"\d+")
_MOST_HOSTS = 20_000


def hosts_in(text: str) -> list[str]:
    """The hosts of a list, each once. A list that is too long to be one gives none.

    >>> hosts_in("gpu[08-09,12],login:8 <-> gpu08")
    ['gpu08', 'gpu09', 'gpu12', 'login']
    """
    expander = Expander(most=_MOST_HOSTS)
    hosts: list[str] = []
    for item in _ITEM.findall(_JOINERS.sub(" ", text)):
        with contextlib.suppress(InputError):  # a log may hold anything between brackets
            hosts += expander.expand(item, line=1) if item.strip(".-") else []
        if expander.names > _MOST_HOSTS:
            return []
    return list(dict.fromkeys(hosts))


def split_pair(name: str) -> list[str]:
    """Two hosts that a hyphen or an underscore joins, if they differ only in their numbers.

    >>> split_pair("gpu-01-gpu-12"), split_pair("ip-10-0-0-1")
    (['gpu-01', 'gpu-12'], ['ip-10-0-0-1'])
    """
    if name[:1].isalpha():
        for joint in re.finditer("[-_]", name):
            left, right = name[: joint.start()], name[joint.end() :]
            if _DIGITS.sub("0", left) == _DIGITS.sub("0", right):
                return [left, right]
    return [name]
