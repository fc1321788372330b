"""One value's uncertainty: which method applies, and how far its interval reaches at any level."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.intervals.quantiles import Floats, student_quantile

FEWEST_BUCKETS = 10
EXACT_METRICS = ("rows", "total_weight")  # they describe the sample, and estimate nothing
_ROUNDING = 1e-13

_TOO_FEW = f"too few independent rows or units for an interval: it takes about {FEWEST_BUCKETS}"
_FRAGILE = "no interval: the value rests on so few rows that it is undefined without them"
_CONSTANT = "no interval: the rows show no variation to estimate one from"
_NOT_STORED = "the earlier run stored no standard error for it"


@dataclass(frozen=True)
class Estimates:
    """Rows of metric values as arrays. NaN marks what does not apply to a row."""

    value: Floats
    centre: Floats
    error: Floats  # the standard error
    trials: Floats  # set for Wilson's interval
    freedom: Floats  # set for the jackknife's
    least: Floats
    most: Floats
    share_below: Floats  # of the width, for the rest: DeLong's and stored intervals
    reason: pl.Series  # why there is no interval

    def arms(self, z: Floats) -> tuple[Floats, Floats]:
        """How far the interval reaches below and above the centre, at the normal quantile z."""
        below = 2 * z * self.error * self.share_below
        above = 2 * z * self.error * (1 - self.share_below)
        rows = np.flatnonzero(self.trials > 0)
        below[rows], above[rows] = _wilson_arms(self.centre[rows], self.trials[rows], z[rows])
        rows = np.flatnonzero(self.freedom > 0)
        below[rows], above[rows] = _scaled_arms(
            student_quantile(z[rows], self.freedom[rows]) * self.error[rows],
            self.centre[rows] - self.least[rows],
            self.most[rows] - self.centre[rows],
        )
        withheld = self.reason.is_not_null().to_numpy()
        return np.where(withheld, np.nan, below), np.where(withheld, np.nan, above)


def numbers(frame: pl.DataFrame, column: str) -> Floats:
    """A column with NaN for null. Stored rows lack the columns that only a live run has."""
    if column not in frame.columns:
        return np.full(frame.height, np.nan)
    return frame[column].cast(pl.Float64).to_numpy()


def deviations(frame: pl.DataFrame) -> Floats:
    """How far leaving out each bucket moves each value: a row per value, a column per bucket."""
    moved: Floats = frame["replicates"].to_numpy() - numbers(frame, "value")[:, None]
    return moved


def estimate(frame: pl.DataFrame) -> Estimates:
    """Choose the method for each row of `Measured.values`, or of a stored metrics table."""
    value = numbers(frame, "value")
    trials, variance = numbers(frame, "trials"), numbers(frame, "variance")
    freedom = np.full(frame.height, np.nan)
    share_below = np.full(frame.height, 0.5)
    exact = frame["metric"].is_in(EXACT_METRICS).fill_null(False).to_numpy()
    if "replicates" in frame.columns:
        buckets = numbers(frame, "buckets")
        jackknifed = ~(trials > 0) & np.isnan(variance) & ~exact
        freedom[jackknifed] = np.maximum(buckets[jackknifed], FEWEST_BUCKETS) - 1
        error = np.sqrt(np.where(jackknifed, _jackknife_variance(frame, buckets), variance))
        error = np.where(trials > 0, _wilson_error(value, trials), error)
        reason = (
            pl.when(pl.col("no_interval").is_not_null())
            .then("no_interval")
            .when(pl.Series(~(trials > 0) & (buckets < FEWEST_BUCKETS)))
            .then(pl.lit(_TOO_FEW))
            .when(pl.Series(np.isnan(error)))
            .then(pl.lit(_FRAGILE))
            .when(pl.Series(error <= _ROUNDING * np.abs(value)))
            .then(pl.lit(_CONSTANT))
        )
    else:
        error, low, high = (numbers(frame, name) for name in ("standard_error", "low", "high"))
        share_below = np.where(high > low, (value - low) / (high - low), 0.5)
        reason = pl.when(pl.Series(np.isnan(error))).then(pl.lit(_NOT_STORED))
    reasons = frame.select(
        pl.when(pl.col("value").is_null())
        .then(pl.col("reason").fill_null("the value is undefined"))
        .when(pl.Series(~exact))
        .then(reason)
    ).to_series()
    centre = numbers(frame, "centre")
    return Estimates(
        value=value,
        centre=np.where(np.isnan(centre), value, centre),
        error=np.where(exact, 0.0, error),
        trials=trials,
        freedom=freedom,
        least=numbers(frame, "least"),
        most=numbers(frame, "most"),
        share_below=share_below,
        reason=reasons,
    )


def _jackknife_variance(frame: pl.DataFrame, buckets: Floats) -> Floats:
    # An empty bucket moves nothing, so sums over all buckets are sums over those that hold rows.
    moved = deviations(frame)
    squares = np.einsum("ij,ij->i", moved, moved) - moved.sum(axis=1) ** 2 / buckets
    variance: Floats = np.maximum(squares, 0) * (buckets - 1) / buckets
    return variance


def _wilson_arms(share: Floats, trials: Floats, z: Floats) -> tuple[Floats, Floats]:
    pull = z * z / trials
    shift = (0.5 - share) * pull / (1 + pull)
    half = np.sqrt(share * (1 - share) * pull + pull * pull / 4) / (1 + pull)
    return half - shift, half + shift


def _wilson_error(share: Floats, trials: Floats) -> Floats:
    """A quarter of Wilson's width at z = 2. Unlike the textbook error, it is never 0."""
    below, above = _wilson_arms(share, trials, np.full_like(share, 2.0))
    return (below + above) / 4


def _scaled_arms(reach: Floats, room_below: Floats, room_above: Floats) -> tuple[Floats, Floats]:
    """Lay `reach` out on the scale log(room below / room above), and map it back.

    That is the logit for a share, atanh for a correlation and the log for a range with one end.
    """
    pull_down, pull_up = (np.where(room > 0, 1 / room, 0.0) for room in (room_below, room_above))
    slope = pull_down + pull_up
    growth = np.expm1(np.minimum(reach * slope, 700))
    below = np.where(slope > 0, growth / (slope + growth * pull_down), reach)
    above = np.where(slope > 0, growth / (slope + growth * pull_up), reach)
    return below, above
