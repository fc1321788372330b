"""The interval of every measured value, and of its difference from the baseline's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from metricgate.core.chunks import chunks_of, stacked_sparingly
from metricgate.intervals.estimates import estimate
from metricgate.intervals.formulas import spread
from metricgate.intervals.quantiles import Floats, normal_quantile
from metricgate.system import interrupts

if TYPE_CHECKING:
    from metricgate.metrics import Measured

_ROWS_AT_ONCE = 10_000  # each has 64 replicates, and they are copied
_NOTHING = pl.lit(None, pl.Float64)
_IS_ESTIMATE = pl.col("no_interval").is_null()
_ADDED = ("low", "high", "standard_error", "difference", "difference_low", "difference_high")


def add_intervals(measured: Measured) -> Measured:
    """The same values, in the same order, with the metrics table's columns on uncertainty."""
    evaluation, values = measured.evaluation, measured.values
    if not values.height or not (evaluation.needs_replicates or evaluation.baseline is not None):
        return replace(measured, values=_with_blanks(values, evaluation.baseline))
    return replace(measured, values=stacked_sparingly(_pieces(measured)))


def _with_blanks(values: pl.DataFrame, baseline: str | None) -> pl.DataFrame:
    blanks = dict.fromkeys((*_ADDED, "p_value"), _NOTHING)
    return values.with_columns(**blanks, baseline=pl.lit(baseline, pl.String))


def _pieces(measured: Measured) -> Iterator[pl.DataFrame]:
    evaluation, level = measured.evaluation, measured.evaluation.confidence
    baseline = evaluation.baseline
    baselines = measured.values.clear() if baseline is None else measured.of_model(baseline)
    partners = _partners(measured, baselines)
    for piece in chunks_of(measured.values, _ROWS_AT_ONCE):
        interrupts.check()
        places, partners = partners[: piece.height], partners[piece.height :]
        found = measured.whole(piece)
        restored = set(found.columns) - set(piece.columns)
        found = _with_blanks(found, baseline)
        if evaluation.needs_replicates:
            found = _with_bounds(found, level)
        if places.count():
            is_paired, theirs = places.is_not_null(), _rows_at(baselines, places.drop_nulls())
            theirs = theirs if level is None else measured.whole(_with_blanks(theirs, baseline))
            differences = _differences(found.filter(is_paired), theirs, level)
            back = (is_paired.cum_sum() - 1).set(~is_paired, None)
            found = found.with_columns(differences.select(pl.all().gather(back)))
        yield found.drop(restored)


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


def _partners(measured: Measured, baselines: pl.DataFrame) -> pl.Series:
    """For each value of another model, the place of its partner among the baseline's."""
    keys, found = ["slice", "metric"], []
    places, values = baselines.select(keys).with_row_index(), measured.values.select("model", *keys)
    for own in values.iter_slices(max(places.height, _ROWS_AT_ONCE)):
        paired = own.join(places, on=keys, how="left", maintain_order="left")["index"]
        found.append(paired.set(own["model"].eq_missing(measured.evaluation.baseline), None))
    return pl.concat(found)


def _rows_at(values: pl.DataFrame, places: pl.Series) -> pl.DataFrame:
    """Gathering from many chunks would first copy them all into one."""
    least, most = places.to_numpy().min(), places.to_numpy().max()
    return values[int(least) : int(most) + 1][places - int(least)]


def _differences(own: pl.DataFrame, baseline: pl.DataFrame, level: float | None) -> pl.DataFrame:
    found = {"difference": pl.col("value") - baseline["value"]}
    if level is not None:
        paired = spread(lambda pair: pair[0] - pair[1], [own, baseline], level)
        ends = {"difference_low": "low", "difference_high": "high", "p_value": "p_value"}
        found |= {name: pl.when(_IS_ESTIMATE).then(paired[end]) for name, end in ends.items()}
    return own.select(**found)
