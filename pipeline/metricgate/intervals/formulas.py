"""The interval of a formula over several values, recovered from the values' own intervals.

This is the method of variance estimates recovery (Newcombe 1998; Zou and Donner 2008). The ends
of the values' intervals and their correlations span an ellipsoid, and the formula is evaluated
at the two points of it where the formula is least and greatest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from metricgate.intervals.estimates import Estimates, estimate, has_worst_row, is_exact, is_live
from metricgate.intervals.jackknife import deviations
from metricgate.intervals.quantiles import Flags, Floats, normal_quantile, normal_tails
from metricgate.intervals.shapes import numbers

Formula = Callable[[Floats], Floats]  # arrays run over operands first and rows last

_LARGEST_Z = 8.0  # so the least p-value is 1.2e-15
_SMALLEST_Z = 1e-6
# With 1, a model that only ever loses to its baseline, on a few rows, passes 6 times in 100.
_UNSEEN_DISAGREEMENTS = 2.5
_UNBOUNDED = "no interval: the formula divides by a value that may be 0"


@np.errstate(all="ignore")
def spread(
    formula: Formula,
    operands: Sequence[pl.DataFrame],
    confidence: float | pl.Series,
    corrected: bool | pl.Series = False,
) -> pl.DataFrame:
    """A formula's `value`, two-sided `low` and `high`, `p_value` against 0, and `reason`.

    The operands are row-aligned frames: rows of `add_intervals(measured).values` with all their
    columns, or rows of an earlier run's metrics table, which count as an independent sample.
    `confidence` is one level or one per row, and `corrected` says where it was raised for the
    number of comparisons.
    Where `low` is null, `reason` says why.
    """
    z = normal_quantile(np.broadcast_to(np.asarray(confidence, np.float64), operands[0].height))
    at = partial(_evaluate, formula)
    found = _recovered(at, operands, z, np.asarray(corrected))
    if (shared := _sharing_a_table(operands)).any():
        whole = _as_one_value(at, operands)
        direct = _recovered(lambda points: points[0], [whole], z, np.asarray(corrected))
        is_direct = shared & found["reason"].ne_missing(_UNBOUNDED)
        found = found.select(direct[each.name].zip_with(is_direct, each) for each in found)
    return found


def _evaluate(formula: Formula, points: Floats) -> Floats:
    found = formula(points)
    return np.where(np.isfinite(found), found, np.nan)


def _uncertain(operands: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    return [each for each in operands if not is_exact(each).all()]


def _sharing_a_table(operands: Sequence[pl.DataFrame]) -> pl.Series:
    """Where several operands, and all that vary, are of the same four counts."""
    uncertain = _uncertain(operands)
    if len(uncertain) < 2 or not all("table" in each.columns for each in uncertain):
        return pl.Series([False])
    first, *others = uncertain
    same = (first[key] == each[key] for each in others for key in ("model", "slice", "table"))
    return pl.select(pl.all_horizontal(*map(pl.lit, same)).fill_null(False)).to_series()


def _as_one_value(at: Formula, operands: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The formula as a custom metric would be measured: on each replicate and each probe."""
    uncertain, values = _uncertain(operands), [numbers(each, "value") for each in operands]
    exact = [is_exact(each).all() for each in operands]

    def through(column: str) -> pl.Series:
        width = uncertain[0][column].to_numpy().shape[1]
        tables = [
            np.tile(value, (width, 1)) if is_fixed else each[column].to_numpy().T
            for each, value, is_fixed in zip(operands, values, exact, strict=True)
        ]
        found = np.ascontiguousarray(at(np.array(tables)).T)
        return pl.Series(column, found, pl.Array(pl.Float64, width))

    return uncertain[0].with_columns(
        *map(through, ("replicates", "near", "far")),
        *(pl.coalesce(each[name] for each in uncertain) for name in ("no_interval", "withheld")),
        value=pl.Series(at(np.array(values)), nan_to_null=True),
        least=None,
        most=None,
    )


def _recovered(
    at: Formula, operands: Sequence[pl.DataFrame], z: Floats, corrected: Flags
) -> pl.DataFrame:
    estimates = [estimate(operand) for operand in operands]
    surface = _surface(at, operands, estimates, corrected)
    value = surface.at(np.array([each.value for each in estimates]))
    low = np.minimum(surface.end(z, np.full_like(z, -1)), value)
    high = np.maximum(surface.end(z, np.full_like(z, 1)), value)
    reason = pl.coalesce(
        *(pl.lit(each.reason) for each in estimates),
        pl.when(pl.Series(np.isnan(high - low))).then(pl.lit(_UNBOUNDED)),
    )
    found = {"value": value, "low": low, "high": high, "p_value": _p_value(surface, z)}
    return (
        pl.DataFrame(found, nan_to_null=True)
        .with_columns(reason=reason)
        .with_columns(pl.when(pl.col("reason").is_null()).then(pl.col("low", "high", "p_value")))
    )


@dataclass(frozen=True)
class _Surface:
    """A formula around its operands' centres. Arrays run over operands first and rows last."""

    at: Formula
    estimates: Sequence[Estimates]
    corrected: Flags
    centres: Floats
    middle: Floats
    slopes: Floats
    correlations: Floats  # NaN where unknown

    def end(self, z: Floats, side: Floats) -> Floats:
        """The low (side -1) or high (side 1) end of the interval at the normal quantile z."""
        both = [each.shapes.arms(z, self.corrected) for each in self.estimates]
        below, above = np.stack(both, axis=1)
        arms = np.where(side * self.slopes > 0, above, below)
        effects = side * self.slopes * arms
        worst = np.sign(effects[:, None] * effects[None, :])
        correlations = np.where(np.isnan(self.correlations), worst, self.correlations)
        joint = np.einsum("ijn,jn->in", correlations, effects)
        reach = np.sqrt(np.maximum((effects * joint).sum(axis=0), 0))
        step = np.where(reach == 0, 0, arms * joint / reach)
        end, nearly = self.at(self.centres + step), self.at(self.centres + 0.999 * step)
        # `abs` turns back on the way, and the tangent is then the safe bound. A pole jumps back.
        turned, jumped = side * (end - nearly) < 0, side * (end - self.middle) < -1e-9 * reach
        return np.where(turned, self.middle + side * reach, np.where(jumped, np.nan, end))


def _surface(
    at: Formula,
    operands: Sequence[pl.DataFrame],
    estimates: Sequence[Estimates],
    corrected: Flags,
) -> _Surface:
    centres = np.array([each.shapes.centre for each in estimates])
    errors = np.nan_to_num([sum(each.shapes.arms(np.ones(len(centres[0])))) for each in estimates])
    # Slopes are taken a little aside, by unequal steps, to be off the corner of `abs(a - b)`.
    aside = centres + errors * 1e-3 / np.sqrt(np.arange(2, len(operands) + 2))[:, None]
    steps, base = errors * 1e-5, at(aside)
    rises = np.array([at(aside + steps * only[:, None]) - base for only in np.eye(len(operands))])
    slopes = np.where(steps > 0, rises / ((aside + steps) - aside), 0.0)
    correlations = _correlations(operands, estimates, corrected)
    return _Surface(at, estimates, corrected, centres, at(centres), slopes, correlations)


def _correlations(
    operands: Sequence[pl.DataFrame], estimates: Sequence[Estimates], corrected: Flags
) -> Floats:
    live = {i: _direction(each, estimates[i]) for i, each in enumerate(operands) if is_live(each)}
    found = np.ones((len(operands), len(operands), operands[0].height))
    for i, j in combinations(range(len(operands)), 2):
        if i in live and j in live:
            seen = np.einsum("nb,nb->n", live[i], live[j])
            # The worst of many slices holds much of the whole's errors by chance, and so seems
            # tied to it more closely than its size allows.
            sizes = np.sort([numbers(operands[each], "rows") for each in (i, j)], axis=0)
            by_size = np.where(corrected, np.sqrt(sizes[0] / sizes[1]), 1.0)
            found[i, j] = found[j, i] = np.clip(seen, -by_size, by_size)
        else:  # nothing stored says how two values of earlier runs move together
            found[i, j] = found[j, i] = 0.0 if i in live or j in live else np.nan
    # Among more operands, a closed form could contradict those from the replicates.
    if len(live) == len(operands) == 2:
        for model, baseline in (operands, operands[::-1]):
            errors = estimates[0].shapes.error * estimates[1].shapes.error
            closed = _closed_covariance(model, baseline) / errors
            closed *= np.prod(list(map(_trust, operands, estimates)), axis=0)
            found[0, 1] = found[1, 0] = np.where(np.isfinite(closed), closed, found[0, 1])
    return found


def _direction(frame: pl.DataFrame, found: Estimates) -> Floats:
    """The replicates as vectors whose products are correlations."""
    moved = np.nan_to_num(deviations(frame), copy=False)
    moved -= moved.mean(axis=1, keepdims=True)
    squares = np.einsum("nb,nb->n", moved, moved)
    moved *= np.where(squares > 0, _trust(frame, found) / np.sqrt(squares), 0.0)[:, None]
    return moved


def _trust(frame: pl.DataFrame, found: Estimates) -> Floats:
    """A little short of 1: values that agree on every row or unit so far may differ on the next.

    That adds a disagreement each way, as Bonett and Price do, and more for a mean or a ratio. The
    lopsided intervals of losses see to it by themselves.
    """
    shapes = found.shapes
    by_unit = np.fmax(shapes.room_below, shapes.room_above) / shapes.units
    unseen = np.where(np.isnan(numbers(frame, "denominator")), 1, _UNSEEN_DISAGREEMENTS)
    by_row = (shapes.step_below + shapes.step_above) * np.sqrt(unseen)
    by_one = has_worst_row(frame) * np.fmax(by_row, by_unit)
    doubt = np.fmax(1 / numbers(frame, "rows"), (by_one / shapes.error) ** 2)
    trust: Floats = np.sqrt(1 - np.fmin(doubt, 1))
    return trust


def _closed_covariance(model: pl.DataFrame, baseline: pl.DataFrame) -> Floats:
    is_pair = (
        (model["baseline"] == baseline["model"])
        & (model["slice"] == baseline["slice"])
        & (model["metric"] == baseline["metric"])
    )
    return np.where(is_pair.fill_null(False), numbers(model, "covariance"), np.nan)


def _p_value(surface: _Surface, z: Floats) -> Floats:
    """The level at which the interval just reaches 0, by the secant method on log scales."""
    side = np.where(surface.middle > 0, -1.0, 1.0)

    def excess(log_z: Floats) -> Floats:
        reach = abs(surface.end(np.exp(log_z), side) - surface.middle)
        return np.log(reach / abs(surface.middle))

    here, slope = np.log(z), np.ones_like(z)
    gap = excess(here)
    # The answer stays on the side of z that the interval at z shows it to be.
    least = np.where(gap < 0, here, np.log(_SMALLEST_Z))
    most = np.where(gap < 0, np.maximum(here, np.log(_LARGEST_Z)), here)
    for _ in range(6):
        there = np.clip(here - gap / slope, least, most)
        next_gap = excess(there)
        slope = np.clip(np.nan_to_num((next_gap - gap) / (there - here), nan=1.0), 0.2, 5)
        here, gap = there, next_gap
    return np.where(surface.middle == 0, 1.0, normal_tails(np.exp(here)))
