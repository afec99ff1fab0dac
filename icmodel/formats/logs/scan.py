"""One walk over a log's lines, which hands each to the table that it belongs to."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from icmodel.formats.logs import commands, environment, failures, tools
from icmodel.formats.logs.base import Hints, LogFormat
from icmodel.formats.logs.benchmark import POINT_TO_POINT, Benchmark
from icmodel.formats.logs.context import CONTEXT_WORDS, Context, collective_named, is_command
from icmodel.formats.logs.failures import Failure
from icmodel.formats.logs.headers import Dialect
from icmodel.formats.logs.lines import LONGEST_LINE, Line, pieces
from icmodel.formats.logs.rank_lists import Rank, rank_in
from icmodel.formats.logs.unfinished import Unfinished

if TYPE_CHECKING:
    import polars as pl

_TITLE_LINES = 10
_MESSAGE_OR_CONTINUED = r"nccl (?:info|warn)|\\$"
_MOST_CUT_ROWS = 1  # a run that dies leaves one; more show that the text was garbled afterwards


@dataclass(frozen=True, kw_only=True)
class TextFormat(LogFormat):
    """Text that is read line by line, and may stand among the output of other tools.

    Attributes
    ----------
    may_hold : callable
        Whether a piece of text, given as a series of one string, may hold one of its tables. It
        must be fast, since it is all that runs on a large file that is no log. See `containing`.
    start : callable
        Whether a line is one that starts a table. If so, it hands a `Table` to `Scan.begin`.
    """

    may_hold: "Callable[[pl.Series], bool]"
    start: "Callable[[Line, Scan], bool]"


class Table(ABC):
    """Collects the lines of a `TextFormat` until another table or run begins."""

    def __init__(self) -> None:
        self.skipped: list[int] = []  # the numbers of the lines that were cut or garbled
        self.is_complete = False  # whether the line that ends a run was seen
        self.unfinished: list[Unfinished] = []  # the runs that it lists without figures
        self.refusal: str | None = None  # why it gives no run, though it is whole

    @abstractmethod
    def take(self, line: Line) -> bool:
        """Take the line if it is surely this table's. Nothing else then sees it."""

    def take_unclaimed(self, line: Line) -> bool:
        """A second look at a line that starts no table. If it is not taken, it is context."""
        return False

    @abstractmethod
    def benchmarks(self, context: Context, hints: Hints) -> list[Benchmark]:
        """The runs in the finished table."""


def containing(pattern: str) -> "Callable[[pl.Series], bool]":
    """A `may_hold` that looks for a pattern, in any case. Polars allows no look-around in it."""
    return lambda piece: bool(piece.str.contains(f"(?i){pattern}").item())


class Scan:
    """The runs found so far, the open table, and the context in which it stands."""

    def __init__(self, hints: Hints) -> None:
        self.found: list[Benchmark] = []
        self.unfinished: list[Unfinished] = []
        self.skipped: list[int] = []
        self.refusal: str | None = None  # why a table that was read gave no run
        self.table: Table | None = None
        self.context = Context()
        self.previous: Line | None = None
        self.last_header: dict[str, str] = {}  # by tool, where one header may serve several tables
        self._hints = hints
        self._own_runs = 0  # of the last table of this context
        self._has_footer = False
        self._exported: dict[str, str] = {}
        self._continued = ""  # the lines so far of a command that goes on after a backslash
        self._text_formats = tools.formats_of(TextFormat)
        formats = tools.formats()
        self._banners = {each.tool: re.compile(each.banner) for each in formats if each.banner}
        self._farewells = [re.compile(each.farewell) for each in formats if each.farewell]
        cues = [CONTEXT_WORDS, *(banner.pattern for banner in self._banners.values())]
        words = [word for each in formats for word in each.words]
        words += [name for each in tools.formats_of(Dialect) for name in each.headings]
        self._cues = re.compile(
            "|".join([*cues, *(re.escape(word).replace("\\ ", " ") for word in words)])
        )

    def read_all(self, text: str) -> None:
        """Read a whole text, and collect what its end leaves open."""
        for number, (printed, has_cue) in enumerate(self._marked_lines(text), start=1):
            may_matter = has_cue or self.table or self._is_attentive(number)
            if may_matter and printed and not printed.isspace():
                self._read(Line(number, printed, has_cue=has_cue))
        self.end_table(keep_context=True)
        self._end_run(is_all_there_is=not (self.found or self.unfinished))

    def _marked_lines(self, text: str) -> Iterator[tuple[str, bool]]:
        """Each line, and whether it may tell anything. Polars finds that many times faster."""
        import polars as pl

        cues = "|".join((self._cues.pattern, failures.WORDS, _MESSAGE_OR_CONTINUED))
        for piece in pieces(text):
            lines = piece.removesuffix("\n").split("\n")
            marks = pl.Series(lines).str.to_lowercase().str.contains(cues)
            yield from zip(lines, marks.to_list(), strict=True)

    def _is_attentive(self, number: int) -> bool:
        """Whether a line matters without a cue: near the top, in a command, or after a banner."""
        return number <= _TITLE_LINES or bool(self._continued or self.context.announced)

    def _read(self, line: Line) -> None:
        """Give a line to the open table, else to a new one, else to the context."""
        if line.message:
            self.context.messages.read(line.message, line.host)
            self.context.warning = self.context.warning or failures.grave_warning(line.message)
            has_only_a_tag = self.table is None and " " not in line.text.strip()
            if has_only_a_tag or not line.text:
                return
        self._read_text(line)
        self.previous = line

    def begin(self, table: Table, *, keep_context: bool = False) -> None:
        """End the open table, and open this one."""
        self.end_table(keep_context=keep_context)
        self.table = table

    def begin_if_taken(self, table: Table, line: Line) -> bool:
        """Open a new table if it takes this line as its first, and say whether it did."""
        is_taken = table.take(line)
        if is_taken:
            self.begin(table)
        return is_taken

    def end_table(self, *, keep_context: bool = False) -> None:
        """Collect the open table's runs. What is read from here on belongs to the next one."""
        if self.table is None:
            return
        table = self.table
        self.table = None
        if not self.context.is_breakdown:
            runs = table.benchmarks(self.context, self._hints)
            self.found += runs
            self._own_runs = len(runs)
            self._has_footer = table.is_complete
            self.unfinished += table.unfinished
            self.skipped += table.skipped
            self.refusal = self.refusal or table.refusal
            self.context.has_runs |= bool(runs)
            self.context.has_header = True
            if table.is_complete and runs and not self.context.job_failed:
                self.context.failure = None  # the run outlived it
            self.context.is_unreadable |= len(table.skipped) > _MOST_CUT_ROWS or bool(table.refusal)
        if not keep_context:
            self._end_run()

    def _end_run(self, *, is_all_there_is: bool = False) -> None:
        """Note the run if it did not finish, and begin a new context."""
        context = self.context
        own = self.found[-1] if self._own_runs == 1 else None
        if not self._has_footer and (own or not context.has_runs):
            context.read_end(own)
        shows_a_run = bool(context.messages.count or context.announced)
        is_lone_trace = is_all_there_is and shows_a_run and not context.is_unreadable
        if context.is_unfinished or is_lone_trace:
            ended = context.unfinished(self._hints.collective)
            if own:
                self.found[-1] = _ended_by(own, ended)
            if own is None or (ended.hosts and not own.hosts):
                self.unfinished.append(ended)
        self.context = Context(exported=self._exported)
        self._own_runs = 0
        self._has_footer = False

    def _read_text(self, line: Line) -> None:
        is_taken = self.table is not None and self.table.take(line)
        may_hold_a_failure = not is_taken or ":" in line.text  # glued to the start of a row
        if line.has_cue and may_hold_a_failure and (failure := failures.failure_in(line)):
            self._read_failure(failure)
            return
        if is_taken:
            return
        if self._continued or line.text.endswith("\\"):
            line = self._joined(line)
        may_tell = line.has_cue and bool(self._cues.search(line.lower))
        if not (self.table or may_tell):
            self._read_title(line)
            return
        if line.has_cue and (rank := rank_in(line)):
            self._read_rank(*rank)
            return
        if may_tell and any(each.start(line, self) for each in self._text_formats):
            return
        if self.table and self.table.take_unclaimed(line):
            return
        if may_tell:
            self._read_context(line)

    def _joined(self, line: Line) -> Line:
        """The whole of a command whose last line this is; a blank line while it goes on."""
        text = f"{self._continued}{line.text.removeprefix('> ')}"
        goes_on = text.endswith("\\") and len(text) < LONGEST_LINE
        self._continued = text.removesuffix("\\") + " " if goes_on else ""
        return Line(line.number, "" if goes_on else text)

    def _read_title(self, line: Line) -> None:
        if line.number <= _TITLE_LINES and (title := collective_named(line.lower)):
            self._hints = self._hints._replace(title=title)

    def _read_failure(self, failure: Failure) -> None:
        """Note a failure. One that follows a run's last line is of the next run."""
        if self.table and self.table.is_complete:
            self.end_table()
        self.context.read_failure(failure)

    def _read_rank(self, number: int, rank: Rank) -> None:
        """Note a rank. After a table, or where its number comes again, it is of the next run."""
        if self.table:
            self.end_table()
        elif number in self.context.ranks and self.context.is_under_way:
            self._end_run()
        self.context.ranks[number] = rank

    def _read_context(self, line: Line) -> None:
        if any(farewell.search(line.normalised) for farewell in self._farewells):
            return
        announced = next(
            (tool for tool, banner in self._banners.items() if banner.search(line.normalised)), None
        )
        typed = commands.typed(line.text)
        runs_a_benchmark = is_command(typed)
        changes = environment.Changes({}, {})
        if "ccl_" in line.lower:
            changes = environment.changes_of(
                typed.text,
                is_command=runs_a_benchmark or typed.is_prompted,
                is_traced=typed.is_traced,
            )
        begins_a_run = bool(announced or runs_a_benchmark or any(changes))
        if self.table:
            # A failed run's stack trace names its program too.
            if begins_a_run or (not self.context.failure and _describes_a_run(line)):
                self.end_table()
        elif begins_a_run and (
            self.context.is_under_way or (runs_a_benchmark and self.context.is_unfinished)
        ):
            self._end_run()
        self.context.announced = announced or self.context.announced
        self._change_variables(changes, typed, runs_a_benchmark=runs_a_benchmark)
        self.context.read(line.text)

    def _change_variables(
        self, changes: environment.Changes, typed: commands.Typed, *, runs_a_benchmark: bool
    ) -> None:
        """Apply a line's changes. A new command drops those that were for the one before."""
        context = self.context
        if typed.is_prompted or (runs_a_benchmark and context.command):
            context.variables = {}
        context.variables |= changes.passing
        if changes.lasting:
            merged = self._exported | changes.lasting
            self._exported = {name: value for name, value in merged.items() if value is not None}
            context.exported = self._exported
            for name in changes.lasting:
                if name not in changes.passing:
                    context.variables.pop(name, None)


def _ended_by(run: Benchmark, ended: Unfinished) -> Benchmark:
    """The run with its failure. A test of one link often fails on exit, which is only a caveat."""
    if run.collective in POINT_TO_POINT and not run.failure:
        return run.replace(caveats=(*run.caveats, f"The test ended with an error: {ended.failure}"))
    return run.replace(failure=ended.failure, has_hung=ended.has_hung)


def _describes_a_run(line: Line) -> bool:
    alone = Context()
    alone.read(line.text)
    return alone.describes_a_run
