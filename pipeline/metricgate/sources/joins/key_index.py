"""Looking up keys among some rows of a joined side: all of them, or those of a few partitions.

The rows are held with their keys' hashes in order, and every batch searches those. A Polars join
would build its table again for each batch, in several times the memory.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metricgate.sources.joins.keys import KEYS, examples, lacks_key
from metricgate.sources.joins.tally import EXCUSED, USED, KeyFaults, Usage
from metricgate.sources.rows import KEY_ROWS, ROW
from metricgate.system.partitions import bytes_of

BYTES_PER_ROW = 13  # a hash, a row's number and a mark


@dataclass(frozen=True)
class Index:
    keys: pl.DataFrame
    values: pl.DataFrame  # with ROW
    seed: int
    hashes: NDArray[np.uint64]  # sorted, and all different
    rows: NDArray[np.uint32]  # the row that each belongs to

    def find(self, keys: pl.DataFrame) -> pl.Series:
        """Each key's row, or null."""
        if self.keys.is_empty():
            return pl.repeat(None, keys.height, dtype=pl.UInt32, eager=True)
        hashes = hashes_of(keys, self.seed)
        order = np.argsort(hashes)  # searching in order is several times as fast
        nearest = np.empty(keys.height, np.uint32)
        nearest[order] = self.rows.take(np.searchsorted(self.hashes, hashes[order]), mode="clip")
        rows = pl.Series(nearest)
        is_same = pl.all_horizontal((self.keys[rows] == keys).get_columns())
        return pl.select(pl.when(is_same).then(rows)).to_series()

    def has_but_for_zeros(self, keys: pl.DataFrame, rows: pl.Series) -> pl.Series:
        """Which keys would be found if leading zeros did not count. `rows` are from `find`."""
        if self.keys.is_empty() or not rows.has_nulls():
            return pl.repeat(False, keys.height, eager=True)
        hashes = hashes_of(unpadded(keys), 0)
        nearest = self._unpadded.take(np.searchsorted(self._unpadded, hashes), mode="clip")
        return pl.Series(nearest == hashes) & rows.is_null()

    @cached_property
    def _unpadded(self) -> NDArray[np.uint64]:
        return np.sort(hashes_of(unpadded(self.keys), 0))

    def no_marks(self) -> NDArray[np.uint8]:
        return np.zeros(self.keys.height, np.uint8)

    def usage(self, marks: NDArray[np.uint8]) -> Usage:
        used, excused = (int(np.count_nonzero(each)) for each in (marks & USED, marks == EXCUSED))
        unused = examples(self.keys, self.values[ROW], pl.Series(marks == 0))
        return Usage(len(marks), used, excused, unused)

    def __sizeof__(self) -> int:
        return bytes_of(self.keys) + bytes_of(self.values) + BYTES_PER_ROW * self.keys.height


def keyed(rows: pl.DataFrame) -> tuple[pl.DataFrame, KeyFaults]:
    """Those that have a key."""
    keys = rows.select(KEYS)
    if not (keyless := lacks_key(keys)).any():
        return rows, KeyFaults(rows.height)
    faults = KeyFaults(rows.height, int(keyless.sum()), examples(keys, rows[ROW], keyless))
    return rows.filter(~keyless), faults


def without_repeats(rows: pl.DataFrame, if_repeated: str) -> pl.DataFrame:
    keys = rows.select(KEYS)
    whole = keys.to_struct() if keys.width > 1 else keys.to_series()
    is_first = if_repeated == "first"
    return rows.filter(whole.is_first_distinct() if is_first else whole.is_last_distinct())


def build_index(rows: pl.DataFrame, if_repeated: str | None) -> Index | KeyFaults:
    """Of rows with KEYS and ROW. Those of one key must be in the order of their ROW."""
    rows = (without_repeats(rows, if_repeated) if if_repeated else rows).rechunk()
    keys = rows.select(KEYS)
    for seed in count():
        hashes = hashes_of(keys, seed)
        order = np.argsort(hashes).astype(np.uint32)
        hashes = hashes[order]
        twins = np.flatnonzero(hashes[1:] == hashes[:-1])
        if not len(twins):
            break
        first, second = order[twins], order[twins + 1]
        if keys[first].equals(keys[second]):  # else different keys share a hash, by chance
            return _repeats(keys, rows[ROW], np.union1d(first, second))
    return Index(keys, rows.drop(KEYS), seed, hashes, order)


def _repeats(keys: pl.DataFrame, rows: pl.Series, places: NDArray[np.uint32]) -> KeyFaults:
    earliest = keys[int(places[rows.gather(places).to_numpy().argmin()])]
    has_it = pl.select(pl.all_horizontal(keys[key.name] == key for key in earliest)).to_series()
    return KeyFaults(repeated=len(places), twins=examples(keys, rows, has_it))


def unpadded(keys: pl.DataFrame) -> pl.DataFrame:
    """The same for 007, 7 and 7.0, between which spreadsheets and pandas convert unasked."""
    return keys.with_columns(pl.col(pl.String).str.strip_suffix(".0").str.strip_chars_start("0"))


def hashes_of(keys: pl.DataFrame, seed: int) -> NDArray[np.uint64]:
    hashes = np.empty(keys.height, np.uint64)
    for start in range(0, keys.height, KEY_ROWS):  # Polars makes a copy of what it hashes
        hashes[start : start + KEY_ROWS] = keys.slice(start, KEY_ROWS).hash_rows(seed)
    return hashes
