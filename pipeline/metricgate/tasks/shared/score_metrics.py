"""Metrics of scores: how well they rank, and how good they are as probabilities."""

from dataclasses import replace
from functools import partial
from math import e, inf, log
from typing import Annotated

import polars as pl

from metricgate.metrics.parameters import SOME_SHARE, Accepts, whole_number
from metricgate.metrics.registry import metric
from metricgate.metrics.views import Estimate, Ranked
from metricgate.metrics.views.ranked import OUTRANKED, DeLong, rests_on_few
from metricgate.metrics.views.rows import total_weight
from metricgate.summaries.terms import (
    FP,
    NEGATIVES,
    POSITIVES,
    TIED_NEGATIVES,
    TIED_POSITIVES,
    TP,
    Slopes,
)
from metricgate.tasks.shared.label_metrics import NO_POSITIVES, ONE_CLASS
from metricgate.tasks.shared.score_curves import calibration_bin
from metricgate.tasks.shared.view import ClassRows

score_metric = partial(metric, family="scores")
mean_loss = partial(score_metric, better="lower", by_class=True, denominator=total_weight)

# Probabilities are kept this far from 0 and 1, whatever the precision of the file's numbers.
EPSILON = 2.0**-52
LOG_BASE = Accepts("a number above 1", lambda base: base > 1)


@score_metric(
    better="higher",
    range=(0, 1),
    undefined=ONE_CLASS,
    misleads="Where positives are rare it can be high although most alarms are false.",
    averages=("ovo",),
    trivial=0.5,
)
def roc_auc(ranked: Ranked, max_fpr: Annotated[float, SOME_SHARE] = 1) -> Estimate:
    """The chance that a positive outscores a negative, with ties counting half. It is exact.

    area under recall against fpr; up to max_fpr, rescaled so that chance is 0.5 (McClish)
    """
    # A row that the model is blind to lands anywhere, and so costs half of what a row can.
    size = ranked.size(
        lambda positives, negatives: 2 * pl.min_horizontal(positives, max_fpr * negatives)
    )
    if max_fpr == 1:
        slopes = Slopes(fp=1 / NEGATIVES, tied_negatives=-0.5 / NEGATIVES, by_rate=True)
        misranking = ranked.steps.mean(OUTRANKED, slopes)
        return Estimate(1 - misranking, size=size, closed_form=ranked.delong(misranking))
    room, width = max_fpr - (FP - TIED_NEGATIVES) / NEGATIVES, TIED_NEGATIVES / NEGATIVES
    inside = (room / width).fill_nan(0).clip(0, 1)
    slopes = Slopes(
        fp=-inside / NEGATIVES, tied_negatives=inside * (1 - inside / 2) / NEGATIVES, by_rate=True
    )
    area = ranked.steps.mean(inside * (room - inside * width / 2), slopes)
    by_chance = max_fpr**2 / 2
    allowed = ranked.size(lambda _, negatives: max_fpr * negatives).rows
    return Estimate(
        (1 + (area - by_chance) / (max_fpr - by_chance)) / 2,
        size=size,
        withheld=rests_on_few(allowed, "false alarms"),
    )


@score_metric(
    better="higher",
    range=(-1, 1),
    undefined=ONE_CLASS,
    misleads="It is ROC AUC on another scale, and says nothing more.",
    averages=("ovo",),
    trivial=0,
)
def gini(ranked: Ranked) -> Estimate:
    """The Gini coefficient, or accuracy ratio, of credit scoring.

    2 * roc_auc - 1
    """
    auc = roc_auc(ranked)
    doubled = auc.closed_form.times(2) if isinstance(auc.closed_form, DeLong) else None
    return replace(auc, value=2 * auc.value - 1, closed_form=doubled)


@score_metric(
    better="higher",
    range=(0, 1),
    undefined=NO_POSITIVES,
    misleads="Random scores get the share of positives, so it is lower where positives are rare.",
    trivial=lambda model: model.prevalence,
)
def average_precision(ranked: Ranked) -> Estimate:
    """The area under the precision-recall curve, in steps and not in trapezoids.

    mean over positives of the precision at that row's score
    """
    flagged = TP + FP
    square = flagged * flagged
    mean = ranked.steps.mean(TP / flagged, Slopes(tp=FP / square, fp=-TP / square))
    return Estimate(mean, size=ranked.size(lambda positives, _: positives))


@score_metric(
    better="higher",
    range=(0, 1),
    undefined=ONE_CLASS,
    no_interval="the widest of many gaps runs high, by more than resampling can tell",
    misleads="Scores that point the wrong way look just as good. On few rows, chance raises it.",
    trivial=0,
)
def ks(ranked: Ranked) -> pl.Expr:
    """The Kolmogorov-Smirnov distance between the scores of positives and of negatives.

    max over thresholds of |recall - fpr|
    """
    ahead = TP / POSITIVES - FP / NEGATIVES
    behind = (FP - TIED_NEGATIVES) / NEGATIVES - (TP - TIED_POSITIVES) / POSITIVES
    return ranked.steps.best(pl.max_horizontal(ahead, behind))["merit"]


@mean_loss(
    range=(0, inf),
    trivial=lambda model: model.over_outcomes(lambda share: -share * log(share)),
    misleads="One confident mistake can outweigh many rows. A wrong 0 or 1 has a loss of 36.",
)
def log_loss(rows: ClassRows, base: Annotated[float, LOG_BASE] = e) -> pl.Expr:
    """How surprised the model is by what happened, on average.

    mean(-log(probability of the true class))
    """

    def surprise(likelihood: pl.Expr) -> pl.Expr:
        return 0 - likelihood.clip(EPSILON, 1 - EPSILON).log()

    total = rows.loss(surprise(rows.likelihood), at_most=lambda: surprise(rows.least_of_slice))
    return total / rows.weight / log(base)


@mean_loss(
    range=(0, 2),
    trivial=lambda model: model.over_outcomes(lambda share: share * (1 - share), judged_only=True),
    misleads="Where positives are rare, giving every row the same low probability looks good.",
)
def brier(rows: ClassRows) -> pl.Expr:
    """The squared error of the probabilities: at most 1 for binary, and 2 for multiclass.

    mean((probability - outcome)²), summed over the classes of a multiclass task
    """
    return rows.loss(rows.squared_miss, at_most=rows.worst_squared_miss) / rows.weight


@score_metric(
    better="lower",
    range=(0, 1),
    by_class=True,
    misleads="On few rows, chance raises it. Giving every row the share of positives scores 0.",
)
def ece(rows: ClassRows, bins: Annotated[int, whole_number(1, 100)] = 10) -> Estimate:
    """The expected calibration error in bins of equal width; for multiclass, of the top class.

    sum over bins of |sum(outcome - probability)| / total
    """
    probability, outcome = rows.forecast
    miss = outcome.cast(pl.Float64) - probability
    gaps = rows.terms.sums_by(miss, calibration_bin(probability, bins), bins)
    total = pl.sum_horizontal(gap.abs() for gap in gaps)
    return Estimate(total / rows.weight, excess=rows.folded_noise(gaps) / rows.weight)
