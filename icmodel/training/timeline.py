"""A training step's time, part by part, for one plan or an array of them."""

from typing import NamedTuple

import numpy as np

from icmodel import formulas
from icmodel.clusters.cluster import Cluster
from icmodel.core.constants import Constants
from icmodel.core.types import Values
from icmodel.formulas import workloads
from icmodel.formulas.trace import Trace, select
from icmodel.training.compute import Compute, device_of
from icmodel.training.grid import Grid
from icmodel.training.sync import Sync
from icmodel.training.traffic import Traffic


class Timeline(NamedTuple):
    """A step's seconds of compute, of each kind of exposed communication and of pipeline bubble."""

    compute: Values
    tensor: Values
    context: Values
    expert: Values
    pipeline: Values
    data: Values
    bubble: Values

    def communication(self) -> Values:
        """All communication that is exposed."""
        return self.tensor + self.context + self.expert + self.pipeline + self.data

    def total(self) -> Values:
        """The whole step."""
        return self.compute + self.communication() + self.bubble


def timeline(
    cluster: Cluster, grid: Grid, traffic: Traffic, sync: Sync, constants: Constants
) -> Timeline:
    """The parts of a step, given how long its collectives would take alone."""
    trace = grid.trace
    plan = grid.base
    work = Compute(device_of(cluster, grid, constants), grid)
    layers = work.layers(collective_launches(grid, traffic, constants))
    compute = _slowest(grid, _with_output(work, layers), constants)

    overlap = _overlap(grid, constants, "overlap")
    tensor_overlap = _overlap(grid, constants, "tensor_overlap") if plan.tp_overlap else 0.0
    expert_overlap = _expert_overlap(grid, constants) if plan.ep_overlap else 0.0
    data_overlap = overlap if plan.dp_overlap else 0.0
    # Only an interleaved pipeline has other work to do while a send is under way.
    pipeline_overlap = select(grid.is_interleaved, overlap, 0.0)
    attention = 3 * work.attention  # forward and backward

    tensor = _exposed(trace, "tensor traffic", traffic.tensor, layers, tensor_overlap)
    context = _exposed(trace, "context traffic", traffic.context, attention, overlap)
    expert = _exposed(trace, "expert traffic", traffic.expert, layers, expert_overlap)
    pipeline = _exposed(trace, "pipeline traffic", traffic.pipeline, compute, pipeline_overlap)
    data_each = _exposed(trace, "data traffic", sync.each, compute, data_overlap)
    window = _sync_window(grid, compute)
    data_once = _exposed(trace, "traffic of the whole step", sync.once, window, data_overlap)

    def in_step(what: str, symbol: str, each: Values, once: Values = 0.0) -> Values:
        batches = trace.given(grid.micro_batches, "micro-batches of a rank", "M", "count")
        return trace.headline(
            trace.step(f"{what} of the step", symbol, "time", batches * each + once)
        )

    busy = _slowest(grid, layers, constants) + tensor + context + expert
    return Timeline(
        compute=in_step("Compute", "T_compute", compute, work.optimizer()),
        tensor=in_step("Exposed tensor traffic", "T_tensor", tensor),
        context=in_step("Exposed context traffic", "T_context", context),
        expert=in_step("Exposed expert traffic", "T_expert", expert),
        pipeline=in_step("Exposed pipeline traffic", "T_pipeline", pipeline),
        data=in_step("Exposed data traffic", "T_data", data_each, data_once + sync.blocking),
        bubble=_bubble(grid, busy, traffic.mean_pipeline),
    )


def _overlap(grid: Grid, constants: Constants, name: str) -> Values:
    if grid.base.overlap is not None:
        return grid.trace.given(grid.base.overlap, "the plan's overlap")
    return grid.trace.given(constants(name, grid.stack.id), f"overlap, fitted for {grid.stack.id}")


def _expert_overlap(grid: Grid, constants: Constants) -> Values:
    """The share of expert traffic that the next micro-batch can hide. The last has no next."""
    share = _overlap(grid, constants, "expert_overlap") * (1 - 1 / grid.micro_batches)
    return grid.trace.given(share, "overlap of expert traffic, in all micro-batches but one")


def _exposed(trace: Trace, what: str, seconds: Values, cover: Values, overlap: Values) -> Values:
    """The seconds of some traffic that stay exposed beside `cover` seconds of compute."""
    if not np.any(seconds) or not np.any(overlap):
        return seconds
    return trace(
        f"The {what} that stays exposed",
        formulas.exposed_communication,
        compute_time=cover,
        communication_time=seconds,
        overlap=overlap,
    )


def collective_launches(grid: Grid, traffic: Traffic, constants: Constants) -> Values:
    """The host's seconds for the collectives inside the layers."""
    stage = grid.stage
    milliseconds = select(grid.tp > 1, stage.block_count / 2 * constants("tensor_launch_ms"), 0.0)
    if grid.has_experts and traffic.network_families:
        for_network = constants("dispatch_launch_ms", *traffic.network_families)
        crossing_blocks = select(traffic.experts_cross_network, stage.expert_blocks, 0)
        milliseconds = milliseconds + crossing_blocks * for_network
    return milliseconds * 1e-3


def _with_output(work: Compute, layers: Values) -> Values:
    """Seconds on the slowest stage, counting the last stage's output layer and any spare place."""
    grid = work.grid
    trace = grid.trace
    model = grid.model
    count = grid.stage.count
    one_layer = layers / trace.given(count, "layers of the stage", "L_stage", "count")
    extra = trace(
        "What the last stage adds",
        workloads.last_stage_time,
        output_time=work.output_layer(),
        layer_time=one_layer,
        mtp_layers=model.mtp_layers,
        spared_layers=np.minimum(grid.spare_layers, 1),
    )
    return trace.step("One micro-batch on the slowest stage", "T_stage", "time", layers + extra)


def _slowest(grid: Grid, seconds: Values, constants: Constants) -> Values:
    if np.all(grid.gpus == 1):
        return seconds
    return grid.trace(
        "Compute on the slowest GPU",
        workloads.slowest_time,
        symbol="T_slowest",
        duration=seconds,
        straggle=grid.trace.given(constants("straggle"), "loss per doubling of the GPUs, fitted"),
        ranks=grid.trace.given(grid.gpus, "GPUs"),
    )


def _sync_window(grid: Grid, compute: Values) -> Values:
    """The seconds of compute that can hide the traffic which comes once in a step.

    Gradients are ready only in the last backward pass, and weights are due in the first forward
    pass. Interleaving spreads both over more micro-batches.
    """
    if np.all(grid.pp == 1):
        return compute
    others = np.minimum(grid.pp, grid.micro_batches) - 1
    batches = 1 + others * (1 - 1 / grid.virtual_stages)
    return compute * grid.trace.given(batches, "micro-batches beside which it can run", "M_cover")


def _bubble(grid: Grid, busy: Values, sends: Values) -> Values:
    """Seconds to fill and drain the pipeline, through the other stages' largest chunks."""
    if np.all(grid.pp == 1):
        return 0.0
    trace = grid.trace
    count = grid.stage.count
    chunks = grid.virtual_stages
    mean_of_others = (grid.model.layers - count) / np.maximum(grid.pp - 1, 1)
    passed = np.where(grid.is_interleaved, np.ceil(count / chunks) * chunks, mean_of_others)
    meaning = "another stage's layers, in whole chunks, over the fullest stage's"
    in_layers = busy * trace.factor(passed / count, meaning, "k_other")
    return trace(
        "Pipeline bubble",
        formulas.pipeline_bubble,
        main=True,
        stage_time=trace.step("Passing one stage", "T_stage", "time", in_layers + sends),
        stages=grid.pp,
        virtual_stages=chunks,
        micro_batches=grid.micro_batches,
    )
