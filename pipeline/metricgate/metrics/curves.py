"""The rows of the `curves` table: the overall slice, thinned for drawing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from metricgate.job import Model
from metricgate.metrics.views import Rows
from metricgate.metrics.views.ranked import each_class
from metricgate.metrics.views.rows import calibration_bin
from metricgate.summaries import Totals
from metricgate.summaries.arrays import Floats, group_sums
from metricgate.summaries.terms import POSITIVES, TIED_POSITIVES, TP, Sum

# A step is kept each time recall passes a multiple of one in so many.
BINARY_POINTS, CLASS_POINTS = 200, 50
CALIBRATION_BINS, RESIDUAL_GROUPS, HISTOGRAM_BINS = 10, 20, 40


@dataclass
class Planned:
    rankings: dict[str | None, str] = field(default_factory=dict)  # by class
    calibration: tuple[Sum, Sum] | None = None  # weight by bin and outcome; probability by bin
    residuals: tuple[str, str] | None = None  # prediction and error


def plan(rows: Rows) -> Planned:
    """Rankings are drawn where a metric needs them anyway, so this comes after the metrics."""
    model, terms, planned = rows.model, rows.terms, Planned()
    if rows.evaluation.task == "regression":
        planned.residuals = terms.sample(rows.prediction), terms.sample(rows.error)
    if not (model.score or model.scores):
        return planned
    points = BINARY_POINTS if rows.is_binary else CLASS_POINTS
    after, before = ((tp / POSITIVES * points + 1e-9).floor() for tp in (TP, TP - TIED_POSITIVES))
    for each in [rows] if rows.is_binary else each_class(rows):
        if ranking := terms.find_ranking(each.score, each.truth):
            ranking.drawn = (TIED_POSITIVES > 0) & ((after > before) | (TP == TIED_POSITIVES))
            planned.rankings[each.label] = ranking.name
    if model.score_type != "rank":
        probability, outcome = rows.forecast
        bin_ = terms.share(calibration_bin(probability, CALIBRATION_BINS))
        planned.calibration = (
            terms.overall_sums_by(None, 2 * bin_ + outcome.cast(pl.UInt8), 2 * CALIBRATION_BINS),
            terms.overall_sums_by(probability, bin_, CALIBRATION_BINS),
        )
    return planned


def points(planned: Planned, model: Model, totals: Totals) -> Iterator[pl.DataFrame]:
    for label, name in planned.rankings.items():
        if name in totals.drawn and totals.drawn[name].height:
            negatives = totals.terms[f"{name} negatives"][0]
            for curve in _ranking_curves(totals.drawn[name], negatives, model):
                yield curve.with_columns(label=pl.lit(label, pl.String))
    if planned.calibration:
        by_outcome, probabilities = (totals.overall_sums[term] for term in planned.calibration)
        weights = by_outcome[::2] + by_outcome[1::2]
        used = weights > 0
        x, y = probabilities[used] / weights[used], by_outcome[1::2][used] / weights[used]
        yield _curve("calibration", x=x, y=y, weight=weights[used])
    if planned.residuals:
        sample = totals.sample.sort(*planned.residuals)
        predictions, errors = (sample[name].to_numpy() for name in planned.residuals)
        weights = sample["weight"].to_numpy() if "weight" in sample else np.ones(sample.height)
        weights = weights * (totals.terms["weight"][0] / weights.sum())
        yield _residuals_by_prediction(predictions, errors, weights)
        yield _residual_histogram(errors, weights)


def _curve(name: str, **columns: Floats) -> pl.DataFrame:
    frame = pl.DataFrame(columns, nan_to_null=True)
    return frame.with_columns(curve=pl.lit(name)).with_row_index("point")


def _ranking_curves(steps: pl.DataFrame, negatives: float, model: Model) -> Iterator[pl.DataFrame]:
    tp, fp, scores = (steps[name].to_numpy() for name in ("tp", "fp", "score"))
    thresholds = scores if model.higher_is == "positive" else 0 - scores
    positives = tp[-1]
    yield _curve(
        "precision_recall", x=tp / positives, y=tp / (tp + fp), threshold=thresholds, weight=tp + fp
    )
    if not negatives:
        return
    # Each step is a rise from the corner before it. Corners and ends have no threshold.
    corners = (fp - steps["tied_negatives"], tp - steps["tied_positives"], scores * np.nan)
    rises = np.stack([np.column_stack(corners), np.column_stack([fp, tp, thresholds])], axis=1)
    path = np.vstack([[0, 0, np.nan], rises.reshape(-1, 3), [negatives, positives, np.nan]])
    fp, tp, thresholds = path[np.append(True, np.diff(path[:, :2], axis=0).any(axis=1))].T
    rates = (fp / negatives).clip(0, 1), (tp / positives).clip(0, 1)
    yield _curve("roc", x=rates[0], y=rates[1], threshold=thresholds, weight=tp + fp)


def _residuals_by_prediction(predictions: Floats, errors: Floats, weights: Floats) -> pl.DataFrame:
    """The mean and spread of the error in groups of equal size. Equal predictions stay together."""
    count = min(RESIDUAL_GROUPS, max(1, len(errors) // 5))
    groups = predictions.searchsorted(predictions) * count // len(errors)
    groups = np.unique(groups, return_inverse=True)[1]
    weight = group_sums(groups, weights, 0)

    def mean(values: Floats) -> Floats:
        return group_sums(groups, values * weights, 0) / weight

    spread = np.sqrt(mean((errors - mean(errors)[groups]) ** 2))
    return _curve("residuals", x=mean(predictions), y=mean(errors), weight=weight, spread=spread)


def _residual_histogram(errors: Floats, weights: Floats) -> pl.DataFrame:
    """The share of errors in bins of equal width. The outer bins take the furthest 0.5% too."""
    low, high = np.quantile(errors, [0.005, 0.995])
    count = min(HISTOGRAM_BINS, int(len(errors) ** 0.5) + 1) if high > low else 1
    width = (high - low) / count
    bins = ((errors.clip(low, high) - low) / (width or 1)).astype(int).clip(0, count - 1)
    weight = group_sums(bins, weights, count)
    return _curve(
        "residual_histogram",
        x=low + width * (np.arange(count) + 0.5),
        y=weight / weight.sum(),
        weight=weight,
        spread=np.full(count, width),
    )
