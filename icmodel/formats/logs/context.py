"""What the lines around a table say: commands, rank lists and NCCL's own messages."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from icmodel.core.display import show
from icmodel.formats.logs import commands, tools
from icmodel.formats.logs.base import Remarks
from icmodel.formats.logs.benchmark import RDMA_TESTS, Benchmark
from icmodel.formats.logs.commands import Launch, Typed
from icmodel.formats.logs.failures import Failure
from icmodel.formats.logs.messages import Messages
from icmodel.formats.logs.rank_lists import Rank, placement_of
from icmodel.formats.logs.unfinished import Unfinished

# One of these, or of a format's own words, is in every line that `Context.read` learns from.
CONTEXT_WORDS = r"pid|_perf|_bench|test|run\b|mpiexec|directional|ccl_|ccl version"

_COLLECTIVES_BY_SPELLING = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "alltoallv": "all_to_allv",
    "broadcast": "broadcast",
    "bcast": "broadcast",
    "sendrecv": "send_recv",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "hypercube": "hypercube",
}
_COLLECTIVE = (
    r"(?<![a-z])(all[-_ ]?reduce|all[-_ ]?gather|reduce[-_ ]?scatter|all[-_ ]?to[-_ ]?allv?"
    r"|broadcast|bcast|send[-_ ]?recv|reduce|gather|scatter|hypercube)"
)
_COLLECTIVE_ALONE = re.compile(_COLLECTIVE + "(?![a-z])")
_USUAL_PROGRAM = rf"{_COLLECTIVE}_(?:perf|test|bench)"
_OPTION = re.compile(r"\s--?[A-Za-z]")
_RUN_BY_PATH = re.compile(r"\s*(?:\w+=\S*\s+)*[.~]*/[\w./-]+(?:\s|$)")


def collective_named(text: str) -> str | None:
    """The one collective that a title or cell names."""
    spellings = [re.sub(r"[-_ ]", "", name) for name in _COLLECTIVE_ALONE.findall(text.lower())]
    names = {_COLLECTIVES_BY_SPELLING[spelling] for spelling in spellings}
    return names.pop() if len(names) == 1 else None


def is_command(typed: Typed) -> bool:
    """Whether a line starts a benchmark: with a launcher, or by its program's name."""
    if commands.is_launcher(typed.text):
        return True
    is_run = typed.is_prompted or typed.is_traced or _RUN_BY_PATH.match(typed.text)
    if not (is_run or _OPTION.search(typed.text)):
        return False
    lower = typed.text.lower()
    named = (re.search(pattern, lower) for pattern in _command_patterns())
    return any(named) or re.search(_USUAL_PROGRAM, lower) is not None


@dataclass
class Context(Remarks):
    """Everything seen since the last run ended."""

    ranks: dict[int, Rank] = field(default_factory=dict)

    exported: dict[str, str] = field(default_factory=dict)  # NCCL's variables, from earlier lines
    variables: dict[str, str] = field(default_factory=dict)  # those of this command alone
    messages: Messages = field(default_factory=Messages)

    has_header: bool = False
    has_runs: bool = False
    is_unreadable: bool = False  # whether it has a table from which no run could be read
    warning: str | None = None  # NCCL's first grave one
    failure: str | None = None  # the first line that ends it, or the warning before that
    failed_hosts: dict[str, None] = field(default_factory=dict)  # an ordered set
    job_failed: bool = False
    has_hung: bool = False

    @property
    def evidence(self) -> tuple[str, ...]:
        """The lines that tell how the run communicated."""
        return self.messages.evidence

    @property
    def settings(self) -> tuple[tuple[str, str], ...]:
        """NCCL's variables by name. What NCCL says that it read overrules the command line."""
        return tuple(sorted((self.exported | self.variables | self.messages.settings).items()))

    @property
    def describes_a_run(self) -> bool:
        """Whether it knows of a program, a launcher's options or the memory used."""
        details = (self.collective, self.buffers, self.is_breakdown, *self.launch)
        return any(details)

    @property
    def is_unfinished(self) -> bool:
        """Whether a run began here and failed, or never came to its first row."""
        has_begun = self.ranks or self.announced or self.command or self.messages.count
        if self.failure:
            return bool(has_begun or self.has_runs or self.job_failed)
        if self.has_runs or self.is_unreadable or self.is_breakdown:
            return False
        # Of a test between two programs, one may print a header and leave the rows to the other.
        may_be_a_server = self.collective in RDMA_TESTS and not self.launch.nodes
        reached_its_table = self.has_header and has_begun and not may_be_a_server
        return bool(self.ranks or reached_its_table or (self.command and self.messages.count))

    @property
    def is_under_way(self) -> bool:
        """Whether the run came so far that another banner, or a rank again, must be the next one's.

        Programs that were started side by side print their banners and their one rank by turns.
        """
        return bool(self.failure or self.has_header or len(self.ranks) > 1)

    def read(self, line: str) -> None:
        """Note the program, the tool or the launcher's options that a line gives."""
        lower = line.lower()
        if "ccl version" in lower:
            self.messages.keep_evidence(line)
        self.collective = _operation_of_program(lower) or self.collective
        self.tool = _tool_mentioned(lower) or self.tool
        typed = commands.typed(line)
        if is_command(typed):
            self._read_command(typed)
        if "bi-directional" in lower or "bidirectional" in lower:
            self.both_directions = True
        for each in tools.formats():
            if each.notes:
                each.notes(line, self)

    def read_failure(self, failure: Failure) -> None:
        """Note a line that ends the run."""
        self.failure = self.failure or self.warning or failure.text
        self.failed_hosts |= dict.fromkeys(failure.hosts)
        self.job_failed |= failure.shows_a_job

    def read_end(self, last: Benchmark | None) -> None:
        """Note a run that stops short of its largest size with no error and no footer."""
        if self.failure or self.largest_size is None or self.is_unreadable:
            return
        if last is None and self.is_unfinished:
            reached = "before its first row"
        elif last and self._next_size(last) <= self.largest_size:
            reached = f"at {show(last.sizes[-1], 'size')} of {show(self.largest_size, 'size')}"
        else:
            return
        self.has_hung = self.warning is None
        self.failure = self.warning or f"The run stops {reached}. It hung, or its log is cut."

    def _next_size(self, run: Benchmark) -> float:
        """By the step that the log states, or the factor between its last two sizes, or 2."""
        last = float(run.sizes[-1])
        if self.step:
            return self.step(last)
        return last * (last / run.sizes[-2] if len(run.sizes) > 1 and run.sizes[-2] else 2)

    def _read_command(self, typed: Typed) -> None:
        self.command = typed.text
        self.host = typed.host
        self.both_directions = False
        self.buffers = None
        if commands.is_launcher(typed.text):
            self.launch = commands.launch_of(typed.text, _command_patterns())
        elif typed.is_prompted:  # otherwise it may be a line of the script that was launched
            self.launch = Launch()

    def unfinished(self, collective: str | None = None) -> Unfinished:
        """What is known of a run that did not finish."""
        listed = placement_of(self.ranks)
        heard = self.messages
        named = (*heard.hosts, *self.failed_hosts)
        of_ranks = [rank.host for rank in self.ranks.values() if rank.host]
        hosts = _distinct(of_ranks or (*self.launch.hosts, *named))
        all_were_heard = heard.ranks > 0 and len(heard.ranks_heard) >= heard.ranks
        nodes_heard = len(heard.hosts) if all_were_heard else 0
        return Unfinished(
            collective=self.collective or collective,
            ranks=listed.ranks or heard.ranks or self.launch.ranks,
            nodes=listed.nodes or self.launch.nodes or nodes_heard or heard.nodes or None,
            hosts=hosts,
            device=listed.device or self.device,
            evidence=self.evidence,
            settings=self.settings,
            failure=self.failure or self.warning,
            has_hung=self.has_hung,
        )


def _command_patterns() -> list[str]:
    return [each.command for each in tools.formats() if each.command]


def _operation_of_program(lower: str) -> str | None:
    """What the program that a line names measures."""
    formats = tools.formats()
    prefixes = [each.collective_prefix for each in formats if each.collective_prefix]
    names = [_USUAL_PROGRAM, *(f"(?:{prefix}){_COLLECTIVE}" for prefix in prefixes)]
    operation = None
    if program := re.search("|".join(names), lower):
        operation = collective_named(program[program.lastindex or 0])
    for each in formats:
        for pattern, measured in each.programs.items():
            if re.search(pattern, lower):
                operation = measured
    return operation


def _tool_mentioned(lower: str) -> str | None:
    """The tool that a line mentions: of several, the last in the table."""
    mentioned = [
        tool
        for each in tools.formats()
        for pattern, tool in each.mentions.items()
        if re.search(pattern, lower)
    ]
    return mentioned[-1] if mentioned else None


def _distinct(hosts: Iterable[str]) -> tuple[str, ...]:
    """Each host once, by the first of its names: NCCL leaves out the domain, and others may not."""
    by_name: dict[str, str] = {}
    for host in hosts:
        by_name.setdefault(host.partition(".")[0] if host[0].isalpha() else host, host)
    return tuple(by_name.values())
