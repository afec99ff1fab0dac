"""The controls of several named clusters, of which one is edited at a time."""

import itertools
import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Self

from icmodel.charts.cluster_words import hardware_of
from icmodel.clusters.cluster import Cluster
from icmodel.clusters.purchase import Candidate, Purchase
from icmodel.core.display import in_a_row, show
from icmodel.core.errors import InputError, folded, shown
from icmodel.costs.ownership import Terms
from icmodel.studies.candidates import keywords_of, named_candidates, named_clusters
from icmodel.widgets._kit.cluster import LOADED, SAVED, ClusterField
from icmodel.widgets._kit.fields import Field, Row, Settings, Tick, Typed, rows_of_parts
from icmodel.widgets._kit.files import PASTED
from icmodel.widgets._serving_job import WEIGHT_PRECISION

MOST_ADDED = 8  # candidates, beyond which the chart's colours repeat

_LONGEST_NAME = 40
_STATES_A_SIZE = re.compile(
    r"(\dk? ?|\b)(x|GPUs?|nodes?|servers?|racks?|pods?|SUs?|size)\b(?<!-x)|^[\d,]+k?\b",
    re.IGNORECASE,
)
_FRONT = ("node", "nodes", "network", "oversubscription")
_OWNED = Tick("Network already owned")
_RENT = Typed("Rent per GPU-hour", "money per hour", blank="bought", most=1e6)
_STAFF = Typed("Network engineers", "number", blank="none", least=0, most=1e4)
_CONTROLS = {
    "owned": _OWNED,
    "gpu_hour_price": _RENT,
    "staff": _STAFF,
    "precision": WEIGHT_PRECISION,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class _Entry:
    """A candidate with its own controls, which remember its custom parts and calibration."""

    key: int  # in the keys of its rows, so that an entry never reaches another candidate
    candidate: Candidate
    controls: ClusterField
    given_name: str
    named_for: Cluster | None  # the cluster that the name was given to; None if it says nothing
    as_owned: Candidate | None = None  # when its network was said to be owned
    is_typed: bool = False  # the name was typed on the page
    is_saved: bool = False  # it stands for the notebook's saved cluster

    @property
    def cluster(self) -> Cluster:
        """The candidate's cluster."""
        return self.candidate.cluster

    @property
    def name(self) -> str:
        """The given name, which is marked once the cluster is no longer the one that got it.

        A name outlives a change of size unless it states the size. A typed one also outlives the
        further settings, since it is often typed before them.
        """
        if self.named_for is None or self.given_name.endswith(" (changed)"):
            return self.given_name
        described = set(_FRONT if self.is_typed else Cluster.__dataclass_fields__) - {"grow_to"}
        if not _STATES_A_SIZE.search(self.given_name):
            described.remove("nodes")
        as_named = operator.attrgetter(*described)
        still_holds = as_named(self.named_for) == as_named(self.cluster)
        return self.given_name if still_holds else f"{self.given_name} (changed)"

    def with_cluster(self, cluster: Cluster) -> Self:
        """The entry after an edit. Going back to the network that was owned makes it so again."""
        candidate = self.candidate.with_cluster(cluster)
        if self.as_owned:
            candidate = candidate.replace(owned=self.as_owned.with_cluster(cluster).owned)
        return replace(self, candidate=candidate)

    def size_like(self, other: Cluster) -> dict[str, int | None]:
        """The nodes, now and after any growth, that give it as many GPUs as another cluster."""
        per_node = other.ranks_per_node / self.cluster.ranks_per_node
        size: dict[str, int | None] = {"nodes": math.ceil(other.nodes * per_node)}
        if not (self.cluster.server.fixed_network or other.server.fixed_network):
            size["grow_to"] = other.grow_to and math.ceil(other.grow_to * per_node)
        return size


def _entry(key: int, name: str, candidate: Candidate) -> _Entry:
    controls = ClusterField(default=candidate.cluster, front=_FRONT, loads=False)
    cluster = controls.checked(candidate.cluster)
    return _Entry(
        key=key,
        candidate=candidate,
        controls=controls,
        given_name=name,
        named_for=cluster,
        as_owned=candidate,
    )


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The candidates, and the one whose controls are shown."""

    candidates: tuple[_Entry, ...]
    shown: _Entry

    @property
    def clusters(self) -> dict[str, Cluster]:
        """The clusters by name."""
        return {each.name: each.cluster for each in self.candidates}

    def keywords(self, wanted: Iterable[str]) -> dict[str, Any]:
        """Some of the arguments of `compare` that give these candidates."""
        keywords = keywords_of({each.name: each.candidate for each in self.candidates})
        return {key: keywords[key] for key in wanted}

    @property
    def next_key(self) -> int:
        """A key that no candidate has."""
        return 1 + max(each.key for each in self.candidates)

    @property
    def can_remove(self) -> bool:
        """Whether the shown candidate can be removed. The saved cluster leaves with its file."""
        own = [each for each in self.candidates if not each.is_saved]
        return self.shown in own and len(own) > 1

    def with_shown(self, **changes: Any) -> Self:
        """The list after a change to the shown candidate."""
        changed = replace(self.shown, **changes)
        others = [each.name for each in self.candidates if each is not self.shown]
        if folded(changed.name) in map(folded, others):
            raise InputError(f"Another candidate is called {shown(changed.name)}. Change a name.")
        candidates = tuple(changed if each is self.shown else each for each in self.candidates)
        return type(self)(candidates, changed)


@dataclass(eq=False)
class _Memory:
    is_new: bool = True


@dataclass(frozen=True, eq=False)
class Candidates(Field):
    """Named candidates, as a `Shortlist`. The keyword arguments are those of `compare`.

    The notebook's saved cluster joins them, with as many GPUs as the first.
    """

    label: str = "Candidate"
    for_serving: bool = False  # where each has a precision, and neither staff nor an owned network
    _memory: _Memory = field(default_factory=_Memory, init=False)
    loads = True

    def keywords(self, name: str) -> Sequence[str]:
        """The clusters, and what else is said of each by its name."""
        of_job = ["precision"] if self.for_serving else ["owned", "staff"]
        return (name, *of_job, "gpu_hour_prices")

    def taken(self, name: str, value: Shortlist | None, given: Mapping[str, Any]) -> Shortlist:
        """The candidates. A new explorer's are joined by a saved cluster that is already loaded."""
        earlier = {each.name: each.candidate for each in value.candidates} if value else {}
        clusters = named_clusters(given[name] if name in given or not value else value.clusters)
        carried = {
            key: earlier[key].with_cluster(cluster) if key in earlier else Candidate(cluster)
            for key, cluster in clusters.items()
        }
        if isinstance(given.get("precision"), str):
            given = {**given, "precision": dict.fromkeys(clusters, given["precision"])}
        named = named_candidates(**keywords_of(carried) | dict(given))
        saved_names = (_saved_name(), f"{_saved_name()} (changed)") if LOADED.cluster else ()
        candidates = tuple(
            replace(_entry(key, title, candidate), is_saved=title in saved_names)
            for key, (title, candidate) in enumerate(named.items())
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
        nodes = math.ceil(first.gpus / LOADED.cluster.server.gpus)
        name = _unused([_saved_name()], own)
        saved = _entry(value.next_key, name, Candidate(first))
        # `following` takes the size, and a network for want of one, from the cluster it is given.
        network = first.link
        size = Cluster("dgx-h100", nodes, network=network)
        cluster = saved.controls.following(size)
        saved = replace(saved, candidate=Candidate(cluster), named_for=cluster, is_saved=True)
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
        if _differ_in_size(value):
            rows.append(Row(type="button", label="Give all this size", part=f"size/{current.key}"))
        part = f"cluster/{current.key}"
        rows += rows_of_parts({part: current.controls}, {part: current.cluster}, settings)
        if not current.is_saved:
            part = f"name/{current.key}"
            rows.append(Row(type="text", label="Name", part=part, text=current.name))
        rows += self._payment_rows(current, settings)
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
                edited = by_key[key]
                cluster = edited.controls.edited(edited.cluster, control, entry, settings)
                changed = edited.with_cluster(cluster).candidate
                return Shortlist(value.candidates, edited).with_shown(candidate=changed)
            case ["size", key] if by_key.get(key) is value.shown:
                return _all_of_one_size(value, settings)
            case [name, key, _] if name in _CONTROLS and key in by_key:
                edited = by_key[key]
                changed = edited.candidate.replace(**{name: _CONTROLS[name].checked(entry)})
                return Shortlist(value.candidates, edited).with_shown(
                    candidate=changed, as_owned=changed if name == "owned" else edited.as_owned
                )
            case ["saved", _]:
                LOADED.enter(entry)
        return value

    def consequences(self, before: Shortlist, after: Shortlist, part: str) -> str:
        """What followed from a change to the shown candidate's cluster."""
        kind, _, rest = part.partition("/")
        old, new = before.shown, after.shown
        if kind == "size":
            pairs = zip(before.candidates, after.candidates, strict=True)
            lost = [now.name for was, now in pairs if was.candidate.owned > now.candidate.owned]
            return f"The network of {in_a_row(lost)} now counts as a purchase." if lost else ""
        if kind != "cluster" or old.key != new.key:
            return ""
        sentences = [new.controls.consequences(old.cluster, new.cluster, rest.partition("/")[2])]
        if old.candidate.owned and not new.candidate.owned:
            sentences.append("This is not the network that you own, so it counts as a purchase.")
        if old.candidate.gpu_hour_price != new.candidate.gpu_hour_price:
            sentences.append("Your rent was for the other node, so it no longer applies.")
        if old.candidate.staff != new.candidate.staff:
            sentences.append("Your engineers were for the other network, so the usual ones apply.")
        if old.candidate.precision != new.candidate.precision:
            sentences.append(
                f"This GPU has no {old.candidate.precision} arithmetic, so it serves the model in "
                "its own precision."
            )
        return " ".join(filter(None, sentences))

    def arguments(self, name: str, value: Shortlist, settings: Settings) -> dict[str, object]:
        """The clusters by name, and what else is said of each."""
        return value.keywords(self.keywords(name))

    def labels(self, name: str) -> dict[str, str]:
        """The list's label, and those of a cluster's controls."""
        of_cluster = ClusterField(self.label, default=Cluster("dgx-h100")).labels(name)
        return (
            of_cluster
            | {key: control.label for key, control in _CONTROLS.items()}
            | {"gpu_hour_prices": _RENT.label}
        )

    def _payment_rows(self, entry: _Entry, settings: Settings) -> list[Row]:
        hint = "as listed" if entry.cluster.server.rented else "bought"
        controls: dict[str, Field] = {"gpu_hour_price": replace(_RENT, blank=hint)}
        if self.for_serving:
            controls["precision"] = WEIGHT_PRECISION
        else:
            usual = Purchase(candidate=entry.candidate.replace(staff=None), terms=Terms()).staff
            controls |= {"staff": replace(_STAFF, blank=show(usual)), "owned": _OWNED}
        return [
            replace(row, part=f"{name}/{entry.key}/")
            for name, control in controls.items()
            for row in control.rows(getattr(entry.candidate, name), settings)
        ]


def _saved_name() -> str:
    file_name = LOADED.files[0].name
    return "Saved cluster" if file_name == PASTED else f"{PurePath(file_name).stem} (saved)"


def _name(entry: str) -> str:
    name = " ".join(entry.split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise InputError(f"Name takes from 1 to {_LONGEST_NAME} characters.")
    return name


def _unused(wishes: Iterable[str], candidates: Iterable[_Entry]) -> str:
    """The first of the `wishes` that is not yet a candidate's name, or else a numbered name."""
    taken = [folded(each.name) for each in candidates]
    numbered = (f"Candidate {number}" for number in itertools.count(len(taken) + 1))
    return next(name for name in itertools.chain(wishes, numbered) if folded(name) not in taken)


def _with_copy(value: Shortlist) -> Shortlist:
    copy = _entry(value.next_key, _unused([], value.candidates), value.shown.candidate)
    copy = replace(copy, named_for=None)
    return Shortlist((*value.candidates, copy), copy)


def _differ_in_size(value: Shortlist) -> bool:
    return any(
        getattr(each.cluster, name) != nodes
        for each in value.candidates
        for name, nodes in each.size_like(value.shown.cluster).items()
    )


def _all_of_one_size(value: Shortlist, settings: Settings) -> Shortlist:
    """The candidates, each with as many GPUs as the shown one."""
    resized = {}
    for entry in value.candidates:
        cluster = entry.cluster
        for name, nodes in entry.size_like(value.shown.cluster).items():
            cluster = entry.controls.edited(cluster, name, nodes, settings)
        resized[entry.key] = entry.with_cluster(cluster)
    return Shortlist(tuple(resized.values()), resized[value.shown.key])
