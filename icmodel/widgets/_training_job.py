"""What the explorers of LLM training and serving share: a job's controls, and their refusals."""

import dataclasses
import html
from collections.abc import Iterable, Mapping

from icmodel.clusters.cluster import Cluster
from icmodel.core import tables
from icmodel.core.display import counted
from icmodel.core.errors import InputError, choice
from icmodel.formats.launch import RELEASES, WRITERS
from icmodel.hardware.parts import listed_flops, usable_memory
from icmodel.models.precision import ARITHMETIC
from icmodel.training.footprint import in_use
from icmodel.training.plan import Plan
from icmodel.training.stack import stack_id, stack_of
from icmodel.training.step import TrainingStep
from icmodel.widgets._kit.cluster import FABRIC_CONTROLS
from icmodel.widgets._kit.fields import (
    Choice,
    Field,
    Options,
    Settings,
    Tick,
    Typed,
    powers,
)
from icmodel.widgets._kit.model import Model

PLANNED_CLUSTER = Cluster("dgx-h100", 128)
MOST_PLANS = 300_000_000  # about a minute's search
LONGEST = 2**24  # tokens of a sequence
LARGEST_BATCH = 10_000_000

TOKENS = Typed("Training tokens", "count", (3e11, 1e12, 2e12, 5e12, 15e12, 30e12))
BEYOND_THE_NODE = (
    "nodes",
    "network",
    "nics_per_node",
    "gpus_per_node",
    "domain_gpus",
    *FABRIC_CONTROLS,
)

_BATCHES = sorted([*powers(3, 14), 768, 1536, 3072])
_DISPATCHERS = {"The software's own": None, "All-to-all": "all-to-all", "Fused, as DeepEP": "fused"}
_FINETUNES = {"Every weight": None, "LoRA adapters": "lora", "QLoRA adapters": "qlora"}


def job_fields() -> dict[str, Field]:
    """The model, and the fields of `Plan` that no search varies. They need a "cluster" field."""
    return {
        "model": Model(),
        "seq_len": Typed("Sequence length", "length", powers(10, 17), most=LONGEST),
        "global_batch": Typed("Batch (sequences)", "count", _BATCHES, most=LARGEST_BATCH),
        "precision": Choice("Precision", _precisions),
        "stack": Choice("Software", _stacks, check=_check_stack),
        "finetune": Choice("What is trained", _FINETUNES, more=True),
        "tp_overlap": Tick("Overlap tensor traffic", more=True),
        "ep_overlap": Tick("Overlap expert traffic", more=True),
        "overlap": Typed(
            "Share that overlap hides", "share", blank="as fitted", least=0, more=True
        ),
        "dispatcher": Choice("Dispatcher of tokens", _DISPATCHERS, more=True),
    }


def _stacks(settings: Settings) -> Options:
    usual = stack_of(Plan(seq_len=1, global_batch=1, finetune=settings.get("finetune")))
    listed = {row["name"]: key for key, row in tables.rows("stacks").items()}
    return {f"{usual.name} (standard)": None} | listed


def _check_stack(stack: object) -> str:
    return choice(stack, tables.rows("stacks"), "Software")


def precisions_of(clusters: Iterable[Cluster]) -> Options:
    """The precisions that the GPUs of all these clusters have."""
    gpus = [cluster.gpu for cluster in clusters]
    return {each: each for each in ARITHMETIC if all(listed_flops(gpu, each) for gpu in gpus)}


def _precisions(settings: Settings) -> Options:
    return precisions_of([settings["cluster"]])


def one_node(cluster: Cluster, gpus: int | None = None) -> Cluster:
    """One of a cluster's nodes, or so many of its GPUs, with the cluster's calibration."""
    return Cluster(cluster.node, gpus_per_node=gpus, calibration=cluster.calibration)


def memory_bars(step: TrainingStep, name: str) -> dict[str, Mapping[str, float]]:
    """What the fullest GPU needs, under this name, and what it has."""
    gpu = step.cluster.gpu
    return {name: dataclasses.asdict(step.memory), "One GPU has": {"capacity": usable_memory(gpu)}}


def launch_block(step: TrainingStep) -> str:
    """The flags that launch a step's plan as HTML, if its stack has any and runs it."""
    stack = stack_id(step.plan)
    if stack not in WRITERS:
        return ""
    try:
        flags = step.plan.flags(stack, model=step.model, cluster=in_use(step.cluster, step.plan))
    except InputError as reason:
        return f"<p>There are no flags to launch it. {html.escape(str(reason))}</p>"
    block = f'<pre style="white-space:pre-wrap">{html.escape(flags)}</pre>'
    return f"<p>To launch it on {counted(step.gpus, 'GPU')} with {RELEASES[stack]}:</p>{block}"


def too_many_plans(most: int) -> InputError:
    """The refusal of a search that would take minutes."""
    return InputError(
        f"There are more than {most:,} plans to try. Choose values of "
        '"Batch (sequences)" and "Nodes" that have fewer divisors, such as powers of two.'
    )
