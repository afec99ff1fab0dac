"""What a trainer's flags are written from, and how they become a line for a shell."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

# The number of GPUs, as a shell reads it. The shell stops with a message if it is not set.
_GPUS = "${TOTAL_GPUS:?}"


@dataclass(frozen=True)
class Arithmetic:
    """A whole number that the shell works out."""

    expression: str


Word = str | int | Arithmetic
Flag = tuple[Word, ...]  # an option and its values


@dataclass(frozen=True, kw_only=True)
class Layer:
    """The kinds of a layer's two blocks, in the words of `layer_types` and `ffn_types`."""

    attention: str
    ffn: str


@dataclass(frozen=True, kw_only=True)
class Job:
    """A plan that its trainer accepts, with the stack's defaults filled in.

    The fields up to `across_sites` are those of `Plan`.
    """

    seq_len: int
    global_batch: int
    micro_batch: int
    tp: int
    pp: int
    cp: int
    ep: int
    expert_tp: int
    virtual_stages: int
    zero: int
    shard_group: int | None
    recompute: str
    sequence_parallel: bool
    flash_attention: bool
    tp_overlap: bool
    dp_overlap: bool
    ep_overlap: bool
    precision: str
    kernels: str
    dispatcher: str
    finetune: str | None
    gradient_bytes: int
    across_sites: str

    has_experts: bool
    layers: tuple[Layer, ...] | None  # None where the model is not known
    mtp_layers: int
    gpus: int | None  # None where the cluster is not known
    is_rack_scale: bool  # whether NVLink joins several nodes
    sites: int  # 1 where the cluster is not known

    @property
    def chunks(self) -> int:
        """Runs of layers that the pipeline is cut into."""
        return self.pp * self.virtual_stages

    @property
    def overlaps_tensor_traffic(self) -> bool:
        """Whether there is tensor-parallel traffic, and it is to be hidden."""
        return self.tp > 1 and self.tp_overlap

    @property
    def needs_data_outermost(self) -> bool:
        """Whether each site is to hold whole pipelines. Ranks are taken to be numbered by site."""
        return self.sites > 1 and self.pp > 1 and self.across_sites == "data"

    def groups_of(self, ranks: int) -> Word:
        """How many groups of so many ranks the GPUs make."""
        return self.gpus // ranks if self.gpus else Arithmetic(f"{_GPUS}/{ranks}")


def command_line(flags: Iterable[Flag]) -> str:
    """Flags on one line. A shell reads every word as it stands, and works out only `Arithmetic`."""
    return " ".join(_quoted(word) for flag in flags for word in flag)


def _quoted(word: Word) -> str:
    if isinstance(word, Arithmetic):
        return f"$(({word.expression}))"
    return shlex.quote(str(word))
