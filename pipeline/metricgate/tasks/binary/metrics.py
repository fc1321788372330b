"""The metrics that only two classes have. The others are in `shared`."""

from math import inf

import polars as pl

from metricgate.metrics import operating_points
from metricgate.metrics.calls import goal_of
from metricgate.metrics.parameters import MetricName
from metricgate.metrics.registry import metric
from metricgate.metrics.views import Estimate, Rows
from metricgate.metrics.views.estimate import ALL_ROWS, Probe, towards
from metricgate.metrics.views.rows import total_weight


@metric(
    "binary",
    family="scores",
    undefined="the metric is undefined at every threshold",
    no_interval="the best threshold jumps between scores, so resampling understates its error",
    misleads="It is tuned on these rows, so the metric at that threshold flatters the model.",
    is_score=True,
)
def best_threshold(rows: Rows, metric: MetricName) -> Estimate:
    """The threshold at which a label metric or a custom cost is best. In a tie, the strictest.

    argmax over thresholds of the metric, or argmin where lower is better
    """
    return operating_points.best_threshold(rows, goal_of(metric, rows))


@metric(
    "binary",
    family="scores",
    misleads="It ignores the truth: random scores can have the right mean.",
    denominator=total_weight,
    is_score=True,
)
def mean_score(rows: Rows) -> Estimate:
    """The mean of the score column as it is written, on the scale that `threshold` has.

    sum(score) / total
    """
    score = rows.score if rows.model.higher_is == "positive" else -rows.score
    if rows.model.score_type in ("logit", "rank"):
        return Estimate(rows.loss(score, signed=True) / rows.weight)
    mean = rows.mean(score)
    return Estimate(mean, probes=towards((1, 0), mean, ALL_ROWS))


@metric(
    "binary",
    family="scores",
    range=(0, inf),
    undefined="every probability is 0",
    misleads="It is best at 1, so limit it on both sides. Too high and too low scores cancel.",
    trivial=1,
)
def observed_over_expected(rows: Rows) -> Estimate:
    """The actual positives divided by those that the model expects. Above 1, it expects too few.

    positives / sum(probability)
    """
    expected, observed = rows.sum(rows.probability), rows.sum(rows.truth)
    positive, negative = rows.grains
    # The sample may lack a positive that was given no chance, or a negative that was held certain.
    probes = [
        Probe((observed + positive.row) / expected, None, positive.clump),
        Probe(observed / (expected + negative.row), pl.lit(0.0), negative.clump),
    ]
    return Estimate(observed / expected, denominator=expected, probes=probes)
