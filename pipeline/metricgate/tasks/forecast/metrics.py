"""Metrics of forecasts, beside those of any predicted number."""

from functools import partial
from math import inf
from typing import Annotated

import polars as pl

from metricgate.core.job import Evaluation
from metricgate.metrics.calls import calls_within
from metricgate.metrics.parameters import SHARE, Accepts
from metricgate.metrics.registry import EXACT, metric
from metricgate.metrics.views import Estimate
from metricgate.metrics.views.rows import total_weight
from metricgate.tasks.forecast.keys import intervals_of, quantiles_of
from metricgate.tasks.forecast.view import ForecastRows
from metricgate.tasks.shared.error_metrics import pinball_loss

Level = Annotated[float, Accepts("a share between 0 and 1, such as 0.8", lambda x: 0 < x < 1)]

forecast = partial(metric, "forecast", family="forecast", range=(0, inf))
mean_loss = partial(forecast, better="lower", denominator=total_weight)
scaled = partial(
    forecast,
    better="lower",
    undefined="a series has no past or a scale of 0; if_unscaled: skip leaves such series out",
    misleads="A series that hardly varied in the past can make up most of it.",
    denominator=lambda rows, **_: rows.series_weight,
)
count = partial(forecast, family="general", no_interval=EXACT, is_count=True, is_total=True)

_LARGE_SERIES = "It is in the truth's unit, so the largest series decide it."
_MOST_COVERAGES, _USUAL_LEVELS = 3, (0.5, 0.8, 0.9, 0.95)


def usual(evaluation: Evaluation) -> list[str]:
    levels = sorted({level for model in evaluation.models for level in intervals_of(model)})
    if len(levels) > _MOST_COVERAGES:
        levels = [level for level in levels if level in _USUAL_LEVELS]
    coverages = [f"coverage(level={level})" for level in levels]
    return ["mase", "rmsse", "mae", "rmse", "wape", "bias", "wis", "wql", *coverages]


def definition(evaluation: Evaluation) -> str | None:
    """Another season gives another scale, and other quantiles another `wis`."""
    given, parts = evaluation.settings, []
    if given["past"]:
        step = str(given["stepping"])
        parts.append(f"season {given['season']}" + f" in steps of {step}" * (step != "1"))
    for model in evaluation.models:
        calls = (each for call in model.metrics for each in calls_within(call, evaluation))
        if any(call.name in ("wis", "wql") for call in calls):
            parts.append(f"quantiles {' '.join(map(str, quantiles_of(model)))}")
    return ", ".join(dict.fromkeys(parts)) or None


@scaled()
def mase(rows: ForecastRows) -> pl.Expr:
    """The mean absolute scaled error, as in the M4 competition.

    The mean over series and cutoffs of mean(|error|) / mean(|y[t] - y[t - season]|), where y is the
    past up to the cutoff
    """
    return rows.scaled_mean(rows.miss)


@scaled()
def rmsse(rows: ForecastRows) -> pl.Expr:
    """The root mean squared scaled error, as in the M5 competition.

    The mean over series and cutoffs of sqrt(mean(error²) / mean((y[t] - y[t - season])²)), where y
    is the past up to the cutoff
    """
    return rows.scaled_mean(rows.miss * rows.miss, squared=True)


@scaled()
def msis(rows: ForecastRows, level: Level) -> pl.Expr:
    """The mean scaled interval score, as in the M4 competition.

    The mean over series and cutoffs of interval_score / the scale of mase
    """
    # Series that stay inside their intervals hide how steeply the score rises outside them.
    return rows.scaled_mean(_interval_loss(rows, level), reach=2)


@forecast(
    better="lower",
    undefined="no series has a scale, or the seasonal naive forecast has no error",
    misleads="It leaves out the rows that have no scale or no seasonal naive forecast.",
)
def relative_mase(rows: ForecastRows) -> pl.Expr:
    """The model's error divided by that of repeating the last season. Below 1, the model is better.

    mase / the mase of the seasonal naive forecast, on the same rows
    """
    weight = pl.when(rows.naive.is_not_null()).then(rows.share / rows.scale()).fill_null(0)
    weight, naive_miss = rows.terms.share(weight), (rows.naive - rows.truth).abs().fill_null(0)
    return rows.loss(weight * rows.error.abs()) / rows.sum(weight * naive_miss)


@forecast(
    range=(0, 1),
    denominator=total_weight,
    misleads="Wider intervals always raise it. Limit it on both sides, or judge by interval_score.",
)
def coverage(rows: ForecastRows, level: Level) -> Estimate:
    """How often the central interval of this level holds the truth. It should be near the level.

    mean(low <= truth <= high), for the quantiles (1 - level) / 2 and (1 + level) / 2
    """
    return rows.share_where(rows.truth.is_between(*rows.interval(level)))


@mean_loss(misleads="An interval that never holds the truth can be narrow. See coverage.")
def interval_width(rows: ForecastRows, level: Level) -> pl.Expr:
    """How wide the central interval of this level is.

    mean(high - low)
    """
    low, high = rows.interval(level)
    return rows.loss(high - low) / rows.weight


@mean_loss(misleads=_LARGE_SERIES)
def interval_score(rows: ForecastRows, level: Level) -> pl.Expr:
    """Winkler's score: an interval's width, and a penalty for missing the truth.

    mean(high - low + 2 / (1 - level) * how far the truth lies outside)
    """
    return rows.loss(_interval_loss(rows, level)) / rows.weight


def _interval_loss(rows: ForecastRows, level: float) -> pl.Expr:
    low, high = rows.interval(level)
    return high - low + 2 / (1 - level) * pl.max_horizontal(low - rows.truth, rows.truth - high, 0)


@mean_loss(misleads="Its values for different quantiles do not compare.")
def pinball(rows: ForecastRows, quantile: Annotated[float, SHARE]) -> pl.Expr:
    """The loss of the model's forecast of this quantile. Without `quantiles`, of its prediction.

    mean(max(-quantile * error, (1 - quantile) * error))
    """
    said = rows.quantile(quantile) if quantiles_of(rows.model) else rows.prediction
    return rows.loss(pinball_loss(said - rows.truth, quantile)) / rows.weight


@mean_loss(misleads=_LARGE_SERIES)
def wis(rows: ForecastRows) -> pl.Expr:
    """The weighted interval score. With many quantiles it approaches the CRPS.

    2 * the mean of pinball over the quantiles
    """
    return rows.loss(rows.quantile_loss) / rows.weight


@forecast(
    better="lower",
    undefined="every true value is 0",
    misleads="The largest series decide it.",
    denominator=lambda rows: rows.sum(rows.truth.abs()),
)
def wql(rows: ForecastRows) -> pl.Expr:
    """The weighted quantile loss, which has no unit.

    wis / mean(|truth|)
    """
    return rows.loss(rows.quantile_loss) / rows.sum(rows.truth.abs())


@count()
def forecasts(rows: ForecastRows) -> pl.Expr:
    """How many series were forecast. A series counts once for each of its cutoffs."""
    return rows.count_series()


@count()
def unscaled(rows: ForecastRows) -> pl.Expr:
    """How many forecasts cannot be scaled, as their series has no past or a scale of 0."""
    return rows.count_series(rows.scale().is_null())
