"""The interval of every measured value, and of its difference from the baseline's."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from metricgate.intervals.estimates import estimate
from metricgate.intervals.formulas import spread
from metricgate.intervals.quantiles import Floats, normal_quantile

if TYPE_CHECKING:
    from metricgate.metrics import Measured

_ROWS_AT_ONCE = 20_000  # each has 64 replicates, and they are copied
_NOTHING = pl.lit(None, pl.Float64)
_IS_ESTIMATE = pl.col("no_interval").is_null()
_ADDED = ("low", "high", "standard_error", "difference", "difference_low", "difference_high")


def add_intervals(measured: Measured) -> Measured:
    """The same values, in the same order, with the metrics table's columns on uncertainty."""
    evaluation = measured.evaluation
    values = measured.values.with_columns(
        **dict.fromkeys((*_ADDED, "p_value"), _NOTHING),
        baseline=pl.lit(evaluation.baseline, pl.String),
    )
    if evaluation.needs_replicates and values.height:
        pieces = values.iter_slices(_ROWS_AT_ONCE)
        values = pl.concat(_with_bounds(each, evaluation.confidence) for each in pieces)
    if evaluation.baseline is not None:
        values = _with_differences(values, evaluation.confidence)
    return replace(measured, values=values)


@np.errstate(all="ignore")
def _with_bounds(values: pl.DataFrame, confidence: float | None) -> pl.DataFrame:
    found = estimate(values)
    shapes = found.shapes
    values = values.with_columns(
        pl.when(found.reason.is_null()).then(pl.Series(column, nan_to_null=True)).alias(name)
        for name, column in shapes.columns().items()
    )
    if confidence is None:  # only rules ask; those of later runs will need the shape
        return values
    below, above = shapes.arms(normal_quantile(np.array([confidence])).repeat(values.height))
    low = pl.Series(np.minimum(_end(shapes.centre, -below), found.value), nan_to_null=True)
    high = pl.Series(np.maximum(_end(shapes.centre, above), found.value), nan_to_null=True)
    return values.with_columns(
        low=pl.when(_IS_ESTIMATE).then(low).clip("least", "most"),
        high=pl.when(_IS_ESTIMATE).then(high).clip("least", "most"),
        reason=pl.coalesce(found.reason, "no_interval"),
    )


def _end(centre: Floats, arm: Floats) -> Floats:
    """An arm that fills its room reaches a hair further, which would show as -1e-15 for 0."""
    end = centre + arm
    return np.where(abs(end - end.round()) < 1e-12 * abs(arm), end.round() + 0.0, end)


def _with_differences(values: pl.DataFrame, confidence: float | None) -> pl.DataFrame:
    keys, is_baseline = ["slice", "metric"], pl.col("model") == pl.col("baseline")
    names = values.select(*keys, is_baseline=is_baseline).with_row_index("at")
    baselines = names.filter("is_baseline").select(*keys, baseline="at")
    pairs = names.filter(is_baseline=False).join(baselines, on=keys)
    found = [
        _differences(values[each["at"]], values[each["baseline"]], confidence).hstack([each["at"]])
        for each in pairs.iter_slices(_ROWS_AT_ONCE)
    ]
    if not found:
        return values
    aligned = names.select("at").join(pl.concat(found), on="at", how="left", maintain_order="left")
    return values.with_columns(aligned.drop("at"))


def _differences(own: pl.DataFrame, baseline: pl.DataFrame, level: float | None) -> pl.DataFrame:
    found = {"difference": pl.col("value") - baseline["value"]}
    if level is not None:
        paired = spread(lambda pair: pair[0] - pair[1], [own, baseline], level)
        ends = {"difference_low": "low", "difference_high": "high", "p_value": "p_value"}
        found |= {name: pl.when(_IS_ESTIMATE).then(paired[end]) for name, end in ends.items()}
    return own.select(**found)
