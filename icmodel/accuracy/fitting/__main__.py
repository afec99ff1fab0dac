"""Write `data/fitted/`, from `data/priors/` and `data/measurements/`."""

from collections.abc import Mapping, Sequence

import polars as pl

from icmodel.accuracy import measurements, observations
from icmodel.accuracy.fitting import ranges, solver
from icmodel.accuracy.measurements import Row, mean_error
from icmodel.accuracy.observations import Observation
from icmodel.collectives.predict import LARGE_SIZE
from icmodel.core import constants, files, tables
from icmodel.core.types import Values

# Each model's observations are built on the new constants of the models before it.
_OBSERVATIONS = {
    "collectives": observations.collectives,
    "dispatch": observations.dispatch,
    "distance": observations.distance,
    "scaling": observations.scaling,
    "training": observations.training,
    "inference": observations.inference,
}
_DRAWN_FROM = ("collectives", "training", "inference")  # `sensitivity` draws their left-out fits


def main() -> None:
    """Refit every constant, left-out error and range."""
    left_out = {}
    errors = []
    for model, observe in _OBSERVATIONS.items():
        observed = observe()
        best = solver.fit(model, observed)
        rows = [(name, scope, value) for (name, scope), value in best.values.items()]
        _write(model, pl.DataFrame(rows, schema=["name", "scope", "value"], orient="row"))
        fits = solver.fits_without(model, observed)
        if model in _DRAWN_FROM:
            _write(f"{model}_left_out", _a_column_each(best, fits))
        left_out[model] = solver.left_out(observed, fits)
        errors += _errors(observed, left_out[model])
        print(f"{model}: {len(rows)} constants from {len(observed)} series or runs")
    error_ranges = ranges.collective_ranges(left_out["collectives"])
    error_ranges += ranges.run_ranges(left_out)
    _write("left_out", _rounded(errors))
    _write("ranges", _rounded(error_ranges))
    coverage = ranges.coverage(left_out["collectives"])
    coverage += ranges.run_coverage(left_out)
    _write("coverage", _rounded(coverage))


def _a_column_each(
    best: constants.Constants, fits: Mapping[str, constants.Constants]
) -> pl.DataFrame:
    """A row for each constant, and a column for each source that was left out."""
    names = pl.DataFrame(list(best.values), schema=["name", "scope"], orient="row")
    columns = {source: [fit.values[key] for key in best.values] for source, fit in fits.items()}
    return names.hstack(pl.DataFrame(columns))


def _errors(observed: Sequence[Observation], left_out: Mapping[str, Values]) -> list[Row]:
    """The rows of `left_out.csv`. Only a series has an error at large sizes."""
    sizes = {series.name: series.sizes for series in measurements.healthy_series()}
    rows = []
    for each in observed:
        predicted = left_out[each.name]
        error = mean_error(predicted, each.measured)
        large_error = None
        if each.name in sizes:
            is_large = sizes[each.name] >= LARGE_SIZE
            large_error = mean_error(predicted[is_large], each.measured[is_large])
        rows.append({"name": each.name, "error": error, "large_error": large_error})
    return rows


def _rounded(rows: list[Row]) -> pl.DataFrame:
    """A frame whose shares have four decimals."""
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(pl.col(pl.Float64).round(4))


def _write(name: str, frame: pl.DataFrame) -> None:
    """Replace a file of `data/fitted/`, and forget what was read from it."""
    files.write_text(files.bundled("data") / "fitted" / f"{name}.csv", frame.write_csv())
    tables.read.cache_clear()
    constants.fitted.cache_clear()


if __name__ == "__main__":
    main()
