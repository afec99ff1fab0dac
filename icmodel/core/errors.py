"""Caveats and refusals as notes with a code, and the checks that every argument needs."""

import contextlib
import difflib
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

T = TypeVar("T")

_LONGEST_LISTING = 30  # options; beyond this, the nearest alone are suggested


class Weight(enum.IntEnum):
    """How much a note bears on the answer that it comes with."""

    BACKGROUND = 0  # how the model works; true of most answers
    RELEVANT = 1  # a gap in the evidence, or an assumption about this case
    DECISIVE = 2  # it could change what the user decides


class Note(str):
    """A caveat or a refusal. Users get its text, and programs its code.

    Parameters
    ----------
    text : str
        What users read. The other parameters become attributes.
    code : str, optional
        What kind of note it is, such as "does-not-fit". It stays when the wording changes.
    field : str, optional
        The argument that it is about, if there is one.
    weight : int, default 1
        0 for background, 1 for a gap in the evidence, and 2 if it could change a decision.

    Examples
    --------
    >>> notes = ic.all_reduce("32 GiB", ic.Cluster("dgx-h100")).caveats
    >>> [(note.code, note.field) for note in notes]
    [('size-not-measured', 'size')]
    """

    code: str | None
    field: str | None
    weight: Weight

    def __new__(
        cls,
        text: str,
        code: str | None = None,
        field: str | None = None,
        weight: Weight = Weight.RELEVANT,
    ) -> Self:
        """The text, with what programs need to know about it."""
        note = super().__new__(cls, text)
        note.code = code
        note.field = field
        note.weight = weight
        return note


def as_note(text: str) -> Note:
    """A note as it is, or plain text as a note without a code."""
    return text if isinstance(text, Note) else Note(text)


def coded(texts: Iterable[str], code: str, weight: Weight = Weight.RELEVANT) -> tuple[Note, ...]:
    """Caveats as notes. Any that is plain text gets this code."""
    return tuple(
        text if isinstance(text, Note) else Note(text, code, weight=weight) for text in texts
    )


def about(subject: str, text: str) -> Note:
    """A note with the name of its subject, such as a candidate or a file, in front."""
    note = as_note(text)
    return Note(f"{subject}: {note}", note.code, note.field, note.weight)


class InputError(ValueError):
    """An argument or file that icmodel cannot use. The message names the cause and the fix.

    Attributes
    ----------
    note : Note
        The message, with its code and the argument that it is about.

    Examples
    --------
    >>> try:
    ...     ic.Cluster("dgx-h100", nodes=0)
    ... except ic.InputError as error:
    ...     print(error)
    nodes must be a whole number of at least 1, not 0.
    """

    def __init__(self, message: str, code: str | None = None, field: str | None = None) -> None:
        given = as_note(message)
        self.note = Note(message, code or given.code, field or given.field, Weight.DECISIVE)
        super().__init__(self.note)


@contextlib.contextmanager
def naming(subject: str) -> Iterator[None]:
    """Start any refusal with the name of its subject, such as a candidate or a file."""
    try:
        yield
    except InputError as error:
        raise InputError(about(subject, error.note)) from None


def shown(value: object) -> str:
    """A value as a message quotes it: its repr, cut short."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def choice(value: object, options: Iterable[str], name: str) -> str:
    """The option that `value` names, ignoring case, or an error that suggests the nearest.

    >>> choice("Ring", ["ring", "tree"], "algorithm")
    'ring'
    """
    if isinstance(options, Mapping | tuple | list) and type(value) is str and value in options:
        return value
    known = {folded(option): option for option in options}
    near: list[str] = []
    if isinstance(value, str):
        if folded(value) in known:
            return known[folded(value)]
        near = difflib.get_close_matches(folded(value)[:80], known, n=3, cutoff=0.5)
    message = f"{name}: {shown(value)} is unknown."
    if near:
        message += f" Did you mean {' or '.join(repr(known[key]) for key in near)}?"
    if len(known) <= _LONGEST_LISTING or not near:
        message += f" Choose from: {', '.join(known.values())}."
    raise InputError(message, "unknown-name", name)


def instance(value: object, kind: type[T], name: str) -> T:
    """`value`, checked to be a `kind`."""
    if not isinstance(value, kind):
        raise InputError(
            f"{name} must be a {kind.__name__}, not {shown(value)}.", "wrong-type", name
        )
    return value


def flag(value: object, name: str) -> bool:
    """`value` as a bool. Only True, False, 1 and 0 pass, so "no" is never taken as true."""
    if isinstance(value, str) or hasattr(value, "__len__") or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {shown(value)}.", "wrong-type", name)
    return bool(value)


def callback(value: object, name: str) -> Callable[..., Any] | None:
    """`value`, checked to be a function. None and False stand for none.

    >>> callback(print, "progress")
    <built-in function print>
    """
    if value is None or value is False:
        return None
    if callable(value):
        return value
    raise InputError(
        f"{name} must be a function, such as print, or None, not {shown(value)}.",
        "wrong-type",
        name,
    )


def several(
    value: object, check: Callable[[Any, str], T], name: str, *, like: str
) -> tuple[T, ...]:
    """A list or the like as a tuple, with each item checked. Text is not taken letter by letter.

    >>> several([1, 0], flag, "switches", like="[True, False]")
    (True, False)
    """
    is_one_thing = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    if is_one_thing or not isinstance(value, Iterable):
        raise InputError(
            f"{name} must be a list, such as {like}, or () for none, not {shown(value)}."
        )
    return tuple(check(item, f"Each of {name}") for item in value)


def folded(text: str) -> str:
    """A name as it is compared: without case, and with one kind of dash."""
    return text.strip().lower().replace("_", "-")
