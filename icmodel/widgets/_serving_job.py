"""What the explorers of deployments share: the controls of a model and its requests."""

from typing import Any

from icmodel.models.precision import ARITHMETIC, BYTES
from icmodel.widgets._kit.fields import SUCH_AS, Choice, Field, Typed, powers
from icmodel.widgets._kit.model import Model
from icmodel.widgets._training_job import LONGEST

WEIGHT_PRECISION = Choice("Precision", {"The model's own": None} | {key: key for key in BYTES})


def request_fields() -> dict[str, Field]:
    """The model, its precision and the lengths of a request."""
    return {
        "model": Model(),
        "precision": WEIGHT_PRECISION,
        "input_len": Typed("Prompt tokens", "length", powers(7, 15), most=LONGEST),
        "output_len": Typed("Output tokens", "length", powers(5, 13), most=LONGEST),
    }


def engine_fields() -> dict[str, Field]:
    """The folded controls of the KV cache and of speculative decoding."""
    caches = {"bf16 (the engines' default)": None} | {key: key for key in ARITHMETIC}
    shares = (0, 0.25, 0.5, 0.75, 0.9)
    return {
        "kv_precision": Choice("KV cache precision", caches, more=True),
        "cached_prefix": Typed("Cached prefix", "share", shares, least=0, most=0.999, more=True),
        "draft_tokens": Typed("Drafted tokens", "count", range(6), least=0, most=64, more=True),
        "acceptance": Typed(
            "Drafts accepted",
            "share",
            shares[1:],
            blank=f"{SUCH_AS} 70%",
            least=0,
            most=0.999,
            more=True,
        ),
    }


def drafting(draft_tokens: int, acceptance: float | None) -> dict[str, Any]:
    """The model's keywords for speculation. The acceptance counts only if tokens are drafted."""
    return {"draft_tokens": draft_tokens, "acceptance": acceptance} if draft_tokens else {}
