"""Scores against outcomes, on all rows and thinned for drawing."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from metricgate.core.job import Model
from metricgate.metrics.views import Rows
from metricgate.metrics.views.rows import Curves, curve
from metricgate.summaries import Totals
from metricgate.summaries.terms import POSITIVES, TIED_POSITIVES, TP

CLASS_POINTS = 50
CALIBRATION_BINS = 10


def ordering_curves(rows: Rows, points: int) -> Iterator[Curves]:
    """ROC and precision against recall, if a metric has the rows ranked anyway.

    A step is kept each time recall passes a multiple of one in so many points.
    """
    if not (ordering := rows.terms.find_ordering(rows.score, rows.truth)):
        return
    after, before = ((tp / POSITIVES * points + 1e-9).floor() for tp in (TP, TP - TIED_POSITIVES))
    ordering.drawn = wanted = (TIED_POSITIVES > 0) & ((after > before) | (TP == TIED_POSITIVES))

    def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
        steps = totals.drawn.get(ordering.name)
        if steps is not None and ordering.drawn is not wanted:  # other curves asked for more
            steps = steps.filter(wanted)
        if steps is not None and steps.height:
            negatives = totals.terms[f"{ordering.name} negatives"][0]
            label = pl.Series("label", [rows.label], pl.String)
            for each in _of_steps(steps, negatives, rows.model):
                yield each.hstack([label.new_from_index(0, each.height)])

    yield drawn


def calibration_curve(rows: Rows, probability: pl.Expr, outcome: pl.Expr) -> Curves:
    slot = 2 * calibration_bin(probability, CALIBRATION_BINS) + outcome.cast(pl.UInt8)
    asked = [rows.terms.overall_sums_by(x, slot, 2 * CALIBRATION_BINS) for x in (None, probability)]

    def drawn(totals: Totals) -> Iterator[pl.DataFrame]:
        by_outcome, summed = (totals.overall_sums[term] for term in asked)
        weights, probabilities = (each[::2] + each[1::2] for each in (by_outcome, summed))
        used = weights > 0
        x, y = probabilities[used] / weights[used], by_outcome[1::2][used] / weights[used]
        yield curve("calibration", x=x, y=y, weight=weights[used])

    return drawn


def calibration_bin(probability: pl.Expr, bins: int) -> pl.Expr:
    """Bins of equal width that hold their lower edge; the last one holds 1 too."""
    return (probability * bins + 1e-9).clip(upper_bound=bins - 1).cast(pl.UInt8, strict=False)


def _of_steps(steps: pl.DataFrame, negatives: float, model: Model) -> Iterator[pl.DataFrame]:
    names = "tp", "fp", "score", "tied_positives", "tied_negatives"
    tp, fp, scores, tied_positives, tied_negatives = (steps[name].to_numpy() for name in names)
    thresholds = scores if model.higher_is == "positive" else 0 - scores
    positives = tp[-1]
    yield curve(
        "precision_recall", x=tp / positives, y=tp / (tp + fp), threshold=thresholds, weight=tp + fp
    )
    if not negatives:
        return
    # Each step is a rise from the corner before it. Corners and ends have no threshold.
    corners = (fp - tied_negatives, tp - tied_positives, scores * np.nan)
    rises = np.stack([np.column_stack(corners), np.column_stack([fp, tp, thresholds])], axis=1)
    path = np.vstack([[0, 0, np.nan], rises.reshape(-1, 3), [negatives, positives, np.nan]])
    moves = np.diff(path[:, :2], axis=0) > 1e-12 * path[-1, :2]  # by more than weights' rounding
    fp, tp, thresholds = path[np.append(True, moves.any(axis=1))].T
    rates = (fp / negatives).clip(0, 1), (tp / positives).clip(0, 1)
    yield curve("roc", x=rates[0], y=rates[1], threshold=thresholds, weight=tp + fp)
