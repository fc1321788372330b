"""Metrics of predicted labels."""

from functools import partial
from math import inf
from typing import Annotated, Literal

import polars as pl

from metricgate.metrics.parameters import POSITIVE
from metricgate.metrics.registry import metric
from metricgate.metrics.views import Confusion, Estimate, Matrix, proportion

label_metric = partial(metric, family="labels")
count = partial(
    label_metric,
    range=(0, inf),
    over_classes="sum",
    is_total=True,
    is_count=True,
    misleads="It grows with the number of rows, so a fixed limit suits only one size of data.",
)
share = partial(label_metric, range=(0, 1))

NO_POSITIVES = "no row is positive"
NO_NEGATIVES = "no row is negative"
NONE_FLAGGED = "no row is predicted positive"
NEITHER = "no row is positive or predicted positive"
ONE_CLASS = "the truth has only one class"
BOTH_CONSTANT = "the truth and the predictions each have only one class"


@count(better="higher", gains_from="more positives")
def tp(counts: Confusion) -> pl.Expr:
    """True positives: positive rows that are predicted positive."""
    return counts.tp


@count(better="lower", gains_from="fewer positives")
def fp(counts: Confusion) -> pl.Expr:
    """False positives: negative rows that are predicted positive."""
    return counts.fp


@count(better="lower", gains_from="more positives")
def fn(counts: Confusion) -> pl.Expr:
    """False negatives: positive rows that are predicted negative."""
    return counts.fn


@count(better="higher", gains_from="fewer positives")
def tn(counts: Confusion) -> pl.Expr:
    """True negatives: negative rows that are predicted negative."""
    return counts.tn


@share(better="higher", misleads="With one large class it is high for a model that finds nothing.")
def accuracy(matrix: Matrix) -> Estimate:
    """The share of rows whose label is right.

    correct / total
    """
    return proportion(matrix.sum(lambda c: c.tp), matrix.total)


@share(better="lower", misleads="With one large class it is low for a model that finds nothing.")
def error_rate(matrix: Matrix) -> Estimate:
    """The share of rows whose label is wrong.

    1 - accuracy
    """
    return proportion(matrix.sum(lambda c: c.fn), matrix.total)


@share(misleads="It describes the data, not the model: it is the error rate to beat.")
def null_error_rate(matrix: Matrix) -> Estimate:
    """How often always answering the majority class is wrong.

    1 - largest class / total
    """
    return proportion(matrix.total - matrix.max(lambda c: c.positives), matrix.total)


@share(misleads="It describes the data, not the model: it is the accuracy to beat.")
def null_accuracy(matrix: Matrix) -> Estimate:
    """How often always answering the majority class is right.

    largest class / total
    """
    return proportion(matrix.max(lambda c: c.positives), matrix.total)


@share(
    better="higher",
    undefined=NONE_FLAGGED,
    if_missed=0,
    gains_from="fewer positives",
    misleads="It falls as positives get rarer, and flagging only the surest row can make it 1.",
)
def precision(counts: Confusion) -> Estimate:
    """The share of predicted positives that are positive.

    tp / (tp + fp)
    """
    return proportion(counts.tp, counts.flagged)


@share(
    better="higher",
    undefined=NO_POSITIVES,
    if_missed=0,
    gains_from="more positives",
    misleads="Flagging every row makes it 1.",
)
def recall(counts: Confusion) -> Estimate:
    """The share of positives that the model finds; also called sensitivity.

    tp / (tp + fn)
    """
    return proportion(counts.tp, counts.positives)


@share(
    better="higher",
    undefined=NO_NEGATIVES,
    gains_from="fewer positives",
    misleads="Flagging no row makes it 1, and many classes push its average towards 1.",
)
def specificity(counts: Confusion) -> Estimate:
    """The share of negatives that the model leaves alone.

    tn / (tn + fp)
    """
    return proportion(counts.tn, counts.negatives)


@share(
    better="lower",
    undefined=NO_NEGATIVES,
    gains_from="fewer positives",
    misleads="Where positives are rare, a small rate can still be most of the alarms.",
)
def fpr(counts: Confusion) -> Estimate:
    """The false positive rate: the share of negatives that are flagged.

    fp / (fp + tn)
    """
    return proportion(counts.fp, counts.negatives)


@share(
    better="lower",
    undefined=NO_POSITIVES,
    if_missed=1,
    gains_from="more positives",
    misleads="Flagging every row makes it 0.",
)
def fnr(counts: Confusion) -> Estimate:
    """The false negative rate: the share of positives that are missed.

    fn / (fn + tp)
    """
    return proportion(counts.fn, counts.positives)


@share(
    better="higher",
    undefined="no row is predicted negative",
    gains_from="more positives",
    misleads="Where positives are rare it is near 1 for any model.",
)
def npv(counts: Confusion) -> Estimate:
    """The negative predictive value: the share of predicted negatives that are negative.

    tn / (tn + fn)
    """
    return proportion(counts.tn, counts.cleared)


@share(
    better="higher",
    undefined=NEITHER,
    misleads="It ignores true negatives, so it changes with which class is called positive.",
    denominator=lambda counts: counts.positives + counts.flagged,
)
def f1(counts: Confusion) -> pl.Expr:
    """The harmonic mean of precision and recall.

    2 * tp / (2 * tp + fp + fn)
    """
    return fbeta(counts, beta=1)


@share(
    better="higher",
    undefined=NEITHER,
    misleads="beta is not a cost ratio: for known costs, write a custom metric.",
    denominator=lambda counts, beta: float(beta) * beta * counts.positives + counts.flagged,
)
def fbeta(counts: Confusion, beta: Annotated[float, POSITIVE]) -> pl.Expr:
    """Precision and recall in one number, with recall `beta` times as important.

    (1 + beta²) * tp / (beta² * (tp + fn) + tp + fp)
    """
    square = float(beta) * beta
    return (1 + square) * counts.tp / (square * counts.positives + counts.flagged)


@share(
    better="higher",
    undefined=NEITHER,
    misleads="It ranks models just as F1 does, with lower numbers: it is f1 / (2 - f1).",
)
def jaccard(counts: Confusion) -> Estimate:
    """The overlap of the true and the predicted positives; also called intersection over union.

    tp / (tp + fp + fn)
    """
    return proportion(counts.tp, counts.positives + counts.fp)


@share(better="higher", misleads="A class of a few rows counts as much as the largest.")
def balanced_accuracy(matrix: Matrix) -> Estimate:
    """Accuracy as if all classes in the truth were equally large.

    mean over classes of recall
    """
    return matrix.mean(lambda c: recall(c).value)


@label_metric(
    better="higher",
    range=(-1, 1),
    undefined=BOTH_CONSTANT,
    misleads="It changes with the share of positives, so compare it only where that is the same.",
)
def mcc(matrix: Matrix) -> pl.Expr:
    """Matthews' correlation of truth and prediction. It is 0 where just one of them is constant.

    (tp * tn - fp * fn) / sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    """
    covariance = matrix.sum(lambda c: c.tp * c.tn - c.fp * c.fn)
    of_truth = matrix.sum(lambda c: c.positives * c.negatives).sqrt()
    of_predictions = matrix.sum(lambda c: c.flagged * c.cleared).sqrt()
    one_is_constant = (of_truth == 0) ^ (of_predictions == 0)
    return pl.when(one_is_constant).then(0.0).otherwise(covariance / of_truth / of_predictions)


@label_metric(
    better="higher",
    range=(-1, 1),
    undefined="the truth and the predictions are all one class",
    misleads="With one large class it can be low although nearly all rows are right.",
)
def kappa(matrix: Matrix, weights: Literal["none", "linear", "quadratic"] = "none") -> pl.Expr:
    """Cohen's agreement beyond chance. With `weights`, confusing distant classes costs more.

    1 - disagreement / disagreement expected by chance
    """
    if weights == "none":
        by_chance = matrix.sum(lambda c: c.positives * c.cleared) / matrix.total
        return 1 - matrix.sum(lambda c: c.fn) / by_chance
    seen, by_chance = matrix.distances(1 if weights == "linear" else 2)
    return 1 - seen / by_chance


@label_metric(
    better="higher",
    range=(-1, 1),
    undefined=ONE_CLASS,
    misleads="It weighs the two error rates equally, however rare the positives are.",
)
def youden_j(counts: Confusion) -> pl.Expr:
    """Youden's index: how much more often a positive is flagged than a negative.

    recall - fpr
    """
    return recall(counts).value - fpr(counts).value


@share(over_classes="never", misleads="It describes the data, not the model.")
def prevalence(counts: Confusion) -> Estimate:
    """The share of rows that are positive.

    (tp + fn) / total
    """
    return proportion(counts.positives, counts.total)


@share(
    over_classes="never",
    misleads="In a fairness ratio, use 1 - selection_rate if `positive` means being rejected.",
)
def selection_rate(counts: Confusion) -> Estimate:
    """The share of rows that are predicted positive.

    (tp + fp) / total
    """
    return proportion(counts.flagged, counts.total)


@label_metric(
    better="higher",
    range=(0, inf),
    undefined="no row is positive, or none is predicted positive",
    if_missed=0,
    gains_from="fewer positives",
    misleads="It is at most 1 / prevalence, so it is lower where positives are common.",
)
def lift(counts: Confusion) -> pl.Expr:
    """How many times more common positives are among the flagged rows than among all rows.

    precision / prevalence
    """
    return precision(counts).value / prevalence(counts).value
