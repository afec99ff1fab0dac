"""Closed forms, each written once. They take numbers, unit strings, arrays or SymPy symbols.

In Jupyter a formula displays as its typeset equation; `.equation()` gives the SymPy object.
"""

from icmodel.formulas.collectives import (
    chain_all_reduce,
    chain_broadcast,
    collective_time,
    direct_all_to_all,
    doubling_all_gather,
    halving_doubling_all_reduce,
    nvls_all_reduce,
    overlapped_stages,
    ring_all_gather,
    ring_all_reduce,
    sharp_all_reduce,
    tree_all_reduce,
)
from icmodel.formulas.links import data_rate, half_bandwidth_size, staged_transfer, transfer
from icmodel.formulas.networks import (
    bisection,
    credit_buffer,
    ecmp_throughput,
    go_back_n,
    goodput,
    oversubscription,
    path_latency,
    pfc_headroom,
    window_limit,
)
from icmodel.formulas.scaling import (
    acceleration_ratio,
    communication_budget,
    exposed_communication,
    scaling_overhead,
    step_time,
)
from icmodel.formulas.spending import ownership_cost
from icmodel.formulas.workloads import checkpoint_period, kernel_time, pipeline_bubble, useful_share

__all__ = [
    "acceleration_ratio",
    "bisection",
    "chain_all_reduce",
    "chain_broadcast",
    "checkpoint_period",
    "collective_time",
    "communication_budget",
    "credit_buffer",
    "data_rate",
    "direct_all_to_all",
    "doubling_all_gather",
    "ecmp_throughput",
    "exposed_communication",
    "go_back_n",
    "goodput",
    "half_bandwidth_size",
    "halving_doubling_all_reduce",
    "kernel_time",
    "nvls_all_reduce",
    "overlapped_stages",
    "oversubscription",
    "ownership_cost",
    "path_latency",
    "pfc_headroom",
    "pipeline_bubble",
    "ring_all_gather",
    "ring_all_reduce",
    "scaling_overhead",
    "sharp_all_reduce",
    "staged_transfer",
    "step_time",
    "transfer",
    "tree_all_reduce",
    "useful_share",
    "window_limit",
]
