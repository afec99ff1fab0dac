"""The controls of a cluster, and the saved cluster that a notebook has loaded."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from icmodel.charts.cluster_words import unusual_settings
from icmodel.charts.names import name_of, sentence_case
from icmodel.clusters.cluster import (
    MAX_NODES,
    PLACEMENTS,
    Cluster,
    as_cluster,
    comes_with,
    load_cluster,
)
from icmodel.core.display import counted, show
from icmodel.core.errors import InputError
from icmodel.core.inputs import given_fields
from icmodel.hardware.calibration import Calibration
from icmodel.hardware.links import link
from icmodel.network.sizing import FABRIC_KINDS
from icmodel.widgets._kit import hardware
from icmodel.widgets._kit.fields import (
    Choice,
    Field,
    Options,
    Row,
    Settings,
    Typed,
    named,
    rows_of_parts,
)
from icmodel.widgets._kit.files import File, Files

NODE_COUNTS = (1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
SAVED = Files("Saved cluster", hint="Paste a cluster's TOML", more=True)

FABRIC_CONTROLS = ("oversubscription", "placement", "switch", "fabric_kind", "routing", "grow_to")
_STAND_IN_NETWORK = "ib-hdr"  # for several nodes of a kind that has no network of its own


@dataclass
class LoadedCluster:
    """The cluster file that the user loaded. A notebook has one kernel, and so one of these."""

    files: tuple[File, ...] = ()
    cluster: Cluster | None = None

    def enter(self, entry: Any) -> None:
        """Take an entry in the `SAVED` control. The explorer then has every field follow."""
        files = SAVED.edited(self.files, "", entry, {})
        if files != self.files:
            self.cluster = load_cluster(files[0].content) if files else None
            self.files = files


LOADED = LoadedCluster()


def _networks(own: Settings) -> Options:
    node = own["cluster"].server
    networks = hardware.link_options("network")
    if node.fixed_network:
        networks = {
            label: key for label, key in networks.items() if comes_with(node, link(key), ports=1)
        }
    if node.network:
        return {f"{name_of(node.network)} (standard)": None} | networks
    unneeded = {"None": None} if own["cluster"].domains == 1 else {}
    return unneeded | networks


def _switches(own: Settings) -> Options:
    network = own["cluster"].link
    return hardware.switch_options(network) if network else {"None": None}


def _or_standard(name: str, options: Sequence[str]) -> Any:
    def offered(own: Settings) -> Options:
        standard = getattr(dataclasses.replace(own["cluster"], **{name: None}).resolved, name)
        return {f"{sentence_case(name_of(standard))} (standard)": None} | named(options)

    return offered


def _count(label: str, name: str) -> Typed:
    """A box that, while it is empty, shows the cluster's property of this name."""

    def resolved(own: Settings) -> str:
        return f"{getattr(own['cluster'], name):,}"

    return Typed(label, "count", blank=resolved, most=MAX_NODES, more=True)


def _controls() -> dict[str, Field]:
    """A control for each field of `Cluster`. They read the cluster itself as their settings."""
    return {
        "node": hardware.node_choice(),
        "nodes": Typed("Nodes", "count", NODE_COUNTS, most=MAX_NODES),
        "network": Choice("Network", _networks, check=hardware.check_network),
        "nics_per_node": _count("NIC ports per node", "ports_per_node"),
        "gpus_per_node": _count("GPUs used per node", "ranks_per_node"),
        "domain_gpus": _count("GPUs per domain", "ranks_per_domain"),
        "oversubscription": Typed("Oversubscription", "ratio", hardware.RATIOS, more=True),
        "placement": Choice("Placement", named(PLACEMENTS), more=True),
        "switch": Choice("Switch", _switches, check=hardware.check_switch, more=True),
        "fabric_kind": Choice("Fabric", _or_standard("fabric_kind", FABRIC_KINDS), more=True),
        "grow_to": Typed("Nodes to grow to", "count", blank="no growth", most=MAX_NODES, more=True),
        "slowest_nic": Typed("Speed of the slowest NIC", "share", least=0, most=1, more=True),
        "routing": Choice("Routing", _or_standard("routing", ("adaptive", "ecmp")), more=True),
    }


def _with_planned_fabric(saved: Cluster, planned: Cluster) -> Cluster:
    """The saved cluster, with the fabric settings that it leaves open taken from `planned`."""
    names = ["oversubscription", "placement"]
    if (saved.node, saved.link) == (planned.node, planned.link):
        names += ["switch", "fabric_kind", "routing"]
    open_ones = set(names) - set(given_fields(saved))
    return dataclasses.replace(saved, **{name: getattr(planned, name) for name in open_ones})


def _facts(cluster: Cluster) -> dict[str, str]:
    """The resolved values, in words, of the fields that a change to another field can move."""
    facts = {"gpus_per_node": f"{cluster.ranks_per_node:,}"}
    filled = cluster.resolved
    if cluster.link:
        facts |= {
            "network": name_of(cluster.link),
            "nics_per_node": f"{cluster.ports_per_node:,}",
            "switch": name_of(filled.switch) if filled.switch else "none: a direct cable",
            "fabric_kind": name_of(filled.fabric_kind),
            "routing": name_of(filled.routing),
            "oversubscription": f"{show(cluster.oversubscription)}:1",
        }
    return facts


@dataclass(eq=False)
class _Memory:
    calibrated: Cluster | None = None  # so that undoing a change brings its calibration back
    before_loading: Cluster | None = None


@dataclass(frozen=True, eq=False)
class ClusterField(Field):
    """Node, size and network, with the rest of a cluster under "More settings".

    Its value is a `Cluster`. An explorer with one also takes a cluster's fields as keywords.
    `default` stands in for None, unless the notebook has loaded a saved cluster. `front` names the
    controls that are not folded and `without` those that are left out. With `loads`, it has the
    control for the notebook's saved cluster, and follows it.
    """

    label: str = "Cluster"
    _: KW_ONLY
    default: Cluster
    front: Sequence[str] = ("node", "nodes", "network")
    without: Sequence[str] = ()
    loads: bool = True
    _parts: dict[str, Field] = field(default_factory=_controls, init=False)
    _memory: _Memory = field(default_factory=_Memory, init=False)

    def checked(self, argument: Any) -> Cluster:
        """The cluster, given as one or as a saved file."""
        if argument is None:
            return self.following(self.default) if self.loads and LOADED.cluster else self.default
        is_saved = isinstance(argument, str) and (".toml" in argument or "\n" in argument)
        cluster = load_cluster(argument) if is_saved else as_cluster(argument)
        self._memory.before_loading = None
        return self._remembered(cluster)

    def suits(self, saved: Cluster) -> bool:
        """Whether the explorer has an answer for this saved cluster's hardware."""
        return True

    def keywords(self, name: str) -> Sequence[str]:
        """The cluster, and each of its fields."""
        return (name, *Cluster.__dataclass_fields__)

    def taken(self, name: str, value: Cluster, given: Mapping[str, Any]) -> Cluster:
        """The cluster that is given or the present one, with any fields that are given."""
        cluster = self.checked(given[name]) if name in given else value
        changes = {
            key: self._parts[key].checked(argument) if key in self._parts else argument
            for key, argument in given.items()
            if key != name
        }
        return self._remembered(cluster.replace(**changes)) if changes else cluster

    def value_of(self, keyword: str, name: str, value: Cluster, settings: Settings) -> Any:
        """The cluster, or one of its fields."""
        return value if keyword == name else getattr(value, keyword)

    def consequences(self, before: Cluster, after: Cluster, part: str) -> str:
        """The settings that followed from another node, network or size."""
        name = part.partition("/")[0]
        if name not in ("node", "network", "nodes"):
            return ""
        earlier = _facts(before)
        followed = [
            f"{self._parts[key].label} is now {words}."
            for key, words in _facts(after).items()
            if key != name and words != earlier.get(key)
        ]
        return " ".join(followed)

    def following(self, cluster: Cluster) -> Cluster:
        """The notebook's saved cluster at this cluster's size; the earlier one if it was removed.

        What is planned for the fabric stays, unless the file sets it.
        """
        memory = self._memory
        if LOADED.cluster is None or not self.suits(LOADED.cluster):
            model = memory.before_loading or cluster
            memory.before_loading = memory.calibrated = None
        else:
            model = LOADED.cluster
            memory.before_loading = memory.before_loading or cluster
            memory.calibrated = None
            # A benchmark's few ranks per node are its size, not its hardware.
            model = dataclasses.replace(model, gpus_per_node=None, domain_gpus=None)
        network = model.network
        if model.link is None and cluster.nodes > 1:
            network = hardware.check_network(cluster.link or _STAND_IN_NETWORK)
        model = dataclasses.replace(model, nodes=cluster.nodes, network=network)
        return self._remembered(_with_planned_fabric(model, cluster))

    def rows(self, value: Cluster, settings: Settings) -> list[Row]:
        """The controls that apply to this cluster, and what no control shows."""
        shown = self._shown(value)
        rows = [
            dataclasses.replace(row, more=self.more or row.part.removesuffix("/") not in self.front)
            for row in rows_of_parts(shown, self._entries(value), {"cluster": value})
        ]
        if self.loads:
            rows += rows_of_parts({"saved": SAVED}, {"saved": LOADED.files}, settings)
        if note := self._note(value):
            rows.append(Row(type="note", label="", part="note", text=note, more=self.more))
        if (unused := self._unused_saved()) and self.suits(unused):
            rows.append(Row(type="button", label="Use it here", part="use", more=self.more))
        return rows

    def edited(self, value: Cluster, part: str, entry: Any, settings: Settings) -> Cluster:
        """The cluster after an entry, with what follows from it by `Cluster.replace`."""
        name = part.partition("/")[0]
        if name == "saved":
            LOADED.enter(entry)
            return value
        if name == "use":
            return self.following(value)
        before = self._entries(value)[name]
        after = self._parts[name].edited(before, "", entry, {"cluster": value})
        try:
            changed = value.replace(**{name: after})
        except InputError as error:
            if error.note.code != "no-network" or name == "network":
                raise
            changed = value.replace(**{name: after}, network=_STAND_IN_NETWORK)
        if self._memory.calibrated is None:
            return changed
        fields = {each.name: getattr(changed, each.name) for each in dataclasses.fields(changed)}
        del fields["calibration"]
        return self._memory.calibrated.replace(**fields)

    def labels(self, name: str) -> dict[str, str]:
        """The labels of all of its controls."""
        return {name: self.label} | {key: part.label for key, part in self._parts.items()}

    def _remembered(self, cluster: Cluster) -> Cluster:
        self._entries(cluster)  # lists the user's own parts
        self._memory.calibrated = cluster if cluster.calibration else None
        return cluster

    def _entries(self, cluster: Cluster) -> dict[str, Any]:
        return {name: part.checked(getattr(cluster, name)) for name, part in self._parts.items()}

    def _shown(self, cluster: Cluster) -> dict[str, Field]:
        hidden = set(self.without)
        if not cluster.server.domain_gpus:
            hidden.add("domain_gpus")
        if cluster.link is None:
            hidden |= {"nics_per_node", "slowest_nic", *FABRIC_CONTROLS}
        return {name: part for name, part in self._parts.items() if name not in hidden}

    def _unused_saved(self) -> Cluster | None:
        """The notebook's saved cluster, if this field holds another."""
        return LOADED.cluster if self.loads and not self._memory.before_loading else None

    def _note(self, cluster: Cluster) -> str:
        sentences = []
        if self._unused_saved():
            sentences.append(f"This explorer keeps its own cluster, not {LOADED.files[0].name}.")
        if self._memory.before_loading and LOADED.cluster:
            sentences.append(
                f"From {LOADED.files[0].name}, saved with {counted(LOADED.cluster.nodes, 'node')} "
                f"and used here with {cluster.nodes:,}."
            )
        if factors := given_fields(cluster.calibration or Calibration()):
            listed = [f"{name.replace('_', ' ')} x {show(each)}" for name, each in factors.items()]
            sentences.append(f"Calibrated: {', '.join(listed)}.")
        calibrated = self._memory.calibrated
        if calibrated and calibrated.calibration != cluster.calibration:
            sentences.append("The calibration of what you changed no longer applies.")
        if others := unusual_settings(cluster.replace(calibration=None), beside=self._parts):
            sentences.append(f"Also set: {', '.join(others)}.")
        return " ".join(sentences)
