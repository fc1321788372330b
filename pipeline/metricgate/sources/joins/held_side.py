"""A joined side that fits in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_

import polars as pl

from metricgate.core.work import Pending
from metricgate.sources.derived_rows import Portion
from metricgate.sources.joins.key_index import BYTES_PER_ROW, Index, build_index, keyed
from metricgate.sources.joins.keys import KEYS
from metricgate.sources.joins.lookups import Lookup
from metricgate.sources.joins.matches import SAMPLE_ROWS, Matches, Spelling
from metricgate.sources.joins.tally import EXCUSED, USED, KeyFaults, Tally, Usage
from metricgate.sources.rows import KEY_ROWS, stack
from metricgate.system import interrupts
from metricgate.system.partitions import bytes_of

FEWEST_ROWS = 16_384  # in a batch, since each of its columns costs time in Python
_BATCH_BYTES = 32_000_000


@dataclass(frozen=True)
class Fit:
    """What came of trying to hold a side."""

    tally: Tally | None  # None where it does not fit
    size: int = 0
    batch_rows: int = 0  # so many of its rows do


@dataclass(frozen=True)
class HeldSide:
    number: int
    doubts_zeros: bool
    tallies: Sequence[Tally]
    shares: Sequence[Pending[tuple[Index, Spelling]]]  # just one

    @cached_property
    def held(self) -> tuple[Index, Spelling]:
        return self.shares[0].result()

    def within(self, rows: range) -> "HeldSide":
        return self

    def finder(self, tally: Tally) -> "_Finder":
        return _Finder(self, tally)

    def usage(self, asking: Sequence[Tally]) -> Usage:
        index = self.held[0]
        marks = (tally.marks[self.number] for tally in asking if self.number in tally.marks)
        return index.usage(reduce(or_, marks, index.no_marks()))


@dataclass(frozen=True)
class _Finder:
    side: HeldSide
    tally: Tally

    def find(self, keys: pl.DataFrame, rows: pl.Series) -> Matches:
        (index, spelling), found = self.side.held, self._mark(keys, USED)
        is_padded = index.has_but_for_zeros(keys, found) if self.side.doubts_zeros else None
        return Matches(keys, index.values, found, found.is_not_null(), is_padded, spelling)

    def excuse(self, keys: pl.DataFrame) -> None:
        self._mark(keys, EXCUSED)

    def _mark(self, keys: pl.DataFrame, mark: int) -> pl.Series:
        index, marks, number = self.side.held[0], self.tally.marks, self.side.number
        if number not in marks:
            marks[number] = index.no_marks()
        found = index.find(keys)
        marks[number][found.drop_nulls().to_numpy()] |= mark
        return found


def hold(lookup: Lookup, room: int, other: Portion) -> tuple[Fit, tuple[Index, Spelling] | None]:
    """Reads until it is clear that the side takes more than `room` bytes."""
    tally, frames, size, height = Tally(), [lookup.no_rows()], 0, 0
    batch_rows = FEWEST_ROWS if lookup.is_wide else KEY_ROWS
    readers = [piece.reader for piece in other.pieces]
    all_rows = cache(lambda: sum(each.count_rows() or 0 for each in readers))
    for frame in map(lookup.their_rows, other.batches(batch_rows, tally)):
        interrupts.check()
        frames.append(frame)
        size, height = size + bytes_of(frame) + BYTES_PER_ROW * len(frame), height + len(frame)
        if size > room or (8 * size > room and size * all_rows() > room * tally.rows):
            return Fit(None, 0, max(_BATCH_BYTES * height // size, FEWEST_ROWS)), None
    if size > room:
        return Fit(None, 0, batch_rows), None
    rows, faults = keyed(stack(frames).rechunk())
    del frames
    if faults.missing:
        raise lookup.refusal(faults, other.plan)
    keys = rows.select(KEYS)
    spelling = Spelling(keys.head(SAMPLE_ROWS), lookup.keeps_zeros(keys))
    if isinstance(index := build_index(rows, lookup.join.if_repeated), KeyFaults):
        raise lookup.refusal(faults + index, other.plan)
    return Fit(tally, size), (index, spelling)
