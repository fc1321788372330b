"""What a batch finds in a joined side, wherever that side is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import polars as pl

from metricgate.core.work import Pending
from metricgate.sources.joins.keys import examples, has_zeros, lacks_key, loosely
from metricgate.sources.joins.tally import Coverage, Tally, Usage

SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Spelling:
    """How a joined side writes its keys, which may explain why others have no match."""

    sample: pl.DataFrame  # its first keys
    keeps_zeros: bool


@dataclass(frozen=True)
class Matches:
    """For each of some keys."""

    keys: pl.DataFrame
    values: pl.DataFrame
    rows: pl.Series | None  # each key's row of `values`. None where they are in the keys' order
    is_matched: pl.Series
    is_padded: pl.Series | None  # would match but for zeros. None where that raises no doubt
    spelling: Spelling

    def coverage(self, rows: pl.Series, is_counted: pl.Series | None = None) -> Coverage:
        """`rows` has the ROW of each key."""

        def counted(flags: pl.Series) -> pl.Series:
            return flags if is_counted is None else flags & is_counted

        keys, spelling, is_missed = self.keys, self.spelling, counted(~self.is_matched)
        matched, missed = int(counted(self.is_matched).sum()), int(is_missed.sum())
        found = Coverage(matched + missed, matched)
        if not missed:
            return found
        found.unmatched = examples(keys, rows, is_missed)
        found.keyless = examples(keys, rows, counted(lacks_key(keys)))
        if not matched:
            is_alike = loosely(keys).is_in(loosely(spelling.sample).implode())
            found.nearly = examples(keys, rows, counted(is_alike))
        if (is_padded := self.is_padded) is not None:
            if spelling.keeps_zeros:  # where both sides have, 07 and 007 are meant to differ
                is_padded = is_padded & ~has_zeros(keys)
            found.padded = examples(keys, rows, counted(is_padded))
        return found


class Finder(Protocol):
    """Serves one pass, whose batches come in the order of their rows."""

    def find(self, keys: pl.DataFrame, rows: pl.Series) -> Matches:
        """`rows` is the batch's ROW. In long data, each has a key for each model."""

    def excuse(self, keys: pl.DataFrame) -> None:
        """These are left out, so it is no fault that their matches go unused."""


class Side(Protocol):
    """A joined side that is ready to be asked. It is a dataclass."""

    @property
    def shares(self) -> Sequence[Pending[Any]]:
        """Its bulk, which on a cluster stays with the workers."""

    @property
    def tallies(self) -> Sequence[Tally]:
        """Of the pass over its own rows."""

    def usage(self, asking: Sequence[Tally]) -> Usage:
        """Given the tallies of a pass over the joining side."""

    def within(self, rows: range) -> "Side":
        """As much as the joining side's rows need whose ROW is in the range."""

    def finder(self, tally: Tally) -> Finder: ...
