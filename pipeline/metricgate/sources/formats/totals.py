"""The totals, subtotals and averages in a spreadsheet. Read as data, they would put R² near 1.

Arithmetic finds them in any language, and never takes a class named "total" for one. Small
counts often add up by chance, so each match is weighed in bits: 10 bits is one chance in 1,000.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.core.wording import listed
from metricgate.sources.cells.conversion import Conversion
from metricgate.sources.formats.rounding import NOISE, hidden_step, slack, steps_of
from metricgate.sources.rows import POSITION_BITS, ROW

Numbers = NDArray[np.float64]  # a row for each of the file's, and a column for each number column
Rows = NDArray[np.intp]

_SHEET_ROWS = 1 << 20  # of a longer file, the start and the end are searched
_MOST_COLUMNS = 4
_MOST_PASSED_OVER = 4  # rows between two groups: higher totals, and groups of one row
_WINDOW = 256  # rows in which a group is first sought. None that is averaged is longer

# The evidence that is needed, in bits. Less will do where chance has had fewer places to try.
_ANYWHERE = 24
_ONE_ROW = 12
_WHOLE_FILE = 8
_LAST_ROW = 3
_EACH_GROUP = 2.5  # what it costs to pick a group's length


class Totals:
    """Sees the batches of one file, or of some small ones, and then finds the totals in each."""

    def __init__(self, conversions: Sequence[Conversion]) -> None:
        numeric = [each.need for each in conversions if each.dtype.is_numeric()]
        numeric.sort(key=lambda need: need.use != "number")  # those that only SQL reads come last
        self._columns = list({need.name: need.column for need in numeric}.values())[:_MOST_COLUMNS]
        self._start: list[pl.DataFrame] = []
        self._end: list[pl.DataFrame] = []
        self._between = np.zeros((1, len(self._columns)))

    def add(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self._columns and batch.height:
            has_room = batch[ROW][0] % (1 << POSITION_BITS) < _SHEET_ROWS
            (self._start if has_room else self._end).append(batch[[*self._columns, ROW]])
            if len(self._end) > 2:
                self._between += self._end.pop(0)[self._columns].cast(pl.Float64).sum().to_numpy()
        return batch

    def find(self) -> pl.Series:
        """Their values of ROW."""
        if not self._start:
            return pl.Series(dtype=pl.UInt64)
        held = pl.concat(self._start + self._end)
        numbers = held[self._columns].cast(pl.Float64).to_numpy(order="fortran", writable=True)
        with np.errstate(all="ignore"):
            numbers[~((numbers > -1e100) & (numbers < 1e100))] = 0  # and NaN, an empty cell
            files = held[ROW].to_numpy() >> POSITION_BITS
            edges = np.array([0, *np.flatnonzero(files[1:] != files[:-1]) + 1, len(files)])
            starts, ends = edges[:-1], edges[1:]
            if len(starts) > 1:
                may_have = _may_have_totals(numbers, starts, ends)
                starts, ends = starts[may_have], ends[may_have]
            unseen = np.nan_to_num(self._between[0])
            found = (
                a + find_totals(numbers[a:b], unseen) for a, b in zip(starts, ends, strict=True)
            )
            return held[ROW].gather(np.concatenate([edges[:0], *found]))


def describe_totals(rows: pl.Series, locate: Callable[[int], str]) -> str:
    places = listed([locate(row) for row in rows.head(5)])
    if len(rows) > 1:
        places += f" and {len(rows) - 5:,} more" * (len(rows) > 5)
        said = f"{places} are totals or averages of other rows. Remove them, or leave them"
    else:
        said = f"{places} is the sum of the rows above or below it, or their average. Remove this"
        said += " totals row, or leave it"
    return f'{said} out with "where". If every row is data, save the table as Parquet.'


def find_totals(numbers: Numbers, unseen: Numbers) -> Rows:
    """The rows that are totals. `unseen` is the sum of the rows that `numbers` leaves out."""
    found: list[Rows] = []
    rows = np.arange(len(numbers))
    # Each round takes away one level, so that the next is a plain sum of what is left.
    while len(numbers) > 2 and (level := _subtotals(numbers) or _grand_total(numbers, unseen)):
        found.append(rows[level])
        rows, numbers = np.delete(rows, level), np.delete(numbers, level, axis=0)
    return np.sort(np.concatenate([rows[:0], *found]))


def _may_have_totals(numbers: Numbers, starts: Rows, ends: Rows) -> NDArray[np.bool_]:
    """For many files at once: whether any row passes the first, cheap test of any search."""
    sizes, firsts = ends - starts, np.arange(min((ends - starts).max(), _WINDOW))
    is_own = (firsts < sizes[:, None])[:, None]
    # Indexed by the file, the column and the row.
    down, up = (
        np.where(is_own, numbers.take(rows, axis=0, mode="clip").swapaxes(1, 2), 0).copy()
        for rows in (starts[:, None] + firsts, ends[:, None] - 1 - firsts)
    )
    steps, peaks = np.minimum(steps_of(down), 1), np.maximum.reduceat(np.abs(numbers), starts)
    found = np.zeros(len(starts), bool)
    for window in (down, up):
        found |= (sizes >= _WINDOW) & ~_is_long_enough(window, peaks)
        for is_mean in (False, True)[: numbers.shape[1]]:
            found |= (_group_fits(window, steps, is_mean).ends & is_own).any(axis=(1, 2))
    whole, last = np.add.reduceat(numbers, starts), sizes[:, None] - 1
    largest = [a + np.abs(numbers[a:b, 0]).argmax() for a, b in zip(starts, ends, strict=True)]
    for total in (numbers[ends - 1], numbers[starts], numbers[largest]):
        found |= _may_be_sum(total, whole, steps, last).any(axis=1) | _may_be_mean(
            total, whole, last
        )
    if numbers.shape[1] > 1:
        fits = _may_be_sum(up.cumsum(axis=2), whole[..., None], steps[..., None], last[..., None])
        is_tried = firsts < sizes[:, None] // 3
        found |= (sizes // 3 > _WINDOW) | ((fits.sum(axis=1) > 1) & is_tried).any(axis=1)
    return found


class _Match(NamedTuple):
    bits: float = 0.0
    exact: int = 0  # in how many columns it holds with no allowance for rounding


def _weigh(terms: Numbers, total: Numbers, is_mean: bool = False) -> _Match:
    """How unlikely it is that `total` comes this close to the terms' sum or mean by chance."""
    count = len(terms)
    gaps = np.abs(total - terms.sum(axis=0) / (count if is_mean else 1))
    # Only a cheap test comes before the rounding, which is at most to whole numbers.
    near = np.flatnonzero(gaps <= slack(total, np.ones(len(total)), 1 if is_mean else count))
    if len(near) < 1 + is_mean:
        return _Match()
    columns, widths, exact = [], [], 0
    for n in near:
        if total[n] == 0 or np.count_nonzero(terms[:, n]) < 2:
            continue
        step = float(steps_of(values := np.append(terms[:1000, n], total[n])))
        if gaps[n] <= slack(total[n], min(step, 1), 0 if is_mean else count):
            columns.append(n)
            widths.append(2 * gaps[n] + hidden_step(values, step))
            exact += gaps[n] <= NOISE * abs(total[n])
    if len(columns) < 1 + is_mean:
        return _Match()
    if is_mean:
        cells, tries = terms[:, columns] - total[columns], float(count)
        cells /= math.sqrt(count)
    else:  # where terms cancel, the running sum comes by the same values again and again
        cells = np.vstack([terms[:, columns], total[columns]])
        sizes = np.abs(terms[:, columns]).sum(axis=0) / np.abs(total[columns])
        tries = min(count, max(1, sizes.min()) ** 2)
    # A column that follows from those before it, as a good prediction nearly does, adds little.
    spreads = np.abs(np.linalg.qr(cells).R.diagonal())
    bits = np.log2(np.maximum(spreads / widths[: len(spreads)], 1)).sum() - math.log2(tries)
    return _Match(float(bits), int(exact))


def _roundings(numbers: Numbers) -> Numbers:
    """What each column may have been rounded to, by its first rows."""
    return steps_of(numbers[:_WINDOW].T).clip(max=1)


class _Search(NamedTuple):
    numbers: Numbers  # in the order in which totals follow their groups
    is_mean: bool
    peaks: Numbers  # each column's largest size
    steps: Numbers


def _subtotals(numbers: Numbers) -> list[int]:
    """The lowest level of subtotals or averages, below their groups or above."""
    peaks = np.maximum(numbers.max(axis=0), -numbers.min(axis=0))
    steps = _roundings(numbers)
    for is_mean in (False, True)[: numbers.shape[1]]:  # an average needs two columns
        if rows := _chain(_Search(numbers, is_mean, peaks, steps)):
            return rows
        if rows := _chain(_Search(numbers[::-1], is_mean, peaks, steps)):
            return [len(numbers) - 1 - row for row in rows]
    return []


def _chain(search: _Search) -> list[int]:
    """Follows the groups from the first row, each starting where the last one ended."""
    numbers = search.numbers
    rows: list[int] = []
    start, bits, groups, is_gapless = 0, 0.0, 0, True
    while found := _next_group(search, start):
        first, row, match = found
        if not rows and first == 0 and row == len(numbers) - 1:
            return []  # the grand total, which has rules of its own
        rows += [*_single_rows(numbers, start, first), row]
        is_gapless &= first == start and match.exact > 1
        start, bits, groups = row + 1, bits + match.bits, groups + 1
        if groups > 20 and bits < groups / 2 and not is_gapless:
            return []
    is_whole = is_gapless and groups > 1 and start >= len(numbers) - 1
    if bits < (_WHOLE_FILE - groups * _EACH_GROUP if is_whole else _ANYWHERE):
        return []
    return [*rows, *_single_rows(numbers, start, min(start + _MOST_PASSED_OVER, len(numbers)))]


def _single_rows(numbers: Numbers, start: int, end: int) -> Iterator[int]:
    """The subtotal of a group of one row repeats that row."""
    while (start := start + 1) < end:
        if (numbers[start] == numbers[start - 1]).all():
            yield start
            start += 1


def _next_group(search: _Search, start: int) -> tuple[int, int, _Match] | None:
    """The likeliest group that begins at `start` or soon after: its first row, and its total's."""
    numbers, is_mean, peaks, _ = search
    size = _WINDOW
    while len(window := numbers[start : start + size]) > 2:
        best = None
        for first, row, columns in _candidates(window, search):
            bits, exact = _weigh(window[first:row], window[row], is_mean)
            bits = min(bits, _rarity(numbers, window[row], columns))
            bits -= _EACH_GROUP + math.log2(1 + 2 * first)
            if bits > (best[2].bits if best else -_EACH_GROUP if exact > 1 else -1):
                best = start + first, start + row, _Match(bits, exact)
        if (best and best[2].bits > 0) or len(window) < size:
            return best
        if is_mean or _is_long_enough(window.T, peaks):
            return best
        size *= 8
    return None


def _is_long_enough(window: Numbers, peaks: Numbers) -> NDArray[np.bool_]:
    """A longer group would have a total larger than any cell. The rows are along the last axis."""
    reach = np.maximum(np.abs(window.sum(axis=-1)), np.linalg.norm(window, axis=-1))
    return np.asarray((reach >= 2 * peaks).all(axis=-1))


class _Fits(NamedTuple):
    """Indexed by the column, the group's first row and its total's row."""

    gaps: Numbers
    fits: NDArray[np.bool_]
    ends: NDArray[np.bool_]  # for all columns together


def _group_fits(window: Numbers, steps: Numbers, is_mean: bool) -> _Fits:
    """The window is indexed by the column and the row, after any file."""
    cells, steps = window[..., None, :], steps[..., None, None]
    before = cells.cumsum(axis=-1) - cells
    places = np.arange(window.shape[-1])
    counts = places - places[: _MOST_PASSED_OVER + 1, None]
    sums = before - before[..., 0, : len(counts), None]
    gaps = np.abs(cells - (sums / counts if is_mean else sums))
    fits = gaps <= slack(cells, steps, 0 if is_mean else places)
    return _Fits(gaps, fits, (fits.sum(axis=-3, dtype=np.int8) > is_mean) & (counts > 1))


def _candidates(window: Numbers, search: _Search) -> Iterator[tuple[int, int, NDArray[np.bool_]]]:
    """The few closest matches: a group's first row, its total's, and the columns that agree."""
    cells, steps = np.ascontiguousarray(window.T), search.steps
    gaps, fits, ends = _group_fits(cells, steps, search.is_mean)
    firsts, rows = np.nonzero(ends)
    closeness = np.abs(cells[:, rows]) / (2 * gaps[:, firsts, rows] + steps[:, None] + 1e-100)
    promise = (np.log1p(closeness) * fits[:, firsts, rows]).sum(axis=0)
    for n in np.argsort(-promise, kind="stable")[:4]:
        yield int(firsts[n]), int(rows[n]), fits[:, firsts[n], rows[n]]


def _rarity(numbers: Numbers, total: Numbers, columns: NDArray[np.bool_]) -> float:
    """Values that many rows have, as prices do, are no rarer than that when they are a sum."""
    sample = numbers[:4096, columns]
    others = np.count_nonzero((sample == total[columns]).all(axis=1)) - 1
    return math.log2(len(sample) / others) if others > 0 else math.inf


def _may_be_sum(
    total: Numbers, whole: Numbers, steps: Numbers, others: Rows | int
) -> NDArray[np.bool_]:
    """For each column. `whole` is the sum of the total and the other rows."""
    return np.abs(total - (whole - total)) <= slack(total, steps, others)


def _may_be_mean(total: Numbers, whole: Numbers, others: Rows | int) -> NDArray[np.bool_]:
    """It takes two columns."""
    if total.shape[-1] < 2:
        return np.zeros(total.shape[:-1], bool)
    steps = steps_of(np.stack([total, np.ones_like(total)], axis=-1))
    fits = np.abs(total - (whole - total) / others) <= slack(total, steps, 0)
    return np.asarray(fits.sum(axis=-1) > 1)


def _grand_total(numbers: Numbers, unseen: Numbers) -> list[int]:
    """One row that sums or averages all others, or a block of totals that ends the file."""
    last, whole = len(numbers) - 1, numbers.sum(axis=0) + unseen
    roundings = _roundings(numbers)
    for row in dict.fromkeys([last, 0, int(np.abs(numbers[:, 0]).argmax())]):
        total = numbers[row]
        if _may_be_sum(total, whole, roundings, last).any():
            terms = np.vstack([np.delete(numbers, row, axis=0), unseen])
            bits, exact = _weigh(terms, total)
            witnesses = min(exact, (np.count_nonzero(terms, axis=0) > 2).sum())
            needed = _ANYWHERE if witnesses < min(2, len(total)) else _ONE_ROW
            if needed == _ONE_ROW and row == last:
                needed = _LAST_ROW if witnesses > 1 else 2 * _LAST_ROW
            if bits >= needed:
                return [row]
        if _may_be_mean(total, whole, last) and not unseen.any():
            terms = np.delete(numbers, row, axis=0)
            if _weigh(terms, total, is_mean=True).bits >= _ONE_ROW:
                return [row]
    block = numbers[: last - min(len(numbers) // 3, 4096) : -1].cumsum(axis=0)
    fits = _may_be_sum(block, whole, roundings, last)
    for size in np.flatnonzero(fits[1:].sum(axis=1) > 1)[:4] + 2:
        terms = np.vstack([numbers[:-size], unseen])
        if _weigh(terms, block[size - 1]).bits - math.log2(last) >= _ONE_ROW:
            return list(range(len(numbers) - size, len(numbers)))
    return []
