"""The hosts that only a file's name tells, as in node03_node05.log."""

import os
import re
from collections.abc import Iterable

_ALONE = r"(?<![A-Za-z0-9])(?:{})(?![A-Za-z0-9])"
_PAIR = re.compile(
    _ALONE.format(r"(([A-Za-z][A-Za-z-]{0,30})\d+)[-_+,]{1,2}(?:to[-_]|vs[-_])?(\2\d+)")
)


class HostNames:
    """Learns a batch's names from its logs that list their hosts.

    A dead host is in no list, so where files are named after hosts, a name that differs from
    theirs only in its digits counts too.

    >>> names = HostNames([("a1_a2.log", ("a1.site", "a2.site"))])
    >>> names.hosts_in("logs/a2_a7.log"), names.hosts_in("bw_n3-n4.txt")
    (('a2.site', 'a7'), ('n3', 'n4'))
    """

    def __init__(self, listed: Iterable[tuple[str | None, tuple[str, ...]]]) -> None:
        self._full: dict[str, str] = {}
        patterns = set()
        for log, hosts in listed:
            for host in hosts:
                short = host.partition(".")[0]
                self._full[short] = host
                is_in_name = short in os.path.basename(log or "")
                exact = re.escape(short)
                patterns.add(re.sub(r"\d", r"\\d", exact) if is_in_name else exact)
        self._known = re.compile(_ALONE.format("|".join(sorted(patterns)) or "(?!)"))

    def hosts_in(self, log: str | None) -> tuple[str, ...]:
        """The hosts that stand in a file's name."""
        name = os.path.basename(log or "")
        found = self._known.findall(name)
        if not found and (pair := _PAIR.search(name)):
            found = [pair[1], pair[3]]
        return tuple(dict.fromkeys(self._full.get(short, short) for short in found))
