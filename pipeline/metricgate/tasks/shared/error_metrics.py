"""Metrics of predicted numbers. The error is the prediction minus the truth."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Annotated

import polars as pl

from metricgate.metrics.parameters import SHARE, Accepts, whole_number
from metricgate.metrics.registry import EXACT, metric
from metricgate.metrics.trivial import Trivial
from metricgate.metrics.views import Estimate, Rows
from metricgate.metrics.views.rows import total_weight

regression = partial(metric, "regression", "forecast", family="regression")
loss = partial(regression, better="lower", range=(0, inf))
mean_loss = partial(loss, denominator=total_weight)
explained = partial(regression, better="higher", range=(-inf, 1), undefined="the truth is constant")

GROWS = "It grows with the number of rows."
OUTLIERS = "A few large errors can make up most of it."
_LEAST_UNEXPLAINED = 1e-9  # below this, 1 - R² has too few digits to divide by
TWEEDIE_POWER = Accepts("a number up to 0, or from 1 up", lambda power: not 0 < power < 1)


def _by_r2(name: str, power: float = 1) -> Callable[[Trivial], float | None]:
    """The mean's squared error, from a model's own and the share of it that R² says is left."""

    def of_the_mean(mean: Trivial) -> float | None:
        unexplained = 1 - mean.values.get("r2", 1)
        is_known = name in mean.values and unexplained > _LEAST_UNEXPLAINED
        return mean.values[name] / unexplained**power if is_known else None

    return of_the_mean


@loss(misleads=GROWS, is_total=True, trivial=_by_r2("sse"))
def sse(rows: Rows) -> pl.Expr:
    """The sum of squared errors.

    sum(error²)
    """
    return rows.loss(rows.error * rows.error, squared=True)


@regression(
    range=(0, inf),
    misleads="sse + ssr = sst holds only if the model was fitted to these rows by least squares.",
    is_total=True,
)
def ssr(rows: Rows) -> pl.Expr:
    """The regression, or explained, sum of squares.

    sum((prediction - mean(truth))²)
    """
    return rows.squares(rows.prediction) + rows.weight * rows.mean(rows.error) ** 2


@regression(range=(0, inf), misleads="It describes the data, not the model.", is_total=True)
def sst(rows: Rows) -> pl.Expr:
    """The total sum of squares.

    sum((truth - mean(truth))²)
    """
    return rows.squares(rows.truth)


@mean_loss(misleads="It rewards predicting the median, which is biased where the truth is skewed.")
def mae(rows: Rows) -> pl.Expr:
    """The mean absolute error.

    mean(|error|)
    """
    return rows.loss(rows.error.abs()) / rows.weight


@mean_loss(misleads=OUTLIERS, trivial=_by_r2("mse"))
def mse(rows: Rows) -> pl.Expr:
    """The mean squared error.

    mean(error²)
    """
    return sse(rows) / rows.weight


@loss(misleads=OUTLIERS, trivial=_by_r2("rmse", 0.5))
def rmse(rows: Rows) -> pl.Expr:
    """The root mean squared error, in the truth's unit.

    sqrt(mse)
    """
    return mse(rows).sqrt()


@explained(
    misleads="It is low in a slice whose truth varies little, however small the errors.", trivial=0
)
def r2(rows: Rows) -> pl.Expr:
    """How far the model cuts the squared error of always predicting the mean. It can be negative.

    1 - sse / sst
    """
    return 1 - sse(rows) / sst(rows)


@explained(
    weighs=False,
    undefined="the truth is constant, or there are no more rows than features + 1",
    misleads="It is for a model that was fitted to these same rows. On new rows, use r2.",
)
def adjusted_r2(rows: Rows, features: Annotated[int, whole_number(0)]) -> pl.Expr:
    """R², less what a model with this number of features would explain by chance.

    1 - (1 - r2) * (rows - 1) / (rows - features - 1)
    """
    freedom = rows.count - features - 1
    return pl.when(freedom > 0.5).then(1 - (1 - r2(rows)) * (rows.count - 1) / freedom)


@regression(
    misleads="Errors of opposite sign cancel. Limit it with abs(bias).",
    denominator=total_weight,
    trivial=0,
)
def bias(rows: Rows) -> pl.Expr:
    """How much too high the predictions are, on average.

    mean(prediction - truth)
    """
    return rows.loss(rows.error, signed=True) / rows.weight


@loss(
    no_interval="a sample says too little about the largest error",
    misleads="One row decides it, and it grows with the number of rows.",
)
def max_error(rows: Rows) -> pl.Expr:
    """The largest error.

    max(|error|)
    """
    return rows.max(rows.error.abs())


@loss(misleads="Half of the errors can be of any size without moving it.")
def median_ae(rows: Rows) -> Estimate:
    """The median absolute error. It is exact.

    median(|error|)
    """
    return rows.median(rows.error.abs())


@mean_loss(
    undefined="a true value is 0; wape is defined there",
    misleads="True values near 0 dominate it, and it rewards predicting too low.",
    often_in_percent=True,
)
def mape(rows: Rows) -> pl.Expr:
    """The mean absolute percentage error, as a fraction.

    mean(|error| / |truth|)
    """
    return rows.loss(rows.error.abs() / rows.truth.abs()) / rows.weight


@mean_loss(
    range=(0, 2),
    misleads="Where the truth is 0, even a prediction of 0.01 counts as the largest error.",
    often_in_percent=True,
)
def smape(rows: Rows) -> pl.Expr:
    """The symmetric percentage error, as a fraction. Predicting 0 for 0 is no error.

    mean(2 * |error| / (|truth| + |prediction|))
    """
    size = rows.truth.abs() + rows.prediction.abs()
    return rows.loss((2 * rows.error.abs() / size).fill_nan(0)) / rows.weight


@loss(
    undefined="every true value is 0",
    misleads="The largest items decide it.",
    often_in_percent=True,
    denominator=lambda rows: rows.sum(rows.truth.abs()),
)
def wape(rows: Rows) -> pl.Expr:
    """The total error as a share of the total truth.

    sum(|error|) / sum(|truth|)
    """
    return rows.loss(rows.error.abs()) / rows.sum(rows.truth.abs())


@loss(
    undefined="a true or predicted value is -1 or less",
    misleads="A low prediction costs more than a high one, and its value depends on the unit.",
)
def rmsle(rows: Rows) -> pl.Expr:
    """The root mean squared logarithmic error.

    sqrt(mean((log(1 + prediction) - log(1 + truth))²))
    """
    squares = rows.loss((rows.prediction.log1p() - rows.truth.log1p()) ** 2, squared=True)
    return (squares / rows.weight).sqrt()


@explained(misleads="Predictions that are all 10 too high still score 1.", trivial=0)
def explained_variance(rows: Rows) -> pl.Expr:
    """The share of the truth's variance that is not in the errors.

    1 - variance(error) / variance(truth)
    """
    spread = rows.loss(rows.error * rows.error, squared=True, instead=rows.squares(rows.error))
    return 1 - spread / sst(rows)


@regression(
    better="higher",
    range=(-1, 1),
    undefined="the truth or the prediction is constant",
    misleads="Predictions on a wrong scale, or with an offset, can score 1.",
)
def pearson(rows: Rows) -> pl.Expr:
    """The linear correlation of truth and prediction.

    covariance / (sd(truth) * sd(prediction))
    """
    spread = sst(rows).sqrt() * rows.squares(rows.prediction).sqrt()
    return rows.squares(rows.truth, rows.prediction) / spread


def pinball_loss(error: pl.Expr, quantile: float) -> pl.Expr:
    return pl.max_horizontal(-quantile * error, (1 - quantile) * error)


@metric(
    "regression",
    family="regression",
    better="lower",
    range=(0, inf),
    misleads="Its values for different quantiles do not compare.",
    denominator=total_weight,
)
def pinball(rows: Rows, quantile: Annotated[float, SHARE]) -> pl.Expr:
    """The loss for a prediction of a quantile.

    mean(max(-quantile * error, (1 - quantile) * error))
    """
    return rows.loss(pinball_loss(rows.error, quantile)) / rows.weight


@mean_loss(
    undefined="a prediction is not positive, or a true value is too low for this power",
    misleads="Its values for different powers do not compare.",
)
def deviance(rows: Rows, power: Annotated[float, TWEEDIE_POWER]) -> pl.Expr:
    """The mean Tweedie deviance: power 0 is the squared error, 1 Poisson's and 2 the gamma's.

    mean(2 * (y^(2-p) / ((1-p) * (2-p)) - y * m^(1-p) / (1-p) + m^(2-p) / (2-p))), for truth y,
    prediction m and power p
    """
    y, m, p = rows.truth, rows.prediction, float(power)
    if p == 0:
        return mse(rows)
    if p == 1:
        half = pl.when(y > 0).then(y * (y / m).log()).otherwise(0) - y + m
    elif p == 2:
        half = (m / y).log() + y / m - 1
    else:
        of_truth = y.clip(lower_bound=0) ** (2 - p) / ((1 - p) * (2 - p))
        half = of_truth - y * m ** (1 - p) / (1 - p) + m ** (2 - p) / (2 - p)
    is_allowed = (m > 0) & (y > 0 if p >= 2 else (y >= 0) | (p < 0))
    return (
        rows.loss(pl.when(is_allowed).then(2 * half.clip(lower_bound=0)), squared=True)
        / rows.weight
    )


@regression(family="general", range=(0, inf), no_interval=EXACT, by_slice=False)
def prediction_range(rows: Rows) -> pl.Expr:
    """How far apart the highest and the lowest prediction are.

    max(prediction) - min(prediction)
    """
    return rows.max(rows.prediction) + rows.max(-rows.prediction)
