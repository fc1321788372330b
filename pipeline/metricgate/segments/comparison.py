"""Two samples of one metric: whether the mix of rows shifted, and where like rows got worse.

Tests add rows up by bucket. So a unit counts once, and rows that both sides share are paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from metricgate.core.job import Direction
from metricgate.intervals.estimates import FEWEST_BUCKETS
from metricgate.intervals.groups import t_tails
from metricgate.intervals.quantiles import Flags, Floats
from metricgate.segments.axes import Axis, Segment, holds
from metricgate.segments.influence import RowLosses, row_losses
from metricgate.segments.samples import BUCKET, ROW_WEIGHT, Sample
from metricgate.segments.search import CONFIDENCE, FEWEST_ROWS, Cut, propose
from metricgate.sources import ROW
from metricgate.summaries import BUCKETS
from metricgate.summaries.arrays import Ints, group_sums

_SHIFT_ERRORS, _SWEEPS = 4, 5
_LEAST_OVERLAP, _MOST_FORETOLD = 0.5, 0.85
EMPTIED = "it has lost most of its values"
_RISK = (1 - CONFIDENCE) / 2

_Mix = Sequence[tuple[Cut, Floats]]  # on each side, a column and how much each row counts


@dataclass(frozen=True)
class Side:
    sample: Sample
    losses: RowLosses
    cuts: Sequence[Cut]
    classes: Cut | None  # the true ones

    @property
    def weights(self) -> Floats:
        """Each row's share of all rows."""
        weights: Floats = self.sample.rows[ROW_WEIGHT].to_numpy()
        return weights / float(weights.sum())

    @cached_property
    def mix(self) -> Floats:
        """Shares of the denominator, unless the model has a say in that, as it has in precision."""
        shares, weights = self.losses.shares, self.weights
        if self.classes is None:
            return shares
        of_class = _sums(self.classes, shares) / _sums(self.classes, weights)
        by_class_alone = of_class.take(self.classes.cells) * weights
        return shares if abs(shares - by_class_alone).sum() < 1e-3 else weights

    @cached_property
    def spread(self) -> tuple[Floats, float, int]:
        """Each row's excess, their squares added up, and how many rows count."""
        excess, shares = self.losses.excess, self.losses.shares
        rounding = 1e-12 * abs(self.losses.losses).sum() ** 2
        squares = np.nansum(excess * excess / shares)
        return excess, squares if squares > rounding else np.nan, int(np.count_nonzero(shares))

    @property
    def buckets(self) -> Ints:
        return self.sample.rows[BUCKET].to_numpy()


@dataclass(frozen=True)
class Comparison:
    sides: Sequence[Side]  # before and after, with the cuts that were searched
    left_out: dict[str, str]  # why, by column
    is_clear: bool  # the change, or its part that is mix, is more than chance gives
    shifted: list[str]  # the columns whose mix is another
    class_shares: Floats | None  # before and after, if the mix of true classes is another
    mix_share: float  # of the change in loss, that these account for together
    is_clear_within: bool
    segments: list[Segment]


@np.errstate(all="ignore")
def compare(
    samples: Sequence[Sample],
    axes: Sequence[Axis],
    truth: Axis | None,
    better: Direction,
    *,
    is_paired: bool,
    picks: bool,
) -> Comparison:
    """With `picks`, columns that could only mislead are left out."""
    sides = []
    for sample, losses in zip(samples, row_losses(samples, better), strict=True):
        cuts = [Cut(axis, axis.cells(sample.rows)) for axis in axes]
        of_truth = Cut(truth, truth.cells(sample.rows)) if truth else None
        sides.append(Side(sample, losses, cuts, of_truth))
    reasons = [_why_misleading(sides, at) if picks else None for at in range(len(axes))]
    kept = [at for at, reason in enumerate(reasons) if not reason]
    sides = [replace(side, cuts=[side.cuts[at] for at in kept]) for side in sides]
    columns = [[(side.cuts[at], side.mix) for side in sides] for at in range(len(kept))]
    shifted = [] if is_paired else list(filter(_has_shifted, columns))
    classes = [(side.classes, side.weights) for side in sides if side.classes and not is_paired]
    classes = classes if classes and _has_shifted(classes) else []
    mixes = [classes, *shifted] if classes else shifted
    alike = _on_one_mix(sides, mixes, better) if mixes else sides
    (change, errors), (within, within_errors) = map(_overall, (sides, alike))
    is_clear_mix = (
        _is_clear(change - within, errors - within_errors) and within * change < change**2 / 2
    )
    return Comparison(
        sides,
        {axis.key.column: reason for axis, reason in zip(axes, reasons, strict=True) if reason},
        _is_clear(change, errors) or is_clear_mix,
        [cut.axis.key.column for (cut, _), _ in shifted],
        _shares(classes) if classes else None,
        1 - within / change if change else 0.0,
        _is_clear(within, within_errors) and within * change > 0,
        _confirmed(alike, propose(*_searched(alike, is_paired))),
    )


def _sums(cut: Cut, amounts: Floats) -> Floats:
    return group_sums(cut.cells, amounts, cut.axis.size)


def _shares(mix: _Mix) -> Floats:
    """Of each cell, before and after."""
    return np.array([_sums(*side) for side in mix])


def _overlap(shares: Floats) -> float:
    return float((shares @ (shares.min(axis=0) > 0)).max())


def _why_misleading(sides: Sequence[Side], at: int) -> str | None:
    shares = _shares([(side.cuts[at], side.losses.shares) for side in sides])
    if _overlap(shares) < _LEAST_OVERLAP:
        is_emptied = shares[1, sides[1].cuts[at].axis.missing] > _LEAST_OVERLAP
        return EMPTIED if is_emptied else "the two runs hardly share a value of it"
    for side, share in zip(sides, shares, strict=True):
        excess, spread, rows = side.spread
        untold = 1 - np.nansum(_sums(side.cuts[at], excess) ** 2 / share) / spread
        # Few rows in many cells are told apart by chance.
        if not abs(untold) * rows < (1 - _MOST_FORETOLD) * (rows - np.count_nonzero(share)):
            return None
    return "it all but tells each row's outcome, as one of the model's own outputs would"


def _has_shifted(mix: _Mix) -> bool:
    """A chi-squared test of the cells' shares. Sides that hardly overlap have no common mix."""
    before, after = shares = _shares(mix)
    spread = sum(amounts @ amounts for _, amounts in mix)
    squares = ((after - before) ** 2 / ((before + after) / 2 * spread))[before + after > 0]
    freedom = len(squares) - 1
    is_clear = freedom > 0 and squares.sum() > freedom + _SHIFT_ERRORS * (np.sqrt(2 * freedom) + 1)
    return bool(is_clear and _overlap(shares) >= _LEAST_OVERLAP)


def _on_one_mix(sides: Sequence[Side], mixes: Sequence[_Mix], better: Direction) -> list[Side]:
    """Both reweighted to a common mix of these columns. A value that one side lacks gets none."""
    factors = [np.ones(side.sample.rows.height) for side in sides]
    for mix in list(mixes) * (_SWEEPS if len(mixes) > 1 else 1):
        sums = _shares([(cut, each * f) for (cut, each), f in zip(mix, factors, strict=True)])
        before, after = sums / sums.sum(axis=1, keepdims=True)
        for (cut, _), factor, other in zip(mix, factors, (after, before), strict=True):
            factor *= np.nan_to_num(other / (before + after)).take(cut.cells)
    if sides[0].sample.terms.orderings:  # a row's misranking depends on the mix too
        samples = [
            replace(side.sample, rows=side.sample.rows.with_columns(pl.col(ROW_WEIGHT) * factor))
            for side, factor in zip(sides, factors, strict=True)
        ]
        losses = row_losses(samples, better)
    else:
        losses = [
            RowLosses.of(side.losses.losses * factor, side.losses.shares * factor)
            for side, factor in zip(sides, factors, strict=True)
        ]
    return [replace(side, losses=each) for side, each in zip(sides, losses, strict=True)]


def _searched(sides: Sequence[Side], is_paired: bool) -> tuple[list[Cut], Floats, Floats]:
    """Even buckets only. A row from before counts with the opposite sign."""
    halves = [np.flatnonzero(side.buckets % 2 == 0) for side in sides]
    before, after = (side.losses[half] for side, half in zip(sides, halves, strict=True))
    old, new = before.excess, after.excess
    if is_paired and sides[0].sample.rows[ROW].equals(sides[1].sample.rows[ROW]):
        return [cut[halves[1]] for cut in sides[1].cuts], new - old, before.shares + after.shares
    cuts = [
        Cut(one.axis, np.append(one.cells.take(halves[0]), other.cells.take(halves[1])))
        for one, other in zip(sides[0].cuts, sides[1].cuts, strict=True)
    ]
    return cuts, np.append(-old, new), np.append(before.shares, after.shares)


def _confirmed(sides: Sequence[Side], proposed: Sequence[Segment]) -> list[Segment]:
    """Those that got worse in the odd buckets, and by more than the rows outside all of them."""
    rest, owned = [side.buckets % 2 == 1 for side in sides], []
    for segment in proposed:
        inside = [holds(segment, side.sample.rows) for side in sides]
        owned.append([left & each for left, each in zip(rest, inside, strict=True)])
        rest = [left & ~each for left, each in zip(rest, inside, strict=True)]
    others, by_bucket = _change(sides, rest)
    found = []
    for segment, rows in zip(proposed, owned, strict=True):
        own, own_by_bucket = _change(sides, rows)
        chances = _chance(own, own_by_bucket), _chance(own - others, own_by_bucket - by_bucket)
        if min(each.sum() for each in rows) >= FEWEST_ROWS and max(chances) < _RISK / len(proposed):
            found.append(segment)
    return found


def _overall(sides: Sequence[Side]) -> tuple[float, Floats]:
    return _change(sides, [np.ones(len(side.buckets), np.bool_) for side in sides])


def _is_clear(change: float, by_bucket: Floats) -> bool:
    return _chance(abs(change), by_bucket) < _RISK


def _change(sides: Sequence[Side], rows: Sequence[Flags]) -> tuple[float, Floats]:
    """In these rows' loss, and what each bucket that holds any adds to its error."""
    change, by_bucket, is_held = 0.0, np.zeros(BUCKETS), np.zeros(BUCKETS, np.bool_)
    for sign, side, inside in zip((-1, 1), sides, map(np.flatnonzero, rows), strict=True):
        own, buckets = side.losses[inside], side.buckets.take(inside)
        excess = own.excess / own.shares.sum()
        change += sign * own.mean
        by_bucket += sign * group_sums(buckets, excess, BUCKETS)
        is_held |= group_sums(buckets, own.shares, BUCKETS) > 0
    return change, np.where(is_held, by_bucket, np.nan)


def _chance(change: float, by_bucket: Floats) -> float:
    """That of so large a rise where there is none, by Student's t."""
    held = by_bucket[~np.isnan(by_bucket)]
    if len(held) < FEWEST_BUCKETS or not change > 0:
        return 1.0
    t = min(change / np.sqrt(held @ held * len(held) / (len(held) - 1)), 1e6)
    return float(t_tails(np.array([t]), np.array([len(held) - 1.0]))[0] / 2)
