"""The errors of a fixed sample of rows, summed up for drawing."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from metricgate.metrics.views.rows import Curves, Rows, curve
from metricgate.summaries import Totals
from metricgate.summaries.arrays import Floats, group_sums

RESIDUAL_GROUPS, HISTOGRAM_BINS = 20, 40


def residual_curves(rows: Rows) -> Curves:
    asked = rows.terms.sample(rows.prediction), rows.terms.sample(rows.error)

    def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
        sample = totals.sample.sort(*asked)
        predictions, errors = (sample[name].to_numpy() for name in asked)
        weights = sample["weight"].to_numpy() if "weight" in sample else np.ones(sample.height)
        weights = weights * (totals.terms["weight"][0] / weights.sum())
        yield _residuals_by_prediction(predictions, errors, weights)
        yield _residual_histogram(errors, weights)

    return drawn


def _residuals_by_prediction(predictions: Floats, errors: Floats, weights: Floats) -> pl.DataFrame:
    """The mean and spread of the error in groups of equal size. Equal predictions stay together."""
    count = min(RESIDUAL_GROUPS, max(1, len(errors) // 5))
    groups = predictions.searchsorted(predictions) * count // len(errors)
    groups = np.unique(groups, return_inverse=True)[1]
    weight = group_sums(groups, weights, 0)

    def mean(values: Floats) -> Floats:
        return group_sums(groups, values * weights, 0) / weight

    spread = np.sqrt(mean((errors - mean(errors)[groups]) ** 2))
    return curve("residuals", x=mean(predictions), y=mean(errors), weight=weight, spread=spread)


def _residual_histogram(errors: Floats, weights: Floats) -> pl.DataFrame:
    """The share of errors in bins of equal width. The outer bins take the furthest 0.5% too."""
    low, high = np.quantile(errors, [0.005, 0.995])
    count = min(HISTOGRAM_BINS, int(len(errors) ** 0.5) + 1) if high > low else 1
    width = (high - low) / count
    bins = ((errors.clip(low, high) - low) / (width or 1)).astype(int).clip(0, count - 1)
    weight = group_sums(bins, weights, count)
    return curve(
        "residual_histogram",
        x=low + width * (np.arange(count) + 0.5),
        y=weight / weight.sum(),
        weight=weight,
        spread=np.full(count, width),
    )
