"""Two samples of one metric: whether the mix of rows shifted, and where like rows got worse.

Tests add rows up by bucket. So a unit counts once, and rows that both sides share are paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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

_SHIFT_ERRORS, _SWEEPS = 4, 3
_LEAST_OVERLAP, _MOST_FORETOLD = 0.5, 0.85
_RISK = (1 - CONFIDENCE) / 2


@dataclass(frozen=True)
class Side:
    sample: Sample
    losses: RowLosses
    cuts: Sequence[Cut]

    @property
    def buckets(self) -> Ints:
        return self.sample.rows[BUCKET].to_numpy()

    def sums(self, at: int, amounts: Floats) -> Floats:
        """By the cells of one cut."""
        return group_sums(self.cuts[at].cells, amounts, self.cuts[at].axis.size)


@dataclass(frozen=True)
class Comparison:
    sides: Sequence[Side]  # before and after, with the cuts that were searched
    left_out: dict[str, str]  # why, by column
    is_clear: bool  # the change is more than chance gives
    shifted: list[str]  # the columns whose mix is another
    mix_share: float  # of the change in loss, that these account for together
    is_clear_within: bool
    segments: list[Segment]


@np.errstate(all="ignore")
def compare(
    samples: Sequence[Sample],
    axes: Sequence[Axis],
    better: Direction,
    *,
    is_paired: bool,
    picks: bool,
) -> Comparison:
    """With `picks`, columns that could only mislead are left out."""
    sides = [
        Side(sample, losses, [Cut(axis, axis.cells(sample.rows)) for axis in axes])
        for sample, losses in zip(samples, row_losses(samples, better), strict=True)
    ]
    reasons = [_why_misleading(sides, at) if picks else None for at in range(len(axes))]
    kept = [at for at, reason in enumerate(reasons) if not reason]
    sides = [replace(side, cuts=[side.cuts[at] for at in kept]) for side in sides]
    shifted = [] if is_paired else [at for at in range(len(kept)) if _has_shifted(sides, at)]
    alike = _on_one_mix(sides, shifted, better) if shifted else sides
    (change, is_clear), (within, is_clear_within) = map(_overall, (sides, alike))
    proposed = propose(*_searched(alike, is_paired))
    return Comparison(
        sides,
        {axis.key.column: reason for axis, reason in zip(axes, reasons, strict=True) if reason},
        is_clear,
        [sides[0].cuts[at].axis.key.column for at in shifted],
        1 - within / change if change else 0.0,
        is_clear_within and within * change > 0,
        _confirmed(alike, proposed),
    )


def _why_misleading(sides: Sequence[Side], at: int) -> str | None:
    shares = np.array([side.sums(at, side.losses.shares) for side in sides])
    if (shares @ (shares.min(axis=0) > 0)).max() < _LEAST_OVERLAP:
        return "the two runs hardly share a value of it"
    for side, share in zip(sides, shares, strict=True):
        losses, mean = side.losses, side.losses.mean
        excess = losses.losses - mean * losses.shares
        between = np.nansum(side.sums(at, excess) ** 2 / share)
        if not between > _MOST_FORETOLD * np.nansum(excess * excess / losses.shares):
            return None
    return "it all but tells each row's outcome, as one of the model's own outputs would"


def _has_shifted(sides: Sequence[Side], at: int) -> bool:
    """A chi-squared test of the cells' shares."""
    before, after = (side.sums(at, side.losses.shares) for side in sides)
    spread = sum(side.losses.shares @ side.losses.shares for side in sides)
    squares = ((after - before) ** 2 / ((before + after) / 2 * spread))[before + after > 0]
    freedom = len(squares) - 1
    return bool(freedom and squares.sum() > freedom + _SHIFT_ERRORS * (np.sqrt(2 * freedom) + 1))


def _on_one_mix(sides: Sequence[Side], shifted: Sequence[int], better: Direction) -> list[Side]:
    """Both reweighted to a common mix of these columns. A value that one side lacks gets none."""
    factors = [np.ones(side.sample.rows.height) for side in sides]
    for at in list(shifted) * (_SWEEPS if len(shifted) > 1 else 1):
        sums = [
            side.sums(at, side.losses.shares * f) for side, f in zip(sides, factors, strict=True)
        ]
        before, after = (each / each.sum() for each in sums)
        for side, factor, other in zip(sides, factors, (after, before), strict=True):
            factor *= np.nan_to_num(other / (before + after)).take(side.cuts[at].cells)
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
    old, new = (each.losses - each.mean * each.shares for each in (before, after))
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


def _overall(sides: Sequence[Side]) -> tuple[float, bool]:
    change, by_bucket = _change(sides, [np.ones(len(side.buckets), np.bool_) for side in sides])
    return change, _chance(abs(change), by_bucket) < _RISK


def _change(sides: Sequence[Side], rows: Sequence[Flags]) -> tuple[float, Floats]:
    """In these rows' loss, and what each bucket that holds any adds to its error."""
    change, by_bucket, is_held = 0.0, np.zeros(BUCKETS), np.zeros(BUCKETS, np.bool_)
    for sign, side, inside in zip((-1, 1), sides, map(np.flatnonzero, rows), strict=True):
        own, buckets = side.losses[inside], side.buckets.take(inside)
        excess = (own.losses - own.mean * own.shares) / own.shares.sum()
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
