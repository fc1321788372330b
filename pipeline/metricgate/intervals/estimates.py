"""One value's uncertainty, from its replicates and its probes: an interval's shape, or why none."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from metricgate.intervals.jackknife import LEAST_FREEDOM, jackknife
from metricgate.intervals.quantiles import Flags, Floats
from metricgate.intervals.shapes import Shapes, numbers, of_stored, plain
from metricgate.metrics.registry import exact_metrics
from metricgate.metrics.views.estimate import ENDLESS, NO_MOVE, PROBES

# Ten units fill fewer than this many of the 64 buckets 3 times in 100,000.
FEWEST_BUCKETS = LEAST_FREEDOM + 1
_FEW_HITS = 3

_TOO_FEW = (
    "too few independent rows or units for an interval: it takes about 10, "
    f"or {FEWEST_BUCKETS} windows of time"
)
_FRAGILE = "no interval: the value rests on so few rows that it is undefined without them"
NO_VARIATION = "no interval: the rows show no variation to estimate one from"
_BIASED = "no interval: its bias is larger than its standard error"
_NOT_STORED = "the earlier run stored no standard error for it"


@dataclass(frozen=True)
class Estimates:
    value: Floats
    shapes: Shapes
    reason: pl.Series  # why there is no interval


def is_live(frame: pl.DataFrame) -> bool:
    """Whether the rows are this run's, and not an earlier one's from the store."""
    return "replicates" in frame.columns


def is_exact(frame: pl.DataFrame) -> pl.Series:
    return frame["metric"].is_in(exact_metrics()).fill_null(False)


def has_worst_row(frame: pl.DataFrame) -> Flags:
    """Whether no row can be worse than those probed for. A loss can always be larger."""
    return ~np.isnan(_by_probe(frame, "clump")[:, 0])


def estimate(frame: pl.DataFrame) -> Estimates:
    """For each row of `Measured.values`, or of a stored metrics table."""
    if is_live(frame):
        shapes, obstacle = _of_live(frame)
    else:
        shapes = of_stored(frame)
        obstacle = pl.when(pl.col("standard_error").is_null()).then(pl.lit(_NOT_STORED))
    value, exact = numbers(frame, "value"), is_exact(frame)
    reason = frame.select(
        pl.when(pl.col("value").is_null())
        .then(pl.col("reason").fill_null("the value is undefined"))
        .when(~exact)
        .then(obstacle)
    ).to_series()
    shapes = plain(np.zeros_like(value), value).where(exact.to_numpy(), shapes)
    return Estimates(value, shapes.unless(reason.is_not_null().to_numpy()), reason)


def _of_live(frame: pl.DataFrame) -> tuple[Shapes, pl.Expr]:
    value, closed, centre, excess, least, most = (
        numbers(frame, name) for name in ("value", "variance", "centre", "excess", "least", "most")
    )
    # A loss has the unit of the data, however small. Other values are rounded as 1 is.
    size = np.where(np.isnan(most), abs(value), np.maximum(abs(value), 1))
    steps, rooms, seen = _moves(frame, value, NO_MOVE * size)
    noise = 1_000 * NO_MOVE * np.fmax(size, np.fmax.reduce(abs(steps), axis=1))
    # Counts that were drawn row by row have a known variance, and need no replicates.
    of_counts = np.where(np.isnan(seen[:, 0]), np.nan, np.nansum(seen * steps**2, axis=1))
    is_drawn = (numbers(frame, "uneven") != 1) & ~np.isnan(of_counts)
    is_resampled = ~is_drawn & frame["variance"].is_null().to_numpy()
    variance = np.where(is_drawn, of_counts, closed)
    bias, freedom = np.zeros_like(value), np.maximum(numbers(frame, "rows") - 1, LEAST_FREEDOM)
    at = np.flatnonzero(is_resampled)
    resampled = frame.select("^(replicates|value|buckets|windows)$")[at]
    variance[at], bias[at], freedom[at] = jackknife(resampled, noise[at])
    # Heavy rows that happen to be right hide their variance from the replicates.
    error = np.sqrt(np.where(of_counts > variance, of_counts, variance))
    bias = np.where(np.isnan(excess), bias, 0.0)
    centre = np.fmin(np.fmax(np.where(np.isnan(centre), value, centre) - bias, least), most)

    is_probed = ~np.isnan(rooms).all(axis=1)
    below, above = (_Side.of(frame, way * steps, way * rooms) for way in (-1, 1))
    # Where no probe has measured the room, that to the end of the range stands in.
    room_below = np.where(below.room > 0, below.room + (centre - value), centre - least)
    room_above = np.where(above.room > 0, above.room - (centre - value), most - centre)
    is_bounded = has_worst_row(frame)
    room_below, room_above = (
        np.maximum(np.where(is_bounded & np.isnan(room), 0.0, room), 0)
        for room in (room_below, room_above)
    )
    is_wilson = is_drawn & _is_proportion(variance, below, above) & ~_has_few_hits(steps, seen)
    shapes = Shapes(
        error,
        centre,
        np.where(is_wilson, np.nan, freedom),
        np.where(np.isnan(excess), np.maximum(bias, 0), excess),  # the bias may be twice as large
        np.where(room_below > room_above * 0.999, below.units, above.units),
        below.step,
        above.step,
        room_below,
        room_above,
    )
    obstacles = {
        _TOO_FEW: is_resampled & (numbers(frame, "buckets") < FEWEST_BUCKETS),
        _FRAGILE: ~np.isfinite(error),
        NO_VARIATION: ~is_probed & (error == 0),
        _BIASED: abs(bias) > np.fmax(error, np.fmax(below.step, above.step)) + noise,
    }
    reasons = (pl.when(pl.Series(met)).then(pl.lit(text)) for text, met in obstacles.items())
    return shapes, pl.coalesce("no_interval", "^withheld$", *reasons)


def _by_probe(frame: pl.DataFrame, column: str) -> Floats:
    if column not in frame.columns:
        return np.full((frame.height, PROBES), np.nan)
    return frame[column].to_numpy()


def _moves(frame: pl.DataFrame, value: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
    """By probe: the value's slope in such rows, how far all would move it, and how many it has."""
    near, far = (_by_probe(frame, name) - value[:, None] for name in ("near", "far"))
    for moves in (near, far):
        moves[abs(moves) <= noise[:, None]] = 0
    far = np.where(np.isnan(far), ENDLESS * near, far)  # such rows take a divisor to 0
    # In a mean of n rows, one more goes 1 / (n + 1) of the way, and the slope is 1 / n of it.
    rows = np.where(far / near > 0, np.maximum(far / near - 1, 0.5), np.inf)
    steps, rooms = near * (1 + 1 / rows), np.where(abs(far) < abs(near), near, far)
    trials, outcomes = numbers(frame, "trials")[:, None], np.array([1, np.nan, np.nan, 0])
    to_outcome = outcomes - value[:, None]
    return (
        np.where(trials > 0, to_outcome / trials, steps),
        np.where(trials > 0, to_outcome, rooms),
        np.where(trials > 0, trials * (1 - abs(to_outcome)), _by_probe(frame, "seen")),
    )


@dataclass(frozen=True)
class _Side:
    """The most that the probes do in one direction."""

    step: Floats
    room: Floats
    units: Floats

    @classmethod
    def of(cls, frame: pl.DataFrame, steps: Floats, rooms: Floats) -> "_Side":
        steps, room = np.fmax(steps, 0), np.fmax(rooms, 0).max(axis=1)
        clumps, units = _by_probe(frame, "clump"), numbers(frame, "units")
        by_unit = np.nan_to_num(steps * np.where(np.isnan(clumps), clumps[:, :1], clumps))
        # A unit may bring rows of several kinds at once, but no more than all of its rows.
        together = np.minimum(by_unit.sum(axis=1), room / units)
        worst = np.maximum(by_unit.max(axis=1), together)
        units = np.where(worst > 0, room / worst, units)
        step = steps.max(axis=1)
        # A whole unit may have the largest loss allowed for. A median has no such loss, and no end.
        has_end = (room > 0) & (room < 10 * step * numbers(frame, "rows"))
        of_loss = np.where(has_end, numbers(frame, "units"), np.nan)
        return cls(step, room, np.where(has_worst_row(frame), units, of_loss))


def _is_proportion(variance: Floats, below: _Side, above: _Side) -> Flags:
    """Only a mean of rows that all lie at one of two ends varies as much as its rooms allow."""
    span = (below.step + above.step) * (below.room + above.room)
    gaps = (
        abs(variance - one.step * other.room) for one, other in ((below, above), (above, below))
    )
    return (span > 0) & (np.maximum(*gaps) <= 1e-6 * variance + 1e-12 * span)


def _has_few_hits(steps: Floats, seen: Floats) -> Flags:
    """From one to three right rows, Wilson's interval claims too much for the model.

    The probes of four counts are tp, fp, fn and tn. A hit is what undoes the middle two.
    """
    wrong = np.nan_to_num(steps[:, 1:3]).sum(axis=1, keepdims=True)
    is_hit = steps * np.sign(wrong) < -1e-9 * abs(wrong)
    hits: Floats = np.nansum(seen * is_hit, axis=1)
    return (hits > 0.5) & (hits < _FEW_HITS + 0.5)
