"""From the arguments that name clusters to candidates, and back."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from icmodel.clusters.cluster import Cluster, as_cluster
from icmodel.clusters.purchase import Candidate
from icmodel.core import units
from icmodel.core.errors import InputError, choice, flag, instance, naming, shown


def named_clusters(clusters: object) -> dict[str, Cluster]:
    """What a user passed as `clusters`, checked to map at least one name to a cluster."""
    if not (isinstance(clusters, Mapping) and set(map(type, clusters)) == {str}):
        raise InputError(
            "clusters must map names to clusters, such as {'IB': Cluster('dgx-h100', nodes=128)}."
        )
    for name in clusters:
        if any(unicodedata.category(character) == "Cs" for character in name):
            raise InputError(f"clusters: the name {name!r} is no valid Unicode. Type it again.")
    return {name: as_cluster(cluster) for name, cluster in clusters.items()}


def named_candidates(
    clusters: object,
    *,
    owned: object = None,
    fabrics: object = None,
    gpu_hour_prices: object = None,
) -> dict[str, Candidate]:
    """The candidates that the keywords of `compare` describe."""
    named = named_clusters(clusters)
    if not isinstance(gpu_hour_prices, Mapping | None):
        raise InputError(
            "gpu_hour_prices must map names to USD, such as {'H100': 2.5}.", field="gpu_hour_prices"
        )
    fields: dict[str, dict[str, Any]] = {name: {} for name in named}
    for name, usd in (gpu_hour_prices or {}).items():
        rent = units.rent(usd, "gpu_hour_prices")
        fields[choice(name, named, "gpu_hour_prices")]["gpu_hour_price"] = rent
    for name, fabric in ({} if fabrics is None else instance(fabrics, dict, "fabrics")).items():
        fields[choice(name, named, "fabrics")]["fabric"] = fabric
    for name in _owned_names(owned):
        fields[choice(name, named, "owned")]["owned"] = True
    candidates = {}
    for name, cluster in named.items():
        with naming(name):
            candidates[name] = Candidate(cluster, **fields[name])
    return candidates


def keywords_of(candidates: Mapping[str, Candidate]) -> dict[str, Any]:
    """The `clusters`, `owned` and `gpu_hour_prices` that give these candidates."""
    rents = {name: each.gpu_hour_price for name, each in candidates.items()}
    return {
        "clusters": {name: each.cluster for name, each in candidates.items()},
        "owned": [name for name, each in candidates.items() if each.owned],
        "gpu_hour_prices": {name: usd for name, usd in rents.items() if usd is not None} or None,
    }


def _owned_names(owned: object) -> Iterable[object]:
    if owned is None or isinstance(owned, str):
        return [] if owned is None else [owned]
    if isinstance(owned, Mapping):
        return [name for name, is_owned in owned.items() if flag(is_owned, f"owned[{name!r}]")]
    if not isinstance(owned, Iterable) or getattr(owned, "ndim", None) == 0:
        raise InputError(f"owned must list names of clusters, not {shown(owned)}.", field="owned")
    return owned
