"""A run's verdict, as the user gets it."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from icmodel.clusters.cluster import Cluster, describe
from icmodel.core.display import show
from icmodel.core.errors import InputError, Note
from icmodel.core.results import Drawable
from icmodel.core.types import Values
from icmodel.diagnosis.causes import Cause
from icmodel.diagnosis.expectation import Expectation
from icmodel.formats.logs.benchmark import Benchmark, FloatArray
from icmodel.formulas.closed_form import formula, is_symbolic
from icmodel.formulas.explanation import Explanation, joined
from icmodel.formulas.quantities import Quantity
from icmodel.formulas.trace import Recorder


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Drawable):
    """A measured run, judged against what the model expects of its cluster.

    Attributes
    ----------
    verdict : {"healthy", "degraded", "inconclusive"}
        Whether the run is as fast as it should be.
    efficiency : float or None
        The share of the expected bandwidth that it reached: the median over its largest sizes, or
        the slowest pair's in a matrix. For a latency test, expected over measured time. This and
        the other figures are None for a log without a table.
    causes : tuple of Cause
        What may have slowed it, the likeliest first.
    contradictions : tuple of str
        The ways in which the log cannot have come from this cluster.
    benchmark : Benchmark or None
        The run.
    cluster : Cluster
        The hardware that it is set against, at the size that a collective's log tells.
    expected_times : array or None
        The model's time for each of the benchmark's sizes, in seconds.
    is_machine_assumed : bool
        Whether the cluster is a guess from the log, and not the user's.
    caveats : tuple of str
        The contradictions, and then whatever else limits the verdict.

    Examples
    --------
    >>> node = ic.Cluster("dgx-h100")
    >>> half = ic.all_reduce("1 GiB", node).busbw / 2
    >>> result = ic.diagnose(size="1 GiB", busbw=half, cluster=node)
    >>> result.verdict, round(result.efficiency, 2)
    ('degraded', 0.5)
    """

    verdict: str
    efficiency: float | None
    causes: tuple[Cause, ...]
    contradictions: tuple[str, ...]
    benchmark: Benchmark | None
    cluster: Cluster
    expected_times: FloatArray | None
    is_machine_assumed: bool
    caveats: tuple[Note, ...]
    _expected: Expectation | None

    @property
    def measured(self) -> float | None:
        """The bus bandwidth that was judged, in bytes/s; for a latency test, the seconds."""
        return self._expected.figures[0] if self._expected else None

    @property
    def expected(self) -> float | None:
        """What the model expects in its place, in the same unit."""
        return self._expected.figures[1] if self._expected else None

    @property
    def efficiency_among_peers(self) -> float:
        """The efficiency by which `rank_hosts` compares its hosts with others; 0 with no table."""
        return self._expected.efficiency_among_peers if self._expected else 0.0

    @property
    def finding(self) -> str:
        """What the verdict rests on, as in "3.3 GB/s against 35 GB/s expected"."""
        if self._expected is None:
            shown = f", and shows {self.causes[0].name}" if self.causes else ""
            return f"the log has no measurement{shown}"
        if self.benchmark and self.benchmark.wrong:
            return f"wrong results, at {self._expected.comparison()}"
        doubt = ", but the log does not fit this cluster" if self.contradictions else ""
        if self.benchmark and self.benchmark.failure:
            doubt += f", and then it {'hung' if self.benchmark.has_hung else 'crashed'}"
        return f"{self._expected.comparison()}{doubt}"

    @property
    def summary(self) -> str:
        """The verdict and the finding, as in "degraded: 3.3 GB/s against 35 GB/s expected"."""
        return f"{self.verdict}: {self.finding}"

    def explain(self) -> Explanation:
        """The steps to the expected time of the largest size, and from the times to the efficiency.

        Returns
        -------
        Explanation
            Its value is the efficiency, as a share of the expected bandwidth.

        Examples
        --------
        >>> result = ic.diagnose(size="1 GiB", busbw="200 GB/s", cluster=ic.Cluster("dgx-h100"))
        >>> explanation = result.explain()
        >>> explanation.value == result.efficiency, explanation.steps[-1].title
        (True, 'Share of the expected bandwidth')
        """
        expected = self._expected
        if expected is None:
            raise InputError("This log has no measurement to explain. Its causes are all it tells.")
        healthy, degraded = (show(bound, "share") for bound in expected.bounds)
        conclusion = (
            f"The run reaches {show(self.efficiency, 'share')} of the expected speed. From "
            f"{healthy} it is healthy and below {degraded} degraded; the verdict is {self.verdict}."
        )
        whole = joined(conclusion, expected.explain(), _efficiency(expected))
        return dataclasses.replace(whole, value=self.efficiency)

    def _title(self) -> str:
        what = self.benchmark.collective if self.benchmark else "A run with no table"
        return f"{what} on {describe(self.cluster)}"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("Verdict", self.summary)]
        if self.benchmark and not self.benchmark.is_latency:
            rows.append(("Share of expected bandwidth", show(self.efficiency, "share")))
        for place, cause in enumerate(self.causes, start=1):
            advice = f"{cause.evidence.rstrip('.')}. To confirm: {cause.check}"
            rows.append((f"{place}. {cause.name}", advice))
        return rows


@formula(
    "eta",
    "share",
    expected_time=Quantity("T_model", "time", "the model's times"),
    measured_time=Quantity("T_measured", "time", "the measured times", positive=True),
)
def median_efficiency(expected_time: Values, measured_time: Values) -> Values:
    """The measured bandwidth over the expected one, in the median over some sizes."""
    if is_symbolic(expected_time, measured_time):
        import sympy

        return sympy.Function("median")(expected_time / measured_time)
    return np.median(expected_time / measured_time)


def _efficiency(expected: Expectation) -> Explanation:
    """The step from the times at the judged sizes to the efficiency."""
    judged = expected.judged
    sends_bytes = np.all(expected.sizes[judged] > 0) and np.all(expected.times[judged] > 0)
    if not sends_bytes or expected.run.is_latency:
        return Explanation((), "")
    trace = Recorder()
    meaning = "the model's times at the judged sizes, each found as above for the largest"
    share = trace(
        "Share of the expected bandwidth",
        median_efficiency,
        expected_time=trace.given(expected.times[judged].squeeze(), meaning),
        measured_time=expected.run.times[judged].squeeze(),
    )
    return trace.explanation("", share, share)
