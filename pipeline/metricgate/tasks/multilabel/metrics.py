"""The metrics of whole sets of labels. Those of one class, and their averages, are in `shared`."""

from functools import partial

import polars as pl

from metricgate.metrics.registry import metric
from metricgate.metrics.views import Estimate, proportion
from metricgate.metrics.views.estimate import ALL_ROWS
from metricgate.tasks.multilabel.view import MultilabelRows

share = partial(metric, family="labels", range=(0, 1))


@share(
    better="lower",
    misleads="Where each class is rare, it is low for a model that predicts no label at all.",
    trivial=lambda model: model.values.get("null_hamming_loss"),
)
def hamming_loss(rows: MultilabelRows) -> Estimate:
    """The share of all answers, one for each row and class, that are wrong.

    (fp + fn) / (rows * classes)
    """
    counts = rows.of_each_row
    return _of_all_answers(rows, rows.sum(counts.fp + counts.fn))


@share(misleads="It describes the data, not the model: it is the Hamming loss to beat.")
def null_hamming_loss(rows: MultilabelRows) -> Estimate:
    """The Hamming loss of a trivial model that predicts a class if, and only if, most rows have it.

    sum over classes of min(positives, negatives) / (rows * classes)
    """
    return _of_all_answers(
        rows, rows.matrix.sum(lambda c: pl.min_horizontal(c.positives, c.negatives))
    )


@share(
    better="higher",
    misleads="One wrong label spoils a whole row, and rows without labels are easy to get right.",
)
def subset_accuracy(rows: MultilabelRows) -> Estimate:
    """The share of rows whose predicted labels are exactly the true ones.

    mean(predicted set == true set)
    """
    counts = rows.of_each_row
    return proportion(rows.sum(counts.fp + counts.fn == 0), rows.weight)


def _of_all_answers(rows: MultilabelRows, wrong: pl.Expr) -> Estimate:
    """A row's answers may all go wrong together, so it is the rows that say how sure this is."""
    answers = rows.weight * len(rows.evaluation.classes)
    return rows.unless_diluted(Estimate(wrong / answers, denominator=answers, size=ALL_ROWS))
