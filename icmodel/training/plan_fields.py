"""The fields of a `Plan`, for the modules that a plan's own methods call."""

import functools
from dataclasses import dataclass
from typing import Self

from icmodel.collectives.dispatch import DISPATCHERS
from icmodel.core import tables, units
from icmodel.core.errors import InputError, choice, flag
from icmodel.core.inputs import Input
from icmodel.models.precision import ARITHMETIC

ACROSS_SITES = ("data", "pipeline")
FINETUNES = ("lora", "qlora")
KERNELS = ("stock", "tuned")
RECOMPUTE = ("none", "selective", "full")
SPLITS = ("tp", "pp", "cp", "ep", "micro_batch", "virtual_stages")


@dataclass(frozen=True, repr=False, kw_only=True)
class PlanFields(Input):
    """A training configuration, checked. `Plan` says what each field means."""

    seq_len: int
    global_batch: int
    micro_batch: int = 1
    tp: int = 1
    pp: int = 1
    cp: int = 1
    ep: int = 1
    virtual_stages: int = 1
    zero: int = 1
    shard_group: int | None = None
    recompute: str = "none"
    sequence_parallel: bool = True
    flash_attention: bool = True
    tp_overlap: bool = False
    dp_overlap: bool = True
    precision: str = "bf16"
    kernels: str | None = None
    stack: str | None = None
    expert_tp: int | None = None
    dispatcher: str | None = None
    ep_overlap: bool = False
    finetune: str | None = None
    lora_rank: int = 16
    overlap: float | None = None
    gradient_bytes: int | None = None
    domain_gpus: int | None = None
    used_gpus: int | None = None
    requested_batch: int | None = None
    across_sites: str = "data"
    site_sync_every: int = 1

    def __post_init__(self) -> None:
        size = functools.partial(units.count, most=10**9)
        self._check(functools.partial(units.length, most=10**9), "seq_len")
        self._check(size, "global_batch", "lora_rank", "site_sync_every", *SPLITS)
        self._check(size, "shard_group", "expert_tp", "domain_gpus", optional=True)
        self._check(size, "used_gpus", "requested_batch", optional=True)
        self._check(flag, "sequence_parallel", "flash_attention")
        self._check(flag, "tp_overlap", "dp_overlap", "ep_overlap")
        self._set("zero", units.count(self.zero, "zero", least=0, most=3))
        self._set("recompute", choice(self.recompute, RECOMPUTE, "recompute"))
        self._set("across_sites", choice(self.across_sites, ACROSS_SITES, "across_sites"))
        if self.site_sync_every > 1 and self.across_sites != "data":
            raise InputError(
                "site_sync_every needs a whole model at each site: across_sites='data'.",
                "sync-needs-data",
                "site_sync_every",
            )
        self._set("precision", choice(self.precision, ARITHMETIC, "precision"))
        for name, options in (
            ("kernels", KERNELS),
            ("stack", tables.rows("stacks")),
            ("dispatcher", DISPATCHERS),
            ("finetune", FINETUNES),
        ):
            if (value := getattr(self, name)) is not None:
                self._set(name, choice(value, options, name))
        self._check(units.share, "overlap", optional=True)
        self._check(_gradient_bytes, "gradient_bytes", optional=True)

    def replace(self, **changes: object) -> Self:
        """A checked copy with some fields changed. Another batch drops `requested_batch`.

        Parameters
        ----------
        **changes
            New values by field name.

        Returns
        -------
        Plan
            The copy. The original stays as it is.

        Examples
        --------
        >>> ic.Plan(seq_len=4096, global_batch=63, requested_batch=64).replace(global_batch=32)
        Plan(seq_len=4096, global_batch=32)
        """
        dropped = {"requested_batch": None} if "global_batch" in changes else {}
        return super().replace(**(dropped | changes))


def _gradient_bytes(value: object, name: str) -> int:
    size = units.count(value, name)
    if size not in (2, 4):
        raise InputError(f"{name} must be 2 (16 bits) or 4 (fp32), not {size}.")
    return size


def describe_plan(plan: PlanFields, gpus: int) -> str:
    """A plan for a cluster of so many GPUs, in a few words."""
    used = plan.used_gpus or gpus
    parts = [f"dp {used // (plan.tp * plan.pp * plan.cp)}"]
    parts += [
        f"{name.replace('_', ' ')} {getattr(plan, name)}"
        for name in SPLITS
        if getattr(plan, name) > 1
    ]
    if plan.expert_tp not in (None, plan.tp):
        parts.append(f"expert tp {plan.expert_tp}")
    parts.append(
        f"ZeRO {plan.zero}" + (f" in groups of {plan.shard_group}" if plan.shard_group else "")
    )
    if plan.recompute != "none":
        parts.append(f"{plan.recompute} recompute")
    if plan.domain_gpus:
        parts.append(f"{plan.domain_gpus} GPUs a rack")
    if plan.across_sites != "data":
        parts.append(f"{plan.across_sites} across sites")
    if plan.site_sync_every > 1:
        parts.append(f"sites sync every {plan.site_sync_every:,} steps")
    if used < gpus:
        parts.append(f"on {used:,} of {gpus:,} GPUs")
    if plan.requested_batch not in (None, plan.global_batch):
        parts.append(f"batch {plan.global_batch:,} in place of {plan.requested_batch:,}")
    return ", ".join(parts)
