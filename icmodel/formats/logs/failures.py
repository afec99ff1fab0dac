"""The lines that tell of an error, a signal or a timeout, and the hosts that they name."""

import re
from typing import NamedTuple

from icmodel.formats.logs.hostnames import hosts_in
from icmodel.formats.logs.lines import Line

# Patterns are in lower case. These show by themselves that a parallel job ran and failed.
OF_A_JOB = (
    r"test (?:nccl |cuda |hip )?failure \S*:\d|test timeout \(",
    r"srun: error: (?:\S+: tasks? \d|node failure|task launch|timed out|unable to (?:allo|create))",
    r"(?:step|job) \S+ on \S+ cancelled at",
    r"(?:mpirun|mpiexec|prterun) (?:noticed|detected) that",
    r"nccl(?:system|internal|unhandledcuda|remote)error|nccl error",
    r"watchdog caught collective operation timeout",
)
# These end a run too, but any program may print them.
_OF_ANY_PROGRAM = (
    r"segmentation fault|core dumped|bus error|caught signal|exited on signal",
    r"primary job +terminated|mpi_abort was invoked|has lost communication|bad termination",
    r"cuda error|cuda_error_|out of memory|invalid number of gpus",
    r"couldn't (?:connect to \S+:\d|allocate mr|create ib)|unable to init the socket",
    r"completion with error|failed to (?:complete run|modify qp|exchange|create mr)|ucx +error",
)
# One of these is in every line that the patterns above find.
WORDS = (
    r"fail|error|timeout|cancel|ed that|fault|dumped|signal|termina|abort|lost|of mem|of gpus"
    r"|couldn|unable"
)
_ANY_WORD = re.compile(WORDS)
_JOB_FAILURE = re.compile("|".join(OF_A_JOB))
_OTHER_FAILURE = re.compile("|".join(_OF_ANY_PROGRAM))
_GRAVE_WARNING = re.compile(r"(?i)error|fail|timeout|timed out|refused|closed|abort|duplicate gpu")
_HARMLESS_WARNING = re.compile(r"(?i)libibverbs|plugin|NET/OFI")  # NCCL goes on without these
_HOSTS = (
    re.compile(r"(?<![\w.])(?:-1)?([\w.-]+)(?: pid \d+)?: Test (?:\w+ )?(?:failure|timeout)"),
    re.compile(r"srun: error: (\S+): tasks? \d"),
    re.compile(r"Node failure on (\S+)"),
    re.compile(r" ON (\S+) CANCELLED AT"),
    re.compile(r"on node (\S+) exited"),
)
# A shell follows its report of a signal with the whole command.
_SHELL_REPORT = re.compile(r"(\d (?:Segmentation fault|Bus error)|\(core dumped\)).*")
_OTHER_VARIABLE = re.compile(r" (?![NR]CCL_)[A-Z][A-Z0-9_]{2,}=\S+")
_LONGEST_FAILURE = 500  # characters


class Failure(NamedTuple):
    """A line that ends a run."""

    text: str
    hosts: list[str]
    shows_a_job: bool


def failure_in(line: Line) -> Failure | None:
    """The failure that a line's own text tells of."""
    if not _ANY_WORD.search(line.lower):
        return None
    shows_a_job = _JOB_FAILURE.search(line.lower) is not None
    if not (shows_a_job or _OTHER_FAILURE.search(line.lower)):
        return None
    named = [found[1] for pattern in _HOSTS if (found := pattern.search(line.text))]
    return Failure(_shortened(line.text), hosts_in(",".join(named)), shows_a_job)


def grave_warning(message: str) -> str | None:
    """One of NCCL's messages, if it warns of something that may have ended the run."""
    is_grave = "NCCL WARN" in message and _GRAVE_WARNING.search(message)
    return _shortened(message) if is_grave and not _HARMLESS_WARNING.search(message) else None


def _shortened(text: str) -> str:
    """The line without a command or other programs' variables, either of which may be secret."""
    text = _SHELL_REPORT.sub(r"\1", " ".join(text.split())[:_LONGEST_FAILURE])
    return _OTHER_VARIABLE.sub("", text)
