"""From the arguments that name clusters to candidates, and back."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.clusters.purchase import Candidate
from icmodel.core import units
from icmodel.core.errors import InputError, choice, flag, instance, naming, shown
from icmodel.models.precision import BYTES
from icmodel.network.fabric import Fabric


class _Column(NamedTuple):
    """A keyword that maps the names of candidates to one of their fields."""

    field: str
    check: Callable[[Any, str], object]
    example: str


BY_NAME = {
    "fabrics": _Column("fabric", lambda each, name: instance(each, Fabric, name), "fabrics"),
    "gpu_hour_prices": _Column("gpu_hour_price", units.rent, "USD, such as {'H100': 2.5}"),
    "staff": _Column("staff", units.amount, "engineers, such as {'H100': 1.5}"),
    "precision": _Column(
        "precision",
        lambda each, name: None if each is None else choice(each, BYTES, name),
        "precisions, such as {'B200': 'fp4'}",
    ),
}


def named_clusters(clusters: object) -> dict[str, Cluster]:
    """What a user passed as `clusters`, checked to map at least one name to a cluster."""
    if not (isinstance(clusters, Mapping) and set(map(type, clusters)) == {str}):
        raise InputError(
            "clusters must map names to clusters, such as {'IB': Cluster('dgx-h100', nodes=128)}.",
            "not-by-name",
        )
    for name in clusters:
        if any(unicodedata.category(character) == "Cs" for character in name):
            raise InputError(f"clusters: the name {name!r} is no valid Unicode. Type it again.")
    return {name: as_cluster(cluster) for name, cluster in clusters.items()}


def named_candidates(
    clusters: object, *, owned: object = None, **by_name: object
) -> dict[str, Candidate]:
    """The candidates that the keywords of `compare` give: `owned` and those in `BY_NAME`."""
    named = named_clusters(clusters)
    fields: dict[str, dict[str, Any]] = {name: {} for name in named}
    for keyword, given in by_name.items():
        field, check, example = BY_NAME[keyword]
        if not isinstance(given, Mapping | None):
            raise InputError(
                f"{keyword} must map names to {example}.", "not-by-name", field=keyword
            )
        for name, value in (given or {}).items():
            fields[choice(name, named, keyword)][field] = check(value, keyword)
    for name in _owned_names(owned):
        fields[choice(name, named, "owned")]["owned"] = True
    candidates = {}
    for name, cluster in named.items():
        with naming(name):
            candidates[name] = Candidate(cluster, **fields[name])
    return candidates


def keywords_of(candidates: Mapping[str, Candidate]) -> dict[str, Any]:
    """The keywords of `compare` that give these candidates."""
    keywords: dict[str, Any] = {
        "clusters": {name: each.cluster for name, each in candidates.items()},
        "owned": [name for name, each in candidates.items() if each.owned],
    }
    for keyword, column in BY_NAME.items():
        values = {name: getattr(each, column.field) for name, each in candidates.items()}
        keywords[keyword] = {
            name: each for name, each in values.items() if each is not None
        } or None
    return keywords


def _owned_names(owned: object) -> Iterable[object]:
    if owned is None or isinstance(owned, str):
        return [] if owned is None else [owned]
    if isinstance(owned, Mapping):
        return [name for name, is_owned in owned.items() if flag(is_owned, f"owned[{name!r}]")]
    if not isinstance(owned, Iterable) or getattr(owned, "ndim", None) == 0:
        raise InputError(
            f"owned must list names of clusters, not {shown(owned)}.", "wrong-type", field="owned"
        )
    return owned
