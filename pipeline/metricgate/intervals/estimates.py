"""One value's uncertainty: which method applies, and how far its interval reaches at any level."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from metricgate.intervals.quantiles import Flags, Floats, student_quantile
from metricgate.metrics.registry import exact_metrics

FEWEST_BUCKETS = 10
_LEAST_FREEDOM = 5
_ROUNDING = 1e-12

_TOO_FEW = f"too few independent rows or units for an interval: it takes about {FEWEST_BUCKETS}"
_FRAGILE = "no interval: the value rests on so few rows that it is undefined without them"
NO_VARIATION = "no interval: the rows show no variation to estimate one from"
_BIASED = "no interval: its bias is larger than its standard error"
_NOT_STORED = "the earlier run stored no standard error for it"


@dataclass(frozen=True)
class Estimates:
    """Rows of metric values as arrays. NaN marks what does not apply to a row."""

    value: Floats
    centre: Floats
    error: Floats  # the standard error
    trials: Floats  # set for Wilson's interval
    freedom: Floats  # set for the jackknife's
    excess: Floats  # how far noise alone may have raised the value
    unseen: Floats  # how one error of a kind that the rows lack would move it
    least: Floats
    most: Floats
    share_below: Floats  # of the width, for the rest: DeLong's and stored intervals
    reason: pl.Series  # why there is no interval

    def arms(self, z: Floats, corrected: Flags | bool = False) -> tuple[Floats, Floats]:
        """How far the interval reaches below and above the centre, at the normal quantile z.

        `corrected` marks levels that were raised for the number of comparisons. So far out,
        Wilson's and the logit interval are too short towards the nearer end of the range, and the
        arcsine interval is not.
        """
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
        rows = np.flatnonzero(corrected & ((self.trials > 0) | (self.freedom > 0)))
        span = (self.most - self.least)[rows]
        share = (self.value - self.least)[rows] / span
        as_if = share * (1 - share) * (span / self.error[rows]) ** 2
        trials = np.where(self.trials[rows] > 0, self.trials[rows], as_if)
        arcsine = span * np.array(_arcsine_arms(share, trials, z[rows]))
        below[rows], above[rows] = np.fmax((below[rows], above[rows]), arcsine)
        # The jackknife knows only the errors that it saw. Wilson's allows z² where there are none.
        below = np.hypot(below, z * z * np.minimum(self.unseen, 0))
        above = np.hypot(above, z * z * np.maximum(self.unseen, 0))
        withheld = self.reason.is_not_null().to_numpy()
        return np.where(withheld, np.nan, below + self.excess), np.where(withheld, np.nan, above)


def numbers(frame: pl.DataFrame, column: str) -> Floats:
    """A column with NaN for null, or all NaN if it is absent."""
    if column not in frame.columns:
        return np.full(frame.height, np.nan)
    return frame[column].cast(pl.Float64).to_numpy()


def deviations(frame: pl.DataFrame) -> Floats:
    """How far leaving out each bucket moves each value: a row per value, a column per bucket."""
    moved: Floats = frame["replicates"].to_numpy() - numbers(frame, "value")[:, None]
    return moved


def is_live(frame: pl.DataFrame) -> bool:
    """Whether the rows are this run's, and not an earlier one's from the store."""
    return "replicates" in frame.columns


def estimate(frame: pl.DataFrame) -> Estimates:
    """Choose the method for each row of `Measured.values`, or of a stored metrics table."""
    found = _of_live(frame) if is_live(frame) else _of_stored(frame)
    is_exact = frame["metric"].is_in(exact_metrics()).fill_null(False)
    reason = (
        pl.when(pl.col("value").is_null())
        .then(pl.col("reason").fill_null("the value is undefined"))
        .when(~is_exact)
        .then(found.reason)
    )
    return replace(
        found,
        centre=np.where(is_exact, found.value, found.centre),
        error=np.where(is_exact, 0.0, found.error),
        freedom=np.where(is_exact, np.nan, found.freedom),
        reason=frame.select(reason).to_series(),
    )


def _of_live(frame: pl.DataFrame) -> Estimates:
    value, trials, delong, buckets, centre, excess, least, most = (
        numbers(frame, name)
        for name in ("value", "trials", "variance", "buckets", "centre", "excess", "least", "most")
    )
    is_wilson = trials > 0
    is_jackknife = ~is_wilson & np.isnan(delong)
    variance, bias, freedom = _jackknife(frame, buckets)
    error = np.sqrt(np.where(is_jackknife, variance, delong))
    error = np.where(is_wilson, _wilson_error(value, trials), error)
    bias = np.where(is_jackknife & np.isnan(excess), bias, 0.0)
    # A loss has the unit of the data, however small. Other values are rounded as 1 is.
    size = np.where((value > least) & np.isnan(most), abs(value), np.maximum(abs(value), 1))
    obstacles = {
        _TOO_FEW: ~is_wilson & (buckets < FEWEST_BUCKETS),
        _FRAGILE: np.isnan(error),
        NO_VARIATION: error <= _ROUNDING * size,
        _BIASED: abs(bias) > error,
    }
    reasons = (pl.when(pl.Series(met)).then(pl.lit(text)) for text, met in obstacles.items())
    # What is unbiased on the metric's own scale is biased on the one that its interval is laid on.
    bend = (_pull(value - least) - _pull(most - value)) * error / 2
    shift = np.where(is_jackknife, np.clip(bend, -0.5, 0.5) * error - bias, 0.0)
    return Estimates(
        value=value,
        centre=np.fmin(np.fmax(np.where(np.isnan(centre), value, centre) + shift, least), most),
        error=error,
        trials=trials,
        freedom=np.where(is_jackknife, freedom, np.nan),
        excess=np.nan_to_num(excess),
        unseen=np.where(is_jackknife, np.nan_to_num(numbers(frame, "unseen")), 0.0),
        least=least,
        most=most,
        share_below=np.full(frame.height, 0.5),
        reason=frame.select(pl.coalesce("no_interval", *reasons)).to_series(),
    )


def _of_stored(frame: pl.DataFrame) -> Estimates:
    """The standard error gives the width at any level, and the stored ends how it leans."""
    value, error, low, high = (
        numbers(frame, name) for name in ("value", "standard_error", "low", "high")
    )
    unknown = np.full(frame.height, np.nan)
    reason = pl.when(pl.col("standard_error").is_null()).then(pl.lit(_NOT_STORED))
    return Estimates(
        value=value,
        centre=value,
        error=error,
        trials=unknown,
        freedom=unknown,
        excess=np.zeros(frame.height),
        unseen=np.zeros(frame.height),
        least=unknown,
        most=unknown,
        share_below=np.where(high > low, (value - low) / (high - low), 0.5),
        reason=frame.select(reason).to_series(),
    )


def _jackknife(frame: pl.DataFrame, buckets: Floats) -> tuple[Floats, Floats, Floats]:
    """Each value's variance, its bias, and the variance's degrees of freedom.

    Those are Satterthwaite's: where a few buckets make up most of the variance, they are fewer.
    """
    # An empty bucket moves nothing, so sums over all buckets are sums over those that hold rows.
    moved = deviations(frame)
    total, shrink = moved.sum(axis=1), (buckets - 1) / buckets
    parts = np.square(moved, out=moved)
    squares = parts.sum(axis=1)
    parts /= squares[:, None]
    unevenness = np.maximum(np.einsum("ij,ij->i", parts, parts) - 1 / buckets, 0)
    freedom = np.maximum(np.minimum(2 / unevenness, buckets - 1), _LEAST_FREEDOM)
    return np.maximum(squares - total**2 / buckets, 0) * shrink, total * shrink, freedom


def _wilson_arms(share: Floats, trials: Floats, z: Floats) -> tuple[Floats, Floats]:
    pull = z * z / trials
    shift = (0.5 - share) * pull / (1 + pull)
    half = np.sqrt(share * (1 - share) * pull + pull * pull / 4) / (1 + pull)
    return half - shift, half + shift


def _arcsine_arms(share: Floats, trials: Floats, z: Floats) -> tuple[Floats, Floats]:
    angle, reach = np.arcsin(np.sqrt(share)), z / (2 * np.sqrt(trials))
    low, high = np.sin(np.clip([angle - reach, angle + reach], 0, np.pi / 2)) ** 2
    return share - low, high - share


def _wilson_error(share: Floats, trials: Floats) -> Floats:
    """A quarter of Wilson's width at z = 2. Unlike the textbook error, it is never 0."""
    below, above = _wilson_arms(share, trials, np.full_like(share, 2.0))
    return (below + above) / 4


def _scaled_arms(reach: Floats, room_below: Floats, room_above: Floats) -> tuple[Floats, Floats]:
    """Lay `reach` out on the scale log(room below / room above), and map it back.

    That is the logit for a share, atanh for a correlation and the log for a range with one end.
    """
    pull_down, pull_up = _pull(room_below), _pull(room_above)
    slope = pull_down + pull_up
    growth = np.expm1(np.minimum(reach * slope, 700))
    below = np.where(slope > 0, growth / (slope + growth * pull_down), reach)
    above = np.where(slope > 0, growth / (slope + growth * pull_up), reach)
    return below, above


def _pull(room: Floats) -> Floats:
    """What an end of the range, so far away, adds to the slope of that scale."""
    return np.where(room > 0, 1 / room, 0.0)
