"""A joined side that does not fit in memory, of which each row's match has been put aside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress

import numpy as np
import polars as pl

from metricgate.core.errors import DataError
from metricgate.core.work import Pending
from metricgate.sources.derived_rows import Portion
from metricgate.sources.joins.lookups import Lookup
from metricgate.sources.joins.matches import Finder, Matches, Spelling
from metricgate.sources.joins.tally import Tally, Usage
from metricgate.sources.rows import ROW, stack
from metricgate.system.partitions import Partitioned, stacked
from metricgate.system.space import Space

# Beside the joined side's columns, an answer has the joining side's ROW and, where they matter,
# the number of its model, and whether it would have a match but for zeros.
ASKER, HOLDER, PADDED = "__asker", "__holder", "__padded"


@dataclass(frozen=True)
class Answers:
    """For one part of the joining side. Each partition is a bucket of neighbouring askers."""

    spelling: Spelling
    blocks: Sequence[Partitioned]

    def bucket(self, number: int, space: Space) -> pl.DataFrame:
        blocks = (each.band(number, number + 1) for each in self.blocks)
        rows = stacked([each for each in blocks if each.bounds[-1]], space)
        return rows.sort([ASKER, HOLDER] if HOLDER in rows else ASKER).rechunk()

    def __sizeof__(self) -> int:
        return sum(block.__sizeof__() for block in self.blocks)


@dataclass(frozen=True)
class LargeSide:
    label: str  # of the joining side
    space: Space
    tallies: Sequence[Tally]
    used: Usage
    parts: Sequence[range]  # the ROW of each part of the joining side,
    starts: Sequence[Sequence[int]]  # that at which each of its buckets starts,
    shares: Sequence[Pending[Answers]]  # and its answers

    def usage(self, asking: Sequence[Tally]) -> Usage:
        return self.used

    def within(self, rows: range) -> "LargeSide":
        meets = [part.start < rows.stop and rows.start < part.stop for part in self.parts]
        return replace(
            self,
            tallies=(),
            parts=list(compress(self.parts, meets)),
            starts=list(compress(self.starts, meets)),
            shares=list(compress(self.shares, meets)),
        )

    def finder(self, tally: Tally) -> "_Finder":
        return _Finder(self)

    def is_in_step(self) -> bool:
        """Whether the matches are asked for in the order in which the joined side has them."""
        last = pl.Series(ROW, dtype=pl.UInt64)
        for starts, share in zip(self.starts, self.shares, strict=True):
            for number in range(len(starts)):
                rows = pl.concat([last, share.result().bucket(number, self.space)[ROW]])
                if not rows.drop_nulls().is_sorted():
                    return False
                last = rows.drop_nulls().tail(1)
        return True


class _Finder:
    def __init__(self, side: LargeSide) -> None:
        self._label = side.label
        self._starts = np.array([row for each in side.starts for row in each], np.uint64)
        self._buckets = [(n, at) for n, each in enumerate(side.starts) for at in range(len(each))]
        self._share = share = lru_cache(1)(lambda part: side.shares[part].result())
        self._bucket = lru_cache(1)(lambda part, number: share(part).bucket(number, side.space))

    def find(self, keys: pl.DataFrame, rows: pl.Series) -> Matches:
        first, last = self._starts.searchsorted(rows.gather([0, -1]).to_numpy(), "right") - 1
        if first < 0:
            raise changed(self._label)
        buckets = self._buckets[first : last + 1]
        answers = stack([_between(self._bucket(*each), rows) for each in buckets])
        if answers.height > keys.height:  # the search for totals looks at single rows
            answers = answers.filter(answers[ASKER].is_in(rows.implode()))
        if answers.height != keys.height:
            raise changed(self._label)
        is_padded = answers.get_column(PADDED, default=None)
        spelling = self._share(buckets[-1][0]).spelling
        return Matches(keys, answers, None, answers[ROW].is_not_null(), is_padded, spelling)

    def excuse(self, keys: pl.DataFrame) -> None:
        """They were marked when the answers were made."""


def _between(answers: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    ends = np.array([rows[0], rows[-1] + 1], np.uint64)
    start, stop = answers[ASKER].to_numpy().searchsorted(ends)
    return answers[start:stop]


@dataclass(frozen=True)
class SideInStep:
    """A wide side in the joining side's order. The answers have just its ROW, and it is read along.

    It is never sent to a worker, which would have to read it from the start.
    """

    answered: LargeSide
    lookup: Lookup
    other: Portion
    batch_rows: int
    tallies: Sequence[Tally]
    shares: Sequence[Pending[None]] = ()

    def usage(self, asking: Sequence[Tally]) -> Usage:
        return self.answered.used

    def within(self, rows: range) -> "SideInStep":
        return self

    def finder(self, tally: Tally) -> Finder:
        frames = map(self.lookup.their_values, self.other.batches(self.batch_rows, Tally()))
        return _FinderInStep(self.answered, frames, self.lookup)


class _FinderInStep(_Finder):
    def __init__(self, side: LargeSide, frames: Iterator[pl.DataFrame], lookup: Lookup) -> None:
        super().__init__(side)
        self._frames, self._their_label = frames, lookup.plan.label
        self._frame = self._empty = lookup.no_rows()

    def find(self, keys: pl.DataFrame, rows: pl.Series) -> Matches:
        found = super().find(keys, rows)
        values = stack([*self._rows(found.values[ROW].drop_nulls())] or [self._empty])
        if values.height == keys.height:
            return replace(found, values=values)
        places = pl.select(pl.when(found.is_matched).then(found.is_matched.cum_sum() - 1))
        return replace(found, values=values.rechunk(), rows=places.to_series())

    def _rows(self, wanted: pl.Series) -> Iterator[pl.DataFrame]:
        while len(wanted):
            while self._frame.is_empty() or self._frame[ROW][-1] < wanted[0]:
                if (frame := next(self._frames, None)) is None:
                    raise changed(self._their_label)
                self._frame = frame
            here = wanted.filter(wanted <= self._frame[ROW][-1])
            places = self._frame[ROW].search_sorted(here)
            run = self._frame.slice(places[0], len(here))
            yield run if run[ROW].equals(here) else self._frame[places]
            wanted = wanted.slice(len(here))


def changed(label: str) -> DataError:
    return DataError(f"{label}: it changed during the run. Run again.")
