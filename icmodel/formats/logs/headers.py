"""The header of a table with named columns: what each column holds, and in which unit."""

import functools
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from icmodel.core import units
from icmodel.formats import spreadsheet
from icmodel.formats.logs import tools
from icmodel.formats.logs.base import LogFormat
from icmodel.formats.logs.context import Context

# What a column may hold, and the names that it goes by.
ROLES = {
    "size": r"(?:data|message|msg|buffer)? ?sizes?|bytes|payload",
    "time": (
        r"(?:out of place )?(?:avg|aveg|average|mean|t)? ?(?:times?|latency|lat|duration)|t avg"
    ),
    "algbw": r"alg(?:o|orithm)? ?(?:bw|bandwidth)|bw average|bandwidth",
    "busbw": r"bus ?(?:bw|bandwidth)",
    "collective": r"collective|operation",
    "ranks": r"ranks|n ?ranks|gpus",
    "nodes": r"nodes|n ?nodes",
    "check": r"check result|validation",
}
# A table may have several columns of hosts, such as the two ends of a pair.
_END = r"src|dst|client|server|peer|partner|neighbou?r|sender|receiver"
_SIDE = r"source|dest|destination|target|local|remote|first|second|other|from|to"
_HOSTS = re.compile(
    rf"(?:(?:{_END}|{_SIDE}) ?)?(?:host|node|machine|server) ?(?:names?|list|pair|id)? ?[ab\d]?"
    rf"|(?:{_END}) ?(?:name)? ?[ab\d]?|hosts|pairs?"
)
# Hosts only if both are there: a source alone may be a citation, and a target a figure.
_BOTH_ENDS = (
    {"source", "destination"},
    {"source", "dest"},
    {"source", "target"},
    {"from", "to"},
    {"local", "remote"},
)
_SECOND_ENDS = {"destination", "dest", "remote", "other"}  # hosts beside another column of hosts
MEASURES = ("time", "algbw", "busbw")  # the roles that a time follows from, the most direct first
BLANKS = " "  # the separator that stands for any run of blanks

# Parts of those names, by which a line that may be a header is found quickly.
SIZE_WORDS = ("size", "bytes", "payload")
MEASURE_WORDS = ("time", "lat", "duration", "bw", "bandwidth", "t_avg")

_BRACKETED = re.compile(r"(?P<name>.*?)[(\[](?P<unit>[^()\[\]]*)[)\]]")
_SPACED_CELL = re.compile(
    r"(?:(?:avg|min|max|p\d\d tail|bw|tps|99%|99\.9%) |msgrate (?=port))?"
    r"[^\s(\[]+(?: ?[(\[][^)\]]*[)\]])?",
    re.IGNORECASE,
)
_PREFIXES = (
    r"\[[\w,:./ -]{1,120}\](?:<std\w+>)?:?",  # [0], [rank 1], [1,0]<stdout>: or [pod/name]
    r"(?:(?i:rank) )?[\w.-]+:(?= )",
    r"\d{4}-\d\d-\d\dT[\d:.+-]+Z?(?= )",
    r">",
)
_LAUNCHER_PREFIX = re.compile(rf"^(?:\s*(?:{'|'.join(_PREFIXES)}))+")
_LONGEST_HEADER = 600  # characters


class Heading(NamedTuple):
    """What a column holds: a key of `ROLES`, and its unit if the header states one."""

    role: str
    unit: str | None = None


@dataclass(frozen=True, kw_only=True)
class Dialect(LogFormat):
    """A table with named columns, by how it differs from a plain one.

    A table is in this dialect if it has its `headings`, if it `recognises` the table, or if its
    banner or a mention names the tool.

    Attributes
    ----------
    headings : mapping of str to Heading
        Column names of its own, in lower case. They count only in a header that has them all.
    recognises : callable, optional
        Whether a header, amid these lines, is this tool's.
    blank_separated : bool
        Whether any blanks part the cells of a row, even under a header with tabs.
    units : mapping of str to str
        By role, the unit that a column is in, whatever it says.
    unit_meanings : mapping of str to str
        What it means by a unit that it prints.
    point_to_point_nodes : int, optional
        The nodes of a point-to-point test whose log does not tell them.
    times_are_latencies : bool
        Whether a table of times, and not of bandwidths, is of one message at a time.
    per_peer : mapping of str to str
        The collectives whose sizes are each peer's part, each with the caveat that says so.
    """

    headings: Mapping[str, Heading] = field(default_factory=dict)
    recognises: "Callable[[Header, Context], bool] | None" = None
    blank_separated: bool = False
    units: Mapping[str, str] = field(default_factory=dict)
    unit_meanings: Mapping[str, str] = field(default_factory=dict)
    point_to_point_nodes: int | None = None
    times_are_latencies: bool = False
    per_peer: Mapping[str, str] = field(default_factory=dict)


class Column(NamedTuple):
    """A column's place among the cells, and the unit that its header states."""

    position: int
    unit: str | None


class Header(NamedTuple):
    """A header's cells, and its columns by role. `dialect` is one whose own headings it has."""

    cells: list[str]
    separator: str
    columns: dict[str, Column]
    dialect: Dialect | None
    hosts: tuple[int, ...] = ()  # the positions of the columns that name hosts

    @property
    def measure(self) -> str:
        """The role of the time if the table has one, else of the bandwidth that it follows from."""
        return next(role for role in MEASURES if role in self.columns)


def without_prefix(line: str) -> str:
    """A line without the rank tags, host names and quote marks in front of it."""
    return _LAUNCHER_PREFIX.sub("", line)


def own_headings(roles: Collection[str]) -> list[str]:
    """What the dialects call columns of these roles, beyond the usual names."""
    return [
        name
        for dialect in tools.formats_of(Dialect)
        for name, heading in dialect.headings.items()
        if heading.role in roles
    ]


def size_words() -> list[str]:
    """Words of which every header holds one."""
    return [*SIZE_WORDS, *own_headings(["size"])]


def read_header(line: str) -> Header | None:
    """The header that this line is, if it names a size, and a time or a bandwidth."""
    lower = line.lower()
    if len(line) > _LONGEST_HEADER or not any(word in lower for word in size_words()):
        return None
    line = without_prefix(line)
    separators = [each for each in spreadsheet.SEPARATORS if each in line]
    for separator in (*separators, BLANKS):
        header = _split(line, separator)
        is_complete = "size" in header.columns and not header.columns.keys().isdisjoint(MEASURES)
        if is_complete and not _is_sentence(line, header):
            return header
    return None


def _split(line: str, separator: str) -> Header:
    """The line read as a header with this separator."""
    if separator == BLANKS:
        cells = [cell for cell in _SPACED_CELL.findall(line) if cell != "#"]
    else:
        cells = spreadsheet.cells(line, separator)
    names = [cell.strip("#* :") for cell in cells]
    dialect = _dialect_with_headings({name.lower() for name in names})
    own = dialect.headings if dialect else {}
    columns: dict[str, Column] = {}
    for position, name in enumerate(names):
        if heading := own.get(name.lower()):
            columns[heading.role] = Column(position, heading.unit)
        elif heading := _usual_heading(name):
            columns.setdefault(heading.role, Column(position, heading.unit))
    return Header(cells, separator, columns, dialect, _host_positions(names))


def _host_positions(names: list[str]) -> tuple[int, ...]:
    """The places of the columns that name hosts."""
    spelled = [name.lower().replace("_", " ").replace("-", " ") for name in names]
    hosts = set(filter(_HOSTS.fullmatch, spelled))
    if hosts:
        hosts |= _SECOND_ENDS
    hosts.update(*(ends for ends in _BOTH_ENDS if ends.issubset(spelled)))
    return tuple(at for at, name in enumerate(spelled) if name in hosts)


def _dialect_with_headings(names: set[str]) -> Dialect | None:
    """The dialect whose own headings are all among these."""
    for dialect in tools.formats_of(Dialect):
        if dialect.headings and names.issuperset(dialect.headings):
            return dialect
    return None


def _is_sentence(line: str, header: Header) -> bool:
    """Whether these are words that only happen to include a size and a time."""
    unknown_cells = len(header.cells) - len(header.columns) - len(header.hosts)
    is_marked = header.dialect is not None or line.lstrip().startswith("#")
    return header.separator == BLANKS and unknown_cells > 1 and not is_marked


@functools.lru_cache(maxsize=4096)  # the lines of a long log repeat their words
def _usual_heading(cell: str) -> Heading | None:
    """What a cell such as "time", "time (us)", "time_us" or "time in us" names."""
    bracketed = _BRACKETED.match(cell)
    name = bracketed["name"] if bracketed else cell
    words = re.split(r"[\s_-]+", name.strip())
    if role := _role(words):
        return Heading(role, bracketed["unit"].strip() if bracketed else None)
    if bracketed or len(words) == 1:
        return None
    *words, unit = words
    if words[-1].lower() == "in":
        words.pop()
    role = _role(words)
    return Heading(role, unit) if role and _is_unit(unit) else None


def _role(words: list[str]) -> str | None:
    name = " ".join(words).lower()
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, name)), None)


def _is_unit(text: str) -> bool:
    return units.unit_scale(text.upper(), "unit") is not None or text.lower() in ("µs", "μs")
