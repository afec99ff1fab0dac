"""What a file in `tools/` defines: a `DocumentFormat`, `headers.Dialect` or `scan.TextFormat`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from icmodel.formats.logs.benchmark import Benchmark
from icmodel.formats.logs.commands import Launch
from icmodel.formats.logs.unfinished import Unfinished


class Hints(NamedTuple):
    """What stands in where a log does not say."""

    collective: str | None  # the user's
    time_unit: str | None
    title: str | None = None  # the collective that the first lines of the text name


@dataclass
class Remarks:
    """What the lines around a table say of its run. A format's `notes` may add to them."""

    collective: str | None = None
    tool: str | None = None  # the last that was mentioned
    announced: str | None = None  # the last tool whose banner was seen
    both_directions: bool = False
    buffers: str | None = None
    device: str | None = None  # the GPU, where no rank list names it
    gpus: set[int] = field(default_factory=set)  # the numbers in a list of one machine's GPUs
    is_breakdown: bool = False  # whether its table only gives parts of the one above
    gpus_per_thread: int = 1
    largest_size: int | None = None  # the bytes up to which it was to run
    step: Callable[[float], float] | None = None  # from one size to the next
    command: str = ""
    host: str | None = None  # where the command was given
    launch: Launch = field(default_factory=Launch)


def buffers_of(send: str, receive: str) -> str | None:
    """A test's memory, from its ends': "h" for the host, "d" for a device, else managed memory."""
    ends = {send, receive}
    if "h" in ends:
        return "host" if ends == {"h"} else "mixed"
    return "device" if ends == {"d"} else None


@dataclass(frozen=True, kw_only=True)
class LogFormat:
    """A tool, and what the lines around its tables say. Words and patterns are in lower case.

    Attributes
    ----------
    tool : str
        The `tool` of its benchmarks.
    titles : tuple of str
        The programs that print it, as messages name them.
    banner : str, optional
        The pattern of a line that it prints before each run. It ends the table above. Polars
        searches for it too, and allows no look-around.
    farewell : str, optional
        The pattern of a line that names a run that is over, and so says nothing of the next.
    mentions : mapping of str to str
        Patterns that tell, from above a table or below it, which tool printed it.
    programs : mapping of str to str
        Patterns of its programs' names, and the operation that each measures.
    collective_prefix : str, optional
        The pattern that comes before the collective, in the programs that are named after one.
    command : str, optional
        The pattern of its program on a command line, where the launcher's options end.
    notes : callable, optional
        Notes what else a line around its tables says, such as the memory used.
    words : tuple of str
        Other lines are passed over for speed, so each line that starts a table or that the
        patterns are to find, except a banner, must hold one of these.
    caveat : str, optional
        What to bear in mind when its collectives are set against the model.
    """

    tool: str
    titles: tuple[str, ...] = ()
    banner: str | None = None
    farewell: str | None = None
    mentions: Mapping[str, str] = field(default_factory=dict)
    programs: Mapping[str, str] = field(default_factory=dict)
    collective_prefix: str | None = None
    command: str | None = None
    notes: Callable[[str, Remarks], None] | None = None
    words: tuple[str, ...] = ()
    caveat: str | None = None


@dataclass(frozen=True, kw_only=True)
class DocumentFormat(LogFormat):
    """A file that is parsed as a whole, such as JSON. No other format then looks at it.

    Attributes
    ----------
    claims : callable
        Whether a text is in this format. It must be fast, since it sees every text.
    read : callable
        The runs in such a text.
    unfinished : callable, optional
        What a text that gives no run tells of one that failed.
    """

    claims: Callable[[str], bool]
    read: Callable[[str, Hints], list[Benchmark]]
    unfinished: Callable[[str], list[Unfinished]] | None = None
