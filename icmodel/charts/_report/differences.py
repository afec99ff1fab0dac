"""What the candidates of a comparison have in common, and what sets them apart."""

from collections.abc import Sequence
from typing import NamedTuple

from icmodel.charts.cluster_words import nodes_of, unusual_settings
from icmodel.charts.names import name_of, sentence_case
from icmodel.core.display import counted, show
from icmodel.studies.buying.option import Option

_OWN_COLUMNS = ("routing", "placement", "switch", "fabric_kind")


class Differences(NamedTuple):
    """Phrases on what is common, and a table with a row for each candidate on the rest."""

    common: list[str]
    header: list[str]
    rows: list[list[str]]


def differences(options: Sequence[Option]) -> Differences:
    """The candidates' features. One that is the same for all gets a phrase, not a column."""
    described = [_features(option) for option in options]
    first = described[0]
    varying = [name for name in first if any(each[name] != first[name] for each in described)]
    common = [f"{sentence_case(name)}: {first[name]}" for name in first if name not in varying]
    return Differences(
        common=[phrase for phrase in common if not phrase.endswith(": ")],
        header=["Cluster", *map(sentence_case, varying)],
        rows=[
            [option.name, *(each[name] for name in varying)]
            for option, each in zip(options, described, strict=True)
        ],
    )


def _features(option: Option) -> dict[str, str]:
    """An option's features in words. One that does not apply is empty."""
    cluster = option.cluster
    features = {
        "servers": f"{nodes_of(cluster)}, {counted(cluster.gpus, 'GPU')}",
        "network": "none needed",
        "fabric": _fabric(option),
        "routing": "",
        "placement": "",
    }
    if cluster.link and cluster.fabric:
        ratio = show(cluster.oversubscription)
        features["network"] = (
            f"{cluster.ports_per_node} x {name_of(cluster.link)} a node, {ratio}:1"
        )
        features["routing"] = name_of(cluster.resolved.routing)
        features["placement"] = cluster.placement
    paid = "bought, network owned" if option.candidate.owned and option.fabric else "bought"
    return features | {
        "other settings": ", ".join(
            unusual_settings(option.candidate.cluster, beside=_OWN_COLUMNS)
        ),
        "paid for": "rented" if option.is_rented else paid,
        "best setup": option.setup or ("none" if option.problem else ""),
    }


def _fabric(option: Option) -> str:
    fabric = option.fabric
    if fabric is None:
        return ""
    if not fabric.switches:
        return "a direct cable"
    switches = f"{fabric.switches:,} x {name_of(fabric.switch)}"
    return f"{switches} in {counted(fabric.tiers, 'tier')}, {fabric.kind}"
