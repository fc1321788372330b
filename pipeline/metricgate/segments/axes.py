"""The columns of a search, cut into numbered cells: bins of numbers, or the commonest values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.job import SliceKey
from metricgate.sources import ROW, Source
from metricgate.summaries.arrays import Ints
from metricgate.summaries.sample import Sampler
from metricgate.summaries.slices import key_values

MOST_VALUES = 1_000
RARE = -1  # the cell of every value that is not among an axis's commonest

_FEW_NUMBERS = 10  # up to this many different numbers are searched one by one
_WINDOWS = ("1d", "1w", "1mo", "1y")
_MOST_WINDOWS = 31


@dataclass(frozen=True)
class Axis:
    """Cells are its key's bins or else its `values`, and then one for rows without a value."""

    key: SliceKey
    values: pl.Series

    @property
    def missing(self) -> int:
        return len(self.key.bins) + 1 if self.key.bins else len(self.values)

    def cells(self, batch: pl.DataFrame) -> Ints:
        found = _key_values(self.key, batch[self.key.column])
        if not self.key.bins:
            known = pl.Enum(self.values.cast(pl.String))
            numbered = found.cast(pl.String).cast(known, strict=False).to_physical().cast(pl.Int64)
            found = numbered.fill_null(RARE).set(found.is_null(), None)
        return found.cast(pl.Int64).fill_null(self.missing).to_numpy()

    def spans(self) -> list["Span"]:
        """Each cell alone, then runs of neighbouring bins from short to long, but never all."""
        spans = [Span(self, cell, cell) for cell in range(self.missing + 1)]
        for more in range(1, len(self.key.bins)):
            spans += [Span(self, first, first + more) for first in range(self.missing - more)]
        return spans


@dataclass(frozen=True)
class Span:
    """The cells of an axis from `first` to `last`."""

    axis: Axis
    first: int
    last: int

    def widened(self) -> "Span":
        """With the bin to either side, where the true edge may lie."""
        if not self.axis.key.bins or self.first == self.axis.missing:
            return self
        return Span(self.axis, max(self.first - 1, 0), min(self.last + 1, self.axis.missing - 1))

    def as_slice(self) -> tuple[SliceKey, pl.Series]:
        """A key that has this span as one of its slices, and the key's value there."""
        key = self.axis.key
        if not key.bins:
            return key, self.axis.values.extend_constant(None, 1).slice(self.first, 1)
        if self.first == self.axis.missing:
            return key, pl.Series([None], dtype=pl.Int64)
        below = key.bins[self.first - 1 : self.first] if self.first else ()
        edges = (*below, *key.bins[self.last : self.last + 1])
        return replace(key, bins=edges), pl.Series([len(below)])


class RowSampler:
    """Rows chosen by their position alone, so that bins do not depend on how they were read."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns, self._sampler = list(columns), Sampler()
        self._kept: list[pl.DataFrame] = []

    def add(self, batch: pl.DataFrame) -> None:
        drawn = self._sampler.draw(batch[ROW].to_numpy(), {"at": np.arange(batch.height)})
        rows = drawn.select("draw", row=batch[self._columns][drawn["at"]].to_struct())
        self._kept = [self._sampler.merge(pl.concat([*self._kept, rows]))]

    def finish(self) -> list[pl.DataFrame]:
        return self._kept


def merged_samples(parts: Sequence[Sequence[pl.DataFrame]]) -> pl.DataFrame:
    drawn = Sampler().merge(pl.concat(frame for part in parts for frame in part))
    return drawn["row"].struct.unnest()


def sample_of(source: Source, batch_rows: int, columns: Sequence[str]) -> pl.DataFrame:
    sampler = RowSampler(columns)
    for part in source.parts():
        for batch in part.batches(batch_rows):
            sampler.add(batch)
    return merged_samples([sampler.finish()])


def refuse_unsearchable(column: pl.Series, rows: int, place: str) -> None:
    """`column` is a sample of so many rows."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise DataError(f"{place}: {column.name} holds {column.dtype}, which forms no segments.")
    if column.dtype == pl.Duration:
        raise DataError(f"{place}: {column.name} holds durations. Give them as numbers.")
    present = column.drop_nulls()
    distinct = present.n_unique()
    if column.dtype.is_integer():
        is_counter = distinct == len(present) > 100 and np.ptp(present.to_numpy()) < 2 * rows
        is_id = bool(is_counter)
    elif column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime):
        is_id = False
    else:
        is_id = distinct > min(MOST_VALUES, max(len(present) // 2, 50))
    if is_id:
        raise DataError(
            f"{place}: {column.name} looks like an id, with {distinct:,} different values in "
            f"{len(present):,} sampled rows. Leave it out, or derive a coarser one with `columns`."
        )


def axis_of(column: pl.Series, bins: int, values: int) -> Axis:
    """Cut a sampled column into about so many bins, or into at most so many values."""
    key = SliceKey(column.name)
    if column.dtype.is_numeric() and column.n_unique() > _FEW_NUMBERS:
        key = replace(key, bins=_edges(column, bins))
    elif column.dtype in (pl.Date, pl.Datetime):
        for window in _WINDOWS:
            key = replace(key, every=window)
            if _key_values(key, column).n_unique() <= _MOST_WINDOWS:
                break
    found = _key_values(key, column).drop_nulls().alias("value")
    counts = found.value_counts().sort(-pl.col("count").cast(pl.Int64), "value")
    return Axis(key, counts["value"].head(values))


def _key_values(key: SliceKey, column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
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
