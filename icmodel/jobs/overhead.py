"""What stragglers and host work add to a step on many GPUs."""

import numpy as np

from icmodel import formulas
from icmodel.core.constants import Constants, fitted
from icmodel.core.types import Values
from icmodel.formulas.trace import SILENT, Trace


def usual_overhead(
    compute_time: Values, gpus: Values, trace: Trace = SILENT, constants: Constants | None = None
) -> Values:
    """Seconds that stragglers and host work add to a step, as fitted to the published runs."""
    return trace(
        "Stragglers and host work",
        formulas.scaling_overhead,
        main=True,
        compute_time=compute_time,
        ranks=gpus,
        jitter=_jitter(trace, constants),
    )


def without_overhead(seconds: Values, gpus: int, constants: Constants | None = None) -> Values:
    """The seconds of compute in a step of `seconds` that includes its `usual_overhead`."""
    per_root = np.sqrt(_jitter(SILENT, constants)) * np.log2(gpus)
    return ((np.sqrt(per_root**2 + 4 * seconds) - per_root) / 2) ** 2


def _jitter(trace: Trace, constants: Constants | None) -> Values:
    meaning = "scale of stragglers and host work"
    return trace.fitted(constants or fitted("scaling"), "jitter_us", symbol="tau", meaning=meaning)
