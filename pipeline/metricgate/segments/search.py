"""Proposing segments in which rows lose more than elsewhere. Whoever asks tests them on other rows.

Each round takes the segment that stands out most, and sets its rows aside. So the next one is there
for a reason of its own, and not by overlapping the last.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from metricgate.intervals.quantiles import Flags, Floats
from metricgate.segments.axes import Axis, Segment, Span
from metricgate.summaries.arrays import Ints, group_sums

CONFIDENCE = 0.95
MOST_SEGMENTS = 5
FEWEST_ROWS = 20  # of a segment, in the half that tests it

_ROWS_PER_CELL, _MOST_BINS_IN_PAIRS, _MOST_VALUES_IN_PAIRS = 50, 25, 100
_MOST_COLUMNS_IN_PAIRS, _MOST_IN_A_SET = 20, 12
_LEAST_MERIT, _MOST_SHARE = 2.0, 0.9
_LEAST_LEFT_OUT, _MOST_LEFT_BEHIND = 0.2, 1 / 3  # of a column's rows, and of a pair's weakness

_Offer = tuple[float, Segment]


@dataclass(frozen=True, eq=False)
class Cut:
    """An axis, and each row's cell of it."""

    axis: Axis
    cells: Ints

    def __getitem__(self, rows: Ints) -> "Cut":
        return Cut(self.axis, self.cells.take(rows))

    def coarser(self, bins: int, values: int) -> "Cut":
        axis, cells = self.axis.coarser(bins, values)
        return Cut(axis, cells.take(self.cells))

    @cached_property
    def runs(self) -> list[range]:
        return self.axis.runs()

    @cached_property
    def masks(self) -> Floats:
        """A row for each run, with 1 for its cells."""
        first, stop = np.array([(run.start, run.stop) for run in self.runs]).T[:, :, None]
        cells = np.arange(self.axis.size)
        masks: Floats = ((first <= cells) & (cells < stop)).astype(np.float64)
        return masks


@np.errstate(all="ignore")
def propose(cuts: Sequence[Cut], excess: Floats, shares: Floats) -> list[Segment]:
    """`excess` is each row's loss less what its share would have by the mean."""
    rows = np.flatnonzero((excess != 0) | (shares != 0))
    if not (cuts and excess.any()):
        return []
    excess, shares = excess.take(rows), shares.take(rows)
    # Half from the rows themselves, and half from chance: few rows may show none, or far too much.
    variance = (excess**2 + shares**2 * (excess @ excess) / (shares @ shares)) / 2
    amounts, alone = np.array([excess, variance, shares]), [cut[rows] for cut in cuts]
    tables: dict[tuple[Cut, ...], Floats] = {(cut,): _table([cut], amounts) for cut in alone}
    bins = min(max(math.isqrt(len(rows) // _ROWS_PER_CELL), 4), _MOST_BINS_IN_PAIRS)
    merits = {cut: _best((cut,), tables[cut,], amounts.sum(axis=1))[0] for cut in alone}
    paired = sorted(alone, key=merits.__getitem__)[-_MOST_COLUMNS_IN_PAIRS:]
    coarse = [cut.coarser(bins, _MOST_VALUES_IN_PAIRS) for cut in alone if cut in paired]
    tables |= {pair: _table(pair, amounts) for pair in combinations(coarse, 2)}
    return list(_rounds(tables, amounts))


def _rounds(tables: dict[tuple[Cut, ...], Floats], amounts: Floats) -> Iterator[Segment]:
    is_left = np.ones(amounts.shape[1], np.bool_)
    crosses = [sum(len(cross) == width for cross in tables) for width in range(3)]
    for _ in range(MOST_SEGMENTS):
        totals = amounts @ is_left
        offers = {cross: _best(cross, table, totals) for cross, table in tables.items()}
        merits = {cross: offers[cross][0] - math.log(crosses[len(cross)]) for cross in offers}
        best = max(merits, key=lambda cross: round(merits[cross], 6))
        if merits[best] < _LEAST_MERIT:
            return
        yield (segment := offers[best][1])
        inside = (span.widened().takes(cut.cells) for cut, span in zip(best, segment, strict=True))
        taken = np.flatnonzero(np.all([is_left, *inside], axis=0))
        is_left[taken] = False
        cuts = {cut: cut[taken] for cross in tables for cut in cross}
        for cross, table in tables.items():
            table -= _table([cuts[cut] for cut in cross], amounts[:, taken])


def _table(cross: Sequence[Cut], amounts: Floats) -> Floats:
    """The three amounts, by the cells of one axis or two."""
    shape = [cut.axis.size for cut in cross]
    cells = cross[0].cells.astype(np.intp)
    if len(cross) > 1:
        cells *= shape[1]
        cells += cross[1].cells
    return np.array([group_sums(cells, each, math.prod(shape)) for each in amounts]).reshape(
        3, *shape
    )


def _best(cross: Sequence[Cut], table: Floats, totals: Floats) -> _Offer:
    """Its merit is z², less what the best of so many choices gets by chance."""
    table = np.array([table[0] - table[2] * totals[0] / totals[2], table[1], table[2] / totals[2]])
    if len(cross) == 1:
        merit, _, cells = _along(cross[0], table[:, None])
        return merit, (Span(cross[0].axis, cells),)
    if cross[1].axis.key.bins and not cross[0].axis.key.bins:
        merit, spans = _of_pair(cross[1], cross[0], table.transpose(0, 2, 1))
        return merit, spans[::-1]
    return _of_pair(cross[0], cross[1], table)


def _of_pair(one: Cut, other: Cut, table: Floats) -> _Offer:
    merit, at, theirs = _along(other, one.masks @ table)
    ours: Sequence[int] = one.runs[at]
    # Sets on both sides are too many to try. Each is improved in turn, given the other.
    for _ in range(0 if one.axis.key.bins else 2):
        ours = _along(one, table[:, :, theirs].sum(axis=2)[:, None])[2]
        merit, _, theirs = _along(other, table[:, ours].sum(axis=1)[:, None])
    inside = table[:, ours][:, :, theirs].sum(axis=(1, 2))
    for alone in (table[:, ours], table[:, :, theirs]):
        if _says_it_alone(alone.sum(axis=(1, 2)), inside):
            merit = -math.inf
    return merit - _chance(one, len(ours)), (Span(one.axis, ours), Span(other.axis, theirs))


def _says_it_alone(column: Floats, pair: Floats) -> bool:
    """Whether the second column leaves out few rows, or rows that are weak too."""
    excess, _, share = column - pair
    is_weak = excess * pair[2] > _MOST_LEFT_BEHIND * pair[0] * share
    return bool(is_weak or share < _LEAST_LEFT_OUT * column[2])


def _along(cut: Cut, tables: Floats) -> tuple[float, int, Sequence[int]]:
    """The best merit in any of several tables, which table that is, and the cells that give it."""
    if cut.axis.key.bins:
        merits = _squared_z(tables @ cut.masks.T)
        at, run = np.unravel_index(merits.argmax(), merits.shape)
        return merits[at, run] - _chance(cut, 1), int(at), cut.runs[run]
    # The best set of any size is a beginning of the values in this order.
    tables = tables[:, :, :-1]
    order = np.argsort(np.where(_has_rows(tables), -tables[0] / tables[2], np.inf), kind="stable")
    order = order[:, :_MOST_IN_A_SET]
    sets = _squared_z(np.take_along_axis(tables, order[None], axis=2).cumsum(axis=2))
    merits = sets - [_chance(cut, size + 1) for size in range(order.shape[1])]
    alone = _squared_z(tables) - _chance(cut, 1)  # that order may begin with a few odd rows
    if alone.max() >= merits.max() - 1e-9:
        at, cell = np.unravel_index(alone.argmax(), alone.shape)
        return alone.max(), int(at), [int(cell)]
    at, last = np.unravel_index(merits.argmax(), merits.shape)
    return merits.max(), int(at), sorted(order[at, : last + 1].tolist())


def _has_rows(sums: Floats) -> Flags:
    """Rows that were set aside leave their rounding behind."""
    has_rows: Flags = sums[2] > 1e-12
    return has_rows


def _squared_z(sums: Floats) -> Floats:
    excess, variance, share = sums
    is_weak = (excess > 0) & _has_rows(sums) & (variance > 0) & (share < _MOST_SHARE)
    # A segment is itself a part of what it is compared with.
    return np.where(is_weak, excess * excess / (variance * (1 - share)), 0.0)


def _chance(cut: Cut, size: int) -> float:
    choices = len(cut.runs)
    return _log_choices(choices, 1 if cut.axis.key.bins else size)


@cache
def _log_choices(among: int, size: int) -> float:
    return 2 * math.log(math.comb(among, min(size, among // 2)))
