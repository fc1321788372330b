"""The level at which a series began: each value's median over the first runs that have it."""

from collections.abc import Callable, Collection

import polars as pl

INITIAL_RUNS = 14

_KEYS = ("model", "slice", "metric")
# Some runs' rows of the metrics table, each with its run's `as_of`; for some slices, or for all.
Read = Callable[[pl.DataFrame, Collection[str] | None], pl.DataFrame]


def usual_medians(first_rows: pl.DataFrame) -> pl.DataFrame:
    """Of the slices that most of the first runs had. One that came and went has not vanished."""
    runs = pl.col("run_id").n_unique()
    return _medians(first_rows.filter(2 * runs.over("slice") > runs))


def medians_of_slices(
    first_rows: pl.DataFrame,
    values_per_slice: int,
    later_runs: pl.DataFrame,
    read: Read,
    slices: Collection[str],
    least_rows: int,
) -> pl.DataFrame:
    """A slice or a metric may come late. Its first check is undefined, and so may fail that run.

    So a later run that is not `fit` counts too, for a value that no fit run has. But it does not
    for a whole model: another name must not be a way to a lower level.
    """
    counts = pl.col("value").is_not_null() & (pl.col("rows") >= least_rows)
    rows = first_rows.filter(counts, pl.col("slice").is_in(list(slices))).with_columns(fit=True)
    full = rows.group_by("slice").len().filter(len=INITIAL_RUNS * values_per_slice)["slice"]
    if later_runs.height and (lacking := set(slices) - set(full)):
        later = read(later_runs, lacking).join(later_runs.select("run_id", "fit"), on="run_id")
        models = {*first_rows["model"], *later.filter("fit")["model"]}
        rows = pl.concat([rows, later.filter(counts, pl.col("model").is_in(list(models)))])
    rows = rows.filter(pl.col("fit") | ~pl.col("fit").any().over(_KEYS)).drop("fit")
    return _medians(rows.filter(pl.col("as_of").rank("ordinal").over(_KEYS) <= INITIAL_RUNS))


def _medians(rows: pl.DataFrame) -> pl.DataFrame:
    """Each has the interval of its middle run, which is no narrower than a median's own."""
    value = pl.col("value")
    median = value.median().over(_KEYS)
    moved = rows.with_columns(
        pl.col("low", "high", "interval_centre") + (median - value),
        value=median,
        distance=(value - median).abs(),
    )
    middle = moved.sort("distance", "as_of", nulls_last=True).unique(_KEYS, keep="first")
    return middle.sort(_KEYS).drop("distance", "as_of")
