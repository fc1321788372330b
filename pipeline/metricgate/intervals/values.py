"""The interval of every measured value, and of its difference from the baseline's."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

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
    evaluation = measured.evaluation
    values = measured.values.with_columns(
        **dict.fromkeys((*_ADDED, "p_value"), _NOTHING),
        baseline=pl.lit(evaluation.baseline, pl.String),
    )
    if not values.height or not (evaluation.needs_replicates or evaluation.baseline is not None):
        return replace(measured, values=values)
    level, pieces = evaluation.confidence, []
    baselines, partners = _baselines(values)
    for start, stop in pairwise(_bounds(values)):
        interrupts.check()
        piece = values[start:stop]
        found = measured.whole(piece)
        restored = set(found.columns) - set(piece.columns)
        if evaluation.needs_replicates:
            found = _with_bounds(found, level)
        if (places := partners[start:stop]).count():
            is_paired, theirs = places.is_not_null(), baselines[places.drop_nulls()]
            theirs = theirs if level is None else measured.whole(theirs)
            differences = _differences(found.filter(is_paired), theirs, level)
            back = (is_paired.cum_sum() - 1).set(~is_paired, None)
            found = found.with_columns(differences.select(pl.all().gather(back)))
        pieces.append(found.drop(restored).rechunk())
    return replace(measured, values=pl.concat(pieces))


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


def _bounds(values: pl.DataFrame) -> list[int]:
    """Where pieces start and stop. One that lies within a chunk needs no copy of its columns."""
    if values.height <= _ROWS_AT_ONCE:
        return [0, values.height]
    chunks = pairwise([0, *accumulate(values["value"].chunk_lengths())])
    return [*(at for each in chunks for at in range(*each, _ROWS_AT_ONCE)), values.height]


def _baselines(values: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The baseline's values, and for each value of another model the place of its partner."""
    keys, is_baseline = ["slice", "metric"], values["model"].eq_missing(values["baseline"])
    baselines = values.filter(is_baseline).rechunk()
    places = values.select(keys).join(
        baselines.select(keys).with_row_index(), on=keys, how="left", maintain_order="left"
    )
    return baselines, places["index"].set(is_baseline, None)


def _differences(own: pl.DataFrame, baseline: pl.DataFrame, level: float | None) -> pl.DataFrame:
    found = {"difference": pl.col("value") - baseline["value"]}
    if level is not None:
        paired = spread(lambda pair: pair[0] - pair[1], [own, baseline], level)
        ends = {"difference_low": "low", "difference_high": "high", "p_value": "p_value"}
        found |= {name: pl.when(_IS_ESTIMATE).then(paired[end]) for name, end in ends.items()}
    return own.select(**found)
