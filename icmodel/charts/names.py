"""What people read in place of ids and argument names."""

import functools
import re
from collections.abc import Iterable, Mapping

from icmodel.core import tables
from icmodel.core.display import digits, show
from icmodel.core.errors import Note, about, as_note
from icmodel.core.types import Values
from icmodel.hardware.catalog import link_rate

_NAMED_TABLES = ("nodes", "instances", "accelerators", "links", "switches", "nics", "cables")
_TERMS = {
    "all_reduce": "all-reduce",
    "all_gather": "all-gather",
    "reduce_scatter": "reduce-scatter",
    "all_to_all": "all-to-all",
    "send_recv": "send-receive",
    "nvls": "NVLS",
    "sharp": "SHARP",
    "ecmp": "ECMP",
    "rdma_write": "RDMA write",
    "rdma_read": "RDMA read",
    "rdma_send": "RDMA send",
    "unlisted-optics": "optics with no listed price",
    "pt2pt_bw": "point-to-point bandwidth",
    "pt2pt_latency": "point-to-point latency",
}
_ORDINARY_WORDS = {"fibre"}  # ids that also occur in sentences
_WORD = re.compile(r"`[^`]*`|(?<![\w./'-])[a-z][a-z0-9]*(?:[-_.][a-z0-9]+)*(?![\w/'-])=?")
_ANY_RATE = re.compile(r"(.+)-(\d+)")


@functools.cache
def _names() -> dict[str, str]:
    found = {key: row["name"] for name in _NAMED_TABLES for key, row in tables.rows(name).items()}
    found |= {key: row["title"] for key, row in tables.rows("transformers").items()}
    return found | _TERMS


def name_of(thing: object) -> str:
    """The display name of a part, a model or a term, given as an id or an object.

    >>> name_of("dgx-h100"), name_of(ic.link("roce-32")), name_of("all_reduce")
    ('DGX H100', 'RoCE 32G', 'all-reduce')
    """
    key = thing if isinstance(thing, str) else getattr(thing, "id", None) or thing.name  # type: ignore[attr-defined]
    if key in _names():
        return _names()[key]
    at_any_rate = _ANY_RATE.fullmatch(key)
    if at_any_rate and (namesake := _names().get(f"{at_any_rate[1]}-100")):
        return namesake.replace("100", at_any_rate[2])
    return str(key)


def sentence_case(text: str) -> str:
    """Text with a capital first letter, unless its first word has capitals, as "iWARP" has."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


def link_label(key: str) -> str:
    """A listed link's name for a list, with its rate where the name does not give it.

    >>> link_label("ib-ndr"), link_label("roce-400"), link_label("nvlink4")
    ('InfiniBand NDR, 400 Gb/s', 'RoCE 400G', 'NVLink 4, 450 GB/s')
    """
    row = tables.rows("links")[key]
    rate = link_rate(row)
    if row["kind"] != "network":
        return f"{row['name']}, {digits(rate / 1e9)} GB/s"
    if re.search(r"\dG$", row["name"]):
        return str(row["name"])
    return f"{row['name']}, {in_gigabits(rate)}"


def in_gigabits(bandwidth: float) -> str:
    """Bytes/s in the unit in which networks are sold."""
    return f"{digits(bandwidth / tables.GBPS)} Gb/s"


def show_range(ends: Iterable[Values], kind: str = "number") -> str:
    """The low and the high end of a range, as `show` writes that kind of quantity.

    >>> show_range((0.5, 2), "time")
    '500 ms to 2 s'
    """
    return " to ".join(show(end, kind) for end in ends)


def first_rows(rows: list[list[str]], most: int, rest: str) -> list[list[str]]:
    """At most so many rows of a table, and then a row that counts the `rest`.

    >>> first_rows([["a", "1"], ["b", "2"], ["c", "3"]], 1, "more")
    [['a', '1'], ['2 more', '']]
    """
    if len(rows) <= most:
        return rows
    blanks = [""] * (len(rows[0]) - 1)
    return [*rows[:most], [f"{len(rows) - most:,} {rest}", *blanks]]


def shared_caveats(by_name: Mapping[str, Iterable[str]]) -> list[Note]:
    """Each caveat once, after the names that it concerns unless it concerns them all."""
    concerned: dict[str, list[str]] = {}
    for name, caveats in by_name.items():
        for caveat in dict.fromkeys(caveats):
            concerned.setdefault(caveat, []).append(name)
    return [
        as_note(caveat) if len(names) == len(by_name) else about(", ".join(names), caveat)
        for caveat, names in concerned.items()
    ]


def in_words(text: str, labels: Mapping[str, str], own_names: Iterable[str] = ()) -> str:
    """A model's message for the page: names for ids, and controls' `labels` for their arguments.

    A message marks an argument by starting with it, by an underscore or by an equals sign. The
    user's `own_names` stay as they were written.

    >>> in_words("nvls is slow on dgx-h100. Give prices=.", {"prices": "Your prices"})
    'NVLS is slow on DGX H100. Give "Your prices".'
    >>> in_words("roce-100 beats roce-400.", {}, own_names=["roce-100"])
    'roce-100 beats RoCE 400G.'
    """
    field = as_note(text).field
    at_risk = [name for name in own_names if _reworded(name, labels) != name]
    if not at_risk:
        return _reworded(text, labels, field)
    any_name = "|".join(map(re.escape, sorted(at_risk, key=len, reverse=True)))
    pieces = re.split(rf"(?<![\w-])({any_name})(?![\w-])", text)
    pieces[::2] = [_reworded(between, labels, field) for between in pieces[::2]]
    return "".join(pieces)


def _reworded(text: str, labels: Mapping[str, str], field: str | None = None) -> str:
    def replacement(match: re.Match[str]) -> str:
        word = match[0]
        argument = word.removesuffix("=")
        is_its_field = word == field and text.startswith(":", match.end())
        starts_a_refusal = (match.start() == 0 and word == argument) or is_its_field
        is_argument = word.endswith("=") or "_" in word or starts_a_refusal
        if argument in labels and is_argument:
            if starts_a_refusal:
                return labels[argument]
            has_value = word.endswith("=") and re.match(r"[\w']", text[match.end() :])
            return f'"{labels[argument]}"' + (" at " if has_value else "")
        is_its_own_name = word in _ORDINARY_WORDS or word in tables.rows("instances")
        return word if is_its_own_name else name_of(word)

    named = _WORD.sub(replacement, text)
    return re.sub(r"'([a-z][\w.-]+)'", lambda match: _quoted_id(match[1]), named)


def _quoted_id(key: str) -> str:
    return _names().get(key, f"'{key}'")
