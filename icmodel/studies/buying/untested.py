"""The differences between candidates that rest on theory, or on a setting that could change."""

from collections.abc import Iterator, Sequence

from icmodel.core import tables
from icmodel.core.display import in_a_row
from icmodel.hardware.cluster import layout
from icmodel.hardware.links import link, transport_of
from icmodel.studies.buying.option import Option, costs_by_name
from icmodel.studies.buying.serving_option import ServingOption
from icmodel.studies.buying.tradeoffs import best_time
from icmodel.studies.buying.training_option import TrainingOption


def on_theory_alone(options: Sequence[Option]) -> Iterator[str]:
    """The differences between the candidates that no measured run of such a job has tested."""
    job = "serving" if isinstance(options[0], ServingOption) else "training"
    networked = [option for option in options if layout(option.cluster).domains > 1]
    clusters = [option.cluster for option in networked]
    settings: dict[str, set[object]] = {
        "routing": {layout(each).routing for each in clusters},
        "oversubscription": {each.oversubscription for each in clusters},
        "placement": {each.placement for each in clusters},
    }
    if differing := [name for name, values in settings.items() if len(values) > 1]:
        yield (
            f"The candidates differ in {in_a_row(differing)}. What that does to {job} "
            "rests on theory alone, as no fitted run varies it."
        )
    runs = tables.read(f"measurements/{job}_runs").select("node", "network", "nodes")
    networks = {
        network or tables.rows("nodes")[node]["network"]
        for node, network, nodes in runs.iter_rows()
        if nodes > 1
    }
    measured = {transport_of(link(each)).name for each in networks if each}
    used = [layout(each).network for each in clusters]
    if unmeasured := sorted({transport_of(each).name for each in used if each} - measured):
        yield f"No fitted {job} run used {in_a_row(unmeasured, 'or')}: that is theory alone."


def with_adaptive_routing(options: Sequence[Option]) -> Iterator[str]:
    """A sentence if a candidate on ECMP would win by balancing its load, as many switches can."""
    predicted = costs_by_name(options)
    least = min(predicted.values(), default=0.0)
    rerouted = {
        option.name: _cost_without_ecmp(option)
        for option in options
        if isinstance(option, TrainingOption) and predicted.get(option.name, least) > least
    }
    winner = min(rerouted, key=rerouted.__getitem__, default=None)
    if winner is not None and rerouted[winner] < least:
        yield (
            f"As predicted, {winner} is cheapest if its switches route adaptively in place of "
            "ECMP. Ask the vendor whether they can."
        )


def _cost_without_ecmp(option: TrainingOption) -> float:
    """USD for the run with adaptive routing, which needs RDMA, and a plan to suit it."""
    parts = layout(option.cluster)
    step = option.step
    cost = option.run_cost or 0.0
    could_change = parts.routing == "ecmp" and parts.network and transport_of(parts.network).rdma
    if not (could_change and step):
        return cost
    adaptive = step.cluster.replace(routing="adaptive")
    space = option.job.space
    time_now = step.time * space.base.global_batch / step.plan.global_batch
    return cost * best_time(space, adaptive) / time_now
