"""The controls of several named clusters, of which one is edited at a time."""

import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Self

from icmodel.charts.cluster_words import hardware_of
from icmodel.core.errors import InputError, folded, instance, shown
from icmodel.hardware.cluster import Cluster, layout
from icmodel.studies.candidates import named_clusters
from icmodel.widgets._kit.cluster import LOADED, SAVED, ClusterField
from icmodel.widgets._kit.fields import Field, Row, Settings, Typed, rows_of_parts
from icmodel.widgets._kit.files import PASTED

MOST_ADDED = 8  # candidates, beyond which the chart's colours repeat

_LONGEST_NAME = 40
_FRONT = ("node", "nodes", "network", "oversubscription")


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidate:
    """A cluster, with controls of its own, since those remember its parts and its calibration."""

    key: int  # in the keys of its rows, so that an entry never reaches another candidate
    cluster: Cluster
    controls: ClusterField
    given_name: str
    named_for: Cluster | None  # the cluster that the name was given to; None if it says nothing
    is_typed: bool = False  # the name was typed on the page
    is_saved: bool = False  # it stands for the notebook's saved cluster

    @property
    def name(self) -> str:
        """The given name, which is marked once the cluster is no longer the one that got it.

        A typed name outlives the further settings, since it is often typed before them.
        """
        still_holds = self.named_for in (None, self.cluster)
        if self.is_typed and self.named_for:
            in_front = operator.attrgetter(*_FRONT)
            still_holds = in_front(self.named_for) == in_front(self.cluster)
        is_marked = self.given_name.endswith(" (changed)")
        return self.given_name if still_holds or is_marked else f"{self.given_name} (changed)"


def _candidate(key: int, name: str, cluster: Cluster) -> Candidate:
    controls = ClusterField(default=cluster, front=_FRONT, loads=False)
    checked = controls.checked(cluster)
    return Candidate(
        key=key, cluster=checked, controls=controls, given_name=name, named_for=checked
    )


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The candidates, the one whose controls are shown, and the last change of a name."""

    candidates: tuple[Candidate, ...]
    shown: Candidate
    renamed: Mapping[str, str] = field(default_factory=dict)

    @property
    def clusters(self) -> dict[str, Cluster]:
        """The clusters by name."""
        return {each.name: each.cluster for each in self.candidates}

    @property
    def next_key(self) -> int:
        """A key that no candidate has."""
        return 1 + max(each.key for each in self.candidates)

    @property
    def can_remove(self) -> bool:
        """Whether the shown one may go. The saved cluster goes with its file."""
        own = [each for each in self.candidates if not each.is_saved]
        return self.shown in own and len(own) > 1

    def with_shown(self, **changes: Any) -> Self:
        """The list after a change to the shown candidate."""
        changed = replace(self.shown, **changes)
        others = [each.name for each in self.candidates if each is not self.shown]
        if folded(changed.name) in map(folded, others):
            raise InputError(f"Another candidate is called {shown(changed.name)}. Change a name.")
        candidates = tuple(changed if each is self.shown else each for each in self.candidates)
        return type(self)(candidates, changed, {folded(self.shown.name): changed.name})


@dataclass(eq=False)
class _Memory:
    is_new: bool = True


@dataclass(frozen=True, eq=False)
class Candidates(Field):
    """Its value is a `Shortlist`, and its keyword argument a mapping from names to clusters.

    The notebook's saved cluster joins them, with as many GPUs as the first.
    """

    label: str = "Candidate"
    _memory: _Memory = field(default_factory=_Memory, init=False)
    loads = True

    def checked(self, argument: Any) -> Shortlist:
        """The candidates. A new explorer's are joined by a saved cluster that is already loaded."""
        saved_names = (_saved_name(), f"{_saved_name()} (changed)") if LOADED.cluster else ()
        candidates = tuple(
            replace(_candidate(key, name, cluster), is_saved=name in saved_names)
            for key, (name, cluster) in enumerate(named_clusters(argument).items())
        )
        value = Shortlist(candidates, candidates[0])
        takes_saved = self._memory.is_new and not any(each.is_saved for each in candidates)
        self._memory.is_new = False
        return self.following(value) if takes_saved else value

    def following(self, value: Shortlist) -> Shortlist:
        """The candidates with the notebook's saved cluster, or without it once it is removed."""
        own = tuple(each for each in value.candidates if not each.is_saved)
        own = own or tuple(replace(each, is_saved=False) for each in value.candidates)
        if LOADED.cluster is None:
            return Shortlist(own, value.shown if value.shown in own else own[0])
        first = own[0].cluster
        nodes = math.ceil(first.gpus / layout(LOADED.cluster).node.gpus)
        name = _unused([_saved_name()], own)
        saved = _candidate(value.next_key, name, first)
        # `following` takes the size, and a network for want of one, from the cluster it is given.
        network = layout(first).network
        size = Cluster("dgx-h100", nodes, network=network)
        cluster = saved.controls.following(size)
        saved = replace(saved, cluster=cluster, named_for=cluster, is_saved=True)
        return Shortlist((*own, saved), saved)

    def rows(self, value: Shortlist, settings: Settings) -> list[Row]:
        """The list, the shown candidate's controls, and a line on each candidate."""
        current = value.shown
        names = list(value.clusters)
        rows = [Row(type="choice", label=self.label, text=current.name, options=names)]
        if len(names) < MOST_ADDED:
            rows.append(Row(type="button", label="Add a copy", part="add"))
        if value.can_remove:
            rows.append(Row(type="button", label="Remove it", part=f"remove/{current.key}"))
        part = f"cluster/{current.key}"
        rows += rows_of_parts({part: current.controls}, {part: current.cluster}, settings)
        if not current.is_saved:
            rows.append(
                Row(type="text", label="Name", part=f"name/{current.key}", text=current.name)
            )
        rows += rows_of_parts({"saved": SAVED}, {"saved": LOADED.files}, settings)
        return rows + [
            Row(
                type="note",
                label=f"Candidate {number}",
                part=f"hardware/{each.key}",
                text=f"{each.name}: {hardware_of(each.cluster)}",
                more=True,
            )
            for number, each in enumerate(value.candidates, 1)
        ]

    def edited(self, value: Shortlist, part: str, entry: Any, settings: Settings) -> Shortlist:
        """The candidates after an entry."""
        by_key = {str(each.key): each for each in value.candidates}
        match part.split("/", 2):
            case [""]:
                chosen = (each for each in value.candidates if each.name == entry)
                return Shortlist(value.candidates, next(chosen, value.shown))
            case ["add"] if len(value.candidates) < MOST_ADDED:
                return _with_copy(value)
            case ["remove", key] if by_key.get(key) is value.shown and value.can_remove:
                kept = tuple(each for each in value.candidates if each is not value.shown)
                return Shortlist(kept, kept[0])
            case ["name", key] if key in by_key:
                named = Shortlist(value.candidates, by_key[key])
                return named.with_shown(
                    given_name=_name(entry), named_for=named.shown.cluster, is_typed=True
                )
            case ["cluster", key, control] if key in by_key:
                candidate = by_key[key]
                cluster = candidate.controls.edited(candidate.cluster, control, entry, settings)
                return Shortlist(value.candidates, candidate).with_shown(cluster=cluster)
            case ["saved", _]:
                LOADED.enter(entry)
        return value

    def argument(self, value: Shortlist, settings: Settings) -> object:
        """The clusters by name."""
        return value.clusters

    def labels(self, name: str) -> dict[str, str]:
        """Its own label, and those of a cluster's controls."""
        return ClusterField(self.label, default=Cluster("dgx-h100")).labels(name)


def _saved_name() -> str:
    file_name = LOADED.files[0].name
    return "Saved cluster" if file_name == PASTED else f"{PurePath(file_name).stem} (saved)"


def _name(entry: str) -> str:
    name = " ".join(entry.split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise InputError(f"Name takes from 1 to {_LONGEST_NAME} characters.")
    return name


def _unused(wishes: Iterable[str], candidates: Iterable[Candidate]) -> str:
    """The first of the wishes that no candidate is called, or else a numbered name."""
    taken = [folded(each.name) for each in candidates]
    numbered = (f"Candidate {number}" for number in itertools.count(len(taken) + 1))
    return next(name for name in itertools.chain(wishes, numbered) if folded(name) not in taken)


def _with_copy(value: Shortlist) -> Shortlist:
    copy = _candidate(value.next_key, _unused([], value.candidates), value.shown.cluster)
    copy = replace(copy, named_for=None)
    return Shortlist((*value.candidates, copy), copy)


@dataclass(frozen=True, eq=False)
class Owned(Field):
    """A tick for the candidate that `clusters` shows. Its value lists the ticked names."""

    label: str = "Network already owned"

    def checked(self, argument: Any) -> list[str]:
        """The names. The model refuses those of no candidate."""
        is_several = isinstance(argument, Iterable) and not isinstance(argument, str)
        names = argument if is_several else [argument]
        return [instance(name, str, "owned") for name in names if name is not None]

    def rows(self, value: list[str], settings: Settings) -> list[Row]:
        """The tick."""
        is_owned = folded(settings["clusters"].shown.name) in map(folded, value)
        return [Row(type="tick", label=self.label, text="yes" if is_owned else "no")]

    def edited(self, value: list[str], part: str, entry: Any, settings: Settings) -> list[str]:
        """The names, with or without that of the shown candidate."""
        name = settings["clusters"].shown.name
        others = [each for each in value if folded(each) != folded(name)]
        return [*others, name] if entry else others

    def settled(self, value: list[str], settings: Settings) -> list[str]:
        """The same list, whose names now follow a candidate that was renamed or removed."""
        shortlist = settings["clusters"]
        present = set(map(folded, shortlist.clusters))
        names = [shortlist.renamed.get(folded(name), name) for name in value]
        # In place, since a new list would tell the user that their choice had been overruled.
        value[:] = [name for name in names if folded(name) in present]
        return value

    def argument(self, value: list[str], settings: Settings) -> object:
        """A copy of the names."""
        return list(value)


@dataclass(frozen=True, eq=False)
class Rents(Field):
    """A box for the candidate that `clusters` shows. Its value has USD per GPU-hour by name."""

    label: str = "Rent per GPU-hour"

    def checked(self, argument: Any) -> dict[str, float]:
        """The rents. The model refuses those of no candidate."""
        if not isinstance(argument, Mapping | None):
            raise InputError("gpu_hour_prices must map names to USD, such as {'H100': 2.5}.")
        rents = {name: self._box("").checked(usd) for name, usd in (argument or {}).items()}
        return {
            instance(name, str, "gpu_hour_prices"): usd
            for name, usd in rents.items()
            if usd is not None
        }

    def rows(self, value: dict[str, float], settings: Settings) -> list[Row]:
        """The box, which when empty says how the candidate is paid for."""
        current = settings["clusters"].shown
        box = self._box("as listed" if layout(current.cluster).node.rented else "bought")
        rent = {folded(name): usd for name, usd in value.items()}.get(folded(current.name))
        return [replace(row, part=str(current.key)) for row in box.rows(rent, settings)]

    def edited(
        self, value: dict[str, float], part: str, entry: Any, settings: Settings
    ) -> dict[str, float]:
        """The rents, with or without that of the candidate whose box it was."""
        names = [each.name for each in settings["clusters"].candidates if str(each.key) == part]
        others = {key: usd for key, usd in value.items() if folded(key) not in map(folded, names)}
        return others | self.checked(dict.fromkeys(names, entry))

    def settled(self, value: dict[str, float], settings: Settings) -> dict[str, float]:
        """The same mapping, whose names now follow a candidate that was renamed or removed."""
        shortlist = settings["clusters"]
        present = set(map(folded, shortlist.clusters))
        rents = {shortlist.renamed.get(folded(name), name): usd for name, usd in value.items()}
        value.clear()  # in place, as for `Owned`
        value.update({name: usd for name, usd in rents.items() if folded(name) in present})
        return value

    def argument(self, value: dict[str, float], settings: Settings) -> object:
        """A copy of the rents."""
        return dict(value) or None

    def _box(self, hint: str) -> Typed:
        return Typed(self.label, "money", blank=hint, most=1e6, more=self.more)
