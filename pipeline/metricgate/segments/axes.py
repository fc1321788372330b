"""The columns of a search, cut into numbered cells: bins of numbers, or the commonest values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from metricgate.core.job import SliceKey
from metricgate.core.labels import is_text, spell
from metricgate.core.tables import MISSING
from metricgate.intervals.quantiles import Flags
from metricgate.summaries.arrays import Ints
from metricgate.summaries.sample import SAMPLE_ROWS
from metricgate.summaries.slices import CellIndex, display_rank, key_values, name_slices, slice_text

MOST_VALUES = 1_000

_ROWS_PER_CELL, _MOST_BINS = 100, 50
_FEW_NUMBERS = 10  # up to this many different numbers are searched one by one
_WINDOWS = ("1d", "1w", "1mo", "1y")
_MOST_WINDOWS = 31


@dataclass(frozen=True)
class Axis:
    """Cells are its key's bins or else its `values`, then `missing`, then one for other values."""

    key: SliceKey
    values: pl.Series  # the commonest first

    @property
    def missing(self) -> int:
        return len(self.key.bins) + 1 if self.key.bins else len(self.values)

    @property
    def size(self) -> int:
        return self.missing + 2

    def cells(self, batch: pl.DataFrame) -> Ints:
        column = batch[self.key.column]
        if is_text(column) and (self.key.bins or self.values.dtype.is_numeric()):
            column = as_numbers(column)
        if self.key.bins:
            numbers = column.cast(pl.Float64).to_numpy()
            cells = np.searchsorted(self.key.bins, numbers, "right")
            return np.where(np.isnan(numbers), self.missing, cells).astype(np.uint16)
        found, known = _key_values(self.key, column), self.values
        if is_text(known) and not is_text(found):  # as in an earlier file of another type
            found = spell(found)
        if is_text(found) or found.dtype != known.dtype:
            is_number = is_countable(found) and is_countable(known)
            found, known = (
                each.cast(pl.Float64 if is_number else pl.String) for each in (found, known)
            )
        places = found.replace_strict(
            known, range(len(known)), default=self.missing + 1, return_dtype=pl.UInt16
        )
        return places.set(found.is_null(), self.missing).to_numpy()

    def coarser(self, bins: int, values: int) -> tuple["Axis", Ints]:
        """With at most so many bins or values, and its cell for each of this one's."""
        if not self.key.bins:
            axis = replace(self, values=self.values.head(values))
            kept = np.arange(self.missing)
            kept[axis.missing :] = axis.missing + 1
        else:
            step = -(-self.missing // bins)
            axis = replace(self, key=replace(self.key, bins=self.key.bins[step - 1 :: step]))
            kept = np.arange(self.missing) // step
        return axis, np.append(kept, [axis.missing, axis.missing + 1]).astype(np.uint16)

    def runs(self) -> list[range]:
        """Each cell alone, then runs of neighbouring bins from short to long, but never all."""
        runs = [range(cell, cell + 1) for cell in range(self.missing + 1)]
        for length in range(2, len(self.key.bins) + 1):
            runs += [range(first, first + length) for first in range(self.missing - length + 1)]
        return runs


@dataclass(frozen=True)
class Span:
    """Some cells of an axis: a run of bins, or a set of values."""

    axis: Axis
    cells: Sequence[int]

    def takes(self, cells: Ints) -> Flags:
        is_taken = np.zeros(self.axis.size, np.bool_)
        is_taken[list(self.cells)] = True
        return is_taken.take(cells)

    def widened(self) -> "Span":
        """With the bin to either side, where the true edge may lie."""
        if not self.axis.key.bins or self.axis.missing in self.cells:
            return self
        first, stop = max(self.cells[0] - 1, 0), min(self.cells[-1] + 2, self.axis.missing)
        return Span(self.axis, range(first, stop))

    def as_slice(self) -> tuple[SliceKey, pl.Series]:
        """A key that has this span as one of its slices, and the key's value there."""
        key, first, last = self.axis.key, self.cells[0], self.cells[-1]
        if not key.bins:
            values = self.axis.values.extend_constant(None, 1).gather(list(self.cells))
            if len(values) == 1:
                return key, values
            texts = slice_text(key, values)
            listed = texts.gather(display_rank(values, texts).arg_sort()).fill_null(MISSING)
            return SliceKey(key.column), pl.Series([f"{{{', '.join(listed)}}}"])
        if first == self.axis.missing:
            return key, pl.Series([None], dtype=pl.Int64)
        below = key.bins[first - 1 : first] if first else ()
        return replace(key, bins=(*below, *key.bins[last : last + 1])), pl.Series([len(below)])


Segment = tuple[Span, ...]


def holds(segment: Segment, batch: pl.DataFrame) -> Flags:
    inside: Flags = np.all([span.takes(span.axis.cells(batch)) for span in segment], axis=0)
    return inside


def named(segment: Segment) -> pl.DataFrame:
    """One row with its slice, slice_keys and slice_values."""
    slicing, values = zip(*(span.as_slice() for span in segment), strict=True)
    index = CellIndex(slicing, "", limit=1)
    index.numbers(values)
    return name_slices(slicing, [index])[1]


def cell_names(axis: Axis) -> pl.Series:
    """Each cell as a slice."""
    key = axis.key
    values = pl.int_range(axis.missing, eager=True) if key.bins else axis.values
    texts = slice_text(key, values.extend_constant(None, 1)).fill_null(MISSING)
    return (f"{key.column}=" + texts.extend_constant("(others)", 1)).alias("slice")


def as_numbers(text: pl.Series) -> pl.Series:
    numbers = (text := text.cast(pl.String)).cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def is_countable(column: pl.Series) -> bool:
    """One file may have as 0 and 1 what another has as false and true."""
    return column.dtype.is_numeric() or column.dtype == pl.Boolean


def why_unsearchable(column: pl.Series, rows: int) -> str | None:
    """`column` is a sample of so many rows."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return f"holds {column.dtype}, which forms no segments."
    if column.dtype == pl.Duration:
        return "holds durations. Give them as numbers."
    present = thinned(column).drop_nulls()
    distinct = present.n_unique()
    if column.dtype.is_integer():
        is_id = distinct == len(present) > 100 and bool(np.ptp(present.to_numpy()) < 2 * rows)
    elif column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime):
        is_id = False
    else:
        is_id = distinct > min(MOST_VALUES, max(len(present) // 2, 50))
    if not is_id:
        return None
    return (
        f"looks like an id, with {distinct:,} different values in {len(present):,} sampled rows. "
        "Leave it out, or derive a coarser one with `columns`."
    )


def axis_of(column: pl.Series, declared: SliceKey | None = None) -> Axis:
    """Cut a sampled column as finely as its size allows, or as it is declared to be."""
    bins = min(max(len(column) // _ROWS_PER_CELL, 4), _MOST_BINS)
    key, thin = SliceKey(column.name), thinned(column)
    if declared and not declared.quantiles:
        key = declared
    elif column.dtype.is_numeric() and thin.n_unique() > _FEW_NUMBERS:
        key = replace(key, bins=_edges(thin, bins))
    elif column.dtype in (pl.Date, pl.Datetime):
        for window in _WINDOWS:
            key = replace(key, every=window)
            if _key_values(key, thin).n_unique() <= _MOST_WINDOWS:
                break
    if key.bins:
        return Axis(key, pl.Series())
    counts = _key_values(key, thin).drop_nulls().alias("value").value_counts()
    return Axis(key, counts.sort(-pl.col("count").cast(pl.Int64), "value")["value"][:MOST_VALUES])


def thinned(column: pl.Series) -> pl.Series:
    """At random, since every n-th row may follow a pattern of the file."""
    if len(column) <= SAMPLE_ROWS:
        return column
    return column.gather(np.random.default_rng(0).choice(len(column), SAMPLE_ROWS, replace=False))


def _key_values(key: SliceKey, column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif is_text(column):
        column = column.cast(pl.String).replace("", None)
    return key_values(key, column)


def _edges(column: pl.Series, bins: int) -> tuple[float, ...]:
    """Quantiles, each rounded as far as the distance to its neighbours allows."""
    numbers = column.cast(pl.Float64).to_numpy()
    numbers = numbers[np.isfinite(numbers)]
    marks = np.unique(np.quantile(numbers, np.linspace(0, 1, bins + 1), method="inverted_cdf"))
    if len(marks) == 2:  # nearly all rows have the least or the greatest value
        return (float(numbers[numbers > marks[0]].min()),)
    room = np.minimum(np.diff(marks)[:-1], np.diff(marks)[1:])
    digits = (-math.floor(math.log10(each)) for each in room)
    return tuple(sorted(set(map(round, marks[1:-1].tolist(), digits))))
