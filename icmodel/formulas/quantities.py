"""The argument names that formulas share, each with its one symbol, unit and valid range."""

from typing import NamedTuple

import numpy as np

from icmodel.core import types, units
from icmodel.core.display import digits, show
from icmodel.core.types import Values


class Kind(NamedTuple):
    """How a kind of quantity is typed, and the words that give its unit after its meaning."""

    type: object
    unit: str


KINDS = {
    "size": Kind(types.Size, ", in bytes"),
    "bandwidth": Kind(types.Bandwidth, ", in bytes/s per direction"),
    "time": Kind(types.Time, ", in seconds"),
    "distance": Kind(types.Distance, ", in metres"),
    "FLOP/s": Kind(types.Flops, ", in FLOP/s"),
    "money": Kind(types.Number, ", in USD"),
    "power": Kind(types.Number, ", in watts"),
    "share": Kind(types.Share, ", as a share from 0 to 1"),
    "count": Kind(types.Count, ", a whole number"),
    "number": Kind(types.Number, ", a plain number"),
}


class MeanCount(float):
    """A count that a model averaged, such as the ranks of unevenly filled domains."""


class Quantity(NamedTuple):
    """What an argument name means. A `positive` one may not be zero."""

    symbol: str
    kind: str  # a key of KINDS
    meaning: str
    positive: bool = False
    note: str = ""  # on a constant that stands beside it in its equations

    def check(self, value: object, name: str) -> Values:
        """The value in base units, or an `InputError` that names it."""
        if isinstance(value, MeanCount):
            return value
        if self.kind == "count":
            return units.counts(value, name, least=int(self.positive))
        if self.kind == "share":
            return units.fraction(value, name, positive=self.positive)
        return units.quantity(value, self.kind, name, positive=self.positive)

    def noted(self, meaning: str) -> str:
        """A meaning of this argument, with any note on the constant beside it."""
        return f"{meaning}; {self.note}" if self.note else meaning

    def recorded(self, value: Values) -> Values:
        """A model's value as a step keeps it, so that its formula accepts it again."""
        plain = units.plain(value)
        is_fraction = isinstance(plain, float) and not plain.is_integer()
        return MeanCount(plain) if self.kind == "count" and is_fraction else plain

    def show(self, value: Values) -> str:
        """The value with its unit."""
        if self.kind == "share" and not np.ndim(value):
            return f"{digits(100 * value)}%"  # so that a tiny one is not shown as 0%
        return show(value, self.kind)


def quantity_named(name: str) -> Quantity:
    """What an argument name means. An unlisted one is of the kind that its last word names.

    >>> quantity_named("warm_up_time")[:3], quantity_named("rounds")[:3]
    (('warm_up_time', 'time', 'warm up time'), ('rounds', 'number', 'rounds'))
    """
    last_word = name.rpartition("_")[2]
    kind = {"latency": "time"}.get(last_word, last_word if last_word in KINDS else "number")
    return _SHARED.get(name) or Quantity(name, kind, name.replace("_", " "))


_SHARED = {
    "size": Quantity("S", "size", "data to move"),
    "bandwidth": Quantity("B", "bandwidth", "bandwidth", positive=True),
    "latency": Quantity("alpha", "time", "latency of one step"),
    "messages": Quantity("m", "count", "messages", positive=True),
    "host_bandwidth": Quantity("B_host", "bandwidth", "bandwidth to host memory", positive=True),
    "host_latency": Quantity("alpha_host", "time", "latency to host memory"),
    "lane_rate": Quantity("r", "bandwidth", "signalling rate of a lane", positive=True),
    "code_rate": Quantity("c", "share", "data bits per signalled bit", positive=True),
    "width": Quantity("w", "count", "lanes", positive=True),
    "ranks": Quantity("p", "count", "ranks", positive=True),
    "launch_time": Quantity("T_0", "time", "launch time"),
    "step_latency": Quantity("A", "time", "latency of all steps"),
    "wire_time": Quantity("W", "time", "time that the bytes take"),
    "local_time": Quantity("W_inside", "time", "time that the bytes take inside a domain"),
    "network_time": Quantity("W_net", "time", "time that the bytes take on the network"),
    "sharpness": Quantity(
        "k", "number", "how fully the two stages overlap (1: not at all)", positive=True
    ),
    "senders": Quantity("E_job", "number", "endpoints that send", positive=True),
    "leaving": Quantity("s", "share", "share of their links' rate that leaves"),
    "imbalance": Quantity("b", "number", "busiest uplink over the average", positive=True),
    "capacity": Quantity("U_free", "number", "uplinks that are up and free", positive=True),
    "load": Quantity("lambda", "number", "demand over capacity"),
    "affected": Quantity("a", "share", "share of the bytes that meet this load"),
    "fill": Quantity("phi", "number", "pipeline fill"),
    "divisor": Quantity("z", "number", "divisor", positive=True),
    "duration": Quantity("T_whole", "time", "a time"),
    "compute_time": Quantity("T_compute", "time", "compute time", positive=True),
    "communication_time": Quantity("T_comm", "time", "communication time"),
    "jitter": Quantity("tau", "time", "scale of stragglers and host work"),
    "overlap": Quantity("omega", "share", "overlap"),
    "input_time": Quantity("T_input", "time", "data-loading time"),
    "overhead": Quantity("T_overhead", "time", "stragglers and host work"),
    "target": Quantity("R", "share", "target acceleration ratio", positive=True),
    "leaves": Quantity("L", "count", "leaves", positive=True),
    "endpoints": Quantity("N_ends", "count", "endpoints", positive=True),
    "planes": Quantity("N_planes", "count", "planes", positive=True),
    "rails": Quantity("N_rails", "count", "rails", positive=True),
    "switches": Quantity("N_switches", "count", "switches", positive=True),
    "ports": Quantity("k_ports", "count", "ports of a switch", positive=True),
    "downlinks": Quantity("D", "count", "downlinks", positive=True),
    "core_links": Quantity("U_core", "count", "links to the core", positive=True),
    "oversubscription": Quantity("o", "number", "downlinks per uplink", positive=True),
    "cut": Quantity("B_cut", "bandwidth", "bandwidth across a cut"),
    "crossing_flows": Quantity("F_up", "count", "flows that cross the uplinks"),
    "queue_pairs": Quantity("Q", "count", "queue pairs per flow", positive=True),
    "throughput": Quantity("eta", "share", "share of the rate that gets through"),
    "busiest_load": Quantity("Q_max", "number", "queue pairs on the busiest uplink"),
    "pause_quanta": Quantity(
        "N_quanta",
        "count",
        "pause quanta that a sender takes to react",
        note="64 bytes each; the other terms are a packet and the port's own delays, from SONiC",
    ),
    "endpoints_per_leaf": Quantity("E", "count", "endpoints per leaf", positive=True),
    "uplink_bandwidth": Quantity(
        "B_up", "bandwidth", "bandwidth of all of a leaf's uplinks", positive=True
    ),
    "hops": Quantity("H", "count", "switches crossed"),
    "switch_latency": Quantity("alpha_switch", "time", "latency per switch"),
    "endpoint_latency": Quantity("alpha_ends", "time", "latency of both endpoints"),
    "distance": Quantity("d", "distance", "cable length", note="signals travel 198,000,000 m/s"),
    "payload": Quantity("P", "size", "payload per packet", positive=True),
    "header": Quantity("O", "size", "headers and gaps per packet"),
    "flows": Quantity("F", "count", "flows", positive=True),
    "uplinks": Quantity("U", "count", "uplinks", positive=True),
    "round_trip": Quantity("T_rt", "time", "round-trip time", positive=True),
    "window": Quantity("S_window", "size", "most data in flight", positive=True),
    "loss_rate": Quantity("q", "share", "packet loss rate"),
    "response": Quantity("S_response", "size", "data that arrives while the sender reacts"),
    "occupancy": Quantity("kappa", "number", "buffer bytes used per byte received", positive=True),
    "stages": Quantity("p_stages", "count", "pipeline stages", positive=True),
    "virtual_stages": Quantity("v", "count", "chunks per stage", positive=True),
    "micro_batches": Quantity("M", "count", "micro-batches per step", positive=True),
    "stage_time": Quantity("T_stage", "time", "time of one micro-batch on one stage"),
    "flop": Quantity("C", "number", "floating-point operations"),
    "flops": Quantity("R_math", "FLOP/s", "arithmetic rate", positive=True),
    "memory_bandwidth": Quantity("B_memory", "bandwidth", "memory bandwidth", positive=True),
    "sequences": Quantity("b", "count", "sequences", positive=True),
    "length": Quantity("s_seq", "count", "tokens per sequence", positive=True),
    "tokens": Quantity("N_tokens", "number", "tokens"),
    "values": Quantity("w", "number", "values per token"),
    "value_bytes": Quantity("beta", "number", "bytes per value"),
    "weights": Quantity("N_weights", "number", "weights"),
    "layers": Quantity("L_stage", "number", "layers", positive=True),
    "inner_bytes": Quantity("b_inner", "size", "a token's bytes inside the blocks"),
    "outer_bytes": Quantity("b_outer", "size", "a token's bytes between the blocks"),
    "shards": Quantity("p_seq", "count", "ranks that split the sequence", positive=True),
    "in_flight": Quantity("M_flight", "number", "micro-batches in flight"),
    "logit_size": Quantity("S_logits", "size", "logits of a micro-batch"),
    "efficiency": Quantity("eta_kernel", "number", "the kernels' efficiency", positive=True),
    "work": Quantity("w_work", "number", "multiply-adds per token"),
    "full_power": Quantity("P_full", "power", "power at the peak rate"),
    "output_time": Quantity("T_output", "time", "time of the output layer"),
    "layer_time": Quantity("T_layer", "time", "time of one layer"),
    "mtp_layers": Quantity("L_mtp", "count", "multi-token prediction layers"),
    "spared_layers": Quantity("L_spared", "count", "layers that the last stage has fewer"),
    "straggle": Quantity("sigma", "number", "compute lost per doubling of the GPUs"),
    "picks": Quantity("k_top", "count", "experts that a token picks", positive=True),
    "experts": Quantity("E_all", "count", "experts", positive=True),
    "variety": Quantity("nu", "number", "how independently tokens pick"),
    "used": Quantity("u", "share", "share of the experts that is used"),
    "spread": Quantity("c_spread", "number", "how far the unluckiest rank is from the mean"),
    "split_time": Quantity("T_split", "time", "work that two half batches add"),
    "mixed_time": Quantity("T_mixed", "time", "a step that also takes prompts"),
    "decode_time": Quantity("T_decode", "time", "a decode step"),
    "arrivals": Quantity("lambda_p", "number", "prompts that arrive per step"),
    "acceptance": Quantity("a_draft", "share", "chance that a drafted token is kept"),
    "draft_tokens": Quantity("k_draft", "count", "tokens drafted per step"),
    "prefill_time": Quantity("T_prompt", "time", "prefill of one prompt"),
    "ahead": Quantity("N_ahead", "number", "prompts ahead of it"),
    "transfer_time": Quantity("T_kv", "time", "transfer of its KV cache"),
    "mtbf": Quantity("T_fail", "time", "mean time between failures", positive=True),
    "checkpoint_time": Quantity("T_save", "time", "time to save a checkpoint", positive=True),
    "restart_time": Quantity("T_restart", "time", "time to restart"),
    "checkpoint_period": Quantity("tau", "time", "work between checkpoints", positive=True),
    "capital_cost": Quantity("K", "money", "purchase price"),
    "power": Quantity("P_it", "power", "power drawn", note="a watt for a year is 8.766 kWh"),
    "power_limit": Quantity("P_limit", "power", "power limit", positive=True),
    "pue": Quantity("u", "number", "power usage effectiveness", positive=True),
    "electricity": Quantity("e", "money", "price of a kWh"),
    "staff_cost": Quantity("K_staff", "money", "cost of staff per year"),
    "years": Quantity("Y", "number", "years of service", positive=True),
}
