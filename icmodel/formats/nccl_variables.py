"""NCCL's variables, wherever people write them: a shell, a launcher, a manifest or a log."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from icmodel.core import files
from icmodel.core.errors import InputError, shown

_WHAT = "list of NCCL variables"
_CONTAINER = r"(?:APPTAINERENV_|SINGULARITYENV_)?"  # prefixes that a container's launcher strips
_NAME = rf"(?<![\w$({{]){_CONTAINER}(?P<name>[NR]CCL_[A-Z0-9_]{{1,60}})"
_QUOTED = r""""(?P<double>[^"\n]{0,400})"|'(?P<single>[^'\n]{0,400})'"""
_LIST_GOES_ON = "|".join(
    (
        r",(?!\w{1,80}=)(?=\w)",
        r",[ ](?=(?:Ring|Tree|Collnet\w+|NVLS(?:Tree)?|PAT|LL(?:128)?|Simple)\b)",
        r";(?=\w{1,20}:)",  # before a collective's prefix
    )
)
_BARE = rf"""(?P<bare>(?:[^\s,;"'\\}}\])&]|{_LIST_GOES_ON}){{0,400}})"""
_VALUE = f"(?:{_QUOTED}|{_BARE})"
_JOINERS = (
    r"[ \t]+set[ ]by[ ]environment[ ]to[ \t]+",  # an INFO line
    r"""["']?,?\s{0,80}["']?value["']?:[ \t]*""",  # a Kubernetes manifest's name and value
    r"""["']?\]?[ \t]*:[ \t]*""",  # YAML and JSON
    r"""["']?\]?[ \t]+=[ \t]*""",  # Python and TOML
    r"""["']?\]?=""",  # a shell or nccl.conf
)
_ASSIGNMENTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        f"{_NAME}(?:{'|'.join(_JOINERS)}){_VALUE}",
        rf"(?:\bENV|\bsetenv|-g?env)[ \t]+{_NAME}[ \t]+(?![-=]){_VALUE}",  # Docker, csh and MPI
        rf"""(?:setdefault|putenv)\(["']{_NAME}["'],[ \t]*{_VALUE}""",
        rf"""-[ ]value:[ \t]*{_VALUE}\s{{1,80}}name:[ \t]*["']?{_NAME}""",
    )
]
_MENTION = re.compile(_NAME, re.IGNORECASE)
_UNSET = re.compile(r"\bunset((?:[ \t]+\w+)+)")
_COMMENT = re.compile(r"(?m)(?:^|(?<=[ \t]))#(?!SBATCH).*")
_PRINTED = re.compile(r"""\b(?:echo|printf?)\b(?:"[^"\n]{0,400}"|[^"\n;&|>]){0,400}+(?![>|])""")


class Reading(NamedTuple):
    """What a text sets, by name, and the names that it leaves in doubt."""

    values: dict[str, str]  # the last of each
    without_value: tuple[str, ...] = ()  # named, but never given a value
    changed: tuple[str, ...] = ()  # given several values, or unset after it was set
    miscased: Mapping[str, str] = {}  # set in other letters than capitals, which NCCL does not read


def read_variables(source: files.Source) -> Reading:
    """The variables that a text or a file sets. What it only prints or comments on is left out.

    >>> command = "mpirun -x NCCL_ALGO=Ring,Tree -x NCCL_NVLS_ENABLE='0' -x NCCL_PROTO perf"
    >>> read_variables(command)[:2]
    ({'NCCL_ALGO': 'Ring,Tree', 'NCCL_NVLS_ENABLE': '0'}, ('NCCL_PROTO',))
    """
    if isinstance(source, str) and not _is_a_path(source):
        source += "\n"
    text = _PRINTED.sub("", _COMMENT.sub("", files.read_text(source, _WHAT)))
    history: dict[str, list[str]] = defaultdict(list)
    miscased: dict[str, str] = {}
    for _, name, value in sorted(_changes(text), key=lambda change: change[0]):
        if not name.isupper():
            miscased[name] = value
            continue
        passes_it_on = value in (f"${name}", f"${{{name}")  # a bare value ends before a brace
        if not passes_it_on and (value or history[name]):
            history[name].append(value)
    given = {name: values for name, values in history.items() if values}
    unset = {name for match in _UNSET.finditer(text) for name in match[1].split()}
    settled = given.keys() | unset
    mentioned = dict.fromkeys(filter(str.isupper, _MENTION.findall(text)))
    return Reading(
        {name: values[-1] for name, values in given.items() if values[-1]},
        without_value=tuple(name for name in mentioned if name not in settled),
        changed=tuple(
            name for name, values in given.items() if len({each.lower() for each in values}) > 1
        ),
        miscased={name: value for name, value in miscased.items() if _MENTION.fullmatch(name)},
    )


def _is_a_path(line: str) -> bool:
    """Whether one line names a file: it exists, or looks like a path and sets nothing."""
    if "\n" in line or not line.strip():
        return False
    if os.path.exists(files.with_home(line)):
        return True
    if _MENTION.fullmatch(line.strip()):
        raise InputError(
            f"settings: {shown(line)} has no value. Write it as in 'NCCL_ALGO=Ring'.",
            "variable-without-value",
        )
    if "=" in line or any(pattern.search(line) for pattern in _ASSIGNMENTS):
        return False
    first_word, *other_words = line.split()
    has_a_suffix = re.search(r"\.[a-z]{1,4}$", line) is not None
    return not other_words or os.sep in first_word or has_a_suffix


def _changes(text: str) -> Iterator[tuple[int, str, str]]:
    """Each assignment's position, name and value. To unset a variable is to give it none."""
    for pattern in _ASSIGNMENTS:
        for match in pattern.finditer(text):
            value = match["double"] or match["single"] or (match["bare"] or "").rstrip(".")
            yield match.start(), match["name"], value.strip()
    for match in _UNSET.finditer(text):
        for name in match[1].split():
            yield match.start(), name, ""
