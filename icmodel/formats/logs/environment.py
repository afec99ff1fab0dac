"""Which of NCCL's variables the shell lines of a log set, and for how long."""

import re
from typing import NamedTuple

from icmodel.formats.nccl_variables import read_variables

_STATEMENT = re.compile(r"""(?:"[^"]*"|'[^']*'|;(?=\w{1,20}:)|[^;&])+""")
_NAME = r"(?:\w{1,20}ENV_)?[NR]CCL_\w+"
_EXPORT = re.compile(r"\s*(?:export|declare -x|setenv|ENV)\s", re.IGNORECASE)
_UNSET = re.compile(r"\s*(?:unset|unsetenv)\s(.*)")
_ONLY_ASSIGNMENTS = re.compile(rf"""(?:\s*{_NAME} ?[=:] ?(?:"[^"]*"|'[^']*'|[^\s"']*)(?!\S))+\s*""")
_PREFIXED_COMMAND = re.compile(r"\s*(?:env\s+)?[A-Z_][A-Z0-9_]*=")


class Changes(NamedTuple):
    """What one line does to the variables."""

    lasting: dict[str, str | None]  # for every later command; None unsets
    passing: dict[str, str]  # for one command


def variables_of(text: str) -> dict[str, str]:
    """The variables that some text sets, but for those whose value the shell had yet to fill in."""
    reading = read_variables(text + "\n")
    values = {**reading.values, **reading.miscased}
    return {name: value for name, value in values.items() if not re.search("[$`]", value)}


def changes_of(typed: str, *, is_command: bool, is_traced: bool) -> Changes:
    """The changes in a line without its prompt. Prose that only mentions a variable makes none.

    A trace (`set -x`) prints a command's prefix on a line of its own, so there it does not last.

    >>> line = "export NCCL_PROTO=LL; NCCL_ALGO=Ring srun all_reduce_perf"
    >>> changes_of(line, is_command=True, is_traced=False)
    Changes(lasting={'NCCL_PROTO': 'LL'}, passing={'NCCL_ALGO': 'Ring'})
    """
    changes = Changes({}, {})
    for statement in _STATEMENT.findall(typed):
        if unset := _UNSET.match(statement):
            changes.lasting.update(dict.fromkeys(unset[1].split()))
        elif _EXPORT.match(statement) or (_ONLY_ASSIGNMENTS.fullmatch(statement) and not is_traced):
            changes.lasting.update(dict.fromkeys(read_variables(statement + "\n").values))
            changes.lasting.update(variables_of(statement))
        elif is_command or _PREFIXED_COMMAND.match(statement):
            changes.passing.update(variables_of(statement))
    return changes
